"""Samples and quantiles for arrays of arguments. Importing scipy.stats would take half a second."""

from collections.abc import Callable

import numpy as np
from scipy import special

from symbounds.interval.arrays import Array


def _compute_truncated_quantiles(
    p: Array, mean: Array, sd: Array, low: Array, high: Array
) -> Array:
    """Mix the endpoints' tail probabilities in logarithms, on the side where they are small."""
    a, b = (low - mean) / sd, (high - mean) / sd
    sign = np.where(a > -b, -1, 1)
    log_p = np.logaddexp(
        np.log1p(-p) + special.log_ndtr(sign * a), np.log(p) + special.log_ndtr(sign * b)
    )
    return np.asarray(np.clip(mean + sd * sign * special.ndtri_exp(log_p), low, high))


def _compute_binomial_quantiles(level: Array, n: Array, p: Array) -> Array:
    quantiles = np.ceil(np.nan_to_num(special.bdtrik(level, np.rint(n), p)))
    return np.where(p >= 1, np.rint(n), np.where(p <= 0, 0.0, np.minimum(quantiles, np.rint(n))))


# Each takes the probabilities, then the family's arguments.
QUANTILES: dict[str, Callable[..., Array]] = {
    "Normal": lambda p, mean, sd: mean + sd * special.ndtri(p),
    "LogNormal": lambda p, mean, sd: np.exp(mean + sd * special.ndtri(p)),
    "TruncatedNormal": _compute_truncated_quantiles,
    "Gamma": lambda p, shape, rate: special.gammaincinv(shape, p) / rate,
    "InverseGamma": lambda p, shape, scale: scale / special.gammainccinv(shape, p),
    "Exponential": lambda p, rate: -np.log1p(-p) / rate,
    "ChiSquared": lambda p, df: 2 * special.gammaincinv(df / 2, p),
    "Beta": lambda p, a, b: special.betaincinv(a, b, p),
    "Pareto": lambda p, shape, scale: scale * (1 - p) ** (-1 / shape),
    "Weibull": lambda p, shape, scale: scale * (-np.log1p(-p)) ** (1 / shape),
    "Laplace": lambda p, loc, scale: loc - scale * np.sign(p - 0.5) * np.log1p(-abs(2 * p - 1)),
    "Bernoulli": lambda level, p: (level > 1 - p) * 1.0,
    "Binomial": _compute_binomial_quantiles,
    "Poisson": lambda p, rate: np.ceil(np.nan_to_num(special.pdtrik(p, rate))),
}

# For the families whose quantiles are slow. Each takes a generator, a size and the arguments.
_SAMPLERS: dict[str, Callable[..., Array]] = {
    "Normal": lambda g, size, mean, sd: g.normal(mean, sd, size),
    "Gamma": lambda g, size, shape, rate: g.standard_gamma(shape, size) / rate,
    "InverseGamma": lambda g, size, shape, scale: scale / g.standard_gamma(shape, size),
    "ChiSquared": lambda g, size, df: g.chisquare(df, size),
    "Beta": lambda g, size, a, b: g.beta(a, b, size),
    "Binomial": lambda g, size, n, p: g.binomial(np.rint(n).astype(int), p, size),
    "Poisson": lambda g, size, rate: g.poisson(rate, size),
}


def sample_family(
    name: str, generator: np.random.Generator, size: tuple[int, ...], *arguments: Array
) -> Array:
    """Return independent draws. Raise ValueError if a draw is undefined."""
    if name in _SAMPLERS:
        values = _SAMPLERS[name](generator, size, *arguments)
    else:
        values = QUANTILES[name](generator.random(size), *arguments)
    if np.isnan(values).any():
        raise ValueError(f"an argument of {name} is invalid")
    return np.asarray(values, float)
