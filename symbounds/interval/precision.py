"""Arb's working precision, which python-flint shares between all threads of the process."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from flint import ctx

GUARD_BITS = 60
_LOCK = threading.RLock()


def _reset_lock() -> None:
    """A forked process lacks the thread that may hold the lock."""
    global _LOCK
    _LOCK = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_lock)


@contextmanager
def use_precision(bits: int) -> Iterator[None]:
    """Run the block with `flint.ctx.prec` set to `bits`, then restore the previous value.

    Other threads wait at their own `use_precision` until the block ends, so the block must not
    wait for a thread that calls it. An enclosure is valid at every precision: the lock only
    keeps its width reproducible.

    >>> with use_precision(200):
    ...     ctx.prec
    200
    """
    with _LOCK, ctx.workprec(bits):
        yield


def convert_digits_to_bits(digits: int) -> int:
    """Return the working precision for `digits` decimal digits, including `GUARD_BITS`."""
    return math.ceil(digits * math.log2(10)) + GUARD_BITS
