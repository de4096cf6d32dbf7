"""The closed-form witness in a certificate."""

from typing import Annotated, Any, Literal

import sympy as sp
from pydantic import Field, TypeAdapter

from symbounds.certify.closed_form.witness import DriftWitness, PaperWitness, Witness
from symbounds.certify.schema import StrictModel
from symbounds.chain.problem import Problem
from symbounds.expressions.parser import parse_number
from symbounds.expressions.printer import format_expression
from symbounds.messages import error_context

MAX_ALTERNATIVES = 8


class _DriftFields(StrictModel):
    model: Literal["general"]
    drift: str
    epsilon: str | None
    symbolic: bool
    alternatives: list[str] = Field(default_factory=list, max_length=MAX_ALTERNATIVES)


class _PaperFields(StrictModel):
    model: Literal["normal-gibbs", "logistic"]
    part: Literal[1, 2, 3] | None
    epsilon: str | None
    exponent: str | None


_FIELDS: TypeAdapter[_DriftFields | _PaperFields] = TypeAdapter(
    Annotated[_DriftFields | _PaperFields, Field(discriminator="model")]
)


def encode_witness(problem: Problem, witness: Witness) -> dict[str, Any]:
    fields = {"model": "general", **vars(witness)}
    if alternatives := fields.pop("alternatives", ()):
        fields["alternatives"] = [
            format_expression(a, problem.chain.hides_pi) for a in alternatives
        ]
    return {
        key: format_expression(v, problem.chain.hides_pi) if isinstance(v, sp.Basic) else v
        for key, v in fields.items()
    }


def decode_witness(problem: Problem, data: dict[str, Any]) -> Witness:
    fields = _FIELDS.validate_python(data)
    epsilon = Problem.parse_epsilon(fields.epsilon)
    if isinstance(fields, _DriftFields):
        drift = Problem.parse_drift(problem.chain, fields.drift)
        alternatives = tuple(Problem.parse_drift(problem.chain, a) for a in fields.alternatives)
        return DriftWitness(drift, epsilon, fields.symbolic, alternatives)
    with error_context("exponent"):
        exponent = None if fields.exponent is None else parse_number(fields.exponent)
    return PaperWitness(fields.model, fields.part, epsilon, exponent)
