"""The checker's enclosures of one stage on a few rows, which evaluate a choice of tail weights.

Side 0 is the lower tail and side 1 the upper tail.
"""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np
import sympy as sp

from symbounds.certify.contraction.batches import BoxBatch, iterate_batches, partition_noise
from symbounds.certify.contraction.expansion import bound_tail_line, enclose_weighted_slope
from symbounds.certify.contraction.noise import NoiseEdges
from symbounds.certify.contraction.one_shot import derive_velocities
from symbounds.certify.contraction.partition import (
    StatePartition,
    bound_weight_integral,
    enclose_weighted,
)
from symbounds.chain.stage import Stage, X
from symbounds.interval.arrays import Array
from symbounds.interval.boxes import Tail
from symbounds.interval.growth import ScaledEnclosure, TailOrder
from symbounds.search.contraction.edges import subdivide_cells

type WeightPair = tuple[TailOrder, TailOrder]
type WeightedSlope = tuple[BoxBatch, list[ScaledEnclosure], Array]  # summands, and a mask of boxes

MIN_ORDER = TailOrder(a=Fraction(-8))
UNBOUNDED_ORDER = TailOrder(k=Fraction(10**12))  # no weight bounds the function
MAX_EXPONENTIAL_MEAN = 1e20  # relative to the weight at the edge; no φ compensates for more
_ALL_BOXES = np.ones((), bool)


def _find_required_order(batch: BoxBatch, integrand: ScaledEnclosure, mask: Array) -> TailOrder:
    """Return the lowest weight on the batch's tail that bounds the mean on the masked boxes."""
    is_unbounded = np.array(batch.broadcast_array(mask))
    for order, coefficient in sorted(batch.list_mean_bounds(integrand), key=lambda pair: pair[0]):
        is_unbounded &= ~np.isfinite(coefficient)
        if not is_unbounded.any():
            return _round_up_order(order, batch.boxes.tails[X])
    return UNBOUNDED_ORDER


def _round_up_order(order: TailOrder, tail: Tail) -> TailOrder:
    """Return a pure power or exponential, with a short exponent, that grows at least as fast."""

    def round_up(e: Fraction) -> Fraction:
        if e.denominator < 10**9:
            return e
        return Fraction(float(e) + abs(float(e)) / 1e6).limit_denominator(10**9 - 1)

    if order.k > 0:
        return TailOrder(k=round_up(order.k + max(order.a, Fraction(0)) / Fraction(abs(tail.edge))))
    return MIN_ORDER if order.k < 0 else max(MIN_ORDER, TailOrder(a=round_up(order.a)))


def _get_source_side(batch: BoxBatch) -> int | None:
    """Return the side of the state's tail, or None for a batch of inner cells."""
    return int(batch.row_offset > 0) if X in batch.boxes.tails else None


class TailProbe:
    """Enclosures of one stage on its tail rows and on a few inner rows."""

    def __init__(
        self,
        stage: Stage,
        source: StatePartition,
        target: StatePartition,
        noise: tuple[NoiseEdges, ...],
    ) -> None:
        self.stage, self.source, self.target = stage, source, target
        pieces = {1: 2}.get(len(noise), 1)
        fine_noise = [
            tuple(subdivide_cells(d.support, e, pieces) for e in arrays)
            for d, arrays in zip(stage.continuous.values(), noise, strict=True)
        ]
        self._batches = [
            *iterate_batches(stage, {1: source.pieces[1]}, partition_noise(stage, noise)),
            *iterate_batches(stage, source.tails, partition_noise(stage, fine_noise)),
        ]
        self._batch_work = len(self._batches) * (15 + int(sp.count_ops(stage.f)))
        self._weighted_slopes: dict[tuple[int, TailOrder], list[WeightedSlope]] = {}

    @property
    def work(self) -> int:
        """An estimate of the cost of the enclosures computed so far."""
        return self._batch_work * sum(3 if order.k else 1 for _, order in self._weighted_slopes)

    def _get_target_tail(self, side: int) -> Tail | None:
        return self.target.tails.get(side * (self.target.size - 1))

    def _get_weighted_slopes(self, side: int, weight: TailOrder) -> list[WeightedSlope]:
        """Return enclosures of weight(f)·|f′| where f may reach the target's tail on `side`."""
        if (side, weight) not in self._weighted_slopes:
            self._weighted_slopes[side, weight] = list(self._enclose_weighted_slopes(side, weight))
        return self._weighted_slopes[side, weight]

    def _enclose_weighted_slopes(self, side: int, weight: TailOrder) -> Iterator[WeightedSlope]:
        if (tail := self._get_target_tail(side)) is None:
            return
        for batch in self._batches:
            y = batch.boxes(batch.branch.f).range
            mask = batch.broadcast_array(y.hi > tail.edge if side else y.lo < tail.edge)
            if mask.any():
                if _get_source_side(batch) is None:
                    selected, mask = batch.select_boxes(np.nonzero(mask)), _ALL_BOXES
                else:
                    selected = batch
                yield selected, enclose_weighted_slope(selected, tail, weight), mask

    def is_integrable(self, side: int, weight: TailOrder, needs_moment: bool) -> bool:
        """Return whether weight(f)·|f′| has a finite mean from the inner cells.

        If `needs_moment`, so must the integral of the weight up to f.
        """
        for batch, terms, _ in self._get_weighted_slopes(side, weight):
            if _get_source_side(batch) is None:
                integrands = list(terms)
                if needs_moment and (tail := self._get_target_tail(side)):
                    _, order = bound_weight_integral(tail, weight)
                    integrands.append(enclose_weighted(batch.boxes, batch.branch.f, tail, order))
                limit = MAX_EXPONENTIAL_MEAN if weight.k else np.inf
                if not all(np.all(batch.bound_mean(g) < limit) for g in integrands):
                    return False
        return True

    def find_bounding_weights(self, expr: sp.Expr | None) -> WeightPair:
        """Return the lowest source weights that bound E|expr| where that is possible.

        If `expr` is None they bound E|f′|, or are UNBOUNDED_ORDER.
        """
        orders = [MIN_ORDER, MIN_ORDER]
        for batch in self._batches:
            if (side := _get_source_side(batch)) is not None:
                integrand = batch.enclose_magnitude(batch.branch.slope if expr is None else expr)
                order = _find_required_order(batch, integrand, _ALL_BOXES)
                if expr is None or order != UNBOUNDED_ORDER:
                    orders[side] = max(orders[side], order)
        return orders[0], orders[1]

    def find_minimum_weights(self, with_coupling: bool) -> WeightPair:
        """Return the lowest weights that bound 𝓛1 and, if `with_coupling`, a velocity of ℓ."""
        low, high = self.find_bounding_weights(None)
        for _, branch in self.stage.branches if with_coupling else ():
            by_noise = (derive_velocities(branch, w) for w in branch.continuous)
            if pairs := [self.find_bounding_weights(pieces[0]) for pieces in by_noise if pieces]:
                low, high = max(low, min(p[0] for p in pairs)), max(high, min(p[1] for p in pairs))
        return low, high

    def pull_back_weights(self, target_weights: WeightPair, minimum: WeightPair) -> WeightPair:
        """Return the lowest source weights, at least `minimum`, that bound 𝓛(target weights)."""
        orders = list(minimum)
        for target_side, weight in enumerate(target_weights):
            for batch, terms, mask in self._get_weighted_slopes(target_side, weight):
                if (side := _get_source_side(batch)) is not None:
                    required = (_find_required_order(batch, term, mask) for term in terms)
                    orders[side] = max(orders[side], *required)
        return orders[0], orders[1]

    def compute_transfer_matrix(self, source: WeightPair, target: WeightPair) -> Array:
        """Return the upper bound on 𝓛 from the target's two tails to the source's."""
        matrix = np.zeros((2, 2))
        for target_side, weight in enumerate(target):
            tail = self._get_target_tail(target_side)
            for batch, _, mask in self._get_weighted_slopes(target_side, weight):
                if tail and (side := _get_source_side(batch)) is not None:
                    line = bound_tail_line(batch, tail, weight, source[side])
                    matrix[side, target_side] += line.max(axis=0)[mask].sum()
        return matrix
