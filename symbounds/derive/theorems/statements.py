"""Results in the form in which they are stated: short formulas, under plain inequalities."""

from dataclasses import dataclass, replace
from functools import lru_cache

import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.derive.derivation import Derivation, substitute_defined
from symbounds.derive.formulas import Constant, Formulas, Proposition
from symbounds.derive.hypotheses import StatedHypothesis
from symbounds.derive.inequalities import Facts, select_facts, split_inequality
from symbounds.derive.region import derive_region
from symbounds.derive.simplification import simplify_formula
from symbounds.derive.theorems.arguments import quantify_over_states
from symbounds.derive.theorems.drift import (
    GeometricBound,
    SubEigenfunction,
    state_conclusions,
    sum_geometric_series,
)
from symbounds.expressions.domain import Domain


@dataclass(frozen=True)
class BoundStatement:
    """The parts of a `GeometricBound`, simplified under its hypotheses.

    Attributes
    ----------
    rate : sympy.Expr
        The rate of the drift function.
    hypotheses : tuple
        With rate > 0 if `needs_positive_rate`, they imply rate < 1 and those of the bound.
    derivations : tuple of Derivation
        Those of the bound, each continued to its simplified result.
    """

    bound: GeometricBound
    drift: SubEigenfunction
    rate: sp.Expr
    hypotheses: tuple[StatedHypothesis, ...]
    needs_positive_rate: bool
    derivations: tuple[Derivation, ...]
    facts: Facts

    def express_constant(self, r: sp.Expr, start: sp.Expr) -> sp.Expr:
        """Return the constant in terms of the rate `r`, before any Hölder conversion."""
        *_, A, cost = (derivation.result for derivation in self.derivations)
        A = A if self.rate.is_Atom else A.xreplace({self.rate: r})
        at_start = substitute_defined(cost, {self.drift.chain.state: start})
        constant = simplify_formula(
            A * at_start, _rename_state(self.facts, self.drift.chain, start)
        )
        if self.bound.against is None:
            constant = sum_geometric_series(constant, r)
        constant /= r**self.bound.lag
        return sp.Max(constant, 1 / r, evaluate=False) if self.bound.lag == 2 else constant


def _rename_state(facts: Facts, chain: RandomMap, start: sp.Expr) -> Facts:
    renaming = {chain.state: start}
    return tuple(f.func(*(a.xreplace(renaming) for a in f.args), evaluate=False) for f in facts)


def simplify_result(derivation: Derivation, facts: Facts) -> Derivation:
    """Append the step to the simplified result, if that differs."""
    result = simplify_formula(derivation.result, facts)
    if result == derivation.result:
        return derivation
    return derivation.apply_theorem("=", result, "simplify under the hypotheses", facts)


def simplify_rate(drift: SubEigenfunction) -> sp.Expr:
    return simplify_formula(drift.rate, select_facts(drift.hypotheses))


@lru_cache(maxsize=64)
def state_bound(bound: GeometricBound) -> BoundStatement:
    """Split the condition rate < 1, drop the implied hypotheses, and simplify the formulas."""
    drift = bound.drift
    assert drift is not None
    chain, rate = drift.chain, simplify_rate(drift)
    needs_positive_rate = bool(bound.lag or bound.conversion)
    restated = [sp.Lt(drift.rate, 1, evaluate=False)]
    restated += [sp.Gt(drift.rate, 0, evaluate=False)] * needs_positive_rate
    # The hypotheses of the drift inequality make its rate defined.
    stated = list(quantify_over_states(chain, drift.hypotheses))
    stated += [h for h in bound.hypotheses if h not in (*stated, *restated)]
    region = derive_region(simplify_formula(rate, select_facts(stated)), stated)
    if len(symbols := rate.free_symbols) == 1:
        solved = derive_region(rate, stated, *symbols)
        region = solved if solved.is_equivalent and not solved.unsolved else region
    relations, facts = region.inequalities, select_facts(region.inequalities)
    if needs_positive_rate:
        conditions = split_inequality(rate, True, facts)
        if all(isinstance(condition, sp.Ne) for condition in conditions):
            relations, needs_positive_rate = (*relations, *conditions), False
    in_domain = select_facts(Domain.of(chain.domain).list_conditions(chain.state))
    facts = (*(fact for fact in facts if not fact.has(chain.state)), *in_domain)
    derivations = tuple(simplify_result(d, facts) for d in bound.derivations)
    hypotheses = (*relations, *region.hypotheses)
    return BoundStatement(bound, drift, rate, hypotheses, needs_positive_rate, derivations, facts)


def simplify_formulas(formulas: Formulas) -> Formulas:
    """Simplify each constant, and each bound's rate and constant, under its own hypotheses."""
    return replace(
        formulas,
        constants=tuple(map(_simplify_constant, formulas.constants)),
        propositions=tuple(map(_simplify_proposition, formulas.propositions)),
    )


def _simplify_constant(constant: Constant) -> Constant:
    if constant.name.endswith("phi"):  # the derivations contain it as it is
        return constant
    facts, derivation = select_facts(constant.hypotheses), constant.derivation
    return replace(
        constant,
        expression=simplify_formula(constant.expression, facts),
        derivation=derivation and simplify_result(derivation, facts),
        assumptions=constant.hypotheses,  # of symbols that the shorter formula may lack
    )


def _simplify_proposition(bound: Proposition) -> Proposition:
    if not (isinstance(bound, GeometricBound) and bound.drift):
        return bound
    facts = select_facts(bound.hypotheses)
    rate, constant = (simplify_formula(e, facts) for e in (bound.rate, bound.constant))
    return state_conclusions(bound.drift.chain, replace(bound, rate=rate, constant=constant))
