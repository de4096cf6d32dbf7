"""Expressions that use `sympy.stats`, converted to plain symbols and `Expectation` nodes."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import sympy as sp
lazy from sympy import stats

from symbounds.chain.random_map import find_unmet_assumption
from symbounds.derive.expectation import Expectation, convert_integrals, make_fresh_symbol
from symbounds.distributions import Distribution, IntegerDistribution
from symbounds.errors import InputError
from symbounds.expressions.conditionals import Select, make_select
from symbounds.expressions.parser import rationalize_floats
lazy from symbounds.distributions.sympy_variables import import_distribution

type Distributions = dict[sp.Symbol, Distribution]

# For each supported operator: its argument count without a condition, and its definition in
# terms of the expectation E.
_OPERATORS: dict[str, tuple[int, Callable[..., sp.Expr]]] = {
    "Expectation": (1, lambda E, x: E(x)),
    "Probability": (1, lambda E, event: E(make_select((sp.S.One, event), (sp.S.Zero, sp.true)))),
    "Variance": (1, lambda E, x: E(x**2) - E(x) ** 2),
    "Covariance": (2, lambda E, x, y: E((x - E(x)) * (y - E(y)))),
    "Moment": (3, lambda E, x, n, center: E((x - center) ** n)),
    "CentralMoment": (2, lambda E, x, n: E((x - E(x)) ** n)),
}


def import_expression(expr: sp.Basic) -> Any:
    """Convert an expression in which every random variable lies inside an expectation.

    >>> import_expression(stats.Variance(stats.Normal("Z", 0, 1)))
    -E[Z]**2 + E[Z**2]
    """
    converted = _convert_operators(expr)
    if variables := _list_random_variables(converted):
        import_distribution(variables[0])
        raise InputError(f"{variables[0]} is random; put it in an expectation")
    return converted


def extract_random_variables(expr: sp.Basic, signed: bool = True) -> tuple[Any, Distributions]:
    """Replace each random variable outside all expectations by a symbol of the same name.

    Return the expression and the distribution of each new symbol. If `signed`, a symbol has the
    sign that its support implies, which SymPy uses to simplify the expression.
    """
    converted = _convert_operators(expr)
    return _replace_random_variables(converted, signed=signed, allow_renaming=False)


def _list_random_variables(expr: sp.Basic) -> list[Any]:
    if "sympy.stats" not in sys.modules:  # then there are none, and the import is slow
        return []
    return sorted(expr.atoms(stats.rv.RandomSymbol), key=str)


def _convert_operators(expr: sp.Basic) -> sp.Basic:
    """Convert the operators innermost first, so that each binds exactly its own variables."""

    def convert(node: sp.Basic) -> sp.Basic:
        if isinstance(node, stats.rv.RandomSymbol) or not node.args:
            return node
        name, module = type(node).__name__, type(node).__module__ or ""
        if not module.startswith("sympy.stats"):
            arguments = tuple(map(convert, node.args))
            options = {"evaluate": False} if isinstance(node, sp.Rel) else {}
            return node if arguments == node.args else node.func(*arguments, **options)
        if name not in _OPERATORS:
            raise InputError(
                f"sympy.stats.{name} is not supported; the operators are {' '.join(_OPERATORS)}"
            )
        argument_count, define = _OPERATORS[name]
        operands = list(map(convert, node.args))
        if len(operands) == argument_count:
            return define(_bind_random_variables, *operands)
        return define(partial(_bind_given_event, operands[-1]), *operands[:-1])

    converted = convert(expr) if "sympy.stats" in sys.modules else expr
    return converted if _list_random_variables(converted) else _make_exact(converted)


def _make_exact(expr: sp.Basic) -> sp.Basic:
    return convert_integrals(rationalize_floats(expr) if expr.has(sp.Float) else expr)


def _bind_random_variables(body: sp.Expr) -> sp.Expr:
    return Expectation(*_replace_random_variables(body, signed=False, allow_renaming=True))


def _bind_given_event(event: sp.Basic, body: sp.Expr) -> sp.Expr:
    """Return E[body | event] = E[body·1(event)]/P(event), which is undefined if P(event) = 0."""
    numerator, probability = (
        _bind_random_variables(make_select((value, event), (sp.S.Zero, sp.true)))
        for value in (body, sp.S.One)
    )
    ratio = numerator / probability
    return ratio if ratio.has(1 / probability) else Select(probability, ratio, sp.nan)


def _replace_random_variables(
    expr: sp.Basic, *, signed: bool, allow_renaming: bool
) -> tuple[Any, Distributions]:
    """A variable whose name a free symbol has is renamed if `allow_renaming`, else refused."""
    variables = _list_random_variables(expr)
    distributions = [_import_declared_variable(variable) for variable in variables]
    placeholders = {variable: sp.Dummy(real=True) for variable in variables}
    plain = _make_exact(expr.xreplace(placeholders))
    taken = plain.free_symbols - set(placeholders.values())
    taken = taken.union(*(distribution.free_symbols for distribution in distributions))
    names = [variable.symbol.name for variable in variables]
    symbols: list[sp.Symbol] = []
    for name, distribution in zip(names, distributions, strict=True):
        symbol = distribution.make_symbol(name) if signed else sp.Symbol(name, real=True)
        is_taken = name in map(str, taken)
        if names.count(name) > 1 or (is_taken and not allow_renaming):
            raise InputError(f"two different symbols or random variables are both named {name}")
        if is_taken:
            symbol = make_fresh_symbol(name, symbol, {*taken, *symbols, *map(sp.Symbol, names)})
        symbols.append(symbol)
    replaced = plain.xreplace(dict(zip(placeholders.values(), symbols, strict=True)))
    return replaced, dict(zip(symbols, distributions, strict=True))


def _import_declared_variable(variable: Any) -> Distribution:
    """Import the distribution, and check the assumptions that the variable's symbol declares."""
    distribution = import_distribution(variable)
    standard = distribution.standard
    values = standard.support.atoms or (distribution.make_symbol("value"),)
    if isinstance(standard, IntegerDistribution):
        values = (sp.Dummy(integer=True, nonnegative=True),)
    for value in values:
        if fact := find_unmet_assumption(variable.symbol, value):
            raise InputError(
                f"the symbol of {variable} is declared {fact}, but its distribution is not"
            )
    return distribution
