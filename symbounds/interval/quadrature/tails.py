"""Bound an expression on a half-line, far beyond the range of floats."""

from dataclasses import dataclass, field, replace
from functools import reduce

import sympy as sp
from flint import arb

from symbounds.expressions.conditionals import Select
from symbounds.expressions.functions import FunctionSpec
from symbounds.expressions.instructions import lower_node
from symbounds.interval.ball import Values, evaluate_ball

LOG_EXPONENT = sp.Rational(1, 64)  # log s ≤ s^η/η for this η
_u, _v = sp.Dummy("u", real=True), sp.Dummy("v", real=True)


@dataclass(frozen=True)
class AsymptoticBound:
    """Each value is c·s^p·exp(k·s^q) for some points of the balls c and k. Always q > 0."""

    c: arb
    p: sp.Expr = sp.S.Zero
    k: arb = field(default_factory=arb)
    q: sp.Expr = sp.S.One


_UNKNOWN = AsymptoticBound(arb.nan())


@dataclass(frozen=True)
class HalfLine:
    """The half-line s ≥ start, where start ≥ 1. A bound is finite only if it is defined there."""

    s: sp.Symbol
    start: arb
    values: Values

    def enclose_range(self, g: AsymptoticBound) -> arb:
        """Enclose the values of `g`; NaN unless its monomial is constant or nonincreasing."""
        if g.k.is_zero() and g.p == 0:
            return g.c
        p, q, k = evaluate_ball(g.p, self.values), evaluate_ball(g.q, self.values), g.k.upper()
        if not (k <= 0 and p <= -k * q * self.start**q):
            return arb.nan()
        return g.c * arb(0).union(self.start**p * (k * self.start**q).exp())

    def bound_integral(self, g: AsymptoticBound) -> arb:
        """Return a ball whose absolute value reaches ∫|g|, by ∫|g| ≤ sup(s²·|g|)/start."""
        p = evaluate_ball(g.p, self.values)
        if g.c.is_zero():
            return g.c
        if g.k.is_zero():
            return abs(g.c) * self.start ** (p + 1) / (-1 - p) if p < -1 else arb.nan()
        return self.enclose_range(replace(g, p=g.p + 2)).abs_upper() / self.start

    def bound_expression(self, expr: sp.Expr) -> AsymptoticBound:
        """Return a bound that covers every value of `expr`, or one with a NaN coefficient."""
        if not expr.has(self.s):
            return AsymptoticBound(evaluate_ball(expr, self.values))
        if expr == self.s:
            return AsymptoticBound(arb(1), sp.S.One)
        expr, spec = lower_node(expr)
        if expr.is_Add or expr.is_Mul:
            operation = self._add if expr.is_Add else self._multiply
            return reduce(operation, map(self.bound_expression, expr.args))
        if expr.is_Pow:
            return self._bound_power(*expr.args)
        if isinstance(expr, Select):
            return self._bound_branches(*expr.args)
        if spec and spec.kink and not isinstance(expr, sp.Abs):
            return self._bound_branches(*spec.kink(*expr.args))
        return self._bound_function(expr, spec) if spec else _UNKNOWN

    def bound_with_sign(self, expr: sp.Expr) -> AsymptoticBound:
        """Like `bound_expression`, but expand a sum whose leading terms may cancel."""
        g = self.bound_expression(expr)
        is_cancelling = expr.is_Add and g.c.is_finite() and g.c.contains(0)
        return self.bound_expression(sp.expand(expr)) if is_cancelling else g

    def _multiply(self, a: AsymptoticBound, b: AsymptoticBound) -> AsymptoticBound:
        if a.k.is_zero() or b.k.is_zero():
            return replace(b if a.k.is_zero() else a, c=a.c * b.c, p=a.p + b.p)
        exponent = self._add(AsymptoticBound(a.k, a.q), AsymptoticBound(b.k, b.q))
        return AsymptoticBound(a.c * b.c, a.p + b.p, exponent.c, exponent.p)

    def _add(self, a: AsymptoticBound, b: AsymptoticBound) -> AsymptoticBound:
        if a.c.is_zero() or b.c.is_zero():
            return b if a.c.is_zero() else a
        for large, small in ((a, b), (b, a)):
            inverse = AsymptoticBound(arb(1), -large.p, -large.k, large.q)
            if (ratio := self.enclose_range(self._multiply(small, inverse))).is_finite():
                return replace(large, c=large.c + ratio)
        return self._bound_magnitude(a, b)

    def _bound_magnitude(self, *parts: AsymptoticBound) -> AsymptoticBound:
        """Cover every function whose absolute value is at most the sum of those of `parts`."""
        parts = tuple(g for g in parts if not g.c.is_zero()) or parts
        exponential = [g for g in parts if not g.k.is_zero()]
        if len({g.q for g in exponential}) > 1:
            return _UNKNOWN
        magnitude = sum((g.c.abs_upper() for g in parts), arb(0))
        k, q = reduce(arb.union, (g.k for g in parts)), (exponential or parts)[0].q
        return AsymptoticBound(magnitude * arb(0, 1), sp.Max(*(g.p for g in parts)), k, q)

    def _bound_branches(self, gap: sp.Expr, above: sp.Expr, below: sp.Expr) -> AsymptoticBound:
        """Bound a function that is `above` if gap > 0, `below` if gap < 0, and else no larger."""
        c = self.bound_with_sign(gap).c
        if c > 0 or c < 0:
            return self.bound_expression(above if c > 0 else below)
        parts = self.bound_expression(above), self.bound_expression(below)
        return self._bound_magnitude(*parts) if c.is_finite() else _UNKNOWN

    def _bound_power(self, base: sp.Expr, exponent: sp.Expr) -> AsymptoticBound:
        if exponent.has(self.s):
            return self.bound_expression(sp.exp(exponent * sp.log(base), evaluate=False))
        g, e = self.bound_with_sign(base), evaluate_ball(exponent, self.values)
        may_vanish = e < 0 and g.c.is_finite() and g.c.contains(0)
        if may_vanish and base.is_Add and all(term.is_nonnegative for term in base.args):
            for term in base.args:  # base ≥ term > 0
                if self.bound_expression(term).c > 0:
                    return self._bound_magnitude(self._bound_power(term, exponent))
        c = g.c.nonnegative_part() if base.is_nonnegative and g.c.is_finite() else g.c
        return AsymptoticBound(evaluate_ball(_u**_v, {_u: c, _v: e}), g.p * exponent, g.k * e, g.q)

    def _bound_function(self, expr: sp.Expr, spec: FunctionSpec) -> AsymptoticBound:
        """Bound a function whose last argument alone depends on s."""
        *parameters, argument = expr.args
        g = self.bound_with_sign(argument)
        if not g.c.is_finite() or any(parameter.has(self.s) for parameter in parameters):
            return _UNKNOWN
        if isinstance(expr, sp.Abs):
            return replace(g, c=spec.ball(g.c))
        span = self.enclose_range(g)
        if spec.is_odd and spec.derivative and span.is_finite() and span.contains(0):
            slope = evaluate_ball(spec.derivative(_u), {_u: span})  # f(u) = u·f′(ξ)
            if slope.is_finite():
                return replace(g, c=g.c * slope)
        value = evaluate_ball(expr.func(*parameters, _u), {**self.values, _u: span})
        if value.is_finite():
            return AsymptoticBound(value)
        if isinstance(expr, sp.exp):
            if g.k.is_zero() and evaluate_ball(g.p, self.values) > 0:
                return AsymptoticBound(arb(1), sp.S.Zero, g.c, g.p)
            return AsymptoticBound(arb(0, 1)) if g.c < 0 else _UNKNOWN
        if isinstance(expr, sp.log):  # log c + p·log s + k·s^q
            c = evaluate_ball(g.p / LOG_EXPONENT, self.values) * arb(0).union(1)
            terms = (g.c.log(),), (c, LOG_EXPONENT), (g.k, g.q)
            return reduce(self._add, (AsymptoticBound(*term) for term in terms))
        if spec.exponential_form:
            return self.bound_expression(spec.exponential_form(argument))
        if spec.exponential_bound and g.c < 0:
            return self._bound_magnitude(self.bound_expression(spec.exponential_bound(argument)))
        if spec.is_total and spec.range.is_bounded:
            return AsymptoticBound(evaluate_ball(spec.range.lo).union(evaluate_ball(spec.range.hi)))
        return _UNKNOWN
