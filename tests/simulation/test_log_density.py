"""The fast evaluators of a log density agree with direct evaluation, and evaluate fewer points."""

import numpy as np
import pytest
from scipy import stats

import symbounds as sb
from symbounds.simulation.log_density import Interpolant, RecentValues
from symbounds.simulation.step_runner import StepRunner

DATA = np.random.default_rng(0).standard_normal((30, 1))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: -np.log1p((DATA - x) ** 2).sum(0),
        lambda x: -np.abs(DATA - x).sum(0),
        lambda x: (x > DATA).sum(0) + np.log(x[0]),
    ],
    ids=["smooth", "kinks", "jumps and an undefined half-line"],
)
@np.errstate(all="ignore")
def test_interpolant_matches_function(function):
    counts, generator = [], np.random.default_rng(1)
    interpolant = Interpolant(lambda x: counts.append(x.size) or function(x))
    for scale in 0, 1, 1, 3, 1:
        counts.clear()
        points = 0.5 + scale * generator.standard_normal((1, 10_000))
        np.testing.assert_allclose(interpolant(points), function(points), rtol=0, atol=1e-6)
    assert sum(counts) < 7000


def test_recent_values_evaluate_only_new_points():
    counts, points = [], np.random.default_rng(0).standard_normal((3, 50))
    cached = RecentValues(lambda x: counts.append(x.shape[1]) or x[0] * x[2], 3)
    for selected in points[:, :30], points[:, :9:-1]:
        assert (cached(selected) == selected[0] * selected[2]).all()
    assert counts == [30, 20]


@pytest.mark.parametrize("dimension", [None, 1])
def test_metropolis_with_long_list_keeps_posterior(dimension):
    step = "x ~ Metropolis(-sum((y - x)^2)/2, Normal(x, 0.4))"
    chain = sb.Chain.from_step(step, "x", "R", dimension=dimension, parameters={"y": DATA[:, 0]})
    runner = StepRunner(chain.kernel, np.random.default_rng(0))
    assert all(target.is_detached for target in runner.targets.values())
    states = np.zeros((1, 1, 5000))
    for _ in range(30):
        states = runner.advance(states)
    assert stats.kstest(states.ravel(), stats.norm(DATA.mean(), 30**-0.5).cdf).pvalue > 1e-3
