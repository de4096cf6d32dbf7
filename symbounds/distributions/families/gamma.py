"""The gamma distribution, and the families that are transforms of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sympy as sp
from flint import acb, arb
lazy import numpy as np
lazy from scipy import special

from symbounds.distributions.family import Distribution
from symbounds.distributions.formulas import (
    ClosedForm,
    Monomial,
    Polynomial,
    compute_gamma_ratio,
    make_nonnegative_conditions,
    make_positive_conditions,
)
from symbounds.distributions.peaked import MAX_SERIES_SHAPE, integrate_cells
from symbounds.distributions.standard import (
    ContinuousDistribution,
    ExpressionMap,
    Floats,
    Sampler,
    enclose_complement,
    get_exponent,
)
from symbounds.errors import InputError
from symbounds.expressions.domain import POSITIVE_REALS
from symbounds.interval.ball import evaluate_ball


@dataclass(frozen=True)
class StandardGamma(ContinuousDistribution):
    """The gamma distribution with shape k and rate 1."""

    k: sp.Expr

    name = "gamma"
    support = POSITIVE_REALS
    has_light_tails = (False, True)

    def compute_density(self, t: sp.Expr) -> sp.Expr:
        return t ** (self.k - 1) * sp.exp(-t) / sp.gamma(self.k)

    def compute_score(self, t: sp.Expr) -> sp.Expr:
        return (self.k - 1) / t - 1

    def enclose_cdf(self, t: arb, shape: Sequence[arb]) -> arb:
        (k,) = shape
        if t < k < 30:
            return t.gamma_lower(k, regularized=1)
        return enclose_complement(t.gamma_upper(k, regularized=1))

    def enclose_probabilities(self, edges: Sequence[float]) -> list[arb]:
        k = evaluate_ball(self.k)
        if not k > MAX_SERIES_SHAPE:
            return super().enclose_probabilities(edges)
        log_constant = k.lgamma()

        def enclose_log_density(t: acb) -> acb:
            return (k - 1) * t.log(analytic=True) - t - log_constant

        return integrate_cells(self, enclose_log_density, lambda t: (k - 1) / t - 1, edges)

    def bound_decay(self, endpoint: sp.Expr, z: arb) -> tuple[arb, arb]:
        exponent = evaluate_ball(self.k) - 1
        return (arb(0), z - exponent) if endpoint == 0 else (arb(1), exponent)

    def compute_moment(self, monomial: Monomial) -> ClosedForm | None:
        if not monomial.uses_only("power", "linear"):
            return None
        k, n, linear = self.k, monomial.power, monomial.linear
        conditions = (*make_positive_conditions(k + n), sp.Gt(1, linear, evaluate=False))
        return ClosedForm(compute_gamma_ratio(k, n) * (1 - linear) ** (-k - n), conditions)

    def compute_partial_moment(self, polynomial: Polynomial, z: sp.Expr) -> sp.Expr:
        terms = (c * sp.lowergamma(self.k + n, sp.Max(z, 0)) for n, c in polynomial.items())
        return sp.Add(*terms) / sp.gamma(self.k)

    def compute_variation(self, g: sp.Expr, t: sp.Symbol) -> ClosedForm | None:
        """tⁿ·p is unimodal, with its mode at k − 1 + n."""
        if (n := get_exponent(g, t)) is None:
            return None
        mode = self.k - 1 + n
        peak = mode**mode * sp.exp(-mode) / sp.gamma(self.k)
        return ClosedForm(2 * peak, make_nonnegative_conditions(mode))

    def bound_shift_distance(self) -> tuple[ClosedForm, sp.Expr]:
        """For k ≤ 1 the density decreases, so the distance is P(t < Δ) ≤ Δᵏ/Γ(k + 1)."""
        return ClosedForm(1 / sp.gamma(self.k + 1), make_nonnegative_conditions(1 - self.k)), self.k

    def compute_cdf(self, t: Floats) -> Floats:
        return np.asarray(special.gammainc(float(self.k), t))

    def compute_quantiles(self, scores: Floats) -> Floats:
        k, tail = float(self.k), special.ndtr(-np.abs(scores))
        return np.asarray(
            np.where(scores < 0, special.gammaincinv(k, tail), special.gammainccinv(k, tail))
        )

    def make_sampler(self, generator: np.random.Generator) -> Sampler:
        k = float(self.k)
        return lambda size: generator.standard_gamma(k, size)

    def estimate_center_and_spread(self) -> tuple[float, float]:
        k = float(self.k)
        return k, min(k**0.5, 0.6 * k)


STANDARD_EXPONENTIAL = StandardGamma(sp.S.One)


@dataclass(frozen=True)
class Gamma(Distribution):
    shape: sp.Expr
    rate: sp.Expr

    has_all_moments = True
    keyword_parameters = ("rate",)
    support = POSITIVE_REALS

    @classmethod
    def from_sympy_arguments(cls, *arguments: sp.Expr) -> Distribution:
        shape, scale = arguments
        return cls(shape, 1 / scale)

    @classmethod
    def from_keywords(
        cls, arguments: Mapping[str, sp.Basic], invert: ExpressionMap
    ) -> Distribution:
        converted = dict(arguments)
        if "scale" in converted:
            if "rate" in converted:
                raise InputError(f"rate is repeated; write {cls.format_usage()}")
            converted["rate"] = invert(converted.pop("scale"))
        return super().from_keywords(converted, invert)

    @classmethod
    def format_usage(cls) -> str:
        return "Gamma(shape, rate= or scale=)"

    @property
    def standard(self) -> StandardGamma:
        return StandardGamma(self.shape)

    def apply_transform(self, t: sp.Expr) -> sp.Expr:
        return t / self.rate

    def compute_log_density(self, x: sp.Expr) -> sp.Expr:
        log_constant = self.shape * sp.log(self.rate) - sp.loggamma(self.shape)
        return (self.shape - 1) * sp.log(x) - self.rate * x + log_constant


@dataclass(frozen=True)
class InverseGamma(Distribution):
    shape: sp.Expr
    scale: sp.Expr

    sympy_name = "GammaInverse"
    has_all_moments = False
    support = POSITIVE_REALS

    @property
    def standard(self) -> StandardGamma:
        return StandardGamma(self.shape)

    def apply_transform(self, t: sp.Expr) -> sp.Expr:
        return self.scale / t

    def compute_log_density(self, x: sp.Expr) -> sp.Expr:
        log_constant = self.shape * sp.log(self.scale) - sp.loggamma(self.shape)
        return -(self.shape + 1) * sp.log(x) - self.scale / x + log_constant


@dataclass(frozen=True)
class Exponential(Distribution):
    rate: sp.Expr

    has_all_moments = True
    support = POSITIVE_REALS
    standard = STANDARD_EXPONENTIAL

    def apply_transform(self, t: sp.Expr) -> sp.Expr:
        return t / self.rate

    def compute_log_density(self, x: sp.Expr) -> sp.Expr:
        return sp.log(self.rate) - self.rate * x


@dataclass(frozen=True)
class ChiSquared(Distribution):
    df: sp.Expr

    has_all_moments = True
    support = POSITIVE_REALS

    @property
    def standard(self) -> StandardGamma:
        return StandardGamma(self.df / 2)

    def apply_transform(self, t: sp.Expr) -> sp.Expr:
        return 2 * t

    def compute_log_density(self, x: sp.Expr) -> sp.Expr:
        return Gamma(self.df / 2, sp.S.Half).compute_log_density(x)
