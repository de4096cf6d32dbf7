import json
import math
import random
from decimal import Decimal
from fractions import Fraction

import pytest
import sympy as sp

import symbounds
from symbounds.api.figures import plot
from symbounds.certify.bound import Bound
from symbounds.certify.result import Distance, Drift, ProvedResult
from symbounds.chain.problem import Problem
from symbounds.derive.formulas import Constant, Formulas
from symbounds.errors import InputError
from symbounds.models.catalog import load
from symbounds.reasons import UnprovedStep
from symbounds.report import decimals
from symbounds.report.json_output import to_json
from symbounds.report.output import latex, text
from symbounds.report.plot import encode_figure
from symbounds.report.printer import format_tex
from symbounds.simulation.distances import simulate

alpha, J, Ybar, Sigma0, x, y = sp.symbols("alpha J Ybar Sigma0 x y", real=True)


def make_bound(rate=0.5, **fields):
    steps = tuple(1.01 * 0.5**n for n in range(1, 8))
    lower_bounds = tuple(0.9 * 0.5**n for n in range(1, 8))
    distance = Distance(rate, 1.01, 7, steps, "Theorem 5", 7, lower_bounds)
    chain = load("ar1")
    problem = Problem(chain, chain.parse_point(), None, sp.Rational(1, 100))
    return Bound(problem, ProvedResult(distance, **fields))


def test_decimals_round_outward_tightly():
    generator = random.Random(0)
    for _ in range(2000):
        value = generator.uniform(-1, 1) * 10.0 ** generator.randint(-300, 300)
        low, high = (
            Fraction(decimals.format_lower_bound(value)),
            Fraction(decimals.format_upper_bound(value)),
        )
        assert low <= value <= high
        assert high - low <= abs(value) / 999
        low, high = (
            Fraction(repr(f(value)))
            for f in (decimals.round_down_for_json, decimals.round_up_for_json)
        )
        assert low <= value <= high
        assert high - low <= 3 * math.ulp(value)


@pytest.mark.parametrize("rate", [0.99995, 1 - 1e-9, 1 - 2**-52, 1 - 2**-53])
def test_a_rate_below_one_never_prints_as_one(rate):
    printed = decimals.format_rate(rate)
    assert rate <= Fraction(printed) < 1
    assert f"{printed}^n" in text(make_bound(rate))
    assert (
        rate
        <= json.loads(to_json(make_bound(rate)), parse_float=Fraction)["wasserstein"]["rate"]
        < 1
    )


def test_a_constant_just_below_one_is_enclosed_below_one():
    r = Constant("r", sp.Symbol("r"), 1 - sp.exp(-x))
    formulas = Formulas("", (r,), ((x, sp.Integer(100)),))
    enclosure = json.loads(to_json(formulas))["constants"]["r"]
    assert sp.Rational(enclosure["lower"]) < 1 - sp.exp(-100) < sp.Rational(enclosure["upper"]) < 1


def test_json_of_a_bound():
    data = json.loads(
        to_json(make_bound(reason="no density", rate_floor=0.3, mean=(-0.1, 0.1))),
        parse_float=Decimal,
    )
    assert (data["status"], data["reason"], data["total_variation"]) == (
        "proved",
        "no density",
        None,
    )
    assert {"rate", "constant", "steps", "steps_floor", "by_step"} <= data["wasserstein"].keys()
    # The floats nearest to these decimals would round inward.
    assert data["rate_floor"] <= Decimal.from_float(0.3) < Decimal("0.3")
    assert data["stationary_mean"]["upper"] >= Decimal.from_float(0.1) > Decimal("0.1")
    assert data["stationary_mean"]["lower"] <= Decimal.from_float(-0.1)


def test_json_enclosure_is_null_without_values():
    rate = Constant("rate", sp.Symbol("r"), 1 / (2 * alpha + J - 2))
    constant = json.loads(to_json(Formulas("", (rate,))))["constants"]["rate"]
    assert (constant["lower"], constant["upper"]) == (None, None)
    assert constant["latex"] == r"\frac{1}{2 \alpha + J - 2}"


def test_text_lists_proved_and_missing_distances():
    printed = text(
        make_bound(
            reason=UnprovedStep("the noise is discrete"), rate_floor=0.49999, mean=(-0.001, 0.002)
        )
    )
    assert "1.011 · 0.5^n" in printed  # the float 1.01 is above the decimal 1.01
    assert "exactly 7" in printed
    assert "No total-variation bound: the noise is discrete." in printed
    assert "No drift function has a rate below 0.4999." in printed
    assert "[0.00703, 0.0079]" in printed
    assert repr(make_bound()) == text(make_bound())
    assert r"\sim \mathrm{Normal}" in make_bound()._repr_markdown_()


@pytest.mark.parametrize(
    ("formula", "tex"),
    [
        (alpha + J / 2 - 1, r"\alpha + J/2 - 1"),
        (1 - x, "1 - x"),
        (abs(Ybar) * Sigma0, r"\Sigma_{0} \left|{\bar{Y}}\right|"),
        (sp.Rational(123, 1000) * x, r"0.123 x"),
        (sp.Add(x, sp.Mul(-2, y + 1, evaluate=False)), r"x - 2 \left(y + 1\right)"),
        (sp.Add(x, sp.Mul(-1, y + 1, evaluate=False), evaluate=False), r"x - \left(y + 1\right)"),
        (sp.Symbol("sigma_0") ** 2 * sp.Symbol("θ"), r"\sigma_{0}^{2} \theta"),
        (sp.Symbol("my_rate"), r"\mathrm{my\_rate}"),
    ],
)
def test_tex_term_order_and_parentheses(formula, tex):
    assert format_tex(formula) == tex


def test_inapplicable_style_raises():
    with pytest.raises(InputError, match="the styles are document"):
        latex(make_bound(), "poster")
    with pytest.raises(InputError, match="nothing to show in the style 'derivation'"):
        latex(make_bound(), "derivation")


def test_exact_rate_is_not_rounded_up():
    bound = symbounds.load("ar1").subs(c=0.1).bound(method="closed-form")
    assert "· 0.1^n" in text(bound) and "0.1001" not in text(bound)
    assert '"rate": 0.1,' in to_json(bound)


def test_plot_draws_upper_bound_lower_bound_and_estimate():
    state = load("ar1").state
    bound = make_bound(drift=Drift(0.5, 1 + 0 * state))
    figure = plot(bound, simulate(bound.chain, bound.start, copies=2000))
    wasserstein, total_variation, _, growth = figure.axes
    assert tuple(wasserstein.lines[1].get_ydata()) == bound.wasserstein.by_step
    labels = " ".join(t.get_text() for t in wasserstein.get_legend().get_texts())
    assert all(label in labels for label in ("at most 7", "at least 7", "estimated"))
    assert "not proved" in total_variation.get_title()
    assert growth.lines[0].get_ydata() == pytest.approx(0.5)
    assert encode_figure(figure, ".PNG").startswith(b"\x89PNG")
    with pytest.raises(InputError, match=r"must end in \.png"):
        encode_figure(figure, ".doc")
