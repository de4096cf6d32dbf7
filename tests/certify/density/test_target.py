"""Normalising integrals, tail masses and approximations of targets, against SciPy."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

from symbounds.certify.density.function import DataScope, StateFunction
from symbounds.certify.density.tails import bound_log_tail_mass, has_sign
from symbounds.certify.density.target import enclose_target
from symbounds.chain.statements import Operand
from symbounds.errors import NotProved
from symbounds.expressions.domain import POSITIVE_REALS, REAL_LINE, Domain
from symbounds.interval.arrays import Interval
from symbounds.interval.boxes import Tail

x, y, total = sp.symbols("x y total", real=True)
DATA = np.array([-1.0, 0.5, 2.0, 2.5])
UNIT = Domain(sp.S.Zero, sp.S.One)


def make_function(expr, summand=y):
    return StateFunction(
        expr, DataScope(x, {y: Interval.of(DATA)}, {total: Operand(summand, (4,))})
    )


CASES = {
    "normal": (make_function(-total / 2, (y - x) ** 2), REAL_LINE, stats.norm(1, 0.5)),
    "laplace": (make_function(-abs(x - 1)), REAL_LINE, stats.laplace(1)),
    "cauchy": (make_function(-sp.log(1 + x**2)), REAL_LINE, stats.cauchy()),
    "gamma": (make_function(-sp.log(x) / 2 - x), POSITIVE_REALS, stats.gamma(0.5)),
    "beta": (make_function(2 * sp.log(x) - sp.log(1 - x) / 3), UNIT, stats.beta(3, 2 / 3)),
    "marginal": (
        make_function(-2 * sp.log(total), (y - x) ** 2),
        REAL_LINE,
        stats.t(3, 1, DATA.std() / np.sqrt(3)),
    ),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("count", "score", "max_error"), [(25, 1.5, 2), (30, 4, 1), (800, 4.5, 0.01)]
)
def test_target_matches_scipy(name, count, score, max_error):
    function, domain, distribution = CASES[name]
    nodes = distribution.ppf(stats.norm.cdf(np.linspace(-score, score, count)))
    target = enclose_target(function, domain, nodes)
    normalizer = np.exp(target.log_values[count // 2]) / distribution.pdf(nodes[count // 2])
    assert target.normalizer.lo <= normalizer <= target.normalizer.hi
    tail_mass = 2 * stats.norm.sf(score)
    assert tail_mass <= target.tail_mass
    points = np.linspace(nodes[:-1], nodes[1:], 41)
    deviations = np.abs(np.interp(points, nodes, target.density) - distribution.pdf(points))
    assert np.trapezoid(deviations, points, axis=0).sum() + tail_mass <= target.error <= max_error


@pytest.mark.parametrize(
    ("function", "tail", "mass"),
    [
        (make_function(-x), Tail(sp.oo, 3.0), np.exp(-3)),
        (make_function(total, x * y), Tail(-sp.oo, -2.0), np.exp(-8) / 4),
        (make_function(-total, sp.log(x)), Tail(sp.oo, 10.0), 1e-3 / 3),
        (make_function(-sp.log(x) / 2), Tail(sp.S.Zero, 0.25), 1.0),
        (make_function(-x + sp.Piecewise((9, x > 5), (0, True))), Tail(sp.oo, 3.0), np.exp(4)),
    ],
)
def test_tail_mass_matches_closed_form(function, tail, mass):
    assert mass <= np.exp(bound_log_tail_mass(function, tail)) <= 30 * mass


@pytest.mark.parametrize(
    ("function", "domain"),
    [
        (make_function(-sp.log(1 + x)), POSITIVE_REALS),
        (make_function(-sp.log(x) - x), POSITIVE_REALS),
        (make_function(sp.log(sp.exp(-(x**2)) + sp.Rational(1, 10**40))), REAL_LINE),
        (make_function(-total, sp.log(1 + sp.exp(-abs(y) * x))), REAL_LINE),
        (make_function(-(x**2) + sp.Piecewise((x**2, x > 10**9), (0, True))), REAL_LINE),
    ],
)
def test_improper_target_is_refused(function, domain):
    with pytest.raises(NotProved, match="not shown to be proper"):
        enclose_target(function, domain, np.linspace(0.01, 6, 50))


def test_narrow_mode_off_the_grid_counts_as_tail_mass():
    mixture = sp.exp(-(x**2) / 2) + 1000 * sp.exp(-((1000 * (x - 500)) ** 2) / 2)
    target = enclose_target(make_function(sp.log(mixture)), REAL_LINE, np.linspace(-7, 7, 200))
    assert target.tail_mass >= 0.5
    assert target.error >= 1


@pytest.mark.parametrize(
    ("sign", "expr", "expected"),
    [
        ("positive", x + y + 1, True),
        ("positive", x + y, False),
        ("nonzero", x - y, False),
        ("positive", total, True),
        ("positive", total - 8, False),
    ],
)
def test_sign_holds_for_every_observation(sign, expr, expected):
    scope = make_function(expr, (y - x) ** 2).scope
    assert has_sign(sign, Operand(expr, (4,)), scope, POSITIVE_REALS) == expected
