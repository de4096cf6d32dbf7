"""The import of `sympy.stats` variables and operators."""

import pytest
import sympy as sp
from sympy import stats

from symbounds import E, enclosure
from symbounds.chain.stage import to_standard_form
from symbounds.distributions import FAMILIES
from symbounds.distributions.notation import format_distribution
from symbounds.distributions.sympy_variables import TruncatedNormal, import_distribution
from symbounds.errors import InputError
from symbounds.interval.ball import evaluate_ball
from symbounds.io.sympy_chain import import_chain

x, positive = sp.Symbol("x"), sp.Symbol("s", positive=True)
Z, G, N = stats.Normal("Z", 0, 1), stats.Gamma("G", 2, 3), stats.Poisson("N", 2)
VARIABLES = [
    stats.Normal("W", 1, 0.5),
    stats.LogNormal("W", 0, 2),
    stats.Gamma("W", 2, 3),
    stats.GammaInverse("W", 4, 2),
    stats.Exponential("W", 3),
    stats.ChiSquared("W", 5),
    stats.Weibull("W", 2, 3),
    stats.Beta("W", 2, 3),
    stats.Uniform("W", -1, 3),
    stats.Pareto("W", sp.Rational(1, 4), 3),
    stats.StudentT("W", 3),
    stats.Cauchy("W", 1, 2),
    stats.Laplace("W", 1, 2),
    stats.Logistic("W", 1, 2),
    stats.Bernoulli("W", 0.9),
    stats.Binomial("W", 4, 0.25),
    stats.Poisson("W", 3),
]


def test_every_sympy_family_is_tested():
    names = {name for name, family in FAMILIES.items() if family.sympy_name}
    assert {import_distribution(variable).name for variable in VARIABLES} == names


@pytest.mark.parametrize("variable", VARIABLES, ids=lambda v: type(v.pspace.distribution).__name__)
def test_imported_distribution_has_the_density_of_sympy(variable):
    ((_, distribution),) = import_chain(x / 2 + variable, x).noise
    point = sp.Rational(3, 10) if distribution.is_continuous else sp.S.One
    density = evaluate_ball(sp.exp(distribution.compute_log_density(point)))
    assert float(density) == pytest.approx(float(variable.pspace.distribution(point)))


@pytest.mark.parametrize(
    ("variable", "expected"),
    [
        (stats.Bernoulli("W", 0.9, 2, -1), "Choice(values=[2, -1], weights=[9/10, 1/10])"),
        (stats.Binomial("W", 1, 0.9, 2, -1), "Choice(values=[-1, 2], weights=[1/10, 9/10])"),
        (stats.Die("W", 2), "Choice(values=[1, 2], weights=[1/2, 1/2])"),
        (stats.FiniteRV("W", {3: 0.5, 4: 0.5}), "Choice(values=[3, 4], weights=[1/2, 1/2])"),
        (TruncatedNormal("W", 0, 0.5, 0, sp.oo), "TruncatedNormal(mean=0, sd=1/2, low=0, high=oo)"),
    ],
)
def test_imported_distribution_has_the_expected_text(variable, expected):
    assert format_distribution(import_chain(x / 2 + variable, x).noise[0][1]) == expected


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        (stats.Expectation(G), 6),
        (E(G), 6),
        (stats.Variance(G), 18),
        (stats.Expectation((G - stats.Expectation(G)) ** 2), 18),
        (E(G * stats.Expectation(G)), 36),
        (stats.Expectation(G * E(G)), 36),
        (stats.Covariance(G + Z, 2 * G), 36),
        (stats.Moment(G, 2, 1), 43),
        (stats.CentralMoment(G, 3), 108),
        (stats.Probability(Z > 0), sp.S.Half),
        (stats.Probability(N >= 1), 1 - sp.exp(-2)),
        (stats.Expectation(x * G), 6 * x),
        (stats.Variance(positive * Z + x), positive**2),
    ],
    ids=str,
)
def test_operator_inside_a_map_is_evaluated(term, expected):
    chain = import_chain(x / 2 + G - term, x)
    assert str(sp.expand(chain.f)) == str(x / 2 + sp.Symbol("G") - expected)


def make_dependent_variables():
    a = sp.Symbol("a")
    return [
        (stats.WienerProcess("W")(1), "stochastic process"),
        (stats.GammaProcess("P", 1, 1)(2), "stochastic process"),
        (stats.BernoulliProcess("B", 0.5)[1], "stochastic process"),
        (stats.MultivariateNormal("M", [0, 0], [[1, 0], [0, 1]])[0], "joint distribution"),
        (stats.Normal("W", Z, 1), "compound distribution"),
        (TruncatedNormal("W", Z, 1, 0, 1), "compound distribution"),
        (stats.given(Z, Z > 0), "conditional"),
        (stats.given(stats.Die("D", 6), stats.Die("D", 6) > 2), "conditional"),
        (stats.rv.RandomSymbol(a), "without a distribution"),
        (Z + stats.Uniform("Z", 0, 1), "both named Z"),
        (stats.Rayleigh("W", 1), "unknown distribution Rayleigh"),
        (stats.ContinuousRV(a, 1, sp.Interval(0, 1)), "unknown distribution"),
        (stats.Die("D", 10**9), "more than 1000 values"),
    ]


@pytest.mark.parametrize(("variable", "message"), make_dependent_variables(), ids=str)
def test_anything_but_an_independent_draw_is_refused(variable, message):
    for function in (
        lambda: import_chain(x / 2 + variable, x),
        lambda: E(variable),
        lambda: enclosure(stats.Expectation(variable)),
    ):
        with pytest.raises(InputError, match=message):
            function()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((x + stats.Normal("Z", x, 1), x), "x is the state"),
        ((x + Z + sp.Symbol("Z"), x), "both named Z"),
        ((sp.floor(x) + Z, x), "not supported"),
        ((positive + Z, positive, sp.S.Reals), "assumptions"),
        ((x + stats.Normal(positive, 0, 1), x), "declared positive"),
        ((x + stats.Bernoulli(positive, 0.5), x), "declared positive"),
        ((x + stats.Poisson(positive, 1), x), "declared positive"),
        ((x + stats.Uniform(sp.Symbol("n", integer=True), 0, 9), x), "declared integer"),
        ((Z, sp.Symbol("x", zero=False)), "assumptions"),
        (("x/2", x), "SymPy expression"),
        ((x + stats.Expectation(sp.sin(G)), x), r"E\[sin\(G\)\] in the map.*no closed form"),
        ((x + stats.Expectation(stats.Cauchy("C", 0, 1)), x), "in the map.*to exist"),
        ((x + stats.Expectation(stats.Pareto("P", 1, positive)), x), "needs s > 1"),
    ],
    ids=str,
)
def test_invalid_chain_is_refused_with_its_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        import_chain(*arguments)


def test_truncated_normal_refuses_invalid_arguments():
    for arguments in (0, -1, 0, 1), (0, 1, 1, 0), (0, 1, sp.oo, sp.oo):
        with pytest.raises(InputError, match="low < high"):
            TruncatedNormal("T", *arguments)


def test_assumptions_that_hold_are_accepted():
    state, n = sp.Symbol("x", zero=False), sp.Symbol("n", even=False)
    die = stats.Die(sp.Symbol("D", integer=True, positive=True), 2)
    count = stats.Poisson(sp.Symbol("N", integer=True), 2)
    chain = import_chain(state / n + die + count + stats.Beta(positive, 1, 2), state, "(0, oo)")
    assert chain.subs({n: 3}).numeric().f == chain.state / 3 + sum(chain.distributions)
    with pytest.raises(InputError, match="n must be other than even"):
        chain.subs({n: 2})


def test_integer_parameters_do_not_imply_a_false_sign():
    m, n = sp.symbols("m n", integer=True, positive=True)
    variable = stats.Bernoulli("B", 0.5, 1 / (m * n) - sp.S.Half, 1)
    chain = import_chain(x / 2 + sp.Max(0, variable), x)
    f = chain.subs({m: 2, n: 2}).numeric().f
    assert f.subs({chain.state: 0, chain.noise[0][0]: -0.25}) == 0
    with pytest.raises(InputError, match="m must be integer"):
        chain.subs({m: 1.5})


def test_superscript_in_a_name_is_not_a_power():
    c = sp.Symbol("x²")
    chain = import_chain(c * x, x).subs({c: 3}).numeric()
    assert chain.f == 3 * chain.state


def test_standard_form_is_independent_of_variable_names():
    def make_stage(names):
        a, b, c = (
            stats.Normal(names[0], 0, 1),
            stats.Normal(names[1], 0, 1),
            stats.Beta(names[2], 1, 2),
        )
        return to_standard_form(import_chain(a * x / 2 + b + c, x))[0]

    assert make_stage("ABC") == make_stage("CBA") == make_stage("BAC")


def test_undefined_function_is_imported():
    phi = sp.Function("phi")
    assert str(E(phi(Z) + phi(x))) == "E[phi(Z) + phi(x)]"
