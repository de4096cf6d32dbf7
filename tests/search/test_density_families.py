import numpy as np
import pytest
from scipy import stats

from symbounds.search.density.families import QUANTILES, sample_family

CASES = [
    ("Normal", (1, 2), stats.norm(1, 2)),
    ("LogNormal", (1, 0.5), stats.lognorm(0.5, 0, np.e)),
    ("TruncatedNormal", (1, 2, -np.inf, 3), stats.truncnorm(-np.inf, 1, 1, 2)),
    ("TruncatedNormal", (0, 1, 40, np.inf), stats.truncnorm(40, np.inf)),
    ("TruncatedNormal", (0, 1, -1, 2), stats.truncnorm(-1, 2)),
    ("Gamma", (2.5, 4), stats.gamma(2.5, 0, 0.25)),
    ("InverseGamma", (2.5, 4), stats.invgamma(2.5, 0, 4)),
    ("Exponential", (4,), stats.expon(0, 0.25)),
    ("ChiSquared", (3,), stats.chi2(3)),
    ("Beta", (2, 0.7), stats.beta(2, 0.7)),
    ("Pareto", (3, 2), stats.pareto(3, 0, 2)),
    ("Weibull", (1.5, 2), stats.weibull_min(1.5, 0, 2)),
    ("Laplace", (1, 2), stats.laplace(1, 2)),
    ("Bernoulli", (0.3,), stats.bernoulli(0.3)),
    *(("Binomial", c, stats.binom(*c)) for c in [(9, 0.3), (10**6, 0.4), (5, 1), (5, 0), (0, 0.5)]),
    *(("Poisson", (rate,), stats.poisson(rate)) for rate in (0, 0.2, 3000)),
]


@pytest.mark.parametrize(("name", "arguments", "expected"), CASES)
def test_quantiles_and_samples_match_scipy(name, arguments, expected):
    levels, arguments = stats.norm.cdf(np.linspace(-6, 6, 40)), np.array(arguments, float)
    np.testing.assert_allclose(QUANTILES[name](levels, *arguments), expected.ppf(levels), rtol=1e-6)
    sample = sample_family(name, np.random.default_rng(0), (20_000,), *arguments)
    points = expected.ppf([0.1, 0.5, 0.9])
    frequencies = np.mean(sample[:, None] <= points, axis=0)
    np.testing.assert_allclose(frequencies, expected.cdf(points), atol=0.015)


@pytest.mark.parametrize("name", ["Normal", "Gamma", "Laplace"])
def test_undefined_argument_raises(name):
    with pytest.raises(ValueError):
        sample_family(name, np.random.default_rng(0), (2,), np.array(np.nan), np.array(1.0))
