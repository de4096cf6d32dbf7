"""Closed forms of expectations, each with the conditions under which it exists.

Each random variable is written in its standard variable and the body is expanded. By
independence, each term is then a product of moments that the standard distributions provide.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from functools import partial

import sympy as sp

from symbounds.derive.context import Context, DoesNotApply, simplify_absolute
from symbounds.derive.expectation import Binder, Expectation
from symbounds.derive.terms import (
    collect_terms,
    get_affine_coefficients,
    get_polynomial_coefficients,
    split_factors,
)
from symbounds.distributions import (
    ClosedForm,
    ContinuousDistribution,
    Distribution,
    FiniteDistribution,
    Monomial,
    StandardDistribution,
)
from symbounds.expressions.conditionals import Select, normalize_conditionals

MAX_PARTIAL_MOMENT_POWER = 8


def evaluate_expectation(
    body: sp.Expr, distributions: Mapping[sp.Symbol, Distribution], context: Context | None = None
) -> sp.Expr:
    """Return E[body]. Its existence conditions are proved, or appended to `context.recorded`.

    >>> from symbounds.distributions import Gamma
    >>> G, k = sp.symbols("G k", positive=True)
    >>> context = Context()
    >>> evaluate_expectation(1 / G, {G: Gamma(k, 1)}, context), context.recorded
    (1/(k - 1), [k > 1])
    """
    context = context or Context()
    distributions = {w: d for w, d in distributions.items() if w in body.free_symbols}
    for distribution in distributions.values():
        for condition in distribution.conditions:
            context.require(condition, f"the {distribution.name} distribution")
    if body.has(Expectation):
        supports = {w: distribution.support for w, distribution in distributions.items()}
        body = _evaluate_inner_expectations(body, context.bind_variables(supports))
    if any(node.free_symbols & distributions.keys() for node in body.atoms(Binder, sp.Integral)):
        raise DoesNotApply("an expectation, supremum or integral inside it must be evaluated first")
    standards, transforms = {}, {}
    for w, distribution in distributions.items():
        standard = distribution.standard
        if isinstance(standard, FiniteDistribution):
            cases = [
                (p, body.xreplace({w: distribution.apply_transform(t)})) for t, p in standard.atoms
            ]
            if any(case.has(sp.zoo, sp.nan, sp.oo, -sp.oo, sp.I) for _, case in cases):
                raise DoesNotApply(t"{body} is undefined at a value of {w}")
            return sp.Add(*(p * evaluate_expectation(e, distributions, context) for p, e in cases))
        t = sp.Dummy(w.name, **standard.sign_assumptions)
        standards[t], transforms[w] = standard, distribution.apply_transform(t)
    context = context.bind_variables({t: standard.support for t, standard in standards.items()})
    separated = _separate_variables(body.xreplace(transforms), standards.keys(), context)
    total = sp.S.Zero
    for term, coefficient in collect_terms(separated, standards.keys()).items():
        moments = []
        for t, standard in standards.items():
            term, factor = split_factors(term, {t})
            if len(factor.free_symbols & standards.keys()) > 1:
                raise DoesNotApply(
                    t"{_format_term(factor)} is not a product of functions of one variable each"
                )
            if factor != 1:
                moments.append(_StandardVariable(t, standard, context).compute_mean(factor))
        total += sp.Mul(coefficient, *moments)
    return total


def _evaluate_inner_expectations(expr: sp.Expr, context: Context) -> sp.Expr:
    """Evaluate each expectation that has a closed form and lies in no other binder."""
    if isinstance(expr, Expectation):
        recorded_count = len(context.recorded)
        try:
            return evaluate_expectation(expr.body, expr.distributions, context)
        except DoesNotApply:
            del context.recorded[recorded_count:]
    if isinstance(expr, Binder | sp.Integral) or not expr.has(Expectation):
        return expr
    return expr.func(*(_evaluate_inner_expectations(a, context) for a in expr.args))


def _format_term(expr: sp.Expr) -> str:
    return str(expr.xreplace({t: sp.Symbol(t.name) for t in expr.atoms(sp.Dummy)}))


def _separate_variables(expr: sp.Expr, variables: Set[sp.Symbol], context: Context) -> sp.Expr:
    """Split absolute values, powers and exponentials into one factor for each variable."""
    if expr.is_Atom or not expr.free_symbols & variables:
        return expr
    if isinstance(expr, sp.Piecewise):
        return _separate_variables(normalize_conditionals(expr), variables, context)
    if isinstance(expr, Select):
        if expr.has(sp.nan):
            raise DoesNotApply("a conditional expression in it has no default branch")
        indicator = Select(expr.args[0], 1, 0)
        above, below = (_separate_variables(a, variables, context) for a in expr.args[1:])
        return above * indicator + below * (1 - indicator)
    arguments = [_separate_variables(argument, variables, context) for argument in expr.args]
    if isinstance(expr, sp.Abs):
        return simplify_absolute(_extract_common_factor(arguments[0], variables), context)
    if isinstance(expr, sp.Max | sp.Min) and len(arguments) == 2:
        a, b = arguments
        sign = 1 if isinstance(expr, sp.Max) else -1
        return (a + b + sign * simplify_absolute(a - b, context)) / 2
    if isinstance(expr, sp.exp):
        terms = collect_terms(arguments[0], variables)
        return sp.Mul(*(sp.exp(coefficient * term) for term, coefficient in terms.items()))
    if not expr.is_Pow:
        return expr.func(*arguments)
    base, power = arguments
    if power.free_symbols & variables and context.is_positive(base):
        return _separate_variables(sp.exp(sp.expand_mul(power * sp.log(base))), variables, context)
    factors = sp.Mul.make_args(_extract_common_factor(base, variables))
    nonnegative, others = sp.sift(factors, lambda f: context.infer_sign(f) == 1, binary=True)
    powers = (_raise_to_power(factor, power, context) for factor in nonnegative)
    return sp.Mul(*powers) * sp.Mul(*others) ** power


def _extract_common_factor(expr: sp.Expr, variables: Set[sp.Symbol]) -> sp.Expr:
    """Rewrite a·g + b·g as (a + b)·g, where only g contains `variables`."""
    constants, factors = zip(
        *(split_factors(t, variables) for t in sp.Add.make_args(expr)), strict=True
    )
    return sp.Add(*constants) * factors[0] if expr.is_Add and len(set(factors)) == 1 else expr


def _raise_to_power(factor: sp.Expr, power: sp.Expr, context: Context) -> sp.Expr:
    """Return factor^power for factor ≥ 0, with the exponents multiplied."""
    if isinstance(factor, sp.exp):
        return sp.exp(factor.exp * power)
    base, exponent = factor.as_base_exp()
    if factor.is_number or not (exponent.is_integer or context.infer_sign(base) == 1):
        return factor**power  # √Z is not √|Z|
    return simplify_absolute(base, context) ** (exponent * power)


@dataclass(frozen=True)
class _StandardVariable:
    """Means of functions of the variable `t`, whose support `context` contains."""

    t: sp.Symbol
    distribution: StandardDistribution
    context: Context

    def compute_mean(self, term: sp.Expr) -> sp.Expr:
        mean = f"E[{_format_term(term)}]"
        qualifier = f"under the standard {self.distribution.name} distribution"
        if (result := self._find_closed_form(term)) is None:
            raise DoesNotApply(t"no closed form is known for {mean} {qualifier}")
        for condition in result.conditions:
            self.context.require(condition, f"for {mean} to exist {qualifier}, it")
        return result.value

    def _find_closed_form(self, term: sp.Expr) -> ClosedForm | None:
        monomial, others = self._split_monomial(term)
        if not others:
            return self.distribution.compute_moment(monomial)
        if len(others) > 1:
            return None
        if isinstance(others[0], Select) and others[0].args[1:] == (1, 0):
            return self._compute_indicator_mean(monomial, others[0].args[0])
        base, power = others[0].as_base_exp()
        if power.has(self.t) or not (
            isinstance(base, sp.Abs) or self.context.infer_sign(base) == 1
        ):
            return None
        argument = base.args[0] if isinstance(base, sp.Abs) else base
        if monomial.uses_only() and (line := get_affine_coefficients(argument, self.t)):
            absolute = partial(simplify_absolute, context=self.context)
            if result := self.distribution.compute_absolute_moment(*line, power, absolute):
                return result
        return self._compute_absolute_polynomial_mean(monomial, argument) if power == 1 else None

    def _split_monomial(self, term: sp.Expr) -> tuple[Monomial, list[sp.Expr]]:
        """Write `term` as a monomial times the returned factors."""
        t, others = self.t, []
        fields = vars(Monomial()).copy()
        bases = {sp.Abs(t): "absolute_power", t: "power"}
        if self.distribution.support.hi == 1:
            bases[1 - t] = "complement_power"
        for factor in sp.Mul.make_args(term):
            base, power = factor.as_base_exp()
            exponent = get_polynomial_coefficients(power, t) if base is sp.E else None
            if exponent is not None and exponent.keys() <= {1, 2}:
                fields["linear"] += exponent.get(1, 0)
                fields["quadratic"] += exponent.get(2, 0)
            elif base in bases and not power.has(t):
                fields[bases[base]] += power
            else:
                others.append(factor)
        return Monomial(**fields), others

    def _compute_polynomial_mean(
        self, monomial: Monomial, coefficients: Mapping[int, sp.Expr], *limits: sp.Expr
    ) -> tuple[ClosedForm, list[sp.Expr]] | None:
        """For Q = monomial·Σ coefficients[n]·tⁿ, return E[Q], and E[Q; t < z] for each limit z."""
        power = monomial.power
        lowest = -MAX_PARTIAL_MOMENT_POWER if self.t.is_positive else 0
        is_supported = power.is_Integer and lowest <= power <= MAX_PARTIAL_MOMENT_POWER
        if not (is_supported and monomial.uses_only("power")):
            return None
        polynomial = {n + int(power): c for n, c in coefficients.items()}
        total, conditions = sp.S.Zero, list[sp.Rel]()
        for n, coefficient in polynomial.items():
            if (moment := self.distribution.compute_moment(Monomial(sp.S(n)))) is None:
                return None
            total += coefficient * moment.value
            conditions += moment.conditions
        parts = [self.distribution.compute_partial_moment(polynomial, z) for z in limits]
        return None if None in parts else (ClosedForm(total, tuple(conditions)), parts)

    def _compute_absolute_polynomial_mean(
        self, monomial: Monomial, argument: sp.Expr
    ) -> ClosedForm | None:
        """E[tⁿ·|P|] = E[tⁿ·P] − 2·E[tⁿ·P; P < 0], for P of degree 1 or 2 with real roots."""
        coefficients = get_polynomial_coefficients(argument, self.t)
        if coefficients is None and self.t.is_positive:  # |a/t + b| = |a + b·t|/t
            monomial = replace(monomial, power=monomial.power - 1)
            coefficients = get_polynomial_coefficients(argument * self.t, self.t)
        if not coefficients or (degree := max(coefficients)) not in (1, 2):
            return None
        leading = coefficients[degree]
        monic = {n: c / leading for n, c in coefficients.items()}
        b, c = monic.get(1, sp.S.Zero), monic.get(0, sp.S.Zero)
        roots = [-c]
        if degree == 2:
            self.context.require_nonnegative(b**2 / 4 - c, "a polynomial with real roots")
            roots = [-b / 2 + sign * sp.sqrt(b**2 / 4 - c) for sign in (1, -1)]
        if (means := self._compute_polynomial_mean(monomial, monic, *roots)) is None:
            return None
        total, (below_largest_root, *below_other_root) = means
        negative_part = below_largest_root - sum(below_other_root)
        value = simplify_absolute(leading, self.context) * (total.value - 2 * negative_part)
        return ClosedForm(value, (sp.Ne(leading, 0, evaluate=False), *total.conditions))

    def _compute_indicator_mean(self, monomial: Monomial, gap: sp.Expr) -> ClosedForm | None:
        """Return E[monomial; gap > 0], if `gap` is affine in t or, for t > 0, in 1/t."""
        line = get_affine_coefficients(gap, self.t)
        if not line and self.t.is_positive:
            line = get_affine_coefficients(gap * self.t, self.t)
        if not line or not (direction := self.context.infer_sign(line[1], strict=True)):
            return None
        limit, is_upper_tail = -line[0] / line[1], direction > 0
        if is_upper_tail and not isinstance(self.distribution, ContinuousDistribution):
            limit = sp.floor(limit) + 1  # t > z is the complement of t < ⌊z⌋ + 1
        if (means := self._compute_polynomial_mean(monomial, {0: sp.S.One}, limit)) is None:
            return None
        total, (below,) = means
        return ClosedForm(total.value - below if is_upper_tail else below, total.conditions)
