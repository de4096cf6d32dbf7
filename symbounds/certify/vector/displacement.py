"""Moments of the displacement g = f(z) − z of one step from a fixed state z."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flint import arb

from symbounds.certify.vector.expansion import Expander
from symbounds.certify.vector.matrices import (
    enclose_lengths,
    make_matrix,
    make_vector,
    multiply_matrices,
    multiply_nonnegative,
    transpose_matrix,
)
from symbounds.certify.vector.moments import (
    CONSTANT,
    Monomial,
    Polynomial,
    center_polynomial,
    enclose_monomial_size,
    multiply_monomials,
)
from symbounds.certify.vector.quadratic import Moments
from symbounds.certify.vector.values import Value
from symbounds.errors import NotProved
from symbounds.interval.arrays import Array, Interval

_INFINITE_LENGTH = "the mean length of one step is not proved finite"


@dataclass(frozen=True)
class Displacement:
    """g = Σₘ m·(center[m] + eₘ) over monomials m of the noise, with random |eₘ| ≤ radius[m]."""

    center: Polynomial
    radius: Polynomial
    size: int

    @staticmethod
    def of(outputs: Sequence[Value], point: Sequence[arb]) -> Displacement:
        expander = Expander(point)
        center: Polynomial = {}
        radius: Polynomial = {}
        for i, value in enumerate(outputs):
            expansion = expander.expand_value(value)
            expansion[CONSTANT] = expansion.get(CONSTANT, arb(0)) - point[i]
            for monomial, ball in expansion.items():
                if not ball.is_finite():
                    raise NotProved(_INFINITE_LENGTH)
                center.setdefault(monomial, {})[i] = ball.mid()
                radius.setdefault(monomial, {})[i] = ball.rad()
        try:
            for monomial in center:
                enclose_monomial_size(monomial)
        except NotProved as error:
            raise NotProved(f"{_INFINITE_LENGTH}: {error.reason}") from None
        return Displacement(center, radius, len(outputs))

    def _bound_sum(self, polynomial: Polynomial, transform: Interval | None, power: int) -> Array:
        """Bound Σₘ (E|m|ᵖ)^(1/p)·|T|·|polynomial[m]|, for p = `power`, which is 1 or 2."""

        def enclose_norm(m: Monomial) -> arb:
            if power == 1:
                return enclose_monomial_size(m)
            return enclose_monomial_size(multiply_monomials(m, m)).abs_upper().sqrt()

        sizes = make_vector(map(enclose_norm, polynomial))
        rows = make_matrix(list(polynomial.values()), self.size).magnitude
        total = multiply_nonnegative(sizes.hi, rows)
        return total if transform is None else multiply_nonnegative(transform.magnitude, total)

    @cached_property
    def _centred(self) -> Polynomial:
        return center_polynomial(self.center)

    @cached_property
    def _center_mean(self) -> Interval:
        return make_matrix([self._centred.get(CONSTANT, {})], self.size)[0]

    @cached_property
    def _covariance(self) -> Moments:
        return Moments.of([[{m: row for m, row in self._centred.items() if m}]], self.size)

    def enclose_mean(self) -> Interval:
        """Enclose E g."""
        error = self._bound_sum(self.radius, None, 1)
        return self._center_mean + Interval(-error, error)

    def bound_mean_sizes(self) -> Array:
        """Bound E|gᵢ| for each coordinate, by the triangle inequality."""
        center, radius = (self._bound_sum(p, None, 1) for p in (self.center, self.radius))
        return (Interval.of(center) + Interval.of(radius)).hi

    def bound_mean_length(self, transform: Interval) -> arb:
        """Bound E‖Tg‖ ≤ Σᵢ ‖Teᵢ‖·E|gᵢ|, which needs no second moment."""
        lengths = enclose_lengths(transpose_matrix(transform)).hi
        return arb(float(multiply_nonnegative(lengths, self.bound_mean_sizes())))

    def split_second_moment(self, transform: Interval) -> tuple[arb, arb, arb]:
        """Return (m, s, ε) with Tg = a + b + e: a fixed, ‖a‖ ≤ m, E b = 0, ‖b‖₂ ≤ s, ‖e‖₂ ≤ ε."""
        covariance = self._covariance.enclose_sum(
            Interval.of(np.ones(1)), transpose_matrix(transform)
        )
        trace = multiply_nonnegative(np.diagonal(covariance.magnitude), np.ones(self.size))
        mean = enclose_lengths(multiply_matrices(transform, self._center_mean))
        error = enclose_lengths(Interval.of(self._bound_sum(self.radius, transform, 2)))
        return arb(float(mean.hi)), arb(float(trace)).sqrt(), arb(float(error.hi))
