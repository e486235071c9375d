"""A fitted model in words."""

from typing import Any

import numpy as np

from optclass.core.certificate import Status
from optclass.likelihood.families import Family, LocationFamily, NoisyLogistic, StudentT


def _family_name(family: Family) -> str:
    if isinstance(family, StudentT):
        return f"{type(family).__name__}(df={family.df:g})"
    if isinstance(family, NoisyLogistic):
        return f"{type(family).__name__}(epsilon={family.epsilon:g})"
    return type(family).__name__


def listed(names: list[str], most: int = 10) -> str:
    """The first few names with commas between them, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def bounds_note(model: Any, columns: list[str]) -> str:
    """Which parameters lie on a bound, and what that means for the proof."""
    places = [
        f"{model.families_[g].parameter_names(columns)[j]!r} of class {model.classes_.tolist()[g]!r}"
        for g, j in np.argwhere(model.on_bound_)
    ]
    first = f"The best parameters lie on a bound: {listed(places, 5)}." if places else "No parameter lies on a bound."
    return (
        f"{first} The certificate holds only inside the bounds{' and constraints' * bool(len(model.constraints_[0]))}."
    )


def describe_model(model: Any, columns: list[str]) -> str:
    """A fitted :class:`LikelihoodClassifier` as text."""
    lines = ["A class's probability is its density f over the sum of all classes' densities."]
    for g, (label, family) in enumerate(zip(model.classes_.tolist(), model.families_, strict=True)):
        lower, upper = (side[g] for side in model.bounds_)
        if not (lower.any() or upper.any()) and family.reference:
            lines.append(f"{label}: {_family_name(family)}, the reference class, with every parameter 0")
            continue
        lines.append(f"{label}: {_family_name(family)}{' around' * isinstance(family, LocationFamily)}")
        names = family.parameter_names(columns)
        width = max(map(len, names), default=0)
        for j, name in enumerate(names):
            notes = [f"scale {family.scale[j]:.4g}"] if isinstance(family, LocationFamily) and j < len(columns) else []
            if lower[j] == upper[j]:
                notes.append("fixed")
            elif np.isfinite([lower[j], upper[j]]).any():
                notes.append(f"bounds {lower[j]:.4g} to {upper[j]:.4g}")
            notes += ["on a bound"] * bool(model.on_bound_[g, j])
            lines.append(f"  {name:<{width}}  {model.theta_[g, j]:>11.6g}  {', '.join(notes)}".rstrip())
    lower, upper = model.bounds_
    if len(model.constraints_[0]) or (np.isfinite(model.bounds_).any(axis=0) & (lower < upper)).any():
        lines.append(bounds_note(model, columns))
    if model.certificate_.status is Status.NO_MAXIMUM:
        lines.append(f"{model.certificate_.note} So no maximum exists: larger parameters always fit better.".strip())
    return "\n".join(lines)
