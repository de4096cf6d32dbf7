"""Two ensembles of copies of a chain, advanced with common random numbers."""

from collections.abc import Callable, Iterator

import numpy as np
import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.chain.step_program import StepProgram
from symbounds.distributions.standard import Floats
from symbounds.errors import InputError
from symbounds.expressions.abstract import list_abstract_functions
from symbounds.expressions.floats import FloatFunction, compile_float_function
from symbounds.simulation.cost import estimate_step_cost
from symbounds.simulation.step_runner import DOMAIN_TOLERANCE, StepRunner, check_magnitude


def compile_chain_expression(chain: RandomMap, expr: sp.Expr) -> FloatFunction:
    """Return `expr` as a function of the state and of each noise's standard variable."""
    variables = [sp.Dummy(real=True) for _ in chain.noise]
    transforms = {w: d.apply_transform(t) for (w, d), t in zip(chain.noise, variables, strict=True)}
    return compile_float_function([chain.state, *variables], expr.xreplace(transforms))


def _make_map_runner(
    chain: RandomMap, generator: np.random.Generator
) -> Callable[[Floats], Floats]:
    for name in list_abstract_functions(chain.f):
        raise InputError(
            f"the abstract function {name} has no values to simulate; write a formula for it "
            "in the map, or use derive, or bound with a second start"
        )
    samplers = [d.standard.make_sampler(generator) for _, d in chain.noise]
    f = compile_chain_expression(chain, chain.f)
    return lambda states: f(states, *(sample(states.shape[-1]) for sample in samplers))


class Ensembles:
    """Copies from `start`, paired with copies from `against`, or with lagged ones if that is None.

    `state_outside_domain` is the latest simulated state outside the domain, if there was one.
    `step_cost` is that of one copy of a step program, and 0 for a random map.
    """

    def __init__(
        self, chain: RandomMap | StepProgram, start: float, against: float | None, seed: int
    ) -> None:
        generator = np.random.default_rng(seed)
        self.start, self.against = start, against
        self.state_outside_domain: float | None = None
        self.step_cost = 0.0
        self._run_step: Callable[[Floats], Floats]
        if isinstance(chain, StepProgram):
            runner = StepRunner(chain, generator)
            domain, self._run_step = chain.domains[0], runner
            self.step_cost = estimate_step_cost(runner)
        else:
            domain, self._run_step = chain.domain, _make_map_runner(chain, generator)
        self._endpoints = float(domain.start), float(domain.end)

    def iterate_states(self, copies: int, lag: int) -> Iterator[Floats]:
        """Yield the states at steps 0, 1, 2, …, with one row for each ensemble."""
        first = np.full(copies, self.start)
        if self.against is None:
            second = first
            for _ in range(lag):
                second = self._advance_states(second)
            # With a single lag, a periodic chain would appear to be stationary.
            second = np.where(np.arange(copies) % 2, second, self._advance_states(second))
        else:
            second = np.full(copies, self.against)
        states = np.stack([first, second])
        while True:
            yield states
            states = self._advance_states(states)

    def _advance_states(self, states: Floats) -> Floats:
        """Take one step. All states in a column share their noise."""
        states = self._run_step(states)
        low, high = states.min(), states.max()
        if np.isnan(low):
            raise InputError("cannot simulate: the map is undefined at a simulated state")
        check_magnitude(max(-low, high))
        for excess, state in (self._endpoints[0] - low, low), (high - self._endpoints[1], high):
            if excess > DOMAIN_TOLERANCE * abs(state):
                self.state_outside_domain = float(state)
        return states
