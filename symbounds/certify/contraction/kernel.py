"""The transition kernel discretized to finitely many nodes, and the error of doing so.

For a test function G, the error of one stage from the measure ν is at most Σ|ν(node)|·cost(node).
Theorem 7 of docs/distances.md gives the costs from bounds on the derivatives of G.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from symbounds.certify.contraction.batches import (
    BoxBatch,
    NoisePartition,
    count_terms_per_row,
    iterate_batches,
    map_batches,
)
from symbounds.certify.contraction.cache import ArrayGroup
from symbounds.certify.contraction.expansion import enclose_derivative
from symbounds.certify.contraction.matrix import (
    RangeMatrices,
    SparseEntries,
    assemble_csr_arrays,
    merge_entries,
)
from symbounds.certify.contraction.nodes import Nodes
from symbounds.certify.contraction.partition import bound_weight_integral, enclose_weighted
from symbounds.certify.contraction.smoothing import StageSmoothing
from symbounds.chain.stage import Stage
from symbounds.interval.arrays import TINY, ULP, Array, Interval, multiply_up, round_sum_up
from symbounds.interval.boxes import Cells

# A mass below MIN_MASS is stored as 0. In one stage, this and underflow move at most
# UNDERFLOW_MASS·(1 + Σ|masses|) to or from the pivot.
MIN_MASS, UNDERFLOW_MASS = 2.0**-940, 2.0**-910
MIN_DENSE_FRACTION = 0.3  # of nonzero entries, from which a dense product is faster


class StageKernel:
    """One stage, with f(node, noise) moved on each box to one or two adjacent target nodes.

    `arrays` is the result of `compute_kernel_arrays` for the same nodes.
    """

    def __init__(self, source: Nodes, target: Nodes, arrays: ArrayGroup) -> None:
        self.source, self.target = source, target
        self.term_count, self.mass_error = int(arrays[0][0]), float(arrays[0][1])
        shape = len(target.points), len(source.points)
        matrix = sparse.csr_array(arrays[1:4], shape)
        is_dense = matrix.nnz > MIN_DENSE_FRACTION * shape[0] * shape[1]
        self.transition_matrix = matrix.toarray() if is_dense else matrix  # a column per source
        # The distance, the bias and half the variances, times the probability; a row per source.
        self.moments = RangeMatrices(arrays[4:], target.partition)
        self._is_inner = (
            target.partition.decode_columns(self.moments.columns)[0] < target.partition.size
        )
        self._column_sums = [np.ones(shape[1]) @ matrix for matrix in self.moments.matrices]

    def push_forward(self, masses: Array, total: float) -> Array:
        """Return the approximate image of a measure whose mass is `total`."""
        image = self.transition_matrix @ masses
        image[np.abs(image) < MIN_MASS] = 0.0
        return self.target.normalize_total(image, total)

    def bound_costs(self, h: Array, derivatives: tuple[Array, Array] | None = None) -> Array:
        """Return each source node's cost for |G′| ≤ h, including the rounding of the masses.

        One more entry is the cost of underflow, whose weight is 1 + Σ|masses|.
        `derivatives` is the result of `StageSmoothing.bound_derivatives` for the same G.
        """
        costs = self._bound_displacement_costs(h, derivatives)
        distances = self.target.bound_pivot_distances(h)
        reach = round_sum_up(distances @ self.transition_matrix, self.term_count)
        pivot = self.source.pivot
        rounding = multiply_up(reach + reach[pivot] + costs[pivot], self.mass_error)
        return round_sum_up(np.append(costs + rounding, UNDERFLOW_MASS * distances.max()), 4)

    def _bound_displacement_costs(self, h: Array, derivatives: tuple[Array, Array] | None) -> Array:
        """Use, on each column, distance·h or distance·s + bias·(h + s) + variances·k/2."""
        slope = self.moments.reduce_ranges(h, np.maximum)
        factors = [slope]
        if derivatives is not None:
            s, k = (self.moments.reduce_ranges(d, np.maximum) for d in derivatives)
            distance, bias, variance = self._column_sums
            is_smooth = distance * s + bias * (slope + s) + variance * k < distance * slope
            is_smooth &= self._is_inner
            factors = [np.where(is_smooth, s, slope), *np.where(is_smooth, [slope + s, k], 0.0)]
        products = (m @ factor for m, factor in zip(self.moments.matrices, factors, strict=False))
        return round_sum_up(sum(products, np.zeros(1)), 3 * self.term_count)


@dataclass(frozen=True)
class _BatchEntries:
    transitions: sparse.coo_array
    moments: list[SparseEntries]
    probability_error: float  # relative


def compute_kernel_arrays(
    stage: Stage, source: Nodes, target: Nodes, noise: NoisePartition, order: int
) -> ArrayGroup:
    """Discretize `stage` on every box of one source node and one cell of each noise."""
    shape = len(target.points), len(source.points)
    batches = iterate_batches(stage, {0: Cells(Interval.of(source.points))}, noise)
    results = list(map_batches(lambda b: _discretize_batch(b, target, shape, order), batches))
    triples = zip(*((r.transitions.data, *r.transitions.coords) for r in results), strict=True)
    masses, *indices = map(np.concatenate, triples)
    matrix = sparse.csr_array((masses, indices), shape)
    sum_length = len(stage.branches) * count_terms_per_row(noise) + max(shape) + 8
    mass_error = max(r.probability_error for r in results) + sum_length * ULP
    entries = (entry for result in results for entry in result.moments)
    moments = assemble_csr_arrays(entries, shape[1], target.partition)
    header = np.array([3 * sum_length, mass_error])
    return header, matrix.data, matrix.indices, matrix.indptr, *moments


def _enclose_moments(batch: BoxBatch, image: Interval) -> tuple[Interval, Array]:
    """Return the mean of f given each box, and a bound on its variance. f lies in `image`.

    For each continuous noise w, with difference quotients of f in D, replacing w by its mean
    changes the mean of f by at most radius(D)·sd(w), and w adds at most sup D²·Var w to Var f.
    """
    boxes, f = batch.boxes, batch.branch.f
    sides, deviation, variance = dict(boxes.sides), np.zeros(()), np.zeros(())
    for w in batch.branch.continuous:
        moments = batch.noise[w].moments
        sides[w], noise_sd = Cells(moments.mean), np.sqrt(moments.variance[boxes.index[w]])
        slope = enclose_derivative(boxes, f, w)
        deviation = deviation + (slope.hi - slope.lo) * noise_sd / 2
        variance = variance + (slope.magnitude * noise_sd) ** 2  # slope² alone may underflow
    deviation = round_sum_up(deviation, 2 * len(sides))
    mean = replace(boxes, sides=sides)(f).range + Interval(-deviation, deviation)
    return mean & image, round_sum_up(variance + (mean.hi - mean.lo) ** 2 / 4, 2 * len(sides))


def _discretize_batch(
    batch: BoxBatch, target: Nodes, shape: tuple[int, int], order: int
) -> _BatchEntries:
    """Replace Y, which is f clipped to the inner cells, by a variable on the nodes around a point.

    That variable's mean is the point: with order 1 a node, and with order 2 near the mean of Y.
    """
    partition, points = target.partition, target.points
    y, (low, high) = batch.boxes(batch.branch.f).range, partition.edges[[0, -1]]
    lo, hi = (batch.broadcast_array(np.clip(bound, low, high)) for bound in (y.lo, y.hi))
    mean, variance = Interval(lo, hi), (hi - lo) ** 2 / 4
    if order == 2 and not batch.boxes.tails:
        is_inner = (low <= y.lo) & (y.hi <= high)
        sharp_mean, sharp_variance = _enclose_moments(batch, y)
        mean = sharp_mean.where(is_inner, mean)
        variance = np.where(is_inner, np.minimum(variance, sharp_variance), variance)
    point = np.where(y.hi > high, lo, np.where(y.lo < low, hi, mean.lo / 2 + mean.hi / 2))
    point = points[target.find_nearest(point)] if order == 1 else np.clip(point, *points[[0, -1]])
    gap = np.searchsorted(points[1:-1], point, "right")
    left, right = points[gap], points[gap + 1]
    width, share = right - left, (point - left) / (right - left)  # the share of the right node
    bias = np.maximum(mean.hi - point, point - mean.lo) + 2 * ULP * (point - left)
    scatter = share * (1 - share) * width
    radius = np.maximum(hi - point, point - lo) + 2 * ULP * (point - left)
    distance = np.minimum(np.sqrt(variance + bias**2 + TINY), radius) + 2 * scatter
    path = Interval(
        np.minimum(lo, np.where(share < 1, left, right)),
        np.maximum(hi, np.where(share > 0, right, left)),
    )
    cells = (np.clip(i, 1, partition.size - 2) for i in partition.locate_cells(path))
    probability = batch.probability
    padded = probability.hi * (1 + 16 * ULP)
    moments = [distance, bias, (variance + scatter * width) / 2][: 2 * order - 1]
    entries = merge_entries(
        partition,
        batch.rows,
        partition.encode_inner_range(*cells),
        *(moment * padded + TINY for moment in moments),
    )
    masses = np.stack([probability.hi * (1 - share), probability.hi * share]).ravel()
    indices = (
        np.stack([gap, gap + 1]).ravel(),
        np.tile(batch.broadcast_array(batch.rows).ravel(), 2),
    )
    transitions = sparse.csc_array((masses, indices), shape)
    transitions.eliminate_zeros()
    error = (probability.hi - probability.lo) / (probability.hi + MIN_MASS)
    return _BatchEntries(
        transitions.tocoo(),
        [entries, *_bound_tail_costs(batch, target, len(moments))],
        float(error.max()),
    )


def _bound_tail_costs(batch: BoxBatch, target: Nodes, matrix_count: int) -> list[SparseEntries]:
    """Return the cost of clipping f: the integral of a tail's weight from its edge to f."""
    partition, f, entries = target.partition, batch.branch.f, []
    y, zeros = batch.boxes(f).range, [np.zeros(())] * (matrix_count - 1)
    for cell, tail in partition.tails.items():
        indices = np.nonzero(batch.broadcast_array(y.hi > tail.edge if cell else y.lo < tail.edge))
        if len(indices[0]):
            selected = batch.select_boxes(indices)
            scale, order = bound_weight_integral(tail, partition.get_weight(cell))
            integral = enclose_weighted(selected.boxes, f, tail, order)
            mean = selected.bound_mean(integral * selected.boxes.make_unscaled(scale))
            column = partition.encode_tail_range(cell, np.array(cell))
            entries.append(merge_entries(partition, selected.rows, column, mean, *zeros))
    return entries


@dataclass(frozen=True)
class DiscretizedKernel:
    """A whole step, discretized after each stage. With order 1 there are no `smoothings`."""

    kernels: tuple[StageKernel, ...]
    smoothings: tuple[StageSmoothing, ...] = ()

    @property
    def nodes(self) -> Nodes:
        return self.kernels[0].source

    def move_pivots(self, masses: Array) -> DiscretizedKernel:
        """Return this kernel with each pivot at the mode of `masses`, pushed forward to its stage.

        Any pivots are valid, but the cost of rounding grows with the distance of the mass to them.
        """
        sources = []
        for kernel in self.kernels:
            sources.append(replace(kernel.source, mode=int(np.argmax(masses))))
            masses = kernel.transition_matrix @ masses
        kernels = tuple(map(copy, self.kernels))
        for index, kernel in enumerate(kernels):
            kernel.source, kernel.target = sources[index], sources[(index + 1) % len(sources)]
        return replace(self, kernels=kernels)

    def push_forward(self, masses: Array, total: float) -> tuple[Array, Array]:
        """Return the measure one step later, and the weights of `bound_costs` in its error."""
        weights = []
        for kernel in self.kernels:
            magnitudes = np.abs(masses)
            weights += [magnitudes, 1 + magnitudes.sum(keepdims=True)]
            masses = kernel.push_forward(masses, total)
        return masses, np.concatenate(weights)

    def bound_costs(self, slopes: Sequence[Array], is_linear: bool = False) -> Array:
        """Return the costs of the source nodes of every stage.

        slopes[i] bounds the test function's derivative after stage i. An entry beyond the last
        stage is for the first stage of one more step, of which the test function is a mean.
        If `is_linear`, the test function after the last stage has no curvature.
        """
        costs, count = [], len(self.kernels)
        for index, kernel in enumerate(self.kernels):
            derivatives = None
            if self.smoothings and index + 1 < len(slopes):
                smoothing = self.smoothings[(index + 1) % count]
                derivatives = smoothing.bound_derivatives(slopes[index + 1])
            elif self.smoothings and is_linear:
                derivatives = (np.zeros_like(slopes[index]),) * 2
            costs.append(kernel.bound_costs(slopes[index], derivatives))
        return np.concatenate(costs)
