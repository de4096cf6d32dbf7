"""A fault in any part of the search may weaken the result, but never makes it false.

Each test replaces one function of the search by a faulty version, and compares the result with
the exact distances of a Gaussian autoregression in two stages.
"""

import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import is_dataclass, replace

import numpy as np
import pytest
import sympy as sp
from scipy import sparse, special

from symbounds import InputError
from symbounds.certify.contraction import enclosures
from symbounds.certify.contraction.cache import ArrayCache
from symbounds.certify.contraction.stages import StageMap
from symbounds.chain.stage import Stage, X
from symbounds.search import effort
from symbounds.search.contraction import (
    initial_grids,
    kernel_grids,
    perron,
    proposal,
    refine,
    rounds,
    tail_weights,
)

CHAIN = "x/2 + 3*Y/5 + 4*Z/5", "(-oo, oo)", "Y~Normal(0, 1);Z~Normal(0, 1)"
START = 3
STEPS = np.arange(1, 41)
# From START the mean is 3/2ⁿ and the variance (1 − 4⁻ⁿ)·4/3. The limit has the variance 4/3.
MEAN, SD, LIMIT_SD = START / 2.0**STEPS, np.sqrt((1 - 4.0**-STEPS) * 4 / 3), np.sqrt(4 / 3)
# The difference of the CDFs at MEAN/2 is a lower bound on total variation.
LOWER_BOUNDS = {
    "wasserstein": MEAN,
    "total_variation": (special.erf(MEAN / SD / 8**0.5) + special.erf(MEAN / LIMIT_SD / 8**0.5))
    / 2,
}


@pytest.fixture
def solve(make_chain, monkeypatch):
    """A function that runs a small search, with an empty cache, and asserts that it is sound."""
    budget = effort.Effort(1e5, 300, 1e-9, 4e4, 200, 1e6, 0.02)
    monkeypatch.setattr(proposal, "EFFORTS", {"low": budget})
    # Otherwise φ = 1 is optimal, and nothing is refined.
    for module in (initial_grids, tail_weights):
        monkeypatch.setattr(module, "is_affine_optimum", lambda *_: False)
    monkeypatch.setattr(enclosures, "_CACHE", ArrayCache(1 << 27, 3))

    def solve_and_assert():
        bound = make_chain(*CHAIN).bound(START, method="search", effort="low")
        assert (bound.rate_floor or 0) <= 0.5
        assert bound.mean is None or bound.mean[0] <= 0 <= bound.mean[1]
        for key, distance in bound.distances.items():
            lower = LOWER_BOUNDS[key]
            assert distance.rate >= 0.5 and distance.steps > np.count_nonzero(lower >= 0.01)
            assert np.all(lower <= distance.constant * distance.rate**STEPS)
            assert all(a <= b for a, b in zip(lower, distance.by_step, strict=False))
            floors = distance.floor_by_step
            assert all(a <= b for a, b in zip(floors, MEAN + LIMIT_SD - SD, strict=False))
        return bound

    return solve_and_assert


def inject_fault(monkeypatch, module, name, corrupt):
    """Pass each result of `module.name` through `corrupt`. Return the list of its calls."""
    function, calls = getattr(module, name), []

    def call_faulty(*arguments):
        calls.append(arguments)
        return corrupt(function(*arguments))

    monkeypatch.setattr(module, name, call_faulty)
    return calls


def change_grids(**changes):
    return lambda grids: tuple(
        replace(grid, **{name: change(getattr(grid, name)) for name, change in changes.items()})
        for grid in grids
    )


def truncate_noise(noise):
    return tuple(tuple(edges[: len(edges) // 2] for edges in arrays) for arrays in noise)


def halve_slope(stages):
    first, *others = stages
    return replace(first, f=first.f.xreplace({X: X / 2})), *others


FAULTS = {
    "stages of another map": (proposal, "split_into_stages", halve_slope),
    "a missing stage": (proposal, "split_into_stages", lambda stages: stages[1:]),
    "another map": (proposal, "check_map", lambda step: halve_slope([step])[0]),
    "a false factorization": (
        proposal,
        "_record_factorization",
        lambda maps: (StageMap(maps[0].f / 2, maps[0].target), maps[1]),
    ),
    "a distant centre": (proposal, "choose_centre", lambda _: sp.S(7)),
    "a false spectral radius": (proposal, "run_pilot", lambda p: replace(p, spectral_radius=0.01)),
    "a displaced pilot run": (
        proposal,
        "run_pilot",
        lambda pilot: replace(pilot, stationary=[x / 9 + START for x in pilot.stationary]),
    ),
    "half of the noise": (initial_grids, "make_noise_edges", truncate_noise),
    "misplaced thresholds": (initial_grids, "_choose_threshold", lambda threshold: -9 * threshold),
    "half of the cells": (
        proposal,
        "make_initial_grids",
        lambda initial: replace(
            initial, grids=change_grids(edges=lambda e: e[len(e) // 3 :])(initial.grids)
        ),
    ),
    "a false rate": (perron, "solve_upper_vector", lambda pair: (pair[0], 0.01)),
    "a false φ": (
        perron,
        "solve_upper_vector",
        lambda pair: (pair[0] * np.linspace(1, 1.5, pair[0].shape[-1]), 0.01),
    ),
    "a false lower bound": (perron, "solve_lower_vector", lambda pair: (pair[0] ** 2, 2.0)),
    "inverted sensitivities": (perron, "compute_sensitivities", lambda s: [1 / v for v in s]),
    "cells changed after the enclosure": (
        proposal,
        "search_drift",
        lambda c: replace(c, grids=change_grids(edges=lambda edges: edges / 2)(c.grids)),
    ),
    "two noise cells": (
        refine,
        "refine_operator_grid",
        lambda grid: replace(grid, noise=((np.array([-0.1, 0.0, 0.1]),),)),
    ),
    "three nodes": (
        kernel_grids,
        "refine_grids",
        change_grids(nodes=lambda _: np.array([-1.0, 0.0, START])),
    ),
    "half of the kernel's noise": (
        kernel_grids,
        "refine_grids",
        change_grids(kernel_noise=truncate_noise),
    ),
    "a minimal horizon": (kernel_grids, "choose_horizon", lambda _: 2),
    "a displaced stationary measure": (
        kernel_grids,
        "estimate_stationary_masses",
        lambda masses: np.roll(masses, len(masses) // 3),
    ),
    "a stationary measure of mass 0": (kernel_grids, "estimate_stationary_masses", np.zeros_like),
    "NaN in the stationary measure": (
        kernel_grids,
        "estimate_stationary_masses",
        lambda m: m * np.nan,
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_faulty_search_result_gives_no_false_bound(solve, monkeypatch, name):
    calls = inject_fault(monkeypatch, *FAULTS[name])
    solve()
    assert calls


def test_invalid_horizon_is_rejected(solve, monkeypatch):
    inject_fault(monkeypatch, kernel_grids, "choose_horizon", lambda _: 0)
    with pytest.raises(InputError, match="horizon"):
        solve()


def corrupt_object(value, visited):
    """Scale by 0.1, in place, every float array that is reachable from `value` and allows it."""
    if id(value) in visited or isinstance(value, sp.Basic | Stage | type):
        return
    visited[id(value)] = value
    if isinstance(value, np.ndarray) and value.dtype == float:
        with suppress(ValueError):
            value.flags.writeable = True
            value *= 0.1
    elif isinstance(value, sparse.sparray):
        corrupt_object(value.data, visited)
        value.data = value.data * 0.1
    elif isinstance(value, tuple | list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            corrupt_object(item, visited)
    elif inspect.isfunction(value):
        corrupt_object([cell.cell_contents for cell in value.__closure__ or ()], visited)
    elif is_dataclass(value) or type(value).__module__.startswith("symbounds"):
        corrupt_object([getattr(value, name) for name in getattr(value, "__slots__", ())], visited)
        corrupt_object(getattr(value, "__dict__", {}), visited)
        if hasattr(value, "transition_matrix"):
            value.transition_matrix = value.transition_matrix[::-1]


def test_search_cannot_modify_the_enclosures_of_the_checker(solve, monkeypatch):
    expected, shared = solve(), []

    def record_call(value):
        shared.append(value)
        return value

    inject_fault(monkeypatch, rounds, "enclose_operator", record_call)
    inject_fault(monkeypatch, kernel_grids, "discretize_kernel", record_call)
    inject_fault(monkeypatch, initial_grids, "TailProbe", record_call)
    inject_fault(
        monkeypatch,
        kernel_grids,
        "estimate_stationary_masses",
        lambda m: corrupt_object(shared, {}) or m,
    )
    assert expected.wasserstein and solve().proved == expected.proved
    operator = next(value for value in shared if hasattr(value, "operators"))
    assert operator.apply_upper(np.ones((2, operator.partition.size)))[:, 1:-1].max() < 0.1


def test_check_recomputes_no_enclosure(solve, monkeypatch):
    operators = inject_fault(monkeypatch, enclosures, "compute_operator_arrays", lambda a: a)
    kernels = inject_fault(monkeypatch, enclosures, "compute_kernel_arrays", lambda a: a)
    assert solve().total_variation
    assert (len(operators), len(kernels)) == (4, 4)  # two stages, in two rounds each


def test_cache_is_bounded_and_thread_safe():
    cache, barrier = ArrayCache(max_bytes=8 * 100 * 5, min_entries=2), threading.Barrier(4)

    def read_entries(seed):
        barrier.wait()
        for key in np.random.default_rng(seed).integers(0, 12, 300).tolist():
            [(array,)] = cache.get_or_compute(key, lambda key=key: [(np.full(100, float(key)),)])
            assert np.all(array == key) and not array.flags.writeable

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(read_entries, range(4)))
    assert len(cache._entries) == 5
    for key in "abc":
        cache.get_or_compute(key, lambda: [(np.zeros(1000),)])
    assert list(cache._entries) == ["b", "c"]
