"""The witness of the density method, which is also its part of a certificate."""

from typing import Annotated

import numpy as np
from pydantic import Field

from symbounds.certify.schema import StrictModel
from symbounds.errors import NotProved
from symbounds.interval.arrays import Array
from symbounds.reasons import InvalidWitness

MAX_NODES = 20_000
MAX_STEP_COUNT = 20_000
MAX_MAGNITUDE = 1e50  # of a node, and of the reciprocal of a cell's width

_Name = Annotated[str, Field(max_length=40)]
_Number = Annotated[float, Field(allow_inf_nan=False)]


class Witness(StrictModel):
    """The number of steps to propagate, named grids, and named numbers such as a spacing."""

    step_count: Annotated[int, Field(ge=1, le=MAX_STEP_COUNT)]
    grids: Annotated[
        dict[_Name, Annotated[list[_Number], Field(max_length=MAX_NODES, fail_fast=True)]],
        Field(max_length=4),
    ]
    settings: Annotated[dict[_Name, _Number], Field(max_length=8)] = Field(default_factory=dict)

    def get_grid(self, name: str, max_nodes: int = MAX_NODES) -> Array:
        """Return the nodes of the grid `name`, or raise NotProved unless they are valid."""
        nodes = np.array(self.grids.get(name, []), float)
        if not (
            2 <= len(nodes) <= max_nodes
            and np.all(np.abs(nodes) <= MAX_MAGNITUDE)
            and np.all(np.diff(nodes) >= 1 / MAX_MAGNITUDE)
        ):
            detail = f"the grid '{name}' must have 2 to {max_nodes} increasing nodes"
            limits = f"within ±{MAX_MAGNITUDE:g} and at least {1 / MAX_MAGNITUDE:g} apart"
            raise NotProved(InvalidWitness(f"{detail}, {limits}"))
        return nodes
