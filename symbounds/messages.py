"""Helpers for error messages that quote user input."""

import difflib
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from symbounds.errors import InputError


def collapse_whitespace(text: str) -> str:
    """Replace each run of whitespace or control characters by one space."""
    text = unicodedata.normalize("NFC", text)
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def truncate_for_message(value: object) -> str:
    """Return `value` as one line of at most 60 characters."""
    text = collapse_whitespace(str(value)[:200])
    return text if len(text) <= 60 else text[:57] + "..."


def suggest_name(name: str, known: Iterable[str]) -> str:
    """Return a message suffix with the entry of `known` that is closest to `name`, if any."""
    by_case = {option.lower(): option for option in known}
    close = difflib.get_close_matches(name[:100].lower(), by_case, n=1)
    return f"; did you mean {by_case[close[0]]}?" if close else ""


@contextmanager
def error_context(location: str) -> Iterator[None]:
    """Prefix the message of any InputError with `location`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from None
