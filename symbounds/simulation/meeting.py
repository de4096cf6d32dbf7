"""Meeting times of coupled pairs, and the pilot run that chooses the coupling and the lag."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from symbounds.distributions.standard import Floats
from symbounds.errors import InputError
from symbounds.simulation.block_coupling import BlockCoupling, build_block_couplings
from symbounds.simulation.cost import estimate_step_cost
from symbounds.simulation.draw_coupling import DrawCoupling, find_carried_coordinates
from symbounds.simulation.step_runner import StepRunner
from symbounds.simulation.values import Mask

type Coupling = DrawCoupling | BlockCoupling

MIN_LAG = 16
MIN_PILOT_PAIRS, MAX_PILOT_PAIRS = 24, 128  # for each variant
MIN_PILOT_STEPS, MAX_PILOT_STEPS = 256, 10_000
PILOT_BUDGET = 3e9  # in the units of `estimate_step_cost`
STATEMENT_OVERHEAD = 6e4
EQUALITY_TOLERANCE, SMALL_GAP = 4e-15, 1e-11  # relative
RUNNER_UP_FACTOR = 1.3  # the last meeting is noisy, so the other variants get more steps
MAX_ROUNDED_FRACTION = 0.01


@dataclass(frozen=True)
class Meetings:
    """The result of running pairs for `step_count` steps.

    `times` is infinite for a pair that has not met. `is_rounded` marks the pairs in which rounding
    closed a small gap. `gap_moments` has the mean and mean square of the Euclidean gap by block.
    """

    times: Floats
    is_rounded: Mask
    step_count: int
    gap_moments: Floats

    @property
    def unmet_count(self) -> int:
        return int((np.isinf(self.times) | self.is_rounded).sum())

    @property
    def has_met(self) -> bool:
        return not self.unmet_count

    def select_pairs(self, mask: Mask) -> Meetings:
        """Keep the meetings of some pairs. `gap_moments` still refers to all."""
        step_count = int(min(self.step_count, self.times[mask].max()))
        return Meetings(self.times[mask], self.is_rounded[mask], step_count, self.gap_moments)


def run_pairs(
    runner: StepRunner, coupling: Coupling, states: Floats, variants: np.ndarray, max_steps: int
) -> Meetings:
    """Advance the pairs for `max_steps` steps, or until soon after some variant has all met.

    A pair is dropped when it meets: from then on its copies share all random numbers.
    """
    is_carried = find_carried_coordinates(runner)
    times, is_rounded = np.full(len(variants), np.inf), np.full(len(variants), False)
    active, step, moments = np.arange(len(variants)), 0, []
    variant_count = len(np.unique(variants))
    gaps = np.abs(states[:, 0] - states[:, 1])
    while True:
        squares = (gaps**2).sum(0)
        moments.append((np.sqrt(squares).sum() / len(times), squares.sum() / len(times)))
        if not (is_unmet := gaps.any(0)).all():
            times[active[~is_unmet]] = step
            active, states, gaps = active[is_unmet], states[..., is_unmet], gaps[:, is_unmet]
        if len(np.unique(variants[np.isinf(times) | is_rounded])) < variant_count:
            max_steps = min(max_steps, math.ceil(RUNNER_UP_FACTOR * step))
        if step >= max_steps or not len(active):
            return Meetings(times, is_rounded, step, np.array(moments))
        sizes = np.abs(states[:, 0])
        was_small = ((gaps > 0) & (gaps <= SMALL_GAP * sizes + 1e-200))[is_carried]
        states, is_merged = coupling.advance_pairs(states, variants[active])
        step += coupling.step_count
        gaps = np.abs(states[:, 0] - states[:, 1])
        # On a lattice, x + h − h must equal x.
        is_equal = gaps <= EQUALITY_TOLERANCE * np.maximum(sizes, np.abs(states[:, 0]))
        is_rounded[active] |= (was_small & is_equal[is_carried]).any(0) & ~is_merged
        np.copyto(states[:, 1], states[:, 0], where=is_equal)
        gaps[is_equal] = 0


@dataclass(frozen=True)
class Pilot:
    """A variant of a coupling, and its meetings."""

    coupling: Coupling
    variant: int
    meetings: Meetings

    def compute_score(self) -> tuple[float, float]:
        """A lower score is better. The third moment emphasizes the tail, which sets the burn-in."""
        meetings = self.meetings
        return meetings.unmet_count / len(meetings.times), float(np.mean(meetings.times**3))


def choose_coupling(
    runner: StepRunner, start: Floats, against: Floats | None, min_steps: int
) -> tuple[Pilot, int | None]:
    """Return the best pilot run and the lag, which is None if most copies never leave `start`.

    The lag grows until it exceeds all meeting times of the pilot, and is at least `min_steps`.
    It is 0 for a second start.
    """
    cost = estimate_step_cost(runner)
    count = int(np.clip(2e5 / cost, MIN_PILOT_PAIRS, MAX_PILOT_PAIRS))
    step_cost = 20 * count * cost + STATEMENT_OVERHEAD * (len(runner.statements) + 3)
    max_steps = max(
        4 * min_steps, int(np.clip(PILOT_BUDGET / step_cost, MIN_PILOT_STEPS, MAX_PILOT_STEPS))
    )
    initial = lagged = np.tile(start[:, None, None], count)
    has_moved, lag, next_lag = np.full(count, False), 0, MIN_LAG
    while True:
        for _ in range(next_lag - lag):
            lagged = runner.advance(lagged)
            has_moved |= (lagged != initial).any((0, 1))
        lag, couplings = next_lag, _build_couplings(runner, lagged)
        if against is not None:
            second = np.tile(against[:, None, None], count)
            return _compare_couplings(runner, couplings, np.hstack([second, initial]), max_steps), 0
        horizon = min(4 * lag, max_steps)
        pairs = np.hstack([stagger_lags(runner, lagged), initial])
        pilot = _compare_couplings(runner, couplings, pairs, horizon)
        meetings, moves_often = pilot.meetings, has_moved.mean() > 0.5
        if moves_often and meetings.has_met and meetings.step_count <= 1.5 * lag:
            return pilot, max(MIN_LAG, min_steps, math.ceil(1.5 * meetings.step_count))
        is_final = horizon == max_steps or (meetings.is_rounded.mean() > 0.5 and lag > MIN_LAG)
        if is_final and (moves_often or lag >= max_steps):
            return pilot, max(min_steps, lag, meetings.step_count) if moves_often else None
        next_lag = min(
            max_steps,
            max(2 * lag, meetings.step_count) if meetings.has_met and moves_often else 6 * lag,
        )


def stagger_lags(runner: StepRunner, states: Floats) -> Floats:
    """Advance every other copy. A periodic chain meets at a lag that its period divides."""
    return np.where(np.arange(states.shape[-1]) % 2, states, runner.advance(states))


def _build_couplings(runner: StepRunner, states: Floats) -> list[Coupling]:
    """The unit of each coordinate is its typical distance between two independent steps."""
    spreads = np.abs(runner.advance(states) - runner.advance(states))[:, 0]
    scales = np.array([np.median(row[row > 0]) if row.any() else np.inf for row in spreads])
    couplings: list[Coupling] = [DrawCoupling(runner, scales)]
    if find_carried_coordinates(runner).any():
        with suppress(InputError):  # an argument is out of range at a perturbed state
            couplings += build_block_couplings(runner, states[:, 0])
    return couplings


def _compare_couplings(
    runner: StepRunner, couplings: list[Coupling], states: Floats, max_steps: int
) -> Pilot:
    pilots: list[Pilot] = []
    for coupling in couplings:
        max_count = int(PILOT_BUDGET / 60 / (1 + coupling.attempt_cost))
        count = min(states.shape[-1], max(MIN_PILOT_PAIRS, max_count))
        variants = np.repeat(np.arange(len(coupling.variants)), count)
        pairs = np.tile(states[..., :count], len(coupling.variants))
        meetings = run_pairs(runner, coupling, pairs, variants, max_steps)
        for variant in range(len(coupling.variants)):
            selected = meetings.select_pairs(variants == variant)
            pilots.append(Pilot(coupling, variant, selected))
            if selected.has_met:
                max_steps = min(max_steps, math.ceil(RUNNER_UP_FACTOR * selected.step_count))
    return min(pilots, key=Pilot.compute_score)
