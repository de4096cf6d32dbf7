import re
import shutil
import subprocess

import pytest


@pytest.fixture
def compile_latex(tmp_path):
    """Compile a document, and fail on an error, a missing glyph or an overfull line."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed, so the LaTeX output is not compiled")

    def run_pdflatex(document):
        (tmp_path / "out.tex").write_text(document, encoding="utf-8")
        command = [
            "pdflatex",
            "-no-shell-escape",
            "-halt-on-error",
            "-interaction=batchmode",
            "out",
        ]
        status = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120).returncode
        log = (tmp_path / "out.log").read_text(encoding="latin-1")
        assert not re.findall(r"(?m)^(?:!|Overfull|Missing character).*(?:\n.*){3}", log)
        assert status == 0

    return run_pdflatex
