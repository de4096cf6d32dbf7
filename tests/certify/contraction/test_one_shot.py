"""The one-shot coupling constant ℓ, against exact total-variation distances."""

import numpy as np
import pytest
from scipy import stats

from symbounds.certify.contraction.batches import partition_noise
from symbounds.certify.contraction.one_shot import bound_coupling_constant
from symbounds.certify.contraction.partition import (
    StatePartition,
)
from symbounds.chain.stage import to_standard_form

NORMAL = "Z~Normal(0, 1)"


def compute_queue_cdf(x, y):
    """The distribution function of max(0, x + S − A), for rates 1 and 1/2."""
    return (y >= 0) * np.where(y < x, 2 / 3 * np.exp((y - x) / 2), 1 - np.exp(x - y) / 3)


def compute_jump_cdf(x, y):
    """The distribution function of x + Z + sign Z."""
    return stats.norm.cdf(np.sign(y - x) * np.maximum(np.abs(y - x) - 1, 0))


def compute_kink_cdf(x, y):
    """The distribution function of x + max(Z, 3Z)."""
    return stats.norm.cdf(np.minimum(y - x, (y - x) / 3))


Z, B, U, G = (
    np.linspace(-7, 7, 701),
    np.linspace(1e-4, 1 - 1e-4, 700),
    np.linspace(1e-4, 1 - 1e-4, 9),
    np.geomspace(1e-4, 30, 900),
)
WIDE = np.sinh(np.linspace(-6, 6, 900))
# A map, its noise, that noise's edges, the CDF of f(x), and the maximum of ℓ over the exact value.
KERNELS = [
    ("sin(x)/2 + Z", NORMAL, [Z], lambda x, y: stats.norm.cdf(y - np.sin(x) / 2), 1.05),
    ("x/2 + U", "U~Uniform(-1, 1)", [U], lambda x, y: stats.uniform.cdf(y, x / 2 - 1, 2), 1.01),
    ("x*Z", NORMAL, [Z], lambda x, y: stats.norm.cdf(y / x), 1.06),
    ("x*B", "B~Beta(3, 2)", [B], lambda x, y: stats.beta.cdf(y / x, 3, 2), 1.1),
    ("x*U", "U~Uniform(1, 2)", [U], lambda x, y: stats.uniform.cdf(y / x, 1), 1.02),
    ("x*G", "G~Gamma(3, rate=1)", [G], lambda x, y: stats.gamma.cdf(y / x, 3), 1.08),
    ("x + G", "G~Exponential(2)", [G], lambda x, y: stats.expon.cdf(y, x, 1 / 2), 1.02),
    ("x + G", "G~Exponential(1)", [np.linspace(1, 9, 9)], lambda x, y: stats.expon.cdf(y, x), 1.02),
    ("x + L", "L~Laplace(0, 2)", [WIDE], lambda x, y: stats.laplace.cdf(y, x, 2), 1.02),
    ("x + T", "T~StudentT(3)", [WIDE], lambda x, y: stats.t.cdf(y, 3, x), 1.05),
    ("x + Z", NORMAL, [np.linspace(-1.2, 1.2, 50)], lambda x, y: stats.norm.cdf(y - x), 9),
    (
        "x + B",
        "B~Beta(2, 2)",
        [np.linspace(0.4, 0.6, 9)],
        lambda x, y: stats.beta.cdf(y - x, 2, 2),
        9,
    ),
    (
        "x*G",
        "G~Gamma(3, rate=1)",
        [np.linspace(2.8, 3.2, 9)],
        lambda x, y: stats.gamma.cdf(y / x, 3),
        np.inf,
    ),
    (
        "max(0, x + S - A)",
        "S~Exponential(1);A~Exponential(1/2)",
        [G[::30]] * 2,
        compute_queue_cdf,
        1.6,
    ),
    ("x + (3*Z if Z > 0 else Z)", NORMAL, [Z], compute_kink_cdf, 1.4),
    ("x + Z + (1 if Z > 0 else -1)", NORMAL, [Z], compute_jump_cdf, 1.05),
    ("x + max(Z, 3*Z)", NORMAL, [Z], compute_kink_cdf, 1.4),
    ("x + Z + sign(Z)", NORMAL, [Z], compute_jump_cdf, 1.05),
    (
        "C*x + Z",
        f"{NORMAL};C~Choice([-9, 18], [1, 2])",
        [Z],
        lambda x, y: (stats.norm.cdf(y + 9 * x) + 2 * stats.norm.cdf(y - 18 * x)) / 3,
        1.05,
    ),
]


def bound_ell(make_chain, f, noise, edges):
    """Return ℓ on the cell [1, 1.01]."""
    stage, _ = to_standard_form(make_chain(f, "[1/2, 2]", noise).map.numeric())
    partition = StatePartition(stage.source, np.array([0.5, 1, 1.01, 2]))
    return bound_coupling_constant(stage, partition, partition_noise(stage, [(e,) for e in edges]))[
        2
    ]


@pytest.mark.parametrize(
    ("f", "noise", "edges", "cdf", "max_ratio"), KERNELS, ids=[k[0] for k in KERNELS]
)
def test_ell_bounds_total_variation_between_kernels(make_chain, f, noise, edges, cdf, max_ratio):
    y = np.linspace(-40, 40, 160_001)
    distance = np.abs(np.diff(cdf(1.0, y) - cdf(1.01, y), prepend=0, append=0)).sum() / 2
    assert 1 <= bound_ell(make_chain, f, noise, edges) * 0.01 / distance <= max_ratio


@pytest.mark.parametrize(
    ("f", "noise", "edges"),
    [
        ("x/3 + 2*B/3", "B~Bernoulli(1/2)", []),
        ("x + max(0, Z)", NORMAL, [Z]),  # an atom that moves with x
        ("x + B*Z", f"{NORMAL};B~Bernoulli(1/2)", [Z]),
        ("x + (Z if Z > 0 else 0)", NORMAL, [Z]),
        ("x + Z^2", NORMAL, [Z]),  # a pole of the density
        ("x + G", "G~Gamma(1/2, rate=1)", [G]),
    ],
)
def test_ell_is_infinite_where_kernels_are_not_lipschitz(make_chain, f, noise, edges):
    assert bound_ell(make_chain, f, noise, edges) == np.inf


def test_ell_counts_every_crossing_of_a_kink(make_chain):
    """Z + 9·sign(sin 4Z) shifts alternate intervals of Z, so its density has many jumps."""
    z = np.linspace(-8, 8, 400_001)
    y, bins = z + 9 * np.sign(np.sin(4 * z)), np.linspace(-18, 18, 3601)
    masses, _ = np.histogram(y, bins, weights=stats.norm.pdf(z) * (z[1] - z[0]))
    lipschitz_constant = np.abs(np.diff(masses)).sum() / 2 / 0.01
    assert (
        lipschitz_constant > 1
        and bound_ell(make_chain, "x + Z + 9*sign(sin(4*Z))", NORMAL, [Z])
        >= 0.9 * lipschitz_constant
    )
