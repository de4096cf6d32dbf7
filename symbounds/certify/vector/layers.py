"""The quadratic route for nested nonlinear functions, without multiplying out their layers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symbounds.certify.vector.jacobian import Differentiator
from symbounds.certify.vector.matrices import (
    bound_spectral_norm,
    invert_matrix,
    make_matrix,
    multiply_matrices,
)
from symbounds.certify.vector.moments import CONSTANT, collect_noises
from symbounds.certify.vector.quadratic import ProvedNorm
from symbounds.certify.vector.values import Value
from symbounds.certify.vector.witness import QuadraticNorm, convert_numbers
from symbounds.errors import NotProved
from symbounds.interval.arrays import Array, Interval, copy_immutable
from symbounds.reasons import InvalidWitness

MAX_LAYERED_ROWS = 400


@dataclass(frozen=True)
class LayeredModel:
    """(Jv, q) = matrix·(v, p), where |pₖ| is at most the length of the qᵢ with channel index k."""

    matrix: Interval
    channel_indices: Array  # of each qᵢ
    size: int  # of v

    @property
    def channel_count(self) -> int:
        return int(self.matrix.lo.shape[1] - self.size)


def build_layered_model(outputs: Sequence[Value]) -> LayeredModel | None:
    """Return None unless some channel reads another, and no coefficient is random."""
    size = len(outputs)
    differentiator = Differentiator(size, keeps_layers=True)
    polynomials = list(map(differentiator.differentiate_value, outputs))
    indices = [k for k, (rows, _) in enumerate(differentiator.inputs) for _ in rows]
    polynomials += (row for rows, _ in differentiator.inputs for row in rows)
    rows = [polynomial.get(CONSTANT, {}) for polynomial in polynomials]
    is_nested = any(j >= size for row in rows[size:] for j in row)
    if collect_noises(polynomials) or not is_nested or len(rows) > MAX_LAYERED_ROWS:
        return None
    return LayeredModel(
        make_matrix(rows, size + len(differentiator.inputs)),
        copy_immutable(np.array(indices)),
        size,
    )


def _join_diagonal(block: Interval, diagonal: Interval) -> Interval:
    size = len(block.lo)
    lo, hi = (np.diag(np.append(np.zeros(size), entries)) for entries in (diagonal.lo, diagonal.hi))
    lo[:size, :size], hi[:size, :size] = block.lo, block.hi
    return Interval(lo, hi)


def prove_layered_norm(model: LayeredModel | None, norm: QuadraticNorm) -> ProvedNorm:
    """If ‖diag(T/r, w)·matrix·diag(T, w)⁻¹‖₂ ≤ 1 for multipliers w > 0, then ‖TJv‖ ≤ r·‖Tv‖."""
    if model is None:
        raise NotProved(InvalidWitness("is_layered is set, but the step has no layered form"))
    transform = Interval.of(norm.get_transform(model.size))
    weights = Interval.of(convert_numbers("multipliers", norm.multipliers, model.channel_count))
    inverse = invert_matrix(transform)
    left = _join_diagonal(transform / Interval.of(norm.rate), weights[model.channel_indices])
    right = _join_diagonal(inverse, weights.reciprocal())
    scaled = multiply_matrices(left, multiply_matrices(model.matrix, right))
    if not bound_spectral_norm(scaled) <= 1:
        raise NotProved(InvalidWitness(f"the layered norm does not have the rate {norm.rate}"))
    return ProvedNorm(transform, inverse, norm.rate)
