"""Changes of variable that make a kink or a singularity depend on one variable alone."""

import sympy as sp

from symbounds.interval.quadrature.kinks import list_gaps
from symbounds.interval.quadrature.roots import list_equations, list_singular_bases


def decouple_kinks(expr: sp.Expr, t: sp.Symbol, others: set[sp.Symbol]) -> sp.Expr:
    """Rescale t ∈ (0, ∞) by a function of `others`, if then no gap has both. Keeps the integral."""

    def list_coupled_gaps(e: sp.Expr) -> list[sp.Expr]:
        return [gap for gap in list_gaps(e) if gap.has(t) and gap.has(*others)]

    for gap in list_coupled_gaps(expr)[:1]:
        for node in sp.postorder_traversal(gap):
            if not (node.is_Mul and node.has(t)):
                continue
            cofactor, power_of_t = node.as_independent(t)
            base, n = power_of_t.as_base_exp()
            powers = [f.as_base_exp() for f in sp.Mul.make_args(cofactor) if f.has(*others)]
            if base == t and n.is_Rational and all(b.is_positive for b, _ in powers):
                scale = sp.Mul(*(b ** (-p / n) for b, p in powers))
                if not list_coupled_gaps(rescaled := scale * expr.xreplace({t: scale * t})):
                    return rescaled
    return expr


def align_singular_line(expr: sp.Expr, t: sp.Symbol, others: set[sp.Symbol]) -> sp.Expr:
    """Shift t ∈ ℝ by a linear form in `others`, so that a singular line becomes t = constant."""
    variables = {t, *others}
    if not any(isinstance(f, sp.exp) and f.has(t**2) for f in sp.Mul.make_args(expr)):
        return expr  # only a Gaussian factor keeps a majorant after the shift
    for base in list_singular_bases(expr):
        for g in list_equations(base, variables):
            if not (g.has(t) and g.has(*others) and g.is_polynomial(*variables) is True):
                continue
            slopes = {w: g.diff(w) for w in variables}
            if all(slope.is_number for slope in slopes.values()) and slopes[t].is_nonzero:
                shift = sum(w * slopes[w] / slopes[t] for w in others)
                aligned = g.xreplace(dict.fromkeys(others, sp.S.Zero))
                placeholder = sp.Dummy(real=True)
                shifted = expr.xreplace({g: placeholder}).xreplace({t: t - shift})
                return shifted.xreplace({placeholder: aligned})
    return expr
