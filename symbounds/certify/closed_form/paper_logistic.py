"""The rate floor and the drift function Q⁻ᵖ at the value of a logistic map, decided in Arb."""

import sympy as sp

from symbounds.certify.closed_form.evaluation import (
    GeometricFormula,
    evaluate_distance,
    total_variation,
)
from symbounds.certify.closed_form.witness import PaperWitness
from symbounds.certify.result import Drift, ProvedResult
from symbounds.certify.steps import merge_distances
from symbounds.chain.problem import Problem
from symbounds.chain.random_map import RandomMap
from symbounds.derive import one_shot
from symbounds.derive.paper import logistic
from symbounds.derive.paper.chains import x
from symbounds.derive.theorems.drift import derive_comparison_constant, sum_geometric_series
from symbounds.errors import NotProved
from symbounds.interval.ball import (
    decide_condition,
    enclose_to_digits,
    round_down_to_float,
    round_up_to_float,
)
from symbounds.reasons import InvalidWitness, NoDriftFunction, UnprovedStep

NO_EXPONENT = UnprovedStep(
    "no power of x(1−x) is shown to be a drift function for this a; try the search"
)


def derive_wasserstein_formula(against: sp.Expr | None) -> GeometricFormula:
    """Return Theorem 5 for φ = Q⁻ᵖ, from x to `against` or to stationarity."""
    phi, rate = logistic.Q**-logistic.p, logistic.derive_drift_rate().result
    if against is None:
        constant = sum_geometric_series(logistic.derive_first_step().result, rate)
    else:  # φ is convex, so its supremum between two states is at one of them
        constant = abs(x - against) * sp.Max(phi, phi.subs(x, against), evaluate=False)
    return GeometricFormula(constant, rate, logistic.list_drift_conditions())


def derive_coupling_formula(
    chain: RandomMap, wasserstein: GeometricFormula, exponent: sp.Rational
) -> GeometricFormula:
    """Return d_TV(n) ≤ A·C·rⁿ⁻¹, where ℓ ≤ A·Q⁻ᵖ at p = `exponent`."""
    constant, rate, conditions = wasserstein
    ell = one_shot.ell(chain)
    A = derive_comparison_constant(chain, ell.result, logistic.Q**-exponent, 0)
    conditions += (*ell.conditions, *A.conditions)
    return GeometricFormula(constant * A.result / rate, rate, conditions)


def check_logistic(problem: Problem, chain: RandomMap, witness: PaperWitness) -> ProvedResult:
    """Prove the rate floor, and both distances if the witness has an exponent p.

    `chain` is the problem's chain in the paper's symbols.
    """
    values, against, tolerance = dict(chain.values), problem.against, problem.tolerance
    floor_formula = logistic.derive_rate_floor().result
    rate_floor = round_down_to_float(enclose_to_digits(floor_formula, values=values))
    if decide_condition(floor_formula >= 1, values):
        rate_floor = max(rate_floor, 1.0)
        return ProvedResult(reason=NoDriftFunction(rate_floor), rate_floor=rate_floor)
    if witness.exponent is None:
        return ProvedResult(reason=NO_EXPONENT, rate_floor=rate_floor)
    if not witness.exponent.is_Rational:
        raise NotProved(InvalidWitness("the exponent must be a rational number"))

    values |= {logistic.p: witness.exponent, x: chain.parse_point(problem.start)}
    formula = derive_wasserstein_formula(against)
    wasserstein = evaluate_distance(*formula, values, tolerance, "Theorem 5")
    coupled = derive_coupling_formula(chain, formula, witness.exponent)
    bounds = [evaluate_distance(*coupled, values, tolerance, "One-shot coupling", 1.0)]
    if against is None and (conversion := logistic.derive_bounded_case().conversion):
        bounds.append(
            total_variation(conversion, [wasserstein], values, tolerance, from_step_0=True)
        )
    drift_rate = round_up_to_float(enclose_to_digits(formula.rate, values=values))
    drift = Drift(drift_rate, (logistic.Q**-witness.exponent).xreplace({x: problem.chain.state}))
    return ProvedResult(wasserstein, merge_distances(bounds), drift=drift, rate_floor=rate_floor)
