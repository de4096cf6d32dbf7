import json
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, stats

from symbounds.errors import InputError
from symbounds.io.chain_file import parse_chain
from symbounds.models.catalog import load
from symbounds.simulation.distances import estimate_growth_ratio, simulate

REFERENCE = json.loads((Path(__file__).parents[1] / "data" / "reference.json").read_text())


def make_chain(f, noise="Normal(0, 1)", domain="(-oo, oo)"):
    return parse_chain(f'state = "x"\ndomain = "{domain}"\nmap = "{f}"\n[noise]\nZ = "{noise}"')


@pytest.mark.parametrize("name", REFERENCE)
def test_estimates_match_the_reference_grid(name):
    chain = load(name)
    estimate = simulate(chain, chain.parse_point())
    for key in "wasserstein", "total_variation":
        curve, reference = getattr(estimate, key), REFERENCE[name][key]
        assert abs(curve.steps - reference["steps"]) <= max(1, 0.1 * reference["steps"])
        for value, error, exact in zip(
            curve.by_step, curve.error, reference["by_step"], strict=False
        ):
            assert abs(value - exact) <= max(0.03 * exact, 0.002) + 4 * error


def test_error_bars_cover_the_exact_gaussian_distances():
    """From 1 and from −1 the distributions are N(±2⁻ⁿ, 1 − 4⁻ⁿ)."""
    n = np.arange(1, 7)
    total_variation = 2 * stats.norm.cdf(0.5**n / np.sqrt(1 - 0.25**n)) - 1
    scores = []
    for seed in range(12):
        estimate = simulate(
            load("ar1"), sp.S.One, against=-sp.S.One, steps=6, copies=10_000, seed=seed
        )
        assert estimate.wasserstein.by_step == pytest.approx(2 * 0.5**n, rel=0.01)
        curve = estimate.total_variation
        scores += list((curve.by_step - total_variation) / curve.error)
    assert np.mean(np.abs(scores) < 2) >= 0.85
    assert np.std(scores) > 0.5  # the errors are not overestimated


def test_estimate_is_unbiased_when_copies_never_coalesce():
    """A rotation by a uniform angle is stationary after one step, but keeps copies apart."""
    chain = make_chain("atan(tan(x + Z))", "Uniform(0, pi)")
    estimate = simulate(chain, sp.S.Zero, against=sp.S.One, steps=20)
    assert np.mean(estimate.total_variation.by_step) < 0.003
    assert np.mean(estimate.wasserstein.by_step) < 0.003


def test_disjoint_atoms_have_total_variation_one():
    estimate = simulate(make_chain("x/3 + 2*Z/3", "Bernoulli(1/2)", "[0, 1]"), sp.S.Zero, steps=8)
    assert min(estimate.total_variation.by_step) > 0.99
    assert estimate.wasserstein.by_step[3] == pytest.approx(3**-4 / 2, rel=0.02)
    assert "discrete" in estimate.notes[0]


@pytest.mark.parametrize("f", ["x + Z", "-x + Z/1000000", "0.99999*x + Z/100000"])
def test_null_recurrent_periodic_or_slow_chain_has_no_step_count(f, monkeypatch):
    monkeypatch.setattr("symbounds.simulation.distances.PILOT_LAGS", (16, 64))
    estimate = simulate(make_chain(f), sp.S.One, copies=1000)
    assert estimate.wasserstein.steps is None
    assert "had not converged" in estimate.notes[0]


def test_result_depends_only_on_the_seed():
    first, repeated, other = (
        simulate(load("ar1"), sp.S.One, copies=2000, seed=s) for s in (1, 1, 2)
    )
    assert first == repeated
    assert first.wasserstein != other.wasserstein


@pytest.mark.parametrize(
    ("f", "options", "message"),
    [
        ("x^2 + 2 + Z", {}, "diverges"),
        ("log(x) + Z", {}, "undefined"),
        ("Z", {"copies": 10**9}, "copies must be between"),
        ("Z", {"steps": 0}, "steps must be between"),
        ("Z", {"seed": -1}, "seed"),
    ],
)
def test_invalid_input_is_refused_with_its_cause(f, options, message):
    with pytest.raises(InputError, match=message):
        simulate(make_chain(f), sp.S.One, **options)


def test_growth_ratio_matches_quadrature():
    chain = load("sine-ar")
    values, ratios = estimate_growth_ratio(chain, 1 + chain.state**2, np.array([2.0]))
    mean = (2 - np.sin(2)) / 2
    moment, _ = integrate.quad(lambda z: (1 + (mean + z) ** 2) * stats.norm.pdf(z), -9, 9)
    assert values[0] == 5
    assert ratios[0] == pytest.approx(moment * (1 - np.cos(2)) / 2 / 5, rel=0.02)


@pytest.mark.parametrize("f", ["Z*x", "1 - Z*(1 - x)"])
def test_rounding_is_not_reported_as_convergence_in_total_variation(f):
    """The limit is a point that the chain never reaches, though floats do."""
    estimate = simulate(make_chain(f, "Uniform(0, 1)", "(0, 1)"), sp.S.Half, copies=4000)
    assert estimate.wasserstein.steps == 6  # the distance is 2⁻ⁿ⁻¹
    assert estimate.total_variation.steps is None
