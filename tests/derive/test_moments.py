"""Closed-form means against SciPy's quadrature, and refusals of means that do not exist."""

from itertools import pairwise, product

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, stats

from symbounds.derive.context import Context, DoesNotApply
from symbounds.derive.derivation import Derivation
from symbounds.derive.expectation import Expectation
from symbounds.derive.moments import evaluate_expectation
from symbounds.distributions import FAMILIES, Choice, Exponential, Gamma, Normal, Uniform
from symbounds.interval.ball import decide_condition, evaluate_ball

W, V, a, b, c = sp.symbols("W V a b c", real=True)
half = sp.S.Half


def make_distribution(name, *arguments):
    return FAMILIES[name](*(sp.sympify(str(n), rational=True) for n in arguments))


DISTRIBUTIONS = {
    "normal": (make_distribution("Normal", 0, 1), stats.norm()),
    "shifted": (make_distribution("Normal", 0.7, 1.5), stats.norm(0.7, 1.5)),
    "lognormal": (make_distribution("LogNormal", 0.2, 0.5), stats.lognorm(0.5, scale=np.exp(0.2))),
    "gamma": (make_distribution("Gamma", 3.5, 2), stats.gamma(3.5, scale=0.5)),
    "inverse": (make_distribution("InverseGamma", 4.5, 2), stats.invgamma(4.5, scale=2)),
    "exponential": (make_distribution("Exponential", 3), stats.expon(scale=1 / 3)),
    "chi": (make_distribution("ChiSquared", 5), stats.chi2(5)),
    "beta": (make_distribution("Beta", 2.5, 1.5), stats.beta(2.5, 1.5)),
    "uniform": (make_distribution("Uniform", -1, 2), stats.uniform(-1, 3)),
    "positive": (make_distribution("Uniform", 1, 3), stats.uniform(1, 2)),
    "student": (make_distribution("StudentT", 5), stats.t(5)),
    "cauchy": (make_distribution("Cauchy", 0, 2), stats.cauchy(0, 2)),
    "laplace": (make_distribution("Laplace", 0.5, 0.7), stats.laplace(0.5, 0.7)),
    "logistic": (make_distribution("Logistic", 0.5, 0.7), stats.logistic(0.5, 0.7)),
    "weibull": (make_distribution("Weibull", 1.5, 2), stats.weibull_min(1.5, scale=2)),
    "pareto": (make_distribution("Pareto", 4.5, 0.25), stats.pareto(4.5, scale=0.25)),
    "two-sided": (
        make_distribution("TruncatedNormal", 1, 2, -1, 2),
        stats.truncnorm(-1, 0.5, 1, 2),
    ),
    "one-sided": (
        make_distribution("TruncatedNormal", 1, 2, "-oo", 2),
        stats.truncnorm(-np.inf, 0.5, 1, 2),
    ),
}
CONDITIONALS = sp.Piecewise((1, half < W), (0, True)), sp.Piecewise((W, half > W), (-2, True))
CASES = [
    *((name, (2 * W - 1) ** 3) for name in DISTRIBUTIONS if name != "cauchy"),
    *((name, sp.exp(-W / 2)) for name in ("shifted", "gamma", "chi", "uniform", "laplace")),
    *((name, abs(W - half)) for name in ("shifted", "gamma", "beta", "uniform", "laplace")),
    *((name, sp.sqrt(abs(W))) for name in ("normal", "student", "cauchy", "uniform", "inverse")),
    *((name, 1 / W) for name in ("lognormal", "gamma", "inverse", "beta", "positive")),
    *((name, abs(W**2 - W - 1)) for name in ("normal", "shifted", "exponential", "beta")),
    *((name, sp.Max(W, 1)) for name in ("shifted", "gamma", "uniform")),
    *product(("logistic", "two-sided", "one-sided"), (sp.exp(-W / 2), abs(W - half))),
    *product(("two-sided", "one-sided"), (W**2 * sp.exp(W), abs(W**2 - W - 1))),
    *product(("shifted", "gamma", "beta", "pareto", "one-sided"), CONDITIONALS),
    ("pareto", abs(W - half)),
    ("inverse", abs(W - half)),
    ("weibull", 1 / W),
    ("weibull", abs(W - half)),
    ("normal", abs(W**2 - 1)),
    ("normal", W * abs(3 - 2 * W)),
    ("normal", abs(W) ** 3 * sp.exp(W**2 / 5)),
    ("shifted", W**3 * sp.exp(W - W**2)),
    ("laplace", W * sp.exp(W / 3)),
    ("normal", 2**W),
    ("beta", sp.sqrt(W) / (1 - W)),
    ("positive", W**-3),
    ("gamma", sp.Min(W, 2) * W),
]


@pytest.mark.parametrize(("name", "body"), CASES, ids=str)
def test_closed_form_matches_quadrature(name, body):
    distribution, reference = DISTRIBUTIONS[name]
    low, high = reference.support()
    if name != "cauchy":
        low, high = (
            (low, high)
            if name in ("student", "inverse", "pareto")
            else (max(low, -60), min(high, 150 if name != "normal" else 40))
        )
    breakpoints = [
        low,
        *(t for t in (-8, -1, -0.618034, 0, 0.5, 1, 1.5, 1.618034, 2, 8) if low < t < high),
        high,
    ]
    g = sp.lambdify(W, body, "mpmath")
    pieces = pairwise(breakpoints)
    expected = sum(
        integrate.quad(lambda t: float(g(t) * reference.pdf(t)), *limits)[0] for limits in pieces
    )
    assert float(evaluate_ball(evaluate_expectation(body, {W: distribution}))) == pytest.approx(
        expected, rel=1e-6
    )


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("normal", 1 / W),
        ("normal", W**-3),
        ("normal", 1 / (W - 1)),
        ("normal", sp.sqrt(W)),
        ("normal", sp.exp(W**2 / 2)),
        ("normal", V / W),
        ("cauchy", W),
        ("student", W**5),
        ("student", sp.exp(W)),
        ("exponential", 1 / W),
        ("exponential", sp.exp(3 * W)),
        ("lognormal", sp.exp(W)),
        ("inverse", W**5),
        ("uniform", 1 / W),
        ("uniform", W**-2),
        ("uniform", 1 / abs(W)),
        ("beta", (1 - W) ** -2),
        ("laplace", sp.exp(-2 * W)),
        ("logistic", sp.exp(-2 * W)),
        ("logistic", 1 / W),
        ("pareto", W**5),
        ("weibull", W**-2),
        ("two-sided", 1 / W),
        ("exponential", abs(1 / W - 1)),
    ],
    ids=str,
)
def test_divergent_expectation_is_refused(name, body):
    noise = {W: DISTRIBUTIONS[name][0], V: DISTRIBUTIONS["normal"][0]}
    with pytest.raises(DoesNotApply):
        evaluate_expectation(body, noise)
    start = Derivation.of(Expectation(body, noise))
    for rule in start.applicable():
        result = start.apply(rule).attempt("moments", everywhere=True).result
        assert result.has(Expectation), rule


def test_finite_distribution_is_summed_over_its_atoms():
    choice = Choice((-1, 0, 2), (1, 1, 2))
    assert (
        evaluate_expectation(
            abs(W + V) * sp.cos(sp.pi * W), {W: choice, V: make_distribution("Bernoulli", 0.25)}
        )
        == 1
    )
    with pytest.raises(DoesNotApply, match="undefined"):
        evaluate_expectation(1 / W, {W: choice})


@pytest.mark.parametrize(
    ("noise", "body", "valid", "invalid"),
    [
        (Gamma(a, b), W**c, {a: 2, b: 1, c: -1}, {a: 2, b: 1, c: -2}),
        (Exponential(a), sp.exp(c * W), {a: 2, c: 1}, {a: 2, c: 2}),
        (FAMILIES["StudentT"](a), abs(W) ** c, {a: 3, c: 2}, {a: 2, c: 2}),
        (Normal(0, a), sp.exp(W**2), {a: half}, {a: 1}),
        (Uniform(a, b), abs(W), {a: -1, b: 2}, {a: 2, b: -1}),
        (FAMILIES["Pareto"](a, b), W**c, {a: 3, b: 1, c: 2}, {a: 2, b: 1, c: 2}),
        (FAMILIES["Weibull"](a, 1), W**c, {a: 2, c: -1}, {a: 2, c: -2}),
        (FAMILIES["Logistic"](0, a), sp.exp(W), {a: half}, {a: 1}),
        (FAMILIES["Binomial"](a, b), W, {a: 2, b: 1}, {a: half, b: 1}),
    ],
)
def test_recorded_conditions_separate_existence_from_divergence(noise, body, valid, invalid):
    context = Context()
    evaluate_expectation(body, {W: noise}, context)
    assert all(decide_condition(condition, valid) for condition in context.recorded)
    assert any(decide_condition(condition, invalid) is False for condition in context.recorded)


def test_absolute_value_of_two_variables_is_refused():
    noise = {W: make_distribution("LogNormal", -0.5, 0.5), V: DISTRIBUTIONS["exponential"][0]}
    with pytest.raises(DoesNotApply):
        evaluate_expectation(abs(W * a + V - a), noise, Context({a: (0, sp.oo)}))


def test_parameter_expressions_are_not_expanded():
    noise = {W: DISTRIBUTIONS["normal"][0]}
    assert evaluate_expectation((a + b + c * W) ** 2, noise) == (a + b) ** 2 + c**2
    assert evaluate_expectation(abs(c * W), noise) == abs(c) * sp.sqrt(2 / sp.pi)


@pytest.mark.parametrize(
    ("distribution", "reference"),
    [
        (make_distribution("Poisson", 2.5), stats.poisson(2.5)),
        (make_distribution("Binomial", 30, 0.1), stats.binom(30, 0.1)),
    ],
)
@pytest.mark.parametrize(
    "body",
    [
        W**3 * 2**W,
        abs(W - 2),
        sp.Max(W - half, 2),
        *(sp.Piecewise((W, event), (0, True)) for event in (W > 2, W >= 2, W < 2, W <= 2)),
    ],
    ids=str,
)
def test_integer_closed_form_matches_the_sum(distribution, reference, body):
    expected = sum(float(body.subs(W, j)) * reference.pmf(j) for j in range(50))
    value = evaluate_ball(evaluate_expectation(body, {W: distribution}))
    assert float(value) == pytest.approx(expected, 1e-9)


def test_integer_variable_can_be_zero():
    for body in (1 / W, sp.log(W), sp.sign(W)):
        with pytest.raises(DoesNotApply):
            evaluate_expectation(body, {W: make_distribution("Poisson", 1)})


def test_binomial_with_symbolic_arguments_has_its_variance():
    mean = evaluate_expectation((W - a * b) ** 2, {W: FAMILIES["Binomial"](a, b)})
    assert sp.expand(mean - a * b * (1 - b)) == 0


@pytest.mark.parametrize(
    ("distribution", "variance"),
    [(Normal(1, 2), 4), (make_distribution("Bernoulli", 0.5), half**2)],
)
def test_inner_expectation_keeps_its_variable(distribution, variance):
    noise = {W: distribution}
    assert evaluate_expectation((W - Expectation(W, noise)) ** 2, noise) == variance


def test_inner_expectation_may_depend_on_the_outer_variable():
    inner = Expectation((V + W) ** 2, {V: Normal(0, 3)})
    assert evaluate_expectation(inner, {W: Normal(0, 2)}) == 13
