"""Bringing the objects of a model file from an earlier format version up to the present one."""

from collections.abc import Callable
from typing import Any

import numpy as np

FORMAT_VERSION = 2

State = dict[str, Any]


def _rule_gains_an_origin(state: State) -> None:
    state["origin"], state["level"] = np.zeros(len(state["coef"])), state.pop("intercept")
    state["stages"], state["printed"] = state.pop("steps"), None


def _counts_lose_their_padding(state: State) -> None:
    state["pairs"] = state["pairs"][:-4]


def _moments_lose_their_padding(state: State) -> None:
    for name in ("by_class", "by_slot"):
        state[name] = state[name][..., : 3 * len(state["centre"])].copy()


def _classes_count_as_declared(state: State) -> None:
    """``classes_`` keeps any class that had no rows, so that the model gives the probabilities that it gave."""
    if "classes_" in state:
        state["declared_classes_"] = state["classes_"]


def _constant_columns_get_the_scale_one(state: State) -> None:
    """A constant column had its own size as its scale. Where no rule uses it, it gets what a new fit would give it."""
    encoding = state["encoding"]
    used = state["vector"].any(axis=0) | state["coef"].any(axis=(0, 1))
    used |= np.isin(np.arange(len(used)), state["feature"])
    encoding.scale[~used & (encoding.scale == np.abs(encoding.center))] = 1.0


_BAYESIAN = ("NaiveBayes", "AODE", "HAODE", "GAODE", "TAN", "HODE", "FBC")


def _prototypes_gain_origins(state: State) -> None:
    if "prototypes_" in state:  # A rounding above 0 says that a column may hold fractions.
        width = np.shape(state["prototypes_"])[1]
        state.update(origin_=np.zeros(width), rounding_=np.full(width, np.finfo(float).tiny))


def _mahalanobis_gains_a_whitening(state: State) -> None:
    from optclass.prototypes.metrics.scales import given_whitening

    known = state["name"] == "mahalanobis" and "VI" in state["options"]
    state["unresolved"] = ""
    state["whitening"] = given_whitening(state["options"]["VI"]) if known else None


def _likelihood_gains_an_origin_and_inference(state: State) -> None:
    state.update(max_features=None, criterion=None, alpha=0.0)
    if "theta_" in state:
        width = min(state["n_features_in_"], np.size(state["theta_"]))  # A damaged file may claim any width.
        state["origin_"], state["cancelling_"] = np.zeros(width), np.zeros(width, bool)
        state["theta_rest_"] = np.zeros(np.shape(state["theta_"]))
        state["std_errors_"], state["aic_"], state["bic_"] = state["theta_rest_"] * np.nan, np.nan, np.nan
        state["log_likelihood_"] = -state["certificate_"].objective
        state["errors_note_"] = "the model was saved without them; fit it again"


# For each format version and saved class name, the step that changes an object's attributes into the next version's.
_STEPS: dict[int, dict[str, Callable[[State], None]]] = {
    1: {
        "optclass.core.certificate.Certificate": lambda state: state.update(note=""),
        "optclass.hyperplane.Rule": _rule_gains_an_origin,
        "optclass.likelihood.LikelihoodClassifier": _likelihood_gains_an_origin_and_inference,
        "optclass.baselines.counts.Counts": _counts_lose_their_padding,
        "optclass.baselines.gaussian.Moments": _moments_lose_their_padding,
        **{f"optclass.baselines.{name}": _classes_count_as_declared for name in _BAYESIAN},
        "optclass.trees.tree.Tree": _constant_columns_get_the_scale_one,
        "optclass.prepare.Preparer": lambda state: state.update(mark_commonest=False),
        "optclass.io.Schema": lambda state: state.update(flags=()),
        "optclass.prototypes.PrototypeClassifier": _prototypes_gain_origins,
        "optclass.prototypes.Euclidean": lambda state: state.pop("center"),
        "optclass.prototypes.Gower": lambda state: state.pop("low"),
        "optclass.prototypes.SciPy": _mahalanobis_gains_a_whitening,
    },
}


def migrate(name: str, state: State, version: int) -> State:
    """The attributes of an object of the saved class ``name``, from a file of that format ``version``, as of today.

    The objects that it holds have been migrated already.
    """
    for earlier in range(version, FORMAT_VERSION):
        if step := _STEPS[earlier].get(name):
            step(state)
    return state
