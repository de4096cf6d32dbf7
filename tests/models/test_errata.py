"""The lemmas that the logistic derivations name are those of docs/errata.md."""

import re
from pathlib import Path

from symbounds import load, logistic


def test_every_lemma_in_a_derivation_is_proved_in_the_docs():
    errata = (Path(__file__).parents[2] / "docs" / "errata.md").read_text("utf-8")
    formulas = load("logistic").derive()
    derivations = [c.derivation for c in formulas.constants if c.derivation]
    derivations += [logistic.derive_first_step(), logistic.theorem_1()[2].derivation]
    text = " ".join(
        [formulas["rate_floor"].meaning, *(s.reason for d in derivations for s in d.steps)]
    )
    lemmas = set(re.findall(r"symbounds errata, Lemma (\w+)", text))
    assert lemmas == set(re.findall(r"(?m)^### Lemma (\w+)", errata))
