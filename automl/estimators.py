"""The scikit-learn estimators that wrap `automl.fit`."""

from typing import Any

from automl.api import fit
from automl.data.dataset import Dataset
from automl.limits import Limits
from automl.model.estimator_base import ModelClassifier, ModelEstimator, ModelRegressor
from automl.model.model import Model
from search_spaces import SearchSpace, Task


class _SearchEstimator(ModelEstimator):
    def __init__(
        self,
        metric: Any = None,
        *,
        time_budget: float | None = 60,
        max_trials: int | None = None,
        n_jobs: int = -1,
        store: Any = None,
        space: SearchSpace | None = None,
        cv: Any = None,
        limits: Limits | None = None,
        seed: int = 0,
        progress: bool | None = None,
    ) -> None:
        self.metric = metric
        self.time_budget = time_budget
        self.max_trials = max_trials
        self.n_jobs = n_jobs
        self.store = store
        self.space = space
        self.cv = cv
        self.limits = limits
        self.seed = seed
        self.progress = progress

    def _fit_model(self, dataset: Dataset, task: Task) -> Model:
        model = fit(dataset, task=task, **self.get_params(deep=False))
        if model.summary.interrupted:  # an outer loop must not score a truncated search and continue
            raise KeyboardInterrupt
        return model


class AutoMLClassifier(ModelClassifier, _SearchEstimator):
    """A scikit-learn classifier that runs `automl.fit`.

    Args:
        metric: The metric, as in `automl.fit`.
        time_budget: The wall-clock seconds for each call of `fit`, or `None` for no limit.
        max_trials: The maximum number of pipelines to evaluate.
        n_jobs: The number of worker processes, or -1 for all cores.
        store: The anchor store. By default, the estimator reads only the bundled anchors, and writes nothing.
        space: The search space, as in `automl.fit`.
        cv: The validation split, as in `automl.fit`.
        limits: Limits on memory and prediction latency, as an `automl.Limits`.
        seed: The random seed for the folds, the search and the learners.
        progress: Whether to show a progress line. By default, it is shown in terminals and notebooks.

    Attributes:
        model_: The fitted `automl.Model`.
    """


class AutoMLRegressor(ModelRegressor, _SearchEstimator):
    """A scikit-learn regressor that runs `automl.fit`.

    Args:
        metric: The metric, as in `automl.fit`.
        time_budget: The wall-clock seconds for each call of `fit`, or `None` for no limit.
        max_trials: The maximum number of pipelines to evaluate.
        n_jobs: The number of worker processes, or -1 for all cores.
        store: The anchor store. By default, the estimator reads only the bundled anchors, and writes nothing.
        space: The search space, as in `automl.fit`.
        cv: The validation split, as in `automl.fit`.
        limits: Limits on memory and prediction latency, as an `automl.Limits`.
        seed: The random seed for the folds, the search and the learners.
        progress: Whether to show a progress line. By default, it is shown in terminals and notebooks.

    Attributes:
        model_: The fitted `automl.Model`.
    """
