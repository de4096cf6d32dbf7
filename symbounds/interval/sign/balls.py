"""Prove a sign in Arb on one cell of parameters, which may be unbounded."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import sympy as sp
from flint import arb

from symbounds.errors import NotProved
from symbounds.expressions.conditionals import DISCONTINUOUS_NODES
from symbounds.expressions.decisions import PRECISIONS
from symbounds.expressions.domain import Domain
from symbounds.interval.ball import evaluate_ball, get_exact_endpoints
from symbounds.interval.precision import use_precision
from symbounds.interval.quadrature.gauss import make_ball_between
from symbounds.interval.quadrature.tails import HalfLine
from symbounds.interval.sign.symbolic import infer_structural_sign

_s = sp.Dummy("s", positive=True)

type Cell = Mapping[sp.Symbol, Domain]


def enclose_domain(domain: Domain) -> arb:
    """Return a ball that contains `domain`; it is not finite if `domain` is unbounded."""
    return make_ball_between(evaluate_ball(domain.lo).lower(), evaluate_ball(domain.hi).upper())


@lru_cache(maxsize=4096)
def choose_interior_point(domain: Domain) -> sp.Rational:
    """Return a simple fraction far from the endpoints: equality tends to hold at such points."""
    if domain.lo == -sp.oo:
        reflected = Domain(-domain.hi, sp.oo)
        return sp.S.Zero if domain.hi == sp.oo else -choose_interior_point(reflected)
    for precision in PRECISIONS:
        with use_precision(precision):
            lo = _get_rational_bounds(domain.lo)[1]
            hi = sp.oo if domain.hi == sp.oo else _get_rational_bounds(domain.hi)[0]
        if hi == sp.oo:
            return sp.S.Zero if lo < 0 else max(sp.S.One, 2 * sp.ceiling(lo), lo**2 // 16)
        if lo < hi:
            return _find_simplest_fraction(lo + (hi - lo) / 4, hi - (hi - lo) / 4)
    raise NotProved(f"no interior point of {domain} was found at {precision} bits")


def _get_rational_bounds(constant: sp.Expr) -> tuple[sp.Rational, sp.Rational]:
    if constant.is_Rational:
        return constant, constant
    if not (ball := evaluate_ball(constant)).is_finite():
        raise NotProved(f"the endpoint {constant} has no finite enclosure")
    return get_exact_endpoints(ball)


def _find_simplest_fraction(a: sp.Rational, b: sp.Rational) -> sp.Rational:
    """Return the fraction in [a, b] with the least denominator, by continued fractions."""
    integer_parts = []
    while (integer := sp.floor(a)) != a and integer + 1 > b:
        integer_parts.append(integer)
        a, b = 1 / (b - integer), 1 / (a - integer)
    result = min(max(sp.S.Zero, sp.ceiling(a)), sp.floor(b))
    for integer in reversed(integer_parts):
        result = integer + 1 / result
    return result


def bisect_domain(domain: Domain) -> tuple[Domain, Domain]:
    """Split `domain` at `choose_interior_point`, which belongs to both parts."""
    point = choose_interior_point(domain)
    return (
        Domain(domain.lo, point, (domain.closed[0], True)),
        Domain(point, domain.hi, (True, domain.closed[1])),
    )


def enclose_up_to_scale(expr: sp.Expr, cell: Cell) -> arb:
    """Return a ball that contains a positive multiple of each value of `expr` on `cell`.

    The ball is NaN unless `expr` is proved to be defined on the whole cell.
    """
    balls = {p: enclose_domain(domain) for p, domain in cell.items() if expr.has(p)}
    if (value := evaluate_ball(expr, balls)).is_finite():
        return value
    for p in balls:
        if (half_line := _map_to_half_line(cell[p])) and half_line[1] >= 1:
            image, start = half_line
            others = {q: ball for q, ball in balls.items() if q != p}
            with suppress(ValueError):  # an argument of Max or Min is not real
                tail = HalfLine(_s, start.lower(), others)
                bound = tail.bound_with_sign(expr.xreplace({p: image}))
                if bound.c.is_finite() and bound.k.is_finite():
                    return bound.c
    return arb.nan()


def _map_to_half_line(domain: Domain) -> tuple[sp.Expr, arb] | None:
    """For a half-open domain, return a function of s that covers it on s ≥ start, and start."""
    lo, hi = domain.lo, domain.hi
    if domain.closed[0] == domain.closed[1]:
        return None
    if not domain.is_bounded:
        return (_s, evaluate_ball(lo)) if hi == sp.oo else (-_s, -evaluate_ball(hi))
    return (hi - 1 / _s if domain.closed[0] else lo + 1 / _s), 1 / evaluate_ball(hi - lo)


@lru_cache(maxsize=256)
def _differentiate_continuous(expr: sp.Expr, p: sp.Symbol) -> sp.Expr | None:
    """Return ∂expr/∂p, or None if `expr` may jump or its derivative has no enclosure."""
    if expr.has(*DISCONTINUOUS_NODES):
        return None
    derivative = expr.diff(p)
    return None if derivative.has(sp.Derivative, sp.re, sp.im, sp.meijerg) else derivative


def is_positive_on_cell(expr: sp.Expr, cell: Cell, strict: bool, depth: int = 4) -> bool:
    """Prove expr > 0, or expr ≥ 0 if not `strict`, on `cell`.

    If the enclosure does not suffice, prove that `expr` is monotone in one parameter and reduce to
    the face that has its minimum. Monotonicity is proved likewise, up to `depth` derivatives.
    """
    cell = {p: domain for p, domain in cell.items() if expr.has(p)}
    if not cell:
        return infer_structural_sign(expr, {}, strict) == 1 and evaluate_ball(expr).is_finite()
    value = enclose_up_to_scale(expr, cell)
    if value > 0 or (value >= 0 and not strict):
        return True
    if not value.is_finite() or value < 0 or not depth:
        return False
    for p, domain in cell.items():
        derivative = _differentiate_continuous(expr, p)
        for index, (sign, endpoint) in enumerate(((1, domain.lo), (-1, domain.hi))):
            if derivative is None or endpoint.is_infinite:
                continue
            closed = (domain.closed[0] or index == 0, domain.closed[1] or index == 1)
            extended = {**cell, p: replace(domain, closed=closed)}
            if not (domain.closed[index] or enclose_up_to_scale(expr, extended).is_finite()):
                continue
            remaining_depth = depth - 1 if len(cell) == 1 else 0
            if is_positive_on_cell(sign * derivative, extended, False, remaining_depth):
                return is_positive_on_cell(expr.xreplace({p: endpoint}), cell, strict, depth)
    return False
