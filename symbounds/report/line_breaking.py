"""Line breaking for TeX: a wide sum is split, and any other wide formula gets abbreviations."""

import re
from collections.abc import Iterable, Iterator

import sympy as sp

from symbounds.report.document import Formula, Math
from symbounds.report.printer import TexPrinter
from symbounds.report.symbol_table import SymbolTable

_MIN_ABBREVIATED_WIDTH = 3.0  # ems


_TOKEN = re.compile(r"\\[A-Za-z]+|\\.|\S")
_ZERO_WIDTH_COMMANDS = (
    "left right bar hat tilde dot mathrm mathcal mathbb operatorname text limits ensuremath"
)
_WIDTHS = {
    **{f"\\{name}": 0.0 for name in _ZERO_WIDTH_COMMANDS.split()},
    **dict.fromkeys([r"\le", r"\ge", r"\ne", r"\sim", r"\in", "=", "<", ">", r"\sqrt"], 1.35),
    **dict.fromkeys(["+", "-", r"\times", r"\int", r"\infty", r"\quad", r"\wedge", r"\vee"], 1.25),
    **dict.fromkeys([r"\max", r"\min", r"\exp", r"\log", r"\sin", r"\cos", r"\tan", r"\sup"], 2.1),
    **dict.fromkeys([r"\tanh", r"\arctan", r"\sum", r"\qquad"], 3.0),
    **dict.fromkeys(["(", ")", "[", "]", r"\{", r"\}"], 0.7),
    **dict.fromkeys("0123456789/|,", 0.5),
    **dict.fromkeys("mwMW", 1.1),
    **dict.fromkeys([r"\alpha", r"\beta"], 0.64),
    **{".": 0.3, r"\,": 0.2},
}


def estimate_tex_width(tex: str) -> float:
    """Return an upper estimate of the width of a typeset formula, in ems."""
    if cases := re.search(r"\\begin\{(cases|pmatrix)\}((?:(?!\\begin).)*?)\\end\{\1\}", tex):
        rows = [row.split("&") for row in cases[2].split(r"\\")]
        widest = (max(column, key=estimate_tex_width) for column in zip(*rows, strict=True))
        return estimate_tex_width(tex.replace(cases[0], r"\{ " + r"\quad ".join(widest) + r"\}"))
    tokens = iter(_TOKEN.findall(tex))

    def measure_token(token: str, depth: int) -> float:
        """`depth` is 0 in display style, 1 in text style, and more in the two script styles."""
        if token == "{":
            return sum(
                measure_token(inner, depth) for inner in iter(lambda: next(tokens, "}"), "}")
            )
        if token == r"\frac":
            return (
                max(measure_token(next(tokens), depth + 1), measure_token(next(tokens), depth + 1))
                + 0.25
            )
        if token in ("^", "_"):
            return measure_token(next(tokens), max(2, depth + 1))
        width = _WIDTHS.get(token, 0.8 if token.lstrip("\\")[:1].isupper() else 0.56)
        if depth < 2:
            return width
        return 0.8 * (0.78 if token in "+-" else width)

    return sum(measure_token(token, 0) for token in tokens)


def _is_breakable(expr: sp.Basic) -> bool:
    """Return whether `expr` may be split across lines."""
    if expr.is_Rational:
        return bool(abs(expr.p) * expr.q > 10**30)
    return isinstance(expr, sp.Add | sp.Max | sp.Min) or (expr.is_Mul and len(expr.args) > 6)


class LineBreaker:
    """Typesets the formulas of one display, which share their abbreviations.

    Those are numbered after the `abbreviation_count` of earlier displays.
    """

    def __init__(
        self,
        formulas: Iterable[Formula],
        symbols: SymbolTable,
        for_browser: bool,
        abbreviation_count: int = 0,
    ) -> None:
        self.abbreviation_count = abbreviation_count
        self.printer = TexPrinter(symbols, for_browser)
        self.formulas = [formula for formula in formulas if isinstance(formula, sp.Basic)]

    def format_formula(self, formula: Formula) -> str:
        if isinstance(formula, Math):
            # A base such as X₁ is grouped, or TeX would reject its second subscript.
            scripts = iter(literal[:1].replace("'", "^") for literal in formula.tex.split("#")[1:])

            def format_operand(operand: Formula) -> str:
                tex, script = self.format_formula(operand), next(scripts)
                has_script = (
                    isinstance(operand, sp.Symbol) and script in ("_", "^") and script in tex
                )
                return f"{{{tex}}}" if has_script else tex

            return formula.fill(formula.tex, format_operand)
        return str(self.printer.doprint(formula))

    def break_lines(self, formula: Formula, width: float) -> list[str]:
        """Return lines of at most `width` ems. The caller indents those after the first."""
        if isinstance(formula, Math):
            return [self.format_formula(formula)]
        printer = self.printer
        abbreviation = printer.abbreviations.pop(formula, None)
        while True:
            printer.printed.clear()
            pieces = [self.format_formula(formula)]
            if estimate_tex_width(pieces[0]) > width and _is_breakable(formula):
                printer.printed.clear()
                pieces = self._split_formula(formula)
            widest = max(pieces, key=estimate_tex_width)
            if estimate_tex_width(widest) <= width - 2 * (len(pieces) > 1):
                break
            if (part := self._choose_subexpression(formula, widest, width)) is None:
                break
            self.abbreviation_count += 1
            letter = printer.symbols.abbreviation_letter
            printer.abbreviations[part] = f"{letter}_{{{self.abbreviation_count}}}"
        if abbreviation:
            printer.abbreviations[formula] = abbreviation
        lines = pieces[:1]
        for piece in pieces[1:]:
            if estimate_tex_width(lines[-1] + piece) <= width - 2 * (len(lines) > 1):
                lines[-1] += f" {piece}"
            else:
                lines.append(piece)
        return lines

    def _split_formula(self, formula: sp.Expr) -> list[str]:
        """Split `formula` at each point where a line may end."""
        if formula.is_Add:
            return self.printer.format_terms(formula)
        if formula.is_Mul:
            first, *rest = self.printer.format_factors(formula)
            return [first, *(rf"\cdot {factor}" for factor in rest)]
        if formula.is_Rational:
            return re.findall(r"[-/]?\d{1,10}", str(formula))
        first, *middle, last = map(self.format_formula, formula.args)
        opening = rf"\{formula.func.__name__.lower()}\bigl({first},"
        return [opening, *(f"{argument}," for argument in middle), rf"{last}\bigr)"]

    def _choose_subexpression(self, formula: sp.Basic, tex: str, width: float) -> sp.Basic | None:
        """Choose a subexpression of `tex` to abbreviate, preferring repeated and wide ones."""
        parts = {
            part: (inner, part_width)
            for part, inner in self.printer.printed.items()
            if part != formula and inner in tex and inner != tex.lstrip("+- ")
            if (part_width := estimate_tex_width(inner)) > _MIN_ABBREVIATED_WIDTH
            and (_is_breakable(part) or not part.is_Atom)
        }
        max_width = 0.6 * min(width, estimate_tex_width(tex))
        display = " ".join(map(self.format_formula, self.formulas))

        def compute_priority(part: sp.Basic) -> tuple[bool, bool, float]:
            inner, part_width = parts[part]
            is_narrow = part.is_Add or part_width <= max_width
            return (
                part_width > 2.5 * _MIN_ABBREVIATED_WIDTH,
                is_narrow,
                (part_width - _MIN_ABBREVIATED_WIDTH) * max(1, display.count(inner)),
            )

        return max(parts, key=compute_priority, default=None)

    def iterate_definitions(self, width: float) -> Iterator[tuple[str, list[str]]]:
        """Yield each abbreviation with its lines, including those that these lines introduce."""
        defined: set[sp.Basic] = set()
        while pending := [part for part in self.printer.abbreviations if part not in defined]:
            defined.add(pending[0])
            yield self.printer.abbreviations[pending[0]], self.break_lines(pending[0], width)
