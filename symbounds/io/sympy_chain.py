"""A SymPy expression with `sympy.stats` variables, imported as a `RandomMap`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

import sympy as sp

from symbounds.chain.random_map import RandomMap, find_unmet_assumption
from symbounds.derive.context import Context, DoesNotApply
from symbounds.derive.expectation import Expectation
from symbounds.derive.moments import evaluate_expectation
from symbounds.derive.sympy_import import extract_random_variables
from symbounds.distributions import Distribution
from symbounds.distributions.notation import format_distribution
from symbounds.errors import InputError
from symbounds.expressions.parser import NAME, normalize_name, rationalize_floats
from symbounds.expressions.printer import format_expression, format_interval
from symbounds.io.chain_file import format_function_fields, parse_map_fields
from symbounds.messages import error_context, truncate_for_message


def import_chain(
    f: sp.Expr, state: sp.Symbol, domain: sp.Interval | str | None = None
) -> RandomMap:
    """Return the chain X' = f. It is read as a chain file would be, under the same rules."""
    if not isinstance(f, sp.Expr) or not isinstance(state, sp.Symbol):
        raise InputError("the map must be a SymPy expression, and the state a Symbol")
    domain = infer_domain(state) if domain is None else domain
    domain = sp.Interval(-sp.oo, sp.oo) if domain is sp.S.Reals else domain
    if not isinstance(domain, sp.Interval | str):
        raise InputError(f"the domain must be an Interval, not {truncate_for_message(domain)}")
    # The reader validates each distribution before it assigns a sign to its variable.
    f, noise = extract_random_variables(f, signed=False)
    f = _evaluate_expectations(f, [c for d in noise.values() for c in d.conditions])
    used_symbols = f.free_symbols.union([state], *(d.free_symbols for d in noise.values()))
    symbols = sorted(used_symbols | getattr(domain, "free_symbols", set()), key=str)
    hides_pi = "pi" in validate_names(symbols)
    if not isinstance(domain, str):
        domain = format_interval(rationalize_floats(domain), hides_pi)
    fields = {
        "state": state.name,
        "domain": domain,
        "map": format_expression(f, hides_pi),
        "functions": format_function_fields(f, hides_pi),
        "noise": {
            w.name: format_distribution(noise[w], hides_pi) for w in _sort_noise(f, state, noise)
        },
    }
    declared = [_make_real_symbol(s) for s in symbols if s != state and s not in noise]
    # Only signs are passed on: for positive integers, SymPy takes 1/(m·n) − 1/2 to be positive.
    parameters = tuple(_keep_sign_assumption(symbol) for symbol in declared)
    chain = parse_map_fields(fields, parameters)
    if find_unmet_assumption(state, chain.state):
        raise InputError(f"the state {state} has assumptions that fail on the domain")
    return replace(chain, declared=tuple(s for s in declared if s not in parameters))


def _evaluate_expectations(f: sp.Expr, facts: list[sp.Rel]) -> sp.Expr:
    """Replace each expectation by a closed form that holds whenever `facts` do."""

    def evaluate(node: Expectation) -> sp.Expr:
        context = Context(facts=facts)
        with error_context(f"{truncate_for_message(node)} in the map"):
            try:
                value = evaluate_expectation(node.body, node.distributions, context)
            except DoesNotApply as error:
                raise InputError(str(error)) from None
            if context.recorded:
                raise InputError(
                    f"its closed form needs {context.recorded[0]}; use numbers, or symbols "
                    "whose declared signs imply this"
                )
            format_expression(value)  # refuses a function that a map cannot contain
        return value

    return f.replace(lambda node: isinstance(node, Expectation), evaluate)


def _sort_noise(
    f: sp.Expr, state: sp.Symbol, noise: Mapping[sp.Symbol, Distribution]
) -> list[sp.Symbol]:
    """Order the variables by their distributions and their positions in `f`.

    The order affects the search, which must not depend on names.
    """

    def describe(node: sp.Basic, variable: sp.Symbol) -> str:
        if node in noise:
            arguments = describe(sp.Tuple(*noise[node].arguments), variable)
            return f"{'*' * (node == variable)}{noise[node].name}{arguments}"
        if node.is_Symbol:
            return "state" if node == state else "parameter"
        parts = [describe(argument, variable) for argument in node.args]
        if isinstance(node, sp.Add | sp.Mul | sp.Max | sp.Min):
            parts.sort()
        return f"{type(node).__name__}({', '.join(parts)})" if parts else str(node)

    return sorted(noise, key=lambda w: (noise[w].name, describe(f, w)))


def _keep_sign_assumption(symbol: sp.Symbol) -> sp.Symbol:
    for sign in ("positive", "negative", "nonnegative", "nonpositive"):
        if getattr(symbol, f"is_{sign}"):
            return sp.Symbol(symbol.name, **{sign: True})
    return sp.Symbol(symbol.name, real=True)


def infer_domain(state: sp.Symbol) -> sp.Interval:
    left = 0 if state.is_nonnegative else -sp.oo
    right = 0 if state.is_nonpositive else sp.oo
    return sp.Interval(left, right, bool(state.is_positive), bool(state.is_negative))


def validate_names(symbols: Iterable[sp.Symbol]) -> list[str]:
    """Return the normalised names, which must be distinct identifiers."""
    names = [normalize_name(symbol.name) for symbol in symbols]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"two different symbols are both named {name}")
        if not re.fullmatch(NAME, name):
            raise InputError(
                f"'{truncate_for_message(name)}' is not a name such as x, sigma_0 or θ"
            )
    return names


def _make_real_symbol(symbol: sp.Symbol) -> sp.Symbol:
    if symbol.is_real is False:
        raise InputError(f"{symbol} must be real")
    return sp.Symbol(normalize_name(symbol.name), **{**symbol.assumptions0, "real": True})
