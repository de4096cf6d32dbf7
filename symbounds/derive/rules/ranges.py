"""The range of a derivative, taken before the absolute value so that its terms can cancel."""

from contextlib import suppress
from functools import reduce
from itertools import product

import sympy as sp

from symbounds.derive.context import Context, DoesNotApply, simplify_absolute
from symbounds.derive.expectation import (
    Binder,
    Expectation,
    Supremum,
    replace_argument,
)
from symbounds.derive.limits import INFINITIES, find_limit
from symbounds.derive.monotone import bound_over_range, get_monotonicity
from symbounds.derive.rules.rule import Rewrite, define_rule
from symbounds.derive.rules.suprema import (
    MAX_OPERATIONS,
    find_critical_points,
    is_convex_by_structure,
    occurs_free,
    split_into_powers,
)
from symbounds.derive.terms import cancel_terms, collect_terms, factor_expression, split_factors
from symbounds.distributions.standard import get_sign_assumptions
from symbounds.expressions.abstract import AbstractDerivative
from symbounds.expressions.conditionals import DISCONTINUOUS_NODES
from symbounds.expressions.domain import Domain
from symbounds.expressions.functions import find_function_spec

MAX_COEFFICIENTS = 2  # that depend on the variable; each doubles the number of cases

type Bounds = tuple[sp.Expr, sp.Expr]


def enclose_range(expr: sp.Expr, x: sp.Symbol, context: Context) -> Bounds:
    """Return finite bounds on `expr` over the open range of `x`.

    >>> x, a = sp.symbols("x a", real=True)
    >>> enclose_range(sp.exp(a * x) / (1 + sp.exp(a * x)) ** 2, x, Context({x: (-sp.oo, sp.oo)}))
    (0, 1/4)
    """
    offset, varying = _split_offset(expr, x)
    if varying == 0:
        return offset, offset
    scale, shape = _split_scale(varying, x)
    if not varying.has(*DISCONTINUOUS_NODES) and context.is_defined(varying):
        for method in (_enclose_monotone, _enclose_by_critical_points, _enclose_by_substitution):
            recorded_count = len(context.recorded)
            with suppress(DoesNotApply):
                low, high = _multiply_bounds((scale, scale), method(shape, x, context))
                return offset + low, offset + high
            del context.recorded[recorded_count:]
    if varying.is_Add:
        lows, highs = zip(*(enclose_range(term, x, context) for term in varying.args), strict=True)
        return sp.Add(offset, *lows), sp.Add(offset, *highs)
    if varying.is_Mul:
        low, high = reduce(_multiply_bounds, (enclose_range(f, x, context) for f in varying.args))
    else:
        low, high = (bound_over_range(varying, x, context, side)[0] for side in (-1, 1))
    return offset + low, offset + high


def _split_offset(expr: sp.Expr, x: sp.Symbol) -> tuple[sp.Expr, sp.Expr]:
    """Return the sum of the terms without `x`, and that of the others."""
    terms = collect_terms(expr, {x})
    return sp.S(terms.pop(sp.S.One, 0)), sp.Add(*(c * term for term, c in terms.items()))


def _split_scale(expr: sp.Expr, x: sp.Symbol) -> tuple[sp.Expr, sp.Expr]:
    """Return a factor without `x` and the rest, whose terms are combined if that is shorter."""
    return split_factors(min(cancel_terms(expr), expr, key=sp.count_ops), {x})


def _multiply_bounds(left: Bounds, right: Bounds) -> Bounds:
    products = [a * b for a, b in product(left, right)]
    return sp.Min(*products), sp.Max(*products)


def _list_endpoint_limits(expr: sp.Expr, x: sp.Symbol, context: Context) -> list[sp.Expr]:
    domain = context.ranges[x]
    limits = [
        find_limit(expr, x, e, side, context) for e, side in ((domain.lo, -1), (domain.hi, 1))
    ]
    if any(limit is None or limit in INFINITIES for limit in limits):
        raise DoesNotApply(t"{expr} is not shown to have a finite limit at both endpoints")
    return limits


def _enclose_monotone(expr: sp.Expr, x: sp.Symbol, context: Context) -> Bounds:
    if not (direction := get_monotonicity(expr, x, context)):
        raise DoesNotApply(t"{expr} is not shown to be monotone")
    low, high = _list_endpoint_limits(expr, x, context)[::direction]
    return low, high


def _enclose_by_critical_points(expr: sp.Expr, x: sp.Symbol, context: Context) -> Bounds:
    """±∏|P|^p·exp(Q) is monotone between the zeros of the P and those of its log-derivative."""
    powers, Q = split_into_powers(expr, x, context)
    values = _list_endpoint_limits(expr, x, context)
    roots = find_critical_points(powers, Q, x, context)
    values += [factor_expression(sp.expand_mul(expr.xreplace({x: root}))) for root in roots]
    if not all(context.infer_sign(P, strict=True) for P, _ in powers):
        values.append(sp.S.Zero)
    return sp.Min(*values), sp.Max(*values)


def _enclose_by_substitution(expr: sp.Expr, x: sp.Symbol, context: Context) -> Bounds:
    """For a continuous G, G(s(x)) lies in the range of G over an interval that contains s."""
    inner_nodes = (s for s in expr.atoms(sp.Function, sp.Pow) if s != expr and s.has(x))
    for s in sorted(inner_nodes, key=sp.default_sort_key):
        u = sp.Dummy(real=True)
        mapping = {s: u}
        for other in expr.atoms(sp.exp) if isinstance(s, sp.exp) else ():
            if (ratio := factor_expression(other.exp / s.exp)).is_Integer:
                mapping[other] = u**ratio
        if (outer := expr.xreplace(mapping)).has(x):
            continue
        try:
            image = Domain(*enclose_range(s, x, context))
        except DoesNotApply:
            if not (spec := find_function_spec(s)):
                continue
            image = spec.range.interior
        t = sp.Dummy(**get_sign_assumptions(image))
        outer, inner = outer.xreplace({u: t}), context.bind_variables({t: image})
        if context.is_ordered(image.lo, image.hi, True) and inner.is_defined(outer):
            return enclose_range(outer, t, inner)
    raise DoesNotApply(t"{expr} is not a function of one subexpression")


def _abstract_coefficients(
    expr: sp.Expr, x: sp.Symbol, noises: set[sp.Symbol], symbols: dict[sp.Expr, sp.Symbol]
) -> sp.Expr:
    """Write each coefficient of the noise as a + b·s(x), and replace s as in `symbols`."""
    if x not in expr.free_symbols:
        return expr
    if isinstance(expr, Expectation):
        body = _abstract_coefficients(expr.body, x, noises | expr.distributions.keys(), symbols)
        return replace_argument(expr, 0, body)
    constant, varying = split_factors(expr, {x})
    if isinstance(expr, sp.Abs | sp.Max) or (
        expr.has(Expectation, sp.Abs) and (expr.is_Add or (constant != 1 and not varying.is_Mul))
    ):
        return expr.func(*(_abstract_coefficients(a, x, noises, symbols) for a in expr.args))
    if expr.has(Binder, sp.Integral):
        return expr
    total = sp.S.Zero
    for term, coefficient in collect_terms(expr, noises).items():
        offset, varying = _split_offset(coefficient, x)
        scale, shape = _split_scale(varying, x)
        if shape != 1:
            shape = symbols.setdefault(shape, sp.Dummy(real=True))
        total += (offset + scale * shape) * term
    return total


def _maximize_at_vertices(
    expr: sp.Expr, bounds: dict[sp.Symbol, Bounds], context: Context
) -> sp.Expr:
    """A function that is convex in each symbol is largest at a vertex of their box."""
    if not all(is_convex_by_structure(expr, s, context) for s in bounds):
        raise DoesNotApply("it is not shown to be convex in the derivative")
    values = [expr.xreplace(dict(zip(bounds, v, strict=True))) for v in product(*bounds.values())]
    maxima = list(dict.fromkeys(_resolve_signs(value, context) for value in values))
    for value in list(maxima):
        terms = (value.args[0], -value.args[0]) if isinstance(value, sp.Abs) else (value,)
        others = (other for other in maxima if other != value and not other.has(Binder))
        if any(all(context.is_ordered(term, other) for term in terms) for other in others):
            maxima.remove(value)
    if len(maxima) == 2 and all(isinstance(value, sp.Abs) for value in maxima):
        a, b = (value.args[0] for value in maxima)  # max(|a|, |b|) = |a + b|/2 + |a − b|/2
        halves = [sp.expand_mul(u / 2) for u in (a + b, a - b)]
        if not any(half.is_Add for half in halves):
            return sp.Add(*(simplify_absolute(half, context) for half in halves))
    return sp.Max(*maxima)


def _resolve_signs(expr: sp.Expr, context: Context) -> sp.Expr:
    """Remove an absolute value of known sign, and give |a + b·Z| one form for a symmetric Z."""
    if isinstance(expr, sp.Abs):
        return simplify_absolute(expr.args[0], context)
    if isinstance(expr, Expectation):
        for w, distribution in expr.distributions.items():
            if distribution.standard.is_symmetric and distribution.apply_transform(w) == w:
                mirrored = replace_argument(expr, 0, expr.body.xreplace({w: -w}))
                expr = min(expr, mirrored, key=lambda e: (sp.count_ops(e), sp.default_sort_key(e)))
    return expr


@define_rule("the range of the derivative", Supremum, "a supremum")
def derivative_range(node: sp.Expr, context: Context) -> Rewrite:
    """sup E|a + b·s(x)| ≤ the larger of its values at the two bounds on s, by convexity."""
    x, symbols = node.variable, dict[sp.Expr, sp.Symbol]()
    if sp.count_ops(node.body) > MAX_OPERATIONS:
        raise DoesNotApply(t"it has more than {MAX_OPERATIONS} operations")
    body = _abstract_coefficients(node.body, x, set(), symbols)
    if node.ends or x in body.free_symbols or len(symbols) > MAX_COEFFICIENTS:
        raise DoesNotApply(
            t"it needs a whole interval, and {x} only in at most {MAX_COEFFICIENTS} coefficients"
        )
    inner = context.enter_node(node)
    bounds = {symbol: enclose_range(s, x, inner) for s, symbol in symbols.items()}
    return "≤", _maximize_at_vertices(body, bounds, context)


@define_rule("the declared bounds on the derivative", sp.Expr, "an abstract derivative")
def declared_range(node: sp.Expr, context: Context) -> Rewrite:
    """G(g′(u)) ≤ max(G(m), G(L)) for a convex G, where m ≤ g′ ≤ L is declared."""
    derivatives = [d for d in node.atoms(AbstractDerivative) if occurs_free(d, node)]
    if not derivatives:
        raise DoesNotApply("it has no derivative of an abstract function in its free variables")
    first, s = min(derivatives, key=sp.default_sort_key), sp.Dummy(real=True)
    return "≤", _maximize_at_vertices(node.xreplace({first: s}), {s: first.args[1:]}, context)
