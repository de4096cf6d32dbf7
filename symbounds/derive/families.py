"""Candidate drift functions, and estimates that rank them. Nothing here enters a proof."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import product

import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.derive import operator
from symbounds.derive.context import DoesNotApply
from symbounds.derive.names import make_unused_symbol
from symbounds.derive.terms import factor_expression, get_polynomial_coefficients
from symbounds.derive.theorems.arguments import get_relational_hypotheses
from symbounds.derive.theorems.drift import GeometricBound, SubEigenfunction, choose_parameters
from symbounds.errors import NotProved
from symbounds.expressions.domain import Domain
from symbounds.interval.ball import decide_condition, evaluate_ball, round_up_to_float

_SCREENING_POINTS = tuple(map(sp.Rational, ("1/1000", "1/10", "2/3", "4", "1000")))
_MAX_SCREENED_NOISES = 3
_MAX_DIFFERENTIATED_OPERATIONS = 60
_COARSE_GRID = tuple(10 ** (k / 3) for k in range(-18, 19))
_REFINEMENT_FACTORS = (1.5, 1.25, 1.1, 1.05, 1.02, 1.01)


def _list_endpoint_distances(chain: RandomMap) -> list[sp.Expr]:
    x, low, high = chain.state, chain.domain.start, chain.domain.end
    return [gap for gap, endpoint in ((x - low, low), (high - x, high)) if not endpoint.is_infinite]


def list_drift_families(chain: RandomMap) -> list[sp.Expr]:
    """Return the constant 1, then powers of the distance to an endpoint, or of 1 + x²."""
    x, half = chain.state, sp.S.Half
    functions = chain.f.atoms(sp.Function, sp.Max, sp.Min)
    if any(node.has(x) and not isinstance(node, sp.Abs | sp.sign) for node in functions):
        return [sp.S.One]  # no rule applies to a power of such a map
    match _list_endpoint_distances(chain):
        case [d]:
            return [sp.S.One, d**-2, 1 / d, d**-half, 1 + d, d ** (-3 * half)]
        case [left, right]:
            return [sp.S.One, left**-half, right**-half, (left * right) ** -half]
    return [sp.S.One, sp.sqrt(1 + x**2), 1 + x**2]


def list_exponential_families(chain: RandomMap, *starts: sp.Expr | None) -> list[sp.Expr]:
    """For a clipped map, return exp(θ·d) for the distance d to each finite endpoint."""
    if not any(node.has(chain.state) for node in chain.f.atoms(sp.Max, sp.Min)):
        return []
    used = (*chain.symbols, chain.f, *filter(None, starts))
    theta = make_unused_symbol("theta", used, positive=True)
    return [sp.exp(theta * d) for d in _list_endpoint_distances(chain)]


def estimate_rate(chain: RandomMap, phi: sp.Expr) -> float:
    """Return the largest of a coarse quadrature of 𝓛φ/φ at a few states, or NaN."""
    if len(chain.values) < len(chain.parameters) or len(chain.noise) > _MAX_SCREENED_NOISES:
        return math.nan
    numeric = chain.numeric()
    ratio = phi.xreplace({chain.state: chain.f}) * operator.slope(chain) / phi
    grids = [
        [(evaluate_ball(d.apply_transform(t)), w) for t, w in d.standard.list_quadrature_nodes()]
        for _, d in numeric.noise
    ]
    estimates = []
    for t in _SCREENING_POINTS:
        point = Domain.of(numeric.domain).parametrize(t)
        values = {p: evaluate_ball(value) for p, value in chain.values}
        values[chain.state] = evaluate_ball(t - 1 / t if point is None else point)
        total = 0.0
        for nodes in product(*grids):
            draws = {w: draw for w, (draw, _) in zip(chain.distributions, nodes, strict=True)}
            weight = math.prod(weight for _, weight in nodes)
            total += weight * float(evaluate_ball(ratio, values | draws))
        estimates.append(total)
    return max(filter(math.isfinite, estimates), default=math.nan)


def evaluate_rate(rate: sp.Expr, values: dict[sp.Symbol, sp.Expr]) -> float:
    """Return `rate` at `values`, or ∞ if it has no value there."""
    with suppress(NotProved):
        if rate.free_symbols <= values.keys() and (ball := evaluate_ball(rate, values)).is_finite():
            return round_up_to_float(ball)
    return math.inf


def _list_stationary_points(rate: sp.Expr, theta: sp.Symbol) -> Iterator[sp.Expr]:
    """Yield the roots of the linear and quadratic factors of the derivative of log(rate)."""
    if rate.has(sp.Max, sp.Min, sp.Abs) or sp.count_ops(rate) > _MAX_DIFFERENTIATED_OPERATIONS:
        return
    derivative = sp.Add(*(factor.diff(theta) / factor for factor in sp.Mul.make_args(rate)))
    for factor in sp.Mul.make_args(factor_expression(derivative)):
        c = get_polynomial_coefficients(factor, theta) or {0: sp.S.One}
        if (degree := max(c)) in (1, 2):
            b, q = (c.get(degree - offset, sp.S.Zero) / c[degree] for offset in (1, 2))
            root = sp.sqrt(factor_expression(b**2 - 4 * q))
            yield from map(
                factor_expression, [-b] if degree == 1 else [(root - b) / 2, -(root + b) / 2]
            )


def _minimize_numerically(drift: SubEigenfunction, theta: sp.Symbol) -> sp.Expr | None:
    """Return a short decimal near the admissible θ with the least rate at the chain's values."""
    conditions = [c for c in drift.hypotheses if isinstance(c, sp.Rel) and c.has(theta)]

    def round_parameter(t: float) -> sp.Expr:
        return sp.Rational(f"{t:.3g}")

    @lru_cache
    def compute_rate(t: float) -> float:
        values = dict(drift.chain.values) | {theta: round_parameter(t)}
        is_admissible = all(decide_condition(c, values) for c in conditions)
        return evaluate_rate(drift.rate, values) if is_admissible else math.inf

    best = min((sign * t for sign in (1, -1) for t in _COARSE_GRID), key=compute_rate)
    for factor in _REFINEMENT_FACTORS:
        best = min((best * factor**k for k in (0, 1, -1, 2, -2)), key=compute_rate)
    return round_parameter(best) if math.isfinite(compute_rate(best)) else None


def find_refuted_condition(
    result: SubEigenfunction | GeometricBound, values: dict[sp.Symbol, sp.Expr]
) -> sp.Basic | None:
    """Return a hypothesis of a drift inequality or a bound, or rate < 1, that `values` refute."""
    conditions = (*get_relational_hypotheses(result), sp.Lt(result.rate, 1, evaluate=False))
    return next((c for c in conditions if decide_condition(c, values) is False), None)


def optimize_drift(drift: SubEigenfunction) -> SubEigenfunction:
    """Choose the one free symbol of a drift function, to make its rate small.

    The choice is a stationary point of the rate if one has a formula, and otherwise a decimal
    that suits the values of the chain's parameters. Every admissible choice gives a true theorem.

    Parameters
    ----------
    drift : SubEigenfunction
        A drift inequality. It is returned unchanged if no choice is found.

    Examples
    --------
    >>> from symbounds import load, theorems
    >>> queue = load("queue").symbolic().map
    >>> phi = sp.exp(sp.Symbol("theta", positive=True) * queue.state)
    >>> optimize_drift(theorems.growth_condition(queue, phi)).rate
    4*load/(load + 1)**2
    """
    symbols = drift.phi.free_symbols - set(drift.chain.symbols)
    if len(symbols) != 1:
        return drift
    (theta,), values, results = symbols, dict(drift.chain.values), []
    if not drift.rate.has(theta):
        return choose_parameters(drift, {theta: sp.S.One})
    for point in _list_stationary_points(drift.rate, theta):
        with suppress(DoesNotApply):
            results.append(choose_parameters(drift, {theta: point}))
    admissible = [r for r in results if find_refuted_condition(r, values) is None]
    if not admissible and (decimal := _minimize_numerically(drift, theta)) is not None:
        with suppress(DoesNotApply):
            numeric = choose_parameters(drift, {theta: decimal})
            admissible = [numeric] if not results or evaluate_rate(numeric.rate, values) < 1 else []
    return min(admissible or results or [drift], key=lambda r: evaluate_rate(r.rate, values))
