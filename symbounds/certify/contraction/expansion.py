"""Second-order expansions of h(f)·|f′| on boxes, about the conditional mean of the noise."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import sympy as sp

from symbounds.certify.contraction.batches import BoxBatch
from symbounds.certify.contraction.partition import enclose_weighted, select_smaller, to_linear
from symbounds.chain.stage import X
from symbounds.errors import NotProved
from symbounds.expressions.calculus import differentiate, memoize, split_summands
from symbounds.interval.arrays import (
    REALS,
    TINY,
    ULP,
    Array,
    Interval,
    enclose_constant,
    ignore_float_errors,
    multiply_up,
)
from symbounds.interval.boxes import Boxes, Tail
from symbounds.interval.growth import ScaledEnclosure, TailOrder
from symbounds.interval.taylor import AffineForm, compute_midpoint, make_mean_value_form

_ZERO = np.zeros(())


def enclose_derivative(boxes: Boxes, expr: sp.Expr, v: sp.Symbol) -> Interval:
    """Enclose the difference quotients of `expr` in v on each box; ℝ where it may jump."""
    with suppress(NotProved):  # there may be no rule for the derivative
        derivative = boxes(differentiate(expr, v)).range
        is_lipschitz = boxes._is_lipschitz(expr, v, boxes)
        return derivative if np.all(is_lipschitz) else derivative.where(is_lipschitz, REALS)
    return REALS


def _expand_mean(batch: BoxBatch, expr: sp.Expr) -> AffineForm:
    """Return a form of E[expr | box], at the position t in [−1, 1] of the state's cell.

    The path from the centre first changes the state, with the noises at their centres.
    """
    boxes, centres, terms = batch.unsharpened_boxes, batch.centred.boxes, []
    if X in expr.free_symbols:
        cells = batch.get_cells(X)[boxes.index[X]]
        half_width, error = (cells.hi - cells.lo) / 2, 4 * ULP * cells.magnitude + TINY
        segments = replace(centres, sides={**centres.sides, X: boxes.sides[X]})
        offset = AffineForm(_ZERO, half_width, error)
        terms.append((enclose_derivative(segments, expr, X), offset, half_width + error))
    for w, noise in batch.noise.items():
        if w in expr.free_symbols:
            bias, deviation = noise.moments.bias, noise.moments.deviation
            offset = AffineForm(_ZERO, _ZERO, bias[boxes.index[w]])
            deviation = offset.radius if _is_affine(expr, w) else deviation[boxes.index[w]]
            terms.append((enclose_derivative(boxes, expr, w), offset, deviation))
    return make_mean_value_form(centres(expr).range, terms)


def _is_affine(expr: sp.Expr, w: sp.Symbol) -> bool:
    """Return whether ∂expr/∂w is independent of w, so that only the mean of w matters."""
    with suppress(NotProved):
        return w not in differentiate(expr, w).free_symbols
    return False


def expand_boxes(batch: BoxBatch, slope: Interval, span: Interval, term_count: int) -> list[Array]:
    """Return coefficients (a₊, a₋, a′, b, b′, e) for bounded boxes on which |f′| ∈ `slope`.

    Let f ∈ `span`, and let z run from −1 to 1 across it. At the position t in the state's cell,

        E[(c + m·z(f))·|f′|; box] ≤ (a± + a′t)·c + (b + b′t)·m + e·|m|,

    with a₊ for c ≥ 0 and a₋ for c ≤ 0. It includes the rounding of a sum of `term_count` terms.
    """
    branch = batch.branch
    f = AffineForm.from_range(batch.boxes(branch.f).range & span)
    f = f.select_narrower(_expand_mean(batch, branch.f))
    signed = _expand_mean(batch, branch.slope)  # if continuous and nonzero, it keeps its sign
    absolute = AffineForm(
        np.abs(signed.centre), np.sign(signed.centre) * signed.tilt, signed.radius
    )
    s = AffineForm.from_range(slope).select_narrower(absolute, slope.lo > signed.radius)
    p = batch.probability
    scale = 2 / (span.hi - span.lo)
    a = p.hi * s.centre
    common = multiply_up(p.hi - p.lo + 16 * (term_count + 16) * ULP * p.hi, slope.hi)
    spread = np.maximum(slope.hi - s.centre, s.centre - slope.lo)
    return [
        a + (common + p.hi * s.radius),
        a - (common + p.hi * s.radius),
        p.hi * s.tilt,
        a * (scale * (f.centre - span.lo) - 1),
        a * (scale * f.tilt),
        common + p.hi * spread + a * (scale * f.radius),
    ]


def enclose_weighted_slope(
    batch: BoxBatch, tail: Tail, weight: TailOrder, factor: sp.Expr | None = None
) -> list[ScaledEnclosure]:
    """Return terms whose sum is at least weight(f)·|factor|, for a weight on the target's `tail`.

    The default factor is f′. If the state is in a tail, each of its summands may need a different
    bound on f. Splitting loses cancellation, so on an unbounded tail of the state it is used only
    in a noise's tail.
    """
    branch, tails = batch.branch, batch.boxes.tails
    factor = branch.slope if factor is None else factor
    should_split = X in tails and weight.a and (len(tails) > 1 or not tails[X].is_infinite)
    summands = split_summands(factor) if should_split else (factor,)
    return [enclose_weighted(batch.boxes, branch.f, tail, weight, term) for term in summands]


def bound_weighted_mean(
    batch: BoxBatch,
    tail: Tail,
    weight: TailOrder,
    source_weight: TailOrder,
    factor: sp.Expr | None = None,
) -> Array:
    """Bound E[weight(f)·|factor|; box]/source_weight(x) by its supremum on each box."""
    terms = enclose_weighted_slope(batch, tail, weight, factor)
    total = sum(batch.bound_mean(term, source_weight) for term in terms)
    return multiply_up(total, 1 + len(terms) * ULP)


@ignore_float_errors
def bound_tail_line(
    batch: BoxBatch, tail: Tail, weight: TailOrder, source_weight: TailOrder
) -> Array:
    """Bound E[G; box]/source_weight(x) for G = weight(f)·|f′|, to second order where G is smooth.

    Return the values of a line at both edges of the state's cell; on a tail they are equal.
    """
    line = to_linear(bound_weighted_mean(batch, tail, weight, source_weight).ravel())
    if not batch.boxes.tails.keys() - {X}:
        ratios = _bound_log_ratios(batch, tail, weight)
        exponents = np.stack([batch.broadcast_array(u).ravel() for u in ratios])
        if np.any(is_valid := exponents.max(axis=0) < 0.5):
            mean = bound_weighted_mean(batch.centred, tail, weight, source_weight).ravel()
            factors = (1 + 8 * ULP) / (1 - exponents)  # exp u ≤ 1/(1 − u)
            line = select_smaller(line, np.where(is_valid, multiply_up(mean, factors), np.inf))
    return line.reshape(2, *batch.boxes.shape)


def _bound_log_ratios(batch: BoxBatch, tail: Tail, weight: TailOrder) -> tuple[Array, Array]:
    """Bound log(E[G | box]/G(centres)) at both edges of the state's cell, by a convex function.

    Let ∂ log G ∈ D for a noise with a cell of width Δ and the conditional variance σ². That noise
    adds at most |D|·bias + rad D·σ + (|D|·σ)²/(2 − 2|D|·Δ/3).
    """
    branch, boxes, total = batch.branch, batch.unsharpened_boxes, _ZERO

    def enclose_total_derivative(v: sp.Symbol) -> Interval:
        derivative = _enclose_log_derivative(boxes, branch.slope, v)
        if weight.k:
            rate = enclose_constant(weight.k * (1 if tail.edge > 0 else -1))
            return derivative + rate * enclose_derivative(boxes, branch.f, v)
        if weight.a:
            distance = _enclose_log_derivative(boxes, branch.f - tail.origin, v)
            return derivative + enclose_constant(weight.a * tail.direction) * distance
        return derivative

    for w, noise in batch.noise.items():
        index, derivative = boxes.index[w], enclose_total_derivative(w)
        cells, largest = batch.get_cells(w)[index], derivative.magnitude
        sigma, z = np.sqrt(noise.moments.variance[index]), largest * (cells.hi - cells.lo)
        linear = largest * noise.moments.bias[index] + (derivative.hi - derivative.lo) * sigma / 2
        quadratic = np.where(z < 1.5, (largest * sigma) ** 2 / (2 - 2 * z / 3), np.inf)
        total = (total + linear + quadratic) * (1 + 16 * ULP)
    if X in boxes.tails:
        return total, total
    cells, derivative = batch.get_cells(X)[boxes.index[X]], enclose_total_derivative(X)
    centres = Interval.of(compute_midpoint(cells))
    left, right = (
        (derivative * (Interval.of(edge) - centres) + Interval.of(total)).hi
        for edge in (cells.lo, cells.hi)
    )
    return left, right


@memoize
def _divide_derivative(expr: sp.Expr, v: sp.Symbol) -> sp.Expr:
    return differentiate(expr, v) / expr


def _enclose_log_derivative(boxes: Boxes, expr: sp.Expr, w: sp.Symbol) -> Interval:
    """Return D with ∂expr/∂w ∈ D·expr on each box; ℝ where `expr` may jump or be 0."""
    if w not in expr.free_symbols:
        return Interval.of(0.0)
    with suppress(NotProved):
        ratio = boxes(_divide_derivative(expr, w)).range
        return ratio.where(boxes._is_lipschitz(expr, w, boxes) & boxes(expr).nonzero, REALS)
    return REALS
