"""Bound a function of several variables by a sum of products of one-variable functions."""

from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache
from itertools import combinations, product

import sympy as sp

from symbounds.errors import NotProved
from symbounds.expressions.conditionals import Select
from symbounds.expressions.functions import find_function_spec
from symbounds.interval.quadrature.tails import LOG_EXPONENT

MAX_TERMS = 2000

type Majorant = tuple[tuple[sp.Expr, ...], ...]
type Variables = Collection[sp.Symbol]


def _is_univariate(expr: sp.Expr, variables: Variables) -> bool:
    return len(expr.free_symbols.intersection(variables)) < 2


def _raise_factors(term: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    return sp.Mul(*(abs(factor) ** exponent for factor in sp.Mul.make_args(term)))


def _has_real_constant_power(expr: sp.Expr, variables: Variables) -> bool:
    if not expr.is_Pow or expr.exp.has(*variables):
        return False
    return bool(expr.exp.is_integer or expr.base.is_nonnegative)


def _is_nonnegative_where_defined(expr: sp.Expr) -> bool:
    return all(
        factor.is_nonnegative or (factor.is_Pow and factor.exp.is_integer is False)
        for factor in sp.Mul.make_args(expr)
    )


def _bound_cross_terms(expr: sp.Expr, variables: Variables) -> list[sp.Expr]:
    """Return the factors of `expr`, with c·v·w ≤ |c|·(λv² + w²/λ)/2 applied in its exponent.

    The factors are unchanged unless the exponent then has a negative coefficient of each square.
    """
    exponent, others = sp.S.Zero, []
    for factor in expr.args:
        for term in sp.Add.make_args(factor.exp) if isinstance(factor, sp.exp) else ():
            if term.is_polynomial(*variables) is True and term.free_symbols <= {*variables}:
                exponent += term
            else:
                others.append(sp.exp(term))
        others += [] if isinstance(factor, sp.exp) else [factor]
    if all(_is_univariate(term, variables) for term in sp.Add.make_args(exponent)):
        return list(expr.args)
    form, bound = sp.Poly(exponent, *variables), sp.expand(exponent)
    for v, w in combinations(variables, 2):
        a, b, c = map(form.coeff_monomial, (v**2, w**2, v * w))
        if a.is_negative and b.is_negative:
            weight = sp.Rational(str(sp.sqrt(a / b).n(6)))  # any λ > 0 is valid
            bound += abs(c) * (weight * v**2 + w**2 / weight) / 2 - sp.expand(c * v * w)
    terms = sp.Poly(bound, *variables)
    if terms.total_degree() != 2 or not all(
        terms.coeff_monomial(v**2).is_negative for v in variables if bound.has(v)
    ):
        return list(expr.args)
    return [*others, *map(sp.exp, sp.Add.make_args(terms.as_expr()))]


def _bound_denominators(factors: list[sp.Expr], variables: Variables) -> list[sp.Expr]:
    """In a denominator Σ aᵢ with aᵢ ≥ 0, keep one term if it alone has a power in the numerator."""
    numerators = [
        b for b, p in (f.as_base_exp() for f in factors) if b in variables and p.is_positive
    ]

    def bound_factor(factor: sp.Expr) -> sp.Expr:
        base, exponent = factor.as_base_exp()
        if _is_univariate(factor, variables) or not (base.is_Add and exponent.is_negative):
            return factor
        kept = [term for term in base.args if term.has(*numerators) or not term.has(*variables)]
        is_valid = len(kept) == 1 and all(term.is_nonnegative for term in base.args)
        return kept[0] ** exponent if is_valid else factor

    return list(map(bound_factor, factors))


def _bound_above(expr: sp.Expr, variables: Variables) -> list[sp.Expr]:
    """Return products of one-variable functions whose absolute values sum to at least |expr|."""
    if _is_univariate(expr, variables):
        return [expr]
    if isinstance(expr, sp.Min) and all(map(_is_nonnegative_where_defined, expr.args)):
        return _bound_above(min(expr.args, key=sp.count_ops), variables)
    if isinstance(expr, sp.Add | sp.Abs | sp.Max | sp.Min | Select):
        arguments = expr.args[1:] if isinstance(expr, Select) else expr.args
        return [term for argument in arguments for term in _bound_above(argument, variables)]
    if expr.is_Mul:
        terms = [sp.S.One]
        for factor in _bound_denominators(_bound_cross_terms(expr, variables), variables):
            terms = [a * b for a, b in product(terms, _bound_above(factor, variables))]
            if len(terms) > MAX_TERMS:
                raise NotProved(f"the tail bound of the integrand has more than {MAX_TERMS} terms")
        return terms
    u, spec = expr.args[0], find_function_spec(expr)
    if _has_real_constant_power(expr, variables) and expr.exp.is_negative:
        return [_raise_factors(_bound_below(u, variables), expr.exp)]
    if _has_real_constant_power(expr, variables) and expr.exp.is_positive:
        terms = _bound_above(u, variables)  # (Σ aᵢ)ᵖ ≤ nᵖ·Σ aᵢᵖ
        return [len(terms) ** expr.exp * _raise_factors(term, expr.exp) for term in terms]
    if isinstance(expr, sp.log) and u.is_nonnegative:  # |log u| ≤ (u^η + u^−η)/η
        powers = (sp.Pow(u, e, evaluate=False) for e in (LOG_EXPONENT, -LOG_EXPONENT))
        return [term / LOG_EXPONENT for power in powers for term in _bound_above(power, variables)]
    if isinstance(expr, sp.exp):
        factors = []
        for term in sp.Add.make_args(u):
            if _is_univariate(term, variables):
                factors.append(sp.exp(term))
            elif not term.is_nonpositive:
                raise NotProved(f"no rule bounds {expr} in the tails")
            else:
                with suppress(NotProved):
                    if _is_univariate(minorant := _bound_below(term, variables), variables):
                        factors.append(sp.exp(-abs(minorant)))
        return [sp.Mul(*factors)]
    if spec and spec.exponential_form:
        return _bound_above(spec.exponential_form(u), variables)
    if spec and spec.is_total and spec.range.is_bounded:
        return [sp.ceiling(sp.Max(-spec.range.lo, spec.range.hi))]
    raise NotProved(f"no rule bounds {expr} in the tails")


def _bound_below(expr: sp.Expr, variables: Variables) -> sp.Expr:
    """Return a product of one-variable functions whose absolute value is at most |expr|."""
    if expr.is_Mul:
        return sp.Mul(*(_bound_below(factor, variables) for factor in expr.args))
    if isinstance(expr, sp.Add | sp.Max) and all(term.is_nonnegative for term in expr.args):
        best = min(expr.args, key=lambda term: (not term.is_positive, term.has(*variables)))
        if best.is_positive:
            return _bound_below(best, variables)
        if not _is_univariate(expr, variables):  # the largest term is at least the geometric mean
            exponent = sp.Rational(1, len(expr.args))
            return sp.Mul(
                *(_raise_factors(_bound_below(t, variables), exponent) for t in expr.args)
            )
    if _is_univariate(expr, variables):
        return expr
    if isinstance(expr, sp.Abs):
        return _bound_below(expr.args[0], variables)
    if _has_real_constant_power(expr, variables) and expr.exp.is_positive:
        return _raise_factors(_bound_below(expr.base, variables), expr.exp)
    raise NotProved(f"no rule bounds {expr} away from 0")


@lru_cache(maxsize=64)
def build_majorant(expr: sp.Expr, variables: tuple[sp.Symbol, ...]) -> Majorant:
    """Return rows (g₁(t₁), g₂(t₂), …) with |expr| ≤ Σ |g₁·g₂·…| wherever `expr` is defined."""
    rows = []
    for term in filter(None, _bound_above(expr, variables)):
        row = [sp.S.One] * len(variables)
        for factor in sp.Mul.make_args(term):
            index, *others = [i for i, t in enumerate(variables) if factor.has(t)] or [0]
            if others:
                raise NotProved(f"no rule bounds {factor} in the tails")
            row[index] *= factor
        rows.append(tuple(row))
    return tuple(rows)
