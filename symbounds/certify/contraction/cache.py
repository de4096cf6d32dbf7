"""A cache of enclosures that the search shares with the checker and cannot modify."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable

import numpy as np

from symbounds.interval.arrays import Array

type ArrayGroup = tuple[Array, ...]


class ArrayCache:
    """A thread-safe LRU cache from immutable keys to groups of arrays.

    Only read-only buffers are stored, and each lookup returns new array objects over them.
    The cache holds at most `max_bytes`, or else only the `min_entries` most recent entries.
    """

    def __init__(self, max_bytes: int, min_entries: int) -> None:
        self._max_bytes, self._min_entries = max_bytes, min_entries
        self._entries: OrderedDict[Hashable, list[list[memoryview]]] = OrderedDict()
        self._lock = threading.Lock()

    def get_or_compute(
        self, key: Hashable, compute: Callable[[], Iterable[ArrayGroup]]
    ) -> list[ArrayGroup]:
        """Return the arrays for `key`. `compute` runs outside the lock, and only on a miss."""
        with self._lock:
            entry = self._entries.get(key)
        if entry is None:
            entry = [[_make_readonly_buffer(array) for array in group] for group in compute()]
        with self._lock:
            self._entries[key] = entry
            self._entries.move_to_end(key)
            while len(self._entries) > self._min_entries and self._count_bytes() > self._max_bytes:
                self._entries.popitem(last=False)
        return [tuple(np.asarray(buffer[:]) for buffer in group) for group in entry]

    def _count_bytes(self) -> int:
        groups = (group for entry in self._entries.values() for group in entry)
        return sum(buffer.nbytes for group in groups for buffer in group)


def _make_readonly_buffer(array: Array) -> memoryview:
    array.flags.writeable = False
    return array.data.toreadonly()
