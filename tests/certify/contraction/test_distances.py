"""Upper and lower bounds on each step's distance, against exact distances."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
import sympy as sp
from flint import arb
from scipy import special, stats

from symbounds import load
from symbounds.certify.contraction import check
from symbounds.certify.contraction.checker import _bound_mean_slope
from symbounds.certify.contraction.distances import (
    bound_oscillation_below,
    bound_steps,
    bound_total_variation_above,
    bound_wasserstein_below,
    enclose_stationary_mean,
)
from symbounds.certify.contraction.drift import prove_growth_condition
from symbounds.certify.contraction.enclosures import discretize_kernel, enclose_operator
from symbounds.certify.contraction.nodes import Nodes
from symbounds.certify.contraction.orbit import Orbit, compute_orbits
from symbounds.certify.contraction.partition import StatePartition, TailWeight
from symbounds.certify.contraction.powers import OperatorPowers, PowerIteration, evaluate_costs
from symbounds.certify.contraction.witness import Grid, Witness
from symbounds.chain.hypotheses import check_map, split_into_stages
from symbounds.chain.problem import Problem
from symbounds.chain.stage import X
from symbounds.expressions.domain import Domain
from symbounds.interval.arrays import Interval
from symbounds.interval.growth import TailOrder


def check_witness(chain, start, against, witness):
    return check(Problem.of(chain.map, start, against), witness)


def compute_gaussian_distances(c, variance, x, y, n):
    """Return W and TV to y or the limit, after n steps of X′ = cX + Normal(0, variance) from x."""
    limit = np.sqrt(variance / (1 - c**2))
    shift, sd = abs(c**n * (x - (y or 0))), limit * np.sqrt(1 - c ** (2 * n))
    if y is not None:
        return shift, special.erf(shift / sd / np.sqrt(8))
    gap = limit**2 * c ** (2 * n) / (limit + sd)  # limit − sd
    with np.errstate(all="ignore"):
        w = shift * special.erf(shift / gap / np.sqrt(2))
        w += 2 * gap * stats.norm.pdf(shift / gap)
    if 0 < shift < 1e-6:  # to first order in the shift
        return w, shift / limit / np.sqrt(2 * np.pi)
    z = np.linspace(-9, 9, 4001) * limit + shift / 2
    difference = stats.norm.cdf(z, shift, sd) - stats.norm.cdf(z, 0, limit)
    return w, difference.max() - difference.min()


def assert_bounds_hold(proved, compute_exact, tolerance, step_count=60):
    """Assert every bound against compute_exact(n) = (W, TV). Return the exact step counts."""
    counts = []
    exact = np.array([compute_exact(n) for n in range(1, step_count + 1)]).T
    for result, distances in zip((proved.wasserstein, proved.total_variation), exact, strict=True):
        assert np.all(distances <= result.constant * result.rate ** np.arange(1, step_count + 1))
        assert all(d <= upper for d, upper in zip(distances, result.by_step, strict=False))
        assert all(lo <= d for d, lo in zip(distances, result.floor_by_step, strict=False))
        counts.append(np.count_nonzero(distances >= tolerance) + 1)
        assert result.steps_floor <= counts[-1] <= result.steps <= len(result.by_step)
    return counts


@pytest.mark.parametrize(
    ("c", "start", "against", "nodes", "stationary", "horizon"),
    [
        (0.5, 3, None, np.linspace(-6, 6, 241), stats.norm(0, 1.15), 30),
        (0.5, 3, None, np.linspace(-6, 6, 241), stats.norm(3, 0.01), 30),  # π̃ is the start
        (0.5, 3, None, np.linspace(-6, 6, 241), stats.norm(-3, 1.15), 30),
        (-0.5, 3, None, np.linspace(-6, 6, 241), stats.norm(2, 1.15), 2),
        (0.5, 7, None, np.linspace(-6, 6, 241), stats.norm(0, 1.15), 2),
        (0.5, 30, None, np.linspace(-4, 4, 161), stats.norm(0, 1.15), 30),  # far from every node
        (0.5, 3, -30, np.linspace(-4, 4, 161), None, 30),
        (0.5, 30, -30, np.linspace(-0.1, 0.1, 3), None, 2),
        (0.5, 3, -3, np.array([-3.0, 3.0]), None, 30),
        (0.1, 30, -30, np.array([-30.0, 0.0, 30.0]), None, 30),  # one step merges the copies
        (0.5, 1, 0, np.linspace(-6, 6, 241), None, 3),
    ],
)
@pytest.mark.parametrize("order", [1, 2])
def test_inaccurate_witness_gives_valid_bounds(
    make_chain, c, start, against, nodes, stationary, horizon, order
):
    chain = make_chain(f"{c}*x + Z", "(-oo, oo)", "Z~Normal(0, 1)")
    noise, masses = ((np.linspace(-7, 7, 281),),), np.zeros(0)
    if stationary:
        masses = stationary.pdf(nodes) / stationary.pdf(nodes).sum()
    grid = Grid(np.linspace(-40, 40, 9), (TailWeight(), TailWeight()), noise, nodes, noise)
    witness = Witness((grid,), np.ones(10), None, masses, horizon, order=order)
    proved = check_witness(chain, start, against, witness)
    assert_bounds_hold(proved, lambda n: compute_gaussian_distances(c, 1, start, against, n), 0.01)
    assert against is not None or proved.mean[0] <= 0 <= proved.mean[1]


@pytest.mark.parametrize("against", [None, -1])
def test_bounds_hold_for_nonzero_centre(make_chain, against):
    """For φ = 9 + x² the ratio is (40 + x²)/(72 + 8x²), which is 5/9 at 0."""
    chain = make_chain("x/2 + Z", "(-oo, oo)", "Z~Normal(0, 1)")
    noise, nodes = ((np.linspace(-7, 7, 141),),), np.linspace(-11, 1, 241)
    weights = tuple(TailWeight(TailOrder(a=Fraction(2)), threshold) for threshold in (-20.0, 20.0))
    grid, masses = (
        Grid(np.linspace(-40, 40, 801), weights, noise, nodes, noise),
        stats.norm.pdf(nodes, -5),
    )
    witness = Witness((grid,), 9 + X**2, None, masses / masses.sum(), 30, centre=sp.S(5))
    proved = check_witness(chain, 3, against, witness)
    assert_bounds_hold(proved, lambda n: compute_gaussian_distances(0.5, 1, 3, against, n), 0.01)
    assert 5 / 9 < proved.drift.rate < 0.62 and (against or proved.mean[0] <= 0 <= proved.mean[1])
    state, _, _ = min(proved.drift.profile, key=lambda sample: sample[1])
    assert abs(state) < 0.3


def test_two_stages_enclose_gaussian_distances(make_chain):
    chain = make_chain("(x + 3*Y)/2 + 2*Z", "(-oo, oo)", "Y~Normal(0, 1);Z~Normal(0, 1)")
    bound = chain.bound(9, method="search", effort="low")
    assert len(bound.witnesses["search"].factorization) == 2
    assert_bounds_hold(bound, lambda n: compute_gaussian_distances(0.5, 6.25, 9, None, n), 0.01)


def test_mean_slope_covers_tails_and_all_stages(make_chain):
    """The slopes are 2 and 3·tanh²(u)/2, which approaches 3/2 only on the tails."""
    f = "(3*(2*x + Y) - 3*tanh(2*x + Y))/2 + Z"
    step = check_map(make_chain(f, "(-oo, oo)", "Y~Uniform(0, 1/9);Z~Normal(0, 1)").map.numeric())
    stages, edges = split_into_stages(step), np.array([-0.1, 0.0, 0.1])
    noise = ((np.array([1e-9, 1 - 1e-9]),),), ((np.array([-7.0, 7.0]),),)
    grids = tuple(Grid(edges, (TailWeight(),) * 2, cells, edges, cells) for cells in noise)
    witness = Witness(grids, np.ones(4), None, np.zeros(0), 2)
    assert 3 <= _bound_mean_slope(enclose_operator(stages, grids), witness) < 3.001


@pytest.mark.parametrize("against", [None, 0])
def test_far_start_stops_the_powers_early(make_chain, monkeypatch, against):
    """φ = exp(2x) has the rate 0.51, so its geometric bound from 100 needs about 300 steps."""
    lengths = []

    def record_lengths(kernel, initial, powers, target):
        lengths.extend(len(p.rows) for p in powers)
        return compute_orbits(kernel, initial, powers, target)

    monkeypatch.setattr("symbounds.certify.contraction.checker.compute_orbits", record_lengths)
    chain = make_chain("max(0, x - 2*B)", "[0, oo)", "B~Bernoulli(1/2)")
    weights = TailWeight(), TailWeight(TailOrder(k=Fraction(2)), 110.0)
    nodes = np.arange(0.0, 101.0, 2)
    grid = Grid(np.arange(0, 120.1, 0.25), weights, (), nodes, ())
    witness = Witness((grid,), sp.exp(2 * X), None, np.eye(51)[0], 2000, order=2)
    distance = check_witness(chain, 100, against, witness).wasserstein
    counts = np.arange(51)
    exact = [stats.binom.pmf(counts, n, 0.5) @ (100 - 2 * counts) for n in range(1, 300)]
    assert distance.steps == distance.steps_floor == np.count_nonzero(np.array(exact) >= 0.01) + 1
    assert lengths[0] < 1.3 * distance.steps


def test_decaying_tail_weights_bound_first_step(make_chain):
    """On the tails no multiple of φ = 1/|x| bounds 1, so 𝓛1 is bounded separately."""
    chain = make_chain("atan(x)/2 + U", "(-oo, oo)", "U~Uniform(-1, 1)")
    noise, weight = ((np.linspace(0.01, 0.99, 9),),), TailWeight(TailOrder(a=Fraction(-1)), 0.0)
    grid = Grid(np.linspace(-3, 3, 7), (weight, weight), noise, np.linspace(-2, 2, 33), noise)
    witness = Witness((grid,), np.ones(8), None, np.zeros(0), 9)
    result = check_witness(chain, 0, "1/8", witness).wasserstein
    assert np.arctan(1 / 8) / 2 <= result.by_step[0] < 0.063


@pytest.mark.parametrize("max_step_loss", [-np.inf, 0.005], ids=["iterated", "geometric"])
def test_tables_bound_each_power(make_chain, monkeypatch, max_step_loss):
    """For x/2 + Z, 𝓛ʲ1 = 2⁻ʲ, and its test functions have the curvature 2⁻ʲ·E|Z|/2 if j ≥ 1."""
    monkeypatch.setattr("symbounds.certify.contraction.powers.MAX_STEP_LOSS", max_step_loss)
    stages = [check_map(make_chain("x/2 + Z", "(-oo, oo)", "Z~Normal(0, 1)").map.numeric())]
    noise, one = ((np.linspace(-7, 7, 48),),), np.ones((2, 10))
    grids = [
        Grid(np.linspace(-40, 40, 9), (TailWeight(),) * 2, noise, np.arange(-60, 61) / 9, noise)
    ]
    operator, kernel = enclose_operator(stages, grids), discretize_kernel(stages, grids, 2)
    drift = prove_growth_condition(operator, Interval.of(one))
    iteration = PowerIteration(operator, kernel, drift, one[0], 40)
    powers = iteration.compute_powers(one, np.inf, 1e-30)
    assert len(powers.rows) == 41 and len(powers.multiples) == (3 if max_step_loss > 0 else 41)
    exact = 0.5 ** np.arange(41)
    suprema = powers.expand_rows(powers.table.suprema[:, 4])
    assert np.all(exact <= suprema) and np.all(suprema <= 8.1 * exact)
    cost = kernel.kernels[0].bound_costs(one[0], (0 * one[0], one[0] / np.sqrt(2 * np.pi)))[60]
    assert np.all(cost * exact <= powers.expand_rows(powers.table.node_costs[:, 60]))


def make_powers(values, rate, length):
    """Return powers on one cell with φ = 1, continued geometrically to `length` powers."""
    extra = values[-1] * rate ** np.arange(1, length - len(values) + 2)
    rows = np.minimum(np.arange(length), len(values))
    factors = np.append(np.ones(len(values)), extra)
    return OperatorPowers(None, rows, factors, values, np.full(len(values), np.inf))


def make_orbit(norms, errors, values):
    columns = (np.outer(np.array(costs, float), [*values, 1]) for costs in (norms, errors))
    return Orbit(*columns, np.array(norms, float), np.array(norms, float) / 8, {})


@pytest.mark.parametrize(("orbit_length", "length"), list(product((1, 4, 9), (3, 6))))
def test_bound_steps_is_tight_for_aligned_errors(orbit_length, length):
    """On one cell, let 𝓛 be the number r and let every error increase the exact norm."""
    r, g, residual = Fraction(3, 4), 5, Fraction(1, 16)
    errors = [Fraction(k + 1, 64) for k in range(orbit_length)]
    norms = [Fraction(1)]
    for error in errors[1:]:
        norms.append(r * norms[-1] - error)
    values = g * 0.75 ** np.arange(3)
    orbit, residuals = make_orbit(norms, errors, values), np.append(values, 1) / 16
    result = bound_steps(orbit, residuals, make_powers(values, 0.75, length), 0.75, 0)
    constant = g * (1 + errors[0] + residual / (1 - r))

    def assert_tight_upper_bound(bound, exact):
        assert exact <= Fraction(float(bound)) < exact * (1 + 1e-12)

    assert_tight_upper_bound(result.constant, constant)
    assert_tight_upper_bound(result.reference_error, g * r * residual / (1 - r))
    assert (len(result.upper), len(result.error)) == (length, min(length, orbit_length))
    for n, upper in enumerate(result.upper):
        assert_tight_upper_bound(upper, constant * r**n)
    for n, error in enumerate(result.error):
        assert_tight_upper_bound(error, constant * r**n - g * norms[n])
    error = result.error / 16
    expected = np.maximum(orbit.areas[: len(error)] - error, 0)[1:]
    np.testing.assert_allclose(bound_wasserstein_below(orbit, error), expected)
    expected = np.minimum(orbit.variations[: len(error)] + error, result.upper[: len(error)] / 16)
    upper = bound_total_variation_above(orbit, result.scale(1 / 16))
    np.testing.assert_allclose(upper[: len(error)], np.minimum.accumulate(expected))


@pytest.mark.parametrize(("lag", "first_zero"), [(0, 4), (1, 3)])
def test_constant_holds_beyond_horizon(lag, first_zero):
    """The constant must hold from step 3 on, so it can use the orbit only up to step 3 − lag."""
    values, norms = np.array([1.0, 0.5, 0.25]), [1.0] * first_zero + [0.0] * 3
    orbit = make_orbit(norms, np.zeros(len(norms)), values)
    result = bound_steps(orbit, np.zeros(4), make_powers(values, 0.5, 3), 0.5, lag)
    assert 1 <= result.constant < 1.001


def test_evaluate_costs_with_infinite_values():
    costs, values = np.array([[0, 2], [np.inf, 0]]), np.array([[np.inf, 3], [0, np.inf]])
    np.testing.assert_allclose(
        evaluate_costs(costs, values), [[6, np.inf], [np.inf, 0]], atol=1e-200
    )


def test_lower_bounds_and_mean_include_error():
    """Mass 1/2 moves by 4. With error e, a mass (2 − e)/4 may have moved by 4 instead."""
    nodes = Nodes(
        StatePartition(Domain(-sp.oo, sp.oo), np.array([-9.0, 9.0])), np.arange(-4.0, 5.0)
    )
    v = np.array([0, 0.5, 0, 0, 0, -0.5, 0, 0, 0])
    for sign, error in product((1, -1), (0.0, 0.5, 3.0)):
        remaining = max(2 - error, 0)
        bound = bound_oscillation_below(nodes, sign * v, error)
        assert remaining / 4 - 1e-12 <= bound <= remaining / 4
    mean = enclose_stationary_mean(nodes, np.abs(v), 0.25, arb(3))
    assert mean == pytest.approx((1.75, 2.25), 1e-12)


@pytest.mark.parametrize(
    ("c", "against", "tolerance"),
    [(0.6, None, 0.01), (-0.6, None, 1e-12), (0.6, -1, 1e-12), (-0.6, 5, 0.01)],
)
def test_search_encloses_gaussian_distances(c, against, tolerance):
    options = {"against": against, "tolerance": tolerance, "method": "search", "effort": "low"}
    bound = load("ar1").subs(c=c).bound(2, **options)
    w, tv = assert_bounds_hold(
        bound, lambda n: compute_gaussian_distances(c, 0.75, 2, against, n), tolerance
    )
    assert bound.wasserstein.steps <= w + 2 and bound.total_variation.steps <= tv + 2
    assert bound.wasserstein.steps_floor >= min(w - 2, 9)
    assert bound.mean is None if against else bound.mean[0] <= 0 <= bound.mean[1]


@pytest.mark.parametrize(
    ("c", "start", "against"), [(0.98, 30, None), (0.98, 0, None), (-0.98, 1, None), (0.98, 1, -2)]
)
def test_slow_autoregression_is_bracketed(c, start, against):
    """From the start 0 the distances decay at the rate c², and the errors only at the rate c."""
    bound = load("ar1").subs(c=c).bound(start, against=against, method="search", effort="low")
    counts = assert_bounds_hold(
        bound, lambda n: compute_gaussian_distances(c, 0.75, start, against, n), 0.01, 450
    )
    for distance, count in zip(bound.distances.values(), counts, strict=True):
        assert 0.8 * count <= distance.steps_floor and distance.steps <= 1.25 * count
    assert against or -0.13 < bound.mean[0] <= 0 <= bound.mean[1] < 0.13


def test_queue_matches_spitzer_identity():
    """From 0 the laws increase, so W(n) = Σ_{k>n} E[Sₖ⁺]/k for the random walk S.

    Sₖ is a difference of gamma variables, which gives E[Sₖ⁺]/k in incomplete beta functions.
    """
    load_factor, k = 0.6, np.arange(1, 2000)
    p = load_factor / (1 + load_factor)
    terms = special.betainc(k, k + 1, p) - special.betainc(k + 1, k, p) / load_factor
    mean, *exact = terms[::-1].cumsum()[::-1]
    assert mean == pytest.approx(load_factor / (1 - load_factor))
    bound = load("queue").subs(load=load_factor).bound(0, method="search", effort="low")
    assert_wasserstein_is_bracketed(bound, np.array(exact), mean, 0.1)


def test_heavy_tailed_recursion_matches_its_mean(make_chain):
    """The tail index is about 1.7. From 1 the laws increase, so W(n) is a difference of means."""
    chain = make_chain("A*x + 1", "(0, oo)", "A~Uniform(0, 7/4)")
    bound = chain.bound(1, method="search", effort="low")
    assert_wasserstein_is_bracketed(bound, 7 * 0.875 ** np.arange(1, 200), 8, 0.4)


def assert_wasserstein_is_bracketed(bound, exact, mean, mean_width):
    distance, count = bound.wasserstein, np.count_nonzero(exact >= 0.01) + 1
    assert np.all(distance.floor_by_step <= exact[: len(distance.floor_by_step)])
    assert np.all(exact[: distance.steps] <= distance.by_step)
    assert 0.9 * count <= distance.steps_floor <= count <= distance.steps <= 1.1 * count
    assert bound.mean[0] <= mean <= bound.mean[1] < bound.mean[0] + mean_width
