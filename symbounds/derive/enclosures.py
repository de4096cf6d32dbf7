"""Enclose expectations and integrals by quadrature, independently of the symbolic rules."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import sympy as sp
from flint import arb

from symbounds.chain.random_map import find_unmet_assumption
from symbounds.derive.enclosure_guards import (
    BINDERS,
    GuardedFormulas,
    Substitution,
    UniqueSymbol,
    find_outer_binders,
    list_guards,
    make_signed_symbol,
    normalize_indicators,
    require_real,
    substitute_values,
)
from symbounds.derive.expectation import Expectation
from symbounds.derive.sympy_import import import_expression
from symbounds.distributions import (
    ContinuousDistribution,
    Distribution,
    FiniteDistribution,
    IntegerDistribution,
)
from symbounds.distributions.series import expand_series
from symbounds.errors import InputError, NotProved
from symbounds.expressions.definedness import is_defined
from symbounds.expressions.domain import POSITIVE_REALS, REAL_LINE, Domain
from symbounds.expressions.functions import FUNCTION_TABLE
from symbounds.expressions.parser import parse_number
from symbounds.interval.ball import (
    Values,
    decide_condition,
    enclose_to_digits,
    evaluate_ball,
    get_exact_endpoints,
)
from symbounds.interval.precision import convert_digits_to_bits, use_precision
from symbounds.interval.quadrature import MAX_BOXES, enclose_integral
from symbounds.interval.quadrature.adaptive import Limits, MayNotExist
from symbounds.interval.sign.symbolic import infer_sign
from symbounds.messages import error_context, truncate_for_message

MAX_CONTINUOUS_VARIABLES = 3
MAX_DIGITS = 2000

# Each bound variable with its distribution, or its interval of integration; outermost first.
type Scope = Mapping[sp.Symbol, Distribution | Domain]


def open_binder(node: sp.Expr, values: Values) -> tuple[sp.Expr, Scope]:
    """Return the integrand of an expectation or a definite integral, in fresh variables."""
    is_definite = isinstance(node, sp.Integral) and all(len(limit) == 3 for limit in node.limits)
    if not (is_definite or isinstance(node, Expectation)):
        raise NotProved(f"{node} is neither an expectation nor a definite integral")
    fresh = {w: UniqueSymbol(w.name, real=True) for w in node.bound_symbols}
    body = node.args[0].xreplace(fresh)
    if isinstance(node, Expectation):
        return body, {fresh[w]: distribution for w, distribution in node.distributions.items()}
    scope = {}
    for t, low, high in reversed(node.limits):
        low, high = low.xreplace(fresh), high.xreplace(fresh)
        if decide_condition(sp.Gt(low, high, evaluate=False), values):
            body, low, high = -body, high, low
        scope[fresh[t]] = Domain(low, high)
    return body, scope


def list_scope_guards(body: sp.Expr, scope: Scope) -> list[sp.Expr]:
    """Return the guards of `body`, and of the limits and distribution arguments of `scope`."""
    arguments = [
        argument
        for measure in scope.values()
        for argument in (
            (measure.lo, measure.hi) if isinstance(measure, Domain) else measure.arguments
        )
        if argument not in (sp.oo, -sp.oo)
    ]
    return list(dict.fromkeys(list_guards(normalize_indicators(sp.Tuple(*arguments, body)))))


def _substitute_in_scope(scope: Scope, point: Substitution) -> Scope:
    return {
        w: Domain(measure.lo.xreplace(point), measure.hi.xreplace(point))
        if isinstance(measure, Domain)
        else measure.map_arguments(lambda argument: substitute_values(argument, point))
        for w, measure in scope.items()
    }


def is_defined_almost_everywhere(
    guard: sp.Expr, scope: Scope, point: Substitution, parameters: Mapping[sp.Symbol, Domain]
) -> bool:
    """Prove it by the rules of signs, for the values in `point` and all those in `parameters`."""
    used = {w: measure for w, measure in scope.items() if guard.has(w)}
    domains, nonzero = dict(parameters), {}
    for w, measure in _substitute_in_scope(used, point).items():
        domains[w] = measure if isinstance(measure, Domain) else measure.support
        if domains[w] == REAL_LINE:  # the variable is continuous, so 0 is a null set
            nonzero[w] = sp.Dummy(nonzero=True)
        elif domains[w] == POSITIVE_REALS:
            nonzero[w] = sp.Dummy(positive=True)
    return is_defined(
        substitute_values(guard, {**point, **nonzero}),
        lambda expr, strict: infer_sign(expr, domains, strict=strict),
    )


class _OpaqueTanh(sp.Function):  # type: ignore[misc]
    """tanh without SymPy's rules, which make tanh(atanh 2), tanh(log(−2)) and tanh(∞) real."""

    spec = FUNCTION_TABLE[sp.tanh]

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return 1 - self**2


def _copy_kind(error: NotProved, message: str) -> NotProved:
    return MayNotExist(message) if isinstance(error, MayNotExist) else NotProved(message)


@dataclass(frozen=True)
class _Quadrature:
    """Integration with exact values (`point`) and enclosures (`balls`) for the parameters."""

    digits: int  # 0 only proves existence
    budget: int
    point: Substitution
    balls: Mapping[sp.Symbol, arb]

    def enclose_binder(self, node: sp.Expr) -> arb:
        body, scope = open_binder(node, {**self.point, **self.balls})
        try:
            return self._enclose_checked(body, scope)
        except NotProved as error:
            status = "may not exist" if isinstance(error, MayNotExist) else "is unsupported"
            raise _copy_kind(error, f"{truncate_for_message(node)} {status}: {error}") from None

    def _enclose_checked(self, body: sp.Expr, scope: Scope) -> arb:
        """Check the distributions and the guards, then integrate."""
        for w, measure in scope.items():
            for condition in () if isinstance(measure, Domain) else measure.conditions:
                if not decide_condition(condition, {**self.point, **self.balls}):
                    raise MayNotExist(f"the distribution of {w.name} needs {condition}")
        for guard in list_scope_guards(body, scope):
            self._require_defined(guard, scope)
        scope = _substitute_in_scope(scope, self.point)
        return self._integrate(substitute_values(body, self.point), scope)

    def _require_defined(self, guard: sp.Expr, scope: Scope) -> None:
        """Prove that `guard` is defined almost everywhere, given that its arguments are."""
        parameters = {
            p: Domain(*get_exact_endpoints(b), (True, True)) for p, b in self.balls.items()
        }
        if not guard.has(*BINDERS) and is_defined_almost_everywhere(
            guard, scope, self.point, parameters
        ):
            return
        # A function with an integral is defined almost everywhere. Bounds in several variables
        # ignore the argument of tanh, so it removes singularities only in one variable.
        used = {w: measure for w, measure in scope.items() if w in guard.free_symbols}
        weight = sp.exp(-sum(w**2 for w, measure in used.items() if isinstance(measure, Domain)))
        existence = replace(self, digits=0)
        if isinstance(guard, BINDERS) and not used:
            existence.enclose_binder(guard)
        elif isinstance(guard, BINDERS):
            body, inner_scope = open_binder(guard, {**self.point, **self.balls})
            existence._enclose_checked(weight * body, {**scope, **inner_scope})
        else:
            integrand = substitute_values(guard, self.point)
            if (
                sum(isinstance(m, Domain) or m.is_continuous for m in used.values())
                == len(used)
                == 1
            ):
                integrand = _OpaqueTanh(integrand)
            try:
                existence._integrate(weight * integrand, _substitute_in_scope(used, self.point))
            except NotProved as error:
                message = (
                    f"{truncate_for_message(guard)} may be singular or undefined, and is not "
                    "proved to be locally integrable"
                )
                cause = "" if isinstance(error, MayNotExist) else f", because {error}"
                raise _copy_kind(error, message + cause) from None

    def _integrate(self, body: sp.Expr, scope: Scope, limits: Limits | None = None) -> arb:
        """Integrate over `scope` and `limits`. Each term of a discrete variable must exist."""
        limits = limits or {}
        if not scope:
            return self._integrate_nested(body, limits)
        *outer_items, (w, measure) = scope.items()
        outer = dict(outer_items)
        if isinstance(measure, Domain):
            return self._integrate(body, outer, {**limits, w: (measure.lo, measure.hi)})
        if w not in body.free_symbols:
            return self._integrate(body, outer, limits)
        standard = measure.standard
        body = substitute_values(body, {w: measure.apply_transform(w)})
        if isinstance(standard, ContinuousDistribution):
            interval = standard.support.lo, standard.support.hi
            return self._integrate(
                body * standard.compute_density(w), outer, {**limits, w: interval}
            )
        if isinstance(standard, IntegerDistribution):
            terms, balls = expand_series(body, w, standard, self.digits, self.balls)
        else:
            assert isinstance(standard, FiniteDistribution)
            terms = [p * substitute_values(body, {w: atom}) for atom, p in standard.atoms]
            balls = {}
        total = arb(0)
        for term in terms:
            used = {p: balls[p] for p in term.free_symbols if p in balls}
            total += replace(self, balls={**self.balls, **used})._integrate(term, outer, limits)
        return total

    def _integrate_nested(self, body: sp.Expr, limits: Limits) -> arb:
        """Enclose the constant inner binders, and merge the others by Fubini's theorem."""
        constants = {
            node: sp.Dummy(real=True)
            for node in find_outer_binders(body)
            if node.free_symbols.isdisjoint(limits)
        }
        inner = replace(self, digits=max(self.digits + 2, 6))  # existence may depend on the value
        balls = {**self.balls, **{name: inner.enclose_binder(n) for n, name in constants.items()}}
        body, quadrature = (
            normalize_indicators(body.xreplace(constants)),
            replace(self, balls=balls),
        )
        if not limits:
            if not evaluate_ball(body, balls).is_finite() and body.has(sp.I, sp.zoo, sp.nan):
                raise MayNotExist("the integrand is not real at an atom")
            return enclose_to_digits(body, self.digits + 2, balls)
        if body.has(*BINDERS):
            terms = _list_iterated_terms(body, balls)
            return sum((quadrature._integrate(*term, limits) for term in terms), arb(0))
        if len(limits) > MAX_CONTINUOUS_VARIABLES:
            raise NotProved(
                f"it has {len(limits)} continuous variables; "
                f"the maximum is {MAX_CONTINUOUS_VARIABLES}"
            )
        try:
            return enclose_integral(body, limits, self.digits, balls, self.budget)
        except ValueError as error:  # SymPy evaluates Max and Min even in a branch not taken
            raise NotProved(f"the integrand could not be transformed: {error}") from None


def _list_iterated_terms(body: sp.Expr, values: Values) -> Iterator[tuple[sp.Expr, Scope]]:
    """Write `body` as a sum of integrals over inner scopes; it must be linear in each binder."""
    for factor in sp.Mul.make_args(body):
        if isinstance(factor, BINDERS):
            inner_body, scope = open_binder(factor, values)
            yield body / factor * inner_body, scope
            return
        if factor.is_Add and factor.has(*BINDERS):
            yield from ((body / factor * term, {}) for term in factor.args)
            return
    raise NotProved("it is not linear in an inner expectation or integral that uses its variable")


def enclose_placeholders(
    formulas: GuardedFormulas, digits: int, balls: Mapping[sp.Symbol, arb], budget: int = MAX_BOXES
) -> dict[sp.Symbol, arb]:
    """Return `balls` and an enclosure of each binder; raise NotProved unless all is defined."""
    quadrature = _Quadrature(digits, budget, formulas.point, balls)
    values = {
        **balls,
        **{name: quadrature.enclose_binder(n) for name, n in formulas.binders.items()},
    }
    for guard in formulas.guards:
        require_real(guard, guard, values)
    return values


class Enclosure(arb):  # type: ignore[misc]
    """An Arb ball that prints `digits` digits, or fewer if it is too wide for them."""

    digits = 15

    def __repr__(self) -> str:
        return str(self.str(self.digits))

    __str__ = __repr__


def _parse_value(p: sp.Symbol, value: object) -> sp.Expr | arb:
    """Return a ball or an exact number that satisfies the SymPy assumptions of `p`."""
    with error_context(str(p)):
        number = value if isinstance(value, arb) else parse_number(value)
        if isinstance(number, arb) and not number.is_finite():
            raise InputError(f"expected a finite ball, not {number}")
    low, high = get_exact_endpoints(number) if isinstance(number, arb) else (number, number)
    representative = (
        low if low == high else make_signed_symbol(p.name, Domain(low, high, (True, True)))
    )
    if fact := find_unmet_assumption(p, representative):
        raise InputError(f"{p} is declared {fact}, but is given {truncate_for_message(value)}")
    return number


def enclosure(expr: sp.Expr, digits: int = 20, values: Values | None = None) -> arb:
    """Enclose the value of an expression with expectations and integrals.

    Parameters
    ----------
    expr
        A SymPy expression. It may contain `sympy.stats` variables inside expectations.
    digits
        The number of significant digits to aim at in each expectation and integral.
    values
        An exact number or an Arb ball for each free symbol.

    Returns
    -------
    flint.arb
        A ball that contains the value, and prints `digits` digits. It is wider than requested if
        the quadrature budget ends.

    Raises
    ------
    NotProved
        Unless every subexpression is proved to be defined and every expectation to exist. The
        message says whether the expectation "may not exist" or "is unsupported".

    Examples
    --------
    >>> from sympy.stats import Expectation, Normal
    >>> Z = Normal("Z", 0, 1)
    >>> enclosure(Expectation(abs(Z**2 - 1)), 30).str(20, radius=False)
    '0.96788289807657339919'
    """
    expr = import_expression(sp.sympify(expr, strict=True))
    if not 1 <= digits <= MAX_DIGITS:
        raise InputError(f"digits must be from 1 to {MAX_DIGITS}, not {digits}")
    parsed = {p: _parse_value(p, v) for p, v in (values or {}).items() if p in expr.free_symbols}
    balls = {p: value for p, value in parsed.items() if isinstance(value, arb)}
    point = {p: value for p, value in parsed.items() if p not in balls}
    if missing := sorted(map(str, expr.free_symbols - {*balls, *point})):
        raise NotProved(f"no value for {', '.join(missing)}")
    with use_precision(convert_digits_to_bits(digits)):
        formulas = GuardedFormulas.from_expressions(expr).substitute(point)
        balls = enclose_placeholders(formulas, digits, balls)
        result = Enclosure(enclose_to_digits(formulas.formulas[0], digits, balls))
    result.digits = digits
    return result
