"""The command line, end to end."""

import json
import math
import os
import signal
import subprocess
import sys

import pytest

from symbounds.cli.commands import run
from symbounds.io import output
from symbounds.models import catalog

CASE_B = "normal-gibbs --set J=5 --set alpha=1 --set Ybar=0.5 --set Sigma0=5 --set K=1"


@pytest.fixture
def run_command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: (run(line.split()), *capsys.readouterr())


def test_help_imports_no_numerical_library():
    program = "import sys, symbounds.cli.commands as c; c.run(['--help']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "bound" in modules
    assert not {"sympy", "numpy", "flint", "rich"} & set(modules)


def test_bound_as_json(run_command):
    status, out, err = run_command(f"bound {CASE_B} --start 1 --method closed-form --json")
    result = json.loads(out)
    assert (status, err, result["status"], result["reason"]) == (0, "", "proved", None)
    assert result["wasserstein"]["steps"] <= 27 and result["total_variation"]["steps"] <= 31
    assert len(result["wasserstein"]["by_step"]) == result["wasserstein"]["steps"]


def test_default_merges_both_methods_and_verifies(run_command):
    def run_bound(options):
        return json.loads(run_command(f"bound ar1 --effort low --json {options}")[1])

    both, closed = run_bound("--certificate proof.json"), run_bound("--method closed-form")
    assert both["wasserstein"]["rate"] == 0.5
    assert 7 <= both["wasserstein"]["steps"] <= closed["wasserstein"]["steps"]
    assert both["rate_floor"] > 0.4
    status, out, _ = run_command("verify proof.json --json")
    assert (status, json.loads(out)["wasserstein"]) == (0, both["wasserstein"])


def test_not_proved_exits_with_1(run_command):
    status, out, _ = run_command("bound ar1 --set c=1 --method closed-form --json")
    result = json.loads(out)
    assert (status, result["status"], result["wasserstein"]) == (1, "not-proved", None)
    assert result["reason"]


def test_derive_without_values(run_command):
    constants = json.loads(run_command("derive normal-gibbs --json")[1])["constants"]
    assert {"A", "A_hat", "r1", "r2", "r3"} <= constants.keys()
    assert constants["r1"]["lower"] is None


def test_data_equal_their_summary(run_command, tmp_path):
    (tmp_path / "y.csv").write_text("run;y\n1;0,5\n2;1,5\n3;-0,5\n4;0,5\n5;0,5\n")
    priors = "--set alpha=1 --set beta=4 --set K=1"
    options = "--method closed-form --json"
    from_data = json.loads(
        run_command(f"bound normal-gibbs --data y.csv --column y {priors} {options}")[1]
    )
    assert (
        from_data["wasserstein"]
        == json.loads(run_command(f"bound {CASE_B} {options}")[1])["wasserstein"]
    )
    assert "Read 5 observations" in from_data["notes"][0]


def test_sweep_prints_csv(run_command):
    status, out, _ = run_command("sweep ar1 --vary c=0.25,2 --jobs 1")
    header, proved, failed = (line.split(",") for line in out.splitlines())
    assert (status, header[1], proved[1], failed[1]) == (0, "W_rate", "0.25", "")


def test_simulate_is_seeded(run_command):
    line = "simulate ar1 --copies 5000 --steps 2 --json"
    first = run_command(line)
    assert first == run_command(line) != run_command(line + " --seed 1")
    assert math.isclose(json.loads(first[1])["wasserstein"]["by_step"][0], 0.5, rel_tol=0.1)


@pytest.mark.parametrize("name", ["normal-gibbs", "logistic", "queue"])
def test_models_prints_a_file_that_loads(run_command, tmp_path, name):
    assert name in run_command("models")[1]
    (tmp_path / "copy.toml").write_text(run_command(f"models {name}")[1])
    assert str(catalog.load("copy.toml").f) == str(catalog.load(name).f)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bond ar1", "bound"),
        ("bound", "CHAIN"),
        ("bound ar1 --effort max", "high"),
        ("bound normal_gibs", "did you mean normal-gibbs"),
        ("bound normal-gibbs --set J=5", "no value for K, Sigma0, Ybar, alpha"),
        (f"bound {CASE_B} --set ybar=1", "did you mean Ybar"),
        (f"bound {CASE_B} --set J=6", "two different values"),
        ("derive normal-gibbs --set J=-5", "J must be positive"),
        (f"bound {CASE_B} --start 0", "outside the domain"),
        (f"derive {CASE_B} --start -1", "outside the domain"),
        (f"bound {CASE_B} --against -1", "against -1 is outside"),
        (f"bound {CASE_B} --epsilon 0", "epsilon must be positive"),
        ("bound logistic --set a=0.5", "a = 1/2"),
        ("bound ar1 --set c", "NAME=VALUE"),
        ("bound ar1 --set c=0,5", "point"),
        ("bound ar1 --start 1e400", "1e300"),
        ("bound ar1 --tolerance 0", "tolerance"),
        ("bound ar1 --tolerance nan", "tolerance"),
        ("bound ar1 --drift 1+y^2", "unknown name y"),
        ("bound ar1 --data cavendish", "no list parameter"),
        ("bound ar1 --column y", "--data"),
        ("bound ar1 --plot a.jpg", ".png"),
        ("bound ar1 --latex missing/a.tex", "directory does not exist"),
        ("bound ar1 --latex a --certificate a", "already uses"),
        ("bound .", "cannot be read"),
        ("derive ar1 --digits 0", "digits"),
        ("sweep ar1 --vary d=1,2", "unknown parameter d"),
        ("sweep ar1 --vary c=1,2 --set c=1", "both set and varied"),
        ("sweep normal-gibbs --vary J=1,2", "no value for"),
        ("sweep normal-gibbs --vary J=1:2:1000000 --vary K=1:2:1000000", "1,000,000 points"),
        ("verify none.json", "none.json"),
    ],
)
def test_invalid_input_exits_with_2_and_one_line(run_command, line, message):
    status, out, err = run_command(line)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert message in err


def test_an_input_file_is_never_overwritten(run_command, tmp_path):
    text = catalog.read_builtin_source("ar1")
    (tmp_path / "mine.toml").write_text(text)
    assert run_command("derive mine.toml --latex ./mine.toml")[0] == 2
    assert (tmp_path / "mine.toml").read_text() == text


def test_an_interrupted_write_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "proof.json"
    path.write_text("old")
    monkeypatch.setattr("shutil.copymode", lambda *_: signal.raise_signal(signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        output.write_atomically(path, "new")
    signal.signal(signal.SIGINT, previous)
    assert (os.listdir(tmp_path), path.read_text()) == (["proof.json"], "old")


def test_keyboard_interrupt_prints_and_writes_nothing(run_command, monkeypatch, tmp_path):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("symbounds.solve.solve_problem", raise_interrupt)
    assert run_command("bound ar1 --certificate proof.json") == (130, "", "")
    assert os.listdir(tmp_path) == []


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a POSIX shell and /dev/full")
@pytest.mark.parametrize(
    ("redirection", "status", "message"),
    [("", 0, ""), (">/dev/full", 2, "No space left on device"), (">&-", 2, "it is closed")],
    ids=["closed pipe", "full", "closed"],
)
def test_certificate_is_saved_if_stdout_fails(tmp_path, redirection, status, message):
    path = tmp_path / "proof.json"
    arguments = f"-m symbounds bound ar1 --method closed-form --certificate {path} {redirection}"
    reader, writer = os.pipe()
    os.close(reader)
    process = subprocess.run(
        f"{sys.executable} {arguments}",
        shell=True,
        stdout=writer,
        stderr=subprocess.PIPE,
        text=True,
    )
    os.close(writer)
    expected = message and f"error: cannot write to stdout: {message}\n"
    assert (process.returncode, process.stderr) == (status, expected)
    assert run(["verify", str(path)]) == 0
