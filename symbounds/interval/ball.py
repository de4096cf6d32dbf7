"""The algebra of Arb balls, and decisions about constants.

The contract: a finite ball contains the value of the expression at every point of the input
balls, and the expression is defined and real there. Otherwise the ball is NaN.
"""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from functools import reduce
from typing import Any

import sympy as sp
from flint import arb, fmpq

from symbounds.errors import NotProved
from symbounds.expressions.conditionals import Select, Switch
from symbounds.expressions.instructions import Instruction, lower_expression, run_instructions
from symbounds.interval.precision import use_precision
from symbounds.messages import truncate_for_message

Values = Mapping[sp.Symbol, Any]  # an arb, an int or a SymPy number for each symbol

_NAN = arb.nan()
_CONSTANTS = {sp.pi: arb.pi, sp.E: arb.const_e, sp.EulerGamma: arb.const_euler}
_NEGATED_RELATIONS = {">": "<=", ">=": "<", "<": ">=", "<=": ">", "==": "!=", "!=": "=="}


def _enclose_integer_power(x: arb, n: int) -> arb:
    """Enclose xⁿ from the endpoints of x: Arb's own power of a ball around 0 is NaN."""
    if n < 0:
        return 1 / _enclose_integer_power(x, -n)
    if x.rel_accuracy_bits() > 20:
        return x**n
    if n % 2:
        return (x.lower() ** n).union(x.upper() ** n)
    return (x.abs_lower() ** n).union(x.abs_upper() ** n).nonnegative_part()


def _enclose_power(x: arb, p: arb) -> arb:
    if x > 0:
        return x**p if x.rel_accuracy_bits() > 8 else (x.lower() ** p).union(x.upper() ** p)
    if p.is_exact() and p.is_integer():
        return _enclose_integer_power(x, int(p.unique_fmpz()))
    if x >= 0 and p > 0:
        return x if x.is_zero() else arb(0).union(x.upper() ** p).nonnegative_part()
    return _NAN


def apply_ball_operation(instruction: Instruction, operands: Sequence[arb]) -> arb:
    """Apply an instruction that is not a leaf. Each operand, and the result, is finite or NaN."""
    head = instruction.head
    if head is sp.Mul or head is sp.Add:  # these propagate NaN, and never overflow
        return reduce(operator.mul if head is sp.Mul else operator.add, operands)
    if head is Select:
        gap, above, below = operands
        if not gap.is_finite():
            return _NAN
        return above if gap > 0 else below if gap <= 0 else above.union(below)
    if not all(map(arb.is_finite, operands)):
        return _NAN
    if head is Switch:
        gap, above, below = operands
        return above if gap >= 0 else below if gap <= 0 else above.union(below)
    result = instruction.spec.ball(*operands) if instruction.spec else _enclose_power(*operands)
    return result if result.is_finite() else _NAN


def _enclose_number(number: sp.Expr) -> arb:
    if number.is_Rational:
        return arb(number.p if number.q == 1 else fmpq(number.p, number.q))
    if number.is_Float:
        is_negative, mantissa, exponent, _ = number._mpf_
        return arb((int(-mantissa if is_negative else mantissa), int(exponent)))
    if number in _CONSTANTS:
        return _CONSTANTS[number]()
    if number in (sp.oo, -sp.oo, sp.zoo, sp.nan, sp.I):
        return _NAN
    cause = "no value for" if number.is_Symbol else "no rule encloses"
    raise NotProved(f"{cause} {truncate_for_message(number)}")


def evaluate_ball(expr: sp.Expr | int, values: Values | None = None) -> arb:
    """Enclose an expression at Arb's current precision.

    >>> evaluate_ball(sp.sqrt(2)) ** 2 > 1.999
    True
    >>> evaluate_ball(sp.log(-2)).is_finite()
    False
    """
    balls = {}
    for symbol, value in (values or {}).items():
        balls[symbol] = ball = value if isinstance(value, arb) else evaluate_ball(value)
        if not ball.is_finite():
            return _NAN

    def apply_instruction(instruction: Instruction, operands: list[arb]) -> arb:
        if operands:
            return apply_ball_operation(instruction, operands)
        ball = balls.get(instruction.node) if instruction.node.is_Symbol else None
        return _enclose_number(instruction.node) if ball is None else ball

    expr = expr if isinstance(expr, sp.Basic) else sp.sympify(expr, strict=True)
    return run_instructions(lower_expression(expr), apply_instruction)


def _list_precisions(digits: int) -> Iterator[int]:
    initial = math.ceil(digits * math.log2(10)) + 40
    yield from (initial, 2 * initial, 4 * initial + 500, 4 * initial + 5000)


def enclose_to_digits(expr: sp.Expr | int, digits: int = 20, values: Values | None = None) -> arb:
    """Return a ball with `digits` correct digits, or a narrow one around an unrecognized 0.

    >>> format_decimal_bounds(enclose_to_digits(sp.pi, 5), 5)
    ('3.1415', '3.1416')
    """
    for precision in _list_precisions(digits):
        with use_precision(precision):
            result = evaluate_ball(expr, values)
        if result.is_finite() and result.rel_accuracy_bits() > digits * math.log2(10) + 8:
            break
    if not result.is_finite():
        raise NotProved(f"{expr} is not a finite real number")
    return result


def _compare_with_zero(relation: str, gap: Any) -> bool | None:
    """Decide `gap relation 0`. Each answer comes from a comparison that Arb proved."""
    is_proved = {">": gap > 0, ">=": gap >= 0, "<": gap < 0, "<=": gap <= 0}
    is_proved |= {"==": gap == 0, "!=": gap > 0 or gap < 0}
    return (
        True if is_proved[relation] else False if is_proved[_NEGATED_RELATIONS[relation]] else None
    )


def _compare_enclosures(
    relation: str, sides: Sequence[sp.Expr], values: Values, precision: int
) -> bool | None:
    with use_precision(precision):
        left, right = (
            arb(float(side)) if side in (sp.oo, -sp.oo) else evaluate_ball(side, values)
            for side in sides
        )
        gap = 0 if sides[0] == sides[1] and left.is_finite() else left - right
        return None if left.is_nan() or right.is_nan() else _compare_with_zero(relation, gap)


def _decide_relation(relation: sp.Rel, values: Values) -> bool | None:
    if not relation.free_symbols <= values.keys():
        return None
    if (result := _compare_enclosures(relation.rel_op, relation.args, values, 80)) is not None:
        return result
    exact = {s: sp.sympify(v, strict=True) for s, v in values.items() if not isinstance(v, arb)}
    try:
        sides = [side.xreplace(exact) for side in relation.args]
        operations = relation.atoms(sp.Pow, sp.log, sp.tan, sp.gamma)
        if any(node.xreplace(exact).has(sp.zoo, sp.nan) for node in operations):
            return None  # SymPy would reduce 1/(1 + 1/0) to 0
    except ValueError, TypeError:  # SymPy refuses to compare an undefined value, as in Max
        return None
    results = (_compare_enclosures(relation.rel_op, sides, values, p) for p in _list_precisions(40))
    return next((result for result in results if result is not None), None)


def decide_condition(condition: sp.Basic | bool, values: Values | None = None) -> bool | None:
    """Prove (True) or refute (False) a condition on numbers; return None if neither succeeds.

    >>> decide_condition(sp.Lt(sp.pi, sp.Rational(22, 7), evaluate=False))
    True
    >>> decide_condition(sp.Symbol("x") > 0) is None
    True
    """
    if condition in (sp.true, sp.false):
        return bool(condition)
    if isinstance(condition, sp.Rel):
        return _decide_relation(condition, values or {})
    if not isinstance(condition, sp.And | sp.Or | sp.Not):
        return None
    results = [decide_condition(operand, values) for operand in condition.args]
    if isinstance(condition, sp.Not):
        return None if results[0] is None else not results[0]
    absorbing = isinstance(condition, sp.Or)
    return absorbing if absorbing in results else None if None in results else not absorbing


def get_exact_endpoints(x: arb) -> tuple[sp.Rational, sp.Rational]:
    """Return the exact endpoints of a finite ball."""
    midpoint, radius = (
        sp.Integer(int(m)) * sp.Integer(2) ** int(e)
        for m, e in (x.mid().man_exp(), x.rad().man_exp())
    )
    return midpoint - radius, midpoint + radius


def round_up_to_float(x: arb) -> float:
    """Return a float that is at least every point of the ball; inf if it is NaN."""
    if not x.is_finite():
        return math.inf
    result = float(x.upper())
    while not x <= arb(result):
        result = math.nextafter(result, math.inf)
    return result


class RoundedFraction(float):
    """A fraction rounded up to a float. It keeps the fraction, so that 1/10 can print as 0.1."""

    exact: Fraction


def attach_exact_fraction(rounded: float, expr: sp.Expr, values: Values) -> float:
    """Return the upper bound `rounded`, as a RoundedFraction if `expr` is rational at `values`."""
    if any(not p.exp.is_Integer for p in expr.atoms(sp.Pow)) or expr.has(sp.gamma):
        return rounded  # exact evaluation could be slow
    if not ((value := expr.xreplace(values)).is_Rational and Fraction(value) <= rounded):
        return rounded
    result = RoundedFraction(rounded)
    result.exact = Fraction(value)
    return result


def round_down_to_float(x: arb) -> float:
    """Return a float that is at most every point of the ball; -inf if it is NaN."""
    return -round_up_to_float(x.neg(exact=True)) + 0.0


def format_decimal_bounds(x: arb, digits: int) -> tuple[str, str]:
    """Return a lower and an upper bound on a finite ball, with `digits` significant digits."""
    midpoint, radius, exponent = (int(n) for n in x.mid_rad_10exp(digits + 5))

    def format_bound(mantissa: int, rounding: str) -> str:
        context = Context(prec=digits, rounding=rounding, Emin=-(10**17), Emax=10**17)
        number = context.scaleb(Decimal(mantissa), exponent).normalize(context)
        return format(number, "f" if -7 < number.adjusted() < max(digits, 7) else "e")

    lower, upper = midpoint - radius, midpoint + radius
    return format_bound(lower, ROUND_FLOOR), format_bound(upper, ROUND_CEILING)
