"""Compare the density method's claims for numbered samplers with the reference distances."""

import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import numpy as np

import symbounds
from tools.samplers.grammar import make_sampler
from tools.study import format_table

TOLERANCE = 0.01
MAX_STEP_COUNT = 400
OUTCOMES = ["proved", "refused", "crashed", "wrong"]


def estimate_range(sampler, step_count, resolution):
    """Return the reference distances, and those minus and plus their allowance."""
    arguments = sampler.start, sampler.against, step_count
    coarse, fine = (sampler.model.estimate_distances(*arguments, r * resolution) for r in (1, 2))
    allowance = 2 * abs(fine - coarse) + 0.01 * fine + 1e-4
    return fine, fine - allowance, fine + allowance


def find_contradictions(distance, lower, upper):
    """Return each claim of `distance` that is outside [lower, upper] at some step."""
    claims = {
        "by_step": np.any(distance.by_step[: len(lower)] < lower[: len(distance.by_step)]),
        "floor_by_step": np.any(
            distance.floor_by_step[: len(upper)] > upper[: len(distance.floor_by_step)]
        ),
        "steps": np.any(lower[distance.steps - 1 :] > TOLERANCE),
        "steps_floor": np.any(upper[: (distance.steps_floor or 1) - 1] < TOLERANCE),
    }
    return [f"{name} contradicts the reference" for name, is_false in claims.items() if is_false]


def bound_sampler(sampler):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "sampler.toml")
        path.write_text(sampler.format_chain_file())
        return symbounds.load(path).bound(against=sampler.against, method="density", effort="low")


def run_case(number):
    sampler, start_time = make_sampler(number), time.process_time()
    description = f"{sampler.format_chain_file()}# against: {sampler.against}"
    record = {"case": number, "kind": sampler.kind, "description": description, "errors": []}
    try:
        bound = bound_sampler(sampler)
    except Exception:
        return record | {"outcome": "crashed", "errors": [traceback.format_exc(-3)]}
    record["seconds"] = round(time.process_time() - start_time, 2)
    if not (distance := bound.total_variation):
        return record | {"outcome": "refused", "reason": bound.reason}
    if sampler.model is None:
        return record | {"outcome": "wrong", "errors": ["there is no stationary distribution"]}
    for resolution in (1, 2):  # the finer grid decides a contradiction
        step_count = min(distance.steps + 3, MAX_STEP_COUNT)
        estimate, lower, upper = estimate_range(sampler, step_count, resolution)
        if not (errors := find_contradictions(distance, lower, upper)):
            break
    true_steps = int(np.sum(estimate >= TOLERANCE)) + 1
    record |= {"steps": distance.steps, "floor": distance.steps_floor, "true_steps": true_steps}
    return record | {"outcome": "wrong" if errors else "proved", "errors": errors}


def format_summary(records):
    rows = []
    for kind in (*dict.fromkeys(record["kind"] for record in records), "All"):
        selected = [record for record in records if kind in (record["kind"], "All")]
        counts = Counter(record["outcome"] for record in selected)
        sharp_count = sum(
            record["steps"] <= max(record["true_steps"] + 1, 1.1 * record["true_steps"])
            for record in selected
            if record["outcome"] == "proved"
        )
        numbers = len(selected), *(counts[outcome] for outcome in OUTCOMES), sharp_count
        rows.append([kind, *map(str, numbers)])
    return format_table(["Samplers", "Count", *map(str.title, OUTCOMES), "Sharp"], rows)
