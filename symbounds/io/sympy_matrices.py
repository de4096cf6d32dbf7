"""SymPy's matrix expressions as text in the `step` language, where a column is a list."""

from collections.abc import Callable

import sympy as sp
from sympy.matrices.expressions.applyfunc import ElementwiseApplyFunction

from symbounds.errors import InputError
from symbounds.messages import truncate_for_message

MAX_INLINE_ENTRIES = 25  # a larger matrix of numbers becomes a parameter

type Formatter = Callable[[sp.Basic], str]


class Text(sp.Symbol):  # type: ignore[misc]
    """A subexpression that is already printed, as a symbol with that name."""


def format_matrix(matrix: sp.Basic, format_value: Formatter, constants: dict[str, object]) -> str:
    """Return the text of a matrix expression. Large constants are added to `constants`."""
    match matrix:
        case sp.MatrixSymbol():
            return format_value(sp.Symbol(matrix.name))
        case sp.MatrixBase() if len(matrix) > MAX_INLINE_ENTRIES and not matrix.free_symbols:
            constants[name := f"matrix_{len(constants) + 1}"] = matrix
            return name
        case sp.MatrixBase():
            rows = [", ".join(map(format_value, row)) for row in matrix.tolist()]
            return f"[{', '.join(rows if 1 in matrix.shape else (f'[{row}]' for row in rows))}]"
        case sp.Identity() | sp.ZeroMatrix() | sp.OneMatrix():
            return format_value(matrix.as_explicit())
        case sp.Transpose():
            text = format_value(matrix.arg)
            return text if 1 in matrix.shape else f"transpose({text})"
        case sp.MatAdd() | sp.HadamardProduct():
            operator = " + " if isinstance(matrix, sp.MatAdd) else " * "
            return operator.join(f"({format_value(term)})" for term in matrix.args)
        case sp.MatMul():
            return _format_product(matrix, format_value)
        case ElementwiseApplyFunction():
            (variable,), body = matrix.function.args
            element = Text(f"({format_value(matrix.expr)})", real=True)
            return format_value(body.xreplace({variable: element}))
    raise InputError(f"the matrix expression {truncate_for_message(matrix)} is not supported")


def _format_product(product: sp.MatMul, format_value: Formatter) -> str:
    """Multiply from the right, so that a column times a row never has to be formed first."""
    coefficient, (*factors, last) = product.as_coeff_matrices()
    text = f"({format_value(last)})"
    for factor in reversed(factors):
        if factor.cols == 1 and 1 not in (factor.rows, last.cols):
            raise InputError(
                f"the outer product in {truncate_for_message(product)} is not supported"
            )
        text = f"(({format_value(factor)}) {'*' if factor.cols == 1 else '@'} {text})"
    return text if coefficient == 1 else f"({format_value(coefficient)})*{text}"
