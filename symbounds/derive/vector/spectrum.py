"""The spectral radius of a small explicit matrix, and the condition that it is below 1."""

from functools import lru_cache

import sympy as sp
from sympy.polys.matrices import DomainMatrix

from symbounds.derive.inequalities import Facts, factor_if_small, find_sign, get_coefficients
from symbounds.derive.simplification import simplify_formula
from symbounds.derive.terms import factor_expression
from symbounds.derive.vector.assumptions import Assumptions

MAX_BLOCK_SIZE = 5  # of a strongly connected block whose characteristic polynomial is factored
MAX_OPERATIONS = 120  # in such a block
MAX_CONDITION_OPERATIONS = 50  # longer conditions say less than r < 1 does

type Coefficients = tuple[sp.Expr, ...]  # of a monic polynomial, after the leading 1


@lru_cache(maxsize=64)
def factor_characteristic_polynomial(matrix: sp.ImmutableMatrix) -> list[Coefficients] | None:
    """Return the distinct factors over ℚ, with each function and root of a parameter opaque."""
    generators: dict[sp.Expr, sp.Symbol] = {}

    def abstract_node(node: sp.Expr) -> sp.Expr:
        if node.is_Symbol or node.is_Rational:
            return node
        if node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Integer):
            return node.func(*map(abstract_node, node.args))
        return generators.setdefault(node, sp.Dummy())

    z, factors = sp.Dummy(), []
    for indices in matrix.strongly_connected_components():
        block = matrix.extract(indices, indices).applyfunc(abstract_node)
        if len(indices) == 1:
            factors.append((-block[0],))
            continue
        if len(indices) > MAX_BLOCK_SIZE or sum(map(sp.count_ops, block)) > MAX_OPERATIONS:
            return None
        converted = DomainMatrix.from_Matrix(block)
        coefficients = map(converted.domain.to_sympy, reversed(converted.charpoly()))
        polynomial = factor_expression(sp.Add(*(c * z**k for k, c in enumerate(coefficients))))
        for base in (f.as_base_exp()[0] for f in sp.Mul.make_args(polynomial) if f.has(z)):
            leading, *others = reversed(get_coefficients(base, z, len(indices)) or [])
            factors.append(tuple(factor_expression(c / leading) for c in others))
    inverse = {symbol: node for node, symbol in generators.items()}
    return list(dict.fromkeys(tuple(c.xreplace(inverse) for c in factor) for factor in factors))


def compute_radius(
    matrix: sp.ImmutableMatrix,
    assumptions: Assumptions,
    is_nonnegative: bool = False,
    use_values: bool = False,
) -> sp.Expr | None:
    """Return the spectral radius, if the characteristic polynomial has no factor of degree 3.

    The roots of z² + pz + q have the largest modulus (|p| + √Δ)/2 if Δ = p² − 4q ≥ 0, and √q
    otherwise. With `use_values`, the sign that Δ has at the values is added to `assumptions`.
    """
    factors = factor_characteristic_polynomial(matrix)
    if factors is None or any(len(factor) > 2 for factor in factors):
        return None
    has_real_spectrum = matrix == matrix.T or (is_nonnegative and matrix.rows == 2)
    moduli = []
    for factor in factors:
        if len(factor) == 1:
            moduli.append(sp.Abs(factor[0]))
            continue
        p, q = factor
        discriminant = min(factor_if_small(p**2 - 4 * q), p**2 - 4 * q, key=sp.count_ops)
        sign = 1 if has_real_spectrum else find_sign(discriminant, assumptions.facts, False)
        if use_values and not sign and discriminant.free_symbols <= assumptions.values.keys():
            sign = assumptions.choose_sign(discriminant)
        if sign == -1:
            moduli.append(sp.sqrt(q))
        elif sign == 1:
            moduli.append((sp.Abs(p) + sp.sqrt(discriminant)) / 2)
        else:
            moduli += [sp.sqrt(sp.Abs(q)), (sp.Abs(p) + sp.sqrt(sp.Max(discriminant, 0))) / 2]
    return compute_maximum(moduli, assumptions.facts)


def compute_maximum(magnitudes: list[sp.Expr], facts: Facts) -> sp.Expr:
    """Return the maximum of nonnegative formulas."""
    arguments = (a for m in magnitudes for a in (m.args if isinstance(m, sp.Max) else [m]))
    terms = list(dict.fromkeys(a for a in arguments if a != 0)) or [sp.S.Zero]
    return simplify_formula(sp.Max(*terms, evaluate=False) if terms[1:] else terms[0], facts)


def list_stability_conditions(matrix: sp.ImmutableMatrix, is_nonnegative: bool) -> Facts | None:
    """Return polynomial inequalities that hold if and only if the spectral radius is below 1.

    For a nonnegative matrix Q, the leading principal minors of I − Q are positive. Otherwise each
    factor of the characteristic polynomial passes the Schur–Cohn test.
    """
    if (factors := factor_characteristic_polynomial(matrix)) is None:
        return None
    differences = []
    if is_nonnegative:
        for indices in matrix.strongly_connected_components():
            block = sp.eye(len(indices)) - matrix.extract(indices, indices)
            minors = (block[:k, :k].det(method="berkowitz") for k in range(1, len(indices) + 1))
            differences += [sp.expand_mul(minor) for minor in minors]
        factors = []
    for factor in factors:
        match factor:
            case [a]:
                differences += [1 - a, 1 + a]
            case [a, b]:
                differences += [1 - b, 1 + a + b, 1 - a + b]
            case [a, b, c]:
                differences += [1 + a + b + c, 1 - a + b - c]
                differences += [1 - c**2 + (b - a * c), 1 - c**2 - (b - a * c)]
            case _:
                return None
    shortest = [min(factor_if_small(d), d, key=sp.count_ops) for d in differences]
    if sum(map(sp.count_ops, shortest)) > MAX_CONDITION_OPERATIONS:
        return None
    return tuple(sp.Gt(difference, 0, evaluate=False) for difference in shortest)
