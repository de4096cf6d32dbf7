"""The theorem for a vector chain: its rate, its hypotheses and the constant of each distance."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import sympy as sp
from flint import arb

from symbounds.chain.step_program import StepProgram
from symbounds.derive.formulas import Constant, Formulas, Proposition, substitute_exactly
from symbounds.derive.hypotheses import StatedHypothesis, Statement
from symbounds.derive.inequalities import Facts, select_facts, simplify_conditions
from symbounds.derive.region import Region, derive_region
from symbounds.derive.simplification import simplify_formula
from symbounds.derive.terms import factor_expression
from symbounds.derive.vector.analysis import Analysis, Contraction, Route
from symbounds.derive.vector.arrays import analyze_arrays
from symbounds.derive.vector.coordinates import analyze_coordinates
from symbounds.derive.vector.matrices import (
    Factor,
    LeastEigenvalue,
    MatrixFunction,
    abstract_matrix_functions,
    expand_matrix,
    transpose_matrix,
)
from symbounds.derive.vector.powers import PowerBound, PowerRule, bound_powers
from symbounds.derive.vector.spectrum import compute_radius, list_stability_conditions
from symbounds.errors import NotProved
from symbounds.interval.precision import convert_digits_to_bits, use_precision
from symbounds.limits import enforce_work_timeout
from symbounds.reasons import MultipleReasons, SimulationAvailable, UnprovedStep

MAX_SMOOTHING_STEPS = 12  # after which degenerate normal noise must have reached full rank
MAX_REGION_OPERATIONS = 30  # of a rate or a hypothesis that is rewritten
MAX_EIGENVALUE_OPERATIONS = 40  # a longer closed form says less than its definition does

type Definition = tuple[sp.Symbol, sp.Expr]


@dataclass(frozen=True)
class DistanceBound:
    """distance(n) ≤ `constant`·`rate`ⁿ for n ≥ 1. The symbols are defined in `definitions`.

    A definition may use earlier ones, and those of the Wasserstein bound.
    """

    hypotheses: tuple[StatedHypothesis, ...]
    definitions: tuple[Definition, ...]
    rate: sp.Expr
    constant: sp.Symbol


@dataclass(frozen=True)
class VectorTheorem:
    """Copies with the same noise have E‖Xₙ − Yₙ‖ ≤ `factor`·‖X₀ − Y₀‖·`base`ⁿ.

    Attributes
    ----------
    wasserstein
        Its constant is defined only if `initial_distance` is.
    initial_distance
        The symbol of ‖start − against‖, or of a bound on the mean length of the first step.
    covariance, smoothing_steps
        The covariance of the normal noise after that many steps, for `total_variation_bound`.
    """

    power: PowerBound | None
    factor: sp.Expr
    base: sp.Expr
    wasserstein: DistanceBound
    initial_distance: sp.Symbol | None
    total_variation_bound: DistanceBound | None = None
    covariance: Factor | None = None
    smoothing_steps: int = 1


@dataclass(frozen=True, repr=False, kw_only=True)
class VectorFormulas(Formulas):
    """The result of `derive` for a vector chain. The constants `jacobian` and `Q` are matrices."""

    analysis: Analysis
    against: sp.Expr | None = None
    contraction: Contraction | None = None
    theorem: VectorTheorem | None = None

    @cached_property
    def region(self) -> Region | None:
        """The parameters at which the rate is below 1, if a rate was derived."""
        if self.contraction is None:
            return None
        return _derive_region(self.analysis, self.contraction, self.parameter)

    def _list_rate_parameters(self, rate: Constant) -> set[sp.Symbol]:
        region = self.region
        symbols = sp.Tuple(region.rate, *region.inequalities).free_symbols if region else set()
        return symbols & {*self.analysis.program.parameters}

    def list_refuted_conditions(self, name: str) -> tuple[sp.Basic, ...]:
        """Return the conditions of the constant `name` that `values` refute."""
        decide = self.analysis.evaluator.decide_condition
        return tuple(c for c in self[name].conditions if decide(c) is False)

    def _has_value(self, name: str) -> bool:
        constant, evaluator = self[name], self.analysis.evaluator
        is_matrix = constant.symbol in evaluator.definitions
        return not is_matrix and all(map(evaluator.decide_condition, constant.conditions))

    def value(self, name: str) -> sp.Expr | None:
        """Return the exact value of a constant.

        Returns
        -------
        sympy.Expr or None
            None for a matrix, for a formula in a function of a matrix, and if a parameter has no
            value or a condition is not proved. `enclose_constant` also evaluates the second kind.
        """
        expression, values = self[name].expression, dict(self.values)
        if not self._has_value(name) or expression.has(MatrixFunction):
            return None
        return (
            substitute_exactly(expression, values)[0]
            if expression.free_symbols <= {*values}
            else None
        )

    def enclose_matrix(self, name: str, digits: int = 15) -> list[list[arb]] | None:
        """Return the rows of a matrix among the constants, as Arb balls.

        Returns
        -------
        list of list of flint.arb, or None
            None if the matrix depends on the state or the noise, if a parameter has no value, or
            if a condition is not proved.
        """
        constant, evaluator = self[name], self.analysis.evaluator
        is_constant = name != "jacobian" or not self.analysis.slopes
        if is_constant and all(map(evaluator.decide_condition, constant.conditions)):
            with suppress(NotProved), use_precision(convert_digits_to_bits(digits)):
                rows = evaluator.evaluate_matrix(evaluator.definitions[constant.symbol])
                return [list(map(arb, row)) for row in rows]
        return None

    def _enclose_value(self, name: str, digits: int) -> arb:
        if not self._has_value(name):
            raise NotProved(f"{name} has no value")
        return self.analysis.evaluator.enclose_formula(self[name].expression, digits)

    def _is_below_one(self, name: str) -> bool | None:
        is_below_one = sp.Lt(self[name].expression, 1, evaluate=False)
        return self.analysis.evaluator.decide_condition(is_below_one)


def derive_vector_formulas(
    program: StepProgram, start: sp.Expr | None, against: sp.Expr | None, is_start_fixed: bool
) -> VectorFormulas:
    """Derive the Jacobian, the rate and the bounds. Raise NotProved if the step has no such map.

    Unless `is_start_fixed`, the constants of a small chain are formulas in the start.
    """
    with enforce_work_timeout("symbolic", 2):
        analysis = _analyze_step(program, start, is_start_fixed)
        return _TheoremBuilder(analysis, start, against).build_formulas()


def _analyze_step(program: StepProgram, start: sp.Expr | None, is_start_fixed: bool) -> Analysis:
    """Use whole matrices if they give a rate below 1, and otherwise try the coordinates too."""
    whole, reasons = None, []
    if len(program.state_names) == 1:
        try:
            whole = analyze_arrays(program, start)
            is_exact = whole.contractions[0].route is Route.CONSTANT
            if is_exact or not 1 <= _estimate_best_rate(whole) < math.inf:
                return whole
        except NotProved as error:
            reasons.append(UnprovedStep(f"the step has no formula in whole matrices: {error}"))
    try:
        written = analyze_coordinates(program, start, is_start_fixed)
    except NotProved as error:
        if whole:
            return whole
        advice = UnprovedStep("`symbounds bound` needs no formula")
        raise NotProved(
            MultipleReasons((*reasons, error.reason, advice, SimulationAvailable()))
        ) from None
    return written if not whole or _estimate_best_rate(written) < 1 else whole


def _select_contraction(analysis: Analysis) -> Contraction | None:
    """Return the route with the least rate at the values. A constant Jacobian cannot be beaten."""
    candidates = analysis.contractions
    if not candidates or candidates[0].route is Route.CONSTANT:
        return next(iter(candidates), None)
    return min(candidates, key=lambda c: round(analysis.evaluator.estimate_formula(c.rate), 9))


def _estimate_best_rate(analysis: Analysis) -> float:
    best = _select_contraction(analysis)
    return analysis.evaluator.estimate_formula(best.rate) if best else math.inf


def _derive_region(
    analysis: Analysis, contraction: Contraction, parameter: sp.Symbol | None = None
) -> Region:
    rate, hypotheses = contraction.rate, contraction.assumptions.hypotheses
    values, conditions = analysis.evaluator.values, None
    matrix = contraction.matrix and analysis.get_definition(contraction.matrix)
    if isinstance(matrix, sp.MatrixBase) and matrix.free_symbols:
        conditions = list_stability_conditions(matrix, contraction.route is Route.ENTRYWISE)
    relations = tuple(h for h in hypotheses if isinstance(h, sp.Basic))
    if conditions is not None:
        region = derive_region(sp.S.Zero, (*hypotheses, *conditions), parameter, values)
        return replace(region, rate=rate, conditions=relations)
    abstract, inverse = abstract_matrix_functions(rate)
    if sp.count_ops(abstract) > MAX_REGION_OPERATIONS:
        abstract, inverse = (r := sp.Dummy(nonnegative=True)), {r: rate}
    region = derive_region(abstract, hypotheses, parameter, values)
    inequalities = (
        c.func(*(side.xreplace(inverse) for side in c.args), evaluate=False)
        if c.is_Relational
        else c
        for c in region.inequalities
        if not (isinstance(c, sp.Ge) and c.lhs in inverse and c.rhs == 0)
    )
    return replace(region, rate=rate, inequalities=tuple(inequalities), conditions=relations)


def _simplify_hypotheses(hypotheses: list[StatedHypothesis]) -> tuple[StatedHypothesis, ...]:
    def is_plain(hypothesis: StatedHypothesis) -> bool:
        if not isinstance(hypothesis, sp.Basic) or hypothesis.has(MatrixFunction):
            return False
        return bool(sp.count_ops(hypothesis) <= MAX_REGION_OPERATIONS)

    plain, others = sp.sift(dict.fromkeys(hypotheses), is_plain, binary=True)
    return (*simplify_conditions(tuple(plain)), *others)


def _simplify_formula(expr: sp.Expr, facts: Facts) -> sp.Expr:
    return expr if expr.has(MatrixFunction) else simplify_formula(expr, facts)


def _expand_definitions(expr: sp.Expr, definitions: tuple[Definition, ...]) -> sp.Expr:
    for symbol, value in reversed(definitions):
        expr = expr.xreplace({symbol: value})
    return expr


class _TheoremBuilder:
    def __init__(self, analysis: Analysis, start: sp.Expr | None, against: sp.Expr | None) -> None:
        self.analysis, self.evaluator = analysis, analysis.evaluator
        self.start, self.against = start, against
        self.constants: list[Constant] = []
        self.propositions: list[Proposition] = []
        self.notes: list[str] = []
        self.r = analysis.make_symbol("r")

    def _add_constant(
        self,
        name: str,
        symbol: sp.Symbol,
        expr: sp.Basic,
        meaning: str,
        hypotheses: tuple[StatedHypothesis, ...],
    ) -> None:
        expr = expr.xreplace(self.evaluator.abbreviations)
        relations, sentences = sp.sift(hypotheses, lambda h: isinstance(h, sp.Basic), binary=True)
        self.constants.append(
            Constant(name, symbol, expr, None, tuple(relations), meaning, None, tuple(sentences))
        )

    def _add_matrix(self, name: str, matrix: Factor, meaning: str, route: Route | None) -> None:
        analysis = self.analysis
        used = (c.assumptions for c in analysis.contractions if c.route is route)
        hypotheses = _simplify_hypotheses(next(used, analysis.assumptions).hypotheses)
        self._add_constant(
            name, matrix.entries, analysis.get_definition(matrix), meaning, hypotheses
        )

    def build_formulas(self) -> VectorFormulas:
        analysis, theorem = self.analysis, None
        assert analysis.jacobian is not None
        self._add_matrix("jacobian", analysis.jacobian, "the Jacobian of the map", None)
        if analysis.majorant is not None:
            meaning = "a bound on the mean magnitude of each entry of the Jacobian"
            self._add_matrix("Q", analysis.majorant, meaning, Route.ENTRYWISE)
        if contraction := _select_contraction(analysis):
            theorem = self._derive_theorem(contraction)
        if theorem is None:
            self.notes += analysis.obstacles
            if not contraction or contraction.route is not Route.CONSTANT:
                self.notes.append("`symbounds bound` searches further norms, and needs no formula")
        return VectorFormulas(
            analysis.program.name or "The chain",
            tuple(self.constants),
            tuple(self.evaluator.values.items()),
            tuple(self.propositions),
            tuple(self.notes),
            analysis=analysis,
            against=self.against,
            contraction=contraction,
            theorem=theorem,
        )

    def _derive_theorem(self, contraction: Contraction) -> VectorTheorem | None:
        analysis, rate = self.analysis, contraction.rate
        assumptions = contraction.assumptions.copy()
        for matrix in (contraction.matrix, *contraction.bounds):
            if matrix not in (None, analysis.jacobian, analysis.majorant):
                meaning = "a matrix whose spectral radius enters the rate"
                self._add_matrix(matrix.entries.name, matrix, meaning, contraction.route)
        is_below_one = self.evaluator.decide_condition(sp.Lt(rate, 1, evaluate=False))
        definition = contraction.matrix and analysis.get_definition(contraction.matrix)
        if contraction.route is Route.CONSTANT and isinstance(definition, sp.MatrixBase):
            radius = compute_radius(definition, assumptions, use_values=True)
            rate = rate if radius is None else radius
        meaning = "the rate of convergence, up to a factor that is polynomial in n"
        hypotheses = _simplify_hypotheses(assumptions.hypotheses)
        self._add_constant("rate", self.r, rate, meaning, hypotheses)
        if is_below_one is False:
            self.notes.append("There is no bound: at the given values the rate is not below 1")
            return None
        if is_below_one is None and math.isfinite(self.evaluator.estimate_formula(rate)):
            self.notes.append("There is no bound: the value of the rate is not proved below 1")
            return None
        conditions = _derive_region(analysis, contraction).inequalities
        theorem = self._derive_wasserstein(contraction, rate, [*hypotheses, *conditions])
        if theorem.initial_distance is None:
            self.notes.append(
                "There is no constant for the distance to the limit law: the rules find no finite "
                "bound on the mean length of the first step. With --against none is needed"
                if self.against is None
                else "There is no constant: give a start, in the chain file or with --start"
            )
            return theorem
        if theorem.power and theorem.power.rule is PowerRule.SCHUR and analysis.dimension > 2:
            self.notes.append(
                "The constant holds for every matrix with this norm and spectral radius, so it is "
                "large. `symbounds bound` gives a sharper one at the given values"
            )
        self._add_distance("W", "Wasserstein distance", theorem.wasserstein, ())
        theorem = self._derive_total_variation(theorem, contraction)
        if bound := theorem.total_variation_bound:
            definitions = theorem.wasserstein.definitions
            self._add_distance("TV", "Total variation distance", bound, definitions)
        return theorem

    def _add_distance(
        self, prefix: str, title: str, bound: DistanceBound, earlier: tuple[Definition, ...]
    ) -> None:
        definitions = (*earlier, *bound.definitions)
        rate, constant = (_expand_definitions(e, definitions) for e in (bound.rate, bound.constant))
        meaning = f"d_{prefix}(n) ≤ {prefix}_constant·{prefix}_rateⁿ for n ≥ 1"
        self._add_constant(f"{prefix}_rate", bound.rate, rate, meaning, bound.hypotheses)
        self._add_constant(
            f"{prefix}_constant", bound.constant, constant, meaning, bound.hypotheses
        )
        conclusion = Statement.of(
            f"d_{prefix}({{n}}) ≤ ({{constant}})*({{rate}})^{{n}} for every {{n}} ≥ 1",
            constant=constant.xreplace(self.evaluator.abbreviations),
            rate=rate,
        )
        self.propositions.append(Proposition(title, bound.hypotheses, (conclusion,)))

    def _derive_wasserstein(
        self, contraction: Contraction, rate: sp.Expr, hypotheses: list[StatedHypothesis]
    ) -> VectorTheorem:
        analysis, r = self.analysis, self.r
        power, factor, base = None, sp.S.One, r
        if contraction.matrix is not None:
            power, factor, base = self._bound_powers(contraction, rate)
            hypotheses += power.hypotheses
        distance = None
        if self.against is None and analysis.step_length:
            distance, assumptions = analysis.step_length
            hypotheses += assumptions.hypotheses
        elif self.against is not None:
            point = analysis.start if isinstance(analysis.start, sp.Tuple) else self.start
            if point is not None:
                pairs = zip(point, self.against, strict=True)
                distance = sp.sqrt(sp.Add(*((x - y) ** 2 for x, y in pairs)))
        simplified = _simplify_hypotheses(hypotheses)
        facts = tuple(h for h in select_facts(simplified) if not h.has(MatrixFunction))
        definitions = [(r, rate)]

        def define_symbol(name: str, value: sp.Expr) -> sp.Symbol:
            definitions.append((analysis.make_symbol(name), value))
            return definitions[-1][0]

        base = base if base == r else define_symbol("s", base)
        factor = factor if factor == 1 else define_symbol("kappa", _simplify_formula(factor, facts))
        K, C = None, sp.Dummy()
        if distance is not None:
            K = define_symbol("K", distance)
            C = define_symbol("C_W", factor * K / (1 - base if self.against is None else 1))
        bound = DistanceBound(simplified, tuple(definitions), base, C)
        return VectorTheorem(power, factor, base, bound, K)

    def _bound_powers(
        self, contraction: Contraction, rate: sp.Expr
    ) -> tuple[PowerBound, sp.Expr, sp.Expr]:
        """Return the bound on the powers of the matrix, and the factor and base that it gives."""
        assert contraction.matrix is not None
        r, root = self.r, sp.sqrt(self.analysis.dimension)
        if contraction.route is Route.KRONECKER:
            power = bound_powers(self.analysis, contraction.matrix, r**2, rate**2)
            base = r if power.base == r**2 else sp.sqrt(power.base)
            return power, sp.sqrt(root * power.factor), base
        power = bound_powers(self.analysis, contraction.matrix, r, rate)
        return (
            power,
            power.factor * (root if contraction.route is Route.ENTRYWISE else 1),
            power.base,
        )

    def _derive_total_variation(
        self, theorem: VectorTheorem, contraction: Contraction
    ) -> VectorTheorem:
        """d_TV(n) ≤ E‖Xₙ − Yₙ‖/√(2πv) for n ≥ m, if m steps add noise of covariance ⪰ v·I."""
        analysis, wasserstein = self.analysis, theorem.wasserstein
        is_linear = contraction.route is Route.CONSTANT
        limit = min(analysis.dimension, MAX_SMOOTHING_STEPS) if is_linear else 1
        if not (full_rank := _find_full_rank_covariance(analysis, limit)):
            self.notes.append(
                "There is no total variation bound: the normal noise that is added with constant "
                f"coefficients is not shown to have full rank after {limit} step{'s' * (limit > 1)}"
            )
            return theorem
        steps, (*others, covariance), variance, condition = full_rank
        for matrix in others:
            self._add_matrix("Gamma", matrix, "the covariance that one step adds", None)
        self._add_matrix("Sigma", covariance, "the covariance of the additive normal noise", None)
        hypotheses = [*wasserstein.hypotheses, condition]
        v, C = analysis.make_symbol("v"), analysis.make_symbol("C_TV")
        constant = wasserstein.constant / sp.sqrt(2 * sp.pi * v, evaluate=False)
        if steps > 1:  # the bound must be at least 1 before that step
            rate = _expand_definitions(theorem.base, wasserstein.definitions)
            if (
                self.evaluator.decide_condition(is_positive := sp.Gt(rate, 0, evaluate=False))
                is False
            ):
                self.notes.append("There is no geometric total variation bound with the rate 0")
                return theorem
            hypotheses.append(is_positive)
            constant = sp.Max(constant, theorem.base ** (1 - steps), evaluate=False)
        definitions = (v, variance), (C, constant)
        bound = DistanceBound(_simplify_hypotheses(hypotheses), definitions, theorem.base, C)
        return replace(
            theorem, total_variation_bound=bound, covariance=covariance, smoothing_steps=steps
        )


def _find_full_rank_covariance(
    analysis: Analysis, max_steps: int
) -> tuple[int, list[Factor], sp.Expr, sp.Basic] | None:
    """Return the least m for which Σ JᵏVJᵏᵀ over k < m is not refuted to be positive definite.

    The result also has the named matrices, of which that is the last, its least eigenvalue, and
    the condition that this is positive.
    """
    assert analysis.jacobian is not None and analysis.covariance is not None
    J, V = analysis.jacobian, analysis.covariance
    is_explicit = isinstance(V, sp.MatrixBase)
    if not any(entry != 0 for entry in (V if is_explicit else [V])):
        return None
    total, one_step = V, None
    for steps in range(1, max_steps + 1):
        if steps > 1 and is_explicit and analysis.dimension == 2:
            total = V + analysis.get_definition(J) * V * analysis.get_definition(J).T
            total = total.applyfunc(_shorten_polynomial)
        elif steps > 1:
            if one_step is None:
                total = one_step = analysis.define_matrix("Gamma", V)
            total = expand_matrix(one_step + J * total * transpose_matrix(J))
        name = analysis.define_matrix("Sigma", total)
        variance, positive = _compute_least_eigenvalue(name, total)
        condition = sp.Gt(positive.xreplace(analysis.evaluator.abbreviations), 0, evaluate=False)
        truth = analysis.evaluator.decide_condition(condition)
        # Without values, a matrix with a row of zeros or too few steps is not a candidate.
        is_plausible = 0 not in total.diagonal() if total.is_Matrix else steps in (1, max_steps)
        if truth or (truth is None and is_plausible and analysis.program.list_missing_values()):
            return steps, [name] if one_step is None else [one_step, name], variance, condition
        analysis.symbols.remove(name.entries)
        analysis.evaluator.remove_definition(name.entries)
    return None


def _compute_least_eigenvalue(name: Factor, matrix: sp.Basic) -> tuple[sp.Expr, sp.Expr]:
    """Return it for a semidefinite matrix, and a formula that is positive exactly when it is."""
    if not isinstance(matrix, sp.MatrixBase):
        return (matrix if matrix.is_commutative else LeastEigenvalue(name),) * 2
    if matrix.is_diagonal():
        return (sp.Min(*matrix.diagonal()),) * 2
    if matrix.rows > 2:
        return (LeastEigenvalue(name),) * 2
    a, b, _, d = matrix
    gap = simplify_formula(sp.sqrt((a - d) ** 2 + 4 * b**2))
    eigenvalue = (simplify_formula(a + d) - gap) / 2
    is_short = sp.count_ops(eigenvalue) <= MAX_EIGENVALUE_OPERATIONS
    return eigenvalue if is_short else LeastEigenvalue(name), simplify_formula(a * d - b**2)


def _shorten_polynomial(expr: sp.Expr) -> sp.Expr:
    return min(expr, factor_expression(expr), key=sp.count_ops)
