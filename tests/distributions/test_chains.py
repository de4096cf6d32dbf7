"""Families in `bound`, `verify`, `derive`, `check` and `simulate`, against exact distances."""

import math

import numpy as np
import pytest
import sympy as sp
from scipy import stats
from sympy import stats as sympy_stats

import symbounds as sb
from symbounds.errors import InputError, NotProved

REFERENCES = {
    "Weibull(3/2, 2)": stats.weibull_min(1.5, scale=2),
    "Weibull(1/2, 1)": stats.weibull_min(0.5),
    "Logistic(1, 2)": stats.logistic(1, 2),
    "Pareto(3, 1)": stats.pareto(3),
    "TruncatedNormal(0, 1, -1, 2)": stats.truncnorm(-1, 2),
    "TruncatedNormal(0, 1, -oo, 1)": stats.truncnorm(-np.inf, 1),
    "Poisson(2)": stats.poisson(2),
    "Binomial(5, 1/3)": stats.binom(5, 1 / 3),
    "Binomial(100, 1/30)": stats.binom(100, 1 / 30),
}


@pytest.fixture
def load_chain(tmp_path):
    def load_test_chain(f, noise):
        path = tmp_path / "chain.toml"
        path.write_text(f'state = "x"\ndomain = "R"\nmap = "{f}"\n[noise]\nZ = "{noise}"')
        return sb.load(path)

    return load_test_chain


@pytest.mark.parametrize("method", ["closed-form", "search"])
@pytest.mark.parametrize(("noise", "reference"), REFERENCES.items(), ids=REFERENCES)
def test_bounds_exceed_the_exact_distances(load_chain, noise, reference, method):
    """From 1 and from 0, the chains differ by a shift of 2⁻ⁿ after n steps."""
    bound = load_chain("x/2 + Z", noise).bound(1, against=0, method=method, effort="low")
    assert sb.verify(bound).wasserstein.steps == bound.wasserstein.steps
    assert 7 <= bound.wasserstein.steps <= 8
    if not hasattr(reference.dist, "pdf"):
        assert bound.total_variation is None  # the supports are disjoint at every step
    else:
        points = np.linspace(-10, 10, 2001)
        first_distance = np.max(reference.cdf(points) - reference.cdf(points - 0.5))
        assert bound.total_variation.by_step[0] >= first_distance - 1e-12


@pytest.mark.parametrize(("noise", "reference"), REFERENCES.items(), ids=REFERENCES)
def test_multiplicative_rate_and_simulation_match_the_mean(load_chain, noise, reference):
    chain, expected = load_chain("x*Z/8 + 1", noise), reference.expect(abs) / 8
    rate = chain.bound(1, method="closed-form").wasserstein.rate
    assert rate == pytest.approx(expected, 1e-6)
    estimate = load_chain("x*abs(Z)/8", noise).simulate(1, against=0, steps=1, copies=20_000)
    assert estimate.wasserstein.by_step[0] == pytest.approx(expected, 0.05)


@pytest.mark.parametrize(
    ("noise", "expected"),
    [
        ("Weibull(a, b)", 0.25 * math.gamma(4 / 3)),
        ("Pareto(a, b)", 0.375),
        ("Logistic(0, b)", 0.5 * math.log(2)),
        ("TruncatedNormal(a, b, 0, oo)", 3),
        ("Poisson(a*b)", 0.75),
        ("Binomial(a, b)", 0.75),
    ],
)
def test_symbolic_rate_has_the_value_of_the_mean(load_chain, noise, expected):
    rate = load_chain("x*Z + 1", noise).derive()["rate"].expression
    values = {p: {"a": sp.S(3), "b": sp.Rational(1, 4)}[p.name] for p in rate.free_symbols}
    assert values and float(sb.enclosure(rate, 10, values)) == pytest.approx(expected)


def test_poisson_values_with_tiny_probability_are_not_truncated(load_chain):
    """The mean slope is infinite, but only through values above 100."""
    with pytest.raises(NotProved):
        sb.enclosure(sb.E(sp.exp(sympy_stats.Poisson("N", 1) ** 2 / 100)))
    bound = load_chain("x*exp(Z^2/100)/2 + 1", "Poisson(1)").bound(1, effort="low")
    assert bound.wasserstein is None


def test_enclosures_match_scipy():
    for variable, reference in [
        (sympy_stats.Weibull("W", 2, 0.75), stats.weibull_min(0.75, scale=2)),
        (sympy_stats.Logistic("W", 1, 2), stats.logistic(1, 2)),
        (sympy_stats.Pareto("W", 2, 3), stats.pareto(3, scale=2)),
        (sb.TruncatedNormal("W", 0, 1, 3, sp.oo), stats.truncnorm(3, np.inf)),
        (sympy_stats.Poisson("W", 3), stats.poisson(3)),
        (sympy_stats.Binomial("W", 40, 0.1), stats.binom(40, 0.1)),
    ]:
        ball = sb.enclosure(sb.E(1 / (1 + variable**2)), 8)
        assert float(ball) == pytest.approx(reference.expect(lambda w: 1 / (1 + w * w)), 1e-6)


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        ("Binomial(5/2, 1/2)", "Binomial needs"),
        ("Poisson(-1)", "Poisson needs"),
        ("TruncatedNormal(0, 1, 2, 1)", "TruncatedNormal needs"),
        ("TruncatedNormal(0, 1, oo, oo)", "low < high"),
        ("Weibull(2)", "scale is missing"),
        ("Weibul(2, 1)", "Weibull"),
    ],
)
def test_invalid_distribution_is_refused(load_chain, noise, message):
    with pytest.raises(InputError, match=message):
        load_chain("x/2 + Z", noise)
