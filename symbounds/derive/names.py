"""Generated symbols whose names differ from the user's, both as text and when typeset."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import count

import sympy as sp

from symbounds.expressions.abstract import AbstractNode
from symbounds.expressions.tex_names import convert_tex_name

_SYNONYMS = {"varepsilon": "eps", "epsilon": "eps", "lamda": "lambda", "varphi": "phi"}


@lru_cache(maxsize=4096)
def _normalize_name(name: str) -> str:
    """Map names that read alike, such as `φ` and `phi` or `r1` and `r_1`, to one string."""
    spelled = ""
    for character in unicodedata.normalize("NFKC", convert_tex_name(name).replace("ℓ", "ell")):
        match unicodedata.name(character, "").split():
            case ["GREEK", "SMALL", "LETTER", letter]:
                spelled += letter.lower()
            case ["GREEK", "CAPITAL", "LETTER", letter]:
                spelled += letter.capitalize()
            case _:
                spelled += character
    for synonym, standard in _SYNONYMS.items():
        spelled = spelled.replace(synonym, standard)
    return spelled.replace("_", "")


def make_unused_symbol(name: str, used: Iterable[sp.Basic], **assumptions: bool) -> sp.Symbol:
    """Return the symbol `name`, with an index if a name in `used` reads alike.

    >>> make_unused_symbol("phi", [sp.Symbol("φ") + sp.Symbol("phi1")])
    phi_2
    """
    named = sp.Tuple(*used).atoms(sp.Symbol, AbstractNode)
    taken = {_normalize_name(node.name) for node in named}
    candidates = (f"{name}_{index}" if index else name for index in count())
    return sp.Symbol(next(c for c in candidates if _normalize_name(c) not in taken), **assumptions)


def make_step_symbol(used: Iterable[sp.Basic]) -> sp.Symbol:
    """Return the symbol for the number of steps: n, or another letter if `used` has an n.

    >>> make_step_symbol(sp.symbols("n t"))
    k
    """
    used = tuple(used)
    symbols = [make_unused_symbol(name, used) for name in "ntkj"]
    return next((symbol for symbol in symbols if len(symbol.name) == 1), symbols[0])
