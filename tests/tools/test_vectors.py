"""A seeded sample of the vector study, and checks of its references and its comparison."""

from dataclasses import replace

import numpy as np
import pytest

from symbounds.derive.vector import theorem
from tools.vectors.grammar import make_chain
from tools.vectors.reference import compute_reference
from tools.vectors.run import find_contradictions, format_summary, run_case


def test_sample_has_no_false_claim():
    records = [run_case(number) for number in (1, 18, 19, 23, 4)]
    assert [record["outcome"] for record in records] == ["proved"] * 4 + ["refused"]
    assert "| All | 5 | 4 | 1 | 0 | 0 | 4 |" in format_summary(records)


@pytest.mark.parametrize("number", [0, 1, 3, 26])
def test_simulation_agrees_with_the_gaussian_formulas(number):
    chain = make_chain(number)
    exact = compute_reference(chain, 8)
    simulated = compute_reference(replace(chain, covariance=None, mean_map=None), 8)
    for kind in ("wasserstein", "total_variation"):
        first, second = getattr(exact, kind), getattr(simulated, kind)
        assert np.all(first[0] <= second[1]) and np.all(second[0] <= first[1])
    assert simulated.wasserstein[0, 0] > 0.7 * exact.wasserstein[0, 0]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("by_step", [0.5, 0.04]),
        ("floor_by_step", [0.6]),
        ("steps", 2),
        ("steps_floor", 4),
        ("rate", 0.099),
    ],
)
def test_false_claim_is_detected(key, value):
    distances = np.array([0.5, 0.05, 0.005, 0.0005])
    claims = {"by_step": [0.5, 0.05], "floor_by_step": [0.4], "steps": 3, "steps_floor": 3}
    claims |= {"rate": 0.1, "constant": 5.01}
    assert find_contradictions(claims, distances, distances) == []
    assert find_contradictions(claims | {key: value}, distances, distances) == [key]


def test_planted_fault_is_detected(monkeypatch):
    bound_powers = theorem.bound_powers

    def ignore_transients(*arguments):
        power = bound_powers(*arguments)
        return replace(power, factor=power.factor**0)

    monkeypatch.setattr(theorem, "bound_powers", ignore_transients)
    assert "derive: wasserstein rate contradicts the reference" in run_case(1)["errors"]
