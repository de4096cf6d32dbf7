"""The hypotheses on a map, with and without values for its parameters."""

import pytest

from symbounds.chain import random_map
from symbounds.chain.hypotheses import Claim, check_map, list_unproved_hypotheses, split_into_stages
from symbounds.errors import NotProved
from symbounds.io.chain_file import format_chain_fields, parse_chain_fields
from symbounds.models.catalog import load

NORMAL = "Normal(0, 1)"


def make_chain(f, domain="R", distribution=NORMAL, **parameters):
    fields = {"state": "x", "domain": domain, "map": f, "noise": {"Z": distribution}}
    return parse_chain_fields(fields | {"parameters": parameters})


@pytest.mark.parametrize(
    ("f", "domain", "distribution"),
    [
        ("c*x + s*Z", "R", NORMAL),
        ("max(0, c*x + Z)", "[0, oo)", NORMAL),
        ("x*exp(g*(1 - x) + s*Z)", "(0, oo)", NORMAL),
        ("4*Z*x*(1 - x)", "(0, 1)", "Beta(a + 1/2, a - 1/2)"),
        ("x/2 + Z", "[0, oo)", "Poisson(rate)"),
        ("(x/2 if x > 0 else c*x) + Z", "R", NORMAL),
        ("(sqrt(x) if x > 1 else 1) + Z", "R", NORMAL),
        ("x*sign(x)/2 + Z", "R", NORMAL),
        ("x/2 if Z > 0 else x/3 + 1", "R", NORMAL),
    ],
)
def test_hypotheses_are_proved_for_all_parameters(f, domain, distribution):
    assert list_unproved_hypotheses(make_chain(f, domain, distribution)) == ()


@pytest.mark.parametrize(
    ("f", "domain", "distribution", "claim"),
    [
        ("x/2 + 3*min(x, 0) + Z", "(0, oo)", NORMAL, Claim.PRESERVES_DOMAIN),
        ("c*x + Z", "(0, oo)", NORMAL, Claim.PRESERVES_DOMAIN),
        ("-x - Z", "(0, oo)", "Exponential(rate)", Claim.PRESERVES_DOMAIN),
        ("x/2 + Z", "(-oo, b]", "Exponential(rate)", Claim.PRESERVES_DOMAIN),
        ("c*x + Z", "[0, 1]", "Uniform(0, 2)", Claim.PRESERVES_DOMAIN),
        ("x*Z", "(0, 1)", "Bernoulli(1/2)", Claim.PRESERVES_DOMAIN),
        ("c*sqrt(x) + Z", "R", NORMAL, Claim.DEFINED),
        ("x/2 + 0*log(x) + Z", "R", NORMAL, Claim.DEFINED),
        ("sqrt(x) + Z", "[0, oo)", "Exponential(1)", Claim.LIPSCHITZ),
    ],
)
def test_violated_hypothesis_is_refuted(f, domain, distribution, claim):
    violation = list_unproved_hypotheses(make_chain(f, domain, distribution))[-1]
    assert violation.claim == claim
    assert violation.refuted


@pytest.mark.parametrize(
    ("f", "domain", "distribution", "valid", "invalid"),
    [
        ("c*x + Z", "(0, oo)", "Exponential(1)", "1/2", "-1/2"),
        ("c*Z*x*(1 - x)", "(0, 1)", "Uniform(0, 1)", "3", "5"),
        ("x/2 + c*Z", "[0, oo)", NORMAL, "0", "1"),
        ("x/2 + Z", "[0, c]", "Uniform(0, 1)", "2", "1"),
    ],
)
def test_parameter_dependent_hypothesis_is_undecided(f, domain, distribution, valid, invalid):
    chain = make_chain(f, domain, distribution)
    unproved = list_unproved_hypotheses(chain)
    assert unproved
    assert not any(hypothesis.refuted for hypothesis in unproved)
    assert list_unproved_hypotheses(chain.subs({"c": valid})) == ()
    assert list_unproved_hypotheses(chain.subs({"c": invalid}))[-1].refuted


@pytest.mark.parametrize("suffix", ["", " + 0*log(c)"], ids=["numeric", "symbolic"])
def test_integer_noise_is_not_refuted_between_integers(suffix):
    chain = make_chain("x/2 + Z*(Z - 1)" + suffix, "[0, oo)", "Poisson(1)")
    domain_hypotheses = [h for h in list_unproved_hypotheses(chain) if h.claim != Claim.DEFINED]
    assert not any(hypothesis.refuted for hypothesis in domain_hypotheses)


@pytest.mark.parametrize(
    "f",
    ["(x/2 if x > 0 else x/2 + 1) + Z", "x/2 if x > Z else x/3", "x/2 + sign(x) + Z"],
)
def test_jump_in_the_state_is_not_proved(f):
    with pytest.raises(NotProved, match="continuous in the state"):
        check_map(make_chain(f))


def test_saved_chain_keeps_a_requirement_that_is_visible_only_in_a_branch():
    chain = make_chain("0*log(x) + (log(x) if x > 1 else 0) + Z")
    with pytest.raises(NotProved, match="is defined"):
        check_map(parse_chain_fields(format_chain_fields(chain)))


def test_stages_satisfy_the_hypotheses_and_share_no_noise():
    inner, outer = split_into_stages(check_map(load("gibbs-a").numeric()))
    assert inner.target == outer.source
    assert not inner.continuous.keys() & outer.continuous.keys()


def test_values_are_substituted_once(monkeypatch):
    chain = load("ar1").subs({"c": "1/3"})
    monkeypatch.setattr(random_map, "substitute_checked", None)
    assert chain.numeric().numeric() is chain.substitute_values()
    assert chain.parse_point(2) == 2
