from concurrent.futures import ThreadPoolExecutor

import mpmath as mp
import pytest
import sympy as sp
from flint import arb, ctx
from sympy import stats

from symbounds.derive import operator
from symbounds.derive.claims import check
from symbounds.derive.enclosures import enclosure
from symbounds.derive.expectation import Expectation
from symbounds.distributions import Normal
from symbounds.errors import InputError, NotProved
from symbounds.expressions.functions import Phi
from symbounds.interval.ball import enclose_to_digits
from symbounds.models.catalog import load

E, R, oo = stats.Expectation, sp.Rational, sp.oo
Z, W = stats.Normal("Z", 0, 1), stats.Normal("W", 0, 1)
G, S, A = stats.Gamma("G", R(7, 2), 1), stats.Exponential("S", 1), stats.Exponential("A", 1)
x, y, c = sp.symbols("x y c")
pdf = sp.Lambda(x, sp.exp(-(x**2) / 2) / sp.sqrt(2 * sp.pi))

CLOSED_FORMS = [
    (abs(Z**2 - 1), 4 * pdf(1), 100),
    (1 / (1 + S**2), sp.Ci(1) * sp.sin(1) + (sp.pi / 2 - sp.Si(1)) * sp.cos(1), 100),
    (sp.log(abs(Z)), -(sp.EulerGamma + sp.log(2)) / 2, 30),
    (stats.Normal("far", 100, 1) ** 2, 10001, 30),
    (sp.Heaviside(Z - 20), sp.erfc(20 / sp.sqrt(2)) / 2, 30),
    (sp.sign(Z - sp.sqrt(2)), -sp.erf(1), 30),
    (stats.LogNormal("L", 0, 3), sp.exp(R(9, 2)), 30),
    (sp.sqrt(abs(stats.Cauchy("C", 0, 1))), sp.sqrt(2), 20),
    (abs(stats.StudentT("T", 3)), 2 * sp.sqrt(3) / sp.pi, 30),
    (stats.Beta("B", R(1, 2), R(3, 4)), R(2, 5), 30),
    (abs(stats.Laplace("P", 1, 2)), 1 + 2 * sp.exp(-R(1, 2)), 30),
    (stats.Gamma("many", 500, 1) ** 2, 500 * 501, 30),
    (1 / G**3, R(8, 15), 30),
    (abs(sp.sin(2 * stats.Uniform("U", 0, 2 * sp.pi))), 2 / sp.pi, 30),
    (
        sp.Max(Z, stats.Bernoulli("N", R(1, 3))),
        2 * pdf(0) / 3 + (pdf(1) + (1 + sp.erf(sp.sqrt(R(1, 2)))) / 2) / 3,
        30,
    ),
    (sp.Max(0, 1 + S - A), 1 + sp.exp(-1) / 2, 10),
    (abs(Z + W), 2 / sp.sqrt(sp.pi), 10),
    (sp.cos(Z * W), 1 / sp.sqrt(2), 10),
    (sp.cosh(Z), sp.exp(R(1, 2)), 30),
    (sp.sinh(Z + W + 1), sp.sinh(1) * sp.E, 6),
    (Phi(Z + 1), Phi(1 / sp.sqrt(2)), 30),
    (sp.erf(Z) ** 2, 2 * sp.asin(R(2, 3)) / sp.pi, 30),
    (
        sp.Piecewise((sp.sqrt(Z), Z > 0), (0, True)),
        sp.gamma(R(3, 4)) / (2 * sp.pi**2) ** R(1, 4) / sp.sqrt(2),
        15,
    ),
    (stats.Weibull("V", 2, 3) ** 2, 4 * sp.gamma(R(5, 3)), 20),
    (stats.Logistic("L", 0, 1) ** 2, sp.pi**2 / 3, 20),
    (stats.Pareto("P", 1, 3), R(3, 2), 20),
    (1 / (1 + stats.Poisson("N", 2)), (1 - sp.exp(-2)) / 2, 20),
    (stats.Binomial("N", 300, R(1, 3)) ** 2, 100**2 + R(200, 3), 20),
    (stats.Poisson("N", R(1, 9)) * sp.cos(Z), sp.exp(-R(1, 2)) / 9, 4),
    ((G - E(G)) ** 2, R(7, 2), 15),
    (abs(S - E(S)), 2 / sp.E, 15),
]


@pytest.mark.parametrize(("body", "expected", "digits"), CLOSED_FORMS, ids=str)
def test_enclosure_contains_closed_form_to_requested_digits(body, expected, digits):
    value = enclosure(E(body), digits)
    assert value.contains(enclose_to_digits(expected, digits + 60))
    assert value.rel_accuracy_bits() >= 3.32 * digits


@pytest.mark.parametrize("shape", [R(7, 2), R(1, 2)])
def test_gamma_expectation_agrees_with_mpmath(shape):
    value = enclosure(E(1 / (1 + stats.Gamma("H", shape, 1) ** 2)), 100)
    with mp.workdps(50):
        k = mp.mpf(shape.p) / shape.q
        expected = mp.quad(
            lambda u: 2 * u ** (2 * k - 1) * mp.exp(-u * u) / (1 + u**4), [0, 1, 3, 15]
        ) / mp.gamma(k)
        assert abs(mp.mpf(value.str(50, radius=False)) - expected) < 1e-40
    assert value.rel_accuracy_bits() > 332


def test_gibbs_operator_in_two_variables_agrees_with_mpmath():
    flat = load("gibbs-b-flat").numeric()
    s = flat.state
    assert enclosure(operator.L(flat, s**-2).subs(s, 2), 10).contains(
        enclose_to_digits(R(1, 20), 40)
    )
    chain = load("gibbs-b").numeric()
    value = enclosure(operator.L(chain, sp.Max(1, 2 / s**2)).subs(s, 1), 10)
    assert value.rel_accuracy_bits() > 34

    def compute_conditional_mean(z):  # the mean over G, by incomplete gamma functions
        d = z / mp.sqrt(6) - mp.mpf(1) / 12
        u, slope = 5 + 2.5 * d**2, abs(25 * d * (z / 2 / 6**1.5 - mp.mpf(1) / 72))
        kink = mp.sqrt(2) * u
        total = 2 * mp.gammainc(2.5, 0, kink) + mp.gammainc(4.5, kink) / u**2
        return slope * total * mp.npdf(z) / mp.gamma(3.5)

    expected = mp.quad(compute_conditional_mean, [-12, -3, 6**0.5 / 12, 6**0.5 / 6, 3, 12])
    assert float(value) == pytest.approx(float(expected), rel=1e-10)


@pytest.mark.parametrize(
    "body",
    [
        1 / Z,
        1 / (Z - sp.pi),
        1 / Z**2,
        sp.tan(Z),
        sp.sqrt(Z),
        sp.log(Z + 40),
        sp.sin(sp.sqrt(Z + 40)),
        sp.exp(Z**2 / 2),
        sp.exp(Z**4 / 10**9),
        sp.exp(Z * W),
        1 / (Z + W),
        Z / W,
        G ** R(-7, 2),
        sp.exp(G),
        stats.Cauchy("C", 0, 1),
        stats.StudentT("T", 2) ** 2,
        1 / stats.Bernoulli("N", R(1, 2)),
        stats.Rademacher("B") / Z,
        stats.Rademacher("B") * sp.log(Z),
        (stats.Binomial("N", 300, R(1, 2)) - 150) * stats.Cauchy("C", 0, 1),
        sp.Max(0, Z) * sp.log(Z),
        sp.sin(W * sp.log(Z + 40)),
        Z + sp.sin(E(1 / W)),
        stats.Pareto("P", 1, 1),
    ],
    ids=str,
)
def test_nonexistent_expectation_is_not_enclosed(body):
    with pytest.raises(NotProved):
        enclosure(E(body), 5)
    verdict = check((E(body), "<", 10**9), digits=5)
    assert (verdict.status, verdict.left) == ("undecided", None)


def test_inner_expectation_may_depend_on_outer_variable():
    u, v = sp.symbols("u v", real=True)
    inner = Expectation(sp.cos(u + v), {v: Normal(0, 1)})
    value = enclosure(Expectation(2 * inner + u**2, {u: Normal(0, 1)}), 6)
    assert value.contains(enclose_to_digits(2 / sp.E + 1, 30)) and value.rad() < 1e-5
    with pytest.raises(NotProved, match="not linear"):
        enclosure(Expectation(inner**2, {u: Normal(0, 1)}), 6)


U, V = stats.Uniform("U", -1, 1), stats.Uniform("V", -1, 1)
N, C, P = stats.Poisson("N", 3), stats.Cauchy("C", 0, 1), stats.Probability
t = sp.Symbol("t", real=True)

SINGULAR_CASES = [
    (E(sp.log(abs(1 + sp.sqrt(2) * C))), sp.log(3) / 2, 50),
    (E(sp.log(abs(C**2 - 2))), sp.log(3), 20),
    (E(sp.log(abs(1 - abs(2 * U)))), -1, 20),
    (
        sp.Integral(sp.exp(t) / sp.sqrt(abs(sp.exp(t) - 2)), (t, 0, 1)),
        2 + 2 * sp.sqrt(sp.E - 2),
        30,
    ),
    (sp.Integral(sp.log(sp.sin(t)), (t, 0, sp.pi)), -sp.pi * sp.log(2), 20),
    (sp.Integral((1 - sp.cos(t)) / t**2, (t, -1, 1)), 2 * (sp.Si(1) + sp.cos(1) - 1), 50),
    (sp.Integral(1 / t - 1 / sp.sin(t), (t, 0, 1)), -sp.log(2 * sp.tan(R(1, 2))), 20),
    (sp.Integral(t / (sp.exp(t) - 1), (t, 0, oo)), sp.pi**2 / 6, 20),
    (sp.Integral(t ** (R(1, 10**6) - 1), (t, 0, 1)), 10**6, 50),
    (E(sp.log(stats.Gamma("H", R(1, 1000), 1))), sp.polygamma(0, R(1, 1000), evaluate=False), 50),
    (E(stats.Pareto("P", 1, R(1001, 1000))), 1001, 50),
    (E(Z, Z > 0), sp.sqrt(2 / sp.pi), 20),
    (stats.Covariance(Z, Z, Z > 0), 1 - 2 / sp.pi, 5),
    (P(S > 2, S > 1), 1 / sp.E, 20),
    (E(N * sp.sqrt(S)), 3 * sp.sqrt(sp.pi) / 2, 3),
    (E(N, N > 0), 3 / (1 - sp.exp(-3)), 20),
    (E(sp.loggamma(N + 2) - sp.log(sp.factorial(N + 1)) + N), 3, 20),
    (E(sp.Min(1, sp.exp((Z**2 - (Z + 3 * W) ** 2) / 2))), 2 * sp.atan(R(2, 3)) / sp.pi, 10),
    (E(sp.sqrt(U**2 + V**2)), (sp.sqrt(2) + sp.asinh(1)) / 3, 6),
    (E(1 / sp.sqrt(U**2 + V**2)), 2 * sp.asinh(1), 3),
    (E(sp.log(abs(Z + W))), -sp.EulerGamma / 2, 6),
    (P(U**2 + V**2 < 1), sp.pi / 4, 10),
]


@pytest.mark.parametrize(("expr", "expected", "digits"), SINGULAR_CASES, ids=str)
def test_singular_or_conditional_mean_contains_closed_form(expr, expected, digits):
    value = enclosure(expr, digits)
    assert value.contains(enclose_to_digits(expected, digits + 60))
    assert value.rel_accuracy_bits() >= 3.32 * digits


@pytest.mark.parametrize(
    ("expr", "integrand", "root"),
    [
        (1 + sp.sqrt(2) * Z, lambda z: 1 + mp.sqrt(2) * z, -0.7),
        (Z - sp.cos(Z), lambda z: z - mp.cos(z), 0.7),
    ],
    ids=["linear", "transcendental"],
)
def test_lyapunov_exponent_agrees_with_mpmath(expr, integrand, root):
    value = enclosure(E(sp.log(abs(expr))), 25)
    with mp.workdps(40):
        points = [-15, -4, mp.findroot(integrand, root), 4, 15]
        expected = mp.quad(lambda z: mp.log(abs(integrand(z)) or 1) * mp.npdf(z), points)
        assert abs(mp.mpf(value.mid().str(40, radius=False)) - expected) < 1e-26
    assert value.rel_accuracy_bits() > 83


def test_poisson_mean_of_reciprocal_factorial_is_a_bessel_function():
    with ctx.workprec(300):
        assert enclosure(E(1 / sp.factorial(N)), 20).contains(
            arb(12).sqrt().bessel_i(0) / arb(3).exp()
        )


@pytest.mark.parametrize(
    "event", [S < 0, S < -1, U > 1, sp.Eq(Z, 1), sp.And(Z > 1, Z < -1)], ids=str
)
def test_null_event_has_probability_zero(event):
    assert enclosure(P(event)).is_zero()


@pytest.mark.parametrize("expr", [E(Z, sp.Eq(Z, 1)), P(S < 0, S < 0), P(S > 0, S < 0)], ids=str)
def test_conditioning_on_a_null_event_is_refused(expr):
    with pytest.raises(NotProved):
        enclosure(expr, 5)


@pytest.mark.parametrize(
    ("expr", "status"),
    [
        (E(C), "may not exist"),
        (E(1 / (Z**2 - 2)), "may not exist"),
        (E(sp.sin(Z) / Z**2), "may not exist"),
        (E(sp.log(Z)), "may not exist"),
        (E(1 / N), "may not exist"),
        (E(sp.log(abs(sp.sin(Z)))), "is unsupported"),
        (E(sp.besselj(0, Z)), "is unsupported"),
    ],
    ids=str,
)
def test_refusal_names_its_kind(expr, status):
    with pytest.raises(NotProved, match=status):
        enclosure(expr, 5)


@pytest.mark.parametrize("digits", [1, 6])
def test_kink_at_a_pole_does_not_make_it_removable(digits):
    """|g| has a zero of order 1, although SymPy's derivative g′·sign(g) is 0 there."""
    with pytest.raises(NotProved, match="may not exist"):
        enclosure(E(abs(Z + Z * sp.exp(5 * Z)) / Z**2), digits)


@pytest.mark.parametrize(
    "body",
    [
        c * sp.atanh(Z),
        abs(sp.log(3 * sp.sign(Z) + 1)),
        sp.exp(-(sp.atanh(sp.sign(Z)) ** 2)),
        sp.Piecewise((sp.sqrt(Z), N > 1000), (1, True)),
        sp.Piecewise((sp.I, N > 1000), (1, True)),
    ],
    ids=str,
)
def test_operation_that_a_simplification_makes_real_is_refused(body):
    with pytest.raises(NotProved, match="may be singular or undefined"):
        enclosure(E(body), 3, {c: 0})


def test_enclosure_is_a_ball_that_prints_the_requested_digits():
    value = enclosure(E(sp.cosh(Z)), 30)
    assert str(value) == repr(value) == f"{value}"
    assert str(value).startswith("[1.64872127070012814684865078781 +/- ")
    assert isinstance(value, arb) and (value * value).overlaps(arb(1).exp())


def test_float_value_means_its_shortest_decimal():
    assert enclosure(E(Z**2) / c, 40, {c: 0.3}).contains(enclose_to_digits(R(10, 3), 100))


@pytest.mark.parametrize("value", [-1, arb(0, 1), arb.nan()], ids=str)
def test_value_must_satisfy_the_assumptions_of_its_symbol(value):
    p = sp.Symbol("p", positive=True)
    with pytest.raises(InputError):
        enclosure(E(abs(p * Z)), 5, {p: value})


def test_step_keeps_a_large_value_at_zero():
    assert enclosure(E(sp.Heaviside(sp.Max(C, 0), 10**30)), 5) > 10**29


def test_reversed_limits_negate_the_integral():
    assert enclosure(sp.Integral(x**2, (x, 3, 0))).contains(-9)


def test_threads_get_their_own_digits():
    def count_accurate_bits(k):
        return enclosure(E(abs(Z**2 - k)), 40 if k % 2 else 3).rel_accuracy_bits()

    precision = ctx.prec
    with ThreadPoolExecutor(4) as pool:
        bits = list(pool.map(count_accurate_bits, range(1, 9)))
    assert min(bits[::2]) > 132 and ctx.prec == precision
