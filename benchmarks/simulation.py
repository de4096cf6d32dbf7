"""Time the simulation and the couplings. `slow` compares a simulation with a proof."""

from functools import partial

import numpy as np

import symbounds as sb
from benchmarks._measure import measure_call, measure_command, print_cost


def main() -> None:
    for copies, steps in (100_000, 20), (1_000_000, 20), (100_000, 200):
        label = f"{copies:,} copies, {steps} steps"
        options = ("--copies", copies, "--steps", steps)
        print_cost(f"simulate queue, {label}", measure_command("simulate", "queue", *options))
        run = partial(sb.load("queue").simulate, copies=copies, steps=steps)
        print_cost(f"simulate(), {label}", measure_call(run))
    for name in "metropolis-normal", "pumps", "probit":
        print_cost(f"simulate {name}", measure_command("simulate", name))

    _measure_couplings()


def _measure_couplings() -> None:
    print("\nTotal-variation steps from couplings, with the exact count where it is known.")
    observations = {"y": np.random.default_rng(0).standard_normal(1000).round(3)}
    student = "x ~ Metropolis(-5/2*sum(log(1 + (y - x)^2/4)), Normal(x, 0.1))"
    walk = "x ~ Metropolis(-sum(x^2)/2, Normal(x, 0.75))"
    autoregression = "x ~ Normal(x/2, sqrt(3/4))"
    build = partial(sb.Chain.from_step, state="x", domain="R", start=1)
    cases = {
        "schools-full": (sb.load("schools-full"), None),
        "beta-binomial (218)": (sb.load("beta-binomial"), None),
        "Metropolis, 1,000 observations": (build(student, parameters=observations), None),
        "Metropolis, 10 dimensions": (build(walk, dimension=10), None),
        "autoregression, 100 dimensions (9)": (build(autoregression, dimension=100), 0),
    }
    for label, (chain, against) in cases.items():
        cost = measure_call(partial(chain.simulate, against=against))
        print_cost(f"{label}: {cost.result.coupling.total_variation.steps}", cost, "target 10 s")
