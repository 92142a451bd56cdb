"""The scikit-learn estimators that `Model.best_pipeline` returns."""

from collections.abc import Callable
from typing import Any

from automl.data.dataset import Dataset
from automl.model.estimator_base import ModelClassifier, ModelEstimator, ModelRegressor
from search_spaces import Genome, Task


class _PipelineEstimator(ModelEstimator):
    def __init__(self, genome: Genome, fit_genome: Callable[[Genome, Dataset, Task], Any]) -> None:
        self.genome = genome
        self.fit_genome = fit_genome

    def _fit_model(self, dataset: Dataset, task: Task) -> Any:
        return self.fit_genome(self.genome, dataset, task)


class PipelineClassifier(ModelClassifier, _PipelineEstimator):
    """A classifier that fits one genome, with the schema and settings of the original model."""


class PipelineRegressor(ModelRegressor, _PipelineEstimator):
    """A regressor that fits one genome, with the schema and settings of the original model."""
