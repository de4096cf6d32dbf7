"""Each input limit: the cost of refusing input past it, and the scaling of input below it."""

import json
import multiprocessing
import random
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks._measure import measure_call, measure_command, print_cost
from symbounds import load, make_certificate
from symbounds.chain.problem import Problem

REFUSAL_TARGET = "≤ 2 s, 500 MB"
PRIORS = ("--set", "alpha=1", "--set", "beta=1", "--set", "K=0.001")
HEADER = 'state = "x"\ndomain = "R"\nstart = 1\n'

type Arguments = tuple[object, ...]


def repeat_text(template: str, count: int, separator: str = "\n") -> str:
    """Join `count` copies of `template`, with {i} as the index."""
    return separator.join(template.format(i=index) for index in range(count))


def format_map(f: str, tables: str = "") -> str:
    return f'{HEADER}map = "{f}"\nnoise.Z = "Normal(0, 1)"\n{tables}'


def format_step(step: str, parameters: str = "") -> str:
    return f'{HEADER}step = """\n{step}\n"""\n[parameters]\n{parameters}'


def format_list_step(entry: str, count: int) -> str:
    return format_step("x ~ Normal(mean(y), 1)", f"y = [{repeat_text(entry, count, ',')}]")


def format_table(row_count: int, column_count: int) -> str:
    """Return a CSV table with the columns y, X1, X2, ..., whose rows repeat after 100."""
    generator = random.Random(0)
    header = ",".join(["y", *(f"X{index}" for index in range(1, column_count))])
    rows = [
        ",".join(f"{generator.gauss(0, 1):.6f}" for _ in range(column_count))
        for _ in range(min(row_count, 100))
    ]
    return "\n".join([header, *(rows[index % 100] for index in range(row_count))])


LIST_CHAIN = format_step("x ~ Normal(mean(y), 1)")
MATRIX_CHAIN = format_step("x ~ Normal(sum(y @ X), 1)")

OVERSIZED_CHAINS: dict[str, Callable[[], str]] = {
    "a 50 MB chain file": lambda: format_map("x+" * 25_000_000),
    "9**9**9": lambda: format_map("9**9**9"),
    "30 nested exp": lambda: format_map("exp(" * 30 + "9" + ")" * 30),
    "10,000 brackets": lambda: format_map("(" * 10_000 + "x" + ")" * 10_000),
    "a million digits": lambda: format_map("0." + "9" * 990_000),
    "an integer of 900,000 digits": lambda: format_step("x = a", "a = " + "9" * 900_000),
    "a root of 1,001 digits": lambda: format_map(f"sqrt({'7' * 1001})"),
    "10,001 tokens": lambda: format_map("x+" * 5000 + "x"),
    "max of 13 arguments": lambda: format_map(f"max({repeat_text('x^{i}', 13, ',')})"),
    "101 pairs in max": lambda: format_map(repeat_text("max(x, {i})", 101, "+")),
    "2^30 branches": lambda: format_map(
        f"1 if {repeat_text('(x > a{i} and Z > b{i})', 30, ' or ')} else 0"
    ),
    "40,000 names": lambda: format_map("x", repeat_text("parameters.a{i} = 1", 40_000)),
    "60,000 step parameters": lambda: format_step("x = 1", repeat_text("a{i} = 1", 60_000)),
    "4,000 undeclared names": lambda: format_step("x = " + repeat_text("a{i}", 4000, "+")),
    "21 noise variables": lambda: format_map("x", repeat_text('noise.Z{i} = "Normal(0, 1)"', 20)),
    "1,001 values of a Choice": lambda: format_step(
        f"x ~ Choice([{repeat_text('{i}', 1001, ',')}])"
    ),
    "a key nested 400,000 deep": lambda: format_map("x", "a." * 400_000 + "a = 1"),
    "a TOML list nested 400,000 deep": lambda: format_step("x = y", "y = " + "[" * 400_000),
    "a list in a step nested 4,000 deep": lambda: format_step(f"x = {'[' * 4000}1{']' * 4000}"),
    "100,000 step lines": lambda: format_step(repeat_text("x = x", 100_000)),
    "100,000 statements on one line": lambda: format_step(repeat_text("x = x", 100_000, ";")),
    "1,001 list operations": lambda: format_step(
        "x = " + repeat_text("sum(y)", 1001, "+"), "y = [1, 2]"
    ),
    "2,000 formulas in a list": lambda: format_step(
        f"x = sum([{repeat_text('x+{i}', 2000, ',')}])"
    ),
    "a step of 900,000 tokens": lambda: format_step(repeat_text("x = " + "x+" * 4500 + "1", 100)),
    "100,001 list entries": lambda: format_list_step("1", 100_001),
    "490,000 list entries": lambda: format_list_step("1", 490_000),
    "a list of 60,000 formulas": lambda: format_list_step('"sqrt({i})"', 60_000),
    "a draw of 10^9 elements": lambda: format_step("z ~ Normal(0, 1, size=10^9)\nx = sum(z)"),
    "a product with 10^8 elements": lambda: format_step(
        "x = sum(A @ transpose(A))", f"A = [{repeat_text('[1]', 10_000, ',')}]"
    ),
    "10^9 coordinates": lambda: "dimension = 1000000000\n" + format_step("x = x/2"),
    "a list entry of 1e301": lambda: format_list_step("1e301", 100_000),
}

OVERSIZED_DATA: dict[str, tuple[str, Callable[[], str]]] = {
    "a 101 MB data file": (LIST_CHAIN, lambda: "y\n" + "1\n" * 50_500_000),
    "100,001 rows": (LIST_CHAIN, lambda: format_table(100_001, 2)),
    "99 MB of rows": (LIST_CHAIN, lambda: "y\n" + "1.5\n" * 24_750_000),
    "99 MB on one line": (LIST_CHAIN, lambda: "y\n" + "1," * 49_500_000),
    "a cell of 10 million digits": (LIST_CHAIN, lambda: "y\n1\n" + "1" * 10**7),
    "a cell of 100,000 digits": (LIST_CHAIN, lambda: "y\n1\n" + "1" * 100_000 + " a b"),
    "a 101 × 1,000 matrix": (MATRIX_CHAIN, lambda: format_table(101, 1001)),
    "a 100,000 × 100 matrix": (MATRIX_CHAIN, lambda: format_table(100_000, 101)),
    "50,000 columns": (MATRIX_CHAIN, lambda: format_table(100, 50_000)),
}

# The dotted path of a field in a certificate of ar1, and the JSON that replaces it.
OVERSIZED_FIELDS: dict[str, tuple[str, Callable[[], str]]] = {
    "an 11 MB certificate": ("chain.name", lambda: json.dumps("a" * 11_000_000)),
    "JSON nested 4 million deep": ("start", lambda: "[" * 4_000_000 + "]" * 4_000_000),
    "JSON nested 5,000 deep": ("chain.map", lambda: "[" * 5000 + "]" * 5000),
    "a JSON integer of 9 million digits": ("claims.wasserstein.steps", lambda: "9" * 9_000_000),
    "a start with 4 million entries": ("start", lambda: f"[{'1,' * 4_000_000}1]"),
    "4 million claims by step": ("claims.wasserstein.by_step", lambda: f"[{'1,' * 4_000_000}1]"),
    "a million claims on means": ("claims.coordinate_means", lambda: f"[{'[0,1],' * 10**6}[0,1]]"),
    "3 million invalid claims": ("claims.coordinate_means", lambda: f"[{'[],' * 3 * 10**6}[]]"),
    "700,000 unknown keys": ("claims", lambda: f"{{{repeat_text('"a{i}":1', 700_000, ',')}}}"),
    "700,000 witnesses": ("witnesses", lambda: f"{{{repeat_text('"a{i}":1', 700_000, ',')}}}"),
    "9 stages": ("witnesses.search.stages", lambda: json.dumps([{}] * 9)),
    "a million edges": ("witnesses.search.stages.0.edges", lambda: json.dumps(["0x1"] * 10**6)),
    "a horizon of 10^9": ("witnesses.search.horizon", lambda: str(10**9)),
    "3 million invalid nodes": (
        "witnesses.density",
        lambda: f'{{"step_count":1,"grids":{{"x":[{"{}," * 3 * 10**6}1]}}}}',
    ),
    "4 million invalid weights": (
        "witnesses.vector",
        lambda: f'{{"norms":[],"weights":[{"0," * 4 * 10**6}1]}}',
    ),
}

OVERSIZED_OPTIONS: dict[str, Arguments] = {
    "--digits 10001": ("derive", "ar1", "--digits", 10_001),
    "--tolerance 1e-301": ("bound", "ar1", "--tolerance", "1e-301"),
    "--start nested 60,000 deep": ("bound", "ar2", "--start", "[" * 60_000 + "]" * 60_000),
    "--copies 10^12": ("simulate", "ar1", "--copies", 10**12),
    "--steps 10^12": ("simulate", "ar2", "--steps", 10**12),
    "a sweep of 10^9 points": ("sweep", "ar1", "--vary", "c=0:1:1000000000"),
}

# The largest size that the limits allow, and the chain file and the data of a given size.
SCALED_INPUTS: dict[str, tuple[int, Callable[[int], tuple[str, str]]]] = {
    "terms of a map": (800, lambda n: (format_map(repeat_text("sin({i}*x)/9", n, "+")), "")),
    "step lines": (200, lambda n: (format_step(repeat_text("x ~ Normal(x/2, 1)", n)), "")),
    "list operations": (
        990,
        lambda n: (format_step("x = " + repeat_text("sum(y)", n, "+"), "y = [1, 2]"), ""),
    ),
    "formulas in a list": (
        310,
        lambda n: (format_step(f"x = sum([{repeat_text('x+{i}', n, ',')}])"), ""),
    ),
    "parameters": (
        490,
        lambda n: (format_step(f"x = {repeat_text('a{i}', n, '+')}", repeat_text("a{i}=1", n)), ""),
    ),
    "list entries": (100_000, lambda n: (format_list_step("{i}", n), "")),
    "coordinates": (1000, lambda n: (f"dimension = {n}\n" + format_step("x = x/2"), "")),
    "data rows": (100_000, lambda n: (LIST_CHAIN, format_table(n, 2))),
    "data columns": (1000, lambda n: (MATRIX_CHAIN, format_table(100, n))),
}


def write_file(path: Path, text: str) -> Path:
    path.write_text(text, encoding="utf-8")
    return path


def generate_file(path: Path, make_text: Callable[[], str]) -> Path:
    """Write the file in a child process, since a command inherits this one's peak memory."""
    process = multiprocessing.get_context("fork").Process(
        target=lambda: write_file(path, make_text())
    )
    process.start()
    process.join()
    if process.exitcode:
        raise RuntimeError(f"generating {path} failed")
    return path


def replace_field(certificate: dict[str, Any], path: str, make_json: Callable[[], str]) -> str:
    root = parent = json.loads(json.dumps(certificate))
    *keys, last = (int(key) if key.isdigit() else key for key in path.split("."))
    for key in keys:
        parent = parent[key]
    parent[last] = "PLACEHOLDER"
    return json.dumps(root).replace('"PLACEHOLDER"', make_json())


def measure_refusal(label: str, *arguments: object) -> None:
    print_cost(f"refuse {label}", measure_command(*arguments, statuses=(2,)), REFUSAL_TARGET)


def measure_refusals(directory: Path) -> None:
    chain, data, proof = (directory / name for name in ("chain.toml", "data.csv", "proof.json"))
    for label, make_chain in OVERSIZED_CHAINS.items():
        measure_refusal(label, "bound", generate_file(chain, make_chain))
    for label, arguments in OVERSIZED_OPTIONS.items():
        measure_refusal(label, *arguments)
    certificate = make_certificate(load("ar1").bound(effort="low"))
    for label, (path, make_json) in OVERSIZED_FIELDS.items():
        generate_file(proof, partial(replace_field, certificate, path, make_json))
        measure_refusal(label, "verify", proof)
    for label, (text, make_data) in OVERSIZED_DATA.items():
        generate_file(data, make_data)
        measure_refusal(label, "bound", write_file(chain, text), "--data", data)


def read_problem(chain_path: Path, data_path: Path | None) -> None:
    """Do all that `bound` does before it starts a method."""
    chain = load(chain_path)
    Problem.of((chain.with_data(data_path) if data_path else chain).kernel)


def measure_scaling(directory: Path) -> None:
    for label, (limit, make_files) in SCALED_INPUTS.items():
        costs = []
        for size in (limit // 10, limit):
            text, table = make_files(size)
            data = write_file(directory / "data.csv", table) if table else None
            chain = write_file(directory / "chain.toml", text)
            costs.append(measure_call(partial(read_problem, chain, data)))
        ratio = f"{costs[1].cpu / costs[0].cpu:.1f} × the CPU time of a tenth; target 10"
        print_cost(f"read {limit:,} {label}", costs[1], ratio)


def measure_observations(directory: Path) -> None:
    data, generator = directory / "data.csv", random.Random(0)
    for row_count in (100_000, 1_000_000):
        rows = (f"{index},{generator.gauss(5, 1)}\n" for index in range(row_count))
        write_file(data, "run,y\n" + "".join(rows))
        arguments = ("bound", "normal-gibbs", "--data", data, "--column", "y", *PRIORS)
        cost = measure_command(*arguments, "--method", "closed-form")
        print_cost(f"bound --data, {row_count:,} rows, closed form", cost, "≤ 5 s")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        measure_refusals(Path(name))
        measure_scaling(Path(name))
        measure_observations(Path(name))
