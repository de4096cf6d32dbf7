"""The numbers that a sweep produces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symbounds.sweep.axis import Axis

type Cell = float | int | None


@dataclass(frozen=True, repr=False)
class SweepResult:
    """One entry of each column for each grid point. The last axis varies fastest.

    Attributes
    ----------
    title : str
    axes : tuple of Axis
    columns : mapping of str to sequence
        None marks a missing value.
    reasons : sequence of str
        Why each point lacks a bound, or "".
    """

    title: str
    axes: tuple[Axis, ...]
    columns: Mapping[str, Sequence[Cell]]
    reasons: Sequence[str]

    @property
    def status(self) -> str:
        """Whether any point has a bound: "proved" or "not-proved"."""
        steps = (*self.columns["W_steps"], *self.columns["TV_steps"])
        return "not-proved" if all(count is None for count in steps) else "proved"

    def grid(self, column: str) -> NDArray[np.float64]:
        """Return a column as an array.

        Parameters
        ----------
        column : str
            A key of `columns`, such as "W_steps".

        Returns
        -------
        numpy.ndarray
            One dimension for each axis, with NaN for a missing value.
        """
        shape = [len(axis.values) for axis in self.axes]
        return np.array(self.columns[column], dtype=float).reshape(shape)
