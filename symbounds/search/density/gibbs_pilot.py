"""A floating-point simulation of a two-block Gibbs sampler, which locates its grids."""

import math
from dataclasses import dataclass

import numpy as np
import sympy as sp

from symbounds.certify.density.gibbs.blocks import Draw
from symbounds.certify.density.gibbs.model import Model
from symbounds.certify.density.result import make_out_of_scope_error
from symbounds.expressions.floats import compile_float_function
from symbounds.interval.arrays import Array
from symbounds.search.density.families import QUANTILES, sample_family


@dataclass(frozen=True)
class Pilot:
    """Simulated steps, with arrays indexed by step and particle.

    `states` precede each step, `inputs` are what the state's draw reads, and `totals` is S.
    """

    states: Array
    inputs: dict[sp.Symbol, Array]
    totals: Array
    has_converged: bool

    def estimate_steps(self, tolerance: float) -> int:
        """Estimate the burn-in from the length of the run and the last autocorrelation."""
        ranks = np.argsort(np.argsort(self.totals[-2:]))
        correlation = np.clip(abs(np.asarray(np.corrcoef(ranks))[0, 1]), 0.01, 0.9999)
        decay = math.log(min(tolerance, 0.5)) / math.log(np.nan_to_num(correlation, nan=0.5))
        return math.ceil(len(self.totals) / 4 + decay)


def _evaluate(model: Model, expr: sp.Expr, values: dict[sp.Symbol, Array]) -> Array:
    """Evaluate on arrays whose last axes are those of the data."""
    if expr.is_infinite:
        return np.array(float(expr))
    data = model.statistic.scope.data
    symbols = sorted(expr.free_symbols, key=str)
    arguments = (values[s] if s in values else data[s].lo for s in symbols)
    return np.asarray(compile_float_function(symbols, expr)(*arguments))


def _append_axes(values: Array, count: int) -> Array:
    return values.reshape(values.shape + (1,) * count)


def evaluate_arguments(model: Model, draw: Draw, inputs: dict[sp.Symbol, Array]) -> list[Array]:
    """Return the arguments of the distribution, for scalar `inputs` on a leading axis."""
    if draw.distribution.name not in QUANTILES:
        raise make_out_of_scope_error(f"line {draw.line} draws from {draw.distribution.name}")
    values = {symbol: _append_axes(array, len(draw.shape)) for symbol, array in inputs.items()}
    return [_evaluate(model, argument, values) for argument in draw.distribution.arguments]


def _compute_cdf_distance(first: Array, second: Array) -> float:
    """Return the Kolmogorov–Smirnov distance between two samples of one size."""
    points = np.concatenate([first, second])
    a, b = (np.searchsorted(np.sort(sample), points, "right") for sample in (first, second))
    return float(np.abs(a - b).max() / len(first))


def run_pilot(model: Model, starts: list[float], max_steps: int) -> Pilot:
    """Simulate until the law of the state matches that at half as many steps, or overflows."""
    blocks, generator = model.blocks, np.random.default_rng(0)
    count = 2 * int(np.clip(30_000 // model.latent_count, 200, 1000))
    state = np.resize(np.array(starts), count)
    needed = blocks.update.distribution.free_symbols | model.total.free_symbols

    def sample_draw(draw: Draw, inputs: dict[sp.Symbol, Array]) -> Array:
        arguments = evaluate_arguments(model, draw, inputs)
        return sample_family(draw.distribution.name, generator, (count, *draw.shape), *arguments)

    def compute_input(symbol: sp.Symbol, latents: dict[sp.Symbol, Array]) -> Array:
        if symbol in latents:
            return latents[symbol]
        operand = blocks.sums[symbol]
        values = {s: _append_axes(v, 1 + len(operand.shape) - v.ndim) for s, v in latents.items()}
        terms = np.broadcast_to(_evaluate(model, operand.value, values), (count, *operand.shape))
        return np.asarray(terms.reshape(count, -1).sum(axis=1))

    states, history, has_converged = list[Array](), list[dict[sp.Symbol, Array]](), False
    max_steps = min(max_steps, 64_000 // model.latent_count)
    while len(states) < max_steps and not has_converged:
        try:
            latents = {
                latent.draw.symbol: sample_draw(latent.draw, {blocks.state: state})
                for latent in model.latents
            }
            inputs = {symbol: compute_input(symbol, latents) for symbol in needed}
            next_state = sample_draw(blocks.update, inputs)
        except ValueError:  # an argument overflowed or was rounded to an invalid value
            break
        states.append(state)
        history.append(inputs)
        state = next_state
        if len(states) >= 8 and len(states) % 4 == 0:
            distance = _compute_cdf_distance(state, states[len(states) // 2])
            has_converged = distance < 2 / math.sqrt(count)
    if len(states) < 2:
        raise make_out_of_scope_error("a draw overflows double precision in the first two steps")
    inputs = {symbol: np.array([step[symbol] for step in history]) for symbol in needed}
    return Pilot(np.array(states), inputs, _evaluate(model, model.total, inputs), has_converged)
