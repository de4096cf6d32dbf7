"""The command line and the Markdown tables that the studies share."""

import argparse
import json
import sys
from pathlib import Path

from joblib import Parallel, delayed


def read_records(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def format_table(header, rows):
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def run_study(name, run_case, format_summary, default_count):
    """Run the cases that the output file lacks, print a summary, and fail if any is wrong."""
    parser = argparse.ArgumentParser(prog=f"python -m tools.{name}")
    parser.add_argument("--out", type=Path, required=True, help="a JSON Lines file to append to")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=default_count)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    finished = {record["case"] for record in read_records(options.out)}
    numbers = range(options.first, options.first + options.count)
    tasks = (delayed(run_case)(number) for number in numbers if number not in finished)
    with options.out.open("a", buffering=1) as file:
        for record in Parallel(options.jobs, return_as="generator")(tasks):
            print(json.dumps(record), file=file)
            if record["outcome"] in ("wrong", "crashed"):
                lines = record["case"], record["outcome"], record["description"], *record["errors"]
                print(*lines, sep="\n  ", flush=True)
    records = read_records(options.out)
    print(format_summary(records))
    sys.exit(any(record["outcome"] == "wrong" for record in records))
