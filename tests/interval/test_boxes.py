"""Ranges, orders of growth and derivatives of expressions, against Arb at single points."""

import math
import operator
from fractions import Fraction
from functools import reduce
from itertools import pairwise, product
from random import Random

import numpy as np
import pytest
import sympy as sp
from flint import arb, ctx, fmpq

from symbounds.derive.terms import factor_expression
from symbounds.errors import NotProved
from symbounds.expressions.calculus import collect_factors, differentiate, factor_small_sum
from symbounds.expressions.conditionals import Select, Switch
from symbounds.expressions.functions import Phi
from symbounds.interval.arrays import Interval
from symbounds.interval.boxes import Boxes, Cells, Tail, enclose_univariate_range
from symbounds.interval.growth import TailOrder

x, y = sp.symbols("x y", real=True)
R, oo = sp.Rational, sp.oo
BITS = 1400
TAIL_POSITIONS = (1 + 2.0**-30, 1.5, 7, 1000, 10**9, 10**28, 10**330)  # values of a tail's t
NUMBERS = (sp.S.One, sp.S(-1), sp.S(2), sp.S(-3), R(1, 2), R(-1, 3), R(7, 10), sp.pi)
EXPONENTS = (2, 3, -1, -1, -2, R(1, 2), R(-1, 2), R(3, 2), R(1, 3), sp.sqrt(2), -sp.pi)
FUNCTIONS = (sp.exp, sp.exp, sp.log, sp.Abs, sp.sin, sp.cos, sp.tan, sp.atan, sp.tanh, sp.sign)
FUNCTIONS += (sp.cosh, sp.sinh, sp.erf, Phi)
REFERENCE_OPERATIONS = {
    sp.Add: lambda *terms: sum(terms),
    sp.Mul: lambda *operands: math.prod(operands),
    sp.Pow: operator.pow,
    sp.Abs: abs,
    sp.sign: lambda u: u.sgn() if u.sgn().is_exact() else arb.nan(),
    sp.Max: lambda *operands: reduce(arb.max, operands),
    sp.Min: lambda *operands: reduce(arb.min, operands),
    Switch: lambda h, a, b: a if h > 0 else b if h < 0 else a.union(b),
    **{f: getattr(arb, f.__name__) for f in (sp.exp, sp.log, sp.sin, sp.cos, sp.tan, sp.atan)},
    sp.cosh: arb.cosh,
    sp.tanh: arb.tanh,
    sp.sinh: arb.sinh,
    sp.erf: arb.erf,
    Phi: lambda u: (-u / arb(2).sqrt()).erfc() / 2,
    Select: None,
}


def make_cells(*edges):
    return Cells(Interval(np.array(edges[:-1], float), np.array(edges[1:], float)))


TAILS = [Tail(oo, 3.0), Tail(oo, 0.25), Tail(-oo, -2.0), Tail(-oo, -0.5), Tail(sp.S.Zero, 0.5)]
TAILS += [Tail(sp.S.Zero, 4.0), Tail(sp.S.Zero, -0.125), Tail(sp.S.One, 0.75), Tail(R(1, 3), 0.5)]


def evaluate_reference(expr, point):
    """Evaluate with Arb directly; the result is NaN if a subexpression is undefined."""
    if expr.is_Symbol:
        return point[expr]
    if expr.is_Rational:
        return arb(fmpq(int(expr.p), int(expr.q)))
    if expr.is_NumberSymbol:
        return arb.pi() if expr == sp.pi else arb.const_e()
    if isinstance(expr, Select):
        gap = evaluate_reference(expr.args[0], point)
        return (
            evaluate_reference(expr.args[1 if gap > 0 else 2], point)
            if gap > 0 or gap <= 0
            else arb.nan()
        )
    operands = [evaluate_reference(a, point) for a in expr.args]
    return (
        REFERENCE_OPERATIONS[type(expr)](*operands)
        if all(p.is_finite() for p in operands)
        else arb.nan()
    )


def generate_expression(random, variables, depth):
    if depth == 0:
        return random.choice([*variables * 8, *NUMBERS])
    a, b = (
        generate_expression(random, variables, depth - 1),
        generate_expression(random, variables, random.randrange(depth)),
    )
    c = random.choice(NUMBERS)
    return random.choice(
        [
            *[lambda: a + c * b, lambda: a * b, lambda: random.choice(FUNCTIONS)(a)] * 3,
            *[lambda: a ** random.choice(EXPONENTS)] * 2,
            lambda: a + c,
            lambda: a / b,
            lambda: Select(random.choice(variables) - c, a, b),
            lambda: Select(b + c, a, -a / 2),
            lambda: sp.exp(c * a),
            lambda: 1 - sp.exp(-a),
            lambda: sp.log(1 + a),
            lambda: sp.Abs(a) ** b,
            lambda: random.choice([sp.Max, sp.Min])(a, b, evaluate=False),
        ]
    )()


def generate_expressions(seed, variables, count):
    random = Random(seed)
    while count:
        try:
            expr = generate_expression(random, variables, random.choice([2, 2, 3]))
        except ValueError, TypeError:  # SymPy refuses a Max of numbers that are not real
            continue
        nodes = sp.preorder_traversal(expr)
        is_supported = all(
            type(n) in REFERENCE_OPERATIONS or n.is_Symbol or n.is_Rational or n == sp.pi
            for n in nodes
        )
        if is_supported and expr.free_symbols and has_only_real_constants(expr):
            count -= 1
            yield expr


def has_only_real_constants(expr):
    return all(
        evaluate_reference(n, {}).is_finite() for n in sp.preorder_traversal(expr) if n.is_number
    )


def list_sample_points(side):
    """Return (index, value, t, log E) for sample points of cells or of a tail."""
    if isinstance(side, Cells):
        pairs = enumerate(
            zip(map(arb, side.intervals.lo), map(arb, side.intervals.hi), strict=True)
        )
        return [(i, a + s * (b - a), None, None) for i, (a, b) in pairs for s in (0, 0.37, 1)]
    edge, positions = arb(side.edge), map(arb, TAIL_POSITIONS)
    if side.anchor.is_infinite:
        return [(0, edge * t, t, abs(edge) * (t - 1)) for t in positions]
    anchor = evaluate_reference(side.anchor, {})
    return [(0, anchor + (edge - anchor) / t, t, arb(0)) for t in positions]


def to_ball(q):
    return arb(fmpq(q.numerator, q.denominator))


def assert_encloses(expr, sides, enclose=Boxes.__call__, reference=evaluate_reference):
    """Assert that each form holds at each point. Return the number of defined points."""
    boxes = Boxes.product(sides)
    enclosure, count = enclose(boxes, expr), 0
    forms = [*enclosure.forms.items(), (enclosure.unit, enclosure.range)]
    forms = [(m, *(np.broadcast_to(e, boxes.shape) for e in (f.lo, f.hi))) for m, f in forms]
    with ctx.workprec(BITS):
        for samples in product(*map(list_sample_points, sides.values())):
            index, point, _, _ = zip(*samples, strict=True)
            exact = reference(expr, dict(zip(sides, point, strict=True)))
            if not exact.is_finite():
                continue
            count += 1
            tail_coordinates = [(t, log_e) for _, _, t, log_e in samples if t is not None]
            for m, lo, hi in forms:
                ratio = exact
                for (k, a), (t, log_e) in zip(m.powers, tail_coordinates, strict=True):
                    if k or a:
                        ratio *= (-to_ball(k) * log_e - to_ball(a) * t.log()).exp()
                is_outside = ratio < lo[index] or ratio > hi[index]
                assert lo[index] <= hi[index] and not is_outside, (
                    expr,
                    sides,
                    index,
                    tail_coordinates,
                    m.powers,
                )
    return count


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions_on_tails(seed):
    random = Random(seed)
    count = sum(
        assert_encloses(e, {x: tail})
        for e in generate_expressions(seed, [x], 40)
        for tail in random.sample(TAILS, 3)
    )
    assert count > 400


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions_in_two_variables(seed):
    random, count = Random(seed), 0
    for expr in generate_expressions(seed, [x, y], 30):
        sides = [*TAILS, *(make_cells(-2, -0.5, 0, 0.3, 4) for _ in range(4))]
        count += assert_encloses(expr, dict(zip((x, y), random.sample(sides, 2), strict=True)))
    assert count > 700


RULE_EXAMPLES = [
    "x*exp(-x)",
    "x**5*exp(-x/3) + exp(-2*x)",
    "exp(-x**2)",
    "exp(-1/Abs(x))",
    "exp(-sqrt(Abs(x)))",
    "exp(x*(2 + sin(x)))",
    "exp(pi*x)",
    "exp(-2*Max(x, 1))",
    "exp(Min(x, 1/x) - Abs(x)/2)",
    "log(Abs(x))",
    "log(1 + exp(x))",
    "log(1 + exp(x)/100)",
    "log(1 + x**2)",
    "1 - exp(-x**2)",
    "atan(x) + tanh(x)",
    "tanh(x**2)",
    "cosh(x)",
    "cosh(1/x - 1)**-2",
    "sin(x)/x",
    "1 - 4*x*(1 - x)",
    "sqrt(Abs(x)) + x",
    "sign(x) + sign(x - 1) - 2*sin(x)",
    "Abs(x)**sqrt(2)",
    "(1 + x**2)**-pi",
    "Max(x, x**2, 1/2)",
    "Switch(x - 1, x, -1/x)",
    "sinh(x)",
    "sinh(1/x - x)",
    "erf(x**2)",
    "Phi(x)",
    "Phi(-1/x)",
    "Select(x, 1, 2)",
    "Select(x + 9, 1, 2)",
    "Select(x + 9, 1, x)",
    "Select(x - 1, log(x - 1), x**2)",
    "Select(x, x**(3/2) + x**2 + 1, 5)",
    "Select(x - 1/4, (x - 1/4)**(3/2) - x, 5)",
]


def parse_text(text):
    return sp.sympify(text, {"x": x, "y": y, "Switch": Switch, "Select": Select, "Phi": Phi})


@pytest.mark.parametrize("text", RULE_EXAMPLES)
def test_each_rule_on_every_tail(text):
    sides = [*TAILS, make_cells(-3, -1, 0, 0.5, 1, 7)]
    assert sum(assert_encloses(parse_text(text), {x: side}) for side in sides) > 60


@pytest.mark.parametrize(
    "text",
    ["exp(x*y)", "exp(-x**2*y)", "Max(0, x + y)", "sign(x*y)", "log(1 + x*y)", "1 - y*(1 - x)"],
)
def test_cells_of_mixed_sign_with_a_tail(text):
    edges = -2, -0.5, 0, 0.3, 4
    assert (
        sum(assert_encloses(parse_text(text), {x: tail, y: make_cells(*edges)}) for tail in TAILS)
        > 300
    )


def test_finite_tails_are_closed_independently():
    """Each expression vanishes in a corner, with an order that depends on the other variable."""
    corners = product((Tail(sp.S.One, 0.5), Tail(sp.S.Zero, 0.5)), (Tail(sp.S.One, 3.0), TAILS[0]))
    texts = "1 - x*y", "sin(x*y**2)", "log(x*y)", "x**3*y - y"
    assert (
        sum(assert_encloses(parse_text(t), {x: a, y: b}) for a, b in corners for t in texts) > 700
    )


def test_mixed_bounds_hold_and_decay_in_both_variables():
    """1/(x + y)² is below x⁻² and y⁻², hence below 1/(xy)."""
    boxes = Boxes.product({x: Tail(oo, 2.0), y: Tail(oo, 8.0)})
    result = boxes((x + y) ** -2).list_upper_bounds(mixed=True)
    for (m, c), s, t in product(result, (1, 4, 1e6), (1, 4, 1e6)):
        assert (2 * s + 8 * t) ** -2 <= c * s ** float(m.powers[0].a) * t ** float(m.powers[1].a)
    assert min(c for m, c in result if m.powers == (TailOrder(a=-1),) * 2) < 1.001 / 16


def test_pruning_retains_slower_form_with_smaller_coefficient():
    boxes = Boxes.product({x: Tail(oo, 1.0)})

    def make_form(a, c):
        return boxes.make_monomial(x, TailOrder(a=Fraction(a)), Interval.of(0.0, c))

    enclosure = make_form(-3, 1e6) & make_form(-2, 1e7) & make_form(-1, 1.0)
    retained = {m.powers[0].a: float(c) for m, c in enclosure.list_upper_bounds(mixed=False)}
    assert retained == {-3: 1e6, -1: 1, 0: 1}


def test_absolute_products_are_enclosed():
    def enclose_product(boxes, expr):
        return boxes.enclose_absolute_product(collect_factors((expr, Fraction(-3, 2)), (x, 2)))

    def compute_product(expr, point):
        return abs(evaluate_reference(expr, point)) ** -1.5 * point[x] ** 2

    random = Random(0)
    result = (
        assert_encloses(e, {x: random.choice(TAILS)}, enclose_product, compute_product)
        for e in generate_expressions(9, [x], 60)
    )
    assert sum(result) > 200


@pytest.mark.parametrize(
    ("text", "tail", "k", "a", "lo", "hi"),
    [
        ("(x - sin(x))/2", Tail(oo, 100.0), 0, 1, 49.4, 50.6),
        ("sqrt(x**2 + 16)", Tail(-oo, -30.0), 0, 1, 29.9, 30.3),
        ("x/(1 + x**2)", Tail(oo, 10.0), 0, -1, 0.098, 0.101),
        ("exp(x/4 + 1)", Tail(oo, 4.0), Fraction(1, 4), 0, 7.38, 7.39),
        ("4*x*(1 - x)", Tail(sp.S.One, 0.99), 0, -1, 0.039, 0.0401),
        ("sin(x)", Tail(sp.S.Zero, 0.1), 0, -1, 0.099, 0.101),
        ("1 - exp(-x)", Tail(sp.S.Zero, 0.01), 0, -1, 0.0098, 0.0101),
        ("tanh(1/x)", Tail(oo, 100.0), 0, -1, 0.0098, 0.0101),
        ("erf(1/x)", Tail(oo, 100.0), 0, -1, 0.0098, 0.0114),
        ("sinh(x)", Tail(-oo, -5.0), 1, 0, -74.3, -74.1),
        ("sinh(x)", Tail(sp.S.Zero, 0.1), 0, -1, 0.099, 0.101),
        ("cosh(x)", Tail(oo, 5.0), 1, 0, 74.1, 74.3),
        ("Phi(x)", Tail(-oo, -4.0), -1, 0, 0, 0.00034),
        ("Select(x - 1, x/2, x**2)", Tail(oo, 4.0), 0, 1, 1.99, 2.01),
    ],
)
def test_orders_of_growth_are_sharp(text, tail, k, a, lo, hi):
    boxes = Boxes.product({x: tail})
    form = boxes(parse_text(text)).enclose_ratio(
        boxes.unit.with_power(0, TailOrder(Fraction(k), Fraction(a)))
    )
    assert lo <= form.lo <= form.hi <= hi


@pytest.mark.parametrize(
    ("k", "a", "edge"), list(product((-2, 0, 1), (-3, 0, 0.5, 9), (0.1, -4.0)))
)
def test_tail_order_range(k, a, edge):
    result, t = TailOrder(Fraction(k), Fraction(a)).enclose_range(edge), np.geomspace(1, 150, 2000)
    values = np.exp(k * abs(edge) * (t - 1)) * t**a
    assert result.lo <= values.min() and values.max() <= result.hi
    assert np.isfinite(result.hi) == ((k, a) <= (0, 0)) and (result.lo > 0) == ((k, a) >= (0, 0))


def test_partly_undefined_expression_is_enclosed_where_defined():
    """The endpoint −1 is outside the domain, so it cannot bound a monotone function."""
    result = enclose_univariate_range(x ** R(3, 2) + x**2, x, Interval.of([-1.0], [1.0]))
    assert result.lo <= 0 and result.hi >= 2


def test_conditional_takes_the_second_branch_at_zero():
    boxes = Boxes.product({x: Cells(Interval.of([-1.0, 0, 0, 1], [0.0, 0, 1, 2]))})
    result = boxes(sp.Piecewise((3, x > 0), (5, True))).range
    assert (result.lo.tolist(), result.hi.tolist()) == ([5, 5, 3, 3], [5, 5, 5, 3])


def test_unsupported_node_is_named():
    with pytest.raises(NotProved, match="zeta"):
        Boxes.product({x: make_cells(2, 3)})(sp.zeta(x))


def test_random_expressions_on_cells_of_every_size():
    edges = -1e300, -50, -2, -1, -1e-200, 0, 5e-324, 1e-9, 0.4, 0.5, 1, 1.7, 3, 700, 1e160
    assert (
        sum(assert_encloses(e, {x: make_cells(*edges)}) for e in generate_expressions(20, [x], 40))
        > 900
    )


@pytest.mark.parametrize(
    "text",
    [
        "4*x*(1 - x)",
        "x - sin(3*x)",
        "x/(1 + x**2)",
        "x*exp(-x**2)",
        "Abs(x - 1/3) - x/2",
        "Max(x, 1 - x**2)",
        "x - sign(x - 1/3)",
        "sqrt(Abs(x)) + x",
    ],
)
def test_ranges_in_one_variable_are_exact(text):
    expr, edges = parse_text(text), np.linspace(-2.1, 2.2, 9)
    result = enclose_univariate_range(expr, x, make_cells(*edges).intervals)
    inside = [np.clip([0, 1 / 3], a, b) for a, b in pairwise(edges)]
    grid = np.vstack([np.linspace(edges[:-1], edges[1:], 20_001), np.transpose(inside)])
    values = sp.lambdify(x, expr)(grid)
    assert np.all(result.lo <= values.min(0) + 1e-14) and np.all(values.max(0) <= result.hi + 1e-14)
    np.testing.assert_allclose([result.lo, result.hi], [values.min(0), values.max(0)], atol=2e-3)


@pytest.mark.parametrize("count", [1, 40, 400])
@pytest.mark.parametrize("depth", [1, 3])
def test_subdivision_covers_the_cell(count, depth):
    """The maximum of x·(2 − x) is at 1, which is in the first or the last subinterval."""
    for lo, hi in ((0.999, 2.0), (0.0, 1.001)):
        result = enclose_univariate_range(
            x * (2 - x), x, Interval.of([lo] * count, [hi] * count), depth
        )
        assert np.all((result.lo <= 0) & (result.hi >= 1) & (result.hi < 1.1))


def test_derivatives_match_difference_quotients():
    random, count = Random(0), 0
    sigmoids = [
        parse_text(t) for t in ("1/(2 + 3*exp(-x*y))", "log(1 + 2*exp(x**2))", "Min(x, y, -x)")
    ]
    for expr in (*sigmoids, *generate_expressions(30, [x, y], 150)):
        slope = differentiate(expr, x)
        with ctx.workprec(400):
            for _ in range(6):
                u, v, h = arb(random.uniform(-2, 3)), arb(random.uniform(-2, 3)), arb(2) ** -120
                increment = evaluate_reference(expr, {x: u + h, y: v}) - evaluate_reference(
                    expr, {x: u - h, y: v}
                )
                if (quotient := increment / (2 * h)).is_finite() and abs(quotient) < 1e30:
                    count += 1
                    error = abs(evaluate_reference(slope, {x: u, y: v}) - quotient)
                    assert error < 1e-30 * (1 + abs(quotient)), (expr, u, v)
    assert count > 500


def test_factor_small_sum_preserves_value():
    assert factor_small_sum(1 - 4 * x * (1 - x)) == (2 * x - 1) ** 2
    for kink, point in product((sp.Min, sp.Max), (R(1, 5), R(9, 10))):
        tent = 1 - 2 * kink(x, 1 - x)
        assert factor_small_sum(tent).subs(x, point) == tent.subs(x, point)
    expr = sp.sin(x) ** 2 / y - y
    assert factor_small_sum(expr).is_Mul and sp.expand(factor_small_sum(expr) - expr) == 0


def test_factor_expression_preserves_value_of_high_powers():
    for expr in (x * sp.Abs((x - 2) ** 13) + x, x * sp.exp(R(301, 20) * x) + x**2):
        assert factor_expression(expr).is_Mul
        assert all(
            sp.expand((factor_expression(expr) - expr).subs(x, at)) == 0 for at in (-1, 1, 3)
        )
    assert factor_expression(sp.Max(0, x**13, evaluate=False) * x + x).subs(x, -1) == -1


@pytest.mark.parametrize("rate", [10**308, -(10**308)], ids=["positive", "negative"])
def test_overflowing_exponent_on_a_finite_tail_has_no_exponential_order(rate):
    with np.errstate(all="ignore"):
        enclosure = Boxes.product({x: Tail(sp.S.Zero, 4.0)})(sp.exp(rate * x))
    assert all(monomial.powers[0].k == 0 for monomial in enclosure.forms)
    assert enclosure.range.lo <= 1 <= enclosure.range.hi  # the limit at the anchor


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("side", [make_cells(0.25, 0.5, 1, 2), Tail(oo, 3.0), Tail(R(0), 0.5)])
def test_irrational_exponent_outside_double_range_is_enclosed(sign, side):
    p, boxes = sign * sp.pi * 10**400, Boxes.product({x: side})
    points = side.intervals.hi if isinstance(side, Cells) else [side.edge]
    for expr in (x**p, sp.exp(p * x)):
        with np.errstate(all="ignore"):
            enclosure = boxes(expr).range
        lower, upper = (np.broadcast_to(a, boxes.shape) for a in (enclosure.lo, enclosure.hi))
        with ctx.workprec(BITS):
            for point, lo, hi in zip(points, lower, upper, strict=True):
                assert arb(lo) <= evaluate_reference(expr, {x: arb(point)}) <= arb(hi)
