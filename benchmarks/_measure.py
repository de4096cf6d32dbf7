"""Time and memory of one command or call."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_MAXRSS_PER_MEGABYTE = 1e6 if sys.platform == "darwin" else 1e6 / 1024


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu: float
    megabytes: float  # the peak of the whole process so far
    result: Any  # what the call returned, or the command printed


def measure_command(
    *arguments: object, statuses: tuple[int, ...] = (0,), source_directory: Path | None = None
) -> Cost:
    """Run `symbounds` from a cold start. Any exit status not in `statuses` is an error.

    If `source_directory` is given, it is the working directory, and its package is the one run.
    """
    command_line = [sys.executable, "-m", "symbounds", *map(str, arguments)]
    start = time.perf_counter()
    with subprocess.Popen(
        command_line, stdout=subprocess.PIPE, text=True, cwd=source_directory
    ) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if (code := os.waitstatus_to_exitcode(status)) not in statuses:
        raise subprocess.CalledProcessError(code, command_line, output)
    cpu, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / _MAXRSS_PER_MEGABYTE
    return Cost(time.perf_counter() - start, cpu, megabytes, output)


def measure_call(function: Callable[[], Any]) -> Cost:
    start, start_cpu = time.perf_counter(), time.process_time()
    result = function()
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _MAXRSS_PER_MEGABYTE
    return Cost(time.perf_counter() - start, time.process_time() - start_cpu, megabytes, result)


def print_cost(label: str, cost: Cost, target: str = "") -> None:
    figures = f"{cost.seconds:7.2f} s {cost.cpu:7.2f} s CPU {cost.megabytes:6.0f} MB"
    print(f"{label:58} {figures}  {target}".rstrip(), flush=True)
