"""Saving a bound's certificate, and verifying one."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from symbounds.certify.bound import Bound
from symbounds.certify.claims import Claims, make_claims, require_claims
from symbounds.chain.problem import Problem
from symbounds.chain.random_map import RandomMap
from symbounds.errors import InputError, NotProved
from symbounds.io.certificate import (
    Certificate,
    CertificateV1,
    convert_validation_errors,
    encode_certificate,
    format_certificate,
    parse_certificate,
    read_json,
)
from symbounds.io.output import write_atomically
from symbounds.messages import error_context, truncate_for_message
from symbounds.methods import METHODS
from symbounds.solve import solve_problem, verify_witnesses
lazy from symbounds.methods.migration import migrate_certificate


def verify(source: Bound | dict[str, Any] | str | Path) -> Bound:
    """Check a certificate's witnesses, and that the result implies its claims.

    Parameters
    ----------
    source : str, Path, dict or Bound
        A certificate file, its JSON data, or a bound whose certificate is to be verified.

    Returns
    -------
    Bound
        The result of the check. None of its numbers is read from the certificate.

    Raises
    ------
    NotProved
        If the certificate is rejected.
    InputError
        If it is unreadable or malformed.

    Examples
    --------
    >>> from symbounds import load
    >>> verify(load("ar1").bound(method="closed-form")).status
    'proved'
    """
    if isinstance(source, Bound):
        source = make_certificate(source)
    is_path = isinstance(source, str | Path)
    with error_context(str(source) if is_path else "certificate"):
        certificate = parse_certificate(read_json(source) if is_path else source)  # type: ignore[arg-type]
        rejections = []
        for candidate in _iterate_version_2(certificate):
            try:
                problem, witnesses = _decode_certificate(candidate)
                if witnesses and candidate.claims.is_empty:
                    raise NotProved("it makes no claim")
                return verify_witnesses(problem, witnesses, candidate.claims)
            except NotProved as error:
                rejections.append(error)
        raise rejections[0]


def make_certificate(bound: Bound) -> dict[str, Any]:
    """Return the certificate of a bound as JSON data.

    Parameters
    ----------
    bound : Bound

    Returns
    -------
    dict
        Data that `verify` accepts, if the bound proves anything.

    Examples
    --------
    >>> from symbounds import load
    >>> make_certificate(load("ar1").bound(method="closed-form"))["witnesses"]
    {'closed-form': {'model': 'general', 'drift': '1', 'epsilon': None, 'symbolic': True}}
    """
    certificate = _encode_witnesses(bound.problem, bound.witnesses, make_claims(bound.proved))
    if bound.witnesses:
        with error_context("cannot write a certificate"):
            certificate = _ensure_verifiable(certificate, bound)
    return certificate.model_dump(mode="json")


def save_certificate(bound: Bound, path: str | Path) -> None:
    """Write the certificate of a bound to a file, atomically.

    Parameters
    ----------
    bound : Bound
    path : str or Path

    Examples
    --------
    >>> import tempfile
    >>> from symbounds import load
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     save_certificate(load("ar1").bound(method="closed-form"), f"{directory}/proof.json")
    ...     verify(f"{directory}/proof.json").wasserstein.rate
    0.5
    """
    write_atomically(Path(path), format_certificate(make_certificate(bound)))


def _iterate_version_2(certificate: Certificate | CertificateV1) -> Iterator[Certificate]:
    if isinstance(certificate, Certificate):
        return iter([certificate])
    return migrate_certificate(certificate)


def _encode_witnesses(
    problem: Problem, witnesses: Mapping[str, Any], claims: Claims
) -> Certificate:
    encoded = {
        m.name: m.encode_witness(problem, witnesses[m.name]) for m in METHODS if m.name in witnesses
    }
    return encode_certificate(problem, encoded, claims)


def _decode_certificate(certificate: Certificate) -> tuple[Problem, dict[str, Any]]:
    problem, methods = certificate.parse_problem(), {m.name: m for m in METHODS}
    witnesses = {}
    for name, data in certificate.witnesses.items():
        if name not in methods:
            raise InputError(f"witnesses: unknown key '{truncate_for_message(name)}'")
        with error_context(f"the {name} witness"), convert_validation_errors():
            witnesses[name] = methods[name].decode_witness(problem, data)
    return problem, witnesses


def _ensure_verifiable(certificate: Certificate, bound: Bound) -> Certificate:
    """Return `certificate` if it verifies, or else one proved for the chain as it is read back.

    The text of a chain loses SymPy's assumptions on symbols, and can parse to another tree.
    """
    problem, witnesses = _decode_certificate(certificate)
    if _strip_hints(problem) == _strip_hints(bound.problem) and witnesses == bound.witnesses:
        return certificate  # the check is deterministic
    with suppress(NotProved):
        verify_witnesses(problem, witnesses, certificate.claims)
        return certificate
    drift = Problem.parse_drift(problem.chain, bound.problem.drift)
    problem = replace(problem, drift=drift, epsilon=bound.problem.epsilon)
    reproved = solve_problem(problem, next(iter(witnesses)) if len(witnesses) == 1 else None)
    if not reproved.witnesses:
        raise InputError(f"the chain is not proved in its saved form: {reproved.reason}")
    encoded = _encode_witnesses(problem, reproved.witnesses, Claims())
    replacement = certificate.model_copy(update={"witnesses": encoded.witnesses})
    proved = verify_witnesses(*_decode_certificate(replacement), Claims()).proved
    try:
        require_claims(certificate.claims, proved, problem.tolerance)
    except NotProved as error:
        warnings.warn(f"the certificate claims less than the bound: {error}", stacklevel=3)
    return replacement.model_copy(update={"claims": make_claims(proved)})


def _strip_hints(problem: Problem[Any]) -> Problem[Any]:
    """Remove the fields that no checker reads and that a certificate does not keep."""
    chain = replace(problem.chain, name="", start=None)
    if isinstance(chain, RandomMap):
        chain = replace(chain, lets=())
    return replace(problem, chain=chain, drift=None, epsilon=None)
