"""From bounds on total variation at each step to a proved result."""

import numpy as np
import sympy as sp

from symbounds.certify.result import MAX_LISTED_STEPS, Distance, ProvedResult
from symbounds.errors import NotProved
from symbounds.interval.arrays import Array, enclose_constant


def make_out_of_scope_error(obstacle: str) -> NotProved:
    return NotProved(f"the density method does not apply: {obstacle}")


def make_result(upper: Array, lower: Array, tolerance: sp.Rational, theorem: str) -> ProvedResult:
    """Convert lower[n − 1] ≤ d(n) ≤ upper[n − 1], for a total variation d that never increases.

    NaN is no bound. Raise NotProved if no upper bound is below the tolerance.
    """
    upper = np.minimum.accumulate(np.fmin(upper, 1.0))
    lower = np.maximum.accumulate(np.fmax(lower, 0.0)[::-1])[::-1]
    threshold = enclose_constant(tolerance)
    steps_floor = int(np.count_nonzero(lower >= threshold.hi)) + 1
    if not upper[-1] < threshold.lo:
        floor = f"; it is at least the tolerance up to step {steps_floor - 1}" * (steps_floor > 1)
        raise NotProved(
            f"the density method bounds total variation after {len(upper)} steps only between "
            f"{np.floor(lower[-1] * 1e4) / 1e4:g} and {np.ceil(upper[-1] * 1e4) / 1e4:g}{floor}"
        )
    steps = int(np.argmax(upper < threshold.lo)) + 1
    count = min(steps, MAX_LISTED_STEPS)
    by_step, floor_by_step = (tuple(bounds[:count].tolist()) for bounds in (upper, lower))
    distance = Distance(None, None, steps, by_step, theorem, steps_floor, floor_by_step)
    return ProvedResult(total_variation=distance)
