"""A step written with SymPy objects, converted to the text of the `step` language."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.matrices.expressions.matexpr import MatrixElement
lazy from sympy.stats.compound_rv import CompoundPSpace
lazy from sympy.stats.crv import ContinuousDistribution, SingleContinuousPSpace
lazy from sympy.stats.drv import SingleDiscretePSpace
lazy from sympy.stats.frv import SingleFiniteDistribution, SingleFinitePSpace
lazy from sympy.stats.joint_rv_types import MultivariateNormalDistribution
lazy from sympy.stats.rv import RandomSymbol

from symbounds.chain.step_program import StepProgram
from symbounds.chain.values import parse_parameter_value
from symbounds.distributions.notation import format_distribution
from symbounds.errors import InputError
from symbounds.expressions.parser import rationalize_floats
from symbounds.expressions.printer import format_expression, format_interval
from symbounds.io.step_file import parse_step_fields
from symbounds.io.sympy_chain import infer_domain, validate_names
from symbounds.io.sympy_matrices import Text, format_matrix
from symbounds.messages import error_context, truncate_for_message
lazy from symbounds.distributions.sympy_variables import import_distribution

_LIST_FUNCTIONS = ("sum", "mean", "len", "transpose", "matmul")


@dataclass(frozen=True)
class Metropolis:
    """One Metropolis–Hastings update, as a statement for `Chain.from_step`.

    Parameters
    ----------
    state : sympy.Symbol
        The state variable to update.
    log_density : sympy.Expr
        The log of the target density at `state`, up to a constant.
    proposal : sympy.stats variable
        Its parameters may depend on `state`.

    Examples
    --------
    >>> from sympy.stats import Normal
    >>> x = sp.Symbol("x", real=True)
    >>> from symbounds import Chain
    >>> Chain.from_step([Metropolis(x, -x**2 / 2, Normal("Y", x, 1))], x).kernel.source
    'x ~ Metropolis(log_density=-x**2/2, proposal=Normal(mean=x, sd=1))'
    """

    state: sp.Symbol
    log_density: sp.Expr
    proposal: Any


def import_step(
    step: str | Iterable[object],
    state: object,
    domain: object,
    parameters: Mapping[Any, object],
    dimension: object = None,
) -> StepProgram:
    """Return the program. It is read as a chain file would be, under the same rules."""
    if not isinstance(step, str | list | tuple):
        raise InputError("the step must be text, or a list of statements")
    if not isinstance(parameters, Mapping):
        raise InputError("parameters must be a mapping from names or symbols to values")
    values: dict[str, object] = {}
    for key, value in parameters.items():
        with error_context(f"parameter {truncate_for_message(key)}"):
            values[str(key)] = parse_parameter_value(key, value)
    variables = _list_state_variables(state)
    if domain is None:
        domain = [infer_domain(x) if isinstance(x, sp.Symbol) else "R" for x in variables]
    domains = domain if isinstance(domain, list | tuple) else [domain]
    texts = [_format_domain(interval, hides_pi="pi" in values) for interval in domains]
    formatter, pi_lines = _Formatter(), []  # the SymPy statements that contain the constant pi
    if not isinstance(step, str):
        lines = []
        for line, statement in enumerate(step, 1):
            with error_context(f"step line {line}"):
                lines.append(formatter.format_statement(statement))
            if not isinstance(statement, str) and re.search(r"\bpi\b", lines[-1]):
                pi_lines.append(line)
        step = "\n".join(lines)
    if conflicts := formatter.constants.keys() & {*values, *formatter.names}:
        raise InputError(f"the name {min(conflicts)} is reserved for a matrix of numbers")
    lengths = {x.name: int(x.rows) for x in variables if isinstance(x, sp.MatrixSymbol)}
    chain = parse_step_fields(
        {
            "state": list(map(str, variables)),
            "dimension": lengths if dimension is None else dimension,
            "domain": texts[0] if len(texts) == 1 else texts,
            "step": step,
            "parameters": values | formatter.constants,
        }
    )
    if pi_lines and chain.hides_pi:
        raise InputError(
            f"step line {pi_lines[0]}: the name pi shadows the constant sympy.pi; rename it"
        )
    return chain


def import_vector_map(f: Any, state: object, domain: object) -> StepProgram:
    """Return the step that draws the variables in `f`, then assigns `f` to the whole state."""
    variables = _list_state_variables(state)
    if isinstance(f, list | tuple) and all(isinstance(e, sp.Expr | int | float) for e in f):
        f = sp.Matrix(f)
    if not isinstance(f, sp.MatrixBase | sp.MatrixExpr):
        raise InputError("the map of a vector state must be a SymPy matrix, or a list of formulas")
    f = f.as_immutable() if isinstance(f, sp.MatrixBase) else f
    if isinstance(state, sp.MatrixSymbol):
        assignments = [(state, f)]
    elif f.shape == (len(variables), 1) and all(isinstance(x, sp.Symbol) for x in variables):
        results = [sp.Symbol(f"{x}_next") for x in variables]
        assignments = [*zip(results, f, strict=True), *zip(variables, results, strict=True)]
    else:
        raise InputError(f"the map must have one formula for each of {len(variables)} symbols")
    draws = sorted(f.atoms(RandomSymbol), key=lambda w: (len(w.atoms(RandomSymbol)), str(w)))
    inputs = {*map(str, variables), *_iterate_plain_names(f)}
    targets = [*map(str, draws), *(str(x) for x, _ in assignments if x not in variables)]
    for name in targets:
        if name in inputs or targets.count(name) > 1:
            raise InputError(f"two different symbols are both named {name}")
    return import_step([*draws, *assignments], state, domain, {})


def _iterate_plain_names(expr: sp.Basic) -> Iterator[str]:
    """Yield the names of the symbols that are not random, also inside distributions."""
    if isinstance(expr, sp.Symbol | sp.MatrixSymbol):
        yield expr.name
    for argument in expr.pspace.args[1:] if isinstance(expr, RandomSymbol) else expr.args:
        yield from _iterate_plain_names(argument)


def _list_state_variables(state: object) -> list[Any]:
    variables = list(state) if isinstance(state, list | tuple | sp.MatrixBase) else [state]
    for x in variables or [None]:
        is_column = isinstance(x, sp.MatrixSymbol) and x.cols == 1 and x.rows.is_Integer
        if not (is_column or isinstance(x, sp.Symbol | str)):
            raise InputError(
                "the state must be one Symbol or one name, a MatrixSymbol of shape (d, 1), or a "
                "list of these"
            )
    return variables


def _format_domain(domain: object, hides_pi: bool) -> object:
    if domain is sp.S.Reals:
        return "R"
    if isinstance(domain, sp.Interval):
        return format_interval(rationalize_floats(domain), hides_pi)
    return domain


def _replace_draws(expr: sp.Basic) -> sp.Basic:
    return expr.xreplace({variable: variable.symbol for variable in expr.atoms(RandomSymbol)})


class _Formatter:
    """Prints statements, and collects the names and the large matrices of numbers in them."""

    def __init__(self) -> None:
        self.constants: dict[str, object] = {}
        self.names: set[str] = set()

    def format_statement(self, statement: object) -> str:
        """Return the line for text, a `Metropolis`, a pair (name, value) or a random variable."""
        match statement:
            case str():
                return statement
            case Metropolis(state, log_density, proposal):
                name, target = self._format_value(state), self._format_value(log_density)
                proposal_text = self._format_distribution(proposal)
                return f"{name} ~ Metropolis(log_density={target}, proposal={proposal_text})"
            case (sp.Symbol() | sp.MatrixSymbol() as name, value):
                return f"{self._format_value(name)} = {self._format_value(value)}"
            case sp.Basic() if isinstance(statement, RandomSymbol):
                return f"{self._format_value(statement)} ~ {self._format_distribution(statement)}"
        raise InputError(
            "expected a sympy.stats variable, a pair (symbol, expression), a Metropolis or text, "
            f"not {truncate_for_message(statement)}"
        )

    def _format_distribution(self, variable: object) -> str:
        if not isinstance(variable, RandomSymbol):
            raise InputError(f"{truncate_for_message(variable)} is not a sympy.stats variable")
        joint = getattr(variable.pspace, "distribution", None)
        if isinstance(joint, MultivariateNormalDistribution):
            mean, covariance = self._format_value(joint.mu), self._format_value(joint.sigma)
            return f"MultivariateNormal(mean={mean}, cov={covariance})"
        if isinstance(variable.pspace, CompoundPSpace):  # an argument contains an earlier draw
            inner = variable.pspace.distribution.args[0]
            inner = inner.func(*(_replace_draws(argument) for argument in inner.args))
            space = (
                SingleFinitePSpace
                if isinstance(inner, SingleFiniteDistribution)
                else SingleDiscretePSpace
            )
            if isinstance(inner, ContinuousDistribution):
                space = SingleContinuousPSpace
            variable = space(variable.symbol, inner).value
        return format_distribution(import_distribution(variable).map_arguments(self._inline_lists))

    def _format_value(self, value: object) -> str:
        if isinstance(value, sp.MatrixBase | sp.MatrixExpr):
            return format_matrix(value, self._format_value, self.constants)
        if isinstance(value, bool) or not isinstance(value, sp.Expr | int | float):
            raise InputError(f"expected a SymPy expression, not {truncate_for_message(value)}")
        return format_expression(self._inline_lists(sp.sympify(value, strict=True)))

    def _inline_lists(self, expr: sp.Basic) -> sp.Basic:
        """Replace each matrix, element and call of a list function by its text."""
        if isinstance(expr, RandomSymbol):
            expr = expr.symbol
        if isinstance(expr, Text):
            return expr
        if isinstance(expr, sp.Symbol):
            self.names.add(expr.name)
            if validate_names([expr]) == ["pi"]:
                raise InputError(
                    "a symbol named pi would hide the constant; write the step as text"
                )
        elif isinstance(expr, sp.MatrixBase | sp.MatrixExpr):
            return Text(f"({self._format_value(expr)})", real=True)
        elif isinstance(expr, MatrixElement):
            return self._inline_element(expr.parent, expr.parent.shape, expr.i, expr.j)
        elif isinstance(expr, sp.Indexed) and isinstance(expr.base, RandomSymbol):
            shape = expr.base.pspace.component_count, 1
            return self._inline_element(expr.base, shape, expr.indices[0], sp.S.Zero)
        elif isinstance(expr, AppliedUndef) and expr.name in _LIST_FUNCTIONS:
            texts = list(map(self._format_value, expr.args))
            if expr.name == "matmul":
                return Text(f"(({') @ ('.join(texts)}))", real=True)
            return Text(f"{expr.name}({', '.join(texts)})", real=True)
        elif expr.args:
            return expr.func(*map(self._inline_lists, expr.args))
        return rationalize_floats(expr)

    def _inline_element(self, matrix: sp.Basic, shape: Any, row: sp.Expr, column: sp.Expr) -> Text:
        """Return the sum of `matrix` times the mask of one index."""
        if not all(n.is_Integer for n in sp.Tuple(*shape, row, column)):
            raise InputError(f"an index or the shape of {truncate_for_message(matrix)} is symbolic")
        mask = sp.zeros(*shape)
        mask[row, column] = 1
        return Text(f"sum({self._format_value(mask)}*({self._format_value(matrix)}))", real=True)
