"""Upper bounds on expectations over the noise, computed on batches of boxes.

A box is the product of one cell or tail of the state and one cell or tail of each noise.
"""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import islice, product

import numpy as np
import sympy as sp

from symbounds.certify.contraction.noise import (
    NoiseCells,
    NoiseEdges,
    bound_tail_moment,
    count_discrete_cells,
    make_noise_cells,
)
from symbounds.chain.stage import Stage, X
from symbounds.expressions.calculus import collect_factors
from symbounds.interval.arrays import (
    Array,
    Interval,
    enclose_constant,
    ignore_float_errors,
    multiply_up,
)
from symbounds.interval.axis import AxisPiece
from symbounds.interval.boxes import Boxes, Cells
from symbounds.interval.growth import CONSTANT_ORDER, ScaledEnclosure, TailOrder
from symbounds.interval.taylor import compute_midpoint

BATCH_SIZE = 50_000  # boxes; the arrays of one batch fit in a core's cache
type NoisePartition = Mapping[sp.Symbol, list[NoiseCells]]


@dataclass(frozen=True)
class BoxBatch:
    """Consecutive cells of the state, or one of its tails, times cells or a tail of each noise."""

    branch: Stage  # the stage, with the values of its discrete noises substituted
    branch_probability: sp.Expr
    row_offset: int  # the cell index that state index 0 of `boxes` stands for
    boxes: Boxes
    noise: Mapping[sp.Symbol, NoiseCells]

    @property
    def rows(self) -> Array:
        """The index of the state's cell, for each box."""
        return self.row_offset + self.boxes.index[X]

    def select_boxes(self, indices: tuple[Array, ...]) -> BoxBatch:
        return replace(self, boxes=self.boxes.select(indices))

    def get_cells(self, v: sp.Symbol) -> Interval:
        """Return all cells of a variable that is not in a tail."""
        cells = self.boxes.sides[v]
        assert isinstance(cells, Cells)
        return cells.intervals

    @cached_property
    def unsharpened_boxes(self) -> Boxes:
        """The boxes with plain interval arithmetic, which suffices for a second-order error."""
        return replace(self.boxes, sharpen=False)

    @cached_property
    def centred(self) -> BoxBatch:
        """This batch with each bounded variable fixed at the centre of its cell."""
        tails = self.boxes.tails
        centres = {w: cells.moments.centre for w, cells in self.noise.items() if w not in tails}
        if X not in tails:
            centres[X] = compute_midpoint(self.get_cells(X))
        sides = {**self.boxes.sides, **{v: Cells(Interval.of(c)) for v, c in centres.items()}}
        return replace(self, boxes=replace(self.boxes, sides=sides, sharpen=False))

    def broadcast_array(self, values: Array) -> Array:
        return np.broadcast_to(values, self.boxes.shape)

    def enclose_magnitude(self, expr: sp.Expr) -> ScaledEnclosure:
        """Enclose |expr| on each box."""
        return self.boxes.enclose_absolute_product(collect_factors((expr, 1)))

    def _enclose_probability(self, noises: Iterable[sp.Symbol]) -> Interval:
        factors = (self.noise[w].probability[self.boxes.index[w]] for w in noises)
        return reduce(Interval.__mul__, factors, enclose_constant(self.branch_probability))

    @cached_property
    def probability(self) -> Interval:
        """The probability that the noise lies in each box."""
        return self._enclose_probability(self.noise)

    def list_mean_bounds(self, integrand: ScaledEnclosure) -> Iterator[tuple[TailOrder, Array]]:
        """Yield pairs (m, c) with E[|integrand|; noise in the box] ≤ c·m(x) on each box."""
        tails = self.boxes.tails
        bounded_noises = [w for w in self.noise if w not in tails]
        probability = self._enclose_probability(bounded_noises) if tails else self.probability
        for monomial, coefficient in integrand.list_upper_bounds(mixed=X in tails):
            orders = dict(zip(tails, monomial.powers, strict=True))
            moment = probability.hi
            for w, cells in self.noise.items():
                if w in tails:
                    supremum = multiply_up(
                        cells.probability.hi, orders[w].enclose_range(tails[w].edge).hi
                    )
                    tail_moment = bound_tail_moment(cells.distribution, tails[w], orders[w])
                    moment = multiply_up(moment, np.minimum(supremum, tail_moment))
            yield orders.get(X, CONSTANT_ORDER), multiply_up(coefficient, moment)

    def bound_mean(self, integrand: ScaledEnclosure, weight: TailOrder = CONSTANT_ORDER) -> Array:
        """Return an upper bound on E[|integrand|; noise in the box]/weight(x) on each box."""
        tail = self.boxes.tails.get(X)
        bounds = (
            multiply_up(c, m.multiply(weight.raise_to(-1)).enclose_range(tail.edge).hi)
            if tail
            else c
            for m, c in self.list_mean_bounds(integrand)
        )
        return self.broadcast_array(reduce(np.minimum, bounds))


def partition_noise(stage: Stage, noise_edges: Iterable[NoiseEdges]) -> NoisePartition:
    """Partition every noise of `stage`. `noise_edges` has one entry per continuous noise."""
    edges = dict(zip(stage.continuous, noise_edges, strict=True))
    return {w: make_noise_cells(distribution, edges.get(w, ())) for w, distribution in stage.noise}


def count_discrete_boxes(stage: Stage) -> int:
    """Return the number of combinations of cells of the discrete noises."""
    return math.prod(count_discrete_cells(d) for w, d in stage.noise if w not in stage.continuous)


def count_boxes_per_row(stage: Stage, noise_edges: Iterable[NoiseEdges]) -> int:
    """Return the number of boxes of `partition_noise`, tails included, without building them."""
    counts = (sum(len(edges) + 1 for edges in edge_arrays) for edge_arrays in noise_edges)
    return count_discrete_boxes(stage) * math.prod(counts)


def count_terms_per_row(noise: NoisePartition) -> int:
    """Return the number of terms in a sum over the boxes, which bounds its rounding error."""
    return math.prod(
        sum(len(cells.piece) if isinstance(cells.piece, Cells) else 1 for cells in pieces)
        for pieces in noise.values()
    )


def iterate_batches(
    stage: Stage, state_pieces: Mapping[int, AxisPiece], noise: NoisePartition
) -> Iterator[BoxBatch]:
    """Yield batches that, for each cell of the state, partition the probability space."""
    for (probability, branch), (offset, piece) in product(stage.branches, state_pieces.items()):
        noises = [w for w, _ in branch.noise]
        for combination in product(*(noise[w] for w in noises)):
            cells = dict(zip(noises, combination, strict=True))
            boxes = Boxes.product({X: piece, **{w: c.piece for w, c in cells.items()}})
            row_count = max(1, BATCH_SIZE // math.prod(boxes.shape[1:]))
            for row in range(0, boxes.shape[0], row_count):
                index = {**boxes.index, X: boxes.index[X][row : row + row_count]}
                yield BoxBatch(branch, probability, offset, replace(boxes, index=index), cells)


def map_batches[T](function: Callable[[BoxBatch], T], batches: Iterable[BoxBatch]) -> Iterator[T]:
    """Yield the results in order. Only large batches use threads: small ones hold the GIL."""
    function, batches = ignore_float_errors(function), iter(batches)
    with ThreadPoolExecutor(min(4, os.process_cpu_count() or 1)) as pool:
        for first in batches:
            yield function(first)  # fills the caches of univariate ranges for the other batches
            if math.prod(first.boxes.shape) > BATCH_SIZE // 2:
                yield from pool.map(function, islice(batches, 24))
