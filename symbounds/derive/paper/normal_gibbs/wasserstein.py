"""Propositions 10 and 11, derived from the map. Each function selects the rules to apply.

`chain` is `collect_noise_terms(make_sampler())` or another map G/U(s, Z) with a normal Z.
`proper` adds the assumption K > 0.
"""

from dataclasses import replace
from functools import cache

import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.derive import operator, rules
from symbounds.derive.derivation import Derivation
from symbounds.derive.expectation import Expectation, Supremum
from symbounds.derive.paper.chains import G, K, Z, s
from symbounds.derive.rules.algebra import collect_in_noise
from symbounds.derive.terms import get_affine_coefficients

c, u, v = sp.symbols("c u v", positive=True)
phi = sp.Function("phi", positive=True)


def collect_noise_terms(chain: RandomMap) -> RandomMap:
    """Return the map with Ȳ − θ written as a + b·Z, which is equation (8) of the paper."""
    return replace(chain, f=collect_in_noise(chain.f, {Z}))


def start_derivation(chain: RandomMap, expr: sp.Expr, proper: bool = False) -> Derivation:
    """Start a derivation at `expr`, with the domain and the distributions of `chain`."""
    derivation = operator.start_derivation(chain, expr)
    return derivation.assume(K > 0) if proper else derivation


def start_rate_derivation(chain: RandomMap, weight: sp.Expr) -> Derivation:
    """Start a derivation at sup 𝓛φ/φ for φ = `weight`."""
    return start_derivation(chain, operator.growth_rate(chain, weight))


def evaluate_supremum(derivation: Derivation, chain: RandomMap) -> Derivation:
    """Evaluate the supremum over s, in terms of the precision u of θ given s."""
    for base in {power.base for power in chain.f.atoms(sp.Pow)}:
        if base.is_Add and not base.has(Z) and get_affine_coefficients(base, s):
            derivation = derivation.attempt(rules.change_variable(u, base)).attempt(rules.balance)
    return derivation.apply(rules.supremum) if derivation.result.has(Supremum) else derivation


def _bound_supremum_of_mean(chain: RandomMap, expr: sp.Expr, proper: bool) -> Derivation:
    """Bound sup_s of a multiple of E[G^p·|a + bZ|·|c + dZ|/U^q], by (22) and (23)."""
    derivation = (
        start_derivation(chain, operator.make_domain_supremum(chain, expr), proper)
        .attempt(rules.drop, at=G / chain.f)
        .apply(rules.independence)
        .attempt(rules.cauchy_schwarz, at=lambda e: isinstance(e, Expectation) and e.has(sp.Abs))
        .apply(rules.moments, everywhere=True)
        .attempt(
            rules.split_root,
            at=lambda e: e.is_Pow and not get_affine_coefficients(e.base, s),
            everywhere=True,
        )
    )
    return evaluate_supremum(derivation, chain)


def derive_rate(chain: RandomMap, weight: sp.Expr, proper: bool = False) -> Derivation:
    """sup 𝓛φ/φ ≤ r for φ = weight: r₁ for 1/s², r₂ for 1."""
    return _bound_supremum_of_mean(chain, operator.growth_ratio(chain, weight), proper)


def derive_truncation_constant(
    chain: RandomMap, weight: sp.Expr, proper: bool = False
) -> Derivation:
    """sup E[D_s f]/φ ≤ A₀, the constant of Lemma 8: A for 1/s², Â for b."""
    return _bound_supremum_of_mean(chain, operator.L(chain, 1) / weight, proper)


def get_power_weight(chain: RandomMap) -> sp.Expr:
    """Return the power of s that cancels U in φ(f)·D_s f: the 1/h of Lemma 9."""
    return s ** operator.slope(chain).as_powers_dict()[G / chain.f]


@cache
def derive_rank_one_bound(chain: RandomMap) -> Derivation:
    """𝓛φ(s) ≤ b(s)·∫φ dμ for every φ > 0, the hypothesis of Corollary 7."""
    return (
        start_derivation(chain, operator.L(chain, phi(s)), proper=True)
        .apply(rules.as_integral(G))
        .apply(rules.change_variable(c, chain.f, "f(s)"))
        .apply(rules.tonelli)
        .apply(rules.as_integral(Z))
        .apply(rules.gaussian_bound)
        .apply(rules.change_variable(v, c * G / chain.f, "c times the denominator of f"))
        .apply(
            rules.as_expectation(G, chain.distributions[G]),
            at=lambda e: getattr(e, "variables", None) == [v],
        )
        .apply(rules.factor_out, everywhere=True)
        .apply(rules.distribute(s))
    )


def get_rank_one_weight(chain: RandomMap) -> sp.Expr:
    """Return the factor b(s) of `derive_rank_one_bound`."""
    return derive_rank_one_bound(chain).result.as_independent(sp.Integral)[0]


def derive_rank_one_rate(chain: RandomMap) -> Derivation:
    """∫b dμ ≤ r₃."""
    b = get_rank_one_weight(chain)
    integral = (derive_rank_one_bound(chain).result / b).replace(phi, sp.Lambda(s, b))
    start = start_derivation(chain, integral, proper=True)
    return start.apply(rules.tonelli).apply(rules.integrate).apply(rules.jensen)


def derive_bounded_first_step(chain: RandomMap, drift: sp.Expr) -> Derivation:
    """C_s ≤ E[f + s]·sup φ ≤ Ĉ, for a bounded drift function: Proposition 11(ii) and (iii)."""
    start = start_derivation(chain, operator.C_x(chain, drift), proper=True)
    derivation = start.apply(rules.triangle)
    if drift.has(s):
        derivation = derivation.apply(rules.widen).apply(rules.supremum).apply(rules.factor_out)
    return derivation.apply(rules.drop, at=G / chain.f).apply(rules.moments)


def derive_decreasing_first_step(chain: RandomMap, drift: sp.Expr) -> Derivation:
    """C_s ≤ E[f + s]·E[φ(s) + φ(f)] ≤ Ĉ, for a decreasing drift function: Proposition 11(i)."""
    return (
        start_derivation(chain, operator.C_x(chain, drift))
        .apply(rules.triangle)
        .apply(rules.supremum)
        .apply(rules.split_max)
        .apply(rules.fkg)
        .apply(rules.drop, at=G / chain.f)
        .apply(rules.linearity, everywhere=True)
        .apply(rules.independence, everywhere=True)
        .apply(rules.moments, everywhere=True)
    )
