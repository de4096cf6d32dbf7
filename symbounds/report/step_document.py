"""The definition of a step program, as a sequence of conditional distributions."""

from collections.abc import Mapping
from itertools import groupby

import sympy as sp
from sympy.core.symbol import Str
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.printer import Printer

from symbounds.chain import statements as nodes
from symbounds.chain.kernel import Kernel
from symbounds.chain.random_map import RandomMap
from symbounds.chain.step_parser import format_shape
from symbounds.chain.step_program import StepProgram
from symbounds.report.chain_document import (
    build_chain_document,
    get_chain_symbols,
    list_assignments,
)
from symbounds.report.document import (
    Block,
    Equation,
    Equations,
    Formula,
    Heading,
    Items,
    Line,
    Math,
    Piece,
    join_lines,
    make_paragraph,
    make_value,
)

MAX_SHOWN_ENTRIES = 12
type _Substitutions = Mapping[sp.Symbol, sp.Expr]


def build_kernel_document(chain: Kernel) -> list[Block]:
    """Return the definition of a chain in either representation."""
    if isinstance(chain, StepProgram):
        return _build_step_document(chain)
    assert isinstance(chain, RandomMap)
    return build_chain_document(chain)


def get_kernel_symbols(chain: Kernel) -> tuple[sp.Symbol, ...]:
    """Return every symbol that the user named."""
    return get_chain_symbols(chain) if isinstance(chain, RandomMap) else chain.symbols


def _build_step_document(chain: StepProgram) -> list[Block]:
    if not chain.has_statements:
        missing = join_lines([p] for p in chain.list_missing_values())
        return [
            Heading(chain.name or "Markov chain", 1),
            Items([[line] for line in chain.source.splitlines() if line.strip()]),
            make_paragraph("The step needs values for ", *missing, "."),
        ]
    rows: list[Equation] = []
    inlined: dict[sp.Symbol, sp.Expr] = {}
    # The state variables and draws on which each symbol depends.
    conditions = {x: [x] for x in chain.state_symbols}
    for statement in chain.statements:
        right = make_formula(statement.operation, inlined)
        given = [v for s in conditions if s in statement.inputs for v in conditions[s]]
        given, target = list(dict.fromkeys(given)), statement.target
        conditions[target] = [target] if statement.is_random else given
        if statement.name is None:
            inlined[target] = right
        elif statement.is_random:
            rows.append(Equation(_make_conditional(target, given), "∼", right))
        else:
            rows.append(Equation(target, "=", right))
    state = join_lines(([x] for x in chain.state_symbols), ", ")
    next_state = join_lines(([x] for x in chain.next_state_symbols), ", ")
    values = [" with ", *list_assignments(chain.values)] if chain.values else []
    blocks: list[Block] = [
        Heading(chain.name or "Markov chain", 1),
        make_paragraph(
            "The state ", *state, " moves in ", _make_state_space(chain), " by the step"
        ),
        Equations(rows),
        make_paragraph("to the new state ", *next_state, *values, "."),
    ]
    shapes = zip(chain.state_symbols, chain.state_shapes, strict=True)
    lines: list[Line] = [[x, f" is {format_shape(shape)}."] for x, shape in shapes if shape]
    lines += [_describe_array(symbol, array) for symbol, array in chain.arrays]
    lines += [
        [s.target, f" is {format_shape(s.shape)}, with conditionally independent elements."]
        for s in chain.statements
        if s.shape and isinstance(s.operation, nodes.IndependentDraw)
    ]
    return [*blocks, Items(lines)] if lines else blocks


def _make_state_space(chain: StepProgram) -> Formula:
    """Return the product of the domains, with a power for each run of equal ones."""
    runs = [(domain, len(list(run))) for domain, run in groupby(chain.domains)]
    factors = [d if n == 1 else Math(f"#^{n}", f"{{#}}^{{{n}}}", (d,)) for d, n in runs]
    slots = "#" * len(factors)
    return Math(" × ".join(slots), r" \times ".join(slots), tuple(factors))


def _make_conditional(target: sp.Symbol, given: list[sp.Symbol]) -> Formula:
    if not given:
        return target
    slots = ", ".join("#" * len(given))
    return Math(f"# | {slots}", rf"# \mid {slots}", (target, *given))


def _describe_array(symbol: sp.Symbol, array: nodes.ExactArray) -> list[Piece]:
    entries = join_lines(([make_value(v)] for v in array.entries[:MAX_SHOWN_ENTRIES]), ", ")
    ending = ", ..." if len(array.entries) > MAX_SHOWN_ENTRIES else "."
    order = ", by rows" if len(array.shape) == 2 else ""
    return [symbol, f" is {format_shape(array.shape)}{order}: ", *entries, ending]


def make_formula(operation: nodes.Operation, inlined: _Substitutions) -> sp.Expr:
    def make_call(name: str, **arguments: nodes.Operation | sp.Basic) -> _Call:
        formulas = (
            a.xreplace(inlined) if isinstance(a, sp.Basic) else make_formula(a, inlined)
            for a in arguments.values()
        )
        keywords = " ".join("" if key.startswith("_") else key for key in arguments)
        return _Call(Str(name), Str(keywords), *formulas)

    match operation:
        case nodes.Operand(value, _):
            return value.xreplace(inlined)
        case nodes.Constant(array):
            rows = array.convert_to_list(lambda entry: entry)
            return _make_list([_make_list(r) if isinstance(r, list) else r for r in rows])
        case nodes.Sum(operand):
            return make_call("sum", _operand=operand)
        case nodes.Transpose(operand):
            return _Transpose(make_formula(operand, inlined))
        case nodes.MatrixProduct(left, right):
            return _MatrixProduct(make_formula(left, inlined), make_formula(right, inlined))
        case nodes.IndependentDraw(distribution):
            return make_call(
                distribution.name,
                **dict(zip(distribution.parameters, distribution.arguments, strict=True)),
            )
        case nodes.MultivariateNormalDraw(mean, covariance):
            return make_call("MultivariateNormal", mean=mean, cov=covariance)
        case nodes.MetropolisUpdate(_, log_density, proposal):
            return make_call("Metropolis", log_density=log_density, proposal=proposal)


def _make_list(items: list[sp.Expr]) -> _Call:
    return _Call(Str(""), Str(" " * (len(items) - 1)), *items)


class _Transpose(sp.Expr):  # type: ignore[misc]
    is_commutative = True

    def _sympystr(self, printer: Printer) -> str:
        return f"transpose({printer._print(self.args[0])})"

    def _latex(self, printer: Printer) -> str:
        return rf"{{{printer.parenthesize(self.args[0], PRECEDENCE['Pow'])}}}^{{\top}}"


class _MatrixProduct(sp.Expr):  # type: ignore[misc]
    """It has the precedence of a sum, so an elementwise product with it needs parentheses."""

    is_commutative = True
    precedence = PRECEDENCE["Add"]

    def _format_operands(self, printer: Printer) -> list[str]:
        return [printer.parenthesize(operand, PRECEDENCE["Mul"]) for operand in self.args]

    def _sympystr(self, printer: Printer) -> str:
        return " @ ".join(self._format_operands(printer))

    def _latex(self, printer: Printer) -> str:
        return r"\,".join(self._format_operands(printer))


class _Call(sp.Expr):  # type: ignore[misc]
    """`name(keyword=argument, ...)`, or a list if the name is empty.

    The args are the name, the keywords separated by spaces, and the arguments.
    """

    is_commutative = True

    def _format_arguments(self, printer: Printer, template: str) -> list[str]:
        pairs = zip(self.args[1].name.split(" "), self.args[2:], strict=True)
        return [(key and template % key) + printer._print(value) for key, value in pairs]

    def _sympystr(self, printer: Printer) -> str:
        name, arguments = self.args[0].name, ", ".join(self._format_arguments(printer, "%s="))
        return f"{name}({arguments})" if name else f"[{arguments}]"

    def _latex(self, printer: Printer) -> str:
        arguments = r",\, ".join(self._format_arguments(printer, r"\mathrm{%s} = "))
        arguments = arguments.replace("log_density", r"log\ density")
        if name := self.args[0].name:
            return rf"\mathrm{{{name}}}\left({arguments}\right)"
        return rf"\left[{arguments}\right]"
