"""The search for the adapted norms of a vector chain."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from flint import arb

from symbounds.certify.vector.displacement import Displacement
from symbounds.certify.vector.entrywise import bound_weighted_rate
from symbounds.certify.vector.matrices import split_ball
from symbounds.certify.vector.step_model import PRECISION, StepModel, build_step_model
from symbounds.certify.vector.witness import NormWitness, QuadraticNorm
from symbounds.chain.problem import Problem
from symbounds.chain.step_program import StepProgram
from symbounds.errors import NotProved
from symbounds.expressions.domain import Domain
from symbounds.interval.arrays import Array, ignore_float_errors
from symbounds.interval.axis import get_inner_bounds
from symbounds.interval.precision import use_precision
from symbounds.reasons import FailureReason
from symbounds.search.vector.layers import iterate_layered_candidates
from symbounds.search.vector.quadratic import Candidate, NormSearch, compute_spectral_radius

MAX_CENTER_ITERATIONS = 12


@dataclass(frozen=True)
class NoAdaptedNorm(FailureReason):
    """The best rate of each route, or its obstacle. The rates are estimates."""

    quadratic: float | FailureReason
    entrywise: float | FailureReason
    mean_radius: float | None  # the spectral radius of E J, if J does not depend on the state

    def __str__(self) -> str:
        if self.mean_radius is not None and self.mean_radius >= 1:
            return (
                "no norm contracts, because the mean of the Jacobian has an eigenvalue of modulus "
                f"about {self.mean_radius:.10g}"
            )
        if self.quadratic == self.entrywise and isinstance(self.quadratic, FailureReason):
            return str(self.quadratic)
        quadratic, entrywise = (
            f"the best rate is {x:.10g}" if isinstance(x, float) else str(x)
            for x in (self.quadratic, self.entrywise)
        )
        return (
            "no norm was found in which the step contracts at every state (quadratic route: "
            f"{quadratic}; entrywise route: {entrywise})"
        )


@ignore_float_errors
def propose_norms(problem: Problem[StepProgram]) -> NormWitness:
    """Return norms in which the step contracts, or raise NotProved."""
    model = build_step_model(problem.numeric_chain)
    weights = scales = None
    norms: list[QuadraticNorm] = []
    entrywise: float | FailureReason
    quadratic: float | FailureReason
    try:
        bound = _require_finite(model.entrywise_bound)
        weights = _find_weights(bound)
        scales = np.sqrt(weights / _find_weights(bound.T))
        entrywise = bound_weighted_rate(bound, weights)
        weights = weights if entrywise < 1 else None
    except NotProved as error:
        entrywise = error.reason
    try:
        _require_finite(model.quadratic.mean.magnitude)
        candidates = NormSearch(model.quadratic).list_candidates(scales)
        if model.layered:
            with suppress(np.linalg.LinAlgError):
                candidates.extend(iterate_layered_candidates(model.layered))
        quadratic, norms = _select_norms(model, candidates)
    except NotProved as error:
        quadratic = error.reason
    except ValueError:  # LAPACK or the root finder met a number that is not finite
        quadratic = _OVERFLOW
    if not norms and weights is None:
        radius = None
        with suppress(NotProved, np.linalg.LinAlgError):
            if not model.jacobian.channels:
                radius = compute_spectral_radius(split_ball(model.mean_jacobian)[0])
        raise NotProved(NoAdaptedNorm(quadratic, entrywise, radius))
    center = _find_center(problem, model) if problem.against is None else None
    return NormWitness(
        norms=norms,
        weights=None if weights is None else weights.tolist(),
        center=None if center is None else center.tolist(),
    )


_OVERFLOW = NotProved("the Jacobian is too large for double precision").reason


def _require_finite(matrix: Array) -> Array:
    if not np.all(matrix < 1e100):
        raise NotProved(_OVERFLOW)
    return matrix


def _find_weights(bound: Array) -> Array:
    """Return w = (s·I − Qᵀ)⁻¹·1, for s as near the Perron root as keeps the constant moderate."""
    radius, size = compute_spectral_radius(bound), len(bound)
    for margin, max_constant in ((1e-9, 1e5), (2e-3, 1e12), (0.03, 1e200), (0.5, 1e200)):
        rate = radius + margin * max(abs(1 - radius), 1e-5)
        with suppress(np.linalg.LinAlgError):
            weights = np.linalg.solve(rate * np.eye(size) - bound.T, np.ones(size))
            weights /= weights.max()
            gains = np.linalg.matrix_power(bound.T / rate, 8) @ np.ones(size) / weights
            if weights.min() > 1e-200 and gains.max() < max_constant:
                return np.asarray(weights)
    return np.ones(size)


def _select_norms(
    model: StepModel, candidates: list[Candidate]
) -> tuple[float, list[QuadraticNorm]]:
    """Return the best rate, and the provable norms with that rate and with the fewest steps."""

    def penalize_rate(candidate: Candidate) -> float:
        return (candidate.rate - 1) * (1 - 2e-4 * candidate.log_condition)

    def estimate_steps(candidate: Candidate) -> float:
        return (candidate.log_condition + math.log(1e3)) / -math.log(candidate.rate)

    best_rate = min(candidate.rate for candidate in candidates)
    norms: list[QuadraticNorm] = []
    for key in (penalize_rate, estimate_steps):
        for candidate in sorted((c for c in candidates if c.rate < 1), key=key):
            norm = QuadraticNorm(
                transform=candidate.transform.ravel().tolist(),
                multipliers=candidate.multipliers.tolist(),
                rate=candidate.rate,
                is_layered=candidate.is_layered,
            )
            if norm in norms:
                break
            with suppress(NotProved):
                loss = model.prove_norm(norm).rate - candidate.rate
                if loss < 0.01 * (1 - candidate.rate):
                    norms.append(norm)
                    break
    return best_rate, norms


def _find_center(problem: Problem[StepProgram], model: StepModel) -> Array | None:
    """Return a state z with E f(z) ≈ z, by Newton's method with the mean Jacobian held fixed."""
    first, last = np.transpose(
        [get_inner_bounds(Domain.of(d)) for d in problem.numeric_chain.domains]
    )
    point, best, min_step = np.array(problem.start, float), None, math.inf
    with suppress(NotProved, np.linalg.LinAlgError), use_precision(PRECISION):
        inverse = np.linalg.inv(np.eye(len(point)) - split_ball(model.mean_jacobian)[0])
        for index in range(MAX_CENTER_ITERATIONS):
            point = np.clip(point, first, last)
            mean = Displacement.of(model.outputs, list(map(arb, point.tolist()))).enclose_mean()
            step = inverse @ split_ball(mean)[0]
            if (size := float(np.linalg.norm(step))) < min_step:
                best, min_step = point, size
            if not size > 1e-9 * np.linalg.norm(point):
                break
            point = point + (step if size == min_step or not index else split_ball(mean)[0])
    return best
