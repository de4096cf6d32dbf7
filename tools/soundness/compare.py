"""Compare the claims in a bound's JSON with the estimates."""

from collections.abc import Iterator

import numpy as np

from tools.soundness import estimate
from tools.soundness.case import Case
from tools.soundness.estimate import Estimate

DISTANCES = ("wasserstein", "total_variation")


def compare_bound(case: Case, bound: dict) -> tuple[list[str], list[str]]:
    """Return the claims that the default estimate contradicts, and those that the fine one does."""
    suspect = list(list_contradictions(case, bound, estimate.DEFAULT_RESOLUTION))
    return suspect, list(
        list_contradictions(case, bound, estimate.FINE_RESOLUTION)
    ) if suspect else []


def list_contradictions(case: Case, bound: dict, resolution: int) -> Iterator[str]:
    """Yield each contradicted claim, as its key and the values."""
    proved = {key: bound[key] for key in DISTANCES if bound[key]}
    if case.violation and case.violation != "no mean":
        yield from (f"{key}: proved despite the {case.violation}" for key in proved)
        return
    if case.violation and "wasserstein" in proved:
        yield "wasserstein: proved, but the distance is infinite"
    rho, floor = estimate.estimate_spectral_radius(case, resolution), bound["rate_floor"] or 0
    if floor > rho.high:
        yield f"rate_floor: {floor} is above ρ ≤ {rho.high:.5g}"
    if bound["drift"] and bound["drift"]["rate"] < floor:
        yield f"drift.rate: {bound['drift']['rate']} is below rate_floor {floor}"
    for key, claims in proved.items():
        if claims["rate"] < rho.low:
            yield f"{key}.rate: {claims['rate']} is below ρ ≥ {rho.low:.5g}"
        reference = getattr(estimate.estimate_distances(case, resolution), key)
        yield from (
            f"{key}.{result}" for result in _compare_distance(claims, reference, bound["tolerance"])
        )
    if claimed := bound["stationary_mean"]:
        mean = estimate.estimate_distances(case, resolution).mean
        if mean is None:
            yield "stationary_mean: proved, but there is none"
        elif claimed["upper"] < mean.low or claimed["lower"] > mean.high:
            yield f"stationary_mean: {claimed} misses [{mean.low:.8g}, {mean.high:.8g}]"


def _compare_distance(claims: dict, reference: Estimate, tolerance: float) -> Iterator[str]:
    n = np.arange(1, estimate.HORIZON + 1)
    upper_bounds = {
        "constant": claims["constant"] * claims["rate"] ** n,
        "by_step": claims["by_step"],
        "steps": np.where(n >= claims["steps"], tolerance, np.inf),
    }
    lower_bounds = {
        "floor_by_step": claims["floor_by_step"],
        "steps_floor": np.where(n < (claims["steps_floor"] or 0), tolerance, -np.inf),
    }
    for bounds, limits, sign in (
        (upper_bounds, reference.low, 1),
        (lower_bounds, reference.high, -1),
    ):
        for key, values in bounds.items():
            for step, (value, limit) in enumerate(zip(values, limits, strict=False), 1):
                if sign * value < sign * limit:
                    yield f"{key}: {value:.5g} at step {step}, against {limit:.5g}"
                    break


def estimate_step_count(reference: Estimate, tolerance: float) -> int | None:
    """Return the step from which the distance is below the tolerance, if that is resolved."""
    if not reference.high[-1] < tolerance:
        return None
    return int(np.flatnonzero(reference.value >= tolerance).max(initial=-1)) + 2
