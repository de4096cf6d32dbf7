"""Infer a sign from the structure of an expression, the domains and known inequalities."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import sympy as sp

from symbounds.expressions.conditionals import Select
from symbounds.expressions.decisions import prove_constant_sign
from symbounds.expressions.domain import Domain
from symbounds.expressions.functions import find_function_spec
from symbounds.interval.sign.screening import changes_sign

MAX_OPERATIONS = 60  # SymPy can take minutes to put a longer sum over one denominator
MAX_EXACT_POINTS = 8  # a finite domain of this size is enumerated

type BinderRule = Callable[[sp.Expr, bool], int | None]


class WorkLimitError(Exception):
    """The limit of `enforce_work_limit` was reached."""


_remaining_queries: ContextVar[Iterator[int] | None] = ContextVar("queries", default=None)


@contextmanager
def enforce_work_limit(query_count: int) -> Iterator[None]:
    """Raise `WorkLimitError` once `infer_sign` has examined `query_count` subexpressions.

    Derivations spend most of their time there, and a count is the same on every machine.
    """
    token = _remaining_queries.set(iter(range(query_count)))
    try:
        yield
    finally:
        _remaining_queries.reset(token)


def infer_sign(
    expr: sp.Expr,
    domains: Mapping[sp.Symbol, Domain] | None = None,
    facts: Iterable[sp.Basic] = (),
    strict: bool = False,
    binder_rule: BinderRule | None = None,
) -> int | None:
    """Return 1 if `expr` ≥ 0 wherever it is defined, -1 if `expr` ≤ 0, or None if not proved.

    With `strict`, the inequalities are > and <. The endpoints of a domain may contain the symbols
    that precede it in `domains`. `facts` are inequalities between the symbols that have no domain.
    `binder_rule(node, strict)` gives the sign of a node with bound variables, such as an integral.

    >>> x, a = sp.symbols("x a", real=True)
    >>> infer_sign(1 - x, {x: Domain(-sp.oo, a)}, facts=[a < 1], strict=True)
    1
    """
    return _SignRules(domains or {}, tuple(facts), binder_rule).infer(expr, strict)


def infer_structural_sign(
    expr: sp.Expr, domains: Mapping[sp.Symbol, Domain], strict: bool
) -> int | None:
    """Apply only the rules of signs of `infer_sign`, which build no new sum or product."""
    return _SignRules(domains, use_algebra=False).infer(expr, strict)


def get_relation_difference(relation: sp.Rel) -> sp.Expr:
    """Return the greater side of an inequality minus the lesser; lhs − rhs for = and ≠."""
    if isinstance(relation, sp.Eq | sp.Ne):
        return relation.lhs - relation.rhs
    return relation.gts - relation.lts


@lru_cache(maxsize=8192)
def _has_binder(expr: sp.Basic) -> bool:
    return hasattr(expr, "bound_symbols") or any(map(_has_binder, expr.args))


def _get_assumed_sign(expr: sp.Expr, strict: bool) -> int | None:
    """Return the sign that SymPy deduces from the assumptions of the symbols."""
    if strict:
        return 1 if expr.is_extended_positive else -1 if expr.is_extended_negative else None
    return 1 if expr.is_extended_nonnegative else -1 if expr.is_extended_nonpositive else None


def _get_constant_sign(constant: sp.Expr, strict: bool) -> int | None:
    if constant in (sp.oo, -sp.oo):
        return 1 if constant == sp.oo else -1
    sign = prove_constant_sign(constant)
    return (None if strict else 1) if sign == 0 else sign


def _get_domain_sign(domain: Domain, strict: bool) -> int | None:
    """Return the sign of every point of `domain`, if a constant endpoint determines it."""
    for sign, endpoint, closed in zip((1, -1), (domain.lo, domain.hi), domain.closed, strict=True):
        excludes_zero = strict and (closed or bool(domain.atoms))
        if endpoint.is_number and _get_constant_sign(sign * endpoint, excludes_zero) == 1:
            return sign
    return None


def _get_affine_range_sign(total: sp.Expr, strict: bool) -> int | None:
    """Return the sign of c + k·g(u) from the range of g, for a constant c and a rational k."""
    constants, terms = sp.sift(total.args, lambda term: term.is_number, binary=True)
    if len(terms) != 1:
        return None
    k, node = terms[0].as_coeff_Mul()
    if (spec := find_function_spec(node)) is None:
        return None
    offset = sp.Add(*constants) / k
    shifted = Domain(spec.range.lo + offset, spec.range.hi + offset, spec.range.closed)
    sign = _get_domain_sign(shifted, strict)
    return sign and (sign if k > 0 else -sign)


@cache
def _get_interior_parameter(depth: int) -> sp.Dummy:
    """Return a positive symbol that occurs only in the cases of one enumeration.

    Every enumeration reuses it, so that SymPy's caches apply.
    """
    return sp.Dummy(f"interior_{depth}", dummy_index=depth, positive=True)


@dataclass(frozen=True)
class _SignRules:
    domains: Mapping[sp.Symbol, Domain]
    facts: tuple[sp.Basic, ...] = ()
    binder_rule: BinderRule | None = None
    use_algebra: bool = True
    clear_denominators: bool = True

    def infer(self, expr: sp.Expr, strict: bool = False) -> int | None:
        queries = _remaining_queries.get() if self.use_algebra else None
        if queries is not None and next(queries, None) is None:
            raise WorkLimitError
        if expr.is_Number:
            return _get_constant_sign(expr, strict)
        if hasattr(expr, "bound_symbols"):
            return self.binder_rule(expr, strict) if self.binder_rule else None
        if sign := self._infer_from_arguments(expr, strict):
            return sign
        if _has_binder(expr):
            return _get_assumed_sign(expr, strict)
        if expr.is_number:
            return _get_constant_sign(expr, strict)
        return self._infer_by_algebra(expr, strict) if self.use_algebra else None

    def _infer_from_arguments(self, expr: sp.Expr, strict: bool) -> int | None:
        """Apply the rule of signs for the outermost operation."""
        match expr:
            case sp.Symbol() if expr in self.domains:
                return _get_domain_sign(self.domains[expr], strict)
            case sp.Mul():
                signs = []
                for factor in expr.args:
                    if not (sign := self.infer(factor, strict)):
                        return None
                    signs.append(sign)
                return math.prod(signs)
            case sp.Add() if sign := _get_affine_range_sign(expr, strict):
                return sign
            case sp.Add():
                sign = self.infer(expr.args[0])
                if not (sign and all(self.infer(term) == sign for term in expr.args[1:])):
                    return None
                if not strict or any(self.infer(term, True) == sign for term in expr.args):
                    return sign
            case sp.Pow():
                is_root = expr.exp.is_Rational and expr.exp.q > 1
                if not strict and (expr.exp.is_even or is_root):
                    return 1
                sign = self.infer(expr.base, strict)
                if sign == 1 or (sign and expr.exp.is_even):
                    return 1
                return sign if expr.exp.is_odd else None
            case sp.Abs():
                return 1 if not strict or self.infer(expr.args[0], True) else None
            case sp.gamma():
                return 1 if self.infer(expr.args[0], True) == 1 else None
            case sp.log():
                return self.infer(expr.args[0] - 1, strict)
            case sp.Max() | sp.Min():
                side = 1 if isinstance(expr, sp.Max) else -1
                if not strict and 0 in expr.args:
                    return side
                sign_set = {self.infer(argument, strict) for argument in expr.args}
                return side if side in sign_set else -side if sign_set == {-side} else None
            case sp.Piecewise() | Select():
                branches = [case.expr for case in expr.args] if expr.is_Piecewise else expr.args[1:]
                sign_set = {self.infer(b, strict) for b in branches if strict or b != 0}
                return sign_set.pop() if len(sign_set) == 1 else None
            case _ if spec := find_function_spec(expr):
                if spec.preserves_sign:
                    return self.infer(expr.args[0], strict)
                return _get_domain_sign(spec.range, strict)
        return None

    def _infer_by_algebra(self, expr: sp.Expr, strict: bool) -> int | None:
        is_unconstrained = expr.free_symbols.isdisjoint(self.domains)
        if is_unconstrained and changes_sign(expr, self.facts):
            return None
        if not changes_sign(expr, ()) and (sign := _get_assumed_sign(expr, strict)):
            return sign
        if expr.is_Mul or expr.is_Pow:
            return None
        if is_unconstrained:
            return self._infer_from_facts(expr, strict) or self._infer_from_fraction(expr, strict)
        unconstrained, signs = replace(self, domains={}), set()
        for case in self._enumerate_cases(expr, list(self.domains.items())):
            if strict or case != 0:
                signs.add(unconstrained.infer(case, strict))
                if None in signs or len(signs) > 1:
                    return None
        return signs.pop() if signs else 1

    def _enumerate_cases(
        self, expr: sp.Expr, domains: list[tuple[sp.Symbol, Domain]]
    ) -> Iterator[sp.Expr]:
        """Yield expressions in unconstrained symbols that together take every value of `expr`."""
        if not domains:
            yield expr
            return
        *outer, (x, domain) = domains
        if x not in expr.free_symbols:
            points = [x]
        elif 0 < len(domain.atoms) <= MAX_EXACT_POINTS:
            points = list(domain.atoms)
        else:
            interior = domain.parametrize(_get_interior_parameter(len(outer)))
            if interior is None:  # a fact about a free x does not constrain a bound x
                interior = sp.Dummy(**x.assumptions0) if sp.Tuple(*self.facts).has(x) else x
            points = [interior, *domain.closed_endpoints]
        for point in points:
            yield from self._enumerate_cases(expr.xreplace({x: point}), outer)

    def _infer_from_facts(self, expr: sp.Expr, strict: bool) -> int | None:
        """Write ±expr as a positive multiple of a fact's difference, plus a nonnegative rest."""
        coefficients = expr.as_coefficients_dict()
        for fact in self.facts:
            if not isinstance(fact, sp.Gt | sp.Ge | sp.Lt | sp.Le):
                continue
            difference = get_relation_difference(fact)
            for term, coefficient in difference.as_coefficients_dict().items():
                if term != 1 and term in coefficients:
                    ratio = coefficients[term] / coefficient
                    sign = 1 if ratio > 0 else -1
                    is_rest_strict = strict and isinstance(fact, sp.Ge | sp.Le)
                    if _get_assumed_sign(sign * (expr - ratio * difference), is_rest_strict) == 1:
                        return sign
        return None

    def _infer_from_fraction(self, expr: sp.Expr, strict: bool) -> int | None:
        """Put a sum over one denominator, and multiply the signs of the two parts."""
        if not (self.clear_denominators and expr.is_Add):
            return None
        if self._has_unconstrained_term(expr) or sp.count_ops(expr) > MAX_OPERATIONS:
            return None
        numerator, denominator = sp.together(expr).as_numer_denom()
        if denominator.is_number:
            return _get_assumed_sign(sp.expand_mul(expr), strict)
        rules = replace(self, clear_denominators=False)  # a denominator such as exp(t) can recur
        top, bottom = rules.infer(sp.expand_mul(numerator), strict), rules.infer(denominator)
        if bottom and not top and all(p.exp in (2, 3) for p in numerator.atoms(sp.Pow)):
            top = _get_assumed_sign(sp.expand_multinomial(numerator), strict)
        return top * bottom if top and bottom else None

    def _has_unconstrained_term(self, total: sp.Expr) -> bool:
        """Return whether a sum is linear in a symbol with no sign and no fact: it has no sign."""
        constrained = sp.Tuple(*self.facts).free_symbols
        return any(
            factor.is_Symbol
            and factor not in constrained
            and not _get_assumed_sign(factor, False)
            and total.count(factor) == 1
            for term in total.args
            for factor in sp.Mul.make_args(term)
        )
