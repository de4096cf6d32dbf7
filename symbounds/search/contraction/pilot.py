"""A seeded simulation that estimates the range of the state and the spectral radius of 𝓛."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import sympy as sp

from symbounds.chain.stage import Stage
from symbounds.interval.arrays import Array
from symbounds.interval.axis import get_inner_bounds
from symbounds.search.contraction.floats import compile_stage_expression

PARTICLE_COUNT = 600
MIN_STEPS, MAX_STEPS = 64, 2**15
SNAPSHOT_COUNT = 32  # the most steps that one window of the simulation records
MAX_MAGNITUDE = 1e60

type Window = list[Array]  # the recorded states at the source of each stage


@dataclass(frozen=True)
class PilotRun:
    """Samples of the state at the source of each stage, in three phases of the simulation."""

    transient: Window  # the path from the start to the bulk of the limit law
    stationary: Window
    weighted: Window  # of particles resampled in proportion to |f′|
    spectral_radius: float  # the growth rate of those weights
    mixing_steps: int  # the length of the transient, within a factor of about 2
    has_converged: bool

    @property
    def contracting_radius(self) -> float:
        """The spectral radius, moved into the range in which it is plausible for a proof."""
        return float(np.clip(self.spectral_radius, 1e-6, math.exp(-0.25 / self.mixing_steps)))


class _Particles:
    """Independent copies of a chain."""

    def __init__(self, stages: Sequence[Stage], starts: Sequence[float]) -> None:
        self._rng = np.random.default_rng(0)
        self._stages = [
            (
                compile_stage_expression(stage, stage.f),
                compile_stage_expression(stage, stage.slope),
                [d.make_sampler(self._rng) for _, d in stage.noise],
                np.clip(get_inner_bounds(stage.target), -MAX_MAGNITUDE, MAX_MAGNITUDE),
            )
            for stage in stages
        ]
        self._states = np.resize(np.array(starts, float), PARTICLE_COUNT)

    def simulate_window(
        self, step_count: int, weights: Array | None = None
    ) -> tuple[Window, float]:
        """Return the states at evenly spaced steps, and the mean logarithmic growth of `weights`.

        Each step multiplies `weights` in place by |f′|. Particles are resampled when they vary.
        """
        snapshots: list[list[Array]] = [[] for _ in self._stages]
        x, stride, log_growth = self._states, math.ceil(step_count / SNAPSHOT_COUNT), 0.0
        for step in range(step_count):
            for recorded, (f, slope, samplers, (lo, hi)) in zip(
                snapshots, self._stages, strict=True
            ):
                if step % stride == 0:
                    recorded.append(x)
                noise = [sample(PARTICLE_COUNT) for sample in samplers]
                if weights is not None:
                    weights *= np.fmin(np.fmax(np.abs(slope(x, *noise)), 0.0), MAX_MAGNITUDE)
                x = np.fmin(np.fmax(f(x, *noise), lo), hi)
            if weights is not None:
                mean = weights.sum() / PARTICLE_COUNT
                log_growth += np.log(mean)
                weights[:] = weights / mean if 0 < mean < np.inf else 1.0
                if weights @ weights > 1.1 * PARTICLE_COUNT:
                    positions = np.arange(PARTICLE_COUNT) + self._rng.random()
                    x = x[np.searchsorted(np.cumsum(weights)[:-1], positions)]
                    weights[:] = 1.0
        self._states = x
        return list(map(np.concatenate, snapshots)), log_growth / step_count


def _is_same_distribution(earlier: Array, later: Array, start: float) -> bool:
    """Compare quantiles, with a tolerance both in probability and in value."""
    probabilities = np.array([0.1, 0.5, 0.9])
    low, median, high = quantiles = np.quantile(later, probabilities)
    below, above = np.quantile(earlier, [probabilities - 0.025, probabilities + 0.025])
    tolerance = 0.03 * (high - low) + 1e-22 * abs(start - median) + 1e-14 * abs(median)
    return bool(np.all((below - tolerance <= quantiles) & (quantiles <= above + tolerance)))


def _simulate_chain(stages: Sequence[Stage], starts: Sequence[float]) -> PilotRun:
    """Double the number of steps until the last half of them looks like the quarter before it."""
    particles, step_count = _Particles(stages, starts), MIN_STEPS
    windows = [particles.simulate_window(MIN_STEPS // n)[0] for n in (4, 4, 2)]
    while not (has_converged := _is_same_distribution(windows[-2][0], windows[-1][0], starts[0])):
        if step_count == MAX_STEPS:
            break
        windows.append(particles.simulate_window(step_count)[0])
        step_count *= 2
    transient = list(map(np.concatenate, zip(*windows[: -2 if has_converged else -1], strict=True)))
    weights, weighted_steps = np.ones(PARTICLE_COUNT), max(step_count // 4, 32)
    particles.simulate_window(weighted_steps // 2, weights)
    weighted, log_growth = particles.simulate_window(weighted_steps, weights)
    radius = float(np.exp(log_growth))
    return PilotRun(transient, windows[-1], weighted, radius, step_count // 4, has_converged)


@lru_cache(maxsize=1)  # `choose_centre` often needs the same run as the search
def run_pilot(stages: tuple[Stage, ...], starts: tuple[float, ...]) -> PilotRun:
    """Simulate the chain. If `starts` are too far out to reach the bulk, look for it from 0."""
    pilot = _simulate_chain(stages, starts)
    origin = float(np.clip(0.0, *get_inner_bounds(stages[0].source)))
    low, median, high = np.quantile(pilot.stationary[0], [0.1, 0.5, 0.9])
    if pilot.has_converged or abs(median - origin) + (high - low) / 2 >= abs(starts[0] - origin):
        return pilot
    if not (restarted := _simulate_chain(stages, [origin])).has_converged:
        return pilot
    paths = [
        np.append(transient, np.linspace(np.median(last), np.median(bulk), len(transient)))
        for transient, last, bulk in zip(
            pilot.transient, pilot.stationary, restarted.stationary, strict=True
        )
    ]
    return replace(restarted, transient=paths, mixing_steps=MAX_STEPS)


def choose_centre(step: Stage, starts: tuple[float, ...]) -> sp.Rational:
    """Return the origin of the checker's coordinate.

    Tail weights are powers of the distance to it, and doubles are densest near it. On the real
    line it is a short decimal in the bulk of the pilot run. Otherwise it is 0 or an endpoint.
    """
    if endpoints := [e for e in (step.source.lo, step.source.hi) if e.is_finite]:
        candidates = [e for e in endpoints if e.is_Rational and max(abs(e.p), e.q) < 10**60]
        candidates += [sp.S.Zero] * (len(endpoints) == 2 or not candidates)
        return min(
            candidates, key=lambda c: (0 in endpoints and c != 0, sp.count_ops(step.recentre(c).f))
        )
    pilot = run_pilot((step.recentre(sp.S.Zero),), starts)
    low, median, high = np.quantile(pilot.stationary[0], [0.02, 0.5, 0.98])
    if not pilot.has_converged or not 1e-40 < abs(median) < 1e40 or abs(median) < high - low:
        return sp.S.Zero
    decimals = (f"{median:.{digits}g}" for digits in range(1, 15))
    return sp.Rational(next((d for d in decimals if low <= float(d) <= high), f"{median:.14g}"))
