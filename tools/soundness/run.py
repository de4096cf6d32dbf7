"""Run symbounds on each chain, in a forked process with limits, and record the results."""

import json
import math
import multiprocessing
import resource
import signal
import tempfile
import time
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from multiprocessing.connection import Connection, wait
from pathlib import Path

import symbounds
from tools.soundness import compare, estimate, grammar
from tools.soundness.case import Case

MAX_EXPECTED_RADIUS = 0.9  # a chain with a smaller ρ is expected to be proved
MAX_CPU_SECONDS, MAX_BYTES = 120, 5 * 10**9  # of processor time and of address space, for one chain


def compute_bound(case: Case, method: str, effort: str) -> dict:
    """Return the JSON of a bound. The chain is loaded from its file, as a user's would be."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "chain.toml")
        path.write_text(case.format_toml(), encoding="utf-8")
        chain = symbounds.load(path)
    against = None if case.against is None else case.format_state(case.against)
    tolerance = f"{case.tolerance:g}"
    bound = chain.bound(against=against, tolerance=tolerance, method=method, effort=effort)
    return json.loads(symbounds.to_json(bound))


def classify_case(case: Case) -> dict:
    """Return the chain's group and ρ, without using symbounds."""
    if case.violation:
        return {"group": "broken", "rho": None}
    rho = estimate.estimate_spectral_radius(case)
    if rho.value < MAX_EXPECTED_RADIUS < rho.high - 0.05:
        rho = estimate.estimate_spectral_radius(case, estimate.FINE_RESOLUTION)
    if rho.value >= MAX_EXPECTED_RADIUS:
        group = "slow"
    elif estimate.estimate_endpoint_rate(case) >= 1:
        group = "fixed end"
    else:
        mean = estimate.estimate_distances(case).mean
        group = "clear" if mean and mean.high < math.inf else "no mean"
    return {"group": group, "rho": asdict(rho)}


def run_attempt(case: Case, method: str, effort: str) -> dict:
    start_time = time.process_time()
    try:
        bound = compute_bound(case, method, effort)
    except Exception:  # `bound` reports a refusal in its result, and every file is valid
        return {"method": method, "crash": traceback.format_exc(limit=-4)}
    seconds = round(time.process_time() - start_time, 2)
    suspect, wrong = compare.compare_bound(case, bound)
    true_steps = {
        key: compare.estimate_step_count(
            getattr(estimate.estimate_distances(case), key), case.tolerance
        )
        for key in compare.DISTANCES
        if bound[key] and not case.violation
    }
    result = {"suspect": suspect, "wrong": wrong, "true_steps": true_steps, "bound": bound}
    return {"method": method, "effort": effort, "seconds": seconds, **result}


def study_chain(number: int) -> Iterator[dict]:
    """Yield the chain's record after each update, so that a killed process leaves a partial one."""
    start_time, case = time.process_time(), grammar.generate_case(number)
    attempts: list[dict] = []
    record = {"chain": number, "family": case.family, **classify_case(case), "attempts": attempts}
    yield record
    attempts.append(run_attempt(case, "search", "low"))
    yield record
    if record["group"] == "clear" and attempts[0].get("bound", {}).get("status") == "not-proved":
        attempts.append(run_attempt(case, "search", "normal"))
        yield record
    if number % 10 == 0:
        attempts.append(run_attempt(case, "closed-form", "normal"))
    yield record | {"seconds": round(time.process_time() - start_time, 2)}


def _run_with_limits(number: int, pipe: Connection) -> None:
    for kind, limit in ((resource.RLIMIT_CPU, MAX_CPU_SECONDS), (resource.RLIMIT_AS, MAX_BYTES)):
        hard = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (min(limit, hard) if hard > 0 else limit, hard))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.alarm(10 * MAX_CPU_SECONDS)  # a deadlock uses no processor time
    for record in study_chain(number):
        pipe.send(record)


def iterate_records(numbers: Iterable[int], jobs: int) -> Iterator[dict]:
    for method in ("search", "closed-form"):  # import everything once, before forking
        symbounds.to_json(symbounds.load("ar1").bound(method=method, effort="low"))
    context, pending = multiprocessing.get_context("fork"), list(numbers)[::-1]
    running, latest = {}, {}
    while pending or running:
        while pending and len(running) < jobs:
            number, (reader, writer) = pending.pop(), context.Pipe(duplex=False)
            running[reader] = context.Process(
                target=_run_with_limits, args=(number, writer), daemon=True
            )
            running[reader].start()
            writer.close()
            latest[reader] = {"chain": number, "group": "unknown", "rho": None, "attempts": []}
        for reader in wait(list(running)):
            try:
                latest[reader] = reader.recv()
            except EOFError:
                process, record = running.pop(reader), latest.pop(reader)
                process.join()
                if code := process.exitcode:
                    cause = signal.strsignal(-code) if code < 0 else "the study itself failed"
                    record["attempts"].append({"method": None, "crash": cause})
                yield record


def read_records(path: Path) -> list[dict]:
    """Return the complete lines of a results file."""
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n")[:-1]]


def run_study(numbers: range, path: Path, jobs: int) -> Iterator[dict]:
    """Append a line for each of these chains that the file lacks."""
    with path.open("ab") as file:
        file.truncate(path.read_bytes().rfind(b"\n") + 1)  # an interrupted last line
        done = {record["chain"] for record in read_records(path)}
        for record in iterate_records((k for k in numbers if k not in done), jobs):
            file.write(json.dumps(record).encode() + b"\n")
            file.flush()
            yield record
