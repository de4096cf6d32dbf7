"""The powers of a matrix A, and bounds that hold for all of them. See docs/linear-gaussian.md."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flint import arb, arb_mat, ctx

from symbounds.certify.vector.gaussian_matrices import (
    PrecisionError,
    convert_to_intervals,
    enclose_inner_product,
    enclose_length,
    enclose_norm,
    enclose_root,
    make_identity,
    make_matrix,
    widen_entries,
)
from symbounds.certify.vector.matrices import (
    bound_spectral_norm,
    invert_matrix,
    multiply_matrices,
    split_ball,
)
from symbounds.errors import NotProved
from symbounds.interval.arrays import Interval, ignore_float_errors
from symbounds.interval.ball import round_up_to_float
from symbounds.reasons import RateTooCloseToOne, SpectralRadiusNotBelowOne

MAX_SQUARINGS = 80
MAX_BASIS_CONDITION = 2000
# The rate exceeds the spectral radius ρ by the first of these fractions of 1 − ρ that gives a
# moderate constant. A smaller one takes more squarings, so a large matrix starts with the second.
RATE_SLACKS = (0.004, 0.02, 0.04)
MAX_TIGHT_DIMENSION = 32
MAX_SERIES_NORM = 1e12
BLOCK_BITS = 6


@dataclass(frozen=True)
class Decay:
    """‖Aʲw‖ ≤ rateʲ·bound_length(w) for all j ≥ 0 and every matrix w, in the Frobenius norm."""

    rate: float
    bound_length: Callable[[arb_mat], arb]


class MatrixPowers:
    """Enclosures of Aⁿ by binary powering, whose radii grow with log n and not with n."""

    def __init__(self, matrix: arb_mat) -> None:
        self.matrix = matrix
        self._powers = {0: make_identity(matrix.nrows()), 1: matrix}

    def get_power(self, n: int) -> arb_mat:
        if n not in self._powers:
            part = n // 2 if n.bit_count() == 1 else n & -n
            self._powers[n] = self.get_power(n - part) * self.get_power(part)
        return self._powers[n]

    def apply_power(self, n: int, w: arb_mat) -> arb_mat:
        """Enclose Aⁿw without forming Aⁿ."""
        for bit in range(n.bit_length()):
            if n >> bit & 1:
                w = self.get_power(1 << bit) * w
        return w

    @cached_property
    def _intervals(self) -> tuple[Interval, arb]:
        return convert_to_intervals(self.matrix)

    @cached_property
    def spectral_norm(self) -> float:
        """An upper bound on ‖A‖₂."""
        entries, scale = self._intervals
        return 0.0 if self.matrix == 0 * self.matrix else _scale_norm(entries, scale)

    def sum_series(
        self, term: arb_mat, bits: int, rate: float = 1, is_transposed: bool = False
    ) -> arb_mat:
        """Enclose S = Σⱼ Bʲ·term·Bʲᵀ for B = A/rate, or its transpose, truncated at `bits` ≥ 2.

        The sum Sₘ of m terms has S = Sₘ + BᵐSBᵐᵀ, so ‖S − Sₘ‖ ≤ 2θ²‖Sₘ‖ if ‖Bᵐ‖ ≤ θ ≤ ½.
        """
        total = term
        for level in range(MAX_SQUARINGS):
            power = self.get_power(1 << level) * (1 / arb(rate) ** (1 << level))
            if (square := enclose_inner_product(power, power)) < arb(2) ** -bits:
                return widen_entries(total, 2 * square * enclose_norm(total))
            power = power.transpose() if is_transposed else power
            total += power * total * power.transpose()
        raise PrecisionError("the matrix of the step")

    def require_contraction(self) -> None:
        """Raise NotProved unless the spectral radius is proved below 1."""
        _ = self.eigenbasis_decay or self._radius_bound

    def find_decay(self) -> Decay:
        """Prove a rate that is near the spectral radius and below 1, or raise NotProved."""
        if self.eigenbasis_decay:
            return self.eigenbasis_decay
        radius = self._radius_bound
        slacks = RATE_SLACKS[self.matrix.nrows() > MAX_TIGHT_DIMENSION :]
        if any(enclose_norm(self.get_power(1 << k)) ** 2 > MAX_SERIES_NORM for k in range(8)):
            slacks = slacks[-1:]  # no rate has a moderate constant
        for slack in slacks:
            if not (rate := round_up_to_float(radius + slack * (1 - radius))) < 1:
                raise NotProved(RateTooCloseToOne(f"{float(1 - radius):.3g}"))
            decay = self.make_series_decay(rate)
            if decay.bound_length(self.get_power(0)) ** 2 < MAX_SERIES_NORM:
                break
        return decay

    @cached_property
    @ignore_float_errors
    def eigenbasis_decay(self) -> Decay | None:
        """‖Aʲw‖ ≤ ‖F‖₂·‖F⁻¹AF‖₂ʲ·‖F⁻¹w‖ for any F. Try I, then a real basis of eigenvectors."""
        entries, scale = self._intervals
        values, vectors = np.linalg.eig(split_ball(entries)[0])
        radius = float(scale) * float(np.abs(values).max())
        target = min(radius + RATE_SLACKS[0] * (1 - radius), math.nextafter(1, 0))
        if self.spectral_norm <= target:
            return Decay(max(self.spectral_norm, RATE_SLACKS[0]), enclose_norm)
        try:
            basis = np.linalg.cholesky((vectors @ vectors.conj().T).real)
            inverse = invert_matrix(Interval.of(basis))
        except NotProved, np.linalg.LinAlgError:
            return None
        similar = multiply_matrices(inverse, multiply_matrices(entries, Interval.of(basis)))
        rate, basis_norm = _scale_norm(similar, scale), bound_spectral_norm(Interval.of(basis))
        if not (rate <= target and basis_norm * bound_spectral_norm(inverse) < MAX_BASIS_CONDITION):
            return None
        transform = make_matrix(basis).inv() * basis_norm
        return Decay(max(rate, RATE_SLACKS[0]), lambda w: enclose_norm(transform * w))

    @cached_property
    def _radius_bound(self) -> arb:
        """‖Aᵐ‖^(1/m) < 1 for an m at which it has converged. |tr Aᵐ| ≥ d refutes ρ < 1."""
        size, bounds = self.matrix.nrows(), []
        for level in range(MAX_SQUARINGS):
            power, exponent = self.get_power(1 << level), arb(2) ** -level
            norm = enclose_norm(power)
            if norm.is_zero():
                return norm
            if abs(power.trace()) >= size:
                raise NotProved(SpectralRadiusNotBelowOne(is_refuted=True))
            bounds.append(bound := (norm.upper() ** exponent).upper())
            if bound < RATE_SLACKS[0] * 2:
                return bound
            if norm.rel_accuracy_bits() < 8:
                raise PrecisionError("the matrix of the step")
            changes = (abs(earlier - bound) for earlier in bounds[-3:])
            if 1 << level > 4 * size and all(c < RATE_SLACKS[0] * (1 - bound) for c in changes):
                return bound
        raise NotProved(SpectralRadiusNotBelowOne(is_refuted=False))

    def make_series_decay(self, rate: float) -> Decay:
        """With B = A/rate and M = Σⱼ BʲᵀBʲ, ‖Bʲw‖² ≤ ‖w − Bw‖_M·‖w + Bw‖_M.

        This is Cauchy–Schwarz on the telescoping sum of ‖Bⁱw‖² − ‖Bⁱ⁺¹w‖² over i ≥ j.
        """
        gram = self.sum_series(self.get_power(0), ctx.prec // 3, rate, is_transposed=True)

        def bound_length(w: arb_mat) -> arb:
            image = self.matrix * w * (1 / arb(rate))
            first, second = (enclose_inner_product(u, gram * u) for u in (w - image, w + image))
            return enclose_root(enclose_root(first * second))

        return Decay(rate, bound_length)


def _scale_norm(entries: Interval, scale: arb) -> float:
    return round_up_to_float(bound_spectral_norm(entries) * scale)


class Orbit:
    """The lengths ‖Aⁿv‖, computed in blocks of consecutive n."""

    def __init__(self, powers: MatrixPowers, vector: arb_mat) -> None:
        self._powers = powers
        rows = vector.transpose()
        for bit in range(BLOCK_BITS):
            rows = arb_mat(rows.tolist() + (rows * powers.get_power(1 << bit).transpose()).tolist())
        self._blocks = {0: rows.transpose()}
        self._lengths: dict[int, list[arb]] = {}

    def _get_block(self, start: int) -> arb_mat:
        if start not in self._blocks:
            part = start & -start
            self._blocks[start] = self._powers.get_power(part) * self._get_block(start - part)
        return self._blocks[start]

    def get_length(self, n: int) -> arb:
        index = n % (1 << BLOCK_BITS)
        if (start := n - index) not in self._lengths:
            columns = self._get_block(start).transpose().tolist()
            self._lengths[start] = list(map(enclose_length, columns))
        return self._lengths[start][index]
