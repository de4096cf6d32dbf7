"""Any result as text, as LaTeX or as Markdown for a notebook."""

from collections.abc import Mapping

import sympy as sp

from symbounds.certify.bound import Bound
from symbounds.certify.result import Distance
from symbounds.chain.random_map import RandomMap
from symbounds.chain.step_program import StepProgram
from symbounds.derive.derivation import Derivation
from symbounds.derive.formulas import Constant, Formulas, Proposition
from symbounds.derive.region import Region
from symbounds.derive.theorems.conversion import TotalVariationConversion
from symbounds.derive.theorems.drift import GeometricBound, SubEigenfunction
from symbounds.display import Displayed
from symbounds.errors import InputError
from symbounds.report import (
    bound_document,
    derivation_document,
    formulas_document,
    theorem_document,
)
from symbounds.report.chain_document import define_random_variables
from symbounds.report.document import Block, Equation, Equations, Heading, Line, make_symbol_table
from symbounds.report.names import make_macro_name
from symbounds.report.printer import format_tex
from symbounds.report.region_document import build_region_document
from symbounds.report.step_document import build_kernel_document
from symbounds.report.sweep_document import build_sweep_document
from symbounds.report.text_output import render_text
lazy from symbounds.derive.claims import Verdict
lazy from symbounds.models import paper
lazy from symbounds.report import typeset
lazy from symbounds.report.estimate_document import build_estimate_document
lazy from symbounds.report.sweep import Sweep
lazy from symbounds.simulation.distances import Estimate

STYLES = ("document", "fragment", "formula", "derivation", "proposition", "table", "macros")


def build_document(result: object, digits: int | None = None, full: bool = False) -> list[Block]:
    """Return the blocks that describe `result`. With `full`, they include its derivations."""
    match result:  # the lazily imported types come last
        case sp.Basic():
            (formula,), variables = define_random_variables([result])
            return [Equations([Equation.of(formula)]), *variables]
        case RandomMap() | StepProgram():
            return build_kernel_document(result)
        case Displayed(kernel=chain):  # type: ignore[misc]
            return build_kernel_document(chain)
        case Derivation():
            return derivation_document.build_derivation_document(result)
        case Region():
            return build_region_document(result)
        case Constant():
            return derivation_document.build_constant_document(result)
        case GeometricBound(drift=SubEigenfunction()):
            return build_document(formulas_document.wrap_bound(result), digits, full)
        case Proposition():
            proof = build_document(_get_derivations(result)) if full else []
            return [*derivation_document.build_proposition_document(result), *proof]
        case TotalVariationConversion():
            return theorem_document.build_conversion_document(result)
        case Formulas():
            return formulas_document.build_formulas_document(result, digits, full)
        case Bound() if full:
            blocks = bound_document.build_bound_article(result)
            formulas = build_document(result.formulas, digits, full)[1:] if result.formulas else []
            return [*blocks, Heading("Closed forms", 1), *formulas] if formulas else blocks
        case Bound():
            return bound_document.build_bound_summary(result)
        case Distance():
            return bound_document.build_distance_document(result)
        case Mapping():
            return _build_case_table(result, digits)
        case list() | tuple():
            return [block for part in result for block in build_document(part, digits, full)]
        case Estimate():
            return build_estimate_document(result)
        case Sweep():
            return build_sweep_document(result, full)
        case Verdict():
            return theorem_document.build_verdict_document(result)
        case paper.Table():
            return theorem_document.build_paper_comparison(result)
    raise InputError(f"cannot format a {type(result).__name__}")


def _get_derivations(result: Proposition) -> list[Derivation]:
    derivations = getattr(result, "derivation", None), *getattr(result, "derivations", ())
    return [derivation for derivation in derivations if derivation and derivation.steps]


def _build_case_table(cases: Mapping[object, object], digits: int | None) -> list[Block]:
    bounds = {str(name): case for name, case in cases.items() if isinstance(case, Bound)}
    formulas = {str(name): case for name, case in cases.items() if isinstance(case, Formulas)}
    if not cases or len(cases) not in (len(bounds), len(formulas)):
        raise InputError("a table needs cases that are all bounds or all formulas")
    if bounds:
        return bound_document.build_bounds_table(bounds)
    return derivation_document.build_formulas_table(formulas, digits)


def text(result: object, /, digits: int | None = None) -> str:
    """Format a result for a terminal, with every hypothesis that it depends on.

    Parameters
    ----------
    result : object
        A chain, a SymPy expression, any result of this package, or a list of these.
    digits : int, optional
        The precision to which the constants of formulas are enclosed. The default is 6.
    """
    return render_text(build_document(result, digits))


def format_markdown(result: object) -> str:
    blocks = build_document(result)
    return typeset.Markdown(typeset.DOCUMENT_WIDTH, make_symbol_table(blocks)).render_blocks(blocks)


def latex(result: object, /, style: str = "document", digits: int | None = None) -> str:
    r"""Format a result as LaTeX.

    Parameters
    ----------
    result : object
        A chain, a SymPy expression, any result of this package, or a list of these. The styles
        "table" and "macros" also take a mapping from case names to results.
    style : {"document", "fragment", "formula", "derivation", "proposition", "table", "macros"}
        Only "document" has a preamble. docs/latex.md describes each style.
    digits : int, optional
        The precision to which the constants of formulas are enclosed.

    Raises
    ------
    InputError
        If `style` is unknown or does not apply to `result`.

    Examples
    --------
    >>> alpha, J = sp.symbols("alpha J")
    >>> print(latex(1 / (2 * alpha + J - 2), "formula"))
    \frac{1}{2 \alpha + J - 2}
    """
    if style not in STYLES:
        raise InputError(f"unknown LaTeX style '{style}'; the styles are {', '.join(STYLES)}")
    if isinstance(result, GeometricBound) and result.drift and style != "derivation":
        result = formulas_document.wrap_bound(result)
    formulas = result.formulas if isinstance(result, Bound) else result
    blocks: list[Block] = []
    match style, result:
        case "document", _:
            return typeset.render_latex_document(build_document(result, digits, full=True))
        case "formula", sp.Basic():
            return format_tex(result)
        case "formula", Constant():
            return format_tex(result.expression)
        case "macros", Bound() | Formulas() | Mapping():
            return _format_macros(result, digits)
        case ("fragment", _) | ("derivation", Derivation()):
            blocks = build_document(result, digits, full=True)
        case "proposition", Proposition() | TotalVariationConversion():
            blocks = build_document(result)
        case "derivation", Proposition():
            blocks = build_document(_get_derivations(result))
        case "derivation", Constant(derivation=Derivation() as derivation):
            blocks = build_document(derivation)
        case "derivation", _ if isinstance(formulas, Formulas):
            constants = derivation_document.rename_duplicate_symbols(formulas).constants
            blocks = derivation_document.build_constant_derivations(constants)
        case "proposition", Bound():
            blocks = bound_document.build_bound_proposition(result)
        case "proposition", Formulas():
            blocks = formulas_document.build_propositions(result)
        case "table", Bound() | Formulas():
            name = result.chain.name if isinstance(result, Bound) else "value"
            blocks = _build_case_table({name: result}, digits)
        case "table", Mapping():
            blocks = _build_case_table(result, digits)
        case "table", Sweep():
            blocks = build_sweep_document(result, full=True)[1:]
    if not blocks:
        raise InputError(f"this {type(result).__name__} has nothing to show in the style '{style}'")
    return (
        typeset.Latex(typeset.ARTICLE_WIDTH, make_symbol_table(blocks)).render_blocks(blocks) + "\n"
    )


def _format_macros(result: object, digits: int | None) -> str:
    macros: dict[str, Line] = {}
    for case, content in (result if isinstance(result, Mapping) else {"": result}).items():
        if isinstance(content, Bound):
            lines = bound_document.list_bound_macros(content)
        elif isinstance(content, Formulas):
            lines = derivation_document.list_formula_macros(content, digits)
        else:
            raise InputError("macros need cases that are bounds or formulas")
        for name, line in lines.items():
            command = "sym" + make_macro_name(f"{case} {name}")
            if command in macros:
                raise InputError(f"two macros would both be \\{command}; use other case names")
            macros[command] = line
    typesetter = typeset.Latex(typeset.ARTICLE_WIDTH, make_symbol_table(list(macros.values())))
    definitions = []
    for command, line in macros.items():
        if len(line) == 1:  # a formula, for use in text mode or math mode
            body = rf"\ensuremath{{{typesetter.format_piece(line[0])[1:-1]}}}"
        else:
            body = typesetter.format_line(line)
        definitions.append(f"\\newcommand{{\\{command}}}{{{body}}}\n")
    return "".join(definitions)
