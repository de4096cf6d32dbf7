"""Sparse nonnegative matrices whose columns are ranges of cells, assembled batch by batch."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from symbounds.certify.contraction.cache import ArrayGroup
from symbounds.certify.contraction.partition import RangeReducer, StatePartition
from symbounds.interval.arrays import Array


@dataclass(frozen=True)
class SparseEntries:
    """Entries of some consecutive rows, for matrices with one sparsity pattern."""

    rows: Array
    counts: Array  # the number of entries in each of `rows`
    columns: Array
    values: tuple[Array, ...]  # one array per matrix


def merge_entries(
    target: StatePartition, rows: Array, columns: Array, *values: Array
) -> SparseEntries:
    """Return the entries of arrays that broadcast together. `rows` must be nondecreasing.

    Most duplicates are summed. An entry that is 0 in the first matrix is dropped from all
    matrices, so that 0·∞ = 0 in a product.
    """
    rows, columns, *terms = np.broadcast_arrays(rows, columns, *values)
    width, first_row = target.column_count, int(rows.min(initial=1 << 30))
    keys = ((rows - first_row) * width + columns).ravel()
    if keys.size and keys.max() < 2 * keys.size:
        indices = np.flatnonzero(np.bincount(keys))
        sums = [np.bincount(keys, term.ravel())[indices] for term in terms]
    else:
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        indices = keys[starts]
        sums = [np.add.reduceat(term.ravel(), starts) for term in terms]
    if not (is_nonzero := sums[0] != 0).all():
        indices, sums = indices[is_nonzero], [total[is_nonzero] for total in sums]
    row = indices // width
    counts = np.bincount(row)
    columns = (indices - row * width).astype(np.int32)
    return SparseEntries(first_row + np.arange(len(counts)), counts, columns, tuple(sums))


def assemble_csr_arrays(
    entries: Iterable[SparseEntries], row_count: int, target: StatePartition
) -> ArrayGroup:
    """Return the columns in use, then the CSR row pointers, indices and data of each matrix."""
    chunks, is_used = [], np.zeros(target.column_count, bool)
    counts = np.zeros(row_count + 1, int)
    for chunk in entries:
        chunks.append(chunk)
        is_used[chunk.columns] = True
        counts[1 + chunk.rows] += chunk.counts
    pointers = np.cumsum(counts).astype(np.int32)
    next_free, compact_index = pointers[:-1].copy(), np.cumsum(is_used, dtype=np.int32) - 1
    indices = np.empty(pointers[-1], np.int32)
    data = [np.empty(pointers[-1]) for _ in chunks[0].values]
    while chunks:  # releasing each chunk after its copy limits the peak memory
        chunk = chunks.pop()
        shift = next_free[chunk.rows] - (np.cumsum(chunk.counts) - chunk.counts)
        positions = np.repeat(shift, chunk.counts) + np.arange(len(chunk.columns))
        next_free[chunk.rows] += chunk.counts
        indices[positions] = compact_index[chunk.columns]
        for destination, values in zip(data, chunk.values, strict=True):
            destination[positions] = values
    return np.flatnonzero(is_used), pointers, indices, *data


class RangeMatrices:
    """The matrices of `assemble_csr_arrays`, which act on `reduce_ranges(h, extremum)`."""

    def __init__(self, csr_arrays: ArrayGroup, target: StatePartition) -> None:
        self.columns, pointers, indices, *data = csr_arrays
        shape = len(pointers) - 1, len(self.columns)
        self.matrices = [sparse.csr_array((values, indices, pointers), shape) for values in data]
        self.reduce_ranges: RangeReducer = target.make_range_reducer(self.columns)
