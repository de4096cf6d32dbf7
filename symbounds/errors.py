"""The exceptions that symbounds raises."""

from symbounds.reasons import FailureReason, MultipleReasons, UnprovedStep


class InputError(ValueError):
    """The input is invalid. The message is one line with the cause and its location."""


class NotProved(Exception):
    """A statement could not be proved. It may still be true.

    Parameters
    ----------
    reason : FailureReason or str
        The obstacle that the proof met.
    """

    def __init__(self, reason: FailureReason | str) -> None:
        super().__init__(reason)
        self.reason = UnprovedStep(reason) if isinstance(reason, str) else reason


class InternalError(RuntimeError):
    """Two proved results contradict each other. This is a bug, and neither is reported."""


def list_causes(reason: FailureReason) -> list[FailureReason]:
    """Return the separate obstacles that `reason` consists of."""
    if isinstance(reason, MultipleReasons):
        return [cause for part in reason.reasons for cause in list_causes(part)]
    return [reason]
