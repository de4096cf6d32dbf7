"""Total variation where ℓ is infinite: Theorem 12 for a Hölder kernel, after any method."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate

import numpy as np
import sympy as sp

from symbounds.certify.closed_form.evaluation import total_variation
from symbounds.certify.result import Distance
from symbounds.certify.steps import merge_distances
from symbounds.chain.problem import Problem
from symbounds.chain.random_map import RandomMap
from symbounds.derive import one_shot
from symbounds.errors import NotProved
from symbounds.expressions.domain import Domain
from symbounds.expressions.floats import compile_float_function
from symbounds.interval.sign import find_sign_violation


def convert_by_holder_kernel(problem: Problem, wasserstein: Distance) -> Distance | None:
    """Return the best bound over the noises, given a proved Wasserstein bound."""
    if not isinstance(chain := problem.numeric_chain, RandomMap):
        return None
    distances = []
    for noise in chain.distributions:
        with suppress(NotProved):
            conversion = one_shot.derive_holder_conversion(
                chain, noise, partial(bound_absolute_value, chain)
            )
            distances.append(total_variation(conversion, [wasserstein], {}, problem.tolerance))
    best = merge_distances(distances)
    # Total variation is nonincreasing.
    return best and replace(best, by_step=tuple(accumulate(best.by_step, min)))


def bound_absolute_value(chain: RandomMap, v: sp.Expr) -> sp.Expr:
    """Return M with |v| ≤ M on the domain. A grid suggests M, and the sign prover proves it."""
    x, t = chain.state, sp.Dummy(positive=True)
    if v.free_symbols - {x}:
        raise NotProved(f"{v} is not a function of the state alone")
    real_x, domain = sp.Symbol("x", real=True), Domain.of(chain.domain)
    v = v.replace(sp.Heaviside, lambda u, *_: (1 + sp.sign(u)) / 2).xreplace({x: real_x})
    point = domain.parametrize(t)
    evaluate = compile_float_function(
        (t,), v.xreplace({real_x: t - 1 / t if point is None else point})
    )
    magnitudes = np.abs(evaluate(np.geomspace(1e-6, 1e6, 20_001)))
    estimate = np.max(magnitudes, where=np.isfinite(magnitudes), initial=0.0)
    for margin in (1.05, 2, 16):
        bound = sp.Rational(f"{min(margin * estimate, 1e300):.3g}")
        gaps = bound + v, bound - v
        if all(find_sign_violation("nonnegative", gap, {real_x: domain}) is None for gap in gaps):
            return bound
    raise NotProved(f"{v} is not shown to be bounded")
