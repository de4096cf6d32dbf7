"""One step of a step program in floating point, for many copies at once.

States have the shape (coordinates, ensembles, copies). A `Noise` supplies the random numbers, and
so determines how the ensembles are coupled.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import sympy as sp

from symbounds.chain import statements as nodes
from symbounds.chain.step_program import StepProgram
from symbounds.distributions.standard import Floats
from symbounds.errors import InputError
from symbounds.messages import error_context
from symbounds.simulation.affine_draws import absorb_affine_maps
from symbounds.simulation.draws import Draw, make_draw
from symbounds.simulation.log_density import MetropolisTarget
from symbounds.simulation.values import (
    CHUNK_ELEMENTS,
    Mask,
    Values,
    convert_array,
    count_elements,
    evaluate_operation,
)

MAX_STATE = 1e150  # squares of states must not overflow
DOMAIN_TOLERANCE = 1e-9  # relative


class Noise(Protocol):
    """Supplies the random numbers for the range `copies` of the copies."""

    def sample_draw(self, statement: nodes.Statement, draw: Draw, copies: range) -> Floats: ...

    def sample_uniform(self, statement: nodes.Statement, copies: range) -> Floats: ...


@dataclass(frozen=True)
class CommonNoise:
    """Common random numbers for all ensembles."""

    generator: np.random.Generator

    def sample_draw(self, statement: nodes.Statement, draw: Draw, copies: range) -> Floats:
        return draw.sample(self.generator, len(copies))

    def sample_uniform(self, statement: nodes.Statement, copies: range) -> Floats:
        return self.generator.random((1, len(copies)))


class StepRunner:
    """Advances states by a program whose parameters have values.

    Attributes
    ----------
    statements
        Those that each step runs. The others are constant, or part of a detached log density.
    targets
        The log density of each Metropolis update, by the symbol that it assigns.
    coordinates
        The coordinates of each state variable.
    state_outside_domain
        The latest simulated coordinate outside its domain, if there was one.
    """

    def __init__(self, program: StepProgram, generator: np.random.Generator) -> None:
        self.program, self.generator = program, generator
        self.state_outside_domain: float | None = None
        self._constants = {symbol: convert_array(array) for symbol, array in program.arrays}
        self._outputs = program.next_state_symbols
        self.targets: dict[sp.Symbol, MetropolisTarget] = {}
        for statement in program.statements:
            if not statement.is_random and statement.inputs <= self._constants.keys():
                self._run_statements([statement], self._constants, CommonNoise(generator), range(1))
            elif isinstance(statement.operation, nodes.MetropolisUpdate):
                self.targets[statement.target] = MetropolisTarget(
                    program, statement, self._constants
                )
        omitted = {d.target for t in self.targets.values() if t.is_detached for d in t.dependents}
        repeated_inputs = (d.inputs for t in self.targets.values() for d in t.dependents)
        self.statements = absorb_affine_maps(
            [s for s in program.statements if s.target not in omitted | self._constants.keys()],
            set(self._outputs).union(*repeated_inputs),
        )
        self.coordinates: dict[str, slice] = {}
        first = 0
        for symbol in program.state_symbols:
            size = math.prod(program.shapes[symbol])
            self.coordinates[symbol.name], first = slice(first, first + size), first + size
        self._inputs = [
            (x, program.shapes[x], self.coordinates[x.name]) for x in program.state_symbols
        ]
        # The limits are the least and greatest floats in each domain.
        domains = {interval: _convert_domain(interval) for interval in set(program.domains)}
        self._limits = np.array([domains[d] for d in program.domains]).T[..., None, None]
        self.element_count = max([first, *map(count_elements, self.statements)])

    def __call__(self, states: Floats) -> Floats:
        """Advance states of one coordinate, with the shape (copies,) or (ensembles, copies)."""
        return self.advance(np.atleast_2d(states)[None]).reshape(states.shape)

    def advance(
        self, states: Floats, noise: Noise | None = None, is_checked: bool = True
    ) -> Floats:
        """Take one step. Unless `is_checked`, an undefined value becomes NaN and is no error."""
        results, copies = np.empty(states.shape), range(states.shape[-1])
        chunk_size = max(1, CHUNK_ELEMENTS // self.element_count)
        for first in copies[::chunk_size]:
            chunk = slice(first, first + chunk_size)
            values = self._constants | {
                symbol: states[rows if shape else rows.start, :, chunk]
                for symbol, shape, rows in self._inputs
            }
            source = noise or CommonNoise(self.generator)
            self._run_statements(self.statements, values, source, copies[chunk], is_checked)
            for output, rows in zip(self._outputs, self.coordinates.values(), strict=True):
                results[rows, :, chunk] = values[output]
        if is_checked:
            self._check_states(results)
        return results

    def _check_states(self, states: Floats) -> None:
        extremes = np.stack([states.min((1, 2)), states.max((1, 2))])
        check_magnitude(np.abs(extremes).max())
        excess = (self._limits[..., 0, 0] - extremes) * [[1], [-1]]
        for state in extremes[excess > DOMAIN_TOLERANCE * np.abs(extremes) + 1 / MAX_STATE]:
            self.state_outside_domain = float(state)

    def check_membership(self, states: Floats, rows: slice = slice(None)) -> Mask:
        """Return whether all the coordinates `rows` of each state are in their domains."""
        low, high = self._limits[:, rows]
        return np.asarray(((low <= states) & (states <= high)).all(0))

    @np.errstate(all="ignore")
    def _run_statements(
        self,
        statements: Iterable[nodes.Statement],
        values: Values,
        noise: Noise,
        copies: range,
        is_checked: bool = True,
    ) -> None:
        for statement in statements:
            with error_context(f"cannot simulate: step line {statement.line}"):
                match operation := statement.operation:
                    case nodes.IndependentDraw() | nodes.MultivariateNormalDraw():
                        draw = make_draw(operation, statement.shape, values, is_checked)
                        value = noise.sample_draw(statement, draw, copies)
                    case nodes.MetropolisUpdate():
                        value = self._update_by_metropolis(
                            statement, values, noise, copies, is_checked
                        )
                    case _:
                        value = evaluate_operation(operation, values)
                if is_checked and np.isnan(value).any():
                    raise InputError("an expression is undefined at a simulated state")
                values[statement.target] = value

    def _update_by_metropolis(
        self,
        statement: nodes.Statement,
        values: Values,
        noise: Noise,
        copies: range,
        is_checked: bool,
    ) -> Floats:
        update = statement.operation
        assert isinstance(update, nodes.MetropolisUpdate) and statement.name
        target, x = self.targets[statement.target], values[update.current]
        forward = make_draw(update.proposal, statement.shape, values, is_checked)
        y = noise.sample_draw(statement, forward, copies)
        is_inside = self.check_membership(y, self.coordinates[statement.name])
        y = np.where(is_inside, y, x)  # a rejection
        moved = target.move_state(values, y)
        before, after = target.compute_log_densities(values, moved)
        if is_checked and (np.isnan(before).any() or np.isnan(after).any()):
            raise InputError("log_density is undefined at a simulated state inside the domain")
        backward = make_draw(update.proposal, statement.shape, moved, False)
        ratio = after - before + backward.compute_log_density(x) - forward.compute_log_density(y)
        return np.where(np.log(noise.sample_uniform(statement, copies)) < ratio, y, x)


def check_magnitude(magnitude: float) -> None:
    if magnitude > MAX_STATE:
        raise InputError(
            "cannot simulate: a state exceeded 1e150; the chain diverges or needs rescaling"
        )


def _convert_domain(interval: sp.Interval) -> tuple[float, float]:
    low, high = float(interval.start), float(interval.end)
    return (
        math.nextafter(low, high) if interval.left_open else low,
        math.nextafter(high, low) if interval.right_open else high,
    )
