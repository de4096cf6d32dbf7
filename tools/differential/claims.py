"""A random claim for `check`. Its verdict is compared with the reference values of both sides."""

from fractions import Fraction

import mpmath as mp
import sympy as sp

from symbounds import check
from tools.differential import grammar
from tools.differential.compare import compare_trees, has_binder
from tools.differential.inputs import SYMBOLS, build_expression
from tools.differential.reference import Undefined, evaluate_tree
from tools.differential.tree import Unsupported, convert_from_sympy, parse_tree

BOXES = [(-1, 1), (0, 1), (0, 2), (1, 3)]
NEGATIONS = {"<=": ">", "<": ">=", ">=": "<", ">": "<="}
# Forms that SymPy simplifies, or that are undefined somewhere in a box.
SINGULAR_TEMPLATES = ["E(X/(a + X**2 - 1))", "log(a)*{c}", "sqrt(a - 1/2)*{c}", "{c}/a", "a**b"]


def run_claim_case(generator, record):
    noise = grammar.draw_noise(generator)
    kind = generator.choice(["mean", "mean", "plain", "plain", "extreme", "singular", "integral"])
    variables, template = {
        "mean": ("X", generator.choice(grammar.MEANS)),
        "plain": ("ab", "{e}"),
        "extreme": ("a", grammar.draw_extreme_constant(generator) + generator.choice(["", "*{p}"])),
        "singular": ("a", generator.choice(SINGULAR_TEMPLATES)),
        "integral": ("t", "Int({e}, t, 0, 2)"),
    }[kind]
    text = grammar.expand_template(template, variables, generator, depth=1)
    names = {"X": generator.choice(grammar.CLASHING_NAMES)} if generator.random() < 0.15 else {}
    left = parse_tree(text, noise)
    point = grammar.draw_values(generator, kind == "extreme")
    right = "number", _draw_threshold(left, point, generator)
    relation = generator.choice([*NEGATIONS, "=="])

    expression = build_expression(left, names)
    free = sorted(s.name for s in expression.free_symbols if s.name in point)
    box = {"a": generator.choice(BOXES)} if "a" in free and generator.random() < 0.4 else {}
    record.description = f"{text} {relation} {right[1]} with {noise}, names {names}, over {box}"
    verdict = check(
        (expression, relation, sp.Rational(right[1])),
        at={SYMBOLS[name]: sp.Rational(point[name]) for name in free if name not in box},
        over={SYMBOLS[name]: limits for name, limits in box.items()},
        digits=8,
        boxes=20,
    )
    record.counts[f"verdict {verdict.status}"] += 1
    if verdict.status == "refuted":
        witness = {str(symbol): Fraction(str(value)) for symbol, value in verdict.witness}
        if relation == "==":
            _expect_unequal(left, right, point | witness, record)
        else:
            _expect(left, NEGATIONS[relation], right, point | witness, "refuted", record)
    elif verdict.status == "proved":
        low, high = box.get("a", (point["a"],) * 2)
        for a in {low, high, Fraction(low + high) / 2, Fraction(2 * low + 5 * high) / 7}:
            values = point | {"a": Fraction(a)}
            result = _expect(left, relation, right, values, "proved", record)
            # SymPy may have cancelled the singular part before symbounds saw the expression.
            if "undefined" in result and _is_undefined(expression, values):
                record.errors.append(f"proved, but undefined at {values}")


def _draw_threshold(tree, point, generator):
    """Return a number near the value of `tree`, or a number that a wrong evaluation would give."""
    try:
        value = evaluate_tree(tree, point, 0)
    except Undefined, Unsupported:
        value = mp.nan
    if not abs(value) < 1e30 or generator.random() < 0.25:
        return Fraction(generator.choice(["0", "0", "1/2", "1"]))
    offset = generator.choice([0, 1e-5, -1e-5, 0.1, -0.1, 1, -1])
    return Fraction(mp.nstr(value + offset * (abs(value) + 0.1), 7))


def _expect(left, relation, right, values, statement, record):
    if relation.startswith(">"):
        left, relation, right = right, relation.replace(">", "<"), left
    result = compare_trees(left, relation, right, values)
    record.add_result("left undefined" if "undefined" in result else result, statement, values)
    return result


def _expect_unequal(left, right, values, record):
    results = {compare_trees(a, "<=", b, values) for a, b in ((left, right), (right, left))}
    is_equal = results == {"true"} and not has_binder(left)
    result = "true" if "false" in results else "false" if is_equal else "unresolved"
    record.add_result(result, "equality refuted", values)


def _is_undefined(expression, values):
    try:
        evaluate_tree(convert_from_sympy(expression), values, 0)
    except Undefined:
        return True
    except Unsupported:
        pass
    return False
