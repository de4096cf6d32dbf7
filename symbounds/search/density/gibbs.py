"""Grids for a two-block Gibbs sampler, refined until the bounds on the burn-in nearly agree."""

import math
from dataclasses import dataclass

import numpy as np
import sympy as sp
from scipy import special

from symbounds.certify.density.gibbs.blocks import Draw
from symbounds.certify.density.gibbs.checker import (
    bound_log_evidence,
    bound_steps,
    build_checked_model,
    list_starts,
)
from symbounds.certify.density.gibbs.components import MAX_LATENT_CELLS, compute_support_bounds
from symbounds.certify.density.gibbs.model import Model
from symbounds.certify.density.witness import MAX_MAGNITUDE, MAX_NODES, MAX_STEP_COUNT, Witness
from symbounds.certify.method import ProgressCallback
from symbounds.chain.problem import Problem
from symbounds.chain.step_program import StepProgram
from symbounds.errors import NotProved
from symbounds.interval.arrays import Array, ignore_float_errors
from symbounds.interval.axis import get_inner_bounds
from symbounds.reasons import LimitExceeded
from symbounds.search.density.families import QUANTILES
from symbounds.search.density.gibbs_pilot import Pilot, evaluate_arguments, run_pilot

_SCORES = np.linspace(-6, 6, 41)  # of the quantiles of each conditional distribution
_MAX_STATE_CELLS = {"low": 1500, "normal": 6000, "high": 16_000}
_SHORT_PILOT_STEPS, _LONG_PILOT_STEPS = 48, 4096
_MAX_ROUNDS = {"low": 1, "normal": 3, "high": 4}
_DEFICIT_RATIO = {"low": 0.5, "normal": 0.15, "high": 0.08}  # the target, over the tolerance


@dataclass(frozen=True)
class _Profile:
    """The integral of the optimal density of cells, at `points`.

    N cells of equal integral lose a mass of about integral³/(12N²) per step.
    """

    points: Array
    integrals: Array

    def count_cells(self, resolution: float) -> int:
        return int(np.ceil(resolution * self.integrals[-1] ** 1.5))

    def make_nodes(self, count: int) -> Array:
        levels = np.linspace(0, self.integrals[-1], count)
        nodes = np.interp(levels, self.integrals, self.points)
        nodes[[0, -1]] = self.points[[0, -1]]
        return np.asarray(np.sort(np.clip(nodes, self.points[0], self.points[-1])))


@ignore_float_errors
def propose_gibbs(
    problem: Problem[StepProgram], effort: str, progress: ProgressCallback
) -> Witness:
    progress("checking the conditionals", 0.0)
    model, tolerance = build_checked_model(problem), float(problem.tolerance)
    starts = [float(point) for point in list_starts(problem)]
    pilot = run_pilot(model, starts, _SHORT_PILOT_STEPS)
    if not pilot.has_converged:
        if problem.against is None:  # report an improper posterior before a long simulation
            bound_log_evidence(model, _make_witness(model, *_build_profiles(model, pilot), 4, 1))
        pilot = run_pilot(model, starts, _LONG_PILOT_STEPS)
    step_estimate = pilot.estimate_steps(tolerance)
    state, latents = _build_profiles(model, pilot)
    max_resolution = _MAX_STATE_CELLS[effort] / max(state.count_cells(1), 7)
    target = min(tolerance, 0.05) * _DEFICIT_RATIO[effort]
    resolution = math.sqrt(step_estimate / (4 * target))
    round_count = _MAX_ROUNDS[effort] if pilot.has_converged else 1
    for round_index in range(round_count + 1):  # the last only follows an exceeded limit
        progress("propagating the density", round_index / (round_count + 1))
        resolution = max(min(resolution, max_resolution), 1.0)
        witness = _make_witness(model, state, latents, resolution, step_estimate)
        try:
            bounds = bound_steps(problem, witness)
        except NotProved as error:
            if not isinstance(error.reason, LimitExceeded) or round_index == round_count:
                raise
            resolution = max_resolution = resolution * 0.6
            continue
        steps, floor = len(bounds.upper), sum(value >= tolerance for value in bounds.lower) + 1
        is_sharp = bounds.upper[-1] < tolerance and steps - floor <= max(1, 0.08 * floor)
        if is_sharp or round_index + 1 >= round_count or 1.2 * resolution > max_resolution:
            break
        resolution *= 2
    return witness


def _make_witness(
    model: Model, state: _Profile, latents: list[_Profile], resolution: float, step_estimate: int
) -> Witness:
    count = model.latent_count
    nodes = state.make_nodes(min(max(state.count_cells(resolution), 2), MAX_NODES))
    nodes = nodes[np.diff(nodes, prepend=-np.inf) >= 2 / MAX_MAGNITUDE]
    knot_count = min(MAX_NODES // count, 128)
    cell_count = sum(p.count_cells(resolution * math.sqrt(count)) for p in latents) / count
    cell_count = min(cell_count, MAX_LATENT_CELLS // (2 * count), MAX_NODES - 200)
    if not any(latent.draw.distribution.is_continuous for latent in model.latents):
        knot_count = 2
    knots = np.concatenate([profile.make_nodes(knot_count) for profile in latents])
    # One latent needs no tilts: its blocks only keep the matrix banded.
    block_count = round(6 + 3 * math.sqrt(step_estimate)) if count > 1 else len(nodes) // 600 + 1
    return Witness(
        step_count=min(4 * step_estimate + 20, MAX_STEP_COUNT),
        grids={"state": nodes.tolist(), "latent": knots.tolist()},
        settings={
            "subdivision": float(max(math.ceil(cell_count / (knot_count - 1)), 1)),
            "resolution": float(resolution),
            "block_count": float(block_count),
        },
    )


def _select_representatives(values: Array, count: int) -> tuple[Array, Array]:
    """Return flat indices and weights of quantiles of `values`: pooled, and in the first steps."""
    step_count, size = values.shape
    scores = np.linspace(-4.5, 4.5, count)
    ranks = np.rint(special.ndtr(scores) * (values.size - 1)).astype(int)
    indices, weights = [np.argsort(values, axis=None)[ranks]], [np.exp(-(scores**2) / 2)]
    weights[0] /= weights[0].sum()
    ranks = np.rint(np.array([0, 0.1, 0.5, 0.9, 1]) * (size - 1)).astype(int)
    for step in range(min(step_count // 2, count // 4)):
        indices.append(step * size + np.argsort(values[step])[ranks])
        weights.append(np.array([0.02, 0.1, 0.2, 0.1, 0.02]) / step_count)
    return np.concatenate(indices), np.concatenate(weights)


def _build_profiles(model: Model, pilot: Pilot) -> tuple[_Profile, list[_Profile]]:
    count = min(24 + 2 * len(pilot.states), 400)
    indices, weights = _select_representatives(pilot.totals, count)
    inputs = {symbol: values.ravel()[indices] for symbol, values in pilot.inputs.items()}
    update = model.blocks.update
    quantiles = _compute_quantiles(model, update, inputs, len(indices))
    state = _build_profile(update, quantiles[..., 0], weights, *get_inner_bounds(update.support))

    count = max(min(count, 4000 // model.latent_count), 12)
    indices, weights = _select_representatives(pilot.states, count)
    inputs, latents = {model.blocks.state: pilot.states.ravel()[indices]}, []
    for latent in model.latents:
        quantiles = _compute_quantiles(model, latent.draw, inputs, len(indices))
        for i, bounds in enumerate(zip(*compute_support_bounds(model, latent), strict=True)):
            latents.append(_build_profile(latent.draw, quantiles[..., i], weights, *bounds))
    return state, latents


def _compute_quantiles(
    model: Model, draw: Draw, inputs: dict[sp.Symbol, Array], count: int
) -> Array:
    """Return the quantiles at `_SCORES`, indexed by score, representative and element."""
    arguments = evaluate_arguments(model, draw, inputs)
    levels = special.ndtr(_SCORES).reshape(-1, *[1] * (1 + len(draw.shape)))
    quantiles = QUANTILES[draw.distribution.name](levels, *arguments)
    quantiles = np.broadcast_to(quantiles, (len(_SCORES), count, *draw.shape))
    return quantiles.reshape(len(_SCORES), count, -1)


def _build_profile(
    draw: Draw, quantiles: Array, weights: Array, lower: float, upper: float
) -> _Profile:
    """Make the density of cells (Σ weight·density·squared score)^(1/3), over the conditionals."""
    quantiles = np.clip(
        np.nan_to_num(quantiles), max(lower, -MAX_MAGNITUDE), min(upper, MAX_MAGNITUDE)
    )
    points = np.unique(quantiles)
    if not draw.distribution.is_continuous or len(points) < 2:
        endpoints = np.array([max(points[0] - 1, lower), min(points[-1] + 1, upper)])
        return _Profile(endpoints, np.array([0.0, 4.0]))
    middles, cubes = points[:-1] / 2 + points[1:] / 2, np.zeros(len(points) - 1)
    scores = (_SCORES[:-1] + _SCORES[1:]) / 2
    losses = np.exp(-(scores**2) / 2) / math.sqrt(2 * math.pi) * (1 + scores**2) / 2
    for column, weight in zip(quantiles.T, weights, strict=True):
        slopes = np.diff(_SCORES) / np.maximum(np.diff(column), 1 / MAX_MAGNITUDE)
        cubes += weight * np.pad(losses * slopes**3, 1)[np.searchsorted(column, middles)]
    return _Profile(points, np.append(0.0, np.cumsum(np.cbrt(cubes) * np.diff(points))))
