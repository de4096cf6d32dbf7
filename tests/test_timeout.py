import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from flint import ctx

from symbounds.interval.precision import use_precision
from symbounds.timeout import enforce_timeout


def consume_cpu(seconds):
    deadline = time.thread_time() + seconds
    while time.thread_time() < deadline:
        pass


def test_other_threads_do_not_count():
    with enforce_timeout(0.05, TimeoutError()), ThreadPoolExecutor(1) as pool:
        assert pool.submit(consume_cpu, 0.25).result() is None


def test_outer_timeout_passes_through_inner_timeout_and_handlers():
    with (
        pytest.raises(KeyError),
        enforce_timeout(0.01, KeyError()),
        suppress(Exception),
        enforce_timeout(60, ValueError()),
    ):
        consume_cpu(10)


def test_timeouts_share_one_thread():
    with enforce_timeout(60, TimeoutError()):
        thread_count = threading.active_count()
        with enforce_timeout(60, TimeoutError()), enforce_timeout(60, TimeoutError()):
            assert threading.active_count() == thread_count


def test_timeout_restores_precision_and_releases_its_lock():
    def interrupt_block():
        with enforce_timeout(0.01, TimeoutError()), use_precision(300):
            consume_cpu(10)

    precision = ctx.prec
    with ThreadPoolExecutor(1) as pool, pytest.raises(TimeoutError):
        pool.submit(interrupt_block).result()
    assert ctx.prec == precision
    with use_precision(70):
        assert ctx.prec == 70
