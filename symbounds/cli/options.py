"""The arguments and options that commands share, as decorators."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from symbounds.errors import InputError
from symbounds.messages import truncate_for_message
lazy from symbounds.expressions.parser import normalize_name

MAX_DIGITS = 10_000
METHODS = ("closed-form", "search", "density", "vector")
FILE = click.Path(path_type=Path)

type Decorator = Callable[[Callable[..., int]], Callable[..., int]]


def make_option(names: str, metavar: str | None, help: str, **settings: Any) -> Decorator:
    """Declare an option. `names` is its flag, then the parameter's name if that differs."""
    return click.option(*names.split(), metavar=metavar, help=help, show_default=True, **settings)


def make_choice(
    names: str, choices: tuple[str, ...], help: str, default: str | None = None
) -> Decorator:
    return make_option(names, None, help, type=click.Choice(choices), default=default)


def make_effort(default: str) -> Decorator:
    choices = ("low", "normal", "high")
    return make_choice("--effort", choices, "How long the search may take.", default)


def make_style(*choices: str) -> Decorator:
    return make_choice("--latex-style style", choices, "What the LaTeX file holds.", "document")


name = click.argument("name", metavar="CHAIN", help="A chain file, or a name from `models`.")
values = make_option("--set values", "NAME=VALUE", "Set a parameter. Repeatable.", multiple=True)
start = make_option("--start", "X", "The initial state, if not the chain's own.")
against = make_option("--against", "Y", "Compare with the chain from Y, not with the limit law.")
tolerance = make_option("--tolerance", "T", "The distance to count the steps to.", default="0.01")
drift = make_option("--drift", "EXPR", "Use this drift function of the state.")
epsilon = make_option("--epsilon", "E", "Fix the truncation level of Lemma 8.")
data = make_option(
    "--data", "FILE", "Columns for list parameters, or observations for normal-gibbs."
)
column = make_option("--column", "NAME", "The data's header, or position from 1.")
decimal = make_choice("--decimal decimal_separator", (".", ","), "The data's decimal separator.")
digits = make_option(
    "--digits", "N", "Enclose constants to N digits.", type=click.IntRange(1, MAX_DIGITS)
)
json = click.option("--json", is_flag=True, help="Print JSON.")
latex = make_option("--latex", "FILE", "Write LaTeX.", type=FILE)
style = make_style("document", "fragment", "derivation", "proposition", "table", "macros")
plot = make_option("--plot", "FILE", "Draw a plot: .png, .pdf or .svg.", type=FILE)


def parse_assignments(assignments: Iterable[str], option: str) -> dict[str, str]:
    """Parse the NAME=VALUE arguments of a repeatable option."""
    values: dict[str, str] = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        name = normalize_name(name)
        if not (equals and name):
            raise InputError(f"{option} takes NAME=VALUE, not '{truncate_for_message(assignment)}'")
        if values.setdefault(name, value) != value:
            raise InputError(f"{option} gives {truncate_for_message(name)} two different values")
    return values
