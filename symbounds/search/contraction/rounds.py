"""The refinement loop: enclose 𝓛, solve for a drift function, subdivide the cells, repeat."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from symbounds.certify.contraction.drift import enclose_user_drift
from symbounds.certify.contraction.enclosures import enclose_operator
from symbounds.certify.contraction.operator import ComposedOperator, StageOperator
from symbounds.certify.contraction.partition import StatePartition, get_infima, get_suprema
from symbounds.certify.contraction.witness import Grid
from symbounds.certify.method import ProgressCallback
from symbounds.chain.stage import Stage
from symbounds.interval.arrays import Array
from symbounds.search.contraction import perron, refine
from symbounds.search.contraction.initial_grids import InitialGrids
from symbounds.search.contraction.losses import estimate_losses
from symbounds.search.contraction.pilot import PilotRun
from symbounds.search.effort import Effort

MAX_ROUNDS = 6
MIN_DECAY = 1e-5
# A chain with this |log(rate)| or this transient gets all of the budget, and a faster one less.
SLOW_DECAY, SLOW_STEPS = 0.02, 1000
FAST_BUDGET_FRACTION = 0.15
# The checker applies 𝓛 at each step, so this limits the boxes times the relaxation time, unless
# that leaves fewer boxes than a very slow chain needs.
MAX_BOX_STEPS, LONG_CHECK_BOXES = 2e8, 1.5e6


@dataclass(frozen=True)
class DriftCandidate:
    """The result of one round."""

    grids: tuple[Grid, ...]
    operator: ComposedOperator
    phi: Array  # an upper bound on the user's formula, if there is one
    psi: Array | None
    rate: float


def estimate_product_cost(operator: ComposedOperator) -> float:
    """Return the cost of applying `operator` once, in matrix entries, with a fixed overhead."""
    return float(sum(4 * op.expanded.matrices[0].nnz + 200_000 for op in operator.operators))


@dataclass(frozen=True)
class _Goal:
    """How much of the rate the discretization may lose, given an estimate of the best rate."""

    radius: float
    tail_rates: tuple[float, float]  # of the tail weights; finer cells do not lower them
    effort: Effort

    @property
    def decay(self) -> float:
        return float(np.clip(abs(np.log(self.radius)), MIN_DECAY, 1))

    @property
    def tolerance(self) -> float:
        """The acceptable excess of log(rate)."""
        return self.effort.rate_tolerance * self.decay

    def compute_target(self, grid: Grid) -> float:
        """Return the loss to refine for.

        If an exponential tail sets the rate, inner cells that span a length L contract faster by
        about (π/kL)² of the decay, which they may lose at no cost. That needs no margin, so it
        counts twice against the margin of `_refine_grids`.
        """
        limiting = [
            float(weight.order.k) * abs(grid.edges[-side] - weight.threshold)
            for side, weight in enumerate(grid.weights)
            if weight.order.k and self.is_limited_by_tail(self.radius, [side])
        ]
        slack = (math.pi / max(limiting, default=np.inf)) ** 2
        return self.tolerance + self.decay * min(2 * slack, 0.15)

    def is_limited_by_tail(self, rate: float, sides: Sequence[int] = (0, 1)) -> bool:
        tail_rates = (self.tail_rates[side] for side in sides if self.tail_rates[side] < 1)
        return rate < min(max(tail_rates, default=0) * math.exp(self.tolerance), 1)

    def count_pieces(self, partition: StatePartition, stage_count: int, loss: float) -> Array:
        """Return the pieces of each cell in which the tail weights lose `loss` of the rate."""
        margins = (math.log(self.radius / (min(rate, 1) + 1e-30)) for rate in self.tail_rates)
        allowances = [(loss + max(margin, 0) / 2) / stage_count for margin in margins]
        return refine.count_weight_pieces(partition, allowances)


def search_drift(
    stages: Sequence[Stage],
    initial: InitialGrids,
    pilot: PilotRun,
    user_drift: sp.Expr | None,
    effort: Effort,
    progress: ProgressCallback,
) -> DriftCandidate:
    """Refine the grids until they lose little of the rate, or the budget is exhausted.

    The loss is of second order, so one round predicts the grids that the next one needs.
    """
    radius = max([pilot.contracting_radius, *(rate for rate in initial.tail_rates if rate < 1)])
    goal = _Goal(radius, initial.tail_rates, effort)
    grids = _resolve_initial_grids(stages, initial.grids, goal)
    states = np.concatenate([pilot.stationary[0], pilot.weighted[0]])
    candidates: list[DriftCandidate] = []
    for index in range(MAX_ROUNDS):
        progress("Searching for a drift function", 0.65 - 0.5 / (1 + index))
        operator = enclose_operator(stages, grids)
        if user_drift is None:
            masses, loss = perron.compute_histogram(operator.partition, states), 0.0
            phi, rate = _solve_upper_vector(operator, masses, candidates, goal)
        else:
            phi, rate, masses, loss = _evaluate_user_drift(operator, user_drift)
        candidates.append(candidate := DriftCandidate(grids, operator, phi, None, rate))
        if goal.is_limited_by_tail(rate):
            break
        sensitivities = _compute_sensitivities(candidate, pilot, masses, user_drift is None)
        losses, measured = _attribute_losses(candidate, sensitivities)
        estimated = sum(stage_losses.total for stage_losses in losses) + 1e-300
        if user_drift is None:
            loss, growth = max(estimated, measured), _compute_mean_growth(candidate, masses)
            if loss < goal.tolerance < np.log(rate / growth) < np.inf:
                target_rate = growth * math.exp(goal.tolerance / 2)
                candidates[-1] = candidate = _raise_drift(candidate, target_rate, pilot, effort)
                rate = candidate.rate
            loss += float(np.nan_to_num(np.log(rate / growth)).clip(0, 3))
        if rate < np.inf and (loss < abs(np.log(rate)) / 2 or user_drift is not None):
            goal = replace(goal, radius=max(rate * math.exp(-loss), 1e-6))
        if loss < goal.tolerance and rate < 1:
            break
        if rate >= 1 and (lower := _solve_lower_vector(candidate, goal))[1] >= 1:
            return replace(candidate, psi=lower[0])  # no drift function exists
        # The estimates omit the overestimation by interval arithmetic, which `loss` includes.
        target = min(goal.compute_target(grids[0]), loss) * min(estimated / loss, 1)
        max_boxes, max_cells, min_growth = _choose_limits(goal, pilot, rate, index)
        grids = _refine_grids(candidate, losses, goal, target, max_boxes, max_cells)
        if _count_boxes(grids) < min_growth * _count_boxes(candidate.grids):
            break
    best = min(reversed(candidates), key=lambda candidate: candidate.rate)
    return replace(best, psi=_solve_lower_vector(best, goal)[0])


def _choose_limits(
    goal: _Goal, pilot: PilotRun, rate: float, round_index: int
) -> tuple[float, int, float]:
    """Return the boxes and cells for the next round, and the least growth that is worth a round."""
    effort = goal.effort
    if rate >= 1 and round_index:
        return effort.max_boxes, effort.max_cells, 1.05
    slowness = max(SLOW_DECAY / goal.decay, pilot.mixing_steps / SLOW_STEPS, FAST_BUDGET_FRACTION)
    step_count = max(1 / goal.decay, pilot.mixing_steps / 8)
    check_limit = max(MAX_BOX_STEPS / step_count, LONG_CHECK_BOXES)
    max_boxes = min(effort.max_boxes * min(slowness, 1), check_limit)
    if pilot.mixing_steps > max(SLOW_STEPS, 50 / goal.decay):
        return max_boxes, effort.max_distant_cells, math.inf if round_index else 1.2
    return max_boxes, effort.max_cells, 1.2


def _count_iterations(operator: ComposedOperator, effort: Effort) -> int:
    return int(np.clip(effort.max_entry_reads / estimate_product_cost(operator), 24, 90))


def _solve_upper_vector(
    operator: ComposedOperator, masses: Array, earlier: Sequence[DriftCandidate], goal: _Goal
) -> tuple[Array, float]:
    """Start from the previous round's φ, unless its rate was so poor that its shape is wrong."""
    if earlier and (last := earlier[-1]).rate < 1.1 * goal.radius:
        phi = perron.interpolate_vector(last.operator.partition, last.phi, operator.partition)
    else:
        phi = refine.make_initial_drift(operator.partition)
    iterations = _count_iterations(operator, goal.effort)
    return perron.solve_upper_vector(operator, phi, masses, iterations, goal.tolerance / 4)


def _solve_lower_vector(candidate: DriftCandidate, goal: _Goal) -> tuple[Array | None, float]:
    operator = candidate.operator
    iterations = max(_count_iterations(operator, goal.effort) // 3, 12)
    return perron.solve_lower_vector(operator, candidate.phi, iterations, goal.tolerance / 2)


def _raise_drift(
    candidate: DriftCandidate, target_rate: float, pilot: PilotRun, effort: Effort
) -> DriftCandidate:
    """Iterate φ ← max(φ, 𝓛φ/`target_rate`), and return the iterate with the lowest rate.

    This removes the solver's error along a long transient, at one step of it per iteration.
    """
    operator, phi, best = candidate.operator, candidate.phi, candidate
    max_products = 5 * effort.max_entry_reads / estimate_product_cost(operator)
    for _ in range(int(min(2 * pilot.mixing_steps, max_products))):
        image = operator.apply_upper(phi)
        if (rate := float((image / phi)[:, operator.partition.nonempty_mask].max())) < best.rate:
            best = replace(candidate, phi=phi, rate=rate)
        if rate < target_rate ** (1 - effort.rate_tolerance / 4):
            break
        phi = np.maximum(phi, image / target_rate)
    return best


def _count_boxes(grids: Sequence[Grid]) -> int:
    return sum(len(g.edges) * math.prod(sum(map(len, axis)) for axis in g.noise) for g in grids)


def _resolve_initial_grids(
    stages: Sequence[Stage], grids: Sequence[Grid], goal: _Goal
) -> tuple[Grid, ...]:
    """Subdivide the cells that are too wide for the tail weights, or for a slow chain's steps."""
    result, limits = [], (goal.effort.max_boxes / 8 / len(stages), goal.effort.max_cells // 3)
    for stage, grid in zip(stages, grids, strict=True):
        partition = StatePartition(stage.source, grid.edges, grid.weights)
        pieces = goal.count_pieces(partition, len(stages), goal.decay / 4)
        noise = [[np.zeros(len(edges) - 1) for edges in arrays] for arrays in grid.noise]
        losses = refine.StageLosses(np.zeros(len(pieces)), noise)
        minimum = np.maximum(pieces, min(0.4 / math.sqrt(goal.decay), 10))
        result.append(refine.refine_operator_grid(stage, grid, losses, minimum, 1.0, *limits))
    return tuple(result)


def _refine_grids(
    candidate: DriftCandidate,
    losses: Sequence[refine.StageLosses],
    goal: _Goal,
    target: float,
    max_boxes: float,
    max_cells: int,
) -> tuple[Grid, ...]:
    """Refine each stage for an equal share of `target`, with a margin for the estimates' error."""
    grids, count = [], len(losses)
    limits = 0.45 * target / count, max_boxes / count, max_cells
    for op, grid, stage_losses in zip(
        candidate.operator.operators, candidate.grids, losses, strict=True
    ):
        minimum = goal.count_pieces(op.source, count, goal.compute_target(candidate.grids[0]))
        grids.append(refine.refine_operator_grid(op.stage, grid, stage_losses, minimum, *limits))
    return tuple(grids)


def _evaluate_user_drift(
    operator: ComposedOperator, user_drift: sp.Expr
) -> tuple[Array, float, Array, float]:
    """Return the upper bound, the rate, weights on the cells that limit it, and its loss."""
    enclosure = enclose_user_drift(operator, user_drift, is_linear=True)
    is_nonempty = operator.partition.nonempty_mask
    phi = np.where(is_nonempty, enclosure.hi, 1.0)
    ratios = np.where(is_nonempty, get_suprema(operator.apply_upper(phi) / enclosure.lo), 0.0)
    lower_ratios = get_infima(operator.apply_lower(enclosure.lo) / phi)
    lower_bound = max(np.nan_to_num(lower_ratios).max(), 1e-30)
    excess = np.nan_to_num(np.log(ratios / lower_bound), nan=3.0).clip(0, 3) + 1e-12
    rate = float(np.nan_to_num(ratios, nan=np.inf, posinf=np.inf).max())
    return phi, rate, (excess / excess.max()) ** 3 + 1e-6, float(excess.max())


def _compute_sensitivities(
    candidate: DriftCandidate, pilot: PilotRun, masses: Array, is_perron_vector: bool
) -> list[Array]:
    """Return the influence of each stage's source cells on the rate, mixed with the pilot run."""
    composed = candidate.operator
    sensitivities = perron.compute_sensitivities(
        composed,
        composed.pull_back(candidate.phi),
        masses / masses.sum(),
        16 if is_perron_vector else 1,
    )
    # If the rate is far too high, the worst cells mask the others.
    uniform_weight = 0.2 if candidate.rate > 1.2 else 0.0
    result = []
    for weights, op, states in zip(
        sensitivities, composed.operators, pilot.stationary, strict=True
    ):
        weights += uniform_weight / len(weights) + 0.1 * perron.compute_histogram(op.source, states)
        weights *= op.source.nonempty_mask
        result.append(weights / weights.sum())
    return result


def _attribute_losses(
    candidate: DriftCandidate, sensitivities: Sequence[Array]
) -> tuple[list[refine.StageLosses], float]:
    """Return the estimated losses by cell, and their total according to the enclosures."""
    pullbacks, estimates, measured = candidate.operator.pull_back(candidate.phi), [], 0.0
    rows = zip(candidate.operator.operators, candidate.grids, sensitivities, strict=True)
    for index, (op, grid, sensitivity) in enumerate(rows):
        image, h = pullbacks[index : index + 2]
        estimate = estimate_losses(op, grid.noise, h, image, sensitivity)
        gaps = sensitivity[1:-1] * _measure_enclosure_gaps(op, h, image)
        estimates.append(
            replace(estimate, source=estimate.source + gaps * np.isinf(image[0, 1:-1]))
        )
        measured += float(gaps.sum())
    return [
        refine.StageLosses(e.source + estimates[index - 1].target, e.noise)
        for index, e in enumerate(estimates)
    ], measured


def _compute_mean_growth(candidate: DriftCandidate, masses: Array) -> float:
    """Return the mean of 𝓛φ/φ under `masses`. It equals the rate once the solver has converged."""
    ratios = candidate.operator.apply_upper(candidate.phi) / candidate.phi
    return float(masses[1:-1] @ perron.compute_cell_means(ratios)[1:-1]) + 1e-300


def _measure_enclosure_gaps(operator: StageOperator, h: Array, image: Array) -> Array:
    """Return half of the relative gap between the bounds on 𝓛h, without the boxes at a tail."""
    at_tails = operator.unexpanded.matrices[0] @ operator.unexpanded.reduce_ranges(h, np.maximum)
    upper, lower = map(perron.compute_cell_means, (image, operator.apply_lower(h)))
    return np.asarray(
        np.nan_to_num((upper - at_tails - lower) / upper / 2, nan=1.0).clip(0, 1)[1:-1]
    )
