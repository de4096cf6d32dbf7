"""Parse the `step` language into statements. The text is never executed."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import sympy as sp

from symbounds.chain.statements import (
    Constant,
    ExactArray,
    IndependentDraw,
    MatrixProduct,
    MetropolisUpdate,
    MultivariateNormalDraw,
    Operand,
    Operation,
    Shape,
    Statement,
    Sum,
    Transpose,
)
from symbounds.chain.step_text import split_statements, suggest_notation
from symbounds.distributions import FAMILIES
from symbounds.distributions.notation import parse_distribution
from symbounds.errors import InputError
from symbounds.expressions.parser import ParsedExpression, Parser, enforce_parse_limits
from symbounds.messages import error_context, truncate_for_message

MAX_PARAMETERS = 500
MAX_STATEMENTS = 1000  # counting each sum, transpose, matrix product and list
MAX_ELEMENTS = 1_000_000
MAX_MASK_ENTRIES = 100_000  # in one list: its entries times its distinct formulas

_LIST_FUNCTIONS = ("sum", "mean", "len", "transpose")
_DRAW_NAME = re.compile(
    rf"(?i){'|'.join(FAMILIES)}|MultivariateNormal|Metropolis|r(norm|unif|gamma|beta|exp|pois|binom)"
)
_NUMBER = r"[-+]?[\d.]++(?:[eE][-+]?\d++)?+"
# NumPy prints [1 -2] for two numbers, which must not be read as their difference.
_MISSING_COMMA = re.compile(rf"{_NUMBER}\s++{_NUMBER}(?=\s*+[],;]|\s++{_NUMBER})")


@dataclass
class Scope:
    """The latest value of each name, and the statements so far.

    Without `has_shapes` every value counts as one number. That pass finds the parameters before
    their values are known, and its statements have no meaning.
    """

    values: dict[str, Operand]
    state_names: tuple[str, ...]
    has_shapes: bool = True
    assigned_names: set[str] = field(default_factory=set)
    undeclared_lines: dict[str, int] = field(default_factory=dict)  # the first use of each name
    size_symbols: set[sp.Symbol] = field(default_factory=set)  # those in an argument `size=`
    statements: list[Statement] = field(default_factory=list)


def parse_step(
    text: str, inputs: Mapping[str, Operand], state_names: tuple[str, ...], has_shapes: bool
) -> Scope:
    """Parse a program that reads `inputs`. Any other unassigned name becomes a parameter."""
    lines = list(split_statements(text))
    scope = Scope(dict(inputs), state_names, has_shapes, {name for _, name, _, _ in lines})
    if unassigned := [name for name in state_names if name not in scope.assigned_names]:
        raise InputError(f"step: the state {truncate_for_message(unassigned[0])} is never assigned")
    with enforce_parse_limits():
        for line, name, is_draw, expression in lines:
            with error_context(f"step line {line}"):
                if name in inputs and name not in state_names:
                    raise InputError(f"{name} is a parameter, and cannot be assigned")
                _StatementParser(expression, scope, line).read_statement(name, is_draw)
                if (
                    has_shapes
                    and name in state_names
                    and scope.values[name].shape != inputs[name].shape
                ):
                    raise InputError(
                        f"the state {name} is {format_shape(inputs[name].shape)}, but is assigned "
                        f"{format_shape(scope.values[name].shape)}"
                    )
    return scope


def parse_array(text: str) -> ExactArray:
    """Parse a list of numbers, such as `[1, 2]` or `[[1, 0], [0, 1/2]]`."""
    with enforce_parse_limits():
        parser = _StatementParser(text, Scope({}, ()), 1)
        array = make_array(parser.read_list())
        parser.expect("")
    for index, entry in enumerate(array.entries, 1):
        if entry.free_symbols:
            raise InputError(f"entry {index} is not a number; a list may hold only numbers")
    return array


def format_shape(shape: Shape) -> str:
    if len(shape) == 2:
        return f"a {shape[0]} × {shape[1]} matrix"
    return f"a list of length {shape[0]}" if shape else "one number"


def make_array(rows: list[sp.Expr] | list[list[sp.Expr]]) -> ExactArray:
    """Convert a list of numbers, or a list of rows of equal length."""
    lengths = {len(row) if isinstance(row, list) else None for row in rows}
    if len(lengths) > 1:
        raise InputError("the rows of a matrix must be lists of one length")
    if 0 in lengths:
        raise InputError("a row of a matrix is empty")
    if lengths <= {None}:
        return ExactArray((len(rows),), tuple(rows))
    entries = tuple(entry for row in rows for entry in row)
    if any(isinstance(entry, list) for entry in entries):
        raise InputError("a list has more than 2 dimensions")
    return ExactArray((len(rows), len(rows[0])), entries)


def _limit_shape(shape: Shape) -> Shape:
    if math.prod(shape) > MAX_ELEMENTS:
        raise InputError(f"{format_shape(shape)} has more than {MAX_ELEMENTS} elements")
    return shape


def _broadcast_shapes(shapes: list[Shape]) -> Shape:
    result: Shape = ()
    for shape in shapes:
        try:
            result = np.broadcast_shapes(result, shape)
        except ValueError:
            message = f"mismatched lengths: {format_shape(result)} and {format_shape(shape)}"
            raise InputError(message) from None
    return result


class _StatementParser(Parser):
    """The parser for one right side.

    A shape is computed from the names that were typed, since SymPy may cancel some of them.
    """

    def __init__(self, text: str, scope: Scope, line: int) -> None:
        super().__init__(text, self._look_up, self._declare_parameter)
        self.tokens = [  # without trailing commas
            token
            for index, token in enumerate(self.tokens)
            if token.group() != "," or self.peek(index + 1) not in (")", "]")
        ]
        self._scope, self._line = scope, line
        self._shapes: list[Shape] = []
        self._size = 0  # the argument `size=`, if any

    def read_statement(self, name: str, is_draw: bool) -> None:
        operation: Operation
        if not is_draw:
            operation = self._read_operand()
            shape = operation.shape
        elif self.peek().lower() == "metropolis":
            operation, shape = self._read_metropolis(name)
        else:
            operation, shape = self._read_draw()
        self.expect("")
        target = self._append_statement(operation, shape, 0, name)
        self._scope.values[name] = Operand(target, shape)

    def _suggest_syntax(self) -> str:
        return suggest_notation(self.text) or super()._suggest_syntax()

    def _look_up(self, name: str) -> ParsedExpression | None:
        operand = self._scope.values.get(name)
        if not operand and name in ("pi", "π") and name in self._scope.assigned_names:
            raise InputError(f"{name} is used before it is drawn or assigned")
        return ParsedExpression(operand.value) if operand else None

    def _declare_parameter(self, name: str) -> ParsedExpression:
        if name in self._scope.assigned_names:
            raise InputError(f"{name} is used before it is drawn or assigned")
        if len(self._scope.undeclared_lines) >= MAX_PARAMETERS:
            raise InputError(f"more than {MAX_PARAMETERS} parameters")
        self._scope.values[name] = Operand(sp.Symbol(name, real=True), ())
        self._scope.undeclared_lines[name] = self._line
        return ParsedExpression(self._scope.values[name].value)

    def _resolve_name(self, name: str) -> sp.Expr:
        if name in self._scope.values:
            self._shapes.append(self._scope.values[name].shape)
        return super()._resolve_name(name)

    def _append_statement(
        self, operation: Operation, shape: Shape, first_requirement: int, name: str | None = None
    ) -> sp.Symbol:
        """Return the target. Primes and # cannot occur in a user's name, so it is unique."""
        statements = self._scope.statements
        if len(statements) >= MAX_STATEMENTS:
            raise InputError(f"more than {MAX_STATEMENTS} statements and list operations")
        if name is None:
            label = f"#{len(statements)}"
        else:
            earlier_count = sum(statement.name == name for statement in statements)
            label = name + "'" * (earlier_count + (name in self._scope.state_names))
        requirements = tuple(dict.fromkeys(self._pop_requirements(first_requirement)))
        target = sp.Symbol(label, real=True)
        statements.append(Statement(target, shape, operation, self._line, name, requirements))
        self._shapes.append(shape)
        return target

    def _pop_shape(self, start: int) -> Shape:
        """Return the shape of everything that was read since `start`."""
        shape = _broadcast_shapes(self._shapes[start:]) if self._scope.has_shapes else ()
        del self._shapes[start:]
        return _limit_shape(shape)

    def _read_operand(self, read: Callable[[], sp.Expr] | None = None) -> Operand:
        start = len(self._shapes)
        value = (read or self.read_expression)()
        return Operand(value, self._pop_shape(start))

    def _read_product(self) -> sp.Expr:
        first_shape, first_requirement = len(self._shapes), len(self._requirements)
        value = super()._read_product()
        while self.accept("@"):
            left = Operand(value, self._pop_shape(first_shape))
            right = self._read_operand(lambda: self._read_unary_signs() * self._read_power())
            is_aligned = left.shape and left.shape[-1:] == right.shape[:1]
            if self._scope.has_shapes and not is_aligned:
                raise InputError(
                    f"mismatched lengths: {format_shape(left.shape)} @ {format_shape(right.shape)}"
                )
            shape = _limit_shape(left.shape[:-1] + right.shape[1:])
            value = self._append_statement(MatrixProduct(left, right), shape, first_requirement)
            value = self._read_factors(value)
        return value

    def _read_call(self, name: str) -> sp.Expr:
        if name not in self._scope.values and _DRAW_NAME.fullmatch(name):
            raise InputError(
                f"unknown function {name}; a draw is a statement of its own, as in z ~ Normal(0, 1)"
            )
        if hint := suggest_notation(f" {name}("):
            raise InputError(f"unknown function {truncate_for_message(name)}{hint}")
        if (key := name.lower()) not in _LIST_FUNCTIONS:
            return super()._read_call(name)
        first_requirement = len(self._requirements)
        self.expect("(")
        operand = self._read_operand()
        self.expect(")")
        if not self._scope.has_shapes:
            return self._append_statement(Sum(operand), (), first_requirement)
        if not operand.shape:
            raise InputError(f"the argument of {name} is one number; expected a list")
        if key == "len":
            return sp.Integer(operand.shape[0])
        if key == "transpose":
            shape = operand.shape[::-1]
            return self._append_statement(Transpose(operand), shape, first_requirement)
        total = self._append_statement(Sum(operand), (), first_requirement)
        return total if key == "sum" else total / math.prod(operand.shape)

    def _read_atom(self) -> sp.Expr:
        if self.peek() != "[":
            return super()._read_atom()
        # A list with formulas is its numbers, plus each formula times the mask of its indices.
        array = make_array(self.read_list())
        formulas = dict.fromkeys(entry for entry in array.entries if entry.free_symbols)
        if len(formulas) * len(array.entries) > MAX_MASK_ENTRIES:
            raise InputError(
                f"a list has {len(array.entries)} entries and {len(formulas)} distinct formulas; "
                f"the maximum of their product is {MAX_MASK_ENTRIES}"
            )
        numbers = [sp.S.Zero if entry in formulas else entry for entry in array.entries]
        terms = (
            [] if formulas and set(numbers) == {0} else [self._add_constant(array.shape, numbers)]
        )
        for formula in formulas:
            mask = [sp.Integer(int(entry == formula)) for entry in array.entries]
            terms.append(formula * self._add_constant(array.shape, mask))
        return sp.Add(*terms)

    def _add_constant(self, shape: Shape, entries: list[sp.Expr]) -> sp.Symbol:
        constant = Constant(ExactArray(shape, tuple(entries)))
        return self._append_statement(constant, shape, len(self._requirements))

    def read_list(self) -> list[sp.Expr]:
        def read_item() -> sp.Expr:
            if self.peek() == "[":
                return self.read_list()
            start = self.tokens[self._position].start() if self.peek() else len(self.text)
            if match := _MISSING_COMMA.match(self.text, start):
                raise InputError(f"a comma is missing in '{truncate_for_message(match[0])}'")
            if (operand := self._read_operand()).shape:
                raise InputError(f"a list entry is {format_shape(operand.shape)}, not one number")
            return operand.value

        with self._nest():
            self.expect("[")
            items = self._read_separated(read_item, ",")
            self.expect("]")
        return items

    def _read_arguments(self, readers: Mapping[str, Callable[[], object]]) -> dict[str, object]:
        """Read `Name(...)` with every argument of `readers`, by position or by name."""
        usage = f"write {self.take()}({', '.join(f'{name}=...' for name in readers)})"
        self.expect("(")
        arguments: dict[str, object] = {}
        while not arguments or self.accept(","):
            name = next(iter([*readers][len(arguments) :]), "")
            if self.peek(1) == "=":
                name, _ = self.take(), self.take()
            if name not in readers or name in arguments:
                raise InputError(f"unexpected argument {truncate_for_message(name)}; {usage}")
            arguments[name] = readers[name]()
        self.expect(")")
        if missing := [name for name in readers if name not in arguments]:
            raise InputError(f"{missing[0]} is missing; {usage}")
        return arguments

    def _read_draw(self) -> tuple[IndependentDraw | MultivariateNormalDraw, Shape]:
        if self.peek().lower().replace("_", "") == "multivariatenormal":
            arguments = self._read_arguments(
                {"mean": self._read_operand, "cov": self._read_operand}
            )
            mean, covariance = arguments["mean"], arguments["cov"]
            assert isinstance(mean, Operand) and isinstance(covariance, Operand)
            shape = covariance.shape[:1]
            is_square = shape and covariance.shape == shape * 2
            if self._scope.has_shapes and not (is_square and mean.shape in ((), shape)):
                raise InputError(
                    f"mismatched lengths: mean is {format_shape(mean.shape)}, and cov is "
                    f"{format_shape(covariance.shape)}"
                )
            return MultivariateNormalDraw(Operand(mean.value, shape), covariance), shape
        if hint := suggest_notation(f" {self.peek()}("):
            raise InputError(f"unknown distribution '{truncate_for_message(self.peek())}'{hint}")
        start = len(self._shapes)
        distribution = parse_distribution(self, self._read_size)
        shape = self._pop_shape(start)
        if self._size and shape[-1] != self._size:
            raise InputError(f"size is {self._size}, but an argument is {format_shape(shape)}")
        return IndependentDraw(distribution), shape

    def _read_size(self) -> None:
        size = self._read_operand().value
        if not self._scope.has_shapes:
            self._scope.size_symbols |= size.free_symbols
            return
        if not (size.is_Integer and 1 <= size <= MAX_ELEMENTS):
            raise InputError(
                f"size must be a whole number from 1 to {MAX_ELEMENTS}, "
                f"not {truncate_for_message(size)}"
            )
        self._size = int(size)
        self._shapes.append((self._size,))

    def _read_metropolis(self, name: str) -> tuple[MetropolisUpdate, Shape]:
        if name not in self._scope.state_names:
            raise InputError(f"Metropolis updates a state variable, and {name} is not one")
        current = self._scope.values[name]
        arguments = self._read_arguments(
            {"log_density": self._read_operand, "proposal": self._read_draw}
        )
        log_density, draw = arguments["log_density"], arguments["proposal"]
        assert isinstance(log_density, Operand) and isinstance(draw, tuple)
        proposal, shape = draw
        if log_density.shape:
            raise InputError(
                f"log_density is {format_shape(log_density.shape)}; add its terms with sum(...)"
            )
        if self._scope.has_shapes and shape != current.shape:
            raise InputError(
                f"{name} is {format_shape(current.shape)}, but the proposal is "
                f"{format_shape(shape)}"
            )
        return MetropolisUpdate(current.value, log_density.value, proposal), shape
