"""The JSON schema of a witness. Version 1 lacks `factorization` and `order`."""

from fractions import Fraction
from typing import Annotated, Any

import numpy as np
import sympy as sp
from pydantic import AfterValidator, Field

from symbounds.certify.contraction.partition import TailWeight
from symbounds.certify.contraction.stages import format_stage_map, parse_stage_map
from symbounds.certify.contraction.witness import MAX_HORIZONS, Grid, Witness
from symbounds.certify.schema import StrictModel
from symbounds.chain.stage import X
from symbounds.expressions.parser import parse_expression
from symbounds.expressions.printer import format_expression
from symbounds.interval.arrays import Array
from symbounds.interval.growth import TailOrder
from symbounds.messages import error_context

MAX_ARRAY_LENGTH = 80_000
MAX_STAGES = 8
MAX_WEIGHT_POWER = 1000


def _check_double(text: str) -> str:
    try:
        if "0x" in text[:3] and np.isfinite(float.fromhex(text)):
            return text
    except ValueError, OverflowError:
        pass
    raise ValueError('expected a hexadecimal double such as "0x1.8p+1"')


def _check_power(text: str) -> str:
    if abs(Fraction(text)) > MAX_WEIGHT_POWER:
        raise ValueError(f"the absolute value is above {MAX_WEIGHT_POWER}")
    return text


type Double = Annotated[str, AfterValidator(_check_double)]
type Doubles = Annotated[list[Double], Field(max_length=MAX_ARRAY_LENGTH, fail_fast=True)]
type Exponent = Annotated[str, Field(pattern=r"^-?[0-9]{1,18}(/[1-9][0-9]{0,18})?$")]
type Pair[T] = Annotated[list[T], Field(min_length=2, max_length=2)]
type Stages[T] = Annotated[list[T], Field(min_length=1, max_length=MAX_STAGES)]
type Noise = Annotated[list[Annotated[list[Doubles], Field(max_length=2)]], Field(max_length=8)]


class _WeightModel(StrictModel):
    exponential: Exponent
    power: Annotated[Exponent, AfterValidator(_check_power)]
    reach: Double


class _GridModel(StrictModel):
    edges: Doubles
    weights: Pair[_WeightModel]
    noise: Noise
    nodes: Doubles
    fine_noise: Noise


class _StageMapModel(StrictModel):
    map: str
    target: Pair[str | None]
    closed: Pair[bool]


class _WitnessModel(StrictModel):
    stages: Stages[_GridModel]
    factorization: Stages[_StageMapModel] | None = None
    drift: Doubles | str
    floor: Doubles | None
    stationary: Doubles
    horizon: int = Field(ge=2, le=max(MAX_HORIZONS.values()))
    order: int = Field(default=1, ge=1, le=2)
    centre: str = Field(pattern=r"^-?[0-9]{1,80}(/[1-9][0-9]{0,80})?$")


def encode_witness(witness: Witness) -> dict[str, Any]:
    """Return the witness as JSON data. Doubles are written in hexadecimal, which is exact."""
    drift, maps = witness.drift, witness.factorization
    return {
        "stages": list(map(_encode_grid, witness.grids)),
        "factorization": None if maps is None else list(map(format_stage_map, maps)),
        "drift": _to_hex(drift) if isinstance(drift, np.ndarray) else format_expression(drift),
        "floor": None if witness.psi is None else _to_hex(witness.psi),
        "stationary": _to_hex(witness.stationary),
        "horizon": witness.horizon,
        "order": witness.order,
        "centre": str(witness.centre),
    }


def _to_hex(values: Array) -> list[str]:
    return [value.hex() for value in values.tolist()]


def _encode_grid(grid: Grid) -> dict[str, Any]:
    return {
        "edges": _to_hex(grid.edges),
        "weights": [
            {"exponential": str(w.order.k), "power": str(w.order.a), "reach": w.threshold.hex()}
            for w in grid.weights
        ],
        "noise": [list(map(_to_hex, arrays)) for arrays in grid.noise],
        "nodes": _to_hex(grid.nodes),
        "fine_noise": [list(map(_to_hex, arrays)) for arrays in grid.kernel_noise],
    }


def decode_witness(data: Any) -> Witness:
    """Invert `encode_witness`. Raise InputError or pydantic's ValidationError."""
    model = _WitnessModel.model_validate(data)
    with error_context("drift"):
        drift = model.drift
        phi = parse_expression(drift, (X,)) if isinstance(drift, str) else _to_array(drift)
    with error_context("factorization"):
        maps = model.factorization
        factorization = None if maps is None else tuple(parse_stage_map(dict(m)) for m in maps)
    return Witness(
        tuple(map(_decode_grid, model.stages)),
        phi,
        None if model.floor is None else _to_array(model.floor),
        _to_array(model.stationary),
        model.horizon,
        sp.Rational(Fraction(model.centre)),
        factorization,
        model.order,
    )


def _to_array(texts: list[str]) -> Array:
    return np.array([float.fromhex(text) for text in texts])


def _decode_grid(model: _GridModel) -> Grid:
    low, high = (
        TailWeight(TailOrder(Fraction(w.exponential), Fraction(w.power)), float.fromhex(w.reach))
        for w in model.weights
    )
    noise, kernel_noise = (
        tuple(tuple(map(_to_array, arrays)) for arrays in entries)
        for entries in (model.noise, model.fine_noise)
    )
    return Grid(_to_array(model.edges), (low, high), noise, _to_array(model.nodes), kernel_noise)
