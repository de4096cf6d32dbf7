"""The state of a closed-form sweep: its points, and what is proved at each so far."""

from dataclasses import dataclass, field

import numpy as np

from symbounds.certify.closed_form.arrays import DistanceArrays
from symbounds.certify.closed_form.points import DistancePair
from symbounds.interval.arrays import Array
from symbounds.sweep.result import Cell


@dataclass
class Table:
    """Both distances at each point. `pending` marks the points that need a proof of their own.

    Where it is not None, `reasons` replaces the reason of a missing Wasserstein bound.
    """

    distances: DistancePair
    pending: Array
    reasons: Array
    extra_columns: dict[str, Array] = field(default_factory=dict)

    @staticmethod
    def create(count: int) -> Table:
        empty = DistanceArrays.from_reason(None, count)
        return Table((empty, empty), np.zeros(count, bool), np.full(count, None, object))

    def add_distances(self, rows: Array, distances: DistancePair) -> None:
        wasserstein, total_variation = self.distances
        self.distances = (
            wasserstein.merge_rows(rows, distances[0]),
            total_variation.merge_rows(rows, distances[1]),
        )

    def count_distances(self) -> Array:
        """Return the number of proved distances at each point."""
        return np.sum([distance.is_proved for distance in self.distances], axis=0)

    def get_reasons(self) -> Array:
        reasons = np.where(self.distances[0].is_proved, np.array(None), self.reasons)
        for distance in self.distances:
            reasons = np.where(reasons.astype(bool), reasons, distance.reasons)
        return reasons

    def list_reason_texts(self) -> list[str]:
        reasons = self.get_reasons().tolist()
        distinct = {id(reason): reason for reason in reasons}
        texts = {key: str(reason or "") for key, reason in distinct.items()}
        return [texts[id(reason)] for reason in reasons]

    def list_columns(self) -> dict[str, list[Cell]]:
        """Return the columns, with None for a number that is not finite."""
        arrays = {
            f"{prefix}_{name}": getattr(distance, name)
            for prefix, distance in zip(("W", "TV"), self.distances, strict=True)
            for name in ("rate", "constant", "steps")
        }
        rates = {name: a for name, a in self.extra_columns.items() if name != "rate_floor"}
        return {
            name: _list_cells(array, int if name.endswith("steps") else float)
            for name, array in (rates | arrays | self.extra_columns).items()
        }


def _list_cells(array: Array, cell_type: type) -> list[Cell]:
    is_finite = np.isfinite(array)
    cells = np.where(is_finite, array, 0).astype(cell_type).astype(object)
    return list(np.where(is_finite, cells, np.array(None)))
