"""The growth condition 𝓛φ ≤ rφ, and a lower bound on the rate of every drift function."""

from dataclasses import dataclass

import numpy as np
import sympy as sp

from symbounds.certify.contraction.operator import ComposedOperator
from symbounds.certify.contraction.partition import get_infima, get_suprema
from symbounds.chain.stage import X
from symbounds.errors import NotProved
from symbounds.expressions.definedness import list_sign_requirements
from symbounds.interval.arrays import (
    Array,
    Interval,
    ignore_float_errors,
    multiply_down,
    multiply_up,
)
from symbounds.interval.sign import find_sign_violation
from symbounds.reasons import InvalidWitness

MIN_RATE = 2.0**-40
RATE_RESOLUTION = 1e-9  # rounding errors in the sum of one row can be of this relative size


@dataclass(frozen=True)
class ProvedDrift:
    """𝓛φ ≤ rate·φ with rate < 1, for every function 0 < φ < ∞ between `phi.lo` and `phi.hi`."""

    phi: Interval
    rate: float
    ratios: Array  # upper bounds on 𝓛φ/φ, by cell
    nonempty_mask: Array

    def bound_multiple(self, h: Array) -> float:
        """Return A with h ≤ Aφ."""
        return float(multiply_up(h, self.phi.reciprocal().hi)[..., self.nonempty_mask].max())


def format_location(operator: ComposedOperator, cell: int) -> str:
    """Describe the states in `cell`, for a message."""
    partition, centre = operator.partition, operator.centre
    if tail := partition.tails.get(cell):
        return f"as the state tends to {tail.anchor + centre}".replace("oo", "∞")
    midpoint = partition.edges[cell - 1] / 2 + partition.edges[cell] / 2
    return f"at the state {midpoint + float(centre):.6g}"


def enclose_user_drift(
    operator: ComposedOperator, user_drift: sp.Expr, is_linear: bool = False
) -> Interval:
    """Prove that a formula in the uncentred state X is defined and positive, and enclose it.

    The bounds are piecewise linear if `is_linear`, and otherwise step functions.
    """
    formula = user_drift.xreplace({X: X + operator.centre})
    domains = {X: operator.partition.domain.interior}
    for sign, argument in (*list_sign_requirements(formula), ("positive", formula)):
        if violation := find_sign_violation(sign, argument, domains):
            states = (x + float(operator.centre) for x in violation.point.values())
            location = "".join(f" near the state {x:.6g}" for x in states)
            raise NotProved(
                f"the drift function is not proved to be defined and positive{location}"
            )
    partition = operator.partition
    return partition.enclose_linear(formula) if is_linear else partition.enclose_function(formula)


@ignore_float_errors
def prove_growth_condition(
    operator: ComposedOperator, phi: Interval, subject: str = "φ"
) -> ProvedDrift:
    """Prove 0 < φ < ∞ and 𝓛φ ≤ rφ with r < 1, on every cell. `subject` names φ in messages."""
    is_nonempty = operator.partition.nonempty_mask
    _require_equal_on_tails(phi.hi)
    is_valid = (get_infima(phi.lo) > 0) & (get_suprema(phi.hi) < np.inf)
    if np.any(is_invalid := is_nonempty & ~is_valid):
        location = format_location(operator, int(np.argmax(is_invalid)))
        raise NotProved(f"{subject} is not proved to be positive and finite {location}")
    phi = phi.where(is_nonempty, Interval.of(1.0))
    ratios = multiply_up(operator.apply_upper(phi.hi), phi.reciprocal().hi)
    ratios = np.where(is_nonempty, get_suprema(ratios), 0.0)
    rate = max(float(ratios.max()), MIN_RATE)
    if rate < 1:
        return ProvedDrift(phi, rate, ratios, is_nonempty)
    lower_ratios = get_infima(multiply_down(operator.apply_lower(phi.lo) / phi.hi, 1.0))
    raise NotProved(_explain_growth_failure(operator, subject, lower_ratios, ratios))


def _require_equal_on_tails(h: Array) -> None:
    if h.ndim == 2 and not np.array_equal(h[0, [0, -1]], h[1, [0, -1]], equal_nan=True):
        raise NotProved(InvalidWitness("φ has two different coefficients on one tail"))


def _explain_growth_failure(
    operator: ComposedOperator, subject: str, lower: Array, upper: Array
) -> str:
    """Name a cell on which `lower` ≤ 𝓛φ/φ ≤ `upper` does not show that 𝓛φ/φ < 1."""
    partition, cell = operator.partition, int(np.argmax(upper))
    is_near_one = np.abs(upper - 1) < RATE_RESOLUTION
    if is_near_one[partition.nonempty_mask].all():
        return (
            f"the upper bound on 𝓛φ/φ is within {RATE_RESOLUTION:g} of 1 at every state, and "
            "double precision cannot separate such a rate from 1"
        )
    if lower.max() >= 1:
        location = format_location(operator, int(np.argmax(lower)))
        return f"{subject} fails the growth condition {location}, where 𝓛φ/φ ≈ {lower.max():.4g}"
    location = format_location(operator, cell)
    failure = f"the growth condition 𝓛φ < φ is not proved {location}, where for {subject}"
    if not np.isfinite(upper[cell]):
        return f"{failure} the enclosure of 𝓛φ/φ is unbounded"
    if is_near_one[cell]:
        return f"{failure} the upper bound on 𝓛φ/φ equals 1 within double precision"
    if cell in partition.tails:
        return f"{failure} the upper bound on 𝓛φ/φ is {upper[cell]:.4g}"
    return (
        f"{failure} 𝓛φ/φ is only enclosed in [{lower[cell]:.4g}, {upper[cell]:.4g}] with "
        f"{partition.size:,} cells; --effort sets the number of cells"
    )


@ignore_float_errors
def bound_rate_below(operator: ComposedOperator, psi: Array) -> float:
    """Return s with 𝓛ψ ≥ sψ, for a bounded ψ ≥ 0 with compact support.

    No drift function has a rate below s.
    """
    support = psi > 0
    if not (np.all((psi >= 0) & (psi < np.inf)) and support.any()) or support[..., [0, -1]].any():
        raise NotProved(InvalidWitness("ψ must be finite, ≥ 0, not all 0, and 0 on the tails"))
    return float(multiply_down(operator.apply_lower(psi)[support] / psi[support], 1.0).min())
