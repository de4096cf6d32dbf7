"""The initial, coarse grid of each stage, with its tail weights."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp

from symbounds.certify.contraction.batches import count_boxes_per_row
from symbounds.certify.contraction.enclosures import list_targets
from symbounds.certify.contraction.noise import NoiseEdges
from symbounds.certify.contraction.partition import StatePartition, TailWeight
from symbounds.certify.contraction.witness import Grid
from symbounds.chain.stage import Stage
from symbounds.errors import NotProved
from symbounds.interval.axis import get_outer_bounds
from symbounds.reasons import LimitExceeded
from symbounds.search.contraction.edges import (
    StateSummary,
    extend_noise_edges,
    make_noise_edges,
    summarize_states,
)
from symbounds.search.contraction.pilot import PilotRun
from symbounds.search.contraction.tail_probe import TailProbe
from symbounds.search.contraction.tail_weights import (
    MAX_EDGE_EXPONENT,
    MAX_WORK,
    WeightSearch,
    WeightTrial,
    is_affine_optimum,
)
from symbounds.search.effort import Effort

EXTENTS = (1, 8, 100, 1e4, 1e8)  # of the inner cells, as multiples of the sampled range
MIN_EDGE_EXPONENT = 13  # k·|edge|, for a weight exp(k·|x|) that limits the rate
MAX_HEAVY_INDEX = 3.3
MIN_RATE_TO_DERIVE = 0.97
MAX_CONTINUOUS_NOISES = 3  # in one stage
MAX_INITIAL_BOXES_PER_ROW = 60_000

type DriftSource = Callable[[], list[sp.Expr]]


@dataclass(frozen=True)
class InitialGrids:
    """A coarse grid for each stage, and the rates of one step on the lower and the upper tail."""

    grids: tuple[Grid, ...]
    tail_rates: tuple[float, float]


@dataclass(frozen=True)
class _CoarseModel:
    """What the pilot run says about each stage."""

    stages: Sequence[Stage]
    summaries: Sequence[StateSummary]
    noises: Sequence[tuple[NoiseEdges, ...]]
    radius: float
    max_edge_exponent: float

    def make_partitions(
        self, extent: float, extensions: Sequence[float] = (1, 1)
    ) -> list[StatePartition]:
        return [
            StatePartition(summary.domain, summary.make_edges(extent, len(noise) > 1, extensions))
            for summary, noise in zip(self.summaries, self.noises, strict=True)
        ]

    def make_probes(self, extent: float) -> list[TailProbe]:
        sources = self.make_partitions(extent)
        return list(
            map(TailProbe, self.stages, sources, list_targets(sources), self.noises, strict=True)
        )


def make_initial_grids(
    stages: Sequence[Stage],
    pilot: PilotRun,
    user_drift: sp.Expr | None,
    derive_drifts: DriftSource,
    effort: Effort,
) -> InitialGrids:
    """Return coarse grids with the smallest extent at which the tails contract fast enough.

    Drift functions are formulas in the centred state. `derive_drifts` is called only if the
    numerical search leaves a tail that limits a rate near 1.
    """
    noises = list(map(make_noise_edges, stages, pilot.stationary, strict=True))
    _check_noise_limits(stages, noises)
    samples = pilot.stationary, pilot.transient, pilot.weighted
    summaries = list(map(summarize_states, (s.source for s in stages), *samples, strict=True))
    # Over a transient of T steps, n cells lose (K/n)² per step for K = k·|edge|, and φ gains K/T.
    max_exponent = effort.max_distant_cells**2 / pilot.mixing_steps / 3
    max_exponent = float(np.clip(max_exponent, MIN_EDGE_EXPONENT, MAX_EDGE_EXPONENT))
    model = _CoarseModel(stages, summaries, noises, pilot.contracting_radius, max_exponent)
    best, extent, probes = _search_extents(model, pilot, user_drift)
    edges = probes[0].source.edges
    is_limiting = max(map(best.bound_step_rate, (0, 1))) > max(best.radius, MIN_RATE_TO_DERIVE)
    if user_drift is None and is_limiting and not is_affine_optimum(best, probes):
        minima = probes[0].find_minimum_weights(with_coupling=True)
        for drift in derive_drifts():
            trial = _choose_weights(model, probes, drift)
            exponent = float(max(trial.weights[0]).k) * np.abs(edges).max()
            bounds_coupling = all(map(operator.ge, trial.weights[0], minima, strict=True))
            if (
                trial.rate < best.rate
                and exponent <= max_exponent
                and (bounds_coupling or best.rate >= 1)
            ):
                best = trial
    extensions = [_compute_extension(best, summaries[0], edges[-side], side) for side in (0, 1)]
    grids = []
    rows = zip(
        best.weights, model.make_partitions(extent, extensions), summaries, noises, strict=True
    )
    for stage, (orders, partition, summary, noise) in zip(stages, rows, strict=True):
        noise = extend_noise_edges(stage, noise, float(max(orders).k) * np.ptp(partition.edges))
        low, high = (
            TailWeight(order, _choose_threshold(summary, side, bool(order.k)))
            for side, order in enumerate(orders)
        )
        grids.append(Grid(partition.edges, (low, high), noise, np.zeros(0), noise))
    return InitialGrids(tuple(grids), (best.bound_step_rate(0), best.bound_step_rate(1)))


def _search_extents(
    model: _CoarseModel, pilot: PilotRun, user_drift: sp.Expr | None
) -> tuple[WeightTrial, float, list[TailProbe]]:
    """Return the best weights, with their extent and its probes."""
    radius, work = model.radius, 0
    best: WeightTrial | None = None
    for extent in EXTENTS if user_drift is None else _list_extents(model.summaries[0], user_drift):
        probes, trial = model.make_probes(extent), None
        if best and best.rate < 1:  # search again only if the same weights improve at this extent
            trial = WeightSearch(probes, best.weights, radius).evaluate_weights(best.weights[0], ())
            is_acceptable = best.rate < 1.15 * best.target_rate or max(best.weights[0]).k
            if is_acceptable and trial.rate >= 0.99 * best.rate:
                break
        if not (best and trial) or trial.target_rate < trial.rate < 0.99 * best.rate:
            new_trial = _choose_weights(model, probes, user_drift)
            trial = trial if trial and trial.rate < new_trial.rate else new_trial
        if not best or trial.rate < 0.99 * best.rate:
            best, result = trial, (trial, extent, probes)
        work += sum(probe.work for probe in probes)
        diverges = pilot.spectral_radius > 1.02 or (best.rate == np.inf and extent >= 100)
        is_optimal = best.rate <= 0.95 * best.target_rate or is_affine_optimum(best, probes)
        if is_optimal or (diverges and extent > 1) or work > MAX_WORK:
            break
    return result


def _compute_extension(trial: WeightTrial, summary: StateSummary, edge: float, side: int) -> float:
    """Return the factor by which the cells must pass `edge` to hold the distance between the laws.

    If the weight exp(k·|x|) limits the rate, that distance is spread over several multiples of 1/k.
    If the limit law has the tail index α, the part of its mean beyond t is about t^(1 − α).
    """
    if k := float(trial.weights[0][side].k):
        is_limiting = 0.95 * trial.target_rate < trial.bound_side_rate(side) < 1
        return float(np.clip(MIN_EDGE_EXPONENT / abs(k * edge), 1, 100)) if is_limiting else 1.0
    if (index := summary.tail_indices[side]) > MAX_HEAVY_INDEX:
        return 1.0
    return float(10 ** (2 / max(index - 1.3, 0.2)))  # the estimate of α tends to be too high


def _check_noise_limits(stages: Sequence[Stage], noises: Sequence[Sequence[NoiseEdges]]) -> None:
    for number, (stage, noise) in enumerate(zip(stages, noises, strict=True), 1):
        subject = f"stage {number} of the map" if len(stages) > 1 else "the map"
        for count, unit, maximum in (
            (len(noise), "continuous noises", MAX_CONTINUOUS_NOISES),
            (count_boxes_per_row(stage, noise), "cells of noise", MAX_INITIAL_BOXES_PER_ROW),
        ):
            if count > maximum:
                raise NotProved(LimitExceeded(subject, count, unit, maximum))


def _list_extents(summary: StateSummary, user_drift: sp.Expr) -> list[float]:
    """Return the largest extents over which the formula varies by a factor below 10²⁰."""
    extents: list[float] = []
    for extent in EXTENTS:
        partition = StatePartition(summary.domain, summary.make_edges(extent))
        values = partition.enclose_function(user_drift).hi[1:-1]
        if values.max() < 1e20 * values.min():
            extents.append(extent)
    return extents[2:] or extents[-1:] or [1.0]


def _choose_threshold(summary: StateSummary, side: int, is_exponential: bool) -> float:
    """Return the median, moved away from the point at which a power weight is 0 or infinite."""
    sign, endpoint = 2 * side - 1, get_outer_bounds(summary.domain)[side]
    if np.isfinite(endpoint):
        return endpoint - sign * max(abs(summary.median - endpoint), summary.scale / 2)
    return summary.median if is_exponential else sign * max(sign * summary.median, summary.scale)


def _choose_weights(
    model: _CoarseModel, probes: list[TailProbe], drift: sp.Expr | None
) -> WeightTrial:
    """Return the weights of `drift`, or else the best ones found.

    Prefer weights that also bound ℓ, unless that increases the rate too much.
    """
    limits = model.radius, model.max_edge_exponent
    minima = [probe.find_minimum_weights(with_coupling=False) for probe in probes]
    if drift is not None:
        weights = probes[0].find_bounding_weights(drift)
        return WeightSearch(probes, minima, *limits).evaluate_weights(weights, ())
    coupling_minima = [probe.find_minimum_weights(with_coupling=True) for probe in probes]
    best = WeightSearch(probes, coupling_minima, *limits).optimize_weights()
    if best.rate > 1.1 * best.target_rate and coupling_minima != minima:
        other = WeightSearch(probes, minima, *limits).optimize_weights()
        best = other if other.rate < 0.97 * best.rate else best
    if not best.is_integrable:  # the rate alone may still be provable
        other = WeightSearch(probes, minima, *limits, needs_moment=False).optimize_weights()
        best = min(best, other, key=lambda trial: trial.rate)
    return best
