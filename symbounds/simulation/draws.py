"""The distribution of one draw, given the values of its arguments in each copy."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import sympy as sp
from numpy.random import Generator
from scipy import special
lazy from scipy import stats

from symbounds.chain import statements as nodes
from symbounds.distributions import Choice, Distribution
from symbounds.distributions.standard import Floats
from symbounds.errors import InputError
from symbounds.messages import truncate_for_message
from symbounds.simulation.affine_draws import AffineDraw
from symbounds.simulation.values import (
    Values,
    check_membership,
    evaluate,
    evaluate_operand,
    multiply_matrices,
    select_copies,
    sum_elements,
)

ATOM_TOLERANCE = 1e-9  # relative; x + h − h need not equal x in floating point
_COUNT_FAMILIES = ("Binomial", "Poisson")
_POINT = sp.Symbol("#x", real=True)
type Draw = ElementwiseDraw | GaussianDraw | TransformedDraw


def make_draw(
    operation: nodes.IndependentDraw | nodes.MultivariateNormalDraw,
    shape: nodes.Shape,
    values: Values,
    is_checked: bool,
) -> Draw:
    """Evaluate the arguments. If `is_checked`, refuse those outside the range of the family."""
    if isinstance(operation, nodes.MultivariateNormalDraw):
        factor = _factor_covariance(evaluate_operand(operation.covariance, values))
        return GaussianDraw(shape, evaluate_operand(operation.mean, values), factor, True)
    distribution = operation.distribution
    symbols, conditions = _inspect_distribution(distribution)
    for condition, gap in conditions if is_checked else ():
        # Rounding can take a positive argument to 0, so only the weak inequality is tested.
        if not (evaluate(gap, values) >= 0).all():
            raise InputError(
                f"{distribution.name} needs {truncate_for_message(condition)}, which fails at a "
                "simulated state"
            )
    affine = (operation.offset, operation.factor) if isinstance(operation, AffineDraw) else ()
    coefficients = [evaluate(coefficient, values, shape) for coefficient in affine]
    if distribution.name == "Normal":
        mean, sd = (evaluate(argument, values, shape) for argument in distribution.arguments)
        if coefficients:
            mean, sd = coefficients[0] + coefficients[1] * mean, coefficients[1] * sd
        return GaussianDraw(shape, mean, sd, False)
    draw = ElementwiseDraw(shape, distribution, {symbol: values[symbol] for symbol in symbols})
    return TransformedDraw(shape, draw, *coefficients) if coefficients else draw


@lru_cache(maxsize=256)
def _inspect_distribution(
    distribution: Distribution,
) -> tuple[set[sp.Symbol], list[tuple[sp.Rel, sp.Expr]]]:
    return distribution.free_symbols, [(c, c.gts - c.lts) for c in distribution.conditions]


def _factor_covariance(covariance: Floats) -> Floats:
    if covariance.shape[2:] == (1, 1):
        return _factor_constant_covariance(covariance.tobytes(), covariance.shape)
    return _compute_cholesky_factor(covariance)


@lru_cache(maxsize=8)
def _factor_constant_covariance(data: bytes, shape: nodes.Shape) -> Floats:
    return _compute_cholesky_factor(np.frombuffer(data).reshape(shape))


def _compute_cholesky_factor(covariance: Floats) -> Floats:
    if not np.allclose(covariance, covariance.swapaxes(0, 1)):
        raise InputError("cov is not symmetric")
    try:
        return np.asarray(np.linalg.cholesky(covariance.transpose(2, 3, 0, 1))).transpose(
            2, 3, 0, 1
        )
    except np.linalg.LinAlgError:
        raise InputError("cov is not positive definite") from None


@dataclass(frozen=True)
class GaussianDraw:
    """mean + scale·Z, where `scale` is a Cholesky factor or else acts elementwise."""

    shape: nodes.Shape
    mean: Floats
    scale: Floats
    is_correlated: bool

    @property
    def arguments(self) -> list[Floats]:
        return [self.mean, self.scale]

    @property
    def is_translation(self) -> bool:
        """Whether the ensembles have the same invertible scale."""
        is_equal = (self.scale[..., 0, :] == self.scale[..., -1, :]).all()
        return bool(is_equal and (self.is_correlated or self.scale.all()))

    def select_copies(self, indices: Any) -> Self:
        mean, scale = (select_copies(value, indices) for value in self.arguments)
        return replace(self, mean=mean, scale=scale)

    def sample(self, generator: Generator, copies: int) -> Floats:
        return self.transform_scores(generator.standard_normal((*self.shape, 1, copies)))

    def transform_scores(self, scores: Floats) -> Floats:
        if self.is_correlated:
            return self.mean + multiply_matrices(self.scale, scores)
        return self.mean + self.scale * scores

    def whiten(self, offset: Floats) -> Floats:
        """Return scale⁻¹·offset."""
        if not self.is_correlated:
            return offset / self.scale
        inverse = np.linalg.inv(self.scale.transpose(2, 3, 0, 1)).transpose(2, 3, 0, 1)
        return multiply_matrices(inverse, offset)

    def compute_log_density(self, x: Floats) -> Floats:
        """Return the joint log density, up to a constant that depends only on the shape."""
        diagonal = np.einsum("ii...->i...", self.scale) if self.is_correlated else self.scale
        return -sum_elements(self.whiten(x - self.mean) ** 2) / 2 - sum_elements(
            np.log(np.abs(diagonal))
        )


@dataclass(frozen=True)
class ElementwiseDraw:
    """Independent elements from any family."""

    shape: nodes.Shape
    distribution: Distribution
    values: Values

    @cached_property
    def arguments(self) -> list[Floats]:
        distribution = self.distribution
        is_choice = isinstance(distribution, Choice)
        items = sum(distribution.arguments, ()) if is_choice else distribution.arguments
        return [evaluate(item, self.values) for item in items]

    def select_copies(self, indices: Any) -> Self:
        values = {symbol: select_copies(value, indices) for symbol, value in self.values.items()}
        return replace(self, values=values)

    def sample(self, generator: Generator, copies: int) -> Floats:
        """Draw for each ensemble, with common random numbers."""
        size, name = (*self.shape, 1, copies), self.distribution.name
        if name in _UNIFORM_TRANSFORMS:
            return _UNIFORM_TRANSFORMS[name](generator.random(size), *self.arguments)
        if name in _COUNT_FAMILIES:
            return _sample_family(name, generator, size, self.arguments)
        standard, transform, shapes = _get_standard_form(self.distribution)
        if shapes:
            arguments = [evaluate(shape, self.values) for shape in shapes]
            sample = _sample_family(standard.name, generator, size, arguments)
        else:
            sample = standard.make_sampler(generator)(math.prod(size)).reshape(size)
        return evaluate(transform, self.values | {_POINT: sample})

    def transform_scores(self, scores: Floats) -> Floats:
        """Return a draw that is a monotone function of the standard normal `scores`."""
        name = self.distribution.name
        if name in _UNIFORM_TRANSFORMS:
            return _UNIFORM_TRANSFORMS[name](special.ndtr(scores), *self.arguments)
        if name in _COUNT_FAMILIES:
            return np.asarray(_QUANTILES[name](special.ndtr(scores), *self.arguments))
        standard, transform, shapes = _get_standard_form(self.distribution)
        if shapes:
            arguments = [evaluate(shape, self.values) for shape in shapes]
            sample = _QUANTILES[standard.name](special.ndtr(scores), *arguments)
        else:
            sample = standard.compute_quantiles(scores)
        return evaluate(transform, self.values | {_POINT: sample})

    def compute_log_density(self, x: Floats) -> Floats:
        """Return the log of the joint density or mass at `x`, which is −∞ outside the support."""
        distribution = self.distribution
        if isinstance(distribution, Choice):
            count = len(distribution.values)
            atoms, weights = self.arguments[:count], self.arguments[count:]
            matches = (np.isclose(x, atom, ATOM_TOLERANCE, 1e-12) for atom in atoms)
            mass = sum(map(np.multiply, weights, matches, strict=True))
            return sum_elements(np.asarray(np.log(mass / sum(weights))))
        log_density, support = _make_log_density(distribution)
        is_supported = check_membership(x, support, self.values)
        if not distribution.is_continuous:
            is_supported &= x == np.round(x)
        terms = evaluate(log_density, self.values | {_POINT: x})
        return sum_elements(np.where(is_supported, terms, -np.inf))


@dataclass(frozen=True)
class TransformedDraw:
    """offset + factor·Z, elementwise, for a continuous draw Z."""

    shape: nodes.Shape
    base: ElementwiseDraw
    offset: Floats
    factor: Floats

    @property
    def arguments(self) -> list[Floats]:
        return [self.offset, self.factor, *self.base.arguments]

    def select_copies(self, indices: Any) -> Self:
        offset, factor = (select_copies(value, indices) for value in (self.offset, self.factor))
        return replace(self, base=self.base.select_copies(indices), offset=offset, factor=factor)

    def sample(self, generator: Generator, copies: int) -> Floats:
        return self.offset + self.factor * self.base.sample(generator, copies)

    def transform_scores(self, scores: Floats) -> Floats:
        return self.offset + self.factor * self.base.transform_scores(scores)

    def compute_log_density(self, x: Floats) -> Floats:
        log_density = self.base.compute_log_density((x - self.offset) / self.factor)
        return log_density - sum_elements(np.log(np.abs(self.factor)))


@lru_cache(maxsize=256)
def _get_standard_form(distribution: Distribution) -> tuple[Any, sp.Expr, tuple[sp.Expr, ...]]:
    """Return the standard distribution, the transform, and the shape arguments if any varies."""
    shapes = getattr(distribution.standard, "shape", ())
    is_varying = any(shape.free_symbols for shape in shapes)
    return distribution.standard, distribution.apply_transform(_POINT), shapes if is_varying else ()


@lru_cache(maxsize=256)
def _make_log_density(distribution: Distribution) -> tuple[sp.Expr, Any]:
    return distribution.compute_log_density(_POINT), distribution.support


def _sample_family(
    name: str, generator: Generator, size: nodes.Shape, arguments: list[Floats]
) -> Floats:
    try:
        return np.asarray(_SAMPLERS[name](generator, size, *arguments), float)
    except ValueError:
        raise InputError("an argument is out of range at a simulated state") from None


def _sample_additively(sampler: Callable[..., Any], size: nodes.Shape, amount: Floats) -> Any:
    """The ensembles share a draw at their least `amount`, and add a draw at their excess."""
    least = amount.min(-2, keepdims=True)
    shared = sampler(least, size)
    return (
        shared
        if least.shape == amount.shape
        else shared + _sample_rows(sampler, size, amount - least)
    )


def _sample_rows(sampler: Callable[..., Any], size: nodes.Shape, *arguments: Any) -> Any:
    return sampler(*arguments, np.broadcast_shapes(size, *(a.shape for a in arguments)))


def _sample_gamma(generator: Generator, size: nodes.Shape, shape: Floats) -> Any:
    return _sample_additively(generator.standard_gamma, size, shape)


def _sample_beta(generator: Generator, size: nodes.Shape, a: Floats, b: Floats) -> Any:
    first, second = _sample_gamma(generator, size, a), _sample_gamma(generator, size, b)
    ratio = first / (first + second)
    if np.isnan(ratio).any():  # both underflowed; the ratio is independent of their sum
        return np.where(np.isnan(ratio), generator.random(size) < a / (a + b), ratio)
    return ratio


def _sample_student(generator: Generator, size: nodes.Shape, df: Floats) -> Any:
    return generator.standard_normal(size) * np.sqrt(
        df / 2 / _sample_gamma(generator, size, df / 2)
    )


def _sample_binomial(generator: Generator, size: nodes.Shape, n: Floats, p: Floats) -> Any:
    """The ensembles share the successes at their least `n` and `p`."""
    trials = n.astype(np.int64)
    min_n, min_p = trials.min(-2, keepdims=True), p.min(-2, keepdims=True)
    count = generator.binomial(min_n, min_p, size)
    if min_p.shape != p.shape:
        excess = np.where(p > min_p, (p - min_p) / (1 - min_p), 0)
        count = count + _sample_rows(generator.binomial, size, min_n - count, excess)
    if min_n.shape != n.shape:
        count = count + _sample_rows(generator.binomial, size, trials - min_n, p)
    return count


def _invert_choice(u: Floats, *arguments: Floats) -> Floats:
    count = len(arguments) // 2
    *weights, u = np.broadcast_arrays(*arguments[count:], u)
    cumulative = np.cumsum(weights, axis=0)
    index = (cumulative[:-1] <= u * cumulative[-1]).sum(0)
    return np.asarray(sum((index == i) * atom for i, atom in enumerate(arguments[:count])))


def _invert_truncated_normal(u: Floats, *arguments: Floats) -> Floats:
    """Return a quantile, computed in the lower tail, where log Φ is accurate."""
    mean, sd, low, high = arguments
    a, b = (low - mean) / sd, (high - mean) / sd
    sign = np.where(a + b > 0, -1.0, 1.0)
    a, b = np.minimum(sign * a, sign * b), np.maximum(sign * a, sign * b)
    u = np.where(sign < 0, 1 - u, u)
    log_probability = special.log_ndtr(b) + np.log(u)
    if np.isfinite(a).any():
        log_probability = np.logaddexp(log_probability, special.log_ndtr(a) + np.log1p(-u))
    return np.asarray(np.clip(mean + sign * sd * special.ndtri_exp(log_probability), low, high))


# These take arrays of arguments. A key is the name of a family or of a standard distribution.
_UNIFORM_TRANSFORMS: dict[str, Callable[..., Floats]] = {
    "Bernoulli": lambda u, p: 1.0 * (u < p),
    "Choice": _invert_choice,
    "TruncatedNormal": _invert_truncated_normal,
}
_SAMPLERS: dict[str, Callable[..., Any]] = {
    "Binomial": _sample_binomial,
    "Poisson": lambda generator, size, rate: _sample_additively(generator.poisson, size, rate),
    "beta": _sample_beta,
    "gamma": _sample_gamma,
    "Student's t": _sample_student,
    "Weibull": lambda generator, size, k: generator.standard_exponential(size) ** (1 / k),
}
_QUANTILES: dict[str, Callable[..., Any]] = {
    "Binomial": lambda u, n, p: stats.binom.ppf(u, n, p),
    "Poisson": lambda u, rate: stats.poisson.ppf(u, rate),
    "beta": lambda u, a, b: special.betaincinv(a, b, u),
    "gamma": lambda u, k: special.gammaincinv(k, u),
    "Student's t": lambda u, df: special.stdtrit(df, u),
    "Weibull": lambda u, k: (-np.log1p(-u)) ** (1 / k),
}
