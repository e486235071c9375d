"""The classes that a saved model may name. A name is only ever looked up, never called."""

import re
import sys
from typing import Any

from sklearn.base import BaseEstimator

from optclass.core.errors import InvalidInputError
from optclass.core.lazy import load

# Each saved name, which never changes, and where its class is today.
SAVED = {
    "optclass.baselines.AODE": "optclass.baselines:AODE",
    "optclass.baselines.Column": "optclass.baselines:Column",
    "optclass.baselines.EqualFrequencyDiscretizer": "optclass.baselines:EqualFrequencyDiscretizer",
    "optclass.baselines.EqualWidthDiscretizer": "optclass.baselines:EqualWidthDiscretizer",
    "optclass.baselines.FBC": "optclass.baselines:FBC",
    "optclass.baselines.FixedFrequencyDiscretizer": "optclass.baselines:FixedFrequencyDiscretizer",
    "optclass.baselines.GAODE": "optclass.baselines:GAODE",
    "optclass.baselines.HAODE": "optclass.baselines:HAODE",
    "optclass.baselines.HODE": "optclass.baselines:HODE",
    "optclass.baselines.LeastLossDiscretizer": "optclass.baselines:LeastLossDiscretizer",
    "optclass.baselines.MDLDiscretizer": "optclass.baselines:MDLDiscretizer",
    "optclass.baselines.NaiveBayes": "optclass.baselines:NaiveBayes",
    "optclass.baselines.TAN": "optclass.baselines:TAN",
    "optclass.baselines.bins.Bins": "optclass.baselines.discretizers.bins:Bins",
    "optclass.baselines.counts.Counts": "optclass.baselines.bayes.counts:Counts",
    "optclass.baselines.fbc.Forest": "optclass.baselines.bayes.fbc:Forest",
    "optclass.baselines.gaussian.Moments": "optclass.baselines.bayes.gaussian:Moments",
    "optclass.core.certificate.Certificate": "optclass.core.certificate:Certificate",
    "optclass.core.certificate.Status": "optclass.core.certificate:Status",
    "optclass.gauges.Ellipsoidal": "optclass.gauges:Ellipsoidal",
    "optclass.gauges.Lp": "optclass.gauges:Lp",
    "optclass.gauges.Polyhedral": "optclass.gauges:Polyhedral",
    "optclass.hyperplane.Domination": "optclass.hyperplane:Domination",
    "optclass.hyperplane.Hyperplane": "optclass.hyperplane:Hyperplane",
    "optclass.hyperplane.HyperplaneClassifier": "optclass.hyperplane:HyperplaneClassifier",
    "optclass.hyperplane.ParetoFront": "optclass.hyperplane:ParetoFront",
    "optclass.hyperplane.Rule": "optclass.hyperplane:Rule",
    "optclass.io.ReadOptions": "optclass.io:ReadOptions",
    "optclass.io.Schema": "optclass.io:Schema",
    "optclass.io.models.Training": "optclass.io.saving.models:Training",
    "optclass.likelihood.Gaussian": "optclass.likelihood:Gaussian",
    "optclass.likelihood.Laplace": "optclass.likelihood:Laplace",
    "optclass.likelihood.LikelihoodClassifier": "optclass.likelihood:LikelihoodClassifier",
    "optclass.likelihood.Logistic": "optclass.likelihood:Logistic",
    "optclass.likelihood.NoisyLogistic": "optclass.likelihood:NoisyLogistic",
    "optclass.likelihood.StudentT": "optclass.likelihood:StudentT",
    "optclass.prepare.CategoryNumberer": "optclass.prepare:CategoryNumberer",
    "optclass.prepare.DistributionReshaper": "optclass.prepare:DistributionReshaper",
    "optclass.prepare.InformationSelector": "optclass.prepare:InformationSelector",
    "optclass.prepare.LogisticSquasher": "optclass.prepare:LogisticSquasher",
    "optclass.prepare.MissingValueEncoder": "optclass.prepare:MissingValueEncoder",
    "optclass.prepare.Preparer": "optclass.prepare:Preparer",
    "optclass.prepare.numbering.Numbering": "optclass.prepare.numbering:Numbering",
    "optclass.prepare.recipes.Drop": "optclass.prepare.recipes:Drop",
    "optclass.prepare.recipes.Fill": "optclass.prepare.recipes:Fill",
    "optclass.prepare.recipes.Indicators": "optclass.prepare.recipes:Indicators",
    "optclass.prepare.recipes.Keep": "optclass.prepare.recipes:Keep",
    "optclass.prepare.recipes.Reshape": "optclass.prepare.recipes:Reshape",
    "optclass.prepare.recipes.Squash": "optclass.prepare.recipes:Squash",
    "optclass.prototypes.Binary": "optclass.prototypes:Binary",
    "optclass.prototypes.Combined": "optclass.prototypes:Combined",
    "optclass.prototypes.DynamicTimeWarping": "optclass.prototypes:DynamicTimeWarping",
    "optclass.prototypes.Euclidean": "optclass.prototypes:Euclidean",
    "optclass.prototypes.Gower": "optclass.prototypes:Gower",
    "optclass.prototypes.Hellinger": "optclass.prototypes:Hellinger",
    "optclass.prototypes.JensenShannon": "optclass.prototypes:JensenShannon",
    "optclass.prototypes.PrototypeClassifier": "optclass.prototypes:PrototypeClassifier",
    "optclass.prototypes.SciPy": "optclass.prototypes:SciPy",
    "optclass.prototypes.dissimilarities.Precomputed": "optclass.prototypes.metrics.dissimilarities:Precomputed",
    "optclass.trees.ICEClassifier": "optclass.trees:ICEClassifier",
    "optclass.trees.IIMDTClassifier": "optclass.trees:IIMDTClassifier",
    "optclass.trees.IncrementalTreeClassifier": "optclass.trees:IncrementalTreeClassifier",
    "optclass.trees.encoding.Encoding": "optclass.trees.encoding:Encoding",
    "optclass.trees.ice.Pool": "optclass.trees.ice:Pool",
    "optclass.trees.iimdt.Stores": "optclass.trees.iimdt:Stores",
    "optclass.trees.incremental.Leaves": "optclass.trees.incremental:Leaves",
    "optclass.trees.incremental.Memory": "optclass.trees.incremental:Memory",
    "optclass.trees.sample.Sample": "optclass.trees.sample:Sample",
    "optclass.trees.tree.Tree": "optclass.trees.tree:Tree",
    "scipy.optimize.Bounds": "scipy.optimize:Bounds",
    "scipy.optimize.LinearConstraint": "scipy.optimize:LinearConstraint",
}
_SCIKIT_LEARN = re.compile(
    r"sklearn\.(?:cluster|compose|decomposition|discriminant_analysis|dummy|feature_selection|frozen|impute"
    r"|kernel_approximation|linear_model|multiclass|naive_bayes|pipeline|preprocessing|random_projection|svm)\.\w+",
    re.ASCII,
)


def class_name(cls: type) -> str | None:
    """The name under which ``cls`` is saved, or ``None`` if a saved model may not hold it."""
    for name, home in SAVED.items():
        if home.endswith(f":{cls.__name__}") and load(home) is cls:
            return name
    module = ".".join(cls.__module__.split(".")[:2])
    public = getattr(sys.modules.get(module), cls.__name__, None) is cls and issubclass(cls, BaseEstimator)
    return name if public and _SCIKIT_LEARN.fullmatch(name := f"{module}.{cls.__name__}") else None


def named_class(name: str) -> Any:
    """The class that :func:`class_name` calls ``name``."""
    if name in SAVED:
        return load(SAVED[name])
    if _SCIKIT_LEARN.fullmatch(name):
        module, _, attribute = name.rpartition(".")
        if isinstance(cls := getattr(load(module), attribute, None), type) and issubclass(cls, BaseEstimator):
            return cls
    raise InvalidInputError(f"it names {name[:100]!r}, which is no class that this version of optclass saves")
