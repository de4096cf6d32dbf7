"""A limit on the CPU time of a block, because a SymPy call may never return."""

import ctypes
import os
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

POLL_SECONDS = 0.05
RETRY_SECONDS = 0.5  # of CPU time, if the block catches the interrupt and continues


@dataclass(eq=False)
class _Timer:
    thread_id: int
    get_cpu_time: Callable[[], float]
    deadline: float
    interrupt: type[BaseException]
    fired: bool = False


class _Watchdog:
    """One daemon thread that interrupts each thread whose timer has expired."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._timers: set[_Timer] = set()
        self._lock = threading.Lock()
        self._has_timers = threading.Event()
        self._thread: threading.Thread | None = None

    def add_timer(self, timer: _Timer) -> None:
        with self._lock:
            self._timers.add(timer)
            if self._thread is None:
                self._thread = threading.Thread(target=self._poll_timers, daemon=True)
                self._thread.start()
            self._has_timers.set()

    def remove_timer(self, timer: _Timer) -> None:
        with self._lock:
            self._timers.discard(timer)
            if timer.fired:  # an interrupt must not arrive after the block has ended
                _set_async_exception(timer.thread_id, None)

    def _poll_timers(self) -> None:
        while self._has_timers.wait():
            time.sleep(POLL_SECONDS)
            with self._lock:
                for timer in self._timers:
                    if (now := timer.get_cpu_time()) > timer.deadline:
                        timer.deadline, timer.fired = now + RETRY_SECONDS, True
                        _set_async_exception(timer.thread_id, timer.interrupt)
                if not self._timers:
                    self._has_timers.clear()


def _set_async_exception(thread_id: int, exception: type[BaseException] | None) -> None:
    """Raise `exception` in the thread, or cancel its pending exception if that is None."""
    argument = None if exception is None else ctypes.py_object(exception)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread_id), argument)


def _make_cpu_clock(thread_id: int) -> Callable[[], float]:
    """Return the thread's CPU clock, or the process's on a platform that has none."""
    if not hasattr(time, "pthread_getcpuclockid"):
        return time.process_time
    return partial(time.clock_gettime, time.pthread_getcpuclockid(thread_id))


_WATCHDOG = _Watchdog()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_WATCHDOG.reset)


@contextmanager
def enforce_timeout(seconds: float, error: Exception) -> Iterator[None]:
    """Interrupt the block and raise `error` once its thread has used `seconds` of CPU time.

    CPU time keeps results independent of the machine's load and of other threads. Timeouts can
    be nested, and work in any thread.

    >>> with enforce_timeout(0.01, TimeoutError("too slow")):
    ...     while True: pass
    Traceback (most recent call last):
    TimeoutError: too slow
    """

    class Expired(BaseException):
        """Propagates through `except Exception`, and through the handlers of other timeouts."""

    get_cpu_time = _make_cpu_clock(thread_id := threading.get_ident())
    timer = _Timer(thread_id, get_cpu_time, get_cpu_time() + seconds, Expired)
    try:
        try:
            _WATCHDOG.add_timer(timer)
            yield
        finally:
            _WATCHDOG.remove_timer(timer)
    except Expired as interrupt:
        _WATCHDOG.remove_timer(timer)
        # Finalize any context manager that was interrupted while it held a lock.
        traceback.clear_frames(interrupt.__traceback__)
        raise error from None
