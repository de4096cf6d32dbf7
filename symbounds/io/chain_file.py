"""Conversion between the TOML fields of a chain file and a chain."""

import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import sympy as sp

from symbounds.chain.random_map import MAX_NOISE_VARIABLES, RandomMap, infer_parameter_signs
from symbounds.chain.step_program import StepProgram
from symbounds.chain.values import refuse_decimal_commas
from symbounds.distributions import Distribution
from symbounds.distributions.notation import format_distribution, parse_distribution, parse_interval
from symbounds.distributions.standard import get_sign_assumptions
from symbounds.errors import InputError
from symbounds.expressions.abstract import declare_function, list_abstract_functions
from symbounds.expressions.definedness import Requirement, list_sign_requirements
from symbounds.expressions.domain import Domain
from symbounds.expressions.parser import (
    MAX_DEPTH,
    NAME,
    ParsedExpression,
    Parser,
    enforce_parse_limits,
    is_function_name,
    normalize_name,
    parse_number,
)
from symbounds.expressions.printer import format_expression, format_interval
from symbounds.io.step_file import (
    STEP_KEYS,
    convert_map_fields,
    format_step_fields,
    parse_step_fields,
)
from symbounds.io.text_file import read_text
from symbounds.messages import (
    collapse_whitespace,
    error_context,
    suggest_name,
    truncate_for_message,
)

MAX_MEGABYTES = 1
MAX_NAMES = 500

_TABLES = ("parameters", "noise", "let", "functions")
_KEYS = ("name", "state", "domain", "start", "map", *_TABLES)
_NON_ASCII_KEY = re.compile(  # the other alternatives skip comments and multi-line strings
    rf"(?m)^([ \t]*)(?=[!-<>-~]*[^\x00-\x7f])({NAME})(?=[ \t]*=)"
    r"|#.*|(?s:\"{3}.*?\"{3}|'{3}.*?'{3})"
)
_TOML_HINTS = {  # by a pattern in the parser's message or in the line
    r"Illegal character '\\n'": 'text of several lines goes between """ and """',
    "Unescaped": "text with a backslash goes between ''' and '''",
    r"^[^\"]*[=\[,]\s*−": "write the minus sign as -",
    r"^[^\"]*(?:[=\[,\s-]\.\d|\d\.[],\s])": "write a digit on each side of a decimal point",
    r"^[^\"]*=\s*(?:c|np\.array)?\(\S+,": 'write a list as [1, 2], and an interval as "(0, 1)"',
    r"^[^\"]*=[^\"]*$": 'put anything but a plain number in straight quotes, as in "1/2"',
}


def read_chain(path: str | Path) -> RandomMap | StepProgram:
    """Read a chain file. The default `name` is the stem of `path`."""
    with error_context(str(path)):
        chain = parse_chain(read_text(path, MAX_MEGABYTES))
    return replace(chain, name=chain.name or Path(path).stem)


def parse_chain(text: str) -> RandomMap | StepProgram:
    """Parse the text of a chain file.

    >>> parse_chain('''state = "x"
    ... domain = "(-oo, oo)"
    ... map = "0.5*x + Z"
    ... noise.Z = "Normal(0, 1)"''').f
    Z + x/2
    """
    text = text.replace("\N{NO-BREAK SPACE}", " ")
    if re.search(rf"""(?:\.[ \t]*[\w"'-]+[ \t]*){{{MAX_DEPTH}}}""", text):
        raise InputError(f"a key is nested more than {MAX_DEPTH} deep")
    # TOML requires quotes around a non-ASCII key such as θ, which is a valid name.
    quoted = _NON_ASCII_KEY.sub(lambda m: f'{m[1]}"{m[2]}"' if m[2] else m[0], text)
    try:
        with enforce_parse_limits():
            fields = tomllib.loads(quoted, parse_float=str)
    except tomllib.TOMLDecodeError as error:
        line = text.split("\n")[error.lineno - 1]
        context = f"{error.msg}: {line[:500]}"
        hint = next((f"; {h}" for p, h in _TOML_HINTS.items() if re.search(p, context)), "")
        raise InputError(f"not TOML: {error}: {truncate_for_message(line)}{hint}") from None
    except InputError:
        raise
    except ValueError:
        raise InputError("an integer has too many digits") from None
    chain = parse_chain_fields(fields)
    if isinstance(chain, StepProgram):
        for number, line in enumerate(text.split("\n"), 1):
            with error_context(f"line {number}"):
                refuse_decimal_commas(line.partition("#")[0])
    return chain


def parse_chain_fields(fields: Mapping[str, Any]) -> RandomMap | StepProgram:
    """Build the chain from `fields`, which have a `map` or a `step`."""
    if "step" not in fields and not _uses_lists(fields):
        return parse_map_fields(fields)
    if "step" not in fields:
        _validate_keys(fields, (*(key for key in _KEYS if key != "functions"), "dimension"), "map")
        with error_context("a map with lists is read as a step"):
            return parse_step_fields(convert_map_fields(fields))
    if replaced := [key for key in fields if key in _KEYS and key not in STEP_KEYS]:
        raise InputError(f"a file with a step cannot have '{replaced[0]}', which goes with map")
    _validate_keys(fields, STEP_KEYS, "step")
    return parse_step_fields(fields)


def _uses_lists(fields: Mapping[str, Any]) -> bool:
    if isinstance(fields.get("state"), list) or "dimension" in fields:
        return "dimension" in fields and not isinstance(fields.get("state"), list)
    parameters, texts = fields.get("parameters"), [fields.get(k) for k in ("map", "noise", "let")]
    has_call = "functions" not in fields and re.search(r"\b(sum|mean|len) *\(", str(texts))
    values = parameters.values() if isinstance(parameters, dict) else ()
    return bool(has_call) or any(isinstance(value, list) for value in values)


def _validate_keys(fields: Mapping[str, Any], keys: tuple[str, ...], transition_key: str) -> None:
    for key in fields:
        if key not in keys:
            hint = suggest_name(key, {*keys, "step"}) or f"; the keys are {', '.join(keys)}"
            raise InputError(f"unknown key '{truncate_for_message(key)}'{hint}")
    for key in ("state", "domain", transition_key):
        if key not in fields:
            alternative = " or 'step'" * (key == "map")
            raise InputError(
                f"the key '{key}'{alternative} is missing; it goes above the first [table]"
            )


def parse_map_fields(fields: Mapping[str, Any], symbols: tuple[sp.Symbol, ...] = ()) -> RandomMap:
    """Build the map from `fields`. `symbols` are parameters with assumptions of their own."""
    if isinstance(fields.get("state"), list):
        raise InputError("a state with several names needs a step in place of map")
    _validate_keys(fields, _KEYS, "map")
    with enforce_parse_limits():
        declared = {normalize_name(symbol.name): symbol for symbol in symbols}
        # The first pass finds the parameters whose sign follows from a distribution.
        distributions = _FieldReader(fields, declared).read_distributions().values()
        inferred = infer_parameter_signs(c for d in distributions for c in d.conditions)
        return _FieldReader(fields, inferred | declared).read_chain()


def format_chain_fields(chain: RandomMap | StepProgram) -> dict[str, Any]:
    """Return the chain-file fields of `chain`, with every value as text."""
    if isinstance(chain, StepProgram):
        return format_step_fields(chain)
    values, hides_pi = dict(chain.values), chain.hides_pi
    fields = {
        "name": chain.name,
        "state": chain.state.name,
        "domain": format_interval(chain.domain, hides_pi),
        "map": " + ".join(
            [
                format_expression(chain.f, hides_pi),
                *_format_requirement_terms(chain.substitute_values(), hides_pi),
            ]
        ),
        "parameters": {p.name: format_expression(value) for p, value in values.items()},
        "noise": {w.name: format_distribution(d, hides_pi) for w, d in chain.noise},
    }
    if functions := format_function_fields(chain.f, hides_pi):
        fields["functions"] = functions
    if chain.start is not None:
        fields["start"] = format_expression(chain.start, hides_pi)
    return fields


def format_function_fields(f: sp.Expr, hides_pi: bool) -> dict[str, dict[str, str]]:
    """Return the table [functions] that declares the abstract functions in `f`."""
    return {
        name: {"derivative": format_expression(sp.Tuple(*bounds), hides_pi)}
        for name, bounds in list_abstract_functions(f).items()
    }


def _format_requirement_terms(chain: RandomMap, hides_pi: bool) -> Iterator[str]:
    """Yield a zero term for each partial operation that SymPy simplified away."""
    visible: set[Requirement] = set(list_sign_requirements(chain.f))
    forms = {"nonnegative": "sqrt({})", "positive": "log({})", "nonzero": "1/({})"}
    for sign, argument in chain.requirements:
        if (sign, argument) not in visible:
            texts = [
                format_expression(a, hides_pi)
                for a in (argument if sign == "power" else [argument])
            ]
            yield "0*" + forms.get(sign, "({})^({})").format(*texts)


def _convert_to_text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise InputError(f"expected a number or text in quotes, not {truncate_for_message(value)}")
    return value if isinstance(value, str) else str(parse_number(value))


class _FieldReader:
    """One pass over the fields. An undefined name is a parameter without a value."""

    def __init__(self, fields: Mapping[str, Any], symbols: Mapping[str, sp.Symbol]) -> None:
        self.fields, self.symbols = fields, symbols
        self.roles: dict[str, str] = {}
        self.tables: dict[str, dict[str, Any]] = {}
        with error_context("state"):
            self.state = self._declare_name(_convert_to_text(fields["state"]), "the state")
        for table in _TABLES:
            entries = fields.get(table, {})
            if not isinstance(entries, dict):
                raise InputError(f"{table} must be a table: write [{table}], then NAME = VALUE")
            with error_context(f"[{table}]"):
                self.tables[table] = {
                    self._declare_name(k, f"[{table}]"): v for k, v in entries.items()
                }
        if len(self.tables["noise"]) > MAX_NOISE_VARIABLES:
            raise InputError(f"more than {MAX_NOISE_VARIABLES} noise variables")
        self.terms = {
            name: self._make_parameter(name) for name in (*symbols, *self.tables["parameters"])
        }
        self.let_stack: list[str] = []
        self.used_names: set[str] = set()

    def read_distributions(self) -> dict[str, Distribution]:
        self.is_in_noise = True
        self.noise = {
            name: self._parse_field(f"noise {name}", text, parse_distribution)
            for name, text in self.tables["noise"].items()
        }
        self.is_in_noise = False
        return {name: term.value for name, term in self.noise.items()}

    def read_chain(self) -> RandomMap:
        distributions, domain = self.read_distributions(), self.fields["domain"]
        if isinstance(domain, list):
            with error_context("domain"):
                domain = f"[{', '.join(map(_convert_to_text, domain))}]"
        domain = self._parse_field("domain", domain, parse_interval)
        start = self._parse_field("start", self.fields["start"]) if "start" in self.fields else None
        self.terms |= {name: self._read_function(name) for name in self.tables["functions"]}
        state = sp.Symbol(self.state, **get_sign_assumptions(Domain.of(domain.value)))
        noise = {d.make_symbol(name): d for name, d in distributions.items()}
        self.terms |= {symbol.name: ParsedExpression(symbol) for symbol in (state, *noise)}
        f = self._parse_field("map", self.fields["map"])
        # Keep a variable that its sign simplified out of f: its conditions justify that sign.
        noise = {w: d for w, d in noise.items() if w.name in self.used_names}
        lets = tuple(
            (sp.Symbol(n, real=True), self._resolve_let(n).value) for n in self.tables["let"]
        )
        terms = (*(self.noise[w.name] for w in noise), domain, *([start] if start else []), f)
        values = {}
        for name, value in self.tables["parameters"].items():
            with error_context(f"parameter {name}"):
                values[self.terms[name].value] = parse_number(_convert_to_text(value))
        with error_context("name"):
            title = collapse_whitespace(_convert_to_text(self.fields.get("name", "")))
        chain = RandomMap(
            f.value,
            state,
            domain.value,
            tuple(noise.items()),
            tuple(values.items()),
            start.value if start else None,
            title,
            lets,
            tuple(
                dict.fromkeys(requirement for term in terms for requirement in term.requirements)
            ),
        )
        if start and (unknown := start.value.free_symbols - {*chain.parameters, *values}):
            raise InputError(f"start: unknown name {min(map(str, unknown))}")
        chain.substitute_values()
        return chain

    def _read_function(self, name: str) -> ParsedExpression:
        """Read `name = { derivative = "[low, high]" }`. A call requires low ≤ high."""
        entry, location = self.tables["functions"][name], f"function {name}"
        if is_function_name(name):
            raise InputError(f"{location}: that is the name of a built-in function")
        if not isinstance(entry, dict) or entry.keys() != {"derivative"}:
            raise InputError(f'{location}: write {name} = {{ derivative = "[m, L]" }}')
        bounds = self._parse_field(location, entry["derivative"], parse_interval)
        low, high = bounds.value.start, bounds.value.end
        function = declare_function(name, derivative=(low, high))
        return ParsedExpression(function, (*bounds.requirements, ("nonnegative", high - low)))

    def _declare_name(self, text: str, role: str) -> str:
        name = normalize_name(text)
        if not re.fullmatch(NAME, name):
            raise InputError(
                f"'{truncate_for_message(text)}' is not a name such as x, sigma_0 or θ"
            )
        if name in self.roles:
            raise InputError(
                f"{truncate_for_message(name)} is already the name of {self.roles[name]}"
            )
        if len(self.roles) >= MAX_NAMES:
            raise InputError(f"more than {MAX_NAMES} names")
        self.roles[name] = role if role == "the state" else f"an entry of {role}"
        return name

    def _make_parameter(self, name: str) -> ParsedExpression:
        return ParsedExpression(self.symbols.get(name, sp.Symbol(name, real=True)))

    def _resolve_name(self, name: str) -> ParsedExpression | None:
        self.used_names.add(name)
        if name in self.tables["let"]:
            return self._resolve_let(name)
        if name in self.roles and name not in self.terms:
            advice = "; for a distribution that depends on it, write a `step`" * self.is_in_noise
            raise InputError(
                f"only parameters may appear here, but {name} is {self.roles[name]}{advice}"
            )
        return self.terms.get(name)

    def _resolve_let(self, name: str) -> ParsedExpression:
        if name not in self.terms:
            if name in self.let_stack:
                raise InputError(f"{name} is defined in terms of itself")
            if len(self.let_stack) > MAX_DEPTH:
                raise InputError(f"nested more than {MAX_DEPTH} deep")
            self.let_stack.append(name)
            self.terms[name] = self._parse_field(f"let {name}", self.tables["let"][name])
            self.let_stack.pop()
        return self.terms[name]

    def _parse_field(
        self, location: str, value: object, rule: Callable[[Parser], Any] = Parser.read_expression
    ) -> ParsedExpression:
        with error_context(location):
            parser = Parser(_convert_to_text(value), self._resolve_name, self._make_parameter)
            return parser.make_result(rule(parser))
