"""The start minus a reference measure, and its images under the discretized kernel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp

from symbounds.certify.contraction.kernel import DiscretizedKernel
from symbounds.certify.contraction.nodes import Nodes
from symbounds.certify.contraction.powers import OperatorPowers, Table, evaluate_costs
from symbounds.errors import NotProved
from symbounds.interval.arrays import Array, multiply_up, round_sum_up
from symbounds.reasons import InvalidWitness

CHUNK_STEPS = 32  # of the orbit, evaluated together
SAMPLE_RATIO = 128  # with order 2, the orbit keeps a measure every 1 + n/SAMPLE_RATIO steps
MIN_VARIATION = 1e-200  # the orbit ends here, shortly before underflow


@dataclass(frozen=True)
class InitialMeasure:
    """ν̃₀, which approximates ν₀ = δₓ − π̃, with the cost vectors of ‖ν₀ − ν̃₀‖ and of ‖ν₀‖.

    `residual` describes π̃P − π̃: the weights of the kernel's costs, and the cost vector of the
    change under the kernel. It is None if π̃ is a second start.
    """

    masses: Array
    error: Array
    norm: Array
    residual: tuple[Array, Array] | None

    def bound_residuals(self, table: Table) -> Array:
        """Return an upper bound on the residual for each function of `table`."""
        if self.residual is None:
            return np.zeros(table.suprema.shape[:-1])
        weights, change = self.residual
        kernel_error = evaluate_costs(weights, table.node_costs)
        return round_sum_up(kernel_error + evaluate_costs(change, table.suprema), 2)


def subtract_stationary_measure(
    kernel: DiscretizedKernel, start: sp.Expr, masses: Array
) -> InitialMeasure:
    """Return the point mass at `start` minus π̃, which has the masses `masses` off the pivot."""
    nodes = kernel.nodes
    if len(masses) != len(nodes.points) or not np.all(np.abs(masses) <= 1):
        raise NotProved(InvalidWitness("π̃ must have one mass in [-1, 1] for each node"))
    masses = nodes.normalize_total(masses, 1.0)
    image, weights = kernel.push_forward(masses, 1.0)
    change = nodes.bound_norm(image - masses, np.abs(image) + np.abs(masses))
    return _subtract_measure(nodes, start, masses, np.zeros_like(change), (weights, change))


def subtract_point_mass(nodes: Nodes, start: sp.Expr, against: sp.Expr) -> InitialMeasure:
    """Return the point mass at `start` minus that at `against`."""
    return _subtract_measure(nodes, start, *nodes.discretize_point(against), None)


def _subtract_measure(
    nodes: Nodes,
    start: sp.Expr,
    reference: Array,
    reference_cost: Array,
    residual: tuple[Array, Array] | None,
) -> InitialMeasure:
    point_mass, start_cost = nodes.discretize_point(start)
    masses = nodes.normalize_total(point_mass - reference, 0.0)
    rounding = nodes.bound_norm(np.zeros_like(masses), np.abs(masses))
    error = multiply_up(start_cost + reference_cost + rounding, 1 + 1e-15)
    norm = multiply_up(nodes.bound_norm(masses, np.abs(masses)) + error, 1.0)
    return InitialMeasure(masses, error, norm, residual)


@dataclass(frozen=True)
class Orbit:
    """Bounds for the measures ν̃₀, ν̃₁, …, with one row per step and one column per function h."""

    norms: Array  # ‖ν̃ₘ‖_h
    errors: Array  # the error of ν̃ₘ as the image of ν̃ₘ₋₁, or for m = 0 as ν₀
    areas: Array  # lower bounds on ‖ν̃ₘ‖₁
    variations: Array  # upper bounds on sup ν̃ₘ(A) over all sets A
    samples: dict[int, Array]  # some of the measures, by step


def compute_orbits(
    kernel: DiscretizedKernel,
    initial: InitialMeasure,
    powers: Sequence[OperatorPowers],
    target: float,
) -> list[Orbit]:
    """Propagate the initial measure once, and evaluate it on the table of each of `powers`.

    With order 2, stop when neither distance of any later image can exceed `target`.
    """
    nodes, is_second_order = kernel.nodes, bool(kernel.smoothings)
    table, step_count = Table.stack([p.table for p in powers]), max(len(p.rows) for p in powers)
    errors = [evaluate_costs(initial.error[None], table.suprema)]
    norms, areas, variations, samples = [], [], [], {}
    measures, masses, step, next_sample = [initial.masses], initial.masses, 0, 1
    while step < step_count:
        weights = []
        for _ in range(min(CHUNK_STEPS, 2 + step // 4, step_count - step)):
            masses, node_weights = kernel.push_forward(masses, 0.0)
            measures.append(masses)
            weights.append(node_weights)
            if (step := step + 1) == next_sample:
                samples[step] = masses
                next_sample += 1 + is_second_order * (step // SAMPLE_RATIO)
        chunk, measures = np.array(measures), []
        magnitudes = np.abs(chunk)
        heights = abs(nodes.enclose_cdf(chunk, magnitudes))
        errors.append(evaluate_costs(np.array(weights), table.node_costs))
        norms.append(evaluate_costs(nodes.compute_cost(heights.hi), table.suprema))
        areas.append(nodes.integrate_lower(heights.lo))
        variations.append(round_sum_up(magnitudes.sum(axis=1) / 2, 2 * len(masses)))
        if variations[-1][-1] < MIN_VARIATION or (
            is_second_order
            and max(variations[-1][-1], powers[0].expand_rows(norms[-1][-1]).max()) < target
        ):
            break
    cuts = np.cumsum([len(p.table.suprema) for p in powers])[:-1]
    by_table = (np.hsplit(np.vstack(rows), cuts) for rows in (norms, errors))
    shared = np.concatenate(areas), np.concatenate(variations), samples
    return [Orbit(norm, error, *shared) for norm, error in zip(*by_table, strict=True)]
