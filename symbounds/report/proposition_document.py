"""Geometric bounds as propositions, and their proofs. docs/theorems.md has the general argument."""

from collections.abc import Hashable, Sequence
from string.templatelib import Template

import sympy as sp

from symbounds.derive.derivation import Derivation
from symbounds.derive.formulas import Constant
from symbounds.derive.hypotheses import get_relations, list_symbol_conditions
from symbounds.derive.inequalities import select_facts
from symbounds.derive.one_shot import Variation
from symbounds.derive.simplification import simplify_formula
from symbounds.derive.theorems.drift import GeometricBound
from symbounds.derive.theorems.statements import simplify_result, state_bound
from symbounds.report.chain_document import define_random_variables
from symbounds.report.derivation_document import list_step_rows
from symbounds.report.document import (
    Block,
    Equation,
    Equations,
    Formula,
    Math,
    Proof,
    Theorem,
    join_lines,
    make_value,
)
from symbounds.report.hypotheses import format_title, join_conditions
from symbounds.report.notation import Notation
from symbounds.report.prose import make_math, make_prose

_DISTANCE_NAMES = {"d_W": "Wasserstein", "d_TV": "total variation"}
_GROWTH_TITLES = ("Growth condition", "Lemma 9")  # their derivations start at sup 𝓛φ/φ


def list_reserved_atoms(
    bounds: Sequence[GeometricBound], constants: Sequence[Constant]
) -> list[sp.Basic]:
    """Return the symbols and the numbers such as π that a generated symbol must differ from."""
    formulas = [constant.expression for constant in constants]
    formulas += [d.start for bound in bounds for d in bound.derivations]
    symbols: set[sp.Basic] = sp.Tuple(*formulas).atoms(sp.NumberSymbol)
    for bound in bounds:
        drift = state_bound(bound).drift
        relations = (h for h in bound.hypotheses if isinstance(h, sp.Basic))
        symbols |= sp.Tuple(bound.constant, bound.rate, drift.general_phi, *relations).free_symbols
        symbols |= sp.Tuple(*filter(None, (bound.start, bound.against))).free_symbols
        symbols |= {v.args[1] for d in bound.derivations for v in d.start.atoms(Variation)}
    return list(symbols)


class BoundWriter:
    """Writes one bound. An object that an earlier bound has named keeps its symbol."""

    def __init__(self, bound: GeometricBound, notation: Notation) -> None:
        self.bound, self.notation, self.statement = bound, notation, state_bound(bound)
        self.drift, self.x = self.statement.drift, notation.chain.state
        self.suffix = bound.distance.removeprefix("d_")
        self.r = self._assign_symbol(("rate", self.statement.rate), "r")
        self.C = notation[f"C_{self.suffix}"]
        self.has_any_start = bound.start == self.x
        self.start = notation[f"{self.x.name}_0"] if self.has_any_start else bound.start
        # In a second drift function, a free symbol of the same name may have another value.
        self.renaming = {}
        for symbol, value in self.drift.choices:
            if ("choice", symbol) not in notation:
                notation.reserve_symbol(("choice", symbol), symbol)
                notation.reserve_symbol((symbol, value), symbol)
            self.renaming[symbol] = notation.assign_symbol((symbol, value), symbol.name)

    def _assign_symbol(self, key: Hashable, name: str, *alternatives: str) -> sp.Symbol:
        return self.notation.assign_symbol(key, name, *alternatives, f"{name}_{self.suffix}")

    @property
    def rate_symbol(self) -> sp.Symbol:
        """The base of the power in the conclusion."""
        return self.notation["r_TV"] if self.bound.conversion else self.r

    def _make_distance(self, distance: str, step: sp.Expr) -> Math:
        P, against = self.notation["P"], self.bound.against

        def make_distribution(start: sp.Expr) -> Math:
            return make_math(t"{_make_power(P, step)}({make_value(start)}, ·)")

        distributions = (
            make_distribution(self.start),
            self.notation["pi"] if against is None else make_distribution(against),
        )
        return make_math(Template(distance) + t"({distributions[0]}, {distributions[1]})")

    def _get_holder_symbols(self) -> tuple[sp.Symbol, sp.Symbol]:
        return self.notation["H"], self.notation.assign_symbol("gamma", "gamma", "kappa")

    def _list_definitions(self) -> list[Equation]:
        statement, r = self.statement, self.r
        constant = statement.express_constant(r, self.start)
        rows = [Equation(r, "=", simplify_formula(statement.rate, statement.facts))]
        if not (conversion := self.bound.conversion):
            return [*rows, Equation(self.C, "=", constant)]
        (H, gamma), C_W = self._get_holder_symbols(), self.notation["C_W"]
        return [
            *rows,
            Equation(C_W, "=", constant),
            Equation(H, "=", simplify_formula(conversion.constant, statement.facts)),
            Equation(gamma, "=", conversion.exponent),
            Equation(self.rate_symbol, "=", r**gamma),
            Equation(self.C, "=", sp.Max(H * C_W**gamma, 1, evaluate=False) / self.rate_symbol),
        ]

    def build_proposition(self) -> list[Block]:
        bound, notation, r, n = self.bound, self.notation, self.r, self.notation["n"]
        chain, implied = notation.chain, get_relations(list_symbol_conditions([self.x]))
        hypotheses = [
            h.xreplace({self.x: self.start}) if isinstance(h, sp.Basic) else h
            for h in self.statement.hypotheses
            if h not in implied
        ]
        definitions = self._list_definitions()
        formulas = (*hypotheses, *(row.right for row in definitions), self.start, bound.against)
        symbols = sp.Tuple(*(f for f in formulas if isinstance(f, sp.Basic))).free_symbols
        symbols -= {*chain.symbols, *(row.left for row in definitions)}
        opening = []
        if self.has_any_start:
            symbols.discard(self.start)
            opening.append(t"Let ${self.start} ∈ {chain.domain}$ be any start.")
        if names := join_lines([s] for s in sorted(symbols, key=str)):
            opening.append(t"Let {names} be real.")
        if hypotheses:
            opening.append(t"Assume that {join_conditions(hypotheses)}.")
        claim, has_limit = t"Then ${r} < 1$", bound.against is None
        existence = t"the limit law {notation['pi']} exists" if has_limit else t""
        if self.statement.needs_positive_rate:
            claim += t". If ${r} > 0$, then " + existence + (t", and for" if has_limit else t"for")
        else:
            claim += (t" and " if has_limit else t"") + existence + t". For"
        decay = make_math(t"{self.C}*{self.rate_symbol}^{n}")
        blocks: list[Block] = [
            make_prose(*opening, t"Put"),
            Equations(definitions),
            make_prose(claim, t"all ${n} ≥ 1$,"),
            Equations([Equation(self._make_distance(bound.distance, n), "≤", decay)]),
        ]
        title = f"{_DISTANCE_NAMES[bound.distance]} distance"
        return [Theorem(blocks, format_title(title[0].upper() + title[1:], bound))]

    def build_proof(self) -> list[Block]:
        blocks = self._prove_rate()
        if self.bound.conversion and "wasserstein" in self.notation:
            blocks = []
        else:
            blocks += [*self._prove_one_shot(), *self._prove_constant()]
        if self.bound.conversion:
            blocks += self._prove_conversion()
        elif self.bound.distance == "d_W":
            self.notation.reserve_symbol("wasserstein", self.C)
        return [Proof(blocks, f"Proof of the {_DISTANCE_NAMES[self.bound.distance]} bound")]

    @property
    def _phi(self) -> sp.Symbol:
        return self._assign_symbol(("phi", self.drift.phi), "phi")

    def _build_steps(self, derivation: Derivation, result: Formula | None) -> list[Block]:
        """Display the steps of `derivation`, and name their result."""
        lines = [derivation.start, *(step.right for step in derivation.steps)]
        lines = [line.xreplace(self.renaming) for line in lines]
        lines, variables = define_random_variables(lines, self.notation.chain.noise)
        rows = list_step_rows(derivation, lines)
        if result is not None and not derivation.steps:
            rows = [Equation(result, "=", lines[0])]
        elif result is not None:
            rows.append(Equation(None, "=", result))
        return [Equations(rows), *variables]

    def _prove_rate(self) -> list[Block]:
        drift, phi, r, x, f = self.drift, self._phi, self.r, self.x, self.notation["f"]
        key = ("proved", drift.phi, drift.rate)
        if key in self.notation:
            return [make_prose(t"As above, $𝓛{phi} ≤ {r}*{phi}$.")]
        self.notation.reserve_symbol(key, phi)
        rows = [Equation(make_math(t"{phi}({x})"), "=", drift.general_phi.xreplace(self.renaming))]
        rows[:0] = [Equation(self.renaming[symbol], "=", value) for symbol, value in drift.choices]
        blocks: list[Block] = [make_prose(t"Take the drift function"), Equations(rows)]
        derivation = drift.derivation
        if derivation and drift.title in _GROWTH_TITLES:
            simplified = simplify_result(derivation, select_facts(drift.hypotheses))
            blocks.append(make_prose(t"Then the supremum of $𝓛{phi}/{phi}$ is"))
            blocks += self._build_steps(simplified, r)
            conclusion = t"So $𝓛{phi} ≤ {r}*{phi}$."
        else:
            if derivation:
                blocks.append(make_prose(t"The constant in {drift.title} is"))
                blocks += self._build_steps(derivation, None)
            conclusion = t"By {drift.title}, $𝓛{phi} ≤ {r}*{phi}$."
        if "D" in self.notation:
            return [*blocks, make_prose(conclusion)]
        D, psi, y = self.notation["D"], self.notation.psi, self.notation.y
        change_of_variable = (
            t"For ${psi} ≥ 0$ put ${D}_{psi}({x}, {y}) = |∫_{x}^{y} {psi}|$. Under the hypotheses,",
            t"{f} keeps its domain and is almost surely locally Lipschitz, so a change of variable",
            t"gives $E[{D}_{psi}({f}({x}), {f}({y}))] ≤ {D}_(𝓛{psi})({x}, {y})$.",
        )
        return [*blocks, make_prose(conclusion, *change_of_variable)]

    def _prove_one_shot(self) -> list[Block]:
        if len(self.statement.derivations) < 3:
            return []
        notation, x, derivation = self.notation, self.x, self.statement.derivations[0]
        ell, P, D, y = self._ell, notation["P"], notation["D"], notation.y
        explanation = []
        for t in (node.args[1] for node in derivation.start.atoms(Variation)):
            if t.name not in map(str, notation.chain.distributions):
                explanation.append(t"Write one noise as a function of a standard variable {t}.")
            explanation += [
                t"Let $V_{t}$ be the total variation in {t} of a function that is extended by 0",
                t"outside the support of {t}. Apply it to the density of {t} times the ratio of",
                t"the derivatives of the map in {x} and in {t}.",
                t"Lemma 3 removes any outer function.",
            ]
        return [
            make_prose(*explanation, t"Define ${ell}({x})$ by"),
            *self._build_steps(derivation, make_math(t"{ell}({x})")),
            make_prose(
                t"Integration by parts gives",
                t"$d_TV({P}({x}, ·), {P}({y}, ·)) ≤ {D}_{ell}({x}, {y})$.",
            ),
        ]

    @property
    def _ell(self) -> sp.Symbol:
        return self._assign_symbol(("ell", self.statement.derivations[0].result), "ell")

    def _prove_constant(self) -> list[Block]:
        bound, notation, x, phi, r = self.bound, self.notation, self.x, self._phi, self.r
        *one_shot, comparison, cost = self.statement.derivations
        f, D, n, X, Y = (notation[name] for name in "fDnXY")
        g = self._ell if one_shot else sp.S.One
        image = make_math(t"𝓛{g}") if bound.power else g
        blocks: list[Block] = []
        if (A := comparison.result) == 1:
            if comparison.steps:
                blocks.append(make_prose(t"Next, ${image} ≤ {phi}$, since"))
                blocks += self._build_steps(comparison, None)
        else:
            A = self._assign_symbol(("A", g, bound.power, phi), "A", "B")
            blocks.append(make_prose(t"Next, define {A} by"))
            blocks += self._build_steps(comparison, A)
            blocks.append(make_prose(t"so that ${image} ≤ {A}*{phi}$."))
        is_new = (key := ("K", cost.start, cost.result)) not in notation
        K, start = self._assign_symbol(key, "K", "M"), make_value(self.start)
        against = None if bound.against is None else make_value(bound.against)
        if is_new:
            initial = t"$E[{D}_{phi}({x}, {f}({x}))]$"
            initial = initial if against is None else t"${D}_{phi}({x}, {against})$"
            blocks.append(
                make_prose(
                    t"At ${x} = {start}$, the initial distance",
                    initial,
                    t"is at most ${K}({x})$, which is defined by",
                )
            )
            blocks += self._build_steps(cost, make_math(t"{K}({x})"))
        factor = make_math(t"{K}({start})" if A == 1 else t"{A}*{K}({start})")
        second = t"an independent draw of ${f}({start})$" if against is None else t"{against}"
        cost_of_pair = t"$E[{D}_{g}({X}_{n}, {Y}_{n})]" if one_shot else t"$E[|{X}_{n} - {Y}_{n}|]"
        sentences = [
            t"Let ${X}_{n}$ start at {start} and ${Y}_{n}$ at "
            + second
            + t", with the same noise.",
            t"By induction,",
            cost_of_pair + t" ≤ {factor}*{_make_power(r, n - bound.power)}$",
            t"for ${n} ≥ {sp.S(bound.power)}$.",
        ]
        if one_shot:
            sentences.append(t"By Lemma 13, this bounds their total variation one step later.")
        total = make_math(t"{factor}*{_make_power(r, n - bound.lag)}")
        if against is None:
            total = make_math(t"{total}/(1 - {r})")
            sentences += [
                t"Since ${Y}_{n}$ has the law of ${X}_({n}+1)$, the sum over the steps from {n} on",
                t"bounds the distance to the limit law, as in Theorem 5.",
            ]
        C = notation["C_W"] if bound.conversion else self.C
        distance = self._make_distance("d_TV" if one_shot else "d_W", n)
        rows = [
            Equation(distance, "≤", total),
            Equation(None, "≤" if bound.lag == 2 else "=", make_math(t"{C}*{r}^{n}")),
        ]
        quantifier = t"So for ${n} ≥ {sp.S(max(1, bound.lag))}$,"
        first_step = [make_prose(t"For ${n} = 1$ the bound is at least 1.")] * (bound.lag == 2)
        return [*blocks, make_prose(*sentences, quantifier), Equations(rows), *first_step]

    def _prove_conversion(self) -> list[Block]:
        notation, x, conversion = self.notation, self.x, self.bound.conversion
        assert conversion is not None
        (H, gamma), P, n, y = self._get_holder_symbols(), notation["P"], notation["n"], notation.y
        states = t"all states {x} and {y}."
        if conversion.first_step > 1:
            states = t"all {x} and {y} in the image of the map."
        previous = self._make_distance("d_W", n - 1)
        rows = [
            Equation(self._make_distance("d_TV", n), "≤", make_math(t"{H}*{previous}^{gamma}")),
            Equation(None, "≤", make_math(t"{self.C}*{self.rate_symbol}^{n}")),
        ]
        return [
            make_prose(
                *([t"Observe that {conversion.reason}."] if conversion.reason else []),
                t"Hence $d_TV({P}({x}, ·), {P}({y}, ·)) ≤ {H}*|{x} - {y}|^{gamma}$ for",
                states,
                t"For ${n} ≥ 2$, Lemma 13, Jensen's inequality and the Wasserstein bound give",
            ),
            Equations(rows),
            make_prose(t"For ${n} = 1$ the bound is at least 1."),
        ]


def _make_power(base: sp.Symbol, exponent: sp.Expr) -> Math:
    return make_math(t"{base}^{exponent}" if exponent.is_Atom else t"{base}^({exponent})")
