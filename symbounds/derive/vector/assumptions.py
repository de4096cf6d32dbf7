"""The hypotheses that a vector theorem accumulates, and the proofs of sign conditions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import sympy as sp

from symbounds.chain.hypotheses import Claim, Hypothesis, UnprovedHypothesis, list_hypotheses
from symbounds.derive.hypotheses import Premise, StatedHypothesis, Statement
from symbounds.derive.inequalities import Facts, find_sign, select_facts
from symbounds.errors import NotProved
from symbounds.expressions.conditionals import normalize_conditionals
from symbounds.expressions.definedness import SIGNS, Requirement, list_operation_requirements
from symbounds.expressions.domain import Domain
from symbounds.interval.ball import decide_condition
from symbounds.interval.sign import find_sign_violation, infer_sign

type Domains = Mapping[sp.Symbol, Domain]


@dataclass
class Assumptions:
    """Hypotheses on the parameters. No relation among them is refuted at `values`."""

    values: Mapping[sp.Symbol, sp.Expr]
    hypotheses: list[StatedHypothesis] = field(default_factory=list)

    @property
    def facts(self) -> Facts:
        return select_facts(self.hypotheses)

    def copy(self) -> Assumptions:
        return replace(self, hypotheses=list(self.hypotheses))

    def add_hypotheses(self, hypotheses: Iterable[StatedHypothesis]) -> None:
        """Add all of `hypotheses`, or raise NotProved if one is false or an undecided constant."""
        undecided = []
        for hypothesis in hypotheses:
            if isinstance(hypothesis, sp.Basic):
                truth = decide_condition(hypothesis, self.values)
                if truth is False or not (truth or hypothesis.free_symbols):
                    raise NotProved(f"it needs {hypothesis}, which fails at the given values")
                if not hypothesis.free_symbols:
                    continue
            undecided.append(hypothesis)
        self.hypotheses = list(dict.fromkeys((*self.hypotheses, *undecided)))

    def list_signs(self, parameters: Iterable[sp.Symbol]) -> Facts:
        """Return the sign of each parameter's value as a relation; positive if it has no value."""

        def choose_relation(p: sp.Symbol) -> sp.Rel:
            relations = (r(p, 0, evaluate=False) for r in (sp.Gt, sp.Ge, sp.Lt, sp.Le))
            return next(r for r in relations if decide_condition(r, self.values) is not False)

        return tuple(map(choose_relation, sorted(parameters, key=str)))

    def choose_sign(self, expr: sp.Expr) -> int:
        """Return 1 if `expr` ≥ 0 and −1 if `expr` ≤ 0. If neither is proved, assume one."""
        if sign := find_sign(expr, self.facts, False):
            return sign
        signs = self.list_signs(expr.free_symbols)
        if not (sign := find_sign(expr, (*self.facts, *signs), False)):
            is_negative = sp.Lt(expr, 0, evaluate=False)
            sign = -1 if decide_condition(is_negative, self.values) else 1
            signs = (is_negative if sign < 0 else sp.Ge(expr, 0, evaluate=False),)
        self.add_hypotheses(signs)
        return sign

    def require_sign(self, hypothesis: Hypothesis, domains: Domains) -> None:
        """Prove a sign condition on all of `domains`, or assume what it needs of the parameters."""
        claim, sign, expr = hypothesis
        relation = SIGNS[sign](expr, 0, evaluate=False)
        variables = {v: domain for v, domain in domains.items() if v in expr.free_symbols}
        parameters = expr.free_symbols.union(*(d.free_symbols for d in variables.values()))
        parameters -= variables.keys()
        for signs in ((), self.list_signs(parameters)) if variables else ((),):
            inferred = infer_sign(expr, variables, (*self.facts, *signs), sign != "nonnegative")
            if inferred == 1 or (inferred and sign == "nonzero"):
                return self.add_hypotheses(signs)
        if not variables:
            return self.add_hypotheses([relation])
        template = "{relation} at every state, almost surely"
        if not parameters <= self.values.keys():
            return self.add_hypotheses([Premise.of(template, relation=relation)])
        numeric = {v: self._substitute_domain(domain) for v, domain in variables.items()}
        if find_sign_violation(sign, expr.xreplace(self.values), numeric):
            raise NotProved(UnprovedHypothesis(claim, sign, expr, refuted=False))
        self.add_hypotheses([Statement.of(template, relation=relation)] if parameters else [])

    def _substitute_domain(self, domain: Domain) -> Domain:
        lo, hi, *atoms = (e.xreplace(self.values) for e in (domain.lo, domain.hi, *domain.atoms))
        return replace(domain, lo=lo, hi=hi, atoms=tuple(atoms))

    def require_map(
        self, f: sp.Expr, variables: Iterable[sp.Symbol], target: Domain, domains: Domains
    ) -> None:
        """Prove that `f` is defined, locally Lipschitz in each of `variables`, and in `target`."""
        used = [v for v in variables if v in f.free_symbols] or [sp.Dummy(real=True)]
        for hypothesis in dict.fromkeys(h for v in used for h in list_hypotheses(f, v, target)):
            self.require_sign(hypothesis, domains)


def convert_requirement(requirement: Requirement) -> list[Hypothesis]:
    """Return the sign conditions of a partial function, as it was typed."""
    sign, argument = requirement
    resolved = list_operation_requirements(sp.Pow, argument) if sign == "power" else [requirement]
    return [
        (Claim.DEFINED, "positive", normalize_conditionals(e[0]))
        if s == "power"
        else (Claim.DEFINED, s, normalize_conditionals(e))  # type: ignore[misc]
        for s, e in resolved
    ]
