"""A seeded sample of the differential study, and checks of its reference evaluator."""

from fractions import Fraction

import mpmath as mp
import pytest

from symbounds import rules
from tools.differential import grammar
from tools.differential.compare import compare_trees
from tools.differential.reference import evaluate_tree
from tools.differential.run import format_summary, run_case
from tools.differential.tree import parse_tree

VALUES = {"a": Fraction(1, 2), "b": Fraction(200), "p": Fraction(3)}
NOISE = {"X": "Normal(1, 2)", "Y": "Exponential(3)"}


@pytest.mark.parametrize("first", range(0, 240, 40))
def test_sample_has_no_false_statement(first):
    records = [run_case(number) for number in range(first, first + 40)]
    assert [record for record in records if record["outcome"] in ("wrong", "crashed")] == []
    assert sum(record["counts"].get("true", 0) for record in records) >= 30
    assert "| All | 40 |" in format_summary(records)


@pytest.mark.parametrize("text", [t for texts in grammar.DISTRIBUTIONS.values() for t in texts])
def test_reference_distribution_has_mass_one(text):
    assert abs(evaluate_tree(parse_tree("E(1 + 0*X)", {"X": text}), VALUES, 1) - 1) < 1e-14


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("E((X - E(X))**2)", 4),
        ("E(abs(X - 1))", mp.sqrt(8 / mp.pi)),
        ("E(X*Y**2)", 2 / 9),
        ("Int(log(t), t, 0, 1)", -1),
        ("Sup(t*exp(-t), t, 0, oo)", 1 / mp.e),
        ("floor(tanh(b))", 0),
    ],
)
def test_reference_matches_closed_form(text, expected):
    assert abs(evaluate_tree(parse_tree(text, NOISE), VALUES, 1) - expected) < 1e-14


@pytest.mark.parametrize(
    ("left", "relation", "right", "expected"),
    [
        ("E(X**2)", "==", "5", "true"),
        ("E(X**2)", "==", "5.000001", "false"),
        ("E(1/Y)", "<=", "10", "false"),
        ("Sup(t**2/(1 + t), t, 0, oo)", "<=", "0", "false"),
        ("1", "<=", "tanh(b)", "false"),
        ("1", "<=", "log(-a)", "right undefined"),
    ],
)
def test_comparison_detects_false_statements(left, relation, right, expected):
    sides = parse_tree(left, NOISE), relation, parse_tree(right)
    assert compare_trees(*sides, VALUES) == expected


def test_grammar_covers_every_rule():
    assert set(rules.__all__) - {"ALL", "Rule", "get_rule"} == set(grammar.RULE_TEMPLATES)
