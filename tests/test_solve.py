"""The path from a problem to a bound: a faulty search cannot make it report a false one."""

import json
from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace

import pytest
import sympy as sp

import symbounds
from symbounds import InternalError, NotProved, load, reasons, verify
from symbounds.certify.closed_form.witness import DriftWitness, PaperWitness
from symbounds.certify.result import Distance, ProvedResult
from symbounds.cli.commands import run
from symbounds.derive import selection
from symbounds.methods import METHODS, closed_form, contraction


def inject_witness(monkeypatch, witness):
    monkeypatch.setattr(closed_form, "propose", lambda *_: witness)


def register_method(monkeypatch, distance):
    """Add a method whose check returns `distance` as its total-variation bound."""
    method = SimpleNamespace(
        name="extra",
        is_applicable=lambda _: True,
        get_timeout=lambda _: 5,
        propose=lambda *_: 1,
        check=lambda *_: ProvedResult(total_variation=distance),
        encode_witness=lambda _, witness: {"value": witness},
        decode_witness=lambda _, data: data["value"],
    )
    for module in "solve", "api.certificates":
        monkeypatch.setattr(f"symbounds.{module}.METHODS", (closed_form, method))
    return method


@pytest.mark.parametrize("slope", ["0.5", "1.01"])
def test_faulty_drift_witness_never_gives_a_false_bound(monkeypatch, slope):
    """Two copies of c·x + Z that start 1 apart are at Wasserstein distance cⁿ."""
    chain = load("ar1").subs(c=slope)
    drifts = ["1", "1e-9", "0", "-1", "x", "x^2", "1 + x^2", "1/(1 + x^2)", "sign(x) + 2", "c"]
    drifts += ["1/Z^2", "exp(Z)", "unknown"]
    witnesses = [
        DriftWitness(chain.expr(drift), epsilon, symbolic)
        for drift in drifts
        for epsilon, symbolic in ((None, True), (None, False), (sp.Rational(-1, 2), False))
    ]
    witnesses += [
        DriftWitness(sp.S.One, epsilon)
        for epsilon in (sp.S.Zero, sp.Rational(1, 10), chain.state, sp.nan, sp.oo, sp.Float(0.1))
    ]
    witnesses += [PaperWitness("normal-gibbs", 2), PaperWitness("logistic", exponent=sp.S.Half)]
    proved_count = 0
    for witness in witnesses:
        inject_witness(monkeypatch, witness)
        if distance := chain.bound(0, against=1, method="closed-form").wasserstein:
            proved_count += 1
            assert distance.rate >= float(slope), witness
            assert all(d >= float(slope) ** n for n, d in enumerate(distance.by_step, 1)), witness
    assert proved_count >= 5 if slope == "0.5" else proved_count == 0


def test_faulty_paper_witness_never_beats_the_proved_lower_bounds(monkeypatch):
    chain = load("gibbs-b")
    reference = chain.bound(method="search", effort="low")
    proved_count = 0
    for part in None, 0, 1, 2, 3, 4:
        for epsilon in None, *map(sp.Rational, ("-1/10", "0", "1/1000", "1/100", "1000")):
            inject_witness(monkeypatch, PaperWitness("normal-gibbs", part, epsilon))
            for key, distance in chain.bound(method="closed-form").distances.items():
                proved_count += 1
                lower = reference.distances[key].floor_by_step
                assert all(map(float.__ge__, distance.by_step, lower, strict=False))
                assert distance.rate >= reference.rate_floor
    assert proved_count >= 4


def test_search_cannot_supply_its_own_rate(monkeypatch):
    derive = selection.derive_general_drift
    monkeypatch.setattr(
        selection, "derive_general_drift", lambda *a: replace(derive(*a), rate=sp.Rational(1, 100))
    )
    assert load("ar1").bound(method="closed-form").wasserstein.rate == 0.5


def test_registered_method_is_merged_saved_and_verified(monkeypatch):
    register_method(monkeypatch, Distance(None, None, 2, (0.5, 0.001), "extra"))
    merged = load("ar1").bound().total_variation
    assert (merged.rate, merged.steps) == (0.5, 2)
    bound = verify(symbounds.make_certificate(load("ar1").bound(method="extra")))
    reported = json.loads(symbounds.to_json(bound))["total_variation"]
    assert (reported["rate"], reported["constant"], reported["steps"]) == (None, None, 2)
    assert "total variation" in symbounds.text(bound) and symbounds.latex(bound)
    certificate = symbounds.make_certificate(bound)
    certificate["claims"]["total_variation"] |= {"rate": "0.9", "constant": "9"}
    with pytest.raises(NotProved, match=r"total_variation\.rate"):
        verify(certificate)


def test_inapplicable_method_is_skipped(monkeypatch):
    register_method(monkeypatch, None).is_applicable = lambda _: False
    assert list(load("ar1").bound().witnesses) == ["closed-form"]
    assert load("ar1").bound(method="extra").proved.reason == reasons.MethodNotApplicable("extra")


def test_contradiction_prints_no_bound(monkeypatch, capsys):
    register_method(monkeypatch, Distance(None, None, 99, (1.0,) * 99, "extra", 50))
    certificate = symbounds.make_certificate(load("ar1").bound(method="closed-form"))
    certificate["witnesses"]["extra"] = {"value": 1}
    with pytest.raises(InternalError):
        verify(certificate)
    with pytest.raises(InternalError):
        load("ar1").sweep({"c": [0.5]}, method=None, jobs=1)
    assert run(["bound", "ar1"]) == 3
    out, err = capsys.readouterr()
    assert out == "" and err.startswith("internal error: total_variation.steps")


def test_overflow_in_one_method_leaves_the_other(monkeypatch):
    monkeypatch.setattr(contraction, "propose", lambda *_: 10.0**400)
    assert isinstance(load("ar1").bound(method="search").proved.reason, reasons.Overflow)
    assert load("ar1").bound().wasserstein.rate == 0.5


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
@pytest.mark.parametrize("function", ["propose", "check"])
def test_nonterminating_work_times_out(monkeypatch, method, function):
    def loop_forever(*_):
        while True:
            pass

    chain = load({"density": "metropolis-normal", "vector": "ar2"}.get(method.name, "ar1"))
    bound = chain.bound(method=method.name, effort="low")
    certificate = symbounds.make_certificate(bound)
    monkeypatch.setattr(method, "propose", lambda *_: bound.witnesses[method.name])
    monkeypatch.setattr(method, function, loop_forever)
    monkeypatch.setattr(method, "get_timeout", lambda _: 0.02)
    assert "timed out" in chain.bound(method=method.name).reason
    if function == "check":
        with pytest.raises(NotProved, match="timed out"):
            verify(certificate)


@pytest.mark.parametrize(("digits", "method"), [(20, None), (60, "closed-form")])
def test_rate_that_rounds_to_one_reports_the_precision(digits, method):
    bound = load("ar1").subs(c="0." + "9" * digits).bound(method=method, effort="low")
    assert bound.status == "not-proved"
    assert f"1 - 1.00e-{digits}" in bound.reason and "double precision" in bound.reason


def test_every_message_class_has_text():
    samples = defaultdict(lambda: 1, reasons=(reasons.NoWitness(),), names=("v",), message="text")
    for cls in vars(reasons).values():
        if isinstance(cls, type) and (fields := getattr(cls, "__match_args__", None)) is not None:
            assert cls.__name__ not in str(cls(*(samples[field] for field in fields)))
