import pytest
import sympy as sp
from sympy import stats

from symbounds import Derivation, E
from symbounds.derive.context import DoesNotApply
from symbounds.derive.expectation import Supremum
from symbounds.derive.hypotheses import Defined

a, t = sp.symbols("a t", real=True)
Z, C = stats.Normal("Z", 0, 1), stats.Cauchy("C", 0, 1)


@pytest.mark.parametrize("infinite", [E(C**2), Supremum(t, t, 0, sp.oo)])
@pytest.mark.parametrize("noise", [Z, stats.Uniform("U", -1, 1)])
def test_infinite_factor_inside_an_expectation_is_a_hypothesis(noise, infinite):
    derivation = Derivation.of(E(noise * infinite)).apply("moments")
    assert derivation.result == 0
    assert Defined(infinite) in derivation.hypotheses


def test_finite_factor_inside_an_expectation_is_no_hypothesis():
    assert Derivation.of(E(Z * E(Z**2))).apply("moments").hypotheses == ()


def test_power_of_zero_has_a_satisfiable_condition():
    derivation = Derivation.of(E(stats.Bernoulli("B", sp.S.Half) ** a)).apply("moments")
    assert derivation.conditions == (a > 0,)
    assert derivation.subs({a: 2}).result == sp.S.Half


def test_segment_of_a_discontinuous_body_excludes_the_endpoints():
    # At a = 0 the left side is 1 and the right side is 1/2.
    derivation = Derivation.of(Supremum(1 / (1 + sp.sign(t)), t, 0, 2, a, 1)).apply("widen")
    assert derivation.subs({a: sp.S.Half}).conditions == ()
    with pytest.raises(DoesNotApply, match="a > 0"):
        derivation.subs({a: 0})
