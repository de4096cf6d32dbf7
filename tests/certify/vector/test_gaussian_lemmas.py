"""The recognition of linear Gaussian steps, and the lemmas behind their distances."""

import numpy as np
import pytest
from flint import arb, arb_mat
from scipy import linalg, special, stats

from symbounds import Chain, InputError, NotProved
from symbounds.certify.vector import gaussian_matrices as matrices
from symbounds.certify.vector.gaussian_distances import (
    CovarianceDeficit,
    Factor,
    bound_diagonal_distance,
    bound_perturbation,
)
from symbounds.certify.vector.gaussian_powers import MatrixPowers, Orbit
from symbounds.certify.vector.gaussian_step import NotLinearGaussian, recognize_step
from symbounds.interval.exact_arrays import multiply_arrays
from symbounds.interval.precision import use_precision


@pytest.fixture(autouse=True)
def _set_precision():
    with use_precision(128):
        yield


def recognize(step, domain="R", **parameters):
    chain = Chain.from_step(step, "x", domain, dimension=2, parameters=parameters)
    return recognize_step(chain.kernel.numeric())


def convert_to_floats(a):
    return np.array(a.tolist(), float)


def test_step_with_every_operation():
    data = np.array([[1, 2], [3, -1], [0.5, 4]])
    step = recognize(
        "e ~ Normal(mean=1, sd=[1, 2, 3])\n"
        "c ~ Normal(sum(x*[1, 2]), sqrt(2))\n"
        "z ~ MultivariateNormal(x @ transpose(X) @ X, exp(transpose(X) @ X/20))\n"
        "x = z/4 + e @ X + c + mean(X*x)",
        X=data,
    )
    gram = data.T @ data
    assert np.allclose(step.matrix.astype(float), gram / 4 + [1, 2] + data.sum(0) / 6)
    assert np.allclose(step.offset.astype(float).ravel(), data.sum(0))
    covariance = np.exp(gram / 20) / 16 + data.T @ np.diag([1, 4, 9]) @ data + 2
    assert np.allclose(convert_to_floats(step.covariance), covariance)


@pytest.mark.parametrize(
    "step",
    [
        "x ~ Normal(tanh(x), 1)",
        "x ~ Normal(x/2, 1 + x)",
        "x ~ Laplace(x/2, 1)",
        "x ~ LogNormal(x/2, 1)",
        "z ~ Normal(0, 1)\nx = x*z",
        "x ~ Normal(x/2 + x @ x, 1)",
        "x ~ Normal(x/2 + 0*log(1 + x), 1)",
        "x ~ Normal(x/2 + 0*log([1, -1]), 1)",
        "x ~ Normal(x/2 + 0/[1, 0], 1)",
        "x ~ Normal(x/2, [1, 0])",
        "x ~ MultivariateNormal(x/2, [[1, 0], [0, 1]]*(1 + sum(x)))",
        "x ~ Metropolis(-sum(x^2), Normal(x, 1))",
        "z ~ Normal(0, 1, size=100000)\nx = x/2 + sum(z)",
    ],
)
def test_other_steps_are_not_recognized(step):
    with pytest.raises(NotLinearGaussian):
        recognize(step)


def test_domain_must_be_the_real_line():
    with pytest.raises(NotLinearGaussian):
        recognize("x ~ Normal(x/2, 1)", "(0, oo)")


@pytest.mark.parametrize(
    ("covariance", "message"),
    [
        ("[[1, 0.5], [0.5 + 1e-60, 1]]", "symmetric"),
        ("sqrt(2)*[[1, 0.5], [0.5 + 1e-60, 1]]", "symmetric"),
        ("sqrt(2)*[[2, 1], [1, 2]]*[1, 1 + 1e-60]", "symmetric"),
        ("[[1, 1 + 1e-60], [1 + 1e-60, 1]]", "semidefinite"),
        ("[[1, 0], [0, -1e-60]]", "semidefinite"),
        ("sqrt(2)*[[1, 1 + 1e-12], [1 + 1e-12, 1]]", "semidefinite"),
    ],
)
def test_nearly_valid_covariance_is_not_proved(covariance, message):
    with pytest.raises(NotProved, match=message):
        recognize(f"c = {covariance}\nx ~ MultivariateNormal(x/2, c)")


@pytest.mark.parametrize(
    ("covariance", "message"),
    [
        ("[[1, 0.5], [0.4, 1]]", "row 1, column 2 is 0.5, and row 2, column 1 is 0.4"),
        ("sqrt(2)*[[2, 1], [1, 2]]*[1, 2]", "not symmetric"),
        ("[[1, r], [r, 1]]", "the eigenvalue -1$"),
        ("-transpose([[1, 0]]) @ [[r, 0]]", "the eigenvalue -2$"),
    ],
)
def test_invalid_covariance_is_an_input_error(covariance, message):
    step = f"c = {covariance} + 0*r\nx ~ MultivariateNormal(x/2, c)"
    with pytest.raises(InputError, match=f"step line 2: cov .*{message}"):
        Chain.from_step(step, "x", dimension=2, parameters={"r": 2})


@pytest.mark.parametrize("statement", ["a = a*a", "a = a @ a", "a = a^64"])
def test_long_rationals_become_balls(statement):
    lines = ["a = [[1, 0], [0, 3]]", *[statement] * 14, "x ~ Normal(a @ x, 1)"]
    entry = recognize("\n".join(lines)).matrix[1, 1]
    assert isinstance(entry, arb)
    assert entry > 1e300


def test_long_matrix_product_is_refused():
    with pytest.raises(NotProved, match="216,000,000 terms"):
        multiply_arrays(*[np.zeros((600, 600), object)] * 2)


def test_whitening_contains_an_exact_one():
    whitening = matrices.find_whitening(arb_mat([[arb(4, 0.1)]]))
    assert all(whitening[0, 0].contains(1 / arb(a).sqrt()) for a in (3.91, 4.09))
    assert matrices.find_whitening(arb_mat([[1, 0], [0, arb(1, 0.9)]])) is None


def test_intervals_contain_the_balls():
    entries, scale = matrices.convert_to_intervals(arb_mat([[arb(3, 1), -4]]) * arb(10) ** -400)
    low, high = (float(x[0, 0] * scale * arb(10) ** 400) for x in (entries.lo, entries.hi))
    assert 0 < low <= 2 < 4 <= high < 6


def test_truncated_series_contains_its_sum():
    total = MatrixPowers(arb_mat([[0.5]])).sum_series(arb_mat([[3]]), bits=3)
    assert total[0, 0].contains(4)


@pytest.mark.parametrize("seed", range(6))
def test_decay_bounds_every_power(seed):
    generator = np.random.default_rng(seed)
    matrix, vector = generator.normal(size=(3, 3)), generator.normal(size=(3, 1))
    matrix = np.triu(matrix, 1) + np.eye(3) if seed % 2 else matrix
    matrix *= 0.9 / np.abs(np.linalg.eigvals(matrix)).max()
    powers, column = MatrixPowers(matrices.make_matrix(matrix)), matrices.make_matrix(vector)
    lengths = np.array(
        [linalg.norm(np.linalg.matrix_power(matrix, n) @ vector) for n in range(300)]
    )
    orbit = Orbit(powers, column)
    assert [float(orbit.get_length(n)) for n in range(300)] == pytest.approx(
        lengths, rel=1e-9, abs=0
    )
    assert 0.9 <= powers.find_decay().rate <= 0.905
    for decay in powers.find_decay(), powers.make_series_decay(0.95):
        assert np.all(lengths <= float(decay.bound_length(column)) * decay.rate ** np.arange(300))


def test_series_decay_covers_a_transient():
    powers = MatrixPowers(arb_mat([[0, 100, 0], [0, 0, 1], [0, 0, 0]]))
    bound = powers.make_series_decay(1).bound_length(arb_mat([[0], [0], [1]]))
    assert 100 <= bound < 150  # the largest length is 100, and it enters M twice


@pytest.mark.parametrize("mean", [1e-6, 0.3, 5])
def test_diagonal_distance_of_a_shift(mean):
    lower, upper = bound_diagonal_distance([arb(mean)], [arb(0)])
    expected = (arb(mean) / arb(8).sqrt()).erf()
    assert lower <= expected <= upper < 1.01 * lower
    assert expected < bound_perturbation(arb(mean), arb(0))


@pytest.mark.parametrize("size", [1, 2, 10])
@pytest.mark.parametrize("deficit", [1e-4, 0.3, 0.99, 1 - 1e-9])
def test_distances_of_a_scale(size, deficit):
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(size, size)))[0]
    model = CovarianceDeficit(matrices.make_matrix(rotation * np.sqrt(deficit)))
    lower, upper = model.bound_total_variation(arb_mat(size, 1))
    crossing = -size * np.log1p(-deficit) / deficit
    expected = stats.chi2.cdf(crossing, size) - stats.chi2.cdf(crossing * (1 - deficit), size)
    assert lower <= expected + 1e-15 and expected <= upper < 1.04 * lower
    assert expected < bound_perturbation(arb(0), arb(deficit * size**0.5))
    factor = Factor(*matrices.convert_to_intervals(matrices.make_identity(size) * 3))
    lower, upper = model.bound_wasserstein(factor)
    gap = 3 * (1 - np.sqrt(1 - deficit))
    expected = gap * stats.chi.mean(size)
    assert expected * (1 - 1e-5) <= lower <= expected * (1 + 1e-9)
    assert expected * (1 - 1e-9) <= model.bound_flow_mean(factor) <= expected * (1 + 1e-5)
    assert float(upper) == pytest.approx(gap * size**0.5, rel=1e-5)


def test_flow_mean_charges_the_remainder():
    model = CovarianceDeficit(matrices.make_matrix(np.diag([0.01, 0.002])))
    factor = Factor(*matrices.convert_to_intervals(matrices.make_identity(2)))
    # The mean length of (a·z₁, b·z₂) is an elliptic integral.
    expected = 0.01**2 / 2 * np.sqrt(2 / np.pi) * special.ellipe(1 - 0.04**2)
    assert expected < model.bound_flow_mean(factor) < 1.06 * expected


def test_neglected_deficits_are_charged():
    root = np.diag([0.01, *[0.99e-4] * 3])
    lower, upper = CovarianceDeficit(matrices.make_matrix(root)).bound_total_variation(
        arb_mat(4, 1)
    )
    inner = bound_diagonal_distance([arb(0)], [arb(0.01) ** 2])
    assert lower < inner[0] - 1e-8 and inner[1] + 1e-8 < upper
