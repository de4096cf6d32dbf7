"""Arrays of intervals with outward rounding.

The contract of every operation: the result contains the exact value for each real input in the
operands at which the operation is defined. Only + − × ÷ √ of IEEE 754 doubles are relied on.
An infinite endpoint means "unbounded"; a lower one is never +∞ and an upper one never −∞.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symbounds.interval.ball import enclose_to_digits, round_down_to_float, round_up_to_float

Array = NDArray[Any]
ULP = 2.0**-52  # multiplying a normal double by 1 ± ULP moves it by at least one ulp
TINY = 2.0**-1000  # exceeds every error from underflow
HUGE = float(np.finfo(float).max)

ignore_float_errors = np.errstate(all="ignore")  # overflow and 0·∞ are expected, and handled

# Once it has freed a large block (of at most 32 MiB), glibc reuses memory for temporary arrays
# instead of mapping and unmapping each one. The block is never written, so it costs no memory.
np.empty(30 << 20, np.uint8)


def copy_immutable(array: Array) -> Array:
    """Return a copy that cannot be made writable, for a cache that the search shares."""
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def round_down(x: Array) -> Array:
    """Return a lower bound on every real that rounds to x without underflow."""
    lower: Array = np.minimum(np.minimum(x * (1 - ULP), x * (1 + ULP)), HUGE)
    return lower


def round_up(x: Array) -> Array:
    """Return an upper bound on every real that rounds to x without underflow."""
    upper: Array = np.maximum(np.maximum(x * (1 - ULP), x * (1 + ULP)), -HUGE)
    return upper


@ignore_float_errors
def multiply_up(a: Array | float, b: Array | float) -> Array:
    """Return an upper bound on a·b for a, b ≥ 0, with 0·∞ = 0."""
    product: Array = np.where((a == 0) | (b == 0), 0.0, np.multiply(a, b) * (1 + ULP) + TINY)
    return product


@ignore_float_errors
def multiply_down(a: Array | float, b: Array | float) -> Array:
    """Return a lower bound on a·b for a, b ≥ 0, with 0·∞ = 0."""
    product: Array = np.minimum(np.fmax(np.multiply(a, b) * (1 - ULP) - TINY, 0.0), HUGE)
    return product


@ignore_float_errors
def round_sum_up(total: Array, term_count: int) -> Array:
    """Return an upper bound on a sum of `term_count` products ≥ 0, added in any order.

    NaN, which comes from 0·∞, is read as ∞.
    """
    padded: Array = total * (1 + (term_count + 4) * ULP) + TINY
    return np.where(np.isnan(total), np.inf, padded)


@ignore_float_errors
def round_sum_down(total: Array, term_count: int) -> Array:
    """Return a lower bound on a sum of `term_count` products ≥ 0, added in any order."""
    return np.asarray(np.fmax(np.minimum(total, HUGE) * (1 - (term_count + 4) * ULP) - TINY, 0.0))


@dataclass(frozen=True, slots=True)
class Interval:
    """The intervals [lo, hi], elementwise. Operations broadcast as NumPy's do."""

    lo: Array
    hi: Array

    @staticmethod
    def of(lo: Array | float, hi: Array | float | None = None) -> Interval:
        """Convert the endpoints. Numbers become NumPy scalars, which are immutable."""
        return Interval(np.asarray(lo, float)[()], np.asarray(lo if hi is None else hi, float)[()])

    def copy_immutable(self) -> Interval:
        return Interval(copy_immutable(self.lo), copy_immutable(self.hi))

    def __getitem__(self, index: Any) -> Interval:
        return Interval(self.lo[index], self.hi[index])

    def __neg__(self) -> Interval:
        return Interval(-self.hi, -self.lo)

    @ignore_float_errors
    def __add__(self, other: Interval) -> Interval:
        # A subnormal sum is exact, so no underflow term is needed.
        return Interval(round_down(self.lo + other.lo), round_up(self.hi + other.hi))

    @ignore_float_errors
    def __sub__(self, other: Interval) -> Interval:
        return Interval(round_down(self.lo - other.hi), round_up(self.hi - other.lo))

    @ignore_float_errors
    def __mul__(self, other: Interval) -> Interval:
        """The extreme products are at corners; with a factor ≥ 0, only two corners are needed.

        NaN comes from 0·∞. It is skipped, since the product there is 0.
        """
        a, b = self, other
        if _is_nonnegative(a):
            if _is_nonnegative(b):
                return Interval(multiply_down(a.lo, b.lo), multiply_up(a.hi, b.hi))
            a, b = b, a
        elif not _is_nonnegative(b):
            p, q, r, s = a.lo * b.lo, a.lo * b.hi, a.hi * b.lo, a.hi * b.hi
            a_negative, a_positive, b_negative, b_positive = a.lo < 0, a.hi > 0, b.lo < 0, b.hi > 0
            return _round_products(
                np.fmin(np.fmin(p, q), np.fmin(r, s)),
                np.fmax(np.fmax(p, q), np.fmax(r, s)),
                a_negative & b_positive | a_positive & b_negative,
                a_negative & b_negative | a_positive & b_positive,
            )
        is_nonzero = b.hi > 0
        return _round_products(
            np.fmin(a.lo * b.lo, a.lo * b.hi),
            np.fmax(a.hi * b.lo, a.hi * b.hi),
            (a.lo < 0) & is_nonzero,
            (a.hi > 0) & is_nonzero,
        )

    @ignore_float_errors
    def reciprocal(self) -> Interval:
        is_positive = self.lo.min(initial=1.0) > 0
        absolute = self if is_positive else abs(self)
        lower, upper = multiply_down(1 / absolute.hi, 1.0), (1 / absolute.lo) * (1 + ULP) + TINY
        if is_positive:
            return Interval(lower, upper)
        positive = (self.lo >= 0) & (self.hi > 0)
        negative = (self.hi <= 0) & (self.lo < 0)
        return Interval(
            np.where(positive, lower, np.where(negative, -upper, -np.inf)),
            np.where(negative, -lower, np.where(positive, upper, np.inf)),
        )

    def __truediv__(self, other: Interval) -> Interval:
        return self * other.reciprocal()

    def __abs__(self) -> Interval:
        return Interval(np.abs(np.maximum(np.maximum(self.lo, -self.hi), 0.0)), self.magnitude)

    @property
    def magnitude(self) -> Array:
        """The largest absolute value."""
        return np.asarray(np.maximum(-self.lo, self.hi))

    @property
    def nonzero(self) -> Array:
        return np.asarray((self.lo > 0) | (self.hi < 0))

    @ignore_float_errors
    def sqrt(self) -> Interval:
        lo, hi = np.sqrt(np.maximum(self.lo, 0.0)), np.sqrt(np.maximum(self.hi, 0.0))
        return Interval(lo * (1 - ULP), hi * (1 + ULP))

    def __pow__(self, n: int) -> Interval:
        if n < 0:
            return (self**-n).reciprocal()
        if n <= 1:
            return self if n else ONE
        if n % 2 == 0 or _is_nonnegative(self):  # binary exponentiation
            result = base = abs(self)
            for bit in f"{n:b}"[1:]:
                result = result * result * base if bit == "1" else result * result
            return result
        lo, hi = (Interval.of(np.abs(endpoint)) ** n for endpoint in (self.lo, self.hi))
        return Interval(np.where(self.lo < 0, -lo.hi, lo.lo), np.where(self.hi < 0, -hi.lo, hi.hi))

    def sign(self) -> Interval:
        return Interval(np.sign(self.lo), np.sign(self.hi))

    def max(self, other: Interval) -> Interval:
        return Interval(np.maximum(self.lo, other.lo), np.maximum(self.hi, other.hi))

    def min(self, other: Interval) -> Interval:
        return Interval(np.minimum(self.lo, other.lo), np.minimum(self.hi, other.hi))

    def __or__(self, other: Interval) -> Interval:
        """Return the convex hull."""
        return Interval(np.minimum(self.lo, other.lo), np.maximum(self.hi, other.hi))

    def __and__(self, other: Interval) -> Interval:
        """Intersect two enclosures of the same values."""
        return Interval(np.maximum(self.lo, other.lo), np.minimum(self.hi, other.hi))

    def where(self, condition: Array, other: Interval) -> Interval:
        """Return this interval where `condition` holds, and `other` elsewhere."""
        return Interval(
            np.where(condition, self.lo, other.lo), np.where(condition, self.hi, other.hi)
        )


def _is_nonnegative(x: Interval) -> bool:
    return bool((x.lo.min() if x.lo.ndim else x.lo) >= 0)


def _round_products(lo: Array, hi: Array, has_negative: Array, has_positive: Array) -> Interval:
    """Round the least and greatest products outward, but not past 0 if none has that sign."""
    lo, hi = round_down(lo) - TINY, round_up(hi) + TINY
    return Interval(
        np.where(has_negative, lo, np.fmax(lo, 0.0)), np.where(has_positive, hi, np.fmin(hi, 0.0))
    )


ZERO, ONE = Interval.of(0.0), Interval.of(1.0)
UNIT, AT_LEAST_ONE = Interval.of(0.0, 1.0), Interval.of(1.0, np.inf)
POSITIVE, REALS = Interval.of(0.0, np.inf), Interval.of(-np.inf, np.inf)


def intersect_enclosures(enclosures: list[Interval]) -> Interval:
    return reduce(Interval.__and__, enclosures) if enclosures else REALS


@lru_cache(maxsize=4096)
def enclose_constant(number: sp.Expr | Fraction | int) -> Interval:
    """Enclose an exact number between doubles; raise NotProved if it is not finite and real."""
    value = enclose_to_digits(sp.sympify(number, strict=True))
    return Interval.of(round_down_to_float(value), round_up_to_float(value))
