"""What either representation of a vector step yields: its Jacobian, rates and noise."""

from dataclasses import dataclass, field
from enum import Enum, auto

import sympy as sp

from symbounds.chain.statements import Statement
from symbounds.chain.step_program import StepProgram
from symbounds.derive.derivation import Derivation
from symbounds.derive.names import make_unused_symbol
from symbounds.derive.vector.assumptions import Assumptions
from symbounds.derive.vector.evaluation import Evaluator
from symbounds.derive.vector.matrices import Factor
from symbounds.derive.vector.slopes import Slope
from symbounds.distributions import Distribution


class Route(Enum):
    """The argument that gives a rate. J is the Jacobian."""

    CONSTANT = auto()  # J is constant, and the rate is its spectral radius
    ENTRYWISE = auto()  # E|J| ≤ Q, and the rate is the spectral radius of Q
    KRONECKER = auto()  # J has no state, and the rate squared is the spectral radius of E[J ⊗ J]
    VERTICES = auto()  # E‖Jv‖² is largest where each slope is at an end of its range
    LOEWNER = auto()  # J is symmetric, and lies between two constant matrices
    PRODUCT = auto()  # ‖J‖ is at most the sum of the products of the norms of its factors


@dataclass(frozen=True)
class Contraction:
    """The rate of one route, under `assumptions`.

    The first three routes have a `matrix` whose powers bound the distance. The others contract
    the Euclidean distance in one step. `bounds` names the matrices that they compare J with.
    """

    route: Route
    rate: sp.Expr
    assumptions: Assumptions
    matrix: Factor | None = None
    bounds: tuple[Factor, ...] = ()


@dataclass
class Analysis:
    """The results for one chain. The symbols of its named matrices are defined in `evaluator`.

    Attributes
    ----------
    assumptions
        The hypotheses under which the map is defined, keeps its domain and is locally Lipschitz.
    coordinates, image, noise
        The map, if it is written out by coordinates.
    jacobian, majorant
        The matrices J and Q. `slope_jacobian` is J in terms of `slopes`, for display.
    derivations
        The bounds on the entries of Q that need a rule.
    step_length
        A bound on E‖f(x) − x‖ at `start`, with its hypotheses.
    covariance
        The covariance of the normal noise that is added with constant coefficients.
    aliases
        A symbol for each list operation that has no name in the step.
    obstacles
        The reason for each route that gives no rate.
    """

    program: StepProgram
    evaluator: Evaluator
    assumptions: Assumptions
    symbols: list[sp.Basic]
    start: sp.Basic | None = None
    coordinates: tuple[sp.Symbol, ...] = ()
    image: tuple[sp.Expr, ...] = ()
    noise: tuple[tuple[sp.Symbol, Distribution], ...] = ()
    jacobian: Factor | None = None
    majorant: Factor | None = None
    slope_jacobian: sp.Basic | None = None
    slopes: list[Slope] = field(default_factory=list)
    derivations: list[Derivation] = field(default_factory=list)
    contractions: list[Contraction] = field(default_factory=list)
    step_length: tuple[sp.Expr, Assumptions] | None = None
    covariance: sp.Basic | None = None
    aliases: dict[sp.Symbol, Statement] = field(default_factory=dict)
    obstacles: list[str] = field(default_factory=list)

    @staticmethod
    def of(program: StepProgram, start: sp.Expr | None) -> Analysis:
        evaluator = Evaluator(program, start)
        return Analysis(program, evaluator, Assumptions(evaluator.values), list(program.symbols))

    @property
    def dimension(self) -> int:
        return len(self.program.domains)

    def make_symbol(self, name: str) -> sp.Symbol:
        """Return a new real symbol that reads unlike every other one."""
        self.symbols.append(make_unused_symbol(name, self.symbols, real=True))
        return self.symbols[-1]

    def define_matrix(self, name: str, matrix: sp.Basic) -> Factor:
        symbol = self.make_symbol(name)
        self.evaluator.definitions[symbol] = matrix
        is_explicit = isinstance(matrix, sp.MatrixBase)
        return Factor.of(symbol, matrix.shape if is_explicit else (self.dimension,) * 2)

    def get_definition(self, matrix: Factor) -> sp.Basic:
        return self.evaluator.definitions[matrix.entries]
