"""Truncated series over integer-valued variables, against long sums in Arb."""

import pytest
import sympy as sp
from flint import arb

from symbounds.distributions import FAMILIES
from symbounds.distributions.series import expand_series
from symbounds.errors import NotProved
from symbounds.interval.ball import evaluate_ball
from symbounds.interval.precision import use_precision

N, c = sp.symbols("N c", real=True)
POISSON = FAMILIES["Poisson"](3).standard
BINOMIAL = FAMILIES["Binomial"](300, sp.Rational(1, 100)).standard


@pytest.mark.parametrize("distribution", [POISSON, BINOMIAL], ids=["Poisson", "Binomial"])
@pytest.mark.parametrize(
    "body",
    [
        N**7,
        sp.exp(2 * N),
        N * c**N,
        (-2) ** N,
        sp.cosh(N) / (1 + N**2),
        sp.sqrt(N) * sp.log(1 + N),
        sp.exp(sp.sin(N) - N**2 / 1000),
        1 / (sp.S.Half - N),
        sp.Max(0, N - 60) * 10**30,
        sp.Piecewise((10**40, N > 50), (0, True)),
        sp.Piecewise((0, N < 50), (sp.exp(N), True)),
    ],
    ids=str,
)
def test_series_encloses_the_sum_including_its_tail(distribution, body):
    """With 0 digits requested, the tail is large enough to matter."""
    with use_precision(400):
        values = {c: arb(3)}
        terms, balls = expand_series(body, N, distribution, 0, values)
        enclosure = sum(evaluate_ball(term, values | balls) for term in terms)
        expected = sum(
            distribution.enclose_mass(j) * evaluate_ball(body, {N: arb(j), **values})
            for j in range(250)
        )
    assert enclosure.is_finite() and enclosure.contains(expected)


def test_series_reaches_the_requested_digits():
    with use_precision(200):
        terms, balls = expand_series(N**2, N, POISSON, 30, {})
        assert abs(sum(evaluate_ball(term, balls) for term in terms) - 12) < 1e-30


@pytest.mark.parametrize(
    "body",
    [
        sp.exp(N**2 / 10**6),
        sp.exp(sp.exp(N) / 10**90),
        (1 + N / 10**9) ** N,
        sp.factorial(N),
        1 / (N - 1000),
        sp.sin(sp.log(1000 - N)),
        sp.sqrt(1000 - N),
        sp.tan(N),
        sp.Piecewise((1, sp.log(1000 - N) > 0), (0, True)),
    ],
    ids=str,
)
def test_series_refuses_a_tail_that_diverges_or_is_undefined(body):
    with pytest.raises(NotProved, match="not shown"):
        expand_series(body, N, POISSON, 5, {})


def test_series_refuses_too_many_terms():
    with pytest.raises(NotProved, match="more than 5,000 terms"):
        expand_series(N, N, FAMILIES["Poisson"](10**9).standard, 5, {})
