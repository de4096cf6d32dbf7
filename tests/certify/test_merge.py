"""Merging the results of several methods, and the guard against contradictory ones."""

from dataclasses import replace

import pytest
import sympy as sp

from symbounds import InternalError, load
from symbounds.certify.merge import merge_results
from symbounds.certify.result import Distance, Drift, ProvedResult
from symbounds.chain.problem import Problem
from symbounds.reasons import MultipleReasons, NoDriftFunction, UnprovedStep

FAST = Distance(0.1, 900.0, 3, (90.0, 9.0, 0.9), "fast", 1, (0.5,))
SHORT = Distance(0.5, 2.0, 2, (1.0, 0.5), "short", 2, (1.0, 0.25))
FIRST, SECOND = UnprovedStep("first"), UnprovedStep("second")


def run_merge(*results):
    return merge_results(Problem.of(load("ar1").map, tolerance=1), results)


def test_merge_keeps_each_rate_with_its_constant():
    merged = run_merge(ProvedResult(FAST), ProvedResult(SHORT)).wasserstein
    assert (merged.rate, merged.constant, merged.steps, merged.steps_floor) == (0.1, 900, 2, 2)
    assert (merged.by_step, merged.floor_by_step) == ((1, 0.5), (1, 0.25))


def test_merge_accepts_a_distance_with_no_rate():
    stepwise = replace(SHORT, rate=None, constant=None)
    assert run_merge(ProvedResult(None, stepwise)).total_variation == stepwise
    merged = run_merge(ProvedResult(None, stepwise), ProvedResult(None, FAST)).total_variation
    assert (merged.rate, merged.constant, merged.steps) == (0.1, 900, 2)


def test_merge_intersects_means_and_keeps_the_largest_rate_floor():
    merged = run_merge(
        ProvedResult(rate_floor=0.2, mean=(0, 2)), ProvedResult(rate_floor=0.3, mean=(1, 4))
    )
    assert (merged.rate_floor, merged.mean) == (0.3, (1, 2))


def test_merge_selects_the_reasons_for_missing_distances():
    first, second = ProvedResult(reason=FIRST), ProvedResult(reason=SECOND)
    assert run_merge(first, second, first).reason == MultipleReasons((FIRST, SECOND))
    assert run_merge(replace(first, wasserstein=FAST), second).reason == FIRST
    assert run_merge(first, ProvedResult(reason=NoDriftFunction(2))).reason == NoDriftFunction(2)
    assert run_merge(first, ProvedResult(FAST, FAST)).reason is None


def test_boundary_mass_remains_unless_a_method_excludes_it():
    both, left = (ProvedResult(FAST, boundary_mass=endpoints) for endpoints in ((0, 1), (0,)))
    assert run_merge(both, ProvedResult(reason=FIRST)).boundary_mass == (0, 1)
    assert run_merge(both, left).boundary_mass == (0,)
    assert run_merge(both, ProvedResult(None, FAST)).boundary_mass == ()


def make_lower_bound(*floor_by_step, steps_floor=None):
    return Distance(None, None, 9, (99.0,) * 9, "lower", steps_floor, floor_by_step)


STEPWISE = Distance(None, None, 2, (1.0, 0.5), "upper")


@pytest.mark.parametrize("key", ["wasserstein", "total_variation"])
@pytest.mark.parametrize(
    ("upper", "lower", "message"),
    [
        (STEPWISE, make_lower_bound(1.0, 0.5001), "at step 2"),
        (STEPWISE, make_lower_bound(0, 0, 1.0), "at step 3"),  # not below the tolerance
        (SHORT, make_lower_bound(0, 0, 0.26), "at step 3"),  # above constant·rate³
        (STEPWISE, make_lower_bound(steps_floor=3), "steps has"),
    ],
)
def test_upper_bound_below_lower_bound_is_an_internal_error(key, upper, lower, message):
    with pytest.raises(InternalError, match=f"{key}.{message}"):
        run_merge(ProvedResult(**{key: upper}), ProvedResult(**{key: lower}))


def test_contradictory_rates_and_means_are_internal_errors():
    with pytest.raises(InternalError, match="the rate"):
        run_merge(ProvedResult(drift=Drift(0.5, sp.S.One)), ProvedResult(rate_floor=0.51))
    with pytest.raises(InternalError, match="mean"):
        run_merge(ProvedResult(mean=(0, 1)), ProvedResult(mean=(1.1, 2)))


def test_equal_upper_and_lower_bounds_are_consistent():
    upper = ProvedResult(SHORT, drift=Drift(0.5, sp.S.One), mean=(0, 1))
    lower = ProvedResult(make_lower_bound(1, 0.5, 0.25, steps_floor=2), rate_floor=0.5, mean=(1, 2))
    assert run_merge(upper, lower).mean == (1, 1)
