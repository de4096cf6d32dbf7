"""Exact arithmetic on a user's expressions, within the stated limits.

SymPy evaluates as it builds, and would compute 9^9^9, so each operation first checks its size.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import sympy as sp

from symbounds.errors import InputError
from symbounds.expressions.conditionals import Select
from symbounds.expressions.functions import FUNCTION_TABLE

MAX_DIGITS = 4000
MAX_ROOT_DIGITS = 1000  # SymPy tries to factor these
MAX_EXPONENT = 10_000
MIN_EXPONENT = 1e-30  # SymPy cannot tell a smaller power of a number from 1


def _count_digits(expr: sp.Expr) -> float:
    return max((math.log10(max(abs(r.p), r.q)) for r in expr.atoms(sp.Rational)), default=0)


def _check_power_limits(base: sp.Expr, exponent: sp.Expr) -> None:
    if not exponent.is_number:
        return
    magnitude = abs(exponent.evalf(5))
    if not magnitude.is_comparable or magnitude > MAX_EXPONENT:
        raise InputError(f"an exponent is above the limit of {MAX_EXPONENT}")
    if base.is_number and 0 < magnitude < MIN_EXPONENT:
        raise InputError(f"the exponent of a number is below the limit of {MIN_EXPONENT} in size")
    digits = _count_digits(base.as_independent(*base.free_symbols, as_Add=False)[0])
    if magnitude * digits > MAX_DIGITS:
        raise InputError(f"a power has more than {MAX_DIGITS} digits")
    if digits > MAX_ROOT_DIGITS and not exponent.is_Integer:
        raise InputError(f"a number under a root has more than {MAX_ROOT_DIGITS} digits")


def build_checked(head: Any, arguments: Sequence[sp.Expr]) -> sp.Expr:
    """Return head(*arguments); raise InputError if it exceeds a size limit."""
    if head is sp.Pow:
        inner, exponent = arguments[0].as_base_exp()
        _check_power_limits(*arguments)
        _check_power_limits(inner, exponent * arguments[1])
    elif head is sp.exp:
        _check_power_limits(sp.Dummy(), arguments[0])
        for term in sp.Add.make_args(arguments[0]):  # exp(c·log b) becomes b^c
            for logarithm in term.atoms(sp.log):
                _check_power_limits(logarithm.args[0], term / logarithm)
    elif (spec := FUNCTION_TABLE.get(head)) and spec.exponential_form:
        _check_power_limits(sp.Dummy(), arguments[0])
    elif head in (sp.Mul, sp.Add):
        factors = [argument.as_coeff_Mul(rational=True)[0] for argument in arguments]
        if head is sp.Add:
            factors = [sp.Integer(q) for q in {factor.q for factor in factors}]
        if sum(map(_count_digits, factors)) > 10 * MAX_DIGITS:
            raise InputError(f"a sum or product needs numbers of more than {MAX_DIGITS} digits")
    result = head(*arguments)
    if _count_digits(result) > MAX_DIGITS:
        raise InputError(f"a number has more than {MAX_DIGITS} digits")
    return result


def substitute_checked(expr: sp.Basic, values: Mapping[sp.Symbol, sp.Expr]) -> sp.Basic:
    """Return `expr.xreplace(values)`; raise InputError if it exceeds a size limit."""
    if not expr.args:
        return values.get(expr, expr)
    if isinstance(expr, sp.Piecewise):  # a branch that is not taken may be undefined
        cases = []
        for value, condition in expr.args:
            if (condition := substitute_checked(condition, values)) != sp.false:
                cases.append((substitute_checked(value, values), condition))
            if condition == sp.true:
                break
        return sp.Piecewise(*cases) if cases else sp.nan
    if isinstance(expr, Select):
        gap = substitute_checked(expr.args[0], values)
        if gap.is_positive or gap.is_nonpositive:
            return substitute_checked(expr.args[1 if gap.is_positive else 2], values)
    arguments = tuple(substitute_checked(argument, values) for argument in expr.args)
    return expr if arguments == expr.args else build_checked(expr.func, arguments)
