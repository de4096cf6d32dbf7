"""Formulas in whole matrices, and real-valued functions of them.

A matrix is an explicit `sympy.ImmutableMatrix`, or a polynomial in the noncommutative `Factor`
nodes. In a polynomial, a scalar term stands for that multiple of the identity.
"""

from collections.abc import Iterator
from typing import Any, ClassVar

import sympy as sp
from sympy.printing.printer import Printer

from symbounds.chain.statements import Shape


class Factor(sp.Expr):  # type: ignore[misc]
    """The matrix whose entries are the elementwise expression `entries`, broadcast to `shape`."""

    is_commutative = False
    is_number = False
    templates: ClassVar[tuple[str, str]] = "%s", "{%s}"  # for text and for TeX

    @classmethod
    def of(cls, entries: sp.Expr, shape: Shape) -> Factor:
        return cls(entries, sp.Tuple(*shape))

    @property
    def entries(self) -> sp.Expr:
        return self.args[0]

    @property
    def array_shape(self) -> Shape:
        return tuple(map(int, self.args[1]))

    @property
    def _is_bare(self) -> bool:
        return isinstance(self.entries, sp.Symbol | sp.Abs) or isinstance(self, Diagonal)

    def _sympystr(self, printer: Printer) -> str:
        text = printer._print(self.entries)
        return self.templates[0] % (text if self._is_bare else f"elementwise({text})")

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        tex = printer._print(self.entries)
        tex = self.templates[1] % (tex if self._is_bare else rf"\left[{tex}\right]")
        return f"{tex}^{{{exp}}}" if exp else tex


class Transposed(Factor):
    """The transpose of the `Factor` with the same arguments."""

    templates = "transpose(%s)", r"{{%s}^{\top}}"


class Diagonal(Factor):
    """The diagonal matrix of a list."""

    templates = "diag(%s)", r"\operatorname{diag}\left(%s\right)"


def iterate_terms(polynomial: sp.Expr) -> Iterator[tuple[sp.Expr, tuple[Factor, ...]]]:
    """Yield the scalar coefficient and the factors of each distinct product."""
    coefficients: dict[tuple[Factor, ...], sp.Expr] = {}
    for coefficient, word in _expand_products(polynomial):
        coefficients[word] = coefficients.get(word, sp.S.Zero) + coefficient
    return ((c, word) for word, c in coefficients.items() if c != 0)


def _expand_products(node: sp.Expr) -> list[tuple[sp.Expr, tuple[Factor, ...]]]:
    if isinstance(node, Factor):
        return [(sp.S.One, (node,))]
    if node.is_commutative:
        return [(node, ())]
    if node.is_Add:
        return [term for summand in node.args for term in _expand_products(summand)]
    terms: list[tuple[sp.Expr, tuple[Factor, ...]]] = [(sp.S.One, ())]
    for operand in [node.base] * int(node.exp) if node.is_Pow else node.args:
        right = _expand_products(operand)
        terms = [(a * b, u + v) for a, u in terms for b, v in right]
    return terms


def expand_matrix(polynomial: sp.Expr) -> sp.Expr:
    return sp.Add(*(sp.Mul(c, *word) for c, word in iterate_terms(polynomial)))


def transpose_matrix(polynomial: sp.Expr) -> sp.Expr:
    opposite: dict[type, type] = {Factor: Transposed, Transposed: Factor, Diagonal: Diagonal}
    return sp.Add(
        *(
            sp.Mul(c, *(opposite[type(factor)](*factor.args) for factor in reversed(word)))
            for c, word in iterate_terms(polynomial)
        )
    )


class MatrixFunction(sp.Expr):  # type: ignore[misc]
    """A real number that depends on a polynomial in `Factor` nodes."""

    is_commutative = is_real = is_nonnegative = True
    is_number = False
    templates: ClassVar[tuple[str, str]]

    def _sympystr(self, printer: Printer) -> str:
        return self.templates[0] % str(printer._print(self.args[0]))

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        tex = self.templates[1] % printer._print(self.args[0])
        return f"{{{tex}}}^{{{exp}}}" if exp else tex


class Radius(MatrixFunction):
    """The spectral radius."""

    templates = "spectral_radius(%s)", r"\operatorname{spr}\left(%s\right)"


class Norm(MatrixFunction):
    """The operator norm for the Euclidean norm."""

    templates = "norm(%s)", r"\left\|%s\right\|"


class Trace(MatrixFunction):
    """The trace of a positive semidefinite matrix."""

    templates = "trace(%s)", r"\operatorname{tr}\left(%s\right)"


class LeastEigenvalue(MatrixFunction):
    """The least eigenvalue of a positive semidefinite matrix."""

    templates = "least_eigenvalue(%s)", r"\lambda_{\min}\left(%s\right)"


class ProjectionSum(MatrixFunction):
    """The sum of the Frobenius norms of the spectral projections of a diagonalizable matrix."""

    templates = "projection_sum(%s)", r"\operatorname{proj}\left(%s\right)"


class Displacement(MatrixFunction):
    """‖f(x) − x‖ at the start, with each standard noise variable 0. It has the start's symbol."""

    templates = "displacement(%s)", r"\operatorname{disp}\left(%s\right)"


def abstract_matrix_functions(expr: Any) -> tuple[Any, dict[sp.Symbol, sp.Expr]]:
    """Return `expr` with a symbol for each `MatrixFunction`, and the inverse substitution."""
    nodes = sorted(expr.atoms(MatrixFunction), key=sp.default_sort_key)
    symbols = {node: sp.Dummy(nonnegative=True) for node in nodes}
    return expr.xreplace(symbols), {symbol: node for node, symbol in symbols.items()}
