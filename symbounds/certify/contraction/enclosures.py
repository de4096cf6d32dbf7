"""The operator and the kernel of a step on given grids, cached by value.

The search and the checker both call these functions. Each call builds new objects around the
cached read-only arrays, so nothing that the search modifies can reach the checker.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from symbounds.certify.contraction.batches import NoisePartition, partition_noise
from symbounds.certify.contraction.cache import ArrayCache
from symbounds.certify.contraction.kernel import (
    DiscretizedKernel,
    StageKernel,
    compute_kernel_arrays,
)
from symbounds.certify.contraction.nodes import Nodes
from symbounds.certify.contraction.noise import NoiseEdges
from symbounds.certify.contraction.operator import (
    ComposedOperator,
    StageOperator,
    compute_operator_arrays,
)
from symbounds.certify.contraction.partition import StatePartition
from symbounds.certify.contraction.smoothing import StageSmoothing, compute_smoothing_arrays
from symbounds.certify.contraction.witness import Grid
from symbounds.chain.stage import Stage
from symbounds.interval.arrays import Array

_CACHE = ArrayCache(max_bytes=128 << 20, min_entries=3)  # the operator, smoothings and kernel
SMOOTHING_NOISE_CELLS = 48


def _make_key(stage: Stage, grid: Grid, noise_edges: Iterable[NoiseEdges]) -> tuple[object, ...]:
    noise = tuple(tuple(edges.tobytes() for edges in arrays) for arrays in noise_edges)
    return replace(stage), grid.edges.tobytes(), grid.weights, noise


def _make_partitions(stages: Sequence[Stage], grids: Sequence[Grid]) -> list[StatePartition]:
    pairs = zip(stages, grids, strict=True)
    return [StatePartition(stage.source, grid.edges, grid.weights) for stage, grid in pairs]


def list_targets[T](sources: Sequence[T]) -> list[T]:
    """Return each stage's target: the next stage's source, or for the last stage the first's."""
    return [*sources[1:], sources[0]]


def enclose_operator(
    stages: Sequence[Stage], grids: Sequence[Grid], order: int = 2
) -> ComposedOperator:
    """Enclose 𝓛 for the composition of `stages`."""
    sources = _make_partitions(stages, grids)
    rows = list(zip(stages, sources, list_targets(sources), grids, strict=True))
    groups = _CACHE.get_or_compute(
        ("operator", order, *(_make_key(stage, grid, grid.noise) for stage, _, _, grid in rows)),
        lambda: (
            compute_operator_arrays(
                replace(stage), source, target, partition_noise(stage, grid.noise), order
            )
            for stage, source, target, grid in rows
        ),
    )
    return ComposedOperator(
        tuple(map(StageOperator, stages, sources, list_targets(sources), groups, strict=True))
    )


def partition_noise_coarsely(
    stage: Stage, noise_edges: Sequence[NoiseEdges], cell_count: int
) -> NoisePartition:
    """Use a subset of the edges: about `cell_count` for a single noise, and fewer for several."""
    count = round((4.5 * cell_count) ** (1 / len(noise_edges))) if noise_edges[1:] else cell_count

    def subsample_edges(edges: Array) -> Array:
        outermost = [*edges[: count // 8], *edges[-(count // 8 + 1) :]]
        return np.union1d(edges[:: 1 + len(edges) // count], outermost)

    return partition_noise(stage, [tuple(map(subsample_edges, e)) for e in noise_edges])


def enclose_smoothings(
    stages: Sequence[Stage], grids: Sequence[Grid]
) -> tuple[StageSmoothing, ...]:
    """Enclose the smoothing by each stage's noise, on the cells of the operator."""
    sources = _make_partitions(stages, grids)
    rows = list(zip(stages, sources, list_targets(sources), grids, strict=True))
    groups = _CACHE.get_or_compute(
        ("smoothing", *(_make_key(stage, grid, grid.noise) for stage, _, _, grid in rows)),
        lambda: chain.from_iterable(
            compute_smoothing_arrays(
                replace(stage),
                source,
                target,
                partition_noise_coarsely(stage, grid.noise, SMOOTHING_NOISE_CELLS),
            )
            for stage, source, target, grid in rows
        ),
    )
    return tuple(map(StageSmoothing, list_targets(sources), groups[::2], groups[1::2], strict=True))


def discretize_kernel(
    stages: Sequence[Stage], grids: Sequence[Grid], order: int
) -> DiscretizedKernel:
    """Discretize the composition of `stages` to the nodes of `grids`."""
    partitions = _make_partitions(stages, grids)
    sources = [Nodes(p, grid.nodes) for p, grid in zip(partitions, grids, strict=True)]
    rows = list(zip(stages, sources, list_targets(sources), grids, strict=True))
    keys = ((_make_key(s, g, g.kernel_noise), g.nodes.tobytes()) for s, _, _, g in rows)
    groups = _CACHE.get_or_compute(
        ("kernel", order, *keys),
        lambda: (
            compute_kernel_arrays(
                replace(stage), source, target, partition_noise(stage, grid.kernel_noise), order
            )
            for stage, source, target, grid in rows
        ),
    )
    return DiscretizedKernel(
        tuple(map(StageKernel, sources, list_targets(sources), groups, strict=True)),
        enclose_smoothings(stages, grids) if order == 2 else (),
    )
