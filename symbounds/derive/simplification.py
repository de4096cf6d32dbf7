"""Shorter formulas with the same value, wherever the original is defined and the facts hold."""

from collections.abc import Iterator
from functools import lru_cache

import sympy as sp

from symbounds.derive.expectation import Binder
from symbounds.derive.inequalities import Facts, expand_terms, factor_if_small, find_sign
from symbounds.derive.terms import combine_powers

MAX_OPERATIONS = 200


def _measure_size(expr: sp.Expr) -> int:
    """Return the number of nodes. A fraction, a root and an absolute value count more."""
    if expr.is_Rational:
        return 0 if expr == -1 else 1 + (expr.q > 1)
    is_fraction = expr.is_Pow and expr.exp.is_negative
    weight = 3 if is_fraction else 2 if isinstance(expr, sp.Abs | sp.exp) else 1
    return weight + sum(map(_measure_size, expr.args))


@lru_cache(maxsize=2048)
def simplify_formula(expr: sp.Expr, facts: Facts = ()) -> sp.Expr:
    """Rewrite each node, from the leaves up, as the smallest of its equal forms.

    >>> b, rho = sp.symbols("b rho", real=True)
    >>> simplify_formula(sp.Max(rho, sp.sqrt(b**2 + b * rho**2) / sp.sqrt(b)), (b > 0,))
    sqrt(b + rho**2)
    """
    is_supported = isinstance(expr, sp.Add | sp.Mul | sp.Pow | sp.Abs | sp.Max | sp.Min | sp.exp)
    if not is_supported or expr.has(Binder, sp.Integral) or sp.count_ops(expr) > MAX_OPERATIONS:
        return expr
    arguments = [simplify_formula(argument, facts) for argument in expr.args]
    if isinstance(expr, sp.Max | sp.Min):
        return _remove_dominated_arguments(expr.func, arguments, facts)
    if isinstance(expr, sp.Abs):
        sign = find_sign(arguments[0], facts, False)
        return sign * arguments[0] if sign else sp.Abs(arguments[0], evaluate=False)
    if tuple(arguments) != expr.args:
        factors = sp.Mul.make_args(expr.func(*arguments))  # SymPy writes √(u²v) as |u|·√v
        expr = sp.Mul(
            *(simplify_formula(f, facts) if isinstance(f, sp.Abs) else f for f in factors)
        )
    return _orient_sums(min(_iterate_equal_forms(expr, facts), key=_measure_size), facts)


def _orient_sums(product: sp.Expr, facts: Facts) -> sp.Expr:
    """Write −(a − b)·c as (b − a)·c, if a ≤ b."""
    factors = list(sp.Mul.make_args(product))
    for index, factor in enumerate(factors if factors[0].is_Number and factors[0] < 0 else ()):
        base, exponent = factor.as_base_exp()
        if base.is_Add and exponent.is_odd and find_sign(base, facts, False, 1) == -1:
            factors[0], factors[index] = -factors[0], (-base) ** exponent
            return sp.Mul(*factors)
    return product


def _remove_dominated_arguments(func: type, arguments: list[sp.Expr], facts: Facts) -> sp.Expr:
    def is_at_most(u: sp.Expr, v: sp.Expr) -> bool:
        if find_sign(v - u, facts, False, 1) == 1:
            return True
        # u ≤ |u| ≤ v, if v ≥ 0 and u² ≤ v².
        has_root = any(power.exp == sp.S.Half for power in (u + v).atoms(sp.Pow))
        has_root |= isinstance(u, sp.Abs)  # |w| = √(w²)
        is_nonnegative = has_root and find_sign(v, facts, False, 1) == 1
        return is_nonnegative and find_sign(expand_terms(v**2 - u**2), facts, False, 1) == 1

    remaining = list(dict.fromkeys(arguments))
    for u in list(remaining):
        pairs = ((u, v) if func is sp.Max else (v, u) for v in remaining if v != u)
        if any(is_at_most(*pair) for pair in pairs):
            remaining.remove(u)
    return func(*remaining, evaluate=False) if len(remaining) > 1 else remaining[0]


def _iterate_equal_forms(expr: sp.Expr, facts: Facts) -> Iterator[sp.Expr]:
    yield expr
    if expr.is_Add or expr.is_Mul or expr.is_Pow:
        yield factor_if_small(expr)
    if expr.is_Add or expr.is_Mul:
        yield combine_powers(expand_terms(expr))
    if expr.is_Mul or expr.is_Pow:
        yield combine_powers(expr)
        yield from _iterate_root_forms(sp.Mul.make_args(expr), facts)


def _iterate_root_forms(factors: tuple[sp.Expr, ...], facts: Facts) -> Iterator[sp.Expr]:
    """Apply √u·√v = √(uv), which holds where the left side is real, then √(u²v) = |u|·√v."""
    roots, others = sp.sift(factors, lambda f: f.is_Pow and abs(f.exp) == sp.S.Half, binary=True)
    if not roots or all(root.base.is_Atom for root in roots):
        return
    radicand = factor_if_small(sp.Mul(*(root.base ** (2 * root.exp) for root in roots)))
    yield sp.Mul(*others, sp.sqrt(radicand))
    if len(roots) == 1 and roots[0].exp > 0 and roots[0].base.is_Add and others:
        scale = sp.Mul(
            *(f for f in others if not f.is_number and find_sign(f, facts, True, 1) == 1)
        )
        terms = (factor_if_small(scale**2 * term) for term in roots[0].base.args)
        yield sp.Mul(*others) / scale * sp.sqrt(sp.Add(*terms))  # c·√(u + v) = √(c²u + c²v)
    outside, inside = [], []
    for factor in sp.Mul.make_args(radicand):
        base, exponent = factor.as_base_exp()
        # Only a nonzero u may leave the root: at u = 0, v could be negative.
        if factor.is_Pow and exponent.is_even and (sign := find_sign(base, facts)):
            outside.append((sign * base) ** (exponent / 2))
        else:
            inside.append(factor)
    yield sp.Mul(*others, *outside, sp.sqrt(sp.Mul(*inside)))
