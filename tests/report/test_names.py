"""Distinct symbols, constants and random variables never print alike."""

import itertools
import re

import pytest
import sympy as sp
from sympy.stats import Normal, Uniform

import symbounds as sb
from symbounds.derive.expectation import Supremum
from symbounds.report.printer import format_tex, format_text
from symbounds.report.symbol_table import SymbolTable

x, y = sp.symbols("x y", real=True)


def test_names_with_equal_tex_are_distinguished():
    names = ["x1", "x_1", "x₁", "eps", "epsilon", "ε", "phi", "φ", "ϕ", "Ybar", "Y_bar", "Ȳ"]
    symbols = list(map(sp.Symbol, names))
    table = SymbolTable(symbols)
    for for_browser in False, True:
        assert len({table.get_tex(symbol, for_browser) for symbol in symbols}) == len(names)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (sp.Symbol("x", positive=True), x),
        (sp.Dummy("x"), sp.Dummy("x")),
        (sp.Symbol("pi"), sp.pi),
        (sp.Symbol("e"), sp.E),
        (sp.Symbol("E"), sp.E),
        (sp.Symbol("e") ** x, sp.exp(x)),
        (sp.Symbol("x + y"), x + y),
    ],
)
def test_different_operands_print_differently(first, second):
    table = SymbolTable([sp.Max(first, second, evaluate=False)])
    for format_formula in format_text, format_tex:
        assert format_formula(first, table) != format_formula(second, table)


def test_supremum_in_sum_is_parenthesized():
    assert r"\left(\sup" in format_tex(Supremum(x * y, x, 0, 1) + sp.sin(x))


def test_random_variables_with_one_name_are_distinguished():
    total = sb.E(abs(Normal("Z", 0, 1))) + sb.E(sp.exp(Uniform("Z", 0, 1)))
    printed = sb.text(sb.Derivation.of(total))
    assert "Z ∼ " in printed and "Z_1 ∼ " in printed and printed.count("Z_1") == 2


def test_bound_document_avoids_parameter_names():
    P, f, n = sp.symbols("P f n", real=True)
    chain = sb.Chain(f * P + n * Normal("Z", 0, 1), state=P, start=1).subs(f=0.5, n=1)
    bound = chain.bound(method="closed-form")
    assert "f_1(P) =" in sb.text(bound) and "0.5^t" in sb.text(bound)
    assert "P_{1}^{t}(1, " in sb.latex(bound, "proposition")


def test_abbreviations_avoid_names_anywhere_in_document():
    wide = sp.exp(sp.Add(*itertools.accumulate(sp.sqrt(x + k) for k in range(1, 25))))
    document = sb.latex([sp.Symbol("U_1"), wide], "fragment")
    assert document.count("U_{1}") == 1 and "V_{1}" in document


def test_abbreviations_differ_between_displays():
    wide = sp.Add(*itertools.accumulate(sp.sqrt(x + k) for k in range(1, 25)))
    document = sb.latex([sp.exp(wide), sp.exp(wide + y)], "fragment")
    assert document.count("U_{1} &") == 1 and document.count("U_{2} &") == 1


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (r"\sigma", r"\sigma"),
        ("a^*", "a^{*}"),
        ("b_{j}", "b_{j}"),
        (r"\theta_{1}^{\star}", r"\theta^{*}_{1}"),
        (r"\hat{\mu}_{i,\alpha}", r"\hat{\mu}_{i,\alpha}"),
        ("beta'", r"\beta'"),
    ],
)
def test_allowlisted_tex_name_is_typeset(name, expected):
    assert format_tex(sp.Symbol(name)) == expected


@pytest.mark.parametrize("name", [r"\input{a}", r"\sigmax", r"a_{\def}", "b_{j", "a^2", r"\alpha$"])
def test_other_tex_stays_text(name):
    commands = set(re.findall(r"\\([a-z]+)", format_tex(sp.Symbol(name))))
    assert commands and commands <= {"text", "mathtt", "textbackslash", "textasciicircum"}


def test_tex_names_survive_chain_bound_and_certificate(tmp_path):
    sigma, a, b = (sp.Symbol(name, positive=True) for name in (r"\sigma", "a^*", "b_{j}"))
    chain = sb.Chain(a * x + b + sigma * Normal("Z", 0, 1), state=x, start=1)
    document = sb.latex(chain.derive())
    assert all(tex in document for tex in (r"\sigma", "a^{*}", "b_{j}"))
    bound = chain.subs({sigma: 2, a: 0.5, b: 1}).bound(method="closed-form")
    sb.save_certificate(bound, tmp_path / "proof.json")
    verified = sb.verify(tmp_path / "proof.json")
    assert verified.wasserstein.rate == 0.5 and "a^{*} = 0.5" in sb.latex(verified)
