"""The one-shot coupling constant: a function ℓ with d_TV(P(x,·), P(y,·)) ≤ |∫ₓʸ ℓ|.

Take a continuous noise t with density p, and v with ∂f/∂x = v·∂f/∂t. Then ℓ(x) is half the mean,
over the other noises, of the total variation of t ↦ v·p, extended by 0 outside the support.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.derive import operator, rules
from symbounds.derive.automatic import bound_above, continue_derivation, is_formula
from symbounds.derive.consistency import require_satisfiable
from symbounds.derive.context import Context, DoesNotApply, simplify_absolute
from symbounds.derive.derivation import Derivation
from symbounds.derive.expectation import Binder, Expectation, Supremum
from symbounds.derive.monotone import is_smooth
from symbounds.derive.names import make_unused_symbol
from symbounds.derive.terms import (
    collect_terms,
    factor_expression,
    get_affine_coefficients,
    get_polynomial_coefficients,
)
from symbounds.derive.theorems.arguments import (
    get_start_values,
    list_parameter_conditions,
    list_regularity_hypotheses,
    merge_hypotheses,
)
from symbounds.derive.theorems.conversion import TotalVariationConversion, holder_kernel
from symbounds.derive.theorems.coupling import find_inner_expression
from symbounds.derive.theorems.drift import (
    GeometricBound,
    SubEigenfunction,
    derive_comparison_constant,
    derive_geometric_bound,
    state_conclusions,
)
from symbounds.distributions import (
    ContinuousDistribution,
    Distribution,
    Gamma,
    Normal,
    StandardBeta,
    StandardNormal,
)
from symbounds.expressions.calculus import differentiate
from symbounds.expressions.conditionals import find_jumps
from symbounds.expressions.continuity import list_unproved_jumps
from symbounds.expressions.definedness import list_sign_requirements
from symbounds.expressions.domain import Domain
from symbounds.interval.ball import decide_condition, evaluate_ball, round_up_to_float

_MAX_FACTORED_OPERATIONS = 60
_MAX_RATIO_OPERATIONS = 240
_SHIFT_REASON = (
    "a change of the state shifts the noise, which moves no more than the mass within that shift "
    "of the endpoints at which its density is unbounded"
)
_SCALE_REASON = (
    "on the image of the map, a change of the state shifts and rescales the noise; the shift moves "
    "no more than the mass within it of the endpoints at which the density is unbounded, and the "
    "rescaling is Lipschitz in the logarithm of the scale"
)


class Variation(Binder):
    """The total variation of the body in its variable, extended by 0 outside the support."""

    @property
    def bound_symbols(self) -> list[sp.Symbol]:
        return [self.args[1]]

    def _eval_is_extended_nonnegative(self) -> bool:
        return True

    def _sympystr(self, printer: Any) -> str:
        return "V[{} : {}]".format(*map(printer._print, self.args))

    def _latex(self, printer: Any) -> str:
        return r"\mathrm{{V}}_{{{1}}}\left[{0}\right]".format(*map(printer._print, self.args))


@dataclass(frozen=True)
class _CouplingVariable:
    """A standardized noise t, the subexpression h that combines it with the state, and v."""

    t: sp.Symbol
    standard: ContinuousDistribution
    h: sp.Expr
    v: sp.Expr
    other_noise: dict[sp.Symbol, Distribution]
    context: Context


def _factor_if_shorter(expr: sp.Expr) -> sp.Expr:
    """Factor `expr` only if terms cancel, since an expanded square has no evident sign."""
    size = sp.count_ops(expr)
    factored = factor_expression(expr) if size < _MAX_FACTORED_OPERATIONS else expr
    return factored if sp.count_ops(factored) < 0.7 * size else expr


def _make_coupling_variable(chain: RandomMap, noise: sp.Symbol) -> _CouplingVariable:
    x, distribution = chain.state, chain.distributions[noise]
    standard = distribution.standard
    if not (isinstance(standard, ContinuousDistribution) and chain.f.has(noise)):
        raise DoesNotApply(f"{noise} is discrete, or absent from the map")
    t = sp.Symbol(noise.name, **standard.sign_assumptions)
    if distribution.apply_transform(t) != t:
        t = make_unused_symbol(noise.name, chain.symbols, **standard.sign_assumptions)
    h = find_inner_expression(chain.f, {x, noise})
    h = find_inner_expression(h.xreplace({noise: distribution.apply_transform(t)}), {x, t})
    other_noise = {w: other for w, other in chain.noise if w != noise}
    start = operator.start_derivation(chain, h)
    context = Context(dict(start.ranges), start.given).enter_node(Expectation(h, other_noise))
    context = context.bind_variables({t: standard.support})
    if not is_smooth(h, t, context):
        raise DoesNotApply(f"the map may have a kink, a jump or a pole in {noise}")
    operator.slope(chain)  # raises if the map is discontinuous in the state
    if h != chain.f and find_jumps(h, x):  # the outer function may be what cancels a jump of h
        operator.slope(replace(chain, f=h))
    noise_derivative = h.diff(t)
    if noise_derivative.is_Add and len(terms := collect_terms(noise_derivative, {t})) == 1:
        noise_derivative = sp.Mul(*terms.popitem())
    v = differentiate(h, x, for_display=True) / noise_derivative
    if v.has(sp.zoo, sp.nan) or sp.count_ops(v) > _MAX_RATIO_OPERATIONS:
        raise DoesNotApply(f"the derivative of the map in {noise} is 0, or has too many operations")
    terms = collect_terms(sp.powsimp(v, combine="exp"), {t})
    v = sp.Add(*(_factor_if_shorter(coefficient) * g for g, coefficient in terms.items()))
    for sign, argument in list_sign_requirements(v):
        if sign == "nonzero" and argument.free_symbols <= set(chain.parameters):
            context.require(sp.Ne(argument, 0, evaluate=False), "a finite ℓ")
    return _CouplingVariable(t, standard, h, v, other_noise, context)


def _bound_variation(coupling: _CouplingVariable) -> tuple[sp.Expr, bool, str]:
    """Return a bound on the total variation of v·p, whether it is exact, and the step's reason."""
    t, standard, v, context = coupling.t, coupling.standard, coupling.v, coupling.context
    terms = collect_terms(v, {t})
    if len(terms) > 1 and standard == StandardNormal() and get_polynomial_coefficients(v, t):
        derivative = collect_terms(v.diff(t) + standard.compute_score(t) * v, {t})
        size = sp.Abs(sp.Add(*(c * g for g, c in derivative.items())))
        return Expectation(size, {t: Normal(0, 1)}), True, "integrate the absolute derivative"
    is_uniform = standard == StandardBeta(1, 1)
    if len(terms) > 1 and is_uniform and (affine := get_affine_coefficients(v, t)):
        changes = (*affine, factor_expression(sp.Add(*affine)))
        total = sp.Add(*(simplify_absolute(change, context) for change in changes))
        return total, True, "the jumps at both endpoints, and the change between them"
    total, is_exact = sp.S.Zero, len(terms) == 1
    for g, coefficient in terms.items():
        if (variation := standard.compute_variation(g, t)) is None:
            raise DoesNotApply(f"the maxima of {g} times the density have no closed form")
        for condition in variation.conditions:
            context.require(condition, "a finite ℓ")
        total += simplify_absolute(coefficient, context) * variation.value
        is_exact &= variation.is_exact
    return total, is_exact, "twice the sum of the local maxima"


@lru_cache(maxsize=128)
def _start_ell_derivation(chain: RandomMap, noise: sp.Symbol) -> Derivation:
    try:
        couplings = [_make_coupling_variable(chain, noise)]
    except DoesNotApply:  # a kink at 0 is an endpoint of each half of a normal noise
        halves, g = _split_normal(chain, noise)
        couplings = [_make_coupling_variable(half, g) for half in halves]
    left, right, conditions, is_exact = sp.S.Zero, sp.S.Zero, [], True
    for coupling in couplings:
        bound, is_equality, reason = _bound_variation(coupling)
        density, distributions = coupling.standard.compute_density(coupling.t), coupling.other_noise
        left += (
            Expectation(Variation(coupling.v * density, coupling.t), distributions)
            / 2
            / len(couplings)
        )
        if isinstance(bound, Expectation):
            distributions, bound = distributions | bound.distributions, bound.body
        right += Expectation(bound, distributions) / 2 / len(couplings)
        conditions += coupling.context.recorded
        is_exact &= is_equality
    start = operator.start_derivation(chain, left)
    return start.apply_theorem("=" if is_exact else "≤", right, reason, conditions)


def list_ell_derivations(chain: RandomMap) -> list[Derivation]:
    """For each noise that gives an ℓ, return a derivation from its definition to an expectation."""
    derivations, reasons = [], []
    for noise in chain.distributions:
        try:
            derivations.append(_start_ell_derivation(replace(chain, values=()), noise))
        except DoesNotApply as error:
            reasons.append(str(error))
    if not derivations:
        raise DoesNotApply("; ".join(reasons) or "the chain has no noise")
    return derivations


def ell(chain: RandomMap) -> Derivation:
    """Derive the one-shot constant ℓ as a formula in the state.

    Of the noises that give one, the result uses that with the smallest ℓ at the chain's start.

    Parameters
    ----------
    chain : RandomMap
        A map that is locally Lipschitz in the state.

    Raises
    ------
    NotProved
        If no noise gives an ℓ.

    Examples
    --------
    >>> from symbounds.io.chain_file import parse_chain_fields
    >>> fields = {"state": "x", "domain": "(-oo, oo)", "noise": {"U": "Uniform(-1, 1)"}}
    >>> ell(parse_chain_fields(fields | {"map": "x/3 + U"})).result
    1/6
    """
    values = get_start_values(chain)

    def compute_sort_key(derivation: Derivation) -> tuple[bool, bool, float]:
        result = derivation.result
        is_refuted = any(decide_condition(c, values) is False for c in derivation.conditions)
        has_value = is_formula(result) and result.free_symbols <= values.keys()
        value = round_up_to_float(evaluate_ball(result, values)) if has_value else math.inf
        return is_refuted, not is_formula(result), value

    exact = (d.attempt(rules.moments, everywhere=True) for d in list_ell_derivations(chain))
    completed = (d if is_formula(d.result) else continue_derivation(chain, d) for d in exact)
    return min(completed, key=compute_sort_key)


def derive_total_variation(
    chain: RandomMap,
    drift: SubEigenfunction,
    ell_derivation: Derivation,
    against: sp.Expr | None = None,
    cost: Derivation | None = None,
    start: sp.Expr | None = None,
) -> GeometricBound:
    """State d_TV(Pⁿ(x,·), π) ≤ A·C_x·r^(n−1)/(1−r), where ℓ ≤ A·φ.

    If only 𝓛ℓ ≤ A·φ is derived, the exponent is n − 2.
    """
    try:
        A, lag = derive_comparison_constant(chain, ell_derivation.result, drift.general_phi, 0), 1
    except DoesNotApply:
        ell_derivation = continue_derivation(chain, ell_derivation)
        if not is_formula(ell_derivation.result):
            raise
        A, lag = derive_comparison_constant(chain, ell_derivation.result, drift.general_phi, 1), 2
    title, comparison = "One-shot coupling", (ell_derivation, A)
    return derive_geometric_bound(
        chain, drift, title, "d_TV", comparison, lag, against, cost, start
    )


def _split_normal(chain: RandomMap, noise: sp.Symbol) -> tuple[list[RandomMap], sp.Symbol]:
    """Write a standard normal t as ±√(2g) with g ~ Gamma(1/2, 1), and return the maps and g.

    The kernel is the mean of their kernels. Any other noise gives the chain and the noise itself.
    """
    distribution = chain.distributions[noise]
    if distribution.standard != StandardNormal():
        return [chain], noise
    g = make_unused_symbol(noise.name, chain.symbols, positive=True)
    noises = (*(pair for pair in chain.noise if pair[0] != noise), (g, Gamma(sp.S.Half, 1)))
    draws = (distribution.apply_transform(sign * sp.sqrt(2 * g)) for sign in (1, -1))
    maps = dict.fromkeys(chain.f.xreplace({noise: draw}) for draw in draws)
    return [replace(chain, f=f, noise=noises) for f in maps], g


def derive_holder_conversion(
    chain: RandomMap, noise: sp.Symbol, bound_ratio: Callable[[sp.Expr], sp.Expr] | None = None
) -> TotalVariationConversion:
    """State d_TV ≤ H·W^γ for a noise with an unbounded density, where ℓ is infinite.

    A shift of the noise by Δ changes its distribution by at most height·Δ^γ. Here
    EΔ ≤ |x−y|·sup E|v|, and Jensen's inequality moves the power outside the expectation.
    If the rules reach no supremum, `bound_ratio(v)` must return a proved bound on |v|.
    """
    halves, variable = _split_normal(chain, noise)
    constant, conditions, is_multiplicative = sp.S.Zero, list[Any](), False
    for half in halves:
        coupling = _make_coupling_variable(half, variable)
        if not (affine := get_affine_coefficients(coupling.h, coupling.t)):
            raise DoesNotApply(f"{noise} is neither additive nor multiplicative")
        if (modulus := coupling.standard.bound_shift_distance()) is None:
            raise DoesNotApply(f"no Hölder bound is known for the distribution of {noise}")
        height, power = modulus
        for condition in height.conditions:
            coupling.context.require(condition)
        if affine[1].has(chain.state):
            low, image_conditions = _bound_image_below(halves)
            shift, scale, needed = _bound_location_and_scale(half, coupling, *affine, low)
            conditions += image_conditions
            is_multiplicative = True
        else:
            scale, (shift, needed) = sp.S.Zero, _bound_mean_ratio(half, coupling, bound_ratio)
        constant += (height.value * shift**power + (scale and scale**power)) / len(halves)
        conditions += (*needed, *coupling.context.recorded)
    conversion = holder_kernel(constant, power)
    conditions += (
        *conversion.conditions,
        *list_regularity_hypotheses(chain),
        *list_parameter_conditions(chain),
    )
    return replace(
        conversion,
        conditions=tuple(c for c in dict.fromkeys(conditions) if isinstance(c, sp.Rel)),
        hypotheses=tuple(c for c in conditions if not isinstance(c, sp.Basic)),
        first_step=1 + is_multiplicative,
        reason=_SCALE_REASON if is_multiplicative else _SHIFT_REASON,
    )


def _bound_mean_ratio(
    chain: RandomMap, coupling: _CouplingVariable, bound_ratio: Callable[[sp.Expr], sp.Expr] | None
) -> tuple[sp.Expr, tuple[sp.Basic, ...]]:
    """Return a bound on sup E|v|, and its conditions."""
    mean_ratio = Expectation(simplify_absolute(coupling.v, coupling.context), coupling.other_noise)
    supremum = bound_above(chain, operator.make_domain_supremum(chain, mean_ratio))
    if is_formula(supremum.result):
        return supremum.result, supremum.conditions
    if bound_ratio:
        return bound_ratio(coupling.v), ()
    raise DoesNotApply(f"the rules do not bound {supremum.result}")


def _bound_location_and_scale(
    chain: RandomMap, coupling: _CouplingVariable, a: sp.Expr, b: sp.Expr, low: sp.Expr
) -> tuple[sp.Expr, sp.Expr, tuple[sp.Basic, ...]]:
    """For a(x) + b(x)·t and x ≥ `low`, return sup|a′|·sup|1/b|, κ·sup|b′/b| and their conditions.

    Times |x−y|, the first bounds the shift of t that replaces a(x) by a(y). The second bounds the
    total variation of replacing b(x) by b(y), where 2κ is the variation of t·p(t).
    """
    x, t, context = chain.state, coupling.t, coupling.context
    variation = coupling.standard.compute_variation(t, t)
    if variation is None or coupling.h.free_symbols & coupling.other_noise.keys():
        raise DoesNotApply("a multiplicative noise must be the only one that meets the state")
    if list_unproved_jumps(a, x) or list_unproved_jumps(b, x):
        raise DoesNotApply("the location or the scale of the noise may jump")
    conditions = variation.conditions
    da, db = (differentiate(g, x, for_display=True) for g in (a, b))
    bounds = []
    for g in (da, 1 / b, db / b):
        supremum = Supremum(simplify_absolute(g, context), x, low, chain.domain.end)
        if not is_formula((derivation := bound_above(chain, supremum)).result):
            raise DoesNotApply(f"the rules do not bound {derivation.result}")
        bounds.append(derivation.result)
        conditions += derivation.conditions
    return bounds[0] * bounds[1], variation.value / 2 * bounds[2], conditions


def _bound_image_below(maps: list[RandomMap]) -> tuple[sp.Expr, tuple[sp.Basic, ...]]:
    """Return c with f ≥ c for each map and its conditions; by default, the domain's endpoint."""
    domain, bounds, conditions = maps[0].domain, [], list[sp.Basic]()
    for chain in maps:
        supremum = operator.make_domain_supremum(chain, -chain.f)
        for w, distribution in chain.noise:
            if chain.f.has(w) and not isinstance(distribution.standard, ContinuousDistribution):
                return domain.start, ()  # an atom may be an endpoint of the support
            supremum = Supremum(supremum, w, distribution.support.lo, distribution.support.hi)
        if not is_formula((derivation := bound_above(chain, supremum)).result):
            return domain.start, ()
        bounds.append(-derivation.result)
        conditions += derivation.conditions
    interior = Domain(domain.start, domain.end).list_conditions(c := sp.Min(*bounds))
    if any(decide_condition(r, dict(maps[0].values)) is False for r in interior):
        return domain.start, ()
    return c, (*conditions, *interior)


def convert_wasserstein_bound(
    chain: RandomMap, bound: GeometricBound, noise: sp.Symbol
) -> GeometricBound:
    """State d_TV(n) ≤ max(H·C^γ, 1)·r^(γ(n−1)), from d_W(n) ≤ C·rⁿ and a Hölder kernel."""
    conversion = derive_holder_conversion(chain, noise)
    added = (*conversion.hypotheses, *conversion.conditions, sp.Gt(bound.rate, 0, evaluate=False))
    hypotheses = merge_hypotheses(chain, (*bound.hypotheses, *added))
    require_satisfiable(hypotheses, conversion.theorem, chain.values)
    rate = bound.rate**conversion.exponent
    factor = conversion.constant * bound.constant**conversion.exponent
    converted = replace(
        bound,
        title=conversion.theorem,
        hypotheses=hypotheses,
        constant=sp.Max(factor, 1, evaluate=False) / rate,
        rate=rate,
        distance="d_TV",
        conversion=conversion,
    )
    return state_conclusions(chain, converted)
