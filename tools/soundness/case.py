"""One random chain, as a chain file and as a NumPy function with automatic differentiation."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np
from scipy import special, stats


@dataclass(frozen=True)
class Noise:
    text: str
    scipy: Any  # a frozen continuous distribution, or None
    atoms: tuple[tuple[float, float], ...] = ()  # values and their probabilities


@dataclass(frozen=True)
class Case:
    """The chain is stated for y, and the file's state is x = shift + scale·y."""

    number: int
    family: str
    domain: str
    steps: tuple[str, ...]  # the first is a function of y, the second of u, the first's value
    noises: tuple[Noise, ...]  # of Z1, Z2 and Z3
    start: float
    against: float | None = None
    shift: float = 0
    scale: float = 1
    violation: str | None = None  # the hypothesis that the chain violates

    @property
    def endpoints(self) -> tuple[float, float]:
        low, high = self.domain[1:-1].replace("oo", "inf").split(",")
        return float(low), float(high)

    @property
    def tolerance(self) -> float:
        return 0.01 * min(1, abs(self.scale))

    def format_state(self, y: float) -> str:
        """Return the file's state as an exact decimal."""
        exact = Decimal(str(self.shift)) + Decimal(str(self.scale)) * Decimal(str(y))
        return f"{exact.normalize():f}".replace("Infinity", "oo")

    def evaluate_map(self, y: Any, noise: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return the next state and its derivative in y, by evaluating the grammar's text."""
        names = FUNCTIONS | {f"Z{i}": z for i, z in enumerate(noise, 1)} | {"y": Dual(y, 1.0)}
        with np.errstate(all="ignore"):
            for step in self.steps:
                names["u"] = eval(_compile_step(step), names)
        return np.broadcast_arrays(names["u"].value, names["u"].slope, y, *noise)[:2]

    def format_toml(self) -> str:
        low, high = map(self.format_state, self.endpoints)
        left, right = self.domain[0], self.domain[-1]
        if self.scale < 0:
            low, high, left, right = high, low, "(["[right == "]"], ")]"[left == "["]
        *inner, outer = self.steps
        is_transformed = (self.shift, self.scale) != (0, 1)
        let = [f'y = "(x - {self.shift}) / {self.scale}"'] * is_transformed + [
            f'u = "{u}"' for u in inner
        ]
        against = "" if self.against is None else f" --against {self.format_state(self.against)}"
        lines = [
            f"# --tolerance {self.tolerance:g}{against}",
            f'name = "Chain {self.number}: {self.family}"',
            f'state = "{"x" if is_transformed else "y"}"',
            f'domain = "{left}{low}, {high}{right}"',
            f"start = {self.format_state(self.start)}",
            f'map = "{self.shift} + {self.scale} * ({outer})"'
            if is_transformed
            else f'map = "{outer}"',
            "\n[noise]",
            *(f'Z{i} = "{noise_spec.text}"' for i, noise_spec in enumerate(self.noises, 1)),
            *(["\n[let]", *let] if let else []),
        ]
        return "\n".join(lines).replace("+ -", "- ").replace("- -", "+ ") + "\n"


class _ConditionalVectorizer(ast.NodeTransformer):
    """Rewrites `a if p > q else b` as select(p - q, a, b), which works on arrays."""

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        assert isinstance(node.test, ast.Compare) and isinstance(node.test.ops[0], ast.Gt)
        gap = ast.BinOp(node.test.left, ast.Sub(), node.test.comparators[0])
        return ast.Call(ast.Name("select"), [gap, node.body, node.orelse])


@cache
def _compile_step(text: str) -> Any:
    text = text.replace("log(1+exp(", "softplus((")  # exp would overflow
    tree = _ConditionalVectorizer().visit(ast.parse(text.replace("^", "**"), mode="eval"))
    return compile(ast.fix_missing_locations(tree), "<step>", "eval")


@dataclass(frozen=True)
class Dual:
    """A dual number: a value and its derivative."""

    value: Any
    slope: Any
    __array_ufunc__ = None  # an array on the left defers to the methods below

    def __add__(self, other: Any) -> Dual:
        other = _to_dual(other)
        return Dual(self.value + other.value, self.slope + other.slope)

    def __mul__(self, other: Any) -> Dual:
        if not isinstance(other, Dual):
            return Dual(self.value * other, self.slope * other)
        return Dual(self.value * other.value, self.slope * other.value + self.value * other.slope)

    def __pow__(self, p: float) -> Dual:
        return Dual(self.value**p, p * self.value ** (p - 1.0) * self.slope)

    def __neg__(self) -> Dual:
        return self * -1.0

    def __sub__(self, other: Any) -> Dual:
        return self + -other

    def __rsub__(self, other: Any) -> Dual:
        return -self + other

    def __truediv__(self, other: Any) -> Dual:
        return self * other**-1.0

    def __rtruediv__(self, other: Any) -> Dual:
        return self**-1.0 * other

    __radd__, __rmul__ = __add__, __mul__


def _to_dual(a: Any) -> Dual:
    return a if isinstance(a, Dual) else Dual(a, 0.0)


def _make_dual_function(function: Any, derivative: Any) -> Any:
    def apply(a: Any) -> Any:
        if not isinstance(a, Dual):
            return function(a)
        return Dual(function(a.value), derivative(a.value) * a.slope)

    return apply


def _take_maximum(a: Any, b: Any) -> Dual:
    a, b = _to_dual(a), _to_dual(b)
    return Dual(np.maximum(a.value, b.value), np.where(a.value >= b.value, a.slope, b.slope))


def _select_branch(gap: Any, a: Any, b: Any) -> Dual:
    is_positive, a, b = _to_dual(gap).value > 0, _to_dual(a), _to_dual(b)
    return Dual(np.where(is_positive, a.value, b.value), np.where(is_positive, a.slope, b.slope))


FUNCTIONS = {
    "sqrt": _make_dual_function(np.sqrt, lambda t: 0.5 / np.sqrt(t)),
    "exp": _make_dual_function(np.exp, np.exp),
    "log": _make_dual_function(np.log, lambda t: 1 / t),
    "softplus": _make_dual_function(
        lambda t: np.logaddexp(0, t), lambda t: (1 + np.tanh(t / 2)) / 2
    ),
    "abs": _make_dual_function(np.abs, lambda t: np.copysign(1.0, t)),
    "sign": _make_dual_function(np.sign, np.zeros_like),
    "sin": _make_dual_function(np.sin, np.cos),
    "cos": _make_dual_function(np.cos, lambda t: -np.sin(t)),
    "tan": _make_dual_function(np.tan, lambda t: np.cos(t) ** -2),
    "atan": _make_dual_function(np.arctan, lambda t: 1 / (1 + t * t)),
    "tanh": _make_dual_function(np.tanh, lambda t: np.cosh(t) ** -2),
    "sinh": _make_dual_function(np.sinh, np.cosh),
    "cosh": _make_dual_function(np.cosh, np.sinh),
    "expit": _make_dual_function(special.expit, lambda t: special.expit(t) * special.expit(-t)),
    "erf": _make_dual_function(special.erf, lambda t: 2 / np.sqrt(np.pi) * np.exp(-t * t)),
    "Phi": _make_dual_function(special.ndtr, stats.norm.pdf),
    "log1p": _make_dual_function(np.log1p, lambda t: 1 / (1 + t)),
    "select": _select_branch,
    "max": _take_maximum,
    "min": lambda a, b: -_take_maximum(-a, -b),
    "pi": np.pi,
}
