"""Measures on nodes, the smoothing by a stage and the kernel's costs, against quadrature."""

from fractions import Fraction
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pytest
import sympy as sp

from symbounds import verify
from symbounds.certify.contraction.batches import partition_noise
from symbounds.certify.contraction.kernel import (
    DiscretizedKernel,
    StageKernel,
    compute_kernel_arrays,
)
from symbounds.certify.contraction.nodes import Nodes
from symbounds.certify.contraction.partition import StatePartition, TailWeight
from symbounds.certify.contraction.smoothing import StageSmoothing, compute_smoothing_arrays
from symbounds.chain.stage import to_standard_form
from symbounds.expressions.domain import Domain
from symbounds.interval.growth import TailOrder
from symbounds.search.contraction.floats import compile_stage_expression

LINE, NORMAL = "(-oo, oo)", "Z~Normal(0, 1)"
WIDE, NARROW, UNIT = np.linspace(-5, 5, 81), np.linspace(-1, 1, 17), np.linspace(1e-9, 1 - 1e-9, 21)
# A chain, the edges of its cells, and the edges of each continuous noise.
CASES = {
    "linear": (("-x/2 + Z", LINE, NORMAL), np.linspace(-2, 2, 17), [WIDE]),
    "heavy noise tails": (("x + Z", LINE, NORMAL), np.linspace(-2, 2, 17), [1.5 * NARROW]),
    "curved": (("3*sin(2*x) + 4*Z", LINE, NORMAL), np.linspace(-3, 3, 61), [WIDE]),
    "scale": (("x*exp(Z)", "(0, oo)", NORMAL), np.geomspace(0.2, 8, 31), [WIDE[::2]]),
    "outer kinks": (
        ("min(1, max(0, 2*(x + U)))", "[0, 1]", "U~Uniform(-1/3, 1/3)"),
        np.linspace(0, 1, 21),
        [UNIT],
    ),
    "outer square": (("(x + U)^2", "[0, oo)", "U~Uniform(0, 1)"), np.linspace(0, 4, 21), [UNIT]),
    "kink at an edge": (("abs(x) + 3*Z", LINE, NORMAL), np.linspace(-2, 2, 9), [WIDE]),
    "kink in the noise": (("x/2 + max(Z, 0)", LINE, NORMAL), np.linspace(-2, 2, 9), [WIDE + 0.03]),
    "jump in the noise": (("x/2 + sign(Z)", LINE, NORMAL), np.linspace(-2, 2, 9), [NARROW + 0.03]),
    "fold": (("x/2 + Z^2", LINE, NORMAL), np.linspace(-2, 4, 13), [WIDE[::4] + 0.25]),
    "a branch without noise": (
        ("x/2 + B*E", "[0, oo)", "B~Bernoulli(1/3);E~Exponential(1)"),
        np.linspace(0, 4, 9),
        [np.linspace(1e-9, 9, 40)],
    ),
    "two noises": (
        ("x*U + U*V", "[0, oo)", "U~Uniform(0, 1);V~Uniform(0, 1)"),
        np.linspace(0, 2, 9),
        [UNIT[::4], UNIT[::4]],
    ),
}


class Case:
    def __init__(self, make_chain, chain, edges, noise_edges):
        self.stage, _ = to_standard_form(make_chain(*chain).map.numeric())
        weights = TailWeight(TailOrder(), edges[0]), TailWeight(TailOrder(), edges[-1])
        self.partition = StatePartition(self.stage.source, edges, weights)
        self.noise = partition_noise(self.stage, [(e,) for e in noise_edges])
        count = 18_000 if len(self.stage.continuous) == 1 else 180
        samples = (
            d.make_stratified_sample(count if w in self.stage.continuous else 3)
            for w, d in self.stage.noise
        )
        self.sample = [axis.ravel() for axis in np.meshgrid(*samples)]
        self.quadrature_error = 4 / count
        size = self.partition.size
        self.functions = [np.ones(size), *np.eye(size)[:: 1 + size // 12], np.eye(size)[-1]]

    def compute_images(self, x):
        return compile_stage_expression(self.stage, self.stage.f)(x, *self.sample)

    def compute_norms(self, points, masses):
        """Return ‖ν‖_h for each of `functions`, where ν has `masses` at `points`."""
        edges, order = self.partition.edges, np.argsort(points)
        cdf = np.abs(masses[order].cumsum())[:-1]
        integral = np.insert((cdf * np.diff(points[order])).cumsum(), 0, 0)
        by_cell = np.diff(np.interp([-np.inf, *edges, np.inf], points[order], integral))
        return np.array(self.functions) @ by_cell

    def make_kernel(self, points, order):
        nodes = Nodes(self.partition, points)
        arrays = compute_kernel_arrays(self.stage, nodes, nodes, self.noise, order)
        return StageKernel(nodes, nodes, arrays)

    def make_smoothing(self):
        arrays = compute_smoothing_arrays(self.stage, self.partition, self.partition, self.noise)
        return StageSmoothing(self.partition, *arrays)


@pytest.fixture(params=CASES)
def case(request, make_chain):
    return Case(make_chain, *CASES[request.param])


def test_smoothing_bounds_second_differences(case):
    """|G(x − d) − 2G(x) + G(x + d)| ≤ 2d·slope + d²·curvature, for the worst test function."""
    edges, smoothing = case.partition.edges, case.make_smoothing()
    bounds = np.array([smoothing.bound_derivatives(h) for h in case.functions])
    for index in range(1, len(edges) - 1, 1 + len(edges) // 10):
        x, d = edges[index], min(np.diff(edges)[index - 1 : index + 1]) * 0.9
        images = [case.compute_images(x + offset) for offset in (-d, 0, d)]
        masses = np.repeat([1, -2, 1], len(images[0])) / len(images[0])
        slope, curvature = bounds[:, :, index : index + 2].max(axis=2).T
        expected = case.compute_norms(np.concatenate(images), masses)
        assert np.all(expected <= 2 * d * slope + d * d * curvature + case.quadrature_error)


def test_smoothing_of_normal_noise_is_tight(make_chain):
    """For G(−x/2 + Z), the supremum of the second derivative is E|Z|/4."""
    case = Case(make_chain, CASES["linear"][0], np.linspace(-9, 9, 17), [WIDE])
    slope, curvature = (d[1:-1] for d in case.make_smoothing().bound_derivatives(np.ones(18)))
    assert np.all(slope < 2e-6) and np.all(abs(curvature * np.sqrt(8 * np.pi) - 1.05) < 0.05)


@pytest.mark.parametrize(("order", "node_count"), [(1, 40), (2, 40), (2, 7), (2, 500)])
def test_costs_bound_the_error_of_one_stage(case, order, node_count):
    points = np.linspace(*case.partition.edges[[0, -1]], node_count)[1:-2]
    kernel, one = case.make_kernel(points, order), np.ones(case.partition.size)
    costs = np.array([kernel.bound_costs(h) for h in case.functions])
    assert np.isfinite(costs).all()
    for index in (0, len(points) // 3, len(points) - 1):
        image = kernel.push_forward(np.eye(len(points))[index], 1.0)
        y = case.compute_images(points[index])
        support, masses = np.append(y, points), np.append(np.full(len(y), 1 / len(y)), -image)
        norms = case.compute_norms(support, masses)
        assert np.all(norms <= costs[:, index] + case.quadrature_error)
        if order == 2:
            assert (
                norms[0]
                <= kernel.bound_costs(3 * one, (one, 0 * one))[index] + case.quadrature_error
            )
            for frequency, phase in product((1e-3, 1, 4), (0, 1, 2)):
                error = abs(np.sin(frequency * support + phase) @ masses) / frequency
                cost = kernel.bound_costs(one, (0 * one, frequency * one))[index]
                assert error <= cost + case.quadrature_error


@pytest.mark.parametrize(
    ("f", "node_count", "noise_count", "curvature", "expected"),
    [
        ("U", 2, 200, 1.0, 1 / 12),  # the variance that two nodes add
        ("U", 2001, 2, 1.0, 1 / 24),  # the variance that one noise cell removes
    ],
)
def test_second_order_cost_is_tight(make_chain, f, node_count, noise_count, curvature, expected):
    """The test function is y²/2, whose slope is at most 1."""
    edges, noise = np.linspace(0, 1, 3), [np.linspace(1e-12, 1 - 1e-12, noise_count)]
    case = Case(make_chain, (f, "[0, 1]", "U~Uniform(0, 1)"), edges, noise)
    kernel, one = case.make_kernel(np.linspace(0, 1, node_count), 2), np.ones(4)
    assert expected <= kernel.bound_costs(one, (0 * one, curvature * one))[0] < 1.01 * expected


def test_cost_includes_bias_of_the_mean(make_chain):
    """On the only cell, U² is replaced by 1/4. The test function is y."""
    case = Case(
        make_chain, ("U^2", "[0, 1]", "U~Uniform(0, 1)"), UNIT.round()[[0, -1]], [UNIT[::20]]
    )
    kernel, one = case.make_kernel(np.linspace(0, 1, 5), 2), np.ones(3)
    assert 1 / 3 - 1 / 4 <= kernel.bound_costs(one, (0 * one, 0 * one))[0] < 0.3


@pytest.mark.parametrize("order", [1, 2])
def test_cost_includes_rounding_of_probabilities(make_chain, order):
    """Every image is the node 0 or the node 1, so the only error is the rounding of 1/3 and 2/3."""
    stage, _ = to_standard_form(make_chain("B", "[0, 2]", "B~Bernoulli(1/3)").map.numeric())
    nodes = Nodes(StatePartition(stage.source, np.array([0.0, 2.0])), np.arange(3.0))
    arrays = compute_kernel_arrays(stage, nodes, nodes, partition_noise(stage, []), order)
    kernel = StageKernel(nodes, nodes, arrays)
    error = abs(Fraction(kernel.push_forward(np.eye(3)[0], 1.0)[0]) - Fraction(2, 3))
    assert 0 < error <= kernel.bound_costs(np.ones(3))[0] < 1e-13


def test_cost_includes_masses_stored_as_zero(make_chain):
    """The image of the mass at the node 0 is stored as 0, which moves it to the pivot 1."""
    stage, _ = to_standard_form(make_chain("B", "[0, 2]", "B~Bernoulli(1/3)").map.numeric())
    nodes = Nodes(StatePartition(stage.source, np.array([0.0, 2.0])), np.arange(3.0))
    arrays = compute_kernel_arrays(stage, nodes, nodes, partition_noise(stage, []), 1)
    kernel = DiscretizedKernel((StageKernel(nodes, nodes, arrays),))
    image, weights = kernel.push_forward(np.array([1e-290, 0, 0]), 1e-290)
    assert image.tolist() == [0, 1e-290, 0]
    assert 2e-290 / 3 <= weights @ kernel.bound_costs([np.ones(3)]) < 1e-270


def test_version_1_certificate_with_a_point_mass_limit_verifies():
    """U·x² tends to 0, the first node. The claimed mean has no error but that of underflow."""
    lower, upper = verify(Path(__file__).parents[2] / "data/version-1/point-mass-limit.json").mean
    assert -1e-268 < lower <= 0 <= upper < 1e-268


def test_version_1_certificate_of_independent_draws_verifies():
    """The map of ar1 at c = 0 ignores the state. The claimed constants are near underflow."""
    bound = verify(Path(__file__).parents[2] / "data/version-1/independent-draws.json")
    assert [distance.constant for distance in bound.distances.values()] == [0, 0]


@pytest.fixture(scope="module")
def nodes():
    partition = StatePartition(Domain(-sp.oo, sp.oo), np.linspace(-3, 3, 8))
    return Nodes(partition, np.linspace(-2.9, 2.9, 200))


def test_cdf_enclosure_and_integrals(nodes):
    random = np.random.default_rng(5)
    v = [Fraction(mass) for mass in random.lognormal(0, 3, 200) * random.choice([-1, 1], 200)]
    v[77] -= sum(v)
    rounded = np.array(v, float)
    result = nodes.enclose_cdf(rounded, np.abs(rounded))
    exact = np.cumsum(v)[:-1]
    assert np.all(result.lo <= exact) and np.all(exact <= result.hi)
    assert np.all(result.hi - result.lo < 1e-12 * np.abs(rounded).sum())
    density, points = result.magnitude, np.array([Fraction(p) for p in nodes.points])
    heights, cost = np.array([Fraction(d) for d in density]), nodes.compute_cost(density)
    assert nodes.integrate_lower(density) / (area := heights @ np.diff(points)) > 1 - 1e-12
    assert float(nodes.integrate_lower(density)) <= area
    for cell, endpoints in enumerate(pairwise(map(Fraction, nodes.partition.edges)), 1):
        area = heights @ np.diff(np.clip(points, *endpoints))
        assert area <= cost[cell] < area * (1 + 1e-12)


@pytest.mark.parametrize("x", ["-2.99", "1/3", "3/7 + 1/1000", "3/7 - 1/1000", "2.95"])
def test_discretize_point_bounds_displacement(nodes, x):
    mass, cost = nodes.discretize_point(sp.Rational(sp.sympify(x, rational=True)))
    endpoints = np.array([float(sp.sympify(x)), mass @ nodes.points])
    for cell, (a, b) in enumerate(pairwise(nodes.partition.edges), 1):
        assert np.ptp(np.clip(endpoints, a, b)) <= cost[cell] < 0.1
