"""Apply each mutant to a copy of the tree, and run its tests."""

import multiprocessing
import os
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest

from tools.mutation.matching import StaleMutant, mutate_source
from tools.mutation.table import ROOT

TIMEOUT_SECONDS = 600
VERDICTS = {pytest.ExitCode.TESTS_FAILED: "killed", pytest.ExitCode.OK: "SURVIVED"}


def _run_pytest(tree, tests):
    os.chdir(tree)
    sys.path.insert(0, str(tree))
    sys.dont_write_bytecode = True  # a mutant may keep the size and time of a file
    import symbounds

    if not Path(symbounds.__file__).is_relative_to(tree):
        sys.exit(pytest.ExitCode.INTERNAL_ERROR)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    # The tests that failed most recently run first.
    sys.exit(pytest.main([f"tests/{tests}", "-x", "--failed-first", "--tb=no", "--assert=plain"]))


def get_exit_status(tree, tests):
    """Run pytest in a process that starts with the libraries imported."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["flint", "pytest", "scipy.stats", "sympy.stats"])
    process = context.Process(target=_run_pytest, args=(tree, tests))
    process.start()
    process.join(TIMEOUT_SECONDS)
    process.kill()
    return process.exitcode


def run_mutants(mutants):
    """Yield each mutant with its verdict."""
    with tempfile.TemporaryDirectory() as directory:
        tree = Path(directory).resolve()
        shutil.copy(ROOT / "pyproject.toml", tree)
        for part in ("symbounds", "tests", "tools"):
            shutil.copytree(ROOT / part, tree / part, ignore=shutil.ignore_patterns("__pycache__"))
        passes = cache(lambda tests: get_exit_status(tree, tests) == pytest.ExitCode.OK)
        for mutant in mutants:
            path = tree / "symbounds" / mutant.source
            source = path.read_text(encoding="utf-8")
            try:
                mutated = mutate_source(source, mutant.original, mutant.replacement)
            except StaleMutant as error:
                yield mutant, f"STALE: {error}"
                continue
            if not passes(mutant.tests):
                yield mutant, "TESTS FAIL UNMUTATED"
                continue
            path.write_text(mutated, encoding="utf-8")
            yield mutant, VERDICTS.get(get_exit_status(tree, mutant.tests), "TESTS DID NOT RUN")
            path.write_text(source, encoding="utf-8")
