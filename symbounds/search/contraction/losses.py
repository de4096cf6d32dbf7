"""Floating-point estimates of the loss of the second-order operator, by cell of each axis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp

from symbounds.certify.contraction.majorants import LineMajorants
from symbounds.certify.contraction.noise import NoiseEdges, make_noise_cells
from symbounds.certify.contraction.operator import StageOperator
from symbounds.certify.contraction.partition import StatePartition, to_linear
from symbounds.chain.stage import X
from symbounds.interval.arrays import Array, Interval, ignore_float_errors
from symbounds.interval.boxes import Cells
from symbounds.search.contraction.floats import compile_stage_expression
from symbounds.search.contraction.perron import compute_cell_means

SAMPLE_COUNT = 64  # of each discrete noise
MIN_IMAGE = 1e-200  # a smaller bound is only the allowance for underflow


@dataclass(frozen=True)
class Losses:
    """The excess of log(rate) that is attributed to each bounded cell. All entries sum to it."""

    source: Array
    target: Array
    noise: list[tuple[Array, ...]]  # nested like the edges of the continuous noises


def compute_log_weight(partition: StatePartition, tail_cell: int, y: Array) -> Array:
    """Return the logarithm of one tail's weight at y."""
    tail, (k, a) = partition.tails[tail_cell], map(float, partition.get_weight(tail_cell))
    t = np.abs((y - float(tail.origin)) / float(tail.offset)) ** tail.direction
    return np.asarray(np.nan_to_num(a * np.log(t)) + k * np.sign(tail.edge) * (y - tail.edge))


@ignore_float_errors
def estimate_losses(
    operator: StageOperator, noise: Sequence[NoiseEdges], h: Array, image: Array, sensitivity: Array
) -> Losses:
    """Attribute the excess of `image` over 𝓛h, relative to `image` and weighted by `sensitivity`.

    Each pass takes every source cell and every cell of one noise, with random cells of the others.
    """
    stage, source, rng = operator.stage, operator.source, np.random.default_rng(0)
    cells, probabilities = {}, {}
    for w, distribution in stage.noise:
        cells[w] = Interval.of(distribution.make_stratified_sample(SAMPLE_COUNT))
        probabilities[w] = np.full(SAMPLE_COUNT, 1 / SAMPLE_COUNT)
    for (w, distribution), arrays in zip(stage.continuous.items(), noise, strict=True):
        parts = [c for c in make_noise_cells(distribution, arrays) if isinstance(c.piece, Cells)]
        probabilities[w] = np.concatenate([part.probability.hi for part in parts])
        cells[w] = Interval(*(np.concatenate([e[i] for e in arrays]) for i in np.s_[:-1, 1:]))
    edges = np.pad(source.edges, 1, "edge")[:, None]  # a tail is represented by its edge
    means = compute_cell_means(image)
    row_weights = np.where(means > MIN_IMAGE, sensitivity / means, 0.0)[:, None]
    source_losses, target_losses = np.zeros(source.size), np.zeros(operator.target.size)
    noise_losses: list[tuple[Array, ...]] = []
    passes = list(stage.continuous) or list(cells)[:1] or [None]
    for w in passes:
        weights = row_weights * probabilities.get(w, np.ones(1))
        sides = {X: Interval(edges[:-1], edges[1:])}
        for v, p in probabilities.items():
            sides[v] = (
                cells[v] if v == w else cells[v][rng.choice(len(p), weights.shape, p=p / p.sum())]
            )
        by_variable, by_target, target_cells = _estimate_box_losses(operator, to_linear(h), sides)

        def weigh_losses(losses: Array, weights: Array = weights) -> Array:
            return np.asarray(np.nan_to_num(losses * weights, posinf=0.0))

        source_losses += weigh_losses(by_variable[X]).sum(axis=1)
        target_losses += np.bincount(
            target_cells.ravel(), weigh_losses(by_target).ravel(), len(target_losses)
        )
        if w in stage.continuous:
            ends = np.cumsum([len(e) - 1 for e in noise[len(noise_losses)]])
            noise_losses.append(
                tuple(np.split(weigh_losses(by_variable[w]).sum(axis=0), ends[:-1]))
            )
    target_losses = target_losses[1:-1] / len(passes) + _estimate_tail_losses(
        operator, h, row_weights[:, 0]
    )
    return Losses(source_losses[1:-1] / len(passes), target_losses, noise_losses)


def _estimate_box_losses(
    operator: StageOperator, h: Array, sides: dict[sp.Symbol, Interval]
) -> tuple[dict[sp.Symbol, Array], Array, Array]:
    """Return each box's loss by variable, its loss that is due to a target cell, and that cell."""
    stage, target = operator.stage, operator.target
    f, slope = (compile_stage_expression(stage, expr) for expr in (stage.f, stage.slope))
    centre = {v: side.lo / 2 + side.hi / 2 for v, side in sides.items()}
    shape = np.broadcast_shapes(*(c.shape for c in centre.values()))
    y, s = np.broadcast_to(f(*centre.values()), shape), np.abs(slope(*centre.values()))
    differences = {}  # the first and the second difference of f and of |f′|, by variable
    for v in (X, *stage.continuous):
        radius = 0.499 * (sides[v].hi - sides[v].lo)  # a kink on an edge causes no loss
        points = [{**centre, v: centre[v] + offset}.values() for offset in (-radius, radius)]
        (y0, y1), (s0, s1) = ([g(*point) for point in points] for g in (f, slope))
        s0, s1 = np.abs(s0), np.abs(s1)
        differences[v] = tuple(map(np.abs, (y1 - y0, y0 + y1 - 2 * y, s1 - s0, s0 + s1 - 2 * s)))
    width = np.nan_to_num(sum(d[0] for d in differences.values()))
    slope_width = sum(d[2] for d in differences.values())
    first, last = target.locate_cells(Interval(y - width / 2, y + width / 2))
    low, high = (np.clip(i, 1, target.size - 2) for i in (first, last))
    keys, inverse = np.unique(low * target.size + high, return_inverse=True)
    majorants = LineMajorants(target.edges, keys // target.size - 1, keys % target.size - 1)
    (upper, m), (negated, _) = (majorants.bound_lines(h[:, 1:-1], sign) for sign in (1, -1))
    value, gap, m = (a[inverse] for a in ((upper - negated) / 2, (upper + negated) / 2, np.abs(m)))
    span = target.edges[high] - target.edges[low - 1]
    per_width = (gap * s + m * slope_width / 4) / np.maximum(span, width)
    losses = {
        v: per_width * dy + m * (2 * s * ddy / span + ds / 4) + value * dds / 2
        for v, (dy, ddy, ds, dds) in differences.items()
    }
    by_target = per_width * np.maximum(span - width, 0.0)
    for cell in target.tails:  # there the loss depends on the change of log(weight(f)·|f′|)
        if np.any(reaches_tail := (last if cell else first) == cell):
            by_target = np.where(reaches_tail, 0.0, by_target)
            value = h[0, cell] * np.exp(compute_log_weight(target, cell, y)) * s
            for v, (dy, _, ds, _) in differences.items():
                ends = (compute_log_weight(target, cell, y + sign * dy / 2) for sign in (1, -1))
                change = np.abs(np.subtract(*ends)) + ds / s
                loss = value * np.minimum(change**2 / 4, change / 2)
                losses[v] = np.where(reaches_tail, loss, losses[v])
    return losses, by_target, (low + high) // 2


def _estimate_tail_losses(operator: StageOperator, h: Array, row_weights: Array) -> Array:
    """Return the losses that boxes which reach a tail attribute to the target's inner cells.

    Such a box uses the maximum of h/weight on a range, so its loss is that of the widest cell.
    """
    target, bounds, n = operator.target, operator.unexpanded, operator.target.size
    by_column = (row_weights @ bounds.matrices[0]) * bounds.reduce_ranges(h, np.maximum)
    first, _ = target.decode_columns(bounds.columns)
    _, lower, upper = np.bincount(first, np.nan_to_num(by_column, posinf=0.0), 3 * n).reshape(3, n)
    losses = np.zeros(n - 2)
    for cell in target.tails:
        cumulative = np.cumsum(upper if cell else lower)
        steps = np.abs(np.diff(compute_log_weight(target, cell, target.edges))).clip(max=3)
        excess = np.nan_to_num(steps**2 / 4)
        weights = (cumulative if cell else cumulative[::-1])[1:-1] * excess
        losses += cumulative[-1] * excess * weights / (weights.sum() or 1.0)
    return losses
