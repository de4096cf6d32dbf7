"""The registry of proof methods. Each module here implements `ProofMethod` with lazy imports."""

from typing import Any

from symbounds.certify.method import ProofMethod
from symbounds.methods import closed_form, contraction, density, vector
from symbounds.methods.step_adapter import StepAdapter

# They run in this order, and a later method wins a tie.
METHODS: tuple[ProofMethod[Any], ...] = (
    StepAdapter(closed_form, uses_monotone_draws=True),
    StepAdapter(contraction),
    density,
    vector,
)
