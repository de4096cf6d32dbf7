"""Lemmas on Arb matrices, for the computations that double precision cannot resolve."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from flint import arb, arb_mat

from symbounds.certify.vector.matrices import convert_balls, make_ball
from symbounds.errors import NotProved
from symbounds.interval.arrays import Array, Interval


class PrecisionError(NotProved):
    """An enclosure is too wide at the current precision."""

    def __init__(self, subject: str) -> None:
        super().__init__(f"{subject} is too ill-conditioned for the maximum precision")


def enclose_root(square: arb) -> arb:
    """Enclose the square root of a number that is known to be nonnegative."""
    return square.nonnegative_part().sqrt()


def enclose_length(entries: Sequence[arb]) -> arb:
    return enclose_root(sum(map(operator.mul, entries, entries, strict=True), arb(0)))


def enclose_norm(a: arb_mat) -> arb:
    """Enclose the Frobenius norm, which bounds ‖a‖₂ and is the length of a column."""
    return enclose_length(a.entries())


def enclose_inner_product(a: arb_mat, b: arb_mat) -> arb:
    """Enclose tr(aᵀb)."""
    return sum(map(operator.mul, a.entries(), b.entries(), strict=True), arb(0))


def make_identity(size: int) -> arb_mat:
    return arb_mat(size, size, 1)


def make_matrix(rows: Array | Sequence[Sequence[Any]]) -> arb_mat:
    """Convert rows of floats, rationals or balls."""
    return arb_mat(np.asarray(rows).tolist())


def select_rows(a: arb_mat, indices: Sequence[int]) -> arb_mat:
    rows = a.tolist()
    return arb_mat([rows[index] for index in indices])


def select_block(a: arb_mat, indices: Sequence[int]) -> arb_mat:
    """Return the principal submatrix of a symmetric matrix."""
    return select_rows(select_rows(a, indices).transpose(), indices)


def convert_to_intervals(a: arb_mat) -> tuple[Interval, arb]:
    """Return (b, c) with a ∈ c·b. The scale c > 0 is exact, and keeps b within double range."""
    if not (norm := enclose_norm(a)).is_finite():
        raise PrecisionError("a matrix")
    scale = arb(1) if norm.is_zero() else norm.upper()
    center, radius = convert_balls((a * (1 / scale)).entries())
    return make_ball(center.reshape(a.nrows(), -1), radius.reshape(a.nrows(), -1)), scale


def widen_entries(a: arb_mat, radius: arb) -> arb_mat:
    return a + arb_mat(a.nrows(), a.ncols(), [arb(0, radius.upper())] * (a.nrows() * a.ncols()))


def find_whitening(a: arb_mat) -> arb_mat | None:
    """Enclose W with WaWᵀ = I for a symmetric a. None unless a is proved positive definite.

    For any R with RaRᵀ = I + Δ and ‖Δ‖ ≤ ½, take W = (I + Δ)^(−1/2)·R. The first factor is within
    ‖Δ‖ of I. R is the inverse of an approximate Cholesky factor.
    """
    size = a.nrows()
    factor, identity = arb_mat(size, size), make_identity(size)
    for j, column in enumerate(a.mid().tolist()):
        known = (factor * arb_mat([[factor[j, k]] for k in range(size)])).entries()
        if not (pivot := column[j] - known[j]) > 0:
            return None
        root = pivot.sqrt()
        for i in range(j, size):
            factor[i, j] = ((column[i] - known[i]) / root).mid()
    inverse = factor.solve(identity, nonstop=True, algorithm="approx").mid()
    error = enclose_norm(inverse * a * inverse.transpose() - identity)
    return widen_entries(identity, error) * inverse if error < 0.5 else None


def solve_system(a: arb_mat, b: arb_mat) -> arb_mat | None:
    """Enclose a⁻¹b. None unless a is proved invertible."""
    try:
        return a.solve(b)
    except ZeroDivisionError:
        return None
