"""Student's t and the Cauchy distribution."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp
from flint import arb
lazy import numpy as np
lazy from scipy import special

from symbounds.distributions.families.beta import enclose_beta_cdf
from symbounds.distributions.family import Distribution
from symbounds.distributions.formulas import (
    ClosedForm,
    Monomial,
    compute_gamma_ratio,
    compute_log_beta,
    make_positive_conditions,
)
from symbounds.distributions.standard import Floats, Sampler, SymmetricDistribution
from symbounds.expressions.domain import REAL_LINE
from symbounds.interval.ball import evaluate_ball


@dataclass(frozen=True)
class StandardStudent(SymmetricDistribution):
    df: sp.Expr

    name = "Student's t"
    has_light_tails = (False, False)

    def compute_density(self, t: sp.Expr) -> sp.Expr:
        df = self.df
        constant = sp.gamma((df + 1) / 2) / sp.gamma(df / 2) / sp.sqrt(df * sp.pi)
        return constant * (1 + t**2 / df) ** (-(df + 1) / 2)

    def compute_score(self, t: sp.Expr) -> sp.Expr:
        return -(self.df + 1) * t / (self.df + t**2)

    def enclose_upper_tail(self, z: arb, shape: Sequence[arb]) -> arb:
        (df,) = shape
        return enclose_beta_cdf(df / (df + z * z), df / 2, arb(0.5)) / 2

    def bound_decay(self, endpoint: sp.Expr, z: arb) -> tuple[arb, arb]:
        """By weighted AM-GM, (df + z²s²)/(df + z²) ≥ s^(2z²/(df + z²)) for every s > 0."""
        df = evaluate_ball(self.df)
        exponent = (df + 1) * z * z / (df + z * z)
        return arb(0), exponent if endpoint == 0 else -exponent

    def compute_moment(self, monomial: Monomial) -> ClosedForm | None:
        if not (monomial.power.is_Integer and monomial.uses_only("power", "absolute_power")):
            return None
        df, n = self.df, monomial.degree
        conditions = sp.Gt(n, -1, evaluate=False), sp.Gt(df, n, evaluate=False)
        ratios = compute_gamma_ratio(sp.S.Half, n / 2) * compute_gamma_ratio(df / 2, -n / 2)
        return ClosedForm(
            sp.S.Zero if monomial.power.is_odd else df ** (n / 2) * ratios, conditions
        )

    def compute_peak(self, n: sp.Integer) -> ClosedForm:
        mode = sp.sqrt(n * self.df / (self.df + 1 - n))
        conditions = make_positive_conditions(self.df + 1 - n)
        return ClosedForm(mode**n * self.compute_density(mode), conditions)

    def compute_cdf(self, t: Floats) -> Floats:
        return np.asarray(special.stdtr(float(self.df), t))

    def compute_lower_quantiles(self, scores: Floats) -> Floats:
        return np.asarray(special.stdtrit(float(self.df), special.ndtr(scores)))

    def make_sampler(self, generator: np.random.Generator) -> Sampler:
        df = float(self.df)
        return lambda size: generator.standard_t(df, size)


@dataclass(frozen=True)
class StudentT(Distribution):
    df: sp.Expr

    has_all_moments = False
    support = REAL_LINE

    @property
    def standard(self) -> StandardStudent:
        return StandardStudent(self.df)

    def apply_transform(self, t: sp.Expr) -> sp.Expr:
        return t

    def compute_log_density(self, x: sp.Expr) -> sp.Expr:
        log_constant = -sp.log(self.df) / 2 - compute_log_beta(self.df / 2, sp.S.Half)
        return -(self.df + 1) / 2 * sp.log(1 + x**2 / self.df) + log_constant


@dataclass(frozen=True)
class Cauchy(Distribution):
    loc: sp.Expr
    scale: sp.Expr

    has_all_moments = False
    real_parameters = ("loc",)
    support = REAL_LINE
    standard = StandardStudent(sp.S.One)

    def apply_transform(self, t: sp.Expr) -> sp.Expr:
        return self.loc + self.scale * t

    def compute_log_density(self, x: sp.Expr) -> sp.Expr:
        return -sp.log(1 + ((x - self.loc) / self.scale) ** 2) - sp.log(sp.pi * self.scale)
