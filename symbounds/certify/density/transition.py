"""One Metropolis–Hastings step on piecewise-linear densities, with its error in L¹."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from symbounds.certify.density.acceptance import (
    Acceptance,
    Axis,
    interpolate_acceptance,
    maximize_corners,
)
from symbounds.certify.density.function import BLOCK_SIZE
from symbounds.certify.density.sampler import PROPOSED, Sampler
from symbounds.certify.density.tails import PieceEnclosures
from symbounds.certify.density.target import RELATIVE_SLACK, Target, add_slack
from symbounds.chain.statements import Operand
from symbounds.errors import NotProved
from symbounds.interval import elementary
from symbounds.interval.arrays import Array, Interval, ignore_float_errors


def compute_node_weights(widths: Array) -> Array:
    """Return the weights of the trapezoid rule."""
    weights: Array = (np.append(widths, 0) + np.append(0, widths)) / 2
    return weights


def maximize_endpoints(values: Array) -> Array:
    maxima: Array = np.maximum(values[:-1], values[1:])
    return maxima


@dataclass(frozen=True)
class GridTransition:
    """The map f ↦ f·(1 − acceptance) + f @ gains, on the values of a density at the nodes.

    Its error is at most Σ level_costs·max|f| + Σ slope_costs·|Δf| over the cells, plus twice the
    mass that moves off the grid. `outflows` bounds ∫ q(x, off the grid) dx on each cell.
    """

    target: Target
    gains: Array
    acceptance: Array
    level_costs: Array
    slope_costs: Array
    outflows: Array

    @ignore_float_errors
    def advance_density(self, density: Array) -> tuple[Array, float]:
        """Return the next density and its error."""
        levels = maximize_endpoints(np.abs(density))
        error = levels @ self.level_costs + np.abs(np.diff(density)) @ self.slope_costs
        error += 2 * self._bound_escaping_mass(levels)
        return density * (1 - self.acceptance) + density @ self.gains, float(add_slack(error))

    def _bound_escaping_mass(self, levels: Array) -> float:
        """Cells where |f| ≤ c·exp ℓ together lose at most c·∫ exp ℓ off the grid, for any c."""
        target = self.target
        log_floors = -maximize_endpoints(-target.log_values)
        log_ratios = elementary.log(Interval.of(levels)) - Interval.of(log_floors)
        log_ratios += Interval.of(0.0, target.log_errors)
        order = np.argsort(-log_ratios.hi)
        by_balance = elementary.exp(log_ratios[order] + Interval.of(target.log_outside_mass)).hi
        by_proposal = np.cumsum((levels * self.outflows)[order])
        return float(np.min(np.append(by_balance, 0) + np.append(0, by_proposal)))


@dataclass(frozen=True)
class AtomTransition:
    """A unit atom keeps the mass 1 − `acceptance` and emits `density`, within `error` in L¹."""

    density: Array
    acceptance: float
    error: float


def _integrate_products(
    nodes: Array, centers: Array, window: Interval | None
) -> tuple[Array, Array, Array]:
    """Integrate (1 − s)², s(1 − s) and s² over each cell (row) within each window (column)."""
    widths = np.diff(nodes)[:, None]
    if window is None:
        return widths / 3, widths / 6, widths / 3
    first, last = (
        np.clip((centers + offset - nodes[:-1, None]) / widths, 0, 1)
        for offset in (-window.lo, window.lo)
    )
    zeroth, linear = last - first, (last * last - first * first) / 2
    square = (last * last * last - first * first * first) / 3
    left, mixed = np.maximum(zeroth - 2 * linear + square, 0), np.maximum(linear - square, 0)
    return widths * left, widths * mixed, widths * square


def _bound_position_error(nodes: Array, window: Interval) -> float:
    """Bound the uncertainty of a window's endpoint, with the rounding of integrals up to it."""
    return float(window.hi - window.lo + 2.0**-44 * (np.abs(nodes).max() + window.hi))


def count_window_crossings(row_nodes: Array, nodes: Array, window: Interval) -> tuple[Array, Array]:
    """Return where a box may meet the window, and how many of its two edges may cross the box."""
    padding = _bound_position_error(nodes, window)
    least = nodes[:-1] - row_nodes[1:, None] - padding
    greatest = nodes[1:] - row_nodes[:-1, None] + padding
    crossings = [(least <= edge) & (edge <= greatest) for edge in (-window.lo, window.lo)]
    return (least <= window.lo) & (-window.lo <= greatest), np.sum(crossings, axis=0)


def _bound_window_costs(
    block: Acceptance, cells: slice, nodes: Array, window: Interval
) -> tuple[Array, Array]:
    """Return the level and slope costs of the rows `cells`, for a proposal with a window."""
    widths, row_nodes = np.diff(nodes), nodes[cells.start : cells.stop + 1]
    is_touched, crossings = count_window_crossings(row_nodes, nodes, window)
    errors = np.where(is_touched, block.row_errors + block.column_errors, 0)
    levels = 2 * widths[cells] * (errors @ widths)

    # An integral up to a moving edge differs from its interpolant by s(1 − s)·width·oscillation.
    peaks = maximize_corners(block.values)
    oscillations = crossings * (peaks + maximize_corners(-block.values))
    peaks, weights = crossings * peaks, widths * widths / 6
    is_end = np.isin(np.arange(len(widths)), (0, len(widths) - 1))
    levels += (oscillations + is_end[cells, None] * peaks) @ weights
    levels += weights[cells] * (oscillations + is_end * peaks).sum(axis=1)
    rounding = 16 * _bound_position_error(nodes, window) * (nodes[-1] - nodes[0])
    return levels + rounding * block.suprema.max(axis=1), peaks @ weights


@ignore_float_errors
def build_grid_transition(sampler: Sampler, target: Target, axis: Axis) -> GridTransition:
    nodes, widths, window = target.nodes, axis.widths, sampler.window
    weights = compute_node_weights(widths)
    gains, acceptance = np.zeros((len(nodes), len(nodes))), np.zeros(len(nodes))
    level_costs, slope_costs, outflows = np.zeros((3, len(widths)))
    group_count = max(BLOCK_SIZE // (len(nodes) * axis.group_size), 4)
    for first in range(0, len(axis.group_widths), group_count):
        rows = axis.select_groups(first, group_count)
        block = interpolate_acceptance(sampler, rows, axis)
        cells = slice(first * axis.group_size, first * axis.group_size + len(rows.widths))
        row_nodes, values = nodes[cells.start : cells.stop + 1], block.values
        if window is None:
            # Scaling each row to a mass of at most 1 keeps the iteration stable on wide cells.
            masses = values @ weights
            values = values / np.maximum(masses, 1)[:, None]
            errors = (block.row_errors + block.column_errors) @ widths
            errors += maximize_endpoints(np.maximum(masses - 1, 0))
            level_costs[cells] = 2 * rows.widths * np.fmin(errors, 2)
            escapes = np.maximum(1 - block.proposal_floors @ widths, 0) + RELATIVE_SLACK
            outflows[cells] = rows.widths * escapes
            acceptance[cells.start : cells.stop + 1] = values @ weights
        else:
            level_costs[cells], slope_costs[cells] = _bound_window_costs(
                block, cells, nodes, window
            )
            outflows[cells] = rows.widths * _may_leave_grid(row_nodes, nodes, window)
            left, mixed, right = _integrate_products(nodes, row_nodes, window)
            integrals = (left + mixed).T * values[:, :-1] + (mixed + right).T * values[:, 1:]
            acceptance[cells.start : cells.stop + 1] = integrals.sum(axis=1)
        left, mixed, right = _integrate_products(row_nodes, nodes, window)
        gains[cells] += left * values[:-1] + mixed * values[1:]
        gains[cells.start + 1 : cells.stop + 1] += mixed * values[:-1] + right * values[1:]

    # The product of two linear functions differs from its interpolant by s(1 − s)·Δf·Δα.
    slope_costs += widths * np.abs(np.diff(acceptance)) / 6
    magnitudes = weights * (1 + acceptance) + gains @ weights
    level_costs += RELATIVE_SLACK * (magnitudes[:-1] + magnitudes[1:])
    return GridTransition(target, gains, acceptance, level_costs, slope_costs, outflows)


def _may_leave_grid(row_nodes: Array, nodes: Array, window: Interval) -> Array:
    reach = window.hi + _bound_position_error(nodes, window)
    return np.asarray((row_nodes[:-1] - reach <= nodes[0]) | (row_nodes[1:] + reach >= nodes[-1]))


@ignore_float_errors
def build_atom_transition(
    sampler: Sampler, target: Target, axis: Axis, point: Interval
) -> AtomTransition:
    rows = Axis.from_point(sampler, target, point)
    block, nodes = interpolate_acceptance(sampler, rows, axis), target.nodes
    density, errors = block.values[0], (block.row_errors + block.column_errors)[0]
    if (window := sampler.window) is None:
        outflow = max(1 - block.proposal_floors[0] @ axis.widths, 0) + RELATIVE_SLACK
    else:
        moves = Interval.of(nodes) - point
        is_inside = moves.magnitude < window.lo
        is_outside = (moves.hi[1:] < -window.hi) | (moves.lo[:-1] > window.hi)
        density = np.where(is_inside, density, 0)
        errors = np.where(is_inside[:-1] & is_inside[1:], errors, block.suprema[0] * ~is_outside)
        outflow = float(not (moves.hi[0] < -window.hi and moves.lo[-1] > window.hi))
    # b(x, y) ≤ q(y, x)·exp(ℓ(y) − ℓ(x)).
    log_bound = _enclose_return_density(sampler, target, point) - rows.group_logs.value[0]
    by_balance = float(elementary.exp(log_bound + Interval.of(target.log_outside_mass)).hi)
    acceptance = float(density @ compute_node_weights(axis.widths))
    error = 2 * (errors @ axis.widths + min(outflow, by_balance))
    error += RELATIVE_SLACK * (1 + acceptance)
    return AtomTransition(density, acceptance, float(add_slack(error)))


def _enclose_return_density(sampler: Sampler, target: Target, point: Interval) -> Interval:
    """Enclose log q(y, point) for all y off the grid."""
    scope, supremum = sampler.log_proposal.scope, np.inf
    scope = replace(scope, data={**scope.data, PROPOSED: point})
    operand = Operand(sampler.log_proposal.expression, ())
    with suppress(NotProved):
        ranges = (PieceEnclosures(scope, piece).enclose_terms(operand) for piece in target.outside)
        supremum = float(np.max([np.max(enclosure.range.hi) for enclosure in ranges]))
    return Interval.of(-np.inf, supremum)
