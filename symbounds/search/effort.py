"""The budgets of the search for each value of --effort."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    """Budgets count boxes and matrix entries, never seconds, so that results are reproducible."""

    max_boxes: float  # for 𝓛; a fast chain gets a fraction of them
    max_cells: int  # on one axis
    rate_tolerance: float  # the fraction of log(rate) that the discretization may lose
    kernel_boxes: float  # for the discretized kernel
    max_nodes: int
    max_entry_reads: float  # matrix entries that one power iteration may read in total
    kernel_error: float  # the target for the kernel's accumulated error, relative to the spread

    @property
    def max_distant_cells(self) -> int:
        """The cells for a distant start, from which the checker applies 𝓛 for very many steps."""
        return self.max_cells // 3


EFFORTS = frozendict(
    low=Effort(3e5, 2500, 0.08, 2e5, 1000, 4e7, 0.02),
    normal=Effort(1.5e6, 8000, 0.02, 2e6, 6000, 3e8, 0.006),
    high=Effort(8e6, 20_000, 0.004, 3e7, 11_000, 6e9, 0.001),
)
