"""The search for a quadratic norm: closed-form starts, then descent on the largest eigenvalue."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
lazy from scipy import optimize

from symbounds.certify.vector.matrices import split_ball
from symbounds.certify.vector.quadratic import Moments, QuadraticModel
from symbounds.interval.arrays import Array

MAX_CONDITION = 1e7  # beyond it, rounding errors spoil the proof
MAX_KRYLOV_SIZE = 100
GAP_TOLERANCE = 0.004  # the part of 1 − rate that is not worth more search
TEMPERATURES = (0.1, 0.03, 0.01, 0.003, 0.001, 0.001)  # relative to 1 − rate
MIN_RATE = 1e-6


@dataclass(frozen=True)
class Candidate:
    transform: Array
    multipliers: Array
    rate: float
    is_layered: bool = False

    @property
    def log_condition(self) -> float:
        return float(np.log(np.linalg.cond(self.transform)))


class _FloatMoments:
    def __init__(self, moments: Moments, channel_count: int) -> None:
        self.left, self.right = split_ball(moments.left)[0], split_ball(moments.right)[0]
        self.indices, self._count = moments.channel_indices, channel_count

    def compute_sum(self, weights: Array) -> Array:
        return np.asarray(self.left.T @ (self.right * weights[self.indices, None]))

    def compute_traces(self, matrix: Array) -> Array:
        """Return the trace of the product of `matrix` with that of each channel."""
        products = np.sum((self.left @ matrix) * self.right, axis=1)
        return np.bincount(self.indices, products, self._count)


class NormSearch:
    """Minimises the rate of `prove_norm` over the transform and the multipliers, in floats."""

    def __init__(self, model: QuadraticModel) -> None:
        self.mean = split_ball(model.mean)[0]
        self._size, self._count = len(self.mean), model.channel_count
        self._columns = _FloatMoments(model.columns, self._count)
        self._rows = _FloatMoments(model.rows, self._count)
        self._variance = variance[0] if (variance := model.variance) else None

    def _apply_variance(self, matrix: Array, is_adjoint: bool = False) -> Array:
        if self._variance is None:
            return np.zeros_like(matrix)
        operator = self._variance.T if is_adjoint else self._variance
        return np.asarray((operator @ matrix.ravel()).reshape(matrix.shape))

    def _build_matrix(self, transform: Array, multipliers: Array, scale: float) -> Array:
        inverse = np.linalg.inv(transform)
        mean = transform @ self.mean @ inverse
        upper = transform @ self._columns.compute_sum(1 / multipliers) @ transform.T
        lower = self._rows.compute_sum(multipliers)
        lower += self._apply_variance(transform.T @ transform) / scale
        return np.block([[upper, mean], [mean.T, inverse.T @ lower @ inverse]])

    def _make_candidate(self, transform: Array, multipliers: Array | None = None) -> Candidate:
        """Balance the multipliers if none are given, and solve for the scale s = λ_max."""
        if multipliers is None:
            inverse = np.linalg.inv(transform)
            column_sizes = self._columns.compute_traces(transform.T @ transform)
            row_sizes = self._rows.compute_traces(inverse @ inverse.T)
            multipliers = np.sqrt((np.abs(column_sizes) + 1e-100) / (np.abs(row_sizes) + 1e-100))

        def compute_rate(scale: float) -> float:
            matrix = self._build_matrix(transform, multipliers, scale)
            return max(float(np.linalg.eigvalsh(matrix)[-1]), MIN_RATE)

        rate = compute_rate(1.0)
        if self._variance is not None:  # compute_rate decreases, so its fixed point is bracketed
            lo, hi = min(rate, 1.0) / 2, max(rate, 1.0) * 2
            rate = optimize.brentq(lambda s: compute_rate(s) - s, lo, hi, xtol=1e-14, disp=False)
        return Candidate(transform, multipliers, max(rate, MIN_RATE))

    def _list_extreme_matrices(self) -> list[Array]:
        """Return the mean Jacobian, and those with every δₖ at its lower or its upper end."""
        columns, rows = self._columns, self._rows
        is_simple = all(
            len(m.indices) == self._count and np.allclose(m.left, m.right, 1e-12, 0)
            for m in (columns, rows)
        )
        if not (self._count and is_simple):
            return [self.mean]
        return [self.mean + sign * columns.left.T @ rows.left for sign in (0, 1, -1)]

    def _solve_lyapunov_equations(self, matrix: Array) -> tuple[float, list[Array]]:
        """Return the least rate ρ of 𝓣M = AᵀMA + V(M), and solutions of s²M − 𝓣M = I for s > ρ."""
        identity = np.eye(self._size)
        if self._variance is None:
            radius = compute_spectral_radius(matrix)
            return radius, [_sum_powers(matrix / rate) for rate in _list_rates(radius)]

        def apply_operator(entries: Array) -> Array:
            m = entries.reshape(identity.shape)
            return np.asarray((matrix.T @ m @ matrix + self._apply_variance(m)).ravel())

        # Rayleigh–Ritz on the Krylov space of I, which is the whole space in low dimensions.
        basis = [identity.ravel() / self._size**0.5]
        images: list[Array] = []
        while len(images) < min(len(basis), MAX_KRYLOV_SIZE):
            images.append(residual := apply_operator(basis[-1]))
            for _ in range(2):
                residual = residual - (np.array(basis) @ residual) @ np.array(basis)
            if (length := np.linalg.norm(residual)) > 1e-12 * np.linalg.norm(images[-1]):
                basis.append(residual / length)
        vectors = np.array(basis[: len(images)])
        projected, unit = vectors @ np.transpose(images), np.eye(len(images))
        radius = compute_spectral_radius(projected) ** 0.5
        solutions = (
            np.linalg.solve(s * s * unit - projected, unit[0]) for s in _list_rates(radius)
        )
        return radius, [(solution @ vectors).reshape(identity.shape) for solution in solutions]

    def _list_starts(self, scales: Array | None) -> tuple[float, list[Candidate]]:
        """Return a lower bound on the rate, and candidates."""
        candidates = [self._make_candidate(np.eye(self._size))]
        if scales is not None:
            candidates.append(self._make_candidate(np.diag(scales)))
        matrices, floor, solutions = self._list_extreme_matrices(), 0.0, list[Array]()
        with suppress(np.linalg.LinAlgError):
            if _is_well_conditioned(transform := _symmetrize_pair(matrices[0], matrices[-1])):
                candidates.append(self._make_candidate(transform))
        with suppress(np.linalg.LinAlgError):
            slowest = max(matrices, key=compute_spectral_radius)
            floor, solutions = self._solve_lyapunov_equations(slowest)
        for solution in solutions:
            with suppress(np.linalg.LinAlgError):
                transform = np.linalg.cholesky((solution + solution.T) / 2).T
                if _is_well_conditioned(transform):
                    candidates.append(self._make_candidate(transform))
        return floor, candidates

    def _descend(self, start: Candidate, temperature: float) -> Candidate:
        """Minimise temperature·log Σ exp(λᵢ/temperature) over T = (I + E)·T₀ and multipliers."""
        size, identity = self._size, np.eye(self._size)

        def unpack(x: Array) -> tuple[Array, Array, Array]:
            factor = identity + x[: size * size].reshape(size, size)
            multipliers = start.multipliers * np.exp(np.clip(stretch * x[size * size :], -30, 30))
            return factor, factor @ start.transform, multipliers

        def compute_objective(x: Array) -> tuple[float, Array]:
            factor, transform, multipliers = unpack(x)
            matrix = self._build_matrix(transform, multipliers, start.rate)
            values, vectors = np.linalg.eigh(matrix)
            weights = np.exp((values - values[-1]) / temperature)
            dual = (vectors * (weights / weights.sum())) @ vectors.T
            inverse = np.linalg.inv(transform)
            outer = transform.T @ dual[:size, :size] @ transform
            inner = inverse @ dual[size:, size:] @ inverse.T
            gradient = dual[:size] @ matrix[:, :size] - matrix[size:] @ dual[:, size:]
            gradient += transform @ self._apply_variance(inner, True) @ transform.T / start.rate
            slopes = multipliers * self._rows.compute_traces(inner)
            slopes -= self._columns.compute_traces(outer) / multipliers
            gradient = np.append(2 * gradient @ np.linalg.inv(factor).T, stretch * slopes)
            return values[-1] / temperature + np.log(weights.sum()), gradient / temperature

        stretch = max(1.0, self._count / size) ** 0.5
        iteration_count = int(np.clip(2e8 / (size**2 * (20 * size + self._count)), 15, 120))
        result = optimize.minimize(
            compute_objective,
            np.zeros(size * size + self._count),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": iteration_count, "ftol": 1e-12},
        )
        return self._make_candidate(*unpack(result.x)[1:])

    def list_candidates(self, scales: Array | None) -> list[Candidate]:
        """Return norms of various rates and condition numbers. `scales` is a diagonal start."""
        floor, candidates = self._list_starts(scales)
        current = min(candidates, key=lambda candidate: candidate.rate)
        for temperature in TEMPERATURES:
            best = min(candidate.rate for candidate in candidates)
            if floor >= 1 or best <= floor + GAP_TOLERANCE * (1 - floor):
                break
            with suppress(np.linalg.LinAlgError):
                gap = min(max(abs(1 - best), 0.1 * (1 - floor)), 1 - floor)
                candidate = self._descend(current, temperature * gap)
                if _is_well_conditioned(candidate.transform):
                    candidates.append(current := candidate)
        return candidates


def compute_spectral_radius(matrix: Array) -> float:
    return float(np.abs(np.linalg.eigvals(matrix)).max())


def _list_rates(radius: float) -> list[float]:
    """Return rates above `radius`. A nearer one needs a norm with a larger condition number."""
    margins = (0.3, 0.04, 0.02, GAP_TOLERANCE / 2, 1e-6)
    return [radius + margin * max(abs(1 - radius), 1e-9) for margin in margins]


def _symmetrize_pair(first: Array, second: Array) -> Array:
    """Return T that makes both T·A·T⁻¹ symmetric if any does, as for a preconditioned gradient."""
    vectors = np.linalg.eig(first)[1].real
    coupling = np.abs(np.linalg.solve(vectors, second @ vectors)) + 1e-13
    scales = np.exp(np.log(coupling / coupling.T).mean(axis=0) / 2)
    return np.asarray(scales[:, None] * np.linalg.inv(vectors))


def _sum_powers(matrix: Array) -> Array:
    """Return Σₖ (Aᵏ)ᵀAᵏ, by doubling."""
    total = np.eye(len(matrix))
    for _ in range(50):
        total, matrix = total + matrix.T @ total @ matrix, matrix @ matrix
    return total


def _is_well_conditioned(transform: Array) -> bool:
    """A scaling of the coordinates does not count, since it adds no rounding error."""
    scaled = transform / np.linalg.norm(transform, axis=0)
    return bool(np.all(np.isfinite(scaled)) and np.linalg.cond(scaled) < MAX_CONDITION)
