import errno
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
import sympy as sp

import symbounds
from symbounds import fork, solve
from symbounds.errors import InputError
from symbounds.fork import compute_in_child
from symbounds.interval.precision import use_precision

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def test_value_comes_from_the_child():
    with compute_in_child(lambda: (os.getpid(), bytes(1 << 20))) as wait_for_value:
        process_id, payload = wait_for_value()
    assert process_id != os.getpid() and payload == bytes(1 << 20)


def test_unevaluated_expressions_are_transferred_unchanged():
    expressions = sp.Lt(1, 0, evaluate=False), sp.Max(1, 2, evaluate=False), sp.factor("2*x + 2")
    with compute_in_child(lambda: (os.getpid(), expressions)) as wait_for_value:
        process_id, received = wait_for_value()
    assert process_id != os.getpid() and received == expressions


@pytest.mark.parametrize(
    "compute_in_failing_child",
    [
        lambda: os.kill(os.getpid(), signal.SIGKILL),
        lambda: 1 / 0,
        lambda: lambda: None,
        lambda: sp.exp(0, evaluate=False),
    ],
    ids=["killed", "raises", "not picklable", "changed by pickling"],
)
def test_parent_computes_the_value_if_the_child_fails(compute_in_failing_child):
    parent_id = os.getpid()

    def compute_value():
        return "parent" if os.getpid() == parent_id else compute_in_failing_child()

    with compute_in_child(compute_value) as wait_for_value:
        assert wait_for_value() == "parent"


def test_parent_computes_the_value_if_fork_fails(monkeypatch):
    def refuse_fork():
        raise OSError(errno.EAGAIN, "too many processes")

    monkeypatch.setattr(os, "fork", refuse_fork)
    with compute_in_child(os.getpid) as wait_for_value:
        assert wait_for_value() == os.getpid()


def test_parent_computes_the_value_if_the_child_deadlocks(monkeypatch):
    monkeypatch.setattr(fork, "MAX_WAIT_SECONDS", 0.01)
    parent_id = os.getpid()

    def compute_value():
        return "parent" if os.getpid() == parent_id else time.sleep(20)

    with compute_in_child(compute_value) as wait_for_value:
        assert wait_for_value() == "parent"


def test_child_sets_the_precision_while_a_parent_thread_holds_its_lock():
    barrier = threading.Barrier(2)

    def hold_lock():
        with use_precision(53):
            barrier.wait()
            barrier.wait()

    def get_process_id():
        with use_precision(100):
            return os.getpid()

    (thread := threading.Thread(target=hold_lock)).start()
    barrier.wait()
    with compute_in_child(get_process_id) as wait_for_value:
        barrier.wait()
        assert wait_for_value() != os.getpid()
    thread.join()


def test_child_ends_if_the_parent_is_killed():
    script = """
import os, time
from symbounds.fork import compute_in_child
def kill_parent():
    os.kill(os.getppid(), 9)
    time.sleep(10)
    print("orphan", flush=True)
with compute_in_child(kill_parent):
    time.sleep(60)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (result.returncode, result.stdout) == (-signal.SIGKILL, b"")


def test_child_ends_with_the_block(monkeypatch):
    process_ids, start_child = [], fork._start_child

    def record_child(*arguments):
        process_ids.append(start_child(*arguments))
        return process_ids[-1]

    monkeypatch.setattr(fork, "_start_child", record_child)
    with pytest.raises(KeyboardInterrupt), compute_in_child(lambda: time.sleep(600)):
        raise KeyboardInterrupt
    with pytest.raises(ChildProcessError):
        os.waitpid(process_ids[0], os.WNOHANG)


@pytest.mark.parametrize(
    ("name", "values"), [("ar1", {}), ("ar1", {"c": 2}), ("logistic-3", {}), ("poisson-gamma", {})]
)
def test_parallel_bound_equals_sequential_bound(name, values, monkeypatch):
    monkeypatch.setattr(solve, "can_fork", lambda: True)
    chain = symbounds.load(name).subs(values)
    parallel, sequential = (chain.bound(effort="low", parallel=p) for p in (True, False))
    assert parallel.proved == sequential.proved
    assert symbounds.text(parallel) == symbounds.text(sequential)
    assert list(parallel.witnesses) == list(sequential.witnesses)


def test_error_in_the_forked_method_reaches_the_caller(monkeypatch):
    def raise_error(*_):
        raise InputError("invalid drift")

    monkeypatch.setattr(solve, "can_fork", lambda: True)
    monkeypatch.setattr("symbounds.methods.closed_form.propose", raise_error)
    with pytest.raises(InputError, match="invalid drift"):
        symbounds.load("ar1").bound(effort="low", parallel=True)
