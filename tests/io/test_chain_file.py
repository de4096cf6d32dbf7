"""Parsing, validation and formatting of chain files."""

import random

import pytest
import sympy as sp
from sympy import oo, stats

from symbounds.distributions.notation import format_distribution
from symbounds.errors import InputError
from symbounds.io.chain_file import format_chain_fields, parse_chain, parse_chain_fields, read_chain
from symbounds.io.sympy_chain import import_chain
from symbounds.models import catalog

TEXT = """name = "Test"
state = "x"
domain = "(-oo, oo)"
start = 1
map = "θ*x + m"
[parameters]
θ = 0.1
lambda = "1/3"
[noise]
Z = "normal(0, lambda)"
[let]
m = "E + Z"
E = "2*lambda"
"""


def make_chain(f="x/2 + Z", domain="(-oo, oo)", distribution="Normal(0, 1)", **fields):
    return parse_chain_fields(
        {"state": "x", "domain": domain, "map": f, "noise": {"Z": distribution}, **fields}
    )


def test_names_lets_and_exact_decimals(tmp_path):
    path = tmp_path / "test.toml"
    path.write_bytes(b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n").encode())
    chain = read_chain(path).numeric()
    ((z, distribution),) = chain.noise
    assert chain.f == chain.state / 10 + sp.Rational(2, 3) + z
    assert format_distribution(distribution) == "Normal(mean=0, sd=1/3)"


@pytest.mark.parametrize("domain", ["[0, ∞)", "[0, inf]", "[0,+Infinity)", [0, "inf"]])
def test_half_line_notations(domain):
    chain = make_chain(domain=domain)
    assert chain.domain == sp.Interval(0, sp.oo)
    assert chain.state.is_nonnegative and not chain.state.is_positive


@pytest.mark.parametrize(
    ("distribution", "expected", "sign"),
    [
        ("Gamma(2, scale=4)", "Gamma(shape=2, rate=1/4)", "positive"),
        ("Uniform(high=0, low=−1)", "Uniform(low=-1, high=0)", "negative"),
        ("Uniform(0, m)", "Uniform(low=0, high=m)", "positive"),
        ("Uniform(a, 1)", "Uniform(low=a, high=1)", None),
        ("inverse_gamma(3, 2)", "InverseGamma(shape=3, scale=2)", "positive"),
        ("Bernoulli(0.25)", "Bernoulli(p=1/4)", "nonnegative"),
        ("Choice([-1, 2])", "Choice(values=[-1, 2], weights=[1, 1])", None),
        ("Laplace(5, 1)", "Laplace(loc=5, scale=1)", None),
    ],
)
def test_distribution_notation_and_symbol_sign(distribution, expected, sign):
    ((z, parsed),) = make_chain(distribution=distribution).noise
    assert format_distribution(parsed) == expected
    assert z == sp.Symbol("Z", **{sign or "real": True})


@pytest.mark.parametrize(
    ("f", "required"),
    [
        ("sqrt(x)^2", "nonnegative"),
        ("exp(log(x))", "positive"),
        ("x/x", "nonzero"),
        ("0*log(x)", "positive"),
        ("1/(1/x)", "nonzero"),
        ("x^p/x^p + 0*q", "nonnegative"),
        ("q*log(x)", "positive"),
    ],
)
def test_requirements_survive_simplification(f, required):
    chain = make_chain(f"{f} + Z", parameters={"p": "0.5", "q": 0})
    assert (required, chain.state) in chain.numeric().requirements
    assert (required, chain.state) in parse_chain_fields(
        format_chain_fields(chain)
    ).numeric().requirements


def test_integer_exponent_has_no_requirement():
    assert make_chain("x^p + Z").subs({"p": 2}).numeric().requirements == ()


def test_only_unused_noise_is_dropped():
    assert make_chain("x/2").noise == ()
    assert make_chain("x/2", let={"unused": "Z"}).noise == ()
    assert len(make_chain("x/2 + 0*log(Z)").noise) == 1


def test_distribution_is_validated_after_its_variable_is_simplified_away():
    f = "x/2 + min(Z, 0)*x"
    with pytest.raises(InputError, match="Uniform needs"):
        make_chain(f, distribution="Uniform(1, -1)")
    x, a = sp.symbols("x a")
    from_python = import_chain(x / 2 + sp.Min(stats.Uniform("Z", 0, a - 1), 0) * x, x)
    for chain in (make_chain("m", distribution="Uniform(0, a - 1)", let={"m": f}), from_python):
        assert chain.subs({"a": 2}).numeric().f == chain.state / 2
        with pytest.raises(InputError, match="Uniform needs a - 1 > 0"):
            chain.subs({"a": 0})


@pytest.mark.parametrize(
    ("distribution", "values"),
    [
        ("Uniform(-2, 0)", [-1]),
        ("Uniform(-a, a)", [-1, 0, 1]),
        ("Uniform(a - 4, 0)", [-1]),
        ("Uniform(a - 4, 2)", [-1, 1]),
        ("Choice([-1, 0])", [-1, 0]),
        ("Choice([0, a - 3])", [-1, 0]),
        ("Bernoulli(1/a)", [0, 1]),
        ("Gamma(2, scale=a)", [1]),
    ],
)
def test_noise_sign_holds_for_every_value(distribution, values):
    chain = make_chain(
        "abs(Z) + 3*sign(Z) + 9*min(Z, 0)", distribution=distribution, parameters={"a": 2}
    ).numeric()
    for z in values:
        assert chain.f.subs(chain.noise[0][0], z) == abs(z) + 3 * sp.sign(z) + 9 * min(z, 0)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"distribution": "Gamma(2, 3)"}, "argument 2 must be named"),
        ({"distribution": "Gamma(2, rate=1, scale=1)"}, "repeated"),
        ({"distribution": "Normal(0, var=2)"}, r"Normal\(mean, sd\)"),
        ({"distribution": "Normal(0)"}, "sd is missing"),
        ({"distribution": "Norml(0, 1)"}, "did you mean Normal"),
        ({"distribution": "Normal(x, 1)"}, "x is the state"),
        ({"distribution": "Normal(m, 1)", "let": {"m": "2*x"}}, "x is the state"),
        ({"distribution": "Normal(0, -1)"}, "Normal needs"),
        ({"distribution": "Uniform(1, 1)"}, "Uniform needs"),
        ({"distribution": "Bernoulli(1.5)"}, "Bernoulli needs"),
        ({"distribution": "Choice([1, 2], [1])"}, "as many"),
        ({"distribution": "Choice([1, 2], [0, 0])"}, "Choice needs"),
        ({"domain": "(1, 0)"}, "left end"),
        ({"domain": "x > 0"}, "expected an interval"),
        ({"domain": "(0, m)", "parameters": {"m": -1}}, "domain needs m > 0"),
        ({"parameter": {}}, "did you mean parameters"),
        ({"parameters": {"x": 1}}, "already"),
        ({"parameters": {"c": True}}, "parameter c"),
        ({"parameters": {"c": "nan"}}, "finite"),
        ({"let": {"a": "b", "b": "a"}}, "itself"),
        ({"f": "x/c", "parameters": {"c": 0}}, "c = 0"),
        ({"f": "sqrt(1 - c^2)*x", "parameters": {"c": 2}}, "c = 2"),
        ({"f": "c^c^c*x", "parameters": {"c": 9}}, "exponent"),
        ({"let": {f"a{k}": f"sin(a{k + 1})*cos(a{k + 1})" for k in range(18)}}, "written out"),
        ({"let": {f"a{k}": f"a{k + 1}" for k in range(400)}}, "nested"),
    ],
)
def test_invalid_fields_are_reported(fields, message):
    with pytest.raises(InputError, match=message):
        make_chain(**fields)


def test_values_and_starts_are_checked():
    queue = catalog.load("queue")
    assert queue.subs({"load": 0.1}).numeric().noise[1][1].arguments == (sp.Rational(1, 10),)
    assert queue.parse_point("0") == 0
    for call, message in [
        (lambda: queue.subs({"lod": 1}), "did you mean load"),
        (lambda: queue.subs({"load": 0}), "load must be positive"),
        (lambda: queue.parse_point(-1e-30), "outside the domain"),
        (lambda: catalog.load("logistic-3").parse_point(1), r"outside the domain \(0, 1\)"),
        (
            lambda: make_chain(domain="(a, oo)", distribution="Exponential(a)").parse_point(-1),
            "outside the domain",
        ),
        (lambda: make_chain().parse_point(), "no start"),
        (lambda: make_chain("c*x").numeric(), "no value for c"),
        (lambda: catalog.load("qeue"), "did you mean queue"),
        (lambda: parse_chain("c = 1/2"), "line 1.*quotes"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize("path", sorted(catalog.GALLERY.glob("*.toml")), ids=lambda p: p.stem)
def test_gallery_round_trip(path):
    chain = read_chain(path)
    reparsed = parse_chain_fields(format_chain_fields(chain))
    assert (reparsed.f, reparsed.noise, reparsed.values) == (chain.f, chain.noise, chain.values)
    assert (reparsed.domain, reparsed.parse_point()) == (chain.domain, chain.parse_point())


def test_parameter_named_pi_is_distinct_from_the_constant():
    chain = make_chain("pi*x + π", parameters={"pi": "0.5"})
    assert parse_chain_fields(format_chain_fields(chain)).numeric().f == chain.state / 2 + sp.pi


def test_noise_sign_with_integer_parameters():
    x, (m, n) = sp.Symbol("x"), sp.symbols("m n", integer=True, positive=True)
    chain = import_chain(
        x / 2 + sp.Max(0, stats.Bernoulli("B", 0.5, 1 / (m * n) - sp.S.Half, 1)), x
    )
    numeric = chain.subs({m: 2, n: 2}).numeric()
    assert numeric.f.subs({chain.state: 0, chain.noise[0][0]: -0.25}) == 0
    with pytest.raises(InputError, match="m must be integer"):
        chain.subs({m: 1.5})


def test_superscript_in_a_symbol_name_is_not_a_power():
    x, c = sp.symbols("x x²")
    chain = import_chain(c * x, x).subs({c: 3}).numeric()
    assert chain.f == 3 * chain.state


def test_mutated_file_parses_or_raises_input_error():
    generator = random.Random(3)
    fragments = [*'"[](){},=.-\n0x', "oo", "Z", "m", "true", "1979-05-27", "1e400", "Choice", "^-1"]
    parsed_count = 0
    for _ in range(600):
        text = TEXT
        for _ in range(generator.randint(1, 2)):
            index = generator.randrange(len(text))
            text = (
                text[:index] + generator.choice(fragments) + text[index + generator.randrange(3) :]
            )
        try:
            parse_chain(text).numeric().parse_point()
            parsed_count += 1
        except InputError as error:
            assert len(str(error).splitlines()) == 1
    assert parsed_count > 5


@pytest.mark.parametrize(
    ("f", "message"),
    [
        ("x + log(c/unset)", "but c = 0"),
        ("x + 10^1e-999", "below the limit"),
        ("+".join(f"max(x, {k})" for k in range(101)), "100 pairs"),
    ],
    ids=["unset", "exponent", "pairs"],
)
def test_oversized_or_undefined_map_is_reported(f, message):
    with pytest.raises(InputError, match=message):
        parse_chain(f'state = "x"\ndomain = "R"\nmap = "{f}"\nparameters.c = 0')


def test_empty_domain_is_rejected():
    with pytest.raises(InputError, match="empty"):
        parse_chain('state = "x"\ndomain = "[max(1, a), c)"\nmap = "x"\nparameters.c = 0')


@pytest.mark.parametrize("brackets", ["()", "[)", "(]", "[]"])
def test_state_sign_holds_on_the_whole_domain(brackets):
    for lo, hi in [(-oo, -1), (-oo, 0), (-2, 0), (-2, -1), (-1, 1), (0, 1), (0, oo), (1, oo)]:
        if (lo == -oo and brackets[0] == "[") or (hi == oo and brackets[1] == "]"):
            continue
        chain = make_chain("max(x, -x/2) + abs(x)", f"{brackets[0]}{lo}, {hi}{brackets[1]}")
        for x in (sp.Rational(k, 2) for k in range(-6, 7)):
            if x in chain.domain:
                assert chain.f.xreplace({chain.state: x}) == max(x, -x / 2) + abs(x)
                assert chain.state.is_positive in (None, x.is_positive)
                assert chain.state.is_negative in (None, x.is_negative)


@pytest.mark.parametrize(
    ("domain", "distribution"),
    [("[0, inf)", "Uniform(0, 1)"), ("[0, 9]", "TruncatedNormal(0, 1, 0, inf)")],
)
def test_saved_infinity_is_not_read_as_a_parameter(domain, distribution):
    chain = make_chain("min(x/oo + Z, 3)", domain, distribution, parameters={"oo": 5})
    with pytest.raises(InputError, match="both infinity and a name"):
        parse_chain_fields(format_chain_fields(chain))
