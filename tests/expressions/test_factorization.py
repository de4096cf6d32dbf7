import random

import pytest
import sympy as sp

from symbounds.expressions.factorization import factor_rational_function

SYMBOLS = a, b, x = sp.symbols("a b x", real=True)


def draw_rational_function(generator, depth):
    if depth == 0:
        return generator.choice([*SYMBOLS, *SYMBOLS, sp.Rational(generator.randint(1, 9), 4)])
    left, right = (draw_rational_function(generator, depth - 1) for _ in range(2))
    return generator.choice([left + right, left - 2 * right, left * right, left**2 + 1 / right])


@pytest.mark.parametrize("seed", range(20))
def test_factorization_matches_sympy(seed):
    expr = draw_rational_function(random.Random(seed), 3)
    assert factor_rational_function(expr) == sp.factor(expr)


@pytest.mark.parametrize("expr", [1 / (x + a) + 1 / (x + a) ** 2, (2 * x + 4) ** -3, b / a - x / a])
def test_shared_denominators_and_coefficients(expr):
    assert factor_rational_function(expr) == sp.factor(expr)


def test_zero_sum_factors_to_zero():
    assert factor_rational_function(x * (x + 1) - x**2 - x) == 0


@pytest.mark.parametrize(
    "expr",
    [
        sp.Add(*sp.symbols("t:30")) ** 12 + 1,
        ((x**12 + 1) ** 12 + 1) ** 12 + 1,
        x**10**9 + 1,
        1 + 1 / (x * (x + 1) - x**2 - x),
    ],
)
def test_large_or_undefined_sum_is_unchanged(expr):
    assert factor_rational_function(expr) == expr
