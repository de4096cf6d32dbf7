"""Converts a version 1 certificate to version 2. Like a search, this is untrusted."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from symbounds.certify.closed_form.witness import DriftWitness, Witness
from symbounds.errors import NotProved
from symbounds.io.certificate import Certificate, CertificateV1
from symbounds.limits import enforce_work_timeout
from symbounds.methods import closed_form, contraction
lazy from symbounds.search.closed_form import generic


def _split_witness(witness: Witness) -> list[Witness]:
    """Version 1 used one drift function, whose constant a smaller rate need not imply."""
    if not isinstance(witness, DriftWitness):
        return [witness]
    return [replace(witness, drift=phi, alternatives=()) for phi in witness.drifts]


def migrate_certificate(old: CertificateV1) -> Iterator[Certificate]:
    """Yield at least one version 2 certificate with the same problem and claims.

    Version 1 does not record the closed form's witness, so it is searched for. It recognised the
    paper's models by their symbol names, so the general rules are a second candidate for those.
    """

    def make_candidate(witnesses: dict[str, dict[str, Any]]) -> Certificate:
        if old.witness is not None:
            witnesses |= {contraction.name: old.witness}
        fields = {key: value for key, value in old if key in Certificate.model_fields}
        return Certificate.model_validate(fields | {"version": 2, "witnesses": witnesses})

    if old.closed_form is None:
        yield make_candidate({})
        return
    problem = old.parse_problem(old.closed_form.drift, old.closed_form.epsilon)
    errors, witnesses = [], []
    for propose in (lambda p: closed_form.propose(p, "high", lambda *_: None), generic.propose):
        try:
            with enforce_work_timeout():
                witness = propose(problem)
        except NotProved as error:
            errors.append(error)
            continue
        for single in _split_witness(witness):
            if single not in witnesses:
                witnesses.append(single)
                fields = closed_form.encode_witness(problem, single)
                yield make_candidate({closed_form.name: fields})
    if not witnesses:
        if old.witness is None:
            raise errors[0]
        yield make_candidate({})
