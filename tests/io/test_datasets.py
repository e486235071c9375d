from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest
from sklearn.utils import Bunch

from optclass import InvalidInputError
from optclass.io.datasets import BUNDLED, OPENML, DataFolder, fingerprint, load_bundled


@pytest.fixture(autouse=True)
def openml(monkeypatch):
    """No folder in the environment, and a stand-in for OpenML that gives the same table for two ids."""
    asked = []

    def fetch_openml(data_id, **options):
        asked.append(data_id)
        if data_id not in (375, 1590):
            raise URLError("offline")
        return Bunch(data=pd.DataFrame(np.ones((9961, 14), int)), target=pd.Series(["1"] * 9961))

    monkeypatch.delenv("OPTCLASS_SHARED", raising=False)
    monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch_openml)
    return asked


def test_a_set_is_found_by_name_below_the_folder_or_the_variable(tmp_path, monkeypatch):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "Toy.CSV").write_text("x,class\n1,a\n2,b\n")
    (tmp_path / "toy.json").write_text("{}")
    assert DataFolder(tmp_path).load("toy")[1].tolist() == ["a", "b"]
    monkeypatch.setenv("OPTCLASS_SHARED", str(tmp_path))
    assert DataFolder().find("toy.json") == tmp_path / "toy.json"
    with pytest.raises(InvalidInputError, match="no file for 'other'"):
        DataFolder(download=True).load("other")
    (tmp_path / "toy.tsv").touch()
    with pytest.raises(InvalidInputError, match="could be"):
        DataFolder().load("toy")


def test_nothing_is_fetched_unasked(openml):
    with pytest.raises(InvalidInputError, match=r"--data.*iris, wine"):
        DataFolder().load("glass")
    assert openml == []


def test_a_fetched_set_has_the_types_of_a_file():
    X, y = DataFolder(download=True).load("kdd_JapaneseVowels")
    assert (X[0].dtype, y.dtype) == (np.float64, "category")


def test_a_fetched_set_of_another_shape_is_refused():
    with pytest.raises(InvalidInputError, match="1590 has 9,961 rows and 14 features, but 'adult' has 48,842"):
        DataFolder(download=True).load("adult")


def test_each_pinned_shape_is_that_of_the_file(shared):
    for name, (_, *shape) in OPENML.items():
        assert list(DataFolder(shared / "data").load(name)[0].shape) == shape


def test_with_neither_folder_nor_network_the_bundled_sets_are_named():
    with pytest.raises(InvalidInputError, match=r"offline.*--data.*iris, wine, breast_cancer, digits"):
        DataFolder(download=True).load("glass")


def test_the_bundled_sets_have_their_documented_sizes():
    assert [load_bundled(name)[0].shape for name in BUNDLED] == [(150, 4), (178, 13), (569, 30), (1797, 64)]


def test_the_fingerprint_sees_values_names_and_classes_but_not_storage():
    X, y = pd.DataFrame({"a": [1.0, np.nan], "b": ["p", "q"]}), pd.Series(["u", "v"])
    same = X.assign(a=[1.0, -np.nan], b=X["b"].astype("category"))
    assert fingerprint(same, y.astype("category")) == fingerprint(X, y)
    others = [(X, y), (X.assign(a=[1, 2]), y), (X.rename(columns={"a": "c"}), y), (X, y[::-1]), (X.assign(b="p"), y)]
    assert len({fingerprint(*data) for data in others}) == 5
