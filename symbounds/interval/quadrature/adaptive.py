"""Adaptive integration over a product of intervals.

Each interval is split into pieces t = a ± s, so that every singularity lies at s = 0 or s = ∞.
A box that reaches such an endpoint is bounded by a majorant; any other by a Gauss rule or by the
integrand's range. The boxes cover the region, so a finite result proves absolute convergence.
"""

import heapq
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import count, product

import sympy as sp
from flint import arb, ctx

from symbounds.errors import NotProved
from symbounds.expressions.conditionals import normalize_conditionals
from symbounds.interval.ball import Values, decide_condition, enclose_to_digits, evaluate_ball
from symbounds.interval.precision import GUARD_BITS, convert_digits_to_bits, use_precision
from symbounds.interval.quadrature.gauss import Box, apply_rule, choose_rule_size, enclose_on_box
from symbounds.interval.quadrature.kinks import is_below_resolution, list_gaps, split_at_kink
from symbounds.interval.quadrature.majorants import Majorant, build_majorant
from symbounds.interval.quadrature.pieces import INFINITY, list_pieces
from symbounds.interval.quadrature.roots import list_radicands, list_singular_bases
from symbounds.interval.quadrature.shears import align_singular_line, decouple_kinks
from symbounds.interval.quadrature.tails import HalfLine

type Limits = Mapping[sp.Symbol, tuple[sp.Expr, sp.Expr]]

MAX_BOXES = 6000
MAX_TAIL_SPLITS = 17  # a tail then starts beyond 2^(2^13)


class MayNotExist(NotProved):
    """The integrand was found not to be real, or its bound not to be integrable.

    Any other `NotProved` from quadrature means that no rule supports the integrand.
    """


@dataclass(frozen=True)
class _Cell:
    """An integrand on a box. In `tail_variables`, the box reaches ∞ or a singular 0."""

    expr: sp.Expr
    box: Box
    majorant: Majorant = ()  # of expr; needed only with `tail_variables`
    tail_variables: frozenset[sp.Symbol] = frozenset()
    split_counts: Mapping[sp.Symbol, int] = field(default_factory=dict)

    def split(self, candidates: list[sp.Symbol]) -> list[_Cell]:
        """Bisect in the candidate that was split least often; return [] if none may be split."""
        counts = {s: self.split_counts.get(s, 0) for s in candidates}
        limits = {s: MAX_TAIL_SPLITS if s in self.tail_variables else ctx.prec - 16 for s in counts}
        if not (allowed := [s for s in counts if counts[s] < limits[s]]):
            return []
        s = min(allowed, key=counts.__getitem__)
        low, high = self.box[s]
        if high == INFINITY:
            middle = low * (2 if low < 64 else low)
        elif s in self.tail_variables:
            middle = high * (high if high < 1 / 64 else arb(0.5))
        elif low > 0 and high > 4 * low:
            middle = arb(2) ** round(float((low * high).log()) / math.log(4))
        else:
            middle = ((low + high) / 2).mid()
        split_counts = {**self.split_counts, s: counts[s] + 1}
        return [
            _Cell(self.expr, {**self.box, s: (a, b)}, self.majorant, tails, split_counts)
            for a, b in ((low, middle), (middle, high))
            for tails in [self.tail_variables - (set() if a == 0 or b == INFINITY else {s})]
        ]


class _Integrator:
    """Refines cells until the enclosure of each has a radius of at most `tolerance`."""

    def __init__(self, values: Values, tolerance: arb) -> None:
        self.values, self.tolerance = values, tolerance
        self._factor_integrals: dict[object, arb] = {}
        self._unbounded_cell: _Cell | None = None  # the last one with no finite enclosure

    def _map_to_half_line(self, g: sp.Expr, s: sp.Symbol, cell: _Cell) -> tuple[HalfLine, sp.Expr]:
        low, high = cell.box[s]
        if low == 0:
            return HalfLine(s, 1 / high, self.values), g.xreplace({s: 1 / s}) / s**2
        return HalfLine(s, low, self.values), g

    def diagnose_failure(self) -> NotProved:
        """Name the obstacle that left the integral without a finite enclosure."""
        if (cell := self._unbounded_cell) is None:
            return NotProved("the integrand has no finite enclosure at a quadrature node")
        sample = {
            s: (2 * low if high == INFINITY else (low + high) / 2,) * 2
            for s, (low, high) in cell.box.items()
        }
        if not enclose_on_box(cell.expr, sample, self.values).is_finite() and (
            cell.expr.has(sp.I, sp.zoo, sp.nan)
            or any(enclose_on_box(b, sample, self.values) < 0 for b in list_radicands(cell.expr))
        ):
            return MayNotExist("the integrand is not real on part of the region")
        if not cell.tail_variables:
            return NotProved("the integrand is unbounded on a set that no rule isolates")
        for row in cell.majorant:
            for g, s in zip(row, cell.box, strict=True):
                if s in cell.tail_variables:
                    tail, integrand = self._map_to_half_line(g, s, cell)
                    bound = tail.bound_expression(integrand)
                    if abs(bound.c) > 0 and not tail.bound_integral(bound).is_finite():
                        return MayNotExist("the bound on a tail or a singularity is not integrable")
        return NotProved("no rule bounds the integrand in a tail or at a singularity")

    def _bound_factor_integral(self, g: sp.Expr, s: sp.Symbol, cell: _Cell) -> arb:
        """Return an upper bound on ∫|g| over the cell's interval in `s`."""
        low, high = cell.box[s]
        key = (g, s, s in cell.tail_variables, *(e.man_exp() for e in (low, high) if e.is_finite()))
        if key not in self._factor_integrals:
            if s not in cell.tail_variables:
                bound = (high - low) * enclose_on_box(g, {s: (low, high)}, self.values)
            else:
                tail, integrand = self._map_to_half_line(g, s, cell)
                bound = tail.bound_integral(tail.bound_expression(integrand))
            self._factor_integrals[key] = bound.abs_upper()
        return self._factor_integrals[key]

    def _enclose_coarsely(self, cell: _Cell) -> arb:
        if not cell.tail_variables:
            volume = math.prod(high - low for low, high in cell.box.values())
            return volume * enclose_on_box(cell.expr, cell.box, self.values)
        return arb(0, 1) * sum(
            math.prod(
                self._bound_factor_integral(g, s, cell) for g, s in zip(row, cell.box, strict=True)
            )
            for row in cell.majorant
        )

    def _refine_cell(self, cell: _Cell) -> arb | list[_Cell]:
        """Return the cell's integral within the tolerance, or smaller cells; [] at the limit."""
        if cell.tail_variables and self._is_regular(cell):
            return [_Cell(cell.expr, cell.box)]
        if cell.tail_variables:
            unbounded = [
                s
                for index, s in enumerate(cell.box)
                if not all(
                    self._bound_factor_integral(row[index], s, cell).is_finite()
                    for row in cell.majorant
                )
            ]
            return cell.split(unbounded or [s for s in cell.box if s in cell.tail_variables])
        if parts := split_at_kink(cell.expr, cell.box, self.values):
            return [_Cell(expr, box, split_counts=cell.split_counts) for expr, box in parts]
        sizes = {
            s: size
            for s in cell.box
            if (size := choose_rule_size(cell.expr, cell.box, s, self.values, self.tolerance))
        }
        if len(sizes) == len(cell.box):
            return apply_rule(cell.expr, cell.box, sizes, self.values)
        failed = [s for s in cell.box if s not in sizes and not is_below_resolution(*cell.box[s])]
        if len(failed) > 1:  # one wide interval makes every direction fail, so test each alone
            failed = [s for s in failed if self._fails_on_axis(cell, s)] or failed
        return cell.split(failed)

    def _is_regular(self, cell: _Cell) -> bool:
        """Return whether the box is bounded, and no singular base is 0 on it."""
        return all(high.is_finite() for _, high in cell.box.values()) and all(
            abs(enclose_on_box(base, cell.box, self.values)) > 0
            for base in list_singular_bases(cell.expr)
        )

    def _fails_on_axis(self, cell: _Cell, s: sp.Symbol) -> bool:
        center = {t: ((a + b) / 2).mid() for t, (a, b) in cell.box.items() if t != s}
        values = {**self.values, **center}
        return choose_rule_size(cell.expr, {s: cell.box[s]}, s, values, self.tolerance) is None

    def integrate_cells(self, cells: list[_Cell], budget: int) -> arb:
        """Refine the widest enclosure first, `budget` times at most; among ties, the newest."""
        total, sequence = arb(0), count()
        heap: list[tuple[float, int, arb, _Cell]] = []
        for refinement_count in count():
            for cell in cells:
                value = self._enclose_coarsely(cell)
                if value.is_finite() and value.rad() <= self.tolerance:
                    total += value
                else:
                    log_radius = float(value.rad().log()) if value.is_finite() else math.inf
                    heapq.heappush(heap, (-log_radius, -next(sequence), value, cell))
            if not heap or refinement_count >= budget or not total.is_finite():
                break
            _, _, value, cell = heapq.heappop(heap)
            self._unbounded_cell = self._unbounded_cell if value.is_finite() else cell
            result = self._refine_cell(cell)
            cells = result if isinstance(result, list) else []
            if not cells:
                total += value if isinstance(result, list) else result
        return sum((value for _, _, value, _ in heap), total)


def _make_initial_cells(expr: sp.Expr, limits: Limits, values: dict[sp.Symbol, arb]) -> list[_Cell]:
    """Return cells that cover the region once. Add the balls of inexact roots to `values`."""
    for t, interval in limits.items():
        if interval == (0, sp.oo) and len(limits) > 1:
            expr = decouple_kinks(expr, t, set(limits) - {t})
        if interval == (-sp.oo, sp.oo):
            expr = align_singular_line(expr, t, set(limits) - {t})
    axes = [list(list_pieces(expr, t, limits[t], values)) for t in limits]
    for t, axis in zip(limits, axes, strict=True):
        if (profile := _find_profile(expr, t, set(limits) - {t})) is not None:
            axis[:] = [piece.choose_coordinates(profile) for piece in axis]
    transform = cache(lambda axis, index, g: axes[axis][index].transform(g))
    cells = []
    for indices in product(*(range(len(axis)) for axis in axes)):
        pieces, integrand = [axis[i] for axis, i in zip(axes, indices, strict=True)], expr
        for axis_index, index in enumerate(indices):
            integrand = transform(axis_index, index, integrand)
        for intervals in product(*(piece.intervals for piece in pieces)):
            box = {piece.s: interval for piece, interval in zip(pieces, intervals, strict=True)}
            tail_variables = _find_tail_variables(integrand, box, values)
            majorant = tuple(
                tuple(map(transform, count(), indices, row))
                for row in (build_majorant(expr, tuple(limits)) if tail_variables else ())
            )
            for row in majorant:  # a majorant may be singular where the integrand is not
                for g, s in zip(row, box, strict=True):
                    tail_variables |= _find_tail_variables(g, {s: box[s]}, values)
            cells.append(_Cell(integrand, box, majorant, tail_variables))
    return cells


def _find_profile(expr: sp.Expr, t: sp.Symbol, others: set[sp.Symbol]) -> sp.Expr | None:
    """Return the factors in `t` alone, unless a kink or a singularity links `t` to `others`."""
    if any(e.has(t) and e.has(*others) for e in (*list_gaps(expr), *list_singular_bases(expr))):
        return None
    return sp.Mul(*(factor for factor in sp.Mul.make_args(expr) if not factor.has(*others)))


def _find_tail_variables(expr: sp.Expr, box: Box, values: Values) -> frozenset[sp.Symbol]:
    """Return the variables that reach ∞, or a 0 at which `expr` may be singular.

    The latter is a heuristic: a wrong answer costs time or accuracy, but not soundness.
    """

    def is_singular_at_zero(s: sp.Symbol, others_at_zero: bool) -> bool:
        near_zero = arb(0), arb(2) ** -30
        sample = {
            t: near_zero if low == 0 and (t == s or others_at_zero) else (low + arb(0.625),) * 2
            for t, (low, _) in box.items()
        }
        bases = (b for b in list_singular_bases(expr) if b.has(s))
        return any(enclose_on_box(b, sample, values).contains(0) for b in bases)

    return frozenset(
        s
        for s, (low, high) in box.items()
        if high == INFINITY
        or (low == 0 and (is_singular_at_zero(s, False) or is_singular_at_zero(s, True)))
    )


def _estimate_scale(cells: list[_Cell], values: Values) -> arb:
    """Estimate the size of an integral that may be far above 1, as with a large gamma shape."""
    scale = arb(1)
    for cell in cells:
        tail = [arb(2) ** (j / 2) for j in range(0, 32, len(cell.box))]
        samples = [tail if high == INFINITY else [arb(0.625)] for _, high in cell.box.values()]
        for point in product(*samples):
            value = evaluate_ball(cell.expr, {**values, **dict(zip(cell.box, point, strict=True))})
            scale = scale.max(value.abs_lower()) if value.is_finite() else scale
    return scale.upper()


def _integrate_jointly(
    expr: sp.Expr, limits: Limits, digits: int, values: Values, budget: int
) -> arb:
    bits = convert_digits_to_bits(digits) - GUARD_BITS
    values = {p: v if isinstance(v, arb) else evaluate_ball(v) for p, v in values.items()}
    cells = _make_initial_cells(expr, limits, values)
    scale = _estimate_scale(cells, values)
    # In one variable, the first pass finds the size of the integral, and the others a tiny one.
    passes = [16, bits + 16, 2 * bits + 400] if len(limits) == 1 else [bits + 14]
    for accuracy in passes if digits else [-64]:
        with use_precision(max(accuracy, 16) + GUARD_BITS):
            integrator = _Integrator(values, scale * arb(2) ** -accuracy)
            result = integrator.integrate_cells(cells, budget)
            if not result.is_finite():
                raise integrator.diagnose_failure()
        if (
            result.is_zero()
            or not result.contains(0)
            or result.rad() > scale * arb(2) ** (16 - accuracy)
        ):
            break
    if not digits or result.contains(0) or result.rel_accuracy_bits() > bits + 2:
        return result
    with use_precision(max(bits, accuracy - 16) + GUARD_BITS):
        tolerance = result.abs_lower() * arb(2) ** (-bits - 12)
        refined = _Integrator(values, tolerance).integrate_cells(cells, budget)
        return refined.intersection(result) if refined.is_finite() else result


def enclose_integral(
    expr: sp.Expr,
    limits: Limits,
    digits: int,
    values: Values | None = None,
    budget: int = MAX_BOXES,
) -> arb:
    """Enclose a Lebesgue integral, aiming at `digits` digits within `budget` boxes.

    Raises NotProved unless absolute convergence is proved. A part of `expr` that a simplification
    or a bound makes irrelevant is not checked to be defined.

    >>> t = sp.Symbol("t", real=True)
    >>> integral = enclose_integral(sp.exp(-t**2), {t: (-sp.oo, sp.oo)}, 30)
    >>> integral.overlaps(enclose_to_digits(sp.sqrt(sp.pi), 40))
    True
    """
    values = values or {}
    for t, (low, high) in limits.items():
        if not decide_condition(sp.Le(low, high, evaluate=False), values):
            raise NotProved(f"the limits of {t.name} are not numbers with {low} <= {high}")
    renaming = {
        t: sp.Dummy(t.name, **{"positive" if low.is_nonnegative else "real": True})
        for t, (low, _) in limits.items()
    }
    if (expr := normalize_conditionals(expr).xreplace(renaming)) == 0:
        return arb(0)
    # The integral is a product over groups of variables that share no factor.
    groups = [({s}, sp.S.One) for s in renaming.values()]
    with use_precision(convert_digits_to_bits(digits)):
        result = arb(1)
        for factor in sp.Mul.make_args(expr):
            if linked := [group for group in groups if factor.has(*group[0])]:
                variable_sets, factors = zip(*linked, strict=True)
                groups = [group for group in groups if group not in linked]
                groups.append((set().union(*variable_sets), sp.Mul(factor, *factors)))
            else:
                result *= enclose_to_digits(factor, digits + 2, values)
        for variables, integrand in groups:
            group_limits = {s: limits[t] for t, s in renaming.items() if s in variables}
            result *= _integrate_jointly(integrand, group_limits, digits, values, budget)
        return result
