"""Reference values of trees. No code is shared with symbounds, and neither SymPy nor Arb is used.

Scalars are mpmath numbers of 150 to 1,350 digits. Integrals use double-exponential rules on
extended-precision arrays, split at the kinks. A higher `level` has more digits, more nodes and
longer tails, so the change between levels estimates the error and reveals divergence.
"""

import operator
from functools import cache, reduce
from itertools import pairwise

import mpmath as mp
import numpy as np
from scipy import special

from tools.differential.distributions import get_atoms, get_density, to_array
from tools.differential.tree import Unsupported, find_free_variables

MAX_DEPTH = 2  # of nested continuous variables


class Undefined(Exception):
    """The expression has no real value at the point."""


def _wrap_with_doubles(function):
    return lambda x: function(np.asarray(x, float)).astype(np.longdouble)


def _fold(scalar, array):
    return (lambda *xs: reduce(scalar, xs)), (lambda *xs: reduce(array, xs))


COMPARISONS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne, "Exceeds": operator.gt,
}  # fmt: skip
# name: (mpmath function, array function)
FUNCTIONS = {
    "Add": _fold(operator.add, operator.add),
    "Mul": _fold(operator.mul, operator.mul),
    "Max": _fold(max, np.maximum),
    "Min": _fold(min, np.minimum),
    "And": _fold(min, np.minimum),
    "Or": _fold(max, np.maximum),
    "Not": (lambda x: 1 - x,) * 2,
    "Sub": (operator.sub,) * 2,
    "Div": (operator.truediv,) * 2,
    "Pow": (operator.pow,) * 2,
    "Abs": (abs, abs),
    # One derivative that attains every value between its declared bounds.
    "AbstractDerivative_g": tuple(
        lambda u, low, high, cos=cos: low + (high - low) * (1 + cos(3 * u)) / 2
        for cos in (mp.cos, np.cos)
    ),
    "atan": (mp.atan, np.arctan),
    "ceiling": (mp.ceil, np.ceil),
    "erf": (mp.erf, _wrap_with_doubles(special.erf)),
    "erfc": (mp.erfc, _wrap_with_doubles(special.erfc)),
    "Phi": (mp.ncdf, _wrap_with_doubles(special.ndtr)),
    "gamma": (mp.gamma, _wrap_with_doubles(special.gamma)),
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), lambda x: 1 / (1 + np.exp(-x))),
    "Heaviside": (lambda x, h: h if x == 0 else mp.mpf(x > 0), np.heaviside),
    "sign": (mp.sign, np.sign),
    "floor": (mp.floor, np.floor),
    **{
        name: (getattr(mp, name), getattr(np, name))
        for name in ["exp", "log", "log1p", "sqrt", "sin", "cos", "tan", "tanh", "sinh", "cosh"]
    },
    **{
        name: (lambda a, b, f=f: mp.mpf(f(a, b)), lambda a, b, f=f: f(a, b).astype(np.longdouble))
        for name, f in COMPARISONS.items()
    },
}
FUNCTIONS |= {name.lower(): FUNCTIONS[name] for name in ("Abs", "Max", "Min")}
CONSTANTS = {
    "oo": mp.inf, "Infinity": mp.inf, "NegativeInfinity": -mp.inf, "pi": mp.pi, "Pi": mp.pi,
    "Exp1": mp.e, "EulerGamma": mp.euler, "BooleanTrue": 1, "BooleanFalse": 0,
}  # fmt: skip


def evaluate_tree(tree, values, level):
    """Return the value of `tree` for `values`, a mapping from names to Fractions."""
    with mp.workdps(150 * 3**level), np.errstate(all="ignore"):
        scope = {key: mp.mpf(v.numerator) / v.denominator for key, v in values.items()}
        value = _evaluate(tree, scope, level)
        if mp.isnan(value):
            raise Unsupported("overflow")
        return value


def _is_array(value):
    return isinstance(value, np.ndarray)


def _evaluate(tree, scope, level):
    match tree:
        case "number", value:
            return mp.mpf(value.numerator) / value.denominator
        case "variable", key:
            return scope[key]
        case ("List" | "Tuple", *items):
            return [_evaluate(item, scope, level) for item in items]
        case ("undefined" | "NaN" | "ComplexInfinity" | "ImaginaryUnit",):
            raise Undefined(tree[0])
        case (name,) if name in CONSTANTS:
            return mp.mpf(CONSTANTS[name])
        case "Let", body, definitions:
            inner = {key: _evaluate(value, scope, level) for key, value in definitions.items()}
            return _evaluate(body, inner, level)
        case "If", condition, first, second:
            is_true = _evaluate(condition, scope, level)
            if not _is_array(is_true):
                return _evaluate(first if is_true else second, scope, level)
            branches = _evaluate_masked((first, second), scope, level)
            return np.where(is_true, *map(to_array, branches))
        case ("Mul", *factors) if any(factor[0] == "Exceeds" for factor in factors):
            return _apply_function("Mul", _evaluate_masked(factors, scope, level))
        case ("E" | "Int" | "Sup" | "SupBetween", *_):
            return _evaluate_binder(tree, scope, level)
    if tree[0] not in FUNCTIONS:
        raise Unsupported(tree[0])
    return _apply_function(tree[0], [_evaluate(part, scope, level) for part in tree[1:]])


def _evaluate_masked(trees, scope, level):
    """Evaluate trees that need to be defined only where a condition holds."""
    try:
        return [_evaluate(tree, scope, level) for tree in trees]
    except Undefined as error:
        raise Unsupported(str(error)) from None


def _apply_function(name, arguments):
    scalar_function, array_function = FUNCTIONS[name]
    if any(map(_is_array, arguments)):
        first, *others = arguments = [to_array(argument) for argument in arguments]
        if name in ("log", "sqrt") or (name == "Pow" and np.any(others[0] % 1 > 0)):
            if np.any(first < -1e-9):
                raise Undefined(f"{name} of a negative number")
            arguments[0] = np.maximum(first, 0)
        return array_function(*arguments)
    if name in ("exp", "sinh", "cosh", "expit", "sin", "cos", "Pow") and abs(arguments[-1]) > 1e60:
        raise Unsupported("overflow")
    try:
        value = scalar_function(*arguments)
    except (ZeroDivisionError, ValueError) as error:
        raise Undefined(f"{name}: {error}") from None
    if isinstance(value, mp.mpc) or (name in ("log", "log1p") and value == -mp.inf):
        raise Undefined(f"{name} outside its domain")
    return value


def _evaluate_binder(tree, scope, level):
    kind, body, *rest = tree
    if kind == "E" and not rest[0]:
        return _evaluate(body, scope, level)
    if kind == "E":
        (key, family, parameters), *others = rest[0]
        body = "E", body, tuple(others)
        arguments = [_evaluate(parameter, scope, level) for parameter in parameters]
        if any(map(_is_array, arguments)):
            raise Unsupported("a distribution that depends on a bound variable")
        if atoms := get_atoms(family, arguments):
            terms = [(_evaluate(body, scope | {key: v}, level), p) for v, p in atoms if p]
            return _apply_function("Add", [_apply_function("Mul", list(term)) for term in terms])
    else:
        key, *limits = rest
        low, high = (_evaluate(limit, scope, level) for limit in limits)
        if _is_array(low) or _is_array(high):
            raise Unsupported("a limit that depends on a bound variable")

    # The new variable takes a new first axis, so outer arrays broadcast against it.
    free = find_free_variables(body) - {key}
    depth = max((scope[k].ndim for k in free if _is_array(scope[k])), default=0)
    if depth >= MAX_DEPTH:
        raise Unsupported("more than two nested variables")

    def evaluate_at(points, part=body):
        column = points.reshape(-1, *[1] * depth)
        return to_array(_evaluate(part, scope | {key: column}, level)) + 0 * column

    if kind == "E" and family == "Poisson":
        nodes = np.arange(60 * 2**level, dtype=np.longdouble)
        rate = to_array(arguments[0])
        weights = np.exp(-rate) * np.cumprod(np.where(nodes, rate / np.maximum(nodes, 1), 1))
        return _to_value(_sum_weighted(evaluate_at(nodes), weights, nodes))
    center, log_density, sign = mp.mpf(0), None, 1
    if kind == "E":
        low, high, center, log_density = get_density(family, arguments)
    elif low > high:
        low, high, sign = high, low, -1
    low, high, center = map(to_array, (low, high, center))
    scalar_keys = {key, *(k for k in free if not _is_array(scope[k]))}
    cuts = {center, np.longdouble(0)}
    for kink in _list_kinks(body):
        if key in (variables := find_free_variables(kink)) and variables <= scalar_keys:
            cuts |= _find_roots(lambda x, kink=kink: evaluate_at(x, kink).ravel(), low, high)
    edges = [low, *sorted(cut for cut in cuts if low < cut < high)[:12], high]
    rules = [_make_rule(a, b, level, kind) for a, b in pairwise(edges)]
    nodes, weights = (np.concatenate(arrays) for arrays in zip(*rules, strict=True))
    if kind.startswith("Sup"):
        return _to_value(_maximize(evaluate_at, np.sort(nodes) if len(nodes) else np.array([low])))
    if log_density:
        weights = weights * np.exp(log_density(nodes))
    return _to_value(sign * _sum_weighted(evaluate_at(nodes), weights, nodes))


def _to_value(result):
    if np.ndim(result):
        return result
    if np.longdouble("1e4000") < abs(result) < np.inf:  # the largest value before an overflow
        raise Unsupported("overflow")
    if not np.isfinite(result):
        return mp.mpf(float(result))
    return mp.mpf(np.format_float_scientific(result, 20))


def _sum_weighted(values, weights, nodes):
    """Sum over the first axis. An overflow where the weight has underflowed counts as 0."""
    shape = -1, *[1] * (values.ndim - 1)
    terms = values * weights.reshape(shape)
    is_remote = ((abs(nodes) > 500) & (weights < 1e-30)) | (weights == 0)
    is_negligible = (is_remote.reshape(shape) & ~np.isfinite(terms)) | (
        np.isnan(terms) & ((abs(nodes) > 5000) | (weights < 1e-15)).reshape(shape)
    )
    return np.where(is_negligible, 0, terms).sum(axis=0)


def _maximize(evaluate_at, nodes):
    values = evaluate_at(nodes)
    for _ in range(6 if values.ndim == 1 and not np.isnan(values).all() else 0):
        index = np.nanargmax(values)
        neighbors = nodes[max(index - 1, 0)], nodes[min(index + 1, len(nodes) - 1)]
        nodes = np.unique([nodes[index], *np.linspace(*neighbors, 41)])
        values = evaluate_at(nodes)
    return np.fmax.reduce(values, axis=0)


def _list_kinks(tree):
    """Yield the trees at whose roots `tree` may have a kink, a jump or a pole."""
    match tree:
        case ("number" | "variable" | "Let", *_):
            return
        case ("E" | "Int" | "Sup" | "SupBetween", body, *_):
            yield from _list_kinks(body)
            return
        case ("abs" | "Abs" | "sign" | "Heaviside", argument, *_) | ("Div", _, argument):
            yield argument
        case "Pow", base, ("number", exponent) if exponent < 0:
            yield base
        case (name, first, *others) if name in (*COMPARISONS, "max", "Max", "min", "Min"):
            yield from (("Sub", first, other) for other in others)
    for part in tree[1:]:
        yield from _list_kinks(part)


def _find_roots(function, low, high):
    grid = np.sinh(np.linspace(-5, 5, 200, dtype=np.longdouble))
    if np.isfinite(high - low):
        grid = np.linspace(low, high, 200)
    grid = np.unique(np.clip(grid, low + 1e-9, high - 1e-9))
    roots = set()
    for index in np.flatnonzero(np.diff(function(grid) > 0))[:6]:
        left, right = grid[index : index + 2]
        for _ in range(6):
            points = np.linspace(left, right, 512)
            change = np.argmax(np.diff(function(points) > 0))
            left, right = points[change : change + 2]
        roots.add((left + right) / 2)
    return roots


@cache
def _make_offsets(level, is_bounded, is_supremum):
    """Return s = exp(π·sinh t) or exp(π/2·sinh t), and ds, on a uniform grid in t."""
    extent = (32 + 3 * level) if is_supremum else 60 * 1.5**level
    scale, step = (
        np.longdouble(np.pi if is_bounded else np.pi / 2),
        np.longdouble(2) ** (-4 - level),
    )
    count = int(np.arcsinh(extent / scale) / step)
    t = np.arange(-count, count + 1) * step
    offsets = np.exp(scale * np.sinh(t))
    return offsets, offsets * scale * np.cosh(t) * step


def _make_rule(low, high, level, kind):
    """Return the nodes and weights of the tanh-sinh or the exp-sinh rule."""
    is_bounded = bool(np.isfinite(high - low))
    s, ds = _make_offsets(level, is_bounded, kind.startswith("Sup"))
    if is_bounded:
        width = high - low
        nodes = np.where(s < 1, low + width * s / (1 + s), high - width / (1 + s))
        weights = width * ds / (1 + s) ** 2
    else:
        nodes, weights = (low + s if np.isfinite(low) else high - s), ds
    # Rounding limits the approach to a nonzero endpoint; each level must still come closer.
    low_gap, high_gap = (abs(e) * 0.01**level * 1e-15 if np.isfinite(e) else 0 for e in (low, high))
    is_interior = (nodes - low > low_gap) & (high - nodes > high_gap)
    if kind.startswith("Sup"):  # further out, cancellation would produce spurious maxima
        is_interior &= abs(nodes) < np.exp(14 + 5 * level)
    return nodes[is_interior], weights[is_interior]
