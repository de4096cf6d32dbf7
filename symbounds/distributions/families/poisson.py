"""The Poisson distribution."""

import math
from dataclasses import dataclass

import sympy as sp
from flint import arb
lazy import numpy as np
lazy from scipy import special

from symbounds.distributions.family import Distribution
from symbounds.distributions.standard import Floats, IntegerDistribution, Sampler
from symbounds.errors import InputError
from symbounds.expressions.domain import Domain
from symbounds.interval.ball import evaluate_ball

NONNEGATIVE_REALS = Domain(sp.S.Zero, sp.oo, (True, False))
MAX_SAMPLED_RATE = 1e18  # NumPy draws 64-bit integers


@dataclass(frozen=True)
class StandardPoisson(IntegerDistribution):
    rate: sp.Expr

    name = "Poisson"
    support = NONNEGATIVE_REALS

    def compute_mass(self, j: int) -> sp.Expr:
        return self.rate**j * sp.exp(-self.rate) / sp.factorial(j)

    def enclose_mass(self, j: int) -> arb:
        rate = evaluate_ball(self.rate)
        return (j * rate.log() - rate - arb(j + 1).lgamma()).exp()

    def enclose_mass_ratio(self, j: int) -> arb:
        return evaluate_ball(self.rate) / (j + 1)

    def compute_factorial_moment(self, order: int, theta: sp.Expr) -> sp.Expr:
        tilted_rate = self.rate * sp.exp(theta)
        return tilted_rate**order * sp.exp(tilted_rate - self.rate)

    def estimate_mean_and_deviation(self) -> tuple[float, float]:
        return float(self.rate), math.sqrt(self.rate)

    def compute_cdf(self, t: Floats) -> Floats:
        return np.asarray(special.pdtr(np.floor(t), float(self.rate)))

    def make_sampler(self, generator: np.random.Generator) -> Sampler:
        if (rate := float(self.rate)) > MAX_SAMPLED_RATE:
            raise InputError(
                f"cannot sample Poisson({rate:g}); the maximum rate is {MAX_SAMPLED_RATE:g}"
            )
        return lambda size: generator.poisson(rate, size).astype(float)


@dataclass(frozen=True)
class Poisson(Distribution):
    rate: sp.Expr

    has_all_moments = True
    support = NONNEGATIVE_REALS

    @property
    def standard(self) -> StandardPoisson:
        return StandardPoisson(self.rate)

    def apply_transform(self, t: sp.Expr) -> sp.Expr:
        return t

    def compute_log_density(self, x: sp.Expr) -> sp.Expr:
        return x * sp.log(self.rate) - self.rate - sp.loggamma(x + 1)
