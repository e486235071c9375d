import os
import signal
from pathlib import Path

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_is_heard():
    """A shell starts a background job with SIGINT ignored. With a handler, the tests and their children hear it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data and answers, which is not part of the repository."""
    folder = os.environ.get("OPTCLASS_SHARED")
    if not folder or not Path(folder).is_dir():
        pytest.skip("OPTCLASS_SHARED does not name the folder of reference data")
    return Path(folder)
