"""Run the soundness study, summarise its results, or print one of its chains."""

import argparse
from pathlib import Path

from tools.soundness import grammar, run, summary

parser = argparse.ArgumentParser(prog="python -m tools.soundness", description=__doc__)
action = parser.add_mutually_exclusive_group(required=True)
action.add_argument("--out", type=Path, help="run, appending the chains that this file lacks")
action.add_argument("--summary", type=Path, help="print the tables for this results file")
action.add_argument("--show", type=int, metavar="K", help="print chain K as a chain file")
parser.add_argument("--first", type=int, default=0)
parser.add_argument("--count", type=int, default=2500)
parser.add_argument("--jobs", type=int, default=1)
parser.add_argument("--fill", type=Path, metavar="PAGE", help="put the summary in this page too")
options = parser.parse_args()
if options.jobs < 1:
    parser.error("--jobs must be at least 1")

if options.show is not None:
    print(grammar.generate_case(options.show).format_toml(), end="")
elif options.summary:
    tables = summary.format_summary(run.read_records(options.summary))
    print(tables)
    if options.fill:
        summary.update_page(options.fill, tables)
else:
    numbers = range(options.first, options.first + options.count)
    for record in run.run_study(numbers, options.out, options.jobs):
        verdict = summary.get_outcome(record), summary.get_cause(record)
        print(record["chain"], f"({record['group']})", *verdict, flush=True)
