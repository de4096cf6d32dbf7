"""Rules about sums, products, roots and extrema."""

import sympy as sp

from symbounds.derive.context import Context, DoesNotApply, simplify_absolute
from symbounds.derive.expectation import (
    Binder,
    Expectation,
    Supremum,
    get_rewritable_arguments,
    replace_argument,
)
from symbounds.derive.monotone import bound_over_range
from symbounds.derive.rules.rule import Rewrite, Rule, define_rule
from symbounds.derive.terms import (
    cancel_terms,
    collect_terms,
    combine_powers,
    factor_expression,
    get_affine_coefficients,
    get_polynomial_coefficients,
    split_factors,
)

MAX_FACTORED_OPERATIONS = 40


@define_rule("triangle inequality", sp.Abs, "the absolute value of a sum")
def triangle(node: sp.Expr, context: Context) -> Rewrite:
    """|a + b| ≤ |a| + |b|."""
    if not node.args[0].is_Add:
        raise DoesNotApply("it is not the absolute value of a sum")
    return "≤", sp.Add(*(simplify_absolute(term, context) for term in node.args[0].args))


@define_rule("cancel terms", sp.Abs, "the absolute value of a sum")
def cancel(node: sp.Expr, context: Context) -> Rewrite:
    """|a + b| = ±(a + b), where the factored sum has a known sign."""
    if not node.args[0].is_Add or sp.count_ops(node) > MAX_FACTORED_OPERATIONS:
        raise DoesNotApply(t"it is not a sum of at most {MAX_FACTORED_OPERATIONS} operations")
    result = simplify_absolute(cancel_terms(node.args[0]), context)
    if any(a.args[0].is_Add for a in result.atoms(sp.Abs)) or node.has(Binder, sp.Integral):
        raise DoesNotApply("a sum of unknown sign remains after factoring")
    return "=", result


@define_rule("√(a+b) ≤ √a + √b", sp.Pow, "a root of a sum")
def split_root(node: sp.Expr, context: Context) -> Rewrite:
    """(a + b)^p ≤ a^p + b^p, for a, b ≥ 0 and 0 < p < 1."""
    if not (node.base.is_Add and node.exp.is_Rational and 0 < node.exp < 1):
        raise DoesNotApply("it is not a sum to a power between 0 and 1")
    roots = []
    for term in node.base.args:
        context.require_nonnegative(term)
        powers = (factor.as_base_exp() for factor in sp.Mul.make_args(term))
        roots.append(sp.Mul(*(simplify_absolute(b, context) ** (p * node.exp) for b, p in powers)))
    return "≤", sp.Add(*roots)


@define_rule("a maximum of nonnegative terms is at most their sum", sp.Max, "a maximum")
def split_max(node: sp.Expr, context: Context) -> Rewrite:
    """max(a, b) ≤ a + b for a, b ≥ 0. The arguments that are not random stay in one maximum."""
    for argument in node.args:
        context.require_nonnegative(argument)
    random, constant = sp.sift(
        node.args, lambda a: bool(a.free_symbols & context.noises), binary=True
    )
    return "≤", sp.Add(sp.Max(*constant), *random) if random and constant else sp.Add(*node.args)


@define_rule("drop a term of known sign", sp.Expr, "a term", two_sided=True)
def drop(node: sp.Expr, context: Context) -> Rewrite:
    """a + b ≥ a for b ≥ 0, and a + b ≤ a for b ≤ 0. Select b, or a sum to drop each such term."""
    direction, remainder = context.bound_direction, sp.S.Zero
    if node.is_Add:
        dropped = [term for term in node.args if context.infer_sign(term) == -direction]
        if len(dropped) == len(node.args):  # keep the constant terms
            dropped = [term for term in dropped if term.free_symbols & context.ranges.keys()]
        if not 0 < len(dropped) < len(node.args):
            raise DoesNotApply(
                t"{len(dropped)} of its {len(node.args)} terms can be dropped; select one with `at`"
            )
        remainder = sp.Add(*(term for term in node.args if term not in dropped))
    elif context.is_summand:
        context.require_nonnegative(-direction * node, "dropping it")
    else:
        raise DoesNotApply("it is not a term of a sum")
    return "≤" if direction == 1 else "≥", remainder


@define_rule("its extreme value over the range", sp.Expr, "a subexpression", two_sided=True)
def extreme(node: sp.Expr, context: Context) -> Rewrite:
    """inf g ≤ g(t) ≤ sup g, over the range of the innermost variable t of g."""
    variables = [t for t in context.ranges if t in node.free_symbols]
    if not variables:
        raise DoesNotApply("it has no variable with a range")
    bound, _ = bound_over_range(node, variables[-1], context, context.bound_direction)
    return "≤" if context.bound_direction == 1 else "≥", bound


def collect_in_noise(expr: sp.Expr, noises: set[sp.Symbol]) -> sp.Expr:
    """Write each sum in `expr` that is affine in one noise as a + b·noise, a and b factored."""
    present = expr.free_symbols & noises
    if expr.is_Add and len(present) == 1 and (affine := get_affine_coefficients(expr, *present)):
        return factor_expression(affine[0]) + factor_expression(affine[1]) * present.pop()
    if not present or isinstance(expr, Binder | sp.Integral) or not get_rewritable_arguments(expr):
        return expr
    return expr.func(*(collect_in_noise(argument, noises) for argument in expr.args))


@define_rule("collect the terms in the noise", Expectation, "an expectation")
def collect(node: sp.Expr, context: Context) -> Rewrite:
    """Write sums as a + b·Z, and take the leading coefficient out of E|polynomial in Z|."""
    body = collect_in_noise(node.body, set(node.distributions))
    if isinstance(body, sp.Abs) and len(node.distributions) == 1:
        (noise,) = node.distributions
        coefficients = get_polynomial_coefficients(body.args[0], noise) or {0: sp.S.Zero}
        leading = factor_expression(coefficients[max(coefficients)])
        if context.infer_sign(leading, strict=True):
            terms = (factor_expression(c / leading) * noise**n for n, c in coefficients.items())
            mean = Expectation(sp.Abs(sp.Add(*terms)), node.distributions)
            return "=", simplify_absolute(leading, context) * mean
    return "=", Expectation(body, node.distributions)


@define_rule(
    "take out constant factors",
    (Expectation, Supremum, sp.Integral),
    "an expectation, integral or supremum",
)
def factor_out(node: sp.Expr, context: Context) -> Rewrite:
    """E[c·g] = c·E[g], ∫c·g = c·∫g, and for c ≥ 0, sup c·g = c·sup g."""
    variables = node.bound_symbols if isinstance(node, Binder) else node.variables[-1:]
    constant, remainder = split_factors(get_rewritable_arguments(node)[0], set(variables))
    if isinstance(node, Supremum):
        context.require_nonnegative(constant)
    return "=", constant * replace_argument(node, 0, remainder)


def _get_common_factor(products: tuple[sp.Expr, ...]) -> sp.Expr:
    return sp.Mul(*set.intersection(*(set(sp.Mul.make_args(p)) for p in products)))


def distribute(variable: sp.Symbol) -> Rule:
    """Return the rule that multiplies out the factors of a product that contain a variable.

    Parameters
    ----------
    variable : sympy.Symbol
        It is matched by name. The factors without it are not expanded.
    """

    @define_rule("multiply out", sp.Mul, "a product", name="distribute")
    def rewrite(node: sp.Expr, context: Context) -> Rewrite:
        variables = {symbol for symbol in node.free_symbols if str(symbol) == str(variable)}
        constant, product = split_factors(node, variables)
        expansion = sp.Add(*(c * term for term, c in collect_terms(product, variables).items()))
        terms = sp.Add.make_args(expansion)
        common = _get_common_factor(terms)
        return "=", constant * common * sp.Add(*(term / common for term in terms))

    return rewrite


@define_rule("algebra", sp.Expr, "a subexpression")
def simplify(node: sp.Expr, context: Context) -> Rewrite:
    """Resolve absolute values of known sign, combine powers and cancel common factors."""
    return "=", _simplify_recursively(node, context)


def _simplify_recursively(expr: sp.Expr, context: Context) -> sp.Expr:
    inner = context.enter_node(expr)
    arguments = [_simplify_recursively(a, inner) for a in get_rewritable_arguments(expr)]
    if not arguments:
        return expr
    if isinstance(expr, Binder | sp.Integral):
        return replace_argument(expr, 0, arguments[0])
    expr = expr.func(*arguments)
    if isinstance(expr, sp.Abs):
        return simplify_absolute(expr.args[0], context)
    if isinstance(expr, sp.Max | sp.Min):
        common = _get_common_factor(expr.args)
        if context.infer_sign(common) == 1:
            return common * expr.func(*(argument / common for argument in expr.args))
    if not (expr.is_Add or expr.is_Mul) or expr.has(Binder, sp.Integral):
        return expr
    for minimum in sorted(expr.atoms(sp.Min), key=sp.default_sort_key) if expr.is_Add else ():
        if len(minimum.args) == 2 and expr.has(maximum := sp.Max(*minimum.args)):
            difference = factor_expression(minimum.args[0] - minimum.args[1])
            replacement = maximum - simplify_absolute(difference, context)
            expr = factor_expression(expr.xreplace({minimum: replacement}))
    candidates = [expr, combine_powers(expr)]
    if sp.count_ops(expr) < MAX_FACTORED_OPERATIONS:
        candidates.append(factor_expression(expr))
    return min(candidates, key=sp.count_ops)
