"""Closed-form sweeps of the two models of Madras and Sezer (2009), in the paper's symbols."""

import numpy as np

from symbounds.certify.closed_form.arrays import list_unproved_conditions
from symbounds.certify.closed_form.points import (
    PointProblem,
    check_gibbs_part,
    check_logistic_exponent,
)
from symbounds.derive.paper.chains import K, epsilon, make_sampler, x, y
from symbounds.interval.arrays import Array
from symbounds.reasons import NoDriftFunction
from symbounds.search.closed_form.paper import EXPONENTS, choose_exponents
from symbounds.sweep.table import Table
lazy from symbounds.certify.closed_form.paper_logistic import NO_EXPONENT
lazy from symbounds.derive.paper import logistic
lazy from symbounds.derive.paper.normal_gibbs.parts import list_parts
lazy from symbounds.search.closed_form.gibbs_scan import scan_parts

_BATCH_SIZE = 500  # points in one scan over ε


def fill_gibbs_table(table: Table, rows: Array, problems: PointProblem) -> None:
    """Prove the best part of Proposition 10 at each row, and add the rate of every part."""
    table.extra_columns = {f"r{n}": np.full(len(table.pending), np.inf) for n in (1, 2, 3)}
    is_flat = np.broadcast_to(problems.points.intervals[K].magnitude == 0, len(rows))
    for has_flat_prior in np.unique(is_flat).tolist():
        selected = np.flatnonzero(is_flat == has_flat_prior)
        _fill_gibbs_rows(table, rows[selected], problems[selected], has_flat_prior)


def _fill_gibbs_rows(table: Table, rows: Array, problems: PointProblem, is_flat: bool) -> None:
    parts = list_parts(make_sampler(is_flat))
    numbers, levels = _choose_parts(problems, is_flat)
    points = problems.points.assign_doubles(epsilon, levels)
    for part in parts:
        failed, _ = points.find_unproved_conditions(part.rate_conditions)
        valid = np.flatnonzero(failed < 0)
        rates = points[valid].enclose_expression(part.r.result).hi
        table.extra_columns[f"r{part.number}"][rows[valid]] = rates
        if len(chosen := np.flatnonzero(numbers == part.number)):
            selection = PointProblem(problems.problem, points[chosen])
            table.add_distances(rows[chosen], check_gibbs_part(selection, part.number, is_flat))
    r1, *other_rates = (rates[rows] for rates in table.extra_columns.values())
    conditions = (
        parts[0].conditions if problems.problem.against is None else parts[0].rate_conditions
    )
    reasons = list_unproved_conditions(conditions, points, "Proposition 10(i)")
    reasons[(r1 >= 1) & ~reasons.astype(bool)] = "no rate is below 1"
    is_explained = reasons.astype(bool) & (np.minimum(*other_rates) >= 1)
    table.reasons[rows[is_explained]] = reasons[is_explained]
    table.pending[rows] = ~is_explained & (table.count_distances()[rows] == 0)


def _choose_parts(problems: PointProblem, is_flat: bool) -> tuple[Array, Array]:
    """Return the number of the best part and its ε at each point."""
    problem, points = problems.problem, problems.points.copy_symbol(problems.problem.chain.state, x)
    if problem.against is not None:
        points = points.assign_numbers(y, [problem.against])
    values = {p: np.broadcast_to(a.hi, points.count) for p, a in points.intervals.items()}
    batches = [
        scan_parts(
            make_sampler(is_flat),
            {p: array[offset : offset + _BATCH_SIZE] for p, array in values.items()},
            float(problem.tolerance),
        )
        for offset in range(0, points.count, _BATCH_SIZE)
    ]
    numbers, levels = map(np.concatenate, zip(*batches, strict=True))
    return numbers, levels


def fill_logistic_table(table: Table, rows: Array, problems: PointProblem) -> None:
    """Prove the rate floor at each row, and both distances where a power of x(1−x) contracts."""
    floors = problems.points.enclose_expression(logistic.derive_rate_floor().result).lo
    table.extra_columns["rate_floor"] = np.full(len(table.pending), np.inf)
    table.extra_columns["rate_floor"][rows] = floors
    indices = choose_exponents(problems.points)
    for row, floor in zip(rows[indices < 0], floors[indices < 0].tolist(), strict=True):
        table.reasons[row] = NoDriftFunction(floor) if floor >= 1 else NO_EXPONENT
    for index in np.unique(indices[indices >= 0]):
        chosen = np.flatnonzero(indices == index)
        distances = check_logistic_exponent(problems[chosen], EXPONENTS[index])
        table.add_distances(rows[chosen], distances)
