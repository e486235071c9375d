"""Input past a limit is refused before memory goes to it, and a write that the disk cuts short loses nothing."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys
import tracemalloc
import zipfile

import openpyxl
import pytest

from optclass import InvalidInputError, load, read_table
from optclass.io import TableReader

SPARSE = "@relation r\n" + "".join(f"@attribute a{j} real\n" for j in range(2_000)) + "@attribute c {p}\n@data\n"


def workbook(cells):
    book = openpyxl.Workbook()
    for (row, column), value in cells.items():
        book.active.cell(row, column, value)
    book.save(file := io.BytesIO())
    return file.getvalue()


def stating_a_huge_member():
    with zipfile.ZipFile(file := io.BytesIO(workbook({(1, 1): 1})), "a") as archive:
        archive.writestr("huge.xml", "")
        archive.getinfo("huge.xml").file_size = 2 * 10**9
    return file.getvalue()


ROWS = b"1,a\n" * 2**20
PAST = {
    "gzip": (lambda: gzip.compress(ROWS) * 300, "expands more than 100 times, to gigabytes"),
    "bzip2": (lambda: bz2.compress(b"1" * 2**22, 1) * 5, "expands more than 1,000 times"),
    "xz": (lambda: lzma.compress(ROWS, preset=0) * 5, "expands more than 1,000 times"),
    "columns": (lambda: "1," * 1_000_000 + "a\n", "more than 1,000,000 cells"),
    "columns in a later row": (lambda: "a,c\n1,p\n" + "1," * 1_000_000 + "a\n", "more than 1,000,000 cells"),
    "sparse rows": (lambda: SPARSE + "{}\n" * 50_001, "more than 100,000,000 cells"),
    "unpacked workbook": (stating_a_huge_member, "unpacks to more than 1,000,000,000 bytes"),
    "stray cell": (lambda: workbook({(1, 16_384): 1} | {(i, 1): 1 for i in range(1, 2_500)}), "40,000,000 cells"),
}


@pytest.mark.parametrize("content, message", PAST.values(), ids=PAST)
def test_a_file_past_a_limit_is_refused_in_little_memory(write, content, message):
    path = write(content())
    tracemalloc.start()
    try:
        with pytest.raises(InvalidInputError, match=message):
            read_table(path)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("start, rest, message", [("", "x", "A line"), ("@relation r\n", "%\n", "The ARFF header")])
def test_a_line_or_header_without_end_is_refused(read, small_blocks, monkeypatch, start, rest, message):
    for module in ("source", "formats.arff"):
        monkeypatch.setattr(f"optclass.io.tables.{module}.MAX_LINE_CHARACTERS", 2_000)
    with pytest.raises(InvalidInputError, match=f"{message} is longer than 2,000 characters"):
        read(start + rest * 5_000)


def test_chunks_have_no_limit_on_sparse_rows_or_expansion(write):
    assert len(next(TableReader(write(SPARSE + "{}\n" * 50_001)).chunks()).X) < 5_000
    assert len(next(TableReader(write(gzip.compress(ROWS) * 300)).chunks()).X) == 2**20


def test_a_large_file_of_another_kind_is_not_read_as_a_model():
    with pytest.raises(InvalidInputError, match="no saved model"):
        load("/dev/zero" if sys.platform != "win32" else __file__)


def test_a_disk_that_fills_in_the_middle_of_a_write_keeps_the_old_file(write):
    pytest.importorskip("resource")
    path = write("old", "m.json")
    script = (
        "import resource, sys; from optclass.io import write_atomically;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); write_atomically(sys.argv[1], 'x' * 5000)"
    )
    run = subprocess.run([sys.executable, "-B", "-c", script, path], capture_output=True, text=True)
    assert f"File too large: '{path}'" in run.stderr
    assert [(file.name, file.read_text()) for file in path.parent.iterdir()] == [("m.json", "old")]
