"""A sample of the soundness study's chains, and checks on the study itself."""

import copy
import json
import math
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from tools.soundness import compare, estimate, grammar, run, summary
from tools.soundness.case import Case, Noise

ROOT = Path(__file__).parents[2]
NORMAL = Noise("Normal(0, 1)", stats.norm())
EXPONENTIAL = Noise("Exponential(1)", stats.expon())
AR = Case(0, "linear", "(-oo, oo)", ("0.5*y + Z1",), (NORMAL,), 3, shift=10, scale=-2)


def make_case(domain, step, *noises):
    return Case(0, "example", domain, (step,), noises, 1)


@pytest.mark.parametrize("number", [6, 9, 10, 16, 2002])
def test_random_chains_are_proved_correctly(number):
    *_, record = run.study_chain(number)
    assert (record["group"], summary.get_outcome(record)) == ("clear", "proved"), record


@pytest.mark.parametrize("violation", ["jump", "pole", "escape", "no mean"])
def test_violated_hypothesis_gets_no_bound(violation):
    case = next(
        case for case in map(grammar.generate_case, range(500)) if case.violation == violation
    )
    assert run.compute_bound(case, "search", "low")["wasserstein"] is None


@pytest.fixture(scope="module")
def bound():
    result = run.compute_bound(AR, "search", "low")
    assert compare.compare_bound(AR, result) == ([], [])
    return result


FALSIFICATIONS = {
    "rate": lambda _: 0.48,
    "constant": lambda old: 0.5 * old,
    "by_step": lambda old: old[1:],
    "steps": lambda old: old - 2,
    "steps_floor": lambda _: 12,
    "floor_by_step": lambda old: [old[0], *old],
}


@pytest.mark.parametrize("key", FALSIFICATIONS)
@pytest.mark.parametrize("distance", compare.DISTANCES)
def test_falsified_distance_is_detected(bound, distance, key):
    falsified = copy.deepcopy(bound)
    falsified[distance][key] = FALSIFICATIONS[key](bound[distance][key])
    assert f"{distance}.{key}" in [
        line.split(":")[0] for line in compare.compare_bound(AR, falsified)[1]
    ]


def test_other_falsified_claims_are_detected(bound):
    falsified = bound | {"rate_floor": 0.52, "stationary_mean": {"lower": 10.05, "upper": 11}}
    keys = {line.split(":")[0] for line in compare.compare_bound(AR, falsified)[1]}
    assert {"rate_floor", "stationary_mean"} <= keys
    assert "despite the jump" in compare.compare_bound(replace(AR, violation="jump"), bound)[1][0]


def test_estimated_distances_enclose_closed_forms():
    """After n steps y is normal, with mean 3/2ⁿ and variance (1 − 4⁻ⁿ)·4/3."""
    n, y = np.arange(1, 9)[:, None], np.linspace(-10, 10, 4001)
    current, limit = stats.norm(3 / 2**n, np.sqrt((1 - 4.0**-n) * 4 / 3)), stats.norm(0, 2 / 3**0.5)
    result = estimate.estimate_distances(AR)
    for estimated, exact in (
        (result.wasserstein, 2 * np.trapezoid(np.abs(current.cdf(y) - limit.cdf(y)), y)),
        (result.total_variation, np.trapezoid(np.abs(current.pdf(y) - limit.pdf(y)), y) / 2),
    ):
        assert np.all((0.9 * exact < estimated.low[:8]) & (estimated.low[:8] < exact))
        assert np.all((exact < estimated.high[:8]) & (estimated.high[:8] < 1.1 * exact))
    assert result.mean.low < 10 < result.mean.high


@pytest.mark.parametrize(
    ("case", "exact"),
    [
        (make_case("(0, oo)", "y^0.4*Z1", EXPONENTIAL), 0.4),  # linear in log y
        (make_case("(-oo, oo)", "0.9*Z1*y + Z2", NORMAL, NORMAL), 0.9 * math.sqrt(2 / math.pi)),
        # The least of E exp(θ·(Z1 − 3·Z2)), at θ = 1/3.
        (make_case("[0, oo)", "max(0, y + Z1 - 3*Z2)", EXPONENTIAL, EXPONENTIAL), 0.75),
    ],
)
def test_estimated_radius_encloses_closed_form(case, exact):
    rho = estimate.estimate_spectral_radius(case)
    assert 0.9 * exact < rho.low < exact < rho.high < 1.1 * exact


def test_classification_detects_heavy_tails():
    service = Noise("LogNormal(0, 0.3)", stats.lognorm(0.3))
    assert run.classify_case(make_case("[0, oo)", "max(0, y + Z1 - 3)", service))["group"] == "slow"
    ricker = "y*exp(1 - y)*Z1"
    assert run.classify_case(make_case("(0, oo)", ricker, service))["group"] == "slow"
    light = Noise("Gamma(9, rate=9)", stats.gamma(9, scale=1 / 9))
    assert run.classify_case(make_case("(0, oo)", ricker, light))["group"] == "clear"
    assert run.classify_case(make_case("[0, oo)", ricker, light))["group"] == "fixed end"
    for df, group in ((1, "no mean"), (1.5, "clear")):
        noise = Noise(f"StudentT({df})", stats.t(df))
        assert run.classify_case(make_case("(-oo, oo)", "0.5*y + Z1", noise))["group"] == group


def test_generated_maps_preserve_domains_and_have_correct_derivatives():
    rng = np.random.default_rng(0)
    for case in map(grammar.generate_case, [*range(300), *range(2000, 2200)]):
        assert 1 <= len(case.noises) <= 3
        if case.violation:
            continue
        noise = [
            rng.choice([v for v, _ in noise_spec.atoms], 200)
            if noise_spec.atoms
            else noise_spec.scipy.rvs(200, rng)
            for noise_spec in case.noises
        ]
        y = rng.uniform(*np.clip(case.endpoints, -4, 4), 200)
        image, slope = case.evaluate_map(y, noise)
        assert np.all((case.endpoints[0] <= image) & (image <= case.endpoints[1])), case
        quotient = (
            case.evaluate_map(y + 1e-7, noise)[0] - case.evaluate_map(y - 1e-7, noise)[0]
        ) / 2e-7
        assert np.isclose(slope, quotient, rtol=1e-3, atol=1e-4).mean() > 0.95, case


def test_the_estimates_do_not_import_symbounds():
    program = (
        "import sys, tools.soundness.compare, tools.soundness.grammar;"
        "sys.exit('symbounds' in sys.modules or 'sympy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


def test_run_resumes_and_summary_updates_page(tmp_path):
    results, page = tmp_path / "results.jsonl", tmp_path / "page.md"
    killed = {"method": None, "crash": "CPU time limit exceeded"}
    done = {"chain": 0, "group": "unknown", "rho": None, "attempts": [killed]}
    results.write_text(json.dumps(done) + '\n{"chain": 1, "gro', encoding="utf-8")
    command = [sys.executable, "-m", "tools.soundness", "--count", "2", "--out", results]
    subprocess.run(command, cwd=ROOT, check=True)
    records = run.read_records(results)
    assert [(r["chain"], summary.get_outcome(r)) for r in records] == [
        (0, "crashed"),
        (1, "proved"),
    ]
    page.write_bytes((ROOT / "docs" / "soundness.md").read_bytes())
    summary.update_page(page, summary.format_summary(records))
    assert "| All | 2 | 1 | 0 | 0 | 1 | 50.0% |" in page.read_text(encoding="utf-8")
