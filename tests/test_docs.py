"""The examples of the README and the manual run. Sphinx runs the ``{code-cell}`` blocks; this runs the rest."""

import re
import shlex
import shutil
import sys
import types
from pathlib import Path

import pytest

from optclass.cli.app import run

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


def commands(page):
    """The ``$ optclass`` lines of a page, but for the benchmarks and what needs the study's data or a cluster."""
    lines = re.findall(r"^\$ optclass (.*)", page.read_text(encoding="utf-8"), re.M)
    return [line for line in lines if "benchmarks" not in page.parts and not re.search(r"\bstudy\b|--scheduler", line)]


def run_briefly(line):
    """Run a command, with a search's time limit cut short, and return its exit status."""
    line = re.sub(r"--time-limit \S+", "--time-limit 0.2", line.partition(" > ")[0])
    return run(shlex.split(line + " --time-limit 0.2" * line.startswith("verify")))


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if examples(page) or commands(page)],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    import matplotlib.pyplot as plt

    shutil.copytree(ROOT / "instances", tmp_path / "instances")
    shutil.copy(ROOT / "instances/breast-cancer.csv", tmp_path / "big.csv")
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    try:
        for code in examples(page):
            exec(compile(code, str(page), "exec"), vars(module))
    finally:
        plt.close("all")
    for line in commands(page):  # They come last, since they may use a file that the code has written.
        left_open = 3 if line.startswith("verify") else 0  # Its search, cut short, may not reach the claimed bound.
        assert run_briefly(line) in (0, left_open), line


def test_the_citation_file_has_the_version_of_the_package():
    import optclass

    assert f"\nversion: {optclass.__version__}\n" in (ROOT / "CITATION.cff").read_text()
