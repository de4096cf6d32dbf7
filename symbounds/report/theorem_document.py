"""Documents for total-variation conversions, verdicts and the comparison with the paper."""

import sympy as sp

from symbounds.derive.names import make_unused_symbol
from symbounds.derive.theorems.conversion import TotalVariationConversion
from symbounds.interval.ball import enclose_to_digits, format_decimal_bounds
from symbounds.report.chain_document import define_random_variables, list_assignments
from symbounds.report.document import (
    Block,
    Equation,
    Equations,
    Heading,
    Items,
    Line,
    Math,
    Piece,
    Table,
    Theorem,
    describe_enclosure,
    make_paragraph,
    make_value,
)
from symbounds.report.hypotheses import (
    describe_hypothesis,
    format_title,
    get_hypotheses,
    join_hypotheses,
)
from symbounds.report.printer import format_tex_number
lazy from symbounds.derive.claims import Verdict
lazy from symbounds.models import paper


def build_conversion_document(conversion: TotalVariationConversion) -> list[Block]:
    used = (conversion.constant, conversion.exponent, *conversion.conditions)
    C, w, n, mu, P, pi = (make_unused_symbol(name, used) for name in ("C_tilde", *"wnμPπ"))
    left = Math("d_TV(##^#, #)", r"d_{\mathrm{TV}}(# #^{#}, #)", (mu, P, n, pi))
    right = Math(
        "#·d_W(##^(#-1), #)^#", r"#\, d_{\mathrm{W}}(# #^{#-1}, #)^{#}", (C, mu, P, n, pi, w)
    )
    rows = [
        Equation(left, "≤", right),
        Equation(C, "=", conversion.constant),
        Equation(w, "=", conversion.exponent),
    ]
    lines = list(map(describe_hypothesis, get_hypotheses(conversion)))
    blocks: list[Block] = [make_paragraph("Assume:"), Items(lines)] if lines else []
    blocks += [make_paragraph("Then for all ", sp.Ge(n, 1), ","), Equations(rows)]
    return [Theorem(blocks, format_title(conversion.theorem, conversion))]


def build_verdict_document(verdict: Verdict) -> list[Block]:
    (claim,), variables = define_random_variables([verdict.claim])
    lines: list[Line] = []
    if hypotheses := get_hypotheses(verdict):
        lines.append(["For ", *join_hypotheses(hypotheses), "."])
    if verdict.witness:
        lines.append(["At ", *list_assignments(verdict.witness), "."])
    for side, bounds in ("left", verdict.left), ("right", verdict.right):
        if bounds:
            lines.append([f"The {side} side", *describe_enclosure(*bounds), "."])
    return [
        make_paragraph(f"{verdict.status.capitalize()} ({verdict.reason}):"),
        Equations([Equation.of(claim)]),
        *variables,
        *([Items(lines)] if lines else []),
    ]


def build_paper_comparison(table: paper.Table) -> list[Block]:
    rows: list[list[Piece]] = []
    for index, row in enumerate(table.rows):
        case = "" if index and row.case == table.rows[index - 1].case else row.case
        quantity = row.quantity if " " in row.quantity else sp.Symbol(row.quantity)
        exact, printed = sp.S(row.recomputed), row.printed or "–"
        rows.append([case, quantity, printed, str(exact) if "/" in printed else _truncate(exact)])
    return [Heading(table.title), Table(["case", "quantity", "printed", "recomputed"], rows)]


def _truncate(number: sp.Expr) -> Piece:
    """Return a short decimal in full, and otherwise 7 digits and an ellipsis, as in the paper."""
    if number.is_Rational and 10**5 % number.q == 0:
        return make_value(number)
    lower_bound = format_decimal_bounds(enclose_to_digits(number, 30), 7)[0]
    mantissa, marker, exponent = lower_bound.partition("e")
    truncated = f"{mantissa}...{marker}{exponent}"
    return Math(truncated, format_tex_number(truncated).replace("...", r"\ldots"))
