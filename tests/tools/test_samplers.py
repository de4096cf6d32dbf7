"""A seeded sample of the sampler study, and checks of its reference and its comparison."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from tools.samplers.grammar import SamplerGenerator, make_gaussian_gibbs
from tools.samplers.run import estimate_range, find_contradictions, format_summary, run_case


def test_sample_has_no_false_claim():
    records = [run_case(number) for number in (4, 7, 9, 13, 19)]
    assert [record["outcome"] for record in records] == ["proved"] * 4 + ["refused"]
    assert "| All | 5 | 4 | 1 | 0 | 0 |" in format_summary(records)


def test_reference_matches_the_gaussian_distance():
    sampler = make_gaussian_gibbs(SamplerGenerator(2))
    decay = sampler.parameters["r"] ** (2 * np.arange(1, 6)[:, None])
    x, width = np.linspace(-10, 10, 20_001, retstep=True)
    density = stats.norm.pdf(x, decay * sampler.start, np.sqrt(1 - decay**2))
    expected = abs(density - stats.norm.pdf(x)).sum(axis=1) * width / 2
    assert estimate_range(sampler, 5, 1)[0] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("name", "value"),
    [("by_step", (0.5, 0.04)), ("floor_by_step", (0.6,)), ("steps", 2), ("steps_floor", 4)],
)
def test_false_claim_is_detected(name, value):
    distances = np.array([0.5, 0.05, 0.005, 0.0005])
    claims = {"by_step": (0.5, 0.05), "floor_by_step": (0.4,), "steps": 3, "steps_floor": 3}
    assert find_contradictions(SimpleNamespace(**claims), distances, distances) == []
    (message,) = find_contradictions(
        SimpleNamespace(**claims | {name: value}), distances, distances
    )
    assert message.startswith(f"{name} ")
