"""Rules about suprema, and about case distinctions at kinks."""

from contextlib import suppress

import sympy as sp

from symbounds.derive.context import Context, DoesNotApply, simplify_absolute
from symbounds.derive.expectation import (
    Binder,
    Expectation,
    Supremum,
    get_rewritable_arguments,
    make_fresh_symbol,
    replace_argument,
)
from symbounds.derive.monotone import (
    bound_over_range,
    get_argument_monotonicity,
    get_convexity,
    get_monotonicity,
    list_branches,
)
from symbounds.derive.rules.rule import Rewrite, define_rule
from symbounds.derive.terms import (
    MAX_DEGREE,
    collect_terms,
    factor_expression,
    get_affine_coefficients,
    get_polynomial_coefficients,
    split_factors,
)
from symbounds.expressions.conditionals import DISCONTINUOUS_NODES, Select
from symbounds.expressions.functions import FUNCTION_TABLE, select_functions

MAX_OPERATIONS = 80  # in the body, for `critical_points`
MAX_SYMBOLS = 4  # in a polynomial whose roots are computed
MAX_SUMMANDS = 8  # for `termwise`
CASE_NODES = (sp.sign, sp.Heaviside, sp.Piecewise, Select)

type _Powers = list[tuple[sp.Expr, sp.Expr]]  # (base, exponent) pairs


def _evaluate_at_ends(node: sp.Expr) -> sp.Expr:
    values = [node.body.xreplace({node.variable: end}) for end in node.ends]
    if any(value.has(sp.zoo, sp.nan, sp.I) for value in values):
        raise DoesNotApply(t"{node.body} is undefined at one of {node.ends}")
    return sp.Max(*values)


@define_rule("monotonicity", Supremum, "a supremum")
def supremum(node: sp.Expr, context: Context) -> Rewrite:
    """The supremum of a monotone function is at an endpoint; a product is bounded by factors.

    Where neither gives a bound, it compares the critical points.
    """
    y, inner = node.variable, context.enter_node(node)
    if not node.ends:
        try:
            value, is_sharp = bound_over_range(node.body, y, inner, 1)
        except DoesNotApply:
            context.recorded.clear()
            offset, body = sp.sift(
                sp.Add.make_args(node.body), lambda t: y not in t.free_symbols, binary=True
            )
            with suppress(DoesNotApply):
                _, value = critical_points.rewrite(
                    replace_argument(node, 0, sp.Add(*body)), context
                )
                return "=", sp.Add(value, *offset)
            raise
        return "=" if is_sharp else "≤", value
    if not get_monotonicity(node.body, y, inner):
        raise DoesNotApply(t"{node.body} is not shown to be monotone in {y}")
    return "=", _evaluate_at_ends(node)


@define_rule("take the supremum over the whole domain", Supremum, "a supremum between two points")
def widen(node: sp.Expr, context: Context) -> Rewrite:
    """A supremum between two points is at most that over the whole interval."""
    return "≤", Supremum(node.body, node.variable, *node.interval)


@define_rule("a convex function is largest at an end", Supremum, "a supremum between two points")
def convexity(node: sp.Expr, context: Context) -> Rewrite:
    """Between two points, a nondecreasing function of a convex one is largest at one of them."""
    if not (node.ends and _is_quasiconvex(node.body, node.variable, context.enter_node(node))):
        raise DoesNotApply("it is not shown to be quasiconvex, or is not between two points")
    return "=", _evaluate_at_ends(node)


def _is_quasiconvex(expr: sp.Expr, y: sp.Symbol, context: Context) -> bool:
    if isinstance(expr, (Binder, sp.Integral, *DISCONTINUOUS_NODES)):
        return False
    arguments = dict(enumerate(get_rewritable_arguments(expr)))
    varying = [index for index, argument in arguments.items() if y in argument.free_symbols]
    if len(varying) == 1 and get_argument_monotonicity(expr, varying[0], context) == 1:
        return _is_quasiconvex(arguments[varying[0]], y, context)
    return get_convexity(expr, y, context) == 1


@define_rule("take the leading power out of each factor", Supremum, "a supremum")
def balance(node: sp.Expr, context: Context) -> Rewrite:
    """a·uᵖ + b·u^q = a·uᵖ·(1 + (b/a)·u^(q−p)) for p > q, so that growth cancels between factors."""
    u, inner = node.variable, context.enter_node(node)
    if not inner.is_positive(u):
        raise DoesNotApply(t"{u} is not shown to be positive")
    factors = []
    for factor in sp.Mul.make_args(node.body):
        base, exponent = factor.as_base_exp()
        terms = collect_terms(base, {u}) if base.is_Add else {}
        degrees = {term: term.as_coeff_exponent(u) for term in terms}
        if len(terms) > 1 and all(c == 1 and p.is_Rational for c, p in degrees.values()):
            leading = max(terms, key=lambda term: degrees[term][1])
            if inner.is_positive(a := terms[leading]):
                ratio = sp.Add(*(c / a * term / leading for term, c in terms.items()))
                factor = a**exponent * leading**exponent * ratio**exponent
        factors.append(factor)
    return "=", replace_argument(node, 0, sp.Mul(*factors))


@define_rule("the larger of the cases", sp.Expr, "a sign, a step function or a conditional")
def cases(node: sp.Expr, context: Context) -> Rewrite:
    """g(sign u) ≤ max(g(1), g(0), g(−1)), and likewise for a step function or a conditional.

    The case u = 0 is left out if g is convex in sign u.
    """
    switches = [s for s in node.atoms(*CASE_NODES) if occurs_free(s, node)]
    if not switches:
        raise DoesNotApply("it has no sign, step function or conditional in its free variables")
    first = min(switches, key=sp.default_sort_key)
    if isinstance(first, sp.Piecewise | Select):
        values = [node.xreplace({first: branch}) for branch in list_branches(first, context)]
    else:
        u, s = first.args[0], sp.Dummy(real=True)
        body = node.xreplace(
            {
                step: side * s if isinstance(step, sp.sign) else (1 + side * s) / 2
                for step in switches
                for side in (1, -1)
                if step in (sp.sign(side * u), sp.Heaviside(side * u))
            }
        )
        signs = (1, -1) if is_convex_by_structure(body, s, context) else (1, 0, -1)
        values = [body.xreplace({s: sp.S(sign)}) for sign in signs]
    if any(value.has(sp.zoo, sp.nan, sp.I) for value in values):
        raise DoesNotApply("it is undefined in one case")
    return "≤", sp.Max(*values)


def occurs_free(subexpression: sp.Expr, expr: sp.Expr) -> bool:
    """Return whether `subexpression` occurs in `expr` with none of its symbols bound."""
    return bool(expr.xreplace({subexpression: sp.Dummy(real=True)}) != expr)


def is_convex_by_structure(expr: sp.Expr, s: sp.Symbol, context: Context) -> bool:
    """Return whether `expr` is built from |a + b·s| by operations that preserve convexity."""
    affine = expr.args[0] if isinstance(expr, sp.Abs) else expr
    if s not in expr.free_symbols or get_affine_coefficients(affine, s):
        return True
    if expr.is_Mul:
        constant, varying = split_factors(expr, {s})
        is_scaled = not varying.is_Mul and context.infer_sign(constant) == 1
        return is_scaled and is_convex_by_structure(varying, s, context)
    if not isinstance(expr, sp.Add | sp.Max | Expectation | Supremum):
        return False
    if isinstance(expr, Binder) and s in sp.Tuple(*expr.args[1:]).free_symbols:
        return False
    inner = context.enter_node(expr)
    return all(is_convex_by_structure(a, s, inner) for a in get_rewritable_arguments(expr))


@define_rule("take the supremum term by term", Supremum, "the supremum of a sum or a maximum")
def termwise(node: sp.Expr, context: Context) -> Rewrite:
    """sup max(g, h) = max(sup g, sup h), and sup (g + h) ≤ sup g + sup h."""
    factors = sp.Mul.make_args(node.body)
    for maximum in (f for f in factors if isinstance(f, sp.Max)):
        cofactor = sp.Mul(*(f for f in factors if f != maximum))
        if context.enter_node(node).infer_sign(cofactor) == 1:
            return "=", sp.Max(*(replace_argument(node, 0, cofactor * a) for a in maximum.args))
    terms = collect_terms(node.body, {node.variable})
    if not 1 < len(terms) <= MAX_SUMMANDS:
        raise DoesNotApply(t"it is not a sum of 2 to {MAX_SUMMANDS} terms")
    return "≤", sp.Add(*(replace_argument(node, 0, c * term) for term, c in terms.items()))


@define_rule("change of variable to an exponential", Supremum, "a supremum")
def exponential_variable(node: sp.Expr, context: Context) -> Rewrite:
    """sup g(exp(c·x)) = sup g(u) over the image of the range, for a rational c > 0."""
    x, body = node.variable, node.body
    for head in select_functions(lambda spec: spec.exponential_form):
        body = body.replace(head, FUNCTION_TABLE[head].exponential_form)
    exponents = {
        e: affine
        for e in body.atoms(sp.exp)
        if (affine := get_affine_coefficients(e.exp, x)) and affine[1].is_Rational
    }
    u = make_fresh_symbol("u", sp.Dummy(positive=True), context.reserved_symbols)
    c = min((abs(b) for _, b in exponents.values()), default=sp.S.One)
    body = body.xreplace({e: sp.exp(a) * u ** (b / c) for e, (a, b) in exponents.items()})
    if node.ends or x in body.free_symbols:
        raise DoesNotApply(t"it needs a function of exp({x}) alone, over a whole interval")
    return "=", Supremum(body, u, *(sp.exp(c * endpoint) for endpoint in node.interval))


@define_rule("triangle inequality", (sp.Abs, sp.Max, sp.Min), "a maximum or a minimum")
def unfold(node: sp.Expr, context: Context) -> Rewrite:
    """|max(a, b)| and |min(a, b)| are at most |a| + |b|."""
    extremum = node.args[0] if isinstance(node, sp.Abs) else node
    if not isinstance(extremum, sp.Max | sp.Min):
        raise DoesNotApply("it is not a maximum or a minimum")
    return "≤", sp.Add(*(simplify_absolute(argument, context) for argument in extremum.args))


def split_into_powers(body: sp.Expr, x: sp.Symbol, context: Context) -> tuple[_Powers, sp.Expr]:
    """Write |body| as ∏|P|^p·exp(Q), for polynomials P and Q, with no pole in the range of `x`."""
    powers: _Powers = []
    Q = sp.S.Zero
    for factor in sp.Mul.make_args(body):
        base, p = factor.as_base_exp()
        base = base.args[0] if isinstance(base, sp.Abs) else base
        if isinstance(factor, sp.exp) and get_polynomial_coefficients(p, x) is not None:
            Q += p
            continue
        if x not in factor.free_symbols:
            powers.append((factor, sp.S.One))
            continue
        if not p.is_Rational:
            raise DoesNotApply(t"the exponent of {factor} is not a rational number")
        if get_polynomial_coefficients(base, x) is not None:
            inner_powers, inner_Q = [(base, sp.S.One)], sp.S.Zero
        elif (product := sp.factor_terms(sp.together(base))).is_Mul and product != factor:
            inner_powers, inner_Q = split_into_powers(product, x, context)
        else:
            raise DoesNotApply(t"{factor} is not a power of a polynomial")
        if p < 0 and not all(context.infer_sign(P, strict=True) for P, _ in inner_powers):
            raise DoesNotApply(t"{base} is not shown to be nonzero")
        powers += [(P, q * p) for P, q in inner_powers]
        Q += inner_Q * p
    return powers, Q


def _compute_endpoint_limit(
    powers: _Powers, Q: sp.Expr, x: sp.Symbol, endpoint: sp.Expr, context: Context
) -> sp.Expr:
    """Return the limit of ∏|P|^p·exp(Q), also where a leading coefficient with p > 0 is 0."""
    t = sp.Dummy(positive=True)  # |x|, or the offset of x from a finite endpoint
    point = sp.sign(endpoint) * t if endpoint.is_infinite else endpoint + t

    def get_leading_term(P: sp.Expr) -> tuple[int, sp.Expr]:
        coefficients = get_polynomial_coefficients(P.xreplace({x: point}), t) or {}
        nonzero = {n: c for n, c in coefficients.items() if sp.expand(c) != 0} or {0: sp.S.Zero}
        degree = max(nonzero) if endpoint.is_infinite else -min(nonzero)
        return degree, nonzero[abs(degree)]

    total_degree, magnitude = sp.S.Zero, sp.S.One
    for P, p in powers:
        degree, coefficient = get_leading_term(P)
        if p < 0:
            context.require(sp.Ne(coefficient, 0, evaluate=False))
        total_degree += degree * p
        magnitude *= simplify_absolute(coefficient, context) ** p
    degree, coefficient = get_leading_term(Q)
    if degree > 0:
        context.require_positive(-coefficient, "a finite supremum")
        return sp.S.Zero
    if total_degree > 0:
        raise DoesNotApply(t"it is unbounded as {x} tends to {endpoint}")
    return magnitude * sp.exp(coefficient if degree == 0 else 0) if total_degree == 0 else sp.S.Zero


def _find_sign_changes(P: sp.Expr, x: sp.Symbol, context: Context) -> list[sp.Expr]:
    """Return points in the range of `x` that include every sign change of the polynomial P."""
    if P == 0 or context.infer_sign(P):
        return []
    degree = max(get_polynomial_coefficients(P, x) or [0])
    if degree > MAX_DEGREE or len(P.free_symbols) > MAX_SYMBOLS:
        raise DoesNotApply(
            t"its derivative has a degree above {MAX_DEGREE} or more than {MAX_SYMBOLS} symbols"
        )
    roots = []
    for power in sp.Mul.make_args(factor_expression(P)):
        factor = power.as_base_exp()[0]
        if x not in factor.free_symbols or context.infer_sign(factor):
            continue
        c = get_polynomial_coefficients(factor, x)
        if not c or (degree := max(c)) not in (1, 2):
            raise DoesNotApply(t"{factor} is not linear or quadratic in {x}")
        if not context.infer_sign(c[degree], strict=True):
            raise DoesNotApply(t"the leading coefficient of {factor} is not shown to be nonzero")
        b, q = (c.get(degree - offset, sp.S.Zero) / c[degree] for offset in (1, 2))
        if degree == 1:
            roots.append(-b)
        elif context.infer_sign(discriminant := b**2 / 4 - q) != -1:
            context.require_nonnegative(discriminant, "real critical points")
            roots += [-b / 2 + side * sp.sqrt(discriminant) for side in (1, -1)]
    low, high = context.ranges[x].lo, context.ranges[x].hi
    interior = [r for r in roots if not (context.is_ordered(r, low) or context.is_ordered(high, r))]
    for root in interior:
        for a, b in ((low, root), (root, high)):
            if not (a.is_infinite or b.is_infinite):
                context.require_positive(b - a, "a critical point in the range")
    return interior


def find_critical_points(
    powers: _Powers, Q: sp.Expr, x: sp.Symbol, context: Context
) -> list[sp.Expr]:
    """Return points that include each sign change of ∏P times the log-derivative."""
    bases = [P for P, _ in powers]
    numerator = Q.diff(x) * sp.Mul(*bases) + sp.Add(
        *(p * P.diff(x) * sp.Mul(*bases[:i], *bases[i + 1 :]) for i, (P, p) in enumerate(powers))
    )
    return _find_sign_changes(sp.expand(numerator), x, context)


@define_rule("compare the critical points and the ends", Supremum, "a supremum")
def critical_points(node: sp.Expr, context: Context) -> Rewrite:
    """∏|P|^p·exp(Q) is largest at an endpoint, or where its logarithm has derivative 0."""
    x, inner = node.variable, context.enter_node(node)
    if node.ends or node.body.has(Binder, sp.Integral) or sp.count_ops(node.body) > MAX_OPERATIONS:
        raise DoesNotApply(
            t"it needs a formula of at most {MAX_OPERATIONS} operations, over a whole interval"
        )
    if inner.infer_sign(node.body) != 1:
        raise DoesNotApply(t"{node.body} is not shown to be nonnegative")
    constant, body = split_factors(node.body, {x})
    powers, Q = split_into_powers(body, x, inner)
    values = [_compute_endpoint_limit(powers, Q, x, end, context) for end in node.interval]
    for root in find_critical_points(powers, Q, x, inner):
        factors = (
            simplify_absolute(sp.expand(P.xreplace({x: root})), context) ** p for P, p in powers
        )
        values.append(sp.Mul(*factors) * sp.exp(sp.expand(Q.xreplace({x: root}))))
    maxima = [value for value in dict.fromkeys(values) if value != 0] or [sp.S.Zero]
    for value in list(maxima):
        if any(context.is_ordered(value, other) for other in maxima if other != value):
            maxima.remove(value)
    return "=", simplify_absolute(constant, context) * sp.Max(*maxima)
