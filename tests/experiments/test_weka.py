import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_wine

from optclass import SolverError
from optclass.baselines import AODE
from optclass.experiments import Task
from optclass.experiments.peers.weka import classify
from optclass.io.instances import Instance

pytestmark = pytest.mark.skipif(
    not (shutil.which("javac") and Path("/usr/share/java/weka.jar").exists()), reason="needs Weka and a JDK"
)


def test_weka_predicts_what_we_do_and_recovers_from_a_fault():
    X, y = load_wine(return_X_y=True, as_frame=True)
    X = X.assign(hue=np.where(X["hue"] > 1, "pale", "dark")).mask(np.random.default_rng(0).random(X.shape) < 0.3)
    task = Task(X[::2], y[::2], X[1::2], y[1::2], {}, 0, None, (0, 0), Instance("wine", sklearn="wine"))
    with pytest.raises(SolverError, match="Weka stopped"):
        classify(task, "weka.NoSuchClassifier")
    answer = classify(task, "weka.classifiers.bayes.AODE", data_filter="weka.filters.supervised.attribute.Discretize")
    assert answer["predictions"].tolist() == AODE("mdl").fit(task.X, task.y).predict(task.X_test).tolist()
