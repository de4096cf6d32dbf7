"""A sweep as a table of text."""

import csv
import io
import itertools

import sympy as sp

from symbounds.display import Displayed
from symbounds.report.decimals import (
    format_exact_decimal,
    format_lower_bound,
    format_rate,
    format_upper_bound,
)
from symbounds.sweep.axis import Axis as Axis
from symbounds.sweep.result import Cell, SweepResult


class Sweep(SweepResult, Displayed):
    """The result of `Chain.sweep`: a `SweepResult` that can be displayed and exported."""

    @property
    def header(self) -> list[str]:
        """The names of the axes and of the columns, and "reason"."""
        return [*(axis.name for axis in self.axes), *self.columns, "reason"]

    def rows(self, digits: int = 6, limit: int | None = None) -> list[list[str]]:
        """Return the table under `header`, with each bound rounded outward.

        Parameters
        ----------
        digits : int
            Significant digits.
        limit : int, optional
            The maximum number of rows.

        Returns
        -------
        list of list of str
        """
        axes = ([_format_coordinate(v, 2 * digits) for v in a.values[:limit]] for a in self.axes)
        cells = [
            [_format_cell(name, value, digits) for value in column[:limit]]
            for name, column in self.columns.items()
        ]
        rows = zip(itertools.product(*axes), *cells, self.reasons, strict=False)
        return [[*point, *rest] for point, *rest in rows]

    def csv(self) -> str:
        """Return the table as CSV, with an `enclosed` column before the reason."""
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        writer.writerow(map(_escape_formula, [*self.header[:-1], "enclosed", self.header[-1]]))
        writer.writerows([*row[:-1], "true", _escape_formula(row[-1])] for row in self.rows())
        return buffer.getvalue()


def _format_coordinate(value: sp.Expr, digits: int) -> str:
    return (value.is_Rational and format_exact_decimal(value)) or f"{float(value):.{digits}g}"


def _format_cell(column: str, value: Cell, digits: int) -> str:
    if value is None:
        return ""
    if "steps" in column:
        return str(int(value))
    if column.endswith("floor"):
        return format_lower_bound(value, digits)
    return (
        format_upper_bound(value, digits)
        if column.endswith("constant")
        else format_rate(value, digits)
    )


def _escape_formula(text: str) -> str:
    """Quote text that a spreadsheet would evaluate as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
