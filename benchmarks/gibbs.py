"""Gibbs samplers from a cold start, and the growth of the time with the number of observations."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks._measure import measure_command, print_cost

_SAMPLERS = ("linkage", "poisson-gamma", "normal-model", "pumps", "schools", "probit")


def main() -> None:
    for name in (*_SAMPLERS, "beta-binomial"):
        print_cost(f"bound {name}", measure_command("bound", name, "--method", "density"), "≤ 10 s")
    generator, seconds = np.random.default_rng(1), []
    with tempfile.TemporaryDirectory() as directory:
        for count in (100, 300):
            covariates = generator.normal(size=count).round(2)
            responses = generator.normal(size=count) < 0.7 * covariates
            path, rows = Path(directory, "data.csv"), np.column_stack([covariates, responses])
            np.savetxt(path, rows, fmt="%g", delimiter=",", header="u,y", comments="")
            cost = measure_command("bound", "probit", "--data", path, "--method", "density")
            print_cost(f"bound probit, {count} observations", cost, "≤ 60 s")
            seconds.append(cost.cpu)
    print(f"3 times the data takes {seconds[1] / seconds[0]:.1f} times the CPU time")
