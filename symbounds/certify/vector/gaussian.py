"""Distances of a linear Gaussian chain, from both sides. docs/linear-gaussian.md has the proofs.

After n steps the chain has the covariance S − AⁿSAⁿᵀ, and its mean differs by Aⁿv from that of the
other chain, or of the limit.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate

from flint import arb, arb_mat, ctx

from symbounds.certify.result import MAX_LISTED_STEPS, Distance, ProvedResult
from symbounds.certify.vector import gaussian_matrices as matrices
from symbounds.certify.vector.gaussian_distances import (
    Bounds,
    CovarianceDeficit,
    Factor,
    bound_perturbation,
    clip_probabilities,
    enclose_shift_distance,
)
from symbounds.certify.vector.gaussian_matrices import PrecisionError, enclose_norm, enclose_root
from symbounds.certify.vector.gaussian_powers import Decay, MatrixPowers, Orbit
from symbounds.certify.vector.gaussian_step import convert_numbers, recognize_step
from symbounds.certify.vector.gaussian_support import NoiseSupport
from symbounds.chain.problem import Problem
from symbounds.chain.step_program import StepProgram
from symbounds.errors import NotProved
from symbounds.interval.ball import evaluate_ball, round_down_to_float, round_up_to_float
from symbounds.interval.exact_arrays import multiply_arrays
from symbounds.interval.precision import use_precision
from symbounds.reasons import DegenerateNoise, InfiniteConstant, OscillatingDistance

THEOREM = "the normal distribution of a linear Gaussian chain at each step"
BASE_PRECISION = 112
PRECISION_FACTORS = (1, 2, 4, 8)
MAX_STEP_BITS = 72
MAX_SCANNED_ENTRIES = 1_000_000
MAX_FLOW_COORDINATES = 3000  # limits the steps that are bounded in L¹, one by one
COVARIANCE_STEP_BITS = (4, 10)  # a covariance term is evaluated at n rounded down to these bits


def check_gaussian(problem: Problem[StepProgram]) -> ProvedResult:
    """Prove both distances, raising the precision until the enclosures are narrow."""
    bits = BASE_PRECISION + 2 * max(0, -math.frexp(float(problem.tolerance))[1])
    for factor in PRECISION_FACTORS[:-1]:
        with use_precision(bits * factor), suppress(PrecisionError):
            return _prove_distances(_Chain(problem, can_retry=True))
    with use_precision(bits * PRECISION_FACTORS[-1]):
        return _prove_distances(_Chain(problem, can_retry=False))


def _prove_distances(chain: _Chain) -> ProvedResult:
    _ = chain.whitening  # it needs the most precision, so a retry starts before other work
    wasserstein, is_minimal = _prove_wasserstein(chain)
    is_oscillating = is_minimal and wasserstein.steps_floor != wasserstein.steps
    total_variation = reason = None
    try:
        total_variation = _prove_total_variation(chain)
    except NotProved as error:
        if isinstance(error, PrecisionError) and chain.can_retry:
            raise
        reason = error.reason
    means = tuple((round_down_to_float(x), round_up_to_float(x)) for x in chain.mean.entries())
    return ProvedResult(
        wasserstein,
        total_variation,
        reason,
        coordinate_means=means if all(math.isfinite(x) for pair in means for x in pair) else (),
        notes=(str(OscillatingDistance(wasserstein.steps)),) * is_oscillating,
    )


@dataclass(frozen=True)
class _Whitening:
    """`transform`·`factor` = I and `factor`·`factor`ᵀ = S. `powers` has G = transform·A·factor."""

    transform: arb_mat
    factor: arb_mat
    powers: MatrixPowers

    def transfer_decay(self, decay: Decay) -> Decay:
        """Turn a bound for A into one for G, as Gʲw = transform·Aʲ·factor·w."""
        norm = enclose_norm(self.transform)
        return Decay(decay.rate, lambda w: norm * decay.bound_length(self.factor * w))


class _Chain:
    """The enclosures of one problem at the current precision."""

    def __init__(self, problem: Problem[StepProgram], can_retry: bool) -> None:
        self.step = step = recognize_step(problem.numeric_chain)
        self.size = size = len(step.matrix)
        self.can_retry = can_retry
        self.is_to_limit = problem.against is None
        self.tolerance = evaluate_ball(problem.tolerance)
        self.powers = MatrixPowers(matrices.make_matrix(step.matrix))
        self.powers.require_contraction()
        self.covariance = self.powers.sum_series(step.covariance, ctx.prec)
        difference = matrices.make_identity(size) - self.powers.matrix
        if (mean := matrices.solve_system(difference, matrices.make_matrix(step.offset))) is None:
            raise PrecisionError("the matrix of the step")
        self.mean = mean
        start = convert_numbers(problem.start.args, (size, 1))
        if problem.against is None:
            self.shift = matrices.make_matrix(start) - mean
            # This is (A − I)·shift, which lies in the same invariant subspaces.
            self._exact_shift = multiply_arrays(step.matrix, start) + step.offset - start
        else:
            self._exact_shift = convert_numbers(
                tuple(x - y for x, y in zip(problem.start, problem.against, strict=True)), (size, 1)
            )
            self.shift = matrices.make_matrix(self._exact_shift)
        self.get_deficit = cache(self._make_deficit)
        self.require_accuracy(self.shift * (1 / self.tolerance), "the stationary mean")

    def require_accuracy(self, a: arb_mat, subject: str) -> None:
        """Request more precision unless the radii are small, absolutely or relative to `a`."""
        if self.can_retry and not enclose_norm(a - a.mid()) < 2.0**-60 * (1 + enclose_norm(a)):
            raise PrecisionError(subject)

    @cached_property
    def decay(self) -> Decay:
        return self.powers.find_decay()

    @cached_property
    def support(self) -> NoiseSupport | None:
        return NoiseSupport.of(self.step, self._exact_shift)

    @cached_property
    def whitening(self) -> _Whitening | None:
        """Coordinates on the range of S in which S = I. None if that range is 0 or undecided."""
        transform = matrices.find_whitening(self.covariance)
        if transform is None:
            support = self.support
            rows = support.list_coordinates(self.size) if support else self.step.free_indices
            if not rows:
                return None
            block = matrices.find_whitening(matrices.select_block(self.covariance, rows))
            if block is not None:
                transform = block * matrices.select_rows(self.powers.get_power(0), rows)
        if transform is None:
            if self.can_retry:
                raise PrecisionError("the stationary covariance")
            return None
        factor = self.covariance * transform.transpose()
        matrix = transform * self.powers.matrix * factor
        self.require_accuracy(matrix, "the stationary covariance")
        return _Whitening(transform, factor, MatrixPowers(matrix))

    def _make_deficit(self, n: int) -> CovarianceDeficit:
        assert self.whitening
        return CovarianceDeficit(self.whitening.powers.get_power(n))

    def list_grid(self, count: int) -> list[int]:
        """Return the steps up to `count` at which to evaluate a covariance, by its cost."""
        limit = min(max(40, 2000 // self.size), 100 if self.is_to_limit else count)
        grids = (
            sorted({count, *(_round_down(n, bits) for n in range(1, count + 1))})
            for bits in range(10, 0, -1)
        )
        return next(grid for grid in grids if len(grid) <= limit)


def _round_down(n: int, bits: int) -> int:
    """Keep the leading `bits` binary digits of n."""
    shift = max(0, n.bit_length() - bits)
    return n >> shift << shift


def _find_step(condition: Callable[[int], bool]) -> int:
    """Return n ≥ 1 where `condition` holds, and does not hold at n − 1 unless that is 0."""
    if (bit := next((b for b in range(MAX_STEP_BITS) if condition(1 << b)), None)) is None:
        raise PrecisionError("the distance")
    n = 1 << bit
    for lower_bit in reversed(range(bit - 1)):
        if condition(n - (1 << lower_bit)):
            n -= 1 << lower_bit
    return n


def _list_monotone_bounds(evaluate: Callable[[int], Bounds], grid: list[int]) -> list[Bounds]:
    """Bound a non-increasing sequence at 1, 2, …, grid[-1] by its bounds on `grid`."""
    lower = list(accumulate((evaluate(n)[0] for n in reversed(grid)), max))[::-1]
    upper = list(accumulate((evaluate(n)[1] for n in grid), min))
    steps = range(1, grid[-1] + 1)
    return [(lower[bisect_left(grid, n)], upper[bisect_left(grid, n + 1) - 1]) for n in steps]


def _make_distance(
    bounds: list[Bounds], steps: int, steps_floor: int, rate: float, tail_constants: Iterable[arb]
) -> Distance:
    """The largest of `tail_constants` bounds d(n)/rateⁿ at the steps after those of `bounds`."""
    by_step = tuple(round_up_to_float(upper) for _, upper in bounds)
    if not all(map(math.isfinite, by_step)):
        raise NotProved(InfiniteConstant())
    constants = (upper / arb(rate) ** n for n, upper in enumerate(by_step, 1))
    constant = max(map(round_up_to_float, (*constants, *tail_constants)))
    floors = tuple(max(0.0, round_down_to_float(lower)) for lower, _ in bounds)
    if not math.isfinite(constant):
        return Distance(None, None, steps, by_step, THEOREM, steps_floor, floors)
    return Distance(rate, constant, steps, by_step, THEOREM, steps_floor, floors)


def _prove_wasserstein(chain: _Chain) -> tuple[Distance, bool]:
    """Return the distance, and whether it is proved not to be below the tolerance at steps − 1.

    max(‖Aⁿv‖, αₙ) ≤ W ≤ √(‖Aⁿv‖² + βₙ²), where each α holds for all earlier steps, and each β for
    all later ones. Both are 0 between two starts.
    """
    powers, tolerance = chain.powers, chain.tolerance
    whitening = chain.whitening if chain.is_to_limit else None
    if whitening:
        root, factor = whitening.factor, Factor(*matrices.convert_to_intervals(whitening.factor))
    else:  # root·rootᵀ ⪰ S
        root = powers.get_power(0) * enclose_root(enclose_norm(chain.covariance)).upper()

    @cache
    def bound_covariance_term(n: int) -> Bounds:
        if not chain.is_to_limit:
            return arb(0), arb(0)
        if whitening:
            return chain.get_deficit(n).bound_wasserstein(factor)
        return arb(0), enclose_norm(powers.get_power(n) * root).upper()

    def is_below(n: int, length: arb) -> bool:
        terms = (bound_covariance_term(_round_down(n, bits))[1] for bits in COVARIANCE_STEP_BITS)
        return length < tolerance and any(_add_squares(length, t) < tolerance for t in terms)

    @cache
    def bound_by_flow(n: int) -> arb:
        term = chain.get_deficit(n).bound_flow_mean(factor) if whitening else arb.pos_inf()
        return (orbit.get_length(n) + term).upper()

    def is_step_below(n: int) -> bool:
        if is_below(n, length := orbit.get_length(n)):
            return True
        has_budget = bound_by_flow.cache_info().currsize < MAX_FLOW_COORDINATES // (chain.size + 1)
        return has_budget and length < tolerance and bound_by_flow(n) < tolerance

    is_monotone = powers.spectral_norm <= 1
    decays = [Decay(1, enclose_norm) if is_monotone else powers.make_series_decay(1), chain.decay]

    def bound_later_lengths(n: int) -> arb:
        shift = powers.apply_power(n, chain.shift)
        return arb(min(round_up_to_float(decay.bound_length(shift)) for decay in decays))

    orbit, scan_count = Orbit(powers, chain.shift), MAX_SCANNED_ENTRIES // (chain.size + 4)
    steps = horizon = _find_step(lambda n: is_below(n, bound_later_lengths(n)))
    while steps > max(1, horizon - scan_count) and is_step_below(steps - 1):
        steps -= 1
    chain.require_accuracy(powers.apply_power(steps, chain.shift) * (1 / tolerance), "the distance")

    def is_above(n: int) -> bool:
        """Whether the distance is at least the tolerance at n, and at all earlier steps."""
        if is_monotone and orbit.get_length(n) >= tolerance:
            return True
        return n < steps and bound_covariance_term(n)[0] >= tolerance

    count = min(steps, MAX_LISTED_STEPS)
    terms = _list_monotone_bounds(bound_covariance_term, grid := chain.list_grid(count))
    lengths = map(orbit.get_length, range(1, count + 1))
    bounds = [(x.max(a), _add_squares(x, b)) for x, (a, b) in zip(lengths, terms, strict=True)]
    for n in grid:
        lower, upper = bounds[n - 1]
        bounds[n - 1] = lower, min(upper.upper(), bound_by_flow(n))
    steps_floor = _find_step(lambda n: not is_above(n))
    scan_end = steps_floor + (scan_count if steps < scan_count else MAX_LISTED_STEPS)
    while steps_floor < scan_end and orbit.get_length(steps_floor) >= tolerance:
        steps_floor += 1
    tails = [chain.shift, root] if chain.is_to_limit else [chain.shift]
    tail = matrices.enclose_length(
        [chain.decay.bound_length(powers.apply_power(count, w)) for w in tails]
    )
    rate = chain.decay.rate
    distance = _make_distance(bounds, steps, steps_floor, rate, [tail / arb(rate) ** count])
    return distance, orbit.get_length(steps - 1) >= tolerance


def _add_squares(a: arb, b: arb) -> arb:
    return a if b.is_zero() else matrices.enclose_length([a, b])


def _find_entry_step(chain: _Chain) -> int:
    """Return the first n ≥ 1 from which Aⁿv lies in the range of S. Before it the distance is 1."""
    if chain.whitening and chain.whitening.powers.matrix.nrows() == len(chain.step.free_indices):
        return 1
    support, size = chain.support, chain.size
    if all(entry == 0 for entry in chain.step.noise_directions.flat):
        raise NotProved(DegenerateNoise(0, size))
    if not support:
        raise NotProved(DegenerateNoise(None, size))
    if not chain.whitening:
        raise PrecisionError("the stationary covariance")
    if not (is_contained := support.contains_image(size, size)):
        rank = None if is_contained is None else chain.whitening.powers.matrix.nrows()
        raise NotProved(DegenerateNoise(rank, size))
    return _find_step(lambda n: n >= size or bool(support.contains_image(n, size)))


def _is_narrow(distance: arb) -> bool:
    return bool(distance.is_finite() and distance.rel_accuracy_bits() > 32)


def _bound_distance_between_starts(chain: _Chain, n: int, root: arb_mat, shift: arb_mat) -> Bounds:
    """Bound the total variation between N(shift, Σ) and N(0, Σ), for Σ = I − root·rootᵀ."""

    def enclose_distance(covariance: arb_mat, vector: arb_mat) -> arb:
        if (solution := matrices.solve_system(covariance, vector)) is None:
            return arb.nan()
        return enclose_shift_distance(matrices.enclose_inner_product(vector, solution))

    identity = matrices.make_identity(root.nrows())
    covariance = identity - root * root.transpose()
    if _is_narrow(distance := enclose_distance(covariance, shift)):
        return clip_probabilities(distance, distance)
    # More noise cannot raise the distance.
    lower = enclose_distance(covariance + identity * arb(2) ** -(ctx.prec // 3), shift)
    if not lower > 0.999 and n <= chain.size and chain.support:
        if chain.support.contains_image(n, n):
            rows, power = chain.support.list_coordinates(n), chain.powers.get_power(n)
            covariance = chain.covariance - power * chain.covariance * power.transpose()
            vector = matrices.select_rows(power * chain.shift, rows)
            distance = enclose_distance(matrices.select_block(covariance, rows), vector)
        else:
            lower = arb(1) if chain.support.contains_image(n, n) is False else lower
    if chain.can_retry and not (lower > 0.999 or _is_narrow(distance)):
        raise PrecisionError(f"the covariance at step {n}")
    return clip_probabilities(lower, distance)


def _prove_total_variation(chain: _Chain) -> Distance:
    """The distance does not increase, so bisection finds the steps."""
    entry_step, whitening = _find_entry_step(chain), chain.whitening
    assert whitening

    def get_shift(n: int) -> arb_mat:
        return whitening.transform * chain.powers.apply_power(n, chain.shift)

    @cache
    def bound_distance(n: int) -> Bounds:
        if n < entry_step:
            return arb(1), arb(1)
        if chain.is_to_limit:
            return chain.get_deficit(n).bound_total_variation(get_shift(n))
        if enclose_norm(shift := get_shift(n)).is_zero():
            return arb(0), arb(0)
        if _is_narrow(distance := chain.get_deficit(n).enclose_shift_distance(shift)):
            return clip_probabilities(distance, distance)
        return _bound_distance_between_starts(chain, n, whitening.powers.get_power(n), shift)

    steps = _find_step(lambda n: bound_distance(n)[1] < chain.tolerance)
    # The lower bounds are sharpest near `steps`, so this search goes backward.
    gap = _find_step(lambda k: k >= steps or bound_distance(steps - k)[0] >= chain.tolerance)
    steps_floor = steps - gap + 1
    bounds = _list_monotone_bounds(bound_distance, chain.list_grid(min(steps, MAX_LISTED_STEPS)))
    decay = whitening.powers.eigenbasis_decay or whitening.transfer_decay(chain.decay)
    n = max(len(bounds), entry_step)
    while not (deficit := chain.get_deficit(n).largest_eigenvalue) < 0.5:
        if (n := 2 * n) >> MAX_STEP_BITS:
            raise PrecisionError("the stationary covariance")
    length = decay.bound_length(get_shift(n))
    if chain.is_to_limit:
        deviation = decay.bound_length(whitening.powers.get_power(n)) * deficit.sqrt()
        tail = bound_perturbation(length, deviation)
    else:
        tail = bound_perturbation(length / (1 - deficit).sqrt(), arb(0))
    tails = (bound / arb(decay.rate) ** n for bound in (tail, bounds[-1][1]))
    return _make_distance(bounds, steps, steps_floor, decay.rate, tails)
