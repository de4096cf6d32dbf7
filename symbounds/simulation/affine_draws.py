"""Moves an affine function of a draw into the draw, so that a coupling can make it meet.

`Z ~ D` followed by `x = g(a + b*Z)` becomes a draw of a + b·Z, and then g of that draw.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import sympy as sp

from symbounds.chain.statements import IndependentDraw, Operand, Statement


@dataclass(frozen=True)
class AffineDraw(IndependentDraw):
    """offset + factor·Z, where Z has the continuous `distribution`."""

    offset: sp.Expr
    factor: sp.Expr


@dataclass(frozen=True)
class AffineStatement(Statement):
    @property
    def expressions(self) -> list[sp.Basic]:
        assert isinstance(self.operation, AffineDraw)
        return [*super().expressions, self.operation.offset, self.operation.factor]


def absorb_affine_maps(
    statements: Sequence[Statement], retained: Collection[sp.Symbol]
) -> list[Statement]:
    """Rewrite each continuous draw that only one assignment reads, unless it is `retained`."""
    result = list(statements)
    for draw in reversed(statements):
        operation, z = draw.operation, draw.target
        if not isinstance(operation, IndependentDraw) or not operation.distribution.is_continuous:
            continue
        readers = [statement for statement in result if z in statement.inputs]
        if len(readers) != 1 or z in retained:
            continue
        [reader] = readers
        if not isinstance(reader.operation, Operand) or reader.shape != draw.shape:
            continue
        value = reader.operation.value
        for part in sp.preorder_traversal(value):
            if part != z and (form := _split_affine(part, z)) and form[1] != 0:
                placeholder = sp.Dummy(real=True)
                if not (rest := value.xreplace({part: placeholder})).has(z):
                    absorbed = AffineStatement(
                        placeholder,
                        draw.shape,
                        AffineDraw(operation.distribution, *form),
                        draw.line,
                        draw.name,
                    )
                    index = result.index(reader)
                    result[index : index + 1] = (
                        absorbed,
                        replace(reader, operation=Operand(rest, reader.shape), requirements=()),
                    )
                    result.remove(draw)
                    break
    return result


def _split_affine(expr: sp.Basic, z: sp.Symbol) -> tuple[sp.Expr, sp.Expr] | None:
    """Return (a, b) with expr = a + b·z, or None if `expr` is not written as an affine function."""
    if not expr.has(z):
        return expr, sp.S.Zero
    if expr == z:
        return sp.S.Zero, sp.S.One
    if expr.is_Add:
        forms = [form for term in expr.args if (form := _split_affine(term, z))]
        if len(forms) == len(expr.args):
            return sp.Add(*(a for a, _ in forms)), sp.Add(*(b for _, b in forms))
    factors = [factor for factor in expr.args if factor.has(z)]
    if expr.is_Mul and len(factors) == 1 and (form := _split_affine(factors[0], z)):
        constant = sp.Mul(*(factor for factor in expr.args if not factor.has(z)))
        return constant * form[0], constant * form[1]
    return None
