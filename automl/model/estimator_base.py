"""The scikit-learn interface of an estimator that fits a model and stores it as `model_`."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from automl.data.cells import as_cells
from automl.data.dataset import Dataset
from search_spaces import Task


class ModelEstimator(BaseEstimator, ABC):
    model_: Any  # an `automl.Model`, which creates such estimators and so cannot be imported here

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit an `automl.Model`, and store it as `model_`.

        Args:
            X: The features: an array, a DataFrame, a sparse matrix, or a list of texts, paths, images or series.
            y: The target, with one row for each row of `X`.
            sample_weight: The weight of each row.
            groups: The group of each row. No validation split separates the rows of a group.

        Returns:
            This estimator.
        """
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        rows = self._validate_rows(X, reset=True)
        y = check_array(y, ensure_2d=False, dtype=None, accept_sparse=True, input_name="y")
        y = y.toarray() if sparse.issparse(y) else y
        y = column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y
        dataset = Dataset((rows, y), weights=sample_weight, groups=groups)
        self.model_ = self._fit_model(dataset, self._infer_task(y))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target.

        Args:
            X: Rows with the columns of the training rows.

        Returns:
            A label or a number for each row and target.
        """
        rows = self._validate_rows(X, reset=False)
        return self.model_.predict(rows)

    @abstractmethod
    def _fit_model(self, dataset: Dataset, task: Task) -> Any: ...

    def _infer_task(self, y: np.ndarray) -> Task:
        return Task.REGRESSION

    def _validate_rows(self, X: Any, reset: bool) -> Any:
        """Validate `X`, preserving a table's column types. Unless `reset`, it must have the training columns."""
        if not reset:
            check_is_fitted(self)
        if as_cells(X) is not None:  # texts, paths, images or series
            return X
        if hasattr(X, "columns"):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        rows = np.array(X, dtype=object) if isinstance(X, list) else X
        return validate_data(self, rows, reset=reset, dtype=None, accept_sparse="csr", ensure_all_finite=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.non_deterministic = getattr(self, "time_budget", None) is not None
        return tags


class ModelClassifier(ClassifierMixin, ModelEstimator):
    @property
    def classes_(self) -> np.ndarray:
        is_multilabel = self.model_.task is Task.MULTILABEL
        return np.arange(len(self.model_.classes_)) if is_multilabel else self.model_.classes_

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict class probabilities.

        Args:
            X: Rows with the columns of the training rows.

        Returns:
            An array with one column for each of `classes_`.
        """
        rows = self._validate_rows(X, reset=False)
        return self.model_.predict_proba(rows)

    def _infer_task(self, y: np.ndarray) -> Task:
        check_classification_targets(y)
        return Task.MULTICLASS if y.ndim == 1 else Task.MULTILABEL  # two classes make it binary

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class ModelRegressor(RegressorMixin, ModelEstimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
