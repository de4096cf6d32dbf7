"""The Wasserstein bound for a sequence of stochastically monotone draws."""

from dataclasses import replace

import sympy as sp

from symbounds.certify.closed_form.evaluation import PRECISION, evaluate_distance
from symbounds.certify.result import ProvedResult
from symbounds.chain.problem import Problem
from symbounds.chain.step_program import StepProgram
from symbounds.derive.monotone_draws import THEOREM, derive_contraction
from symbounds.errors import NotProved
from symbounds.interval.ball import (
    enclose_to_digits,
    evaluate_ball,
    round_down_to_float,
    round_up_to_float,
)
from symbounds.interval.precision import use_precision
from symbounds.reasons import UnprovedStep


def check(problem: Problem[StepProgram]) -> ProvedResult:
    """Prove |s|ⁿ·|x − E Y| ≤ W(n) ≤ rⁿ·E|x − Y|, where Y is `against` or is stationary.

    The lower bound needs an affine mean, whose slope is s.
    """
    chain, against = problem.numeric_chain, problem.against
    result, values = derive_contraction(chain), {chain.state: problem.start}
    constant = result.stationary_distance
    if against is not None:
        constant = sp.Abs(chain.state - against, evaluate=False)
    elif constant is None:
        raise NotProved(f"{THEOREM} needs a bounded domain, or a half-line and an affine mean")
    distance = evaluate_distance(
        constant, result.rate, result.conditions, values, problem.tolerance, THEOREM
    )
    mean = None
    if result.mean is not None:
        with use_precision(PRECISION):
            center = enclose_to_digits(result.mean if against is None else against)
            gap = abs(enclose_to_digits(problem.start) - center)
            rate = abs(evaluate_ball(result.mean_slope))
            lower = [gap * rate**n for n in range(1, len(distance.by_step) + 1)]
            exceeding = sum(bound >= evaluate_ball(problem.tolerance) for bound in lower)
            floor_by_step = tuple(max(round_down_to_float(bound), 0.0) for bound in lower)
            if against is None:
                mean = round_down_to_float(center), round_up_to_float(center)
        distance = replace(distance, steps_floor=exceeding + 1, floor_by_step=floor_by_step)
    domain = chain.domains[0]
    ends = (domain.left, domain.left_open), (domain.right, domain.right_open)
    is_inside = result.has_closed_stage or against is not None
    return ProvedResult(
        distance,
        reason=UnprovedStep("the rule for monotone draws bounds only the Wasserstein distance"),
        mean=mean,
        boundary_mass=()
        if is_inside
        else tuple(e for e, is_open in ends if is_open and e.is_finite),
    )
