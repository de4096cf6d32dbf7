"""The random map of a step whose draws depend on the state only through location and scale.

Each element of each draw becomes a noise variable. docs/samplers.md has the proof.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
import sympy as sp

from symbounds.chain import statements as nodes
from symbounds.chain.problem import Problem
from symbounds.chain.random_map import MAX_NOISE_VARIABLES, RandomMap, infer_parameter_signs
from symbounds.chain.step_program import StepProgram
from symbounds.distributions import FAMILIES, Distribution
from symbounds.distributions.standard import get_sign_assumptions
from symbounds.errors import InputError, NotProved
from symbounds.expressions.arithmetic import substitute_checked
from symbounds.expressions.cholesky import compute_cholesky_factor
from symbounds.expressions.definedness import Requirement, follows_from_assumptions
from symbounds.expressions.domain import Domain
from symbounds.expressions.parser import MAX_TOKENS, enforce_parse_limits
from symbounds.reasons import FailureReason

MAX_LOWERED_ELEMENTS = 2000
MAX_COORDINATES = 12
MAX_COORDINATE_NOISES = 200
# Each family's arguments after the shapes in its standard form, and the name of its variable.
_STANDARD_FORMS = {
    "Normal": ((0, 1), "Z"),
    "Laplace": ((0, 1), "L"),
    "Logistic": ((0, 1), "L"),
    "Cauchy": ((0, 1), "C"),
    "Uniform": ((0, 1), "U"),
    "Gamma": ((1,), "G"),
    "Weibull": ((1,), "W"),
    "Beta": ((), "B"),
}
type _Elements = Any  # a NumPy array of SymPy expressions


@dataclass(frozen=True)
class NotRandomMap(FailureReason):
    line: int
    cause: str

    def __str__(self) -> str:
        return f"the step is not converted to a random map, because line {self.line} {self.cause}"


@lru_cache(maxsize=32)
def lower_program(program: StepProgram) -> RandomMap:
    """Return a map with the same kernel and the same requirements, or raise NotProved."""
    _, noise_count = program.state, 0  # refuses a vector state
    for statement in program.statements:
        size = math.prod(statement.shape)
        noise_count += size * statement.is_random
        if isinstance(statement.operation, nodes.MetropolisUpdate):
            raise NotProved(NotRandomMap(statement.line, "is a Metropolis update"))
        if isinstance(statement.operation, nodes.MultivariateNormalDraw):
            raise NotProved(NotRandomMap(statement.line, "is a multivariate draw"))
        if noise_count > MAX_NOISE_VARIABLES:
            cause = f"brings the random variables above {MAX_NOISE_VARIABLES}"
            raise NotProved(NotRandomMap(statement.line, cause))
    lowering = _Lowering(program)
    lowering.add_statements()
    return lowering.build_map()


@dataclass(frozen=True)
class CoordinateMap:
    """The random map `state` ↦ `image` of a vector chain. Every symbol is real, with no sign.

    A proof must establish `requirements`, which include the conditions of the distributions.
    `image` may contain the keys of `abbreviations`: names for formulas in the parameters.
    """

    state: tuple[sp.Symbol, ...]
    image: tuple[sp.Expr, ...]
    noise: tuple[tuple[sp.Symbol, Distribution], ...]
    requirements: tuple[Requirement, ...]
    abbreviations: Mapping[sp.Symbol, sp.Expr]


def lower_coordinates(program: StepProgram) -> CoordinateMap:
    """Write a small vector step out by coordinates, or raise NotProved."""
    if (dimension := len(program.domains)) > MAX_COORDINATES:
        raise NotProved(
            f"the state has {dimension} coordinates; at most {MAX_COORDINATES} are written out"
        )
    noise_count = 0
    for statement in program.statements:
        noise_count += math.prod(statement.shape) * statement.is_random
        if isinstance(statement.operation, nodes.MetropolisUpdate):
            raise NotProved(NotRandomMap(statement.line, "is a Metropolis update"))
        if noise_count > MAX_COORDINATE_NOISES:
            cause = f"brings the random variables above {MAX_COORDINATE_NOISES}"
            raise NotProved(NotRandomMap(statement.line, cause))
    lowering = _Lowering(program, uses_abbreviations=True)
    lowering.add_statements()
    names = lowering.abbreviations
    image = [
        element
        for x in program.next_state_symbols
        for element in (lowering.elements[x] if x in lowering.elements else [lowering.scalars[x]])
    ]
    requirements = (*map(_convert_condition, lowering.conditions), *lowering.requirements)
    distributions = (
        distribution.map_arguments(lambda e: e.xreplace(names))
        for distribution in lowering.noise.values()
    )
    return CoordinateMap(
        tuple(lowering.coordinates),
        tuple(image),
        tuple(zip(lowering.noise, distributions, strict=True)),
        tuple((sign, argument.xreplace(names)) for sign, argument in requirements),
        names,
    )


def _convert_condition(condition: sp.Rel) -> Requirement:
    sign = "positive" if condition.rel_op in "<>" else "nonnegative"
    return sign, condition.gts - condition.lts


def find_lowering_obstacle(program: StepProgram) -> FailureReason | None:
    """Return why the program has no random map, or None if it has one."""
    try:
        lower_program(program)
    except NotProved as error:
        return error.reason
    return None


def lower_problem(problem: Problem[Any]) -> Problem:
    """Return the same problem about a random map, or raise NotProved."""
    if isinstance(problem.chain, RandomMap):
        return problem
    chain = lower_program(problem.chain)
    return replace(problem, chain=chain, drift=Problem.parse_drift(chain, problem.drift))


class _Lowering:
    """The elements of each symbol, as expressions in the state, the noise and the parameters."""

    def __init__(self, program: StepProgram, uses_abbreviations: bool = False) -> None:
        self.program, self.uses_abbreviations = program, uses_abbreviations
        self.abbreviations: dict[sp.Symbol, sp.Expr] = {}
        self.elements: dict[sp.Symbol, _Elements] = {
            symbol: _make_elements(array) for symbol, array in program.arrays
        }
        self.scalars: dict[sp.Symbol, sp.Expr] = {}
        self.noise: dict[sp.Symbol, Distribution] = {}
        self.requirements: dict[Requirement, None] = {}
        self.conditions: list[sp.Rel] = []
        self.coordinates: list[sp.Symbol] = []
        for x in program.state_symbols:
            if shape := program.shapes[x]:
                for index in range(1, shape[0] + 1):
                    self.coordinates.append(self._make_symbol(f"{x.name}_{index}"))
                self.elements[x] = np.array(self.coordinates[-shape[0] :], object)
            else:
                self.coordinates.append(x)

    def add_statements(self) -> None:
        for statement in self.program.statements:
            try:
                with enforce_parse_limits():
                    self._add_statement(statement)
            except InputError as error:
                raise NotProved(NotRandomMap(statement.line, f"fails: {error}")) from None

    def _add_statement(self, statement: nodes.Statement) -> None:
        for sign, argument in statement.requirements:
            for element in self._evaluate(argument).flat:
                self.requirements[sign, element] = None
        match statement.operation:
            case nodes.Operand(value, shape):
                result = self._evaluate(value, shape)
            case nodes.Constant(array):
                result = _make_elements(array)
            case nodes.Sum(operand):
                result = _make_scalar(self._add_elements(operand))
            case nodes.Transpose(operand):
                result = self._evaluate(operand.value, operand.shape).T
            case nodes.MatrixProduct(left, right):
                a, b = (self._evaluate(side.value, side.shape) for side in (left, right))
                result = a @ b if statement.shape else _make_scalar(a @ b)
            case nodes.IndependentDraw(distribution):
                result = np.empty(statement.shape, object)
                symbols = distribution.free_symbols
                for index, values in self._iterate_values(symbols, statement.shape):
                    result[index] = self._add_draw(statement, distribution, self.scalars | values)
            case nodes.MultivariateNormalDraw(mean, covariance):
                root = self._factor_covariance(self._evaluate(covariance.value, covariance.shape))
                standard = FAMILIES["Normal"](*_STANDARD_FORMS["Normal"][0])
                normals = [self._add_noise("Z", standard) for _ in root]
                result = self._evaluate(mean.value, mean.shape) + root @ np.array(normals, object)
            case _:
                raise TypeError(statement.operation)
        if sum(map(_count_nodes, result.flat)) > MAX_TOKENS:
            raise InputError(f"more than {MAX_TOKENS} names and numbers when written out")
        if statement.shape:
            self.elements[statement.target] = result
        elif self._is_abbreviated(statement, result[()]):
            self.abbreviations[statement.target] = result[()].xreplace(self.abbreviations)
        else:
            self.scalars[statement.target] = result[()]

    def _is_abbreviated(self, statement: nodes.Statement, value: sp.Expr) -> bool:
        is_constant = value.free_symbols.isdisjoint({*self.coordinates, *self.noise})
        is_named = statement.name not in (None, *self.program.state_names)
        return self.uses_abbreviations and is_named and is_constant and not value.is_Atom

    def _factor_covariance(self, covariance: _Elements) -> _Elements:
        """Return the Cholesky factor. Each pivot must be positive, or 0 with all of its column."""
        if np.any(covariance != covariance.T):
            raise InputError("cov is not symmetric")

        def require_positive(pivot: sp.Expr) -> None:
            if pivot.is_Rational and pivot <= 0:
                raise InputError("cov is not positive semidefinite")
            self.requirements["positive", pivot] = None

        rows = compute_cholesky_factor(covariance.tolist(), require_positive)
        return np.array([row + [sp.S.Zero] * (len(rows) - len(row)) for row in rows], object)

    def _iterate_values(
        self, symbols: set[sp.Symbol], shape: nodes.Shape
    ) -> Iterator[tuple[tuple[int, ...], dict[sp.Symbol, sp.Expr]]]:
        """Yield each index in `shape`, with the elements there of the lists among `symbols`."""
        if math.prod(shape) > MAX_LOWERED_ELEMENTS:
            raise InputError(f"a list has more than {MAX_LOWERED_ELEMENTS} elements")
        lists = {s: np.broadcast_to(self.elements[s], shape) for s in symbols & {*self.elements}}
        for index in np.ndindex(shape):
            yield index, {symbol: elements[index] for symbol, elements in lists.items()}

    def _evaluate(self, expr: sp.Basic, shape: nodes.Shape | None = None) -> _Elements:
        symbols = expr.free_symbols
        if shape is None:
            shape = np.broadcast_shapes(*(self.program.shapes[s] for s in symbols))
        result = np.empty(shape, object)
        for index, values in self._iterate_values(symbols, shape):
            result[index] = _substitute_real(expr, self.scalars | values)
        return result

    def _add_elements(self, operand: nodes.Operand) -> sp.Expr:
        factor, term = operand.value.as_independent(*self.elements, as_Add=False)
        points = self._iterate_values(term.free_symbols, operand.shape)
        total = sp.Add(*(_substitute_real(term, values) for _, values in points))
        # A target in a list element is a noise variable, which is its own value.
        return _substitute_real(factor * _complete_square(total), self.scalars)

    def _add_draw(
        self,
        statement: nodes.Statement,
        distribution: Distribution,
        values: Mapping[sp.Symbol, sp.Expr],
    ) -> sp.Expr:
        """Add a noise variable, and return one element of the draw as a function of it."""
        distribution = distribution.map_arguments(
            lambda argument: _substitute_real(argument, values)
        )
        self.conditions += distribution.conditions
        varying = {*self.coordinates, *self.noise}
        if varying.isdisjoint(distribution.free_symbols):
            if statement.shape or not statement.target.name.isidentifier():
                return self._add_noise(statement.name or "W", distribution)
            self.noise[statement.target] = distribution
            return statement.target
        self.requirements |= dict.fromkeys(map(_convert_condition, distribution.conditions))
        shapes, t = getattr(distribution.standard, "shape", ()), sp.Dummy()
        for family, (arguments, name) in _STANDARD_FORMS.items():
            for candidate in (arguments, (*shapes, *arguments)):
                if len(candidate) != len(FAMILIES[family].parameters):
                    continue
                base = FAMILIES[family](*candidate)
                is_standard = (
                    base.standard == distribution.standard and base.apply_transform(t) == t
                )
                if is_standard and varying.isdisjoint(base.free_symbols):
                    return distribution.apply_transform(self._add_noise(name, base))
        cause = (
            f"draws from a {distribution.name} distribution that varies in more than location and "
            "scale"
        )
        raise NotProved(NotRandomMap(statement.line, cause))

    def _make_symbol(self, name: str) -> sp.Symbol:
        taken = {s.name for s in (*self.program.symbols, *self.coordinates, *self.noise)}
        names = (f"{name}_{index}" if index else name for index in count())
        return sp.Symbol(next(n for n in names if n not in taken), real=True)

    def _add_noise(self, name: str, distribution: Distribution) -> sp.Symbol:
        symbol = self._make_symbol(name)
        self.noise[symbol] = distribution
        return symbol

    def build_map(self) -> RandomMap:
        """Give each symbol the sign that the domain or a distribution implies, as in a map file."""
        program = self.program
        signs = infer_parameter_signs(self.conditions)
        signed = {p: signs[p.name] for p in program.parameters if p.name in signs}
        domain = program.domains[0].xreplace(signed)
        state = sp.Symbol(program.state.name, **get_sign_assumptions(Domain.of(domain)))
        distributions = {
            w: d.map_arguments(lambda e: e.xreplace(signed)) for w, d in self.noise.items()
        }
        signed |= {program.state: state} | {
            w: d.make_symbol(w.name) for w, d in distributions.items()
        }
        requirements = ((sign, e.xreplace(signed)) for sign, e in self.requirements)
        chain = RandomMap(
            self.scalars[program.next_state_symbols[0]].xreplace(signed),
            state,
            domain,
            tuple((signed[w], distribution) for w, distribution in distributions.items()),
            tuple((signed.get(p, p), value) for p, value in program.values),
            None if program.start is None else program.start.xreplace(signed),
            program.name,
            requirements=tuple(r for r in requirements if not follows_from_assumptions(r)),
        )
        chain.substitute_values()  # validates the values
        return chain


def _make_elements(array: nodes.ExactArray) -> _Elements:
    return np.array(array.entries, object).reshape(array.shape)


def _make_scalar(value: sp.Expr) -> _Elements:
    return np.array([value], object).reshape(())


def _substitute_real(expr: sp.Basic, values: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
    try:
        result = substitute_checked(expr, values)
    except InputError:
        raise
    except ValueError, TypeError:  # min, max and comparisons refuse non-real arguments
        result = sp.nan
    if result.has(sp.nan, sp.zoo, sp.I):
        raise InputError("an expression is not a real number")
    return result


@lru_cache(maxsize=4096)
def _count_nodes(expr: sp.Basic) -> int:
    return 1 + sum(map(_count_nodes, expr.args))


def _complete_square(total: sp.Expr) -> sp.Expr:
    """Write a quadratic such as Σ(yᵢ − θ)² as a·(θ − m)² + c, in which θ occurs once."""
    symbols = total.free_symbols
    if len(symbols) != 1 or not all(p.exp == 2 for p in total.atoms(sp.Pow)):
        return total
    if any(p.base.has(sp.Pow) for p in total.atoms(sp.Pow)):
        return total
    polynomial = total.as_poly(v := symbols.pop())
    if polynomial is None or polynomial.degree() != 2 or not polynomial.domain.is_Numerical:
        return total
    a, b, c = polynomial.all_coeffs()
    return a * (v + b / (2 * a)) ** 2 + c - b**2 / (4 * a)
