"""The initial edges of the cells of a state or a noise, and the subdivision of cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symbounds.certify.contraction.noise import NoiseEdges
from symbounds.chain.stage import Stage
from symbounds.distributions import ContinuousDistribution
from symbounds.expressions.domain import Domain
from symbounds.interval.arrays import Array
from symbounds.interval.axis import get_inner_bounds, get_outer_bounds
from symbounds.search.contraction.floats import compile_stage_expression


@dataclass(frozen=True)
class StateSummary:
    """The location and spread of a state in the pilot run."""

    domain: Domain
    median: float
    scale: float
    bulk: tuple[float, float]  # the range of the samples after the transient
    quantiles: Array  # from the minimum to the maximum of all samples
    tail_indices: tuple[float, float]  # α, if P(distance > t) ≈ t^−α on the lower and upper side

    def make_edges(
        self, extent: float, is_coarse: bool = False, extensions: Sequence[float] = (1, 1)
    ) -> Array:
        """Return edges of geometrically widening cells, out to `extent` times the sampled range.

        `extensions` are further factors for the lower and the upper side, if it is unbounded.
        """
        outermost, point_sets = [], [self.quantiles]
        outer = get_outer_bounds(self.domain)
        for side, endpoint in enumerate(get_inner_bounds(self.domain)):
            sign, extreme = 2 * side - 1, self.quantiles[-side]
            if self.domain.closed[side]:
                outermost.append(outer[side])
            elif np.isinf(endpoint):
                margin = max(abs(self.bulk[side] - self.median) / 2, 4 * self.scale)
                distance = extent * (
                    max(1.01 * abs(extreme - self.median), 4 * self.scale) + margin
                )
                edge = sign * self.median + extensions[side] * distance  # must be positive
                outermost.append(sign * max(edge, self.scale, 2 * abs(self.median) * (edge < 0)))
            else:
                width = np.abs(self.quantiles - endpoint).max() or 1.0
                min_gap = 1e-12 * min(width, abs(self.median - endpoint) + self.scale)
                gap = min(max(abs(extreme - endpoint) / 8, min_gap), (outer[1] - outer[0]) / 8)
                gap = max(gap / extent, 1e-11 * abs(endpoint))
                outermost.append(endpoint - sign * gap)
                count = min(int(3 * np.log(max(width / gap, 2))) + 2, 120)
                point_sets.append(endpoint - sign * np.geomspace(gap, max(width, 2 * gap), count))
        low, high = np.arcsinh((np.array(outermost) - self.median) / self.scale)
        count = int(np.clip(3 * (high - low), 24, 160))
        point_sets.append(self.median + self.scale * np.sinh(np.linspace(low, high, count)))
        points = np.unique(np.concatenate(point_sets))
        stride = 1 + len(points) // 60 if is_coarse else 1
        points = points[(outermost[0] < points) & (points < outermost[1])][::stride]
        return _deduplicate_edges(np.array([outermost[0], *points, outermost[1]]))


def summarize_states(
    domain: Domain, stationary: Array, transient: Array, weighted: Array
) -> StateSummary:
    """Summarize the three phases of a pilot run for one stage."""
    low, median, high = np.quantile(stationary, [0.1, 0.5, 0.9]).tolist()
    transient_scale = float(np.quantile(np.abs(transient - median), 0.9))
    scale = (high - low) / 2.5
    if scale <= 1e-9 * abs(median) + 1e-33 * transient_scale:  # the limit is a point mass
        scale = transient_scale if transient_scale > 1e-9 * abs(median) else abs(median) or 1.0
    limit = 1e4 * max(scale, transient_scale, abs(median))  # weighted particles may diverge
    weighted = np.clip(weighted, median - limit, median + limit)
    bulk = min(stationary.min(), weighted.min()), max(stationary.max(), weighted.max())
    others = np.concatenate([transient, weighted])
    samples, probabilities = np.concatenate([stationary, others]), np.linspace(0, 1, 25)
    quantiles = np.quantile(samples, probabilities), np.quantile(others, probabilities[::2])
    inner, outer = (
        np.abs(np.quantile(stationary, [[0.01, 0.99], [0.001, 0.999]]) - median) + 1e-3 * scale
    )
    low_index, high_index = 1 / np.log10(np.maximum(outer / inner, 1.01))
    return StateSummary(
        domain, median, scale, bulk, np.union1d(*quantiles), (low_index, high_index)
    )


def _deduplicate_edges(edges: Array) -> Array:
    """Sort the edges, and drop inner ones that are within rounding error of a neighbour."""
    edges = np.unique(edges)
    is_wide = np.diff(edges) > 2e-13 * np.abs(edges[1:]) + 1e-120
    return np.concatenate([edges[:1], edges[1:-1][is_wide[:-1] & is_wide[1:]], edges[-1:]])


def make_noise_edges(stage: Stage, states: Array) -> tuple[NoiseEdges, ...]:
    """Return initial edges for each continuous noise; fewer if there are several noises."""
    spacing = {1: 0.25, 2: 0.5}.get(len(stage.continuous), 0.8)
    result: list[NoiseEdges] = []
    for index, (w, _) in enumerate(stage.noise):
        if w not in stage.continuous:
            continue
        edges = _make_quantile_edges(stage.continuous[w], spacing)
        if edges[0] < 0 and _is_singular_at_zero(stage, index, states):
            near_zero = np.geomspace(1e-9, edges[edges > 0][0], int(4 / spacing), endpoint=False)
            positive = np.concatenate([near_zero, edges[edges > 0]])
            result.append((-positive[::-1], positive))
        else:
            result.append((edges,))
    return tuple(result)


def extend_noise_edges(
    stage: Stage, noise: Sequence[NoiseEdges], log_range: float
) -> tuple[NoiseEdges, ...]:
    """Add cells to each unbounded light tail, until its probability is below exp(−`log_range`).

    A box in a noise's tail is charged the maximum of φ, so this must offset the range of log φ.
    """
    count = math.ceil(math.log(1 + log_range / 45, 1.4)) if log_range > 40 else 0
    factors: Array = 1.4 ** np.arange(1, count + 1)
    result = []
    for d, (*arrays,) in zip(stage.continuous.values(), noise, strict=True):
        for side, endpoint in enumerate((d.support.lo, d.support.hi)):
            if endpoint.is_infinite and d.has_light_tails[side]:
                arrays[-side] = np.union1d(
                    arrays[-side], np.multiply(arrays[-side][-side], factors)
                )
        result.append(tuple(arrays))
    return tuple(result)


def _make_quantile_edges(distribution: ContinuousDistribution, spacing: float) -> Array:
    """Return quantiles at normal scores that are `spacing` apart near 0.

    On a polynomial tail they stop at the score 7, since its moment bounds are already tight.
    """
    scores = 3 * np.sinh(np.arange(0, 2.1, spacing / 3))
    lower, upper = (scores[is_light | (scores < 7)] for is_light in distribution.has_light_tails)
    edges = distribution.compute_quantiles(np.concatenate([-lower, upper]))
    lo, hi = get_outer_bounds(distribution.support)
    return _deduplicate_edges(np.clip(edges, max(lo + 1e-60, -1e60), min(hi - 1e-11, 1e60)))


def _is_singular_at_zero(stage: Stage, noise_index: int, states: Array) -> bool:
    """Return whether, where one noise is 0, the map is infinite, leaves its target or jumps."""
    rng = np.random.default_rng(0)
    noise = [rng.permutation(d.make_stratified_sample(32)) for _, d in stage.noise]
    noise[noise_index] = np.zeros(32)
    perturbed = [values + 1e-4 * (i == noise_index) for i, values in enumerate(noise)]
    x = np.quantile(states, np.linspace(0.05, 0.95, 32))
    f = compile_stage_expression(stage, stage.f)
    y, slope = f(x, *noise), compile_stage_expression(stage, stage.slope)(x, *noise)
    for endpoint, sign in zip(get_outer_bounds(stage.source), (1, -1), strict=True):
        if np.isfinite(endpoint):
            state = endpoint + sign * 1e-14 * np.abs(x).mean()
            jump = np.median(np.abs(f(state, *noise) - f(state, *perturbed)))
            if jump > 0.1 * np.median(np.abs(y)):
                return True
    lo, hi = get_inner_bounds(stage.target)
    return not np.all(np.isfinite(y + slope) & (lo <= y) & (y <= hi))


def subdivide_cells(domain: Domain, edges: Array, piece_counts: Array | int) -> Array:
    """Return the edges after splitting each cell into its number of pieces."""
    pieces = np.broadcast_to(piece_counts, len(edges) - 1).astype(int)
    cell = np.repeat(np.arange(len(pieces)), pieces)
    fraction = (np.arange(len(cell)) - (np.cumsum(pieces) - pieces)[cell]) / pieces[cell]
    a, b = edges[cell], edges[cell + 1]
    cuts = a + fraction * (b - a)
    # A cell whose distances to 0 or to an endpoint differ by a factor above 2 splits geometrically.
    for origin in {0.0, *(e for e in get_outer_bounds(domain) if np.isfinite(e))}:
        ratio = (b - origin) / (a - origin)
        is_wide = (fraction > 0) & np.isfinite(ratio) & (ratio > 0) & (np.abs(np.log(ratio)) > 0.7)
        cuts = np.where(is_wide, origin + (a - origin) * ratio**fraction, cuts)
    return _deduplicate_edges(np.append(cuts, edges[-1]))
