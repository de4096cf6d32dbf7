"""The scalars that a step computes: exact linear combinations of a few kinds of atoms.

A matrix product only combines coefficients, and a chain of elementwise operations on one linear
form becomes one `Univariate`. So the size of a step is that of its data, however it is written.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import count
from typing import Any

import sympy as sp

from symbounds.distributions.standard import StandardDistribution
from symbounds.expressions.arithmetic import build_checked, substitute_checked
from symbounds.expressions.calculus import memoize
from symbounds.expressions.domain import REAL_LINE, Domain
from symbounds.interval.sign import infer_sign

T = sp.Symbol("t", real=True)  # the variable of every univariate function


@dataclass(frozen=True, eq=False)
class Coordinate:
    """A coordinate of the state before the step."""

    index: int
    name: str
    domain: Domain


@dataclass(frozen=True, eq=False)
class Noise:
    """A standard variable, independent of all others."""

    name: str
    standard: StandardDistribution
    index: int = field(default_factory=count().__next__)  # increases in the order of the draws


@dataclass(frozen=True)
class Univariate:
    function: sp.Expr  # of T
    argument: Value


@dataclass(frozen=True)
class Product:
    left: Value
    right: Value


@dataclass(frozen=True)
class Length:
    """The Euclidean length of `components`, whose square is `square`."""

    square: Value
    components: tuple[Value, ...] = field(compare=False)


type Atom = Coordinate | Noise | Univariate | Product | Length


def list_operands(atom: Atom) -> tuple[Value, ...]:
    match atom:
        case Univariate(_, argument):
            return (argument,)
        case Product(left, right):
            return left, right
        case Length(_, components):
            return components
    return ()


@dataclass(frozen=True)
class Value:
    """constant + Σ coefficient·atom, with exact numbers."""

    constant: sp.Expr
    terms: Mapping[Atom, sp.Expr] = field(default_factory=dict)

    @staticmethod
    def of(atom: Atom) -> Value:
        return Value(sp.S.Zero, {atom: sp.S.One})

    @cached_property
    def _hash(self) -> int:
        return hash((self.constant, frozenset(self.terms.items())))

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def atom(self) -> Atom | None:
        """The atom that this value equals, if any."""
        if len(self.terms) != 1 or self.constant != 0:
            return None
        return next((atom for atom, c in self.terms.items() if c == 1), None)

    def _iterate_operands(self) -> Iterator[Value]:
        return (operand for atom in self.terms for operand in list_operands(atom))

    @cached_property
    def has_state(self) -> bool:
        is_direct = any(isinstance(atom, Coordinate) for atom in self.terms)
        return is_direct or any(operand.has_state for operand in self._iterate_operands())

    @cached_property
    def noises(self) -> frozenset[Noise]:
        direct = frozenset(atom for atom in self.terms if isinstance(atom, Noise))
        return direct.union(*(operand.noises for operand in self._iterate_operands()))


ZERO, ONE = Value(sp.S.Zero), Value(sp.S.One)


def combine_values(pairs: Iterable[tuple[sp.Expr, Value]]) -> Value:
    """Return Σ factor·value."""
    constants: list[sp.Expr] = []
    terms: dict[Atom, sp.Expr] = {}
    for factor, value in pairs:
        if factor is sp.S.Zero:
            continue
        if value.constant is not sp.S.Zero:
            constants.append(factor * value.constant)
        for atom, c in value.terms.items():
            term = factor if c is sp.S.One else factor * c
            terms[atom] = terms[atom] + term if atom in terms else term
    return Value(sp.Add(*constants), {a: c for a, c in terms.items() if c is not sp.S.Zero})


def subtract_values(a: Value, b: Value) -> Value:
    return combine_values([(sp.S.One, a), (sp.S.NegativeOne, b)])


@memoize
def _compose_functions(outer: sp.Expr, inner: sp.Expr) -> sp.Expr:
    return substitute_checked(outer, {T: inner})


@memoize
def _build_function(head: Any, *arguments: sp.Expr) -> sp.Expr:
    return build_checked(head, arguments)


@memoize
def _split_function(function: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
    """Return (a, b, g) with function = a + b·g."""
    offset, rest = function.as_independent(T, as_Add=True)
    factor, core = rest.as_independent(T, as_Add=False)
    return offset, factor, core


def make_function(function: sp.Expr, argument: Value) -> Value:
    """Return function(argument)."""
    offset, factor, core = _split_function(function)
    if not core.has(T):
        return Value(function)
    if core.is_Add:
        value = add_values(make_function(term, argument) for term in core.args)
    else:
        value = argument if core == T else Value.of(Univariate(core, argument))
    return combine_values([(offset, ONE), (factor, value)])


def split_exponential(atom: Univariate) -> Value | None:
    """Return exp(a + Z) as exp(a)·exp(Z), if `atom` has that form for some noise variable Z."""
    function, argument = atom.function, atom.argument
    if not isinstance(function, sp.exp) or (slope := function.exp / T).has(T) or argument.atom:
        return None
    noises = {a: c for a, c in argument.terms.items() if isinstance(a, Noise)}
    rest = Value(argument.constant, {a: c for a, c in argument.terms.items() if a not in noises})
    parts = [rest, *(Value(sp.S.Zero, {a: c}) for a, c in noises.items())]
    factors = (apply_function(sp.exp, [combine_values([(slope, part)])]) for part in parts)
    return (
        multiply_values(filter(None, factors))
        if noises and noises.keys().isdisjoint(rest.noises)
        else None
    )


def _express_in(value: Value, base: Value) -> sp.Expr | None:
    """Return g with value = g(base), or None if that is not evident."""
    if value is base:
        return T
    linear, power = (base.atom.square, 2) if isinstance(base.atom, Length) else (base, 1)
    if power == 2 and value.terms.keys() == base.terms.keys():
        linear, power = base, 1
    first, scale = next(iter(linear.terms.items()))
    factor = value.terms.get(first, sp.S.Zero) / scale
    rest = combine_values([(sp.S.One, value), (-factor, linear)])
    terms = [rest.constant, factor * T**power]
    for atom, c in rest.terms.items():
        if not (isinstance(atom, Univariate) and atom in value.terms):  # so the recursion ends
            return None
        if (inner := _express_in(atom.argument, base)) is None:
            return None
        terms.append(c * _compose_functions(atom.function, inner))
    return sp.Add(*terms)


def _is_nonnegative_noise(value: Value) -> bool:
    """Return whether the signs of its parts show that a value without the state is ≥ 0."""

    def is_nonnegative(atom: Atom) -> bool:
        if isinstance(atom, Noise):
            return bool(atom.standard.support.lo == 0)
        if isinstance(atom, Univariate):
            return infer_sign(atom.function, {T: REAL_LINE}) == 1
        return all(map(_is_nonnegative_noise, list_operands(atom)))

    numbers = (value.constant, *value.terms.values())
    return all(c.is_Rational and c >= 0 for c in numbers) and all(map(is_nonnegative, value.terms))


def _find_square_root(value: Value) -> Value | None:
    """Return a value whose square is `value`, if it is a product of squares and noise."""
    if not value.has_state:
        is_real = _is_nonnegative_noise(value)
        return apply_function(sp.Pow, [value, Value(sp.S.Half)]) if is_real else None
    return _find_term_root(value) if len(value.terms) == 1 and value.constant == 0 else None


def _find_term_root(term: Value) -> Value | None:
    ((atom, c),) = term.terms.items()
    if not (c.is_Rational and c > 0):
        return None
    match atom:
        case Univariate(function, argument) if function.is_Pow and function.exp.is_even:
            return make_function(sp.sqrt(c) * function.base ** (function.exp / 2), argument)
        case Product(left, right):
            roots = [root for root in map(_find_square_root, (left, right)) if root]
            return multiply_values([Value(sp.sqrt(c)), *roots]) if len(roots) == 2 else None
    return None


def _iterate_bases(value: Value) -> Iterator[Value]:
    """Yield values of which `value` may be a function, innermost first. The last one is."""
    if inner := next((atom for atom in value.terms if isinstance(atom, Univariate)), None):
        yield inner.argument
    if value.has_state and all(isinstance(a, Univariate | Product) for a in value.terms):
        roots = [_find_term_root(Value(sp.S.Zero, {a: c})) for a, c in value.terms.items()]
        if len(components := tuple(filter(None, roots))) == len(roots):
            yield Value.of(Length(Value(sp.S.Zero, value.terms), components))
    yield Value.of(next(iter(value.terms))) if len(value.terms) == 1 else value


def find_common_base(values: Sequence[Value]) -> tuple[Value, list[sp.Expr]] | None:
    """Return a base and functions with values[i] = functions[i](base), or None."""
    for base in (base for value in values if value.terms for base in _iterate_bases(value)):
        functions = [g for value in values if (g := _express_in(value, base)) is not None]
        if len(functions) == len(values):
            return base, functions
    return None


def apply_function(head: Any, values: Sequence[Value]) -> Value | None:
    """Return head(*values) if all are functions of one base, else None."""
    if not any(value.terms for value in values):
        return Value(build_checked(head, [value.constant for value in values]))
    if (common := find_common_base(values)) is None:
        return None
    base, functions = common
    return make_function(_build_function(head, *functions), base)


def add_values(values: Iterable[Value]) -> Value:
    """Return the sum, with one atom for all the nonlinear functions of each argument."""
    total = combine_values((sp.S.One, value) for value in values)
    groups: dict[Value, list[Univariate]] = {}
    for atom in total.terms:
        if isinstance(atom, Univariate) and atom.argument.has_state:
            groups.setdefault(atom.argument, []).append(atom)
    terms = dict(total.terms)
    for argument, atoms in groups.items():
        if len(atoms) > 1:
            merged = Univariate(sp.Add(*(terms.pop(a) * a.function for a in atoms)), argument)
            terms[merged] = sp.S.One
    return Value(total.constant, terms)


def multiply_values(values: Iterable[Value]) -> Value:
    """Return the product, with one factor for all the functions of each base."""
    scale = sp.S.One
    factors: list[Value] = []
    for value in values:
        if not value.terms:
            scale *= value.constant
            continue
        for index, factor in enumerate(factors):
            if merged := apply_function(sp.Mul, [factor, value]):
                factors[index] = merged
                break
        else:
            factors.append(value)
    result, *others = factors or [ONE]
    for factor in others:
        if result.terms and factor.terms:
            result = Value.of(Product(result, factor))
        else:
            result = multiply_values([result, factor])
    return result if scale is sp.S.One else combine_values([(scale, result)])


def make_substitution(replace_atom: Callable[[Atom], Value | None]) -> Callable[[Value], Value]:
    """Return a function that replaces each outermost atom for which `replace_atom` has a value."""

    @cache
    def substitute_atom(atom: Atom) -> Value:
        if replacement := replace_atom(atom):
            return replacement
        match atom:
            case Univariate(function, argument):
                return Value.of(Univariate(function, substitute_value(argument)))
            case Product(left, right):
                return multiply_values(map(substitute_value, (left, right)))
            case Length(square, components):
                substituted = tuple(map(substitute_value, components))
                return Value.of(Length(substitute_value(square), substituted))
        return Value.of(atom)

    def substitute_value(value: Value) -> Value:
        terms = ((c, substitute_atom(atom)) for atom, c in value.terms.items())
        return combine_values([(value.constant, ONE), *terms])

    return substitute_value
