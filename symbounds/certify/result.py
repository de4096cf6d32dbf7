"""The results of a proof. Only certify/ constructs them, and each float is rounded outward."""

from dataclasses import dataclass

import sympy as sp

from symbounds.display import Displayed
from symbounds.reasons import FailureReason

MAX_LISTED_STEPS = 1000
DISTANCES = {"wasserstein": "Wasserstein", "total_variation": "total variation"}


@dataclass(frozen=True, repr=False)
class Distance(Displayed):
    """Proved bounds on one distance d(n), for steps n ≥ 1.

    Attributes
    ----------
    rate, constant : float or None
        d(n) ≤ constant·rateⁿ for all n. Both are None if the method proves no geometric bound.
    steps : int
        d(n) < tolerance for all n ≥ steps.
    by_step : tuple of float
        d(n) ≤ by_step[n-1], for n up to min(steps, 1000).
    theorem : str
        The result that gave the bound.
    steps_floor : int or None
        d(n) ≥ tolerance for all n < steps_floor.
    floor_by_step : tuple of float
        d(n) ≥ floor_by_step[n-1].
    """

    rate: float | None
    constant: float | None
    steps: int
    by_step: tuple[float, ...]
    theorem: str
    steps_floor: int | None = None
    floor_by_step: tuple[float, ...] = ()


@dataclass(frozen=True)
class Drift:
    """A drift function φ with 𝓛φ ≤ rate·φ.

    Attributes
    ----------
    rate : float
    formula : sympy.Expr
        φ, up to a step function if `cells` is not 0.
    cells : int
        The number of pieces of that step function.
    profile : tuple
        Samples (x, φ(x), bound on 𝓛φ(x)/φ(x)) for plots. They are not part of the proof.
    """

    rate: float
    formula: sp.Expr
    cells: int = 0
    profile: tuple[tuple[float, float, float], ...] = ()


@dataclass(frozen=True)
class ProvedResult:
    """Everything that is proved about one problem."""

    wasserstein: Distance | None = None
    total_variation: Distance | None = None
    reason: FailureReason | None = None  # why a distance is None
    drift: Drift | None = None
    rate_floor: float | None = None  # no drift function has a smaller rate
    mean: tuple[float, float] | None = None  # encloses the stationary mean
    coordinate_means: tuple[tuple[float, float], ...] = ()  # the same, for a vector state
    notes: tuple[str, ...] = ()
    boundary_mass: tuple[sp.Expr, ...] = ()  # excluded endpoints where the limit may have mass

    @property
    def distances(self) -> dict[str, Distance]:
        """The proved distances, under the keys of `DISTANCES`."""
        return {key: distance for key in DISTANCES if (distance := getattr(self, key))}
