"""The deterministic statements of a step program, in floating point.

The value of a symbol has its own axes first, then one axis for the ensembles and one for the
copies. An axis has length 1 if the value does not vary along it.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symbounds.chain import statements as nodes
from symbounds.distributions.standard import Floats
from symbounds.expressions.domain import Domain
from symbounds.expressions.floats import FloatFunction, compile_float_function

type Values = dict[sp.Symbol, Floats]
type Mask = NDArray[np.bool_]

CHUNK_ELEMENTS = 1 << 16


def count_elements(statement: nodes.Statement) -> int:
    """Return the size of the largest list that `statement` computes for one copy."""
    operation = statement.operation
    return math.prod(
        operation.operand.shape if isinstance(operation, nodes.Sum) else statement.shape
    )


@lru_cache(maxsize=1024)
def _compile_expression(expr: sp.Expr) -> tuple[list[sp.Symbol], FloatFunction]:
    symbols = sorted(expr.free_symbols, key=str)
    if not symbols:
        constant = np.full((1, 1), float(expr))
        return symbols, lambda: constant
    return symbols, compile_float_function(symbols, expr)


def evaluate(expr: sp.Expr, values: Values, shape: nodes.Shape | None = None) -> Floats:
    if expr.is_Symbol:
        result = values[expr]
    else:
        symbols, function = _compile_expression(expr)
        result = function(*(values[s] for s in symbols))
    if shape is None or result.shape[:-2] == shape:
        return result
    return np.broadcast_to(result, shape + result.shape[-2:])


def evaluate_operand(operand: nodes.Operand, values: Values) -> Floats:
    return evaluate(operand.value, values, operand.shape)


def evaluate_operation(operation: nodes.Deterministic, values: Values) -> Floats:
    match operation:
        case nodes.Operand():
            return evaluate_operand(operation, values)
        case nodes.Constant(array):
            return convert_array(array)
        case nodes.Sum(operand):
            return sum_elements(evaluate_operand(operand, values))
        case nodes.Transpose(operand):
            return evaluate_operand(operand, values).swapaxes(0, len(operand.shape) - 1)
        case nodes.MatrixProduct(left, right):
            return multiply_matrices(*(evaluate_operand(side, values) for side in (left, right)))


def convert_array(array: nodes.ExactArray) -> Floats:
    return np.array(list(map(float, array.entries))).reshape(*array.shape, 1, 1)


def sum_elements(value: Floats) -> Floats:
    return np.asarray(value.sum(tuple(range(value.ndim - 2))))


def multiply_matrices(left: Floats, right: Floats) -> Floats:
    if (left.ndim, right.ndim) == (4, 3) and left.shape[2:] == (1, 1):
        # One BLAS call for each ensemble, so that equal copies are rounded alike.
        return np.asarray(left[:, :, 0, 0] @ right.swapaxes(0, 1)).swapaxes(0, 1)
    if (left.ndim, right.ndim) == (3, 4):
        return multiply_matrices(right.swapaxes(0, 1), left)
    i, k = "i" * (left.ndim - 3), "k" * (right.ndim - 3)
    return np.asarray(np.einsum(f"{i}j...,j{k}...->{i}{k}...", left, right))


def select_copies(value: Floats, indices: Any) -> Floats:
    return value if value.shape[-1] == 1 else value[..., indices]


def check_membership(x: Floats, domain: Domain, values: Values) -> Mask:
    low, high = evaluate(domain.lo, values), evaluate(domain.hi, values)
    above = x >= low if domain.closed[0] else x > low
    return above & (x <= high if domain.closed[1] else x < high)
