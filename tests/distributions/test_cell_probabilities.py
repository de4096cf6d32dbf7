from itertools import product

import pytest
import sympy as sp
from flint import acb, arb

from symbounds.distributions import FAMILIES
from symbounds.distributions.peaked import _enclose_density
from symbounds.interval.precision import use_precision


@pytest.mark.parametrize(
    ("name", "arguments", "enclose_survival"),
    [
        ("Normal", (0, 1), lambda t: (t / arb(2).sqrt()).erfc() / 2),
        ("Gamma", (2, 1), lambda t: (1 + t) * (-t).exp()),
        ("Weibull", (2, 1), lambda t: (-t * t).exp()),
    ],
)
def test_cell_in_the_upper_tail_has_full_relative_accuracy(name, arguments, enclose_survival):
    standard = FAMILIES[name](*map(sp.Integer, arguments)).standard
    with use_precision(64):
        (probability,) = standard.enclose_probabilities([25.0, 25.5])
    with use_precision(300):
        assert probability.contains(enclose_survival(arb(25)) - enclose_survival(arb(25.5)))
    assert probability.rel_accuracy_bits() > 50


@pytest.mark.parametrize("radius", [1, 40, 700])
def test_density_of_a_large_shape_is_enclosed_on_complex_boxes(radius):
    k = 500_000

    def enclose_log_density(t):
        return k * t.log(analytic=True) - t

    with use_precision(128):
        box = acb(arb(k, radius), arb(0, radius))
        enclosure = _enclose_density(enclose_log_density, lambda t: k / t - 1, box)
        for real, imaginary in product((-radius, 0, radius), repeat=2):
            assert enclosure.contains(enclose_log_density(acb(k + real, imaginary)).exp())
        assert abs(enclosure) < 100 * abs(enclose_log_density(acb(k)).exp())
        across_cut = acb(-5, arb(0.5, 1))
        assert not _enclose_density(
            enclose_log_density, lambda t: k / t - 1, across_cut
        ).is_finite()


@pytest.mark.parametrize(
    ("name", "arguments", "point"), [("Gamma", (5000, 1), 4000), ("Beta", (3000, 2000), 0.25)]
)
def test_score_is_the_derivative_of_the_log_density(name, arguments, point, monkeypatch):
    module = f"symbounds.distributions.families.{name.lower()}"
    monkeypatch.setattr(f"{module}.integrate_cells", lambda _, *functions: functions[:2])
    standard = FAMILIES[name](*map(sp.Integer, arguments)).standard
    with use_precision(200):
        log_density, score = standard.enclose_probabilities([point, 2 * point])
        t, step = acb(point), arb(2) ** -80
        assert abs((log_density(t + step) - log_density(t)) / step - score(t)) < 1e-15
