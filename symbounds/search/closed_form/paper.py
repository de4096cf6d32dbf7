"""The choices in the closed forms of the paper's two models. The checker trusts none of them."""

import math
from collections.abc import Mapping

import numpy as np
import sympy as sp

from symbounds.certify.closed_form.witness import PaperWitness
from symbounds.chain.problem import Problem
from symbounds.derive.paper.chains import LOGISTIC, a, epsilon
from symbounds.derive.paper.recognition import match_model
from symbounds.errors import NotProved
from symbounds.interval.arrays import Array
from symbounds.interval.ball import enclose_to_digits
from symbounds.interval.points import Points
from symbounds.reasons import MultipleReasons
lazy from symbounds.certify.closed_form import paper_gibbs
lazy from symbounds.derive.paper import logistic
lazy from symbounds.derive.paper.normal_gibbs.parts import (
    PropositionPart,
    list_parts,
    select_sampler,
)
lazy from symbounds.search.closed_form.gibbs_scan import scan_parts

EXPONENTS = tuple(sp.Rational(j, 4) for j in (5, 6, 7, 8, 10, 12, 16, 24))  # for p in Q⁻ᵖ


def propose(problem: Problem) -> PaperWitness | None:
    """Return the witness for one of the paper's models, or None for any other chain."""
    if (match := match_model(problem.chain)) is None:
        return None
    if match.model == LOGISTIC:
        return PaperWitness(LOGISTIC, exponent=choose_exponent(dict(match.chain.values)))
    values = paper_gibbs.get_values(match.chain, problem.start, problem.against)
    part, level = choose_part(values, problem.tolerance, problem.epsilon)
    return PaperWitness(match.model, part.number, level)


def choose_exponent(values: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr | None:
    """Return the p for which Q⁻ᵖ has the least rate, or None if no rate is below 1."""
    (index,) = choose_exponents(Points(1).assign_numbers(a, [values[a]]))
    return EXPONENTS[index] if index >= 0 else None


def choose_exponents(points: Points) -> Array:
    """Return, at each point, the index of the p for which Q⁻ᵖ has the least rate below 1, or −1."""
    rate = logistic.derive_drift_rate().result
    rates = np.full((len(EXPONENTS), points.count), np.inf)
    for index, exponent in enumerate(EXPONENTS):
        candidates = points.assign_numbers(logistic.p, [exponent])
        failed, _ = candidates.find_unproved_conditions(logistic.list_drift_conditions())
        valid = np.flatnonzero(failed < 0)
        rates[index, valid] = candidates[valid].enclose_expression(rate).hi
    return np.where(rates.min(axis=0) < 1, rates.argmin(axis=0), -1)


def choose_part(
    values: Mapping[sp.Symbol, sp.Expr], tolerance: sp.Rational, user_epsilon: sp.Expr | None
) -> tuple[PropositionPart, sp.Expr | None]:
    """Return the best part of Proposition 10 whose hypotheses hold, with its ε if it has one."""
    chain = select_sampler(values)
    (best_part,), (best_epsilon,) = scan_parts(
        chain,
        {symbol: [float(value)] for symbol, value in values.items()},
        max(float(tolerance), 1e-300),
        None if user_epsilon is None else float(user_epsilon),
    )
    reasons = []
    for part in sorted(list_parts(chain), key=lambda part: part.number != best_part):
        try:
            paper_gibbs.require_part_conditions(part, values)
            if not part.truncation:
                return part, None
            level = user_epsilon
            if level is None and part.number == best_part and math.isfinite(best_epsilon):
                level = sp.Rational(f"{best_epsilon:.2g}")
            elif level is None:  # floats overflowed, so take half the largest valid ε
                half = enclose_to_digits(
                    (1 - part.r.result) / (2 * part.truncation.result), 6, values
                )
                level = sp.Rational(half.mid().str(2, radius=False))
            paper_gibbs.require_valid_epsilon(part, {**values, epsilon: level})
            return part, level
        except NotProved as error:
            reasons.append(error.reason)
    raise NotProved(MultipleReasons(tuple(reasons)))
