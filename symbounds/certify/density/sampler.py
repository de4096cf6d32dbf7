"""A step program as a Metropolis–Hastings sampler, with its hypotheses proved."""

from dataclasses import dataclass
from functools import lru_cache
from typing import cast

import numpy as np
import sympy as sp

from symbounds.certify.density.function import (
    DataScope,
    StateFunction,
    enclose_array,
    inline_statements,
)
from symbounds.certify.density.result import make_out_of_scope_error
from symbounds.certify.density.tails import has_sign
from symbounds.chain.statements import IndependentDraw, MetropolisUpdate, Operand, Statement
from symbounds.chain.step_program import StepProgram
from symbounds.distributions import Distribution
from symbounds.errors import NotProved
from symbounds.expressions.arithmetic import substitute_checked
from symbounds.expressions.conditionals import normalize_conditionals
from symbounds.expressions.definedness import Requirement
from symbounds.expressions.domain import Domain
from symbounds.expressions.functions import Sign
from symbounds.interval.arrays import Interval, enclose_constant
from symbounds.interval.ball import decide_condition
from symbounds.messages import truncate_for_message

PROPOSED = sp.Dummy("proposed", real=True)


@dataclass(frozen=True)
class Sampler:
    """The target and the proposal, both defined on the whole of `domain`.

    `log_proposal` is log q(state, PROPOSED). If `window` is not None, it encloses a number w such
    that the formula holds both ways for |PROPOSED − state| < w, and no longer move is accepted.
    """

    domain: Domain
    log_density: StateFunction
    log_proposal: StateFunction
    support: Domain  # of the proposal
    window: Interval | None


@lru_cache(maxsize=4)
def extract_sampler(chain: StepProgram) -> Sampler:
    """Return the sampler of a chain with numeric parameters, or raise NotProved."""
    *assignments, last = chain.statements
    update, domain = last.operation, Domain.of(chain.domains[0])
    if (draw_count := sum(statement.is_random for statement in chain.statements)) > 1:
        raise make_out_of_scope_error(
            f"the step has {draw_count} draws, and a Metropolis update must be the only one"
        )
    if not isinstance(update, MetropolisUpdate) or update.current != chain.state:
        raise make_out_of_scope_error(
            "the Metropolis update must be the last line, and the only assignment of the state"
        )
    assert isinstance(update.proposal, IndependentDraw)  # since the state is one number
    data = {symbol: enclose_array(array) for symbol, array in chain.arrays}
    scope, definitions = inline_statements(DataScope(chain.state, data), assignments)
    proposal = update.proposal.distribution
    proposal = proposal.map_arguments(lambda argument: substitute_checked(argument, definitions))
    if not proposal.is_continuous:
        raise make_out_of_scope_error(f"the {proposal.name} proposal has no density")
    for statement in chain.statements:
        for sign, argument in statement.requirements:
            requirement = sign, substitute_checked(argument, definitions)
            _prove_requirement(requirement, statement, scope, domain)
    for condition in proposal.conditions:
        sign = "positive" if isinstance(condition, sp.Gt | sp.Lt) else "nonnegative"
        _prove_requirement((sign, condition.gts - condition.lts), last, scope, domain)
    log_density = substitute_checked(update.log_density, definitions)
    log_proposal = proposal.compute_log_density(PROPOSED)
    return Sampler(
        domain,
        StateFunction(log_density, scope.restrict_to(log_density)),
        StateFunction(log_proposal, scope.restrict_to(log_proposal)),
        proposal.support,
        _find_window(proposal, chain.state, domain),
    )


def _prove_requirement(
    requirement: Requirement, statement: Statement, scope: DataScope, domain: Domain
) -> None:
    sign, argument = requirement
    if sign == "power":
        sign, argument = "positive", argument[0]
    argument = normalize_conditionals(argument)
    arrays = (scope.data[symbol].lo for symbol in argument.free_symbols & scope.data.keys())
    operand = Operand(argument, np.broadcast_shapes(*map(np.shape, arrays)))
    if not has_sign(cast(Sign, sign), operand, scope, domain):
        sums = {s: sp.Function("sum")(o.value) for s, o in scope.sums.items()}
        raise NotProved(
            f"step line {statement.line} is not shown to be defined on the domain {domain}: "
            f"{truncate_for_message(argument.xreplace(sums))} must be {sign}"
        )


def _find_window(proposal: Distribution, state: sp.Symbol, domain: Domain) -> Interval | None:
    """Return None if the support contains the domain's interior, else the window's half-width."""
    lo, hi = proposal.support.lo, proposal.support.hi
    if not proposal.support.free_symbols:
        for inner, outer, sign in ((domain.lo, lo, 1), (domain.hi, hi, -1)):
            if outer.is_infinite or inner == outer:
                continue
            if inner.is_infinite or not decide_condition(
                sp.Ge(sign * inner, sign * outer, evaluate=False)
            ):
                raise make_out_of_scope_error(
                    f"the proposal's support {proposal.support} omits part of the domain {domain}"
                )
        return None
    offsets = state - lo, hi - state
    if any(offset.free_symbols or offset.is_infinite for offset in offsets):
        raise make_out_of_scope_error(
            f"the proposal's support {truncate_for_message(proposal.support)} is neither fixed "
            f"nor of the form ({state} - a, {state} + b) with constant a and b"
        )
    window = enclose_constant(offsets[0]).min(enclose_constant(offsets[1]))
    if not window.lo > 0:
        raise make_out_of_scope_error(
            "the proposal moves in one direction, so it is never accepted"
        )
    return window
