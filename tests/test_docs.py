"""The examples in the README and under docs/ run, and print what they show."""

import doctest
import re
import shlex
from pathlib import Path

import pytest

from symbounds.cli.commands import run

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def matches(shown, printed, approximate):
    """`...` stands for anything. In an approximate block, decimals may be off by a tenth."""
    pattern = ".*?".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
    if not approximate:
        return re.fullmatch(pattern, " ".join(printed.split()))
    match = re.fullmatch(re.sub(r"\d+\\\.\d+", r"([0-9.]+)", pattern), " ".join(printed.split()))
    expected = [float(x) for x in re.findall(r"\d+\.\d+", shown)]
    return match and list(map(float, match.groups())) == pytest.approx(expected, rel=0.1)


def check_commands(block, approximate, capsys):
    for example in re.split(r"(?m)^\$ ", block.replace("\\\n", ""))[1:]:
        line, _, shown = example.partition("\n")
        words = shlex.split(line, comments=True)
        if words[:2] == ["uv", "run"]:
            words = words[2:]
        assert words[0] == "symbounds", line
        expected = re.search(r"# exit (\d)", line)
        status = run(words[1:])
        printed = "".join(capsys.readouterr())
        assert status == (int(expected[1]) if expected else 0), f"{line}\n{printed}"
        if shown.strip():
            assert matches(shown, printed, approximate), f"{line}\n{printed}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    blocks = re.findall(r"(?ms)^```(\w*)([^\n]*)\n(.*?)^```$", page.read_text(encoding="utf-8"))
    for language, options, block in blocks:
        if title := re.search(r'title="(.+)"', options):
            Path(title[1]).write_text(block, encoding="utf-8")
        elif language == "console":
            check_commands(block, "approximate" in options, capsys)
        elif language == "python":
            test = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), 0)
            failures = []
            runner = doctest.DocTestRunner(optionflags=FLAGS, verbose=False)
            runner.run(test, out=failures.append, clear_globs=False)
            assert not failures, "".join(failures)
            names = test.globs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    text = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:)([\w./-]+(?:\.\w+|/))[)#]", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []
