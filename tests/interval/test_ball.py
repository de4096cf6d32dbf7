"""The Arb evaluator and its comparisons, against mpmath and exact values."""

import random
from decimal import Decimal
from fractions import Fraction

import pytest
import sympy as sp
from flint import arb, ctx

from symbounds.errors import NotProved
from symbounds.interval.ball import (
    decide_condition,
    enclose_to_digits,
    evaluate_ball,
    format_decimal_bounds,
    get_exact_endpoints,
    round_down_to_float,
    round_up_to_float,
)

x, y = sp.symbols("x y", real=True)
R = sp.Rational
UNARY = "exp log sin cos tan cot asin acos atan sinh cosh tanh asinh atanh erf erfc Ei Si Ci gamma"
EXPRESSIONS = [
    *(getattr(sp, name)(x) for name in [*UNARY.split(), "loggamma", "factorial", "digamma"]),
    *(f(y, x) for f in (sp.uppergamma, sp.lowergamma, sp.beta, sp.expint, sp.besselk, sp.rf)),
    *(f(x - y) for f in (sp.Abs, sp.sign, sp.Heaviside, sp.floor, sp.ceiling)),
    sp.betainc(y, 2, 0, x),
    sp.betainc_regularized(y, 2, x, 1),
    sp.Max(x, y) - 2 * sp.Min(x, y),
    x**y + (x - y) ** 2 + (x - y) ** -3 + sp.pi * sp.E,
    sp.Piecewise((x, x < y), (sp.sqrt(x - y), True)),
]


@pytest.mark.parametrize("expr", EXPRESSIONS, ids=str)
def test_agrees_with_mpmath(expr):
    rng = random.Random(1)
    for _ in range(4):
        point = {x: R(rng.randrange(1, 997), 997), y: R(rng.randrange(1, 991), 991)}
        low, high = get_exact_endpoints(enclose_to_digits(expr, 30, point))
        expected = R(expr.subs(point).evalf(60))
        assert low - R(1, 10**50) <= expected <= high + R(1, 10**50)
        assert high - low <= abs(expected) / 10**30


@pytest.mark.parametrize("expr", [x**2, x**3, sp.Abs(x), sp.Max(x, R(1, 2)), sp.sqrt(sp.Abs(x))])
def test_a_ball_around_zero_covers_its_points(expr):
    wide = evaluate_ball(expr, {x: arb(0, 1)})
    assert wide.is_finite()
    assert all(wide.contains(evaluate_ball(expr, {x: R(k, 8)})) for k in range(-8, 9))


@pytest.mark.parametrize("expr", [sp.atan(1 / x), sp.Max(2, sp.log(x)), sp.sign(sp.sqrt(x))])
def test_undefined_subexpression_gives_nan(expr):
    assert not evaluate_ball(expr, {x: arb(0, 1)}).is_finite()


def test_conditional_is_undefined_only_through_its_gap_or_a_possible_branch():
    root = sp.Piecewise((sp.sqrt(x), x > 0), (3, True))
    assert evaluate_ball(root, {x: -1}) == 3 == evaluate_ball(root, {x: 0})
    assert not evaluate_ball(root, {x: arb(0, 1)}).is_finite()
    assert not evaluate_ball(sp.Piecewise((1, sp.log(x) > 0), (0, True)), {x: -1}).is_finite()
    step = evaluate_ball(sp.Piecewise((1, x > 0), (2, True)), {x: arb(0, 1)})
    assert step.contains(1) and step.contains(2)


def test_float_outside_double_range_is_exact():
    assert evaluate_ball(sp.Float(-2) ** -5001) == -(arb(2) ** -5001)


def test_wide_powers_cover_their_endpoints():
    for exponent, lo, hi in ((R(1, 3), 1, 8), (R(1, 3), 0, 8), (3, -1, 2), (-2, 1, 2)):
        ball = evaluate_ball(
            x**exponent, {x: arb(lo).union(hi).nonnegative_part() if lo == 0 else arb(lo).union(hi)}
        )
        assert all(ball.contains(evaluate_ball(sp.S(e) ** exponent)) for e in (lo, hi))
    assert not evaluate_ball(sp.sqrt(x), {x: -1}).is_finite()
    assert not evaluate_ball(x**y, {x: 0, y: R(-1, 2)}).is_finite()


def test_unknown_node_is_an_error():
    with pytest.raises(NotProved, match="zeta"):
        evaluate_ball(sp.zeta(3))


def test_precision_increases_on_cancellation():
    value = enclose_to_digits(sp.exp(x) - 1, 20, {x: R(1, 10**200)})
    assert value.rel_accuracy_bits() > 66


def test_decide_condition_is_exact_and_three_valued():
    assert decide_condition(3 * x >= 1, {x: R(1, 3)}) is True
    assert decide_condition(3 * x > 1, {x: R(1, 3)}) is False
    assert decide_condition(x < 1, {x: 1 - R(1, 10**300)}) is True
    assert decide_condition(x < 1, {x: arb(0, 2)}) is None
    assert decide_condition(sp.Lt(x, sp.oo, evaluate=False), {x: 1}) is True
    assert decide_condition(1 / x > 0, {x: 0}) is None
    assert decide_condition(sp.sqrt(x) >= 0, {x: -1}) is not True
    assert decide_condition(sp.Ne(x, 1), {x: arb(1, 1)}) is None
    assert decide_condition(sp.Ge(1 / x, 1 / x, evaluate=False), {x: 0}) is None
    assert decide_condition((x > 0) | (y > 0), {x: 1}) is True
    assert decide_condition((x > 0) & (y > 0), {x: 1}) is None


def test_rounding_is_outward():
    with ctx.workprec(100):
        value = 1 + arb(2) ** -70
    assert (round_down_to_float(value), round_up_to_float(value)) == (1.0, 1.0000000000000002)
    assert round_up_to_float(arb(2) ** -5000) > 0 == round_down_to_float(arb(2) ** -5000)
    assert round_up_to_float(arb(2) ** 5000) > 1e308 < round_down_to_float(arb(2) ** 5000)
    assert get_exact_endpoints(arb(1, 0.5))[1] >= R(3, 2)
    for number in (R(1, 3), R(-2, 3), R(10**40, 7), R(1, 7 * 10**40), R(1, 10), R(0)):
        low, high = (
            Fraction(Decimal(s)) for s in format_decimal_bounds(enclose_to_digits(number, 12), 12)
        )
        assert low <= number <= high and high - low <= 2 * abs(number) / 10**11
    assert format_decimal_bounds(arb(0.5), 9) == ("0.5", "0.5")


def test_condition_that_is_undefined_at_the_values_is_undecided():
    a = sp.Symbol("a", real=True)
    for side in (sp.Max(1, 1 / a), sp.Piecewise((2, 1 / a > 1), (3, True))):
        assert decide_condition(sp.Gt(side, 0, evaluate=False), {a: 0}) is None


@pytest.mark.parametrize("inner", [lambda x: 1 / x, sp.log, sp.gamma])
def test_condition_with_an_undefined_subexpression_is_undecided(inner):
    x = sp.Symbol("x", real=True)
    condition = sp.Ge(1 / (1 + inner(x)), 0, evaluate=False)
    assert decide_condition(condition, {x: 0}) is None
    assert decide_condition(condition, {x: 1}) is True
