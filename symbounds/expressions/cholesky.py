"""The exact Cholesky factor of a covariance matrix."""

from collections.abc import Callable, Sequence

import sympy as sp


def compute_cholesky_factor(
    matrix: Sequence[Sequence[sp.Expr]], require_positive: Callable[[sp.Expr], None]
) -> list[list[sp.Expr]]:
    """Return row i of F up to column i, where F is lower triangular and FFᵀ = `matrix`.

    `matrix` must be symmetric. `require_positive` gets each pivot, unless its whole column is 0.
    """
    rows = [list(row[: i + 1]) for i, row in enumerate(matrix)]
    for k, pivot_row in enumerate(rows):
        pivot = pivot_row[k]
        column = {i: rows[i][k] for i in range(k + 1, len(rows)) if rows[i][k] != 0}
        if pivot != 0 or column:
            require_positive(pivot)
        pivot_row[k] = root = sp.sqrt(pivot)
        for i, entry in column.items():
            rows[i][k], ratio = entry / root, entry / pivot
            for j in (j for j in column if j <= i):
                rest = rows[i][j] - ratio * column[j]
                rows[i][j] = sp.cancel(rest) if rest.free_symbols else rest
    return rows
