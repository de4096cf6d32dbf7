"""Every family against its SciPy counterpart."""

from itertools import product

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, special, stats

from symbounds.distributions import FAMILIES, ContinuousDistribution, Monomial
from symbounds.expressions.floats import compile_float_function
from symbounds.interval.ball import decide_condition, evaluate_ball
from symbounds.interval.precision import use_precision

REFERENCES = {
    "Normal 1 3/2": stats.norm(1, 1.5),
    "LogNormal 1/5 1/2": stats.lognorm(0.5, scale=np.exp(0.2)),
    "Gamma 7/2 2": stats.gamma(3.5, scale=0.5),
    "InverseGamma 9/2 2": stats.invgamma(4.5, scale=2),
    "Exponential 3": stats.expon(scale=1 / 3),
    "ChiSquared 5": stats.chi2(5),
    "Weibull 3/2 2": stats.weibull_min(1.5, scale=2),
    "Weibull 1 2": stats.expon(scale=2),
    "Beta 5/2 3/2": stats.beta(2.5, 1.5),
    "Uniform -1 2": stats.uniform(-1, 3),
    "Pareto 7/2 2": stats.pareto(3.5, scale=2),
    "StudentT 5": stats.t(5),
    "Cauchy 1 2": stats.cauchy(1, 2),
    "Laplace 1/2 2": stats.laplace(0.5, 2),
    "Logistic -1 2": stats.logistic(-1, 2),
    "TruncatedNormal 1 2 0 5": stats.truncnorm(-0.5, 2, 1, 2),
    "TruncatedNormal 0 1 12 13": stats.truncnorm(12, 13),
    "TruncatedNormal 0 1 -13 -12": stats.truncnorm(-13, -12),
    "TruncatedNormal 1 2 -2 oo": stats.truncnorm(-1.5, np.inf, 1, 2),
    "TruncatedNormal 1 2 -oo 0": stats.truncnorm(-np.inf, -0.5, 1, 2),
    "TruncatedNormal 1 2 -oo oo": stats.norm(1, 2),
    "Bernoulli 1/4": stats.bernoulli(0.25),
    "Choice (2,-1,0) (1,2,5)": stats.rv_discrete(values=([2, -1, 0], [1 / 8, 2 / 8, 5 / 8]))(),
    "Binomial 5 1/3": stats.binom(5, 1 / 3),
    "Binomial 90 1/3": stats.binom(90, 1 / 3),
    "Poisson 7/2": stats.poisson(3.5),
}
SCORES = np.array([-4.5, -1.2, -0.1, 0.3, 2, 4.5])
t = sp.Symbol("t", real=True)


def make_distribution(text):
    name, *arguments = text.split()
    return FAMILIES[name](*map(sp.sympify, arguments))


CONTINUOUS = [text for text in REFERENCES if make_distribution(text).is_continuous]


def evaluate_floats(expr, points):
    return compile_float_function([t], expr)(points)


def evaluate_exactly(expr):
    with use_precision(400):
        return float(evaluate_ball(expr))


def make_density(standard):
    """Return p as a float function. Its constant factor may be a special function."""
    kernel = standard.compute_density(t).as_independent(t, as_Add=False)
    return compile_float_function([t], sp.Rational(evaluate_exactly(kernel[0])) * kernel[1])


def make_grid(standard):
    return standard.compute_quantiles(np.linspace(-7.5, 7.5, 30_001))


def test_every_family_has_a_reference():
    assert {text.split()[0] for text in REFERENCES} == FAMILIES.keys()


@pytest.mark.parametrize(("text", "reference"), REFERENCES.items())
def test_quantiles_cdf_and_support_match_scipy(text, reference):
    distribution = make_distribution(text)
    standard, support = distribution.standard, distribution.support
    quantiles = standard.compute_quantiles(SCORES)
    values = evaluate_floats(distribution.apply_transform(t), quantiles)
    direction = np.sign(values[-1] - values[0])
    assert values == pytest.approx(reference.ppf(special.ndtr(direction * SCORES)), 1e-8)
    cdf = reference.cdf if direction > 0 else reference.sf
    assert standard.compute_cdf(quantiles) == pytest.approx(cdf(values), 1e-6)
    assert (float(support.lo), float(support.hi)) == reference.support()
    assert support.closed[0] != distribution.is_continuous
    assert all(map(decide_condition, distribution.conditions))


@pytest.mark.parametrize(("text", "reference"), REFERENCES.items())
def test_log_density_matches_scipy(text, reference):
    distribution = make_distribution(text)
    expected = reference.logpdf if distribution.is_continuous else reference.logpmf
    for x in reference.ppf([0.1, 0.6, 0.99]):
        log_density = distribution.compute_log_density(t).xreplace({t: sp.Rational(x)})
        assert evaluate_exactly(log_density) == pytest.approx(expected(x), 1e-9)


@pytest.mark.parametrize(("text", "reference"), REFERENCES.items())
def test_samples_have_the_cdf_of_scipy(text, reference):
    distribution = make_distribution(text)
    samples = distribution.standard.make_sampler(np.random.default_rng(0))(20_000)
    values = evaluate_floats(distribution.apply_transform(t), samples)
    for x in reference.ppf([0.05, 0.3, 0.5, 0.9]):
        assert np.mean(values <= x) == pytest.approx(reference.cdf(x), abs=0.015)
    symbol, lowest = distribution.make_symbol("X"), reference.support()[0]
    assert bool(symbol.is_nonnegative) == (lowest >= 0)
    assert bool(symbol.is_positive) == (lowest > 0 or (lowest == 0 and distribution.is_continuous))


@pytest.mark.parametrize("text", CONTINUOUS)
def test_density_score_and_arb_cdf_are_consistent_with_the_float_cdf(text):
    standard = make_distribution(text).standard
    density = make_density(standard)
    for x in standard.compute_quantiles(SCORES[1:-1]).tolist():
        pair = np.array([x - 1e-6, x + 1e-6])
        assert density(x) == pytest.approx(np.diff(standard.compute_cdf(pair))[0] / 2e-6, 1e-5)
        slope = np.diff(np.log(density(pair)))[0] / 2e-6
        assert evaluate_floats(standard.compute_score(t), x) == pytest.approx(slope, 1e-5, 1e-6)
        with use_precision(128):
            (probability,) = standard.enclose_probabilities([float(standard.support.lo), x])
            assert float(standard.enclose_density(x)) == pytest.approx(density(x), 1e-9)
        assert float(probability) == pytest.approx(standard.compute_cdf(np.array(x)), 1e-9)
    assert standard.is_symmetric == (standard.support.lo == -sp.oo)


@pytest.mark.parametrize("text", CONTINUOUS)
def test_variation_matches_a_sum_over_a_grid(text):
    standard = make_distribution(text).standard
    grid, density = make_grid(standard), make_density(standard)
    for g in (sp.S.One, t, t**2, sp.sqrt(t), sp.exp(t / 2)):
        result = standard.compute_variation(g, t)
        assert result or g not in (1, t)
        if result and all(map(decide_condition, result.conditions)):
            products = evaluate_floats(g, grid) * density(grid)
            expected = np.abs(np.diff(products, prepend=0, append=0)).sum()
            value = evaluate_exactly(result.value)
            assert value == pytest.approx(expected, 1e-3) if result.is_exact else value > expected


@pytest.mark.parametrize(
    ("text", "g"),
    [
        ("Gamma 1/2 1", 1),
        ("Gamma 2 1", t**-2),
        ("Weibull 1/2 1", 1),
        ("Beta 2 1/2", 1),
        ("StudentT 2", t**4),
    ],
)
def test_variation_of_an_unbounded_product_has_a_false_condition(text, g):
    result = make_distribution(text).standard.compute_variation(sp.S(g), t)
    assert False in map(decide_condition, result.conditions)


@pytest.mark.parametrize(
    "text", ["Gamma 1/2 1", "Weibull 1/2 1", "Exponential 1", "Beta 1/2 3", "Beta 2/3 1/3"]
)
def test_shift_distance_bounds_the_overlap_integral(text):
    standard = make_distribution(text).standard
    (bound, power), density = standard.bound_shift_distance(), make_density(standard)
    assert all(map(decide_condition, bound.conditions))
    for shift in (0.001, 0.1, 0.5):
        overlap, _ = integrate.quad(
            lambda x, shift=shift: min(density(x), density(x - shift)),
            shift,
            min(float(standard.support.hi), 400),
            limit=200,
        )
        assert 1 - overlap <= float(bound.value) * shift ** float(power) + 1e-7


@pytest.mark.parametrize("text", REFERENCES)
def test_moments_match_a_sum_over_quantiles(text):
    """The nodes are equally spaced in the normal score."""
    standard = make_distribution(text).standard
    scores = np.linspace(-8, 8, 40_001)
    nodes, weights = standard.compute_quantiles(scores), stats.norm.pdf(scores) * 16 / 40_000
    is_continuous = isinstance(standard, ContinuousDistribution)
    for power, absolute_power, linear in product(range(3), (0, 1), (0, sp.Rational(-1, 4))):
        monomial = Monomial(sp.S(power), sp.S(absolute_power), linear=sp.S(linear))
        result = standard.compute_moment(monomial)
        if result and all(map(decide_condition, result.conditions)):
            values = nodes**power * np.abs(nodes) ** absolute_power * np.exp(float(linear) * nodes)
            expected = pytest.approx(values @ weights, 1e-4 if is_continuous else 1e-3, 1e-6)
            assert evaluate_exactly(result.value) == expected, monomial


@pytest.mark.parametrize(
    "text",
    [
        *("Normal 0 0", "LogNormal 0 -1", "Gamma 0 1", "Gamma 1 0", "InverseGamma 1 -1"),
        *("Exponential 0", "ChiSquared 0", "Weibull 0 1", "Weibull 1 0", "Beta 1 0"),
        *("Uniform 1 1", "Pareto 0 1", "Pareto 1 0", "StudentT 0", "Cauchy 0 0", "Laplace 0 0"),
        *("Logistic 0 0", "TruncatedNormal 0 0 0 oo", "TruncatedNormal 0 1 2 2", "Poisson 0"),
        *(
            "Bernoulli 2",
            "Choice (1,2) (2,-1)",
            "Binomial 5/2 1/2",
            "Binomial -1 0",
            "Binomial 3 2",
        ),
    ],
)
def test_invalid_arguments_refute_a_condition(text):
    assert False in map(decide_condition, make_distribution(text).conditions)
