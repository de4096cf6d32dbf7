"""Recompute the reference values, and compare them with the saved ones or replace them."""

import argparse
import json
import sys
from collections.abc import Iterator
from fractions import Fraction
from importlib import import_module
from pathlib import Path

DATA = Path(__file__).parents[2] / "tests/data"
AREAS = {  # the file, and the relative accuracy of its values
    "maps": ("reference.json", "0.03"),
    "slow": ("slow/reference.json", "0.01"),
    "samplers": ("sampler_reference.json", "0.01"),
    "symbolic": ("symbolic/reference.json", "1e-8"),
    "paper": ("values.json", "1e-28"),
}


def list_differences(saved, computed, accuracy: Fraction, path: str) -> Iterator[str]:
    """Yield each value of `computed` that differs from the one in `saved`."""
    if isinstance(computed, list):
        saved, computed = dict(enumerate(saved)), dict(enumerate(computed))
    if isinstance(computed, dict):
        for key, value in computed.items():
            yield from list_differences(saved[key], value, accuracy, f"{path}/{key}")
    elif abs(Fraction(saved) - Fraction(computed)) > accuracy * abs(Fraction(saved)):
        yield f"{path}: saved {saved}, computed {computed}"


def merge_values(saved, computed):
    """Return `saved` with the values of `computed`. Other entries, such as formulas, are inputs."""
    if not isinstance(computed, dict):
        return computed
    return saved | {key: merge_values(saved.get(key, {}), v) for key, v in computed.items()}


def main() -> int:
    parser = argparse.ArgumentParser("python -m tools.references", description=__doc__)
    parser.add_argument("areas", nargs="*", choices=AREAS, help="by default, all")
    parser.add_argument("--write", action="store_true", help="replace the saved values")
    arguments, differences = parser.parse_args(), []
    for area in arguments.areas or AREAS:
        name, accuracy = AREAS[area]
        saved = json.loads((DATA / name).read_text("utf-8"))
        computed = import_module(f"tools.references.{area}").compute_references(saved)
        if arguments.write:
            entries = merge_values(saved, computed).items()
            lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries)
            (DATA / name).write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
        else:
            area_differences = list(list_differences(saved, computed, Fraction(accuracy), area))
            print(
                *area_differences,
                f"{area}: {len(area_differences)} values differ by more than {accuracy}",
                sep="\n",
            )
            differences += area_differences
    return bool(differences)


if __name__ == "__main__":
    sys.exit(main())
