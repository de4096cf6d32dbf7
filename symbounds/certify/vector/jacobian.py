"""The Jacobian of a step, as J·v = A·v + Σₖ bₖ·pₖ with |pₖ| ≤ ‖Cₖ·v‖.

A, bₖ and Cₖ are polynomials in the noise and do not depend on the state. All dependence on the
state is in the pₖ = δₖᵀCₖ·v, ‖δₖ‖ ≤ 1, one for each *channel* k.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap

import sympy as sp
from flint import arb

from symbounds.certify.vector.expansion import Expander, enclose_number, list_hidden_noises
from symbounds.certify.vector.matrices import split_ball
from symbounds.certify.vector.moments import (
    CONSTANT,
    Monomial,
    Polynomial,
    accumulate_row,
    collect_noises,
    multiply_monomials,
)
from symbounds.certify.vector.ranges import (
    convert_to_interval,
    enclose_slope,
    format_value,
    get_domain,
)
from symbounds.certify.vector.values import (
    Atom,
    Coordinate,
    Length,
    Noise,
    Product,
    Univariate,
    Value,
    split_exponential,
)
from symbounds.errors import NotProved
from symbounds.expressions.calculus import memoize
from symbounds.messages import truncate_for_message
from symbounds.reasons import LimitExceeded

MAX_CHANNELS = 50_000


@dataclass(frozen=True)
class Channel:
    column: Polynomial  # b
    rows: tuple[Polynomial, ...]  # C
    noises: frozenset[Noise]  # those on which δ may depend


@dataclass(frozen=True)
class Jacobian:
    shape: tuple[int, int]
    center: Polynomial  # A, with the entry (i, j) at the index i·shape[1] + j
    channels: tuple[Channel, ...]

    @cached_property
    def outer_noises(self) -> frozenset[Noise]:
        """The noise variables in A and the bₖ."""
        return collect_noises([self.center, *(channel.column for channel in self.channels)])

    @cached_property
    def row_noises(self) -> frozenset[Noise]:
        """The noise variables in the Cₖ."""
        return collect_noises(row for channel in self.channels for row in channel.rows)

    @cached_property
    def inner_noises(self) -> frozenset[Noise]:
        """The noise variables on which the pₖ may depend."""
        return self.row_noises.union(*(channel.noises for channel in self.channels))

    @property
    def is_deterministic(self) -> bool:
        return not (self.outer_noises or self.inner_noises)


def differentiate_values(values: Sequence[Value], dimension: int) -> Jacobian:
    """Prove that `values` are locally Lipschitz in the state, and return their Jacobian."""
    differentiator = Differentiator(dimension)
    center: Polynomial = {}
    columns: dict[int, Polynomial] = {}
    for i, value in enumerate(values):
        for monomial, row in differentiator.differentiate_value(value).items():
            for j, entry in row.items():
                if j < dimension:
                    center.setdefault(monomial, {})[i * dimension + j] = entry
                else:
                    columns.setdefault(j - dimension, {}).setdefault(monomial, {})[i] = entry
    channels = (Channel(column, *differentiator.inputs[k]) for k, column in columns.items())
    return Jacobian((len(values), dimension), center, tuple(channels))


class Differentiator:
    """Forward differentiation. A differential has the indices j for vⱼ and dimension + k for pₖ.

    With `keeps_layers`, the rows of a channel may have the indices of earlier channels.
    """

    def __init__(self, dimension: int, keeps_layers: bool = False) -> None:
        self._dimension, self._keeps_layers = dimension, keeps_layers
        self._expander = Expander()
        self._cache: dict[Atom, Polynomial] = {}
        self.inputs: list[tuple[tuple[Polynomial, ...], frozenset[Noise]]] = []

    def differentiate_value(self, value: Value) -> Polynomial:
        total: Polynomial = {}
        for atom, c in value.terms.items():
            if (differential := self._cache.get(atom)) is None:
                differential = self._cache[atom] = self._differentiate_atom(atom)
            for monomial, row in differential.items():
                accumulate_row(total, monomial, enclose_number(c), row)
        return total

    def _differentiate_atom(self, atom: Atom) -> Polynomial:
        total: Polynomial = {}
        match atom:
            case Coordinate():
                return {CONSTANT: {atom.index: arb(1)}}
            case Univariate() if factored := split_exponential(atom):
                return self.differentiate_value(factored)
            case Univariate(function, argument) if argument.has_state:
                center, radius = (arb(float(x)) for x in split_ball(enclose_slope(atom)))
                if not (center.is_finite() and radius.is_finite()):
                    raise _make_unbounded_error(
                        f"the derivative of {truncate_for_message(function)} at t =", argument
                    )
                inner = self.differentiate_value(argument)
                _add_multiple(total, CONSTANT, center, inner)
                _add_multiple(total, CONSTANT, radius, self._add_channels([inner], argument.noises))
            case Product(left, right):
                self._add_product(total, left, right)
                self._add_product(total, right, left)
            case Length(square, components):
                differentials = list(map(self.differentiate_value, components))
                return self._add_channels(differentials, square.noises)
        return total

    def _add_product(self, total: Polynomial, factor: Value, value: Value) -> None:
        """Add factor·d(value) to `total`."""
        if not value.has_state:
            return
        inner, hidden = self.differentiate_value(value), list_hidden_noises(factor)
        for monomial, ball in self._expander.expand_value(factor).items():
            if not ball.is_finite():
                raise _make_unbounded_error("the factor", factor)
            if factor.has_state or hidden:
                _add_multiple(total, monomial, ball.mid(), inner)
                _add_multiple(total, monomial, ball.rad(), self._add_channels([inner], hidden))
            else:
                _add_multiple(total, monomial, ball, inner)

    def _add_channels(self, inners: list[Polynomial], noises: frozenset[Noise]) -> Polynomial:
        """Return the differential Σ δᵢ·inners[i], for ‖δ‖ ≤ 1 that depends on `noises`.

        The terms in v form one channel. A term in pₖ forms another, since |δᵢ·pₖ| ≤ ‖Cₖ·v‖.
        """
        total: Polynomial = {}
        rows: list[Polynomial] = []
        for inner in inners:
            rows.append({})
            copies: dict[int, int] = {}
            for monomial, row in inner.items():
                for j, entry in row.items():
                    if j < self._dimension or self._keeps_layers:
                        rows[-1].setdefault(monomial, {})[j] = entry
                        continue
                    if j not in copies:
                        earlier_rows, earlier_noises = self.inputs[j - self._dimension]
                        copies[j] = self._add_input(earlier_rows, earlier_noises | noises)
                    total.setdefault(monomial, {})[copies[j]] = entry
        if any(rows):
            index = self._add_input(tuple(filter(None, rows)), noises)
            total.setdefault(CONSTANT, {})[index] = arb(1)
        return total

    def _add_input(self, rows: tuple[Polynomial, ...], noises: frozenset[Noise]) -> int:
        self.inputs.append((rows, noises))
        if (count := len(self.inputs)) > MAX_CHANNELS:
            raise NotProved(LimitExceeded("the Jacobian", count, "nonlinear terms", MAX_CHANNELS))
        return self._dimension + count - 1


@memoize
def is_nondecreasing(value: Value) -> bool:
    """Return whether the signs of its parts show that `value` grows with every coordinate."""

    def is_term_nondecreasing(atom: Atom, c: sp.Expr) -> bool:
        if not Value.of(atom).has_state:
            return True
        if not enclose_number(c) > 0:
            return False
        match atom:
            case Univariate(_, argument):
                return bool(enclose_slope(atom).lo >= 0) and is_nondecreasing(argument)
            case Product(left, right):
                return all(
                    is_nondecreasing(a) and convert_to_interval(get_domain(b)).lo >= 0
                    for a, b in ((left, right), (right, left))
                    if a.has_state
                )
        return isinstance(atom, Coordinate)

    return all(starmap(is_term_nondecreasing, value.terms.items()))


def _add_multiple(total: Polynomial, monomial: Monomial, factor: arb, inner: Polynomial) -> None:
    for other, row in inner.items():
        accumulate_row(total, multiply_monomials(monomial, other), factor, row)


def _make_unbounded_error(role: str, value: Value) -> NotProved:
    return NotProved(
        f"the Jacobian has no bound that holds on the whole domain: {role} "
        f"{truncate_for_message(format_value(value))} is not proved to be bounded"
    )
