"""Drift functions from a dominating operator of finite rank: Theorem 6 and Corollary 7."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.derive import operator, rules
from symbounds.derive.automatic import is_formula
from symbounds.derive.claims import check
from symbounds.derive.context import Context, DoesNotApply
from symbounds.derive.derivation import Derivation
from symbounds.derive.enclosures import enclosure
from symbounds.derive.hypotheses import Conditional, Premise
from symbounds.derive.names import make_unused_symbol
from symbounds.derive.terms import factor_expression
from symbounds.derive.theorems.arguments import (
    bind_argument,
    get_regularity_hypothesis,
    list_derivation_hypotheses,
    list_parameter_conditions,
)
from symbounds.derive.theorems.coupling import transition_density
from symbounds.derive.theorems.drift import (
    SubEigenfunction,
    list_positivity_conditions,
    make_sub_eigenfunction,
)
from symbounds.errors import InputError
from symbounds.expressions.domain import Domain
from symbounds.interval.ball import format_decimal_bounds


@dataclass(frozen=True, repr=False, kw_only=True)
class Partitioned(SubEigenfunction):
    """A drift function that equals b·p[i] on the i-th set of a partition.

    Attributes
    ----------
    Q : sympy.ImmutableMatrix
        Upper bounds on the integrals of b over each set, under each dominating measure.
    p : tuple of sympy.Expr
        A positive vector with Q·p ≤ rate·p.
    """

    Q: sp.ImmutableMatrix
    p: tuple[sp.Expr, ...]


class ConditionalPartitioned(Conditional, Partitioned):
    """A result of Theorem 6 that depends on an unproved premise."""


def _validate_partition(domain: sp.Interval, sets: Sequence[sp.Interval]) -> None:
    if not sets or not all(isinstance(A, sp.Interval) for A in sets):
        raise InputError("the partition must be a list of intervals")
    are_adjacent = all(A.end == B.start and A.right_open != B.left_open for A, B in pairwise(sets))
    union = sp.Interval(sets[0].start, sets[-1].end, sets[0].left_open, sets[-1].right_open)
    if not are_adjacent or union != domain:
        raise InputError(f"the intervals must cover {Domain.of(domain)} once, in order")


def _fix_parameters(chain: RandomMap, expr: sp.Basic) -> tuple[dict[Any, Any], list[sp.Basic]]:
    """Return the values of the parameters in `expr`, and the equations that state them."""
    values = {p: value for p, value in chain.values if p in expr.free_symbols}
    return values, [sp.Eq(p, value, evaluate=False) for p, value in values.items()]


def _bound_integral(chain: RandomMap, g: sp.Expr, A: sp.Interval) -> tuple[sp.Expr, Sequence[Any]]:
    """Return ∫_A g in closed form, or else a decimal above it, with the hypotheses used."""
    integral = sp.Integral(g, (chain.state, A.start, A.end))
    given = [c for c in list_parameter_conditions(chain) if isinstance(c, sp.Rel)]
    derivation = Derivation.of(integral, given=given).attempt(rules.integrate)
    if is_formula(derivation.result):
        return derivation.result, list_derivation_hypotheses(chain, derivation)
    values, equations = _fix_parameters(chain, integral)
    upper = format_decimal_bounds(enclosure(derivation.start.xreplace(values), 10), 8)[1]
    return sp.Rational(upper), equations


def _estimate_perron_vector(Q: sp.ImmutableMatrix) -> list[sp.Expr]:
    """Propose p in floating point. The rate is computed from it exactly."""
    if Q.free_symbols:
        return [sp.S.One] * Q.rows
    floats = np.array(Q.tolist(), dtype=float)
    eigenvalues, vectors = np.linalg.eig(floats + 1e-9 * floats.max())
    vector = abs(vectors[:, eigenvalues.real.argmax()])
    return [sp.Rational(f"{max(v, 1e-12):.5g}") for v in vector / vector.max()]


def _check_domination(
    chain: RandomMap, majorant: sp.Expr, A: sp.Interval, z: sp.Symbol
) -> Sequence[sp.Basic | Premise]:
    """Return hypotheses under which the kernel of 𝓛 is at most `majorant` for states in `A`."""
    template = "for {x} in {A}, the kernel of 𝓛 at {z} is at most {majorant}"
    premise = Premise.of(template, x=chain.state, A=A, z=z, majorant=majorant)
    try:
        kernel = transition_density(chain, z, weight=operator.slope(chain))
    except DoesNotApply:
        return [premise]
    claim, box = sp.Le(kernel, majorant, evaluate=False), {chain.state: A, z: chain.domain}
    values, equations = _fix_parameters(chain, sp.Tuple(claim, chain.f))
    is_numeric = claim.free_symbols <= {*box, *values} and not sp.Tuple(*box.values()).free_symbols
    if not (is_numeric and is_formula(kernel)):
        return [premise]
    # Bounding each branch on the whole box is faster, and often sufficient.
    branches = [factor_expression(g) for g, _ in kernel.args] if kernel.is_Piecewise else []
    if branches and all(check((g, "<=", majorant), values, box, boxes=20) for g in branches):
        return equations
    verdict = check(claim, values, box, boxes=400)
    if verdict.status == "refuted":
        point = ", ".join(f"{s} = {value}" for s, value in verdict.witness if s in box)
        raise DoesNotApply(f"the kernel of 𝓛 exceeds {majorant} at {point}")
    return equations if verdict else [premise]


def theorem_6(
    chain: RandomMap,
    b: sp.Expr,
    partition: Sequence[sp.Interval],
    densities: Sequence[sp.Expr],
    p: Sequence[sp.Expr] | None = None,
) -> Partitioned:
    """Construct a drift function from a partition of the domain.

    If 𝓛g(x) ≤ b(x)·∫g dμᵢ on Aᵢ, and Q·p ≤ r·p for Q(i,j) = ∫_{Aⱼ} b dμᵢ, then b·Σ pⱼ·1_{Aⱼ} has
    the rate r.

    Parameters
    ----------
    chain : RandomMap
    b : sympy.Expr
        A positive function of the state.
    partition : sequence of sympy.Interval
        The sets Aᵢ, in increasing order.
    densities : sequence of sympy.Expr
        The density of each μᵢ, as an expression in the state.
    p : sequence of sympy.Expr, optional
        Positive constants. The default is a rounded Perron vector of Q.

    Raises
    ------
    NotProved
        If the domination is refuted, or the map is shown to leave its domain.
    """
    x, b = chain.state, bind_argument(chain, "b", b)
    densities = [bind_argument(chain, "a density", density) for density in densities]
    _validate_partition(chain.domain, partition)
    if len(densities) != len(partition) or (p is not None and len(p) != len(partition)):
        raise InputError(f"there are {len(partition)} sets, so each list needs that many entries")
    context = Context()
    for A in partition:
        if bind_argument(chain, "the partition", A, allow_state=False) != A:
            raise InputError(f"{Domain.of(A)} must have exact endpoints, in the chain's symbols")
        if Domain.of(A).is_bounded:
            context.require_positive(A.end - A.start, "the partition")
    hypotheses: list[Any] = [*list_positivity_conditions(chain, "b", b)]
    regularity = get_regularity_hypothesis(chain)  # the kernel is compared only inside the domain
    if isinstance(regularity, Premise) or chain.parameters:
        hypotheses.append(regularity)
    z = make_unused_symbol("z", (*chain.symbols, b, *densities, *partition), real=True)
    rows = []
    for A, density in zip(partition, densities, strict=True):
        integrals = [_bound_integral(chain, b * density, B) for B in partition]
        rows.append([value for value, _ in integrals])
        hypotheses += [hypothesis for _, used in integrals for hypothesis in used]
        hypotheses += _check_domination(chain, b * density.xreplace({x: z}), A, z)
    Q = sp.ImmutableMatrix(rows)
    proposed = _estimate_perron_vector(Q.xreplace(dict(chain.values))) if p is None else p
    vector = [bind_argument(chain, "p", entry, allow_state=False) for entry in proposed]
    for entry in vector:
        context.require_positive(entry, "a sub-eigenvector")
    rate = sp.Max(*(image / v for image, v in zip(Q * sp.Matrix(vector), vector, strict=True)))
    selectors = [(sp.Lt if A.right_open else sp.Le)(x, A.end) for A in partition[:-1]]
    multiples = [v * b for v in vector]
    phi = sp.Piecewise(*zip(multiples, [*selectors, True], strict=True))
    # SymPy flattens a conditional b, and Theorem 5 uses each branch of φ on the whole domain.
    for branch, _ in phi.args if phi.is_Piecewise else ():
        if branch not in multiples:
            hypotheses += list_positivity_conditions(chain, "a branch of φ", branch)
    result = make_sub_eigenfunction(chain, "Theorem 6", phi, rate, (*hypotheses, *context.recorded))
    return Partitioned(**vars(result), Q=Q, p=tuple(vector))


def corollary_7(chain: RandomMap, b: sp.Expr, density: sp.Expr) -> SubEigenfunction:
    """Apply Theorem 6 to one set: if 𝓛g(x) ≤ b(x)·∫g dμ, then b has the rate ∫b dμ.

    Parameters
    ----------
    chain : RandomMap
    b, density : sympy.Expr
        A positive function and the density of μ, as expressions in the state.
    """
    return replace(theorem_6(chain, b, [chain.domain], [density], [sp.S.One]), title="Corollary 7")
