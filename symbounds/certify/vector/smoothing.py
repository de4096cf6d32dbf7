"""Total variation from the distance between coupled chains, by a shift of the noise."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import permutations
from typing import TypeGuard, cast

import numpy as np
import sympy as sp
from flint import arb

from symbounds.certify.vector.entrywise import bound_absolute_mean
from symbounds.certify.vector.expansion import enclose_number
from symbounds.certify.vector.jacobian import differentiate_values
from symbounds.certify.vector.matrices import (
    invert_matrix,
    make_matrix,
    make_vector,
    multiply_matrices,
    multiply_nonnegative,
    transpose_matrix,
)
from symbounds.certify.vector.ranges import convert_to_domain, convert_to_interval, get_domain
from symbounds.certify.vector.values import (
    ONE,
    Atom,
    Coordinate,
    Noise,
    Product,
    T,
    Univariate,
    Value,
    combine_values,
    list_operands,
    make_function,
    make_substitution,
    multiply_values,
    subtract_values,
)
from symbounds.distributions.families.normal import StandardNormal
from symbounds.distributions.standard import (
    ContinuousDistribution,
    StandardDistribution,
    SymmetricDistribution,
)
from symbounds.errors import NotProved
from symbounds.expressions.calculus import memoize
from symbounds.expressions.domain import REAL_LINE
from symbounds.interval.arrays import Interval, multiply_up, round_sum_up
from symbounds.interval.ball import decide_condition, round_down_to_float, round_up_to_float

MIN_EXPONENT = 0.01  # a constant is raised to the power 1/exponent


@dataclass(frozen=True)
class Observable:
    """For n ≥ first_step, a distance at step n + lag is at most (E‖matrix·Δₙ‖)^exponent.

    The norm is ℓ¹ if `is_sum`, else ℓ².
    """

    matrix: Interval
    is_sum: bool = False
    lag: int = 0
    is_total_variation: bool = True
    exponent: float = 1.0
    first_step: int = 0


@dataclass(frozen=True)
class _Modulus:
    """TV(W, W + h) ≤ (constant·|h|)^q with 1 ≥ q ≥ exponent, where W is `noise` or its square."""

    noise: Noise
    constant: arb
    exponent: float


@dataclass(frozen=True)
class _Match:
    """A value c·(scale·source + offset), in which `term` is the atom scale·source."""

    modulus: _Modulus
    source: Atom
    scale: Value
    term: Atom
    offset: Value


@memoize
def _find_shift_constant(standard: StandardDistribution, factor: sp.Expr = sp.S.One) -> arb | None:
    """Return half the variation of factor·density. For the factor 1, TV(t, t + h) ≤ that·|h|."""
    if not isinstance(standard, ContinuousDistribution):
        return None
    form = standard.compute_variation(factor, T)
    if form is None or not all(map(decide_condition, form.conditions)):
        return None
    constant = enclose_number(form.value) / 2
    return constant if constant.is_finite() else None


def _find_modulus(atom: Atom | None) -> _Modulus | None:
    """Return the modulus of a continuous noise variable, or of the square of a symmetric one.

    The square has a decreasing density, so a shift by h costs P(t² < |h|) ≤ 2·p(0)·√|h|.
    """
    if isinstance(atom, Univariate) and atom.function == T**2:
        noise = atom.argument.atom
        if isinstance(noise, Noise) and isinstance(noise.standard, SymmetricDistribution):
            peak = _find_shift_constant(noise.standard)
            return None if peak is None else _Modulus(noise, 4 * peak * peak, 0.5)
    if not (isinstance(atom, Noise) and isinstance(atom.standard, ContinuousDistribution)):
        return None
    if (constant := _find_shift_constant(atom.standard)) is not None:
        return _Modulus(atom, constant, 1.0)
    holder = atom.standard.bound_shift_distance()
    if holder is None or not all(map(decide_condition, holder[0].conditions)):
        return None
    constant, exponent = map(enclose_number, (holder[0].value, holder[1]))
    return _Modulus(atom, constant ** (1 / exponent), round_down_to_float(exponent))


def _make_vector(balls: Sequence[arb | None]) -> Interval:
    """Convert balls, with the real line for None."""
    return make_vector(arb.nan() if ball is None else ball for ball in balls)


def _is_shiftable(atom: Atom | None) -> TypeGuard[Noise]:
    return isinstance(atom, Noise) and _find_shift_constant(atom.standard) is not None


def find_total_variation_observable(outputs: Sequence[Value]) -> Observable:
    """Return an observable for total variation, or raise NotProved."""
    atoms = dict.fromkeys(atom for value in outputs for atom in value.terms)
    nonlinear = frozenset().union(*(v.noises for atom in atoms for v in list_operands(atom)))
    additive = [atom for atom in atoms if _is_shiftable(atom) and atom not in nonlinear]
    for noises in ([w for w in additive if w.standard == StandardNormal()], additive):
        if len(noises) >= len(outputs):
            with suppress(NotProved):  # the rank is not full
                return _shift_additive_noise(outputs, noises)
    matches = _select_matches(outputs, 1)
    with suppress(NotProved):
        return _shift_sequential_noise(outputs, matches)
    restricted = _restrict_to_image(outputs)
    for min_exponent in (1, MIN_EXPONENT):
        previous_count, matches = len(matches), _select_matches(restricted, min_exponent)
        if len(matches) > previous_count:
            with suppress(NotProved):
                return replace(_shift_sequential_noise(restricted, matches), first_step=1)
    raise NotProved(
        "no shift of the noise was found that makes two chains meet, which total variation needs: "
        "each coordinate must have its own continuous noise, added with a scale that is bounded "
        "away from 0, or be a function of recent values that do"
    )


def _shift_additive_noise(outputs: Sequence[Value], noises: list[Noise]) -> Observable:
    """For m(x) + BZ and h = Bᵀ(BBᵀ)⁻¹Δ, TV ≤ Σ κⱼ·|hⱼ|, and TV ≤ κ·‖h‖ if Z is normal."""
    rows = [
        {j: enclose_number(value.terms[w]) for j, w in enumerate(noises) if w in value.terms}
        for value in outputs
    ]
    b = make_matrix(rows, len(noises))
    if len(noises) == len(outputs):
        inverse = invert_matrix(b)
    else:
        transposed = transpose_matrix(b)
        inverse = multiply_matrices(transposed, invert_matrix(multiply_matrices(b, transposed)))
    is_normal = all(noise.standard == StandardNormal() for noise in noises)
    constants = _make_vector([_find_shift_constant(noise.standard) for noise in noises])
    return Observable(inverse * constants[:, None], not is_normal)


def _iterate_operands(values: Sequence[Value]) -> Iterator[Value]:
    """Yield the distinct values from which `values` are computed, breadth first."""
    pending, seen = list(values), set()
    for value in pending:
        if value not in seen:
            seen.add(value)
            yield value
            pending += (operand for atom in value.terms for operand in list_operands(atom))


def _iterate_scaled_sources(value: Value) -> Iterator[tuple[Atom, Value, Atom]]:
    """Yield (source, scale, term) for each term = scale·source with a positive scale."""
    for term in value.terms:
        yield term, ONE, term
        if isinstance(term, Product):
            for factor, scale in ((term.left, term.right), (term.right, term.left)):
                if _find_modulus(factor.atom) and convert_to_interval(get_domain(scale)).lo > 0:
                    yield cast(Atom, factor.atom), scale, term


def _select_matches(outputs: Sequence[Value], min_exponent: float) -> list[_Match]:
    """Return at most one match per noise. Its scale and offset have only earlier matched noise."""
    candidates = [
        (value, modulus, source, scale, term)
        for value in _iterate_operands(outputs)
        if value.has_state
        for source, scale, term in _iterate_scaled_sources(value)
        if (modulus := _find_modulus(source)) and modulus.exponent >= min_exponent
    ]
    noises = {modulus.noise for _, modulus, *_ in candidates}
    matches: dict[Noise, _Match] = {}
    for value, modulus, source, scale, term in candidates:
        noise = modulus.noise
        if noise in matches or any(w.index > noise.index for w in value.noises & noises):
            continue
        rest = Value(value.constant, {a: c for a, c in value.terms.items() if a != term})
        if noise not in rest.noises | scale.noises:
            offset = combine_values([(1 / value.terms[term], rest)])
            matches[noise] = _Match(modulus, source, scale, term, offset)
    return list(matches.values())


def _make_change_of_variables(matches: list[_Match], size: int) -> Callable[[Value], Value]:
    """Return the substitution of Yⱼ = scale·source + offset, the coordinate size + j."""
    indices = {match.term: j for j, match in enumerate(matches)}
    by_source = {match.source: match for match in matches}
    noises = {match.modulus.noise for match in matches}

    def replace_atom(atom: Atom) -> Value | None:
        if (j := indices.get(atom)) is not None:
            fixed = Value.of(Coordinate(size + j, matches[j].modulus.noise.name, REAL_LINE))
            return subtract_values(fixed, substitute_value(matches[j].offset))
        if match := by_source.get(atom):
            reciprocal = make_function(1 / T, substitute_value(match.scale))
            return multiply_values([substitute_value(Value.of(match.term)), reciprocal])
        if atom in noises:
            raise NotProved("the step is not a function of the square of a matched noise")
        return None

    substitute_value = make_substitution(replace_atom)
    return substitute_value


def _restrict_to_image(outputs: Sequence[Value]) -> list[Value]:
    """Return the step on a box that holds every state after the first, with products expanded."""

    def replace_atom(atom: Atom) -> Value | None:
        if isinstance(atom, Coordinate):
            image, domain = map(convert_to_interval, (get_domain(outputs[atom.index]), atom.domain))
            return Value.of(replace(atom, domain=convert_to_domain(image & domain)))
        for factor, other in permutations(list_operands(atom)) if isinstance(atom, Product) else ():
            if len(factor.terms) == 1 and other.has_state and not factor.has_state:
                ((source, c),), scale = factor.terms.items(), substitute_value(other)
                product = multiply_values([Value.of(source), scale])
                return combine_values([(factor.constant, scale), (c, product)])
        return None

    substitute_value = make_substitution(replace_atom)
    return list(map(substitute_value, outputs))


def _shift_sequential_noise(outputs: Sequence[Value], matches: list[_Match]) -> Observable:
    """Couple each matched Y = s·W + h in turn, to be equal in both chains.

    That fails with probability at most (c·|Δh|/min s)^q + κ′·|Δs|/min s. Otherwise E|Δ′| ≤ N·|Δ|,
    where N bounds the Jacobian of the step at fixed Y. If Nᵖ = 0, the chains meet in p steps.
    For q < 1, the K terms of the total satisfy Σ tᵢ^q ≤ (K^(1/q − 1)·Σ tᵢ)^q.
    """
    size = len(outputs)
    substitute_value = _make_change_of_variables(matches, size)
    values, constants = list(map(substitute_value, outputs)), []
    for match in matches:
        offset, scale = map(substitute_value, (match.offset, match.scale))
        min_scale = arb(max(0.0, float(convert_to_interval(get_domain(scale)).lo)))
        scale_constant = scale.has_state and _find_shift_constant(match.modulus.noise.standard, T)
        for value, constant in ((offset, match.modulus.constant), (scale, scale_constant)):
            if value.has_state:
                constants.append(None if constant is None else constant / min_scale)
                values.append(value)
    jacobian = differentiate_values(values, size + len(matches))
    bound = bound_absolute_mean(jacobian, is_pointwise=True)[:, :size]
    remainder, is_apart = bound[:size], np.ones(size, bool)
    cost, total = multiply_nonnegative(_make_vector(constants).hi, bound[size:]), np.zeros(size)
    exponents = [match.modulus.exponent for match in matches if match.modulus.exponent < 1]
    for lag in range(1, size + 1):
        total, cost = round_sum_up(total + cost, 2), multiply_nonnegative(cost, remainder)
        is_apart = (remainder != 0) @ is_apart
        if not np.any(is_apart) and np.all(np.isfinite(total)):
            exponent = min(exponents, default=1.0)
            factor = arb(1 + lag * len(exponents)) ** (1 / arb(exponent) - 1)
            matrix = Interval.of(np.diag(multiply_up(total, round_up_to_float(factor))))
            return Observable(matrix, True, lag, exponent=exponent)
    raise NotProved("the coupled chains do not meet")
