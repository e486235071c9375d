"""A model file that was edited is refused as it loads, or else is safe to use.

OPTCLASS_DAMAGE=all tries every edit of every case. With NUMBA_BOUNDSCHECK=1 and an empty NUMBA_CACHE_DIR, a
kernel that leaves its arrays then raises an error instead of reading on.
"""

import json
import os
import random

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.svm import SVC, SVR, OneClassSVM

from optclass import InvalidInputError, load, save
from optclass.baselines import FBC
from optclass.io.saving.classes import named_class
from optclass.io.saving.codec import decode, encode
from optclass.io.saving.migrations import FORMAT_VERSION
from optclass.io.saving.models import Saved, to_json
from optclass.prototypes import Combined, PrototypeClassifier
from optclass.trees import IncrementalTreeClassifier
from tests.io.saving.test_every_estimator import CASES, KIND, MIXED, NUMBERS, OAK, fitted, outputs

GONE = object()
XOR = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 25), np.array([0, 1, 1, 0] * 25)
# Parts that no case has, each with the table that it takes.
FURTHER = {
    "fbc-split": lambda: (FBC().fit(*XOR), *XOR),
    "tree-leaves": lambda: (
        IncrementalTreeClassifier(10).fit(MIXED, KIND).partial_fit(MIXED[:2], KIND[:2]),
        MIXED,
        KIND,
    ),
    "combined": lambda: (
        PrototypeClassifier(2, Combined([("gower", [0], 1), ("jensenshannon", [0, 1], 2)])).fit(NUMBERS.abs(), OAK),
        NUMBERS.abs(),
        OAK,
    ),
}


def wrong_arrays(array):
    if array.ndim:
        for axis, length in enumerate(array.shape):
            yield array.take(range(length - 1), axis)
            yield np.concatenate([array, array], axis)
    yield from (array[None], array.ravel()[:0], np.zeros(array.shape, "U1"))
    if array.dtype.kind in "if" and array.size:
        yield array.astype(np.float64 if array.dtype.kind == "i" else np.int32)
        for position in {0, array.size // 2, array.size - 1}:
            old = array.flat[position]
            for new in (-(10**9), -1, 0, old + 1, 10**9) if array.dtype.kind == "i" else (np.nan, -1e300):
                (changed := array.copy()).flat[position] = new
                yield changed


def edits(value, path=()):
    """Each place in a model's JSON, with something wrong to put there."""
    tag = value.get("$") if isinstance(value, dict) else None
    if path and "feature_names_in_" not in path[:-1]:  # Any other name is as good.
        yield from ((path, wrong) for wrong in (GONE, None, "x", [], 0.5))
    if tag == "array":
        yield from ((path, encode(wrong, "")) for wrong in wrong_arrays(decode(value, FORMAT_VERSION)))
    elif type(value) is int:
        yield from ((path, wrong) for wrong in (-(10**9), -1, 0, value + 1, 10**9))
    elif tag == "object":
        for key, item in value["state"].items():
            # An estimator's parameters are the user's to set, rightly or wrongly, also in Python.
            if key not in getattr(named_class(value["class"]), "_get_param_names", list)() or key == "steps":
                yield from edits(item, (*path, "state", key))
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else list(enumerate(value))[:3]:
            yield from edits(item, (*path, key))


def edited(text, path, wrong):
    parent = content = json.loads(text)
    for key in ("model", *path[:-1]):
        parent = parent[key]
    if wrong is GONE:
        del parent[path[-1]]
    else:
        parent[path[-1]] = wrong
    return json.dumps(content)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*CASES, *FURTHER])
def test_an_edited_file_is_refused_or_safe(name, tmp_path):
    file = tmp_path / "m.json"
    if name in FURTHER:
        model, X, y = FURTHER[name]()
    else:
        model, (_, X, y) = fitted(name), CASES[name]
    text = to_json(Saved(model))
    every, refused, faults = list(edits(json.loads(text)["model"])), 0, []
    for path, wrong in every if os.environ.get("OPTCLASS_DAMAGE") == "all" else random.Random(0).sample(every, 30):
        file.write_text(edited(text, path, wrong))
        try:
            model = load(file)
        except InvalidInputError:
            refused += 1
            continue
        try:
            outputs(model, X)
            getattr(model, "describe", str)()
            if hasattr(model, "partial_fit"):
                model.partial_fit(X, y).predict(X)
        except InvalidInputError:
            pass
        except Exception as error:
            faults.append(f"{path} = {str(wrong)[:70]}: {error!r:.100}")
    assert not faults, "\n".join(faults)
    assert refused


@pytest.mark.parametrize(
    "name, path, wrong, message",
    [
        ("aode", ("counts_", "state", "pairs"), np.zeros(3), r"AODE.counts_.pairs has the shape \(7,\), not \(1411,\)"),
        ("tan", ("parents_",), np.array([-1, 0, 4, 0]), "TAN.parents_ has a value out of range"),
        ("mdl", ("bins_", "state", "n_cuts"), np.ones(4), "n_cuts holds float64, not int64"),
        ("ice", ("tree_", "state", "first_child"), np.zeros(25, np.intp), "tree_ is no tree"),
        ("prototypes", ("metrics_", 0, "state", "weights"), [1.0], "weights has 1 items, not 4"),
        ("likelihood", ("certificate_", "state", "objective"), "1", "objective has the wrong type, str"),
        ("hyperplane-lp", ("rule_",), GONE, "HyperplaneClassifier has no rule_"),
    ],
)
def test_the_message_names_the_part(write, name, path, wrong, message):
    text = edited(to_json(Saved(fitted(name))), ("state", *path), wrong if wrong is GONE else encode(wrong, ""))
    with pytest.raises(InvalidInputError, match=f"damaged or was edited .*{message}"):
        load(write(text, "m.json"))


@pytest.mark.parametrize(
    "model, attribute",
    [
        (SVC(), "_dual_coef_"),
        (SVC(kernel="precomputed"), "support_"),
        (SVR(), "support_vectors_"),
        (OneClassSVM(), "_intercept_"),
        (KMeans(2, n_init=1), "cluster_centers_"),
    ],
    ids=repr,
)
def test_scikit_learns_compiled_models_load_only_whole(model, attribute, tmp_path):
    X = NUMBERS.to_numpy() @ (NUMBERS.to_numpy().T if attribute == "support_" else np.eye(2))
    save(model.fit(X, KIND.cat.codes), tmp_path / "m.json")
    np.testing.assert_array_equal(load(tmp_path / "m.json").predict(X), model.predict(X))
    setattr(model, attribute, getattr(model, attribute)[..., :-1])
    save(model, tmp_path / "m.json")
    with pytest.raises(InvalidInputError, match="damaged"):
        load(tmp_path / "m.json")


def test_a_random_generator_cannot_point_outside_its_state():
    state = json.loads(json.dumps(encode(np.random.RandomState(0), "")))
    state["state"]["state"]["pos"] = 10**9
    with pytest.raises(ValueError, match="out of range"):
        decode(state, FORMAT_VERSION)
