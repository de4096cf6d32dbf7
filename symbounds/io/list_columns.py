"""The columns of a data file as the list parameters of a step program."""

import re
from collections.abc import Mapping
from itertools import chain as concatenate
from itertools import pairwise
from pathlib import Path
from typing import Any

import sympy as sp

from symbounds.chain.kernel import Kernel
from symbounds.chain.statements import ExactArray
from symbounds.chain.step_parser import format_shape
from symbounds.chain.step_program import StepProgram
from symbounds.chain.values import MAX_LIST_ENTRIES
from symbounds.errors import InputError
from symbounds.io.data_checks import check_header
from symbounds.io.data_file import Observations, read_columns, read_table
from symbounds.io.data_table import Table
from symbounds.messages import error_context, truncate_for_message

MAX_COLUMNS = 1000  # of one matrix


def assign_columns(
    chain: Kernel,
    path: str | Path,
    values: Mapping[Any, object],
    column: str | None,
    decimal_separator: str | None,
) -> tuple[StepProgram, tuple[str, ...]]:
    """Return the chain with `values` and with the columns, and a note for each parameter.

    Each vector and each parameter without a value takes a column, unless it is in `values`.
    `_select_matrix_columns` says which columns a matrix takes.
    """
    if not isinstance(chain, StepProgram):
        raise InputError("the chain has no list parameter, so it takes no data")
    fixed = {chain.get_parameter(key): value for key, value in values.items()}
    candidates = dict.fromkeys([*dict(chain.arrays), *chain.list_missing_values()])
    shapes = {s: a.shape for s, a in chain.arrays if a.entries}
    symbols = [s for s in candidates if s not in fixed]
    has_matrices = any(len(shapes.get(s, ())) == 2 for s in symbols)
    may_take_matrix = column is None and (has_matrices or bool(chain.matrix_operands & {*symbols}))
    vectors = [s for s in symbols if len(shapes.get(s, ())) < 2]
    if not (vectors or may_take_matrix):
        raise _make_unused_data_error(symbols)
    names = truncate_for_message(", ".join(symbol.name for symbol in symbols))
    if column is not None and len(vectors) > 1:
        raise InputError(f"--column needs one list parameter, but {names} take columns")
    with error_context(f"data for {names}: {path}"):
        selectors = [column] if column else [s.name for s in symbols]
        is_sole_matrix = may_take_matrix and len(symbols) == 1
        table = read_table(path, [None] if is_sole_matrix else selectors, decimal_separator)
        matrices = _select_matrix_columns(chain, symbols, shapes, table) if may_take_matrix else {}
        # An upper-case name is usually a matrix, whose column is absent because another is.
        vectors = sorted((s for s in vectors if s not in matrices), key=lambda s: s.name.isupper())
        if not (vectors or matrices):
            raise _make_unused_data_error(symbols)
        selected = {symbol: column or symbol.name for symbol in vectors}
        arrays, notes = _read_arrays(table, selected, matrices, decimal_separator)
    try:
        return chain.subs(fixed | arrays), tuple(notes)
    except InputError as error:
        if matrices and str(error).startswith("step line"):
            raise InputError(f"{error}. {' '.join(notes[len(vectors) :])}") from None
        raise


def _make_unused_data_error(symbols: list[sp.Symbol]) -> InputError:
    hint = "".join(f"; {s} needs columns {s}1, {s}2, ..." for s in symbols[:1])
    return InputError(f"the chain has no list parameter left, so it takes no data{hint}")


def _read_arrays(
    table: Table,
    vectors: Mapping[sp.Symbol, str],
    matrices: Mapping[sp.Symbol, list[int]],
    decimal_separator: str | None,
) -> tuple[dict[sp.Symbol, ExactArray], list[str]]:
    """Return the arrays and their notes. `vectors` has selectors, and `matrices` column indices."""
    indices = list(map(table.find_column, vectors.values()))
    for index, selector in zip(indices, vectors.values(), strict=True):
        check_header(table, index, selector)
    matrix_indices = list(concatenate(*matrices.values()))
    for index in matrix_indices:
        check_header(table, index, table.names[index] or str(index + 1))
    width = max(map(len, matrices.values()), default=1)
    if width > MAX_COLUMNS:
        raise InputError(f"a matrix has {width} columns; the maximum is {MAX_COLUMNS}")
    max_rows = MAX_LIST_ENTRIES // width
    columns = iter(read_columns(table, indices, decimal_separator, matrix_indices, max_rows))
    arrays, notes = {}, []
    for symbol in vectors:
        data = next(columns)
        arrays[symbol] = ExactArray((data.count,), tuple(data.iterate_values()))
        notes.append(f"{symbol}: {data.description}")
    for symbol, selected in matrices.items():
        arrays[symbol] = matrix = _stack_columns([next(columns) for _ in selected])
        labels = [truncate_for_message(table.names[index] or index + 1) for index in selected]
        listed = ", ".join(labels if len(labels) <= 12 else [*labels[:10], "...", labels[-1]])
        notes.append(f"{symbol}: Read {format_shape(matrix.shape)} from the columns {listed}.")
    return arrays, notes


def _select_matrix_columns(
    chain: StepProgram,
    symbols: list[sp.Symbol],
    shapes: Mapping[sp.Symbol, tuple[int, ...]],
    table: Table,
) -> dict[sp.Symbol, list[int]]:
    """Return the column indices of each matrix X: X1, X2, ... by number, or else those left over.

    The columns left over go only to a sole matrix that has no value, or that has as many columns
    and a row for each element of the lists.
    """
    selected, unmatched, operands = {}, [], chain.matrix_operands
    for symbol in symbols:
        is_unknown = symbol not in shapes and symbol.name not in table.names
        if len(shapes.get(symbol, ())) == 2 or (is_unknown and symbol in operands):
            if numbered := _find_numbered_columns(symbol.name, table.names):
                selected[symbol] = numbered
            else:
                unmatched.append(symbol)
    if len(unmatched) > 1:  # a list may match its column in another case
        folded = {header.casefold() for header in table.names}
        unmatched = [s for s in unmatched if s.name.isupper() or s.name.casefold() not in folded]
    taken_indices = {*concatenate(*selected.values())}
    taken_names = {s.name.casefold() for s in symbols if s not in unmatched}
    remaining = [
        index
        for index in table.list_numeric_columns()
        if index not in taken_indices
        and table.names[index].casefold() not in taken_names
        and not table.is_index_column(index)
    ]
    if len(unmatched) == 1 and len(remaining) > 1:
        lengths = {shapes[s][0] for s in symbols if len(shapes.get(s, ())) == 1}
        shape = shapes.get(unmatched[0])
        if shape is None or (shape[1] == len(remaining) and lengths <= {shape[0]}):
            selected[unmatched[0]] = remaining
    return selected


def _find_numbered_columns(name: str, headers: list[str]) -> list[int]:
    """Return the indices of the columns NAME1, NAME2, ... in the order of their numbers."""
    matches = map(re.compile(rf"{re.escape(name)}[._\[]?([0-9]{{1,6}})\]?").fullmatch, headers)
    numbered = sorted((int(match[1]), index) for index, match in enumerate(matches) if match)
    for (first, left), (second, right) in pairwise(numbered):
        if second != first + 1:
            raise InputError(
                f"the columns '{truncate_for_message(headers[left])}' and "
                f"'{truncate_for_message(headers[right])}' do not have consecutive numbers"
            )
    return [index for _, index in numbered]


def _stack_columns(columns: list[Observations]) -> ExactArray:
    rows = zip(*(column.iterate_values() for column in columns), strict=True)
    return ExactArray((columns[0].count, len(columns)), tuple(concatenate.from_iterable(rows)))
