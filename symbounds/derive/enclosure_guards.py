"""Separate an expression from the subexpressions on which its definedness depends.

SymPy simplifies on substitution: c·log(x) becomes 0 at c = 0, even for x < 0. So each operation
that can be undefined is listed first, as a guard. An expression is defined where its guards are.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import sympy as sp

from symbounds.derive.expectation import Binder, Exceeds
from symbounds.errors import NotProved
from symbounds.expressions.conditionals import Select, normalize_conditionals
from symbounds.expressions.decisions import prove_constant_sign
from symbounds.expressions.domain import Domain
from symbounds.expressions.functions import find_function_spec
from symbounds.interval.ball import Values, enclose_to_digits, evaluate_ball
from symbounds.interval.sign.symbolic import infer_sign
from symbounds.messages import truncate_for_message

type Substitution = Mapping[sp.Symbol, sp.Expr]
BINDERS = (Binder, sp.Integral)


class UniqueSymbol(sp.Dummy):  # type: ignore[misc]
    """A symbol that equals no other, and prints as its plain name."""

    def _sympystr(self, printer: object) -> str:
        return str(self.name)


def make_signed_symbol(name: str, domain: Domain) -> sp.Symbol:
    """Return a new real symbol with the sign that every point of `domain` has."""
    t = sp.Dummy(real=True)
    for strict, names in (
        (True, ("positive", "negative")),
        (False, ("nonnegative", "nonpositive")),
    ):
        if sign := infer_sign(t, {t: domain}, strict=strict):
            return UniqueSymbol(name, **{names[sign < 0]: True})
    return UniqueSymbol(name, real=True)


def find_outer_binders(expr: sp.Basic) -> list[sp.Expr]:
    """Return the expectations, integrals and suprema in `expr` that lie in no other."""
    if isinstance(expr, BINDERS):
        return [expr]
    return list(dict.fromkeys(node for part in expr.args for node in find_outer_binders(part)))


def normalize_indicators(expr: sp.Basic) -> sp.Basic:
    """Write `Piecewise`, `Exceeds` and steps that may leave [0, 1] as `Select`, and u! as gamma."""
    expr = normalize_conditionals(expr).replace(Exceeds, lambda a, b: Select(a - b, 1, 0))
    expr = expr.replace(sp.factorial, lambda u: sp.gamma(u + 1))
    return expr.replace(
        lambda node: isinstance(node, sp.Heaviside) and node.args[1] not in (0, sp.S.Half, 1),
        lambda node: Select(node.args[0], 1, Select(-node.args[0], 0, node.args[1])),
    )


def list_guards(expr: sp.Basic) -> Iterator[sp.Expr]:
    """Yield the binders and partial operations of a normalized expression, innermost first."""
    if isinstance(expr, BINDERS):
        yield expr
    elif isinstance(expr, Select):
        gap, above, below = expr.args
        yield from list_guards(gap)
        yield from (Select(gap, guard, 0) for guard in list_guards(above))
        yield from (Select(gap, 0, guard) for guard in list_guards(below))
    else:
        for argument in expr.args:
            yield from list_guards(argument)
        if not _is_total(expr):
            yield expr


def _is_total(node: sp.Basic) -> bool:
    """Return whether `node` is real whenever its arguments are."""
    if node.is_Pow:
        return bool(node.exp.is_Integer and node.exp >= 0)
    if spec := find_function_spec(node):
        return spec.is_total
    return isinstance(node, sp.Add | sp.Mul | sp.Tuple | sp.Symbol | sp.Rational | sp.NumberSymbol)


def substitute_values(expr: sp.Basic, values: Substitution) -> sp.Basic:
    """Return `expr.xreplace(values)`, without evaluating a branch that is not taken."""
    if isinstance(expr, Select):
        gap = substitute_values(expr.args[0], values)
        if gap.is_number and (sign := prove_constant_sign(gap)) is not None:
            return substitute_values(expr.args[1 if sign > 0 else 2], values)
    try:
        if isinstance(expr, BINDERS) or not expr.has(Select):
            return expr.xreplace(values)
        return expr.func(*(substitute_values(argument, values) for argument in expr.args))
    except ValueError:  # from Max or Min
        raise NotProved(f"{truncate_for_message(expr)} has an argument that is not real") from None


@dataclass(frozen=True)
class GuardedFormulas:
    """Formulas with a placeholder symbol for each outer binder.

    They equal the original expressions wherever all `guards` are defined and all `binders` exist.
    The binders are kept as written; `point` holds the values substituted so far.
    """

    formulas: tuple[sp.Expr, ...]
    guards: tuple[sp.Expr, ...]
    binders: Mapping[sp.Symbol, sp.Expr]
    point: Substitution

    @staticmethod
    def from_expressions(*expressions: sp.Expr) -> GuardedFormulas:
        normalized = normalize_indicators(sp.Tuple(*expressions))
        names = {
            node: UniqueSymbol(str(node), real=True) for node in find_outer_binders(normalized)
        }
        guards = (g.xreplace(names) for g in list_guards(normalized) if g not in names)
        binders = {name: node for node, name in names.items()}
        return GuardedFormulas(
            normalized.xreplace(names).args, (*dict.fromkeys(guards),), binders, {}
        )

    def substitute(self, values: Substitution) -> GuardedFormulas:
        """Substitute for parameters or placeholders; raise NotProved if a guard is undefined."""
        guards = []
        for guard in self.guards:
            if (substituted := substitute_values(guard, values)).free_symbols:
                guards.append(substituted)
            else:
                require_real(substituted, guard)
        return replace(
            self,
            formulas=tuple(substitute_values(formula, values) for formula in self.formulas),
            guards=tuple(guards),
            binders={name: node for name, node in self.binders.items() if name not in values},
            point={**self.point, **{p: v for p, v in values.items() if p not in self.binders}},
        )


def require_real(expr: sp.Expr, original: sp.Expr, values: Values | None = None) -> None:
    """Raise NotProved, naming `original`, unless `expr` has a finite enclosure."""
    evaluate_ball(expr, values)  # raises NotProved for an unsupported function
    try:
        enclose_to_digits(expr, 1, values)
    except NotProved:
        raise NotProved(f"{truncate_for_message(original)} is not proved to be real") from None
