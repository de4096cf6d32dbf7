"""The step language: shapes, values, errors and limits."""

import random
import re

import pytest
import sympy as sp

import symbounds as sb
from symbounds.chain.lowering import find_lowering_obstacle
from symbounds.errors import InputError
from symbounds.io.chain_file import format_chain_fields, parse_chain, parse_chain_fields
from symbounds.models import catalog

LISTS = {"y": [1, 2, 3], "t": [4, 5], "A": [[1, 0, 2], [0, 1, 1]]}
SAMPLERS = sorted(path.stem for path in catalog.SAMPLERS.glob("*.toml"))


def make_program(step, **fields):
    defaults = {"state": "x", "domain": "R", "start": 0, "parameters": LISTS}
    return parse_chain_fields(defaults | {"step": step} | fields)


@pytest.mark.parametrize(
    ("source", "shape"),
    [
        ("z = y + x", (3,)),
        ("z = A * y", (2, 3)),
        ("z = A @ y + t", (2,)),
        ("z = transpose(A) @ A", (3, 3)),
        ("z = y @ y", ()),
        ("z = y - y", (3,)),
        ("z = mean(A) + len(A)", ()),
        ("z = [1, 2] * t", (2,)),
        ("z ~ Normal(x, 1, size=len(y) + 1)", (4,)),
        ("z ~ Normal(mean=A,\n  sd=y)  # continued", (2, 3)),
    ],
)
def test_shapes_follow_numpy(source, shape):
    program = make_program(f"{source}\nx = x/2")
    assert program.shapes[sp.Symbol("z", real=True)] == shape


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("x = z\nz ~ Normal(0, 1)", "step line 1: z is used before it is drawn"),
        ("\n\nx = sum(y + t)", "step line 3: mismatched lengths: a list of length 3 and a list"),
        ("x = sum(A @ t)", "line 1: mismatched lengths: a 2 × 3 matrix @ a list of length 2"),
        ("z ~ Normal(x, 1)", "the state x is never assigned"),
        ("x ~ Normal(y, 1)", "line 1: the state x is one number, but is assigned a list"),
        ("y = 1\nx = 1", "line 1: y is a parameter"),
        ("x = sum(x)", "line 1: the argument of sum is one number"),
        ("x = 1\nx ~ Normal(x, -1)", "line 2: Normal needs -1 > 0"),
        ("x ~ Normul(0, 1)", "line 1: unknown distribution 'Normul'"),
        ("x + 1", "line 1: expected 'name ~ Distribution(...)'"),
        ("x ~ Metropolis(log_density=-y*x^2, proposal=Normal(x, 1))", "add its terms with sum"),
        ("x ~ Metropolis(log_density=-x^2)", "proposal is missing"),
        ("z ~ Metropolis(-x^2, Normal(x, 1))\nx = z", "z is not one"),
        ("z ~ Normal(0, 1, size=10^7)\nx = sum(z)", "size must be a whole number from 1"),
        ("x = x\n" * 201, "more than 200 lines"),
        ("x = " + "+".join(["sum(y)"] * 1001), "more than 1000 statements"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_step_names_cause_and_line(step, message):
    with pytest.raises(InputError, match=re.escape(message)):
        make_program(step)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"step": 3}, "step: expected text"),
        ({"map": "x"}, "cannot have 'map'"),
        ({"strat": 1}, "unknown key 'strat'"),
        ({"state": "a b"}, "not a name"),
        ({"state": ["x", "x"]}, "x occurs twice"),
        ({"dimension": True}, "dimension must be a whole number"),
        ({"domain": ["R", "R", "R"]}, "expected one interval"),
        ({"domain": "(0, y)"}, "domain: y is not a scalar parameter"),
        ({"start": [1, 2]}, "start: expected one number"),
        ({"parameters": 1}, "parameters must be a table"),
        ({"parameters": {"x": 1}}, "already the name of the state"),
        ({"parameters": {"y": [1, [2]]}}, "parameter y: the rows of a matrix"),
        ({"parameters": {"y": [[[1]]]}}, "more than 2 dimensions"),
        ({"parameters": {"y": [1, True]}}, "expected a number"),
        ({"parameters": {"y": [0] * 100_001}}, "more than 100000 entries"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_field_names_cause(fields, message):
    with pytest.raises(InputError, match=re.escape(message)):
        make_program(**{"step": "x = x/2"} | fields)


@pytest.mark.parametrize("parameters", [{}, {"y": []}])
def test_list_can_get_its_value_later(parameters):
    program = make_program("x ~ Normal(x/len(y) + sum(y), 1)", parameters=parameters)
    with pytest.raises(InputError, match="no value for y"):
        _ = program.statements
    assert "needs values for y" in sb.text(program)
    assert program.subs({"y": "[1, 1/2]"}).statements[-1].operation.distribution.mean.coeff(
        program.state
    ) == sp.Rational(1, 2)


def test_parameter_that_sets_size_is_not_symbolic():
    step = "z ~ Normal(0, 1, size=n)\nx = x/n + sum(z)"
    chain = sb.Chain.from_step(step, "x", parameters={"n": 2})
    assert chain.map.parameters == ()
    assert len(chain.subs(n=3).map.noise) == 3


def test_non_ascii_names_are_assigned_in_multiline_step():
    text = 'state = "x"\ndomain = "R"\nstep = """\nθ = σ*x\nx = θ\n"""\n[parameters]\nσ = 0.5\n'
    assert [statement.name for statement in parse_chain(text).statements] == ["θ", "x"]


def test_state_dependent_noise_points_to_step():
    fields = {"state": "x", "domain": "R", "map": "Z", "noise": {"Z": "Normal(x, 1)"}}
    with pytest.raises(InputError, match="write a `step`"):
        parse_chain_fields(fields)


def test_map_with_lists_is_read_as_step():
    fields = {"state": "x", "domain": "R", "map": "v + Z", "noise": {"Z": "Normal(0, 1)"}}
    fields |= {"let": {"v": "x/w", "w": "sum(y)"}, "parameters": {"y": [1, 2]}}
    chain = sb.Chain.from_step(parse_chain_fields(fields).source, "x", parameters={"y": [1, 2]})
    assert str(chain.f) == "Z + x/3"


@pytest.mark.parametrize("name", SAMPLERS)
def test_gallery_sampler_round_trip(name):
    program = catalog.load(name)
    assert parse_chain_fields(format_chain_fields(program)) == program


def test_random_edits_give_program_or_input_error():
    """Every accepted program must also display, and lower or give a reason."""
    generator, accepted_count = random.Random(0), 0
    sources = [
        "z ~ Normal(mean=y*x, sd=1/2)\nx ~ Gamma(shape=len(y), rate=1 + sum(z^2))",
        "v = A @ y + t\nx ~ Metropolis(log_density=-sum((v - x)^2), proposal=Uniform(x - 1, 9))",
        "k ~ Poisson(abs(x), size=2)\nx = mean(k * [1, 2]) if x > 0 else transpose(t) @ t",
        "z ~ MultivariateNormal(t, A @ transpose(A))\nx ~ Choice([sum(z), x], [1, 2])",
    ]
    token_lists = [re.findall(r"\w+|\S|\n", source) for source in sources]
    vocabulary = sorted({token for tokens in token_lists for token in tokens} | {"oo", "q", "0"})
    for _ in range(1000):
        tokens = list(generator.choice(token_lists))
        index = generator.randrange(len(tokens))
        replacement = generator.choices(vocabulary, k=generator.choice((0, 1, 1, 1, 2)))
        tokens[index : index + generator.choice((0, 1, 1, 3))] = replacement
        try:
            program = make_program(" ".join(tokens))
            program.require_values()
            find_lowering_obstacle(program)
        except InputError:
            continue
        assert "∼" in sb.text(program) or "~" not in tokens
        accepted_count += 1
    assert accepted_count > 20
