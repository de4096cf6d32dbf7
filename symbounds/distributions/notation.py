"""The notation for distributions and intervals: `Gamma(2, rate=3)` and `(0, oo)`."""

from collections.abc import Callable

import sympy as sp

from symbounds.distributions import FAMILIES, Distribution
from symbounds.distributions.families.finite import MAX_CHOICES
from symbounds.errors import InputError
from symbounds.expressions.parser import INFINITIES, Parser
from symbounds.expressions.printer import format_expression
from symbounds.messages import suggest_name, truncate_for_message


def parse_interval(parser: Parser) -> sp.Interval:
    """Read `R`, or an interval such as `[0, oo)`."""
    if parser.accept("R"):
        return sp.Interval(-sp.oo, sp.oo)
    text = truncate_for_message(parser.text)
    if parser.peek() not in ("(", "["):
        raise InputError(f"expected an interval such as (0, oo), not '{text}'")
    opening, left = parser.take(), _parse_endpoint(parser)
    parser.expect(",")
    right, closing = _parse_endpoint(parser), parser.expect(")", "]")
    interval = sp.Interval(left, right, opening == "(", closing == ")")
    if not isinstance(interval, sp.Interval):
        raise InputError(f"the left end of {text} must be below the right end")
    return interval


def _parse_endpoint(parser: Parser) -> sp.Expr:
    """Read an expression, or a signed infinity."""
    token = parser.peek(1 if parser.peek() in ("+", "-") else 0)
    if token == "oo" and parser.lookup(token):  # a saved chain writes every infinity as oo
        raise InputError("oo is both infinity and a name in the chain; choose another name")
    if token.lower() not in INFINITIES or parser.lookup(token):
        return parser.read_expression()
    sign = parser.accept("+", "-")
    parser.take()
    return -sp.oo if sign == "-" else sp.oo


def parse_distribution(parser: Parser, read_size: Callable[[], None] | None = None) -> Distribution:
    """Read a family's name, in any case, and its arguments by position or by name.

    `read_size` consumes the value of an argument `size=`, which only a step program allows.
    """
    family = _get_family(parser.take())
    advice = f"write {family.format_usage()}"
    if not parser.accept("(") or parser.peek() == ")":
        raise InputError(advice)
    arguments: dict[str, sp.Basic] = {}
    while not arguments or parser.accept(","):
        if read_size and arguments and (parser.peek(), parser.peek(1)) == ("size", "="):
            parser.take(), parser.take()
            read_size()
            continue
        if parser.peek(1) == "=":
            parameter, _ = parser.take(), parser.take()
        elif len(arguments) >= len(family.parameters):
            raise InputError(f"too many arguments; {advice}")
        elif (parameter := family.parameters[len(arguments)]) in family.keyword_parameters:
            raise InputError(f"argument {len(arguments) + 1} must be named; {advice}")
        if parameter in arguments:
            raise InputError(f"{truncate_for_message(parameter)} is repeated; {advice}")
        if parameter in family.list_parameters:
            arguments[parameter] = _parse_list(parser, family.name)
        elif parameter in family.unbounded_parameters:
            arguments[parameter] = _parse_endpoint(parser)
        else:
            arguments[parameter] = parser.read_expression()
    parser.expect(")")
    return family.from_keywords(
        arguments, lambda value: parser.apply_operation(sp.Pow, value, -sp.S.One)
    )


def _get_family(name: str) -> type[Distribution]:
    for family in FAMILIES.values():
        if family.name.lower() == name.lower().replace("_", ""):
            return family
    hint = suggest_name(name, FAMILIES) or f"; the distributions are {' '.join(sorted(FAMILIES))}"
    raise InputError(f"unknown distribution '{truncate_for_message(name)}'{hint}")


def _parse_list(parser: Parser, family_name: str) -> sp.Tuple:
    opening = parser.expect("[", "(")
    items = parser.read_expression_list()
    parser.expect("]" if opening == "[" else ")")
    if len(items) > MAX_CHOICES:
        raise InputError(f"{family_name} has more than {MAX_CHOICES} values")
    return sp.Tuple(*items)


def format_distribution(distribution: Distribution, hides_pi: bool = False) -> str:
    """Return the text that `parse_distribution` reads as `distribution`.

    >>> format_distribution(FAMILIES["TruncatedNormal"](0, 1, 0, sp.oo))
    'TruncatedNormal(mean=0, sd=1, low=0, high=oo)'
    """
    pairs = zip(distribution.parameters, distribution.arguments, strict=True)
    arguments = (f"{name}={format_expression(value, hides_pi)}" for name, value in pairs)
    return f"{distribution.name}({', '.join(arguments)})"
