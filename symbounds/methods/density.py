"""Propagation of a sampler's density on a grid, for total variation from above and below."""

from typing import Any

from symbounds.certify.method import ProgressCallback
from symbounds.certify.result import ProvedResult
from symbounds.chain.problem import Problem
from symbounds.chain.statements import MetropolisUpdate
from symbounds.chain.step_program import StepProgram
lazy from symbounds.certify.density.gibbs import check_gibbs
lazy from symbounds.certify.density.metropolis import check_metropolis
lazy from symbounds.certify.density.witness import Witness
lazy from symbounds.search.density.gibbs import propose_gibbs
lazy from symbounds.search.density.metropolis import propose_metropolis

name = "density"

_TIMEOUT_SECONDS = {"low": 60.0, "normal": 120.0, "high": 600.0}


def is_applicable(problem: Problem[Any]) -> bool:
    return isinstance(problem.chain, StepProgram) and not problem.is_vector


def get_timeout(effort: str) -> float:
    return _TIMEOUT_SECONDS[effort]


def _has_metropolis_update(problem: Problem[StepProgram]) -> bool:
    return any(isinstance(s.operation, MetropolisUpdate) for s in problem.chain.statements)


def propose(problem: Problem[StepProgram], effort: str, progress: ProgressCallback) -> Witness:
    search = propose_metropolis if _has_metropolis_update(problem) else propose_gibbs
    return search(problem, effort, progress)


def check(problem: Problem[StepProgram], witness: Witness) -> ProvedResult:
    return (check_metropolis if _has_metropolis_update(problem) else check_gibbs)(problem, witness)


def encode_witness(problem: Problem[StepProgram], witness: Witness) -> dict[str, Any]:
    return witness.model_dump()


def decode_witness(problem: Problem[StepProgram], data: dict[str, Any]) -> Witness:
    return Witness.model_validate(data)
