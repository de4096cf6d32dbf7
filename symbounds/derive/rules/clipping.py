"""Rules for maps that are clipped by a maximum or a minimum, as a queue's is at 0."""

import sympy as sp

from symbounds.derive.context import Context, DoesNotApply, simplify_absolute
from symbounds.derive.monotone import get_monotonicity
from symbounds.derive.rules.rule import Rewrite, define_rule
from symbounds.derive.rules.suprema import occurs_free
from symbounds.expressions.conditionals import find_kink
from symbounds.expressions.domain import REAL_LINE


@define_rule("drop the indicator", sp.Mul, "a product with a step function")
def drop_indicator(node: sp.Expr, context: Context) -> Rewrite:
    """g(max(c, u))·1{u > c} = g(u)·1{u > c} ≤ g(u), if g(u) ≥ 0 everywhere. Likewise for min."""
    for step in node.args:
        if not (isinstance(step, sp.Heaviside) and step == sp.Heaviside(gap := step.args[0])):
            continue
        cofactor = sp.Mul(*(factor for factor in node.args if factor != step))
        kinks = {e: kink for e in cofactor.atoms(sp.Max, sp.Min) if (kink := find_kink(e))}
        branches = {e: k.above for e, k in kinks.items() if k.gap == gap}
        branches |= {e: k.below for e, k in kinks.items() if k.gap == -gap}
        cofactor = cofactor.xreplace(branches)
        if branches and context.is_defined(cofactor) and context.infer_sign(cofactor) == 1:
            return "≤", cofactor
    raise DoesNotApply("no step function in it selects a branch that is nonnegative everywhere")


def _list_clips(expr: sp.Expr, context: Context) -> list[tuple[sp.Expr, sp.Expr, sp.Expr]]:
    """List (node, u, y) for each max(c, u) and variable y ≥ c, and each min(c, u) and y ≤ c."""
    clips = []
    for node in sorted(expr.atoms(sp.Max, sp.Min), key=sp.default_sort_key):
        side = 1 if isinstance(node, sp.Max) else -1
        if len(node.args) == 2 and node != expr and occurs_free(node, expr):
            clips += [
                (node, u, y)
                for c, u in (node.args, node.args[::-1])
                for y in context.ranges
                if y in expr.free_symbols and context.infer_sign(side * (y - c)) == 1
            ]
    return clips


@define_rule("clipping moves a point towards the state", (sp.Abs, sp.Max), "a clipped value")
def unclip(node: sp.Expr, context: Context) -> Rewrite:
    """For y ≥ c, v = max(c, u) lies between y and u. Likewise for y ≤ c and v = min(c, u).

    So |v − y| ≤ |u − y|, and max(g(v), g(y)) ≤ max(g(u), g(y)) if g is monotone on the line.
    """
    for v, u, y in _list_clips(node, context):
        if isinstance(node, sp.Abs):
            if node.args[0] in (v - y, y - v):
                return "≤", simplify_absolute(u - y, context)
            continue
        t = sp.Dummy(real=True)
        line = context.bind_variables({t: REAL_LINE})
        for argument in node.args:
            g = argument.xreplace({v: t})
            is_paired = g != argument and g.xreplace({t: y}) in node.args
            if is_paired and line.is_defined(g) and get_monotonicity(g, t, line):
                return "≤", sp.Max(g.xreplace({t: u}), *(a for a in node.args if a != argument))
    raise DoesNotApply("it does not compare a clipped value with a variable inside the clipping")
