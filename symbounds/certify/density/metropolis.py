"""The checker for Metropolis–Hastings samplers."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from symbounds.certify.density.acceptance import Axis
from symbounds.certify.density.result import make_out_of_scope_error, make_result
from symbounds.certify.density.sampler import Sampler, extract_sampler
from symbounds.certify.density.target import (
    ABSOLUTE_SLACK,
    RELATIVE_SLACK,
    Target,
    add_slack,
    enclose_target,
)
from symbounds.certify.density.transition import build_atom_transition, build_grid_transition
from symbounds.certify.density.witness import MAX_MAGNITUDE, Witness
from symbounds.certify.result import ProvedResult
from symbounds.chain.problem import Problem
from symbounds.chain.step_program import StepProgram
from symbounds.errors import NotProved
from symbounds.interval.arrays import Array, Interval, enclose_constant, ignore_float_errors
from symbounds.reasons import InvalidWitness

THEOREM = "the density method for Metropolis–Hastings"
MAX_GRID_NODES = 10_000
GROUP_SIZES = (1, 2, 4)


@dataclass(frozen=True)
class Difference:
    """A signed measure that is within `error` of the difference of the two laws, in L¹."""

    atoms: Array  # the mass at each start
    density: Array
    norm: float
    error: float

    @property
    def upper_bound(self) -> float:
        return float(add_slack(self.norm + self.error)) / 2

    @property
    def lower_bound(self) -> float:
        return (
            self.norm * (1 - RELATIVE_SLACK) - float(add_slack(self.error))
        ) / 2 - ABSOLUTE_SLACK


def check_metropolis(problem: Problem[StepProgram], witness: Witness) -> ProvedResult:
    sampler = extract_sampler(problem.numeric_chain)
    starts = enclose_starts(problem, sampler)
    if (group_size := witness.settings.get("group_size")) not in GROUP_SIZES:
        raise NotProved(InvalidWitness(f"group_size must be one of {GROUP_SIZES}"))
    nodes = witness.get_grid("state", MAX_GRID_NODES)
    target = enclose_target(sampler.log_density, sampler.domain, nodes)
    if problem.start == problem.against:
        return make_result(np.zeros(1), np.zeros(1), problem.tolerance, THEOREM)
    axis, bounds = Axis.from_target(sampler, target, int(group_size)), []
    for difference in islice(
        propagate_difference(sampler, target, axis, starts), witness.step_count
    ):
        bounds.append((difference.upper_bound, difference.lower_bound))
        if difference.upper_bound < enclose_constant(problem.tolerance).lo:
            break
    upper, lower = np.array(bounds).T
    return make_result(upper, lower, problem.tolerance, THEOREM)


def enclose_starts(problem: Problem[StepProgram], sampler: Sampler) -> list[Interval]:
    """Return disjoint enclosures of `start` and of `against`, if that is another point."""
    points = [p for p in dict.fromkeys((problem.start, problem.against)) if p is not None]
    starts = list(map(enclose_constant, points))
    if len(starts) == 2 and not (starts[0] - starts[1]).nonzero:
        raise make_out_of_scope_error("start and against are equal in double precision")
    for start in starts if sampler.window is None else ():
        endpoints = (e for e in (sampler.support.lo, sampler.support.hi) if not e.is_infinite)
        if not all((start - enclose_constant(e)).nonzero for e in endpoints):
            raise make_out_of_scope_error(
                f"a start is an endpoint of the proposal's support {sampler.support}"
            )
    return starts


def propagate_difference(
    sampler: Sampler, target: Target, axis: Axis, starts: list[Interval]
) -> Iterator[Difference]:
    """Yield δₓPⁿ − π for one start, or δₓPⁿ − δᵧPⁿ for two, for n = 1, 2, ….

    P does not increase the L¹ norm, so the errors of the steps add up.
    """
    transition = build_grid_transition(sampler, target, axis)
    emissions = [build_atom_transition(sampler, target, axis, start) for start in starts]
    atoms = np.array([1.0, -1.0])[: len(starts)]
    density, error = -target.density, target.error
    if len(starts) == 2:
        density, error = np.zeros_like(density), 0.0
    while True:
        with np.errstate(all="ignore"):
            density, step_error = transition.advance_density(density)
            for mass, emission in zip(atoms, emissions, strict=True):
                density = density + mass * emission.density
                step_error += abs(mass) * emission.error
            atoms = atoms * [1 - emission.acceptance for emission in emissions]
            error = float(add_slack(error + step_error))
            norm = np.abs(atoms).sum() + integrate_absolute_value(density, axis.widths)
        if not norm < MAX_MAGNITUDE:
            raise NotProved("the density overflows double precision on the grid")
        yield Difference(atoms, density, float(norm), error)


@ignore_float_errors
def integrate_absolute_value(values: Array, widths: Array) -> float:
    """Return ∫|f| for piecewise-linear f. From a to −b, the mean is (a² + b²)/(2(a + b))."""
    a, b = np.abs(values[:-1]), np.abs(values[1:])
    changes_sign = np.sign(values[:-1]) * np.sign(values[1:]) < 0
    return float(widths @ np.where(changes_sign, (a * a + b * b) / (a + b), a + b)) / 2
