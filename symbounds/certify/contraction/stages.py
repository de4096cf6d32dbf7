"""The factorization of a step into stages, as a witness records it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from symbounds.chain.hypotheses import satisfies_hypotheses
from symbounds.chain.stage import Stage, X
from symbounds.errors import NotProved
from symbounds.expressions.conditionals import normalize_conditionals
from symbounds.expressions.domain import Domain
from symbounds.expressions.parser import parse_expression
from symbounds.expressions.printer import format_expression


@dataclass(frozen=True)
class StageMap:
    """A formula in the centred state x and the standardized noises w0, w1, …, and its target."""

    f: sp.Expr
    target: Domain


def format_stage_map(stage_map: StageMap) -> dict[str, Any]:
    """Return a stage as JSON data. An infinite endpoint of its target is null."""
    target = stage_map.target
    return {
        "map": format_expression(stage_map.f),
        "target": [None if e.is_infinite else format_expression(e) for e in (target.lo, target.hi)],
        "closed": list(target.closed),
    }


def parse_stage_map(data: Mapping[str, Any]) -> StageMap:
    """Invert `format_stage_map`."""
    lo, hi = (
        infinity if text is None else parse_expression(text)
        for text, infinity in zip(data["target"], (-sp.oo, sp.oo), strict=True)
    )
    f = normalize_conditionals(parse_expression(data["map"], free=True))
    return StageMap(f, Domain(lo, hi, tuple(data["closed"])))


def check_factorization(step: Stage, maps: Sequence[StageMap]) -> tuple[Stage, ...]:
    """Prove that `maps` have disjoint noises, satisfy the hypotheses and compose to `step`.

    Then 𝓛 for `step` is the product of the stages' operators, by the chain rule.
    """
    available = {symbol.name: symbol for symbol in (X, *dict(step.noise))}
    stages, source, composition = [], step.source, X
    for number, stage_map in enumerate(maps, 1):
        symbols, target = stage_map.f.free_symbols, stage_map.target
        if unknown := sorted({symbol.name for symbol in symbols} - available.keys()):
            raise NotProved(f"stage {number} uses {unknown[0]}, which is not an unused noise")
        if stage_map.f.has(sp.Float) or not _is_exact_interval(target):
            raise NotProved(f"stage {number} needs an exact formula and an interval as its target")
        f = stage_map.f.xreplace({symbol: available[symbol.name] for symbol in symbols})
        stages.append(replace(step.replace_map(f), source=source, target=target))
        for w, _ in stages[-1].noise:
            del available[w.name]
        source, composition = target, f.xreplace({X: composition})
    if source != step.target or not (
        composition == step.f or sp.expand_mul(composition - step.f) == 0
    ):
        raise NotProved("the stages are not proved to compose to the map")
    for number, stage in enumerate(stages, 1):
        if not satisfies_hypotheses(stage):
            raise NotProved(
                f"stage {number} is not proved to be defined, to be locally Lipschitz and to map "
                f"{stage.source} into {stage.target}"
            )
    return tuple(stages)


def _is_exact_interval(domain: Domain) -> bool:
    endpoints = zip((domain.lo, domain.hi), domain.closed, (-sp.oo, sp.oo), strict=True)
    return domain == Domain(domain.lo, domain.hi, domain.closed) and all(
        not closed if endpoint == infinity else endpoint.is_number and endpoint.is_real
        for endpoint, closed, infinity in endpoints
    )
