"""The sign prover. Each variable has a `Domain`, and a failed proof never yields a sign.

`infer_sign` applies the rules of signs and exact algebra, so endpoints may contain parameters.
Two numerical stages build on it: `find_sign_violation` covers the domains by arrays of intervals,
and `balls.is_positive_on_cell` proves one cell in Arb, for any function that Arb encloses.
"""

lazy from symbounds.interval.sign.boxes import SignViolation, find_sign_violation
lazy from symbounds.interval.sign.symbolic import WorkLimitError, enforce_work_limit, infer_sign

__all__ = [
    "SignViolation",
    "WorkLimitError",
    "enforce_work_limit",
    "find_sign_violation",
    "infer_sign",
]
