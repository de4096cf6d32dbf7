"""Estimates of both distances between two paired samples, with standard errors.

Each distance is a supremum of E h(X) − E h(Y): over h with slope ±1 for Wasserstein, and over
h = ±½ for total variation. The signs are chosen on some copies and the mean is taken on the
others. Sampling error then does not bias an estimate upwards, whereas the distance between two
empirical distributions has a positive limit.
"""

from typing import NamedTuple

import numpy as np

from symbounds.distributions.standard import Floats

BATCH_COUNT = 20
CELL_COUNT = 256
MIN_CELL_COUNT = 9
MERGE_FACTOR = 4
MIN_ATOM_COPIES = 5


class Measurement(NamedTuple):
    value: float
    error: float


def estimate_distances(states: Floats) -> tuple[Measurement, Measurement]:
    """Estimate the Wasserstein and total-variation distances between the two rows of `states`."""
    edges = _choose_edges(states)
    copies, cell_count = states.shape[1], 2 * len(edges) + 1
    batch = np.arange(copies) * BATCH_COUNT // copies
    center = edges[len(edges) // 2]
    mass, moment = np.zeros((2, BATCH_COUNT, cell_count))
    for sign, ensemble in zip((1, -1), states, strict=True):
        # Each edge is a separate cell, between the two open intervals that it bounds.
        below = np.searchsorted(edges, ensemble)
        index = batch * cell_count + 2 * below + (edges.take(below, mode="clip") == ensemble)
        for total, weights in (mass, None), (moment, ensemble - center):
            total += sign * np.bincount(index, weights, total.size).reshape(total.shape)
    # E min(X, e) − E min(Y, e) is the integral up to e of the difference between the CDFs.
    integrals = moment.cumsum(1)[:, 1::2] - (edges - center) * mass.cumsum(1)[:, 1::2]
    areas = np.diff(integrals, axis=1, prepend=0, append=moment.sum(1, keepdims=True))
    return (
        _cross_fit_absolute_sum(areas * BATCH_COUNT / copies),
        _cross_fit_absolute_sum(mass * BATCH_COUNT / copies / 2),
    )


def _choose_edges(states: Floats) -> Floats:
    """Return quantiles of the pooled sample, and the atoms of each row."""
    ordered = np.sort(states, axis=1)
    pooled = np.sort(ordered[:, :: max(1, states.shape[1] // (16 * CELL_COUNT))], axis=None)
    shifted = ordered[:, MIN_ATOM_COPIES - 1 :]
    atoms = shifted[shifted == ordered[:, : 1 - MIN_ATOM_COPIES]]
    return np.union1d(pooled[np.arange(1, CELL_COUNT) * len(pooled) // CELL_COUNT], atoms)


def _cross_fit_absolute_sum(terms: Floats) -> Measurement:
    """Estimate Σ|column mean|, where each batch (row) takes its signs from the other batches.

    The other batches also choose how many adjacent columns to merge, which makes signs reliable.
    """
    values, scores = [], []
    while True:
        others = terms.sum(0) - terms
        values.append((np.sign(others) * terms).sum(1))
        # The score of this width is the estimate from the other batches minus its standard error.
        pairs = np.array([(np.sign(row - terms) * terms).sum(1) for row in others])
        pairs = pairs[~np.eye(BATCH_COUNT, dtype=bool)].reshape(BATCH_COUNT, -1)
        scores.append(pairs.mean(1) - pairs.std(1) / BATCH_COUNT**0.5)
        if terms.shape[1] <= MIN_CELL_COUNT:
            break
        terms = np.add.reduceat(terms, np.arange(0, terms.shape[1], MERGE_FACTOR), axis=1)
    chosen = np.array(values)[np.argmax(scores, axis=0), np.arange(BATCH_COUNT)]
    # Shared signs correlate the batches, which at worst doubles the variance.
    error = float(chosen.std(ddof=1)) * (2 / BATCH_COUNT) ** 0.5
    return Measurement(max(float(chosen.mean()), 0.0), error)
