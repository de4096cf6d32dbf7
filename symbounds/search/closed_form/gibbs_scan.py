"""The closed forms of the Normal Gibbs sampler in floating point, at many points at once.

They select the part of Proposition 10 and ε, for a witness or for each point of a sweep.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.derive.paper.chains import GIBBS_PARAMETERS, epsilon, x, y
from symbounds.derive.paper.normal_gibbs.parts import PropositionPart, list_parts
from symbounds.derive.paper.normal_gibbs.total_variation import proposition_14
from symbounds.expressions.floats import compile_float_function
from symbounds.interval.arrays import Array
from symbounds.interval.sign.symbolic import get_relation_difference

_SYMBOLS = (*GIBBS_PARAMETERS, x, y, epsilon)
_MARGIN = 1e-12  # a rate this close to 1 may be 1 itself, rounded down

# The candidates for ε, as fractions of the largest ε for which the rate is below 1.
_FRACTIONS = 10.0 ** -np.concatenate([np.arange(0.05, 4, 0.05), np.arange(4, 14, 0.2)])

type _Point = Mapping[sp.Symbol, Any]


def _evaluate(expr: sp.Expr, point: _Point) -> Array:
    return compile_float_function(_SYMBOLS, expr)(*(point.get(p, 1.0) for p in _SYMBOLS))


def _estimate_steps(log_constant: Array, rate: Array, tolerance: float) -> Array:
    """Return the first n ≥ 1 with constant·rateⁿ below the tolerance."""
    count = np.floor((np.log(tolerance) - log_constant) / np.log(rate) + _MARGIN) + 1
    return np.asarray(np.maximum(count, 1))


def _mask_invalid(values: Array, conditions: tuple[sp.Basic, ...], point: _Point) -> Array:
    """Return `values` with NaN where one of `conditions` fails."""
    for condition in conditions:
        values = np.where(_evaluate(get_relation_difference(condition), point) > 0, values, np.nan)
    return values


@cache
def _expand_logarithm(expr: sp.Expr) -> sp.Expr:
    """Return log `expr` with log Γ as one function, because Γ overflows from 172 on."""
    if not expr.has(sp.gamma):
        return sp.log(expr)
    expanded = sp.expand_log(sp.log(expr), force=True)
    return expanded.xreplace({sp.log(g): sp.loggamma(*g.args) for g in expr.atoms(sp.gamma)})


def _evaluate_candidates(
    part: PropositionPart, point: _Point, user_epsilon: float | None
) -> tuple[Array, Array, Array]:
    """Return ε, the rate and the constant, with a row per point and a column per ε."""
    r = _mask_invalid(_evaluate(part.r.result, point), part.rate_conditions, point)
    level = np.full_like(r, user_epsilon if user_epsilon and part.truncation else np.nan)
    if part.truncation and user_epsilon is None:
        level = (1 - r) / _evaluate(part.truncation.result, point) * _FRACTIONS
        unit = 10 ** (np.floor(np.log10(level)) - 1)
        level = np.floor(level / unit) * unit  # two significant digits
    if y in point:
        constant, conditions = part.pair_constant, part.rate_conditions
    else:
        constant, conditions = part.constant, part.conditions
    candidates = {**point, epsilon: level}
    rate = _mask_invalid(_evaluate(part.rate, candidates), conditions, point)
    return level, np.where(rate < 1 - _MARGIN, rate, np.nan), _evaluate(constant, candidates)


@np.errstate(all="ignore")
def scan_parts(
    chain: RandomMap, values: _Point, tolerance: float, user_epsilon: float | None = None
) -> tuple[Array, Array]:
    """Return, at each point, the part and ε that minimise the two step counts, then the rate.

    The distances are between two initial states if y is in `values`. NaN marks a missing bound.
    """
    point = {p: np.asarray(array, dtype=float)[:, None] for p, array in values.items()}
    rows = [
        np.broadcast_arrays(part.number, *_evaluate_candidates(part, point, user_epsilon))
        for part in list_parts(chain)
    ]
    numbers, levels, rate, constant = (np.hstack(column) for column in zip(*rows, strict=True))

    conversion, _ = proposition_14(chain)
    w = _evaluate(conversion.exponent, point)
    log_tv_constant = _evaluate(_expand_logarithm(conversion.constant), point)
    log_tv_constant = log_tv_constant + w * (np.log(constant) - np.log(rate))
    wasserstein_steps = _estimate_steps(np.log(constant), rate, tolerance)

    is_best = np.isfinite(wasserstein_steps)
    has_bound = is_best.any(axis=1)
    for score in (wasserstein_steps, _estimate_steps(log_tv_constant, rate**w, tolerance), rate):
        score = np.where(is_best & np.isfinite(score), score, np.inf)
        is_best &= score == score.min(axis=1, keepdims=True)
    index = np.arange(len(is_best)), is_best.argmax(axis=1)
    return np.where(has_bound, numbers[index], np.nan), np.where(has_bound, levels[index], np.nan)
