"""The rule for stochastically monotone draws, against exact distances."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import symbounds as sb
from symbounds.derive.monotone_draws import derive_contraction
from symbounds.errors import NotProved


@pytest.mark.parametrize(
    ("name", "expected"), [("beta-binomial", "n/(n + a + b)"), ("poisson-gamma", "1/(b + 1)")]
)
def test_textbook_rate(name, expected):
    chain = sb.load(name)
    assert sp.cancel(chain.derive()["rate"].expression - chain.expr(expected)) == 0


def test_invalid_parameter_gets_no_value_and_no_bound():
    chain = sb.load("beta-binomial").subs(a="-1/2")
    assert chain.derive().value("rate") is None
    assert chain.bound(method="closed-form").status == "not-proved"


def compute_exact_distances(trials, probability, a, b, start, count):
    """Return W(n) for k ~ Binomial(trials, probability(θ)) and θ ~ Beta(a(k), b(k))."""
    k, edges = np.arange(trials + 1)[:, None], np.linspace(0, 1, 4001)
    cdf = stats.beta.cdf(edges, a(k), b(k))
    transition = np.diff(cdf) @ stats.binom.pmf(k, trials, probability(edges[1:] - 1 / 8000)).T
    mass = stats.binom.pmf(k[:, 0], trials, probability(start))
    gap = mass - mass @ np.linalg.matrix_power(transition, 2000)
    gaps = (gap @ np.linalg.matrix_power(transition, n) for n in range(count))
    return np.array([np.abs(gap @ cdf).mean() for gap in gaps])


@pytest.mark.parametrize("start", [0.01, 0.4, 0.9])
def test_bounds_bracket_beta_binomial(start):
    bound = sb.load("beta-binomial").subs(n=10, a=2, b=3).bound(start, method="closed-form")
    distance = bound.wasserstein
    exact = compute_exact_distances(
        10, lambda p: p, lambda k: 2 + k, lambda k: 13 - k, start, distance.steps
    )
    assert (exact <= distance.by_step).all()
    assert (exact >= 0.999 * np.array(distance.floor_by_step)).all()
    assert distance.steps_floor <= 1 + (exact >= 0.01).sum() <= distance.steps
    assert bound.mean == pytest.approx((0.4, 0.4))
    assert sb.verify(bound).wasserstein == distance


def test_nonlinear_mean_takes_largest_slope():
    bound = sb.load("linkage").bound(method="closed-form")
    assert bound.wasserstein.rate == pytest.approx(125 / 2 * 39 / 74**2)
    assert (bound.wasserstein.constant, bound.mean) == (pytest.approx(0.95), None)
    exact = compute_exact_distances(
        125, lambda p: p / (2 + p), lambda k: k + 35, lambda k: 39, 0.05, bound.wasserstein.steps
    )
    assert (exact <= bound.wasserstein.by_step).all()


def test_distance_between_two_starts_is_exact():
    distance = sb.load("poisson-gamma").bound(9, against=1, method="closed-form").wasserstein
    assert distance.by_step[:3] == distance.floor_by_step[:3] == (4, 2, 1)


INGARCH = "y ~ Poisson(x)\nx = omega + a*x + b*y"


def test_affine_combination_adds_rates():
    chain = sb.Chain.from_step(INGARCH, "x", "(0, oo)")
    formulas = chain.derive()
    assert formulas["rate"].expression == chain.expr("a + b")
    assert {str(c) for c in formulas["rate"].conditions} == {"a > 0", "b > 0", "omega >= 0"}
    text = " ".join(sb.text(formulas).split())
    assert "y | x ∼ Poisson(rate=x)" in text
    assert "Put r = a + b" in text
    assert "assume also that a + b < 1, and put C = x + omega/(1 - a - b)" in text


def test_bounds_bracket_simulated_ingarch():
    chain = sb.Chain.from_step(INGARCH, "x", "(0, oo)", parameters={"omega": 1, "a": 0.3, "b": 0.5})
    bound = chain.bound(20)
    generator, states, history = np.random.default_rng(0), np.full(50_000, 20.0), []
    for _ in range(50):
        states = 1 + 0.3 * states + 0.5 * generator.poisson(states)
        history.append(np.sort(states))
    estimates = np.array([np.abs(sample - history[-1]).mean() for sample in history[:10]])
    assert (estimates <= bound.wasserstein.by_step[:10]).all()
    assert estimates == pytest.approx(bound.wasserstein.floor_by_step[:10], abs=0.1)
    assert (bound.mean, bound.notes) == (pytest.approx((5, 5)), ())
    assert sb.verify(bound).wasserstein == bound.wasserstein


def test_opposite_slopes_add_in_rate_and_cancel_in_mean():
    # From x, the new state is 1 + x/2 − Bernoulli(x/4)/2, with the mean 1 + 3x/8.
    chain = sb.Chain.from_step("k ~ Bernoulli(x/4)\nx = 1 + x/2 - k/2", "x", "[0, 2]")
    distance = chain.bound(2, against=1).wasserstein
    exact = stats.wasserstein_distance([2, 1.5], [1.5, 1], [0.5, 0.5], [0.75, 0.25])
    assert (distance.floor_by_step[0], distance.by_step[0]) == (exact, 5 / 8)


def test_sum_of_binomial_draws_has_rate_of_one_draw():
    step = "p ~ Beta(1 + x, 13 - x)\nz ~ Binomial(5, p)\nw ~ Binomial(7, p)\nx = z + w"
    assert sb.Chain.from_step(step, "x", "[0, 12]").derive().value("rate") == sp.Rational(12, 14)


def test_affine_combination_may_reach_excluded_endpoint():
    chain = sb.Chain.from_step(INGARCH, "x", "(0, oo)", parameters={"omega": 0, "a": 0.3, "b": 0.5})
    assert "excluded end 0" in chain.bound(1).notes[-1]


def test_limit_may_have_boundary_mass_without_closed_stage():
    chain = sb.Chain.from_step("x ~ Gamma(shape=x, rate=2)", "x", "(0, oo)", start=1)
    assert "excluded end 0" in chain.bound(method="closed-form").notes[-1]


@pytest.mark.parametrize(
    ("step", "domain", "cause"),
    [
        ("x ~ Gamma(shape=1 + x, rate=1 + x)", "(0, oo)", "not shown to be monotone"),
        ("k ~ Poisson(x)\nx ~ Normal(k/2, 1 + k)", "(0, oo)", "sd depends on k"),
        (
            "k ~ Poisson(x)\nx ~ Gamma(1 + k, rate=2 + x)",
            "(0, oo)",
            "not through one affine combination",
        ),
        (
            "k ~ Poisson(x)\nx ~ Gamma(k, rate=2)",
            "(0, oo)",
            r"needs k > 0 for every k in \[0, oo\)",
        ),
        ("k ~ Poisson(x)\nx ~ Gamma(9 - k, rate=2)", "(0, oo)", "needs 9 - k > 0 for every k"),
        ("k ~ Poisson(x)\nx ~ Gamma(1 + k, rate=2)", "(0, 9)", "needs 9 - x' > 0 for every x'"),
        ("k ~ Poisson(x)\nx ~ Gamma(1 + k^2, rate=2)", "(0, oo)", "no proved bound"),
        ("k ~ Poisson(x)\nx ~ Gamma(2 + sign(k - 3), rate=2)", "(0, oo)", "not a rational"),
        ("k ~ Poisson(x)\nx ~ InverseGamma(1/2, scale=1 + k)", "(0, oo)", "needs -1/2 > 0"),
        ("k ~ Poisson(x*(x - 1)/(x - 1))\nx ~ Gamma(1 + k, rate=2)", "(0, oo)", "needs x - 1 > 0"),
        ("k ~ Poisson(x)\nx = 1 + x*k/9", "(0, oo)", "not through one affine combination"),
        ("k ~ Poisson(x)\nx = 1 + x/2 - k/4", "(0, oo)", "> 0 for every"),
        ("k ~ Poisson(x)\nx ~ Poisson(1 + k/4 + x/4 - 2)", "(0, oo)", "> 0 for every"),
        ("k ~ Poisson(1)\nj ~ Poisson(x)\nx ~ Gamma(k + j, rate=4)", "(0, oo)", "> 0 for every"),
    ],
)
def test_failed_hypothesis_gives_no_rate(step, domain, cause):
    with pytest.raises(NotProved, match=cause):
        derive_contraction(sb.Chain.from_step(step, "x", domain).kernel)
