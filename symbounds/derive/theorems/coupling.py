"""Total variation between distributions and kernels: Proposition 2 and Lemmas 3, 13 and 15."""

from collections.abc import Mapping, Set
from dataclasses import replace

import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.derive.context import Context, DoesNotApply, simplify_absolute
from symbounds.derive.derivation import Derivation
from symbounds.derive.expectation import Expectation
from symbounds.derive.hypotheses import Premise
from symbounds.derive.names import make_unused_symbol
from symbounds.derive.terms import get_affine_coefficients
from symbounds.derive.theorems.arguments import convert_argument
from symbounds.distributions import ContinuousDistribution, Distribution, StandardNormal
from symbounds.errors import InputError

d_TV = sp.Function("d_TV", nonnegative=True)


def transition_density(chain: RandomMap, z: sp.Symbol, weight: sp.Expr = sp.S.One) -> sp.Expr:
    """Return the transition density p(x,z) of a map that is affine in a continuous noise.

    Parameters
    ----------
    chain : RandomMap
    z : sympy.Symbol
        The next state. It must not be a symbol of the chain.
    weight : sympy.Expr, optional
        With a weight, the result is the k for which E[weight·g(f(x))] = ∫k(x,z)·g(z)dz.
    """
    if z in chain.symbols:
        raise InputError(f"z must be a new symbol, but the chain uses {z}")
    context = Context({chain.state: chain.domain}).enter_node(
        Expectation(chain.f, chain.distributions)
    )
    for noise, distribution in chain.noise:
        standard, t = distribution.standard, sp.Dummy(real=True)
        if not isinstance(standard, ContinuousDistribution):
            continue
        standardized = {noise: distribution.apply_transform(t)}
        if not (affine := get_affine_coefficients(chain.f.xreplace(standardized), t)):
            continue
        intercept, slope = affine
        if not context.infer_sign(slope.xreplace(dict(chain.values)), strict=True):
            continue
        root = (z - intercept) / slope
        value = (weight.xreplace(standardized) * standard.compute_density(t)).xreplace({t: root})
        in_support = sp.And(*(c.func(*c.args) for c in standard.support.list_conditions(root)))
        density = sp.Piecewise((value / simplify_absolute(slope, context), in_support), (0, True))
        return Expectation(density, {w: other for w, other in chain.noise if w != noise})
    raise DoesNotApply("the map is not linear, with a slope of one sign, in a continuous noise")


def proposition_2(
    p1: sp.Expr, p2: sp.Expr, z: sp.Symbol, space: sp.Interval
) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
    """Return three integrals that equal d_TV: ½∫|p₁ − p₂|, ∫(p₁ − p₂)⁺ and 1 − ∫min(p₁, p₂).

    Parameters
    ----------
    p1, p2 : sympy.Expr
        Probability densities in `z` on `space`.
    z : sympy.Symbol
    space : sympy.Interval
    """
    limits = (z, space.start, space.end)
    return (
        sp.Integral(sp.Abs(p1 - p2, evaluate=False), limits) / 2,
        sp.Integral(sp.Max(p1 - p2, 0, evaluate=False), limits),
        1 - sp.Integral(sp.Min(p1, p2, evaluate=False), limits),
    )


def find_inner_expression(expr: sp.Expr, symbols: Set[sp.Symbol]) -> sp.Expr:
    """Return the smallest subexpression through which all of `symbols` enter `expr`."""
    dependent = list(dict.fromkeys(a for a in expr.args if a.free_symbols & symbols))
    if len(dependent) == 1:
        inner = find_inner_expression(dependent[0], symbols)
        return inner if isinstance(inner, sp.Expr) else expr  # not a condition of a Piecewise
    return expr.func(*dependent) if dependent and (expr.is_Add or expr.is_Mul) else expr


def lemma_3(chain: RandomMap) -> RandomMap:
    """Return an inner map h with d_TV(f(x), f(y)) ≤ d_TV(h(x), h(y)).

    f is a function of h and of noise that h does not use. h need not preserve the domain.

    Parameters
    ----------
    chain : RandomMap
    """

    def find_closed_expression(symbols: set[sp.Symbol]) -> sp.Expr:
        h = find_inner_expression(chain.f, symbols)
        noises = h.free_symbols & chain.distributions.keys()
        return h if noises <= symbols else find_closed_expression(symbols | noises)

    options = [
        find_closed_expression({chain.state, w}) for w in chain.distributions if chain.f.has(w)
    ]
    h = min(options, key=sp.count_ops, default=chain.f)
    return replace(chain, f=h, noise=tuple(n for n in chain.noise if h.has(n[0])), lets=())


def lemma_13(
    delta: sp.Lambda, X: sp.Expr, Y: sp.Expr, laws: Mapping[sp.Symbol, Distribution]
) -> Derivation:
    """Derive d_TV(ηP, νP) ≤ E δ(X,Y) for X ~ η and Y ~ ν, conditionally on the choice of δ.

    Parameters
    ----------
    delta : sympy.Lambda
        An upper bound δ(x,y) on d_TV(P(x,·), P(y,·)). This is the premise of the result.
    X, Y : sympy.Expr
        Expressions in the random variables `laws`. Shared variables couple them.
    laws : mapping of sympy.Symbol to Distribution
    """
    used = (delta, convert_argument(X), convert_argument(Y))
    kernel = make_unused_symbol("P", used)
    x, y = (make_unused_symbol(name, used, real=True) for name in "xy")
    template = "Lemma 13, as d_TV({P}({x},·), {P}({y},·)) ≤ {bound}"
    premise = Premise.of(template, P=kernel, x=x, y=y, bound=delta(x, y))
    P = sp.Function(kernel.name)
    given = [condition for law in laws.values() for condition in law.conditions]
    start = Derivation.of(d_TV(P(used[1]), P(used[2])), given=given)
    return start.cite("≤", Expectation(delta(*used[1:]), laws), premise)


def lemma_15a(a: sp.Expr, b: sp.Expr) -> Derivation:
    """Derive d_TV(Z/√a, Z/√b) ≤ |a − b|/max(a, b), for a standard normal Z.

    For a ≤ b the ratio of the densities is √(a/b)·exp((b−a)z²/2) ≥ √(a/b), so their minimum has
    at least that mass.

    Parameters
    ----------
    a, b : sympy.Expr
        Positive precisions.

    Examples
    --------
    >>> lemma_15a(1, 4).result
    3/4
    """
    a, b, context = convert_argument(a), convert_argument(b), Context()
    for precision in (a, b):
        context.require_positive(precision, "Lemma 15")
    Z, ratio = make_unused_symbol("Z", (a, b), real=True), sp.Min(a, b) / sp.Max(a, b)
    reason = f"Proposition 2 for a standard normal {Z}, with the least ratio of the densities"
    return (
        Derivation.of(d_TV(Z / sp.sqrt(a), Z / sp.sqrt(b)), given=context.recorded)
        .apply_theorem("≤", 1 - sp.sqrt(ratio), reason)
        .apply_theorem("≤", 1 - ratio, "a number in [0, 1] is at most its square root")
    )


def lemma_15b(t: sp.Expr) -> Derivation:
    """Derive d_TV(Z, Z + t) ≤ |t|/√(2π), for a standard normal Z.

    Parameters
    ----------
    t : sympy.Expr
        A real shift.

    Examples
    --------
    >>> lemma_15b(2).result
    sqrt(2)/sqrt(pi)
    """
    t = convert_argument(t)
    Z, density = make_unused_symbol("Z", [t], real=True), StandardNormal().compute_density
    central_mass = sp.Integral(density(Z), (Z, -abs(t) / 2, abs(t) / 2))
    reason = f"Proposition 2 for a standard normal {Z}: the densities cross at the midpoint"
    return (
        Derivation.of(d_TV(Z, Z + t))
        .apply_theorem("=", central_mass, reason)
        .apply_theorem("≤", abs(t) * density(sp.S.Zero), "the density has its maximum at 0")
    )
