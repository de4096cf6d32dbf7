"""Partitions of a random variable's support, with enclosures of the cells' probabilities."""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import pairwise

import numpy as np
import sympy as sp
from flint import arb

from symbounds.distributions import (
    ContinuousDistribution,
    FiniteDistribution,
    IntegerDistribution,
    StandardDistribution,
)
from symbounds.errors import NotProved
from symbounds.interval.arrays import (
    TINY,
    ULP,
    Array,
    Interval,
    ignore_float_errors,
    round_down,
    round_up,
)
from symbounds.interval.axis import AxisPiece, make_atom_cells, partition_support
from symbounds.interval.boxes import Boxes, Cells, Tail
from symbounds.interval.growth import TailOrder
from symbounds.interval.precision import use_precision
from symbounds.interval.taylor import compute_midpoint

type NoiseEdges = tuple[Array, ...]  # the edges of a continuous variable; see `partition_support`

ACCURACY = 2.0**-44  # the relative error of every probability is below this, apart from TINY
PRECISIONS = (128, 512, 2048)
MAX_CENTRAL_CELLS = 256  # of an integer-valued variable
MAX_STANDARD_DEVIATION = 10_000  # of an integer-valued variable, whose masses are summed
MAX_EXACT_INTEGER = 2**52
_VARIABLE = sp.Symbol("t", real=True)


@dataclass(frozen=True)
class CellMoments:
    """The distribution of a variable w, given that it lies in each of some bounded cells."""

    mean: Interval  # within the cell
    variance: Array  # an upper bound

    @cached_property
    def centre(self) -> Array:
        """A double in each cell, near the mean."""
        return compute_midpoint(self.mean)

    @cached_property
    def bias(self) -> Array:
        """An upper bound on |E w − centre|."""
        return np.asarray(abs(self.mean - Interval.of(self.centre)).hi)

    @cached_property
    def deviation(self) -> Array:
        """An upper bound on E|w − centre|."""
        return np.asarray((np.sqrt(self.variance) + self.bias) * (1 + 4 * ULP))


@dataclass(frozen=True)
class NoiseCells:
    """Cells or one tail of a standard variable, with their probabilities."""

    distribution: StandardDistribution
    piece: AxisPiece
    probability: Interval

    @cached_property
    @ignore_float_errors
    def moments(self) -> CellMoments:
        """The conditional moments, for bounded cells."""
        assert isinstance(self.piece, Cells)
        cells = self.piece.intervals
        if isinstance(self.distribution, ContinuousDistribution):
            return _enclose_moments(self.distribution, cells)
        return CellMoments(cells, ((cells - cells) ** 2).hi / 4)


def _enclose_moments(distribution: ContinuousDistribution, cells: Interval) -> CellMoments:
    """Enclose the conditional moments from the score (log p)′, on k equal subcells of width d.

    The masses of consecutive subcells have a ratio in exp(d·score) ⊆ [1 + d·score,
    1/(1 − d·score)], and the mean index increases with each ratio. Within a subcell the mean is at
    most d²·|score|/12 from the midpoint. With z = width·sup|score|, the variance is at most
    (1 + z/2 + z²/12)·width²/12.
    """
    k = 64 if len(cells.lo) <= 256 else 8
    left = Interval.of(cells.lo[:, None])
    d = (Interval.of(cells.hi[:, None]) - left) * Interval.of(1 / k)
    cuts = (left + d * Interval.of(np.arange(k + 1))) & cells[:, None]
    pairs = Cells(Interval(cuts.lo[:, :-2].ravel(), cuts.hi[:, 2:].ravel()))
    boxes = Boxes.product({_VARIABLE: pairs}, sharpen=False)
    score = boxes(distribution.compute_score(_VARIABLE)).range
    z = d * Interval(
        *(np.broadcast_to(a, boxes.shape).reshape(-1, k - 1) for a in (score.lo, score.hi))
    )

    def bound_mean_index(log_ratios: Array) -> Array:
        """Bound the mean index from below, given lower bounds on the logarithms of the ratios."""
        ratios = np.clip(1 + log_ratios, 0.0, 1e4)
        masses = np.cumprod(np.where(ratios < 1e-4, 0.0, ratios), axis=1)  # all normal, or 0
        return np.asarray(masses @ np.arange(1, k) / (1 + masses.sum(axis=1)))

    largest, d = z.magnitude.max(axis=1), d[:, 0]
    slack = largest / 12 * (1 + 8 * ULP) + 8 * k * k * ULP
    position = Interval(
        bound_mean_index(z.lo) + 0.5 - slack, k - 0.5 - bound_mean_index(-z.hi[:, ::-1]) + slack
    )
    factor = np.minimum((1 + k * largest / 2 + (k * largest) ** 2 / 12) / 12, 1 / 4)
    variance = factor * (k * d.hi) ** 2 * (1 + 16 * ULP) + TINY
    return CellMoments((left[:, 0] + d * position) & cells, variance)


def make_noise_cells(distribution: StandardDistribution, edges: NoiseEdges) -> list[NoiseCells]:
    """Partition the support, up to a null set. Only a continuous distribution uses `edges`."""
    match distribution:
        case ContinuousDistribution():
            pieces = partition_support(distribution.support, edges)
            return [_make_continuous_cells(distribution, piece) for piece in pieces]
        case FiniteDistribution(atoms):
            values, probabilities = map(make_atom_cells, zip(*atoms, strict=True))
            return [NoiseCells(distribution, values, probabilities.intervals)]
        case IntegerDistribution():
            return [  # copies, because the search must not be able to modify the cached cells
                NoiseCells(distribution, *deepcopy((cells.piece, cells.probability)))
                for cells in _make_integer_cells(distribution)
            ]
    raise NotProved(f"there is no partition for the {distribution.name} distribution")


def count_discrete_cells(distribution: StandardDistribution) -> int:
    """Return the number of cells and tails in the partition of a discrete distribution."""
    if isinstance(distribution, FiniteDistribution):
        return len(distribution.atoms)
    return sum(np.size(part.probability.hi) for part in make_noise_cells(distribution, ()))


def _make_continuous_cells(distribution: ContinuousDistribution, piece: AxisPiece) -> NoiseCells:
    cells = piece.closure[None] if isinstance(piece, Tail) else piece.intervals
    enclose = partial(distribution.enclose_probabilities, [*cells.lo.tolist(), float(cells.hi[-1])])
    return NoiseCells(distribution, piece, _round_probabilities(distribution, enclose))


@lru_cache(maxsize=32)
def _make_integer_cells(distribution: IntegerDistribution) -> tuple[NoiseCells, ...]:
    """Return cells [first, last] of consecutive integers, and a tail if the support is infinite."""
    starts = _choose_cell_starts(distribution)
    ranges = [(first, following - 1) for first, following in pairwise(starts)]
    cells = Cells(Interval(*np.array(ranges, float).T))
    probabilities = _round_probabilities(
        distribution, lambda: [distribution.enclose_probability(*pair) for pair in ranges]
    )
    bounded = NoiseCells(distribution, cells, probabilities)
    if distribution.support.is_bounded:
        return (bounded,)
    remainder = _round_probabilities(
        distribution, lambda: [distribution.enclose_probability(starts[-1], None)]
    )
    return bounded, NoiseCells(distribution, Tail(sp.oo, starts[-1] - 0.5), remainder)


def _choose_cell_starts(distribution: IntegerDistribution) -> list[int]:
    """Return increasing integers from 0; the last exceeds the support if that is bounded.

    Cells have equal widths within about 9 standard deviations of the mean, then double in width.
    """
    mean, deviation = distribution.estimate_mean_and_deviation()
    support = distribution.support
    largest = support.hi if support.is_bounded else mean
    if not (deviation <= MAX_STANDARD_DEVIATION and largest < MAX_EXACT_INTEGER):
        raise NotProved(
            f"the {distribution.name} distribution has a standard deviation above "
            f"{MAX_STANDARD_DEVIATION:,} or values above 2^52"
        )
    first, stop = math.floor(mean - 9 * deviation) - 12, math.ceil(mean + 9 * deviation) + 12
    width = math.ceil((stop - first) / MAX_CENTRAL_CELLS)
    offsets = [width << doublings for doublings in range(53)]
    starts = {*range(first, stop, width), *(first - offset for offset in offsets)}
    if support.is_bounded:
        starts |= {stop + offset for offset in offsets}
        stop = int(support.hi) + 1
    return [0, *sorted(start for start in starts if 0 < start < stop), stop]


def _round_probabilities(
    distribution: StandardDistribution, enclose: Callable[[], Sequence[arb]]
) -> Interval:
    """Call `enclose` at increasing precisions, until it is accurate enough for `ACCURACY`."""
    for precision in PRECISIONS:
        with use_precision(precision):
            balls = enclose()
            if all(ball.rel_accuracy_bits() >= 54 or abs(ball) < TINY for ball in balls):
                nearest = np.array([float(ball) for ball in balls])  # within 2 ulps
                return Interval(
                    np.maximum(round_down(round_down(nearest)) - 2 * TINY, 0.0),
                    round_up(round_up(nearest)) + 2 * TINY,
                )
    raise NotProved(
        f"the cell probabilities of the {distribution.name} distribution could not be computed "
        f"with {PRECISIONS[-1]} bits"
    )


@lru_cache(maxsize=1 << 14)
def bound_tail_moment(distribution: StandardDistribution, tail: Tail, order: TailOrder) -> float:
    """Bound E[Eᵏ·tᵃ; the variable is in `tail`] from above; ∞ if it may diverge."""
    if not isinstance(distribution, ContinuousDistribution | IntegerDistribution):
        raise NotProved(f"the {distribution.name} distribution has no tail")
    with use_precision(PRECISIONS[0]):
        return distribution.bound_tail_moment(tail.anchor, tail.edge, order.k, order.a)
