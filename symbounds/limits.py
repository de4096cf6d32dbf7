"""Timeouts for work that may not terminate. Ordinary work is limited by counts."""

from collections.abc import Iterator
from contextlib import contextmanager

from symbounds.errors import NotProved
from symbounds.reasons import Overflow, TimedOut
from symbounds.timeout import enforce_timeout

TIMEOUT_SECONDS = {"symbolic": 15, "derive": 60, "low": 60, "normal": 60, "high": 600}


@contextmanager
def enforce_limits(task: str, seconds: float) -> Iterator[None]:
    """Raise NotProved if the block exceeds `seconds` of CPU time, or overflows."""
    with enforce_timeout(seconds, NotProved(TimedOut(task, seconds))):
        try:
            yield
        except OverflowError, RecursionError, MemoryError:
            raise NotProved(Overflow(task)) from None


@contextmanager
def enforce_work_timeout(kind: str = "derive", factor: int = 1) -> Iterator[None]:
    """Limit symbolic work to `factor` times the timeout of `kind`: "symbolic" or "derive"."""
    with enforce_limits("symbolic computation", TIMEOUT_SECONDS[kind] * factor):
        yield
