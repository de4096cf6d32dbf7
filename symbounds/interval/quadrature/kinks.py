"""Split a box along the kinks and jumps of an integrand, so that each part is smooth."""

from functools import lru_cache

import sympy as sp
from flint import acb, arb, ctx

from symbounds.expressions.conditionals import DISCONTINUOUS_NODES, Select, find_kink
from symbounds.expressions.functions import Kink, find_function_spec
from symbounds.interval.ball import Values, get_exact_endpoints
from symbounds.interval.quadrature.derived import ImplicitRoot
from symbounds.interval.quadrature.gaps import factor_gap
from symbounds.interval.quadrature.gauss import (
    Box,
    enclose_continuation,
    enclose_on_box,
    make_ball_between,
)
from symbounds.interval.quadrature.ranges import prove_sign

MAX_UNDECIDED_INTERVALS = 64

type Parts = list[tuple[sp.Expr, Box]]  # integrands and their boxes


@lru_cache(maxsize=1024)
def _find_kinks(expr: sp.Expr) -> dict[sp.Expr, Kink]:
    """Return the piecewise nodes of `expr` with their branches, innermost first."""
    return {node: kink for node in sp.postorder_traversal(expr) if (kink := find_kink(node))}


def list_gaps(expr: sp.Expr) -> list[sp.Expr]:
    """Return the expressions whose signs select the branches of `expr`."""
    return [kink.gap for kink in _find_kinks(expr).values()]


@lru_cache(maxsize=1024)
def _separate_factors(expr: sp.Expr, node: sp.Expr) -> sp.Expr:
    """Replace the gap of `node` by the product of the signs of its factors."""
    gap, above, below = _find_kinks(expr)[node]
    if (factors := factor_gap(gap)) == (gap,):
        return expr
    sign = sp.Mul(*map(sp.sign, factors))
    if isinstance(node, DISCONTINUOUS_NODES):
        return expr.xreplace({node: node.func(sign, *node.args[1:])})
    return expr.xreplace({node: Select(sign, above, below)})


@lru_cache(maxsize=1024)
def _select_branch(expr: sp.Expr, node: sp.Expr, sign: int) -> sp.Expr:
    """Replace `node` by its branch for a gap of this sign; keep it if `sign` is 0."""
    kink = _find_kinks(expr)[node]
    return expr.xreplace({node: kink.above if sign > 0 else kink.below}) if sign else expr


@lru_cache(maxsize=1024)
def _drop_positive_factors(gap: sp.Expr) -> sp.Expr:
    """Keep the sign of `gap` except on the faces s = 0: each variable is a positive symbol."""
    return sp.Mul(*(f for f in sp.Mul.make_args(gap) if not f.is_positive))


def is_below_resolution(low: arb, high: arb) -> bool:
    """Return whether [low, high] is too narrow to split at the current precision."""
    return bool(high - low < abs(high) * arb(2) ** (16 - ctx.prec))


@lru_cache(maxsize=1024)
def _differentiate_smooth(gap: sp.Expr, t: sp.Symbol) -> sp.Expr | None:
    """Return ∂gap/∂t, or None if a function of `t` in `gap` has no derivative in the table."""
    specs = (find_function_spec(node) for node in gap.atoms(sp.Function) if node.has(t))
    return gap.diff(t) if all(spec and spec.derivative for spec in specs) else None


def _bracket_root(
    gap: sp.Expr, t: sp.Symbol, low: arb, high: arb, values: Values
) -> tuple[arb, arb, int] | None:
    """Return (a, b, σ) such that `gap` has the sign −σ on (low, a) and σ on (b, high).

    By the mean value theorem, gap(x) = d·(x − n) for some d in the ball D of the slope, and n in
    the ball m − gap(m)/D. Return None unless D has a sign and [a, b] is at most half as wide.
    """
    if (derivative := _differentiate_smooth(gap, t)) is None:
        return None
    slope, m = enclose_on_box(derivative, {t: (low, high)}, values), ((low + high) / 2).mid()
    root = m - enclose_on_box(gap, {t: (m, m)}, values) / slope
    if not (root.is_finite() and enclose_on_box(gap, {t: (low, high)}, values).is_finite()):
        return None
    a, b = (min(max(x, low), high) for x in (root.lower(), root.upper()))  # all are exact
    return (a, b, 1 if slope > 0 else -1) if 2 * (b - a) < high - low else None


def isolate_roots(
    gap: sp.Expr, t: sp.Symbol, box: Box, values: Values
) -> list[tuple[arb, arb, int]]:
    """Partition `box[t]` into (low, high, sign of `gap`). Intervals of sign 0 hold the roots."""
    intervals, undecided = [], [box[t]]
    min_width = (box[t][1] - box[t][0]) * arb(4) ** -ctx.prec  # for a root at 0
    for _ in range(ctx.prec - 16):
        if not 0 < len(undecided) <= MAX_UNDECIDED_INTERVALS:
            break
        pending, undecided = undecided, []
        for low, high in pending:
            middle = ((low + high) / 2).mid()
            signs = (prove_sign(gap, {t: (x, x)}, values) for x in (low, middle, high))
            is_narrow = high - low < min_width or is_below_resolution(low, high)
            if is_narrow or not any(signs):  # as with wide `values`
                intervals.append((low, high, 0))
                continue
            if bracket := _bracket_root(gap, t, low, high, values):
                a, b, sign = bracket
                intervals += [
                    part for part in ((low, a, -sign), (b, high, sign)) if part[0] < part[1]
                ]
                undecided += [(a, b)] if a < b or low < a < high else []
                continue
            for half in ((low, middle), (middle, high)):
                if sign := prove_sign(gap, {t: half}, values):
                    intervals.append((*half, sign))
                else:
                    undecided.append(half)
    intervals += [(low, high, 0) for low, high in undecided]
    merged: list[tuple[arb, arb, int]] = []
    for low, high, sign in sorted(intervals, key=lambda interval: interval[:2]):
        if merged and merged[-1][2] == sign:
            low = merged.pop()[0]
        merged.append((low, high, sign))
    return merged


def _find_linear_root(
    gap: sp.Expr, t: sp.Symbol, box: Box, values: Values
) -> tuple[sp.Expr, int] | None:
    """If `gap` is linear in `t`, return its root, clamped to the box, and the sign of its slope."""
    if gap.is_polynomial(t) is not True or (slope := gap.diff(t)).has(t):
        return None
    if not (sign := prove_sign(slope, box, values)):
        return None
    low, high = (get_exact_endpoints(endpoint)[0] for endpoint in box[t])
    return _clamp_root(-gap.xreplace({t: 0}) / slope, sign * gap, t, low, high), sign


def _find_implicit_root(
    gap: sp.Expr, t: sp.Symbol, box: Box, values: Values
) -> tuple[sp.Expr, int] | None:
    """Like `_find_linear_root`, for a gap in two variables that is smooth and monotone in `t`."""
    w, *others = (s for s in box if s != t and gap.has(s))
    real_box = {s: acb(make_ball_between(*interval)) for s, interval in box.items()}
    if others or not enclose_continuation(gap, real_box, values).is_finite():
        return None
    if (slope := _differentiate_smooth(gap, t)) is None or not (
        sign := prove_sign(slope, box, values)
    ):
        return None
    root = ImplicitRoot(sign * gap, t, w, *box[t], values).to_expression()
    low, high = (get_exact_endpoints(endpoint)[0] for endpoint in box[t])
    return _clamp_root(root, sign * gap, t, low, high), sign


def _clamp_root(root: sp.Expr, gap: sp.Expr, t: sp.Symbol, low: sp.Expr, high: sp.Expr) -> sp.Expr:
    """Return the point of [low, high] nearest to the root of `gap`, which increases in `t`."""
    return Select(-gap.xreplace({t: low}), Select(gap.xreplace({t: high}), root, high), low)


def _split_at_root(
    expr: sp.Expr, node: sp.Expr, t: sp.Symbol, box: Box, root: sp.Expr, sign: int
) -> Parts:
    """Return both sides of t = root, each rescaled to [0, 1]. The gap has `sign` above it."""
    low, high = (get_exact_endpoints(endpoint)[0] for endpoint in box[t])
    return [
        (
            (b - a) * _select_branch(expr, node, side).xreplace({t: a + (b - a) * t}),
            {**box, t: (arb(0), arb(1))},
        )
        for a, b, side in ((low, root, -sign), (root, high, sign))
    ]


def split_at_kink(expr: sp.Expr, box: Box, values: Values) -> Parts:
    """Return integrals that sum to the given one and have one kink fewer, or none."""
    kinks = [
        (node, kink.gap, [t for t in box if kink.gap.has(t)])
        for node, kink in _find_kinks(expr).items()
        if node.has(*box)
    ]
    for node, gap, _ in kinks:
        if sign := prove_sign(_drop_positive_factors(gap), box, values):
            return [(_select_branch(expr, node, sign), box)]
    for node, gap, variables in kinks:
        intervals = isolate_roots(gap, variables[0], box, values) if len(variables) == 1 else []
        if any(sign for _, _, sign in intervals):
            return [
                (_select_branch(expr, node, sign), {**box, variables[0]: (low, high)})
                for low, high, sign in intervals
                if low < high
            ]
    coupled = [kink for kink in kinks if len(kink[2]) > 1]
    for node, _, _ in coupled:
        if (separated := _separate_factors(expr, node)) != expr:
            return [(separated, box)]
    for find_root in (_find_linear_root, _find_implicit_root):
        for node, gap, variables in coupled:
            for t in variables:
                if root := find_root(gap, t, box, values):
                    return _split_at_root(expr, node, t, box, *root)
    return []
