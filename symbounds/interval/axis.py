"""Partitions of a domain into bounded cells and tails."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import sympy as sp

from symbounds.errors import NotProved
from symbounds.expressions.domain import Domain
from symbounds.interval.arrays import Array, Interval, enclose_constant
from symbounds.interval.boxes import Cells, Tail

AxisPiece = Cells | Tail


def get_inner_bounds(domain: Domain) -> tuple[float, float]:
    """Return the least and the greatest double in `domain`, or ∓∞."""
    bounds = []
    for sign, endpoint, closed in zip((1, -1), (domain.lo, domain.hi), domain.closed, strict=True):
        if endpoint.is_infinite:
            bounds.append(-sign * np.inf)
            continue
        value = enclose_constant(sign * endpoint)
        excluded = value.lo == value.hi and not closed
        bounds.append(sign * float(np.nextafter(value.hi, np.inf) if excluded else value.hi))
    return bounds[0], bounds[1]


def get_outer_bounds(domain: Domain) -> tuple[float, float]:
    """Return doubles, or ∓∞, that enclose `domain`."""
    return (
        -np.inf if domain.lo.is_infinite else float(enclose_constant(domain.lo).lo),
        np.inf if domain.hi.is_infinite else float(enclose_constant(domain.hi).hi),
    )


def partition_domain(domain: Domain, edges: Array) -> list[AxisPiece]:
    """Cover `domain`, in order, by a `Tail` at each open endpoint and the cells between `edges`.

    At a closed endpoint, the outermost edge must be that of `get_outer_bounds`.
    """
    first, last = get_inner_bounds(domain.interior)
    outer, closed = get_outer_bounds(domain), domain.closed
    interior_edges = edges[int(closed[0]) : len(edges) - int(closed[1])]
    if not (
        len(edges) >= 2
        and np.all(np.isfinite(edges))
        and np.all(edges[:-1] < edges[1:])
        and np.all((first <= interior_edges) & (interior_edges <= last))
        and (edges[0] == outer[0] or not closed[0])
        and (edges[-1] == outer[1] or not closed[1])
        and (edges[0] < 0 or domain.lo != -sp.oo)
        and (edges[-1] > 0 or domain.hi != sp.oo)
    ):
        raise NotProved(f"the cells do not cover the interval from {domain.lo} to {domain.hi}")
    lower = [] if closed[0] else [Tail(domain.lo, float(edges[0]))]
    upper = [] if closed[1] else [Tail(domain.hi, float(edges[-1]))]
    # A maximum needs many digits only if the map can approach a finite open endpoint.
    depth = 1 if all(tail.is_infinite for tail in (*lower, *upper)) else 3
    return [*lower, Cells(Interval(edges[:-1], edges[1:]), depth), *upper]


def partition_support(domain: Domain, edge_arrays: Iterable[Array]) -> list[AxisPiece]:
    """Cover `domain` up to a null set, by one array of edges or by one on each side of 0."""
    edge_arrays = list(edge_arrays)
    if len(edge_arrays) not in (1, 2):
        raise NotProved(
            f"a noise has {len(edge_arrays)} arrays of edges; it needs 1, or 1 on each side of 0"
        )
    points = (domain.lo, *[sp.S.Zero] * (len(edge_arrays) - 1), domain.hi)
    return [
        piece
        for (lo, hi), edges in zip(pairwise(points), edge_arrays, strict=True)
        for piece in partition_domain(Domain(lo, hi), edges)
    ]


def make_atom_cells(atoms: tuple[sp.Expr, ...]) -> Cells:
    """Return one cell around each of the exact values `atoms`."""
    values = [enclose_constant(atom) for atom in atoms]
    return Cells(Interval(np.array([v.lo for v in values]), np.array([v.hi for v in values])))
