"""The log density of a Metropolis update, with faster evaluation where it is costly."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.polynomial import chebyshev

from symbounds.chain import statements as nodes
from symbounds.chain.step_program import StepProgram
from symbounds.distributions.standard import Floats
from symbounds.simulation.values import (
    CHUNK_ELEMENTS,
    Values,
    count_elements,
    evaluate,
    evaluate_operation,
)

type LogDensity = Callable[[Floats], Floats]  # of points with the shape (coordinates, count)

MIN_DETACHED_ELEMENTS = 20
DEGREE = 8
FIT_THRESHOLD = 100  # direct evaluations in a cell before it is fitted
ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE = 1e-7, 1e-14
MIN_RELATIVE_WIDTH = 1e-11
MAX_POINT = 1e100


class RecentValues:
    """Reuses the values of the previous call: the present state was a state or a proposal then."""

    def __init__(self, function: LogDensity, dimension: int) -> None:
        self._function = function
        self._weights = 1 + np.random.default_rng(0).random((dimension, 1))
        self._keys, self._values = np.full((2, 1), np.nan)
        self._points = np.full((dimension, 1), np.nan)

    def __call__(self, points: Floats) -> Floats:
        keys = (self._weights * points).sum(0)
        indices = np.minimum(self._keys.searchsorted(keys), len(self._keys) - 1)
        values: Floats = self._values[indices]
        if (is_new := (self._points[:, indices] != points).any(0)).any():
            values[is_new] = self._function(points[:, is_new])
        order = keys.argsort()
        self._keys, self._points, self._values = keys[order], points[:, order], values[order]
        return values


class Interpolant:
    """A piecewise Chebyshev interpolant of a function of one number, built on demand.

    A cell is fitted once it has had enough points, and is bisected if the fit does not converge.
    """

    def __init__(self, function: LogDensity) -> None:
        self._function = function
        # Cell i ends at edge i. The first and the last cell are unbounded, and never fitted.
        self._edges = np.empty(0)
        self._coefficients = np.full((DEGREE + 1, 1), np.nan)
        self._counts = np.zeros(1)

    def __call__(self, points: Floats) -> Floats:
        x = points[0]
        self._extend_edges(x[np.abs(x) < MAX_POINT])
        cells = self._edges.searchsorted(x)
        pending = x[np.isnan(self._coefficients[0, cells])]
        edge_count = len(self._edges)
        while True:
            counts = np.bincount(self._edges.searchsorted(pending), minlength=len(self._counts))
            is_due = (self._counts + counts >= FIT_THRESHOLD) & np.isnan(self._coefficients[0])
            if not len(due := np.flatnonzero(is_due[1:-1]) + 1):
                break
            for cell in due[::-1]:
                self._fit_cell(int(cell))
        self._counts += counts
        if len(self._edges) > edge_count:
            cells = self._edges.searchsorted(x)
        values = np.full(len(x), np.nan)
        if len(self._edges):
            low, high = (self._edges.take(i, mode="clip") for i in (cells - 1, cells))
            t = (2 * x - low - high) / (high - low)
            values = chebyshev.chebval(t, self._coefficients.take(cells, axis=1), tensor=False)
        if (is_direct := np.isnan(values)).any():
            unique, inverse = np.unique(x[is_direct], return_inverse=True)
            values[is_direct] = self._function(unique[None])[inverse]
        return values

    def _extend_edges(self, x: Floats) -> None:
        """Double the covered range until it contains `x`."""
        if not len(x) or not (len(self._edges) or np.ptp(x)):
            return
        if not len(self._edges):
            self._insert_edge(0, x.max())
            self._insert_edge(0, x.min())
        while x.min() <= self._edges[0]:
            self._insert_edge(0, 2 * self._edges[0] - self._edges[-1])
        while x.max() > self._edges[-1]:
            self._insert_edge(len(self._edges), 2 * self._edges[-1] - self._edges[0])

    def _insert_edge(self, cell: int, edge: float) -> None:
        self._edges = np.insert(self._edges, cell, edge)
        self._coefficients = np.insert(self._coefficients, cell, np.nan, axis=1)
        self._counts[cell] = 0
        self._counts = np.insert(self._counts, cell, 0)

    def _fit_cell(self, cell: int) -> None:
        low, high = self._edges[cell - 1 : cell + 1]
        middle, radius = (low + high) / 2, (high - low) / 2
        if radius < MIN_RELATIVE_WIDTH * max(abs(middle), np.ptp(self._edges) / 1000):
            self._counts[cell] = -np.inf  # a singularity, which is always evaluated directly
            return
        fit = chebyshev.chebinterpolate(
            lambda t: self._function(middle + radius * np.atleast_2d(t)), DEGREE
        )
        tolerance = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * abs(fit[0])
        # The nodes exclude the endpoints, so a kink near one would not show in the coefficients.
        residual = self._function(np.array([[low, high]])) - chebyshev.chebval([-1, 1], fit)
        if np.abs([*fit[-2:], *residual]).max() < tolerance:
            self._coefficients[:, cell] = fit
        else:
            self._insert_edge(cell, middle)


class MetropolisTarget:
    """The log density of a Metropolis update, at the present state and at the proposal.

    Attributes
    ----------
    dependents
        The statements between the state variable and the log density.
    is_detached
        Whether the log density is a costly function of the state variable alone, and no other
        statement reads `dependents`. The step then omits them, and they run only at new points.
    """

    def __init__(self, program: StepProgram, statement: nodes.Statement, constants: Values) -> None:
        update = statement.operation
        assert isinstance(update, nodes.MetropolisUpdate)
        self._update, self._shape, self._constants = update, statement.shape, constants
        self.dependents = program.list_dependent_statements(statement)
        targets = {dependent.target for dependent in self.dependents}
        inputs = update.log_density.free_symbols.union(*(d.inputs for d in self.dependents))
        others = [s for s in program.statements if s.target not in {*targets, statement.target}]
        others.append(replace(statement, operation=update.proposal))
        self._element_count = max(map(count_elements, self.dependents), default=0)
        self.is_detached = (
            self._element_count > MIN_DETACHED_ELEMENTS + math.prod(statement.shape)
            and inputs <= {update.current, *targets, *constants}
            and not targets & set(program.next_state_symbols).union(*(s.inputs for s in others))
        )
        self._evaluate_detached: LogDensity = (
            RecentValues(self._evaluate_directly, *statement.shape)
            if statement.shape
            else Interpolant(self._evaluate_directly)
        )

    def move_state(self, values: Values, point: Floats) -> Values:
        """Return `values` with the state variable at `point`."""
        moved = values | {self._update.current: point}
        return moved if self.is_detached else self._run_dependents(moved)

    def compute_log_densities(self, values: Values, moved: Values) -> tuple[Floats, Floats]:
        if not self.is_detached:
            return evaluate(self._update.log_density, values), evaluate(
                self._update.log_density, moved
            )
        points = np.broadcast_arrays(values[self._update.current], moved[self._update.current])
        columns = np.stack(points, axis=-3).reshape(math.prod(self._shape), -1)
        before, after = self._evaluate_detached(columns).reshape(2, *points[0].shape[-2:])
        return before, after

    def _run_dependents(self, values: Values) -> Values:
        for dependent in self.dependents:
            values[dependent.target] = evaluate_operation(
                cast("nodes.Deterministic", dependent.operation), values
            )
        return values

    def _evaluate_directly(self, points: Floats) -> Floats:
        results, chunk_size = [], max(1, CHUNK_ELEMENTS // self._element_count)
        for first in range(0, points.shape[1], chunk_size):
            chunk = points[:, first : first + chunk_size].reshape(*self._shape, 1, -1)
            values = self._run_dependents(self._constants | {self._update.current: chunk})
            results.append(evaluate(self._update.log_density, values)[0])
        return np.concatenate(results)
