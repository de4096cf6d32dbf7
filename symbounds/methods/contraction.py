"""A numerical search for a drift function on a grid of cells."""

from typing import Any

from symbounds.chain.problem import Problem
from symbounds.chain.random_map import RandomMap
from symbounds.expressions.abstract import AbstractFunction
from symbounds.limits import TIMEOUT_SECONDS
lazy from symbounds.certify.contraction import Witness, schema
lazy from symbounds.certify.contraction import check as check
lazy from symbounds.search.contraction import propose as propose

name = "search"


def is_applicable(problem: Problem) -> bool:
    return isinstance(problem.chain, RandomMap) and not problem.chain.f.has(AbstractFunction)


def get_timeout(effort: str) -> float:
    return TIMEOUT_SECONDS[effort]


def encode_witness(problem: Problem, witness: Witness) -> dict[str, Any]:
    return schema.encode_witness(witness)


def decode_witness(problem: Problem, data: dict[str, Any]) -> Witness:
    return schema.decode_witness(data)
