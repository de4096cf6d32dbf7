"""Exact rewriting: expansion in chosen variables, and factorization over opaque generators."""

from collections.abc import Set
from functools import lru_cache

import sympy as sp

from symbounds.derive.context import DoesNotApply
from symbounds.expressions.calculus import sum_with_common_factors
from symbounds.expressions.factorization import factor_rational_function

MAX_TERMS, MAX_DEGREE = 400, 12
type Terms = dict[sp.Expr, sp.Expr]


def split_factors(expr: sp.Expr, variables: Set[sp.Symbol]) -> tuple[sp.Expr, sp.Expr]:
    """Split a product into (the factors free of `variables`, the other factors)."""
    varying, constant = sp.sift(
        sp.Mul.make_args(expr), lambda f: bool(f.free_symbols & variables), binary=True
    )
    return sp.Mul(*constant), sp.Mul(*varying)


def combine_powers(expr: sp.Expr) -> sp.Expr:
    """Apply bᵖ·b^q = b^(p+q) in each term of `expr`. It holds wherever the left side is real."""
    terms = []
    for term in sp.Add.make_args(expr):
        exponents: Terms = {}
        for factor in sp.Mul.make_args(term):
            base, exponent = factor.as_base_exp()
            exponents[base] = exponents.get(base, 0) + exponent
        terms.append(sp.Mul(*(base**exponent for base, exponent in exponents.items())))
    return sp.Add(*terms)


@lru_cache(maxsize=4096)
def factor_expression(expr: sp.Expr) -> sp.Expr:
    """Factor `expr` as a rational function over ℚ, with every other subexpression opaque.

    Only a quotient of polynomials is factored, so no identity of any function is applied.

    >>> x = sp.Symbol("x")
    >>> factor_expression(x * sp.exp(sp.Rational(3079, 20000)) + 2 * x)
    x*(exp(3079/20000) + 2)
    """
    generators: dict[sp.Expr, sp.Symbol] = {}

    def make_generator(node: sp.Expr) -> sp.Symbol:
        return generators.setdefault(node, sp.Dummy(f"~{len(generators)}"))

    def abstract_node(node: sp.Expr) -> sp.Expr:
        if node.is_Symbol or node.is_Rational:
            return node
        if node.is_Add or node.is_Mul:
            return node.func(*map(abstract_node, node.args))
        base, exponent = node.as_base_exp()
        multiple, rest = exponent.as_coeff_Mul(rational=True)
        if abs(multiple.p) > MAX_DEGREE:
            return make_generator(node)
        if exponent.is_Integer and exponent != 1 and base is not sp.E:
            return abstract_node(base) ** exponent
        return make_generator(base ** (rest / multiple.q)) ** multiple.p

    factors = [
        factor_expression(f.base) ** f.exp if f.is_Pow and not f.exp.is_Integer else f
        for f in sp.Mul.make_args(expr)
    ]
    factored = factor_rational_function(abstract_node(sp.Mul(*factors)))
    return factored.xreplace({symbol: node for node, symbol in generators.items()})


@lru_cache(maxsize=512)
def cancel_terms(expr: sp.Expr) -> sp.Expr:
    """As `factor_expression`, but the terms of a sum may share a fractional power.

    >>> x = sp.Symbol("x", real=True)
    >>> cancel_terms((x / sp.sqrt(1 + x**2)).diff(x))
    (x**2 + 1)**(-3/2)
    """
    return factor_expression(sum_with_common_factors(list(sp.Add.make_args(expr))))


def collect_terms(expr: sp.Expr, variables: Set[sp.Symbol]) -> Terms:
    """Write `expr` as Σ coefficient·term, where no coefficient contains the `variables`."""
    if not expr.free_symbols & variables:
        return {sp.S.One: expr}
    result: Terms = {}
    if expr.is_Add:
        for summand in expr.args:
            for term, coefficient in collect_terms(summand, variables).items():
                result[term] = result.get(term, 0) + coefficient
        return result
    if expr.is_Mul:
        factors = [collect_terms(factor, variables) for factor in expr.args]
    elif expr.is_Pow and expr.base.is_Add and expr.exp.is_Integer and 0 < expr.exp <= MAX_TERMS:
        factors = [collect_terms(expr.base, variables)] * int(expr.exp)
    else:
        return {expr: sp.S.One}
    result = {sp.S.One: sp.S.One}
    for factor in factors:
        if len(result) * len(factor) > MAX_TERMS:
            raise DoesNotApply(t"its expansion has more than {MAX_TERMS} terms")
        previous, result = result, {}
        for left, a in previous.items():
            for right, b in factor.items():
                constant, term = split_factors(left * right, variables)
                result[term] = result.get(term, 0) + sp.Mul(a, b, constant)
    return result


def get_polynomial_coefficients(expr: sp.Expr, x: sp.Symbol) -> dict[int, sp.Expr] | None:
    """Return the coefficient of each power of `x`, or None if `expr` is not a polynomial in it."""
    coefficients = {}
    for term, coefficient in collect_terms(expr, {x}).items():
        base, degree = (x, sp.S.Zero) if term == 1 else term.as_base_exp()
        if base != x or not (degree.is_Integer and degree >= 0):
            return None
        if coefficient != 0:
            coefficients[int(degree)] = coefficient
    return coefficients


def get_affine_coefficients(expr: sp.Expr, x: sp.Symbol) -> tuple[sp.Expr, sp.Expr] | None:
    """Return (a, b) if expr = a + b·x and b is not syntactically 0, else None."""
    coefficients = get_polynomial_coefficients(expr, x)
    if not coefficients or max(coefficients) != 1:
        return None
    return coefficients.get(0, sp.S.Zero), coefficients[1]
