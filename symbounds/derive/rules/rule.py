"""The type of a rewriting rule."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import sympy as sp

from symbounds.derive.context import Context

type Rewrite = tuple[Literal["=", "≤", "≥"], sp.Expr]
type Rewriter = Callable[[sp.Expr, Context], Rewrite]


@dataclass(frozen=True, repr=False)
class Rule:
    """A way to relate a subexpression to a new one, for `Derivation.apply`.

    Attributes
    ----------
    name, reason : str
        The name in error messages, and the text that is printed beside a step.
    acts_on : type or tuple of types
        The types of node that `rewrite` accepts.
    needs : str
        A description of those nodes, for the error message when there is none.
    rewrite : callable
        Maps a node and its context to a relation and a new node, or raises `DoesNotApply`.
    two_sided : bool
        Whether it bounds from the side that `Context.bound_direction` gives.
    is_proved : bool
        True for the rules of this package. A step by any other rule is an unproved premise.
    """

    name: str
    reason: str
    acts_on: type | tuple[type, ...]
    needs: str
    rewrite: Rewriter
    two_sided: bool = False
    is_proved: bool = False

    def __repr__(self) -> str:
        return f"{self.name}: {(self.rewrite.__doc__ or self.reason).splitlines()[0]}"


def define_rule(
    reason: str,
    acts_on: type | tuple[type, ...],
    needs: str,
    two_sided: bool = False,
    name: str = "",
) -> Callable[[Rewriter], Rule]:
    """Return a decorator that makes a rule of this package, by default named as its function."""
    return lambda rewrite: Rule(
        name or rewrite.__name__, reason, acts_on, needs, rewrite, two_sided, is_proved=True
    )
