"""The maps of the two models, in the paper's notation and with symbolic parameters."""

from functools import cache

import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.distributions import Beta, Gamma, Normal

NORMAL_GIBBS, LOGISTIC = "normal-gibbs", "logistic"

J, Sigma0, s, G = sp.symbols("J Sigma0 s G", positive=True)
alpha, K = sp.symbols("alpha K", nonnegative=True)
Ybar, xi, theta, Z = sp.symbols("Ybar xi theta Z", real=True)
GIBBS_PARAMETERS = (J, alpha, Ybar, Sigma0, K, xi)

a, B = sp.symbols("a B", positive=True)
x, y = sp.symbols("x y", positive=True)  # two initial states; x is also the logistic map's state
epsilon = sp.Symbol("epsilon", positive=True)  # the truncation level


@cache
def make_sampler(flat: bool = False) -> RandomMap:
    """Return the Normal Gibbs sampler as a chain in the precision s.

    A step draws the mean θ given s, then s given θ. The priors are θ ~ N(ξ, 1/K) and
    s ~ Gamma(α, rate β). The J observations enter through Ȳ and Σ₀ = β + ½·Σ(Yⱼ − Ȳ)².

    Parameters
    ----------
    flat : bool
        Whether to set K = 0, which is the flat prior on θ.
    """
    precision = sp.S.Zero if flat else K
    draw = Z / sp.sqrt(s * J + precision) + (s * J * Ybar + precision * xi) / (s * J + precision)
    return RandomMap(
        f=G / (Sigma0 + J / 2 * (Ybar - draw) ** 2),
        state=s,
        domain=sp.Interval.open(0, sp.oo),
        noise=((Z, Normal(0, 1)), (G, Gamma(alpha + J / 2, 1))),
        start=sp.S.One,
        name="Normal Gibbs sampler",
        lets=((theta, draw),),
    )


@cache
def make_logistic_map() -> RandomMap:
    """Return the random logistic map x ↦ 4B·x(1−x) on (0, 1), with B ~ Beta(a+½, a−½)."""
    return RandomMap(
        f=4 * B * x * (1 - x),
        state=x,
        domain=sp.Interval.open(0, 1),
        noise=((B, Beta(a + sp.S.Half, a - sp.S.Half)),),
        start=sp.Rational(1, 4),
        name="Random logistic map",
    )
