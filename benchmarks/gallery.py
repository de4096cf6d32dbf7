"""Bound and simulate every chain of the gallery, and rewrite the tables in docs/gallery.md.

With --baseline, compare the cold starts of the default `bound` with those of a git commit instead.
"""

import argparse
import compileall
import io
import json
import math
import re
import statistics
import subprocess
import tarfile
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from benchmarks._measure import Cost, measure_command, print_cost
from symbounds.models import catalog
from symbounds.report.decimals import format_lower_bound, format_rate

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "gallery.md"
DISTANCES = ("wasserstein", "total_variation")

# The two starts, and the published steps in total variation. The page gives sources and caveats.
BETWEEN_STARTS = {
    "sine-ar": ("1", "2", "21 (a)"),
    "ar1": ("0", "1", "7"),
    "larch": ("0.1", "1.1", "5"),
    "arch": ("0", "5", "7 (b)"),
    "regression-gibbs": ("1", "1001", "3 (c)"),
    "trees-gibbs": ("1", "1001", "5 (d)"),
}


def read_published_steps() -> dict[str, tuple[str, str]]:
    """Return Madras and Sezer's steps to stationarity: Wasserstein, then total variation."""
    paper = tomllib.loads((catalog.GALLERY.parent / "paper.toml").read_text(encoding="utf-8"))
    published = {}
    for case in paper["case"]:
        name = f"gibbs-{case['name'].lower()}" + ("-flat" if case["values"]["K"] == "0" else "")
        published[name] = case["printed"]["W_steps"], case["printed"]["TV_steps"]
    return published


def measure_chain(*arguments: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the proved bound and the estimate, both with default options."""
    cost = measure_command("bound", *arguments, "--json", statuses=(0, 1))
    print_cost(f"bound {' '.join(arguments)}", cost, "≤ 10 s")
    return json.loads(cost.result), json.loads(
        measure_command("simulate", *arguments, "--json").result
    )


def format_steps(distance: dict[str, Any] | None) -> str:
    if not distance or distance["steps"] is None:
        return "none"
    floor = distance.get("steps_floor")
    if floor is None:
        return f"≤ {distance['steps']}" if "rate" in distance else str(distance["steps"])
    return f"{floor} to {distance['steps']}" if floor < distance["steps"] else str(floor)


def check_published(name: str, published: str, distance: dict[str, Any] | None) -> None:
    if published and (distance is None or distance["steps"] > int(published.split()[0])):
        raise SystemExit(f"{name}: {format_steps(distance)} steps, against {published} published")


def format_table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def make_table_between_starts() -> str:
    rows = []
    for name, (x, y, published) in BETWEEN_STARTS.items():
        results = measure_chain(name, "--start", x, "--against", y)
        check_published(name, published, results[0][DISTANCES[1]])
        rows.append(
            [f"`{name}`", f"{x}, {y}", published, *(format_steps(r[DISTANCES[1]]) for r in results)]
        )
    return format_table(["Chain", "Starts", "Published", "Proved here", "Simulated"], rows)


def make_table_to_stationarity() -> str:
    rows = []
    for name in catalog.list_map_names()[len(catalog.PAPER_MODELS) :]:
        bound, estimate = measure_chain(name)
        proved, floor = bound["wasserstein"], bound["rate_floor"]
        row = [f"`{name}`", format_rate(proved["rate"], 3) if proved else "none"]
        row.append("" if floor is None else format_lower_bound(floor, 3))
        for key, published in zip(
            DISTANCES, read_published_steps().get(name, ("", "")), strict=True
        ):
            check_published(name, published, bound[key])
            row += [published, format_steps(bound[key]), format_steps(estimate[key])]
        rows.append(row)
    columns = [f"{d} {kind}" for d in ("W", "TV") for kind in ("published", "proved", "simulated")]
    return format_table(["Chain", "Rate", "Floor", *columns], rows)


def export_commit(commit: str, directory: Path) -> None:
    archive = subprocess.check_output(["git", "archive", commit, "symbounds"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(directory, filter="data")


def measure_side_by_side(chain: str, directories: list[Path], repeat_count: int) -> list[Cost]:
    """Return the fastest default `bound` from each source directory. The runs alternate."""
    rounds = [
        [
            measure_command("bound", chain, "--json", statuses=(0, 1), source_directory=directory)
            for directory in directories
        ]
        for _ in range(repeat_count)
    ]
    return [min(costs, key=lambda cost: cost.seconds) for costs in zip(*rounds, strict=True)]


def read_steps(cost: Cost) -> list[float]:
    """Return the steps for each distance; ∞ if it is not proved."""
    bound = json.loads(cost.result)
    return [bound[key]["steps"] if bound[key] else math.inf for key in DISTANCES]


def compare_with_commit(commit: str, chains: list[str], repeat_count: int) -> None:
    """Print the speedups and the steps. Fail if a chain needs more steps than at `commit`."""
    rows, ratios, regressions = [], [], []
    with tempfile.TemporaryDirectory() as temporary:
        directories = [Path(temporary), ROOT]
        export_commit(commit, directories[0])
        for directory in directories:  # as an installation does
            compileall.compile_dir(directory / "symbounds", quiet=1)
        for chain in chains:
            source = str(Path(chain).resolve()) if Path(chain).is_file() else chain
            old, new = measure_side_by_side(source, directories, repeat_count)
            ratios.append((old.seconds / new.seconds, old.cpu / new.cpu))
            steps = list(zip(read_steps(old), read_steps(new), strict=True))
            if any(after > before for before, after in steps):
                regressions.append(chain)
            figures = (f"{x:.2f}" for x in (old.seconds, new.seconds, *ratios[-1]))
            rows.append([chain, *figures, *(f"{before} → {after}" for before, after in steps)])
    means = (f"{statistics.geometric_mean(column):.2f}" for column in zip(*ratios, strict=True))
    rows.append(["geometric mean", "", "", *means, "", ""])
    header = ["Chain", f"{commit}, s", "Now, s", "Speedup", "In CPU time", "W steps", "TV steps"]
    print(format_table(header, rows), end="")
    if regressions:
        raise SystemExit(f"more steps than at {commit}: {', '.join(regressions)}")


def main() -> None:
    page = PAGE.read_text(encoding="utf-8")
    for make_table in (make_table_between_starts, make_table_to_stationarity):
        rows, marker = make_table(), make_table.__name__.removeprefix("make_table_")
        print(rows)
        page = re.sub(rf"(?s)(<!-- {marker} -->\n).*?(<!-- end -->)", rf"\1\n{rows}\n\2", page)
    PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gallery", description=__doc__)
    parser.add_argument("--baseline", metavar="COMMIT", help="the commit to compare with")
    parser.add_argument("--repeat", type=int, default=1, help="runs of each; the fastest counts")
    parser.add_argument("chains", nargs="*", help="names or files; by default the gallery's maps")
    options = parser.parse_args()
    if options.baseline:
        names = options.chains or catalog.list_map_names()[len(catalog.PAPER_MODELS) :]
        compare_with_commit(options.baseline, list(names), options.repeat)
    else:
        main()
