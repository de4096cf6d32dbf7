"""The search of the contraction method. It returns a witness, and is not trusted."""

lazy from symbounds.search.contraction.proposal import propose

__all__ = ["propose"]
