"""Detect header and summary rows among the values of a data file."""

import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise

from symbounds.errors import InputError
from symbounds.io.data_table import Row, Table, is_value
from symbounds.messages import truncate_for_message

FOOTER_ROW_COUNT = 10  # final rows that are compared with the sum and mean of the rows above

_AGGREGATE = (
    r"(?:sub)?total[es]?|sum|summe|somme|suma|gesamt\w*|totaal"
    r"|mean|average|avg|mittelwert|moyenne|promedio"
)
_STATISTIC = (
    r"all|overall|n|count|median|min(?:imum)?|max(?:imum)?|var(?:iance)?|s\.?[de]\.?m?"
    r"|st(?:andard|d)?\.? ?(?:dev\w*|err\w*)?|\d+%"
)
SUMMARY_LABEL = re.compile(rf"(?i)\W*(?:\w+\W+){{0,2}}(?:{_AGGREGATE})(?:\W+\w+){{0,2}}\W*")
_LAST_ROW_LABEL = re.compile(rf"(?i)\W*(?:{_AGGREGATE}|{_STATISTIC})\W*")


def make_summary_error(line: int, evidence: str) -> InputError:
    return InputError(
        f"line {line} may be a total or another summary: {evidence}; "
        "delete the row, or edit or move it if it is an observation"
    )


def check_header(table: Table, index: int, selector: str | None) -> None:
    """Refuse a header that may be a value, and a first value that may be a header."""
    name = table.names[index]
    if index and not name and any(table.names):
        raise InputError(
            f"line {table.first_line - 1}: the value or the header of column {index + 1} is missing"
        )
    if selector is None and " " in name and re.search(r"(?<!\S)[-+]?\d[\d.,]*(?!\S)", name):
        raise InputError(
            f"line {table.first_line - 1}: '{truncate_for_message(name)}' is not a plain number; "
            "if it is a header, give --column"
        )
    rows = [(line, cells) for line, cells in table.sample if index < len(cells)]
    if len(rows) < 2 or (name and selector and not selector.isdecimal()):
        return
    (line, cells), others = rows[0], [cells[index].strip() for _, cells in rows[1:]]
    first = cells[index].strip()
    if not re.fullmatch(r"[0-9]{1,8}", first):
        return
    if len(cells) > 2 and not name and cells == list(map(str, range(len(cells)))):
        raise InputError(
            f"line {line} may be the header that pandas writes; delete it, or add a header above it"
        )
    is_year = 1800 <= int(first) <= 2200
    has_similar_value = any(re.match(r"-?\d[.,' ]?\d{3}|[5-9]\d\d", other) for other in others)
    is_only_integer = not any(re.fullmatch(r"[-+−]?\d+", other) for other in others)
    has_label = any(not is_value(cell) for cell in cells[:index])
    lacks_index = index > 0 and not cells[0].strip() and bool(rows[1][1][0].strip())
    if (is_year and not has_similar_value) or (
        not name and (lacks_index or (is_only_integer and (first == "0" or is_year or has_label)))
    ):
        raise InputError(
            f"line {line}: '{first}' may be a header or an observation; "
            f"give --column {first} for a header, or else name the column in a header line "
            "and give that name"
        )


def check_footer_labels(table: Table, footer: Sequence[Row], index: int) -> None:
    """Refuse a last row with the label of a statistic, or with another kind of first cell."""
    line, cells = footer[-1]
    earlier = [row for number, row in (*table.sample, *footer) if number < line]
    for position, cell in enumerate(cells):
        is_repeated = any(row[position : position + 1] == [cell] for row in earlier)
        if _LAST_ROW_LABEL.fullmatch(cell) and not is_repeated:
            raise make_summary_error(line, f"it has the label '{truncate_for_message(cell)}'")
    kinds = [_classify_cell(row[0]) for _, row in footer]
    sample_kinds = {_classify_cell(row[0]) for n, row in table.sample if n <= footer[0][0]}
    if index and len(sample_kinds) == 1 and kinds[-1] not in {*sample_kinds, "number"}:
        change = kinds.index(kinds[-1])
        if change >= 2 and len({*kinds[:change]}) == len({*kinds[change:]}) == 1:
            evidence = f"its first cell is {kinds[-1]}, unlike those above"
            raise make_summary_error(footer[change][0], evidence)


def check_footer_values(
    footer: Sequence[Row], values: Sequence[Decimal], count: int, total: Decimal
) -> None:
    """Refuse a row of `footer` whose value is the sum or the mean of all values above it.

    `count` and `total` cover the whole column. A match counts only if it is improbable by chance.
    """
    is_separated = [False, *(b - a > 1 for (a, _), (b, _) in pairwise(footer))]
    for position in range(len(values) - 1, 2, -1):
        (line, cells), value, above = footer[position], values[position], values[:position]
        count, total = count - 1, total - value
        unit = _get_resolution(value)
        if abs(value - total) <= unit / 2 and abs(value) > max(9 * unit, *map(abs, above)):
            raise make_summary_error(line, f"{value} is the sum of the values above")
        is_distinct = (
            (is_separated[position] and not any(is_separated[:position]))
            or unit * 100 <= min(map(_get_resolution, above))
            or (_classify_cell(cells[0]) == "text" and 150 * unit < max(above) - min(above))
        )
        if is_distinct and abs(value * count - total) <= count * max(unit / 2, abs(value) / 10**14):
            raise make_summary_error(line, f"{value} is the mean of the values above")


def _classify_cell(cell: str) -> str:
    return (
        "empty" if not cell.strip() else "number" if re.match(r"\s*[-+−]?[.,]?\d", cell) else "text"
    )


def _get_resolution(value: Decimal) -> Decimal:
    """Return the unit of the last digit that was written."""
    return Decimal(1).scaleb(int(value.as_tuple().exponent))
