"""Lowering of an expression to a list of instructions, which every evaluator runs.

An evaluator is an algebra: a function from an instruction and its operands' values to a value.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import sympy as sp

from symbounds.expressions.conditionals import Select, Switch, make_select
from symbounds.expressions.functions import FunctionSpec, get_function_spec

OPERATORS = (sp.Add, sp.Mul, sp.Pow, Select, Switch)


@dataclass(frozen=True, slots=True, eq=False)
class Instruction:
    """One operation. It has no `operands` if `node` is a symbol or is treated as a constant."""

    node: sp.Expr
    head: type  # type(node): one of OPERATORS, or the head of `spec`, unless this is a leaf
    spec: FunctionSpec | None
    operands: tuple[int, ...]  # indices of earlier instructions, one for each of node.args


@lru_cache(maxsize=16384)
def get_free_symbols(expr: sp.Basic) -> frozenset[sp.Symbol]:
    """Return `expr.free_symbols`, which SymPy recomputes on every access."""
    return frozenset(expr.free_symbols)


@lru_cache(maxsize=16384)
def lower_node(node: sp.Expr) -> tuple[sp.Expr, FunctionSpec | None]:
    """Return an equal node that is an atom, an operator or a function, and its row if it has one.

    Raises NotProved, naming the node, if it is none of these.
    """
    if isinstance(node, sp.Piecewise):
        return lower_node(make_select(*(case.args for case in node.args)))
    return node, None if node.is_Atom or type(node) in OPERATORS else get_function_spec(node)


@lru_cache(maxsize=8192)
def lower_expression(
    expr: sp.Expr, variables: frozenset[sp.Symbol] | None = None
) -> tuple[Instruction, ...]:
    """Return one instruction for each distinct subexpression; the last one computes `expr`.

    If `variables` is given, each largest subexpression that is free of them is a leaf.

    >>> x = sp.Symbol("x")
    >>> [(step.node, step.operands) for step in lower_expression(x * sp.sin(x))]
    [(x, ()), (sin(x), (0,)), (x*sin(x), (0, 1))]
    """
    instructions: list[Instruction] = []
    indices: dict[sp.Expr, int] = {}

    def emit_instruction(original: sp.Expr) -> int:
        if original not in indices:
            if variables is not None and variables.isdisjoint(get_free_symbols(original)):
                instruction = Instruction(original, type(original), None, ())
            else:
                node, spec = lower_node(original)
                instruction = Instruction(
                    node, type(node), spec, tuple(map(emit_instruction, node.args))
                )
            indices[original] = len(instructions)
            instructions.append(instruction)
        return indices[original]

    emit_instruction(expr)
    return tuple(instructions)


def run_instructions[T](
    instructions: tuple[Instruction, ...], algebra: Callable[[Instruction, list[T]], T]
) -> T:
    """Return the value of the last instruction.

    Both branches of a `Select` are evaluated, so `algebra` must represent an undefined result
    by a value, such as NaN, rather than raise.
    """
    values: list[T] = []
    for instruction in instructions:
        values.append(algebra(instruction, [values[index] for index in instruction.operands]))
    return values[-1]
