"""The one-shot coupling constant: a function ℓ with d_TV(P(x,·), P(y,·)) ≤ |∫ₓʸ ℓ|."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import sympy as sp

from symbounds.certify.contraction.batches import NoisePartition
from symbounds.certify.contraction.noise import NoiseCells
from symbounds.certify.contraction.operator import bound_expectation
from symbounds.certify.contraction.partition import StatePartition
from symbounds.chain.stage import Stage, X, list_factorizations
from symbounds.distributions import ContinuousDistribution
from symbounds.errors import NotProved
from symbounds.expressions.calculus import differentiate, sum_with_common_factors
from symbounds.expressions.conditionals import DISCONTINUOUS_NODES, find_kink
from symbounds.expressions.definedness import list_sign_requirements
from symbounds.interval.arrays import Array, Interval, multiply_up, round_sum_up
from symbounds.interval.ball import evaluate_ball, round_up_to_float
from symbounds.interval.boxes import Cells, Tail
from symbounds.interval.precision import use_precision
from symbounds.interval.sign import find_sign_violation

MAX_PIECES = 16


def _is_piecewise_in(node: sp.Basic, w: sp.Symbol) -> bool:
    if isinstance(node, DISCONTINUOUS_NODES):
        return w in node.args[0].free_symbols
    return w in node.free_symbols and find_kink(node) is not None


def _list_smooth_pieces(stage: Stage, f: sp.Expr, w: sp.Symbol) -> Iterator[sp.Expr]:
    """Yield formulas without kinks or jumps in w, each of which equals f on an interval of w."""
    node = next((n for n in sp.postorder_traversal(f) if _is_piecewise_in(n, w)), None)
    if node is None:
        yield f
        return
    if (kink := find_kink(node)) is None or not _is_lipschitz(stage, kink.gap, w):
        raise NotProved(f"{node} is not proved to have finitely many pieces")
    gap_derivative = differentiate(kink.gap, w)
    is_linear = w not in gap_derivative.free_symbols and not isinstance(node, DISCONTINUOUS_NODES)
    if not (is_linear or _is_nonzero(stage, gap_derivative, w)):
        raise NotProved(f"{kink.gap} is not proved to be monotone in {w}")
    for branch in (kink.above, kink.below):
        yield from _list_smooth_pieces(stage, f.xreplace({node: branch}), w)


def _is_nonzero(stage: Stage, expr: sp.Expr, w: sp.Symbol) -> bool:
    """Return whether `expr` is proved continuous and nonzero on the whole support of w."""
    domains = {**stage.ranges, w: replace(stage.ranges[w], punctured=False)}
    return not (expr.has(*DISCONTINUOUS_NODES) or find_sign_violation("nonzero", expr, domains))


def _is_lipschitz(stage: Stage, expr: sp.Expr, w: sp.Symbol) -> bool:
    """Return whether `expr` is proved defined and locally Lipschitz in w on its whole support."""
    support = replace(stage.ranges[w], punctured=False)
    domains = {**stage.ranges, X: stage.source.interior, w: support}
    requirements = list_sign_requirements(expr, w)
    return not any(find_sign_violation(sign, argument, domains) for sign, argument in requirements)


@lru_cache(maxsize=256)
def derive_velocities(stage: Stage, w: sp.Symbol) -> tuple[sp.Expr, ...] | None:
    """Return v with ∂ₓf = v·∂_wf for each piece of the map, or None if w gives no ℓ.

    An outer function that is free of x and w cannot increase total variation (Theorem 3).
    """
    stage = replace(stage)  # a copy, because the search calls this function too
    inner_maps = [inner for inner, _ in list_factorizations(stage.f) if w in inner.free_symbols]
    simplest, velocities = min([stage.f, *inner_maps], key=sp.count_ops), []
    try:
        for index, f in enumerate(_list_smooth_pieces(stage, simplest, w)):
            if index >= MAX_PIECES:
                return None
            if (slope := differentiate(f, X)) == 0:
                continue
            if (noise_derivative := differentiate(f, w)) == 0:
                return None
            velocities.append(slope / noise_derivative)
            # A pole of the factor that is free of w makes ℓ infinite only on the pole's cells.
            _, noise_factor = velocities[-1].as_independent(w, as_Add=False)
            if not (_is_lipschitz(stage, f, w) and _is_lipschitz(stage, noise_factor, w)):
                return None
    except NotProved:
        return None
    return tuple(velocities)


def make_density_atoms(distribution: ContinuousDistribution, points: Sequence[float]) -> NoiseCells:
    """Return one degenerate cell per point, with an upper bound on the density as its mass."""
    with use_precision(128):
        densities = [round_up_to_float(distribution.enclose_density(float(w))) for w in points]
    cells = Cells(Interval.of(np.array(points)))
    return NoiseCells(distribution, cells, Interval.of(np.array(densities)))


def _bound_variation(
    stage: Stage, w: sp.Symbol, v: sp.Expr, source: StatePartition, noise: NoisePartition
) -> Array:
    """Bound the mean total variation of w ↦ v·p, extended by 0 outside the support.

    It is ∫|(vp)′| plus a jump at each endpoint, which is at most |vp|(edge) + ∫_tail |(vp)′|.
    """
    distribution = stage.continuous[w]

    def bound_integral(expr: sp.Expr, pieces: list[NoiseCells]) -> Array:
        cells = {**noise, w: pieces}
        return bound_expectation(stage, source, cells, lambda batch: batch.enclose_magnitude(expr))

    derivative = sum_with_common_factors([differentiate(v, w), v * distribution.compute_score(w)])
    tails = [cells for cells in noise[w] if isinstance(cells.piece, Tail)]
    edges = [cells.piece.edge for cells in tails if isinstance(cells.piece, Tail)]
    at_edges = make_density_atoms(distribution, edges)
    integrals = bound_integral(derivative, noise[w]) + bound_integral(derivative, tails)
    return round_sum_up(integrals + bound_integral(v, [at_edges]), 3)


def bound_coupling_constant(stage: Stage, source: StatePartition, noise: NoisePartition) -> Array:
    """Return ℓ by cell: the minimum over the continuous noises of ½·E[variation of v·p], or ∞.

    Restricting v·p to an interval does not increase its variation, so the pieces' bounds add.
    """
    ell = np.zeros(source.size)
    for probability, branch in stage.branches:
        minimum = np.full(source.size, np.inf if branch.slope != 0 else 0.0)
        branch_noise = {w: noise[w] for w, _ in branch.noise}
        for w in branch.continuous:
            if (velocities := derive_velocities(branch, w)) is not None:
                terms = (_bound_variation(branch, w, v, source, branch_noise) for v in velocities)
                total = round_sum_up(sum(terms, np.zeros(1)), len(velocities))
                minimum = np.minimum(minimum, total)
        ell += multiply_up(minimum, round_up_to_float(evaluate_ball(probability / 2)))
    return round_sum_up(ell, len(stage.branches))
