"""Abstract functions: any differentiable g on the real line with low ≤ g′ ≤ high."""

from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar

import sympy as sp
from flint import arb

from symbounds.errors import InputError
from symbounds.expressions.functions import FunctionSpec


class AbstractNode(sp.Function):  # type: ignore[misc]
    """A node with the arguments (u, low, high). It has no value, even at a number."""

    nargs = 3
    is_real = True
    is_number = False
    name: ClassVar[str]
    _prime: ClassVar[str]

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _make_node, (type(self).__base__, self.name, *self.args)

    def _eval_evalf(self, precision: int) -> None:
        return None

    def _sympystr(self, printer: Any) -> str:
        return f"{self.name}{self._prime}({printer._print(self.args[0])})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        name, argument = printer._print(sp.Symbol(self.name)), printer._print(self.args[0])
        return rf"{name}{self._prime}\left({argument}\right)" + (f"^{{{exp}}}" if exp else "")


class AbstractFunction(AbstractNode):
    """The value g(u)."""

    _prime = ""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return _make_node(AbstractDerivative, self.name, *self.args) if argindex == 1 else sp.S.Zero

    @property
    def spec(self) -> FunctionSpec:
        def differentiate_at(u: sp.Expr) -> sp.Expr:
            return _make_node(AbstractDerivative, self.name, u, *self.args[1:])

        return FunctionSpec(type(self), None, _enclose_unknown, derivative=differentiate_at)


class AbstractDerivative(AbstractNode):
    """The derivative g′(u), which may be discontinuous."""

    _prime = "'"

    @property
    def spec(self) -> FunctionSpec:
        return FunctionSpec(type(self), None, _enclose_unknown, is_continuous=False)


def _enclose_unknown(*arguments: arb) -> arb:
    return arb.nan()


@cache
def _make_head(base: type, name: str) -> Any:
    """Return one class for each name, so that SymPy distinguishes the functions."""
    return type(base)(f"{base.__name__}_{name}", (base,), {"name": name, "__module__": __name__})


def _make_node(base: type, name: str, *arguments: sp.Expr) -> sp.Expr:
    return _make_head(base, name)(*arguments)


def declare_function(name: str, *, derivative: tuple[Any, Any]) -> Callable[[sp.Expr], sp.Expr]:
    """Declare any differentiable function on the real line whose derivative is bounded.

    A theorem about a map that applies it holds for every such function.

    Parameters
    ----------
    name : str
    derivative : pair of sympy.Expr or numbers
        Finite bounds (low, high) on the derivative. They may contain parameters.

    Returns
    -------
    sympy.Lambda

    Examples
    --------
    >>> x, m, L = sp.symbols("x m L", positive=True)
    >>> g = declare_function("g", derivative=(m, L))
    >>> g(2 * x).diff(x)
    2*g'(2*x)
    """
    try:
        low, high = (sp.sympify(bound, strict=True) for bound in derivative)
    except TypeError, ValueError:
        raise InputError(f"the derivative of {name} must be a pair (low, high)") from None
    if not all(isinstance(b, sp.Expr) and not b.has(sp.oo, -sp.oo, sp.nan) for b in (low, high)):
        raise InputError(f"both bounds on the derivative of {name} must be finite")
    u = sp.Dummy(real=True)
    return sp.Lambda(u, _make_node(AbstractFunction, name, u, low, high))  # type: ignore[no-any-return]


def list_abstract_functions(expr: sp.Basic) -> dict[str, tuple[sp.Expr, sp.Expr]]:
    """Return the bounds on the derivative of each abstract function in `expr`, by name."""
    functions: dict[str, tuple[sp.Expr, sp.Expr]] = {}
    for node in sorted(expr.atoms(AbstractNode), key=lambda node: node.name):
        if functions.setdefault(node.name, node.args[1:]) != node.args[1:]:
            raise InputError(f"two different functions are both named {node.name}")
    return functions
