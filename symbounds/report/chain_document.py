"""The definition of a chain, and of the random variables in a formula."""

from collections.abc import Iterable, Sequence

import sympy as sp
from sympy.printing.printer import Printer

from symbounds.chain.kernel import Kernel
from symbounds.chain.problem import list_coordinates
from symbounds.chain.random_map import RandomMap
from symbounds.chain.step_program import StepProgram
from symbounds.derive.expectation import Expectation
from symbounds.derive.names import make_unused_symbol
from symbounds.distributions import FAMILIES, Distribution
from symbounds.report.document import (
    Block,
    Equation,
    Equations,
    Formula,
    Heading,
    Math,
    Piece,
    join_lines,
    make_paragraph,
    make_value,
)

MAX_SHOWN_COORDINATES = 6
# Conventions differ on these parameters, so their arguments are printed as keywords.
_KEYWORD_PARAMETERS = {"sd", "sdlog", "meanlog", "rate", "scale", "weights"}


def list_map_equations(chain: RandomMap, name: sp.Symbol) -> list[Equation]:
    """Return the definitions of the map `name`, of its `[let]` names and of its noise."""
    f, definitions = _restore_definitions(chain)
    rows = [Equation(Math("#(#)", "#(#)", (name, chain.state)), "=", f)]
    rows += [Equation(symbol, "=", expr) for symbol, expr in definitions]
    return rows + list_noise_equations(chain.noise)


def list_noise_equations(noise: Iterable[tuple[sp.Symbol, Distribution]]) -> list[Equation]:
    return [Equation(w, "∼", _DistributionNode.of(distribution)) for w, distribution in noise]


def build_chain_document(chain: RandomMap) -> list[Block]:
    rows = list_map_equations(chain, make_unused_symbol("f", get_chain_symbols(chain)))
    values = [" and ", *list_assignments(chain.values)] if chain.values else []
    return [
        Heading(chain.name or "Markov chain", 1),
        make_paragraph("The state ", chain.state, " moves in ", chain.domain, " by the random map"),
        Equations(rows),
        make_paragraph("with independent noise at each step", *values, "."),
    ]


def get_chain_symbols(chain: RandomMap) -> tuple[sp.Symbol, ...]:
    """Return every symbol that the user named, including those of `[let]`."""
    return (*chain.symbols, *(symbol for symbol, _ in chain.lets))


def _restore_definitions(chain: RandomMap) -> tuple[sp.Expr, list[tuple[sp.Symbol, sp.Expr]]]:
    """Return the map in terms of the `[let]` names that occur in it, and their definitions."""
    symbols: list[sp.Symbol] = []
    formulas = [chain.f]
    for symbol, expr in reversed(chain.lets):
        abbreviated = formulas if expr.is_Atom else [e.subs(expr, symbol) for e in formulas]
        # `subs` also matches up to algebra, so its result is accepted only if it expands back.
        if (
            abbreviated != formulas
            and [e.xreplace({symbol: expr}) for e in abbreviated] == formulas
        ):
            symbols, formulas = [symbol, *symbols], [abbreviated[0], expr, *abbreviated[1:]]
    return formulas[0], list(zip(symbols, formulas[1:], strict=True))


def make_assignment(symbol: sp.Symbol, value: sp.Expr) -> Math:
    return Math("# = #", "# = #", (symbol, make_value(value)))


def list_assignments(values: Iterable[tuple[sp.Symbol, sp.Expr]]) -> list[Piece]:
    """Return "a = 1, b = 2"."""
    return join_lines(([make_assignment(symbol, value)] for symbol, value in values), ", ")


def make_tuple(items: Sequence[Formula]) -> Formula:
    """Return "(a, b)", or the only item. A long tuple has an ellipsis before its last item."""
    if len(items) == 1:
        return items[0]
    if len(items) > MAX_SHOWN_COORDINATES:
        items = [*items[: MAX_SHOWN_COORDINATES - 2], Math("...", r"\dots"), items[-1]]
    template = f"({', '.join('#' * len(items))})"
    return Math(template, template, tuple(items))


def make_point(point: sp.Expr) -> Formula:
    return make_tuple(list(map(make_value, list_coordinates(point))))


def describe_comparison(chain: Kernel, start: sp.Expr, against: sp.Expr | None) -> list[Piece]:
    """Return "from x = 1 to stationarity", or the same for a second start."""
    state = make_tuple(chain.state_symbols) if isinstance(chain, StepProgram) else chain.state
    source: list[Piece] = ["from ", Math("# = #", "# = #", (state, make_point(start)))]
    if against is None:
        return [*source, " to stationarity"]
    return [*source, " to the chain from ", Math("# = #", "# = #", (state, make_point(against)))]


def define_random_variables(
    formulas: Sequence[sp.Basic], defined: Sequence[tuple[sp.Symbol, Distribution]] = ()
) -> tuple[list[sp.Basic], list[Block]]:
    """Return `formulas` with one distribution for each name, and a paragraph that states them.

    The paragraph omits the variables that are already `defined`.
    """
    names = {(w.name, distribution): w for w, distribution in defined}
    for node in sp.preorder_traversal(sp.Tuple(*formulas)):
        for w, distribution in node.distributions.items() if isinstance(node, Expectation) else ():
            if (w.name, distribution) not in names:
                is_taken = any(name == w.name for name, _ in names)
                used = (*formulas, *names.values())
                names[w.name, distribution] = make_unused_symbol(w.name, used) if is_taken else w

    def rename_variables(node: Expectation) -> sp.Expr:
        new_names = {
            w: names[w.name, distribution].name for w, distribution in node.distributions.items()
        }
        renaming = {w: sp.Symbol(n, **w.assumptions0) for w, n in new_names.items() if n != w.name}
        distributions = {
            renaming.get(w, w): distribution for w, distribution in node.distributions.items()
        }
        return Expectation(node.body.xreplace(renaming), distributions) if renaming else node

    renamed = [f.replace(lambda n: isinstance(n, Expectation), rename_variables) for f in formulas]
    lines = [
        [w, " ∼ ", _DistributionNode.of(distribution)] for (_, distribution), w in names.items()
    ][len(defined) :]
    opening = "with independent " if len(lines) > 1 else "with "
    return renamed, [make_paragraph(opening, *join_lines(lines), ".")] if lines else []


class _DistributionNode(sp.Expr):  # type: ignore[misc]
    """A distribution as an expression, so that line breaking applies to its arguments."""

    @staticmethod
    def of(distribution: Distribution) -> _DistributionNode:
        return _DistributionNode(sp.core.symbol.Str(distribution.name), *distribution.arguments)

    def _format_arguments(self, printer: Printer, keyword_template: str) -> list[str]:
        pairs = zip(FAMILIES[self.args[0].name].parameters, self.args[1:], strict=True)
        return [
            (keyword_template % name if name in _KEYWORD_PARAMETERS else "") + printer._print(value)
            for name, value in pairs
        ]

    def _sympystr(self, printer: Printer) -> str:
        return f"{self.args[0].name}({', '.join(self._format_arguments(printer, '%s='))})"

    def _latex(self, printer: Printer) -> str:
        arguments = r",\, ".join(self._format_arguments(printer, r"\mathrm{%s} = "))
        return rf"\mathrm{{{self.args[0].name}}}\left({arguments}\right)"
