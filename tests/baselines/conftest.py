import functools
import os

import pytest

from optclass import read_table
from optclass.baselines import (
    EqualFrequencyDiscretizer,
    EqualWidthDiscretizer,
    FixedFrequencyDiscretizer,
    MDLDiscretizer,
)

TARGETS = {"wine": "class", "kdd_JapaneseVowels": "speaker"}


@pytest.fixture(scope="session")
def reference_set(shared):
    """Reads a reference data set by name, once."""

    @functools.cache
    def read(name):
        return read_table(next((shared / "data").rglob(f"{name}.arff.gz")), target=TARGETS.get(name))

    return read


@pytest.fixture(scope="session")
def study_slice(reference_set):
    """Keeps the sets under 1,000 rows, or all of them if OPTCLASS_FULL_STUDY is set."""
    return lambda names: [n for n in names if os.environ.get("OPTCLASS_FULL_STUDY") or len(reference_set(n)[0]) < 1000]


@pytest.fixture(scope="session")
def weka_discretizers():
    """Our discretizers, by the names that the reference answers give them."""
    return {
        "EW5": EqualWidthDiscretizer(5),
        "EW10": EqualWidthDiscretizer(10),
        "EWO": EqualWidthDiscretizer("auto", weka_placement=True),
        "EF5": EqualFrequencyDiscretizer(5),
        "EF10": EqualFrequencyDiscretizer(10),
        "MDL": MDLDiscretizer(),
        "PKID": EqualFrequencyDiscretizer("sqrt"),
        "FFD30": FixedFrequencyDiscretizer(30),
    }
