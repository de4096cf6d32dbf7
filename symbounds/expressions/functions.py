"""The function table: one row holds everything that the package knows about one function.

To add a function, add a row. Sums, products, powers and conditionals are operators, not rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, NamedTuple

import sympy as sp
from flint import acb, arb
lazy import numpy as np
lazy from scipy import special

from symbounds.errors import NotProved
from symbounds.expressions.domain import POSITIVE_REALS, REAL_LINE, Domain
from symbounds.messages import truncate_for_message

Sign = Literal["positive", "nonnegative", "nonzero"]
type SignPair = tuple[int | None, int | None]  # for arguments ≤ 0, and for arguments ≥ 0


class Phi(sp.Function):  # type: ignore[misc]
    """The standard normal cumulative distribution function.

    Examples
    --------
    >>> Phi(0), Phi(sp.Symbol("x")).diff()
    (1/2, sqrt(2)*exp(-x**2/2)/(2*sqrt(pi)))
    """

    nargs = 1

    @classmethod
    def eval(cls, u: sp.Expr) -> sp.Expr | None:
        return {sp.S.Zero: sp.S.Half, sp.oo: sp.S.One, -sp.oo: sp.S.Zero, sp.nan: sp.nan}.get(u)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.exp(-(self.args[0] ** 2) / 2) / sp.sqrt(2 * sp.pi)

    def _eval_is_real(self) -> bool | None:
        return self.args[0].is_real or None

    _eval_is_positive = _eval_is_extended_positive = _eval_is_real

    def _eval_rewrite_as_erfc(self, u: sp.Expr, **hints: object) -> sp.Expr:
        return sp.erfc(-u / sp.sqrt(2), evaluate=False) / 2

    def _eval_evalf(self, precision: int) -> sp.Expr | None:
        return self._eval_rewrite_as_erfc(*self.args)._eval_evalf(precision)

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        power = f"^{{{exp}}}" if exp else ""
        return rf"\Phi{power}\left({printer._print(self.args[0])}\right)"


def expit(u: sp.Expr) -> sp.Expr:
    """Return the logistic function 1/(1 + exp(−u)).

    Examples
    --------
    >>> expit(0)
    1/2
    """
    return 1 / (1 + sp.exp(-u))


class Kink(NamedTuple):
    """A node equals `above` where gap > 0 and `below` where gap < 0."""

    gap: sp.Expr
    above: sp.Expr
    below: sp.Expr


@dataclass(frozen=True)
class FunctionSpec:
    """One function f. Each property holds where `requirement` does; None means "not known"."""

    head: type  # the SymPy class
    name: str | None  # in the expression language; None if f occurs only in derived formulas
    ball: Callable[..., arb]  # contains f on the balls; not finite outside the domain
    floats: Callable[..., Any] | None = None  # on NumPy arrays, with no error bound
    holomorphic: Callable[..., acb] | None = None  # not finite unless holomorphic on the argument
    is_total: bool = True  # defined for all real arguments
    requirement: Callable[[sp.Expr], tuple[Sign, sp.Expr]] | None = None  # implies f(u) is defined
    derivative: Callable[[sp.Expr], sp.Expr] | None = None  # f′(u), if f is smooth
    kink: Callable[..., Kink] | None = None  # if f is smooth except where one gap is 0
    is_continuous: bool = True
    monotonicity: SignPair = (None, None)  # 1 nondecreasing, −1 nonincreasing, in each argument
    convexity: SignPair = (None, None)  # 1 convex, −1 concave
    range: Domain = REAL_LINE
    is_odd: bool = False
    exponential_form: Callable[[sp.Expr], sp.Expr] | None = None  # f(u), to show growth
    exponential_bound: Callable[[sp.Expr], sp.Expr] | None = None  # ≥ f(u) ≥ 0, to show decay
    saturation_slope: float | None = None  # c with u/(1 + u) ≤ f(u) ≤ c·u for all u ≥ 0

    @property
    def preserves_sign(self) -> bool:
        """Whether f(u) is positive, zero or negative exactly when u is."""
        return self.is_odd and self.monotonicity == INCREASING


def _enclose_absolute_value(x: arb) -> arb:
    return abs(x) if x > 0 or x < 0 else x.abs_lower().union(x.abs_upper()).nonnegative_part()


def _split_extremum(head: Any, first: sp.Expr, *rest: sp.Expr) -> Kink:
    second = head(*rest, evaluate=False) if len(rest) > 1 else rest[0]
    return Kink(first - second if head is sp.Max else second - first, first, second)


def _make_closed_range(lo: Any, hi: Any) -> Domain:
    return Domain(sp.S(lo), sp.S(hi), (True, hi != sp.oo))


def _bound_normal_cdf(u: sp.Expr) -> sp.Expr:
    """Φ(u) ≤ exp(−u²/2) for u ≤ 0, by Chernoff's bound."""
    return sp.exp(-(sp.Min(u, 0, evaluate=False) ** 2) / 2)


INCREASING = CONVEX = (1, 1)
DECREASING = CONCAVE = (-1, -1)
_SIGMOID = (1, -1)  # convex, then concave
_NAN = acb(arb.nan())

# fmt: off
_ROWS = (
    FunctionSpec(
        sp.exp, "exp", arb.exp, lambda x: np.exp(x), acb.exp, derivative=sp.exp,
        monotonicity=INCREASING, convexity=CONVEX, range=POSITIVE_REALS,
    ),
    FunctionSpec(
        sp.log, "log", arb.log, lambda x: np.log(x), lambda z: z.log(analytic=True),
        is_total=False, requirement=lambda u: ("positive", u), derivative=lambda u: 1 / u,
        monotonicity=INCREASING, convexity=CONCAVE,
    ),
    FunctionSpec(
        sp.Abs, "abs", _enclose_absolute_value, lambda x: np.abs(x), kink=lambda u: Kink(u, u, -u),
        monotonicity=(-1, 1), convexity=CONVEX, range=_make_closed_range(0, sp.oo),
    ),
    FunctionSpec(
        sp.sign, "sign", arb.sgn, lambda x: np.sign(x),
        kink=lambda u: Kink(u, sp.S.One, sp.S.NegativeOne), is_continuous=False,
        monotonicity=INCREASING, range=_make_closed_range(-1, 1), is_odd=True,
    ),
    FunctionSpec(
        sp.Min, "min", lambda *xs: reduce(arb.min, xs), lambda *xs: reduce(np.minimum, xs),
        kink=lambda *us: _split_extremum(sp.Min, *us), monotonicity=INCREASING, convexity=CONCAVE,
    ),
    FunctionSpec(
        sp.Max, "max", lambda *xs: reduce(arb.max, xs), lambda *xs: reduce(np.maximum, xs),
        kink=lambda *us: _split_extremum(sp.Max, *us), monotonicity=INCREASING, convexity=CONVEX,
    ),
    FunctionSpec(
        sp.sin, "sin", arb.sin, lambda x: np.sin(x), acb.sin, derivative=sp.cos,
        range=_make_closed_range(-1, 1), is_odd=True,
    ),
    FunctionSpec(
        sp.cos, "cos", arb.cos, lambda x: np.cos(x), acb.cos, derivative=lambda u: -sp.sin(u),
        range=_make_closed_range(-1, 1),
    ),
    FunctionSpec(
        sp.tan, "tan", arb.tan, lambda x: np.tan(x), acb.tan,
        is_total=False, requirement=lambda u: ("nonzero", sp.cos(u)),
        derivative=lambda u: 1 + sp.tan(u) ** 2, is_odd=True,
    ),
    FunctionSpec(
        sp.atan, "atan", arb.atan, lambda x: np.arctan(x),
        lambda z: z.atan() if abs(z.imag) < 1 or not z.real.contains(0) else _NAN,
        derivative=lambda u: 1 / (1 + u**2), monotonicity=INCREASING, convexity=_SIGMOID,
        range=Domain(-sp.pi / 2, sp.pi / 2), is_odd=True, saturation_slope=1,
    ),
    FunctionSpec(
        sp.sinh, "sinh", arb.sinh, lambda x: np.sinh(x), acb.sinh, derivative=sp.cosh,
        monotonicity=INCREASING, convexity=(-1, 1), is_odd=True,
        exponential_form=lambda u: (sp.exp(u) - sp.exp(-u)) / 2,
    ),
    FunctionSpec(
        sp.cosh, "cosh", arb.cosh, lambda x: np.cosh(x), acb.cosh,
        derivative=lambda u: sp.cosh(u) * sp.tanh(u),  # as a product, it cancels against cosh
        monotonicity=(-1, 1), convexity=CONVEX, range=_make_closed_range(1, sp.oo),
        exponential_form=lambda u: (sp.exp(u) + sp.exp(-u)) / 2,
    ),
    FunctionSpec(
        sp.tanh, "tanh", arb.tanh, lambda x: np.tanh(x), acb.tanh,
        derivative=lambda u: sp.cosh(u) ** -2,  # unlike 1 − tanh², its enclosure decays
        monotonicity=INCREASING, convexity=_SIGMOID, range=Domain(-sp.S.One, sp.S.One),
        is_odd=True, saturation_slope=1,
    ),
    FunctionSpec(
        sp.erf, "erf", arb.erf, lambda x: special.erf(x), acb.erf,
        derivative=lambda u: 2 * sp.exp(-(u**2)) / sp.sqrt(sp.pi),
        monotonicity=INCREASING, convexity=_SIGMOID, range=Domain(-sp.S.One, sp.S.One),
        is_odd=True, saturation_slope=1.13,
    ),
    FunctionSpec(
        Phi, "Phi", lambda x: (-x / arb(2).sqrt()).erfc() / 2, lambda x: special.ndtr(x),
        lambda z: (-z / acb(2).sqrt()).erfc() / 2,
        derivative=lambda u: sp.exp(-(u**2) / 2) / sp.sqrt(2 * sp.pi),
        monotonicity=INCREASING, convexity=_SIGMOID, range=Domain(sp.S.Zero, sp.S.One),
        exponential_bound=_bound_normal_cdf,
    ),
    # The remaining functions occur in moments, densities and users' claims, but not in a chain.
    FunctionSpec(
        sp.erfc, None, arb.erfc, lambda x: special.erfc(x), acb.erfc,
        derivative=lambda u: -2 * sp.exp(-(u**2)) / sp.sqrt(sp.pi),
        monotonicity=DECREASING, convexity=(-1, 1), range=Domain(sp.S.Zero, sp.S(2)),
    ),
    FunctionSpec(
        sp.Heaviside, None,
        lambda x, at_0: arb(1) if x > 0 else arb(0) if x < 0 else at_0.union(0).union(1),
        lambda x, at_0: np.heaviside(x, at_0), kink=lambda u, at_0: Kink(u, sp.S.One, sp.S.Zero),
        is_continuous=False, range=_make_closed_range(0, 1),
    ),
    FunctionSpec(
        sp.floor, None, arb.floor, lambda x: np.floor(x),
        is_continuous=False, monotonicity=INCREASING,
    ),
    FunctionSpec(
        sp.ceiling, None, arb.ceil, lambda x: np.ceil(x),
        is_continuous=False, monotonicity=INCREASING,
    ),
    FunctionSpec(
        sp.asinh, None, arb.asinh, lambda x: np.arcsinh(x),
        derivative=lambda u: 1 / sp.sqrt(1 + u**2),
        monotonicity=INCREASING, convexity=_SIGMOID, is_odd=True,
    ),
    FunctionSpec(
        sp.gamma, None, arb.gamma, lambda x: special.gamma(x), acb.gamma,
        is_total=False, requirement=lambda u: ("positive", u),
        derivative=lambda u: sp.gamma(u) * sp.polygamma(0, u),
    ),
    FunctionSpec(
        sp.loggamma, None, arb.lgamma, lambda x: np.where(x > 0, special.gammaln(x), np.nan),
        is_total=False, requirement=lambda u: ("positive", u),
        derivative=lambda u: sp.polygamma(0, u),
    ),
    FunctionSpec(
        sp.uppergamma, None, lambda s, x: x.gamma_upper(s),
        lambda s, x: special.gamma(s) * special.gammaincc(s, x),
        lambda s, z: z.gamma_upper(s) if z.real > 0 else _NAN, is_total=False,
    ),
    FunctionSpec(
        sp.lowergamma, None, lambda s, x: x.gamma_lower(s),
        lambda s, x: special.gamma(s) * special.gammainc(s, x),
        lambda s, z: z.gamma_lower(s) if z.real > 0 else _NAN, is_total=False,
    ),
    FunctionSpec(sp.UnevaluatedExpr, None, lambda x: x, lambda x: x),
    *(
        FunctionSpec(head, None, ball, floats, is_total=False)
        for head, ball, floats in (
            (sp.cot, arb.cot, lambda x: 1 / np.tan(x)),
            (sp.asin, arb.asin, lambda x: np.arcsin(x)),
            (sp.acos, arb.acos, lambda x: np.arccos(x)),
            (sp.atanh, arb.atanh, lambda x: np.arctanh(x)),
            (sp.Ei, arb.ei, lambda x: special.expi(x)),
            (sp.Si, arb.si, lambda x: special.sici(x)[0]),
            (sp.Ci, arb.ci, lambda x: special.sici(x)[1]),
            (sp.factorial, lambda x: (x + 1).gamma(), lambda x: special.gamma(x + 1)),
            (sp.RisingFactorial, arb.rising, lambda x, n: special.poch(x, n)),
            (sp.polygamma, lambda n, x: x.digamma() if n.is_zero() else arb.nan(),
                lambda n, x: special.polygamma(n, x)),
            (sp.expint, lambda s, x: x.expint(s), None),
            (sp.besselk, lambda n, x: x.bessel_k(n), lambda n, x: special.kv(n, x)),
            (sp.beta, lambda a, b: a.gamma() * b.gamma() * (a + b).rgamma(),
                lambda a, b: special.beta(a, b)),
            (sp.betainc, lambda a, b, x, y: y.beta_lower(a, b) - x.beta_lower(a, b),
                lambda a, b, x, y: special.beta(a, b)
                * (special.betainc(a, b, y) - special.betainc(a, b, x))),
            (sp.betainc_regularized,
                lambda a, b, x, y: y.beta_lower(a, b, 1) - x.beta_lower(a, b, 1),
                lambda a, b, x, y: special.betainc(a, b, y) - special.betainc(a, b, x)),
        )
    ),
)
# fmt: on

FUNCTION_TABLE: Mapping[type, FunctionSpec] = {row.head: row for row in _ROWS}

# Functions of the expression language that are expanded when they are read. `build(head,
# *arguments)` applies one operation and records its requirements.
ABBREVIATIONS: Mapping[str, Callable[[Callable[..., sp.Expr], sp.Expr], sp.Expr]] = {
    "sqrt": lambda build, u: build(sp.Pow, u, sp.S.Half),
    "expit": lambda build, u: 1 / (1 + build(sp.exp, -u)),
    "log1p": lambda build, u: build(sp.log, 1 + u),
}


def find_function_spec(node: sp.Basic) -> FunctionSpec | None:
    """Return the row of the function that `node` applies, or None.

    An abstract function is not in the table, and has its own row.
    """
    return FUNCTION_TABLE.get(type(node)) or getattr(node, "spec", None)


def get_function_spec(node: sp.Basic) -> FunctionSpec:
    """Return the row of the function that `node` applies; raise NotProved if it has none."""
    if (spec := find_function_spec(node)) is None:
        raise NotProved(
            f"unsupported operation {type(node).__name__} in {truncate_for_message(node)}"
        )
    return spec


def _select_direction(pair: SignPair, argument_sign: int | None) -> int | None:
    if argument_sign is None:
        return pair[0] if pair[0] == pair[1] else None
    return pair[argument_sign > 0]


def get_function_monotonicity(node: sp.Basic, argument_sign: int | None = None) -> int | None:
    """Return 1 if the function of `node` is nondecreasing in each argument, −1 if nonincreasing.

    `argument_sign` restricts the argument to [0, ∞) if it is 1, and to (−∞, 0] if it is −1.
    The result is None if neither is known. A monotone function may jump.
    """
    spec = find_function_spec(node)
    return _select_direction(spec.monotonicity, argument_sign) if spec else None


def get_function_convexity(node: sp.Basic, argument_sign: int | None = None) -> int | None:
    """Return 1 if the function of `node` is convex, −1 if concave, None if neither is known.

    `argument_sign` is as for `get_function_monotonicity`.
    """
    spec = find_function_spec(node)
    return _select_direction(spec.convexity, argument_sign) if spec else None


def select_functions(predicate: Callable[[FunctionSpec], object]) -> tuple[type, ...]:
    """Return the SymPy classes whose rows satisfy `predicate`, for `isinstance` and `atoms`."""
    return tuple(row.head for row in _ROWS if predicate(row))


BOUNDED_FUNCTIONS = select_functions(lambda row: row.range.is_bounded)
DISCONTINUOUS_FUNCTIONS = select_functions(lambda row: not row.is_continuous)
