"""One result from those of several methods."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from symbounds.certify.consistency import require_consistency
from symbounds.certify.result import ProvedResult
from symbounds.certify.steps import merge_distances
from symbounds.chain.lowering import lower_problem
from symbounds.chain.problem import Problem
from symbounds.chain.step_program import StepProgram
from symbounds.errors import NotProved
from symbounds.limits import enforce_work_timeout
from symbounds.reasons import (
    FailureReason,
    MultipleReasons,
    NoDriftFunction,
    RateTooCloseToOne,
    SimulationAvailable,
)
lazy from symbounds.certify.closed_form.holder import convert_by_holder_kernel


def merge_results(
    problem: Problem[Any], results: Sequence[ProvedResult], timeout_factor: int = 1
) -> ProvedResult:
    """Return the tightest bounds among `results`. The first result wins a tie.

    If only the Wasserstein distance is bounded, try Theorem 12 for total variation.
    Raise InternalError if an upper bound is below a lower bound.
    """
    wasserstein = merge_distances([r.wasserstein for r in results if r.wasserstein])
    total_variation = merge_distances([r.total_variation for r in results if r.total_variation])
    if wasserstein and not total_variation and not problem.is_vector:
        with suppress(NotProved), enforce_work_timeout("symbolic", timeout_factor):
            total_variation = convert_by_holder_kernel(lower_problem(problem), wasserstein)
    # A step also has the density method, whose obstacle is unrelated to those of the others.
    keeps_all = isinstance(problem.chain, StepProgram) and not total_variation
    means = [r.mean for r in results if r.mean]
    merged = ProvedResult(
        wasserstein,
        total_variation,
        reason=None if wasserstein and total_variation else _merge_reasons(results, keeps_all),
        drift=min((r.drift for r in results if r.drift), key=lambda d: d.rate, default=None),
        rate_floor=max((r.rate_floor for r in results if r.rate_floor is not None), default=None),
        mean=(max(m[0] for m in means), min(m[1] for m in means)) if means else None,
        coordinate_means=next((r.coordinate_means for r in results if r.coordinate_means), ()),
        notes=tuple(dict.fromkeys(note for r in results for note in r.notes)),
    )
    if keeps_all and not wasserstein and merged.reason:
        merged = replace(merged, reason=MultipleReasons((merged.reason, SimulationAvailable())))
    require_consistency(merged, results, problem.tolerance)
    if total_variation or not wasserstein:  # a limit in total variation stays in the domain
        return merged
    first, *others = (r.boundary_mass for r in results if r.wasserstein)
    return replace(merged, boundary_mass=tuple(e for e in first if all(e in o for o in others)))


def _merge_reasons(results: Sequence[ProvedResult], keeps_all: bool) -> FailureReason | None:
    """Return the reasons that explain the missing distances."""
    if any(r.wasserstein for r in results) and not keeps_all:
        results = [r for r in results if r.wasserstein]
    reasons = list(dict.fromkeys(r.reason for r in results if r.reason))
    # These two obstacles apply to every drift-based method, so the other reasons add nothing.
    decisive = [r for r in reasons if isinstance(r, NoDriftFunction | RateTooCloseToOne)]
    if decisive and not keeps_all:
        return decisive[0]
    return MultipleReasons(tuple(reasons)) if len(reasons) > 1 else next(iter(reasons), None)
