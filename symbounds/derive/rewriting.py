"""Applying one rule at one position, and carrying its inequality to the whole expression."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import sympy as sp

from symbounds.derive.context import Context, DoesNotApply, remove_implied_conditions
from symbounds.derive.expectation import (
    Binder,
    get_rewritable_arguments,
    replace_argument,
)
from symbounds.derive.monotone import get_argument_monotonicity
from symbounds.derive.rules import Rule
from symbounds.derive.sympy_import import extract_random_variables
from symbounds.expressions.parser import parse_expression

NON_REAL_VALUES = (sp.nan, sp.zoo, sp.I)

Relation = Literal["=", "≤"]
type Location = sp.Expr | str | Callable[[sp.Expr], bool] | None
type Path = tuple[tuple[sp.Expr, int], ...]  # from the root: each node and the next argument index


@dataclass(frozen=True)
class Step:
    """One line of a derivation: (the previous right side) `relation` `right`.

    Attributes
    ----------
    relation : {"=", "≤"}
    right : sympy.Expr
    reason : str
        The rule or theorem that gives the step.
    conditions : tuple of sympy.Basic
        The side conditions that the step needs.
    is_proved : bool
        False for a citation or a user-defined rule, which nothing checks.
    """

    relation: Relation
    right: sp.Expr
    reason: str
    conditions: tuple[sp.Basic, ...] = ()
    is_proved: bool = True


def find_positions(expr: sp.Expr, at: Location) -> list[tuple[sp.Expr, Path]]:
    """Return the subexpressions that `at` selects, outermost first, each with its path."""
    positions = _walk_positions(expr, ())
    if not isinstance(at, str | int | sp.Basic):
        if matches := [(node, path) for node, path in positions if at is None or at(node)]:
            return matches
        raise DoesNotApply(t"no subexpression of {expr} satisfies the predicate `at`")
    if isinstance(at, sp.Basic):
        pattern, _ = extract_random_variables(at, signed=False)
    else:
        pattern = parse_expression(str(at), expr.atoms(sp.Symbol), free=True)
    if matches := [(node, path) for node, path in positions if _matches_by_name(pattern, node)]:
        return matches
    raise DoesNotApply(t"{pattern} does not occur in {expr}")


def _walk_positions(node: sp.Expr, path: Path) -> Iterator[tuple[sp.Expr, Path]]:
    yield node, path
    for index, argument in enumerate(get_rewritable_arguments(node)):
        yield from _walk_positions(argument, (*path, (node, index)))


def _matches_by_name(pattern: sp.Expr, node: sp.Expr) -> bool:
    """Return whether `pattern` is `node`, when symbols with the same name are identified."""
    if pattern == node or isinstance(node, sp.Symbol) != isinstance(pattern, sp.Symbol):
        return bool(pattern == node)
    symbols = {symbol.name: symbol for symbol in node.free_symbols}
    if symbols.keys() != {symbol.name for symbol in pattern.free_symbols}:
        return False
    renaming = {s: symbols[s.name] for s in pattern.free_symbols if s != symbols[s.name]}
    return bool(pattern.xreplace(renaming) == node)


def make_step(rule: Rule, node: sp.Expr, path: Path, root_context: Context) -> Step:
    """Apply `rule` to `node`, and rebuild the ancestors in `path` if they keep the inequality."""
    contexts = [root_context]
    for parent, _ in path:
        contexts.append(contexts[-1].enter_node(parent))
    *outer, local = contexts
    ancestors = list(zip(path, outer, strict=True))
    local.is_summand = bool(path) and path[-1][0].is_Add
    if rule.two_sided:
        for (parent, index), context in ancestors:
            local.bound_direction *= _require_monotonicity(parent, index, context)
    relation, result = rule.rewrite(node, local)
    if result == node:
        raise DoesNotApply("it would change nothing")
    direction = {"=": 0, "≤": 1, "≥": -1}[relation]
    for (parent, index), context in reversed(ancestors):
        _check_real(result)
        if direction:
            is_within_domain = direction == 1 and isinstance(parent, sp.log)
            new_values = () if is_within_domain else (result,)
            direction *= _require_monotonicity(parent, index, context, *new_values)
        result = replace_argument(parent, index, result)
    _check_real(result)
    if result == (path[0][0] if path else node):
        raise DoesNotApply("it would change nothing")
    if direction < 0:
        raise DoesNotApply("it would bound the whole from below, not from above")
    conditions = remove_implied_conditions(local.recorded)
    return Step("≤" if direction else "=", result, rule.reason, conditions, rule.is_proved)


def _check_real(expr: sp.Expr) -> None:
    if expr.has(*NON_REAL_VALUES):
        raise DoesNotApply(t"the result {expr} is not a real number")


def _require_monotonicity(
    parent: sp.Expr, index: int, context: Context, *new_values: sp.Expr
) -> int:
    """As `get_argument_monotonicity`, but a factor of unknown sign is required to be ≥ 0."""
    direction = get_argument_monotonicity(parent, index, context, *new_values)
    if not direction and parent.is_Mul:
        for factor in (*parent.args[:index], *parent.args[index + 1 :]):
            base, exponent = factor.as_base_exp()
            if not context.infer_sign(factor) and not factor.has(Binder, sp.Integral):
                relation = sp.Gt if exponent.is_negative else sp.Ge
                purpose = f"keeping the inequality under the factor {factor}"
                context.require(relation(base, 0, evaluate=False), purpose)
        direction = get_argument_monotonicity(parent, index, context)
    if not direction:
        argument = get_rewritable_arguments(parent)[index]
        raise DoesNotApply(t"{parent} is not shown to be monotone in {argument}")
    return direction
