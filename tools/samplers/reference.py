"""Total variation of samplers on a floating-point grid. No code is shared with symbounds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats


@dataclass(frozen=True)
class MetropolisModel:
    log_density: Callable  # of an array of states
    make_proposal: Callable  # from an array of states to a frozen SciPy distribution
    make_edges: Callable  # from a cell count to edges that cover the target and the starts

    def estimate_distances(self, start, against, step_count, resolution):
        """Follow the atom at each start and the cell masses, under a discrete Metropolis chain."""
        edges = self.make_edges(500 * resolution)
        nodes, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
        log_target = self.log_density(nodes) + np.log(widths)
        with np.errstate(all="ignore"):
            proposed = _compute_cell_masses(self.make_proposal(nodes[:, None]), edges)
            reverse = np.exp(log_target - log_target[:, None] + np.log(proposed.T))
            matrix = np.fmin(proposed, reverse)
        matrix[np.diag_indices(len(nodes))] += 1 - matrix.sum(axis=1)
        starts = [start] if against is None else [start, against]
        signs = np.array([1.0, -1.0][: len(starts)])
        departures = np.array([self._compute_departure(x, edges, nodes) for x in starts])
        masses = -special.softmax(log_target) * (against is None)
        distances = []
        for _ in range(step_count):
            masses = masses @ matrix + signs @ departures
            signs = signs * (1 - departures.sum(axis=1))
            distances.append((abs(masses).sum() + abs(signs).sum()) / 2)
        return np.array(distances)

    def _compute_departure(self, x, edges, nodes):
        forward = self.make_proposal(np.array(float(x)))
        with np.errstate(all="ignore"):
            ratio = self.log_density(nodes) - self.log_density(np.array([float(x)]))
            ratio += self.make_proposal(nodes).logpdf(x) - forward.logpdf(nodes)
        acceptance = np.exp(np.fmin(ratio, 0))
        return _compute_cell_masses(forward, edges) * acceptance


@dataclass(frozen=True)
class GibbsModel:
    """The latent variables reach the next state through one statistic."""

    make_statistic: Callable  # from states and a resolution to (its nodes, their probabilities)
    make_conditional: Callable  # from an array of statistics to a frozen SciPy distribution
    make_edges: Callable

    def estimate_distances(self, start, against, step_count, resolution):
        edges = self.make_edges(300 * resolution)
        nodes = (edges[1:] + edges[:-1]) / 2
        states = np.array([*nodes, start, start if against is None else against], float)
        statistics, probabilities = self.make_statistic(states[:, None], resolution)
        rows = probabilities @ _compute_cell_masses(
            self.make_conditional(statistics[:, None]), edges
        )
        rows /= np.maximum(rows.sum(axis=1, keepdims=True), 1e-300)
        matrix, first, second = rows[:-2], rows[-2], rows[-1]
        if against is None:  # π·(I − P + 1·1ᵀ) = 1ᵀ
            second = np.linalg.solve((np.eye(len(nodes)) - matrix + 1).T, np.ones(len(nodes)))
        masses, distances = first - second, []
        for _ in range(step_count):
            distances.append(abs(masses).sum() / 2)
            masses = masses @ matrix
        return np.array(distances)


def make_sampled_statistic(draw_statistic, latent_count, prepare=special.ndtri):
    """Return a `make_statistic` that bins `draw_statistic(state, points)` over Sobol' points."""

    def make_statistic(states, resolution):
        sobol = stats.qmc.Sobol(latent_count, rng=resolution)
        points = prepare(sobol.random(2048 * resolution**2))
        draws = np.array([draw_statistic(x, points) for x in states.ravel()])
        nodes = np.unique(np.quantile(draws[:, :64], np.linspace(0, 1, 1500 * resolution)))
        positions = np.interp(draws, nodes, np.arange(len(nodes)))
        lower = np.minimum(positions.astype(int), len(nodes) - 2)
        probabilities = [
            np.bincount(index, 1 - fraction, len(nodes))
            + np.bincount(index + 1, fraction, len(nodes))
            for index, fraction in zip(lower, positions - lower, strict=True)
        ]
        return nodes, np.array(probabilities) / len(points)

    return make_statistic


def _compute_cell_masses(distribution, edges):
    """Difference the CDF or the survival function, whichever does not cancel."""
    below, above = distribution.cdf(edges), distribution.sf(edges)
    return np.where(below[..., 1:] < 0.5, np.diff(below), -np.diff(above)).clip(0)
