"""The inputs of the general theorems: their validation, and the hypotheses that they carry."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import sympy as sp

from symbounds.chain.hypotheses import list_unproved_hypotheses
from symbounds.chain.random_map import RandomMap
from symbounds.derive.automatic import get_parameter_signs
from symbounds.derive.context import INEQUALITIES, Context, DoesNotApply, remove_implied_conditions
from symbounds.derive.derivation import Derivation, substitute_defined
from symbounds.derive.formulas import Proposition
from symbounds.derive.hypotheses import (
    Condition,
    Premise,
    StatedHypothesis,
    Statement,
    list_symbol_conditions,
    normalize_hypotheses,
)
from symbounds.errors import InputError, NotProved
from symbounds.expressions.definedness import SIGNS
from symbounds.expressions.domain import Domain
from symbounds.expressions.functions import Sign
from symbounds.expressions.parser import normalize_name, rationalize_floats
from symbounds.interval.ball import decide_condition
from symbounds.interval.sign import find_sign_violation, infer_sign

REGULAR = "the map keeps its domain and is almost surely locally Lipschitz"


def convert_argument(value: Any) -> sp.Expr:
    """Return `value` as a SymPy expression in which each float is an exact rational."""
    return rationalize_floats(sp.sympify(value, strict=True))


def bind_argument(chain: RandomMap, name: str, value: Any, allow_state: bool = True) -> sp.Expr:
    """Return `value` in the symbols of `chain` that have the same names.

    Raises `InputError` if it contains a noise variable, or the state unless `allow_state`.
    """
    expr, symbols = convert_argument(value), {symbol.name: symbol for symbol in chain.symbols}
    expr = expr.xreplace({s: symbols.get(normalize_name(s.name), s) for s in expr.free_symbols})
    if noises := expr.free_symbols & chain.distributions.keys():
        raise InputError(f"{name} must not depend on the noise {min(map(str, noises))}")
    if not allow_state and chain.state in expr.free_symbols:
        raise InputError(f"{name} must not depend on the state {chain.state}")
    return expr


def get_start_values(chain: RandomMap) -> dict[sp.Symbol, sp.Expr]:
    """Return the values of the parameters, and the start as that of the state if it is a number."""
    values = dict(chain.values)
    start = None if chain.start is None else chain.start.xreplace(values)
    return values if start is None or start.free_symbols else values | {chain.state: start}


def get_regularity_hypothesis(chain: RandomMap) -> Statement:
    """Return `REGULAR`, as a `Premise` unless it is proved. Raise `DoesNotApply` if it is false."""
    unproved = list_unproved_hypotheses(chain)
    if refuted := [hypothesis for hypothesis in unproved if hypothesis.refuted]:
        raise DoesNotApply(str(refuted[0]))
    is_proved = {hypothesis.relation for hypothesis in unproved} <= {
        *list_parameter_conditions(chain)
    }
    return Statement(REGULAR) if is_proved else Premise(REGULAR)


@lru_cache(maxsize=64)
def list_regularity_hypotheses(chain: RandomMap) -> tuple[StatedHypothesis, ...]:
    """Return relations on the parameters under which `REGULAR` is proved, or else that sentence.

    Raise `DoesNotApply` if it is false.
    """
    sentence, general = get_regularity_hypothesis(chain), replace(chain, values=())
    parameters, values = set(chain.parameters), dict(chain.values)
    symbols = set[sp.Symbol]()
    for h in list_unproved_hypotheses(general):
        if h.expression.free_symbols - parameters:
            supports = (d.support.free_symbols for w, d in chain.noise if h.expression.has(w))
            symbols = symbols.union(h.expression.free_symbols, *supports)
    signs = {p: sign for p, sign in get_parameter_signs(chain) if sign and p in symbols}
    signed = {p: sp.Dummy(**{"positive" if s > 0 else "negative": True}) for p, s in signs.items()}
    try:
        signed_chain = replace(chain, values=tuple(signed.items())).substitute_values()
        unproved = list_unproved_hypotheses(signed_chain)
    except InputError:  # these signs contradict a condition of the chain
        return (sentence,)
    inverse = {symbol: p for p, symbol in signed.items()}
    relations = [(sp.Gt if s > 0 else sp.Lt)(p, 0, evaluate=False) for p, s in signs.items()]
    for h in unproved:
        sign, expr = _drop_nonnegative_terms(signed_chain, h.sign, h.expression)
        relations.append(SIGNS[sign](expr.xreplace(inverse), 0, evaluate=False))
    is_proved = not any(h.refuted for h in unproved) and all(
        r.free_symbols <= parameters and decide_condition(r, values) is not False for r in relations
    )
    return (*list_parameter_conditions(chain), *relations) if is_proved else (sentence,)


def _drop_nonnegative_terms(chain: RandomMap, sign: Sign, expr: sp.Expr) -> tuple[Sign, sp.Expr]:
    """Return a sign condition that implies the given one, on the parameters alone if possible.

    If g ≥ 0 at every state and noise, c + g ≥ c; and the inequality is strict if g > 0.
    """
    c, g = expr.as_independent(chain.state, *chain.distributions, as_Add=True)
    domains = {chain.state: Domain.of(chain.domain)} | {w: d.support for w, d in chain.noise}
    if g == 0 or not c.free_symbols or infer_sign(g, domains) != 1:
        return sign, expr
    allows_zero = sign == "nonnegative" or infer_sign(g, domains, strict=True) == 1
    return "nonnegative" if allows_zero else "positive", c


def list_signed_parameters(chain: RandomMap) -> set[sp.Symbol]:
    """Return the parameters whose signs are among `list_regularity_hypotheses`."""
    try:
        hypotheses = list_regularity_hypotheses(chain)
    except DoesNotApply:
        return set()
    signed = (h.lhs for h in hypotheses if isinstance(h, INEQUALITIES) and h.rhs == 0)
    return {p for side in signed if (p := side.as_coeff_Mul()[1]).is_Symbol}


def list_parameter_conditions(chain: RandomMap) -> tuple[sp.Basic, ...]:
    """Return the relations on the parameters under which `chain` is defined."""
    parameters, domain = set(chain.parameters), chain.domain
    conditions = [c.relation for c in list_symbol_conditions(parameters)]
    conditions += [
        c for distribution in chain.distributions.values() for c in distribution.conditions
    ]
    conditions += [
        SIGNS[sign](argument, 0, evaluate=False)
        for sign, argument in chain.requirements
        if sign in SIGNS and argument.free_symbols <= parameters
    ]
    if domain.free_symbols and Domain.of(domain).is_bounded:
        conditions.append(sp.Lt(domain.start, domain.end, evaluate=False))
    return tuple(conditions)


def list_derivation_hypotheses(
    chain: RandomMap, *derivations: Derivation
) -> tuple[StatedHypothesis, ...]:
    """Return the hypotheses of `derivations`, except that the state lies in the chain's domain."""
    implied = {
        *map(Condition, Domain.of(chain.domain).list_conditions(chain.state)),
        *list_symbol_conditions([chain.state]),
    }
    return normalize_hypotheses(h for d in derivations for h in d.hypotheses if h not in implied)


def merge_hypotheses(chain: RandomMap, hypotheses: Iterable[Any]) -> tuple[StatedHypothesis, ...]:
    """Return the sentences, then the chain's own conditions and the relations that are not implied.

    The SymPy assumptions of every parameter in the relations are included.
    """
    stated = normalize_hypotheses((*list_parameter_conditions(chain), *hypotheses))
    relations = [_remove_absolute_value(h) for h in stated if isinstance(h, sp.Basic)]
    symbols = sp.Tuple(*relations).free_symbols - {chain.state}
    assumptions = [condition.relation for condition in list_symbol_conditions(symbols)]
    unproved = (r for r in relations if not _holds_on_domain(r, chain.state, chain.domain))
    return (
        *(h for h in stated if not isinstance(h, sp.Basic)),
        *assumptions,
        *remove_implied_conditions(r for r in unproved if r not in assumptions),
    )


def quantify_over_states(
    chain: RandomMap, hypotheses: Iterable[StatedHypothesis]
) -> Iterator[StatedHypothesis]:
    """Replace each relation in the state by the sentence that it holds inside the whole domain.

    The sentence is omitted if the relations on the parameters prove it. Otherwise it is a
    `Premise`, unless it is proved at the chain's values.
    """
    x, hypotheses = chain.state, tuple(hypotheses)
    facts = [h for h in hypotheses if isinstance(h, sp.Rel) and x not in h.free_symbols]
    interior = sp.Interval.open(chain.domain.start, chain.domain.end)
    for h in hypotheses:
        if not (isinstance(h, sp.Basic) and x in h.free_symbols):
            yield h
        elif not _is_proved_on_interior(replace(chain, values=()), h, facts):
            sentence_type = Statement if _is_proved_on_interior(chain, h) else Premise
            template = "{condition} for every {state} in {domain}"
            yield sentence_type.of(template, condition=h, state=x, domain=interior)


def _is_proved_on_interior(
    chain: RandomMap, relation: sp.Basic, facts: Iterable[sp.Basic] = ()
) -> bool:
    """Return whether `facts` prove `relation` inside the domain, at the chain's values."""
    if isinstance(relation, (*INEQUALITIES, sp.Ne)):
        values, domain = dict(chain.values), chain.domain
        with suppress(NotProved):
            lhs, rhs, low, high = (
                substitute_defined(e, values) for e in (*relation.args, domain.start, domain.end)
            )
            relation = relation.func(lhs, rhs, evaluate=False)
            if Context({chain.state: (low, high)}, tuple(facts)).can_prove(relation):
                return True
            return _holds_on_domain(relation, chain.state, sp.Interval.open(low, high))
    return False


def _remove_absolute_value(relation: sp.Basic) -> sp.Basic:
    """Replace |u| ≠ 0 by u ≠ 0."""
    if isinstance(relation, sp.Ne) and isinstance(relation.lhs, sp.Abs) and relation.rhs == 0:
        return sp.Ne(relation.lhs.args[0], 0, evaluate=False)
    return relation


@lru_cache(maxsize=512)
def _holds_on_domain(relation: sp.Basic, state: sp.Symbol, domain: sp.Interval) -> bool:
    """Return whether `relation` has no parameter and is proved for every state."""
    if not relation.free_symbols:
        return bool(decide_condition(relation))
    is_inequality = isinstance(relation, sp.Gt | sp.Ge | sp.Lt | sp.Le)
    if not is_inequality or relation.free_symbols != {state} or domain.free_symbols:
        return False
    sign: Sign = "positive" if isinstance(relation, sp.Gt | sp.Lt) else "nonnegative"
    difference = relation.gts - relation.lts
    return find_sign_violation(sign, difference, {state: Domain.of(domain)}) is None


def get_relational_hypotheses(result: Proposition) -> tuple[sp.Basic, ...]:
    """Return the relations to decide once the parameters have values.

    The symbols' own assumptions are left out: `RandomMap.subs` enforces them.
    """
    relations = [h for h in result.hypotheses if isinstance(h, sp.Basic)]
    assumptions = list_symbol_conditions(sp.Tuple(*relations).free_symbols)
    return tuple(r for r in relations if Condition(r) not in assumptions)
