"""Limits and monotonicity, against exact values and against Arb far in the tail."""

import random

import pytest
import sympy as sp

from symbounds.derive.context import Context
from symbounds.derive.limits import find_limit
from symbounds.derive.monotone import get_monotonicity
from symbounds.expressions.functions import Phi
from symbounds.interval.ball import evaluate_ball
from symbounds.interval.precision import use_precision

a, x = sp.symbols("a x", real=True)
p = sp.Symbol("p", positive=True)
n = sp.Symbol("n", nonnegative=True)
oo = sp.oo
CONTEXT = Context({x: (0, oo)}, [a > 0])


@pytest.mark.parametrize(
    ("expr", "endpoint", "expected"),
    [
        (x**2 / (1 + x) + sp.erf(sp.tanh(x)), oo, oo),
        ((a * x + 1) / (2 * a * x + 1), oo, sp.S.Half),
        (sp.exp(-a * x) + x**-a, oo, 0),
        ((1 + sp.exp(x)) ** (1 / x), oo, sp.E),
        ((1 + 2 / x) ** x, oo, sp.exp(2)),
        (x**2 / (1 + x) - x, oo, -1),
        (sp.log(1 + x**3) / sp.log(x), oo, 3),
        (x**9 * sp.exp(-sp.sqrt(x)), oo, 0),
        (sp.cosh(x + 1) / sp.sinh(x), oo, sp.E),
        ((x + sp.sin(x)) / abs(1 - 2 * x), oo, sp.S.Half),
        (Phi(x) + sp.atan(-x), oo, 1 - sp.pi / 2),
        (sp.sin(3 * x) / x, 0, 3),
        (x * sp.log(x), 0, 0),
        (-1 / x, 0, -oo),
        ((x + x**2) ** p / x**p, 0, 1),
        ((x**p + 2 * x) / (x**p + x), oo, None),  # 2, 3/2 or 1 as p is below, at or above 1
        (n / (n + x), 0, None),
        (n * x, oo, None),
        (x**n, 0, None),
        (sp.sin(x), oo, None),
        (sp.sign(x), 0, None),
    ],
    ids=str,
)
def test_limit_is_exact_or_absent(expr, endpoint, expected):
    assert find_limit(expr, x, sp.S(endpoint), 1 if endpoint == oo else -1, CONTEXT) == expected


def generate_expression(generator, depth):
    if depth == 0:
        return generator.choice([x, x, 1 / x, sp.S(2), sp.S(-1)])
    u, v = (generate_expression(generator, d) for d in (depth - 1, generator.randrange(depth)))
    constructors = (
        lambda: u + v, lambda: u - v, lambda: u * v, lambda: u / (1 + v**2), lambda: sp.atan(u),
        lambda: sp.sqrt(1 + u**2), lambda: sp.tanh(u) * v, lambda: abs(u - v),
        lambda: sp.exp(-(u**2)),
    )  # fmt: skip
    return generator.choice(constructors)()


def test_random_limits_agree_with_arb():
    generator, checked_count = random.Random(0), 0
    for _ in range(80):
        expr, side = generate_expression(generator, 3), generator.choice([1, -1])
        limit = find_limit(expr, x, oo if side == 1 else sp.S.Zero, side, CONTEXT)
        if limit is not None:
            with use_precision(2000):
                value = evaluate_ball(expr, {x: sp.S(2) ** (60 * side)})
                if limit.is_infinite:
                    assert value * int(sp.sign(limit)) > 1e6, expr
                else:
                    assert abs(value - evaluate_ball(limit)) < 1e-6, expr
            checked_count += 1
    assert checked_count > 70


def test_monotonicity_uses_the_range_and_known_parity():
    assert get_monotonicity(x + 1 / x, x, Context({x: (1, oo)})) == 1
    assert get_monotonicity(x + 1 / x, x, Context({x: (0, oo)})) is None
    assert get_monotonicity(sp.cosh(x), x, Context({x: (-oo, 0)})) == -1
    integer = sp.Symbol("m", integer=True, positive=True)
    assert get_monotonicity(x**integer, x, Context({x: (-2, -1)})) is None
