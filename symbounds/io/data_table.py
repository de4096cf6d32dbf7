"""The layout of a data file: its delimiter, its header and its rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from symbounds.errors import InputError
from symbounds.messages import suggest_name, truncate_for_message

SAMPLE_ROW_COUNT = 200  # rows that determine the layout
SAMPLE_CELL_COUNT = 100_000  # fewer rows are sampled from a wide table
MAX_LINE_LENGTH = 1_000_000
SINGLE_COLUMN = "\0"  # a delimiter that no text contains

_NUMBER = re.compile(r"(?!\d+\.\d\d?\.\d)[-+−]?[.,]?\d[\d.,'’\s]*(?:[eE][-+−]?\d+)?")
_NUMBER_WITH_UNIT = re.compile(r"(?!\d+[-/.]\d+[-/.]\d|\d+:\d\d)\W*\d[\d.,eE+-]*+\s*+\S*+")
_MISSING = re.compile(
    r"(?i)[#<]?n[/.]?[ad]\.?>?|nan|null|none|missing|unknown|[-+]?inf(?:inity)?"
    r"|#[A-Z]+[!?]|#div/0!|[-–—.?]+"
)
# A row of two cells that can also be one number, by delimiter.
_SPLIT_NUMBER = {",": r"[-+−]?\d+(,\d+([eE][-+]?\d+)?)?", " ": r"[-+−]?\d{1,3}( \d{3})*([.,]\d+)?"}

_INDEX_HEADER = re.compile(r"(?i)id|index|row(?:.?names?)?|obs|no\.?|#|unnamed: 0|\.\.\.1")

type Row = tuple[int, list[str]]  # a line number and its cells


@dataclass(frozen=True)
class Table:
    """A table whose rows start at `first_line`. A column without a header has the name ""."""

    content: bytes
    delimiter: str
    names: list[str]
    first_line: int
    sample: list[Row]

    def iterate_rows(self) -> Iterator[Row]:
        rows = _parse_rows(self.content, self.delimiter, strict=True)
        return (row for row in rows if row[0] >= self.first_line)

    def list_numeric_columns(self) -> list[int]:
        numeric = [
            index
            for index in range(len(self.names))
            if any(index < len(cells) and is_value(cells[index]) for _, cells in self.sample)
        ]
        # A first column without a header holds row names, as R and pandas write them.
        if numeric[:1] == [0] and len(numeric) > 1 and not self.names[0] and self.names[1]:
            del numeric[0]
        return numeric

    def format_column(self, index: int) -> str:
        """Return the quoted header of the column, or else its position."""
        name = self.names[index]
        return f"'{truncate_for_message(name)}'" if name else str(index + 1)

    def is_index_column(self, index: int) -> bool:
        """Return whether the column has a header such as "id", and counts the rows."""
        return bool(_INDEX_HEADER.fullmatch(self.names[index])) and _counts_rows(self.sample, index)

    def find_column(self, selector: str | None) -> int:
        """Return the index for a header, a position from 1, or the only numeric column."""
        if selector and self.names.count(selector) == 1:
            return self.names.index(selector)
        labels = [name or str(index + 1) for index, name in enumerate(self.names)]
        listed = ", ".join(map(truncate_for_message, labels[:20]))
        if selector is None:
            numeric = self.list_numeric_columns()
            if len(numeric) != 1:
                raise InputError(f"choose a column with --column: {listed}")
            return numeric[0]
        matches = _match_name(self.names, selector)
        if not matches and _is_position(selector, len(labels)):
            return int(selector) - 1
        name = truncate_for_message(selector)
        if not matches:
            hint = suggest_name(selector, labels) or f"; the columns are {listed}"
            raise InputError(f"no column '{name}'{hint}")
        if len(matches) > 1:
            raise InputError(f"two columns are named '{name}'; give a position from 1")
        return matches[0]


def is_value(cell: str) -> bool:
    """Return whether `cell` is a number, a number with a unit, or a missing-value marker."""
    return any(p.fullmatch(cell.strip()) for p in (_NUMBER, _NUMBER_WITH_UNIT, _MISSING))


def parse_table(content: bytes, selector: str | None, decimal_separator: str | None) -> Table:
    """Determine the layout. If `selector` is a header, its row is the header row."""
    delimiter = _detect_delimiter(content, selector, decimal_separator)
    rows = _sample_rows(content, delimiter)
    numeric = [i for i, (_, cells) in enumerate(rows) if any(map(is_value, cells))]
    if not numeric:
        last = [f"; line {n} is '{truncate_for_message(' '.join(c))}'" for n, c in rows[-1:]]
        raise InputError(f"no numbers found{''.join(last)}")
    width = Counter(len(rows[i][1]) for i in numeric).most_common(1)[0][0]
    header_index = _find_header(rows, numeric, width, selector)
    if header_index is None:
        return Table(content, delimiter, [""] * width, 1, rows)
    (line, header), body = rows[header_index], rows[header_index + 1 :]
    names = list(map(_normalize_header, header))
    if delimiter == " " and names[0] == "#":  # as numpy.savetxt writes a header
        del names[0]
    filled_width = max(i + 1 for _, cells in body for i, cell in enumerate(cells) if cell.strip())
    if len(names) == filled_width - 1 and _has_row_names(content, line, delimiter, body):
        names.insert(0, "")
    elif len(names) < width and not _match_name(names, selector):  # a title
        names = [""] * width
    elif delimiter == " " and len(names) != width:
        raise InputError(f"line {line} has {len(names)} headers for {width} columns")
    return Table(content, delimiter, names, line + 1, body)


def _parse_rows(content: bytes, delimiter: str, strict: bool = False) -> Iterator[Row]:
    reader = csv.reader(
        _iterate_lines(content, delimiter),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=strict,
    )
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}; check the quotation marks") from None


def _iterate_lines(content: bytes, delimiter: str) -> Iterator[str]:
    file = io.TextIOWrapper(io.BytesIO(content), "utf-8")
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH + 2), ""), 1):
        if len(line) > MAX_LINE_LENGTH + 1:
            raise InputError(f"line {number} has more than {MAX_LINE_LENGTH} characters")
        yield line.strip() + "\n" if delimiter == " " or line.isspace() else line


def _sample_rows(content: bytes, delimiter: str) -> list[Row]:
    rows, cell_count = [], 0
    for line, cells in _parse_rows(content, delimiter):
        if "".join(cells).strip():
            rows.append((line, cells))
            cell_count += len(cells)
        if len(rows) >= SAMPLE_ROW_COUNT or (cell_count > SAMPLE_CELL_COUNT and len(rows) > 2):
            break
    return rows


def _normalize_header(cell: str) -> str:
    """Remove quotation marks that CSV does not define, and the prefix from numpy.savetxt."""
    name = cell.strip().removeprefix("# ")
    return name[1:-1] if re.fullmatch("'.*'|‘.*’|“.*”", name) else name


def _detect_delimiter(content: bytes, selector: str | None, decimal_separator: str | None) -> str:
    """Return the first delimiter that splits most rows that contain a digit."""
    for delimiter in "\t;|, ":
        if delimiter.encode() not in content:
            continue
        rows = _sample_rows(content, delimiter)
        data = [(line, cells) for line, cells in rows if re.search(r"\d", "".join(cells))]
        if 2 * sum(len(cells) > 1 for _, cells in data) <= len(data):
            continue
        if delimiter not in _SPLIT_NUMBER:
            return delimiter
        lines = [delimiter.join(cells) for _, cells in rows]
        has_only_decimal_commas = not any(re.search(r"(?<!\d),|,(?!\d)", line) for line in lines)
        if delimiter == "," and has_only_decimal_commas and re.search(r"\S +\S+,", lines[-1]):
            continue
        matches = [bool(re.fullmatch(_SPLIT_NUMBER[delimiter], line)) for line in lines]
        first = matches.index(True) if any(matches) else 0
        if not all(matches[first:]) or (first and len(rows[first - 1][1]) > 1):
            return delimiter
        if delimiter == "," and (first or decimal_separator == ",") and selector != "2":
            return SINGLE_COLUMN
        if selector is None or not _is_position(selector, 2):
            raise InputError(
                f"line {rows[first][0]}: '{truncate_for_message(lines[first])}' may be one number "
                "or two; give --column 1 or 2, or "
                + ("--decimal , for decimal commas" if delimiter == "," else "remove the spaces")
            )
        return delimiter
    return SINGLE_COLUMN


def _find_header(
    rows: list[Row], numeric: list[int], width: int, selector: str | None
) -> int | None:
    """Return the index of the row that contains `selector`, else of a row above the values."""
    if selector is not None and not _is_position(selector, width):
        for index, (_, cells) in enumerate(rows[:-1]):
            if _match_name(cells, selector):
                return index
            if _NUMBER.fullmatch(selector) and index >= numeric[0]:
                break
    if numeric[0] == 0:
        first_cells = [cells[0] for _, cells in rows]  # pandas writes "", 0, 1, ... as the index
        return 0 if first_cells == ["", *map(str, range(max(len(rows) - 1, 1)))] else None
    counts = [
        sum(bool(cell.strip()) for cell in cells) if len(cells) == width else 0
        for _, cells in rows[: numeric[0]]
    ]
    return counts.index(max(counts)) if max(counts) > 1 else numeric[0] - 1


def _has_row_names(content: bytes, header_line: int, delimiter: str, body: list[Row]) -> bool:
    """Return whether a header that lacks one cell is that of R's `write.table`."""
    if content.split(b"\n", header_line)[header_line - 1].startswith(b'"'):
        return len({cells[0] for _, cells in body}) == len(body)
    return delimiter != "," and _counts_rows(body, 0)


def _counts_rows(rows: list[Row], index: int) -> bool:
    """Return whether the column counts from 0 or from 1."""
    cells = ["".join(cells[index : index + 1]).strip() for _, cells in rows]
    return any(cells == [str(first + i) for i in range(len(rows))] for first in (0, 1))


def _is_position(selector: str, width: int) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,4}", selector)) and 1 <= int(selector) <= width


def _match_name(names: list[str], selector: str | None) -> list[int]:
    """Return the indices of `selector` in `names`; case is ignored if none matches exactly."""
    if not selector:
        return []
    names, selector = list(map(_normalize_header, names)), _normalize_header(selector)
    exact = [i for i, name in enumerate(names) if name == selector]
    return exact or [i for i, name in enumerate(names) if name.casefold() == selector.casefold()]
