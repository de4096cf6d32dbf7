"""A model of the cost of a step. It sizes the default runs: a seeded run must not read a clock."""

import sympy as sp

from symbounds.chain import statements as nodes
from symbounds.expressions.conditionals import Select, Switch
from symbounds.expressions.instructions import lower_expression
from symbounds.simulation.step_runner import StepRunner
from symbounds.simulation.values import count_elements

_DRAW_COSTS = {"Normal": 20, "TruncatedNormal": 130, "Beta": 100, "Binomial": 130}
_DEFAULT_DRAW_COST = 60
_FUNCTION_COST, _ARITHMETIC_COST = 8, 1.5
_ACCEPTANCE_COST, _INTERPOLATION_COST, _QUANTILE_COST = 25, 300, 1500
_SLOW_QUANTILES = {"Beta", "Binomial", "ChiSquared", "Gamma", "InverseGamma", "Poisson", "StudentT"}


def estimate_step_cost(runner: StepRunner, uses_quantiles: bool = False) -> float:
    """Return roughly the nanoseconds for a step of one copy."""
    cost = sum(map(_estimate_statement_cost, runner.statements)) + 4 * runner.element_count
    for symbol, target in runner.targets.items():
        if target.is_detached and not runner.program.shapes[symbol]:
            expressions = (e for dependent in target.dependents for e in dependent.expressions)
            has_kinks = any(e.has(sp.Abs, sp.Max, sp.Min, Select, Switch) for e in expressions)
            cost += _INTERPOLATION_COST * (6 if has_kinks else 1)  # each kink needs many cells
        else:
            cost += sum(map(_estimate_statement_cost, target.dependents))
    if uses_quantiles:
        cost += _QUANTILE_COST * sum(
            count_elements(s) for s in runner.statements if _get_family(s) in _SLOW_QUANTILES
        )
    return cost


def _get_family(statement: nodes.Statement) -> str:
    draw = getattr(statement.operation, "proposal", statement.operation)
    return draw.distribution.name if isinstance(draw, nodes.IndependentDraw) else "Normal"


def _estimate_statement_cost(statement: nodes.Statement) -> float:
    operation = statement.operation
    cost = _ARITHMETIC_COST + sum(
        _FUNCTION_COST if instruction.node.is_Function else _ARITHMETIC_COST
        for expression in statement.expressions
        if expression.is_Function or expression.is_Add or expression.is_Mul or expression.is_Pow
        for instruction in lower_expression(expression)
        if instruction.operands
    )
    if isinstance(operation, nodes.MatrixProduct):
        cost += operation.right.shape[0] / 8
    if statement.is_random:
        cost += _DRAW_COSTS.get(_get_family(statement), _DEFAULT_DRAW_COST)
        cost += _ACCEPTANCE_COST * isinstance(operation, nodes.MetropolisUpdate)
    return cost * count_elements(statement)
