import numpy as np
import pandas as pd
import pytest

from optclass import InvalidInputError, read_table
from optclass.io import ReadOptions, TableReader

ROWS = 300


@pytest.fixture
def frame():
    """Sorted by class, with a label that comes late and two columns that start empty."""
    late = np.arange(ROWS) >= 200
    return pd.DataFrame(
        {
            "size": np.random.default_rng(0).normal(size=ROWS),
            "colour": np.where(late, "dark\nbrün", 'r"é"d'),
            "late number": np.where(late, 1.5, np.nan),
            "late label": np.where(late, "z", None),
            "class": np.arange(ROWS) // 100,
        }
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("block", [509, 512, 1024])
def test_the_size_of_the_blocks_changes_nothing(write, frame, monkeypatch, encoding, block):
    path = write(frame.to_csv(index=False, lineterminator="\r\n").encode(encoding))
    X, y = read_table(path)
    assert X["size"].tolist() == frame["size"].tolist()
    assert X["colour"].iloc[[0, -1]].tolist() == ['r"é"d', "dark brün"]
    monkeypatch.setattr("optclass.io.tables.source.BLOCK_BYTES", block + block % 2 * (encoding == "utf-16"))
    pd.testing.assert_frame_equal(read_table(path)[0], X)
    chunks = list((reader := TableReader(path)).chunks())
    assert len(chunks) > 5
    assert reader.bytes_read == path.stat().st_size
    pd.testing.assert_series_equal(pd.concat(chunk.y for chunk in chunks), y)
    pd.testing.assert_frame_equal(pd.concat(chunk.X for chunk in chunks).astype(X.dtypes), X)


def test_a_late_fault_is_reported_with_its_line(read, small_blocks):
    with pytest.raises(InvalidInputError, match="'a' holds numbers, but line 402 has 'x'"):
        read("a,class\n" + "1.5,p\n" * 400 + "x,q\n" * 400)
    with pytest.raises(InvalidInputError, match="'a' starts with words and goes on with numbers"):
        read("a,class\n" + "lost,p\n" * 400 + "".join(f"{i},q\n" for i in range(400)))
    with pytest.raises(InvalidInputError, match="Line 405: 'z' is not among"):
        read("@relation r\n@attribute a real\n@attribute c {p}\n@data\n" + "1.5,p\n" * 400 + "1,z\n")


def test_a_spelling_holds_from_chunk_to_chunk(read, small_blocks):
    text = "a,class\n" + "1,yes\n" * 200 + "2,YES\n" * 400
    with pytest.raises(InvalidInputError, match="both 'yes' and 'YES'"):
        read(text)
    assert set(read(text, merge_spellings=True)[1]) == {"yes"}


def test_arff_in_blocks_keeps_strings_weights_and_declared_order(write, small_blocks):
    rows = "".join(f"s{i // 150},{'qp'[i % 2]}\n" for i in range(ROWS)) + "t,p,{3}\n"
    X, y, weights = TableReader(write("@relation r\n@attribute s string\n@attribute c {q,p}\n@data\n" + rows)).read()
    assert X["s"].tolist() == ["s0"] * 150 + ["s1"] * 150 + ["t"]
    assert (list(y.cat.categories), weights.tolist()) == (["q", "p"], [1] * ROWS + [3])


@pytest.fixture
def schema(write):
    reader = TableReader(write("class,id,doors,size,sky\np,1,2,1.5,Sun\nq,2,5more,2.5,Rain\n"), None, OPTIONS)
    reader.read()
    return reader.schema


OPTIONS = ReadOptions(drop=("id",), categorical=("doors",))


@pytest.mark.parametrize(
    "text, has_class",
    [
        ("doors,size,sky\n2,7,Sun\n", False),
        (" SKY ,notes,Size,Class,doors\nsun,any text,7,p,2\n", True),
        ("2,7,Sun\n", False),
        ("p,9,2,7,Sun\n", True),
        ("9,2,7,Sun\n", False),
        ("@relation r\n@attribute doors real\n@attribute size real\n@attribute sky {Sun}\n@data\n2,7,Sun\n", False),
    ],
)
def test_a_schema_finds_its_columns_and_keeps_their_types(write, schema, text, has_class):
    X, y, _ = TableReader(write(text), schema=schema).read()
    assert X.iloc[0].to_dict() == {"doors": "2", "size": 7, "sky": "Sun"}
    assert (y is not None) == has_class


@pytest.mark.parametrize(
    "text, message",
    [
        ("doors,sky\n2,Sun\n", "no column 'size' as the model needs"),
        ("doors,size,sky\n2,big,Sun\n", "'size' holds numbers, but line 2 has 'big'"),
        ("2,7\n", "no header and 2 columns"),
    ],
)
def test_a_file_that_does_not_fit_the_schema_is_refused(write, schema, text, message):
    with pytest.raises(InvalidInputError, match=message):
        TableReader(write(text), schema=schema).read()


@pytest.mark.parametrize("seed", range(4))
def test_arrows_columns_and_floats_are_those_of_a_reading_cell_by_cell(write, monkeypatch, seed):
    random = np.random.default_rng(seed)
    odd = ["", "?", " ?", "nan", " 1.5", "1_0", "x", "-", '"2.5"', "+3", "0x10", "1e", "True", ".5", '"1,5"', "1,2"]
    labels = ["a", "b c", " a", "a ", '"a"', '"c,d"', ' "a"', "", "?", 'x"y', '"e\nf"', "01", "é", "#z"]

    def outcome(path, **patches):
        with monkeypatch.context() as context:
            for name, value in patches.items():
                context.setattr(f"optclass.io.tables.formats.parser.{name}", value)
            try:
                return repr(pd.concat(read_table(path, "class", header=True), axis=1).to_dict("list"))
            except InvalidInputError as error:
                return str(error)

    for _ in range(15):
        numbers = [repr(x) for x in (random.normal(size=20) * 10.0 ** random.integers(-20, 20, 20)).tolist()]
        numbers[random.integers(20)] = random.choice([*odd, *numbers])
        rows = zip(numbers, random.choice(["p", "q", random.choice(labels)], 20), strict=True)
        path = write("n,class\n" + "".join(f"{number},{label}\n" for number, label in rows))
        assert outcome(path) == outcome(path, _SHORT_COLUMN=0) == outcome(path, **{"Grid.floats": lambda *_: {}})


def test_a_column_of_weights_is_no_feature_and_no_class(write):
    X, y, weights = TableReader(write("a,kind,w\n1.5,p,2\n2.5,q,0\n"), None, ReadOptions(weight="W")).read()
    assert (list(X), y.name, weights.tolist()) == (["a"], "kind", [2, 0])
    with pytest.raises(InvalidInputError, match="'w' has no weight in data row 2"):
        TableReader(write("a,kind,w\n1.5,p,2\n2.5,q,\n"), None, ReadOptions(weight="w")).read()
