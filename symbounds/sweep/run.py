"""Proves each point of a sweep: many at once from a closed form, and the others one at a time."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial

import numpy as np
import sympy as sp
lazy from joblib import Parallel, delayed

from symbounds.certify.method import ProgressCallback
from symbounds.chain.kernel import Kernel
from symbounds.chain.lowering import lower_program
from symbounds.chain.problem import Problem
from symbounds.chain.random_map import RandomMap
from symbounds.chain.step_program import StepProgram
from symbounds.errors import InputError, NotProved
from symbounds.solve import solve_problem
from symbounds.sweep.axis import Axis
from symbounds.sweep.closed_form import CountDistances, prove_grid
from symbounds.sweep.result import Cell, SweepResult
from symbounds.sweep.table import Table

MIN_PARALLEL_POINTS = 300  # left by a closed form; each worker repeats the cached derivations
_PREFIXES = {"wasserstein": "W", "total_variation": "TV"}
_LOWER_BOUND_COLUMNS = ("W_steps_floor", "TV_steps_floor", "rate_floor")

type Row = tuple[dict[str, Cell], str]  # the cells by column, and the reason


def run_sweep(
    chain: Kernel,
    axes: Sequence[Axis],
    start: object,
    against: object,
    tolerance: object,
    *,
    method: str | None,
    effort: str,
    jobs: int,
    progress: ProgressCallback | None,
) -> SweepResult:
    """Bound the chain at each point of the grid, on joblib's current backend."""
    if jobs == 0:
        raise InputError("jobs must not be 0; -1 uses every core")
    varied = {chain.get_parameter(axis.name) for axis in axes}
    chain = chain.remove_values(varied)
    # An error that is common to all points is invalid input, not a column of reasons.
    chain.require_values(varied)
    threshold = Problem.parse_tolerance(tolerance)
    if start is not None or chain.start is None or not chain.start.free_symbols:
        start = chain.parse_point(start)
    if against is not None:
        against = chain.parse_point(against, "against")

    shape = [len(axis.values) for axis in axes]
    solve_point = partial(_solve_point, chain, start, against, threshold, method, effort)

    def get_point(index: int) -> dict[str, sp.Expr]:
        indices = np.unravel_index(index, shape)
        return {axis.name: axis.values[i] for axis, i in zip(axes, indices, strict=True)}

    @cache
    def count_distances(index: int) -> int:
        cells, _ = solve_point(get_point(index))
        return sum(f"{prefix}_steps" in cells for prefix in _PREFIXES.values())

    table = Table.create(count := math.prod(shape))
    table.pending[:] = True
    if method == "closed-form" and not isinstance(start, sp.Tuple):
        with suppress(InputError, NotProved):
            table = _prove_closed_form(chain, axes, start, against, threshold, count_distances)
    columns, reasons = table.list_columns(), table.list_reason_texts()
    pending = np.flatnonzero(table.pending).tolist()
    if len(pending) < min(count, MIN_PARALLEL_POINTS):
        jobs = 1
    rows = _map_in_parallel(solve_point, list(map(get_point, pending)), jobs, progress)
    for name in _LOWER_BOUND_COLUMNS:
        if any(cells.get(name) is not None for cells, _ in rows):
            columns.setdefault(name, [None] * count)
    for index, (cells, reason) in zip(pending, rows, strict=True):
        reasons[index] = reason
        for name in columns.keys() - table.extra_columns.keys():
            columns[name][index] = cells.get(name)
    return SweepResult(chain.name, tuple(axes), columns, reasons)


def _prove_closed_form(
    chain: Kernel,
    axes: Sequence[Axis],
    start: object,
    against: object,
    tolerance: sp.Rational,
    count_distances: CountDistances,
) -> Table:
    """Prove what one derivation can, or raise NotProved if the chain is not a random map."""
    lowered = lower_program(chain) if isinstance(chain, StepProgram) else chain
    assert isinstance(lowered, RandomMap)
    first = lowered.start if start is None else start
    problem = Problem(lowered, sp.S(first).xreplace(dict(lowered.values)), against, tolerance)
    return prove_grid(problem, axes, count_distances)


def _solve_point(
    chain: Kernel,
    start: object,
    against: object,
    tolerance: object,
    method: str | None,
    effort: str,
    values: Mapping[str, sp.Expr],
) -> Row:
    """Return one row and its reason. An InternalError ends the whole sweep."""
    try:
        problem = Problem.of(chain.subs(values), start, against, tolerance)
        bound = solve_problem(problem, method, effort)
    except InputError as error:
        return {}, str(error)
    row: dict[str, Cell] = {"rate_floor": bound.rate_floor}
    for key, distance in bound.distances.items():
        for field in "rate", "constant", "steps", "steps_floor":
            row[f"{_PREFIXES[key]}_{field}"] = getattr(distance, field)
    return row, bound.reason or ""


def _map_in_parallel[T, R](
    function: Callable[[T], R],
    arguments: Sequence[T],
    jobs: int,
    progress: ProgressCallback | None,
) -> list[R]:
    outputs = map(function, arguments)
    if len(arguments) > 1 and jobs != 1:
        parallel = Parallel(n_jobs=jobs, prefer="processes", return_as="generator")
        outputs = parallel(map(delayed(function), arguments))
    results = []
    for result in outputs:
        results.append(result)
        if progress:
            progress("Sweeping", len(results) / len(arguments))
    return results
