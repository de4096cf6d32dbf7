"""The beta distribution, and the families that are transforms of it."""

from collections.abc import Sequence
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
    compute_log_beta,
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
from symbounds.expressions.domain import Domain
from symbounds.interval.ball import evaluate_ball

UNIT_INTERVAL = Domain(sp.S.Zero, sp.S.One)


def enclose_beta_cdf(t: arb, a: arb, b: arb) -> arb:
    """Enclose the regularised incomplete beta function, from the nearer tail."""
    if t < a / (a + b):
        return t.beta_lower(a, b, regularized=1)
    return enclose_complement((1 - t).beta_lower(b, a, regularized=1))


@dataclass(frozen=True)
class StandardBeta(ContinuousDistribution):
    a: sp.Expr
    b: sp.Expr

    name = "beta"
    support = UNIT_INTERVAL
    has_light_tails = (False, False)

    @property
    def normalizing_constant(self) -> sp.Expr:
        if self.b == 1:
            return self.a
        return sp.gamma(self.a + self.b) / (sp.gamma(self.a) * sp.gamma(self.b))

    def compute_density(self, t: sp.Expr) -> sp.Expr:
        return t ** (self.a - 1) * (1 - t) ** (self.b - 1) * self.normalizing_constant

    def compute_score(self, t: sp.Expr) -> sp.Expr:
        return (self.a - 1) / t - (self.b - 1) / (1 - t)

    def enclose_cdf(self, t: arb, shape: Sequence[arb]) -> arb:
        return enclose_beta_cdf(t, *shape)

    def enclose_probabilities(self, edges: Sequence[float]) -> list[arb]:
        a, b = map(evaluate_ball, self.shape)
        if not a.min(b) > MAX_SERIES_SHAPE:
            return super().enclose_probabilities(edges)
        log_beta = a.lgamma() + b.lgamma() - (a + b).lgamma()

        def enclose_log_density(t: acb) -> acb:
            left, right = t.log(analytic=True), (1 - t).log(analytic=True)
            return (a - 1) * left + (b - 1) * right - log_beta

        def enclose_score(t: acb) -> acb:
            return (a - 1) / t - (b - 1) / (1 - t)

        return integrate_cells(self, enclose_log_density, enclose_score, edges)

    def bound_decay(self, endpoint: sp.Expr, z: arb) -> tuple[arb, arb]:
        near, far = map(evaluate_ball, self.shape if endpoint == 0 else self.shape[::-1])
        return arb(0), 1 - near + (far - 1).max(arb(0)) * z / (1 - z)

    def compute_moment(self, monomial: Monomial) -> ClosedForm | None:
        a, b, n, m = self.a, self.b, monomial.power, monomial.complement_power
        if monomial.uses_only("power", "complement_power"):
            conditions = make_positive_conditions(a + n, b + m)
            if b == 1 and m == 0:
                return ClosedForm(a / (a + n), conditions)
            numerator = compute_gamma_ratio(a, n) * compute_gamma_ratio(b, m)
            return ClosedForm(numerator / compute_gamma_ratio(a + b, n + m), conditions)
        if self == STANDARD_UNIFORM and monomial.uses_only("linear"):
            linear = monomial.linear
            return ClosedForm((sp.exp(linear) - 1) / linear, (sp.Ne(linear, 0, evaluate=False),))
        return None

    def compute_partial_moment(self, polynomial: Polynomial, z: sp.Expr) -> sp.Expr:
        a, b, cut = self.a, self.b, sp.Min(sp.Max(z, 0), 1)
        return sum(
            c * compute_gamma_ratio(a, n) / compute_gamma_ratio(a + b, n)
            * sp.betainc_regularized(a + n, b, 0, cut)
            for n, c in polynomial.items()
        )  # fmt: skip

    def compute_absolute_moment(
        self, a: sp.Expr, b: sp.Expr, p: sp.Expr, absolute: ExpressionMap
    ) -> ClosedForm | None:
        """For the uniform distribution: u·|u|ᵖ/(p + 1) is an antiderivative of |u|ᵖ."""
        if self != STANDARD_UNIFORM:
            return None
        conditions = [sp.Ne(b, 0, evaluate=False)]
        # The signs are known where `absolute` returns its argument. They exclude a pole if strict.
        if (p + 1).is_positive or not all(absolute(u) == u and u != 0 for u in (a, a + b)):
            conditions.append(sp.Gt(p, -1, evaluate=False))
        else:
            conditions += make_positive_conditions(a, a + b)
        if p == -1:
            return ClosedForm(sp.log((a + b) / a) / b, tuple(conditions))
        conditions.append(sp.Ne(p, -1, evaluate=False))
        upper, lower = (sp.S.Zero if u == 0 else u * absolute(u) ** p for u in (a + b, a))
        return ClosedForm((upper - lower) / (b * (p + 1)), tuple(conditions))

    def compute_variation(self, g: sp.Expr, t: sp.Symbol) -> ClosedForm | None:
        """tⁿ·p is unimodal, and proportional to tˡ·(1 − t)ʳ, whose mode is l/(l + r)."""
        if (n := get_exponent(g, t)) is None:
            return None
        left, right = self.a - 1 + n, self.b - 1
        peak = left**left * right**right / (left + right) ** (left + right) if right != 0 else 1
        conditions = make_nonnegative_conditions(left, right)
        return ClosedForm(2 * peak * self.normalizing_constant, conditions)

    def bound_shift_distance(self) -> tuple[ClosedForm, sp.Expr]:
        q = sp.Min(self.a, self.b)
        constant = sp.Max(2, self.normalizing_constant / q)
        return ClosedForm(constant, make_nonnegative_conditions(1 - q)), q

    def compute_cdf(self, t: Floats) -> Floats:
        return np.asarray(special.betainc(float(self.a), float(self.b), t))

    def compute_quantiles(self, scores: Floats) -> Floats:
        a, b, tail = float(self.a), float(self.b), special.ndtr(-np.abs(scores))
        return np.asarray(
            np.where(scores < 0, special.betaincinv(a, b, tail), 1 - special.betaincinv(b, a, tail))
        )

    def make_sampler(self, generator: np.random.Generator) -> Sampler:
        if self == STANDARD_UNIFORM:
            return generator.random
        a, b = float(self.a), float(self.b)
        return lambda size: generator.beta(a, b, size)

    def estimate_center_and_spread(self) -> tuple[float, float]:
        total = float(self.a + self.b)
        mean = float(self.a) / total
        return mean, min((mean * (1 - mean) / (total + 1)) ** 0.5, 0.6 * mean, 0.6 - 0.6 * mean)


STANDARD_UNIFORM = StandardBeta(sp.S.One, sp.S.One)


@dataclass(frozen=True)
class Beta(Distribution):
    a: sp.Expr
    b: sp.Expr

    has_all_moments = True
    support = UNIT_INTERVAL

    @property
    def standard(self) -> StandardBeta:
        return StandardBeta(self.a, self.b)

    def apply_transform(self, t: sp.Expr) -> sp.Expr:
        return t

    def compute_log_density(self, x: sp.Expr) -> sp.Expr:
        kernel = (self.a - 1) * sp.log(x) + (self.b - 1) * sp.log(1 - x)
        return kernel - compute_log_beta(self.a, self.b)


@dataclass(frozen=True)
class Uniform(Distribution):
    low: sp.Expr
    high: sp.Expr

    has_all_moments = True
    standard = STANDARD_UNIFORM

    @property
    def conditions(self) -> tuple[sp.Rel, ...]:
        return make_positive_conditions(self.high - self.low)

    @property
    def support(self) -> Domain:
        return Domain(self.low, self.high)

    def apply_transform(self, t: sp.Expr) -> sp.Expr:
        return self.low + (self.high - self.low) * t

    def compute_log_density(self, x: sp.Expr) -> sp.Expr:
        return -sp.log(self.high - self.low)


@dataclass(frozen=True)
class Pareto(Distribution):
    """P(X > x) = (scale/x)^shape for x > scale, so scale/X has the distribution Beta(shape, 1)."""

    shape: sp.Expr
    scale: sp.Expr

    has_all_moments = False

    @classmethod
    def from_sympy_arguments(cls, *arguments: sp.Expr) -> Distribution:
        scale, shape = arguments
        return cls(shape, scale)

    @property
    def support(self) -> Domain:
        return Domain(self.scale, sp.oo)

    @property
    def standard(self) -> StandardBeta:
        return StandardBeta(self.shape, sp.S.One)

    def apply_transform(self, t: sp.Expr) -> sp.Expr:
        return self.scale / t

    def compute_log_density(self, x: sp.Expr) -> sp.Expr:
        return sp.log(self.shape) + self.shape * sp.log(self.scale) - (self.shape + 1) * sp.log(x)

    def make_symbol(self, name: str) -> sp.Symbol:
        return sp.Symbol(name, positive=True)
