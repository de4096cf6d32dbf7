"""Upper and lower bounds on the distance after each step (Theorem 4 of docs/distances.md).

Write ‖ν‖_h = ∫ h·|distribution function of ν| for a measure ν of total mass 0. Shared noise gives
‖νP‖_h ≤ ‖ν‖_{𝓛h}. Let ν₀ be the start minus a reference measure: the other start, or a nearly
stationary π̃. ν₀ is propagated through the discretized kernel, and 𝓛 propagates each error.
"""

import math
from dataclasses import dataclass

import numpy as np
from flint import arb

from symbounds.certify.contraction.nodes import Nodes
from symbounds.certify.contraction.orbit import Orbit
from symbounds.certify.contraction.powers import OperatorPowers
from symbounds.errors import NotProved
from symbounds.interval.arrays import (
    ULP,
    Array,
    ignore_float_errors,
    multiply_down,
    round_sum_up,
)
from symbounds.interval.ball import round_up_to_float
from symbounds.reasons import InfiniteConstant


@dataclass(frozen=True)
class StepBounds:
    """Bounds on the distance with the cost d_g after n ≥ 0 steps.

    It is at most upper[n] for n < len(upper), and at most constant·rateⁿ for all later n.
    error[n] bounds ‖δₓPⁿ − π − ν̃ₙ‖_g, and `reference_error` bounds ‖π̃P − π‖_g.
    """

    upper: Array
    error: Array
    constant: arb
    reference_error: float

    def scale(self, factor: float) -> StepBounds:
        """Return the bounds for any function that is at most factor·g."""
        upper, error, reference_error = (
            round_sum_up(np.multiply(factor, bound), 1)
            for bound in (self.upper, self.error, self.reference_error)
        )
        return StepBounds(upper, error, self.constant * factor, float(reference_error))


@ignore_float_errors
def bound_steps(
    orbit: Orbit, residuals: Array, powers: OperatorPowers, rate: float, lag: int
) -> StepBounds:
    """Bound the distance after n steps by the minimum over m ≤ n of

    ‖ν̃ₘ‖_{𝓛ⁿ⁻ᵐg} + Σ_{k≤m} errors[k](𝓛ⁿ⁻ᵏg) + Σ_{j≥n} residuals(𝓛ʲg).

    The orbit and `residuals` have one column per row of the powers' table. The costs in the
    column of φ hold for 𝓛ʲ⁺ⁱg ≤ multiples[j]·rateⁱ·φ from i = `lag` on.
    """
    norms, errors, length, r = orbit.norms, orbit.errors, len(powers.rows), arb(rate)
    phi_series = arb(float(residuals[-1])) / (1 - r)
    if not (phi_series.is_finite() and np.isfinite(powers.multiples[-1])):
        raise NotProved(InfiniteConstant())
    remainder = round_up_to_float(arb(powers.factors[-1]) * phi_series)
    terms = np.append(powers.expand_rows(residuals), remainder)
    series = round_sum_up(np.cumsum(terms[::-1])[:0:-1], length + 1)
    accumulated, upper = series.copy(), np.full(length, np.inf)
    upper[: len(powers.initial_norms)] = powers.initial_norms + series[: len(powers.initial_norms)]
    step_count = min(len(norms), length)
    for m in range(step_count):  # every later n gets the error of step m, and a candidate bound
        rows, factors = powers.rows[: length - m], powers.factors[: length - m]
        accumulated[m:] += errors[m, rows] * factors
        np.minimum(upper[m:], norms[m, rows] * factors + accumulated[m:], out=upper[m:])
    upper, error = (round_sum_up(sums, length + 2) for sums in (upper, accumulated))
    constant = _bound_constant(
        norms[:, -1], errors[:, -1], powers.multiples, length - lag, phi_series, r
    )
    return StepBounds(upper, error[:step_count], constant, float(series[1]))


def _bound_constant(
    norms: Array, errors: Array, multiples: Array, max_sum: int, phi_series: arb, r: arb
) -> arb:
    """Return C such that the distance is at most C·rⁿ for all n ≥ max_sum + lag.

    Let Bₖ be the bound of `bound_steps` for g = φ and m = n = k. Then C = multiples[j]·Bₖ/rʲ⁺ᵏ
    holds for all n ≥ j + k + lag.
    """
    scaled_bounds, accumulated = [], phi_series
    for k, (norm, error) in enumerate(zip(norms.tolist(), errors.tolist(), strict=True)):
        power = r**k
        accumulated += error / power
        scaled_bounds.append(round_up_to_float(norm / power + accumulated))
    best = np.minimum.accumulate(scaled_bounds)
    constant = min(
        round_up_to_float(multiple / r**j * float(best[min(max_sum - j, len(best) - 1)]))
        for j, multiple in enumerate(multiples.tolist())
    )
    if not math.isfinite(constant):
        raise NotProved(InfiniteConstant())
    return arb(constant)


def bound_wasserstein_below(orbit: Orbit, error: Array) -> Array:
    """W ≥ ‖ν̃ₙ‖₁ − error[n], for n ≥ 1."""
    return multiply_down(np.maximum(orbit.areas[1 : len(error)] - error[1:], 0.0), 1.0)


def bound_total_variation_above(orbit: Orbit, bounds: StepBounds) -> Array:
    """Return bounds for n + 1 ≥ 1 steps from `bounds` for g = ℓ. A step never increases TV, so

    TV(n + 1) ≤ min(TV(n), upper[n], sup ν̃ₙ(A) + error[n]).
    """
    upper, count = np.minimum(bounds.upper, 1.0), len(bounds.error)
    by_orbit = round_sum_up(orbit.variations[:count] + bounds.error, 2)
    smaller: Array = np.minimum(upper[:count], by_orbit)
    upper[:count] = smaller
    return np.minimum.accumulate(upper)


def bound_total_variation_below(nodes: Nodes, orbit: Orbit, error: Array) -> Array:
    """Return bounds for n ≥ 1 from the errors in W. The bound for a step holds for earlier ones."""
    lower = np.zeros(len(error))
    for step, masses in orbit.samples.items():
        if step < len(error):
            lower[step] = bound_oscillation_below(nodes, masses, float(error[step]))
    return np.maximum.accumulate(lower[::-1])[::-1][1:]


@ignore_float_errors
def bound_oscillation_below(nodes: Nodes, masses: Array, error: float) -> float:
    """TV ≥ sup F − inf F for the true F, and on any interval I, sup ±F ≥ (±∫_I F̃ − error)/|I|."""
    points, cdf = nodes.points, nodes.enclose_cdf(masses, np.abs(masses))
    areas = np.stack([cdf.lo, -cdf.hi]) * np.diff(points)
    integrals = np.pad(areas.cumsum(axis=1), ((0, 0), (1, 0)))
    error = float(round_sum_up(error + (len(points) + 4) * ULP * np.abs(areas).sum(1).max(), 4))
    suprema = np.zeros(2)
    for width in 1 << np.arange((len(points) - 1).bit_length()):  # of I, in gaps
        excess = integrals[:, width:] - integrals[:, :-width] - error
        suprema = np.fmax(suprema, (excess / (points[width:] - points[:-width])).max(axis=1))
    return float(multiply_down(suprema.sum(), 1 - 4 * ULP))


def enclose_stationary_mean(
    nodes: Nodes, masses: Array, error: float, centre: arb
) -> tuple[float, float]:
    """Enclose the mean of π, which is within `error` of that of π̃.

    The nodes are measured from `centre`.
    """
    points = [arb(x) for x in nodes.points.tolist()]
    pivot, pairs = points[nodes.pivot], zip(masses.tolist(), points, strict=True)
    mean = sum((p * (x - pivot) for p, x in pairs), pivot) + centre
    return -round_up_to_float(error - mean), round_up_to_float(mean + error)
