"""The checker of a drift function with a formula, by the general rules."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import sympy as sp

from symbounds.certify.closed_form.evaluation import (
    SMALL_RATE,
    GeometricFormula,
    evaluate_distance,
    require_conditions,
    require_rate_below_one,
)
from symbounds.certify.closed_form.witness import DriftWitness
from symbounds.certify.result import Distance, Drift, ProvedResult
from symbounds.certify.steps import merge_distances
from symbounds.chain.hypotheses import check_map
from symbounds.chain.problem import Problem
from symbounds.chain.random_map import RandomMap
from symbounds.derive import one_shot
from symbounds.derive.automatic import is_formula
from symbounds.derive.context import Context
from symbounds.derive.derivation import Derivation
from symbounds.derive.expectation import Expectation
from symbounds.derive.hypotheses import Defined, get_premises
from symbounds.derive.theorems.arguments import REGULAR, get_relational_hypotheses
from symbounds.derive.theorems.drift import (
    GeometricBound,
    SubEigenfunction,
    growth_condition,
    lemma_8,
    theorem_5,
)
from symbounds.errors import NotProved
from symbounds.expressions.abstract import AbstractFunction
from symbounds.interval.ball import (
    Values,
    attach_exact_fraction,
    decide_condition,
    enclose_to_digits,
    round_up_to_float,
)
from symbounds.reasons import ConditionNotProved, InvalidWitness, NoTotalVariationFormula


@lru_cache(maxsize=8)  # the search ranks its candidates with this function
def check(problem: Problem, witness: DriftWitness) -> ProvedResult:
    """Derive the rate of each drift function of the witness, and both distances from it."""
    chain = problem.chain if witness.symbolic else problem.numeric_chain
    _validate_witness(chain, witness)
    drifts = [_derive_drift(chain, phi, witness.epsilon) for phi in witness.drifts]
    if problem.against is None and chain.f.has(AbstractFunction):
        raise NotProved(
            "the distance to the limit depends on the values of an abstract function; give a "
            "second start, or use derive for a formula"
        )
    wasserstein, wasserstein_error = _merge_bounds(
        lambda drift: evaluate_bound(problem, theorem_5(chain, drift, problem.against)), drifts
    )
    check_map(problem.numeric_chain)
    total_variation, error = _merge_bounds(partial(_bound_total_variation, problem, chain), drifts)
    if not (wasserstein or total_variation):
        raise NotProved(wasserstein_error)
    values = dict(chain.values)
    summaries = (Drift(_round_rate(d.rate, values), d.phi.xreplace(values)) for d in drifts)
    result = ProvedResult(wasserstein, total_variation, drift=min(summaries, key=lambda d: d.rate))
    if total_variation:
        return result if wasserstein else replace(result, reason=wasserstein_error)
    endpoints = _find_boundary_mass(problem.numeric_chain) if problem.against is None else ()
    return replace(result, reason=NoTotalVariationFormula(error), boundary_mass=endpoints)


def _round_rate(rate: sp.Expr, values: Values) -> float:
    rounded = round_up_to_float(enclose_to_digits(rate, values=values))
    return attach_exact_fraction(rounded, rate, values)


def _derive_drift(chain: RandomMap, phi: sp.Expr, epsilon: sp.Expr | None) -> SubEigenfunction:
    """Return a drift inequality whose conditions are proved, with a rate in (0, 1)."""
    values, drift = dict(chain.values), growth_condition(chain, phi)
    if epsilon is not None:
        drift = lemma_8(chain, drift, epsilon)
    subject = f"the drift function {drift.phi}"
    require_conditions(get_relational_hypotheses(drift), values, subject)
    require_rate_below_one(drift.rate, values, f"the closed-form rate of {subject}")
    if decide_condition(drift.rate > 0, values):
        return drift
    return replace(drift, rate=sp.Rational(SMALL_RATE) + drift.rate)


def _merge_bounds(
    derive: Callable[[SubEigenfunction], Distance], drifts: list[SubEigenfunction]
) -> tuple[Distance | None, Any]:
    """Return the best bound over `drifts`, and the reason for the first failure."""
    distances, reasons = [], []
    for drift in drifts:
        try:
            distances.append(derive(drift))
        except NotProved as error:
            reasons.append(error.reason)
    return merge_distances(distances), next(iter(reasons), None)


def _validate_witness(chain: RandomMap, witness: DriftWitness) -> None:
    if unknown := sp.Tuple(*witness.drifts).free_symbols - {chain.state, *dict(chain.values)}:
        name = min(map(str, unknown))
        raise NotProved(InvalidWitness(f"the drift function depends on {name}"))
    if witness.epsilon is not None and witness.epsilon.free_symbols:
        raise NotProved(InvalidWitness("epsilon is not a number"))
    if sp.Tuple(*witness.drifts, witness.epsilon or 0).has(sp.Float, sp.nan, sp.zoo, sp.I):
        raise NotProved(InvalidWitness("a number is not exact and real"))


def get_formula(bound: GeometricBound, parameters: Iterable[sp.Symbol]) -> GeometricFormula:
    """Return `bound` with each of its hypotheses that is a condition on numbers."""
    defined = [h.expression for h in bound.hypotheses if isinstance(h, Defined)]
    numeric = [e for e in defined if e.free_symbols <= set(parameters) and is_formula(e)]
    is_real = (sp.Eq(expr, expr, evaluate=False) for expr in numeric)  # proved only if it is real
    conditions = (*get_relational_hypotheses(bound), *is_real)
    return GeometricFormula(bound.constant, bound.rate, conditions)


def evaluate_bound(problem: Problem, bound: GeometricBound, cap: float = math.inf) -> Distance:
    """Evaluate a derived bound at the problem's start and parameter values."""
    values = {**dict(problem.chain.values), problem.chain.state: problem.start}
    for premise in get_premises(bound.hypotheses):
        if str(premise) != REGULAR:  # `check_map` proves that one
            raise NotProved(ConditionNotProved(bound.title, premise, refuted=False))
    formula = get_formula(bound, problem.chain.parameters)
    distance = evaluate_distance(*formula, values, problem.tolerance, bound.title, cap)
    assert distance.rate is not None
    return replace(distance, rate=attach_exact_fraction(distance.rate, bound.rate, values))


def list_coupling_constants(chain: RandomMap) -> list[Derivation]:
    """Return the derivation of ℓ for each noise, the shortest result first."""
    return sorted(one_shot.list_ell_derivations(chain), key=lambda d: sp.count_ops(d.result))


def _bound_total_variation(problem: Problem, chain: RandomMap, drift: SubEigenfunction) -> Distance:
    """Bound total variation at the rate of `drift`, over the noises that give a formula for ℓ."""
    distances: list[Distance] = []
    errors = []
    for ell in list_coupling_constants(chain):
        if distances and ell.result.has(Expectation):
            break
        try:
            require_conditions(ell.conditions, dict(chain.values), "a finite ℓ")
            bound = one_shot.derive_total_variation(chain, drift, ell, problem.against)
            distances.append(evaluate_bound(problem, bound, cap=1.0))
        except NotProved as error:
            errors.append(error)
    if (best := merge_distances(distances)) is None:
        raise errors[0]
    return best


def _find_boundary_mass(chain: RandomMap) -> tuple[sp.Expr, ...]:
    """Return the finite excluded endpoints, unless the map moves each off all of them."""
    domain = chain.domain
    sides = (domain.left, domain.left_open), (domain.right, domain.right_open)
    endpoints = tuple(e for e, is_open in sides if is_open and e.is_finite)
    context = Context().enter_node(Expectation(chain.f, chain.distributions))
    images = [chain.f.xreplace({chain.state: endpoint}) for endpoint in endpoints]
    maps_inside = all(
        not image.has(sp.nan, sp.zoo) and context.infer_sign(image - endpoint, strict=True)
        for image in images
        for endpoint in endpoints
    )
    return () if maps_inside else endpoints
