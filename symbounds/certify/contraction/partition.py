"""A partition of the state space, and the functions that the checker represents on it.

Cells 1 to n − 2 lie between the edges. Cells 0 and n − 1 are the tails; each is empty if the
domain is closed on its side. A vector h represents the step function that equals h[j] on an inner
cell j, and h[j] times the tail's weight on a tail. An array of shape (2, n) represents the function
that is linear on an inner cell j, from h[0, j] to h[1, j]. On a tail its two entries are equal.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import cast

import numpy as np
import sympy as sp

from symbounds.chain.stage import X
from symbounds.errors import NotProved
from symbounds.expressions.calculus import collect_factors, factor_small_sum, to_rational
from symbounds.expressions.domain import Domain
from symbounds.interval.arrays import (
    TINY,
    ULP,
    Array,
    Interval,
    enclose_constant,
    ignore_float_errors,
    multiply_up,
)
from symbounds.interval.axis import AxisPiece, partition_domain
from symbounds.interval.boxes import Boxes, Cells, Tail
from symbounds.interval.elementary import power
from symbounds.interval.growth import CONSTANT_ORDER, ScaledEnclosure, TailOrder
from symbounds.interval.taylor import enclose_chords

# A matrix column refers to a range of cells with one of these lengths; others are rounded up.
# The longest exceeds the number of cells that a certificate may have.
_RANGE_LENGTHS = np.unique(np.ceil(1.125 ** np.arange(97))).astype(np.intp)
# Maps last − first to the index of the shortest length that covers the cells from first to last.
_LENGTH_INDEX = np.searchsorted(_RANGE_LENGTHS, np.arange(1, _RANGE_LENGTHS[-1] + 1))

type RangeReducer = Callable[[Array, np.ufunc], Array]


def to_linear(h: Array) -> Array:
    """Return a step or piecewise-linear function with the shape of the latter."""
    return h if h.ndim == 2 else np.stack([h, h])


def get_suprema(h: Array) -> Array:
    """Return the least step function above h."""
    return h if h.ndim == 1 else cast(Array, np.maximum(h[0], h[1]))


def get_infima(h: Array) -> Array:
    """Return the greatest step function below h."""
    return h if h.ndim == 1 else cast(Array, np.minimum(h[0], h[1]))


def select_smaller(a: Array, b: Array | float) -> Array:
    """Return, on each cell, the function with the smaller mean. `b` may be a step function.

    The elementwise minimum of two upper bounds that cross within a cell is not an upper bound.
    """
    if a.ndim == 1:
        return np.asarray(np.minimum(a, get_suprema(np.asarray(b)) if np.ndim(b) else b))
    b = np.broadcast_to(b, a.shape)
    return np.where(b[0] + b[1] < a[0] + a[1], b, a)


@dataclass(frozen=True)
class TailWeight:
    """The weight tᵃ or Eᵏ on one tail.

    A box whose image reaches the tail is bounded through this weight from `threshold` outwards.
    """

    order: TailOrder = CONSTANT_ORDER
    threshold: float = 0.0


def enclose_weighted(
    boxes: Boxes, y: sp.Expr, tail: Tail, weight: TailOrder, factor: sp.Expr = sp.S.One
) -> ScaledEnclosure:
    """Enclose weight(y)·|factor|, where the weight is 1 at the edge of `tail`."""
    if weight.k:
        signed_rate = to_rational(weight.k) * (1 if tail.edge > 0 else -1)
        exponential = sp.exp(signed_rate * (y - to_rational(tail.edge)), evaluate=False)
        return boxes.enclose_absolute_product(collect_factors((exponential, 1), (factor, 1)))
    p = weight.a * tail.direction
    distance = y - tail.origin
    factored = factor_small_sum(distance)
    unscaled = boxes.enclose_absolute_product(collect_factors((factored, p), (factor, 1)))
    if p and factored != distance and np.any(unscaled.range.hi == np.inf):
        # Factoring can expand a denominator, whose enclosure may then contain 0.
        unscaled &= boxes.enclose_absolute_product(collect_factors((distance, p), (factor, 1)))
    return unscaled * boxes.make_unscaled(power(abs(enclose_constant(tail.offset)), -p))


def bound_weight_integral(tail: Tail, weight: TailOrder) -> tuple[Interval, TailOrder]:
    """Return (c, m) such that the integral of `weight` from the edge outwards is at most c·m.

    For tᵃ it is |offset|·∫₁ᵗ s^(e−1) ds with e = a ± 1: at most tᵉ/e if e > 0, and 1/|e| if e < 0.
    """
    if weight.k:
        return enclose_constant(1 / weight.k), weight
    e = (weight.a + tail.direction) or Fraction(1, 64)
    scale = abs(enclose_constant(tail.offset) / enclose_constant(e))
    return scale, TailOrder(a=max(e, Fraction(0)))


@dataclass(frozen=True, eq=False)
class StatePartition:
    """The cells and tails of `domain`, with the weights on the lower and the upper tail."""

    domain: Domain
    edges: Array
    weights: tuple[TailWeight, TailWeight] = (TailWeight(), TailWeight())

    def __post_init__(self) -> None:
        for cell, tail in self.tails.items():
            k, a = self.get_weight(cell)
            if k < 0 or (k and (a or not tail.is_infinite)):
                raise NotProved(
                    f"a tail weight has the exponential rate {k} and the power {a}; it must be a "
                    "power or, on an unbounded tail, a growing exponential"
                )

    @property
    def size(self) -> int:
        """The number of cells, including both tails."""
        return len(self.edges) + 1

    @cached_property
    def pieces(self) -> dict[int, AxisPiece]:
        """The nonempty tails and the inner cells, each keyed by its first cell index."""
        pieces = partition_domain(self.domain, self.edges)
        first_indices = [0] * isinstance(pieces[0], Tail) + [1, self.size - 1]
        return dict(zip(first_indices, pieces, strict=False))

    @property
    def tails(self) -> dict[int, Tail]:
        return {cell: piece for cell, piece in self.pieces.items() if isinstance(piece, Tail)}

    @property
    def nonempty_mask(self) -> Array:
        mask = np.ones(self.size, bool)
        mask[[0, -1]] = 0 in self.tails, self.size - 1 in self.tails
        return mask

    def get_weight(self, cell: int) -> TailOrder:
        """Return the weight on `cell`, which is constant unless the cell is a tail."""
        return self.weights[cell > 0].order if cell in self.tails else CONSTANT_ORDER

    def locate_cells(self, y: Interval) -> tuple[Array, Array]:
        """Return the first and the last index of the cells that cover y, except its endpoints."""
        lowest, highest = int(self.domain.closed[0]), self.size - 1 - int(self.domain.closed[1])
        first = np.clip(np.searchsorted(self.edges, y.lo, "right"), lowest, highest)
        return first, np.clip(np.searchsorted(self.edges, y.hi, "left"), first, highest)

    @cached_property
    def tail_index_bounds(self) -> tuple[int, int]:
        """The last cell index that uses the lower tail weight, and the first for the upper."""
        low, high = (int(np.searchsorted(self.edges, w.threshold)) for w in self.weights)
        low = min(low, self.size - 2) if 0 in self.tails else 0
        return low, min(max(high, low) + 1, self.size - 1)

    @cached_property
    def _reciprocal_weights(self) -> list[Array]:
        """For each tail, the supremum of 1/weight on each inner cell; 1 on the tails."""
        suprema = [np.ones(self.size), np.ones(self.size)]
        boxes = Boxes.product({X: Cells(Interval(self.edges[:-1], self.edges[1:]))})
        for cell, tail in self.tails.items():
            weight = enclose_weighted(boxes, X, tail, self.get_weight(cell))
            suprema[cell > 0][1:-1] = np.abs(weight.range.reciprocal().magnitude)
        return suprema

    @cached_property
    def _reciprocal_weight_lines(self) -> Array:
        """Linear upper bounds on 1/weight, for the lower tail (reversed) and then the upper."""
        lines = list(map(to_linear, self._reciprocal_weights))
        for cell, tail in self.tails.items():
            k, a = map(to_rational, self.get_weight(cell))
            if k or a:
                exponent = -k * (1 if tail.edge > 0 else -1) * (X - to_rational(tail.edge))
                exponent -= (
                    a
                    * tail.direction
                    * sp.log(sp.Abs((X - tail.origin) / tail.offset), evaluate=False)
                )
                chords = enclose_chords(sp.exp(exponent, evaluate=False), X, self.edges).hi
                lines[cell > 0][:, 1:-1] = select_smaller(lines[cell > 0][:, 1:-1], chords)
        return np.concatenate([lines[0][:, ::-1], lines[1]], axis=1)

    @ignore_float_errors
    def _divide_by_weights(self, h: Array) -> Array:
        """Bound h/weight on each cell, for h ≥ 0: for the lower tail (reversed), then the upper.

        A product of two lines exceeds its larger endpoint value by at most half as much as its
        middle Bernstein coefficient does.
        """
        h = np.concatenate([h[..., ::-1], h], axis=-1)
        if h.ndim == 1:
            lower, upper = self._reciprocal_weights
            return multiply_up(h, np.concatenate([lower[::-1], upper]))
        left, right = self._reciprocal_weight_lines
        middle = (h[0] * right + h[1] * left) / 2
        largest = np.fmax(np.fmax(h[0] * left, h[1] * right), 0.0)  # 0·∞ = 0
        total: Array = largest + np.fmax(largest, middle)
        return cast(Array, total * (0.5 + 4 * ULP) + TINY)

    def enclose_linear(self, expr: sp.Expr) -> Interval:
        """Return piecewise-linear functions between which a function of X lies."""
        steps = self.enclose_function(expr)
        lo, hi = to_linear(steps.lo), to_linear(steps.hi)
        with suppress(NotProved):  # there may be no rule for a derivative
            chords = enclose_chords(expr, X, self.edges)
            lower = np.where((chords.lo > 0).all(axis=0), chords.lo, -np.inf)
            lo[:, 1:-1] = -select_smaller(-lo[:, 1:-1], -lower)
            hi[:, 1:-1] = select_smaller(hi[:, 1:-1], chords.hi)
        return Interval(lo, hi)

    def enclose_function(self, expr: sp.Expr) -> Interval:
        """Return vectors between which a function of X lies; both are 0 on empty cells."""
        enclosure = Interval(np.zeros(self.size), np.zeros(self.size))
        for first, piece in self.pieces.items():
            boxes = Boxes.product({X: piece})
            weight = boxes.unit.with_power(0, self.get_weight(first)) if boxes.tails else boxes.unit
            value = boxes(expr).enclose_ratio(weight)
            cells = slice(first, first + boxes.shape[0])
            enclosure.lo[cells], enclosure.hi[cells] = value.lo, value.hi
        return enclosure

    # A column encodes a range of the concatenation of three vectors of length n: h; h divided by
    # the lower tail weight, reversed; and h divided by the upper tail weight. Its value is
    # 3n·(index of the range's length) + (first index of the range).

    @property
    def column_count(self) -> int:
        return 3 * self.size * (int(_LENGTH_INDEX[self.size]) + 1)

    def encode_inner_range(self, first: Array, last: Array) -> Array:
        """Return the column for h on the inner cells from `first` to `last` ≥ `first`."""
        return np.asarray(_LENGTH_INDEX[last - first] * (3 * self.size) + first)

    def encode_tail_range(self, tail_cell: int, innermost: Array) -> Array:
        """Return the column for h/weight on the cells from `innermost` out to `tail_cell`."""
        n = self.size
        first = 2 * n + innermost if tail_cell else 2 * n - 1 - innermost
        return np.asarray(_LENGTH_INDEX[np.abs(tail_cell - innermost)] * (3 * n) + first)

    def decode_columns(self, columns: Array) -> tuple[Array, Array]:
        """Return the first and the last index of each column's range in the concatenation."""
        n = self.size
        length_index, first = np.divmod(columns, 3 * n)
        limit = np.array([n - 2, 2 * n - 1, 3 * n - 1])[first // n]
        return first, np.minimum(first + _RANGE_LENGTHS[length_index] - 1, limit)

    def make_range_reducer(self, columns: Array) -> RangeReducer:
        """Return a function of h and np.maximum or np.minimum that reduces h on each column.

        It uses a sparse table: two ranges of 2^depth entries cover each column's range. A
        piecewise-linear h may be reduced only with np.maximum.
        """
        width = 3 * self.size
        first, last = self.decode_columns(columns)
        depth = np.frexp(last - first + 1)[1] - 1
        left, right = depth * width + first, depth * width + last + 1 - (1 << depth)
        max_depth = int(depth.max(initial=0))

        def reduce_ranges(h: Array, extremum: np.ufunc) -> Array:
            table = np.empty((max_depth + 1, width))
            table[0] = np.concatenate([get_suprema(h), self._divide_by_weights(h)])
            for d in range(max_depth):
                stop = width - (2 << d) + 1
                extremum(table[d, :stop], table[d, 1 << d :][:stop], out=table[d + 1, :stop])
            return np.asarray(extremum(table.take(left), table.take(right)))

        return reduce_ranges
