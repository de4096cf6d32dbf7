"""Conversion between the fields of a chain file with a `step` and a `StepProgram`."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from graphlib import CycleError, TopologicalSorter
from typing import Any

import sympy as sp

from symbounds.chain.statements import ExactArray, Shape
from symbounds.chain.step_parser import MAX_PARAMETERS
from symbounds.chain.step_program import MAX_DIMENSION, StepProgram, repeat_per_coordinate
from symbounds.chain.values import parse_value
from symbounds.distributions.notation import parse_interval
from symbounds.errors import InputError
from symbounds.expressions.parser import (
    NAME,
    Lookup,
    ParsedExpression,
    Parser,
    enforce_parse_limits,
    normalize_name,
)
from symbounds.expressions.printer import format_expression, format_interval
from symbounds.messages import collapse_whitespace, error_context, truncate_for_message

STEP_KEYS = ("name", "state", "dimension", "domain", "start", "step", "parameters")


def parse_step_fields(fields: Mapping[str, Any]) -> StepProgram:
    """Build the program from `fields`, whose keys are among `STEP_KEYS`."""
    with error_context("step"):
        source = _require_text(fields["step"])
    with error_context("name"):
        title = collapse_whitespace(_require_text(fields.get("name", "")))
    with error_context("state"):
        state = fields["state"]
        names = _parse_names(state if isinstance(state, list) and state else [state])
    shapes = _parse_shapes(fields.get("dimension"), names)
    with enforce_parse_limits():
        values = _parse_parameters(fields.get("parameters", {}), names)
    lookup = {symbol.name: ParsedExpression(symbol) for symbol in values}.get
    with error_context("domain"), enforce_parse_limits():
        domains = _parse_domains(fields["domain"], shapes, lookup)
    chain = StepProgram(source, names, domains, shapes, name=title).assign_values(values)
    for symbol in sp.Tuple(*domains).free_symbols - {*chain.parameters}:
        raise InputError(f"domain: {truncate_for_message(symbol)} is not a scalar parameter")
    if "start" not in fields:
        return chain
    with error_context("start"):
        return replace(chain, start=chain.parse_start(fields["start"]))


def convert_map_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of the step that draws the noise, then evaluates [let] and the map."""
    noise, lets = fields.get("noise", {}), fields.get("let", {})
    if not (isinstance(noise, dict) and isinstance(lets, dict)):
        raise InputError("noise and let must be tables")
    _parse_names([fields["state"], *noise, *lets])
    texts = {normalize_name(name): str(text) for name, text in lets.items()}
    uses = {name: set(re.findall(NAME, normalize_name(t))) & {*texts} for name, t in texts.items()}
    try:
        order = list(TopologicalSorter({k: sorted(v) for k, v in uses.items()}).static_order())
    except CycleError as error:
        raise InputError(f"{error.args[1][0]} is defined in terms of itself") from None
    lines = [f"{name} ~ {text}" for name, text in noise.items()]
    lines += [f"{name} = {texts[name]}" for name in order]
    lines.append(f"{fields['state']} = {fields['map']}")
    for line in lines:  # in a step these characters would end the expression
        if match := re.search("[#;]", line):
            raise InputError(f"unexpected '{match[0]}' in '{truncate_for_message(line)}'")
    step = "\n".join(map(collapse_whitespace, lines))
    return {key: value for key, value in fields.items() if key in STEP_KEYS} | {"step": step}


def format_step_fields(chain: StepProgram) -> dict[str, Any]:
    """Return the chain-file fields of `chain`, with every number as exact text."""
    domains = [format_interval(domain, chain.hides_pi) for domain in chain.domains]
    fields: dict[str, Any] = {
        "name": chain.name,
        "state": list(chain.state_names) if len(chain.state_names) > 1 else chain.state_names[0],
        "domain": domains if len(set(domains)) > 1 else domains[0],
        "step": chain.source,
        "parameters": {p.name: format_expression(value) for p, value in chain.values}
        | {p.name: array.convert_to_list(_format_entry) for p, array in chain.arrays},
    }
    shapes = zip(chain.state_names, chain.state_shapes, strict=True)
    if lengths := {name: shape[0] for name, shape in shapes if shape}:
        fields["dimension"] = lengths if len(chain.state_names) > 1 else len(chain.domains)
    if isinstance(chain.start, sp.Tuple):
        fields["start"] = list(map(_format_entry, chain.start))
    elif chain.start is not None:
        fields["start"] = format_expression(chain.start, chain.hides_pi)
    return fields


def _format_entry(value: sp.Expr) -> str:
    """Print a list entry, with a fast path for rationals."""
    if value.is_Rational:
        return str(Fraction(value.p, value.q))
    return format_expression(value)


def _require_text(value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f"expected text in quotes, not {truncate_for_message(value)}")
    return value


def _parse_names(texts: list[object]) -> tuple[str, ...]:
    if len(texts) > MAX_PARAMETERS:
        raise InputError(f"more than {MAX_PARAMETERS} names")
    names = tuple(normalize_name(_require_text(text)) for text in texts)
    for name in names:
        if not re.fullmatch(NAME, name):
            raise InputError(
                f"'{truncate_for_message(name)}' is not a name such as x, sigma_0 or θ"
            )
        if names.count(name) > 1:
            raise InputError(f"{truncate_for_message(name)} occurs twice")
    return names


def _parse_shapes(dimension: object, names: tuple[str, ...]) -> tuple[Shape, ...]:
    """Parse `dimension`: the length of the one state variable, or a table of lengths by name."""
    if not isinstance(dimension, Mapping):
        if dimension is not None and len(names) > 1:
            raise InputError(
                "dimension needs one state name; with a list of names, write "
                f"dimension = {{ {truncate_for_message(names[-1])} = LENGTH }}"
            )
        dimension = {} if dimension is None else {names[0]: dimension}
    lengths: dict[str, Any] = {
        normalize_name(str(name)): length for name, length in dimension.items()
    }
    for name, length in lengths.items():
        if name not in names:
            raise InputError(f"dimension: {truncate_for_message(name)} is not a state name")
        if type(length) is not int or not 1 <= length <= MAX_DIMENSION:
            raise InputError(f"dimension must be a whole number from 1 to {MAX_DIMENSION}")
    shapes: tuple[Shape, ...] = tuple((lengths[name],) if name in lengths else () for name in names)
    if (count := sum(map(math.prod, shapes))) > MAX_DIMENSION:
        raise InputError(f"the state has {count} coordinates; the maximum is {MAX_DIMENSION}")
    return shapes


def _parse_parameters(
    table: object, state_names: tuple[str, ...]
) -> dict[sp.Symbol, sp.Expr | ExactArray]:
    if not isinstance(table, dict):
        raise InputError("parameters must be a table: write [parameters], then NAME = VALUE")
    with error_context("[parameters]"):
        names = _parse_names(list(table))
    values = {}
    for name, value in zip(names, table.values(), strict=True):
        with error_context(f"parameter {truncate_for_message(name)}"):
            if name in state_names:
                raise InputError("this is already the name of the state")
            values[sp.Symbol(name, real=True)] = parse_value(value)
    return values


def _parse_domains(
    value: object, shapes: tuple[Shape, ...], lookup: Lookup
) -> tuple[sp.Interval, ...]:
    """Parse one interval, or one for each state variable, or one for each coordinate."""
    count = sum(map(math.prod, shapes))
    if not isinstance(value, list):
        return (_parse_domain(value, lookup),) * count
    if count == 1 and len(value) == 2:  # a closed interval without quotes
        return (_parse_domain(f"[{value[0]}, {value[1]}]", lookup),)
    if len(value) not in (count, len(shapes)):
        raise InputError(f"expected one interval, or a list of {count}")
    parsed = {
        text: _parse_domain(text, lookup) for text in dict.fromkeys(map(_require_text, value))
    }
    domains = tuple(parsed[text] for text in value)
    return domains if len(domains) == count else repeat_per_coordinate(domains, shapes)


def _parse_domain(text: object, lookup: Lookup) -> sp.Interval:
    """Parse an interval. As in the step, a parameter in `lookup` shadows a constant such as pi."""
    parser = Parser(
        _require_text(text), lookup, lambda name: ParsedExpression(sp.Symbol(name, real=True))
    )
    return parser.make_result(parse_interval(parser)).value
