"""The axes of a sweep."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import sympy as sp

from symbounds.errors import InputError
from symbounds.expressions.parser import normalize_name, parse_number
from symbounds.messages import error_context, truncate_for_message

MAX_POINTS = 1_000_000


@dataclass(frozen=True)
class Axis:
    """A parameter and its exact values."""

    name: str
    values: tuple[sp.Expr, ...]
    logarithmic: bool = False


@dataclass(frozen=True)
class _Range:
    low: sp.Expr
    high: sp.Expr
    count: int
    logarithmic: bool

    def __len__(self) -> int:
        return self.count

    def list_values(self) -> list[sp.Expr]:
        if not self.logarithmic:
            stride = (self.high - self.low) / (self.count - 1)
            return [self.low + stride * i for i in range(self.count)]
        inner = np.geomspace(float(self.low), float(self.high), self.count)[1:-1]
        return [self.low, *(sp.Rational(f"{x:.8g}") for x in inner), self.high]


def parse_axes(arguments: Mapping[Any, str | Iterable[object]]) -> tuple[Axis, ...]:
    """Parse values for each parameter: numbers, `1,2,5`, `LOW:HIGH:COUNT` or `LOW:HIGH:COUNT:log`.

    The size of the grid is checked before any value is computed.

    >>> [axis.values for axis in parse_axes({"a": "1:2:3", "b": "1:100:3:log"})]
    [(1, 3/2, 2), (1, 10, 100)]
    """
    if not 1 <= len(arguments) <= 2:
        raise InputError(f"a sweep varies one or two parameters, not {len(arguments)}")
    specifications: dict[str, _Range | list[object]] = {}
    for key, values in arguments.items():
        if (name := normalize_name(str(key))) in specifications:
            raise InputError(f"{truncate_for_message(name)} is varied twice")
        with error_context(f"the values of {truncate_for_message(name)}"):
            specifications[name] = _parse_specification(values)
    _validate_point_count(math.prod(map(len, specifications.values())))
    return tuple(_make_axis(name, values) for name, values in specifications.items())


def _make_axis(name: str, values: _Range | list[object]) -> Axis:
    if isinstance(values, _Range):
        return Axis(name, tuple(dict.fromkeys(values.list_values())), values.logarithmic)
    with error_context(f"the values of {truncate_for_message(name)}"):
        return Axis(name, tuple(dict.fromkeys(map(parse_number, values))))


def _validate_point_count(count: int) -> None:
    if not 1 <= count <= MAX_POINTS:
        raise InputError(
            f"a sweep has 1 to {MAX_POINTS:,} points, not {truncate_for_message(count)}"
        )


def _parse_specification(values: str | Iterable[object]) -> _Range | list[object]:
    if isinstance(values, str) and ":" in values:
        return _parse_range(values)
    if not isinstance(values, Iterable):
        raise InputError(f"expected a list or LOW:HIGH:COUNT, not {truncate_for_message(values)}")
    items = list(islice(values.split(",") if isinstance(values, str) else values, MAX_POINTS + 1))
    if len(items) > MAX_POINTS:
        raise InputError(f"a sweep has at most {MAX_POINTS:,} points")
    return items


def _parse_range(text: str) -> _Range:
    parts = [part.strip() for part in text.split(":")]
    logarithmic = parts[3:] == ["log"]
    if len(parts) != 3 + logarithmic:
        raise InputError(
            f"expected LOW:HIGH:COUNT or LOW:HIGH:COUNT:log, not '{truncate_for_message(text)}'"
        )
    low, high, count = map(parse_number, parts[:3])
    if not (count.is_Integer and count >= 2):
        raise InputError(f"COUNT must be an integer ≥ 2, not {truncate_for_message(count)}")
    _validate_point_count(int(count))
    if low == high:
        raise InputError(f"the range '{truncate_for_message(text)}' has equal endpoints")
    if logarithmic and not (0 < float(low) < math.inf and 0 < float(high) < math.inf):
        raise InputError("a logarithmic range needs positive endpoints")
    return _Range(low, high, int(count), logarithmic)
