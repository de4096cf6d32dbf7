"""The paper's tables and step counts, as printed and as recomputed from the derived formulas."""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import sympy as sp

from symbounds.derive.paper.chains import make_sampler
from symbounds.display import Displayed
from symbounds.expressions.parser import parse_number
from symbounds.interval.ball import enclose_to_digits
from symbounds.models.formulas import derive_gibbs_formulas

_RATES = ("r1", "r2", "r3")
_WASSERSTEIN = ("A", "A_hat", "epsilon", "r_eps", "C_hat", "W_constant", "W_rate")
_TOTAL_VARIATION = ("w", "C_tilde", "TV_constant", "TV_rate")


@dataclass(frozen=True)
class Row:
    """One quantity of one case. `recomputed` is exact, with no intermediate rounding."""

    case: str
    quantity: str
    printed: str | None
    recomputed: sp.Expr | int


@dataclass(frozen=True, repr=False)
class Table(Displayed):
    title: str
    rows: tuple[Row, ...]


class Tables(Displayed, tuple[Table, ...]):
    """A tuple of tables that a notebook typesets."""


def _list_rows(case: Mapping[str, Any]) -> Iterator[tuple[str, Row]]:
    """Yield (table title, row) for each quantity of `case`."""
    values, printed = case["values"], case["printed"]
    chain = make_sampler().subs({"xi": 0, **values})
    derive_formulas = partial(derive_gibbs_formulas, chain, sp.S.One)
    epsilon = parse_number(printed["epsilon"]) if "epsilon" in printed else None
    as_printed = derive_formulas(epsilon, "printed")
    label = f"{case['name']}, K = {values['K']}"
    for name in (*_RATES, *_WASSERSTEIN, *_TOTAL_VARIATION):
        if name in _TOTAL_VARIATION:
            title = "Total variation, by Proposition 14 as printed"
        elif values["K"] == "0":
            title = "Table 2: the flat prior, K = 0"
        else:
            title = "Table 1: rates for K = 1" if name in _RATES else "Wasserstein bounds for K = 1"
        if name in printed:
            yield title, Row(label, name, printed[name], as_printed.value(name))
    best = derive_formulas()
    counts = (
        ("Wasserstein, the paper's ε", "W_steps", as_printed),
        ("Wasserstein, the best ε", "W_steps", best),
        ("total variation, as printed", "TV_steps", as_printed),
        ("total variation, factor 2 restored", "TV_steps", derive_formulas(epsilon, "minimal")),
        ("total variation, sharp", "TV_steps", derive_formulas(epsilon)),
        ("total variation, sharp, the best ε", "TV_steps", best),
    )
    for quantity, name, formulas in counts:
        steps = int(enclose_to_digits(formulas.value(name)).unique_fmpz())
        yield (
            "Steps to 0.01",
            Row(label, quantity, printed[name] if formulas is as_printed else None, steps),
        )


def compute_tables() -> tuple[Table, ...]:
    """Return Tables 1 and 2, the other printed constants, and the step counts.

    >>> compute_tables()[0].rows[1]
    Row(case='A, K = 1', quantity='r2', printed='5/6', recomputed=5/6)
    """
    rows: dict[str, list[Row]] = {}
    for case in tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))["case"]:
        for title, row in _list_rows(case):
            rows.setdefault(title, []).append(row)
    order = sorted(
        rows, key=lambda title: (not title.startswith("Table"), title.startswith("Steps"))
    )
    return Tables(Table(title, tuple(rows[title])) for title in order)
