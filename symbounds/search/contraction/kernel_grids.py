"""The choices for the discretized kernel: its nodes, its horizon and its stationary measure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import sympy as sp
lazy from scipy.sparse.linalg import LinearOperator, gmres

from symbounds.certify.contraction.batches import count_discrete_boxes
from symbounds.certify.contraction.enclosures import discretize_kernel, list_targets
from symbounds.certify.contraction.kernel import DiscretizedKernel
from symbounds.certify.contraction.noise import NoiseEdges, make_noise_cells
from symbounds.certify.contraction.operator import StageOperator
from symbounds.certify.contraction.partition import get_suprema
from symbounds.certify.contraction.smoothing import StageSmoothing
from symbounds.certify.contraction.witness import MAX_HORIZONS, Grid, Witness
from symbounds.chain.problem import Problem
from symbounds.chain.stage import Stage
from symbounds.interval.arrays import Array
from symbounds.interval.axis import get_inner_bounds
from symbounds.interval.boxes import Cells
from symbounds.search.contraction.floats import compile_stage_expression
from symbounds.search.contraction.pilot import PilotRun
from symbounds.search.contraction.rounds import DriftCandidate, estimate_product_cost
from symbounds.search.effort import Effort

ORDER = 2
SLOW_RATE = 0.9  # above it, a second trial kernel corrects the numerical diffusion of the first
TRIAL_NODES, TRIAL_BOXES = 300, 2e4
MAX_ATOMS = 300
SAMPLE_COUNT = 96  # states at which the errors of the noise cells are estimated
MAX_TRIAL_ITERATIONS = 3000
READS_FACTOR = 20  # the orbit may read this multiple of Effort.max_entry_reads


@dataclass(frozen=True)
class Occupation:
    """Where the errors of a kernel matter, according to a trial kernel."""

    kernel: DiscretizedKernel
    stationary: Array
    weights: list[Array]  # for each stage, a probability vector on the source nodes
    spread: float  # the mean absolute deviation of the stationary measure
    step_count: int  # to reach the tolerance


def add_kernel(
    witness: Witness,
    problem: Problem,
    candidate: DriftCandidate,
    initial_grids: Sequence[Grid],
    pilot: PilotRun,
    effort: Effort,
) -> Witness:
    """Return `witness` with nodes, noise edges, a horizon and a stationary measure."""
    operators, rate = candidate.operator.operators, candidate.rate
    stages = [operator.stage for operator in operators]
    starts = [float(x - witness.centre) for x in (problem.start, problem.against) if x is not None]
    base_grids = []
    for index, (stage, grid) in enumerate(zip(stages, candidate.grids, strict=True)):
        atoms = _list_atoms(pilot.stationary[index], MAX_ATOMS)
        points = np.concatenate([initial_grids[index].edges, atoms, starts * (index == 0)])
        points = np.clip(np.clip(points, *grid.edges[[0, -1]]), *get_inner_bounds(stage.source))
        noise = initial_grids[index].kernel_noise
        base_grids.append(replace(grid, nodes=np.unique(points), kernel_noise=noise))
    grids = tuple(base_grids)
    for is_trial in (True, False)[rate < SLOW_RATE :]:
        kernel = discretize_kernel(stages, grids, ORDER)
        occupation = estimate_occupation(kernel, candidate, starts, float(problem.tolerance))
        # Errors accumulate over the steps, and so does the cost of the orbit.
        need = np.clip(occupation.step_count / 150, 0.1, 1)
        affordable = READS_FACTOR * effort.max_entry_reads / (2 * occupation.step_count)
        budget = min(effort.kernel_boxes * need, affordable) / len(stages), effort.max_nodes
        error = effort.kernel_error * occupation.spread * (1 - rate) / len(stages)
        limits = (TRIAL_BOXES, TRIAL_NODES) if is_trial else budget
        grids = refine_grids(operators, base_grids, occupation, 1 - rate, error, *limits)
    kernel = discretize_kernel(stages, grids, ORDER)
    horizon = choose_horizon(candidate, kernel, effort)
    witness = replace(witness, grids=grids, horizon=horizon, order=ORDER)
    if problem.against is not None:
        return witness
    return replace(witness, stationary=estimate_stationary_masses(kernel, occupation))


def _list_atoms(states: Array, max_count: int) -> Array:
    """Return the repeated values of a sample, if few. A lattice chain is exact on such nodes."""
    values, counts = np.unique(states[:: 1 + len(states) // 20_000], return_counts=True)
    atoms: Array = values[counts > 1]
    return atoms if len(atoms) <= max_count else atoms[:0]


def estimate_occupation(
    kernel: DiscretizedKernel, candidate: DriftCandidate, starts: list[float], tolerance: float
) -> Occupation:
    """Mix the stationary measure with the normalized orbit, and both with their tilts by φ."""
    nodes, count = kernel.nodes, len(kernel.nodes.points)
    matrices = [stage_kernel.transition_matrix for stage_kernel in kernel.kernels]
    step = reduce(lambda product, matrix: matrix @ product, matrices, np.eye(count))
    stride = max(1, min(round(0.05 / (1 - candidate.rate)), 10**6))
    stride_matrix = np.linalg.matrix_power(step, stride)
    point_masses = [np.eye(1, count, int(nodes.find_nearest(np.array(x))))[0] for x in starts]
    # The resolvent keeps small masses accurate, and exists even if the kernel is reducible.
    # It leaves a mass of about 1e-12 at its source, where φ may be huge if that is the start.
    system = (1 + 1e-12) * np.eye(count) - step
    mode = int(np.argmax(np.abs(np.linalg.solve(system, point_masses[0]))))
    stationary = np.abs(np.linalg.solve(system, np.eye(1, count, mode)[0]))
    stationary /= stationary.sum()
    cells = np.clip(np.searchsorted(nodes.partition.edges, nodes.points), 1, None)
    phi = get_suprema(candidate.phi)[cells]
    masses = point_masses[0] - (point_masses[1] if len(starts) > 1 else stationary)
    orbit, gaps = [np.abs(masses) + 1e-9 * point_masses[0]], np.diff(nodes.points)
    while len(orbit) < MAX_TRIAL_ITERATIONS:
        masses = nodes.normalize_total(stride_matrix @ masses, 0.0)
        orbit.append(np.abs(masses) + 1e-100 * orbit[0])
        if len(orbit) > 2 and np.abs(masses.cumsum()[:-1]) @ gaps < max(
            tolerance, 1e-9 * gaps.sum()
        ):
            break
    weights = np.zeros(count)
    for measures in (np.array(orbit), stationary[None]):
        for share, tilted in ((0.35, measures), (0.15, measures * phi)):
            weights += share * np.nan_to_num(tilted / tilted.sum(1, keepdims=True)).mean(0)
    by_stage = [weights]
    for matrix in matrices[:-1]:
        by_stage.append(matrix @ by_stage[-1])
    by_stage[0] = (weights + step @ weights) / 2  # errors arise at the images of the nodes
    median = nodes.points[np.argmax(stationary.cumsum() >= 0.5)]
    spread = max(float(stationary @ np.abs(nodes.points - median)), tolerance)
    return Occupation(kernel, stationary, by_stage, spread, stride * len(orbit))


@dataclass(frozen=True)
class CellErrors:
    """A cell in n pieces has the error min(full/n, linear/n + quadratic/n²)."""

    full: Array
    linear: Array
    quadratic: Array

    def choose_pieces(self, targets: Array, minimum: float) -> Array:
        """Return nearly the fewest pieces that meet each total error of `targets`, in rows."""
        prices = self.full.sum() * np.geomspace(1, 1e-13, 150)[:, None] + 1e-300  # of one piece
        pieces = np.maximum(np.sqrt(self.linear / prices), np.cbrt(2 * self.quadratic / prices))
        pieces = np.maximum(np.minimum(pieces, np.sqrt(self.full / prices)), minimum)
        errors = np.minimum(self.full, self.linear + self.quadratic / pieces) / pieces
        return np.asarray(pieces[np.searchsorted(-errors.sum(axis=1)[:-1], -targets)])


@dataclass(frozen=True)
class ErrorModel:
    """A displacement of mean 0 and size d at the state y costs about linear·d + curvature·d²/2."""

    states: Array
    linear: Array
    curvature: Array

    @staticmethod
    def of(operator: StageOperator, smoothing: StageSmoothing, unsmoothed: float) -> ErrorModel:
        """`unsmoothed` is the share of the errors that no later stage smooths."""
        one = np.minimum(operator.target.enclose_function(sp.S.One).hi, 1.0)
        slope, curvature = (d[1:-1] for d in smoothing.bound_derivatives(one))
        edges, is_smooth = operator.source.edges, np.isfinite(slope + curvature)
        if is_smooth.mean() < 0.5:
            return ErrorModel(edges[:1], np.ones(1), np.zeros(1))
        states = (edges[:-1] / 2 + edges[1:] / 2)[is_smooth]
        return ErrorModel(states, slope[is_smooth] + unsmoothed, curvature[is_smooth])

    def estimate_errors(self, states: Array, widths: Array, factor: float) -> CellErrors:
        """Return the errors for displacements of mean size 0.3·width and variance factor·width²."""
        linear, curvature = (
            np.interp(states, self.states, a) for a in (self.linear, self.curvature)
        )
        return CellErrors(0.3 * widths, 0.3 * widths * linear, factor / 2 * widths**2 * curvature)


def refine_grids(
    operators: Sequence[StageOperator],
    base_grids: Sequence[Grid],
    occupation: Occupation,
    gap: float,
    error: float,
    max_boxes: float,
    max_nodes: int,
) -> tuple[Grid, ...]:
    """Subdivide each stage's axes until its error is about `error`, or a limit is reached."""
    smoothings, grids = occupation.kernel.smoothings, []
    shares = [gap / 2] + [0.0] * (len(operators) - 1)  # the last of about 1/gap steps
    models = list(map(ErrorModel.of, operators, smoothings, shares, strict=True))
    for index, (operator, grid) in enumerate(zip(operators, base_grids, strict=True)):
        stage, weights = operator.stage, occupation.weights[index]
        points = occupation.kernel.kernels[index].source.points
        targets = np.geomspace(error, 1e6 * error, 80) / (1 + len(grid.kernel_noise))
        widths = np.diff(points)
        densities = weights / (np.append(widths, 0) + np.insert(widths, 0, 0))
        masses = (densities[:-1] + densities[1:]) * widths
        errors = models[index].estimate_errors(points[:-1] + widths / 2, widths, 1 / 6)
        node_pieces = _weight_errors(errors, masses).choose_pieces(targets, 1e-3)
        quantiles = (np.arange(SAMPLE_COUNT) + 0.5) / SAMPLE_COUNT * masses.sum()
        states = np.interp(quantiles, np.insert(masses.cumsum(), 0, 0), points)
        axes = _estimate_noise_errors(stage, grid.kernel_noise, states, list_targets(models)[index])
        noise_pieces = [[np.rint(e.choose_pieces(targets, 1)) for e in axis] for axis in axes]
        # The nodes may reach their own limit at a larger error than the noise cells.
        first = min(int(np.count_nonzero(node_pieces.sum(axis=1) > max_nodes)), len(targets) - 1)
        node_pieces[:first] = node_pieces[first]
        box_counts = (node_pieces.sum(axis=1) + len(grid.nodes)) * count_discrete_boxes(stage)
        box_counts *= math.prod(sum(p.sum(axis=1) for p in axis) for axis in noise_pieces)
        level = min(int(np.count_nonzero(box_counts > max_boxes)), len(targets) - 1)
        level = max(level, first - 6)  # a third of the nodes' error is small enough
        cumulative = np.insert(node_pieces[level].cumsum(), 0, 0)
        nodes = np.interp(np.arange(0.5, min(cumulative[-1], max_nodes)), cumulative, points)
        noise = tuple(
            tuple(_split_cells(edges, p[level]) for edges, p in zip(arrays, axis, strict=True))
            for arrays, axis in zip(grid.kernel_noise, noise_pieces, strict=True)
        )
        grids.append(replace(grid, nodes=np.union1d(grid.nodes, nodes), kernel_noise=noise))
    return tuple(grids)


def _weight_errors(errors: CellErrors, weights: Array) -> CellErrors:
    """Multiply by `weights`, and sum over a leading axis of samples if there is one."""
    parts = (weights * a for a in (errors.full, errors.linear, errors.quadratic))
    return CellErrors(*(np.nan_to_num(np.atleast_2d(a), posinf=0.0).sum(axis=0) for a in parts))


def _split_cells(edges: Array, pieces: Array) -> Array:
    cumulative = np.insert(pieces.cumsum(), 0, 0)
    return np.unique(np.interp(np.arange(cumulative[-1] + 1), cumulative, edges))


def _estimate_noise_errors(
    stage: Stage, noise: tuple[NoiseEdges, ...], states: Array, model: ErrorModel
) -> list[list[CellErrors]]:
    """Return the errors of the cells of each array of noise edges, averaged over `states`."""
    rng, count = np.random.default_rng(0), len(states)
    sample = {w: rng.permutation(d.make_stratified_sample(count))[:, None] for w, d in stage.noise}
    f, axes = compile_stage_expression(stage, stage.f), []
    for (w, distribution), edge_arrays in zip(stage.continuous.items(), noise, strict=True):
        pieces = make_noise_cells(distribution, edge_arrays)
        probabilities = [cells.probability.hi for cells in pieces if isinstance(cells.piece, Cells)]
        axis = []
        for edges, probability in zip(edge_arrays, probabilities, strict=True):
            y, middle = (
                f(states[:, None], *{**sample, w: values}.values())
                for values in (edges, edges[:-1] / 2 + edges[1:] / 2)
            )
            errors = model.estimate_errors(middle, np.abs(np.diff(y)), 1 / 10)
            bias = 0.6 * np.abs(y[:, :-1] + y[:, 1:] - 2 * middle)
            errors = replace(errors, quadratic=errors.quadratic + bias)
            axis.append(_weight_errors(errors, probability / count))
        axes.append(axis)
    return axes


def choose_horizon(candidate: DriftCandidate, kernel: DiscretizedKernel, effort: Effort) -> int:
    """Return as many steps as the budget allows. The checker stops earlier if it can."""
    step_cost = estimate_product_cost(candidate.operator)
    step_cost += sum(stage_kernel.transition_matrix.size for stage_kernel in kernel.kernels)
    horizon = 2 * READS_FACTOR * effort.max_entry_reads / step_cost
    return int(np.clip(horizon, 40, MAX_HORIZONS[ORDER]))


def estimate_stationary_masses(kernel: DiscretizedKernel, occupation: Occupation) -> Array:
    """Start from the trial kernel's measure. Use GMRES if a short power iteration stalls."""

    def apply_step(masses: Array) -> Array:
        return reduce(lambda m, k: np.asarray(k.transition_matrix @ m), kernel.kernels, masses)

    points = kernel.nodes.points
    nearest = kernel.nodes.find_nearest(occupation.kernel.nodes.points)
    masses = np.bincount(nearest, occupation.stationary, len(points))
    for iteration in range(60):
        if iteration == 30:
            system = LinearOperator((len(points),) * 2, lambda m: m - apply_step(m), dtype=float)
            change = apply_step(masses) - masses
            masses = masses + gmres(system, change, rtol=0, atol=1e-11, restart=400, maxiter=3)[0]
        previous, masses = masses, apply_step(np.maximum(masses, 0.0))
        masses /= masses.sum()
        difference = masses - previous
        if np.abs(difference[:0:-1].cumsum()) @ np.diff(points)[::-1] < 1e-7 * occupation.spread:
            break
    return masses
