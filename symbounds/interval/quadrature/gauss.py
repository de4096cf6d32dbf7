"""Gauss–Legendre rules on a box, with a proved error bound.

If g is holomorphic and |g| ≤ M in the ellipse with foci ±1 and semi-axes that sum to ρ, the rule
with n nodes on [−1, 1] has error at most 64M / (15(ρ²−1)ρ^(2n−2)) (Trefethen, Approximation Theory
and Approximation Practice, Theorem 19.3). On a box, the errors of the directions add.
"""

import math
import operator
from collections.abc import Mapping
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import sympy as sp
from flint import acb, arb, ctx
lazy import numpy as np

from symbounds.expressions.instructions import Instruction, lower_expression, run_instructions
from symbounds.interval.ball import Values, apply_ball_operation, evaluate_ball
from symbounds.interval.precision import use_precision

type Box = Mapping[sp.Symbol, tuple[arb, arb]]
_NAN = acb(arb.nan())
_ARITHMETIC = {sp.Add: operator.add, sp.Mul: operator.mul}


class RuleSize(NamedTuple):
    """A number of nodes in one direction, and a bound on the error in that direction."""

    node_count: int
    error: arb


def make_ball_between(low: arb, high: arb) -> arb:
    """Return a ball that contains [low, high], and no negative point if low ≥ 0."""
    hull = low.union(high)
    return hull.nonnegative_part() if low >= 0 else hull


def enclose_on_box(expr: sp.Expr, box: Box, values: Values) -> arb:
    """Enclose the range of `expr` on `box`."""
    return evaluate_ball(expr, {**values, **{t: make_ball_between(*box[t]) for t in box}})


def _enclose_complex_power(z: acb, p: acb) -> acb:
    if p.is_exact() and p.imag.is_zero() and p.real.is_integer():
        n = int(p.real.unique_fmpz())
        return z**n if n >= 0 else (1 / z) ** -n
    return z.pow(p, analytic=True)


def enclose_continuation(expr: sp.Expr, box: Mapping[sp.Symbol, acb], values: Values) -> acb:
    """Enclose the holomorphic continuation of `expr` to a complex box; NaN unless it exists."""

    def apply_instruction(step: Instruction, operands: list[acb]) -> acb:
        if not operands:
            return box[step.node] if step.node in box else acb(evaluate_ball(step.node, values))
        if not all(operand.is_finite() for operand in operands):
            return _NAN
        if step.head in _ARITHMETIC:
            return reduce(_ARITHMETIC[step.head], operands)
        if step.head is sp.Pow:
            return _enclose_complex_power(*operands)
        return step.spec.holomorphic(*operands) if step.spec and step.spec.holomorphic else _NAN

    return run_instructions(lower_expression(expr, frozenset(box)), apply_instruction)


def _enclose_on_grid(expr: sp.Expr, grid: Mapping[sp.Symbol, Any], values: Values) -> Any:
    """Evaluate on arrays of balls. They broadcast, so a part in one variable costs one array."""

    def apply_instruction(step: Instruction, operands: list[Any]) -> Any:
        if step.node in grid:
            return grid[step.node]
        if not operands:
            return np.array(evaluate_ball(step.node, values), dtype=object)
        if step.head in _ARITHMETIC:
            return reduce(_ARITHMETIC[step.head], sorted(operands, key=np.shape))
        function = np.frompyfunc(lambda *xs: apply_ball_operation(step, xs), len(operands), 1)
        return function(*operands)

    return run_instructions(lower_expression(expr, frozenset(grid)), apply_instruction)


@lru_cache(maxsize=256)
def _compute_rule(node_count: int, precision: int) -> tuple[Any, Any]:
    """Return the nodes and weights on [−1, 1], for an even `node_count`."""
    with use_precision(precision):
        half = [arb.legendre_p_root(node_count, k, weight=True) for k in range(node_count // 2)]
        pairs = [*half, *((-node, weight) for node, weight in half)]
    nodes, weights = np.array(pairs, dtype=object).T
    return nodes, weights


def choose_rule_size(
    expr: sp.Expr, box: Box, t: sp.Symbol, values: Values, tolerance: arb
) -> RuleSize | None:
    """Return a rule in `t` with an error of at most `tolerance`, or None if `t` must be split."""
    low, high = box[t]
    center, radius = (low + high) / 2, (high - low) / 2
    real_box = {s: acb(make_ball_between(*interval)) for s, interval in box.items()}
    volume = math.prod(b - a for a, b in box.values())
    max_nodes = 12 + ctx.prec // (2 if len(box) == 1 else 6)
    best = None
    for rho in map(arb, (2, 3, 5, 12, 64, 4096)):
        ellipse = acb(arb(0, (rho + 1 / rho) / 2), arb(0, (rho - 1 / rho) / 2))
        image = enclose_continuation(expr, {**real_box, t: center + radius * ellipse}, values)
        if not image.is_finite():
            break
        scale = volume * 32 * image.abs_upper() / (15 * (rho**2 - 1))
        required = 1 + float((scale / tolerance).max(1).log() / (2 * rho.log()))
        if best and required > best.node_count:
            break
        if required <= max_nodes:
            multiple = 2 if required < 16 else 8  # few distinct rules, each computed once
            n = multiple * math.ceil(required / multiple)
            best = RuleSize(n, scale / rho ** (2 * n - 2))
    return best


def apply_rule(expr: sp.Expr, box: Box, sizes: Mapping[sp.Symbol, RuleSize], values: Values) -> arb:
    """Enclose the integral over `box` by the product rule and its error bounds."""
    grid, weights = {}, []
    for axis, (t, (low, high)) in enumerate(box.items()):
        nodes, unit_weights = _compute_rule(sizes[t].node_count, ctx.prec)
        radius = (high - low) / 2
        shape = [-1 if index == axis else 1 for index in range(len(box))]
        grid[t] = (nodes * radius + (low + radius)).reshape(shape)
        weights.append(unit_weights * radius)
    total = np.broadcast_to(_enclose_on_grid(expr, grid, values), list(map(len, weights)))
    for axis_weights in reversed(weights):
        total = total.dot(axis_weights)
    return total + arb(0, 1) * sum(size.error for size in sizes.values())
