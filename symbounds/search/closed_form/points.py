"""Chooses drift functions for many parameter values at once."""

from dataclasses import replace

import numpy as np
import sympy as sp

from symbounds.certify.closed_form.arrays import DistanceArrays
from symbounds.certify.closed_form.points import PointProblem
from symbounds.chain.random_map import RandomMap
from symbounds.derive import families
from symbounds.derive.automatic import MAX_OPERATIONS
from symbounds.derive.selection import MAX_IMPROVED_OPERATIONS, MIN_IMPROVEMENT
from symbounds.derive.theorems.arguments import get_relational_hypotheses
from symbounds.derive.theorems.drift import SubEigenfunction, growth_condition
from symbounds.expressions.floats import compile_float_function
from symbounds.interval.arrays import Array
from symbounds.interval.points import Points
from symbounds.interval.sign.symbolic import get_relation_difference

_COARSE_GRID = 10 ** (np.arange(-18, 19) / 3)
_REFINEMENT_ROUNDS = 14
_SAMPLE_COUNT = 8


def _estimate_rates(drift: SubEigenfunction, points: Points) -> Array:
    """Evaluate the rate in floating point, with ∞ where it is undefined or a condition fails."""

    def estimate(formula: sp.Expr) -> Array:
        function = compile_float_function(tuple(points.intervals), formula)
        return function(*(interval.hi for interval in points.intervals.values()))

    values = estimate(drift.rate)
    for condition in get_relational_hypotheses(drift):
        if isinstance(condition, sp.Gt | sp.Ge | sp.Lt | sp.Le):
            values = np.where(estimate(get_relation_difference(condition)) >= 0, values, np.inf)
    return np.broadcast_to(np.where(np.isnan(values), np.inf, values), points.count)


def _choose_parameter(drift: SubEigenfunction, theta: sp.Symbol, points: Points) -> Points:
    """Give `theta` the positive value with the least estimated rate at each point."""
    best, least = np.ones(points.count), np.full(points.count, np.inf)

    def try_values(values: Array) -> None:
        rates = _estimate_rates(drift, points.assign_doubles(theta, values))
        best[rates < least], least[:] = values[rates < least], np.minimum(rates, least)

    for value in (1.0, *_COARSE_GRID):
        try_values(np.full(points.count, value))
    for index in range(1, _REFINEMENT_ROUNDS):
        try_values(best * 2.2**0.5**index)
        try_values(best / 2.2**0.5**index)
    return points.assign_doubles(theta, best)


def list_drift_functions(chain: RandomMap) -> list[sp.Expr]:
    if sp.count_ops(chain.f) > MAX_OPERATIONS:
        return []
    return families.list_drift_families(chain) + families.list_exponential_families(chain)


def may_improve(problems: PointProblem, phi: sp.Expr, targets: Array) -> bool:
    """Return whether a quadrature at a few points makes the rate of `phi` worth deriving."""
    chain, rows = problems.problem.chain, np.flatnonzero(targets > 0)
    if phi == 1 or not phi.free_symbols <= set(chain.symbols):
        return bool(np.any(targets >= 1))
    for row in np.random.default_rng(0).permutation(rows)[:_SAMPLE_COUNT].tolist():
        values = problems.points.get_values(row)
        del values[chain.state]
        estimate = families.estimate_rate(replace(chain, values=tuple(values.items())), phi)
        if estimate < targets[row] or (np.isnan(estimate) and targets[row] >= 1):
            return True
    return False


def estimate_rates(problems: PointProblem, phi: sp.Expr) -> tuple[PointProblem, Array]:
    """Choose any free symbol of `phi` at each point, and estimate the derived rate there."""
    chain, points = problems.problem.chain, problems.points
    drift = growth_condition(chain, phi)
    for theta in phi.free_symbols - set(chain.symbols):
        points = _choose_parameter(drift, theta, points)
    return replace(problems, points=points), _estimate_rates(drift, points)


def get_target_rates(
    problems: PointProblem, wasserstein: DistanceArrays, total_variation: DistanceArrays
) -> Array:
    """Return the rate at each point below which a further drift function is worth checking."""
    rates = np.maximum(wasserstein.rate, total_variation.rate)
    is_cheap = sp.count_ops(problems.problem.chain.f) <= MAX_IMPROVED_OPERATIONS
    return np.asarray(np.where(rates < 1, MIN_IMPROVEMENT * rates * is_cheap, 1.0))
