"""Estimates of both distances by step. No proof uses them.

For a state of one number, two ensembles estimate the distances themselves. For a step program,
coupled pairs estimate upper bounds, which are the only estimates for a vector state.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from symbounds.certify.result import DISTANCES
from symbounds.chain.problem import list_coordinates
from symbounds.chain.random_map import RandomMap
from symbounds.chain.statements import IndependentDraw
from symbounds.chain.step_program import StepProgram
from symbounds.display import Displayed
from symbounds.distributions.standard import Floats
from symbounds.errors import InputError
from symbounds.expressions.calculus import differentiate
from symbounds.simulation.curve import Curve
from symbounds.simulation.ensembles import Ensembles, compile_chain_expression
from symbounds.simulation.estimator import Measurement, estimate_distances
from symbounds.simulation.step_runner import MAX_STATE
from symbounds.simulation.upper_bounds import CouplingEstimate, LaggedPairs

MIN_COPIES, MAX_COPIES = 1000, 10_000_000
DEFAULT_COPIES = 100_000
BUDGET = 4e9  # for the ensembles of a step program, in the units of `estimate_step_cost`
MAX_COORDINATES = 20_000_000  # of all copies of a vector state
MAX_STEPS = 10_000
PILOT_COPIES = 4000
PILOT_LAGS = (16, 64, 256, 1024)
GROWTH_RATIO_SAMPLES = 20_000
CONVERGED_RECORD_COUNT = 2  # consecutive records that end a run
LAST_CONSECUTIVE_STEP = 50  # later steps are measured 2 to 4% apart


@dataclass(frozen=True, repr=False)
class Estimate(Displayed):
    """Simulated distances at the steps `at`.

    For a state of one number, the curves estimate the distances, with one standard error, and
    copies that ran `lag` more steps approximate stationarity. For a vector state they estimate
    upper bounds, with the error bars of `coupling`. That is None for a random map.
    """

    chain: RandomMap | StepProgram
    start: sp.Expr
    against: sp.Expr | None
    tolerance: float
    copies: int
    seed: int
    lag: int
    at: tuple[int, ...]
    wasserstein: Curve
    total_variation: Curve
    notes: tuple[str, ...] = ()
    coupling: CouplingEstimate | None = None

    @property
    def is_upper_bound(self) -> bool:
        """Whether the curves estimate upper bounds on the distances."""
        return isinstance(self.start, sp.Tuple)


@dataclass(frozen=True)
class _StepRecord:
    """A distance has converged if it is within its error of 0, or far below the tolerance."""

    step: int
    wasserstein: Measurement
    total_variation: Measurement
    wasserstein_converged: bool
    both_converged: bool


def simulate(
    chain: RandomMap | StepProgram,
    start: sp.Expr,
    *,
    against: sp.Expr | None = None,
    tolerance: float | sp.Rational = 0.01,
    steps: int | None = None,
    copies: int | None = None,
    seed: int = 0,
) -> Estimate:
    """Estimate both distances by step, until they converge or for exactly `steps` steps."""
    if copies is not None and not MIN_COPIES <= copies <= MAX_COPIES:
        raise InputError(f"copies must be between {MIN_COPIES:,} and {MAX_COPIES:,}, not {copies}")
    if steps is not None and not 1 <= steps <= MAX_STEPS:
        raise InputError(f"steps must be between 1 and {MAX_STEPS:,}, not {steps}")
    if seed < 0:
        raise InputError(f"the seed must not be negative, but is {seed}")
    tolerance = float(tolerance)
    if isinstance(chain, RandomMap):
        return _simulate_ensembles(chain, start, against, tolerance, steps, copies, seed)
    if (copies or 0) * len(chain.domains) > MAX_COORDINATES:
        raise InputError(
            f"copies must be at most {MAX_COORDINATES // len(chain.domains):,} for a state of "
            f"length {len(chain.domains)}, not {copies}"
        )
    x, y = (None if p is None else np.array(list_coordinates(p), float) for p in (start, against))
    assert x is not None
    pairs = LaggedPairs(chain.numeric(), x, y, tolerance, steps, copies, seed)
    if chain.is_scalar:
        settings = chain, start, against, tolerance, steps, copies, seed
        estimate = _simulate_ensembles(*settings, pairs.horizon)
        coupling = pairs.estimate_total_variation(estimate.at[-1])
        if pairs.refutes_stationarity:
            curves = {key: replace(getattr(estimate, key), steps=None) for key in DISTANCES}
            estimate = replace(estimate, **curves)
        return replace(estimate, notes=(*estimate.notes, *pairs.notes), coupling=coupling)
    wasserstein = pairs.estimate_wasserstein()
    coupling = pairs.estimate_total_variation(len(wasserstein.by_step))
    notes = (*pairs.notes, *_describe_domain_exit(pairs.runner.state_outside_domain))
    settings = chain, start, against, tolerance, coupling.pairs, seed, coupling.lag
    return Estimate(*settings, coupling.at, wasserstein, coupling.total_variation, notes, coupling)


def _describe_domain_exit(state: float | None) -> list[str]:
    return [] if state is None else [f"A copy left the domain: it reached {state:.6g}."]


def _simulate_ensembles(
    chain: RandomMap | StepProgram,
    start: sp.Expr,
    against: sp.Expr | None,
    tolerance: float,
    steps: int | None,
    copies: int | None,
    seed: int,
    known_horizon: int | None = None,
) -> Estimate:
    """Run two ensembles. A `known_horizon` from coupled pairs replaces the pilot run."""
    numeric = chain.numeric()
    ensembles = Ensembles(numeric, float(start), None if against is None else float(against), seed)
    if known_horizon is None:
        horizon, pilot_converged = _estimate_horizon(ensembles, tolerance)
        max_steps = steps or horizon
    else:
        horizon, pilot_converged = known_horizon + 8, True
        max_steps = steps or min(MAX_STEPS, 2 * horizon)
    lag = max(horizon, steps or 0) if against is None else 0
    copies = copies or _fit_copies(ensembles, lag + 2 * (steps or horizon), DEFAULT_COPIES)
    records = _record_steps(ensembles, copies, lag, max_steps, 0 if steps else tolerance)

    notes, has_reference = [], pilot_converged or against is not None
    if not has_reference:
        notes.append(
            f"The distances had not converged after {horizon:,} steps. The lagged copies may be "
            "far from a stationary distribution, and none may exist."
        )
    if not _has_continuous_noise(numeric):
        notes.append(
            "The noise is discrete. Once the state has more atoms than the copies resolve, "
            "the estimate of total variation is far too low."
        )
    notes += _describe_domain_exit(ensembles.state_outside_domain)
    at = tuple(record.step for record in records)
    threshold = tolerance if has_reference else 0.0  # 0 gives no step count
    wasserstein = _make_curve(at, [record.wasserstein for record in records], threshold)
    total_variation = _make_curve(at, [record.total_variation for record in records], threshold)
    settings = chain, start, against, tolerance, copies, seed, lag
    return Estimate(*settings, at, wasserstein, total_variation, tuple(notes))


def _fit_copies(ensembles: Ensembles, step_count: int, max_copies: int) -> int:
    """Return the copies, in thousands, with which `step_count` steps fit the budget."""
    max_count = BUDGET / max(1, ensembles.step_cost * step_count)
    return max(MIN_COPIES, int(round(min(max_count, max_copies), -3)))


def _has_continuous_noise(chain: RandomMap | StepProgram) -> bool:
    if isinstance(chain, RandomMap):
        return any(distribution.is_continuous for _, distribution in chain.noise)
    draws = (getattr(s.operation, "proposal", s.operation) for s in chain.statements if s.is_random)
    return any(not isinstance(d, IndependentDraw) or d.distribution.is_continuous for d in draws)


def _estimate_horizon(ensembles: Ensembles, tolerance: float) -> tuple[int, bool]:
    """Return about twice the convergence time of a pilot run, and whether that run converged.

    If total variation does not converge, as for x/3 + 2B/3, the Wasserstein distance decides.
    """
    for lag in PILOT_LAGS:
        records = _record_steps(
            ensembles, _fit_copies(ensembles, 6 * lag, PILOT_COPIES), lag, lag, tolerance
        )
        if _has_converged(records):
            return 2 * records[-1].step + 8, True
    last_step = max((r.step for r in records if not r.wasserstein_converged), default=0)
    return (2 * last_step + 8, True) if last_step < lag / 2 else (lag, False)


def _record_steps(
    ensembles: Ensembles, copies: int, lag: int, steps: int, tolerance: float
) -> list[_StepRecord]:
    """Measure up to `steps` steps. If `tolerance` is not 0, stop once both distances converge."""
    trajectory = ensembles.iterate_states(copies, lag)
    threshold = tolerance / 10
    # A slow chain stays near its lagged copy, so the distance must also fall by a factor of 100.
    wasserstein_threshold = min(threshold, _compute_mean_gap(next(trajectory)) / 100)
    records: list[_StepRecord] = []
    for step, states in zip(range(1, steps + 1), trajectory, strict=False):
        if step % math.ceil(step / LAST_CONSECUTIVE_STEP) and step < steps:
            continue
        wasserstein, variation = estimate_distances(states)
        converged = wasserstein.value <= max(wasserstein_threshold, wasserstein.error)
        both_converged = converged and variation.value <= max(threshold, variation.error)
        records.append(_StepRecord(step, wasserstein, variation, converged, both_converged))
        if tolerance and step > CONVERGED_RECORD_COUNT and _has_converged(records):
            break
        if 0 < _compute_mean_gap(states) < max(1e-12 * np.abs(states).mean(), 1 / MAX_STATE):
            break  # rounding would soon merge copies that differ in exact arithmetic
    return records


def _has_converged(records: Sequence[_StepRecord]) -> bool:
    return all(record.both_converged for record in records[-CONVERGED_RECORD_COUNT:])


def _compute_mean_gap(states: Floats) -> float:
    return float(np.abs(states[0] - states[1]).mean())


def _make_curve(at: Sequence[int], measurements: list[Measurement], tolerance: float) -> Curve:
    by_step, error = zip(*measurements, strict=True)
    index = max((i + 1 for i, value in enumerate(by_step) if value >= tolerance), default=0)
    is_resolved = index < len(at) and 2 * error[index] < tolerance
    return Curve(by_step, error, at[index] if is_resolved else None)


def estimate_growth_ratio(chain: RandomMap, phi: sp.Expr, states: Floats) -> tuple[Floats, Floats]:
    """Return φ at each of `states`, and an estimate there of 𝓛φ/φ = E[φ(f)·|f′|]/φ."""
    by_name = {symbol.name: value for symbol, value in (*chain.values, (chain.state, chain.state))}
    phi = phi.xreplace({symbol: by_name[symbol.name] for symbol in phi.free_symbols})
    chain, generator = chain.numeric(), np.random.default_rng(0)
    noise = [d.standard.make_sampler(generator)(GROWTH_RATIO_SAMPLES) for _, d in chain.noise]
    slope = sp.Abs(differentiate(chain.f, chain.state), evaluate=False)
    ratio = phi.xreplace({chain.state: chain.f}) * slope / phi
    functions = [compile_chain_expression(chain, expr) for expr in (phi, ratio)]
    with np.errstate(all="ignore"):
        values, ratios = np.array([[f(x, *noise).mean() for x in states] for f in functions])
    return values, ratios
