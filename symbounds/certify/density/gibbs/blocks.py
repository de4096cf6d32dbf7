"""The draws of a step program with every assignment inlined, and the proof that it is defined."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import cast

import numpy as np
import sympy as sp

from symbounds.certify.density.result import make_out_of_scope_error
from symbounds.chain.statements import (
    Constant,
    ExactArray,
    IndependentDraw,
    MatrixProduct,
    Operand,
    Shape,
    Statement,
    Sum,
    Transpose,
)
from symbounds.chain.step_program import StepProgram
from symbounds.distributions import Bernoulli, Choice, Distribution
from symbounds.distributions.families.binomial import Binomial
from symbounds.errors import NotProved
from symbounds.expressions.arithmetic import substitute_checked
from symbounds.expressions.definedness import list_sign_requirements
from symbounds.expressions.domain import REAL_LINE, Domain
from symbounds.expressions.functions import Sign
from symbounds.interval.arrays import Array
from symbounds.interval.ball import decide_condition
from symbounds.interval.sign import find_sign_violation
from symbounds.messages import truncate_for_message

type Row = dict[sp.Symbol, sp.Expr]


@dataclass(frozen=True)
class Draw:
    """Independent elements of `symbol`, with a support that depends only on data."""

    symbol: sp.Symbol
    distribution: Distribution
    shape: Shape
    line: int

    @property
    def support(self) -> Domain:
        """The open support, or the closed convex hull of an integer support."""
        support = self.distribution.support
        if self.distribution.is_continuous:
            return support.interior
        return Domain(support.lo, support.hi, (True, support.hi != sp.oo))


@dataclass
class Blocks:
    """A program in which `state` is the state before the step, and `update` draws the next one.

    `data` holds object arrays of exact numbers. `sums` holds the sums over random elements.
    """

    state: sp.Symbol
    data: dict[sp.Symbol, Array]
    draws: dict[sp.Symbol, Draw] = field(default_factory=dict)
    sums: dict[sp.Symbol, Operand] = field(default_factory=dict)
    definitions: Row = field(default_factory=dict)
    update: Draw = field(init=False)

    def inline(self, expr: sp.Expr) -> sp.Expr:
        return substitute_checked(expr, self.definitions)

    def list_variables(self, expr: sp.Basic) -> set[sp.Symbol]:
        return set(expr.free_symbols) - self.data.keys()

    def list_rows(self, expr: sp.Basic, shape: Shape) -> list[Row]:
        """Return the data in `expr` for each element of `shape`, in row-major order."""
        symbols = sorted(expr.free_symbols & self.data.keys(), key=str)
        columns = {s: np.broadcast_to(self.data[s], shape).ravel() for s in symbols}
        return [{s: c[i] for s, c in columns.items()} for i in range(int(np.prod(shape)))]

    def evaluate_elements[E: sp.Basic](self, expr: E, shape: Shape) -> list[E]:
        return [cast(E, substitute_checked(expr, row)) for row in self.list_rows(expr, shape)]

    def split_sum(self, expr: sp.Expr, shape: Shape) -> tuple[sp.Expr, sp.Expr]:
        """Return (e, f) with Σ expr = e + Σ f, where e collects the terms c(data)·g(variables).

        The variables must be scalars.
        """
        separated, remainder = sp.S.Zero, sp.S.Zero
        for term in sp.Add.make_args(expr):
            coefficient, factor = term.as_independent(*self.list_variables(expr), as_Add=False)
            if factor.free_symbols & self.data.keys():
                remainder += term
            else:
                separated += sp.Add(*self.evaluate_elements(coefficient, shape)) * factor
        return separated, remainder


def parse_blocks(chain: StepProgram) -> Blocks:
    """Inline `chain`. Prove it defined for each state in the support of the state's draw."""
    blocks = Blocks(chain.state_symbols[0], {s: _convert_array(a) for s, a in chain.arrays})
    for statement in chain.statements:
        _add_statement(blocks, statement)
    result = blocks.inline(chain.next_state_symbols[0])
    if result not in blocks.draws:
        raise make_out_of_scope_error(
            f"it needs the new {blocks.state} to be one draw, but the step assigns it a formula"
        )
    blocks.update = blocks.draws[result]
    support = blocks.update.support
    domain = Domain.of(chain.domains[0])
    for endpoint, limit, is_closed, is_limit_closed, direction in zip(
        (support.lo, support.hi), (domain.lo, domain.hi), support.closed, domain.closed, (1, -1),
        strict=True,
    ):  # fmt: skip
        relation = sp.Gt if is_closed and not is_limit_closed else sp.Ge
        if limit.is_finite and not (
            endpoint.is_finite and decide_condition(relation(direction * (endpoint - limit), 0))
        ):
            raise NotProved(
                f"line {blocks.update.line} draws {blocks.state} from {support}, which is not "
                f"inside the domain {domain}"
            )
    _prove_defined(blocks, chain.statements)
    return blocks


def _convert_array(array: ExactArray) -> Array:
    return np.array(array.entries, dtype=object).reshape(array.shape)


def _add_statement(blocks: Blocks, statement: Statement) -> None:
    target, line = statement.target, statement.line

    def evaluate_constant(operand: Operand) -> Array:
        value = blocks.inline(operand.value)
        if blocks.list_variables(value):
            raise make_out_of_scope_error(f"line {line} has a matrix operation on random values")
        entries = blocks.evaluate_elements(value, operand.shape)
        return np.array(entries, dtype=object).reshape(operand.shape)

    def add_sum(value: sp.Expr, shape: Shape) -> None:
        value = blocks.inline(value)
        if blocks.list_variables(value):
            blocks.sums[target] = Operand(value, shape)
        else:
            blocks.definitions[target] = sp.Add(*blocks.evaluate_elements(value, shape))

    match statement.operation:
        case Operand(value, _):
            blocks.definitions[target] = blocks.inline(value)
        case Constant(array):
            blocks.data[target] = _convert_array(array)
        case Sum(operand):
            add_sum(operand.value, operand.shape)
        case MatrixProduct(left, right) if not statement.shape:
            add_sum(left.value * right.value, left.shape)
        case MatrixProduct(left, right):
            blocks.data[target] = evaluate_constant(left) @ evaluate_constant(right)
        case Transpose(operand):
            blocks.data[target] = evaluate_constant(operand).T
        case IndependentDraw(distribution) if not isinstance(distribution, Choice):
            draw = Draw(target, distribution.map_arguments(blocks.inline), statement.shape, line)
            if variables := draw.support.free_symbols - blocks.data.keys():
                raise make_out_of_scope_error(
                    f"the support of the draw on line {line} depends on "
                    f"{format_sums(min(variables, key=str), blocks.sums)}"
                )
            blocks.draws[target] = draw
        case _:
            raise make_out_of_scope_error(f"line {line} draws from Choice or MultivariateNormal")


def format_sums(expr: sp.Expr, sums: Mapping[sp.Symbol, Operand]) -> str:
    """Return `expr` for a message, with `sum(...)` for each symbol in `sums`."""
    calls = {symbol: sp.Function("sum")(operand.value) for symbol, operand in sums.items()}
    return str(expr.xreplace(calls)).replace("**", "^")


def _prove_defined(blocks: Blocks, statements: tuple[Statement, ...]) -> None:
    """Prove each requirement in program order, so that it may rely on those before it."""
    domains = {symbol: draw.support for symbol, draw in blocks.draws.items()}
    domains[blocks.state] = blocks.update.support
    for statement in statements:
        for sign, expr in _list_requirements(blocks, statement):
            shape = np.broadcast_shapes(*(_get_shape(blocks, s) for s in expr.free_symbols))
            if not _has_sign(blocks, sign, Operand(expr, shape), domains):
                shown = truncate_for_message(format_sums(expr, blocks.sums))
                raise NotProved(
                    f"line {statement.line} needs {shown} to be {sign}, "
                    "which is not proved for all values of the state and the draws"
                )
        if operand := blocks.sums.get(statement.target):
            domains[statement.target] = _enclose_sum(blocks, operand, domains)


def is_defined_on_support(blocks: Blocks, expr: sp.Expr, draw: Draw) -> bool:
    """Return whether `expr` is proved defined at every point of the support of `draw`."""
    return all(
        _has_sign(blocks, sign, Operand(argument, draw.shape), {draw.symbol: draw.support})
        for sign, argument in list_sign_requirements(expr)
    )


def _get_shape(blocks: Blocks, symbol: sp.Symbol) -> Shape:
    if symbol in blocks.data:
        return blocks.data[symbol].shape
    return blocks.draws[symbol].shape if symbol in blocks.draws else ()


def _list_requirements(blocks: Blocks, statement: Statement) -> Iterator[tuple[Sign, sp.Expr]]:
    for sign, argument in statement.requirements:
        if sign == "power":
            base, exponent = map(blocks.inline, argument)
            if not (exponent.is_Integer and exponent >= 0):
                yield "positive", base
        else:
            yield cast(Sign, sign), blocks.inline(argument)
    if draw := blocks.draws.get(statement.target):
        for condition in draw.distribution.conditions:
            is_strict = isinstance(condition, sp.Gt | sp.Lt)
            yield "positive" if is_strict else "nonnegative", condition.gts - condition.lts
        if isinstance(draw.distribution, Bernoulli | Binomial):  # else the support would vary
            yield "positive", draw.distribution.p
            yield "positive", 1 - draw.distribution.p


def _has_sign(
    blocks: Blocks, sign: Sign, operand: Operand, domains: dict[sp.Symbol, Domain]
) -> bool:
    """Return whether each element has `sign` on `domains`, whose endpoints may contain data."""
    variables = sorted(blocks.list_variables(operand.value), key=str)
    endpoints = [sp.Tuple(domains[v].lo, domains[v].hi) for v in variables]
    elements = blocks.evaluate_elements(sp.Tuple(operand.value, *endpoints), operand.shape)
    for expr, *bounds in dict.fromkeys(elements):
        if expr.has(sp.nan, sp.zoo):
            return False
        ranges = {
            v: Domain.from_atoms([lo]) if lo == hi else Domain(lo, hi, domains[v].closed)
            for v, (lo, hi) in zip(variables, bounds, strict=True)
        }
        forms = (lambda e: e, sp.factor)
        if all(find_sign_violation(sign, form(expr), ranges) for form in forms):
            return False
    return True


def _enclose_sum(blocks: Blocks, operand: Operand, domains: dict[sp.Symbol, Domain]) -> Domain:
    """Enclose a sum: exactly if its terms are affine in a bounded variable, else by their sign."""
    variable, *others = blocks.list_variables(operand.value)
    domain, polynomial = domains[variable], operand.value.as_poly(variable)
    if not others and domain.is_bounded and polynomial is not None and polynomial.degree() <= 1:
        values = (operand.value.xreplace({variable: e}) for e in (domain.lo, domain.hi))
        pairs = blocks.evaluate_elements(sp.Tuple(*values), operand.shape)
        if all(value.is_Rational for pair in pairs for value in pair):
            lo, hi = sp.Add(*map(min, pairs)), sp.Add(*map(max, pairs))
            return Domain(lo, hi, (any(domain.closed),) * 2)
    signs: tuple[Sign, ...] = ("positive", "nonnegative")
    for sign in signs:
        if _has_sign(blocks, sign, operand, domains):
            is_closed = sign == "nonnegative" and not _is_almost_surely_nonzero(blocks, operand)
            return Domain(sp.S.Zero, sp.oo, (is_closed, False))
    return REAL_LINE


def _is_almost_surely_nonzero(blocks: Blocks, operand: Operand) -> bool:
    """Return whether some element is a nonzero polynomial in continuous draws."""
    variables = blocks.list_variables(operand.value)
    draws = [blocks.draws.get(variable) for variable in variables]
    if not all(draw and draw.distribution.is_continuous for draw in draws):
        return False
    elements = blocks.evaluate_elements(operand.value, operand.shape)
    polynomials = (element.as_poly(*variables) for element in elements)
    return any(p is not None and p.LC().is_Rational and p.LC() != 0 for p in polynomials)
