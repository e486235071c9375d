"""The models by name, built from parameters as they are typed."""

import difflib
import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

from optclass.cli.values import option_name, read_value
from optclass.core.errors import InvalidInputError
from optclass.core.registry import MODELS

_ALIASES = {"nb": "naive-bayes", "lda": "fisher", "incremental": "tree", "prototype": "prototypes"}


def model_name(typed: str) -> str:
    """The key in :data:`MODELS` of a model's name or class name, in any letter case."""

    def key(name: str) -> str:
        return re.sub(r"[-_ ]|classifier", "", name.lower())

    known = {key(word): name for name, model in MODELS.items() for word in (model.saved.rpartition(".")[2], name)}
    known |= _ALIASES
    if key(typed) not in known:
        raise InvalidInputError(f"Unknown model {typed!r}; choose one of {', '.join(MODELS)}.")
    return known[key(typed)]


def build(name: str, typed: Mapping[str, str], given: Mapping[str, Any]) -> Any:
    """The unfitted model, with the ``typed`` parameters over those ``given`` by an instance file."""
    cls = MODELS[name].load()
    accepted = list(inspect.signature(cls).parameters)
    parameters = dict(given)
    for parameter, text in typed.items():
        if parameter not in accepted:
            close = difflib.get_close_matches(parameter, accepted, 1)
            hint = f" Did you mean {option_name(close[0])}?" if close else ""
            raise InvalidInputError(
                f"{option_name(parameter)} is no option of optclass fit --model {name}.{hint} "
                f"The model's options are {', '.join(map(option_name, accepted)) or 'none'}."
            )
        parameters[parameter] = read_value(parameter, text)
    try:
        return cls(**parameters)
    except TypeError as error:
        raise InvalidInputError(f"The instance's parameters do not suit --model {name}: {error}.") from error


def with_labels(parameters: Mapping[str, Any], labels: Sequence[Any]) -> dict[str, Any]:
    """The parameters that are dicts by class, with each key as the label that prints like it: 1 may be ``"1"``."""
    by_text = {str(label): label for label in labels}
    return {
        name: {by_text.get(str(key), key): item for key, item in value.items()}
        for name, value in parameters.items()
        if isinstance(value, dict)
    }
