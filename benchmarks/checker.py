"""The checker's enclosure of 𝓛, against loops over the same boxes in python-flint and mpmath.iv.

The boxes are those of the high effort, and both sides enclose them to first order. Each loop
evaluates a univariate subexpression once per cell, works at 53 bits, and leaves out the unbounded
boxes. It runs on evenly spaced rows, and its time is scaled to all the rows. Both sides are given
the probabilities of the noise's cells.

The interval primitives are timed first, beside crival's on arrays and a loop in python-flint.
"""

import operator
import time
import timeit
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import sympy as sp
from flint import arb
from mpmath import iv
lazy import ival  # the module of crival

from benchmarks._measure import measure_call, print_cost
from symbounds import load
from symbounds.certify.contraction.batches import partition_noise
from symbounds.certify.contraction.noise import NoiseCells
from symbounds.certify.contraction.operator import StageOperator, compute_operator_arrays
from symbounds.certify.contraction.partition import StatePartition
from symbounds.chain.hypotheses import check_map
from symbounds.chain.stage import Stage, X
from symbounds.interval import elementary
from symbounds.interval.arrays import Interval
from symbounds.interval.boxes import Cells

CHAINS = ("sine-ar", "logistic-1.75", "arch")  # each has one noise
ARITHMETIC = {"x + y": operator.add, "x * y": operator.mul, "x * y + x": lambda x, y: x * y + x}
FUNCTIONS = ("exp", "log", "sin", "atan", "tanh", "erf")
INTERVAL_COUNT = 30_000


@dataclass(frozen=True)
class Library:
    name: str
    interval: Callable[[float, float], Any]
    get_endpoints: Callable[[Any], tuple[float, float]]
    functions: Any
    sample_box_count: int
    target_ratio: int

    def convert_intervals(self, intervals: Interval) -> list[Any]:
        return list(map(self.interval, intervals.lo.tolist(), intervals.hi.tolist(), strict=False))

    def compile_expressions(
        self, variables: list[sp.Symbol], exprs: list[sp.Expr]
    ) -> Callable[..., Any]:
        names = {name: getattr(self.functions, name) for name in ("sin", "cos", "sqrt")}
        return sp.lambdify(variables, exprs, [names], cse=True)


LIBRARIES = (
    Library(
        "python-flint",
        lambda lo, hi: arb(lo).union(hi),
        lambda x: (float(x.lower()), float(x.upper())),
        arb,
        sample_box_count=400_000,
        target_ratio=10,
    ),
    Library(
        "mpmath.iv",
        lambda lo, hi: iv.mpf([lo, hi]),
        lambda x: (float(x.a), float(x.b)),
        iv,
        sample_box_count=30_000,
        target_ratio=100,
    ),
)


def make_loop(
    library: Library, stage: Stage, partition: StatePartition, noise: NoiseCells, rows: np.ndarray
) -> Callable[[], list[dict[tuple[int, int], Any]]]:
    """Return a function that sums probability·|f′| in each row, by the range of cells of f."""
    ((w, _),), names = stage.noise, {}

    def hoist_invariants(expr: sp.Expr) -> sp.Expr:
        if w not in expr.free_symbols:
            return names.setdefault(expr, sp.Dummy())
        if expr == w:
            return w
        invariant, dependent = expr.as_independent(w, as_Add=expr.is_Add)
        return expr.func(hoist_invariants(invariant), hoist_invariants(dependent))

    in_box = [hoist_invariants(stage.f), hoist_invariants(stage.slope)]
    by_row, by_box = (
        library.compile_expressions([X], list(names)),
        library.compile_expressions([w, *names.values()], in_box),
    )
    cells = list(
        zip(
            *map(library.convert_intervals, (noise.piece.intervals, noise.probability)), strict=True
        )
    )
    states = library.convert_intervals(Interval(partition.edges[rows - 1], partition.edges[rows]))
    edges, get_endpoints = partition.edges.tolist(), library.get_endpoints

    def sum_row(x: Any) -> dict[tuple[int, int], Any]:
        parts, sums = by_row(x), {}
        for z, probability in cells:
            y, slope = by_box(z, *parts)
            lo, hi = get_endpoints(y)
            key = bisect_right(edges, lo), bisect_left(edges, hi)
            term = probability * abs(slope)
            sums[key] = sums[key] + term if key in sums else term
        return sums

    return lambda: list(map(sum_row, states))


def compare_libraries(name: str) -> None:
    chain = load(name)
    (grid,) = chain.bound(method="search", effort="high").witnesses["search"].grids
    stage = check_map(chain.map.numeric())
    partition, noise = (
        StatePartition(stage.source, grid.edges, grid.weights),
        partition_noise(stage, grid.noise),
    )
    (bounded,) = (
        part for parts in noise.values() for part in parts if isinstance(part.piece, Cells)
    )
    row_count, column_count = partition.size - 2, len(bounded.piece)
    checker_cost = measure_call(
        partial(compute_operator_arrays, stage, partition, partition, noise, order=1)
    )
    print_cost(f"{name}: the checker, {row_count:,} × {column_count:,} boxes", checker_cost)
    one = StageOperator(stage, partition, partition, checker_cost.result).apply_upper(
        partition.enclose_function(sp.S.One).hi
    )
    for library in LIBRARIES:
        rows = np.unique(
            np.linspace(1, row_count, max(library.sample_box_count // column_count, 9)).astype(int)
        )
        loop_cost = measure_call(make_loop(library, stage, partition, bounded, rows))
        totals = [library.get_endpoints(sum(row.values()))[1] for row in loop_cost.result]
        if not abs(np.nanmedian(totals / one[rows]) - 1) < 0.05:
            raise ArithmeticError(f"the {library.name} loop and the checker differ on 𝓛1")
        scale = row_count / len(rows)
        wall, cpu = (
            scale * loop_cost.seconds / checker_cost.seconds,
            scale * loop_cost.cpu / checker_cost.cpu,
        )
        verdict = (
            f"{wall:.0f} times as long, {cpu:.0f} in CPU time; target ≥ {library.target_ratio}"
        )
        print_cost(f"{name}: {library.name}, {len(rows):,} of the rows", loop_cost, verdict)


def measure_primitive(operation: Callable[..., Any], *operands: Any) -> float:
    """Return the CPU nanoseconds per interval, in the fastest of five runs."""
    run = partial(operation, *operands)
    return min(timeit.repeat(run, timer=time.process_time, number=1)) * 1e9 / INTERVAL_COUNT


def apply_elementwise(function: Callable[..., Any], *operands: list[Any]) -> list[Any]:
    return list(map(function, *operands, strict=True))


def compare_primitives() -> None:
    """Time each primitive on intervals of width 0.01. It must contain the result of crival."""
    x, y = np.random.default_rng(0).normal(size=(2, INTERVAL_COUNT))
    has_crival = find_spec("ival") is not None
    print(f"{'ns per interval':16}{'symbounds':>12}{'python-flint':>14}{'crival':>10}")
    for name in (*ARITHMETIC, *FUNCTIONS):
        lows = (x, y) if name in ARITHMETIC else (np.exp(x) if name == "log" else x,)
        operands = [Interval(lo, lo + 0.01) for lo in lows]
        in_symbounds, in_flint = (
            ARITHMETIC.get(name) or getattr(m, name) for m in (elementary, arb)
        )
        balls = map(LIBRARIES[0].convert_intervals, operands)
        row = f"{name:16}{measure_primitive(in_symbounds, *operands):12.0f}"
        row += f"{measure_primitive(apply_elementwise, in_flint, *balls):14.0f}"
        if has_crival:
            in_crival = ARITHMETIC.get(name) or getattr(ival, name)
            arguments = [ival.Interval(operand.lo, operand.hi) for operand in operands]
            result, tightest = in_symbounds(*operands), in_crival(*arguments)
            if np.any((result.lo > tightest.inf) | (result.hi < tightest.sup)):
                raise ArithmeticError(f"the enclosure of {name} does not contain crival's")
            row += f"{measure_primitive(in_crival, *arguments):10.0f}"
        print(row if has_crival else f"{row}  not installed", flush=True)


def main() -> None:
    compare_primitives()
    for name in CHAINS:
        compare_libraries(name)
