"""Adapters that the pipeline inserts to meet input requirements and to run scikit-learn estimators."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from search_spaces.cleaning.missing_values import Imputer
from search_spaces.component import Component, Needs
from search_spaces.core.losses import Softmax
from search_spaces.core.scaling import StandardScaler
from search_spaces.core.stacked_features import EmbeddingJoiner, StackedFeatures
from search_spaces.core.state import stored_as
from search_spaces.features.categories import OneHotEncoder
from search_spaces.genome import Gene, Stage
from search_spaces.parts import Learner, Step, Stopping
from search_spaces.problem import Problem
from search_spaces.table import Matrix, Sample, Table


def build_input_adapters(needs: Needs, has_media_features: bool = False) -> list[Step]:
    """Return the steps that convert any table into one that meets `needs`."""
    steps: list[Step] = []
    if needs.is_numeric:
        steps += [Imputer("median"), OneHotEncoder(is_dense=True, min_count=2)]
    if has_media_features:
        steps = [StackedFeatures(needs), *steps, EmbeddingJoiner()]
    if needs.scaled:
        steps.append(StandardScaler())
    return steps


@stored_as("sklearn_estimator", "classes", "estimators")
class SklearnLearner(Learner):
    """A scikit-learn classifier or regressor as a learner. Each output of a multi-output target gets a clone."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, train: Sample, stopping: Stopping) -> None:
        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        self.classes = np.arange(train.y.shape[1]) if isinstance(train.loss, Softmax) else None
        estimator = _clone_with_seed(self.estimator, train.seed)
        fit_arguments = {"sample_weight": train.weights} if has_fit_parameter(estimator, "sample_weight") else {}
        if not fit_arguments and np.ptp(train.weights):
            train = resample_by_weight(train)
        targets = train.y.T if self.classes is None else [train.y.argmax(axis=1)]
        self.estimators = [clone(estimator).fit(train.table.to_matrix(), y, **fit_arguments) for y in targets]

    def predict(self, table: Table) -> np.ndarray:
        x = table.to_matrix()
        return np.hstack([predict_with_estimator(estimator, x, self.classes) for estimator in self.estimators])


def predict_with_estimator(estimator: Any, x: Matrix, classes: np.ndarray | None) -> np.ndarray:
    """Return a regressor's output column, or the probabilities of `classes`, which default to the positive class."""
    from sklearn.base import is_classifier

    if not is_classifier(estimator):
        return np.reshape(estimator.predict(x), (x.shape[0], -1))
    # A class that was absent from the training rows gets probability 0.
    return estimator.predict_proba(x) @ (estimator.classes_[:, None] == ([1] if classes is None else classes))


@stored_as("sklearn_transformer", "transformer", "imputer", "appends")
class SklearnTransformer(Step):
    """A scikit-learn transformer of the numeric and sparse columns. Its output is appended, or replaces them."""

    def __init__(self, transformer: Any, appends: bool) -> None:
        self.transformer = transformer
        self.appends = appends

    def fit(self, train: Sample) -> Sample:
        from sklearn.utils import get_tags

        self.transformer = _clone_with_seed(self.transformer, train.seed)
        self.imputer = Step() if get_tags(self.transformer).input_tags.allow_nan else Imputer("median")
        self.imputer.learn(train)
        y = train.y.argmax(axis=1) if isinstance(train.loss, Softmax) else train.y
        if y.shape[1:] == (1,):
            y = y[:, 0]
        # Target encoders cross-fit only in `fit_transform`.
        output = self.transformer.fit_transform(self._get_input(train.table), y)
        return replace(train, table=self._merge_output(train.table, output))

    def transform(self, table: Table) -> Table:
        return self._merge_output(table, self.transformer.transform(self._get_input(table)))

    def _get_input(self, table: Table) -> Matrix:
        """Return a copy of the numeric and sparse columns, because a transformer may modify its input."""
        return replace(self.imputer.transform(table), categories=table.categories[:, :0]).to_matrix().copy()

    def _merge_output(self, table: Table, output: Any) -> Table:
        columns = output.toarray() if sparse.issparse(output) else np.asarray(output)
        if self.appends:
            return table.with_numbers(table.numbers, columns)
        return replace(table.with_numbers(columns), sparse=None)


def build_steps(component: Component, gene: Gene, problem: Problem) -> list[Step]:
    """Return the steps of a cleaning or feature gene. A scikit-learn transformer is preceded by input adapters."""
    transformer = component.build(gene, problem)
    if isinstance(transformer, Step):
        return [transformer]
    return [
        *build_input_adapters(component.needs),
        SklearnTransformer(transformer, appends=component.stage is Stage.FEATURES),
    ]


def _clone_with_seed(estimator: Any, seed: int) -> Any:
    """Return an unfitted copy in which every unset `random_state` is `seed`."""
    from sklearn.base import clone

    parameters = estimator.get_params()
    unset_seeds = [name for name in parameters if name.endswith("random_state") and parameters[name] is None]
    return clone(estimator).set_params(**dict.fromkeys(unset_seeds, seed))


def resample_by_weight(train: Sample) -> Sample:
    """Return `len(train)` rows drawn in proportion to their weights, by systematic resampling within each class."""
    rng = train.create_rng()
    order = np.lexsort((rng.random(len(train)), train.encode_classes()))
    cumulative_weights = np.cumsum(train.weights[order], dtype=float)
    positions = (np.arange(len(train)) + rng.random()) / len(train) * cumulative_weights[-1]
    return train[np.sort(order[np.searchsorted(cumulative_weights, positions)])]
