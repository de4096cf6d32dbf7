"""Run one computation in a forked process, beside the caller's own."""

import ctypes
import gc
import io
import os
import pickle
import select
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import sympy as sp

MAX_WAIT_SECONDS = 30.0  # a child can deadlock on a lock that another thread held at the fork
_PR_SET_PDEATHSIG = 1  # selects the signal that a process receives when its parent ends
_EVALUATING_NODES = (sp.Rel, sp.Add, sp.Mul, sp.Pow, sp.Max, sp.Min, sp.Abs)


class _ExpressionPickler(pickle.Pickler):
    """Keeps expressions as they are. By default 1 < 0 would be loaded as False."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _EVALUATING_NODES):
            node_type: Any = type(value)
            return partial(node_type, evaluate=False), value.args
        return NotImplemented


def _serialize_exactly(value: object) -> bytes:
    """Return a pickle that loads as a value equal to `value`, or else no bytes."""
    _ExpressionPickler(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue() if pickle.loads(buffer.getvalue()) == value else b""


def can_fork() -> bool:
    """Return whether there is a second core, and the system's libraries are safe after `fork`."""
    return sys.platform == "linux" and (os.process_cpu_count() or 1) > 1


def _start_child(compute: Callable[[], object], reader: int, writer: int) -> int | None:
    """Return the ID of a process that writes the value to `writer`; None if none starts."""
    parent_id = os.getpid()
    try:
        # The timeout watchdog resets itself after a fork, and the child prints no progress.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            process_id = os.fork()
        if process_id == 0:
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
            gc.freeze()  # a collection would copy the parent's pages
            os.close(reader)  # so that the write fails if the parent has ended
            with open(writer, "wb") as pipe:
                pipe.write(_serialize_exactly(compute()))
    except OSError:
        return None
    finally:
        if os.getpid() != parent_id:  # not even an interrupt may return the child to the caller
            os._exit(0)
    return process_id


@contextmanager
def compute_in_child[T](compute: Callable[[], T]) -> Iterator[Callable[[], T]]:
    """Start `compute` in a child process, and yield a function that waits for its value.

    If the child delivers no value within `MAX_WAIT_SECONDS`, that function calls `compute` itself.
    So the value, or the exception, is the same as without a child. The child ends with the block.
    """
    reader, writer = os.pipe()
    process_id = _start_child(compute, reader, writer)
    os.close(writer)

    def wait_for_value() -> T:
        (poller := select.poll()).register(pipe, select.POLLIN)
        if poller.poll(1000 * MAX_WAIT_SECONDS):
            with suppress(EOFError, pickle.UnpicklingError):
                value: T = pickle.load(pipe)
                return value
        return compute()

    try:
        with open(reader, "rb") as pipe:
            yield wait_for_value
    finally:
        if process_id is not None:
            with suppress(ProcessLookupError, ChildProcessError):  # if SIGCHLD is ignored
                os.kill(process_id, signal.SIGKILL)
                os.waitpid(process_id, 0)
