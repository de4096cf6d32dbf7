"""Enclosures of functions with sums up to the endpoints of the domain: signs and tail mass."""

import math
import operator
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from functools import reduce
from itertools import islice, product

import numpy as np
import sympy as sp

from symbounds.certify.density.function import DataScope, StateFunction
from symbounds.chain.statements import Operand
from symbounds.errors import NotProved
from symbounds.expressions.calculus import differentiate, to_rational
from symbounds.expressions.conditionals import normalize_conditionals
from symbounds.expressions.domain import REAL_LINE, Domain
from symbounds.expressions.functions import Sign
from symbounds.interval import elementary
from symbounds.interval.arrays import Array, Interval, enclose_constant, ignore_float_errors
from symbounds.interval.axis import AxisPiece, get_outer_bounds, partition_domain
from symbounds.interval.boxes import Boxes, Cells, Tail
from symbounds.interval.growth import ScaledEnclosure, TailOrder
from symbounds.interval.sign import find_sign_violation
from symbounds.interval.taylor import sum_intervals

MAX_MAJORANTS = 100


@dataclass(frozen=True)
class _SumBoxes(Boxes):
    """Boxes with the state on the first axis, the data on the second, and enclosed sums."""

    totals: Mapping[sp.Symbol, ScaledEnclosure] = field(default_factory=dict)

    def _enclose(self, expr: sp.Expr) -> ScaledEnclosure:
        return self.totals[expr] if expr in self.totals else super()._enclose(expr)

    def _refine_near_anchor(self, expr: sp.Expr, result: ScaledEnclosure) -> ScaledEnclosure:
        has_sum = not expr.free_symbols.isdisjoint(self.totals)
        return result if has_sum else super()._refine_near_anchor(expr, result)

    def is_lipschitz(self, expr: sp.Expr) -> bool:
        """Return whether `expr` is locally Lipschitz in the state and in the sums."""
        variables = expr.free_symbols & {*self.tails, *self.totals}
        return all(np.all(self._is_lipschitz(expr, v, self)) for v in variables)


class PieceEnclosures:
    """Enclosures of the expressions of `scope` while the state is in `piece`."""

    def __init__(self, scope: DataScope, piece: AxisPiece) -> None:
        self.scope, self.piece = scope, piece
        self.totals: dict[sp.Symbol, ScaledEnclosure] = {}
        for symbol, operand in scope.sums.items():
            self.totals[symbol] = self.enclose_sum(operand)

    def make_boxes(self, operand: Operand) -> _SumBoxes:
        state, data = self.scope.state, self.scope.flatten_data(operand)
        rows = np.arange(len(self.piece) if isinstance(self.piece, Cells) else 1)[:, None]
        columns = np.arange(math.prod(operand.shape))[None, :]
        sides = {state: self.piece} | {symbol: Cells(value) for symbol, value in data.items()}
        index = {state: rows} | dict.fromkeys(data, columns)
        return _SumBoxes(sides, index, sharpen=False, totals=self.totals)

    @ignore_float_errors
    def enclose_terms(self, operand: Operand) -> ScaledEnclosure:
        return self.make_boxes(operand)(operand.value)

    def enclose_sum(self, operand: Operand) -> ScaledEnclosure:
        terms, count = self.enclose_terms(operand), math.prod(operand.shape)
        sums = ((m, sum_intervals(form, count)[..., None]) for m, form in terms.forms.items())
        return ScaledEnclosure(terms.unit, sums)


def has_sign(sign: Sign, operand: Operand, scope: DataScope, domain: Domain) -> bool:
    """Return whether every element of `operand`, which must be defined, has `sign` on `domain`."""
    scope = scope.restrict_to(operand.value)
    domains = {scope.state: domain} | dict.fromkeys(scope.sums, REAL_LINE)
    for symbol, value in scope.data.items():
        lo, hi = float(np.min(value.lo)), float(np.max(value.hi))
        is_bounded = math.isfinite(lo) and math.isfinite(hi)
        if is_bounded and lo == hi:
            domains[symbol] = Domain.from_atoms([to_rational(lo)])
        else:
            closed = is_bounded and Domain(to_rational(lo), to_rational(hi), (True, True))
            domains[symbol] = closed or REAL_LINE
    if find_sign_violation(sign, operand.value, domains) is None:
        return True
    for piece in partition_domain(domain, _make_covering_edges(domain)):
        terms = PieceEnclosures(scope, piece).enclose_terms(operand)
        is_nonzero = terms.nonzero | (sign == "nonnegative")
        if not np.all(is_nonzero & ((terms.range.lo >= 0) | (sign == "nonzero"))):
            return False
    return True


def _make_covering_edges(domain: Domain) -> Array:
    lo, hi = get_outer_bounds(domain)
    offsets = np.geomspace(1e-8, 1e8, 200)
    if math.isfinite(lo) and math.isfinite(hi):
        edges = lo + (hi - lo) / (1 + offsets)
    else:
        origin = lo if math.isfinite(lo) else hi if math.isfinite(hi) else 0.0
        edges = origin + max(1.0, abs(origin)) * np.concatenate([-offsets, offsets])
    endpoints = [e for e, is_closed in zip((lo, hi), domain.closed, strict=True) if is_closed]
    return np.union1d(edges[(lo < edges) & (edges < hi)], endpoints)


@ignore_float_errors
def bound_log_tail_mass(log_density: StateFunction, tail: Tail) -> float:
    """Return an upper bound on log ∫ exp(log_density) over `tail`, which may be ∞."""
    expression = normalize_conditionals(log_density.expression)
    function = StateFunction(expression, log_density.scope.restrict_to(expression))
    bounds = [math.inf]
    for list_majorants in (_list_score_majorants, _list_value_majorants):
        with suppress(NotProved):
            for log_factor, order in list_majorants(
                function, PieceEnclosures(function.scope, tail)
            ):
                bounds.append(_integrate_majorant(log_factor, order, tail))
    return min(bounds)


def _integrate_majorant(log_factor: float, order: TailOrder, tail: Tail) -> float:
    """Bound the log of ∫ exp(log_factor)·Eᵏ·tᵃ dx = exp(log_factor)·z·∫₁^∞ tᵉ·exp(−c(t − 1)) dt.

    Here z = |offset| and c = −k·z; e = a in an infinite tail, and a − 2 in a finite one.
    For c ≥ 0, t − 1 ≥ log t bounds the last integral by 1/(c − e − 1) if that is positive.
    """
    c = -order.k * Fraction(abs(tail.edge)) if tail.is_infinite else Fraction(0)
    denominator = c - order.a + (-1 if tail.is_infinite else 1)
    if order.k > 0 or denominator <= 0 or not log_factor < math.inf:
        return math.inf
    scale = abs(enclose_constant(tail.offset)) / enclose_constant(denominator)
    return float((Interval.of(-np.inf, log_factor) + elementary.log(scale)).hi)


def _list_score_majorants(
    function: StateFunction, enclosures: PieceEnclosures
) -> Iterator[tuple[float, TailOrder]]:
    """If t·dℓ/dt ≤ a, then exp ℓ ≤ exp ℓ(edge)·tᵃ. Here t·dℓ/dt = ±offset·t^(±1)·ℓ′(x)."""
    state, tail = function.scope.state, enclosures.piece
    assert isinstance(tail, Tail)
    slopes = {state: sp.S.One}
    for symbol, operand in (*function.scope.sums.items(), (None, Operand(function.expression, ()))):
        if not enclosures.make_boxes(operand).is_lipschitz(operand.value):
            return
        slope = sp.Add(*(differentiate(operand.value, v) * dv for v, dv in slopes.items()))
        slopes[symbol] = sp.Dummy(real=True)
        enclosures.totals[slopes[symbol]] = enclosures.enclose_sum(Operand(slope, operand.shape))
    score = enclosures.totals[slopes[None]]
    ratio = score.enclose_ratio(score.unit.with_power(0, TailOrder(a=Fraction(-tail.direction))))
    exponent = float(np.max((ratio * enclose_constant(tail.direction * tail.offset)).hi))
    if math.isfinite(exponent):
        at_edge = function.enclose_points(np.array([tail.edge])).hi[0]
        yield float(at_edge), TailOrder(a=Fraction(exponent))


def _list_value_majorants(
    function: StateFunction, enclosures: PieceEnclosures
) -> Iterator[tuple[float, TailOrder]]:
    """Write ℓ as a sum of terms, and multiply a bound C·Eᵏ·tᵃ on the exponential of each."""
    operands, remainder = [], sp.S.Zero
    for term in sp.Add.make_args(function.expression):
        coefficient, factor = term.as_independent(*term.free_symbols, as_Add=False)
        if operand := function.scope.sums.get(factor):
            operands.append(Operand(coefficient * operand.value, operand.shape))
        else:
            remainder += term
    choices = [_list_product_majorants(enclosures, o) for o in (*operands, Operand(remainder, ()))]
    for choice in islice(product(*choices), MAX_MAJORANTS):
        logs, orders = zip(*choice, strict=True)
        yield float(np.max(reduce(operator.add, logs).hi)), reduce(TailOrder.multiply, orders)


def _list_product_majorants(
    enclosures: PieceEnclosures, operand: Operand
) -> list[tuple[Interval, TailOrder]]:
    """Return (log C, order) with Π exp(element) ≤ C·order. A factor may have a constant bound."""
    factors = enclosures.enclose_terms(
        Operand(sp.exp(operand.value, evaluate=False), operand.shape)
    )
    count, majorants = math.prod(operand.shape), []
    for monomial, form in factors.forms.items():
        has_order = np.broadcast_to(form.hi < np.inf, (1, count))
        log_factor = sum_intervals(elementary.log(form.where(has_order, factors.range)), count)
        if np.all(log_factor.hi < np.inf):
            majorants.append((log_factor, monomial.powers[0].raise_to(int(has_order.sum()))))
    return majorants
