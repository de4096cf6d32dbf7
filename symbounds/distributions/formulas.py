"""The arguments and results of the closed forms that distributions provide."""

from collections.abc import Mapping
from dataclasses import dataclass

import sympy as sp

type Polynomial = Mapping[int, sp.Expr]  # the coefficient of each power of t
MAX_EXPANDED_FACTORS = 8
MAX_MOMENT_DEGREE = 400


@dataclass(frozen=True)
class ClosedForm:
    """A formula that holds if all `conditions` do. It is an upper bound unless `is_exact`."""

    value: sp.Expr
    conditions: tuple[sp.Rel, ...] = ()
    is_exact: bool = True


@dataclass(frozen=True)
class Monomial:
    """t^power · |t|^absolute_power · (1 − t)^complement_power · exp(linear·t + quadratic·t²)."""

    power: sp.Expr = sp.S.Zero
    absolute_power: sp.Expr = sp.S.Zero
    complement_power: sp.Expr = sp.S.Zero
    linear: sp.Expr = sp.S.Zero
    quadratic: sp.Expr = sp.S.Zero

    @property
    def degree(self) -> sp.Expr:
        return self.power + self.absolute_power

    def uses_only(self, *fields: str) -> bool:
        """Return whether every field other than `fields` is 0."""
        return all(value == 0 for name, value in vars(self).items() if name not in fields)

    @property
    def is_tilted_power(self) -> bool:
        """Whether this is tⁿ·exp(linear·t) with an integer 0 ≤ n < MAX_MOMENT_DEGREE."""
        is_natural = self.power.is_Integer and 0 <= self.power < MAX_MOMENT_DEGREE
        return bool(is_natural) and self.uses_only("power", "linear")


def make_positive_conditions(*values: sp.Expr) -> tuple[sp.Rel, ...]:
    """Return the unevaluated inequality `value > 0` for each value."""
    return tuple(sp.Gt(value, 0, evaluate=False) for value in values)


def make_nonnegative_conditions(*values: sp.Expr) -> tuple[sp.Rel, ...]:
    """Return the unevaluated inequality `value ≥ 0` for each value."""
    return tuple(sp.Ge(value, 0, evaluate=False) for value in values)


def compute_gamma_ratio(k: sp.Expr, p: sp.Expr | int) -> sp.Expr:
    """Return Γ(k + p)/Γ(k), as a product if p is a small integer."""
    if not (sp.S(p).is_Integer and abs(p) <= MAX_EXPANDED_FACTORS):
        return sp.gamma(k + p) / sp.gamma(k)
    if p >= 0:
        return sp.Mul(*(k + i for i in range(p)))
    return sp.Mul(*(1 / (k - i) for i in range(1, 1 - p)))


def compute_log_beta(a: sp.Expr, b: sp.Expr) -> sp.Expr:
    """Return log B(a, b)."""
    return sp.loggamma(a) + sp.loggamma(b) - sp.loggamma(a + b)
