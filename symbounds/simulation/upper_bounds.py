"""Estimated upper bounds on both distances, from L-lag couplings. No proof uses them.

Biswas, Jacob and Vanetti (2019): let X run L steps ahead of Y from the same start, and let the two
be equal from step τ of Y on. By the triangle inequality over the steps n, n + L, n + 2L, …,

    TV(Pⁿ(x,·), π) ≤ E max(0, ⌈(τ − n)/L⌉)   and   W(Pⁿ(x,·), π) ≤ Σⱼ E‖X(n + jL + L) − Y(n + jL)‖.

Between two starts there is no lag, and the bounds are P(τ > n) and E‖X(n) − Y(n)‖.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from symbounds.chain.step_program import StepProgram
from symbounds.distributions.standard import Floats
from symbounds.simulation.cost import estimate_step_cost
from symbounds.simulation.curve import Curve
from symbounds.simulation.meeting import (
    MAX_ROUNDED_FRACTION,
    Meetings,
    Pilot,
    choose_coupling,
    run_pairs,
    stagger_lags,
)
from symbounds.simulation.modes import find_unvisited_mode
from symbounds.simulation.step_runner import StepRunner

STANDARD_ERRORS = 3.5  # the half-width of an error bar
MIN_PAIRS, MAX_PAIRS = 200, 200_000
EXPECTED_UNMET_PAIRS = 200  # at the tolerance, if the budget allows
BUDGET, EXTENDED_BUDGET = 2.5e9, 6e10  # in the units of `estimate_step_cost`
MAX_STEPS = 30_000
WASSERSTEIN_PAIRS = 2000
ROUNDING_ERROR = 1e-14  # of a gap, relative to the states


@dataclass(frozen=True)
class CouplingEstimate:
    """An estimate of an upper bound on total variation, at the steps `at`.

    Attributes
    ----------
    total_variation : Curve
        `by_step + error` is an upper confidence limit, and `steps` refers to that limit.
    pairs, lag : int
        The number of coupled pairs, and the steps by which one copy of each runs ahead.
    unmet_pairs : int
        The pairs that had not met at the end of the run.
    method : str
        The coupling that the pilot run chose.
    """

    at: tuple[int, ...]
    total_variation: Curve
    pairs: int
    lag: int
    unmet_pairs: int
    method: str


class LaggedPairs:
    """Runs the pairs.

    `notes` explains each estimate or step count that is missing. `refutes_stationarity` is whether
    the lagged copies were found to miss a part of the state space.
    """

    def __init__(
        self,
        program: StepProgram,
        start: Floats,
        against: Floats | None,
        tolerance: float,
        steps: int | None,
        pairs: int | None,
        seed: int,
    ) -> None:
        self.runner = StepRunner(program, np.random.default_rng([seed, 1]))
        self._tolerance, self._steps = tolerance, steps
        self._pilot, lag = choose_coupling(self.runner, start, against, steps or 0)
        self._lag, pilot = lag or 0, self._pilot
        is_usable = pilot.meetings.has_met and lag is not None
        count = (
            (pairs or self._choose_pair_count(pilot)) if is_usable else len(pilot.meetings.times)
        )
        second = np.tile(start[:, None, None], count)
        first = second if against is None else np.tile(against[:, None, None], count)
        if lag and (is_usable or not program.is_scalar):
            for _ in range(lag):
                first = self.runner.advance(first)
            first = stagger_lags(self.runner, first)
        self._states = np.hstack([first, second])
        self._meetings = self._run_pairs() if is_usable else pilot.meetings
        self._has_estimate = is_usable and self._meetings.has_met
        self.notes: list[str] = []
        self.refutes_stationarity = False
        if lag is None:
            self.refutes_stationarity = True
            self.notes.append(
                "Most copies never left the start, so the couplings give no estimate."
            )
        elif not self._has_estimate:
            self._explain_unmet_pairs()
            # A few pairs that take far longer than the pilot have found another mode.
            self.refutes_stationarity = bool(
                is_usable and lag and not self._meetings.is_rounded.any()
            )
        elif lag:
            self._search_modes(first[:, 0])

    def _run_pairs(self) -> Meetings:
        pilot, count = self._pilot, self._states.shape[-1]
        max_steps = min(
            MAX_STEPS, max(30 * pilot.meetings.step_count + 200, 10 * (self._steps or 0))
        )
        variants = np.full(count, pilot.variant)
        meetings = run_pairs(self.runner, pilot.coupling, self._states, variants, max_steps)
        # By chance a gap is sometimes tiny just before a true meeting.
        if meetings.is_rounded.mean() <= MAX_ROUNDED_FRACTION:
            return replace(meetings, is_rounded=np.full(count, False))
        return meetings

    def _choose_pair_count(self, pilot: Pilot) -> int:
        """Fit the budget, but exceed it if the error bars would not resolve the tolerance."""
        cost = self._lag * estimate_step_cost(self.runner)
        cost += pilot.coupling.estimate_pair_cost(pilot.meetings.times.mean() + 1)
        needed = 1.3 * STANDARD_ERRORS**2 / self._tolerance
        if needed > min(MAX_PAIRS, EXTENDED_BUDGET / cost):
            needed = 0
        desired = EXPECTED_UNMET_PAIRS / min(self._tolerance, 0.01)
        count = np.clip(max(needed, min(desired, BUDGET / cost)), MIN_PAIRS, MAX_PAIRS)
        return _round_count(count)

    def _explain_unmet_pairs(self) -> None:
        meetings = self._meetings
        advice = "Simulating more steps extends the lag and the run."
        if meetings.is_rounded.any():
            advice = "Pairs that merged only by rounding do not count as met."
        self.notes.append(
            f"{meetings.unmet_count:,} of {len(meetings.times):,} coupled pairs had not met after "
            f"{meetings.step_count:,} steps, so the couplings give no estimate of total "
            f"variation. {advice}"
        )

    def _search_modes(self, visited: Floats) -> None:
        spacing = math.ceil(self._meetings.times.mean() / 2) + 1
        if mode := find_unvisited_mode(self.runner, visited, spacing):
            name, value = self.runner.program.coordinate_names[mode[0]], mode[1]
            self.refutes_stationarity, self._has_estimate = True, False
            self.notes.append(
                f"Chains from dispersed starts stayed where {name} is near {value:.3g}, which no "
                "coupled pair visited. That mode may have most of the stationary mass, so the "
                "couplings give no estimate."
            )

    @property
    def _last_meeting(self) -> int:
        return self._meetings.step_count if self._has_estimate else 0

    @property
    def horizon(self) -> int | None:
        """The steps after which the pairs show no further convergence, or None if unknown."""
        if self.refutes_stationarity:
            return self._lag
        is_resolved = STANDARD_ERRORS**2 / len(self._meetings.times) < self._tolerance
        return self._last_meeting if self._has_estimate and is_resolved else None

    def estimate_total_variation(self, min_steps: int = 1) -> CouplingEstimate:
        """Estimate at each step up to the last meeting or `min_steps`, unless `steps` was given."""
        times, count = self._meetings.times, len(self._meetings.times)
        last_step = self._steps or max(min_steps, self._last_meeting)
        curve = Curve()
        if self._has_estimate:
            survival = (
                count - np.bincount(times.astype(int), minlength=last_step + 1).cumsum()
            ) / count
            means = _sum_over_lags(survival, self._lag)
            # J² = Σⱼ (2j + 1)·1{J > j} for the integer J = max(0, ⌈(τ − n)/L⌉).
            squares = 2 * _sum_over_lags(means, self._lag) - means
            errors = _compute_errors(
                squares - means**2, count, _compute_typical_value(means, squares, 1)
            )
            curve = self._make_curve(
                "total variation", np.minimum(means, 1), errors, count, last_step
            )
        method = self._pilot.coupling.describe_variant(self._pilot.variant)
        at = tuple(range(1, last_step + 1))
        return CouplingEstimate(at, curve, count, self._lag, self._meetings.unmet_count, method)

    def estimate_wasserstein(self) -> Curve:
        """Use common random numbers if they contract, and otherwise the pairs that met."""
        if self.refutes_stationarity:
            return Curve()
        min_steps, count = self._steps or max(1, self._last_meeting), len(self._meetings.times)
        has_gaps = self._has_estimate and self._pilot.coupling.step_count == 1
        moments, has_converged = np.zeros((0, 2)), False
        if not (has_gaps and self.runner.targets):
            moments, has_converged = self._run_common_noise(
                min(count, WASSERSTEIN_PAIRS), min_steps
            )
        if has_gaps and not has_converged:
            moments = self._meetings.gap_moments
            means, squares = np.pad(moments, ((0, max(0, min_steps + 1 - len(moments))), (0, 0))).T
            unseen_gap = _compute_typical_value(means, squares, 0)
        elif has_converged or not self._lag:
            (means, squares), count, unseen_gap = moments.T, min(count, WASSERSTEIN_PAIRS), 0
        else:
            return Curve()
        deviations = _sum_over_lags(np.sqrt(np.maximum(squares - means**2, 0)), self._lag)
        errors = _compute_errors(deviations**2, count, unseen_gap)
        errors += ROUNDING_ERROR * (1 + np.linalg.norm(self._states, axis=0).mean())
        means = _sum_over_lags(means, self._lag)
        return self._make_curve(
            "Wasserstein distance", means, errors, count, self._steps or len(means) - 1
        )

    def _run_common_noise(self, count: int, min_steps: int) -> tuple[Floats, bool]:
        """Return the mean and mean square of the gap by step, and whether the gap converged."""
        states, moments = self._states[..., :count], []
        budget_steps = BUDGET / (2 * count * estimate_step_cost(self.runner) + 1e5)
        max_steps = min(MAX_STEPS, int(budget_steps), 4 * self._meetings.step_count + 200)
        for step in range(max(min_steps, self._last_meeting * 2, max_steps) + 1):
            squares = ((states[:, 0] - states[:, 1]) ** 2).sum(0)
            moments.append((np.sqrt(squares).mean(), squares.mean()))
            # A slow chain stays near its lagged copy, so the gap must also fall by a factor of 100.
            threshold = min(self._tolerance / 20, moments[0][0] / 100)
            if step >= min_steps and moments[-1][0] <= threshold:
                return np.array(moments), True
            states = self.runner.advance(states)
        return np.array(moments[: 1 + max(min_steps, max_steps)]), False

    def _make_curve(
        self, name: str, means: Floats, errors: Floats, count: int, last_step: int
    ) -> Curve:
        """The arrays start at step 0, and may extend past `last_step`."""
        if errors[-1] >= self._tolerance > means[-1] and not (self._steps and means[-1]):
            needed = 1.3 * count * errors[-1] / self._tolerance
            advice = f"about {_round_count(needed):,}" if needed < 1e7 else "over 10,000,000"
            self.notes.append(
                f"{count:,} coupled pairs do not resolve the tolerance in {name}; that needs "
                f"{advice} copies."
            )
        step = int(np.flatnonzero(np.append(True, (means + errors)[1:] >= self._tolerance))[-1]) + 1
        by_step, error = (tuple(a[1 : last_step + 1].tolist()) for a in (means, errors))
        return Curve(by_step, error, step if step <= last_step else None)


def _round_count(count: float) -> int:
    return int(float(f"{count:.2g}"))


def _compute_typical_value(means: Floats, squares: Floats, default: float) -> float:
    """Return the size-weighted mean of the terms of all steps, which ignores those that are 0."""
    return float(squares.sum() / means.sum()) if means.any() else default


def _sum_over_lags(values: Floats, lag: int) -> Floats:
    """Return Σⱼ values[n + j·lag] for each n, or `values` if `lag` is 0."""
    if not lag:
        return values
    rows = np.pad(values, (0, -len(values) % lag)).reshape(-1, lag)
    return np.asarray(rows[::-1].cumsum(0)[::-1].ravel()[: len(values)])


def _compute_errors(variances: Floats, count: int, unseen_value: float) -> Floats:
    """Return the distance to a score confidence limit for a mean.

    It stays positive where all `count` terms are 0: further pairs may contribute `unseen_value`.
    """
    offset = unseen_value * STANDARD_ERRORS**2 / (2 * count)
    return np.asarray(
        offset + np.sqrt(STANDARD_ERRORS**2 * np.maximum(variances, 0) / count + offset**2)
    )
