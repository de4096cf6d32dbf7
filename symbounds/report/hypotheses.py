"""Typed hypotheses as lines of a document."""

from collections.abc import Iterable
from typing import Any

import sympy as sp

from symbounds.derive.hypotheses import (
    Conditional,
    Defined,
    Premise,
    StatedHypothesis,
    list_symbol_conditions,
    normalize_hypotheses,
)
from symbounds.derive.inequalities import make_inequality
from symbounds.derive.theorems.conversion import TotalVariationConversion
from symbounds.report.document import Block, Line, Math, Piece, join_lines, make_paragraph


def get_hypotheses(result: Any) -> tuple[StatedHypothesis, ...]:
    """Return every hypothesis of a derivation, constant, theorem or verdict."""
    if not isinstance(result, TotalVariationConversion):
        return normalize_hypotheses(result.hypotheses)
    symbols = sp.Tuple(result.constant, result.exponent, *result.conditions).free_symbols
    return normalize_hypotheses(
        (*result.hypotheses, *list_symbol_conditions(symbols), *result.conditions)
    )


def describe_hypothesis(hypothesis: StatedHypothesis) -> Line:
    if isinstance(hypothesis, Defined):
        return [hypothesis.expression, " is defined"]
    return [hypothesis, " (not proved)"] if isinstance(hypothesis, Premise) else [hypothesis]


def join_hypotheses(hypotheses: Iterable[StatedHypothesis]) -> list[Piece]:
    return join_lines(map(describe_hypothesis, hypotheses))


def describe_conditions(hypotheses: Iterable[StatedHypothesis]) -> list[Line]:
    """Return a line for each hypothesis, but one for a pair such as a < x and x < b."""
    remaining = list(dict.fromkeys(map(_move_constant_term, hypotheses)))
    remaining = [h for h in remaining if not any(_is_weaker_bound(h, g) for g in remaining)]
    lines: list[Line] = []
    while remaining:
        first = remaining.pop(0)
        pairs = (pair for other in remaining for pair in ((first, other), (other, first)))
        if merged := next(((p, m) for p in pairs if (m := _merge_conditions(*p))), None):
            (lower, upper), _ = merged
            implied = [lower, upper]
            if isinstance(upper, sp.Rel) and isinstance(lower, sp.Gt) and lower.rhs == 0:
                implied.append(sp.Gt(upper.rhs, 0, evaluate=False))  # 0 < a < b states b > 0
            remaining = [h for h in remaining if h not in implied]
        lines.append(merged[1] if merged else describe_hypothesis(first))
    return lines


def join_conditions(hypotheses: Iterable[StatedHypothesis]) -> list[Piece]:
    return join_lines(describe_conditions(hypotheses))


def _move_constant_term(hypothesis: StatedHypothesis) -> StatedHypothesis:
    """Write a − 1/2 > 0 as a > 1/2."""
    if isinstance(hypothesis, sp.Gt | sp.Ge) and hypothesis.rhs == 0 and hypothesis.lhs.is_Add:
        return make_inequality(hypothesis.lhs, isinstance(hypothesis, sp.Gt))
    return hypothesis


def _is_weaker_bound(first: StatedHypothesis, second: StatedHypothesis) -> bool:
    """Return whether both bound one term below by rationals, and `second` implies `first`."""
    if not (isinstance(first, sp.Gt | sp.Ge) and isinstance(second, sp.Gt | sp.Ge | sp.Eq)):
        return False
    if first.lhs != second.lhs or not (first.rhs.is_Rational and second.rhs.is_Rational):
        return False
    return bool((first.rhs, isinstance(first, sp.Gt)) < (second.rhs, isinstance(second, sp.Gt)))


def _merge_conditions(first: StatedHypothesis, second: StatedHypothesis) -> Line | None:
    """Return one line for the conjunction, if `first` is a lower bound on a term of `second`."""
    if not isinstance(first, sp.Gt | sp.Ge):
        return None
    if isinstance(first, sp.Gt) and first.rhs == 0 and second == sp.Q.integer(first.lhs):
        return [first.lhs, " is a positive integer"]
    if not (isinstance(second, sp.Lt | sp.Le) and second.lhs == first.lhs):
        return None
    signs = ("<" if isinstance(c, sp.Gt | sp.Lt) else "≤" for c in (first, second))
    template = "# {} # {} #".format(*signs)
    return [Math(template, template.replace("≤", r"\le"), (first.rhs, first.lhs, second.rhs))]


def build_proviso(hypotheses: Iterable[StatedHypothesis], *subject: Piece) -> list[Block]:
    """Return the paragraph "`subject` provided a and b.", or nothing if there is no hypothesis."""
    hypotheses = list(hypotheses)
    is_conditional = any(isinstance(hypothesis, Premise) for hypothesis in hypotheses)
    opening = "conditionally, provided " if is_conditional else "provided "
    pieces = join_hypotheses(hypotheses)
    return [make_paragraph(*subject, opening, *pieces, ".")] if pieces else []


def format_title(title: str, result: object) -> str:
    return f"{title} (conditional)" if isinstance(result, Conditional) else title
