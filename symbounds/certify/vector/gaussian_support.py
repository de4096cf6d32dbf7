"""The subspaces that degenerate noise reaches, in rational arithmetic."""

from flint import fmpq_mat

from symbounds.certify.vector.gaussian_step import LinearGaussianStep
from symbounds.interval.arrays import Array
from symbounds.interval.exact_arrays import is_rational


class NoiseSupport:
    """The range Vₙ of the covariance after n steps: V₀ = 0, and Vₙ₊₁ = A·Vₙ + V₁."""

    def __init__(self, step: LinearGaussianStep, vector: Array) -> None:
        self._transposed = fmpq_mat(step.matrix.T.tolist())
        self._directions = step.noise_directions.T.tolist()
        self._vector = fmpq_mat(vector.T.tolist()) if is_rational(vector) else None
        self._bases = [fmpq_mat(0, len(step.matrix)), _reduce_rows(self._directions)]
        self.size = len(step.matrix)

    @staticmethod
    def of(step: LinearGaussianStep, vector: Array) -> NoiseSupport | None:
        """Return None if the matrix or the direction of some noise is not known exactly."""
        is_exact = is_rational(step.matrix) and is_rational(step.noise_directions)
        return NoiseSupport(step, vector) if is_exact else None

    def _get_basis(self, n: int) -> fmpq_mat:
        """Return rows in echelon form that span Vₙ. Once Vₙ₊₁ = Vₙ, the subspace stays."""
        bases = self._bases
        while len(bases) <= n and bases[-1].nrows() not in (bases[-2].nrows(), self.size):
            bases.append(_reduce_rows((bases[-1] * self._transposed).tolist() + self._directions))
        return bases[min(n, len(bases) - 1)]

    def list_coordinates(self, n: int) -> list[int]:
        """Return coordinates that map Vₙ bijectively."""
        rows = self._get_basis(n).tolist()
        return [next(index for index, x in enumerate(row) if x) for row in rows]

    def contains_image(self, n: int, subspace_step: int) -> bool | None:
        """Decide whether Aⁿ·vector lies in the subspace at `subspace_step`; None if irrational."""
        if self._vector is None:
            return None
        image = self._vector
        for _ in range(n):
            image *= self._transposed
        basis = self._get_basis(subspace_step)
        return bool(fmpq_mat(basis.tolist() + image.tolist()).rank() == basis.nrows())


def _reduce_rows(rows: list[list[object]]) -> fmpq_mat:
    reduced, rank = fmpq_mat(rows).rref()
    return fmpq_mat(rank, reduced.ncols(), reduced.entries()[: rank * reduced.ncols()])
