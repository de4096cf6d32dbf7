"""The choices that determine a closed-form bound. The checker trusts none of them."""

from dataclasses import dataclass

import sympy as sp


@dataclass(frozen=True)
class DriftWitness:
    """A drift function for the general rules, truncated by Lemma 8 if `epsilon` is given."""

    drift: sp.Expr
    epsilon: sp.Expr | None = None
    symbolic: bool = False  # whether to derive before substituting the parameters' values
    alternatives: tuple[sp.Expr, ...] = ()  # further drift functions; each distance takes the best

    @property
    def drifts(self) -> tuple[sp.Expr, ...]:
        return (self.drift, *self.alternatives)


@dataclass(frozen=True)
class PaperWitness:
    """The choices in the derivation of one of the two models of Madras and Sezer (2009)."""

    model: str
    part: int | None = None  # of Proposition 10, for normal-gibbs
    epsilon: sp.Expr | None = None  # the truncation level of Lemma 8
    exponent: sp.Expr | None = None  # p in the drift function (4x(1−x))⁻ᵖ, for logistic


type Witness = DriftWitness | PaperWitness
