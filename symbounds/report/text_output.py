"""Documents as text for a terminal."""

import textwrap
from collections.abc import Sequence

from symbounds.report.document import (
    Block,
    Digits,
    Equation,
    Equations,
    Heading,
    Items,
    Line,
    Math,
    Paragraph,
    Piece,
    Table,
    Theorem,
    expand_statements,
    make_symbol_table,
)
from symbounds.report.printer import RELATIONS, format_text
from symbounds.report.symbol_table import SymbolTable

WIDTH = 100
_MAX_LEFT_WIDTH = 24


def render_text(blocks: Sequence[Block]) -> str:
    symbols = make_symbol_table(blocks)
    return "\n\n".join(_format_block(block, symbols) for block in blocks)


def format_line(line: Line, symbols: SymbolTable | None = None) -> str:
    """Return `line` as unwrapped text, with spaces in place of control characters."""
    table = symbols or make_symbol_table(line)

    def format_piece(piece: Piece) -> str:
        if isinstance(piece, Math):
            return piece.fill(piece.text, format_piece)
        if isinstance(piece, Digits):
            return piece.text
        text = piece if isinstance(piece, str) else format_text(piece, table)
        return "".join(character if character.isprintable() else " " for character in text)

    return "".join(map(format_piece, expand_statements(line)))


def _wrap_text(text: str, first_indent: str = "", indent: str = "") -> str:
    return textwrap.fill(
        text,
        WIDTH,
        initial_indent=first_indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _format_block(block: Block, symbols: SymbolTable) -> str:
    match block:
        case Heading(text, level):
            underline = "=-"[level > 1] * min(len(text), WIDTH)
            return f"{_wrap_text(format_line([text], symbols))}\n{underline}"
        case Paragraph(line):
            return _wrap_text(format_line(line, symbols))
        case Items(lines):
            return "\n".join(_wrap_text(format_line(line, symbols), "- ", "  ") for line in lines)
        case Equations(equations):
            return _format_equations(equations, symbols)
        case Table(header, rows):
            cells = [[format_line([cell], symbols) for cell in row] for row in (header, *rows)]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            padded = ("   ".join(map(str.ljust, row, widths, strict=False)) for row in cells)
            return "\n".join(f"  {row}".rstrip() for row in padded)
        case Theorem(blocks, title):
            parts = [Heading(title), *blocks] if title else blocks
            return "\n".join(_format_block(part, symbols) for part in parts)


def _format_equations(rows: Sequence[Equation], symbols: SymbolTable) -> str:
    lefts = ["" if row.left is None else format_line([row.left], symbols) for row in rows]
    margin = max((len(left) for left in lefts if len(left) <= _MAX_LEFT_WIDTH), default=0)
    if margin > 8 and all(lefts):  # a list of definitions is not aligned
        margin = 0
    indent = " " * (margin + 5)
    lines = []
    for left, row in zip(lefts, rows, strict=True):
        if len(left) > _MAX_LEFT_WIDTH:
            lines.append(_wrap_text(left, "  ", indent))
            left = ""
        prefix = f"  {left:>{margin}} {RELATIONS.get(row.relation, row.relation)} "
        line = _wrap_text(format_line([row.right], symbols), prefix, indent + "  ")
        reason = f"[{format_line([row.reason], symbols)}]"
        if row.reason and len(line) + len(reason) + 3 <= WIDTH:
            line += reason.rjust(WIDTH - len(line))
        elif row.reason:
            line += "\n" + _wrap_text(reason, indent + "    ", indent + "     ")
        lines.append(line)
    return "\n".join(lines)
