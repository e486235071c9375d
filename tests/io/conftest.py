import pytest

from optclass import read_table


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(write):
    return lambda content, **options: read_table(write(content), **options)


@pytest.fixture
def small_blocks(monkeypatch):
    """Files are read 512 bytes at a time, so that a small one takes many blocks."""
    monkeypatch.setattr("optclass.io.tables.source.BLOCK_BYTES", 512)
