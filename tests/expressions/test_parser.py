"""The parser and the printer: exact values, requirements, limits and error messages."""

import random
from fractions import Fraction

import numpy as np
import pytest
import sympy as sp

from symbounds.errors import InputError
from symbounds.expressions.functions import Phi
from symbounds.expressions.parser import parse_expression, parse_number
from symbounds.expressions.printer import format_expression

x, y = sp.symbols("x y", real=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.1*x", x / 10),
        ("1e-3 + .5 + 2. + 1_000", sp.Rational("1002.501")),
        ("-x^2", -(x**2)),
        ("2^3**2", 512),
        ("2^-x", 2**-x),
        ("x/2/y", x / (2 * y)),
        ("x - -y", x + y),
        ("x − y·2 × x", x - 2 * x * y),
        ("x² + y⁻¹", x**2 + 1 / y),
        ("Abs(x) + ln(y) + |x - |y||", abs(x) + sp.log(y) + abs(x - abs(y))),
        ("sinh(x) + Cosh(x) + erf(y) + Phi(y)", sp.sinh(x) + sp.cosh(x) + sp.erf(y) + Phi(y)),
        ("expit(2*x) + log1p(y)", 1 / (1 + sp.exp(-2 * x)) + sp.log(1 + y)),
        ("1 + x if x ≥ 0 else y", sp.Piecewise((1 + x, x >= 0), (y, True))),
        ("√2*π", sp.sqrt(2) * sp.pi),
        ("Max(x, y, 0)\n + arctan(x)", sp.Max(x, y, 0) + sp.atan(x)),
    ],
)
def test_parses_common_notations(text, expected):
    assert parse_expression(text, (x, y)) == expected


@pytest.mark.parametrize(
    "name", ["lambda", "beta", "S", "N", "E", "I", "θ", "Ȳ", "pi", "oo", "min", "Phi", "if", "not"]
)
def test_user_names_take_precedence(name):
    symbol = sp.Symbol(name, real=True)
    assert parse_expression(f"2*{name}", (symbol,)) == 2 * symbol


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2x", r"2\*x"),
        ("(x+1)(x-1)", r"product with \*"),
        ("x(1-x)", "not a function"),
        ("0,5*x", "decimals with a point"),
        ("sqr(x)", "did you mean sqrt"),
        ("X", "did you mean x"),
        ("(x", "at the end"),
        ("", "expected a number"),
        ("x > 0", "a if x > 0 else b"),
        ("x if x else y", "expected a comparison"),
        ("x if x > 0", "expected 'else'"),
        ("x if x = 0 else y", "expected a comparison"),
        ("if x > 0 then 1 else 0", "unknown name if"),
        ("phi(x)", "did you mean Phi"),
        ("exp*x", "needs brackets"),
        ("log1p(-1)", "not positive"),
        ("cosh(cosh(cosh(9)))", "exponent"),
        pytest.param(
            "1 if " + " and ".join(f"(x > {k} or y > {k})" for k in range(30)) + " else 0",
            "1000 branches",
            id="many conditions",
        ),
        pytest.param("1 if " + "not " * 500 + "x > 0 else 0", "nested", id="many negations"),
        ("log(x, 2)", "one argument"),
        ("__import__('os').getcwd()", "unknown function"),
        ("x.real", "character 2"),
        ("1/0", "division by zero"),
        ("1/(x-x)", "division by zero"),
        ("0*log(0)", "not positive"),
        ("sqrt(-1)^2", "not nonnegative"),
        ("(-8)^(1/3)", "not nonnegative"),
        ("x + inf", "not a finite"),
        ("9**9**9", "exponent"),
        ("((9^999)^999)^999", "digits"),
        ("(x^9999)^9999", "exponent"),
        ("exp(10^9*log(9) + x)", "exponent"),
        ("exp(exp(exp(exp(9))))", "exponent"),
        ("1e999999999", "digits"),
        pytest.param("9" * 5000, "digits", id="long number"),
        pytest.param("(" * 500 + "x" + ")" * 500, "nested", id="deep brackets"),
        pytest.param("x^" * 500 + "x", "nested", id="tower"),
        pytest.param("x+" * 20_000 + "x", "more than 10000", id="long sum"),
    ],
)
def test_error_message_names_the_cause(text, message):
    with pytest.raises(InputError, match=message) as error:
        parse_expression(text, (x, y))
    assert len(str(error.value).splitlines()) == 1 and len(str(error.value)) < 250


def test_floats_mean_their_shortest_decimal():
    for value in (0.1, np.float64(0.1), np.float32(0.1), sp.Float(0.1), Fraction(1, 10), "1/10"):
        assert parse_number(value) == sp.Rational(1, 10)
    for value in (float("nan"), float("inf"), True, None, 1j, sp.oo, x, [1]):
        with pytest.raises(InputError):
            parse_number(value)


@pytest.mark.parametrize("name", ["sinh", "cosh", "expit", "erf", "Phi", "log1p", "if", "else"])
def test_later_function_names_and_keywords_can_be_undeclared_parameters(name):
    assert parse_expression(f"{name}*x", free=True) == sp.Symbol(name, real=True) * x


def test_symbol_and_function_with_one_name_round_trip():
    symbol = sp.Symbol("Phi", real=True)
    expr = symbol * Phi(symbol)
    assert parse_expression(format_expression(expr), [symbol]) == expr


def test_floats_outside_double_range_keep_their_value():
    assert parse_number(sp.Float("1e-400", 15)) == sp.Rational(1, 10**400)
    assert parse_number(sp.Float("-2.5e400", 15)) == -25 * sp.Integer(10) ** 399
    assert parse_number(sp.Float("0.1", 50)) == sp.Rational(1, 10)
    assert abs(parse_number(sp.exp(-1000.0)) * sp.exp(1000) - 1).evalf(30) < 1e-15
    for value in np.random.default_rng(0).lognormal(0, 50, 200).tolist():
        assert parse_number(sp.Float(value)) == sp.Rational(repr(value))


def test_printer_requires_exhaustive_conditions():
    cases = (1, x < 0), (2, (x >= 0) & (y < 1)), (3, y >= 1)
    assert parse_expression(format_expression(sp.Piecewise(*cases)), (x, y)).subs({x: 1, y: 1}) == 3
    with pytest.raises(InputError, match="must be True"):
        format_expression(sp.Piecewise(*cases[:2]))


def generate_text(generator, depth):
    if depth == 0:
        return generator.choice(["x", "y", "2", "0.3", "pi", "7"])
    a, b = (generate_text(generator, generator.randrange(depth)) for _ in range(2))
    forms = [f"{a}{op}{b}" for op in "+-*/"] + [f"({a})*({b})", f"-{a}", f"({a})**2"]
    return generator.choice([*forms, f"max({a},{b})", f"sin({a})", f"sqrt(abs({a}))"])


def test_agrees_with_python_and_round_trips():
    generator = random.Random(1)
    names = {"x": 0.7, "y": -1.3, "pi": np.pi, "sin": np.sin, "sqrt": np.sqrt}
    for _ in range(150):
        text = generate_text(generator, 4)
        expected = eval(text, dict(names))
        expr = parse_expression(text, (x, y))
        for parsed in (expr, parse_expression(format_expression(expr), (x, y))):
            assert float(parsed.subs({x: 0.7, y: -1.3})) == pytest.approx(expected, abs=1e-9), text


def test_fuzz_gives_a_real_expression_or_a_message():
    generator = random.Random(2)
    pieces = [*"xy0129+-*/^(),.|e ²√∞\0'[=", "**", "sqrt(", "log(", "max(", "exp(", "tan(", "99"]
    pieces += [" if ", " else ", "<", " and ", " not ", " if x>0 else "]
    parsed_count = 0
    for _ in range(3000):
        text = "".join(generator.choices(pieces, k=generator.randint(1, 8)))
        try:
            expr = parse_expression(text, (x, y))
        except InputError:
            continue
        parsed_count += 1
        assert not expr.has(sp.I, sp.nan, sp.zoo, sp.oo, sp.Float), text
    assert parsed_count > 100


def test_root_of_a_product_of_two_close_composite_numbers():
    assert parse_number("sqrt(4*10^92 + 1)") ** 2 == 4 * 10**92 + 1
