"""`derive` for vector chains: small ones from a cold start, and large ones in one process."""

import numpy as np

import symbounds
from benchmarks._measure import measure_call, measure_command, print_cost


def _measure_derivation(label: str, step: str, dimension: int, **parameters: object) -> None:
    chain = symbounds.Chain.from_step(
        step, "x", dimension=dimension, parameters=parameters, start=1
    )
    print_cost(label, measure_call(lambda: symbounds.to_json(chain.derive())), "≤ 10 s")


def main() -> None:
    for name in ("ar2", "var-independent"):
        print_cost(f"derive {name}", measure_command("derive", name), "≤ 10 s")
    generator = np.random.default_rng(0)
    W = (generator.normal(size=(100, 100)) / 25).round(3)
    _measure_derivation("network in 100 dimensions", "x ~ Normal(W @ tanh(x), sd=1)", 100, W=W)
    X, y = generator.normal(size=(1000, 20)).round(3), generator.integers(2, size=1000)
    step = "x ~ Normal(x - h*(x + transpose(X) @ (expit(X @ x) - y)), sd=sqrt(2*h))"
    _measure_derivation("Langevin with 1,000 × 20 data", step, 20, h=0.001, X=X, y=y)
