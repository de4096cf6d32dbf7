"""Decimals that keep a bound true: upper bounds round up and lower bounds down."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction

import sympy as sp

from symbounds.interval.ball import RoundedFraction

DIGITS = 4


def format_upper_bound(
    value: float, digits: int = DIGITS, below: float | sp.Rational = math.inf
) -> str:
    """Return a decimal ≥ `value`. If value < `below`, it has enough digits to stay below too.

    >>> format_upper_bound(5 / 6), format_upper_bound(0.999991, below=1)
    ('0.8334', '0.999991')
    """
    if not math.isfinite(value):
        return "inf"
    limit = below if isinstance(below, float) else Fraction(below)
    number = _round_to_digits(value, digits, ROUND_CEILING)
    while value < limit <= number:
        digits *= 2
        number = _round_to_digits(value, digits, ROUND_CEILING)
    return _format_decimal(number)


def format_rate(rate: float, digits: int = DIGITS) -> str:
    """Round `rate` up to a decimal that keeps at least two significant digits of 1 − rate.

    >>> format_rate(0.99999876)
    '0.9999988'
    """
    leading_nines = math.floor(-math.log10(1 - rate)) if 0 < rate < 1 else 0
    return format_upper_bound(rate, max(digits, leading_nines + 2), below=1)


def format_lower_bound(value: float, digits: int = DIGITS) -> str:
    """Return a decimal ≤ `value`."""
    return (
        _format_decimal(_round_to_digits(value, digits, ROUND_FLOOR))
        if math.isfinite(value)
        else "-inf"
    )


def format_interval_endpoints(low: float, high: float) -> tuple[str, str]:
    """Round an interval outward to the digits that its endpoints share, plus two."""
    size, width = max(abs(low), abs(high)), high - low
    shared_digits = math.ceil(math.log10(size / width)) if 0 < width < size else 0
    digits = min(shared_digits + 3, 17) if width else 17
    return format_lower_bound(low, digits), format_upper_bound(high, digits)


def round_up_for_json(value: float) -> float | None:
    """Return a float whose shortest decimal representation is ≥ `value`, or None for ∞."""
    if not math.isfinite(value):
        return None
    exact_value, value = _to_fraction(value), float(value)
    return value if Fraction(repr(value)) >= exact_value else math.nextafter(value, math.inf)


def round_down_for_json(value: float) -> float | None:
    """Return a float whose shortest decimal representation is ≤ `value`, or None for ∞."""
    negated = round_up_for_json(-value)
    return None if negated is None else 0.0 - negated


def format_exact_decimal(number: sp.Rational) -> str | None:
    """Return the decimal that equals `number`, or None if it does not terminate.

    >>> format_exact_decimal(sp.Rational(3, 2)), format_exact_decimal(sp.Rational(1, 3))
    ('1.5', None)
    """
    decimal_places = number.q.bit_length()
    if 10**decimal_places % number.q:
        return None
    context = Context(prec=number.p.bit_length() + decimal_places + 1)
    return _format_decimal(context.divide(Decimal(number.p), Decimal(number.q)))


def _to_fraction(value: float) -> Fraction:
    return value.exact if isinstance(value, RoundedFraction) else Fraction(value)


def _round_to_digits(value: float, digits: int, rounding: str) -> Decimal:
    context = Context(prec=digits, rounding=rounding)
    if isinstance(value, RoundedFraction):
        return context.divide(*map(Decimal, value.exact.as_integer_ratio()))
    return context.plus(Decimal(value))


def _format_decimal(number: Decimal) -> str:
    number = number.normalize(Context(prec=len(number.as_tuple().digits)))
    return format(number, "f" if -5 < number.adjusted() < 7 else "e")
