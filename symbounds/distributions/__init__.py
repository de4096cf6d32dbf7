"""Probability distributions, with one class for each family.

`family.Distribution` is a family with its arguments, such as `Gamma(2, 3)`. It is a monotone
transform of a `standard.StandardDistribution`, which holds the formulas that proofs use.
Every module in `families` is imported here, and its classes register themselves in `FAMILIES`.
"""

from importlib import import_module
from pkgutil import iter_modules

from symbounds.distributions import families
from symbounds.distributions.families.beta import Beta, StandardBeta, Uniform
from symbounds.distributions.families.finite import Bernoulli, Choice
from symbounds.distributions.families.gamma import Exponential, Gamma, StandardGamma
from symbounds.distributions.families.normal import Normal, StandardNormal
from symbounds.distributions.family import FAMILIES, Distribution
from symbounds.distributions.formulas import ClosedForm, Monomial
from symbounds.distributions.standard import (
    ContinuousDistribution,
    FiniteDistribution,
    IntegerDistribution,
    StandardDistribution,
)

for _module in iter_modules(families.__path__):
    import_module(f"{families.__name__}.{_module.name}")

__all__ = [
    "FAMILIES",
    "Bernoulli",
    "Beta",
    "Choice",
    "ClosedForm",
    "ContinuousDistribution",
    "Distribution",
    "Exponential",
    "FiniteDistribution",
    "Gamma",
    "IntegerDistribution",
    "Monomial",
    "Normal",
    "StandardBeta",
    "StandardDistribution",
    "StandardGamma",
    "StandardNormal",
    "Uniform",
]
