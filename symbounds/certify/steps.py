"""Step counts from bounds on a distance."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import islice, zip_longest

import sympy as sp
from flint import arb

from symbounds.certify.result import MAX_LISTED_STEPS, Distance
from symbounds.errors import NotProved
from symbounds.interval.ball import evaluate_ball, round_up_to_float
from symbounds.reasons import InfiniteConstant, RateNotBelowOne, RateTooCloseToOne


def make_geometric_distance(
    constant: arb, rate: arb, tolerance: sp.Rational, theorem: str, cap: float = math.inf
) -> Distance:
    """Return the bound d(n) ≤ min(cap, constant·rateⁿ), with its step count decided in Arb."""
    if not rate < 1:
        raise NotProved(RateNotBelowOne("the rate", rate.str(6, radius=False)))
    if not round_up_to_float(rate) < 1:
        raise NotProved(RateTooCloseToOne(f"{float(1 - rate):.3g}"))
    if not math.isfinite(round_up_to_float(constant)):
        raise NotProved(InfiniteConstant())
    if constant < 0 or rate < 0:
        raise NotProved("the rate or the constant is negative")
    c, r, threshold = constant.abs_upper(), rate.abs_upper(), evaluate_ball(tolerance)
    steps = 1
    if not c * r < threshold:
        steps = max(1, math.floor(float(((threshold / c).log() / r.log()).lower())))
        while not c * r**steps < threshold:
            steps += 1 + (steps >> 40)
    by_step, bound = [], c
    for _ in range(min(steps, MAX_LISTED_STEPS)):
        bound *= r
        by_step.append(min(round_up_to_float(bound), cap))
    return Distance(round_up_to_float(r), round_up_to_float(c), steps, tuple(by_step), theorem)


def make_stepwise_distance(
    upper_bounds: Iterable[float],
    lower_bounds: Iterable[float],
    constant: arb,
    rate: float,
    tolerance: sp.Rational,
    theorem: str,
    min_length: int = 0,
    max_growth: float = math.inf,
) -> Distance:
    """Combine bounds on d(1), d(2), … with d(n) ≤ constant·rateⁿ for all later n.

    d(n + 1) ≤ max_growth·d(n) must hold for all n. The lists end at `steps`, or at `min_length` if
    that is later.
    """
    r, upper = arb(rate), [float(bound) for bound in upper_bounds]
    tail = make_geometric_distance(constant, r, tolerance, theorem)
    threshold = _round_up_exactly(tolerance)
    above = [n for n, bound in enumerate(upper, 1) if not bound < threshold]
    steps, gap = max(above, default=0) + 1, tail.steps - 1 - len(upper)
    growth = arb(max(max_growth, 1.0)) ** max(gap, 0)
    if gap > 0 and not (upper and upper[-1] * growth < evaluate_ball(tolerance)):
        steps = tail.steps
    constants = (constant, *(arb(bound) / r**n for n, bound in enumerate(upper, 1)))
    overall_constant = max(map(round_up_to_float, constants))
    if not math.isfinite(overall_constant):
        raise NotProved(InfiniteConstant())
    count = min(max(steps, min_length), MAX_LISTED_STEPS)
    upper += [round_up_to_float(constant * r**n) for n in range(len(upper) + 1, count + 1)]
    lower = tuple(map(float, islice(lower_bounds, max(steps, count))))
    below = (n for n, bound in enumerate(lower, 1) if not threshold <= bound < math.inf)
    steps_floor = next(below, len(lower) + 1)
    return Distance(
        rate, overall_constant, steps, tuple(upper[:count]), theorem, steps_floor, lower[:count]
    )


def _round_up_exactly(tolerance: sp.Rational) -> float:
    """Return the least double t ≥ `tolerance`. A double is below the one if below the other."""
    nearest = float(Fraction(tolerance))
    return nearest if nearest >= Fraction(tolerance) else math.nextafter(nearest, math.inf)


def merge_distances(distances: Sequence[Distance]) -> Distance | None:
    """Return the smallest rate, and the tightest bounds at each step, for one distance."""
    if not distances:
        return None
    shortest = min(distances, key=lambda d: (d.steps, d.by_step[-1]))
    geometric = [d for d in distances if d.rate is not None]
    fastest = min(geometric, key=lambda d: (d.rate, d.constant), default=shortest)
    upper = map(min, zip(*(d.by_step for d in distances), strict=False))
    lower = map(max, zip_longest(*(d.floor_by_step for d in distances), fillvalue=0.0))
    theorem = fastest.theorem
    if shortest.steps < fastest.steps:
        theorem += f"; steps by {shortest.theorem}"
    return replace(
        fastest,
        steps=shortest.steps,
        by_step=tuple(upper),
        theorem=theorem,
        steps_floor=max((d.steps_floor for d in distances if d.steps_floor), default=None),
        floor_by_step=tuple(lower),
    )
