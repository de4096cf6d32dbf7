"""Estimates from L-lag couplings, against exact distances and grid computations."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

import symbounds as sb
from symbounds.cli.commands import run
from symbounds.errors import InputError
from symbounds.simulation.upper_bounds import LaggedPairs

REFERENCE = json.loads((Path(__file__).parents[1] / "data" / "sampler_reference.json").read_text())
COMPANION = np.array([[1.2, -0.72], [1, 0]])
AR2 = "Z ~ Normal(0, 1)\nprevious = x\nx = 1.2*x - 0.72*y + Z\ny = previous"


@pytest.fixture
def short_pilot(monkeypatch):
    monkeypatch.setattr("symbounds.simulation.meeting.MAX_PILOT_STEPS", 256)


def compute_upper_limits(curve):
    return np.add(curve.by_step, curve.error)


@pytest.mark.parametrize("name", ["independence", "mala-normal", "pumps", "linkage", "schools"])
def test_scalar_estimate_is_above_reference(name):
    program = sb.load(name).kernel.numeric()
    expected = {int(n): value for n, value in REFERENCE[name]["by_step"].items()}
    start = np.array([float(program.start)])
    pairs = LaggedPairs(program, start, None, 0.01, 2 * max(expected), 4000, 0)
    curve = pairs.estimate_total_variation().total_variation
    limits = compute_upper_limits(curve)
    assert all(limits[n - 1] >= value for n, value in expected.items())
    assert curve.steps <= 2 * min(n for n, value in expected.items() if value < 0.01)


def test_estimate_with_degenerate_noise_is_above_exact_distances():
    chain = sb.Chain.from_step(AR2, ["x", "y"], "R")
    estimate = chain.simulate([5, 5], against=0, steps=120, copies=4000)
    gap, covariance, variation, wasserstein = np.array([5, 5]), np.zeros((2, 2)), [], []
    for n in estimate.at:
        gap, covariance = COMPANION @ gap, COMPANION @ covariance @ COMPANION.T + np.diag([1, 0])
        distance = np.inf if n == 1 else np.sqrt(gap @ np.linalg.solve(covariance, gap))
        variation.append(special.erf(distance / 8**0.5))
        wasserstein.append(np.linalg.norm(gap))
    assert estimate.total_variation.by_step[-1] == 0 < variation[-1]
    assert (compute_upper_limits(estimate.total_variation) >= variation).all()
    assert 30 <= estimate.total_variation.steps <= 45
    assert estimate.wasserstein.by_step == pytest.approx(wasserstein, abs=1e-9)


def test_estimate_to_stationarity_in_high_dimension():
    chain = sb.Chain.from_step("x ~ Normal(x/2, sqrt(3/4))", "x", "R", dimension=40)
    estimate = chain.simulate(1, copies=2000)
    shifts = 40**0.5 * 0.5 ** np.array(estimate.at)
    # The projection on (1, …, 1) gives lower bounds.
    deviations = np.sqrt(1 - 0.25 ** np.array(estimate.at))
    variation = stats.norm.cdf(shifts / 2) - stats.norm.cdf(-shifts / 2 / deviations)
    assert (compute_upper_limits(estimate.total_variation) >= variation).all()
    assert (compute_upper_limits(estimate.wasserstein) >= shifts).all()
    assert estimate.is_upper_bound and estimate.total_variation.steps <= 14


@pytest.mark.parametrize(
    ("step", "note"),
    [
        ("x ~ Normal(x/2, 1)\ny ~ Normal(y, 1)", "had not met"),
        ("x ~ Normal(0, 1)\ny = 1 - y", "had not met"),
        ("B ~ Bernoulli(1/2)\nx ~ Normal(x/2, 1)\ny = y/3 + 2*B/3", "only by rounding"),
        ("x ~ Metropolis(-x^2*10^12, Normal(x, 1))\ny = y", "never left the start"),
        (
            "x ~ Metropolis(log(exp(-x^2/2) + exp(-(x - 15)^2/2)), Normal(x, 2))\ny ~ Normal(x, 1)",
            "no coupled pair visited",
        ),
    ],
    ids=["random walk", "periodic", "singular", "immobile", "second mode"],
)
def test_no_estimate_without_evidence(short_pilot, step, note):
    estimate = sb.Chain.from_step(step, ["x", "y"], "R").simulate(0, copies=1000)
    curve = estimate.total_variation
    assert (curve.by_step, curve.steps) == ((), None)
    assert note in estimate.notes[0]
    assert "Total variation: no estimate" in repr(estimate)


def test_unvisited_mode_withholds_scalar_step_counts():
    step = "x ~ Metropolis(log(exp(-(x - 9)^2/2) + exp(-(x + 9)^2/2)), Normal(x, 2))"
    estimate = sb.Chain.from_step(step, "x", "R").simulate(9, tolerance=0.2, copies=2000)
    assert estimate.total_variation.steps is estimate.wasserstein.steps is None


def test_too_few_pairs_give_no_step_count():
    estimate = sb.Chain.from_step(AR2, ["x", "y"], "R").simulate(1, tolerance=1e-3, copies=1000)
    assert estimate.total_variation.steps is None
    assert "about 16,000 copies" in estimate.notes[0]


def test_copies_of_long_state_are_limited():
    chain = sb.Chain.from_step("x ~ Normal(x/2, 1)", "x", "R", dimension=100)
    with pytest.raises(InputError, match="at most 200,000 for a state of length 100"):
        chain.simulate(0, copies=1_000_000)


def test_command_labels_vector_estimate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    line = ["simulate", "schools-full", "--copies", "2000"]
    assert run([*line, "--plot", "schools.png", "--latex", "schools.tex"]) == 0
    out = capsys.readouterr().out
    assert "Estimated upper bounds, not proved" in out
    assert "Estimated upper bounds" in (tmp_path / "schools.tex").read_text()
    assert (tmp_path / "schools.png").read_bytes().startswith(b"\x89PNG")
    run([*line, "--json"])
    result = json.loads(capsys.readouterr().out)
    assert (result["status"], result["is_upper_bound"]) == ("estimated", True)
    assert result["coupling"]["total_variation"] == result["total_variation"]
    assert f"about {result['total_variation']['steps']} steps" in out


def test_plot_of_vector_bound_shows_estimated_upper_bounds():
    bound = sb.Chain.from_step(AR2, ["x", "y"], "R").bound([5, 5], against=0)
    panels = sb.plot(bound).axes
    assert len(panels) == 2
    for panel in panels:
        labels = " ".join(panel.get_legend_handles_labels()[1])
        assert "proved: at most" in labels and "estimated upper bound: about" in labels
