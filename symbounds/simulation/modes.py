"""A search for a region that traps the chain, and that the simulated pairs never visit."""

import numpy as np

from symbounds.distributions.standard import Floats
from symbounds.errors import InputError
from symbounds.simulation.step_runner import StepRunner

PROBE_COUNT = 128
WARMUP_CHECKPOINTS, CHECKPOINT_COUNT = 16, 32
MAX_DISPERSION = 300
MIN_CONFINED_PROBES = 3
MIN_VON_NEUMANN_RATIO = 1.4  # about 2 for independent values, and 6/32 for a random walk


@np.errstate(all="ignore")
def find_unvisited_mode(
    runner: StepRunner, visited: Floats, spacing: int
) -> tuple[int, float] | None:
    """Return a coordinate and its value in such a region, if chains from dispersed starts find one.

    A probe is trapped if a coordinate stays outside the range of the `visited` states and
    fluctuates there without a trend, at checkpoints that are `spacing` steps apart.
    """
    generator = runner.generator
    base, first, second = visited[
        :, generator.integers(visited.shape[1], size=(3, PROBE_COUNT))
    ].swapaxes(0, 1)
    # Whole multiples of differences keep a discrete state on its lattice. Mixture and factor
    # models have modes at the opposite sign.
    multiples = np.round(np.geomspace(2, MAX_DISPERSION, PROBE_COUNT))
    probe_starts = np.where(np.arange(PROBE_COUNT) % 8, base + multiples * (first - second), -base)
    probes = base[:, None].copy()
    for index, values in enumerate(probe_starts):
        is_inside = runner.check_membership(values[None], slice(index, index + 1))[0]
        probes[index, 0, is_inside] = values[is_inside]
    low, high = visited.min(1, keepdims=True), visited.max(1, keepdims=True)
    path = []
    try:
        for _ in range(WARMUP_CHECKPOINTS + CHECKPOINT_COUNT):
            for _ in range(spacing):
                probes = runner.advance(probes, is_checked=False)
            path.append(probes[:, 0])
            is_outside = (path[-1] < low) | (path[-1] > high)
            if is_outside.any(0).sum() < MIN_CONFINED_PROBES:
                return None
    except InputError:  # an argument is out of range at a dispersed state
        return None
    values = np.array(path[WARMUP_CHECKPOINTS:])
    variances = values.var(0)
    ratios = (np.diff(values, axis=0) ** 2).mean(0) / variances
    # A few isolated jumps, as in a tail where most proposals are rejected, are not fluctuation.
    is_moving = (np.diff(values, axis=0) != 0).mean(0) > 0.3
    is_confined = (
        ((values < low) | (values > high)).all(0) & (ratios > MIN_VON_NEUMANN_RATIO) & is_moving
    )
    coordinate = int(is_confined.sum(1).argmax())
    if is_confined[coordinate].sum() < MIN_CONFINED_PROBES:
        return None
    return coordinate, float(values[:, coordinate, is_confined[coordinate].argmax()].mean())
