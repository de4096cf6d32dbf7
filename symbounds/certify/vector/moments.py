"""Polynomials in functions of independent noise variables, and their moments."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import product

import sympy as sp
from flint import arb

from symbounds.certify.vector.values import Noise, T
from symbounds.distributions.formulas import Monomial as StandardMonomial
from symbounds.distributions.standard import (
    ContinuousDistribution,
    FiniteDistribution,
    StandardDistribution,
)
from symbounds.errors import NotProved
from symbounds.expressions.arithmetic import substitute_checked
from symbounds.interval.ball import decide_condition, enclose_to_digits
from symbounds.messages import truncate_for_message
lazy from symbounds.interval.quadrature import enclose_integral

QUADRATURE_DIGITS = 8
QUADRATURE_BOXES = 600

type Monomial = frozenset[tuple[Noise, sp.Expr]]  # Π f(noise), with each noise at most once
type Row = dict[int, arb]  # a sparse vector
type Polynomial = dict[Monomial, Row]  # Σ monomial·row

CONSTANT: Monomial = frozenset()


def _compute_power_moment(standard: StandardDistribution, power: sp.Expr) -> sp.Expr | None:
    """Return E[power] in closed form, for `power` = Tⁿ, |T|ⁿ or exp(c·T)."""
    base, exponent = (T, sp.S.Zero) if power == 1 else power.as_base_exp()
    if isinstance(power, sp.exp) and not (slope := power.exp / T).has(T):
        monomial = StandardMonomial(linear=slope)
    elif base == T and not exponent.has(T):
        monomial = StandardMonomial(power=exponent)
    elif base == sp.Abs(T) and not exponent.has(T):
        is_positive = standard.support.lo == 0
        monomial = StandardMonomial(**{"power" if is_positive else "absolute_power": exponent})
    else:
        return None
    if (form := standard.compute_moment(monomial)) is None or not form.is_exact:
        return None
    if not all(map(decide_condition, form.conditions)):
        raise NotProved(f"the {standard.name} noise t has no finite mean of {abs(power)}")
    return form.value


@lru_cache(maxsize=4096)
def enclose_mean(standard: StandardDistribution, function: sp.Expr) -> arb:
    """Enclose E[function(T)], or raise NotProved unless it is proved to converge absolutely."""
    if isinstance(standard, FiniteDistribution):
        terms = (p * substitute_checked(function, {T: value}) for value, p in standard.atoms)
        return enclose_to_digits(sp.Add(*terms))
    expanded = sp.expand(function) if function.is_polynomial(T) else function
    pairs = [term.as_independent(T, as_Add=False) for term in sp.Add.make_args(expanded)]
    moments = [(c, _compute_power_moment(standard, power)) for c, power in pairs]
    if all(moment is not None for _, moment in moments):
        return enclose_to_digits(sp.Add(*(c * moment for c, moment in moments)))
    if isinstance(standard, ContinuousDistribution):
        limits = {T: (standard.support.lo, standard.support.hi)}
        with suppress(NotProved):
            integrand = function * standard.compute_density(T)
            return enclose_integral(integrand, limits, QUADRATURE_DIGITS, budget=QUADRATURE_BOXES)
    shown = truncate_for_message(function)
    raise NotProved(f"the mean of {shown} for the {standard.name} noise t is not proved finite")


@lru_cache(maxsize=4096)
def _enclose_covariance(standard: StandardDistribution, f: sp.Expr, g: sp.Expr) -> arb:
    return enclose_mean(standard, f * g) - enclose_mean(standard, f) * enclose_mean(standard, g)


@lru_cache(maxsize=4096)
def enclose_absolute_mean(standard: StandardDistribution, function: sp.Expr) -> arb:
    if standard.support.lo == 0 and function.as_base_exp()[0] == T:
        return enclose_mean(standard, function)
    return enclose_mean(standard, sp.Abs(function))


def enclose_monomial_size(monomial: Monomial) -> arb:
    """Enclose E|monomial|."""
    return math.prod((enclose_absolute_mean(w.standard, f) for w, f in monomial), start=arb(1))


def get_noises(monomial: Monomial) -> frozenset[Noise]:
    return frozenset(noise for noise, _ in monomial)


def multiply_monomials(a: Monomial, b: Monomial) -> Monomial:
    if not (a and b):
        return a or b
    factors = dict(a)
    for noise, function in b:
        factors[noise] = factors[noise] * function if noise in factors else function
    return frozenset(factors.items())


def accumulate_row(total: Polynomial, monomial: Monomial, factor: arb, row: Row) -> None:
    """Add factor·monomial·row to `total`."""
    if row and not factor.is_zero():
        target = total.setdefault(monomial, {})
        for index, entry in row.items():
            target[index] = target[index] + factor * entry if index in target else factor * entry


def multiply_outer(column: Polynomial, row: Polynomial, width: int) -> Polynomial:
    """Return column·rowᵀ, with the entry (i, j) at the index i·width + j."""
    result: Polynomial = {}
    for (m, left), (n, right) in product(column.items(), row.items()):
        entries = {i * width + j: a * b for i, a in left.items() for j, b in right.items()}
        accumulate_row(result, multiply_monomials(m, n), arb(1), entries)
    return result


def center_polynomial(polynomial: Polynomial) -> Polynomial:
    """Return the coefficients for the centred monomials Π (f − E f). `CONSTANT` gets the mean."""
    result: Polynomial = {}
    for monomial, row in polynomial.items():
        terms = [(CONSTANT, arb(1))]
        for noise, function in monomial:
            mean = enclose_mean(noise.standard, function)
            averaged = [] if mean.is_zero() else [(m, c * mean) for m, c in terms]
            terms = [(m | {(noise, function)}, c) for m, c in terms] + averaged
        for centred, factor in terms:
            accumulate_row(result, centred, factor, row)
    return result


def split_components(centred: Polynomial) -> dict[frozenset[Noise], Polynomial]:
    """Group centred monomials by their noise variables. Different groups are uncorrelated."""
    components: dict[frozenset[Noise], Polynomial] = defaultdict(dict)
    for monomial, row in centred.items():
        components[get_noises(monomial)][monomial] = row
    return dict(components)


def factor_second_moment(centred: Polynomial) -> Iterator[tuple[Row, Row]]:
    """Yield pairs (a, b) with E[p·pᵀ] = Σ a·bᵀ, for p with the coefficients `centred`."""
    for component in split_components(centred).values():
        for monomial, row in component.items():
            functions = dict(monomial)
            total: Polynomial = {}
            for other, other_row in component.items():
                factors = (_enclose_covariance(w.standard, functions[w], f) for w, f in other)
                accumulate_row(total, CONSTANT, math.prod(factors, start=arb(1)), other_row)
            yield row, total.get(CONSTANT, {})


def collect_noises(polynomials: Iterable[Polynomial]) -> frozenset[Noise]:
    return frozenset(noise for p in polynomials for monomial in p for noise, _ in monomial)
