"""The target: inference of its task, and the conversion between its values and the arrays that learners fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from automl.data.categories import normalize_category, parse_boolean
from automl.data.labels import MAX_INFERRED_CLASS_COUNT
from automl.errors import DataError, format_values, suggest_alternative
from automl.io.cells import format_cell
from automl.limits import check_limit
from search_spaces import Task
from search_spaces.table import MAX_MAGNITUDE

MIN_ROWS_PER_INFERRED_CLASS = 3  # integers are inferred as classes only with this many rows per class on average
MAX_CLASSES_PER_ROW = 0.9


@dataclass(frozen=True)
class Target:
    """The target columns, their task and their encoding."""

    names: tuple[str, ...]
    task: Task
    labels: tuple[Any, ...] = ()  # sorted; for a multi-label target, the two values that each column takes
    dtype: str = "float64"
    positive_index: int = 1  # in a binary target, the index in `labels` of the class that is encoded as 1
    is_log_transformed: bool = False  # learners fit log(1 + y)

    @cached_property
    def classes(self) -> np.ndarray:
        """The labels as an array of their original dtype."""
        return np.array(self.labels, dtype=self.dtype)

    def encode(self, labels: pd.DataFrame) -> np.ndarray:
        """Return the 2-D array that learners fit: numbers, one-hot classes, or 1 for the positive class."""
        if self.task is Task.REGRESSION:
            values = labels.to_numpy(float)
            return np.log1p(values) if self.is_log_transformed else values
        codes = pd.Index(self.classes).get_indexer(labels.to_numpy().ravel()).reshape(labels.shape)
        if (codes < 0).any():
            unknown_labels = pd.unique(labels.to_numpy()[codes < 0])
            raise DataError(f"labels {format_values(unknown_labels)} are not in the training rows")
        indicated_codes = np.arange(len(self.labels)) if self.task is Task.MULTICLASS else self.positive_index
        return (codes == indicated_codes).astype(np.float32)

    def decode(self, predictions: np.ndarray) -> np.ndarray:
        """Return the user's labels for class codes (1 is positive), or the user's scale for regression outputs."""
        if self.task is Task.REGRESSION:
            return np.expm1(np.maximum(predictions, 0)) if self.is_log_transformed else predictions
        return self.classes[predictions if self.positive_index == 1 else 1 - predictions]

    def format_probabilities(self, predictions: np.ndarray) -> np.ndarray:
        """Return one column of probabilities for each of `classes`, or for each target of a multi-label task."""
        probabilities = predictions.astype(float)
        if self.task is Task.BINARY:
            columns = [1 - probabilities, probabilities]
            return np.hstack(columns if self.positive_index == 1 else columns[::-1])
        if self.task is Task.MULTICLASS:
            return probabilities / probabilities.sum(axis=1, keepdims=True)
        return probabilities


def infer_target(labels: pd.DataFrame, task: Task | None, is_classification: bool | None, positive: Any) -> Target:
    """Return the target for `labels`, which has no missing values.

    `task` and `positive` are the user's arguments; `is_classification` is what the metric implies, if anything.
    """
    names = tuple(labels.columns)
    title = f"target {format_values(names)}"
    check_limit("targets", len(names), "the dataset")
    values = _flatten_labels(labels, title)
    distinct_values = np.sort(pd.unique(values))
    if len(distinct_values) < 2:
        raise DataError(
            f"{title} has only one class or value, {distinct_values.tolist()[0]!r}; at least 2 are required"
        )
    if task is not None:
        is_classification = task is not Task.REGRESSION
    elif is_classification is None:
        is_classification = _are_classes(labels, distinct_values)
    if not is_classification:
        if values.dtype.kind not in "iufb":
            raise DataError(f"regression needs numbers, but {title} has {format_values(distinct_values.tolist(), 3)}")
        return Target(names, Task.REGRESSION)

    classes = distinct_values.tolist()
    _check_class_count(len(classes), len(values), title)
    inferred_task = Task.BINARY if len(classes) == 2 else Task.MULTICLASS
    if len(names) > 1:
        inferred_task = Task.MULTILABEL
    if len(classes) > 2 and (len(names) > 1 or task is Task.BINARY):
        raise DataError(f"a {task or inferred_task} task needs two values, but {title} has {format_values(classes, 5)}")
    if task is Task.MULTILABEL and len(names) == 1:
        raise DataError(f"a multilabel task needs several target columns, not only {names[0]!r}")
    if positive is None:
        positive_index = _infer_positive_index(classes, values, inferred_task)
    else:
        positive_index = _find_positive_index(classes, positive)
    return Target(names, inferred_task, labels=tuple(classes), dtype=str(values.dtype), positive_index=positive_index)


def _flatten_labels(labels: pd.DataFrame, title: str) -> np.ndarray:
    """Return all cells of `labels` as a 1-D array of finite numbers, of booleans or of strings."""
    cells = pd.concat([labels[name] for name in labels.columns], ignore_index=True)
    values = cells.to_numpy() if cells.dtype.kind in "iufb" else cells.astype(object).infer_objects().to_numpy()
    cell_type = pd.api.types.infer_dtype(values)
    if cell_type == "decimal":
        values = values.astype(float)
    if values.dtype.kind not in "iufb" and cell_type != "string":
        type_names = sorted({type(value).__name__ for value in values[:1000]})
        raise DataError(f"{title} must be all numbers, all booleans or all text, not {' and '.join(type_names)}")
    if values.dtype.kind in "iuf" and (overflow_count := (np.abs(values.astype(float)) > MAX_MAGNITUDE).sum()):
        raise DataError(
            f"{title} contains infinity, or a magnitude above {MAX_MAGNITUDE:g}, in {overflow_count:,} rows. "
            f"Remove or correct them."
        )
    return values


def _are_classes(labels: pd.DataFrame, distinct_values: np.ndarray) -> bool:
    """Return whether `labels` are non-numeric, are categorical, or take only a few integer values."""
    if distinct_values.dtype.kind not in "iuf" or isinstance(labels.dtypes.iloc[0], pd.CategoricalDtype):
        return True
    max_class_count = min(MAX_INFERRED_CLASS_COUNT, len(labels) / MIN_ROWS_PER_INFERRED_CLASS)
    has_few_values = len(distinct_values) == 2 or (labels.shape[1] == 1 and len(distinct_values) <= max_class_count)
    return has_few_values and bool((distinct_values == distinct_values.round()).all())


def _check_class_count(class_count: int, row_count: int, title: str) -> None:
    advice = "If the target is continuous, pass task='regression'."
    check_limit("classes", class_count, title, advice)
    if class_count > max(MAX_INFERRED_CLASS_COUNT, MAX_CLASSES_PER_ROW * row_count):
        raise DataError(f"{title} has {class_count:,} classes in {row_count:,} rows, too few rows per class. {advice}")


def _infer_positive_index(classes: list[Any], values: np.ndarray, task: Task) -> int:
    """Return the index of the class that means true. Fall back to the minority class, and then to the last by name."""
    if task is Task.MULTICLASS:
        return 1
    truth_values = [False if text == "-1" else parse_boolean(text) for text in map(format_cell, classes)]
    if set(truth_values) == {False, True}:
        return truth_values.index(True)
    first_class, second_class = classes
    first_count = np.count_nonzero(values == first_class)
    second_count = len(values) - first_count
    if task is Task.BINARY and first_count != second_count:
        return 0 if first_count < second_count else 1
    return 0 if isinstance(first_class, str) and first_class.casefold() > second_class.casefold() else 1


def _find_positive_index(classes: list[Any], positive: Any) -> int:
    """Return the index of the class that matches `positive`. An exact match takes precedence over a normalized one."""
    if len(classes) != 2:
        raise DataError(f"positive={positive!r} needs a target with two classes, not {len(classes)}")
    class_texts = [format_cell(label) for label in classes]
    positive_text = format_cell(positive)
    if positive_text in class_texts:
        return class_texts.index(positive_text)
    for index, text in enumerate(class_texts):
        if normalize_category(text) == normalize_category(positive_text):
            return index
    raise DataError(f"the positive class {positive!r} is not in the target. {suggest_alternative(positive, classes)}")
