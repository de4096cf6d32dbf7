"""Applying the rules automatically, until no expectation or supremum is left."""

from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.derive import rules
from symbounds.derive.context import INEQUALITIES
from symbounds.derive.derivation import Derivation
from symbounds.derive.expectation import Binder, Expectation, Supremum
from symbounds.derive.operator import start_derivation
from symbounds.derive.rewriting import NON_REAL_VALUES, Location
from symbounds.derive.rules import Rule, suprema
from symbounds.derive.rules.algebra import MAX_FACTORED_OPERATIONS
from symbounds.derive.terms import factor_expression
from symbounds.expressions.abstract import AbstractDerivative
from symbounds.expressions.functions import BOUNDED_FUNCTIONS
from symbounds.interval.ball import decide_condition
from symbounds.interval.sign.symbolic import WorkLimitError, enforce_work_limit

MAX_SYMBOLIC_PARAMETERS = 3  # with more, symbols cost the rules much more time than numbers do
MAX_STEPS = 16
MAX_OPERATIONS = 150
MAX_KINKS = 2
MAX_SIGN_QUERIES = 1500, 5000  # with at most MAX_SYMBOLIC_PARAMETERS parameters, and otherwise

type _ParameterSigns = tuple[tuple[sp.Symbol, int], ...]


def is_formula(expr: sp.Expr) -> bool:
    """Return whether `expr` has no binder and no infinite or undefined value."""
    return not expr.has(Binder, sp.Integral, sp.oo, -sp.oo, sp.zoo, sp.nan)


def _list_candidate_steps(
    derivation: Derivation, state: sp.Symbol, use_kinked_moments: bool
) -> Iterator[tuple[Rule, Location]]:
    """Yield the rules to try: equalities first, then the inequalities that tend to lose least."""
    result = derivation.result
    expectations = result.atoms(Expectation)
    noises = {w for expectation in expectations for w in expectation.distributions}

    def has_fixed_kinks(e: sp.Expr) -> bool:
        return not any(a.has(state) and a.has(*noises) for a in e.atoms(sp.Abs))

    def is_random(e: sp.Expr) -> bool:
        return not e.free_symbols.isdisjoint(noises)

    def is_bounded_magnitude(e: sp.Expr) -> bool:
        return isinstance(e, sp.Abs) and isinstance(e.args[0], BOUNDED_FUNCTIONS)

    def is_affine_in_noise(e: sp.Expr) -> bool:
        return not any(is_random(power) for power in e.atoms(sp.Pow))

    def has_clipped_exponent(e: sp.Expr) -> bool:
        return any(power.has(sp.Max, sp.Min) for power in e.atoms(sp.exp))

    def has_magnitude(e: sp.Expr) -> bool:
        return any(a.has(e.variable) for a in e.atoms(sp.Abs)) if isinstance(e, Supremum) else False

    if not derivation.steps:
        yield rules.cancel, lambda e: _has_quotient(e, state)
    if result.has(AbstractDerivative):
        yield rules.declared_range, None
    if has_clipped_exponent(result):
        yield rules.drop_indicator, has_clipped_exponent
        yield rules.unclip, lambda e: isinstance(e, sp.Abs)
        yield rules.unclip, None
    if switches := result.atoms(*suprema.CASE_NODES):
        if expectations and not any(switch.has(state) for switch in switches):
            yield rules.moments, has_fixed_kinks
        yield rules.cases, None
    if any(s.ends for s in result.atoms(Supremum)):
        for rule in (rules.supremum, rules.convexity, rules.widen):
            yield rule, lambda e: isinstance(e, Supremum) and bool(e.ends)
    if expectations:
        yield rules.derivative_range, lambda e: has_magnitude(e) and is_affine_in_noise(e)
        yield rules.moments, None if use_kinked_moments else has_fixed_kinks
        yield rules.collect, lambda e: not has_fixed_kinks(e) and len(derivation.steps) < 3
        yield rules.independence, None
        denominators = {p.base for p in result.atoms(sp.Pow) if p.exp.is_negative}
        yield rules.drop, lambda e: e.is_Add and e in denominators and is_random(e)
        yield rules.split_max, is_random
        yield rules.unfold, is_random
        yield rules.linearity, None
        yield rules.extreme, is_bounded_magnitude
        yield rules.cauchy_schwarz, lambda e: e.has(sp.Abs) and _has_polynomial_square(e)
        yield rules.derivative_range, has_magnitude
        yield rules.triangle, is_random
        yield rules.jensen, None
        yield rules.split_root, is_random
        yield rules.extreme, lambda e: (e.is_Pow or e.is_Function) and is_random(e)
        yield rules.cauchy_schwarz, lambda e: e.has(sp.Abs) and any(map(is_random, e.atoms(sp.exp)))
    else:
        yield rules.critical_points, None
        yield rules.derivative_range, has_magnitude
        for rule in (rules.supremum, rules.derivative_range, rules.split_root, rules.triangle):
            yield rule, lambda e: isinstance(e, Supremum) or e.has(state)
        yield rules.termwise, None
        yield rules.exponential_variable, None


def _has_quotient(node: sp.Expr, state: sp.Symbol) -> bool:
    return any(p.exp.is_negative and p.base.is_Add and p.has(state) for p in node.atoms(sp.Pow))


def _has_polynomial_square(node: sp.Expr) -> bool:
    """Return whether `node` is E[g], with g² a polynomial in noises that have all moments."""
    if not (
        isinstance(node, Expectation)
        and all(d.has_all_moments for d in node.distributions.values())
    ):
        return False
    factors = (f.args[0] if isinstance(f, sp.Abs) else f for f in sp.Mul.make_args(node.body))
    return all(factor.is_polynomial(*node.distributions) for factor in factors)


def _apply_greedily(
    derivation: Derivation, state: sp.Symbol, use_kinked_moments: bool, is_unconditional: bool
) -> Derivation:
    """Repeatedly take the first candidate step that applies.

    With `is_unconditional`, a step on a supremum of a formula must have no side condition.
    """
    for _ in range(MAX_STEPS):
        result = derivation.result
        kinks = {frozenset((s.args[0], -s.args[0])) for s in result.atoms(sp.sign, sp.Heaviside)}
        is_too_large = sp.count_ops(result) > MAX_OPERATIONS or len(kinks) > MAX_KINKS
        if is_too_large or not result.has(Binder):
            break
        candidates = _list_candidate_steps(derivation, state, use_kinked_moments)
        attempts = (derivation.attempt(rule, at, rule is rules.moments) for rule, at in candidates)
        if is_unconditional and not result.has(Expectation):
            attempts = (d for d in attempts if len(d.facts) == len(derivation.facts))
        extended = None
        with suppress(WorkLimitError):
            extended = next((d for d in attempts if d is not derivation), None)
        if extended is None:
            break
        derivation = extended
    return derivation


def _factor_result(derivation: Derivation) -> Derivation:
    """Factor or expand a short result, if that gives fewer operations, or else fewer fractions."""

    def measure_size(expr: sp.Expr) -> tuple[int, int]:
        return sp.count_ops(expr), sum(r.q > 1 for r in expr.atoms(sp.Rational))

    if isinstance(derivation.result, sp.Max):
        simplified = derivation.attempt(rules.simplify, derivation.result)
        derivation = min(derivation, simplified, key=lambda d: measure_size(d.result))
    size = measure_size(derivation.result)
    if size[0] < MAX_FACTORED_OPERATIONS:
        forms = [factor_expression(derivation.result)]
        if sp.denom(derivation.result).is_number:  # a denominator reads better factored
            forms.append(sp.expand_mul(derivation.result))
        factored = min(forms, key=measure_size)
        if measure_size(factored) < size:
            shorter = derivation.apply_theorem("=", factored, "algebra")
            if set(shorter.conditions) <= set(derivation.conditions):  # each root keeps its sign
                return shorter
    return derivation


def complete_derivation(
    derivation: Derivation, state: sp.Symbol, is_unconditional: bool = False
) -> Derivation:
    """Continue a derivation until it reaches a formula, or no rule applies.

    The exact mean of a kink that depends on the state is long, and seldom has a supremum in
    closed form, so it is tried only if the inequalities leave an expectation.
    """
    parameter_count = len(derivation.result.free_symbols - {state})
    try:
        is_large = is_unconditional or parameter_count > MAX_SYMBOLIC_PARAMETERS
        with enforce_work_limit(MAX_SIGN_QUERIES[is_large]):
            best = _apply_greedily(derivation, state, False, is_unconditional)
            if best.result.has(Expectation):
                exact = _apply_greedily(derivation, state, True, is_unconditional)
                best = exact if is_formula(exact.result) else best
    except ValueError:  # SymPy's Max refuses arguments that it cannot compare
        return derivation
    return _factor_result(best) if best.steps and is_formula(best.result) else best


def get_parameter_signs(chain: RandomMap) -> _ParameterSigns:
    """Return the sign of each parameter's value if its symbol has none; 1 if it has no value."""
    values = dict(chain.values)

    def get_sign(p: sp.Symbol) -> int:
        if p not in values or decide_condition(p > 0, values):
            return 1
        return 0 if values[p] == 0 else -1

    return tuple(
        (p, get_sign(p))
        for p in chain.parameters
        if not (p.is_positive or p.is_negative) and (p in values or not p.is_nonpositive)
    )


@lru_cache(maxsize=512)
def _complete_with_signs(
    start: Derivation, state: sp.Symbol, signs: _ParameterSigns, is_unconditional: bool = False
) -> Derivation:
    """Complete `start` with signed symbols for the parameters, and record the signs."""
    signs = tuple((p, sign) for p, sign in signs if p in start.result.free_symbols)
    if not signs:
        return complete_derivation(start, state, is_unconditional)
    signed = {
        p: sp.Symbol(p.name, **{"positive" if sign > 0 else "negative": True})
        if sign
        else sp.S.Zero
        for p, sign in signs
    }
    expr = start.result.xreplace(signed)
    if expr.has(*NON_REAL_VALUES):
        return start
    ranges = {
        x: replace(domain, lo=domain.lo.xreplace(signed), hi=domain.hi.xreplace(signed))
        for x, domain in start.ranges
    }
    given = [
        c.func(*(side.xreplace(signed) for side in c.args), evaluate=False)
        for c in start.facts
        if c.is_Relational
    ]
    completed = complete_derivation(Derivation.of(expr, ranges, given), state, is_unconditional)
    inverse = {symbol: p for p, symbol in signed.items() if symbol != 0}
    facts = [{1: sp.Gt, 0: sp.Eq, -1: sp.Lt}[sign](p, 0, evaluate=False) for p, sign in signs]
    if not completed.steps or len(inverse) < len(signed):
        start = start.apply_theorem("=", expr.xreplace(inverse), "the parameters' signs", facts)
    for step in completed.steps:
        conditions = [*facts, *(c.xreplace(inverse) for c in step.conditions)]
        right = step.right.xreplace(inverse)
        start = start.apply_theorem(step.relation, right, step.reason, conditions)
    return start


def continue_derivation(
    chain: RandomMap,
    derivation: Derivation,
    general: bool = False,
    kept: Set[sp.Symbol] = frozenset(),
) -> Derivation:
    """Run `complete_derivation`, assuming that each parameter has the sign of its value.

    With `general`, prefer a result that assumes fewer signs, if it is as good at those values.
    The signs of the parameters in `kept` are assumed in any case.
    """
    signs = get_parameter_signs(chain)
    values = dict.fromkeys(chain.parameters, sp.S.One) | dict(chain.values)
    signed = _complete_with_signs(derivation, chain.state, signs)
    if any(_decide_if_real(c, dict(chain.values)) is False for c in signed.facts):
        retried = _complete_with_signs(derivation, chain.state, signs, is_unconditional=True)
        signed = retried if is_formula(retried.result) else signed
    if not (general and is_formula(signed.result)):
        return signed
    required = tuple((p, s) for p, s in signs if p in kept)
    used = tuple((p, s) for p, s in signs if not s or p in kept or signed.result.has(p))
    for fewer_signs in (required, used):
        other = _complete_with_signs(derivation, chain.state, fewer_signs)
        is_short = sp.count_ops(other.result) <= 2 * sp.count_ops(signed.result) + 3
        if is_formula(other.result) and is_short:
            # A side condition is harder to read than a sign, so it must give a smaller result.
            is_simple = _count_inequalities(other) <= _count_inequalities(signed)
            is_worse = (sp.Gt if is_simple else sp.Ge)(other.result, signed.result, evaluate=False)
            failures = (is_worse, *map(sp.Not, other.conditions))
            is_preferred = is_simple or _decide_if_real(is_worse, values) is False
            if is_preferred and not any(_decide_if_real(f, values) for f in failures):
                return other
    return signed


def _decide_if_real(condition: sp.Basic, values: dict[sp.Symbol, sp.Expr]) -> bool | None:
    with suppress(ValueError):  # SymPy's Max refuses an argument that is not real at `values`
        return decide_condition(condition, values)
    return None


def _count_inequalities(derivation: Derivation) -> int:
    """Count the conditions that are inequalities, other than those on one symbol."""
    return sum(isinstance(c, INEQUALITIES) and not c.lhs.is_Symbol for c in derivation.conditions)


_start_cached_derivation = lru_cache(maxsize=512)(start_derivation)


def bound_above(
    chain: RandomMap, expr: sp.Expr, general: bool = False, kept: Set[sp.Symbol] = frozenset()
) -> Derivation:
    """Return a derivation from `expr` to a formula, or to where no rule applies."""
    start = _start_cached_derivation(replace(chain, values=()), expr)
    return continue_derivation(chain, start, general, kept)
