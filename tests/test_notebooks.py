"""Each notebook imports public names only, runs, and displays its results as text and Markdown."""

import ast
import re
from pathlib import Path

import jupytext
import pytest

import symbounds
from symbounds.display import Displayed

NOTEBOOKS = sorted((Path(__file__).parents[1] / "derivations").glob("*.py"))


def run_cell(source, namespace):
    body = ast.parse(source).body
    last = body.pop() if isinstance(body[-1], ast.Expr) else None
    exec(compile(ast.Module(body, []), "cell", "exec"), namespace)
    return last and eval(compile(ast.Expression(last.value), "cell", "eval"), namespace)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_imports_public_names(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            assert not any(alias.name.startswith("symbounds.") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("symbounds"):
            assert node.module == "symbounds"
            assert {alias.name for alias in node.names} <= set(symbounds.__all__)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    cells = [cell.source for cell in jupytext.read(path).cells if cell.cell_type == "code"]
    outputs = [run_cell(cell, namespace) for cell in cells]
    displayed = [output for output in outputs if isinstance(output, Displayed)]
    assert displayed
    for output in displayed:
        assert not re.search(r"\\[a-z]{3}| at 0x", repr(output))
        markdown = output._repr_markdown_()
        assert markdown.count("$") % 2 == 0
        assert markdown.count(r"\left") == markdown.count(r"\right")
    for output in outputs:
        if hasattr(output, "savefig"):
            assert output._repr_png_().startswith(b"\x89PNG")
