"""The normal and log-normal distributions."""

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
    Polynomial,
    compute_gamma_ratio,
)
from symbounds.distributions.standard import Floats, Sampler, SymmetricDistribution
from symbounds.expressions.domain import POSITIVE_REALS, REAL_LINE


@dataclass(frozen=True)
class StandardNormal(SymmetricDistribution):
    name = "normal"
    has_light_tails = (True, True)

    def compute_density(self, t: sp.Expr) -> sp.Expr:
        return sp.exp(-(t**2) / 2) / sp.sqrt(2 * sp.pi)

    def compute_score(self, t: sp.Expr) -> sp.Expr:
        return -t

    def enclose_upper_tail(self, z: arb, shape: Sequence[arb]) -> arb:
        return (z / arb(2).sqrt()).erfc() / 2

    def bound_decay(self, endpoint: sp.Expr, z: arb) -> tuple[arb, arb]:
        return (arb(0), z * z) if endpoint == 0 else (z, arb(0))

    def compute_moment(self, monomial: Monomial) -> ClosedForm | None:
        n, linear, precision = monomial.degree, monomial.linear, 1 - 2 * monomial.quadratic
        if not monomial.power.is_Integer or monomial.complement_power != 0:
            return None
        conditions = (
            sp.Gt(n, -1, evaluate=False),
            sp.Gt(sp.S.Half, monomial.quadratic, evaluate=False),
        )
        if linear == 0:
            moment = (
                2 ** (n / 2) * compute_gamma_ratio(sp.S.Half, n / 2) * precision ** (-(n + 1) / 2)
            )
            return ClosedForm(sp.S.Zero if monomial.power.is_odd else moment, conditions)
        if monomial.absolute_power != 0 or n >= MAX_MOMENT_DEGREE:
            return None
        moment = sum(  # of the tilted distribution, whose mean is linear/precision
            sp.binomial(n, j) * sp.factorial2(j - 1) * linear ** (n - j) / precision ** (n - j // 2)
            for j in range(0, n + 1, 2)
        )
        return ClosedForm(
            moment * sp.exp(linear**2 / (2 * precision)) / sp.sqrt(precision), conditions
        )

    def compute_partial_moment(self, polynomial: Polynomial, z: sp.Expr) -> sp.Expr:
        cdf_factor, density_factor = self.integrate_polynomial(polynomial, z)
        cdf_term = cdf_factor * (1 + sp.erf(z / sp.sqrt(2))) / 2
        return cdf_term + density_factor * self.compute_density(z)

    @staticmethod
    def integrate_polynomial(polynomial: Polynomial, z: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """Return (A, B) with E[polynomial(t); t < z] = A·Φ(z) + B·p(z). A is free of `z`.

        The recurrence is E[tⁿ; t < z] = (n − 1)·E[tⁿ⁻²; t < z] − zⁿ⁻¹·p(z).
        """
        table = [(sp.S.One, sp.S.Zero), (sp.S.Zero, sp.S.NegativeOne)]
        for n in range(2, max(polynomial) + 1):
            table.append(((n - 1) * table[n - 2][0], (n - 1) * table[n - 2][1] - z ** (n - 1)))
        a, b = (sp.Add(*(c * table[n][i] for n, c in polynomial.items())) for i in (0, 1))
        return a, b

    def compute_peak(self, n: sp.Integer) -> ClosedForm:
        return ClosedForm(sp.sqrt(n) ** n * self.compute_density(sp.sqrt(n)))

    def compute_variation(self, g: sp.Expr, t: sp.Symbol) -> ClosedForm | None:
        """exp(a + b·t)·p is unimodal, with its mode at b."""
        if isinstance(g, sp.exp) and g.exp.is_polynomial(t) and not (mode := g.exp.diff(t)).has(t):
            return ClosedForm(2 * (g * self.compute_density(t)).xreplace({t: mode}))
        return super().compute_variation(g, t)

    def compute_cdf(self, t: Floats) -> Floats:
        return np.asarray(special.ndtr(t))

    def compute_lower_quantiles(self, scores: Floats) -> Floats:
        return scores

    def make_sampler(self, generator: np.random.Generator) -> Sampler:
        return generator.standard_normal


@dataclass(frozen=True)
class Normal(Distribution):
    mean: sp.Expr
    sd: sp.Expr

    has_all_moments = True
    real_parameters = ("mean",)
    support = REAL_LINE
    standard = StandardNormal()

    def apply_transform(self, t: sp.Expr) -> sp.Expr:
        return self.mean + self.sd * t

    def compute_log_density(self, x: sp.Expr) -> sp.Expr:
        return -(((x - self.mean) / self.sd) ** 2) / 2 - sp.log(self.sd) - sp.log(2 * sp.pi) / 2


@dataclass(frozen=True)
class LogNormal(Distribution):
    meanlog: sp.Expr
    sdlog: sp.Expr

    has_all_moments = True
    real_parameters = ("meanlog",)
    support = POSITIVE_REALS
    standard = StandardNormal()

    def apply_transform(self, t: sp.Expr) -> sp.Expr:
        return sp.exp(self.meanlog + self.sdlog * t)

    def compute_log_density(self, x: sp.Expr) -> sp.Expr:
        return Normal(self.meanlog, self.sdlog).compute_log_density(sp.log(x)) - sp.log(x)
