"""The sign of an expression on a wide box.

A product of wide positive balls reaches below 0. So ranges are kept here as pairs of endpoints.
"""

from functools import reduce

import sympy as sp
from flint import arb

from symbounds.expressions.functions import INCREASING
from symbounds.expressions.instructions import Instruction, lower_expression, run_instructions
from symbounds.interval.ball import Values, apply_ball_operation, evaluate_ball
from symbounds.interval.quadrature.gauss import Box, enclose_on_box, make_ball_between

type Range = tuple[arb, arb]  # exact endpoints, or NaN


def _make_hull(*balls: arb) -> Range:
    if not all(ball.is_finite() for ball in balls):
        return arb.nan(), arb.nan()
    return min(ball.lower() for ball in balls), max(ball.upper() for ball in balls)


def _is_monotone(step: Instruction, low: arb, high: arb) -> bool:
    """Return whether `step` is monotone in its first operand on [low, high], and has no other."""
    if step.head is sp.Pow:
        return bool(step.node.exp.is_number and (low > 0 or high < 0))
    return bool(step.spec and step.spec.monotonicity == INCREASING and len(step.operands) == 1)


def enclose_range(expr: sp.Expr, box: Box, values: Values) -> Range:
    """Return bounds on `expr` over `box`. They are NaN unless it is defined on the whole box."""

    def apply_instruction(step: Instruction, operands: list[Range]) -> Range:
        if not operands:
            return (
                box[step.node] if step.node in box else _make_hull(evaluate_ball(step.node, values))
            )
        if step.head is sp.Add:
            return reduce(lambda a, b: _make_hull(a[0] + b[0], a[1] + b[1]), operands)
        if step.head is sp.Mul:
            return reduce(lambda a, b: _make_hull(*(x * y for x in a for y in b)), operands)
        balls = [make_ball_between(*operand) for operand in operands]
        if _is_monotone(step, *operands[0]):
            return _make_hull(*(apply_ball_operation(step, [x, *balls[1:]]) for x in operands[0]))
        return _make_hull(apply_ball_operation(step, balls))

    return run_instructions(lower_expression(expr, frozenset(box)), apply_instruction)


def prove_sign(expr: sp.Expr, box: Box, values: Values) -> int:
    """Return the strict sign of `expr` on `box`, or 0 if it is not proved."""
    low = high = enclose_on_box(expr, box, values)
    if not (low > 0 or high < 0):
        low, high = enclose_range(expr, box, values)
    return 1 if low > 0 else -1 if high < 0 else 0
