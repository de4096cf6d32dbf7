"""TeX for the user's text and names, escaped so that no part of it runs as a command."""

import re
import unicodedata

from symbounds.expressions.tex_names import GREEK_NAMES, convert_tex_name

_LETTERS = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩϵϕϑςℓ", GREEK_NAMES.split(), strict=True))
_SIGN_NAMES = (
    "le ge ne approx sim in notin to mapsto infty cdot times pm sum int partial surd nabla circ "
    "subset cup cap wedge vee Rightarrow ldots"
)
_MATH = {
    **{letter: f"\\{name}" for letter, name in _LETTERS.items()},
    **{s: f"\\{n}" for s, n in zip("≤≥≠≈∼∈∉→↦∞·×±∑∫∂√∇∘⊂∪∩∧∨⇒…", _SIGN_NAMES.split(), strict=True)},
    **{g: rf"\mathrm{{{c}}}" for g, c in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)},
    **{"𝓛": r"\mathcal{L}", "ℒ": r"\mathcal{L}", "−": "-", "′": "{}'", "µ": r"\mu", "‖": r"\|"},
    **{sign: sign for sign in "<>|"},
}
_TEXT = {
    **{sign: f"\\{sign}" for sign in "%&_#${}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # or a preceding \\ would read them as arguments
    **{sign: sign for sign in "ßæÆøØłŁœŒðÐþÞ°§£€©¿¡«»–—‘’“”½¼¾"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "`": r"\textasciigrave{}",
    '"': "''",
}
_TEXT_ACCENTS = dict(
    zip(
        "\u0327\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c",
        "c`'^~=u.\"rHv",
        strict=True,
    )
)
_ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar", "\u0305": "bar", "\u0307": "dot"}
_WORDS = {name: f"\\{name}" for name in _LETTERS.values()} | {
    "epsilon": r"\varepsilon",
    "eps": r"\varepsilon",
    "lamda": r"\lambda",
}
GREEK = frozenset(_WORDS) | frozenset(_LETTERS)
_MAX_UNBROKEN_LENGTH = 24


def escape_tex(text: str) -> str:
    r"""Escape `text` for text mode. A character that the fonts lack becomes its code point.

    >>> print(escape_tex(r"50% & \input, φ ≤ 1"))
    50\% \& \textbackslash{}input, \ensuremath{\phi} \ensuremath{\le} 1
    """
    words = []
    for word in re.split(r"\s+", text):
        graphemes = re.findall(r"(?s).[\u0300-\u036f]*", word)
        separator = r"\allowbreak{}" if len(graphemes) > _MAX_UNBROKEN_LENGTH else ""
        words.append(re.sub("-(?=-)", "-{}", separator.join(map(_escape_grapheme, graphemes))))
    return re.sub(r"\bd\\_(TV|W)\(", r"d\\textsubscript{\1}(", " ".join(words))


def _escape_grapheme(grapheme: str) -> str:
    """Escape one character with its combining accents."""
    if grapheme in _TEXT:
        return _TEXT[grapheme]
    if grapheme in _MATH:
        return rf"\ensuremath{{{_MATH[grapheme]}}}"
    base, *marks = list(unicodedata.normalize("NFD", grapheme))
    if marks:
        tex = _escape_grapheme(base)
        for mark in filter(_TEXT_ACCENTS.__contains__, marks):
            tex = f"\\{_TEXT_ACCENTS[mark]}{{{tex}}}"
        return tex
    if base.isascii() and base.isprintable():
        return base
    if (normalized := unicodedata.normalize("NFKC", base)) != base:
        kind = unicodedata.decomposition(base).split()[0]
        command = {"<sub>": r"\textsubscript", "<super>": r"\textsuperscript"}.get(kind, "")
        return f"{command}{{{escape_tex(normalized)}}}"
    return rf"{{\scriptsize[U+{ord(base):04X}]}}"


def format_tex_name(name: str, for_browser: bool = False) -> str:
    r"""Return `name` for math mode. Unlike pdflatex, a browser has fonts for every script.

    >>> print(*map(format_tex_name, ["Ybar", "Sigma0", "A_hat", "r_eps", "θ", "my_rate"]))
    \bar{Y} \Sigma_{0} \hat{A} r_{\varepsilon} \theta \mathrm{my\_rate}
    """
    if (base := name.rstrip("'")) and base != name:
        stem = format_tex_name(base, for_browser)
        return (f"{{{stem}}}" if "^" in stem else stem) + name[len(base) :]
    name = convert_tex_name(name)
    normalized = unicodedata.normalize("NFKC", name) if name not in _LETTERS else name
    match = re.fullmatch(r"(.+?)(?:_?(bar|hat|tilde|star))?(\d*)((?:_[^_]+)*)", normalized)
    if match and (tex := _format_letter(match[1])):
        if match[2] == "star":
            tex += "^{*}"
        elif match[2]:
            tex = f"\\{match[2]}{{{tex}}}"
        indices = [index for index in (match[3], *match[4].split("_")) if index]
        subscript = ",".join(
            _format_letter(index) or _format_word(index, for_browser) for index in indices
        )
        return f"{tex}_{{{subscript}}}" if subscript else tex
    return _format_word(name, for_browser)


def _format_letter(name: str) -> str | None:
    base, *marks = list(unicodedata.normalize("NFD", name))
    if marks and set(marks) <= _ACCENTS.keys() and (tex := _format_letter(base)):
        return f"\\{_ACCENTS[marks[0]]}{{{tex}}}"
    if name in _LETTERS:
        return _MATH[name]
    return name if re.fullmatch("[A-Za-z]|[0-9]+", name) else _WORDS.get(name)


def _format_word(name: str, for_browser: bool) -> str:
    if re.fullmatch(r"\w+", name) and (for_browser or name.isascii()):
        return r"\mathrm{" + name.replace("_", r"\_") + "}"
    return rf"\text{{{escape_tex(name)}}}"


def format_verbatim_name(name: str) -> str:
    r"""Return `name` for math mode, character by character: distinct names give distinct TeX.

    >>> print(format_verbatim_name("x_1"))
    \mathtt{x\_1}
    """
    characters = (c if re.fullmatch(r"(?a)\w", c) else f"[U{{+}}{ord(c):04X}]" for c in name)
    return r"\mathtt{" + "".join(characters).replace("_", r"\_") + "}"


def make_macro_name(name: str) -> str:
    """Return `name` in ASCII letters only, as TeX requires of a command name.

    >>> make_macro_name("r1"), make_macro_name("A_hat"), make_macro_name("θ")
    ('ROne', 'AHat', 'Theta')
    """
    digits = ["Zero", "One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine"]
    spelled = re.sub("[0-9]", lambda digit: f" {digits[int(digit[0])]} ", name)
    spelled = "".join(f" {_LETTERS[c]} " if c in _LETTERS else c for c in spelled)
    return "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z]+", spelled))
