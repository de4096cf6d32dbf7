"""Enclosures for variables that tend to an endpoint: an interval times a growth monomial.

Each variable in a tail defines a number t ≥ 1 that grows towards the endpoint and, if that
is infinite, E = exp(|variable| − |edge|) ≥ 1. A monomial is a product of powers Eᵏ·tᵃ.
"""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache, reduce
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import sympy as sp

from symbounds.interval import elementary
from symbounds.interval.arrays import (
    AT_LEAST_ONE,
    ONE,
    POSITIVE,
    REALS,
    UNIT,
    Array,
    Interval,
    enclose_constant,
    ignore_float_errors,
    intersect_enclosures,
    multiply_up,
)

MAX_FORMS = 10  # dropping a form widens an enclosure but keeps it valid


class TailOrder(NamedTuple):
    """Eᵏ·tᵃ. In the order of tuples, the greater power grows faster."""

    k: Fraction = Fraction(0)
    a: Fraction = Fraction(0)

    def multiply(self, other: TailOrder) -> TailOrder:
        return TailOrder(self.k + other.k, self.a + other.a)

    def raise_to(self, p: Fraction | int) -> TailOrder:
        return TailOrder(self.k * p, self.a * p)

    def enclose_range(self, edge: float) -> Interval:
        """Enclose Eᵏ·tᵃ over t ≥ 1. With c = |k·edge|, tᵃ·e^(−c(t−1)) ≤ max(1, a/c)ᵃ."""
        if self > CONSTANT_ORDER:
            inverse = self.raise_to(-1).enclose_range(edge)
            return AT_LEAST_ONE if inverse is UNIT else inverse.reciprocal()
        if self == CONSTANT_ORDER:
            return ONE
        c = -self.k * Fraction(abs(edge))
        return (
            UNIT if self.a <= c else UNIT * elementary.power(enclose_constant(self.a / c), self.a)
        )


CONSTANT_ORDER = TailOrder()


@dataclass(frozen=True)
class Monomial:
    """An order for each variable in a tail, and the edge at which each tail begins."""

    powers: tuple[TailOrder, ...]
    edges: tuple[float, ...]

    @cached_property
    def _hash(self) -> int:
        return hash((self.powers, self.edges))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        # Comparing fractions is slow. Most operands are interned, or differ in their hashes.
        return self is other or (
            isinstance(other, Monomial)
            and self._hash == other._hash
            and (self.powers, self.edges) == (other.powers, other.edges)
        )

    def __pow__(self, p: Fraction | int) -> Monomial:
        return _raise_monomial(self, p)

    def __mul__(self, other: Monomial) -> Monomial:
        return _combine_monomials(TailOrder.multiply, self, other)

    def with_power(self, i: int, power: TailOrder) -> Monomial:
        return intern_monomial((*self.powers[:i], power, *self.powers[i + 1 :]), self.edges)


intern_monomial = lru_cache(maxsize=1 << 16)(Monomial)


@lru_cache(maxsize=1 << 16)
def _combine_monomials(
    operation: Callable[[TailOrder, TailOrder], TailOrder], m: Monomial, n: Monomial
) -> Monomial:
    return intern_monomial(tuple(map(operation, m.powers, n.powers, strict=False)), m.edges)


@lru_cache(maxsize=1 << 16)
def _raise_monomial(m: Monomial, p: Fraction | int) -> Monomial:
    return intern_monomial(tuple(power.raise_to(p) for power in m.powers), m.edges)


@lru_cache(maxsize=1 << 16)
def _list_ratio_factors(m: Monomial, n: Monomial) -> list[Interval]:
    """Return factors whose product contains m/n. Each of [0, 1] and [1, ∞] is its own square."""
    pairs = zip((m * n**-1).powers, m.edges, strict=True)
    ranges = [power.enclose_range(edge) for power, edge in pairs if power != CONSTANT_ORDER]
    return list({id(r): r for r in ranges}.values())


def _rescale_form(form: Interval, factor: Interval) -> Interval:
    """Return form·factor; the factors [0, 1] and [1, ∞] need no rounding."""
    lo, hi = form.lo, form.hi
    if factor is UNIT:
        return Interval(np.minimum(lo, 0.0), np.maximum(hi, 0.0))
    if factor is AT_LEAST_ONE:
        return Interval(np.where(lo < 0, -np.inf, lo), np.where(hi > 0, np.inf, hi))
    return form * factor


@lru_cache(maxsize=1 << 16)
def _is_ratio_bounded(m: Monomial, n: Monomial) -> bool:
    """Return whether m/n is bounded."""
    return all(map(operator.le, m.powers, n.powers, strict=False))


class ScaledEnclosure:
    """A quantity that lies in forms[m]·m for every monomial m listed. `unit` is the monomial 1."""

    def __init__(self, unit: Monomial, forms: Iterable[tuple[Monomial, Interval]]) -> None:
        self.unit = unit
        self.forms: dict[Monomial, Interval] = {}
        for m, interval in forms:
            self.forms[m] = self.forms[m] & interval if m in self.forms else interval
        if len(self.forms) > 1:
            self.forms[unit] = self.enclose_ratio(unit)
            self._prune_forms()

    def _prune_forms(self) -> None:
        """Drop each form that others dominate, within a factor of 16, in order and at the edge."""
        if len(self.forms) <= 2:
            return
        magnitudes = {m: abs(form) for m, form in self.forms.items()}
        for m in [m for m in reversed(self.forms) if m != self.unit]:
            others = [n for n in self.forms if n != m]
            upper = reduce(
                np.minimum, (magnitudes[n].hi for n in others if _is_ratio_bounded(n, m)), REALS.hi
            )
            lower = reduce(
                np.maximum, (magnitudes[n].lo for n in others if _is_ratio_bounded(m, n)), UNIT.lo
            )
            is_dominated = (upper / 16 <= magnitudes[m].hi) & (lower >= magnitudes[m].lo / 16)
            if len(others) >= MAX_FORMS or np.all(is_dominated):
                del self.forms[m]

    def make_unscaled(self, interval: Interval) -> ScaledEnclosure:
        return ScaledEnclosure(self.unit, [(self.unit, interval)])

    @cached_property
    def range(self) -> Interval:
        return self.forms.get(self.unit) or self.enclose_ratio(self.unit)

    @ignore_float_errors
    def raise_absolute(self, p: Fraction) -> ScaledEnclosure:
        """Enclose |quantity|ᵖ, by a single form if no other upper bound is 1% smaller."""
        if len(self.forms) > 1:
            bounds = {m: f.magnitude if p > 0 else 1 / abs(f).lo for m, f in self.forms.items()}
            finite = [m for m, bound in bounds.items() if np.any(bound < np.inf)]
            for m in finite:
                if all(
                    _is_ratio_bounded(m**p, n**p) and np.all(bounds[m] <= 1.01 * bounds[n])
                    for n in finite
                ):
                    return ScaledEnclosure(self.unit, [(m, abs(self.forms[m]))]) ** p
        return abs(self) ** p

    def list_upper_bounds(self, mixed: bool) -> list[tuple[Monomial, Array]]:
        """Return (m, c) with |quantity| ≤ c·m. If `mixed`, also the geometric means of two."""
        result = [(m, form.magnitude) for m, form in self.forms.items()]
        finite = [(m, c) for m, c in result if mixed and np.any(c < np.inf)]
        for (m, a), (n, b) in combinations(finite, 2):
            mean = Interval.of(0.0, multiply_up(a, b)).sqrt().hi
            result.append(((m * n) ** Fraction(1, 2), mean))
        return result

    @property
    def nonzero(self) -> Array:
        """Where the quantity is proved nonzero, although its range may reach 0."""
        return np.asarray(sum(form.nonzero for form in self.forms.values()) > 0)

    def enclose_ratio(self, m: Monomial) -> Interval:
        """Enclose the quantity divided by m."""
        forms = self.forms.items()
        return intersect_enclosures(
            [reduce(_rescale_form, _list_ratio_factors(n, m), form) for n, form in forms]
        )

    def __and__(self, other: ScaledEnclosure) -> ScaledEnclosure:
        """Intersect two enclosures of the same quantity."""
        return ScaledEnclosure(self.unit, [*self.forms.items(), *other.forms.items()])

    def __neg__(self) -> ScaledEnclosure:
        return ScaledEnclosure(self.unit, [(m, -form) for m, form in self.forms.items()])

    def __abs__(self) -> ScaledEnclosure:
        return ScaledEnclosure(self.unit, [(m, abs(form)) for m, form in self.forms.items()])

    def __mul__(self, other: ScaledEnclosure) -> ScaledEnclosure:
        pairs = product(self.forms.items(), other.forms.items())
        return ScaledEnclosure(self.unit, [(m * n, a * b) for (m, a), (n, b) in pairs])

    def __pow__(self, p: Fraction) -> ScaledEnclosure:
        return ScaledEnclosure(
            self.unit, [(m**p, elementary.power(a, p)) for m, a in self.forms.items()]
        )

    def combine(
        self, other: ScaledEnclosure, operation: Callable[[Interval, Interval], Interval]
    ) -> ScaledEnclosure:
        """Apply an operation that commutes with positive scaling: a sum, max, min or selection."""
        pairs = list(product(self.forms, other.forms))
        extremes = [_combine_monomials(extremum, m, n) for extremum in (max, min) for m, n in pairs]
        monomials = dict.fromkeys([self.unit, *self.forms, *other.forms, *extremes])
        return ScaledEnclosure(
            self.unit,
            [(m, operation(self.enclose_ratio(m), other.enclose_ratio(m))) for m in monomials],
        )

    def __add__(self, other: ScaledEnclosure) -> ScaledEnclosure:
        return self.combine(other, Interval.__add__)

    def raise_to_irrational(self, p: sp.Expr) -> ScaledEnclosure:
        """(c·m)ᵖ lies between cᵖ times the powers of m at rational neighbours of p."""
        exponent = enclose_constant(p)
        if exponent.magnitude == np.inf:  # p is beyond the range of doubles
            return self.make_unscaled(elementary.real_power(self.range, exponent))
        low, high = Fraction(float(exponent.lo)), Fraction(float(exponent.hi))
        forms = []
        for m, form in self.forms.items():
            c = elementary.real_power(form, exponent)
            for extremum, factor in ((max, UNIT), (min, AT_LEAST_ONE)):
                powers = (TailOrder(*(extremum(e * low, e * high) for e in q)) for q in m.powers)
                monomial = intern_monomial(tuple(powers), m.edges)
                forms.append((monomial, c if m == self.unit else c * factor))
        return ScaledEnclosure(self.unit, forms)

    def log(self) -> ScaledEnclosure:
        """log(c·Π Eᵏtᵃ) = log c + Σ k·|edge|·(t − 1) + a·log t, and log t ≤ 24·t^(1/64)."""
        result = self.make_unscaled(REALS)
        for m, form in self.forms.items():
            total = self.make_unscaled(elementary.log(form))
            for i, ((k, a), edge) in enumerate(zip(m.powers, m.edges, strict=True)):
                for c, exponent, factor in (
                    (k * Fraction(abs(edge)), Fraction(1), UNIT),
                    (a, Fraction(1, 64), Interval.of(0.0, 24.0)),
                ):
                    if c:
                        t = self.unit.with_power(i, TailOrder(a=exponent))
                        total += ScaledEnclosure(self.unit, [(t, enclose_constant(c) * factor)])
            result &= total
        return result

    def exp(self, infinite: tuple[bool, ...]) -> ScaledEnclosure:
        """Enclose exp h: from above by `_bound_exp_above`, and from below as 1/exp(−h)."""
        result = self.make_unscaled(elementary.exp(self.range))
        if np.all(self.range.magnitude < np.inf):
            return result
        result &= self._bound_exp_above(infinite)
        return result & (-self)._bound_exp_above(infinite) ** Fraction(-1)

    def _bound_exp_above(self, infinite: tuple[bool, ...]) -> ScaledEnclosure:
        """Let h ≤ c·tᵃ with c ≤ C. Then exp h ≤ e^C·E^(C/|edge|) if a = 1 in an infinite tail.

        Let h ≤ c·m with c ≤ C < 0 and m ≥ tᵃ. Then exp h ≤ e^c·t^(aC), as tᵃ ≥ 1 + a·log t.
        """
        forms = [(self.unit, POSITIVE)]
        for i, edge in enumerate(self.unit.edges):
            exponents = {m.powers[i].a for m in self.forms if m.powers[i].a > 0}
            for a in sorted(exponents | {Fraction(1)}):
                c = self.enclose_ratio(self.unit.with_power(i, TailOrder(a=a))).hi
                is_linear = a == 1 and infinite[i]
                for is_usable in (c < np.inf, c < 0) if is_linear else (c < 0,):
                    if np.any(is_usable):
                        C = Fraction(float(np.max(c, where=is_usable, initial=-np.inf)))
                        if is_linear:
                            power = TailOrder(k=C / Fraction(abs(edge)))
                        else:
                            power = TailOrder(a=a * C)
                        form = elementary.exp(Interval.of(-np.inf, c)).where(is_usable, POSITIVE)
                        forms.append((self.unit.with_power(i, power), form))
        return ScaledEnclosure(self.unit, forms)
