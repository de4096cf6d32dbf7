"""The quadratic route: a norm ‖Tv‖ with E‖TJv‖² ≤ r²·‖Tv‖² at every state."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from flint import arb
lazy from scipy import sparse

from symbounds.certify.vector.jacobian import Jacobian
from symbounds.certify.vector.matrices import (
    bound_largest_eigenvalue,
    convert_balls,
    invert_matrix,
    make_ball,
    make_matrix,
    make_square_matrix,
    multiply_matrices,
    split_ball,
    transpose_matrix,
)
from symbounds.certify.vector.moments import (
    CONSTANT,
    Polynomial,
    Row,
    center_polynomial,
    factor_second_moment,
    multiply_outer,
    split_components,
)
from symbounds.certify.vector.witness import QuadraticNorm, convert_numbers
from symbounds.errors import NotProved
from symbounds.interval.arrays import ULP, Array, Interval, copy_immutable, ignore_float_errors
from symbounds.reasons import LimitExceeded

MAX_DENSE_ENTRIES = 10_000_000
MIN_SPARSE_RADIUS = 1e-100  # so that no product of radii underflows and drops its entry

type Pairs = list[tuple[Row, Row]]  # Σ a·bᵀ
type CsrArrays = tuple[Array, ...]  # (data, indices, indptr), all immutable
type SparseBall = tuple[Any, Any]  # the center and the radius, as SciPy arrays


@dataclass(frozen=True)
class Moments:
    """One positive semidefinite matrix per channel: Σ left[i]·right[i]ᵀ over its indices i."""

    left: Interval
    right: Interval
    channel_indices: Array

    @staticmethod
    def of(channels: Sequence[Iterable[Polynomial]], width: int) -> Moments:
        """Return Σ E[p·pᵀ] over the centred polynomials p of each channel."""
        triples = [
            (a, b, k)
            for k, polynomials in enumerate(channels)
            for polynomial in polynomials
            for a, b in factor_second_moment(polynomial)
        ]
        _require_size(len(triples) * width)
        left, right, indices = zip(*triples, strict=True) if triples else ((), (), ())
        channel_indices = copy_immutable(np.array(indices, int))
        return Moments(make_matrix(left, width), make_matrix(right, width), channel_indices)

    def enclose_sum(self, weights: Interval, basis: Interval) -> Interval:
        """Enclose basisᵀ·(Σₖ weights[k]·matrixₖ)·basis."""
        if not len(self.channel_indices):
            return Interval.of(np.zeros_like(basis.lo))
        left, right = (multiply_matrices(rows, basis) for rows in (self.left, self.right))
        weighted = right * weights[self.channel_indices, None]
        return multiply_matrices(transpose_matrix(left), weighted)


@dataclass(frozen=True)
class QuadraticModel:
    """E‖TJv‖² ≤ sup ‖T(mean·v + Σₖ bₖpₖ)‖² + vᵀV(TᵀT)v, where V is `variance`."""

    mean: Interval
    columns: Moments  # Pₖ
    rows: Moments  # Rₖ
    channel_count: int
    variance_arrays: tuple[CsrArrays, ...]  # of the center and the radius; empty if V = 0

    @property
    def variance(self) -> SparseBall | None:
        """A new copy of V, which acts on matrices in row-major order, or None if V = 0."""
        if not self.variance_arrays:
            return None
        shape = (self.mean.lo.size,) * 2
        center, radius = (sparse.csr_array(a, shape, copy=True) for a in self.variance_arrays)
        return center, radius


@dataclass(frozen=True)
class ProvedNorm:
    transform: Interval
    inverse: Interval
    rate: float


def _require_size(count: int) -> None:
    if count > MAX_DENSE_ENTRIES:
        subject = "the second moment of the Jacobian"
        raise NotProved(LimitExceeded(subject, count, "entries", MAX_DENSE_ENTRIES))


def build_quadratic_model(jacobian: Jacobian) -> QuadraticModel:
    """Split J into a part about its mean, and blocks of uncorrelated fluctuations."""
    size = jacobian.shape[1]
    center = center_polynomial(jacobian.center)
    mean = make_square_matrix(center.pop(CONSTANT, {}), size)
    columns = [center_polynomial(channel.column) for channel in jacobian.channels]
    rows = [list(map(center_polynomial, channel.rows)) for channel in jacobian.channels]
    blocks: dict[object, list[list[Polynomial]]] = defaultdict(list)
    if jacobian.outer_noises.isdisjoint(jacobian.inner_noises):
        for noises, component in split_components(center).items():
            blocks[noises].append([component])
        for column, channel_rows in zip(columns, rows, strict=True):
            for noises, component in split_components(column).items():
                if noises:
                    blocks[noises].append(
                        [multiply_outer(component, r, size) for r in channel_rows]
                    )
        columns = [{CONSTANT: c[CONSTANT]} if CONSTANT in c else {} for c in columns]
    else:
        blocks[None] = [[center]] + [
            [center_polynomial(multiply_outer(channel.column, row, size)) for row in channel.rows]
            for channel in jacobian.channels
        ]
    pairs = [pair for block in blocks.values() for pair in _combine_terms(block)]
    active = [k for k, column in enumerate(columns) if column]
    return QuadraticModel(
        mean,
        Moments.of([[columns[k]] for k in active], size),
        Moments.of([rows[k] for k in active], size),
        len(active),
        _build_variance(pairs, size) if pairs else (),
    )


def _combine_terms(terms: list[list[Polynomial]]) -> Iterator[tuple[Row, Row]]:
    """Apply ‖Σ uᵢ‖² ≤ (Σ θᵢ)·Σ ‖uᵢ‖²/θᵢ, which holds for all θᵢ > 0, to the terms of one block."""
    moments = [[pair for p in term for pair in factor_second_moment(p)] for term in terms]
    if len(moments) == 1:
        yield from moments[0]
        return
    traces = (sum(abs(float(a[j] * b[j])) for a, b in m for j in a.keys() & b) for m in moments)
    sizes = [arb(max(1e-50, trace**0.5)) for trace in traces]
    total = sum(sizes, arb(0))
    for pairs, size in zip(moments, sizes, strict=True):
        weight = total / size
        yield from ((a, {j: weight * entry for j, entry in b.items()}) for a, b in pairs)


def _make_sparse(rows: Sequence[Row], width: int) -> SparseBall:
    center, radius = convert_balls([entry for row in rows for entry in row.values()])
    structure = [j for row in rows for j in row], np.cumsum([0, *map(len, rows)])
    center, radius = (
        sparse.csr_array((data, *structure), (len(rows), width))
        for data in (center, np.maximum(radius, MIN_SPARSE_RADIUS))
    )
    return center, radius


@ignore_float_errors
def _multiply_sparse(a: SparseBall, b: SparseBall) -> SparseBall:
    """Enclose a @ b as `multiply_matrices` does. The radius is doubled to cover its rounding."""
    error = (a[0].shape[1] + 2) * ULP
    radius = abs(a[0]) @ (b[1] + error * abs(b[0])) + a[1] @ (abs(b[0]) + b[1])
    radius.data = 2 * np.maximum(radius.data, MIN_SPARSE_RADIUS)
    return a[0] @ b[0], radius


def _build_variance(pairs: Pairs, size: int) -> tuple[CsrArrays, ...]:
    """Return the matrix of M ↦ Σ aᵀ·M·b, for the pairs (a, b) of matrices in row-major order."""
    _require_size(min(size**4, sum(len(a) * len(b) for a, b in pairs)))
    left, right = (_make_sparse(rows, size * size) for rows in zip(*pairs, strict=True))

    def permute_indices(matrix: Any) -> CsrArrays:
        matrix = matrix.tocoo()
        (i, j), (k, m) = (np.divmod(index.astype(int), size) for index in matrix.coords)
        matrix = sparse.csr_array((matrix.data, (j * size + m, i * size + k)), matrix.shape)
        return tuple(map(copy_immutable, (matrix.data, matrix.indices, matrix.indptr)))

    return tuple(map(permute_indices, _multiply_sparse((left[0].T, left[1].T), right)))


def _enclose_variance(variance: SparseBall, transform: Interval, inverse: Interval) -> Interval:
    """Enclose T⁻ᵀ·V(TᵀT)·T⁻¹."""
    center, radius = split_ball(multiply_matrices(transpose_matrix(transform), transform))
    column = [
        sparse.csr_array(m.reshape(-1, 1)) for m in (center, np.maximum(radius, MIN_SPARSE_RADIUS))
    ]
    image = _multiply_sparse(variance, (column[0], column[1]))
    matrix = make_ball(*(m.toarray().reshape(center.shape) for m in image))
    return multiply_matrices(transpose_matrix(inverse), multiply_matrices(matrix, inverse))


def prove_norm(model: QuadraticModel, norm: QuadraticNorm) -> ProvedNorm:
    """Return r = max(s, λ_max [[Σ Pₖ/λₖ, Ā], [Āᵀ, Σ λₖRₖ + V/s]]), in the coordinates Tv.

    Then E‖TJv‖² ≤ r²·‖Tv‖², for any multipliers λₖ > 0 and any s = `norm.rate` > 0.
    """
    transform = Interval.of(norm.get_transform(len(model.mean.lo)))
    multipliers = Interval.of(convert_numbers("multipliers", norm.multipliers, model.channel_count))
    inverse = invert_matrix(transform)
    mean = multiply_matrices(transform, multiply_matrices(model.mean, inverse))
    upper = model.columns.enclose_sum(multipliers.reciprocal(), transpose_matrix(transform))
    lower = model.rows.enclose_sum(multipliers, inverse)
    if variance := model.variance:
        lower += _enclose_variance(variance, transform, inverse) / Interval.of(norm.rate)
    matrix = Interval(
        np.block([[upper.lo, mean.lo], [mean.lo.T, lower.lo]]),
        np.block([[upper.hi, mean.hi], [mean.hi.T, lower.hi]]),
    )
    return ProvedNorm(transform, inverse, max(bound_largest_eigenvalue(matrix), norm.rate))
