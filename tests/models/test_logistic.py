"""The lemmas of docs/errata.md for the logistic map, against SciPy's quadrature."""

import numpy as np
import pytest
import sympy as sp
from scipy import integrate, special, stats

from symbounds import InputError, load
from symbounds.derive.paper import logistic
from symbounds.derive.paper.chains import a, epsilon, x
from symbounds.derive.paper.logistic import W, p, t, u

R = sp.Rational
RANGES = [0.6, 0.9, 1, 1.2, 1.45, 1.5, 3]  # values of a in each range of Theorem 1


def Q(y):
    return 4 * y * (1 - y)


def make_noise(value):
    return stats.beta(value + 0.5, value - 0.5)


def compute_delta(value, ratio):
    """Return d_TV(B, ratio·B). The two densities cross at most once."""
    cdf, z = make_noise(value).cdf, np.linspace(0, ratio, 2001)
    return (cdf(z / ratio) - cdf(z)).max()


def evaluate_line(expr, values):
    def integrate_numerically(integrand, limits):
        variable, *ends = limits
        return sp.Float(integrate.quad(sp.lambdify(variable, integrand), *map(float, ends))[0])

    substituted = expr.xreplace({symbol: sp.Float(value) for symbol, value in values.items()})
    integrals = {i: integrate_numerically(*i.args) for i in substituted.atoms(sp.Integral)}
    return float(substituted.xreplace(integrals))


def evaluate_lines(derivation, values):
    """Return the value of each right side of `derivation` that has no supremum."""
    lines = (step.right for step in derivation.steps if not step.right.has(logistic.Supremum))
    return [evaluate_line(line, values) for line in lines]


def assert_nondecreasing(values, tolerance=1e-6):
    assert np.all(np.diff(values) >= -tolerance * np.abs(values[1:])), values


def get_case(value):
    return logistic.theorem_1()[0 if value >= 1.5 else 1 if value > 1 else 2 if value == 1 else 3]


def test_lemma_19_as_printed_fails_at_a_1():
    delta = compute_delta(1, Q(0.25) / Q(0.2501))
    assert (delta, 8 * 1e-4 / Q(0.2501)) == pytest.approx((0.0208, 0.00107), rel=5e-3)


@pytest.mark.parametrize("value", [1.5, 2, 7])
@pytest.mark.parametrize("ratio", [0.1, 0.9, 0.9999])
def test_lemma_l1(value, ratio):
    lines = evaluate_lines(logistic.lemma_19(True), {a: value, t: ratio})
    assert_nondecreasing([compute_delta(value, ratio), *lines])
    assert lines[-1] == pytest.approx((2 * value - 1) * (1 - ratio))


@pytest.mark.parametrize("value", [0.6, 1, 1.5])
@pytest.mark.parametrize("ratio", [0.1, 0.9999])
def test_lemma_l2(value, ratio):
    derivation, delta = logistic.lemma_19(False), compute_delta(value, ratio)
    integrand, (variable, *limits) = derivation.steps[0].right.args
    assert limits == [t, 1]
    density = float(integrand.subs({a: value, variable: ratio}))
    assert density == pytest.approx(make_noise(value).pdf(ratio))
    assert delta == pytest.approx(make_noise(value).sf(ratio))
    bound = float(derivation.result.subs({a: value, t: ratio}))
    assert delta <= bound + 1e-12
    assert ratio < 0.5 or bound == pytest.approx(delta, rel=1e-3)


def test_equation_43_loses_a_factor_2():
    """At a = 1 the stationary distribution is uniform, and h = Q/16."""
    assert 8 / 32 < 1 - np.sqrt(1 - 16 / 32) == pytest.approx(0.293, abs=1e-3)


@pytest.mark.parametrize("value", [0.6, 1, 3])
@pytest.mark.parametrize("level", [0.01, 0.5, 0.99])
def test_lemma_l3(value, level):
    stationary, root = stats.beta(value, value), (1 - np.sqrt(1 - level)) / 2
    mass, derivation = 2 * stationary.cdf(root), logistic.derive_small_value_mass()
    values = {a: value, u: level, epsilon: level, p: 4}
    assert evaluate_line(derivation.start, values) == pytest.approx(mass, rel=1e-5)
    assert_nondecreasing([mass, *evaluate_lines(derivation, values)])
    moment = mass * level**-4 + 2 * stationary.expect(lambda y: Q(y) ** -4, lb=root, ub=0.5)
    del values[u]
    bounds = [
        evaluate_lines(logistic.derive_truncated_moment(end), values)[0] for end in (1, sp.oo)
    ]
    assert_nondecreasing([moment, *bounds])


@pytest.mark.parametrize("value", RANGES)
@pytest.mark.parametrize("shift", [1e-6, 1e-3, 0.1, 0.45])
def test_lemmas_l4_and_s_bound_the_mean_of_delta(value, shift):
    """E δ(X, Y) for Y ~ π and two couplings X, by the symmetry of π about ½."""
    scores = np.linspace(-25, 0, 60)
    quantiles = stats.beta(value, value).ppf(np.exp(scores) / 2)
    weights = np.exp(scores) / np.exp(scores).sum()
    for moved in (quantiles + shift, np.where(quantiles < shift, quantiles * 1e-3, quantiles)):
        ratios = np.minimum(Q(moved) / Q(quantiles), Q(quantiles) / Q(moved))
        z = np.linspace(0, 1, 101)[:, None]
        cdf = make_noise(value).cdf
        mean_delta = weights @ (cdf(z) - cdf(z * ratios)).max(axis=0)
        if distance := weights @ np.abs(moved - quantiles):
            lines = evaluate_lines(get_case(value).derivation, {a: value, W: distance})
            assert mean_delta <= lines[0] == pytest.approx(lines[-1])


def compute_documented_bound(a, D):
    gamma, H = a - 0.5, special.gamma(2 * a) / special.gamma(a + 0.5) ** 2
    if a >= 1.5:
        return ((2 * a - 1) * (1 + 1 / a) * D) ** (a / (a + 1))
    if a > 1:
        return (1 + H * ((2 * a - 1) / ((a - 1) * (2 * a + 1))) ** (1 - gamma)) * D ** (a / (a + 1))
    if a == 1:
        return D**0.5 * (1 + 4 / np.pi * np.sqrt(1 + np.log(1 / D) / 2))
    return H * (a * (3 - 2 * a) / ((1 - a) * (2 * a + 1))) ** (1 - gamma) * D**gamma


@pytest.mark.parametrize("value", RANGES)
def test_theorem_1(value):
    (proposition,) = logistic.collect_formulas({a: R(str(value))}).propositions
    bound = proposition.conclusions[0].rhs.subs(a, R(str(value)))
    expected = compute_documented_bound(value, 4e-3)
    assert float(bound.subs(W, 1e-3)) == pytest.approx(expected, rel=1e-12)
    # Moving the stationary mass of (0, m) to 0 changes the next step by that mass.
    stationary, m = stats.beta(value, value), 1e-4
    distance = integrate.quad(lambda y: y * stationary.pdf(y), 0, m)[0]
    assert stationary.cdf(m) <= bound.subs(W, distance)


def test_formulas_cover_all_ranges_without_a_value():
    formulas = load("logistic").derive()
    assert len(formulas.propositions) == 4
    assert formulas.value("C_tilde_bounded") is None
    with pytest.raises(InputError):
        load("logistic").subs(a="1/2")


@pytest.mark.parametrize("value", [0.75, 1.5, 4])
def test_lemma_l5_eigenmeasure(value):
    """∫𝓛g dν = λ·∫g dν for g(x) = xᵏ, and π is stationary."""
    floor = float(logistic.derive_rate_floor().result.subs(a, value))
    noise, nu, pi = (
        make_noise(value),
        stats.beta(value + 0.5, value + 0.5),
        stats.beta(value, value),
    )
    for k in (0, 1, 3):
        image = noise.moment(k + 1) * 2 * nu.expect(lambda y, k=k: Q(y) ** k * (4 - 8 * y), ub=0.5)
        assert image == pytest.approx(floor * nu.moment(k))
        assert noise.moment(k) * pi.expect(lambda y, k=k: Q(y) ** k) == pytest.approx(pi.moment(k))


def test_rate_floor_is_reported():
    bounds = [load("logistic").subs(a=value).bound(method="closed-form") for value in (1.5, 2)]
    assert [bound.rate_floor for bound in bounds] == [1, pytest.approx(8 / (3 * np.pi))]
    assert "no drift function exists" in bounds[0].reason


@pytest.mark.parametrize(("value", "power"), [(2, 0.75), (4, 1.5), (9, 4)])
@pytest.mark.parametrize("state", [0.01, 0.25, 0.49])
def test_lemmas_l6_and_l7(value, power, state):
    values = {a: sp.S(value), p: sp.S(power), x: sp.S(state), u: sp.S(1 - Q(state))}
    expect, derivation = make_noise(value).expect, logistic.derive_drift_rate()
    growth = expect(lambda b: b * abs(4 - 8 * state) * (Q(b * Q(state)) / Q(state)) ** -power)
    lines = (derivation.start.body, derivation.steps[0].right.body)
    first, second = (expect(sp.lambdify(logistic.B, line.xreplace(values))) for line in lines)
    assert growth == pytest.approx(first)
    assert first <= second == pytest.approx(float(derivation.result.xreplace(values)))
    C_x = expect(lambda b: abs(b * Q(state) - state) * min(Q(state), Q(b * Q(state))) ** -power)
    assert C_x <= logistic.derive_first_step().result.xreplace(values)


@pytest.mark.parametrize("against", [None, 0.001])
def test_bound_exceeds_simulated_distances(against):
    bound = load("logistic").subs(a=4).bound(0.25, against=against, method="closed-form")
    assert bound.rate_floor < bound.drift.rate == bound.total_variation.rate < 1
    generator, count = np.random.default_rng(0), 20_000
    other = generator.beta(4, 4, count) if against is None else np.full(count, against)
    pair = np.stack([np.full(count, 0.25), other])
    for upper in bound.wasserstein.by_step[:20]:
        pair = Q(pair) * generator.beta(4.5, 3.5, count)
        assert np.abs(np.sort(pair[0]) - np.sort(pair[1])).mean() <= upper
    if against:
        phi = float(bound.drift.formula.subs(x, against))
        assert bound.wasserstein.constant == pytest.approx((0.25 - against) * phi)
