"""Total variation from a Wasserstein bound and a user's constants."""

import pytest
import sympy as sp

from symbounds import NotProved, theorems
from symbounds.certify.closed_form import total_variation
from symbounds.certify.closed_form.conditional import ConditionalDistance
from symbounds.certify.result import Distance

TOLERANCE = sp.Rational(1, 100)
WASSERSTEIN = Distance(0.5, 0.5, 6, tuple(0.5 / 2**n for n in range(1, 7)), "given")


def test_conversion_lags_one_step_and_does_not_bound_the_first():
    distance = total_variation(theorems.theorem_12a(3), [WASSERSTEIN], {}, TOLERANCE)
    assert distance.by_step[:4] == (1, 0.375, 0.1875, 0.09375)


def test_conversion_with_an_unproved_premise_is_conditional():
    distance = total_variation(theorems.theorem_12a(3), [WASSERSTEIN], {}, TOLERANCE)
    assert isinstance(distance, ConditionalDistance) and "(31)" in distance.premises[0]
    assert "conditional on (31)" in distance.theorem


def test_conversion_requires_its_conditions_and_a_rate():
    gamma = sp.Symbol("gamma", real=True)
    with pytest.raises(NotProved, match="which fails"):
        total_variation(theorems.holder_kernel(1, gamma), [WASSERSTEIN], {gamma: 2}, TOLERANCE)
    with pytest.raises(NotProved, match="with a rate"):
        total_variation(theorems.theorem_12a(3), [Distance(None, None, 1, (0,), "")], {}, TOLERANCE)
