"""Simplification keeps the value wherever the original formula is defined and the facts hold."""

import random

import pytest
import sympy as sp

from symbounds.derive.simplification import simplify_formula

a, b, c = sp.symbols("a b c", real=True)


@pytest.mark.parametrize(
    ("expr", "facts", "expected"),
    [
        (sp.Max(a, sp.sqrt(b**2 + b * a**2) / sp.sqrt(b)), (b > 0,), sp.sqrt(b + a**2)),
        (a * b / ((a + b) / 2) ** 2 * (a / (a + b) + b / (a + b)), (), 4 * a * b / (a + b) ** 2),
        (1 / (1 / a + 1), (), a / (a + 1)),
        (abs(1 - a * b), (a > 0, b < 1 / a), 1 - a * b),
        (sp.Min(a, b, c), (a < b,), sp.Min(a, c)),
        (sp.sqrt(a**2 * b + a**2 * c), (a < 0,), -a * sp.sqrt(b + c)),
    ],
    ids=str,
)
def test_formula_gets_its_short_form(expr, facts, expected):
    assert simplify_formula(expr, facts) == expected


@pytest.mark.parametrize(
    "expr",
    [
        sp.Max(a, b),
        abs(a - b),
        sp.Max(c * sp.sqrt(a**2 + 1), a * c, evaluate=False),
        sp.sqrt(a**2 * b),
    ],
    ids=str,
)
def test_formula_is_unchanged_without_facts(expr):
    assert simplify_formula(expr) == expr


def generate_formula(generator, depth):
    if not depth:
        return generator.choice([a, b, c, a, b, sp.S.One, sp.S(-2)])
    u, v = (generate_formula(generator, depth - generator.randint(1, depth)) for _ in range(2))
    operations = [
        lambda: u + v,
        lambda: u * v,
        lambda: u / (v**2 + b**2),
        lambda: abs(u - v),
        lambda: sp.Max(u, sp.sqrt(u**2 + b * v**2), evaluate=False),
        lambda: sp.Min(u, v, evaluate=False),
        lambda: sp.Max(u, v, evaluate=False),
        lambda: sp.sqrt(b * u**2 + b * v**2) * sp.sqrt(b),
    ]
    return generator.choice(operations)()


def test_random_formulas_keep_their_values():
    generator, facts, changed_count = random.Random(0), (b > 0, a < b, c < 0), 0
    for _ in range(60):
        expr = generate_formula(generator, 2)
        simplified = simplify_formula(expr, facts)
        changed_count += simplified != expr
        evaluate = sp.lambdify([a, b, c], [expr, simplified], "math")
        for _ in range(10):
            positive = generator.uniform(0.1, 3)
            point = positive - generator.uniform(0.1, 5), positive, -generator.uniform(0.1, 3)
            expected, actual = evaluate(*point)
            assert actual == pytest.approx(expected, abs=1e-9), (expr, simplified)
    assert changed_count > 15
