"""Replace SymPy's floating-point decisions about constants by proofs in Arb.

SymPy evaluates `Max`, `Abs`, `floor`, relations and more whenever it builds a node, and for
constants it does so from a two-digit estimate. All of these reach one of the few hooks that
`install_hooks` replaces. A replacement answers "unknown" where Arb cannot decide, and SymPy then
leaves the node unevaluated. A few invalid deductions about symbols are disabled in the same way.

The hooks are process-wide, because SymPy's caches are: a node that other code had evaluated in
floating point would be reused here. Other code keeps SymPy's own answer for constants outside
the real functions that Arb encloses; see `_is_delegated`.
"""

import math
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

import sympy as sp
from flint import arb
from sympy.core import exprtools, relational
from sympy.core.cache import clear_cache
from sympy.core.evalf import PrecisionExhausted
from sympy.functions.elementary import integers
from sympy.functions.elementary.miscellaneous import MinMaxBase

from symbounds.errors import NotProved
lazy from symbounds.interval.ball import evaluate_ball
lazy from symbounds.interval.precision import use_precision

PRECISIONS = (64, 256, 1024, 8192)  # in bits

# Facts that SymPy wrongly denies for some symbolic arguments. For example, it takes atan(sign(x))
# to be irrational, and therefore nonzero.
_INVALID_DENIALS = (
    (sp.atan, "rational"),
    (sp.asin, "rational"),
    (sp.acos, "rational"),
    (sp.gamma, "positive"),
    (sp.RisingFactorial, "integer"),
)


def _iterate_enclosures(constant: sp.Expr) -> Iterator[arb]:
    """Yield the finite enclosures of `constant` at `PRECISIONS`; none if Arb has no rule for it."""
    for precision in PRECISIONS:
        try:
            with use_precision(precision):
                ball = evaluate_ball(constant)
        except NotProved:
            return
        if ball.is_finite():
            yield ball


def _bound_height(constant: sp.Expr) -> float:
    """Bound the base-2 Weil height h of an expression in radicals; ∞ for any other expression.

    h(p/q) = log max(|p|, q), h(ab) ≤ h(a) + h(b), h(a + b) ≤ h(a) + h(b) + 1, h(aʳ) = |r|·h(a).
    """
    if constant.is_Rational:
        return int(max(abs(constant.p), constant.q).bit_length())
    if constant.is_Add or constant.is_Mul:
        return sum(map(_bound_height, constant.args)) + len(constant.args)
    if constant.is_Pow and constant.exp.is_Rational and abs(constant.exp) < PRECISIONS[-1]:
        return _bound_height(constant.base) * int(abs(constant.exp.p) // constant.exp.q + 1)
    return math.inf


def _is_algebraic_zero(constant: sp.Expr, ball: arb) -> bool:
    """Apply Liouville's inequality: a nonzero number of degree d and height h has |a| ≥ 2^(−dh)."""
    if (height := _bound_height(constant)) > PRECISIONS[-1]:
        return False
    degree = math.prod(power.exp.q for power in constant.atoms(sp.Pow))
    return bool(ball.abs_upper() < arb((1, -degree * int(height))))


def _is_logarithmic_zero(constant: sp.Expr) -> bool:
    """Return whether the numerator is Σ nᵢ·log(rᵢ) with integers nᵢ and rationals ∏ rᵢ^nᵢ = 1."""
    if not constant.has(sp.log):
        return False
    product = sp.S.One
    for term in sp.Add.make_args(constant.as_numer_denom()[0]):
        multiple, node = term.as_coeff_Mul()
        if not (multiple.is_Integer and isinstance(node, sp.log) and node.args[0].is_Rational):
            return False
        if abs(multiple.p) * _bound_height(node.args[0]) > PRECISIONS[-1]:
            return False
        product *= node.args[0] ** multiple
    return bool(product == 1)


@lru_cache(maxsize=8192)
def prove_constant_sign(constant: sp.Expr) -> int | None:
    """Return the sign (1, 0 or -1) of a real constant, or None if it is not proved.

    >>> prove_constant_sign(sp.log(sp.erf(30)))
    -1
    >>> prove_constant_sign(sp.sqrt(2) + sp.sqrt(3) - sp.sqrt(5 + 2 * sp.sqrt(6)))
    0
    """
    if constant.is_Rational:
        return int(constant.p > 0) - int(constant.p < 0)
    for ball in _iterate_enclosures(constant):
        if ball > 0 or ball < 0:
            return 1 if ball > 0 else -1
        if ball.is_zero() or _is_algebraic_zero(constant, ball):
            return 0
        if _is_logarithmic_zero(constant):
            return 0
    return None


def _prove_floor(constant: sp.Expr) -> int | None:
    """Return ⌊constant⌋, or None if it is not proved."""
    for ball in _iterate_enclosures(constant):
        with use_precision(PRECISIONS[-1]):
            if not (ball.rad() < 0.25 and ball.abs_upper() < arb((1, PRECISIONS[-1]))):
                continue
            nearest = int((ball.mid() + 0.5).floor().mid().unique_fmpz())
        sign = prove_constant_sign(constant - nearest)  # the difference is in (−1, 1)
        return None if sign is None else nearest - (sign < 0)
    return None


def _is_called_from_package() -> bool:
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        module = frame.f_globals.get("__name__") or ""
        if module.startswith("symbounds.") and module != __name__:
            return True
    return False


def _is_called_from_sympy() -> bool:
    """Return whether SymPy called the hook, in which case it may cache what it builds from it."""
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__") == __name__:
        frame = frame.f_back
    return bool(frame) and (frame.f_globals.get("__name__") or "").startswith("sympy.")


def _is_complex_operation(node: sp.Expr) -> bool:
    """Return whether the argument of `node` is proved to be outside its real domain."""
    if isinstance(node, sp.asin | sp.acos):
        return prove_constant_sign(node.args[0] ** 2 - 1) == 1
    return not (node.is_Pow and node.exp.is_Integer) and prove_constant_sign(node.args[0]) == -1


@lru_cache(maxsize=8192)
def _is_unsupported(constant: sp.Expr) -> bool:
    """Return whether `constant` has a float, a complex number or a function unknown to Arb."""
    if constant.has(sp.Float, sp.I, sp.oo, -sp.oo, sp.zoo):
        return True
    if any(power.base.is_Rational and power.base.p < 0 for power in constant.atoms(sp.Pow)):
        return True
    try:
        ball = evaluate_ball(constant)
    except NotProved:
        return True
    operations = () if ball.is_finite() else constant.atoms(sp.Pow, sp.log, sp.asin, sp.acos)
    return any(map(_is_complex_operation, operations))


def _is_delegated(constant: sp.Expr) -> bool:
    """Return whether SymPy's own hook applies: to other code's unsupported constants.

    An integral is excluded, so that a claim about it reaches `check` as it was written.
    """
    return (
        not constant.is_Rational
        and not constant.has(sp.Integral)
        and _is_unsupported(constant)
        and not _is_called_from_package()
    )


# Each replacement takes SymPy's original hook, then that hook's arguments.
type Hook = Callable[..., Any]


def _has_sign(original: Hook, expr: sp.Expr, positive: bool) -> Any:
    if not expr.is_number:
        return None
    if _is_delegated(expr):
        return original(expr, positive)
    sign = prove_constant_sign(expr)
    return None if sign is None else sign == (1 if positive else -1)


def _is_comparable(original: Hook, expr: sp.Expr) -> Any:
    """`Max` and `Min` raise an error on a constant that is not comparable; it decides nothing."""
    if expr.is_Atom or not expr.is_number:
        return expr.is_Rational or (expr.is_number and original(expr))
    if expr.has(sp.Integral):
        return expr.is_extended_real is not False
    if any(True for _ in _iterate_enclosures(expr)):
        return True
    try:
        return original(expr)
    except ZeroDivisionError:  # SymPy's estimate of a divisor rounds to 0
        return False


def _compare_constants(original: Hook, left: sp.Expr, right: sp.Expr) -> Any:
    """Return a number with the sign of left − right, or None."""
    if not (left.is_number and right.is_number):
        return None
    if {left, right} & {sp.oo, -sp.oo} or _is_delegated(left) or _is_delegated(right):
        return original(left, right)
    if not (left.is_comparable and right.is_comparable):
        return None
    sign = prove_constant_sign(left - right)
    return None if sign is None else sp.Integer(sign)


def _get_integer_part(
    original: Hook, expr: sp.Expr, direction: int, *args: Any, **kwargs: Any
) -> Any:
    """Return the floor (direction -1) or the ceiling (direction 1), and its imaginary part."""
    if _is_delegated(expr):
        return original(expr, direction, *args, **kwargs)
    if (floor := _prove_floor(-direction * expr)) is None:
        raise PrecisionExhausted
    return -direction * floor, 0


def _convert_to_int(original: Hook, expr: sp.Expr) -> Any:
    if not expr.is_number or _is_delegated(expr):
        return original(expr)
    sign = prove_constant_sign(expr)
    if sign is not None and (floor := _prove_floor(sign * expr)) is not None:
        return sign * floor
    if _is_called_from_package() or _is_called_from_sympy():
        raise TypeError(f"the integer part of {expr} could not be proved")
    return original(expr)  # a Python int for the user's code, which enters no cache


def _convert_to_complex(original: Hook, expr: sp.Expr) -> Any:
    """SymPy sorts terms by this estimate, and would fail where a denominator rounds to 0."""
    try:
        return original(expr)
    except ZeroDivisionError:
        for ball in _iterate_enclosures(expr):
            return complex(float(ball))
        raise ValueError("the constant has no floating-point estimate") from None


def _decide_equality(original: Hook, expr: sp.Expr, other: Any, *args: Any, **kwargs: Any) -> Any:
    """Inside the package, decide equality by Arb or by exact simplification, never by sampling."""
    if not _is_called_from_package():
        return original(expr, other, *args, **kwargs)
    if not isinstance(other := sp.sympify(other, strict=True), sp.Expr):
        return False
    difference = expr - other
    if difference.is_number and (sign := prove_constant_sign(difference)) is not None:
        return sign == 0
    return True if expr == other or sp.simplify(difference) == 0 else None


def _simplify_relation(original: Hook, relation: sp.Rel, **kwargs: Any) -> Any:
    """Inside the package, simplify the sides only: SymPy would estimate their difference."""
    if not _is_called_from_package():
        return original(relation, **kwargs)
    return relation.func(*(side.simplify(**kwargs) for side in relation.args))


@lru_cache(maxsize=4096)
def _bound_near_zero(original: Hook, expr: sp.Expr) -> Any:
    """Return the value of `expr` nearest 0. SymPy takes it to be 1 for 1/(m·n) with m, n ≥ 1."""
    if len(expr.free_symbols) > 1 and expr.as_numer_denom()[1].free_symbols:
        return None
    return original(expr)


def _cache_symbolic_order(original: Hook) -> Hook:
    """`Max` and `Min` compare their arguments whenever they are rebuilt, which can take seconds."""
    cached = sp.cacheit(original)
    return lambda x, y: (original if x.is_number and y.is_number else cached)(x, y)


def _keep_affirmation(original: Hook, node: sp.Expr) -> Any:
    """Discard a handler's False for a symbolic argument; see `_INVALID_DENIALS`."""
    return original(node) if node.is_number else original(node) or None


def _replace_hook(owner: Any, name: str, replacement: Hook) -> None:
    original = getattr(owner, name)

    def call_replacement(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    call_replacement.__doc__ = original.__doc__
    setattr(owner, name, call_replacement)


def install_hooks() -> None:
    """Replace the hooks and clear SymPy's cache. Importing the package calls this once."""
    _replace_hook(sp.Expr, "_eval_is_extended_positive_negative", _has_sign)
    _replace_hook(sp.Expr, "_eval_is_comparable", _is_comparable)
    _replace_hook(sp.Expr, "__int__", _convert_to_int)
    _replace_hook(sp.Expr, "__complex__", _convert_to_complex)
    _replace_hook(sp.Expr, "equals", _decide_equality)
    _replace_hook(sp.Rel, "_eval_simplify", _simplify_relation)
    MinMaxBase._is_connected = staticmethod(_cache_symbolic_order(MinMaxBase._is_connected))
    _replace_hook(relational, "_n2", _compare_constants)
    _replace_hook(integers, "get_integer_part", _get_integer_part)
    _replace_hook(exprtools, "_monotonic_sign", _bound_near_zero)
    for function, fact in _INVALID_DENIALS:
        function._prop_handler[fact] = partial(_keep_affirmation, function._prop_handler[fact])
    clear_cache()
