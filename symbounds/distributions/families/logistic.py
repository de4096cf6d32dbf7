"""The logistic distribution."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp
from flint import arb
lazy import numpy as np
lazy from scipy import special

from symbounds.distributions.family import Distribution
from symbounds.distributions.formulas import (
    MAX_MOMENT_DEGREE,
    ClosedForm,
    Monomial,
    make_positive_conditions,
)
from symbounds.distributions.standard import ExpressionMap, Floats, Sampler, SymmetricDistribution
from symbounds.expressions.domain import REAL_LINE


@dataclass(frozen=True)
class StandardLogistic(SymmetricDistribution):
    name = "logistic"
    has_light_tails = (True, True)

    def compute_density(self, t: sp.Expr) -> sp.Expr:
        return 1 / (4 * sp.cosh(t / 2) ** 2)

    def compute_score(self, t: sp.Expr) -> sp.Expr:
        return -sp.tanh(t / 2)

    def enclose_upper_tail(self, z: arb, shape: Sequence[arb]) -> arb:
        return 1 / (1 + z.exp())

    def bound_decay(self, endpoint: sp.Expr, z: arb) -> tuple[arb, arb]:
        """The magnitude tanh(|t|/2) of the score increases with |t|."""
        rate = (z / 2).tanh()
        return (arb(0), rate * z) if endpoint == 0 else (rate, arb(0))

    def compute_moment(self, monomial: Monomial) -> ClosedForm | None:
        """E exp(θt) = Γ(1 + θ)·Γ(1 − θ), and E tⁿ = (2ⁿ − 2)·πⁿ·|Bₙ| for even n ≥ 2."""
        n, linear = monomial.degree, monomial.linear
        if linear != 0 and monomial.uses_only("linear"):
            conditions = sp.Gt(1, linear, evaluate=False), sp.Gt(linear, -1, evaluate=False)
            return ClosedForm(sp.gamma(1 + linear) * sp.gamma(1 - linear), conditions)
        is_natural = monomial.power.is_Integer and n.is_Integer and 0 <= n < MAX_MOMENT_DEGREE
        if not (is_natural and monomial.uses_only("power", "absolute_power")):
            return None
        if monomial.power.is_odd:
            return ClosedForm(sp.S.Zero)
        if n.is_even:
            return ClosedForm(abs((2**n - 2) * sp.bernoulli(n)) * sp.pi**n)
        return ClosedForm(2 * sp.log(2)) if n == 1 else None

    def compute_absolute_moment(
        self, a: sp.Expr, b: sp.Expr, p: sp.Expr, absolute: ExpressionMap
    ) -> ClosedForm | None:
        """E|c + t| = 2·log(1 + exp(c)) − c, which is even in c."""
        if p != 1:
            return None
        a, b = absolute(a), absolute(b)
        return ClosedForm(a + 2 * b * sp.log(1 + sp.exp(-a / b)), make_positive_conditions(b))

    def compute_peak(self, n: sp.Integer) -> ClosedForm:
        """p is log-concave, at most 1/4, and at most exp(−t)."""
        return ClosedForm(n**n * sp.exp(-n), is_exact=False) if n else ClosedForm(sp.Rational(1, 4))

    def compute_cdf(self, t: Floats) -> Floats:
        return np.asarray(special.expit(t))

    def compute_lower_quantiles(self, scores: Floats) -> Floats:
        return np.asarray(special.logit(special.ndtr(scores)))

    def make_sampler(self, generator: np.random.Generator) -> Sampler:
        return lambda size: generator.logistic(size=size)


@dataclass(frozen=True)
class Logistic(Distribution):
    loc: sp.Expr
    scale: sp.Expr

    has_all_moments = True
    real_parameters = ("loc",)
    support = REAL_LINE
    standard = StandardLogistic()

    def apply_transform(self, t: sp.Expr) -> sp.Expr:
        return self.loc + self.scale * t

    def compute_log_density(self, x: sp.Expr) -> sp.Expr:
        return -2 * sp.log(sp.cosh((x - self.loc) / (2 * self.scale))) - sp.log(4 * self.scale)
