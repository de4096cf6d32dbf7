"""Lemmas 16 to 18 and Proposition 14, derived from the map.

The state enters a step only through the normal distribution of θ. By Lemma 3,
δ(x,y) = d_TV(P(x,·), P(y,·)) is at most the distance between the distributions of θ given x and y.
"""

from dataclasses import dataclass
from functools import cache
from typing import Literal, cast

import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.derive import operator, rules
from symbounds.derive.context import DoesNotApply
from symbounds.derive.derivation import Derivation
from symbounds.derive.expectation import Expectation, Supremum
from symbounds.derive.paper.chains import G, K, Z, epsilon, s, theta, x, y
from symbounds.derive.paper.normal_gibbs.wasserstein import evaluate_supremum, start_derivation
from symbounds.derive.terms import get_affine_coefficients, split_factors
from symbounds.derive.theorems.conversion import (
    TotalVariationConversion,
    lemma_s,
    theorem_12a,
    theorem_12b,
)
from symbounds.derive.theorems.coupling import lemma_15a, lemma_15b
from symbounds.distributions import ContinuousDistribution

Variant = Literal["sharp", "minimal", "printed"]
t = sp.Symbol("t", positive=True)


@dataclass(frozen=True)
class _Conditionals:
    """The two draws of a step: θ = mean + sd·Z given s, then the new state G/rate given θ."""

    mean: sp.Expr
    sd: sp.Expr
    rate: sp.Expr


@cache
def _get_conditionals(chain: RandomMap) -> _Conditionals:
    draw = dict(chain.lets)[theta]
    if coefficients := get_affine_coefficients(draw, Z):
        mean, sd = map(sp.factor, coefficients)
        rate = sp.factor(G / chain.f.xreplace({Z: (theta - mean) / sd}))
        if not rate.has(s, G):
            return _Conditionals(mean, sd, rate)
    raise DoesNotApply("the state must enter the map only through a normal θ")


def _compute_log_density(chain: RandomMap) -> sp.Expr:
    """Return log p(θ | s), up to a constant."""
    conditionals = _get_conditionals(chain)
    return -sp.log(conditionals.sd) - (theta - conditionals.mean) ** 2 / (2 * conditionals.sd**2)


def _list_distance_terms(chain: RandomMap) -> tuple[sp.Expr, sp.Expr]:
    """δ(x,y) ≤ the sum of these: Lemma 15(a) for the variance of θ, and 15(b) for its mean."""
    conditionals = _get_conditionals(chain)
    (mean_x, sd_x), (mean_y, sd_y) = (
        (conditionals.mean.xreplace({s: start}), conditionals.sd.xreplace({s: start}))
        for start in (x, y)
    )
    shift = sp.factor(mean_x - mean_y) / sd_y
    return lemma_15a(sd_x**-2, sd_y**-2).result, lemma_15b(shift).result


@cache
def lemma_16(chain: RandomMap) -> Derivation:
    """δ(x,y)/|x−y| is at most the result, for K > 0."""
    ratio = sp.Add(*(term / abs(x - y) for term in _list_distance_terms(chain)))
    supremum = Supremum(Supremum(ratio, y, 0, sp.oo), x, 0, sp.oo)
    derivation = start_derivation(chain, supremum, proper=True).apply(rules.simplify)
    derivation = derivation.apply(rules.supremum, at=lambda e: e.has(y) and x in e.free_symbols)
    return derivation.apply(rules.supremum)


@cache
def lemma_16_sharp(chain: RandomMap) -> Derivation:
    """δ(x,y)/|x−y| ≤ sup_s ½·E|∂_s log p(θ | s)|, which is at most the result, for K > 0."""
    conditionals = _get_conditionals(chain)
    draw = conditionals.mean + conditionals.sd * Z
    score = _compute_log_density(chain).diff(s).xreplace({theta: draw})
    half_mean_score = Expectation(sp.Abs(score, evaluate=False), chain.distributions) / 2
    supremum = operator.make_domain_supremum(chain, half_mean_score)
    derivation = start_derivation(chain, supremum, proper=True).apply(rules.collect)
    return evaluate_supremum(derivation, chain).apply(rules.moments)


@cache
def lemma_17(chain: RandomMap) -> Derivation:
    """δ(x,y) is at most the result, for K = 0."""
    return start_derivation(chain, sum(_list_distance_terms(chain))).apply(rules.simplify)


@cache
def _derive_stationary_density(chain: RandomMap) -> sp.Expr:
    """Return a multiple of the stationary density of s.

    If p(s | θ)/p(θ | s) = k(s)/m(θ), the two draws are the conditional distributions of one joint
    density, so a step preserves its marginal k.
    """
    conditionals = _get_conditionals(chain)
    standard = cast(ContinuousDistribution, chain.distributions[G].standard)
    given_theta = conditionals.rate * standard.compute_density(s * conditionals.rate)
    score = sp.expand_log(sp.log(given_theta)).diff(s) - _compute_log_density(chain).diff(s)
    if sp.cancel(score.diff(theta)) != 0 or conditionals.mean.has(s):
        raise DoesNotApply("the stationary density of this map is not known in closed form")
    ratio = (given_theta / sp.exp(_compute_log_density(chain))).xreplace({theta: conditionals.mean})
    ratio = ratio.replace(sp.exp, lambda power: sp.exp(sp.expand_mul(power)))
    return sp.powsimp(split_factors(sp.expand_power_base(ratio), {s})[1], combine="exp")


@cache
def lemma_18(chain: RandomMap, sharp: bool) -> Derivation:
    """π((0, ε]) is at most the result, for K = 0: for all ε if `sharp`, and else for ε ≤ 1.

    The sharp form uses the exact normalising constant; the paper bounds it by the mass of (0, 1].
    """
    density = _derive_stationary_density(chain)
    total = sp.Integral(density.xreplace({s: t}), (t, 0, sp.oo))
    derivation = Derivation.of(sp.Integral(density, (s, 0, epsilon)) / total)
    if not sharp:
        derivation = derivation.apply(rules.shrink(sp.S.Zero, sp.S.One), at=total)
    return derivation.apply(
        rules.extreme,
        at=lambda e: isinstance(e, sp.exp) and (e.has(s) or not sharp),
        everywhere=True,
    ).apply(rules.integrate, everywhere=True)


@cache
def proposition_14(
    chain: RandomMap, variant: Variant = "sharp"
) -> tuple[TotalVariationConversion, Derivation]:
    """d_TV(n) ≤ C̃·d_W(n−1)^w, with the derivation of the lemma that gives C̃.

    Theorem 12 requires a bound on the L¹ distance 2δ. The "printed" variant passes a bound on δ,
    as the paper does, and is false in general; "minimal" restores the factor 2.
    """
    conversion, lemma = _apply_conversion_theorem(chain, variant)
    # The lemmas prove the theorem's hypotheses, and their conditions make its constants positive.
    result = TotalVariationConversion(
        conversion.theorem,
        conversion.constant,
        conversion.exponent,
        lemma.conditions,
        conversion.hypotheses if variant == "printed" else (),
        conversion.needs_stationarity,
    )
    return result, lemma


def _apply_conversion_theorem(
    chain: RandomMap, variant: Variant
) -> tuple[TotalVariationConversion, Derivation]:
    factor = 1 if variant == "printed" else 2
    if chain.f.has(K):
        lemma = lemma_16_sharp(chain) if variant == "sharp" else lemma_16(chain)
        return theorem_12a(factor * lemma.result), lemma
    scale = lemma_17(chain).result * sp.Max(x, y) / abs(x - y)
    if scale.has(x, y):
        raise DoesNotApply("δ(x,y) is not shown to be a multiple of |x−y|/max(x,y)")
    lemma = lemma_18(chain, variant == "sharp")
    B, power = split_factors(sp.powsimp(lemma.result, combine="exp"), {epsilon})
    q = power.as_base_exp()[1]
    if variant == "sharp":
        return lemma_s(B * scale**q, q), lemma
    return theorem_12b(B * (factor * scale) ** q, q, 1 / (factor * scale)), lemma
