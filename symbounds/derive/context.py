"""What is known at one position in an expression: ranges, facts and side conditions."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from string.templatelib import Template
from typing import Any

import sympy as sp

from symbounds.derive.expectation import (
    Binder,
    Expectation,
    Supremum,
    get_rewritable_arguments,
    split_outer_integral,
)
from symbounds.errors import NotProved
from symbounds.expressions.definedness import is_defined
from symbounds.expressions.domain import REAL_LINE, Domain
from symbounds.interval.ball import evaluate_ball
from symbounds.interval.sign.symbolic import get_relation_difference, infer_sign
from symbounds.reasons import FailureReason, UnprovedStep

INEQUALITIES = (sp.Gt, sp.Ge, sp.Lt, sp.Le)


class DoesNotApply(NotProved):
    """A rule cannot be applied. The message gives the reason.

    A template is formatted only when it is read: printing expressions is slow, and the automatic
    search discards most of these errors.
    """

    def __init__(self, message: Template | str) -> None:
        self._message = message

    def __str__(self) -> str:
        parts = [self._message] if isinstance(self._message, str) else self._message
        return "".join(p if isinstance(p, str) else format(p.value, p.format_spec) for p in parts)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (str(self),)

    @property
    def reason(self) -> FailureReason:  # type: ignore[override]
        return UnprovedStep(str(self))


class Context:
    """The ranges of the variables in scope, and the facts about the parameters.

    Attributes
    ----------
    ranges
        An interval for each variable. Its endpoints may contain other variables.
    facts
        Relations that may be assumed.
    recorded
        The conditions that `require` could not prove. Nested contexts share this list.
    noises
        The random variables of the enclosing expectations.
    reserved_symbols
        The symbols whose names a generated variable must avoid.
    bound_direction
        1 if a rule should bound from above, −1 if from below.
    is_summand
        Whether the position is a term of a sum.
    """

    def __init__(
        self, ranges: Mapping[sp.Symbol, Any] | None = None, facts: Iterable[sp.Basic] = ()
    ) -> None:
        self.ranges = {x: Domain.of(interval) for x, interval in (ranges or {}).items()}
        self.facts = tuple(facts)
        self.recorded: list[sp.Rel] = []
        self.noises: frozenset[sp.Symbol] = frozenset()
        self.reserved_symbols: frozenset[sp.Symbol] = frozenset()
        self.bound_direction = 1
        self.is_summand = False

    def bind_variables(self, ranges: Mapping[sp.Symbol, Domain]) -> Context:
        """Return the context in which `ranges` binds new variables.

        What is known of an outer symbol that one of them shadows is discarded.
        """
        inner = copy(self)
        inner.ranges = {
            x: domain if domain.free_symbols.isdisjoint(ranges) else REAL_LINE
            for x, domain in self.ranges.items()
            if x not in ranges
        } | dict(ranges)
        inner.facts = tuple(fact for fact in self.facts if fact.free_symbols.isdisjoint(ranges))
        return inner

    def enter_node(self, node: sp.Expr) -> Context:
        """Return the context of `get_rewritable_arguments(node)`."""
        if isinstance(node, Expectation):
            # Monotonicity and convexity need the interval between the atoms too.
            hulls = {
                w: replace(distribution.support, atoms=())
                for w, distribution in node.distributions.items()
            }
            inner = self.bind_variables(hulls)
            inner.noises = self.noises | hulls.keys()
            return inner
        if isinstance(node, Supremum):
            return self.bind_variables({node.variable: Domain(*node.interval)})
        if isinstance(node, sp.Integral):
            _, t, low, high = split_outer_integral(node)
            return self.bind_variables(
                {t: Domain(low, high) if self.is_ordered(low, high) else REAL_LINE}
            )
        return self

    def infer_sign(self, expr: sp.Expr, strict: bool = False) -> int | None:
        """Return 1 if `expr` ≥ 0 wherever it is defined, −1 if `expr` ≤ 0, else None.

        With `strict`, the inequalities are > and <.
        """
        recorded = (c for c in self.recorded if c.free_symbols.isdisjoint(self.ranges))
        facts = (*self.facts, *recorded)
        return infer_sign(expr, self.ranges, facts, strict, self._infer_binder_sign)

    def _infer_binder_sign(self, node: sp.Expr, strict: bool) -> int | None:
        if not (arguments := get_rewritable_arguments(node)):
            is_nonnegative = isinstance(node, Binder) and node.is_extended_nonnegative
            return 1 if is_nonnegative and not strict else None
        if isinstance(node, sp.Integral):
            _, low, high = node.limits[-1]
            if not self.is_ordered(low, high, strict):
                return None
        sign = self.enter_node(node).infer_sign(arguments[0], strict)
        return None if strict and sign == -1 and isinstance(node, Supremum) else sign

    def is_ordered(self, low: sp.Expr, high: sp.Expr, strict: bool = False) -> bool:
        """Return whether low ≤ high is proved, or low < high with `strict`."""
        if low == high:
            return not strict
        return low == -sp.oo or high == sp.oo or self.infer_sign(high - low, strict) == 1

    def is_positive(self, expr: sp.Expr) -> bool:
        """Return whether `expr` > 0 is proved."""
        return self.infer_sign(expr, strict=True) == 1

    def is_defined(self, expr: sp.Expr) -> bool:
        """Return whether `expr` is proved to be a real number on all of the ranges."""
        if expr.is_number and not expr.has(sp.Integral):
            with suppress(NotProved):
                return bool(evaluate_ball(expr).is_finite())
        return is_defined(expr, self.infer_sign)

    def can_prove(self, condition: sp.Rel) -> bool:
        """Return whether an inequality, or a ≠ b, is proved wherever its sides are defined."""
        difference = get_relation_difference(condition)
        sign = self.infer_sign(difference, strict=not isinstance(condition, sp.Ge | sp.Le))
        return sign == 1 or (sign == -1 and isinstance(condition, sp.Ne))

    def require(self, condition: sp.Rel, purpose: str = "") -> None:
        """Prove an inequality or a ≠ b, or record it if it contains only parameters.

        Otherwise raise `DoesNotApply`, with `purpose` as the subject of the message.
        """
        subject = purpose or "it"
        if condition == sp.false:
            raise DoesNotApply(t"{subject} needs a condition that is false")
        if condition == sp.true or self.can_prove(condition):
            return
        difference = get_relation_difference(condition)
        if difference == 0 or (
            not isinstance(condition, sp.Ne) and self.infer_sign(difference) == -1
        ):
            raise DoesNotApply(t"{subject} needs {condition}, which is false in general")
        normalized = normalize_condition(condition)
        if difference.is_number:
            raise DoesNotApply(t"{subject} needs {condition}, which could not be decided")
        if difference.free_symbols & self.ranges.keys():
            raise DoesNotApply(
                t"{subject} needs {normalized}, which could not be shown over the whole range"
            )
        if normalized not in self.recorded and normalized not in self.facts:
            self.recorded.append(normalized)

    def require_positive(self, expr: sp.Expr, purpose: str = "") -> None:
        self.require(sp.Gt(expr, 0, evaluate=False), purpose)

    def require_nonnegative(self, expr: sp.Expr, purpose: str = "") -> None:
        self.require(sp.Ge(expr, 0, evaluate=False), purpose)


def normalize_condition(condition: sp.Rel) -> sp.Rel:
    """Move the constant term of an inequality or a ≠ b to the right side: k − 1 > 0 is k > 1."""
    constant, rest = get_relation_difference(condition).as_coeff_Add()
    if isinstance(condition, sp.Ne):
        sign = -1 if rest.could_extract_minus_sign() else 1
        return sp.Ne(sign * rest, -sign * constant, evaluate=False)
    relation = sp.Ge if isinstance(condition, sp.Ge | sp.Le) else sp.Gt
    if rest.could_extract_minus_sign():
        return relation(constant, -rest, evaluate=False).reversed
    return relation(rest, -constant, evaluate=False)


def simplify_absolute(expr: sp.Expr, context: Context) -> sp.Expr:
    """Return |expr|, with `Abs` only around the factors whose sign is unknown."""
    if expr.is_Mul:
        return sp.Mul(*(simplify_absolute(factor, context) for factor in expr.args))
    if sign := context.infer_sign(expr):
        return sign * expr
    if expr.is_Pow and expr.exp.is_integer:
        return simplify_absolute(expr.base, context) ** expr.exp
    return sp.Abs(expr)


def remove_implied_conditions(conditions: Iterable[sp.Basic]) -> tuple[sp.Basic, ...]:
    """Return the conditions in order, without those that the remaining ones imply."""
    remaining = list(dict.fromkeys(c for c in conditions if c != sp.true))
    for condition in list(remaining):
        others = Context(facts=[c for c in remaining if c != condition])
        if isinstance(condition, (*INEQUALITIES, sp.Ne)) and others.can_prove(condition):
            remaining.remove(condition)
    return tuple(remaining)
