"""`check`: validate a user's claim and its parameters, and pass each relation to the prover."""

import math
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from typing import Any

import sympy as sp

from symbounds.chain.random_map import find_unmet_assumption
from symbounds.derive.claim_prover import (
    QUADRATURE_COST,
    choose_cell_point,
    decide_relation,
)
from symbounds.derive.claim_prover import Verdict as Verdict
from symbounds.derive.enclosure_guards import UniqueSymbol, make_signed_symbol
from symbounds.derive.enclosures import MAX_DIGITS
from symbounds.derive.hypotheses import Condition
from symbounds.derive.sympy_import import import_expression
from symbounds.errors import InputError
from symbounds.expressions.domain import Domain
from symbounds.expressions.parser import parse_number
from symbounds.interval.ball import decide_condition
from symbounds.messages import error_context, truncate_for_message

_OPERATORS = ("<", "<=", "==", "!=", ">=", ">")
_STATUS_PRIORITY = ("refuted", "undecided", "proved")


def _parse_claim(claim: Any) -> list[sp.Rel]:
    """Return the relations of a claim, with exact numbers and capture-free binders."""
    if isinstance(claim, tuple) and len(claim) == 3 and claim[1] in _OPERATORS:
        left, right = (s if isinstance(s, sp.Expr) else parse_number(s) for s in claim[::2])
        claim = sp.Rel(left, right, claim[1], evaluate=False)
    relations = claim.args if isinstance(claim, sp.And) else (claim,)
    if not all(isinstance(relation, sp.Rel) for relation in relations):
        raise InputError("a claim is a SymPy inequality or Eq(a, b); `==` only compares syntax")
    return [
        r.func(*(import_expression(side) for side in r.args), evaluate=False) for r in relations
    ]


def _parse_domain(p: sp.Symbol, value: Any) -> Domain:
    """Convert an `Interval`, or a pair, which includes its finite endpoints."""
    if value is sp.S.Reals:
        value = -sp.oo, sp.oo
    if isinstance(value, sp.Interval):
        endpoints, closed = value.args[:2], Domain.of(value).closed
    elif isinstance(value, tuple | list) and len(value) == 2:
        endpoints, closed = value, (value[0] != -math.inf, value[1] != math.inf)
    else:
        raise InputError(f"the range of {p} must be a pair (low, high) or an Interval")
    with error_context(f"the range of {p}"):
        low, high = (sp.S(e) if e in (math.inf, -math.inf) else parse_number(e) for e in endpoints)
    if not decide_condition(sp.Lt(low, high, evaluate=False)):
        raise InputError(f"the range of {p} must have its lower endpoint first")
    return Domain(low, high, closed)


def _match_symbols(
    arguments: Mapping[Any, Any] | None, symbols: Set[sp.Symbol]
) -> Iterator[tuple[sp.Symbol, Any]]:
    """Pair each value with the symbols that its key names; a symbol in `symbols` names itself."""
    for key, value in (arguments or {}).items():
        matches = [key] if key in symbols else [p for p in symbols if p.name == str(key)]
        yield from ((p, value) for p in sorted(matches, key=sp.default_sort_key))


def _parse_parameters(
    symbols: Set[sp.Symbol], at: Mapping[Any, Any] | None, over: Mapping[Any, Any] | None
) -> dict[sp.Symbol, sp.Expr | Domain]:
    """Return a value or a domain for every symbol, each consistent with its SymPy assumptions."""
    parameters: dict[sp.Symbol, sp.Expr | Domain] = {}
    for is_range, arguments in ((False, at), (True, over)):
        for p, value in _match_symbols(arguments, symbols):
            if p in parameters:
                raise InputError(f"{p} is given twice")
            if is_range:
                parameters[p] = domain = _parse_domain(p, value)
                representative = make_signed_symbol(p.name, domain)
            else:
                with error_context(p.name):
                    parameters[p] = representative = parse_number(value)
            if fact := find_unmet_assumption(p, representative):
                raise InputError(
                    f"{p} is declared {fact}, but is given {truncate_for_message(value)}"
                )
    if missing := sorted(map(str, symbols - parameters.keys())):
        raise InputError(f"no value or range for {', '.join(missing)}")
    return parameters


def _list_hypotheses(parameters: Mapping[sp.Symbol, sp.Expr | Domain]) -> Iterator[Condition]:
    for p, value in parameters.items():
        if isinstance(value, Domain):
            yield from (Condition(relation, "range") for relation in value.list_conditions(p))
        else:
            yield Condition(sp.Eq(p, value, evaluate=False), "given")


def check(
    claim: sp.Basic | tuple[Any, str, Any],
    at: Mapping[Any, Any] | None = None,
    over: Mapping[Any, Any] | None = None,
    *,
    digits: int = 20,
    boxes: int = 3000,
) -> Verdict:
    """Prove or refute an identity or an inequality, which may contain expectations and integrals.

    Parameters
    ----------
    claim
        A SymPy relation, an `And` of relations, or a tuple such as (left, "<=", right), which
        keeps SymPy from evaluating the relation.
    at
        A value for each fixed parameter, by symbol or by name.
    over
        A range for each other parameter: an `Interval`, or a pair that includes its endpoints.
    digits
        The number of digits to aim at in each expectation, at a point.
    boxes
        The maximum number of cells into which the ranges are split.

    Returns
    -------
    Verdict
        "proved" only if both sides are defined, and the claim holds, on the whole of the ranges.

    Examples
    --------
    >>> from sympy.stats import Expectation, Normal
    >>> Z, c = Normal("Z", 0, 1), sp.Symbol("c")
    >>> check(Expectation(abs(Z + c)) <= 1 + c, over={c: (0, 2)}).status
    'proved'
    >>> check(Expectation(abs(Z + c)) <= 1, over={c: (0, 2)}).witness
    ((c, 1),)
    >>> check(Expectation(1 / Z) < 1).status
    'undecided'
    """
    if claim is sp.true or claim is sp.false:
        reason = f'SymPy evaluated the claim to {claim} before the call; pass (left, "<", right)'
        return Verdict("undecided", reason, claim)
    if not 1 <= digits <= MAX_DIGITS:
        raise InputError(f"digits must be from 1 to {MAX_DIGITS}, not {digits}")
    if boxes < QUADRATURE_COST:
        raise InputError(f"boxes must be at least {QUADRATURE_COST}, not {boxes}")
    relations = _parse_claim(claim)
    parameters = _parse_parameters(sp.Tuple(*relations).free_symbols, at, over)
    real = {p: p if p.is_real else UniqueSymbol(p.name, real=True) for p in parameters}
    box = {real[p]: value for p, value in parameters.items() if isinstance(value, Domain)}
    point = {real[p]: value for p, value in parameters.items() if real[p] not in box}
    verdicts = [
        decide_relation(
            relation.func(*(side.xreplace(real) for side in relation.args), evaluate=False),
            point,
            box,
            digits,
            boxes,
        )
        for relation in relations
    ]
    verdict = min(verdicts, key=lambda v: _STATUS_PRIORITY.index(v.status))
    if verdict.status == "refuted":
        values = point | choose_cell_point(box) | dict(verdict.witness)
        verdict = replace(verdict, witness=tuple((p, values[real[p]]) for p in parameters))
    return replace(
        verdict,
        claim=sp.And(*relations, evaluate=False) if len(relations) > 1 else relations[0],
        hypotheses=tuple(_list_hypotheses(parameters)),
    )
