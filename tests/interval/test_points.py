"""Formulas at many points, against Arb at high precision and exact arithmetic."""

import random
from fractions import Fraction

import numpy as np
import pytest
import sympy as sp
from flint import arb

from symbounds.interval.arrays import Interval
from symbounds.interval.ball import decide_condition, evaluate_ball
from symbounds.interval.elementary import log_gamma
from symbounds.interval.points import Points
from symbounds.interval.precision import use_precision

a, b = sp.symbols("a b", real=True)
R = sp.Rational
GENERATOR = random.Random(1)
VALUES = [
    *map(sp.S, (0, 1, -1, 2, -2, 400, R(1, 10), R(3, 10), R(1, 3), sp.pi, R(-1, 10**400))),
    *(R(GENERATOR.randint(-3000, 3000), 1000) for _ in range(5)),
]
INDICES = np.indices((len(VALUES),) * 2).reshape(2, -1)
GRID = Points(INDICES.shape[1]).assign_numbers(a, VALUES, INDICES[0])
GRID = GRID.assign_numbers(b, VALUES, INDICES[1])


@pytest.mark.parametrize(
    "expr",
    [
        a,
        3 * a - b,
        a / b,
        sp.sqrt(a) + b ** R(-1, 3),
        a**b,
        sp.exp(-abs(sp.log(a))) * sp.atan(1 / b),
        sp.Min(sp.gamma(a + 1) / sp.gamma(a), b),
        sp.gamma(a + 3) + sp.sqrt(abs(b * sp.gamma(2 * a) / sp.gamma(b) ** 2)),
        sp.loggamma(a),
        sp.gamma(a) + sp.gamma(b),
        sp.Max(sp.asin(a / 2), sp.erf(b)),
        sp.Piecewise((sp.log(a), a > 0), (b, True)),
    ],
    ids=str,
)
def test_enclosure_is_narrow_where_defined_and_infinite_elsewhere(expr):
    enclosure = GRID.enclose_expression(expr)
    for row, (lo, hi) in enumerate(zip(enclosure.lo, enclosure.hi, strict=True)):
        with use_precision(2000):
            value = evaluate_ball(expr, GRID.get_values(row))
            if not value.is_finite():
                assert (lo, hi) == (-np.inf, np.inf)
            elif abs(value) < 1e300:
                assert not (value < lo or value > hi)
                assert hi - lo <= 2e-8 * abs(hi) + 1e-300


@pytest.mark.parametrize("relation", [sp.Lt, sp.Le, sp.Gt, sp.Ge, sp.Eq, sp.Ne])
@pytest.mark.parametrize("sides", [(3 * a, b), (a, b), (sp.sqrt(a), sp.sqrt(a)), (1 / a, b)])
def test_decisions_agree_with_exact_ones(relation, sides):
    condition = relation(*sides, evaluate=False)
    failed, is_refuted = GRID.find_unproved_conditions([sp.true, condition])
    for row in range(GRID.count):
        truth = decide_condition(condition, GRID.get_values(row))
        assert (failed[row], is_refuted[row]) == (-1 if truth else 1, truth is False)


def test_doubles_are_exact_values():
    points = Points(2).assign_doubles(a, np.array([0.1, np.nan]))
    assert [points.get_values(row)[a] for row in range(2)] == [Fraction(0.1), 0]
    assert points.find_unproved_conditions([a > R(1, 10)])[0].tolist() == [-1, 0]


def test_log_gamma_is_a_narrow_enclosure():
    arguments = np.concatenate([np.geomspace(1e-200, 1e15, 200), np.linspace(0.1, 30, 200)])
    result = log_gamma(Interval.of(arguments))
    with use_precision(200):
        for argument, lo, hi in zip(arguments, result.lo, result.hi, strict=True):
            assert arb(lo) <= arb(argument).lgamma() <= arb(hi)
    assert np.all(result.hi - result.lo <= 1e-11 * (1 + result.magnitude))
    undefined = log_gamma(Interval.of(np.array([0, -1.5, -20.5])))
    assert np.all((undefined.lo == -np.inf) & (undefined.hi == np.inf))


def test_gamma_ratio_needs_no_arb_where_its_factors_overflow(monkeypatch):
    monkeypatch.setattr("symbounds.interval.points.enclose_to_digits", None)
    values = np.linspace(200, 2000, 100)
    points = Points(100).assign_doubles(a, values)
    result = points.enclose_expression(sp.gamma(a + 1) / sp.gamma(a))
    assert np.all((result.lo <= values) & (values <= result.hi))


def test_empty_selection_gives_empty_results():
    points = GRID[np.empty(0, int)]
    failed, _ = points.find_unproved_conditions([a * b > sp.gamma(a)])
    assert failed.size == points.enclose_expression(a * b).lo.size == 0
