"""`bound` is propose, check, merge. `verify` is check, merge, compare."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from symbounds.certify.bound import Bound, BoundBuilder, Entries
from symbounds.certify.method import ProgressCallback, ProofMethod
from symbounds.chain.problem import Problem
from symbounds.errors import InputError, NotProved
from symbounds.limits import enforce_limits
from symbounds.messages import truncate_for_message
from symbounds.methods import METHODS
from symbounds.reasons import MethodNotApplicable, NoWitness
lazy from symbounds.certify.claims import Claims
lazy from symbounds.fork import can_fork, compute_in_child

EFFORTS = ("low", "normal", "high")
VERIFY_TIMEOUT_FACTOR = 4  # so that a slow machine accepts what a fast one proved


def validate_options(method: str | None, effort: str) -> None:
    if method is not None:
        _validate_choice("method", method, tuple(m.name for m in METHODS))
    _validate_choice("effort", effort, EFFORTS)


def _validate_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        expected = f"{', '.join(choices[:-1])} or {choices[-1]}"
        raise InputError(f"the {option} is {expected}, not '{truncate_for_message(value)}'")


def solve_problem(
    problem: Problem[Any],
    method: str | None = None,
    effort: str = "normal",
    progress: ProgressCallback | None = None,
    parallel: bool = False,
) -> Bound:
    """Run the named method, or every applicable one, and merge what their witnesses prove.

    With `parallel`, the first of several methods runs in a forked process if that is possible.
    """
    builder = BoundBuilder(problem)
    methods = [m for m in METHODS if method in (None, m.name) and m.is_applicable(problem)]
    if not methods:
        builder.add_failure(MethodNotApplicable(method))
    if parallel and len(methods) > 1 and can_fork():
        with compute_in_child(
            partial(_run_methods, problem, methods[:1], effort)
        ) as wait_for_first:
            others = _run_methods(problem, methods[1:], effort, progress)
            builder.extend(wait_for_first())
            builder.extend(others)
    else:
        builder.extend(_run_methods(problem, methods, effort, progress))
    return builder.build()


def _run_methods(
    problem: Problem[Any],
    methods: Sequence[ProofMethod[Any]],
    effort: str,
    progress: ProgressCallback | None = None,
) -> Entries:
    builder = BoundBuilder(problem)
    for m in methods:
        try:
            with enforce_limits(f"{m.name} method", m.get_timeout(effort)):
                witness = m.propose(problem, effort, progress or (lambda *_: None))
            _check_witness(builder, m, witness, m.get_timeout(effort))
        except NotProved as error:
            builder.add_failure(error.reason)
    return builder.get_entries()


def verify_witnesses(problem: Problem[Any], witnesses: Mapping[str, Any], claims: Claims) -> Bound:
    """Check the witnesses with no search. Raise NotProved unless the result implies `claims`."""
    if not witnesses:
        raise NotProved(NoWitness())
    builder = BoundBuilder(problem)
    for m in METHODS:
        if m.name in witnesses:
            if not m.is_applicable(problem):
                raise NotProved(MethodNotApplicable(m.name))
            timeout = m.get_timeout(EFFORTS[-1]) * VERIFY_TIMEOUT_FACTOR
            _check_witness(builder, m, witnesses[m.name], timeout)
    return builder.build(claims, VERIFY_TIMEOUT_FACTOR)


def _check_witness[W](
    builder: BoundBuilder, method: ProofMethod[W], witness: W, timeout: float
) -> None:
    with enforce_limits(f"check of the {method.name} witness", timeout):
        builder.check_witness(method, witness)
