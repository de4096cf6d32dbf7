"""Taylor forms on interval arrays: jets in one variable, and affine forms on boxes.

A jet encloses a function with its first two derivatives. The function must be defined on the whole
of each cell. A jump makes both derivative enclosures unbounded, and a kink makes the second
unbounded. Hence each difference quotient of the function lies in `first`, and each one of its
derivative lies in `second`.
"""

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import sympy as sp
from flint import arb
from sympy.utilities.iterables import sift

from symbounds.errors import NotProved
from symbounds.expressions.calculus import differentiate, memoize, to_fraction
from symbounds.expressions.conditionals import Select
from symbounds.expressions.continuity import list_unproved_jumps
from symbounds.expressions.functions import FunctionSpec
from symbounds.expressions.instructions import Instruction, lower_expression, run_instructions
from symbounds.interval import elementary
from symbounds.interval.arrays import (
    ONE,
    REALS,
    TINY,
    ULP,
    ZERO,
    Array,
    Interval,
    enclose_constant,
    ignore_float_errors,
)
from symbounds.interval.ball import round_down_to_float, round_up_to_float
from symbounds.messages import truncate_for_message

_LARGE = 1e290  # a sum of such terms does not overflow
_ARGUMENT = sp.Dummy("u", real=True)


def _add(*terms: Interval) -> Interval:
    return reduce(operator.add, [term for term in terms if term is not ZERO] or [ZERO])


def _multiply(a: Interval, b: Interval) -> Interval:
    if a is ZERO or b is ZERO:
        return ZERO
    return b if a is ONE else a if b is ONE else a * b


@dataclass(frozen=True, slots=True)
class Jet:
    """Enclosures of g, g′ and g″, which broadcast. `Jet(value)` is a constant."""

    value: Interval
    first: Interval = ZERO
    second: Interval = ZERO

    @staticmethod
    def from_variable(cells: Interval) -> Jet:
        return Jet(cells, ONE)

    @property
    def parts(self) -> tuple[Interval, Interval, Interval]:
        return self.value, self.first, self.second

    @property
    def is_constant(self) -> bool:
        return self.first is ZERO and self.second is ZERO

    def __getitem__(self, index: Any) -> Jet:
        """Index each part that is not a scalar."""
        return Jet(*(part[index] if np.ndim(part.lo) else part for part in self.parts))

    def __neg__(self) -> Jet:
        return Jet(*(part if part is ZERO else -part for part in self.parts))

    def __add__(self, other: Jet) -> Jet:
        return Jet(*map(_add, self.parts, other.parts, strict=True))

    def __mul__(self, other: Jet) -> Jet:
        (u, du, ddu), (v, dv, ddv) = self.parts, other.parts
        cross = _multiply(du, dv)
        return Jet(
            u * v,
            _add(_multiply(du, v), _multiply(u, dv)),
            _add(_multiply(ddu, v), cross, cross, _multiply(u, ddv)),
        )

    def compose(self, value: Interval, first: Interval, second: Interval) -> Jet:
        """Apply the chain rule, given f, f′ and f″ on `self.value`."""
        curvature = _add(_multiply(second, self.first**2), _multiply(first, self.second))
        return Jet(value, _multiply(first, self.first), curvature)

    def exp(self) -> Jet:
        value = elementary.exp(self.value)
        if self.is_constant:
            return Jet(value)
        return Jet(value, value * self.first, value * _add(self.first**2, self.second))

    def log(self) -> Jet:
        if self.is_constant:
            return Jet(elementary.log(self.value))
        inverse = self.value.reciprocal()
        return self.compose(elementary.log(self.value), inverse, -(inverse**2))

    def __pow__(self, p: Fraction) -> Jet:
        if self.is_constant:
            return Jet(elementary.power(self.value, p))
        value, first, second = (elementary.power(self.value, p - k) for k in range(3))
        return self.compose(
            value, enclose_constant(p) * first, enclose_constant(p * (p - 1)) * second
        )


@ignore_float_errors
def sum_intervals(terms: Interval, count: int) -> Interval:
    """Sum over the last axis, broadcast to length `count`. The error is below count·ULP·Σ|term|."""
    shape = (*np.broadcast_shapes(np.shape(terms.lo), np.shape(terms.hi))[:-1], count)
    endpoints = np.minimum(terms.lo, _LARGE), np.maximum(terms.hi, -_LARGE)
    lo, hi = (np.broadcast_to(a, shape) for a in endpoints)
    factor = (count + 4) * ULP
    return Interval(
        np.fmax(lo.sum(axis=-1) - factor * np.abs(lo).sum(axis=-1), -np.inf),
        np.fmin(hi.sum(axis=-1) + factor * np.abs(hi).sum(axis=-1), np.inf),
    )


def sum_jets(terms: Jet, count: int) -> Jet:
    """Sum over the last axis, broadcast to length `count`."""
    return Jet(*(part if part is ZERO else sum_intervals(part, count) for part in terms.parts))


@ignore_float_errors
def bound_chord_error(jet: Jet, widths: Array) -> Array:
    """Return c with |g − chord| ≤ c·s(1 − s) at the fraction s of a cell of at most that width.

    It is the smaller of width²·sup|g″|/2 and width·(sup g′ − inf g′).
    """
    by_curvature = widths * (widths * jet.second.magnitude) / 2
    by_slope = widths * (jet.first.hi - jet.first.lo)
    return np.asarray(np.fmin(np.fmin(by_curvature, by_slope), np.inf) * (1 + 8 * ULP) + TINY)


@ignore_float_errors
def enclose_chords(expr: sp.Expr, x: sp.Symbol, edges: Array) -> Interval:
    """Return the endpoint values of a line below and a line above `expr` on each cell.

    Row 0 is for the left edges and row 1 for the right edges.
    """
    cells = Interval(edges[:-1], edges[1:])
    jet = enclose_jet(expr, {x: Jet.from_variable(cells)})
    error = bound_chord_error(jet, (cells - cells).hi) / 4
    endpoints = Interval.of(np.stack([cells.lo, cells.hi]))
    return enclose_value(expr, {x: endpoints}) + Interval(-error, error)


def compute_midpoint(interval: Interval) -> Array:
    """Return a double in each bounded interval, near its middle."""
    return np.asarray(np.clip(interval.lo / 2 + interval.hi / 2, interval.lo, interval.hi))


@dataclass(frozen=True, slots=True)
class AffineForm:
    """A quantity within `radius` of centre + tilt·t for each t in [−1, 1], elementwise."""

    centre: Array
    tilt: Array
    radius: Array

    @staticmethod
    def from_range(values: Interval) -> AffineForm:
        centre = (values.lo + values.hi) * 0.5
        radius = np.maximum(values.hi - centre, centre - values.lo) * (1 + ULP)
        return AffineForm(centre, np.zeros(()), radius)

    def select_narrower(self, other: AffineForm, is_valid: Array | bool = True) -> AffineForm:
        """Return `other` where it is valid and has the smaller radius, and this form elsewhere."""
        mask = is_valid & (other.radius < self.radius)
        if mask.all():
            return other
        return AffineForm(
            np.where(mask, other.centre, self.centre),
            np.where(mask, other.tilt, self.tilt),
            np.where(mask, other.radius, self.radius),
        )


@ignore_float_errors
def make_mean_value_form(
    value: Interval, terms: Iterable[tuple[Interval, AffineForm, Array]]
) -> AffineForm:
    """Enclose E g(v), where v is a random point of a box that depends on t, and g(c) ∈ `value`.

    `terms` has, for each coordinate, the range G of ∂g on the box, a form of E(v − c) with centre
    0, and a bound on E|v − c|. By the mean value theorem the coordinate adds
    mid G·E(v − c) ± rad G·E|v − c|. The radius is ∞ or NaN if an enclosure is unbounded.
    """
    form, tilt, radius = AffineForm.from_range(value), np.zeros(()), np.zeros(())
    for derivative, offset, deviation in terms:
        slope = AffineForm.from_range(derivative)
        tilt = tilt + slope.centre * offset.tilt if np.any(offset.tilt) else tilt
        offset_error = offset.radius + 8 * ULP * np.abs(offset.tilt)  # and the rounding of `tilt`
        radius = radius + (np.abs(slope.centre) * offset_error + slope.radius * deviation)
    return AffineForm(form.centre, tilt, (radius + TINY + form.radius) * (1 + 32 * ULP))


@ignore_float_errors
def enclose_jet(expr: sp.Expr, values: Mapping[sp.Symbol, Jet]) -> Jet:
    """Enclose `expr` and its derivatives, given those of its symbols."""
    expr, log_sums = _extract_log_sums(expr)
    values = {**values, **{symbol: _enclose_log_sum(u, values) for u, symbol in log_sums}}
    instructions = lower_expression(expr, frozenset(values))
    jet: Jet = run_instructions(instructions, partial(_apply_instruction, values))
    return jet


def enclose_value(expr: sp.Expr, values: Mapping[sp.Symbol, Interval]) -> Interval:
    return enclose_jet(expr, {symbol: Jet(value) for symbol, value in values.items()}).value


@memoize
def _extract_log_sums(expr: sp.Expr) -> tuple[sp.Expr, tuple[tuple[sp.Expr, sp.Symbol], ...]]:
    """Replace log u by a symbol wherever u is a sum of multiples of exponentials."""
    symbols = {
        node: sp.Dummy(real=True)
        for node in sorted(expr.atoms(sp.log), key=sp.default_sort_key)
        if any(_split_exponential(term)[1] != 0 for term in sp.Add.make_args(node.args[0]))
    }
    replaced = expr.xreplace(symbols)
    return replaced, tuple((node.args[0], s) for node, s in symbols.items() if replaced.has(s))


@memoize
def _split_exponential(term: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """Return (c, h) with term = c·exp(h)."""
    exponentials, others = sift(
        sp.Mul.make_args(term), lambda f: isinstance(f, sp.exp), binary=True
    )
    return sp.Mul(*others), sp.Add(*(factor.args[0] for factor in exponentials))


def _enclose_log_sum(argument: sp.Expr, values: Mapping[sp.Symbol, Jet]) -> Jet:
    """log Σ c·exp(h) = m + log Σ c·exp(h − m) for any m. The largest h avoids underflow."""
    terms = [
        (enclose_jet(c, values), enclose_jet(h, values))
        for c, h in map(_split_exponential, sp.Add.make_args(argument))
    ]
    largest = reduce(Interval.max, (h.value for _, h in terms))

    def enclose_shifted(offset: Array) -> Jet:
        shift = Jet(Interval.of(np.where(np.isfinite(offset), offset, 0.0)))
        return shift + reduce(operator.add, (c * (h + -shift).exp() for c, h in terms)).log()

    result = enclose_shifted(largest.hi)
    if np.all(largest.hi - largest.lo < 100):
        return result
    return Jet(*map(operator.and_, result.parts, enclose_shifted(largest.lo).parts, strict=True))


def _apply_instruction(
    values: Mapping[sp.Symbol, Jet], instruction: Instruction, operands: list[Jet]
) -> Jet:
    node, spec = instruction.node, instruction.spec
    if not operands:
        return values[node] if node in values else Jet(enclose_constant(node))
    u = operands[0]
    match node:
        case sp.Mul() if node.args[0] == -1:
            return -reduce(operator.mul, operands[1:])
        case sp.Add() | sp.Mul():
            operands.sort(key=lambda operand: np.size(operand.value.lo))
            return reduce(operator.add if node.is_Add else operator.mul, operands)
        case sp.Pow() if node.exp.is_Rational:
            return u ** to_fraction(node.exp)
        case sp.Pow():
            return (operands[1] * u.log()).exp()
        case sp.exp():
            return u.exp()
        case sp.log():
            return u.log()
        case sp.Abs():
            return _enclose_maximum(u, -u, abs(u.value))
        case sp.Max():
            return reduce(_enclose_maximum, operands)
        case sp.Min():
            return -reduce(_enclose_maximum, map(operator.neg, operands))
        case Select():
            moving = [v for v in node.free_symbols if not values[v].is_constant]
            is_continuous = len(moving) == 1 and not list_unproved_jumps(node, moving[0])
            return _enclose_selection(u, operands[1], operands[2], is_continuous)
        case sp.sign():
            derivative = ZERO if u.is_constant else ZERO.where(u.value.nonzero, REALS)
            return Jet(u.value.sign(), derivative, derivative)
    if spec is None or len(operands) != 1 or not (spec.derivative or u.is_constant):
        raise NotProved(f"there is no rule to enclose {truncate_for_message(node)}")
    value = elementary.enclose_function(spec, u.value)
    return Jet(value) if u.is_constant else u.compose(value, *_enclose_derivatives(spec, u.value))


def _enclose_maximum(a: Jet, b: Jet, value: Interval | None = None) -> Jet:
    value = value or a.value.max(b.value)
    if a.is_constant and b.is_constant:
        return Jet(value)
    is_a, is_b = a.value.lo >= b.value.hi, b.value.lo >= a.value.hi
    return Jet(
        value,
        a.first.where(is_a, b.first.where(is_b, a.first | b.first)),
        a.second.where(is_a, b.second.where(is_b, REALS)),
    )


def _enclose_selection(gap: Jet, above: Jet, below: Jet, is_continuous: bool) -> Jet:
    """Enclose `above` where gap > 0, and `below` elsewhere."""
    is_above, is_below = gap.value.lo > 0, gap.value.hi <= 0
    undecided = (
        above.value | below.value,
        above.first | below.first if is_continuous else REALS,
        REALS,
    )
    triples = zip(above.parts, below.parts, undecided, strict=True)
    parts = [a.where(is_above, b.where(is_below, other)) for a, b, other in triples]
    return (
        Jet(parts[0])
        if gap.is_constant and above.is_constant and below.is_constant
        else Jet(*parts)
    )


def _enclose_derivatives(spec: FunctionSpec, u: Interval) -> tuple[Interval, Interval]:
    if spec.head is sp.loggamma:  # ψ increases, and 1/u + 1/(2u²) < ψ′(u) < 1/u + 1/u²
        lo = np.vectorize(lambda t: round_down_to_float(arb(t).digamma()), otypes="d")(u.lo)
        hi = np.vectorize(lambda t: round_up_to_float(arb(t).digamma()), otypes="d")(u.hi)
        inverse = u.reciprocal()
        digamma = Interval(lo, hi).where(u.lo > 0, REALS)
        return digamma, inverse + inverse**2 * Interval.of(0.5, 1.0)
    first, second = _differentiate_twice(spec.head)
    return enclose_value(first, {_ARGUMENT: u}), enclose_value(second, {_ARGUMENT: u})


@cache
def _differentiate_twice(head: type) -> tuple[sp.Expr, sp.Expr]:
    first = differentiate(head(_ARGUMENT), _ARGUMENT)
    return first, differentiate(first, _ARGUMENT)
