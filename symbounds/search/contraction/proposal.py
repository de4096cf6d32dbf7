"""The steps of the search, from a problem to a witness."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import sympy as sp

from symbounds.certify.contraction.checker import check
from symbounds.certify.contraction.stages import (
    StageMap,
    check_factorization,
    format_stage_map,
    parse_stage_map,
)
from symbounds.certify.contraction.witness import Witness
from symbounds.certify.method import ProgressCallback
from symbounds.certify.result import DISTANCES
from symbounds.chain.hypotheses import check_map, split_into_stages
from symbounds.chain.problem import Problem
from symbounds.chain.stage import Stage, X
from symbounds.errors import InputError, NotProved
from symbounds.interval.arrays import ignore_float_errors
from symbounds.limits import enforce_work_timeout
from symbounds.reasons import LimitExceeded
from symbounds.search.contraction.initial_grids import make_initial_grids
from symbounds.search.contraction.kernel_grids import add_kernel
from symbounds.search.contraction.pilot import choose_centre, run_pilot
from symbounds.search.contraction.rounds import search_drift
from symbounds.search.effort import EFFORTS
lazy from symbounds.search.closed_form.generic import list_drift_functions

MAX_NOISES = 6
# A finer kernel is tried if one of so few steps misses the tolerance by less than this fraction.
MAX_REFINED_STEPS, MAX_TOLERANCE_EXCESS = 10, 0.08


@ignore_float_errors
def propose(problem: Problem, effort: str, progress: ProgressCallback = lambda *_: None) -> Witness:
    """Return the best witness found, even if its rate is not below 1: `check` reports why.

    Raise NotProved if the map fails a hypothesis or exceeds a limit of the search.
    """
    chain, budget = problem.numeric_chain, EFFORTS[effort]
    progress("Checking the map", 0.02)
    if len(chain.noise) > MAX_NOISES:
        raise NotProved(LimitExceeded("the map", len(chain.noise), "noises", MAX_NOISES))
    starts = [x for x in (problem.start, problem.against) if x is not None]
    with enforce_work_timeout("symbolic"):
        uncentred = check_map(chain)
        centre = choose_centre(uncentred, tuple(map(float, starts)))
        step = uncentred.recentre(centre)
        stages = split_into_stages(step)
        factorization = _record_factorization(step, stages)

    progress("Choosing the tails", 0.08)
    pilot = run_pilot(stages, tuple(float(x - centre) for x in starts))
    user_drift = problem.numeric_drift
    if user_drift is not None:
        user_drift = user_drift.xreplace({chain.state: X})
    centred_drift = None if user_drift is None else user_drift.xreplace({X: X + centre})
    derive_drifts = partial(_derive_drifts, problem, centre)
    initial = make_initial_grids(stages, pilot, centred_drift, derive_drifts, budget)
    candidate = search_drift(stages, initial, pilot, user_drift, budget, progress)
    witness = Witness(
        candidate.grids,
        candidate.phi if user_drift is None else user_drift,
        candidate.psi,
        stationary=np.zeros(0),
        horizon=2,
        centre=centre,
        factorization=factorization,
        order=2,
    )
    if not candidate.rate < 1:
        return witness

    progress("Discretizing the kernel", 0.65)
    complete_witness = partial(add_kernel, witness, problem, candidate, initial.grids, pilot)
    witness = complete_witness(budget)
    progress("Bounding each step", 0.85)
    if not _is_near_fewer_steps(problem, witness):
        return witness
    boxes, error = 4 * budget.kernel_boxes, budget.kernel_error / 3
    finer = complete_witness(replace(budget, kernel_boxes=boxes, kernel_error=error))
    return min(witness, finer, key=partial(_list_step_counts, problem))


def _is_near_fewer_steps(problem: Problem, witness: Witness) -> bool:
    """Return whether a slightly smaller bound would save one of a few steps."""
    threshold = (1 + MAX_TOLERANCE_EXCESS) * float(problem.tolerance)
    return any(
        (d.steps_floor or 1) < d.steps <= MAX_REFINED_STEPS and d.by_step[d.steps - 2] < threshold
        for d in check(problem, witness).distances.values()
    )


def _list_step_counts(problem: Problem, witness: Witness) -> list[float]:
    distances = check(problem, witness).distances
    return [distances[key].steps if key in distances else math.inf for key in DISTANCES]


def _derive_drifts(problem: Problem, centre: sp.Expr) -> list[sp.Expr]:
    """Return the drift functions that the symbolic rules find, in the centred state."""
    chain = problem.numeric_chain
    with suppress(NotProved), enforce_work_timeout("symbolic"):
        drifts = list_drift_functions(problem, chain)
        return [
            d.xreplace({chain.state: X + centre}) for d in drifts if d.free_symbols == {chain.state}
        ]
    return []


def _record_factorization(step: Stage, stages: Sequence[Stage]) -> tuple[StageMap, ...] | None:
    """Return the stages as a certificate records them.

    Return None for a single stage, and if the checker would not recover `stages` from their
    text, as when SymPy has moved a factor out of a function. It then factorizes `step` itself.
    """
    if len(stages) > 1:
        with suppress(InputError, NotProved):
            maps = tuple(parse_stage_map(format_stage_map(StageMap(s.f, s.target))) for s in stages)
            if check_factorization(step, maps) == tuple(stages):
                return maps
    return None
