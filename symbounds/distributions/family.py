"""The interface of a distribution family, and the registry of all families."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import get_annotations
from typing import ClassVar, Self

import sympy as sp

from symbounds.distributions.formulas import make_positive_conditions
from symbounds.distributions.standard import (
    ContinuousDistribution,
    ExpressionMap,
    StandardDistribution,
    get_sign_assumptions,
)
from symbounds.errors import InputError
from symbounds.expressions.domain import Domain
from symbounds.messages import truncate_for_message

FAMILIES: dict[str, type[Distribution]] = {}


@dataclass(frozen=True)
class Distribution(ABC):
    """A family with its arguments. A subclass is a frozen dataclass with a field per parameter.

    Arguments are SymPy expressions and may contain symbols. Every formula assumes `conditions`.

    Attributes
    ----------
    name, parameters
        The names of the family and of its parameters in chain files. They are taken from the
        class and its fields.
    sympy_name
        The name of the family in `sympy.stats`, or None if it has none. The default is `name`.
    real_parameters
        Parameters that may have any sign. The default `conditions` need the others positive.
    keyword_parameters
        Parameters that must be passed by name, because conventions for them differ.
    list_parameters, unbounded_parameters
        Parameters whose argument is a list, and those whose argument may be ±∞.
    has_all_moments
        Whether E|X|ⁿ is finite for every n ≥ 0 and all arguments.
    """

    name: ClassVar[str]
    parameters: ClassVar[tuple[str, ...]]
    sympy_name: ClassVar[str | None]
    has_all_moments: ClassVar[bool]
    real_parameters: ClassVar[tuple[str, ...]] = ()
    keyword_parameters: ClassVar[tuple[str, ...]] = ()
    list_parameters: ClassVar[tuple[str, ...]] = ()
    unbounded_parameters: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        cls.name, cls.parameters = cls.__name__, tuple(get_annotations(cls))
        cls.sympy_name = vars(cls).get("sympy_name", cls.name)
        FAMILIES[cls.name] = cls

    def __post_init__(self) -> None:
        for parameter, argument in zip(self.parameters, self.arguments, strict=True):
            object.__setattr__(self, parameter, sp.sympify(argument, strict=True))

    @property
    def conditions(self) -> tuple[sp.Rel, ...]:
        """The unevaluated inequalities that the arguments must satisfy."""
        names = (name for name in self.parameters if name not in self.real_parameters)
        return make_positive_conditions(*(getattr(self, name) for name in names))

    @property
    @abstractmethod
    def support(self) -> Domain:
        """A domain that contains the variable with probability 1."""

    @property
    @abstractmethod
    def standard(self) -> StandardDistribution:
        """The distribution of the standard variable t. Certificates index its cells."""

    @abstractmethod
    def apply_transform(self, t: sp.Expr) -> sp.Expr:
        """Return a variable with this distribution, strictly monotone in the standard variable."""

    @abstractmethod
    def compute_log_density(self, x: sp.Expr) -> sp.Expr:
        """Return the log of the normalised density, or of the mass, at `x` in the support."""

    @classmethod
    def from_sympy_arguments(cls, *arguments: sp.Expr) -> Distribution:
        """Convert the arguments of the family's `sympy.stats` class."""
        return cls(*arguments)

    @classmethod
    def from_keywords(
        cls, arguments: Mapping[str, sp.Basic], invert: ExpressionMap
    ) -> Distribution:
        """Construct the distribution from its arguments by parameter name.

        `invert` computes a reciprocal, and records that its argument must not be 0.
        """
        for problem, names in (
            ("unknown", [name for name in arguments if name not in cls.parameters]),
            ("missing", [name for name in cls.parameters if name not in arguments]),
        ):
            if names:
                name = truncate_for_message(names[0])
                raise InputError(f"{name} is {problem}; write {cls.format_usage()}")
        return cls(**arguments)

    @classmethod
    def format_usage(cls) -> str:
        return f"{cls.name}({', '.join(cls.parameters)})"

    @property
    def arguments(self) -> tuple[sp.Basic, ...]:
        return tuple(getattr(self, parameter) for parameter in self.parameters)

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return set().union(*(argument.free_symbols for argument in self.arguments))

    @property
    def is_continuous(self) -> bool:
        return isinstance(self.standard, ContinuousDistribution)

    def map_arguments(self, function: Callable[[sp.Basic], sp.Basic]) -> Self:
        """Return the same family with `function` applied to each argument."""
        return type(self)(*map(function, self.arguments))

    def make_symbol(self, name: str) -> sp.Symbol:
        """Return a real symbol with the sign that the variable has almost surely."""
        return sp.Symbol(name, **get_sign_assumptions(self.support))
