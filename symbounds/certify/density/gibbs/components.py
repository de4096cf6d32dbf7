"""Lower bounds on integrals over the latent variables, by Jensen's inequality.

Components (wₖ, rₖ), with weights wₖ and probability measures rₖ, *minorize* a measure G if
∫ exp(L) dG ≥ Σ wₖ·exp(∫ L drₖ) for every L. Here G has the density exp Σgᵢ(yᵢ).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import sympy as sp

from symbounds.certify.density.function import BLOCK_SIZE, broadcast_interval
from symbounds.certify.density.gibbs.cells import Grid
from symbounds.certify.density.gibbs.model import TOTAL, Latent, Model
from symbounds.certify.density.witness import MAX_MAGNITUDE, Witness
from symbounds.chain.statements import Operand
from symbounds.errors import NotProved
from symbounds.expressions.domain import Domain
from symbounds.interval import elementary
from symbounds.interval.arrays import ULP, ZERO, Array, Interval, enclose_constant
from symbounds.interval.axis import get_inner_bounds
from symbounds.interval.taylor import Jet, enclose_jet, enclose_value, sum_intervals
from symbounds.reasons import InvalidWitness, LimitExceeded

MAX_LATENT_CELLS = 5_000_000
MAX_BINS = 1 << 15  # in the range of the sum, when the lattice spacing is chosen
NEGLIGIBLE_MASS = 1e-12  # relative to the largest; dropping a component keeps a lower bound
UNDERFLOW = 1e-200  # exceeds the effect of underflow on a moment of a residual


@dataclass(frozen=True)
class Components:
    """Lower bounds on log wₖ, enclosures of ∫ S drₖ, and upper bounds on ∫ B drₖ."""

    log_weights: Array
    means: Interval
    log_normalizers: Array


@dataclass(frozen=True)
class Term:
    """Components of one latent element, with an upper bound on Var t and the range of t."""

    log_weights: Array
    means: Interval
    variances: Array
    ranges: Interval


def list_latent_grids(model: Model, witness: Witness) -> Iterator[tuple[Latent, slice, Grid]]:
    """Yield grids with a row per element, for slices of the flattened elements of each latent.

    The grid `latent` has equally many knots per element. For a continuous element, each interval
    between knots is cut into `subdivision` cells. A discrete one takes the integers in its range.
    """
    knots: Array = np.array(witness.grids.get("latent", []), float)
    subdivision, count = int(witness.settings.get("subdivision", 0)), model.latent_count
    if len(knots) % count or len(knots) < 2 * count or subdivision < 1:
        raise NotProved(InvalidWitness(f"expected 2 or more knots for each of {count} latents"))
    knots, offset = knots.reshape(count, -1), 0
    if np.any(np.diff(knots) < 0) or np.any(np.abs(knots) > MAX_MAGNITUDE):
        raise NotProved(InvalidWitness("the latent knots must be sorted and at most 1e50 in size"))
    for latent in model.latents:
        rows, offset = knots[offset : offset + latent.count], offset + latent.count
        lower, upper = compute_support_bounds(model, latent)
        if np.any(rows[:, 0] < lower) or np.any(rows[:, -1] > upper):
            raise NotProved(InvalidWitness(f"a knot of {latent.draw.symbol} is not in its support"))
        is_continuous = latent.draw.distribution.is_continuous
        if not is_continuous and np.any(np.abs(rows) > 2.0**50):
            raise NotProved(InvalidWitness(f"a value of {latent.draw.symbol} exceeds 2^50"))
        firsts, lasts = np.ceil(rows[:, :1]), np.floor(rows[:, -1:])
        size = (rows.shape[1] - 1) * subdivision if is_continuous else max(lasts - firsts)[0] + 1
        if size * count > MAX_LATENT_CELLS:
            total = int(size * count)
            raise NotProved(LimitExceeded("the latent grid", total, "cells", MAX_LATENT_CELLS))
        length = max(BLOCK_SIZE // max(int(size), 1), 1)
        for index in (slice(i, i + length) for i in range(0, latent.count, length)):
            if is_continuous:
                yield latent, index, Grid.from_edges(_subdivide(rows[index], subdivision))
            elif size < 1:
                raise NotProved(InvalidWitness(f"the grid of {latent.draw.symbol} is empty"))
            else:  # shorter rows repeat their last point
                points = np.minimum(firsts[index] + np.arange(size), lasts[index])
                yield latent, index, Grid.from_points(points)


def compute_support_bounds(model: Model, latent: Latent) -> tuple[Array, Array]:
    """Return the least and the greatest double in the support of each element."""
    support = latent.draw.support
    pairs = model.blocks.evaluate_elements(sp.Tuple(support.lo, support.hi), latent.draw.shape)
    bounds = np.array([get_inner_bounds(Domain(lo, hi, support.closed)) for lo, hi in pairs])
    return bounds[:, 0], bounds[:, 1]


def _subdivide(knots: Array, subdivision: int) -> Array:
    left, right = knots[:, :-1, None], knots[:, 1:, None]
    edges = np.clip(left + (right - left) * (np.arange(subdivision) / subdivision), left, right)
    return np.sort(np.hstack([edges.reshape(len(knots), -1), knots[:, -1:]]))


def enclose_on_grid(
    model: Model, latent: Latent, index: slice, grid: Grid, expr: sp.Expr
) -> tuple[Interval, Jet]:
    """Enclose the average of `expr` on each cell of the latent variable, and its jet there."""
    y = latent.draw.symbol
    columns = model.statistic.scope.flatten_data(Operand(expr, latent.draw.shape))
    data = {symbol: Jet(column[index, None]) for symbol, column in columns.items()}
    jet = at_midpoints = enclose_jet(expr, data | {y: Jet(grid.midpoints)})
    if grid.is_continuous:
        jet = enclose_jet(expr, data | {y: Jet.from_variable(grid.cells)})
    return grid.enclose_average(at_midpoints.value, jet), jet


def list_terms(model: Model, witness: Witness) -> Iterator[Term]:
    """Yield components for each element: r is uniform on a cell, and w = size·exp(∫ g dr).

    If |t′| ≤ c on a cell, then Var t ≤ c²·width²/12, and t is within c·width of its mean.
    """
    for latent, index, grid in list_latent_grids(model, witness):
        shape = grid.cells.lo.shape
        log_bases, _ = enclose_on_grid(model, latent, index, grid, latent.log_base)
        means, jet = enclose_on_grid(model, latent, index, grid, latent.statistic)
        log_weights = (log_bases + grid.log_sizes).lo
        variation = broadcast_interval(abs(jet.first) * abs(grid.widths), shape)
        variances = (variation**2 / enclose_constant(12)).hi
        ranges = (means + Interval(-variation.hi, variation.hi)) & jet.value
        if not grid.is_continuous:
            log_weights = np.where(np.diff(grid.cells.lo, prepend=-1.0) > 0, log_weights, -np.inf)
        for i in range(shape[0]):
            yield Term(log_weights[i], means[i], variances[i], ranges[i])


def build_single_components(model: Model, witness: Witness) -> Components:
    """Return a component for each cell of the only latent element."""
    (term,), (cells,) = list_terms(model, witness), list_latent_grids(model, witness)
    log_normalizers, _ = enclose_on_grid(model, *cells, model.update_log_normalizer)
    return Components(term.log_weights, term.means, log_normalizers.hi[0])


@dataclass(frozen=True)
class _Lattice:
    """Components whose sums are spacing·(start + k + R), with a residual R ≥ 0 on average.

    The rows of `moments` are w, w·(lower bound on E R), w·(upper bound on E R) and
    w·(upper bound on E R²). Each is computed with at most `rounding_count` relative roundings.
    """

    start: int
    moments: Array
    rounding_count: int

    def drop_negligible(self) -> _Lattice:
        is_kept = self.moments[0] >= NEGLIGIBLE_MASS * self.moments[0].max()
        first, last = np.flatnonzero(is_kept)[[0, -1]]
        moments = np.where(is_kept, self.moments, 0.0)[:, first : last + 1]
        return _Lattice(self.start + int(first), moments, self.rounding_count)

    def convolve(self, other: _Lattice) -> _Lattice:
        """Take products of components, and merge those whose lattice indices have one sum."""
        a, b = self.moments, other.moments
        moments = [np.convolve(a[0], b[0])]
        moments += [np.convolve(a[i], b[0]) + np.convolve(a[0], b[i]) for i in (1, 2, 3)]
        moments[3] += 2 * np.convolve(a[2], b[2])
        count = self.rounding_count + other.rounding_count + min(a.shape[1], b.shape[1]) + 4
        return _Lattice(self.start + other.start, np.array(moments), count).drop_negligible()


def _merge_bins(bins: Array, weights: Array, lower: Array, upper: Array, squares: Array) -> Array:
    return np.array([np.bincount(bins, moment) for moment in (weights, lower, upper, squares)])


def build_sum_components(
    model: Model, terms: list[Term], tilt: float, resolution: float
) -> Components | None:
    """Combine `terms` into about `resolution` components per standard deviation of their sum.

    They minorize G for every `tilt`, and lose least where θ(x) is near it. Return None if no
    component is left.
    """
    selections, shifts, variance, span, magnitude = [], [], 0.0, 0.0, 0.0
    for term in terms:
        is_finite = np.isfinite(term.variances + term.ranges.hi - term.ranges.lo)
        is_finite &= np.isfinite(term.means.hi - term.means.lo)
        slopes = Interval.of(tilt) * term.means
        logs = np.where(is_finite, (Interval.of(term.log_weights) + slopes).lo, -np.inf)
        if not math.isfinite(peak := float(logs.max())):
            return None
        kept = np.flatnonzero(logs > peak + math.log(NEGLIGIBLE_MASS))
        shifts.append(peak + math.log(np.exp(logs[kept] - peak).sum()))
        exponents = (Interval.of(logs[kept]) - Interval.of(shifts[-1])).lo
        weights = elementary.exp(Interval.of(np.minimum(exponents, 0.0), 0.0)).lo
        # The widest cells have little mass, and would widen the range on which B″ is bounded.
        order = np.argsort((term.ranges.lo - term.ranges.hi)[kept], kind="stable")
        is_kept = np.ones(len(kept), bool)
        is_kept[order] = np.cumsum(weights[order]) > 1e-3 / (resolution**2 * len(terms))
        kept, weights = kept[is_kept], weights[is_kept]
        selections.append((kept, weights))
        values = term.means.lo[kept]
        variance += float(weights @ (values - weights @ values) ** 2)
        span += float(np.ptp(values))
        magnitude += float(term.ranges[kept].magnitude.max())
    width = math.sqrt(variance) / resolution
    spacing = max(width / math.sqrt(len(terms)), span / MAX_BINS / math.sqrt(len(terms)))
    spacing = max(spacing, magnitude * 2.0**-40, 1 / MAX_MAGNITUDE)
    if not spacing < MAX_MAGNITUDE:
        return None
    spacing = 2.0 ** round(math.log2(spacing))  # so that division by it is exact

    lattices, extents = [], []
    for term, (kept, weights) in zip(terms, selections, strict=True):
        lower, upper = term.means.lo[kept] / spacing, term.means.hi[kept] / spacing
        bins, ranges = np.floor(lower), term.ranges[kept]
        lower, upper = lower - bins, upper - bins
        squares = upper * upper + term.variances[kept] / spacing**2
        weighted = (weights * moment for moment in (1.0, lower, upper, squares))
        merged = _merge_bins((bins - bins.min()).astype(int), *weighted)
        lattices.append(_Lattice(int(bins.min()), merged, len(kept) + 8).drop_negligible())
        residuals = ranges - Interval.of(bins * spacing)
        extents.append(
            [[residuals.lo.min(), ranges.lo.min()], [residuals.hi.max(), ranges.hi.max()]]
        )
    while len(lattices) > 1:
        lattices = [*lattices[2:], lattices[0].convolve(lattices[1])]
    extent = sum_intervals(Interval(*np.moveaxis(np.array(extents), 0, -1)), len(terms))

    (lattice,) = lattices
    mass, lower, upper, squares = lattice.moments
    factor = max(round(width / spacing), 1)
    bins, steps = np.divmod(np.arange(len(mass)), factor)
    squares = squares + 2 * steps * upper + steps * steps * mass
    moments = _merge_bins(bins, mass, lower + steps * mass, upper + steps * mass, squares)
    kept = np.flatnonzero(moments[0])
    error = 2 * (lattice.rounding_count + factor + 10) * ULP
    rounding = Interval.of(1 - error, 1 + error)
    masses, *others = (Interval.of(row[kept]) * rounding for row in moments)
    least, greatest, second_moments = (moment / masses for moment in others)
    padding, unit = Interval.of(-UNDERFLOW, UNDERFLOW), Interval.of(spacing)
    residuals = Interval(least.lo, greatest.hi) + padding
    variances = abs(second_moments + padding - residuals**2) * unit**2
    origins = Interval.of(lattice.start + kept * float(factor))
    means = (origins + residuals) * unit
    ranges = ((origins + Interval.of(0.0, factor - 1.0)) * unit + extent[0]) & extent[1]

    log_normalizers = bound_expectation(model.update_log_normalizer, means, variances, ranges)
    shift = sum_intervals(Interval.of(np.array(shifts)), len(shifts))
    log_weights = elementary.log(masses) + shift - Interval.of(tilt) * means
    return Components(log_weights.lo, means, log_normalizers)


def bound_expectation(
    function: sp.Expr, means: Interval, variances: Interval, ranges: Interval
) -> Array:
    """E B(S) ≤ B(μ) + Var S·∫₀¹ (1 − u)·sup|B″(μ + u·(range − μ))| du, for μ = E S."""
    curvature = ZERO
    for start, end in pairwise((0.0, 0.5, 0.75, 0.875, 0.96875, 0.9921875, 1.0)):
        reached = means * Interval.of(1 - end) + ranges * Interval.of(end)
        second = enclose_jet(function, {TOTAL: Jet.from_variable(reached | means)}).second
        curvature += abs(second) * Interval.of(((1 - start) ** 2 - (1 - end) ** 2) / 2)
    return (enclose_value(function, {TOTAL: means}) + curvature * variances).hi
