"""Every step of the Gibbs derivations against quadrature, for the sampler and a modified map."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

from symbounds.derive.context import DoesNotApply
from symbounds.derive.expectation import Exceeds, Expectation, Supremum, split_outer_integral
from symbounds.derive.paper.chains import (
    G,
    J,
    K,
    Sigma0,
    Ybar,
    Z,
    alpha,
    epsilon,
    make_sampler,
    s,
    x,
    xi,
    y,
)
from symbounds.derive.paper.normal_gibbs import total_variation, wasserstein
from symbounds.derive.paper.normal_gibbs.parts import list_parts
from symbounds.interval.ball import decide_condition

FUNCTIONS = {
    sp.Add: lambda *terms: sum(terms),
    sp.Mul: lambda *factors: reduce(np.multiply, factors),
    sp.Max: lambda *values: reduce(np.maximum, values),
    sp.Min: lambda *values: reduce(np.minimum, values),
    sp.Pow: np.power,
    sp.Abs: np.abs,
    sp.exp: np.exp,
    sp.log: np.log,
    sp.gamma: special.gamma,
    Exceeds: lambda a, b: 1.0 * (a > b),
    wasserstein.phi: lambda c: 1 + 1 / (1 + c * c),
}


def make_nodes(low, high, count, depth):
    """Return quadrature points and weights for an interval, along a new first axis."""
    shape = (-1, *[1] * depth)
    if np.all(np.isinf(low)):
        t, h = np.linspace(-9, 9, 5 * count, retstep=True)
        return np.sinh(t).reshape(shape), h * np.cosh(t).reshape(shape)
    t, h = np.linspace(-14, 6 if np.all(np.isinf(high)) else 14, count, retstep=True)
    e = np.exp(t).reshape(shape)
    if np.all(np.isinf(high)):
        return low + e, h * e
    return low + (high - low) * e / (1 + e), h * (high - low) * e / (1 + e) ** 2


def evaluate(expr, values, depth=0, count=200):
    """Evaluate `expr` in floats, with one array axis for each bound variable."""
    if expr.is_Symbol:
        return values[expr]
    if expr.is_Atom:
        return float(expr)

    def evaluate_child(part):
        return evaluate(part, values, depth, count)

    if isinstance(expr, Supremum):
        shape = (-1, *[1] * depth)
        if expr.ends:
            a, b = map(evaluate_child, expr.ends)
            grid = a + (b - a) * np.linspace(0, 1, 5).reshape(shape)
        else:
            grid = evaluate_child(expr.interval[0]) + np.geomspace(
                1e-7, 1e7 + depth, 500 + depth
            ).reshape(shape) * (1 + depth / 7)
        return evaluate(expr.body, values | {expr.variable: grid}, depth + 1, count).max(axis=0)
    if isinstance(expr, Expectation):
        (w, distribution), *others = expr.distributions.items()
        exact = (
            stats.norm()
            if distribution.name == "Normal"
            else stats.gamma(evaluate_child(distribution.arguments[0]))
        )
        body = Expectation(expr.body, dict(others))
        points, weights = make_nodes(*exact.support(), count + 17, depth)
        weights = weights * exact.pdf(points)
    elif isinstance(expr, sp.Integral):
        body, w, low, high = split_outer_integral(expr)
        points, weights = make_nodes(evaluate_child(low), evaluate_child(high), count, depth)
    else:
        return FUNCTIONS[expr.func](*map(evaluate_child, expr.args))
    return (weights * evaluate(body, values | {w: points}, depth + 1, count)).sum(axis=0)


def make_random_point(seed):
    uniform = np.random.default_rng(seed).uniform
    ranges = {J: (3, 9), alpha: (1.5, 3), Ybar: (-2, 2), Sigma0: (1, 9), K: (0.2, 3), xi: (-1, 1)}
    ranges |= {s: (0.05, 2), x: (0.1, 2), y: (0.1, 2), epsilon: (0.05, 1)}
    return {symbol: uniform(*bounds) for symbol, bounds in ranges.items()}


def double_noise(chain):
    """Return the chain with Z replaced by 2·Z."""
    lets = tuple((name, e.xreplace({Z: 2 * Z})) for name, e in chain.lets)
    return replace(chain, f=chain.f.xreplace({Z: 2 * Z}), lets=lets)


def list_derivations(chain):
    for part in list_parts(chain):
        yield from filter(None, (part.r, part.truncation, part.first_step))
    if chain.f.has(K):
        yield wasserstein.derive_rank_one_bound(wasserstein.collect_noise_terms(chain))
        yield total_variation.lemma_16(chain)
        yield total_variation.lemma_16_sharp(chain)
    else:
        yield total_variation.lemma_17(chain)
        yield total_variation.lemma_18(chain, True)
        yield total_variation.lemma_18(chain, False)


@pytest.mark.parametrize(
    ("chain", "seed"),
    [
        (make_sampler(), 1),
        (make_sampler(), 2),
        (make_sampler(flat=True), 3),
        (double_noise(make_sampler()), 4),
    ],
    ids=["proper", "proper-2", "flat", "changed"],
)
def test_every_step_holds_at_random_parameters(chain, seed):
    values = make_random_point(seed)
    for derivation in list_derivations(chain):
        assert all(
            decide_condition(c, {p: sp.Float(v) for p, v in values.items()})
            for c in derivation.conditions
        )
        left = derivation.start
        for step in derivation.steps:
            sides = left, step.right
            if isinstance(left, Supremum) and left.variable == s:  # compare pointwise in s
                if isinstance(step.right, Supremum) and step.right.variable == s:
                    sides = left.body, step.right.body
                elif step.right.has(G):
                    sides = left.body, step.right
            count = 2000 if step.right.has(Exceeds) or left.has(Exceeds) else 200
            if count > 200 and any(len(getattr(e, "limits", ())) > 1 for e in sides):
                count = 600
            a, b = (float(evaluate(e, values, count=count)) for e in sides)
            assert 0 < a <= b * 1.002, (step, a, b)
            assert step.relation == "≤" or a == pytest.approx(b, rel=0.002), step
            left = step.right


def integrate_on_grid(chain, values, function):
    """Return E[function(f(s), |f′(s)|)] at each s of a grid, with f′ from a difference quotient."""
    states = np.geomspace(1e-3, 1e3, 31)
    f = sp.lambdify((s, G, Z), chain.f.xreplace({p: v for p, v in values.items() if p != s}))
    (g, dg), (z, dz) = make_nodes(0, np.inf, 100, 2), make_nodes(-np.inf, np.inf, 100, 1)
    weights = dg * dz * stats.norm.pdf(z) * stats.gamma.pdf(g, values[alpha] + values[J] / 2)
    slope = np.abs(f(states * 1.00001, g, z) - f(states * 0.99999, g, z)) / (2e-5 * states)
    return states, (weights * function(f(states, g, z), slope)).sum(axis=(0, 1))


@pytest.mark.parametrize("flat", [False, True])
def test_constants_of_a_modified_map_differ_and_hold(flat):
    values, chain = make_random_point(5), double_noise(make_sampler(flat))
    for part, old in zip(list_parts(chain), list_parts(make_sampler(flat)), strict=True):

        def weight(state, part=part):
            return evaluate(part.weight, values | {s: state})

        r = evaluate(part.r.result, values)
        states, image = integrate_on_grid(chain, values, lambda f, slope: weight(f) * slope)
        max_ratio = (image / weight(states)).max()
        assert max_ratio <= r * 1.001
        if flat:  # 1/s² is an eigenfunction, so the rate is exact
            assert max_ratio == pytest.approx(r, rel=1e-3)
            assert max_ratio > 3.9 * evaluate(old.r.result, values)
        if part.truncation:
            states, slopes = integrate_on_grid(chain, values, lambda f, slope: slope)
            assert (slopes / weight(states)).max() <= evaluate(part.truncation.result, values)
        assert r != pytest.approx(evaluate(old.r.result, values), rel=0.01)


def test_stationary_density_is_rejected_for_a_modified_map():
    with pytest.raises(DoesNotApply, match="stationary density"):
        total_variation.proposition_14(double_noise(make_sampler(flat=True)))


@pytest.mark.parametrize(
    "chain", [make_sampler(), double_noise(make_sampler())], ids=["true", "changed"]
)
def test_lemma_16_bounds_the_distance_between_distributions_of_theta(chain):
    values, grid = make_random_point(6), np.linspace(-40, 40, 200_001)
    draw = chain.lets[0][1]

    def compute_density(state):
        at = [evaluate(draw, values | {s: state, Z: z}) for z in (0.0, 1.0)]
        return stats.norm.pdf(grid, at[0], at[1] - at[0])

    sharp = evaluate(total_variation.lemma_16_sharp(chain).result, values)
    ratios = [
        np.trapezoid(np.abs(compute_density(a) - compute_density(b)), grid) / 2 / (b - a)
        for a, b in [(1e-6, 2e-6), (0.01, 0.3), (1, 1.1), (0.1, 20)]
    ]
    assert ratios[0] == pytest.approx(sharp, rel=1e-3)
    assert max(ratios) <= sharp * 1.001 < evaluate(total_variation.lemma_16(chain).result, values)
