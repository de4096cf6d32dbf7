"""SymPy printers for text and TeX, with the conventional order of terms and factors."""

import re
from functools import lru_cache
from itertools import compress, pairwise
from typing import Any

import sympy as sp
from sympy.printing.latex import LatexPrinter
from sympy.printing.precedence import PRECEDENCE, precedence
from sympy.printing.str import StrPrinter

from symbounds.report.decimals import format_exact_decimal
from symbounds.report.names import GREEK, format_tex_name
from symbounds.report.symbol_table import SymbolTable

RELATIONS = {"==": "=", "<=": "≤", ">=": "≥", "!=": "≠"}


@lru_cache(maxsize=4096)
def order_terms(expr: sp.Expr) -> list[sp.Expr]:
    """Order terms as in 2α + J − 2: positive before negative, then fractions and numbers last."""

    def compute_sort_key(term: sp.Expr) -> tuple[bool, ...]:
        coefficient, rest = term.as_coeff_Mul()
        fraction = not coefficient.is_Integer or _has_denominator(rest)
        greek = rest.is_Symbol and rest.name.rstrip("0123456789_") in GREEK
        return bool(coefficient.is_negative), bool(term.is_Number), fraction, not greek

    # SymPy's ordering by degree takes time quadratic in the number of terms.
    is_long = len(expr.args) > 40
    return sorted(
        sp.ordered(expr.args) if is_long else expr.as_ordered_terms(), key=compute_sort_key
    )


def _has_denominator(product: sp.Expr) -> bool:
    return any(f.is_Pow and f.exp.is_negative for f in sp.Mul.make_args(product))


def _format_typed_decimal(number: sp.Expr) -> str | None:
    """Return a decimal for a denominator that suggests one: 0.123 for 123/1000, None for 3/4."""
    if not (number.is_Rational and number.q >= 20 and number.q % 5 == 0):
        return None
    return format_exact_decimal(number)


def _orient_magnitude(argument: sp.Expr) -> sp.Expr:
    """Return the argument to print in |·|: 1 − u, as in a rate, rather than u − 1."""
    return (
        -argument
        if argument.is_Add
        and argument.as_coeff_Add()[0] == -1
        and not argument.as_coeff_Add()[1].is_Atom
        else argument
    )


def format_tex_number(decimal: str) -> str:
    r"""Convert a decimal string to TeX.

    >>> print(format_tex_number("1.5e-7"), format_tex_number("1e+9"))
    1.5 \times 10^{-7} 10^{9}
    """
    mantissa, _, exponent = decimal.partition("e")
    if not exponent:
        return decimal.replace("inf", r"\infty")
    power = f"10^{{{int(exponent)}}}"
    return power if mantissa == "1" else rf"{mantissa} \times {power}"


class TextPrinter(StrPrinter):  # type: ignore[misc]
    """Prints the notation of chain files."""

    def __init__(self, symbols: SymbolTable) -> None:
        super().__init__()
        self.symbols = symbols

    def _as_ordered_terms(self, expr: sp.Expr, order: str | None = None) -> list[sp.Expr]:
        return list(order_terms(expr))

    def _print_Symbol(self, expr: sp.Symbol) -> str:
        return self.symbols.get_text(expr)

    _print_Dummy = _print_Symbol

    def _print_Pi(self, expr: sp.Expr) -> str:
        return next((name for name in ("pi", "π") if name not in self.symbols.names), "acos(-1)")

    def _print_Exp1(self, expr: sp.Expr) -> str:
        return "exp(1)"

    def _print_AppliedPredicate(self, expr: Any) -> str:
        return f"{self._print(expr.arguments[0])} is {_describe_predicate(expr)}"

    def _print_Not(self, expr: sp.Not) -> str:
        return f"not ({self._print(expr.args[0])})"

    def _print_And(self, expr: sp.And) -> str:
        return str(self.stringify(expr.args, " and ", PRECEDENCE["And"]))

    def _print_Or(self, expr: sp.Or) -> str:
        return str(self.stringify(expr.args, " or ", PRECEDENCE["Or"]))

    def _print_Rational(self, expr: sp.Rational) -> str:
        return _format_typed_decimal(expr) or str(super()._print_Rational(expr))

    def _print_Mul(self, expr: sp.Mul) -> str:
        coefficient, rest = expr.as_coeff_Mul()
        if decimal := _format_typed_decimal(coefficient):
            return f"{decimal}*{self.parenthesize(rest, PRECEDENCE['Mul'], strict=True)}"
        coefficient, factors = _split_product(expr)
        if len(factors) < len(sp.Mul.make_args(rest)):
            joined = sp.Mul(*[coefficient] * (coefficient != 1), *factors, evaluate=False)
            return str(super()._print_Mul(joined) if joined.is_Mul else self._print(joined))
        return str(super()._print_Mul(expr))

    def _print_Function(self, expr: sp.Function) -> str:
        if isinstance(expr, sp.Abs):
            return f"abs({self._print(_orient_magnitude(expr.args[0]))})"
        name = {"gamma": "Γ"}.get(expr.func.__name__, expr.func.__name__)
        return f"{name}({self.stringify(expr.args, ', ')})"

    def _print_LatticeOp(self, expr: sp.Expr) -> str:
        arguments = sorted(expr.args, key=sp.default_sort_key)
        return f"{expr.func.__name__.lower()}({self.stringify(arguments, ', ')})"

    def _print_Relational(self, expr: sp.Rel) -> str:
        sign = RELATIONS.get(expr.rel_op, expr.rel_op)
        return f"{self._print(expr.lhs)} {sign} {self._print(expr.rhs)}"

    def _print_Integral(self, expr: sp.Integral) -> str:
        text = self._print(expr.function)
        for variable, *endpoints in expr.limits:
            domain = f" in ({self.stringify(endpoints, ', ')})" if endpoints else ""
            text = f"∫[{text} : {self._print(variable)}{domain}]"
        return str(text)

    def _print_Piecewise(self, expr: sp.Piecewise) -> str:
        cases = (
            self._print(value) + ("" if condition == sp.true else f" if {self._print(condition)}")
            for value, condition in expr.args
        )
        return f"({' else '.join(cases)})"

    def _print_MatrixBase(self, expr: sp.MatrixBase) -> str:
        rows = (f"[{', '.join(map(self._print, row))}]" for row in expr.tolist())
        return f"[{', '.join(rows)}]"

    def _print_Interval(self, expr: sp.Interval) -> str:
        endpoints = self.stringify([expr.start, expr.end], ", ")
        return f"{'[('[bool(expr.left_open)]}{endpoints}{'])'[bool(expr.right_open)]}"


def _describe_predicate(expr: Any) -> str:
    return "an integer" if expr.function == sp.Q.integer else str(expr.function.name)


def format_text(expr: sp.Basic, symbols: SymbolTable | None = None) -> str:
    """Return `expr` as text. `symbols` is the table of the enclosing document.

    >>> alpha, J = sp.symbols("alpha J")
    >>> format_text((alpha + J / 2 - 1) ** 2)
    '(alpha + J/2 - 1)^2'
    """
    return str(TextPrinter(symbols or SymbolTable([expr])).doprint(expr)).replace("**", "^")


class TexPrinter(LatexPrinter):  # type: ignore[misc]
    """Prints each key of `abbreviations` as its value, and records all other TeX in `printed`."""

    def __init__(self, symbols: SymbolTable, for_browser: bool = False) -> None:
        super().__init__({"inv_trig_style": "full"})
        self.symbols, self.for_browser = symbols, for_browser
        self.abbreviations: dict[sp.Basic, str] = {}
        self.printed: dict[sp.Basic, str] = {}

    def _print(self, expr: Any, **options: Any) -> str:
        if not isinstance(expr, sp.Expr):
            return str(super()._print(expr, **options))
        if expr is sp.E and "e" in self.symbols.names:
            return r"\exp(1)"
        if expr in self.abbreviations:
            return self.abbreviations[expr] + (
                f"^{{{options['exp']}}}" if options.get("exp") else ""
            )
        tex = str(super()._print(expr, **options))
        self.printed[expr] = tex
        return tex

    def parenthesize(self, item: sp.Basic, *args: Any, **options: Any) -> str:
        return self.abbreviations.get(item) or str(super().parenthesize(item, *args, **options))

    def _print_Symbol(self, expr: sp.Symbol, style: str = "plain") -> str:
        return self.symbols.get_tex(expr, self.for_browser)

    def _print_Dummy(self, expr: sp.Dummy) -> str:
        return self._print_Symbol(expr)

    def _hprint_Function(self, func: str) -> str:
        return format_tex_name(func, self.for_browser)

    def _print_Abs(self, expr: sp.Abs, exp: str | None = None) -> str:
        return str(super()._print_Abs(sp.Abs(_orient_magnitude(expr.args[0]), evaluate=False), exp))

    def _print_Heaviside(self, expr: sp.Heaviside, exp: str | None = None) -> str:
        arguments = ", ".join(map(self._print, expr.pargs))  # SymPy's θ may be a user's symbol
        return str(self._do_exponent(rf"\operatorname{{Heaviside}}\left({arguments}\right)", exp))

    def _print_AppliedPredicate(self, expr: Any) -> str:
        return rf"{self._print(expr.arguments[0])} \text{{ is {_describe_predicate(expr)}}}"

    def _print_Not(self, expr: sp.Not) -> str:
        return rf"\neg{self._add_parens(self._print(expr.args[0]))}"

    def _print_MatrixBase(self, expr: sp.MatrixBase) -> str:
        rows = r" \\ ".join(" & ".join(map(self._print, row)) for row in expr.tolist())
        if expr.cols > 10:  # the limit of pmatrix
            return rf"\left(\begin{{array}}{{{'c' * expr.cols}}}{rows}\end{{array}}\right)"
        return rf"\begin{{pmatrix}}{rows}\end{{pmatrix}}"

    def _print_RandomSymbol(self, expr: sp.Expr) -> str:
        return self._print_Symbol(expr.symbol)

    def _print_Rational(self, expr: sp.Rational) -> str:
        decimal = _format_typed_decimal(expr)
        return format_tex_number(decimal) if decimal else str(super()._print_Rational(expr))

    def format_terms(self, expr: sp.Expr) -> list[str]:
        """Return the terms of a sum, each but the first with its sign."""
        terms = []
        for term in order_terms(expr):
            negative = term.as_coeff_Mul()[0].is_negative and term not in self.abbreviations
            magnitude = _negate_term(term) if negative else term
            coefficient, rest = magnitude.as_coeff_Mul()
            is_small = coefficient.is_Rational and 1 < coefficient.q < 10
            if is_small and (rest.is_Symbol or rest == 1):
                tex = f"{self._print(coefficient.p * rest)}/{coefficient.q}"
            elif (
                precedence(magnitude) < PRECEDENCE["Mul"] and magnitude not in self.abbreviations
            ):  # a sum or a supremum
                tex = self._add_parens(self._print(magnitude))
            else:
                tex = self._print(magnitude)
            terms.append(f"{'-' if negative else '+'} {tex}")
        return [terms[0].removeprefix("+ "), *terms[1:]]

    def _print_Add(self, expr: sp.Add, order: str | None = None) -> str:
        return " ".join(self.format_terms(expr))

    def format_factors(self, expr: sp.Expr) -> list[str]:
        """Return a product as a leading fraction, then the factors that are too tall for it."""
        coefficient, factors = _split_product(expr)
        numerator, denominator = [], []
        if _format_typed_decimal(coefficient) or not coefficient.is_Rational:
            numerator.append(abs(coefficient))
        else:
            numerator += [sp.Integer(abs(coefficient.p))] * (abs(coefficient.p) != 1)
            denominator += [sp.Integer(coefficient.q)] * (coefficient.q != 1)
        for factor in factors:
            if factor.is_Pow and factor.exp.is_Rational and factor.exp < 0:
                base, power = factor.base, -factor.exp
                denominator.append(base if power == 1 else sp.Pow(base, power, evaluate=False))
            else:
                numerator.append(factor)
        denominator_tex = (
            self._print(denominator[0])
            if len(denominator) == 1
            else _join_factors(self._format_operands(denominator))
        )
        numerator_tex = self._format_operands(numerator)
        if not denominator_tex:
            pieces = numerator_tex
        else:
            is_outside = [
                any(sign in tex for sign in (r"\frac", r"\int", r"\mathrm{E}", r"\sup"))
                or (denominator_tex.isdigit() and r"\left(" in tex)  # (J/2)(…)², not J(…)²/2
                for tex in numerator_tex
            ]
            inside = [factor for factor, out in zip(numerator, is_outside, strict=True) if not out]
            inner_tex = (
                self._print(inside[0])
                if len(inside) == 1
                else _join_factors(self._format_operands(inside))
            )
            pieces = [
                rf"\frac{{{inner_tex or 1}}}{{{denominator_tex}}}",
                *compress(numerator_tex, is_outside),
            ]
        return [("- " if coefficient.is_negative else "") + pieces[0], *pieces[1:]]

    def _format_operands(self, factors: list[sp.Expr]) -> list[str]:
        def format_operand(factor: sp.Expr) -> str:
            tex = self._print(factor)
            is_loose = precedence(factor) < PRECEDENCE["Mul"] or factor.is_Piecewise
            needs_parentheses = is_loose and factor not in self.abbreviations
            return str(self._add_parens(tex)) if needs_parentheses else tex

        return list(map(format_operand, factors))

    def _print_Mul(self, expr: sp.Mul) -> str:
        return _join_factors(self.format_factors(expr))

    def _print_Pow(self, expr: sp.Pow) -> str:
        if expr.exp.is_Rational and expr.exp < 0:
            return _join_factors(self.format_factors(expr))
        if expr.exp.is_Rational and expr.exp.q > 1 and expr.exp != sp.S.Half:
            base = self._print(expr.base)
            is_bare = expr.base.is_Symbol or expr.base.is_NumberSymbol or base.isdigit()
            if "^" in base or not (is_bare or expr.base in self.abbreviations):
                base = self._add_parens(base)
            return f"{base}^{{{_format_typed_decimal(expr.exp) or expr.exp}}}"
        if isinstance(expr.base, sp.Piecewise) and expr.base not in self.abbreviations:
            return f"{self._add_parens(self._print(expr.base))}^{{{self._print(expr.exp)}}}"
        return str(super()._print_Pow(expr))

    def _print_exp(self, expr: sp.exp, exp: str | None = None) -> str:
        power = self._print(expr.args[0])
        if r"\frac" in power or len(power) > 40 or "e" in self.symbols.names:
            return str(self._do_exponent(rf"\exp{self._add_parens(power)}", exp))
        return str(self._do_exponent(f"e^{{{power}}}", exp))

    def _print_Relational(self, expr: sp.Rel) -> str:
        return f"{self._print(expr.lhs)} {format_tex_relation(expr.rel_op)} {self._print(expr.rhs)}"


def _split_product(product: sp.Expr) -> tuple[sp.Expr, list[sp.Expr]]:
    """Return the coefficient and the other factors, with integrals last and roots merged."""
    coefficient, rest = product.as_coeff_Mul()
    factors = sorted(rest.as_ordered_factors(), key=lambda f: isinstance(f, sp.Integral))
    roots = [f for f in factors if f.is_Pow and f.base.is_Atom and abs(f.exp) == sp.S.Half]
    unsigned_count = sum(not root.base.is_positive for root in roots)
    if len(roots) < 2 or unsigned_count > 1 or not any(root.base.is_Integer for root in roots):
        return coefficient, factors
    others = [factor for factor in factors if factor not in roots]
    square = sp.Mul(*(root.base ** (2 * root.exp) for root in roots))
    number = square.as_coeff_Mul()[0]
    if coefficient.is_Rational and coefficient.q % number == 0 and sp.numer(square) == number:
        return coefficient * number, [
            sp.Pow(number**2 / square, -sp.S.Half, evaluate=False),
            *others,
        ]
    return coefficient, [sp.Pow(square, sp.S.Half, evaluate=False), *others]


def _join_factors(factors: list[str]) -> str:
    """Concatenate factors, with a dot before a number and a thin space next to a word."""
    tex = "".join(factors[:1])
    for before, after in pairwise(factors):
        if re.match(r"\d|\\frac\{\d", after) or r"\times" in before:
            tex += r" \cdot"
        elif any(side.startswith((r"\mathrm", r"\text")) for side in (before, after)):
            tex += r"\,"
        tex += f" {after}"
    return tex


def _negate_term(term: sp.Expr) -> sp.Expr:
    """Return −term, without distributing the coefficient over a sum."""
    coefficient, rest = term.as_coeff_Mul()
    if coefficient == -1 or rest == 1:
        return -coefficient * rest
    return sp.Mul(-coefficient, *sp.Mul.make_args(rest), evaluate=False)


def format_tex_relation(sign: str) -> str:
    sign = RELATIONS.get(sign, sign)
    return {"≤": r"\le", "≥": r"\ge", "≠": r"\ne", "∼": r"\sim", "∈": r"\in"}.get(sign, sign)


def format_tex(expr: sp.Basic, symbols: SymbolTable | None = None) -> str:
    r"""Return `expr` as TeX on one line. `symbols` is the table of the enclosing document.

    >>> alpha, J, Ybar = sp.symbols("alpha J Ybar")
    >>> print(format_tex(abs(Ybar) / (alpha + J / 2)))
    \frac{\left|{\bar{Y}}\right|}{\alpha + J/2}
    """
    return str(TexPrinter(symbols or SymbolTable([expr])).doprint(expr))
