"""A random sequence of rules. Each step is compared with the reference values of its two sides."""

from contextlib import suppress

import sympy as sp

from symbounds import Derivation, InputError, NotProved, rules
from tools.differential import grammar
from tools.differential.compare import decide_tree
from tools.differential.inputs import SYMBOLS, build_expression, build_interval
from tools.differential.tree import convert_from_sympy, parse_tree

MAX_STEPS = 3
RELATIONS = {"=": "==", "≤": "<="}


def make_rule(name, generator, noise_name):
    """Return the rule `name`, with random arguments if it takes any."""
    x, t = SYMBOLS["x"], SYMBOLS["t"]
    assumption = generator.choice(["real", "real", "positive"])
    new = sp.Symbol(generator.choice(["w", "w", "a", "t"]), **{assumption: True})
    match name:
        case "distribute":
            return rules.distribute(x)
        case "holder":
            return rules.holder(generator.choice([sp.S(3), sp.Rational(3, 2)]))
        case "markov":
            return rules.markov(generator.choice([sp.S.One, sp.S(2), SYMBOLS["p"]]))
        case "as_integral":
            return rules.as_integral(noise_name)
        case "as_expectation":
            text = generator.choice(
                ["Normal(0, 1)", "Normal(0, 1)", "Laplace(0, 1)", "Gamma(2, 1)"]
            )
            mean = build_expression(parse_tree("E(X)", {"X": text}))
            (distribution,) = mean.distributions.values()
            return rules.as_expectation(new, distribution)
        case "shrink":
            limits = generator.choice([(0, 1), (1, 2), (0, SYMBOLS["p"]), (SYMBOLS["a"], 1)])
            return rules.shrink(*map(sp.S, limits))
        case "change_variable":
            values = [2 * t + 1, -t, t**2, sp.exp(t), 1 / t, SYMBOLS["a"] * t, SYMBOLS["p"] * t]
            return rules.change_variable(new, generator.choice(values))
    return getattr(rules, name)


def run_derivation_case(generator, record, is_supplementary=False):
    (first_rule,) = generator.choices([*grammar.RULE_WEIGHTS], grammar.RULE_WEIGHTS.values())
    templates = grammar.RULE_TEMPLATES
    if is_supplementary:
        templates = grammar.SUPPLEMENTARY_TEMPLATES
        first_rule = generator.choice([*templates, "unclip", "unclip"])
    variables, template = generator.choice(templates[first_rule])
    unwrapped = list(templates) if is_supplementary else ["shrink"]
    context = generator.choice(grammar.CONTEXTS) if first_rule not in unwrapped else "{}"
    if is_extreme := generator.random() < 0.1:
        context = f"{grammar.draw_extreme_constant(generator)}*({context})"
    text = context.format(grammar.expand_template(template, variables, generator, depth=1))
    noise, interval = grammar.draw_noise(generator), generator.choice(grammar.RANGES)
    names = {"X": generator.choice(grammar.CLASHING_NAMES)} if generator.random() < 0.15 else {}
    tree = parse_tree(text, noise)
    record.description = f"{text} with {noise}, names {names}, x in [{interval}]"
    points = [
        grammar.draw_values(generator, is_extreme) | {"x": grammar.draw_point(generator, interval)}
        for _ in range(2)
    ]
    ranges = {SYMBOLS["x"]: build_interval(interval)}
    derivation = Derivation.of(build_expression(tree, names), ranges)

    candidates = [first_rule, *generator.choices(list(grammar.RULE_TEMPLATES), k=6), "moments"]
    for name in candidates:
        rule = make_rule(name, generator, names.get("X", "X"))
        location = (lambda part: generator.random() < 0.5) if generator.random() < 0.2 else None
        try:
            derivation = derivation.apply(rule, location)
        except NotProved, InputError:
            continue
        step = derivation.steps[-1]
        right = convert_from_sympy(step.right)
        results = [
            record.expect_relation(
                tree, RELATIONS[step.relation], right, point, f"{name} gave {step.right}"
            )
            for point in _filter_admissible(derivation, points)
        ]
        record.counts[f"rule {name}"] += "true" in results
        tree = right
        if len(derivation.steps) == MAX_STEPS:
            break
    if derivation.steps:
        _check_substitution(derivation, parse_tree(text, noise), points[0], record)


def _filter_admissible(derivation, points):
    conditions = [convert_from_sympy(condition) for condition in derivation.conditions]
    return [point for point in points if all(decide_tree(c, point) for c in conditions)]


def _check_substitution(derivation, start, point, record):
    """If `subs` accepts the values, the relation must hold, whatever the conditions were."""
    present = sp.Tuple(derivation.start, *derivation.conditions).free_symbols
    values = {s.name: sp.Rational(point[s.name]) for s in present if s.name in point}
    with suppress(NotProved, InputError):
        substituted = derivation.subs(values)
        if _filter_admissible(substituted, [point]):
            result, relation = substituted.result, RELATIONS[substituted.relation]
            right = convert_from_sympy(result)
            record.expect_relation(start, relation, right, point, f"subs gave {result}")
