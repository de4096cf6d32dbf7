"""Printed formulas are parsed again and evaluated, to check that their values are unchanged."""

import math
import random
import re

import pytest
import sympy as sp

from symbounds.expressions.parser import parse_expression
from symbounds.report.line_breaking import LineBreaker, estimate_tex_width
from symbounds.report.printer import format_text
from symbounds.report.symbol_table import SymbolTable

x, y = sp.symbols("x y", real=True)
POINT = {x: 0.7, y: -1.3}
LEAVES = [
    x,
    y,
    -x,
    y / 2,
    sp.pi,
    sp.sqrt(2 / sp.pi),
    sp.sqrt(2 * sp.pi),
    *map(sp.Rational, ["-0.37", "2/3", "3", "1e-9"]),
]


def generate_formulas(depth, count):
    generator = random.Random(depth)

    def generate_formula(depth):
        if not depth:
            return generator.choice(LEAVES)
        a, b = generate_formula(depth - 1), generate_formula(depth - 1)
        power = sp.Rational(generator.choice([-3, -2, -1, 1, 3]), generator.choice([1, 2, 20]))
        options = [
            lambda: a + b,
            lambda: a - b,
            lambda: a * b,
            lambda: -a / (1 + b**2),
            lambda: a * (x**2 + b**2) ** power,
            lambda: a * sp.exp(-(b**2)) / 2,
        ]
        return generator.choice(options)()

    return [generate_formula(depth) for _ in range(count)]


def evaluate_tex(tex, names):
    """Evaluate TeX at `POINT`, with the usual operator precedence."""
    tex = re.sub(r"(?<=\d) (?=\d)", "", tex)  # a long integer comes in groups of digits
    tex = tex.replace(r"\left|", r"\fabs(").replace(r"\right|", ")")
    tex = re.sub(r"\\left|\\right|\\,|\\cdot|\\times", " ", tex)
    tokens = [*re.findall(r"U_\{\d+\}|\\[a-z]+|[\d.]+|\S", tex), "end"]

    def parse_sum():
        value = 0.0
        while tokens[0] not in (")", "}", "end"):
            sign = 1
            while tokens[0] in "+-":
                sign *= -1 if tokens.pop(0) == "-" else 1
            value += sign * parse_product()
        tokens.pop(0)
        return value

    def parse_product():
        value = parse_power()
        while tokens[0] not in (")", "}", "end", "+", "-"):
            value *= 1 / parse_power() if tokens[0] == "/" and tokens.pop(0) else parse_power()
        return value

    def parse_power():
        base = parse_atom()
        return base ** parse_atom() if tokens[0] == "^" and tokens.pop(0) else base

    def parse_atom():
        token = tokens.pop(0)
        if token in "({":
            return parse_sum()
        if token == r"\frac":
            return parse_atom() / parse_atom()
        if token in (r"\sqrt", r"\exp", r"\fabs"):
            return getattr(math, token[1:])(parse_atom())
        if token in names:
            return evaluate_tex(names[token], names)
        return {"x": 0.7, "y": -1.3, "e": math.e, r"\pi": math.pi}.get(token) or float(token)

    return parse_sum()


def test_text_preserves_value():
    for formula in generate_formulas(3, 60):
        parsed = parse_expression(format_text(formula), [x, y])
        assert float(parsed.evalf(subs=POINT)) == pytest.approx(float(formula.evalf(subs=POINT)))


@pytest.mark.parametrize(("depth", "width"), [(1, 99), (2, 99), (3, 99), (4, 18)])
def test_tex_with_abbreviations_preserves_value(depth, width):
    abbreviation_count = 0
    for formula in generate_formulas(depth, 50):
        breaker = LineBreaker([formula], SymbolTable([formula]), for_browser=False)
        lines = breaker.break_lines(formula, width)
        definitions = {name: " ".join(rows) for name, rows in breaker.iterate_definitions(width)}
        abbreviation_count += len(definitions)
        assert max(map(estimate_tex_width, lines)) <= width
        expected = pytest.approx(float(formula.evalf(subs=POINT)), rel=1e-6, abs=1e-12)
        assert evaluate_tex(" ".join(lines), definitions) == expected, lines
    assert bool(abbreviation_count) == (width < 99)
