"""The sharpness and cost of a proof, beside the smallest simulation that is within 10%.

`python -m benchmarks.slow --effort high queue-0.95` picks the effort and the chains.

The simulation is that of `simulate`: two ensembles with common random numbers, one of which has a
head start of twice the steps to converge. It is told that number of steps, which a user would have
to estimate with a pilot run, and it stops at 1.25 times that number. Its size is the least of
1,000, 2,000, 4,000, … copies at which each of 5 seeds is accurate, and only one run is timed.
Neither time includes imports.
"""

import argparse
import json
import math
import sys
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks._measure import Cost, measure_call
from symbounds import Bound, Chain, load, verify
from symbounds.simulation.ensembles import Ensembles
from symbounds.simulation.estimator import estimate_distances

DATA = Path(__file__).parents[1] / "tests" / "data"
SLOW = json.loads((DATA / "slow" / "reference.json").read_text())
REFERENCE = json.loads((DATA / "reference.json").read_text()) | SLOW
DEFAULT_CHAINS = "ar1", "queue", "perpetuity", "langevin-0.01", "dam-finite", "queue-0.8"
DISTANCES = "wasserstein", "total_variation"
TOLERANCE, SMALL_TOLERANCES = 0.01, (1e-4, 1e-6)
SEED_COUNT, COPIES = 5, [1000 * 2**k for k in range(11)]


def is_simulation_accurate(
    chain: Chain, tolerance: float, expected: Sequence[int], copies: int, seed: int
) -> bool:
    """Return whether both estimated step counts are within 10% of `expected`.

    As in `simulate`, a count is valid only if two standard errors there are below the tolerance.
    """
    ensembles = Ensembles(chain.map.numeric(), float(chain.map.start or 0), None, seed)
    trajectory = ensembles.iterate_states(copies, lag=2 * max(expected))
    counts: list[int | None] = [None, None]
    is_below = [False, False]
    for step, states in islice(enumerate(trajectory), 1, math.ceil(1.25 * max(expected)) + 1):
        if step % math.ceil(step / 25) == 0:  # about 4% apart
            for index, (value, error) in enumerate(estimate_distances(states)):
                if value >= tolerance or not is_below[index]:
                    is_below[index] = value < tolerance
                    counts[index] = step if is_below[index] and 2 * error < tolerance else None
    return all(
        n and abs(n - exact) <= 0.1 * exact for n, exact in zip(counts, expected, strict=True)
    )


def measure_smallest_simulation(
    chain: Chain, tolerance: float, expected: Sequence[int]
) -> tuple[int | None, Cost]:
    """Return the fewest copies that are accurate, or None, and the cost of the last size tried."""
    simulate = partial(is_simulation_accurate, chain, tolerance, expected)
    for copies in COPIES:
        cost = measure_call(partial(simulate, copies, 0))
        if cost.result and all(simulate(copies, seed) for seed in range(1, SEED_COUNT)):
            return copies, cost
    return None, cost


def format_mean_width(bound: Bound, reference: dict[str, Any]) -> str:
    if not bound.mean or "stationary_deviation" not in reference:
        return "-"
    return f"{(bound.mean[1] - bound.mean[0]) / reference['stationary_deviation']:.2%}"


def compare_with_simulation(
    name: str, effort: str, tolerance: float, expected: Sequence[int]
) -> None:
    chain = load(DATA / "slow" / f"{name}.toml" if name in SLOW else name)
    radius = REFERENCE[name]["spectral_radius"]
    proof = measure_call(partial(chain.bound, tolerance=tolerance, method="search", effort=effort))
    check = measure_call(partial(verify, proof.result)).cpu if proof.result.distances else math.nan
    copies, simulation = measure_smallest_simulation(chain, tolerance, expected)
    distances = [getattr(proof.result, key) for key in DISTANCES]
    steps = (
        f"{d.steps_floor}-{d.steps} ({exact})" if d else "not proved"
        for d, exact in zip(distances, expected, strict=True)
    )
    gap = (1 - distances[0].rate) / (1 - radius) if distances[0] else math.nan
    label = name if tolerance == TOLERANCE else f"{name} to {tolerance:.0e}"
    size = f"{copies:,}" if copies else f">{COPIES[-1]:,}"
    print(
        f"{label:20} {radius:8.5f} {gap:5.3f} {next(steps):>20} {next(steps):>20} "
        f"{format_mean_width(proof.result, REFERENCE[name]):>7} {proof.cpu:7.2f} {check:7.2f} "
        f"{size:>10} {simulation.cpu:7.2f} {simulation.cpu / proof.cpu:6.2f}",
        flush=True,
    )


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", choices=("normal", "high"), default="normal")
    parser.add_argument("chains", nargs="*", choices=list(REFERENCE), metavar="CHAIN")
    options = parser.parse_args(arguments)
    load("sine-ar").bound(method="search", effort="low")  # completes the lazy imports
    print("Gap: (1 − rate)/(1 − ρ). Steps: proved range (reference). Times: CPU seconds.")
    print("Mean: its bracket's width over the standard deviation. Check: with cached enclosures.")
    print(
        f"{'chain':20} {'ρ':>8} {'gap':>5} {'Wasserstein':>20} {'total variation':>20} "
        f"{'mean':>7} {'proof':>7} {'check':>7} {'copies':>10} {'sim.':>7} {'ratio':>6}"
    )
    for name in options.chains or DEFAULT_CHAINS:
        expected = [REFERENCE[name][key]["steps"] for key in DISTANCES]
        compare_with_simulation(name, options.effort, TOLERANCE, expected)
        # From 1, ar1 is at N(2⁻ⁿ, 1 − 4⁻ⁿ): the distances are close to 2⁻ⁿ and 2⁻ⁿ/√(2π).
        for tolerance in SMALL_TOLERANCES if name == "ar1" else ():
            expected = [math.ceil(-math.log2(tolerance * s)) for s in (1, math.sqrt(2 * math.pi))]
            compare_with_simulation(name, options.effort, tolerance, expected)


if __name__ == "__main__":
    main(sys.argv[1:])
