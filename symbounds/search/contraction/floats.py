"""Floating-point evaluation of expressions in a stage's variables."""

import sympy as sp

from symbounds.chain.stage import Stage, X
from symbounds.expressions.floats import FloatFunction, compile_float_function


def compile_stage_expression(stage: Stage, expr: sp.Expr) -> FloatFunction:
    """Return `expr` as a function of one array for the state and one for each random variable."""
    return compile_float_function([X, *(w for w, _ in stage.noise)], expr)
