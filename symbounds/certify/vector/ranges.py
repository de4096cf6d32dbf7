"""The range and the sign of a value, over all states in the domain and all noise."""

from functools import reduce

import numpy as np
import sympy as sp

from symbounds.certify.vector.values import (
    Atom,
    Coordinate,
    Length,
    Noise,
    Product,
    T,
    Univariate,
    Value,
    find_common_base,
)
from symbounds.chain.hypotheses import Claim, UnprovedHypothesis, list_hypotheses
from symbounds.errors import NotProved
from symbounds.expressions.arithmetic import substitute_checked
from symbounds.expressions.calculus import differentiate, memoize, to_rational
from symbounds.expressions.definedness import SIGNS
from symbounds.expressions.domain import REAL_LINE, Domain
from symbounds.expressions.functions import Phi, Sign
from symbounds.interval.arrays import REALS, Interval, enclose_constant, ignore_float_errors
from symbounds.interval.axis import (
    AxisPiece,
    get_inner_bounds,
    get_outer_bounds,
    make_atom_cells,
    partition_domain,
)
from symbounds.interval.ball import decide_condition
from symbounds.interval.boxes import Boxes
from symbounds.interval.sign import find_sign_violation, infer_sign

MAX_GRID_VARIABLES = 5
MAX_WRITTEN_TERMS = 4  # a longer argument is replaced by a symbol for its range
# The slope of φ/Φ is in (−1, 0). Its formula cancels in a tail, so no enclosure shows that.
_MILLS_RATIO_DIRECTIONS = {
    sp.exp(-(T**2) / 2) / denominator: direction
    for denominator, direction in ((Phi(T), -1), (Phi(-T), 1), (1 - Phi(T), 1), (Phi(T) - 1, -1))
}


def convert_to_interval(domain: Domain) -> Interval:
    return Interval.of(*get_outer_bounds(domain))


def convert_to_domain(interval: Interval) -> Domain:
    lo, hi = (
        sp.S(e) if np.isinf(e) else to_rational(e) for e in map(float, (interval.lo, interval.hi))
    )
    return Domain(lo, hi, (lo.is_Rational, hi.is_Rational))


@memoize
@ignore_float_errors
def enclose_function_range(function: sp.Expr, domain: Domain) -> Interval:
    """Enclose a function of T on `domain`, with tails that begin at each of two distances."""

    def enclose_on(pieces: list[AxisPiece]) -> Interval:
        ranges = [Boxes.product({T: piece})(function).range for piece in pieces]
        return reduce(Interval.__or__, (Interval.of(np.min(r.lo), np.max(r.hi)) for r in ranges))

    if domain.atoms or domain.lo == domain.hi:
        return enclose_on([make_atom_cells(domain.atoms or (domain.lo,))])
    (lo, hi), (first, last) = get_outer_bounds(domain), get_inner_bounds(domain.interior)
    result = REALS
    for octaves in (5, 24):
        offsets = 2.0 ** (np.arange(-4 * octaves - 40, 4 * octaves + 1) / 4)
        candidates = [-offsets, np.zeros(1), offsets, lo + offsets, hi - offsets]
        if np.isfinite(hi - lo):
            candidates.append(np.linspace(lo, hi, 33))
        edges = np.unique(np.concatenate(candidates))
        edges = edges[(first <= edges) & (edges <= last) & np.isfinite(edges)]
        edges = np.concatenate([[lo] * domain.closed[0], edges, [hi] * domain.closed[1]])
        result &= enclose_on(partition_domain(domain, edges))
    return result


@memoize
def _get_atom_domain(atom: Atom) -> Domain:
    match atom:
        case Coordinate():
            return atom.domain
        case Noise():
            return atom.standard.support
        case Univariate(function, argument):
            return convert_to_domain(enclose_function_range(function, get_open_domain(argument)))
        case Product(left, right):
            a, b = (convert_to_interval(get_domain(operand)) for operand in (left, right))
            return convert_to_domain(a * b)
        case Length(square, _):
            return convert_to_domain(convert_to_interval(get_domain(square)).sqrt())


@memoize
def get_domain(value: Value) -> Domain:
    """Return an interval that contains `value`. It is exact for a linear form in the state."""
    if value.atom:
        return _get_atom_domain(value.atom)
    lows, highs, is_closed = [value.constant], [value.constant], (True, True)
    for atom, c in value.terms.items():
        domain = _get_atom_domain(atom)
        if domain == REAL_LINE or not (c.is_Rational or enclose_constant(c).nonzero):
            return REAL_LINE
        order = 1 if (c.p if c.is_Rational else enclose_constant(c).lo) > 0 else -1
        lo, hi = (domain.lo, domain.hi)[::order]
        lows.append(-sp.oo if lo.is_infinite else c * lo)
        highs.append(sp.oo if hi.is_infinite else c * hi)
        lo_closed, hi_closed = domain.closed[::order]
        is_closed = is_closed[0] and lo_closed, is_closed[1] and hi_closed
    lo, hi = (
        -sp.oo if -sp.oo in lows else sp.Add(*lows),
        sp.oo if sp.oo in highs else sp.Add(*highs),
    )
    return Domain(lo, hi, is_closed)


@memoize
def get_open_domain(value: Value) -> Domain:
    """Return `get_domain(value)`, without its lower endpoint 0 if that is not attained."""
    domain = get_domain(value)
    is_inexact = any(isinstance(atom, Univariate | Product) for atom in value.terms)
    if is_inexact and domain.lo == 0 and domain.closed[0]:
        domains: dict[sp.Symbol, Domain] = {}
        if infer_sign(write_value(value, domains), domains, strict=True) == 1:
            return Domain(domain.lo, domain.hi, (False, domain.closed[1]))
    return domain


@memoize
def _get_symbol(source: Atom | Value) -> sp.Symbol:
    return sp.Dummy(source.name if isinstance(source, Coordinate | Noise) else "u", real=True)


def write_value(value: Value, domains: dict[sp.Symbol, Domain]) -> sp.Expr:
    """Return `value` as an expression, and add the domain of each of its symbols to `domains`."""

    def write_operand(operand: Value) -> sp.Expr:
        if len(operand.terms) <= MAX_WRITTEN_TERMS:
            return write_value(operand, domains)
        domains[symbol := _get_symbol(operand)] = get_open_domain(operand)
        return symbol

    def write_atom(atom: Atom) -> sp.Expr:
        match atom:
            case Univariate(function, argument):
                return substitute_checked(function, {T: write_operand(argument)})
            case Product(left, right):
                return write_operand(left) * write_operand(right)
            case Length(square, _):
                return sp.sqrt(write_operand(square))
        domains[symbol := _get_symbol(atom)] = _get_atom_domain(atom)
        return symbol

    return sp.Add(value.constant, *(c * write_atom(atom) for atom, c in value.terms.items()))


def _remove_dummies(expr: sp.Expr) -> sp.Expr:
    return expr.xreplace({s: sp.Symbol(s.name, real=True) for s in expr.free_symbols})


def format_value(value: Value) -> sp.Expr:
    """Return `value` in the names of the step, for a message."""
    return _remove_dummies(write_value(value, {}))


@memoize
def _has_sign(sign: Sign, domain: Domain) -> bool:
    if sign == "nonzero":
        reflected = Domain(-domain.hi, -domain.lo, domain.closed[::-1])
        return _has_sign("positive", domain) or _has_sign("positive", reflected)
    relation = SIGNS[sign if domain.closed[0] else "nonnegative"]
    return domain.lo != -sp.oo and bool(decide_condition(relation(domain.lo, 0, evaluate=False)))


def is_positive(value: Value) -> bool:
    return _has_sign("positive", get_open_domain(value))


def require_sign(claim: Claim, sign: Sign, value: Value) -> None:
    """Prove that `value` has `sign` at every state, for almost every noise, or raise NotProved."""
    if _has_sign(sign, get_domain(value)):
        return
    if common := find_common_base([value]):
        base, (function,) = common
        if not _find_function_violation(sign, function, get_open_domain(base)):
            return
    domains: dict[sp.Symbol, Domain] = {}
    expr = write_value(value, domains)
    if len(domains) <= MAX_GRID_VARIABLES:
        if not find_sign_violation(sign, expr, domains):
            return
    elif infer_sign(expr, domains, strict=sign != "nonnegative") == 1:
        return
    raise NotProved(UnprovedHypothesis(claim, sign, _remove_dummies(expr), refuted=False))


@memoize
def _find_function_violation(sign: Sign, function: sp.Expr, domain: Domain) -> bool:
    return find_sign_violation(sign, function, {T: domain}) is not None


@memoize
def _find_unproved_hypothesis(
    function: sp.Expr, domain: Domain
) -> tuple[Claim, Sign, sp.Expr] | None:
    hypotheses = list_hypotheses(function, T, REAL_LINE)
    return next((h for h in hypotheses if _find_function_violation(h[1], h[2], domain)), None)


def enclose_slope(atom: Univariate) -> Interval:
    """Prove that the function is locally Lipschitz on its argument's range; enclose its slope."""
    if direction := _MILLS_RATIO_DIRECTIONS.get(atom.function):
        return enclose_constant(direction * sp.sqrt(2 * sp.pi)) | Interval.of(0.0)
    domain = get_open_domain(atom.argument)
    domain = Domain(domain.lo, domain.hi, domain.closed)  # the whole interval, without atoms
    if hypothesis := _find_unproved_hypothesis(atom.function, domain):
        claim, sign, expr = hypothesis
        shown = format_value(Value.of(Univariate(expr, atom.argument)))
        raise NotProved(UnprovedHypothesis(claim, sign, shown, refuted=False))
    return enclose_function_range(differentiate(atom.function, T), domain)
