"""The truncated normal distribution."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp
from flint import arb
lazy import numpy as np
lazy from scipy import special

from symbounds.distributions.families.beta import UNIT_INTERVAL
from symbounds.distributions.families.normal import Normal, StandardNormal
from symbounds.distributions.family import Distribution
from symbounds.distributions.formulas import (
    ClosedForm,
    Monomial,
    Polynomial,
    make_nonnegative_conditions,
    make_positive_conditions,
)
from symbounds.distributions.standard import ContinuousDistribution, Floats, Sampler, get_exponent
from symbounds.errors import InputError
from symbounds.expressions.domain import POSITIVE_REALS, REAL_LINE, Domain
from symbounds.expressions.functions import Phi
from symbounds.interval.ball import evaluate_ball

STANDARD_NORMAL = StandardNormal()


def compute_normal_probability(lower: sp.Expr, upper: sp.Expr) -> sp.Expr:
    """Return P(lower < Z < upper) for a standard normal Z, without cancellation in a far tail."""
    if upper == sp.oo or lower.is_nonnegative:
        lower, upper = -upper, -lower
    return (sp.S.One if upper == sp.oo else Phi(upper)) - (0 if lower == -sp.oo else Phi(lower))


def _enclose_normal_probability(lower: arb, upper: arb | None) -> arb:
    """Enclose P(lower < Z < upper), where None represents ∞."""
    if upper is not None and upper < 0:
        lower, upper = -upper, -lower
    upper_tail = arb(0) if upper is None else STANDARD_NORMAL.enclose_upper_tail(upper, ())
    return STANDARD_NORMAL.enclose_upper_tail(lower, ()) - upper_tail


@dataclass(frozen=True)
class StandardTruncatedNormal(ContinuousDistribution):
    """The distribution of t = (Z − lower)/width for a standard normal Z, given t in the support."""

    lower: sp.Expr
    width: sp.Expr

    name = "truncated normal"

    @property
    def upper(self) -> sp.Expr:
        return sp.together(self.lower + self.width) if self.support.is_bounded else sp.oo

    @property
    def normalizer(self) -> sp.Expr:
        return compute_normal_probability(self.lower, self.upper)

    def compute_density(self, t: sp.Expr) -> sp.Expr:
        density = self.width * STANDARD_NORMAL.compute_density(self.lower + self.width * t)
        return density / self.normalizer

    def compute_score(self, t: sp.Expr) -> sp.Expr:
        return -self.width * (self.lower + self.width * t)

    def _enclose_normalizer(self, lower: arb, width: arb) -> arb:
        upper = lower + width if self.support.is_bounded else None
        return _enclose_normal_probability(lower, upper)

    def enclose_density(self, t: float) -> arb:
        lower, width = map(evaluate_ball, self.shape)
        z = lower + width * t
        density = width * (-z * z / 2).exp() / (2 * arb.pi()).sqrt()
        return density / self._enclose_normalizer(lower, width)

    def enclose_cdf(self, t: arb, shape: Sequence[arb]) -> arb:
        lower, width = shape
        probability = _enclose_normal_probability(lower, lower + width * t)
        return probability / self._enclose_normalizer(lower, width)

    def bound_decay(self, endpoint: sp.Expr, z: arb) -> tuple[arb, arb]:
        """log p is concave, so it lies below its tangent at the edge."""
        lower, width = map(evaluate_ball, self.shape)
        score = -width * (lower + width * (1 - z if endpoint == 1 else z))
        if endpoint == sp.oo:
            return -score, arb(0)
        return arb(0), (score if endpoint == 1 else -score).max(arb(0)) * z

    def compute_moment(self, monomial: Monomial) -> ClosedForm | None:
        if not monomial.is_tilted_power:
            return None
        polynomial = {int(monomial.power): sp.S.One}
        return ClosedForm(self._compute_moment_below(polynomial, monomial.linear, self.upper))

    def compute_partial_moment(self, polynomial: Polynomial, z: sp.Expr) -> sp.Expr:
        cut = sp.Min(sp.Max(z, 0), self.support.hi)
        return self._compute_moment_below(polynomial, sp.S.Zero, self.lower + self.width * cut)

    def _compute_moment_below(
        self, polynomial: Polynomial, theta: sp.Expr, limit: sp.Expr
    ) -> sp.Expr:
        """Return E[polynomial(t)·exp(θ·t); Z < limit], for lower ≤ limit ≤ upper.

        With s = θ/width, exp(θ·t)·φ(Z) = exp(s²/2 − s·lower)·φ(u), where u = Z − s.
        """
        s = theta / self.width
        start, stop = self.lower - s, limit - s if limit != sp.oo else limit
        in_u = {  # the coefficients after substituting t = (u − start)/width
            j: sp.Add(
                *(c * sp.binomial(n, j) * (-start) ** (n - j) / self.width**n
                  for n, c in polynomial.items() if n >= j)
            )
            for j in range(max(polynomial) + 1)
        }  # fmt: skip
        boundary = sp.S.Zero
        for sign, u in [(-1, start)] + [(1, stop)] * (stop != sp.oo):
            cdf_factor, density_factor = STANDARD_NORMAL.integrate_polynomial(in_u, u)
            boundary += sign * density_factor * STANDARD_NORMAL.compute_density(u)
        factor = sp.exp(s**2 / 2 - s * self.lower) / self.normalizer
        return factor * cdf_factor * compute_normal_probability(start, stop) + factor * boundary

    def compute_variation(self, g: sp.Expr, t: sp.Symbol) -> ClosedForm | None:
        """For n ≥ 0, tⁿ·p is log-concave. Its mode solves n/t = width·(lower + width·t)."""
        if (n := get_exponent(g, t)) is None:
            return None
        if n == 0:
            peak = STANDARD_NORMAL.compute_density(sp.Min(sp.Max(self.lower, 0), self.upper))
            return ClosedForm(2 * self.width * peak / self.normalizer)
        root = (sp.sqrt(self.lower**2 + 4 * n) - self.lower) / 2
        mode = sp.Min(root / self.width, self.support.hi)
        return ClosedForm(2 * mode**n * self.compute_density(mode), make_nonnegative_conditions(n))

    def compute_cdf(self, t: Floats) -> Floats:
        lower, width, upper = float(self.lower), float(self.width), float(self.upper)
        sign = -1 if lower > 0 else 1  # subtract in the tail that has small probabilities
        a, b, z = (special.log_ndtr(sign * value) for value in (lower, upper, lower + width * t))
        a, b, z = (np.exp(value - max(a, b)) for value in (a, b, z))
        return np.asarray((z - a) / (b - a))

    def compute_quantiles(self, scores: Floats) -> Floats:
        """Solve Φ(±Z) = (1 − u)·Φ(±lower) + u·Φ(±upper) in logarithms, with the sign of −Z."""
        lower, upper = float(self.lower), float(self.upper)
        below, above = (
            np.logaddexp(
                special.log_ndtr(-scores) + special.log_ndtr(sign * lower),
                special.log_ndtr(scores) + special.log_ndtr(sign * upper),
            )
            for sign in (1, -1)
        )
        z = np.where(below < above, 1, -1) * special.ndtri_exp(np.minimum(below, above))
        return np.asarray(np.clip((z - lower) / float(self.width), 0, float(self.support.hi)))

    def make_sampler(self, generator: np.random.Generator) -> Sampler:
        return lambda size: self.compute_quantiles(generator.standard_normal(size))

    def estimate_center_and_spread(self) -> tuple[float, float]:
        low, high = self.compute_quantiles(np.array([-1.3, 1.3])).tolist()
        return (low + high) / 2, (high - low) / 2.6


@dataclass(frozen=True)
class OneSidedNormal(StandardTruncatedNormal):
    support = POSITIVE_REALS
    has_light_tails = (False, True)


@dataclass(frozen=True)
class TwoSidedNormal(StandardTruncatedNormal):
    support = UNIT_INTERVAL
    has_light_tails = (False, False)


@dataclass(frozen=True)
class TruncatedNormal(Distribution):
    """Normal(mean, sd), conditional on lying between `low` and `high`."""

    mean: sp.Expr
    sd: sp.Expr
    low: sp.Expr
    high: sp.Expr

    sympy_name = None
    has_all_moments = True
    unbounded_parameters = ("low", "high")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low == sp.oo or self.high == -sp.oo:
            raise InputError(f"TruncatedNormal needs low < high, not {self.low} and {self.high}")

    @property
    def conditions(self) -> tuple[sp.Rel, ...]:
        widths = [self.high - self.low] if self.support.is_bounded else []
        return make_positive_conditions(self.sd, *widths)

    @property
    def support(self) -> Domain:
        return Domain(self.low, self.high)

    @property
    def standard(self) -> ContinuousDistribution:
        if self.support.is_bounded:
            return TwoSidedNormal(
                (self.low - self.mean) / self.sd, (self.high - self.low) / self.sd
            )
        if self.support == REAL_LINE:
            return STANDARD_NORMAL
        offset = self.low - self.mean if self.high == sp.oo else self.mean - self.high
        return OneSidedNormal(offset / self.sd, sp.S.One)

    def apply_transform(self, t: sp.Expr) -> sp.Expr:
        if self.support.is_bounded:
            return self.low + (self.high - self.low) * t
        if self.support == REAL_LINE:
            return self.mean + self.sd * t
        return self.low + self.sd * t if self.high == sp.oo else self.high - self.sd * t

    def compute_log_density(self, x: sp.Expr) -> sp.Expr:
        limits = (e if e.is_infinite else (e - self.mean) / self.sd for e in (self.low, self.high))
        log_density = Normal(self.mean, self.sd).compute_log_density(x)
        return log_density - sp.log(compute_normal_probability(*limits))
