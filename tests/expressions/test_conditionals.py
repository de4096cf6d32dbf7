"""Conditional expressions: their values, their requirements and the proof of continuity."""

import math
from itertools import product
from random import Random

import pytest
import sympy as sp

from symbounds.expressions.arithmetic import substitute_checked
from symbounds.expressions.calculus import differentiate
from symbounds.expressions.conditionals import normalize_conditionals
from symbounds.expressions.continuity import list_unproved_jumps
from symbounds.expressions.definedness import is_defined, list_sign_requirements
from symbounds.expressions.floats import compile_float_function
from symbounds.expressions.parser import ParsedExpression, Parser, parse_expression
from symbounds.expressions.printer import format_expression
from symbounds.interval.ball import evaluate_ball

x, y = sp.symbols("x y", real=True)
GRID = [sp.Rational(k, 2) for k in range(-3, 4)]
PYTHON_NAMES = {"sign": lambda u: (u > 0) - (u < 0), "sqrt": math.sqrt, "log": math.log}


def parse_text(text):
    parser = Parser(text, {"x": ParsedExpression(x), "y": ParsedExpression(y)}.get, None)
    return parser.make_result(parser.read_expression())


def evaluate_in_python(text, u, v):
    return eval(text, {**PYTHON_NAMES, "x": float(u), "y": float(v)})


def generate_condition(random, depth):
    if depth == 0:
        left = random.choice(["x", "y", "abs(x)", "(x + y)", "(x if y > 0 else -x)", "max(x, 0)"])
        relation = random.choice(["<", "<=", ">", ">=", "==", "!="])
        return f"{random.choice(['', '', '-1 < '])}{left} {relation} {random.choice('01y')}"
    a, b = (generate_condition(random, random.randrange(depth)) for _ in range(2))
    return random.choice([f"{a} and {b}", f"({a} or {b})", f"{a} or {b}", f"not ({a})"])


def test_conditions_agree_with_python():
    random = Random(0)
    for _ in range(30):
        first, second = generate_condition(random, 2), generate_condition(random, 0)
        text = f"x if {first} else 5 if {second} else y + 9"
        expr = parse_expression(text, (x, y))
        reparsed = parse_expression(format_expression(expr), (x, y))
        function = compile_float_function([x, y], expr)
        for u, v in product(GRID, GRID[1::2]):
            expected = evaluate_in_python(text, u, v)
            assert function(u, v) == expected, text
            for form in (expr, reparsed, normalize_conditionals(expr)):
                assert evaluate_ball(form, {x: u, y: v}) == expected, text


def satisfies_requirements(requirements, u, v=0):
    values = [(sign, evaluate_ball(e, {x: u, y: v})) for sign, e in requirements]
    tests = {"positive": lambda b: b > 0, "nonnegative": lambda b: b >= 0}
    return all(tests.get(sign, lambda b: b > 0 or b < 0)(ball) for sign, ball in values)


@pytest.mark.parametrize(
    "text",
    [
        "log(x) if x > 0 else 0",
        "log(x) if x >= 0 else 0",
        "0 if x <= 0 else log(x)",
        "0 if x < 0 else 1/x",
        "0 if x > 0 else 1/x",
        "sqrt(x) if x >= 0 else sqrt(-x)",
        "sqrt(x) if x <= 0 else 1",
        "log(x - 1) if 2*x > 1 else 0",
        "log(x + 1) if x >= 0 else log(1 - x)",
        "1/x if x != 0 else 1",
        "1/(x*y) if x > 0 and y > 0 else log(1 - x)",
        "log(x) if x > 0 or y > 0 else 1",
        "1 if log(x) > 0 else 2",
        "(sqrt(y) if y > x else 0) if x > 0 else 1",
    ],
)
def test_requirements_hold_exactly_where_python_evaluates(text):
    parsed = parse_text(text)
    for u, v in product(GRID, GRID):
        try:
            is_expected = evaluate_in_python(text, u, v) is not None
        except ValueError, ZeroDivisionError:
            is_expected = False
        assert satisfies_requirements(parsed.requirements, u, v) == is_expected, (u, v)
        assert satisfies_requirements(list_sign_requirements(parsed.value), u, v) == is_expected


@pytest.mark.parametrize("text", ["x/x", "sqrt(x)^2 + 0*log(x)", "x/x if x < 1 else 1"])
def test_requirements_are_collected_before_simplification(text):
    assert not satisfies_requirements(parse_text(text).requirements, 0)


@pytest.mark.parametrize(
    ("text", "is_lipschitz"),
    [
        ("sqrt(x)", False),
        ("x^(3/2)", True),
        ("sqrt(x) if x > 0 else 0", False),
        ("0 if x >= 0 else sqrt(-x)", False),
        ("sqrt(x) if x > 1 else x", True),
        ("x^(3/2) if x > 0 else 0", True),
    ],
)
def test_lipschitz_requirements_include_the_boundary_of_a_branch(text, is_lipschitz):
    assert (
        satisfies_requirements(list_sign_requirements(parse_text(text).value, x), 0) == is_lipschitz
    )


def test_piecewise_without_default_is_undefined_outside_its_conditions():
    requirements = list(list_sign_requirements(sp.Piecewise((1, x > 0))))
    assert satisfies_requirements(requirements, 1) and not satisfies_requirements(requirements, 0)


def test_is_defined_with_symbolic_exponents():
    def infer_sign(expr, is_strict):
        return 1 if (expr.is_positive if is_strict else expr.is_nonnegative) else None

    p, n = sp.Symbol("p", positive=True), sp.Symbol("n", integer=True)
    assert all(is_defined(e, infer_sign) for e in (abs(x) ** p, p**x, p**n, x ** (n**2)))
    assert not any(is_defined(e, infer_sign) for e in (abs(x) ** y, x**p, x**n, sp.zeta(x)))


def test_substitution_skips_a_branch_that_is_not_taken():
    expr = parse_text("max(log(y), x) if y > 0 else 2*x").value
    for form in (expr, normalize_conditionals(expr)):
        assert substitute_checked(form, {y: sp.S(-1)}) == 2 * x


def test_derivative_uses_the_second_branch_where_the_gap_is_zero():
    derivative = differentiate(parse_text("3*x if max(x, 0) > 0 else x").value, x)
    assert [evaluate_ball(derivative, {x: u}) for u in (-1, 1)] == [1, 3]


@pytest.mark.parametrize(
    "text",
    [
        "x/2 if x > 0 else -x/3",
        "x^2/2 if abs(x) < 1 else abs(x) - 1/2",
        "x if abs(x) <= 1 else sign(x)",
        "x if -1 < x < 1 else (1 if x >= 1 else -1)",
        "x^2 if x^2 < 2 else sqrt(2)*abs(x)",
        "x if x > y else y",
        "x*y if x*y > 1 else 1",
        "x if y > 0 else 2*x + 1",
        "exp(x) + y if exp(x) + y > 0 else 0",
        "log(x) if x > 1 else x - 1",
        "x*sign(x) + (x - y)*sign(x - y)",
        "x*(2 if x > 0 else 3)",
        "exp(x if x > 0 else 2*x)",
    ],
)
def test_continuous_expression_is_proved(text):
    assert list_unproved_jumps(parse_text(text).value, x) == []


@pytest.mark.parametrize(
    ("text", "point"),
    [
        ("x if x > 1 else 0", 1),
        ("x if abs(x) < 1 else 1", -1),
        ("x if abs(x) < 1 else -1", 1),
        ("x if x^2 < 4 else 2", -2),
        ("x if x^2 < 4 else -2", 2),
        ("x if x^3 < 8 else 0", 2),
        ("x if x != 0 else 1", 0),
        ("sign(x)^2", 0),
        ("x*sign(x) + sign(x - y)", 3),
        ("(x - 1)*sign(x - 1)*sign(x - y)", 3),
        ("x if sign(x) + x > 0 else -1", 0),
        ("1 if exp(x) > 1 else 0", 0),
        ("x*(1/(x + 1 - sign(x)) if x != 0 else 0)", 0),
        ("x/(1 + (x + y - 4 if x > 0 else 0))", 0),
        ("x + 10^-50 if x > 0 else x", 0),
        ("(1 if x > 0 else 0) if y > 0 else 0", 0),
    ],
)
def test_jump_is_reported(text, point):
    gaps = list_unproved_jumps(parse_text(text).value, x)
    assert any(gap.xreplace({x: point, y: 3}) == 0 for gap in gaps)


def generate_piecewise_linear(random, depth):
    if depth == 0:
        return random.choice(["x", "x", "-x", "0", "1", "y", "x - 1", "abs(x)", "sign(x)"])
    a, b, c, d = (generate_piecewise_linear(random, random.randrange(depth)) for _ in range(4))
    relation = random.choice(["<", ">=", "=="])
    conditional = f"({a} if {c} {relation} {d} else {b})"
    continuous = f"({a} if {a} {relation} {b} else {b})"
    return random.choice([conditional, conditional, continuous, f"({a})*({b})", f"{a} + {b}"])


def test_no_random_jump_is_missed():
    random, jump_count, proved_count = Random(1), 0, 0
    for _ in range(100):
        text = generate_piecewise_linear(random, 2)
        gaps = list_unproved_jumps(parse_text(text).value, x)
        proved_count += not gaps and "if" in text
        for u, v in product(GRID, GRID[1::2]):
            values = [evaluate_in_python(text, float(u) + h, v) for h in (-(2**-20), 0, 2**-20)]
            if max(values) - min(values) > 1e-3:
                jump_count += 1
                assert any(evaluate_ball(gap, {x: u, y: v}).contains(0) for gap in gaps), text
    assert jump_count > 50 and proved_count > 10
