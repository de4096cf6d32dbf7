"""A Markov chain written as a sequence of draws and assignments."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import sympy as sp

from symbounds.chain.random_map import require_condition
from symbounds.chain.statements import (
    ExactArray,
    IndependentDraw,
    MatrixProduct,
    MetropolisUpdate,
    MultivariateNormalDraw,
    Operand,
    Shape,
    Statement,
)
from symbounds.chain.step_parser import Scope, format_shape, parse_step
from symbounds.chain.values import parse_parameter_value, parse_value
from symbounds.errors import InputError
from symbounds.expressions.arithmetic import substitute_checked
from symbounds.expressions.domain import Domain
from symbounds.expressions.parser import (
    enforce_parse_limits,
    normalize_name,
    parse_expression,
)
from symbounds.expressions.printer import format_interval
from symbounds.interval.ball import decide_condition
from symbounds.messages import error_context, suggest_name, truncate_for_message
lazy from symbounds.chain.covariances import validate_covariance

MAX_DIMENSION = 1000


@dataclass(frozen=True)
class StepProgram:
    """A `Kernel` that runs the statements of `source` from top to bottom.

    Each state variable is a number or a vector, as `state_shapes` says. The coordinates are their
    elements in that order, and `domains` has an interval for each. A point is a number if the state
    is one number, else a `sympy.Tuple` of all coordinates.
    Every symbol is real, with no other assumption. List parameters always stay symbols.
    """

    source: str
    state_names: tuple[str, ...]
    domains: tuple[sp.Interval, ...]
    state_shapes: tuple[Shape, ...]
    values: tuple[tuple[sp.Symbol, sp.Expr], ...] = ()
    arrays: tuple[tuple[sp.Symbol, ExactArray], ...] = ()
    start: sp.Expr | None = None
    name: str = ""
    is_substituted: bool = False  # whether the statements have `values` in place of symbols

    def _parse(self, substituted: Iterable[sp.Symbol], has_shapes: bool) -> Scope:
        values = dict(self.values)
        inputs = {p.name: Operand(p, ()) for p in values}
        inputs |= {p.name: Operand(values[p], ()) for p in substituted if p in values}
        inputs |= {symbol.name: Operand(symbol, array.shape) for symbol, array in self.arrays}
        inputs |= {x.name: Operand(x, shape) for x, shape in self._shapes_by_state.items()}
        return parse_step(self.source, inputs, self.state_names, has_shapes)

    @cached_property
    def _outline(self) -> Scope:
        """The names in the step. It needs no values."""
        return self._parse((), has_shapes=False)

    @cached_property
    def _scope(self) -> Scope | InputError:
        """The statements, or else the error for the missing values that their shapes need."""
        # A parameter that sets a size is never symbolic, since the statements depend on its value.
        substituted = dict(self.values) if self.is_substituted else self._outline.size_symbols
        if all(array.entries for _, array in self.arrays):
            try:
                return self._parse(substituted, has_shapes=True)
            except InputError:
                if not self._outline.undeclared_lines:
                    raise
        return self._make_missing_error(self.list_missing_values())

    @property
    def has_statements(self) -> bool:
        """Whether the values that are given determine the shapes."""
        return isinstance(self._scope, Scope)

    def _get_scope(self) -> Scope:
        if isinstance(self._scope, InputError):
            raise InputError(str(self._scope))
        return self._scope

    @property
    def statements(self) -> tuple[Statement, ...]:
        return tuple(self._get_scope().statements)

    @property
    def is_scalar(self) -> bool:
        return self.state_shapes == ((),)

    @property
    def _shapes_by_state(self) -> dict[sp.Symbol, Shape]:
        return dict(zip(self.state_symbols, self.state_shapes, strict=True))

    @property
    def coordinate_names(self) -> list[str]:
        """The name of each coordinate, such as mu or theta[1]."""
        return [
            f"{x.name}[{index + 1}]" if shape else x.name
            for x, shape in self._shapes_by_state.items()
            for index in range(math.prod(shape))
        ]

    @property
    def state_symbols(self) -> tuple[sp.Symbol, ...]:
        """The state before the step."""
        return tuple(sp.Symbol(name, real=True) for name in self.state_names)

    @property
    def next_state_symbols(self) -> tuple[sp.Symbol, ...]:
        """The targets that hold the state after the step."""
        return tuple(self._get_scope().values[name].value for name in self.state_names)

    @property
    def state(self) -> sp.Symbol:
        if not self.is_scalar:
            raise InputError(
                f"this operation needs a state that is one number, but the state is a vector of "
                f"length {len(self.domains)}"
            )
        return self.state_symbols[0]

    @property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        """The state, the named targets and the parameters."""
        targets = (s.target for s in self._outline.statements if s.name)
        values = (*dict(self.values), *dict(self.arrays))
        return tuple(dict.fromkeys((*self.state_symbols, *targets, *self.parameters, *values)))

    @property
    def hides_pi(self) -> bool:
        return any(symbol.name == "pi" for symbol in self.symbols)

    def list_numbers(self) -> set[sp.Rational]:
        expressions = [e for s in self.statements for e in s.expressions]
        expressions += {entry for _, array in self.arrays for entry in array.entries}
        return set(sp.Tuple(*expressions).atoms(sp.Rational))

    @cached_property
    def shapes(self) -> dict[sp.Symbol, Shape]:
        """The shape of every symbol in the statements."""
        return (
            dict.fromkeys(self.parameters, ())
            | {symbol: array.shape for symbol, array in self.arrays}
            | self._shapes_by_state
            | {statement.target: statement.shape for statement in self.statements}
        )

    @cached_property
    def parameters(self) -> tuple[sp.Symbol, ...]:
        """The scalar parameters."""
        outline = self._outline
        symbols = {sp.Symbol(name, real=True) for name in outline.undeclared_lines}
        symbols.update(
            *(s.inputs for s in outline.statements), sp.Tuple(*self.domains).free_symbols
        )
        symbols -= {
            *self.state_symbols,
            *dict(self.arrays),
            *(s.target for s in outline.statements),
        }
        symbols -= set(dict(self.values)) if self.is_substituted else set()
        return tuple(sorted(symbols, key=str))

    @property
    def matrix_operands(self) -> set[sp.Symbol]:
        """The symbols in a matrix product or a covariance, whatever their values."""
        kinds = MatrixProduct | MultivariateNormalDraw
        return set().union(
            *(s.inputs for s in self._outline.statements if isinstance(s.operation, kinds))
        )

    def list_dependent_statements(self, statement: Statement) -> tuple[Statement, ...]:
        """Return the assignments between a Metropolis `statement` and its state variable."""
        assert isinstance(statement.operation, MetropolisUpdate)
        varying, needed, dependent = {statement.operation.current}, statement.inputs, []
        for earlier in self.statements[: self.statements.index(statement)]:
            if not earlier.is_random and earlier.inputs & varying:
                varying.add(earlier.target)
                dependent.append(earlier)
        for earlier in reversed(dependent):
            needed |= earlier.inputs if earlier.target in needed else set()
        return tuple(earlier for earlier in dependent if earlier.target in needed)

    def get_parameter(self, key: object) -> sp.Symbol:
        known = {p.name: p for p in (*self.parameters, *dict(self.values), *dict(self.arrays))}
        name = normalize_name(str(key))
        if name not in known:
            hint = suggest_name(name, known) or f"; the parameters are {', '.join(known) or 'none'}"
            raise InputError(f"unknown parameter {truncate_for_message(name)}{hint}")
        return known[name]

    def subs(self, values: Mapping[Any, object]) -> StepProgram:
        parsed = {}
        for key, value in values.items():
            symbol = self.get_parameter(key)
            with error_context(symbol.name):
                parsed[symbol] = parse_parameter_value(key, value)
        return self.assign_values(parsed) if parsed else self

    def assign_values(self, values: Mapping[sp.Symbol, sp.Expr | ExactArray]) -> StepProgram:
        """Return the validated chain with `values` added to its own."""
        merged = {**dict(self.values), **dict(self.arrays), **values}
        chain = replace(
            self,
            values=tuple((p, v) for p, v in merged.items() if not isinstance(v, ExactArray)),
            arrays=tuple((p, v) for p, v in merged.items() if isinstance(v, ExactArray)),
        )
        if chain.has_statements:
            chain._validate_distributions()
        chain.substitute_values()
        return chain

    def _validate_distributions(self) -> None:
        """Check each condition on a distribution that the values decide."""
        for statement in self.statements:
            draw = getattr(statement.operation, "proposal", statement.operation)
            if isinstance(draw, IndependentDraw):
                with error_context(f"step line {statement.line}"), enforce_parse_limits():
                    for condition in draw.distribution.conditions:
                        require_condition(condition, dict(self.values), draw.distribution.name)
            elif isinstance(draw, MultivariateNormalDraw):
                with error_context(f"step line {statement.line}"):
                    validate_covariance(self, draw.covariance)

    def remove_values(self, symbols: Iterable[sp.Symbol]) -> StepProgram:
        removed = set(symbols)
        return replace(
            self,
            values=tuple((p, v) for p, v in self.values if p not in removed),
            arrays=tuple((p, v) for p, v in self.arrays if p not in removed),
        )

    def require_values(self, varied: Iterable[sp.Symbol] = ()) -> None:
        excluded = set(varied)
        if missing := [p for p in self.list_missing_values() if p not in excluded]:
            raise self._make_missing_error(missing)

    def list_missing_values(self) -> list[sp.Symbol]:
        """Return the parameters that have no value, or an empty list."""
        scalars = [p for p in self.parameters if p not in dict(self.values)]
        return scalars + [symbol for symbol, array in self.arrays if not array.entries]

    def _make_missing_error(self, missing: list[sp.Symbol]) -> InputError:
        names = truncate_for_message(", ".join(p.name for p in missing))
        line = self._outline.undeclared_lines.get(missing[0].name)
        location = f"step line {line}: " if line else ""
        return InputError(f"{location}no value for {names}; use [parameters], --set or --data")

    def substitute_values(self) -> StepProgram:
        """Return the chain with the values of its scalar parameters in place."""
        return self if self.is_substituted else self._substituted

    @cached_property
    def _substituted(self) -> StepProgram:
        values = dict(self.values)
        domains = {domain: substitute_checked(domain, values) for domain in set(self.domains)}
        for domain, substituted in domains.items():
            if not isinstance(substituted, sp.Interval):
                raise InputError(f"the domain {format_interval(domain)} is empty or one point")
        chain = replace(
            self,
            domains=tuple(domains[domain] for domain in self.domains),
            start=None if self.start is None else substitute_checked(self.start, values),
            is_substituted=True,
        )
        _ = chain.has_statements  # parsing checks the values
        return chain

    def numeric(self) -> StepProgram:
        self.require_values()
        return self.substitute_values()

    def parse_start(self, value: object) -> sp.Expr:
        """Parse the default start. If it is one number, it may depend on the parameters."""
        if self.is_scalar and isinstance(value, str) and not value.lstrip().startswith("["):
            return parse_expression(value, {*self.parameters, *dict(self.values)})
        return self._parse_coordinates(value)

    def _parse_coordinates(self, value: object) -> sp.Expr:
        parsed, count = parse_value(value), len(self.domains)
        if not isinstance(parsed, ExactArray):
            coordinates = (parsed,) * count
        elif parsed.shape in ((count,), (count, 1)):
            coordinates = parsed.entries
        elif parsed.shape == (len(self.state_shapes),):
            coordinates = repeat_per_coordinate(parsed.entries, self.state_shapes)
        else:
            alternative = "" if self.is_scalar else f", or a list of length {count}"
            raise InputError(f"expected one number{alternative}, not {format_shape(parsed.shape)}")
        return coordinates[0] if self.is_scalar else sp.Tuple(*coordinates)

    def parse_point(self, value: object = None, role: str = "start") -> sp.Expr:
        chain = self.substitute_values()
        if value is None and chain.start is None:
            raise InputError("no start: give one, in the chain file or with --start")
        with error_context(role):
            point = self._parse_coordinates(chain.start if value is None else value)
        coordinates = [point] if self.is_scalar else point
        for x, domain in dict.fromkeys(zip(coordinates, chain.domains, strict=True)):
            conditions = Domain.of(domain).list_conditions(x)
            if not all(c.free_symbols or decide_condition(c) for c in conditions):
                raise InputError(
                    f"{role} {truncate_for_message(x)} is outside the domain "
                    f"{format_interval(domain)}"
                )
        return point


def repeat_per_coordinate[T](items: Iterable[T], shapes: Iterable[Shape]) -> tuple[T, ...]:
    """Repeat the item of each state variable for each of its coordinates."""
    pairs = zip(items, shapes, strict=True)
    return tuple(item for item, shape in pairs for _ in range(math.prod(shape)))
