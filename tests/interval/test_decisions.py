import random

import pytest
import sympy as sp
from flint import arb

from symbounds.expressions.decisions import prove_constant_sign
from symbounds.interval.ball import evaluate_ball
from symbounds.interval.precision import use_precision

c, x = sp.symbols("c x", real=True)
HALF = sp.S.Half
RATIO = sp.exp(c) * sp.log(1 + sp.exp(-c))  # in (1 − exp(−c), 1)
UNDECIDABLE = 1 - sp.tanh(10**6)  # positive, and below 2^(−10^6)


@pytest.mark.parametrize("value", [30, 100, 700])
@pytest.mark.parametrize(
    ("expr", "expected"),
    [
        (sp.Max(RATIO, HALF), RATIO),
        (sp.Min(RATIO, HALF), HALF),
        (sp.Min(RATIO, 1), RATIO),
        (abs(RATIO - HALF), RATIO - HALF),
        (sp.sqrt((RATIO - HALF) ** 2), RATIO - HALF),
        (sp.sign(RATIO - 1), -1),
        (sp.Heaviside(RATIO - HALF), 1),
        (sp.floor(sp.tanh(c)), 0),
        (sp.ceiling(-sp.tanh(c)), 0),
        (sp.floor(-RATIO), -1),
        (sp.ceiling(1 / RATIO), 2),
        (sp.Piecewise((1, RATIO > HALF), (0, True)), 1),
        (sp.Piecewise((1, sp.Eq(sp.tanh(c), 1)), (0, True)), 0),
        (sp.Interval(HALF, RATIO).measure, RATIO - HALF),
    ],
    ids=str,
)
def test_substitution_evaluates_constants_exactly(expr, expected, value):
    result = expr.subs(c, value)
    assert sp.expand(result - sp.S(expected).subs(c, value)) == 0


def test_sign_of_a_logarithm_near_one():
    assert abs(sp.log(sp.erf(30))) == -sp.log(sp.erf(30))
    assert int(sp.tanh(200)) == 0 and int(-1 / sp.tanh(200)) == -1


def test_undecidable_constants_stay_unevaluated():
    assert prove_constant_sign(UNDECIDABLE) is None
    assert isinstance(sp.floor(sp.tanh(10**6)), sp.floor)
    assert isinstance(sp.Max(UNDECIDABLE, 0), sp.Max)
    assert isinstance(sp.Eq(sp.tanh(10**6), 1), sp.Eq)
    assert isinstance(sp.Integral(sp.exp(-((x - 100) ** 2)), (x, -sp.oo, sp.oo)) < HALF, sp.Lt)


def test_radicals_are_zero_only_if_exactly_zero():
    zero = sp.sqrt(2) + sp.sqrt(3) - sp.sqrt(5 + 2 * sp.sqrt(6))
    assert zero.is_zero and sp.floor(zero * sp.sqrt(7) + HALF) == 0
    for exponent in (10, 30, 100, 400):
        assert prove_constant_sign(zero + sp.Rational(1, 10**exponent)) == 1
        assert prove_constant_sign(sp.sqrt(10 ** (2 * exponent) - 1) - 10**exponent) == -1
    assert prove_constant_sign((1 + sp.sqrt(2)) ** 40 - 2046573816377474) == -1  # Pell–Lucas


def test_other_code_keeps_sympy_for_unsupported_constants():
    assert sp.zeta(3) > 1 and sp.floor(sp.zeta(3) * 10) == 12
    assert (1 + sp.I * sp.pi).is_positive is False
    assert (sp.sin(x) ** 2 + sp.cos(x)).equals(1) is False
    assert sp.solve(x**3 - 2, x) == [sp.cbrt(2)]


def test_package_code_gets_no_floating_point_decision():
    namespace = {"__name__": "symbounds.example", "sp": sp, "ratio": RATIO.subs(c, 30)}
    assert isinstance(eval("sp.zeta(5) > 1", namespace), sp.Gt)
    assert eval("sp.tanh(10**6).equals(1)", namespace) is None
    assert eval("sp.simplify(sp.Gt(ratio, sp.S.Half, evaluate=False))", namespace) is sp.true


def test_random_constants_agree_with_high_precision():
    rng = random.Random(0)
    near_one = [RATIO, sp.tanh(c), sp.erf(c / 4), sp.cos(sp.exp(-c)), c * sp.sin(1 / c)]
    functions = [abs, sp.sign, sp.floor, sp.ceiling, lambda e: sp.Max(e, 0), lambda e: sp.Min(e, 0)]
    for _ in range(80):
        a, b = rng.sample(near_one, 2)
        expr = rng.choice(functions)(rng.choice([a - b, sp.log(a), a * b - 1, a / b - 1]))
        value = rng.randint(20, 150)
        with use_precision(5000):
            expected = evaluate_ball(expr, {c: arb(value)})
            assert evaluate_ball(expr.subs(c, value)).overlaps(expected), (expr, value)


def test_quotient_of_integers_has_no_lower_bound_of_one():
    m, n = sp.symbols("m n", positive=True, integer=True)
    assert (1 / (m * n) - HALF).is_positive is None


def test_arctangent_of_an_integer_may_be_zero():
    assert sp.sign(sp.atan(sp.sign(x) ** 2)).subs(x, 0) == 0
    assert sp.atan(2).is_rational is False


def test_ratio_of_logarithms_is_decided_exactly():
    assert sp.ceiling(sp.log(1024) / sp.log(2)) == 10
    assert sp.floor(sp.log(10**40 - 1) / sp.log(10)) == 39
    assert prove_constant_sign(sp.log(6) - sp.log(2) - sp.log(3)) == 0
    assert prove_constant_sign(sp.log(2**200 + 1) - 200 * sp.log(2)) == 1


def test_user_code_keeps_int_of_an_undecidable_constant():
    constant = 2 + sp.sin(1) ** 2 + sp.cos(1) ** 2
    assert int(constant) == 3
    assert sp.floor(constant).has(sp.floor)


def test_user_code_keeps_complex_constants_without_an_imaginary_unit():
    assert sp.floor(sp.sqrt(1 - sp.pi) + 5 * HALF) == 2 + sp.I
    assert abs(sp.asin(2)) > 1


def test_divisor_that_rounds_to_zero_is_left_undecided():
    assert (1 / sp.log(sp.erf(201))).is_comparable is False
