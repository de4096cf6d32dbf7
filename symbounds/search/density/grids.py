"""Grids that cover the mass of a target."""

import math
from collections.abc import Sequence

import numpy as np

from symbounds.certify.density.function import StateFunction
from symbounds.certify.density.target import bound_log_masses
from symbounds.certify.density.witness import MAX_MAGNITUDE
from symbounds.errors import NotProved
from symbounds.expressions.domain import Domain
from symbounds.interval.arrays import Array, Interval, ignore_float_errors
from symbounds.interval.axis import get_inner_bounds

MAX_ROUNDS = 40
MAX_SPLIT_CELLS = 64  # in one round
SPLIT_COUNT = 4


@ignore_float_errors
def locate_mass(
    log_density: StateFunction, domain: Domain, points: Sequence[float], log_drop: float
) -> tuple[Array, Array]:
    """Return edges around `points` and the target's mass, and the log of each cell's mass.

    The mass beyond the edges is about exp(−log_drop) of the total, or of the mass near the least
    likely point if that is less. Interval bounds guide the subdivision, so it finds narrow modes.
    """
    first, last = get_inner_bounds(domain.interior)
    points = np.clip(points, first, last).tolist()
    edges = _make_initial_edges(first, last, points)
    log_point = float(np.min(log_density.enclose_points(np.array(points)).hi, initial=np.inf))
    log_masses, excess = bound_log_masses(log_density, Interval(edges[:-1], edges[1:]))
    for round_index in range(MAX_ROUNDS + 1):
        estimates = np.fmax(log_masses - excess, -np.inf)
        log_total = np.logaddexp.reduce(estimates)
        log_typical = np.nansum(
            np.exp(estimates - log_total) * (estimates - np.log(np.diff(edges)))
        )
        threshold = log_total + np.fmin(log_point - log_typical, 0) - log_drop
        is_divisible = np.diff(edges) > 1e-12 * np.abs(edges[1:]) + 1e3 / MAX_MAGNITUDE
        # Far below the peak, a cell need only be resolved relative to its depth.
        depths = np.minimum(log_total - log_masses, log_masses - threshold)
        is_coarse = ~(excess < 0.5 + np.maximum(depths, 0) / 4) & ~(log_masses < threshold - 3)
        coarse = np.flatnonzero(is_coarse & is_divisible)
        if round_index == MAX_ROUNDS or not len(coarse):
            break
        coarse = coarse[np.argsort(-log_masses[coarse], kind="stable")[:MAX_SPLIT_CELLS]]
        parts = np.linspace(edges[coarse], edges[coarse + 1], SPLIT_COUNT + 1)
        cells = Interval(parts[:-1].ravel(), parts[1:].ravel())
        new_masses, new_excess = bound_log_masses(log_density, cells)
        lower = np.append(np.delete(edges[:-1], coarse), cells.lo)
        order = np.argsort(lower)
        edges = np.append(lower[order], edges[-1])
        log_masses = np.append(np.delete(log_masses, coarse), new_masses)[order]
        excess = np.append(np.delete(excess, coarse), new_excess)[order]
    if not math.isfinite(threshold):
        raise NotProved("the log-density overflows double precision")
    # A cell whose bound stayed loose is left to the checker, which has sharper bounds for tails.
    masses = np.where(excess < 1e3, log_masses, estimates)
    is_kept = np.logaddexp.accumulate(masses) > threshold
    is_kept &= np.logaddexp.accumulate(masses[::-1])[::-1] > threshold
    for point in points:
        is_kept |= (edges[:-1] <= point) & (point <= edges[1:])
    start, stop = np.flatnonzero(is_kept)[[0, -1]]
    return edges[start : stop + 2], estimates[start : stop + 1]


def _make_initial_edges(first: float, last: float, points: Sequence[float]) -> Array:
    """Return edges that approach each endpoint geometrically."""
    large, small = 4.0 ** np.arange(-8, 21), 4.0 ** np.arange(-70, 21)
    edges = [np.array(points), *(sign * large for sign in (-1, 1))]
    for endpoint, sign in ((first, 1), (last, -1)):
        if math.isfinite(endpoint):
            edges.append(endpoint + sign * small[small > 2e-15 * abs(endpoint)])
    merged = np.unique(np.concatenate(edges))
    merged = merged[(first < merged) & (merged < last) & (np.abs(merged) < MAX_MAGNITUDE)]
    return remove_close_nodes(merged)


def remove_close_nodes(nodes: Array) -> Array:
    nodes = np.unique(nodes)
    return nodes[np.append(True, np.diff(nodes) > 2 / MAX_MAGNITUDE)]


def distribute_nodes(nodes: Array, shares: Array, count: int) -> Array:
    """Return `count` nodes with the same endpoints, with about shares[i] of them in cell i."""
    cumulative = np.append(0, np.cumsum(shares))
    return remove_close_nodes(np.interp(np.linspace(0, cumulative[-1], count), cumulative, nodes))
