"""Results as JSON. Each bound stays valid when its decimal is read exactly."""

import json
from dataclasses import asdict
from typing import Any

import sympy as sp

from symbounds.certify.bound import Bound
from symbounds.certify.result import DISTANCES, Distance
from symbounds.derive.derivation import Derivation
from symbounds.derive.formulas import Formulas, Proposition
from symbounds.derive.hypotheses import get_premises
from symbounds.derive.region import Region
from symbounds.derive.theorems.conversion import TotalVariationConversion
from symbounds.errors import InputError
from symbounds.report.chain_document import define_random_variables
from symbounds.report.decimals import round_down_for_json, round_up_for_json
from symbounds.report.derivation_document import format_enclosure
from symbounds.report.document import make_symbol_table
from symbounds.report.hypotheses import describe_hypothesis, get_hypotheses
from symbounds.report.printer import format_tex, format_text
from symbounds.report.text_output import format_line, render_text
lazy from symbounds.derive.claims import Verdict
lazy from symbounds.report.sweep import Sweep
lazy from symbounds.simulation.distances import Estimate

JSON_DIGITS = 30
type JsonObject = dict[str, Any]


def to_json(result: object, /, digits: int | None = None) -> str:
    """Serialize a result as JSON, with every hypothesis that it depends on.

    Parameters
    ----------
    result : object
        A bound, formulas, a derivation, a theorem's result, a verdict, an estimate or a sweep.
    digits : int, optional
        The precision to which the constants of formulas are enclosed. The default is 30.
    """
    match result:
        case Bound():
            data = _encode_bound(result)
        case Formulas():
            data = _encode_formulas(result, digits or JSON_DIGITS)
        case Region():
            data = _encode_region(result)
        case Derivation():
            data = _encode_derivation(result)
        case Proposition():
            data = _encode_proposition(result)
        case TotalVariationConversion():
            formulas = _encode_formulas_by_key(constant=result.constant, exponent=result.exponent)
            data = {"title": result.theorem, **formulas, **_encode_hypotheses(result)}
        case Estimate():
            data = _encode_estimate(result)
        case Sweep():
            data = _encode_sweep(result)
        case Verdict():
            data = _encode_verdict(result)
        case _:
            raise InputError(f"a {type(result).__name__} has no JSON form")
    return json.dumps(data, indent=2, allow_nan=False)


def _encode_formula(formula: sp.Basic | str) -> str:
    """Return SymPy's syntax, unless it would print two different objects alike."""
    if isinstance(formula, str):
        return format_line([formula])
    atoms = formula.atoms(sp.NumberSymbol) | formula.free_symbols
    return str(formula) if len(set(map(str, atoms))) == len(atoms) else format_text(formula)


def _encode_formulas_by_key(**formulas: sp.Basic) -> JsonObject:
    return {key: _encode_formula(formula) for key, formula in formulas.items()}


def _encode_hypotheses(result: object) -> JsonObject:
    hypotheses = get_hypotheses(result)
    return {
        "conditions": [_encode_formula(h) for h in hypotheses if isinstance(h, sp.Basic)],
        "hypotheses": [format_line(describe_hypothesis(h)) for h in hypotheses],
        "conditional": bool(get_premises(hypotheses)),
    }


def _encode_point(point: sp.Expr) -> str | list[str]:
    return list(map(str, point)) if isinstance(point, sp.Tuple) else str(point)


def _encode_mean(bound: Bound) -> JsonObject | None:
    if means := bound.proved.coordinate_means:
        return {
            "lower": [round_down_for_json(lower) for lower, _ in means],
            "upper": [round_up_for_json(upper) for _, upper in means],
        }
    mean = bound.proved.mean
    return mean and {"lower": round_down_for_json(mean[0]), "upper": round_up_for_json(mean[1])}


def _encode_problem(result: Bound | Estimate) -> JsonObject:
    return {
        "chain": result.chain.name,
        "parameters": {symbol.name: str(value) for symbol, value in result.chain.values}
        | {p.name: a.convert_to_list(str) for p, a in getattr(result.chain, "arrays", ())},
        "start": _encode_point(result.start),
        "against": None if result.against is None else _encode_point(result.against),
        "tolerance": float(result.tolerance),
    }


def _encode_bound(bound: Bound) -> JsonObject:
    drift = bound.drift
    return {
        "status": bound.status,
        "reason": str(bound.reason) if bound.reason else None,
        "rate_floor": None if bound.rate_floor is None else round_down_for_json(bound.rate_floor),
        **{key: _encode_distance(bound.distances.get(key)) for key in DISTANCES},
        "drift": drift
        and {
            "rate": round_up_for_json(drift.rate),
            "formula": _encode_formula(drift.formula),
            "cells": drift.cells,
        },
        "stationary_mean": _encode_mean(bound),
        "notes": bound.notes,
        **_encode_problem(bound),
    }


def _encode_distance(distance: Distance | None) -> JsonObject | None:
    if distance is None:
        return None
    return {
        "rate": None if distance.rate is None else round_up_for_json(distance.rate),
        "constant": None if distance.constant is None else round_up_for_json(distance.constant),
        "steps": int(distance.steps),
        "steps_floor": None if distance.steps_floor is None else int(distance.steps_floor),
        "by_step": list(map(round_up_for_json, distance.by_step)),
        "floor_by_step": list(map(round_down_for_json, distance.floor_by_step)),
        "theorem": distance.theorem,
    }


def _encode_formulas(formulas: Formulas, digits: int) -> JsonObject:
    constants = {}
    symbols = make_symbol_table([constant.expression for constant in formulas.constants])
    for constant in formulas.constants:
        lower, upper = format_enclosure(formulas, constant.name, digits) or (None, None)
        constants[constant.name] = {
            "formula": _encode_formula(constant.expression),
            "latex": format_tex(constant.expression, symbols),
            "lower": lower,
            "upper": upper,
            "meaning": constant.meaning,
            **_encode_hypotheses(constant),
        }
    propositions = list(map(_encode_proposition, formulas.propositions))
    return {
        "constants": constants,
        "propositions": propositions,
        "region": _encode_region(region) if (region := formulas.region) else None,
        "notes": formulas.notes,
    }


def _encode_region(region: Region) -> JsonObject:
    return {
        "rate": _encode_formula(region.rate),
        "inequalities": list(map(_encode_formula, region.inequalities)),
        "latex": list(map(format_tex, region.inequalities)),
        "equivalent": region.is_equivalent,
        "parameter": None if region.parameter is None else region.parameter.name,
        "bounds": list(map(_encode_formula, region.bounds)),
        "unsolved": list(map(_encode_formula, region.unsolved)),
        **_encode_hypotheses(region),
        "conditions": list(map(_encode_formula, region.conditions)),
    }


def _encode_proposition(proposition: Proposition) -> JsonObject:
    conclusions = [format_line([conclusion]) for conclusion in proposition.conclusions]
    return {
        "title": proposition.title,
        "conclusions": conclusions,
        **_encode_hypotheses(proposition),
    }


def _encode_derivation(derivation: Derivation) -> JsonObject:
    formulas = [derivation.start, *(step.right for step in derivation.steps)]
    (start, *rights), variables = define_random_variables(formulas)
    return {
        **_encode_formulas_by_key(start=start, result=[start, *rights][-1]),
        "relation": derivation.relation,
        "steps": [
            {"relation": step.relation, "right": _encode_formula(right), "reason": step.reason}
            for step, right in zip(derivation.steps, rights, strict=True)
        ],
        "random_variables": render_text(variables) or None,
        **_encode_hypotheses(derivation),
    }


def _encode_verdict(verdict: Verdict) -> JsonObject:
    (claim,), variables = define_random_variables([verdict.claim])
    return {
        "status": verdict.status,
        "reason": verdict.reason,
        "claim": _encode_formula(claim),
        "random_variables": render_text(variables) or None,
        "witness": {symbol.name: str(value) for symbol, value in verdict.witness},
        "left": verdict.left,
        "right": verdict.right,
        **_encode_hypotheses(verdict),
    }


def _encode_estimate(estimate: Estimate) -> JsonObject:
    return {
        "status": "estimated",
        "at": estimate.at,
        **{key: asdict(getattr(estimate, key)) for key in DISTANCES},
        "copies": estimate.copies,
        "seed": estimate.seed,
        "lag": estimate.lag,
        "is_upper_bound": estimate.is_upper_bound,
        "coupling": estimate.coupling and asdict(estimate.coupling),
        "notes": estimate.notes,
        **_encode_problem(estimate),
    }


def _encode_sweep(sweep: Sweep) -> JsonObject:
    rows = [[*(json.loads(c or "null") for c in row[:-1]), row[-1] or None] for row in sweep.rows()]
    return {"enclosed": True, "columns": sweep.header, "rows": rows}
