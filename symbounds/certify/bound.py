"""A proved result with its problem, and the only path that produces one: check, then merge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import sympy as sp

from symbounds.certify.merge import merge_results
from symbounds.certify.method import ProofMethod
from symbounds.certify.result import Distance, Drift, ProvedResult
from symbounds.chain.problem import Problem
from symbounds.chain.random_map import RandomMap
from symbounds.display import Displayed
from symbounds.reasons import BoundaryMass, FailureReason
lazy from symbounds.certify.claims import Claims, require_claims
lazy from symbounds.derive.formulas import Formulas

type Entries = tuple[list[ProvedResult], dict[str, Any]]


@dataclass(frozen=True, repr=False)
class Bound(Displayed):
    """What is proved about a chain's distance to its limit, or to the chain at another start.

    Attributes
    ----------
    status : {"proved", "not-proved"}
        "proved" if at least one distance is bounded.
    reason : str or None
        Why each missing distance is missing.
    wasserstein, total_variation : Distance or None
    drift : Drift or None
        The drift function with the smallest rate.
    rate_floor : float or None
        No drift function has a smaller rate.
    mean : tuple or None
        An interval (lower, upper) that contains the mean of the limit distribution. For a vector
        state, a tuple of such intervals, one for each coordinate.
    notes : tuple of str
        Remarks on the meaning of the bound.
    formulas : Formulas or None
        The derivations of the closed form, after `Chain.bound(formulas=True)`.
    """

    problem: Problem
    proved: ProvedResult
    witnesses: Mapping[str, Any] = field(default_factory=dict, compare=False)  # by method name
    formulas: Formulas | None = None
    context_notes: tuple[str, ...] = ()

    def annotate(self, notes: Sequence[str], formulas: Formulas | None = None) -> Bound:
        """Return a copy with notes and derivations to display. The proved result is unchanged."""
        return replace(self, context_notes=tuple(notes), formulas=formulas)

    @property
    def chain(self) -> RandomMap:
        return self.problem.chain

    @property
    def start(self) -> sp.Expr:
        return self.problem.start

    @property
    def against(self) -> sp.Expr | None:
        return self.problem.against

    @property
    def tolerance(self) -> sp.Rational:
        return self.problem.tolerance

    @property
    def status(self) -> str:
        return "proved" if self.distances else "not-proved"

    @property
    def reason(self) -> str | None:
        return None if self.proved.reason is None else str(self.proved.reason)

    @property
    def wasserstein(self) -> Distance | None:
        return self.proved.wasserstein

    @property
    def total_variation(self) -> Distance | None:
        return self.proved.total_variation

    @property
    def distances(self) -> dict[str, Distance]:
        return self.proved.distances

    @property
    def drift(self) -> Drift | None:
        return self.proved.drift

    @property
    def rate_floor(self) -> float | None:
        return self.proved.rate_floor

    @property
    def mean(self) -> tuple[float, float] | tuple[tuple[float, float], ...] | None:
        return self.proved.coordinate_means or self.proved.mean

    @property
    def notes(self) -> tuple[str, ...]:
        boundary_notes = (str(BoundaryMass(endpoint)) for endpoint in self.proved.boundary_mass)
        return (*self.context_notes, *self.proved.notes, *boundary_notes)


class BoundBuilder:
    """Collects the results of checking witnesses for one problem."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._results: list[ProvedResult] = []
        self._witnesses: dict[str, Any] = {}

    def check_witness[W](self, method: ProofMethod[W], witness: W) -> None:
        """Add what `witness` proves, or raise NotProved."""
        result = method.check(self._problem, witness)
        self._results.append(result)
        if replace(result, reason=None) != ProvedResult():
            self._witnesses[method.name] = witness

    def get_entries(self) -> Entries:
        """Return the results and the witnesses, for `extend` in another process."""
        return self._results, self._witnesses

    def extend(self, entries: Entries) -> None:
        """Add the entries of another builder for the same problem."""
        self._results += entries[0]
        self._witnesses |= entries[1]

    def add_failure(self, reason: FailureReason) -> None:
        self._results.append(ProvedResult(reason=reason))

    def build(self, claims: Claims | None = None, timeout_factor: int = 1) -> Bound:
        """Merge the results, preferring later ones in a tie. They must imply any `claims`."""
        merged = merge_results(self._problem, self._results[::-1], timeout_factor)
        if claims is not None:
            require_claims(claims, merged, self._problem.tolerance)
        truncated: dict[str, Any] = {
            key: replace(d, by_step=d.by_step[: d.steps], floor_by_step=d.floor_by_step[: d.steps])
            for key, d in merged.distances.items()
        }
        return Bound(self._problem, replace(merged, **truncated), dict(self._witnesses))
