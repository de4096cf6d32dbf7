"""Fixtures for the tests of the checker and the search."""

import json
from functools import cache

import numpy as np
import pytest
import sympy as sp
from scipy import stats

from symbounds import load
from symbounds.chain.stage import X
from symbounds.distributions import FiniteDistribution


@pytest.fixture(scope="session")
def make_chain(tmp_path_factory):
    """A function that loads a chain in x from its map, domain and noises ("Z~Normal(0, 1);...")."""

    @cache
    def load_chain(f, domain, noise, state="x"):
        fields = {"state": state, "domain": domain, "map": f}
        fields |= {f"noise.{name}": text for name, text in (n.split("~") for n in noise.split(";"))}
        path = tmp_path_factory.mktemp("chain") / "chain.toml"
        path.write_text("".join(f"{key} = {json.dumps(text)}\n" for key, text in fields.items()))
        return load(path)

    return load_chain


_SCIPY_FAMILIES = {
    "StandardNormal": stats.norm,
    "StandardStudent": stats.t,
    "StandardGamma": stats.gamma,
    "StandardBeta": stats.beta,
}


def _list_quadrature_nodes(distribution, count):
    if isinstance(distribution, FiniteDistribution):
        return np.array(distribution.atoms, float).T
    frozen = _SCIPY_FAMILIES[type(distribution).__name__](*map(float, distribution.shape))
    z = np.linspace(-7, 7, count)
    tail, weights = stats.norm.sf(np.abs(z)), stats.norm.pdf(z)
    return np.where(z < 0, frozen.ppf(tail), frozen.isf(tail)), weights / weights.sum()


@pytest.fixture(scope="session")
def quadrature():
    """For a stage, the function from x to f(x), |f′(x)| and a weight at each point of the noise.

    It is the trapezoidal rule in the normal score, and shares no code with the checker.
    """

    @cache
    def make_rule(stage):
        count = 20_000 if len(stage.continuous) < 2 else 300
        nodes = [_list_quadrature_nodes(d, count) for _, d in stage.noise]
        noise = [w.ravel() for w in np.meshgrid(*(values for values, _ in nodes))]
        weights = np.prod(np.meshgrid(*(p for _, p in nodes)), axis=0).ravel()
        evaluate = sp.lambdify([X, *dict(stage.noise)], [stage.f, sp.Abs(stage.f.diff(X))], "numpy")
        return lambda x: np.broadcast_arrays(*evaluate(np.full_like(weights, x), *noise), weights)

    return make_rule
