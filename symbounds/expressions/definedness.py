"""The sign conditions under which an expression is defined, or is locally Lipschitz."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, cast

import sympy as sp

from symbounds.errors import NotProved
from symbounds.expressions.conditionals import Select, Switch, make_select, normalize_conditionals
from symbounds.expressions.functions import FUNCTION_TABLE, Sign, get_function_spec
from symbounds.messages import truncate_for_message

# (sign, argument). Until its exponent has a value, a power is ("power", Tuple(base, exponent)).
Requirement = tuple[str, sp.Expr]
SIGNS = {"nonnegative": sp.Ge, "positive": sp.Gt, "nonzero": sp.Ne}


def list_operation_requirements(head: Any, arguments: Sequence[sp.Expr]) -> Iterator[Requirement]:
    """Yield what makes head(*arguments) real, given real arguments.

    The parser calls this before SymPy can simplify the operation away, as it does x/x.
    """
    if head is sp.Pow:
        base, exponent = arguments
        if not exponent.is_number:
            yield "power", sp.Tuple(base, exponent)
        elif not exponent.is_Integer:
            yield "nonnegative" if exponent.is_positive else "positive", base
        elif exponent < 0:
            yield "nonzero", base
    elif (spec := FUNCTION_TABLE.get(head)) and spec.requirement:
        yield spec.requirement(*arguments)


def follows_from_assumptions(requirement: Requirement) -> bool:
    """Return whether the assumptions on the symbols imply `requirement`."""
    sign, argument = requirement
    return bool(argument[0].is_positive if sign == "power" else getattr(argument, f"is_{sign}"))


def _follows_from_gap(sign: str, argument: sp.Expr, gap: sp.Expr, is_strict: bool) -> bool:
    """Return whether argument = c·gap + d has `sign` where gap ≥ 0 (gap > 0 if `is_strict`)."""
    if sign == "nonzero":
        return any(_follows_from_gap("positive", s * argument, gap, is_strict) for s in (1, -1))
    gap_terms, argument_terms = gap.as_coefficients_dict(), argument.as_coefficients_dict()
    for term in gap_terms.keys() & argument_terms.keys():
        ratio = argument_terms[term] / gap_terms[term]
        if ratio.is_Rational and ratio > 0:
            offset = argument - ratio * gap
            if offset.is_nonnegative if is_strict or sign == "nonnegative" else offset.is_positive:
                return True
    return False


def _drop_implied_branches(
    sign: str, node: sp.Expr, guards: tuple[tuple[sp.Expr, bool], ...] = ()
) -> sp.Expr:
    """Replace by 1 each branch of `node` whose conditions imply that it has `sign`."""
    if any(_follows_from_gap(sign, node, *guard) for guard in guards):
        return sp.S.One
    if not isinstance(node, Select):
        return node
    gap, above, below = node.args
    return Select(
        gap,
        _drop_implied_branches(sign, above, (*guards, (gap, True))),
        _drop_implied_branches(sign, below, (*guards, (-gap, False))),
    )


def restrict_requirements(
    requirements: Iterable[Requirement], condition: sp.Basic, applies_if: bool = True
) -> Iterator[Requirement]:
    """Yield `requirements`, restricted to the points at which `condition` equals `applies_if`.

    Elsewhere the argument becomes 1, which satisfies every requirement.
    """
    for sign, argument in requirements:
        branches = (argument[0] if sign == "power" else argument, sp.S.One)
        if_true, if_false = branches if applies_if else branches[::-1]
        guarded = normalize_conditionals(make_select((if_true, condition), (if_false, sp.true)))
        guarded = _drop_implied_branches("positive" if sign == "power" else sign, guarded)
        if guarded != 1:
            yield sign, sp.Tuple(guarded, argument[1]) if sign == "power" else guarded


@lru_cache(maxsize=4096)
def _collect_requirements(node: sp.Expr, x: sp.Symbol | None) -> tuple[Requirement, ...]:
    """Return the requirements of a normalized expression, innermost first."""
    if node in (sp.nan, sp.zoo, sp.oo, -sp.oo, sp.I):
        return (("positive", sp.S.Zero),)
    if node.is_Atom:
        return ()
    inner = [_collect_requirements(argument, x) for argument in node.args]
    node_requirements: Iterable[Requirement] = list_operation_requirements(node.func, node.args)
    depends_on_x = x in node.args[0].free_symbols
    if isinstance(node, Select):
        # A branch must be Lipschitz up to the boundary, so its condition is closed.
        gap = node.args[0]
        conditions = (sp.Ge if depends_on_x else sp.Gt), sp.Le
        for index, relation in enumerate(conditions, start=1):
            inner[index] = tuple(
                restrict_requirements(inner[index], relation(gap, 0, evaluate=False))
            )
    elif node.is_Pow and x in node.free_symbols and not node.exp.is_Integer:
        is_lipschitz_at_zero = node.exp.is_number and (node.exp - 1).is_positive
        node_requirements = [("nonnegative" if is_lipschitz_at_zero else "positive", node.base)]
    elif not isinstance(node, sp.Add | sp.Mul | sp.Pow | Switch):
        spec = get_function_spec(node)
        if not (spec.is_total or spec.requirement):
            raise NotProved(f"the domain of {truncate_for_message(node)} is not known")
        if depends_on_x and not (spec.derivative or spec.kink):
            raise NotProved(f"there is no rule to differentiate {truncate_for_message(node)}")
    return tuple(dict.fromkeys([*(item for group in inner for item in group), *node_requirements]))


def list_sign_requirements(
    expr: sp.Expr, x: sp.Symbol | None = None
) -> Iterator[tuple[Sign, sp.Expr]]:
    """Yield what makes `expr` defined and, away from its jumps, locally Lipschitz in `x`.

    Inner requirements come first: each may rely on those before it.
    """
    for sign, argument in _collect_requirements(normalize_conditionals(expr), x):
        yield ("positive", argument[0]) if sign == "power" else (cast(Sign, sign), argument)


def is_defined(expr: sp.Expr, infer_sign: Callable[[sp.Expr, bool], int | None]) -> bool:
    """Return whether `expr` is shown to be real; False if it has an unsupported node.

    `infer_sign(e, strict)` returns 1 or −1 if it shows that e has that sign, and otherwise None.
    """

    def is_satisfied(sign: str, argument: sp.Expr) -> bool:
        if sign == "power":
            base, exponent = argument
            if exponent.is_integer:
                return bool(exponent.is_nonnegative) or is_satisfied("nonzero", base)
            is_zero_allowed = infer_sign(exponent, True) == 1
            return is_satisfied("nonnegative" if is_zero_allowed else "positive", base)
        result = infer_sign(argument, sign != "nonnegative")
        return result == 1 or (result == -1 and sign == "nonzero")

    try:
        requirements = _collect_requirements(normalize_conditionals(expr), None)
    except NotProved:
        return False
    return all(is_satisfied(*requirement) for requirement in requirements)
