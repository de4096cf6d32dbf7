"""Locate the points at which an integrand may be singular.

A missed point costs time or accuracy. A point that is returned is proved to be what it says.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import sympy as sp
from flint import acb, arb, ctx

from symbounds.expressions.conditionals import find_kink
from symbounds.interval.ball import Values, evaluate_ball, get_exact_endpoints
from symbounds.interval.precision import use_precision
from symbounds.interval.quadrature.gauss import enclose_continuation
from symbounds.interval.quadrature.kinks import isolate_roots

MAX_DEGREE = 12
MAX_ROOTS = 24  # in one window
SEARCH_RADIUS = 2**20
CENTRAL_WINDOW = arb(-8.3), arb(8.3)  # searched apart, since the far parts may stay undecided
ISOLATION_BITS = 64


@dataclass(frozen=True)
class Point:
    """An exact number, or a symbol for a simple root of `equation` whose ball is in the values."""

    location: sp.Expr
    equation: sp.Expr = sp.S.Zero

    def is_root_of(self, g: sp.Expr, t: sp.Symbol) -> bool:
        """Return whether g(t) = 0 here is shown by algebra, given that g is defined here."""
        if self.equation != 0:
            if all(is_small_polynomial(e, t) for e in (g, self.equation)):
                g = sp.rem(g, self.equation, t)
            g = g.xreplace({self.equation: sp.S.Zero, -self.equation: sp.S.Zero})
        value = g.xreplace({t: self.location})
        return bool(value == 0 or sp.expand(value, multinomial=value.is_number, log=False) == 0)


def is_small_polynomial(expr: sp.Expr, t: sp.Symbol) -> bool:
    """Return whether `expr` is a polynomial in `t` alone that is quick to expand."""
    if expr.free_symbols != {t} or expr.is_polynomial(t) is not True:
        return False
    return all(p.exp <= MAX_DEGREE for p in expr.atoms(sp.Pow) if p.has(t))


def list_singular_bases(expr: sp.Expr) -> list[sp.Expr]:
    """Return the arguments of logarithms and the bases of roots and denominators."""
    denominators = [p.base for p in expr.atoms(sp.Pow) if p.exp.is_Integer and p.exp < 0]
    return sorted({*denominators, *list_radicands(expr)}, key=sp.default_sort_key)


def list_radicands(expr: sp.Expr) -> list[sp.Expr]:
    """Return the arguments of logarithms and the bases of roots."""
    bases = [p.base for p in expr.atoms(sp.Pow) if not p.exp.is_Integer]
    return bases + [logarithm.args[0] for logarithm in expr.atoms(sp.log)]


def list_equations(base: sp.Expr, variables: set[sp.Symbol]) -> Iterator[sp.Expr]:
    """Yield expressions without kinks, one of which is likely to be 0 where `base` is."""
    if base.is_positive or not base.has(*variables):
        return
    kinks = (n for n in sp.preorder_traversal(base) if n.has(*variables) and find_kink(n))
    is_sum_of_squares = base.is_Add and all(term.is_nonnegative for term in base.args)
    if base.is_Mul or base.is_Pow or is_sum_of_squares or isinstance(base, sp.Abs):
        parts = base.args[:1] if base.is_Pow else base.args
    elif (node := next(kinks, None)) is not None and (kink := find_kink(node)):
        parts = (kink.gap, *(base.xreplace({node: branch}) for branch in kink[1:]))
    else:
        yield base
        return
    for part in parts:
        yield from list_equations(part, variables)


def _refine_simple_root(g: sp.Expr, t: sp.Symbol, low: arb, high: arb, values: Values) -> arb:
    """Enclose the only root of `g` in [low, high] by interval Newton steps, or return NaN."""
    ball, slope = low.union(high), g.diff(t)

    def enclose(expr: sp.Expr, x: arb) -> arb:
        return enclose_continuation(expr, {t: acb(x)}, values).real

    changes_sign = enclose(g, low) * enclose(g, high) < 0
    if not (changes_sign and enclose(g, ball).is_finite() and abs(enclose(slope, ball)) > 0):
        return arb.nan()
    for _ in range(ctx.prec.bit_length()):
        image = ball.mid() - enclose(g, ball.mid()) / enclose(slope, ball)
        ball = image if image.rad() < ball.rad() else ball
    return ball


def _guess_points(low: arb, high: arb) -> Iterator[Point]:
    """Yield a simple fraction, and a simple fraction of π, if they lie in a narrow [low, high]."""
    for unit, max_denominator in ((sp.S.One, 1000), (sp.pi, 12)):
        ratio = get_exact_endpoints((low / evaluate_ball(unit)).mid())[0]
        guess = unit * ratio.limit_denominator(max_denominator)
        if high - low < 1e-3 and evaluate_ball(guess).overlaps(low.union(high)):
            yield Point(guess)


def _find_roots(
    g: sp.Expr, t: sp.Symbol, window: tuple[arb, arb], values: dict[sp.Symbol, arb]
) -> Iterator[Point]:
    """Yield roots of `g`. Add the ball of each inexact one to `values`."""
    if g.is_polynomial(t) is True and not (slope := g.diff(t)).has(t):
        yield Point(-g.xreplace({t: sp.S.Zero}) / slope)
        return
    if not window[0] < window[1]:
        return
    with use_precision(ISOLATION_BITS):
        cuts = (window[0], *(x for x in CENTRAL_WINDOW if window[0] < x < window[1]), window[1])
        windows = [
            [(low, high) for low, high, sign in isolate_roots(g, t, {t: part}, values) if not sign]
            for part in pairwise(cuts)
        ]
    for low, high in (root for roots in windows if len(roots) <= MAX_ROOTS for root in roots):
        if exact := next((p for p in _guess_points(low, high) if p.is_root_of(g, t)), None):
            yield exact
            continue
        with use_precision(2 * ctx.prec):
            ball = _refine_simple_root(g, t, low, high, values)
        if ball.is_finite():
            values[root := sp.Dummy("root", real=True)] = ball
            yield Point(root, g)


def partition_interval(
    expr: sp.Expr, t: sp.Symbol, limits: tuple[sp.Expr, sp.Expr], values: dict[sp.Symbol, arb]
) -> list[Point]:
    """Return `limits`, and between them the singular points of `expr`, in increasing order."""
    low, high = (arb(float(e)) if e.is_infinite else evaluate_ball(e, values) for e in limits)
    window = max(low.lower(), arb(-SEARCH_RADIUS)), min(high.upper(), arb(SEARCH_RADIUS))
    variables = expr.free_symbols - values.keys()
    equations = {
        factor: None
        for base in list_singular_bases(expr)
        for g in list_equations(base, variables)
        if g.free_symbols & variables == {t}
        for factor, _ in (sp.factor_list(g)[1] if is_small_polynomial(g, t) else [(g, 1)])
    }
    candidates = [point for g in equations for point in _find_roots(g, t, window, values)]
    accepted: list[tuple[arb, Point]] = []
    for point in sorted(candidates, key=lambda point: point.equation != 0):
        ball = evaluate_ball(point.location, values)
        if low < ball < high and not any(ball.overlaps(other) for other, _ in accepted):
            accepted.append((ball, point))
    interior = [point for _, point in sorted(accepted, key=lambda item: item[0])]
    if limits == (-sp.oo, sp.oo) and not any(ball.is_zero() for ball, _ in accepted):
        index = sum(ball < 0 for ball, _ in accepted)
        if all(abs(ball) > 4 for ball, _ in accepted):  # a standard density has its mass near 0
            interior.insert(index, Point(sp.S.Zero))
    return [Point(limits[0]), *interior, Point(limits[1])]
