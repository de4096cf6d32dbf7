"""Text, JSON, LaTeX, regions, plots and sweeps, each at one size and at ten times that."""

import tempfile
from functools import partial
from pathlib import Path

import sympy as sp

import symbounds as sb
from benchmarks._measure import measure_call, measure_command, print_cost
from symbounds.derive.region import derive_region
from symbounds.report.plot import encode_figure

GIBBS = ("normal-gibbs", "--set", "J=5", "--set", "alpha=1", "--set", "K=1")
CASE_B = (*GIBBS, "--set", "Ybar=0.5", "--set", "Sigma0=5")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        _measure_commands(Path(name))
    _measure_calls()


def _measure_commands(output_directory: Path) -> None:
    for digits in 100, 1000:
        cost = measure_command(
            "derive", *CASE_B, "--digits", digits, "--latex", output_directory / "a.tex"
        )
        print_cost(f"derive --latex, {digits:,} digits", cost)
    closed_form = ("bound", *CASE_B, "--method", "closed-form")
    print_cost(
        "bound --latex, closed form",
        measure_command(*closed_form, "--latex", output_directory / "a.tex"),
    )
    print_cost(
        "bound --plot, closed form",
        measure_command(*closed_form, "--plot", output_directory / "a.png"),
    )
    for rows, target in (100, "≤ 5 s"), (1000, ""):
        axes = ("--vary", f"Ybar=0:3:{rows}", "--vary", "Sigma0=1:100:100:log")
        print_cost(
            f"sweep normal-gibbs, {100 * rows:,} points",
            measure_command("sweep", *GIBBS, *axes),
            target,
        )
    cost = measure_command("sweep", "logistic", "--vary", "a=0.6:200:10000")
    print_cost("sweep logistic, 10,000 points", cost, "≤ 5 s")
    for points in 25, 250, 10_000, 100_000:
        cost = measure_command("sweep", "ar1", "--vary", f"c=-0.9:0.9:{points}")
        print_cost(f"sweep ar1, {points:,} points", cost)


def _measure_calls() -> None:
    x, y = sp.symbols("x y", positive=True)
    for terms in 30, 300:
        total = sp.Add(*(sp.sqrt(x + k) / (y + k**2) for k in range(1, terms + 1)))
        print_cost(
            f"latex(), a fraction with {terms} terms",
            measure_call(partial(sb.latex, x / (1 + total))),
        )
    h, *slopes = sp.symbols("h m1:11", real=True)
    for count in 1, 10:
        rate = sp.Max(*(abs(1 - h * slope) for slope in slopes[:count]))
        cost = measure_call(partial(derive_region, rate, [h > 0], h))
        print_cost(f"region solved for h, a maximum of {count} slopes", cost)
    for name in "ar1", "queue":
        formulas = sb.load(name).derive()
        print_cost(
            f"latex(), the propositions and proofs of {name}",
            measure_call(partial(sb.latex, formulas)),
        )
    for tolerance in "1e-3", "1e-40":
        bound = sb.load("ar1").subs(c=0.9).bound(method="closed-form", tolerance=tolerance)
        assert bound.wasserstein
        for function in sb.text, sb.to_json, sb.latex:
            label = f"{function.__name__}(), a bound of {bound.wasserstein.steps} steps"
            print_cost(label, measure_call(partial(function, bound)))
    gibbs = sb.load("normal-gibbs").subs(J=5, alpha=1, K=1)
    gibbs.sweep({"Ybar": [1], "Sigma0": [1]})  # derive first
    for rows in 100, 1000:
        cost = measure_call(partial(gibbs.sweep, {"Ybar": f"0:3:{rows}", "Sigma0": "1:100:100"}))
        print_cost(f"sweep(), {100 * rows:,} points", cost)
        print_cost("  its CSV", measure_call(cost.result.csv))
        print_cost("  its figure", measure_call(partial(_render_png, cost.result)))


def _render_png(result: object) -> bytes:
    return encode_figure(sb.plot(result), ".png")
