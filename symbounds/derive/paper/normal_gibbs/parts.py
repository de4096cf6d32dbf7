"""The three parts of Propositions 10 and 11, each with a drift function, a rate and a constant."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.derive import operator
from symbounds.derive.context import remove_implied_conditions
from symbounds.derive.derivation import Derivation
from symbounds.derive.paper.chains import K, epsilon, make_sampler, s, x, y
from symbounds.derive.paper.normal_gibbs import wasserstein
from symbounds.derive.theorems.drift import sum_geometric_series, truncate_drift


@dataclass(frozen=True)
class PropositionPart:
    """The inequality 𝓛·weight ≤ r·weight, and its consequences. Each is derived on first use."""

    number: int
    chain: RandomMap

    @property
    def label(self) -> str:
        return f"({'i' * self.number})"

    @property
    def needs_proper_prior(self) -> bool:
        return self.number > 1

    @cached_property
    def weight(self) -> sp.Expr:
        """1/s², 1 and b(s) in parts (i), (ii) and (iii)."""
        if self.number == 3:
            return wasserstein.get_rank_one_weight(self.chain)
        return wasserstein.get_power_weight(self.chain) if self.number == 1 else sp.S.One

    @cached_property
    def r(self) -> Derivation:
        if self.number == 3:
            return wasserstein.derive_rank_one_rate(self.chain)
        return wasserstein.derive_rate(self.chain, self.weight, self.needs_proper_prior)

    @cached_property
    def truncation(self) -> Derivation | None:
        """A₀ of Lemma 8, which turns the weight into φ ≥ 1; None if the weight is 1."""
        if self.weight == 1:
            return None
        proper = self.needs_proper_prior
        return wasserstein.derive_truncation_constant(self.chain, self.weight, proper)

    @cached_property
    def _drift_and_rate(self) -> tuple[sp.Expr, sp.Expr]:
        if self.truncation is None:
            return self.weight, self.r.result
        return truncate_drift(self.weight, self.r.result, self.truncation.result, epsilon)

    @property
    def drift(self) -> sp.Expr:
        return self._drift_and_rate[0]

    @property
    def rate(self) -> sp.Expr:
        return self._drift_and_rate[1]

    @cached_property
    def first_step(self) -> Derivation:
        """C_s ≤ Ĉ."""
        if self.number == 1:
            return wasserstein.derive_decreasing_first_step(self.chain, self.drift)
        return wasserstein.derive_bounded_first_step(self.chain, self.drift)

    @cached_property
    def rate_conditions(self) -> tuple[sp.Basic, ...]:
        truncation_conditions = self.truncation.conditions if self.truncation else ()
        return remove_implied_conditions((*self.r.conditions, *truncation_conditions))

    @cached_property
    def conditions(self) -> tuple[sp.Basic, ...]:
        """The conditions of the bound to stationarity, other than rate < 1."""
        return remove_implied_conditions((*self.rate_conditions, *self.first_step.conditions))

    @cached_property
    def C_hat(self) -> sp.Expr:
        return self.first_step.result.xreplace({s: x})

    @property
    def constant(self) -> sp.Expr:
        """d_W(Pⁿ(x,·), π) ≤ constant·rateⁿ for n ≥ 0, by Theorem 5."""
        return sum_geometric_series(self.C_hat, self.rate)

    @cached_property
    def pair_constant(self) -> sp.Expr:
        """d_W(Pⁿ(x,·), Pⁿ(y,·)) ≤ |x−y|·sup φ·rateⁿ for n ≥ 0, with the supremum from x to y."""
        distance = abs(x - y) * operator.make_segment_supremum(self.chain, self.drift, x, y)
        derivation = wasserstein.start_derivation(self.chain, distance, self.needs_proper_prior)
        return (derivation.apply("supremum") if self.truncation else derivation).result


@cache
def list_parts(chain: RandomMap) -> tuple[PropositionPart, ...]:
    """Return part (i), and parts (ii) and (iii) unless the prior is flat."""
    numbers = (1, 2, 3) if chain.f.has(K) else (1,)
    return tuple(PropositionPart(n, wasserstein.collect_noise_terms(chain)) for n in numbers)


def select_sampler(values: Mapping[sp.Symbol, sp.Expr]) -> RandomMap:
    """Return the map for the flat prior if K = 0 in `values`, and otherwise the general map."""
    return make_sampler(values.get(K) == 0)
