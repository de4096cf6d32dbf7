"""The spectral radius and both distances of the gallery's reference maps, on a grid.

Each map is restated as clip(location + scale·T) for a continuous noise T, where the location and
the scale depend on the state and on at most one other noise, which is integrated by quadrature.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

TOLERANCE = 0.01
ONE_NODE = np.zeros(1), np.ones(1)


def make_quadrature(distribution, count):
    """Return nodes and weights, from equally spaced normal scores."""
    scores = np.linspace(-6.5, 6.5, count)
    return distribution.ppf(special.ndtr(scores)), special.softmax(-(scores**2) / 2)


@dataclass(frozen=True)
class AffineNoiseMap:
    start: float
    nodes: np.ndarray  # mass beyond the outermost ones is moved to them
    noise: Any  # the distribution of T
    coefficients: Callable  # from states and values of the other noise to (location, scale)
    other_noise: tuple = ONE_NODE
    radius: float | None = None  # if it has a closed form

    def compute_transitions(self, states):
        """Return the probability of the cell around each node, from each state."""
        edges, cumulative = (self.nodes[1:] + self.nodes[:-1]) / 2, 0
        for value, weight in zip(*self.other_noise, strict=True):
            location, scale = self.coefficients(states[:, None], value)
            cumulative += weight * self.noise.cdf((edges - location) / scale)
        return np.diff(cumulative, prepend=0, append=1)

    def compute_spectral_radius(self):
        """Discretize 𝓛 on piecewise-linear functions, with f′ from central differences."""
        nodes, size = self.nodes, len(self.nodes)
        draws, weights = make_quadrature(self.noise, 4001 if self.other_noise is ONE_NODE else 201)
        offsets, matrix = 1e-4 * np.gradient(nodes), np.zeros(size * size)
        for value, weight in zip(*self.other_noise, strict=True):
            pairs = (
                self.coefficients((nodes + sign * offsets)[:, None], value) for sign in (-1, 1)
            )
            left, right = (location + scale * draws for location, scale in pairs)
            terms = weight * weights * np.abs(right - left) / (2 * offsets[:, None])
            terms *= (nodes[0] < left) & (left < nodes[-1])
            positions = np.interp(left, nodes, np.arange(size))
            columns = np.minimum(positions.astype(int), size - 2)
            indices = (size * np.arange(size)[:, None] + columns).ravel()
            matrix += np.bincount(indices, (terms * (columns + 1 - positions)).ravel(), size**2)
            matrix += np.bincount(indices + 1, (terms * (positions - columns)).ravel(), size**2)
        return np.abs(np.linalg.eigvals(matrix.reshape(size, size))).max()

    def compute_distances(self, step_count):
        matrix = self.compute_transitions(self.nodes)
        ones = np.ones(len(self.nodes))
        stationary = np.linalg.solve((np.diag(ones) - matrix + 1).T, ones)
        masses, distances = self.compute_transitions(np.array([self.start]))[0] - stationary, []
        for _ in range(step_count):
            wasserstein = np.abs(np.cumsum(masses)[:-1]) @ np.diff(self.nodes)
            distances.append((wasserstein, np.abs(masses).sum() / 2))
            masses = masses @ matrix
        return np.transpose(distances)


def make_gibbs(J, Ybar, Sigma0, K):
    def compute_coefficients(s, z):
        theta = z / np.sqrt(s * J + K) + s * J * Ybar / (s * J + K)
        return 0, 1 / (Sigma0 + J / 2 * (Ybar - theta) ** 2)

    shape = 1 + J / 2
    nodes = np.geomspace(1e-5, 40, 600) / Sigma0
    z = make_quadrature(stats.norm(), 81)
    radius = None if K else 1 / (2 * (shape - 1))  # 1/s² is an eigenfunction
    return AffineNoiseMap(1, nodes, stats.gamma(shape), compute_coefficients, z, radius)


def make_logistic(a):
    """The radius is the rate floor of docs/errata.md."""
    noise, nodes = stats.beta(a + 0.5, a - 0.5), special.expit(np.linspace(-14, 14, 1500))
    radius = 2 * special.gamma(a) / (np.sqrt(np.pi) * special.gamma(a + 0.5))
    return AffineNoiseMap(0.25, nodes, noise, lambda x, _: (0, 4 * x * (1 - x)), radius=radius)


def list_maps():
    grid, normal = np.linspace, stats.norm()
    cases = {"a": (10, 1.5, 60), "b": (5, 0.5, 5), "c": (5, 1, 12)}
    queue_increment = stats.laplace_asymmetric(np.sqrt(2), scale=np.sqrt(2))  # Exp(1) − Exp(1/2)
    return {
        "ar1": AffineNoiseMap(1, grid(-8, 8, 801), normal, lambda x, _: (x / 2, 0.75**0.5)),
        "arch": AffineNoiseMap(
            5, 4 * np.sinh(grid(-5, 5, 1001)), normal, lambda x, _: (0, np.hypot(x / 2 + 3, 4))
        ),
        **{f"gibbs-{name}-flat": make_gibbs(*case, 0) for name, case in cases.items()},
        **{f"gibbs-{name}": make_gibbs(*case, 1) for name, case in cases.items()},
        "gibbs-conflict": make_gibbs(3, 3, 0.5, 1),
        "logistic-1.75": make_logistic(1.75),
        "logistic-3": make_logistic(3),
        "queue": AffineNoiseMap(
            0, 60 * grid(0, 1, 1001) ** 2, queue_increment, lambda x, _: (x, 1), radius=8 / 9
        ),
        "reflected-walk": AffineNoiseMap(
            0.5, grid(-0.5, 0.5, 1201), stats.uniform(-1, 2), lambda x, _: (x, 1 / 3)
        ),
        "sine-ar": AffineNoiseMap(
            1, grid(-12, 12, 1001), normal, lambda x, _: ((x - np.sin(x)) / 2, 1)
        ),
    }


def compute_references(saved: dict) -> dict:
    references = {}
    for name, chain in list_maps().items():
        radius = chain.radius or chain.compute_spectral_radius()
        references[name] = {"spectral_radius": float(f"{radius:.4g}")}
        distances = chain.compute_distances(len(saved[name]["wasserstein"]["by_step"]))
        for key, values in zip(("wasserstein", "total_variation"), distances, strict=True):
            references[name][key] = {
                "steps": int(np.argmax(values < TOLERANCE)) + 1,
                "by_step": [float(f"{value:.3g}") for value in values],
            }
    return references
