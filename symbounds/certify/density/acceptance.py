"""Bilinear interpolation of the density of accepted moves, with its error on each box.

That density is b = min(A, B), where A = q(x, y) and B = q(y, x)·exp(ℓ(y) − ℓ(x)). Rows are x and
columns are y. Derivatives are enclosed on groups of consecutive cells, to save time.
"""

from dataclasses import dataclass

import numpy as np
import sympy as sp

from symbounds.certify.density.function import broadcast_interval
from symbounds.certify.density.sampler import PROPOSED, Sampler
from symbounds.certify.density.target import Target, add_slack, bound_expm1
from symbounds.interval import elementary
from symbounds.interval.arrays import Array, Interval, ignore_float_errors
from symbounds.interval.taylor import Jet, bound_chord_error, enclose_jet


@dataclass(frozen=True)
class Axis:
    """Consecutive cells, in groups of `group_size`. One cell of width 0 represents an atom.

    ℓ is within `log_errors` of the interpolant λ of `log_values`. On each group, `group_logs` has
    a value that encloses both, and the derivatives of λ inside the cells. The two mappings enclose
    the state and the proposal's sums.
    """

    widths: Array
    log_values: Array
    log_errors: Array
    group_size: int
    group_logs: Jet
    at_nodes: dict[sp.Symbol, Jet]
    on_groups: dict[sp.Symbol, Jet]

    @staticmethod
    def from_target(sampler: Sampler, target: Target, group_size: int) -> Axis:
        nodes, logs, scope = (
            target.nodes,
            Interval.of(target.log_values),
            sampler.log_proposal.scope,
        )
        starts = np.arange(0, len(nodes) - 1, group_size)

        def merge_cells(cells: Interval) -> Interval:
            lo = np.minimum.reduceat(cells.lo, starts)
            return Interval(lo, np.maximum.reduceat(cells.hi, starts))

        ranges = (logs[:-1] | logs[1:]) + Interval(-target.log_errors, target.log_errors)
        slopes = (logs[1:] - logs[:-1]) / (Interval.of(nodes[1:]) - Interval.of(nodes[:-1]))
        return Axis(
            np.diff(nodes),
            target.log_values,
            target.log_errors,
            group_size,
            Jet(merge_cells(ranges), merge_cells(slopes)),
            scope.enclose_symbols(Interval.of(nodes), with_derivatives=False),
            scope.enclose_symbols(merge_cells(Interval(nodes[:-1], nodes[1:])), True),
        )

    @staticmethod
    def from_point(sampler: Sampler, target: Target, point: Interval) -> Axis:
        cells, scope = broadcast_interval(point, (2,)), sampler.log_proposal.scope
        logs = sampler.log_density.enclose_cells(cells, with_derivatives=False).value
        logs = broadcast_interval(logs, (2,)) - Interval.of(target.shift)
        symbols = scope.enclose_symbols(cells, with_derivatives=False)
        on_group = {symbol: jet[:1] for symbol, jet in symbols.items()}
        errors = add_slack(logs.hi - logs.lo)[:1]
        return Axis(np.zeros(1), logs.hi, errors, 1, Jet(logs[:1]), symbols, on_group)

    def select_groups(self, first: int, count: int) -> Axis:
        groups = slice(first, first + count)
        cells = slice(groups.start * self.group_size, groups.stop * self.group_size)
        nodes = slice(cells.start, cells.stop + 1)
        return Axis(
            self.widths[cells],
            self.log_values[nodes],
            self.log_errors[cells],
            self.group_size,
            self.group_logs[groups],
            {symbol: jet[nodes] for symbol, jet in self.at_nodes.items()},
            {symbol: jet[groups] for symbol, jet in self.on_groups.items()},
        )

    @property
    def group_widths(self) -> Array:
        """The width of the widest cell in each group."""
        return np.maximum.reduceat(self.widths, np.arange(0, len(self.widths), self.group_size))

    @property
    def group_indices(self) -> Array:
        return np.arange(len(self.widths)) // self.group_size


@dataclass(frozen=True)
class Acceptance:
    """b̃ at the nodes, and bounds on each box that hold up to `add_slack`.

    The mean of |b − b̃| is at most row_errors + column_errors; the search refines an axis by its
    share. Both b and b̃ lie in [0, suprema]. The mean of q is at least `proposal_floors`.
    """

    values: Array
    row_errors: Array
    column_errors: Array
    suprema: Array
    proposal_floors: Array


def average_corners(values: Array) -> Array:
    """Return the mean on each box of the bilinear interpolant of `values`."""
    pairs = values[:-1] + values[1:]
    return np.asarray((pairs[:, :-1] + pairs[:, 1:]) / 4)


def maximize_corners(values: Array) -> Array:
    pairs: Array = np.maximum(values[:-1], values[1:])
    corners: Array = np.maximum(pairs[:, :-1], pairs[:, 1:])
    return corners


def _bound_mean_minimum(first: Array, second: Array) -> Array:
    """Bound the mean on each box of the minimum of two bilinear interpolants.

    On a part of the box it is at most the smaller mean, which is the value at the part's center.
    """
    bounds = np.minimum(average_corners(first), average_corners(second))
    i, j = np.nonzero(bounds > 1e-12 * bounds.max(initial=1.0, where=bounds < np.inf))
    s = (np.arange(4) + 0.5) / 4
    weights = np.kron([1 - s, s], [1 - s, s])
    corners = i[:, None] + [0, 0, 1, 1], j[:, None] + [0, 1, 0, 1]
    bounds[i, j] = np.minimum(first[corners] @ weights, second[corners] @ weights).mean(axis=1)
    return np.asarray(bounds)


type _Symbols = dict[sp.Symbol, Jet]


def _enclose_logs(
    sampler: Sampler, rows: _Symbols, columns: _Symbols, row_logs: Jet, column_logs: Jet
) -> tuple[Jet, Jet]:
    """Enclose log A and log B."""
    expression, state = sampler.log_proposal.expression, sampler.log_proposal.scope.state
    rows = {symbol: jet[:, None] for symbol, jet in rows.items()}
    forward = enclose_jet(expression, rows | {PROPOSED: columns[state]})
    backward = enclose_jet(expression, columns | {PROPOSED: rows[state]})
    return forward, backward + column_logs + -row_logs[:, None]


def _drop_derivatives(symbols: _Symbols) -> _Symbols:
    return {symbol: Jet(jet.value) for symbol, jet in symbols.items()}


@ignore_float_errors
def interpolate_acceptance(sampler: Sampler, rows: Axis, columns: Axis) -> Acceptance:
    """Bound the error of b̃ by four terms, which docs/density.md derives in this order."""
    group_shape = (len(rows.group_widths), len(columns.group_widths))

    def expand_groups(array: Array) -> Array:
        by_row: Array = np.broadcast_to(array, group_shape)[rows.group_indices]
        return by_row.take(columns.group_indices, axis=1)

    x_logs, y_logs = rows.group_logs, columns.group_logs
    x_symbols, y_symbols = rows.on_groups, columns.on_groups
    in_x = _enclose_logs(
        sampler, x_symbols, _drop_derivatives(y_symbols), x_logs, Jet(y_logs.value)
    )
    in_y = _enclose_logs(
        sampler, _drop_derivatives(x_symbols), y_symbols, Jet(x_logs.value), y_logs
    )
    log_a, log_b = (jet.value for jet in in_x)
    may_be_a, may_be_b = log_a.lo <= log_b.hi, log_b.lo <= log_a.hi
    suprema = expand_groups(elementary.exp(log_a.min(log_b)).hi)

    # 1. Replacing ℓ by λ changes b by a factor of at most exp(εᵢ + εⱼ).
    x_factors, y_factors = bound_expm1(rows.log_errors)[:, None], bound_expm1(columns.log_errors)
    affected = suprema * expand_groups(may_be_b)
    row_errors, column_errors = affected * (x_factors * (1 + y_factors)), affected * y_factors

    # 2. A and B differ from their interpolants. The mean of s(1 − s) is 1/6.
    a_in_x, b_in_x = (bound_chord_error(j.exp(), rows.group_widths[:, None]) / 6 for j in in_x)
    a_in_y, b_in_y = (bound_chord_error(j.exp(), columns.group_widths) / 6 for j in in_y)
    for errors, of_a, of_b in ((row_errors, a_in_x, b_in_x), (column_errors, a_in_y, b_in_y)):
        errors += expand_groups(
            np.maximum(np.where(may_be_a, of_a, 0), np.where(may_be_b, of_b, 0))
        )

    # 3. The minimum of the interpolants exceeds the interpolant of the minimum.
    node_logs = (Jet(Interval.of(axis.log_values)) for axis in (rows, columns))
    at_nodes = _enclose_logs(sampler, rows.at_nodes, columns.at_nodes, *node_logs)
    node_shape = (len(rows.log_values), len(columns.log_values))
    a, b = (broadcast_interval(elementary.exp(jet.value), node_shape) for jet in at_nodes)
    a_excess, b_excess = np.maximum(a.hi - b.lo, 0), np.maximum(b.hi - a.lo, 0)
    shared = _bound_mean_minimum(a_excess, b_excess)

    # 4. The values at the nodes are rounded.
    minimum = a.min(b)
    shared += average_corners(minimum.hi - minimum.lo)
    row_errors, column_errors = row_errors + shared / 2, column_errors + shared / 2

    suprema = np.maximum(suprema, maximize_corners(minimum.hi))
    is_informative = row_errors + column_errors <= suprema
    floors = np.fmax(average_corners(a.lo) - add_slack(expand_groups(a_in_x + a_in_y)), 0)
    return Acceptance(
        minimum.hi,
        np.where(is_informative, row_errors, suprema / 2),
        np.where(is_informative, column_errors, suprema / 2),
        suprema,
        floors,
    )
