"""Distances between N(m, I − GGᵀ) and N(0, I), and between their images under a matrix C.

Double precision only chooses bases and couplings. docs/linear-gaussian.md has the proofs.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flint import acb, arb, arb_mat

from symbounds.certify.vector.gaussian_matrices import (
    convert_to_intervals,
    enclose_norm,
    enclose_root,
    make_matrix,
)
from symbounds.certify.vector.matrices import (
    bound_largest_eigenvalue,
    bound_spectral_norm,
    enclose_lengths,
    invert_matrix,
    make_identity,
    multiply_matrices,
    split_ball,
    transpose_matrix,
)
from symbounds.errors import NotProved
from symbounds.interval.arrays import Array, Interval, ignore_float_errors
from symbounds.interval.ball import round_down_to_float, round_up_to_float

type Bounds = tuple[arb, arb]  # exact lower and upper bounds

MAX_FOURIER_TERMS = 64
HALF_PERIOD_DEVIATIONS = 12
NEGLIGIBLE_DEFICIT = 1e-4  # relative to the largest; smaller eigenvalues are charged as errors
MIN_VARIANCE = 2.0**-20


def _enclose_norm(a: Interval) -> arb:
    """Enclose the Frobenius norm."""
    length = enclose_lengths(Interval(a.lo.ravel(), a.hi.ravel()))
    return arb(float(length.lo)).union(float(length.hi))


def _enclose_chi_mean(k: int) -> arb:
    return arb(2).sqrt() * (arb(k + 1) / 2).gamma() / (arb(k) / 2).gamma()


def clip_probabilities(lower: arb, upper: arb) -> Bounds:
    return lower.lower() if lower > 0 else arb(0), upper.upper() if upper < 1 else arb(1)


def enclose_shift_distance(square: arb) -> arb:
    """Enclose the total variation erf(√(q/8)) between N(v, Σ) and N(0, Σ), for q = vᵀΣ⁻¹v."""
    return enclose_root(square / 8).erf()


def bound_perturbation(shift: arb, deviation: arb) -> arb:
    """TV(N(m, I + Δ), N(0, I)) ≤ ‖m‖/√(2π) + 2‖Δ‖, for `shift` = ‖m‖ and `deviation` = ‖Δ‖."""
    return shift / (2 * arb.pi()).sqrt() + 2 * deviation


def bound_diagonal_distance(means: list[arb], deficits: list[arb]) -> Bounds:
    """Bound the total variation between p = N(m, I − diag(e)) and q = N(0, I), for 0 ≤ e < 1.

    1 − TV = ∫√(pq)·exp(−|L|/2) for L = log(p/q). The periodic extension of exp(−|L|/2) from
    [−T, T] has a cosine series with positive coefficients, and each term has a closed form.
    """
    pairs = list(zip(means, deficits, strict=True))
    terms = [(m * m, e, (-e).log1p()) for m, e in pairs if not e.is_zero()]
    terms.append((sum((m * m for m, e in pairs if e.is_zero()), arb(0)), arb(0), arb(0)))
    log_determinant = sum((log for _, _, log in terms), arb(0))

    def compute_transform(frequency: arb) -> acb:
        """Return ∫√(pq)·exp(−iωL), whose modulus decreases in ω ≥ 0."""
        w, weight = acb(0.5, frequency), 0.25 + frequency * frequency
        total = w * log_determinant
        for square, e, _ in terms:
            z = 1 - w * e
            total -= z.log() + weight * square / z
        return (total / 2).exp()

    # The mean and the variance of L under the normalized √(pq).
    mean = sum((s * e / (2 * (2 - e) ** 2) - e / (2 - e) - log / 2 for s, e, log in terms), arb(0))
    variance = sum(((2 * e * e + 8 * s * (1 - e) / (2 - e)) / (2 - e) ** 2 for s, e, _ in terms), 0)
    if (deviation := enclose_root(arb(variance)).upper()).is_zero():
        return arb(0), arb(0)
    half_period = (abs(mean) + HALF_PERIOD_DEVIATIONS * deviation).upper()
    affinity, edge = compute_transform(arb(0)).real, (-half_period / 2).exp()
    aliasing = affinity * deviation * 15 * 27 / (256 * HALF_PERIOD_DEVIATIONS**3)
    coefficient = -2 * (-half_period / 2).expm1() / half_period
    overlap, remaining = coefficient * affinity, 1 - coefficient
    for k in range(1, MAX_FOURIER_TERMS + 1):
        frequency = k * arb.pi() / half_period
        coefficient = (1 - (-1) ** k * edge) / (half_period * (0.25 + frequency**2))
        transform = compute_transform(frequency)
        overlap, remaining = overlap + coefficient * transform.real, remaining - coefficient
        if (truncation := remaining * transform.abs_upper()) < aliasing / 4:
            break
    return clip_probabilities(1 - overlap - truncation, 1 - overlap + truncation + aliasing)


@dataclass(frozen=True)
class Factor:
    """The matrix C ∈ scale·entries."""

    entries: Interval
    scale: arb

    @cached_property
    def svd(self) -> tuple[Array, Array, Array]:
        return np.linalg.svd(split_ball(self.entries)[0], full_matrices=False)


class CovarianceDeficit:
    """E = GGᵀ ⪯ I."""

    def __init__(self, root: arb_mat) -> None:
        self._root, self._scale = convert_to_intervals(root)
        self._square = multiply_matrices(self._root, transpose_matrix(self._root))

    @cached_property
    def largest_eigenvalue(self) -> arb:
        """An exact upper bound, at most 1."""
        bound = bound_largest_eigenvalue(self._square) * self._scale**2
        return bound.upper() if bound < 1 else arb(1)

    def enclose_shift_distance(self, shift: arb_mat) -> arb:
        """Enclose the total variation between N(shift, I − E) and N(0, I − E), or return NaN."""
        weight = self._scale**2
        weights = Interval.of(round_down_to_float(weight), round_up_to_float(weight))
        try:
            inverse = invert_matrix(make_identity(shift.nrows()) - self._square * weights)
        except NotProved:
            return arb.nan()
        vector, scale = convert_to_intervals(shift)
        square = multiply_matrices(transpose_matrix(vector), multiply_matrices(inverse, vector))
        return enclose_shift_distance(_enclose_norm(square) * scale**2)

    def bound_total_variation(self, mean: arb_mat) -> Bounds:
        """Bound the total variation between N(mean, I − E) and N(0, I).

        If ‖UᵀU − I‖ ≤ η, an orthogonal matrix is within η of U. It diagonalizes E up to an error
        that `bound_perturbation` charges. If I − E is nearly singular, one step of an
        autoregression that keeps N(0, I) makes it regular, which gives only a lower bound.
        """
        values, vectors = np.linalg.eigh(split_ball(self._square)[0])
        weight = self._scale**2
        cutoff = NEGLIGIBLE_DEFICIT * values[-1] * max(0, 1 - float(values[-1] * weight))
        values, basis = np.where(values > abs(cutoff), values, 0), Interval.of(vectors)
        inverse = transpose_matrix(basis)
        eta = _enclose_norm(multiply_matrices(inverse, basis) - make_identity(len(values)))
        rotated = multiply_matrices(inverse, multiply_matrices(self._square, basis))
        error = _enclose_norm(rotated - Interval.of(np.diag(values)))
        error += eta * (2 + eta) * _enclose_norm(self._square)
        is_regular = values[-1] * weight < 1 - MIN_VARIANCE
        if not is_regular:
            mean, weight = mean * arb(1 - MIN_VARIANCE).sqrt(), weight * (1 - MIN_VARIANCE)
        deficits = [value * weight for value in values.tolist()]
        if not (variance := 1 - deficits[-1]) > 0:
            return arb(0), arb(1)
        shift = eta * enclose_norm(mean) / variance.sqrt()
        error = bound_perturbation(shift, error * weight / variance)
        lower, upper = bound_diagonal_distance((make_matrix(vectors.T) * mean).entries(), deficits)
        return clip_probabilities(lower - error, upper + error if is_regular else arb(1))

    def bound_wasserstein(self, factor: Factor) -> Bounds:
        """Return bounds for N(m, C(I − E)Cᵀ) and N(0, CCᵀ): W₁ ≥ lower, and W₂² ≤ ‖m‖² + upper²."""
        image = multiply_matrices(factor.entries, self._root)
        independent = _enclose_norm(image) * self._scale * factor.scale
        flow = _enclose_norm(self._make_velocity(factor)) * self._get_flow_scale(factor)
        lower = self._bound_mean_length_gap(factor, image) * factor.scale
        return lower.lower() if lower > 0 else arb(0), min(independent.upper(), flow.upper())

    def bound_flow_mean(self, factor: Factor) -> arb:
        """Return γ with W₁ ≤ ‖m‖ + γ, which is below the bound on W₂ if E has a low rank.

        For L of rank k and a standard normal z, E‖Mz‖ ≤ ‖L‖·E[χₖ]/√k + ‖M − L‖.
        """
        velocity = self._make_velocity(factor)
        left, values, right = np.linalg.svd(split_ball(velocity)[0], full_matrices=False)
        ranks, squares = np.arange(1, len(values) + 1), np.cumsum(values**2)
        estimates = np.sqrt(squares) * (1 - 1 / (4 * ranks + 1)) + np.sqrt(squares[-1] - squares)
        k = int(estimates.argmin()) + 1
        part = multiply_matrices(Interval.of(left[:, :k] * values[:k]), Interval.of(right[:k]))
        length = _enclose_norm(part) * _enclose_chi_mean(k) / arb(k).sqrt()
        return ((length + _enclose_norm(velocity - part)) * self._get_flow_scale(factor)).upper()

    @ignore_float_errors
    def _make_velocity(self, factor: Factor) -> Interval:
        """Return 2CK, unscaled, for a K with K + Kᵀ = E that makes it small."""
        _, singular_values, rows = factor.svd
        squares = singular_values**2
        weights = np.nan_to_num((squares - squares[:, None]) / (squares + squares[:, None]))
        rotation = rows.T @ (rows @ split_ball(self._square)[0] @ rows.T * weights) @ rows / 2
        return multiply_matrices(factor.entries, self._square + Interval.of(rotation - rotation.T))

    def _get_flow_scale(self, factor: Factor) -> arb:
        """Wₚ ≤ ‖2CKz‖ₚ/(1 + √(1 − ‖E‖₂)) for p = 1, 2 and m = 0. Return the factor of the norm."""
        return factor.scale * self._scale**2 / (1 + enclose_root(1 - self.largest_eigenvalue))

    def _bound_mean_length_gap(self, factor: Factor, image: Interval) -> arb:
        """Bound W₁ below by the test function ‖P(x − m)‖, in units of the scale of C.

        If P has k rows, the means differ by at least ‖PCG‖²·E[χₖ]/(k·√λ·(1 + √(1 − δ))), where
        λ = (‖PC‖² + 2‖PC‖₂²)/(k + 2), and δ·‖PC‖₂²·I ⪯ (PCG)(PCG)ᵀ.
        """
        rows = _choose_projection(factor, split_ball(image)[0])
        k, projection = len(rows), Interval.of(rows)
        projected, root = (multiply_matrices(projection, a) for a in (factor.entries, image))
        largest = arb(bound_spectral_norm(projected)) ** 2
        variance = (_enclose_norm(projected).upper() ** 2 + 2 * largest) / (k + 2)
        smallest = -bound_largest_eigenvalue(-multiply_matrices(root, transpose_matrix(root)))
        shrinkage = max(smallest, 0) * self._scale**2 / largest
        gap = (_enclose_norm(root) * self._scale) ** 2 * _enclose_chi_mean(k) / k / variance.sqrt()
        return gap / (1 + enclose_root(1 - shrinkage)) / bound_spectral_norm(projection)


@ignore_float_errors
def _choose_projection(factor: Factor, image: Array) -> Array:
    """Return the principal directions of C or of CG that have the largest estimated gap."""
    candidates = []
    for basis in factor.svd[0].T, np.linalg.eigh(image @ image.T)[1].T:
        deficits = ((basis @ image) ** 2).sum(axis=1)
        variances = ((basis @ split_ball(factor.entries)[0]) ** 2).sum(axis=1) + 1e-30
        for key in deficits, deficits / variances:
            order = np.argsort(-key)
            spread = np.cumsum(variances[order]) + 2 * np.maximum.accumulate(variances[order])
            gaps = np.cumsum(deficits[order]) / np.sqrt(spread)
            gaps *= np.sqrt(1 + 1.5 / (np.arange(len(gaps)) + 1.6))  # ≈ the ratio of Γ functions
            candidates.append((gaps.max(), basis[order[: gaps.argmax() + 1]]))
    return np.asarray(max(candidates, key=lambda candidate: candidate[0])[1])
