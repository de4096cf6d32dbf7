"""Columns of exact numbers from a data file. No value is dropped."""

import decimal
import re
from array import array
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from decimal import Decimal
from itertools import batched
from operator import mul
from pathlib import Path

import sympy as sp
lazy from bs4 import UnicodeDammit

from symbounds.errors import InputError
from symbounds.expressions.calculus import to_rational
from symbounds.io import data_checks
from symbounds.io.data_table import Row, Table, parse_table
from symbounds.io.text_file import normalize_text, read_bytes
from symbounds.messages import error_context, truncate_for_message

MAX_MEGABYTES = 100
_BATCH_CELL_COUNT = 20_000
_HEADER_BYTE_COUNT = 10_000
_SUM_PRECISION = 5000  # digits; sums of squares of numbers that match _NUMBER are exact
_NUMBER = r"[-+]?+(?:[0-9]{1,100}+(?:\.[0-9]{0,100}+)?+|\.[0-9]{1,100}+)(?:[eE][-+]?[0-9]{1,3})?+"
_GROUPED = re.compile(
    r"(?<![^\0+-])[1-9][0-9]{0,2}([,'’ \xa0\u202f])[0-9]{3}(?:\1[0-9]{3})*(?![^\0.])"
)


@dataclass(frozen=True)
class Observations:
    """One column: its exact sums, and a sentence that names the lines and values read."""

    count: int
    total: sp.Rational
    total_of_squares: sp.Rational
    description: str
    batches: tuple[str, ...]  # the values as plain decimals, joined by NUL

    def iterate_values(self) -> Iterator[sp.Rational]:
        for batch in self.batches:
            yield from (to_rational(Decimal(cell)) for cell in batch.split("\0"))


def read_data(
    path: str | Path, column: str | None = None, decimal_separator: str | None = None
) -> Observations:
    """Read one column. `column` is a header or a position from 1."""
    with error_context(str(path)):
        table = read_table(path, [column], decimal_separator)
        index = table.find_column(column)
        data_checks.check_header(table, index, column)
        return read_columns(table, [index], decimal_separator)[0]


def read_table(
    path: str | Path, selectors: Sequence[str | None], decimal_separator: str | None
) -> Table:
    """Determine the layout. The first of `selectors` in the text marks the header row."""
    if decimal_separator not in (None, ".", ","):
        value = truncate_for_message(decimal_separator)
        raise InputError(f"the decimal separator must be . or , and not {value}")
    content, selector = _read_decoded(path).encode(), selectors[0]
    if len(selectors) > 1:
        words = re.findall(r"\w+", content[:_HEADER_BYTE_COUNT].decode(errors="ignore"))
        selector = next((word for word in words if word in selectors), None)
    return parse_table(content, selector, decimal_separator)


def _read_decoded(path: str | Path) -> str:
    """Return the text of a file in UTF-8, Windows-1252, or UTF-16 with a byte order mark."""
    decoded = UnicodeDammit(read_bytes(path, MAX_MEGABYTES), user_encodings=["utf-8", "cp1252"])
    return normalize_text(decoded.unicode_markup or "")


def read_columns(
    table: Table,
    indices: Sequence[int],
    decimal_separator: str | None = None,
    matrix_indices: Sequence[int] = (),
    max_rows: int | None = None,
) -> list[Observations]:
    """Read the columns at `indices`, then those at `matrix_indices`, in one pass.

    The latter are not searched for totals, which many columns would contain by chance.
    """
    selected = [*indices, *matrix_indices]
    lines, batch_size = array("I"), 1 + _BATCH_CELL_COUNT // len(table.names)
    columns: list[list[str]] = [[] for _ in selected]
    footer: deque[Row] = deque(maxlen=data_checks.FOOTER_ROW_COUNT)
    for rows in batched(_iterate_complete_rows(table, selected), batch_size, strict=False):
        _check_labels(rows, max(selected), table.sample[0][1])
        lines.extend(line for line, _ in rows)
        if max_rows is not None and len(lines) > max_rows:
            raise InputError(
                f"line {lines[max_rows]}: more than the limit of {max_rows} rows"
                + f" for {len(selected)} columns" * bool(matrix_indices)
            )
        for index, batches in zip(selected, columns, strict=True):
            batches.append("\0".join([cells[index].strip() for _, cells in rows]).replace("−", "-"))
        footer.extend(rows[-data_checks.FOOTER_ROW_COUNT :])
    data_checks.check_footer_labels(table, footer, max(selected))
    has_commas = any("," in batch for batches in columns for batch in batches)
    may_group_with_points = has_commas or table.delimiter == ";"
    results = []
    for index, batches in zip(selected, columns, strict=True):
        label = f"column {table.format_column(index)}"
        with (
            error_context(label) if len(selected) > 1 else nullcontext(),
            decimal.localcontext(prec=_SUM_PRECISION),
        ):
            separator = decimal_separator or _detect_decimal_separator(
                batches, lines, may_group_with_points
            )
            checked_rows = footer if index in indices else ()
            results.append(_convert_column(label, batches, lines, checked_rows, separator))
    return results


def _convert_column(
    label: str,
    batches: list[str],
    lines: Sequence[int],
    footer: Sequence[Row],
    decimal_separator: str,
) -> Observations:
    """Convert the cells in `batches`, and refuse a total among the rows of `footer`."""
    total = squares = Decimal(0)
    last_values: list[Decimal] = []
    batch_size = batches[0].count("\0") + 1
    for number, batch in enumerate(batches):
        batch_lines = lines[number * batch_size : (number + 1) * batch_size]
        batches[number] = _normalize_numbers(batch, batch_lines, decimal_separator)
        values = list(map(Decimal, batches[number].split("\0")))
        total, squares = sum(values, total), sum(map(mul, values, values, strict=True), squares)
        last_values = (last_values + values)[-data_checks.FOOTER_ROW_COUNT :]
    if footer:
        data_checks.check_footer_values(footer, last_values, len(lines), total)

    first, last = batches[0].partition("\0")[0], batches[-1].rpartition("\0")[2]
    description = (
        f"Read {len(lines)} observations from {label}"
        + (", with decimal commas" if decimal_separator == "," else "")
        + f": lines {lines[0]} to {lines[-1]}, first value {first}, last value {last}"
    )
    if skipped := lines[-1] - lines[0] + 1 - len(lines):
        description += f"; {skipped} of these lines had no row"
    sums = to_rational(total), to_rational(squares)
    return Observations(len(lines), *sums, f"{description}.", tuple(batches))


def _iterate_complete_rows(table: Table, indices: Sequence[int]) -> Iterator[Row]:
    """Yield each row that is not blank, and refuse one without a value at each of `indices`."""
    width, first_index, is_single = len(table.names), indices[0], len(indices) == 1
    for row in table.iterate_rows():
        line, cells = row
        if not (is_single and len(cells) == width and cells[first_index].strip()):
            if cells != [""] and not "".join(cells).strip():  # pandas writes NaN as ""
                continue
            if "".join(cells[width:]).strip():
                raise InputError(f"line {line} has {len(cells)} cells; expected {width}")
            # With spaces as delimiters, a short row does not show which cell is absent.
            is_misaligned = table.delimiter == " " and len(cells) != width
            for index in indices:
                if index >= len(cells) or not cells[index].strip() or is_misaligned:
                    is_named = not (is_single or is_misaligned)
                    column = f" in column {table.format_column(index)}" * is_named
                    raise InputError(
                        f"line {line}: the value{column} is missing; fill it in or delete the row"
                    )
        yield row


def _check_labels(rows: Sequence[Row], index: int, first_row: list[str]) -> None:
    """Refuse a summary label to the left of the value, unless the first row has it too."""
    labels = {cell for _, cells in rows for cell in cells[:index]} - {*first_row}
    if matches := set(filter(data_checks.SUMMARY_LABEL.fullmatch, labels)):
        line, label = next((n, cell) for n, cells in rows for cell in cells if cell in matches)
        evidence = f"it has the label '{truncate_for_message(label)}'"
        raise data_checks.make_summary_error(line, evidence)


def _detect_decimal_separator(
    batches: list[str], lines: Sequence[int], may_group_with_points: bool
) -> str:
    """Return the decimal separator of the column, unless it can be a thousands separator."""
    text = "\0" + "\0".join(batches)
    separator = "," if "," in text else "."
    is_mixed = separator == "," and "." in text
    if is_mixed and (both := re.search(r"\.\d{3}(,)|,\d{3}(\.)", text)):
        return both[1] or both[2]
    if separator in text and (separator == "," or may_group_with_points):
        ungrouped = (
            rf"\0(?![-+]?[1-9]\d{{0,2}}(?:[.,]\d{{3}})+(?![^\0]))[^\0{separator}]*+[{separator}]"
        )
        if is_mixed or not re.search(ungrouped, text):
            start = text.rindex("\0", 0, text.index(separator))
            cell = text[start + 1 : start + 200].partition("\0")[0]
            raise InputError(
                f"line {lines[text.count('\0', 0, start)]}: '{separator}' in "
                f"'{truncate_for_message(cell)}' may be a decimal or a thousands separator; "
                "name the decimal separator with --decimal . or --decimal ,"
            )
    return separator


def _normalize_numbers(batch: str, lines: Sequence[int], decimal_separator: str) -> str:
    """Return `batch` with decimal points and without thousands separators."""
    text = batch.translate(str.maketrans(",.", ".,")) if decimal_separator == "," else batch
    text = _GROUPED.sub(lambda match: match[0].replace(match[1], ""), text)
    if invalid := re.search(rf"\0(?!{_NUMBER}\0)(?!\Z)", f"\0{text}\0"):
        position = text.count("\0", 0, invalid.start())
        cell = truncate_for_message(batch.split("\0")[position])
        raise InputError(f"line {lines[position]}: '{cell}' is not a plain number")
    return text
