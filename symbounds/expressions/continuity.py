"""Proof that an expression with conditionals or signs is continuous in one variable.

The other symbols are fixed, so a jump in those alone is allowed. docs/expressions.md has the
argument. It assumes the requirements of `list_sign_requirements(expr, x)`.
"""

from contextlib import suppress
from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

import sympy as sp

from symbounds.expressions.calculus import differentiate
from symbounds.expressions.conditionals import (
    DISCONTINUOUS_NODES,
    find_kink,
    normalize_conditionals,
)
from symbounds.expressions.definedness import list_operation_requirements
from symbounds.expressions.instructions import get_free_symbols

MAX_CASES = 64  # of smooth pieces of one gap, and of limit values of one node
MAX_EXPANDED_OPERATIONS = 200


class _Jump(NamedTuple):
    """A node may jump where `gap` is 0. If `root` is known, that is only at x = root."""

    gap: sp.Expr
    root: sp.Expr | None = None


def list_unproved_jumps(expr: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """Return expressions such that `expr` is continuous in `x` wherever none of them is 0.

    >>> x = sp.Symbol("x", real=True)
    >>> list_unproved_jumps(sp.Piecewise((x, abs(x) < 1), (sp.sign(x), True)), x)
    []
    >>> list_unproved_jumps(sp.Piecewise((x, x < 1), (2, True)), x)
    [1 - x]
    """
    return list(dict.fromkeys(jump.gap for jump in _list_jumps(normalize_conditionals(expr), x)))


@lru_cache(maxsize=4096)
def _list_jumps(node: sp.Expr, x: sp.Symbol) -> tuple[_Jump, ...]:
    if node.is_Atom or x not in get_free_symbols(node):
        return ()
    jumps = [jump for argument in node.args for jump in _list_jumps(argument, x)]
    if any(list_operation_requirements(node.func, node.args)):
        # A limit of a discontinuous argument may lie outside the operation's domain.
        return tuple(_Jump(jump.gap) for jump in jumps)
    if isinstance(node, DISCONTINUOUS_NODES) and x in get_free_symbols(gap := node.args[0]):
        if not (kink := find_kink(node)):  # floor and ceiling may jump anywhere
            return (_Jump(sp.S.Zero),)
        if _list_jumps(gap, x):
            return (*jumps, _Jump(gap))
        if not jumps and _vanishes_with_gap(kink.above - kink.below, gap):
            return ()
        jumps += _list_roots(gap, x)
    if any(jump.root is None for jump in jumps):
        return tuple(dict.fromkeys(jumps))
    return tuple(jump for jump in dict.fromkeys(jumps) if not _is_continuous_at(node, x, jump.root))


def _is_zero(expr: sp.Expr) -> bool:
    if expr == 0 or sp.count_ops(expr) > MAX_EXPANDED_OPERATIONS:
        return bool(expr == 0)
    return bool(sp.expand(expr.as_numer_denom()[0]) == 0) and not expr.has(sp.nan, sp.zoo)


def _vanishes_with_gap(difference: sp.Expr, gap: sp.Expr) -> bool:
    """Return whether `difference` is 0 once gap = 0 is solved for one of its terms."""
    for term in sp.Add.make_args(gap):
        coefficient, generator = term.as_coeff_Mul()
        with suppress(ValueError, TypeError):  # SymPy refuses min or max of a non-real value
            solution = {generator: (term - gap) / coefficient}
            if generator != 1 and _is_zero(difference.xreplace(solution)):
                return True
    return False


def _list_roots(gap: sp.Expr, x: sp.Symbol) -> list[_Jump]:
    """Return jumps that cover every boundary point of the sets gap > 0 and gap < 0.

    At such a point the continuous `gap` is 0, and so is one of its pieces that depends on `x`.
    """
    jumps: list[_Jump] = []
    pending = [gap]
    for _ in range(MAX_CASES):
        if not pending:
            return jumps
        piece = pending.pop()
        nodes = (node for node in sp.preorder_traversal(piece) if x in get_free_symbols(node))
        node = next(filter(find_kink, nodes), piece)
        if x in get_free_symbols(node) and (kink := find_kink(node)):
            if isinstance(node, DISCONTINUOUS_NODES):
                break
            pending += [piece.xreplace({node: branch}) for branch in (kink.above, kink.below)]
        elif x in get_free_symbols(piece):
            if (roots := _solve_polynomial(piece, x)) is None:
                break
            jumps += roots
    return [_Jump(gap)]


def _solve_polynomial(piece: sp.Expr, x: sp.Symbol) -> list[_Jump] | None:
    """Return the roots of a linear piece, or of a quadratic with rational coefficients."""
    if not piece.is_polynomial(x) or (slope := differentiate(piece, x)) == 0:
        return None
    constant = piece.xreplace({x: sp.S.Zero})
    if x not in get_free_symbols(slope):
        return [_Jump(piece, -constant / slope)]
    a, b = differentiate(slope, x) / 2, slope.xreplace({x: sp.S.Zero})
    if not (a.is_Rational and b.is_Rational and constant.is_Rational and a != 0):
        return None
    discriminant = b**2 - 4 * a * constant
    signs = (1, -1) if discriminant >= 0 else ()
    roots = [(-b + sign * sp.sqrt(discriminant)) / (2 * a) for sign in signs]
    return [_Jump(x - root, root) for root in roots]


def _is_continuous_at(node: sp.Expr, x: sp.Symbol, root: sp.Expr) -> bool:
    try:
        first, *others = _list_limit_values(node, x, root)
    except ValueError, TypeError:  # also raised by SymPy for min or max of a non-real value
        return False
    return all(_is_zero(first - other) for other in others)


def _list_limit_values(node: sp.Expr, x: sp.Symbol, root: sp.Expr) -> list[sp.Expr]:
    """Return a superset of the value of `node` at x = `root` and its limit points there."""
    if node == x or x not in get_free_symbols(node):
        return [root if node == x else node]

    def list_values(argument: sp.Expr) -> list[sp.Expr]:
        values = _list_limit_values(argument, x, root)
        return values if argument.is_Atom or _list_jumps(argument, x) else values[:1]

    kink = find_kink(node) if isinstance(node, DISCONTINUOUS_NODES) else None
    if kink and x in get_free_symbols(kink.gap):
        gap = list_values(kink.gap)[0]
        if gap.is_positive or gap.is_negative:
            return list_values(kink.above if gap.is_positive else kink.below)
        # The first entry is the value at the root. The others are used only if it may jump there.
        cases = product(*map(list_values, node.args[1:]))
        values = [node.func(gap, *next(cases)), *list_values(kink.above), *list_values(kink.below)]
    else:
        argument_values = [list_values(argument) for argument in node.args]
        if prod(map(len, argument_values)) > MAX_CASES:
            raise ValueError(f"more than {MAX_CASES} limit values")
        values = [node.func(*arguments) for arguments in product(*argument_values)]
    if any(value.has(sp.nan, sp.zoo, sp.I) for value in values):
        raise ValueError(f"{node} is undefined at {x} = {root}")
    return list(dict.fromkeys(values))
