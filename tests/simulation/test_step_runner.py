"""Simulated step programs, against SciPy's distributions and grid computations."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import symbounds as sb
from symbounds.errors import InputError
from symbounds.simulation.step_runner import StepRunner

REFERENCE = json.loads((Path(__file__).parents[1] / "data" / "sampler_reference.json").read_text())


def run_steps(step, states, count=1, domain="R"):
    program = sb.Chain.from_step(step, "x", domain).kernel
    runner = StepRunner(program, np.random.default_rng(0))
    for _ in range(count):
        states = runner(states)
    return states


@pytest.mark.parametrize("name", ["independence", "mala-normal", "pumps", "probit", "linkage"])
def test_total_variation_matches_reference(name):
    estimate = sb.load(name).simulate(copies=4000)
    curve, expected = estimate.total_variation, REFERENCE[name]["by_step"]
    for n in 1, 2, 3:
        assert abs(curve.by_step[n - 1] - expected[str(n)]) < 4 * curve.error[n - 1] + 0.005


@pytest.mark.parametrize(
    ("step", "make_expected"),
    [
        ("x ~ Gamma(x, rate=2)", lambda x: stats.gamma(x, scale=0.5)),
        ("x ~ Beta(x, 2)", lambda x: stats.beta(x, 2)),
        ("x ~ StudentT(x + 3)", lambda x: stats.t(x + 3)),
        ("x ~ Weibull(x, scale=2)", lambda x: stats.weibull_min(x, scale=2)),
        ("x ~ Poisson(x)", stats.poisson),
        ("x ~ Binomial(2*x, 1/x)", lambda x: stats.binom(2 * x, 1 / x)),
        ("x ~ Bernoulli(1/x)", lambda x: stats.bernoulli(1 / x)),
        ("x ~ Choice([0, 1], [x - 1, 1])", lambda x: stats.bernoulli(1 / x)),
        ("x ~ TruncatedNormal(-9*x, 1, 0, oo)", lambda x: stats.truncnorm(9 * x, 99, -9 * x)),
        (
            "x ~ TruncatedNormal(x, 2, -1, 3)",
            lambda x: stats.truncnorm(-(1 + x) / 2, (3 - x) / 2, x, 2),
        ),
        (
            "z ~ MultivariateNormal(x, x*[[2, 1], [1, 3]])\nx = z @ [1, 2]",
            lambda x: stats.norm(3 * x, (18 * x) ** 0.5),
        ),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_each_ensemble_has_its_conditional_distribution(step, make_expected):
    samples = run_steps(step, np.repeat([[2.0], [5.0]], 20_000, axis=1))
    for x, sample in zip((2, 5), samples, strict=True):
        expected = make_expected(x)
        points = expected.ppf([0.1, 0.5, 0.9])
        frequencies = (sample[:, None] <= points).mean(0)
        assert frequencies == pytest.approx(expected.cdf(points), abs=0.015)


@pytest.mark.parametrize(
    "proposal",
    ["Uniform(x - 2, x + 3)", "LogNormal(log(x), 1)", "Gamma(1 + x, rate=1)", "Normal(m, 2)"],
)
def test_metropolis_keeps_target(proposal):
    step = f"m = x/2\nv = 2*log(x) - x\nx ~ Metropolis(log_density=v, proposal={proposal})"
    target = stats.gamma(3)
    states = run_steps(step, target.rvs((1, 20_000), random_state=0), 10, "(0, oo)")
    assert stats.kstest(states[0], target.cdf).pvalue > 1e-3


def test_metropolis_with_discrete_proposal():
    step = "x ~ Metropolis(-x*log(2), Choice([x - 1, x + 1], [1, 3]))"
    states = run_steps(step, np.zeros((1, 20_000)), 60, "[0, oo)")
    assert (states == 0).mean() == pytest.approx(0.5, abs=0.015)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("z = 1\nx ~ Normal(0, x)", "line 2: Normal needs x > 0"),
        ("x = sqrt(x)", "line 1: an expression is undefined"),
        ("x ~ Metropolis(log(x), Normal(x, 1))", "line 1: log_density is undefined"),
    ],
)
def test_undefined_step_names_line(step, message):
    with pytest.raises(InputError, match=message):
        run_steps(step, np.full((1, 10), -1.0))
