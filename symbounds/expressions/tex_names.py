"""The allowlist of TeX in the names of symbols, and the identifiers that stand for those names."""

import re

GREEK_NAMES = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega "
    "epsilon varphi vartheta varsigma ell"
)
MAX_TEX_NAME_LENGTH = 80

_COMMAND = rf"\\(?:{GREEK_NAMES.replace(' ', '|')})(?![A-Za-z])"
_LETTER = rf"(?:{_COMMAND}|[^\W\d_])"
_INDEX = rf"(?:{_COMMAND}|[^\W_]+)"
_STAR = r"\^(?:\*|\\star|\\ast|\{(?:\*|\\star|\\ast)\})"
_TEX_NAME = re.compile(
    rf"(?:\\(?P<accent>bar|hat|tilde)(?:\{{(?P<braced>{_LETTER})\}}| ?(?P<bare>{_LETTER}))"
    rf"|(?P<letter>{_LETTER}))"
    rf"(?P<star>{_STAR})?"
    rf"(?:_(?P<indices>{_INDEX}|\{{{_INDEX}(?:, ?{_INDEX})*\}}))?"
    rf"(?(star)|(?P<late_star>{_STAR})?)"
)


def convert_tex_name(name: str) -> str:
    r"""Return the identifier that typesets as `name` does, or `name` if it is not allowlisted.

    >>> list(map(convert_tex_name, [r"\sigma", "a^*", "b_{j}", r"\hat{\mu}_{1,n}", r"\input"]))
    ['sigma', 'a_star', 'b_j', 'mu_hat_1_n', '\\input']
    """
    if len(name) > MAX_TEX_NAME_LENGTH or not (match := _TEX_NAME.fullmatch(name)):
        return name
    has_star = match["star"] or match["late_star"]
    if has_star and match["accent"]:
        return name
    letter = match["letter"] or match["braced"] or match["bare"]
    parts = [letter, "star" if has_star else match["accent"]]
    parts += re.findall(r"[^\W_]+", match["indices"] or "")
    return "_".join(part.removeprefix("\\") for part in parts if part)
