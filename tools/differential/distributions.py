"""Supports, densities and atoms of every distribution, written from their textbook definitions."""

import mpmath as mp
import numpy as np

INFINITY = mp.inf


def to_array(value):
    """Return an mpmath number in extended precision: 64 bits, with exponents up to 4932."""
    if isinstance(value, np.ndarray | np.longdouble):
        return value
    if value and not 1e-300 < abs(value) < 1e300:
        exponent = mp.log10(abs(value))
        if abs(exponent) > 4900:
            return np.longdouble(mp.sign(value) * (np.inf if exponent > 0 else 0))
        return np.longdouble(mp.nstr(value, 22))
    high = float(value)
    return np.longdouble(high) + np.longdouble(float(value - high))


def get_atoms(family, arguments):
    """Return the values and probabilities of a discrete distribution, else None."""
    match family, arguments:
        case "Bernoulli", (p,):
            return [(mp.mpf(0), 1 - p), (mp.mpf(1), p)]
        case "Choice", (values, weights):
            return [(v, w / sum(weights)) for v, w in zip(values, weights, strict=True)]
        case "Binomial", (n, p):
            return [
                (mp.mpf(k), mp.binomial(n, k) * p**k * (1 - p) ** (n - k))
                for k in range(int(n) + 1)
            ]
    return None


def get_density(family, arguments):
    """Return the support, a point in the bulk, and the logarithm of the density."""
    low, high, center, kernel, constant = _describe(
        family, arguments, list(map(to_array, arguments))
    )
    offset = to_array(mp.log(constant))
    return mp.mpf(low), mp.mpf(high), mp.mpf(center), lambda x: kernel(x) + offset


def _describe(family, exact, rounded):
    """Return (low, high, center, log kernel, normalising constant)."""
    a, b, *rest = (*exact, None)
    u, v, *_ = (*rounded, None)
    line, half_line, log = (-INFINITY, INFINITY), (0, INFINITY), np.log
    match family:
        case "Normal":
            return *line, a, lambda x: -(((x - u) / v) ** 2) / 2, mp.npdf(0) / b
        case "TruncatedNormal":
            low, high = rest[:2]
            constant = mp.npdf(0) / b / (mp.ncdf(high, a, b) - mp.ncdf(low, a, b))
            return low, high, a, lambda x: -(((x - u) / v) ** 2) / 2, constant
        case "LogNormal":
            constant = mp.npdf(0) / b
            return *half_line, 0, lambda x: -(((log(x) - u) / v) ** 2) / 2 - log(x), constant
        case "Gamma":
            return *half_line, 0, lambda x: (u - 1) * log(x) - v * x, b**a / mp.gamma(a)
        case "InverseGamma":
            return *half_line, 0, lambda x: -(u + 1) * log(x) - v / x, b**a / mp.gamma(a)
        case "Exponential":
            return *half_line, 0, lambda x: -u * x, a
        case "ChiSquared":
            constant = 2 ** (-a / 2) / mp.gamma(a / 2)
            return *half_line, 0, lambda x: (u / 2 - 1) * log(x) - x / 2, constant
        case "Weibull":
            return *half_line, 0, lambda x: (u - 1) * log(x / v) - (x / v) ** u, a / b
        case "Pareto":
            return b, INFINITY, b, lambda x: -(u + 1) * log(x), a * b**a
        case "Beta":
            return 0, 1, 0, lambda x: (u - 1) * log(x) + (v - 1) * log(1 - x), 1 / mp.beta(a, b)
        case "Uniform":
            return a, b, a, lambda x: 0 * x, 1 / (b - a)
        case "StudentT":
            constant = 1 / (mp.sqrt(a) * mp.beta(a / 2, 0.5))
            return *line, 0, lambda x: -(u + 1) / 2 * np.log1p(x * x / u), constant
        case "Cauchy":
            return *line, a, lambda x: -np.log1p(((x - u) / v) ** 2), 1 / (mp.pi * b)
        case "Laplace":
            return *line, a, lambda x: -abs(x - u) / v, 1 / (2 * b)
        case "Logistic":
            return *line, a, lambda x: -2 * log(np.cosh((x - u) / v / 2)), 1 / (4 * b)
    raise KeyError(family)
