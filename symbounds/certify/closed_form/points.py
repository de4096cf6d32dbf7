"""The closed-form checkers at many parameter values, which share one derivation.

A derived theorem holds wherever its relations do. A hypothesis that is a sentence may have been
proved only at the values of the chain that was derived, so such a theorem is refused here.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from symbounds.certify.closed_form.arrays import (
    DistanceArrays,
    convert_distances,
    evaluate_distances,
)
from symbounds.certify.closed_form.evaluation import SMALL_RATE, GeometricFormula
from symbounds.chain.problem import Problem
from symbounds.derive.expectation import Expectation
from symbounds.derive.hypotheses import Statement, list_symbol_conditions
from symbounds.derive.paper.chains import K, make_logistic_map, make_sampler, x, y
from symbounds.derive.paper.recognition import ModelMatch
from symbounds.derive.theorems.arguments import list_parameter_conditions
from symbounds.errors import NotProved
from symbounds.expressions.domain import Domain
from symbounds.interval.arrays import Array
from symbounds.interval.points import Points
from symbounds.reasons import ConditionNotProved, NoTotalVariationFormula
lazy from symbounds.certify.closed_form import generic, paper_gibbs, paper_logistic
lazy from symbounds.derive import one_shot
lazy from symbounds.derive.paper import logistic
lazy from symbounds.derive.paper.normal_gibbs.parts import list_parts
lazy from symbounds.derive.paper.normal_gibbs.total_variation import proposition_14
lazy from symbounds.derive.theorems.drift import (
    GeometricBound,
    SubEigenfunction,
    growth_condition,
    theorem_5,
)

type DistancePair = tuple[DistanceArrays, DistanceArrays]  # Wasserstein and total variation


@dataclass(frozen=True)
class PointProblem:
    """`problem` at each of `points`, which give the parameters, and the start as the state.

    The values in `problem` only select derivations.
    """

    problem: Problem
    points: Points

    def __getitem__(self, rows: Array) -> PointProblem:
        return replace(self, points=self.points[rows])

    def specialize(self, values: Mapping[sp.Symbol, sp.Expr]) -> PointProblem:
        """Select derivations by `values`, and substitute each parameter that is 0 at all points."""
        chain, intervals = self.problem.chain, self.points.intervals
        zeros = {p: 0 for p in chain.parameters if not intervals[p].magnitude.any()}
        chain = chain.subs(zeros).substitute_values()
        chain = chain.subs({p: values[p] for p in chain.parameters})
        return replace(self, problem=replace(self.problem, chain=chain))

    def rename_symbols(self, match: ModelMatch) -> PointProblem:
        """Return the same problems about the paper's model."""
        problem = replace(self.problem, chain=match.chain)
        return PointProblem(problem, self.points.rename_symbols(match.symbols))

    def list_conditions(self) -> tuple[sp.Basic, ...]:
        """Return the conditions under which the chain is defined and the starts are states."""
        chain, against = self.problem.chain, self.problem.against
        starts = [chain.state] if against is None else [chain.state, against]
        in_domain = (c for start in starts for c in Domain.of(chain.domain).list_conditions(start))
        is_real = sp.Eq(chain.state, chain.state, evaluate=False)
        return (*list_parameter_conditions(chain), *in_domain, is_real)

    def evaluate_formula(self, formula: GeometricFormula, theorem: str) -> DistanceArrays:
        """Evaluate `formula` where its conditions, the chain's and its symbols' are proved."""
        symbols = sp.Tuple(*formula).free_symbols - {self.problem.chain.state}
        assumptions = (condition.relation for condition in list_symbol_conditions(symbols))
        conditions = dict.fromkeys((*self.list_conditions(), *assumptions, *formula.conditions))
        formula = formula._replace(conditions=tuple(conditions))
        return evaluate_distances(formula, self.points, self.problem.tolerance, theorem)

    def evaluate_bound(self, bound: GeometricBound) -> DistanceArrays:
        for hypothesis in bound.hypotheses:
            if isinstance(hypothesis, Statement):
                raise NotProved(ConditionNotProved(bound.title, hypothesis, refuted=False))
        parameters = self.points.exact.keys() - {self.problem.chain.state}
        return self.evaluate_formula(generic.get_formula(bound, parameters), bound.title)


def check_drift(problems: PointProblem, phi: sp.Expr) -> DistancePair:
    """Prove both distances from the drift function `phi`, whose free symbols the points give."""
    chain, count = problems.problem.chain, problems.points.count
    drift, bound = growth_condition(chain, phi), None
    if drift.rate == 0:
        drift = replace(drift, rate=sp.Rational(SMALL_RATE))
    try:
        bound = theorem_5(chain, drift, problems.problem.against)
        wasserstein = problems.evaluate_bound(bound)
    except NotProved as error:
        wasserstein = DistanceArrays.from_reason(error.reason, count)
    try:
        total_variation = _bound_by_coupling(problems, drift)
    except NotProved as error:
        total_variation = DistanceArrays.from_reason(NoTotalVariationFormula(error.reason), count)
    for noise in chain.distributions:
        rows = np.flatnonzero(wasserstein.is_proved & ~total_variation.is_proved)
        if bound and len(rows):
            with suppress(NotProved):
                converted = one_shot.convert_wasserstein_bound(chain, bound, noise)
                distances = problems[rows].evaluate_bound(converted)
                total_variation = total_variation.merge_rows(rows, distances)
    return wasserstein, total_variation


def _bound_by_coupling(problems: PointProblem, drift: SubEigenfunction) -> DistanceArrays:
    """Bound total variation at the rate of `drift`, over the noises that give a formula for ℓ."""
    chain, count = problems.problem.chain, problems.points.count
    best = DistanceArrays.from_reason(None, count)
    for ell in generic.list_coupling_constants(chain):
        if ell.result.has(Expectation) and best.is_proved.any():
            break
        try:
            bound = one_shot.derive_total_variation(chain, drift, ell, problems.problem.against)
            distances = problems.evaluate_bound(bound)
        except NotProved as error:
            distances = DistanceArrays.from_reason(NoTotalVariationFormula(error.reason), count)
        best = best.merge_rows(np.arange(count), distances)
    return best


def check_gibbs_part(problems: PointProblem, number: int, is_flat: bool) -> DistancePair:
    """Prove a part of Proposition 10 for the paper's sampler, at the ε that the points give."""
    part, against = list_parts(make_sampler(is_flat))[number - 1], problems.problem.against
    conversion, _ = proposition_14(make_sampler(is_flat))
    is_flat_prior = (sp.Eq(K, 0, evaluate=False),) * is_flat
    state, theorem = problems.problem.chain.state, f"Proposition 10{part.label}"

    def bound_wasserstein(start: sp.Expr, other: sp.Expr | None) -> DistanceArrays:
        constant, rate, conditions = paper_gibbs.get_wasserstein_formula(part, other is not None)
        points = problems.points
        points = (
            points.copy_symbol(state, x) if start == state else points.assign_numbers(x, [start])
        )
        points = points if other is None else points.assign_numbers(y, [other])
        formula = GeometricFormula(constant, rate, (*is_flat_prior, *conditions))
        return replace(problems, points=points).evaluate_formula(formula, theorem)

    bounds = [wasserstein := bound_wasserstein(state, against)]
    if against is not None and conversion.needs_stationarity:
        bounds = [bound_wasserstein(start, None) for start in (state, against)]
    tolerance = problems.problem.tolerance
    return wasserstein, convert_distances(conversion, bounds, problems.points, tolerance)


def check_logistic_exponent(problems: PointProblem, exponent: sp.Rational) -> DistancePair:
    """Prove both distances for the paper's logistic map, from the drift function Q^−exponent."""
    problem, points = problems.problem, problems.points.assign_numbers(logistic.p, [exponent])
    problems, rows = replace(problems, points=points), np.arange(points.count)
    formula = paper_logistic.derive_wasserstein_formula(problem.against)
    wasserstein = problems.evaluate_formula(formula, "Theorem 5")
    coupled = paper_logistic.derive_coupling_formula(make_logistic_map(), formula, exponent)
    total_variation = problems.evaluate_formula(coupled, "One-shot coupling")
    if problem.against is None and (conversion := logistic.derive_bounded_case().conversion):
        converted = convert_distances(conversion, [wasserstein], points, problem.tolerance)
        total_variation = total_variation.merge_rows(rows, converted)
    return wasserstein, total_variation
