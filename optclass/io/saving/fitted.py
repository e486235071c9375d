"""Checking a loaded estimator: what all have in common, scikit-learn's own, and then its family's checks."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from optclass.core.checks.contract import contract_of
from optclass.core.checks.parts import Part, class_names
from optclass.core.estimator import CertifiedClassifier, DescribedEstimator


def check_fitted(estimator: Any) -> None:
    """Raise :class:`~optclass.InvalidInputError` unless ``estimator`` is unfitted, or its parts fit together."""
    model, names = Part(estimator, type(estimator).__name__), class_names(estimator)
    if "Pipeline" in names:
        for step in model["steps"].items():
            if step.items(2)[1].value not in (None, "passthrough"):
                step.items()[1].of("BaseEstimator")
    if "_sklearn_output_config" in vars(estimator):
        model["_sklearn_output_config"].typed(dict[str, Literal["default", "pandas", "polars"]])
    checks = [_SCIKIT_LEARN[name] for name in names if name in _SCIKIT_LEARN]
    if isinstance(estimator, DescribedEstimator):
        checks.append(contract_of(estimator).check_loaded)
    if checks and any(name.endswith("_") for name in vars(estimator)):
        width = model["n_features_in_"].number(1)
        if hasattr(estimator, "feature_names_in_"):
            Part(model["feature_names_in_"].array(width).tolist(), f"{model.where}.feature_names_in_").typed(list[str])
        if hasattr(estimator, "fitted_with_"):
            model["fitted_with_"].typed(tuple[str, ...])
        if isinstance(estimator, CertifiedClassifier):
            model["certificate_"].of("Certificate")
        for check in checks:
            check(model, width)


def _fisher(model: Part, width: int) -> None:
    """Require the arrays with which Fisher's rule predicts and transforms."""
    n_rules = 1 if (n_classes := model["classes_"].labels()) == 2 else n_classes
    arrays = [model["coef_"].array(n_rules, width), model["intercept_"].array(n_rules)]
    model["_max_components"].number()
    if model["solver"].value != "lsqr":
        arrays.append(model["scalings_"].array(width, None))
    if model["solver"].value == "svd":
        arrays.append(model["xbar_"].array(width))
    model.require(all(array.dtype.kind == "f" for array in arrays), "has coefficients that are no numbers")


def _support_vectors(model: Part, width: int) -> None:
    """Require the sizes that libsvm relies on, which takes these arrays as pointers."""
    n_vectors = len(model["support_"].array(None, dtype=np.int32))
    n_classes = 2
    if "BaseSVC" in class_names(model.value):
        counts = model["_n_support"].within(
            n_classes := model["classes_"].labels(), low=0, high=n_vectors, dtype=np.int32
        )
        model["_n_support"].require(counts.sum() == n_vectors, "does not fit support_")
    precomputed, n_pairs = model["kernel"].value == "precomputed", n_classes * (n_classes - 1) // 2
    if precomputed:
        model["support_"].within(None, low=0, high=width - 1, dtype=np.int32)
    shapes = {"support_vectors_": (0, 0) if precomputed else (n_vectors, width), "_intercept_": (n_pairs,)}
    shapes |= {"_dual_coef_": (n_classes - 1, n_vectors), "shape_fit_": (2,)}
    for name, shape in shapes.items():
        model[name].require(np.shape(model[name].value) == shape, f"has not the shape {shape}")
    model["shape_fit_"].require(not precomputed or model.value.shape_fit_[0] == width, "is wrong")
    sizes = {len(model[name].floats(None)) for name in ("_probA", "_probB")}
    model.require(sizes in ({0}, {n_pairs}), "has _probA and _probB of the wrong size")


def _centers(model: Part, width: int) -> None:
    model["cluster_centers_"].array(model["n_clusters"].number(1), width)


# Fisher's rule, and the estimators whose predictions run compiled code that checks no sizes.
_SCIKIT_LEARN: dict[str, Callable[[Part, int], None]] = {
    "LinearDiscriminantAnalysis": _fisher,
    "BaseLibSVM": _support_vectors,
    "KMeans": _centers,
    "MiniBatchKMeans": _centers,
}
