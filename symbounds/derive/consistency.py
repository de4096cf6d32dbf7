"""Detection of relations that no values of their symbols satisfy together."""

import random
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

import sympy as sp

from symbounds.derive.context import Context, DoesNotApply
from symbounds.derive.terms import factor_expression
from symbounds.expressions.domain import REAL_LINE, Domain
from symbounds.interval.ball import decide_condition
from symbounds.interval.sign import find_sign_violation
from symbounds.interval.sign.symbolic import get_relation_difference

_SAMPLE_COUNT = 40
_SAMPLE_VALUES = tuple(map(sp.Rational, ("1/10", "1/2", "1/100", "2", "10", "-1/2", "-3")))
_MAX_ENCLOSED_SYMBOLS = 4
_MAX_FACTORED_OPERATIONS = 40
_INEQUALITIES = (sp.Gt, sp.Ge, sp.Lt, sp.Le)
type Values = tuple[tuple[sp.Symbol, sp.Expr], ...]


def require_satisfiable(hypotheses: Iterable[object], theorem: str, values: Values = ()) -> None:
    """Raise `DoesNotApply` if the relations among `hypotheses` are proved to be contradictory.

    `values` is the first point that is tried as a solution. It does not affect the result.
    """
    relations = tuple(h for h in hypotheses if isinstance(h, sp.Rel) or h is sp.false)
    if conflict := find_contradiction(relations, values):
        outcome = "which is false" if len(conflict) == 1 else "which cannot hold together"
        raise DoesNotApply(f"{theorem} needs {' and '.join(map(str, conflict))}, {outcome}")


@lru_cache(maxsize=512)
def find_contradiction(
    relations: tuple[sp.Basic, ...], values: Values = ()
) -> tuple[sp.Basic, ...]:
    """Return some of `relations` that are proved to have no common solution, or else ().

    >>> a, b = sp.symbols("a b", real=True)
    >>> find_contradiction((a > 0, b > 0, sp.exp(a) < 1))
    (a > 0, exp(a) < 1)
    """
    points = _iterate_sample_points(relations, dict(values))
    if any(all(decide_condition(r, point) for r in relations) for point in points):
        return ()
    for relation in reversed(relations):
        others = [other for other in relations if other != relation]
        if _is_refuted(relation, others):
            for other in list(others):
                if _is_refuted(relation, [o for o in others if o != other]):
                    others.remove(other)
            return (*others, relation)
    return ()


def _iterate_sample_points(
    relations: Iterable[sp.Basic], values: Mapping[sp.Symbol, sp.Expr]
) -> Iterator[dict[sp.Symbol, sp.Expr]]:
    symbols = sorted(sp.Tuple(*relations).free_symbols, key=str)
    generator = random.Random(0)
    yield {symbol: values.get(symbol, sp.S.Half) for symbol in symbols}
    for _ in range(_SAMPLE_COUNT if symbols else 0):
        yield {symbol: generator.choice(_SAMPLE_VALUES) for symbol in symbols}


def _is_refuted(relation: sp.Basic, facts: list[sp.Basic]) -> bool:
    """Return whether `relation` is false at every point that satisfies `facts`."""
    fixed = {f.lhs: f.rhs for f in facts if isinstance(f, sp.Eq) and f.lhs.is_Symbol}
    fixed = {symbol: value for symbol, value in fixed.items() if value.is_number}
    if relation.free_symbols <= fixed.keys():
        return decide_condition(relation, fixed) is False
    if not isinstance(relation, _INEQUALITIES):
        return False
    deficit = -get_relation_difference(relation).xreplace(fixed)
    is_strict = isinstance(relation, sp.Ge | sp.Le)
    if Context(facts=facts).infer_sign(deficit, is_strict) == 1:
        return True
    domains = {symbol: _infer_domain(symbol, facts) for symbol in deficit.free_symbols}
    if sp.count_ops(deficit) <= _MAX_FACTORED_OPERATIONS:
        positive = {s: sp.Dummy(positive=True) for s, d in domains.items() if _is_positive(d)}
        signed = [fact.xreplace(positive) for fact in facts]
        signed += [
            _remove_signed_factors(f, signed) for f in signed if isinstance(f, sp.Gt | sp.Lt)
        ]
        factored = factor_expression(deficit.xreplace(positive))
        if Context(facts=signed).infer_sign(factored, is_strict) == 1:
            return True
    if len(domains) > _MAX_ENCLOSED_SYMBOLS:
        return False
    return find_sign_violation("positive" if is_strict else "nonnegative", deficit, domains) is None


def _is_positive(domain: Domain) -> bool:
    return bool(domain.lo >= 0) and 0 not in domain.closed_endpoints


def _remove_signed_factors(inequality: sp.Rel, facts: list[sp.Basic]) -> sp.Basic:
    """Divide a strict inequality by each factor whose sign follows from the other `facts`."""
    difference = get_relation_difference(inequality)
    if sp.count_ops(difference) > _MAX_FACTORED_OPERATIONS:
        return inequality
    context = Context(facts=[fact for fact in facts if fact != inequality])
    factors = sp.Mul.make_args(factor_expression(difference))
    reduced = sp.Mul(*(context.infer_sign(factor, strict=True) or factor for factor in factors))
    return sp.Gt(reduced, 0, evaluate=False)


def _infer_domain(symbol: sp.Symbol, facts: Iterable[sp.Basic]) -> Domain:
    """Return an interval that contains `symbol`, from the facts that compare it with a rational."""
    domain = REAL_LINE
    for fact in facts:
        if isinstance(fact, _INEQUALITIES):
            is_closed = isinstance(fact, sp.Ge | sp.Le)
            if fact.gts == symbol and fact.lts.is_Rational and domain.lo < fact.lts < domain.hi:
                domain = Domain(fact.lts, domain.hi, (is_closed, domain.closed[1]))
            elif fact.lts == symbol and fact.gts.is_Rational and domain.lo < fact.gts < domain.hi:
                domain = Domain(domain.lo, fact.gts, (domain.closed[0], is_closed))
    return domain
