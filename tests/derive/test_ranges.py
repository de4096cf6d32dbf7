"""The rules for ranges, clipping, Hölder and Markov, and a user's own arguments to `derive`."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats
from sympy.stats import Exponential, Normal

import symbounds as sb
from symbounds import Derivation, E, rules, theorems
from symbounds.derive.context import Context, DoesNotApply
from symbounds.derive.expectation import Supremum
from symbounds.derive.rules.ranges import enclose_range

x, y = sp.symbols("x y", real=True)
a, b, theta = sp.symbols("a b theta", positive=True)
Z, LINE = Normal("Z", 0, 1), (-sp.oo, sp.oo)


@pytest.mark.parametrize(
    "g",
    [
        x / sp.sqrt(4 + x**2),
        x / (1 + x**2),
        -3 / (1 + sp.exp(2 * x)),
        sp.tanh(x),
        sp.atan(2 * x),
        x * sp.exp(-(x**2)),
        sp.log(1 + x**2),
        x - sp.atan(x),
    ],
    ids=str,
)
def test_range_of_derivative_is_sharp(g):
    values = sp.lambdify(x, g.diff(x))(np.sinh(np.linspace(-5, 5, 20_001)))
    low, high = map(float, enclose_range(g.diff(x), x, Context({x: LINE})))
    assert low - 1e-12 <= values.min() < low + 0.02 and high - 0.02 < values.max() <= high + 1e-12


@pytest.mark.parametrize("expr", [1 / x, x**2, sp.tan(x), 1 / sp.tanh(x), sp.exp(x)], ids=str)
def test_unbounded_expression_has_no_range(expr):
    with pytest.raises(DoesNotApply):
        enclose_range(expr, x, Context({x: LINE}))


def test_derivative_range_takes_both_bounds():
    start = Derivation.of(Supremum(abs(1 - a * (1 - x**2) / (1 + x**2) ** 2), x, *LINE))
    result = start.apply("derivative_range").result
    assert (result.subs(a, 1), result.subs(a, 8)) == (sp.Rational(9, 8), 7)


def test_declared_range_needs_convexity():
    slope = sb.declare_function("g", derivative=(-1, 2))(x).diff(x)
    assert Derivation.of(abs(slope - 1)).apply("declared_range").result == 2
    with pytest.raises(DoesNotApply):
        Derivation.of(sp.exp(-abs(slope))).apply("declared_range")


def test_indicator_is_dropped_only_from_a_nonnegative_branch():
    step, clipped = sp.Heaviside(x), sp.Max(0, x)
    assert Derivation.of(sp.exp(clipped) * step).apply("drop_indicator").result == sp.exp(x)
    assert Derivation.of(sp.exp(sp.Min(0, x)) * step).apply("drop_indicator").result == 1
    for cofactor in (1 + clipped, sp.sqrt(1 + clipped)):
        with pytest.raises(DoesNotApply):
            Derivation.of(cofactor * step).apply("drop_indicator")


def test_unclip_needs_a_variable_inside_the_clipping():
    distance = abs(sp.Max(0, x + y) - x)
    assert Derivation.of(distance, {x: (0, sp.oo)}).apply("unclip").result == abs(y)
    with pytest.raises(DoesNotApply):
        Derivation.of(distance, {x: LINE}).apply("unclip")
    peak = sp.Max(sp.cos(x), sp.cos(sp.Max(0, y)))
    with pytest.raises(DoesNotApply):
        Derivation.of(peak, {x: (0, sp.oo)}).apply("unclip")


def test_holder_inequality():
    start = Derivation.of(E(Z**2 * sp.exp(Z)))
    bound = start.apply(rules.holder(3, first=Z**2)).apply("moments", everywhere=True).result
    assert float(bound) == pytest.approx(15 ** (1 / 3) * np.exp(0.75))
    assert float(bound) > 2 * np.exp(0.5)
    assert start.apply(rules.holder(a)).conditions == (a > 1,)
    with pytest.raises(DoesNotApply):
        start.apply(rules.holder(0.5))


def test_markov_inequality():
    start = Derivation.of(E(sp.Piecewise((1, y <= Z), (0, True))))
    bound = start.apply(rules.markov(4)).apply("moments")
    assert (bound.result, bound.conditions) == (3 / y**4, (y > 0,))
    assert bound.result.subs(y, 2) > stats.norm.sf(2)
    with pytest.raises(DoesNotApply):
        Derivation.of(E(sp.Piecewise((1, Z > -1), (0, True)))).apply("markov")


def make_queue():
    service, arrival = Exponential("S", a), Exponential("A", b)
    return sb.Chain(sp.Max(0, x + service - arrival), state=x, domain="[0, oo)")


def test_chosen_parameter_keeps_its_conditions():
    queue = make_queue()
    drift = theorems.growth_condition(queue.map, sp.exp(theta * queue.state))
    assert {a > 1} <= set(theorems.choose_parameters(drift, {"theta": 1}).hypotheses)
    for value in (2 * a, -1):
        with pytest.raises(DoesNotApply):
            theorems.choose_parameters(drift, {theta: value})


def test_derive_completes_a_derivation_and_optimizes_its_symbol():
    queue, phi = make_queue(), sp.exp(theta * x)
    derivation = queue.derivation(queue.growth_rate(phi)).apply("drop_indicator")
    formulas = queue.derive(drift=phi, derivation=derivation)
    assert formulas["rate"].expression == 4 * a * b / (a + b) ** 2
    assert queue.derive(drift="exp(t*x)")["rate"].expression == formulas["rate"].expression
    with pytest.raises(sb.InputError, match="must start at"):
        queue.derive(drift=1 + x, derivation=derivation)
    with pytest.raises(sb.InputError, match="unknown name y"):
        queue.derive(drift="1/y")


def test_derive_takes_both_starts():
    chain = sb.Chain(x / 2 + Z, state=x)
    assert chain.derive(0)["W_constant"].expression <= 2
    assert chain.derive(3, against=-1)["W_constant"].expression == 4


def test_rate_without_a_formula_is_the_exact_supremum():
    formulas = sb.Chain(sp.sin(x * Z) * x, state=x).derive()
    assert formulas["growth_rate"].derivation.relation == "="
    assert any("The rules stop because" in note for note in formulas.notes)
