"""Estimates of a distance by step."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Curve:
    """Estimates of one distance, with error bars. Both are empty if there is no estimate.

    `steps` is the first step from which the distance is estimated to stay below the tolerance, or
    None if there is none or the error bars do not resolve the tolerance.
    """

    by_step: tuple[float, ...] = ()
    error: tuple[float, ...] = ()
    steps: int | None = None
