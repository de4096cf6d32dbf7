"""Signed measures on finitely many nodes, and their transport norms.

A cost vector c ≥ 0, with one entry per cell, bounds a norm for every step function h ≥ 0 at once:
‖ν‖_h ≤ c·h. The last axis of an array of masses runs over the nodes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp
from scipy import sparse

from symbounds.certify.contraction.partition import StatePartition
from symbounds.errors import NotProved
from symbounds.interval.arrays import (
    ULP,
    Array,
    Interval,
    enclose_constant,
    multiply_up,
    round_sum_down,
    round_sum_up,
)
from symbounds.interval.axis import get_inner_bounds
from symbounds.reasons import InvalidWitness


@dataclass(frozen=True, eq=False)
class Nodes:
    """Increasing points in the inner cells. A gap is the interval between two consecutive nodes.

    A vector of masses represents the measure that has those masses exactly, except at the node
    `pivot`, whose exact mass is the one that makes the total 0 or 1.
    """

    partition: StatePartition
    points: Array
    mode: int | None = None  # the index of the pivot; by default, the middle node

    def __post_init__(self) -> None:
        lo, hi = get_inner_bounds(self.partition.domain)
        points, edges = self.points, self.partition.edges
        if not (
            len(points) >= 2
            and np.all(points[:-1] < points[1:])
            and max(lo, edges[0]) <= points[0]
            and points[-1] <= min(hi, edges[-1])
        ):
            raise NotProved(InvalidWitness("the nodes must increase within the inner cells"))

    @property
    def pivot(self) -> int:
        return len(self.points) // 2 if self.mode is None else self.mode

    def find_nearest(self, y: Array) -> Array:
        """Return the index of the node nearest to each y."""
        return np.asarray(np.searchsorted(self.points[:-1] / 2 + self.points[1:] / 2, y))

    def normalize_total(self, masses: Array, total: float) -> Array:
        """Return `masses` with the pivot's mass to within len(masses)·ULP·Σ|masses|."""
        masses = masses.copy()
        masses[self.pivot] = 0.0
        masses[self.pivot] = total - masses.sum()
        return masses

    @cached_property
    def _overlaps(self) -> sparse.csr_array:
        """Upper bounds on the length of the intersection of each gap (row) with each cell."""
        points, edges = self.points, self.partition.edges
        cuts = np.union1d(points, edges[(points[0] < edges) & (edges < points[-1])])
        gap, cell = (np.searchsorted(a, cuts[:-1], "right") for a in (points, edges))
        shape = len(points) - 1, self.partition.size
        return sparse.csr_array((np.diff(cuts) * (1 + ULP), (gap - 1, cell)), shape)

    def _sum_away_from_pivot(self, masses: Array) -> Array:
        """Return, for each gap, the sum of `masses` on the side that does not contain the pivot."""
        left, right = masses[..., : self.pivot], masses[..., : self.pivot : -1]
        return np.concatenate([left.cumsum(-1), right.cumsum(-1)[..., ::-1]], axis=-1)

    def enclose_cdf(self, masses: Array, magnitudes: Array) -> Interval:
        """Enclose, on each gap, the distribution function of a measure with total mass 0.

        Its exact masses are within 2·ULP·magnitudes of `masses`, and |masses| ≤ magnitudes.
        """
        count = len(self.points)
        error = multiply_up(self._sum_away_from_pivot(magnitudes), (count + 6) * ULP)
        cdf = self._sum_away_from_pivot(masses) * np.where(np.arange(count - 1) < self.pivot, 1, -1)
        return Interval(cdf - error, cdf + error)

    def compute_cost(self, heights: Array) -> Array:
        """Return the cost vector of ∫ g·h, where g ≥ 0 is `heights` on the gaps."""
        total = round_sum_up(heights @ self._overlaps, len(self.points))
        return np.where(self._is_covered, total, 0.0)

    @cached_property
    def _is_covered(self) -> Array:
        return np.asarray(np.bincount(self._overlaps.indices, minlength=self.partition.size) > 0)

    def bound_norm(self, masses: Array, magnitudes: Array) -> Array:
        """Return the cost vector of ‖ν‖, for a measure ν as in `enclose_cdf`."""
        return self.compute_cost(self.enclose_cdf(masses, magnitudes).magnitude)

    def integrate_lower(self, heights: Array) -> Array:
        """Return a lower bound on ∫ g, where g ≥ 0 is `heights` on the gaps."""
        return round_sum_down(heights @ np.diff(self.points), len(self.points))

    def bound_pivot_distances(self, h: Array) -> Array:
        """Return an upper bound on d_h(node, pivot) for each node."""
        integrals = round_sum_up(self._overlaps @ h, len(h))
        left, right = integrals[: self.pivot][::-1], integrals[self.pivot :]
        distances = np.concatenate([left.cumsum()[::-1], [0.0], right.cumsum()])
        return round_sum_up(distances, len(distances))

    def discretize_point(self, x: sp.Expr) -> tuple[Array, Array]:
        """Return the unit mass at the node nearest to x, and the cost vector of moving x there."""
        enclosure, edges = enclose_constant(x), self.partition.edges
        node = int(self.find_nearest(enclosure.lo))
        path = enclosure | Interval.of(self.points[node])
        if not edges[0] <= path.lo <= path.hi <= edges[-1]:
            raise NotProved(InvalidWitness("the start lies outside the inner cells"))
        first, last = self.partition.locate_cells(path)
        masses, cost = np.zeros(len(self.points)), np.zeros(self.partition.size)
        masses[node], cost[first : last + 1] = 1.0, (path - path).hi
        return masses, cost
