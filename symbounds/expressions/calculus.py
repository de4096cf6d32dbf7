"""Differentiation across kinks, and the factored forms whose enclosures are sharp."""

from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

import sympy as sp

from symbounds.errors import NotProved
from symbounds.expressions.conditionals import Select, Switch, find_kink
from symbounds.expressions.factorization import factor_rational_function
from symbounds.expressions.functions import get_function_spec
from symbounds.expressions.instructions import get_free_symbols, lower_node
from symbounds.messages import truncate_for_message

Factors = dict[sp.Expr, Fraction]
memoize = lru_cache(maxsize=4096)

MAX_FACTORED_DEGREE = 12


def to_fraction(number: sp.Rational) -> Fraction:
    return Fraction(int(number.p), int(number.q))


def to_rational(number: Decimal | Fraction | float) -> sp.Rational:
    return sp.Rational(*number.as_integer_ratio())


@memoize
def differentiate(expr: sp.Expr, x: sp.Symbol, for_display: bool = False) -> sp.Expr:
    """Return the derivative of a real expression almost everywhere. Jumps contribute nothing.

    By default it is a product of powers where possible, with `Switch` at kinks, so that its
    enclosure is sharp. With `for_display` it has SymPy's usual form, with `sign`, `Heaviside`
    and `Piecewise`. SymPy's own derivative treats |u| as a complex modulus, and gives each of
    three tied arguments of a maximum the weight 1/2.

    >>> x = sp.Symbol("x", real=True)
    >>> differentiate(sp.tanh(x), x), differentiate(sp.tanh(x), x, for_display=True)
    (cosh(x)**(-2), 1 - tanh(x)**2)
    """
    if x not in get_free_symbols(expr):
        return sp.S.Zero
    if expr == x:
        return sp.S.One

    def compute_derivative(argument: sp.Expr) -> sp.Expr:
        return differentiate(argument, x, for_display)

    def add_terms(terms: list[sp.Expr]) -> sp.Expr:
        return sp.Add(*terms) if for_display else sum_with_common_factors(terms)

    arguments = expr.args
    u = arguments[0]
    match expr:
        case sp.Add():
            return add_terms(list(map(compute_derivative, arguments)))
        case sp.Mul():
            return add_terms(
                [
                    sp.Mul(*arguments[:index], compute_derivative(factor), *arguments[index + 1 :])
                    for index, factor in enumerate(arguments)
                ]
            )
        case sp.Pow() if x in get_free_symbols(expr.exp):
            return expr * compute_derivative(expr.exp * sp.log(u))
        case sp.Pow() if _is_shifted_exponential(u) and not for_display:
            return expr.exp * expr * _differentiate_logarithm(u, x)
        case sp.Pow() if for_display:
            return expr * (compute_derivative(u) * expr.exp / u)
        case sp.Pow():
            return expr.exp * u ** (expr.exp - 1) * compute_derivative(u)
        case sp.log() if _is_shifted_exponential(u) and not for_display:
            return _differentiate_logarithm(u, x)
        case sp.Abs():
            return (sp.sign(u) if for_display else Switch(u, 1, -1)) * compute_derivative(u)
        case sp.Piecewise() if for_display:
            return sp.Piecewise(
                *((compute_derivative(value), condition) for value, condition in arguments)
            )
        case sp.Piecewise():
            return compute_derivative(lower_node(expr)[0])
        case Select() | Switch():
            return expr.func(u, *map(compute_derivative, arguments[1:]))
    if kink := find_kink(expr):
        above, below = compute_derivative(kink.above), compute_derivative(kink.below)
        if for_display:
            return sp.Heaviside(kink.gap) * above + sp.Heaviside(-kink.gap) * below
        return above if above == below else Switch(kink.gap, above, below)
    if (derivative := get_function_spec(expr).derivative) is None:
        raise NotProved(f"there is no rule to differentiate {truncate_for_message(expr)}")
    return (expr.fdiff() if for_display else derivative(u)) * compute_derivative(u)


def _is_shifted_exponential(u: sp.Expr) -> bool:
    """Return whether u = c + b·exp(h) with rational b, c > 0."""
    c, term = u.as_coeff_Add()
    b, factor = term.as_coeff_Mul()
    return bool(c > 0 and b > 0 and isinstance(factor, sp.exp))


def _differentiate_logarithm(u: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Return u′/u for u = c + b·exp(h), with one exponential so that no enclosure is ∞/∞."""
    c, term = u.as_coeff_Add()
    return differentiate(term.as_coeff_Mul()[1].args[0], x) / (1 + c / term)


@memoize
def _list_rational_powers(expr: sp.Expr) -> tuple[tuple[sp.Expr, Fraction], ...]:
    return tuple(
        (f.base, to_fraction(f.exp)) if f.is_Pow and f.exp.is_Rational else (f, Fraction(1))
        for f in sp.Mul.make_args(expr)
    )


def collect_factors(*powers: tuple[sp.Expr, Fraction | int]) -> Factors:
    """Write Π|e|ᵖ as a product of powers of |base|, each base once, so that growth cancels."""
    exponents: Factors = {}
    for expr, p in powers:
        for base, q in _list_rational_powers(expr):
            exponents[base] = exponents.get(base, Fraction(0)) + p * q
    return {base: p for base, p in exponents.items() if p}


def sum_with_common_factors(terms: list[sp.Expr]) -> sp.Expr:
    """Return the sum of `terms`, with their common factors extracted."""
    terms = [term for term in terms if term != 0]
    if len(terms) < 2:
        return sp.Add(*terms)
    powers = [collect_factors((term, 1)) for term in terms]
    common = {
        base: min((p[base] for p in powers), key=abs)
        for base in powers[0]
        if not base.is_number and all(p.get(base, 0) * powers[0][base] > 0 for p in powers)
    }
    if not common:
        return sp.Add(*terms)
    cofactors = [
        sp.Mul(*(b ** to_rational(q - common.get(b, 0)) for b, q in p.items())) for p in powers
    ]
    return sp.Mul(*(base ** to_rational(q) for base, q in common.items()), sp.Add(*cofactors))


@memoize
def split_summands(expr: sp.Expr) -> tuple[sp.Expr, ...]:
    """Distribute `expr` over one factor that is a short sum with a multivariate term, if any."""
    factors = sp.Mul.make_args(expr)
    for index, factor in enumerate(factors):
        terms = factor.args if factor.is_Add else ()
        if len(terms) <= 3 and any(len(term.free_symbols) > 1 for term in terms):
            return tuple(sp.Mul(*factors[:index], term, *factors[index + 1 :]) for term in terms)
    return (expr,)


@memoize
def factor_small_sum(expr: sp.Expr) -> sp.Expr:
    """Factor a sum of low degree, if it has factors: 1 − 4x(1 − x) becomes (2x − 1)²."""
    if not expr.is_Add:
        return expr
    generators: dict[sp.Expr, sp.Expr] = {}

    def make_rational_function(node: sp.Expr) -> tuple[sp.Expr, int]:
        """Return `node` in terms of the generators, and a bound on its degree."""
        if node.is_Add or node.is_Mul:
            arguments, degrees = zip(*map(make_rational_function, node.args), strict=True)
            return node.func(*arguments), sum(degrees)
        if node.is_Pow and node.exp.is_Integer:
            base, degree = make_rational_function(node.base)
            return base**node.exp, degree * abs(int(node.exp))
        if node.is_Rational:
            return node, 0
        if isinstance(node, sp.Max | sp.Min) and len(node.args) == 2:
            a, b = node.args  # for example, 1 − 2·min(x, 1 − x) = |2x − 1|
            gap = sp.Abs(a - b, evaluate=False)
            return make_rational_function((a + b + (gap if isinstance(node, sp.Max) else -gap)) / 2)
        return generators.setdefault(node, sp.Symbol(f"generator{len(generators)}")), 1

    rational_function, degree = make_rational_function(expr)
    if degree > MAX_FACTORED_DEGREE:
        return expr
    factored = factor_rational_function(rational_function)
    if factored.as_coeff_Mul()[1].is_Add:
        return expr
    return factored.xreplace({symbol: node for node, symbol in generators.items()})
