"""The table of a sweep."""

import sympy as sp

from symbounds.derive.names import make_unused_symbol
from symbounds.report.document import (
    Block,
    Heading,
    Items,
    Math,
    Piece,
    Table,
    make_decimal,
    make_paragraph,
)
lazy from symbounds.report.sweep import Sweep

_MAX_SCREEN_ROWS = 30


def build_sweep_document(sweep: Sweep, full: bool) -> list[Block]:
    """Return the table, with failure reasons as numbered notes. Unless `full`, limit its rows."""
    rows = sweep.rows(digits=4, limit=None if full else _MAX_SCREEN_ROWS)
    reasons = dict.fromkeys(row[-1] for row in rows if row[-1])
    labels = {reason: f"({number})" for number, reason in enumerate(reasons, 1)}
    axes = [sp.Symbol(axis.name) for axis in sweep.axes]
    C, r, n = (make_unused_symbol(name, axes) for name in "Crn")
    letters = {"rate": r, "constant": C, "steps": n}
    header: list[Piece] = [*axes, *(_make_column_title(c, letters) for c in sweep.columns)]
    body: list[list[Piece]] = [[make_decimal(c) if c else "–" for c in row[:-1]] for row in rows]
    if labels:
        header.append("note")
        for cells, row in zip(body, rows, strict=True):
            cells.append(labels.get(row[-1], ""))
    blocks: list[Block] = [Heading(sweep.title or "Sweep", 1), Table(header, body, len(axes))]
    if len(rows) < len(sweep.reasons):
        count = f"These are the first {len(rows)} of {len(sweep.reasons):,} rows."
        blocks.append(make_paragraph(count))
    bound = Math("#·#^#", "# #^{#}", (C, r, n))
    caption = [
        "Each distance is at most ",
        bound,
        ", and below the tolerance from step ",
        n,
        " on.",
    ]
    blocks.append(make_paragraph(*caption))
    if labels:
        blocks.append(Items([[f"{label} {reason}"] for reason, label in labels.items()]))
    return blocks


def _make_column_title(column: str, letters: dict[str, sp.Symbol]) -> Piece:
    distance, _, quantity = column.partition("_")
    if distance in ("W", "TV") and quantity in letters:
        return Math(f"#_{distance}", rf"{{#}}_{{\mathrm{{{distance}}}}}", (letters[quantity],))
    return column.replace("_", " ") if quantity else sp.Symbol(column)
