"""Validating and writing output files."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from symbounds.errors import InputError


def check_output_paths(outputs: Iterable[Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Raise InputError for an output that is not writable, or is an input or another output."""
    used_paths = {os.path.realpath(path) for path in inputs if path and os.path.isfile(path)}
    for path in filter(None, outputs):
        target = os.path.realpath(path)
        directory = os.path.dirname(target)
        if _is_stream(path):
            continue
        if os.path.isdir(target):
            raise InputError(f"cannot write {path}: it is a directory")
        if not os.path.isdir(directory):
            raise InputError(f"cannot write {path}: its directory does not exist")
        if not all(os.access(p, os.W_OK) for p in (directory, target) if os.path.exists(p)):
            raise InputError(f"cannot write {path}: permission denied")
        if target in used_paths:
            raise InputError(f"cannot write {path}: this command already uses that file")
        used_paths.add(target)


def _is_stream(path: Path) -> bool:
    is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return is_special or str(path).startswith(("/dev/std", "/dev/fd/"))


def write_atomically(path: Path, contents: str | bytes) -> None:
    """Write a temporary file and rename it, so that `path` is never partially written."""
    data = contents.encode(errors="replace") if isinstance(contents, str) else contents
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".symbounds-{os.getpid()}")
    try:
        if _is_stream(path):
            with path.open("ab") as stream:
                stream.write(data)
            return
        try:
            with temporary.open("xb") as file:
                file.write(data)
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
