"""One-sided limits, by continuity and by comparing leading terms.

`sympy.limit` is not used: it returns wrong values, and treats parameters as generic. Every
sign that a step here depends on is proved in the context, and otherwise there is no result.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import sympy as sp

from symbounds.derive.context import Context
from symbounds.derive.expectation import (
    Binder,
    ScopedExpression,
    get_rewritable_arguments,
    replace_argument,
)
from symbounds.derive.terms import collect_terms
from symbounds.expressions.conditionals import find_kink
from symbounds.expressions.domain import POSITIVE_REALS
from symbounds.expressions.functions import find_function_spec, get_function_monotonicity

INFINITIES = (sp.oo, -sp.oo)
_LOG, _LOG_LOG = sp.S.Zero, sp.S.NegativeOne

# Maps q > 0, _LOG and _LOG_LOG to the coefficients of t^q, log t and log log t in log(scale).
type _LogScale = Mapping[sp.Expr, sp.Expr]


@dataclass(frozen=True)
class _LeadingTerm:
    """f(t) = (coefficient + o(1))·exp(log_scale) as t → ∞. The coefficient may be 0."""

    coefficient: sp.Expr
    log_scale: _LogScale


def find_limit(
    expr: sp.Expr, x: sp.Symbol, endpoint: sp.Expr, side: int, context: Context
) -> sp.Expr | None:
    """Return the limit of `expr` as `x` tends to `endpoint`, or None if none is proved.

    `side` is 1 at the upper endpoint of the range of `x` and −1 at the lower one. The limit may
    be ±∞. Under an expectation, integral or supremum it is taken pointwise.

    >>> x = sp.Symbol("x", positive=True)
    >>> find_limit(x**2 / (1 + x) + sp.erf(sp.tanh(x)), x, sp.oo, 1, Context())
    oo
    """
    if x not in expr.free_symbols:
        return expr
    if expr == x:
        return endpoint
    if isinstance(expr, ScopedExpression):
        node = expr.rename_apart(endpoint.free_symbols)
        (body,) = get_rewritable_arguments(node)
        value = find_limit(body, x, endpoint, side, context.enter_node(node))
        return value if value is None or value in INFINITIES else replace_argument(node, 0, value)
    values = [find_limit(a, x, endpoint, side, context) for a in get_rewritable_arguments(expr)]
    if values and None not in values and (value := _apply_node(expr, values, context)) is not None:
        return value
    if not isinstance(expr, sp.Add | sp.Mul | sp.Pow) or expr.has(Binder, sp.Integral):
        return None
    t = sp.Dummy("t", positive=True)
    point = side * t if endpoint in INFINITIES else endpoint - side / t
    context = context.bind_variables({t: POSITIVE_REALS})
    term = _find_leading_term(expr.xreplace({x: point}), t, context)
    if term is None:
        return None
    growth = _compare_scales(term.log_scale, {}, context)
    if growth == 1:
        sign = context.infer_sign(term.coefficient, strict=True)
        return sign * sp.oo if sign else None
    return {0: term.coefficient, -1: sp.S.Zero, None: None}[growth]


def _apply_node(node: sp.Expr, values: list[sp.Expr], context: Context) -> sp.Expr | None:
    """Return the limit of `node` from the limits of its arguments; None if it is indeterminate."""
    infinities = {value for value in values if value in INFINITIES}
    if node.is_Add:
        return None if len(infinities) > 1 else infinities.pop() if infinities else sp.Add(*values)
    if node.is_Mul:
        if not infinities:
            return sp.Mul(*values)
        signs = [context.infer_sign(value, strict=True) for value in values]
        return None if None in signs else sp.Mul(*signs) * sp.oo
    if node.is_Pow:
        return _apply_power(node, values[0], values[1], context)
    spec = find_function_spec(node)
    if spec is None or not spec.is_continuous:
        return None
    if infinities:
        directions = (get_function_monotonicity(node, 1 if v == sp.oo else -1) for v in infinities)
        return node.func(*values) if all(directions) else None
    if isinstance(node, sp.log) and values[0] == 0:
        return -sp.oo
    if spec.is_total or context.is_defined(node.func(*values, evaluate=False)):
        return node.func(*values)
    return None


def _apply_power(
    node: sp.Expr, base: sp.Expr, exponent: sp.Expr, context: Context
) -> sp.Expr | None:
    if base not in INFINITIES and exponent not in INFINITIES:
        if context.is_positive(base) or (
            exponent == node.exp and _is_power_continuous(base, exponent, context)
        ):
            return base**exponent
        is_pole = base == 0 and context.is_positive(-exponent)
        return sign * sp.oo if is_pole and (sign := context.infer_sign(node)) else None
    if base == sp.oo and (sign := context.infer_sign(exponent, strict=True)):
        return sp.oo if sign == 1 else sp.S.Zero
    if base == -sp.oo and exponent.is_Integer:
        return base**exponent
    return None


def _is_power_continuous(base: sp.Expr, exponent: sp.Expr, context: Context) -> bool:
    """Return whether u ↦ u^exponent is defined and continuous at u = `base`."""
    if exponent.is_integer:
        return bool(exponent.is_nonnegative or context.infer_sign(base, strict=True))
    return context.infer_sign(base, strict=not context.is_positive(exponent)) == 1


def _combine_scales(*scales: tuple[sp.Expr | int, _LogScale]) -> _LogScale:
    """Return the linear combination of (weight, log_scale) pairs."""
    ranks = {rank for _, scale in scales for rank in scale}
    totals = {r: sp.expand_mul(sp.Add(*(w * s.get(r, 0) for w, s in scales))) for r in ranks}
    return {rank: total for rank, total in totals.items() if total != 0}


def _compare_scales(first: _LogScale, second: _LogScale, context: Context) -> int | None:
    """Return 1, 0 or −1 if the ratio of the scales tends to ∞, is 1 or tends to 0."""
    difference = _combine_scales((1, first), (-1, second))
    return context.infer_sign(difference[max(difference)], strict=True) if difference else 0


def _find_leading_term(expr: sp.Expr, t: sp.Symbol, context: Context) -> _LeadingTerm | None:
    if t not in expr.free_symbols:
        return _LeadingTerm(expr, {})
    if expr == t:
        return _LeadingTerm(sp.S.One, {_LOG: sp.S.One})
    if expr.is_Add:
        return _find_leading_sum(expr, t, context)
    if expr.is_Mul:
        factors = [term for a in expr.args if (term := _find_leading_term(a, t, context))]
        if len(factors) < len(expr.args):
            return None
        coefficient = sp.Mul(*(factor.coefficient for factor in factors))
        return _LeadingTerm(coefficient, _combine_scales(*((1, f.log_scale) for f in factors)))
    if isinstance(expr, sp.exp):
        return _find_leading_exponential(expr.exp, t, context)
    if not expr.is_Pow:
        return _find_leading_function(expr, t, context)
    base = _find_leading_term(expr.base, t, context)
    if base and t in expr.exp.free_symbols:
        if context.is_positive(base.coefficient):
            return _find_leading_exponential(expr.exp * sp.log(expr.base), t, context)
    elif base and _is_power_continuous(base.coefficient, expr.exp, context):
        return _LeadingTerm(base.coefficient**expr.exp, _combine_scales((expr.exp, base.log_scale)))
    return None


def _find_leading_sum(total: sp.Expr, t: sp.Symbol, context: Context) -> _LeadingTerm | None:
    """Add the coefficients of the terms with the largest scale."""
    result = None
    for summand in total.args:
        if (term := _find_leading_term(summand, t, context)) is None:
            return None
        order = _compare_scales(term.log_scale, result.log_scale, context) if result else 1
        if order is None:
            return None
        if order == 1:
            result = term
        elif order == 0 and result:
            result = _LeadingTerm(result.coefficient + term.coefficient, term.log_scale)
    if result and sp.expand_mul(result.coefficient) == 0:  # cancel exactly, to find the next order
        numerator, denominator = total.as_numer_denom()
        expanded = sp.Add(*(c * term for term, c in collect_terms(numerator, {t}).items()))
        if (expanded := sp.expand_mul(expanded)) != numerator:
            return _find_leading_term(expanded / denominator, t, context) or result
    return result


def _find_leading_exponential(
    exponent: sp.Expr, t: sp.Symbol, context: Context
) -> _LeadingTerm | None:
    """Move the powers of `t` and log t to the scale; the rest of `exponent` must converge."""
    log_scale, remainder = {}, sp.S.Zero
    for term, coefficient in collect_terms(exponent, {t}).items():
        base, power = term.as_base_exp()
        if term == sp.log(t):
            log_scale[_LOG] = coefficient
        elif base == t and power.is_Rational and power > 0:
            log_scale[power] = coefficient
        else:
            remainder += coefficient * term
    value = find_limit(remainder, t, sp.oo, 1, context)
    if value is None or value == sp.oo:
        return None
    return _LeadingTerm(sp.exp(value), _combine_scales((1, log_scale)))


def _find_leading_function(node: sp.Expr, t: sp.Symbol, context: Context) -> _LeadingTerm | None:
    if kink := find_kink(node):
        gap = _find_leading_term(kink.gap, t, context)
        if gap and (sign := context.infer_sign(gap.coefficient, strict=True)):
            return _find_leading_term(kink.above if sign == 1 else kink.below, t, context)
    if (spec := find_function_spec(node)) is None:
        return None
    argument, value = node.args[0], find_limit(node, t, sp.oo, 1, context)
    if value == 0 and spec.derivative:  # f(u) = (f′(u₀) + o(1))·(u − u₀) if f(u₀) = 0
        root = find_limit(argument, t, sp.oo, 1, context)
        if root not in INFINITIES and (offset := _find_leading_term(argument - root, t, context)):
            return _LeadingTerm(spec.derivative(root) * offset.coefficient, offset.log_scale)
    if value is not None and value not in INFINITIES:
        return _LeadingTerm(value, {})
    if spec.range.is_bounded:
        return _LeadingTerm(sp.S.Zero, {_LOG_LOG: sp.S.One})
    if spec.exponential_form:
        return _find_leading_term(spec.exponential_form(argument), t, context)
    inner = _find_leading_term(argument, t, context) if isinstance(node, sp.log) else None
    if inner and context.is_positive(inner.coefficient):
        rank = max(inner.log_scale, default=_LOG_LOG)
        if rank != _LOG_LOG:
            log_scale = {_LOG_LOG: sp.S.One} if rank == _LOG else {_LOG: rank}
            return _LeadingTerm(inner.log_scale[rank], log_scale)
    return None
