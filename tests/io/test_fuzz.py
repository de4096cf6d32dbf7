"""Seeded mutation of chain files and certificates. Each gives a result, or a short message."""

import copy
import json
import math
import random
import re
from functools import cache

import pytest

import symbounds
from symbounds import Chain, InputError, NotProved, make_certificate, verify
from symbounds.chain.problem import Problem
from symbounds.io.certificate import parse_certificate
from symbounds.io.chain_file import format_chain_fields, parse_chain_fields
from symbounds.models import catalog

INVALID_VALUES = [
    *(None, True, -1, 0, 1, 2, 10**30, 10**400, 0.5, -0.5, 5e-324, 1e-200, 1e200, 1.7e308),
    *(math.nan, math.inf, "", "x", "-1", "0", "1/0", "1e-400", "1e300", "sqrt(2)", "[1]", "\ud800"),
    *("0x0p+0", "-0x1p+0", "0x1p-1074", "0x1.fp+1023", "0x1p+1024", "R", "(0, 1)", "a" * 1000),
    *([], [[]], [1], [1, 2], ["x"], ["x", "y"], [[1, 0], [0, 1]], [None], {}, {"x": 2}),
]
EXTRA_TOKENS = ["oo", "q", "0", "1e300", "pi", ";", "\\", "if", "else", ">", "size", "@", "[", "]"]

# By name: the step, its state, the start, the method, and whether the distance at step n is known
# to be at least 2⁻ⁿ, the gap between the means of the first coordinate.
CERTIFIED_STEPS = {
    "general": ("x ~ Normal(x/2, 1)", "x", 1, "closed-form", True),
    "monotone": ("k ~ Poisson(x)\nx ~ Gamma(1 + k, rate=2)", "x", 2, "closed-form", True),
    "search": ("x ~ Normal(x/2, 1)", "x", 1, "search", True),
    "gibbs": ("z ~ Normal(x, 1)\nx ~ Normal(z/2, sqrt(1/2))", "x", 1, "density", True),
    "metropolis": ("x ~ Metropolis(-x^2/2, Normal(x, 2))", "x", 1, "density", False),
    "gaussian": ("x ~ Normal(x/2, 1)\ny = y/3 + x", ["x", "y"], 1, "vector", True),
    "norm": ("x ~ Normal(x/2, 1)\ny ~ Normal(tanh(y + x)/3, 1)", ["x", "y"], 1, "vector", True),
}


def mutate_text(text, generator):
    tokens = re.findall(r"[\w.]+|\S|\n", text) or [""]
    index, vocabulary = generator.randrange(len(tokens)), tokens + EXTRA_TOKENS
    replacement = generator.choices(vocabulary, k=generator.choice((0, 1, 1, 1, 2)))
    tokens[index : index + generator.choice((0, 1, 1, 1, 3))] = replacement
    return " ".join(tokens)


def mutate_value(value, generator):
    """Return a copy of JSON data with one change, at a random depth."""
    if value and isinstance(value, dict | list) and generator.random() < 0.9:
        value = copy.copy(value)
        key = generator.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if generator.random() < 0.05:
            del value[key]
        else:
            value[key] = mutate_value(value[key], generator)
        return value
    if generator.random() < 0.4:
        return generator.choice(INVALID_VALUES)
    return perturb_value(value, generator, generator.choice((0, -1, 1e-9, 0.5, 0.999, 2, 1e9)))


def perturb_value(value, generator, factor):
    """Return a value of the same type: a multiple, an edited text or a rearranged list."""
    match value:
        case bool():
            return not value
        case int() | float() if abs(value) < 1e290:
            return type(value)(value * factor)
        case str() if re.fullmatch(r"-?0x[\da-f.]+p[-+]\d{1,2}", value):
            return (float.fromhex(value) * factor).hex()
        case str():
            return mutate_text(value, generator)
        case list():
            scaled = [perturb_value(item, generator, factor) for item in value]
            half = len(value) // 2
            return generator.choice([scaled, value[::-1], value[:half], value[half:], value[::2]])
    return value


def assert_short_message(error):
    assert 0 < len(str(error)) < 600 and "\n" not in str(error), error


@cache
def get_certificate(name):
    step, state, start, method, _ = CERTIFIED_STEPS[name]
    chain = Chain.from_step(step, state, "(0, oo)" if name == "monotone" else "R")
    certificate = make_certificate(chain.bound(start, method=method, effort="low", tolerance=0.1))
    return json.loads(json.dumps(certificate))


def assert_consistent(name, distances):
    """Compare results or claims with the lower and upper bounds in the original certificate."""
    for key, distance in distances.items():
        claims = get_certificate(name)["claims"][key] or {"by_step": [], "floor_by_step": []}
        pairs = [
            *zip(map(float, claims["floor_by_step"]), distance.by_step, strict=False),
            *zip(distance.floor_by_step or (), map(float, claims["by_step"]), strict=False),
        ]
        if key == "wasserstein" and CERTIFIED_STEPS[name][-1]:
            pairs += [(0.5**n, upper) for n, upper in enumerate(distance.by_step, 1)]
            pairs += [(4, distance.steps), (0.5, 1 if distance.rate is None else distance.rate)]
        assert all(float(lower) <= float(upper) for lower, upper in pairs)
        assert distance.steps >= (claims.get("steps_floor") or 0)


def mutate_certificate(name, generator):
    """Mutate any field, or else a witness under claims so weak that its check decides."""
    certificate = get_certificate(name)
    if generator.random() < 0.3:
        key = generator.choice(list(certificate))
        return certificate | {key: mutate_value(certificate[key], generator)}
    key = "wasserstein" if certificate["claims"]["wasserstein"] else "total_variation"
    claims = {key: {"rate": None, "constant": None, "steps": 10**30, "by_step": []}}
    witnesses = certificate["witnesses"]
    for _ in range(generator.choice((1, 1, 2))):
        witnesses = {method: mutate_value(data, generator) for method, data in witnesses.items()}
    return certificate | {"claims": claims, "witnesses": witnesses}


def is_certificate_accepted(name, certificate):
    try:
        bound = verify(certificate)
    except (InputError, NotProved) as error:
        assert_short_message(error)
        return False
    assert symbounds.text(bound) and json.loads(symbounds.to_json(bound))
    problem_keys = ("chain", "start", "against", "tolerance")
    if all(certificate.get(key) == get_certificate(name)[key] for key in problem_keys):
        claims = parse_certificate(certificate).claims
        assert_consistent(name, bound.distances)
        assert_consistent(name, {k: c for k in bound.distances if (c := getattr(claims, k))})
    return True


@cache
def list_gallery_fields():
    paths = sorted([*catalog.SAMPLERS.glob("*.toml"), *catalog.VECTORS.glob("*.toml")])
    return [format_chain_fields(catalog.load(path.stem)) for path in paths]


def mutate_fields(generator):
    fields = generator.choice(list_gallery_fields())
    if generator.random() < 0.5:
        return fields | {"step": mutate_text(fields["step"], generator)}
    mutated = mutate_value(fields, generator)
    return mutated if isinstance(mutated, dict) else fields


def parse_problem(fields):
    """Return the problem, or None if it is refused. Saving must not change its chain."""
    try:
        problem = Problem.of(parse_chain_fields(fields))
    except InputError as error:
        assert_short_message(error)
        return None
    assert parse_chain_fields(format_chain_fields(problem.chain)) == problem.chain
    return problem


def test_mutated_chain_fields_give_a_problem_or_a_message():
    generator = random.Random(0)
    problems = [parse_problem(mutate_fields(generator)) for _ in range(200)]
    assert 10 < problems.count(None) < 190


@pytest.mark.parametrize("name", CERTIFIED_STEPS)
def test_mutated_certificate_proves_nothing_false(name):
    generator = random.Random(0)
    assert is_certificate_accepted(name, get_certificate(name))
    verdicts = [
        is_certificate_accepted(name, mutate_certificate(name, generator)) for _ in range(8)
    ]
    assert not all(verdicts)


@pytest.mark.parametrize("claims", [{}, {"wasserstein": None, "coordinate_means": []}])
def test_certificate_without_claims_is_rejected(claims):
    with pytest.raises(NotProved, match="no claim"):
        verify(get_certificate("general") | {"claims": claims})


@pytest.mark.parametrize("name", [name for name in CERTIFIED_STEPS if name != "metropolis"])
def test_claim_past_the_proved_bound_is_rejected(name):
    certificate = copy.deepcopy(get_certificate(name))
    distance = certificate["claims"]["wasserstein"] or certificate["claims"]["total_variation"]
    distance["by_step"][0] = str(float(distance["by_step"][0]) * 0.9999)
    with pytest.raises(NotProved, match="by_step"):
        verify(certificate)


def test_rejection_at_a_late_step_has_a_short_message():
    certificate = copy.deepcopy(get_certificate("norm"))
    by_step = certificate["claims"]["wasserstein"]["by_step"]
    by_step += ["1"] * (999 - len(by_step)) + ["0"]
    with pytest.raises(NotProved, match="step 1000") as rejection:
        verify(certificate)
    assert_short_message(rejection.value)
