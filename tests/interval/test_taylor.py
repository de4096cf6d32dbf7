"""Jets contain the values and difference quotients of a function, and are sharp."""

import numpy as np
import pytest
import sympy as sp

from symbounds.expressions.functions import Phi
from symbounds.interval.arrays import Interval
from symbounds.interval.taylor import Jet, bound_chord_error, enclose_jet, sum_intervals

x = sp.Symbol("x", real=True)
SMOOTH = [
    -x * sp.exp(-(x**2) / 2),
    sp.log(1 + x**2) * sp.sin(3 * x) / (2 + sp.cos(x)),
    (1 + x**2) ** sp.Rational(-7, 3) + (2 + sp.tanh(x)) ** x,
    sp.log(3 * sp.exp(-((x - 2) ** 2)) + x**2 * sp.exp(x) + 1),
    sp.atan(x) * sp.erf(x) + Phi(x) + sp.cosh(x),
    sp.loggamma(x**2 + sp.S.Half),
]
NONSMOOTH = [
    sp.Abs(x - 1) * x,
    sp.Max(x, x**2, sp.S.Half) - 3 * sp.Min(x, 0),
    sp.Piecewise((x**2 / 2, abs(x) < 1), (abs(x) - sp.S.Half, True)),
    sp.Piecewise((x, x < 1), (x + 1, True)),
    sp.sign(x - 1) + x,
]


def sample_cells(expr, width):
    lo = np.random.default_rng(0).uniform(-2, 2, 200)
    points = np.linspace(lo, lo + width, 9)
    jet = enclose_jet(expr, {x: Jet.from_variable(Interval(points[0], points[-1]))})
    real_form = expr.rewrite(sp.erfc) if expr.has(Phi) else expr
    return jet, np.vectorize(sp.lambdify(x, real_form, "math"), otypes="d")(points)


@pytest.mark.parametrize("expr", SMOOTH + NONSMOOTH, ids=str)
@pytest.mark.parametrize("width", [0.02, 0.5])
def test_jet_contains_difference_quotients(expr, width):
    jet, values = sample_cells(expr, width)
    for order, part in enumerate(jet.parts):
        quotients = np.diff(values, order, axis=0) / (width / 8) ** order
        assert np.all((part.lo - 1e-8 <= quotients) & (quotients <= part.hi + 1e-8))
    s = np.linspace(0, 1, 9)[:, None]
    deviations = np.abs(values - (1 - s) * values[0] - s * values[-1])[1:-1]
    assert np.all(deviations <= bound_chord_error(jet, width) * (s * (1 - s))[1:-1] + 1e-12)


@pytest.mark.parametrize("expr", SMOOTH[:-1], ids=str)
def test_jet_is_sharp_on_short_cells(expr):
    jet, _ = sample_cells(expr, 1e-7)
    assert all(np.all(part.hi - part.lo < 1e-3) for part in jet.parts)


def test_continuous_conditional_keeps_a_bounded_slope():
    jet, _ = sample_cells(NONSMOOTH[2], 0.1)
    assert jet.first.magnitude.max() < 1.2


def test_log_of_exponentials_does_not_underflow():
    expr = sp.log(sp.exp(-(x**2)) + sp.exp(-((x - 200) ** 2)))
    value = enclose_jet(expr, {x: Jet(Interval.of(100.0))}).value
    assert value.lo <= np.log(2) - 1e4 <= value.hi < value.lo + 1e-9


def test_sum_covers_cancellation_and_overflow():
    total = sum_intervals(Interval.of(np.array([1e17, 1.0, -1e17])), 3)
    assert total.lo <= 1 <= total.hi
    assert sum_intervals(Interval.of(np.full(3, -1e308)), 3).hi < -1e200
