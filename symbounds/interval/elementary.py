"""Elementary functions on arrays of intervals.

NumPy's own carry no error bound. Each function here takes the nearest entry of a table computed
by Arb and corrects it by a short Taylor series. Its docstring bounds the remainder; the rounding
of the dozen or so operations, each within 2⁻⁵³, brings the total to less than ERROR.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import cache

import numpy as np
import sympy as sp
from flint import arb

from symbounds.expressions.functions import FunctionSpec, Phi
from symbounds.interval.arrays import (
    HUGE,
    ONE,
    REALS,
    TINY,
    UNIT,
    Array,
    Interval,
    enclose_constant,
    ignore_float_errors,
)
from symbounds.interval.ball import round_down_to_float, round_up_to_float
from symbounds.interval.precision import use_precision

ERROR = 2.0**-47
_TABLES: dict[str, tuple[Callable[[int], arb], int, int]] = {
    "exp": (lambda i: arb(i).exp(), -700, 710),
    "exp/256": (lambda i: (arb(i) / 256).exp(), -128, 128),
    "log/256": (lambda i: (arb(i) / 256).log(), 192, 512),
    "atan/256": (lambda i: (arb(i) / 256).atan(), 0, 256),
    "erf/64": (lambda i: (arb(i) / 64).erf(), 0, 6 * 64),
    "erfc/64": (lambda i: (arb(i) / 64).erfc(), 0, 26 * 64),
    "erf′/64": (lambda i: 2 * (-((arb(i) / 64) ** 2)).exp() / arb.pi().sqrt(), 0, 26 * 64),
    "sin π/256": (lambda i: (arb(i) / 256).sin_pi(), 0, 640),
}


@cache
def _get_table(name: str) -> Array:
    """Return a table whose entries are within one ulp of the exact values."""
    compute_entry, first, last = _TABLES[name]
    with use_precision(100):
        return np.array([float(compute_entry(i)) for i in range(first, last + 1)])


def _get_entries(name: str, i: Array) -> Array:
    return np.asarray(_get_table(name)[np.asarray(i).astype(np.intp) - _TABLES[name][1]])


def _enclose_increasing(x: Interval, estimate: Callable[[Array], tuple[Array, Array]]) -> Interval:
    """Enclose an increasing function, given its (value, error bound) at each endpoint."""
    (lo, lo_error), (hi, hi_error) = estimate(x.lo), estimate(x.hi)
    return Interval(lo - lo_error, hi + hi_error)


def _estimate_exp(x: Array) -> Array:
    """exp(i + j/256 + r) for −700 ≤ x ≤ 710, where r is exact, |r| ≤ 2⁻⁹ and r⁶/720 < 2⁻⁶³."""
    i = np.rint(x)
    j = np.rint((x - i) * 256)
    r = (x - i) - j / 256
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r / 120))))
    return np.asarray(_get_entries("exp", i) * (_get_entries("exp/256", j) * series))


@ignore_float_errors
def exp(x: Interval) -> Interval:
    lo = np.where(x.lo < -700, 0.0, _estimate_exp(np.clip(x.lo, -700, 709)) * (1 - ERROR))
    hi = _estimate_exp(np.clip(x.hi, -700, 710)) * (1 + ERROR)
    return Interval(
        np.where(x.lo >= 0, np.maximum(lo, 1.0), lo), np.where(x.hi <= 0, np.minimum(hi, 1.0), hi)
    )


def _estimate_log(x: Array) -> tuple[Array, Array]:
    """log(2ᵉ·c·(1 + r)) for finite x > 0, where |r| ≤ 1/384 and r⁷/7 < 2⁻⁵⁴·|r|."""
    m, e = np.frexp(x)
    m, e = np.where(m < 0.75, 2 * m, m), e - (m < 0.75)
    i = np.rint(256 * m)
    r = (m - i / 256) / (i / 256)
    series = r * (1 - r * (1 / 2 - r * (1 / 3 - r * (1 / 4 - r * (1 / 5 - r / 6)))))
    exponent_term, table_term = e * _get_table("log/256")[-1], _get_entries("log/256", i)
    magnitude = np.abs(exponent_term) + np.abs(table_term) + np.abs(series)
    return exponent_term + table_term + series, ERROR * magnitude


@ignore_float_errors
def log(x: Interval) -> Interval:
    smallest = np.finfo(float).smallest_subnormal
    y = _enclose_increasing(x, lambda y: _estimate_log(np.clip(y, smallest, HUGE)))
    return Interval(np.where(x.lo <= 0, -np.inf, y.lo), np.where(x.hi == np.inf, np.inf, y.hi))


def _estimate_atan(x: Array) -> tuple[Array, Array]:
    """atan c + atan r on [0, 1], where r = (x − c)/(1 + xc), |r| ≤ 2⁻⁹ and r⁷/7 < 2⁻⁵⁶·|r|."""
    magnitude = np.abs(x)
    y = np.where(magnitude > 1, 1 / magnitude, magnitude)
    i = np.rint(256 * y)
    r = (y - i / 256) / (1 + y * (i / 256))
    angle = _get_entries("atan/256", i) + r * (1 - r * r * (1 / 3 - r * r / 5))
    angle = np.where(magnitude > 1, np.pi / 2 - angle, angle)
    return np.sign(x) * angle, ERROR * angle + TINY * (x != 0)


@ignore_float_errors
def atan(x: Interval) -> Interval:
    return _enclose_increasing(x, _estimate_atan)


def _enclose_sin_at(x: Array) -> Interval:
    """sin(kπ/256 + r) with |r| < 1/160, so that r⁸/8! < 2⁻⁷³.

    The error of r is at most 2⁻⁵¹·|x|. Either k = 0 and all errors are relative, or |x| > 2⁻⁸.
    """
    is_reducible = np.abs(x) < 2.0**40
    x = np.where(is_reducible, x, 0.0)
    k = np.rint(x * (256 / np.pi))
    r = x - k * (np.pi / 256)
    s = r * r
    sine = r * (1 - s / 6 * (1 - s / 20 * (1 - s / 42)))
    cosine = 1 - s / 2 * (1 - s / 12 * (1 - s / 30))
    index, table = np.asarray(k).astype(np.int64) & 511, _get_table("sin π/256")
    y = table[index] * cosine + table[index + 128] * sine
    error = np.where(is_reducible, 2**8 * ERROR * np.abs(x) + TINY * (x != 0), np.inf)
    return Interval(np.maximum(y - error, -1.0), np.minimum(y + error, 1.0))


@ignore_float_errors
def sin(x: Interval) -> Interval:
    endpoints = _enclose_sin_at(x.lo) | _enclose_sin_at(x.hi)
    periods = x * enclose_constant(1 / (2 * sp.pi))
    maxima, minima = periods - Interval.of(0.25), periods + Interval.of(0.25)
    return Interval(
        np.where(np.ceil(minima.lo) <= minima.hi, -1.0, endpoints.lo),
        np.where(np.ceil(maxima.lo) <= maxima.hi, 1.0, endpoints.hi),
    )


def cos(x: Interval) -> Interval:
    return sin(x + enclose_constant(sp.pi / 2))


def tan(x: Interval) -> Interval:
    return sin(x) / cos(x)


def _enclose_tanh_at(x: Array) -> Interval:
    """For y ≥ 0, tanh y = 1 − 2/(e²ʸ + 1), and y − y³/3 ≤ tanh y ≤ min(y, 1).

    A relative error δ in e²ʸ changes the first by at most δ/2. Beyond 20, 1 − tanh y < 2⁻⁵⁶.
    """
    y = np.minimum(np.abs(x), 20.0)
    estimate = 1 - 2 / (_estimate_exp(2 * y) + 1)
    series = np.maximum(y * (1 - ERROR - y * y / 3) - TINY, 0.0)
    value = Interval(estimate - ERROR, estimate + ERROR) & Interval(series, np.minimum(y, 1.0))
    return value.where(x >= 0, -value)


@ignore_float_errors
def tanh(x: Interval) -> Interval:
    return Interval(_enclose_tanh_at(x.lo).lo, _enclose_tanh_at(x.hi).hi)


def cosh(x: Interval) -> Interval:
    """(y + 1/y)/2 grows with y = exp|x| ≥ 1."""
    y = exp(abs(x))
    lo, hi = (e + e.reciprocal() for e in map(Interval.of, (y.lo, np.minimum(y.hi, HUGE))))
    return Interval(np.maximum(lo.lo / 2, 1.0), hi.hi / 2)


def _enclose_sinh_at(x: Array) -> Interval:
    """For y ≥ 0, sinh y = (eʸ − 1/eʸ)/2, and sinh y − y lies in [1, cosh y]·y³/6."""
    y = Interval.of(np.minimum(np.abs(x), 1000.0))
    exponential = exp(y)
    value = (exponential - exponential.reciprocal()) * Interval.of(0.5)
    value &= y + y**3 * enclose_constant(Fraction(1, 6)) * (ONE | cosh(y))
    return value.where(x >= 0, -value)


def sinh(x: Interval) -> Interval:
    return Interval(_enclose_sinh_at(x.lo).lo, _enclose_sinh_at(x.hi).hi)


def _estimate_erf_increment(y: Array) -> tuple[Array, Array]:
    """Return the index i = 64c nearest to 64y, and erf y − erf c, for 0 ≤ y ≤ 26.

    With y = c + r and |r| ≤ 2⁻⁷, that is erf′(c)·Σ aₙrⁿ⁺¹/(n + 1), where exp(−2cs − s²) = Σ aₙsⁿ
    and (n + 1)aₙ₊₁ = −2c·aₙ − 2aₙ₋₁. Cauchy's estimate on |s| = 1/4 gives |aₙrⁿ| < 2^(19 − 5n), so
    the terms from n = 15 on contribute less than 2⁻⁵⁹·|r|. The increment is below 0.53·erfc c.
    """
    index = np.rint(64 * y)
    r = y - index / 64
    linear, quadratic = -index / 32 * r, -2 * r * r
    previous, term, total = np.zeros_like(r), np.ones_like(r), np.zeros_like(r)
    for n in range(1, 15):
        previous, term = term, (linear * term + quadratic * previous) / n
        total = total + term / (n + 1)
    return index, _get_entries("erf′/64", index) * r * (1 + total)


def _estimate_erf(x: Array) -> tuple[Array, Array]:
    """Beyond 6, erf changes by less than 2⁻⁵⁵."""
    index, increment = _estimate_erf_increment(np.minimum(np.abs(x), 6.0))
    value = _get_entries("erf/64", index) + increment
    return np.sign(x) * value, np.where(x == 0, 0.0, ERROR * value + TINY)


@ignore_float_errors
def erf(x: Interval) -> Interval:
    y = _enclose_increasing(x, _estimate_erf)
    return y & Interval(np.where(x.lo >= 0, 0.0, -1.0), np.where(x.hi <= 0, 0.0, 1.0))


def _enclose_erfc_at(x: Array) -> Interval:
    """Beyond 26, 0 ≤ erfc x ≤ erfc 26; and erfc(−x) = 2 − erfc x."""
    index, increment = _estimate_erf_increment(np.minimum(np.abs(x), 26.0))
    value = _get_entries("erfc/64", index) - increment
    y = Interval(np.where(np.abs(x) > 26, 0.0, value * (1 - ERROR)), value * (1 + ERROR))
    return y.where(x >= 0, enclose_constant(2) - y)


@ignore_float_errors
def normal_cdf(x: Interval) -> Interval:
    """Φ(x) = erfc(−x/√2)/2, with a small relative error down to x = −36."""
    u = -x * enclose_constant(1 / sp.sqrt(2))
    return Interval(_enclose_erfc_at(u.hi).lo / 2, np.minimum(_enclose_erfc_at(u.lo).hi / 2, 1.0))


def power(x: Interval, p: Fraction) -> Interval:
    """xᵖ; unless p is an integer, on the part of x that is not negative."""
    if p.denominator == 1:
        return x ** int(p)
    if p.denominator == 2:
        return x.sqrt() ** p.numerator
    return real_power(x, enclose_constant(p))


def real_power(x: Interval, p: Interval) -> Interval:
    """xᵖ for x ≥ 0 and p ≠ 0."""
    y = exp(p * log(x))
    return Interval(y.lo, np.where((x.hi <= 0) & (p.lo > 0), 0.0, y.hi))


def log_gamma(x: Interval) -> Interval:
    """log Γ(x) = log Γ(z) − log(x·(x + 1)⋯(x + 15)) with z = x + 16; the whole line unless x > 0.

    Stirling's series for log Γ(z) is enveloping: the remainder is between 0 and the next term.
    """
    z, product = x + Interval.of(16.0), x
    for shift in range(1, 16):
        product *= x + Interval.of(shift)
    inverse = z.reciprocal()
    square, series = inverse * inverse, enclose_constant(Fraction(1, 1188)) * UNIT
    for denominator in (-1680, 1260, -360, 12):
        series = enclose_constant(Fraction(1, denominator)) + square * series
    leading = (z - Interval.of(0.5)) * log(z) - z + enclose_constant(sp.log(2 * sp.pi) / 2)
    return (leading + inverse * series - log(product)).where(x.lo > 0, REALS)


_VECTORIZED: dict[type, Callable[[Interval], Interval]] = {
    sp.exp: exp, sp.log: log, sp.sin: sin, sp.cos: cos, sp.tan: tan, sp.atan: atan, sp.sinh: sinh,
    sp.cosh: cosh, sp.tanh: tanh, sp.erf: erf, Phi: normal_cdf, sp.Abs: abs, sp.sign: Interval.sign,
}  # fmt: skip


def enclose_function(spec: FunctionSpec, x: Interval) -> Interval:
    """Enclose a function of one argument; with Arb, one interval at a time, unless vectorized."""
    if spec.head in _VECTORIZED:
        return _VECTORIZED[spec.head](x)
    is_monotone = spec.monotonicity in ((1, 1), (-1, -1))

    def enclose_interval(lo: float, hi: float) -> tuple[float, float]:
        hull = arb(lo).union(arb(hi))
        arguments = (arb(lo), arb(hi)) if is_monotone else (hull,)
        balls = [spec.ball(a) for a in arguments] if hull.is_finite() else [arb.nan()]
        return min(map(round_down_to_float, balls)), max(map(round_up_to_float, balls))

    with use_precision(64):
        result = Interval(*np.vectorize(enclose_interval, otypes="dd")(x.lo, x.hi))
    if spec.range.lo.is_finite:
        result = result.max(Interval.of(enclose_constant(spec.range.lo).lo))
    if spec.range.hi.is_finite:
        result = result.min(Interval.of(enclose_constant(spec.range.hi).hi))
    return result
