"""The Weibull distribution."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp
from flint import arb
lazy import numpy as np
lazy from scipy import special

from symbounds.distributions.families.gamma import STANDARD_EXPONENTIAL
from symbounds.distributions.family import Distribution
from symbounds.distributions.formulas import (
    ClosedForm,
    Monomial,
    Polynomial,
    make_nonnegative_conditions,
    make_positive_conditions,
)
from symbounds.distributions.standard import (
    ContinuousDistribution,
    Floats,
    Sampler,
    enclose_complement,
    get_exponent,
)
from symbounds.expressions.domain import POSITIVE_REALS
from symbounds.interval.ball import evaluate_ball


@dataclass(frozen=True)
class StandardWeibull(ContinuousDistribution):
    """The distribution of t > 0 for which tᵏ is standard exponential."""

    k: sp.Expr

    name = "Weibull"
    support = POSITIVE_REALS
    has_light_tails = (False, True)

    def compute_density(self, t: sp.Expr) -> sp.Expr:
        return self.k * t ** (self.k - 1) * sp.exp(-(t**self.k))

    def compute_score(self, t: sp.Expr) -> sp.Expr:
        return (self.k - 1) / t - self.k * t ** (self.k - 1)

    def enclose_cdf(self, t: arb, shape: Sequence[arb]) -> arb:
        (k,) = shape
        return -(-(t**k)).expm1() if t < 1 else enclose_complement((-(t**k)).exp())

    def bound_decay(self, endpoint: sp.Expr, z: arb) -> tuple[arb, arb]:
        """uᵏ − 1 is at least k·log u for u > 0, and at least k·(u − 1) if k ≥ 1."""
        k = evaluate_ball(self.k)
        if endpoint == sp.oo and k >= 1:
            return k * z ** (k - 1), k - 1
        exponent = k - 1 - k * z**k
        return arb(0), exponent if endpoint == sp.oo else -exponent

    def compute_moment(self, monomial: Monomial) -> ClosedForm | None:
        if not monomial.uses_only("power"):
            return None
        n = monomial.power
        return ClosedForm(sp.gamma(1 + n / self.k), make_positive_conditions(self.k + n))

    def compute_partial_moment(self, polynomial: Polynomial, z: sp.Expr) -> sp.Expr:
        cut = sp.Max(z, 0) ** self.k
        return sp.Add(*(c * sp.lowergamma(1 + n / self.k, cut) for n, c in polynomial.items()))

    def compute_variation(self, g: sp.Expr, t: sp.Symbol) -> ClosedForm | None:
        """tⁿ·p = k·uᵐ·exp(−u) for u = tᵏ and m = 1 + (n − 1)/k, so its mode is at u = m."""
        if (n := get_exponent(g, t)) is None:
            return None
        m = 1 + (n - 1) / self.k
        conditions = make_nonnegative_conditions(self.k - 1 + n)
        return ClosedForm(2 * self.k * m**m * sp.exp(-m), conditions)

    def bound_shift_distance(self) -> tuple[ClosedForm, sp.Expr]:
        """For k ≤ 1 the density decreases, so the distance is P(t < Δ) ≤ Δᵏ."""
        return ClosedForm(sp.S.One, make_nonnegative_conditions(1 - self.k)), self.k

    def compute_cdf(self, t: Floats) -> Floats:
        return np.asarray(-np.expm1(-(t ** float(self.k))))

    def compute_quantiles(self, scores: Floats) -> Floats:
        return np.asarray((-special.log_ndtr(-scores)) ** (1 / float(self.k)))

    def make_sampler(self, generator: np.random.Generator) -> Sampler:
        k = float(self.k)
        return lambda size: generator.weibull(k, size)

    def estimate_center_and_spread(self) -> tuple[float, float]:
        return 1.0, min(1 / float(self.k), 0.6)


@dataclass(frozen=True)
class Weibull(Distribution):
    shape: sp.Expr
    scale: sp.Expr

    has_all_moments = True
    support = POSITIVE_REALS

    @classmethod
    def from_sympy_arguments(cls, *arguments: sp.Expr) -> Distribution:
        scale, shape = arguments
        return cls(shape, scale)

    @property
    def standard(self) -> ContinuousDistribution:
        return STANDARD_EXPONENTIAL if self.shape == 1 else StandardWeibull(self.shape)

    def apply_transform(self, t: sp.Expr) -> sp.Expr:
        return self.scale * t

    def compute_log_density(self, x: sp.Expr) -> sp.Expr:
        log_constant = sp.log(self.shape) - self.shape * sp.log(self.scale)
        return (self.shape - 1) * sp.log(x) - (x / self.scale) ** self.shape + log_constant
