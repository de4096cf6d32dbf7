"""Names for the symbols of one document, such that no two symbols print alike."""

import re
from collections.abc import Iterable

import sympy as sp

from symbounds.derive.names import make_unused_symbol
from symbounds.expressions.functions import Phi
from symbounds.expressions.tex_names import convert_tex_name
from symbounds.report.names import format_tex_name, format_verbatim_name

_RESERVED_TEX = {r"\pi": sp.pi, r"\Gamma": sp.gamma, r"\Phi": Phi}
_ARITHMETIC_SYNTAX = re.compile(r"[-+*/^ ]|^[\d.]")


class SymbolTable:
    """The text and the TeX of each symbol in `formulas`.

    If two symbols in one scope have the same name, one gets an index. If two names have the same
    TeX, such as `x1` and `x_1`, one is typeset verbatim.
    """

    def __init__(self, formulas: Iterable[sp.Basic]) -> None:
        document = sp.Tuple(*formulas)
        symbols = sorted(document.atoms(sp.Symbol), key=sp.default_sort_key)
        self.names = {symbol.name for symbol in symbols}
        self._renamed: dict[sp.Symbol, str] = {}
        if len(self.names) < len(symbols):
            self._rename_homonyms(document)
        self.verbatim_names = {
            n for n in self.names if _ARITHMETIC_SYNTAX.search(convert_tex_name(n))
        }
        # A symbol that occurs only alone, such as the limit law π, cannot be read as a constant.
        operands = sp.Tuple(*(formula for formula in document if formula.args)).atoms(sp.Symbol)
        self.verbatim_names |= {
            symbol.name
            for symbol in operands
            if (node := _RESERVED_TEX.get(format_tex_name(symbol.name))) and document.has(node)
        }
        used_tex: set[str] = set()
        for name in sorted(self.names - self.verbatim_names, key=lambda name: (len(name), name)):
            if (tex := format_tex_name(name)) in used_tex:
                self.verbatim_names.add(name)
            used_tex.add(tex)
        initials = {tex[0] for tex in used_tex}
        self.abbreviation_letter = next(
            (letter for letter in "UVHMRNDF" if letter not in initials), r"\mathcal{U}"
        )

    def _rename_homonyms(self, document: sp.Tuple) -> None:
        for node in sp.preorder_traversal(document):
            if node is document or not isinstance(node, sp.Expr | sp.Rel):
                continue
            seen: set[str] = set()
            for symbol in sorted(node.free_symbols - self._renamed.keys(), key=_get_identity):
                if symbol.name in seen:
                    name = make_unused_symbol(symbol.name, map(sp.Symbol, self.names)).name
                    self._renamed[symbol] = name
                    self.names.add(name)
                seen.add(symbol.name)

    def get_text(self, symbol: sp.Symbol) -> str:
        name: str = self._renamed.get(symbol, symbol.name)
        return repr(name) if _ARITHMETIC_SYNTAX.search(name) else name

    def get_tex(self, symbol: sp.Symbol, for_browser: bool) -> str:
        name = self._renamed.get(symbol, symbol.name)
        if name in self.verbatim_names:
            return format_verbatim_name(name)
        return format_tex_name(name, for_browser)


def _get_identity(symbol: sp.Symbol) -> tuple[int, str]:
    """Return a deterministic sort key that distinguishes symbols with the same name."""
    return getattr(symbol, "dummy_index", 0), sp.srepr(symbol)
