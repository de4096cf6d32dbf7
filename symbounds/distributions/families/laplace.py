"""The Laplace distribution."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp
from flint import arb
lazy import numpy as np
lazy from scipy import special

from symbounds.distributions.family import Distribution
from symbounds.distributions.formulas import ClosedForm, Monomial, make_positive_conditions
from symbounds.distributions.standard import ExpressionMap, Floats, Sampler, SymmetricDistribution
from symbounds.expressions.conditionals import Switch
from symbounds.expressions.domain import REAL_LINE


@dataclass(frozen=True)
class StandardLaplace(SymmetricDistribution):
    name = "Laplace"
    has_light_tails = (True, True)

    def compute_density(self, t: sp.Expr) -> sp.Expr:
        return sp.exp(-sp.Abs(t)) / 2

    def compute_score(self, t: sp.Expr) -> sp.Expr:
        return Switch(t, -1, 1)

    def enclose_upper_tail(self, z: arb, shape: Sequence[arb]) -> arb:
        return (-z).exp() / 2

    def bound_decay(self, endpoint: sp.Expr, z: arb) -> tuple[arb, arb]:
        return (arb(0), z) if endpoint == 0 else (arb(1), arb(0))

    def compute_moment(self, monomial: Monomial) -> ClosedForm | None:
        if not (
            monomial.power.is_Integer and monomial.uses_only("power", "absolute_power", "linear")
        ):
            return None
        n, linear = monomial.degree, monomial.linear
        conditions = tuple(
            sp.Gt(*pair, evaluate=False) for pair in ((n, -1), (1, linear), (linear, -1))
        )
        halves = (1 - linear) ** (-n - 1) + (-1) ** monomial.power * (1 + linear) ** (-n - 1)
        return ClosedForm(sp.gamma(n + 1) * halves / 2, conditions)

    def compute_absolute_moment(
        self, a: sp.Expr, b: sp.Expr, p: sp.Expr, absolute: ExpressionMap
    ) -> ClosedForm | None:
        if p != 1:
            return None
        a, b = absolute(a), absolute(b)
        return ClosedForm(a + b * sp.exp(-a / b), make_positive_conditions(b))

    def compute_peak(self, n: sp.Integer) -> ClosedForm:
        return ClosedForm(n**n * self.compute_density(n))

    def compute_cdf(self, t: Floats) -> Floats:
        tail = np.exp(-np.abs(t)) / 2
        return np.where(t < 0, tail, 1 - tail)

    def compute_lower_quantiles(self, scores: Floats) -> Floats:
        return np.asarray(np.log(2 * special.ndtr(scores)))

    def make_sampler(self, generator: np.random.Generator) -> Sampler:
        return lambda size: generator.laplace(size=size)


@dataclass(frozen=True)
class Laplace(Distribution):
    loc: sp.Expr
    scale: sp.Expr

    has_all_moments = True
    real_parameters = ("loc",)
    support = REAL_LINE
    standard = StandardLaplace()

    def apply_transform(self, t: sp.Expr) -> sp.Expr:
        return self.loc + self.scale * t

    def compute_log_density(self, x: sp.Expr) -> sp.Expr:
        return -sp.Abs(x - self.loc) / self.scale - sp.log(2 * self.scale)
