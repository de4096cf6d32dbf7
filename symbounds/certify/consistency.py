"""The last guard before a bound is reported: no upper bound may be below a lower bound."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

import sympy as sp
from flint import arb

from symbounds.certify.result import Distance, ProvedResult
from symbounds.errors import InternalError


def require_consistency(
    merged: ProvedResult, results: Sequence[ProvedResult], tolerance: sp.Rational
) -> None:
    """Raise InternalError if the lower bounds of `merged` contradict any upper bound."""
    for result in (merged, *results):
        for quantity, lower, upper in _find_contradictions(merged, result, Fraction(tolerance)):
            raise InternalError(
                f"{quantity} has the lower bound {lower} and the upper bound {upper}, so one of "
                "the proofs is wrong and no bound is reported; please report this as a bug"
            )


def _find_contradictions(
    lower: ProvedResult, upper: ProvedResult, tolerance: Fraction
) -> Iterator[tuple[str, object, object]]:
    for key, distance in upper.distances.items():
        yield from _compare_distances(key, lower.distances[key], distance, tolerance)
    if lower.rate_floor is not None and upper.drift and not lower.rate_floor <= upper.drift.rate:
        yield "the rate", lower.rate_floor, upper.drift.rate
    if lower.mean and upper.mean and not lower.mean[0] <= upper.mean[1]:
        yield "the stationary mean", lower.mean[0], upper.mean[1]


def _compare_distances(
    key: str, lower: Distance, upper: Distance, tolerance: Fraction
) -> Iterator[tuple[str, object, object]]:
    if lower.steps_floor is not None and lower.steps_floor > upper.steps:
        yield f"{key}.steps", lower.steps_floor, upper.steps
    for n, lower_bound in enumerate(lower.floor_by_step, 1):
        quantity = f"{key} at step {n}"
        if n <= len(upper.by_step) and not lower_bound <= upper.by_step[n - 1]:
            yield quantity, lower_bound, upper.by_step[n - 1]
        if n >= upper.steps and lower_bound >= tolerance:
            yield quantity, lower_bound, tolerance
        if upper.rate is not None:
            geometric = arb(upper.constant) * arb(upper.rate) ** n
            if arb(lower_bound) > geometric:
                yield quantity, lower_bound, float(geometric)
