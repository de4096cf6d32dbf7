"""Renaming the symbols of a chain changes no result."""

import json
import re
import tomllib

import pytest

import symbounds as sb
from symbounds.chain.hypotheses import check_map, split_into_stages
from symbounds.interval.ball import enclose_to_digits
from symbounds.models import catalog

GALLERY = sorted(path.stem for path in catalog.GALLERY.glob("*.toml"))
TABLES = ("parameters", "noise", "let")


def reverse_order(names):
    """Return new names whose alphabetical order is the reverse of that of `names`."""
    return {name: f"v{99 - index}" for index, name in enumerate(sorted(names))}


def reuse_generated_names(names):
    """Return names that symbounds also generates for its own symbols."""
    generated = ("y", "x", "w0", "t", "r", "epsilon", "n", "u", "z", "C", "w1", "phi", "p", "c")
    return dict(zip(names, generated, strict=False))


def load_renamed(name, make_renaming, directory):
    fields = tomllib.loads(catalog.read_builtin_source(name), parse_float=str)
    renaming = make_renaming([fields["state"], *(n for t in TABLES for n in fields.get(t, ()))])

    def rename(value):
        pattern = r"\b[A-Za-z_]\w*\b(?![(=])"  # neither a function nor a keyword argument
        return json.dumps(re.sub(pattern, lambda m: renaming.get(m[0], m[0]), str(value)))

    lines = [f"{key} = {rename(fields[key])}" for key in ("state", "domain", "start", "map")]
    for table in TABLES:
        lines += [f"{table}.{rename(k)} = {rename(v)}" for k, v in fields.get(table, {}).items()]
    path = directory / "renamed.toml"
    path.write_text("\n".join(lines), encoding="utf-8")
    chain = sb.load(path)
    assert {symbol.name for symbol in chain.map.symbols} <= set(renaming.values())
    return chain


def summarize_bound(bound):
    summary = {"rate_floor": bound.rate_floor or 0}
    for key, d in bound.distances.items():
        summary |= {f"{key}.{field}": getattr(d, field) for field in ("rate", "constant", "steps")}
    return summary


def summarize_formulas(formulas):
    values = {constant.name: formulas.value(constant.name) for constant in formulas.constants}
    return {name: float(enclose_to_digits(v, 10)) for name, v in values.items() if v is not None}


@pytest.mark.parametrize("make_renaming", [reverse_order, reuse_generated_names])
@pytest.mark.parametrize("name", GALLERY)
def test_closed_form_and_stages_are_independent_of_names(name, make_renaming, tmp_path):
    chains = sb.load(name), load_renamed(name, make_renaming, tmp_path)
    expected, actual = (summarize_bound(chain.bound(method="closed-form")) for chain in chains)
    assert actual == pytest.approx(expected, rel=1e-9)
    expected, actual = (split_into_stages(check_map(chain.map.numeric())) for chain in chains)
    assert actual == expected


@pytest.mark.parametrize("name", GALLERY)
def test_derived_constants_are_independent_of_names(name, tmp_path):
    chains = sb.load(name), load_renamed(name, reverse_order, tmp_path)
    expected, actual = (summarize_formulas(chain.derive()) for chain in chains)
    assert actual == pytest.approx(expected, rel=1e-9)


# The search reads only the stages, which are compared above for every chain.
@pytest.mark.parametrize("name", ["ar1", "gibbs-a-flat", "left-or-right", "queue"])
def test_search_is_independent_of_names(name, tmp_path):
    chains = sb.load(name), load_renamed(name, reverse_order, tmp_path)
    expected, actual = (summarize_bound(c.bound(method="search", effort="low")) for c in chains)
    assert actual == expected


def test_renamed_sampler_keeps_the_step_count_of_the_paper(tmp_path):
    chain = load_renamed("gibbs-a", lambda names: {n: n for n in names} | {"s": "tau"}, tmp_path)
    bound = sb.verify(chain.bound(method="closed-form"))
    assert bound.wasserstein.steps == 36
