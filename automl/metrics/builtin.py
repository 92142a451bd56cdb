"""The built-in metrics. A search scores thousands of times, so these skip scikit-learn's input validation.

Each function takes `y_true`, `y_pred` and `weights`. Classes are integer codes, and the positive class is 1.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from search_spaces.core.losses import EPSILON, Loss, Pinball, Poisson, Squared

type MetricFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], float]
type PredictionType = Literal["labels", "probabilities", "numbers"]

MIN_DENOMINATOR = 1e-300
MIN_RELATIVE_VARIANCE = 1e-12  # below this variance, the labels or the predictions are constant, and MCC is 0


@dataclass(frozen=True)
class MetricDefinition:
    """A metric that is not yet bound to a target."""

    function: MetricFunction
    greater_is_better: bool
    prediction_type: PredictionType
    loss: Loss | None = None  # the training loss of a regression metric


@dataclass(frozen=True)
class _ClassCounts:
    """The weighted row counts of each class."""

    true_positives: np.ndarray
    actual: np.ndarray
    predicted: np.ndarray


def build_loss_metric(loss: Loss, scale: float = 1) -> MetricDefinition:
    """Return the metric that is `scale` times the mean of `loss`."""

    def compute_mean_loss(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> float:
        y_true = y_true.reshape(len(y_true), -1)
        y_pred = y_pred.reshape(len(y_pred), -1)
        row_losses = loss.compute_row_losses(y_true, y_pred)
        return float(scale * _compute_weighted_mean(row_losses, weights) / y_true.shape[1])

    return MetricDefinition(compute_mean_loss, greater_is_better=False, prediction_type="numbers", loss=loss)


def _compute_weighted_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights.astype(float) @ values / weights.sum(dtype=float)


def _compute_mean_ratio(numerators: np.ndarray, denominators: np.ndarray) -> float:
    return float(np.mean(numerators / np.maximum(denominators, MIN_DENOMINATOR)))


def _count_classes(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray, is_binary: bool) -> _ClassCounts:
    """Return the counts of each class that occurs or, with `is_binary`, of the positive class only."""
    if y_true.ndim == 2:
        return _ClassCounts(weights @ (y_true * y_pred), weights @ y_true, weights @ y_pred)
    class_count = max(y_true.max(), y_pred.max(), 1) + 1
    true_positives = np.bincount(y_true, weights * (y_true == y_pred), class_count)
    actual = np.bincount(y_true, weights, class_count)
    predicted = np.bincount(y_pred, weights, class_count)
    counts = np.array([true_positives, actual, predicted])
    return _ClassCounts(*(counts[:, 1:] if is_binary else counts[:, counts.any(axis=0)]))


def _compute_accuracy(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> float:
    is_correct = (y_true == y_pred).reshape(len(y_true), -1).all(axis=1)
    return float(_compute_weighted_mean(is_correct, weights))


def _compute_balanced_accuracy(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> float:
    counts = _count_classes(y_true, y_pred, weights, is_binary=False)
    is_present = counts.actual > 0
    return _compute_mean_ratio(counts.true_positives[is_present], counts.actual[is_present])


def _compute_f1(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray, is_binary: bool = False) -> float:
    counts = _count_classes(y_true, y_pred, weights, is_binary)
    return _compute_mean_ratio(2 * counts.true_positives, counts.actual + counts.predicted)


def _compute_micro_f1(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> float:
    counts = _count_classes(y_true, y_pred, weights, is_binary=False)
    return _compute_mean_ratio(2 * counts.true_positives.sum(), counts.actual.sum() + counts.predicted.sum())


def _compute_mcc(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> float:
    counts = _count_classes(y_true, y_pred, weights, is_binary=False)
    total = counts.actual.sum()
    covariance = counts.true_positives.sum() * total - counts.actual @ counts.predicted
    variance_product = (total**2 - counts.actual @ counts.actual) * (total**2 - counts.predicted @ counts.predicted)
    if variance_product > MIN_RELATIVE_VARIANCE * total**4:
        return float(covariance / np.sqrt(variance_product))
    return 0.0


def _iter_ranking_curves(
    y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each class's one-vs-rest true and false positives by threshold. Classes in all or no rows are skipped."""
    is_multiclass = y_true.ndim < y_pred.ndim
    indicators = (
        y_true[:, None] == np.arange(y_pred.shape[1]) if is_multiclass else y_true.reshape(len(y_true), -1) == 1
    )
    for is_positive, scores in zip(indicators.T, y_pred.reshape(len(y_pred), -1).T, strict=True):
        if not 0 < is_positive.sum() < len(is_positive):
            continue
        order = np.argsort(-scores)
        threshold_indices = np.append(np.flatnonzero(np.diff(scores[order])), len(order) - 1)
        true_positives = np.cumsum((weights * is_positive)[order], dtype=float)[threshold_indices]
        false_positives = np.cumsum((weights * ~is_positive)[order], dtype=float)[threshold_indices]
        yield np.append(0, true_positives), np.append(0, false_positives)


def _compute_roc_auc(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> float:
    areas = [
        np.trapezoid(true_positives, false_positives) / true_positives[-1] / false_positives[-1]
        for true_positives, false_positives in _iter_ranking_curves(y_true, y_pred, weights)
    ]
    return float(np.mean(areas)) if areas else np.nan


def _compute_average_precision(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> float:
    areas = []
    for true_positives, false_positives in _iter_ranking_curves(y_true, y_pred, weights):
        precisions = true_positives[1:] / (true_positives + false_positives)[1:]
        areas.append(np.diff(true_positives) @ precisions / true_positives[-1])
    return float(np.mean(areas)) if areas else np.nan


def _compute_log_loss(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> float:
    is_multiclass = y_true.ndim < y_pred.ndim
    likelihoods = y_pred[np.arange(len(y_true)), y_true] if is_multiclass else np.where(y_true == 1, y_pred, 1 - y_pred)
    return float(-_compute_weighted_mean(np.log(np.maximum(likelihoods, EPSILON)), weights).mean())


def _compute_r2(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> float:
    variance = _compute_weighted_mean(np.square(y_true - _compute_weighted_mean(y_true, weights)), weights)
    squared_error = _compute_weighted_mean(np.square(y_true - y_pred), weights)
    return float(np.mean(1 - squared_error / np.where(variance > 0, variance, np.nan)))


def _compute_rmse(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> float:
    return float(np.sqrt(_compute_weighted_mean(np.square(y_true - y_pred), weights)).mean())


def _compute_rmsle(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> float:
    return _compute_rmse(np.log1p(y_true), np.log1p(y_pred), weights)


_define_label_metric = partial(MetricDefinition, greater_is_better=True, prediction_type="labels")
_define_probability_metric = partial(MetricDefinition, prediction_type="probabilities")
_define_squared_error_metric = partial(MetricDefinition, prediction_type="numbers", loss=Squared())

BUILTIN_METRICS = {
    "accuracy": _define_label_metric(_compute_accuracy),
    "balanced_accuracy": _define_label_metric(_compute_balanced_accuracy),
    "f1": _define_label_metric(partial(_compute_f1, is_binary=True)),
    "f1_macro": _define_label_metric(_compute_f1),
    "f1_micro": _define_label_metric(_compute_micro_f1),
    "mcc": _define_label_metric(_compute_mcc),
    "roc_auc": _define_probability_metric(_compute_roc_auc, greater_is_better=True),
    "average_precision": _define_probability_metric(_compute_average_precision, greater_is_better=True),
    "log_loss": _define_probability_metric(_compute_log_loss, greater_is_better=False),
    "rmse": _define_squared_error_metric(_compute_rmse, greater_is_better=False),
    "rmsle": _define_squared_error_metric(_compute_rmsle, greater_is_better=False),
    "r2": _define_squared_error_metric(_compute_r2, greater_is_better=True),
    # Each of these three losses is half of the metric.
    "mse": build_loss_metric(Squared(), scale=2),
    "mae": build_loss_metric(Pinball(), scale=2),
    "poisson": build_loss_metric(Poisson(), scale=2),
}
