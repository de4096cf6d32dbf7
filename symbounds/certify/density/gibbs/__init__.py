"""Two-block Gibbs samplers with a scalar state, as docs/gibbs-samplers.md proves."""

from symbounds.certify.density.gibbs.checker import check_gibbs

__all__ = ["check_gibbs"]
