"""Every column of every row of the function table, against Arb."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import sympy as sp
from flint import acb, arb

from symbounds.errors import NotProved
from symbounds.expressions.calculus import differentiate
from symbounds.expressions.definedness import SIGNS, list_sign_requirements
from symbounds.expressions.floats import compile_float_function
from symbounds.expressions.functions import (
    FUNCTION_TABLE,
    Phi,
    get_function_convexity,
    get_function_monotonicity,
)
from symbounds.interval import elementary
from symbounds.interval.arrays import Interval
from symbounds.interval.ball import decide_condition, evaluate_ball
from symbounds.interval.precision import use_precision

x = sp.Symbol("x", real=True)
R = sp.Rational
MULTIARY_EXAMPLES = [
    *(head(R(1, 3), x) for head in (sp.Min, sp.Max, sp.uppergamma, sp.lowergamma, sp.beta)),
    *(head(R(1, 3), x) for head in (sp.expint, sp.besselk, sp.RisingFactorial)),
    *(head(R(1, 3), R(5, 2), R(1, 100), x) for head in (sp.betainc, sp.betainc_regularized)),
    sp.polygamma(0, x),
    sp.Heaviside(x),
]
EXAMPLES = {expr.func: expr for expr in MULTIARY_EXAMPLES}
EXAMPLES |= {head: head(x) for head in FUNCTION_TABLE if head not in EXAMPLES}
POINTS = sorted(np.random.default_rng(0).normal(size=60) * np.geomspace(1e-3, 8, 60))


def parametrize_rows(predicate=lambda spec: True):
    specs = [spec for spec in FUNCTION_TABLE.values() if predicate(spec)]
    return pytest.mark.parametrize("spec", specs, ids=lambda spec: spec.head.__name__)


@pytest.fixture(autouse=True)
def set_precision():
    with use_precision(300):
        yield


def evaluate_at(expr, point):
    return evaluate_ball(expr, {x: arb(point)})


def list_samples(spec):
    """Return (point, value) where the function is defined, in increasing order of the points."""
    samples = [(arb(p), evaluate_at(EXAMPLES[spec.head], p)) for p in POINTS]
    samples = [(p, value) for p, value in samples if value.is_finite()]
    assert len(samples) > 15
    return samples


def is_close(a, b, tolerance=1e-40):
    return abs(a - b) <= tolerance * (1 + abs(b))


@parametrize_rows()
def test_ball_on_an_interval_contains_its_point_values(spec):
    checked_count = 0
    for (a, value_a), (b, value_b) in pairwise(list_samples(spec)):
        enclosure = evaluate_ball(EXAMPLES[spec.head], {x: a.union(b)})
        if enclosure.is_finite():
            checked_count += 1
            assert enclosure.overlaps(value_a) and enclosure.overlaps(value_b)
    assert checked_count > 10


@parametrize_rows(lambda spec: spec.floats)
def test_floats_agree_with_balls(spec):
    function = compile_float_function([x], EXAMPLES[spec.head])
    for point, value in list_samples(spec):
        assert function(float(point)) == pytest.approx(float(value), rel=1e-9, abs=1e-13)


@parametrize_rows(lambda spec: spec.holomorphic)
def test_holomorphic_extension_agrees_on_the_real_line(spec):
    parameters = [acb(evaluate_ball(a)) for a in EXAMPLES[spec.head].args[:-1]]
    for point, value in list_samples(spec):
        assert is_close(spec.holomorphic(*parameters, acb(point)).real, value)


@parametrize_rows(lambda spec: spec.is_total or spec.requirement)
def test_requirement_implies_definedness(spec):
    expr = EXAMPLES[spec.head]
    conditions = [SIGNS[s](e, 0, evaluate=False) for s, e in list_sign_requirements(expr)]
    for point in (*map(R, POINTS), 0, -1, sp.pi / 2):
        if all(decide_condition(condition, {x: point}) for condition in conditions):
            assert evaluate_ball(expr, {x: point}).is_finite()


@pytest.mark.parametrize("for_display", [False, True])
@parametrize_rows(lambda spec: spec.derivative or spec.kink)
def test_derivative_matches_difference_quotient(spec, for_display):
    expr, h = EXAMPLES[spec.head], arb(2) ** -100
    derivative = differentiate(expr, x, for_display)
    for point, _ in list_samples(spec):
        quotient = (evaluate_at(expr, point + h) - evaluate_at(expr, point - h)) / (2 * h)
        assert is_close(evaluate_at(derivative, point), quotient)


@parametrize_rows(lambda spec: spec.kink)
def test_kink_branches_equal_the_function(spec):
    kink = spec.kink(*EXAMPLES[spec.head].args)
    for point, value in list_samples(spec):
        branch = kink.above if evaluate_at(kink.gap, point) > 0 else kink.below
        assert is_close(evaluate_at(branch, point), value)
    (root,) = sp.solve(kink.gap, x)
    assert spec.is_continuous == ((kink.above - kink.below).subs(x, root) == 0)


@pytest.mark.parametrize("argument_sign", [-1, 1, None])
@parametrize_rows(lambda spec: any(spec.monotonicity + spec.convexity))
def test_monotonicity_and_convexity(spec, argument_sign):
    expr = EXAMPLES[spec.head]
    samples = [(p, v) for p, v in list_samples(spec) if p * (argument_sign or 0) >= 0]
    slopes = [(v - u) / (b - a) for (a, u), (b, v) in pairwise(samples)]
    if direction := get_function_monotonicity(expr, argument_sign):
        assert all(direction * slope > -1e-60 for slope in slopes)
    if direction := get_function_convexity(expr, argument_sign):
        assert all(direction * (b - a) > -1e-60 for a, b in pairwise(slopes))


@parametrize_rows()
def test_range_symmetry_and_growth(spec):
    lo, hi = (
        arb(float(e)) if e.is_infinite else evaluate_ball(e) for e in (spec.range.lo, spec.range.hi)
    )
    for point, value in list_samples(spec):
        assert not (value < lo or value > hi)
        if spec.is_odd:
            assert is_close(-evaluate_at(EXAMPLES[spec.head], -point), value)
        if spec.exponential_form:
            assert is_close(evaluate_at(spec.exponential_form(x), point), value)
        if spec.exponential_bound:
            assert value >= 0 and not value > evaluate_at(spec.exponential_bound(x), point)
        if spec.saturation_slope and point > 0:
            assert point / (1 + point) <= value <= spec.saturation_slope * point


@pytest.mark.parametrize("is_vectorized", [True, False])
@parametrize_rows(lambda spec: EXAMPLES[spec.head].args == (x,))
def test_interval_arrays_contain_values_and_are_tight(spec, is_vectorized):
    points, values = zip(*list_samples(spec), strict=True)
    edges = np.array(list(map(float, points)))
    spec = spec if is_vectorized else replace(spec, head=object)
    at_points = elementary.enclose_function(spec, Interval.of(edges))
    on_cells = elementary.enclose_function(spec, Interval(edges[:-2], edges[2:]))
    for lo, hi, value in zip(at_points.lo.tolist(), at_points.hi.tolist(), values, strict=True):
        assert not (value < lo or value > hi) and hi - lo <= 1e-8 * abs(value) + 1e-12
    for index, (lo, hi) in enumerate(zip(on_cells.lo.tolist(), on_cells.hi.tolist(), strict=True)):
        assert not any(value < lo or value > hi for value in values[index : index + 3])


def test_normal_cdf_in_sympy():
    assert Phi(x).is_positive and Phi(sp.oo) == 1 and Phi(-sp.oo) == 0
    assert float(Phi(-10)) == pytest.approx(7.619853024160527e-24, rel=1e-12, abs=0)
    assert sp.latex(Phi(x) ** 2) == r"\Phi^{2}\left(x\right)"


@pytest.mark.parametrize(
    "process",
    [
        lambda expr: differentiate(expr, x),
        lambda expr: list(list_sign_requirements(expr)),
        lambda expr: compile_float_function([x], expr),
        lambda expr: evaluate_ball(expr, {x: 2}),
    ],
)
def test_unsupported_function_is_named(process):
    with pytest.raises(NotProved, match="zeta"):
        process(1 + sp.zeta(x))


def test_float_function_broadcasts_and_avoids_cancellation():
    y = sp.Symbol("y")
    assert compile_float_function([x, y], sp.S.One)(np.zeros((2, 1)), np.zeros(3)).shape == (2, 3)
    assert compile_float_function([x], sp.log(1 + x))(1e-30) == 1e-30
    assert compile_float_function([x], R(10**400 + 1, 10**400) * x)(2) == 2
    assert np.isnan(compile_float_function([x], sp.sqrt(x))(-1))
