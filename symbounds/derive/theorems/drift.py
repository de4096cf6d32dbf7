"""Drift functions and their Wasserstein bounds (Madras & Sezer 2009, section 3).

Each result is a `Proposition` that lists every hypothesis it used. docs/theorems.md has the proofs.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.derive import operator
from symbounds.derive.automatic import (
    MAX_SYMBOLIC_PARAMETERS,
    bound_above,
    continue_derivation,
    is_formula,
)
from symbounds.derive.consistency import require_satisfiable
from symbounds.derive.context import INEQUALITIES, Context, DoesNotApply, normalize_condition
from symbounds.derive.derivation import Derivation, substitute_defined
from symbounds.derive.formulas import Proposition
from symbounds.derive.hypotheses import (
    Conditional,
    Defined,
    Premise,
    Statement,
    list_symbol_conditions,
)
from symbounds.derive.names import make_unused_symbol
from symbounds.derive.terms import factor_expression
from symbounds.derive.theorems.arguments import (
    bind_argument,
    list_derivation_hypotheses,
    list_regularity_hypotheses,
    list_signed_parameters,
    merge_hypotheses,
    quantify_over_states,
)
from symbounds.derive.theorems.conversion import TotalVariationConversion
from symbounds.errors import InputError
from symbounds.expressions.conditionals import DISCONTINUOUS_NODES
from symbounds.expressions.domain import Domain
from symbounds.interval.sign.symbolic import get_relation_difference

DRIFT_INEQUALITY = "𝓛{φ} ≤ {r}·{φ}"

type Choices = tuple[tuple[sp.Symbol, sp.Expr], ...]


@dataclass(frozen=True, repr=False)
class SubEigenfunction(Proposition):
    """The statement 𝓛φ ≤ rate·φ, for a positive function φ of the state.

    Attributes
    ----------
    chain : RandomMap
        The chain whose operator is 𝓛.
    phi, rate : sympy.Expr
        The function φ and the rate.
    derivation : Derivation or None
        The steps that lead to the rate.
    family : sympy.Expr or None
        If there are `choices`, the function φ with its free symbols.
    choices : tuple of (sympy.Symbol, sympy.Expr)
        The value of each free symbol of `family`. Derivations keep the symbol until the last step.
    """

    chain: RandomMap
    phi: sp.Expr
    rate: sp.Expr
    derivation: Derivation | None = None
    family: sp.Expr | None = None
    choices: Choices = ()

    @property
    def general_phi(self) -> sp.Expr:
        """φ before `choices` are substituted."""
        return self.phi if self.family is None else self.family


class ConditionalSubEigenfunction(Conditional, SubEigenfunction):
    """A drift inequality that depends on an unproved premise."""


@dataclass(frozen=True, repr=False)
class GeometricBound(Proposition):
    """The statement distance(n) ≤ constant·rateⁿ for all n ≥ 1.

    Attributes
    ----------
    constant, rate : sympy.Expr
        Formulas in the parameters. In `constant`, and in each relation among `hypotheses`, the
        state symbol stands for the start.
    derivations : tuple of Derivation
        The steps that lead to the factors of `constant`: ℓ for total variation, then A with
        𝓛ᵐg ≤ A·φ, then the initial distance.
    distance : {"d_W", "d_TV"}
    drift : SubEigenfunction or None
    power, lag : int
        The m in that inequality, and the power of the rate that divides `constant`.
    start, against : sympy.Expr or None
        The state symbol or a given start, and the second start if there is one.
    conversion : TotalVariationConversion or None
        If given, it converts the Wasserstein bound that the other fields describe to this one.
    """

    constant: sp.Expr
    rate: sp.Expr
    derivations: tuple[Derivation, ...] = ()
    distance: str = "d_W"
    drift: SubEigenfunction | None = None
    power: int = 0
    lag: int = 0
    start: sp.Expr | None = None
    against: sp.Expr | None = None
    conversion: TotalVariationConversion | None = None


class ConditionalGeometricBound(Conditional, GeometricBound):
    """A geometric bound that depends on an unproved premise."""


def make_sub_eigenfunction(
    chain: RandomMap,
    title: str,
    phi: sp.Expr,
    rate: sp.Expr,
    hypotheses: Iterable[Any],
    derivation: Derivation | None = None,
) -> SubEigenfunction:
    """State 𝓛φ ≤ rate·φ. Raise `DoesNotApply` if the hypotheses are contradictory."""
    assumptions = list_symbol_conditions(sp.Tuple(phi, rate).free_symbols - {chain.state})
    stated = merge_hypotheses(chain, (*assumptions, *hypotheses))
    require_satisfiable(stated, f"the drift function {phi}", chain.values)
    used = (*chain.symbols, phi, rate, *(h for h in stated if isinstance(h, sp.Basic)))
    interior = sp.Interval.open(chain.domain.start, chain.domain.end)
    template = f"satisfy {DRIFT_INEQUALITY} for {{state}} in {{domain}}"
    symbol = make_unused_symbol("phi", used)
    conclusions = (
        sp.Eq(symbol, phi, evaluate=False),
        sp.Eq(make_unused_symbol("r", used), rate, evaluate=False),
        Statement.of(template, used, φ=symbol, state=chain.state, domain=interior),
    )
    return SubEigenfunction(title, stated, conclusions, chain, phi, rate, derivation)


def _substitute_hypotheses(
    hypotheses: Iterable[Any], values: Mapping[sp.Symbol, sp.Expr]
) -> list[Any]:
    """Substitute in each hypothesis, and divide an inequality by its factors of known sign."""
    results = []
    for hypothesis in hypotheses:
        if isinstance(hypothesis, sp.Rel) and hypothesis.has(*values):
            sides = (substitute_defined(side, values) for side in hypothesis.args)
            hypothesis = hypothesis.func(*sides, evaluate=False)
            if isinstance(hypothesis, INEQUALITIES):
                factors = sp.Mul.make_args(factor_expression(get_relation_difference(hypothesis)))
                reduced = sp.Mul(*(Context().infer_sign(f, strict=True) or f for f in factors))
                relation = sp.Gt if isinstance(hypothesis, sp.Gt | sp.Lt) else sp.Ge
                hypothesis = normalize_condition(relation(reduced, 0, evaluate=False))
        elif isinstance(hypothesis, Defined):
            hypothesis = Defined(substitute_defined(hypothesis.expression, values))
        elif isinstance(hypothesis, sp.Basic):
            hypothesis = hypothesis.xreplace(values)
        elif any(isinstance(p, sp.Basic) and p.has(*values) for p in hypothesis.pieces):
            results += [Premise.of("{name} = {value}", name=s, value=v) for s, v in values.items()]
        results.append(hypothesis)
    return results


def _append_choices(derivation: Derivation, choices: Choices) -> Derivation:
    """Append the step that substitutes `choices`, if they occur in the result."""
    used = {symbol: value for symbol, value in choices if derivation.result.has(symbol)}
    if not used:
        return derivation
    result = substitute_defined(derivation.result, used).replace(sp.exp, _expand_exponent)
    result = min(factor_expression(result), result, key=sp.count_ops)
    equations = [sp.Eq(symbol, value, evaluate=False) for symbol, value in used.items()]
    return derivation.apply_theorem("=", result, "the choice of the free parameter", equations)


def _expand_exponent(exponent: sp.Expr) -> sp.Expr:
    return sp.exp(min(sp.expand_mul(exponent), exponent, key=sp.count_ops))


def choose_parameters(drift: SubEigenfunction, values: Mapping[Any, Any]) -> SubEigenfunction:
    """Give values to free symbols of a drift function. Their conditions become hypotheses.

    Parameters
    ----------
    drift : SubEigenfunction
    values : mapping
        A number or a formula in the chain's parameters, for each symbol or its name.

    Raises
    ------
    NotProved
        If the values contradict a hypothesis.
    """
    chain = drift.chain
    free = {str(s): s for s in drift.phi.free_symbols - set(chain.symbols)}
    if unknown := {str(key) for key in values} - free.keys():
        raise InputError(f"{min(unknown)} is not a free symbol of the drift function {drift.phi}")
    mapping = {free[str(k)]: bind_argument(chain, str(k), v, False) for k, v in values.items()}
    if {str(s) for s in sp.Tuple(*mapping.values()).free_symbols} - set(map(str, chain.symbols)):
        raise InputError("the value of a free symbol may contain only the chain's parameters")
    choices = tuple(mapping.items())
    derivation = drift.derivation and _append_choices(drift.derivation, choices)
    rate = _append_choices(Derivation.of(drift.rate), choices).result
    assumptions = (condition.relation for condition in list_symbol_conditions(mapping))
    hypotheses = _substitute_hypotheses((*assumptions, *drift.hypotheses), mapping)
    hypotheses += list_derivation_hypotheses(chain, *map(Derivation.of, mapping.values()))
    phi = substitute_defined(drift.phi, mapping)
    result = make_sub_eigenfunction(chain, drift.title, phi, rate, hypotheses, derivation)
    return replace(result, family=drift.general_phi, choices=(*drift.choices, *choices))


def list_positivity_conditions(chain: RandomMap, name: str, g: sp.Expr) -> tuple[sp.Basic, ...]:
    """Return conditions under which `g` is defined and positive in the domain's interior."""
    interior = Context({chain.state: (chain.domain.start, chain.domain.end)})
    if interior.is_defined(g) and interior.is_positive(g):
        return ()
    symbols = sorted(g.free_symbols - {chain.state}, key=str)
    signed = g.xreplace({p: sp.Dummy(positive=True) for p in symbols})
    if not (interior.is_defined(signed) and interior.is_positive(signed)):
        raise DoesNotApply(f"{name} = {g} is not shown to be positive inside the domain")
    return tuple(sp.Gt(p, 0, evaluate=False) for p in symbols)


def derive_upper_bound(chain: RandomMap, expr: sp.Expr, general: bool) -> Derivation:
    """As `bound_above`, keeping the signs that the map needs to preserve its domain."""
    return bound_above(chain, expr, general, list_signed_parameters(chain))


def _normalize_magnitudes(expr: sp.Expr) -> sp.Expr:
    """Evaluate each `Abs`, which gives |a − b| and |b − a| one form."""
    return expr.replace(sp.Abs, sp.Abs)


def _derive_formula(
    chain: RandomMap, expr: sp.Expr, derivation: Derivation | None = None
) -> Derivation:
    """Return a derivation from `expr` to a formula. The rules complete a given one."""
    if derivation is None:
        is_general = len(chain.parameters) <= MAX_SYMBOLIC_PARAMETERS
        derivation = derive_upper_bound(chain, expr, is_general)
    elif _normalize_magnitudes(derivation.start) != _normalize_magnitudes(expr):
        raise InputError(f"the derivation must start at {expr}")
    elif not is_formula(derivation.result):
        derivation = continue_derivation(chain, derivation)
    if not is_formula(derivation.result):
        raise DoesNotApply(f"the rules reach no formula, and stop at {derivation.result}")
    return derivation


def _require_same_chain(chain: RandomMap, drift: SubEigenfunction) -> None:
    own = drift.chain
    if (own.f, own.state, own.domain, own.noise) != (
        chain.f,
        chain.state,
        chain.domain,
        chain.noise,
    ):
        raise InputError(f"the drift function {drift.phi} was derived for a different chain")


def _get_pieces(phi: sp.Expr) -> list[sp.Expr]:
    return [piece for piece, _ in phi.args] if isinstance(phi, sp.Piecewise) else [phi]


def growth_condition(
    chain: RandomMap, phi: sp.Expr, derivation: Derivation | None = None
) -> SubEigenfunction:
    """Bound r = sup 𝓛φ/φ, so that 𝓛φ ≤ rφ.

    The result depends only on the arguments, so a certificate needs to record only `phi`.

    Parameters
    ----------
    chain : RandomMap
    phi : sympy.Expr
        A continuous positive function of the state.
    derivation : Derivation, optional
        Steps from `operator.growth_rate(chain, phi)` to a formula. By default the rules are
        applied automatically.

    Raises
    ------
    NotProved
        If no formula is reached, or its hypotheses are contradictory.

    Examples
    --------
    >>> from symbounds.io.chain_file import parse_chain_fields
    >>> fields = {"state": "x", "domain": "(0, oo)", "noise": {"A": "Uniform(0, 1)"}}
    >>> growth_condition(parse_chain_fields(fields | {"map": "A*x + 1"}), 1).rate
    1/2
    """
    phi = bind_argument(chain, "φ", phi)
    if phi.has(*DISCONTINUOUS_NODES):
        raise DoesNotApply(f"φ = {phi} may be discontinuous; use theorem_6 for step functions")
    signs = list_positivity_conditions(chain, "φ", phi)
    derivation = _derive_formula(chain, operator.growth_rate(chain, phi), derivation)
    hypotheses = (*signs, *list_derivation_hypotheses(chain, derivation))
    title = "Growth condition"
    return make_sub_eigenfunction(chain, title, phi, derivation.result, hypotheses, derivation)


def _bound_initial_distance(chain: RandomMap, phi: sp.Expr, against: sp.Expr | None) -> sp.Expr:
    """Return an upper bound on E|∫φ| from the state to its image, or else to `against`."""
    x, pieces = chain.state, _get_pieces(phi)
    if against is None:
        return sp.Add(*(operator.C_x(chain, piece) for piece in pieces))
    return sp.Add(
        *(abs(x - against) * operator.make_segment_supremum(chain, p, x, against) for p in pieces)
    )


def derive_comparison_constant(chain: RandomMap, g: sp.Expr, phi: sp.Expr, m: int) -> Derivation:
    """Derive a formula for A = sup 𝓛ᵐg/φ, where `m` is 0 or 1."""
    numerator = operator.L(chain, g) if m else g
    suprema = (
        operator.make_domain_supremum(chain, numerator / piece) for piece in _get_pieces(phi)
    )
    return _derive_formula(chain, sp.Max(*suprema))


def sum_geometric_series(C: sp.Expr, r: sp.Expr) -> sp.Expr:
    """Return the constant of Theorem 5, where step k moves the backward iterate by at most C·rᵏ."""
    return C / (1 - r)


def truncate_drift(
    phi: sp.Expr, r: sp.Expr, A0: sp.Expr, epsilon: sp.Expr
) -> tuple[sp.Expr, sp.Expr]:
    """Return the drift function max(φ/ε, 1) of Lemma 8 and its rate r + ε·A₀."""
    if isinstance(phi, sp.Piecewise):
        truncated = sp.Piecewise(*((sp.Max(g / epsilon, 1), where) for g, where in phi.args))
    else:
        truncated = sp.Max(phi / epsilon, 1)
    return truncated, r + epsilon * A0


def _bind_start(drift: SubEigenfunction, chain: RandomMap, name: str, value: Any) -> sp.Expr:
    """As `bind_argument`, but refuse a symbol that `drift.choices` would substitute."""
    start = bind_argument(chain, name, value, allow_state=False)
    if shared := {s.name for s, _ in drift.choices} & {s.name for s in start.free_symbols}:
        raise InputError(f"{name} must not contain {min(shared)}, a symbol of the drift function")
    return start


def derive_geometric_bound(
    chain: RandomMap,
    drift: SubEigenfunction,
    title: str,
    distance: str,
    comparison: tuple[Derivation, ...],
    lag: int,
    against: sp.Expr | None = None,
    cost: Derivation | None = None,
    start: sp.Expr | None = None,
) -> GeometricBound:
    """State distance(n) ≤ A·C_x·r^(n−lag)/(1−r), where A is the last result in `comparison`.

    Between two starts, |x−y|·sup φ replaces C_x/(1−r). With `lag` = 2, which only total variation
    uses, the constant is at least 1/r, so that the bound also holds at n = 1. The derivations are
    about `drift.general_phi`.
    """
    _require_same_chain(chain, drift)
    x, r = chain.state, drift.rate
    conditions = [sp.Lt(r, 1, evaluate=False), *([sp.Gt(r, 0, evaluate=False)] if lag else [])]
    if against is not None:
        against = _bind_start(drift, chain, "against", against)
        conditions += Domain.of(chain.domain).list_conditions(against)
        conditions += list_symbol_conditions(against.free_symbols)
    cost = _derive_formula(chain, _bound_initial_distance(chain, drift.general_phi, against), cost)
    values = dict(drift.choices)
    if start is not None:
        values[x] = start = _bind_start(drift, chain, "start", start)
        conditions += Domain.of(chain.domain).list_conditions(start)
        conditions += list_derivation_hypotheses(chain, Derivation.of(start))
    at_every_state = (
        *list_regularity_hypotheses(chain),
        *drift.hypotheses,
        *_substitute_hypotheses(
            list_derivation_hypotheses(chain, *comparison), dict(drift.choices)
        ),
    )
    hypotheses = merge_hypotheses(
        chain,
        (
            *quantify_over_states(chain, at_every_state),
            *_substitute_hypotheses(list_derivation_hypotheses(chain, cost), values),
            *conditions,
        ),
    )
    require_satisfiable(hypotheses, title, chain.values)
    derivations = tuple(_append_choices(d, drift.choices) for d in (*comparison, cost))
    A, initial = derivations[-2].result, substitute_defined(derivations[-1].result, values)
    constant = A * (sum_geometric_series(initial, r) if against is None else initial) / r**lag
    if lag == 2:
        constant = sp.Max(constant, 1 / r, evaluate=False)
    power, start = lag - (distance == "d_TV"), x if start is None else start
    bound = GeometricBound(
        title, hypotheses, (), constant, r, derivations, distance, drift, power, lag, start, against
    )
    return state_conclusions(chain, bound)


def state_conclusions(chain: RandomMap, bound: GeometricBound) -> GeometricBound:
    """Return `bound` with the conclusions that its other fields give."""
    relations = (h for h in bound.hypotheses if isinstance(h, sp.Basic))
    used = (*chain.symbols, bound.constant, bound.rate, *relations)
    C, rate, n = (make_unused_symbol(name, used) for name in ("C", "r", "n"))
    source = "any {x} in {domain}" if bound.start == chain.state else "{x}"
    target = "its limit law" if bound.against is None else "the chain from {against}"
    template = f"for all {{n}} ≥ 1, the chain from {source} and {target} satisfy"
    operands = {} if bound.against is None else {"against": bound.against}
    conclusions = (
        Statement.of(template, n=n, x=bound.start, domain=chain.domain, **operands),
        sp.Le(sp.Function(bound.distance)(n), C * rate**n, evaluate=False),
        sp.Eq(C, bound.constant, evaluate=False),
        sp.Eq(rate, bound.rate, evaluate=False),
    )
    return replace(bound, conclusions=conclusions)


def theorem_5(
    chain: RandomMap,
    drift: SubEigenfunction,
    against: sp.Expr | None = None,
    cost: Derivation | None = None,
    start: sp.Expr | None = None,
) -> GeometricBound:
    """Bound the Wasserstein distance: d_W(Pⁿ(x,·), π) ≤ C_x·rⁿ/(1−r) if φ ≥ 1.

    Any other φ is scaled or, if its infimum is 0, used from the second step on with 𝓛1 ≤ A·φ.
    The limit law π is supported on the closure of the domain.

    Parameters
    ----------
    chain : RandomMap
    drift : SubEigenfunction
        A drift inequality for `chain`.
    against : sympy.Expr, optional
        A second start, whose chain replaces π.
    cost : Derivation, optional
        Steps from `operator.C_x(chain, drift.general_phi)` to a formula.
    start : sympy.Expr, optional
        The start. By default the bound is a function of the state symbol.

    Raises
    ------
    NotProved
        If no formula is reached, or a hypothesis is proved to be false.
    """
    try:
        A, lag = derive_comparison_constant(chain, sp.S.One, drift.general_phi, 0), 0
    except DoesNotApply:
        A, lag = derive_comparison_constant(chain, sp.S.One, drift.general_phi, 1), 1
    return derive_geometric_bound(chain, drift, "Theorem 5", "d_W", (A,), lag, against, cost, start)


def lemma_8(
    chain: RandomMap,
    drift: SubEigenfunction,
    epsilon: sp.Expr,
    derivation: Derivation | None = None,
) -> SubEigenfunction:
    """Truncate a drift function: max(φ/ε, 1) has the rate r + ε·A₀, where A₀ = sup 𝓛1/φ.

    Parameters
    ----------
    chain : RandomMap
    drift : SubEigenfunction
        A drift inequality for `chain`.
    epsilon : sympy.Expr
        A positive constant.
    derivation : Derivation, optional
        Steps from `operator.make_domain_supremum(chain, operator.L(chain, 1) / drift.phi)` to a
        formula.
    """
    _require_same_chain(chain, drift)
    epsilon, context = bind_argument(chain, "epsilon", epsilon, allow_state=False), Context()
    context.require_positive(epsilon, "Lemma 8")
    if derivation is None:
        A0 = derive_comparison_constant(chain, sp.S.One, drift.general_phi, 1)
    else:
        start = operator.make_domain_supremum(
            chain, operator.L(chain, sp.S.One) / drift.general_phi
        )
        A0 = _derive_formula(chain, start, derivation)
    hypotheses = (*drift.hypotheses, *list_derivation_hypotheses(chain, A0), *context.recorded)
    phi, rate = truncate_drift(drift.general_phi, drift.rate, A0.result, epsilon)
    result = make_sub_eigenfunction(chain, "Lemma 8", phi, rate, hypotheses, A0)
    return choose_parameters(result, dict(drift.choices)) if drift.choices else result


def lemma_9(
    chain: RandomMap, h: sp.Expr, phi: sp.Expr = sp.S.One, derivation: Derivation | None = None
) -> SubEigenfunction:
    """Bound the rate of φ/h, which is the rate of φ for the operator 𝓛₁g = h·𝓛(g/h).

    Parameters
    ----------
    chain : RandomMap
    h, phi : sympy.Expr
        Positive functions of the state.
    derivation : Derivation, optional
        Steps from `operator.growth_rate(chain, phi / h)` to a formula.
    """
    h = bind_argument(chain, "h", h)
    signs = list_positivity_conditions(chain, "h", h)
    growth = growth_condition(chain, bind_argument(chain, "φ", phi) / h, derivation)
    hypotheses = (*signs, *growth.hypotheses)
    return make_sub_eigenfunction(
        chain, "Lemma 9", growth.phi, growth.rate, hypotheses, growth.derivation
    )
