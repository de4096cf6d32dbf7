"""The start of a bound: symbolic starts, and conditions on it or on every state."""

import pytest
import sympy as sp

from symbounds import Derivation, theorems
from symbounds.certify.closed_form.generic import evaluate_bound
from symbounds.chain.problem import Problem
from symbounds.derive import operator
from symbounds.derive.candidates import derive_formulas
from symbounds.errors import InputError, NotProved
from symbounds.io.chain_file import parse_chain_fields

THETA = sp.Symbol("theta", positive=True)


def make_chain(f, domain, **fields):
    noise = {"Z": "Normal(0, 1)"}
    return parse_chain_fields({"state": "x", "domain": domain, "map": f, "noise": noise} | fields)


@pytest.mark.parametrize("starts", [(sp.S.Zero, THETA), (THETA, sp.S.Zero)])
def test_symbolic_start_is_distinct_from_the_drift_parameter(starts):
    formulas = derive_formulas(make_chain("max(0, x + Z - 1)", "[0, oo)"), None, None, *starts)
    first_step = (formulas["W_constant"].expression * formulas["W_rate"].expression).subs(THETA, 50)
    assert first_step > 48  # the means after one step are above 49 and below 1


def test_start_with_a_chosen_symbol_is_refused():
    chain = make_chain("max(0, x + Z - 1)", "[0, oo)")
    drift = theorems.optimize_drift(theorems.growth_condition(chain, sp.exp(THETA * chain.state)))
    with pytest.raises(InputError, match="against must not contain theta"):
        theorems.theorem_5(chain, drift, against=THETA)


def evaluate_with_condition(make_condition):
    chain = make_chain("x/2 + a*Z", "R", parameters={"a": "3"})
    condition = make_condition(chain.state, *chain.parameters)
    derivation = Derivation.of(operator.growth_rate(chain, sp.S.One), given=[condition])
    bound = theorems.theorem_5(chain, theorems.growth_condition(chain, 1, derivation))
    return evaluate_bound(Problem(chain, sp.Integer(10), None, sp.Rational(1, 100)), bound)


def test_condition_of_rate_is_not_decided_at_the_start():
    with pytest.raises(NotProved, match="for every x"):
        evaluate_with_condition(lambda x, a: x**2 > a)


def test_condition_of_rate_is_proved_on_the_domain_at_the_values():
    assert evaluate_with_condition(lambda x, a: x**2 + a > 1).rate == 0.5
