"""Holomorphic functions that are derived from an integrand: quotients and implicit roots.

Each is a new SymPy function with its own `FunctionSpec`, so every evaluator can enclose it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import sympy as sp
from flint import acb, arb, ctx

from symbounds.expressions.functions import FunctionSpec
from symbounds.interval.ball import Values
from symbounds.interval.precision import use_precision
from symbounds.interval.quadrature.gauss import enclose_continuation

_INDICES = count()


def make_function(ball: Callable[[arb], arb], holomorphic: Callable[[acb], acb]) -> type:
    """Return a new real SymPy function of one argument, with these enclosures."""
    head = type(sp.Function)(f"f{next(_INDICES)}", (sp.Function,), {"is_real": True})
    head.spec = FunctionSpec(head, None, ball, holomorphic=holomorphic, is_total=False)
    return head  # type: ignore[no-any-return]


def _choose_narrowest(*candidates: acb) -> acb:
    finite = [z for z in candidates if z.is_finite()]
    return min(finite, key=lambda z: z.rad(), default=candidates[0])


@dataclass(frozen=True)
class Quotient:
    """Q(s) = g(s)/sᵐ, where m is `order`, and g and its first m − 1 derivatives are 0 at s = 0.

    If g is holomorphic on a box that contains 0 and s, then by Taylor's theorem Q(s) is a mean of
    g⁽ᵐ⁾/m! on that box, and Q′(s) is a mean of g⁽ᵐ⁺¹⁾/(m+1)!.
    """

    g: sp.Expr
    s: sp.Symbol
    order: int
    values: Values

    @cached_property
    def coefficients(self) -> list[sp.Expr]:
        return [self.g.diff(self.s, n) / sp.factorial(n) for n in (self.order, self.order + 1)]

    def _enclose(self, expr: sp.Expr, z: acb) -> acb:
        return enclose_continuation(expr, {self.s: z}, self.values)

    def _divide(self, z: acb) -> acb:
        """Evaluate g(z)/zᵐ, with the extra bits that the cancellation in g takes."""
        if z.contains(0) or not z.is_finite():
            return acb(arb.nan())
        lost_bits = min(max(0, -1.5 * float(z.abs_upper().log())), ctx.prec)
        with use_precision(ctx.prec + self.order * int(lost_bits)):
            return self._enclose(self.g, z) * (1 / z) ** self.order

    def enclose_complex(self, z: acb) -> acb:
        hull = z.union(acb(0))
        if not self._enclose(self.g, hull).is_finite():
            return self._divide(z)
        mean, slope = (self._enclose(coefficient, hull) for coefficient in self.coefficients)
        mean_value_form = self._divide(z.mid()) + (z - z.mid()) * slope
        if z.rel_accuracy_bits() > 20 and mean_value_form.is_finite():
            return _choose_narrowest(mean, mean_value_form)
        return _choose_narrowest(mean, mean_value_form, self._divide(z))

    def to_expression(self) -> sp.Expr:
        if self.g.is_polynomial(self.s) is True:  # the terms below sᵐ are known to be 0
            terms = sp.Poly(self.g, self.s).terms()
            return sp.Add(*(c * self.s ** (n - self.order) for (n,), c in terms if n >= self.order))
        function = make_function(lambda x: self.enclose_complex(acb(x)).real, self.enclose_complex)
        return function(self.s)


@dataclass(frozen=True)
class ImplicitRoot:
    """The point r(w) of [low, high] nearest to the root of `gap`, which increases in t there."""

    gap: sp.Expr
    t: sp.Symbol
    w: sp.Symbol
    low: arb
    high: arb
    values: Values

    @cached_property
    def slope(self) -> sp.Expr:
        return self.gap.diff(self.t)

    @cached_property
    def slope_in_w(self) -> sp.Expr:
        return self.gap.diff(self.w)

    def _enclose(self, expr: sp.Expr, t: acb, w: acb) -> acb:
        return enclose_continuation(expr, {self.t: t, self.w: w}, self.values)

    def _estimate_root(self, w: acb) -> acb:
        """Run Newton's method, and bisect if it leaves the bracket. The result is only a guess."""
        low, high = self.low, self.high
        t = ((low + high) / 2).mid()
        for _ in range(12 + ctx.prec.bit_length()):
            step = (self._enclose(self.gap, acb(t), w) / self._enclose(self.slope, acb(t), w)).real
            if step.contains(0):
                break
            low, high = (low, t) if step > 0 else (t, high)
            t = (t - step if low < t - step < high else (low + high) / 2).mid()
        return acb(t)

    def enclose_complex(self, w: acb) -> acb:
        """Enclose the continuation of the root, by Krawczyk's test on a square T.

        If t − gap(t, w)/d maps T into its interior for each w, then it has one fixed point, which
        is holomorphic in w. If T meets [low, high] and the slope is not 0 on T, it is the root r.
        """
        center = self._estimate_root(acb(w.real.mid()))
        d = self._enclose(self.slope, center, w.mid()).mid()
        residual = self._enclose(self.gap, center, w)
        if not (self.slope_in_w.has(sp.Derivative) or w.rel_accuracy_bits() > 20):
            change = self._enclose(self.slope_in_w, center, w) * (w - w.mid())
            residual = _choose_narrowest(
                residual, self._enclose(self.gap, center, w.mid()) + change
            )
        step = residual / d
        radius = 2 * step.abs_upper() + abs(center) * arb(2) ** -ctx.prec + arb(4) ** -ctx.prec
        offset = acb(arb(0, 1), arb(0, 1)) * radius.upper()
        square = center + offset
        slope = self._enclose(self.slope, square, w)
        image = center - step + (1 - slope / d) * (square - center)
        is_same_root = square.real.overlaps(self.low.union(self.high)) and not slope.contains(0)
        is_holomorphic = self._enclose(self.gap, square, w).is_finite()
        if is_holomorphic and is_same_root and square.contains_interior(image):
            return image
        return acb(arb.nan())

    def enclose_real(self, w: arb) -> arb:
        root = self.enclose_complex(acb(w)).real
        return root.max(self.low).min(self.high) if root.is_finite() else self.low.union(self.high)

    def to_expression(self) -> sp.Expr:
        return make_function(self.enclose_real, self.enclose_complex)(self.w)
