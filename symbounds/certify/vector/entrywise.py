"""The entrywise route: a matrix Q with E|J| ≤ Q at every state."""

import math
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from itertools import product

import numpy as np
import sympy as sp
from flint import arb

from symbounds.certify.vector.jacobian import Jacobian
from symbounds.certify.vector.matrices import make_matrix, multiply_nonnegative
from symbounds.certify.vector.moments import (
    CONSTANT,
    Monomial,
    Polynomial,
    Row,
    accumulate_row,
    enclose_absolute_mean,
    enclose_mean,
    enclose_monomial_size,
    get_noises,
    multiply_outer,
)
from symbounds.errors import NotProved
from symbounds.expressions.calculus import to_rational
from symbounds.interval.arrays import Array, Interval

MAX_REFINED_FUNCTIONS = 16  # each may need quadrature
MAX_REFINED_TERMS = 2  # of one entry that vary with the state


def _take_absolute(polynomial: Polynomial) -> Polynomial:
    return {m: {j: entry.abs_upper() for j, entry in row.items()} for m, row in polynomial.items()}


def bound_absolute_mean(
    jacobian: Jacobian, is_pointwise: bool = False, nonnegative_rows: Collection[int] = ()
) -> Array:
    """Return Q ≥ E|J|, from |J| ≤ Σₘ |m|·(|Aₘ| + Rₘ) over the monomials m of the noise.

    With `is_pointwise`, the bound holds even if the state depends on the noise.
    In the `nonnegative_rows` of J, E|J| = E J ≤ E A + Σₘ E|m|·Rₘ.
    """
    height, width = jacobian.shape
    radius: Polynomial = {}
    for channel in jacobian.channels:
        column = _take_absolute(channel.column)
        for polynomial in map(_take_absolute, channel.rows):
            for monomial, entries in multiply_outer(column, polynomial, width).items():
                accumulate_row(radius, monomial, arb(1), entries)
    total: Polynomial = {}
    for monomial, row in radius.items():
        accumulate_row(total, CONSTANT, enclose_monomial_size(monomial), row)
    for monomial, row in jacobian.center.items():
        signed = {j: entry for j, entry in row.items() if j // width in nonnegative_rows}
        unsigned = {j: abs(entry) for j, entry in row.items() if j not in signed}
        mean = math.prod((enclose_mean(w.standard, f) for w, f in monomial), start=arb(1))
        accumulate_row(total, CONSTANT, mean, signed)
        accumulate_row(total, CONSTANT, enclose_monomial_size(monomial), unsigned)
    bounds = total.get(CONSTANT, {})
    if not is_pointwise and jacobian.outer_noises:
        _refine_entries(bounds, jacobian, radius)
    return np.asarray(make_matrix([bounds], height * width).magnitude.reshape(height, width))


def _refine_entries(bounds: Row, jacobian: Jacobian, radius: Polynomial) -> None:
    """Replace the triangle inequality by an integral, in entries that have one noise variable.

    E|Σ cₘ·m| is convex in coefficients cₘ that do not depend on the noise, so a vertex bounds it.
    """
    entries: dict[int, dict[Monomial, list[arb]]] = defaultdict(dict)
    for index, polynomial in enumerate((jacobian.center, radius)):
        for monomial, row in polynomial.items():
            for j, entry in row.items():
                entries[j].setdefault(monomial, [arb(0), arb(0)])[index] = entry
    functions: set[sp.Expr] = set()
    for j, terms in entries.items():
        noises = frozenset().union(*map(get_noises, terms))
        varying_count = sum(not spread.is_zero() for _, spread in terms.values())
        if len(terms) == 1 or len(noises) != 1 or varying_count > MAX_REFINED_TERMS:
            continue
        if j not in bounds or not abs(bounds[j]) < 1e100:  # the entry is 0, or overflows
            continue
        if varying_count and noises & jacobian.inner_noises:
            continue
        (noise,) = noises
        error, choices = arb(0), []
        for monomial, (center, spread) in terms.items():
            rounded = float(center), float(spread)
            rounding = abs(center - rounded[0]) + abs(spread - rounded[1])
            error += rounding * enclose_monomial_size(monomial)
            middle, offset = map(to_rational, rounded)
            factor = dict(monomial).get(noise, sp.S.One)
            choices.append({(middle + sign * offset) * factor for sign in (1, -1)})
        vertices = [sp.Add(*vertex) for vertex in product(*choices)]
        if len(functions := functions | set(vertices)) > MAX_REFINED_FUNCTIONS:
            return
        with suppress(NotProved):  # the triangle inequality stays
            means = [enclose_absolute_mean(noise.standard, f).upper() for f in vertices]
            bounds[j] = bounds[j].min(max(means) + error)


def bound_weighted_rate(bound: Array, weights: Array) -> float:
    """Return r with Qᵀw ≤ r·w, for Q = `bound` and w = `weights` > 0."""
    image = Interval.of(multiply_nonnegative(weights, bound))
    return float((image / Interval.of(weights)).hi.max())
