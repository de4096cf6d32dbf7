"""The second-order lemmas, against exact arithmetic, closed forms and Gauss-Legendre quadrature."""

from bisect import bisect
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
import sympy as sp
from flint import acb, arb
from scipy import stats

from symbounds.certify.contraction.batches import iterate_batches, partition_noise
from symbounds.certify.contraction.drift import bound_rate_below, prove_growth_condition
from symbounds.certify.contraction.expansion import bound_tail_line, expand_boxes
from symbounds.certify.contraction.majorants import LineMajorants
from symbounds.certify.contraction.noise import make_noise_cells
from symbounds.certify.contraction.operator import (
    ComposedOperator,
    StageOperator,
    compute_operator_arrays,
)
from symbounds.certify.contraction.partition import StatePartition, TailWeight, select_smaller
from symbounds.certify.contraction.schema import MAX_ARRAY_LENGTH
from symbounds.chain.stage import X, to_standard_form
from symbounds.errors import NotProved
from symbounds.expressions.domain import Domain
from symbounds.interval.arrays import Interval, ignore_float_errors
from symbounds.interval.boxes import Tail
from symbounds.interval.growth import CONSTANT_ORDER, TailOrder
from symbounds.interval.taylor import AffineForm, make_mean_value_form
from symbounds.search.contraction import perron
from symbounds.search.contraction.losses import estimate_losses

LINE, NORMAL = "(-oo, oo)", "Z~Normal(0, 1)"
CONSTANT_WEIGHTS = TailWeight(), TailWeight()


@pytest.fixture
def make_stage(make_chain):
    return lambda *chain: to_standard_form(make_chain(*chain).map.numeric())[0]


def make_operator(stage, edges, noise_edges, weights=CONSTANT_WEIGHTS):
    partition = StatePartition(stage.source, edges, weights)
    noise = partition_noise(stage, [(e,) for e in noise_edges])
    arrays = compute_operator_arrays(stage, partition, partition, noise)
    return StageOperator(stage, partition, partition, arrays)


def interpolate_function(function, edges):
    return np.pad(function(np.stack([edges[:-1], edges[1:]])), ((0, 0), (1, 1)))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("kind", ["affine", "convex", "concave", "random", "huge", "subnormal"])
def test_majorants_hold_in_exact_arithmetic(kind, sign):
    random = np.random.default_rng(0)
    edges = np.cumsum(random.lognormal(0, 2, 41))
    x = np.stack([edges[:-1], edges[1:]])
    h = {
        "affine": x / 3,
        "convex": x**2,
        "concave": np.sqrt(x),
        "random": random.lognormal(0, 3, x.shape),
        "huge": 1.7e308 * random.integers(0, 2, x.shape),
        "subnormal": 5e-324 * random.integers(0, 9, x.shape),
    }[kind]
    ranges = np.array([(i, j) for i in range(0, 40, 3) for j in range(i, 40)]).T
    c, m = LineMajorants(edges, *ranges).bound_lines(h, sign)
    assert np.all(sign * c >= 0)
    exact_x, exact_h = (np.vectorize(Fraction)(a) for a in (x, sign * h))
    for first, last, centre, tilt in zip(*ranges, c, m, strict=True):
        a, b, cells = exact_x[0, first], exact_x[1, last], np.s_[:, first : last + 1]
        line = Fraction(centre) + Fraction(tilt) * (2 * (exact_x[cells] - a) / (b - a) - 1)
        assert np.all(exact_h[cells] <= line)
        assert centre <= exact_h[cells].max()
        if kind == "affine":
            assert (line - exact_h[cells]).max() < 1e-10 * b


@pytest.mark.parametrize(
    ("noise", "reference", "edges"),
    [
        (NORMAL, stats.norm(), [-30, -6, -2, -1.7, -0.1, 0.2, 0.3, 1, 1.001, 9]),
        (NORMAL, stats.norm(), np.linspace(-4, 4, 301)),
        ("Z~Exponential(1)", stats.expon(), [1e-9, 0.1, 0.3, 1, 5, 600]),
        ("Z~Gamma(1/2, rate=1)", stats.gamma(0.5), [1e-3, 0.1, 0.11, 2, 2.2]),
        ("Z~StudentT(3)", stats.t(3), [-50, -2, -1.8, 1, 1.2, 30]),
        ("Z~Beta(5, 2)", stats.beta(5, 2), [0.01, 0.3, 0.32, 0.9, 0.999]),
    ],
)
def test_cell_moments_enclose_quadrature(make_stage, noise, reference, edges):
    ((_, distribution),) = make_stage("x/2 + Z", LINE, noise).noise
    edges = np.array(edges, float)
    moments = make_noise_cells(distribution, (edges,))[1].moments
    nodes, weights = np.polynomial.legendre.leggauss(200)
    for cell, (a, b) in enumerate(pairwise(edges)):
        w = a + (b - a) * (nodes + 1) / 2
        p = weights * reference.pdf(w) / (weights @ reference.pdf(w))
        assert moments.mean.lo[cell] <= p @ w <= moments.mean.hi[cell]
        assert abs(p @ w - moments.centre[cell]) <= moments.bias[cell]
        assert p @ (w - p @ w) ** 2 <= moments.variance[cell]
        assert p @ np.abs(w - moments.centre[cell]) <= moments.deviation[cell]
    assert np.min(moments.bias / np.diff(edges)) < 1e-3


def make_random_map(seed):
    """Return a map of x and the normal noises Z and V, as text."""
    random = np.random.default_rng(seed)
    terms = ["x*Z", "sin(x + Z)", "tanh(x)*Z", "sqrt(1 + x^2)*Z", "x^2", "Z^2", "exp(x*Z/3)"]
    terms += [
        "max(x, Z)",
        "abs(x - 1/3)*Z",
        "min(x + Z, 1)",
        "x*Z*V",
        "cos(x*V)",
        "x*sign(Z - 1/7)",
    ]
    chosen = random.choice(terms, 2, replace=False)
    return "x + Z + " + " + ".join(f"({random.integers(-9, 10) or 1}/7)*{term}" for term in chosen)


def make_bounded_batch(stage, edges, noise_edges):
    partition = StatePartition(stage.source, edges)
    noise = partition_noise(stage, [(noise_edges,)] * len(stage.noise))
    return next(b for b in iterate_batches(stage, partition.pieces, noise) if not b.boxes.tails)


def integrate_boxes(stage, x, noise_edges, integrand):
    """Return E[integrand(f)·|f′|; box] for normal noises, with one row for each x."""
    count, widths = len(stage.noise), np.diff(noise_edges)[:, None]
    nodes, weights = np.polynomial.legendre.leggauss(200 if count == 1 else 12)
    w = noise_edges[:-1, None] + widths * (nodes + 1) / 2
    p, w = (weights * widths / 2 * stats.norm.pdf(w)).ravel(), w.ravel()
    evaluate = sp.lambdify([X, *dict(stage.noise)], [stage.f, stage.f.diff(X)], "numpy")
    y, slope = evaluate(*np.ix_(x, *[w] * count))
    values = integrand(y) * np.abs(slope) * np.prod(np.meshgrid(*[p] * count), axis=0)
    return values.reshape(len(x), *(len(widths), len(nodes)) * count).sum(axis=(2, 4)[:count])


@pytest.mark.parametrize("seed", range(24))
@ignore_float_errors
def test_box_expansions_enclose_quadrature(make_stage, seed):
    f = make_random_map(seed)
    stage = make_stage(f, LINE, NORMAL + ";V~Normal(0, 1)" * ("V" in f))
    random = np.random.default_rng(seed)
    edges, noise_edges = (np.sort([-2, 2, *random.uniform(-2, 2, n)]) for n in (14, 9))
    batch = make_bounded_batch(stage, edges, noise_edges)
    image, slope = batch.boxes(stage.f).range, batch.enclose_magnitude(stage.slope).range
    span = Interval(image.lo - 0.01, image.hi + 0.03)
    upper, lower, tilt, centre_m, tilt_m, error = expand_boxes(batch, slope, span, 1)
    for t in (-0.999, -0.3, 0.0, 0.999):
        x = edges[:-1] + np.diff(edges) * (t + 1) / 2
        mass, moment = (integrate_boxes(stage, x, noise_edges, g) for g in (np.ones_like, np.array))
        z_moment = 2 * (moment - span.lo * mass) / (span.hi - span.lo) - mass
        assert np.all((lower + tilt * t <= mass + 1e-14) & (mass <= upper + tilt * t + 1e-14))
        assert np.all(np.abs(z_moment - centre_m - tilt_m * t) <= error + 1e-12)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("weight", [TailOrder(k=Fraction(2, 3)), TailOrder(a=Fraction(-5, 2))])
@ignore_float_errors
def test_tail_lines_exceed_quadrature(make_stage, seed, weight):
    f, side = make_random_map(seed), (-1) ** seed
    stage = make_stage(f"{f} + {side * 20}", LINE, NORMAL + ";V~Normal(0, 1)" * ("V" in f))
    edges, noise_edges = np.linspace(-1, 1, 12), np.linspace(-1.5, 2, 11)
    batch = make_bounded_batch(stage, edges, noise_edges)
    left, right = bound_tail_line(batch, Tail(side * sp.oo, side * 3.0), weight, CONSTANT_ORDER)
    assert np.isfinite(left).any()

    def compute_weight(y):
        return np.exp(float(weight.k) * (side * y - 3)) * np.abs(y / 3) ** float(weight.a)

    for t in (0.001, 0.5, 0.999):
        exact = integrate_boxes(stage, edges[:-1] + np.diff(edges) * t, noise_edges, compute_weight)
        assert np.all(exact <= left * (1 - t) + right * t)


def test_operator_encloses_arb_quadrature_to_second_order(make_stage):
    """For h = 3 + y on [−3, 3], which contains every image."""
    stage = make_stage("x/2 + sin(x + U)/4 + U", "[-3, 3]", "U~Uniform(0, 1)")

    def compute_exact(x):
        def integrand(u, _):
            return (3 + x / 2 + (x + u).sin() / 4 + u) * (0.5 + (x + u).cos() / 4)

        return acb.integral(integrand, 0, 1).real

    gaps = []
    for count in (16, 64):
        edges = np.linspace(-3, 3, 3 * count + 1)
        operator = make_operator(stage, edges, [np.linspace(1e-12, 1 - 1e-12, count + 1)])
        h = interpolate_function(lambda y: 3 + y, edges)
        lower, upper = operator.apply_lower(h), operator.apply_upper(h)
        for cell, side in np.ndindex(3 * count // 4, 2):
            index = side, 4 * cell + 1
            assert lower[index] < compute_exact(arb(edges[4 * cell + side])) < upper[index]
        gaps.append((upper - lower).max())
    assert gaps[1] < gaps[0] / 14 < 0.002


@pytest.mark.parametrize("k", [3, 7, 11, 13])
def test_row_sums_are_rounded_outward(make_stage, k):
    """𝓛1 is exactly 1/k, and its 3,600 equal terms have correlated rounding errors."""
    noise = ";".join(f"{name}~Choice({list(range(60))}, {[1] * 60})" for name in "CD")
    operator = make_operator(make_stage(f"(x + C + D)/{k}", "[0, 60]", noise), np.r_[0.0, 60], [])
    lo, hi = (side(np.ones((2, 3)))[0, 1] for side in (operator.apply_lower, operator.apply_upper))
    assert hi - 1e-9 < float(lo) <= Fraction(1, k) <= float(hi)


@pytest.mark.parametrize(("centre", "exponent"), [(0, 0), (0, -990), (0, 1022), (1, -45)])
@ignore_float_errors
def test_operator_holds_in_exact_arithmetic_at_extreme_scales(make_stage, centre, exponent):
    """The map has a kink for each atom, some cells are one ulp wide, and h nears both limits."""
    scale, atoms = sp.S(2) ** exponent, (-1, 0, 1)
    stage = make_stage("abs(x - C/3)/2 - 1/3", "[-1, 1]", "C~Choice([-1, 0, 1])")
    domain = Domain(centre - scale, centre + scale, (True, True))
    f = centre + scale * stage.f.xreplace({X: (X - centre) / scale})
    random, scale = np.random.default_rng(1), Fraction(scale)
    edges = centre + float(scale) * np.r_[random.uniform(-0.9, 0.9, 15), -1, 1]
    edges = np.union1d(edges, np.nextafter(edges[:5], np.inf))
    operator = make_operator(replace(stage, f=f, source=domain, target=domain), edges, [])
    points = [(Fraction(edge) - centre) / scale for edge in edges]
    line = interpolate_function(lambda y: (y - centre) / float(scale) + 1, edges)

    def evaluate_linear(h, u):
        cell = bisect(points, u)
        t = (u - points[cell - 1]) / (points[cell] - points[cell - 1])
        return Fraction(h[0, cell]) * (1 - t) + Fraction(h[1, cell]) * t

    for h in (line, line * 1e-305, line * 2.0**899, random.lognormal(0, 100, line.shape)):
        lower, upper = operator.apply_lower(h), operator.apply_upper(h)
        for a, b in pairwise(points):
            for u in (a + (b - a) / 10**30, b - (b - a) / 10**30):
                images = [abs(u - Fraction(atom, 3)) / 2 - Fraction(1, 3) for atom in atoms]
                exact = sum(evaluate_linear(h, y) for y in images) / 6
                assert evaluate_linear(lower, u) <= exact <= evaluate_linear(upper, u)


def test_operator_accepts_the_longest_array_of_edges(make_stage):
    stage = make_stage("x/2 + B", "[0, 2]", "B~Bernoulli(1/2)")
    operator = make_operator(stage, np.linspace(0, 2, MAX_ARRAY_LENGTH), [])
    assert operator.apply_upper(np.ones(MAX_ARRAY_LENGTH + 1))[1:-1] == pytest.approx(0.5)


def test_mean_value_form_keeps_a_scalar_tilt():
    """g(v) = 3v at v = 2t."""
    offset = AffineForm(np.zeros(()), np.array(2.0), np.zeros(()))
    form = make_mean_value_form(Interval.of(0.0), [(Interval.of(3.0), offset, np.array(2.0))])
    assert form.tilt == 6 and form.radius < 1e-12


def test_tail_columns_bound_ratio_to_weight():
    weights = TailWeight(TailOrder(a=Fraction(3, 2))), TailWeight(TailOrder(k=Fraction(1, 2)))
    edges = np.geomspace(0.1, 9, 30)
    partition = StatePartition(Domain(sp.S.Zero, sp.oo), edges, weights)
    t = np.linspace(0, 1, 33)[:, None]
    for cell, weight in ((0, lambda y: (y / 0.1) ** -1.5), (30, lambda y: np.exp((y - 9) / 2))):
        reduce_ranges = partition.make_range_reducer(
            partition.encode_tail_range(cell, np.r_[30 - cell])
        )
        for index in range(1, 30):
            h = interpolate_function(weight, edges) * (np.arange(31) == index)
            y = edges[index - 1] * (1 - t) + edges[index] * t
            ratio = ((h[0, index] * (1 - t) + h[1, index] * t) / weight(y)).max()
            assert ratio <= reduce_ranges(h, np.maximum)[0] < 1 + 6 * (ratio - 1)


@pytest.mark.parametrize(
    "formula", [2 + sp.sin(3 * X), 1 + sp.Abs(X - 0.25), sp.exp(X**2 / 2), 2 + sp.sign(X)]
)
def test_linear_enclosure_contains_formula(formula):
    edges, formula = np.linspace(-2, 2, 24), sp.nsimplify(formula)
    enclosure = StatePartition(Domain(sp.S(-2), sp.S(2), (True, True)), edges).enclose_linear(
        formula
    )
    for t in np.linspace(0.001, 0.999, 12):
        lo, hi = ((h[0] * (1 - t) + h[1] * t)[1:-1] for h in (enclosure.lo, enclosure.hi))
        exact = sp.lambdify(X, formula)(edges[:-1] + np.diff(edges) * t)
        assert np.all((lo > 0) & (lo <= exact + 1e-14) & (exact <= hi + 1e-14))
        assert np.median(hi / lo) < 1.06


def test_select_smaller_keeps_whole_lines():
    a, b = np.array([[0.0, 5.0], [4.0, 0.0]]), np.array([[3.0, 1.0], [2.0, 1.0]])
    assert select_smaller(a, b).tolist() == [[0, 1], [4, 1]]
    assert select_smaller(np.array([4.0, 0.5]), b).tolist() == [3, 0.5]


def solve_rates(operator, tolerance):
    """Return φ, its proved rate, the proved rate floor, and the masses that guide the iteration."""
    masses = np.exp(-np.abs(perron.compute_midpoints(operator.partition)))
    masses[[0, -1]] = 0
    masses /= masses.sum()
    phi, _ = perron.solve_upper_vector(operator, np.ones((2, len(masses))), masses, 60, tolerance)
    psi, _ = perron.solve_lower_vector(operator, phi, 40, tolerance)
    rate = prove_growth_condition(operator, Interval.of(phi)).rate
    return phi, rate, bound_rate_below(operator, psi), masses


@ignore_float_errors
def test_slow_queue_keeps_its_spectral_gap(make_stage):
    """The M/D/1 queue at load 0.9, whose spectral radius is min E exp(k(S − 10/9))."""
    stage = make_stage("max(0, x + S - 10/9)", "[0, oo)", "S~Exponential(1)")
    weights = TailWeight(), TailWeight(TailOrder(k=Fraction(1, 10)), 1.0)
    noise, gap = -3 * np.log(np.linspace(1 - 1e-9, 1e-3, 50)), 1 - np.exp(-1 / 9) / 0.9
    operator = make_operator(stage, np.linspace(0, 100, 701), [noise], weights)
    _, rate, rate_floor, _ = solve_rates(ComposedOperator((operator,)), gap / 200)
    assert 0.97 * gap < 1 - rate < gap < 1 - rate_floor < 1.15 * gap


@ignore_float_errors
def test_losses_predict_excess_rate(make_stage):
    """A Langevin step whose spectral radius is 0.983202, by a separate fine discretization."""
    stage = make_stage("x - (x + tanh(x))/100 + sqrt(2)/10*Z", LINE, NORMAL)
    weights = tuple(TailWeight(TailOrder(k=Fraction(1, 2)), threshold) for threshold in (-1.0, 1.0))
    noise = np.linspace(-6, 6, 41)
    operator = make_operator(stage, np.linspace(-6, 6, 301), [noise], weights)
    composed = ComposedOperator((operator,))
    phi, rate, rate_floor, masses = solve_rates(composed, 1e-5)
    assert 0.9827 < rate_floor < 0.983202 < rate < 0.9837
    (sensitivity,) = perron.compute_sensitivities(composed, composed.pull_back(phi), masses, 24)
    losses = estimate_losses(operator, [(noise,)], phi, operator.apply_upper(phi), sensitivity)
    parts = [losses.source.sum(), losses.target.sum(), losses.noise[0][0].sum()]
    assert 0.5 < sum(parts) / (rate - 0.983202) < 2 and max(parts) < 3 * min(parts)


def test_growth_condition_checks_both_edges_and_tail_coefficients(make_stage):
    stage, edges = make_stage("x/2 + Z", LINE, NORMAL), np.linspace(-8, 8, 33)
    operator = ComposedOperator((make_operator(stage, edges, [np.linspace(-6, 6, 49)]),))
    assert 0.5 < prove_growth_condition(operator, Interval.of(np.ones((2, 34)))).rate < 0.5001
    for side in (0, 1):
        for cell, value, message in (
            (9, 0.3, "growth"),
            (9, 0, "positive"),
            (-1, 2, "coefficients"),
        ):
            phi = np.ones((2, 34))
            phi[side, cell] = value
            with pytest.raises(NotProved, match=message):
                prove_growth_condition(operator, Interval.of(phi))


def test_weight_of_bounded_fraction_is_finite_on_wide_boxes(make_stage):
    """Factoring f expands the denominator 1 + u², and that enclosure contains 0."""
    stage = make_stage("x/2 + (x/2 + Z)^2/(1 + (x/2 + Z)^2)", LINE, NORMAL)
    batch = make_bounded_batch(stage, np.array([-9.0, 1.0, 9.0]), np.array([-5.0, 0.0, 5.0]))
    line = bound_tail_line(batch, Tail(sp.oo, 2.0), TailOrder(a=Fraction(1)), CONSTANT_ORDER)
    assert np.isfinite(line).all()
