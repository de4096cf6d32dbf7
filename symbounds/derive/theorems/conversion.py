"""From the Wasserstein distance to total variation: Theorem 12 and its variants.

Throughout, δ(x,y) = d_TV(P(x,·), P(y,·)) and W = d_W(μPⁿ⁻¹, π). Each result starts from Lemma 13,
d_TV(μPⁿ, π) ≤ E δ(X,Y) for a coupling with E|X−Y| = W. The proofs are in docs/errata.md.
"""

from dataclasses import dataclass

import sympy as sp

from symbounds.derive.consistency import require_satisfiable
from symbounds.derive.hypotheses import (
    Conditional,
    Premise,
    StatedHypothesis,
    assign_result_type,
    normalize_hypotheses,
)
from symbounds.derive.theorems.arguments import convert_argument
from symbounds.display import Displayed

_DENSITY_DISTANCE = "∫|{p}({x},{z}) − {p}({y},{z})|d{z}"
_KERNEL_DISTANCE = "d_TV({P}({x},·), {P}({y},·))"


@dataclass(frozen=True, repr=False)
class TotalVariationConversion(Displayed):
    """The statement d_TV(μPⁿ, π) ≤ constant·d_W(μPⁿ⁻¹, π)^exponent for all n ≥ first_step.

    Attributes
    ----------
    conditions : tuple of sympy.Basic
        Relations that are decided when the parameters get values.
    hypotheses : tuple
        All other hypotheses. With an unproved `Premise`, the result is `Conditional`.
    needs_stationarity : bool
        If false, a second copy of the chain may replace π.
    first_step : int
        1, or 2 if the premise holds only on the image of the map.
    reason : str
        Why the premise holds, if it is proved.
    """

    theorem: str
    constant: sp.Expr
    exponent: sp.Expr
    conditions: tuple[sp.Basic, ...]
    hypotheses: tuple[StatedHypothesis, ...]
    needs_stationarity: bool = False
    first_step: int = 1
    reason: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "hypotheses", normalize_hypotheses(self.hypotheses))
        assign_result_type(self, self.hypotheses)


class ConditionalConversion(Conditional, TotalVariationConversion):
    """A conversion that depends on an unproved premise."""


def _require_positive(theorem: str, *values: sp.Expr) -> tuple[sp.Basic, ...]:
    """Return the conditions that `values` are positive. Raise `DoesNotApply` if they cannot be."""
    conditions = tuple(sp.Gt(value, 0, evaluate=False) for value in values if not value.is_positive)
    require_satisfiable(conditions, theorem)
    return conditions


def theorem_12a(A: sp.Expr) -> TotalVariationConversion:
    """State d_TV ≤ (A/2)·W, on the premise 2δ(x,y) ≤ A·|x−y|.

    Parameters
    ----------
    A : sympy.Expr
        A nonnegative constant.

    Examples
    --------
    >>> theorem_12a(3).constant
    3/2
    """
    A, theorem = convert_argument(A), "Theorem 12(a)"
    conditions = () if A.is_nonnegative else (sp.Ge(A, 0, evaluate=False),)
    require_satisfiable(conditions, theorem)
    template = f"(31): {_DENSITY_DISTANCE} ≤ {{A}}·|{{x}}−{{y}}| with {{A}} = {{value}}"
    premise = Premise.of(template, value=A)
    return TotalVariationConversion(theorem, A / 2, sp.S.One, conditions, (premise,))


def theorem_12b(B: sp.Expr, q: sp.Expr, epsilon0: sp.Expr) -> TotalVariationConversion:
    """State d_TV ≤ C·W^w with w = q/(1+q), on the premises (32) and (33).

    They are 2δ(x,y) ≤ |x−y|/max(h(x), h(y)), and π(h < ε) ≤ Bε^q for ε < ε₀. The bound
    W/(2ε) + Bε^q is minimized over ε. If the minimizer exceeds ε₀, C makes C·W^w at least 1; the
    published theorem has the wrong power of ε₀ in that case.

    Parameters
    ----------
    B, q, epsilon0 : sympy.Expr
        Positive constants.

    Examples
    --------
    >>> theorem_12b(2, 1, 1).constant
    2
    """
    B, q, epsilon0 = used = tuple(map(convert_argument, (B, q, epsilon0)))
    theorem = "Theorem 12(b), corrected"
    conditions = _require_positive(theorem, *used)
    w = q / (1 + q)
    optimal = (1 + q) * B ** (1 / (1 + q)) * (2 * q) ** -w
    trivial = (2 * B * q * epsilon0 ** (1 + q)) ** -w
    mass = (
        "(33): {π}({h} < {ε}) ≤ {B}·{ε}^{q} for {ε} < {limit}, with {B} = {factor}, {q} = {power}"
    )
    premises = (
        Premise.of("(32): " + _DENSITY_DISTANCE + " ≤ |{x}−{y}|/max({h}({x}), {h}({y}))", used),
        Premise.of(mass, factor=B, power=q, limit=epsilon0),
    )
    constant = sp.Max(optimal, trivial)
    return TotalVariationConversion(theorem, constant, w, conditions, premises, True)


def lemma_s(B: sp.Expr, q: sp.Expr) -> TotalVariationConversion:
    """State d_TV ≤ B^(1−w)·((1+1/q)·W)^w with w = q/(1+q).

    The premises are δ(x,y) ≤ |x−y|/g(y), and π(g < ε) ≤ Bε^q for all ε > 0.

    Parameters
    ----------
    B, q : sympy.Expr
        Positive constants.

    Examples
    --------
    >>> lemma_s(2, 1).constant
    2
    """
    B, q = convert_argument(B), convert_argument(q)
    conditions, w = _require_positive("Lemma S", B, q), q / (1 + q)
    mass = "{π}({g} < {ε}) ≤ {B}·{ε}^{q} for all {ε} > 0, with {B} = {factor}, {q} = {power}"
    premises = (
        Premise.of(_KERNEL_DISTANCE + " ≤ |{x}−{y}|/{g}({y})", (B, q)),
        Premise.of(mass, factor=B, power=q),
    )
    constant = B ** (1 / (1 + q)) * (1 + 1 / q) ** w
    return TotalVariationConversion("Lemma S", constant, w, conditions, premises, True)


def holder_kernel(H: sp.Expr, gamma: sp.Expr) -> TotalVariationConversion:
    """State d_TV ≤ H·W^γ, on the premise δ(x,y) ≤ H·|x−y|^γ, by Jensen's inequality.

    Parameters
    ----------
    H : sympy.Expr
        A positive constant.
    gamma : sympy.Expr
        An exponent in (0, 1].

    Examples
    --------
    >>> holder_kernel(3, sp.S.Half).exponent
    1/2
    """
    H, gamma = convert_argument(H), convert_argument(gamma)
    theorem = "Theorem 12 for a Hölder kernel"
    conditions = (*_require_positive(theorem, H, gamma), sp.Le(gamma, 1, evaluate=False))
    require_satisfiable(conditions, theorem)
    template = _KERNEL_DISTANCE + " ≤ {H}·|{x}−{y}|^{γ} with {H} = {factor}, {γ} = {power}"
    premise = Premise.of(template, factor=H, power=gamma)
    return TotalVariationConversion(theorem, H, gamma, conditions, (premise,))
