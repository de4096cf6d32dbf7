"""The study's own expression trees, parsed from text or converted from SymPy.

A tree is a tuple: ("number", Fraction), ("variable", key), (function, *trees),
("E", body, ((key, family, argument trees), ...)),
("Let", body, {key: tree}), or ("Int", "Sup" or "SupBetween", body, key, low, high).
Scoping is lexical, so no substitution is ever made.
"""

import ast
from fractions import Fraction

import sympy as sp

from symbounds.derive.expectation import Expectation, Supremum

OPERATORS = {ast.Add: "Add", ast.Mult: "Mul", ast.Pow: "Pow", ast.Sub: "Sub", ast.Div: "Div"}
RELATIONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}


class Unsupported(Exception):
    """The reference evaluator has no rule for an expression."""


def parse_tree(text, noise=None):
    """Parse Python syntax. `E(...)` binds the names of `noise` that are free in its argument."""
    noise = noise or {}

    def convert(node):
        match node:
            case ast.Constant():
                return "number", Fraction(ast.get_source_segment(text, node))
            case ast.Name("oo" | "pi" as name):
                return (name,)
            case ast.Name(name):
                return "variable", name
            case ast.UnaryOp(ast.USub(), operand):
                return "Mul", ("number", Fraction(-1)), convert(operand)
            case ast.BinOp(left, operator, right):
                return OPERATORS[type(operator)], convert(left), convert(right)
            case ast.Compare(left, [operator], [right]):
                return RELATIONS[type(operator)], convert(left), convert(right)
            case ast.IfExp(condition, first, second):
                return "If", convert(condition), convert(first), convert(second)
            case ast.List(items):
                return "List", *map(convert, items)
            case ast.Call(ast.Name("E"), [argument]):
                body = convert(argument)
                distributions = {name: parse_tree(noise[name]) for name in sorted(noise)}
                free = find_free_variables(body)
                rows = [(name, d[0], d[1:]) for name, d in distributions.items() if name in free]
                return "E", body, tuple(rows)
            case ast.Call(ast.Name("Int" | "Sup" | "SupBetween" as kind), [body, name, low, high]):
                return kind, convert(body), name.id, convert(low), convert(high)
            case ast.Call(ast.Name(function), arguments):
                return function, *map(convert, arguments)
        raise Unsupported(ast.dump(node))

    return convert(ast.parse(text, mode="eval").body)


def find_free_variables(tree):
    match tree:
        case "number", _:
            return set()
        case "variable", key:
            return {key}
        case "Let", _, definitions:
            return set().union(*map(find_free_variables, definitions.values()))
        case "E", body, rows:
            return find_free_variables(body) - {key for key, _, _ in rows}
        case "Int" | "Sup" | "SupBetween", body, key, low, high:
            limits = find_free_variables(low) | find_free_variables(high)
            return (find_free_variables(body) - {key}) | limits
    return set().union(*map(find_free_variables, tree[1:]))


def convert_from_sympy(expr, bound=frozenset()):
    """Return the tree of a result. A free symbol is keyed by name, a bound one by itself."""

    def convert(part, *variables):
        return convert_from_sympy(part, bound | set(variables))

    if isinstance(expr, Expectation):
        rows = tuple(
            (symbol, distribution.name, tuple(map(convert, distribution.arguments)))
            for symbol, distribution in expr.distributions.items()
        )
        return "E", convert(expr.body, *expr.distributions), rows
    if isinstance(expr, Supremum):
        limits = map(convert, expr.ends or expr.interval)
        kind = "SupBetween" if expr.ends else "Sup"
        return kind, convert(expr.body, expr.variable), expr.variable, *limits
    if isinstance(expr, sp.Integral):
        *inner, (variable, low, high) = expr.limits
        body = sp.Integral(expr.function, *inner) if inner else expr.function
        return "Int", convert(body, variable), variable, convert(low), convert(high)
    if isinstance(expr, sp.Piecewise):
        tree = ("undefined",)
        for value, condition in reversed(expr.args):
            tree = "If", convert(condition), convert(value), tree
        return tree
    if expr.is_Symbol:
        return "variable", expr if expr in bound else expr.name
    if expr.is_Rational or expr.is_Float:
        return "number", Fraction(str(expr))
    if expr.is_Relational:
        return expr.rel_op, *map(convert, expr.args)
    return type(expr).__name__, *map(convert, expr.args)
