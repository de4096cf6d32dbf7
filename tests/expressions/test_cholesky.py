"""The exact Cholesky factor, against its definition."""

import pytest
import sympy as sp

from symbounds.expressions.cholesky import compute_cholesky_factor

r = sp.Symbol("r", real=True)


@pytest.mark.parametrize(
    ("entries", "expected_pivots"),
    [
        ([[4, 2, 2], [2, 1, 1], [2, 1, 3]], [4, 2]),
        ([[2, 1, 1], [1, 2, 0], [1, 0, 2]], [2, sp.Rational(3, 2), sp.Rational(4, 3)]),
        ([[1, r], [r, 1]], [1, 1 - r**2]),
    ],
)
def test_factor_reproduces_the_matrix(entries, expected_pivots):
    matrix, pivots = sp.Matrix(entries), []
    rows = compute_cholesky_factor(matrix.tolist(), pivots.append)
    factor = sp.Matrix([row + [0] * (len(rows) - len(row)) for row in rows])
    assert (factor * factor.T).expand() == matrix
    assert pivots == expected_pivots
