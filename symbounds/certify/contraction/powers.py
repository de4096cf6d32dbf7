"""Upper bounds on 𝓛ʲg for every j, tabulated for pairing with cost vectors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from symbounds.certify.contraction.drift import ProvedDrift
from symbounds.certify.contraction.kernel import DiscretizedKernel
from symbounds.certify.contraction.operator import ComposedOperator
from symbounds.certify.contraction.partition import get_suprema, select_smaller
from symbounds.interval.arrays import TINY, ULP, Array, ignore_float_errors, round_sum_up

BLOCK_RATIO = 12  # with order 2, the powers from j to j + j/BLOCK_RATIO share one table
MIN_MULTIPLE = 1e-295  # of φ; smaller ones are near underflow
MAX_STEP_LOSS = 0.005  # the estimated fraction of the steps that geometric continuation may add
RESIDUAL_MARGIN = 100  # the residual adds to the bounds for all earlier steps
MIN_EXCESS = 1e6  # of a multiple of φ over its target, at which stopping by the norm saves time


@ignore_float_errors
def evaluate_costs(costs: Array, values: Array) -> Array:
    """Bound the dot product of each row of `costs` with each row of `values`, with 0·∞ = 0."""
    finite_costs, finite_values = np.isfinite(costs), np.isfinite(values)
    if finite_costs.all() and finite_values.all():
        return round_sum_up(costs @ values.T, costs.shape[-1])
    infinite_terms = (1.0 * ~finite_costs) @ (1.0 * (values > 0)).T
    infinite_terms += (1.0 * (costs > 0)) @ (1.0 * ~finite_values).T
    finite = evaluate_costs(np.where(finite_costs, costs, 0), np.where(finite_values, values, 0))
    return np.where(infinite_terms > 0, np.inf, finite)


@dataclass(frozen=True)
class Table:
    """Functions h, one per row: their suprema on the cells, and the kernel's costs for them."""

    suprema: Array
    node_costs: Array

    @staticmethod
    def stack(tables: Sequence[Table]) -> Table:
        return Table(
            *map(np.vstack, zip(*((t.suprema, t.node_costs) for t in tables), strict=True))
        )


@dataclass(frozen=True)
class OperatorPowers:
    """𝓛ʲg is at most factors[j] times the function in row rows[j] of `table`; φ is the last row.

    For the j that were computed, 𝓛ʲg ≤ multiples[j]·φ and ‖ν₀‖_{𝓛ʲg} ≤ initial_norms[j].
    Beyond the last of `rows`, 𝓛ʲg ≤ factors[-1]·rateⁱ·φ for i = 0, 1, ….
    """

    table: Table
    rows: Array
    factors: Array  # one more than `rows`
    multiples: Array
    initial_norms: Array

    def expand_rows(self, values: Array) -> Array:
        """Return a bound for each j, from the bounds `values` for the rows of the table."""
        return round_sum_up(values[self.rows] * self.factors[:-1], 1)


@dataclass(frozen=True)
class PowerIteration:
    """What the iterations for g = 1 and for g = ℓ have in common."""

    operator: ComposedOperator
    kernel: DiscretizedKernel
    drift: ProvedDrift
    initial_cost: Array  # the cost vector of ‖ν₀‖
    horizon: int

    @cached_property
    def drift_table(self) -> Table:
        """φ, for the test functions that are one step's mean of one with a slope below φ/rate."""
        _, *slopes = map(get_suprema, self.operator.pull_back(self.drift.phi.hi))
        previous = round_sum_up(slopes[0] / self.drift.rate, 1)
        return Table(slopes[-1], self.kernel.bound_costs([*slopes, previous]))

    def tabulate_identity(self, one: Array) -> Table:
        """Tabulate the test function x, given an upper bound `one` on its slope."""
        _, *slopes = map(get_suprema, self.operator.pull_back(one))
        return Table(slopes[-1], self.kernel.bound_costs(slopes, is_linear=True))

    def compute_powers(
        self,
        g: Array,
        first_power: Array | float,
        target: float,
        max_norm: float = 0.0,
        residual_sum: float = 0.0,
    ) -> OperatorPowers:
        """Bound 𝓛ʲg until its multiple of φ is at most `target`, or j is the horizon.

        `first_power` is another upper bound on 𝓛g, or ∞. Where the iteration stops, and how the
        powers are grouped, affects only the sharpness. From a far start it also stops once the
        distance is below `max_norm`, which should be 0 if the distance may increase again.
        `residual_sum` estimates ‖π̃ − π‖_φ for that decision.
        """
        is_grouped, target = bool(self.kernel.smoothings), max(target, MIN_MULTIPLE)
        blocks: list[list[Array]] = []  # the maxima of `slopes` over consecutive j
        rows, multiples, norms, block_stop = [], [], [], 0
        previous: list[Array] = []
        h, max_length = g, self.horizon + 1
        for j in count():
            image, *pullbacks = self.operator.pull_back(h)
            slopes = [*map(get_suprema, pullbacks), *previous]
            if j < block_stop:
                blocks[-1] = list(map(np.maximum, blocks[-1], slopes, strict=True))
            else:
                blocks.append(slopes)
                block_stop = j + 1 + is_grouped * (j // BLOCK_RATIO)
            rows.append(len(blocks) - 1)
            multiples.append(self.drift.bound_multiple(h))
            norms.append(float(evaluate_costs(self.initial_cost, get_suprema(h))))
            if j >= 2 and multiples[-1] > MIN_EXCESS * target:
                residual = multiples[j - 1 - j // BLOCK_RATIO] * residual_sum
                if norms[-1] + RESIDUAL_MARGIN * residual < max_norm:
                    max_length = j + 1
            if j >= 2 and (
                not target < multiples[-1] < math.inf
                or j + 1 == max_length
                or (is_grouped and multiples[-1] > multiples[-2])  # φ alone does better
                or (is_grouped and self._is_geometric(multiples[-1], norms, target))
            ):
                break
            h, previous = select_smaller(image, first_power) if j == 0 else image, slopes[:1]
        stage_count, rate = len(self.kernel.kernels), self.drift.rate
        tables = [Table(b[stage_count - 1], self.kernel.bound_costs(b)) for b in blocks]
        needed = np.nan_to_num(np.log(np.divide(target, multiples[-1])) / math.log(rate), posinf=0)
        extra_count = int(np.clip(np.ceil(needed), 0, max_length - 1 - j))
        ratios = np.full(extra_count + 1, rate * (1 + 2 * ULP))
        geometric = round_sum_up(multiples[-1] * (np.cumprod(ratios) + TINY), 1)
        return OperatorPowers(
            Table.stack([*tables, self.drift_table]),
            np.array(rows + [len(blocks)] * extra_count),
            np.concatenate([np.ones(j + 1), geometric]),
            np.array(multiples),
            np.array(norms),
        )

    def _is_geometric(self, multiple: float, norms: list[float], target: float) -> bool:
        """Return whether further iteration would save less than MAX_STEP_LOSS of the steps."""
        geometric = multiple * evaluate_costs(self.initial_cost, self.drift_table.suprema)
        log_rate = math.log(self.drift.rate)
        step_count = len(norms) + np.log(target / multiple) / log_rate
        remaining_loss = (step_count - len(norms)) * (log_rate - np.log(norms[-1] / norms[-2]))
        loss = (np.log(geometric / norms[-1]) + max(remaining_loss, 0.0)) / -log_rate
        return bool(loss < MAX_STEP_LOSS * step_count)
