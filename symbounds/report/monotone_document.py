"""The document for `derive` on a sequence of monotone draws. docs/samplers.md has the proof."""

from dataclasses import replace

from symbounds.derive.inequalities import select_facts, simplify_conditions
from symbounds.derive.monotone_draws import MonotoneFormulas
from symbounds.derive.names import make_step_symbol, make_unused_symbol
from symbounds.derive.simplification import simplify_formula
from symbounds.report.derivation_document import build_values
from symbounds.report.document import (
    Block,
    Equation,
    Equations,
    Formula,
    Items,
    Math,
    Proof,
    Theorem,
    make_sentence,
    make_value,
)
from symbounds.report.hypotheses import join_conditions
from symbounds.report.prose import make_math, make_prose
from symbounds.report.region_document import build_region_document
from symbounds.report.step_document import build_kernel_document


def build_document(formulas: MonotoneFormulas, digits: int | None) -> list[Block]:
    """Return the step, the propositions, the values and the proof."""
    program, r = formulas.program, formulas["rate"].symbol
    x, n = program.state, make_step_symbol(program.symbols)
    P, y, v, m = (make_unused_symbol(name, (*program.symbols, n)) for name in "Pyvm")
    notation = make_prose(
        t"Write ${P}^{n}({x}, ·)$ for the law of the state after {n} steps from {x}. The",
        t"Wasserstein distance $d_W$ of two laws is the least mean distance under a coupling.",
    )
    valued = tuple(constant for constant in formulas.constants if constant.name != "W_rate")
    blocks = [*build_kernel_document(program), notation, *build_propositions(formulas)]
    blocks += build_values(replace(formulas, constants=valued), digits)
    blocks.append(Items(list(map(make_sentence, formulas.notes))))
    if formulas.parameter is not None and formulas.region:
        blocks += build_region_document(formulas.region, r)
    proof = [
        t"Run one step from {x} and one from {y}, and couple each draw by its quantiles. A draw",
        t"reads one number {v}, and its laws at {v} and ${v}'$ are stochastically ordered. So the",
        t"two draws differ on average by $|{m}({v}) - {m}({v}')|$, where {m} is the conditional",
        t"mean. The mean value theorem for each {m}, and the triangle inequality for each affine",
        t"combination, bound the mean distance of the new states by ${r}*|{x} - {y}|$.",
        t"Induction gives {n} steps.",
    ]
    if "W_constant" in formulas and formulas.against is None:
        proof += [
            t"If ${r} < 1$, the step is a contraction in $d_W$, so it has a limit law. The mean",
            t"distance of that law from {x} is at most {formulas['W_constant'].symbol}, by the",
            t"triangle inequality through an endpoint of the domain.",
        ]
    return [*blocks, Proof([make_prose(*proof)], "Proof")]


def build_propositions(formulas: MonotoneFormulas) -> list[Block]:
    """Return the contraction, and the bound from the start if it has a constant."""
    program, rate = formulas.program, formulas["rate"]
    x, n, r = program.state, make_step_symbol(program.symbols), rate.symbol
    P, y, pi = (make_unused_symbol(name, program.symbols) for name in ("P", "y", "pi"))

    def make_distance(other: Formula | None) -> Math:
        distribution = pi if other is None else make_math(t"{P}^{n}({other}, ·)")
        return make_math(t"d_W({P}^{n}({x}, ·), {distribution})")

    conditions = simplify_conditions(rate.conditions)
    opening = [t"Assume that {join_conditions(conditions)}."] if conditions else []
    contraction: list[Block] = [
        make_prose(*opening, t"Put"),
        Equations([Equation(r, "=", rate.expression)]),
        make_prose(t"Then for all states {x} and {y} and all ${n} ≥ 1$,"),
        Equations([Equation(make_distance(y), "≤", make_math(t"{r}^{n}*|{x} - {y}|"))]),
    ]
    blocks: list[Block] = [Theorem(contraction, formulas.propositions[0].title)]
    if "W_constant" not in formulas:
        return blocks
    constant, against = formulas["W_constant"], formulas.against
    assert formulas.region is not None
    facts = select_facts(formulas.region.inequalities)
    added = [c for c in formulas.region.inequalities if c not in conditions]
    further = t", assume also that {join_conditions(added)}, and put" if added else t", put"
    limit = t" and the limit law {pi} exists" if against is None else t""
    if against is None and program.domains[0].closure != program.domains[0]:
        limit += t" on the closure of the domain"
    distance = make_distance(None if against is None else make_value(against))
    convergence: list[Block] = [
        make_prose(t"Under the same hypotheses" + further),
        Equations([Equation(constant.symbol, "=", simplify_formula(constant.expression, facts))]),
        make_prose(t"Then ${r} < 1$" + limit + t". For all states {x} and all ${n} ≥ 1$,"),
        Equations([Equation(distance, "≤", make_math(t"{constant.symbol}*{r}^{n}"))]),
    ]
    return [*blocks, Theorem(convergence, formulas.propositions[1].title)]
