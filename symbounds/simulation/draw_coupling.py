"""A coupling of two copies of a step program, draw by draw.

Given everything earlier, each copy's draw has its own distribution. So each copy has the kernel of
the step, whatever the choice between common random numbers and a maximal coupling.
"""

from dataclasses import dataclass

import numpy as np
import sympy as sp
from numpy.random import Generator

from symbounds.chain import statements as nodes
from symbounds.distributions import Choice
from symbounds.distributions.standard import Floats
from symbounds.simulation.cost import estimate_step_cost
from symbounds.simulation.draws import Draw, GaussianDraw
from symbounds.simulation.step_runner import CommonNoise, StepRunner
from symbounds.simulation.values import CHUNK_ELEMENTS, Mask, sum_elements


def reflect_scores(scores: Floats, shift: Floats, generator: Generator) -> tuple[Floats, Mask]:
    """Return standard normal scores that equal `scores + shift` with the largest probability.

    Otherwise they are the reflection of `scores` along `shift`. The mask marks the first case.
    """
    product, square = sum_elements(scores * shift), sum_elements(shift**2)
    is_shifted = np.log(generator.random(product.shape)) <= -product - square / 2
    return scores + shift * np.where(is_shifted, 1, -2 * product / square), is_shifted


def sample_maximal_coupling(draw: Draw, generator: Generator, copies: int) -> Floats:
    """Draw for two ensembles, so that the draws are equal with the largest probability."""
    size = (*draw.shape, 2, copies)
    if isinstance(draw, GaussianDraw) and draw.is_translation:
        scores = generator.standard_normal((*draw.shape, 1, copies))
        shift = draw.whiten(-np.diff(draw.mean, axis=-2))[..., :1, :]
        reflected, is_equal = reflect_scores(scores, shift, generator)
        pair = draw.transform_scores(np.concatenate([scores, reflected], axis=-2))
        return np.where(is_equal, pair[..., :1, :], pair)
    first = np.broadcast_to(draw.sample(generator, copies), size)[..., :1, :]
    pair = np.repeat(first, 2, axis=-2)
    pending = np.flatnonzero(~_check_overlap(draw, first, 0, generator))
    repeats = 2
    while len(pending):  # rejection sampling from the rest of the second distribution
        indices = np.repeat(pending, repeats)
        selected = draw.select_copies(indices)
        candidates = selected.sample(generator, len(indices))[..., -1:, :]
        is_accepted = ~_check_overlap(selected, candidates, 1, generator).reshape(-1, repeats)
        is_done = is_accepted.any(1)
        chosen = np.arange(len(pending)) * repeats + is_accepted.argmax(1)
        pair[..., 1, pending[is_done]] = candidates[..., 0, chosen[is_done]]
        pending = pending[~is_done]
        repeats = max(
            1, min(4 * repeats, CHUNK_ELEMENTS * copies // first.size // (len(pending) + 1))
        )
    return pair


def _check_overlap(draw: Draw, x: Floats, row: int, generator: Generator) -> Mask:
    """Accept each `x` from ensemble `row` with probability min(1, other density/own density)."""
    densities = np.broadcast_to(draw.compute_log_density(x), (2, x.shape[-1]))
    is_accepted = np.log(generator.random(x.shape[-1])) < densities[1 - row] - densities[row]
    # Rounding can put a draw at an endpoint of its own support, where the density says nothing.
    return np.asarray(is_accepted & np.isfinite(densities[row]))


def _sample_reflection(draw: Draw, generator: Generator, copies: int) -> Floats:
    """Reflect the normal scores along the gap between the medians. The draws are never equal."""
    scores = generator.standard_normal((*draw.shape, 1, copies))
    medians, upper = (draw.transform_scores(np.full_like(scores, score)) for score in (0, 1))
    gap = (medians[..., :1, :] - medians[..., -1:, :]) / (upper - medians)[..., :1, :]
    reflected, _ = reflect_scores(scores, np.where(np.isfinite(gap), gap, 0), generator)
    return draw.transform_scores(np.concatenate([scores, reflected], axis=-2))


def _find_differences(arguments: list[Floats]) -> Mask:
    """Return, for each copy, whether any argument differs between the ensembles."""
    differs = np.full(1, False)
    for argument in arguments:
        if argument.shape[-2] > 1:
            is_unequal = argument[..., 0, :] != argument[..., 1, :]
            differs = differs | is_unequal.reshape(-1, argument.shape[-1]).any(0)
    return differs


@dataclass(frozen=True)
class _CoupledNoise(CommonNoise):
    """The masks select the copies in which a draw is coupled maximally, or is independent."""

    maximal: dict[sp.Symbol, Mask]
    independent: dict[sp.Symbol, Mask]

    def sample_draw(self, statement: nodes.Statement, draw: Draw, copies: range) -> Floats:
        chunk, count = slice(copies.start, copies.stop), len(copies)
        is_maximal = self.maximal[statement.target][chunk] & _find_differences(draw.arguments)
        if is_maximal.all():
            return sample_maximal_coupling(draw, self.generator, count)
        # Common random numbers do not bring random-walk Metropolis chains close in high dimension.
        if _is_vector_proposal(statement) and not isinstance(draw, GaussianDraw):
            sample = _sample_reflection(draw, self.generator, count)
        else:
            sample = draw.sample(self.generator, count)
        if len(indices := np.flatnonzero(is_maximal)):
            sample[..., indices] = sample_maximal_coupling(
                draw.select_copies(indices), self.generator, len(indices)
            )
        if statement.target in self.independent:
            other = np.where(
                self.independent[statement.target][chunk],
                draw.sample(self.generator, count),
                sample,
            )
            return np.concatenate([sample[..., :1, :], other[..., -1:, :]], axis=-2)
        return sample


def _is_vector_proposal(statement: nodes.Statement) -> bool:
    return isinstance(statement.operation, nodes.MetropolisUpdate) and bool(statement.shape)


def list_sources(runner: StepRunner, symbols: set[sp.Symbol]) -> set[sp.Symbol]:
    """Return the draws and state variables of which `symbols` are deterministic functions.

    The atoms of a `Choice` count as deterministic.
    """
    sources = set(symbols)
    for statement in reversed(runner.statements):
        if statement.target in sources:
            draw = getattr(statement.operation, "proposal", statement.operation)
            if not statement.is_random:
                sources = sources - {statement.target} | statement.inputs
            elif isinstance(distribution := getattr(draw, "distribution", None), Choice):
                sources |= distribution.values.free_symbols
    return sources


def find_carried_coordinates(runner: StepRunner) -> Mask:
    """Mark each coordinate whose next value reads the state other than through a distribution."""
    program = runner.program
    is_carried = np.full(len(program.domains), False)
    for output, rows in zip(program.next_state_symbols, runner.coordinates.values(), strict=True):
        is_carried[rows] = bool(list_sources(runner, {output}) & set(program.state_symbols))
    return is_carried


class DrawCoupling:
    """Couples draws maximally in close pairs, and uses common random numbers in the others.

    A variant is (threshold, whether latent draws are coupled maximally, whether discrete draws are
    independent). A pair is close if its root mean square gap, in units of `scales`, is below the
    threshold. A latent draw affects the next step only through the arguments of other draws.
    """

    step_count = 1
    attempt_cost = 0.0

    def __init__(self, runner: StepRunner, scales: Floats) -> None:
        self._runner, program = runner, runner.program
        draws = [statement for statement in runner.statements if statement.is_random]
        inputs = set().union(*(statement.inputs for statement in runner.statements))
        pairs = zip(program.state_symbols, program.next_state_symbols, strict=True)
        direct = list_sources(runner, {output for symbol, output in pairs if symbol in inputs})
        self._is_latent = {statement.target: statement.target not in direct for statement in draws}
        self._discrete = [
            s.target
            for s in draws
            if isinstance(s.operation, nodes.IndependentDraw)
            and not s.operation.distribution.is_continuous
        ]
        self._weights = 1 / scales[:, None]
        self.variants = [
            (threshold, includes_latent, False)
            for includes_latent in sorted({False, any(self._is_latent.values())})
            for threshold in (np.inf, 1, 0.2, 0.02, 1e-4)
        ]
        if self._discrete and find_carried_coordinates(runner).any():
            self.variants.append((np.inf, True, True))

    def estimate_pair_cost(self, step_count: float) -> float:
        return 2.5 * step_count * estimate_step_cost(self._runner)

    def describe_variant(self, variant: int) -> str:
        threshold, includes_latent, is_independent = self.variants[variant]
        if is_independent:
            return "independent discrete draws"
        has_exception = any(self._is_latent.values()) and not includes_latent
        text = f"maximal couplings of the draws{' that are not latent' * has_exception}"
        return (
            text
            if threshold == np.inf
            else f"common random numbers until a pair is close, then {text}"
        )

    @np.errstate(over="ignore")  # an infinite gap is not close
    def advance_pairs(self, states: Floats, variants: np.ndarray) -> tuple[Floats, Mask]:
        """Return the next states. The mask is that of `BlockCoupling`, and is empty here."""
        thresholds, includes_latent, is_independent = np.array(self.variants)[variants].T
        gaps = np.sqrt((((states[:, 0] - states[:, 1]) * self._weights) ** 2).mean(0))
        is_close = gaps < thresholds
        maximal = {
            target: is_close & (includes_latent > 0) if is_latent else is_close
            for target, is_latent in self._is_latent.items()
        }
        independent = {}
        if is_independent.any():
            independent = dict.fromkeys(self._discrete, (is_independent > 0) & (gaps > 0))
            maximal |= {target: maximal[target] & ~mask for target, mask in independent.items()}
        noise = _CoupledNoise(self._runner.generator, maximal, independent)
        return self._runner.advance(states, noise), np.full(len(gaps), False)
