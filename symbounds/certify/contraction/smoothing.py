"""The smoothing of a test function by one stage's noise (Theorem 6 of docs/distances.md).

If |G′| ≤ h, then x ↦ E G(f(x)) is the sum of a smooth part, with a bounded second derivative, and
a rough part, whose first derivative is small if the noise has a density.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import sympy as sp

from symbounds.certify.contraction.batches import (
    BoxBatch,
    NoisePartition,
    count_terms_per_row,
    iterate_batches,
)
from symbounds.certify.contraction.cache import ArrayGroup
from symbounds.certify.contraction.matrix import RangeMatrices, SparseEntries, assemble_csr_arrays
from symbounds.certify.contraction.one_shot import make_density_atoms
from symbounds.certify.contraction.operator import enclose_weighted_batch
from symbounds.certify.contraction.partition import StatePartition
from symbounds.chain.stage import Stage, X, list_factorizations
from symbounds.errors import NotProved
from symbounds.expressions.calculus import differentiate, sum_with_common_factors
from symbounds.expressions.conditionals import find_jumps
from symbounds.interval.arrays import Array, round_sum_up
from symbounds.interval.boxes import Cells


@dataclass(frozen=True)
class _Integrands:
    """The terms of an integration by parts in the noise `w`, for f = o(u) and q = (∂ₓu)²/∂_wu."""

    w: sp.Symbol
    interior: sp.Expr  # o′(u)·(∂ₓ²u − ∂_wq − q·∂_w log p)
    boundary: sp.Expr  # o′(u)·q
    premises: tuple[sp.Expr, ...]  # u, ∂ₓu and q, which must be Lipschitz in x and w


@lru_cache(maxsize=256)
def _derive_integrands(branch: Stage) -> _Integrands | None:
    """Return the integrands for the noise with the simplest inner map u, or None."""
    pairs = [(branch.f, X), *list_factorizations(branch.f)]
    for u, outer in sorted(pairs, key=lambda pair: sp.count_ops(pair[0])):
        for w, distribution in branch.continuous.items():
            try:
                slope, noise_slope = differentiate(u, X), differentiate(u, w)
                if noise_slope == 0 or find_jumps(sp.Tuple(u, slope, noise_slope), w):
                    continue
                q, outer_slope = slope**2 / noise_slope, differentiate(outer, X).xreplace({X: u})
                score = distribution.compute_score(w)
                terms = [differentiate(slope, X), -differentiate(q, w), -q * score]
            except NotProved:
                continue
            interior = outer_slope * sum_with_common_factors(terms)
            return _Integrands(w, interior, outer_slope * q, (u, slope, q))
    return None


class StageSmoothing:
    """Bounds on both parts for one stage. The arrays are from `compute_smoothing_arrays`."""

    def __init__(self, target: StatePartition, rough: ArrayGroup, smooth: ArrayGroup) -> None:
        self.term_count, self.is_singular = int(rough[0][0]), smooth[0]
        self.parts = [RangeMatrices(arrays[1:], target) for arrays in (rough, smooth)]

    def bound_derivatives(self, h: Array) -> tuple[Array, Array]:
        """Return bounds on |rough part′| and |smooth part″| on the source's inner cells."""
        slope, curvature = (
            round_sum_up(part.matrices[0] @ part.reduce_ranges(h, np.maximum), self.term_count)
            for part in self.parts
        )
        return slope, np.where(self.is_singular, np.inf, curvature)


def compute_smoothing_arrays(
    stage: Stage, source: StatePartition, target: StatePartition, noise: NoisePartition
) -> Iterator[ArrayGroup]:
    """Yield the arrays of the rough and of the smooth part.

    The smooth part is the expectation over the bounded boxes of each branch that has integrands.
    """
    indices = np.zeros(0, int)
    empty = SparseEntries(indices, indices, indices, (np.zeros(0),))
    rough, smooth, is_singular = [empty], [empty], np.zeros(source.size, bool)
    for batch in iterate_batches(stage, {1: source.pieces[1]}, noise):
        integrands = None if batch.boxes.tails else _derive_integrands(replace(batch.branch))
        if integrands is None:
            rough += enclose_weighted_batch(batch, source, target, batch.branch.slope)
            continue
        is_singular[batch.rows.ravel()] |= ~_is_regular(batch, integrands)
        smooth += enclose_weighted_batch(batch, source, target, integrands.interior)
        boundary = _select_boundary(batch, integrands.w)
        smooth += enclose_weighted_batch(boundary, source, target, integrands.boundary)
    term_count = np.array([9 * len(stage.branches) * count_terms_per_row(noise)])
    yield term_count, *assemble_csr_arrays(rough, source.size, target)
    yield is_singular, *assemble_csr_arrays(smooth, source.size, target)


def _is_regular(batch: BoxBatch, integrands: _Integrands) -> Array:
    """Return, for each row, whether the premises are Lipschitz on all of its closed boxes."""
    boxes, result = batch.boxes, np.ones((), bool)
    for expr in integrands.premises:
        for variable in (X, integrands.w):
            result = result & boxes._is_lipschitz(expr, variable, boxes)
    return np.asarray(batch.broadcast_array(result).reshape(boxes.shape[0], -1).all(axis=1))


def _select_boundary(batch: BoxBatch, w: sp.Symbol) -> BoxBatch:
    """Replace the cells of `w` by their two outermost edges, each weighted by the density."""
    cells, boxes = batch.noise[w], batch.boxes
    assert isinstance(cells.piece, Cells)
    edges = [cells.piece.intervals.lo[0], cells.piece.intervals.hi[-1]]
    atoms = make_density_atoms(batch.branch.continuous[w], edges)
    index = np.arange(2).reshape([2 if v == w else 1 for v in boxes.index])
    boxes = replace(boxes, sides={**boxes.sides, w: atoms.piece}, index={**boxes.index, w: index})
    return replace(batch, boxes=boxes, noise={**batch.noise, w: atoms})
