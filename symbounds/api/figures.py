"""Figures of results. The estimates that they show are computed here and drawn by `report`."""

from typing import Any

import numpy as np
import sympy as sp
from matplotlib.figure import Figure

from symbounds.certify.bound import Bound
from symbounds.chain.lowering import lower_problem
from symbounds.chain.random_map import RandomMap
from symbounds.errors import InputError
from symbounds.report.plot import draw_distances, draw_sweep
from symbounds.report.sweep import Sweep
from symbounds.simulation.distances import Estimate, estimate_growth_ratio, simulate


def plot(result: Bound | Estimate | Sweep, /, estimate: Estimate | None = None) -> Figure:
    """Plot a bound together with simulated distances, an estimate, or a sweep.

    Parameters
    ----------
    result : Bound, Estimate or Sweep
    estimate : Estimate, optional
        The simulation to draw with a bound. By default one is run.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from symbounds import load
    >>> len(plot(load("ar1").simulate(copies=1000)).axes)
    2
    """
    if isinstance(result, Sweep):
        return draw_sweep(result)
    if isinstance(result, Estimate):
        return draw_distances(result, None, result)
    if not isinstance(result, Bound):
        raise InputError(f"cannot plot a {type(result).__name__}")
    chain, remark, profile = result.chain, "", None
    try:
        estimate = estimate or simulate(
            chain, result.start, against=result.against, tolerance=result.tolerance
        )
    except InputError as error:
        remark = str(error)
    if result.drift and not result.drift.profile and not result.problem.is_vector:
        random_map = lower_problem(result.problem).chain
        states = _make_state_grid(random_map.numeric(), result.start)
        profile = (states, *estimate_growth_ratio(random_map, result.drift.formula, states))
    return draw_distances(result, result, estimate, remark, profile)


def _make_state_grid(chain: RandomMap, start: sp.Expr) -> Any:
    """Return 120 states on both sides of `start`."""
    low, high, x = float(chain.domain.start), float(chain.domain.end), float(start)
    if np.isfinite(low) and np.isfinite(high):
        return np.linspace(low, high, 122)[1:-1]
    if np.isfinite(low):
        return low + (x - low or 1) * np.geomspace(1e-3, 1e2, 120)
    if np.isfinite(high):
        return high - (high - x or 1) * np.geomspace(1e2, 1e-3, 120)
    return np.linspace(-5, 5, 120) * (abs(x) or 1)
