"""The derivations for the random logistic map, exported as `symbounds.logistic`.

f(x) = B·Q(x) with Q(x) = 4x(1−x) and B ~ Beta(a+½, a−½). The stationary distribution π is
Beta(a, a), under which Q ~ Beta(a, ½). Throughout, t = Q(x)/Q(y) ≤ 1 and W = d_W(μPⁿ⁻¹, π).
A step that no rule makes names its lemma. docs/errata.md proves these, and corrects Lemma 19 and
Theorem 1 of Madras and Sezer (2009).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import sympy as sp

from symbounds.derive import operator, rules
from symbounds.derive.automatic import bound_above
from symbounds.derive.derivation import Derivation
from symbounds.derive.expectation import Expectation, Supremum
from symbounds.derive.formulas import Constant, Formulas, Proposition
from symbounds.derive.hypotheses import Statement
from symbounds.derive.paper.chains import B, a, epsilon, make_logistic_map, s, x
from symbounds.derive.terms import split_factors
from symbounds.derive.theorems.conversion import TotalVariationConversion, lemma_s
from symbounds.derive.theorems.coupling import d_TV
from symbounds.distributions import Beta, StandardBeta
from symbounds.interval.ball import decide_condition

p, t, u, W = sp.symbols("p t u W", positive=True)
HALF, ONE = sp.S.Half, sp.S.One

CHAIN = make_logistic_map()
Q = CHAIN.f / B
ALPHA, BETA = CHAIN.distributions[B].arguments
HAS_BOUNDED_DENSITY = a >= a - BETA + 1  # for the density of B
_DISTANCE = sp.Function("d_TV", nonnegative=True)(sp.Symbol("n"))


def _format_reference(lemma: str, summary: str) -> str:
    return f"{summary} (symbounds errata, Lemma {lemma})"


def _start_derivation(expr: sp.Expr, *assumptions: sp.Basic) -> Derivation:
    ranges = {v: (0, 1) for v in (t, epsilon) if expr.has(v)}
    return Derivation.of(expr, ranges, (*CHAIN.distributions[B].conditions, *assumptions))


def _compute_slope(q: sp.Expr) -> sp.Expr:
    """Return |Q′| at a point where Q = q."""
    quotient, remainder = sp.div(Q.diff(x) ** 2, Q, x)
    return sp.sqrt(sp.factor(quotient * q + remainder))


@cache
def derive_lipschitz_constant() -> Derivation:
    """sup |Q′| ≤ L, so that 1 − t ≤ L·|x−y|/Q(y)."""
    return bound_above(CHAIN, operator.make_domain_supremum(CHAIN, abs(Q.diff(x))))


@cache
def lemma_19(bounded: bool) -> Derivation:
    """d_TV(P(x,·), P(y,·)) is at most the result: for a ≥ 3/2 if `bounded`, else for a ≤ 3/2."""
    density, distance = StandardBeta(ALPHA, BETA).compute_density(s), d_TV(t * B, B)
    powers = density.as_powers_dict()
    if bounded:
        ratio = t ** (1 + powers[s] + powers[1 - s])
        max_slope = Supremum(sp.powsimp(ratio.diff(t)).subs(t, s), s, 0, 1)
        return (
            _start_derivation(distance, HAS_BOUNDED_DENSITY)
            .apply_theorem("≤", 1 - ratio, _format_reference("L1", "the density ratio"))
            .apply_theorem("≤", max_slope * (1 - t), _format_reference("L1", "mean value theorem"))
            .apply(rules.supremum)
        )
    reason = _format_reference("L2", "t·B has the larger density below t")
    return (
        _start_derivation(distance, a <= HAS_BOUNDED_DENSITY.rhs)
        .apply_theorem("=", sp.Integral(density, (s, t, 1)), reason)
        .apply(rules.extreme, at=s ** powers[s])
        .apply(rules.integrate)
    )


@cache
def derive_small_value_mass() -> Derivation:
    """π(Q < u) is at most the result, for u ≤ 1."""
    density, upper = (StandardBeta(a, b).compute_density(s) for b in (HALF, ONE))
    reason = _format_reference("L3", "the density ratio increases")
    return (
        _start_derivation(sp.Integral(density, (s, 0, u)), u <= 1)
        .apply_theorem("≤", sp.Integral(sp.gammasimp(upper), (s, 0, u)), reason)
        .apply(rules.integrate)
    )


def derive_truncated_moment(upper_limit: sp.Expr, *assumptions: sp.Basic) -> Derivation:
    """E max(Q, ε)⁻ᵖ under π is at most the result, for ε < 1 ≤ `upper_limit`."""
    mass = derive_small_value_mass().result
    tail = sp.Integral(sp.powsimp(u**-p * mass.diff(u)), (u, epsilon, upper_limit))
    moment = Expectation(sp.Max(u, epsilon) ** -p, {u: Beta(a, HALF)})
    reason = _format_reference("L3", "stochastic order")
    bound = mass.subs(u, epsilon) * epsilon**-p + tail
    return _start_derivation(moment, *assumptions).apply_theorem("≤", bound, reason)


@dataclass(frozen=True)
class TheoremCase:
    """Theorem 1 for the values of a that satisfy `conditions`.

    `conversion` is the bound as a multiple of a power of W. For a = 1 there is none.
    """

    label: str
    conditions: tuple[sp.Basic, ...]
    derivation: Derivation
    conversion: TotalVariationConversion | None = None


def _make_power_case(
    label: str, derivation: Derivation, C: sp.Expr, w: sp.Expr, reason: str
) -> TheoremCase:
    """Finish `derivation` with the bound C·W^w."""
    derivation = derivation.apply_theorem("=" if derivation.steps else "≤", C * W**w, reason)
    conversion = TotalVariationConversion("Theorem 1", C, w, derivation.conditions, (), True)
    return TheoremCase(label, derivation.given, derivation, conversion)


@cache
def derive_bounded_case() -> TheoremCase:
    """Theorem 1 for a ≥ 3/2, by Lemma S with g = Q/((2a−1)·L)."""
    scale = derive_lipschitz_constant().result * lemma_19(True).result / (1 - t)
    q = derive_small_value_mass().result.as_base_exp()[1]
    c = sp.Dummy(positive=True)  # the scale, which is positive for a ≥ 3/2
    result = lemma_s(c**q, q)
    return _make_power_case(
        "bounded",
        _start_derivation(_DISTANCE, HAS_BOUNDED_DENSITY),
        sp.powdenest(result.constant).xreplace({c: scale}),
        result.exponent,
        _format_reference("S", "with Lemmas 19 and L3"),
    )


@cache
def theorem_1() -> tuple[TheoremCase, ...]:
    """d_TV(μPⁿ, π) in terms of W, for any μ and for a ≥ 3/2, 1 < a < 3/2, a = 1 and a < 1."""
    H, power = split_factors(lemma_19(False).result, {t})  # d_TV ≤ H·(1−t)^γ
    H, gamma = sp.gammasimp(H), power.as_base_exp()[1]
    L, mass = derive_lipschitz_constant().result, derive_small_value_mass().result
    q, dual_exponent = mass.as_base_exp()[1], sp.factor(gamma / (1 - gamma))

    def apply_holder(threshold: sp.Expr, moment: sp.Expr, *assumptions: sp.Basic) -> Derivation:
        """Apply Lemma L4 at ε = `threshold`, given E max(Q, ε)⁻ᵖ ≤ `moment`."""
        bound = mass.subs(u, epsilon) + H * (L * W) ** gamma * moment ** (1 - gamma)
        reason = _format_reference("L4", "Hölder's inequality")
        start = _start_derivation(_DISTANCE, *assumptions)
        return start.apply_theorem("≤", bound.subs(epsilon, threshold), reason)

    collect = "collect the powers of W"

    moment = derive_truncated_moment(sp.oo, p > q).apply(rules.integrate).result
    coefficient = sp.factor(moment.subs(epsilon, 1).subs(p, dual_exponent))
    order = sp.factor(sp.simplify(epsilon * moment.diff(epsilon) / moment).subs(p, dual_exponent))
    w = sp.factor(q * gamma / (q - order * (1 - gamma)))  # the power of W in both terms
    threshold = (L * W) ** sp.factor(w / q)
    d = apply_holder(threshold, coefficient * epsilon**order, q > 1, ~HAS_BOUNDED_DENSITY)
    above_1 = _make_power_case("above_1", d, d.result.subs(W, 1 / L) * L**w, w, collect)

    values = {a: 1, p: dual_exponent.subs(a, 1)}
    moment = derive_truncated_moment(ONE).subs(values).apply(rules.integrate).result
    d = apply_holder(sp.sqrt(sp.Min(1, L * W)), moment).subs({a: 1})
    at_1 = TheoremCase("at_1", (sp.Eq(a, 1),), d.assume(sp.Eq(a, 1)))

    moment = _start_derivation(Expectation(u**-p, {u: Beta(q, 1)})).apply(rules.moments).result
    d = apply_holder(sp.S.Zero, sp.factor(moment.subs(p, dual_exponent)), q < 1)
    below_1 = _make_power_case("below_1", d, d.result.subs(W, 1), gamma, collect)
    return derive_bounded_case(), above_1, at_1, below_1


@cache
def derive_rate_floor() -> Derivation:
    """λ = ∫𝓛1 dν for ν = Beta(a+½, a+½). By Lemma L5, every drift function has a rate ≥ λ."""
    mean_slope = Expectation(B * _compute_slope(u), CHAIN.distributions | {u: Beta(ALPHA, HALF)})
    derivation = _start_derivation(mean_slope).apply(rules.moments)
    return derivation.apply_theorem("=", sp.gammasimp(derivation.result), "Γ(z+1) = z·Γ(z)")


@cache
def derive_drift_rate() -> Derivation:
    """𝓛φ/φ is at most the result for φ = Q⁻ᵖ and p > ½. The first line has u = 1 − Q(x)."""
    weight = 1 / (2 * p)
    scale = sp.cancel(Q / (x * (1 - x)))
    # 1 − f = B·u + (1 − B), and φ(f)/φ(x) = (scale·B·(1 − f))⁻ᵖ.
    factor = _compute_slope(1 - u) * scale**-p * B ** (1 - p)
    mean = (B * u / weight) ** (-p * weight) * (1 - B) ** (HALF - p) * (1 - weight) ** (p - HALF)
    bound = Expectation(factor * sp.expand_power_base(mean), CHAIN.distributions)
    return (
        _start_derivation(
            Expectation(factor * (B * u + 1 - B) ** -p, CHAIN.distributions), p > HALF
        )
        .apply_theorem("≤", bound, _format_reference("L6", "weighted AM–GM"))
        .apply(rules.moments)
    )


@cache
def derive_first_step() -> Derivation:
    """C_x is at most the result for φ = Q⁻ᵖ."""
    ratio = sp.Mul(*(factor**-p for factor in sp.Mul.make_args(Q.subs(x, B))))
    reason = _format_reference("L7", "|f − x| ≤ 1, φ is convex, and 1 − f ≥ 1 − B")
    return (
        operator.start_derivation(CHAIN, operator.C_x(CHAIN, Q**-p))
        .apply_theorem("≤", Q**-p * (1 + Expectation(ratio, CHAIN.distributions)), reason)
        .apply(rules.moments)
    )


def list_drift_conditions() -> tuple[sp.Basic, ...]:
    """Return the conditions of Theorem 5 for φ = Q⁻ᵖ, other than rate < 1."""
    return (*derive_drift_rate().conditions, *derive_first_step().conditions)


def collect_formulas(values: Mapping[sp.Symbol, sp.Expr]) -> Formulas:
    """Return the constants for the range that contains the value of a, or for all ranges.

    If a has a value, the rate is included only if p has one too.

    >>> collect_formulas({a: sp.S(2)}).value("w")
    2/3
    """
    constants, propositions = [], []

    def add_constant(name: str, symbol: str, d: Derivation, meaning: str) -> None:
        constants.append(Constant(name, sp.Symbol(symbol), d.result, d, d.conditions, meaning))

    def is_refuted(conditions: tuple[sp.Basic, ...]) -> bool:
        return any(decide_condition(c, values) is False for c in conditions)

    add_constant("L", "L", derive_lipschitz_constant(), "the largest slope of Q(x) = 4x(1−x)")
    for d, name in ((lemma_19(True), "delta_bounded"), (lemma_19(False), "delta_unbounded")):
        if not is_refuted(d.conditions):
            meaning = "Lemma 19: bounds d_TV(P(x,·), P(y,·)), where t = Q(x)/Q(y) ≤ 1"
            add_constant(name, "delta", d, meaning)
    add_constant("mass", "m", derive_small_value_mass(), "bounds the stationary mass of Q < u")
    for case in (case for case in theorem_1() if not is_refuted(case.conditions)):
        d, suffix = case.derivation, "" if values else f"_{case.label}"
        if case.conversion:
            C, w = case.conversion.constant, case.conversion.exponent
            meaning = "Theorem 1"
            constants += [
                Constant(f"C_tilde{suffix}", sp.Symbol("C_tilde"), C, d, d.conditions, meaning),
                Constant(f"w{suffix}", sp.Symbol("w"), w, None, d.conditions, "its exponent"),
            ]
        conclusions = (
            sp.Le(d.start, d.result, evaluate=False),
            Statement.of("for every start and all {n} ≥ 1, where {W} = d_W({n} − 1)"),
        )
        propositions.append(Proposition("Theorem 1, corrected", case.conditions, conclusions))
    meaning = _format_reference("L5", "no drift function has a smaller rate")
    add_constant("rate_floor", "lambda", derive_rate_floor(), meaning)
    if p in values or not values:
        add_constant("rate", "r", derive_drift_rate(), "the rate of the drift function Q⁻ᵖ")
    return Formulas(CHAIN.name, tuple(constants), tuple(values.items()), tuple(propositions))
