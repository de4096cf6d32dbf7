"""Documents for derivations, constants and propositions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby, product

import sympy as sp

from symbounds.derive.derivation import Derivation
from symbounds.derive.formulas import Constant, Formulas, Proposition
from symbounds.derive.hypotheses import StatedHypothesis, list_symbol_conditions
from symbounds.derive.names import make_unused_symbol
from symbounds.derive.rewriting import Step
from symbounds.report.chain_document import define_random_variables, list_assignments
from symbounds.report.decimals import format_exact_decimal
from symbounds.report.document import (
    Block,
    Equation,
    Equations,
    Items,
    Line,
    Piece,
    Table,
    Theorem,
    describe_enclosure,
    join_lines,
    make_decimal,
    make_paragraph,
    make_sentence,
    make_upper_bound,
)
from symbounds.report.hypotheses import (
    build_proviso,
    format_title,
    get_hypotheses,
    join_conditions,
    join_hypotheses,
)

DEFAULT_DIGITS = 6
_MAX_TABLE_DIGITS = 15


def build_derivation_document(derivation: Derivation) -> list[Block]:
    formulas = [derivation.start, *(step.right for step in derivation.steps)]
    lines, variables = define_random_variables(formulas)
    equations = Equations(list_step_rows(derivation, lines))
    return [equations, *variables, *build_proviso(get_hypotheses(derivation))]


def list_step_rows(derivation: Derivation, lines: Sequence[sp.Basic]) -> list[Equation]:
    """Return a row for each step. `lines` are the start and the right sides, as displayed."""
    rows = [
        Equation(None if index else lines[0], step.relation, right, _format_reason(step))
        for index, (step, right) in enumerate(zip(derivation.steps, lines[1:], strict=True))
    ]
    return rows or [Equation(None, "", lines[0])]


def _format_reason(step: Step) -> str:
    return step.reason if step.is_proved else f"not proved: {step.reason}"


def build_constant_document(constant: Constant) -> list[Block]:
    (expression,), variables = define_random_variables([constant.expression])
    definition = Equations([Equation(constant.symbol, "=", expression)])
    return [definition, *variables, *build_proviso(constant.hypotheses)]


def build_proposition_document(proposition: Proposition) -> list[Block]:
    assumed = join_conditions(proposition.hypotheses)
    line: list[Piece] = ["Assume that ", *assumed, ". Then "] if assumed else []
    blocks: list[Block] = []
    for is_text, claims in groupby(proposition.conclusions, lambda claim: isinstance(claim, str)):
        if is_text:
            line += join_lines(([claim] for claim in claims), "; ")
        else:
            blocks += [make_paragraph(*line)] if line else []
            blocks.append(Equations(list(map(Equation.of, claims))))
            line = []
    if line:
        blocks.append(make_paragraph(*line, "." * (not str(line[-1]).endswith("."))))
    if isinstance(matrix := getattr(proposition, "Q", None), sp.MatrixBase):
        used = (*matrix, *vars(proposition)["chain"].symbols)
        entries = [
            Equation(make_unused_symbol(f"Q_{i + 1}_{j + 1}", used), "=", matrix[i, j])
            for i, j in product(range(matrix.rows), range(matrix.cols))
        ]
        blocks += [make_paragraph("The matrix has the entries"), Equations(entries)]
    return [Theorem(blocks, format_title(proposition.title, proposition))]


def build_definitions(constants: Sequence[Constant]) -> list[Block]:
    """Return each constant as a formula, and the hypotheses of those formulas."""
    if not constants:
        return []
    rights, variables = define_random_variables(
        [c.expression if c.short is None else c.short for c in constants]
    )
    pairs = list(zip(constants, rights, strict=True))
    # As plain text, the ℓ of a meaning does not collide with the symbol `ell`.
    rows = [
        Equation(c.symbol, "=", right, str(c.meaning)) for c, right in pairs if right != c.symbol
    ]
    # A constant that equals its own symbol is a free parameter.
    free = [make_paragraph(c.symbol, f" is {c.meaning}.") for c, e in pairs if e == c.symbol]
    equations = [Equations(rows)] if rows else []
    return [*free, *equations, *variables, *_build_constant_provisos(constants)]


def rename_duplicate_symbols(formulas: Formulas) -> Formulas:
    """Give constants that share a symbol their names as symbols."""
    counts = Counter(constant.symbol for constant in formulas.constants)
    constants = tuple(
        replace(c, symbol=sp.Symbol(c.name)) if counts[c.symbol] > 1 else c
        for c in formulas.constants
    )
    return replace(formulas, constants=constants)


def _build_constant_provisos(constants: Sequence[Constant]) -> list[Block]:
    """State the symbols' assumptions, then each other hypothesis with the constants that use it."""
    symbols_by_formula = {c.expression: c.symbol for c in constants if c.short is not None}
    dependents: dict[StatedHypothesis, list[sp.Expr]] = {}
    for constant in constants:
        for hypothesis in constant.hypotheses:
            if isinstance(hypothesis, sp.Lt) and hypothesis.lhs in symbols_by_formula:
                hypothesis = sp.Lt(
                    symbols_by_formula[hypothesis.lhs], hypothesis.rhs, evaluate=False
                )
            dependents.setdefault(hypothesis, []).append(constant.symbol)
    symbols = sp.Tuple(*(h for h in dependents if isinstance(h, sp.Basic))).free_symbols
    assumptions = [c.relation for c in list_symbol_conditions(symbols) if c.relation in dependents]
    groups: dict[tuple[sp.Expr, ...], list[StatedHypothesis]] = {}
    for hypothesis, users in dependents.items():
        if hypothesis not in assumptions:
            groups.setdefault(tuple(users), []).append(hypothesis)
    lines = [["Throughout: ", *join_conditions(assumptions), "."]] if assumptions else []
    lines += [
        ["For ", *join_lines([symbol] for symbol in users), ": ", *join_conditions(group), "."]
        for users, group in groups.items()
    ]
    return [make_paragraph("Hypotheses:"), Items(lines)] if lines else []


def build_constant_derivations(constants: Sequence[Constant]) -> list[Block]:
    blocks: list[Block] = []
    for constant in constants:
        if constant.derivation is not None and constant.derivation.steps:
            meaning = [": ", *make_sentence(str(constant.meaning))] if constant.meaning else ["."]
            blocks.append(make_paragraph("For ", constant.symbol, *meaning))
            blocks += build_derivation_document(constant.derivation)
    return blocks


def format_enclosure(formulas: Formulas, name: str, digits: int) -> tuple[str, str] | None:
    """Return decimals below and above a constant. They are equal if it is a short decimal."""
    value = formulas.value(name)
    decimal = format_exact_decimal(value) if value is not None and value.is_Rational else None
    if decimal and len(decimal.strip("-0.")) <= digits + 2:
        return decimal, decimal
    return formulas.enclose_constant(name, digits)


def build_values(formulas: Formulas, digits: int | None) -> list[Block]:
    digits = digits or DEFAULT_DIGITS
    constants = [c for c in formulas.constants if not c.expression.is_Integer]
    enclosed = [(c, e) for c in constants if (e := format_enclosure(formulas, c.name, digits))]
    if not enclosed:
        return []
    caption = ["At ", *list_assignments(formulas.values)] if formulas.values else ["Values"]
    if digits > _MAX_TABLE_DIGITS:
        lines: list[Line] = [[c.symbol, *describe_enclosure(*bounds)] for c, bounds in enclosed]
        return [make_paragraph(*caption, ":"), Items(lines)]
    rows = [[c.symbol, *map(make_decimal, bounds)] for c, bounds in enclosed]
    return [make_paragraph(*caption, ":"), Table(["constant", "at least", "at most"], rows)]


def build_formulas_table(cases: Mapping[str, Formulas], digits: int | None = None) -> list[Block]:
    """Return a table with a row for each constant and a column for each case."""
    symbols = {c.name: c.symbol for formulas in cases.values() for c in formulas.constants}
    precision = min(digits or 3, _MAX_TABLE_DIGITS)

    def make_cell(formulas: Formulas, name: str) -> Piece:
        if not (bounds := name in formulas and format_enclosure(formulas, name, precision)):
            return "–"
        return make_decimal(bounds[1]) if bounds[0] == bounds[1] else make_upper_bound(bounds[1])

    rows = [[s, *(make_cell(f, name) for f in cases.values())] for name, s in symbols.items()]
    blocks: list[Block] = [Table(["constant", *cases], [r for r in rows if set(r[1:]) != {"–"}])]
    for case, formulas in cases.items():  # the values have decided all other hypotheses
        valued = (c for c in formulas.constants if formulas.value(c.name) is not None)
        undecided = (h for c in valued for h in c.hypotheses if not isinstance(h, sp.Basic))
        blocks += build_proviso(dict.fromkeys(undecided), f"The column {case} holds ")
    return blocks


def list_formula_macros(formulas: Formulas, digits: int | None = None) -> dict[str, Line]:
    """Return the content of each LaTeX macro, by name."""
    macros: dict[str, Line] = {}
    for constant in formulas.constants:
        macros[f"{constant.name}_formula"] = [constant.expression]
        if bounds := format_enclosure(formulas, constant.name, digits or DEFAULT_DIGITS):
            macros[f"{constant.name}_lower"] = [make_decimal(bounds[0])]
            macros[f"{constant.name}_upper"] = [make_decimal(bounds[1])]
        if constant.hypotheses:
            macros[f"{constant.name}_hypotheses"] = [*join_hypotheses(constant.hypotheses), ""]
    if region := formulas.region:
        macros["region"] = [*join_conditions((*region.inequalities, *region.hypotheses)), ""]
    return macros
