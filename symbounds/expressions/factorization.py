"""Factorization of rational functions over ℚ by FLINT, in the form that `sympy.factor` gives."""

import math
from collections.abc import Sequence
from functools import lru_cache

import sympy as sp
from flint import fmpz_mpoly, fmpz_mpoly_ctx
from sympy.core.mul import _keep_coeff
from sympy.polys.polyutils import _sort_gens

# A call into FLINT cannot be interrupted, so the size of each product is limited in advance.
MAX_TERM_PAIRS, MAX_TOTAL_DEGREE = 100_000, 200


def _multiply(a: fmpz_mpoly, b: fmpz_mpoly) -> fmpz_mpoly:
    if len(a) * len(b) > MAX_TERM_PAIRS or a.total_degree() + b.total_degree() > MAX_TOTAL_DEGREE:
        raise OverflowError
    return a * b


def _convert_to_fraction(
    expr: sp.Expr, symbols: Sequence[sp.Symbol], ring: fmpz_mpoly_ctx
) -> tuple[fmpz_mpoly, fmpz_mpoly]:
    """Return a numerator and a denominator. The latter is nonzero wherever `expr` is defined."""
    if expr.is_Symbol:
        return ring.gen(symbols.index(expr)), ring.constant(1)
    if expr.is_Rational:
        return ring.constant(expr.p), ring.constant(expr.q)
    if expr.is_Pow:
        if abs(exponent := int(expr.exp)) > MAX_TOTAL_DEGREE:
            raise OverflowError
        top, bottom = _convert_to_fraction(expr.base, symbols, ring)
        if exponent < 0 and top.is_zero():
            raise ZeroDivisionError
        operands = [(top, bottom) if exponent > 0 else (bottom, top)] * abs(exponent)
    else:
        operands = [_convert_to_fraction(argument, symbols, ring) for argument in expr.args]
    numerator, denominator = operands[0]
    for top, bottom in operands[1:]:
        if expr.is_Add:
            common = denominator.gcd(bottom)
            bottom = bottom / common
            numerator = _multiply(numerator, bottom) + _multiply(top, denominator / common)
        else:
            numerator = _multiply(numerator, top)
        denominator = _multiply(denominator, bottom)
    return numerator, denominator


@lru_cache(maxsize=4096)
def _factor_sum(total: sp.Expr) -> tuple[sp.Rational, sp.Expr]:
    """Return a rational coefficient, and a product of powers of irreducible polynomials."""
    symbols = _sort_gens(list(sp.ordered(total.free_symbols)))
    ring = fmpz_mpoly_ctx.get(("x", len(symbols)), "lex")
    try:
        (top, top_factors), (bottom, bottom_factors) = (
            polynomial.factor() for polynomial in _convert_to_fraction(total, symbols, ring)
        )
    except OverflowError, ZeroDivisionError:
        return sp.S.One, total

    def convert_polynomial(polynomial: fmpz_mpoly) -> sp.Expr:
        terms = (
            sp.Mul(int(c), *(x ** int(n) for x, n in zip(symbols, degrees, strict=True) if n))
            for degrees, c in polynomial.terms()
        )
        return sp.Add(*terms)

    powers = [convert_polynomial(p) ** int(n) for p, n in top_factors]
    powers += [convert_polynomial(p) ** -int(n) for p, n in bottom_factors]
    return sp.Rational(int(top), int(bottom)), sp.Mul(*powers)


def factor_rational_function(expr: sp.Expr) -> sp.Expr:
    """Factor an expression in symbols, rationals, sums, products and integer powers.

    The result equals `expr` wherever that is defined. A sum that is too large stays as it is.

    >>> x, y = sp.symbols("x y")
    >>> factor_rational_function(x / y - y / x)
    (x - y)*(x + y)/(x*y)
    """
    coefficients, products = [], []
    for factor in sp.Mul.make_args(expr):
        base, exponent = factor.args if factor.is_Pow else (factor, 1)
        if factor.is_Rational:
            coefficients.append(factor)
        elif base.is_Add:
            coefficient, product = _factor_sum(base)
            coefficients.append(coefficient**exponent)
            products.append(product**exponent)
        else:
            products.append(factor)
    return _keep_coeff(math.prod(coefficients, start=sp.S.One), sp.Mul(*products))
