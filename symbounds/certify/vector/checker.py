"""The check of adapted norms for a vector chain. docs/vector-norms.md has the proofs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Context

import numpy as np
import sympy as sp
from flint import arb

from symbounds.certify.result import Distance, ProvedResult
from symbounds.certify.steps import merge_distances
from symbounds.certify.vector.displacement import Displacement
from symbounds.certify.vector.distances import EntrywiseDecay, QuadraticDecay
from symbounds.certify.vector.entrywise import bound_weighted_rate
from symbounds.certify.vector.matrices import (
    invert_matrix,
    make_identity,
    make_vector,
    multiply_matrices,
)
from symbounds.certify.vector.quadratic import ProvedNorm
from symbounds.certify.vector.ranges import get_domain
from symbounds.certify.vector.smoothing import Observable, find_total_variation_observable
from symbounds.certify.vector.step_model import PRECISION, StepModel, build_step_model
from symbounds.certify.vector.values import Coordinate, Value
from symbounds.certify.vector.witness import NormWitness, QuadraticNorm, convert_numbers
from symbounds.chain.problem import Problem
from symbounds.chain.step_program import StepProgram
from symbounds.errors import NotProved
from symbounds.expressions.calculus import to_rational
from symbounds.expressions.domain import Domain
from symbounds.interval.arrays import Array, Interval, ignore_float_errors
from symbounds.interval.ball import decide_condition, evaluate_ball
from symbounds.interval.precision import use_precision
from symbounds.reasons import InvalidWitness, RateNotBelowOne

MIN_RATE = 1e-6  # a constant is divided by powers of the rate


@dataclass(frozen=True)
class _Comparison:
    """The second chain starts at a state z, or from the limit, in which case z is the center."""

    offset: Interval  # start − z
    displacement: Displacement | None  # of one step from z, for the limit
    mean_offset: Interval | None  # start − the mean of the second chain, if it is known


def check_norms(problem: Problem[StepProgram], witness: NormWitness) -> ProvedResult:
    """Prove the distances that the norms of `witness` give, or raise NotProved."""
    model = build_step_model(problem.numeric_chain)
    with use_precision(PRECISION):
        return _check_model(problem, model, witness)


@ignore_float_errors
def _check_model(
    problem: Problem[StepProgram], model: StepModel, witness: NormWitness
) -> ProvedResult:
    domains = list(map(Domain.of, problem.numeric_chain.domains))
    comparison = _make_comparison(problem, model, witness, domains)
    decays: list[EntrywiseDecay | QuadraticDecay] = [
        _prove_quadratic_decay(model, norm, comparison) for norm in witness.norms
    ]
    if witness.weights is not None:
        weights = convert_numbers("weights", witness.weights, len(domains))
        decays.append(_prove_entrywise_decay(model, weights, comparison))
    if not decays:
        raise NotProved(InvalidWitness("there is no norm"))

    def bound_distance(observable: Observable) -> Distance | None:
        return merge_distances([d.bound_distance(observable, problem.tolerance) for d in decays])

    wasserstein = bound_distance(Observable(make_identity(len(domains)), is_total_variation=False))
    total_variation = reason = None
    try:
        total_variation = bound_distance(find_total_variation_observable(model.outputs))
    except NotProved as error:
        reason = error.reason
    if problem.against is not None:
        return ProvedResult(wasserstein, total_variation, reason)
    means: tuple[tuple[float, float], ...] = ()
    if comparison.mean_offset and np.all(comparison.mean_offset.magnitude < 1e300):
        mean = _enclose_point(problem.start) - comparison.mean_offset
        means = tuple(zip(mean.lo.tolist(), mean.hi.tolist(), strict=True))
    boundary = _list_reachable_endpoints(model.outputs, domains)
    return ProvedResult(
        wasserstein, total_variation, reason, boundary_mass=boundary, coordinate_means=means
    )


def _enclose_point(point: Sequence[sp.Expr]) -> Interval:
    return make_vector(map(evaluate_ball, point))


def _make_comparison(
    problem: Problem[StepProgram], model: StepModel, witness: NormWitness, domains: list[Domain]
) -> _Comparison:
    point = problem.start if problem.against is None else problem.against
    if problem.against is None and witness.center is not None:
        point = list(map(to_rational, convert_numbers("center", witness.center, len(domains))))
        conditions = (c for x, d in zip(point, domains, strict=True) for c in d.list_conditions(x))
        if not all(map(decide_condition, conditions)):
            raise NotProved(InvalidWitness("center is outside the domain"))
    offset = _enclose_point([x - z for x, z in zip(problem.start, point, strict=True)])
    if problem.against is not None:
        return _Comparison(offset, None, offset)
    displacement = Displacement.of(model.outputs, list(map(evaluate_ball, point)))
    mean_offset = None
    if not model.jacobian.channels:  # E f is affine, so the mean is z + (I − E J)⁻¹·E g
        with suppress(NotProved):
            inverse = invert_matrix(make_identity(len(domains)) - model.mean_jacobian)
            mean_offset = offset - multiply_matrices(inverse, displacement.enclose_mean())
    return _Comparison(offset, displacement, mean_offset)


def _round_rate(rate: float) -> float:
    """Require rate < 1. Round 1 − rate down to 8 digits, so that a smaller constant wins a tie."""
    if not rate < 1:
        raise NotProved(RateNotBelowOne("the rate", f"{rate:.6g}"))
    return max(rate, MIN_RATE, float(1 - Context(8, ROUND_FLOOR).create_decimal(1 - rate)))


def _prove_quadratic_decay(
    model: StepModel, proposed: QuadraticNorm, comparison: _Comparison
) -> QuadraticDecay:
    norm = model.prove_norm(proposed)
    norm = replace(norm, rate=_round_rate(norm.rate))
    displacement, jacobian = comparison.displacement, model.jacobian
    spread = (
        _bound_spread(norm, displacement, jacobian.is_deterministic) if displacement else arb(0)
    )
    mean_matrix = None if jacobian.channels else model.mean_jacobian
    return QuadraticDecay(
        norm,
        comparison.offset,
        spread,
        mean_matrix,
        comparison.mean_offset,
        jacobian.is_deterministic,
    )


def _bound_spread(norm: ProvedNorm, displacement: Displacement, is_additive: bool) -> arb:
    """Bound E‖T(Xₙ − z)‖ for the chain that starts at z, for all n.

    It is at most E‖Tg‖/(1 − r). If f(x) − f(z) is not random, its root mean square e satisfies
    e² ≤ (r·e + m)² + s², where m bounds the mean of Tg and s its standard deviation.
    """
    r = arb(norm.rate)
    spread = displacement.bound_mean_length(norm.transform) / (1 - r)
    with suppress(NotProved):  # the second moment may be infinite
        m, s, error = displacement.split_second_moment(norm.transform)
        spread = spread.min(((m * m + s * s).sqrt() + error) / (1 - r))
        if is_additive:
            m, s, gap = m + error, s + error, 1 - r * r
            spread = spread.min((r * m + (m * m + gap * s * s).abs_upper().sqrt()) / gap)
    return spread


def _prove_entrywise_decay(
    model: StepModel, weights: Array, comparison: _Comparison
) -> EntrywiseDecay:
    """For the chain that starts at z, E|Xₙ − z| ≤ (I − Q)⁻¹·E|g| entrywise, for all n."""
    bound, spread = model.entrywise_bound, np.zeros(len(weights))
    rate = _round_rate(bound_weighted_rate(bound, weights))
    if comparison.displacement:
        inverse = invert_matrix(make_identity(len(weights)) - Interval.of(bound))
        sizes = Interval.of(comparison.displacement.bound_mean_sizes())
        spread = multiply_matrices(inverse, sizes).magnitude
    is_pointwise = not (model.jacobian.outer_noises or model.jacobian.row_noises)
    return EntrywiseDecay(bound, weights, rate, comparison.offset.magnitude, spread, is_pointwise)


def _list_reachable_endpoints(
    outputs: Sequence[Value], domains: list[Domain]
) -> tuple[sp.Expr, ...]:
    """Return the excluded finite endpoints from which a coordinate is not proved to stay away."""

    def is_bounded_away(index: int, side: int, endpoint: sp.Expr) -> bool:
        for _ in outputs:  # a lag has the range of the coordinate that it copies
            if isinstance(atom := outputs[index].atom, Coordinate):
                index = atom.index
        image = get_domain(outputs[index])
        gap = (image.lo - endpoint, endpoint - image.hi)[side]
        return bool(decide_condition(sp.Gt(gap, 0, evaluate=False)))

    endpoints = (
        endpoint
        for index, domain in enumerate(domains)
        for side, endpoint in enumerate((domain.lo, domain.hi))
        if not (
            endpoint.is_infinite or domain.closed[side] or is_bounded_away(index, side, endpoint)
        )
    )
    return tuple(dict.fromkeys(endpoints))
