"""Estimates in floating point, from NumPy and SciPy alone.

Each is computed at two resolutions, whose difference sets the error tolerance.
"""

import itertools
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import linalg, ndimage, special, stats

from tools.soundness.case import Case, Noise

DEFAULT_RESOLUTION, FINE_RESOLUTION = 2, 8  # each is compared with half of its value
MAX_LOGIT = 60  # quadrature reaches tail probabilities of exp(−MAX_LOGIT)
HORIZON = 300  # steps


@dataclass(frozen=True)
class Estimate:
    """A value with its error interval: numbers, or arrays by step."""

    low: np.ndarray
    value: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Distances:
    """Distances from step 1 on, and the stationary mean, in the units of the chain file."""

    wasserstein: Estimate
    total_variation: Estimate
    mean: Estimate | None  # None if the limit law has no mean


@dataclass(frozen=True)
class QuadratureRule:
    """A quadrature rule for the noise."""

    points: list[np.ndarray]
    weights: np.ndarray


def _compute_quantiles(noise_spec: Noise, logit: np.ndarray) -> np.ndarray:
    tail, lower = special.expit(-np.abs(logit)), logit < 0
    values = np.empty_like(tail)
    frozen = noise_spec.scipy
    if frozen.dist.name == "beta":  # its `ppf` fails to converge in a far tail, as for Beta(1/2, 2)
        values[lower] = special.betaincinv(*frozen.args, tail[lower])
    else:
        values[lower] = frozen.ppf(tail[lower])
    values[~lower] = frozen.isf(tail[~lower])
    return values


@lru_cache(maxsize=16)
def _tabulate_quantiles(
    noise_spec: Noise, size: int, max_logit: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes and weights. The logits are Cauchy quantiles, so they reach the tails."""
    logit = 2 * np.tan(np.arctan(max_logit / 2) * (2 * np.arange(size) + 1 - size) / size)
    return _compute_quantiles(noise_spec, logit), stats.logistic.pdf(logit) * (4 + logit**2)


def _make_rule(case: Case, size: int, resolution: int) -> QuadratureRule:
    """Return Sobol' points for the continuous noises, times every combination of atoms."""
    continuous = [noise_spec for noise_spec in case.noises if not noise_spec.atoms]
    atoms = np.array(
        list(
            itertools.product(*(noise_spec.atoms for noise_spec in case.noises if noise_spec.atoms))
        )
    )
    power = max(int(np.log2(size / len(atoms))), 6) if continuous else 0
    cube = stats.qmc.Sobol(max(len(continuous), 1), seed=size).random_base2(power)
    cube, atoms = np.tile(cube, (len(atoms), 1)), np.repeat(atoms, len(cube), axis=0)
    columns, combinations = iter(cube.T), iter(np.moveaxis(atoms, 0, -1))
    points, weights = [], np.ones(len(cube))
    for noise_spec in case.noises:
        if noise_spec.atoms:
            values, weight = next(combinations)
        else:
            table = _tabulate_quantiles(
                noise_spec, 2048 * resolution, MAX_LOGIT * min(resolution / DEFAULT_RESOLUTION, 1)
            )
            index = (next(columns) * len(table[0])).astype(int)
            values, weight = (column[index] for column in table)
        points.append(values)
        weights = weights * weight
    return QuadratureRule(points, weights / weights.sum())


def _make_geometric_states(case: Case, logs: np.ndarray) -> np.ndarray:
    """Return states that approach the endpoints geometrically, for `logs` symmetric about 0."""
    low, high = case.endpoints
    if np.isinf(low):
        return np.sinh(logs)
    return np.exp(logs) if np.isinf(high) else special.expit(logs)


def _apply_step(case: Case, y: np.ndarray, noise: list[np.ndarray]) -> np.ndarray:
    """Return the next state, clipped to within 1e12 of 0 and at least 1e-12 from an endpoint."""
    return np.clip(
        np.nan_to_num(case.evaluate_map(y, noise)[0]),
        *_make_geometric_states(case, np.array([-28.0, 28.0])),
    )


def _list_starts(case: Case) -> list[float]:
    return [float(y) for y in (case.start, case.against) if y is not None]


@lru_cache(maxsize=1)
def _simulate_paths(case: Case) -> np.ndarray:
    """Return a small simulation, by step and particle. It is used only to position the nodes."""
    rule, rng = _make_rule(case, 4096, DEFAULT_RESOLUTION), np.random.default_rng(0)
    paths = [np.resize(_list_starts(case), 500)]
    for draws in rng.choice(len(rule.weights), (80, 500), p=rule.weights):
        paths.append(_apply_step(case, paths[-1], [z[draws] for z in rule.points]))
    return np.array(paths)


def _make_nodes(fixed_nodes: np.ndarray, states: np.ndarray, count: int) -> np.ndarray:
    probabilities = (1 - np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2
    nodes = np.union1d(
        fixed_nodes, np.sort(states, axis=None)[(probabilities * states.size).astype(int)]
    )
    return nodes[np.diff(nodes, prepend=-np.inf) > 1e-13 * np.abs(nodes)]


def _locate_states(nodes: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cell of each state, and its fractional position in the cell."""
    position = np.interp(y, nodes, np.arange(len(nodes)))
    cell = np.minimum(position.astype(int), len(nodes) - 2)
    return cell, position - cell


def _estimate_growth(case: Case, resolution: int) -> tuple[float, float]:
    """Return log ρ from the growth of 𝓛ⁿ1, and the size of its extrapolation in 1/n.

    log 𝓛ⁿ1 is interpolated between nodes, which suits both power and exponential tails.
    """
    max_log, stationary = 14 * min(resolution, 2), _simulate_paths(case)[40:]
    offsets = np.linspace(-1, 1, 80 * resolution)
    nodes = _make_nodes(
        _make_geometric_states(case, max_log * offsets * (1 + offsets**2) / 2),
        stationary,
        40 * resolution,
    )
    rule = _make_rule(case, 128 * resolution * min(len(case.noises), 2), resolution)
    image, slope = case.evaluate_map(nodes[:, None], rule.points)
    cell, fraction = _locate_states(nodes, np.nan_to_num(image))
    log_weights = np.log(np.clip(np.nan_to_num(np.abs(slope)), 1e-300, 1e300)) + np.log(
        rule.weights
    )
    log_weights, fraction = log_weights.astype(np.float32), fraction.astype(np.float32)
    reference_cells = _locate_states(nodes, np.quantile(stationary, np.linspace(0.05, 0.95, 19)))[0]
    if nodes[0] < -1e5 and nodes[-1] > 1e5:  # on the line, a second basin may lie across 0
        reference_cells = np.union1d(
            reference_cells, np.flatnonzero(abs(nodes) < np.quantile(abs(stationary), 0.5))
        )
    h, growth = np.zeros(len(nodes), np.float32), []
    for _ in range(16 * round(2.8 * resolution**0.5)):
        terms = log_weights + h.take(cell) + fraction * np.diff(h).take(cell)
        maximum = terms.max(axis=1, keepdims=True)
        h = maximum[:, 0] + np.log(np.exp(np.maximum(terms - maximum, -60)).sum(axis=1))
        growth.append(float(np.logaddexp.reduce(h[reference_cells])))
        h -= growth[-1]
    n = len(growth)
    late, early = np.mean(growth[3 * n // 4 :]), np.mean(growth[3 * n // 8 : n // 2])
    return late + np.clip(late - early, -0.1, 0.1), abs(late - early)


def _is_heavy_tailed_walk(case: Case) -> bool:
    """Return whether the chain is a random walk in a tail that it enters by heavy-tailed jumps.

    Then one jump keeps the slope at 1 for n steps at a subexponential cost, so ρ ≥ 1. No finite
    horizon shows that. The walk is in y at ±∞, and in log y at 0.
    """
    medians = [
        np.array(max(noise_spec.atoms)[0] if noise_spec.atoms else noise_spec.scipy.median())
        for noise_spec in case.noises
    ]
    continuous = [i for i, noise_spec in enumerate(case.noises) if not noise_spec.atoms]
    far = [np.float64(1e6 * np.sign(endpoint)) for endpoint in case.endpoints if np.isinf(endpoint)]
    walks = [y for y in far if abs(case.evaluate_map(y, medians)[1] - 1) < 1e-4]
    image, slope = case.evaluate_map(np.float64(1e-9), medians)
    in_logs = case.endpoints == (0, np.inf) and abs(1e-9 * slope - image) < 1e-4 * image
    for i, side in itertools.product(continuous, (-1, 1)):
        tail_values = _compute_quantiles(case.noises[i], side * np.array([125.0, 250.0, 500.0]))
        noise = [*medians[:i], tail_values, *medians[i + 1 :]]
        if any(_is_subexponential(np.sign(y) * case.evaluate_map(y, noise)[0]) for y in walks):
            return True
        if in_logs and side == 1:  # a large value maps to a tiny one, as in Ricker's map
            large_state = case.evaluate_map(np.longdouble(1), noise)[0]
            with np.errstate(divide="ignore"):
                if _is_subexponential(-np.log(case.evaluate_map(large_state, medians)[0])):
                    return True
    return False


def _is_subexponential(quantiles: np.ndarray) -> bool:
    """At depths d, 2d and 4d, an exponential tail has gaps in the ratio 2."""
    a, b, c = map(float, quantiles)
    return c == np.inf or c - b > 2.05 * (b - a) > 1e-6


def estimate_endpoint_rate(case: Case) -> float:
    """Return the largest E|f′| at a closed endpoint that the map fixes; no rate is lower."""
    rule, rate = _make_rule(case, 1024, DEFAULT_RESOLUTION), 0.0
    for endpoint, bracket in zip(case.endpoints, (case.domain[0], case.domain[-1]), strict=True):
        image, slope = case.evaluate_map(np.float64(endpoint), rule.points)
        if bracket in "[]" and np.all(image == endpoint):
            rate = max(rate, np.abs(slope) @ rule.weights)
    return rate


@lru_cache(maxsize=2)
def estimate_spectral_radius(case: Case, resolution: int = DEFAULT_RESOLUTION) -> Estimate:
    """ρ = lim (𝓛ⁿ1)^(1/n), where 𝓛g = E[g(f)·|f′|]."""
    (coarse, _), (value, extrapolation) = (
        _estimate_growth(case, r) for r in (resolution // 2, resolution)
    )
    error = 2 * abs(value - coarse) + extrapolation + 0.03 / resolution
    bounds = np.exp(np.minimum([value - error, value, value + error], 50))
    bounds += np.array([-1e-3, 0, 1e-3]) / resolution
    return Estimate(*np.maximum(bounds, 1.0 if _is_heavy_tailed_walk(case) else 0.0).tolist())


def _discretize_kernel(
    case: Case, states: np.ndarray, nodes: np.ndarray, rule: QuadratureRule
) -> np.ndarray:
    """Return one step from each state, split between adjacent nodes so as to preserve the mean."""
    cell, fraction = _locate_states(nodes, _apply_step(case, states[:, None], rule.points))
    size, weights = len(nodes), rule.weights
    index = (cell + size * np.arange(len(cell))[:, None]).ravel()
    lower = np.bincount(index, ((1 - fraction) * weights).ravel(), len(cell) * size)
    upper = np.bincount(index + 1, (fraction * weights).ravel(), len(cell) * size)
    return (lower + upper).reshape(len(cell), size)


def _propagate_measures(case: Case, resolution: int) -> tuple[np.ndarray, ...]:
    """Return W and the signed measure by step, the nodes, and the stationary masses."""
    paths, offsets = _simulate_paths(case), np.linspace(-1, 1, 80 * resolution)
    states = np.concatenate([paths[1:], *[paths[1:6]] * 8])
    nodes = _make_nodes(
        _make_geometric_states(case, 7 * offsets + 21 * offsets**5), states, 130 * resolution
    )
    size = len(nodes)
    kernel = _discretize_kernel(case, nodes, nodes, _make_rule(case, 512 * resolution, resolution))
    first = _discretize_kernel(
        case, np.array(_list_starts(case)), nodes, _make_rule(case, 8192 * resolution, resolution)
    )
    # Apply the resolvent eight times: the distribution after about 8,000 steps.
    resolvent, limit = linalg.lu_factor(1000 * np.eye(size) - 999 * kernel.T), first[0]
    for _ in range(8):
        limit = linalg.lu_solve(resolvent, limit)
    limit /= limit.sum()
    kernel[kernel < 1e-100] = 0
    signed = [first[0] - (limit if case.against is None else first[1])]
    while len(signed) < HORIZON and np.abs(signed[-1]).sum() > 1e-12:
        signed.append(signed[-1] @ kernel)
    signed = np.pad(signed, ((0, HORIZON - len(signed)), (0, 0)))
    # Sum each tail from the outside, or rounding errors would be multiplied by large widths.
    below, above = signed.cumsum(axis=1)[:, :-1], signed[:, ::-1].cumsum(axis=1)[:, -2::-1]
    wasserstein = np.abs(np.where(nodes[1:] < np.median(paths), below, above)) @ np.diff(nodes)
    return wasserstein, signed, nodes, limit


def _bound_total_variation_below(
    signed: np.ndarray, coarse: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """Bound total variation below by the signed mass of a set chosen at the coarse resolution.

    Quadrature noise inflates Σ|signed|, but it cancels on a set that was chosen without it.
    """
    widths = coarse.shape[1] * np.array([0.001, 0.01, 0.04])
    sets = (ndimage.gaussian_filter1d(coarse, width)[:, cells] > 0 for width in widths)
    return np.max([(signed * chosen).sum(axis=1) for chosen in sets], axis=0).clip(0)


def _compute_tail_contribution(nodes: np.ndarray, limit: np.ndarray) -> float:
    """Return the contribution to E|X| of |X| > 1e8, relative to that of 1e4 < |X| < 1e8."""
    near, far = np.histogram(np.abs(nodes), [1e4, 1e8, 1e13], weights=limit * np.abs(nodes))[0]
    return far / (near + 3e-6)


@lru_cache(maxsize=2)
def estimate_distances(case: Case, resolution: int = DEFAULT_RESOLUTION) -> Distances:
    w0, signed0, nodes0, limit0 = _propagate_measures(case, resolution // 2)
    w, signed, nodes, limit = _propagate_measures(case, resolution)
    mean0, mean = limit0 @ nodes0, limit @ nodes
    spread = limit @ np.abs(nodes - mean)
    relative = (0.02 + 0.002 * np.arange(HORIZON)) / resolution

    def make_estimate(
        lower: np.ndarray, upper: np.ndarray, coarse: np.ndarray, absolute_error: float
    ) -> Estimate:
        # Two resolutions can agree at one step by chance, so its neighbours count too.
        fraction = (
            2 * ndimage.maximum_filter1d(np.abs(upper - coarse) / (upper + absolute_error), 3)
            + relative
        )
        return Estimate(
            lower * (1 - fraction) - absolute_error, lower, upper * (1 + fraction) + absolute_error
        )

    unit, absolute_error = abs(case.scale), 2e-4 / resolution
    tv0, tv = (np.abs(masses).sum(axis=1) / 2 for masses in (signed0, signed))
    nearest = np.add(*_locate_states(nodes0, nodes)).round().astype(int)
    error = unit * (2 * abs(mean - mean0) + 0.01 * spread / resolution + 1e-9)
    centre, far = case.shift + case.scale * mean, _compute_tail_contribution(nodes, limit)
    if far > 0.3:  # a tail index near 1 leaves the mean unresolved
        error = np.inf
    return Distances(
        make_estimate(unit * w, unit * w, unit * w0, unit * (absolute_error * spread + 1e-9)),
        make_estimate(
            _bound_total_variation_below(signed, signed0, nearest), tv, tv0, absolute_error
        ),
        Estimate(centre - error, centre, centre + error) if far < 1 else None,
    )
