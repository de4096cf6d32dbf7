"""Integrals enclosed to any number of digits, with their kinks, singular endpoints and tails."""

from symbounds.interval.quadrature.adaptive import MAX_BOXES, enclose_integral

__all__ = ["MAX_BOXES", "enclose_integral"]
