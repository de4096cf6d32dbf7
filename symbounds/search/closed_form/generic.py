"""Chooses drift functions from the simple families."""

from dataclasses import replace

import sympy as sp

from symbounds.certify.closed_form.generic import check
from symbounds.certify.closed_form.witness import DriftWitness
from symbounds.chain.problem import Problem
from symbounds.chain.random_map import RandomMap
from symbounds.derive.automatic import MAX_SYMBOLIC_PARAMETERS
from symbounds.derive.selection import Selection, search_drifts
from symbounds.errors import NotProved


def list_drift_functions(problem: Problem, chain: RandomMap) -> list[sp.Expr]:
    """Return the drift functions that may contract, or else one whose check gives the reason."""
    selection = search_drifts(Selection(replace(chain, start=problem.start), None, problem.against))
    drifts = selection.list_contracting() or selection.drifts[:1]
    if problem.epsilon is not None:
        drifts = drifts[:1]
    elif selection.bounds:  # the first often has the smallest constant
        best = [bound.drift for bound in selection.bounds.values()]
        drifts = [drift for drift in drifts if drift in best or drift is drifts[0]]
    return [
        drift.phi.xreplace(dict(chain.values)) if drift.choices else drift.phi for drift in drifts
    ]


def propose(problem: Problem) -> DriftWitness:
    """Return drift functions that bound both distances, or else one of them."""
    attempts = [(False, problem.numeric_chain, problem.numeric_drift)]
    if 0 < len(problem.chain.parameters) <= MAX_SYMBOLIC_PARAMETERS:  # cached across values
        attempts.insert(0, (True, problem.chain, problem.drift))
    best, errors = None, []
    for symbolic, chain, user_drift in attempts:
        try:
            first, *others = (
                [user_drift] if user_drift is not None else list_drift_functions(problem, chain)
            )
            witness = DriftWitness(first, problem.epsilon, symbolic, tuple(others))
            if len(check(problem, witness).distances) == 2:
                return witness
            best = witness
        except NotProved as error:
            errors.append(error)
    if best is None:
        raise errors[-1]
    return best
