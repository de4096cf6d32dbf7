import re
from dataclasses import replace

import pytest
import sympy as sp

import symbounds as sb
from symbounds.certify.bound import Bound
from symbounds.certify.result import Distance, Drift, ProvedResult
from symbounds.chain.problem import Problem
from symbounds.derive.formulas import Constant, Formulas
from symbounds.derive.theorems.conversion import theorem_12b
from symbounds.expressions.parser import parse_expression
from symbounds.io.chain_file import parse_chain, parse_chain_fields
from symbounds.models import catalog
from symbounds.report.output import latex
from symbounds.report.printer import format_text

TITLE = r"50% of R&D_1 \input{/no/file} $x^2$ #1 ~ {a} [b] <c> --d Ünï çődé θ≤φ₀ 中 " + "w" * 120
x, y = sp.symbols("x y", positive=True)
LONG_SUM = sp.Add(*(sp.sqrt(x + k) / (y + k**2) for k in range(1, 25)))
LONG = [
    LONG_SUM,
    sp.exp(LONG_SUM) / (1 + LONG_SUM**2),
    sp.Mul(*(x + k * y for k in range(1, 30))),
    sp.Max(*(sp.log(x + k * y) for k in range(1, 20))),
    sp.Le(LONG_SUM, sp.sqrt(LONG_SUM + 1), evaluate=False),
    x * sp.Integer(3) ** 300 + y,
]


def make_article(*fragments):
    """Return a document of the standard class, with only the packages in docs/latex.md."""
    preamble = (
        r"\usepackage[T1]{fontenc}\usepackage{lmodern,amsmath,amssymb,amsthm,booktabs,longtable}"
    )
    head = rf"\documentclass{{article}}{preamble}\newtheorem{{proposition}}{{Proposition}}"
    return "\n\n".join(
        [head, r"\allowdisplaybreaks\sloppy", r"\begin{document}", *fragments, r"\end{document}"]
    )


def make_bound(chain):
    upper = tuple(123456.7 * 0.99**n for n in range(1, 1001))
    distance = Distance(0.99, 1.234e30, 1626, upper, TITLE, 1500, tuple(u / 2 for u in upper))
    drift = Drift(0.99, LONG_SUM, 1000)
    proved = ProvedResult(distance, distance, None, drift, 0.98, (-1e-9, 2e-9), notes=(TITLE,))
    return Bound(Problem(chain, chain.parse_point(), None, sp.Rational(1, 10**12)), proved)


def test_compile_fixture_detects_overfull_line(compile_latex):
    with pytest.raises(AssertionError, match="Overfull"):
        compile_latex(make_article(f"\\[{sp.latex(LONG_SUM)}\\]"))


def test_gallery_chains_compile(compile_latex):
    compile_latex(
        latex([catalog.load(path.stem) for path in sorted(catalog.GALLERY.glob("*.toml"))])
    )


def test_special_characters_are_escaped(compile_latex):
    names = [
        "sigma_0",
        "θ",
        "my_rate",
        "input",
        "a__b_",
        "_c",
        "Ȳ",
        "é1",
        "длина",
        "x_hat_2",
        "end",
    ]
    chain = parse_chain(
        f'state = "état_1"\ndomain = "(-oo, oo)"\nstart = 0\n'
        f'map = "état_1/2 + Z*({"+".join(names)})^2"\n'
        '[noise]\nZ = "Choice([1, 2], [1, 3])"\n[parameters]\n'
        + "".join(f'"{name}" = 0.5\n' for name in names)
    )
    bound = make_bound(replace(chain, name=TITLE))
    document = latex([bound, {TITLE: bound, "[*]": bound}])
    assert r"\input" not in document
    compile_latex(document)


def test_long_formulas_fit_text_width(compile_latex):
    compile_latex(latex(LONG))
    compile_latex(make_article(latex(LONG, "fragment")))


def test_styles_fit_standard_article(compile_latex):
    bound = make_bound(catalog.load("gibbs-a"))
    formulas = Formulas(
        TITLE, (Constant("r1", sp.Symbol("r_1"), sp.exp(-x) / 10**9),), ((x, sp.S(2)),)
    )
    macros = latex({"case A": bound, "2": formulas}, "macros")
    compile_latex(
        make_article(
            macros,
            " ".join(re.findall(r"\\newcommand\{(\\\w+)\}", macros)),
            *(latex(bound, style) for style in ("fragment", "proposition", "table")),
            latex(dict.fromkeys("ABCDEFGH", formulas), "table"),
            latex(formulas, "fragment", digits=1000),
            latex(theorem_12b(x, y, 1), "fragment"),
        )
    )


def test_paper_models_and_tables_compile(compile_latex):
    gibbs = sb.load("normal-gibbs")
    case = gibbs.subs(J=5, alpha=1, Ybar=1, Sigma0=12, K=1)
    bound = replace(case.bound(method="closed-form"), formulas=case.derive())
    table = case.sweep({"J": "-1:40:42", "Ybar": [0, 1.25]})
    results = [bound, gibbs.subs(K=0).derive(), sb.load("logistic").derive(), sb.paper(), table]
    compile_latex(latex(results))
    compile_latex(make_article(latex(results, "fragment")))


def test_every_function_and_distribution_prints_and_compiles(compile_latex):
    noise = {
        "A": "Weibull(2, 1)",
        "B": "Logistic(0, 1)",
        "C": "Pareto(3, 1)",
        "D": "TruncatedNormal(0, 1, 0, oo)",
        "F": "Poisson(2)",
        "G": "Binomial(3, 1/2)",
    }
    terms = "sinh(x)^2 + Phi(x)^2/cosh(x) + expit(x1) + erf(x_1) + log1p(x^2) + A + B + C + D + F*G"
    f = f"{terms} + (x if 0 < x <= 1 or x > 2 else -x)^2"
    chain = parse_chain_fields({"state": "x", "domain": "R", "map": f, "noise": noise})
    assert all(distribution.split("(")[0] in sb.text(chain) for distribution in noise.values())
    assert parse_expression(format_text(chain.f), chain.symbols) == chain.f
    k = sp.Symbol("k", integer=True, positive=True)
    verdict = sb.check((k * sp.Heaviside(x), "<", 3), at={k: 2}, over={x: (1, 2)})
    compile_latex(latex([chain, sb.Derivation.of(k * chain.f), verdict]))
