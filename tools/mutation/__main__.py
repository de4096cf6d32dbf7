"""Make the trusted code unsound, one change at a time. A test must fail for each."""

import argparse
import sys

from tools.mutation.run import run_mutants
from tools.mutation.table import read_mutants

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tools.mutation", description=__doc__)
    parser.add_argument("areas", nargs="*", help="names of files in tools/mutation/mutants")
    parser.add_argument("--match", default="", help="text in the source path or the original code")
    options = parser.parse_args()
    mutants = [m for m in read_mutants(options.areas) if options.match in m.source + m.original]
    killed_count = 0
    for mutant, verdict in run_mutants(mutants):
        killed_count += verdict == "killed"
        change = f"{mutant.original!r} → {mutant.replacement!r}"
        print(f"{verdict:10} {mutant.source}: {change}", flush=True)
    print(f"{killed_count} of {len(mutants)} killed")
    sys.exit(not mutants or killed_count < len(mutants))
