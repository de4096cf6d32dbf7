"""Conditional expressions, and the kinks and jumps that they share with abs, sign, min and max."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import count
from typing import Any

import sympy as sp
from sympy.logic.boolalg import ITE

from symbounds.errors import InputError, NotProved
from symbounds.expressions.functions import DISCONTINUOUS_FUNCTIONS, Kink, find_function_spec
from symbounds.messages import truncate_for_message

MAX_BRANCHES = 1000  # of one decision tree, which can be exponential in its conditions


class Select(sp.Function):  # type: ignore[misc]
    """Select(h, a, b) is a where h > 0 and b where h ≤ 0. Only that branch must be defined.

    This is the normal form of `Piecewise`. Its arguments are all real expressions.
    """

    nargs = 3

    @classmethod
    def eval(cls, gap: sp.Expr, above: sp.Expr, below: sp.Expr) -> sp.Expr | None:
        if gap.is_Rational or gap in (sp.oo, -sp.oo):
            return above if gap > 0 else below
        return above if above == below else None

    def _eval_is_real(self) -> bool | None:
        return all(branch.is_real for branch in self.args[1:]) or None

    def _sympystr(self, printer: Any) -> str:
        return "({1} if {0} > 0 else {2})".format(*map(printer._print, self.args))

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        gap, above, below = self.args
        cases = sp.Piecewise((above, sp.Gt(gap, 0, evaluate=False)), (below, True), evaluate=False)
        return rf"\left({printer._print(cases)}\right)" + (f"^{{{exp}}}" if exp else "")


class Switch(sp.Function):  # type: ignore[misc]
    """Switch(h, a, b) is a where h > 0 and b where h < 0: the derivative across a kink.

    Where h = 0 it may be read as either: almost everywhere on that set the two agree.
    """

    nargs = 3
    is_real = True


DISCONTINUOUS_NODES: tuple[Any, ...] = (*DISCONTINUOUS_FUNCTIONS, sp.Piecewise, Select, Switch)


def _make_decision_tree(condition: sp.Basic, if_true: Any, if_false: Any) -> Any:
    """Return nested tuples (gap, value if gap > 0, value otherwise)."""
    match condition:
        case sp.Gt() | sp.Lt():
            return condition.gts - condition.lts, if_true, if_false
        case sp.Ge() | sp.Le():
            return condition.lts - condition.gts, if_false, if_true
        case sp.Eq() | sp.Ne():
            gap = condition.lhs - condition.rhs
            is_equality = isinstance(condition, sp.Eq)
            equal, unequal = (if_true, if_false) if is_equality else (if_false, if_true)
            return gap, unequal, (-gap, unequal, equal)
        case sp.Not():
            return _make_decision_tree(condition.args[0], if_false, if_true)
        case sp.And():
            for operand in reversed(condition.args):
                if_true = _make_decision_tree(operand, if_true, if_false)
            return if_true
        case sp.Or():
            for operand in reversed(condition.args):
                if_false = _make_decision_tree(operand, if_true, if_false)
            return if_false
        case ITE():
            branches = (_make_decision_tree(c, if_true, if_false) for c in condition.args[1:])
            return _make_decision_tree(condition.args[0], *branches)
    if condition in (sp.true, sp.false):
        return if_true if condition else if_false
    raise NotProved(f"unsupported condition {truncate_for_message(condition)}")


def _join_cases(cases: Sequence[Any]) -> Any:
    """Return the decision tree of (value, condition) pairs, including nested `Piecewise` values."""
    tree = sp.nan
    for value, condition in reversed(cases):
        subtree = _join_cases(value.args) if isinstance(value, sp.Piecewise) else value
        tree = _make_decision_tree(condition, subtree, tree)
    return tree


def make_select(*cases: tuple[sp.Expr, sp.Basic]) -> sp.Expr:
    """Return the value of the first (value, condition) pair that applies, or NaN if none does."""
    branch_counter = count(1)

    def convert_tree(tree: Any, is_positive: Mapping[sp.Expr, bool]) -> sp.Expr:
        """Convert a decision tree, without the tests that `is_positive` already decides."""
        if not isinstance(tree, tuple):
            if next(branch_counter) > MAX_BRANCHES:
                raise InputError(f"a conditional expands to more than {MAX_BRANCHES} branches")
            return tree
        gap, above, below = tree
        if gap in is_positive:
            return convert_tree(above if is_positive[gap] else below, is_positive)
        return Select(
            gap,
            convert_tree(above, {**is_positive, gap: True, -gap: False}),
            convert_tree(below, {**is_positive, gap: False}),
        )

    return convert_tree(_join_cases(cases), {})


@lru_cache(maxsize=4096)
def normalize_conditionals(expr: sp.Basic) -> sp.Basic:
    """Replace every `Piecewise` in `expr` by `Select` nodes.

    >>> x = sp.Symbol("x", real=True)
    >>> normalize_conditionals(sp.Piecewise((x, x >= 1), (1, True)))
    (1 if 1 - x > 0 else x)
    """
    if isinstance(expr, sp.Piecewise):
        result = make_select(*(case.args for case in expr.args))
        return normalize_conditionals(result)
    arguments = tuple(map(normalize_conditionals, expr.args))
    return expr if arguments == expr.args else expr.func(*arguments)


def find_kink(node: sp.Basic) -> Kink | None:
    """Return the gap and the two branches of a piecewise node, or None for any other node.

    The node may jump where the gap is 0 exactly if it is one of `DISCONTINUOUS_NODES`.
    """
    if isinstance(node, sp.Piecewise):
        node = normalize_conditionals(node)
    if isinstance(node, Select | Switch):
        return Kink(*node.args)
    spec = find_function_spec(node)
    return spec.kink(*node.args) if spec and spec.kink else None


def find_jumps(expr: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """Return the nodes that may jump as `x` varies, innermost first, with conditionals normalized.

    Except for floor and ceiling, each can jump only where its first argument is 0.
    """
    nodes = dict.fromkeys(sp.postorder_traversal(normalize_conditionals(expr)))
    return [n for n in nodes if isinstance(n, DISCONTINUOUS_NODES) and x in n.args[0].free_symbols]
