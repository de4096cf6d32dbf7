"""Prove or refute one relation, at a point or on a box of parameters."""

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Literal

import sympy as sp

from symbounds.derive.context import Context
from symbounds.derive.enclosure_guards import (
    BINDERS,
    GuardedFormulas,
    Substitution,
    make_signed_symbol,
    normalize_indicators,
)
from symbounds.derive.enclosures import (
    enclose_placeholders,
    is_defined_almost_everywhere,
    list_scope_guards,
    open_binder,
)
from symbounds.derive.expectation import Expectation
from symbounds.derive.hypotheses import Hypothesis
from symbounds.derive.moments import evaluate_expectation
from symbounds.derive.terms import factor_expression
from symbounds.display import Displayed
from symbounds.errors import NotProved
from symbounds.expressions.definedness import is_defined
from symbounds.expressions.domain import Domain
from symbounds.interval.ball import (
    decide_condition,
    enclose_to_digits,
    evaluate_ball,
    format_decimal_bounds,
)
from symbounds.interval.precision import convert_digits_to_bits, use_precision
from symbounds.interval.sign.balls import (
    Cell,
    bisect_domain,
    choose_interior_point,
    enclose_domain,
    enclose_up_to_scale,
    is_positive_on_cell,
)
from symbounds.interval.sign.symbolic import get_relation_difference, infer_sign
from symbounds.timeout import enforce_timeout

ALGEBRA_SECONDS = 3
QUADRATURE_COST = 10  # a cell that needs quadrature counts as this many boxes
MAX_BISECTIONS = 40  # for each parameter
_REWRITES: tuple[Callable[[sp.Expr], sp.Expr], ...] = (
    lambda expr: expr,
    factor_expression,
    sp.simplify,
    lambda expr: sp.simplify(expr.rewrite(sp.erfc).rewrite(sp.erf)),
)


@dataclass(frozen=True, repr=False)
class Verdict(Displayed):
    """The result of `check`. It is true in an `if` only if the claim is proved.

    Attributes
    ----------
    status : {"proved", "refuted", "undecided"}
    reason
        The method that decided the claim, or the obstacle.
    claim
        The relation, with exact numbers.
    witness
        For a refuted claim, the (symbol, value) pairs of a point at which it is false.
    left, right
        Decimals below and above each side, at the given point or at the witness.
    hypotheses
        The values and ranges of the parameters, under which `status` holds.
    """

    status: Literal["proved", "refuted", "undecided"]
    reason: str
    claim: sp.Basic = sp.true
    witness: tuple[tuple[sp.Symbol, sp.Expr], ...] = ()
    left: tuple[str, str] | None = None
    right: tuple[str, str] | None = None
    hypotheses: tuple[Hypothesis, ...] = ()

    def __bool__(self) -> bool:
        return self.status == "proved"


def _find_closed_form(node: sp.Expr, point: Substitution, box: Cell) -> sp.Expr | None:
    """Return a formula for an expectation, if it exists and equals the formula on all of `box`."""
    if not isinstance(node, Expectation):
        return None
    signed = {p: make_signed_symbol(p.name, domain) for p, domain in box.items()}
    unsigned = {symbol: p for p, symbol in signed.items()}
    with suppress(NotProved), enforce_timeout(ALGEBRA_SECONDS, NotProved("timeout")):
        body, scope = open_binder(node, point)
        for guard in list_scope_guards(body, scope):
            if guard.free_symbols.isdisjoint(scope):
                identity = sp.Eq(guard, guard, evaluate=False)  # proved only where it is defined
                is_valid = bool(decide_relation(identity, point, box, 5, 100))
            else:
                is_valid = is_defined_almost_everywhere(guard, scope, point, box)
            if not is_valid:
                return None
        formula, context = node.xreplace({**point, **signed}), Context()
        if isinstance(formula, Expectation):  # unless the substitution removed its variables
            formula = evaluate_expectation(formula.body, formula.distributions, context)
        conditions = [
            c for distribution in node.distributions.values() for c in distribution.conditions
        ]
        conditions += [
            c.func(*(side.xreplace(unsigned) for side in c.args), evaluate=False)
            for c in context.recorded
        ]
        if not formula.has(*BINDERS) and all(
            isinstance(c, sp.Rel) and decide_relation(c, point, box, 20, 100) for c in conditions
        ):
            return normalize_indicators(formula.xreplace(unsigned))
    return None


@dataclass(frozen=True)
class _Claim:
    """The relation `kind` between the two formulas of `sides`."""

    kind: type[sp.Rel]
    sides: GuardedFormulas

    @property
    def relation(self) -> sp.Rel:
        return self.kind(*self.sides.formulas, evaluate=False)

    @property
    def is_strict(self) -> bool:
        return self.kind in (sp.Gt, sp.Lt, sp.Ne)

    @property
    def expressions(self) -> tuple[sp.Expr, ...]:
        """Everything that must be defined, apart from the binders."""
        return (*self.sides.guards, *self.sides.formulas)

    def insert_closed_forms(self, box: Cell) -> _Claim:
        formulas = {
            name: formula
            for name, node in self.sides.binders.items()
            if (formula := _find_closed_form(node, self.sides.point, box)) is not None
        }
        return replace(self, sides=self.sides.substitute(formulas))

    def decide_at_point(self, point: Substitution, digits: int) -> Verdict:
        """Compare enclosures of the two sides."""
        try:
            with use_precision(convert_digits_to_bits(digits)):
                sides = self.sides.substitute(point)
                balls = enclose_placeholders(sides, digits, {})
                left, right = (enclose_to_digits(side, digits, balls) for side in sides.formulas)
                gap = sp.Dummy()
                holds = decide_condition(self.kind(gap, 0, evaluate=False), {gap: left - right})
        except NotProved as error:
            return Verdict("undecided", str(error))
        if holds is None:
            holds = decide_condition(self.kind(*sides.formulas, evaluate=False), balls)
        bounds = format_decimal_bounds(left, digits), format_decimal_bounds(right, digits)
        if holds is None:
            distance = format_decimal_bounds(abs(left - right), 2)[1]
            return Verdict(
                "undecided", f"the sides differ by at most {distance}", sp.true, (), *bounds
            )
        witness = () if holds else tuple(point.items())
        return Verdict("proved" if holds else "refuted", "by enclosures", sp.true, witness, *bounds)

    def holds_by_algebra(self, box: Cell) -> bool:
        """Prove the relation at every point of `box` at which both formulas are defined."""
        signed = {p: make_signed_symbol(p.name, domain) for p, domain in box.items()}
        domains = {signed[p]: domain for p, domain in box.items()}
        with (
            suppress(NotProved, ValueError),
            enforce_timeout(ALGEBRA_SECONDS, NotProved("timeout")),
        ):
            difference = get_relation_difference(self.relation).xreplace(signed)
            for rewrite in _REWRITES:
                if (form := rewrite(difference)) == 0:
                    return not self.is_strict
                if self.kind is not sp.Eq:
                    sign = infer_sign(form, domains, strict=self.is_strict)
                    if sign == 1 or (sign and self.kind is sp.Ne):
                        return True
        return False

    def holds_on_cell(self, cell: Cell, holds_where_defined: bool) -> bool:
        if self.sides.binders:
            balls = {p: enclose_domain(domain) for p, domain in cell.items()}
            if all(ball.is_finite() for ball in balls.values()):
                with suppress(NotProved):
                    balls = enclose_placeholders(self.sides, 4, balls, budget=150)
                    return bool(decide_condition(self.relation, balls))
            return False
        if not all(enclose_up_to_scale(expr, cell).is_finite() for expr in self.expressions):
            return False
        if holds_where_defined or self.kind is sp.Eq:
            return holds_where_defined
        difference = get_relation_difference(self.relation)
        signs = (1, -1) if self.kind is sp.Ne else (1,)
        return any(is_positive_on_cell(sign * difference, cell, self.is_strict) for sign in signs)

    def decide_on_box(self, box: Cell, digits: int, max_boxes: int) -> Verdict:
        """Bisect until every cell is proved, or a point of one refutes the claim."""
        needs_quadrature = bool(self.sides.binders)
        tested: set[tuple[sp.Expr, ...]] = set()

        def find_refutation(point: Substitution) -> Verdict | None:
            if (key := tuple(point.values())) in tested:
                return None
            tested.add(key)
            try:
                if not needs_quadrature and decide_condition(self.relation, point) is not False:
                    return None
            except ValueError:  # an argument of Max or Min is not real at this point
                return None
            verdict = self.decide_at_point(point, min(digits, 6) if needs_quadrature else digits)
            return verdict if verdict.status == "refuted" else None

        samples = [(choose_interior_point(d), *d.closed_endpoints) for d in box.values()]
        for sample in islice(product(*samples), 9 if needs_quadrature else 243):
            if (refutation := find_refutation(dict(zip(box, sample, strict=True)))) is not None:
                return refutation
        holds_where_defined = not needs_quadrature and self.holds_by_algebra(box)
        if holds_where_defined and all(
            is_defined(expr, lambda e, strict: infer_sign(e, box, strict=strict))
            for expr in self.expressions
        ):
            return Verdict("proved", "by algebra")
        if self.kind is sp.Eq and not holds_where_defined:
            max_boxes = min(max_boxes, 200)  # no cell can be proved, so only a witness is sought
        queue = deque([(box, 0)])
        for count in range(1, 1 + max_boxes // (QUADRATURE_COST if needs_quadrature else 1)):
            cell, depth = queue.popleft()
            if not self.holds_on_cell(cell, holds_where_defined):
                if (refutation := find_refutation(choose_cell_point(cell))) is not None:
                    return refutation
                p = list(cell)[depth % len(cell)]
                queue += [({**cell, p: half}, depth + 1) for half in bisect_domain(cell[p])]
                point = choose_cell_point(queue[-1][0])
                is_undefined = not needs_quadrature and not all(
                    evaluate_ball(expr, point).is_finite() for expr in self.expressions
                )
                is_too_far = max(map(abs, point.values())) > 2**500
                if is_undefined or is_too_far or depth > MAX_BISECTIONS * len(cell):
                    break
            if not queue:
                return Verdict("proved", f"by enclosures on {count} box{'es' * (count > 1)}")
        point = choose_cell_point(queue[-1][0])
        location = ", ".join(f"{p.name} = {value.n(6)}" for p, value in point.items())
        local = self.decide_at_point(point, min(digits, 8))
        detail = f", where {local.reason}" if local.status == "undecided" else ""
        return Verdict("undecided", f"no witness was found, and no proof near {location}{detail}")


def choose_cell_point(cell: Cell) -> dict[sp.Symbol, sp.Expr]:
    """Return a rational point in the interior of `cell`."""
    return {p: choose_interior_point(domain) for p, domain in cell.items()}


def decide_relation(
    relation: sp.Rel,
    point: Substitution,
    box: Mapping[sp.Symbol, Domain],
    digits: int,
    max_boxes: int,
) -> Verdict:
    """Decide `relation`, with both sides defined, at `point` and for all parameters in `box`."""
    box = {p: domain for p, domain in box.items() if p in relation.free_symbols}
    try:
        sides = GuardedFormulas.from_expressions(*relation.args).substitute(point)
        claim = _Claim(type(relation), sides)
        if box:
            with use_precision(100):
                return claim.insert_closed_forms(box).decide_on_box(box, digits, max_boxes)
        verdict = claim.decide_at_point({}, digits)
        if verdict.status != "undecided" or (claim := claim.insert_closed_forms({})).sides.binders:
            return verdict
    except NotProved as error:
        return Verdict("undecided", str(error))
    closed_form_verdict = claim.decide_at_point({}, digits)
    if closed_form_verdict.status != "undecided":
        return replace(closed_form_verdict, reason="by closed forms")
    if closed_form_verdict.left and claim.holds_by_algebra({}):  # both sides are defined
        return replace(closed_form_verdict, status="proved", reason="by algebra")
    return verdict
