"""The textbook rate of each chain in tests/data/symbolic/, at the parameters of its file."""

import re
import tomllib
from pathlib import Path

import sympy as sp

DIRECTORY = Path(__file__).parents[2] / "tests/data/symbolic"


def compute_references(saved: dict) -> dict:
    references = {}
    for name, entry in saved.items():
        values = tomllib.loads((DIRECTORY / f"{name}.toml").read_text("utf-8"))["parameters"]
        formula = re.sub(r"\w+", lambda word, v=values: str(v.get(word[0], word[0])), entry["rate"])
        references[name] = {"value": round(float(sp.sympify(formula)), 9)}
    return references
