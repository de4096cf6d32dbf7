"""Unevaluated expectations, suprema and integrals: SymPy nodes that bind variables.

Every node of this module maintains three invariants, in its constructor and in `xreplace` and
`subs`, so that no caller has to:

1. A substitution never replaces a bound variable, or a subexpression that contains one.
2. A bound variable never has the name of a free symbol of its node. It is renamed (Z to Z_1)
   before a substitution inserts a symbol of that name.
3. A bound variable has no SymPy assumption other than a sign that its range implies.
"""

from collections.abc import Iterable, Mapping, Set
from functools import cached_property, lru_cache
from itertools import count
from typing import Any

import sympy as sp
from sympy.core.function import Application
from sympy.core.symbol import Str
from sympy.printing.pretty.stringpict import prettyForm

from symbounds.distributions import FAMILIES, Distribution
from symbounds.errors import InputError
from symbounds.expressions.domain import Domain


def make_fresh_symbol(name: str, like: sp.Symbol, taken: Iterable[sp.Basic]) -> sp.Symbol:
    """Return a symbol with the assumptions of `like`, with an index if `name` is taken."""
    used_names = {_get_name(symbol) for symbol in taken}
    candidates = (f"{name}_{index}" if index else name for index in count())
    return sp.Symbol(next(n for n in candidates if n not in used_names), **like.assumptions0)


def _get_name(symbol: sp.Basic) -> str:
    return symbol.name if isinstance(symbol, sp.Symbol) else str(symbol)


def _get_free_symbols(value: object) -> set[sp.Symbol]:
    return value.free_symbols if isinstance(value, sp.Basic) else set()


@lru_cache(maxsize=1024)
def restrict_assumptions(variable: sp.Symbol, domain: Domain) -> sp.Symbol:
    """Return `variable` if its assumptions hold between the endpoints of `domain`.

    Otherwise return a symbol of the same name that has only the sign of that interval.
    """
    low, high, fact = domain.lo, domain.hi, "real"
    if low.is_extended_nonnegative and high.is_extended_nonnegative:
        fact = "nonnegative" if domain.closed[0] and not low.is_positive else "positive"
    elif low.is_extended_nonpositive and high.is_extended_nonpositive:
        fact = "nonpositive" if domain.closed[1] and not high.is_negative else "negative"
    implied = sp.Symbol(variable.name, **{fact: True})
    return variable if variable.assumptions0.items() <= implied.assumptions0.items() else implied


@lru_cache(maxsize=1024)
def _restrict_noise(noise: sp.Symbol, distribution: Distribution) -> sp.Symbol:
    """As `restrict_assumptions`, for a support whose endpoints are known to be ordered."""
    implied = distribution.make_symbol(noise.name)
    return noise if noise.assumptions0.items() <= implied.assumptions0.items() else implied


def _bind_variable(
    body: sp.Expr, variable: sp.Symbol, restricted: sp.Symbol, outside: Iterable[sp.Basic]
) -> tuple[sp.Expr, sp.Symbol]:
    """Rename `variable` to `restricted` in `body`, with an index if a free symbol of `body` or of
    the expressions `outside` its scope has the same name."""
    others = (body.free_symbols - {variable}).union(*(e.free_symbols for e in outside))
    if any(_get_name(symbol) == variable.name for symbol in others):
        restricted = make_fresh_symbol(variable.name, restricted, others | body.atoms(sp.Symbol))
    return (body if restricted == variable else body.xreplace({variable: restricted})), restricted


class ScopedExpression(sp.Expr):  # type: ignore[misc]
    """A node with `bound_symbols`, on which `xreplace` and `subs` avoid capture."""

    __slots__ = ()
    is_number = False  # otherwise SymPy decides its sign by floating-point quadrature

    def prepare_substitution(self, mapping: Mapping[Any, Any]) -> tuple[sp.Expr, dict[Any, Any]]:
        """Return an equal node and a mapping that can be applied to its `args` without capture.

        Code that substitutes by its own recursion over `args` must call this at each such node.
        """
        bound = set(self.bound_symbols)
        applicable = {
            old: new
            for old, new in mapping.items()
            if bound.isdisjoint(_get_free_symbols(old)) and self._may_contain(old)
        }
        inserted = set().union(*map(_get_free_symbols, applicable.values()))
        keys = set().union(*map(_get_free_symbols, applicable))
        return self.rename_apart(inserted, reserved=keys), applicable

    def rename_apart(self, symbols: Set[sp.Symbol], reserved: Iterable[sp.Symbol] = ()) -> sp.Expr:
        """Rename each bound variable that has the name of one of `symbols`."""
        names = set(map(_get_name, symbols))
        renaming: dict[sp.Symbol, sp.Symbol] = {}
        for variable in (v for v in self.bound_symbols if v.name in names):
            taken = {*self.atoms(sp.Symbol), *symbols, *reserved, *renaming.values()}
            renaming[variable] = make_fresh_symbol(variable.name, variable, taken)
        return self.func(*(a.xreplace(renaming) for a in self.args)) if renaming else self

    def _may_contain(self, expression: object) -> bool:
        return not isinstance(expression, sp.Symbol) or expression in self.free_symbols

    def _xreplace(self, rule: Mapping[Any, Any]) -> tuple[sp.Expr, bool]:
        if self in rule:
            return rule[self], True
        node, applicable = self.prepare_substitution(rule)
        result, is_changed = sp.Basic._xreplace(node, applicable)
        return (result, True) if is_changed else (self, False)

    def _eval_subs(self, old: sp.Basic, new: sp.Basic) -> sp.Expr:
        node, applicable = self.prepare_substitution({old: new})
        if not applicable:
            return self
        arguments = tuple(argument._subs(old, new) for argument in node.args)
        return self if arguments == node.args else node.func(*arguments)


class Binder(ScopedExpression):
    """A node whose first argument, the body, is the scope of its `bound_symbols`."""

    is_commutative = True

    @property
    def body(self) -> sp.Expr:
        return self.args[0]

    @property
    def bound_symbols(self) -> list[sp.Symbol]:
        raise NotImplementedError

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return set(self._free_symbols)  # a copy, because SymPy modifies the sets that it gets

    @cached_property
    def _free_symbols(self) -> set[sp.Symbol]:
        return set().union(*(a.free_symbols for a in self.args)) - set(self.bound_symbols)

    def _eval_is_extended_real(self) -> bool:
        return True

    def _eval_is_extended_nonnegative(self) -> bool | None:
        return self.body.is_extended_nonnegative or None


class Expectation(Binder):
    """E[body] over independent random variables. Constructing it does not claim that it exists.

    >>> Z, c = sp.symbols("Z c", real=True)
    >>> mean = Expectation(abs(c + Z), {Z: FAMILIES["Normal"](0, 1)})
    >>> mean.free_symbols, mean.xreplace({Z: 0}), mean.xreplace({c: Z})
    ({c}, E[Abs(Z + c)], E[Abs(Z + Z_1)])
    """

    def __new__(
        cls, body: sp.Expr, distributions: Mapping[sp.Symbol, Distribution] | sp.Tuple
    ) -> Any:
        body = convert_integrals(sp.sympify(body, strict=True))
        if not isinstance(distributions, Mapping):
            distributions = _decode_distributions(distributions)
        free_symbols = body.free_symbols
        used = {w: distribution for w, distribution in distributions.items() if w in free_symbols}
        arguments = [a for distribution in used.values() for a in distribution.arguments]
        if dependent := distributions.keys() & sp.Tuple(*arguments).free_symbols:
            raise InputError(
                f"the random variable {min(map(str, dependent))} is a parameter of a distribution "
                "in the same expectation; use nested expectations"
            )
        rows = []
        for noise, distribution in used.items():
            restricted = _restrict_noise(noise, distribution)
            body, variable = _bind_variable(body, noise, restricted, arguments)
            rows.append(
                sp.Tuple(variable, Str(distribution.name), sp.Tuple(*distribution.arguments))
            )
        rows.sort(key=lambda row: row[0].name)
        return sp.Expr.__new__(cls, body, sp.Tuple(*rows)) if rows else body

    @property
    def distributions(self) -> dict[sp.Symbol, Distribution]:
        return _decode_distributions(self.args[1])

    @property
    def bound_symbols(self) -> list[sp.Symbol]:
        return [row[0] for row in self.args[1]]

    def _sympystr(self, printer: Any) -> str:
        return f"E[{printer._print(self.body)}]"

    def _latex(self, printer: Any) -> str:
        return rf"\mathrm{{E}}\left[{printer._print(self.body)}\right]"

    def _pretty(self, printer: Any) -> Any:
        return prettyForm(*prettyForm(*printer._print(self.body).parens("[", "]")).left("E"))


def _decode_distributions(rows: sp.Tuple) -> dict[sp.Symbol, Distribution]:
    return {noise: FAMILIES[name.name](*arguments) for noise, name, arguments in rows}


class Supremum(Binder):
    """The supremum of the body over low < variable < high.

    With `ends`, two points of that interval in either order, it is over the segment between them.
    """

    precedence = 45  # between a sum and a product

    def __new__(
        cls, body: sp.Expr, variable: sp.Symbol, low: sp.Expr, high: sp.Expr, *ends: sp.Expr
    ) -> Any:
        body, *limits = (sp.sympify(a, strict=True) for a in (body, low, high, *ends))
        if variable not in body.free_symbols:
            return body
        restricted = restrict_assumptions(variable, Domain(*limits[:2]))
        body, variable = _bind_variable(convert_integrals(body), variable, restricted, limits)
        return sp.Expr.__new__(cls, body, variable, *limits)

    @property
    def variable(self) -> sp.Symbol:
        return self.args[1]

    @property
    def interval(self) -> tuple[sp.Expr, sp.Expr]:
        return self.args[2], self.args[3]

    @property
    def ends(self) -> tuple[sp.Expr, ...]:
        return tuple(self.args[4:])

    @property
    def bound_symbols(self) -> list[sp.Symbol]:
        return [self.variable]

    def _sympystr(self, printer: Any) -> str:
        low, high = map(printer._print, self.ends or self.interval)
        domain = f"between {low} and {high}" if self.ends else f"in ({low}, {high})"
        return f"sup[{printer._print(self.body)} : {printer._print(self.variable)} {domain}]"

    def _latex(self, printer: Any) -> str:
        low, high = map(printer._print, self.ends or self.interval)
        domain = f"[{low}, {high}]" if self.ends else f"({low}, {high})"
        body = printer.parenthesize(self.body, self.precedence)
        return rf"\sup_{{{printer._print(self.variable)} \in {domain}}} {body}"


class DefiniteIntegral(ScopedExpression, sp.Integral):  # type: ignore[misc]
    """A `sympy.Integral` with the invariants of this module. Each limit is (t, low, high)."""

    __slots__ = ()

    def __new__(cls, function: sp.Expr, *limits: Any) -> Any:
        result = convert_integrals(sp.sympify(function, strict=True))
        for variable, *endpoints in limits:
            low, high = (convert_integrals(sp.sympify(e, strict=True)) for e in endpoints)
            # Iterated integrals are flattened into one node, whose variables must be distinct.
            inner = result.bound_symbols if isinstance(result, cls) else []
            restricted = restrict_assumptions(variable, Domain(low, high))
            outside = (low, high, *inner)
            result, variable = _bind_variable(result, variable, restricted, outside)
            if isinstance(result, cls):
                result = result.rename_apart(low.free_symbols | high.free_symbols, [variable])
            arguments = result.args if isinstance(result, cls) else (result,)
            result = sp.Expr.__new__(cls, *arguments, sp.Tuple(variable, low, high))
            result.is_commutative = True
        return result

    def doit(self, **hints: Any) -> sp.Expr:
        """Evaluate by SymPy, which renames variables with `xreplace`. The result is unverified."""
        return sp.Integral(*self.args).doit(**hints)


def convert_integrals(expr: sp.Basic) -> Any:
    """Replace each definite `sympy.Integral` in `expr` by a `DefiniteIntegral`."""
    if isinstance(expr, ScopedExpression) or not expr.has(sp.Integral):
        return expr
    if isinstance(expr, sp.Integral) and all(len(limit) == 3 for limit in expr.limits):
        return DefiniteIntegral(*expr.args)
    arguments = tuple(map(convert_integrals, expr.args))
    return expr if arguments == expr.args else expr.func(*arguments)


class Exceeds(sp.Function):  # type: ignore[misc]
    """The indicator 1{a > b}."""

    nargs = 2
    is_nonnegative = True

    def _sympystr(self, printer: Any) -> str:
        return "1{{{} > {}}}".format(*map(printer._print, self.args))

    def _latex(self, printer: Any) -> str:
        return r"\mathbf{{1}}\left\{{{} > {}\right\}}".format(*map(printer._print, self.args))


def split_outer_integral(integral: sp.Integral) -> tuple[sp.Expr, sp.Symbol, sp.Expr, sp.Expr]:
    """Return the integrand, variable and limits of the outermost of iterated integrals."""
    *inner, (variable, low, high) = integral.limits
    return DefiniteIntegral(integral.function, *inner), variable, low, high


def get_rewritable_arguments(node: sp.Expr) -> tuple[sp.Expr, ...]:
    """Return the subexpressions one level down that a rule may rewrite."""
    if isinstance(node, Binder):  # other binders are not monotone in their bodies
        return (node.body,) if isinstance(node, Expectation | Supremum) else ()
    if isinstance(node, sp.Integral):
        is_definite = all(len(limit) == 3 for limit in node.limits)
        return (split_outer_integral(node)[0],) if is_definite else ()
    is_operation = isinstance(node, sp.Add | sp.Mul | sp.Pow | Application)
    return node.args if is_operation and all(isinstance(a, sp.Expr) for a in node.args) else ()


def replace_argument(node: sp.Expr, index: int, new: sp.Expr) -> sp.Expr:
    """Replace `get_rewritable_arguments(node)[index]`. `new` may use the node's bound variables."""
    if isinstance(node, sp.Integral):
        return DefiniteIntegral(new, node.limits[-1])
    return node.func(*node.args[:index], new, *node.args[index + 1 :])
