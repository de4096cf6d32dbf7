"""The public functions that take neither a `Chain` nor a certificate."""

import sympy as sp

lazy from symbounds.derive.expectation import Expectation
lazy from symbounds.derive.sympy_import import extract_random_variables
lazy from symbounds.models.paper import Table, compute_tables


def E(expr: sp.Expr) -> sp.Expr:
    """Return an unevaluated expectation, to start a derivation from or to check.

    Parameters
    ----------
    expr : sympy.Expr
        An expression in independent `sympy.stats` variables.

    Returns
    -------
    sympy.Expr

    Examples
    --------
    >>> from sympy.stats import Normal
    >>> E(abs(Normal("Z", 0, 1) ** 2 - 1))
    E[Abs(Z**2 - 1)]
    """
    body, distributions = extract_random_variables(sp.sympify(expr, strict=True))
    return Expectation(body, distributions)


def paper() -> tuple[Table, ...]:
    """Recompute the tables of Madras and Sezer (2009).

    Returns
    -------
    tuple of Table
        Each row has the printed value and the recomputed one.

    Examples
    --------
    >>> paper()[0].rows[0].case
    'A, K = 1'
    """
    return compute_tables()
