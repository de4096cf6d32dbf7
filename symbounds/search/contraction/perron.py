"""Approximate Perron vectors of the upper and lower operators.

Power iteration removes low-frequency errors slowly. As in multigrid methods, a slowly varying
correction factor is computed from a linear model of the operator on a coarse grid of knots.
"""

from collections.abc import Iterator
from functools import reduce
from operator import add

import numpy as np
from scipy import sparse

from symbounds.certify.contraction.operator import ComposedOperator, StageOperator
from symbounds.certify.contraction.partition import StatePartition, get_suprema, to_linear
from symbounds.interval.arrays import Array

MIN_KNOTS, MAX_KNOTS = 60, 300  # by index, and as many by the variation of the vector
MAX_VALUE = 1e250


def compute_midpoints(partition: StatePartition) -> Array:
    """Return the midpoint of each inner cell, and the edge of each tail."""
    edges = partition.edges
    return np.concatenate([edges[:1], edges[:-1] / 2 + edges[1:] / 2, edges[-1:]])


def compute_histogram(partition: StatePartition, states: Array) -> Array:
    """Return the fraction of `states` in each cell, with the tails clipped to the inner cells."""
    cumulative = np.searchsorted(np.sort(states), partition.edges[1:-1], "right")
    return np.asarray(np.diff([0, 0, *cumulative, len(states), len(states)]) / len(states))


def compute_cell_means(h: Array) -> Array:
    """Return the value of a step or piecewise-linear function at the midpoint of each cell."""
    return h if h.ndim == 1 else np.asarray(h[0] / 2 + h[1] / 2)


def _interpolate_logarithm(
    points: Array, values: Array, partition: StatePartition, ndim: int
) -> Array:
    """Return the function on `partition` with these values at `points`; the outermost are tails."""
    edges = partition.edges
    x = compute_midpoints(partition)[1:-1] if ndim == 1 else np.stack([edges[:-1], edges[1:]])
    h = np.empty((*x.shape[:-1], partition.size))
    h[..., 1:-1] = np.exp(np.interp(x, points[1:-1], np.log(values[1:-1])))
    h[..., [0, -1]] = values[[0, -1]]
    return h


def interpolate_vector(old: StatePartition, h: Array, new: StatePartition) -> Array:
    """Transfer a positive vector to a refined partition, interpolating its logarithm."""
    return _interpolate_logarithm(compute_midpoints(old), compute_cell_means(h), new, h.ndim)


def _make_pair_matrix(
    columns: tuple[Array, Array], values: tuple[Array, Array], width: int
) -> sparse.csr_array:
    """Return the matrix with two entries in each row."""
    data = np.nan_to_num(np.stack(values, 1).ravel(), posinf=0.0, neginf=0.0)
    csr_arrays = data, np.stack(columns, 1).ravel(), np.arange(0, len(data) + 1, 2)
    return sparse.csr_array(csr_arrays, (len(data) // 2, width))


def _make_interpolation_matrix(partition: StatePartition, knots: Array) -> sparse.csr_array:
    """Return the matrix of linear interpolation from `knots` to the edges, between the two tails.

    Its first row is for the lower tail, and its last for the upper.
    """
    count = len(knots)
    inner = np.interp(
        partition.edges, compute_midpoints(partition)[knots[1:-1]], np.arange(1, count - 1)
    )
    position = np.concatenate([[0], inner, [count - 1]])
    left = np.minimum(position.astype(int), count - 2)
    return _make_pair_matrix((left, left + 1), (left + 1 - position, position - left), count)


def _linearize_operator(
    operator: StageOperator, h: Array, is_upper: bool, rows: Array, knots: Array
) -> sparse.csr_array:
    """Return a stochastic matrix Q with 𝓛(c·h)/𝓛h ≈ Q·c on `rows`, for c near 1 on `knots`."""
    target, n, sign = operator.target, operator.target.size, 1 if is_upper else -1
    interpolation = _make_interpolation_matrix(target, knots)
    first, last = target.decode_columns(operator.expanded.columns)
    c, m = operator.majorants.bound_lines(to_linear(h)[:, 1:-1], sign)
    u, v = (np.maximum(sign * value, 0.0) / 2 for value in (c - m, c + m))
    upper_c, lower_c, _, centre_m, _, _ = operator.expanded.matrices
    terms = [
        (upper_c if is_upper else lower_c, _make_pair_matrix((first, last + 1), (u, v), n + 1)),
        (centre_m, _make_pair_matrix((first, last + 1), (-u, v), n + 1)),
    ]
    if is_upper:  # the other boxes depend on the cell at which h or h/weight is largest
        first, last = target.decode_columns(operator.unexpanded.columns)
        suprema = get_suprema(h)
        inner = np.where(suprema[first % n] > suprema[last % n], first, last)
        cells = np.where(first < n, inner, _find_tail_maximizers(target, h)[first])
        halves = operator.unexpanded.reduce_ranges(h, np.maximum) / 2
        columns = cells + (cells == n - 1), cells + (cells > 0)
        terms.append(
            (operator.unexpanded.matrices[0], _make_pair_matrix(columns, (halves, halves), n + 1))
        )
    q = reduce(add, (matrix[rows] @ (selection @ interpolation) for matrix, selection in terms))
    q.data = np.nan_to_num(q.data, posinf=0.0).clip(min=0.0)
    q.data /= np.repeat(q.sum(axis=1), np.diff(q.indptr)) + 1e-300
    return q


def _find_tail_maximizers(partition: StatePartition, h: Array) -> Array:
    """Return the cell at which h/weight is largest on each tail range, by its first index."""
    n = partition.size
    ratios = partition.make_range_reducer(np.arange(n, 3 * n))(h, np.maximum)
    inwards = ratios.reshape(2, n)[:, ::-1]
    inwards[:, 0] *= 1 + 1e-6  # the tail wins a near tie
    is_running_maximum = inwards >= np.maximum.accumulate(inwards, axis=1)
    low, high = np.maximum.accumulate(is_running_maximum * np.arange(n), axis=1)[:, ::-1]
    return np.concatenate([np.arange(n), low, n - 1 - high])


def _choose_knots(h: Array, rate: float) -> Array:
    """Return cells spaced evenly by index and by the variation of log h, and the outermost ones.

    A slower chain takes shorter steps, which need more knots.
    """
    h, count = (
        get_suprema(h),
        int(np.clip(10 / np.sqrt(abs(1 - rate) + 1e-9), MIN_KNOTS, MAX_KNOTS)),
    )
    size, support = len(h), np.flatnonzero(h)
    outermost = [0, *(support[:12] - 1).clip(0), *(support[-12:] + 1).clip(max=size - 1), size - 1]
    variation = np.cumsum(np.abs(np.diff(np.log(np.clip(h[1:-1], 1e-280, 1e280)))).clip(max=1))
    variation = np.append(0.0, variation)
    by_variation = 1 + np.searchsorted(variation, np.linspace(0, variation[-1], count // 2))
    by_index = np.linspace(1, size - 2, count).astype(int)
    return np.unique([*outermost, *by_index, *by_variation])


def _build_coarse_model(
    composed: ComposedOperator, h: Array, is_upper: bool, rate: float
) -> tuple[Array, Array]:
    """Return knots, and a matrix M with 𝓛(c·h)/h ≈ M·c on them."""
    matrices, image, knots = [], h, _choose_knots(h, rate)
    columns = knots
    for operator in reversed(composed.operators):
        following, image = (
            image,
            (operator.apply_upper if is_upper else operator.apply_lower)(image),
        )
        rows = knots if operator is composed.operators[0] else _choose_knots(image, rate)
        matrices.append(_linearize_operator(operator, following, is_upper, rows, columns))
        columns = rows
    ratios = np.nan_to_num(compute_cell_means(image) / compute_cell_means(h), posinf=0.0)
    model = reduce(lambda product, q: q @ product, matrices[1:], matrices[0].toarray())
    return knots, np.minimum(ratios[knots, None], 1e6) * model


def _solve_coarse_model(model: Array, tolerance: float) -> tuple[Array, float]:
    """Return c > 0 and λ with model·c ≤ λc, for λ near the spectral radius.

    This is inverse iteration, on a matrix that is rescaled by each iterate. A positive solution
    shows that its shift exceeds the spectral radius, so a bisection finds the shift.
    """
    c, identity = np.ones(len(model)), np.eye(len(model))
    sums = model.sum(axis=1)
    lower, upper = float(sums.min()), float(sums.max())
    for _ in range(24):
        if upper <= lower * (1 + tolerance):
            break
        shift = (lower + upper) / 2
        try:
            factor = np.linalg.solve(shift * identity - model, np.ones(len(model)))
        except np.linalg.LinAlgError:
            factor = np.zeros(len(model))
        if not factor.min() > 0:
            lower = shift
            continue
        c, model = c * factor / np.median(factor), model * factor / factor[:, None]
        sums = model.sum(axis=1)
        lower, upper = max(lower, float(sums.min())), float(sums.max())
    return np.clip(c / np.median(c), 1e-30, 1e30), upper


def _correct_vector(
    composed: ComposedOperator, h: Array, knots: Array, model: Array, tolerance: float
) -> tuple[Array, float]:
    """Return h times the Perron vector of its coarse model, and the model's spectral radius."""
    c, radius = _solve_coarse_model(model, tolerance)
    points = compute_midpoints(composed.partition)[knots]
    return h * _interpolate_logarithm(points, c, composed.partition, h.ndim), radius


def solve_upper_vector(
    operator: ComposedOperator, phi: Array, masses: Array, max_iterations: int, tolerance: float
) -> tuple[Array, float]:
    """Run a damped power iteration from `phi`. Return the iterate with the lowest rate, and that.

    It stops when the rate is within the relative `tolerance` of the growth factor under `masses`.
    Cells with an infinite bound are not updated, and make the returned rate infinite.
    """
    is_nonempty, source = operator.partition.nonempty_mask, min(1e-4, tolerance / 8)
    best_phi, best_rate, stalled_iterations, radius = phi, np.inf, 0, 0.9
    for iteration in range(max_iterations):
        image = operator.apply_upper(phi)
        is_finite = np.isfinite(get_suprema(image))
        rate = float((image / phi).max(where=is_nonempty & is_finite, initial=0.0))
        stalled_iterations = 0 if rate < best_rate * (1 - tolerance / 8) else stalled_iterations + 1
        if rate < best_rate:
            best_phi, best_rate = phi, rate
        mean = masses @ compute_cell_means(phi)
        growth = max(masses[is_finite] @ compute_cell_means(image)[is_finite] / mean, 1e-9)
        if stalled_iterations > 20 or rate < min(growth, radius) * (1 + tolerance):
            break
        phi = np.where(is_finite, image / growth + 0.1 * phi, phi) / (1.1 * mean)
        phi = np.minimum(phi + source, MAX_VALUE)
        if iteration % 6 == 5 and is_finite.all():
            knots, model = _build_coarse_model(operator, phi, True, growth)
            means = compute_cell_means(phi)
            weights = np.add.reduceat(masses * means, knots)
            model += np.outer(1.1 * source * growth / means[knots], weights)
            phi, radius = _correct_vector(operator, phi, knots, model, tolerance / 4)
    return best_phi, best_rate if is_finite[is_nonempty].all() else np.inf


def solve_lower_vector(
    operator: ComposedOperator, phi: Array, max_iterations: int, tolerance: float
) -> tuple[Array | None, float]:
    """Return (ψ, s) with 𝓛ψ ≥ sψ, for s near the spectral radius of the lower operator.

    A damped power iteration from φ runs until ψ changes little relative to φ.
    """
    psi = _find_support(operator, phi, 8 * max_iterations)
    best_change, best_psi, best_growth, use_correction = np.inf, psi, 0.0, True
    for iteration in range(max_iterations):
        image = operator.apply_lower(psi)
        if not image.any():
            return None, 0.0
        weights = (psi / phi) ** 2
        ratios = np.divide(image, psi, out=np.zeros_like(psi), where=psi > 0)
        growth = float(np.average(np.minimum(ratios, 10 * np.median(ratios) + 1), weights=weights))
        growth = max(growth, 1e-12)
        change = float(((psi - image / growth) / phi).max())
        if change < best_change:
            best_change, best_psi, best_growth = change, psi, growth
        if change < tolerance / 2:
            break
        should_correct = use_correction and iteration % 4 == 2
        if should_correct and growth < 0.9 * best_growth:  # the last correction made it worse
            psi, use_correction = best_psi, False
            continue
        psi = (image / growth + 0.05 * psi) * (get_suprema(psi) > 0) * (get_suprema(image) > 0)
        if should_correct and iteration < max_iterations - 3:
            knots, model = _build_coarse_model(operator, psi, False, growth)
            psi, _ = _correct_vector(operator, psi, knots, model, tolerance / 4)
        psi /= (psi / phi).max()
    truncations = _truncate_vector(operator, best_psi, phi, best_growth, max_iterations, tolerance)
    return max([(None, 0.0), *truncations], key=lambda pair: pair[1])


def _find_support(operator: ComposedOperator, phi: Array, max_iterations: int) -> Array:
    """Return φ without its tails, after the iterations during which its support shrinks.

    At the boundary of the support, a cell that is much wider than a step gets the lower bound 0.
    """
    psi, cell_counts = phi.copy(), []
    psi[..., [0, -1]] = 0.0
    for _ in range(max_iterations):
        cell_counts.append(np.count_nonzero(get_suprema(psi)))
        image = operator.apply_lower(psi)
        is_stable = len(cell_counts) > 12 and cell_counts[-12] == cell_counts[-1]
        if is_stable or not image.any():
            break
        psi = image / (image / phi).max() * (get_suprema(psi) > 0)
        psi[..., get_suprema(psi / phi) < 1e-9] = 0.0
    return psi


def _truncate_vector(
    operator: ComposedOperator,
    psi: Array,
    phi: Array,
    growth: float,
    max_iterations: int,
    tolerance: float,
) -> Iterator[tuple[Array, float]]:
    """Yield pairs (ψ, min 𝓛ψ/ψ), each time lowering ψ where that ratio is below a target."""
    target = growth * (1 - tolerance)
    for iteration in range(max_iterations):
        psi = np.where(psi < 1e-14 * phi, 0.0, psi)
        if not psi.any():
            return
        image = operator.apply_lower(psi)
        rate = float((image[psi > 0] / psi[psi > 0]).min())
        yield psi, rate
        if rate >= target * (1 - tolerance):
            return
        psi = np.minimum(psi, image / target)
        target *= 1 - tolerance * 0.1 * 2 ** (8 * iteration / max_iterations)


def compute_sensitivities(
    composed: ComposedOperator, pullbacks: list[Array], masses: Array, step_count: int
) -> list[Array]:
    """Return, for each stage, the relative influence of each source cell on the rate.

    That is the occupation measure of the Markov chain that 𝓛 and φ define. It starts from
    `masses` mixed with all cells, so that it also finds a distant region with a poor bound.
    """
    operators, means = composed.operators, list(map(compute_cell_means, pullbacks))
    transposes = [
        _linearize_operator(op, h, True, np.arange(op.source.size), np.arange(op.target.size)).T
        for op, h in zip(operators, pullbacks[1:], strict=True)
    ]
    ratios = np.clip(np.nan_to_num(means[0] / means[-1], posinf=0.0), 0, 1e3) + 1e-30
    current = masses / 2 + ratios / (2 * ratios.sum())
    if step_count > 1 and 0.9 < (rate := float(ratios.max())) < 2:
        current = _advance_measure(composed, pullbacks[-1], current, rate)
    totals = [np.zeros(operator.source.size) for operator in operators]
    for step in range(step_count):
        current = current * ratios + 1e-3 * masses * (current @ ratios) + 1e-100
        current /= current.sum()
        for total, transpose in zip(totals, transposes, strict=True):
            total += current * (1 + step)
            current = transpose @ current
    sensitivities = [np.nan_to_num(total / total.sum()) + 1e-12 for total in totals]
    for sensitivity, image, h in zip(sensitivities, means, means[1:], strict=False):
        if np.isfinite(h).all():  # an infinite bound may be due to a wide cell
            sensitivity += np.isinf(image) / max(int(np.isinf(image).sum()), 1)
    return [sensitivity / sensitivity.sum() for sensitivity in sensitivities]


def _advance_measure(composed: ComposedOperator, phi: Array, measure: Array, rate: float) -> Array:
    """Return the occupation measure of the coarse model over about ten relaxation times."""
    knots, model = _build_coarse_model(composed, phi, True, rate)
    shift = rate + abs(1 - rate) / 10 + 1e-9
    occupation = np.linalg.solve(
        shift * np.eye(len(knots)) - model.T, np.add.reduceat(measure, knots)
    )
    counts = np.diff(knots, append=len(measure))
    result = np.repeat(occupation.clip(min=0.0) / counts, counts)
    return np.asarray(result / result.sum())
