"""Reference values for the slow chains of tests/data/slow/, from fine floating-point grids.

This module shares no code with symbounds: each chain is restated as
x ↦ clip(location(x) + scale(x)·noise). Mass is split linearly between neighbouring nodes, which
keeps the mean of each step and adds about spacing²/6 to its variance. The values are accurate to
about 1%.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, signal, sparse, special, stats
from scipy.sparse.linalg import spsolve

type Array = NDArray[np.float64]

TOLERANCE = 0.01
TAIL_PROBABILITY = 1e-13  # of each noise, which is ignored


@dataclass(frozen=True)
class GridChain:
    """A monotone chain on `nodes`. The noise is the sum of the terms coefficient·variable."""

    start: float
    nodes: Array
    terms: tuple[tuple[float, Any], ...]  # with frozen SciPy distributions
    location: Callable[[Array], Array] = lambda x: x
    scale: Callable[[Array], Array] = np.ones_like
    radius: float | None = None  # exact, if the truncation of the state space would lower it


def discretize_noise(chain: GridChain, spacing: float) -> tuple[Array, Array]:
    """Return the values and the probabilities of the noise, rounded to multiples of `spacing`."""
    first, probabilities = 0, np.ones(1)
    for coefficient, variable in chain.terms:
        limits = coefficient * np.array(
            [variable.ppf(TAIL_PROBABILITY), variable.isf(TAIL_PROBABILITY)]
        )
        low, high = np.clip(np.sort(limits), -np.ptp(chain.nodes), np.ptp(chain.nodes)) // spacing
        edges = (np.arange(low, high + 3) - 0.5) * spacing
        masses = np.abs(np.diff(variable.cdf(edges / coefficient)))
        first, probabilities = first + int(low), signal.convolve(probabilities, masses).clip(0)
    return (first + np.arange(len(probabilities))) * spacing, probabilities / probabilities.sum()


def make_transition_matrix(chain: GridChain) -> sparse.csr_array:
    """Return the matrix that maps a column of masses to the masses one step later."""
    nodes, scales = chain.nodes, chain.scale(chain.nodes)
    values, probabilities = discretize_noise(chain, np.diff(nodes).min() / scales.min() / 16)
    indices, rows = np.arange(len(nodes)), []
    for location, scale in zip(chain.location(nodes), scales, strict=True):
        position = np.interp(location + scale * values, nodes, indices)
        left = np.minimum(position.astype(int), len(nodes) - 2)
        row = np.bincount(left, probabilities * (left + 1 - position), len(nodes))
        row += np.bincount(left + 1, probabilities * (position - left), len(nodes))
        rows.append(sparse.csr_array(row[None]))
    return sparse.csr_array(sparse.vstack(rows).T)


def compute_reference(chain: GridChain) -> dict[str, Any]:
    """Return ρ, the stationary mean and deviation, and the steps to `TOLERANCE`."""
    nodes, matrix = chain.nodes, make_transition_matrix(chain)
    size, pivot = len(nodes), int(np.argmin(np.abs(nodes - chain.location(nodes)) + 1e-9 * nodes))
    anchor = sparse.csr_array(([1.0], ([pivot], [pivot])), (size, size))
    stationary = spsolve(sparse.eye_array(size) - matrix + anchor, anchor @ np.ones(size))
    stationary /= stationary.sum()
    mean = float(stationary @ nodes)
    position = np.interp(chain.start, nodes, np.arange(size))
    difference = np.maximum(1 - np.abs(np.arange(size) - position), 0) - stationary
    wasserstein, total_variation = [np.inf], [np.inf]
    while wasserstein[-1] > (1e-2 if chain.radius is None else 0.5) * TOLERANCE:
        difference = matrix @ difference
        wasserstein.append(np.abs(np.cumsum(difference)[:-1]) @ np.diff(nodes))
        total_variation.append(np.abs(difference).sum() / 2)
    return {
        # For a monotone map, the spectral radius of 𝓛 is the rate at which the distance decays.
        "spectral_radius": round(chain.radius or wasserstein[-1] / wasserstein[-2], 6),
        "stationary_mean": round(mean, 4) + 0.0,
        "stationary_deviation": round(float(np.sqrt(stationary @ (nodes - mean) ** 2)), 4),
        "wasserstein": {"steps": int(np.argmax(np.less(wasserstein, TOLERANCE)))},
        "total_variation": {"steps": int(np.argmax(np.less(total_variation, TOLERANCE)))},
    }


def make_queue(
    start: float, nodes: Array, shift: float, *terms: tuple[int, int | float, float]
) -> GridChain:
    """Return max(0, x + shift + Σ sign·Gamma(shape, rate)). Its ρ is min E exp(θ·increment)."""

    def compute_log_moment(theta: float) -> float:
        return float(theta * shift - sum(a * np.log1p(-s * theta / rate) for s, a, rate in terms))

    radius = np.exp(optimize.minimize_scalar(compute_log_moment, bounds=(0, 0.9)).fun)
    variables = tuple((sign, stats.gamma(a, scale=1 / rate)) for sign, a, rate in terms)
    return GridChain(start, nodes, variables, lambda x: x + shift, radius=float(radius))


def make_langevin(
    start: float, extent: float, h: float, gradient: Callable[[Array], Array], count: int = 2001
) -> GridChain:
    nodes, terms = np.linspace(-extent, extent, count), (((2 * h) ** 0.5, stats.norm()),)
    return GridChain(start, nodes, terms, lambda x: x - h * gradient(x))


def list_chains() -> dict[str, GridChain]:
    grid, normal = np.linspace, stats.norm()
    return {
        "queue-0.8": make_queue(0, grid(0, 150, 1501), 0, (1, 1, 1), (-1, 1, 0.8)),
        "queue-0.9": make_queue(0, grid(0, 300, 2001), 0, (1, 1, 1), (-1, 1, 0.9)),
        "queue-0.95": make_queue(0, grid(0, 500, 3001), 0, (1, 1, 1), (-1, 1, 0.95)),
        "queue-far": make_queue(1000, grid(0, 1050, 5251), 0, (1, 1, 1), (-1, 1, 0.5)),
        "queue-md1": make_queue(0, grid(0, 140, 1401), 1, (-1, 1, 0.9)),
        "queue-erlang": make_queue(30, grid(0, 150, 1501), 0, (1, 3, 3), (-1, 1, 0.85)),
        "dam-infinite": make_queue(5, grid(0, 60, 1201), -1, (1, 2, 2.3)),
        "dam-finite": GridChain(15, grid(0, 15, 751), ((0.5, stats.gamma(2)),), lambda x: x - 1),
        "reflected-walk": GridChain(0, grid(0, 1, 501), ((0.1, stats.uniform(-1, 2)),)),
        "double-well": make_langevin(3, 10, 0.1, lambda x: x - 2 * np.tanh(2 * x), 1001),
        "langevin-0.01": make_langevin(3, 7, 0.01, lambda x: x + np.tanh(x)),
        "langevin-0.001": make_langevin(3, 6, 0.001, lambda x: x + np.tanh(x), 3001),
        "langevin-logistic": make_langevin(
            -4, 10, 0.005, lambda x: x / 2 + 4 * special.expit(x) - 3
        ),
        "langevin-hyperbolic": replace(
            make_langevin(5, 40, 0.045, lambda x: x / np.hypot(1, x), 2401),
            radius=np.exp(-0.045 / 4),  # that of the random walk far from 0
        ),
        "threshold-ar": GridChain(
            5, grid(-4, 10, 1401), ((0.2, normal),), lambda x: np.where(x > 0, 0.98, 0.9) * x
        ),
        "ar-0.995": GridChain(
            50, grid(-80, 100, 1801), ((1, normal),), lambda x: 0.995 * x, radius=0.995
        ),
        "ar-0.9995": GridChain(
            10, grid(-22, 25, 3001), ((0.1, normal),), lambda x: 0.9995 * x, radius=0.9995
        ),
        "ar-student": GridChain(
            20, grid(-100, 100, 1601), ((1, stats.t(6)),), lambda x: 0.98 * x, radius=0.98
        ),
        "ar-transition": GridChain(
            -10,
            grid(-12, 9, 1401),
            ((0.1, stats.logistic()),),
            lambda x: 0.97 * x + 0.025 * np.tanh(x) + 0.01,
        ),
        "perpetuity": GridChain(
            1,
            np.geomspace(1, 3000, 2001),
            ((0.16, stats.uniform()),),
            lambda x: 0.9 * x + 1,
            lambda x: x,
            0.98,
        ),
    }


def compute_references(saved: dict) -> dict:
    return {name: compute_reference(chain) for name, chain in list_chains().items()}
