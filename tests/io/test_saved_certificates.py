"""Version 2 certificates of each method and kind of witness, named METHOD.KIND.json.

Do not regenerate these fixtures: they represent files that users have saved.
"""

import json
from pathlib import Path

import pytest

from symbounds import NotProved, verify
from symbounds.methods import METHODS

PATHS = sorted((Path(__file__).parents[1] / "data" / "version-2").glob("*.json"))


def read_certificate(path):
    return json.loads(path.read_text(encoding="utf-8"))


def list_claimed_distances(certificate):
    return [key for key in ("wasserstein", "total_variation") if certificate["claims"][key]]


def test_each_method_has_a_saved_certificate():
    names = {name for path in PATHS for name in read_certificate(path)["witnesses"]}
    assert names == {method.name for method in METHODS}


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_saved_certificate_verifies(path):
    certificate, bound = read_certificate(path), verify(path)
    assert certificate["version"] == 2 and bound.status == "proved"
    for key in list_claimed_distances(certificate):
        assert bound.distances[key].steps <= certificate["claims"][key]["steps"]


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_false_claim_is_rejected(path):
    """None of these chains is within 10⁻⁹ of its limit after one step."""
    certificate = read_certificate(path)
    key = list_claimed_distances(certificate)[-1]
    certificate["claims"][key]["by_step"][0] = "1e-9"
    with pytest.raises(NotProved, match="by_step"):
        verify(certificate)
