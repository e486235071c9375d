import io
from pathlib import Path

import pandas as pd
import pytest

from optclass import InvalidInputError, load, read_table, save
from optclass.experiments import Results, read_suite, run_suite, write_report
from optclass.io.instances import read_instance, write_instance
from optclass.prepare import LogisticSquasher

ROWS = "a,b,c,class\n" + "".join(f"{i},{i % 3},{i % 5},{'xy'[i % 2]}\n" for i in range(8))


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home folder that holds a table, beside an empty working folder."""
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "work")
    (tmp_path / "home/t.csv").write_text(ROWS)
    return tmp_path / "home"


def test_a_tilde_is_the_home_folder_wherever_a_path_is_taken(home):
    save(LogisticSquasher().fit(read_table("~/t.csv")[0]), "~/m.json")
    assert load("~/m.json").n_features_in_ == 3
    (home / "i.toml").write_text('format = 1\ndataset = "t"\nmodel = "prototypes"\n')
    write_instance(read_instance("~/i.toml"), "~/j.toml")
    assert read_instance(home / "j.toml").load("~")[0].shape == (8, 3)
    (home / "s.toml").write_text('[[instances]]\ndataset = "t"\n[[methods]]\nrequires = ["absent"]\n')
    run_suite("~/s.toml", "~/results", data="~")
    assert write_report(Results("~/results"), "~/report") == home / "report"
    assert not list(Path().iterdir())


def test_a_name_may_start_with_a_tilde(home):
    Path("~draft.csv").write_text(ROWS)
    assert read_table("~draft.csv")[0].shape == (8, 3)


@pytest.mark.parametrize("read", [read_table, load, read_instance, read_suite, Results])
@pytest.mark.parametrize("given", [io.StringIO(ROWS), pd.DataFrame({"a": [1, 2]})], ids=["file", "frame"])
def test_what_is_no_path_is_named(read, given):
    with pytest.raises(InvalidInputError, match=f"Give the path .* {type(given).__name__}"):
        read(given)


def test_an_instance_file_is_not_taken_for_a_table(home):
    (home / "i.toml").write_text('format = 1\nfile = "t.csv"\n')
    with pytest.raises(InvalidInputError, match="read_instance"):
        read_table(home / "i.toml")


def test_columns_may_be_named_by_a_frames_own_index(home):
    X, _ = read_table(home / "t.csv")
    X, _ = read_table(home / "t.csv", drop=X.columns[:2], missing=X["c"].unique()[:2].astype(int))
    assert (list(X), X["c"].isna().sum()) == (["c"], 4)
