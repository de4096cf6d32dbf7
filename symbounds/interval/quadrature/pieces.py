"""Changes of variable that move each singularity of an integrand to s = 0 or s = ∞."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import sympy as sp
from flint import acb, arb

from symbounds.expressions.conditionals import find_kink
from symbounds.interval.ball import Values, evaluate_ball
from symbounds.interval.quadrature.derived import Quotient
from symbounds.interval.quadrature.gauss import enclose_continuation, enclose_on_box
from symbounds.interval.quadrature.roots import (
    Point,
    is_small_polynomial,
    list_singular_bases,
    partition_interval,
)
from symbounds.interval.quadrature.tails import HalfLine

MAX_ZERO_ORDER = 8
INFINITY = arb("inf")
_FAR = arb(2) ** 256  # where asymptotic behaviour is tested


@dataclass(frozen=True)
class Piece:
    """The points t = origin + scale·s, for s in (0, 1), or in (1, ∞) if `is_unbounded`.

    If `is_logarithmic`, s is further replaced by exp(−s) or exp(s), for s in (0, ∞).
    """

    t: sp.Symbol
    s: sp.Symbol
    origin: Point
    scale: sp.Expr
    values: Values
    is_unbounded: bool = False
    is_logarithmic: bool = False

    @property
    def intervals(self) -> list[tuple[arb, arb]]:
        both = [(arb(0), arb(1)), (arb(1), INFINITY)]
        return both if self.is_logarithmic else [both[self.is_unbounded]]

    def transform(self, expr: sp.Expr) -> sp.Expr:
        """Return the integrand in s that has the same integral as `expr` has on the piece."""
        is_singular = not self.is_unbounded and any(
            base.has(self.t) for base in list_singular_bases(expr)
        )
        image = self._factor_zeros(self._resolve_kinks(expr)) if is_singular else self._shift(expr)
        integrand = abs(self.scale) * image
        return self._take_logarithm(integrand) if self.is_logarithmic else integrand

    def choose_coordinates(self, expr: sp.Expr) -> Piece:
        """Return the logarithmic piece if `expr` behaves like a power of s at a singular end."""
        s, integrand = self.s, self.transform(expr)
        if self.is_unbounded and integrand.has(sp.sin, sp.cos):
            return self
        near_zero = {s: (arb(0), 1 / _FAR)}
        if not self.is_unbounded and all(
            abs(enclose_on_box(base, near_zero, self.values)) > 0
            for base in list_singular_bases(integrand)
        ):
            return self
        tail = HalfLine(s, _FAR, self.values)
        outward = integrand if self.is_unbounded else integrand.xreplace({s: 1 / s})
        if not tail.bound_expression(outward).k.is_zero():
            return self
        bound = tail.bound_integral(tail.bound_expression(self._take_logarithm(integrand)))
        return replace(self, is_logarithmic=bound.is_finite())

    def _shift(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace({self.t: self.origin.location + self.scale * self.s})

    def _is_univariate(self, expr: sp.Expr) -> bool:
        return bool(expr.free_symbols - self.values.keys() <= {self.t, self.s})

    def _resolve_kinks(self, expr: sp.Expr) -> sp.Expr:
        """Select the branch of each kink whose gap has one strict sign for 0 < s ≤ 1."""
        if not expr.args or not expr.has(self.t):
            return expr
        if (kink := find_kink(expr)) and self._is_univariate(kink.gap):
            gap = self._factor_zeros(self._resolve_kinks(kink.gap))
            factors = (f for f in sp.Mul.make_args(gap) if f.as_base_exp()[0] != self.s)
            value = enclose_on_box(sp.Mul(*factors), {self.s: (arb(0), arb(1))}, self.values)
            if value > 0 or value < 0:
                return self._resolve_kinks(kink.above if value > 0 else kink.below)
        return expr.func(*map(self._resolve_kinks, expr.args))

    def _find_zero_order(self, g: sp.Expr) -> int | None:
        """Return how many of g, g′, … are proved to be 0 at the origin; None if g is singular."""
        if not self._is_univariate(g):
            return None
        # Test g before the shift, which may remove a kink at the origin, since s > 0.
        origin = acb(evaluate_ball(self.origin.location, self.values))
        value = enclose_continuation(g, {self.t: origin}, self.values)
        if not (value.is_finite() and value.contains(0)):
            return 0 if value.is_finite() else None
        order = 0
        while order < MAX_ZERO_ORDER and self.origin.is_root_of(g, self.t):
            g, order = g.diff(self.t), order + 1
        return order

    def _factor_zeros(self, expr: sp.Expr) -> sp.Expr:
        """Substitute for t, and write each holomorphic part that is 0 at s = 0 as sᵐ·Q(s)."""
        if not expr.args or not expr.has(self.t):
            return self._shift(expr)
        if not (expr.is_Mul or expr.is_Pow):
            order = self._find_zero_order(expr)
            if order:
                quotient = Quotient(self._shift(expr), self.s, order, self.values)
                return self.s**order * quotient.to_expression()
            if order == 0:
                return self._shift(expr)
        if expr.is_Add and self._is_univariate(expr):  # poles may cancel, as in 1/t − 1/sin t
            numerator, denominator = expr.as_numer_denom()
            if denominator.has(self.t) and self._find_zero_order(numerator):
                return self._factor_zeros(numerator) / self._factor_zeros(denominator)
        return expr.func(*map(self._factor_zeros, expr.args))

    def _take_logarithm(self, integrand: sp.Expr) -> sp.Expr:
        """Substitute exp(±s) for s, with the leading power of s outside each nonsmooth function."""
        s, sign = self.s, 1 if self.is_unbounded else -1
        tail = HalfLine(s, _FAR, self.values)

        def substitute(expr: sp.Expr) -> sp.Expr:
            if not expr.args or not expr.has(s):
                return expr.xreplace({s: sp.exp(sign * s)})
            is_power = expr.is_Pow and not (expr.exp.is_Integer and expr.exp > 0)
            if not (is_power or isinstance(expr, sp.log | sp.Abs)) or not self._is_univariate(expr):
                return expr.func(*map(substitute, expr.args))
            base = expr.args[0]
            base = sp.expand(base) if is_small_polynomial(base, s) else base
            p = sign * tail.bound_expression(base.xreplace({s: s**sign})).p
            terms = (substitute(term) * sp.exp(-sign * p * s) for term in sp.Add.make_args(base))
            rest = sp.Add(*terms)
            if isinstance(expr, sp.Abs):
                return sp.exp(sign * p * s) * abs(rest)
            if not is_power:
                return sign * p * s + sp.log(rest)
            exponent = substitute(expr.exp)
            return sp.exp(sign * p * s * exponent) * rest**exponent

        factors = sp.Mul.make_args(substitute(integrand) * sp.exp(sign * s))
        exponent = sp.Add(*(f.exp for f in factors if isinstance(f, sp.exp)))
        others = (f for f in factors if not isinstance(f, sp.exp))
        return sp.Mul(sp.exp(sp.collect(exponent, s)), *others)


def list_pieces(
    expr: sp.Expr, t: sp.Symbol, limits: tuple[sp.Expr, sp.Expr], values: dict[sp.Symbol, arb]
) -> Iterator[Piece]:
    """Yield pieces that cover the interval once. Add the balls of inexact roots to `values`."""
    s = sp.Dummy("s", positive=True)
    for a, b in pairwise(partition_interval(expr, t, limits, values)):
        if a.location == -sp.oo or b.location == sp.oo:
            origin, scale = (b, sp.S.NegativeOne) if a.location == -sp.oo else (a, sp.S.One)
            yield from (Piece(t, s, origin, scale, values, flag) for flag in (False, True))
        else:
            half_width = (b.location - a.location) / 2
            yield from (Piece(t, s, a, half_width, values), Piece(t, s, b, -half_width, values))
