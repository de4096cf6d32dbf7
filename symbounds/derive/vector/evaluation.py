"""Enclosures of formulas in matrices, at the values of the parameters.

An array is a NumPy array of exact `fmpq` numbers where possible, and otherwise of Arb balls.
"""

import math
import operator
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np
import sympy as sp
from flint import acb, acb_mat, arb, arb_mat, fmpq

from symbounds.chain.evaluation import Array, StatementEvaluator
from symbounds.chain.step_program import StepProgram
from symbounds.derive.formulas import substitute_exactly
from symbounds.derive.vector import matrices
from symbounds.errors import NotProved
from symbounds.interval.ball import decide_condition, enclose_to_digits
from symbounds.interval.exact_arrays import (
    MAX_RATIONAL_BITS,
    convert_to_flint,
    is_rational,
    multiply_arrays,
)
from symbounds.interval.precision import convert_digits_to_bits, use_precision

MAX_PROJECTION_DIMENSION = 24  # the cost of the projections has the fourth power of the dimension
MAX_SPECTRUM_DIMENSION = 128
MIN_DIGITS = 32  # one enclosure then serves every decision, the text and the JSON


def _enclose_frobenius_norm(entries: Any) -> arb:
    magnitudes = (abs(acb(entry)) for entry in entries)
    return sum((m * m for m in magnitudes), arb(0)).nonnegative_part().sqrt()


def _round_to_rational(entry: fmpq | arb) -> fmpq:
    """Return a rational near `entry`, or 0 if its exponent is too large in magnitude."""
    if not (center := arb(entry).mid()).is_finite():
        raise NotProved("an entry of a matrix is not a finite real number")
    mantissa, exponent = center.man_exp()
    is_moderate = abs(exponent + mantissa.bit_length()) <= MAX_RATIONAL_BITS
    return mantissa * fmpq(2) ** int(exponent) if is_moderate else fmpq(0)


def _enclose_eigenvalues(array: Array, is_symmetric: bool) -> list[acb]:
    """Return a ball around each eigenvalue. For a matrix that is not symmetric, they are distinct.

    A symmetric matrix is replaced by a rational one, and by Weyl's inequality each eigenvalue
    moves by at most the Frobenius norm of the change.
    """
    if len(array) > MAX_SPECTRUM_DIMENSION:
        raise NotProved(f"a matrix has more than {MAX_SPECTRUM_DIMENSION} rows")
    if is_rational(array):
        return [root for root, _ in convert_to_flint(array).charpoly().complex_roots()]
    if is_symmetric:
        rounded = np.frompyfunc(_round_to_rational, 1, 1)(array)
        rounded = (rounded + rounded.T) / fmpq(2)
        error = arb(0, _enclose_frobenius_norm((array - rounded).flat).upper())
        return [root + error for root in _enclose_eigenvalues(rounded, True)]
    if len(array) <= 2 * MAX_PROJECTION_DIMENSION:
        with suppress(ValueError):
            return list(acb_mat(convert_to_flint(array)).eig())
    raise NotProved("the eigenvalues of a matrix with irrational entries were not isolated")


def _enclose_projection_sum(array: Array) -> arb:
    """Return Σᵢ ‖Pᵢ‖_F for Pᵢ = ∏ (A − λⱼ)/(λᵢ − λⱼ), over the other distinct eigenvalues."""
    if len(array) > MAX_PROJECTION_DIMENSION:
        raise NotProved(f"a matrix has more than {MAX_PROJECTION_DIMENSION} rows")
    matrix = convert_to_flint(array)
    eigenvalues = _enclose_eigenvalues(array, False)
    if is_rational(array) and matrix.minpoly().degree() > len(eigenvalues):
        raise NotProved("the matrix is not diagonalizable")
    identity = acb_mat(np.identity(len(array), int).tolist())
    shifted = [acb_mat(arb_mat(matrix)) - identity * value for value in eigenvalues]
    total = arb(0)
    for i, value in enumerate(eigenvalues):
        factors = (shifted[j] / (value - other) for j, other in enumerate(eigenvalues) if j != i)
        total += _enclose_frobenius_norm(reduce(operator.mul, factors, identity).entries())
    return total


class Evaluator(StatementEvaluator):
    """Also evaluates formulas in the named matrices of `definitions`."""

    def __init__(self, program: StepProgram, start: sp.Expr | None) -> None:
        super().__init__(program, start)
        self.definitions: dict[sp.Symbol, sp.Basic] = {}

    def _evaluate_symbol(self, symbol: sp.Symbol) -> Array:
        if symbol in self.definitions:
            return self.evaluate_matrix(self.definitions[symbol])
        return super()._evaluate_symbol(symbol)

    def remove_definition(self, symbol: sp.Symbol) -> None:
        del self.definitions[symbol]
        self._cache = {key: v for key, v in self._cache.items() if not key[0].has(symbol)}

    def evaluate_matrix(self, matrix: sp.Basic) -> Array:
        if isinstance(matrix, sp.MatrixBase):
            return self._convert_entries(list(matrix), matrix.shape)
        terms = list(matrices.iterate_terms(matrix))
        products = {w: self._memoize(sp.Tuple(*w), self._evaluate_product) for _, w in terms if w}
        size = next((len(product) for product in products.values()), len(self.program.domains))
        products[()] = np.identity(size, int).astype(object)
        summands = [products[word] * self._evaluate_scalar(c) for c, word in terms]
        return reduce(operator.add, summands or [products[()] * fmpq(0)])

    def _evaluate_product(self, word: sp.Tuple) -> Array:
        factor = word[-1]
        array = self.evaluate_elements(factor.entries, factor.array_shape)
        array = array.T if isinstance(factor, matrices.Transposed) else array
        is_diagonal = isinstance(factor, matrices.Diagonal)
        if len(word) == 1:
            return np.diag(array) if is_diagonal else array
        left = self._memoize(word[:-1], self._evaluate_product)
        return left * array if is_diagonal else multiply_arrays(left, array)

    def is_symmetric(self, polynomial: sp.Expr) -> bool:
        """Return whether the matrix is proved to equal its transpose."""
        with suppress(NotProved):
            array = self.evaluate_matrix(polynomial - matrices.transpose_matrix(polynomial))
            return all(entry == 0 for entry in array.flat)
        return False

    def enclose_least_eigenvalue(self, polynomial: sp.Expr) -> arb:
        """Enclose the least eigenvalue of a symmetric matrix."""
        roots = _enclose_eigenvalues(self.evaluate_matrix(polynomial), True)
        return reduce(arb.min, (root.real for root in roots))

    def _enclose_function(self, node: matrices.MatrixFunction) -> arb:
        if isinstance(node, matrices.Displacement):
            difference = self.program.next_state_symbols[0] - self.program.state_symbols[0]
            step = self.evaluate_elements(difference, (len(self.program.domains),))
            return _enclose_frobenius_norm(step)
        if isinstance(node, matrices.LeastEigenvalue):
            return self.enclose_least_eigenvalue(node.args[0])
        array = self.evaluate_matrix(node.args[0])
        if not all(arb(entry).is_finite() for entry in array.flat):
            raise NotProved(f"an entry of {node.args[0]} is not a finite real number")
        if isinstance(node, matrices.Trace):
            return arb(array.trace())
        if isinstance(node, matrices.ProjectionSum):
            return _enclose_projection_sum(array)
        if isinstance(node, matrices.Norm):
            wide = array if len(array) <= len(array.T) else array.T
            roots = _enclose_eigenvalues(multiply_arrays(wide, wide.T), True)
            return reduce(arb.max, map(abs, roots)).nonnegative_part().sqrt()
        definition = self.definitions.get(getattr(node.args[0], "entries", None), node.args[0])
        is_symmetric = not is_rational(array) and (
            definition == definition.T
            if isinstance(definition, sp.MatrixBase)
            else self.is_symmetric(definition)
        )
        return reduce(arb.max, map(abs, _enclose_eigenvalues(array, is_symmetric)))

    def _bind_functions(self, expr: sp.Basic, digits: int) -> tuple[Any, Mapping[sp.Symbol, Any]]:
        """Return `expr` with a symbol for each matrix function, and the values of its symbols."""
        expr, functions = matrices.abstract_matrix_functions(expr.xreplace(self.abbreviations))
        with use_precision(convert_digits_to_bits(max(digits, MIN_DIGITS) + 20)):
            balls = {s: self._memoize(f, self._enclose_function) for s, f in functions.items()}
        return expr, {p: v for p, v in self.values.items() if p in expr.free_symbols} | balls

    def enclose_formula(self, expr: sp.Expr, digits: int) -> arb:
        expr, values = self._bind_functions(expr, digits)
        exact = {p: value for p, value in values.items() if not isinstance(value, arb)}
        try:  # a ball around an exact 0 has no square root
            return enclose_to_digits(substitute_exactly(expr, exact)[0], digits, values)
        except ValueError:  # SymPy's Max refuses an argument that is not real
            raise NotProved(f"{expr} is not a real number") from None

    def estimate_formula(self, expr: sp.Expr) -> float:
        """Return an approximate value, or inf if there is none. It only guides choices."""
        with suppress(NotProved):
            return float(self.enclose_formula(expr, 10))
        return math.inf

    def decide_condition(self, condition: sp.Basic) -> bool | None:
        with suppress(NotProved):
            return decide_condition(*self._bind_functions(condition, MIN_DIGITS))
        return None
