"""Rules about expectations. One of a nonnegative body may be +∞, and 0·∞ = 0."""

from contextlib import suppress

import sympy as sp

from symbounds.derive.context import Context, DoesNotApply, simplify_absolute
from symbounds.derive.expectation import Exceeds, Expectation
from symbounds.derive.moments import evaluate_expectation
from symbounds.derive.monotone import get_convexity, get_monotonicity
from symbounds.derive.rules.rule import Rewrite, Rule, define_rule
from symbounds.derive.sympy_import import extract_random_variables
from symbounds.derive.terms import factor_expression, split_factors
from symbounds.expressions.conditionals import Select, normalize_conditionals
from symbounds.expressions.domain import POSITIVE_REALS, REAL_LINE
from symbounds.expressions.functions import get_function_convexity, get_function_monotonicity
from symbounds.expressions.parser import rationalize_floats


@define_rule("closed-form moments", Expectation, "an expectation")
def moments(node: sp.Expr, context: Context) -> Rewrite:
    """Evaluate an expectation from the moments of its distributions, which must exist."""
    value = evaluate_expectation(node.body, node.distributions, context)
    if node.body.is_Pow and node.body.exp == 2 and context.infer_sign(value) != 1:
        with suppress(DoesNotApply):  # as variance + mean², it is evidently nonnegative
            mean = evaluate_expectation(node.body.base, node.distributions, context)
            variance = factor_expression(value - mean**2)
            value = variance + mean**2 if context.infer_sign(variance) == 1 else value
    return "=", value


def _require_mean(body: sp.Expr, node: sp.Expr, context: Context) -> None:
    """Require that `body` has one sign or a finite mean, so that its expectation is not ∞ − ∞."""
    if not context.enter_node(node).infer_sign(body):
        try:
            evaluate_expectation(body, node.distributions, context)
        except DoesNotApply as error:
            raise DoesNotApply(t"{body} may change sign, and may have no mean: {error}") from None


@define_rule("independence", Expectation, "an expectation of a product")
def independence(node: sp.Expr, context: Context) -> Rewrite:
    """E[c·g(U)·h(V)] = c·E[g(U)]·E[h(V)], for independent U and V."""
    constant, product = split_factors(node.body, node.distributions.keys())
    groups = list(sp.Mul.make_args(product))
    for noise in node.distributions:
        dependent, groups = sp.sift(groups, lambda g, w=noise: w in g.free_symbols, binary=True)
        groups.append(sp.Mul(*dependent))
    if len(groups) == 1 and constant == 1:
        raise DoesNotApply("its factors have random variables in common")
    inner = context.enter_node(node)
    if len(groups) > 1 and not inner.infer_sign(product):
        for group in groups:
            evaluate_expectation(simplify_absolute(group, inner), node.distributions, context)
    return "=", constant * sp.Mul(*(Expectation(group, node.distributions) for group in groups))


@define_rule("linearity", Expectation, "an expectation of a sum")
def linearity(node: sp.Expr, context: Context) -> Rewrite:
    """E[a + b] = E[a] + E[b], if the terms without a finite mean all have one sign."""
    constant, total = split_factors(node.body, node.distributions.keys())
    if not total.is_Add:
        raise DoesNotApply("it is not the expectation of a sum")
    signs = list(map(context.enter_node(node).infer_sign, total.args))
    for term, sign in zip(total.args, signs, strict=True):
        if not sign or (sign == -1 and 1 in signs):
            evaluate_expectation(term, node.distributions, context)
    return "=", constant * sp.Add(*(Expectation(term, node.distributions) for term in total.args))


def _scale_bound(constant: sp.Expr, side: int, bound: sp.Expr, context: Context) -> Rewrite:
    """Multiply an upper bound (`side` 1) or a lower bound (`side` −1) by `constant`."""
    sign = context.infer_sign(constant)
    if not sign:
        context.require_nonnegative(constant, "keeping the inequality")
    return "≤" if side * (sign or 1) == 1 else "≥", constant * bound


@define_rule("Cauchy–Schwarz", Expectation, "an expectation")
def cauchy_schwarz(node: sp.Expr, context: Context) -> Rewrite:
    """E[U·V] ≤ √E[U²]·√E[V²], where V may be 1."""
    constant, product = split_factors(node.body, node.distributions.keys())
    factors = sp.Mul.make_args(product)
    if len(factors) > 2:
        raise DoesNotApply(t"it has {len(factors)} random factors; use independence first")
    _require_mean(product, node, context)
    for root in (f for f in factors if f.is_Pow and not f.exp.is_integer):
        context.enter_node(node).require_nonnegative(root.base, str(root))
    squares = ((f.args[0] if isinstance(f, sp.Abs) else f) ** 2 for f in factors)
    bound = sp.Mul(*(sp.sqrt(Expectation(square, node.distributions)) for square in squares))
    return _scale_bound(constant, 1, bound, context)


@define_rule("Jensen's inequality", Expectation, "an expectation")
def jensen(node: sp.Expr, context: Context) -> Rewrite:
    """E[g(X)] ≤ g(E[X]) for concave g, and ≥ for convex g.

    X is the argument of a root or of a function that is concave on [0, ∞), or else the only noise.
    """
    constant, body = split_factors(node.body, node.distributions.keys())
    inner = context.enter_node(node)
    is_root = body.is_Pow and body.exp.is_Rational and 0 < body.exp < 1
    is_concave = len(body.args) == 1 and get_function_convexity(body, 1) == -1
    if is_root or (is_concave and get_function_monotonicity(body, 1) == 1):
        argument, *exponent = body.args
        if inner.infer_sign(argument) == 1:  # g is nondecreasing, so E[X] may be infinite
            bound = body.func(Expectation(argument, node.distributions), *exponent)
            return _scale_bound(constant, 1, bound, context)
    if len(node.distributions) > 1:
        raise DoesNotApply("it has several noises, and is no concave function of a term ≥ 0")
    (noise,) = node.distributions
    convexity = get_convexity(body, noise, inner)
    if not convexity:
        raise DoesNotApply(t"{body} is not shown to be concave or convex in {noise}")
    mean = evaluate_expectation(noise, node.distributions, context)
    return _scale_bound(constant, -convexity, body.xreplace({noise: mean}), context)


@define_rule("FKG inequality", Expectation, "an expectation of a product")
def fkg(node: sp.Expr, context: Context) -> Rewrite:
    """E[g(X)·h(X)] ≤ E[g(X)]·E[h(X)], for g, h ≥ 0 that are monotone in opposite directions."""
    inner, noises = context.enter_node(node), node.distributions.keys()
    constant, product = split_factors(node.body, noises)
    factors = sp.Mul.make_args(product)
    if len(factors) != 2 or any(inner.infer_sign(factor) != 1 for factor in factors):
        raise DoesNotApply("it needs exactly two random factors, both nonnegative")
    terms = (split_factors(term, noises)[1] for f in factors for term in sp.Add.make_args(f))
    for X in (*noises, *terms):
        for noise in sorted(X.free_symbols & noises, key=str):
            scale, remainder = split_factors(X, {noise})
            if remainder != noise or not inner.is_positive(scale):
                continue
            v, domain = sp.Dummy(real=True), inner.ranges[noise] if noise == X else REAL_LINE
            if noise != X and inner.is_positive(X):
                v, domain = sp.Dummy(positive=True), POSITIVE_REALS
            g, h = (factor.xreplace({noise: v / scale}) for factor in factors)
            if (g.free_symbols | h.free_symbols).isdisjoint(noises):
                line = inner.bind_variables({v: domain})
                g_direction, h_direction = (get_monotonicity(e, v, line) for e in (g, h))
                if g_direction and h_direction:
                    means = sp.Mul(*(Expectation(factor, node.distributions) for factor in factors))
                    return _scale_bound(constant, -g_direction * h_direction, means, context)
    raise DoesNotApply("its factors are not shown to be monotone functions of one variable")


def holder(p: sp.Expr, first: sp.Expr | None = None) -> Rule:
    """Return Hölder's inequality E[U·V] ≤ E[|U|ᵖ]^(1/p)·E[|V|^q]^(1/q), with q = p/(p−1).

    Parameters
    ----------
    p : sympy.Expr or number
        A constant above 1.
    first : sympy.Expr, optional
        The factor U, whose symbols are matched by name. By default, the first random factor.
        V is the product of the other random factors, or 1.
    """
    p = rationalize_floats(sp.sympify(p, strict=True))
    label = None if first is None else str(extract_random_variables(first, signed=False)[0])

    @define_rule("Hölder's inequality", Expectation, "an expectation", name="holder")
    def rewrite(node: sp.Expr, context: Context) -> Rewrite:
        inner = context.enter_node(node)
        _require_constant_exponent(p, inner)
        context.require(sp.Gt(p, 1, evaluate=False), "Hölder's inequality")
        constant, product = split_factors(node.body, node.distributions.keys())
        factors = sp.Mul.make_args(product)
        if (U := next((f for f in factors if label in (None, str(f))), None)) is None:
            raise DoesNotApply(t"{label} is not one of its random factors")
        _require_mean(product, node, context)
        V = sp.Mul(*(factor for factor in factors if factor != U))
        norms = (
            Expectation(simplify_absolute(g, inner) ** power, node.distributions) ** (1 / power)
            for g, power in ((U, p), (V, p / (p - 1)))
        )
        return _scale_bound(constant, 1, sp.Mul(*norms), context)

    return rewrite


def _require_constant_exponent(p: sp.Expr, context: Context) -> None:
    if {symbol.name for symbol in p.free_symbols} & {noise.name for noise in context.noises}:
        raise DoesNotApply(t"the exponent {p} has the name of a random variable in it")


def markov(p: sp.Expr = sp.S.One) -> Rule:
    """Return Markov's inequality 1{X ≥ a} ≤ |X|ᵖ/aᵖ for a > 0, inside an expectation.

    Parameters
    ----------
    p : sympy.Expr or number, optional
        A positive constant. With 2 it is Chebyshev's inequality.
    """
    p = rationalize_floats(sp.sympify(p, strict=True))

    @define_rule("Markov's inequality", (Exceeds, sp.Piecewise, Select), "an event", name="markov")
    def rewrite(node: sp.Expr, context: Context) -> Rewrite:
        _require_constant_exponent(p, context)
        context.require_positive(p, "Markov's inequality")
        if isinstance(node, Exceeds):
            node = Select(node.args[0] - node.args[1], 1, 0)
        node = normalize_conditionals(node)
        if not (isinstance(node, Select) and node.args[1:] in ((1, 0), (0, 1))):
            raise DoesNotApply("it is not the indicator of one inequality")
        gap = node.args[0] if node.args[1] == 1 else -node.args[0]
        terms = sp.Add.make_args(gap)
        X = sp.Add(*(term for term in terms if term.free_symbols & context.noises))
        context.require_positive(X - gap, "Markov's inequality")
        if X == 0:
            raise DoesNotApply("its inequality has no random term")
        return "≤", simplify_absolute(X, context) ** p / (X - gap) ** p

    return rewrite
