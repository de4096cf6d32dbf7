"""Linear Gaussian chains in 100 dimensions from a cold start, and the time to read a matrix."""

import json
import tempfile
from pathlib import Path

import numpy as np

import symbounds
from benchmarks._measure import measure_call, measure_command, print_cost

_SIZE = 100
_HEADER = f'state = "x"\ndimension = {_SIZE}\ndomain = "R"\nstart = 0\n'


def _write_autoregression(path: Path, matrix: np.ndarray) -> Path:
    step = 'step = "y ~ Normal(x, 1)\\nx = A @ y"\n'
    path.write_text(f"{_HEADER}{step}parameters.A = {matrix.tolist()}\n", encoding="utf-8")
    return path


def _measure_bound(label: str, *arguments: object) -> float:
    cost = measure_command("bound", *arguments, "--json")
    distances = (json.loads(cost.result)[key] for key in ("wasserstein", "total_variation"))
    steps = ", ".join(f"{d['steps_floor']} to {d['steps']}" for d in distances)
    print_cost(f"{label}: steps {steps}", cost, "≤ 10 s")
    return cost.cpu


def main() -> None:
    generator = np.random.default_rng(0)
    dense = generator.normal(size=(_SIZE, _SIZE))
    dense /= np.abs(np.linalg.eigvals(dense)).max()
    tridiagonal = np.eye(_SIZE) / 2 + (np.eye(_SIZE, k=1) + np.eye(_SIZE, k=-1)) / 8
    baseline = _measure_bound("ar2", "ar2")
    with tempfile.TemporaryDirectory() as directory:
        chains = {
            "independent": "var-independent",
            "tridiagonal": _write_autoregression(Path(directory, "band.toml"), tridiagonal),
            "radius 0.998": _write_autoregression(Path(directory, "slow.toml"), 0.998 * dense),
        }
        for name, chain in chains.items():
            seconds = _measure_bound(f"{name}, two starts", chain, "--against", 1)
            _measure_bound(f"{name}, from the mean", chain)
            print(f"two starts take {seconds / baseline:.1f} times the CPU time of ar2")
        cost = measure_call(lambda: symbounds.load(chains["radius 0.998"]))
        print_cost("read a 100 × 100 matrix from a chain file", cost)
        rows, path = generator.normal(size=(1000, 21)), Path(directory, "data.csv")
        header = ",".join(["y", *(f"X{index}" for index in range(20))])
        np.savetxt(path, rows, fmt="%.6f", delimiter=",", header=header, comments="")
        step = "x ~ Normal(x - transpose(X) @ (X @ x - y)/2000, 1)"
        chain = symbounds.Chain.from_step(step, "x", dimension=20)
        print_cost("read 1,000 × 20 data", measure_call(lambda: chain.with_data(path)))
