"""Families with finitely many values."""

from collections.abc import Mapping
from dataclasses import dataclass

import sympy as sp

from symbounds.distributions.family import Distribution
from symbounds.distributions.formulas import make_nonnegative_conditions, make_positive_conditions
from symbounds.distributions.standard import ExpressionMap, FiniteDistribution, make_finite_domain
from symbounds.errors import InputError
from symbounds.expressions.domain import Domain

MAX_CHOICES = 1000


@dataclass(frozen=True)
class Bernoulli(Distribution):
    p: sp.Expr

    has_all_moments = True

    @classmethod
    def from_sympy_arguments(cls, *arguments: sp.Expr) -> Distribution:
        p, success, failure = arguments
        if (success, failure) == (1, 0):
            return cls(p)
        return Choice(sp.Tuple(success, failure), sp.Tuple(p, 1 - p))

    @property
    def conditions(self) -> tuple[sp.Rel, ...]:
        return make_nonnegative_conditions(self.p, 1 - self.p)

    @property
    def support(self) -> Domain:
        return make_finite_domain((sp.S.Zero, sp.S.One))

    @property
    def standard(self) -> FiniteDistribution:
        return FiniteDistribution.from_weights((0, 1), (1 - self.p, self.p))

    def apply_transform(self, t: sp.Expr) -> sp.Expr:
        return t

    def compute_log_density(self, x: sp.Expr) -> sp.Expr:
        return sp.log(x * self.p + (1 - x) * (1 - self.p))


@dataclass(frozen=True)
class Choice(Distribution):
    """Each of `values`, with a probability proportional to its entry of `weights`."""

    values: sp.Tuple
    weights: sp.Tuple

    sympy_name = None  # every finite distribution without a family of its own is imported as this
    has_all_moments = True
    list_parameters = ("values", "weights")

    @classmethod
    def from_keywords(
        cls, arguments: Mapping[str, sp.Basic], invert: ExpressionMap
    ) -> Distribution:
        count = len(arguments.get("values", ()))
        completed = {"weights": sp.Tuple(*[1] * count), **arguments}
        if count and len(completed["weights"]) != count:
            raise InputError("Choice needs as many weights as values")
        return super().from_keywords(completed, invert)

    @property
    def conditions(self) -> tuple[sp.Rel, ...]:
        total = sp.Add(*self.weights)
        return *make_positive_conditions(total), *make_nonnegative_conditions(*self.weights)

    @property
    def support(self) -> Domain:
        return make_finite_domain(self.values.args)

    @property
    def standard(self) -> FiniteDistribution:
        return FiniteDistribution.from_weights(self.values, self.weights)

    def apply_transform(self, t: sp.Expr) -> sp.Expr:
        return t

    def compute_log_density(self, x: sp.Expr) -> sp.Expr:
        masses = (sp.Piecewise((p, sp.Eq(x, v)), (0, True)) for v, p in self.standard.atoms)
        return sp.log(sp.Add(*masses))
