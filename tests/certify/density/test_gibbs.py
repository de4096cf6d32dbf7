"""Two-block Gibbs samplers, against closed forms and matrix powers."""

import json
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

import symbounds
from symbounds.certify.density.gibbs import check_gibbs
from symbounds.certify.density.gibbs.cells import Grid
from symbounds.certify.density.gibbs.checker import bound_log_evidence, bound_steps
from symbounds.certify.density.gibbs.components import (
    bound_expectation,
    build_sum_components,
    list_terms,
)
from symbounds.certify.density.gibbs.model import TOTAL, build_model
from symbounds.certify.density.witness import Witness
from symbounds.chain.problem import Problem
from symbounds.errors import NotProved
from symbounds.interval.arrays import Interval
from symbounds.interval.taylor import Jet
from symbounds.io.step_file import parse_step_fields
from symbounds.search.density.gibbs import propose_gibbs

REFERENCE = json.loads((Path(__file__).parents[2] / "data/sampler_reference.json").read_text())
POSITIVE = "(0, oo)"
# Each is the autoregression x ↦ x/2 + Normal(0, √¾), with invariant law Normal(0, 1).
SINGLE_NORMAL = "y ~ Normal(x, 1)\nx ~ Normal(y/2, sqrt(1/2))"
NORMAL_SUM = "y ~ Normal(x, 2, size=4)\nx ~ Normal(mean(y)/2, sqrt(1/2))"


def make_problem(step, domain="R", start=1, against=None, **parameters):
    fields = {"state": "x", "domain": domain, "step": step, "parameters": parameters}
    return Problem.of(parse_step_fields(fields), start, against)


def prove_distance(problem):
    witness = propose_gibbs(problem, "normal", lambda *_: None)
    return check_gibbs(problem, witness).total_variation


def make_witness(state, latent, subdivision=1, resolution=10, step_count=10):
    grids = {"state": list(map(float, state)), "latent": list(map(float, latent))}
    settings = {"subdivision": subdivision, "resolution": resolution, "block_count": 8}
    return Witness(step_count=step_count, grids=grids, settings=settings)


def compute_normal_distances(start, against, count):
    points, distances = np.linspace(-12, 12, 48001), []
    for n in range(1, count + 1):
        distributions = [
            (0, 1) if x is None else (x / 2**n, np.sqrt(1 - 4.0**-n)) for x in (start, against)
        ]
        first, second = (stats.norm.pdf(points, *distribution) for distribution in distributions)
        distances.append(np.trapezoid(abs(first - second), points) / 2)
    return np.array(distances)


def assert_brackets(lower, expected, upper):
    assert np.all(np.array(lower) <= expected + 1e-7)
    assert np.all(expected <= np.array(upper) + 1e-7)


def test_upper_bound_counts_differences_inside_a_cell():

    witness = make_witness(np.linspace(-6, 6, 121) + 0.05, [-9, 9], 3000, step_count=1)
    bounds = bound_steps(make_problem(SINGLE_NORMAL, start=3, against=-3), witness)
    assert bounds.upper[0] - bounds.lower[0] > bounds.deficit + 0.01
    assert_brackets(bounds.lower, compute_normal_distances(3, -3, 1), bounds.upper)


def test_binomial_latents_of_different_sizes_add_up():
    listed = "z ~ Binomial(n, x)\nx ~ Beta(1 + sum(z), 1 + sum(n - z))"
    single = "z ~ Binomial(6, x)\nx ~ Beta(1 + z, 7 - z)"
    state = np.linspace(1e-6, 1 - 1e-6, 400)
    first, second = (
        bound_steps(make_problem(step, "(0, 1)", "0.1", n=[1, 2, 3]), make_witness(state, latent))
        for step, latent in ((listed, [0, 1, 0, 2, 0, 3]), (single, [0, 6]))
    )
    assert 0 < first.deficit < 0.05
    assert first.upper == pytest.approx(second.upper, abs=1e-4)
    assert first.lower == pytest.approx(second.lower, abs=1e-4)


def test_average_on_cells_encloses_exact_average():
    grid = Grid.from_edges(np.array([0.0, 0.5, 2.0]))
    jet = Jet.from_variable(grid.cells).exp()
    average = grid.enclose_average(Jet(grid.midpoints).exp().value, jet)
    expected = np.diff(np.exp([0, 0.5, 2])) / [0.5, 1.5]
    assert np.all((average.lo <= expected) & (expected <= average.hi))


def test_expectation_bound_is_sharp_for_a_parabola_and_valid_for_a_logarithm():
    mean, variance, extent = Interval.of(1.0), Interval.of(0.81), Interval.of(0.1, 1.9)
    assert bound_expectation(TOTAL**2, mean, variance, extent) == pytest.approx(1.81)
    assert bound_expectation(-sp.log(TOTAL), mean, variance, extent) >= -np.log(0.19) / 2


@pytest.mark.parametrize("tilt", [0.0, 0.4])
def test_merged_components_preserve_moments_of_the_sum(tilt):
    """Under the tilt, S is Normal(v·tilt + m, v), and B is a parabola with B″ = 1/2."""
    model = build_model(make_problem(NORMAL_SUM).numeric_chain)
    witness = make_witness([0, 1], [-16, 16] * 4, 4000)
    components = build_sum_components(model, list(list_terms(model, witness)), tilt, 2)
    means = components.means.lo
    weights = special.softmax(components.log_weights + tilt * means)
    assert weights @ means == pytest.approx(tilt, abs=1e-3)
    function = sp.lambdify(TOTAL, model.update_log_normalizer)
    expected = function(weights @ means) + 1 / 4  # Var S = 1
    assert weights @ components.log_normalizers == pytest.approx(expected, abs=1.5e-3)


def test_evidence_is_an_upper_bound():
    model = build_model(make_problem(SINGLE_NORMAL).numeric_chain)
    expected = model.log_target.enclose_points(np.zeros(1)).hi[0] + np.log(2 * np.pi) / 2
    bound = bound_log_evidence(model, make_witness(np.linspace(-2, 2, 9), [0, 1]))
    assert expected <= bound < expected + 0.05


@pytest.mark.parametrize(
    ("step", "domain", "message"),
    [
        ("y ~ Exponential(x)\nx ~ Exponential(y)", POSITIVE, r"proper.*-log\(x\)"),
        ("y ~ Normal(x, 1)\nx ~ Normal(y, 1)", "R", "not shown to be proper"),
        (
            "y ~ Normal(d*x/(x + 1), sqrt(x/(x + 1)))\nx ~ InverseGamma(3/2, sum(y^2)/2)",
            POSITIVE,
            "proper.*as x tends to 0",
        ),
        ("y ~ Normal(x/2, 1)\nx ~ Normal(y/3, 1)", "R", "incompatible.*1/2 on line 1.*1/3"),
        ("y ~ Gamma(2, rate=1 + d*x)\nx ~ Gamma(5, rate=1 + sum(y))", POSITIVE, "incompatible"),
        ("y ~ Normal(x/2 + sign(x), 1)\nx ~ Normal(y/2, 1)", "R", "jump"),
        ("y ~ Laplace(x, 1)\nx ~ Normal(y/2, 1)", "R", "kink that depends on both x and y"),
        (
            "y ~ Normal(x, 1)\nx ~ Normal(y/2 + (y - 1)/sqrt(sum((d*y - d)^2)), sqrt(1/2))",
            "R",
            "not shown to be defined for every y",
        ),
        ("z ~ Binomial(2, x)\nx ~ Beta(1 + 2*z, 5 - 2*z)", "(0, 2)", "are incompatible"),
        # The next two are compatible, because the derivatives differ only between the integers.
        ("z ~ Bernoulli(x)\nx ~ Beta(1 + z^2, 2 - z^2)", "(0, 2)", "not shown to be compatible"),
        (
            "y ~ Normal(x^2, 1)\nx ~ Bernoulli(1/(1 + exp(1/2 - y)))",
            "[0, 1]",
            "not shown to be compatible",
        ),
        ("y ~ Uniform(0, x)\nx ~ Exponential(y)", POSITIVE, "support of the draw on line 1"),
        ("y ~ Normal(x, 1)\nx ~ Exponential(y)", POSITIVE, "line 2 needs y to be positive"),
        ("y ~ Normal(x/2, 1)\nx ~ Normal(y/2, 1)", POSITIVE, "not inside the domain"),
        ("y ~ Normal(x/2 + 0*log(x), 1)\nx ~ Normal(y/2, 1)", "R", "line 1 needs x to be"),
        ("z ~ Binomial(3, x)\nx ~ Beta(1 + z, 3 - z)", "(0, 2)", "line 2 needs 3 - z"),
        ("z ~ Poisson(d*x)\nx ~ Gamma(sum(z), rate=9)", POSITIVE, r"needs sum\(z\)"),
        ("z ~ Binomial(3, x)\nx ~ Beta(1 + z, 4 - z)", "(0, 1]", "starting point 1 is outside"),
        ("y ~ Normal(x, 1)\nx ~ Normal(y/4 + x/4, 1)", "R", "depends on the previous x"),
        ("y ~ Normal(x, 1)\nz ~ Normal(y, 1)\nx ~ Normal(z/2, 1)", "R", "another draw"),
        (
            "w ~ Gamma(2, rate=(3 + (d - x)^2)/2)\nx ~ Normal(sum(w*d)/sum(w), 1/sqrt(sum(w)))",
            "R",
            "one statistic",
        ),
    ],
)
def test_reason_names_the_obstacle(step, domain, message):
    with pytest.raises(NotProved, match=message):
        prove_distance(make_problem(step, domain, d=[1, 2, 4]))


@pytest.mark.parametrize(
    ("state", "latent"),
    [([-1, 1], [1, 2]), ([1, 2], [-1, 2]), ([1, 2], [2, 1]), ([1, 2], [1]), ([2, 1], [1, 2])],
)
def test_invalid_grids_are_rejected(state, latent):
    problem = make_problem("y ~ Exponential(1 + x)\nx ~ Exponential(1 + y)", POSITIVE, against=2)
    with pytest.raises(NotProved, match="witness is invalid"):
        check_gibbs(problem, make_witness(state, latent))


@pytest.mark.parametrize("name", ["linkage", "poisson-gamma", "pumps", "schools"])
def test_gallery_sampler_brackets_reference(name):
    distance = prove_distance(Problem.of(symbounds.load(name).kernel))
    expected = REFERENCE[name]
    assert expected["steps"] - 1 <= distance.steps_floor <= expected["steps"]
    assert expected["steps"] <= distance.steps <= expected["steps"] + 1
    for step, value in expected["by_step"].items():
        if (index := int(step) - 1) < distance.steps:  # the reference has 4 digits
            assert distance.floor_by_step[index] <= value * 1.0005
            assert value * 0.9995 <= distance.by_step[index]


@pytest.mark.parametrize("step", [SINGLE_NORMAL, NORMAL_SUM])
@pytest.mark.parametrize("against", [None, -1])
def test_normal_sampler_brackets_closed_form(step, against):
    distance = prove_distance(make_problem(step, start=3, against=against))
    expected = compute_normal_distances(3, against, distance.steps)
    assert_brackets(distance.floor_by_step, expected, distance.by_step)
    assert distance.steps - distance.steps_floor <= 1


@pytest.mark.parametrize(("step", "count"), [(SINGLE_NORMAL, 1), (NORMAL_SUM, 4)])
@pytest.mark.parametrize("seed", range(6))
def test_bounds_hold_for_arbitrary_grids(step, count, seed):
    generator = np.random.default_rng(seed)
    state = np.linspace(-generator.uniform(1, 7), generator.uniform(2, 7), 8 * 2**seed)
    latent = np.tile([-generator.uniform(3, 14), generator.uniform(5, 14)], count)
    witness = make_witness(state, latent, int(generator.integers(20, 200)), 1 + 3 * seed)
    for against in (None, -1):
        bounds = bound_steps(make_problem(step, start=3, against=against), witness)
        expected = compute_normal_distances(3, against, len(bounds.upper))
        assert_brackets(bounds.lower, expected, bounds.upper)
        assert bounds.deficit > 0


def test_discrete_state_brackets_matrix_powers():
    step = "p ~ Beta(1 + x, 9 - x)\nx ~ Binomial(8, p)"
    distance = prove_distance(make_problem(step, "[0, 8]", start=0))
    values = np.arange(9)
    kernel = stats.betabinom.pmf(values, 8, 1 + values[:, None], 9 - values[:, None])
    distributions = [np.linalg.matrix_power(kernel, n + 1)[0] for n in range(distance.steps)]
    expected = abs(np.array(distributions) - 1 / 9).sum(axis=1) / 2
    assert_brackets(distance.floor_by_step, expected, distance.by_step)


def test_regression_with_three_coefficients_is_proved():
    step = """p = 1/100 + d/x
    b ~ Normal(mean=d*c/x/p, sd=1/sqrt(p))
    x ~ InverseGamma(shape=17, scale=1 + (195 + sum(d*(b - c)^2))/2)"""
    data = {"d": ["32", "29.7", "50"], "c": ["20.09", "-5.34", "1.2"]}
    distance = prove_distance(make_problem(step, POSITIVE, 100, **data))
    assert distance.steps - distance.steps_floor <= 1
