"""The standard streams and the progress bar."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

lazy from rich.console import Console
lazy from rich.progress import Progress

from symbounds.errors import InputError


def write_stdout(text: str) -> None:
    """Write to stdout. A reader that has closed the pipe is not an error."""
    if sys.stdout is None:
        raise InputError("cannot write to stdout: it is closed")
    try:
        print(text, end="", flush=True)
    except OSError as error:
        _redirect_to_null(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"cannot write to stdout: {error.strerror}") from None


def write_error(*lines: str) -> None:
    """Write each argument as one line to stderr, if it is writable."""
    if sys.stderr is not None:
        try:
            print(
                *(" ".join(line.split()) for line in lines), sep="\n", file=sys.stderr, flush=True
            )
        except OSError:
            _redirect_to_null(sys.stderr)


def _redirect_to_null(stream: TextIO) -> None:
    """Discard the stream's buffer, which Python would fail to flush again at exit."""
    with suppress(OSError), open(os.devnull, "w") as null:
        os.dup2(null.fileno(), stream.fileno())


@contextmanager
def show_progress_bar() -> Iterator[Callable[[str, float], None] | None]:
    """Yield a progress callback if stderr is a terminal, and otherwise None."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield None
        return
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Working", total=1)
        yield lambda stage, fraction: bar.update(task, description=stage, completed=fraction)
