"""Matrices that bound the operator 𝓛h(x) = E[h(f(x))·|f′(x)|] from above and below."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import sympy as sp

from symbounds.certify.contraction.batches import (
    BoxBatch,
    NoisePartition,
    count_terms_per_row,
    iterate_batches,
    map_batches,
)
from symbounds.certify.contraction.cache import ArrayGroup
from symbounds.certify.contraction.expansion import (
    bound_tail_line,
    bound_weighted_mean,
    expand_boxes,
)
from symbounds.certify.contraction.majorants import LineMajorants
from symbounds.certify.contraction.matrix import (
    RangeMatrices,
    SparseEntries,
    assemble_csr_arrays,
    merge_entries,
)
from symbounds.certify.contraction.partition import (
    StatePartition,
    get_infima,
    get_suprema,
    to_linear,
)
from symbounds.chain.stage import Stage
from symbounds.interval.arrays import (
    TINY,
    ULP,
    Array,
    Interval,
    ignore_float_errors,
    multiply_down,
    round_sum_down,
    round_sum_up,
)
from symbounds.interval.boxes import Tail
from symbounds.interval.growth import ScaledEnclosure, TailOrder


class StageOperator:
    """𝓛 for one stage, from functions on the target to functions on the source.

    `arrays` is the result of `compute_operator_arrays` for the same arguments. A bound on 𝓛h has
    the shape of h; only a piecewise-linear one can be of second order.
    """

    def __init__(
        self, stage: Stage, source: StatePartition, target: StatePartition, arrays: ArrayGroup
    ) -> None:
        self.stage, self.source, self.target = stage, source, target
        self.term_count = int(arrays[0][0])  # in the sum for one row
        # Upper bounds at the left and the right edge, and a lower bound, by ranges alone.
        self.unexpanded = RangeMatrices(arrays[1:7], target)
        self.expanded = RangeMatrices(arrays[7:], target)  # see `expand_boxes`
        first, last = target.decode_columns(self.expanded.columns)
        self.majorants = LineMajorants(target.edges, first - 1, last - 1)
        self._is_slope_constant = not self.expanded.matrices[2].data.any()

    @ignore_float_errors
    def apply_upper(self, h: Array) -> Array:
        """Return an upper bound on 𝓛h almost everywhere, for h ≥ 0."""
        suprema = self.unexpanded.reduce_ranges(h, np.maximum)
        total = np.stack([matrix @ suprema for matrix in self.unexpanded.matrices[:2]])
        total = (round_sum_up(total, self.term_count) + self._bound_expanded(h, 1)) * (1 + ULP)
        total = np.where(np.isfinite(total[0] + total[1]), total, np.inf)
        return total if h.ndim == 2 else get_suprema(total)

    @ignore_float_errors
    def apply_lower(self, h: Array) -> Array:
        """Return a lower bound on 𝓛h almost everywhere, for h ≥ 0. It is 0 on the tails."""
        total = -self._bound_expanded(h, -1) - TINY
        total = np.where((get_infima(total) >= 0) & (get_suprema(total) < np.inf), total, 0.0)
        if (matrix := self.unexpanded.matrices[2]).data.any():
            infima = self.unexpanded.reduce_ranges(get_infima(h), np.minimum)
            total = round_sum_down(total + matrix @ infima, self.term_count)
        return total if h.ndim == 2 else get_infima(total)

    def _bound_expanded(self, h: Array, sign: int) -> Array:
        """Bound the sum of E[sign·h(f)·|f′|; box] over the expanded boxes; valid if finite.

        The caller allows TINY for underflow.
        """
        c, m = self.majorants.bound_lines(to_linear(h)[:, 1:-1], sign)
        upper_c, lower_c, tilt_c, centre_m, tilt_m, error_m = self.expanded.matrices
        centre = (upper_c if sign > 0 else lower_c) @ c + centre_m @ m + error_m @ np.abs(m)
        tilt = tilt_m @ m if self._is_slope_constant else tilt_m @ m + tilt_c @ c
        return np.stack([centre - tilt, centre + tilt])


@dataclass(frozen=True)
class ComposedOperator:
    """𝓛 for a whole step: the product of its stages' operators."""

    operators: tuple[StageOperator, ...]

    @property
    def partition(self) -> StatePartition:
        return self.operators[0].source

    @property
    def centre(self) -> sp.Expr:
        """The state that the partition's coordinate 0 stands for."""
        return self.operators[0].stage.centre

    def pull_back(self, h: Array) -> list[Array]:
        """Return upper bounds on h pulled back to each stage's source, followed by h itself."""
        pullbacks = [h]
        for operator in reversed(self.operators):
            pullbacks.insert(0, operator.apply_upper(pullbacks[0]))
        return pullbacks

    def apply_upper(self, h: Array) -> Array:
        return self.pull_back(h)[0]

    def apply_lower(self, h: Array) -> Array:
        for operator in reversed(self.operators):
            h = operator.apply_lower(h)
        return h


def compute_operator_arrays(
    stage: Stage,
    source: StatePartition,
    target: StatePartition,
    noise: NoisePartition,
    order: int = 2,
) -> ArrayGroup:
    """Enclose 𝓛 on every box; order 1 expands none. A box adds at most three terms to its row."""
    term_count = 3 * count_terms_per_row(noise)
    results = map_batches(
        lambda batch: _enclose_batch(batch, source, target, term_count, order),
        iterate_batches(stage, source.pieces, noise),
    )
    arrays, empty = [np.array([term_count])], np.zeros(0, int)
    for entries, count in zip(zip(*results, strict=True), (3, 6), strict=True):
        no_entries = SparseEntries(empty, empty, empty, (np.zeros(0),) * count)
        arrays += assemble_csr_arrays(chain([no_entries], *entries), source.size, target)
    return tuple(arrays)


@dataclass(frozen=True)
class _TailBoxes:
    """The boxes on which f may reach one tail, and their columns for h/weight."""

    batch: BoxBatch
    tail: Tail
    weight: TailOrder
    columns: Array


def _locate_images(
    batch: BoxBatch, target: StatePartition
) -> tuple[Array, Array, Array, list[_TailBoxes]]:
    """Split the range of f on each box at the threshold of each tail that it may reach.

    Return the column of the inner part, where that part is empty, where f may reach a tail, and
    the parts beyond the thresholds.
    """
    first, last = map(batch.broadcast_array, target.locate_cells(batch.boxes(batch.branch.f).range))
    low, high = target.tail_index_bounds
    inner_first, inner_last, reaches_any, parts = first, last, np.zeros((), bool), []
    for cell, tail in target.tails.items():
        reaches_tail = (last if cell else first) == cell
        if not np.any(reaches_tail):
            continue
        indices, reaches_any = np.nonzero(reaches_tail), reaches_any | reaches_tail
        if cell:
            innermost = np.maximum(first[indices], high)
            inner_last = np.where(reaches_tail, high - 1, inner_last)
        else:
            innermost = np.minimum(last[indices], low)
            inner_first = np.where(reaches_tail, low + 1, inner_first)
        columns = target.encode_tail_range(cell, innermost)
        parts.append(
            _TailBoxes(batch.select_boxes(indices), tail, target.get_weight(cell), columns)
        )
    if np.any(is_empty := inner_first > inner_last):
        inner_first, inner_last = (np.where(is_empty, 1, i) for i in (inner_first, inner_last))
    return target.encode_inner_range(inner_first, inner_last), is_empty, reaches_any, parts


def enclose_weighted_batch(
    batch: BoxBatch, source: StatePartition, target: StatePartition, factor: sp.Expr
) -> Iterator[SparseEntries]:
    """Yield the entries of a matrix that bounds E[h(f)·|factor|; box], for a step function h."""
    source_weight = source.get_weight(batch.row_offset)
    columns, is_empty, _, parts = _locate_images(batch, target)
    for part in parts:
        mean = bound_weighted_mean(part.batch, part.tail, part.weight, source_weight, factor)
        yield merge_entries(target, part.batch.rows, part.columns, mean)
    upper = batch.bound_mean(batch.enclose_magnitude(factor), source_weight)
    yield merge_entries(target, batch.rows, columns, np.where(is_empty, 0.0, upper))


def _enclose_batch(
    batch: BoxBatch, source: StatePartition, target: StatePartition, term_count: int, order: int
) -> tuple[list[SparseEntries], list[SparseEntries]]:
    """Return the entries for the unexpanded boxes and for the expanded ones.

    On the inner cells, h(f)·|f′| ≤ sup h·sup |f′|. If f may reach a tail, then beyond that tail's
    threshold h(f)·|f′| ≤ sup(h/weight)·weight(f)·|f′|, and the lower bound is 0.
    """
    source_weight, zero = source.get_weight(batch.row_offset), np.zeros(())
    columns, is_empty, reaches_tail, parts = _locate_images(batch, target)
    unexpanded = []
    for part in parts:
        arguments = part.batch, part.tail, part.weight, source_weight
        line = (
            bound_tail_line(*arguments)
            if order == 2
            else to_linear(bound_weighted_mean(*arguments))
        )
        unexpanded.append(merge_entries(target, part.batch.rows, part.columns, *line, zero))
    if np.all(is_empty):
        return unexpanded, []
    slope = batch.enclose_magnitude(batch.branch.slope)
    upper = np.where(is_empty, 0.0, batch.bound_mean(slope, source_weight))
    if batch.boxes.tails:
        return [*unexpanded, merge_entries(target, batch.rows, columns, upper, upper, zero)], []
    if order == 1:
        lower = np.where(reaches_tail, 0.0, multiply_down(slope.range.lo, batch.probability.lo))
        return [*unexpanded, merge_entries(target, batch.rows, columns, upper, upper, lower)], []
    first, last = target.decode_columns(columns)
    span = Interval(target.edges[first - 1], target.edges[last])
    coefficients = expand_boxes(batch, slope.range, span, term_count)
    is_unexpanded = reaches_tail | ~(batch.broadcast_array(coefficients[-1]) < np.inf)
    if np.any(is_unexpanded):
        indices = np.nonzero(is_unexpanded)
        rows, upper = batch.broadcast_array(batch.rows)[indices], upper[indices]
        unexpanded.append(merge_entries(target, rows, columns[indices], upper, upper, zero))
        columns = np.where(is_unexpanded, 0, columns)  # no inner range has the column 0
        coefficients[0] = np.where(is_unexpanded, 0.0, coefficients[0])  # which drops the entry
    return unexpanded, [merge_entries(target, batch.rows, columns, *coefficients)]


def bound_expectation(
    stage: Stage,
    source: StatePartition,
    noise: NoisePartition,
    enclose_integrand: Callable[[BoxBatch], ScaledEnclosure],
) -> Array:
    """Return an upper bound on E|integrand|, as a function on `source`."""

    def sum_by_row(batch: BoxBatch) -> Array:
        means = batch.bound_mean(enclose_integrand(batch), source.get_weight(batch.row_offset))
        return np.bincount(batch.rows.ravel(), means.reshape(len(means), -1).sum(1), source.size)

    sums = map_batches(sum_by_row, iterate_batches(stage, source.pieces, noise))
    return round_sum_up(sum(sums, np.zeros(source.size)), count_terms_per_row(noise))
