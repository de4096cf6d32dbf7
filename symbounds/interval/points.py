"""Values of formulas, and decisions about conditions, at many exact points at once.

Interval arrays settle most points. Arb evaluates the others from their exact coordinates: those
where a double overflows, a difference cancels, or an operand is near the edge of a domain.
"""

import math
import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, reduce

import numpy as np
import sympy as sp
from flint import arb

from symbounds.errors import NotProved
from symbounds.expressions.calculus import to_fraction, to_rational
from symbounds.expressions.instructions import Instruction, lower_expression, run_instructions
from symbounds.interval import elementary
from symbounds.interval.arrays import ONE, Array, Interval, enclose_constant, ignore_float_errors
from symbounds.interval.ball import (
    apply_ball_operation,
    decide_condition,
    enclose_to_digits,
    evaluate_ball,
    round_down_to_float,
    round_up_to_float,
)
from symbounds.interval.precision import use_precision

MAX_RELATIVE_WIDTH = 1e-8
MIN_STIRLING_POINTS = 50  # at fewer points, Arb's gamma function is faster
_OPERATORS = {
    sp.Add: operator.add,
    sp.Mul: operator.mul,
    sp.Max: Interval.max,
    sp.Min: Interval.min,
}


@dataclass(frozen=True)
class Points:
    """`count` assignments of exact real numbers to symbols.

    `exact` holds SymPy numbers or doubles, and `intervals` encloses them. An array with no
    dimension gives its value to every point.
    """

    count: int
    exact: Mapping[sp.Symbol, Array] = field(default_factory=dict)
    intervals: Mapping[sp.Symbol, Interval] = field(default_factory=dict)

    def assign_numbers(
        self, symbol: sp.Symbol, numbers: Sequence[sp.Expr], indices: Array | int = 0
    ) -> Points:
        """Give `symbol` the value numbers[indices[i]] at point i."""
        lo, hi = np.array([_enclose_number(number) for number in numbers]).T
        exact = np.asarray(np.array(numbers, object)[indices], object)
        intervals = {**self.intervals, symbol: Interval(lo[indices], hi[indices])}
        return Points(self.count, {**self.exact, symbol: exact}, intervals)

    def assign_doubles(self, symbol: sp.Symbol, values: Array) -> Points:
        """Give `symbol` the value of one double at each point; 0 replaces NaN and ±∞."""
        values = np.where(np.isfinite(values), values, 0.0)
        intervals = {**self.intervals, symbol: Interval.of(values)}
        return Points(self.count, {**self.exact, symbol: values}, intervals)

    def copy_symbol(self, source: sp.Symbol, target: sp.Symbol) -> Points:
        """Give `target` the values of `source`."""
        intervals = {**self.intervals, target: self.intervals[source]}
        return Points(self.count, {**self.exact, target: self.exact[source]}, intervals)

    def rename_symbols(self, names: Mapping[sp.Symbol, sp.Symbol]) -> Points:
        """Rename the symbols in `names`, and drop the others."""
        exact = {names[s]: a for s, a in self.exact.items() if s in names}
        return Points(
            self.count,
            exact,
            {names[s]: self.intervals[s] for s in names.keys() & self.exact.keys()},
        )

    def __getitem__(self, rows: Array) -> Points:
        """Select the points at the integer indices `rows`."""
        exact = {s: a[rows] if a.ndim else a for s, a in self.exact.items()}
        intervals = {s: a[rows] if a.lo.ndim else a for s, a in self.intervals.items()}
        return Points(len(rows), exact, intervals)

    def get_values(self, row: int) -> dict[sp.Symbol, sp.Expr]:
        """Return the exact coordinates of one point."""
        values = {s: a.item(row) if a.ndim else a.item() for s, a in self.exact.items()}
        return {s: to_rational(v) if isinstance(v, float) else v for s, v in values.items()}

    @ignore_float_errors
    def enclose_expression(self, expr: sp.Expr) -> Interval:
        """Enclose `expr` at each point. An endpoint is infinite unless the value is proved real."""
        result = self._enclose_with_arrays(expr)
        is_narrow = result.hi - result.lo <= MAX_RELATIVE_WIDTH * abs(result).lo
        for row in np.flatnonzero(~is_narrow).tolist():
            values = self.get_values(row)
            with suppress(NotProved):
                ball = enclose_to_digits(expr, 10, {s: values[s] for s in values if expr.has(s)})
                result.lo[row], result.hi[row] = round_down_to_float(ball), round_up_to_float(ball)
        return result

    def find_unproved_conditions(self, conditions: Sequence[sp.Basic]) -> tuple[Array, Array]:
        """Return the index of an unproved condition at each point, or −1; and where it is false."""
        failed, is_refuted = np.full(self.count, -1), np.zeros(self.count, bool)
        decisions = [self._decide_with_arrays(condition) for condition in conditions]
        for index, (_, is_false) in reversed(list(enumerate(decisions))):
            failed[is_false], is_refuted[is_false] = index, True
        for index, (is_true, _) in enumerate(decisions):
            for row in np.flatnonzero(~is_true & (failed < 0)).tolist():
                if not (truth := decide_condition(conditions[index], self.get_values(row))):
                    failed[row], is_refuted[row] = index, truth is False
        return failed, is_refuted

    def _decide_with_arrays(self, condition: sp.Basic) -> tuple[Array, Array]:
        """Return where `condition` is proved, and where it is refuted."""
        if not isinstance(condition, sp.Rel) or condition.has(sp.oo, -sp.oo):
            return np.zeros(self.count, bool), np.zeros(self.count, bool)
        sides = condition.args[:: -1 if isinstance(condition, sp.Lt | sp.Le) else 1]
        greater, lesser = map(self._enclose_with_arrays, sides)
        is_real = np.isfinite(greater.magnitude) & np.isfinite(lesser.magnitude)
        above, below = greater.lo > lesser.hi, greater.hi < lesser.lo
        at_least, at_most = greater.lo >= lesser.hi, greater.hi <= lesser.lo
        is_equal = (at_least & at_most) | (sides[0] == sides[1])
        is_true, is_false = {
            "==": (is_equal, above | below),
            "!=": (above | below, is_equal),
            **dict.fromkeys((">", "<"), (above, at_most)),
            **dict.fromkeys((">=", "<="), (at_least, below)),
        }[condition.rel_op]
        return is_real & is_true, is_real & is_false

    @ignore_float_errors
    def _enclose_with_arrays(self, expr: sp.Expr) -> Interval:
        """Return the whole line wherever a subexpression has no finite enclosure."""
        if not self.count:
            return Interval.of(np.empty(0))
        expr, is_finite = sp.S(expr), np.ones(self.count, bool)
        if self.count >= MIN_STIRLING_POINTS:
            expr = _combine_gamma_factors(expr)

        def apply_instruction(instruction: Instruction, operands: list[Interval]) -> Interval:
            nonlocal is_finite
            if operands:
                result = _apply_operation(instruction, operands)
            elif instruction.node in self.intervals:
                result = self.intervals[instruction.node]
            else:
                result = Interval.of(*_round_outward(evaluate_ball(instruction.node)))
            is_valid = np.isfinite(result.magnitude)
            is_finite &= is_valid
            return result if is_valid.all() else result.where(is_valid, ONE)

        with use_precision(64):
            result = run_instructions(lower_expression(expr), apply_instruction)
        return result.where(is_finite, Interval.of(-np.inf, np.inf))


@lru_cache(maxsize=256)
def _combine_gamma_factors(expr: sp.Expr) -> sp.Expr:
    """Write Π Γ(u)ᵏ as exp Σ k·log Γ(u), which needs each u > 0. A ratio then has no overflow."""
    if expr.func not in (*_OPERATORS, sp.Pow, sp.Abs) or not expr.has(sp.gamma):
        return expr
    arguments, logarithms = [], []
    for argument in expr.args:
        base, exponent = argument.args if argument.is_Pow else (argument, 1)
        if expr.is_Mul and isinstance(base, sp.gamma):
            logarithms.append(exponent * sp.loggamma(*base.args, evaluate=False))
        else:
            arguments.append(_combine_gamma_factors(argument))
    if logarithms:
        arguments.append(sp.exp(sp.Add(*logarithms, evaluate=False), evaluate=False))
    return expr.func(*arguments, evaluate=False)


def _round_outward(ball: arb) -> tuple[float, float]:
    return round_down_to_float(ball), round_up_to_float(ball)


def _enclose_number(number: sp.Expr) -> tuple[float, float]:
    """Python's division of integers is correctly rounded, and is much faster than Arb."""
    if not (number.is_Rational and number.p.bit_length() < 1000):
        with suppress(NotProved):
            interval = enclose_constant(number)
            return float(interval.lo), float(interval.hi)
        return -math.inf, math.inf  # not a real number
    nearest = number.p / number.q
    if nearest.as_integer_ratio() == (number.p, number.q):
        return nearest, nearest
    return math.nextafter(nearest, -math.inf), math.nextafter(nearest, math.inf)


def _apply_operation(instruction: Instruction, operands: list[Interval]) -> Interval:
    """Apply an operation to finite intervals. The result is infinite where it may be undefined."""
    head, spec, base = instruction.head, instruction.spec, operands[0]
    if head in _OPERATORS:
        return reduce(_OPERATORS[head], operands)
    if head is sp.Pow:
        exponent, undefined = instruction.node.exp, Interval.of(-np.inf, np.inf)
        if exponent.is_Integer:
            return base ** int(exponent)
        if exponent.is_Rational:
            return elementary.power(base, to_fraction(exponent)).where(base.lo >= 0, undefined)
        return elementary.real_power(base, operands[1]).where(base.lo > 0, undefined)
    if head is sp.loggamma and base.lo.size >= MIN_STIRLING_POINTS:
        return elementary.log_gamma(base)
    if spec and len(operands) == 1 and (spec.is_total or head is sp.log):
        return elementary.enclose_function(spec, base)
    return _apply_in_arb(instruction, operands)


def _apply_in_arb(instruction: Instruction, operands: list[Interval]) -> Interval:
    """Apply an operation once for each distinct combination of operands."""
    endpoints = np.stack(np.broadcast_arrays(*(e for a in operands for e in (a.lo, a.hi))), -1)
    rows, inverse = np.unique(endpoints.reshape(-1, 2 * len(operands)), axis=0, return_inverse=True)
    results = []
    for row in rows.reshape(len(rows), -1, 2).tolist():
        balls = [arb(lo).union(arb(hi)) for lo, hi in row]
        results.append(_round_outward(apply_ball_operation(instruction, balls)))
    lo, hi = np.array(results).T[:, inverse.reshape(endpoints.shape[:-1])]
    return Interval(lo, hi)
