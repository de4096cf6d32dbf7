"""A closed-form sweep: one derivation, evaluated at many points on interval arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
import sympy as sp

from symbounds.certify.closed_form.arrays import list_unproved_conditions
from symbounds.certify.closed_form.points import PointProblem, check_drift
from symbounds.chain.problem import Problem
from symbounds.chain.random_map import find_unmet_assumption
from symbounds.derive.hypotheses import list_symbol_conditions
from symbounds.derive.paper.chains import NORMAL_GIBBS
from symbounds.derive.paper.recognition import match_model
from symbounds.errors import InputError, NotProved
from symbounds.expressions.arithmetic import substitute_checked
from symbounds.interval.arrays import Array
from symbounds.interval.points import Points
from symbounds.limits import enforce_work_timeout
from symbounds.reasons import ConditionNotProved, UnprovedStep
from symbounds.sweep.axis import Axis
from symbounds.sweep.table import Table
lazy from symbounds.search.closed_form import points as search
lazy from symbounds.sweep import paper

MIN_ARRAY_POINTS = 30  # fewer points are proved one at a time, with exact rates and full reasons
NO_RATE = UnprovedStep("no closed-form rate is below 1")

type CountDistances = Callable[[int], int]  # how many distances `bound` proves at one point


def prove_grid(problem: Problem, axes: Sequence[Axis], count_distances: CountDistances) -> Table:
    """Prove the grid. The chain lacks the varied values, and the start may depend on them."""
    match = match_model(problem.chain)
    chain = problem.chain if match else problem.chain.substitute_values()
    points = _make_points(problem := replace(problem, chain=chain), axes)
    table, is_gibbs = Table.create(points.count), match and match.model == NORMAL_GIBBS
    if points.count < MIN_ARRAY_POINTS and not is_gibbs:
        return replace(table, pending=~table.pending)
    problems = PointProblem(problem, points)
    table.reasons = _list_invalid_values(problems)
    rows = np.flatnonzero(~table.reasons.astype(bool))
    if match:
        fill_table = paper.fill_gibbs_table if is_gibbs else paper.fill_logistic_table
        # A user's copy of a model may allow values that the paper's formulas exclude.
        model = problems[rows].rename_symbols(match)
        failed, _ = model.points.find_unproved_conditions(model.list_conditions())
        table.pending[rows[failed >= 0]] = True
        fill_table(table, rows[failed < 0], model[np.flatnonzero(failed < 0)])
        return table
    intervals = [points.intervals[chain.get_parameter(axis.name)] for axis in axes]
    signs = [np.sign(interval.lo + interval.hi) for interval in intervals]
    for group in _group_rows(rows, np.ravel_multi_index(np.int64(signs) + 1, [3] * len(axes))):
        _prove_group(table, problems, group, count_distances)
    return table


def _make_points(problem: Problem, axes: Sequence[Axis]) -> Points:
    chain = problem.chain
    indices = np.indices([len(axis.values) for axis in axes]).reshape(len(axes), -1)
    points = Points(indices.shape[1])
    for symbol, value in chain.values:
        points = points.assign_numbers(symbol, [value])
    for axis, index in zip(axes, indices, strict=True):
        points = points.assign_numbers(chain.get_parameter(axis.name), axis.values, index)
    if problem.start.is_number:
        return points.assign_numbers(chain.state, [problem.start])
    starts = [_evaluate_start(problem.start, points.get_values(row)) for row in range(points.count)]
    return points.assign_numbers(chain.state, starts, np.arange(points.count))


def _evaluate_start(start: sp.Expr, values: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
    """Return `start` at `values`, or NaN if it is undefined or too large there."""
    with suppress(InputError, ValueError, TypeError):  # min and max refuse non-real arguments
        return substitute_checked(start, values)
    return sp.nan


def _list_invalid_values(problems: PointProblem) -> Array:
    """Return, at each point, why the chain does not allow its values, or None."""
    reasons = list_unproved_conditions(problems.list_conditions(), problems.points, "the chain")
    chain, exact = problems.problem.chain, problems.points.exact
    for symbol, p in product(chain.declared, chain.parameters):
        if symbol.name == p.name:
            facts = {value: find_unmet_assumption(symbol, value) for value in set(exact[p].flat)}
            for row, value in enumerate(exact[p].flat):
                reasons[row] = f"{p} must be {facts[value]}" if facts[value] else reasons[row]
    for p in chain.parameters:
        if p.is_nonnegative:
            conditions = [condition.relation for condition in list_symbol_conditions([p])]
            _, is_refuted = problems.points.find_unproved_conditions(conditions)
            reasons[is_refuted] = f"{p} must be {'positive' if p.is_positive else 'nonnegative'}"
    return reasons


def _group_rows(rows: Array, keys: Array) -> Iterator[Array]:
    return (rows[keys[rows] == key] for key in np.unique(keys[rows]))


def _prove_group(
    table: Table, problems: PointProblem, rows: Array, count_distances: CountDistances
) -> None:
    """Prove points whose parameters have the same signs, from the derivations at a few of them.

    Points that lack a distance for one reason keep that reason only if `bound` proves no more at
    a sample of them.
    """
    groups = [(rows, int(rows[len(rows) // 2]), 0)]
    while groups:
        rows, representative, expected_count = groups.pop()
        if len(rows) >= MIN_ARRAY_POINTS:
            _apply_drift_functions(table, problems, rows, representative)
        counts, reasons = table.count_distances(), table.get_reasons()
        if len(rows) < MIN_ARRAY_POINTS or counts[representative] < expected_count:
            table.pending[rows[counts[rows] < 2]] = True
            continue
        keys = np.array(list(map(id, reasons)))
        for group in _group_rows(rows[counts[rows] < 2], keys):
            is_final = counts[group[0]] or _is_refuted(reasons[group[0]])
            samples = group[[len(group) // 2] if is_final else [len(group) // 2, 0, -1]].tolist()
            if len(group) >= MIN_ARRAY_POINTS:
                row = next((row for row in samples if count_distances(row) > counts[row]), None)
                if row is not None:
                    groups.append((group, row, counts[row] + 1))
                if row is not None or is_final:
                    continue
            table.pending[group] = True


def _apply_drift_functions(
    table: Table, problems: PointProblem, rows: Array, representative: int
) -> None:
    """Check each candidate at the rows that it may improve, and the first one at every row."""
    selection = problems[rows].specialize(problems.points.get_values(representative))
    targets, min_rates = np.ones(len(rows)), np.full(len(rows), np.nan)
    for phi in search.list_drift_functions(selection.problem.chain):
        with suppress(NotProved), enforce_work_timeout("symbolic"):
            if search.may_improve(selection, phi, targets):
                candidate, rates = search.estimate_rates(selection, phi)
                improved = np.flatnonzero((rates < targets) | np.isnan(min_rates))
                if len(improved):
                    table.add_distances(rows[improved], check_drift(candidate[improved], phi))
                min_rates = np.fmin(min_rates, rates)
                targets = search.get_target_rates(selection, *(d[rows] for d in table.distances))
    is_explained = np.array(list(map(_is_refuted, table.distances[0].reasons[rows])))
    table.reasons[rows] = np.where(
        (min_rates >= 1) & ~is_explained, np.array(NO_RATE), np.array(None)
    )


def _is_refuted(reason: object) -> bool:
    return reason is NO_RATE or (isinstance(reason, ConditionNotProved) and reason.refuted)
