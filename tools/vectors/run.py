"""Compare the claims of `bound` and `derive` for numbered vector chains with the references."""

import json
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import numpy as np

import symbounds
from tools.study import format_table
from tools.vectors.grammar import make_chain
from tools.vectors.reference import compute_reference, estimate_mean_jacobian

TOLERANCE = 0.01
MAX_SIMULATED_STEPS, MAX_EXACT_STEPS = 300, 2000
OUTCOMES = ["proved", "refused", "crashed", "wrong"]
PREFIXES = {"wasserstein": "W", "total_variation": "TV"}


def find_contradictions(claims, lower, upper):
    """Return the keys of a distance in JSON whose claim is outside [lower, upper] at some step."""
    by_step, floors = (
        np.array(claims.get(k, []))[: len(lower)] for k in ("by_step", "floor_by_step")
    )
    is_false = {
        "by_step": np.any(by_step < lower[: len(by_step)]),
        "floor_by_step": np.any(floors > upper[: len(floors)]),
        "steps": np.any(lower[claims.get("steps", len(lower) + 1) - 1 :] > TOLERANCE),
        "steps_floor": np.any(upper[: (claims.get("steps_floor") or 1) - 1] < TOLERANCE),
    }
    if claims["rate"] is not None:
        powers = claims["rate"] ** np.arange(1, len(lower) + 1)
        is_false["rate"] = np.any(claims["constant"] * powers + 1e-250 < lower)
    return [key for key, value in is_false.items() if value]


def collect_claims(chain):
    """Return the distances by command and kind, the mean, Q, and the reason for any refusal."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "chain.toml")
        path.write_text(chain.format_chain_file())
        loaded = symbounds.load(path)
    bound = loaded.bound(against=chain.against)
    encoded = json.loads(symbounds.to_json(bound))
    distances = {("bound", kind): encoded[kind] for kind in PREFIXES if encoded[kind]}
    try:
        formulas = loaded.derive(against=chain.against)
    except symbounds.NotProved:
        return distances, bound.mean, None, bound.reason
    for kind, prefix in PREFIXES.items():
        names = {key: f"{prefix}_{key}" for key in ("rate", "constant")}
        values = {k: n in formulas and formulas.enclose_constant(n, 10) for k, n in names.items()}
        if all(values.values()):
            distances["derive", kind] = {key: float(upper) for key, (_, upper) in values.items()}
    majorant = formulas.enclose_matrix("Q") if "Q" in formulas else None
    return distances, bound.mean, majorant, bound.reason


def compare_claims(chain, distances, mean, majorant):
    """Return each false claim, and the reference if there is one."""
    if not chain.is_valid:
        return ["the chain leaves its domain"] * bool(distances or majorant), None
    errors = []
    for state in (chain.start, chain.start / 100) if majorant else ():
        upper = np.array([[float(entry.upper()) for entry in row] for row in majorant])
        if np.any(upper < estimate_mean_jacobian(chain, state)):
            errors.append(f"derive: Q is below E|J| at {state}")
    if not (distances or mean):
        return errors, None
    if not chain.has_limit and chain.against is None:
        return [*errors, "there is no limit law with a mean"], None
    step_count = max((claims.get("steps", 0) for claims in distances.values()), default=0)
    limit = MAX_SIMULATED_STEPS if chain.covariance is None else MAX_EXACT_STEPS
    reference = compute_reference(chain, min(step_count + 30, limit))
    for (command, kind), claims in distances.items():
        keys = find_contradictions(claims, *getattr(reference, kind))
        errors += [f"{command}: {kind} {key} contradicts the reference" for key in keys]
    if mean and reference.mean is not None:
        (low, high), (lower, upper) = np.array(mean, float).T, reference.mean
        errors += ["bound: the mean contradicts the reference"] * bool(
            np.any((low > upper) | (high < lower))
        )
    return errors, reference


def run_case(number):
    chain, start_time = make_chain(number), time.process_time()
    description = f"{chain.format_chain_file()}# against: {chain.against}"
    record = {"case": number, "kind": chain.kind, "description": description, "errors": []}
    try:
        distances, mean, majorant, reason = collect_claims(chain)
    except Exception:
        return record | {"outcome": "crashed", "errors": [traceback.format_exc(-3)]}
    with np.errstate(all="ignore"):
        errors, reference = compare_claims(chain, distances, mean, majorant)
    for (command, kind), claims in distances.items():
        summary = {"rate": claims["rate"], "steps": claims.get("steps")}
        if reference:  # the true step count is at least this
            above = np.flatnonzero(getattr(reference, kind)[0] >= TOLERANCE)
            summary["least_steps"] = int(above.max(initial=-1)) + 2
        record[f"{command} {PREFIXES[kind]}"] = summary
    outcome = "wrong" if errors else "proved" if distances else "refused"
    seconds = round(time.process_time() - start_time, 2)
    return record | {"outcome": outcome, "errors": errors, "reason": reason, "seconds": seconds}


def format_summary(records):
    keys = [
        f"{command} {prefix}" for command in ("bound", "derive") for prefix in PREFIXES.values()
    ]
    rows = []
    for kind in (*dict.fromkeys(record["kind"] for record in records), "All"):
        selected = [record for record in records if kind in (record["kind"], "All")]
        counts = Counter(record["outcome"] for record in selected)
        claim_counts = (sum(key in record for record in selected) for key in keys)
        numbers = len(selected), *(counts[outcome] for outcome in OUTCOMES), *claim_counts
        rows.append([kind, *map(str, numbers)])
    return format_table(["Chains", "Count", *map(str.title, OUTCOMES), *keys], rows)
