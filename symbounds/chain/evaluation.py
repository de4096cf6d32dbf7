"""The values of the statements of a step, as rationals or balls."""

import operator
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np
import sympy as sp
from flint import arb, ctx, fmpq

from symbounds.chain import statements as nodes
from symbounds.chain.step_program import StepProgram
from symbounds.errors import NotProved
from symbounds.interval.ball import evaluate_ball
from symbounds.interval.exact_arrays import MAX_EXACT_EXPONENT, limit_heights, multiply_arrays

type Array = Any


class StatementEvaluator:
    """Evaluates elementwise expressions in the symbols of `program`.

    Each method raises NotProved if a value is missing. The state is at `start`, and each draw is
    its expression in `substitutes`.
    """

    def __init__(self, program: StepProgram, start: sp.Expr | None = None) -> None:
        self.program, self.start = program, start
        self.values = dict(program.values)
        self.abbreviations: dict[sp.Symbol, sp.Expr] = {}  # for formulas in the parameters
        self.substitutes: dict[sp.Symbol, sp.Expr] = {}  # elementwise, for lists
        self._cache: dict[tuple[sp.Basic, int], Any] = {}

    def _memoize(self, node: sp.Basic, compute: Callable[[Any], Any]) -> Any:
        if (key := (node, ctx.prec)) not in self._cache:
            self._cache[key] = compute(node)
        return self._cache[key]

    def _evaluate_scalar(self, expr: sp.Expr) -> fmpq | arb:
        if expr.is_Rational:
            return fmpq(expr.p, expr.q)
        expr = expr.xreplace(self.abbreviations)
        if missing := expr.free_symbols - self.values.keys():
            raise NotProved(f"{min(map(str, missing))} has no value")
        if (value := expr.xreplace(self.values)).is_Rational:
            return fmpq(value.p, value.q)
        return evaluate_ball(expr, {p: self.values[p] for p in expr.free_symbols})

    def _convert_entries(self, entries: Any, shape: nodes.Shape) -> Array:
        return np.array(list(map(cache(self._evaluate_scalar), entries)), object).reshape(shape)

    def _evaluate_symbol(self, symbol: sp.Symbol) -> Array:
        program = self.program
        if array := dict(program.arrays).get(symbol):
            return self._convert_entries(array.entries, array.shape)
        if symbol in program.state_symbols and self.start is not None:
            return self._convert_entries(self.start, program.shapes[symbol])
        if symbol in self.substitutes:
            value = self.substitutes[symbol]
            return self.evaluate_elements(
                value, program.shapes[symbol if symbol in program.shapes else value]
            )
        match next((s.operation for s in program.statements if s.target == symbol), None):
            case nodes.Operand(value, shape):
                return self.evaluate_elements(value, shape)
            case nodes.Constant(array):
                return self._convert_entries(array.entries, array.shape)
            case nodes.Sum(operand):
                return np.array(self.evaluate_elements(operand.value, operand.shape).sum(), object)
            case nodes.Transpose(operand):
                return self.evaluate_elements(operand.value, operand.shape).T
            case nodes.MatrixProduct(left, right):
                sides = (self.evaluate_elements(side.value, side.shape) for side in (left, right))
                return multiply_arrays(*sides)
        raise NotProved(f"{symbol} has no value")

    def evaluate_elements(self, expr: sp.Expr, shape: nodes.Shape) -> Array:
        """Evaluate an elementwise expression."""
        if expr.free_symbols <= self.values.keys():
            result = np.array(self._evaluate_scalar(expr), object)
        elif expr.is_Symbol:
            result = self._memoize(expr, self._evaluate_symbol)
        elif expr.is_Add or expr.is_Mul:
            operands = (self.evaluate_elements(operand, shape) for operand in expr.args)
            result = reduce(operator.add if expr.is_Add else operator.mul, operands)
        elif expr.is_Pow and expr.exp.is_Integer and 0 < expr.exp <= MAX_EXACT_EXPONENT:
            base = self.evaluate_elements(expr.base, shape)
            result = reduce(lambda a, b: limit_heights(a * b), [base] * int(expr.exp))
        elif isinstance(expr, sp.Abs):
            result = abs(self.evaluate_elements(expr.args[0], shape))
        else:
            symbols = list(expr.free_symbols)

            def enclose_element(*elements: fmpq | arb) -> arb:
                return evaluate_ball(expr, dict(zip(symbols, map(arb, elements), strict=True)))

            operands = (self.evaluate_elements(symbol, shape) for symbol in symbols)
            result = np.frompyfunc(enclose_element, len(symbols), 1)(*operands)
        return np.broadcast_to(limit_heights(result), shape)
