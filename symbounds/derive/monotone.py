"""Monotonicity and convexity in one variable, and the bounds over a range that follow."""

import math
from collections.abc import Iterator

import sympy as sp

from symbounds.derive.context import Context, DoesNotApply
from symbounds.derive.expectation import (
    Binder,
    Expectation,
    ScopedExpression,
    get_rewritable_arguments,
    replace_argument,
    restrict_assumptions,
    split_outer_integral,
)
from symbounds.derive.limits import INFINITIES, find_limit
from symbounds.derive.terms import get_polynomial_coefficients, split_factors
from symbounds.expressions.calculus import differentiate
from symbounds.expressions.conditionals import DISCONTINUOUS_NODES, Select, normalize_conditionals
from symbounds.expressions.definedness import SIGNS
from symbounds.expressions.domain import Domain
from symbounds.expressions.functions import find_function_spec, get_function_monotonicity


def get_argument_monotonicity(
    node: sp.Expr, index: int, context: Context, *other_values: sp.Expr
) -> int | None:
    """Return 1 if `node` is nondecreasing in its argument `index`, −1 if nonincreasing, else None.

    The result holds while that argument moves between its current value and the `other_values`.
    """
    if isinstance(node, sp.Add | Binder):
        return 1
    if isinstance(node, sp.Integral):
        return 1 if context.is_ordered(*split_outer_integral(node)[2:]) else None
    if node.is_Mul:
        return context.infer_sign(sp.Mul(*node.args[:index], *node.args[index + 1 :]))
    if node.is_Pow and index == 1:
        return context.infer_sign(node.base - 1) if context.is_positive(node.base) else None
    values = (node.args[index], *other_values)
    if node.is_Pow:
        return _get_base_monotonicity(node.exp, values, context)
    direction = get_function_monotonicity(node)
    if direction is None:
        signs = {context.infer_sign(value) for value in values}
        return get_function_monotonicity(node, signs.pop()) if len(signs) == 1 else None
    spec = find_function_spec(node)
    if spec and spec.requirement:  # another value may be outside the domain
        requirements = map(spec.requirement, other_values)
        if not all(context.can_prove(SIGNS[s](u, 0, evaluate=False)) for s, u in requirements):
            return None
    return direction


def _get_base_monotonicity(
    exponent: sp.Expr, bases: tuple[sp.Expr, ...], context: Context
) -> int | None:
    direction = context.infer_sign(exponent)
    if direction is None or (exponent.is_odd and direction == 1):
        return direction
    signs = {context.infer_sign(base, strict=direction != 1) for base in bases}
    if signs == {1} or (signs == {-1} and exponent.is_odd):
        return direction
    return -direction if signs == {-1} and exponent.is_even else None


def is_smooth(expr: sp.Expr, x: sp.Symbol, context: Context) -> bool:
    """Return whether `expr` is shown to have no kink, jump or pole in the range of `x`."""
    if expr.is_Symbol or x not in expr.free_symbols:
        return True
    if expr.is_Pow and expr.exp.is_integer and x not in expr.exp.free_symbols:
        is_regular = expr.exp.is_nonnegative or context.infer_sign(expr.base, strict=True)
    elif expr.is_Pow:
        is_regular = context.is_positive(expr.base)
    elif spec := find_function_spec(expr):
        is_regular = spec.derivative and (spec.is_total or context.is_defined(expr))
    else:
        is_regular = expr.is_Add or expr.is_Mul
    return bool(is_regular) and all(is_smooth(a, x, context) for a in expr.args)


def may_jump(expr: sp.Expr) -> bool:
    """Return whether `expr` has a conditional, or a function that is not known to be continuous."""
    specs = map(find_function_spec, expr.atoms(sp.Function))
    return bool(expr.has(*DISCONTINUOUS_NODES)) or not all(s and s.is_continuous for s in specs)


def get_convexity(expr: sp.Expr, x: sp.Symbol, context: Context) -> int | None:
    """Return 1 if `expr` is smooth and convex in `x`, −1 if smooth and concave, else None."""
    if not is_smooth(expr, x, context):
        return None
    first_derivative = differentiate(expr, x, for_display=True)
    if not is_smooth(first_derivative, x, context):
        return None
    return context.infer_sign(differentiate(first_derivative, x, for_display=True))


def get_monotonicity(expr: sp.Expr, x: sp.Symbol, context: Context) -> int | None:
    """Return 1 if `expr` is nondecreasing in `x`, −1 if nonincreasing, 0 if it is free of `x`.

    The result is None if none of these is shown, or if `expr` may jump.
    """
    if x not in expr.free_symbols:
        return 0
    if expr == x:
        return 1
    if isinstance(expr, DISCONTINUOUS_NODES) or _has_varying_range(expr, x):
        return None
    direction = _compose_monotonicity(expr, x, context) or _use_symmetry(expr, x, context)
    if direction or not is_smooth(expr, x, context):
        return direction
    derivatives = (differentiate(expr, x, for_display) for for_display in (True, False))
    return next(filter(None, map(context.infer_sign, derivatives)), None)


def _has_varying_range(node: sp.Expr, x: sp.Symbol) -> bool:
    """Return whether the limits or the distributions of a binder depend on `x`."""
    is_scope = isinstance(node, Binder | sp.Integral)
    return is_scope and any(x in argument.free_symbols for argument in node.args[1:])


def _compose_monotonicity(expr: sp.Expr, x: sp.Symbol, context: Context) -> int | None:
    directions, inner = set(), context.enter_node(expr)
    for index, argument in enumerate(get_rewritable_arguments(expr)):
        if x in argument.free_symbols:
            inner_direction = get_monotonicity(argument, x, inner)
            outer_direction = inner_direction and get_argument_monotonicity(expr, index, context)
            if not (inner_direction and outer_direction):
                return None
            directions.add(inner_direction * outer_direction)
    return directions.pop() if len(directions) == 1 else None


def _use_symmetry(expr: sp.Expr, x: sp.Symbol, context: Context) -> int | None:
    """E|p(Z) + y·Zⁿ| grows with |y| if Z is symmetric, p even and n odd: it is even and convex."""
    if not (
        isinstance(expr, Expectation)
        and isinstance(expr.body, sp.Abs)
        and len(expr.distributions) == 1
    ):
        return None
    ((noise, distribution),) = expr.distributions.items()
    if not distribution.standard.is_symmetric or distribution.apply_transform(noise) != noise:
        return None
    coefficients = get_polynomial_coefficients(expr.body.args[0], noise) or {}
    odd = [c for degree, c in coefficients.items() if degree % 2]
    even = sp.Tuple(*(c for degree, c in coefficients.items() if degree % 2 == 0))
    if len(odd) != 1 or x in even.free_symbols:
        return None
    y = split_factors(odd[0], {x})[1]
    sign, direction = context.infer_sign(y), get_monotonicity(y, x, context)
    return sign * direction if sign and direction else None


def bound_over_range(
    expr: sp.Expr, x: sp.Symbol, context: Context, side: int
) -> tuple[sp.Expr, bool]:
    """Bound `expr` over the range of `x`, from above if `side` is 1 and from below if it is −1.

    Return the bound, and whether it is the supremum (or infimum) over the open range.
    """
    domain = context.ranges[x]
    is_constrained = any(x in other.free_symbols for other in context.ranges.values())
    if is_constrained or restrict_assumptions(x, domain) != x:
        # x moves over its whole interval, where its assumptions and other ranges need not hold.
        t = sp.Dummy(x.name, real=True)
        expr, x, context = expr.xreplace({x: t}), t, context.bind_variables({t: domain})
    return _bound_recursively(expr, x, context, side)


def _bound_recursively(
    expr: sp.Expr, x: sp.Symbol, context: Context, side: int
) -> tuple[sp.Expr, bool]:
    """Take a monotone expression at an endpoint, and any other one argument by argument."""
    direction = get_monotonicity(expr, x, context)
    if direction == 0:
        return expr, True
    if direction:
        return _bound_at_endpoint(expr, x, context, side, direction)
    if isinstance(expr, sp.Piecewise | Select):
        branches = list_branches(expr, context)
        bounds = [_bound_recursively(branch, x, context, side)[0] for branch in branches]
        return (sp.Max if side == 1 else sp.Min)(*bounds), False
    spec = find_function_spec(expr)
    extremum = spec and (spec.range.hi if side == 1 else spec.range.lo)
    try:
        return _bound_arguments(expr, x, context, side), False
    except DoesNotApply:
        if extremum is None or extremum in INFINITIES:
            raise
        return extremum, False


def list_branches(node: sp.Expr, context: Context) -> list[sp.Expr]:
    """Return the branches of a conditional, each of which must be defined in the whole context."""
    node = normalize_conditionals(node)
    branches = list(node.args[1:]) if isinstance(node, Select) else [node]
    for branch in branches:
        if not context.is_defined(branch):
            raise DoesNotApply(t"the branch {branch} is not shown to be defined on the whole range")
    return branches


def _bound_arguments(expr: sp.Expr, x: sp.Symbol, context: Context, side: int) -> sp.Expr:
    spec = find_function_spec(expr)
    is_even_power = expr.is_Pow and expr.exp.is_even and expr.exp.is_positive
    if (is_even_power and x not in expr.exp.free_symbols) or (
        spec and spec.monotonicity == (-1, 1)
    ):  # the function is least at 0, and greatest at an endpoint
        if side == -1:
            return replace_argument(expr, 0, sp.S.Zero)
        low, high = (_bound_recursively(expr.args[0], x, context, s)[0] for s in (-1, 1))
        if isinstance(expr, sp.Abs) or is_even_power:
            return sp.Max(-low, high) ** (expr.exp if is_even_power else 1)
        return sp.Max(expr.func(low), expr.func(high))
    bounds = list(get_rewritable_arguments(expr))
    varying = [index for index, argument in enumerate(bounds) if x in argument.free_symbols]
    if not varying or (expr.is_Pow and len(varying) > 1) or _has_varying_range(expr, x):
        raise DoesNotApply(t"{expr} is not shown to be monotone in {x.name}")
    if expr.is_Mul and len(varying) > 1:
        return _bound_product(expr, x, context, side)
    if isinstance(expr, ScopedExpression):
        expr = expr.rename_apart(context.ranges[x].free_symbols)
        bounds = list(get_rewritable_arguments(expr))
    for index in varying:
        argument, direction = bounds[index], get_argument_monotonicity(expr, index, context)
        if direction:
            bounds[index], _ = _bound_recursively(
                argument, x, context.enter_node(expr), side * direction
            )
        if not direction or direction != get_argument_monotonicity(
            expr, index, context, bounds[index]
        ):
            raise DoesNotApply(t"{expr} is not shown to be monotone in {argument}")
    return replace_argument(expr, 0, bounds[0]) if len(bounds) == 1 else expr.func(*bounds)


def _bound_product(expr: sp.Expr, x: sp.Symbol, context: Context, side: int) -> sp.Expr:
    """sup ∏ gᵢ ≤ ∏ sup gᵢ and inf ∏ gᵢ ≥ ∏ inf gᵢ, for gᵢ ≥ 0."""
    signs = [sign for factor in expr.args if (sign := context.infer_sign(factor))]
    if len(signs) < len(expr.args):
        raise DoesNotApply(
            t"{expr} is not shown to be monotone in {x.name}, and a factor may change sign"
        )
    magnitude_side = side * math.prod(signs)
    bounds = [
        _bound_recursively(factor, x, context, magnitude_side * sign)[0]
        for factor, sign in zip(expr.args, signs, strict=True)
    ]
    if any(b != 0 and context.infer_sign(b) != sign for b, sign in zip(bounds, signs, strict=True)):
        raise DoesNotApply(t"a bound on a factor of {expr} may not have the sign of that factor")
    return sp.Mul(*bounds)


def _bound_at_endpoint(
    expr: sp.Expr, x: sp.Symbol, context: Context, side: int, direction: int
) -> tuple[sp.Expr, bool]:
    """Return the limit of a monotone `expr` at the endpoint where it is extreme."""
    for logarithm in sorted(expr.atoms(sp.log), key=sp.default_sort_key):
        if expr.has(Binder, sp.Integral) or x not in logarithm.free_symbols:
            continue
        argument = _find_endpoint_limit(logarithm.args[0], x, context, direction * side)
        if argument is not None and not context.infer_sign(argument):
            context.require_positive(argument, f"the limit of {logarithm}")
    value = _find_endpoint_limit(expr, x, context, direction * side)
    # A pointwise limit under a binder is only a bound, and so is 0·E[g] if E[g] is infinite.
    binders = expr.atoms(Binder, sp.Integral)
    is_sharp = value is not None and all(x not in b.free_symbols and value.has(b) for b in binders)
    if value is None:
        value = _bound_with_positive_coefficients(expr, x, context, side, direction)
    if value in INFINITIES:
        raise DoesNotApply(t"{expr} is unbounded in {x.name}")
    return value, is_sharp


def _find_endpoint_limit(
    expr: sp.Expr, x: sp.Symbol, context: Context, side: int
) -> sp.Expr | None:
    domain = context.ranges[x]
    return find_limit(expr, x, domain.hi if side == 1 else domain.lo, side, context)


def _bound_with_positive_coefficients(
    expr: sp.Expr, x: sp.Symbol, context: Context, side: int, direction: int
) -> sp.Expr:
    """Take the limit with c > 0, for coefficients c that are only known to be nonnegative.

    If the bound is defined at c = 0 it holds there by continuity in c, as c·x/(1 + c·x) ≤ 1 does.
    Otherwise c > 0 becomes a condition.
    """
    domain = context.ranges[x]
    coefficients = (c for e in (expr, domain.lo, domain.hi) for c in _list_coefficients(e, x))
    candidates = [
        c
        for c in dict.fromkeys(coefficients)
        if context.infer_sign(c) == 1 and not context.is_positive(c)
    ]
    for selection in (*([c] for c in candidates), candidates):
        symbols = {c: sp.Dummy(positive=True) for c in selection}
        general, lo, hi = (e.xreplace(symbols) for e in (expr, domain.lo, domain.hi))
        general_context = context.bind_variables({x: Domain(lo, hi)})
        if (value := _find_endpoint_limit(general, x, general_context, direction * side)) is None:
            continue
        inverse = {symbol: c for c, symbol in symbols.items()}
        closure = {symbol: sp.Dummy(nonnegative=True) for symbol in inverse}
        if value not in INFINITIES and not (
            not sp.Tuple(expr, lo, hi).has(Binder, sp.Integral, *DISCONTINUOUS_NODES)
            and context.is_defined(value.xreplace(closure))
            and get_monotonicity(general, x, general_context) == direction
        ):
            for coefficient in selection:
                context.require_positive(coefficient, f"the limit of {expr}")
        return value.xreplace(inverse)
    endpoint = domain.hi if direction == side else domain.lo
    raise DoesNotApply(t"no limit of {expr} is proved as {x.name} tends to {endpoint}")


def _list_coefficients(expr: sp.Expr, x: sp.Symbol) -> Iterator[sp.Expr]:
    """Yield the factors of the maximal subexpressions that are free of `x` and outside binders."""
    if x not in expr.free_symbols:
        yield from (factor for factor in sp.Mul.make_args(expr) if factor.free_symbols)
    elif not isinstance(expr, Binder | sp.Integral):
        for argument in expr.args:
            yield from _list_coefficients(argument, x)
