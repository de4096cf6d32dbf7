"""Rewritings keep the value, and close the enclosures that they are for."""

import numpy as np
import pytest
import sympy as sp

from symbounds.expressions.subexpressions import ARGUMENT, cancel_fractions, split_composition
from symbounds.interval.boxes import Boxes, Tail

x, z = sp.symbols("x z", real=True)
u = x + z


@pytest.mark.parametrize(
    ("expr", "supremum"),
    [
        (u / (1 + u**2), 0.5),
        (u / 2 / sp.sqrt(1 + u**2), 0.5),
        (sp.sin(x) * (3 * u) / (1 + u**2), 1.5),
        (sp.sin(x) + 4 * sp.exp(u) / (1 + sp.exp(u)), 5),
        (x * z / (1 + (x * z) ** 2), 0.5),
        (u**2 / (1 + (u / 1000) ** 2), 1e6),
        (u**3 / (1 + u**2), np.inf),
        (u * x / (1 + u**2), np.inf),
    ],
    ids=str,
)
def test_function_of_a_sum_is_bounded_where_its_terms_cancel(expr, supremum):
    enclosure = Boxes.product({x: Tail(sp.oo, 5.0), z: Tail(-sp.oo, -5.0)})(expr).range
    assert enclosure.hi <= 1.5 * supremum
    assert (enclosure.hi == np.inf) == (supremum == np.inf)
    states = np.random.default_rng(0).uniform(5, 9, (2, 10_000)) * [[1], [-1]]
    values = sp.lambdify((x, z), expr)(*states)
    assert enclosure.lo <= values.min() and values.max() <= enclosure.hi


def test_posterior_mean_cancels_against_the_sample_mean():
    expr = 1 / (3 + (1000 - z / sp.sqrt(50 * x + 1) - (50_000 * x + 2) / (50 * x + 1)) ** 2)
    cancelled = cancel_fractions(expr, x)
    assert cancelled.count(x) == 2
    for point in {x: 3, z: -1}, {x: sp.Rational(1, 7), z: 2}:
        assert sp.simplify(cancelled.subs(point) - expr.subs(point)) == 0
    assert cancel_fractions(x + 1 / x + z, x) == x + 1 / x + z


def test_outer_function_of_a_composition_has_no_other_variable():
    assert split_composition(x * u / (1 + u**2)) == (ARGUMENT / (1 + ARGUMENT**2), x)
    outer, remainder = split_composition(sp.sin(u) + sp.cos(u) + x * sp.atan(u))
    assert (outer, remainder) == (sp.sin(ARGUMENT) + sp.cos(ARGUMENT), x * sp.atan(u))
