"""The interface of a proof method. `symbounds.methods` lists the implementations."""

from collections.abc import Callable
from typing import Any, Protocol

from symbounds.certify.result import ProvedResult
from symbounds.chain.problem import Problem

type ProgressCallback = Callable[[str, float], None]  # the stage's name and the fraction done


class ProofMethod[Witness](Protocol):
    """An untrusted search for a witness, and a trusted check of it."""

    name: str  # the value of --method, and the key of the witness in a certificate

    def is_applicable(self, problem: Problem[Any]) -> bool:
        """Return whether the method accepts this kind of chain."""

    def get_timeout(self, effort: str) -> float:
        """Return the CPU seconds that `propose` may use, and separately `check`."""

    def propose(self, problem: Problem[Any], effort: str, progress: ProgressCallback) -> Witness:
        """Search for a witness, or raise NotProved."""

    def check(self, problem: Problem[Any], witness: Witness) -> ProvedResult:
        """Prove what the witness supports. The result must be true for every witness.

        Raise NotProved if the witness is invalid or the chain fails a hypothesis. Do not read
        `problem.drift` or `problem.epsilon`, which a certificate does not record.
        """

    def encode_witness(self, problem: Problem[Any], witness: Witness) -> dict[str, Any]:
        """Return the witness as JSON data, with every choice that `check` needs."""

    def decode_witness(self, problem: Problem[Any], data: dict[str, Any]) -> Witness:
        """Invert `encode_witness`. Raise InputError or pydantic's ValidationError."""
