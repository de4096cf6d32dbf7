"""Applies a method for random maps to step programs too."""

from dataclasses import dataclass, field
from typing import Any

from symbounds.certify.method import ProgressCallback, ProofMethod
from symbounds.certify.result import ProvedResult
from symbounds.chain.lowering import lower_problem
from symbounds.chain.problem import Problem
from symbounds.chain.step_program import StepProgram
from symbounds.errors import NotProved
from symbounds.reasons import LimitExceeded
lazy from symbounds.certify import monotone_draws as monotone_checker
lazy from symbounds.derive.monotone_draws import is_scalar_sequence

MAX_LOWERED_NOISE = 3  # if a list is drawn; with more, these methods run long and prove nothing
MONOTONE_WITNESS = {"model": "monotone-draws"}  # that rule makes no choices


@dataclass
class StepAdapter:
    """A `ProofMethod` that runs `method` on the lowered map of a step program.

    If there is no such map and `uses_monotone_draws`, it applies the rule for monotone draws.
    """

    method: ProofMethod[Any]
    uses_monotone_draws: bool = False
    name: str = field(init=False)

    def __post_init__(self) -> None:
        self.name = self.method.name

    def is_applicable(self, problem: Problem[Any]) -> bool:
        if isinstance(problem.chain, StepProgram):
            return not problem.is_vector
        return self.method.is_applicable(problem)

    def get_timeout(self, effort: str) -> float:
        return self.method.get_timeout(effort)

    def propose(self, problem: Problem[Any], effort: str, progress: ProgressCallback) -> Any:
        try:
            lowered = lower_problem(problem)
        except NotProved:
            if self.uses_monotone_draws and is_scalar_sequence(problem.chain):
                return MONOTONE_WITNESS
            raise
        if _draws_list(problem.chain) and (count := len(lowered.chain.noise)) > MAX_LOWERED_NOISE:
            subject = "as a random map, the step with its list of draws"
            raise NotProved(LimitExceeded(subject, count, "random variables", MAX_LOWERED_NOISE))
        return self.method.propose(lowered, effort, progress)

    def check(self, problem: Problem[Any], witness: Any) -> ProvedResult:
        if self._is_monotone_witness(problem, witness):
            return monotone_checker.check(problem)
        return self.method.check(lower_problem(problem), witness)

    def encode_witness(self, problem: Problem[Any], witness: Any) -> dict[str, Any]:
        if self._is_monotone_witness(problem, witness):
            return dict(MONOTONE_WITNESS)
        return self.method.encode_witness(lower_problem(problem), witness)

    def decode_witness(self, problem: Problem[Any], data: dict[str, Any]) -> Any:
        if self._is_monotone_witness(problem, data):
            return MONOTONE_WITNESS
        return self.method.decode_witness(lower_problem(problem), data)

    def _is_monotone_witness(self, problem: Problem[Any], witness: object) -> bool:
        is_allowed = self.uses_monotone_draws and isinstance(problem.chain, StepProgram)
        return is_allowed and witness == MONOTONE_WITNESS


def _draws_list(chain: object) -> bool:
    return isinstance(chain, StepProgram) and any(s.is_random and s.shape for s in chain.statements)
