"""Recognition of a step X′ = A·X + b + ξ, where ξ is normal and independent of X.

A value is an array whose last axis holds coefficients: of 1, of the coordinates of the state, and
of the draws so far. Missing coefficients are 0, so a constant has one. A coefficient is an `fmpq`
where the arithmetic is rational, and otherwise a ball.
"""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np
import sympy as sp
from flint import arb, arb_mat, fmpq, fmpq_mat

from symbounds.certify.vector.gaussian_matrices import find_whitening, make_matrix
from symbounds.chain import statements as nodes
from symbounds.chain.step_program import StepProgram, repeat_per_coordinate
from symbounds.distributions.families.normal import Normal
from symbounds.errors import NotProved
from symbounds.expressions.instructions import Instruction, lower_expression, run_instructions
from symbounds.interval.arrays import Array
from symbounds.interval.ball import apply_ball_operation, evaluate_ball
from symbounds.interval.exact_arrays import (
    MAX_EXACT_EXPONENT,
    is_rational,
    limit_height,
    limit_heights,
    multiply_arrays,
)
from symbounds.messages import truncate_for_message
from symbounds.reasons import LimitExceeded

MAX_DIMENSION = 200
MAX_COEFFICIENTS = 2_000_000  # of one value
_ZERO, _ONE = fmpq(0), fmpq(1)
_SIGN_TESTS = {
    "positive": lambda x: x > 0,
    "nonnegative": lambda x: x >= 0,
    "nonzero": lambda x: x > 0 or x < 0,
}


class NotLinearGaussian(NotProved):
    """The step is outside this model, so another proof may apply."""


@dataclass(frozen=True)
class LinearGaussianStep:
    """The matrix A, the column b, and the covariance of ξ, whose range `noise_directions` spans.

    The coordinates at `free_indices` determine the others after a step.
    """

    matrix: Array
    offset: Array
    covariance: arb_mat
    noise_directions: Array
    free_indices: list[int]


def recognize_step(program: StepProgram) -> LinearGaussianStep:
    """Return the step of a numeric program, with every requirement proved, or raise NotProved."""
    if (dimension := len(program.domains)) > MAX_DIMENSION:
        raise NotLinearGaussian(LimitExceeded("the state", dimension, "coordinates", MAX_DIMENSION))
    if set(program.domains) != {sp.Interval(-sp.oo, sp.oo)}:
        raise NotLinearGaussian("the domain of a coordinate is not the real line")
    evaluator = _Evaluator(program)
    for statement in program.statements:
        evaluator.run_statement(statement)
    return evaluator.build_step()


def convert_numbers(numbers: tuple[sp.Expr, ...], shape: nodes.Shape) -> Array:
    entries = [fmpq(x.p, x.q) if x.is_Rational else evaluate_ball(x) for x in numbers]
    return np.array(entries, object).reshape(shape)


def _list_free_indices(program: StepProgram) -> list[int]:
    """List the coordinates, except those that the step computes from other new ones alone."""
    targets = program.next_state_symbols
    varying, free = set(program.state_symbols), set[sp.Symbol]()
    for statement in program.statements:
        if statement.is_random or statement.inputs & varying:
            (free if statement.target in targets else varying).add(statement.target)
    symbols = repeat_per_coordinate(targets, program.state_shapes)
    return [index for index, symbol in enumerate(symbols) if symbol in free]


def _limit_size(shape: nodes.Shape) -> nodes.Shape:
    if (count := math.prod(shape)) > MAX_COEFFICIENTS:
        raise NotLinearGaussian(LimitExceeded("a value", count, "coefficients", MAX_COEFFICIENTS))
    return shape


def _pad(value: Array, width: int) -> Array:
    padded = np.full(_limit_size((*value.shape[:-1], width)), _ZERO, object)
    padded[..., : value.shape[-1]] = value
    return padded


def _is_constant(value: Array) -> bool:
    return bool(value.shape[-1] == 1)


def _multiply_values(left: Array, right: Array) -> Array:
    """Return left @ right, of which one is constant."""
    if not _is_constant(left):
        if not _is_constant(right):
            raise NotLinearGaussian("a matrix product is not affine")
        return _transpose(_multiply_values(_transpose(right), _transpose(left)))
    _limit_size(left.shape[:-2] + right.shape[1:])
    return multiply_arrays(left[..., 0], right)


def _transpose(value: Array) -> Array:
    return value.swapaxes(0, 1) if value.ndim == 3 else value


def _apply_function(instruction: Instruction, *arguments: fmpq | arb) -> fmpq | arb:
    if instruction.head is sp.Pow and all(isinstance(x, fmpq) for x in arguments):
        base, exponent = map(fmpq, arguments)
        if base != 0 and exponent.q == 1 and abs(exponent) <= MAX_EXACT_EXPONENT:
            return limit_height(base ** int(exponent.p))
    return apply_ball_operation(instruction, list(map(arb, arguments)))


def _is_semidefinite(a: Array) -> bool:
    """Prove a ⪰ 0 for a symmetric a: by whitening it, or as det(t·I + a) has no negative term."""
    if find_whitening(make_matrix(a)) is not None:
        return True
    return is_rational(a) and all(c >= 0 for c in fmpq_mat((-a).tolist()).charpoly().coeffs())


def _equals_transpose(entries: Array) -> bool:
    return entries.ndim != 1 and bool(np.array_equal(entries, entries.T))


class _Evaluator:
    def __init__(self, program: StepProgram) -> None:
        self._program = program
        self._values: dict[sp.Symbol, Array] = {}
        self._symmetric: set[sp.Symbol] = set()  # numbers and symmetric matrices
        self._width = 1
        # For each draw: its first coefficient, and its covariance or a list of variances.
        self._draws: list[tuple[int, Array]] = []
        for symbol, array in program.arrays:
            self._values[symbol] = self._convert_array(symbol, array)
        for symbol, shape in zip(program.state_symbols, program.state_shapes, strict=True):
            self._values[symbol] = self._add_variables(np.full((*shape, 1), _ZERO, object))

    def run_statement(self, statement: nodes.Statement) -> None:
        for sign, argument in statement.requirements:
            required = ("positive", argument[0]) if sign == "power" else (sign, argument)
            self._require_sign(*required, statement.line)
        target, shape = statement.target, statement.shape
        match statement.operation:
            case nodes.Operand(expression, _):
                value = self._evaluate(expression, shape)
                if expression.free_symbols <= self._symmetric:
                    self._symmetric.add(target)
            case nodes.Constant(array):
                value = self._convert_array(target, array)
            case nodes.Sum(operand):
                terms = self._evaluate_operand(operand)
                value = terms.reshape(-1, terms.shape[-1]).sum(axis=0)
            case nodes.Transpose(operand):
                value = _transpose(self._evaluate_operand(operand))
            case nodes.MatrixProduct(left, right):
                value = _multiply_values(*map(self._evaluate_operand, (left, right)))
            case nodes.IndependentDraw(Normal(mean, sd)):
                self._require_sign("positive", sd, statement.line)
                scales = self._evaluate(sd, shape).ravel()
                self._draws.append((self._width, scales * scales))
                value = self._add_variables(self._evaluate(mean, shape))
            case nodes.MultivariateNormalDraw(mean, covariance):
                self._draws.append((self._width, self._read_covariance(covariance, statement.line)))
                value = self._add_variables(self._evaluate_operand(mean))
            case _:
                raise NotLinearGaussian(f"the draw in step line {statement.line} is not normal")
        self._values[target] = value
        if not shape or (_is_constant(value) and _equals_transpose(value[..., 0])):
            self._symmetric.add(target)

    def build_step(self) -> LinearGaussianStep:
        values = (_pad(self._values[x], self._width) for x in self._program.next_state_symbols)
        rows = np.vstack([value.reshape(-1, self._width) for value in values])
        size = len(rows)
        covariance, directions = arb_mat(size, size), [np.full((size, 1), _ZERO, object)]
        for start, block in self._draws:
            loading = rows[:, start : start + len(block)]
            product = loading * block if block.ndim == 1 else multiply_arrays(loading, block)
            covariance += make_matrix(product) * make_matrix(loading.T)
            directions.append(loading if block.ndim == 1 else product)
        matrix, offset = rows[:, 1 : size + 1], rows[:, :1]
        indices = _list_free_indices(self._program)
        return LinearGaussianStep(matrix, offset, covariance, np.hstack(directions), indices)

    def _convert_array(self, symbol: sp.Symbol, array: nodes.ExactArray) -> Array:
        entries = convert_numbers(array.entries, array.shape)
        exact = entries if is_rational(entries) else np.array(array.entries, object)
        if _equals_transpose(exact.reshape(array.shape)):
            self._symmetric.add(symbol)
        return entries[..., None]

    def _add_variables(self, mean: Array) -> Array:
        """Return `mean` plus one new variable in each element."""
        count = math.prod(mean.shape[:-1])
        value = _pad(mean, self._width + count)
        np.fill_diagonal(value.reshape(count, -1)[:, self._width :], _ONE)
        self._width += count
        return value

    def _require_sign(self, sign: str, expression: sp.Expr, line: int) -> None:
        value = self._evaluate(expression)
        if not (_is_constant(value) and all(map(_SIGN_TESTS[sign], value.flat))):
            subject = f"{truncate_for_message(expression)} in step line {line}"
            raise NotLinearGaussian(f"{subject} is not proved to be a {sign} constant")

    def _read_covariance(self, operand: nodes.Operand, line: int) -> Array:
        if not _is_constant(value := self._evaluate_operand(operand)):
            raise NotLinearGaussian(f"cov in step line {line} is not constant")
        entries = value[..., 0]
        # Balls compare equal only if both are exact.
        if not (operand.value.free_symbols <= self._symmetric or _equals_transpose(entries)):
            raise NotProved(
                f"cov in step line {line} is not proved symmetric; for a rounded matrix C, write "
                "(C + transpose(C))/2"
            )
        if not _is_semidefinite(entries):
            raise NotProved(f"cov in step line {line} is not proved positive semidefinite")
        return entries

    def _evaluate_operand(self, operand: nodes.Operand) -> Array:
        return self._evaluate(operand.value, operand.shape)

    def _evaluate(self, expression: sp.Expr, shape: nodes.Shape | None = None) -> Array:
        value = run_instructions(lower_expression(expression), self._apply_instruction)
        if shape is None:
            return value
        return np.broadcast_to(value, _limit_size((*shape, value.shape[-1])))

    def _apply_instruction(self, instruction: Instruction, operands: list[Array]) -> Array:
        if not operands:
            node = instruction.node
            return self._values[node] if node.is_Symbol else convert_numbers((node,), (1,))
        width = max(operand.shape[-1] for operand in operands)
        _limit_size((*np.broadcast_shapes(*(x.shape[:-1] for x in operands)), width))
        variable_count = sum(not _is_constant(operand) for operand in operands)
        if instruction.head is sp.Add:
            return limit_heights(reduce(np.add, (_pad(operand, width) for operand in operands)))
        if instruction.head is sp.Mul and variable_count <= 1:
            return limit_heights(reduce(np.multiply, operands))
        if variable_count:
            raise NotLinearGaussian(f"{truncate_for_message(instruction.node)} is not affine")
        function = np.frompyfunc(lambda *x: _apply_function(instruction, *x), len(operands), 1)
        return np.asarray(function(*operands))
