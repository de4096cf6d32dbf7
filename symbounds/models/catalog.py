"""The lookup of built-in chains and data sets by name."""

import json
import os
import tomllib
from pathlib import Path

from symbounds.chain.random_map import RandomMap
from symbounds.chain.step_program import StepProgram
from symbounds.derive.paper.chains import LOGISTIC, NORMAL_GIBBS, make_logistic_map, make_sampler
from symbounds.errors import InputError
from symbounds.io.chain_file import format_chain_fields, read_chain
from symbounds.messages import suggest_name, truncate_for_message

GALLERY = Path(__file__).parent / "gallery"
SAMPLERS = GALLERY / "samplers"
VECTORS = GALLERY / "vectors"
DATA = Path(__file__).parent / "data"
PAPER_MODELS = {  # title and parameters
    NORMAL_GIBBS: ("Normal Gibbs sampler", "J alpha Ybar Sigma0 K xi"),
    LOGISTIC: ("Random logistic map", "a"),
}


def list_names() -> list[str]:
    return [*PAPER_MODELS, *_list_files()]


def list_map_names() -> list[str]:
    """Return the names of the built-in chains that are written as random maps."""
    return [*PAPER_MODELS, *(name for name, p in _list_files().items() if p.parent == GALLERY)]


def _list_files() -> dict[str, Path]:
    """Return the gallery's files by name: the random maps, the samplers, the vector chains."""
    directories = GALLERY, SAMPLERS, VECTORS
    groups = (sorted(d.glob("*.toml"), key=lambda path: path.stem) for d in directories)
    return {path.stem: path for paths in groups for path in paths}


def load(name_or_path: str | Path) -> RandomMap | StepProgram:
    """Return the built-in chain with this name, or else the chain in this file.

    >>> load("logistic-3").f
    4*B*x*(1 - x)
    """
    if name_or_path == NORMAL_GIBBS:
        return make_sampler().subs({"xi": 0})
    if name_or_path == LOGISTIC:
        return make_logistic_map()
    if name_or_path in list_names():
        return read_chain(_list_files()[str(name_or_path)])
    if not os.path.exists(name_or_path):
        hint = (
            suggest_name(str(name_or_path), list_names()) or "; `symbounds models` lists the names"
        )
        raise InputError(f"no file or built-in chain '{truncate_for_message(name_or_path)}'{hint}")
    return read_chain(name_or_path)


def resolve_data_path(name_or_path: str | Path) -> Path:
    """Return the file of the built-in data set with this name, or else the path itself."""
    built_in: dict[str | Path, Path] = {path.stem: path for path in DATA.glob("*.csv")}
    return built_in.get(name_or_path, Path(name_or_path))


def format_catalog() -> str:
    """Return one line for each built-in chain, with its name, title and parameters."""
    titles = {name: f"{title} ({parameters})" for name, (title, parameters) in PAPER_MODELS.items()}
    for name in list_names()[len(PAPER_MODELS) :]:
        fields = tomllib.loads(read_builtin_source(name))
        values = " ".join(
            f"{p}={'[...]' if isinstance(v, list) else v}"
            for p, v in fields.get("parameters", {}).items()
        )
        titles[name] = fields["name"] + (f" ({values})" if values else "")
    width = max(map(len, titles))
    return "".join(f"{name:{width}}  {title}\n" for name, title in titles.items())


def read_builtin_source(name: str) -> str:
    """Return the chain file of a built-in chain."""
    if name not in list_names():
        raise InputError(
            f"no built-in chain '{truncate_for_message(name)}'{suggest_name(name, list_names())}"
        )
    if name not in PAPER_MODELS:
        return _list_files()[name].read_text(encoding="utf-8")
    fields = format_chain_fields(load(name))
    lines = [f"{key} = {json.dumps(v)}" for key, v in fields.items() if isinstance(v, str)]
    for table in ("parameters", "noise"):
        lines += ["", f"[{table}]", *(f"{k} = {json.dumps(v)}" for k, v in fields[table].items())]
    return "\n".join(lines) + "\n"
