"""A validated request for a bound."""

from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from symbounds.chain.kernel import Kernel
from symbounds.chain.random_map import RandomMap
from symbounds.errors import InputError
from symbounds.expressions.parser import parse_expression, parse_number, rationalize_floats
from symbounds.expressions.printer import format_expression
from symbounds.messages import error_context, truncate_for_message


@dataclass(frozen=True)
class Problem[K: Kernel = RandomMap]:
    """Bound the distance from the chain at `start` to its limit, or to the chain at `against`.

    A point of a vector state is a `sympy.Tuple`. `drift` and `epsilon` restrict the search. No
    checker reads them.
    """

    chain: K
    start: sp.Expr
    against: sp.Expr | None
    tolerance: sp.Rational
    drift: sp.Expr | None = None
    epsilon: sp.Expr | None = None

    @staticmethod
    def of[C: Kernel](
        chain: C,
        start: object = None,
        against: object = None,
        tolerance: object = "0.01",
        drift: object = None,
        epsilon: object = None,
    ) -> Problem[C]:
        """Parse and validate the user's arguments, which are text or numbers."""
        chain.require_values()
        x, y = (
            chain.parse_point(start),
            None if against is None else chain.parse_point(against, "against"),
        )
        literals = [("a number in the chain", n) for n in chain.list_numbers()]
        points = [("start", c) for c in list_coordinates(x)]
        points += [("against", c) for c in list_coordinates(y)]
        for name, value in (*points, *chain.values, *literals):
            if value and not _is_in_float_range(abs(value)):
                raise InputError(f"{name} must be 0 or between 1e-300 and 1e300 in size")
        hints = Problem.parse_drift(chain, drift), Problem.parse_epsilon(epsilon)
        return Problem(chain, x, y, Problem.parse_tolerance(tolerance), *hints)

    @property
    def is_vector(self) -> bool:
        return isinstance(self.start, sp.Tuple)

    @cached_property
    def numeric_chain(self) -> K:
        """The chain with each parameter replaced by its value."""
        return self.chain.numeric()

    @property
    def numeric_drift(self) -> sp.Expr | None:
        return None if self.drift is None else self.drift.xreplace(dict(self.chain.values))

    @staticmethod
    def parse_tolerance(tolerance: object) -> sp.Rational:
        with error_context("tolerance"):
            value = parse_number(tolerance)
        if not (value.is_Rational and _is_in_float_range(value)):
            raise InputError(
                "the tolerance must be a decimal from 1e-300 to 1e300, not "
                f"{truncate_for_message(value)}"
            )
        return value

    @staticmethod
    def parse_epsilon(epsilon: object) -> sp.Expr | None:
        if epsilon is None:
            return None
        with error_context("epsilon"):
            value = parse_number(epsilon)
        if not value.is_positive:
            raise InputError(f"epsilon must be positive, not {truncate_for_message(value)}")
        return value

    @staticmethod
    def parse_drift(chain: Kernel, drift: object) -> sp.Expr | None:
        """Return a function of the state and the parameters. Symbols are matched by name."""
        if drift is None:
            return None
        with error_context("drift"):
            if isinstance(drift, sp.Expr):
                drift = format_expression(rationalize_floats(drift), chain.hides_pi)
            if not isinstance(drift, str):
                return parse_number(drift)
            return parse_expression(drift, (chain.state, *chain.parameters, *dict(chain.values)))


def list_coordinates(point: sp.Expr) -> list[sp.Expr]:
    return list(point) if isinstance(point, sp.Tuple) else [point]


def _is_in_float_range(value: sp.Expr) -> bool:
    return 1e-300 <= float(value) <= 1e300
