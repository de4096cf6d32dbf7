"""Why a bound was not proved. `report/reasons.py` has the text of each class."""

from dataclasses import dataclass
from pkgutil import resolve_name


class Message:
    """A typed value that is shown to the user."""

    def __str__(self) -> str:
        # Resolved at call time, because the layers that create messages are below report/.
        return str(resolve_name("symbounds.report.reasons:format_message")(self))


class FailureReason(Message):
    """The obstacle that a proof met."""


@dataclass(frozen=True)
class UnprovedStep(FailureReason):
    """A rule or an enclosure failed. No caller distinguishes these, so they carry a message."""

    message: str


@dataclass(frozen=True)
class ConditionNotProved(FailureReason):
    """A hypothesis of `theorem` is false (`refuted`) or undecided."""

    theorem: str
    condition: object
    refuted: bool


@dataclass(frozen=True)
class RateNotBelowOne(FailureReason):
    subject: str
    rate: str


@dataclass(frozen=True)
class RateTooCloseToOne(FailureReason):
    """The rate is 1 − `gap` < 1, and rounds up to 1 in double precision."""

    gap: str


@dataclass(frozen=True)
class SpectralRadiusNotBelowOne(FailureReason):
    """The matrix of a linear step has an eigenvalue of modulus ≥ 1 (`is_refuted`), or may have."""

    is_refuted: bool


@dataclass(frozen=True)
class DegenerateNoise(FailureReason):
    """The noise reaches only `rank` dimensions, which the means never share. None is undecided."""

    rank: int | None
    dimension: int


@dataclass(frozen=True)
class NoDriftFunction(FailureReason):
    """Every drift function has a rate of at least `rate_floor`, which is at least 1."""

    rate_floor: float


@dataclass(frozen=True)
class InfiniteConstant(FailureReason):
    """The constant of a geometric bound has no finite upper bound in double precision."""


@dataclass(frozen=True)
class InfiniteMoment(FailureReason):
    """The mean length of one step, in the metric of the drift function, is not proved finite."""


@dataclass(frozen=True)
class NoCouplingConstant(FailureReason):
    """The one-shot coupling constant ℓ is not bounded by a multiple of the drift function."""


@dataclass(frozen=True)
class NoTotalVariationFormula(FailureReason):
    cause: FailureReason


@dataclass(frozen=True)
class LimitExceeded(FailureReason):
    subject: str
    count: int
    unit: str
    maximum: int


@dataclass(frozen=True)
class TooManyCoordinates(FailureReason):
    """The chain is valid, but no method proves a bound in more than `maximum` dimensions."""

    dimension: int
    maximum: int


@dataclass(frozen=True)
class TimedOut(FailureReason):
    task: str
    seconds: float


@dataclass(frozen=True)
class Overflow(FailureReason):
    """A number, the recursion depth or the memory exceeded its limit."""

    task: str


@dataclass(frozen=True)
class InvalidWitness(FailureReason):
    detail: str


@dataclass(frozen=True)
class MethodNotApplicable(FailureReason):
    """`method` is None if no method applies."""

    method: str | None


@dataclass(frozen=True)
class SimulationAvailable(FailureReason):
    """Follows the reasons for which no method proves anything about a sampler."""


@dataclass(frozen=True)
class NoWitness(FailureReason):
    """A certificate has no witness."""


@dataclass(frozen=True)
class ClaimNotImplied(FailureReason):
    """A certificate's `claim` does not follow from `proved`: a number, an interval or a reason."""

    claim: str
    proved: object


@dataclass(frozen=True)
class MultipleReasons(FailureReason):
    reasons: tuple[FailureReason, ...]


@dataclass(frozen=True)
class BoundaryMass(Message):
    """The limit distribution is not proved to have zero mass at an excluded endpoint."""

    endpoint: object


@dataclass(frozen=True)
class AdaptedNormOnly(Message):
    """The state has more than `maximum` coordinates, so exact distances were not tried."""

    maximum: int


@dataclass(frozen=True)
class OscillatingDistance(Message):
    """`steps` is minimal, although the distance is not proved large at every earlier step."""

    steps: int


@dataclass(frozen=True)
class LatentVariables(Message):
    """Each step draws the variables `names` from the previous state."""

    state: str
    names: tuple[str, ...]
