"""Run numbered cases, and summarise their records."""

import random
import signal
import time
import traceback
from collections import Counter
from functools import partial

from symbounds import InputError, NotProved
from tools.differential.chains import run_chain_case
from tools.differential.claims import run_claim_case
from tools.differential.compare import Record
from tools.differential.derivations import run_derivation_case
from tools.differential.grammar import FIRST_SUPPLEMENTARY_CASE, RULE_TEMPLATES
from tools.study import format_table

CASE_SECONDS = 4  # of processor time
# The kind of a case, by its number modulo 40.
KINDS = ["chain"] + ["claim"] * 9 + ["derivation"] * 30
RUNNERS = {"chain": run_chain_case, "claim": run_claim_case, "derivation": run_derivation_case}


class CaseTimeout(BaseException):
    """Not an `Exception`, so that no handler in SymPy catches it."""


def _raise_timeout(*_):
    raise CaseTimeout


def run_case(number):
    """Return the record of case `number` as a JSON object."""
    kind, record, outcome = KINDS[number % len(KINDS)], Record(), "completed"
    run = RUNNERS[kind]
    if number >= FIRST_SUPPLEMENTARY_CASE:
        kind, run = "derivation", partial(run_derivation_case, is_supplementary=True)
    start = time.process_time()
    signal.signal(signal.SIGVTALRM, _raise_timeout)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, CASE_SECONDS, 1)
        try:
            run(random.Random(number), record)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except InputError, NotProved:
        outcome = "refused"
    except CaseTimeout:
        outcome = "timeout"
    except Exception:
        outcome = "crashed"
        record.description += "\n" + traceback.format_exc(-3)
    return {
        "case": number,
        "kind": kind,
        "outcome": "wrong" if record.errors else outcome,
        "description": record.description,
        "errors": record.errors,
        "counts": dict(record.counts),
        "seconds": round(time.process_time() - start, 3),
    }


def format_summary(records):
    """Return Markdown tables of the outcomes and of the applications of each rule."""
    outcomes = ["completed", "refused", "timeout", "crashed", "wrong"]
    results = ["true", "unresolved"]
    header = ["Cases", "Count", *map(str.title, outcomes), "Confirmed", "Unresolved"]
    rows = []
    for kind in (*RUNNERS, "all"):
        selected = [record for record in records if kind in (record["kind"], "all")]
        by_outcome = Counter(record["outcome"] for record in selected)
        counts = sum((Counter(record["counts"]) for record in selected), Counter())
        numbers = [len(selected), *map(by_outcome.__getitem__, outcomes)]
        numbers += [counts[result] for result in results]
        rows.append([kind.title(), *(f"{number:,}" for number in numbers)])
    applied = ", ".join(f"`{name}` {counts[f'rule {name}']:,}" for name in sorted(RULE_TEMPLATES))
    verdicts = ", ".join(
        f"{counts[f'verdict {s}']:,} {s}" for s in ("proved", "refuted", "undecided")
    )
    return "\n".join(
        [
            format_table(header, rows),
            "",
            f"- Confirmed steps by rule: {applied}.",
            f"- Verdicts: {verdicts}.",
            f"- Chains with a closed-form bound: {counts['chain proved']:,}.",
        ]
    )
