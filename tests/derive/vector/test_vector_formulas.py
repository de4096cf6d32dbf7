"""Theorems for vector chains, against NumPy's eigenvalues, exact distances and closed forms."""

import json
import math

import numpy as np
import pytest
import sympy as sp

import symbounds as sb
from symbounds.derive.hypotheses import Conditional
from symbounds.derive.vector.analysis import Route
from symbounds.derive.vector.powers import PowerRule
from symbounds.derive.vector.spectrum import list_stability_conditions

AR2 = "p = x; x ~ Normal(a*x + b*y, sd=1); y = p"
GARCH = "Z ~ Normal(0, sd=1); p = x; x = omega + (alpha*Z^2 + beta1)*x + beta2*y; y = p"
GIBBS = "c = rho/(1 + rho); s = sqrt(1 - 2*rho*c); x ~ Normal(c*(y + z), sd=s); " + (
    "y ~ Normal(c*(x + z), sd=s); z ~ Normal(c*(x + y), sd=s)"
)
LANGEVIN = "x ~ Normal(x - h*(k*x + transpose(X) @ (expit(X @ x) - y)), sd=sqrt(2*h))"


def derive(step, state="xy", domain="(-oo, oo)", start=1, options=None, **parameters):
    """`state` has a letter for each coordinate, or is the length of the vector x."""
    names, dimension = ("x", state) if isinstance(state, int) else (list(state), None)
    chain = sb.Chain.from_step(
        step.replace("; ", "\n"),
        names,
        domain,
        dimension=dimension,
        parameters=parameters,
        start=start,
    )
    return chain.derive(**options or {})


def get_value(formulas, name="rate"):
    return float(formulas.enclose_constant(name, 14)[1])


def compute_radius(matrix):
    return max(abs(np.linalg.eigvals(np.array(matrix, float))))


def list_hypotheses(formulas):
    return json.loads(sb.to_json(formulas))["constants"]["W_rate"]["hypotheses"]


def test_complex_roots_give_the_spectral_radius_and_not_the_perron_root():
    formulas = derive(AR2, a=1.2, b=-0.72)
    a, b = sp.symbols("a b", real=True)
    assert formulas["jacobian"].expression == sp.Matrix([[a, b], [1, 0]])
    assert formulas["Q"].expression == sp.Matrix([[abs(a), abs(b)], [1, 0]])
    assert formulas["rate"].expression == formulas["TV_rate"].expression == sp.sqrt(-b)
    assert list_hypotheses(formulas) == ["a^2 + 4*b < 0", "b > -1"]
    assert formulas.enclose_constant("rate", 60)[0][:55] == str(sp.sqrt(sp.S("18/25")).n(70))[:55]


def test_rate_and_region_without_values_hold_on_a_grid():
    formulas, symbols = derive(AR2), sp.symbols("a b", real=True)
    for a, b in np.random.default_rng(0).uniform(-2, 2, (40, 2)):
        radius, point = compute_radius([[a, b], [1, 0]]), dict(zip(symbols, (a, b), strict=True))
        assert float(formulas["rate"].expression.subs(point)) == pytest.approx(radius)
        assert all(c.subs(point) for c in formulas.region.inequalities) == (radius < 1)
    assert "a^2 + 4*b ≠ 0" in list_hypotheses(formulas)


@pytest.mark.parametrize("is_nonnegative", [False, True])
def test_stability_conditions_match_the_eigenvalues(is_nonnegative):
    symbols = sp.symbols("a b c", real=True)
    matrix = sp.ImmutableMatrix([symbols, [1, 0, 0], [0, 1, 0]])
    is_stable = sp.lambdify(symbols, list_stability_conditions(matrix, is_nonnegative))
    for row in np.random.default_rng(1).uniform(
        *((0, 0.8) if is_nonnegative else (-2, 2)), (500, 3)
    ):
        assert all(is_stable(*row)) == (compute_radius([row, [1, 0, 0], [0, 1, 0]]) < 1)


@pytest.mark.parametrize(
    ("a", "b", "rule"),
    [
        (1.2, -0.72, PowerRule.TWO_EIGENVALUES),
        (-0.5, 0.3, PowerRule.TWO_EIGENVALUES),
        (1.8, -0.81, PowerRule.SCHUR),
        (0, 0, PowerRule.SCHUR),
    ],
)
def test_constants_bound_the_exact_distances_between_starts(a, b, rule):
    formulas = derive(AR2, start=[3, -2], options={"against": 0}, a=a, b=b)
    assert formulas.theorem.power.rule is rule
    W, TV = (
        [get_value(formulas, f"{d}_{key}") for key in ("constant", "rate")] for d in ("W", "TV")
    )
    A, shift, covariance = np.array([[a, b], [1, 0]]), np.array([3, -2]), np.zeros((2, 2))
    for n in range(1, 200):
        shift, covariance = A @ shift, A @ covariance @ A.T + np.diag([1, 0])
        length = math.sqrt(shift @ np.linalg.solve(covariance, shift)) if n > 1 else math.inf
        assert np.linalg.norm(shift) <= W[0] * W[1] ** n
        assert math.erf(length / math.sqrt(8)) <= TV[0] * TV[1] ** n


def test_total_variation_is_trivial_before_the_noise_has_full_rank():
    formulas = derive(AR2, start=0.001, options={"against": 0}, a=0.5, b=0.3)
    assert get_value(formulas, "TV_constant") * get_value(formulas, "TV_rate") == pytest.approx(1)


def test_constants_of_independent_coordinates_have_their_closed_form():
    formulas = derive("x ~ Normal(x/2 + 1, sd=3)", 100, start=0)
    assert get_value(formulas, "W_constant") == pytest.approx((10 + 30) / 0.5)
    assert get_value(formulas, "TV_constant") == pytest.approx(80 / 3 / math.sqrt(2 * math.pi))


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [
        ("Uniform(0, 3, size=25)", 5 * math.sqrt(3)),
        ("Poisson(3, size=25)", 5 * math.sqrt(12)),
        ("Bernoulli(0.36, size=25)", 5 * 0.6),
    ],
)
def test_first_step_length_is_the_root_of_the_second_moment(distribution, expected):
    formulas = derive(f"Z ~ {distribution}; x = x/2 + Z", 25, start=0)
    assert get_value(formulas, "W_constant") == pytest.approx(2 * expected)


def test_garch_has_the_textbook_condition():
    values = {"omega": 0.1, "alpha": 0.1, "beta1": 0.5, "beta2": 0.3}
    formulas = derive(GARCH, domain="(0, oo)", start=4, **values)
    assert get_value(formulas) == pytest.approx(compute_radius([[0.6, 0.3], [1, 0]]))
    assert {"alpha + beta1 + beta2 < 1", "omega > 0", "x_0 > 0"} <= set(list_hypotheses(formulas))
    kappa = math.sqrt(2) * (1 + np.linalg.norm([[0.6, 0.6], [2, -0.6]]) / math.sqrt(1.56))
    K = math.sqrt(0.3**2 + 2 * 0.4**2)
    assert get_value(formulas, "W_constant") == pytest.approx(kappa * K / (1 - get_value(formulas)))
    assert "TV_rate" not in formulas and "total variation" in formulas.notes[0]


def test_gibbs_sampler_has_a_formula_and_the_norms_of_its_projections():
    formulas = derive(GIBBS, "xyz", options={"against": [1, 1, 0]}, rho=0.8)
    coupling = 4 / 9 * (1 - np.eye(3))
    A = np.linalg.solve(np.eye(3) - np.tril(coupling), np.triu(coupling))
    assert float(formulas.value("rate")) == pytest.approx(compute_radius(A))
    vectors = np.linalg.eig(A).eigenvectors
    kappa = np.linalg.norm(vectors, axis=0) @ np.linalg.norm(np.linalg.inv(vectors), axis=1)
    assert get_value(formulas, "W_constant") == pytest.approx(kappa)
    assert set(list_hypotheses(formulas)) == {"rho > 0", "rho < 1", "J is diagonalizable"}


@pytest.mark.parametrize(
    ("step", "dimension", "route", "expected"),
    [
        ("a ~ Normal(0, sd=1, size=3); x = x - a*sum(a*x)/10 + a", 3, Route.VERTICES, 0.85**0.5),
        (
            "x ~ Normal([[0.5, 2], [-0.01, 0.5]] @ tanh(x), sd=1)",
            2,
            Route.ENTRYWISE,
            0.5 + 0.02**0.5,
        ),
        (
            "x ~ Normal([[0.6, 0.6], [-0.6, 0.6]] @ (sin(x) + x)/2, sd=1)",
            2,
            Route.PRODUCT,
            0.72**0.5,
        ),
        ("x ~ Normal(x/2 - 0.8*sin(x)/2, sd=1)", 50, Route.LOEWNER, 0.9),
        ("x ~ Normal([[0.5, 1], [0, 0.5]] @ x, sd=1)", 2, Route.CONSTANT, 0.5),
        ("x ~ Normal([[0.5, 1], [1, -0.5]] @ x/sqrt(2), sd=1)", 2, Route.CONSTANT, 0.625**0.5),
    ],
)
def test_rate_of_each_route(step, dimension, route, expected):
    formulas = derive(step, dimension)
    assert (formulas.contraction.route, get_value(formulas)) == (route, pytest.approx(expected))


def test_defective_matrix_gets_a_larger_base():
    formulas = derive("x ~ Normal([[0.5, 1], [0, 0.5]] @ x, sd=1)", 2)
    assert get_value(formulas, "W_rate") == pytest.approx(0.52)


def test_random_coefficient_has_the_mean_square_rate():
    step = "U ~ Uniform(-0.3, 0.3); Z ~ Normal(0, sd=1); p = x; x = (1.2 + U)*x - 0.72*y + Z; y = p"
    A = np.array([[1.2, -0.72], [1, 0]])
    expected = compute_radius(np.kron(A, A) + np.diag([0.03, 0, 0, 0])) ** 0.5
    assert get_value(derive(step)) == pytest.approx(expected)


@pytest.mark.parametrize("h", [0.001, 0.0068])
def test_langevin_rate_is_a_formula_in_the_design_matrix(h):
    X = np.random.default_rng(0).normal(size=(1000, 4)).round(2)
    formulas = derive(LANGEVIN, 4, h=h, k=1, X=X, y=X[:, 0].clip(0, 1).round())
    L = 1 + np.linalg.norm(X, 2) ** 2 / 4
    assert get_value(formulas) == pytest.approx(max(1 - h, h * L - 1))
    assert "h < 8/(4*k + spectral_radius(transpose(X)*X))" in sb.text(formulas.solve_for("h"))


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("x ~ Normal(x + sin(x)/4 - max(0, y)/2, sd=1); y = y/3", [[1.25, 0.5], [0, 1 / 3]]),
        ("Z ~ Normal(0, sd=1); y = sqrt(1 + x^2 + 4*y^2)*Z/2; x = 0", [[0, 0], [0.39894, 0.79788]]),
        ("x ~ Normal(tanh(x)*sin(y)/2, sd=1); y = 0", [[0.5, 0.5], [0, 0]]),
        ("x ~ Normal(x/4 - abs(x)/2, sd=1); y = 0", [[0.75, 0], [0, 0]]),
    ],
)
def test_majorant_entries(step, expected):
    entries = np.array(derive(step).enclose_matrix("Q"), float)
    assert entries == pytest.approx(np.array(expected), abs=1e-5)


def test_slope_that_depends_on_the_noise_is_maximized_inside_the_mean():
    # At x = 0 the derivative is 1 + Z·sign(Z) = 1.5, although E|1 ± Z| = 1.
    formulas = derive("B ~ Bernoulli(0.5); Z = B - 0.5; x = x + Z*abs(x + Z); y = 0")
    assert get_value(formulas) >= 1.5


@pytest.mark.parametrize(
    "step",
    [
        "x ~ Normal(1.001*x, sd=1); y = y/2",
        "B ~ Bernoulli(0.5); p = x; x = 3*B*y + 1; y = 3*(1 - B)*p",
        "x ~ Normal(x^2/4, sd=1); y = y/2",
        "p = x; x ~ Normal(tanh(x)*y/4, sd=1); y = p/2",
    ],
)
def test_chain_without_a_rate_below_one_has_no_bound(step):
    formulas = derive(step)
    assert "W_rate" not in formulas and not formulas.propositions and formulas.notes


def test_noise_without_a_mean_gives_a_bound_between_starts_only():
    step = "Z ~ Cauchy(0, 1); x = x/2 + Z; y = y/2"
    assert "W_constant" not in derive(step)
    assert get_value(derive(step, options={"against": [1, 0]}), "W_constant") == 1


@pytest.mark.parametrize(
    ("step", "state", "domain", "message"),
    [
        ("x ~ Normal(x/2, sd=1); y = y/2", "xy", "(0, oo)", "keeps its domain"),
        ("x = x/2 if y > 0 else 1; y = x/2", "xy", "(-oo, oo)", "continuous"),
        ("x = sqrt(abs(y)); y = x/2", "xy", "(-oo, oo)", "Lipschitz"),
        ("x = x/2 + log(y) - log(y); y = y/2", "xy", "(-oo, oo)", "defined"),
        ("x ~ Normal(x/2 + log(x) - log(x), sd=1)", 20, "(-oo, oo)", "defined"),
        ("x ~ Normal(sign(x)/2, sd=1)", 20, "(-oo, oo)", "continuous"),
        ("x ~ Normal(x/2, sd=1)", 20, "(0, oo)", "whole space"),
        ("x ~ Normal(x/2, sd=[1, -1])", 2, "(-oo, oo)", "every element"),
        ("x ~ MultivariateNormal(x/2, cov=[[1, 0], [0, -1e-9]])", 2, "(-oo, oo)", "semidefinite"),
        (
            "x ~ Metropolis(log_density=-sum(x^2), proposal=Normal(x, sd=1))",
            2,
            "(-oo, oo)",
            "Metro",
        ),
    ],
)
def test_unproved_hypothesis_is_refused(step, state, domain, message):
    with pytest.raises((sb.NotProved, sb.InputError), match=message):
        derive(step, state, domain)


def test_domain_that_is_not_proved_for_symbols_is_a_premise():
    formulas = derive("x = a*x + b*y; y = y/2", domain="[0, 1]")
    assert all(isinstance(proposition, Conditional) for proposition in formulas.propositions)
    assert formulas.propositions


def test_start_is_fixed_on_request():
    symbolic, fixed = (derive(AR2, options=o, a=0.5, b=0.3) for o in ({}, {"start": 1}))
    assert get_value(symbolic, "W_constant") == pytest.approx(get_value(fixed, "W_constant"))
    assert {s.name for s in fixed["W_constant"].expression.free_symbols} == {"a", "b"}


def test_rotation_has_no_theorem():
    formulas = derive("x ~ Normal(A @ x, sd=1)", 2, A=[[0.6, -0.8], [0.8, 0.6]])
    assert formulas.theorem is None
    assert "not proved below 1" in formulas.notes[0]


def test_timeout_in_the_radius_discards_the_majorant(monkeypatch):
    def raise_timeout(*_):
        raise sb.NotProved("timeout")

    monkeypatch.setattr("symbounds.derive.vector.coordinates.compute_radius", raise_timeout)
    assert "Q" not in derive("Z ~ StudentT(k); x = Z*x/9; y = x/2", k=3)
