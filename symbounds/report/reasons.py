"""The text of failure reasons and notes."""

import math
from functools import singledispatch

from symbounds import reasons


@singledispatch
def format_message(message: reasons.Message) -> str:
    """Return the text of a message. A method can register its own classes."""
    match message:
        case reasons.UnprovedStep(text):
            return text
        case reasons.ConditionNotProved(theorem, condition, refuted):
            verdict = "fails" if refuted else "could not be decided"
            return f"{theorem} needs {condition}, which {verdict}"
        case reasons.RateNotBelowOne(subject, rate):
            return f"{subject} is {rate}, which is not below 1"
        case reasons.RateTooCloseToOne(gap):
            return (
                f"the rate is 1 - {gap}, which rounds up to 1 in double precision; a numerical "
                "bound needs 1 - rate ≥ 1.2e-16, but `symbounds derive` gives exact formulas"
            )
        case reasons.SpectralRadiusNotBelowOne(True):
            return "the step is linear, and its matrix has an eigenvalue of modulus at least 1"
        case reasons.SpectralRadiusNotBelowOne():
            return "the step is linear, and its matrix's spectral radius is not proved below 1"
        case reasons.DegenerateNoise(None, dimension):
            return (
                f"no total-variation bound: the noise is not proved to reach all {dimension} "
                "dimensions, and its range is decided only for rational coefficients and starts"
            )
        case reasons.DegenerateNoise(0, _):
            return "no total-variation bound: the step has no noise"
        case reasons.DegenerateNoise(rank, dimension):
            return (
                f"no total-variation bound: the noise reaches only {rank} of {dimension} "
                "dimensions, and the means differ outside them, so the distance is 1 at every step"
            )
        case reasons.NoDriftFunction(rate_floor):
            rounded = math.floor(min(rate_floor, 1e300) * 1000) / 1000
            return (
                f"no drift function exists, since every one would have a rate of at least "
                f"{rounded:.4g}; the chain may converge, which `symbounds simulate` can suggest"
            )
        case reasons.InfiniteConstant():
            return "the constant is not proved finite in double precision"
        case reasons.InfiniteMoment():
            return (
                "the constant is not proved finite: one step must have a finite mean in the "
                "metric of the drift function"
            )
        case reasons.NoCouplingConstant():
            return (
                "no total-variation bound: no continuous noise gives a finite one-shot coupling "
                "constant ℓ below a multiple of the drift function, and the chain need not "
                "converge in total variation"
            )
        case reasons.NoTotalVariationFormula(cause):
            return f"no closed form for total variation: {cause}"
        case reasons.LimitExceeded(subject, count, unit, maximum):
            return f"{subject} has {count:,} {unit}; the maximum is {maximum:,}"
        case reasons.TooManyCoordinates(dimension, maximum):
            return f"the state has {dimension:,} coordinates; a proof takes at most {maximum:,}"
        case reasons.TimedOut(task, seconds):
            return f"the {task} timed out after {seconds:g} s of CPU time"
        case reasons.Overflow(task):
            return f"a number or a formula in the {task} exceeded the size limits"
        case reasons.InvalidWitness(detail):
            return f"the witness is invalid: {detail}"
        case reasons.MethodNotApplicable(None):
            return "no method applies to this kind of chain"
        case reasons.MethodNotApplicable(method):
            return f"the method {method} does not apply to this kind of chain"
        case reasons.SimulationAvailable():
            return "`symbounds simulate` estimates the distances, without proof"
        case reasons.NoWitness():
            return "the certificate has no witness"
        case reasons.ClaimNotImplied(claim, reasons.FailureReason() as cause):
            return f"the claim {claim} does not follow: the check gives no bound ({cause})"
        case reasons.ClaimNotImplied(claim, proved):
            result = "no bound" if proved is None else proved
            return f"the claim {claim} does not follow: the check gives {result}"
        case reasons.MultipleReasons(causes):
            return "; ".join(map(str, causes))
        case reasons.BoundaryMass(endpoint):
            return f"The limit law may put mass on the excluded end {endpoint} of the domain."
        case reasons.AdaptedNormOnly(maximum):
            return (
                "These are upper bounds from an adapted norm. Exact distances for a linear "
                f"Gaussian chain need a state of at most {maximum} coordinates."
            )
        case reasons.OscillatingDistance(steps):
            return (
                f"The Wasserstein distance is at least the tolerance at step {steps - 1}, so it "
                f"stays below the tolerance from exactly step {steps}."
            )
        case reasons.LatentVariables(x, names):
            latent = ", ".join(names)
            return (
                f"The distances are those of {x}. A step draws {latent} and the new {x} from the "
                f"last {x}, so ({latent}, {x}) meets the total-variation bound at most one step "
                "later."
            )
    raise TypeError(f"{type(message).__name__} has no text")
