"""Derivatives in which each nonlinear factor is a bounded symbol, called a slope."""

from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass

import sympy as sp

from symbounds.derive.automatic import is_formula
from symbounds.derive.context import Context, DoesNotApply
from symbounds.derive.rules.ranges import enclose_range
from symbounds.derive.terms import split_factors
from symbounds.derive.vector.assumptions import Assumptions, Domains
from symbounds.errors import NotProved
from symbounds.expressions.calculus import differentiate
from symbounds.expressions.domain import POSITIVE_REALS, REAL_LINE
from symbounds.interval.sign import infer_sign
from symbounds.messages import truncate_for_message


@dataclass(frozen=True)
class Slope:
    """`symbol` stands for `value`, and `low` ≤ `value` ≤ `high`."""

    symbol: sp.Symbol
    value: sp.Expr
    low: sp.Expr
    high: sp.Expr

    @property
    def magnitude(self) -> sp.Expr:
        return sp.Max(abs(self.low), abs(self.high))


class SlopeTable:
    """The slopes of functions of `variables`. Every symbol but a parameter has a domain."""

    def __init__(
        self,
        variables: Set[sp.Symbol],
        domains: Domains,
        assumptions: Assumptions,
        make_symbol: Callable[[str], sp.Symbol],
    ) -> None:
        self.variables, self.domains = variables, domains
        self.assumptions, self._make_symbol = assumptions, make_symbol
        self._slopes: dict[sp.Expr, Slope] = {}

    def list_slopes(self, expr: sp.Basic) -> list[Slope]:
        symbols = expr.free_symbols
        return [slope for slope in self._slopes.values() if slope.symbol in symbols]

    def _add_slope(self, value: sp.Expr, low: sp.Expr, high: sp.Expr) -> sp.Symbol:
        if value not in self._slopes:
            symbol = self._make_symbol(f"c_{len(self._slopes) + 1}")
            self._slopes[value] = Slope(symbol, value, low, high)
        return self._slopes[value].symbol

    def differentiate(self, expr: sp.Expr, x: sp.Symbol) -> sp.Expr:
        """Return ∂expr/∂x as a polynomial in slopes, or raise `DoesNotApply`."""
        if x not in expr.free_symbols or expr == x:
            return sp.Integer(expr == x)
        if expr.is_Add:
            return sp.Add(*(self.differentiate(term, x) for term in expr.args))
        constant, varying = split_factors(expr, {x})
        if constant != 1:
            return self._abstract_value(constant) * self.differentiate(varying, x)
        if isinstance(expr, sp.Abs):
            slope = self._add_slope(sp.sign(expr.args[0]), sp.S.NegativeOne, sp.S.One)
            return slope * self.differentiate(expr.args[0], x)
        if isinstance(expr, sp.Max | sp.Min):
            *others, last = expr.args
            rest = expr.func(*others)
            gap = last - rest if isinstance(expr, sp.Max) else rest - last
            slope = self._add_slope(sp.Heaviside(gap), sp.S.Zero, sp.S.One)
            return slope * self.differentiate(last, x) + (1 - slope) * self.differentiate(rest, x)
        if inner := self._find_argument(expr):
            derivative = self._abstract_function(expr, inner, is_derivative=True)
            return derivative * self.differentiate(inner, x)
        if expr.is_Mul:
            u, v = expr.as_two_terms()
            du, dv = self.differentiate(u, x), self.differentiate(v, x)
            return du * self._abstract_value(v) + self._abstract_value(u) * dv
        raise DoesNotApply(f"{truncate_for_message(expr)} is not a function of one subexpression")

    def _abstract_value(self, expr: sp.Expr) -> sp.Expr:
        if expr.free_symbols.isdisjoint(self.variables):
            return expr
        if expr.is_Add or expr.is_Mul:
            return expr.func(*map(self._abstract_value, expr.args))
        return self._abstract_function(expr, self._find_argument(expr) or expr, is_derivative=False)

    def _find_argument(self, expr: sp.Expr) -> sp.Expr | None:
        """Return the smallest proper subexpression that holds every symbol with a domain."""
        t, nodes = sp.Dummy(real=True), list(sp.preorder_traversal(expr))[1:]
        candidates = {n for n in nodes if isinstance(n, sp.Expr) and n.has(*self.variables)}
        for node in sorted(candidates, key=lambda n: (sp.count_ops(n), sp.default_sort_key(n))):
            if expr.xreplace({node: t}).free_symbols.isdisjoint(self.domains):
                return node
        return None

    def _abstract_function(self, expr: sp.Expr, inner: sp.Expr, is_derivative: bool) -> sp.Expr:
        """For expr = g(inner), return a slope for g(inner) or for g′(inner)."""
        t = sp.Dummy(real=True)
        function = expr.xreplace({inner: t})
        function = differentiate(function, t, for_display=True) if is_derivative else function
        if t not in function.free_symbols:
            return function
        if (value := function.xreplace({t: inner})) in self._slopes:
            return self._slopes[value].symbol
        facts = self.assumptions.facts
        is_positive = infer_sign(inner, self.domains, facts, strict=True) == 1
        domain = self.domains.get(inner, POSITIVE_REALS if is_positive else REAL_LINE)
        parameters = (function.free_symbols | domain.free_symbols) - {t}
        sign_choices: Iterable[tuple[sp.Basic, ...]] = (), self.assumptions.list_signs(parameters)
        for signs in dict.fromkeys(sign_choices):
            context = Context({t: domain}, (*facts, *signs))
            try:
                low, high = enclose_range(function, t, context)
                if is_formula(sp.Tuple(low, high)):
                    self.assumptions.add_hypotheses((*signs, *context.recorded))
                    return self._add_slope(value, low, high)
            except NotProved:
                continue
        raise DoesNotApply(f"{truncate_for_message(value)} is not shown to be bounded")
