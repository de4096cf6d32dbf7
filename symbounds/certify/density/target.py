"""The normalising integral of a log-density, and a piecewise-linear approximation of its law."""

import math
from dataclasses import dataclass

import numpy as np
import sympy as sp

from symbounds.certify.density.function import StateFunction
from symbounds.certify.density.tails import bound_log_tail_mass
from symbounds.errors import NotProved
from symbounds.expressions.domain import Domain
from symbounds.interval import elementary
from symbounds.interval.arrays import Array, Interval, enclose_constant, ignore_float_errors
from symbounds.interval.axis import AxisPiece, get_inner_bounds
from symbounds.interval.boxes import Cells, Tail
from symbounds.interval.taylor import bound_chord_error, sum_intervals
from symbounds.reasons import InvalidWitness

RELATIVE_SLACK = 2.0**-30  # exceeds the rounding of any sum of products ≥ 0 in this package
ABSOLUTE_SLACK = 1e-100  # exceeds the effect of underflow
NEGLIGIBLE_LOG_MASS = -25.0  # relative to the cells at the grid's end; it only stops refinement
MAX_TAIL_ROUNDS = 10
MAX_BISECTION_ROUNDS = 25


def add_slack(bound: Array | float) -> Array:
    """Return an upper bound on a sum of products ≥ 0, given its value in floats. NaN becomes ∞."""
    return np.asarray(np.fmin(bound * (1 + RELATIVE_SLACK) + ABSOLUTE_SLACK, np.inf))


@dataclass(frozen=True)
class Target:
    """The law π ∝ exp ℓ, where ℓ is the log-density minus `shift`.

    Attributes
    ----------
    log_values, log_errors
        On cell i, ℓ is within log_errors[i] of the linear interpolant of log_values.
    normalizer
        Encloses ∫ exp ℓ over the whole domain.
    outside, log_outside_mass
        A cover of the domain without the grid, and an upper bound on log ∫ exp ℓ there.
    density, error
        The function that is linear between these values at the nodes, and 0 outside the grid,
        is within `error` of π in L¹.
    """

    nodes: Array
    shift: float
    log_values: Array
    log_errors: Array
    normalizer: Interval
    outside: tuple[AxisPiece, ...]
    log_outside_mass: float
    density: Array
    error: float

    @property
    def tail_mass(self) -> float:
        """An upper bound on the probability under π of the domain without the grid."""
        mass = elementary.exp(Interval.of(self.log_outside_mass))
        return float((mass / self.normalizer).hi)


@ignore_float_errors
def enclose_target(log_density: StateFunction, domain: Domain, nodes: Array) -> Target:
    """Enclose the law of `log_density`, which must be defined on `domain`.

    `nodes` is a grid from `Witness.get_grid`. Raise NotProved unless the integral is finite.
    """
    first, last = get_inner_bounds(domain.interior)
    if not first <= nodes[0] < nodes[-1] <= last:
        raise NotProved(InvalidWitness(f"the grid is not in the interior of the domain {domain}"))
    at_nodes, widths = log_density.enclose_points(nodes), np.diff(nodes)
    if not np.all(is_finite := np.isfinite(at_nodes.hi - at_nodes.lo)):
        point = nodes[np.argmin(is_finite)]
        raise NotProved(f"the log-density overflows double precision at {point:.6g}")
    shift = float(at_nodes.hi.max())
    at_nodes -= Interval.of(shift)
    log_values, radii = at_nodes.hi, at_nodes.hi - at_nodes.lo
    jet = log_density.enclose_cells(Interval(nodes[:-1], nodes[1:]))
    by_derivatives = bound_chord_error(jet, widths) / 4
    log_errors = np.fmin(by_derivatives, jet.value.hi - jet.value.lo)
    log_errors = add_slack(log_errors + np.maximum(radii[:-1], radii[1:]))

    # With λ the interpolant of ℓ, 0 ≤ chord(exp λ) − exp λ ≤ s(1 − s)·Δλ²·max(exp λ)/2.
    values = elementary.exp(Interval.of(log_values)).hi
    peaks, means = np.maximum(values[:-1], values[1:]), (values[:-1] + values[1:]) / 2
    convexity_errors = np.minimum(np.diff(log_values) ** 2 * peaks / 12, means)
    cell_errors = convexity_errors + means * (bound_expm1(log_errors) + RELATIVE_SLACK)
    suprema = elementary.exp(jet.value - Interval.of(shift)).hi
    grid_error = float(add_slack(widths @ np.fmin(cell_errors, np.maximum(suprema, peaks))))
    grid_mass = float(widths @ means)

    outside: list[AxisPiece] = []
    log_masses = np.empty(0)
    for anchor, index in ((domain.lo, 0), (domain.hi, -1)):
        log_threshold = shift + min(log_values[index], NEGLIGIBLE_LOG_MASS) + math.log(grid_mass)
        pieces, bounds = _cover_end(log_density, nodes, anchor, index, log_threshold)
        outside += pieces
        log_masses = np.append(log_masses, bounds)
    log_outside_mass = float((_enclose_log_sum(log_masses) - Interval.of(shift)).hi)
    outside_mass = float(elementary.exp(Interval.of(-np.inf, log_outside_mass)).hi)

    # If ‖exp ℓ − g‖ ≤ e, then ‖π − g/m‖ ≤ (e + |∫ exp ℓ − m|)/m for any m > 0.
    grid_error += RELATIVE_SLACK * grid_mass
    normalizer = Interval.of(grid_mass) + Interval.of(-grid_error, grid_error)
    normalizer = (normalizer + Interval.of(0.0, outside_mass)).max(Interval.of(0.0))
    error = float(add_slack(2 * (grid_error + outside_mass) / grid_mass))
    if not math.isfinite(error):
        raise NotProved("the target is not shown to be proper: its integral has no finite bound")
    return Target(
        nodes, shift, log_values, log_errors, normalizer, tuple(outside), log_outside_mass,
        values / grid_mass, error,
    )  # fmt: skip


def _enclose_log_sum(logs: Array) -> Interval:
    """Enclose log Σ exp(t) for all t ≤ `logs`."""
    largest = Interval.of(-np.inf, logs.max())
    if largest.hi == np.inf:
        return largest
    terms = elementary.exp(Interval.of(-np.inf, logs) - Interval.of(largest.hi))
    return largest + elementary.log(sum_intervals(terms, len(logs)))


def bound_expm1(x: Array) -> Array:
    """Return an upper bound on exp(x) − 1 for x ≥ 0."""
    return add_slack(elementary.exp(Interval.of(0.0, x)).hi - 1)


@ignore_float_errors
def bound_log_masses(log_density: StateFunction, cells: Interval) -> tuple[Array, Array]:
    """Bound the log of the integral on each cell. Also return the bound minus a midpoint rule."""
    middles = np.clip(cells.lo / 2 + cells.hi / 2, cells.lo, cells.hi)
    jet, at_middles = log_density.enclose_cells(cells), log_density.enclose_points(middles)
    values = jet.value & (at_middles + jet.first * (cells - Interval.of(middles)))
    log_widths = elementary.log(Interval.of(cells.hi) - Interval.of(cells.lo))
    return (values + log_widths).hi, values.hi - at_middles.hi


def _cover_end(
    log_density: StateFunction, nodes: Array, anchor: sp.Expr, index: int, log_threshold: float
) -> tuple[list[AxisPiece], Array]:
    """Cover the points from nodes[index] to `anchor`, and bound the log of the mass of each piece.

    Every cover gives a valid bound; `log_threshold` only decides how fine it is.
    """
    start, sign = float(nodes[index]), -1 if index == 0 else 1
    candidates = []
    for k in range(MAX_TAIL_ROUNDS):
        if anchor.is_infinite:
            edge = sign * (abs(start) + (nodes[-1] - nodes[0]) * 2.0 ** (k * k))
        else:
            origin = float(enclose_constant(sign * anchor).lo) * sign
            edge = origin + (start - origin) * 2.0 ** -(k * k) if k else start
            if k and not sign * start <= sign * edge < sign * origin:
                break
        tail = Tail(anchor, float(edge))
        candidates.append((bound_log_tail_mass(log_density, tail), k, tail))
        if candidates[-1][0] < log_threshold:
            break
    log_tail_mass, k, tail = min(candidates)
    if log_tail_mass == math.inf:
        raise NotProved(
            "the target is not shown to be proper: its integral has no finite bound as "
            f"{log_density.scope.state} tends to {anchor}"
        )
    if tail.edge == start:
        return [tail], np.array([log_tail_mass])
    fractions = np.geomspace(2.0 ** -(k * k + 8), 1, 2 * k * k + 16)[:-1]
    near, far = (start, tail.edge) if anchor.is_infinite else (tail.edge, start)
    edges = np.clip(near + (far - near) * fractions, min(near, far), max(near, far))
    edges = np.union1d(edges, [near, far])
    for round_index in range(MAX_BISECTION_ROUNDS + 1):
        log_masses, excess = bound_log_masses(log_density, Interval(edges[:-1], edges[1:]))
        is_coarse = ~(excess < 0.3) & (log_masses > max(log_threshold, log_masses.max() - 6))
        if round_index == MAX_BISECTION_ROUNDS or len(edges) > 1000 or not np.any(is_coarse):
            break
        edges = np.union1d(edges, (edges[:-1] / 2 + edges[1:] / 2)[is_coarse])
    return [Cells(Interval(edges[:-1], edges[1:])), tail], np.append(log_masses, log_tail_mass)
