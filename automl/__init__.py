"""AutoML that evolves whole pipelines and returns an ensemble of the best ones."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from automl.api import fit, load, suggest
from automl.data.dataset import Dataset
from automl.errors import AutoMLError, AutoMLWarning, ClusterError, DataError, ModelFileError, SearchError
from automl.limits import Limits
from automl.metrics.metric import Metric

if TYPE_CHECKING:
    from automl.active_learning.learner import ActiveLearner
    from automl.batches.batch import batch
    from automl.discovery.api import discover
    from automl.estimators import AutoMLClassifier, AutoMLRegressor
    from automl.model.model import Model

# These modules import pandas and scikit-learn, so loading them eagerly would slow `automl --help` and worker startup.
_LAZY_MODULES = {
    "ActiveLearner": "automl.active_learning.learner",
    "AutoMLClassifier": "automl.estimators",
    "AutoMLRegressor": "automl.estimators",
    "Model": "automl.model.model",
    "batch": "automl.batches.batch",
    "discover": "automl.discovery.api",
}

__all__ = [
    "ActiveLearner",
    "AutoMLClassifier",
    "AutoMLError",
    "AutoMLRegressor",
    "AutoMLWarning",
    "ClusterError",
    "DataError",
    "Dataset",
    "Limits",
    "Metric",
    "Model",
    "ModelFileError",
    "SearchError",
    "batch",
    "discover",
    "fit",
    "load",
    "suggest",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'automl' has no attribute {name!r}")
    return getattr(import_module(_LAZY_MODULES[name]), name)
