"""Relations between parameters: proving one from others, and rewriting them as plain inequalities.

Every rewriting is an equivalence under the other relations. docs/regions.md lists the rules.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

import sympy as sp

from symbounds.derive.context import INEQUALITIES, DoesNotApply
from symbounds.derive.expectation import Binder
from symbounds.derive.hypotheses import get_relations, list_symbol_conditions
from symbounds.derive.terms import (
    collect_terms,
    factor_expression,
    get_polynomial_coefficients,
)
from symbounds.expressions.definedness import SIGNS, list_sign_requirements
from symbounds.interval.sign.screening import changes_sign
from symbounds.interval.sign.symbolic import get_relation_difference, infer_sign

MAX_OPERATIONS = 40  # a larger expression gets only the rules of signs
MAX_SUBSTITUTION_DEPTH = 2
MAX_CONDITIONS = 24  # a longer list is not rewritten
_SPLIT_NODES = (sp.Max, sp.Min, sp.Abs, sp.Pow, sp.log)

type Facts = tuple[sp.Basic, ...]


def is_algebraic_relation(condition: object) -> bool:
    """Return whether `condition` is an inequality or a ≠ b, without a binder or an infinity."""
    return isinstance(condition, (*INEQUALITIES, sp.Ne)) and not condition.has(
        Binder, sp.Integral, sp.oo, -sp.oo
    )


def is_strict(relation: sp.Basic) -> bool:
    return not isinstance(relation, sp.Ge | sp.Le)


def expand_terms(expr: sp.Expr) -> sp.Expr:
    """Multiply out the products and integer powers of sums, unless that gives too many terms."""
    with suppress(DoesNotApply):
        return sp.Add(*(c * term for term, c in collect_terms(expr, expr.free_symbols).items()))
    return expr


@lru_cache(maxsize=4096)
def factor_if_small(expr: sp.Expr) -> sp.Expr:
    return factor_expression(expr) if sp.count_ops(expr) <= MAX_OPERATIONS else expr


def get_coefficients(expr: sp.Expr, x: sp.Symbol, max_degree: int) -> list[sp.Expr] | None:
    """Return the coefficients of 1, x, …, if `expr` has a degree in x from 1 to `max_degree`."""
    with suppress(DoesNotApply):
        if (terms := get_polynomial_coefficients(expr, x)) and 1 <= max(terms) <= max_degree:
            return [terms.get(degree, sp.S.Zero) for degree in range(max(terms) + 1)]
    return None


def list_affine_forms(expr: sp.Expr) -> Iterator[tuple[sp.Expr, sp.Expr, sp.Expr]]:
    """Yield each (a, b, node) with expr = a + b·node, where node is a factor of one term."""
    for term in sp.Add.make_args(expr):
        factors = sp.Mul.make_args(term)
        for index, node in enumerate(factors):
            yield expr - term, sp.Mul(*factors[:index], *factors[index + 1 :]), node


@lru_cache(maxsize=8192)
def find_sign(
    expr: sp.Expr, facts: Facts, strict: bool = True, depth: int = MAX_SUBSTITUTION_DEPTH
) -> int | None:
    """Return 1 if `facts` prove `expr` > 0 wherever it is defined, −1 for < 0, and else None.

    Without `strict`, the inequalities are ≥ and ≤.

    >>> h, m, L = sp.symbols("h m L", real=True)
    >>> find_sign(2 - h * m, (h > 0, m <= L, h * L < 2))
    1
    """
    if changes_sign(expr, facts):
        return None
    if sign := infer_sign(expr, facts=facts, strict=strict):
        return sign
    if expr.is_number or sp.count_ops(expr) > MAX_OPERATIONS:
        return None
    if sign := _find_stated_sign(expr, facts, strict):
        return sign
    factored = factor_if_small(expr)
    if factored.is_number:
        return infer_sign(factored, strict=strict)
    signs = []
    for factor in sp.Mul.make_args(factored):
        if not (sign := _find_factor_sign(factor, facts, strict, depth)):
            return None
        signs.append(sign)
    return math.prod(signs)


def _find_stated_sign(expr: sp.Expr, facts: Facts, strict: bool) -> int | None:
    """Return the sign of c·u for a rational c, if a fact is c′·u > 0, or ≥ 0 without `strict`."""
    coefficient, product = expr.as_coeff_Mul(rational=True)
    for fact in facts:
        if isinstance(fact, INEQUALITIES) and (is_strict(fact) or not strict):
            stated_coefficient, stated = get_relation_difference(fact).as_coeff_Mul(rational=True)
            if stated == product:
                return 1 if coefficient * stated_coefficient > 0 else -1
    return None


def _find_factor_sign(factor: sp.Expr, facts: Facts, strict: bool, depth: int) -> int | None:
    if sign := infer_sign(factor, facts=facts, strict=strict):
        return sign
    if isinstance(factor, sp.Abs) or (factor.is_Pow and factor.exp.is_even):
        return 1 if _is_nonzero(factor.args[0], facts, depth) else None
    if factor.is_Pow:
        sign = find_sign(factor.base, facts, strict, depth)
        return sign if sign == 1 or factor.exp.is_odd else None
    if isinstance(factor, sp.Max):
        return 1 if any(find_sign(a, facts, strict, depth) == 1 for a in factor.args) else None
    if not (factor.is_Add or factor.is_Symbol):
        return None
    signs = _iterate_sum_signs(factor, facts, strict, depth)
    return next(filter(None, signs), None)


def _is_nonzero(expr: sp.Expr, facts: Facts, depth: int = MAX_SUBSTITUTION_DEPTH) -> bool:
    stated = {get_relation_difference(fact) for fact in facts if isinstance(fact, sp.Ne)}
    products = (get_relation_difference(fact) for fact in facts if isinstance(fact, sp.Gt | sp.Lt))
    stated |= {factor for product in products for factor in sp.Mul.make_args(product)}
    if expr in stated or -expr in stated or find_sign(expr, facts, True, depth):
        return True
    operands = expr.args if expr.is_Mul else expr.args[:1] * isinstance(expr, sp.Abs | sp.Pow)
    return bool(operands) and all(_is_nonzero(operand, facts, depth) for operand in operands)


def _iterate_sum_signs(
    total: sp.Expr, facts: Facts, strict: bool, depth: int
) -> Iterator[int | None]:
    """Yield the outcome of each rule for a sum that does not factor."""
    if not depth or changes_sign(total, facts):
        return
    symbols = sorted(total.free_symbols, key=sp.default_sort_key)
    for a, b, node in list_affine_forms(total):
        # a + b·eᵘ = eᵘ·(a·e⁻ᵘ + b), and e⁻ᵘ ≥ 1 − u with equality only at u = 0.
        if isinstance(node, sp.exp) and (sign := find_sign(a, facts, True, depth - 1)):
            tangent = sign * (a * (1 - node.args[0]) + b)
            is_rest_strict = strict and not _is_nonzero(node.args[0], facts, depth - 1)
            yield sign if find_sign(tangent, facts, is_rest_strict, depth - 1) == 1 else None
    for fact in facts:
        for x in symbols:
            if x in fact.free_symbols and (substitution := _eliminate_symbol(x, fact, facts)):
                value, remaining = substitution
                yield find_sign(total.xreplace({x: value}), remaining, strict, depth - 1)
    for x in symbols:  # a quadratic without a real root has the sign of a
        match get_coefficients(total, x, 2):
            case [c, b, a] if sign := find_sign(a, facts, True, depth - 1):
                is_definite = find_sign(4 * a * c - b**2, facts, strict, depth - 1) == 1
                yield sign if is_definite else None


@lru_cache(maxsize=4096)
def _eliminate_symbol(x: sp.Symbol, fact: sp.Basic, facts: Facts) -> tuple[sp.Expr, Facts] | None:
    """Write the fact a + b·x > 0 as x = (t − a)/b with a new t > 0, and restate the other facts."""
    if isinstance(fact, sp.Ne):
        return None
    affine = get_coefficients(get_relation_difference(fact), x, 1)
    if not affine or not infer_sign(affine[1], facts=facts, strict=True):
        return None
    if affine[0] == 0 and infer_sign(x) and not is_strict(fact):
        return None
    t = sp.Dummy(**{"positive" if is_strict(fact) else "nonnegative": True})
    value = (t - affine[0]) / affine[1]
    own = filter(is_algebraic_relation, get_relations(list_symbol_conditions([x])))
    return value, tuple(
        (sp.Ne if isinstance(c, sp.Ne) else sp.Gt if is_strict(c) else sp.Ge)(
            expand_terms(get_relation_difference(c).xreplace({x: value})), 0, evaluate=False
        )
        for c in dict.fromkeys((*facts, *own))
        if c != fact
    )


def select_facts(conditions: Iterable[object]) -> Facts:
    """Return the relations that `find_sign` can use, less the symbols' own assumptions."""
    relations: list[sp.Basic] = [c for c in conditions if is_algebraic_relation(c)]
    own = get_relations(list_symbol_conditions(sp.Tuple(*relations).free_symbols))
    return tuple(dict.fromkeys(r for r in relations if r not in own))


def _prove_where_defined(relation: sp.Basic, facts: Facts) -> bool:
    difference = get_relation_difference(relation)
    if isinstance(relation, sp.Ne):
        return _is_nonzero(difference, facts)
    return find_sign(difference, facts, is_strict(relation)) == 1


def is_defined(relation: sp.Basic, facts: Facts) -> bool:
    """Return whether `facts` prove that both sides of `relation` are real numbers."""
    return all(
        sign in SIGNS and _prove_where_defined(SIGNS[sign](argument, 0, evaluate=False), facts)
        for side in relation.args
        for sign, argument in list_sign_requirements(side)
    )


def prove_relation(relation: sp.Basic, facts: Facts) -> bool:
    """Return whether `facts` prove that `relation` is defined and true."""
    return _prove_where_defined(relation, facts) and is_defined(relation, facts)


def make_inequality(difference: sp.Expr, strict: bool) -> sp.Rel:
    """Return `difference` > 0, or ≥ 0, with each term on the side where it has a plus sign."""
    terms = sp.Add.make_args(difference)
    lesser = -sp.Add(*(term for term in terms if term.as_coeff_Mul()[0].is_negative))
    greater = difference + lesser
    if lesser == 0 and greater.is_Add:
        lesser = -greater.as_coeff_Add()[0]
        greater += lesser
    if lesser.is_number:
        return (sp.Gt if strict else sp.Ge)(greater, lesser, evaluate=False)
    return (sp.Lt if strict else sp.Le)(lesser, greater, evaluate=False)


def _make_nonzero_condition(expr: sp.Expr) -> sp.Rel:
    sides = make_inequality(-expr if expr.could_extract_minus_sign() else expr, True).args
    return sp.Ne(*sides, evaluate=False)


def split_inequality(difference: sp.Expr, strict: bool, facts: Facts) -> list[sp.Basic]:
    """Return relations that hold exactly when `difference` > 0 (or ≥ 0) does.

    This needs `facts`, and that `difference` is defined.
    """
    if find_sign(difference, facts, strict) == 1:
        return []
    for a, b, node in list_affine_forms(difference):
        # A node that also occurs in a or b would remain, in a longer inequality.
        is_supported = isinstance(node, _SPLIT_NODES) and not (node.is_number or (a + b).has(node))
        sign = find_sign(b, facts) if is_supported else None
        if sign and (parts := _list_equivalent_differences(node, sign, -a / b, facts)):
            return [c for part in parts for c in split_inequality(part, strict, facts)]
    unchanged = [make_inequality(difference, strict)]
    conditions: list[sp.Basic] = []
    direction, remaining = 1, []
    factors = sp.Mul.make_args(factor_if_small(difference))
    for factor in factors:
        base, exponent = factor.as_base_exp()
        if sign := find_sign(factor, facts):
            direction *= sign
        elif strict and (isinstance(factor, sp.Abs) or (factor.is_Pow and exponent.is_even)):
            conditions.append(_make_nonzero_condition(factor.args[0]))
        elif strict and len(factors) > 1 and (sign := find_sign(factor, facts, False)):
            direction *= sign
            conditions.append(make_inequality(sign * factor, True))
        else:
            remaining.append(base if strict and exponent.is_odd else factor)
    if not remaining:
        return conditions if direction == 1 else unchanged
    if len(remaining) > 1:
        return unchanged
    reduced = make_inequality(direction * remaining[0], strict)
    is_shorter = sp.count_ops(reduced) <= sp.count_ops(unchanged[0])
    return [*conditions, reduced] if is_shorter else unchanged


def _list_equivalent_differences(
    node: sp.Expr, sign: int, limit: sp.Expr, facts: Facts
) -> list[sp.Expr]:
    """Return differences that are all positive exactly when sign·(node − limit) is."""
    if isinstance(node, sp.Max if sign < 0 else sp.Min):
        return [sign * (argument - limit) for argument in node.args]
    if isinstance(node, sp.Abs) and sign < 0:
        return [limit + node.args[0], limit - node.args[0]]
    if isinstance(node, sp.log) and limit == 0:
        return [sign * (node.args[0] - 1)]
    if node.is_Pow and node.exp == sp.S.Half and find_sign(limit, facts, False) == 1:
        return [sign * (node.base - limit**2)]
    is_fractional_power = isinstance(node, sp.Pow) and not node.exp.is_Integer and limit == 1
    if (
        is_fractional_power
        and find_sign(node.base, facts, False) == find_sign(node.exp, facts) == 1
    ):
        return [sign * (node.base - 1)]
    return []


@lru_cache(maxsize=256)
def simplify_conditions(conditions: Facts) -> Facts:
    """Return a shorter list with the same solutions. It states the symbols' own assumptions.

    >>> t = sp.Symbol("t", real=True)
    >>> simplify_conditions((sp.Ne(t, 0), 1 / t > -1, t > -1))
    (t > 0,)
    """
    own = get_relations(list_symbol_conditions(sp.Tuple(*conditions).free_symbols))
    current = list(dict.fromkeys(c for c in conditions if c not in own))
    for is_rewriting in (True, False) * (len(current) <= MAX_CONDITIONS):
        for condition in sorted(filter(is_algebraic_relation, current), key=sp.count_ops)[::-1]:
            facts = select_facts(c for c in current if c != condition)
            if not is_defined(condition, facts):
                continue
            index = current.index(condition)
            if _prove_where_defined(condition, facts):
                del current[index]
            elif is_rewriting and not isinstance(condition, sp.Ne):
                difference = get_relation_difference(condition)
                parts = split_inequality(difference, is_strict(condition), facts)
                current[index : index + 1] = parts
                current = list(dict.fromkeys(current))
    return tuple(dict.fromkeys((*(c for c in own if not _is_superseded(c, current)), *current)))


def _is_superseded(assumption: sp.Basic, conditions: list[sp.Basic]) -> bool:
    """Return whether `assumption` is x > 0 or x ≥ 0, and a condition is x > c with c ≥ 0."""
    return isinstance(assumption, sp.Gt | sp.Ge) and any(
        isinstance(c, sp.Gt) and c.lhs == assumption.lhs and c.rhs.is_Rational and c.rhs >= 0
        for c in conditions
    )
