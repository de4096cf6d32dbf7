"""A value as a polynomial in the noise, with balls for coefficients that are not constant."""

from collections.abc import Sequence
from functools import lru_cache

import sympy as sp
from flint import arb, fmpq

from symbounds.certify.vector.moments import CONSTANT, Monomial, multiply_monomials
from symbounds.certify.vector.ranges import convert_to_interval, enclose_slope, get_domain
from symbounds.certify.vector.values import (
    Atom,
    Coordinate,
    Length,
    Noise,
    Product,
    T,
    Univariate,
    Value,
    list_operands,
    split_exponential,
)
from symbounds.errors import NotProved
from symbounds.expressions.calculus import memoize
from symbounds.interval.arrays import Interval
from symbounds.interval.ball import evaluate_ball
from symbounds.reasons import LimitExceeded

MAX_MONOMIALS = 100_000
MAX_EXPANDED_DEGREE = 4

type Expansion = dict[Monomial, arb]


def enclose_number(number: sp.Expr) -> arb:
    return arb(fmpq(number.p, number.q)) if number.is_Rational else _enclose_irrational(number)


_enclose_irrational = lru_cache(maxsize=4096)(evaluate_ball)


def _convert_to_ball(interval: Interval) -> arb:
    return arb(float(interval.lo)).union(arb(float(interval.hi)))


def _add_expansion(total: Expansion, factor: arb, expansion: Expansion) -> Expansion:
    for monomial, c in expansion.items():
        total[monomial] = total[monomial] + factor * c if monomial in total else factor * c
    return total


def _multiply_expansions(a: Expansion, b: Expansion) -> Expansion:
    if (count := len(a) * len(b)) > MAX_MONOMIALS:
        raise NotProved(LimitExceeded("a product of draws", count, "terms", MAX_MONOMIALS))
    total: Expansion = {}
    for m, factor in a.items():
        _add_expansion(total, factor, {multiply_monomials(m, n): c for n, c in b.items()})
    return total


@memoize
def _list_coefficients(function: sp.Expr) -> list[sp.Expr]:
    """Return the coefficients of a polynomial of low degree, highest first; else []."""
    if not function.is_polynomial(T) or any(
        p.exp > MAX_EXPANDED_DEGREE for p in function.atoms(sp.Pow) if p.has(T)
    ):
        return []
    return list(sp.Poly(function, T, domain="EX").all_coeffs())


@memoize
def list_hidden_noises(value: Value) -> frozenset[Noise]:
    """Return the noise variables on which the coefficients of the expansion may depend."""
    hidden: set[Noise] = set()
    for atom in value.terms:
        if isinstance(atom, Univariate) and (factored := split_exponential(atom)):
            hidden |= list_hidden_noises(factored)
            continue
        for operand in list_operands(atom):
            is_polynomial = isinstance(atom, Univariate) and _list_coefficients(atom.function)
            if isinstance(atom, Product) or is_polynomial:
                hidden |= list_hidden_noises(operand)
            elif isinstance(atom, Length) or not isinstance(operand.atom, Noise):
                hidden |= operand.noises
    return frozenset(hidden)


class Expander:
    """Expands values at the state `point`, or at all states of the domain if that is None.

    For each state and noise, value = Σ c·monomial for some c in each ball, which may be infinite.
    """

    def __init__(self, point: Sequence[arb] | None = None) -> None:
        self._point = point
        self._cache: dict[Atom, Expansion] = {}

    def expand_value(self, value: Value) -> Expansion:
        total = {} if value.constant == 0 else {CONSTANT: enclose_number(value.constant)}
        for atom, c in value.terms.items():
            if (expansion := self._cache.get(atom)) is None:
                expansion = self._cache[atom] = self._expand_atom(atom)
            _add_expansion(total, enclose_number(c), expansion)
        return total

    def _expand_atom(self, atom: Atom) -> Expansion:
        value = Value.of(atom)
        if self._point is None and not value.noises:
            return {CONSTANT: _convert_to_ball(convert_to_interval(get_domain(value)))}
        match atom:
            case Coordinate():
                assert self._point is not None
                return {CONSTANT: self._point[atom.index]}
            case Noise():
                return {frozenset([(atom, T)]): arb(1)}
            case Product(left, right):
                return _multiply_expansions(self.expand_value(left), self.expand_value(right))
            case Length(square, components) if not value.noises:
                return {CONSTANT: self._get_constant(square).nonnegative_part().sqrt()}
            case Length(_, components):  # ‖v‖ = Σ δᵢ·vᵢ with δ = v/‖v‖
                total: Expansion = {}
                for component in components:
                    _add_expansion(total, arb(0, 1), self.expand_value(component))
                return total
        return self._expand_function(atom)

    def _get_constant(self, value: Value) -> arb:
        return self.expand_value(value).get(CONSTANT, arb(0))

    def _expand_function(self, atom: Univariate) -> Expansion:
        function, argument = atom.function, atom.argument
        if isinstance(argument.atom, Noise):
            return {frozenset([(argument.atom, function)]): arb(1)}
        if factored := split_exponential(atom):
            return self.expand_value(factored)
        if not argument.noises:
            if (ball := evaluate_ball(function, {T: self._get_constant(argument)})).is_finite():
                return {CONSTANT: ball}
        elif coefficients := _list_coefficients(function):
            inner = self.expand_value(argument)
            total: Expansion = {}
            for c in coefficients:
                total = _multiply_expansions(total, inner)
                _add_expansion(total, enclose_number(c), {} if c == 0 else {CONSTANT: arb(1)})
            return total
        if (ball := _convert_to_ball(convert_to_interval(get_domain(Value.of(atom))))).is_finite():
            return {CONSTANT: ball}
        return self._expand_by_slope(atom)

    def _expand_by_slope(self, atom: Univariate) -> Expansion:
        """g(u) ∈ g(u₀) + g′·(u − u₀), for any u₀ in the range on which g′ is enclosed."""
        domain, inner = get_domain(atom.argument), self.expand_value(atom.argument)
        origin = inner.get(CONSTANT, arb(0)).mid()
        bounds = convert_to_interval(domain)
        margin = min(1.0, float(bounds.hi - bounds.lo) / 2)
        candidates = (origin, arb(float(bounds.lo) + margin), arb(float(bounds.hi) - margin))
        for origin in candidates:
            is_above = domain.lo.is_infinite or origin > enclose_number(domain.lo)
            is_below = domain.hi.is_infinite or origin < enclose_number(domain.hi)
            if origin.is_finite() and is_above and is_below:
                shifted = _add_expansion({CONSTANT: -origin}, arb(1), inner)
                at_origin = {CONSTANT: evaluate_ball(atom.function, {T: origin})}
                return _add_expansion(at_origin, _convert_to_ball(enclose_slope(atom)), shifted)
        return {CONSTANT: arb.nan()}
