"""The constants, propositions and notes that the general rules give for any chain."""

from contextlib import suppress
from dataclasses import replace

import sympy as sp

from symbounds.chain.random_map import RandomMap
from symbounds.derive import one_shot, operator
from symbounds.derive.automatic import bound_above, is_formula
from symbounds.derive.consistency import require_satisfiable
from symbounds.derive.context import INEQUALITIES, Context, DoesNotApply
from symbounds.derive.derivation import Derivation, substitute_defined
from symbounds.derive.expectation import Expectation
from symbounds.derive.families import find_refuted_condition, optimize_drift
from symbounds.derive.formulas import Constant, Formulas, Proposition
from symbounds.derive.hypotheses import StatedHypothesis, Statement
from symbounds.derive.names import make_unused_symbol
from symbounds.derive.selection import Selection, derive_general_drift, search_drifts
from symbounds.derive.theorems.arguments import (
    bind_argument,
    get_relational_hypotheses,
    list_derivation_hypotheses,
    list_regularity_hypotheses,
    merge_hypotheses,
)
from symbounds.derive.theorems.drift import (
    DRIFT_INEQUALITY,
    GeometricBound,
    SubEigenfunction,
    growth_condition,
    lemma_8,
)
from symbounds.errors import InputError
from symbounds.interval.ball import decide_condition

_PREFIXES = {"d_W": "W", "d_TV": "TV"}
_DISTANCE_NAMES = {"d_W": "Wasserstein", "d_TV": "total-variation"}


class _FormulaCollector:
    """Accumulates the constants, propositions and notes of one chain."""

    def __init__(self, chain: RandomMap, *arguments: sp.Expr | None) -> None:
        self.chain = chain
        self.used = (*chain.symbols, chain.f, *(a for a in arguments if a is not None))
        self.constants: list[Constant] = []
        self.propositions: list[Proposition] = []
        self.notes: list[str] = []

    def add_constant(
        self,
        name: str,
        symbol: str,
        expression: sp.Expr,
        meaning: str,
        hypotheses: tuple[StatedHypothesis, ...] = (),
        derivation: Derivation | None = None,
    ) -> None:
        relations = get_relational_hypotheses(Proposition("", hypotheses, ()))
        conditions = tuple(c for c in relations if not self._is_proved_on_domain(c))
        generated, meaning = make_unused_symbol(symbol, self.used), Statement.of(meaning, self.used)
        self.constants.append(
            Constant(name, generated, expression, derivation, conditions, meaning, None, hypotheses)
        )

    def add_drift(self, drift: SubEigenfunction) -> None:
        """Add the chosen values of the free symbols, `phi` and `rate`."""
        for symbol, value in drift.choices:
            meaning = Statement("the parameter of the drift function")
            self.constants.append(Constant(symbol.name, symbol, value, meaning=meaning))
        self.add_constant("phi", "phi", drift.phi, "the drift function")
        self.add_constant(
            "rate", "r", drift.rate, DRIFT_INEQUALITY, drift.hypotheses, drift.derivation
        )

    def add_partial_rate(self, phi: sp.Expr | None) -> None:
        """Add `growth_rate`, the exact supremum as far as equalities simplify it, and a note."""
        chain = self.chain
        with suppress(DoesNotApply):
            partial = bound_above(
                chain, operator.growth_rate(chain, sp.S.One if phi is None else phi)
            )
            rule = "moments" if partial.result.has(Expectation) else "supremum"
            try:
                partial.apply(rule)
            except DoesNotApply as error:
                if not is_formula(partial.result):
                    self.notes.append(f"The rules stop because {error}")
            while partial.relation != "=":
                partial = partial.back()
            hypotheses = merge_hypotheses(chain, list_derivation_hypotheses(chain, partial))
            require_satisfiable(hypotheses, "the partial result", chain.values)
            meaning = "the exact rate of the drift function " + (
                "1" if phi is None else "that was given"
            )
            self.add_constant("growth_rate", "r", partial.result, meaning, hypotheses, partial)

    def add_ell(self, regularity: tuple[StatedHypothesis, ...]) -> None:
        """Add `ell`, or raise `DoesNotApply`."""
        chain = self.chain
        ell = one_shot.ell(chain)
        hypotheses = merge_hypotheses(chain, (*regularity, *list_derivation_hypotheses(chain, ell)))
        require_satisfiable(hypotheses, "it", chain.values)
        for condition in ell.conditions:
            if decide_condition(condition, dict(chain.values)) is False:
                raise DoesNotApply(f"it needs {condition}")
        if not is_formula(ell.result):
            raise DoesNotApply(f"the rules stop at {ell.result}")
        meaning = "d_TV({P}({a},·), {P}({b},·)) ≤ ∫{ℓ} from {a} to {b}"
        self.add_constant("ell", "ell", ell.result, meaning, hypotheses, ell)

    def add_bound(self, bound: GeometricBound, best: SubEigenfunction, start: sp.Symbol) -> None:
        """Add a proposition, with its rate and its constant as a function of `start`."""
        prefix, renaming = _PREFIXES[bound.distance], {self.chain.state: start}
        self.propositions.append(bound)
        if bound.drift and bound.drift.phi != best.phi:
            meaning = f"the drift function of the {_DISTANCE_NAMES[bound.distance]} bound"
            self.add_constant(f"{prefix}_phi", f"phi_{prefix}", bound.drift.phi, meaning)
        hypotheses = tuple(
            h.xreplace(renaming) if isinstance(h, sp.Basic) else h for h in bound.hypotheses
        )
        constant = bound.constant.xreplace(renaming)
        for name, symbol, value in (("rate", "r", bound.rate), ("constant", "C", constant)):
            meaning = f"the {name} of the {_DISTANCE_NAMES[bound.distance]} bound"
            self.add_constant(f"{prefix}_{name}", f"{symbol}_{prefix}", value, meaning, hypotheses)

    def _is_proved_on_domain(self, condition: sp.Basic) -> bool:
        """Return whether a relation in the state holds on the domain, at the chain's values."""
        chain = self.chain.substitute_values()
        if not (isinstance(condition, (*INEQUALITIES, sp.Ne)) and condition.has(chain.state)):
            return False
        with suppress(DoesNotApply):
            sides = (substitute_defined(side, dict(self.chain.values)) for side in condition.args)
            relation = condition.func(*sides, evaluate=False)
            return Context({chain.state: chain.domain}).can_prove(relation)
        return False

    def add_bounds(self, selection: Selection, best: SubEigenfunction, start: sp.Symbol) -> None:
        """Add each bound of `selection`, or a note that says why it is absent."""
        if (refuted := find_refuted_condition(best, selection.values)) is not None:
            template = "This rate gives no bound: it needs {condition}, which is false"
            self.notes.append(Statement.of(template, condition=refuted))
            return
        for distance, name in _DISTANCE_NAMES.items():
            if bound := selection.bounds.get(distance):
                self.add_bound(bound, best, start)
            else:
                self.notes.append(f"No {name} bound follows: {selection.failures[distance]}")


def _add_holder_bound(selection: Selection) -> None:
    """Convert the Wasserstein bound to total variation, by the first noise that allows it."""
    chain = selection.chain
    for noise in chain.distributions:
        with suppress(DoesNotApply):
            if "d_W" in selection.bounds and "d_TV" not in selection.bounds:
                bound = one_shot.convert_wasserstein_bound(chain, selection.bounds["d_W"], noise)
                selection.bounds["d_TV"] = selection.require_unrefuted(bound)


def _select_drifts(
    selection: Selection, drift: sp.Expr | SubEigenfunction | None, epsilon: sp.Expr | None
) -> SubEigenfunction:
    """Fill `selection`, and return the drift inequality with the least rate before truncation."""
    chain = selection.chain
    if drift is None:
        search = selection if epsilon is None else Selection(chain)
        drift = search_drifts(search).get_best_drift()
    else:
        is_derived = isinstance(drift, SubEigenfunction)
        drift = optimize_drift(drift if is_derived else derive_general_drift(chain, drift))
    if epsilon is not None and find_refuted_condition(drift, selection.values) is None:
        try:
            selection.add_drift(lemma_8(chain, drift, epsilon))
        except DoesNotApply as error:
            selection.failures = dict.fromkeys(_PREFIXES, str(error))
    elif not selection.drifts:
        selection.add_drift(drift)
    _add_holder_bound(selection)
    return drift


def _bind_drift(
    chain: RandomMap, phi: sp.Expr | None, derivation: Derivation | None, cost: Derivation | None
) -> tuple[RandomMap, sp.Expr | SubEigenfunction | None]:
    """Return the chain that the user's derivations are about, and the drift function in it.

    A free symbol with no sign is taken to be positive, unless a derivation already uses it.
    """
    if not all(isinstance(d, Derivation | None) for d in (derivation, cost)):
        raise InputError("derivation and cost must each be a Derivation")
    user_expressions = [d.start for d in (derivation, cost) if d is not None]
    if phi is None and not user_expressions:
        return chain, None
    phi = bind_argument(chain, "φ", sp.S.One if phi is None else phi)
    free = phi.free_symbols - set(chain.symbols)
    if free and not phi.has(chain.state):
        raise InputError(f"drift: unknown name {min(map(str, free))}; the state is {chain.state}")
    if not user_expressions:
        unsigned = (s for s in free if s.is_nonnegative is None and s.is_nonpositive is None)
        return chain, phi.xreplace({s: sp.Symbol(s.name, positive=True) for s in unsigned})
    # `Chain.derivation` substitutes the values.
    if not sp.Tuple(*user_expressions).has(*dict(chain.values)):
        chain, phi = chain.substitute_values(), phi.xreplace(dict(chain.values))
    return chain, phi if derivation is None else growth_condition(chain, phi, derivation)


def derive_formulas(
    chain: RandomMap,
    drift: sp.Expr | SubEigenfunction | None,
    epsilon: sp.Expr | None,
    fixed_start: sp.Expr | None = None,
    against: sp.Expr | None = None,
    cost: Derivation | None = None,
    derivation: Derivation | None = None,
) -> Formulas:
    """Derive the rates and constants of both distances, as formulas in the parameters.

    Without `fixed_start` they are formulas in the start too, and `chain.start` gives their values.
    If the rules reach no rate, the constant `growth_rate` is the exact supremum.

    >>> from symbounds.io.chain_file import parse_chain_fields
    >>> fields = {"state": "x", "domain": "(-oo, oo)", "noise": {"Z": "Normal(0, 1)"}}
    >>> chain = parse_chain_fields(fields | {"map": "c*x + Z"})
    >>> derive_formulas(chain, None, None)["rate"].expression
    Abs(c)
    """
    start = fixed_start
    if not isinstance(drift, SubEigenfunction):
        chain, drift = _bind_drift(chain, drift, derivation, cost)
    phi = drift.general_phi if isinstance(drift, SubEigenfunction) else drift
    epsilon = None if epsilon is None else bind_argument(chain, "epsilon", epsilon, False)
    chain = chain if start is None else replace(chain, start=start)
    collector = _FormulaCollector(chain, phi, epsilon, start, against)
    selection, values = Selection(chain, start, against, cost), chain.values
    x_0 = make_unused_symbol(f"{chain.state.name}_0", collector.used, real=True)
    try:
        regularity = list_regularity_hypotheses(chain)
    except DoesNotApply as error:
        return Formulas(
            chain.name or "The chain", (), values, (), (f"No theorem applies: {error}",)
        )
    try:
        best = _select_drifts(selection, drift, epsilon)
        collector.add_drift(best)
    except DoesNotApply as error:
        best = None
        collector.notes.append(f"No formula for the rate: {error}")
        collector.add_partial_rate(phi)
    try:
        collector.add_ell(regularity)
    except DoesNotApply as error:
        selection.failures["d_TV"] = f"the one-shot constant ℓ has no formula: {error}"
        if not selection.list_contracting():
            collector.notes.append(f"No formula for the one-shot constant ℓ: {error}")
    if best:
        for truncated in selection.list_contracting() if epsilon is not None else ():
            meaning = "the rate of max({φ}/{ε}, 1), by Lemma 8"
            collector.add_constant(
                "r_eps", "r_epsilon", truncated.rate, meaning, truncated.hypotheses
            )
        if epsilon is not None and selection.drifts:
            best = selection.drifts[0] if not selection.bounds else best
        collector.add_bounds(selection, best, x_0)
    if not collector.propositions:
        collector.notes.append("`symbounds bound` searches for a drift function numerically")
    elif start is None and chain.state in selection.values:
        values = (*values, (x_0, selection.values[chain.state]))
    constants, propositions = tuple(collector.constants), tuple(collector.propositions)
    return Formulas(
        chain.name or "The chain", constants, values, propositions, tuple(collector.notes)
    )
