"""A matrix P with P[j, c] ≤ size(c)·exp(average of log K on cell j × cell c), for the kernel K."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from symbounds.certify.density.function import StateFunction
from symbounds.certify.density.gibbs.cells import Grid
from symbounds.certify.density.gibbs.components import (
    Components,
    build_single_components,
    build_sum_components,
    list_terms,
)
from symbounds.certify.density.gibbs.model import Model
from symbounds.certify.density.witness import Witness
from symbounds.errors import NotProved
from symbounds.interval import elementary
from symbounds.interval.arrays import ULP, Array, Interval, round_sum_down
from symbounds.reasons import InvalidWitness, LimitExceeded

MAX_ENTRIES = 100_000_000
MAX_BLOCK_COUNT = 1000
MAX_BLOCK_ROWS = 1000
MAX_EXPONENT_TERM = 1e100
NEGLIGIBLE_EXPONENT = -24.0  # dropping an entry keeps a lower bound
MAX_CONVEXITY_GAP = 0.5
CHUNK_SIZE = 128  # components that are multiplied at once


@dataclass(frozen=True)
class _Factor:
    """One side of the exponents offset + slope·slope′ + offset′, in midpoint-radius form.

    The offsets are lowered and the radii raised by more than the rounding of `bound_exponents`.
    """

    offsets: Array
    centers: Array
    radii: Array

    @staticmethod
    def of(offsets: Array, slopes: Interval) -> _Factor:
        centers = slopes.lo / 2 + slopes.hi / 2
        radii = (slopes - Interval.of(centers)).magnitude + 16 * ULP * np.abs(centers)
        is_valid = np.abs(offsets) + np.abs(centers) + radii < MAX_EXPONENT_TERM
        return _Factor(
            np.where(is_valid, offsets - 16 * ULP * (np.abs(offsets) + 1), -1e300),
            np.where(is_valid, centers, 0.0),
            np.where(is_valid, radii * (1 + 16 * ULP), 0.0),
        )

    def __getitem__(self, index: Array | slice) -> _Factor:
        return _Factor(self.offsets[index], self.centers[index], self.radii[index])

    def bound_exponents(self, other: _Factor) -> Array:
        """Bound each exponent from below, by uv ≥ mm′ − |m|·r′ − r·(|m′| + r′)."""
        a, b = self, other
        left = [a.offsets, np.ones_like(a.offsets), a.centers, -np.abs(a.centers), -a.radii]
        right = [np.ones_like(b.offsets), b.offsets, b.centers, b.radii, abs(b.centers) + b.radii]
        return np.asarray(np.array(left).T @ np.array(right))

    def bound_entries(self, other: _Factor) -> Array:
        exponents = np.minimum(self.bound_exponents(other), 0.0)
        entries = elementary.exp(Interval.of(exponents, 0.0)).lo
        return np.where(exponents > 2 * NEGLIGIBLE_EXPONENT, entries, 0.0)

    def select_significant(self, other: _Factor) -> Array:
        """Return the indices in `other` at which a sample of the rows is not negligible."""
        sample = np.argsort(self.centers)[np.linspace(0, len(self.centers) - 1, 8).astype(int)]
        return np.flatnonzero(self[sample].bound_exponents(other).max(0) > NEGLIGIBLE_EXPONENT)


@dataclass(frozen=True)
class Transition:
    """Dense blocks of P. Its rows are the cells followed by the starting points."""

    blocks: tuple[tuple[slice, slice, Array], ...]
    size: int

    def propagate(self, masses: Array) -> Array:
        """Return a lower bound on masses·P, with zeros for the starting points."""
        result = np.zeros(self.size)
        for rows, columns, block in self.blocks:
            if masses[rows].any():
                result[columns] += masses[rows] @ block
        return np.where(result > 1e-100, round_sum_down(result, 2 * self.size), 0.0)

    def bound_row_sums(self) -> Array:
        """Return a lower bound on the sum of each row."""
        sums = np.zeros(self.size)
        for rows, _, block in self.blocks:
            sums[rows] = round_sum_down(block.sum(axis=1), self.size)
        return sums


def enclose_state_average(function: StateFunction, grid: Grid) -> Interval:
    at_midpoints = function.enclose_cells(grid.midpoints, with_derivatives=False)
    jet = function.enclose_cells(grid.cells) if grid.is_continuous else at_midpoints
    return grid.enclose_average(at_midpoints.value, jet)


def build_transition(model: Model, witness: Witness, grid: Grid, starts: Interval) -> Transition:
    """P[j, c] = Σₖ wₖ·exp(θⱼSₖ − Aⱼ)·size(c)·exp(h_c + θ_c·Sₖ − Bₖ), with averaged functions."""
    block_count, resolution = (witness.settings.get(k, 0.0) for k in ("block_count", "resolution"))
    if not (1 <= block_count <= MAX_BLOCK_COUNT and 1 <= resolution <= 1e4):
        raise NotProved(InvalidWitness("block_count must be 1 to 1000, and resolution 1 to 10000"))
    cell_count, points = len(grid.cells.lo), Grid(starts, False)
    thetas, start_thetas = (enclose_state_average(model.statistic, g) for g in (grid, points))
    sources, start_sources = (
        _Factor.of(-enclose_state_average(model.latent_log_normalizer, g).hi, slopes)
        for g, slopes in ((grid, thetas), (points, start_thetas))
    )
    targets = _Factor.of((enclose_state_average(model.log_base, grid) + grid.log_sizes).lo, thetas)
    block_count = max(int(block_count), cell_count // MAX_BLOCK_ROWS + 1)
    edges = np.unique(np.linspace(0, cell_count, block_count + 1).astype(int)).tolist()
    slices = [slice(i, j) for i, j in pairwise(edges)]
    if model.latent_count > 1:
        slices = [part for rows in slices for part in _split_rows(sources, rows)]
    groups = [(rows, sources[rows]) for rows in slices]
    groups += [
        (slice(cell_count + i, cell_count + i + 1), start_sources[i : i + 1])
        for i in range(len(starts.lo))
    ]
    single = build_single_components(model, witness) if model.latent_count == 1 else None
    terms = [] if single else list(list_terms(model, witness))
    blocks, entry_count = [], 0
    for rows, factor in groups:
        tilt = float(np.median(factor.centers))
        if components := single or build_sum_components(model, terms, tilt, resolution):
            columns, block = _multiply_stages(factor, components, targets)
            blocks.append((rows, columns, block))
            if (entry_count := entry_count + block.size) > MAX_ENTRIES:
                raise NotProved(LimitExceeded("the kernel", entry_count, "entries", MAX_ENTRIES))
    return Transition(tuple(blocks), cell_count + len(starts.lo))


def _split_rows(sources: _Factor, rows: slice) -> list[slice]:
    """Bisect `rows` until the laws of S overlap, as measured by the convexity of A in θ."""
    count = rows.stop - rows.start
    indices = rows.start + np.argsort(sources.centers[rows])[[0, count // 2, -1]]
    thetas, offsets = sources.centers[indices], sources.offsets[indices]
    gap = offsets[1] - np.interp(thetas[1], thetas[::2], offsets[::2])
    if count < 4 or not gap > MAX_CONVEXITY_GAP:
        return [rows]
    middle = rows.start + count // 2
    halves = slice(rows.start, middle), slice(middle, rows.stop)
    return [part for half in halves for part in _split_rows(sources, half)]


def _multiply_stages(
    sources: _Factor, components: Components, targets: _Factor
) -> tuple[slice, Array]:
    """Return the rows of P for `sources`, on a range of columns outside which they are 0."""
    incoming = _Factor.of(components.log_weights, components.means)
    outgoing = _Factor.of(-components.log_normalizers, components.means)
    indices = sources.select_significant(incoming)
    block = np.zeros((len(sources.offsets), len(targets.offsets)))
    for chunk in (indices[i : i + CHUNK_SIZE] for i in range(0, len(indices), CHUNK_SIZE)):
        if len(significant := outgoing[chunk].select_significant(targets)):
            columns = slice(significant[0], significant[-1] + 1)
            first_stage = sources.bound_entries(incoming[chunk])
            block[:, columns] += first_stage @ outgoing[chunk].bound_entries(targets[columns])
    nonzero = np.flatnonzero(block.max(axis=0) > 1e-13)
    columns = slice(nonzero[0], nonzero[-1] + 1) if len(nonzero) else slice(0, 0)
    return columns, round_sum_down(block[:, columns], 2 * len(indices))
