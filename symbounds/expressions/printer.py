"""SymPy expressions as text that the parser reads back."""

import sympy as sp
from sympy.logic.boolalg import ITE
from sympy.printing.str import StrPrinter
lazy from sympy.codegen.cfunctions import log1p

from symbounds.errors import InputError
from symbounds.expressions.abstract import AbstractFunction
from symbounds.expressions.conditionals import Select, normalize_conditionals
from symbounds.expressions.functions import find_function_spec
from symbounds.expressions.parser import FUNCTION_NAMES, normalize_name
from symbounds.messages import truncate_for_message

_ARITHMETIC_NODES = (sp.Add, sp.Mul, sp.Pow, sp.Rational, type(sp.oo), type(-sp.oo))


class _ExpressionPrinter(StrPrinter):  # type: ignore[misc]
    def __init__(self, hides_pi: bool) -> None:
        super().__init__()
        self._pi_text = "(4*atan(1))" if hides_pi else "pi"

    def _print(self, expr: sp.Basic, **settings: object) -> str:
        if not isinstance(expr, sp.Basic) or isinstance(expr, _ARITHMETIC_NODES):
            return str(super()._print(expr, **settings))
        if isinstance(expr, sp.Symbol):
            return normalize_name(expr.name)  # the parser would read x² as a power
        if isinstance(expr, sp.Tuple):
            return f"[{', '.join(map(self._print, expr))}]"
        if expr in (sp.E, sp.pi):
            return "exp(1)" if expr is sp.E else self._pi_text
        if isinstance(expr, sp.Piecewise):
            return self._format_piecewise(expr)
        if isinstance(expr, Select | AbstractFunction):
            return str(expr._sympystr(self))
        if (spec := find_function_spec(expr)) and spec.name:
            return f"{spec.name}({', '.join(map(self._print, expr.args))})"
        if isinstance(expr, log1p):
            return f"log1p({self._print(expr.args[0])})"
        raise InputError(
            f"{truncate_for_message(expr)} is not supported; "
            f"the functions are {' '.join(FUNCTION_NAMES)}"
        )

    def _format_piecewise(self, expr: sp.Piecewise) -> str:
        *cases, last = expr.args
        text = "".join(
            f"{self._print(value)} if {self._format_condition(condition)} else "
            for value, condition in cases
        )
        if last.cond != sp.true and normalize_conditionals(expr).has(sp.nan):
            raise InputError(f"the last condition of {truncate_for_message(expr)} must be True")
        return f"({text}{self._print(last.expr)})"

    def _format_condition(self, condition: sp.Basic) -> str:
        if isinstance(condition, sp.Rel):
            return f" {condition.rel_op} ".join(map(self._print, condition.args))
        if isinstance(condition, sp.And | sp.Or):
            keyword = " and " if isinstance(condition, sp.And) else " or "
            return f"({keyword.join(map(self._format_condition, condition.args))})"
        if isinstance(condition, sp.Not | ITE):
            return self._format_condition(condition.to_nnf(simplify=False))
        raise InputError(f"the condition {truncate_for_message(condition)} is not supported")


def format_expression(expr: sp.Basic, hides_pi: bool = False) -> str:
    """Return `expr` as text. `hides_pi` says that the user has defined the name `pi`.

    >>> format_expression(sp.Max(0, abs(sp.Symbol("lambda")) - sp.E))
    'max(0, abs(lambda) - exp(1))'
    """
    return str(_ExpressionPrinter(hides_pi).doprint(expr))


def format_interval(domain: sp.Interval, hides_pi: bool = False) -> str:
    endpoints = ", ".join(format_expression(e, hides_pi) for e in (domain.left, domain.right))
    return f"{'(' if domain.left_open else '['}{endpoints}{')' if domain.right_open else ']'}"
