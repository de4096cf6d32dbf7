"""Adapted norms against closed forms, and against coupled simulations written in NumPy."""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cache

import numpy as np
import pytest
from scipy import integrate, special, stats

from symbounds import Chain, save_certificate, verify
from symbounds.certify.vector.checker import check_norms
from symbounds.certify.vector.step_model import build_step_model
from symbounds.certify.vector.witness import NormWitness, QuadraticNorm
from symbounds.chain.problem import Problem
from symbounds.errors import NotProved
from symbounds.search.vector.norms import propose_norms

SAMPLE_COUNT = 10_000
X = np.random.default_rng(0).normal(size=(12, 2)).round(2)
Y = np.arange(12) % 2
PARAMETERS = {
    "X": X,
    "r": Y,
    "W": (W := np.array([[0.5, 2], [0.02, 0.5]])),
    "R": (R := np.array([[0.54, 0.72], [-0.72, 0.54]])),
    "S": (S := np.array([[1, 0.5], [0.5, 2]])),
    "A": np.array([[0.1, 3], [0, 0.1]]),
}


def make_problem(step, domain="(-oo, oo)", start="[2, 1]", against=None):
    """The state is (x, y), or v of length 2. Statements are separated by semicolons."""
    is_list = "v =" in step or "v ~" in step
    chain = Chain.from_step(
        step.replace("; ", "\n"),
        "v" if is_list else ["x", "y"],
        domain,
        dimension=2 if is_list else None,
        parameters={
            name: value for name, value in PARAMETERS.items() if name in re.findall(r"\w+", step)
        },
    )
    return Problem.of(chain.kernel, start, against)


@cache
def prove(*arguments, **options):
    problem = make_problem(*arguments, **options)
    return check_norms(problem, propose_norms(problem))


def compute_radius(*matrices):
    return max(np.abs(np.linalg.eigvals(m)).max() for m in matrices)


def compute_lag_radius(a, b):
    return compute_radius([[a, b], [1, 0]])


@dataclass(frozen=True)
class Case:
    step: str
    simulate: Callable  # (x, y, z) ↦ (x′, y′), where z has independent standard normal rows
    rate: float | None = None  # the best that either route can give
    domain: str = "(-oo, oo)"

    def apply_step(self, state, noise):
        return np.array(self.simulate(*state, noise))


def make_lag_case(update, simulate, rate=None, domain="(-oo, oo)"):
    step = f"Z ~ Normal(0, 1); p = x; {update}; y = p"
    return Case(step, lambda x, y, z: (simulate(x, y, z), x), rate, domain)


def make_list_case(step, simulate, rate=None, domain="(-oo, oo)"):
    return Case(step, lambda x, y, z: simulate(np.array([x, y]), z), rate, domain)


def make_langevin_case(residual, simulate, h, slopes):
    """The rate is the larger norm of I − h·(I + c·XᵀX) at the two extreme slopes c."""
    return make_list_case(
        f"u = X @ v; {residual}; v ~ Normal(v - {h}*(v + e @ X), 1)",
        lambda v, z: v - h * (v + X.T @ simulate(X @ v, Y[:, None])) + z[:2],
        compute_radius(*(np.eye(2) - h * (np.eye(2) + c * X.T @ X) for c in slopes)),
    )


def simulate_descent(v, a, b, residual=lambda u: u):
    return v - 0.2 * a * (residual((a * v).sum(axis=0)) - b)


def compute_descent_rate():
    """For a ~ N(0, S), E[aaᵀ·M·aaᵀ] = 2·SMS + tr(MS)·S."""
    identity = np.eye(2)
    fourth_moment = 2 * np.kron(S, S) + np.outer(S, S)
    operator = np.eye(4) - 0.2 * (np.kron(S, identity) + np.kron(identity, S))
    return compute_radius(operator + 0.04 * fourth_moment) ** 0.5


FOLDED_MEAN = stats.foldnorm(0.3, scale=1).mean()  # E|0.3 + Z|
POSITIVE = "(0, oo)"
CASES = {
    "garch": make_lag_case(
        "x = 0.1 + (0.1*Z^2 + 0.5)*x + 0.3*y",
        lambda x, y, z: 0.1 + (0.1 * z[0] ** 2 + 0.5) * x + 0.3 * y,
        compute_lag_radius(0.6, 0.3),
        POSITIVE,
    ),
    "garch with a return": make_lag_case(
        "e = sqrt(x)*Z; x = 0.1 + (0.3 if Z < 0 else 0.1)*e^2 + 0.2*x + 0.3*y",
        lambda x, y, z: 0.1 + (np.where(z[0] < 0, 0.3, 0.1) * z[0] ** 2 + 0.2) * x + 0.3 * y,
        compute_lag_radius(0.4, 0.3),
        POSITIVE,
    ),
    "threshold garch": make_lag_case(
        "e = x*Z; x = 0.1 + 0.2*abs(e) + 0.1*max(0, -e) + (0.2 if e > 0 else 0.4)*x + 0.3*y",
        lambda x, y, z: 0.1 + np.where(z[0] > 0, 0.2 * z[0] + 0.2, 0.4 - 0.3 * z[0]) * x + 0.3 * y,
        compute_lag_radius(0.3 + 0.25 * (2 / np.pi) ** 0.5, 0.3),
        POSITIVE,
    ),
    "correlated garch": make_list_case(
        "Z ~ MultivariateNormal(0, S); v = 0.1 + 0.4*v*Z^2",
        lambda v, z: 0.1 + 0.4 * v * (np.linalg.cholesky(S) @ z[:2]) ** 2,
        0.8,
        POSITIVE,
    ),
    "negative coefficient": make_lag_case(
        "x = 0.3*x - 0.2*Z^2*x + 0.1*y", lambda x, y, z: (0.3 - 0.2 * z[0] ** 2) * x + 0.1 * y
    ),
    "arch": make_lag_case(
        "x = sqrt(1 + 0.3*x^2 + 0.2*y^2)*Z",
        lambda x, y, z: np.sqrt(1 + 0.3 * x**2 + 0.2 * y**2) * z[0],
        compute_lag_radius(0.3, 0.2) ** 0.5,
    ),
    "volatility": make_lag_case(
        "x = sqrt(0.1 + (0.1*Z^2 + 0.3)*x^2 + 0.2*y^2)",
        lambda x, y, z: np.sqrt(0.1 + (0.1 * z[0] ** 2 + 0.3) * x**2 + 0.2 * y**2),
        compute_lag_radius(0.4, 0.2) ** 0.5,
        POSITIVE,
    ),
    "asymmetric volatility": make_lag_case(
        "x = sqrt(0.1 + (0.5 if Z < 0 else 0.3)*x^2 + 0.2*y^2)",
        lambda x, y, z: np.sqrt(0.1 + np.where(z[0] < 0, 0.5, 0.3) * x**2 + 0.2 * y**2),
        compute_lag_radius(0.4, 0.2) ** 0.5,
        POSITIVE,
    ),
    "complex roots": make_lag_case(
        "L ~ Logistic(0, 1); x = 1.2*x - 0.72*y + L",
        lambda x, y, z: 1.2 * x - 0.72 * y + special.logit(special.ndtr(z[0])),
        0.72**0.5,
    ),
    "threshold": make_lag_case(
        "x = (0.5*x + 0.2*y if x > 0 else 0.2*y - 0.3*x) + Z",
        lambda x, y, z: np.where(x > 0, 0.5, -0.3) * x + 0.2 * y + z[0],
        compute_lag_radius(0.5, 0.2),
    ),
    "maximum": make_lag_case(
        "x = max(0.3*x, 0.2*y + Z)", lambda x, y, z: np.maximum(0.3 * x, 0.2 * y + z[0])
    ),
    "random coefficient": Case(
        "a ~ Normal(0.3, 1); x ~ Normal(a*x, 1); y = y/2",
        lambda x, y, z: ((0.3 + z[0]) * x + z[1], y / 2),
        FOLDED_MEAN,
    ),
    "autoregression with arch": Case(
        "Z ~ Normal(0, 1); x = 0.3*x + sqrt(1 + x^2)*Z; y = y/2",
        lambda x, y, z: (0.3 * x + np.sqrt(1 + x**2) * z[0], y / 2),
        FOLDED_MEAN,
    ),
    "slope depends on the coefficient": Case(
        "Z ~ Normal(0, 1); x = 0.3*x + 0.6*Z*abs(x + 100*Z); y = y/2",
        lambda x, y, z: (0.3 * x + 0.6 * z[0] * np.abs(x + 100 * z[0]), y / 2),
    ),
    "two slopes with one coefficient": Case(
        "Z ~ Normal(0, 1); x = Z*(0.4*x + 0.4*sin(x)); y = y/2",
        lambda x, y, z: (z[0] * 0.4 * (x + np.sin(x)), y / 2),
        0.8 * (2 / np.pi) ** 0.5,
    ),
    "bounded factor": Case(
        "Z ~ Normal(0, 1); x = 0.3*sin(y)*cos(x)*(1 + Z/2); y ~ LogNormal(tanh(x)/4, 0.5)",
        lambda x, y, z: (
            new := 0.3 * np.sin(y) * np.cos(x) * (1 + z[0] / 2),
            np.exp(np.tanh(new) / 4 + z[1] / 2),
        ),
    ),
    "convex combination": Case(
        "U ~ Uniform(0, 1); B ~ Bernoulli(0.5); x = U*x + (1 - U)*y; y = (y + 4*B)/4",
        lambda x, y, z: (y + special.ndtr(z[0]) * (x - y), (y + 4 * (z[1] > 0)) / 4),
        0.5,
        "[0, 2]",
    ),
    "network": make_list_case(
        "v ~ Normal(W @ tanh(v), 0.5)", lambda v, z: W @ np.tanh(v) + z[:2] / 2, compute_radius(W)
    ),
    "noise inside the activation": make_list_case(
        "Z ~ Normal(0, 1, size=2); v = max(0, R @ v + Z)",
        lambda v, z: np.maximum(0, R @ v + z[:2]),
        0.9,
        "[0, oo)",
    ),
    "two layers": make_list_case(
        "v ~ Normal(W @ tanh(0.2*W @ tanh(v)), 1)",
        lambda v, z: W @ np.tanh(0.2 * W @ np.tanh(v)) + z[:2],
        0.2 * compute_radius(W) ** 2,
    ),
    "two rotating layers": make_list_case(
        "v ~ Normal(R @ tanh(R @ tanh(v)), 1)",
        lambda v, z: R @ np.tanh(R @ np.tanh(v)) + z[:2],
        0.81,
    ),
    "dropout": make_list_case(
        "m ~ Bernoulli(0.5, size=2); v ~ Normal(1.2*R @ (m*tanh(v)), 1)",
        lambda v, z: 1.2 * R @ ((z[2:] > 0) * np.tanh(v)) + z[:2],
    ),
    "least squares": make_list_case(
        "a ~ MultivariateNormal(0, S); b ~ Normal(1, 1); v = v - 0.2*a*(sum(a*v) - b)",
        lambda v, z: simulate_descent(v, np.linalg.cholesky(S) @ z[:2], 1 + z[2]),
        compute_descent_rate(),
    ),
    "logistic descent": make_list_case(
        "a ~ Normal(0, 1, size=2); v = 0.8*v - 0.2*a*(expit(a @ v) - 1)",
        lambda v, z: simulate_descent(v, z[:2], 1, special.expit) - 0.2 * v,
    ),
    "logistic": make_langevin_case(
        "e = expit(u) - r", lambda u, r: special.expit(u) - r, 0.1, (0, 1 / 4)
    ),
    "logistic with a long step": make_langevin_case(
        "q = exp(u); e = q/(1 + q) - r", lambda u, r: special.expit(u) - r, 0.35, (0, 1 / 4)
    ),
    "student": make_langevin_case(
        "e = (u - r)/(4 + (r - u)^2)",
        lambda u, r: (u - r) / (4 + (u - r) ** 2),
        0.1,
        (-1 / 32, 1 / 4),
    ),
    "probit": make_langevin_case(
        "q = exp(-u^2/2)/sqrt(2*pi); e = (1 - r)*q/(1 - Phi(u)) - r*q/Phi(u)",
        lambda u, r: (1 - 2 * r) * np.exp(stats.norm.logpdf(u) - special.log_ndtr((2 * r - 1) * u)),
        0.05,
        (0, 1),
    ),
}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=list(CASES))


def draw_noise(generator):
    return generator.normal(size=(4, SAMPLE_COUNT))


def repeat_point(point):
    return np.repeat(np.array(point, float)[:, None], SAMPLE_COUNT, axis=1)


def assert_mean_at_most(samples, bound):
    error = 4 * samples.std(axis=-1) / SAMPLE_COUNT**0.5
    assert np.all(samples.mean(axis=-1) - error <= bound * (1 + 1e-6) + 1e-12)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.rate])
def test_rate_matches_closed_form(name):
    case = CASES[name]
    rate = prove(case.step, case.domain).wasserstein.rate
    assert rate >= case.rate - 1e-9 and 1 - rate >= 0.98 * (1 - case.rate)


@each_case
def test_derivative_satisfies_both_bounds(case):
    """Any norm and any multipliers give a valid rate, and so does the optimal choice."""
    generator = np.random.default_rng(1)
    problem = make_problem(case.step, case.domain, against="1")
    model = build_step_model(problem.numeric_chain)
    multipliers = generator.uniform(0.2, 2, model.quadratic.channel_count).tolist()
    arbitrary = QuadraticNorm(transform=[1.0, 0.5, -0.3, 2.0], multipliers=multipliers, rate=0.5)
    norms = [model.prove_norm(n) for n in (arbitrary, *propose_norms(problem).norms)]
    points = [(0.01, 0.01), (1.9, 0.5), (0.01, 1.6)]
    if "oo" in case.domain:
        points += [(30, 0.1), (20, 20), *[(-20, 20), (-1, -1)] * ("-" in case.domain)]
    noise = draw_noise(generator)
    for point in points:
        differences = [
            case.apply_step(repeat_point(point + h), noise)
            - case.apply_step(repeat_point(point - h), noise)
            for h in 1e-4 * np.eye(2)
        ]
        jacobians = np.stack(differences, axis=1) / 2e-4
        assert_mean_at_most(np.abs(jacobians), model.entrywise_bound + 1e-7)
        for norm in norms:
            transform = norm.transform.lo
            images = transform @ jacobians.transpose(2, 0, 1) @ np.linalg.inv(transform)
            direction = np.linalg.eigh(np.einsum("nij,nik->jk", images, images))[1][:, -1]
            assert_mean_at_most(((images @ direction) ** 2).sum(axis=1), norm.rate**2)


@each_case
@pytest.mark.parametrize("against", ["[0.5, 2]", None])
def test_bounds_contain_coupled_simulation(case, against):
    generator = np.random.default_rng(2)
    result = prove(case.step, case.domain, against=against)
    first, second = repeat_point((2, 1)), repeat_point((0.5, 2))
    for _ in range(0 if against else 40):
        second = case.apply_step(second, draw_noise(generator))
    distance = result.wasserstein
    for n, upper in enumerate(distance.by_step[:8], 1):
        noise = draw_noise(generator)
        first, second = case.apply_step(first, noise), case.apply_step(second, noise)
        lengths = np.linalg.norm(first - second, axis=0)
        assert_mean_at_most(lengths, min(upper, distance.constant * distance.rate**n))
        if n <= len(distance.floor_by_step):
            assert_mean_at_most(-lengths, -0.95 * distance.floor_by_step[n - 1])


def test_constant_jacobian_gives_exact_distances():
    distance = prove(CASES["complex roots"].step, against="0").wasserstein
    matrix = np.array([[1.2, -0.72], [1, 0]])
    exact = [np.linalg.norm(np.linalg.matrix_power(matrix, n) @ [2, 1]) for n in range(1, 200)]
    assert distance.by_step == pytest.approx(exact[: distance.steps], rel=1e-9)
    assert distance.floor_by_step == pytest.approx(exact[: distance.steps], rel=1e-9)
    assert distance.steps == 1 + max(n for n, value in enumerate(exact, 1) if value >= 0.01)


def test_random_swap_is_not_bounded_by_its_mean():
    """Half of the unit difference is in one coordinate or the other, so its length is exact."""
    step = "s ~ Bernoulli(0.5); p = x; x = s*(x + y)/2; y = (1 - s)*(p + y)/2"
    distance = prove(step, start="[1, 0]", against="0").wasserstein
    assert distance.by_step[:3] == pytest.approx([1 / 2, 1 / 4, 1 / 8])


def test_slope_that_depends_on_coefficient_is_not_averaged():
    """Near x = 0 the slope is 0.3 + 0.6·|Z|, since that of |x + Z| is the sign of Z."""
    problem = make_problem(CASES["slope depends on the coefficient"].step)
    bound = build_step_model(problem.numeric_chain).entrywise_bound
    assert bound[0, 0] == pytest.approx(0.3 + 0.6 * (2 / np.pi) ** 0.5)


def test_entrywise_route_uses_powers_of_matrix():
    result = prove(CASES["garch"].step, POSITIVE)
    assert np.allclose(result.coordinate_means, 1) and not result.boundary_mass
    distance = prove(CASES["garch"].step, POSITIVE, against="1").wasserstein
    means = np.array([np.linalg.matrix_power([[0.6, 0.3], [1, 0]], n)[:, 0] for n in range(1, 500)])
    assert np.all(distance.by_step <= means.sum(axis=1)[: distance.steps] * (1 + 1e-9))
    assert distance.floor_by_step[:50] == pytest.approx(np.hypot(*means.T)[:50])


def test_product_of_variable_and_sum_that_contains_it():
    """E[Z·sin Z] = exp(−1/2)."""
    step = "a ~ Normal(0, 1); Z ~ Normal(0, 1); u = Z + sin(Z); x = x/2 + (u - a/2)*Z; y = y/2"
    assert prove(step).coordinate_means[0] == pytest.approx([2 + 2 * np.exp(-0.5)] * 2)


def test_limit_at_excluded_endpoint_is_reported():
    assert prove("x = x/2; y = 1 + y/2", POSITIVE).boundary_mass == (0,)


def keep_routes(problem, route):
    witness = propose_norms(problem)
    return witness.model_copy(update={"weights": None} if route == "quadratic" else {"norms": []})


@pytest.mark.parametrize("route", ["quadratic", "entrywise"])
@pytest.mark.parametrize(
    ("step", "spread"),
    [
        ("x = x/2 + 1; y = y/2", 2),
        ("a ~ Uniform(0.49, 0.51); x = a*x + 1; y = y/2", 2),
        ("x ~ Normal(x/2, 1); y = y/2", (8 / 3 / np.pi) ** 0.5),
        ("a ~ Normal(0, 1); b ~ Normal(0, 1); x = x/2 + sign(a + b); y = y/2", 1),
        ("a ~ Normal(0, 1); b ~ Normal(0, 1); x = x/2 + abs(3*a + b); y = y/2", 5.046),
        ("a ~ Normal(0, 1); b ~ Normal(0, 1); x = x/2 + (a + b)^2; y = y/2", 4),
    ],
)
def test_distance_to_limit_covers_its_spread(step, spread, route):
    """From 0, W(n) is near 2⁻ⁿ·E|X| under the coupling, where X has the limit distribution."""
    problem = make_problem(step, start="0")
    witness = keep_routes(problem, route).model_copy(update={"center": None})
    distance = check_norms(problem, witness).wasserstein
    assert 0.999 * spread <= 8 * distance.by_step[2] <= 4 * spread


def compute_total_variation(first, second):
    points = np.linspace(-40, 40, 40_001)
    return integrate.trapezoid(np.abs(first.pdf(points) - second.pdf(points)), points) / 2


@pytest.mark.parametrize("route", ["quadratic", "entrywise"])
@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("v ~ Normal(v/2, 2)", 2 * special.ndtr(0.05 * 2**0.5 / 4) - 1),
        ("v ~ MultivariateNormal(v/2, S)", 2 * special.ndtr(0.05 * (2 / 1.75) ** 0.5 / 2) - 1),
        ("x ~ Uniform(x/2, x/2 + 1); y ~ Uniform(y/2, y/2 + 1)", 1 - 0.95**2),
        ("Z ~ Uniform(0, 1, size=2); v = tanh(v/2 + Z)", 1 - 0.95**2),
    ],
)
def test_total_variation_after_one_step(step, expected, route):
    problem = make_problem(step, start="0.1", against="0")
    distance = check_norms(problem, keep_routes(problem, route)).total_variation
    assert expected <= distance.by_step[0] <= 1.45 * expected


def test_total_variation_with_varying_scale():
    step = "x ~ Normal(0, sqrt(0.25 + 0.25*abs(x))/2 + 0.01); y = x"
    distance = prove(step, start="0", against="[0.1, 0]").total_variation
    expected = compute_total_variation(stats.norm(0, 0.26), stats.norm(0, 0.275**0.5 / 2 + 0.01))
    assert expected <= distance.by_step[0] <= 1.2 * expected


def test_total_variation_waits_for_lag():
    """Two steps reveal two noise variables, which are shifted by 0.3·0.1 and 0.2·0.1."""
    step = "p = x; x ~ Laplace(0.3*x + 0.2*y, 1); y = p"
    distance = prove(step, start="[0.1, 0]", against="0").total_variation
    assert distance.by_step[0] == 1
    assert distance.by_step[1] == pytest.approx((0.03 + 0.02) / 2)


@pytest.mark.parametrize("route", ["quadratic", "entrywise"])
@pytest.mark.parametrize(
    ("draw", "noise", "exponent"),
    [
        ("Z ~ Normal(0, 1, size=2); G = Z^2", stats.chi2(1), 0.5),
        ("Z ~ StudentT(5, size=2); G = Z^2", stats.f(1, 5), 0.5),
        ("G ~ Gamma(shape=0.25, rate=1, size=2)", stats.gamma(0.25), 0.25),
    ],
)
def test_total_variation_with_unbounded_density(draw, noise, exponent, route):
    """The distance after n steps is at most that of a shift by 2⁻ⁿ·10⁻⁸ in both coordinates."""
    problem = make_problem(f"{draw}; v = v/2 + G", start="1e-8", against="0")
    problem = replace(problem, tolerance=problem.tolerance / 10**6)
    distance = check_norms(problem, keep_routes(problem, route)).total_variation
    assert distance.rate == pytest.approx(0.5**exponent, rel=1e-6)
    assert distance.by_step[0] == 1
    for n in (2, 3, 20):
        expected = 1 - noise.sf(1e-8 / 2**n) ** 2
        assert expected <= distance.by_step[n - 1] <= 2 * expected
        assert expected <= distance.constant * distance.rate**n


def test_unbounded_density_beyond_listed_steps():
    step = "Z ~ Normal(0, 1, size=2); v = 0.99999*v + Z^2"
    distance = prove(step, start="[0.01, 0]", against="0").total_variation
    assert distance.steps > len(distance.by_step)
    assert stats.chi2(1).cdf(0.01 * 0.99999**distance.steps) < 0.01


def test_total_variation_of_garch_variance():
    """The scale x is at least 0.1 only after one step, and the chains meet two steps later."""
    result = prove(CASES["garch"].step, POSITIVE, against="[2.000001, 1]")
    distance = result.total_variation
    assert distance.rate == pytest.approx(result.wasserstein.rate**0.5)
    assert distance.by_step[:2] == (1, 1)
    # In the next two steps the offsets 0.5·x + 0.3·y differ by these means, at scales ≥ 0.01.
    shifts = 1e-6 * np.array([0.5 * 0.6 + 0.3, 0.3 * 0.6])
    expected = stats.chi2(1).cdf(shifts / 0.01).sum()
    assert expected <= distance.by_step[2] <= 2 * expected


def test_scale_that_is_bounded_below_after_one_step():
    """The bound x ≥ 1 on the scale does not hold in the first step, from 0.01 and 0.02."""
    step = "G ~ Exponential(rate=1); x = 1 + x*G/2; y = x"
    distance = prove(step, POSITIVE, start="0.01", against="0.02").total_variation
    expected = 1 / 4  # between exponential distributions whose scales have the ratio 2
    assert distance.by_step[0] >= expected
    assert distance.rate == pytest.approx(0.5) and distance.by_step[1] < 0.01


@pytest.mark.parametrize(
    "step",
    [
        "Z ~ Normal(0, 1); x = x/2 + Z^2; y = Z",
        "Z ~ Normal(0, 1); x = x/2 + Z^2; y = y/2 + Z^2",
        "Z ~ Normal(0, 1); x = x*Z^2/2; y = x",
        "Z ~ Normal(0, 1); x = x/2 + Z; y = y/2 + Z",
        "x ~ Normal(x/2, 1); y = y/2",
        "B ~ Bernoulli(0.5, size=2); v = v/4 + B",
        "a ~ Normal(0, 1); b ~ Normal(0, 1); x = x/2 + a - max(0, a); y = y/2 + b",
        "a ~ Normal(0, 1); b ~ Normal(0, 1); x = x/2 + a + b; y = y/2 + sin(a + b)",
    ],
)
def test_singular_noise_has_no_total_variation(step):
    result = prove(step, against="0")
    assert result.wasserstein and not result.total_variation
    assert "no shift of the noise" in str(result.reason)


@pytest.mark.parametrize(
    ("step", "domain", "reason"),
    [
        ("x ~ Laplace(1.0000001*x + y, 1); y = y/2", None, "modulus about 1.0000001"),
        ("s ~ Bernoulli(0.5); v ~ Normal((s*A + (1 - s)*transpose(A)) @ v, 1)", None, "about 1.6"),
        (
            "s ~ Bernoulli(0.5); c ~ Choice(values=[-1, 1]); "
            "v ~ Normal(c*(A @ v if s > 0 else v @ A), 1)",
            None,
            "no norm was found",
        ),
        ("x ~ Normal(x^2/2, 1); y = y/2", None, r"derivative of t\*\*2 at t = x"),
        ("x ~ Normal(x*tanh(y)/2, 1); y = y/2", None, "the factor x"),
        ("x ~ Normal(x/2, 1); y = y/2", POSITIVE, "keeps its domain"),
        ("x = x/2; y = 3 - y/2 - x/2", "[0, 3)", "keeps its domain"),
        ("x = x/2; y = 1 - x", "(0, 3)", "keeps its domain"),
        ("x = x/2; y = max(y - 1, 0)/2", POSITIVE, "keeps its domain"),
        ("x = x/2 + log(y) - log(y); y = y/2", None, "line 1: .* is defined"),
        ("x = x/2; y = 1 + (y^x - y^x)", None, "line 2: .* is defined"),
        ("x ~ Normal(x/2, tanh(y)); y = y/2", None, "line 1: .* is defined"),
        ("Z ~ Normal(0, 1); x = (x/2 + 1 if x*Z > 0 else x/2); y = y/2", None, "continuous"),
        ("x = x/2 + sign(x)/4; y = y/2", None, "continuous"),
        ("x = (x/2 if x > y else y/4); y = y/2", None, "continuous"),
        ("x ~ Poisson(1 + y); y = y/2", "[0, oo)", "Poisson distribution varies"),
        ("x ~ Choice(values=[0, 1], weights=[x, y]); y = y/2", "[0, oo)", "Choice .* varies"),
        ("v ~ MultivariateNormal(tanh(v)/2, [[1, 0], [0, -1e-12]])", None, "positive semidefinite"),
        ("v ~ MultivariateNormal(tanh(v)/2, [[1, 0], [1e-12, 1]])", None, "not symmetric"),
        ("x ~ Cauchy(x/2, 1); y = y/2", None, "mean length of one step"),
        ("a ~ Cauchy(0, 0.01); x = a*x; y = y/2", None, "no finite mean"),
        ("z ~ Normal(0, 1, size=1000000); v = tanh(v)/2 + mean(z)", None, "draws"),
        ("x ~ Metropolis(-x^2, Normal(x, 1)); y = y/2", None, "line 1: a Metropolis"),
    ],
)
def test_refusal_names_obstacle(step, domain, reason):
    with pytest.raises(NotProved, match=reason):
        prove(step, domain or "(-oo, oo)")


def make_norm(transform=(1.0, 0.0, 0.0, 1.0), multipliers=(1.0, 1.0), rate=0.1):
    return QuadraticNorm(transform=list(transform), multipliers=list(multipliers), rate=rate)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, "no norm"),
        ({"norms": [make_norm()]}, "the rate"),
        ({"weights": [1.0, 1.0]}, "the rate"),
        ({"weights": [1.0]}, "weights has 1 entries"),
        ({"norms": [make_norm([1.0] * 4)]}, "singular"),
        ({"norms": [make_norm(multipliers=[1.0])]}, "multipliers has 1 entries"),
        ({"weights": [1.0, 10.0], "center": [-1.0, 1.0]}, "outside the domain"),
    ],
)
def test_invalid_witness_is_rejected(fields, reason):
    problem = make_problem("v = W @ tanh(v)", "[0, oo)")
    with pytest.raises(NotProved, match=reason):
        check_norms(problem, NormWitness(**{"norms": [], **fields}))


@pytest.mark.parametrize("choice", [1e-3, 0.5, 1e3])
def test_no_multiplier_or_scale_gives_false_rate(choice):
    """The slope of 1.2·sin reaches 1.2, and so does the root mean square of a."""
    for step, norm in (
        ("v = 1.2*sin(v)", make_norm(multipliers=[choice] * 2)),
        ("a ~ Normal(0, 1.2); v = a*v", make_norm(multipliers=[], rate=choice)),
    ):
        assert build_step_model(make_problem(step).numeric_chain).prove_norm(norm).rate >= 1.2


def test_layered_norm_with_false_rate_is_rejected():
    problem = make_problem(CASES["two rotating layers"].step)
    best = propose_norms(problem).norms[0]
    assert best.is_layered
    for rate in (0.8, 0.5):
        with pytest.raises(NotProved, match="does not have the rate"):
            check_norms(problem, NormWitness(norms=[best.model_copy(update={"rate": rate})]))


def test_preconditioned_langevin_reaches_its_rate():
    step = "g = v + (expit(X @ v) - r) @ X; v ~ MultivariateNormal(v - 0.01*S @ g, 0.02*S)"
    assert prove(step).wasserstein.rate == pytest.approx(1 - 0.01 * np.linalg.eigvalsh(S)[0])


def list_arrays(value):
    if isinstance(value, np.ndarray):
        return [value]
    if is_dataclass(value):
        value = [getattr(value, field.name) for field in fields(value)]
    is_sequence = isinstance(value, list | tuple)
    return [array for item in value for array in list_arrays(item)] if is_sequence else []


@pytest.mark.parametrize("name", ["logistic descent", "two layers"])
def test_search_cannot_modify_cached_model(name):
    problem = make_problem(CASES[name].step)
    witness, model = propose_norms(problem), build_step_model(problem.numeric_chain)
    expected = check_norms(problem, witness)
    arrays = list_arrays(
        [model.entrywise_bound, model.mean_jacobian, model.quadratic, model.layered]
    )
    assert len(arrays) > 15
    for array in arrays:
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True
    for matrix in model.quadratic.variance or ():
        matrix.data *= 0.1
    assert check_norms(problem, witness) == expected


def test_certificate_verifies(tmp_path):
    chain = Chain.from_step("v ~ Laplace(W @ tanh(v), 1)", "v", dimension=2, parameters={"W": W})
    bound = chain.bound(start=[2, 1])
    save_certificate(bound, tmp_path / "bound.json")
    assert verify(tmp_path / "bound.json").total_variation == bound.total_variation
