"""From a witness to proved bounds, by the theorems of docs/contraction.md and docs/distances.md."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import sympy as sp
from flint import arb

from symbounds.certify.contraction.batches import (
    BoxBatch,
    NoisePartition,
    count_boxes_per_row,
)
from symbounds.certify.contraction.distances import (
    bound_steps,
    bound_total_variation_above,
    bound_total_variation_below,
    bound_wasserstein_below,
    enclose_stationary_mean,
)
from symbounds.certify.contraction.drift import (
    ProvedDrift,
    bound_rate_below,
    enclose_user_drift,
    prove_growth_condition,
)
from symbounds.certify.contraction.enclosures import (
    discretize_kernel,
    enclose_operator,
    list_targets,
    partition_noise_coarsely,
)
from symbounds.certify.contraction.one_shot import bound_coupling_constant
from symbounds.certify.contraction.operator import ComposedOperator, bound_expectation
from symbounds.certify.contraction.orbit import (
    compute_orbits,
    subtract_point_mass,
    subtract_stationary_measure,
)
from symbounds.certify.contraction.partition import (
    StatePartition,
    get_suprema,
    select_smaller,
    to_linear,
)
from symbounds.certify.contraction.powers import PowerIteration, evaluate_costs
from symbounds.certify.contraction.stages import check_factorization
from symbounds.certify.contraction.witness import MAX_HORIZONS, Grid, Witness
from symbounds.certify.result import MAX_LISTED_STEPS, Distance, Drift, ProvedResult
from symbounds.certify.steps import make_stepwise_distance
from symbounds.chain.hypotheses import check_map, split_into_stages
from symbounds.chain.problem import Problem
from symbounds.chain.stage import Stage, X
from symbounds.errors import InputError, NotProved
from symbounds.expressions.calculus import to_rational
from symbounds.interval.arrays import (
    Array,
    Interval,
    ignore_float_errors,
    multiply_up,
    round_sum_up,
)
from symbounds.interval.ball import evaluate_ball
from symbounds.interval.growth import ScaledEnclosure
from symbounds.reasons import InfiniteMoment, InvalidWitness, NoCouplingConstant, NoDriftFunction

MAX_BOXES = 10**8  # in one stage
MAX_BOXES_PER_ROW = 4 * 10**6  # a batch holds at least one row
MAX_KERNEL_ENTRIES = 10**8
COUPLING_NOISE_CELLS = 200
MEAN_SLOPE_NOISE_CELLS = 8
GROWTH_RESOLUTION = 1e-4  # times 1 − rate: a growth of W per step that is negligible in total
MIN_SHARED_STEPS = 60  # from about this many steps on, ℓ may share the powers of 1
# By the witness's order: the steps are bounded one by one down to the tolerance divided by this.
TOLERANCE_MARGINS = frozendict({1: 64, 2: 2})


@lru_cache(maxsize=2)  # the search compares its last two witnesses with this function
@ignore_float_errors
def check(problem: Problem, witness: Witness) -> ProvedResult:
    """Prove every bound that `witness` supports. The result's reason explains a missing one.

    Raises
    ------
    NotProved
        If the map fails a hypothesis, or the witness does not describe the map's stages.
    InputError
        If the witness exceeds a size limit.
    """
    chain = problem.numeric_chain
    # The claims of a version 1 witness come from enclosures of the map as it was typed.
    stages = _check_stages(check_map(chain, simplify=witness.order > 1), witness)
    _check_sizes(stages, witness)
    size = len(witness.grids[0].edges) + 1
    drift_values, psi = (
        _reshape_function(name, values, size) if isinstance(values, np.ndarray) else None
        for name, values in (("φ", witness.drift), ("ψ", witness.psi))
    )
    operator = enclose_operator(stages, witness.grids, witness.order)
    rate_floor = None if psi is None else bound_rate_below(operator, psi)
    result = ProvedResult(rate_floor=rate_floor)
    try:
        if rate_floor is not None and rate_floor >= 1:
            raise NotProved(NoDriftFunction(rate_floor))
        if drift_values is not None:
            phi, subject = Interval.of(drift_values), "the search's drift function"
        else:
            phi = enclose_user_drift(operator, witness.drift, is_linear=witness.order == 2)
            phi, subject = _normalize_scale(phi), "the given drift function"
        drift = prove_growth_condition(operator, phi, subject)
        result = replace(result, drift=_describe_drift(chain.state, operator, witness, drift))
        result = _add_distances(result, problem, witness, operator, drift)
    except NotProved as error:
        return replace(result, reason=error.reason)
    if all(X in stage.f.free_symbols for stage in stages):
        return result
    theorem = "the map does not depend on the state"  # so every step has the limit distribution
    zero = make_stepwise_distance([0.0], [0.0], arb(0), drift.rate, problem.tolerance, theorem)
    return replace(result, wasserstein=zero, total_variation=zero, reason=None, boundary_mass=())


def _check_stages(uncentred: Stage, witness: Witness) -> tuple[Stage, ...]:
    """Return one stage per grid of the witness, such that they compose to the centred map."""
    if not isinstance(witness.centre, sp.Rational):
        raise NotProved(InvalidWitness("the centre is not a rational number"))
    step = uncentred.recentre(witness.centre)
    if witness.factorization is not None:
        stages = check_factorization(step, witness.factorization)
    else:
        stages = split_into_stages(step) if len(witness.grids) > 1 else (step,)
    noise_counts = [(len(grid.noise), len(grid.kernel_noise)) for grid in witness.grids]
    if noise_counts != [(len(stage.continuous),) * 2 for stage in stages]:
        raise NotProved(InvalidWitness("the grids do not match the chain's stages and noises"))
    return tuple(map(replace, stages))  # copies, without the attributes cached for the search


def _check_sizes(stages: Sequence[Stage], witness: Witness) -> None:
    grids = witness.grids
    for number, (stage, grid) in enumerate(zip(stages, grids, strict=True), 1):
        for rows, noise in ((grid.edges, grid.noise), (grid.nodes, grid.kernel_noise)):
            per_row = count_boxes_per_row(stage, noise)
            if per_row > MAX_BOXES_PER_ROW or len(rows) * per_row > MAX_BOXES:
                raise InputError(
                    f"stage {number} has {per_row:,} boxes for each of {len(rows):,} states; the "
                    f"maximum is {MAX_BOXES_PER_ROW:,} for each and {MAX_BOXES:,} in total"
                )
    entry_count = sum(  # a box moves mass to two nodes
        len(grid.nodes) * min(len(target.nodes), 2 * count_boxes_per_row(stage, grid.kernel_noise))
        for stage, grid, target in zip(stages, grids, list_targets(grids), strict=True)
    )
    if entry_count > MAX_KERNEL_ENTRIES:
        raise InputError(
            f"the kernel has up to {entry_count:,} entries; the maximum is {MAX_KERNEL_ENTRIES:,}"
        )
    if (maximum := MAX_HORIZONS.get(witness.order)) is None:
        raise InputError(f"the witness's order is {witness.order}; it must be 1 or 2")
    if not 2 <= witness.horizon <= maximum:
        raise InputError(f"the horizon is {witness.horizon}; it must be from 2 to {maximum:,}")


def _reshape_function(name: str, values: Array, size: int) -> Array:
    """Return a step function from one value per cell, or a piecewise-linear one from two."""
    if len(values) not in (size, 2 * size):
        raise NotProved(InvalidWitness(f"{name} has {len(values)} values for {size} cells"))
    return values if len(values) == size else values.reshape(2, size)


def _normalize_scale(phi: Interval) -> Interval:
    """Divide φ by a constant if all its values are huge, so that its multiples do not underflow."""
    smallest = phi.hi[..., 1:-1].min()
    return phi * Interval.of(1 / smallest) if 1e100 < smallest < np.inf else phi


def _add_distances(
    result: ProvedResult,
    problem: Problem,
    witness: Witness,
    operator: ComposedOperator,
    drift: ProvedDrift,
) -> ProvedResult:
    """Apply Theorem 4 with g = 1 for Wasserstein, and with g = ℓ for total variation."""
    stages = [op.stage for op in operator.operators]
    kernel = discretize_kernel(stages, witness.grids, witness.order)
    if len(witness.stationary) == len(kernel.nodes.points):
        kernel = kernel.move_pivots(witness.stationary)
    nodes, rate, tolerance = kernel.nodes, drift.rate, problem.tolerance
    start = problem.start - operator.centre
    if problem.against is None:
        initial = subtract_stationary_measure(kernel, start, witness.stationary)
    else:
        initial = subtract_point_mass(nodes, start, problem.against - operator.centre)
    iteration = PowerIteration(operator, kernel, drift, initial.norm, witness.horizon)
    residual_sum = float(initial.bound_residuals(iteration.drift_table)) / (1 - rate)
    scale = float(evaluate_costs(initial.norm, iteration.drift_table.suprema)) + residual_sum
    if not math.isfinite(scale):
        raise NotProved(InfiniteMoment())
    target = float(tolerance) / TOLERANCE_MARGINS[witness.order]
    match_shape = to_linear if drift.phi.hi.ndim == 2 else get_suprema
    one, first_power = _bound_constant_one(operator, witness, match_shape)
    ell = _bound_step_coupling_constant(operator, witness, match_shape)
    is_long = witness.order == 2 and scale * rate**MIN_SHARED_STEPS > target
    max_ratio = max(1.5, (scale / target) ** 0.03)  # the latter adds about 3% to the steps
    factor = _find_close_multiple(ell, one, initial.norm, max_ratio) if is_long else None
    max_growth, shared_target = _bound_mean_slope(operator, witness), target / max(factor or 1, 1)
    is_nonexpansive = witness.order == 2 and max_growth < 1 + GROWTH_RESOLUTION * (1 - rate)
    max_norm = shared_target if is_nonexpansive else 0.0
    powers = [
        iteration.compute_powers(one, first_power, shared_target / scale, max_norm, residual_sum)
    ]
    if not np.isfinite(powers[0].multiples[-1]):
        raise NotProved("the constant is not proved finite: no A with 𝓛ʲ1 ≤ Aφ was found")
    if factor is None:
        max_norm = target if witness.order == 2 else 0.0
        powers.append(iteration.compute_powers(ell, np.inf, target / scale, max_norm, residual_sum))
    orbits = compute_orbits(kernel, initial, powers, target)
    lag = witness.order - 1
    bounds = bound_steps(orbits[0], initial.bound_residuals(powers[0].table), powers[0], rate, lag)
    origin = "found by search" if isinstance(witness.drift, np.ndarray) else "given"

    # A version 1 certificate has claims up to its own `steps`, which may be the larger one.
    min_length = MAX_LISTED_STEPS if witness.order == 1 else 0

    def make_distance(
        upper: Array, lower: Array, constant: arb, growth: float, name: str
    ) -> Distance:
        theorem = f"{name} on cells, drift function {origin}"
        return make_stepwise_distance(
            upper, lower, constant, rate, tolerance, theorem, min_length, growth
        )

    lower = bound_wasserstein_below(orbits[0], bounds.error)
    distance = make_distance(
        bounds.upper[1:], lower, bounds.constant, max_growth, "Theorems 5 and 6"
    )
    result = replace(result, wasserstein=distance)
    if problem.against is None:  # the means of π̃ and π̃P, then those of π̃P and π
        first_error = initial.bound_residuals(iteration.tabulate_identity(one))
        if math.isfinite(
            mean_error := float(round_sum_up(first_error + bounds.reference_error, 2))
        ):
            centre = evaluate_ball(operator.centre)
            mean = enclose_stationary_mean(nodes, witness.stationary, mean_error, centre)
            result = replace(result, mean=mean)
    try:
        if factor is not None:
            coupled = bounds.scale(factor)
        elif np.isfinite(powers[1].multiples[-1]):
            residuals = initial.bound_residuals(powers[1].table)
            coupled = bound_steps(orbits[1], residuals, powers[1], rate, lag)
        else:
            raise NotProved(NoCouplingConstant())
        upper = bound_total_variation_above(orbits[0], coupled)
        lower = bound_total_variation_below(nodes, orbits[0], bounds.error)
        distance = make_distance(upper, lower, coupled.constant / rate, 1.0, "one-shot coupling")
        return replace(result, total_variation=distance)
    except NotProved as error:
        endpoints = _list_boundary_mass(operator) if problem.against is None else ()
        return replace(result, reason=error.reason, boundary_mass=endpoints)


def _find_close_multiple(ell: Array, one: Array, cost: Array, max_ratio: float) -> float | None:
    """Return c with ℓ ≤ c·one, if this overestimates cost·ℓ by a factor below `max_ratio`.

    The powers for ℓ are then not computed. `one` must be finite, so that only it bounds 𝓛1.
    """
    ell, one = get_suprema(ell), get_suprema(one)
    factor = float(multiply_up(np.where(ell == 0, 0.0, ell / one).max(), 1.0))
    is_close = factor * evaluate_costs(cost, one) < max_ratio * evaluate_costs(cost, ell)
    return factor if is_close and np.isfinite(one).all() else None


def _partition_coupling_noise(stage: Stage, grid: Grid, order: int) -> NoisePartition:
    """Return noise cells for an expectation of first order. The kernel may have too few."""
    edges, count = grid.kernel_noise, COUPLING_NOISE_CELLS
    if order == 2 and len(edges) == 1:
        count, piece_count = 2 * count, max(1, 2 * count // sum(map(len, edges[0])))
        fractions = np.arange(piece_count)[:, None] / piece_count
        edges = (tuple(np.union1d(e[:-1] + fractions * np.diff(e), e) for e in edges[0]),)
    return partition_noise_coarsely(stage, edges, count)


def _bound_mean_slope(operator: ComposedOperator, witness: Witness) -> float:
    """Return λ ≥ 𝓛1 at every state, so that W(n + 1) ≤ λ·W(n). Each stage uses one inner cell."""
    product = 1.0
    for op, grid in zip(operator.operators, witness.grids, strict=True):
        source = StatePartition(op.stage.source, grid.edges[[0, -1]])
        noise = partition_noise_coarsely(op.stage, grid.noise, MEAN_SLOPE_NOISE_CELLS)
        means = bound_expectation(op.stage, source, noise, _enclose_slope)
        product = float(multiply_up(product, means.max()))
    return product


def _enclose_slope(batch: BoxBatch) -> ScaledEnclosure:
    return batch.enclose_magnitude(batch.branch.slope)


def _bound_constant_one(
    operator: ComposedOperator, witness: Witness, match_shape: Callable[[Array], Array]
) -> tuple[Array, Array | float]:
    """Return upper bounds on 1 and on 𝓛1. The second is needed if a tail weight tends to 0."""
    one = match_shape(operator.partition.enclose_function(sp.S.One).hi)
    if np.isfinite(one).all():
        return one, np.inf
    *earlier, last = operator.operators
    noise = _partition_coupling_noise(last.stage, witness.grids[-1], witness.order)
    mean_slope = bound_expectation(last.stage, last.source, noise, _enclose_slope)
    return one, ComposedOperator(tuple(earlier)).apply_upper(match_shape(mean_slope))


def _bound_step_coupling_constant(
    operator: ComposedOperator, witness: Witness, match_shape: Callable[[Array], Array]
) -> Array:
    """Return ℓ for a whole step: couple in one stage, and share the noise of all the others."""
    ell = match_shape(np.full(operator.partition.size, np.inf))
    for op, grid in zip(operator.operators[::-1], witness.grids[::-1], strict=True):
        noise = _partition_coupling_noise(op.stage, grid, witness.order)
        own = bound_coupling_constant(op.stage, op.source, noise)
        ell = select_smaller(op.apply_upper(ell), own)
    return np.where(operator.partition.nonempty_mask, ell, 0.0)


def _list_boundary_mass(operator: ComposedOperator) -> tuple[sp.Expr, ...]:
    """Return the open endpoints at which ∫φ converges. The limit has no mass at the others."""
    partition = operator.partition
    return tuple(
        tail.anchor + operator.centre
        for cell, tail in partition.tails.items()
        if not tail.is_infinite and partition.get_weight(cell).a < 1
    )


def _describe_drift(
    state: sp.Symbol, operator: ComposedOperator, witness: Witness, drift: ProvedDrift
) -> Drift:
    """Return the drift function for display: its formula or tail weights, and sample values."""
    partition, centre = operator.partition, operator.centre
    cells = np.unique(np.linspace(1, partition.size - 2, 400).astype(int))
    midpoints = (partition.edges[cells - 1] + partition.edges[cells]) / 2 + float(centre)
    values = to_linear(drift.phi.hi).mean(axis=0)
    samples = midpoints.tolist(), values[cells].tolist(), drift.ratios[cells].tolist()
    profile = tuple(zip(*samples, strict=True))
    if not isinstance(witness.drift, np.ndarray):
        return Drift(drift.rate, witness.drift.xreplace({X: state}), 0, profile)
    formula, x = sp.S.One, state - centre
    for cell, tail in partition.tails.items():
        k, a = map(to_rational, partition.get_weight(cell))
        weight = sp.Abs(x - tail.origin) ** (a * tail.direction) * sp.exp(k * sp.Abs(x))
        if weight != 1:
            edge = sp.Float(tail.edge + float(centre), 6)
            in_tail = state > edge if cell else state < edge
            formula = sp.Piecewise((weight, in_tail), (formula, True))
    return Drift(drift.rate, formula, int(partition.nonempty_mask.sum()), profile)
