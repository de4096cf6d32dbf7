"""A coupling over a block of steps, for noise that reaches the state through assignments.

The block is a function F(x, u) of standard normal scores u, and the second copy needs scores v with
F(y, v) = F(x, u). They differ from u in a fixed subspace. Given x and y, v is standard normal, so
each copy has the kernel of the step.
"""

import math
from dataclasses import dataclass

import numpy as np
import sympy as sp
from scipy import special

from symbounds.chain import statements as nodes
from symbounds.distributions.standard import Floats
from symbounds.simulation.cost import estimate_step_cost
from symbounds.simulation.draw_coupling import reflect_scores
from symbounds.simulation.draws import Draw
from symbounds.simulation.step_runner import StepRunner
from symbounds.simulation.values import Mask

MAX_BLOCK_STEPS = 32
MAX_BLOCK_SCORES = 4000
MAX_ATTEMPT_COST = 4e6
MAX_NEWTON_ITERATIONS = 8
JACOBIAN_ELEMENTS = 1 << 20  # in one batch
MAX_SCORE = 8.0
SAMPLE_COUNT = 8  # points at which the Jacobian is inspected
DIFFERENCE_STEP = 1e-6
RANK_TOLERANCE = 1e-7
RESIDUAL_TOLERANCE = 1e-8  # in standard deviations of the block's noise


@dataclass(frozen=True)
class _ScoreNoise:
    """Reads the rows of `scores` that `rows` assigns to each statement.

    The first row of a Metropolis update is for its acceptance.
    """

    scores: Floats
    rows: dict[sp.Symbol, slice]

    def sample_draw(self, statement: nodes.Statement, draw: Draw, copies: range) -> Floats:
        scores = self.scores[self.rows[statement.target], :, copies.start : copies.stop]
        return draw.transform_scores(
            scores[-math.prod(draw.shape) :].reshape(draw.shape + scores.shape[1:])
        )

    def sample_uniform(self, statement: nodes.Statement, copies: range) -> Floats:
        return np.asarray(
            special.ndtr(
                self.scores[self.rows[statement.target].start, :, copies.start : copies.stop]
            )
        )


class _Block:
    """The function F, for states (coordinates, copies) and scores (score_count, copies)."""

    def __init__(self, runner: StepRunner, step_count: int) -> None:
        self.runner, self.step_count = runner, step_count
        self._rows, first = {}, 0
        for statement in runner.statements:
            if statement.is_random:
                size = math.prod(statement.shape) + (statement.target in runner.targets)
                self._rows[statement.target], first = slice(first, first + size), first + size
        self.score_count = first * step_count

    def __call__(self, states: Floats, scores: Floats, is_checked: bool = False) -> Floats:
        states = states[:, None]
        for part in np.split(scores[:, None], self.step_count):
            states = self.runner.advance(states, _ScoreNoise(part, self._rows), is_checked)
        return states[:, 0]

    def differentiate(
        self, states: Floats, scores: Floats, directions: Floats, step: float
    ) -> Floats:
        """Return central differences along the columns of `directions`, by copy and coordinate."""
        count, offsets = directions.shape[1], np.hstack([directions, -directions]) * step
        moved = (scores[:, :, None] + offsets[:, None]).reshape(len(scores), -1)
        values = self(np.repeat(states, 2 * count, axis=1), moved).reshape(
            len(states), -1, 2, count
        )
        return np.asarray((values[:, :, 0] - values[:, :, 1]).swapaxes(0, 1) / (2 * step))

    def sample_jacobians(self, states: Floats, scores: Floats) -> tuple[Floats, bool]:
        """Return ∂F/∂u at each column, and whether it is constant. If so, it is returned once."""
        identity = np.eye(self.score_count)
        secants = self.differentiate(states, scores, identity, 1.0)
        if np.ptp(secants, axis=0).max() <= 1e-9 * np.abs(secants).max() < np.inf:
            return secants[:1], True
        jacobians = self.differentiate(states, scores, identity, 1e-4)
        return np.where(np.isfinite(jacobians), jacobians, 0), False


def _compute_range(matrix: Floats, rank: int) -> Floats:
    """Return the first `rank` left singular vectors."""
    return np.asarray(np.linalg.svd(matrix, full_matrices=False)[0][:, :rank])


def build_block_couplings(runner: StepRunner, states: Floats) -> list[BlockCoupling]:
    """Return couplings over the shortest block whose noise spans the effect of the state, if there
    is one, and over a longer block. `states` are typical states, with a column each."""
    states, previous_rank = states[:, :SAMPLE_COUNT], 0
    for step_count in 1, 2, 3, 4, 6, 8, 12, 16, 24, MAX_BLOCK_STEPS:
        block = _Block(runner, step_count)
        if not 0 < block.score_count <= MAX_BLOCK_SCORES:
            break
        coupling = BlockCoupling(block, states)
        if coupling.rank <= previous_rank:
            break
        if coupling.spans_state:
            if not coupling.is_linear:
                return [coupling] if coupling.attempt_cost <= MAX_ATTEMPT_COST else []
            longer = _Block(runner, 3 * step_count)
            extra = (
                [BlockCoupling(longer, states)]
                if step_count > 1 and longer.score_count <= MAX_BLOCK_SCORES
                else []
            )
            return [coupling, *(c for c in extra if c.is_linear and c.spans_state)]
        previous_rank = coupling.rank
    return []


class BlockCoupling:
    """Tries to merge the pairs that are close, and uses common random numbers elsewhere.

    A variant is a threshold on the gap after the block, in standard deviations of its noise.
    """

    @np.errstate(all="ignore")
    def __init__(self, block: _Block, states: Floats) -> None:
        self._block, self._generator = block, block.runner.generator
        self.step_count = block.step_count
        scores = self._generator.standard_normal((block.score_count, states.shape[1]))
        jacobians, self.is_linear = block.sample_jacobians(states, scores)
        deviations = np.sqrt((jacobians**2).sum(2).mean(0))[:, None]
        self._tolerances = RESIDUAL_TOLERANCE * deviations
        sizes = np.abs(states).mean(1, keepdims=True)
        units = np.where(deviations > 0, deviations, 1e-3 * sizes + 1e-100)
        jacobians = jacobians / units
        ranks = np.linalg.matrix_rank(jacobians, RANK_TOLERANCE)
        self.rank, best = int(ranks.max()), int(ranks.argmax())

        # `_whitening` maps a gap to units of the noise. `_basis` spans the changes of scores.
        left, singular, _ = np.linalg.svd(np.hstack(list(jacobians)), full_matrices=False)
        whitening = (left[:, : self.rank] / singular[: self.rank]).T * len(jacobians) ** 0.5
        self._whitening, whitened = whitening / units.T, np.vstack(list(whitening @ jacobians))
        self._basis = whitened.T if self.is_linear else _compute_range(whitened.T, self.rank)

        # The effect of a small change of the state must lie in the range of the Jacobian.
        state, score = states[:, best, None], scores[:, best, None]
        offset = 1e-5 * (states[:, best - 1, None] - state)
        effect = (block(state + offset, score) - block(state - offset, score)) / units
        span = _compute_range(jacobians[best], self.rank)
        remainder = effect - span @ (span.T @ effect)
        self.spans_state = bool(np.abs(remainder).max() <= 1e-4 * np.abs(effect).max())

        self.variants = [np.inf, 3, 1, 0.2] if self.is_linear else [1, 0.2, 0.03]
        self._step_cost = estimate_step_cost(block.runner, uses_quantiles=True)
        jacobian_cost = 2 * self.rank * self.step_count * self._step_cost + 30 * self.rank**2
        self.attempt_cost = 0 if self.is_linear else 12 * jacobian_cost

    def estimate_pair_cost(self, step_count: float) -> float:
        return 4 * (step_count * self._step_cost + self.attempt_cost)

    def describe_variant(self, variant: int) -> str:
        kind = "reflection-maximal" if self.is_linear else "one-shot"
        block = f"{self.step_count} steps" if self.step_count > 1 else "a step"
        text = f"a {kind} coupling of the noise of {block}"
        is_gated = self.variants[variant] < np.inf
        return f"common random numbers until a pair is close, then {text}" if is_gated else text

    @np.errstate(all="ignore")
    def advance_pairs(self, states: Floats, variants: np.ndarray) -> tuple[Floats, Mask]:
        """Return the states after the block, and which pairs the coupling merged."""
        block, x, y = self._block, states[:, 0], states[:, 1]
        u = self._generator.standard_normal((block.score_count, x.shape[1]))
        probe = np.zeros_like(u) if self.is_linear else self._generator.standard_normal(u.shape)
        gaps = self._whitening @ (block(x, probe) - block(y, probe))  # independent of u
        is_close = np.linalg.norm(gaps, axis=0) < np.array(self.variants)[variants]
        close = np.flatnonzero(is_close & (x != y).any(0))
        v, is_merged = u.copy(), np.full(len(is_close), False)
        if self.is_linear:
            shift = self._basis @ gaps[:, close]
            reflected, is_shifted = reflect_scores(
                u[:, None, close], shift[:, None], self._generator
            )
            v[:, close], is_merged[close] = reflected[:, 0], is_shifted[0]
        elif len(close):
            v[:, close], is_merged[close] = self._move_scores(x[:, close], y[:, close], u[:, close])
        first, second = block(x, u, True), block(y, v, True)
        is_merged &= (np.abs(first - second) <= self._tolerances + 1e-13 * np.abs(first)).all(0)
        return np.stack([first, np.where(is_merged, first, second)], axis=1), is_merged

    def _move_scores(self, x: Floats, y: Floats, u: Floats) -> tuple[Floats, Mask]:
        """Apply a Metropolis–Hastings move, which preserves the standard normal distribution.

        With equal probability it proposes T(u), where F(y, T(u)) = F(x, u), or T⁻¹(u). A proposal
        is rejected unless the solver recovers u from it, so the move is reversible.
        """
        is_forward = self._generator.random(u.shape[1]) < 0.5
        x, y = np.where(is_forward, x, y), np.where(is_forward, y, x)
        v = self._solve_scores(y, self._block(x, u), u)
        is_solved = np.isfinite(v).all(0)
        v = np.where(is_solved, v, u)
        recovered = self._solve_scores(x, self._block(y, v), v)
        is_reversible = (
            is_solved & (np.abs(recovered - u).max(0) < 1e-6) & (np.abs(u).max(0) < MAX_SCORE)
        )
        before, after = (
            np.linalg.slogdet(self._compute_jacobians(*p))[1] for p in ((x, u), (y, v))
        )
        log_ratio = (u**2 - v**2).sum(0) / 2 + before - after
        is_accepted = is_reversible & (np.log(self._generator.random(len(log_ratio))) < log_ratio)
        return np.where(is_accepted, v, u), is_accepted & is_forward

    def _compute_jacobians(self, states: Floats, scores: Floats) -> Floats:
        size = max(1, JACOBIAN_ELEMENTS // (self.rank * max(len(scores), len(states))))
        chunks = (slice(first, first + size) for first in range(0, states.shape[1], size))
        parts = [
            self._block.differentiate(states[:, c], scores[:, c], self._basis, DIFFERENCE_STEP)
            for c in chunks
        ]
        return np.asarray(self._whitening @ np.concatenate(parts))

    def _solve_scores(self, states: Floats, targets: Floats, initial: Floats) -> Floats:
        """Solve F(states, v) = targets by Newton's method. A column is NaN if that fails."""
        scores, solutions = initial, np.full(initial.shape, np.nan)
        active = np.arange(states.shape[1])
        tolerances = RESIDUAL_TOLERANCE / 100 + 1e-15 * np.abs(self._whitening) @ np.abs(targets)
        for _ in range(MAX_NEWTON_ITERATIONS):
            residuals = self._whitening @ (
                self._block(states[:, active], scores) - targets[:, active]
            )
            is_solved = (np.abs(residuals) < tolerances[:, active]).all(0)
            solutions[:, active[is_solved]] = scores[:, is_solved]
            active, scores = active[~is_solved], scores[:, ~is_solved]
            residuals = residuals[:, ~is_solved]
            if not len(active):
                break
            jacobians = self._compute_jacobians(states[:, active], scores)
            is_regular = np.isfinite(np.linalg.slogdet(jacobians)[1])
            jacobians[~is_regular] = np.eye(self.rank)
            scores = (
                scores - self._basis @ np.linalg.solve(jacobians, residuals.T[..., None])[..., 0].T
            )
            is_valid = is_regular & (np.abs(scores).max(0) < MAX_SCORE)
            active, scores = active[is_valid], scores[:, is_valid]
            if not len(active):
                break
        return solutions
