"""Regions of convergence, checked against the rate itself in floating point."""

import json
import random

import pytest
import sympy as sp

import symbounds as sb
from symbounds.derive.hypotheses import Conditional, Premise
from symbounds.derive.inequalities import find_sign, simplify_conditions
from symbounds.derive.region import derive_region

a, b, h, m, L = sp.symbols("a b h m L", real=True)
LANGEVIN = sp.Max(abs(1 - h * m), abs(1 - h * L))
CASES = [
    (LANGEVIN, [h > 0, m <= L]),
    (sp.Max(abs(1 - h * m), abs(1 - h * (m + a**2 / 4))), [h > 0, m > 0]),
    (sp.sqrt(a**2 + b), [b > 0]),
    (sp.sqrt(1 - 2 * h + 3 * h**2), []),
    (4 * a * b / (a + b) ** 2, [a > 0, b > 0]),
    (a * b * sp.exp(1 - a * b), [a > 0, b > 0]),
    (a * b * sp.exp(1 - a * b), [a > 0, b > 0, a * b <= 1]),
    (sp.exp(a**2 / 2) / b, [b > 0]),
    (h / (h + 1), [sp.Ne(h, 0), 1 / h > -1, sp.Ne(h, -1)]),
    (abs(a * b), []),
    (1 - a * b, [a >= 0]),
    (1 - a * b, [a <= 0]),
    (sp.Min(a, b) + h, [sp.Min(a, b) >= -1]),
    (2 - sp.Min(a, b), []),
    (2 - abs(a), []),
    (a**b, [a > 0]),
    (a**b, [a > 0, b > 0]),
    (b / a**2, [sp.Ne(a, 0)]),
    (2 * b - a**2, [a > 0]),
    (1 + b - a**2, [a < 0, b > 0]),
    (sp.sqrt(a) - b, [a >= 0]),
    (sp.log(a) + b, [a > 0]),
    (b + 1 - sp.exp(a), []),
    (a**3 * b, [a > 0, b > 0]),
    (a / b, [sp.Ne(b, 0), a**2 * (b - 1) >= 0]),
]
GRID = [k / 4 for k in range(-6, 11)]  # exact in floats, so that boundaries are hit


def compile_conjunction(relations, symbols):
    """Return a predicate. It is false where a side is undefined, and None on a near tie."""
    sides = sp.lambdify(symbols, [r.lhs - r.rhs for r in relations], "math")

    def evaluate(point):
        try:
            differences = [float(d) for d in sides(*point)]
        except ValueError, ZeroDivisionError, TypeError:
            return False
        if any(0 < abs(d) < 1e-9 for d in differences):
            return None
        return all(r.func(d, 0) for r, d in zip(relations, differences, strict=True))

    return evaluate


@pytest.mark.parametrize(("rate", "conditions"), CASES, ids=str)
def test_region_matches_rate_at_random_parameters(rate, conditions):
    symbols, generator = sorted(rate.free_symbols, key=str), random.Random(0)
    points = [[generator.uniform(-1.5, 2.5) for _ in symbols] for _ in range(150)]
    points += [[generator.choice(GRID) for _ in symbols] for _ in range(100)]
    expected = list(map(compile_conjunction([*conditions, rate < 1], symbols), points))
    assert any(expected)
    for parameter in None, *symbols:
        region = derive_region(rate, conditions, parameter)
        actual = map(compile_conjunction(region.inequalities, symbols), points)
        outcomes = set(zip(actual, expected, strict=True))
        assert (True, False) not in outcomes, (parameter, region.inequalities)
        assert (True, True) in outcomes
        if region.is_equivalent:
            assert (False, True) not in outcomes, (parameter, region.inequalities)


def test_langevin_step_size_is_solved():
    region = derive_region(LANGEVIN, [h > 0, m <= L], h)
    assert set(region.inequalities) == {m > 0, m <= L, h > 0, h < 2 / L}
    assert region.is_equivalent and not region.unsolved
    assert "if and only if" in sb.text(region) and "0 < h < 2/L" in sb.text(region)
    assert r"0 < h < \frac{2}{L}" in sb.latex(region)
    assert json.loads(sb.to_json(region))["bounds"] == ["h > 0", "h < 2/L"]


def test_assumed_sign_follows_values_and_is_not_called_equivalent():
    region = derive_region(a * b, [], a, {b: sp.S(-2)})
    assert region.inequalities == (b < 0, a > 1 / b) and not region.is_equivalent
    assert "only if" not in sb.text(region)


def test_unsolved_inequality_is_reported():
    region = derive_region(a + sp.sin(a), [], a)
    assert region.unsolved and "Not every condition was solved for a" in sb.text(region)


def test_premise_makes_region_conditional():
    region = derive_region(a, [Premise("my lemma")])
    assert isinstance(region, Conditional) and "my lemma (not proved)" in sb.text(region)


def test_symbol_assumptions_are_stated():
    c = sp.Symbol("c", positive=True)
    assert sp.Gt(c, 0, evaluate=False) in derive_region(1 / (1 + c), []).inequalities


def test_condition_for_definedness_is_kept():
    conditions = (sp.Ge(sp.sqrt(a), 0, evaluate=False),)
    assert simplify_conditions(conditions) == conditions


@pytest.mark.parametrize(
    ("expr", "facts"),
    [
        (L - m, (m <= L,)),
        (a**2 - a - 1, ()),
        ((a - b) ** 2, (sp.Ne(a, 0),)),
        (1 - a * sp.exp(1 - a), (a > 0,)),
        (a - 1, (a * b > b,)),
    ],
)
def test_strict_sign_is_not_claimed_where_it_can_fail(expr, facts, monkeypatch):
    monkeypatch.setattr("symbounds.derive.inequalities.changes_sign", lambda *_: False)
    find_sign.cache_clear()
    assert find_sign(expr, facts) is None


def test_formulas_are_solved_for_named_parameter():
    formulas = sb.load("ar1").derive().solve_for("c")
    assert "-1 < c < 1" in sb.text(formulas)
    assert json.loads(sb.to_json(formulas))["region"]["parameter"] == "c"
    with pytest.raises(sb.InputError, match="the parameters of the rate are c"):
        formulas.solve_for("h")


@pytest.mark.parametrize(
    ("expr", "fact", "strict", "expected"),
    [
        (2 * a * b, a * b > 0, True, 1),
        (3 * a * b, 2 * a * b < 0, True, -1),
        (-a * b, a * b >= 0, False, -1),
        (2 * a * b, a * b >= 0, True, None),
        (2 * a * b, sp.Ne(a * b, 0), False, None),
        (a, a * b > 0, True, None),
    ],
)
def test_multiple_of_stated_product_has_its_sign(expr, fact, strict, expected):
    assert find_sign(expr, (fact,), strict) == expected


def test_factor_is_nonzero_only_in_strict_product():
    assert simplify_conditions((sp.Ne(a, 0), a * b > 0)) == (a * b > 0,)
    assert len(simplify_conditions((sp.Ne(a, 0), a * b >= 0))) == 2
