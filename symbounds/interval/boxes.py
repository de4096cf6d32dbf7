"""The range of an expression on many boxes at once, as interval arrays times growth monomials.

Nodes are lowered one at a time, on demand: a subexpression in one variable is enclosed once for
each cell rather than for each box, and only the branches that some box takes are evaluated.
"""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, reduce

import numpy as np
import sympy as sp

from symbounds.errors import NotProved
from symbounds.expressions.calculus import (
    Factors,
    differentiate,
    factor_small_sum,
    memoize,
    to_fraction,
    to_rational,
)
from symbounds.expressions.conditionals import Select, Switch, find_jumps, normalize_conditionals
from symbounds.expressions.definedness import list_sign_requirements
from symbounds.expressions.functions import FunctionSpec, find_function_spec, select_functions
from symbounds.expressions.instructions import get_free_symbols, lower_node
from symbounds.expressions.subexpressions import ARGUMENT, count_occurrences, split_composition
from symbounds.interval import elementary
from symbounds.interval.arrays import (
    AT_LEAST_ONE,
    ONE,
    REALS,
    UNIT,
    Array,
    Interval,
    enclose_constant,
    ignore_float_errors,
)
from symbounds.interval.growth import (
    CONSTANT_ORDER,
    Monomial,
    ScaledEnclosure,
    TailOrder,
    intern_monomial,
)
from symbounds.messages import truncate_for_message

# The functions that can be 0, whose order of vanishing the mean value theorem gives.
_FUNCTIONS_WITH_ROOTS = select_functions(
    lambda spec: spec.name and spec.derivative and spec.range.lo not in (0, 1)
)


@dataclass(frozen=True)
class Tail:
    """The values strictly between `edge` and `anchor`, the endpoint that they approach.

    Its t ≥ 1 is |x|/|edge| if the anchor is infinite, else |edge − anchor|/|x − anchor|.
    """

    anchor: sp.Expr
    edge: float

    @cached_property
    def is_infinite(self) -> bool:
        return self.anchor in (sp.oo, -sp.oo)

    @property
    def origin(self) -> sp.Expr:
        """The point from which t measures distances."""
        return sp.S.Zero if self.is_infinite else self.anchor

    @cached_property
    def offset(self) -> sp.Expr:
        return to_rational(self.edge) - self.origin

    @property
    def direction(self) -> int:
        """|x − origin| = |offset|·t^direction."""
        return 1 if self.is_infinite else -1

    @property
    def closure(self) -> Interval:
        if self.is_infinite:
            return Interval.of(float(self.anchor)) | Interval.of(self.edge)
        return enclose_constant(self.anchor) | Interval.of(self.edge)


@dataclass(frozen=True, eq=False)
class Cells:
    """Bounded cells of one variable, with a cache of ranges on them."""

    intervals: Interval
    depth: int = 3  # the subdivision depth of `enclose_univariate_range`
    ranges: dict[sp.Expr, Interval] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.intervals.lo)


@dataclass(frozen=True)
class Boxes:
    """Each variable is in a `Tail`, or in the cells selected by an index array; these broadcast.

    Enclosures hold wherever the expression is defined.
    """

    sides: Mapping[sp.Symbol, Cells | Tail]
    index: Mapping[sp.Symbol, Array]
    sharpen: bool = True
    _cache: dict[sp.Expr, ScaledEnclosure] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def product(sides: Mapping[sp.Symbol, Cells | Tail], sharpen: bool = True) -> Boxes:
        """Return all boxes of a grid, with an array axis for each variable."""
        counts = (range(len(s) if isinstance(s, Cells) else 1) for s in sides.values())
        return Boxes(sides, dict(zip(sides, np.ix_(*counts), strict=True)), sharpen)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(i.shape for i in self.index.values()))

    def select(self, where: tuple[Array, ...]) -> Boxes:
        """Return the boxes at the indices `where`, in a flat list."""
        index = {v: np.broadcast_to(i, self.shape)[where] for v, i in self.index.items()}
        return replace(self, index=index)

    @cached_property
    def tails(self) -> dict[sp.Symbol, Tail]:
        return {v: side for v, side in self.sides.items() if isinstance(side, Tail)}

    @cached_property
    def unit(self) -> Monomial:
        edges = tuple(tail.edge for tail in self.tails.values())
        return intern_monomial((CONSTANT_ORDER,) * len(edges), edges)

    def make_unscaled(self, interval: Interval) -> ScaledEnclosure:
        return ScaledEnclosure(self.unit, [(self.unit, interval)])

    def make_monomial(
        self, v: sp.Symbol, power: TailOrder, coefficient: Interval
    ) -> ScaledEnclosure:
        monomial = self.unit.with_power(list(self.tails).index(v), power)
        return ScaledEnclosure(self.unit, [(monomial, coefficient)])

    def __call__(self, expr: sp.Expr) -> ScaledEnclosure:
        if expr not in self._cache:
            result = self._refine_near_anchor(expr, self._enclose(expr))
            result = self._refine_composition(expr, result)
            self._cache[expr] = self._refine_saturation(expr, result)
        return self._cache[expr]

    def enclose_absolute_product(self, powers: Factors) -> ScaledEnclosure:
        """Enclose Π|base|ᵖ."""
        enclosures = [self(base).raise_absolute(p) for base, p in powers.items()]
        enclosures.sort(key=lambda enclosure: next(iter(enclosure.forms.values())).lo.size)
        return reduce(operator.mul, enclosures) if enclosures else self.make_unscaled(ONE)

    def _enclose(self, expr: sp.Expr) -> ScaledEnclosure:
        if not (variables := get_free_symbols(expr)):
            return self.make_unscaled(enclose_constant(expr))
        v = next(iter(variables), None)
        side = self.sides.get(v)
        if expr == v and side is not None:
            if isinstance(side, Cells):
                return self.make_unscaled(side.intervals[self.index[v]])
            closure = self.make_unscaled(side.closure)
            return closure & self._enclose_offset(v) if side.origin == 0 else closure
        if len(variables) == 1 and isinstance(side, Cells) and self.sharpen:
            if expr not in side.ranges:
                enclosure = enclose_univariate_range(expr, v, side.intervals, side.depth)
                side.ranges[expr] = enclosure.copy_immutable()
            return self.make_unscaled(side.ranges[expr][self.index[v]])
        node, spec = lower_node(expr)
        if node != expr:
            return self(node)
        if expr.is_Symbol:
            raise NotProved(f"no range for {expr}")
        u = expr.args[0]
        match expr:
            case sp.Add():
                return reduce(operator.add, map(self, _group_by_variable(expr)))
            case sp.Mul() if u == -1:  # exact, so that 1 − sin x is seen to be ≥ 0
                return -self(sp.Mul(*expr.args[1:], evaluate=False))
            case sp.Mul():
                return reduce(operator.mul, map(self, _group_by_variable(expr)))
            case sp.Pow() if expr.exp.is_Rational:
                return self(u) ** to_fraction(expr.exp)
            case sp.Pow() if expr.exp.is_number:
                return self(u).raise_to_irrational(expr.exp)
            case sp.Pow():
                return self._enclose_exp(expr.exp * sp.log(u))
            case sp.exp():
                return self._enclose_exp(u)
            case sp.log():
                return self(u).log()
            case sp.Abs():
                return abs(self(u))
            case sp.Max() | sp.Min():
                return _enclose_extremum(list(map(self, expr.args)), isinstance(expr, sp.Max))
            case Select() | Switch():
                return self._enclose_branches(expr)
            case sp.sign():
                h = self(u)
                strict_sign = ONE.where(h.range.lo >= 0, -ONE)
                return self.make_unscaled(strict_sign.where(h.nonzero, h.range.sign()))
        if spec is None or len(expr.args) != 1:
            raise NotProved(f"there is no rule to enclose {truncate_for_message(expr)}")
        return self._enclose_function(spec, u)

    def _enclose_function(self, spec: FunctionSpec, u: sp.Expr) -> ScaledEnclosure:
        """Enclose f(u), with its order of growth or decay if its row gives one."""
        result = self.make_unscaled(elementary.enclose_function(spec, self(u).range))
        if spec.exponential_form and np.any(result.range.magnitude == np.inf):
            result &= self(_apply_formula(spec.exponential_form, u))
        if spec.exponential_bound and np.any(result.range.lo <= 0):
            result &= self(_apply_formula(spec.exponential_bound, u)) * self.make_unscaled(UNIT)
        return result

    def _enclose_branches(self, expr: Select | Switch) -> ScaledEnclosure:
        """Select a branch on each box where the gap decides it, and take the hull elsewhere."""
        gap, (above, below) = self(expr.args[0]), expr.args[1:]
        is_above, is_below = gap.range.lo >= 0, gap.range.hi <= 0
        if isinstance(expr, Select):
            is_above = is_above & gap.nonzero
            if np.all(is_above) or np.all(is_below):
                return self(above if np.all(is_above) else below)
        return self(above).combine(
            self(below), lambda a, b: a.where(is_above, b.where(is_below, a | b))
        )

    def _is_lipschitz(self, expr: sp.Expr, v: sp.Symbol, closure: Boxes) -> Array:
        """Return where `expr` is shown to be defined, and Lipschitz in `v` up to `closure`.

        A branch of a conditional may be undefined on part of a box, so definedness is checked too.
        """
        result = np.ones((), bool)
        for sign, argument in _list_lipschitz_conditions(expr, v):
            if sign != "nonnegative":
                result = result & closure(argument).nonzero
            if sign != "nonzero":
                result = result & (self(argument).range.lo >= 0)
        return result

    def _enclose_offset(self, v: sp.Symbol) -> ScaledEnclosure:
        """Enclose v − origin, for a variable in a tail."""
        tail = self.tails[v]
        order = TailOrder(a=Fraction(tail.direction))
        return self.make_monomial(v, order, enclose_constant(tail.offset))

    def _enclose_exp(self, h: sp.Expr) -> ScaledEnclosure:
        """Enclose exp h by factors, so that multiples of a variable give exact powers of E."""
        direct = self(h).exp(tuple(tail.is_infinite for tail in self.tails.values()))
        if np.all(self(h).range.magnitude < np.inf):
            return direct
        c, u = h.as_independent(*get_free_symbols(h), as_Add=False)
        if u.is_Add:
            return direct & reduce(operator.mul, (self._enclose_exp(c * term) for term in u.args))
        if (terms := sp.expand_mul(h, deep=False)).is_Add:
            return direct & self._enclose_exp(terms)
        if isinstance(u, sp.Max | sp.Min | sp.Abs) and enclose_constant(c).nonzero:
            branches = (u.args[0], -u.args[0]) if isinstance(u, sp.Abs) else u.args
            is_maximum = isinstance(u, sp.Min) == bool(enclose_constant(c).hi < 0)
            return direct & _enclose_extremum(
                [self._enclose_exp(c * b) for b in branches], is_maximum
            )
        if isinstance(u, sp.log):
            return direct & self(sp.Pow(u.args[0], c))
        if u in self.tails and self.tails[u].is_infinite:  # exp(c·u) = exp(c·edge)·E^(±c)
            edge = self.tails[u].edge
            e = self.make_monomial(u, TailOrder(k=Fraction(1 if edge > 0 else -1)), ONE)
            scale = self.make_unscaled(elementary.exp(enclose_constant(c * to_rational(edge))))
            return scale * (e ** to_fraction(c) if c.is_Rational else e.raise_to_irrational(c))
        return direct

    @cached_property
    def _tail_closures(self) -> dict[sp.Symbol, Boxes]:
        """For each variable in a finite tail, these boxes with that tail as one closed cell."""
        zero_index = np.zeros((), int)
        return {
            v: Boxes({**self.sides, v: _make_closure_cell(tail)}, {**self.index, v: zero_index})
            for v, tail in self.tails.items()
            if not tail.is_infinite
        }

    def _refine_near_anchor(self, expr: sp.Expr, result: ScaledEnclosure) -> ScaledEnclosure:
        """Apply the mean value theorem in a finite tail: e(v) = e(anchor) + (v − anchor)·e′(ξ).

        It gives the order at which 1 − x or sin x vanishes, which a range cannot.
        """
        if not isinstance(expr, (sp.Add, *_FUNCTIONS_WITH_ROOTS)):
            return result
        for v, tail in self.tails.items():
            if tail.is_infinite or v not in get_free_symbols(expr) or np.all(result.nonzero):
                continue
            closed = self._tail_closures[v]
            if np.all(self._is_lipschitz(expr, v, closed)):
                at_anchor = self(_substitute_anchor(expr, v, tail.anchor))
                if np.all(result.nonzero | (at_anchor.range.lo < 0) & (at_anchor.range.hi > 0)):
                    continue
                slope = closed(differentiate(expr, v))
                i, forms = list(self.tails).index(v), []
                for m, form in slope.forms.items():
                    powers = (*m.powers[:i], CONSTANT_ORDER, *m.powers[i:])
                    forms.append((intern_monomial(powers, self.unit.edges), form))
                result &= at_anchor + self._enclose_offset(v) * ScaledEnclosure(self.unit, forms)
        return result

    def _refine_composition(self, expr: sp.Expr, result: ScaledEnclosure) -> ScaledEnclosure:
        """Bound g(u) by the range of g on the real line, as for u/(1 + u²) with u = x + z.

        Where x → ∞ and z → −∞, u has no order of growth that could cancel within g.
        """
        if not self.tails or not (expr.is_Add or expr.is_Mul):
            return result
        if np.all(result.range.magnitude < np.inf) or not (parts := split_composition(expr)):
            return result
        outer, remainder = self.make_unscaled(_enclose_on_real_line(parts[0])), self(parts[1])
        return result & (outer + remainder if expr.is_Add else outer * remainder)

    def _refine_saturation(self, expr: sp.Expr, result: ScaledEnclosure) -> ScaledEnclosure:
        """Apply w/(1 + w) ≤ expr ≤ c·w for w ≥ 0, as for 1 − e⁻ʷ, log(1 + w) and tanh w."""
        match = _match_saturation(expr)
        if match is None or np.all(result.nonzero) or np.any((w := self(match[0])).range.lo < 0):
            return result
        lower_bound = (self.make_unscaled(ONE) + w ** Fraction(-1)) ** Fraction(-1)
        lower_bound = ScaledEnclosure(
            self.unit, [(m, a.where(w.nonzero, REALS)) for m, a in lower_bound.forms.items()]
        )
        result &= lower_bound * self.make_unscaled(AT_LEAST_ONE)
        return result & w * self.make_unscaled(Interval.of(0.0, match[1]))


@memoize
def _enclose_on_real_line(g: sp.Expr) -> Interval:
    """Enclose a function of `ARGUMENT` wherever it is defined."""
    edges = np.sinh(np.linspace(-14, 14, 113))
    cells = Cells(Interval(edges[:-1], edges[1:]), depth=1)
    pieces = Tail(-sp.oo, edges[0]), cells, Tail(sp.oo, edges[-1])
    ranges = [Boxes.product({ARGUMENT: piece})(g).range for piece in pieces]
    return Interval.of(min(r.lo.min() for r in ranges), max(r.hi.max() for r in ranges))


@memoize
def _make_closure_cell(tail: Tail) -> Cells:
    return Cells(tail.closure[None].copy_immutable())


@memoize
def _apply_formula(formula: Callable[[sp.Expr], sp.Expr], u: sp.Expr) -> sp.Expr:
    return formula(u)


@memoize
def _list_lipschitz_conditions(expr: sp.Expr, v: sp.Symbol) -> list[tuple[str, sp.Expr]]:
    jumps = [("nonzero", node.args[0]) for node in find_jumps(expr, v)]
    return [(s, e) for s, e in (*list_sign_requirements(expr, v), *jumps) if v in e.free_symbols]


@memoize
def _match_saturation(expr: sp.Expr) -> tuple[sp.Expr, float] | None:
    """Return (w, c) such that w/(1 + w) ≤ expr ≤ c·w for w ≥ 0, if `expr` has such a form."""
    if (spec := find_function_spec(expr)) and spec.saturation_slope:
        return expr.args[0], spec.saturation_slope
    if isinstance(expr, sp.log):
        return expr.args[0] - 1, 1
    return (-(1 - expr).args[0], 1) if expr.is_Add and isinstance(1 - expr, sp.exp) else None


@memoize
def _substitute_anchor(expr: sp.Expr, v: sp.Symbol, value: sp.Expr) -> sp.Expr:
    return factor_small_sum(normalize_conditionals(expr).xreplace({v: value}))


@memoize
def _group_by_variable(expr: sp.Expr) -> tuple[sp.Expr, ...]:
    """Return the terms or factors, fewest variables first; univariate ones grouped by variable."""
    first_variable = next(
        (get_free_symbols(a) for a in expr.args if len(get_free_symbols(a)) == 1), frozenset()
    )
    groups: dict[object, list[sp.Expr]] = {}
    for a in expr.args:
        variables = get_free_symbols(a) or first_variable
        groups.setdefault(variables if len(variables) <= 1 else a, []).append(a)
    merged = [expr.func(*group, evaluate=False) for group in groups.values()]
    operands = merged if len(merged) > 1 else expr.args
    return tuple(sorted(operands, key=lambda a: len(get_free_symbols(a))))


def _enclose_extremum(enclosures: list[ScaledEnclosure], is_maximum: bool) -> ScaledEnclosure:
    extremum = Interval.max if is_maximum else Interval.min
    return reduce(lambda a, b: a.combine(b, extremum), enclosures)


@ignore_float_errors
def enclose_univariate_range(
    expr: sp.Expr, x: sp.Symbol, cells: Interval, depth: int = 3
) -> Interval:
    """Enclose an expression in one variable, without the dependency problem of repeated x.

    Where the derivative keeps its sign, the endpoints give the range. Other cells get the mean
    value form, and the widest few hundred of them are subdivided.
    """

    def make_boxes(intervals: Interval) -> Boxes:
        return Boxes.product({x: Cells(intervals)}, sharpen=False)

    def enclose_each(boxes: Boxes) -> Interval:
        values = boxes(expr).range  # a scalar if every cell takes one constant branch
        return Interval(*(np.broadcast_to(a, boxes.shape) for a in (values.lo, values.hi)))

    boxes = make_boxes(cells)
    result = enclose_each(boxes)
    if count_occurrences(expr, x) == 1 or np.all(cells.lo == cells.hi):
        return result
    slope = boxes(differentiate(expr, x)).range.where(boxes._is_lipschitz(expr, x, boxes), REALS)
    endpoint_values = enclose_each(make_boxes(Interval.of(np.concatenate([cells.lo, cells.hi]))))
    left, right = endpoint_values[: len(cells.lo)], endpoint_values[len(cells.lo) :]
    is_monotone = (slope.lo >= 0) | (slope.hi <= 0)
    widths = Interval.of(0.0, (cells - cells).hi)
    result &= (left | right).where(is_monotone, (left + slope * widths) & (right - slope * widths))
    excess = (result.hi - result.lo) - ((left | right).hi - (left | right).lo)
    wide_cells = np.flatnonzero(~is_monotone & ~(excess <= 1e-13 * (left | right).magnitude))
    if depth == 0 or not len(wide_cells):
        return result
    widest_first = np.argsort(-excess[wide_cells], kind="stable")
    wide_cells = wide_cells[widest_first[: 256 if depth < 3 else 1024]]
    k = min(max(2048 // len(wide_cells), 8), 128)
    lo, hi = cells.lo[wide_cells, None], cells.hi[wide_cells, None]
    edges = np.hstack([lo, np.clip(lo + (hi / k - lo / k) * np.arange(1, k), lo, hi), hi])
    subcells = Interval(edges[:, :-1].ravel(), edges[:, 1:].ravel())
    enclosures = enclose_univariate_range(expr, x, subcells, depth - 1)
    lower, upper = enclosures.lo.reshape(-1, k), enclosures.hi.reshape(-1, k)
    refined = result[wide_cells] & Interval(lower.min(axis=1), upper.max(axis=1))
    result.lo[wide_cells], result.hi[wide_cells] = refined.lo, refined.hi
    return result
