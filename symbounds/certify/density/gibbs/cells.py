"""Cells of a draw's support, and the averages of functions on them."""

from dataclasses import dataclass

import numpy as np

from symbounds.certify.density.function import broadcast_interval
from symbounds.interval import elementary
from symbounds.interval.arrays import ZERO, Array, Interval, enclose_constant
from symbounds.interval.taylor import Jet


@dataclass(frozen=True)
class Grid:
    """Disjoint intervals with Lebesgue measure, or integers with counting measure."""

    cells: Interval
    is_continuous: bool

    @staticmethod
    def from_edges(edges: Array) -> Grid:
        return Grid(Interval(edges[..., :-1], edges[..., 1:]), True)

    @staticmethod
    def from_points(points: Array) -> Grid:
        return Grid(Interval.of(points), False)

    @property
    def widths(self) -> Interval:
        return Interval.of(self.cells.hi) - Interval.of(self.cells.lo)

    @property
    def midpoints(self) -> Interval:
        if not self.is_continuous:
            return self.cells
        return (Interval.of(self.cells.lo) + Interval.of(self.cells.hi)) * Interval.of(0.5)

    @property
    def log_sizes(self) -> Interval:
        return elementary.log(self.widths) if self.is_continuous else ZERO

    def enclose_average(self, at_midpoints: Interval, on_cells: Jet) -> Interval:
        """Enclose the average of f on each cell by f(midpoint) + f″(cell)·width²/24."""
        if self.is_continuous and on_cells.second is not ZERO:
            factor = self.widths**2 / enclose_constant(24)
            at_midpoints = (at_midpoints + on_cells.second * factor) & on_cells.value
        return broadcast_interval(at_midpoints, np.shape(self.cells.lo))
