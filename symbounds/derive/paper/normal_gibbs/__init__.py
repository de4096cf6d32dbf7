"""The derivations for the Normal Gibbs sampler, exported as `symbounds.normal_gibbs`."""

lazy from symbounds.derive.paper.chains import make_sampler
lazy from symbounds.derive.paper.normal_gibbs.total_variation import (
    lemma_16,
    lemma_16_sharp,
    lemma_17,
    lemma_18,
    proposition_14,
)
lazy from symbounds.derive.paper.normal_gibbs.wasserstein import (
    collect_noise_terms,
    derive_bounded_first_step,
    derive_decreasing_first_step,
    derive_rank_one_bound,
    derive_rank_one_rate,
    derive_rate,
    derive_truncation_constant,
    start_rate_derivation,
)

__all__ = [
    "collect_noise_terms",
    "derive_bounded_first_step",
    "derive_decreasing_first_step",
    "derive_rank_one_bound",
    "derive_rank_one_rate",
    "derive_rate",
    "derive_truncation_constant",
    "lemma_16",
    "lemma_16_sharp",
    "lemma_17",
    "lemma_18",
    "make_sampler",
    "proposition_14",
    "start_rate_derivation",
]
