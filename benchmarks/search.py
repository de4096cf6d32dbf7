"""`bound` and `verify` on the reference chains, and how their cost scales.

`python -m benchmarks.search --effort high queue arch` picks the effort and the chains.
"""

import argparse
import json
import math
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import sympy as sp
from sympy.stats import Normal

from benchmarks._measure import measure_call, measure_command, print_cost
from symbounds import Chain, load, verify
from symbounds.certify.contraction.checker import check
from symbounds.certify.contraction.partition import TailWeight
from symbounds.certify.contraction.witness import Grid, Witness
from symbounds.chain.problem import Problem

REFERENCE = json.loads((Path(__file__).parent.parent / "tests/data/reference.json").read_text())
# The rate's target is min(factor·ρ, ρ^power), for the spectral radius ρ.
TARGETS = {"normal": (1.10, 0.8, "≤ 10 s, 1 GB"), "high": (1.03, 0.95, "≤ 120 s, 2 GB")}


def format_sharpness(bound: dict[str, Any], reference: dict[str, Any], effort: str) -> str:
    factor, power, _ = TARGETS[effort]
    target = min(factor * reference["spectral_radius"], reference["spectral_radius"] ** power)
    lines = []
    for key in ("wasserstein", "total_variation"):
        summary = "not proved"
        if d := bound[key]:
            summary = (
                f"rate {d['rate']:.4f} {'≤' if d['rate'] <= target else '>'} target {target:.4f}"
            )
            summary += f", {d['steps_floor']} to {d['steps']} steps"
        lines.append(f"    {key:15} {summary}; reference {reference[key]['steps']}")
    return "\n".join(lines)


def time_command(name: str, effort: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "certificate.json"
        cost = measure_command("bound", name, "--effort", effort, "--json", "--certificate", path)
        print_cost(f"symbounds bound {name} --effort {effort}", cost, TARGETS[effort][2])
        print(format_sharpness(json.loads(cost.result), REFERENCE[name], effort))
        print_cost(
            f"symbounds verify, {path.stat().st_size / 1e3:.0f} kB", measure_command("verify", path)
        )


def time_function_call(name: str, effort: str) -> None:
    cost = measure_call(partial(load(name).bound, effort=effort))
    print_cost(f"load({name!r}).bound(effort={effort!r})", cost)
    print_cost("verify(bound), with cached enclosures", measure_call(partial(verify, cost.result)))


def time_scaling() -> None:
    """Time each job at two sizes that differ by a factor of 10."""

    def time_check(label: str, chain: Chain, cells: int, steps: int) -> None:
        edges, noise = np.linspace(-40, 40, cells + 1), ((np.linspace(-7, 7, 1001),),)
        grid = Grid(edges, (TailWeight(), TailWeight()), noise, np.linspace(-20, 20, 500), noise)
        witness = Witness((grid,), np.ones(cells + 2), None, np.zeros(0), steps)
        problem = Problem.of(chain.map, 1, 0, "1e-100")
        cost = measure_call(partial(check, problem, witness))
        print_cost(label, cost, f"rate {cost.result.wasserstein.rate:.4f}")

    slow = load("ar1").subs(c="0.9")
    time_check("check, to fill the caches", slow, 100, 10)
    for steps in (100, 1000):
        time_check(f"check, following {steps:,} steps", slow, 500, steps)
    x, z = sp.Symbol("x", real=True), Normal("Z", 0, 1)
    for terms in (2, 20):
        sines = sum(sp.sin(x / k + z) for k in range(1, terms + 1)) / (4 * terms)
        time_check(f"check, a map with {terms} sines", Chain(x / 2 + sines + z, x), 500, 10)
    for terms in (2, 20):
        sines = sum(sp.sin(x / k) for k in range(1, terms + 1)) / (4 * terms)
        run = partial(Chain(x / 2 + sines + z, x).bound, 1, method="search")
        print_cost(f"search, a map with {terms} sines", measure_call(run))
    for steps in (30, 300):
        chain = load("ar1").subs(c=round(math.exp(math.log(0.01) / steps), 4))
        cost = measure_call(partial(chain.bound, 1, method="search"))
        print_cost(f"search, {steps} steps needed", cost, f"{cost.result.wasserstein.steps} proved")
    for cells in (2000, 20_000):  # last, since its peak memory would hide the others'
        time_check(f"check, {cells:,} × 1,000 boxes", slow, cells, 10)


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", choices=TARGETS, default="normal")
    parser.add_argument("chains", nargs="*", help="by default all, and then the scaling")
    options = parser.parse_args(arguments)
    if unknown := set(options.chains) - set(REFERENCE):
        parser.error(f"no reference chain {', '.join(sorted(unknown))}")
    for run in (time_command, time_function_call):  # a child's peak memory starts from its parent's
        for name in options.chains or REFERENCE:
            run(name, options.effort)
    if not options.chains:
        time_scaling()


if __name__ == "__main__":
    main(sys.argv[1:])
