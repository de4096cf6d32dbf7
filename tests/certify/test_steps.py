"""Step counts, against exact rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from flint import arb
from sympy import Rational

from symbounds.certify.steps import make_geometric_distance, make_stepwise_distance
from symbounds.errors import NotProved
from symbounds.interval.precision import use_precision
from symbounds.reasons import RateTooCloseToOne

TOLERANCE = Rational(1, 100)


def test_geometric_step_count_is_the_first_below_the_tolerance():
    rng = np.random.default_rng(0)
    for c, r in zip(10 ** rng.uniform(-3, 6, 60), rng.uniform(0, 0.97, 60), strict=True):
        distance = make_geometric_distance(arb(c), arb(r), TOLERANCE, "")
        exact = [Fraction(c) * Fraction(r) ** n for n in range(1, distance.steps + 1)]
        assert [e < Fraction(1, 100) for e in exact] == [False] * (distance.steps - 1) + [True]
        pairs = zip(exact, distance.by_step, strict=True)
        assert all(e <= upper < e * (1 + 1e-9) for e, upper in pairs)


def test_geometric_step_count_is_strict_and_uses_the_upper_endpoint():
    assert make_geometric_distance(arb(1), arb(0.5), Rational(1, 8), "").steps == 4
    assert make_geometric_distance(arb(1), arb(0.5, 0.1), Rational(1, 10), "").steps == 5


def test_slow_rate_lists_at_most_1000_steps():
    distance = make_geometric_distance(arb(1), arb(1 - 2.0**-30), TOLERANCE, "")
    assert 0 <= distance.steps - np.log(0.01) / np.log1p(-(2.0**-30)) < 2
    assert len(distance.by_step) == 1000


@pytest.mark.parametrize(
    ("c", "r"), [(1, 1), (1, arb(0.9, 0.2)), (np.inf, 0.5), (-1, 0.5), (1, np.nan)]
)
def test_invalid_rate_or_constant_is_not_proved(c, r):
    with pytest.raises(NotProved):
        make_geometric_distance(arb(c), arb(r), TOLERANCE, "")


def test_rate_that_rounds_to_one_reports_the_precision():
    with use_precision(128), pytest.raises(NotProved) as error:
        make_geometric_distance(arb(1), 1 - arb(2) ** -70, TOLERANCE, "")
    assert error.value.reason == RateTooCloseToOne("8.47e-22")


@pytest.mark.parametrize(
    ("upper", "lower", "constant", "steps", "steps_floor"),
    [
        ([1, 0.1, 0.1], [0.5, 0.01], 1, 2, 2),
        ([1, 0.1, 0.2, 0.1], [0.5, 0.01, 0.15], 1, 4, 2),  # the distance is not monotone
        ([1, 0.125, 0.1], [0.125, 0.125, 0], 1, 3, 3),  # equal is not below
        ([1, 0.1, 0.1], [0.5], 2, 5, 2),  # 2·(1/2)⁴ is not below 1/8
        ([0.1, 0.1, 0.1], [], 1, 1, 1),
    ],
)
def test_stepwise_step_counts(upper, lower, constant, steps, steps_floor):
    distance = make_stepwise_distance(upper, lower, arb(constant), 0.5, Rational(1, 8), "")
    assert (distance.steps, distance.steps_floor) == (steps, steps_floor)
    bounds = [*upper, *(constant / 2**n for n in range(len(upper) + 1, 9))]
    assert distance.by_step == tuple(bounds[:steps])
    assert all(bound <= distance.constant / 2**n for n, bound in enumerate(bounds, 1))


@pytest.mark.parametrize(
    ("last_bound", "max_growth", "steps"),
    [(0.1, 1.0, 2), (0.1, 1.05, 2), (0.1, 1.06, 7), (0.1, np.inf, 7), (0.2, 0.7, 7)],
)
def test_max_growth_covers_the_steps_before_the_geometric_bound(last_bound, max_growth, steps):
    """8·(1/2)ⁿ is below 1/8 from n = 7 on, and 0.1·1.05⁴ < 1/8 < 0.1·1.06⁴."""
    arguments = [1, last_bound], [], arb(8), 0.5, Rational(1, 8), ""
    assert make_stepwise_distance(*arguments, max_growth=max_growth).steps == steps
