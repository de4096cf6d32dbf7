"""The search for a Metropolis–Hastings sampler's grid: adapt a coarse one, then refine it."""

import math
from dataclasses import dataclass
from itertools import islice

import numpy as np
import sympy as sp

from symbounds.certify.density.acceptance import Axis, interpolate_acceptance
from symbounds.certify.density.metropolis import Difference, enclose_starts, propagate_difference
from symbounds.certify.density.sampler import Sampler, extract_sampler
from symbounds.certify.density.target import Target, enclose_target
from symbounds.certify.density.transition import count_window_crossings, maximize_endpoints
from symbounds.certify.density.witness import Witness
from symbounds.certify.method import ProgressCallback
from symbounds.chain.problem import Problem
from symbounds.chain.step_program import StepProgram
from symbounds.interval.arrays import Array, Interval, ignore_float_errors
from symbounds.search.density.grids import distribute_nodes, locate_mass, remove_close_nodes

PILOT_NODE_COUNTS = (200, 300, 400, 600)
# The target's mass off the grid, as a fraction of the tolerance. With heavy tails, the first makes
# the cells wider than the proposal, so the error falls only about as 1/(number of nodes).
TAIL_FRACTIONS = (1e-4, 1 / 8)


@dataclass(frozen=True)
class Budget:
    max_nodes: int
    max_steps: int
    max_entry_reads: float  # nodes² × steps
    relative_error: float  # the error to aim for, as a fraction of the tolerance


BUDGETS = frozendict(
    low=Budget(1000, 500, 2e8, 0.25),
    normal=Budget(3500, 2000, 3e9, 0.08),
    high=Budget(9000, 10_000, 4e10, 0.02),
)


@dataclass(frozen=True)
class Pilot:
    """A run on a coarse grid. `shares` is the best distribution of nodes over its cells."""

    nodes: Array
    shares: Array
    step_count: int
    error: float


@ignore_float_errors
def propose_metropolis(
    problem: Problem[StepProgram], effort: str, progress: ProgressCallback
) -> Witness:
    sampler, budget = extract_sampler(problem.numeric_chain), BUDGETS[effort]
    starts, tolerance = enclose_starts(problem, sampler), min(float(problem.tolerance), 1.0)
    points = [float(start.lo) for start in starts]

    def make_nodes(pilot: Pilot, count: float) -> Array:
        nodes = distribute_nodes(pilot.nodes, pilot.shares, int(count))
        return _add_window_edges(nodes, sampler, points)

    def run_pilot(previous: Pilot, count: int, group_size: int) -> Pilot:
        target = enclose_target(sampler.log_density, sampler.domain, make_nodes(previous, count))
        axis, history = Axis.from_target(sampler, target, group_size), []
        differences = propagate_difference(sampler, target, axis, starts)
        for difference in islice(differences, budget.max_steps):
            history.append(difference)
            if difference.norm < 2 * tolerance:
                break
        # The error of a cell grows as the cube of its width.
        errors = _attribute_errors(sampler, target, axis, starts, history)
        shares = _normalize(np.cbrt(errors)) + 0.05 / len(errors)
        return Pilot(target.nodes, shares, len(history), history[-1].error / 2)

    def estimate_count(pilot: Pilot) -> float:
        return len(pilot.nodes) * math.sqrt(max(pilot.error / tolerance / budget.relative_error, 1))

    has_kink = sampler.log_proposal.expression.has(sp.Abs, sp.Max, sp.Min, sp.Piecewise)
    group_size = 1 if has_kink else 4

    def locate_target(tail_fraction: float) -> Pilot:
        log_drop = -math.log(tail_fraction) - math.log(tolerance)
        edges, log_masses = locate_mass(sampler.log_density, sampler.domain, points, log_drop)
        shares = _normalize(np.exp((log_masses - log_masses.max()) / 3)) + 1 / len(log_masses)
        return Pilot(edges, shares, 0, math.inf)

    def adapt_grid(pilot: Pilot) -> tuple[Pilot, Pilot]:
        for round_index, count in enumerate(PILOT_NODE_COUNTS):
            progress("adapting the grid", round_index / len(PILOT_NODE_COUNTS))
            previous, pilot = pilot, run_pilot(pilot, count, group_size)
        return previous, pilot

    previous, pilot = adapt_grid(locate_target(TAIL_FRACTIONS[0]))
    if 2 * pilot.error * len(pilot.nodes) / budget.max_nodes > tolerance:
        narrow = locate_target(TAIL_FRACTIONS[1])
        if 10 * np.ptp(narrow.nodes) < np.ptp(pilot.nodes):
            previous, pilot = min((previous, pilot), adapt_grid(narrow), key=lambda p: p[1].error)
    limit = min(budget.max_nodes, math.sqrt(budget.max_entry_reads / pilot.step_count))
    if pilot.step_count == budget.max_steps:  # a finer grid would not reach the tolerance either
        limit = len(pilot.nodes)
    elif group_size > 1 and estimate_count(pilot) > limit / 2:
        # Where the target is steep, enclosures on single cells repay their threefold cost.
        ungrouped = run_pilot(previous, PILOT_NODE_COUNTS[-1], 1)
        if 3 * ungrouped.error < pilot.error:
            pilot, group_size = ungrouped, 1
    limit = min(limit, budget.max_nodes * (0.7 if group_size == 1 else 1))
    progress("propagating the density", 0.0)
    return Witness(
        step_count=min(2 * pilot.step_count + 5, budget.max_steps),
        grids={"state": make_nodes(pilot, min(estimate_count(pilot), limit)).tolist()},
        settings={"group_size": float(group_size)},
    )


def _normalize(weights: Array) -> Array:
    weights = np.nan_to_num(weights, nan=1.0, posinf=1.0) + 1e-300
    return np.asarray(weights / weights.sum())


def _add_window_edges(nodes: Array, sampler: Sampler, points: list[float]) -> Array:
    """Put a short cell around each jump of the density of the first move."""
    if sampler.window is None:
        return nodes
    offsets = sampler.window.lo * np.array([-1 - 1e-7, -1 + 1e-7, 1 - 1e-7, 1 + 1e-7])
    edges = np.add.outer(points, offsets).ravel()
    return remove_close_nodes(np.append(nodes, edges[(nodes[0] < edges) & (edges < nodes[-1])]))


def _attribute_errors(
    sampler: Sampler, target: Target, axis: Axis, starts: list[Interval], history: list[Difference]
) -> Array:
    """Estimate the part of the total error that is due to the width of each cell."""
    widths, densities = axis.widths, np.array([target.density, *(d.density for d in history)])
    masses = widths * maximize_endpoints(np.abs(densities.T)).sum(axis=1)
    block = interpolate_acceptance(sampler, axis, axis)
    is_touched = np.ones((), bool)
    if sampler.window is not None:
        is_touched, _ = count_window_crossings(target.nodes, target.nodes, sampler.window)
    by_row, by_column = block.row_errors * is_touched, block.column_errors * is_touched
    capped_masses = masses / np.maximum((by_row + by_column) @ widths / 2, 1)
    errors = capped_masses * (by_row @ widths) + (capped_masses @ by_column) * widths
    # The variation of the density within a cell is charged with that of the acceptance probability.
    errors += widths**2 * np.abs(np.diff(densities)).sum(axis=0) * block.suprema.diagonal() / 6
    atom_masses = 1 + np.abs([difference.atoms for difference in history]).sum(axis=0)
    for start, mass in zip(starts, atom_masses, strict=True):
        row = interpolate_acceptance(sampler, Axis.from_point(sampler, target, start), axis)
        is_reached = np.abs(target.nodes - start.lo) < (
            sampler.window.lo if sampler.window else np.inf
        )
        errors += (
            mass * widths * (row.row_errors + row.column_errors)[0] * maximize_endpoints(is_reached)
        )
    curvatures = np.minimum(np.diff(target.log_values) ** 2 / 12 + target.log_errors, 1)
    return np.asarray(errors + widths * maximize_endpoints(target.density) * curvatures)
