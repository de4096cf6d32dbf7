"""The document for `derive`: the chain, the propositions, the values, and then the proofs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeIs

import sympy as sp

from symbounds.derive.formulas import Constant, Formulas
from symbounds.derive.theorems.drift import GeometricBound
from symbounds.derive.theorems.statements import simplify_formulas
from symbounds.report import derivation_document
from symbounds.report.document import Block, Heading, Items, make_sentence
from symbounds.report.notation import REFERENCE, Notation, build_abbreviations, build_opening
from symbounds.report.proposition_document import BoundWriter, list_reserved_atoms
from symbounds.report.region_document import build_region_document
lazy from symbounds.derive.monotone_draws import MonotoneFormulas
lazy from symbounds.derive.vector.theorem import VectorFormulas
lazy from symbounds.report import monotone_document, vector_theorem_document


def _is_monotone(formulas: Formulas) -> TypeIs[MonotoneFormulas]:
    return type(formulas) is not Formulas and isinstance(formulas, MonotoneFormulas)


def _is_vector(formulas: Formulas) -> TypeIs[VectorFormulas]:
    return type(formulas) is not Formulas and isinstance(formulas, VectorFormulas)


def _create_writers(formulas: Formulas) -> tuple[Notation | None, list[BoundWriter]]:
    """Return the notation, in which the constants keep their symbols, and a writer per bound."""
    bounds = [p for p in formulas.propositions if isinstance(p, GeometricBound) and p.drift]
    chain = formulas.chain or next((b.drift.chain for b in bounds if b.drift), None)
    if chain is None:
        return None, []
    if not bounds:
        constants = ((c.symbol, c.expression) for c in formulas.constants)
        return Notation(chain, (formula for pair in constants for formula in pair)), []
    notation = Notation(chain, list_reserved_atoms(bounds, formulas.constants))
    has_one_shot = any(len(bound.derivations) == 3 for bound in bounds)
    for name in ("phi", "rate") if has_one_shot else ("phi", "rate", "ell"):
        if name in formulas:
            notation.reserve_symbol((name, formulas[name].expression), formulas[name].symbol)
    return notation, [BoundWriter(bound, notation) for bound in bounds]


def _list_unstated_constants(formulas: Formulas, writers: Sequence[BoundWriter]) -> list[Constant]:
    """Return the constants that neither a bound nor its proof defines."""
    stated = {f"{w.suffix}_{name}" for w in writers for name in ("phi", "rate", "constant")}
    for writer in writers:
        if "rate" in formulas and writer.r == formulas["rate"].symbol:
            stated |= {"phi", "rate", *(symbol.name for symbol, _ in writer.drift.choices)}
        stated |= {"r_eps", "ell"} if len(writer.bound.derivations) == 3 else {"r_eps"}
    return [c for c in formulas.constants if c.name not in stated]


def _build_values(
    formulas: Formulas, unstated: list[Constant], writers: list[BoundWriter], digits: int | None
) -> list[Block]:
    valued = {constant.symbol: constant for constant in unstated}
    for writer in writers:
        for kind, symbol in ("rate", writer.rate_symbol), ("constant", writer.C):
            if (name := f"{writer.suffix}_{kind}") in formulas:
                valued.setdefault(symbol, replace(formulas[name], symbol=symbol))
    return derivation_document.build_values(
        replace(formulas, constants=tuple(valued.values())), digits
    )


def build_formulas_document(
    formulas: Formulas, digits: int | None = None, full: bool = False
) -> list[Block]:
    """Describe `formulas`. Without `full`, only the geometric bounds get their derivations."""
    if _is_vector(formulas):
        return vector_theorem_document.build_document(formulas, digits)
    if _is_monotone(formulas):
        return monotone_document.build_document(formulas, digits)
    formulas = derivation_document.rename_duplicate_symbols(formulas)
    notation, writers = _create_writers(formulas)
    blocks: list[Block] = [Heading(formulas.title, 1)]
    blocks += build_opening(notation) if notation else []
    if notation and formulas.propositions and not writers:
        blocks += build_abbreviations(notation, sp.Symbol("x"))
    unstated = _list_unstated_constants(formulas, writers)
    definitions = derivation_document.build_definitions(unstated)
    if writers:
        blocks += [block for writer in writers for block in writer.build_proposition()]
        blocks += [Heading("Other constants"), *definitions] if definitions else []
    else:
        blocks += definitions
    blocks += _build_values(formulas, unstated, writers, digits)
    for proposition in formulas.propositions:
        if not any(writer.bound is proposition for writer in writers):
            blocks += derivation_document.build_proposition_document(proposition)
    if formulas.notes:
        blocks.append(Items(list(map(make_sentence, formulas.notes))))
    has_region = formulas.parameter is not None or not formulas.propositions
    if has_region and formulas.rate and formulas.region:
        blocks += build_region_document(formulas.region, formulas.rate.symbol)
    blocks += [Heading("Proofs", 1)] if writers else []
    blocks += [block for writer in writers for block in writer.build_proof()]
    if full and (steps := derivation_document.build_constant_derivations(unstated)):
        blocks += [Heading("Derivations"), *steps]
    return [*blocks, *REFERENCE] if notation else blocks


def build_propositions(formulas: Formulas) -> list[Block]:
    """Return the propositions alone, in the notation of `build_formulas_document`."""
    if _is_vector(formulas):
        return vector_theorem_document.build_propositions(formulas)
    if _is_monotone(formulas):
        return monotone_document.build_propositions(formulas)
    writers = {id(writer.bound): writer for writer in _create_writers(formulas)[1]}
    return [
        block
        for p in formulas.propositions
        for block in (
            writers[id(p)].build_proposition()
            if id(p) in writers
            else derivation_document.build_proposition_document(p)
        )
    ]


def wrap_bound(bound: GeometricBound) -> Formulas:
    """Return a bound that was derived by hand as formulas with one proposition."""
    assert bound.drift is not None
    chain, prefix = bound.drift.chain, bound.distance.removeprefix("d_")
    relations = tuple(h for h in bound.hypotheses if isinstance(h, sp.Basic))
    constants = tuple(
        Constant(name, sp.Symbol(name), value, None, relations, assumptions=bound.hypotheses)
        for name, value in ((f"{prefix}_rate", bound.rate), (f"{prefix}_constant", bound.constant))
    )
    return simplify_formulas(
        Formulas(chain.name or "The chain", constants, chain.values, (bound,), chain=chain)
    )
