"""Sentences with inline mathematics, written once for text and for TeX."""

import re
from string.templatelib import Template

from symbounds.report.document import Math, Paragraph, Piece

_TEX_REPLACEMENTS = (
    (r"d_(W|TV)", r"d_{\\mathrm{\1}}"),
    (r"([_^])(?:\(([^()]*)\)|(#))", r"\1{\2\3}"),
    (r"\bE\[", r"\\mathrm{E}["),
    (r"\bV_", r"\\mathrm{V}_"),
    (r"\b(sup|inf|max)\b", r"\\\1"),
)
_TEX_SIGNS = str.maketrans(
    {"≤": r"\le", "≥": r"\ge", "∈": r"\in", "∫": r"\int", "·": r"\cdot", "*": r"\,"}
    | {"𝓛": r"\mathcal{L}", "‖": r"\|", "ᵀ": r"^{\top}", "⪯": r"\preceq", "⊗": r"\otimes"}
    | {"∑": r"\sum", "≠": r"\ne"}
)


def make_line(template: Template) -> list[Piece]:
    r"""Return the pieces of a sentence. Between dollar signs, `*` is a product.

    An interpolated list is spliced in, and any other value is one piece.

    >>> import sympy as sp
    >>> r = sp.Symbol("r")
    >>> make_line(t"So $d_W ≤ {r}^(2-{r})$")[1].tex
    'd_{\\mathrm{W}} \\le #^{2-#}'
    """
    pieces: list[Piece] = []
    text, operands, is_math = "", [], False
    for part in template:
        if not isinstance(part, str):
            if is_math:
                text += "#"
                operands.append(part.value)
            else:
                pieces += part.value if isinstance(part.value, list) else [part.value]
            continue
        for segment in filter(None, re.split(r"(\$)", part)):
            if segment == "$":
                pieces += [Math(text, _convert_to_tex(text), tuple(operands))] if is_math else []
                text, operands, is_math = "", [], not is_math
            elif is_math:
                text += segment
            else:
                pieces.append(segment)
    return pieces


def make_prose(*templates: Template) -> Paragraph:
    """Return a paragraph of the templates, separated by spaces."""
    lines = ([" ", *make_line(template)] for template in templates)
    return Paragraph([piece for line in lines for piece in line][1:])


def make_math(template: Template) -> Math:
    (formula,) = make_line(t"$" + template + t"$")
    assert isinstance(formula, Math)
    return formula


def _convert_to_tex(text: str) -> str:
    for pattern, replacement in _TEX_REPLACEMENTS:
        text = re.sub(pattern, replacement, text)
    return text.translate(_TEX_SIGNS)
