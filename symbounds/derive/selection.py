"""The search over drift functions, which keeps the best one for each distance."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.derive import families, one_shot, operator
from symbounds.derive.automatic import (
    MAX_OPERATIONS,
    is_formula,
)
from symbounds.derive.context import DoesNotApply
from symbounds.derive.derivation import Derivation
from symbounds.derive.theorems.arguments import get_start_values
from symbounds.derive.theorems.drift import (
    GeometricBound,
    SubEigenfunction,
    derive_upper_bound,
    growth_condition,
    theorem_5,
)

MAX_ESTIMATED_RATE = 1.05  # the estimate is coarse
MIN_IMPROVEMENT = 0.9  # of the estimated rate, for a candidate to be derived after a success
MAX_IMPROVED_OPERATIONS = 12  # for a longer map, each candidate can take seconds


@dataclass
class Selection:
    """The bound with the least rate for each distance, among the drift functions added so far.

    Attributes
    ----------
    drifts
        Every drift inequality that was added, in order.
    bounds, failures
        By distance, "d_W" or "d_TV": the best bound, and why the first attempt gave none.
    """

    chain: RandomMap
    start: sp.Expr | None = None
    against: sp.Expr | None = None
    cost: Derivation | None = None
    drifts: list[SubEigenfunction] = field(default_factory=list)
    bounds: dict[str, GeometricBound] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def values(self) -> dict[sp.Symbol, sp.Expr]:
        """The values of the parameters, and the start as that of the state."""
        return get_start_values(self.chain)

    def list_contracting(self) -> list[SubEigenfunction]:
        """Return the drift inequalities whose hypotheses and rate < 1 are not refuted."""
        return [d for d in self.drifts if families.find_refuted_condition(d, self.values) is None]

    def get_best_drift(self) -> SubEigenfunction:
        """Return the contracting drift inequality with the least rate, or else the first."""
        return min(self.list_contracting() or self.drifts[:1], key=self._evaluate_rate)

    def _evaluate_rate(self, result: SubEigenfunction | GeometricBound) -> float:
        return families.evaluate_rate(result.rate, self.values)

    def add_drift(self, drift: SubEigenfunction) -> None:
        """Derive each bound that `drift` would improve."""
        self.drifts.append(drift)
        if families.find_refuted_condition(drift, self.values) is not None:
            return
        for distance, derive in (
            ("d_W", self._derive_wasserstein),
            ("d_TV", self._derive_total_variation),
        ):
            best = self.bounds.get(distance)
            if best is None or self._evaluate_rate(drift) < self._evaluate_rate(best):
                try:
                    self.bounds[distance] = derive(drift)
                except DoesNotApply as error:
                    self.failures.setdefault(distance, str(error))

    def require_unrefuted(self, bound: GeometricBound) -> GeometricBound:
        """Return `bound`, or raise `DoesNotApply` if the values refute one of its hypotheses."""
        if (refuted := families.find_refuted_condition(bound, self.values)) is not None:
            raise DoesNotApply(f"it needs {refuted}, which is false")
        return bound

    def _derive_wasserstein(self, drift: SubEigenfunction) -> GeometricBound:
        bound = theorem_5(self.chain, drift, self.against, self.cost, self.start)
        return self.require_unrefuted(bound)

    def _derive_total_variation(self, drift: SubEigenfunction) -> GeometricBound:
        errors, arguments = [], (self.against, self.cost, self.start)
        for ell in one_shot.list_ell_derivations(self.chain):
            try:
                bound = one_shot.derive_total_variation(self.chain, drift, ell, *arguments)
                return self.require_unrefuted(bound)
            except DoesNotApply as error:
                errors.append(error)
        raise errors[0]

    def get_target_rate(self) -> float:
        """Return the estimated rate below which a further candidate is worth deriving."""
        if "d_W" not in self.bounds or ("d_TV" not in self.bounds and self._has_ell()):
            return math.inf
        rate = max(map(self._evaluate_rate, self.bounds.values()))
        is_cheap = sp.count_ops(self.chain.f) <= MAX_IMPROVED_OPERATIONS
        return MIN_IMPROVEMENT * rate if is_cheap and math.isfinite(rate) else 0.0

    def _has_ell(self) -> bool:
        with suppress(DoesNotApply):
            return is_formula(one_shot.ell(self.chain).result)
        return False


def _iterate_candidates(selection: Selection) -> Iterator[sp.Expr]:
    """Yield the constant 1, then each candidate that may improve `selection` as it then is."""
    chain = selection.chain
    constant, *powers = families.list_drift_families(chain)
    yield constant
    for phi in powers:
        if (target := selection.get_target_rate()) > 0:
            estimate = families.estimate_rate(chain, phi)
            is_unranked = math.isnan(estimate) and math.isinf(target)
            if is_unranked or estimate < min(target, MAX_ESTIMATED_RATE):
                yield phi
    for phi in families.list_exponential_families(chain, selection.start, selection.against):
        if not selection.bounds:
            yield phi


def derive_general_drift(chain: RandomMap, phi: sp.Expr) -> SubEigenfunction:
    """Return the drift inequality of `phi`, under as few signs of parameters as give its rate."""
    drift = growth_condition(chain, phi)  # validates `phi`
    is_family = not drift.phi.free_symbols <= set(chain.symbols)
    rate = operator.growth_rate(chain, drift.phi)
    return growth_condition(chain, phi, derive_upper_bound(chain, rate, general=not is_family))


def search_drifts(selection: Selection) -> Selection:
    """Add the candidates to `selection`. Raise `DoesNotApply` if none has a rate."""
    chain = selection.chain
    if sp.count_ops(chain.f) > MAX_OPERATIONS:
        raise DoesNotApply(f"the map has more than {MAX_OPERATIONS} operations")
    operator.slope(chain)  # raises if the map is discontinuous
    errors = []
    for phi in _iterate_candidates(selection):
        try:
            selection.add_drift(families.optimize_drift(derive_general_drift(chain, phi)))
        except DoesNotApply as error:
            errors.append(error)
    if not selection.drifts:
        raise DoesNotApply(f"no simple drift function gives one. For the constant, {errors[0]}")
    return selection
