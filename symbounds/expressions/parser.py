"""Text to exact SymPy expressions. The text is parsed here, and never executed."""

import math
import numbers
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Context, Decimal
from itertools import count
from typing import Any

import sympy as sp
from mpmath import libmp

from symbounds.errors import InputError
from symbounds.expressions.arithmetic import MAX_DIGITS, build_checked
from symbounds.expressions.conditionals import normalize_conditionals
from symbounds.expressions.definedness import (
    Requirement,
    follows_from_assumptions,
    list_operation_requirements,
    restrict_requirements,
)
from symbounds.expressions.functions import ABBREVIATIONS, FUNCTION_TABLE
from symbounds.expressions.tex_names import convert_tex_name
from symbounds.messages import suggest_name, truncate_for_message
from symbounds.timeout import enforce_timeout

MAX_TOKENS = 10_000
MAX_DEPTH = 40
MAX_EXTREMUM_ARGUMENTS = 12
MAX_COMPARISONS = 100  # SymPy compares each pair of arguments of a min or max, slowly
MAX_PARSE_SECONDS = 5

_HEADS = {spec.name: head for head, spec in FUNCTION_TABLE.items() if spec.name}
FUNCTION_NAMES = (*_HEADS, *ABBREVIATIONS)
_ALIASES = {"ln": "log", "arctan": "atan", "sgn": "sign"}
# These cannot be undeclared parameters. Extending the list would invalidate existing chain files.
_RESERVED_NAMES = re.compile("sqrt|exp|log|abs|sign|min|max|sin|cos|tan|atan|tanh")
_RELATIONS = {"<": sp.Lt, "<=": sp.Le, ">": sp.Gt, ">=": sp.Ge, "==": sp.Eq, "!=": sp.Ne}
INFINITIES = ("oo", "inf", "infinity", "infty", "∞")

_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺"
_TO_ASCII = str.maketrans(_SUPERSCRIPTS + "−–‐‑×·⋅∗÷⁄", "0123456789-+" + "----****//")
_TO_ASCII_RELATIONS = str.maketrans({"≤": "<=", "≥": ">=", "≠": "!="})
NAME = r"[^\W\d][\w\u0300-\u036f]*"
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_NUMBER = rf"(?:{_DIGITS}\.?(?:{_DIGITS})?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?"
_TOKEN = re.compile(rf"(?P<number>{_NUMBER})|(?P<name>{NAME}|∞)|(?P<operator>\*\*|[<>=!]=|\S)")


@dataclass(frozen=True)
class ParsedExpression:
    """An expression, with the requirements and the size that it had before simplification."""

    value: sp.Expr
    requirements: tuple[Requirement, ...] = ()
    token_count: int = 1
    depth: int = 0


Lookup = Callable[[str], ParsedExpression | None]


@contextmanager
def enforce_parse_limits() -> Iterator[None]:
    """Raise InputError if the block exceeds MAX_PARSE_SECONDS, the stack or the memory."""
    message = f"too complicated: not read within {MAX_PARSE_SECONDS} s"
    with enforce_timeout(MAX_PARSE_SECONDS, InputError(message)):
        try:
            yield
        except RecursionError, OverflowError, MemoryError:
            raise InputError("too large or too deeply nested") from None


def normalize_name(name: str) -> str:
    """Return the NFKC form of `name`, which identifies µ with μ, and Σ₀ with Σ0.

    An allowlisted TeX name becomes an identifier: a^* is a_star.
    """
    return unicodedata.normalize("NFKC", convert_tex_name(name.strip()))


def _parse_decimal(text: str) -> sp.Rational:
    mantissa, _, exponent = text.lower().partition("e")
    if len(exponent) > 6 or len(mantissa) + abs(int(exponent or 0)) > MAX_DIGITS:
        raise InputError(f"{truncate_for_message(text)} has more than {MAX_DIGITS} digits")
    return sp.Rational(*Decimal(text).as_integer_ratio())


def is_function_name(name: str) -> bool:
    """Return whether the parser reads `name(...)` as a built-in function."""
    return name in FUNCTION_NAMES or _ALIASES.get(name.lower(), name.lower()) in FUNCTION_NAMES


class Parser:
    """A recursive-descent parser, with Python's operator precedence.

    `lookup` resolves the user's own names. Any other name is passed to `resolve_unknown`.
    The position of a name decides whether it is a function or a keyword.
    """

    def __init__(
        self, text: str, lookup: Lookup, resolve_unknown: Callable[[str], ParsedExpression]
    ) -> None:
        if len(text) > 20 * MAX_TOKENS:
            raise InputError(f"longer than {20 * MAX_TOKENS} characters")
        text = re.sub(f"[{_SUPERSCRIPTS}]+", r"^(\g<0>)", text).translate(_TO_ASCII)
        self.text = unicodedata.normalize("NFKC", text).translate(_TO_ASCII_RELATIONS)
        self.tokens = list(_TOKEN.finditer(self.text))
        self.lookup, self._resolve_unknown = lookup, resolve_unknown
        self._position = self._depth = self._max_depth = 0
        self._token_count = self._comparison_count = 0
        self._requirements: list[Requirement] = []
        self._add_size(len(self.tokens), 0)

    def peek(self, offset: int = 0) -> str:
        """Return the token at `offset` from the next one; "" is the end of the text."""
        index = self._position + offset
        return self.tokens[index].group() if index < len(self.tokens) else ""

    def take(self) -> str:
        """Consume the next token."""
        self._position += 1
        return self.peek(-1)

    def accept(self, *tokens: str) -> str:
        """Consume the next token if it is one of `tokens`; otherwise return ""."""
        return self.take() if self.peek() in tokens else ""

    def expect(self, *tokens: str) -> str:
        """Consume the next token, which must be one of `tokens`."""
        if self.peek() not in tokens:
            raise self._make_syntax_error(f"'{tokens[0]}'" if tokens[0] else "an operator")
        return self.take()

    def make_result(self, value: sp.Expr) -> ParsedExpression:
        """Require the end of the text, and attach the requirements and the size to `value`."""
        self.expect("")
        requirements = tuple(dict.fromkeys(self._requirements))
        return ParsedExpression(value, requirements, self._token_count, self._max_depth)

    def read_expression(self) -> sp.Expr:
        """Read `sum` or `sum if condition else expression`."""
        start = len(self._requirements)
        if_true = self._read_sum()
        if not self.accept("if"):
            return if_true
        true_requirements = self._pop_requirements(start)
        with self._nest():
            condition = self._read_condition()
            self.expect("else")
            start = len(self._requirements)
            if_false = self.read_expression()
        false_requirements = self._pop_requirements(start)
        self._requirements += restrict_requirements(true_requirements, condition)
        self._requirements += restrict_requirements(false_requirements, condition, False)
        value = self.apply_operation(sp.Piecewise, (if_true, condition), (if_false, True))
        normalize_conditionals(value)  # enforces MAX_BRANCHES
        return value

    def read_expression_list(self) -> list[sp.Expr]:
        """Read expressions that are separated by commas."""
        return self._read_separated(self.read_expression, ",")

    def apply_operation(self, head: Any, *arguments: sp.Expr) -> sp.Expr:
        """Return head(*arguments), after recording its requirements and checking the limits."""
        for sign, argument in list_operation_requirements(head, arguments):
            if follows_from_assumptions((sign, argument)):
                continue
            if sign != "power" and argument.is_number:
                cause = f"{truncate_for_message(argument)} is not {sign}"
                cause = "division by zero" if sign == "nonzero" else cause
                raise InputError(f"undefined in '{truncate_for_message(self.text)}': {cause}")
            self._requirements.append((sign, argument))
        try:
            value = build_checked(head, arguments)
        except InputError:
            raise
        except ValueError, TypeError:  # min, max and comparisons refuse non-real arguments
            value = sp.nan
        if value.has(sp.I, sp.nan, sp.zoo):
            raise InputError(f"'{truncate_for_message(self.text)}' is not a real number")
        return value

    def _pop_requirements(self, start: int) -> list[Requirement]:
        removed, self._requirements = self._requirements[start:], self._requirements[:start]
        return removed

    def _read_separated(self, read_item: Callable[[], sp.Expr], separator: str) -> list[sp.Expr]:
        items = [read_item()]
        while self.accept(separator):
            items.append(read_item())
        return items

    def _read_condition(self) -> sp.Basic:
        def read_conjunction() -> sp.Basic:
            return sp.And(*self._read_separated(self._read_comparison, "and"))

        return sp.Or(*self._read_separated(read_conjunction, "or"))

    def _read_comparison(self) -> sp.Basic:
        """Read a chain such as `0 < x <= 1`, a negation, or a condition in parentheses."""
        if self.peek() == "not" and not self.lookup("not"):
            self.take()
            with self._nest():
                return sp.Not(self._read_comparison())
        if self.peek() == "(" and self._peek_after_parentheses() in ("and", "or", "else", ")", ""):
            self.take()
            with self._nest():
                condition = self._read_condition()
            self.expect(")")
            return condition
        left, relations = self._read_sum(), []
        while operator := self.accept(*_RELATIONS):
            right = self._read_sum()
            relations.append(self.apply_operation(_RELATIONS[operator], left, right))
            left = right
        if not relations:
            raise self._make_syntax_error(f"a comparison ({' '.join(_RELATIONS)})")
        return sp.And(*relations)

    def _peek_after_parentheses(self) -> str:
        offset = open_count = 1
        while open_count and (token := self.peek(offset)):
            open_count += (token == "(") - (token == ")")
            offset += 1
        return self.peek(offset)

    def _read_sum(self) -> sp.Expr:
        terms = [self._read_product()]
        while self.peek() in ("+", "-"):
            terms.append(self._read_product())
        return self.apply_operation(sp.Add, *terms)

    def _read_product(self) -> sp.Expr:
        return self._read_factors(self._read_unary_signs(), self._read_power())

    def _read_factors(self, *first_factors: sp.Expr) -> sp.Expr:
        factors = list(first_factors)
        while operator := self.accept("*", "/"):
            factors += self._read_unary_signs(), self._read_power()
            if operator == "/":
                factors[-1] = self.apply_operation(sp.Pow, factors[-1], sp.S.NegativeOne)
        return self.apply_operation(sp.Mul, *factors)

    def _read_unary_signs(self) -> sp.Expr:
        sign = sp.S.One
        while operator := self.accept("+", "-"):
            sign = -sign if operator == "-" else sign
        return sign

    def _read_power(self) -> sp.Expr:
        with self._nest():
            base = self._read_atom()
            if not self.accept("^", "**"):
                return base
            return self.apply_operation(sp.Pow, base, self._read_unary_signs() * self._read_power())

    def _read_atom(self) -> sp.Expr:
        kind = self._peek_kind()
        if kind == "number":
            return _parse_decimal(self.take())
        if kind == "name":
            name = self.take()
            return self._read_call(name) if self.peek() == "(" else self._resolve_name(name)
        if self.accept("√"):
            return self.apply_operation(sp.Pow, self._read_power(), sp.S.Half)
        if opening := self.accept("(", "|"):
            value = self.read_expression()
            self.expect(")" if opening == "(" else "|")
            return value if opening == "(" else self.apply_operation(sp.Abs, value)
        raise self._make_syntax_error("a number, a name or '('")

    def _resolve_name(self, name: str) -> sp.Expr:
        definition = self.lookup(name)
        if definition is None:
            if name in ("pi", "π"):
                return sp.pi
            if name.lower() in (*INFINITIES, "nan"):
                raise InputError(f"{name} is not a finite number")
            if _RESERVED_NAMES.fullmatch(name):
                raise InputError(f"{name} needs brackets, as in {name}(x)")
            definition = self._resolve_unknown(name)
        if isinstance(definition.value, sp.Lambda):
            raise InputError(f"{name} needs brackets, as in {name}(x)")
        self._add_size(definition.token_count - 1, definition.depth)
        self._requirements += definition.requirements
        return definition.value

    def _read_declared_call(self, function: ParsedExpression) -> sp.Expr:
        self.expect("(")
        argument = self.read_expression()
        self.expect(")")
        self._requirements += function.requirements
        return function.value(argument)

    def _read_call(self, name: str) -> sp.Expr:
        # Phi is case-sensitive, because phi conventionally denotes the density.
        key = name if name in FUNCTION_NAMES else _ALIASES.get(name.lower(), name.lower())
        if key not in FUNCTION_NAMES:
            quoted_name = truncate_for_message(name)
            if (definition := self.lookup(name)) and isinstance(definition.value, sp.Lambda):
                return self._read_declared_call(definition)
            if definition:
                raise InputError(f"{quoted_name} is not a function; for a product write *")
            available = f"; the functions are {' '.join(FUNCTION_NAMES)}"
            hint = suggest_name(name, FUNCTION_NAMES) or available
            raise InputError(f"unknown function {quoted_name}{hint}")
        self.expect("(")
        arguments = self.read_expression_list()
        self.expect(")")
        if _HEADS.get(key) in (sp.Min, sp.Max):
            if not 2 <= len(arguments) <= MAX_EXTREMUM_ARGUMENTS:
                raise InputError(f"{name} takes 2 to {MAX_EXTREMUM_ARGUMENTS} arguments")
            self._comparison_count += math.comb(len(arguments), 2)
            if self._comparison_count > MAX_COMPARISONS:
                raise InputError(f"min and max compare more than {MAX_COMPARISONS} pairs in all")
        elif len(arguments) != 1:
            raise InputError(f"{name} takes one argument")
        if key in ABBREVIATIONS:
            return ABBREVIATIONS[key](self.apply_operation, arguments[0])
        return self.apply_operation(_HEADS[key], *arguments)

    @contextmanager
    def _nest(self) -> Iterator[None]:
        self._depth += 1
        self._add_size(0, 0)
        yield
        self._depth -= 1

    def _add_size(self, token_count: int, depth: int) -> None:
        self._token_count += token_count
        self._max_depth = max(self._max_depth, self._depth + depth)
        if self._token_count > MAX_TOKENS:
            raise InputError(f"more than {MAX_TOKENS} names, numbers and signs when written out")
        if self._max_depth > MAX_DEPTH:
            raise InputError(f"nested more than {MAX_DEPTH} deep")

    def _peek_kind(self, offset: int = 0) -> str | None:
        return self.tokens[self._position + offset].lastgroup if self.peek(offset) else None

    def _make_syntax_error(self, expected: str) -> InputError:
        text = truncate_for_message(self.text)
        if not (token := self.peek()):
            return InputError(f"expected {expected} at the end of '{text}'")
        column = self.tokens[self._position].start() + 1
        return InputError(
            f"expected {expected}, not {token[:20]!r}, at character {column} of '{text}'"
            + self._suggest_syntax()
        )

    def _suggest_syntax(self) -> str:
        """Return a message suffix for an unexpected next token."""
        token, previous = self.peek(), self.peek(-1) if self._position else ""
        follows_operand = previous == ")" or (bool(previous) and self._peek_kind(-1) != "operator")
        if token == "," and self._peek_kind(1) == "number" and previous[-1:].isdigit():
            return "; write decimals with a point, and no thousands separator"
        if token in (*_RELATIONS, "?", "else", "and", "or") or previous == "if":
            return "; a condition is written as in 'a if x > 0 else b'"
        if follows_operand and (token == "(" or self._peek_kind() != "operator"):
            product = "*".join(map(truncate_for_message, (previous, token)))
            return f"; write a product with *, as in {product}"
        return ""


def parse_expression(text: str, symbols: Iterable[sp.Symbol] = (), free: bool = False) -> sp.Expr:
    """Read an expression in `symbols`. Other names are errors, or new real symbols if `free`.

    >>> parse_expression("0.1*lambda^2 + ln(θ)", free=True)
    lambda**2/10 + log(θ)
    """
    definitions = {normalize_name(symbol.name): ParsedExpression(symbol) for symbol in symbols}

    def resolve_unknown(name: str) -> ParsedExpression:
        if free:
            return ParsedExpression(sp.Symbol(name, real=True))
        if not definitions:
            raise InputError(f"expected a number, not '{truncate_for_message(text)}'")
        hint = suggest_name(name, definitions) or f"; the names are {', '.join(definitions)}"
        raise InputError(f"unknown name {truncate_for_message(name)}{hint}")

    with enforce_parse_limits():
        parser = Parser(text, definitions.get, resolve_unknown)
        return parser.make_result(parser.read_expression()).value


def _rationalize_float(number: sp.Float) -> sp.Rational:
    """Return the shortest decimal that rounds to `number` at its own precision and exponent."""
    _, _, exponent, bit_count = binary = number._mpf_
    if abs(exponent + bit_count) > 4 * MAX_DIGITS:
        raise InputError(f"{truncate_for_message(number)} has more than {MAX_DIGITS} digits")
    precision = max(number._prec, bit_count)
    decimal = Decimal(libmp.to_str(binary, precision))
    candidates = (str(Context(prec=n).plus(decimal)) for n in count(libmp.prec_to_dps(precision)))
    shortest = next(c for c in candidates if libmp.from_str(c.lower(), precision, "n") == binary)
    return _parse_decimal(shortest)


def rationalize_floats(expr: sp.Basic) -> sp.Basic:
    """Replace each `Float` in `expr` by its shortest decimal, with no conversion to a double."""
    return expr.xreplace({number: _rationalize_float(number) for number in expr.atoms(sp.Float)})


def parse_number(value: object) -> sp.Expr:
    """Convert text, or a Python or SymPy number, to an exact real number.

    A float means its shortest decimal.

    >>> parse_number(0.1), parse_number("1e-3"), parse_number("sqrt(2)/2")
    (1/10, 1/1000, sqrt(2)/2)
    """
    if isinstance(value, sp.Expr):
        if not (value.is_number and value.is_real):
            raise InputError(f"expected a finite real number, not {truncate_for_message(value)}")
        return rationalize_floats(value)
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real | Decimal):
        raise InputError(f"expected a number, not '{truncate_for_message(value)}'")
    if isinstance(value, numbers.Rational):
        return build_checked(sp.Rational, (int(value.numerator), int(value.denominator)))
    return parse_expression(str(value))
