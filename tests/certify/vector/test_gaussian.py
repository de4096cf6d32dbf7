"""Linear Gaussian chains, against closed forms and direct iteration in floating point."""

import numpy as np
import pytest
from scipy import integrate, linalg, special, stats

import symbounds
from symbounds import Chain


def make_chain(matrix, covariance=None):
    size = len(matrix)
    parameters = {"A": matrix, "C": np.eye(size) if covariance is None else covariance}
    step = "x ~ MultivariateNormal(A @ x, C)"
    return Chain.from_step(step, "x", dimension=size, parameters=parameters)


def make_rotation(radius, angle, aspect):
    cos, sin = radius * np.cos(angle), radius * np.sin(angle)
    return np.array([[cos, -aspect * sin], [sin / aspect, cos]])


def iterate_distances(matrix, covariance, shift, count):
    """Return both distances between two starts. A singular covariance counts as distance 1."""
    total, rows = np.zeros_like(covariance), []
    for _ in range(count):
        shift, total = matrix @ shift, matrix @ total @ matrix.T + covariance
        is_regular = np.linalg.matrix_rank(total) == len(total)
        square = shift @ np.linalg.solve(total, shift) if is_regular else np.inf
        rows.append((np.linalg.norm(shift), special.erf(np.sqrt(square / 8))))
    return np.transpose(rows)


def count_steps(values, tolerance=0.01):
    return max(np.flatnonzero(np.asarray(values) >= tolerance), default=-1) + 2


def check_distance(distance, values, error=1e-8):
    """Require every claim of `distance` to agree with the true `values`."""
    values, listed = np.asarray(values), len(distance.by_step)
    assert np.all(np.array(distance.by_step) >= values[:listed] * (1 - error))
    assert np.all(np.array(distance.floor_by_step) <= values[:listed] * (1 + error))
    geometric = distance.constant * distance.rate ** np.arange(1, len(values) + 1)
    assert np.all(geometric >= values * (1 - error) - 1e-140)
    assert distance.steps >= count_steps(values)
    assert np.all(values[: distance.steps_floor - 1] >= 0.01)


def compute_scalar_total_variation(mean, variance):
    """Return the distance between N(mean, variance) and N(0, 1), from the crossing points."""
    coefficients = [variance - 1, 2 * mean, -(mean**2) - variance * np.log(variance)]
    roots = np.sort(np.roots(coefficients))
    gaps = stats.norm.cdf(roots, mean, np.sqrt(variance)) - stats.norm.cdf(roots)
    return abs(gaps[-1] - gaps[0] * (len(roots) > 1))


COMPANION = np.array([[0.5, 0.1, 0.3], [1, 0, 0], [0, 1, 0]])
CASES = {
    "oscillating": (make_rotation(0.97, 0.4, 6), np.eye(2)),
    "slow": (make_rotation(0.998, 1, 3), np.eye(2)),
    "defective": (0.9 * np.eye(3) + np.eye(3, k=1), np.eye(3)),
    "defective and slow": (np.array([[0.99, 1], [0, 0.99]]), np.eye(2)),
    "late transient": (np.array([[0.95, 0], [9, 0.95]]), np.eye(2)),
    "negative": (np.array([[-0.9, 2], [0, 0.3]]), np.array([[1, 0.9], [0.9, 1]])),
    "degenerate": (COMPANION, np.diag([1.0, 0, 0])),
    "symmetric": (np.array([[0.5, 0.25], [0.25, 0.5]]), np.diag([1, 0.01])),
}


@pytest.mark.parametrize("name", CASES)
def test_exact_between_starts(name):
    matrix, covariance = CASES[name]
    start = np.arange(1, len(matrix) + 1) / (1000 if name == "late transient" else 1)
    bound = make_chain(matrix, covariance).bound(start, against=0)
    references = iterate_distances(matrix, covariance, start, bound.wasserstein.steps + 400)
    radius = np.abs(np.linalg.eigvals(matrix)).max()
    for distance, values in zip(bound.distances.values(), references, strict=True):
        check_distance(distance, values)
        assert distance.steps == count_steps(values)
        assert distance.steps_floor == np.argmax(values < 0.01) + 1
        assert distance.by_step == pytest.approx(values[: len(distance.by_step)])
        assert 0.95 * (1 - radius) <= 1 - distance.rate <= 1 - radius + 1e-12
    assert bool(bound.notes) == (bound.wasserstein.steps_floor < bound.wasserstein.steps)


@pytest.mark.parametrize(("start", "coefficient"), [(0, 0.9), (0.1, 0.9), (4, -0.8), (0, 0.99)])
def test_one_coordinate_to_stationarity(start, coefficient):
    bound = make_chain([[coefficient]]).bound(start)
    powers = coefficient ** np.arange(1, 2 * bound.wasserstein.steps)
    sd = 1 / np.sqrt(1 - coefficient**2)
    gaps = sd * powers**2 / (1 + np.sqrt(1 - powers**2))
    wasserstein = stats.foldnorm.mean(abs(start * powers) / gaps, scale=gaps)
    pairs = zip(start * powers / sd, 1 - powers**2, strict=True)
    total_variation = [compute_scalar_total_variation(*pair) for pair in pairs]
    for distance, values in zip(
        bound.distances.values(), (wasserstein, total_variation), strict=True
    ):
        check_distance(distance, values, 1e-6)
        assert distance.steps <= 1.1 * distance.steps_floor + 1


def test_small_noise_from_the_stationary_mean():
    distance = make_chain([[0.99, 0], [0, 0.5]], np.eye(2) / 10_000).bound(0).wasserstein
    # The second coordinate has converged by then.
    values = np.sqrt(2e-4 / np.pi / (1 - 0.99**2)) * (1 - np.sqrt(1 - 0.99 ** np.arange(2, 400, 2)))
    assert distance.steps == distance.steps_floor == count_steps(values)


@pytest.mark.parametrize("size", [2, 30])
def test_isotropic_chain_from_the_stationary_mean(size):
    bound = Chain.from_step("x ~ Normal(0.8*x + 1, 0.6)", "x", dimension=size).bound(5)
    variances = 1 - 0.64 ** np.arange(1, 35)
    wasserstein = (1 - np.sqrt(variances)) * stats.chi.mean(size)
    crossing = size * np.log(variances) / (1 - 1 / variances)
    total_variation = stats.chi2.cdf(crossing / variances, size) - stats.chi2.cdf(crossing, size)
    for distance, values in zip(
        bound.distances.values(), (wasserstein, total_variation), strict=True
    ):
        check_distance(distance, values)
        assert distance.steps <= distance.steps_floor + 1
    assert all(lower <= 5 <= upper < lower + 1e-12 for lower, upper in bound.mean)


def test_anisotropic_chain_to_stationarity():
    matrix, covariance = np.array([[0.3, 8], [0, 0.7]]), np.diag([50.0, 1])
    start, limit = np.array([1, 0.5]), linalg.solve_discrete_lyapunov(matrix, covariance)
    bound = make_chain(matrix, covariance).bound(start)
    root, grid = linalg.sqrtm(limit), np.linspace(-7, 7, 400)
    points = np.stack(np.meshgrid(grid, grid), axis=-1) @ root
    for n in 1, 3, 6:
        power = np.linalg.matrix_power(matrix, n)
        mean, current = power @ start, limit - power @ limit @ power.T
        gap = stats.multivariate_normal.pdf(points, mean, current)
        gap = abs(gap - stats.multivariate_normal.pdf(points, cov=limit)) * linalg.det(root) / 2
        expected = integrate.trapezoid(integrate.trapezoid(gap, grid), grid)
        distance = bound.total_variation
        assert distance.floor_by_step[n - 1] <= expected * 1.001
        assert expected * 0.999 <= distance.by_step[n - 1] <= expected * 1.03
        bures = np.trace(limit + current - 2 * linalg.sqrtm(root @ current @ root))
        optimal = np.sqrt(mean @ mean + bures)
        assert 0.79 * optimal <= bound.wasserstein.by_step[n - 1] <= 1.1 * optimal


@pytest.mark.parametrize(
    ("name", "against", "expected"),
    [("ar2", 0, (38, 30)), ("gaussian-gibbs", 0, (30, 24)), ("var-independent", 1, (10, 9))],
)
def test_gallery_step_counts(name, against, expected):
    bound = symbounds.load(name).bound(against=against)
    assert tuple(distance.steps for distance in bound.distances.values()) == expected


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([["1 + 1e-15", 0], [1, 0.5]], "modulus at least 1"),
        ([[0, -1], ["1.0001", 0]], "modulus at least 1"),
        ([[1, 0], [1, 0.5]], "not proved below 1"),
        ([["1 - 1e-18", 0], [1, 0.5]], "rounds up to 1"),
    ],
)
def test_no_bound_without_contraction(matrix, message):
    bound = make_chain(matrix).bound([0, 1], against=0)
    assert bound.status == "not-proved"
    assert message in bound.reason
    assert "simulate" in bound.reason


def test_billions_of_steps():
    bound = make_chain([["1 - 1e-9", 0.5], [0, 0.5]]).bound([1, 0], against=0)
    assert bound.wasserstein.steps == np.ceil(np.log(0.01) / np.log1p(-1e-9))


def test_ill_conditioned_covariance_raises_the_precision():
    matrix = 0.9 * np.eye(10) + np.eye(10, k=1)
    distance = make_chain(matrix).bound(1, against=0).total_variation
    assert distance.steps == distance.steps_floor
    assert distance.by_step[0] == pytest.approx(special.erf(linalg.norm(matrix.sum(1)) / 8**0.5))


def test_tiny_tolerance():
    bound = make_chain([[0.5]], [[0.75]]).bound(0, tolerance="1e-200")
    expected = np.log(1e-200 / stats.norm.pdf(1)) / np.log(0.25)
    assert bound.total_variation.steps == np.ceil(expected)


def test_singular_limit_has_the_distance_of_its_free_coordinate():
    bound = Chain.from_step("x ~ Normal(x/2, 1)\ny = 2*x", ["x", "y"]).bound([3, 0])
    expected = make_chain([[0.5]]).bound(3).total_variation
    assert bound.total_variation.by_step == pytest.approx(expected.by_step)


def test_distance_is_one_until_the_supports_agree():
    step = "x ~ Normal(x/2, 1)\ny = z\nz = w\nw = 0"
    bound = Chain.from_step(step, ["x", "y", "z", "w"]).bound([0, 0, 0, 1], against=0)
    assert bound.total_variation.by_step == (1, 1, 0)
    assert bound.total_variation.steps_floor == 3


def test_shift_inside_the_range_of_degenerate_noise():
    distance = symbounds.load("ar2").bound([0, 1], against=0).total_variation
    assert distance.by_step[0] == pytest.approx(special.erf(0.72 / 8**0.5))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("x ~ Normal(x/2 + y, 1)\ny = y/3", "only 1 of 2 dimensions"),
        ("x = x/2\ny = y/3", "no noise"),
        ("x ~ Normal(x/2, 1)\ny = y/sqrt(2)", "not proved to reach all 2"),
    ],
)
@pytest.mark.parametrize("against", [None, 0])
def test_no_total_variation_for_a_deterministic_coordinate(step, message, against):
    bound = Chain.from_step(step, ["x", "y"]).bound(1, against=against)
    assert bound.wasserstein and not bound.total_variation
    assert message in bound.reason


def test_undecided_support_keeps_the_covariance_term():
    bound = Chain.from_step("x ~ Normal(x/2, 1)\ny = y/sqrt(2)", ["x", "y"]).bound(0)
    variances = 1 - 0.25 ** np.arange(1, 20)
    check_distance(bound.wasserstein, np.sqrt(8 / 3 / np.pi) * (1 - np.sqrt(variances)))


@pytest.mark.parametrize("against", [None, 0])
def test_derived_coordinate_with_irrational_coefficients(against):
    step = "x ~ Normal(x/sqrt(5) + y/10, 1)\nw = pi*x\ny = w + 1"
    bound = Chain.from_step(step, ["x", "y"]).bound(
        [3, "3*pi + 1"], against=None if against is None else [0, 1]
    )
    scalar = Chain.from_step("x ~ Normal((1/sqrt(5) + pi/10)*x + 0.1, 1)", "x", dimension=1)
    expected = scalar.bound(3, against=against).total_variation
    assert bound.total_variation.by_step == pytest.approx(expected.by_step)


def test_coordinate_with_memory_is_not_derived():
    step = "w = y/sqrt(2)\nx ~ Normal(x/2, 1)\ny = w"
    assert Chain.from_step(step, ["x", "y"]).bound(1).total_variation is None


@pytest.mark.parametrize(
    ("dimension", "message"), [(201, "at most 200 coordinates"), (501, "a proof takes at most 500")]
)
def test_dimension_limits_are_reported(dimension, message):
    bound = Chain.from_step("x ~ Normal(x/2, 1)", "x", dimension=dimension).bound(1, against=0)
    assert message in (bound.reason or " ".join(bound.notes))


def test_distant_start_keeps_the_lower_step_count():
    distance = make_chain([[0.5]], [[0.75]]).bound("1e30").total_variation
    expected = np.ceil(np.log2(1e30 / special.erfinv(0.01) / 8**0.5))
    assert distance.steps == distance.steps_floor == expected


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("x ~ Normal(x/2, 1e-200)\ny ~ Normal(y/2, 1e200)", "ill-conditioned"),
        ("x = y/sqrt(2)\ny = x/2", "no noise"),
    ],
)
def test_missing_whitening_has_its_own_reason(step, message):
    assert message in Chain.from_step(step, ["x", "y"]).bound(1, against=0).reason
