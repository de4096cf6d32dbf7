"""Rules about integrals, and changes of variable. Integrals are Lebesgue integrals."""

from collections.abc import Callable
from dataclasses import dataclass

import sympy as sp

from symbounds.derive.context import Context, DoesNotApply, simplify_absolute
from symbounds.derive.expectation import (
    DefiniteIntegral,
    Exceeds,
    Expectation,
    Supremum,
    get_rewritable_arguments,
    make_fresh_symbol,
    replace_argument,
    restrict_assumptions,
    split_outer_integral,
)
from symbounds.derive.moments import evaluate_expectation
from symbounds.derive.monotone import may_jump
from symbounds.derive.rules.rule import Rewrite, Rule, define_rule
from symbounds.derive.terms import (
    collect_terms,
    combine_powers,
    get_affine_coefficients,
    get_polynomial_coefficients,
    split_factors,
)
from symbounds.distributions import ContinuousDistribution, Distribution, Exponential
from symbounds.expressions.calculus import differentiate
from symbounds.expressions.domain import Domain
from symbounds.expressions.parser import rationalize_floats


def _split_ordered_integral(
    node: sp.Expr, context: Context
) -> tuple[sp.Expr, sp.Symbol, sp.Expr, sp.Expr]:
    if not context.is_ordered(*node.limits[-1][1:]):
        raise DoesNotApply("its lower limit is not shown to be below its upper limit")
    return split_outer_integral(node)


def _require_one_sign(body: sp.Expr, context: Context) -> None:
    if not context.infer_sign(body):
        raise DoesNotApply(t"Tonelli's theorem needs one sign, and {body} may change sign")


def as_integral(name: sp.Symbol | str) -> Rule:
    """Return the rule E[g(X)] = ∫ g·density, with the integral inside the other noises.

    Parameters
    ----------
    name : sympy.Symbol or str
        The continuous random variable X. The integral is over its standard variable.
    """

    @define_rule(f"the density of {name}", Expectation, "an expectation", name="as_integral")
    def rewrite(node: sp.Expr, context: Context) -> Rewrite:
        distributions = node.distributions
        noise = next((w for w in distributions if w.name == str(name)), None)
        if noise is None or not isinstance(
            standard := distributions[noise].standard, ContinuousDistribution
        ):
            raise DoesNotApply(t"{name} is not one of its continuous noises")
        _require_one_sign(node.body, context.enter_node(node))
        distribution, t = distributions.pop(noise), noise
        if distribution.apply_transform(noise) != noise:
            t = make_fresh_symbol("t", sp.Dummy(real=True), context.reserved_symbols)
        body = node.body.xreplace({noise: distribution.apply_transform(t)})
        limits = (t, standard.support.lo, standard.support.hi)
        integral = DefiniteIntegral(body * standard.compute_density(t), limits)
        return "=", Expectation(integral, distributions)

    return rewrite


def as_expectation(noise: sp.Symbol, law: Distribution) -> Rule:
    """Return the rule ∫ g = E[g(X)/density(X)·1{X is between the limits}].

    Parameters
    ----------
    noise : sympy.Symbol
        The new random variable X. It keeps only the assumptions that `law` implies.
    law : Distribution
        A continuous distribution in standard form, such as Normal(0, 1) or Gamma(k, rate=1).
    """

    @define_rule(f"the density of {noise}", sp.Integral, "an integral", name="as_expectation")
    def rewrite(node: sp.Expr, context: Context) -> Rewrite:
        body, t, low, high = _split_ordered_integral(node, context)
        support, standard = law.support, law.standard
        w = restrict_assumptions(noise, support)
        is_new = noise.name not in {s.name for s in node.free_symbols | law.free_symbols}
        is_standard = law.apply_transform(w) == w
        if not (isinstance(standard, ContinuousDistribution) and is_standard and is_new):
            raise DoesNotApply(t"{noise} must be a new noise with a standard continuous law")
        if not (context.is_ordered(support.lo, low) and context.is_ordered(high, support.hi)):
            raise DoesNotApply(t"its limits are not shown to lie in the support of {noise}")
        for condition in law.conditions:
            context.require(condition)
        if (low, high) != (support.lo, support.hi):
            varying = split_factors(body, {t})[1].xreplace({t: w})
            if not context.bind_variables({w: support}).is_defined(varying):
                raise DoesNotApply(t"{body} is not shown to be defined on the support of {noise}")
        weight = combine_powers(body.xreplace({t: w}) / standard.compute_density(w))
        weight *= 1 if low == support.lo else Exceeds(w, low)
        weight *= 1 if high == support.hi else Exceeds(high, w)
        return "=", Expectation(weight, {w: law})

    return rewrite


@define_rule(
    "Tonelli's theorem", (Expectation, sp.Integral), "an integral or expectation around another"
)
def tonelli(node: sp.Expr, context: Context) -> Rewrite:
    """Exchange two integrals, or an integral and an expectation, of a function of one sign."""
    if isinstance(node, sp.Integral):
        _split_ordered_integral(node, context)
    factors = sp.Mul.make_args(get_rewritable_arguments(node)[0])
    nested, others = sp.sift(
        factors, lambda f: isinstance(f, Expectation | sp.Integral), binary=True
    )
    if len(nested) != 1:
        raise DoesNotApply("its body must have exactly one integral or expectation as a factor")
    outer_variables, outer_parameters = _get_declarations(node)
    weight = sp.Mul(*others)
    # Rename the inner variables apart from all that moves into their scope.
    moved = sp.Tuple(weight, *outer_variables, *outer_parameters)
    inner = nested[0].rename_apart(moved.free_symbols)
    if _get_declarations(inner)[1] & outer_variables:
        raise DoesNotApply("the range of the inner variable depends on the outer one")
    body = weight * get_rewritable_arguments(inner)[0]
    _require_one_sign(body, context.enter_node(node).enter_node(inner))
    return "=", replace_argument(inner, 0, replace_argument(node, 0, body))


def _get_declarations(node: sp.Expr) -> tuple[set[sp.Symbol], set[sp.Symbol]]:
    """Return the variables that `node` binds, and the symbols on which their ranges depend."""
    if isinstance(node, Expectation):
        return set(node.distributions), node.args[1].free_symbols - set(node.distributions)
    variable, *limits = node.limits[-1]
    return {variable}, sp.Tuple(*limits).free_symbols


def shrink(low: sp.Expr, high: sp.Expr) -> Rule:
    """Return the rule that bounds the integral of g ≥ 0 from below by that over a subinterval.

    Parameters
    ----------
    low, high : sympy.Expr or number
        The endpoints of the subinterval.
    """
    low, high = (rationalize_floats(sp.sympify(e, strict=True)) for e in (low, high))

    @define_rule("integrate over a subinterval", sp.Integral, "an integral", name="shrink")
    def rewrite(node: sp.Expr, context: Context) -> Rewrite:
        body, t, start, end = _split_ordered_integral(node, context)
        context.enter_node(node).require_nonnegative(body)
        for a, b in ((start, low), (low, high), (high, end)):
            if not context.is_ordered(a, b):
                context.require_nonnegative(b - a)
        return "≥", DefiniteIntegral(body, (t, low, high))

    return rewrite


@define_rule("|t|·exp(−C(A+t)²) ≤ |A| + 1/√(2C)", sp.Mul, "a product of |a + b·z| and exp(−C·z²)")
def gaussian_bound(node: sp.Expr, context: Context) -> Rewrite:
    """|a + b·z|·exp(−C·z²) ≤ |a| + |b|/√(2C).

    Of several factors |a + b·z|, it prefers one that occurs nowhere else in the product.
    """
    for gaussian in (f for f in node.args if isinstance(f, sp.exp)):
        for z in (z for z in reversed(context.ranges) if z in gaussian.free_symbols):
            exponent = get_polynomial_coefficients(gaussian.exp, z) or {}
            if exponent.keys() != {2} or not context.is_positive(-exponent[2]):
                continue
            candidates = {
                factor: affine
                for factor in node.args
                if isinstance(factor, sp.Abs)
                and (affine := get_affine_coefficients(factor.args[0], z))
            }
            if not candidates:
                continue
            chosen = min(candidates, key=lambda f: (node / f).has(f.args[0], -f.args[0]))
            a, b = (simplify_absolute(c, context) for c in candidates[chosen])
            cofactor = sp.Mul(*(f for f in node.args if f not in (chosen, gaussian)))
            context.require_nonnegative(cofactor)
            return "≤", cofactor * (a + b / sp.sqrt(-2 * exponent[2]))
    raise DoesNotApply("it has no factors |a + b·z| and exp(−C·z²) with C > 0")


@define_rule("integrate", sp.Integral, "an integral")
def integrate(node: sp.Expr, context: Context) -> Rewrite:
    """Integrate sums of powers of a + b·t, and gamma integrals ∫₀^∞ tᵖ·exp(−λt) dt."""
    body, t, low, high = _split_ordered_integral(node, context)
    for indicator in (f for f in sp.Mul.make_args(body) if isinstance(f, Exceeds)):
        affine = get_affine_coefficients(indicator.args[0] - indicator.args[1], t)
        if affine and context.is_positive(-affine[1]):
            threshold = -affine[0] / affine[1]
            if context.is_ordered(low, threshold) and context.is_ordered(threshold, high):
                body, high = body.xreplace({indicator: sp.S.One}), threshold
    inner, terms = context.bind_variables({t: Domain(low, high)}), collect_terms(body, {t})
    return "=", sp.Add(*(c * _integrate_term(term, t, inner) for term, c in terms.items()))


def _integrate_term(term: sp.Expr, t: sp.Symbol, context: Context) -> sp.Expr:
    domain, term = context.ranges[t], combine_powers(term)
    purpose = f"the integral of {term}"
    exponentials = [f for f in sp.Mul.make_args(term) if isinstance(f, sp.exp)]
    exponent = len(exponentials) == 1 and get_affine_coefficients(exponentials[0].exp, t)
    if exponent and (domain.lo, domain.hi) == (0, sp.oo):
        rate = -exponent[1]
        context.require_positive(rate, purpose)
        weight = term / exponentials[0] * sp.exp(exponent[0])
        return evaluate_expectation(weight, {t: Exponential(rate)}, context) / rate
    base, p = (t, sp.S.Zero) if term == 1 else term.as_base_exp()
    affine = get_affine_coefficients(base, t)
    if not affine or t in p.free_symbols:
        raise DoesNotApply(t"no integral of {term} is known")
    slope = affine[1]
    context.require(sp.Ne(slope, 0, evaluate=False))
    # None stands for an infinite value of the base.
    ends = [None if e.is_infinite else base.xreplace({t: e}) for e in (domain.lo, domain.hi)]
    if None in ends:
        context.require(sp.Lt(p, -1, evaluate=False), purpose)
    if not (p.is_integer and p.is_nonnegative):
        context.require_positive(base, purpose)
        if not all(end is None or context.is_positive(end) for end in ends):
            context.require(sp.Gt(p, -1, evaluate=False), purpose)
    if p == -1:
        return sp.log(sp.expand_mul(sp.S(ends[1]) / ends[0])) / slope
    context.require(sp.Ne(p, -1, evaluate=False))
    lower, upper = (sp.S.Zero if end is None or end == 0 else end ** (p + 1) for end in ends)
    sign = context.infer_sign(slope * (p + 1)) or 1  # for display: the denominator is positive
    return sign * (upper - lower) / (sign * slope * (p + 1))


type _Inverse = Callable[[sp.Expr], sp.Expr]


@dataclass(frozen=True)
class _Branch:
    """An interval on which y = g(t) is monotone.

    y runs from `low` to `high`. `inverses` has each node of g, outermost first, with its inverse.
    """

    low: sp.Expr
    high: sp.Expr
    inverses: tuple[tuple[sp.Expr, _Inverse], ...] = ()

    def substitute(self, body: sp.Expr, t: sp.Symbol, y: sp.Expr) -> sp.Expr:
        """Return `body` in terms of y."""
        for node, inverse in self.inverses:
            body, y = body.xreplace({node: y}), inverse(y)
        return body.xreplace({t: y})


def _list_branches(g: sp.Expr, t: sp.Symbol, domain: _Branch, context: Context) -> list[_Branch]:
    if g == t:
        return [domain]
    varying = [argument for argument in g.args if t in argument.free_symbols]
    if len(varying) != 1:
        raise DoesNotApply(t"{t} must occur exactly once in {g}")
    return [
        _Branch(low, high, ((g, inverse), *branch.inverses))
        for branch in _list_branches(varying[0], t, domain, context)
        for low, high, inverse in _invert_node(g, varying[0], branch.low, branch.high, context)
    ]


def _invert_node(
    g: sp.Expr, argument: sp.Expr, low: sp.Expr, high: sp.Expr, context: Context
) -> list[tuple[sp.Expr, sp.Expr, _Inverse]]:
    """Return the image and the inverse of each monotone piece of g on low < argument < high."""
    if g.is_Add or g.is_Mul:
        constant = g.func(*(a for a in g.args if a != argument))
        if g.is_Add:
            low, high = (end if end.is_infinite else end + constant for end in (low, high))
            return [(low, high, lambda y: y - constant)]
        if sign := context.infer_sign(constant, strict=True):
            low, high = [end * (sign if end.is_infinite else constant) for end in (low, high)][
                ::sign
            ]
            return [(low, high, lambda y: y / constant)]
    elif isinstance(g, sp.exp):
        return [(sp.exp(low), sp.exp(high), sp.log)]
    elif isinstance(g, sp.log) and context.infer_sign(low) == 1:
        return [(-sp.oo if low == 0 else sp.log(low), sp.log(high), sp.exp)]
    elif g.is_Pow and g.exp.is_Rational and context.infer_sign(low) == 1:
        ends = [sp.oo if end == 0 and g.exp < 0 else end**g.exp for end in (low, high)]
        low, high = ends if g.exp > 0 else reversed(ends)
        return [(low, high, lambda y: y ** (1 / g.exp))]
    elif (
        g.is_Pow and g.exp == 2 and context.infer_sign(low) == -1 and context.infer_sign(high) == 1
    ):
        return [(sp.S.Zero, low**2, lambda y: -sp.sqrt(y)), (sp.S.Zero, high**2, sp.sqrt)]
    raise DoesNotApply(t"{g} is not shown to be invertible in {argument}")


def change_variable(new: sp.Symbol, value: sp.Expr, called: str = "") -> Rule:
    """Return the rule that changes the variable of an integral or a supremum.

    The result is the sum, or the maximum, over the intervals on which `value` is monotone.

    Parameters
    ----------
    new : sympy.Symbol
        The new variable. It keeps only the assumptions that its range implies.
    value : sympy.Expr
        `new` in terms of the old variable, which must occur exactly once.
    called : str, optional
        How the reason of the step shows `value`.
    """
    value = rationalize_floats(sp.sympify(value, strict=True))
    label = called or str(value).replace("**", "^").replace("*", "·")

    @define_rule(
        f"change of variable {new} = {label}",
        (sp.Integral, Supremum),
        "an integral or supremum",
        name="change_variable",
    )
    def rewrite(node: sp.Expr, context: Context) -> Rewrite:
        if isinstance(node, sp.Integral):
            body, t, low, high = _split_ordered_integral(node, context)
        elif node.ends:
            raise DoesNotApply("it is a supremum between two points; use widen first")
        else:
            body, t, (low, high) = node.body, node.variable, node.interval
        g = value.xreplace({s: t for s in value.free_symbols if str(s) == str(t)})
        free_names = {symbol.name for symbol in node.free_symbols | g.free_symbols}
        if t not in g.free_symbols or new.name in free_names:
            raise DoesNotApply(t"{value} must contain its variable {t}, and {new} must be new")
        if inner_bound := g.free_symbols & (body.atoms(sp.Symbol) - body.free_symbols - {t}):
            name = min(map(str, inner_bound))
            raise DoesNotApply(t"{value} contains {name}, which is bound inside")
        branches = _list_branches(g, t, _Branch(low, high), context)
        if isinstance(node, sp.Integral):
            body /= simplify_absolute(
                differentiate(g, t, for_display=True), context.enter_node(node)
            )
        elif len(branches) > 1 and may_jump(body):
            raise DoesNotApply(t"{body} may jump at the point between two branches")
        pieces = []
        for branch in branches:
            y = restrict_assumptions(new, Domain(branch.low, branch.high))
            pieces.append((branch.substitute(body, t, y), y, branch.low, branch.high))
        if isinstance(node, Supremum):
            return "=", sp.Max(*(Supremum(*piece) for piece in pieces))
        return "=", sp.Add(*(DefiniteIntegral(piece[0], piece[1:]) for piece in pieces))

    return rewrite
