"""Substitution never captures, replaces or gives a sign to a bound variable."""

import pytest
import sympy as sp
from sympy import stats

import symbounds
from symbounds.derive import rules
from symbounds.derive.derivation import Derivation
from symbounds.derive.expectation import DefiniteIntegral, Expectation, Supremum
from symbounds.distributions import Normal, Uniform
from symbounds.errors import InputError

c, s, t = sp.symbols("c s t", real=True)
p = sp.Symbol("p", positive=True)
BINDERS = {
    "moments": Expectation(c * t, {t: Uniform(0, 1)}),
    "supremum": Supremum(c**2 * t, t, 0, 1),
    "integrate": DefiniteIntegral(c * t, (t, 0, 1)),
}


def evaluate(expr, rule):
    return Derivation.of(expr).apply(rule, everywhere=True).result


@pytest.mark.parametrize("method", ["xreplace", "subs"])
@pytest.mark.parametrize("rule", BINDERS)
def test_substitution_commutes_with_evaluation(rule, method):
    expr = t + BINDERS[rule]
    for mapping in ({t: 5}, {c: t}, {c: sp.Symbol("t", positive=True)}, {c * t: 7}):
        substituted = getattr(expr, method)(mapping)
        assert evaluate(substituted, rule) == t.xreplace(mapping) + (
            evaluate(expr, rule) - t
        ).xreplace(mapping)


def test_renamed_variable_prints_with_an_unused_name():
    mean = Expectation(c * t + sp.Symbol("t_1"), {t: Normal(0, 1)})
    assert str(mean.xreplace({c: t})) == "E[t*t_2 + t_1]"


def test_limit_may_contain_a_free_symbol_named_as_the_variable():
    assert evaluate(Supremum(2 * p, p, 0, p), "supremum") == 2 * p
    assert evaluate(sp.Integral(2 * p, (p, 0, p)), "integrate") == p**2
    iterated = DefiniteIntegral(s * t, (s, 0, 1), (t, 0, c)).xreplace({c: s})
    assert iterated.free_symbols == {s}
    assert iterated.doit() == s**2 / 4


def test_nested_expectation_gives_the_variance():
    X = stats.Normal("X", 1, 2)
    variance = symbounds.E((X - symbounds.E(X)) ** 2)
    assert evaluate(variance, "moments") == 4
    integral = Derivation.of(variance).apply(rules.as_integral("X")).apply("moments").result
    assert integral.doit().simplify() == 4


def test_bound_variable_keeps_only_an_implied_sign():
    assert Expectation(p, {p: Normal(0, 1)}).is_extended_nonnegative is None
    assert Supremum(p**3, p, -2, -1).is_extended_nonnegative is None
    assert Supremum(p**3, p, 0, 1).variable == p
    integer = sp.Symbol("n", integer=True)
    assert Supremum(integer, integer, 0, 1).variable.is_integer is None


def test_bound_variable_takes_no_sign_from_its_name():
    mean = symbounds.E(abs(stats.Normal("A", 0, 1)))  # the noise A of the queue is positive
    assert symbounds.load("queue").derivation(mean).apply("moments").result == sp.sqrt(2 / sp.pi)
    integral = sp.Integral(abs(t) * sp.exp(-(t**2) / 2), (t, -sp.oo, sp.oo))
    derivation = Derivation.of(integral).apply(rules.as_expectation(p, Normal(0, 1)))
    assert derivation.apply("moments").result == 2


def test_dependent_variables_in_one_expectation_are_rejected():
    with pytest.raises(InputError, match="nested expectations"):
        Expectation(s, {s: Normal(t, 1), t: Normal(0, 1)})
