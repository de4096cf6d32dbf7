"""Proved numbers from formulas at many parameter values, on interval arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp

from symbounds.certify.closed_form.evaluation import SMALL_RATE, GeometricFormula
from symbounds.interval import elementary
from symbounds.interval.arrays import ONE, ZERO, Array, Interval, enclose_constant
from symbounds.interval.points import Points
from symbounds.reasons import ConditionNotProved, FailureReason, UnprovedStep
lazy from symbounds.derive.theorems.conversion import TotalVariationConversion

MAX_STEPS = 2.0**52  # below this, doubles count steps exactly
OUT_OF_RANGE = UnprovedStep("the constant, 1 - rate or the step count exceeds double precision")


@dataclass(frozen=True)
class DistanceArrays:
    """At each point, d(n) ≤ constant·rateⁿ for n ≥ 1, and d(n) < tolerance for n ≥ steps.

    Where nothing is proved, the three numbers are ∞ and `reasons` has a `FailureReason`.
    """

    rate: Array
    constant: Array
    steps: Array
    reasons: Array

    @staticmethod
    def from_reasons(reasons: Array) -> DistanceArrays:
        """Return a result that proves nothing."""
        rate, constant, steps = np.full((3, len(reasons)), np.inf)
        return DistanceArrays(rate, constant, steps, reasons)

    @staticmethod
    def from_reason(reason: FailureReason | None, count: int) -> DistanceArrays:
        return DistanceArrays.from_reasons(np.full(count, reason, object))

    @property
    def is_proved(self) -> Array:
        return np.asarray(self.steps < np.inf)

    def __getitem__(self, rows: Array) -> DistanceArrays:
        return DistanceArrays(*(array[rows] for array in vars(self).values()))

    def merge_rows(self, rows: Array, other: DistanceArrays) -> DistanceArrays:
        """At `rows`, keep the fewer steps, the smaller rate with its constant, the first reason."""
        rate, constant, steps, reasons = (array.copy() for array in vars(self).values())
        own = self[rows]
        is_faster = np.where(
            other.rate == own.rate, other.constant < own.constant, other.rate < own.rate
        )
        rate[rows] = np.where(is_faster, other.rate, own.rate)
        constant[rows] = np.where(is_faster, other.constant, own.constant)
        steps[rows] = np.minimum(own.steps, other.steps)
        reasons[rows] = np.where(own.reasons.astype(bool), own.reasons, other.reasons)
        reasons[steps < np.inf] = None
        return DistanceArrays(rate, constant, steps, reasons)


def list_unproved_conditions(conditions: Sequence[sp.Basic], points: Points, theorem: str) -> Array:
    """Return, at each point, the reason why a condition is not proved, or None."""
    failed, is_refuted = points.find_unproved_conditions(conditions)
    table = [
        [ConditionNotProved(theorem, c, refuted) for refuted in (False, True)] for c in conditions
    ]
    return np.asarray(np.array([*table, [None, None]], object)[failed, is_refuted.astype(int)])


def count_steps(constant: Array, rate: Array, tolerance: sp.Rational) -> Array:
    """Return an integer n ≥ 1 above log(constant/tolerance)/log(1/rate), for 0 ≤ rate < 1."""
    excess = elementary.log(Interval.of(constant)) - elementary.log(enclose_constant(tolerance))
    quotient = Interval.of(np.maximum(excess.hi, 0.0)) / -elementary.log(Interval.of(rate))
    return np.asarray(np.floor(quotient.hi) + 1)


def _make_distances(
    constant: Array, rate: Array, reasons: Array, tolerance: sp.Rational
) -> DistanceArrays:
    """Return d(n) ≤ constant·rateⁿ at the points with no reason, given upper bounds on both."""
    is_valid = ~reasons.astype(bool) & (rate >= 0) & (rate < 1)
    is_valid &= (constant >= 0) & (constant < np.inf)
    steps = count_steps(np.where(is_valid, constant, 1.0), np.where(is_valid, rate, 0.5), tolerance)
    is_valid &= steps < MAX_STEPS
    reasons = np.where(is_valid | reasons.astype(bool), reasons, np.array(OUT_OF_RANGE))
    rate, constant, steps = np.where(is_valid, [rate, constant, steps], np.inf)
    return DistanceArrays(rate, constant, steps, reasons)


def _bound_where_valid(expr: sp.Expr, points: Points, reasons: Array) -> Interval:
    """Enclose `expr` at the points with no reason, and return 1 at the others."""
    rows, (lo, hi) = np.flatnonzero(~reasons.astype(bool)), np.ones((2, points.count))
    if len(rows):
        enclosure = points[rows].enclose_expression(expr)
        lo[rows], hi[rows] = enclosure.lo, enclosure.hi
    return Interval(lo, hi)


def evaluate_distances(
    formula: GeometricFormula, points: Points, tolerance: sp.Rational, theorem: str
) -> DistanceArrays:
    """Evaluate the theorem "if the conditions hold, d(n) ≤ constant·rateⁿ" at each point."""
    conditions = (*formula.conditions, sp.Lt(formula.rate, 1, evaluate=False))
    reasons = list_unproved_conditions(conditions, points, theorem)
    constant, rate = (_bound_where_valid(e, points, reasons).hi for e in formula[:2])
    return _make_distances(constant, rate, reasons, tolerance)


def convert_distances(
    conversion: TotalVariationConversion,
    wasserstein: Sequence[DistanceArrays],
    points: Points,
    tolerance: sp.Rational,
) -> DistanceArrays:
    """Return TV(n) ≤ Σ C·W(n−1)^w, for Wasserstein bounds W that also hold at n = 0."""
    reasons = list_unproved_conditions(conversion.conditions, points, conversion.theorem)
    for bound in wasserstein:
        reasons = np.where(bound.is_proved, reasons, bound.reasons)
    factor = _bound_where_valid(conversion.constant, points, reasons)
    w = _bound_where_valid(conversion.exponent, points, reasons)

    def raise_to_exponent(values: Array) -> Interval:
        return elementary.real_power(Interval.of(np.where(reasons.astype(bool), 1.0, values)), w)

    largest_rate = np.max([bound.rate for bound in wasserstein], axis=0)
    rate = raise_to_exponent(np.where(largest_rate > 0, largest_rate, SMALL_RATE))
    first_step = factor * sum((raise_to_exponent(bound.constant) for bound in wasserstein), ZERO)
    constant = (first_step if conversion.first_step == 1 else first_step.max(ONE)) / rate
    return _make_distances(constant.hi, rate.hi, reasons, tolerance)
