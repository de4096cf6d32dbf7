"""Propositions 10, 11 and 14 at the values of a Normal Gibbs sampler, decided in Arb."""

from collections.abc import Mapping
from dataclasses import replace

import sympy as sp

from symbounds.certify.closed_form.evaluation import (
    GeometricFormula,
    evaluate_distance,
    require_conditions,
    require_rate_below_one,
    total_variation,
)
from symbounds.certify.closed_form.witness import PaperWitness
from symbounds.certify.result import Distance, Drift, ProvedResult
from symbounds.chain.problem import Problem
from symbounds.chain.random_map import RandomMap
from symbounds.derive.paper.chains import epsilon, s, x, y
from symbounds.derive.paper.normal_gibbs.parts import PropositionPart, list_parts, select_sampler
from symbounds.derive.paper.normal_gibbs.total_variation import proposition_14
from symbounds.errors import NotProved
from symbounds.interval.ball import attach_exact_fraction, decide_condition
from symbounds.reasons import InvalidWitness, NoTotalVariationFormula

# The values of the parameters, x and ε, and of y for the distance between two initial states.
type Values = Mapping[sp.Symbol, sp.Expr]


def get_values(chain: RandomMap, start: sp.Expr | None, against: sp.Expr | None) -> Values:
    """Return the values of the parameters of `chain`, with x = `start` and y = `against`."""
    values = dict(chain.values) | {x: chain.parse_point(start)}
    return values if against is None else values | {y: chain.parse_point(against, "against")}


def require_part_conditions(part: PropositionPart, values: Values) -> None:
    """Prove the hypotheses of `part` that do not depend on ε, or raise NotProved."""
    title = f"Proposition 10{part.label}"
    require_conditions(part.rate_conditions, values, title)
    require_rate_below_one(part.r.result, values, f"the rate r{part.number} of {title}")
    if y not in values:
        require_conditions(part.conditions, values, f"Proposition 11{part.label}")


def require_valid_epsilon(part: PropositionPart, values: Values) -> None:
    """Prove ε > 0 and r + ε·A₀ < 1 (Lemma 8), or raise NotProved."""
    if not decide_condition(sp.Gt(values.get(epsilon, 0), 0, evaluate=False)):
        raise NotProved(InvalidWitness(f"part {part.label} needs a positive epsilon"))
    name = f"r{part.number} + ε·{'A' if part.number == 1 else 'Â'}"
    require_rate_below_one(part.rate, values, f"the rate {name} of Proposition 10{part.label}")


def get_wasserstein_formula(part: PropositionPart, has_second_start: bool) -> GeometricFormula:
    """Return the bound from x to y, or to stationarity. It also needs ε > 0, and holds at n = 0."""
    if has_second_start:
        return GeometricFormula(part.pair_constant, part.rate, part.rate_conditions)
    return GeometricFormula(part.constant, part.rate, part.conditions)


def _bound_wasserstein(part: PropositionPart, values: Values, tolerance: sp.Rational) -> Distance:
    theorem = f"Theorem 5 with the drift function of Proposition 10{part.label}"
    if part.truncation:
        theorem += f" at ε = {float(values[epsilon]):.6g}"
    formula = get_wasserstein_formula(part, y in values)
    distance = evaluate_distance(*formula, values, tolerance, theorem)
    assert distance.rate is not None
    return replace(distance, rate=attach_exact_fraction(distance.rate, part.rate, values))


def _bound_total_variation(
    part: PropositionPart, values: Values, tolerance: sp.Rational
) -> Distance:
    """Apply Proposition 14. If it needs stationarity, add the bounds from x and from y."""
    conversion, _ = proposition_14(select_sampler(values))
    cases = [values]
    if y in values and conversion.needs_stationarity:
        require_conditions(part.conditions, values, f"Proposition 11{part.label}")
        without_y = {symbol: value for symbol, value in values.items() if symbol != y}
        cases = [without_y | {x: values[start]} for start in (x, y)]
    bounds = [_bound_wasserstein(part, case, tolerance) for case in cases]
    distance = total_variation(conversion, bounds, values, tolerance, from_step_0=True)
    return replace(distance, theorem=f"Proposition 14 in its sharp form: {distance.theorem}")


def check_gibbs(problem: Problem, chain: RandomMap, witness: PaperWitness) -> ProvedResult:
    """Prove both distances for `chain`, which is the problem's chain in the paper's symbols."""
    values = get_values(chain, problem.start, problem.against)
    parts = {part.number: part for part in list_parts(select_sampler(values))}
    if witness.part not in parts:
        raise NotProved(InvalidWitness(f"part must be one of {list(parts)}, not {witness.part}"))
    part = parts[witness.part]
    require_part_conditions(part, values)
    if part.truncation:
        values = {**values, epsilon: sp.S.Zero if witness.epsilon is None else witness.epsilon}
        require_valid_epsilon(part, values)
    wasserstein = _bound_wasserstein(part, values, problem.tolerance)
    assert wasserstein.rate is not None
    drift = Drift(wasserstein.rate, part.drift.xreplace({**values, s: problem.chain.state}))
    try:
        distance = _bound_total_variation(part, values, problem.tolerance)
    except NotProved as error:
        return ProvedResult(wasserstein, reason=NoTotalVariationFormula(error.reason), drift=drift)
    return ProvedResult(wasserstein, distance, drift=drift)
