"""Every mutant still identifies one change, and renaming does not lose it."""

import pytest

from tools.mutation.matching import StaleMutant, mutate_source
from tools.mutation.table import ROOT, read_mutants

SOURCE = "def add(a, b):\n    return (down(a.lo + b.lo), up(a.hi + b.hi) * (1 + ULP))"


def test_every_mutant_matches_once():
    stale = []
    for mutant in read_mutants():
        source = (ROOT / "symbounds" / mutant.source).read_text(encoding="utf-8")
        assert (ROOT / "tests" / mutant.tests).exists(), mutant
        try:
            compile(mutate_source(source, mutant.original, mutant.replacement), "mutant", "exec")
        except StaleMutant as error:
            stale.append((mutant, error))
    assert not stale


def test_mutant_follows_renamed_identifiers():
    renamed = SOURCE.replace("up(", "round_up(").replace("ULP", "EPSILON").replace(".hi", ".upper")
    mutated = mutate_source(renamed, "up(x.hi + y.hi) * (1 + ULP)", "up(x.hi + y.hi) * (1 - ULP)")
    assert mutated == renamed.replace("1 + EPSILON", "1 - EPSILON")


def test_shared_identifiers_select_among_equal_shapes():
    assert mutate_source(SOURCE, "down(x.lo + y.lo)", "x.lo") == SOURCE.replace(
        "down(a.lo + b.lo)", "a.lo"
    )


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [("f(x.v + y.v)", "0", "2 matches"), ("x - y", "0", "0 matches"), ("1 + u", "gone", "gone")],
)
def test_stale_mutant_is_reported(original, replacement, message):
    with pytest.raises(StaleMutant, match=message):
        mutate_source(SOURCE, original, replacement)
