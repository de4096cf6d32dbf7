"""Convert a parameter's value or a point, given as text or as Python data, to exact numbers."""

import json
import re
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import numpy as np
import sympy as sp

from symbounds.chain.statements import ExactArray
from symbounds.chain.step_parser import make_array, parse_array
from symbounds.errors import InputError
from symbounds.expressions.parser import enforce_parse_limits, parse_number
from symbounds.messages import truncate_for_message

MAX_LIST_ENTRIES = 100_000
MAX_LIST_FORMULAS = 1000  # distinct entries other than plain decimals and fractions

_PLAIN_NUMBER = re.compile(
    r"[-+]?[0-9]{1,400}(/[1-9][0-9]{0,400}|(\.[0-9]{0,400})?([eE][-+]?[0-9]{1,3})?)"
)
_TUPLE = re.compile(r"\s*(?:c|(?:np\.)?array)?\(([^(),]*+,[^()]*+)\)\s*")
# A row such as [0,5, 1,5], where only some of the commas have a space after them.
_MIXED_COMMAS = re.compile(
    r"\[(?=[^][]*?\d,\d)\s*+[-+−]?\d++(?:,\d++)*+(?:, ++[-+−]?\d++(?:,\d++)*+)++\s*+]"
)


def refuse_decimal_commas(text: str) -> None:
    """Raise InputError if a comma of a list in `text` may be a decimal or thousands separator."""
    if match := _MIXED_COMMAS.search(text):
        raise InputError(
            f"a comma in '{truncate_for_message(match[0])}' may be part of a number; write "
            "decimals with a point, and put a space after every comma or after none"
        )


def parse_parameter_value(key: object, value: object) -> sp.Expr | ExactArray:
    """Parse `value`. A `MatrixSymbol` with one row or one column as `key` stands for a list."""
    parsed = parse_value(value)
    is_list = isinstance(key, sp.MatrixSymbol) and 1 in key.shape
    if is_list and isinstance(parsed, ExactArray) and 1 in parsed.shape:
        return replace(parsed, shape=(len(parsed.entries),))
    return parsed


def parse_value(value: object) -> sp.Expr | ExactArray:
    """Convert a number, or a list, tuple, array or matrix of numbers, or the text of either."""
    if isinstance(value, ExactArray):
        return value
    if isinstance(value, str):
        return _parse_text(value)
    if not isinstance(items := _convert_to_list(value), list):
        return parse_number(items)
    array = make_array(list(map(_convert_to_list, items)))
    _limit_entry_count(len(array.entries))
    return replace(array, entries=_parse_entries(array.entries))


def _parse_text(text: str) -> sp.Expr | ExactArray:
    """Parse a number or a list. (1, 2), c(1, 2) and array([1, 2]) are lists too."""
    if match := _TUPLE.fullmatch(text):
        items = match[1].strip()
        text = items if items.startswith("[") and "array" in text else f"[{items}]"
    if not text.lstrip().startswith("["):
        if "," in text and "(" not in text:
            raise InputError(
                f"expected a number or a list, not '{truncate_for_message(text)}'; write a list as "
                "[1, 2], and decimals with a point"
            )
        return parse_number(text)
    refuse_decimal_commas(text)
    try:  # JSON is the fast path for long lists of decimals
        rows = json.loads(text, parse_float=str, parse_int=str, parse_constant=str)
    except ValueError, RecursionError:
        return parse_array(text)
    return parse_value(rows)


def _limit_entry_count(count: int) -> None:
    if count > MAX_LIST_ENTRIES:
        raise InputError(f"more than {MAX_LIST_ENTRIES} entries")


def _convert_to_list(value: object) -> object:
    """Return a sequence or an array as a list, and any other value unchanged."""
    if isinstance(value, sp.MatrixBase):
        value = list(value) if 1 in value.shape else value.tolist()
    elif hasattr(value, "__array__"):
        elements = np.asanyarray(value)  # a masked entry becomes None
        _limit_entry_count(elements.size)
        # The text of a float is its shortest decimal at its own precision.
        value = (elements.astype(str) if elements.dtype.kind == "f" else elements).tolist()
    if not isinstance(value, list | tuple | range | sp.Tuple):
        return value
    _limit_entry_count(len(value))
    return list(value)


def _parse_entries(entries: tuple[object, ...]) -> tuple[sp.Expr, ...]:
    """Convert the entries of a list, with a fast path for plain decimals and fractions."""
    numbers: list[sp.Expr] = []
    formulas: dict[str, sp.Expr] = {}
    with enforce_parse_limits():
        for index, entry in enumerate(entries, 1):
            try:
                numbers.append(_parse_entry(entry, formulas))
            except InputError as error:
                raise InputError(f"entry {index}: {error}") from None
    return tuple(numbers)


def _parse_entry(entry: object, formulas: dict[str, sp.Expr]) -> sp.Expr:
    """Convert one entry. `formulas` caches the entries that need the parser."""
    if type(entry) is int and entry.bit_length() < 1000:
        return sp.Integer(entry)
    if isinstance(entry, str | float) and (match := _PLAIN_NUMBER.fullmatch(str(entry))):
        number = Fraction(match[0]) if "/" in match[0] else Decimal(match[0])
        return sp.Rational(*number.as_integer_ratio())
    if not isinstance(entry, str):
        return parse_number(entry)
    if entry not in formulas:
        if len(formulas) >= MAX_LIST_FORMULAS:
            raise InputError(f"more than {MAX_LIST_FORMULAS} distinct formulas in a list")
        formulas[entry] = parse_number(entry)
    return formulas[entry]
