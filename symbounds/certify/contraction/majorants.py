"""Lines that lie above a piecewise-linear function on ranges of cells."""

import numpy as np

from symbounds.interval.arrays import TINY, ULP, Array, ignore_float_errors

MAX_MAGNITUDE = 2.0**900  # 3^depth times this does not overflow


class LineMajorants:
    """Majorants on the ranges from edges[first] to edges[last + 1], for fixed index arrays.

    As in a sparse table, level d holds a line for each block of 2ᵈ consecutive cells, and two
    overlapping blocks cover a range. A line is stored as its values at the two endpoints.
    """

    @ignore_float_errors
    def __init__(self, edges: Array, first: Array, last: Array) -> None:
        self.cell_count = len(edges) - 1
        depth = np.frexp(np.maximum(last - first, 1))[1] - 1
        depth = np.where(first == last, 0, depth)
        self.max_depth = int(depth.max(initial=0))
        block = 1 << depth
        self.left, self.right = (depth * self.cell_count + i for i in (first, last + 1 - block))
        a, b = edges[first], edges[last + 1]
        self.fractions = [(edges[i] - a) / (b - a) for i in (first + block, last + 1 - block)]
        self.level_fractions = [
            (edges[step:-step] - edges[: -2 * step]) / (edges[2 * step :] - edges[: -2 * step])
            for step in (1 << d for d in range(self.max_depth))
        ]
        # A merge at most triples the magnitudes and the earlier errors.
        self.rounding = np.where(b - a < np.inf, 3.0**depth * (64 * ULP), np.inf)

    def _reduce_maximum(self, values: Array) -> Array:
        table = np.empty((self.max_depth + 1, self.cell_count))
        table[0] = values
        for d, fraction in enumerate(self.level_fractions):
            count = len(fraction)
            np.maximum(table[d, :count], table[d, 1 << d :][:count], out=table[d + 1, :count])
        return np.asarray(np.maximum(table.take(self.left), table.take(self.right)))

    @ignore_float_errors
    def bound_lines(self, h: Array, sign: int) -> tuple[Array, Array]:
        """Return (c, m) with sign·h ≤ c + m·z and sign·c ≥ 0, for h ≥ 0 of shape (2, cell_count).

        z runs from −1 to 1 across each range. A line is the chord of its two blocks' lines, raised
        until it is above both; or the constant sup(sign·h), if that is lower at the midpoint.
        """
        starts, ends = np.empty((2, self.max_depth + 1, self.cell_count))
        starts[0], ends[0] = sign * h
        for d, fraction in enumerate(self.level_fractions):
            left, right = slice(len(fraction)), slice(1 << d, (1 << d) + len(fraction))
            u, v = starts[d, left], ends[d, right]
            excess = np.maximum(ends[d, left], starts[d, right]) - u - fraction * (v - u)
            np.maximum(excess, 0.0, out=excess)
            np.add(u, excess, out=starts[d + 1, left])
            np.add(v, excess, out=ends[d + 1, left])
        u = starts.take(self.left)
        rise = ends.take(self.right) - u
        c = ends.take(self.left) - self.fractions[0] * rise
        np.maximum(c, starts.take(self.right) - self.fractions[1] * rise, out=c)
        magnitude = self._reduce_maximum(np.maximum(h[0], h[1]))
        supremum = magnitude if sign > 0 else self._reduce_maximum(np.maximum(starts[0], ends[0]))
        m = rise * 0.5
        c = np.maximum(c, u) + m + (self.rounding * magnitude + TINY)
        constants = np.flatnonzero(~((c < supremum) & (magnitude < MAX_MAGNITUDE)))
        c[constants], m[constants] = supremum[constants], 0.0
        return c, m
