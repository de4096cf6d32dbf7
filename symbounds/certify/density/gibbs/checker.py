"""Total variation of a two-block Gibbs sampler, from lower bounds on the masses of cells."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy as sp

from symbounds.certify.density.function import (
    DataScope,
    StateFunction,
    concatenate_intervals,
)
from symbounds.certify.density.gibbs.blocks import format_sums
from symbounds.certify.density.gibbs.cells import Grid
from symbounds.certify.density.gibbs.components import list_latent_grids
from symbounds.certify.density.gibbs.model import Model, build_model
from symbounds.certify.density.gibbs.transition import build_transition, enclose_state_average
from symbounds.certify.density.result import make_out_of_scope_error, make_result
from symbounds.certify.density.target import bound_log_masses, enclose_target
from symbounds.certify.density.witness import MAX_NODES, Witness
from symbounds.certify.result import ProvedResult
from symbounds.chain.problem import Problem
from symbounds.chain.step_program import StepProgram
from symbounds.errors import NotProved
from symbounds.interval import elementary
from symbounds.interval.arrays import Array, Interval, enclose_constant, ignore_float_errors
from symbounds.interval.axis import get_inner_bounds
from symbounds.interval.ball import decide_condition
from symbounds.interval.taylor import sum_intervals
from symbounds.messages import truncate_for_message
from symbounds.reasons import InvalidWitness

THEOREM = "the density method for two-block Gibbs samplers"
MAX_REFINEMENT_ROUNDS = 30
ROUNDING = 1e-10  # exceeds the rounding of a few sums of MAX_NODES terms whose total is below 10


@dataclass(frozen=True)
class StepBounds:
    """Bounds on total variation at steps 1, 2, …, and the mass that is lost at the last one."""

    upper: tuple[float, ...]
    lower: tuple[float, ...]
    deficit: float


def check_gibbs(problem: Problem[StepProgram], witness: Witness) -> ProvedResult:
    bounds = bound_steps(problem, witness)
    return make_result(np.array(bounds.upper), np.array(bounds.lower), problem.tolerance, THEOREM)


def build_checked_model(problem: Problem[StepProgram]) -> Model:
    """Return the model, after checking that its formulas hold at the starting points."""
    model = build_model(problem.numeric_chain)
    support = model.blocks.update.support
    for point in list_starts(problem):
        if not all(map(decide_condition, support.list_conditions(point))):
            raise make_out_of_scope_error(
                f"the starting point {truncate_for_message(point)} is outside {support}, the "
                f"support of the draw on line {model.blocks.update.line}"
            )
    return model


def list_starts(problem: Problem[StepProgram]) -> list[sp.Expr]:
    return [problem.start] if problem.against is None else [problem.start, problem.against]


def bound_steps(problem: Problem[StepProgram], witness: Witness) -> StepBounds:
    """Propagate until the upper bound is below the tolerance, for at most `step_count` steps."""
    return _bound_steps(problem, witness.model_dump_json())


@lru_cache(maxsize=4)  # the search has usually run the final witness
@ignore_float_errors
def _bound_steps(problem: Problem[StepProgram], witness_json: str) -> StepBounds:
    witness, model = Witness.model_validate_json(witness_json), build_checked_model(problem)
    grid = _make_state_grid(model, witness.get_grid("state"))
    points = list_starts(problem)
    count = len(grid.cells.lo)
    masses, reference = np.zeros((2, count + len(points)))
    masses[count] = 1.0
    if problem.against is None:
        log_masses = enclose_state_average(model.log_target, grid) + grid.log_sizes
        log_masses -= Interval.of(bound_log_evidence(model, witness))
        reference[:count] = elementary.exp(Interval.of(np.fmax(log_masses.lo, -np.inf), 0.0)).lo
    else:
        reference[count + 1] = 1.0
    starts = concatenate_intervals(enclose_constant(point)[None] for point in points)
    transition = build_transition(model, witness, grid, starts)
    errors = 2 * np.sqrt(1 - transition.bound_row_sums() + ROUNDING)

    upper, lower, threshold = [], [], enclose_constant(problem.tolerance).lo
    next_reference = transition.propagate(reference)
    while True:
        next_masses = transition.propagate(masses)
        deficit = 2 - float(next_masses.sum() + next_reference.sum())
        difference = float(np.abs(next_masses - next_reference).sum())
        within_cells = float(np.abs(masses - reference) @ errors)
        upper.append((difference + deficit + within_cells) / 2 + ROUNDING)
        lower.append((difference - deficit) / 2 - ROUNDING)
        if upper[-1] < threshold or len(upper) == witness.step_count:
            return StepBounds(tuple(upper), tuple(lower), deficit)
        masses = next_masses
        if problem.against is not None:
            reference, next_reference = next_reference, transition.propagate(next_reference)


def _make_state_grid(model: Model, nodes: Array) -> Grid:
    """Return the cells between `nodes`, or for a discrete state the integers in their range."""
    update = model.blocks.update
    first, last = get_inner_bounds(update.support)
    if not first <= nodes[0] < nodes[-1] <= last:
        raise NotProved(InvalidWitness(f"the grid is not inside the support {update.support}"))
    if update.distribution.is_continuous:
        return Grid.from_edges(nodes)
    if not (1 <= nodes[-1] - nodes[0] < MAX_NODES and nodes[-1] < 2.0**50):
        raise NotProved(InvalidWitness(f"the grid must have 2 to {MAX_NODES} integers below 2^50"))
    return Grid.from_points(np.arange(math.ceil(nodes[0]), math.floor(nodes[-1]) + 1.0))


def bound_log_evidence(model: Model, witness: Witness) -> float:
    """Bound the log of Z = ∫ exp(h + A) dx = ∫ exp(g + B) dy from above, or raise NotProved."""
    update, (latent, *_) = model.blocks.update, model.latents
    if update.distribution.is_continuous:
        function, draw, nodes = model.log_target, update, witness.get_grid("state")
    elif update.support.is_bounded and update.support.hi < MAX_NODES:
        values = model.log_target.enclose_points(np.arange(int(update.support.hi) + 1.0))
        shift = Interval.of(values.hi.max())
        total = sum_intervals(elementary.exp(values - shift), len(values.hi))
        return float((elementary.log(total) + shift).hi)
    elif model.latent_count == 1 and latent.draw.distribution.is_continuous:
        draw, ((_, _, grid),) = latent.draw, list_latent_grids(model, witness)
        (expr,) = model.blocks.evaluate_elements(
            latent.log_base + model.update_log_normalizer, draw.shape
        )
        function, nodes = StateFunction(expr, DataScope(draw.symbol)), np.unique(grid.cells.lo)
        if draw.support.free_symbols or not 2 <= len(nodes) <= MAX_NODES:
            raise make_out_of_scope_error(f"{draw.symbol} has too many cells or a listed support")
    else:
        raise make_out_of_scope_error(
            f"a discrete state with more than {MAX_NODES} values needs one continuous latent "
            "variable"
        )
    try:
        target = enclose_target(function, draw.support, _refine_nodes(function, nodes))
    except NotProved as error:
        raise NotProved(f"{error}; {_describe_target(function)}") from None
    return float((elementary.log(target.normalizer) + Interval.of(target.shift)).hi)


def _refine_nodes(log_density: StateFunction, nodes: Array) -> Array:
    """Bisect the cells whose enclosure is wide enough to inflate the bound on the integral."""
    for _ in range(MAX_REFINEMENT_ROUNDS):
        log_masses, excess = bound_log_masses(log_density, Interval(nodes[:-1], nodes[1:]))
        is_coarse = ~(excess < 0.1) & (log_masses > np.fmax.reduce(log_masses - excess) - 14)
        if not 0 < np.count_nonzero(is_coarse) <= MAX_NODES - len(nodes):
            break
        nodes = np.union1d(nodes, (nodes[:-1] / 2 + nodes[1:] / 2)[is_coarse])
    return nodes


def _describe_target(function: StateFunction) -> str:
    x, sums = function.scope.state, function.scope.sums
    expr = format_sums(function.expression.as_independent(x, *sums, as_Add=True)[1], sums)
    return f"the conditionals give {x} the posterior log-density {truncate_for_message(expr)}"
