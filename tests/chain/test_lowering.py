"""A lowered step has the kernel and the requirements of the step."""

import pytest
import sympy as sp
from scipy import stats

import symbounds as sb
from symbounds.chain.hypotheses import check_map
from symbounds.errors import InputError, NotProved
from symbounds.simulation.ensembles import Ensembles


def sample_next_state(kernel, seed):
    states = Ensembles(kernel.numeric(), 2.0, 2.0, seed).iterate_states(4000, 0)
    next(states)
    return next(states)[0]


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        ("Normal(x, x/4)", stats.norm(2, 0.5)),
        ("LogNormal(x, 1/x)", stats.lognorm(0.5, scale=7.389056)),
        ("Laplace(x, x)", stats.laplace(2, 2)),
        ("Logistic(x, x)", stats.logistic(2, 2)),
        ("Cauchy(x, x)", stats.cauchy(2, 2)),
        ("Uniform(x, 3*x)", stats.uniform(2, 4)),
        ("Exponential(rate=x)", stats.expon(scale=0.5)),
        ("Gamma(3, rate=x)", stats.gamma(3, scale=0.5)),
        ("InverseGamma(3, scale=x)", stats.invgamma(3, scale=2)),
        ("Weibull(3, scale=x)", stats.weibull_min(3, scale=2)),
        ("Pareto(3, scale=x)", stats.pareto(3, scale=2)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_lowered_draw_has_its_distribution(draw, expected):
    chain = sb.Chain.from_step(f"x ~ {draw}", "x")
    assert stats.kstest(sample_next_state(chain.map, 0), expected.cdf).pvalue > 1e-3


def test_lowered_lists_match_simulated_step():
    step = (
        "z ~ Normal(x*y, y)\nZ ~ Normal(x, 3)\nx = mean(transpose(A) @ (A @ z)) + sum((z - Z)^2)/9"
    )
    chain = sb.Chain.from_step(step, "x", parameters={"y": [1, 2], "A": [[1, -2], [3, 0]]})
    samples = sample_next_state(chain.map, 0), sample_next_state(chain.kernel, 1)
    assert stats.ks_2samp(*samples).pvalue > 1e-3


def test_scalar_draw_keeps_requirement_on_list():
    chain = sb.Chain.from_step("x ~ Normal(x/len(log(y + x)), 1)", "x", parameters={"y": [1, 2]})
    assert chain.f.diff(chain.state) == sp.Rational(1, 2)
    with pytest.raises(NotProved, match="is defined"):
        check_map(chain.map)


def test_sum_of_squares_has_one_occurrence():
    chain = sb.Chain.from_step("x = sum(2*(y - x)^2)", "x", parameters={"y": [1, 2, 6]})
    assert chain.f == 6 * (chain.state - 3) ** 2 + 28


def test_normal_model_gives_result_of_gibbs_b():
    step, random_map = sb.load("normal-model"), sb.load("gibbs-b")
    bound = step.bound(method="closed-form")
    assert bound.distances == random_map.bound(method="closed-form").distances
    assert sb.verify(bound).distances == bound.distances


@pytest.mark.parametrize(
    "step",
    [
        "x ~ Normal(x/2, x/9)",
        "z ~ Normal(0, x)\nx ~ Normal(x/2, 1)",
        "z = log(x)\nx ~ Normal(x/2, 1)",
        "x ~ Normal(x/2 + 0*sum(sqrt(x^2 + y)), 1)",
        "z ~ Normal(0, 1)\nw ~ Normal(0, z)\nx ~ Normal(x/2, 1)",
    ],
)
def test_lowering_keeps_requirements(step):
    chain = sb.Chain.from_step(step, "x", start=1, parameters={"y": [1, -1]})
    with pytest.raises(NotProved, match="is defined"):
        check_map(chain.map.numeric())


def test_invalid_list_entry_is_refused():
    chain = sb.Chain.from_step("z ~ Normal(x, y)\nx = mean(z)/2", "x", parameters={"y": [1, -1]})
    with pytest.raises(InputError, match="needs -1 > 0"):
        _ = chain.map


def test_parameter_has_sign_of_its_condition():
    chain = sb.Chain.from_step("x ~ Normal(c*x, sigma)", "x")
    assert [p.is_positive for p in chain.parameters] == [None, True]
    assert chain.derive()["rate"].expression == sp.Abs(chain.parameters[0])


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("z = x^2\nx ~ Gamma(1 + z, rate=1)", "line 2 draws from a Gamma distribution that varies"),
        ("x ~ Metropolis(-x^2, Normal(x, 1))", "line 1 is a Metropolis update"),
        ("z ~ Normal(x, 1, size=21)\nx = sum(z)", "line 1 brings the random variables above 20"),
        ("x = sin(x) + cos(x)\n" * 40, "more than 10000 names"),
    ],
    ids=lambda value: value[:20],
)
def test_obstacle_names_line(step, cause):
    with pytest.raises(NotProved, match=cause):
        _ = sb.Chain.from_step(step, "x").map
