"""Bounds by step for irregular maps and noises, against the powers of a matrix on a fine grid."""

from itertools import pairwise

import numpy as np
import pytest
import sympy as sp
from scipy import stats

from symbounds.certify.contraction import check
from symbounds.certify.contraction.partition import TailWeight
from symbounds.certify.contraction.witness import Grid, Witness
from symbounds.chain.problem import Problem

STATES = np.linspace(0, 3, 601)
STEP_COUNT, REFERENCE_ERROR = 12, 2e-3
QUANTILES = (np.arange(1000) + 0.5) / 1000
# The map, its noises, and the same map of the state, one uniform variable and one fair bit.
CASES = {
    "atom in the inflow": (
        "max(0, min(3, 3*x/4 + B*U - 1/3))",
        "B~Bernoulli(1/2);U~Uniform(0, 1)",
        lambda x, u, b: np.clip(3 * x / 4 + b * u - 1 / 3, 0, 3),
    ),
    "unbounded density": (
        "x*U/2 + B",
        "B~Bernoulli(1/2);U~Beta(1/2, 1/2)",
        lambda x, u, b: x * stats.arcsine.ppf(u) / 2 + b,
    ),
    "not monotone": (
        "1 + 9*sin(x + 3*U)/10",
        "U~Uniform(0, 1)",
        lambda x, u, b: 1 + 0.9 * np.sin(x + 3 * u),
    ),
    "kink in both variables": (
        "max(4*x/5, U)",
        "U~Uniform(0, 1)",
        lambda x, u, b: np.maximum(0.8 * x, u),
    ),
}


def make_transition_matrix(compute_image):
    """Split each image between the two nearest of STATES. The matrix has a column per source."""
    matrix = np.zeros((len(STATES), len(STATES)))
    for bit in (0, 1):
        position = compute_image(STATES[:, None], QUANTILES, bit) / STATES[1]
        left = np.minimum(position.astype(int), len(STATES) - 2)
        sources = np.arange(len(STATES))[:, None]
        np.add.at(matrix, (left, sources), left + 1 - position)
        np.add.at(matrix, (left + 1, sources), position - left)
    return matrix / (2 * len(QUANTILES))


@pytest.mark.parametrize("name", CASES)
def test_bounds_enclose_fine_grid_distances(make_chain, name):
    f, noises, compute_image = CASES[name]
    chain, matrix = make_chain(f, "[0, 3]", noises), make_transition_matrix(compute_image)
    masses, stationary = np.eye(len(STATES))[[-1, 0]]
    for _ in range(100):
        stationary = matrix @ stationary
    differences = [(masses := matrix @ masses) - stationary for _ in range(STEP_COUNT)]
    cdfs = np.cumsum(differences, axis=1)
    expected = {
        "wasserstein": np.abs(cdfs).sum(axis=1) * STATES[1],
        "total_variation": np.ptp(cdfs, axis=1),  # the quantity that its lower bound estimates
    }
    rng = np.random.default_rng(0)
    for node_count, noise_count, horizon in ((3, 2, 2), (20, 5, 5), (200, 100, 40)):
        nodes = STATES[np.sort(rng.choice(len(STATES), node_count, replace=False))]
        cuts = [0, *np.searchsorted(STATES, (nodes[:-1] + nodes[1:]) / 2), len(STATES)]
        node_masses = np.clip([stationary[a:b].sum() for a, b in pairwise(cuts)], 0, 1)
        noise, kernel_noise = (((np.linspace(1e-9, 1 - 1e-9, n),),) for n in (40, noise_count))
        grid = Grid(np.linspace(0, 3, 61), (TailWeight(),) * 2, noise, nodes, kernel_noise)
        witness = Witness((grid,), np.ones(62), None, node_masses, horizon, order=2)
        proved = check(Problem.of(chain.map, sp.S(3), None), witness)
        assert proved.mean[0] - REFERENCE_ERROR <= stationary @ STATES
        assert stationary @ STATES <= proved.mean[1] + REFERENCE_ERROR
        for key, distance in proved.distances.items():
            upper, lower = distance.by_step[:STEP_COUNT], distance.floor_by_step[:STEP_COUNT]
            assert np.all(expected[key][: len(upper)] - REFERENCE_ERROR <= upper)
            assert np.all(lower <= expected[key][: len(lower)] + REFERENCE_ERROR)
    assert proved.wasserstein.floor_by_step[0] > 0.7 * proved.wasserstein.by_step[0]
