"""The choices that the check of an adapted norm needs."""

from typing import Annotated

import numpy as np
from pydantic import Field

from symbounds.certify.schema import StrictModel
from symbounds.errors import NotProved
from symbounds.interval.arrays import Array
from symbounds.reasons import InvalidWitness

MAX_NORMS = 3

type _Number = Annotated[float, Field(allow_inf_nan=False)]
type _Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
type _List[T] = Annotated[list[T], Field(fail_fast=True)]


class QuadraticNorm(StrictModel):
    """The norm ‖transform·v‖, a multiplier for each channel, and an estimate of the rate."""

    transform: _List[_Number]  # in row-major order
    multipliers: _List[_Positive]
    rate: _Positive
    is_layered: bool = False  # whether the multipliers are those of `layers.py`

    def get_transform(self, size: int) -> Array:
        return convert_numbers("transform", self.transform, size * size).reshape(size, size)


class NormWitness(StrictModel):
    """Quadratic norms, the weights of a norm Σ wᵢ·|vᵢ|, and a state near the stationary mean."""

    norms: Annotated[list[QuadraticNorm], Field(max_length=MAX_NORMS, fail_fast=True)]
    weights: _List[_Positive] | None = None
    center: _List[_Number] | None = None


def convert_numbers(name: str, numbers: list[float], count: int) -> Array:
    """Return the field `name` as an array, or raise NotProved unless it has `count` entries."""
    if len(numbers) != count:
        raise NotProved(InvalidWitness(f"{name} has {len(numbers)} entries; expected {count}"))
    return np.array(numbers, float)
