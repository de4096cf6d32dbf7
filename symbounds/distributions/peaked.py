"""Probabilities of gamma and beta distributions with large shapes, where series converge slowly."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import sympy as sp
from flint import acb, arb

from symbounds.distributions.standard import ContinuousDistribution

MAX_SERIES_SHAPE = 100
ABSOLUTE_TOLERANCE = 2.0**-1030

type ComplexFunction = Callable[[acb], acb]


def _enclose_density(log_density: ComplexFunction, score: ComplexFunction, t: acb) -> acb:
    """Enclose p on the convex set t, by log p(t) ∈ log p(m) + score(t)·(t − m) for its midpoint m.

    The terms of log p nearly cancel, so its direct enclosure is much wider. That one must be
    non-finite unless log p is analytic on t.
    """
    value = log_density(t)
    if value.is_finite() and not value.rad() < 1:
        value = log_density(t.mid()) + score(t) * (t - t.mid())
    return value.exp()


def integrate_cells(
    distribution: ContinuousDistribution,
    log_density: ComplexFunction,
    score: ComplexFunction,
    edges: Sequence[float],
) -> list[arb]:
    """Enclose the probability between consecutive `edges` by rigorous quadrature."""
    probabilities = []
    for a, b in pairwise(edges):
        remainder = arb(0)
        for edge, endpoint in (b, sp.S.Zero), (a, distribution.support.hi):
            if (limit := float(endpoint)) in (a, b):  # integrate most of the tail, bound the rest
                cut = edge * 8 if endpoint == sp.oo else limit + (edge - limit) / 8
                remainder = remainder.union(arb(distribution.bound_tail_moment(endpoint, cut)))
                a, b = sorted((edge, cut))
        integral = acb.integral(
            lambda t, _: _enclose_density(log_density, score, t),
            a,
            b,
            rel_tol=2.0**-62,
            abs_tol=ABSOLUTE_TOLERANCE,
        )
        probabilities.append(integral.real + remainder)
    return probabilities
