"""The claims of a certificate, and the exact test of whether a proved result implies them."""

import re
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from typing import Annotated, Self

import sympy as sp
from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from symbounds.certify.result import DISTANCES, MAX_LISTED_STEPS, Distance, ProvedResult
from symbounds.certify.schema import StrictModel
from symbounds.chain.step_program import MAX_DIMENSION
from symbounds.errors import NotProved
from symbounds.messages import truncate_for_message
from symbounds.reasons import ClaimNotImplied

# Claims keep 8 digits, so that they survive last bits that differ between machines.
_round_up = Context(prec=8, rounding=ROUND_CEILING).create_decimal_from_float
_round_down = Context(prec=8, rounding=ROUND_FLOOR).create_decimal_from_float


def _parse_decimal(value: object) -> Decimal:
    text = str(value) if type(value) in (str, int, float, Decimal) else ""
    if not re.fullmatch(r"-?[0-9]{1,400}(\.[0-9]{1,400})?([eE][-+]?[0-9]{1,3})?", text):
        raise ValueError(f"expected a decimal number, not {truncate_for_message(value)}")
    return Decimal(text)


Number = Annotated[Decimal, PlainValidator(_parse_decimal), PlainSerializer(str)]
NumberPair = Annotated[list[Number], Field(min_length=2, max_length=2)]
NumberList = Annotated[list[Number], Field(max_length=MAX_LISTED_STEPS, fail_fast=True)]
PairList = Annotated[list[NumberPair], Field(max_length=MAX_DIMENSION, fail_fast=True)]


class DistanceClaims(StrictModel):
    """The fields mean what those of `Distance` do."""

    rate: Number | None
    constant: Number | None
    steps: int
    by_step: NumberList
    steps_floor: int | None = None
    floor_by_step: NumberList | None = None

    @model_validator(mode="after")
    def _require_rate_with_constant(self) -> Self:
        if (self.rate is None) != (self.constant is None):
            raise ValueError("rate and constant must both be numbers, or both be null")
        return self


class Claims(StrictModel):
    wasserstein: DistanceClaims | None = None
    total_variation: DistanceClaims | None = None
    rate_floor: Number | None = None
    mean: NumberPair | None = None
    coordinate_means: PairList | None = None

    @property
    def is_empty(self) -> bool:
        return all(claim in (None, []) for claim in vars(self).values())


def make_claims(proved: ProvedResult) -> Claims:
    """Return the proved numbers, rounded outward."""
    distances = {
        key: DistanceClaims(
            rate=None if d.rate is None else _round_up(d.rate),
            constant=None if d.constant is None else _round_up(d.constant),
            steps=int(d.steps),
            by_step=list(map(_round_up, d.by_step)),
            steps_floor=None if d.steps_floor is None else int(d.steps_floor),
            floor_by_step=list(map(_round_down, d.floor_by_step)),
        )
        for key, d in proved.distances.items()
    }
    rate_floor, mean = proved.rate_floor, proved.mean
    return Claims(
        **distances,
        rate_floor=None if rate_floor is None else _round_down(rate_floor),
        mean=None if mean is None else [_round_down(mean[0]), _round_up(mean[1])],
        coordinate_means=[[_round_down(a), _round_up(b)] for a, b in proved.coordinate_means]
        or None,
    )


def require_claims(claims: Claims, proved: ProvedResult, tolerance: sp.Rational) -> None:
    """Raise NotProved for the first claim that `proved` does not imply."""
    for key in DISTANCES:
        if (claim := getattr(claims, key)) is not None:
            _check_claim(key in proved.distances, key, proved.reason)
            _require_distance(key, claim, proved.distances[key], Fraction(tolerance))
    if claims.rate_floor is not None:
        claimed, bound = Fraction(claims.rate_floor), proved.rate_floor
        _check_claim(bound is not None and claimed <= bound, "rate_floor", bound)
    if claims.mean is not None:
        _require_interval("mean", claims.mean, proved.mean)
    means = dict(enumerate(proved.coordinate_means, 1))
    for index, interval in enumerate(claims.coordinate_means or (), 1):
        _require_interval(f"coordinate_means at coordinate {index}", interval, means.get(index))


def _require_interval(key: str, claim: list[Decimal], mean: tuple[float, float] | None) -> None:
    lower, upper = map(Fraction, claim)
    _check_claim(mean is not None and lower <= mean[0] and mean[1] <= upper, key, mean)


def _require_distance(key: str, claim: DistanceClaims, d: Distance, tolerance: Fraction) -> None:
    """C·rⁿ ≤ C′·r′ⁿ for all n ≥ 1 if r ≤ r′ and C·r ≤ C′·r′."""
    if claim.rate is not None and claim.constant is not None:
        if d.rate is None or d.constant is None:
            raise NotProved(ClaimNotImplied(f"{key}.rate", None))
        rate, constant = Fraction(claim.rate), Fraction(claim.constant)
        first_step = Fraction(d.constant) * Fraction(d.rate)
        _check_claim(rate >= d.rate, f"{key}.rate", d.rate)
        _check_claim(constant * rate >= first_step and constant >= 0, f"{key}.constant", d.constant)
    _check_claim(claim.steps >= d.steps, f"{key}.steps", d.steps)
    for n, upper in enumerate(map(Fraction, claim.by_step), 1):
        # The list ends at `steps`, and from there on the distance is below the tolerance.
        bound = d.by_step[n - 1] if n <= len(d.by_step) else tolerance if n >= d.steps else None
        if n > len(d.by_step) and bound and upper < bound and d.rate and d.constant:
            bound = min(bound, Fraction(d.constant) * Fraction(d.rate) ** n)
        _check_claim(bound is not None and upper >= bound, f"{key}.by_step at step {n}", bound)
    if claim.steps_floor is not None:
        _check_claim(claim.steps_floor <= (d.steps_floor or 1), f"{key}.steps_floor", d.steps_floor)
    for n, lower in enumerate(map(Fraction, claim.floor_by_step or ()), 1):
        bound = d.floor_by_step[n - 1] if n <= len(d.floor_by_step) else 0.0
        _check_claim(lower <= bound, f"{key}.floor_by_step at step {n}", bound)


def _check_claim(is_implied: bool, claim: str, proved: object) -> None:
    if not is_implied:
        value = float(proved) if isinstance(proved, Fraction) else proved  # C·rⁿ is too long
        raise NotProved(ClaimNotImplied(claim, value))
