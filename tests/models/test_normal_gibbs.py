"""The derived Gibbs constants against the paper's formulas, its values and its errata."""

import json
from pathlib import Path

import mpmath
import numpy as np
import pytest
import sympy as sp
from flint import ctx
from scipy import integrate, stats

from symbounds import load
from symbounds.derive.paper.chains import (
    J,
    K,
    Sigma0,
    Ybar,
    alpha,
    epsilon,
    make_sampler,
    s,
    x,
    xi,
    y,
)
from symbounds.derive.paper.normal_gibbs import total_variation
from symbounds.derive.paper.normal_gibbs.parts import list_parts
from symbounds.errors import InputError
from symbounds.interval.ball import enclose_to_digits, evaluate_ball, format_decimal_bounds
from symbounds.models import paper
from symbounds.models.formulas import derive_gibbs_formulas
from symbounds.models.observations import summarize_observations

DATA = Path(__file__).parents[1] / "data"
REFERENCE_VALUES = json.loads((DATA / "values.json").read_text("utf-8"))["cases"]
CASES = [(name, prior) for prior in (1, 0) for name in "ABC"]
PERCENT, half = sp.Rational(1, 100), sp.S.Half
k, Y, root = alpha + J / 2, abs(Ybar), sp.sqrt(2 * sp.pi)


def bound_closed_form(values, start, against, tolerance, level=None):
    options = {"against": against, "tolerance": tolerance, "epsilon": level}
    return load("normal-gibbs").subs(values).bound(start, method="closed-form", **options)


def derive_formulas(values, start=None, level=None, variant="sharp"):
    chain = load("normal-gibbs").subs(values).map
    return derive_gibbs_formulas(chain, start, level and sp.Rational(level), variant)


def get_case_values(name, prior, **changes):
    return REFERENCE_VALUES[name]["parameters"] | {"K": prior} | changes


def get_float_value(formulas, name):
    return float(enclose_to_digits(formulas.value(name)))


def are_close(a, b, digits, point=None):
    with ctx.workprec(400):
        return abs(evaluate_ball(a, point) / evaluate_ball(b, point) - 1) < 10.0**-digits


def are_equal_at_random_points(derived, printed):
    """Return whether two formulas agree to 40 digits at four random points."""
    rng = np.random.default_rng(0)
    for _ in range(4):
        point = {p: sp.Rational(int(rng.integers(30, 400)), 37) for p in (J, K, Sigma0, s, x, y)}
        point |= {alpha: sp.Rational(19, 11), Ybar: sp.Rational(int(rng.integers(-50, 50)), 17)}
        point[epsilon] = sp.Rational(1, int(rng.integers(2, 900)))
        if not are_close(derived, printed, 40, point):
            return False
    return True


def list_printed_formulas():
    u, spread = x * J + K, (Y * sp.sqrt(K) + 1) * (Y * sp.sqrt(K) + half)
    shift = (Ybar * K) ** 2 / u
    fourth = (
        Sigma0**2 + J * Sigma0 / u * (shift + 1) + J**2 / (4 * u**2) * (shift**2 + 6 * shift + 3)
    )
    first, level = x + k / Sigma0, J * k / Sigma0 + 1
    any_prior = {
        "A": k * spread / Sigma0**2,
        "r1": spread / (k - 1),
        "C_hat": first * (sp.Max(1 / (epsilon * x**2), 1) + fourth / (epsilon * (k - 1) * (k - 2))),
    }
    hypotenuse = sp.sqrt(1 + Y**2)
    M = sum((hypotenuse - v) * sp.exp(-((hypotenuse + v) ** 2) / 2) / root for v in (Y, -Y))
    unit_prior = {
        "r2": k * J**2 / Sigma0**2 * (Y + 1) * (Y + half),
        "r3": (4 * Y * (1 - 1 / sp.sqrt(level)) + sp.log(level)) / root,
        "A_hat": (Y + 1) * k * J * root / (2 * Sigma0**2),
        "b": J / root * (2 * Y / (x * J + 1) ** (3 * half) + 1 / (x * J + 1)),
        "C_hat_2": first,
        "C_hat_3": sp.Max(1, J * (2 * Y + 1) / (epsilon * root)) * first,
        "C_tilde_printed": J / 2 * (1 + Y / root),
        "C_tilde_minimal": J * (1 + Y / root),
        "C_tilde": J / 2 * M,
    }
    w, q = (2 * alpha + J - 1) / (2 * alpha + J + 1), k - half
    printed = (alpha + (J + 1) / 2) * sp.exp((1 - w) * Sigma0) * (2 * alpha + J - 1) ** -w
    flat_prior = {name: e.subs(K, 0) for name, e in any_prior.items()} | {
        "w": w,
        "C_tilde_printed": printed,
        "C_tilde_minimal": 2**w * printed,
        "C_tilde": ((1 + 1 / q) * Sigma0) ** w / sp.gamma(q + 1) ** (1 - w),
    }
    for prior, table in ((K, any_prior), (1, unit_prior), (0, flat_prior)):
        yield from (pytest.param(prior, *row, id=f"{row[0]}, K={prior}") for row in table.items())


@pytest.mark.parametrize(("prior", "name", "printed"), list(list_printed_formulas()))
def test_derived_formula_equals_the_printed_one(prior, name, printed):
    derived = derive_formulas({} if prior == K else {"K": prior})[name].expression
    assert are_equal_at_random_points(derived.xreplace({xi: sp.S.Zero, K: sp.S(prior)}), printed)


def test_derived_lemmas_equal_the_printed_ones():
    flat = make_sampler(flat=True)
    lemma_16 = total_variation.lemma_16(make_sampler()).result.subs({K: 1, xi: 0})
    assert are_equal_at_random_points(lemma_16, J * (1 + Y / root))
    assert are_equal_at_random_points(
        total_variation.lemma_17(flat).result, abs(x - y) / sp.Max(x, y)
    )
    assert are_equal_at_random_points(
        total_variation.lemma_18(flat, False).result, sp.exp(Sigma0) * epsilon ** (k - half)
    )
    b = list_parts(make_sampler())[2].weight
    drifts = [sp.Max(epsilon, s**-2) / epsilon, sp.S.One, sp.Max(epsilon, b) / epsilon]
    for part, drift in zip(list_parts(make_sampler()), drifts, strict=True):
        assert are_equal_at_random_points(part.drift.xreplace({xi: 0}), drift.xreplace({xi: 0}))


@pytest.mark.parametrize(("name", "prior"), CASES)
def test_constants_match_reference_values_to_25_digits(name, prior):
    references = dict(REFERENCE_VALUES[name][f"K={prior}"])
    part, corrected = references.pop("part"), references.pop("corrected")
    level = references["epsilon"]["printed"]
    for variant, table in {"printed": references, **corrected}.items():
        formulas = derive_formulas(get_case_values(name, prior), 1, level, variant)
        assert formulas["C_hat"].meaning.endswith(f"({part})")
        for quantity, reference in table.items():
            if reference["exact"] is None:
                assert quantity not in formulas
            else:
                exact = sp.Rational(reference["exact"])
                assert are_close(formulas.value(quantity), exact, 25), quantity


@pytest.mark.parametrize(("name", "prior"), CASES)
def test_step_counts_lie_between_the_true_and_the_printed_counts(name, prior):
    references = REFERENCE_VALUES[name][f"K={prior}"]
    fixed = bound_closed_form(
        get_case_values(name, prior), 1, None, PERCENT, references["epsilon"]["printed"]
    )
    assert fixed.wasserstein.steps == references["W_steps"]["exact"]
    assert fixed.total_variation.steps == references["corrected"]["sharp"]["TV_steps"]["exact"]
    best = bound_closed_form(get_case_values(name, prior), 1, None, PERCENT)
    assert (
        2 <= best.wasserstein.steps <= fixed.wasserstein.steps <= references["W_steps"]["printed"]
    )
    assert 3 <= best.total_variation.steps <= fixed.total_variation.steps
    assert best.wasserstein.steps == get_float_value(
        derive_formulas(get_case_values(name, prior), 1), "W_steps"
    )


def test_tables_contain_every_printed_value():
    rows = [row for table in paper.compute_tables() for row in table.rows if row.printed]
    expected = [
        (f"{name}, K = {prior}", reference["printed"], float(reference["exact"]))
        for name, prior in CASES
        for reference in REFERENCE_VALUES[name][f"K={prior}"].values()
        if isinstance(reference, dict) and reference.get("printed")
    ]
    formulas = sorted(
        (r.case, r.printed, f"{float(enclose_to_digits(r.recomputed)):.12g}") for r in rows
    )
    assert formulas == sorted((c, str(printed), f"{exact:.12g}") for c, printed, exact in expected)


def test_constants_evaluate_with_numpy_mpmath_and_arb():
    for prior in (0, 1):
        formulas = derive_formulas(get_case_values("B", prior), 1)
        symbols, values = zip(*formulas.values, strict=True)
        for constant in formulas.constants:
            low, high = format_decimal_bounds(
                enclose_to_digits(formulas.value(constant.name), 200), 200
            )
            in_floats = sp.lambdify(symbols, constant.expression, "numpy")(*map(float, values))
            assert in_floats == pytest.approx(float(low), rel=1e-12)
            with mpmath.workdps(220):
                exact = [mpmath.mpf(v.p) / v.q for v in values]
                precise = sp.lambdify(symbols, constant.expression, "mpmath")(*exact)
                slack = mpmath.mpf(10) ** -210
                assert mpmath.mpf(low) - slack <= precise <= mpmath.mpf(high) + slack


@pytest.mark.parametrize("name", "ABC")
def test_results_scale_with_the_units(name):
    """Errata, rescaling: Ȳ, Σ₀, x ↦ (Ȳ−ξ)√K, KΣ₀, x/K multiplies d_W by 1/K and keeps d_TV."""
    unit, level = get_case_values(name, 1), {"A": None, "B": half, "C": PERCENT}[name]
    user = unit | {"K": 4, "xi": 7, "Ybar": 7 - sp.Rational(unit["Ybar"]) / 2}
    user["Sigma0"] = sp.Rational(unit["Sigma0"]) / 4
    scaled = level and level / (16 if name == "B" else 4)
    scaled_bound, unit_bound = (
        bound_closed_form(user, 4, None, 4 * PERCENT, scaled),
        bound_closed_form(unit, 1, None, PERCENT, level),
    )
    assert scaled_bound.wasserstein.rate == pytest.approx(unit_bound.wasserstein.rate)
    assert scaled_bound.wasserstein.constant == pytest.approx(4 * unit_bound.wasserstein.constant)
    assert scaled_bound.total_variation.constant == pytest.approx(
        unit_bound.total_variation.constant
    )


@pytest.mark.parametrize(("prior", "against"), [(1, None), (0, None), (1, 3), (0, 3)])
def test_bounds_lie_above_simulated_distances(prior, against):
    values = {"J": 5, "alpha": 1, "Ybar": 2, "Sigma0": 3, "K": prior * 0.5, "xi": 1.5}
    proved = bound_closed_form(values, 20, against, PERCENT)
    rng, copies = np.random.default_rng(1), 20_000

    def advance_states(states):
        u = 5 * states + values["K"]
        theta = (10 * states + 1.5 * values["K"]) / u + rng.normal(size=copies) / np.sqrt(u)
        return rng.gamma(3.5, size=copies) / (3 + 2.5 * (2 - theta) ** 2)

    pair = np.stack([np.full(copies, 20.0), np.full(copies, against or 1.0)])
    for _ in range(0 if against else 30):
        pair[1] = advance_states(pair[1])
    for bound in proved.wasserstein.by_step:
        pair = advance_states(pair)
        assert np.abs(np.sort(pair[0]) - np.sort(pair[1])).mean() <= bound
    assert proved.total_variation.by_step[-1] < 0.01


@pytest.mark.parametrize(
    ("values", "level", "message"),
    [
        (
            get_case_values("B", 0, J=1, alpha="1/4"),
            None,
            "J/2 + alpha > 1",
        ),  # the printed r₁ is −2
        (get_case_values("B", 0, J=1, alpha="1/2"), None, "J/2 + alpha > 1"),
        (get_case_values("B", 0, J=2), None, "J/2 + alpha > 2"),
        (get_case_values("B", 1, Ybar=3), None, "the rate r3 of Proposition 10(iii) is"),
        (
            get_case_values("B", 1, Ybar=1, J=6),
            None,
            "the rate r1 of Proposition 10(i) is 1, which is not below 1",
        ),
        (get_case_values("B", 1), 2, "the rate r1 + ε·A of"),
    ],
)
def test_failed_hypothesis_is_reported(values, level, message):
    proved = bound_closed_form(values, 1, None, PERCENT, level)
    assert proved.wasserstein is None and proved.total_variation is None
    assert message in proved.reason
    formulas = derive_formulas(values, 1, level)
    assert "W_rate" not in formulas and message in formulas.notes[0]
    assert all(get_float_value(formulas, constant.name) >= 0 for constant in formulas.constants)


@pytest.mark.parametrize(
    "changes",
    [
        {"J": 10**6, "Sigma0": "512345.678912", "Ybar": "0.123456789"},
        {"J": 10**6, "Sigma0": "512345.678912", "K": 0},
        {"Sigma0": "1e200", "K": 0},
        {"Sigma0": "1e-100", "K": 0},
        {"K": "1e-299"},
        {"Sigma0": "4." + "9" * 25, "J": 2, "alpha": "29/6", "Ybar": 2},
    ],
    ids=str,
)
def test_extreme_parameters_give_a_bound_or_a_reason(changes):
    values = get_case_values("B", 1) | changes
    proved = bound_closed_form(values, 1, None, PERCENT)
    assert proved.wasserstein or proved.reason
    formulas = derive_formulas(values, 1)
    assert all(
        enclose_to_digits(formulas.value(constant.name)) >= 0 for constant in formulas.constants
    )
    if "J" not in changes or changes["J"] > 2:
        assert proved.wasserstein or "finite" in proved.reason


def test_printed_factor_of_37_is_too_small():
    formulas = derive_formulas({"J": 100, "alpha": 1, "Ybar": 5, "Sigma0": 50, "K": 1})
    z, after = np.linspace(-8, 8, 801)[:, None], np.linspace(1e-4, 2.5, 8000)

    def compute_density(state):
        u = 100 * state + 1
        rate = 50 + 50 * (5 / u - z / np.sqrt(u)) ** 2
        return np.trapezoid(
            stats.gamma.pdf(after, 51, scale=1 / rate) * stats.norm.pdf(z), z, axis=0
        )

    ratio = np.trapezoid(np.abs(compute_density(1e-5) - compute_density(2e-5)), after) / 2 / 1e-5
    assert ratio == pytest.approx(187.45, abs=0.1)
    assert (
        get_float_value(formulas, "C_tilde_printed") < ratio < get_float_value(formulas, "C_tilde")
    )


def test_printed_constant_of_38_is_too_small():
    """Move the stationary mass of (0, 0.1] to 1e-12 and compare the next mass below 1e-4."""
    formulas = derive_formulas({"J": 20, "alpha": 1, "Ybar": 0, "Sigma0": 10, "K": 0})
    pi, shape = stats.gamma(10.5, scale=0.1), stats.gamma(11)
    moved = integrate.quad(lambda t: (t - 1e-12) * pi.pdf(t), 0, 0.1, epsabs=0)[0]

    def compute_next_cdf(state, cut=1e-4):
        z = np.geomspace(1e-9, 12, 4000)
        return np.trapezoid(2 * stats.norm.pdf(z) * shape.cdf(cut * (10 + z * z / (2 * state))), z)

    distance = pi.cdf(0.1) * compute_next_cdf(1e-12) - pi.cdf(
        1e-4
    )  # π is stationary, so this is a lower bound
    power = moved ** get_float_value(formulas, "w")
    assert get_float_value(formulas, "C_tilde_printed") * power < 2.88e-8 < 3.37e-8 < distance
    assert distance < get_float_value(formulas, "C_tilde") * power


@pytest.mark.parametrize(("start", "fraction"), [("1e-9", 45.21), ("0.5", 18.35), (1, 15.95)])
def test_fraction_in_remark_3b_is_not_always_below_16(start, fraction):
    state = sp.Rational(start)
    C_hat = derive_formulas(get_case_values("B", 1), state, half).value("C_hat")
    assert float(C_hat / (state + sp.Rational(7, 10)) - max(1, 2 / state**2)) == pytest.approx(
        fraction, abs=0.005
    )


def test_summary_of_observations_is_exact():
    data = [sp.Rational(v) for v in ("1000000.1", "1000000.2", "1000000.6")]
    sums = 3, sum(data), sum(v * v for v in data)
    formulas = summarize_observations(*sums, {"alpha": 1, "beta": 2, "K": 0})
    assert (formulas["Ybar"], formulas["Sigma0"]) == (sp.Rational("1000000.3"), sp.Rational("2.07"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: bound_closed_form(get_case_values("B", 1, J=-5), 1, None, PERCENT),
            "J must be positive",
        ),
        (lambda: bound_closed_form({"J": 5}, 1, None, PERCENT), "no value for"),
        (
            lambda: bound_closed_form(get_case_values("B", 1, sigma=1), 1, None, PERCENT),
            "unknown parameter",
        ),
        (
            lambda: bound_closed_form(get_case_values("B", 1), 0, None, PERCENT),
            "outside the domain",
        ),
        (lambda: bound_closed_form(get_case_values("B", 1), 1, -1, PERCENT), "outside the domain"),
        (lambda: load("normal-gibbs").derive(epsilon=0), "epsilon must be positive"),
        (
            lambda: summarize_observations(1, sp.S(2), sp.S(4), {"alpha": 1, "beta": 0, "K": 1}),
            "equal",
        ),
        (lambda: summarize_observations(1, sp.S(2), sp.S(4), {"J": 1}), "comes from the data"),
        (lambda: summarize_observations(1, sp.S(2), sp.S(4), {"alpha": 1}), "beta, K"),
    ],
)
def test_invalid_input_is_reported(call, message):
    with pytest.raises(InputError, match=message):
        call()
