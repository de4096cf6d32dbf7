"""Recognition of the paper's models, and the checker's handling of false witnesses."""

import tomllib

import pytest
import sympy as sp
from sympy import stats

import symbounds as sb
from symbounds.certify.closed_form.paper import check
from symbounds.certify.closed_form.witness import PaperWitness
from symbounds.chain.problem import Problem
from symbounds.derive.paper.recognition import match_model
from symbounds.io.chain_file import parse_chain, parse_chain_fields
from symbounds.models import catalog
from symbounds.models.formulas import derive_paper_formulas


def modify_chain(name, old, new):
    source = catalog.read_builtin_source(name)
    assert old in source
    return parse_chain(source.replace(old, new))


def test_gallery_matches():
    for name in catalog.list_map_names():
        match = match_model(catalog.load(name))
        is_gibbs = name.startswith("gibbs-") or name == "normal-gibbs"
        expected = "normal-gibbs" if is_gibbs else "logistic" if "logistic" in name else None
        assert (match and match.model) == expected, name


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("gibbs-a", "Z/sqrt", "2*Z/sqrt"),
        ("gibbs-a", "+ K*xi", "- K*xi"),
        ("gibbs-a", "J/2 * (", "J/3 * ("),
        ("gibbs-a", "(Ybar - theta)", "(Ybar + theta)"),
        ("gibbs-a", "sd=1", "sd=2"),
        ("gibbs-a", "rate=1", "rate=2"),
        ("gibbs-a", "alpha + J/2", "alpha + J"),
        ("gibbs-a", "Normal(mean=0, sd=1)", "Cauchy(0, 1)"),
        ("gibbs-a", "(0, oo)", "(0, 5)"),
        ("gibbs-a", "K = 1", "K = -1"),
        ("gibbs-a", "Sigma0 = 60", "Sigma0 = -60"),
        ("gibbs-a", "alpha = 1", "alpha = -1"),
        ("gibbs-a", 'map = "', 'map = "0*log(s - 1) + '),
        ("logistic-3", "4*B", "3*B"),
        ("logistic-3", "a - 1/2", "a + 1/2"),
        ("logistic-3", "(0, 1)", "[0, 1]"),
        ("logistic-3", "4*B*x", "4*B*x*(1 + 0/(2*x - 1))"),
    ],
)
def test_similar_chain_does_not_match(name, old, new):
    assert match_model(modify_chain(name, old, new)) is None


def test_roles_follow_the_structure_and_not_the_names():
    fields = tomllib.loads(catalog.read_builtin_source("gibbs-a"), parse_float=str)
    fields["map"] = "G / (xi + J/2 * (theta - Ybar)^2)"
    fields["let"]["theta"] = fields["let"]["theta"].replace("xi", "Sigma0")
    fields["parameters"] |= {"xi": 60, "Sigma0": 0}
    chain = parse_chain_fields(fields)
    assert dict(match_model(chain).chain.values) == dict(
        match_model(catalog.load("gibbs-a")).chain.values
    )
    note = derive_paper_formulas(chain).notes[0]
    assert "Sigma0 is xi" in note
    assert "xi is Sigma0" in note


def test_sympy_chain_matches():
    y, c = sp.symbols("y c", real=True)
    noise = stats.Beta("V", c + sp.S.Half, c - sp.S.Half)
    chain = sb.Chain(4 * noise * y * (1 - y), y, "(0, 1)").subs(c=8)
    bound = chain.bound(0.25, method="closed-form")
    expected = sb.load("logistic").subs(a=8).bound(0.25, method="closed-form")
    assert bound.wasserstein == expected.wasserstein
    assert bound.drift.formula.free_symbols == {chain.state}


@pytest.mark.parametrize(
    ("name", "values", "witness", "message"),
    [
        ("ar1", {}, PaperWitness("normal-gibbs", 2), "not the model"),
        ("logistic-3", {}, PaperWitness("normal-gibbs", 2), "not the model"),
        ("gibbs-a", {}, PaperWitness("normal-gibbs"), "part must be"),
        ("gibbs-a-flat", {}, PaperWitness("normal-gibbs", 2), "part must be"),
        ("gibbs-b", {}, PaperWitness("normal-gibbs", 2), "not below 1"),
        ("gibbs-b", {}, PaperWitness("normal-gibbs", 1), "positive epsilon"),
        ("gibbs-b", {}, PaperWitness("normal-gibbs", 1, -sp.S.One), "positive epsilon"),
        ("gibbs-b", {}, PaperWitness("normal-gibbs", 1, sp.S(2)), "not below 1"),
        ("gibbs-b-flat", {"J": 2}, PaperWitness("normal-gibbs", 1, sp.S.Half), "Proposition 11"),
        ("logistic-3", {}, PaperWitness("logistic", exponent=sp.S.Half), "needs"),
        ("logistic-3", {}, PaperWitness("logistic", exponent=sp.S(9)), "needs"),
        ("logistic-3", {}, PaperWitness("logistic", exponent=sp.Rational(3, 2)), "not below 1"),
    ],
)
def test_false_witness_is_rejected(name, values, witness, message):
    with pytest.raises(sb.NotProved, match=message):
        check(Problem.of(catalog.load(name).subs(values)), witness)
