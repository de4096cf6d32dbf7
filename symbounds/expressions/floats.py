"""Floating-point evaluation, for searches and simulations. No proof may depend on it."""

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symbounds.errors import NotProved
from symbounds.expressions.conditionals import Select, Switch
from symbounds.expressions.instructions import Instruction, lower_expression
from symbounds.messages import truncate_for_message

type FloatFunction = Callable[..., NDArray[np.float64]]


def _select_branch(gap: Any, above: Any, below: Any) -> Any:
    return np.where(gap > 0, above, np.where(gap <= 0, below, np.nan))


def _raise_to_power(base: Any, exponent: Any) -> Any:
    """NumPy has fast paths for a Python float as the exponent."""
    return base ** (exponent if exponent.ndim else float(exponent))


_OPERATORS: dict[type, Callable[..., Any]] = {
    sp.Add: lambda *terms: reduce(operator.add, terms),
    sp.Mul: lambda *factors: reduce(operator.mul, factors),
    sp.Pow: _raise_to_power,
    Select: _select_branch,
    Switch: _select_branch,
}


def _get_operation(
    instructions: Sequence[Instruction], instruction: Instruction
) -> tuple[Callable[..., Any], tuple[int, ...]]:
    """Return the NumPy function of an instruction that has operands, and its operands."""
    node, spec = instruction.node, instruction.spec
    if instruction.head is sp.log:
        argument = instructions[instruction.operands[0]]
        if argument.head is sp.Add and argument.node.args[0] == 1:
            return lambda *terms: np.log1p(reduce(operator.add, terms)), argument.operands[1:]
    function = spec.floats if spec else _OPERATORS[instruction.head]
    if function is None:
        raise NotProved(f"there is no floating-point rule for {truncate_for_message(node)}")
    return function, instruction.operands


def compile_float_function(variables: Sequence[sp.Symbol], expr: sp.Expr) -> FloatFunction:
    """Return `expr` as a function with one array or number for each of `variables`.

    The result has the arguments' broadcast shape. It is NaN or infinite where `expr` is
    undefined, and NumPy gives no warning.

    >>> x = sp.Symbol("x")
    >>> compile_float_function([x], sp.Max(x, 0) + sp.S.Half)([-1, 2])
    array([0.5, 2.5])
    """
    return _compile_float_function(tuple(variables), sp.sympify(expr, strict=True))


@lru_cache(maxsize=256)
def _compile_float_function(variables: tuple[sp.Symbol, ...], expr: sp.Expr) -> FloatFunction:
    instructions = lower_expression(expr)
    constants: dict[int, Any] = {}
    inputs: dict[int, int] = {}
    steps = []
    for index, instruction in enumerate(instructions):
        node = instruction.node
        if instruction.operands:
            steps.append((index, *_get_operation(instructions, instruction)))
        elif node in variables:
            inputs[index] = variables.index(node)
        elif node.is_Symbol:
            raise NotProved(f"no value for {node}")
        else:
            constants[index] = np.float64(float(node) if node.is_extended_real else np.nan)
    last_reader = {operand: index for index, _, operands in steps for operand in operands}

    @np.errstate(all="ignore")
    def evaluate_arrays(*arguments: Any) -> NDArray[np.float64]:
        arrays = [np.asarray(argument, float) for argument in arguments]
        values = constants | {index: arrays[position] for index, position in inputs.items()}
        for index, function, operands in steps:
            values[index] = function(*[values[operand] for operand in operands])
            for operand in operands:
                if last_reader[operand] == index:
                    values.pop(operand, None)  # lets NumPy reuse the memory
        result = np.asarray(values[len(instructions) - 1], float)
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        return result if steps and result.shape == shape else result + np.zeros(shape)

    return evaluate_arrays
