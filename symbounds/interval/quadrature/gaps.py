"""Replace the gap of a kink by simpler factors whose product has the same sign."""

from functools import lru_cache, reduce

import sympy as sp

from symbounds.expressions.conditionals import find_kink

MAX_FACTORED_OPERATIONS = 60
MAX_FACTORED_DEGREE = 8


def _list_powers(term: sp.Expr) -> list[tuple[sp.Expr, sp.Expr]]:
    return [factor.as_base_exp() for factor in sp.Mul.make_args(term) if factor != 1]


def _compare_products(a: sp.Expr, b: sp.Expr) -> sp.Expr | None:
    """Return h(a) − h(b) for an increasing h, a logarithm or a root, if that is simpler."""
    sides = _list_powers(a), _list_powers(b)
    powers = [*sides[0], *sides[1]]
    if not all(base.is_positive for base, _ in powers if base.is_number):
        return None
    if not (exponents := [p for base, p in powers if not base.is_number]):
        left, right = (sum(p * sp.log(base) for base, p in side) for side in sides)
        return left - right
    if not all(p.is_Rational for p in exponents) or (n := abs(reduce(sp.gcd, exponents))) <= 1:
        return None
    if not n.is_odd and any(p.is_odd and not base.is_positive for base, p in powers):
        return None  # a factor may be negative, and the root is not odd
    left, right = (
        sp.Mul(*((abs(base) if p.is_even else base) ** (p / n) for base, p in side))
        for side in sides
    )
    return left - right


def _is_definite_quadratic(expr: sp.Expr) -> bool:
    """Return whether expr = a·t² + b·t + c for some t, with a > 0 and b² − 4ac < 0."""
    for t in expr.free_symbols:
        if expr.is_polynomial(t) is True and (polynomial := sp.Poly(expr, t)).degree() == 2:
            a, b, c = polynomial.all_coeffs()
            if a.is_positive and sp.expand(b**2 - 4 * a * c).is_negative:
                return True
    return False


def _simplify_factor(factor: sp.Expr) -> sp.Expr:
    """Return an expression with the sign of `factor`, where that is defined."""
    if factor.is_positive or factor.is_negative:
        return sp.S.One if factor.is_positive else sp.S.NegativeOne
    if factor.is_Add and len(factor.args) == 2:
        for a, b in (factor.args, factor.args[::-1]):
            if (difference := _compare_products(a, -b)) is not None:
                return difference
    return factor


@lru_cache(maxsize=1024)
def factor_gap(gap: sp.Expr) -> tuple[sp.Expr, ...]:
    """Return factors whose product has the sign of `gap`, where that is defined."""
    gap = _simplify_factor(gap)
    is_small = sp.count_ops(gap) <= MAX_FACTORED_OPERATIONS and all(
        abs(p.exp) <= MAX_FACTORED_DEGREE for p in gap.atoms(sp.Pow) if p.exp.is_Rational
    )
    if not is_small or any(map(find_kink, gap.atoms(sp.Function))):
        return (gap,)
    numerator, denominator = gap.as_numer_denom()
    if not denominator.is_positive:
        return (*factor_gap(numerator), denominator)
    factors = sp.Mul.make_args(sp.factor(numerator))
    if sum(not factor.is_number for factor in factors) < 2:
        return (gap if denominator.is_number else numerator,)
    bases = (f.base if f.is_Pow and f.exp.is_odd else f for f in factors)
    return tuple(_simplify_factor(base) for base in bases if not _is_definite_quadratic(base))
