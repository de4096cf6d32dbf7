"""Rates for a step on whole vectors with additive noise, as formulas in its matrices.

The cost is that of a few spectral radii, so the dimension and the data may be large.
"""

from collections.abc import Mapping
from contextlib import suppress

import sympy as sp
from flint import arb

from symbounds.chain import statements as nodes
from symbounds.chain.hypotheses import Claim, Hypothesis
from symbounds.chain.step_program import StepProgram
from symbounds.derive.context import DoesNotApply
from symbounds.derive.hypotheses import Statement
from symbounds.derive.terms import collect_terms, split_factors
from symbounds.derive.vector.analysis import Analysis, Contraction, Route
from symbounds.derive.vector.assumptions import Assumptions, convert_requirement
from symbounds.derive.vector.matrices import (
    Diagonal,
    Displacement,
    Factor,
    Norm,
    Radius,
    Trace,
    Transposed,
    expand_matrix,
    iterate_terms,
    transpose_matrix,
)
from symbounds.derive.vector.slopes import SlopeTable
from symbounds.derive.vector.spectrum import compute_maximum
from symbounds.distributions import FiniteDistribution, Monomial, StandardDistribution
from symbounds.distributions.families.normal import StandardNormal
from symbounds.errors import NotProved
from symbounds.expressions.definedness import SIGNS
from symbounds.expressions.domain import REAL_LINE
from symbounds.interval.ball import decide_condition
from symbounds.interval.sign import infer_sign

MAX_PRODUCTS = 32  # in one Jacobian

type _Jacobians = dict[sp.Symbol, sp.Expr]  # with respect to the state and to each noise


def analyze_arrays(program: StepProgram, start: sp.Expr | None) -> Analysis:
    """Raise NotProved unless the step has this form, and is defined and Lipschitz."""
    if program.state_names[1:] or set(program.domains) != {sp.Interval(-sp.oo, sp.oo)}:
        raise DoesNotApply("the state is not one vector that ranges over the whole space")
    analyzer = _Analyzer(program, start)
    for statement in program.statements:
        try:
            analyzer.add_statement(statement)
        except NotProved as error:
            raise DoesNotApply(f"in line {statement.line}, {error}") from None
    return analyzer.complete_analysis()


class _Analyzer:
    """Forward differentiation of the statements, with a `Diagonal` for each elementwise step."""

    def __init__(self, program: StepProgram, start: sp.Expr | None) -> None:
        self.analysis = analysis = Analysis.of(program, start)
        self.assumptions, self.shapes = analysis.assumptions, dict(program.shapes)
        self.state = program.state_symbols[0]
        self.jacobians: dict[sp.Symbol, _Jacobians] = {self.state: {self.state: sp.S.One}}
        self.domains = dict.fromkeys((self.state, *dict(program.arrays)), REAL_LINE)
        self.scalars: dict[sp.Symbol, sp.Expr] = {}  # formulas in the parameters, and aliases
        self.transposes: dict[sp.Symbol, nodes.Operand] = {}
        self.noise: dict[sp.Symbol, StandardDistribution | sp.Expr] = {}  # or a normal covariance
        self.table = SlopeTable(
            self.jacobians.keys(), self.domains, self.assumptions, analysis.make_symbol
        )

    def _is_varying(self, expr: sp.Basic) -> bool:
        return not expr.xreplace(self.scalars).free_symbols.isdisjoint(self.jacobians)

    def _require_sign(self, hypothesis: Hypothesis) -> None:
        """Check a condition on the lists element by element, and prove any other one."""
        claim, sign, expr = hypothesis
        expr = expr.xreplace(self.scalars)
        if self._is_varying(expr) or expr.free_symbols.isdisjoint(self.domains):
            return self.assumptions.require_sign((claim, sign, expr), self.domains)
        shape = max((self.shapes[s] for s in expr.free_symbols), key=len)
        t, relation = sp.Dummy(real=True), SIGNS[sign](expr, 0, evaluate=False)
        for element in self.analysis.evaluator.evaluate_elements(expr, shape).flat:
            if not decide_condition(SIGNS[sign](t, 0, evaluate=False), {t: arb(element)}):
                raise DoesNotApply(f"{relation} is not proved for every element")
        statement = Statement.of("{relation} for every element", relation=relation)
        self.assumptions.add_hypotheses([statement])

    def add_statement(self, statement: nodes.Statement) -> None:
        target, operation = statement.target, statement.operation
        if statement.name is None:
            target = self.scalars[statement.target] = self.analysis.make_symbol("T")
            self.analysis.aliases[target], self.shapes[target] = statement, statement.shape
            self.analysis.evaluator.substitutes[target] = statement.target
        for requirement in statement.requirements:
            for hypothesis in convert_requirement(requirement):
                self._require_sign(hypothesis)
        if statement.is_random:
            operation = nodes.Operand(self._add_noise(statement), statement.shape)
        match operation:
            case nodes.Operand(value, shape) if self._is_varying(value):
                self.jacobians[target] = self._differentiate(value, shape)
            case nodes.Operand(value, ()) if not value.xreplace(self.scalars).has(*self.domains):
                self.scalars[target] = value.xreplace(self.scalars)
                return
            case nodes.MatrixProduct(a, b) if self._is_varying(sp.Tuple(a.value, b.value)):
                is_left = self._is_varying(b.value)
                matrix, vector = (a, b) if is_left else (b, a)
                factor = self._convert_matrix(matrix)
                factor = factor if is_left else transpose_matrix(factor)
                jacobians = self._differentiate(vector.value, vector.shape)
                self.jacobians[target] = {v: factor * J for v, J in jacobians.items()}
            case nodes.Sum(operand) | nodes.Transpose(operand) if self._is_varying(operand.value):
                raise DoesNotApply("a sum or transpose depends on the state or the noise")
            case nodes.Transpose(operand) if statement.name is None:
                self.transposes[target] = operand
        self.domains[target] = REAL_LINE

    def _add_noise(self, statement: nodes.Statement) -> sp.Expr:
        """Return the draw as an elementwise function of a new noise vector."""
        t = sp.Dummy(real=True)
        match statement.operation:
            case nodes.IndependentDraw(distribution):
                distribution = distribution.map_arguments(
                    lambda argument: argument.xreplace(self.scalars)
                )
                for condition in distribution.conditions:
                    sign = "positive" if condition.rel_op in "<>" else "nonnegative"
                    self._require_sign((Claim.DEFINED, sign, condition.gts - condition.lts))  # type: ignore[arg-type]
                shapes = sp.Tuple(*vars(distribution.standard).values())
                if not shapes.free_symbols.isdisjoint(self.domains):
                    raise DoesNotApply(
                        f"a {distribution.name} draw varies in more than location and scale"
                    )
                value, self.noise[t] = distribution.apply_transform(t), distribution.standard
            case nodes.MultivariateNormalDraw(mean, covariance):
                value, self.noise[t] = mean.value + t, self._convert_covariance(covariance)
            case _:
                raise DoesNotApply("a Metropolis update is not a Lipschitz map")
        self.jacobians[t], self.domains[t] = {t: sp.S.One}, REAL_LINE
        self.shapes[t] = statement.shape
        self.analysis.evaluator.substitutes[statement.target] = value.xreplace({t: sp.S.Zero})
        return value

    def _convert_covariance(self, operand: nodes.Operand) -> sp.Expr:
        evaluator, matrix = self.analysis.evaluator, self._convert_matrix(operand)
        scale, factor = split_factors(matrix, {*self.domains})
        self._require_sign((Claim.DEFINED, "nonnegative", scale))
        if not (evaluator.is_symmetric(factor) and evaluator.enclose_least_eigenvalue(factor) >= 0):
            raise DoesNotApply("cov is not proved to be symmetric and positive semidefinite")
        template = "{matrix} is symmetric and positive semidefinite"
        self.assumptions.add_hypotheses([Statement.of(template, matrix=factor)])
        return matrix

    def _convert_matrix(self, operand: nodes.Operand) -> sp.Expr:
        if self._is_varying(operand.value) or len(operand.shape) != 2:
            raise DoesNotApply("a product or covariance has no constant matrix")
        scale, entries = split_factors(operand.value.xreplace(self.scalars), {*self.domains})
        if (inner := self.transposes.get(entries)) and inner.shape == operand.shape[::-1]:
            return scale * transpose_matrix(self._convert_matrix(inner))
        return scale * Factor.of(entries, operand.shape)

    def _differentiate(self, value: sp.Expr, shape: nodes.Shape) -> _Jacobians:
        """Apply the chain rule to an elementwise function of vectors."""
        value, total = value.xreplace(self.scalars), dict[sp.Symbol, sp.Expr]()
        operands = [v for v in self.jacobians if v in value.free_symbols]
        if len(shape) != 1 or any(self.shapes[v] != shape for v in operands):
            raise DoesNotApply("a value that varies with the state or noise is not a vector")
        self.assumptions.require_map(value, operands, REAL_LINE, self.domains)
        for v in operands:
            derivative = self.table.differentiate(value, v)
            lists = {*self.domains, *(slope.symbol for slope in self.table.list_slopes(derivative))}
            terms = collect_terms(derivative, lists).items()
            matrix = sp.Add(*(c if e == 1 else c * Diagonal.of(e, shape) for e, c in terms))
            for source, J in self.jacobians[v].items():
                total[source] = expand_matrix(total.get(source, sp.S.Zero) + matrix * J)
                if len(sp.Add.make_args(total[source])) > MAX_PRODUCTS:
                    raise DoesNotApply(f"the Jacobian has more than {MAX_PRODUCTS} products")
        return total

    def complete_analysis(self) -> Analysis:
        analysis, program = self.analysis, self.analysis.program
        jacobians = dict(self.jacobians.get(program.next_state_symbols[0], {}))
        J = expand_matrix(jacobians.pop(self.state, sp.S.Zero))
        analysis.slope_jacobian, analysis.slopes = J, self.table.list_slopes(J)
        values = {slope.symbol: slope.value for slope in analysis.slopes}
        analysis.jacobian = analysis.define_matrix("J", J.xreplace(values))
        majorant = self._bound_entries(J)
        analysis.majorant = Q = analysis.define_matrix("Q", majorant)
        contractions = analysis.contractions
        if not analysis.slopes:
            rate = _compute_radius(analysis.jacobian, J)
            contractions.append(
                Contraction(Route.CONSTANT, rate, self.assumptions, analysis.jacobian)
            )
        else:
            with suppress(NotProved):
                contractions.append(self._bound_symmetric(J, self.assumptions.copy()))
            contractions.append(Contraction(Route.PRODUCT, self._bound_norm(J), self.assumptions))
        rate = _compute_radius(Q, majorant)
        contractions.append(Contraction(Route.ENTRYWISE, rate, self.assumptions, Q))
        analysis.start = analysis.make_symbol(f"{self.state.name}_0")
        with suppress(NotProved):
            analysis.step_length = self._bound_step_length(jacobians)
        analysis.covariance = self._compute_covariance(jacobians)
        return analysis

    def _split_slopes(self, factor: Factor) -> tuple[sp.Expr, sp.Expr]:
        """Return a bound on the magnitude of the slopes in a factor, and its other entries."""
        slopes = self.table.list_slopes(factor)
        data, product = split_factors(factor.entries, {slope.symbol for slope in slopes})
        return product.xreplace({slope.symbol: slope.magnitude for slope in slopes}), data

    def _bound_entries(self, J: sp.Expr) -> sp.Expr:
        """|AB| ≤ |A||B| and |A + B| ≤ |A| + |B|, entry by entry."""

        def bound_factor(factor: Factor) -> sp.Expr:
            scale, data = self._split_slopes(factor)
            is_identity = data == 1 and isinstance(factor, Diagonal)
            return scale if is_identity else scale * factor.func(sp.Abs(data), factor.args[1])

        terms = (sp.Mul(self._get_magnitude(c), *map(bound_factor, w)) for c, w in iterate_terms(J))
        return expand_matrix(sp.Add(*terms))

    def _get_magnitude(self, scalar: sp.Expr) -> sp.Expr:
        return compute_maximum([sp.Abs(scalar)], self.assumptions.facts)

    def _bound_norm(self, J: sp.Expr) -> sp.Expr:
        """‖AB‖ ≤ ‖A‖‖B‖ and ‖A + B‖ ≤ ‖A‖ + ‖B‖. The terms with no slope are kept together."""

        def bound_factor(factor: Factor) -> sp.Expr:
            scale, data = self._split_slopes(factor)
            kind = Factor if isinstance(factor, Transposed) else factor.func
            is_identity = data == 1 and isinstance(factor, Diagonal)
            return scale if is_identity else scale * Norm(kind(data, factor.args[1]))

        constant, total = sp.S.Zero, sp.S.Zero
        for c, word in iterate_terms(J):
            if self.table.list_slopes(sp.Tuple(*word)):
                total += sp.Mul(self._get_magnitude(c), *map(bound_factor, word))
            else:
                constant += sp.Mul(c, *word)
        return total + (
            self._get_magnitude(constant) if constant.is_commutative else Norm(constant)
        )

    def _bound_symmetric(self, J: sp.Expr, assumptions: Assumptions) -> Contraction:
        """Bound J = J₀ + Σ b·Lᵀ·diag(g·c)·L with g ≥ 0 from both sides, by the ranges of the c."""
        constant, ends = sp.S.Zero, [sp.S.Zero, sp.S.Zero]
        for b, word in iterate_terms(J):
            if not (slopes := self.table.list_slopes(sp.Tuple(*word))):
                constant += sp.Mul(b, *word)
                continue
            middle = len(word) // 2
            left, right = sp.Mul(*word[:middle]), sp.Mul(*word[middle + 1 :])
            g, c = split_factors(word[middle].entries, {slopes[0].symbol})
            is_gram = left == transpose_matrix(right) and not self.table.list_slopes(right)
            if not (is_gram and slopes[1:] == [] and c.is_Symbol and infer_sign(g) == 1):
                raise DoesNotApply("a term of the Jacobian is not semidefinite")
            gram = left * (1 if g == 1 else Diagonal(g, word[middle].args[1])) * right
            for index, end in enumerate(
                (slopes[0].low, slopes[0].high)[:: assumptions.choose_sign(b)]
            ):
                ends[index] += b * end * gram
        if expand_matrix(constant - transpose_matrix(constant)) != 0:
            if not self.analysis.evaluator.is_symmetric(constant):
                raise DoesNotApply("the constant part of the Jacobian is not symmetric")
            matrix = sp.Add(*(sp.Mul(c, *word) for c, word in iterate_terms(constant) if word))
            assumptions.add_hypotheses([Statement.of("{matrix} is symmetric", matrix=matrix)])
        bounds = [expand_matrix(constant + end) for end in ends]
        names = tuple(map(self.analysis.define_matrix, ("M_1", "M_2"), bounds, strict=True))
        radii = list(map(_compute_radius, names, bounds, strict=True))
        match list(iterate_terms(ends[0] + ends[1])):
            case [(b, word)] if word and constant.is_commutative and 0 in ends:
                radii = [sp.Abs(constant), sp.Abs(constant + b * Radius(sp.Mul(*word)))]
        rate = sp.Max(*radii, evaluate=False) if radii[0] != radii[1] else radii[0]
        return Contraction(Route.LOEWNER, rate, assumptions, bounds=names)

    def _bound_step_length(self, jacobians: _Jacobians) -> tuple[sp.Expr, Assumptions]:
        """E‖f(x, t) − x‖ ≤ ‖f(x, 0) − x‖ + Σ sup‖∂f/∂t‖·E‖t‖, over the noise vectors t."""
        assumptions, total = self.assumptions.copy(), Displacement(self.analysis.start)
        for t, B in jacobians.items():
            total += self._bound_norm(B) * self._bound_noise_norm(t, assumptions)
        return total, assumptions

    def _bound_noise_norm(self, t: sp.Symbol, assumptions: Assumptions) -> sp.Expr:
        """E‖t‖ is at most √(E‖t‖²), and at most Σ E|tᵢ|."""
        if isinstance(noise := self.noise[t], sp.Expr):
            return sp.sqrt(Trace(noise))
        if isinstance(noise, FiniteDistribution):
            return sp.sqrt(self.shapes[t][0] * sum(p * atom**2 for atom, p in noise.atoms))
        for monomial in Monomial(sp.Integer(2)), Monomial(absolute_power=sp.S.One):
            with suppress(NotProved):
                if moment := noise.compute_moment(monomial):
                    assumptions.add_hypotheses(moment.conditions)
                    return (self.shapes[t][0] * moment.value) ** (1 / monomial.degree)
        raise DoesNotApply("the noise has no mean in closed form")

    def _compute_covariance(self, jacobians: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
        normal, total = StandardNormal(), sp.S.Zero
        for t, B in jacobians.items():
            noise = sp.S.One if self.noise[t] == normal else self.noise[t]
            if isinstance(noise, sp.Expr) and not self.table.list_slopes(B):
                total += B * noise * transpose_matrix(B)
        return expand_matrix(total)


def _compute_radius(name: Factor, polynomial: sp.Expr) -> sp.Expr:
    match list(iterate_terms(polynomial)):
        case [] | [(_, ())]:
            return sp.Abs(polynomial)
        case [(c, word)]:
            return sp.Abs(c) * Radius(sp.Mul(*word))
    return Radius(name)
