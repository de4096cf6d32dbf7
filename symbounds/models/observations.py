"""The parameters of the Normal Gibbs sampler for a data set."""

from collections.abc import Mapping

import sympy as sp

from symbounds.errors import InputError


def summarize_observations(
    count: int, total: sp.Rational, total_of_squares: sp.Rational, priors: Mapping[str, sp.Expr]
) -> dict[str, sp.Expr]:
    """Return the parameters, from the exact sums of the observations and the priors α, β, K and ξ.

    >>> summarize_observations(2, sp.S(4), sp.S(10), {"alpha": 1, "beta": 2, "K": 0})
    {'J': 2, 'Ybar': 2, 'Sigma0': 3, 'alpha': 1, 'K': 0}
    """
    for name in priors:
        if name not in ("alpha", "beta", "K", "xi"):
            role = "comes from the data" if name in ("J", "Ybar", "Sigma0") else "is not a prior"
            raise InputError(f"{name} {role}; with data, set alpha, beta, K and xi")
    if missing := [name for name in ("alpha", "beta", "K") if name not in priors]:
        raise InputError(f"no value for the prior's {', '.join(missing)}")
    if count < 1:
        raise InputError("there are no observations")
    if not sp.S(priors["beta"]).is_nonnegative:
        raise InputError(f"beta must be nonnegative, not {priors['beta']}")
    Sigma0 = priors["beta"] + (total_of_squares - total**2 / count) / 2
    if Sigma0 == 0:
        raise InputError("all the observations are equal, so beta must be positive")
    others = {name: value for name, value in priors.items() if name != "beta"}
    return {"J": sp.Integer(count), "Ybar": total / count, "Sigma0": Sigma0, **others}
