"""Metropolis–Hastings bounds against floating-point grids that share no code with the checker."""

import json
from dataclasses import dataclass
from functools import cache
from itertools import islice

import numpy as np
import pytest
from scipy import stats

import symbounds
from symbounds.certify.density.acceptance import Axis, interpolate_acceptance
from symbounds.certify.density.metropolis import integrate_absolute_value, propagate_difference
from symbounds.certify.density.result import make_result
from symbounds.certify.density.sampler import extract_sampler
from symbounds.certify.density.target import enclose_target
from symbounds.certify.density.transition import build_atom_transition, build_grid_transition
from symbounds.certify.density.witness import Witness
from symbounds.chain.problem import Problem
from symbounds.errors import NotProved
from symbounds.interval.arrays import Interval
from symbounds.io.step_file import parse_step_fields
from symbounds.methods import density

DATA = [0.3, -0.4, 1.1, 0.9, 2.5]


def make_program(log_density, proposal, domain="(-oo, oo)", prefix="", suffix=""):
    update = f"x ~ Metropolis(log_density={log_density}, proposal={proposal})"
    fields = {"state": "x", "domain": domain, "step": f"{prefix}\n{update}\n{suffix}"}
    return parse_step_fields(fields | {"parameters": {"y": list(map(str, DATA))}})


@dataclass(frozen=True)
class Case:
    texts: tuple
    log_density: object
    proposal: object  # (x, y) -> q(x, y)
    interval: tuple  # holds all but a negligible mass
    start: float

    def compute_acceptance(self, x, y):
        ratio = np.exp(self.log_density(y) - self.log_density(x))
        return np.minimum(self.proposal(x, y), self.proposal(y, x) * ratio)


def compute_normal(y, mean, sd):
    return np.exp(-(((y - mean) / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi))


def compute_window(x, y):
    """The value on the jump is the average, which keeps the midpoint rule accurate."""
    return (1 + np.sign(np.round(1.5 - np.abs(y - x), 9))) / 6


CASES = {
    "random-walk": Case(
        ("-x^2/2", "Normal(mean=x, sd=1)"),
        lambda x: -(x**2) / 2,
        lambda x, y: compute_normal(y, x, 1),
        (-6, 6),
        3,
    ),
    "langevin": Case(
        ("-x^2/2", "Normal(mean=x/2, sd=1)"),
        lambda x: -(x**2) / 2,
        lambda x, y: compute_normal(y, x / 2, 1),
        (-6, 6),
        3,
    ),
    "window": Case(
        ("-x^2/2", "Uniform(x - 1.5, x + 1.5)"), lambda x: -(x**2) / 2, compute_window, (-6, 6), 2
    ),
    "bounded-window": Case(
        ("-x", "Uniform(x - 1.5, x + 1.5)", "[0, 3]"), lambda x: -x, compute_window, (0, 3), 3
    ),
    "independence": Case(
        ("-x", "Exponential(rate=0.5)", "(0, oo)"),
        lambda x: -x,
        lambda x, y: np.exp(-y / 2) / 2 + 0 * x,
        (0, 16),
        1,
    ),
    "kinks": Case(
        ("-sum(abs(y - x))", "Laplace(loc=x, scale=1)"),
        lambda x: -np.abs(np.subtract.outer(x, DATA)).sum(axis=-1),
        lambda x, y: np.exp(-np.abs(y - x)) / 2,
        (-3, 5),
        -1,
    ),
    "jump": Case(
        ("1 if x > 1 else 0", "Normal(mean=x, sd=1)", "(0, 3)"),
        lambda x: 1.0 * (x > 1),
        lambda x, y: compute_normal(y, x, 1),
        (0, 3),
        0.5,
    ),
}


@cache
def discretize(name):
    """Return the midpoints, the cell width, and the matrix of the chain on them."""
    case = CASES[name]
    edges, width = np.linspace(*case.interval, 1201, retstep=True)
    points = edges[:-1] + width / 2
    matrix = case.compute_acceptance(points[:, None], points) * width
    return points, width, matrix + np.diag(1 - matrix.sum(axis=1))


@cache
def compute_distances(name, against=None):
    case, (points, width, matrix) = CASES[name], discretize(name)
    target = np.exp(case.log_density(points))
    masses = -target / target.sum() * (against is None)
    starts = np.array([case.start, against][: 1 + (against is not None)], float)
    rows = case.compute_acceptance(starts[:, None], points) * width
    atoms, distances = np.array([1.0, -1.0])[: len(starts)], []
    for _ in range(60):
        masses, atoms = masses @ matrix + atoms @ rows, atoms * (1 - rows.sum(axis=1))
        distances.append((np.abs(masses).sum() + np.abs(atoms).sum()) / 2)
    return np.array(distances)


def prove_distance(program, start, **options):
    problem = Problem.of(program, str(start), **options)
    return density.check(problem, density.propose(problem, "low", lambda *_: None)).total_variation


@pytest.mark.parametrize(("name", "against"), [*((n, None) for n in CASES), ("langevin", -1)])
def test_bounds_bracket_the_reference(name, against):
    case, expected = CASES[name], compute_distances(name, against)
    distance = prove_distance(make_program(*case.texts), case.start, against=against)
    steps = np.argmax(expected < 0.01) + 1
    assert steps - 2 <= distance.steps_floor <= steps <= distance.steps <= steps + 2
    assert (distance.rate, distance.constant) == (None, None)
    expected = expected[: distance.steps]
    assert np.all(
        (distance.floor_by_step <= expected + 2e-5) & (expected - 2e-5 <= distance.by_step)
    )


def make_random_grid(name, seed, count):
    """Return the sampler on an uneven grid, which omits some of the mass for odd seeds."""
    case, generator = CASES[name], np.random.default_rng(seed)
    sampler = extract_sampler(make_program(*case.texts).numeric())
    (lo, hi), margin = case.interval, 0.3 if seed % 2 else 1e-9
    fractions = np.append(0, np.cumsum(generator.uniform(0.5, 1.5, count)))
    nodes = lo + (hi - lo) * (margin + (1 - 2 * margin) * fractions / fractions[-1])
    target = enclose_target(sampler.log_density, sampler.domain, nodes)
    return sampler, target, Axis.from_target(sampler, target, (1, 4, 2)[seed % 3])


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("seed", "count"), [(0, 8), (1, 40), (2, 150), (3, 150)])
def test_faulty_grid_gives_true_bounds(name, seed, count):
    starts = [Interval.of(CASES[name].start)]
    differences = list(
        islice(propagate_difference(*make_random_grid(name, seed, count), starts), 30)
    )
    for difference, expected in zip(differences, compute_distances(name), strict=False):
        assert difference.lower_bound - 2e-5 <= expected <= difference.upper_bound + 2e-5


@pytest.mark.parametrize("name", [name for name in CASES if "window" not in name])
def test_error_bound_holds_on_each_box(name):
    sampler, target, axis = make_random_grid(name, 0, 100)
    block, nodes = interpolate_acceptance(sampler, axis, axis), target.nodes
    points = (nodes[:-1, None] + axis.widths[:, None] * (np.arange(6) + 0.5) / 6).ravel()
    basis = np.array([np.interp(points, nodes, row) for row in np.eye(len(nodes))])
    exact = CASES[name].compute_acceptance(points[:, None], points)

    def average_boxes(values):
        return values.reshape(100, 6, 100, 6).mean(axis=(1, 3))

    errors = average_boxes(np.abs(basis.T @ block.values @ basis - exact))
    assert np.all(errors <= 1.03 * (block.row_errors + block.column_errors) + 1e-15)
    proposal = average_boxes(CASES[name].proposal(points[:, None], points))
    assert np.all(block.proposal_floors <= 1.001 * proposal)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("seed", [0, 3])
def test_error_bound_holds_for_one_step(name, seed):
    sampler, target, axis = make_random_grid(name, seed, 50)
    (points, width, matrix), nodes = discretize(name), target.nodes

    def interpolate(values):
        return np.interp(points, nodes, values, left=0, right=0)

    transition = build_grid_transition(sampler, target, axis)
    for values in (target.density, (-1.0) ** np.arange(51), np.ones(51), *np.eye(51)[::5]):
        result, error = transition.advance_density(values)
        assert np.abs(interpolate(values) @ matrix - interpolate(result)).sum() * width <= error
    for start in nodes[[3, 25]] + 0.001:
        atom = build_atom_transition(sampler, target, axis, Interval.of(start))
        row = CASES[name].compute_acceptance(start, points)
        error = np.abs(row - interpolate(atom.density)).sum() * width
        assert error + abs(row.sum() * width - atom.acceptance) <= atom.error


def test_norm_is_exact_across_a_sign_change():
    assert integrate_absolute_value(np.array([1.0, -3.0, -1.0]), np.array([4.0, 1.0])) == 7


def test_result_uses_monotonicity():
    upper, lower = np.array([np.nan, 0.5, 0.6, 0.25, 0.1]), np.array([0, 0.1, 0.3, 0.2, -1])
    distance = make_result(upper, lower, Problem.parse_tolerance("0.25"), "").total_variation
    assert (distance.by_step, distance.steps) == ((1, 0.5, 0.5, 0.25, 0.1), 5)
    assert (distance.floor_by_step, distance.steps_floor) == ((0.3, 0.3, 0.3, 0.2, 0), 4)


def test_assignments_and_matrix_products_match_the_plain_target():
    prefix = "A = [[1, 1], [0, 2]]\nv = transpose(A) @ [1, 0] + A @ [1, -1]\nr = v*x"
    distance = prove_distance(
        make_program("-(r @ r)/4", "Normal(mean=x/2, sd=1)", prefix=prefix), 3
    )
    assert distance.by_step == pytest.approx(compute_distances("langevin")[:7], abs=2e-3)


def test_equal_starts_have_distance_zero():
    assert prove_distance(make_program(*CASES["langevin"].texts), 3, against=3).by_step == (0,)


NORMAL = "Normal(mean=x, sd=1)"


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (("-x", "Exponential(rate=5)", "(0, oo)"), "at least the tolerance up to step 500"),
        (("log(exp(-x^2/2) + 1000*exp(-(1000*(x - 500))^2/2))", NORMAL), "only between"),
        (("-log(1 + abs(x))", NORMAL), "not shown to be proper"),
        (("-x^2 + 0*log(x + 100)", NORMAL), "line 2 is not shown to be defined"),
        (("-x^2 + sum(log(x + y))", NORMAL, "(0, oo)"), "must be positive"),
        (("-x^2", "Normal(mean=x, sd=100 + x)"), "must be positive"),
        (("-x^2", "Exponential(rate=1)"), "omits part of the domain"),
        (("-x", "Uniform(0, 50)", "(0, 60)"), "omits part of the domain"),
        (("-x", "Uniform(1, 2)", "[1, 2]"), "endpoint of the proposal's support"),
        (("-x", "Uniform(x/2, 2*x)", "(0, oo)"), "neither fixed nor"),
        (("-x^2", "Uniform(x, x + 1)"), "one direction"),
        (("-x^2", "Poisson(rate=1)"), "has no density"),
        (("-(x - m)^2", NORMAL, "(-oo, oo)", "m ~ Normal(mean=x, sd=1)"), "2 draws"),
        (("-x^2", NORMAL, "(-oo, oo)", "x = x + 1"), "only assignment"),
        (("-x^2", NORMAL, "(-oo, oo)", "", "x = x + 1"), "last line"),
    ],
)
def test_obstacle_is_named(arguments, reason):
    with pytest.raises(NotProved, match=reason):
        prove_distance(make_program(*arguments), 1)


@pytest.mark.parametrize(
    ("nodes", "group_size"), [([1.0], 4), ([2.0, 1.0], 4), ([0.0, 9.0], 4), ([1.0, 9.0], 0)]
)
def test_invalid_witness_is_rejected(nodes, group_size):
    witness = Witness(step_count=5, grids={"state": nodes}, settings={"group_size": group_size})
    with pytest.raises(NotProved, match=r"grid|group_size"):
        density.check(Problem.of(make_program(*CASES["independence"].texts), 1), witness)


def test_certificate_verifies_and_a_false_claim_is_rejected(tmp_path):
    path = tmp_path / "chain.toml"
    step = "x ~ Metropolis(log_density=-x, proposal=Exponential(rate=0.5))"
    path.write_text(f'state = "x"\ndomain = "(0, oo)"\nstart = 1\nstep = "{step}"\n')
    bound = symbounds.load(path).bound()
    # The first move is rejected with probability exp(−1/2)/2.
    first_step = bound.total_variation.floor_by_step[0], bound.total_variation.by_step[0]
    assert first_step[0] <= stats.expon.sf(0.5) / 2 <= first_step[1]
    symbounds.save_certificate(bound, tmp_path / "certificate.json")
    certificate = json.loads((tmp_path / "certificate.json").read_text())
    assert symbounds.verify(certificate).total_variation.steps == 5
    certificate["claims"]["total_variation"]["steps"] = 4
    with pytest.raises(NotProved, match="steps"):
        symbounds.verify(certificate)


def test_random_walk_on_cauchy_target_is_bracketed():
    step = "x ~ Metropolis(log_density=-log(1 + x^2), proposal=Normal(x, 2))"
    bound = symbounds.Chain.from_step(step, "x").bound(0, tolerance=0.1, effort="low")
    distance = bound.total_variation
    x, width = np.linspace(-60, 60, 1201, retstep=True)
    target = stats.cauchy.pdf(x) * width
    moves = stats.norm.pdf(x, x[:, None], 2) * width * np.minimum(1, target / target[:, None])
    atom, mass = 1.0, np.zeros_like(x)
    for lower, upper in zip(distance.floor_by_step, distance.by_step, strict=False):
        mass = mass @ moves + mass * (1 - moves.sum(axis=1)) + atom * moves[600]
        atom *= 1 - moves[600].sum()
        assert lower <= 1 - np.minimum(mass, target).sum() <= upper
    assert 5 <= distance.steps_floor <= distance.steps <= 20
