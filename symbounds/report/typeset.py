"""Documents as LaTeX for pdflatex, and as Markdown with TeX for a notebook."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp

from symbounds.report.document import (
    Block,
    Digits,
    Equation,
    Equations,
    Heading,
    Items,
    Line,
    Paragraph,
    Piece,
    Proof,
    Table,
    Theorem,
    expand_statements,
    make_symbol_table,
)
from symbounds.report.line_breaking import LineBreaker, estimate_tex_width
from symbounds.report.names import escape_tex
from symbounds.report.printer import format_tex_number, format_tex_relation
from symbounds.report.symbol_table import SymbolTable

PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage{lmodern}
\usepackage[textwidth=16cm, vmargin=2.5cm]{geometry}
\usepackage{amsmath, amssymb, amsthm, booktabs, longtable}
\newtheorem{proposition}{Proposition}
\allowdisplaybreaks
\raggedbottom
\setlength{\parindent}{0pt}
\setlength{\parskip}{0.5\baselineskip}
\setlength{\emergencystretch}{10em}
"""
DOCUMENT_WIDTH = 45.0  # ems
ARTICLE_WIDTH = 34.0  # the text width of the standard classes, for fragments
_INLINE_WIDTH = 20.0
_REASON_WIDTH = 10.0
_MIN_FORMULA_WIDTH = 26.0  # if less remains beside a reason, the reason goes on the next line


def render_latex_document(blocks: Sequence[Block]) -> str:
    body = Latex(DOCUMENT_WIDTH, make_symbol_table(blocks)).render_blocks(blocks)
    return f"{PREAMBLE}\n\\begin{{document}}\n\n{body}\n\n\\end{{document}}\n"


@dataclass(frozen=True)
class _Row:
    left: str
    right: str
    reason: str = ""


class _Typesetter:
    """The base class of both output formats. It typesets formulas on lines of `width` ems."""

    for_browser: bool

    def __init__(self, width: float, symbols: SymbolTable) -> None:
        self.width, self.symbols, self.abbreviation_count = width, symbols, 0

    def render_blocks(self, blocks: Sequence[Block]) -> str:
        return "\n\n".join(map(self.format_block, blocks))

    def format_block(self, block: Block) -> str:
        raise NotImplementedError

    def escape_text(self, text: str) -> str:
        raise NotImplementedError

    def format_alignment(self, rows: list[_Row]) -> str:
        raise NotImplementedError

    def format_piece(self, piece: Piece) -> str:
        if isinstance(piece, str):
            return self.escape_text(piece)
        if isinstance(piece, Digits):
            gap = " " if self.for_browser else r"\hspace{0.2em plus 0.3em}"
            digits, exponent_marker, exponent = piece.text.partition("e")
            power = (
                f" ${format_tex_number('@' + exponent_marker + exponent)[1:]}$"
                if exponent_marker
                else ""
            )
            grouped = re.sub(r"(\d{10})(?=\d)", lambda group: group[0] + gap, digits)
            return grouped.replace("-", "$-$") + power
        return f"${LineBreaker([], self.symbols, self.for_browser).format_formula(piece)}$"

    def format_line(self, line: Line) -> str:
        """Format running text. A formula wider than `_INLINE_WIDTH` becomes a display."""
        pieces, displayed = [], False
        for piece in expand_statements(line):
            if displayed and isinstance(piece, str):
                piece = piece.lstrip(".,; ")
            tex = self.format_piece(piece)
            displayed = isinstance(piece, sp.Basic) and estimate_tex_width(tex) > _INLINE_WIDTH
            pieces.append(
                f"\n{self.format_equations([Equation.of(piece)])}\n" if displayed else tex
            )
        return "".join(pieces).strip()

    def format_equations(self, equations: Sequence[Equation]) -> str:
        sides = [side for e in equations for side in (e.left, e.right) if side is not None]
        breaker = LineBreaker(sides, self.symbols, self.for_browser, self.abbreviation_count)
        lefts = ["" if e.left is None else breaker.format_formula(e.left) for e in equations]
        right = max(estimate_tex_width(breaker.format_formula(e.right)) for e in equations)
        limit = max(self.width / 5, min(self.width / 2, self.width - right - 2))
        margin = max((w for w in map(estimate_tex_width, lefts) if w <= limit), default=0.0)
        rows: list[_Row] = []

        def add_rows(left: str, sign: str, lines: list[str], reason: str = "") -> None:
            rights = [f"{sign} {lines[0]}".strip(), *(rf"\qquad {line}" for line in lines[1:])]
            rows.extend(
                _Row("" if i else left, right, reason if i == len(rights) - 1 else "")
                for i, right in enumerate(rights)
            )

        formula_width = self.width - margin - 2
        if any(e.reason for e in equations) and formula_width - _REASON_WIDTH >= _MIN_FORMULA_WIDTH:
            formula_width -= _REASON_WIDTH + 1
        for side in sides:  # choose the abbreviations first, so that every line uses them
            breaker.break_lines(side, formula_width)
        for equation in equations:
            left = "" if equation.left is None else breaker.format_formula(equation.left)
            if estimate_tex_width(left) > margin:
                add_rows("", "", breaker.break_lines(equation.left, formula_width))
                left = ""
            sign = format_tex_relation(equation.relation)
            add_rows(
                left, sign, breaker.break_lines(equation.right, formula_width), equation.reason
            )
        main, rows = self.format_alignment(rows), []
        for name, lines in breaker.iterate_definitions(self.width - 4):
            add_rows(name, "=", lines)
        self.abbreviation_count = breaker.abbreviation_count
        return f"{main}\nwhere\n{self.format_alignment(rows)}" if rows else main


def _measure_columns(rows: list[_Row]) -> tuple[float, float]:
    return max(estimate_tex_width(r.left) for r in rows), max(
        estimate_tex_width(r.right) for r in rows
    )


class Latex(_Typesetter):
    for_browser = False

    def escape_text(self, text: str) -> str:
        return escape_tex(text)

    def format_block(self, block: Block) -> str:
        match block:
            case Heading(text, level):
                return f"\\{'sub' * (level - 1)}section*{{{escape_tex(text)}}}"
            case Paragraph(line):
                return self.format_line(line)
            case Items(lines):
                items = "".join(f"\\item {self.format_line(line)}\n" for line in lines)
                return f"\\begin{{itemize}}\\raggedright\n{items}\\end{{itemize}}"
            case Equations(rows):
                return self.format_equations(rows)
            case Table():
                return "\n".join(map(self._format_table, self._split_table(block)))
            case Theorem(blocks, title):
                name = f"[{{{escape_tex(title)}}}]" if title else ""
                body = self.render_blocks(blocks)
                kind = "proof" if isinstance(block, Proof) else "proposition"
                return f"\\begin{{{kind}}}{name}\n{body}\n\\end{{{kind}}}"

    def render_blocks(self, blocks: Sequence[Block]) -> str:
        # A display continues the paragraph before it.
        return super().render_blocks(blocks).replace("\n\n\\begin{align*}", "\n\\begin{align*}")

    def format_alignment(self, rows: list[_Row]) -> str:
        left, right = _measure_columns(rows)
        free_width = self.width - left - right - 1.5
        is_inline = free_width >= _REASON_WIDTH
        size = min(free_width - 1, 18) if is_inline else min(max(right, 22), self.width - left) - 3
        box = rf"\parbox[t]{{{size:.0f}em}}"
        lines = []
        for row in rows:
            words = escape_tex(row.reason if is_inline else f"({row.reason})")
            reason = rf"{box}{{\raggedright\footnotesize\upshape {words}\strut}}"
            gap = " && " if is_inline else " \\\\*[-0.5ex]\n  &\\qquad "
            lines.append(f"  {row.left} &{{}} {row.right}{gap + reason if row.reason else ''}")
        return "\\begin{align*}\n" + " \\\\\n".join(lines) + "\n\\end{align*}"

    def _measure_table_columns(self, table: Table) -> list[float]:
        def measure_cell(cell: Piece) -> float:
            return (
                0.53 * len(cell)
                if isinstance(cell, str)
                else estimate_tex_width(self.format_piece(cell)[1:-1])
            )

        return [
            max(map(measure_cell, column)) for column in zip(table.header, *table.rows, strict=True)
        ]

    def _split_table(self, table: Table) -> list[Table]:
        """Split a table that exceeds the text width, repeating its key columns."""
        widths = [min(width, _INLINE_WIDTH) + 1.2 for width in self._measure_table_columns(table)]
        keys = range(table.keys)
        groups = [list(keys)]
        for i in range(table.keys, len(widths)):
            if (
                len(groups[-1]) > table.keys
                and sum(widths[j] for j in [*groups[-1], i]) > self.width
            ):
                groups.append(list(keys))
            groups[-1].append(i)
        return [
            Table([table.header[i] for i in group], [[row[i] for i in group] for row in table.rows])
            for group in groups
        ]

    def _format_table(self, table: Table) -> str:
        wrapped = min(_INLINE_WIDTH, self.width / 2 - 2)
        columns = "".join(
            f"p{{{wrapped:.0f}em}}" if width > wrapped else "l"
            for width in self._measure_table_columns(table)
        )
        header, *rows = (
            "  " + " & ".join(map(self.format_piece, row)) + " \\\\\n"
            for row in (table.header, *table.rows)
        )
        is_long = len(rows) > 30
        kind, repeat = ("longtable", "\\endhead\n") if is_long else ("tabular", "")
        body = f"\\toprule\n{header}\\midrule\n{repeat}{''.join(rows)}\\bottomrule\n"
        tex = f"\\begin{{{kind}}}{{{columns}}}\n{body}\\end{{{kind}}}"
        return tex if is_long else f"\\begin{{center}}\n{tex}\n\\end{{center}}"


class Markdown(_Typesetter):
    for_browser = True

    def escape_text(self, text: str) -> str:
        escaped = re.sub(r"[\\`*_\[\]<>|#&~]", lambda sign: f"&#{ord(sign[0])};", text)
        escaped = re.sub(r"&#96;(symbounds [a-z]+)&#96;", r"`\1`", escaped)  # a command
        return re.sub(r"\s+", " ", escaped).replace("$", "<span>&#36;</span>")

    def format_piece(self, piece: Piece) -> str:
        # MathJax lacks \allowbreak, and a bar would end a table's cell.
        tex = super().format_piece(piece).replace(r"\allowbreak", "")
        return tex.replace(r"\|", r"\Vert ").replace("|", r"\vert ")

    def format_block(self, block: Block) -> str:
        match block:
            case Heading(text, level):
                return f"{'#' * (level + 2)} {self.escape_text(text)}"
            case Paragraph(line):
                return self.format_line(line)
            case Items(lines):
                return "\n".join("- " + self.format_line(line).replace("\n", " ") for line in lines)
            case Equations(rows):
                return self.format_equations(rows)
            case Table(header, rows):
                cells = [[self.format_piece(cell) for cell in row] for row in (header, *rows)]
                cells.insert(1, [":--"] * len(header))
                return "\n".join(f"| {' | '.join(row)} |" for row in cells)
            case Theorem(blocks, title):
                return self.render_blocks([Heading(title), *blocks] if title else blocks)

    def format_alignment(self, rows: list[_Row]) -> str:
        free_width = self.width + 12 - sum(_measure_columns(rows))
        lines = []
        for row in rows:
            # MathJax prints the argument of \text verbatim, except for these characters.
            reason = row.reason.translate(str.maketrans("{}$\\<>", "()S/＜＞"))
            is_inline = 0.45 * len(reason) <= free_width
            line = f"{row.left} &{{}} {row.right}"
            for part in textwrap.wrap(reason, len(reason) + 1 if is_inline else 90):
                line += rf" {'&&' if is_inline else _NEXT_LINE} {{\small\text{{{part}}}}}"
            lines.append(line)
        return "$$\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}$$"


_NEXT_LINE = r"\\ &\qquad"
