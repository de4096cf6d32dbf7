"""Vector chains that need an adapted norm, from a cold start, at growing sizes."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks._measure import measure_command, print_cost

_LANGEVIN = """gradient = x + transpose(X) @ (expit(X @ x) - y)
x ~ Normal(mean=x - h*gradient, sd=sqrt(2*h))"""
_DESCENT = """a ~ Normal(mean=0, sd=1, size=len(x))
b ~ Normal(mean=0, sd=1)
x = x - h*a*(sum(a*x) - b)"""


def _measure_chain(label: str, step: str, dimension: int, target: str, **values: Any) -> float:
    """Print the cost of `bound`, and return its CPU time."""
    fields = {"state": "x", "dimension": dimension, "domain": "(-oo, oo)", "start": 1, "step": step}
    fields |= {f"parameters.{name}": np.round(value, 4).tolist() for name, value in values.items()}
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "chain.toml")
        path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in fields.items()))
        cost = measure_command("bound", path)
    print_cost(f"bound {label}, dimension {dimension}", cost, target)
    return cost.cpu


def main() -> None:
    generator, seconds = np.random.default_rng(1), []
    for size in (10, 100):
        weights = generator.normal(size=(size, size)) * 0.6 / size**0.5
        _measure_chain("tanh network", "x ~ Normal(W @ tanh(x), 1)", size, "≤ 10 s", W=weights)
        _measure_chain("least-squares SGD", _DESCENT, size, "≤ 10 s", h=0.5 / size)
    for count in (250, 1000):
        data = {"X": generator.normal(size=(count, 20)), "y": generator.integers(0, 2, count)}
        label = f"Langevin, {count} observations"
        seconds.append(_measure_chain(label, _LANGEVIN, 20, "≤ 60 s", h=0.002, **data))
    print(f"4 times the data takes {seconds[1] / seconds[0]:.1f} times the CPU time")
