"""The statements of a step program, in static single assignment form.

Every SymPy expression here is elementwise: its symbols stand for arrays that broadcast as in
NumPy, and its value is broadcast to the shape of its `Operand`. Each operation that is not
elementwise is a statement of its own, so the scalar evaluators apply to all expressions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import batched
from typing import Any

import sympy as sp

from symbounds.distributions import Distribution
from symbounds.expressions.definedness import Requirement

type Shape = tuple[int, ...]


@dataclass(frozen=True)
class ExactArray:
    """A vector or a matrix of exact numbers, in row-major order."""

    shape: Shape
    entries: tuple[sp.Expr, ...]

    def convert_to_list(self, convert: Callable[[sp.Expr], Any]) -> list[Any]:
        """Return the converted entries as a list, or as a list of rows."""
        items = list(map(convert, self.entries))
        if len(self.shape) == 1 or not items:
            return items
        return list(map(list, batched(items, self.shape[1], strict=True)))


@dataclass(frozen=True)
class Operand:
    """An elementwise expression, broadcast to `shape`."""

    value: sp.Expr
    shape: Shape


@dataclass(frozen=True)
class Constant:
    """A list that is written inside the step."""

    array: ExactArray


@dataclass(frozen=True)
class Sum:
    """The sum of all elements."""

    operand: Operand


@dataclass(frozen=True)
class Transpose:
    operand: Operand


@dataclass(frozen=True)
class MatrixProduct:
    """`left @ right`, for vectors and matrices as in NumPy."""

    left: Operand
    right: Operand


@dataclass(frozen=True)
class IndependentDraw:
    """One draw per element of the statement, with arguments that broadcast to its shape."""

    distribution: Distribution


@dataclass(frozen=True)
class MultivariateNormalDraw:
    mean: Operand
    covariance: Operand


@dataclass(frozen=True)
class MetropolisUpdate:
    """One Metropolis–Hastings update of the state variable whose present value is `current`.

    `log_density` and `proposal` are functions of `current`. To evaluate them at another point,
    run `StepProgram.list_dependent_statements` again with that point. Earlier draws stay fixed.
    A proposal outside the domain is rejected.
    """

    current: sp.Symbol
    log_density: sp.Expr
    proposal: IndependentDraw | MultivariateNormalDraw


type Deterministic = Operand | Constant | Sum | Transpose | MatrixProduct
type Operation = Deterministic | IndependentDraw | MultivariateNormalDraw | MetropolisUpdate


@dataclass(frozen=True)
class Statement:
    """`target` takes the result of `operation`.

    `name` is the name in the program, or None for a subexpression. `requirements` are those of
    the partial functions as typed. A proof must establish them elementwise, together with the
    conditions of each distribution.
    """

    target: sp.Symbol
    shape: Shape
    operation: Operation
    line: int
    name: str | None = None
    requirements: tuple[Requirement, ...] = ()

    @property
    def is_random(self) -> bool:
        return isinstance(
            self.operation, IndependentDraw | MultivariateNormalDraw | MetropolisUpdate
        )

    @property
    def expressions(self) -> list[sp.Basic]:
        """The expressions that the operation or its requirements evaluate."""
        required = (argument for _, argument in self.requirements)
        return [*_list_expressions(self.operation), *required]

    @property
    def inputs(self) -> set[sp.Symbol]:
        """The symbols that the operation or its requirements read."""
        return set().union(*(expression.free_symbols for expression in self.expressions))


def _list_expressions(operation: Operation) -> list[sp.Basic]:
    match operation:
        case Operand(value, _):
            return [value]
        case Constant(array):
            return list(array.entries)
        case Sum(operand) | Transpose(operand):
            return [operand.value]
        case MatrixProduct(first, second) | MultivariateNormalDraw(first, second):
            return [first.value, second.value]
        case IndependentDraw(distribution):
            return list(distribution.arguments)
        case MetropolisUpdate(current, log_density, proposal):
            return [current, log_density, *_list_expressions(proposal)]
