"""Read a user's file, up to a size limit."""

from pathlib import Path

from symbounds.errors import InputError


def read_bytes(path: str | Path, megabytes: int) -> bytes:
    """Return the content of a file of at most `megabytes`."""
    limit = megabytes * 10**6
    try:
        with open(path, "rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if len(content) > limit:
        raise InputError(f"larger than the limit of {megabytes} MB")
    return content


def read_text(path: str | Path, megabytes: int) -> str:
    """Return the text of a UTF-8 file, the encoding that TOML and JSON require."""
    try:
        return normalize_text(read_bytes(path, megabytes).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text; save it as UTF-8") from None


def normalize_text(text: str) -> str:
    """Return `text` with each line ending as a newline, and refuse binary content."""
    if "\0" in text:
        raise InputError("not UTF-8 text; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
