"""The operator 𝓛 of a chain, and automatic bounds on its growth rate."""

import pytest
import sympy as sp

from symbounds.derive import operator
from symbounds.derive.automatic import bound_above
from symbounds.derive.context import DoesNotApply
from symbounds.io.chain_file import parse_chain_fields


def make_chain(f, domain="R", **noise):
    noise = noise or {"Z": "Normal(0, 1)"}
    return parse_chain_fields({"state": "x", "domain": domain, "map": f, "noise": noise})


def evaluate(chain, expr):
    return operator.start_derivation(chain, expr).apply("moments", everywhere=True).result


def test_powers_of_the_operator_use_independent_noises():
    chain = make_chain("G*x + Z", G="Exponential(1)", Z="Normal(0, 1)")
    x = chain.state
    assert evaluate(chain, operator.L(chain, x**2)) == 6 * x**2 + 1
    for expr in (operator.L(chain, x**2, 2), operator.L(chain, operator.L(chain, x**2))):
        assert sp.expand(evaluate(chain, expr)) == 36 * x**2 + 7


def test_slope_at_kinks_and_jumps():
    chain = make_chain("abs(log(x) + Z)", "(0, oo)")
    assert (
        operator.slope(chain).subs({chain.state: 2, **dict.fromkeys(chain.distributions, -5)})
        == sp.S.Half
    )
    assert operator.slope(make_chain("x/2 + sign(Z)")) == sp.S.Half
    for f in ("x/2 + sign(x + Z)", "(x/2 if x > 1 else 0) + Z"):
        with pytest.raises(DoesNotApply, match="not locally Lipschitz"):
            operator.slope(make_chain(f))


def test_first_step_constant():
    chain = make_chain("U*x", "(0, oo)", U="Uniform(0, 1)")
    derivation = operator.start_derivation(chain, operator.C_x(chain, 1 + chain.state))
    bound = derivation.apply("supremum").apply("simplify").apply("moments").result
    assert bound.subs(chain.state, 2) == 3


@pytest.mark.parametrize(
    ("f", "noise", "expected"),
    [
        ("erf(x)/2 + Z", "Logistic(0, 1)", 1 / sp.sqrt(sp.pi)),
        ("Phi(x) + Z", "TruncatedNormal(0, 1, -1, 2)", 1 / sp.sqrt(2 * sp.pi)),
        ("expit(x) + Z", "Normal(0, 1)", sp.Rational(1, 4)),
        ("log(cosh(x))/2 + Z", "Normal(0, 1)", sp.S.Half),
        ("log1p(x^2)/3 + Z", "Normal(0, 1)", sp.Rational(1, 3)),
        ("(x/2 if x > 0 else -x/3) + Z", "Normal(0, 1)", sp.S.Half),
        ("(x/2 if Z > 0 else -x/3) + Z", "Normal(0, 1)", sp.S.Half),
        ("Z*x/2 + 1", "Weibull(2, 1)", sp.sqrt(sp.pi) / 4),
        ("Z*x/2 + 1", "Pareto(3, 1)", sp.Rational(3, 4)),
        ("Z*x/4 + 1", "Poisson(2)", sp.S.Half),
        ("Z*x/100 + 1", "Binomial(100, 1/3)", sp.Rational(1, 3)),
    ],
)
def test_automatic_rate_for_each_function_and_distribution(f, noise, expected):
    chain = make_chain(f, Z=noise)
    assert bound_above(chain, operator.growth_rate(chain, sp.S.One)).result == expected
