"""Named constants, their derivations and propositions: the result of `symbounds derive`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

import sympy as sp
from flint import arb

from symbounds.chain.random_map import RandomMap
from symbounds.derive.derivation import Derivation
from symbounds.derive.hypotheses import (
    Conditional,
    Hypothesis,
    StatedHypothesis,
    assign_result_type,
    list_symbol_conditions,
    normalize_hypotheses,
)
from symbounds.derive.region import Region, derive_region
from symbounds.display import Displayed
from symbounds.errors import InputError, NotProved
from symbounds.expressions.parser import normalize_name
from symbounds.interval.ball import decide_condition, enclose_to_digits, format_decimal_bounds
from symbounds.messages import truncate_for_message

_RATE_NAMES = ("rate", "W_rate", "r1")  # the last two are those of the normal Gibbs sampler


@dataclass(frozen=True, repr=False)
class Constant(Displayed):
    """The definition `symbol` = `expression`, a formula in the parameters.

    Attributes
    ----------
    name : str
        The key in `Formulas` and in JSON.
    derivation : Derivation or None
        The steps that lead to `expression`.
    conditions : tuple of sympy.Basic
        The relations that must be proved before the constant gets a numeric value.
    meaning : str
        What the constant bounds.
    short : sympy.Expr or None
        The same formula in the symbols of earlier constants.
    assumptions : tuple
        Further hypotheses, which values of the parameters do not decide.
    """

    name: str
    symbol: sp.Expr
    expression: sp.Expr
    derivation: Derivation | None = None
    conditions: tuple[sp.Basic, ...] = ()
    meaning: str = ""
    short: sp.Expr | None = None
    assumptions: tuple[Hypothesis | StatedHypothesis, ...] = ()

    def __post_init__(self) -> None:
        assign_result_type(self, self.assumptions)

    @property
    def hypotheses(self) -> tuple[StatedHypothesis, ...]:
        """Every hypothesis of the formula, including the SymPy assumptions of its symbols."""
        symbols = sp.Tuple(self.expression, *self.conditions).free_symbols
        return normalize_hypotheses(
            (*self.assumptions, *list_symbol_conditions(symbols), *self.conditions)
        )


class ConditionalConstant(Conditional, Constant):
    """A constant that depends on an unproved premise."""


@dataclass(frozen=True, repr=False)
class Proposition(Displayed):
    """The statement that `conclusions` follow from `hypotheses`.

    Attributes
    ----------
    hypotheses : tuple
        SymPy relations, `Defined` expressions and sentences. If a sentence is an unproved
        `Premise`, the proposition is an instance of `Conditional`. A plain string is a premise.
    conclusions : tuple
        SymPy relations and sentences.
    """

    title: str
    hypotheses: tuple[StatedHypothesis, ...]
    conclusions: tuple[sp.Basic | str, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "hypotheses", normalize_hypotheses(self.hypotheses))
        assign_result_type(self, self.hypotheses)


class ConditionalProposition(Conditional, Proposition):
    """A proposition that depends on an unproved premise."""


@dataclass(frozen=True, repr=False)
class Formulas(Displayed):
    """Constants in the order of their derivation. `formulas[name]` returns one.

    Attributes
    ----------
    values : tuple of (sympy.Symbol, sympy.Expr)
        The values that were given for parameters.
    propositions : tuple of Proposition
        The theorems that the constants give.
    notes : tuple of str
        The reason for each constant or theorem that is absent.
    chain : RandomMap or None
        The chain that a document states first.
    parameter : sympy.Symbol or None
        The parameter for which `region` is solved.
    """

    title: str
    constants: tuple[Constant, ...]
    values: tuple[tuple[sp.Symbol, sp.Expr], ...] = ()
    propositions: tuple[Proposition, ...] = ()
    notes: tuple[str, ...] = ()
    chain: RandomMap | None = None
    parameter: sp.Symbol | None = None

    def __post_init__(self) -> None:
        completed = tuple(map(self._add_symbol_conditions, self.propositions))
        object.__setattr__(self, "propositions", completed)

    def _add_symbol_conditions(self, proposition: Proposition) -> Proposition:
        """Add the assumptions of the parameters in `proposition` and in the constants it uses."""
        if type(proposition) not in (Proposition, ConditionalProposition):
            return proposition  # the general theorems list them
        parts = (*proposition.hypotheses, *proposition.conclusions)
        symbols = sp.Tuple(*(part for part in parts if isinstance(part, sp.Basic))).free_symbols
        for constant in reversed(self.constants):
            if constant.symbol in symbols:
                symbols = symbols - {constant.symbol} | constant.expression.free_symbols
        conditions = list_symbol_conditions(symbols)
        return replace(proposition, hypotheses=(*conditions, *proposition.hypotheses))

    def __getitem__(self, name: str) -> Constant:
        return {constant.name: constant for constant in self.constants}[name]

    def __contains__(self, name: str) -> bool:
        return any(constant.name == name for constant in self.constants)

    @property
    def rate(self) -> Constant | None:
        """The constant that `region` is about, if a rate was derived."""
        return next((self[name] for name in _RATE_NAMES if name in self), None)

    @cached_property
    def region(self) -> Region | None:
        """The parameters at which the rate is below 1, if a rate was derived."""
        if (rate := self.rate) is None:
            return None
        return derive_region(rate.expression, rate.hypotheses, self.parameter, dict(self.values))

    def solve_for(self, parameter: str | sp.Symbol) -> Formulas:
        """Return these formulas, with `region` solved for a parameter.

        Raises
        ------
        InputError
            If neither the rate nor its conditions contain `parameter`.
        """
        name = normalize_name(str(parameter))
        if (rate := self.rate) is None:
            return replace(self, notes=(*self.notes, f"There is no rate to solve for {name}"))
        symbols = {s.name: s for s in self._list_rate_parameters(rate)}
        if name not in symbols:
            raise InputError(
                f"cannot solve for '{truncate_for_message(name)}': the parameters of the rate "
                f"are {', '.join(sorted(symbols)) or 'none'}"
            )
        return replace(self, parameter=symbols[name])

    def _list_rate_parameters(self, rate: Constant) -> set[sp.Symbol]:
        return set(sp.Tuple(rate.expression, *rate.conditions).free_symbols)

    def list_refuted_conditions(self, name: str) -> tuple[sp.Basic, ...]:
        """Return the conditions of the constant `name` that `values` refute."""
        values = dict(self.values)
        return tuple(c for c in self[name].conditions if decide_condition(c, values) is False)

    def value(self, name: str) -> sp.Expr | None:
        """Return the exact value of a constant.

        Returns
        -------
        sympy.Expr or None
            None if a parameter has no value or a condition is not proved.
        """
        constant, values = self[name], dict(self.values)
        if not constant.expression.free_symbols <= values.keys():
            return None
        if not all(decide_condition(condition, values) for condition in constant.conditions):
            return None
        return substitute_exactly(constant.expression, values)[0]

    def enclose_constant(self, name: str, digits: int) -> tuple[str, str] | None:
        """Return decimals below and above a constant, or None if it has no value.

        A constant below 1 gets as many digits as its upper bound needs to stay below 1.
        """
        try:
            low, high = format_decimal_bounds(self._enclose_value(name, digits + 1), digits + 1)
            while Decimal(high) >= 1 and self._is_below_one(name):
                digits *= 2
                low, high = format_decimal_bounds(self._enclose_value(name, digits), digits)
        except NotProved:
            return None
        return low, high

    def _enclose_value(self, name: str, digits: int) -> arb:
        if (exact := self.value(name)) is None:
            raise NotProved(f"{name} has no value")
        return enclose_to_digits(exact, digits)

    def _is_below_one(self, name: str) -> bool | None:
        return decide_condition(sp.Lt(self.value(name), 1, evaluate=False))


def substitute_exactly(expr: sp.Expr, values: Mapping[sp.Symbol, sp.Expr]) -> tuple[sp.Expr, bool]:
    """Return `expr` at `values`, and whether SymPy evaluated every node.

    Γ(10⁶) and powers such as 1.1^(1001/1002) stay unevaluated, since SymPy would expand them.
    """
    if not expr.args:
        return values.get(expr, expr), True
    if isinstance(expr, sp.Piecewise):
        return expr.xreplace(values), True
    arguments, are_evaluated = zip(*(substitute_exactly(a, values) for a in expr.args), strict=True)
    last = arguments[-1]
    is_small = last.is_Rational and abs(last.p) <= 40 and last.q <= 2
    if all(are_evaluated) and (is_small or not isinstance(expr, sp.Pow | sp.gamma | sp.floor)):
        return expr.func(*arguments), True
    return expr.func(*arguments, evaluate=False), False
