"""The generators reproduce the saved reference values. The slow ones run only on request."""

import json
from fractions import Fraction

import pytest

from tools.references import maps, paper, symbolic
from tools.references.__main__ import AREAS, DATA, list_differences


@pytest.mark.parametrize(("area", "module"), [("paper", paper), ("symbolic", symbolic)])
def test_generator_reproduces_the_saved_values(area, module):
    name, accuracy = AREAS[area]
    saved = json.loads((DATA / name).read_text("utf-8"))
    computed = module.compute_references(saved)
    assert not list(list_differences(saved, computed, Fraction(accuracy), area))


def test_grid_reproduces_the_autoregression():
    chain = maps.list_maps()["ar1"]
    assert chain.compute_distances(3)[0] == pytest.approx([0.5, 0.25, 0.125], rel=1e-3)
    assert chain.compute_spectral_radius() == pytest.approx(0.5, rel=1e-3)


def test_difference_is_reported_with_its_path():
    differences = list_differences({"a": [1, 2.0]}, {"a": [1, 2.1]}, Fraction(1, 100), "area")
    assert list(differences) == ["area/a/1: saved 2.0, computed 2.1"]
