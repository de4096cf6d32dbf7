"""The interface of a Markov chain, whatever the representation of its transition.

Code that validates a request, sets parameters or sweeps them needs only a `Kernel`. A proof method
tests for the representation that it handles, such as `RandomMap`.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol, Self

import sympy as sp


class Kernel(Protocol):
    """An immutable, hashable transition kernel with symbolic parameters.

    Every method raises `InputError` for a name or a value that the chain does not allow.
    """

    @property
    def name(self) -> str:
        """The title in reports."""

    @property
    def start(self) -> sp.Expr | None:
        """The default initial state."""

    @property
    def state(self) -> sp.Symbol:
        """The symbol of the state. Raises `InputError` if the state is a vector."""

    @property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        """The state, the random variables and the parameters."""

    @property
    def hides_pi(self) -> bool:
        """Whether one of the chain's symbols shadows the constant pi."""

    @property
    def parameters(self) -> tuple[sp.Symbol, ...]:
        """The symbols on which the transition depends, with or without values."""

    @property
    def values(self) -> tuple[tuple[sp.Symbol, sp.Expr], ...]:
        """The exact values that have been given for parameters."""

    def get_parameter(self, key: object) -> sp.Symbol:
        """Return the parameter that has the name of the string or symbol `key`."""

    def subs(self, values: Mapping[Any, object]) -> Self:
        """Return the chain with `values`, keyed by name or symbol, added to its own."""

    def remove_values(self, symbols: Iterable[sp.Symbol]) -> Self:
        """Return the chain without the values of the parameters `symbols`."""

    def list_numbers(self) -> set[sp.Rational]:
        """Return the rational numbers in the definition of the transition."""

    def require_values(self, varied: Iterable[sp.Symbol] = ()) -> None:
        """Require a value for every parameter that is not in `varied`."""

    def numeric(self) -> Self:
        """Return the chain with every parameter replaced by its value."""

    def parse_point(self, value: object = None, role: str = "start") -> sp.Expr:
        """Parse `value`, by default `start`, as a state. `role` names it in error messages."""
