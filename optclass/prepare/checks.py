"""How a step of the preparation is checked on loading."""

from optclass.core.checks.contract import Contract
from optclass.core.checks.parts import LARGE, Part
from optclass.prepare.selection import InformationSelector


class Checks(Contract):
    """The contract of the preparer and its steps."""

    def check_loaded(self, part: Part, width: int) -> None:
        sizes = part.categories(width)
        if isinstance(self.model, InformationSelector):
            part["gains_"].floats(len(part["order_"].indices(None, below=width)))
        else:
            for recipe, n_categories in zip(part["recipes_"].items(width), sizes, strict=True):
                _recipe(recipe, n_categories)


def _recipe(recipe: Part, n_categories: int) -> None:
    """Require a recipe for a column with this many categories."""
    name = type(recipe.of("Drop", "Keep", "Fill", "Indicators", "Numbering").value).__name__
    if name == "Fill":
        _recipe(recipe["then"], n_categories)
    elif name == "Reshape":
        recipe["start"].of("Squash")
        _transformer(recipe["transformer"], recipe.value.shape)
    elif name == "Indicators":
        recipe["categories"].items(n_categories)
        for level in [*recipe["marked"].items(), recipe["commonest"]]:
            level.number(0, n_categories)
    elif name == "Numbering":
        binned = recipe.value.cuts is not None
        n_levels = len(recipe["cuts"].floats(None)) + 1 if binned else len(recipe["categories"].items(n_categories))
        recipe["table"].floats(len(recipe.value.labels), n_levels + 2)


def _transformer(transformer: Part, shape: str) -> None:
    """Require the scikit-learn transformer that gives one column this ``shape``."""
    transformer["n_features_in_"].number(1, 1)
    if shape == "power":
        transformer.of("PowerTransformer")["lambdas_"].within(1, low=-LARGE, high=LARGE)
        scaler = transformer["_scaler"].of("StandardScaler")
        scaler["n_features_in_"].number(1, 1)
        for name in ("mean_", "scale_"):
            scaler[name].floats(1)
    else:
        transformer.of("QuantileTransformer")["quantiles_"].floats(len(transformer["references_"].floats(None)), 1)
