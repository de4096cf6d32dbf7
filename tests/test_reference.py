"""The default search on the reference chains, against a floating-point grid's values."""

import json
from pathlib import Path

import pytest

from symbounds import load

REFERENCE = json.loads((Path(__file__).parent / "data" / "reference.json").read_text())
# The steps by constant·rateⁿ alone, for the best drift function: Wasserstein, total variation.
GEOMETRIC_STEPS = {
    "ar1": (8, 7),
    "arch": (5, 4),
    "gibbs-a": (1, 2),
    "gibbs-b": (2, 2),
    "gibbs-c": (2, 2),
    "gibbs-a-flat": (1, 2),
    "gibbs-b-flat": (2, 3),
    "gibbs-c-flat": (2, 3),
    "gibbs-conflict": (13, 11),
    "logistic-3": (11, 14),
    "logistic-1.75": (61, 77),
    "queue": (22, 19),
    "reflected-walk": (30, 34),
    "sine-ar": (3, 3),
}
MAX_STEPS = {  # Wasserstein, total variation
    "ar1": (7, 7),
    "logistic-3": (5, 14),
    "sine-ar": (4, 4),
    **{name: (3, 3) for name in REFERENCE if name.startswith("gibbs") and "conflict" not in name},
}
# With a flat prior the precision is Gamma(α + (J − 1)/2, rate Σ₀). A mean wait is ρ/(1 − ρ).
MEANS = {"gibbs-a-flat": 5.5 / 60, "gibbs-b-flat": 3 / 5, "gibbs-c-flat": 3 / 12, "queue": 1}
MEANS |= {"logistic-3": 0.5, "logistic-1.75": 0.5, "ar1": 0, "arch": 0, "reflected-walk": 0}


def estimate_grid_error(distance):
    return max(0.03 * distance, 0.002)


@pytest.mark.parametrize("name", REFERENCE)
def test_reference_chain(name):
    bound, reference = load(name).bound(method="search"), REFERENCE[name]
    radius = reference["spectral_radius"]
    error = 1e-4 if reference["radius_is_exact"] else 0.01 * radius
    assert 0.9 * radius < bound.rate_floor <= radius + error
    for i, key in enumerate(("wasserstein", "total_variation")):
        proved, exact, steps = (
            getattr(bound, key),
            reference[key]["by_step"],
            GEOMETRIC_STEPS[name][i],
        )
        assert radius - error <= proved.rate <= min(1.1 * radius, radius**0.8)
        assert proved.steps_floor <= reference[key]["steps"] <= proved.steps
        assert proved.steps <= max(steps + 1, 1.25 * steps)
        assert name not in MAX_STEPS or proved.steps <= MAX_STEPS[name][i]
        for n, distance in enumerate(exact, 1):
            assert distance - estimate_grid_error(distance) <= proved.constant * proved.rate**n
        for upper, distance in zip(proved.by_step, exact, strict=False):
            assert distance - estimate_grid_error(distance) <= upper
        for lower, distance in zip(proved.floor_by_step, exact, strict=False):
            assert lower <= distance + estimate_grid_error(distance)
    assert bound.wasserstein.steps - bound.wasserstein.steps_floor <= 3
    lo, hi = bound.mean
    assert hi - lo < 0.08 and (name not in MEANS or lo <= MEANS[name] <= hi)


def test_finer_kernel_saves_a_step_that_is_narrowly_missed():
    """The first kernel bounds total variation at step 3 by 0.0101."""
    assert load("larch").bound("0.1", against="1.1", method="search").total_variation.steps == 3
