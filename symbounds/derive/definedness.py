"""The hypotheses under which a line of a derivation has a value."""

from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import dataclass, replace

import sympy as sp
from sympy.core.function import AppliedUndef

from symbounds.derive.context import Context, normalize_condition
from symbounds.derive.expectation import (
    Binder,
    Exceeds,
    Expectation,
    ScopedExpression,
    Supremum,
    get_rewritable_arguments,
)
from symbounds.derive.hypotheses import (
    Condition,
    Defined,
    Hypothesis,
    Statement,
    list_symbol_conditions,
)
from symbounds.derive.moments import evaluate_expectation
from symbounds.derive.monotone import may_jump
from symbounds.derive.terms import get_polynomial_coefficients
from symbounds.errors import NotProved
from symbounds.expressions.conditionals import DISCONTINUOUS_NODES, Select
from symbounds.expressions.definedness import SIGNS, list_operation_requirements
from symbounds.expressions.domain import Domain
from symbounds.expressions.functions import (
    BOUNDED_FUNCTIONS,
    find_function_spec,
    get_function_monotonicity,
)


@dataclass(frozen=True)
class _Scope:
    """A context, its bound variables, and those of them for which a null set may be ignored."""

    context: Context
    bound: Set[sp.Symbol] = frozenset()
    integrated: Set[sp.Symbol] = frozenset()

    def enter(self, node: sp.Expr) -> _Scope:
        context = self.context.enter_node(node)
        if isinstance(node, Supremum):  # a union of null sets over its variable need not be null
            return _Scope(context, self.bound | {node.variable})
        if isinstance(node, Expectation):
            context.ranges |= {
                w: distribution.support for w, distribution in node.distributions.items()
            }
            variables = set(node.distributions)
            integrated = {
                w for w, distribution in node.distributions.items() if distribution.is_continuous
            }
        else:
            variables = integrated = {node.limits[-1][0]}
        return _Scope(context, self.bound | variables, self.integrated - variables | integrated)

    def is_nonzero_almost_everywhere(self, expr: sp.Expr) -> bool:
        """A polynomial with a nonzero coefficient has finitely many roots."""
        if self.context.infer_sign(expr, strict=True):
            return True
        if expr.is_Mul or expr.is_Pow or isinstance(expr, sp.Abs):
            factors = expr.args if expr.is_Mul else expr.args[:1]
            return all(map(self.is_nonzero_almost_everywhere, factors))
        for t in expr.free_symbols & self.integrated:
            with suppress(NotProved):
                coefficients = get_polynomial_coefficients(expr, t) or {}
                if any(map(self.is_nonzero_almost_everywhere, coefficients.values())):
                    return True
        return False

    def list_unproved(self, condition: sp.Rel, node: sp.Expr) -> Iterator[Hypothesis]:
        """Yield what must be assumed for `node`, which is defined if `condition` holds."""
        if not isinstance(condition, sp.Rel) or self.context.can_prove(condition):
            return
        if condition.free_symbols.isdisjoint(self.bound):
            yield Condition(normalize_condition(condition))
        elif not (
            isinstance(condition, sp.Ne | sp.Gt)
            and (isinstance(condition, sp.Ne) or self.context.infer_sign(condition.lhs) == 1)
            and condition.rhs == 0
            and self.is_nonzero_almost_everywhere(condition.lhs)
        ):
            yield Defined(node)


def list_domain_hypotheses(expr: sp.Expr, context: Context) -> Iterator[Hypothesis]:
    """Yield what is not proved of: each argument in `expr` is in the domain of its operation.

    A requirement on free symbols is a `Condition`, and one on a bound variable is `Defined`.

    >>> a, x = sp.symbols("a x", real=True)
    >>> [h.relation for h in list_domain_hypotheses(sp.log(x - 1) / a, Context({x: (2, 3)}))]
    [Ne(a, 0)]
    """
    return _list_domain_hypotheses(expr, _Scope(context))


def _list_domain_hypotheses(node: sp.Expr, scope: _Scope) -> Iterator[Hypothesis]:
    context, arguments = scope.context, get_rewritable_arguments(node)
    if isinstance(node, ScopedExpression) and arguments:
        declarations, conditions = _split_declarations(node)
        for expr in declarations:
            yield from _list_domain_hypotheses(expr, scope)
        for condition in conditions:
            yield from scope.list_unproved(condition, node)
        yield from _list_domain_hypotheses(arguments[0], scope.enter(node))
    elif isinstance(node, sp.Piecewise | Select):
        if not context.is_defined(node):
            yield Defined(node)
    elif arguments and not (node.is_number and context.is_defined(node)):
        for argument in arguments:
            yield from _list_domain_hypotheses(argument, scope)
        for sign, argument in list_operation_requirements(node.func, arguments):
            if sign == "power":
                argument, exponent = argument
                if argument == 0:  # no condition on the base can hold
                    yield from scope.list_unproved(sp.Gt(exponent, 0, evaluate=False), node)
                    continue
                is_positive = context.is_positive(exponent)
                if exponent.is_integer and context.infer_sign(exponent) == 1:
                    continue
                sign = "nonnegative" if is_positive else "positive"
                sign = "nonzero" if exponent.is_integer else sign
            yield from scope.list_unproved(SIGNS[sign](argument, 0, evaluate=False), node)


def _split_declarations(node: sp.Expr) -> tuple[list[sp.Expr], list[sp.Rel]]:
    """Return the limits or distribution arguments of a binder, and the conditions on them."""
    if isinstance(node, Expectation):
        distributions = node.distributions.values()
        arguments = sp.flatten([distribution.arguments for distribution in distributions])
        return arguments, [c for distribution in distributions for c in distribution.conditions]
    if isinstance(node, sp.Integral):
        return list(node.limits[-1][1:]), []
    low, high = node.interval
    # The rules use the open interval, and extend to its endpoints only by continuity.
    is_continuous = not may_jump(node.body)
    allowed = Domain(low, high, (is_continuous, is_continuous))
    conditions = [c for end in node.ends for c in allowed.list_conditions(end)]
    if allowed.is_bounded:
        conditions.append(sp.Gt(high - low, 0, evaluate=False))
    return [low, high, *node.ends], conditions


def list_unknown_domains(expr: sp.Expr, context: Context) -> Iterator[Defined]:
    """Yield the applications of functions whose domain the function table does not give."""
    for node in sorted(expr.atoms(sp.Function), key=sp.default_sort_key):
        spec = find_function_spec(node)
        is_known = spec.is_total or spec.requirement if spec else False
        is_exempt = isinstance(node, AppliedUndef | Exceeds | sp.Piecewise | Select)
        if not (is_known or is_exempt or context.is_defined(node)):
            yield Defined(node)


def list_function_assumptions(expr: sp.Basic) -> Iterator[Statement]:
    """Yield what each undefined function is declared to be, as in Function("f", positive=True)."""
    for function in sorted({node.func for node in expr.atoms(AppliedUndef)}, key=str):
        if function.name == "d_TV":  # a distance is nonnegative by definition
            continue
        value = sp.Symbol(function.name, **function.default_assumptions)
        for condition in list_symbol_conditions([value]):
            yield Statement.of("{relation} everywhere", relation=condition.relation)


def list_existence_hypotheses(expr: sp.Expr, context: Context) -> Iterator[Defined]:
    """Yield the binders that are not proved finite, where `expr` could then be ∞ − ∞ or ∞/∞."""
    return _list_existence_hypotheses(expr, context, must_be_finite=False)


def _list_existence_hypotheses(
    node: sp.Expr, context: Context, must_be_finite: bool
) -> Iterator[Defined]:
    arguments = [a for a in get_rewritable_arguments(node) if a.has(Binder, sp.Integral)]
    if isinstance(node, Expectation | Supremum | sp.Integral):
        has_extended_value = isinstance(node, Supremum) or context.enter_node(node).infer_sign(
            get_rewritable_arguments(node)[0]
        )
        if must_be_finite or not has_extended_value:
            if not _is_finite(node, context):
                yield Defined(node)
                return
            must_be_finite = True  # `_is_finite` takes each binder in the body to be a number
    elif node.is_Add and len(arguments) > 1:
        must_be_finite |= {context.infer_sign(a) for a in arguments} not in ({1}, {-1})
    elif node.is_Mul and len(arguments) > 1:
        must_be_finite |= any(a.is_Pow and not a.exp.is_positive for a in arguments)
    elif isinstance(node, sp.Function):
        must_be_finite |= not get_function_monotonicity(node, 1)
    for argument in arguments:
        yield from _list_existence_hypotheses(argument, context.enter_node(node), must_be_finite)


def _is_finite(node: sp.Expr, context: Context) -> bool:
    """Return whether the body is bounded, or the expectation has a closed form."""
    inner, (body,) = context.enter_node(node), get_rewritable_arguments(node)
    variables = node.bound_symbols if isinstance(node, Binder) else node.variables[-1:]
    domains = {t: inner.ranges[t] for t in variables}
    closure = {t: replace(domain, closed=(True, True)) for t, domain in domains.items()}
    is_compact = all(domain.is_bounded for domain in domains.values())
    if (
        is_compact
        and not body.has(*DISCONTINUOUS_NODES)
        and context.bind_variables(closure).is_defined(body)
    ):
        return True
    if not isinstance(node, Expectation):
        return False
    if isinstance(body, BOUNDED_FUNCTIONS):
        return True
    trial = Context(context.ranges, context.facts)
    try:
        evaluate_expectation(body, node.distributions, trial)
    except NotProved:
        return False
    return not trial.recorded
