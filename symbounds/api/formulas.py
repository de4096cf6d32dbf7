"""Selects the derivation for `Chain.derive`: the paper's, the general rules, or monotone draws."""

from dataclasses import replace
from typing import Any

import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.chain.step_program import StepProgram
from symbounds.derive import candidates
from symbounds.derive.formulas import Formulas
from symbounds.derive.theorems.drift import SubEigenfunction
from symbounds.derive.theorems.statements import simplify_formulas
from symbounds.errors import NotProved
from symbounds.limits import enforce_work_timeout
from symbounds.reasons import FailureReason, MultipleReasons, SimulationAvailable, UnprovedStep
lazy from symbounds.derive.monotone_draws import derive_monotone_formulas, is_scalar_sequence
lazy from symbounds.models.formulas import derive_paper_formulas


def derive_formulas(
    chain: RandomMap,
    start: sp.Expr | None,
    drift: sp.Expr | SubEigenfunction | None,
    epsilon: sp.Expr | None,
    *,
    use_paper: bool = False,
    **options: Any,
) -> Formulas:
    """Derive the chain's constants, as the paper does if `use_paper` and it has this chain."""
    with enforce_work_timeout():
        if use_paper and drift is None and (paper := derive_paper_formulas(chain, start, epsilon)):
            return paper
        formulas = candidates.derive_formulas(
            replace(chain, start=start), drift, epsilon, **options
        )
        return simplify_formulas(replace(formulas, chain=chain))


def derive_without_map(
    program: StepProgram, start: sp.Expr | None, against: sp.Expr | None, obstacle: FailureReason
) -> Formulas:
    """Apply the rule for monotone draws, or raise NotProved with every obstacle."""
    reasons = [obstacle]
    if is_scalar_sequence(program):
        try:
            with enforce_work_timeout():
                return derive_monotone_formulas(program, start, against)
        except NotProved as error:
            reasons.append(error.reason)
    advice = UnprovedStep("`symbounds bound` needs no formula")
    raise NotProved(MultipleReasons((*reasons, advice, SimulationAvailable())))
