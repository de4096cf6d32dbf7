"""A certificate is accepted as written, and no change makes `verify` accept a false claim."""

import copy
import json
import random
from dataclasses import replace
from decimal import Decimal
from functools import partial
from pathlib import Path

import pytest
import sympy as sp
from sympy.stats import Normal

import symbounds
from symbounds import InputError, NotProved, make_certificate, verify
from symbounds.certify.closed_form.witness import DriftWitness
from symbounds.cli.commands import run
from symbounds.io.certificate import format_certificate
from symbounds.methods import closed_form

VERSION_1 = Path(__file__).parents[1] / "data" / "version-1"
FIXED_DRIFT = {"method": "closed-form", "drift": "1/s^2", "epsilon": "1/2"}


@pytest.fixture(scope="module")
def search_certificate():
    return make_certificate(symbounds.load("ar1").bound(method="search", effort="low"))


@pytest.fixture(scope="module")
def closed_form_certificate():
    return make_certificate(symbounds.load("ar1").bound(method="closed-form"))


def modify_field(certificate, path, change):
    certificate = copy.deepcopy(certificate)
    *parents, last = [int(key) if key.isdigit() else key for key in path.split(".")]
    parent = certificate
    for key in parents:
        parent = parent[key]
    parent[last] = change(parent[last]) if callable(change) else change
    return certificate


def read_version_1(name):
    return json.loads((VERSION_1 / "gallery" / f"{name}.json").read_text(encoding="utf-8"))


def make_scaler(factor):
    return lambda text: str(Decimal(text) * Decimal(factor))


def test_saved_file_is_accepted(search_certificate, tmp_path, capsys):
    path = tmp_path / "certificate.json"
    path.write_bytes(
        b"\xef\xbb\xbf" + json.dumps(search_certificate, indent=2, sort_keys=True).encode()
    )
    assert run(["verify", str(path), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (
        result["wasserstein"]["steps"] == search_certificate["claims"]["wasserstein"]["steps"] >= 7
    )


def test_files_of_version_1_still_open_and_verify():
    """Do not regenerate these fixtures: they represent files that users have saved."""
    chain, bound = symbounds.load(VERSION_1 / "chain.toml"), verify(VERSION_1 / "certificate.json")
    assert bound.chain.substitute_values().f == chain.f
    assert bound.wasserstein and bound.total_variation and bound.mean[0] < 0 < bound.mean[1]


@pytest.mark.parametrize(
    "options",
    [
        {"against": -2, "tolerance": "1e-12"},
        {"drift": "2 + x^2/(1 + x^2)", "method": "search"},
    ],
    ids=["against", "drift"],
)
def test_verify_reproduces_the_bound(options):
    bound = symbounds.load("ar1").bound(effort="low", **options)
    verified = verify(json.loads(json.dumps(make_certificate(bound))))
    assert len(bound.distances) == 2 and verified.distances == bound.distances


def test_theorem_12_follows_a_numerical_bound(tmp_path):
    path = tmp_path / "chain.toml"
    path.write_text(
        'state = "x"\ndomain = "R"\nmap = "x/2 - 0.7*sin(x) + G"\nnoise.G = "Gamma(1/2, rate=1)"'
    )
    bound = symbounds.load(path).bound(0, against=0.01, effort="low")
    result = bound.total_variation
    assert result.rate == pytest.approx(bound.wasserstein.rate**0.5) and bound.reason is None
    assert verify(bound).total_variation == result
    with pytest.raises(NotProved):
        verify(
            modify_field(
                make_certificate(bound), "claims.total_variation.rate", make_scaler("0.999")
            )
        )


@pytest.mark.parametrize(
    ("path", "change"),
    [
        ("claims.wasserstein.rate", make_scaler("0.999999")),
        ("claims.wasserstein.constant", make_scaler("0.999999")),
        ("claims.wasserstein.steps", lambda n: n - 1),
        ("claims.wasserstein.by_step.2", make_scaler("0.999999")),
        ("claims.wasserstein.by_step", lambda bounds: [*bounds, "1e-9"]),
        ("claims.wasserstein.steps_floor", 8),
        ("claims.wasserstein.floor_by_step", ["0.6"]),
        ("claims.total_variation", lambda d: d | {"rate": "0.49", "constant": "99"}),
        ("claims.total_variation.steps", 5),
        ("claims.rate_floor", "0.51"),
        ("claims.mean", ["0.001", "1"]),
        ("claims.mean", ["-1", "-0.001"]),
        ("chain.parameters.c", "0.6"),
        ("chain.map", "c*x + Z + sign(x - 50)"),
        ("chain.map", lambda f: f + " + 0*log(x + 100)"),
        ("start", "100"),
        ("against", "-100"),
        ("tolerance", "1e-6"),
    ],
)
def test_false_claims_are_rejected(closed_form_certificate, path, change):
    with pytest.raises(NotProved):
        verify(modify_field(closed_form_certificate, path, change))


@pytest.mark.parametrize(
    ("path", "change"),
    [
        ("claims.wasserstein.steps_floor", lambda n: n + 1),
        ("claims.wasserstein.floor_by_step.0", make_scaler("1.000001")),
        ("claims.rate_floor", make_scaler("1.000001")),
        ("chain.parameters.c", "0.6"),
        ("chain.noise.Z", "Cauchy(0, 1)"),
        ("witnesses", {}),
    ],
)
def test_false_claims_of_the_search_are_rejected(search_certificate, path, change):
    with pytest.raises(NotProved):
        verify(modify_field(search_certificate, path, change))


def test_weaker_claims_are_accepted(closed_form_certificate):
    weaker = modify_field(closed_form_certificate, "claims.wasserstein.rate", 0.75)
    assert verify(modify_field(weaker, "claims.total_variation", None)).wasserstein.rate == 0.5


def test_paper_witness_is_rejected_for_another_chain():
    certificate = make_certificate(symbounds.load("gibbs-a").bound(method="closed-form"))
    assert verify(certificate).wasserstein.steps == 36
    with pytest.raises(NotProved):
        verify(modify_field(certificate, "chain.noise.G", "Gamma(alpha + J/2, rate=1/1000)"))


@pytest.mark.parametrize(
    ("path", "change", "message"),
    [
        ("version", 3, "version 3"),
        ("format", "other", "not a certificate"),
        ("claims.wasserstein.constant", None, "both be null"),
        ("claims.wasserstein.rate", "nan", "decimal"),
        ("claims.wasserstein.rate", "1e-999999999", "decimal"),
        ("claims.wasserstein.steps", True, "steps: input should be a valid integer"),
        ("claims", lambda claims: {**claims, "hellinger": "0"}, "hellinger"),
        ("chain.map", "__import__('os')", "unknown function"),
        ("start", "9**9**9", "exponent"),
    ],
)
def test_verify_reports_invalid_field(closed_form_certificate, path, change, message):
    with pytest.raises(InputError, match=message):
        verify(modify_field(closed_form_certificate, path, change))


@pytest.mark.parametrize(
    "text", ["", "[]", "{", "[" * 10**5, "9" * 10**6, '{"a": 1, "a": 2}'], ids=len
)
def test_unreadable_file_exits_with_2(text, tmp_path, capsys):
    (tmp_path / "certificate.json").write_text(text)
    assert run(["verify", str(tmp_path / "certificate.json")]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


def iterate_fields(value, path=()):
    entries = value.items() if isinstance(value, dict) else enumerate(value[:2])
    for key, entry in entries:
        yield ".".join(map(str, (*path, key))), entry
        if isinstance(entry, dict | list):
            yield from iterate_fields(entry, (*path, key))


def resize_list(selection, value):
    return value[selection] if isinstance(value, list) else [value] * 50_000


def test_fuzz_never_yields_a_bound_below_the_truth(search_certificate, closed_form_certificate):
    """The distance of this chain after n steps is at least 2⁻ⁿ, the gap between the means."""
    generator = random.Random(4)
    invalid_values = [
        None,
        True,
        -1,
        0,
        10**30,
        1e308,
        float("nan"),
        "",
        "x",
        "-1",
        [],
        [[]],
        {},
        {"a": 1},
    ]
    invalid_values += [x.hex() for x in (0.0, -1.0, 5e-324, 1.7e308, float("inf"))] + [
        "0x1p+1024",
        "1/0",
    ]
    invalid_values += [
        partial(resize_list, selection)
        for selection in (slice(-1), slice(1), slice(None, None, -1))
    ] * 2
    rejected_count = 0
    for certificate, count in (closed_form_certificate, 100), (search_certificate, 12):
        paths = [
            p
            for p, _ in iterate_fields(certificate)
            if certificate is closed_form_certificate or "witness" in p
        ]
        for _ in range(count):
            path = generator.choice(paths)
            try:
                bound = verify(modify_field(certificate, path, generator.choice(invalid_values)))
            except InputError, NotProved:
                rejected_count += 1
                continue
            if bound.wasserstein and path.startswith(("claims", "witness")):
                assert all(d >= 0.5**n for n, d in enumerate(bound.wasserstein.by_step, 1))
    assert rejected_count > 70


@pytest.mark.parametrize(
    "path", sorted(VERSION_1.glob("gallery/*.json")), ids=lambda path: path.stem
)
def test_version_1_gallery_certificates_verify(path):
    certificate = json.loads(path.read_text(encoding="utf-8"))
    if not (claim := certificate["claims"]["wasserstein"]):
        with pytest.raises(NotProved, match="no witness"):
            verify(path)
        return
    bound = verify(path)
    assert bound.wasserstein.steps <= claim["steps"]
    assert verify(bound).distances == bound.distances  # saved verified, as version 2


@pytest.mark.parametrize("name", ["ar1.both", "arch.closed-form", "gibbs-b-flat.closed-form"])
def test_version_1_certificate_with_a_false_claim_is_rejected(name):
    certificate = read_version_1(name)
    with pytest.raises(NotProved, match=r"wasserstein\.steps"):
        verify(modify_field(certificate, "claims.wasserstein.steps", 1))


def test_version_1_certificate_of_a_renamed_paper_model_verifies():
    """Version 1 used the general rules for this chain, and they need fewer steps than the paper."""
    assert verify(VERSION_1 / "renamed-gibbs.json").wasserstein.steps == 8


@pytest.mark.parametrize(
    "path", ["claims", "claims.wasserstein", "chain", "closed_form", "witness", "witness.stages.0"]
)
def test_version_1_rejects_unknown_keys(path):
    with pytest.raises(InputError, match="comment"):
        verify(
            modify_field(read_version_1("ar1.both"), path, lambda fields: fields | {"comment": 1})
        )


def test_unknown_key_in_any_object_is_invalid_input(search_certificate, closed_form_certificate):
    for certificate in search_certificate, closed_form_certificate:
        with pytest.raises(InputError, match="unknown key 'comment'"):
            verify(certificate | {"comment": 1})
        for path, value in iterate_fields(certificate):
            if isinstance(value, dict) and not path.startswith("chain."):
                with pytest.raises(InputError, match="comment"):
                    verify(modify_field(certificate, path, value | {"comment": {}}))


def test_verify_uses_the_recorded_drift_function_and_runs_no_search(monkeypatch):
    certificate = make_certificate(symbounds.load("gibbs-b-flat").bound(**FIXED_DRIFT))
    assert certificate["witnesses"]["closed-form"]["epsilon"] == "1/2"
    monkeypatch.setattr(closed_form, "propose", None)
    assert verify(certificate).wasserstein.rate < 0.3
    with pytest.raises(NotProved):
        verify(modify_field(certificate, "witnesses.closed-form.drift", "1"))


def test_certificate_of_a_chain_with_symbol_assumptions_verifies():
    x, m = sp.Symbol("x", real=True), sp.Symbol("m", positive=True, integer=True)
    chain = symbounds.Chain(sp.Abs(x + 1) / (m + 1) + 2 * (Normal("Z", 0, m) + 1), x, start=0)
    bound = chain.subs(m=2).bound(effort="low")
    assert verify(make_certificate(bound)).wasserstein.steps == bound.wasserstein.steps


def test_witness_that_fails_after_reading_is_replaced():
    bound = symbounds.load("ar1").bound(method="closed-form")
    invalid = {"closed-form": DriftWitness(-sp.Symbol("x", positive=True))}
    assert verify(replace(bound, witnesses=invalid)).distances == bound.distances
    stronger = symbounds.load("ar1").subs(c=0.25).bound(method="closed-form").proved
    with pytest.warns(UserWarning, match="claims less"):
        certificate = make_certificate(replace(bound, witnesses=invalid, proved=stronger))
    assert verify(certificate).distances == bound.distances


def test_certificate_past_the_size_limit_is_not_written(closed_form_certificate):
    with pytest.raises(InputError, match="the limit is 10 MB"):
        format_certificate(modify_field(closed_form_certificate, "chain.name", "a" * 10**7))


def test_object_with_too_many_keys_is_refused(tmp_path):
    (tmp_path / "certificate.json").write_text(json.dumps(dict.fromkeys(range(1001))))
    with pytest.raises(InputError, match="more than 1000 keys"):
        verify(tmp_path / "certificate.json")
