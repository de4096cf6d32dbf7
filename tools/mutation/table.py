"""The mutants, from the TOML files in mutants/."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Mutant:
    source: str  # relative to symbounds/
    tests: str  # a file or directory, relative to tests/
    original: str
    replacement: str


def read_mutants(areas=()):
    """Return the mutants of the named files, or of all."""
    paths = sorted(Path(__file__).with_name("mutants").glob("*.toml"))
    return [
        Mutant(group["source"], group["tests"], *change)
        for path in paths
        if not areas or path.stem in areas
        for group in tomllib.loads(path.read_text("utf-8"))["group"]
        for change in group["changes"]
    ]
