"""The right side that each rule computes, and the inputs that it must refuse."""

import pytest
import sympy as sp

from symbounds.derive import rules
from symbounds.derive.context import DoesNotApply
from symbounds.derive.derivation import Derivation
from symbounds.derive.expectation import Expectation, Supremum
from symbounds.derive.rules import suprema
from symbounds.distributions import FAMILIES, Gamma, Normal, Uniform
from symbounds.expressions.functions import Phi

a, b, c, x, t, N, U, Z = sp.symbols("a b c x t N U Z", real=True)
k, p, u, G = sp.symbols("k p u G", positive=True)
n = sp.Symbol("n", nonnegative=True)
oo, sqrt = sp.oo, sp.sqrt
DISTRIBUTIONS = {Z: Normal(0, 1), G: Gamma(k, 1), U: Uniform(0, 1), N: FAMILIES["Poisson"](p)}


def E(body):
    return Expectation(body, DISTRIBUTIONS)


def get_rule_id(value):
    return value if isinstance(value, str) else getattr(value, "name", "")


@pytest.mark.parametrize(
    ("start", "rule", "relation", "expected"),
    [
        (E(c * G * Z**2), "independence", "=", c * E(G) * E(Z**2)),
        (E(G + Z), "linearity", "=", E(G) + E(Z)),
        (E(abs(Z) * abs(Z + 1)), "cauchy_schwarz", "≤", sqrt(E(Z**2)) * sqrt(E((Z + 1) ** 2))),
        (E(sp.log(1 + G)), "jensen", "≤", sp.log(E(1 + G))),
        (E(Phi(G * U)), "jensen", "≤", Phi(E(G * U))),
        (E(G / (1 + G)), "jensen", "≤", k / (1 + k)),
        (E(N / (1 + N)), "jensen", "≤", p / (1 + p)),
        (1 - E(sp.exp(-G)), "jensen", "≤", 1 - sp.exp(-k)),
        (E(G * sp.exp(-G)), "fkg", "≤", E(G) * E(sp.exp(-G))),
        (E(abs(Z - G)), "triangle", "≤", E(abs(Z) + G)),
        (sp.log(c + abs(a + b)), "triangle", "≤", sp.log(c + abs(a) + abs(b))),
        (sp.sinh(abs(a + b)), "triangle", "≤", sp.sinh(abs(a) + abs(b))),
        (sqrt(a**2 + 4), "split_root", "≤", abs(a) + 2),
        (E(G / (p + Z**2)), "drop", "≤", E(G / p)),
        (Supremum(p * x / (1 + x), x, 0, oo), "supremum", "=", p),
        (Supremum(n * x / (1 + n * x), x, 0, oo), "supremum", "≤", 1),
        (Supremum((k - p) ** 2 * u / (1 + (k - p) ** 2 * u), u, 0, oo), "supremum", "≤", 1),
        (Supremum(abs(a + p * sp.cos(x)), x, -oo, oo), "supremum", "≤", sp.Max(a + p, p - a)),
        (Supremum(x * (1 - x), x, 0, 1), "supremum", "≤", 1),
        (Supremum(sp.cosh(x), x, -3, 2), "supremum", "≤", sp.cosh(3)),
        (Supremum(Phi(x * sp.sin(x)), x, -oo, oo), "supremum", "≤", 1),
        (Supremum(sp.Piecewise((x, x > 1), (2 - x, True)), x, 0, 3), "supremum", "≤", 3),
        (Supremum(-u * E(Z**-2), u, 0, 1), "supremum", "≤", 0),  # the supremum is −∞
        (Supremum(sp.exp(x**2), x, -oo, oo, -1, 2), suprema.convexity, "=", sp.exp(4)),
        (Supremum(u * sp.exp(-u), u, 0, oo), suprema.critical_points, "=", sp.exp(-1)),
        (Supremum((k * x + 2) ** -2, x, 0, 1), suprema.critical_points, "=", sp.Rational(1, 4)),
        (abs(2 + sp.sign(x)), suprema.cases, "≤", 3),
        (1 - sp.sign(x) ** 2, suprema.cases, "≤", 1),
        (sp.Integral(1 / (1 + p * t), (t, 0, 1)), "integrate", "=", sp.log(1 + p) / p),
        (sp.Integral(u * sp.exp(-p * u), (u, 0, oo)), "integrate", "=", p**-2),
        (sp.Integral(u**-3, (u, 1, oo)), "integrate", "=", sp.S.Half),
        (abs(p * G + 1) * (a * b + a * c) / a, "simplify", "=", (p * G + 1) * (b + c)),
    ],
    ids=get_rule_id,
)
def test_rule_computes_right_side(start, rule, relation, expected):
    derivation = Derivation.of(start).apply(rule)
    assert (derivation.relation, derivation.result) == (relation, expected)


@pytest.mark.parametrize(
    ("start", "rule", "message"),
    [
        (-abs(a + b), "triangle", "from below"),
        (1 / (1 + abs(a + b)), "triangle", "from below"),
        (sp.sin(abs(a + b)), "triangle", "not shown to be monotone"),
        ((abs(a + b) - 1) ** 2, "triangle", "not shown to be monotone"),
        (sp.cosh(abs(a + b) - 1), "triangle", "not shown to be monotone"),
        (E(Z * abs(Z + 1)), "triangle", "whole range"),
        (E(G**2), "jensen", "from below"),
        (E(sp.sin(Z)), "jensen", "concave or convex"),
        (E(Phi(Z - 1)), "jensen", "concave or convex"),
        (E(-1 / Z**2), "jensen", "concave or convex"),
        (E(G * sp.exp(G)), "fkg", "from below"),
        (E(Z**2 * sp.exp(-Z)), "fkg", "monotone functions"),
        (E(G / Z), "independence", "to exist"),
        (E(1 / Z + G), "linearity", "to exist"),
        (E(N), rules.as_integral(N), "continuous"),
        (Supremum(x**2, x, 0, oo), "supremum", "unbounded"),
        (Supremum(u**2 / (1 + u) + sp.erf(sp.tanh(u)), u, 0, oo), "supremum", "unbounded"),
        (Supremum(1 / x, x, -oo, oo), "supremum", "monotone"),
        (Supremum(sp.tan(x), x, 0, 3), "supremum", "monotone"),
        (Supremum(1 / (sp.S.Half + sp.sin(x)), x, 0, 9), "supremum", "monotone"),
        (Supremum(sp.Integral(u * t, (t, 0, 1 / u)), u, 0, 1), "supremum", "monotone"),
        (Supremum(sp.exp(1 + x**2 * (2 - x) ** 2), x, -oo, oo, 0, 2), suprema.convexity, "convex"),
        (Supremum(1 / (1 + x**2), x, -oo, oo, -1, 2), suprema.convexity, "convex"),
        (Supremum(-abs(sp.sign(t)), t, -1, 1), rules.change_variable(u, t**2), "may jump"),
        (Supremum(t, t, 0, 9, 1, 2), rules.change_variable(u, 2 * t), "two points"),
        (sp.Integral(sqrt(t), (t, 0, 1)), rules.as_expectation(Z, Normal(0, 1)), "defined"),
        (sp.Integral(t**-2, (t, -1, 1)), "integrate", "whole range"),
        (sp.Integral(1 / u, (u, 0, 1)), "integrate", "false"),
        (sp.Integral(1 / u, (u, 1, oo)), "integrate", "false"),
        (sp.Integral(sp.exp(t), (t, 0, oo)), "integrate", "false"),
        (sp.Integral(E(Z * sp.sin(t * Z)), (t, 0, oo)), "tonelli", "one sign"),
        (sp.Integral(sp.exp(-u), (u, t, oo), (t, 0, 1)), "tonelli", "depends on the outer"),
        (a + b, "moments", "needs an expectation"),
    ],
    ids=get_rule_id,
)
def test_rule_reports_why_it_does_not_apply(start, rule, message):
    with pytest.raises(DoesNotApply, match=message):
        Derivation.of(start).apply(rule)


def test_drop_keeps_arguments_in_their_domain():
    start = Derivation.of(E(1 / (Z**2 + G)))
    assert start.apply("drop", at=Z**2).result == E(1 / G)
    for derivation, term in (
        (start, G),
        (Derivation.of(E(1 / (Z**2 - 1))), Z**2),
        (Derivation.of(-sp.log(x - 1), {x: sp.Interval(2, 3)}), x),
        (Derivation.of(-sp.log(n + p)), p),
    ):
        with pytest.raises(DoesNotApply, match="not shown to be monotone"):
            derivation.apply("drop", at=term)


def test_extreme_ignores_assumptions_that_the_range_does_not_imply():
    m = sp.Symbol("m", integer=True, positive=True)
    assert Derivation.of(-((m - 1) ** 2), {m: (0, 10)}).apply("extreme").result == 0
    ranges = {t: (0, x), x: (0, 1)}
    assert Derivation.of(-((x - t) ** 2), ranges).apply("extreme").result == 0


def test_change_variable_sums_over_branches():
    start = Derivation.of(sp.Integral(abs(t), (t, -1, 2)))
    changed = start.apply(rules.change_variable(u, t**2)).apply("integrate", everywhere=True)
    assert changed.result == sp.Rational(5, 2)
    shifted = start.apply(rules.change_variable(u, t - 1))  # u is declared positive, but is not
    assert shifted.result.doit() == sp.Rational(5, 2)
    with pytest.raises(DoesNotApply, match="bound inside"):
        Derivation.of(sp.Integral(E(G * p), (p, 0, 1))).apply(rules.change_variable(u, p * G))


def test_tonelli_renames_an_inner_variable_that_would_capture():
    start = Derivation.of(sp.Integral(G * E(G * u), (u, 0, 1))).apply("tonelli")
    assert start.apply("integrate").apply("moments").result == G * k / 2


def test_infinite_integration_limit_is_not_an_infinite_factor():
    start = Supremum(sp.atan(u) * sp.Integral(5 * sp.exp(-t), (t, 0, oo)), u, 0, oo)
    derivation = Derivation.of(start).apply("supremum").apply("integrate")
    assert (derivation.relation, derivation.result) == ("=", 5 * sp.pi / 2)


def test_integrate_records_the_decay_rate():
    derivation = Derivation.of(sp.Integral(sp.exp(-c * t), (t, 0, oo))).apply("integrate")
    assert (derivation.result, derivation.conditions) == (1 / c, (c > 0,))
