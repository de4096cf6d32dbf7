"""A claim is accepted exactly when the proved result implies it."""

import pytest
from sympy import Rational

from symbounds import NotProved
from symbounds.certify.claims import Claims, make_claims, require_claims
from symbounds.certify.result import Distance, ProvedResult

DISTANCE = Distance(0.5, 4.0, 3, (1 / 3, 0.25, 0.0625), "", 2, (1 / 6, 0.0625))
PROVED = ProvedResult(DISTANCE, rate_floor=0.25, mean=(-1.0, 1.0))


def compare_claims(**changes):
    data = make_claims(PROVED).model_dump(mode="json")
    for key, value in changes.items():
        (data if key in data else data["wasserstein"])[key] = value
    require_claims(Claims.model_validate(data), PROVED, Rational(1, 10))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"rate": "0.8", "constant": "2.5"},
        {"rate": None, "constant": None},
        {"by_step": ["1", "1", "1", "0.1"], "steps": 4},
        {"floor_by_step": ["0", "0", "0"], "steps_floor": 1},
    ],
    ids=str,
)
def test_implied_claims_are_accepted(changes):
    assert compare_claims(**changes) is None


@pytest.mark.parametrize(
    "changes",
    [
        {"rate": "0.4999", "constant": "100"},
        {"constant": "3.999"},
        {"steps": 2},
        {"by_step": ["0.33333333"]},
        {"by_step": ["1", "1", "1", "0.099"]},
        {"steps_floor": 3},
        {"floor_by_step": ["0.16666667"]},
        {"floor_by_step": ["0", "0", "1e-9"]},
        {"rate_floor": "0.2501"},
        {"mean": ["-0.99", "1"]},
        {"mean": ["-1", "0.99"]},
        {"total_variation": {"rate": None, "constant": None, "steps": 9, "by_step": []}},
    ],
    ids=str,
)
def test_stronger_claims_are_rejected(changes):
    with pytest.raises(NotProved, match=rf"the claim (wasserstein\.)?{next(iter(changes))}\b"):
        compare_claims(**changes)
