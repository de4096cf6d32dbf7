"""The printed propositions say what was derived, in every output."""

import random
import re
from functools import cache

import pytest
import sympy as sp

import symbounds as sb
from symbounds.api.formulas import derive_formulas
from symbounds.derive import candidates, operator
from symbounds.derive.theorems.statements import state_bound
from symbounds.io.chain_file import parse_chain_fields
from symbounds.report.output import format_markdown

NORMAL = {"Z": "Normal(0, 1)"}
CHAINS = {
    "queue": {
        "domain": "[0, oo)",
        "map": "max(0, x + S - A)",
        "noise": {"S": "Exponential(rate=mu)", "A": "Exponential(rate=lambda)"},
        "parameters": {"lambda": "0.5", "mu": "1"},
    },
    "garch": {"domain": "(0, oo)", "map": "w + (a*Z^2 + b)*x", "noise": NORMAL},
    "threshold": {"domain": "R", "map": "(a*x if x < 0 else b*x) + s*Z", "noise": NORMAL},
    "population": {"domain": "(0, oo)", "map": "r*x/(1 + x)*exp(s*Z)", "noise": NORMAL}
    | {"parameters": {"r": "2", "s": "0.3"}},
    "names": {"domain": "R", "map": "r*x + n + P*Z + K + D + X", "noise": NORMAL},
    "langevin": {
        "domain": "R",
        "map": "x - h*g(x) + sqrt(2*h)*Z",
        "noise": NORMAL,
        "functions": {"g": {"derivative": "[m, L]"}},
    },
}


@cache
def derive_chain(name):
    return derive_formulas(parse_chain_fields({"state": "x"} | CHAINS[name]), None, None, None)


@pytest.mark.parametrize("name", ["queue", "garch", "threshold", "population"])
def test_statement_implies_derived_bound_at_random_parameters(name):
    chain, generator = derive_chain(name).chain, random.Random(0)
    symbols = [chain.state, *chain.parameters]
    bounds = candidates.derive_formulas(chain, None, None).propositions
    assert len(bounds) == 2
    for bound in bounds:
        statement, r = state_bound(bound), sp.Dummy()
        constant = statement.express_constant(r, chain.state).xreplace({r: statement.rate})
        if conversion := bound.conversion:
            factor = sp.Max(conversion.constant * constant**conversion.exponent, 1)
            constant = factor / statement.rate**conversion.exponent
        is_stated = sp.lambdify(symbols, list(statement.hypotheses), "math")
        evaluate = sp.lambdify(symbols, [constant, bound.constant, *bound.hypotheses], "math")
        points = [
            [generator.uniform(0.1, 2), *(generator.uniform(-0.5, 2) for _ in symbols[1:])]
            for _ in range(400)
        ]
        admissible = [point for point in points if all(is_stated(*point))]
        assert len(admissible) > 10
        for point in admissible:
            printed, derived, *hypotheses = evaluate(*point)
            assert all(hypotheses) and printed == pytest.approx(derived)


def test_queue_proposition_is_complete():
    text = " ".join(sb.text(derive_chain("queue")).split())
    expected = [
        "f(x) = max(0, S + x - A)",
        "Let x_0 ∈ [0, oo) be any start. Assume that 0 < lambda < mu.",
        "r = 4*lambda*mu/(lambda + mu)^2",
        "(1 - r)",
        "For all n ≥ 1, d_W(P^n(x_0, ·), pi) ≤ C_W*r^n",
        "Proof of the Wasserstein bound",
        "Neal Madras and Deniz Sezer",
    ]
    assert re.search(".*".join(map(re.escape, expected)), text)


def test_terminal_notebook_and_latex_have_the_same_sentences():
    formulas = derive_chain("langevin")
    for output in sb.text(formulas), format_markdown(formulas), sb.latex(formulas):
        words = " ".join(output.split())
        for phrase in "is differentiable", "be any start", "By induction", "By Lemma 13", "Sezer":
            assert phrase in words


def test_limit_law_is_not_pi_beside_the_constant():
    text = sb.text(derive_chain("langevin"))
    assert "sqrt(pi)" in text and "d_TV(P^n(x_0, ·), nu)" in text


def test_generated_symbols_avoid_parameter_names():
    text = " ".join(sb.text(derive_chain("names")).split())
    assert "r_1 = abs(r)" in text and "d_W(P_1^t(x_0, ·), nu) ≤ C_W*r_1^t" in text
    assert "= K(x)" not in text and "D_1_phi" in text


def test_bound_by_hand_has_its_starts_and_macros():
    chain = derive_chain("threshold").chain
    bound = sb.theorems.theorem_5(chain, sb.theorems.growth_condition(chain, 1), against=3, start=1)
    text = " ".join(sb.text(bound).split())
    assert "d_W(P^n(1, ·), P^n(3, ·)) ≤ C_W*r^n" in text and "C_W = 2 " in text
    assert r"\symWConstantFormula}{\ensuremath{2}}" in sb.latex(bound, "macros")


def format_inline(result):
    return " ".join(sb.text(result).split())


def test_condition_of_rate_is_assumed_for_every_state():
    chain = derive_chain("threshold").chain
    x, rate = chain.state, operator.growth_rate(chain, sp.S.One)
    drift = sb.theorems.growth_condition(chain, 1, sb.Derivation.of(rate, given=[x > 5]))
    cost = sb.Derivation.of(operator.C_x(chain, sp.S.One), given=[x > 7])
    text = format_inline(sb.theorems.theorem_5(chain, drift, cost=cost))
    assert "x > 5 for every x in (-oo, oo) (not proved)" in text and "x_0 > 7" in text


@pytest.mark.parametrize("noise", ["Exponential(rate=1)", "Gamma(shape=1/2, rate=1)"])
def test_sign_of_parameter_is_stated_when_it_is_the_rate(noise):
    # At c = -2 this map leaves its domain, and c < 1 holds.
    fields = {"state": "x", "domain": "(0, oo)", "map": "c*x + E", "noise": {"E": noise}}
    formulas = derive_formulas(parse_chain_fields(fields), None, None, None)
    assert format_inline(formulas).count("Assume that 0 < c < 1.") == 2


def test_limit_law_is_claimed_after_the_positive_rate():
    text = format_inline(derive_chain("threshold"))
    assert "If r > 0, then the limit law" in text and "exists. If" not in text


def test_rate_symbol_differs_from_abstract_function():
    fields = {"state": "x", "domain": "R", "map": "r(x) + Z", "noise": NORMAL}
    chain = parse_chain_fields(fields | {"functions": {"r": {"derivative": "[0, 1/2]"}}})
    text = format_inline(derive_formulas(chain, None, None, None))
    assert "r_1 = 1/2" in text and " r = " not in text


def test_constants_without_a_bound_keep_their_greek_letters():
    document = sb.latex(sb.load("ar1").subs(c=2).derive())
    assert r"\ell &" in document and r"\mathtt" not in document


def test_macros_cover_every_constant():
    formulas = derive_chain("queue")
    macros = sb.latex(formulas, "macros")
    assert macros.count("Formula}") == len(formulas.constants) >= 7
    assert r"\symTVConstantFormula" in macros and r"\symRegion}{$0 < \lambda < \mu$}" in macros


def test_paper_model_has_no_trivial_equation():
    text = sb.text(sb.load("normal-gibbs").subs(K=1).derive())
    assert "epsilon = epsilon" not in text and "epsilon is the truncation level" in text


def test_documents_compile_and_fit(compile_latex):
    results = [derive_chain(name) for name in CHAINS]
    results.append(derive_chain("langevin").solve_for("h"))
    compile_latex(sb.latex(results))
