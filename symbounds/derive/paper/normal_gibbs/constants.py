"""The constants of Propositions 10, 11 and 14 by name, and the statements that use them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.derive.context import remove_implied_conditions
from symbounds.derive.derivation import Derivation
from symbounds.derive.formulas import Constant, Formulas, Proposition
from symbounds.derive.paper.chains import GIBBS_PARAMETERS, K, Ybar, alpha, epsilon, s, x, xi
from symbounds.derive.paper.normal_gibbs import wasserstein
from symbounds.derive.paper.normal_gibbs.parts import PropositionPart, list_parts, select_sampler
from symbounds.derive.paper.normal_gibbs.total_variation import Variant, proposition_14
from symbounds.derive.theorems.drift import sum_geometric_series, truncate_drift

TOLERANCE = sp.Rational(1, 100)  # of W_steps and TV_steps
n = sp.Symbol("n", positive=True, integer=True)
_TRUNCATION_NAMES = {1: "A", 3: "A_hat"}
_SYMBOLS = {
    "b": sp.Function("b", positive=True)(x),
    **{
        name: sp.Symbol(symbol_name, positive=True)
        for name, symbol_name in {
            "W_constant": "C_W", "W_rate": "r_W", "W_steps": "n_W",
            "TV_constant": "C_TV", "TV_rate": "r_TV", "TV_steps": "n_TV",
        }.items()
    },
}  # fmt: skip
_VARIANTS: Mapping[Variant, str] = {
    "sharp": "Proposition 14, sharp",
    "minimal": "with the lost factor 2",
    "printed": "as printed; no bound in general",
}


def _get_symbol(name: str) -> sp.Expr:
    return _SYMBOLS.get(name, sp.Symbol(name, positive=True))


def _make_constant(name: str, expression: sp.Expr, meaning: str, **fields: Any) -> Constant:
    return Constant(name, _get_symbol(name), expression, meaning=meaning, **fields)


def _make_derived_constant(
    name: str, derivation: Derivation, meaning: str, expression: sp.Expr | None = None
) -> Constant:
    """Return a constant with the conditions of `derivation` and, by default, its result."""
    expression = derivation.result if expression is None else expression
    return Constant(name, _get_symbol(name), expression, derivation, derivation.conditions, meaning)


def _list_rate_constants(chain: RandomMap) -> Iterator[Constant]:
    for part in list_parts(chain):
        if part.number == 3:
            bound = wasserstein.derive_rank_one_bound(part.chain)
            yield _make_derived_constant("b", bound, "Corollary 7", part.weight.xreplace({s: x}))
        yield _make_derived_constant(f"r{part.number}", part.r, f"Proposition 10{part.label}")
        if part.truncation:
            yield _make_derived_constant(_TRUNCATION_NAMES[part.number], part.truncation, "Lemma 8")


def _get_abbreviated_drift(part: PropositionPart) -> tuple[sp.Expr, sp.Expr]:
    """Return the drift function at x and its rate, in the symbols of the constants."""
    r = _get_symbol(f"r{part.number}")
    if not part.truncation:
        return part.drift, r
    weight = _get_symbol("b") if part.number == 3 else part.weight.xreplace({s: x})
    return truncate_drift(weight, r, _get_symbol(_TRUNCATION_NAMES[part.number]), epsilon)


def _make_first_step(part: PropositionPart, name: str) -> Constant:
    return _make_derived_constant(name, part.first_step, f"Proposition 11{part.label}", part.C_hat)


def _count_steps(constant: sp.Expr, rate: sp.Expr) -> sp.Expr:
    """Return the least n ≥ 1 with constant·rateⁿ < TOLERANCE."""
    ratio = sp.log(constant / TOLERANCE, evaluate=False) / sp.log(1 / rate, evaluate=False)
    return sp.Max(1, sp.floor(ratio, evaluate=False) + 1, evaluate=False)


def _make_abbreviation(chain: RandomMap) -> tuple[Constant, dict[sp.Expr, sp.Expr]]:
    """Return an abbreviation for Proposition 14, and the substitution that introduces it."""
    m, q = sp.Symbol("m", real=True), sp.Symbol("q", positive=True)
    if chain.f.has(K):
        standardised = Constant("m", m, sp.sqrt(K) * (Ybar - xi), meaning="Ȳ in the prior's units")
        return standardised, {Ybar - xi: m / sp.sqrt(K)}
    w = proposition_14(chain)[0].exponent
    power = sp.expand(sp.cancel(w / (1 - w)))
    return Constant("q", q, power, meaning="Lemma 18"), {alpha: q - (power - alpha)}


@cache
def _list_conversion_constants(chain: RandomMap, selected: Variant) -> tuple[Constant, ...]:
    conversion = proposition_14(chain)[0]
    abbreviation, substitution = _make_abbreviation(chain)
    constants = [_make_constant("w", conversion.exponent, "Proposition 14")]
    for variant, meaning in _VARIANTS.items():
        conversion, lemma = proposition_14(chain, variant)
        name = "C_tilde" if variant == selected else f"C_tilde_{variant}"
        derivation = None if variant == "printed" else lemma
        constants.append(_make_constant(name, conversion.constant, meaning, derivation=derivation))
    return abbreviation, *(
        replace(c, conditions=conversion.conditions, short=c.expression.xreplace(substitution))
        for c in constants
    )


@cache
def _list_bound_constants(
    chain: RandomMap, part: PropositionPart, variant: Variant
) -> tuple[Constant, ...]:
    """Return Ĉ and the constants up to the step counts, each in the symbols of earlier ones."""
    constants = [_make_first_step(part, "C_hat"), *_list_conversion_constants(chain, variant)]
    expanded = {c.symbol: c.expression for c in (*_list_rate_constants(chain), *constants)}
    conditions = (
        *remove_implied_conditions((*part.conditions, *constants[-1].conditions)),
        sp.Lt(part.rate, 1, evaluate=False),
    )

    def define_constant(
        name: str, short: sp.Expr, meaning: str, full: sp.Expr | None = None
    ) -> sp.Expr:
        symbol = _get_symbol(name)
        expanded[symbol] = full = short.xreplace(expanded) if full is None else full
        constants.append(_make_constant(name, full, meaning, short=short, conditions=conditions))
        return symbol

    def define_steps(name: str, constant: sp.Expr, rate: sp.Expr) -> None:
        full = _count_steps(expanded[constant], expanded[rate])
        define_constant(name, _count_steps(constant, rate), f"steps to {float(TOLERANCE)}", full)

    rate = _get_abbreviated_drift(part)[1]
    if part.truncation:
        constants.insert(0, Constant("epsilon", epsilon, epsilon, meaning="the truncation level"))
        rate = define_constant("r_eps", rate, "Lemma 8")
    rate = define_constant("W_rate", rate, "the Wasserstein rate")
    constant = define_constant(
        "W_constant", sum_geometric_series(_get_symbol("C_hat"), rate), "Theorem 5"
    )
    define_steps("W_steps", constant, rate)
    w = _get_symbol("w")
    converted = _get_symbol("C_tilde") * sp.Pow(constant / rate, w)
    tv_rate = define_constant("TV_rate", rate**w, "the total-variation rate")
    define_steps("TV_steps", define_constant("TV_constant", converted, "Proposition 14"), tv_rate)
    return tuple(constants)


def _list_propositions(chain: RandomMap, selected: PropositionPart | None) -> Iterator[Proposition]:
    d_W, d_TV, phi = (sp.Function(name) for name in ("d_W", "d_TV", "phi"))
    for part in list_parts(chain):
        drift, rate = _get_abbreviated_drift(part)
        contracts = sp.Lt(rate, 1, evaluate=False)
        claims = (
            sp.Eq(phi(x), drift, evaluate=False),
            sp.Eq(sp.Symbol("r"), rate, evaluate=False),
            "satisfy 𝓛φ ≤ r·φ, so φ is a drift function",
        )
        yield Proposition(f"Proposition 10{part.label}", (*part.rate_conditions, contracts), claims)
    if selected:
        conversion = proposition_14(chain)[0]
        conditions = remove_implied_conditions((*selected.conditions, *conversion.conditions))
        C_W, r_W, C_TV, r_TV = map(_get_symbol, ("W_constant", "W_rate", "TV_constant", "TV_rate"))
        bounds = (
            "for the chain started at x, the distances to stationarity at each step n satisfy",
            sp.Le(d_W(n), C_W * r_W**n, evaluate=False),
            sp.Le(d_TV(n), C_TV * r_TV**n, evaluate=False),
        )
        contracts = sp.Lt(r_W, 1, evaluate=False)
        title = f"Propositions 11{selected.label} and 14"
        yield Proposition(title, (*conditions, contracts), bounds)


def collect_formulas(
    values: Mapping[sp.Symbol, sp.Expr], part: PropositionPart | None, variant: Variant = "sharp"
) -> Formulas:
    """Return the constants whose conditions `values` do not refute, with the bounds of `part`.

    A `variant` of Proposition 14 other than "sharp" serves only for comparison with the paper.
    """
    chain = select_sampler(values)
    constants = list(_list_rate_constants(chain))
    if part:
        constants += _list_bound_constants(chain, part, variant)
    else:
        constants += _list_conversion_constants(chain, variant)
    if not values.keys() >= set(GIBBS_PARAMETERS):
        constants += [_make_first_step(p, f"C_hat_{p.number}") for p in list_parts(chain)[1:]]
    propositions = _list_propositions(chain, None if variant == "printed" else part)
    formulas = Formulas(chain.name, tuple(constants), tuple(values.items()), tuple(propositions))
    refuted = {
        c.name: conditions[0]
        for c in constants
        if (conditions := formulas.list_refuted_conditions(c.name))
    }
    notes = []
    if K not in values:
        notes.append("For the flat prior only part (i) applies, and w < 1: set K = 0 to see it.")
    if part and refuted:
        notes.append("{} is left out: it needs {}.".format(*next(iter(refuted.items()))))
    valid = (c for c in constants if c.name not in refuted)
    with_epsilon = (replace(c, short=values.get(c.symbol, c.short)) for c in valid)
    return replace(formulas, constants=tuple(with_epsilon), notes=tuple(notes))
