"""The hypotheses on a random map: it is defined, locally Lipschitz and preserves its domain.

Each is a sign condition that must hold at every state, for almost every value of the noise.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache
from itertools import islice, product
from typing import cast

import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.chain.stage import Stage, X, list_factorizations, to_standard_form
from symbounds.distributions import IntegerDistribution
from symbounds.errors import NotProved
from symbounds.expressions.abstract import AbstractFunction
from symbounds.expressions.calculus import differentiate
from symbounds.expressions.conditionals import normalize_conditionals
from symbounds.expressions.continuity import list_unproved_jumps
from symbounds.expressions.definedness import SIGNS, list_sign_requirements
from symbounds.expressions.domain import Domain
from symbounds.expressions.functions import Sign
from symbounds.expressions.subexpressions import cancel_fractions
from symbounds.interval.sign import find_sign_violation, infer_sign
from symbounds.messages import truncate_for_message
from symbounds.reasons import FailureReason

MAX_FACTORIZATIONS = 3  # tried for each stage
MAX_SAMPLE_POINTS = 81


class Claim(StrEnum):
    """A property of the map."""

    DEFINED = "is defined"
    LIPSCHITZ = "is locally Lipschitz"
    CONTINUOUS = "is continuous in the state"
    PRESERVES_DOMAIN = "keeps its domain"


_ADVICE = {
    Claim.DEFINED: "shrink the domain, or guard the expression with abs or max",
    Claim.LIPSCHITZ: "if that is an endpoint of the domain, exclude it",
    Claim.CONTINUOUS: "the map may jump there, and the proof needs a continuous map",
    Claim.PRESERVES_DOMAIN: "widen the domain, or clip the map with min or max",
}

type Hypothesis = tuple[Claim, Sign, sp.Expr]  # the claim needs the expression to have the sign


@dataclass(frozen=True)
class UnprovedHypothesis(FailureReason):
    """`claim` needs `expression` to have `sign`. If `refuted`, that fails for all parameters."""

    claim: Claim
    sign: Sign
    expression: sp.Expr
    refuted: bool
    location: tuple[tuple[sp.Symbol, float], ...] = ()

    @property
    def relation(self) -> sp.Rel:
        return SIGNS[self.sign](self.expression, 0, evaluate=False)

    def __str__(self) -> str:
        verdict = "is not" if self.refuted else "could not be shown to be"
        location = ", ".join(f"{variable} = {value:.4g}" for variable, value in self.location)
        return (
            f"it is not proved that the map {self.claim}: {truncate_for_message(self.expression)} "
            f"{verdict} {self.sign}{location and f' near {location}'}; {_ADVICE[self.claim]}"
        )


def list_hypotheses(f: sp.Expr, x: sp.Symbol, target: Domain) -> Iterator[Hypothesis]:
    """Yield the hypotheses on the map x ↦ f into `target`. Each may rely on those before it."""
    f = normalize_conditionals(f)
    for sign, argument in list_sign_requirements(f):
        yield Claim.DEFINED, sign, argument
    for sign, argument in list_sign_requirements(f, x):
        yield Claim.LIPSCHITZ, sign, argument
    for gap in list_unproved_jumps(f, x):
        yield Claim.CONTINUOUS, "nonzero", gap
    for condition in target.list_conditions(f):
        is_strict = isinstance(condition, sp.Gt | sp.Lt)
        gap = condition.gts - condition.lts
        yield Claim.PRESERVES_DOMAIN, "positive" if is_strict else "nonnegative", gap


def _list_chain_hypotheses(chain: RandomMap) -> Iterator[Hypothesis]:
    """Yield the hypotheses on the map, after those of operations that SymPy simplified away."""
    for sign, argument in chain.requirements:
        if sign == "power":  # the exponent contains a parameter without a value
            sign, argument = "positive", argument[0]
        yield Claim.DEFINED, cast(Sign, sign), normalize_conditionals(argument)
    yield from list_hypotheses(chain.f, chain.state, Domain.of(chain.domain))


def _has_integer_noise(chain: RandomMap, expr: sp.Expr) -> bool:
    """Return whether a point in the intervals of the variables of `expr` may be unattainable."""
    return any(isinstance(d.standard, IntegerDistribution) for w, d in chain.noise if expr.has(w))


@lru_cache(maxsize=64)
def _find_numeric_violation(chain: RandomMap) -> UnprovedHypothesis | None:
    return next(_list_numeric_violations(chain), None)


def _list_numeric_violations(chain: RandomMap) -> Iterator[UnprovedHypothesis]:
    stage, substitution = to_standard_form(chain)
    # Measured from its lower endpoint, the state has a sign, which the sign rules use.
    origin = stage.source.lo if stage.source.lo.is_Rational else sp.S.Zero
    domains, substitution = stage.recentre(origin).ranges, substitution | {chain.state: X + origin}
    for claim, sign, expr in _list_chain_hypotheses(chain):
        if violation := find_sign_violation(sign, expr.xreplace(substitution), domains):
            point = {v: sp.S(e.xreplace(violation.point)) for v, e in substitution.items()}
            location = tuple((v, float(e)) for v, e in point.items() if not e.free_symbols)
            refuted = violation.refuted and not _has_integer_noise(chain, expr)
            yield UnprovedHypothesis(claim, sign, expr, refuted, location)


def check_map(chain: RandomMap, simplify: bool = True) -> Stage:
    """Prove the hypotheses of a numeric chain and return its standard form, or raise NotProved."""
    if violation := _find_numeric_violation(chain):
        raise NotProved(violation)
    stage, _ = to_standard_form(chain)
    return stage.replace_map(cancel_fractions(stage.f, X) if simplify else stage.f)


@lru_cache(maxsize=64)
def list_unproved_hypotheses(chain: RandomMap) -> tuple[UnprovedHypothesis, ...]:
    """Return the hypotheses that are not proved for all values of the parameters that have none.

    The list ends at the first refuted hypothesis.
    """
    chain = chain.substitute_values()
    is_symbolic = chain.parameters or chain.f.has(AbstractFunction)
    if not is_symbolic and not _find_numeric_violation(chain):
        return ()
    list_violations = _list_symbolic_violations if is_symbolic else _list_numeric_violations
    unproved: dict[tuple[Sign, sp.Expr], UnprovedHypothesis] = {}
    for violation in list_violations(chain):
        unproved.setdefault((violation.sign, violation.expression), violation)
        if violation.refuted:
            break
    return tuple(unproved.values())


def _list_symbolic_violations(chain: RandomMap) -> Iterator[UnprovedHypothesis]:
    state_domain = Domain.of(chain.domain)
    domains = {chain.state: state_domain} | {w: d.support for w, d in chain.noise}
    facts = [condition for _, d in chain.noise for condition in d.conditions]
    if state_domain.is_bounded and state_domain.free_symbols:
        facts.append(sp.Gt(state_domain.hi, state_domain.lo, evaluate=False))
    for claim, sign, expr in _list_chain_hypotheses(chain):
        inferred = infer_sign(expr, domains, facts, strict=sign != "nonnegative")
        if inferred == 1 or (inferred and sign == "nonzero"):
            continue
        is_numeric = all(v in domains and not domains[v].free_symbols for v in expr.free_symbols)
        if is_numeric and not expr.has(AbstractFunction):
            if not (violation := find_sign_violation(sign, expr, domains)):
                continue
            # A zero that depends on continuous noise may have probability 0.
            is_state_only = expr.free_symbols <= {chain.state}
            refuted = violation.refuted and is_state_only
        else:
            refuted = False
        if not refuted and sign != "nonzero":
            refuted = _takes_negative_value(chain, expr, domains)
        yield UnprovedHypothesis(claim, sign, expr, refuted)


def _takes_negative_value(
    chain: RandomMap, expr: sp.Expr, domains: Mapping[sp.Symbol, Domain]
) -> bool:
    """Return whether, for all parameters, `expr` is shown to be negative somewhere on `domains`."""
    variables = [v for v in domains if v in expr.free_symbols]
    for v in variables:  # an affine function of an unbounded variable
        slope = differentiate(expr, v)
        direction = None if slope.has(v) else infer_sign(slope, domains, strict=True)
        if direction and (domains[v].lo if direction > 0 else domains[v].hi).is_infinite:
            return True
    samples = (_list_sample_points(domains[v], _has_integer_noise(chain, v)) for v in variables)
    return any(
        expr.xreplace(dict(zip(variables, point, strict=True))).is_negative
        for point in islice(product(*samples), MAX_SAMPLE_POINTS)
    )


def _list_sample_points(domain: Domain, is_integer: bool) -> tuple[sp.Expr, ...]:
    """Return a few exact points of `domain`."""
    if domain.atoms or is_integer:
        return domain.atoms or domain.closed_endpoints
    arguments = (sp.Rational(1, 1000), sp.S.One, sp.Integer(1000))
    interior = [t - 1 / t if (p := domain.parametrize(t)) is None else p for t in arguments]
    return (*domain.closed_endpoints, *interior)


@lru_cache(maxsize=64)
def satisfies_hypotheses(stage: Stage) -> bool:
    """Return whether every hypothesis on the map of `stage` is proved."""
    hypotheses, domains = list_hypotheses(stage.f, X, stage.target), stage.ranges
    return not any(find_sign_violation(sign, expr, domains) for _, sign, expr in hypotheses)


@lru_cache(maxsize=64)
def split_into_stages(stage: Stage) -> tuple[Stage, ...]:
    """Factor `stage` into stages with fewer continuous noise variables and proved hypotheses.

    The stages share no noise, so by the chain rule 𝓛 is the product of their operators.
    """
    pairs = [(stage.replace_map(g), stage.replace_map(h)) for g, h in list_factorizations(stage.f)]
    pairs = [(inner, outer) for inner, outer in pairs if inner.continuous and outer.continuous]
    # Enclosures are tightest if each variable occurs once, so prefer few occurrences in `inner`.
    pairs.sort(
        key=lambda pair: (len(pair[1].continuous), sum(map(pair[0].f.count, pair[0].continuous)))
    )
    for inner, outer in pairs[:MAX_FACTORIZATIONS]:
        image = _enclose_image(inner)
        inner, outer = replace(inner, target=image), replace(outer, source=image)
        if image.lo != image.hi and satisfies_hypotheses(inner) and satisfies_hypotheses(outer):
            return (*split_into_stages(inner), outer)
    return (stage,)


def _enclose_image(stage: Stage) -> Domain:
    """Return an interval that contains the image, with endpoints among 0, ±∞ and the source's."""
    candidates = sorted({e for e in (stage.source.lo, stage.source.hi, sp.S.Zero) if e.is_finite})

    def find_endpoint(direction: int) -> tuple[sp.Expr, bool]:
        for endpoint, is_closed in product(candidates[::-direction], (False, True)):
            sign: Sign = "nonnegative" if is_closed else "positive"
            if not find_sign_violation(sign, direction * (stage.f - endpoint), stage.ranges):
                return endpoint, is_closed
        return -direction * sp.oo, False

    (lo, lo_closed), (hi, hi_closed) = find_endpoint(1), find_endpoint(-1)
    return Domain(lo, hi, (lo_closed, hi_closed))
