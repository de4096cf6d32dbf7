"""The certificate file: a problem, a witness for each method, and the claims."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import sympy as sp
from pydantic import ValidationError

from symbounds.certify.claims import Claims
from symbounds.certify.schema import StrictModel
from symbounds.chain.problem import Problem
from symbounds.errors import InputError
from symbounds.expressions.printer import format_expression
from symbounds.io.chain_file import format_chain_fields, parse_chain_fields
from symbounds.io.text_file import read_text
from symbounds.messages import error_context, truncate_for_message

FORMAT = "symbounds certificate"
MAX_MEGABYTES = 10
MAX_KEYS = 1000  # of one object


class _CommonFields(StrictModel):
    format: str
    version: int
    chain: dict[str, Any]
    start: Any  # `Problem.of` validates these three
    against: Any = None
    tolerance: Any
    claims: Claims

    def parse_problem(self, drift: str | None = None, epsilon: str | None = None) -> Problem[Any]:
        with error_context("chain"):
            chain = parse_chain_fields(self.chain)
        return Problem.of(chain, self.start, self.against, self.tolerance, drift, epsilon)


class Certificate(_CommonFields):
    version: Literal[2]
    witnesses: dict[str, dict[str, Any]]  # by method name; each method validates its own


class SearchHints(StrictModel):
    drift: str | None = None
    epsilon: str | None = None


class CertificateV1(_CommonFields):
    version: Literal[1]
    closed_form: SearchHints | None = None
    witness: dict[str, Any] | None = None


def encode_certificate(
    problem: Problem[Any], witnesses: dict[str, dict[str, Any]], claims: Claims
) -> Certificate:
    def format_number(value: Any) -> Any:
        if isinstance(value, sp.Tuple):
            return list(map(format_number, value))
        return None if value is None else format_expression(value, problem.chain.hides_pi)

    return Certificate(
        format=FORMAT,
        version=2,
        chain={key: v for key, v in format_chain_fields(problem.chain).items() if key != "start"},
        start=format_number(problem.start),
        against=format_number(problem.against),
        tolerance=format_number(problem.tolerance),
        claims=claims,
        witnesses=witnesses,
    )


def parse_certificate(data: object) -> Certificate | CertificateV1:
    """Validate JSON data against the schema of its version."""
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise InputError("not a certificate; `symbounds bound --certificate FILE` writes one")
    if type(version := data.get("version")) is not int or version not in (1, 2):
        raise InputError(
            f"version {truncate_for_message(repr(version))} is unknown; this symbounds reads "
            "versions 1 and 2"
        )
    with convert_validation_errors():
        return (Certificate if version == 2 else CertificateV1).model_validate(data)


@contextmanager
def convert_validation_errors() -> Iterator[None]:
    """Raise an InputError with the location of pydantic's first error."""
    try:
        yield
    except ValidationError as error:
        details = min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
        location = [truncate_for_message(part) for part in details["loc"]]
        match details["type"]:
            case "extra_forbidden":
                message = f"unknown key '{location.pop()}'"
            case "missing":
                message = f"the key '{location.pop()}' is missing"
            case "model_type" | "dict_type":
                message = f"expected an object, not {truncate_for_message(details['input'])}"
            case _:
                message = details["msg"].removeprefix("Value error, ")[:200]
        raise InputError(": ".join([*location, message[0].lower() + message[1:]])) from None


def format_certificate(data: Mapping[str, Any]) -> str:
    """Return indented JSON, with the long witnesses on one line."""
    entries = [
        f"{json.dumps(key)}: {json.dumps(value, indent=None if key == 'witnesses' else 1)}"
        for key, value in data.items()
    ]
    text = "{\n" + ",\n".join(entries) + "\n}\n"
    if len(text) > MAX_MEGABYTES * 10**6:
        raise InputError(
            f"the certificate has {len(text) / 10**6:.1f} MB; the limit is {MAX_MEGABYTES} MB"
        )
    return text


def read_json(path: str | Path) -> Any:
    try:
        return json.loads(read_text(path, MAX_MEGABYTES), object_pairs_hook=_build_object)
    except InputError:
        raise
    except json.JSONDecodeError as error:
        raise InputError(f"not JSON: {error}") from None
    except ValueError, RecursionError:
        raise InputError("not a certificate: nested too deeply, or a number is too long") from None


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(pairs) > MAX_KEYS:
        raise InputError(f"an object has more than {MAX_KEYS} keys")
    entries: dict[str, Any] = {}
    for key, value in pairs:
        if key in entries:
            raise InputError(f"the key '{truncate_for_message(key)}' occurs twice")
        entries[key] = value
    return entries
