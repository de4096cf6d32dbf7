"""Only certify/ constructs or alters a proved bound."""

import ast
import sys
from pathlib import Path

import pytest

import symbounds
from symbounds.certify.bound import Bound
from symbounds.certify.result import Distance, Drift, ProvedResult

PACKAGE = Path(symbounds.__file__).parent
CONSTRUCTORS = {
    "Bound",
    "ConditionalDistance",
    "Distance",
    "DistanceArrays",
    "Drift",
    "ProvedResult",
}
FACTORIES = {
    "convert_distances",
    "evaluate_distance",
    "evaluate_distances",
    "make_geometric_distance",
    "make_stepwise_distance",
    "merge_distances",
    "merge_results",
    "total_variation",
}
PROVED_FIELDS = {
    *("proved", "wasserstein", "total_variation", "rate_floor"),
    *("by_step", "floor_by_step", "steps_floor", "boundary_mass"),
}


def list_violations(source):
    """Return the lines that call a constructor or a factory, or overwrite a proved field."""
    nodes = list(ast.walk(ast.parse(source)))
    restricted = CONSTRUCTORS | FACTORIES
    restricted |= {n.asname for n in nodes if isinstance(n, ast.alias) and n.name in restricted}
    lines = []
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        name = ast.unparse(call.func).rpartition(".")[2]
        fields = {keyword.arg for keyword in call.keywords}
        fields |= {argument.value for argument in call.args if isinstance(argument, ast.Constant)}
        if name in restricted or (name in ("replace", "__setattr__") and fields & PROVED_FIELDS):
            lines.append(call.lineno)
    return lines


@pytest.mark.parametrize(
    "source",
    [
        "result.Distance(0.5, 1, 1, (), '')",
        "from symbounds.certify.bound import Bound as B; B(problem, proved)",
        "dataclasses.replace(bound, proved=other)",
        "object.__setattr__(distance, 'by_step', ())",
        "make_geometric_distance(c, r, tolerance, '')",
    ],
)
def test_scan_detects_violations(source):
    assert list_violations(source) == [1]


def test_no_module_outside_certify_constructs_a_result():
    violations = [
        f"{path.relative_to(PACKAGE)}:{line}"
        for path in PACKAGE.rglob("*.py")
        if not path.is_relative_to(PACKAGE / "certify")
        for line in list_violations(path.read_text(encoding="utf-8"))
    ]
    assert violations == []


def test_results_are_constructed_only_in_certify_at_run_time(monkeypatch):
    """This also covers `replace`, whose argument's type the scan cannot see."""
    callers = set()

    def make_recorder(initialize):
        def record_caller(*arguments, **keywords):
            frame = sys._getframe(1)
            while not frame.f_globals["__name__"].startswith("symbounds."):
                frame = frame.f_back
            callers.add(frame.f_globals["__name__"].split(".")[1])
            initialize(*arguments, **keywords)

        return record_caller

    for cls in Bound, Distance, Drift, ProvedResult:
        monkeypatch.setattr(cls, "__init__", make_recorder(cls.__init__))
    bound = symbounds.load("ar1").bound(effort="low", formulas=True)
    symbounds.text(symbounds.verify(bound))
    symbounds.load("gibbs-a-flat").bound(method="closed-form")
    symbounds.load("ar1").sweep({"c": [0.25, 2]}, jobs=1)
    assert callers == {"certify"}
