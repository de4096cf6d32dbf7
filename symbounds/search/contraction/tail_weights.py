"""The choice of the drift function's weight on each tail of the state space.

A weight must grow fast enough that its tail contracts, and slowly enough that it is integrable
against the noise. Side 0 is the lower tail and side 1 the upper tail.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from symbounds.chain.stage import X
from symbounds.interval.arrays import Array
from symbounds.interval.boxes import Tail
from symbounds.interval.growth import CONSTANT_ORDER, TailOrder
from symbounds.search.contraction.tail_probe import UNBOUNDED_ORDER, TailProbe, WeightPair

POWERS = (0, 0.5, 1, 1.5, 2, 3, 4, 6, 9, 14, 20, 30)
# Values of k·|edge| for the weight exp(k·|x|). The maximum keeps the weight below 10¹⁴⁷.
MAX_EDGE_EXPONENT = 338
EDGE_EXPONENTS = (0.5, 1, 2, 4, 8, 16, 32, 64, 128, 256, MAX_EDGE_EXPONENT)
MAX_WORK = 24_000
MAX_TARGET_RATE = 0.6


@dataclass(frozen=True)
class WeightTrial:
    """Tail weights for every stage, and how one step acts on them.

    Its rates are for as many steps as make `radius` at most `MAX_TARGET_RATE`, so that the same
    relative tolerances suit fast and slow chains.
    """

    weights: list[WeightPair]
    transfer_matrix: Array  # 𝓛 restricted to the two tails
    is_integrable: bool  # whether the weights have finite means from the inner cells
    radius: float  # the estimate for one step of the whole chain, below 1

    @property
    def target_rate(self) -> float:
        return min(self.radius, MAX_TARGET_RATE)

    def bound_step_rate(self, side: int) -> float:
        """The maximum over both sides bounds the spectral radius of `transfer_matrix`."""
        matrix = self.transfer_matrix
        if not (self.is_integrable and np.isfinite(matrix[:, side]).all()):
            return np.inf
        off_diagonal = np.nan_to_num(matrix[0, 1] * matrix[1, 0], posinf=np.inf)
        return float(matrix[side, side] + np.sqrt(off_diagonal))

    def bound_side_rate(self, side: int) -> float:
        rate, steps = self.bound_step_rate(side), math.log(self.target_rate, self.radius)
        return float(rate**steps) if rate < 1 else 1 + (rate - 1) * steps

    @property
    def rate(self) -> float:
        return max(self.bound_side_rate(0), self.bound_side_rate(1))


@dataclass(frozen=True)
class WeightSearch:
    """A search over the first stage's weights, which determine those of the later stages."""

    probes: Sequence[TailProbe]
    minima: Sequence[WeightPair]
    radius: float  # the estimate for the whole chain, below 1
    max_edge_exponent: float = MAX_EDGE_EXPONENT
    needs_moment: bool = True

    def _pull_back_weights(self, last: WeightPair) -> list[WeightPair]:
        """Return the weights that each stage's source requires, followed by `last`."""
        weights = [last]
        for probe, minimum in zip(self.probes[::-1], self.minima[::-1], strict=True):
            target = weights[0]
            is_unbounded = UNBOUNDED_ORDER in target
            weights.insert(0, target if is_unbounded else probe.pull_back_weights(target, minimum))
        return weights

    def evaluate_weights(self, first: WeightPair, free_sides: Sequence[int]) -> WeightTrial:
        """Evaluate `first`, after raising it on `free_sides` to what one step requires."""
        for attempt in range(3):
            required, *later = self._pull_back_weights(first)
            low, high = (
                max(weight, order) if side in free_sides and order != UNBOUNDED_ORDER else weight
                for side, (weight, order) in enumerate(zip(first, required, strict=True))
            )
            if (low, high) == first or attempt == 2 or max(low.a, high.a) > 64:
                break
            first = low, high
        weights = [first, *((_sanitize_order(low), _sanitize_order(high)) for low, high in later)]
        matrix, is_integrable = np.eye(2), True
        for probe, source, target in zip(self.probes, weights, weights[1:], strict=False):
            matrix = matrix @ np.minimum(probe.compute_transfer_matrix(source, target), 1e100)
            is_integrable &= all(
                probe.is_integrable(side, weight, self.needs_moment)
                for side, weight in enumerate(target)
            )
        matrix[matrix > 1e60] = np.inf
        return WeightTrial(weights[:-1], matrix, is_integrable, self.radius)

    def optimize_weights(self) -> WeightTrial:
        """Raise each tail's weight until its rate is minimal or well below the chain's."""
        low, high = (max(_sanitize_order(order), CONSTANT_ORDER) for order in self.minima[0])
        best, accepted_rate = self.evaluate_weights((low, high), (0, 1)), 0.0
        if is_affine_optimum(best, self.probes):
            return best
        tails = {int(cell > 0): tail for cell, tail in self.probes[0].source.tails.items()}
        for side in sorted(tails, key=lambda side: -best.bound_side_rate(side)):
            if accepted_rate and best.bound_side_rate(side) > accepted_rate:
                other = best.weights[0][1 - side]  # many chains are symmetric
                if not other.k or tails[side].is_infinite:
                    symmetric = self.evaluate_weights((other, other), (0, 1))
                    best = symmetric if symmetric.rate <= accepted_rate else best
            if best.bound_side_rate(side) > accepted_rate:
                best = self._optimize_side(best, side, tails[side])
            rate = best.bound_side_rate(side)
            accepted_rate = 1.01 * rate if rate < 1 else 0.0
        return best

    def _optimize_side(self, initial: WeightTrial, side: int, tail: Tail) -> WeightTrial:
        """Return the best power or exponential on one tail.

        If a step far out is nearly a translation, no power contracts much, so it is tried last.
        """
        minimum, other = initial.weights[0][side], initial.weights[0][1 - side]

        def evaluate_order(a: float = 0.0, k: float = 0.0) -> WeightTrial:
            if sum(probe.work for probe in self.probes) > MAX_WORK:
                return initial
            order = max(TailOrder(k=Fraction(f"{k:.3g}"), a=Fraction(f"{a:.3g}")), minimum)
            return self.evaluate_weights((other, order) if side else (order, other), [1 - side])

        def optimize_power() -> WeightTrial:
            powers = [float(minimum.a), *(a for a in POWERS if a > minimum.a)]
            return initial if minimum.k else _minimize_rate(evaluate_order, powers, 0, side)

        def optimize_exponential() -> WeightTrial:
            exponents = sorted(
                {min(e, self.max_edge_exponent) / abs(tail.edge) for e in EDGE_EXPONENTS}
            )
            exponents = [k for k in exponents if minimum.k <= k < 1e15] or [float(minimum.k)]
            first = min(sum(k * abs(tail.edge) < 7 for k in exponents), len(exponents) - 1)
            trial = evaluate_order(k=exponents[first])
            if trial.is_integrable:
                is_useless = trial.bound_side_rate(side) == np.inf
            else:
                is_useless = not evaluate_order(k=exponents[0]).is_integrable
            if is_useless:
                return initial
            return _minimize_rate(lambda k: evaluate_order(k=k), exponents, first, side)

        trials = [initial]
        if tail.is_infinite and self.radius > 0.7 and 0.95 < initial.bound_step_rate(side) < 1.001:
            trials.append(optimize_exponential())
            if trials[-1].bound_side_rate(side) > 0.97 * min(initial.bound_side_rate(side), 1):
                trials.append(optimize_power())
        else:
            trials.append(power := optimize_power())
            is_highest = power.weights[0][side] >= TailOrder(a=Fraction(POWERS[-2]))
            limit = 0.95 * initial.target_rate if is_highest else 0.97
            if tail.is_infinite and power.bound_side_rate(side) > limit:
                trials.append(optimize_exponential())
        # An exponential must lower log(rate) by 4% more than a power, whose enclosures cost less.
        return min(
            trials, key=lambda t: t.bound_side_rate(side) ** (0.96 if t.weights[0][side].k else 1)
        )


def is_affine_optimum(trial: WeightTrial, probes: Sequence[TailProbe]) -> bool:
    """Return whether f′ is free of the state, and the slower tail has a constant weight.

    Then 𝓛ⁿ1 = (E|f′|)ⁿ, so no other weight has a lower rate.
    """
    side = max((0, 1), key=trial.bound_side_rate)
    is_affine = not any(probe.stage.slope.has(X) for probe in probes)
    return is_affine and trial.rate < 1 and trial.weights[0][side] == CONSTANT_ORDER


def _sanitize_order(order: TailOrder) -> TailOrder:
    return CONSTANT_ORDER if order == UNBOUNDED_ORDER or order.a > 200 else order


def _minimize_rate(
    evaluate_order: Callable[[float], WeightTrial], exponents: list[float], first: int, side: int
) -> WeightTrial:
    """Minimize the rate on one side, which is log-convex in the exponent.

    Scan `exponents` outwards from the index `first`, then refine around the minimum. Stop early
    once the rate is well below the estimate for the whole chain.
    """
    trials = {exponents[first]: evaluate_order(exponents[first])}
    target = trials[exponents[first]].target_rate

    def get_rate(x: float) -> float:
        if x not in trials:
            trials[x] = evaluate_order(x)
        return trials[x].bound_side_rate(side)

    for i, x in enumerate(exponents[first:], first):
        if get_rate(x) <= max(target**1.5, 0.7 * target):
            return trials[x]
        if not trials[x].is_integrable or (i > first and get_rate(x) > get_rate(exponents[i - 1])):
            break
        if i >= first + 4 and get_rate(exponents[i - 4]) < 1.001 * get_rate(x) < np.inf:
            return trials[min(trials, key=get_rate)]
    for x in reversed(exponents[:first]):
        smallest = min(trials)
        if trials[smallest].is_integrable and min(map(get_rate, trials)) < get_rate(smallest):
            break
        get_rate(x)
    for _ in range(6):
        points = sorted(trials)
        index = points.index(min(points, key=get_rate))
        if get_rate(points[index]) == np.inf:  # search just above the last integrable exponent
            index = max((i for i, x in enumerate(points) if trials[x].is_integrable), default=0)
        neighbours = [points[i] for i in (index + 1, index - 1) if 0 <= i < len(points)]
        rate = get_rate(points[index])
        if not neighbours or rate < target**1.2 or not trials[points[index]].is_integrable:
            break
        is_flat = max(map(get_rate, neighbours)) < 1.003 * rate < np.inf
        cannot_improve = rate > 5 or (index == 0 and not 1.1 * target < rate < 0.999)
        if is_flat or (trials[neighbours[0]].is_integrable and cannot_improve):
            break
        bracket = [points[index], *neighbours]
        logs = np.log([trials[x].bound_step_rate(side) for x in bracket])
        if len(bracket) == 3 and np.isfinite(logs).all() and np.ptp(logs) < 1:
            curvature, slope, _ = np.polyfit(np.divide(bracket, bracket[1]), logs, 2)
            vertex = float(np.clip(-slope / (2 * curvature) * bracket[1], bracket[2], bracket[1]))
            if abs(vertex - bracket[0]) < 0.02 * abs(vertex) or 0.99 < get_rate(vertex) / rate <= 1:
                break
            if get_rate(vertex) < rate:
                continue
        for x in neighbours[: 1 if rate == np.inf else 2]:
            if get_rate((x + points[index]) / 2) < rate:
                break
    return trials[min(trials, key=get_rate)]
