"""Bounds ‖Mⁿ‖ ≤ κ·sⁿ on the powers of a matrix with spectral radius r < 1."""

import math
from dataclasses import dataclass
from enum import Enum, auto

import sympy as sp

from symbounds.derive.hypotheses import StatedHypothesis, Statement
from symbounds.derive.inequalities import expand_terms, factor_if_small
from symbounds.derive.vector.analysis import Analysis
from symbounds.derive.vector.evaluation import MAX_PROJECTION_DIMENSION
from symbounds.derive.vector.matrices import Factor, Norm, ProjectionSum

GAP_FRACTION = sp.Rational(1, 25)  # of 1 − r, which a matrix that may be defective gives up


class PowerRule(Enum):
    NORMAL = auto()  # κ = 1 and s = r
    TWO_EIGENVALUES = auto()  # a 2 × 2 matrix with distinct eigenvalues; s = r
    PROJECTIONS = auto()  # a diagonalizable matrix; s = r
    NORM = auto()  # κ = 1 and s = ‖M‖
    SCHUR = auto()  # any matrix, with s > r


@dataclass(frozen=True)
class PowerBound:
    rule: PowerRule
    factor: sp.Expr
    base: sp.Expr
    hypotheses: tuple[StatedHypothesis, ...] = ()


def bound_powers(analysis: Analysis, name: Factor, r: sp.Symbol, radius: sp.Expr) -> PowerBound:
    """Return the first rule that applies at the values. Its formulas call the `radius` r."""
    evaluator, matrix, size = analysis.evaluator, analysis.get_definition(name), name.array_shape[0]
    if isinstance(matrix, sp.MatrixBase):
        is_small = size <= 4
        if matrix == matrix.T or (is_small and _is_zero(matrix * matrix.T - matrix.T * matrix)):
            return PowerBound(PowerRule.NORMAL, sp.S.One, r)
    elif evaluator.is_symmetric(matrix):
        symmetry = [] if matrix.is_commutative else [Statement.of("{M} is symmetric", M=name)]
        return PowerBound(PowerRule.NORMAL, sp.S.One, r, tuple(symmetry))
    has_value = math.isfinite(evaluator.estimate_formula(radius))
    if isinstance(matrix, sp.MatrixBase) and size == 2:
        a, b, c, d = matrix
        discriminant = (a - d) ** 2 + 4 * b * c
        base = discriminant.base if discriminant.is_Pow else discriminant
        is_distinct = sp.Ne(base, 0, evaluate=False)
        truth = evaluator.decide_condition(is_distinct)
        if truth or (truth is None and not has_value and expand_terms(discriminant) != 0):
            # ‖2M − tr(M)·I‖_F/√|Δ|
            ratio = factor_if_small(2 * (a - d) ** 2 + 4 * b**2 + 4 * c**2) / sp.Abs(discriminant)
            return PowerBound(PowerRule.TWO_EIGENVALUES, 1 + sp.sqrt(ratio), r, (is_distinct,))
    elif math.isfinite(evaluator.estimate_formula(ProjectionSum(name))):
        hypothesis = Statement.of("{M} is diagonalizable", M=name)
        return PowerBound(PowerRule.PROJECTIONS, ProjectionSum(name), r, (hypothesis,))
    contracts = sp.Lt(Norm(name), 1, evaluate=False)
    if size > MAX_PROJECTION_DIMENSION and evaluator.decide_condition(contracts):
        return PowerBound(PowerRule.NORM, sp.S.One, Norm(name), (contracts,))
    margin = GAP_FRACTION * (1 - r)
    factor = sp.Max(1, 2 * Norm(name) / margin, evaluate=False) ** (size - 1)
    return PowerBound(PowerRule.SCHUR, factor, r + margin)


def _is_zero(matrix: sp.MatrixBase) -> bool:
    return all(expand_terms(entry) == 0 for entry in matrix)
