"""Derivations and substitutions must keep every hypothesis that a result used."""

import pytest
import sympy as sp

from symbounds import Derivation, NotProved, load, theorems
from symbounds.certify.closed_form import total_variation
from symbounds.derive.context import DoesNotApply
from symbounds.derive.hypotheses import Defined, get_relations

c, k, x = sp.symbols("c k x", real=True)


@pytest.mark.parametrize(
    ("term", "value", "expected"), [(c**2, sp.sqrt(x), x >= 0), (sp.exp(c), sp.log(x), x > 0)]
)
def test_domain_of_a_value_is_kept_when_it_cancels(term, value, expected):
    derivation = Derivation.of(1 - term).apply("drop", at=-term).subs({c: value})
    assert (derivation.start, derivation.result) == (1 - x, 1)
    assert derivation.conditions == (expected,)
    with pytest.raises(DoesNotApply):
        derivation.subs({x: -5})


def test_complex_constant_is_not_taken_to_be_real():
    with pytest.raises(DoesNotApply):
        Derivation.of(1 - c**2).apply("drop", at=-(c**2)).subs({c: sp.sqrt(1 - sp.pi)})
    derivation = Derivation.of(1 - sp.sin(c) ** 2).apply("drop", at=-(sp.sin(c) ** 2))
    assert Defined(sp.asin(x)) in derivation.subs({c: sp.asin(x)}).hypotheses


def test_range_is_kept_when_its_variable_cancels():
    derivation = Derivation.of(abs(x - c), {x: (c, sp.oo)}).apply("simplify")
    substituted = derivation.subs({c: x - k})
    assert (substituted.start, substituted.result) == (abs(k), k)
    assert [r.gts - r.lts for r in get_relations(substituted.hypotheses)] == [k]
    with pytest.raises(DoesNotApply, match="empty"):
        derivation.subs({c: x + 1})


def test_assumption_of_an_undefined_function_is_stated():
    derivation = Derivation.of(abs(sp.Function("f", positive=True)(x) + c)).apply("triangle")
    assert derivation.hypotheses == ("f > 0 everywhere",)
    assert "f > 0 everywhere" in str(derivation)


def test_conversion_checks_the_assumptions_of_its_symbols():
    A = sp.Symbol("A", positive=True)
    wasserstein = load("ar1").bound(method="closed-form").wasserstein
    with pytest.raises(NotProved, match="A > 0"):
        total_variation(theorems.theorem_12a(A), [wasserstein], {A: -1}, sp.Rational(1, 100))
