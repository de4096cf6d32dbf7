"""The search on slow chains and from distant starts, against fine grids and closed forms."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import sympy as sp

from symbounds import load
from symbounds.chain.hypotheses import check_map, split_into_stages
from symbounds.chain.stage import X
from symbounds.search.contraction import initial_grids, pilot, tail_weights
from symbounds.search.effort import EFFORTS

DIRECTORY = Path(__file__).parent.parent / "data" / "slow"
REFERENCE = json.loads((DIRECTORY / "reference.json").read_text())
GRID_ERROR = 0.01  # relative, of the reference values

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def load_stages(name):
    return split_into_stages(check_map(load(DIRECTORY / f"{name}.toml").map.numeric()))


@pytest.mark.parametrize(
    "name", ["langevin-0.01", "dam-infinite", "reflected-walk", "ar-student", "perpetuity"]
)
def test_slow_chain_is_bracketed(name):
    bound, reference = load(DIRECTORY / f"{name}.toml").bound(method="search"), REFERENCE[name]
    gap = 1 - reference["spectral_radius"]
    assert 0.95 * gap <= 1 - bound.wasserstein.rate <= (1 + GRID_ERROR) * gap
    assert (1 - GRID_ERROR) * gap <= 1 - bound.rate_floor <= 1.2 * gap
    for key in ("wasserstein", "total_variation"):
        proved, expected = getattr(bound, key), reference[key]["steps"]
        assert 0.9 * expected <= proved.steps_floor <= (1 + GRID_ERROR) * expected
        assert (1 - GRID_ERROR) * expected <= proved.steps <= 1.1 * expected
    (lo, hi), deviation = bound.mean, reference["stationary_deviation"]
    assert lo - 0.002 * deviation <= reference["stationary_mean"] <= hi + 0.002 * deviation
    assert (hi - lo) / 2 <= 0.02 * deviation


def test_heavy_tailed_recursion_is_bracketed(make_chain):
    """From 1 the chain lies below its limit, so W is the difference of the means, 9·0.9ⁿ."""
    bound = make_chain("A*x + 1", "(0, oo)", "A~Uniform(0, 1.8)").bound(1, method="search")
    expected = math.ceil(math.log(0.01 / 9, 0.9))
    assert 0.9 * expected <= bound.wasserstein.steps_floor <= expected
    assert expected <= bound.wasserstein.steps <= 1.1 * expected


@pytest.mark.parametrize("start", [0.0, 50.0, 1e6])
def test_pilot_separates_the_transient_from_the_bulk(start):
    """The limit of 0.995·x + Z is normal, with mean 0 and standard deviation 10.01."""
    run = pilot.run_pilot(load_stages("ar-0.995"), (start,))
    assert run.has_converged and run.spectral_radius == pytest.approx(0.995)
    assert abs(run.stationary[0].mean()) < 1.5 and 8.5 < run.stationary[0].std() < 11
    assert start in run.transient[0] and np.abs(run.transient[0]).min() < 30


def test_pilot_finds_the_bulk_from_an_unreachable_start(monkeypatch):
    """The wait falls by 1 per step on average, and its stationary mean is 1."""
    monkeypatch.setattr(pilot, "MAX_STEPS", 256)
    run = pilot.run_pilot(load_stages("queue-far"), (5000.0,))
    assert run.stationary[0].mean() == pytest.approx(1, abs=0.2)
    assert np.histogram(run.transient[0], np.linspace(0, 5000, 11))[0].min() > 0


@pytest.mark.parametrize("source", ["numerical", "derived"])
def test_queue_gets_the_optimal_exponential_weight(monkeypatch, source):
    """E exp(k·(S − A)) is least at k = (1 − load)/2. Either source of weights must find that."""
    if source == "derived":
        monkeypatch.setattr(tail_weights, "MAX_WORK", 0)
    drifts = [sp.exp(X / 40)] if source == "derived" else []
    stages = load_stages("queue-0.95")
    run = pilot.run_pilot(stages, (0.0,))
    initial = initial_grids.make_initial_grids(stages, run, None, lambda: drifts, EFFORTS["normal"])
    assert float(initial.grids[0].weights[1].order.k) == pytest.approx(0.025, rel=0.05)
    assert 1 - initial.tail_rates[1] == pytest.approx(1 - 1520 / 1521, rel=0.02)
    assert initial.grids[0].edges[-1] > 10 / 0.025
