"""Each copy of a coupled pair keeps the kernel of the step, and a pair that has met stays equal."""

import numpy as np
import pytest
from scipy import stats

import symbounds as sb
from symbounds.simulation.block_coupling import build_block_couplings
from symbounds.simulation.draw_coupling import DrawCoupling
from symbounds.simulation.step_runner import StepRunner

COUNT = 8000
STARTS = np.array([[2.0, 3.0], [4.0, 5.0]])  # by coordinate and copy
COVARIANCE = np.array([[2, 1], [1, 3]])


def make_runner(step):
    program = sb.Chain.from_step(step, "x", "R", dimension=2).kernel
    return StepRunner(program, np.random.default_rng(0))


def advance_pairs(coupling, variant, starts=STARTS, count=COUNT):
    return coupling.advance_pairs(np.repeat(starts[..., None], count, 2), np.full(count, variant))[
        0
    ]


def assert_same_distribution(sample, expected):
    for weights in (1, 0), (0, 1), (1, -0.7):
        projections = (np.round(np.dot(weights, values), 9) for values in (sample, expected))
        assert stats.ks_2samp(*projections, method="asymp").pvalue > 1e-4


def sample_metropolis(x, generator, proposal):
    """One update for a normal target with variance 4, from a symmetric proposal."""
    y = x + proposal.rvs((2, COUNT), random_state=generator)
    return np.where(np.log(generator.random(COUNT)) < (x**2 - y**2).sum(0) / 8, y, x)


def sample_elements(make_distribution):
    return lambda x, generator: make_distribution(x).rvs((2, COUNT), random_state=generator)


DRAWS = {
    "x ~ Normal(x, 2)": sample_elements(lambda x: stats.norm(x, 2)),
    "x ~ Normal(x, x)": sample_elements(lambda x: stats.norm(x, x)),
    "x ~ Gamma(x, rate=2)": sample_elements(lambda x: stats.gamma(x, scale=0.5)),
    "x ~ Beta(x, 6 - x)": sample_elements(lambda x: stats.beta(x, 6 - x)),
    "x ~ Uniform(x, 3*x)": sample_elements(lambda x: stats.uniform(x, 2 * x)),
    "x ~ Poisson(x)": sample_elements(stats.poisson),
    "x ~ Binomial(2*x, 1/x)": sample_elements(lambda x: stats.binom((2 * x).astype(int), 1 / x)),
    "x ~ Choice([x - 1, x, x + 1])": sample_elements(lambda x: stats.randint(x - 1, x + 2)),
    "Z ~ Laplace(0, 1, size=2)\nx = x - x*Z": sample_elements(lambda x: stats.laplace(x, x)),
    "Z ~ Normal(1, 2, size=2)\nx = exp(x - Z)": sample_elements(
        lambda x: stats.lognorm(2, scale=np.exp(x - 1))
    ),
    "x ~ MultivariateNormal(x, [[2, 1], [1, 3]])": lambda x, generator: (
        generator.multivariate_normal(x[:, 0], COVARIANCE, COUNT).T
    ),
    "x ~ MultivariateNormal(x, sum(x)*[[2, 1], [1, 3]])": lambda x, generator: (
        generator.multivariate_normal(x[:, 0], x.sum() * COVARIANCE, COUNT).T
    ),
    "x ~ Metropolis(-sum(x^2)/8, Normal(x, 2))": lambda x, generator: sample_metropolis(
        x, generator, stats.norm(0, 2)
    ),
    "x ~ Metropolis(-sum(x^2)/8, Uniform(x - 3, x + 3))": lambda x, generator: sample_metropolis(
        x, generator, stats.uniform(-3, 6)
    ),
}


@pytest.mark.parametrize("step", DRAWS)
def test_draw_coupling_keeps_both_marginals(step):
    coupling = DrawCoupling(make_runner(step), np.ones(2))
    generator = np.random.default_rng(1)
    thresholds = [variant[0] for variant in coupling.variants]
    for threshold in np.inf, 0.02:  # maximal, and not maximal
        pairs = advance_pairs(coupling, thresholds.index(threshold))
        for copy in 0, 1:
            assert_same_distribution(pairs[:, copy], DRAWS[step](STARTS[:, [copy]], generator))
        if threshold == np.inf:
            assert (pairs[:, 0] == pairs[:, 1]).all(0).mean() > 0.05


@pytest.mark.parametrize("step", DRAWS)
def test_draw_coupling_keeps_equal_copies_equal(step):
    coupling = DrawCoupling(make_runner(step), np.ones(2))
    for variant in range(len(coupling.variants)):
        pairs = advance_pairs(coupling, variant, STARTS[:, [0, 0]], 50)
        assert (pairs[:, 0] == pairs[:, 1]).all()


def test_gaussian_coupling_is_maximal():
    step = "x ~ MultivariateNormal(x, [[2, 1], [1, 3]])"
    pairs = advance_pairs(DrawCoupling(make_runner(step), np.ones(2)), 0)
    distance = np.linalg.inv(COVARIANCE).sum() ** 0.5
    expected = 2 * stats.norm.cdf(-distance / 2)
    assert (pairs[:, 0] == pairs[:, 1]).all(0).mean() == pytest.approx(expected, abs=0.02)


def advance_momentum(x, generator, force):
    z = generator.standard_normal(COUNT)
    return np.array([[0.9], [-0.2]]) * force(x[0]) + 0.3 * x[1] + np.array([[1], [3]]) * z


def advance_garch(x, generator):
    variance = 1 + (generator.standard_normal(COUNT) ** 2 + 0.1) * x[0] + 0.1 * x[1]
    return np.stack(np.broadcast_arrays(variance, x[0]))


MOMENTUM = "Z ~ Normal(0, 1)\nx = [0.9, -0.2]*{}(x @ [1, 0]) + x @ [0, 0.3] + [1, 3]*Z"
BLOCKS = {
    MOMENTUM.format(""): lambda x, generator: advance_momentum(x, generator, lambda v: v),
    MOMENTUM.format("tanh"): lambda x, generator: advance_momentum(x, generator, np.tanh),
    "Z ~ Normal(0, 1)\nh = x @ [1, 0]\n"
    "x = [1, 0]*(1 + (Z^2 + 0.1)*h + x @ [0, 0.1]) + [0, 1]*h": advance_garch,
}


@pytest.mark.parametrize("step", BLOCKS, ids=["linear", "tanh", "garch"])
def test_block_coupling_keeps_both_marginals_and_meets(step):
    generator = np.random.default_rng(1)
    coupling = build_block_couplings(make_runner(step), 1 + generator.random((2, 8)))[0]
    coupling.variants = [np.inf]
    assert coupling.step_count == 2
    starts = np.array([[0.5, 1.0], [1.0, 1.3]])
    pairs = advance_pairs(coupling, 0, starts)
    assert (pairs[:, 0] == pairs[:, 1]).all(0).mean() > 0.1
    for copy in 0, 1:
        expected = BLOCKS[step](BLOCKS[step](starts[:, [copy]], generator), generator)
        assert_same_distribution(pairs[:, copy], expected)
    pairs = advance_pairs(coupling, 0, starts[:, [0, 0]], 50)
    assert (pairs[:, 0] == pairs[:, 1]).all()
