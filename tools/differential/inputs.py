"""Build what a user would pass to symbounds from a tree."""

import json
import operator
import re

import sympy as sp
from sympy import stats

import symbounds
from symbounds.derive.expectation import Supremum
from symbounds.expressions.parser import parse_expression
from tools.differential.tree import parse_tree

SYMBOLS = {
    **{name: sp.Symbol(name, real=True) for name in "abxtu"},
    "p": sp.Symbol("p", positive=True),
    "k": sp.Symbol("k", nonnegative=True),
}
OPERATIONS = {
    "Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Div": operator.truediv,
    "Pow": operator.pow, "abs": sp.Abs, "max": sp.Max, "min": sp.Min, ">": sp.Gt,
    "oo": lambda: sp.oo, "pi": lambda: sp.pi, "List": lambda *items: list(items),
    "AbstractDerivative_g": lambda u, *bounds: (
        symbounds.declare_function("g", derivative=bounds)(SYMBOLS["u"]).fdiff()
    ).xreplace({SYMBOLS["u"]: u}),
    "Heaviside": sp.Heaviside,
    "If": lambda condition, first, second: sp.Piecewise((first, condition), (second, True)),
}  # fmt: skip
# Constructors whose name or parameters differ from those in sympy.stats.
RANDOM_VARIABLES = {
    "Gamma": lambda name, shape, rate: stats.Gamma(name, shape, 1 / rate),
    "InverseGamma": stats.GammaInverse,
    "Weibull": lambda name, shape, scale: stats.Weibull(name, scale, shape),
    "Pareto": lambda name, shape, scale: stats.Pareto(name, scale, shape),
    "Choice": lambda name, *table: stats.FiniteRV(name, dict(zip(*table, strict=True))),
    "TruncatedNormal": lambda *arguments: symbounds.TruncatedNormal(*arguments),
}


def build_expression(tree, names=None):
    """Return the SymPy expression. `names` renames its random variables."""
    scope = dict(SYMBOLS)

    def build(node):
        match node:
            case "number", value:
                return sp.Rational(value)
            case "variable", key:
                return scope[key]
            case "E", body, rows:
                for key, family, parameters in rows:
                    constructor = RANDOM_VARIABLES.get(family) or getattr(stats, family)
                    scope[key] = constructor((names or {}).get(key, key), *map(build, parameters))
                return symbounds.E(build(body))
            case "Int", body, key, low, high:
                return sp.Integral(build(body), (scope[key], build(low), build(high)))
            case "Sup", body, key, low, high:
                return Supremum(build(body), scope[key], build(low), build(high))
            case "SupBetween", body, key, low, high:
                return Supremum(build(body), scope[key], -sp.oo, sp.oo, build(low), build(high))
        name, arguments = node[0], [build(part) for part in node[1:]]
        if function := OPERATIONS.get(name) or getattr(sp, name, None):
            return function(*arguments)
        template = parse_expression(f"{name}(u)", [SYMBOLS["u"]])  # a function that SymPy lacks
        return template.xreplace({SYMBOLS["u"]: arguments[0]})

    return build(tree)


def build_interval(text):
    return sp.Interval(*build_expression(parse_tree(f"[{text}]")))


def _name_second(match):
    """A chain file requires the second parameter of a gamma distribution by name."""
    return f"{match[1]}, {'rate' if match[1].startswith('Gamma') else 'scale'}="


def write_chain_file(path, map_text, noise, values, names):
    """Write a chain on the real line. `names` renames its identifiers."""

    def rename(text):
        return re.sub(r"\b[A-Za-z]\b", lambda match: names.get(match[0], match[0]), text)

    fields = {"state": "x", "domain": "R", "map": rename(map_text)}
    noise = {key: re.sub(r"^(\w*Gamma\(.*), ", _name_second, text) for key, text in noise.items()}
    fields |= {f"noise.{rename(key)}": rename(text) for key, text in noise.items()}
    fields |= {f"parameters.{rename(key)}": str(value) for key, value in values.items()}
    path.write_text("".join(f"{key} = {json.dumps(text)}\n" for key, text in fields.items()))
