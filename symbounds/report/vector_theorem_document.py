"""The document for `derive` on a vector chain. docs/vector-theorems.md has the same proofs."""

from dataclasses import replace
from itertools import product
from string.templatelib import Template

import sympy as sp

from symbounds.derive.names import make_unused_symbol
from symbounds.derive.vector import matrices
from symbounds.derive.vector.analysis import Route
from symbounds.derive.vector.powers import PowerRule
from symbounds.derive.vector.theorem import DistanceBound, VectorFormulas, VectorTheorem
from symbounds.report.chain_document import define_random_variables, list_noise_equations
from symbounds.report.derivation_document import build_values, list_step_rows
from symbounds.report.document import (
    Block,
    Equation,
    Equations,
    Formula,
    Heading,
    Items,
    Line,
    Math,
    Proof,
    Theorem,
    join_lines,
    make_sentence,
    make_value,
)
from symbounds.report.hypotheses import format_title, join_conditions
from symbounds.report.line_breaking import estimate_tex_width
from symbounds.report.notation import REFERENCE
from symbounds.report.printer import format_tex
from symbounds.report.prose import make_line, make_math, make_prose
from symbounds.report.region_document import build_region_document
from symbounds.report.step_document import build_kernel_document, make_formula

MAX_MATRIX_COLUMNS = 5  # a wider matrix is listed by its nonzero entries
MAX_MATRIX_WIDTH = 28.0  # ems, with each long entry abbreviated
MAX_LISTED_ENTRIES = 24
MAX_LISTED_COORDINATES = 6
MAX_DERIVATIONS = 8
# These symbols get subscripts, so another letter reads better than an index.
_ALTERNATIVE_NAMES = {
    "X": ("xi", "Theta"),
    "Y": ("eta", "Psi"),
    "V": ("Delta",),
    "lambda": ("mu", "zeta"),
    "u": ("p",),
    "w": ("q",),
    "f": ("F",),
    "n": ("t",),
}


def build_document(formulas: VectorFormulas, digits: int | None) -> list[Block]:
    """Return the chain, its matrices, the propositions, the values and the proofs."""
    writer = _Writer(formulas)
    blocks = [*writer.build_opening(), *writer.build_matrices(), *writer.build_propositions()]
    blocks += writer.build_remarks()
    valued = {c.symbol: c for c in formulas.constants}.values()
    blocks += build_values(replace(formulas, constants=tuple(valued)), digits)
    if formulas.notes:
        blocks.append(Items(list(map(make_sentence, formulas.notes))))
    region = formulas.region
    if region and formulas.rate and formulas.analysis.program.parameters:
        is_stated = formulas.theorem and region.rate == formulas.rate.expression
        if formulas.parameter is not None or not is_stated:
            blocks += build_region_document(region, formulas.rate.symbol)
    return [*blocks, *writer.build_proofs(), *REFERENCE]


def build_propositions(formulas: VectorFormulas) -> list[Block]:
    """Return the propositions, after the matrices that they name."""
    writer = _Writer(formulas)
    propositions = writer.build_propositions()
    return propositions and [*writer.build_matrices(), *propositions]


def _make_point(coordinates: sp.Tuple) -> Formula:
    """Return a point as a tuple. A long one with equal coordinates has an ellipsis."""
    values = tuple(map(make_value, coordinates))
    if len(values) > MAX_LISTED_COORDINATES and len(set(coordinates)) == 1:
        return Math("(#, ..., #)", r"(#, \dots, #)", values[:2])
    slots = "#" * len(values)
    return Math(f"({', '.join(slots)})", "(" + r",\allowbreak ".join(slots) + ")", values)


class _Writer:
    def __init__(self, formulas: VectorFormulas) -> None:
        self.formulas, self.analysis = formulas, formulas.analysis
        self._used, self._symbols = list(self.analysis.symbols), dict[str, sp.Symbol]()
        self.d = sp.Integer(self.analysis.dimension)
        self.n, self.f, self.P, self.u, self.w = map(self._get_symbol, "nfPuw")
        has_pi = any(constant.expression.has(sp.pi) for constant in formulas.constants)
        self.limit = self._get_symbol("nu" if has_pi else "pi")
        start = self.analysis.start
        self.start = start if isinstance(start, sp.Symbol) else self._get_symbol(f"{self.u}_0")

    def _get_symbol(self, name: str) -> sp.Symbol:
        if name not in self._symbols:
            names = name, *_ALTERNATIVE_NAMES.get(name, ())
            symbols = [make_unused_symbol(candidate, self._used, real=True) for candidate in names]
            self._symbols[name] = next((s for s in symbols if s.name in names), symbols[0])
            self._used.append(self._symbols[name])
        return self._symbols[name]

    def build_opening(self) -> list[Block]:
        analysis, n, f, P, u = self.analysis, self.n, self.f, self.P, self.u
        X, blocks = self._get_symbol("X"), build_kernel_document(analysis.program)
        sentence = t"So ${X}_({n}+1) = {f}({X}_{n})$ for a random map {f} in {self.d} dimensions,"
        sentence += t" which is drawn anew at each step."
        if 0 < len(analysis.image) <= MAX_LISTED_COORDINATES:
            rows = [
                Equation(make_math(t"{f}_{sp.Integer(index)}"), "=", coordinate)
                for index, coordinate in enumerate(analysis.image, 1)
            ]
            point = _make_point(sp.Tuple(*analysis.coordinates))
            blocks.append(make_prose(sentence, t"At {point}, with independent noise, it is"))
            blocks.append(Equations([*rows, *list_noise_equations(analysis.noise)]))
        else:
            blocks.append(make_prose(sentence))
            if analysis.noise:
                blocks += self._list_noise()
        notation = make_prose(
            t"Write ${P}^{n}({u}, ·)$ for the law of ${X}_{n}$",
            t"from the start {u}, and $‖·‖$ for the",
            t"Euclidean norm and its operator norm. The Wasserstein distance $d_W$ of two laws is",
            t"the least mean Euclidean distance under a coupling. Their total variation distance",
            t"$d_TV$ is the largest difference of the probabilities of a set.",
        )
        return [*blocks, notation]

    def _list_noise(self) -> list[Block]:
        """Define the noise variables that the Jacobian contains."""
        jacobian = self.formulas["jacobian"].expression
        used = [(w, distribution) for w, distribution in self.analysis.noise if jacobian.has(w)]
        lines: list[Line] = []
        for distribution in dict.fromkeys(distribution for _, distribution in used):
            (row,) = list_noise_equations([(self.u, distribution)])
            names = join_lines([w] for w, other in used if other == distribution)
            lines.append([*names, " ∼ ", row.right])
        return [make_prose(t"The following noise is independent."), Items(lines)] if lines else []

    def _define_matrix(self, name: sp.Symbol, matrix: sp.Basic) -> list[Block]:
        if not isinstance(matrix, sp.MatrixBase):
            identity = matrices.Factor.of(self._get_symbol("I"), ())
            terms = (sp.Mul(c, *word or [identity]) for c, word in matrices.iterate_terms(matrix))
            return [Equations([Equation(name, "=", sp.Add(*terms))])]
        widths = (max(map(estimate_tex_width, map(format_tex, c))) for c in matrix.T.tolist())
        if (
            matrix.cols <= MAX_MATRIX_COLUMNS
            and sum(min(w, 4) + 1 for w in widths) < MAX_MATRIX_WIDTH
        ):
            return [Equations([Equation(name, "=", matrix)])]
        if matrix == matrix[0] * sp.eye(matrix.rows):
            return self._define_matrix(name, matrix[0])
        diagonal, other = matrix[0, 0], matrix[0, 1]
        if matrix == other * sp.ones(matrix.rows) + (diagonal - other) * sp.eye(matrix.rows):
            i, j = map(self._get_symbol, "ij")
            rows = [
                Equation(make_math(t"{name}_({i},{i})"), "=", diagonal),
                Equation(make_math(t"{name}_({i},{j})"), "=", other),
            ]
            return [Equations(rows), make_prose(t"for all ${i} ≠ {j}$.")]
        indices = [(i, j) for i, j in product(range(matrix.rows), repeat=2) if matrix[i, j] != 0]
        rows = [
            Equation(
                make_math(t"{name}_({sp.Integer(i + 1)},{sp.Integer(j + 1)})"), "=", matrix[i, j]
            )
            for i, j in indices[: MAX_LISTED_ENTRIES if len(indices) <= MAX_LISTED_ENTRIES else 4]
        ]
        if omitted := sp.Integer(len(indices) - len(rows)):
            remark = t"The JSON output has the other {omitted} nonzero entries of {name}."
        else:
            remark = t"The other entries of {name} are 0."
        return [Equations(rows), make_prose(remark)]

    def _define_constant(self, name: str) -> list[Block]:
        symbol = self.formulas[name].symbol
        return self._define_matrix(symbol, self.analysis.evaluator.definitions[symbol])

    def _define_aliases(self) -> list[Block]:
        """Define each unnamed list operation that the constants or the slopes contain."""
        aliases, rows = self.analysis.aliases, []
        symbols = {statement.target: symbol for symbol, statement in aliases.items()}
        used = sp.Tuple(*(constant.expression for constant in self.formulas.constants)).free_symbols
        for symbol, statement in reversed(aliases.items()):
            if symbol in used:
                used |= {symbols.get(s, s) for s in statement.inputs}
                rows.append(Equation(symbol, "=", make_formula(statement.operation, symbols)))
        return [make_prose(t"with"), Equations(rows[::-1])] if rows else []

    def build_matrices(self) -> list[Block]:
        formulas, analysis = self.formulas, self.analysis
        J, contraction = formulas["jacobian"].symbol, formulas.contraction
        blocks: list[Block] = [make_prose(t"The Jacobian of {self.f} is")]
        blocks += self._define_matrix(J, analysis.slope_jacobian)
        if analysis.slopes:
            elementwise = t"" if analysis.image else t", element by element"
            blocks.append(make_prose(t"with these factors and ranges" + elementwise + t":"))
            rows = []
            for slope in analysis.slopes:
                interval = Math("[#, #]", r"\left[#, #\right]", (slope.low, slope.high))
                rows += [Equation(slope.symbol, "=", slope.value), Equation(None, "∈", interval)]
            blocks.append(Equations(rows))
        blocks += self._define_aliases()
        if "Q" in formulas:
            Q, hypotheses = formulas["Q"].symbol, join_conditions(formulas["Q"].hypotheses)
            opening = t"If {hypotheses}, then" if hypotheses else t"Then"
            claim = t"$E[|{J}|] ≤ {Q}$, entry by entry and at almost every state, for"
            blocks += [make_prose(opening, claim), *self._define_constant("Q")]
        if contraction and contraction.route is Route.KRONECKER and (S := contraction.matrix):
            blocks.append(make_prose(t"Let ${S} = E[{J} ⊗ {J}]$, the mean Kronecker product:"))
            blocks += self._define_constant(S.entries.name)
        elif contraction and contraction.bounds:
            blocks.append(make_prose(self._describe_bounds()))
            blocks += [b for M in contraction.bounds for b in self._define_constant(M.entries.name)]
        if (theorem := formulas.theorem) and theorem.total_variation_bound:
            steps = sp.Integer(theorem.smoothing_steps)
            if "Gamma" in formulas:
                blocks.append(make_prose(t"The normal noise of one step has the covariance"))
                blocks += self._define_constant("Gamma")
            period = t"one step" if steps == 1 else t"{steps} steps"
            blocks.append(
                make_prose(t"The normal noise that is added in", period, t"has the covariance")
            )
            blocks += self._define_constant("Sigma")
        return [*blocks, *self._explain_functions()]

    def _is_mean_square(self) -> bool:
        J = self.analysis.slope_jacobian
        assert J is not None
        return bool(J != J.T or J.has(*dict(self.analysis.noise)))

    def _describe_bounds(self) -> Template:
        J, contraction = self.formulas["jacobian"].symbol, self.formulas.contraction
        assert contraction is not None
        if contraction.route is Route.LOEWNER:
            low, high = contraction.bounds
            return t"The matrix {J} is symmetric, with ${low} ⪯ {J} ⪯ {high}$ for"
        value = t"$E[{J}ᵀ*{J}]$" if self._is_mean_square() else t"{J}"
        if not self.analysis.slopes:
            return t"The matrix " + value + t" is"
        return t"With each factor at an end of its range, " + value + t" is one of"

    def _explain_functions(self) -> list[Block]:
        """Define each function of a matrix that the constants use."""
        document = sp.Tuple(*(constant.expression for constant in self.formulas.constants))
        A, f, start = self._get_symbol("A"), self.f, self.start
        if self.formulas.theorem and self.formulas.theorem.power:  # its proof has a spectral radius
            document += (matrices.Radius(A),)
        explanations = {
            matrices.Radius: t"{matrices.Radius(A)} is the spectral radius of {A}",
            matrices.LeastEigenvalue: t"{matrices.LeastEigenvalue(A)} is the least eigenvalue"
            t" of {A}",
            matrices.ProjectionSum: t"{matrices.ProjectionSum(A)} is the sum of the Frobenius norms"
            t" of the projections onto the eigenspaces of {A}, each along the others",
            matrices.Displacement: t"{matrices.Displacement(start)} is $‖{f}({start}) - {start}‖$"
            t" with every standardized noise variable set to 0",
        }
        lines = [make_line(text) for kind, text in explanations.items() if document.has(kind)]
        if any(isinstance(factor.entries, sp.Abs) for factor in document.atoms(matrices.Factor)):
            lines.append(make_line(t"{sp.Abs(A)} has the absolute values of the entries of {A}"))
        return [make_prose(t"Here {join_lines(lines)}.")] if lines else []

    def _make_distance(self, name: str, first: Formula, second: Formula | None) -> Math:
        P, n = self.P, self.n
        other = self.limit if second is None else make_math(t"{P}^{n}({second}, ·)")
        return make_math(Template(name) + t"({P}^{n}({first}, ·), {other})")

    def _make_conclusion(self, name: str, bound: DistanceBound) -> Equation:
        second = None if self.formulas.against is None else self._get_symbol(f"{self.w}_0")
        decay = make_math(t"{bound.constant}*{bound.rate}^{self.n}")
        return Equation(self._make_distance(name, self.start, second), "≤", decay)

    def _introduce_points(self) -> Template:
        start, against, point = self.start, self.formulas.against, self.analysis.start
        if not isinstance(point, sp.Tuple) and against is not None:
            point = self.analysis.evaluator.start
        if not isinstance(point, sp.Tuple):
            sentence = t"Let {start} be any start"
        else:
            sentence = t"Let ${start} = {_make_point(point)}$"
            sentence += t" be any start" if point.free_symbols else t""
        if against is not None:
            sentence += t", and let ${self._get_symbol(f'{self.w}_0')} = {_make_point(against)}$"
        return sentence + t"."

    def build_propositions(self) -> list[Block]:
        if not (theorem := self.formulas.theorem):
            return []
        bound, u, w, n = theorem.wasserstein, self.u, self.w, self.n
        r, has_constant = bound.definitions[0][0], theorem.initial_distance is not None
        opening = [self._introduce_points()] if has_constant else []
        contracts = sp.Lt(bound.definitions[0][1], 1, evaluate=False)
        if assumed := join_conditions(h for h in bound.hypotheses if h != contracts):
            opening.append(t"Assume that {assumed}.")
        decay = make_math(t"{theorem.base}^{n}*‖{u} - {w}‖")
        decay = decay if theorem.factor == 1 else make_math(t"{theorem.factor}*{decay}")
        rows = [Equation(self._make_distance("d_W", u, w), "≤", decay)]
        rows += [self._make_conclusion("d_W", bound)] if has_constant else []
        is_assumed = contracts in bound.hypotheses
        claim = t"Assume that ${r} < 1$" if is_assumed else t"Then ${r} < 1$"
        if has_constant and self.formulas.against is None:
            claim += t". Then" if is_assumed else t", and"
            claim += t" the limit law {self.limit} exists"
            if any(domain.closure != domain for domain in self.analysis.program.domains):
                claim += t" on the closure of the domain"
        blocks: list[Block] = [
            make_prose(*opening, t"Put"),
            Equations([Equation(symbol, "=", value) for symbol, value in bound.definitions]),
            make_prose(claim + t". For all states {u} and {w} and all ${n} ≥ 1$,"),
            Equations(rows),
        ]
        result = self.formulas.propositions[0] if has_constant else self.formulas.rate
        propositions: list[Block] = [Theorem(blocks, format_title("Wasserstein distance", result))]
        if variation := theorem.total_variation_bound:
            is_positive = sp.Gt(bound.definitions[0][1], 0, evaluate=False)
            added = join_conditions(
                sp.Gt(r, 0, evaluate=False) if h == is_positive else h
                for h in variation.hypotheses
                if h not in bound.hypotheses
            )
            further = t", assume also that {added}, and put" if added else t", put"
            blocks = [
                make_prose(t"Under the hypotheses of the Wasserstein bound" + further),
                Equations(
                    [Equation(symbol, "=", value) for symbol, value in variation.definitions]
                ),
                make_prose(t"Then for all ${n} ≥ 1$,"),
                Equations([self._make_conclusion("d_TV", variation)]),
            ]
            title = format_title("Total variation distance", self.formulas.propositions[1])
            propositions.append(Theorem(blocks, title))
        return propositions

    def build_remarks(self) -> list[Block]:
        """Say what kind of number the rate is."""
        contraction, theorem = self.formulas.contraction, self.formulas.theorem
        if contraction is None or contraction.matrix is None:
            return []
        r, M = self.formulas["rate"].symbol, contraction.matrix
        subject = t"${r}^2$" if contraction.route is Route.KRONECKER else t"{r}"
        sentences = [t"The number", subject, t"is the spectral radius of {M}."]
        if contraction.route is Route.CONSTANT:
            sentences.append(t"No smaller rate holds for all pairs of starts.")
        if theorem and theorem.power and theorem.power.rule is not PowerRule.NORMAL:
            sentences += [
                t"It is not a norm, so one step may increase the distance. Where {M} is not",
                t"diagonalizable, its powers can have a further",
                t"factor that is polynomial in {self.n}.",
            ]
            if theorem.power.rule in (PowerRule.SCHUR, PowerRule.NORM):
                sentences.append(t"That is not excluded here, so the bound has a base above {r}.")
        return [make_prose(*sentences)]

    def build_proofs(self) -> list[Block]:
        blocks = self._prove_majorant()
        if theorem := self.formulas.theorem:
            steps = [*self._prove_contraction(theorem), *self._prove_limit(theorem)]
            blocks.append(Proof(steps, "Proof of the Wasserstein bound"))
            if theorem.total_variation_bound:
                blocks.append(self._prove_total_variation(theorem))
        return [Heading("Proofs", 1), *blocks] if blocks else []

    def _prove_majorant(self) -> list[Block]:
        derivations = list(dict.fromkeys(self.analysis.derivations))[:MAX_DERIVATIONS]
        if "Q" not in self.formulas or not derivations:
            return []
        convexity = t" Each is convex in each factor, so the ends of the ranges suffice."
        opening = t"These are the entries with noise or suprema."
        blocks: list[Block] = [make_prose(opening + (convexity if self.analysis.slopes else t""))]
        for derivation in derivations:
            lines = [derivation.start, *(step.right for step in derivation.steps)]
            lines, variables = define_random_variables(lines, self.analysis.noise)
            blocks += [Equations(list_step_rows(derivation, lines)), *variables]
        return [Proof(blocks, "Proof of the entrywise bound")]

    def _prove_contraction(self, theorem: VectorTheorem) -> list[Block]:
        contraction, n, u, w, f, d = (
            self.formulas.contraction,
            self.n,
            self.u,
            self.w,
            self.f,
            self.d,
        )
        assert contraction is not None
        J, r, M = self.formulas["jacobian"].symbol, self.formulas["rate"].symbol, contraction.matrix
        X, Y, V, z = map(self._get_symbol, "XYVz")
        sentences = [
            t"Under the hypotheses, {f} keeps its domain and is almost surely locally Lipschitz.",
            t"Let ${X}_{n}$ and ${Y}_{n}$ start at {u} and {w} and use the same maps, and put",
            t"${V}_{n} = {X}_{n} - {Y}_{n}$.",
        ]
        segment = t"Integration along a segment gives $E[‖{f}({u}) - {f}({w})‖] ≤ {r}*‖{u} - {w}‖$."
        match contraction.route:
            case Route.CONSTANT:
                sentences.append(t"The Jacobian is constant, so ${V}_{n} = {J}^{n}*{V}_0$.")
            case Route.ENTRYWISE:
                sentences += [
                    t"Change one coordinate at a time, and integrate",
                    t"{J}. Entry by entry, this gives",
                    t"$E[|{f}({u}) - {f}({w})|] ≤ {M}*|{u} - {w}|$, and by induction",
                    t"$E[|{V}_{n}|] ≤ {M}^{n}*|{V}_0|$, as in",
                    t"Theorem 6 of Madras and Sezer (2009).",
                    t"The sum of these {d} entries bounds $E[‖{V}_{n}‖]$, and is at most",
                    t"${sp.sqrt(d)}*‖{M}^{n}‖*‖{V}_0‖$.",
                ]
            case Route.KRONECKER:
                sentences += [
                    t"The Jacobians of the steps are independent",
                    t"and do not depend on the state, so",
                    t"$E[{V}_{n} ⊗ {V}_{n}] = {M}^{n}*({V}_0 ⊗ {V}_0)$. The sum of {d} of these",
                    t"entries is $E[‖{V}_{n}‖^2]$, and is at most",
                    t"${sp.sqrt(d)}*‖{M}^{n}‖*‖{V}_0‖^2$.",
                ]
            case Route.VERTICES:
                if self.analysis.slopes:
                    sentences += [
                        t"For a fixed vector {z}, $E[‖{J}*{z}‖^2]$",
                        t"is convex in each factor of {J},",
                        t"so it is largest with each factor at an end of its range.",
                    ]
                sentences += [t"For every {z}, $E[‖{J}*{z}‖^2] ≤ {r}^2*‖{z}‖^2$.", segment]
            case Route.LOEWNER:
                sentences += [
                    t"The eigenvalues of {J} lie between the least",
                    t"one of {contraction.bounds[0]} and",
                    t"the largest one of {contraction.bounds[1]}, so $‖{J}‖ ≤ {r}$.",
                    segment,
                ]
            case Route.PRODUCT:
                sentences += [
                    t"The operator norm is subadditive and submultiplicative, so $‖{J}‖ ≤ {r}$.",
                    segment,
                ]
        if theorem.power:
            sentences += self._prove_powers(theorem.power.rule, M)
        decay = make_math(t"{theorem.base}^{n}*‖{V}_0‖")
        decay = decay if theorem.factor == 1 else make_math(t"{theorem.factor}*{decay}")
        return [make_prose(*sentences, t"Hence $E[‖{V}_{n}‖] ≤ {decay}$.")]

    def _prove_powers(self, rule: PowerRule, M: sp.Basic) -> list[Template]:
        n, (L, i, j, D, N, E) = self.n, map(self._get_symbol, ("lambda", *"ijDN", "Pi"))
        radius = matrices.Radius(M)
        match rule:
            case PowerRule.NORMAL:
                return [t"The matrix {M} is normal, so $‖{M}^{n}‖ = {radius}^{n}$."]
            case PowerRule.NORM:
                return [t"Also $‖{M}^{n}‖ ≤ ‖{M}‖^{n}$."]
            case PowerRule.TWO_EIGENVALUES:
                return [
                    t"The eigenvalues ${L}_1$ and ${L}_2$ of {M} are distinct, so",
                    t"$2*{M}^{n} = ({L}_1^{n} + {L}_2^{n})*{self._get_symbol('I')}"
                    t" + ({L}_1^{n} - {L}_2^{n})*{N}$ with",
                    t"${N} = (2*{M} - ({L}_1 + {L}_2)*{self._get_symbol('I')})/({L}_1 - {L}_2)$.",
                    t"So $‖{M}^{n}‖ ≤ (1 + ‖{N}‖)*{radius}^{n}$, and $‖{N}‖$ is at most the",
                    t"Frobenius norm of {N}.",
                ]
            case PowerRule.PROJECTIONS:
                return [
                    t"With the eigenvalues ${L}_{i}$ and the projections ${E}_{i}$ of {M},",
                    t"${M}^{n} = ∑_{i} {L}_{i}^{n}*{E}_{i}$, so",
                    t"$‖{M}^{n}‖ ≤ {matrices.ProjectionSum(M)}*{radius}^{n}$.",
                ]
            case PowerRule.SCHUR:
                size, e = sp.Integer(M.array_shape[0] - 1), self._get_symbol("epsilon")
                return [
                    t"Write {M} in Schur form as ${D} + {N}$, with {D} diagonal and {N} strictly",
                    t"triangular, so that $‖{N}‖ ≤ 2*‖{M}‖$. In the",
                    t"expansion of $({D} + {N})^{n}$, a",
                    t"product with {j} factors {N} vanishes unless",
                    t"${j} ≤ {size}$. For ${e} > 0$, the",
                    t"binomial theorem gives",
                    t"$‖{M}^{n}‖ ≤ max(1, 2*‖{M}‖/{e})^{size}*({radius} + {e})^{n}$.",
                ]

    def _prove_limit(self, theorem: VectorTheorem) -> list[Block]:
        K, start, f, n = theorem.initial_distance, self.start, self.f, self.n
        if K is None or self.formulas.against is not None:
            return []
        X, Y = map(self._get_symbol, "XY")
        return [
            make_prose(
                t"The Cauchy–Schwarz and triangle inequalities give",
                t"$E[‖{f}({start}) - {start}‖] ≤ {K}$. Take",
                t"${self.u} = {start}$, and for {self.w} an",
                t"independent draw of ${f}({start})$. Then ${Y}_{n}$",
                t"has the law of ${X}_({n}+1)$, so",
                t"the laws form a Cauchy sequence. The sum over the steps from {n} on bounds the",
                t"distance to its limit, as in Theorem 5 of Madras and Sezer (2009).",
            )
        ]

    def _prove_total_variation(self, theorem: VectorTheorem) -> Block:
        assert theorem.total_variation_bound is not None
        n, m, V = self.n, sp.Integer(theorem.smoothing_steps), self._get_symbol("V")
        v = theorem.total_variation_bound.definitions[0][0]
        root = sp.sqrt(2 * sp.pi * v, evaluate=False)
        period = t"the last step" if m == 1 else t"the last {m} steps"
        sentences = [
            t"Condition on all noise but the additive normal noise of " + period + t".",
            t"The two copies are then normal, with the covariance",
            t"{theorem.covariance}, whose least",
            t"eigenvalue is {v}, and their means differ by",
            t"${V}_{n}$. So for ${n} ≥ {m}$ their total",
            t"variation distance is at most $E[‖{V}_{n}‖]/{root}$.",
            t"Continue as for the Wasserstein distance.",
            *[t"For ${n} < {m}$ the bound is at least 1."] * bool(m > 1),
        ]
        return Proof([make_prose(*sentences)], "Proof of the total variation bound")
