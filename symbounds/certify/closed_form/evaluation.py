"""Proved numbers from formulas. Every condition and every step count is decided in Arb."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import sympy as sp
from flint import arb

from symbounds.certify.result import Distance
from symbounds.certify.steps import make_geometric_distance
from symbounds.errors import NotProved
from symbounds.interval.ball import (
    Values,
    decide_condition,
    enclose_to_digits,
    evaluate_ball,
    round_up_to_float,
)
from symbounds.interval.precision import use_precision
from symbounds.reasons import ConditionNotProved, RateNotBelowOne, RateTooCloseToOne
lazy from symbounds.derive.theorems.conversion import TotalVariationConversion

PRECISION = 128
SMALL_RATE = 2.0**-30  # replaces a rate of 0, because constants are divided by the rate


class GeometricFormula(NamedTuple):
    """If the conditions hold and rate < 1, a distance is at most constant·rateⁿ for n ≥ 1."""

    constant: sp.Expr
    rate: sp.Expr
    conditions: tuple[sp.Basic, ...]


def require_conditions(conditions: Iterable[sp.Basic], values: Values, theorem: str) -> None:
    """Raise NotProved for the first condition that is not proved at `values`."""
    for condition in conditions:
        if not (truth := decide_condition(condition, values)):
            raise NotProved(ConditionNotProved(theorem, condition, refuted=truth is False))


def require_rate_below_one(rate: sp.Expr, values: Values, subject: str) -> None:
    """Raise NotProved unless `rate` is below 1, also after it is rounded up to a double."""
    ball = enclose_to_digits(rate, values=values)
    if round_up_to_float(ball) < 1:
        return
    if decide_condition(sp.Lt(rate, 1, evaluate=False), values):
        gap = enclose_to_digits(1 - rate, values=values)
        raise NotProved(RateTooCloseToOne(gap.str(3, radius=False)))
    raise NotProved(RateNotBelowOne(subject, f"{float(ball):.6g}"))


def evaluate_distance(
    constant: sp.Expr,
    rate: sp.Expr,
    conditions: Iterable[sp.Basic],
    values: Values,
    tolerance: sp.Rational,
    theorem: str,
    cap: float = math.inf,
) -> Distance:
    """Evaluate the theorem "if the conditions hold, d(n) ≤ constant·rateⁿ for n ≥ 1"."""
    require_conditions(conditions, values, theorem)
    require_rate_below_one(rate, values, f"the rate of {theorem}")
    with use_precision(PRECISION):
        c, r = enclose_to_digits(constant, values=values), enclose_to_digits(rate, values=values)
        return make_geometric_distance(c, r, tolerance, theorem, cap)


def total_variation(
    conversion: TotalVariationConversion,
    wasserstein: Iterable[Distance],
    values: Values,
    tolerance: sp.Rational,
    *,
    from_step_0: bool = False,
) -> Distance:
    """Return TV(n) ≤ Σ C·W(n−1)^w over the bounds W. The caller proves any premise.

    `from_step_0` states that constant·rateⁿ also bounds W(0), as in Theorem 5.
    """
    require_conditions(conversion.conditions, values, conversion.theorem)
    bounds = list(wasserstein)
    rates = [d.rate for d in bounds if d.rate is not None]
    if len(rates) < len(bounds):
        raise NotProved(f"{conversion.theorem} needs a Wasserstein bound with a rate")
    theorem = f"{conversion.theorem} after {bounds[0].theorem}"
    with use_precision(PRECISION):
        factor = enclose_to_digits(conversion.constant, values=values)
        w = enclose_to_digits(conversion.exponent, values=values)

        def convert_distances(distances: Iterable[float | None]) -> arb:
            return factor * sum((arb(d) ** w for d in distances if d), arb(0))

        rate = arb(max(rates) or SMALL_RATE) ** w
        first_step = convert_distances(d.constant for d in bounds)
        covers_first_step = from_step_0 and conversion.first_step == 1
        constant = (first_step if covers_first_step else first_step.max(1)) / rate
        result = make_geometric_distance(constant, rate, tolerance, theorem, cap=1.0)
        by_step = list(result.by_step)
        previous = zip(*(d.by_step for d in bounds), strict=False)
        for n, distances in zip(range(1, len(by_step)), previous, strict=False):
            by_step[n] = min(by_step[n], round_up_to_float(convert_distances(distances)))
        # Total variation is nonincreasing, so it stays below the tolerance once it is below.
        threshold = evaluate_ball(tolerance)
        steps = next((n for n, d in enumerate(by_step, 1) if arb(d) < threshold), result.steps)
    return replace(result, steps=steps, by_step=tuple(by_step[:steps]))
