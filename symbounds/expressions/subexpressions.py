"""Rewritings that keep an expression's value and reduce the occurrences of its variables.

Interval arithmetic treats two occurrences as independent, so fewer give a tighter enclosure.
"""

from itertools import compress
from operator import not_

import sympy as sp

from symbounds.expressions.calculus import factor_small_sum, memoize
from symbounds.expressions.instructions import get_free_symbols

ARGUMENT = sp.Dummy("u", real=True)


@memoize
def count_occurrences(expr: sp.Expr, x: sp.Symbol) -> int:
    return sum(node == x for node in sp.preorder_traversal(expr))


def replace_subexpression(expr: sp.Expr, old: sp.Expr, new: sp.Symbol) -> sp.Expr:
    """Replace `old` by `new`, also where it is a subset of the terms or factors of a node.

    SymPy distributes a number over a sum, so a multiple of the terms of `old` matches too.
    """
    if expr == old:
        return new
    if not expr.free_symbols >= old.free_symbols or expr.is_Atom:
        return expr
    arguments = list(expr.args)
    if expr.is_Add and old.is_Add:
        coefficients, old_coefficients = expr.as_coefficients_dict(), old.as_coefficients_dict()
        ratios = {coefficients.get(t, 0) / c for t, c in old_coefficients.items() if t != 1}
        if len(ratios) == 1 and (ratio := ratios.pop()):
            remainder = sp.Add(*arguments, *(-ratio * term for term in old.args))
            arguments = [ratio * new, *sp.Add.make_args(remainder)]
    elif expr.is_Mul and old.is_Mul and set(old.args) <= set(arguments):
        for factor in old.args:
            arguments.remove(factor)
        arguments.append(new)
    return expr.func(*(replace_subexpression(argument, old, new) for argument in arguments))


@memoize
def split_composition(expr: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """Write a sum or a product as g(u) + h or g(u)·h, and return g(ARGUMENT) and h.

    Here u has several variables and occurs in g more than once. Return None if there is no such u.
    """
    for u in dict.fromkeys(sp.postorder_traversal(expr)):
        if (u.is_Add or u.is_Mul) and len(get_free_symbols(u)) > 1 and u != expr:
            pairs = [(a, replace_subexpression(a, u, ARGUMENT)) for a in expr.args]
            is_outer = [get_free_symbols(replaced) == {ARGUMENT} for _, replaced in pairs]
            g = expr.func(*(replaced for _, replaced in compress(pairs, is_outer)))
            if count_occurrences(g, ARGUMENT) > 1:
                return g, expr.func(*(a for a, _ in compress(pairs, map(not_, is_outer))))
    return None


@memoize
def cancel_fractions(expr: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Combine the terms of a sum that are rational in `x` alone, if `x` then occurs less often.

    The result equals `expr` wherever that is defined.

    >>> x = sp.Symbol("x", positive=True)
    >>> cancel_fractions(sp.sqrt(1000 - 1000 * x / (x + 1)), x)
    10*sqrt(10)/sqrt(x + 1)
    """
    if x not in get_free_symbols(expr) or not expr.args:
        return expr
    if (arguments := tuple(cancel_fractions(a, x) for a in expr.args)) != expr.args:
        expr = expr.func(*arguments)
    if not expr.is_Add:
        return expr
    terms = [a for a in expr.args if get_free_symbols(a) <= {x} and a.is_rational_function(x)]
    if (total := sp.Add(*terms)).is_polynomial(x):
        return expr
    if count_occurrences(fraction := factor_small_sum(total), x) >= count_occurrences(total, x):
        return expr
    return sp.Add(fraction, *(a for a in expr.args if a not in terms))
