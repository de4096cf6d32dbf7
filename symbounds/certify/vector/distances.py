"""Bounds on a distance at each step, from a contraction of two chains with the same noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import sympy as sp
from flint import arb

from symbounds.certify.result import MAX_LISTED_STEPS, Distance
from symbounds.certify.steps import make_geometric_distance, make_stepwise_distance
from symbounds.certify.vector.matrices import (
    bound_spectral_norm,
    enclose_lengths,
    multiply_matrices,
    multiply_nonnegative,
    split_ball,
    transpose_matrix,
)
from symbounds.certify.vector.quadratic import ProvedNorm
from symbounds.certify.vector.smoothing import Observable
from symbounds.interval.arrays import Array, Interval, ignore_float_errors
from symbounds.interval.ball import round_down_to_float, round_up_to_float

QUADRATIC_THEOREM = "Theorem 5 in an adapted quadratic norm"
ENTRYWISE_THEOREM = "Theorem 6 with an entrywise bound on the Jacobian"


def _make_distance(
    upper: Sequence[float],
    lower: Sequence[float],
    constant: arb,
    rate: float,
    observable: Observable,
    tolerance: sp.Rational,
    theorem: str,
) -> Distance:
    """Apply `observable` to E‖GΔₙ‖ ≤ upper[n] for n ≥ 0, and ≤ constant·rateⁿ for all later n."""
    cap = 1.0 if observable.is_total_variation else np.inf
    if (exponent := observable.exponent) < 1:
        rate, *upper = (round_up_to_float(arb(bound) ** exponent) for bound in (rate, *upper))
        constant = constant.abs_upper() ** exponent
    shifted = [cap] * (observable.lag + observable.first_step)
    shifted += [min(bound, cap) for bound in upper[observable.first_step :]]
    constant /= arb(rate) ** observable.lag
    return make_stepwise_distance(shifted[1:], lower[1:], constant, rate, tolerance, theorem)


def _count_steps(constant: arb, rate: float, exponent: float, tolerance: sp.Rational) -> int:
    """Return how many steps to list: until (constant·rateⁿ)^exponent is below the tolerance."""
    powers = constant.abs_upper() ** exponent, arb(rate) ** exponent
    return min(make_geometric_distance(*powers, tolerance, "").steps, MAX_LISTED_STEPS)


def _bound_row_sizes(rows: Interval, is_sum: bool) -> Array:
    """Bound the ℓ¹ or the ℓ² norm of each row."""
    if is_sum:
        return multiply_nonnegative(rows.magnitude, np.ones(rows.lo.shape[1]))
    return enclose_lengths(rows).hi


@dataclass(frozen=True)
class EntrywiseDecay:
    """E|Δₙ| ≤ Qⁿ·(offset + spread) entrywise, and Qᵀ·weights ≤ rate·weights.

    If `is_pointwise`, then |Δₙ| ≤ Qⁿ·|Δ₀| for every value of the noise, and |Δ₀| ≤ offset + u for a
    random u with E u ≤ spread.
    """

    bound: Array  # Q
    weights: Array
    rate: float
    offset: Array
    spread: Array
    is_pointwise: bool

    @ignore_float_errors
    def bound_distance(self, observable: Observable, tolerance: sp.Rational) -> Distance:
        """E‖GΔ‖ ≤ Σⱼ cⱼ·E|Δⱼ| ≤ max(c/w)·wᵀE|Δ|, where cⱼ is the norm of column j of G."""
        sizes = _bound_row_sizes(transpose_matrix(observable.matrix), observable.is_sum)

        def bound_tail(row: Array, state: Array) -> arb:
            """Return C with row·Qᵏ·state ≤ C·rateᵏ for all k."""
            gain = (Interval.of(row) / Interval.of(self.weights)).hi.max()
            offset, spread = map(float, multiply_nonnegative(self.weights, state))
            return float(gain) * (arb(offset) + spread)

        states, row = [np.column_stack([self.offset, self.spread])], sizes
        initial = bound_tail(sizes, states[0])
        count = _count_steps(initial, self.rate, observable.exponent, tolerance)
        for _ in range(count):
            states.append(multiply_nonnegative(self.bound, states[-1]))
        for _ in range(count - count // 2):  # so both factors approach Perron vectors
            row = multiply_nonnegative(row, self.bound)
        offsets, spreads = np.transpose(states, (2, 0, 1))
        first, second = (multiply_nonnegative(part, sizes) for part in (offsets, spreads))
        if self.is_pointwise:
            images = multiply_nonnegative(offsets, observable.matrix.magnitude.T)
            first = _bound_row_sizes(Interval.of(images), observable.is_sum)
        upper = (Interval.of(first) + Interval.of(second)).hi.tolist()
        constant = initial.min(bound_tail(row, states[count // 2]) / arb(self.rate) ** count)
        return _make_distance(
            upper, (), constant, self.rate, observable, tolerance, ENTRYWISE_THEOREM
        )


@dataclass(frozen=True)
class QuadraticDecay:
    """Δ₀ = offset + u with E‖Tu‖ ≤ spread, and E‖TΔₙ‖ ≤ rateⁿ·E‖TΔ₀‖.

    If the step is affine, `mean_matrix` is E J and `mean_offset` encloses E Δ₀.
    """

    norm: ProvedNorm
    offset: Interval
    spread: arb
    mean_matrix: Interval | None
    mean_offset: Interval | None
    is_constant: bool  # whether J = mean_matrix

    def _bound_gain(self, observable: Observable) -> arb:
        """Return c with ‖Gv‖ ≤ c·‖Tv‖."""
        matrix = multiply_matrices(observable.matrix, self.norm.inverse)
        gain = arb(bound_spectral_norm(matrix))
        if not observable.is_sum:
            return gain
        row_sum = sum(map(arb, enclose_lengths(matrix).hi.tolist()), arb(0))
        return row_sum.min(gain * arb(len(matrix.lo)).sqrt())

    def _bound_lengths(self, rows: Interval) -> list[float]:
        images = multiply_matrices(rows, transpose_matrix(self.norm.transform))
        return list(enclose_lengths(images).hi.tolist())

    @ignore_float_errors
    def _propagate_mean(
        self, matrix: Interval, start: Interval, count: int
    ) -> tuple[Interval, list[arb]]:
        """Return points cₙ and errors εₙ with ‖T(Āⁿ·start − cₙ)‖ ≤ εₙ, for n ≤ `count`.

        Since ‖TĀv‖ ≤ r·‖Tv‖, each error is r times the previous one plus a residual.
        """
        center, points = split_ball(matrix)[0], [split_ball(start)[0]]
        for _ in range(count):
            points.append(center @ points[-1])
        orbit = Interval.of(np.array(points))
        residuals = multiply_matrices(orbit[:-1], transpose_matrix(matrix)) - orbit[1:]
        sizes = self._bound_lengths(start - orbit[:1]) + self._bound_lengths(residuals)
        return orbit, list(accumulate(map(arb, sizes), lambda e, size: e * self.norm.rate + size))

    def bound_distance(self, observable: Observable, tolerance: sp.Rational) -> Distance:
        rate, gain = self.norm.rate, self._bound_gain(observable)
        constant = gain * (self.spread + self._bound_lengths(self.offset[None])[0])
        count = _count_steps(constant, rate, observable.exponent, tolerance)
        decays = [arb(rate) ** n for n in range(count + 1)]
        upper = [constant * decay for decay in decays]
        if self.mean_matrix and self.is_constant:
            orbit, errors = self._propagate_mean(self.mean_matrix, self.offset, count)
            images = multiply_matrices(orbit, transpose_matrix(observable.matrix))
            for n, size in enumerate(_bound_row_sizes(images, observable.is_sum).tolist()):
                upper[n] = upper[n].min(size + gain * (errors[n] + decays[n] * self.spread))
        lower = []
        if self.mean_matrix and self.mean_offset and not observable.is_total_variation:
            # The Wasserstein distance is at least the distance between the means.
            orbit, errors = self._propagate_mean(self.mean_matrix, self.mean_offset, count)
            pairs = zip(enclose_lengths(orbit).lo.tolist(), errors, strict=True)
            lower = [max(0.0, round_down_to_float(size - gain * error)) for size, error in pairs]
        bounds = list(map(round_up_to_float, upper))
        return _make_distance(
            bounds, lower, constant, rate, observable, tolerance, QUADRATIC_THEOREM
        )
