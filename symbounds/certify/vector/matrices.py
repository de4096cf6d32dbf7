"""Lemmas on interval matrices. Each result holds for every real matrix in its operands."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
from flint import arb

from symbounds.errors import NotProved
from symbounds.interval.arrays import (
    TINY,
    ULP,
    Array,
    Interval,
    ignore_float_errors,
    round_sum_up,
    round_up,
)


def make_ball(center: Array, radius: Array | float) -> Interval:
    """Return center ± radius. An entry that is not finite becomes the real line."""
    ball = Interval.of(center) + Interval.of(-radius, radius)
    is_finite = np.isfinite(center) & np.isfinite(radius)
    return ball.where(is_finite, Interval.of(-np.inf, np.inf))


@ignore_float_errors
def split_ball(a: Interval) -> tuple[Array, Array]:
    """Return (center, radius) with a ⊆ center ± radius."""
    center = np.where(a.lo == a.hi, a.lo, a.lo / 2 + a.hi / 2)
    return center, round_up(np.maximum(a.hi - center, center - a.lo))


def transpose_matrix(a: Interval) -> Interval:
    return Interval(a.lo.T, a.hi.T)


def make_identity(size: int) -> Interval:
    return Interval.of(np.eye(size))


@ignore_float_errors
def multiply_matrices(a: Interval, b: Interval) -> Interval:
    """Enclose a @ b. An entry that has only zero terms is exactly 0.

    A float sum of k products, in any order, is within (k + 2)·2⁻⁵²·Σ|aᵢbᵢ| + TINY of the exact sum.
    """
    (a_center, a_radius), (b_center, b_radius) = split_ball(a), split_ball(b)
    count = np.shape(a.lo)[-1]
    b_size = np.abs(b_center)
    b_error = b_radius + (count + 2) * ULP * b_size + TINY * (b_size > 0)
    radius = np.abs(a_center) @ b_error + a_radius @ (b_size + b_radius)
    has_terms = (a.magnitude != 0).astype(float) @ (b.magnitude != 0).astype(float) > 0
    radius = np.where(has_terms, round_sum_up(radius, 2 * count + 8), 0.0)
    return make_ball(a_center @ b_center, radius)


def make_matrix(rows: Sequence[Mapping[int, arb]], width: int) -> Interval:
    """Convert sparse rows of balls. The result is immutable, so a cache can share it."""
    center, radius = np.zeros((2, len(rows), width))
    for i, row in enumerate(rows):
        center[i, list(row)], radius[i, list(row)] = convert_balls(row.values())
    return make_ball(center, radius).copy_immutable()


def make_vector(balls: Iterable[arb]) -> Interval:
    entries = dict(enumerate(balls))
    return make_matrix([entries], len(entries))[0]


def make_square_matrix(entries: Mapping[int, arb], size: int) -> Interval:
    """Convert sparse entries in row-major order."""
    row = make_matrix([entries], size * size)
    return Interval(row.lo.reshape(size, size), row.hi.reshape(size, size))


@ignore_float_errors
def convert_balls(balls: Collection[arb]) -> tuple[Array, Array]:
    """Return (center, radius) in floats. Each conversion is within one ulp, or underflows."""
    center = np.array([float(ball) for ball in balls])
    radius = np.array([float(ball.rad()) for ball in balls])
    return center, round_sum_up(radius + ULP * np.abs(center), 2)


def multiply_nonnegative(a: Array, b: Array) -> Array:
    """Return an upper bound on a @ b, for entries ≥ 0."""
    return round_sum_up(a @ b, np.shape(a)[-1])


def enclose_lengths(a: Interval) -> Interval:
    """Enclose the Euclidean length of a vector, or of each row of a matrix."""
    return multiply_matrices(a**2, Interval.of(np.ones(np.shape(a.lo)[-1]))).sqrt()


@ignore_float_errors
def bound_norm_by_sums(a: Interval) -> float:
    """Return an upper bound on ‖a‖₂: it is at most the largest row or column sum of |a|."""
    sums = (multiply_nonnegative(m, np.ones(m.shape[1])) for m in (a.magnitude, a.magnitude.T))
    return max(float(total.max(initial=0.0)) for total in sums)


@ignore_float_errors
def bound_largest_eigenvalue(a: Interval) -> float:
    """Return s with vᵀav ≤ s·‖v‖² for all v, or ∞.

    For any F and c, a = c·I − FFᵀ + E gives s = c + ‖E‖₂. F is from a float eigendecomposition.
    """
    center = split_ball(a)[0]
    if not np.all(np.abs(center) < 1e300):
        return math.inf
    values, vectors = np.linalg.eigh((center + center.T) / 2)
    factor = Interval.of(vectors * np.sqrt(values[-1] - values))
    gram = multiply_matrices(factor, transpose_matrix(factor))
    error = bound_norm_by_sums(a + gram - Interval.of(values[-1] * np.eye(len(values))))
    return float((Interval.of(values[-1]) + Interval.of(0.0, error)).hi)


def bound_spectral_norm(a: Interval) -> float:
    """Return an upper bound on ‖a‖₂ = √λ_max(aᵀa)."""
    square = bound_largest_eigenvalue(multiply_matrices(transpose_matrix(a), a))
    return float(Interval.of(0.0, max(square, 0.0)).sqrt().hi)


@ignore_float_errors
def invert_matrix(a: Interval) -> Interval:
    """Enclose a⁻¹, or raise NotProved.

    If E = I − aR has ‖E‖₂ ≤ ε < 1, then a⁻¹ = R·(I + E + F) with ‖F‖₂ ≤ ε²/(1 − ε).
    """
    identity = make_identity(len(a.lo))
    try:
        estimate = Interval.of(np.linalg.inv(split_ball(a)[0]))
    except np.linalg.LinAlgError:
        estimate = identity
    residual = identity - multiply_matrices(a, estimate)
    if not (epsilon := bound_norm_by_sums(residual)) < 0.5:
        raise NotProved("a matrix is singular, or too ill-conditioned for double precision")
    remainder = 4 * epsilon * epsilon + TINY
    return multiply_matrices(estimate, identity + residual + Interval.of(-remainder, remainder))
