"""The examples of the README and the manual run. Sphinx runs the ``{code-cell}`` blocks; this runs the rest."""

import re
import shutil
import sys
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|\{code-cell\})[^\n]*\n((?::[^\n]*\n)*)(.*?)^```", re.M | re.S)
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))) if "_build" not in page.parts]


def examples(page):
    """The code of a page up to its last ``python`` block, each part padded so that a traceback gives its line."""
    text = page.read_text(encoding="utf-8")
    blocks = list(BLOCK.finditer(text))
    while blocks and blocks[-1][1] != "python":
        blocks.pop()
    return ["\n" * text.count("\n", 0, block.start(3)) + block[3] for block in blocks]


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    import matplotlib.pyplot as plt

    shutil.copytree(ROOT / "instances", tmp_path / "instances")
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    try:
        for code in examples(page):
            exec(compile(code, str(page), "exec"), vars(module))
    finally:
        plt.close("all")


def test_the_citation_file_has_the_version_of_the_package():
    import optclass

    assert f"\nversion: {optclass.__version__}\n" in (ROOT / "CITATION.cff").read_text()
