"""Rates for a step of small dimension, with each coordinate and matrix entry written out."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import product

import sympy as sp

from symbounds.chain.lowering import lower_coordinates
from symbounds.chain.random_map import RandomMap
from symbounds.chain.step_program import StepProgram
from symbounds.derive.automatic import bound_above, is_formula
from symbounds.derive.context import Context, DoesNotApply
from symbounds.derive.derivation import Derivation
from symbounds.derive.expectation import Expectation, Supremum
from symbounds.derive.hypotheses import normalize_hypotheses
from symbounds.derive.inequalities import expand_terms, factor_if_small
from symbounds.derive.moments import evaluate_expectation
from symbounds.derive.vector.analysis import Analysis, Contraction, Route
from symbounds.derive.vector.assumptions import Assumptions, convert_requirement
from symbounds.derive.vector.matrices import Factor, Radius
from symbounds.derive.vector.slopes import Slope, SlopeTable
from symbounds.derive.vector.spectrum import compute_maximum, compute_radius
from symbounds.errors import NotProved
from symbounds.expressions.calculus import differentiate
from symbounds.expressions.domain import Domain
from symbounds.limits import enforce_limits
from symbounds.messages import truncate_for_message

MAX_SLOPES = 4  # in one entry or one matrix; each doubles the number of vertices
MAX_KRONECKER_DIMENSION = 3
MAX_SYMBOLIC_START_DIMENSION = 4
TASK_TIMEOUT_SECONDS = 5  # for each route, so that a slow one does not hide the others


def analyze_coordinates(
    program: StepProgram, start: sp.Expr | None, is_start_fixed: bool
) -> Analysis:
    """Raise NotProved unless the step is a locally Lipschitz map that keeps its domain."""
    analyzer = _Analyzer(program, start)
    analysis = analyzer.analysis
    analyzer.add_contractions()
    is_large = analysis.dimension > MAX_SYMBOLIC_START_DIMENSION
    if start is not None and (is_start_fixed or is_large):
        analysis.start = start
    else:
        names = (f"{x.name}_0" for x in analysis.coordinates)
        analysis.start = sp.Tuple(*map(analysis.make_symbol, names))
        analysis.evaluator.values.update(zip(analysis.start, start or (), strict=False))
    with suppress(NotProved), enforce_limits("symbolic computation", TASK_TIMEOUT_SECONDS):
        analysis.step_length = analyzer.bound_step_length()
    analysis.covariance = analyzer.compute_covariance()
    return analysis


def _list_vertices(expr: sp.Basic, slopes: list[Slope]) -> list[sp.Basic]:
    """Return `expr`, which must be affine in each slope, at each vertex of their box."""
    if len(slopes) > MAX_SLOPES:
        raise DoesNotApply(f"it has {len(slopes)} nonlinear factors; the maximum is {MAX_SLOPES}")
    for slope, entry in product(slopes, expr if isinstance(expr, sp.MatrixBase) else [expr]):
        if differentiate(entry, slope.symbol).has(slope.symbol):
            raise DoesNotApply(f"it is not affine in {truncate_for_message(slope.value)}")
    corners = product(*([(s.symbol, s.low), (s.symbol, s.high)] for s in slopes))
    return list(dict.fromkeys(expr.xreplace(dict(corner)) for corner in corners))


def _shorten_formula(expr: sp.Expr) -> sp.Expr:
    return min(expr, expand_terms(expr), factor_if_small(expr), key=sp.count_ops)


class _Analyzer:
    def __init__(self, program: StepProgram, start: sp.Expr | None) -> None:
        step = lower_coordinates(program)
        self.analysis = analysis = Analysis.of(program, start)
        analysis.coordinates, analysis.image, analysis.noise = step.state, step.image, step.noise
        self.state, self.noise = step.state, dict(step.noise)
        self.abbreviations = analysis.evaluator.abbreviations = dict(step.abbreviations)
        self.image = [f.xreplace(self.abbreviations) for f in step.image]
        analysis.symbols += [*self.state, *self.noise]
        targets = list(map(Domain.of, program.domains))
        self.domains = dict(zip(self.state, targets, strict=True))
        self.domains |= {w: distribution.support for w, distribution in step.noise}
        assumptions = analysis.assumptions
        assumptions.add_hypotheses(
            sp.Gt(d.hi, d.lo, evaluate=False) for d in targets if d.is_bounded
        )
        requirements = dict.fromkeys(h for r in step.requirements for h in convert_requirement(r))
        for hypothesis in requirements:
            assumptions.require_sign(hypothesis, self.domains)
        for f, target in zip(self.image, targets, strict=True):
            assumptions.require_map(f, self.state, target, self.domains)
        self.abbreviated_jacobian = sp.ImmutableMatrix(
            [[_shorten_formula(differentiate(f, x, True)) for x in self.state] for f in step.image]
        )
        expanded = self.abbreviated_jacobian.xreplace(self.abbreviations)
        self.jacobian = expanded.applyfunc(_shorten_formula)
        analysis.jacobian = analysis.define_matrix("J", self.jacobian)
        self.table = SlopeTable({*self.state}, self.domains, assumptions, analysis.make_symbol)
        self._bounds: dict[sp.Expr, Derivation] = {}

    def _abstract_entry(self, i: int, j: int) -> sp.Expr:
        """Return an entry of the Jacobian in terms of slopes, or else as it is."""
        if self.jacobian[i, j].has(*self.state):
            with suppress(DoesNotApply):
                return self.table.differentiate(self.image[i], self.state[j])
        return self.jacobian[i, j]

    def add_contractions(self) -> None:
        analysis, size = self.analysis, self.analysis.dimension
        abstract = sp.ImmutableMatrix(size, size, lambda i, j: self._abstract_entry(i, j))
        analysis.slopes = self.table.list_slopes(abstract)
        analysis.slope_jacobian = abstract if analysis.slopes else self.abbreviated_jacobian
        routes: dict[str, Callable[[sp.ImmutableMatrix, Assumptions], Contraction]]
        routes = {"E|J| has no constant bound": self._bound_entries}
        if self.jacobian.free_symbols.isdisjoint(self.domains):
            assert analysis.jacobian is not None
            assumptions = analysis.assumptions.copy()
            rate = self._compute_radius(analysis.jacobian, assumptions)
            analysis.contractions.append(
                Contraction(Route.CONSTANT, rate, assumptions, analysis.jacobian)
            )
        else:
            routes["The Euclidean norm gives no rate"] = self._bound_vertices
            if size <= MAX_KRONECKER_DIMENSION and not self.jacobian.has(*self.state):
                routes["The second moments of J give no rate"] = self._bound_second_moments
        for failure, route in routes.items():
            try:
                with enforce_limits("symbolic computation", TASK_TIMEOUT_SECONDS):
                    analysis.contractions.append(route(abstract, analysis.assumptions.copy()))
            except NotProved as error:
                analysis.obstacles.append(f"{failure}: {error}")

    def _compute_radius(
        self, matrix: Factor, assumptions: Assumptions, is_nonnegative: bool = False
    ) -> sp.Expr:
        radius = compute_radius(self.analysis.get_definition(matrix), assumptions, is_nonnegative)
        return Radius(matrix) if radius is None else radius

    def _bound_above(self, expr: sp.Expr, assumptions: Assumptions) -> Derivation:
        """Bound a formula with expectations and suprema by the scalar rules."""
        if expr not in self._bounds:
            values = tuple((p, v) for p, v in assumptions.values.items() if expr.has(p))
            scope = RandomMap(expr, sp.Dummy(real=True), sp.S.Reals, (), values)
            self._bounds[expr] = bound_above(scope, expr, general=True)
        derivation = self._bounds[expr]
        if not is_formula(derivation.result):
            raise DoesNotApply(f"the rules stop at {truncate_for_message(derivation.result)}")
        assumptions.add_hypotheses(normalize_hypotheses(derivation.hypotheses))
        return derivation

    def _make_mean(self, body: sp.Expr) -> sp.Expr:
        """Return E[body]. Each noise is renamed to the first unused one with its distribution."""
        renaming: dict[sp.Symbol, sp.Symbol] = {}
        for w in (w for w in self.noise if w in body.free_symbols):
            unused = (v for v in self.noise if v not in renaming.values())
            renaming[w] = next(v for v in unused if self.noise[v] == self.noise[w])
        return Expectation(body.xreplace(renaming), self.noise)

    def _bound_entry(self, abstract: sp.Expr, entry: sp.Expr, assumptions: Assumptions) -> sp.Expr:
        """Return a constant bound on E|entry|, which is convex in each slope."""
        if abstract.free_symbols.isdisjoint(self.domains) and not self.table.list_slopes(abstract):
            return compute_maximum([sp.Abs(entry)], assumptions.facts)
        slopes, means = self.table.list_slopes(abstract), None
        with suppress(DoesNotApply):
            if not abstract.has(*self.state):
                magnitudes = list(map(sp.Abs, _list_vertices(abstract, slopes)))
                if any(s.value.has(*self.noise) for s in slopes) and abstract.has(*self.noise):
                    magnitudes = [sp.Max(*magnitudes)]  # the worst vertex depends on the noise
                means = list(map(self._make_mean, magnitudes))
        if means is None:
            supremum = self._make_mean(sp.Abs(entry))
            for x in self.state:
                supremum = Supremum(supremum, x, self.domains[x].lo, self.domains[x].hi)
            means = [supremum]
        derivations = [self._bound_above(mean, assumptions) for mean in means]
        self.analysis.derivations += [d for d in derivations if not is_formula(d.start)]
        return compute_maximum([d.result for d in derivations], assumptions.facts)

    def _bound_entries(self, abstract: sp.ImmutableMatrix, assumptions: Assumptions) -> Contraction:
        analysis = self.analysis
        pairs = zip(abstract, self.jacobian, strict=True)
        entries = [self._bound_entry(*pair, assumptions) for pair in pairs]
        Q = analysis.define_matrix("Q", sp.ImmutableMatrix(*abstract.shape, entries))
        is_superseded = bool(analysis.contractions)  # by the spectral radius of a constant J
        rate = Radius(Q) if is_superseded else self._compute_radius(Q, assumptions, True)
        analysis.majorant = Q  # only now, since a timeout above discards the hypotheses of Q
        return Contraction(Route.ENTRYWISE, rate, assumptions, Q)

    def _compute_mean(self, expr: sp.Expr, assumptions: Assumptions) -> sp.Expr:
        """Return E[expr] in closed form. It may depend on the state."""
        context = Context({x: self.domains[x] for x in self.state}, assumptions.facts)
        mean = evaluate_expectation(expr, self.noise, context)
        if not is_formula(mean):
            raise DoesNotApply(f"{truncate_for_message(expr)} has no mean in closed form")
        assumptions.add_hypotheses(c.xreplace(self.abbreviations) for c in context.recorded)
        return _shorten_formula(mean)

    def _compute_means(self, matrix: sp.Matrix, assumptions: Assumptions) -> sp.ImmutableMatrix:
        means = {e: self._compute_mean(e, assumptions) for e in dict.fromkeys(matrix)}
        return sp.ImmutableMatrix(*matrix.shape, [means[entry] for entry in matrix])

    def _bound_vertices(
        self, abstract: sp.ImmutableMatrix, assumptions: Assumptions
    ) -> Contraction:
        """E‖Jv‖² ≤ r²‖v‖², where r² is the largest spectral radius of E[JᵀJ] at a vertex."""
        analysis, rates, bounds = self.analysis, [], []
        if abstract.has(*self.state):
            raise DoesNotApply("the Jacobian is not a polynomial in bounded factors")
        is_random = abstract.has(*self.noise)
        if is_random and any(slope.value.has(*self.noise) for slope in analysis.slopes):
            raise DoesNotApply("a nonlinear factor and its coefficient both depend on the noise")
        is_symmetric = not is_random and abstract == abstract.T
        vertices = _list_vertices(abstract, analysis.slopes)
        for index, J in enumerate(vertices, 1):
            matrix = self._compute_means(J if is_symmetric else J.T * J, assumptions)
            bounds.append(analysis.define_matrix(f"M_{index}" if vertices[1:] else "M", matrix))
            radius = self._compute_radius(bounds[-1], assumptions)
            if not is_symmetric and matrix.is_diagonal():  # its entries are nonnegative
                radius = compute_maximum(list(matrix.diagonal()), assumptions.facts)
            rates.append(radius if is_symmetric else sp.sqrt(radius))
        rate = compute_maximum(rates, assumptions.facts)
        return Contraction(Route.VERTICES, rate, assumptions, bounds=tuple(bounds))

    def _bound_second_moments(self, J: sp.ImmutableMatrix, assumptions: Assumptions) -> Contraction:
        moments = self._compute_means(sp.kronecker_product(J, J), assumptions)
        S = self.analysis.define_matrix("S", moments)
        rate = sp.sqrt(self._compute_radius(S, assumptions))
        return Contraction(Route.KRONECKER, rate, assumptions, S)

    def bound_step_length(self) -> tuple[sp.Expr, Assumptions]:
        """E‖f − x‖ ≤ √(Σ E(fᵢ − xᵢ)²). A coordinate with no such moment adds E|fᵢ − xᵢ|."""
        analysis, assumptions = self.analysis, self.analysis.assumptions.copy()
        point: Mapping[sp.Symbol, sp.Expr] = dict(
            zip(self.state, analysis.start or (), strict=True)
        )
        for x, value in point.items():
            assumptions.add_hypotheses(self.domains[x].list_conditions(value))
        squares, magnitudes = [], []
        for f, x in zip(analysis.image, self.state, strict=True):
            step = (f - x).xreplace(point)
            try:
                mean = self._compute_mean(step, attempt := assumptions.copy())
                deviation = sp.Add(*(t for t in sp.Add.make_args(step) if t.has(*self.noise)))
                deviation -= self._compute_mean(deviation, attempt)
                squares += [mean**2, self._compute_mean(deviation**2, attempt)]
                assumptions = attempt
            except NotProved:
                length = self._make_mean(abs(step.xreplace(self.abbreviations)))
                magnitudes.append(self._bound_above(length, assumptions).result)
        total = sp.Add(*squares)
        if len(total.free_symbols) == 1:
            total = _shorten_formula(total)
        return sp.sqrt(total) + sp.Add(*magnitudes), assumptions

    def compute_covariance(self) -> sp.ImmutableMatrix:
        """Return BBᵀ, where the map is m + BZ for a standard normal Z that m does not contain."""
        covariance = sp.zeros(self.analysis.dimension)
        for w, distribution in self.noise.items():
            if distribution.name == "Normal" and all(
                f.is_polynomial(w) for f in self.analysis.image
            ):
                column = sp.Matrix([differentiate(f, w, True) for f in self.analysis.image])
                if column.free_symbols.isdisjoint(self.domains):
                    covariance += distribution.arguments[1] ** 2 * column * column.T
        return sp.ImmutableMatrix(covariance.applyfunc(_shorten_formula))
