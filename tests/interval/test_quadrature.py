import random

import pytest
import sympy as sp
from flint import acb, arb

from symbounds.errors import NotProved
from symbounds.expressions.conditionals import normalize_conditionals
from symbounds.expressions.functions import Phi
from symbounds.interval.ball import evaluate_ball
from symbounds.interval.precision import use_precision
from symbounds.interval.quadrature import enclose_integral
from symbounds.interval.quadrature.derived import ImplicitRoot, Quotient
from symbounds.interval.quadrature.gaps import factor_gap
from symbounds.interval.quadrature.kinks import isolate_roots
from symbounds.interval.quadrature.majorants import build_majorant
from symbounds.interval.quadrature.ranges import enclose_range
from symbounds.interval.quadrature.tails import HalfLine

R, s = sp.Rational, sp.Symbol("s", positive=True)


def make_random_expression(rng, leaves, depth):
    if not depth:
        return rng.choice([*leaves, *leaves, R(rng.randint(-4, 4), 2) or R(3)])
    a, b = (make_random_expression(rng, leaves, rng.randrange(depth)) for _ in range(2))
    options = [a + b, a - b, a * b, a / (1 + b**2), a**2, sp.exp(-abs(a)), sp.sin(a), sp.atan(a)]
    return rng.choice(
        [
            *options,
            sp.sqrt(1 + a**2),
            sp.log(1 + a**2),
            abs(a),
            sp.Max(a, b),
            Phi(a),
            sp.cosh(sp.atan(a)),
            sp.sign(a),
            sp.Piecewise((a, b > 0), (b, True)),
        ]
    )


def test_tail_bounds_contain_sampled_values():
    rng, bounded_count = random.Random(0), 0
    for _ in range(60):
        expr = make_random_expression(rng, [s, 1 / s, sp.exp(-s)], 3)
        start = rng.choice([1, 3, 20])
        g = HalfLine(s, arb(start), {}).bound_expression(expr)
        bounded_count += g.c.is_finite()
        for point in (start, 2 * start, 1000):
            t = arb(point)
            with use_precision(200):
                bound = g.c * t ** evaluate_ball(g.p) * (g.k * t ** evaluate_ball(g.q)).exp()
                assert bound.overlaps(evaluate_ball(expr, {s: t})), expr
    assert bounded_count > 50


def test_majorants_contain_sampled_values():
    rng, (u, v), bounded_count = random.Random(0), sp.symbols("u v", real=True), 0
    for _ in range(60):
        expr = make_random_expression(rng, [u, v], 3)
        try:
            rows = build_majorant(normalize_conditionals(expr), (u, v))
        except NotProved:
            continue
        bounded_count += 1
        for _ in range(5):
            point = {w: arb(rng.uniform(-1, 1) * 10 ** rng.uniform(-2, 2)) for w in (u, v)}
            assert not abs(evaluate_ball(expr, point)) > sum(
                abs(evaluate_ball(g * h, point)) for g, h in rows
            ), expr
    assert bounded_count > 50


a, b = sp.symbols("a b", positive=True)
x, y = sp.symbols("x y", real=True)


def make_random_point(rng):
    point = {w: arb(rng.uniform(-3, 3)) for w in (x, y)}
    return point | {w: arb(10 ** rng.uniform(-2, 2)) for w in (a, b)}


@pytest.mark.parametrize(
    "expr",
    [
        sp.exp(-((x - y) ** 2) / 2) * sp.exp(-(y**2) / 2),
        sp.exp(-((x + y) ** 2) / 2) * sp.exp(-(y**2) / 2),
        1 / (x**2 + y**2),
        a / (a + b),
        a / (a + y),
        sp.Min(1, x * y),
        sp.Min(1, sp.exp(x * y)),
    ],
    ids=str,
)
def test_majorant_of_coupled_terms_contains_sampled_values(expr):
    rng = random.Random(0)
    try:
        rows = build_majorant(expr, tuple(sorted(expr.free_symbols, key=str)))
    except NotProved:
        assert expr == a / (a + y)  # its denominator may be 0
        return
    for point in (make_random_point(rng) for _ in range(50)):
        bound = sum(abs(evaluate_ball(g * h, point)) for g, h in rows)
        assert not abs(evaluate_ball(expr, point)) > bound


@pytest.mark.parametrize(
    "gap",
    [
        2 - sp.exp(x**2 - (x + y) ** 2),
        x**4 - (x + y) ** 4,
        a * (x**2 + 3 * a * x + a**2) * y,
        1 - (x + y) ** 2 * sp.exp(-y) / x**2,
        8 - (x + y) ** 3 / x**3,
        1 - (1 + x**2) / (1 + (x + y) ** 2),
        1 + y / x,
        x * (x - y) ** 2,
    ],
    ids=str,
)
def test_factors_of_a_gap_have_its_sign(gap):
    rng, factors = random.Random(0), factor_gap(gap)
    for point in (make_random_point(rng) for _ in range(60)):
        assert evaluate_ball(sp.Mul(gap, *factors, evaluate=False), point) > 0


def test_range_on_a_box_contains_sampled_values():
    rng, box = random.Random(0), {x: (arb(-1), arb(2)), y: (arb(1), arb(3))}
    for expr in [x**2, -x * y, *(make_random_expression(rng, [x, y], 3) for _ in range(30))]:
        low, high = enclose_range(normalize_conditionals(expr), box, {})
        for point in ({x: u, y: v} for u in (-1, 0, 2) for v in (1, 3)):
            assert not (low > evaluate_ball(expr, point) or high < evaluate_ball(expr, point))


@pytest.mark.parametrize(
    "gap", [sp.cos(3 * s), s**2 - 2, (s - 1) ** 2 - s / 9, s + sp.sign(s - 1) - 1]
)
def test_isolated_intervals_cover_the_box_with_true_signs(gap):
    intervals = isolate_roots(gap, s, {s: (arb(0), arb(4))}, {})
    assert [low for low, _, _ in intervals] == [0, *(high for _, high, _ in intervals[:-1])]
    assert intervals[-1][1] == 4
    for low, high, sign in intervals:
        with use_precision(200):
            points = (low + (high - low) * fraction for fraction in (1e-9, 0.5, 1 - 1e-9))
            assert all(sign * evaluate_ball(gap, {s: p}) > 0 for p in points) or high - low < 1e-9


@pytest.mark.parametrize("z", [acb(arb(0, 1)), acb(arb(0.5, 1e-8)), acb(arb(2, 0.1), arb(0, 0.1))])
def test_quotient_contains_values_at_the_edge_of_a_ball(z):
    image = Quotient(sp.exp(s) - 1 - s, s, 2, {}).enclose_complex(z)
    with use_precision(200):
        for edge in (z.real.lower(), z.real.upper()):
            assert image.overlaps(acb((edge.exp() - 1 - edge) / edge**2))


def test_simple_zero_is_factored_out_of_a_logarithm():
    integral = enclose_integral(sp.log(abs(3 * x - 1)), {x: (sp.S.Zero, sp.S.One)}, 10)
    assert integral.overlaps(evaluate_ball(sp.log(4) / 3 - 1)) and integral.rad() < 1e-10


def test_quotient_is_not_continued_across_a_branch_cut():
    z = sp.Symbol("z")
    quotient = Quotient(sp.log(sp.exp(z)), z, 1, {})  # it jumps at iπ; its derivative is 1
    assert not quotient.enclose_complex(acb(0, arb(3.1, 0.1))).is_finite()


def test_implicit_root_is_enclosed_only_where_it_is_holomorphic():
    root = ImplicitRoot(a**2 - b, a, b, arb(0.5), arb(2), {})
    image = root.enclose_complex(acb(arb(1, 0.1), arb(0, 0.1)))
    assert all(image.contains(acb(u, v).sqrt()) for u in (0.9, 1.1) for v in (-0.1, 0.1))
    for radius in (0.25, 0.4):
        image = root.enclose_complex(acb(arb(1, radius)))
        assert not image.is_finite() or image.contains(acb(1 - radius).sqrt())
    assert not root.enclose_complex(acb(arb(1, 0.5))).is_finite()  # no contraction on its square
    assert not root.enclose_complex(acb(arb(1, 1.5))).is_finite()
    assert root.enclose_real(arb(4.25)).contains(2)


@pytest.mark.parametrize(
    ("expr", "expected"),
    [(s**-3, R(1, 8)), (sp.exp(-s), sp.exp(-2)), (s * sp.exp(-(s**2)), sp.exp(-4) / 2)],
    ids=str,
)
def test_tail_integral_bound_exceeds_the_integral(expr, expected):
    tail = HalfLine(s, arb(2), {})
    bound = tail.bound_integral(tail.bound_expression(expr)).abs_upper()
    assert evaluate_ball(expected).lower() <= bound < 10 * evaluate_ball(expected)


@pytest.mark.parametrize(
    "expr", [1 / s, s ** -R(1, 2), s**9 * sp.exp(-s), sp.sin(sp.log(3 - s)) / s**2], ids=str
)
def test_divergent_increasing_or_undefined_tail_has_no_bound(expr):
    tail = HalfLine(s, arb(2), {})
    assert not tail.bound_integral(tail.bound_expression(expr)).is_finite()
