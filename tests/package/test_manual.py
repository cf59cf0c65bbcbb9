"""Every example in the manual, and every notebook, runs."""

import re
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

from needs import need_packages

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
BIG_PACKAGES = {
    "dask": r"import dask|from dask|\.to_dask\(",
    "datasets": r"import datasets|from datasets|\.to_huggingface\(",
    "pyspark": r"import pyspark|from pyspark",
    "tokenizers": r"import tokenizers|from tokenizers",
    "torch": r"import torch|from torch|mrformats\.torch",
}


def code_of(page, language):
    """The page with all but its `language` blocks blanked, so that line numbers still agree."""
    lines, fence = [], None
    for line in page.read_text(encoding="utf-8").splitlines():
        if mark := re.fullmatch(r"( *)```(\w*)", line):
            fence = None if fence else mark
        inside = fence and not mark and fence[2] == language
        lines.append(line.removeprefix(fence[1]) if inside else "")
    return "\n".join(lines)


def need_packages_of(code):
    need_packages(*(name for name, use in BIG_PACKAGES.items() if re.search(use, code)))


def pages_with(language):
    found = [page for page in PAGES if code_of(page, language).strip()]
    return [pytest.param(page, id=page.name) for page in found]


@pytest.mark.parametrize("page", pages_with("python"))
def test_a_pages_examples_run_in_order_in_an_empty_folder(page, tmp_path):
    code = code_of(page, "python")
    need_packages_of(code)
    program = f"exec(compile({code!r}, {str(page)!r}, 'exec'))"
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")


@pytest.mark.parametrize("page", pages_with("py"))
def test_examples_that_need_a_server_compile(page):
    assert compile(code_of(page, "py"), page, "exec")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    links = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_a_notebook_runs_in_an_empty_folder(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    need_packages_of("\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code"))
    nbclient.execute(notebook, cwd=tmp_path, kernel_name="python3", timeout=500)
    # A failing rich display is shown as an error, yet does not fail its cell.
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert outputs and [output for output in outputs if output.output_type == "error"] == []
