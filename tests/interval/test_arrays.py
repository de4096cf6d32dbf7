"""Arrays of intervals and their elementary functions, against Arb at 2,400 bits."""

import math
import operator
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
import sympy as sp
from flint import arb, ctx, fmpq

from symbounds.errors import NotProved
from symbounds.interval import elementary
from symbounds.interval.arrays import (
    Interval,
    enclose_constant,
    multiply_down,
    multiply_up,
    round_down,
    round_sum_down,
    round_sum_up,
    round_up,
)

BITS = 2400  # a sum of two doubles is exact
LARGEST = float(np.finfo(float).max)
MAGNITUDES = [0.0, 5e-324, 3e-320, 2.0**-1022, 1e-300, 1e-160, 1e-17, 0.1, 1 - 2.0**-53, 1.0]
MAGNITUDES += [
    1 + 2.0**-52,
    math.pi / 2,
    math.pi,
    700.0,
    709.5,
    745.0,
    2.0**40,
    1e155,
    1e300,
    LARGEST,
]
EDGE_CASES = np.array([*MAGNITUDES, np.inf, *(-size for size in MAGNITUDES), -np.inf])


def generate_doubles(random, count):
    """Return a mixture of edge cases, numbers of every exponent, and moderate numbers."""
    wide = np.ldexp(random.uniform(-1, 1, count), random.integers(-1074, 1024, count))
    ordinary = random.normal(size=count) * 10 ** random.uniform(-3, 3, count)
    kinds = [random.choice(EDGE_CASES, count), wide, ordinary]
    return np.choose(random.integers(3, size=count), kinds)


def generate_intervals(seed, count, signed=True):
    random = np.random.default_rng(seed)
    a, b = generate_doubles(random, count), generate_doubles(random, count)
    b = np.choose(random.integers(4, size=count), [b, b, a, a * random.uniform(0.5, 1, count)])
    lo, hi = np.sort([a, b] if signed else np.abs([a, b]), axis=0)
    return Interval(np.minimum(lo, LARGEST), np.maximum(hi, -LARGEST))


def list_sample_points(x, i):
    """Return the endpoints (±2¹¹⁰⁰ for infinite ones) and some interior points."""
    lo, hi = (arb(e) if np.isfinite(e) else np.sign(e) * arb(2) ** 1100 for e in (x.lo[i], x.hi[i]))
    inside = [(lo + hi) / 2, arb(0), *(k * arb.pi() / 2 for k in (-2, -1, 1, 2))]
    return [lo, hi, *(point for point in inside if lo < point < hi)]


def assert_encloses(result, reference, *operands):
    assert (
        np.all(result.lo <= result.hi)
        and np.all(result.lo < np.inf)
        and np.all(result.hi > -np.inf)
    )
    defined_count = 0
    with ctx.workprec(BITS):
        for i, (lo, hi) in enumerate(zip(result.lo.tolist(), result.hi.tolist(), strict=True)):
            for point in product(*(list_sample_points(x, i) for x in operands)):
                if (value := reference(*point)).is_finite():
                    defined_count += 1
                    assert not (value < lo or value > hi), ([x[i] for x in operands], lo, hi)
    assert defined_count > len(result.lo) / 2


def assert_tight(result, reference, *points, relative=2e-15, absolute=0.0):
    """Assert that each point enclosure contains the exact value and is narrow."""
    with ctx.workprec(200):
        for lo, hi, *point in zip(result.lo.tolist(), result.hi.tolist(), *points, strict=True):
            value = reference(*map(arb, point))
            assert lo <= value <= hi, point
            assert hi - lo <= relative * abs(value) + absolute, point


BINARY = {
    "add": (operator.add, operator.add),
    "subtract": (operator.sub, operator.sub),
    "multiply": (operator.mul, operator.mul),
    "divide": (operator.truediv, operator.truediv),
    "max": (Interval.max, arb.max),
    "min": (Interval.min, arb.min),
}


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("name", BINARY)
def test_arithmetic_encloses(name, signed):
    operation, reference = BINARY[name]
    a, b = generate_intervals(1, 700, signed), generate_intervals(2, 700, signed)
    assert_encloses(operation(a, b), reference, a, b)


@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide"])
def test_arithmetic_is_tight(name, signed):
    operation, reference = BINARY[name]
    a, b = np.random.default_rng(3).uniform(-9 * signed, 9, (2, 500))
    with ctx.workprec(200):
        assert_tight(operation(Interval.of(a), Interval.of(b)), reference, a, b)


@pytest.mark.parametrize("name", ["multiply", "divide"])
def test_arithmetic_with_one_nonnegative_operand_encloses(name):
    operation, reference = BINARY[name]
    a, b = generate_intervals(15, 500), generate_intervals(16, 500, signed=False)
    assert_encloses(operation(a, b), reference, a, b)
    assert_encloses(operation(b, a), reference, b, a)


def test_products_of_all_edge_cases_enclose():
    endpoints = [-np.inf, -LARGEST, -1.5, -1e-200, 0.0, 1e-200, 1.5, LARGEST, np.inf]
    pairs = [(a, b) for a, b in product(endpoints, repeat=2) if a <= b and a < np.inf > -b]
    for a, b in product(pairs, repeat=2):  # one at a time, so that each takes its own branch
        x, y = (Interval(*np.array(pair)[:, None]) for pair in (a, b))
        assert_encloses(x * y, operator.mul, x, y)


@pytest.mark.parametrize(("lo", "hi"), [(5e-324, LARGEST), (0.1, 3.0), (0.0, 2.0), (-1.0, 2.0)])
def test_reciprocal_of_one_interval_encloses(lo, hi):
    x = Interval(np.array([lo]), np.array([hi]))
    assert_encloses(x.reciprocal(), lambda x: 1 / x, x)


def test_wide_operands_give_the_exact_range():
    a, b = (Interval(*np.sort(np.random.default_rng(s).normal(size=(2, 300)), 0)) for s in (4, 5))
    for operation in (operator.add, operator.sub, operator.mul):
        corners = [operation(x, y) for x in (a.lo, a.hi) for y in (b.lo, b.hi)]
        np.testing.assert_allclose(operation(a, b).lo, np.min(corners, axis=0), rtol=1e-14)
        np.testing.assert_allclose(operation(a, b).hi, np.max(corners, axis=0), rtol=1e-14)


def test_rounding_preserves_signs():
    nonnegative, nonpositive = Interval.of(0.0, np.inf), Interval.of(-1.0, -1e-300)
    assert (nonnegative * nonpositive).hi == 0 and (nonpositive * nonpositive).lo == 0
    assert (nonnegative + nonnegative).lo == 0 and nonnegative.reciprocal().lo == 0
    assert (Interval.of(0.0) * Interval.of(-np.inf, np.inf)).magnitude == 0
    assert (Interval.of(-2.0, 3.0) ** 2).lo == 0


def test_hull_intersection_and_nonzero():
    a, b = Interval.of(0.0, 2.0), Interval.of(1.0, 3.0)
    assert ((a | b).lo, (a | b).hi, (a & b).lo, (a & b).hi) == (0, 3, 1, 2)
    assert b.nonzero and (-b).nonzero and not a.nonzero and not (-a).nonzero


def make_power_case(p):
    def reference(x):
        if p.denominator == 1:
            return math.prod([x] * abs(p.numerator)) ** (1 if p > 0 else -1)
        return arb(0) if x == 0 and p > 0 else (x.log() * fmpq(p.numerator, p.denominator)).exp()

    return (lambda x: elementary.power(x, p)), reference


UNARY = {
    "negate": (operator.neg, operator.neg),
    "abs": (abs, abs),
    "sign": (Interval.sign, arb.sgn),
    "sqrt": (Interval.sqrt, arb.sqrt),
    "reciprocal": (Interval.reciprocal, lambda x: 1 / x),
    **{
        name: (getattr(elementary, name), getattr(arb, name))
        for name in ("exp", "log", "atan", "sin", "cos", "tan", "tanh", "cosh", "sinh", "erf")
    },
    "Phi": (elementary.normal_cdf, lambda x: (-x / arb(2).sqrt()).erfc() / 2),
    **{
        f"power {p}": make_power_case(Fraction(p))
        for p in ("2", "3", "7", "-2", "-3", "3/2", "-1/2", "1/3", "-7/5")
    },
}


@pytest.mark.parametrize("name", UNARY)
def test_function_encloses(name):
    operation, reference = UNARY[name]
    x = generate_intervals(6, 500)
    assert_encloses(operation(x), reference, x)


@pytest.mark.parametrize("name", UNARY)
def test_function_encloses_edge_cases(name):
    operation, reference = UNARY[name]
    x = Interval.of(EDGE_CASES[np.isfinite(EDGE_CASES) & (EDGE_CASES >= -709.5)])
    assert_encloses(operation(x), reference, x)


@pytest.mark.parametrize(
    ("name", "low", "high", "relative", "absolute"),
    [
        ("sqrt", 0, 1e6, 2e-15, 0),
        ("reciprocal", -9, 9, 2e-15, 0),
        ("exp", -699, 708, 1e-13, 0),
        ("exp", -1, 1, 1e-13, 0),
        ("log", 0, 4, 1e-13, 0),
        ("log", 0.995, 1.005, 1e-13, 0),
        ("log", 0, 1e300, 1e-13, 0),
        ("atan", -3, 3, 1e-13, 0),
        ("atan", -0.004, 0.004, 1e-13, 0),
        ("sin", -0.01, 0.01, 1e-11, 0),
        ("sin", -10, 10, 0, 1e-10),
        ("sin", -1e6, 1e6, 0, 1e-5),
        ("cos", -10, 10, 0, 1e-10),
        ("tan", -1.5, 1.5, 1e-9, 1e-10),
        ("tanh", -20, 20, 0, 1e-13),
        ("tanh", -1e-7, 1e-7, 1e-13, 0),
        ("cosh", -700, 700, 1e-13, 0),
        ("sinh", -700, 700, 1e-13, 0),
        ("sinh", -0.02, 0.02, 1e-10, 0),
        ("sinh", -1e-9, 1e-9, 1e-14, 0),
        ("erf", -5.8, 5.8, 1e-13, 0),
        ("erf", -0.03, 0.03, 1e-13, 0),
        ("Phi", -36, 8, 1e-11, 0),
        ("Phi", -2, 2, 1e-13, 0),
        ("power 7", -9, 9, 2e-14, 0),
        ("power -2", -9, 9, 2e-14, 0),
        ("power 3/2", 0, 9, 2e-14, 0),
        ("power -7/5", 0, 9, 1e-12, 0),
    ],
)
def test_function_is_tight(name, low, high, relative, absolute):
    operation, reference = UNARY[name]
    x = np.random.default_rng(7).uniform(low, high, 1500)
    assert_tight(operation(Interval.of(x)), reference, x, relative=relative, absolute=absolute)


def test_sine_on_wide_intervals_is_its_range():
    lo, width = np.random.default_rng(8).uniform([[-20], [0]], [[20], [7]], (2, 300))
    values = np.sin(lo + width * np.linspace(0, 1, 3001)[:, None])
    result = elementary.sin(Interval(lo, lo + width))
    np.testing.assert_allclose([result.lo, result.hi], [values.min(0), values.max(0)], atol=1e-5)


def test_real_powers_enclose():
    x = generate_intervals(9, 300, signed=False)
    p = Interval(*np.sort(np.random.default_rng(10).normal(size=(2, 300)) * 3, axis=0))
    assert_encloses(elementary.real_power(x, p), lambda x, p: (p * x.log()).exp(), x, p)


def test_directed_rounding_reaches_adjacent_doubles():
    x = generate_doubles(np.random.default_rng(11), 3000)
    x = x[(np.abs(x) >= 2.0**-1022) & (np.abs(x) < LARGEST)]
    assert np.all(round_down(x) <= np.nextafter(x, -np.inf)) and np.all(
        round_up(x) >= np.nextafter(x, np.inf)
    )
    assert round_down(np.array(np.inf)) == LARGEST == -round_up(np.array(-np.inf))


def test_directed_products():
    a, b = (generate_intervals(seed, 2000, signed=False).lo for seed in (12, 13))
    for x, y, lo, hi in zip(
        a, b, multiply_down(a, b).tolist(), multiply_up(a, b).tolist(), strict=True
    ):
        assert lo <= Fraction(x) * Fraction(y) <= hi
    assert multiply_up(0.0, np.inf) == 0 == multiply_down(0.0, np.inf)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([1.0, *[0.99 * 2.0**-53] * 999], [1.0] * 1000),  # every addition rounds down
        ([1.0, *[1.01 * 2.0**-53] * 999], [1.0] * 1000),  # every addition rounds up
        ([1e-162] * 1000, [2e-162] * 1000),  # every product underflows to 0
        ([1e-162] * 1000, [3e-162] * 1000),  # every product rounds up to the smallest double
        np.random.default_rng(14).lognormal(0, 9, (2, 1000)).tolist(),
    ],
)
def test_sums_of_products(a, b):
    total = np.cumsum(np.multiply(a, b))[-1]
    reference = sum(Fraction(x) * Fraction(y) for x, y in zip(a, b, strict=True))
    lo, hi = float(round_sum_down(total, len(a))), float(round_sum_up(total, len(a)))
    assert lo <= reference <= hi
    assert hi - lo <= 1e-12 * reference + 1e-300


def test_sums_with_overflow_or_nan():
    assert round_sum_up(np.array(np.nan), 2) == np.inf and round_sum_down(np.array(np.nan), 2) == 0
    assert round_sum_down(np.array(np.inf), 2) <= LARGEST


@pytest.mark.parametrize(
    "number", ["1/10", "-1/3", "pi", "sqrt(2) - 1", "10**-320", "-10**-400", "1 + 10**-60", "3/8"]
)
def test_constants_lie_between_neighbouring_doubles(number):
    exact = sp.sympify(number)
    result = enclose_constant(exact)
    assert sp.Rational(float(result.lo)) <= exact <= sp.Rational(float(result.hi))
    assert result.hi - result.lo <= (number != "3/8") * 3 * np.spacing(result.magnitude)


def test_constants_outside_double_range():
    assert enclose_constant(sp.S(10) ** 400).hi == np.inf > enclose_constant(sp.S(10) ** 400).lo
    with pytest.raises(NotProved):
        enclose_constant(sp.log(-1))


@pytest.mark.parametrize("n", [6, 7, 2**40 - 1, 2**40 - 2, 10**300 + 1], ids=float)
def test_large_integer_power_contains_both_endpoint_powers(n):
    lo, hi = -(1 + 2.0**-40), 1 - 2.0**-40
    result = Interval.of(lo, hi) ** n
    with ctx.workprec(2400):
        for value in arb(lo) ** n, arb(hi) ** n, arb(0):
            assert arb(float(result.lo)) <= value <= arb(float(result.hi))
    assert n > 2**40 or result.magnitude < 3
