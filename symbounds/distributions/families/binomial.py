"""The binomial distribution."""

import math
from dataclasses import dataclass

import sympy as sp
from flint import arb
lazy import numpy as np
lazy from scipy import special

from symbounds.distributions.families.finite import MAX_CHOICES, Choice
from symbounds.distributions.family import Distribution
from symbounds.distributions.formulas import make_nonnegative_conditions
from symbounds.distributions.standard import (
    FiniteDistribution,
    Floats,
    IntegerDistribution,
    Sampler,
)
from symbounds.errors import InputError
from symbounds.expressions.domain import Domain
from symbounds.interval.ball import evaluate_ball

MAX_ENUMERATED_TRIALS = 16
MAX_SAMPLED_TRIALS = 10**18  # NumPy draws 64-bit integers


@dataclass(frozen=True)
class StandardBinomial(IntegerDistribution):
    n: sp.Expr
    p: sp.Expr

    name = "binomial"

    @property
    def support(self) -> Domain:
        return Domain(sp.S.Zero, self.n, (True, True))

    def compute_mass(self, j: int) -> sp.Expr:
        return sp.binomial(self.n, j) * self.p**j * (1 - self.p) ** (self.n - j)

    def enclose_mass(self, j: int) -> arb:
        n, p, q = map(evaluate_ball, (self.n, self.p, 1 - self.p))
        log_coefficient = (n + 1).lgamma() - arb(j + 1).lgamma() - (n - j + 1).lgamma()
        return (log_coefficient + j * p.log() + (n - j) * q.log()).exp()

    def enclose_mass_ratio(self, j: int) -> arb:
        return (evaluate_ball(self.n) - j) / (j + 1) * evaluate_ball(self.p / (1 - self.p))

    def compute_factorial_moment(self, order: int, theta: sp.Expr) -> sp.Expr:
        success, arrangements = self.p * sp.exp(theta), sp.Mul(*(self.n - i for i in range(order)))
        base = 1 - self.p + success
        return arrangements * success**order * base ** (self.n - order)

    def estimate_mean_and_deviation(self) -> tuple[float, float]:
        return float(self.n * self.p), math.sqrt(self.n * self.p * (1 - self.p))

    def compute_cdf(self, t: Floats) -> Floats:
        n, j = float(self.n), np.floor(t)
        return np.asarray(
            np.where(j < n, special.betaincc(j + 1, np.maximum(n - j, 1), float(self.p)), 1.0)
        )

    def make_sampler(self, generator: np.random.Generator) -> Sampler:
        n, p = int(self.n), float(self.p)
        if n > MAX_SAMPLED_TRIALS:
            raise InputError(f"cannot sample Binomial with n above {MAX_SAMPLED_TRIALS:g}")
        return lambda size: generator.binomial(n, p, size).astype(float)


@dataclass(frozen=True)
class Binomial(Distribution):
    n: sp.Expr
    p: sp.Expr

    has_all_moments = True

    @classmethod
    def from_sympy_arguments(cls, *arguments: sp.Expr) -> Distribution:
        n, p, success, failure = arguments
        if (success, failure) == (1, 0):
            return cls(n, p)
        if not (n.is_Integer and n < MAX_CHOICES):
            raise InputError(f"Binomial with succ or fail needs a number n below {MAX_CHOICES}")
        values = (j * success + (n - j) * failure for j in range(n + 1))
        return Choice(
            sp.Tuple(*values), sp.Tuple(*map(StandardBinomial(n, p).compute_mass, range(n + 1)))
        )

    @property
    def conditions(self) -> tuple[sp.Rel, ...]:
        """n ≥ 0 is an integer, written as ⌊n⌋ ≥ n, and 0 ≤ p ≤ 1."""
        signs = make_nonnegative_conditions(self.n, self.p, 1 - self.p)
        if self.n.is_Integer:
            return signs
        return *signs, sp.Ge(sp.floor(self.n, evaluate=False), self.n, evaluate=False)

    @property
    def support(self) -> Domain:
        return Domain(sp.S.Zero, self.n, (True, True))

    @property
    def standard(self) -> FiniteDistribution | StandardBinomial:
        standard = StandardBinomial(self.n, self.p)
        if self.p in (0, 1):
            return FiniteDistribution(((self.n * self.p, sp.S.One),))
        if self.n.is_Integer and self.n <= MAX_ENUMERATED_TRIALS:
            return FiniteDistribution(
                tuple((sp.S(j), standard.compute_mass(j)) for j in range(self.n + 1))
            )
        return standard

    def apply_transform(self, t: sp.Expr) -> sp.Expr:
        return t

    def compute_log_density(self, x: sp.Expr) -> sp.Expr:
        """For 0 < p < 1."""
        log_coefficient = sp.loggamma(self.n + 1) - sp.loggamma(x + 1) - sp.loggamma(self.n - x + 1)
        return log_coefficient + x * sp.log(self.p) + (self.n - x) * sp.log(1 - self.p)
