import math
import random
import re

import numpy as np
import pytest
import sympy as sp
from scipy import stats

from symbounds.certify.closed_form import evaluation as certify
from symbounds.chain.problem import Problem
from symbounds.derive import operator, theorems
from symbounds.derive.context import Context, DoesNotApply
from symbounds.derive.derivation import Derivation
from symbounds.derive.enclosures import enclosure
from symbounds.derive.expectation import Supremum
from symbounds.derive.rules.suprema import critical_points
from symbounds.derive.theorems.arguments import get_relational_hypotheses
from symbounds.distributions import Normal, StandardNormal
from symbounds.errors import InputError, NotProved
from symbounds.io.chain_file import parse_chain_fields
from symbounds.models.catalog import load
from symbounds.solve import solve_problem

R, oo = sp.Rational, sp.oo
TOLERANCE = R(1, 100)
z = sp.Symbol("z", real=True)


def make_chain(f, domain="(-oo, oo)", **noise):
    return parse_chain_fields({"state": "x", "domain": domain, "map": f, "noise": noise})


def prove_closed_form(chain, start):
    return solve_problem(Problem(chain, start, None, TOLERANCE), "closed-form")


def compute_growth_ratio(c, phi, point):
    return float(enclosure(operator.growth_ratio(c, phi).subs(c.state, point), 6))


def test_lemmas_9_and_8_and_theorem_5_on_the_flat_gibbs_sampler():
    c = load("gibbs-b-flat").numeric()
    s = c.state
    drift = theorems.lemma_9(c, s**2)
    assert (drift.phi, drift.rate) == (s**-2, R(1, 5))
    truncated = theorems.lemma_8(c, drift, R(1, 2))
    assert truncated.rate == R(235, 1000)  # Table 2 of the paper
    assert all(compute_growth_ratio(c, truncated.phi, point) <= 0.235 for point in (R(1, 2), 2))
    bound = theorems.theorem_5(c, truncated)
    assert bound.rate == truncated.rate and bound.constant.subs(s, 1).is_positive


def test_hypotheses_are_listed():
    c = make_chain("c*x + Z", Z="Normal(0, 1)")
    bound = theorems.theorem_5(c, theorems.growth_condition(c, 1))
    assert [str(h) for h in get_relational_hypotheses(bound)] == ["Abs(c) < 1"]
    assert len(bound.hypotheses) == 1  # that the map is Lipschitz is proved
    with pytest.raises(DoesNotApply, match="positive"):
        theorems.growth_condition(c, c.state)
    with pytest.raises(InputError, match="must start at"):
        theorems.growth_condition(c, 1, Derivation.of(R(1, 9)))


class TestTheorem6:
    """f = x²/2 + U/2 has the kernel 2x on (x²/2, x²/2 + 1/2)."""

    c = make_chain("x^2/2 + U/2", "[0, 1]", U="Uniform(0, 1)")
    x = c.state
    sets = (sp.Interval.Ropen(0, R(1, 2)), sp.Interval(R(1, 2), 1))

    def test_matrix_and_rate(self):
        low = sp.Piecewise((2, self.x <= R(2, 3)), (0, True))
        result = theorems.theorem_6(self.c, self.x, self.sets, [low, 2])
        assert abs(result.Q - sp.Matrix([[R(1, 4), R(7, 36)], [R(1, 4), R(3, 4)]])).norm() < 1e-6
        assert float(result.rate) == pytest.approx(max(result.Q.evalf().eigenvals()), rel=1e-4)
        assert all(
            compute_growth_ratio(self.c, result.phi, R(k, 7)) <= result.rate for k in range(1, 7)
        )
        assert theorems.theorem_5(self.c, result).constant.subs(self.x, 1).is_positive

    def test_a_false_domination_is_refused(self):
        with pytest.raises(DoesNotApply, match="exceeds"):
            theorems.theorem_6(self.c, self.x, self.sets, [1, 2])

    def test_a_gap_in_the_partition_is_refused(self):
        with pytest.raises(InputError, match="cover"):
            theorems.theorem_6(
                self.c, self.x, [self.sets[0], sp.Interval.Lopen(R(1, 2), 1)], [2, 2]
            )

    def test_corollary_7(self):
        result = theorems.corollary_7(self.c, self.x, R(21, 10))
        assert (result.phi, result.rate, result.hypotheses) == (self.x, R(21, 20), ())


def test_corollary_7_requires_each_branch_to_be_positive_on_the_whole_domain():
    c = make_chain("1 + (x - 1)/10 + 4*U/5", "(1, 2)", U="Uniform(0, 1)")
    positive, negative = (sp.Piecewise((1, c.state > R(1, 2)), (k, True)) for k in (2, -1))
    with pytest.raises(DoesNotApply, match="a branch of φ = -1 is not shown to be positive"):
        theorems.corollary_7(c, negative, R(1, 8))
    drift = theorems.corollary_7(c, positive, R(1, 8))
    bound = theorems.theorem_5(c, drift, against=R(5, 4), start=R(7, 4))
    assert bound.constant * bound.rate >= R(1, 20)  # one step shifts the law by (7/4 − 5/4)/10


def test_proposition_2_integrals_agree():
    c = make_chain("x + Z", Z="Normal(0, 1)")
    p = theorems.transition_density(c, z)
    forms = theorems.proposition_2(p.subs(c.state, 0), p.subs(c.state, 1), z, c.domain)
    for form in forms:
        assert float(enclosure(form, 12)) == pytest.approx(2 * stats.norm.cdf(0.5) - 1, rel=1e-11)


def test_lemma_3_finds_the_normal_draw_of_the_gibbs_sampler():
    inner = theorems.lemma_3(load("gibbs-a"))
    assert [w.name for w in inner.distributions] == ["Z"] and inner.f.is_polynomial(
        *inner.distributions
    )
    assert theorems.lemma_3(make_chain("Z*sin(x + Z)", Z="Normal(0, 1)")).f.is_Mul


def test_lemma_13_bounds_a_gaussian_step():
    x, y = sp.symbols("x y", real=True)
    delta = sp.Lambda((x, y), theorems.lemma_15b(x - y).result)
    bound = theorems.lemma_13(delta, z, z + 1, {z: Normal(0, 1)}).result
    assert 2 * stats.norm.cdf(0.5 / math.sqrt(2)) - 1 < bound == 1 / sp.sqrt(2 * sp.pi)


@pytest.mark.parametrize(("a", "b"), [(1, 4), (R(11, 10), 1), (50, 1)])
def test_lemma_15(a, b):
    density = StandardNormal().compute_density
    densities = [sp.sqrt(k) * density(sp.sqrt(k) * z) for k in (a, b)]
    exact = enclosure(theorems.proposition_2(*densities, z, sp.Interval(-oo, oo))[0], 8)
    assert float(exact) < theorems.lemma_15a(a, b).result == abs(sp.S(a) - b) / max(a, b)
    assert 2 * stats.norm.cdf(float(a) / 2) - 1 < theorems.lemma_15b(a).result


def test_theorem_12b_as_printed_fails_on_two_points():
    """P is the identity, so the distance stays 1, while W is the gap 0.02 between the points."""
    B, q, epsilon0, W = 1, 2, 0.01, 0.02
    w = q / (1 + q)
    printed = (2 * q) ** -w * max((q + 1) * B ** (1 - w), (B**q * epsilon0) ** (w - 1))
    assert printed * W**w == pytest.approx(0.136, abs=1e-3)
    corrected = theorems.theorem_12b(B, q, R(1, 100))
    assert corrected.constant * W**corrected.exponent >= 1


def test_lemma_s_is_attained():
    """Under the uniform law, move the mass of (0, m) to 0. With δ = |x−y|/y, both sides are m."""
    m, conversion = R(1, 7), theorems.lemma_s(1, 1)
    assert conversion.constant * (m**2 / 2) ** conversion.exponent == m


def test_conversion_has_lag_one_and_validates_arguments():
    wasserstein = certify.evaluate_distance(sp.S(8), R(1, 4), (), {}, TOLERANCE, "a bound")
    root = certify.total_variation(theorems.holder_kernel(3, R(1, 2)), [wasserstein], {}, TOLERANCE)
    exact = [min(1, 3 * math.sqrt(8 / 4 ** (n - 1))) for n in range(1, 12)]
    assert root.by_step == pytest.approx(exact) and root.rate == pytest.approx(0.5)
    both = certify.total_variation(theorems.theorem_12a(2), [wasserstein] * 2, {}, TOLERANCE)
    assert both.by_step[3] == pytest.approx(2 * 8 / 4**3)
    with pytest.raises(NotProved, match="false"):
        theorems.holder_kernel(1, 2)


def test_theorem_5_needs_a_convex_space():
    def f(x):
        return x / 2 if x <= 1 else 2 + (x - 2) / 2

    assert (f(0), f(2)) == (0, 2) and f(1) - f(0) == f(3) - f(2) == 1 / 2
    with pytest.raises(InputError):
        make_chain("x/2", "[0, 1] + [2, 3]")


def test_theorem_5_needs_a_norm():
    def compute_rho(x, y):
        return min(1, abs(x - y))

    assert compute_rho(100 / 2**3, 0) == 1 > compute_rho(50, 100) * 0.5**3 / (1 - 0.5)
    distance = prove_closed_form(make_chain("x/2"), R(100)).wasserstein
    assert distance.by_step[2] == pytest.approx(100 / 2**3)


def test_theorem_5_needs_a_locally_lipschitz_map():
    c = make_chain("(1 + sign(x - U))/2", "[0, 1]", U="Uniform(0, 1)")
    assert [c.f.subs({c.state: end, c.noise[0][0]: R(1, 3)}) for end in (0, 1)] == [0, 1]
    proved = prove_closed_form(c, R(1, 2))
    assert proved.wasserstein is None and re.search("jump|continuous", proved.reason)


def test_critical_points_give_the_supremum():
    rng, applied_count = random.Random(0), 0
    for _ in range(40):
        k = [R(rng.randint(1, 6), 2) for _ in range(3)]
        tail = rng.choice([(k[1] + z**2) ** -k[2], sp.exp(-k[1] * z**2), sp.exp(-k[1] * z)])
        body = abs(z - k[0]) ** rng.choice([1, 2]) * tail
        low, high = rng.choice([(-oo, oo), (0, oo), (-1, 2), (-oo, 1)])
        try:
            _, supremum = critical_points.rewrite(Supremum(body, z, low, high), Context())
        except DoesNotApply:
            continue
        applied_count += 1
        g = sp.lambdify(z, body, "math")
        grid = (math.sinh(j / 200) for j in range(-2400, 2400))
        sampled_maximum = max(g(t) for t in (*grid, -1, 1, 2) if float(low) <= t <= float(high))
        assert sampled_maximum * (1 - 1e-12) <= float(supremum) <= sampled_maximum * 1.01, body
    assert applied_count > 15


def test_exponential_drift_rate_of_random_walk():
    c = make_chain("x - 1 + Z", Z="Normal(0, 1)")
    rate = theorems.growth_condition(c, sp.exp(sp.sqrt(2) * c.state)).rate
    assert float(rate) == pytest.approx(math.exp(1 - math.sqrt(2)))


def test_derivation_ranges_become_hypotheses():
    c = make_chain("a*x + Z", Z="Normal(0, 1)")
    (a,) = c.parameters
    d = Derivation.of(operator.growth_rate(c, sp.S.One), {a: (0, R(1, 2))}).apply("extreme")
    drift = theorems.growth_condition(c, 1, d)
    assert (drift.rate, set(get_relational_hypotheses(drift))) == (R(1, 2), {a > 0, a < R(1, 2)})


def test_a_drift_function_must_be_defined():
    c = make_chain("x/2")
    with pytest.raises(DoesNotApply, match="positive inside the domain"):
        theorems.growth_condition(c, 2 + sp.atan(sp.log(c.state)) ** 2)


@pytest.mark.parametrize(
    ("noise", "reference"),
    [
        ("Logistic(1, 2)", stats.logistic(1, 2)),
        ("Weibull(3, 2)", stats.weibull_min(3, scale=2)),
        ("Pareto(3, 2)", stats.pareto(3, scale=2)),
        ("TruncatedNormal(0, 1, 1, 2)", stats.truncnorm(1, 2)),
        ("Uniform(1, 3)", stats.uniform(1, 2)),
    ],
)
@pytest.mark.parametrize(("f", "get_scale"), [("x + W", lambda w: 1), ("x*W", lambda w: w)])
def test_ell_bounds_half_the_variation_of_the_density(noise, reference, f, get_scale):
    """At x = 1, the exact ℓ is half the total variation of w ↦ v(w)·p(w)."""
    chain = make_chain(f, "(0, oo)", W=noise)
    grid = np.linspace(-60, 60, 240_001) + 1e-7
    exact = np.abs(np.diff(get_scale(grid) * reference.pdf(grid))).sum() / 2
    try:
        value = float(theorems.ell(chain).result.subs(chain.state, 1))
    except DoesNotApply as error:
        assert "no closed form" in str(error) and noise.startswith(("Logistic", "Trunc"))
    else:
        assert 0.999 * exact <= value <= 3 * exact
