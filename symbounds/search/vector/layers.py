"""The search for the norm and the multipliers of a layered Jacobian."""

from collections.abc import Iterator

import numpy as np
lazy from scipy import optimize

from symbounds.certify.vector.layers import LayeredModel
from symbounds.certify.vector.matrices import split_ball
from symbounds.interval.arrays import Array
from symbounds.search.vector.quadratic import Candidate

PENALTY = 10.0  # the weight of the excess of ‖G‖² over 1, relative to the log of the rate
TEMPERATURES = (3e-2, 3e-3, 3e-4, 3e-5, 3e-6)


def iterate_layered_candidates(model: LayeredModel) -> Iterator[Candidate]:
    """Minimise log r, with a smooth penalty on the norm of G in `prove_layered_norm`."""
    size, count, indices = model.size, model.channel_count, model.channel_indices
    matrix = split_ball(model.matrix)[0]

    def unpack_variables(x: Array) -> tuple[Array, Array, float]:
        scales = np.exp(np.clip(x[size * size :], -40, 40))
        return x[: size * size].reshape(size, size), scales[:-1], float(scales[-1])

    def scale_matrix(transform: Array, weights: Array, rate: float) -> Array:
        rows = np.vstack([transform @ matrix[:size] / rate, weights[indices, None] * matrix[size:]])
        return np.hstack([rows[:, :size] @ np.linalg.inv(transform), rows[:, size:] / weights])

    def compute_objective(x: Array, temperature: float) -> tuple[float, Array]:
        transform, weights, rate = unpack_variables(x)
        scaled = scale_matrix(transform, weights, rate)
        squares, vectors = np.linalg.eigh(scaled @ scaled.T)
        exponents = np.log(np.maximum(squares, 1e-100)) / temperature
        total = np.logaddexp.reduce(np.append(exponents, 0.0))
        left = vectors * np.exp((exponents - total) / 2)
        right = scaled.T @ left / np.sqrt(np.maximum(squares, 1e-100))
        by_row, by_column = (np.sum(side**2, axis=1) for side in (left, right))
        by_transform = left[:size] @ left[:size].T - right[:size] @ right[:size].T
        by_weight = np.bincount(indices, by_row[size:], count) - by_column[size:]
        parts = by_transform @ np.linalg.inv(transform).T, by_weight, -by_row[:size].sum()
        gradient = 2 * PENALTY * np.concatenate(parts, axis=None)
        gradient[-1] += 1
        return np.log(rate) + PENALTY * temperature * total, gradient

    column_sizes = np.linalg.norm(matrix[:, size:], axis=0) + 1e-12
    row_sizes = np.sqrt(np.bincount(indices, np.sum(matrix[size:] ** 2, axis=1), count)) + 1e-12
    x = np.concatenate([np.eye(size), np.log(column_sizes / row_sizes) / 2, 0.0], axis=None)
    options = {"maxiter": int(np.clip(2e8 / len(matrix) ** 3, 15, 150)), "ftol": 1e-13}
    for temperature in TEMPERATURES:
        x = optimize.minimize(
            compute_objective, x, (temperature,), "L-BFGS-B", True, options=options
        ).x
        transform, weights, _ = unpack_variables(x)
        output, inputs = np.split(scale_matrix(transform, weights, 1.0), [size])
        slack = (1 - 1e-9) * np.eye(size + count) - inputs.T @ inputs
        if np.linalg.eigvalsh(slack)[0] > 0:  # the least rate for which ‖G‖ < 1
            square = np.linalg.eigvalsh(output @ np.linalg.solve(slack, output.T))[-1]
            yield Candidate(transform, weights, max(float(square) ** 0.5, 1e-6), is_layered=True)
