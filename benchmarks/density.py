"""Metropolis–Hastings samplers from a cold start, and the growth of the time with the data."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks._measure import Cost, measure_command, print_cost

# The log-density, the proposal, the domain, the start, and the steps on a floating-point grid.
SAMPLERS = {
    "random walk, sd 1": ("-x^2/2", "Normal(mean=x, sd=1)", "(-oo, oo)", 3, 23),
    "random walk, sd 0.5": ("-x^2/2", "Normal(mean=x, sd=0.5)", "(-oo, oo)", 3, 59),
    "Langevin": ("-x^2/2", "Normal(mean=x/2, sd=1)", "(-oo, oo)", 3, 7),
    "independence, rate 0.01": ("-x", "Exponential(rate=0.01)", "(0, oo)", 1, 296),
}


def measure_bound(
    log_density: str, proposal: str, domain: str, start: float, effort: str, data: list[float]
) -> tuple[Cost, str]:
    step = f"x ~ Metropolis(log_density={log_density}, proposal={proposal})"
    text = f'state = "x"\ndomain = "{domain}"\nstart = {start}\nstep = "{step}"\n'
    with TemporaryDirectory() as directory:
        path = Path(directory, "chain.toml")
        path.write_text(text + (f"[parameters]\ny = {data}\n" if data else ""))
        cost = measure_command("bound", path, "--effort", effort, "--json")
    distance = json.loads(cost.result)["total_variation"]
    return cost, f"steps {distance['steps_floor']}–{distance['steps']}"


def main() -> None:
    for name, (log_density, proposal, domain, start, expected) in SAMPLERS.items():
        for effort, limit in (("normal", "10 s, 1 GB"), ("high", "120 s, 2 GB")):
            cost, steps = measure_bound(log_density, proposal, domain, start, effort, [])
            print_cost(
                f"{name}, {effort} effort", cost, f"{steps} (reference {expected}); ≤ {limit}"
            )
    costs = []
    for count in (250, 1000, 4000):
        data = np.random.default_rng(0).standard_t(4, count).round(3).tolist()
        proposal, start = f"Normal(mean=x, sd=2.5/sqrt({count}))", round(5 / count**0.5, 3)
        log_density = "-5/2*sum(log(1 + (y - x)^2/4))"
        cost, steps = measure_bound(log_density, proposal, "(-oo, oo)", start, "normal", data)
        costs.append(cost.cpu)
        ratio = f"{cost.cpu / costs[0]:.1f} times the first"
        print_cost(f"Student location, {count} observations", cost, f"{steps}; {ratio}")
