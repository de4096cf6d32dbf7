"""Split the text of a step into statements, and explain notation from other languages."""

import re
from collections.abc import Iterator

from symbounds.errors import InputError
from symbounds.expressions.parser import NAME, normalize_name
from symbounds.messages import truncate_for_message

MAX_LINES = 200
MAX_CHARACTERS = 100_000

_STATEMENT = re.compile(rf"\s*({NAME})\s*(?:([~∼])|=(?!=)|<-|←|:=)(.*)", re.DOTALL)
_COMMENT = re.compile(r"#|(?:^|(?<=;))\s*+//")  # elsewhere, // may be Python's floor division
_OPERATORS = tuple("+-−*/^@×·")
_OPEN_ENDINGS = (*_OPERATORS, "\\", "=", "~", "∼")

_NOTATION_HINTS = {
    r"^\s*(for|while)\b": "a step has no loops; lists act elementwise, as in z ~ Normal(y, 1)",
    r"^\s*(real|int|vector|matrix)\b\S*\s+\w": "a step has no type declarations",
    r"^\s*[(\[]?\w+\s*,": "assign one name at a time, and save an old value first: previous = x",
    r"\bT\s*\[": "write TruncatedNormal(mean, sd, low, high)",
    r"\w\[": "a list has no index; it acts elementwise, and [1, 0] @ z is the first element of z",
    r"^[^~=]*\|": "leave out the condition after |",
    r"^\s*\w+['′]\s*[=~∼]": "assign the name itself, with no prime",
    r"\b(t|T)\(|\.T\b|\w'": "write transpose(A)",
    r"\b(length|nrow|size|rows|num_elements)\(": "write len(v)",
    r"\b(dot|dot_product|crossprod|matmul)\(": "write A @ v",
    r"\b(c|array)\(": "write a list as [1, 2]",
    r"\b(ifelse|where)\(": "write a if condition else b",
    r"\bpow(er)?\(": "write a^b",
    r"\b(np|numpy|math)\.": "leave out the module's name",
    r"\b(?i:multi_normal|mvrnorm|[dr]mv?norm)\w*\(": "write MultivariateNormal(mean, cov)",
    r"\bdnorm\(": "the second argument of Normal is the standard deviation, not a precision",
    r"\.[*/^]": "* / and ^ already act elementwise",
    r"//|/\*|\s%\s": "a comment starts with #",
    r"[^\W\d]\.[^\W\d]": "a name has no dots",
}


def suggest_notation(source: str) -> str:
    """Return a message suffix for the first R, NumPy, BUGS or Stan notation in `source`."""
    hints = (hint for pattern, hint in _NOTATION_HINTS.items() if re.search(pattern, source[:500]))
    return next((f"; {hint}" for hint in hints), "")


def split_statements(text: str) -> Iterator[tuple[int, str, bool, str]]:
    """Yield (line, name, whether it is a draw, expression) for each statement."""
    for count, (number, source) in enumerate(_join_lines(text), 1):
        if count > MAX_LINES:
            raise InputError(f"step has more than {MAX_LINES} draws and assignments")
        if not (match := _STATEMENT.fullmatch(source)):
            raise InputError(
                f"step line {number}: expected 'name ~ Distribution(...)' or 'name = expression', "
                f"not '{truncate_for_message(source)}'{suggest_notation(source)}"
            )
        yield number, normalize_name(match[1]), bool(match[2]), match[3].strip().replace("%*%", "@")


def _list_lines(text: str) -> list[tuple[int, str]]:
    """Return the lines that are not blank, with their numbers and without comments."""
    lines = []
    for number, line in enumerate(re.split(r"\r\n?|[\n\u2028]", text), 1):
        if code := line and _COMMENT.split(line, maxsplit=1)[0].strip():
            lines.append((number, code))
        if len(lines) > MAX_LINES:
            raise InputError(f"step has more than {MAX_LINES} lines")
    if sum(len(code) for _, code in lines) > MAX_CHARACTERS:
        raise InputError(f"step has more than {MAX_CHARACTERS} characters outside comments")
    return lines


def _join_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each statement with its first line.

    Outside brackets a statement ends at a semicolon, or at a line break with no adjacent operator.
    """
    lines = _list_lines(text)
    first_line = depth = 0
    source = ""
    for index, (number, line) in enumerate(lines):
        is_continued = line.endswith(_OPEN_ENDINGS) or any(
            following.startswith(_OPERATORS) for _, following in lines[index + 1 : index + 2]
        )
        ending = " " if is_continued and index + 1 < len(lines) else "\n"
        for piece in re.split(r"([][();\n])", line.removesuffix("\\") + ending):
            depth += (piece in ("(", "[")) - (piece in (")", "]"))
            if piece in (";", "\n") and depth <= 0:
                if first_line:
                    yield first_line, source
                first_line, depth, source = 0, 0, ""
            else:
                first_line = first_line or (number if piece.strip() else 0)
                source += piece.replace("\n", " ")
    if first_line:
        quoted = truncate_for_message(source)
        raise InputError(f"step line {first_line}: a bracket is never closed in '{quoted}'")
