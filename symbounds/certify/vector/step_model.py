"""What the checker knows about a step before it reads a witness."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

from symbounds.certify.vector.entrywise import bound_absolute_mean
from symbounds.certify.vector.jacobian import Jacobian, differentiate_values, is_nondecreasing
from symbounds.certify.vector.layers import LayeredModel, build_layered_model, prove_layered_norm
from symbounds.certify.vector.matrices import make_square_matrix
from symbounds.certify.vector.moments import CONSTANT, center_polynomial
from symbounds.certify.vector.quadratic import (
    ProvedNorm,
    QuadraticModel,
    build_quadratic_model,
    prove_norm,
)
from symbounds.certify.vector.tracing import trace_step
from symbounds.certify.vector.values import Value
from symbounds.certify.vector.witness import QuadraticNorm
from symbounds.chain.step_program import StepProgram
from symbounds.interval.arrays import Array, Interval, copy_immutable
from symbounds.interval.precision import use_precision

PRECISION = 96


@dataclass(frozen=True)
class StepModel:
    """The search shares this through a cache, so its arrays are immutable.

    A property may raise NotProved.
    """

    outputs: tuple[Value, ...]
    jacobian: Jacobian

    @cached_property
    def entrywise_bound(self) -> Array:
        with use_precision(PRECISION):
            values = self.outputs if self.jacobian.outer_noises else ()
            rows = {i for i, value in enumerate(values) if is_nondecreasing(value)}
            return copy_immutable(bound_absolute_mean(self.jacobian, nonnegative_rows=rows))

    @cached_property
    def mean_jacobian(self) -> Interval:
        """E A, which is E J if there are no channels."""
        with use_precision(PRECISION):
            return make_square_matrix(
                center_polynomial(self.jacobian.center).get(CONSTANT, {}), len(self.outputs)
            )

    @cached_property
    def quadratic(self) -> QuadraticModel:
        with use_precision(PRECISION):
            return build_quadratic_model(self.jacobian)

    @cached_property
    def layered(self) -> LayeredModel | None:
        if self.jacobian.outer_noises or len(self.jacobian.channels) < 2:
            return None
        with use_precision(PRECISION):
            return build_layered_model(self.outputs)

    def prove_norm(self, norm: QuadraticNorm) -> ProvedNorm:
        if norm.is_layered:
            return prove_layered_norm(self.layered, norm)
        return prove_norm(self.quadratic, norm)


@lru_cache(maxsize=4)
def build_step_model(program: StepProgram) -> StepModel:
    """Prove that the step is defined, keeps its domain and is locally Lipschitz."""
    with use_precision(PRECISION):
        outputs = trace_step(program)
        return StepModel(outputs, differentiate_values(outputs, len(outputs)))
