"""The subdivision of cells that reaches a given loss of the rate with the fewest boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from symbounds.certify.contraction.batches import count_discrete_boxes
from symbounds.certify.contraction.partition import StatePartition
from symbounds.certify.contraction.witness import Grid
from symbounds.chain.stage import Stage
from symbounds.interval.arrays import Array
from symbounds.interval.growth import CONSTANT_ORDER
from symbounds.search.contraction.edges import subdivide_cells
from symbounds.search.contraction.losses import compute_log_weight

MAX_PIECES = 16  # of one cell in one round; a coarser estimate of its loss is unreliable
_RELAXATIONS = np.geomspace(1, 1e5, 100)  # of the target loss, until the budget suffices


@dataclass(frozen=True)
class StageLosses:
    """The excess of log(rate) that is due to each cell. In k pieces, a cell has 1/k² of it."""

    state: Array
    noise: Sequence[Sequence[Array]]  # nested like the edges of the continuous noises

    @property
    def total(self) -> float:
        return float(self.state.sum() + sum(a.sum() for axis in self.noise for a in axis))


def _compute_log_weight_steps(partition: StatePartition, tail_cell: int) -> Array:
    """Return the change in log(weight) across each inner cell beyond a tail's threshold."""
    cells, (low, high) = np.arange(1, partition.size - 1), partition.tail_index_bounds
    steps = np.abs(np.diff(compute_log_weight(partition, tail_cell, partition.edges)))
    return np.where(cells >= high if tail_cell else cells <= low, np.nan_to_num(steps), 0.0)


def make_initial_drift(partition: StatePartition) -> Array:
    """Return a φ that follows each tail's weight: iteration lowers φ faster than it raises it."""
    log = np.zeros(partition.size - 1)  # at the edges
    for cell in partition.tails:
        if partition.get_weight(cell) > CONSTANT_ORDER:
            cumulative = np.append(0, np.cumsum(_compute_log_weight_steps(partition, cell)))
            log += cumulative if cell else cumulative[-1] - cumulative
    phi = np.exp(np.minimum(log, 500))
    return np.stack([np.r_[phi[0], phi[:-1], phi[-1]], np.r_[phi[0], phi[1:], phi[-1]]])


def count_weight_pieces(partition: StatePartition, allowed_losses: Sequence[float]) -> Array:
    """Return the pieces of each cell in which a tail's weight loses only that tail's allowance.

    The Perron vectors reveal only the slowest region, but any such cell can limit the rate. A cell
    across which log(weight) changes by s loses about s²/2.
    """
    pieces = np.zeros(partition.size - 2)
    for cell in partition.tails:
        steps = _compute_log_weight_steps(partition, cell)
        pieces = np.maximum(pieces, steps / math.sqrt(2 * allowed_losses[cell > 0]))
    return pieces


def _choose_pieces(losses: Array, targets: Array, minimum: Array | float = 1.0) -> Array:
    """Return, for each of `targets`, the pieces of each cell that reduce Σ losses to it.

    The fewest pieces in total are proportional to the cube roots of the losses.
    """
    roots = np.cbrt(losses / (losses.max() or 1.0))
    options = np.rint(np.geomspace(1, 100 * MAX_PIECES, 160)[:, None] * roots).clip(1, MAX_PIECES)
    totals = (losses / options**2).sum(axis=1)
    attainable = np.maximum(targets, 1.1 * totals[-1])
    return np.asarray(np.maximum(options[np.searchsorted(-totals, -attainable)], minimum))


def refine_operator_grid(
    stage: Stage,
    grid: Grid,
    losses: StageLosses,
    min_pieces: Array,
    target: float,
    max_boxes: float,
    max_cells: int,
) -> Grid:
    """Return a finer grid whose loss is about `target`, or else the best within the limits.

    The number of boxes is the product over the axes, so each axis gets an equal share of the loss.
    `min_pieces` is for the state's cells.
    """
    shares = target / (1 + len(losses.noise)) * _RELAXATIONS
    minima = np.ceil(min_pieces / np.sqrt(_RELAXATIONS)[:, None] - 0.2)
    state = _choose_pieces(losses.state, shares, minima)
    noise = [_choose_pieces(np.concatenate(axis), shares) for axis in losses.noise]
    axes = []
    for pieces in (state, *noise):  # an axis that has too many cells does not limit the others
        first = np.argmax(np.append(pieces.sum(axis=1)[:-1] <= max_cells, True))
        axes.append(pieces[np.maximum(np.arange(len(pieces)), first)])
    box_counts = count_discrete_boxes(stage) * math.prod(pieces.sum(axis=1) for pieces in axes)
    if not np.any(is_affordable := box_counts <= max_boxes):
        return grid
    state_pieces, *noise_pieces = (pieces[np.argmax(is_affordable)] for pieces in axes)
    noise_edges = []
    for d, arrays, pieces in zip(stage.continuous.values(), grid.noise, noise_pieces, strict=True):
        by_array = np.split(pieces, np.cumsum([len(edges) - 1 for edges in arrays[:-1]], dtype=int))
        pairs = zip(arrays, by_array, strict=True)
        noise_edges.append(tuple(subdivide_cells(d.support, *pair) for pair in pairs))
    edges = subdivide_cells(stage.source, grid.edges, state_pieces)
    return replace(grid, edges=edges, noise=tuple(noise_edges))
