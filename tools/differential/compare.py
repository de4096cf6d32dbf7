"""Compare a statement of symbounds with reference values."""

from collections import Counter
from dataclasses import dataclass, field

import mpmath as mp

from tools.differential.reference import Undefined, evaluate_tree
from tools.differential.tree import Unsupported


@dataclass
class Record:
    """The outcome of one case. `counts` has the comparisons by result, and the rules applied."""

    description: str = ""
    counts: Counter = field(default_factory=Counter)
    errors: list[str] = field(default_factory=list)

    def expect_relation(self, left, relation, right, values, statement, slack=0):
        """Count the comparison, and record an error if the reference contradicts it."""
        result = compare_trees(left, relation, right, values, slack)
        self.add_result(result, statement, values)
        return result

    def add_result(self, result, statement, values):
        self.counts[result] += 1
        if result in ("false", "right undefined"):
            point = ", ".join(f"{name} = {value}" for name, value in values.items())
            self.errors.append(f"{result}: {statement} at {point}")


def has_binder(tree):
    if tree[0] in ("number", "variable"):
        return False
    return tree[0] in ("E", "Int", "Sup", "SupBetween", "Let") or any(map(has_binder, tree[1:]))


def compare_trees(left, relation, right, values, slack=0):
    """Return "true", "false", "unresolved", "left undefined" or "right undefined".

    `relation` is "<=", "<" or "==". The excess of the left side counts only if it persists at the
    highest level: it converges to a positive value, or it grows without bound.
    """
    is_exact = not (has_binder(left) or has_binder(right))
    excesses, history = [], []
    for level in range(3):
        sides = []
        for name, tree in (("left", left), ("right", right)):
            try:
                sides.append(evaluate_tree(tree, values, level))
            except Undefined:
                return f"{name} undefined"
            except Unsupported:
                return "unresolved"
        a, b = sides
        history.append(sides)
        if mp.isinf(b):
            return "true" if b > 0 and relation != "==" else "unresolved"
        with mp.workdps(1500):
            excess = abs(a - b) if relation == "==" else a - b
            size = max(abs(b), abs(a) if mp.isfinite(a) else 0)
            precision = mp.mpf(10) ** (30 - 150 * 3**level)
            tolerance = slack + (precision * (1 + size) if is_exact else 1e-11 * (1e-2 + size))
        excesses.append(excess)
        if level == 0:
            continue
        change = abs(excess - excesses[-2])
        if excess <= tolerance and (change <= max(tolerance, 1e-7 * size) or excess + change < 0):
            is_tie = relation == "<" and a == b
            if not is_tie:
                return "true"
            if level == 2:
                return "false" if is_exact and abs(a) in (0, 1 / 2) else "unresolved"
    first, second, third = excesses
    is_stable = [abs(new - old) < abs(third) / 20 for old, new in zip(*history[1:], strict=True)]
    is_constant = [
        abs(new - old) < 1e-3 * (1 + abs(new)) for old, new in zip(*history[1:], strict=True)
    ]
    converges = third > tolerance and all(is_stable)
    diverges = 0 < 1.3 * first < second and 1.3 * second < third and third > 1 and any(is_constant)
    return "false" if converges or diverges else "unresolved"


def decide_tree(condition, values):
    """Return whether a condition is true at `values`; False if it cannot be evaluated."""
    try:
        return all(evaluate_tree(condition, values, level) == 1 for level in (0, 1))
    except Undefined, Unsupported:
        return False
