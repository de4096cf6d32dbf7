"""The terms of a step's error that remain when the density of accepted moves is exact."""

from dataclasses import replace
from fractions import Fraction
from itertools import pairwise, product

import numpy as np
import pytest

from symbounds.certify.density import transition
from symbounds.certify.density.acceptance import Acceptance, Axis, maximize_corners
from symbounds.certify.density.sampler import extract_sampler
from symbounds.certify.density.target import enclose_target
from symbounds.interval.arrays import Interval
from symbounds.io.step_file import parse_step_fields


@pytest.fixture
def make_arguments(monkeypatch):
    """Return the arguments of a transition whose accepted density interpolates `values` exactly."""

    def make_exact_arguments(nodes, values, window=None, proposal_floor=0.0):
        def interpolate_exactly(_, rows, columns):
            block = np.broadcast_to(values, (len(rows.log_values), len(nodes)))
            zeros = np.zeros((len(rows.widths), len(columns.widths)))
            return Acceptance(block, zeros, zeros, maximize_corners(block), zeros + proposal_floor)

        monkeypatch.setattr(transition, "interpolate_acceptance", interpolate_exactly)
        step = "x ~ Metropolis(log_density=0, proposal=Normal(mean=x, sd=1))"
        fields = {"state": "x", "domain": "[-1, 13]", "step": step}
        sampler = extract_sampler(parse_step_fields(fields).numeric())
        target = enclose_target(sampler.log_density, sampler.domain, nodes)
        target = replace(target, log_outside_mass=-1e4)  # no mass leaves the grid
        axis = Axis.from_target(sampler, target, len(nodes))
        return replace(sampler, window=window), target, axis

    return make_exact_arguments


def measure_step_error(nodes, density, result, row_factors, column_factors, half_width):
    """Return the L¹ distance from `result` to the step with b(x, y) = u(x)·v(y) in the window."""
    points, spacing = np.linspace(0, nodes[-1], 20_001, retstep=True)
    f, u, v, computed = (
        np.interp(points, nodes, values)
        for values in (density, row_factors, column_factors, result)
    )

    def integrate_window(values):
        cumulative = np.append(0, np.cumsum(values[1:] + values[:-1])) * spacing / 2
        upper, lower = (np.interp(points + s * half_width, points, cumulative) for s in (1, -1))
        return upper - lower

    expected = f * (1 - u * integrate_window(v)) + v * integrate_window(f * u)
    return np.abs(expected - computed).sum() * spacing


# One cell is (2.5, 3.5), so only the terms with its width are large. With the half-width 3, the
# window's edge crosses it from around 0 and from around 6.
NODES = np.concatenate([np.linspace(0, 2.5, 26), np.linspace(3.5, 12, 86)])


def make_plateau(low, high):
    return ((low <= NODES) & (high >= NODES)).astype(float)


CONSTANT = np.ones(len(NODES))
EDGE_CASES = {  # f, u, v
    "gain at the grid's end": (make_plateau(0, 1.5), CONSTANT, CONSTANT),
    "loss at the grid's end": (make_plateau(2, 4), CONSTANT, CONSTANT),
    "gain where f jumps": (make_plateau(6, 8), CONSTANT, CONSTANT),
    "gain where b jumps": (make_plateau(5, 8), make_plateau(6, 12), CONSTANT),
    "loss where b jumps": (make_plateau(2, 4), CONSTANT, make_plateau(6, 12)),
}


@pytest.mark.parametrize("name", EDGE_CASES)
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_error_covers_the_moving_edge(name, is_mirrored, make_arguments):
    nodes = 12 - NODES[::-1] if is_mirrored else NODES
    f, u, v = (values[::-1] if is_mirrored else values for values in EDGE_CASES[name])
    arguments = make_arguments(nodes, np.outer(u, v / 8), Interval.of(3.0))
    result, bound = transition.build_grid_transition(*arguments).advance_density(f)
    error = measure_step_error(nodes, f, result, u, v / 8, 3)
    assert 0.01 < error <= bound <= 4 * error


def test_error_covers_every_width_in_the_enclosure(make_arguments):
    f, u, v = make_plateau(7, 9), CONSTANT, CONSTANT / 8
    arguments = make_arguments(NODES, np.outer(u, v), Interval.of(1.0, 1.05))
    result, bound = transition.build_grid_transition(*arguments).advance_density(f)
    assert 0.02 < measure_step_error(NODES, f, result, u, v, 1.05) <= bound


def test_error_covers_the_product_of_two_slopes(make_arguments):
    nodes, f, u = np.array([0.0, 1, 2]), np.array([0.0, 1, 0]), np.array([0.0, 1, 0])
    arguments = make_arguments(nodes, np.outer(u, np.full(3, 0.25)))
    result, bound = transition.build_grid_transition(*arguments).advance_density(f)
    error = measure_step_error(nodes, f, result, u, np.full(3, 0.25), 9)
    assert bound == pytest.approx(error, rel=1e-6)


@pytest.mark.parametrize("half_width", [0.25, 0.95, 1.05, 2.0])
def test_crossings_and_exits_hold_for_every_width_in_the_enclosure(half_width):
    nodes, window = np.array([0, 0.3, 1, 1.4, 2.1, 5, 7]), Interval.of(0.25, half_width)
    is_touched, crossings = transition.count_window_crossings(nodes, nodes, window)
    may_leave = transition._may_leave_grid(nodes, nodes, window)
    for (i, row), (j, column) in product(enumerate(pairwise(nodes)), repeat=2):
        least, greatest = column[0] - row[1], column[1] - row[0]
        assert crossings[i, j] >= sum(least <= e <= greatest for e in (-half_width, half_width))
        assert is_touched[i, j] or least > half_width or greatest < -half_width
        assert may_leave[i] or half_width <= row[0] <= row[1] <= 7 - half_width


def test_position_error_covers_rounding_far_from_the_origin():
    nodes, window = 2.0**30 + np.arange(9) / 7, Interval.of(0.3)
    left, mixed, right = transition._integrate_products(nodes, nodes, window)
    length = sum(map(Fraction, (left + 2 * mixed + right)[:, 4]))
    error = abs(length - 2 * Fraction(0.3))
    assert 1e-8 < error <= 2 * transition._bound_position_error(nodes, window)


def test_errors_cover_rounding(make_arguments):
    nodes, height = np.arange(4.0), 0.1
    arguments = make_arguments(nodes, np.full(4, height), proposal_floor=1 / 3)
    grid = transition.build_grid_transition(*arguments)
    result, bound = grid.advance_density(density := np.array([0.7, 0.3, 0.9, 1 / 3]))
    deviations = [Fraction(new) - Fraction(old) for new, old in zip(result, density, strict=True)]
    widths = [Fraction(high) - Fraction(low) for low, high in pairwise(nodes)]
    mass = sum(w * (a + b) / 2 for w, (a, b) in zip(widths, pairwise(deviations), strict=True))
    assert 0 < abs(mass) <= bound < 1e-7  # an exact step preserves the mass
    assert grid.outflows[0] >= widths[0] * (1 - 3 * Fraction(1 / 3)) > 0
    atom = transition.build_atom_transition(*arguments, Interval.of(1.0))
    assert 0 < abs(Fraction(atom.acceptance) - 3 * Fraction(height)) <= atom.error < 1e-7
