"""Sweeps agree with the bound at each point."""

import csv
import io
import json
from fractions import Fraction

import joblib
import numpy as np
import pytest
import sympy as sp
from sympy.stats import Exponential, Normal, Uniform

import symbounds as sb
from symbounds.certify.closed_form.points import PointProblem
from symbounds.chain.problem import Problem
from symbounds.errors import InputError
from symbounds.interval.points import Points
from symbounds.report.plot import encode_figure
from symbounds.report.sweep import Sweep
from symbounds.solve import solve_problem
from symbounds.sweep import run
from symbounds.sweep.axis import parse_axes

a, b, x = sp.symbols("a b x", real=True)


def read_rows(table):
    return list(csv.DictReader(io.StringIO(table.csv())))


@pytest.fixture(scope="module")
def gibbs():
    chain = sb.load("normal-gibbs").subs(alpha=1, K=1, Ybar=0.5)
    return chain, chain.sweep({"J": [-1, 5, 10], "Sigma0": "5:60:2"})


def test_each_row_is_the_bound_at_its_point(gibbs):
    chain, table = gibbs
    for row in read_rows(table)[2:]:
        bound = chain.subs(J=row["J"], Sigma0=row["Sigma0"]).bound(method="closed-form")
        assert int(row["W_steps"]) == bound.wasserstein.steps
        assert int(row["TV_steps"]) == bound.total_variation.steps
        assert float(row["W_rate"]) == pytest.approx(bound.wasserstein.rate, rel=1e-4)
    assert table.grid("r1")[1] == pytest.approx([0.6, 0.6])  # case B of the paper's Table 1


def test_invalid_point_is_a_row_with_its_reason(gibbs):
    assert [(row["W_steps"], row["reason"]) for row in read_rows(gibbs[1])[:2]] == [
        ("", "J must be positive")
    ] * 2
    result = read_rows(sb.load("ar1").sweep({"c": "1/3, -0.9, 2"}, jobs=1))
    assert [bool(row["reason"]) for row in result] == [False, False, True]
    assert Fraction(1, 3) <= Fraction(result[0]["W_rate"]) < 0.33334
    assert result[1]["c"] == "-0.9"


def test_workers_and_backends_give_the_same_table():
    chain, axes, fractions = sb.load("ar1"), {"c": "0:0.9:6"}, []
    serial = chain.sweep(axes, jobs=1, progress=lambda _, done: fractions.append(done))
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    assert chain.sweep(axes, jobs=2).csv() == serial.csv()
    with joblib.parallel_config(backend="sequential"):
        assert chain.sweep(axes, jobs=2).csv() == serial.csv()


def assert_rows_match_bound(chain, table, stride, **options):
    """Compare with `bound`, which evaluates in Arb, one point at a time."""
    for row in read_rows(table)[::stride]:
        try:
            point = chain.subs({axis.name: row[axis.name] for axis in table.axes})
            distances = point.bound(method="closed-form", **options).distances
        except InputError:
            distances = {}
        assert bool(row["reason"]) == (len(distances) < 2)
        for prefix, key in ("W", "wasserstein"), ("TV", "total_variation"):
            assert bool(row[f"{prefix}_steps"]) == (key in distances)
            if proved := distances.get(key):
                assert int(row[f"{prefix}_steps"]) == pytest.approx(proved.steps, rel=0.02)
                assert float(row[f"{prefix}_rate"]) == pytest.approx(proved.rate, 1e-4, 1e-8)


@pytest.fixture
def single_points(monkeypatch):
    """The problems that a sweep solves one at a time."""
    problems = []
    monkeypatch.setattr(
        run, "solve_problem", lambda *args: problems.append(args[0]) or solve_problem(*args)
    )
    return problems


ARCH = sb.Chain(sp.sqrt(a + b * x**2) * Normal("Z", 0, 1), state=x, start=1)
GIBBS = sb.load("normal-gibbs").subs(alpha=1, Ybar=1, Sigma0=3)
GIBBS_AXES = {"J": [1, 5, 400], "K": [0, 0.25, 1, -1]}


@pytest.mark.parametrize(
    ("chain", "axes", "options", "stride"),
    [
        (sb.load("ar1"), {"c": "-1.5:1.5:301"}, {}, 25),
        (sb.load("ar1"), {"c": "0.001:0.999:500"}, {"against": -7, "tolerance": "1e-9"}, 83),
        (ARCH, {"a": "0.1:3:30", "b": "0:2.5:11"}, {}, 35),
        (sb.load("queue"), {"load": "0.05:1.5:146"}, {}, 29),
        (sb.load("logistic"), {"a": "0.25:4.15:40"}, {}, 13),
        (sb.load("logistic"), {"a": "100:1090:100"}, {}, 99),
        (GIBBS, GIBBS_AXES, {"start": 2}, 1),
        (GIBBS, GIBBS_AXES, {"start": 2, "against": 0.5}, 1),
    ],
    ids=["ar1", "ar1-against", "arch", "queue", "logistic", "large-a", "gibbs", "gibbs-pair"],
)
def test_one_derivation_proves_a_grid(chain, axes, options, stride, single_points):
    table = chain.sweep(axes, jobs=1, **options)
    assert table.status == "proved" and len(single_points) <= 4
    assert_rows_match_bound(chain, table, stride, **options)


def test_array_bounds_contain_the_exact_distances():
    table = sb.load("ar1").sweep({"c": "-0.99:0.99:100"}, start=3, against=0, jobs=1)
    for c, rate, constant, steps in zip(
        table.axes[0].values, *(table.columns[f"W_{k}"] for k in ("rate", "constant", "steps")),
        strict=True,
    ):  # fmt: skip
        assert abs(c) <= Fraction(rate) and constant >= 3
        assert 3 * abs(c) ** steps < Fraction(1, 100) <= 3 * abs(c) ** (steps - 1)


@pytest.mark.parametrize(
    ("chain", "axes", "is_proved"),
    [
        (  # leaves the domain
            sb.Chain(x / 2 + b - 1 + Exponential("E", 1), state=x, domain="(0, oo)", start=1),
            {"b": "0.9:1.9:6"},
            lambda value: value > 1,
        ),
        (  # keeps the domain by a condition that is not a formula in the parameters alone
            sb.Chain(x * Uniform("U", 0, 1) / 2 + b * Uniform("V", 0, 1), x, "(0, 1)", start=0.5),
            {"b": "0.15:0.55:5"},
            lambda value: value <= sp.S.Half,
        ),
        (  # the term without the parameter is negative
            sb.Chain(x / 2 + b - Uniform("U", 0, 1), x, "(0, oo)", start=1),
            {"b": "0.75:2:6"},
            lambda value: value >= 1,
        ),
        (  # the start leaves the domain
            sb.Chain(b + (x - b) / 2 + Exponential("E", 1), x, sp.Interval.open(b, sp.oo), start=1),
            {"b": "0.5:2:4"},
            lambda value: value < 1,
        ),
        (
            sb.Chain(x / sp.Symbol("m", even=True) + Normal("Z", 0, 1), state=x, start=1),
            {"m": "2:6:9"},
            lambda value: value.is_even is True,
        ),
    ],
)
def test_no_bound_where_a_hypothesis_fails(chain, axes, is_proved, monkeypatch):
    monkeypatch.setattr("symbounds.sweep.closed_form.MIN_ARRAY_POINTS", 2)
    table = chain.sweep(axes, jobs=1)
    expected = [bool(is_proved(value)) for value in table.axes[0].values]
    assert [steps is not None for steps in table.columns["W_steps"]] == expected


def test_step_program_is_swept_through_its_map(tmp_path, single_points):
    path = tmp_path / "step.toml"
    path.write_text(
        'state = "x"\ndomain = "(-oo, oo)"\nstart = 3\n'
        'step = "x ~ Normal(a*x, s)"\n[parameters]\na = 0\ns = 1'
    )
    table = sb.load(path).sweep({"a": "0.1:0.9:33", "s": [-1, 2]}, method="closed-form", jobs=1)
    assert not single_points and set(table.reasons[::2]) == {"s must be positive"}
    assert table.grid("TV_rate")[:, 1] == pytest.approx(np.linspace(0.1, 0.9, 33))


def load_map(directory, text):
    (path := directory / "chain.toml").write_text(f'state = "x"\n{text}')
    return sb.load(path)


def test_copy_of_a_model_has_no_paper_rate_outside_the_models_values(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "_solve_point", lambda *_: ({}, "solved alone"))
    chain = load_map(
        tmp_path,
        """domain = "(0, oo)"
        start = 1
        map = "G/(S + J/2*(Y - Z/sqrt(x*J + K) - (x*J*Y + K*m)/(x*J + K))^2)"
        noise = {Z = "Normal(0, 1)", G = "Gamma(a + J/2, rate=1)"}
        parameters = {J = 10, Y = 1, m = 0, a = 1}""",
    )
    table = chain.sweep({"S": [-3, 3], "K": [-1, 1]}, jobs=1)
    assert table.reasons == ["solved alone"] * 3 + [""]
    assert table.columns["r1"] == [None, None, None, pytest.approx(0.6)]


@pytest.mark.parametrize("start", ["1/(2*a - 1)", "max(1/(2*a - 1), 0)"])
def test_undefined_start_affects_only_its_point(start, tmp_path, single_points):
    text = f'domain = "(-oo, oo)"\nstart = "{start}"\nmap = "a*x + Z"\nnoise.Z = "Normal(0, 1)"'
    table = load_map(tmp_path, text).sweep({"a": "0.1:0.9:41"}, jobs=1)
    assert np.flatnonzero(np.isnan(table.grid("W_steps"))).tolist() == [20]
    assert not single_points


@pytest.mark.parametrize(
    ("step", "domain", "values", "first_proved"),
    [
        ("B ~ Bernoulli(0.5)\\nx = B*x + a - 1", "(0, oo)", "1:3:41", 1),
        ("E ~ Exponential(rate=1)\\nx = x/2 + E + a - 1", "(0, oo)", "0.95:2.95:41", 1),
        ("A ~ Uniform(a, 1)\\nx = A*x + 1", "(0, oo)", "0.1:0.9:41", 0),
        ("T ~ StudentT(a)\\nx = x/2 + T", "(-oo, oo)", "0.9:4.9:41", 2),
    ],
    ids=["strict", "shift", "support", "moment"],
)
def test_hypothesis_becomes_a_condition_on_the_parameter(
    step, domain, values, first_proved, tmp_path, single_points
):
    chain = load_map(
        tmp_path, f'domain = "{domain}"\nstart = 1\nstep = "{step}"\nparameters.a = 0.99'
    )
    table = chain.sweep({"a": values}, method="closed-form", jobs=1)
    assert np.flatnonzero(~np.isnan(table.grid("W_steps"))).tolist() == [*range(first_proved, 41)]
    assert len(single_points) <= 3


def test_start_that_is_not_real_fails_the_conditions():
    problem = Problem.of(sb.load("ar1").kernel.numeric(), 1)
    points = Points(2).assign_numbers(problem.chain.state, [sp.S.One, sp.nan], np.arange(2))
    failed, _ = points.find_unproved_conditions(PointProblem(problem, points).list_conditions())
    assert (failed >= 0).tolist() == [False, True]


def test_csv_escapes_formulas_and_quotes():
    columns = {"W_steps": [None], "TV_steps": [None]}
    table = Sweep("", parse_axes({"c": [1]}), columns, ['=1+1, "quoted"\nand broken'])
    assert read_rows(table)[0]["reason"] == '\'=1+1, "quoted"\nand broken'
    assert table.status == "not-proved"


def test_json_reports_whether_values_are_enclosed(gibbs):
    data = json.loads(sb.to_json(gibbs[1]))
    assert data["enclosed"] is True
    assert dict(zip(data["columns"], data["rows"][3], strict=True))["Sigma0"] == 60


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("1:2", "expected LOW:HIGH:COUNT"),
        ("1:2:0.1", "an integer"),
        ("1:1:5", "equal endpoints"),
        ("0:2:5:log", "positive endpoints"),
        ("0:1:10^9", "1,000,000 points"),
        ("1,,2", "the values of c"),
        (range(10**12), "1,000,000 points"),
        ([], "points, not 0"),
        (0.5, "the values of c"),
    ],
)
def test_invalid_axis_reports_its_cause(values, message):
    with pytest.raises(InputError, match=message):
        parse_axes({"c": values})


def test_heatmap_shows_the_smallest_rate_below_one():
    axes = parse_axes({"a": [2, 1], "b": [1, 2]})
    columns = {"r1": [0.5, 2, 0.9, None], "r2": [0.7, 1, 0.2, 0.3], "W_steps": [1, None, 2, 3]}
    figure = sb.plot(Sweep("$\\nonsense{", axes, columns, [""] * 4))
    cells = figure.axes[0].collections[0].get_array()
    assert np.ma.filled(cells, -1).tolist() == [[1, 0], [1, -1]]  # a row for each b, a ascending
    assert encode_figure(figure, ".svg").startswith(b"<?xml")


def test_a_sweep_by_search_has_the_lower_bounds_too():
    (row,) = read_rows(sb.load("ar1").sweep({"c": [0.5]}, method="search", jobs=1))
    assert int(row["W_steps_floor"]) <= 7 <= int(row["W_steps"])  # the distance is just over 2⁻ⁿ
    assert float(row["rate_floor"]) <= 0.5 <= float(row["W_rate"])


def test_oversized_grid_is_rejected_before_any_value_is_computed(monkeypatch):
    monkeypatch.setattr("symbounds.sweep.axis._make_axis", None)
    with pytest.raises(InputError, match="not 1000000000000"):
        parse_axes({"a": "0:1:1000000", "b": "1:2:1000000:log"})
