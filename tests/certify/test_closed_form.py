"""Candidate drift functions, the one-shot constant and closed-form bounds for any chain."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

from symbounds.api.formulas import derive_formulas
from symbounds.certify.closed_form import holder
from symbounds.chain.problem import Problem
from symbounds.derive import automatic, one_shot, operator, theorems
from symbounds.derive.context import DoesNotApply
from symbounds.derive.enclosures import enclosure
from symbounds.errors import NotProved
from symbounds.expressions.calculus import differentiate
from symbounds.interval.sign.symbolic import WorkLimitError, enforce_work_limit
from symbounds.io.chain_file import parse_chain_fields
from symbounds.models.catalog import load
from symbounds.solve import solve_problem

R, LINE, HALF_LINE = sp.Rational, "(-oo, oo)", "(0, oo)"
TOLERANCE, NORMAL = R(1, 100), "Normal(0, 1)"


def make_chain(f, distribution=NORMAL, domain=LINE, **values):
    fields = {
        "state": "x",
        "domain": domain,
        "map": f,
        "noise": {"Z": distribution},
        "parameters": values,
    }
    return parse_chain_fields(fields)


def solve_closed_form(chain, start, against):
    return solve_problem(Problem(chain, start, against, TOLERANCE), "closed-form")


def assume_positive(expr):
    return expr.xreplace({s: sp.Symbol(s.name, positive=True) for s in expr.free_symbols})


a, b, c, m, J, alpha = sp.symbols("a b c m J alpha", positive=True)


@pytest.mark.parametrize(
    ("arguments", "rate"),
    [
        (("Z*x + 1", "Uniform(0, m)", HALF_LINE), m / 2),
        (("Z*x + 1", "Uniform(0, m)"), m / 2),
        (("sqrt(a + b*x^2)*Z",), sp.sqrt(2 * b / sp.pi)),
        (("a*max(x, 0) + b*min(x, 0) + Z",), sp.Max(a, b)),
        (("a*x + b*sin(x) + Z",), a + b),
        (("1 + (a*Z^2 + b)*x", NORMAL, HALF_LINE), a + b),
        (("a*x*exp(-x) + Z", "Exponential(b)", HALF_LINE), a),
        (("x^c*exp(Z)", NORMAL, HALF_LINE), c),
    ],
    ids=str,
)
def test_rates_as_formulas(arguments, rate):
    result = derive_formulas(make_chain(*arguments), None, None, None)["rate"]
    assert sp.simplify(assume_positive(result.expression) - rate) == 0


def test_no_sign_is_assumed_that_is_not_needed():
    rate = derive_formulas(make_chain("c*x + Z", c="0.5"), None, None, None)["rate"]
    assert (str(rate.expression), rate.conditions) == ("Abs(c)", ())


def test_the_flat_gibbs_sampler_with_a_given_drift():
    flat = load("gibbs-a-flat")
    formulas = derive_formulas(flat, R(1), flat.state**-2, R(1))
    assert assume_positive(formulas["rate"].expression) == 1 / (2 * alpha + J - 2)
    assert (formulas.value("rate"), formulas.value("r_eps")) == (R(1, 10), R(1, 10) + R(1, 1200))


def test_incomplete_derivation_is_reported():
    formulas = derive_formulas(make_chain("x - x^3/10 + Z"), None, None, None)
    assert "rate" not in formulas and formulas["growth_rate"].derivation.relation == "="


CONTRACTING = [
    ("-0.9*tanh(x) + Z",),
    ("x/(1 + x^2)/2 + Z", "Uniform(-1, 1)"),
    ("max(0, x/2 + Z)", NORMAL, "[0, oo)"),
    ("sqrt(x + 1)*Z", "Exponential(1)", HALF_LINE),
    ("sin(x + Z)/2",),
    ("(0.3 + 0.4*Z)*x + 1",),
    ("x - (x + tanh(x))/4 + Z", "StudentT(3)"),
]


@pytest.mark.parametrize("arguments", CONTRACTING, ids=str)
def test_rates_and_constants_dominate_quadrature(arguments):
    c = make_chain(*arguments)
    drift = theorems.growth_condition(c, 1)
    bound = theorems.theorem_5(c, drift)
    for point in (R(1, 100), R(3, 2), R(20)):
        slope, step = (e.subs(c.state, point) for e in (operator.L(c, 1), operator.C_x(c, 1)))
        assert float(enclosure(slope, 8)) <= float(drift.rate) + 1e-7 < 1
        assert (
            float(enclosure(step, 8) / (1 - float(drift.rate)))
            <= bound.constant.subs(c.state, point) + 1e-6
        )


KERNELS = [
    ("sin(x) + 2*Z", NORMAL, lambda x: stats.norm(np.sin(x), 2), True),
    ("x^2 + Z", "Uniform(-1, 1)", lambda x: stats.uniform(x**2 - 1, 2), True),
    ("(1 + x^2)*Z", NORMAL, lambda x: stats.norm(0, 1 + x**2), True),
    ("x + x^2*Z", NORMAL, lambda x: stats.norm(x, x**2), True),
    ("x*Z", "Uniform(-1, 2)", lambda x: stats.uniform(-x, 3 * x), True),
    ("x*Z", "Beta(3, 2)", lambda x: stats.beta(3, 2, scale=x), True),
    ("x*Z", "Gamma(3, rate=2)", lambda x: stats.gamma(3, scale=x / 2), True),
    ("x*Z", "InverseGamma(3, 2)", lambda x: stats.invgamma(3, scale=2 * x), True),
    ("x*Z", "StudentT(3)", lambda x: stats.t(3, scale=x), True),
    ("x*Z", "Laplace(0, 2)", lambda x: stats.laplace(0, 2 * x), True),
    ("x*exp(Z/2)", NORMAL, lambda x: stats.lognorm(0.5, scale=x), True),
    ("x + Z", "LogNormal(0, 1)", lambda x: stats.lognorm(1, loc=x), True),
    ("x + Z", "Exponential(2)", lambda x: stats.expon(x, 0.5), True),
    ("x + Z", "Cauchy(0, 2)", lambda x: stats.cauchy(x, 2), True),
    ("x + x*Z", "Gamma(3, rate=1)", lambda x: stats.gamma(3, x, x), False),
]


def compute_total_variation(first, second):
    quantiles = np.linspace(0, 1, 4001)[1:-1]
    edges = np.sort(
        np.concatenate(
            [first.ppf(quantiles), second.ppf(quantiles), first.support(), second.support()]
        )
    )
    return abs(np.diff(first.cdf(edges)) - np.diff(second.cdf(edges))).sum() / 2


@pytest.mark.parametrize(
    ("f", "distribution", "kernel", "exact"), KERNELS, ids=lambda p: p if isinstance(p, str) else ""
)
def test_ell_is_the_slope_of_the_distance_between_kernels(f, distribution, kernel, exact):
    c = make_chain(f, distribution, HALF_LINE)
    d = one_shot.ell(c)
    for x in (0.7, 2.0):
        slope = compute_total_variation(kernel(x - 1e-5), kernel(x + 1e-5)) / 2e-5
        ell = float(d.result.subs(c.state, x))
        assert ell == pytest.approx(slope, rel=1e-3) if exact else slope < ell < 2 * slope
    assert (d.relation == "=") == exact


@pytest.mark.parametrize(
    ("f", "distribution"),
    [
        ("x + Z + sign(Z - 1)", NORMAL),
        ("x + max(0, Z)", NORMAL),
        ("x + Z^3", NORMAL),
        ("x + Z", "Gamma(1/2, rate=1)"),
        ("x*Z", "Beta(2, 1/2)"),
        ("x/3 + 2*Z/3", "Bernoulli(1/2)"),
    ],
)
def test_no_ell_where_the_formula_would_be_wrong_or_infinite(f, distribution):
    with pytest.raises(DoesNotApply):
        one_shot.ell(make_chain(f, distribution))


def test_ell_ignores_an_outer_maximum():
    assert one_shot.ell(load("queue").numeric()).result == R(1, 2)


@pytest.mark.parametrize(
    ("distribution", "kernel"),
    [
        ("Gamma(1/2, rate=3)", lambda x: stats.gamma(0.5, x / 2, 1 / 3)),
        ("Beta(1/2, 1/3)", lambda x: stats.beta(0.5, 1 / 3, x / 2)),
        ("Beta(9, 1/2)", lambda x: stats.beta(9, 0.5, x / 2)),
    ],
)
def test_holder_kernels(distribution, kernel):
    c = make_chain("x/2 + Z", distribution)
    conversion = one_shot.derive_holder_conversion(c, c.noise[0][0])
    for gap in (1e-6, 1e-3, 0.3):
        bound = float(conversion.constant * gap**conversion.exponent)
        assert bound / 6 < compute_total_variation(kernel(0), kernel(gap)) <= bound
    proved = solve_closed_form(c, R(1), None)
    assert proved.total_variation.rate == pytest.approx(0.5 ** float(conversion.exponent))


def test_a_squared_normal_noise_gives_a_holder_kernel():
    c = make_chain("x/2 + 3*Z^2", "Normal(0, 2)")
    conversion = one_shot.derive_holder_conversion(c, c.noise[0][0])
    exact = stats.chi2(1, scale=12).cdf(1e-6 / 2)
    assert float(conversion.constant * 1e-6**conversion.exponent) == pytest.approx(exact, rel=1e-6)


def test_enclosures_bound_a_slope_that_the_rules_do_not():
    c = make_chain("max(x, 0)/3 + x*cos(x)/(2 + x^2) + Z", "Gamma(1/2, rate=1)")
    x = np.linspace(-30, 30, 60_001)
    slope = np.abs(np.diff(np.maximum(x, 0) / 3 + x * np.cos(x) / (2 + x**2))).max() / 1e-3
    assert (
        slope
        < holder.bound_absolute_value(c, differentiate(c.f, c.state, for_display=True))
        < 1.1 * slope
    )
    with pytest.raises(NotProved):
        holder.bound_absolute_value(c, sp.log(1 + c.state**2) ** 2)


def test_rules_stop_at_the_work_limit():
    c = make_chain("1/(1 + exp(Z - 2*x))", domain="(0, 1)")
    start = operator.start_derivation(c, operator.growth_rate(c, 1 / sp.sqrt(1 - c.state)))
    with pytest.raises(WorkLimitError), enforce_work_limit(5):
        start.apply("jensen")
    assert not automatic.is_formula(automatic.complete_derivation(start, c.state).result)


@pytest.mark.parametrize("slope", [0.5, -0.8])
@pytest.mark.parametrize("against", [None, -2])
def test_bounds_cover_the_exact_gaussian_distances(slope, against):
    other = None if against is None else R(against)
    proved = solve_closed_form(make_chain("c*x + Z", c=str(slope)), R(3), other)

    def get_distribution(start, n):
        return stats.norm(start * slope**n, np.sqrt((1 - slope ** (2 * n)) / (1 - slope**2)))

    quantiles = np.linspace(0, 1, 2001)[1:-1]
    for n in range(1, proved.total_variation.steps):
        first, second = (
            get_distribution(3, n),
            get_distribution(*((0, 999) if against is None else (against, n))),
        )
        assert compute_total_variation(first, second) <= proved.total_variation.by_step[n - 1]
        assert (
            abs(first.ppf(quantiles) - second.ppf(quantiles)).mean()
            <= proved.wasserstein.by_step[n - 1] + 1e-12
        )
    assert proved.total_variation.rate == proved.wasserstein.rate == pytest.approx(abs(slope))


@pytest.mark.parametrize(
    "arguments",
    [
        ("x + Z",),
        ("x/2 + Z", "Cauchy(0, 1)"),
        ("x/2 + sign(x) + Z",),
        ("x/2 + Z", NORMAL, HALF_LINE),
        ("x/2 + Z + 40", NORMAL, HALF_LINE),
        ("atan(1/x)/2 + Z",),
        ("x/2 + sqrt(Z + 40)",),
        ("x*Z + 1", "Choice([0.1, 1e7], [1, 1e-6])"),
    ],
    ids=str,
)
def test_no_bound_where_a_hypothesis_fails(arguments):
    proved = solve_closed_form(make_chain(*arguments), R(1), None)
    assert (proved.wasserstein, proved.total_variation) == (None, None) and proved.reason


def test_limit_at_an_excluded_endpoint_has_a_note_and_no_total_variation():
    proved = solve_closed_form(make_chain("Z*x", "Uniform(0, 1)", HALF_LINE), R(1), None)
    assert proved.wasserstein.by_step[2] == pytest.approx(1 / 8)
    assert proved.total_variation is None and "excluded end 0" in proved.notes[0]


def test_rate_zero():
    proved = solve_closed_form(make_chain("c*x + Z", c="0"), R(1), None)
    assert (proved.wasserstein.steps, proved.total_variation.steps) == (1, 1)


def test_no_rule_treats_variation_as_monotone():
    ell = one_shot.ell(make_chain("-x/2 + Z"))
    assert ell.back(len(ell.steps)).applicable() == ()


def test_ell_counts_a_jump_at_the_mean_of_a_normal_noise():
    """The kernel is two separate half-normal densities, each with the height 1/√(2π)."""
    assert one_shot.ell(make_chain("x + Z + sign(Z)")).result == sp.sqrt(2 / sp.pi)
