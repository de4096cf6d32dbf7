"""The partition and the operator, against quadrature.

The cells are coarse and the tails hold much of the mass, so that no term masks an error in another.
"""

from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
import sympy as sp

from symbounds.certify.contraction.batches import partition_noise
from symbounds.certify.contraction.drift import (
    ProvedDrift,
    bound_rate_below,
    enclose_user_drift,
    prove_growth_condition,
)
from symbounds.certify.contraction.operator import (
    ComposedOperator,
    StageOperator,
    bound_expectation,
    compute_operator_arrays,
)
from symbounds.certify.contraction.partition import (
    StatePartition,
    TailWeight,
    bound_weight_integral,
)
from symbounds.chain.hypotheses import check_map
from symbounds.chain.stage import X, to_standard_form
from symbounds.errors import NotProved
from symbounds.expressions.domain import Domain
from symbounds.interval.arrays import Interval
from symbounds.interval.boxes import Tail
from symbounds.interval.growth import TailOrder

LINE, NORMAL = "(-oo, oo)", "Z~Normal(0, 1)"
QUADRATURE_ERROR = 2e-3  # relative to the whole expectation


def make_operator(stage, partition, noise, order=1):
    arrays = compute_operator_arrays(stage, partition, partition, noise, order)
    return StageOperator(stage, partition, partition, arrays)


def make_weight(a=0, k=0, threshold=0.0):
    return TailWeight(TailOrder(Fraction(k), Fraction(a)), threshold)


# A chain, the edges and tail weights of its partition, and the edges of each continuous noise.
CASES = {
    "linear": (
        ("-x/2 + Z", LINE, NORMAL),
        (np.linspace(-2, 2, 17), (make_weight(), make_weight())),
        [np.linspace(-1.5, 1.5, 31)],
    ),
    "sine": (
        ("(x - sin(x))/2 + Z", LINE, NORMAL),
        (np.linspace(-3, 2.5, 23), (make_weight(2, threshold=-1.0), make_weight(3, threshold=1.5))),
        [np.linspace(-3, 3, 41)],
    ),
    "one box reaches both tails": (
        ("x/9 + U", LINE, "U~Uniform(-3, 3)"),
        (np.linspace(-2, 2, 9), (make_weight(1, threshold=-1.0), make_weight(1, threshold=1.0))),
        [np.linspace(0.01, 0.99, 2)],
    ),
    "decaying weights": (
        ("x/2 + Z", LINE, "Z~StudentT(4)"),
        (
            np.linspace(-2, 2, 17),
            (make_weight("-1/2", threshold=-1.0), make_weight("-3/2", threshold=1.0)),
        ),
        [np.linspace(-2, 2, 21)],
    ),
    "logistic": (
        ("4*B*x*(1 - x)", "(0, 1)", "B~Beta(7/2, 5/2)"),
        (
            np.linspace(0.1, 0.9, 18),
            (make_weight("5/4", threshold=0.5), make_weight("3/2", threshold=0.5)),
        ),
        [np.linspace(0.1, 0.9, 33)],
    ),
    "a slope of two terms": (
        ("x*U + x^2*U^2", "(0, oo)", "U~Uniform(0, 1)"),
        (
            np.geomspace(0.5, 4, 9),
            (make_weight("1/2", threshold=1.0), make_weight("-1/2", threshold=1.0)),
        ),
        [np.linspace(0.02, 0.98, 49)],
    ),
    "queue": (
        ("max(0, x + S - A)", "[0, oo)", "S~Exponential(1);A~Exponential(1/2)"),
        (np.linspace(0, 4, 9), (make_weight(), make_weight(k="1/4", threshold=1.0))),
        [np.linspace(0.1, 4, 14), np.linspace(0.1, 3, 14)],
    ),
    "reflected": (
        ("min(1, max(0, x + U))", "[0, 1]", "U~Uniform(-1/3, 1/3)"),
        (np.linspace(0, 1, 21), (make_weight(), make_weight())),
        [np.linspace(0.02, 0.98, 25)],
    ),
    "atoms": (
        ("C*x + G", "(0, oo)", "C~Choice([1/4, 5/4], [2, 1]);G~Gamma(2, rate=1)"),
        (np.geomspace(0.5, 6, 15), (make_weight(0, threshold=2.0), make_weight(1, threshold=2.0))),
        [np.geomspace(0.3, 5, 25)],
    ),
    "many atoms": (
        ("(x + C)/(2 + C/4)", "[0, 5]", f"C~Choice({list(range(9))}, {[1] * 9})"),
        (np.linspace(0, 5, 24), (make_weight(), make_weight())),
        [],
    ),
}


@pytest.fixture(params=CASES)
def case(request, make_chain):
    chain, (edges, weights), noise = CASES[request.param]
    stage, _ = to_standard_form(make_chain(*chain).map.numeric())
    return (
        stage,
        StatePartition(stage.source, edges, weights),
        partition_noise(stage, [(e,) for e in noise]),
    )


def compute_tail_weight(partition, cell, y):
    tail, (k, a) = partition.tails[cell], map(float, partition.weights[cell > 0].order)
    if tail.is_infinite:
        return np.exp(k * (np.abs(y) - abs(tail.edge))) * np.abs(y / tail.edge) ** a
    return np.abs((tail.edge - float(tail.anchor)) / (y - float(tail.anchor))) ** a


def locate_states(partition, y):
    """Return the cell of each y, and the weight at y."""
    cells = np.searchsorted(partition.edges, y)
    cells = np.clip(
        cells,
        int(0 not in partition.tails),
        partition.size - 2 + (partition.size - 1 in partition.tails),
    )
    weights = np.ones_like(y)
    for cell in partition.tails:
        weights[cells == cell] = compute_tail_weight(partition, cell, y[cells == cell])
    return cells, weights


def list_states(partition):
    """Yield (cell, x, weight at x) for points of every cell, and far into the tails."""
    for cell, (a, b) in enumerate(pairwise(partition.edges), 1):
        yield from ((cell, a + fraction * (b - a), 1.0) for fraction in (0.001, 0.999))
    for cell, tail in partition.tails.items():
        for t in (1.001, 1.3, 3.0, 40.0):
            x = float(tail.origin) + float(tail.offset) * t**tail.direction
            yield cell, x, compute_tail_weight(partition, cell, x)


def compute_exact_rows(stage, partition, quadrature):
    """Return cells, and for a point x of each the row r with 𝓛h(x) = (r·h)·weight(x)."""
    rows = []
    for _, x, scale in list_states(partition):
        y, slope, p = quadrature(stage)(x)
        cells, weights = locate_states(partition, y)
        rows.append(np.bincount(cells, p * slope * weights / scale, partition.size))
    return [cell for cell, _, _ in list_states(partition)], np.array(rows)


@pytest.mark.parametrize("order", [1, 2])
def test_operators_enclose_quadrature(case, quadrature, order):
    stage, partition, noise = case
    operator = make_operator(stage, partition, noise, order)
    cells, rows = compute_exact_rows(stage, partition, quadrature)
    indicators, random = (
        np.eye(partition.size),
        np.random.default_rng(0).lognormal(0, 1, (9, partition.size)),
    )
    tolerance = QUADRATURE_ERROR * (5 if len(stage.continuous) > 1 else 1) * rows.sum(axis=1)
    for h in (
        np.ones(partition.size),
        *indicators,
        *(1 - indicators),
        *np.tri(partition.size),
        *random,
    ):
        assert np.all(rows @ h <= operator.apply_upper(h)[cells] + tolerance * h.max()), h
        assert np.all(rows @ h >= operator.apply_lower(h)[cells] - tolerance * h.max()), h
    assert np.isfinite(operator.apply_upper(np.ones(partition.size))[1:-1]).all()


def evaluate_function(partition, h, y):
    """Evaluate a piecewise-linear function."""
    cells, weights = locate_states(partition, y)
    edges, inner = partition.edges, np.clip(cells, 1, partition.size - 2)
    fraction = np.clip((y - edges[inner - 1]) / (edges[inner] - edges[inner - 1]), 0, 1)
    fraction = np.where(cells == inner, fraction, 0.5)
    return (h[0, cells] * (1 - fraction) + h[1, cells] * fraction) * weights


def list_linear_functions(partition):
    """Return smooth, kinked, oscillating, discontinuous and nearly singular functions ≥ 0."""
    n, random = partition.size, np.random.default_rng(1)
    t = np.interp(partition.edges, partition.edges[[0, -1]], [0, 1])
    at_edges = [
        1 + 0 * t,
        t,
        1 - t,
        t * (1 - t),
        np.exp(5 * t),
        np.abs(t - 0.4),
        np.sin(9 * t) ** 2,
    ]
    at_edges += [*np.eye(n - 1)[::3], *(1 - np.eye(n - 1)[::4]), np.arange(n - 1) % 2.0]
    functions = [np.stack([g[:-1], g[1:]]) for g in at_edges]
    functions += [*random.lognormal(0, 2, (4, 2, n - 2)), np.outer([0, 1], np.ones(n - 2))]
    return [np.pad(h, ((0, 0), (1, 1)), constant_values=c) for h in functions for c in (0, h.max())]


def test_second_order_operators_enclose_quadrature(case, quadrature):
    stage, partition, noise = case
    operator, functions = (
        make_operator(stage, partition, noise, 2),
        list_linear_functions(partition),
    )
    rows = []
    for _, x, _ in list_states(partition):
        y, slope, p = quadrature(stage)(x)
        cells, weights = locate_states(partition, y)
        right = evaluate_function(partition, np.outer([0, 1], np.ones(partition.size)), y)
        rows.append(
            [np.bincount(cells, p * slope * g, partition.size) for g in (weights - right, right)]
        )
    x, rows = np.array([x for _, x, _ in list_states(partition)]), np.array(rows)
    tolerance = QUADRATURE_ERROR * (5 if len(stage.continuous) > 1 else 0.2) * rows.sum(axis=(1, 2))
    for h in functions:
        exact = (rows * h).sum(axis=(1, 2))
        lower, upper = (side(h) for side in (operator.apply_lower, operator.apply_upper))
        assert np.all(lower >= 0) and np.isfinite(upper[:, 1:-1]).all()
        assert np.all(evaluate_function(partition, lower, x) <= exact + tolerance * h.max()), h
        assert np.all(evaluate_function(partition, upper, x) >= exact - tolerance * h.max()), h


def test_bound_expectation_exceeds_quadrature(case, quadrature):
    stage, partition, noise = case
    bound = bound_expectation(stage, partition, noise, lambda batch: batch.boxes(batch.branch.f))
    for cell, x, scale in list_states(partition):
        y, _, p = quadrature(stage)(x)
        assert p @ np.abs(y) / scale <= bound[cell] * (1 + QUADRATURE_ERROR)
    assert np.isfinite(bound[1:-1]).all()


def test_fine_operator_is_tight_across_batches(make_chain, quadrature):
    stage = check_map(make_chain("x/2 + sin(x)/4 + Z", LINE, NORMAL).map.numeric())
    partition = StatePartition(stage.source, np.linspace(-12, 12, 601))
    operator = make_operator(stage, partition, partition_noise(stage, [(np.linspace(-6, 6, 401),)]))
    h = 2 + np.cos(np.append(partition.edges, 12))
    upper, lower = operator.apply_upper(h), operator.apply_lower(h)
    assert np.all(upper[1:-1] < 1.15 * lower[1:-1]) and np.all(lower[1:-1] > 0)
    for cell in range(1, partition.size - 1, 23):
        y, slope, p = quadrature(stage)(partition.edges[cell] - 0.01)
        assert lower[cell] < p @ (slope * h[locate_states(partition, y)[0]]) < upper[cell]


@pytest.mark.parametrize("k", [3, 7, 11, 13])
def test_row_sums_are_rounded_outward(make_chain, k):
    """𝓛1 is exactly 1/k, and its 3,600 equal terms have correlated rounding errors."""
    noise = ";".join(f"{name}~Choice({list(range(60))}, {[1] * 60})" for name in "CD")
    stage, _ = to_standard_form(make_chain(f"(x + C + D)/{k}", "[0, 60]", noise).map.numeric())
    partition = StatePartition(stage.source, np.array([0.0, 60.0]))
    operator = make_operator(stage, partition, partition_noise(stage, []))
    lo, hi = (float(side(np.ones(3))[1]) for side in (operator.apply_lower, operator.apply_upper))
    assert hi - 1e-11 < lo <= Fraction(1, k) <= hi


@pytest.mark.parametrize(
    ("f", "noise", "edges", "mean"),
    [
        ("Z^6", NORMAL, np.linspace(-3, 3, 3001), 15),
        ("exp(2*Z)", NORMAL, np.linspace(-3, 3, 3001), np.exp(2)),
        ("G^-2", "G~Gamma(3, rate=1)", np.geomspace(0.1, 30, 3001), 1 / 2),
        ("T^2", "T~StudentT(3)", np.linspace(-9, 9, 3001), 3),
        ("T^3", "T~StudentT(3)", np.linspace(-1e6, 1e6, 9), np.inf),
    ],
)
def test_moments_include_the_tails(make_chain, f, noise, edges, mean):
    stage, _ = to_standard_form(make_chain(f, "[0, 1]", noise).map.numeric())
    partition, cells = (
        StatePartition(stage.source, np.array([0.0, 1.0])),
        partition_noise(stage, [(edges,)]),
    )
    bound = bound_expectation(stage, partition, cells, lambda batch: batch.boxes(stage.f))
    assert mean <= bound[1] <= 1.5 * mean


def test_composed_operator_applies_last_stage_first(make_chain):
    stages = [check_map(make_chain(f, LINE, NORMAL).map.numeric()) for f in ("x + 4", "x/2")]
    partition = StatePartition(stages[0].source, np.linspace(-10, 10, 201))
    operator = ComposedOperator(tuple(make_operator(s, partition, {}) for s in stages))
    h = 1.0 * (
        np.abs(np.append(partition.edges, 10) - 2) < 0.5
    )  # 𝓛h is 1/2 where (x + 4)/2 is near 2
    assert (operator.apply_lower(h)[100], operator.apply_upper(h)[100]) == pytest.approx((0.5, 0.5))


@pytest.mark.parametrize("closed", [(False, False), (True, False), (True, True)])
def test_locate_cells_returns_minimal_cover(closed):
    edges = np.arange(1.0 - closed[0], 9.0 + closed[1])
    partition = StatePartition(Domain(sp.S.Zero, sp.S(9), closed), edges)
    lo, hi = np.sort(np.random.default_rng(2).integers(0, 19, (2, 400)) / 2, axis=0)
    first, last = partition.locate_cells(Interval(lo, hi))
    boundaries = np.array([0, *edges, 9])
    assert np.all((boundaries[first] <= lo) & (hi <= boundaries[last + 1]))
    assert np.all(partition.nonempty_mask[first] & partition.nonempty_mask[last] & (first <= last))
    assert np.all(((lo < boundaries[first + 1]) & (boundaries[last] < hi))[lo < hi])


def test_range_reducer_bounds_extrema():
    weights = make_weight(2, threshold=1.0), make_weight(k="1/8", threshold=1.0)
    partition, random = (
        StatePartition(Domain(sp.S.Zero, sp.oo), np.geomspace(0.01, 30, 300), weights),
        np.random.default_rng(3),
    )
    h, n = random.lognormal(0, 2, partition.size), partition.size
    first, last = np.sort(random.integers(1, n - 1, (2, 2000)), axis=0)
    reduce_ranges = partition.make_range_reducer(partition.encode_inner_range(first, last))
    for a, b, minimum, maximum in zip(
        first, last, reduce_ranges(h, np.minimum), reduce_ranges(h, np.maximum), strict=True
    ):
        rounded_up = h[a : min(a + int(1.13 * (b - a + 1)) + 1, n - 1)]
        assert rounded_up.min() <= minimum <= h[a : b + 1].min()
        assert rounded_up.max() >= maximum >= h[a : b + 1].max()
    for cell in partition.tails:
        at_edges = compute_tail_weight(partition, cell, partition.edges)
        minimum = np.array([1, *np.minimum(at_edges[:-1], at_edges[1:]), 1])
        for g in (h, h * minimum, np.ones(n)):
            innermost = np.arange(n - 1) + (cell > 0)
            result = partition.make_range_reducer(partition.encode_tail_range(cell, innermost))(
                g, np.maximum
            )
            for i, maximum in zip(innermost, result, strict=True):
                expected = (g / minimum)[i:].max() if cell else (g / minimum)[: i + 1].max()
                assert expected <= maximum and (
                    abs(cell - i) > 8 or maximum < expected * (1 + 1e-9)
                )


@pytest.mark.parametrize(
    "weights",
    [
        (make_weight(k=1), make_weight()),
        (make_weight(), make_weight(k=-1)),
        (make_weight(), make_weight(1, 1)),
    ],
)
def test_invalid_tail_weight_is_rejected(weights):
    with pytest.raises(NotProved, match="a tail weight has"):
        StatePartition(Domain(sp.S.Zero, sp.oo), np.array([1.0, 2.0]), weights)


def test_enclose_function_divides_by_tail_weight(case):
    _, partition, _ = case
    result = partition.enclose_function(1 + X**2)
    for cell, x, scale in list_states(partition):
        assert result.lo[cell] <= (1 + x**2) / scale <= result.hi[cell]


@pytest.mark.parametrize(
    ("tail", "power"),
    [
        *((Tail(-sp.oo, -3.0), make_weight(a).order) for a in ("-5/2", -1, "-1/2", 0, 2)),
        *((Tail(sp.S.One, 0.75), make_weight(a).order) for a in (-1, 0, "1/2", 1, "5/4", 3)),
        (Tail(sp.oo, 2.0), make_weight(k="1/16").order),
    ],
)
def test_weight_integral_bound(tail, power):
    def evaluate_monomial(m):
        return np.exp(float(m.k) * abs(tail.edge) * (t - 1)) * t ** float(m.a)

    t = np.geomspace(1, 300, 5000)
    x, height = abs(float(tail.offset)) * t**tail.direction, evaluate_monomial(power)
    integral = np.cumsum(np.abs(np.diff(x)) * np.minimum(height[:-1], height[1:]))
    scale, m = bound_weight_integral(tail, power)
    ratio = integral / (scale.hi * evaluate_monomial(m)[1:])
    assert (0.05 if power.a == -tail.direction else 0.7) < ratio.max() <= 1


@pytest.fixture(scope="module")
def ar1_operator(make_chain):
    """𝓛 for x ↦ x/2 + Z: its spectral radius is 1/2."""
    stage = check_map(make_chain("x/2 + Z", LINE, NORMAL).map.numeric())
    partition = StatePartition(stage.source, np.linspace(-8, 8, 33))
    return ComposedOperator(
        (make_operator(stage, partition, partition_noise(stage, [(np.linspace(-6, 6, 49),)])),)
    )


def test_rate_bounds_enclose_spectral_radius(ar1_operator):
    one = np.ones(ar1_operator.partition.size)
    assert 0.5 < prove_growth_condition(ar1_operator, Interval.of(one)).rate < 0.501
    assert 0.6 < prove_growth_condition(ar1_operator, Interval(one, 1.2 * one)).rate < 0.601
    assert 0.48 < bound_rate_below(ar1_operator, np.pad(one[2:], 1)) < 0.5
    for psi in np.random.default_rng(4).lognormal(0, 1, (20, len(one) - 2)):
        assert bound_rate_below(ar1_operator, np.pad(psi, 1)) < 0.5


@pytest.mark.parametrize("cell", [0, 1, 17, -2, -1])
@pytest.mark.parametrize("invalid", [0.3, 0.0, -1.0, np.inf, np.nan])
def test_growth_condition_rejects_one_invalid_value(ar1_operator, cell, invalid):
    phi = np.ones(ar1_operator.partition.size)
    phi[cell] = invalid
    with pytest.raises(
        NotProved, match="growth condition" if invalid == 0.3 else "positive and finite"
    ):
        prove_growth_condition(ar1_operator, Interval.of(phi))


@pytest.mark.parametrize(
    ("cell", "invalid"), [(0, 1), (-1, 1), (5, -1), (5, np.inf), (slice(None), 0)]
)
def test_invalid_psi_is_rejected(ar1_operator, cell, invalid):
    psi = np.pad(np.ones(ar1_operator.partition.size - 2), 1)
    psi[cell] = invalid
    with pytest.raises(NotProved, match="ψ must be"):
        bound_rate_below(ar1_operator, psi)


def test_bound_multiple_uses_lower_bound_of_phi():
    phi = Interval(np.array([1.0, 3.0, 3.0]), np.full(3, 4.0))
    drift = ProvedDrift(phi, 0.5, np.zeros(3), np.array([False, True, True]))
    assert Fraction(1, 3) <= drift.bound_multiple(np.array([9.0, 1.0, 0.5])) < 0.33334


@pytest.mark.parametrize("formula", [1 + sp.sqrt(X), 1 + X**-2, 2 + sp.log(X) ** 2, X**2 - 1])
def test_user_drift_must_be_defined_and_positive(ar1_operator, formula):
    with pytest.raises(NotProved, match="defined and positive"):
        enclose_user_drift(ar1_operator, formula)
