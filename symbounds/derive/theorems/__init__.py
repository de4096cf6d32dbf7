"""The general results of Madras & Sezer (2009), corrected, for any chain. See docs/theorems.md."""

from symbounds.derive.theorems.conversion import holder_kernel, lemma_s, theorem_12a, theorem_12b
from symbounds.derive.theorems.coupling import (
    lemma_3,
    lemma_13,
    lemma_15a,
    lemma_15b,
    proposition_2,
    transition_density,
)
from symbounds.derive.theorems.drift import (
    choose_parameters,
    growth_condition,
    lemma_8,
    lemma_9,
    theorem_5,
)
lazy from symbounds.derive.families import optimize_drift
lazy from symbounds.derive.one_shot import ell
lazy from symbounds.derive.theorems.partition import corollary_7, theorem_6

__all__ = [
    "choose_parameters", "corollary_7", "ell", "growth_condition", "holder_kernel", "lemma_3",
    "lemma_8", "lemma_9", "lemma_13", "lemma_15a", "lemma_15b", "lemma_s", "optimize_drift",
    "proposition_2", "theorem_5", "theorem_6", "theorem_12a", "theorem_12b", "transition_density",
]  # fmt: skip
