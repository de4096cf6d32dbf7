"""The structure of a report, before it is rendered as text, Markdown or LaTeX."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, is_dataclass

import sympy as sp

from symbounds.derive.hypotheses import Statement
from symbounds.report.decimals import format_exact_decimal
from symbounds.report.printer import format_tex_number
from symbounds.report.symbol_table import SymbolTable


@dataclass(frozen=True)
class Math:
    """Notation that is not a SymPy expression. Each `#` in both forms stands for the next operand.

    The user's names may occur only in `operands`.
    """

    text: str
    tex: str
    operands: tuple[Formula, ...] = ()

    def fill(self, template: str, format_operand: Callable[[Formula], str]) -> str:
        first, *rest = template.split("#")
        pairs = zip(self.operands, rest, strict=True)
        return first + "".join(format_operand(operand) + literal for operand, literal in pairs)


@dataclass(frozen=True)
class Digits:
    """A decimal that may break across lines."""

    text: str


type Formula = sp.Basic | Math
type Piece = str | Formula | Digits  # a `str` is always plain text
Line = Sequence[Piece]


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    line: Line


@dataclass(frozen=True)
class Items:
    lines: Sequence[Line]


@dataclass(frozen=True)
class Equation:
    """`left relation right`. With no left side it continues the equation above."""

    left: Formula | None
    relation: str
    right: Formula
    reason: str = ""

    @staticmethod
    def of(formula: Formula) -> Equation:
        if isinstance(formula, sp.Rel):
            return Equation(formula.lhs, formula.rel_op, formula.rhs)
        return Equation(None, "", formula)


@dataclass(frozen=True)
class Equations:
    rows: Sequence[Equation]


@dataclass(frozen=True)
class Table:
    header: Sequence[Piece]
    rows: Sequence[Sequence[Piece]]
    keys: int = 1  # the number of leading columns that identify a row


@dataclass(frozen=True)
class Theorem:
    blocks: Sequence[Block]
    title: str = ""


@dataclass(frozen=True)
class Proof(Theorem):
    """A block that is laid out as a theorem is, but in LaTeX's `proof` environment."""


Block = Heading | Paragraph | Items | Equations | Table | Theorem


def make_symbol_table(content: object) -> SymbolTable:
    """Return the table of all symbols in blocks, lines or pieces."""
    return SymbolTable(dict.fromkeys(_iterate_formulas(content)))


def _iterate_formulas(content: object) -> Iterator[sp.Basic]:
    if isinstance(content, sp.Basic):
        yield content
    elif isinstance(content, Statement):
        yield from _iterate_formulas(content.pieces)
    elif isinstance(content, list | tuple) or is_dataclass(content):
        for part in content if isinstance(content, list | tuple) else vars(content).values():
            yield from _iterate_formulas(part)


def expand_statements(line: Line) -> Iterator[Piece]:
    """Yield the pieces of `line`, with each `Statement` split into its text and formulas."""
    for piece in line:
        yield from piece.pieces if isinstance(piece, Statement) else [piece]


def make_paragraph(*pieces: Piece) -> Paragraph:
    return Paragraph(pieces)


def make_sentence(text: str) -> Line:
    return [text] if text.endswith(".") else [text, "."]


def make_decimal(decimal: str | int) -> Math:
    return Math(str(decimal), format_tex_number(str(decimal)))


def make_value(value: sp.Expr) -> Formula:
    """Return `value` as a decimal if that terminates: 1.5, but 1/3."""
    decimal = format_exact_decimal(value) if value.is_Rational else None
    return make_decimal(decimal) if decimal else value


def make_upper_bound(decimal: str) -> Math:
    return Math("≤ #", r"\le #", (make_decimal(decimal),))


def describe_enclosure(low: str, high: str) -> Line:
    """Return the predicate of a sentence about a number in [low, high]."""
    if low == high:
        return [" is ", Digits(low)]
    return [" lies between ", Digits(low), " and ", Digits(high)]


def join_lines(lines: Iterable[Line], last_separator: str = " and ") -> list[Piece]:
    """Join `lines` as in "a, b and c"."""
    items = list(lines)
    pieces: list[Piece] = []
    for index, item in enumerate(items):
        separator = last_separator if index == len(items) - 1 else ", "
        pieces += [separator, *item] if index else item
    return pieces
