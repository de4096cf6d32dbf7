"""A Markov chain on an interval, represented as a random map X' = f(X, noise)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import TYPE_CHECKING, Any

import sympy as sp

from symbounds.chain.kernel import Kernel
from symbounds.distributions import Distribution
from symbounds.errors import InputError
from symbounds.expressions.arithmetic import substitute_checked
from symbounds.expressions.definedness import (
    SIGNS,
    Requirement,
    follows_from_assumptions,
    list_operation_requirements,
)
from symbounds.expressions.domain import Domain
from symbounds.expressions.parser import enforce_parse_limits, normalize_name, parse_number
from symbounds.expressions.printer import format_interval
from symbounds.interval.ball import decide_condition
from symbounds.messages import error_context, suggest_name, truncate_for_message

MAX_NOISE_VARIABLES = 20

type _Values = Mapping[sp.Symbol, sp.Expr]


@dataclass(frozen=True)
class RandomMap:
    """The `Kernel` X' = f(X, noise), with independent noise variables drawn at each step.

    Every symbol is real. It has a sign only if the domain, a distribution or the user implies one.

    Attributes
    ----------
    f
        The map, with its parameters as symbols.
    noise
        The noise variables and their distributions, in declaration order.
    values
        The exact values of some or all parameters.
    lets
        Named subexpressions, for display. They are expanded in `f`.
    requirements
        The requirements of each root, logarithm and division in the input, which SymPy may have
        simplified out of `f`. A proof must establish these too.
    declared
        The parameters as the user declared them, if they have assumptions other than a sign.
    """

    f: sp.Expr
    state: sp.Symbol
    domain: sp.Interval
    noise: tuple[tuple[sp.Symbol, Distribution], ...]
    values: tuple[tuple[sp.Symbol, sp.Expr], ...] = ()
    start: sp.Expr | None = None
    name: str = ""
    lets: tuple[tuple[sp.Symbol, sp.Expr], ...] = ()
    requirements: tuple[Requirement, ...] = ()
    declared: tuple[sp.Symbol, ...] = ()

    @property
    def distributions(self) -> dict[sp.Symbol, Distribution]:
        return dict(self.noise)

    @cached_property
    def parameters(self) -> tuple[sp.Symbol, ...]:
        arguments = (argument for _, argument in self.requirements)
        components = (self.f, self.domain, *self.distributions.values(), *arguments)
        symbols = set().union(*(component.free_symbols for component in components))
        return tuple(sorted(symbols - {self.state, *self.distributions}, key=str))

    @property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        """The state, the noise variables and the parameters."""
        return tuple(
            dict.fromkeys((self.state, *self.distributions, *self.parameters, *dict(self.values)))
        )

    @property
    def hides_pi(self) -> bool:
        """Whether one of the chain's symbols shadows the constant pi."""
        return any(symbol.name == "pi" for symbol in self.symbols)

    def get_parameter(self, key: object) -> sp.Symbol:
        """Return the parameter that has the name of the string or symbol `key`."""
        by_name = {normalize_name(p.name): p for p in (*self.parameters, *dict(self.values))}
        name = normalize_name(key.name if isinstance(key, sp.Symbol) else str(key))
        if name not in by_name:
            listing = (
                f"; the parameters are {', '.join(by_name)}" if by_name else "; there are none"
            )
            hint = suggest_name(name, by_name) or listing
            raise InputError(f"unknown parameter {truncate_for_message(name)}{hint}")
        return by_name[name]

    def subs(self, values: Mapping[Any, object]) -> RandomMap:
        """Return the chain with `values`, keyed by name or symbol, added to its own."""
        merged = dict(self.values)
        for key, value in values.items():
            symbol = self.get_parameter(key)
            with error_context(symbol.name):
                merged[symbol] = parse_number(value)
        chain = replace(self, values=tuple(merged.items())) if values else self
        chain.substitute_values()  # validates the values
        return chain

    def substitute_values(self) -> RandomMap:
        """Return the chain with its values validated and substituted. The result is cached."""
        return self._substituted

    @cached_property
    def _substituted(self) -> RandomMap:
        values = dict(self.values)
        substitute = partial(substitute_checked, values=values)
        with enforce_parse_limits():
            self._validate_assumptions()
            requirements = self._substitute_requirements()
            for w, distribution in self.noise:
                for condition in distribution.conditions:
                    require_condition(condition, values, f"{w} ~ {distribution.name}")
            if not self.domain.has(sp.oo, -sp.oo):
                is_ordered = sp.Gt(self.domain.end, self.domain.start, evaluate=False)
                require_condition(is_ordered, values, "the domain")
            if not isinstance(domain := substitute(self.domain), sp.Interval):
                raise InputError(f"the domain {format_interval(self.domain)} is empty or one point")
            result = replace(
                self,
                f=substitute(self.f),
                domain=domain,
                noise=tuple((w, d.map_arguments(substitute)) for w, d in self.noise),
                start=None if self.start is None else substitute(self.start),
                values=(),
                lets=(),
                requirements=requirements,
            )
        vars(result)["_substituted"] = result  # substitution is idempotent
        return result

    def numeric(self) -> RandomMap:
        """Return the chain with every parameter replaced by its value."""
        self.require_values()
        return self.substitute_values()

    def remove_values(self, symbols: Iterable[sp.Symbol]) -> RandomMap:
        """Return the chain without the values of the parameters `symbols`."""
        removed = set(symbols)
        return replace(self, values=tuple((p, v) for p, v in self.values if p not in removed))

    def list_numbers(self) -> set[sp.Rational]:
        """Return the rational numbers in the map and in the distributions."""
        arguments = (
            a for distribution in self.distributions.values() for a in distribution.arguments
        )
        return set(sp.Tuple(self.f, *arguments).atoms(sp.Rational))

    def require_values(self, varied: Iterable[sp.Symbol] = ()) -> None:
        """Require a value for every parameter that is not in `varied`."""
        excluded = {*dict(self.values), *varied}
        if missing := [str(p) for p in self.parameters if p not in excluded]:
            hint = "; for the exponential function write exp(...)" if "e" in missing else ""
            raise InputError(f"no value for {truncate_for_message(', '.join(missing))}{hint}")

    def parse_point(self, value: object = None, role: str = "start") -> sp.Expr:
        """Parse `value`, by default `start`, as a state. `role` names it in error messages."""
        chain = self.substitute_values()
        if value is None and chain.start is None:
            raise InputError("no start: give one, in the chain file or with --start")
        with error_context(role):
            x = parse_number(chain.start if value is None else value)
        for condition in Domain.of(chain.domain).list_conditions(x):
            if condition.free_symbols:
                is_outside = condition.func(*condition.args) is sp.false
            else:
                is_outside = not decide_condition(condition)
            if is_outside:
                domain = format_interval(chain.domain)
                raise InputError(f"{role} {truncate_for_message(x)} is outside the domain {domain}")
        return x

    def _validate_assumptions(self) -> None:
        declared = {symbol.name: symbol for symbol in self.declared}
        for symbol, value in self.values:
            if fact := find_unmet_assumption(declared.get(symbol.name, symbol), value):
                raise InputError(f"{symbol} must be {fact}, not {truncate_for_message(value)}")

    def _substitute_requirements(self) -> tuple[Requirement, ...]:
        """Validate the values against `requirements`, and return the undecided requirements."""
        values = dict(self.values)
        remaining: list[Requirement] = []
        for requirement in self.requirements:
            for sign, argument in self._resolve_power(requirement):
                if sign != "power":
                    require_condition(SIGNS[sign](argument, 0, evaluate=False), values, "the chain")
                remaining.append((sign, substitute_checked(argument, values)))
        return tuple(
            requirement
            for requirement in dict.fromkeys(remaining)
            if requirement[1].free_symbols and not follows_from_assumptions(requirement)
        )

    def _resolve_power(self, requirement: Requirement) -> Iterable[Requirement]:
        """Replace the requirement of a power by one on its base, if the values determine it."""
        sign, argument = requirement
        if sign != "power":
            return [requirement]
        base, exponent = argument[0], substitute_checked(argument[1], dict(self.values))
        if exponent.free_symbols and exponent.free_symbols.isdisjoint(self.parameters):
            return [("positive", base)]
        return list_operation_requirements(sp.Pow, (base, exponent))


if TYPE_CHECKING:
    _IMPLEMENTS_KERNEL: type[Kernel] = RandomMap


def infer_parameter_signs(conditions: Iterable[sp.Rel]) -> dict[str, sp.Symbol]:
    """Return by name a signed symbol for each p with a condition c·p > 0 or c·p ≥ 0, c > 0."""
    symbols: dict[str, sp.Symbol] = {}
    for condition in conditions:
        coefficient, p = condition.lhs.as_coeff_Mul()
        if p.is_Symbol and coefficient > 0 and condition.rhs == 0:
            sign = "positive" if condition.rel_op == ">" else "nonnegative"
            symbols.setdefault(p.name, sp.Symbol(p.name, **{sign: True}))
    return symbols


def find_unmet_assumption(symbol: sp.Symbol, value: sp.Expr) -> str | None:
    """Return a SymPy assumption on `symbol` that is not proved for `value`, or None."""
    preferred = ("positive", "negative", "nonnegative", "nonpositive", "integer", "nonzero")
    assumptions = symbol.assumptions0
    for truth, fact in product((True, False), (*preferred, *assumptions)):
        if assumptions.get(fact) is truth and getattr(value, f"is_{fact}") is not truth:
            return fact if truth else f"other than {fact}"
    return None


def require_condition(condition: sp.Rel, values: _Values, subject: str) -> None:
    """Raise InputError if `values` make `condition` numeric and it is not proved."""
    sides = (substitute_checked(side, values) for side in condition.args)
    substituted = condition.func(*sides, evaluate=False)
    if not substituted.free_symbols and not decide_condition(substituted):
        used = sorted(condition.free_symbols & values.keys(), key=str)
        actual = ", ".join(f"{p} = {truncate_for_message(values[p])}" for p in used)
        required = f" {condition.rel_op} ".join(map(truncate_for_message, condition.args))
        raise InputError(f"{subject} needs {required}" + (f", but {actual}" if actual else ""))
