"""The exact interval type: the set of values that a variable can take."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import sympy as sp


@dataclass(frozen=True)
class Domain:
    """An interval with exact endpoints, which may be infinite or contain parameters.

    Attributes
    ----------
    lo, hi
        The endpoints. The caller is responsible for lo ≤ hi.
    closed
        Whether `lo` and `hi` belong to the domain. An infinite endpoint is never closed.
    atoms
        If not empty, the variable takes only these values, all of which lie in [lo, hi].
    punctured
        Whether a proof may exclude the interior point 0, such as when it has probability 0.

    Examples
    --------
    >>> print(Domain.of(sp.Interval(0, sp.oo)))
    [0, oo)
    """

    lo: sp.Expr
    hi: sp.Expr
    closed: tuple[bool, bool] = (False, False)
    atoms: tuple[sp.Expr, ...] = ()
    punctured: bool = False

    @staticmethod
    def of(value: Any) -> Domain:
        """Convert a SymPy `Interval`, or a pair (lo, hi) of open endpoints."""
        if isinstance(value, Domain):
            return value
        if isinstance(value, sp.Interval):
            return Domain(value.start, value.end, (not value.left_open, not value.right_open))
        lo, hi = (sp.sympify(endpoint, strict=True) for endpoint in value)
        return Domain(lo, hi)

    @staticmethod
    def from_atoms(atoms: Iterable[sp.Expr]) -> Domain:
        """Return the finite set of `atoms`, which must be given in increasing order."""
        values = tuple(atoms)
        return Domain(values[0], values[-1], (True, True), values)

    @property
    def interior(self) -> Domain:
        """The open interval (lo, hi)."""
        return Domain(self.lo, self.hi, punctured=self.punctured)

    @property
    def closed_endpoints(self) -> tuple[sp.Expr, ...]:
        """The endpoints that belong to the domain."""
        return (self.lo,) * self.closed[0] + (self.hi,) * self.closed[1]

    @property
    def is_bounded(self) -> bool:
        return bool(self.lo != -sp.oo and self.hi != sp.oo)

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return set().union(*(e.free_symbols for e in (self.lo, self.hi, *self.atoms)))

    def parametrize(self, t: sp.Expr) -> sp.Expr | None:
        """Return a bijection in `t` from (0, ∞) onto the interior, or None for the real line."""
        if self.hi == sp.oo:
            return None if self.lo == -sp.oo else self.lo + t
        return self.hi - t if self.lo == -sp.oo else (self.lo + self.hi * t) / (1 + t)

    def list_conditions(self, x: sp.Expr) -> tuple[sp.Rel, ...]:
        """Return the unevaluated inequalities that place `x` between the endpoints."""
        lower = (sp.Ge if self.closed[0] else sp.Gt)(x, self.lo, evaluate=False)
        upper = (sp.Le if self.closed[1] else sp.Lt)(x, self.hi, evaluate=False)
        return (lower,) * bool(self.lo != -sp.oo) + (upper,) * bool(self.hi != sp.oo)

    def __str__(self) -> str:
        if self.atoms:
            return f"{{{', '.join(map(str, self.atoms))}}}"
        return f"{'(['[self.closed[0]]}{self.lo}, {self.hi}{')]'[self.closed[1]]}"


REAL_LINE: Domain = Domain(-sp.oo, sp.oo)
POSITIVE_REALS: Domain = Domain(sp.S.Zero, sp.oo)
