"""Expectations over an integer-valued variable, as a finite sum and a bounded remainder."""

import math
from dataclasses import dataclass, fields, replace
from functools import reduce
from typing import NoReturn

import sympy as sp
from flint import arb

from symbounds.distributions.standard import IntegerDistribution
from symbounds.errors import NotProved
from symbounds.expressions.conditionals import Select, normalize_conditionals
from symbounds.expressions.functions import find_function_spec
from symbounds.interval.ball import Values, decide_condition, evaluate_ball, round_up_to_float
from symbounds.messages import truncate_for_message

MAX_TERMS = 5000
CHERNOFF_EXPONENTS = tuple(sp.Rational(3, 2) ** n for n in range(-6, 6))
LINEAR_RATE = sp.Rational(1, 8)  # j ≤ 3·exp(j/8), since 8/e < 3


def expand_series(
    body: sp.Expr,
    variable: sp.Symbol,
    distribution: IntegerDistribution,
    digits: int,
    values: Values,
) -> tuple[list[sp.Expr], dict[sp.Symbol, arb]]:
    """Return E[body] over `variable` as terms with new symbols, and a ball for each symbol.

    The terms are p(j)·body(j) for j < m, and ε·A. For j ≥ m, |body(j)| ≤ A·exp(θ·j), and the ball
    of ε contains ±E[exp(θ·t); t ≥ m]. Since A ≥ 0, each term may be integrated over the
    other variables of `body`; any factor that depends on those must be part of `body`.
    """
    exact = {symbol: value for symbol, value in values.items() if not isinstance(value, arb)}
    parameters = {
        f.name: getattr(distribution, f.name).xreplace(exact) for f in fields(distribution)
    }
    distribution = replace(distribution, **parameters)
    tolerance = arb(10) ** (-2 * digits - 10)
    count, _ = _choose_term_count(distribution, sp.S.Zero, tolerance, values)
    remainder, balls = [], {}
    if count <= distribution.support.hi:
        majorant = _Majorizer(variable, count, values).bound(normalize_conditionals(body))
        count, tail = _choose_term_count(distribution, majorant.rate, tolerance, values, count)
        error = sp.Dummy("error", real=True)
        remainder, balls[error] = [error * majorant.factor], tail.union(-tail)
    terms = []
    for j in range(count):
        mass = sp.Dummy("p", real=True)
        balls[mass] = evaluate_ball(distribution.compute_mass(j), values)
        terms.append(mass * body.xreplace({variable: sp.Integer(j)}))
    return terms + remainder, balls


def _choose_term_count(
    distribution: IntegerDistribution,
    rate: sp.Expr,
    tolerance: arb,
    values: Values,
    minimum: int = 1,
) -> tuple[int, arb]:
    """Return m ≥ minimum and a bound on E[exp(rate·t); t ≥ m] that is about `tolerance`.

    For s > 0, that mean is at most exp(−s·m)·E[exp((rate + s)·t)].
    """
    largest = distribution.support.hi
    if not (largest == sp.oo or largest.is_Integer):
        raise NotProved(f"the {distribution.name} distribution needs a numeric largest value")
    best, theta = (math.inf, arb.nan()), sp.Dummy(real=True)
    generating_function = distribution.compute_factorial_moment(0, theta)
    for s in CHERNOFF_EXPONENTS:
        total = evaluate_ball(generating_function, {**values, theta: rate + s})
        needed = round_up_to_float((total.upper() / tolerance).log() / evaluate_ball(s))
        if needed < best[0]:
            count = max(math.ceil(needed), minimum)
            best = count, total * evaluate_ball(sp.exp(-s * count))
    if largest < best[0]:
        best = int(largest) + 1, arb(0)
    if not best[0] <= MAX_TERMS:
        raise NotProved(
            f"the sum over the {distribution.name} distribution needs more than {MAX_TERMS:,} terms"
        )
    return int(best[0]), best[1]


@dataclass(frozen=True)
class _Majorant:
    """The function factor·exp(rate·j), with factor ≥ 0 free of j, and a rational rate ≥ 0."""

    factor: sp.Expr
    rate: sp.Expr = sp.S.Zero

    def __add__(self, other: _Majorant) -> _Majorant:
        return _Majorant(self.factor + other.factor, max(self.rate, other.rate))

    def __mul__(self, other: _Majorant) -> _Majorant:
        return _Majorant(self.factor * other.factor, self.rate + other.rate)


@dataclass(frozen=True)
class _Majorizer:
    """Proves that expressions are defined, and bounds them, for integers `variable` ≥ first."""

    variable: sp.Symbol
    first: int
    values: Values

    def bound(self, expr: sp.Expr) -> _Majorant:
        if self.variable not in expr.free_symbols:
            # SymPy's Abs is real even where `expr` is not.
            return _Majorant(sp.Abs(expr) if expr.is_real else Select(expr, expr, -expr))
        if expr == self.variable:
            return _Majorant(sp.S(3), LINEAR_RATE)
        if expr.is_Mul:
            return reduce(_Majorant.__mul__, map(self.bound, expr.args))
        if isinstance(expr, sp.Add | sp.Abs | sp.Max | sp.Min):
            return reduce(_Majorant.__add__, map(self.bound, expr.args))
        if isinstance(expr, Select):
            _, above, below = map(self.bound, expr.args)
            return above + below
        if isinstance(expr, sp.exp):
            return self._bound_exponential(expr.exp)
        if isinstance(expr, sp.log) and isinstance(expr.args[0], sp.gamma):
            return self._bound_log_gamma(*expr.args[0].args)
        if isinstance(expr, sp.loggamma):
            return self._bound_log_gamma(*expr.args)
        if isinstance(expr, sp.log):  # −|log c| ≤ log u ≤ u for u ≥ c > 0
            minimum = self._find_minimum(expr.args[0])
            return _Majorant(sp.Abs(sp.log(minimum))) + self.bound(expr.args[0])
        if isinstance(expr, sp.floor | sp.ceiling):
            return _Majorant(sp.S.One) + self.bound(expr.args[0])
        if expr.is_Pow:
            return self._bound_power(*expr.args)
        spec = find_function_spec(expr)
        if spec and spec.is_total and spec.range.is_bounded:
            for argument in expr.args:
                self.bound(argument)
            return _Majorant(sp.Abs(spec.range.lo) + sp.Abs(spec.range.hi))
        if spec and spec.exponential_form:
            return self.bound(spec.exponential_form(*expr.args))
        self._refuse(expr)

    def _bound_log_gamma(self, u: sp.Expr) -> _Majorant:
        """−1 ≤ log Γ(u) ≤ u² + 1/c for u ≥ c > 0."""
        return _Majorant(1 + 1 / self._find_minimum(u)) + self.bound(u) * self.bound(u)

    def _bound_exponential(self, exponent: sp.Expr) -> _Majorant:
        result = _Majorant(sp.S.One)
        for term in sp.Add.make_args(sp.expand_mul(exponent)):
            majorant, coefficient = self.bound(term), term / self.variable
            if self.variable not in term.free_symbols:
                result *= _Majorant(sp.exp(term))
            elif self._shift(term).is_nonpositive:
                continue
            elif majorant.rate == 0:
                result *= _Majorant(sp.exp(majorant.factor))
            else:
                result *= _Majorant(sp.S.One, self._round_up(coefficient, sp.exp(exponent)))
        return result

    def _bound_power(self, base: sp.Expr, power: sp.Expr) -> _Majorant:
        if self.variable in power.free_symbols:
            if (
                base.is_nonzero
                and power.xreplace({self.variable: sp.Dummy(integer=True)}).is_integer
            ):
                base = sp.Abs(base)
            self._find_minimum(base)
            return self._bound_exponential(power * sp.log(base))
        if isinstance(base, sp.gamma) and power.is_negative:  # Γ(u) ≥ 1/2 for u > 0
            self.bound(*base.args)
            self._find_minimum(*base.args)
            return _Majorant(sp.S.Half**power)
        majorant = self.bound(base)
        if power.is_Integer and power > 0:
            return _Majorant(majorant.factor**power, majorant.rate * power)
        is_negated = power.is_Integer and self._shift(base).is_negative
        minimum = self._find_minimum(-base if is_negated else base)
        if power.is_negative:
            return _Majorant(minimum**power)
        # uᵖ ≤ cᵖ + uⁿ + 1 for u ≥ c > 0 and n = ⌈p⁺⌉
        n = sp.ceiling(self._round_up(power, base**power))
        return _Majorant(minimum**power + 1) + _Majorant(majorant.factor**n, majorant.rate * n)

    def _shift(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace({self.variable: self.first + _OFFSET})

    def _find_minimum(self, expr: sp.Expr) -> sp.Expr:
        """Return c > 0, free of the variable, with expr ≥ c."""
        constant, rest = sp.expand(self._shift(expr)).as_independent(_OFFSET, as_Add=True)
        is_positive = constant.is_positive or decide_condition(
            sp.Gt(constant, 0, evaluate=False), self.values
        )
        if not (is_positive and rest.is_nonnegative):
            raise NotProved(
                f"{truncate_for_message(expr)} is not shown to stay above a positive constant "
                f"for {self.variable.name} ≥ {self.first}"
            )
        return constant

    def _round_up(self, constant: sp.Expr, origin: sp.Expr) -> sp.Rational:
        """Return a rational that is at least max(constant, 0)."""
        if constant.free_symbols <= self.values.keys() - {self.variable}:
            upper = round_up_to_float(evaluate_ball(constant, self.values))
            if upper < math.inf:
                return sp.Rational(max(upper, 0))
        self._refuse(origin)

    def _refuse(self, expr: sp.Expr) -> NoReturn:
        raise NotProved(
            f"{truncate_for_message(expr)} is not shown to grow at most exponentially in "
            f"{self.variable.name}"
        )


_OFFSET = sp.Dummy("offset", nonnegative=True)
