"""Functions of one scalar state that contain sums over data."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import sympy as sp

from symbounds.chain.statements import (
    Constant,
    ExactArray,
    MatrixProduct,
    Operand,
    Shape,
    Statement,
    Sum,
    Transpose,
)
from symbounds.errors import NotProved
from symbounds.expressions.arithmetic import substitute_checked
from symbounds.interval.arrays import ZERO, Array, Interval, enclose_constant
from symbounds.interval.taylor import Jet, enclose_jet, enclose_value, sum_intervals, sum_jets
from symbounds.reasons import LimitExceeded

MAX_PRODUCT_TERMS = 4_000_000
BLOCK_SIZE = 1 << 16  # array elements that are evaluated at once, to bound the memory


def broadcast_interval(interval: Interval, shape: Shape) -> Interval:
    return Interval(np.broadcast_to(interval.lo, shape), np.broadcast_to(interval.hi, shape))


def concatenate_intervals(intervals: Iterable[Interval]) -> Interval:
    lower, upper = zip(*((i.lo, i.hi) for i in intervals), strict=True)
    return Interval(np.concatenate(lower), np.concatenate(upper))


def enclose_array(array: ExactArray) -> Interval:
    endpoints = np.array([(e.lo, e.hi) for e in map(enclose_constant, array.entries)])
    return Interval(endpoints[:, 0].reshape(array.shape), endpoints[:, 1].reshape(array.shape))


@dataclass(frozen=True)
class DataScope:
    """The symbols that an expression in `state` may contain.

    `data` encloses constant arrays. Each key of `sums` stands for the sum of its operand, which
    is elementwise in the state, the data and earlier sums.
    """

    state: sp.Symbol
    data: Mapping[sp.Symbol, Interval] = field(default_factory=dict)
    sums: Mapping[sp.Symbol, Operand] = field(default_factory=dict)

    def restrict_to(self, expr: sp.Expr) -> DataScope:
        """Return the scope without the symbols that `expr` does not need."""
        needed = set(expr.free_symbols)
        for symbol, operand in reversed(list(self.sums.items())):
            needed |= operand.value.free_symbols if symbol in needed else set()
        data = {symbol: value for symbol, value in self.data.items() if symbol in needed}
        return DataScope(self.state, data, {s: o for s, o in self.sums.items() if s in needed})

    @property
    def term_count(self) -> int:
        return sum(math.prod(operand.shape) for operand in self.sums.values())

    def flatten_data(self, operand: Operand) -> dict[sp.Symbol, Interval]:
        """Return the data in `operand`, with one entry for each of its elements."""
        symbols = sorted(operand.value.free_symbols & self.data.keys(), key=str)
        arrays = {s: broadcast_interval(self.data[s], operand.shape) for s in symbols}
        return {s: Interval(a.lo.ravel(), a.hi.ravel()) for s, a in arrays.items()}

    def enclose_symbols(self, cells: Interval, with_derivatives: bool) -> dict[sp.Symbol, Jet]:
        """Enclose the state and every sum on a one-dimensional array of cells."""
        values = {self.state: Jet.from_variable(cells) if with_derivatives else Jet(cells)}
        for symbol, operand in self.sums.items():
            count = math.prod(operand.shape)
            data = {s: Jet(value) for s, value in self.flatten_data(operand).items()}
            size, blocks = max(BLOCK_SIZE // count, 1), []
            for i in range(0, len(cells.lo), size):
                rows = {s: jet[i : i + size, None] for s, jet in values.items()}
                total = sum_jets(enclose_jet(operand.value, rows | data), count)
                shape = cells.lo[i : i + size].shape
                blocks.append([broadcast_interval(part, shape) for part in total.parts])
            parts = list(map(concatenate_intervals, zip(*blocks, strict=True)))
            values[symbol] = Jet(*parts) if with_derivatives else Jet(parts[0])
        return values


@dataclass(frozen=True)
class StateFunction:
    """A scalar expression in the state and the sums of `scope`."""

    expression: sp.Expr
    scope: DataScope

    def enclose_cells(self, cells: Interval, with_derivatives: bool = True) -> Jet:
        """Enclose the function on a one-dimensional array of cells, where it must be defined."""
        values = self.scope.restrict_to(self.expression).enclose_symbols(cells, with_derivatives)
        jet = enclose_jet(self.expression, values)
        return Jet(*(p if p is ZERO else broadcast_interval(p, cells.lo.shape) for p in jet.parts))

    def enclose_points(self, points: Array) -> Interval:
        value = self.enclose_cells(Interval.of(points), with_derivatives=False).value
        return broadcast_interval(value, points.shape)


def inline_statements(
    scope: DataScope, statements: Iterable[Statement]
) -> tuple[DataScope, dict[sp.Symbol, sp.Expr]]:
    """Add deterministic `statements` to `scope`. Also return the expression of each assignment.

    The caller must prove the statements' requirements.
    """
    definitions: dict[sp.Symbol, sp.Expr] = {}
    data, sums = dict(scope.data), dict(scope.sums)

    def inline(operand: Operand) -> Operand:
        return replace(operand, value=substitute_checked(operand.value, definitions))

    def enclose_constant_operand(operand: Operand, line: int) -> Interval:
        value = inline(operand).value
        if not value.free_symbols <= data.keys():
            raise NotProved(f"line {line} has a matrix operation on the state or on a sum")
        return broadcast_interval(enclose_value(value, data), operand.shape)

    for statement in statements:
        target, line = statement.target, statement.line
        match statement.operation:
            case Operand() as operand:
                definitions[target] = inline(operand).value
            case Constant(array):
                data[target] = enclose_array(array)
            case Sum(operand):
                sums[target] = inline(operand)
            case MatrixProduct(left, right) if not statement.shape:
                sums[target] = inline(Operand(left.value * right.value, left.shape))
            case MatrixProduct(left, right):
                if (count := math.prod(statement.shape) * left.shape[-1]) > MAX_PRODUCT_TERMS:
                    subject = f"the matrix product in line {line}"
                    raise NotProved(LimitExceeded(subject, count, "terms", MAX_PRODUCT_TERMS))
                a, b = (enclose_constant_operand(operand, line) for operand in (left, right))
                if len(right.shape) == 2:
                    a, b = a[..., None, :], Interval(b.lo.T, b.hi.T)
                data[target] = sum_intervals(a * b, left.shape[-1])
            case Transpose(operand):
                matrix = enclose_constant_operand(operand, line)
                data[target] = Interval(matrix.lo.T, matrix.hi.T)
            case _:
                raise NotProved(f"line {line} is a draw, where an assignment is expected")
    return DataScope(scope.state, data, sums), definitions
