"""What the search passes to the checker: grids and functions on them. None of it is trusted."""

from dataclasses import dataclass, fields

import numpy as np
import sympy as sp

from symbounds.certify.contraction.noise import NoiseEdges
from symbounds.certify.contraction.partition import TailWeight
from symbounds.certify.contraction.stages import StageMap
from symbounds.interval.arrays import Array, copy_immutable

MAX_HORIZONS = frozendict({1: 2000, 2: 50_000})  # by the witness's order


def _copy_flattened(values: Array) -> Array:
    return copy_immutable(np.asarray(values, float).ravel())


def _make_comparable(value: object) -> object:
    if isinstance(value, Grid | Witness):
        value = tuple(getattr(value, field.name) for field in fields(value))
    if isinstance(value, tuple):
        return tuple(map(_make_comparable, value))
    return value.tobytes() if isinstance(value, np.ndarray) else value


@dataclass(frozen=True, eq=False)
class Grid:
    """The discretization of one stage. The arrays are copied into immutable buffers."""

    edges: Array  # of the cells of the stage's source
    weights: tuple[TailWeight, TailWeight]
    noise: tuple[NoiseEdges, ...]  # for 𝓛; one entry per continuous noise
    nodes: Array
    kernel_noise: tuple[NoiseEdges, ...]  # for the discretized kernel

    def __post_init__(self) -> None:
        for name in ("edges", "nodes"):
            object.__setattr__(self, name, _copy_flattened(getattr(self, name)))
        for name in ("noise", "kernel_noise"):
            copies = tuple(tuple(map(_copy_flattened, arrays)) for arrays in getattr(self, name))
            object.__setattr__(self, name, copies)


@dataclass(frozen=True, eq=False)
class Witness:
    """The evidence from which `check` proves its bounds."""

    grids: tuple[Grid, ...]  # one per stage
    drift: Array | sp.Expr  # φ by cell (one or two values each), or a formula in the uncentred X
    psi: Array | None  # ψ likewise, for the lower bound on the rate
    stationary: Array  # π̃ by node; empty if the distance is to a second start
    horizon: int  # the maximum number of steps to bound individually
    centre: sp.Rational = sp.S.Zero  # cells and nodes are measured from this state
    # If None, one grid is for the whole map, and several are for `split_into_stages`.
    factorization: tuple[StageMap, ...] | None = None
    order: int = 1  # of the kernel, and of the enclosure of the user's formula

    def __post_init__(self) -> None:
        for name in ("drift", "psi", "stationary"):
            if isinstance(value := getattr(self, name), np.ndarray):
                object.__setattr__(self, name, _copy_flattened(value))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Witness) and _make_comparable(self) == _make_comparable(other)

    def __hash__(self) -> int:
        return hash(_make_comparable(self))
