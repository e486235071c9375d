import os
from pathlib import Path

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data and answers, which is not part of the repository."""
    folder = os.environ.get("OPTCLASS_SHARED")
    if not folder or not Path(folder).is_dir():
        pytest.skip("OPTCLASS_SHARED does not name the folder of reference data")
    return Path(folder)
