"""Validation of the constant covariance matrices of a step. No proof relies on it."""

from contextlib import suppress

import numpy as np
from flint import arb

from symbounds.chain.evaluation import Array, StatementEvaluator
from symbounds.chain.statements import Operand
from symbounds.chain.step_program import StepProgram
from symbounds.errors import InputError, NotProved
from symbounds.limits import enforce_limits

TOLERANCE = 1e-8  # relative to the largest entry, so that a rounded matrix can be simulated
TIMEOUT_SECONDS = 2


def validate_covariance(program: StepProgram, covariance: Operand) -> None:
    """Raise InputError if the values show that `covariance` is asymmetric or indefinite."""
    entries = None
    with suppress(NotProved), enforce_limits("evaluation of cov", TIMEOUT_SECONDS):
        evaluator = StatementEvaluator(program)
        entries = _convert_to_floats(
            evaluator.evaluate_elements(covariance.value, covariance.shape)
        )
    if entries is None:
        return
    margin = TOLERANCE * np.abs(entries).max()
    for i, j in np.argwhere(np.abs(entries - entries.T) > margin):
        raise InputError(
            f"cov is not symmetric: row {i + 1}, column {j + 1} is {entries[i, j]:.10g}, and row "
            f"{j + 1}, column {i + 1} is {entries[j, i]:.10g}"
        )
    if (least := np.linalg.eigvalsh(entries)[0]) < -margin * len(entries):
        raise InputError(f"cov is not positive semidefinite: it has the eigenvalue {least:.4g}")


def _convert_to_floats(array: Array) -> Array | None:
    """Return None unless every entry is known to well within `TOLERANCE`."""
    balls = list(map(arb, array.flat))
    centers, radii = np.array([(float(x), float(x.rad())) for x in balls]).T
    scale = np.abs(centers).max()
    is_accurate = 1e-300 < scale < 1e300 and radii.max() < TOLERANCE * scale / 4
    return centers.reshape(array.shape) if is_accurate else None
