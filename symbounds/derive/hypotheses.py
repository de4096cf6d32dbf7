"""The hypotheses of a symbolic result, as typed values. `report` turns them into text."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from string import Formatter
from typing import Any, Literal, Self

import sympy as sp

from symbounds.derive.names import make_unused_symbol
from symbounds.expressions.domain import Domain


@dataclass(frozen=True)
class Condition:
    """A relation between symbols, which is decided when they get values.

    `origin` is "symbol" for a SymPy assumption such as `positive=True`, "range" for an endpoint
    of a variable's range, "given" for the caller's assumption and "rule" for a side condition.
    """

    relation: sp.Basic
    origin: Literal["symbol", "range", "given", "rule"] = field(default="rule", compare=False)


@dataclass(frozen=True)
class Defined:
    """`expression` is a real number, almost surely under the expectations that enclose it."""

    expression: sp.Expr


class Statement(str):
    """A sentence whose formulas stay SymPy objects, so that `report` can typeset them.

    >>> Statement.of("{r} is at most {limit}", limit=sp.Symbol("r") / 2)
    'r_1 is at most r/2'
    """

    _pieces: tuple[str | sp.Basic, ...] = ()

    @classmethod
    def of(cls, template: str, used: Iterable[sp.Basic] = (), /, **operands: sp.Basic) -> Self:
        """Fill the fields of `template` from `operands`.

        Any other field is a generated symbol, distinct from those of `used` and `operands`.
        """
        used = (*used, *operands.values())
        pieces: list[str | sp.Basic] = []
        for literal, name, _, _ in Formatter().parse(template):
            pieces.append(literal)
            if name:
                pieces.append(
                    operands[name] if name in operands else make_unused_symbol(name, used)
                )
        result = cls(
            "".join(str(Domain.of(p) if isinstance(p, sp.Interval) else p) for p in pieces)
        )
        result._pieces = tuple(pieces)
        return result

    @property
    def pieces(self) -> tuple[str | sp.Basic, ...]:
        """The text and the formulas, in order."""
        return self._pieces or (self.statement,)

    @property
    def statement(self) -> str:
        return str(self)


class Premise(Statement):
    """A statement that was used but not proved. A result that has one is `Conditional`."""


type Hypothesis = Condition | Defined | Statement
type StatedHypothesis = sp.Basic | Defined | Statement  # a `Condition` is stated as its relation


class Conditional:
    """The base class of results that depend on a `Premise`.

    `class ConditionalX(Conditional, X)` registers itself as the conditional variant of `X`.
    """

    def __init_subclass__(cls) -> None:
        base = cls.__bases__[-1]
        _VARIANTS[base] = _VARIANTS[cls] = (base, cls)


_VARIANTS: dict[type, tuple[type, type]] = {}


def assign_result_type(result: object, hypotheses: Iterable[object]) -> None:
    """Give a new result its conditional type if and only if `hypotheses` contains a `Premise`.

    Constructors call this, so neither they nor `dataclasses.replace` can produce the wrong type.
    """
    variant = _VARIANTS[type(result)][bool(get_premises(hypotheses))]
    object.__setattr__(result, "__class__", variant)


def normalize_hypotheses(hypotheses: Iterable[Any]) -> tuple[StatedHypothesis, ...]:
    """Unwrap each `Condition`, read each plain string as a `Premise`, and drop duplicates."""
    normalized: dict[Any, Any] = {}
    for hypothesis in hypotheses:
        if isinstance(hypothesis, Condition):
            hypothesis = hypothesis.relation
        elif isinstance(hypothesis, str) and not isinstance(hypothesis, Statement):
            hypothesis = Premise(hypothesis)
        if hypothesis is not sp.true and not isinstance(normalized.get(hypothesis), Premise):
            normalized[hypothesis] = hypothesis
    return tuple(normalized.values())


_SIGN_RELATIONS = {
    "positive": sp.Gt, "negative": sp.Lt, "zero": sp.Eq,
    "nonnegative": sp.Ge, "nonpositive": sp.Le, "nonzero": sp.Ne,
}  # fmt: skip
_NUMBER_SETS = ("prime", "composite", "even", "odd", "integer", "rational", "algebraic")


@lru_cache(maxsize=1024)
def _list_assumptions(symbol: sp.Symbol) -> tuple[sp.Basic, ...]:
    """Return relations that imply every SymPy assumption of `symbol`, given that it is real."""
    declared = sp.Dummy(**{"real": True, **symbol.assumptions0}).assumptions0
    relations, stated = [], {"real": True}
    if sign := next((fact for fact in _SIGN_RELATIONS if declared.get(fact)), None):
        relations.append(_SIGN_RELATIONS[sign](symbol, 0, evaluate=False))
        stated[sign] = True
    for truth, facts in ((True, _NUMBER_SETS), (False, _NUMBER_SETS[::-1])):
        for fact in facts:
            if declared.get(fact) is truth and fact not in sp.Dummy(**stated).assumptions0:
                predicate = getattr(sp.Q, fact)(symbol)
                relations.append(predicate if truth else sp.Not(predicate))
                stated[fact] = truth
    return tuple(relations)


def list_symbol_conditions(symbols: Iterable[sp.Symbol]) -> tuple[Condition, ...]:
    """Return the SymPy assumptions of real symbols as conditions, ordered by name.

    An assumption such as `odd=True`, which no inequality expresses, becomes `Q.odd(symbol)`.

    >>> [c.relation for c in list_symbol_conditions([sp.Symbol("n", positive=True, odd=True)])]
    [n > 0, Q.odd(n)]
    """
    real = (s for s in sorted(set(symbols), key=str) if s.is_real is not False)
    return tuple(Condition(r, "symbol") for symbol in real for r in _list_assumptions(symbol))


def get_relations(hypotheses: Iterable[Hypothesis]) -> tuple[sp.Basic, ...]:
    """Return the relation of each `Condition` among the hypotheses."""
    return tuple(h.relation for h in hypotheses if isinstance(h, Condition))


def get_premises(hypotheses: Iterable[object]) -> tuple[Premise, ...]:
    """Return the unproved statements among the hypotheses."""
    return tuple(h for h in hypotheses if isinstance(h, Premise))
