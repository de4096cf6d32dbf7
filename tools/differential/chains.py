"""A random chain. Its derived rate and closed-form bounds are compared with reference values."""

import re
import tempfile
from fractions import Fraction
from pathlib import Path

import symbounds
from tools.differential import grammar
from tools.differential.compare import decide_tree
from tools.differential.inputs import write_chain_file
from tools.differential.tree import convert_from_sympy, find_free_variables, parse_tree

DIFFERENCE_STEP = "1e-7"


def run_chain_case(generator, record):
    text = grammar.expand_template(generator.choice(grammar.MAPS), "x", generator, depth=0)
    if is_extreme := generator.random() < 0.25:
        text = f"({grammar.draw_extreme_constant(generator)})*{generator.choice(['x', 'x/2'])} + X"
    noise = {key: value for key, value in grammar.draw_noise(generator).items() if key in text}
    used = find_free_variables(parse_tree(f"[{', '.join([text, *noise.values()])}]"))
    values = {k: v for k, v in grammar.draw_values(generator, is_extreme).items() if k in used}
    names = dict(zip("abX", generator.sample("rnCAtyuN", 3), strict=True))
    names = names if generator.random() < 0.3 else {}
    record.description = f"x -> {text} with {noise}, {values}, names {names}"
    with tempfile.TemporaryDirectory() as directory:
        write_chain_file(path := Path(directory, "chain.toml"), text, noise, values, names)
        chain = symbounds.load(path)

    def apply_map(state):
        return f"({re.sub(r'\bx\b', f'({state})', text)})"

    renamed = {names.get(key, key): value for key, value in values.items()}
    _check_rate(chain.derive(), apply_map, noise, values, renamed, record)
    start, against = generator.sample([-2, 0, 1, 3], 2)
    bound = chain.bound(start=start, against=against, method="closed-form")
    record.counts[f"chain {bound.status}"] += 1
    # E g(X') − E g(Y') bounds W from below for a 1-Lipschitz g, and d_TV for g in [0, 1].
    for distance, function in ((bound.wasserstein, ""), (bound.total_variation, "expit")):
        if distance:
            difference = f"{function}({apply_map(start)}) - {function}({apply_map(against)})"
            upper = min(distance.by_step[0], Fraction(distance.constant) * Fraction(distance.rate))
            lower = parse_tree(f"abs(E({difference}))", noise)
            statement = f"distance(1) <= {float(upper)} from {start} and {against}"
            record.expect_relation(lower, "<=", ("number", Fraction(upper)), values, statement)


def _check_rate(formulas, apply_map, noise, values, renamed, record):
    """E[φ(f(x))·|f′(x)|] ≤ r·φ(x), with a central difference for f′."""
    if "rate" not in formulas or "phi" not in formulas:
        return
    rate, phi = (formulas[name].expression for name in ("rate", "phi"))
    if not all(decide_tree(convert_from_sympy(c), renamed) for c in formulas["rate"].conditions):
        return
    scope = values | {f"value of {name}": value for name, value in renamed.items()}
    rate_tree, phi_tree = (convert_from_sympy(expression) for expression in (rate, phi))
    parameters = {name: ("variable", f"value of {name}") for name in renamed}
    h = DIFFERENCE_STEP
    slope = parse_tree(f"abs({apply_map(f'x + {h}')} - {apply_map(f'x - {h}')})/(2*{h})")
    image = "Let", phi_tree, parameters | {"x": parse_tree(apply_map("x"))}
    _, _, rows = parse_tree(f"E({apply_map('x')})", noise)
    left = "E", ("Mul", image, slope), rows
    right = "Let", ("Mul", rate_tree, phi_tree), parameters | {"x": ("variable", "x")}
    for x in map(Fraction, ("-7/3", "1/7", "12")):
        statement = f"rate {rate} for phi = {phi}"
        record.expect_relation(left, "<=", right, scope | {"x": x}, statement, slack=1e-5)
