"""Step programs through the commands and the Python interface."""

import json
import shlex

import numpy as np
import pytest
import sympy as sp
from sympy import stats

import symbounds as sb
from symbounds import lists
from symbounds.cli.commands import run

AVERAGING = """state = "x"
domain = "R"
start = 0
step = "x ~ Normal(mean=x/sum(y) + c*mean(t), sd=1)"
parameters.t = [7]
"""


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "chain.toml").write_text(AVERAGING)
    (tmp_path / "data.csv").write_text("t,y\n0.1,1\n0.2,3\n")
    return lambda line: (run(shlex.split(line)), *capsys.readouterr())


def test_data_fills_lists_and_certificate_keeps_them(run_command, tmp_path):
    options = "--method closed-form --json --certificate proof.json --latex proof.tex"
    status, out, _ = run_command(f"bound chain.toml --data data.csv --set c=1 {options}")
    result = json.loads(out)
    assert (status, result["wasserstein"]["rate"]) == (0, 0.25)
    assert result["parameters"] == {"c": "1", "t": ["1/10", "1/5"], "y": ["1", "3"]}
    assert "y: Read 2 observations from column 'y'" in result["notes"][1]
    assert r"x' \mid x" in (tmp_path / "proof.tex").read_text().replace("{", "").replace("}", "")
    assert run_command("verify proof.json")[0] == 0
    certificate = json.loads((tmp_path / "proof.json").read_text())
    certificate["chain"]["parameters"]["y"] = ["1", "2"]
    with pytest.raises(sb.NotProved, match="does not follow"):
        sb.verify(certificate)


def test_sweep_with_data_and_list_from_set(run_command):
    options = "--set 't=[1, 2, 3]' --vary c=1,2 --method closed-form --jobs 1"
    status, out, _ = run_command(f"sweep chain.toml --data data.csv {options}")
    assert (status, [row[:7] for row in out.splitlines()[1:]]) == (0, ["1,0.25,", "2,0.25,"])


def test_simulate_and_plot(run_command, tmp_path):
    status, out, _ = run_command("simulate pumps --copies 1000 --plot pumps.png")
    assert status == 0
    assert "beta' | lambda ∼ Gamma(shape=10*alpha + gamma, rate=delta + sum(lambda))" in out
    assert (tmp_path / "pumps.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bound chain.toml", "step line 1: no value for c, y"),
        ("derive chain.toml", "no value for c, y"),
        ("bound chain.toml --data data.csv", "no column 'c'"),
        ("bound chain.toml --data data.csv --set c=1 --column y", "--column needs one list"),
        ("bound pumps --set y=[1,2]", "step line 1: mismatched lengths"),
        ("bound pumps --set y=[1,", "y: expected a number"),
        ("bound metropolis-normal --set sigma=0", "Normal needs sigma > 0, but sigma = 0"),
        ("bound metropolis-normal --drift 1", "drift applies to a random map"),
        ("bound pumps --start 0", "outside the domain"),
    ],
)
def test_invalid_input_exits_with_2(run_command, line, message):
    status, _, err = run_command(line)
    assert status == 2
    assert message in err


def test_unreachable_sampler_points_to_simulate():
    step = "k ~ Poisson(x)\nj ~ Poisson(1 + k*x)\nx ~ Gamma(1 + j, rate=1 + k + x)"
    reason = sb.Chain.from_step(step, "x", "(0, oo)", start=1).bound().reason
    assert "line 1 draws from a Poisson" in reason
    assert "`symbounds simulate`" in reason


def test_sympy_statements_give_same_program_as_text():
    x, y, t, s, z = sp.symbols("x y t s z")
    latent = stats.Gamma(z, s + 0.5, 1 / (t + x))
    log_density = -x * lists.sum(latent) + lists.matmul(y, t) * sp.log(x) / lists.len(y)
    step = [(s, 2 * y), latent, sb.Metropolis(x, log_density, stats.Normal("Y", x, 1))]
    text = """s = 2*y
    z ~ Gamma(s + 1/2, rate=t + x)
    x ~ Metropolis(-x*sum(z) + log(x)*(y @ t)/len(y), Normal(x, 1))"""
    parameters = {y: np.array([1, 2]), "t": sp.Matrix([0.1, 3])}
    chains = [sb.Chain.from_step(s, x, "(0, oo)", parameters=parameters) for s in (step, text)]
    assert sb.text(chains[0]) == sb.text(chains[1])
    with pytest.raises(sb.InputError, match="step line 1: expected a sympy"):
        sb.Chain.from_step([x], x)


def test_sympy_draws_may_be_arguments_of_later_draws():
    x = sp.Symbol("x", positive=True)
    p = stats.Beta("p", x, 1)
    j = stats.Binomial("j", 3, p)
    k = stats.Poisson("k", j + 1)
    chain = sb.Chain.from_step([p, j, k, (x, k + 1)], x)
    assert chain.kernel.source.splitlines()[1:3] == [
        "j ~ Binomial(n=3, p=p)",
        "k ~ Poisson(rate=j + 1)",
    ]
