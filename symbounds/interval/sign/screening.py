"""Floating-point samples that spare the sign prover a hopeless search. They never prove a sign."""

import math
import random
from collections.abc import Callable
from functools import lru_cache

import sympy as sp

CANDIDATE_COUNT, SAMPLE_COUNT = 400, 24
_TOLERANCE = 1e-9


def _add_terms(*terms: float) -> float:
    """Return the sum, or NaN if cancellation leaves its sign uncertain."""
    total = math.fsum(terms)
    return total if abs(total) > _TOLERANCE * max(map(abs, terms)) else math.nan


_OPERATIONS: dict[type, Callable[..., float]] = {
    sp.Add: _add_terms,
    sp.Mul: lambda *factors: math.prod(factors),
    sp.Pow: math.pow,
    sp.Abs: abs,
    sp.Max: lambda *values: max(values) + 0 * sum(values),  # the sum propagates NaN
    sp.Min: lambda *values: min(values) + 0 * sum(values),
    sp.exp: math.exp,
    sp.log: math.log,
    sp.erf: math.erf,
}


@lru_cache(maxsize=256)
def _draw_values(seed: str, negative_share: float) -> list[float]:
    """Return the candidates, then as many again that are positive unless all must be negative."""
    generator = random.Random(seed)
    shares = [negative_share] * CANDIDATE_COUNT + [negative_share == 1] * CANDIDATE_COUNT
    return [
        math.exp(generator.gauss(0, 1.2)) * (-1 if generator.random() < share else 1)
        for share in shares
    ]


@lru_cache(maxsize=4096)
def _evaluate_samples(expr: sp.Expr, indices: tuple[int, ...]) -> list[float]:
    """Return `expr` at the candidates `indices`, with NaN where it is undefined or unsupported."""
    if expr.is_Symbol:
        if expr.is_rational or not expr.is_real:  # the samples would not satisfy its assumptions
            return [math.nan] * len(indices)
        # Generated names have a counter, and results must not depend on earlier computations.
        seed = "" if expr.name.startswith("Dummy_") else expr.name
        negative_share = 0 if expr.is_nonnegative else 1 if expr.is_nonpositive else 0.3
        return list(map(_draw_values(seed, negative_share).__getitem__, indices))
    if expr.is_Rational or expr.is_NumberSymbol:
        return [float(expr)] * len(indices)
    if (operation := _OPERATIONS.get(type(expr))) is None:
        return [math.nan] * len(indices)

    def evaluate_node(*arguments: float) -> float:
        try:
            return operation(*arguments)
        except ValueError, OverflowError:
            return math.nan

    return list(
        map(evaluate_node, *(_evaluate_samples(a, indices) for a in expr.args), strict=True)
    )


@lru_cache(maxsize=1024)
def _select_samples(facts: tuple[sp.Basic, ...]) -> tuple[int, ...]:
    """Return the indices of the first candidates that satisfy the inequalities among `facts`."""
    indices = _filter_candidates(facts, 0)
    if len(indices) < SAMPLE_COUNT:  # many parameters are seldom all positive by chance
        indices += _filter_candidates(facts, CANDIDATE_COUNT)
    return indices[:SAMPLE_COUNT]


def _filter_candidates(facts: tuple[sp.Basic, ...], first: int) -> tuple[int, ...]:
    indices = tuple(range(first, first + CANDIDATE_COUNT))
    for fact in facts:
        if isinstance(fact, sp.Gt | sp.Ge | sp.Lt | sp.Le):
            values = _evaluate_samples(fact.gts - fact.lts, indices)
            indices = tuple(i for i, value in zip(indices, values, strict=True) if value > 0)
    return indices


def changes_sign(expr: sp.Expr, facts: tuple[sp.Basic, ...]) -> bool:
    """Return whether `expr` takes both signs at samples that satisfy `facts`."""
    values = _evaluate_samples(expr, _select_samples(facts))
    return any(v > _TOLERANCE for v in values) and any(v < -_TOLERANCE for v in values)
