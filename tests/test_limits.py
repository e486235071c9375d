"""Each size limit is refused under a cap of 2 GB. Run as a script, this also prints how long that takes."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest

from optclass import HyperplaneClassifier, InvalidInputError, LikelihoodClassifier, PrototypeClassifier
from optclass.baselines import AODE, FBC, GAODE, TAN, EqualWidthDiscretizer, LeastLossDiscretizer
from optclass.likelihood import Family
from optclass.trees import ICEClassifier, IncrementalTreeClassifier


class Round(Family):
    def beta(self, theta, X):
        return np.square(X - theta).sum(axis=1)


# The model, the rows, columns and classes of a table past its limit, and what the message says.
CASES = [
    (HyperplaneClassifier(), 2001, 2001, 3, "limit is 2,000"),
    (HyperplaneClassifier("l1"), 20, 2001, 2, "limit is 2,000"),
    (HyperplaneClassifier(method="enumeration"), 600, 20, 2, "cannot end"),
    (HyperplaneClassifier(method="pyomo"), 260_000, 20, 2, "limit of 5,000,000"),
    (PrototypeClassifier(method="branch_bound"), 3000, 5, 2, "512 MB"),
    (PrototypeClassifier(method="pyomo"), 500, 5, 2, "limit is 10,000,000"),
    (PrototypeClassifier(method="pyomo_assignment"), 300, 5, 2, "limit is 10,000,000"),
    (LikelihoodClassifier(method="newton"), 1000, 700, 2, "at most 600"),
    (LikelihoodClassifier(method="newton"), 1000, 100, 30, "at most 2,500"),
    (LikelihoodClassifier(method="newton", bounds=(-1, 1)), 1000, 450, 2, "at most 400"),
    (LikelihoodClassifier("laplace", method="branch_bound"), 100, 11, 2, "at most 10"),
    (LikelihoodClassifier("laplace", method="branch_bound"), 100, 5, 9, "at most 40"),
    (LikelihoodClassifier("laplace", method="branch_bound"), 500_000, 10, 2, "at most 10,000,000"),
    (LikelihoodClassifier(Round(), method="branch_bound"), 20_000, 9, 2, "at most 10,000,000"),
    (LikelihoodClassifier("laplace", method="outer_approximation"), 100, 6, 2, "at most 10"),
    (LikelihoodClassifier(method="cvxpy"), 100_000, 20, 2, "at most 2,000,000"),
    (LikelihoodClassifier(method="pyomo"), 100_000, 20, 2, "at most 2,000,000"),
    (LikelihoodClassifier(Round()), 20, 2001, 2, "at most 2,000"),
    (AODE(categorical_features="all"), 30_000, 2, 2, "1.5 GiB"),
    (AODE(), 100, 2000, 2, "1.5 GiB"),
    (TAN(), 100, 2000, 2, "1.5 GiB"),
    (FBC(), 100, 3000, 2, "1.5 GiB"),
    (GAODE(), 100, 20_000, 2, "1.5 GiB"),
    (EqualWidthDiscretizer(10**9), 100, 2, 2, "1.5 GiB"),
    (LeastLossDiscretizer(), 300_000, 1, 1000, "1.5 GiB"),
    (IncrementalTreeClassifier(), 100, 2001, 2, "limit is 2,000"),
    (ICEClassifier(), 5000, 2, 1001, "limit is 1,000"),
]


def refuse_each():
    import resource

    from numba.core import event

    resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
    for model, rows, columns, classes, cause in CASES:
        X, y = np.random.default_rng(0).normal(size=(rows, columns)), np.arange(rows) % classes
        start, loading = time.process_time(), []
        with event.install_timer("numba:compiler_lock", loading.append), pytest.raises(InvalidInputError, match=cause):
            model.fit(X, y)
        print(f"{time.process_time() - start - sum(loading):5.2f} s  {rows} x {columns}  {model}")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the cap")
def test_a_table_past_a_limit_is_refused_before_the_memory_is_taken():
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # Threads reserve address space.
    done = subprocess.run([sys.executable, __file__], env=one_thread, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(" s  ") == len(CASES)


if __name__ == "__main__":
    refuse_each()
