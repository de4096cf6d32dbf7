"""The document of `derive` for vector chains."""

import numpy as np

import symbounds as sb

NAMES = list("abcdefgh")
LAGS = "\n".join(f"{NAMES[i]} = {NAMES[i - 1]}" for i in range(7, 0, -1))
LONG_ENTRY = " + ".join(f"alpha{i}*beta{i}" for i in range(6))
CHAINS = [
    ("p = x\nx ~ Normal(J*x + r*y, sd=1)\ny = p", ["x", "y"], None, {"J": 1, "r": -0.25}),
    (f"x ~ Normal(({LONG_ENTRY})*(x + sin(y)), sd=1)\ny = x/2", ["x", "y"], None, {}),
    (f"t ~ Normal(p*(a + h), sd=1)\n{LAGS}\na = t", NAMES, None, {"p": 0.3}),
    ("a ~ Normal(0, sd=1, size=7)\nx = x - g*a*sum(a*x) + a", "x", 7, {"g": 0.1}),
    ("x ~ Normal(x/2 - h*(transpose(X) @ tanh(X @ x)), sd=1)", "x", 3, {"h": 1, "X": np.eye(3)}),
]


def derive_formulas(step, state, dimension, parameters):
    chain = sb.Chain.from_step(step, state, dimension=dimension, parameters=parameters, start=1)
    return chain.derive()


def test_documents_compile_and_fit_the_page(compile_latex):
    results = [derive_formulas(*chain) for chain in CHAINS]
    compile_latex(sb.latex(results))
    fragments = [sb.latex(r, style) for r in results for style in ("fragment", "proposition")]
    preamble = (
        r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{lmodern, amsmath, amssymb,"
    )
    preamble += r" amsthm, booktabs}\newtheorem{proposition}{Proposition}\allowdisplaybreaks\sloppy"
    macros = sb.latex(results[0], "macros") + r"\symJacobianFormula"
    compile_latex("\n".join([preamble, r"\begin{document}", *fragments, macros, r"\end{document}"]))


def test_matrices_and_the_defective_case_appear_in_each_format():
    formulas = derive_formulas(*CHAINS[0])
    text = " ".join(sb.text(formulas).split())
    assert "J_1 = [[J, r], [1, 0]]" in text
    assert "It is not a norm" in text and "the bound has a base above r_1" in text
    assert r"\begin{pmatrix}J & r \\ 1 & 0\end{pmatrix}" in formulas._repr_markdown_()
