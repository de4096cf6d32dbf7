"""Run a step program on `Value`s, and prove that it is defined and keeps its domain."""

import math
from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass
from functools import lru_cache, reduce
from itertools import islice, permutations
from typing import Any, cast

import numpy as np
import sympy as sp
from flint import fmpq, fmpq_mat

from symbounds.certify.vector.ranges import is_positive, require_sign
from symbounds.certify.vector.values import (
    ZERO,
    Coordinate,
    Noise,
    Product,
    T,
    Value,
    add_values,
    apply_function,
    combine_values,
    multiply_values,
    subtract_values,
)
from symbounds.chain import statements as nodes
from symbounds.chain.hypotheses import Claim
from symbounds.chain.step_program import StepProgram
from symbounds.distributions import Distribution
from symbounds.distributions.families.normal import StandardNormal
from symbounds.distributions.standard import StandardDistribution
from symbounds.errors import InputError, NotProved
from symbounds.expressions.cholesky import compute_cholesky_factor
from symbounds.expressions.conditionals import Select
from symbounds.expressions.definedness import list_operation_requirements, list_sign_requirements
from symbounds.expressions.domain import Domain
from symbounds.expressions.functions import Sign
from symbounds.expressions.instructions import get_free_symbols, lower_node
from symbounds.interval.ball import decide_condition
from symbounds.messages import truncate_for_message
from symbounds.reasons import FailureReason, LimitExceeded, TooManyCoordinates

MAX_DIMENSION = 500
MAX_DRAWS = 100_000
MAX_PRODUCT_TERMS = 4_000_000

type Elements = Any  # a NumPy array of `Value`s
type Bindings = Mapping[sp.Symbol, Value]


@dataclass(frozen=True)
class StepObstacle(FailureReason):
    line: int
    cause: FailureReason | str

    def __str__(self) -> str:
        return f"step line {self.line}: {self.cause}"


@lru_cache(maxsize=8)
def trace_step(program: StepProgram) -> tuple[Value, ...]:
    """Return the coordinates after the step as functions of the state and standard noise."""
    if (size := len(program.domains)) > MAX_DIMENSION:
        raise NotProved(TooManyCoordinates(size, MAX_DIMENSION))
    draw_count = sum(math.prod(s.shape) for s in program.statements if s.is_random)
    if draw_count > MAX_DRAWS:
        raise NotProved(LimitExceeded("one step", draw_count, "draws", MAX_DRAWS))
    for statement in program.statements:
        if isinstance(statement.operation, nodes.MetropolisUpdate):
            cause = "a Metropolis update is not a continuous function of the state"
            raise NotProved(StepObstacle(statement.line, cause))
    domains = list(map(Domain.of, program.domains))
    arrays = {symbol: _make_constants(array) for symbol, array in program.arrays}
    names = enumerate(program.coordinate_names)
    state = (Value.of(Coordinate(i, name, domains[i])) for i, name in names)
    for symbol, shape in zip(program.state_symbols, program.state_shapes, strict=True):
        arrays[symbol] = np.array(list(islice(state, math.prod(shape)))).reshape(shape)
    for statement in program.statements:
        try:
            arrays[statement.target] = np.asarray(_run_statement(statement, arrays), object)
        except NotProved as error:
            raise NotProved(StepObstacle(statement.line, error.reason)) from None
        except InputError as error:  # a number exceeds a size limit
            raise NotProved(StepObstacle(statement.line, str(error))) from None
    outputs = tuple(v for symbol in program.next_state_symbols for v in arrays[symbol].flat)
    for value, domain in zip(outputs, domains, strict=True):
        for condition in domain.list_conditions(T):
            _require_relation(Claim.PRESERVES_DOMAIN, condition, {T: value})
    return outputs


def _list_names(name: str, shape: nodes.Shape) -> list[str]:
    return [f"{name}{[i + 1 for i in index] or ''}" for index in np.ndindex(shape)]


def _make_constants(array: nodes.ExactArray) -> Elements:
    return np.array(list(map(Value, array.entries)), object).reshape(array.shape)


def _map_elements(
    function: Callable[[Bindings], Any],
    symbols: frozenset[sp.Symbol],
    arrays: Mapping[sp.Symbol, Elements],
    shape: nodes.Shape | None = None,
) -> Elements:
    """Call `function` at each index in `shape`, with the elements there of `symbols`."""
    if shape is None:
        shape = np.broadcast_shapes(*(arrays[s].shape for s in symbols))
    columns = {s: np.broadcast_to(arrays[s], shape).ravel() for s in symbols}
    results = [function({s: c[i] for s, c in columns.items()}) for i in range(math.prod(shape))]
    return np.array(results, object).reshape(shape)


def _run_statement(statement: nodes.Statement, arrays: Mapping[sp.Symbol, Elements]) -> Elements:
    def evaluate_operand(operand: nodes.Operand) -> Elements:
        expr = operand.value
        values = _map_elements(lambda b: _evaluate(expr, b), get_free_symbols(expr), arrays)
        return np.broadcast_to(values, operand.shape)

    for sign, expr in statement.requirements:
        _map_elements(
            lambda b, sign=sign, expr=expr: _require_defined(sign, expr, b),  # type: ignore[misc]
            get_free_symbols(expr),
            arrays,
        )
    names = iter(_list_names(f"noise of {statement.name}", statement.shape * statement.is_random))
    match operation := statement.operation:
        case nodes.Operand():
            return evaluate_operand(operation)
        case nodes.Constant(array):
            return _make_constants(array)
        case nodes.Sum(operand):
            return add_values(evaluate_operand(operand).flat)
        case nodes.Transpose(operand):
            return evaluate_operand(operand).T
        case nodes.MatrixProduct(left, right):
            a, b = evaluate_operand(left), evaluate_operand(right)
            product = _multiply_arrays(a.reshape(-1, len(b)), b.reshape(len(b), -1))
            return product.reshape(statement.shape)
        case nodes.IndependentDraw(distribution):
            symbols = frozenset(distribution.free_symbols)
            return _map_elements(
                lambda b: _draw_element(distribution, b, next(names)),
                symbols,
                arrays,
                statement.shape,
            )
        case nodes.MultivariateNormalDraw(mean, covariance):
            factor = _factor_covariance(evaluate_operand(covariance))
            noise = [Value.of(Noise(name, StandardNormal())) for name in names]
            pairs = zip(evaluate_operand(mean), factor, strict=True)
            return [
                combine_values([(sp.S.One, m), *zip(row, noise, strict=False)]) for m, row in pairs
            ]
    raise AssertionError(operation)


def _require_defined(sign: str, expr: sp.Expr, bindings: Bindings) -> None:
    if sign != "power":
        return require_sign(Claim.DEFINED, cast(Sign, sign), _evaluate(expr, bindings))
    if (exponent := _evaluate(expr[1], bindings)).terms:
        return _require_defined("positive", expr[0], bindings)
    for base_sign, _ in list_operation_requirements(sp.Pow, (T, exponent.constant)):
        _require_defined(base_sign, expr[0], bindings)
    return None


def _require_relation(claim: Claim, relation: sp.Rel, bindings: Bindings) -> None:
    if not relation.free_symbols and decide_condition(relation):
        return
    if not isinstance(relation, sp.Lt | sp.Le | sp.Gt | sp.Ge):
        raise NotProved(f"the condition {truncate_for_message(relation)} is not proved")
    sign: Sign = "nonnegative" if "=" in relation.rel_op else "positive"
    require_sign(claim, sign, _evaluate(relation.gts - relation.lts, bindings))


def _evaluate(expr: sp.Expr, bindings: Bindings) -> Value:
    """Return the value of an elementwise expression."""
    if not get_free_symbols(expr):
        return Value(expr)
    if expr.is_Symbol:
        return bindings[expr]
    node, _ = lower_node(expr)
    if node != expr:
        return _evaluate(node, bindings)
    if isinstance(node, Select):
        return _evaluate_conditional(node, bindings)
    return _apply_operation(node.func, [_evaluate(argument, bindings) for argument in node.args])


def _apply_operation(head: Any, values: list[Value]) -> Value:
    if head is sp.Add:
        return add_values(values)
    if head is sp.Mul:
        return multiply_values(values)
    if head is sp.Pow and values[1] == Value(sp.S(2)) and values[0].constant == 0:
        (atom, c), *others = values[0].terms.items() or [(None, sp.S.Zero)]
        if isinstance(atom, Product) and not others:  # so that (√h·Z)² is h·Z²
            squares = [_apply_operation(head, [v, values[1]]) for v in (atom.left, atom.right)]
            return multiply_values([Value(c**2), *squares])
    if result := _apply_homogeneous(head, values) or apply_function(head, values):
        return result
    if head is sp.Pow:  # the exponent varies, so the base is required to be positive
        logarithm = _apply_operation(sp.log, values[:1])
        return _apply_operation(sp.exp, [multiply_values([values[1], logarithm])])
    if head not in (sp.Max, sp.Min):
        raise NotProved(f"there is no rule for {head.__name__} of several variables")

    def compute_extremum(a: Value, b: Value) -> Value:
        excess = _apply_operation(head, [subtract_values(a, b), ZERO])
        return apply_function(head, [a, b]) or add_values([b, excess])

    return reduce(compute_extremum, sorted(values, key=lambda value: not value.terms))


def _split_scale(value: Value) -> tuple[Value, Value] | None:
    """Return (s, w) with value = s·w, where s > 0 depends on the state and w does not."""
    if len(value.terms) == 1 and value.constant == 0:
        ((atom, c),) = value.terms.items()
        pairs = permutations((atom.left, atom.right)) if isinstance(atom, Product) else ()
        for scale, noise in pairs:
            if scale.has_state and not noise.has_state and is_positive(scale):
                return scale, combine_values([(c, noise)])
    return None


def _apply_homogeneous(head: Any, values: list[Value]) -> Value | None:
    """Move a scale s out of |s·w|, max(s·w, 0), min(s·w, 0) or (s·w)ᵖ."""
    is_power = head is sp.Pow and not values[1].terms
    if not is_power:
        if head not in (sp.Abs, sp.Max, sp.Min):
            return None
        values = sorted(values, key=ZERO.__eq__)
    first, *others = values
    if not ((is_power or all(v == ZERO for v in others)) and (parts := _split_scale(first))):
        return None
    scale = _apply_operation(head, [parts[0], *others]) if is_power else parts[0]
    return multiply_values([scale, _apply_operation(head, [parts[1], *others])])


def _evaluate_conditional(node: Select, bindings: Bindings) -> Value:
    gap = _evaluate(node.args[0], bindings)
    if parts := _split_scale(gap):
        gap = parts[1]
    if not gap.terms:
        if (is_above := decide_condition(sp.Gt(gap.constant, 0, evaluate=False))) is None:
            raise NotProved(f"the sign of {truncate_for_message(gap.constant)} is not decided")
        return _evaluate(node.args[1 if is_above else 2], bindings)
    above, below = (_evaluate(branch, bindings) for branch in node.args[1:])
    if result := apply_function(Select, [gap, above, below]):
        return result
    for branch in node.args[1:]:  # what follows uses both branches everywhere
        for sign, argument in list_sign_requirements(branch):
            _require_defined(sign, argument, bindings)
    difference = subtract_values(above, below)
    if result := apply_function(Select, [gap, difference, ZERO]):
        return add_values([below, result])
    indicator = _apply_operation(Select, [gap, Value(sp.S.One), ZERO])
    complement = _apply_operation(Select, [gap, ZERO, Value(sp.S.One)])
    return add_values([multiply_values([indicator, above]), multiply_values([complement, below])])


def _multiply_arrays(a: Elements, b: Elements) -> Elements:
    """Return the product of two matrices."""
    if all(not v.terms and v.constant.is_Rational for m in (b, a) for v in m.flat):
        left, right = (
            fmpq_mat(*m.shape, [fmpq(v.constant.p, v.constant.q) for v in m.flat]) for m in (a, b)
        )
        entries = (left * right).entries()
        return np.array([Value(sp.Rational(int(e.p), int(e.q))) for e in entries], object)
    if (count := a.size * b.shape[1]) > MAX_PRODUCT_TERMS:
        raise NotProved(LimitExceeded("a matrix product", count, "terms", MAX_PRODUCT_TERMS))

    def make_term(u: Value, v: Value) -> tuple[sp.Expr, Value]:
        if u.terms and v.terms:
            return sp.S.One, multiply_values([u, v])
        return (v.constant, u) if u.terms else (u.constant, v)

    return np.array(
        [combine_values(map(make_term, row, column, strict=True)) for row in a for column in b.T]
    )


def _make_shape_error(distribution: Distribution) -> NotProved:
    return NotProved(
        f"the {distribution.name} distribution varies in more than location and scale, so there "
        "is no Jacobian to bound"
    )


@lru_cache(maxsize=256)
def _standardize(
    distribution: Distribution,
) -> tuple[StandardDistribution, sp.Expr, tuple[sp.Rel, ...]]:
    """Return the standard distribution, the transform of T, and the conditions."""
    variable = sp.Dummy(real=True)
    if sp.sympify(astuple(distribution.standard)).free_symbols:
        raise _make_shape_error(distribution)
    return (
        distribution.standard,
        sp.Lambda(variable, distribution.apply_transform(variable)),
        distribution.conditions,
    )


_PLACEHOLDERS = sp.symbols("argument:8", real=True, cls=sp.Dummy)


def _draw_element(distribution: Distribution, bindings: Bindings, name: str) -> Value:
    varying: dict[sp.Symbol, Value] = {}

    def replace_argument(argument: sp.Basic) -> sp.Basic:
        if isinstance(argument, sp.Tuple):
            values = [_evaluate(item, bindings) for item in argument]
            if any(value.terms for value in values):
                raise _make_shape_error(distribution)
            return sp.Tuple(*(value.constant for value in values))
        if not (value := _evaluate(argument, bindings)).terms:
            return value.constant
        varying[symbol := _PLACEHOLDERS[len(varying)]] = value
        return symbol

    standard, transform, conditions = _standardize(distribution.map_arguments(replace_argument))
    for condition in conditions:
        _require_relation(Claim.DEFINED, condition, varying)
    noise = Value.of(Noise(name, standard))
    return _evaluate(transform.expr, varying | {transform.variables[0]: noise})


def _factor_covariance(covariance: Elements) -> list[list[sp.Expr]]:
    """Return the rows of a lower triangular F with FFᵀ = `covariance`."""
    if any(value.terms for value in covariance.flat):
        raise NotProved("cov depends on the state or on a draw")
    if np.any(covariance != covariance.T):
        raise NotProved("cov is not symmetric")

    def require_positive(pivot: sp.Expr) -> None:
        if not decide_condition(sp.Gt(pivot, 0, evaluate=False)):
            raise NotProved("cov is not proved to be positive semidefinite")

    rows = [[value.constant for value in row] for row in covariance]
    return compute_cholesky_factor(rows, require_positive)
