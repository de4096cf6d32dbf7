"""Vector states: exact distances for linear Gaussian chains, and an adapted norm for the others."""

from dataclasses import replace
from typing import Any

from symbounds.certify.method import ProgressCallback
from symbounds.certify.result import ProvedResult
from symbounds.chain.problem import Problem
from symbounds.chain.step_program import StepProgram
from symbounds.reasons import AdaptedNormOnly
lazy from symbounds.certify.vector import gaussian_step
lazy from symbounds.certify.vector.checker import check_norms
lazy from symbounds.certify.vector.gaussian import BASE_PRECISION, check_gaussian
lazy from symbounds.certify.vector.witness import NormWitness
lazy from symbounds.interval.precision import use_precision
lazy from symbounds.search.vector.norms import propose_norms

type Witness = NormWitness | None  # None for a linear Gaussian chain, whose proof has no choices

name = "vector"

_GAUSSIAN_DATA = {"model": "linear-gaussian"}
_TIMEOUT_SECONDS = {"low": 60.0, "normal": 120.0, "high": 600.0}


def is_applicable(problem: Problem[Any]) -> bool:
    return problem.is_vector


def get_timeout(effort: str) -> float:
    return _TIMEOUT_SECONDS[effort]


def propose(problem: Problem[StepProgram], effort: str, progress: ProgressCallback) -> Witness:
    try:
        with use_precision(BASE_PRECISION):
            gaussian_step.recognize_step(problem.numeric_chain)
    except gaussian_step.NotLinearGaussian:
        return propose_norms(problem)
    return None


def check(problem: Problem[StepProgram], witness: Witness) -> ProvedResult:
    if witness is None:
        return check_gaussian(problem)
    result = check_norms(problem, witness)
    if len(problem.chain.domains) <= gaussian_step.MAX_DIMENSION:
        return result
    return replace(result, notes=(*result.notes, str(AdaptedNormOnly(gaussian_step.MAX_DIMENSION))))


def encode_witness(problem: Problem[StepProgram], witness: Witness) -> dict[str, Any]:
    return dict(_GAUSSIAN_DATA) if witness is None else witness.model_dump()


def decode_witness(problem: Problem[StepProgram], data: dict[str, Any]) -> Witness:
    return None if data == _GAUSSIAN_DATA else NormWitness.model_validate(data)
