"""Random variables of `sympy.stats` as distributions. That package is slow to import."""

from typing import Any

import sympy as sp
from sympy.stats import crv_types, drv_types, frv_types
from sympy.stats.crv import SingleContinuousDistribution, SingleContinuousPSpace
from sympy.stats.drv import SingleDiscretePSpace
from sympy.stats.frv import SingleFinitePSpace
from sympy.stats.rv import RandomSymbol

from symbounds.distributions import FAMILIES, Choice, Distribution
from symbounds.distributions.families.finite import MAX_CHOICES
from symbounds.errors import InputError
from symbounds.expressions.parser import rationalize_floats
from symbounds.interval.ball import decide_condition
from symbounds.messages import error_context, truncate_for_message

# Exact types are compared: subclasses include stochastic processes and joint distributions.
_INDEPENDENT_SPACES = (SingleContinuousPSpace, SingleDiscretePSpace, SingleFinitePSpace)
_SYMPY_MODULES = (crv_types.__name__, drv_types.__name__, frv_types.__name__)
_SPACE_DESCRIPTIONS = {
    "StochasticPSpace": "a value of a stochastic process",
    "JointPSpace": "part of a joint distribution",
    "MatrixPSpace": "a random matrix",
    "RandomMatrixPSpace": "a random matrix",
    "CompoundPSpace": "a compound distribution, with a random parameter",
    "PSpace": "a random symbol without a distribution",
}


class ExtendedDistribution(SingleContinuousDistribution):  # type: ignore[misc]
    """A continuous family that `sympy.stats` lacks. Its first argument is the family's name."""

    @property
    def distribution(self) -> Distribution:
        name, *arguments = self.args
        return FAMILIES[name.name](*arguments)

    @property
    def set(self) -> sp.Interval:
        support = self.distribution.support
        return sp.Interval(support.lo, support.hi)

    def pdf(self, x: sp.Expr) -> sp.Expr:
        return sp.exp(self.distribution.compute_log_density(x))


def TruncatedNormal(name: str | sp.Symbol, mean: Any, sd: Any, low: Any, high: Any) -> Any:
    """Create a `sympy.stats` variable with a truncated normal distribution.

    Parameters
    ----------
    name : str or Symbol
        The name of the variable.
    mean, sd : number or Expr
        The mean and standard deviation of the normal distribution before truncation.
    low, high : number or Expr
        The endpoints of the support. They may be infinite.

    Returns
    -------
    RandomSymbol
        A variable for use in `Chain`, `E`, `check` and `enclosure`.

    Examples
    --------
    >>> print(import_distribution(TruncatedNormal("T", 0, 1, 0, sp.oo)).support)
    (0, oo)
    """
    arguments = (sp.sympify(argument, strict=True) for argument in (mean, sd, low, high))
    distribution = FAMILIES["TruncatedNormal"](*arguments).map_arguments(rationalize_floats)
    for condition in distribution.conditions:
        if decide_condition(condition) is False:
            raise InputError(f"{name} ~ TruncatedNormal needs sd > 0 and low < high")
    wrapped = ExtendedDistribution(sp.core.symbol.Str(distribution.name), *distribution.arguments)
    return SingleContinuousPSpace(name, wrapped).value


def import_distribution(variable: Any) -> Distribution:
    """Return the distribution of a `sympy.stats` variable that is an independent draw.

    >>> from sympy.stats import Gamma
    >>> import_distribution(Gamma("G", 2, 3))
    Gamma(shape=2, rate=1/3)
    """
    name = truncate_for_message(variable)
    if description := _describe_dependence(variable):
        raise InputError(f"{name} is {description}; only independent draws are supported")
    source = variable.pspace.distribution
    if type(source) is ExtendedDistribution:
        return source.distribution.map_arguments(rationalize_floats)
    with error_context(name):
        return _convert_distribution(source)


def _describe_dependence(variable: Any) -> str | None:
    """Return what `variable` is, or None if it is a single draw with nonrandom parameters."""
    space = variable.pspace
    if type(variable) is RandomSymbol and type(space) in _INDEPENDENT_SPACES:
        if variable.symbol == space.symbol and not space.distribution.has(RandomSymbol):
            return None
        return _SPACE_DESCRIPTIONS["CompoundPSpace"]
    return _SPACE_DESCRIPTIONS.get(type(space).__name__, "conditional, or not a scalar draw")


def _convert_distribution(source: Any) -> Distribution:
    name = type(source).__name__.removesuffix("Distribution")
    if type(source).__module__ in _SYMPY_MODULES:
        arguments = [rationalize_floats(argument) for argument in source.args]
        for family in FAMILIES.values():
            if family.sympy_name == name:
                return family.from_sympy_arguments(*arguments)
        if type(source).__module__ == frv_types.__name__:
            return _convert_finite_distribution(name, source.func(*arguments))
    supported = " ".join(sorted(FAMILIES))
    raise InputError(f"unknown distribution {name}; the distributions are {supported}")


def _convert_finite_distribution(name: str, source: Any) -> Choice:
    if source.is_symbolic:
        raise InputError(f"the number of values of {name} must not be symbolic")
    if getattr(source, "high", 0) - getattr(source, "low", 0) >= MAX_CHOICES:
        raise InputError(f"{name} has more than {MAX_CHOICES} values")
    values, weights = zip(*source.dict.items(), strict=True)
    if not all(isinstance(value, sp.Expr | int) for value in values):
        raise InputError(f"the values of {name} must be numbers")
    return Choice(sp.Tuple(*values), sp.Tuple(*weights))
