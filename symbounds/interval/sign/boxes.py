"""Prove a sign on a product of numeric domains, by exact cases and interval arithmetic."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise, product, takewhile

import numpy as np
import sympy as sp

from symbounds.expressions.calculus import differentiate, factor_small_sum, memoize
from symbounds.expressions.conditionals import normalize_conditionals
from symbounds.expressions.decisions import prove_constant_sign
from symbounds.expressions.domain import Domain
from symbounds.expressions.functions import Sign
from symbounds.interval.arrays import Array, Interval, ignore_float_errors
from symbounds.interval.axis import (
    AxisPiece,
    get_inner_bounds,
    get_outer_bounds,
    make_atom_cells,
    partition_domain,
)
from symbounds.interval.boxes import Boxes, Cells, Tail
from symbounds.interval.sign.symbolic import MAX_EXACT_POINTS, infer_structural_sign

MAX_ROUNDS = 14
MAX_BOXES = 400_000
MAX_EDGES = 20_000  # for one variable

type Domains = Mapping[sp.Symbol, Domain]


@dataclass(frozen=True)
class SignViolation:
    """A point near which the sign was not proved. If `refuted`, it is wrong on a whole box."""

    point: dict[sp.Symbol, float]
    refuted: bool


def find_sign_violation(sign: Sign, expr: sp.Expr, domains: Domains) -> SignViolation | None:
    """Return None if `expr`, which must be defined, is proved to have `sign` on `domains`."""
    expr = normalize_conditionals(expr)
    inferred = infer_structural_sign(expr, domains, strict=sign != "nonnegative")
    if inferred == 1 or (inferred and sign == "nonzero"):
        return None
    return _find_violation(sign, expr, frozenset((v, domains[v]) for v in expr.free_symbols))


@memoize
def _find_violation(
    sign: Sign, expr: sp.Expr, domain_items: frozenset[tuple[sp.Symbol, Domain]]
) -> SignViolation | None:
    domains = dict(sorted(domain_items, key=lambda item: str(item[0])))
    if sign != "nonzero" and (violation := _find_negative_sample(expr, domains)):
        return violation
    if _prove_by_decomposition(sign, expr, domains):
        return None
    for v, domain in domains.items():
        points = domain.atoms or domain.closed_endpoints
        if not 0 < len(points) <= MAX_EXACT_POINTS:
            continue
        for point in points:  # substituted exactly, since the expression may be 0 there
            if violation := find_sign_violation(sign, expr.xreplace({v: point}), domains):
                return SignViolation({v: float(point), **violation.point}, violation.refuted)
        interior = {**domains, v: domain.interior}
        return None if domain.atoms else find_sign_violation(sign, expr, interior)
    violation = _find_violation_on_grid(sign, expr, domains, exclude_zero=False)
    if violation and not violation.refuted and any(d.punctured for d in domains.values()):
        return _find_violation_on_grid(sign, expr, domains, exclude_zero=True)
    return violation


def _find_negative_sample(expr: sp.Expr, domains: Domains) -> SignViolation | None:
    """Evaluate `expr` at a few points, which refutes most false claims without a search."""
    samples = {
        v: make_atom_cells(d.atoms[:16]) if d.atoms else Cells(Interval.of(_make_initial_edges(d)))
        for v, d in domains.items()
    }
    boxes = Boxes.product(samples, sharpen=False)
    if not samples or math.prod(boxes.shape) >= MAX_BOXES:
        return None
    negative = boxes(expr).range.hi < 0
    return SignViolation(_get_nearest_center(boxes, negative), True) if np.any(negative) else None


def _prove_by_decomposition(sign: Sign, expr: sp.Expr, domains: Domains) -> bool:
    """Reduce the claim to claims about simpler expressions, so that rounding cannot hide a 0."""

    def has_sign(sign: Sign, part: sp.Expr) -> bool:
        return find_sign_violation(sign, part, domains) is None

    match expr:
        case sp.Abs():
            return sign == "nonnegative" or has_sign("nonzero", expr.args[0])
        case sp.Pow() if expr.exp.is_even or sign == "nonzero" or expr.exp.is_noninteger:
            return sign == "nonnegative" or has_sign("nonzero", expr.base)
        case sp.Pow() if has_sign("positive", expr.base):
            return True
        case sp.Mul() if sign == "nonzero":
            return all(has_sign(sign, factor) for factor in expr.args)
        case sp.Mul() if len(expr.args) > 2 or expr.args[0] != -1:
            signs = (1 if has_sign(sign, f) else -1 if has_sign(sign, -f) else 0 for f in expr.args)
            proved_signs = list(takewhile(bool, signs))
            if len(proved_signs) == len(expr.args) and math.prod(proved_signs) > 0:
                return True
    if sign == "nonzero" or expr.is_number:
        return False
    # a + c·max(u, v) is the maximum or the minimum of a + c·u and a + c·v.
    for term in sp.Add.make_args(expr):
        c, kink = term.as_independent(*expr.free_symbols, as_Add=False)
        if isinstance(kink, sp.Max | sp.Min | sp.Abs) and (c_sign := prove_constant_sign(c)):
            branches = (kink.args[0], -kink.args[0]) if isinstance(kink, sp.Abs) else kink.args
            is_maximum = isinstance(kink, sp.Min) == (c_sign < 0)
            if (any if is_maximum else all)(has_sign(sign, expr - term + c * b) for b in branches):
                return True
            break
    # A linear function on an open interval is a proper convex combination of its endpoint values.
    for v, domain in domains.items():
        is_open = domain.is_bounded and not (domain.atoms or any(domain.closed))
        if is_open and expr.has(v) and _is_linear(expr, v):
            values = [expr.xreplace({v: endpoint}) for endpoint in (domain.lo, domain.hi)]
            if all(has_sign("nonnegative", e) for e in values) and any(
                has_sign(sign, e) for e in values
            ):
                return True
            break
    factored = factor_small_sum(expr)
    return bool(factored != expr) and _prove_by_decomposition(sign, factored, domains)


def _is_linear(expr: sp.Expr, v: sp.Symbol) -> bool:
    return bool(expr.is_polynomial(v)) and v not in differentiate(expr, v).free_symbols


def _make_initial_edges(domain: Domain) -> Array:
    lo, hi = get_outer_bounds(domain)
    offsets = 10.0 ** np.arange(-6, 7, 2)
    if np.isfinite(lo) and np.isfinite(hi):
        edges = lo + (hi - lo) * np.array([1e-6, 1e-3, 0.1, 0.3, 0.5, 0.7, 0.9, 0.999, 1 - 1e-6])
    elif np.isfinite(lo) or np.isfinite(hi):
        endpoint, direction = (lo, 1) if np.isfinite(lo) else (hi, -1)
        edges = endpoint + direction * max(1.0, abs(endpoint)) * offsets
    else:
        edges = np.concatenate([-offsets, [0.0], offsets])
    return np.unique(edges)


@ignore_float_errors
def _find_violation_on_grid(
    sign: Sign, expr: sp.Expr, domains: Domains, exclude_zero: bool
) -> SignViolation | None:
    """Enclose `expr` on a grid, and refine the cells and tails on which `sign` is not proved."""
    grids: dict[sp.Symbol, dict[Domain, Array]] = {}
    for v, domain in domains.items():
        points = (domain.lo, *[sp.S.Zero] * (exclude_zero and domain.punctured), domain.hi)
        intervals = [] if domain.atoms else [Domain(*pair) for pair in pairwise(points)]
        grids[v] = {interval: _make_initial_edges(interval) for interval in intervals}
    violation = None
    for _ in range(MAX_ROUNDS):
        axes = [
            [(part, p) for part, edges in grids[v].items() for p in partition_domain(part, edges)]
            or [(domain, make_atom_cells(domain.atoms))]
            for v, domain in domains.items()
        ]
        is_complete = True
        for region in product(*axes):
            boxes = Boxes.product({v: piece for v, (_, piece) in zip(domains, region, strict=True)})
            value = boxes(expr)
            lo, hi = value.range.lo, value.range.hi
            proved = (value.nonzero | (sign == "nonnegative")) & ((lo >= 0) | (sign == "nonzero"))
            refuted = value.range.magnitude == 0
            if sign != "nonzero":
                refuted = (hi <= 0) & (value.nonzero | (sign == "positive"))
            if np.any(refuted):
                return SignViolation(_get_nearest_center(boxes, refuted), refuted=True)
            if np.all(proved):
                continue
            if is_complete or not boxes.tails:
                violation = SignViolation(_get_nearest_center(boxes, ~proved), refuted=False)
            is_complete = False
            unproved = boxes.select(np.nonzero(~np.broadcast_to(proved, boxes.shape or 1)))
            for v, (part, piece) in zip(domains, region, strict=True):
                if grids[v]:
                    new_edges = _propose_edges(piece, np.unique(unproved.index[v]))
                    first, last = np.clip(get_inner_bounds(part), -1e100, 1e100)
                    new_edges = new_edges[(first <= new_edges) & (new_edges <= last)]
                    grids[v][part] = np.union1d(grids[v][part], new_edges)
        if is_complete:
            return None
        counts = [sum(map(len, grid.values())) or 1 for grid in grids.values()]
        if not domains or math.prod(counts) > MAX_BOXES or max(counts) > MAX_EDGES:
            break
    return violation


def _propose_edges(piece: AxisPiece, indices: Array) -> Array:
    """Return points that shorten a tail, or that split the cells at `indices`."""
    if isinstance(piece, Tail):
        return np.array([float(piece.origin) + float(piece.offset) * 100.0**piece.direction])
    lo, hi = piece.intervals.lo[indices], piece.intervals.hi[indices]
    geometric = (np.sign(lo) * np.sqrt(lo * hi))[(lo * hi > 0) & (np.abs(np.log(lo / hi)) > 1)]
    return np.concatenate([lo / 2 + hi / 2, geometric])


def _get_nearest_center(boxes: Boxes, mask: Array) -> dict[sp.Symbol, float]:
    """Return the center of the box that is nearest the origin among those in `mask`."""
    selected = boxes.select(np.nonzero(np.broadcast_to(mask, boxes.shape or 1)))
    centers = {
        v: np.full(selected.shape, piece.edge)
        if isinstance(piece, Tail)
        else (piece.intervals.lo / 2 + piece.intervals.hi / 2)[selected.index[v]]
        for v, piece in boxes.sides.items()
    }
    index = np.argmin(sum(map(np.abs, centers.values())))
    return {v: float(center[index]) for v, center in centers.items()}
