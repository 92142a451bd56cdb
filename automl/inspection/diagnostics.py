"""Summaries of the validation rows that are saved with a model, in place of the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from automl.ensemble.conformal import Calibration
from automl.ensemble.validation_data import ValidationData
from automl.inspection.drift import compute_histograms
from automl.metrics.decision import DecisionRule
from search_spaces import Task

CURVE_POINT_COUNT = 101
BIN_COUNT = 10
MIN_BIN_WEIGHT = 5  # a bin with less weight is omitted from the calibration curve
MAX_CURVE_CELLS = 200_000
MAX_CONFUSION_CLASSES = 20
MIN_ROWS_PER_BAND = 30  # the minimum row count of a band in the residual chart


@dataclass(frozen=True)
class Diagnostics:
    curves: dict[str, Any]  # the data of the report's charts
    conformal_calibration: Calibration
    drift_histograms: list[Any]


def compute_diagnostics(
    validation: ValidationData, decision_rule: DecisionRule, calibration: Calibration
) -> Diagnostics:
    task = validation.scorer.metric.target.task
    if task is Task.REGRESSION:
        curves = _summarize_residuals(validation, decision_rule)
    else:
        curves = _compute_probability_curves(validation)
        if task is not Task.MULTILABEL:
            curves["confusion"] = _compute_confusion_matrix(validation, decision_rule)
    return Diagnostics(curves, calibration, compute_histograms(validation.training_table))


def _compute_probability_curves(validation: ValidationData) -> dict[str, Any]:
    """Return the calibration, ROC and precision-recall curves, micro-averaged over the classes or labels."""
    from sklearn import metrics

    scorer = validation.scorer
    step = scorer.y.size // MAX_CURVE_CELLS + 1
    labels = scorer.y[::step].ravel()
    probabilities = validation.predictions[::step].ravel()
    weights = scorer.weights[::step].repeat(scorer.y.shape[1])

    bins = np.minimum(probabilities * BIN_COUNT, BIN_COUNT - 1).astype(int)
    bin_weights = np.bincount(bins, weights)
    is_shown = bin_weights >= MIN_BIN_WEIGHT
    predicted_rates = np.bincount(bins, weights * probabilities)[is_shown] / bin_weights[is_shown]
    observed_rates = np.bincount(bins, weights * labels)[is_shown] / bin_weights[is_shown]
    curves: dict[str, Any] = {"calibration": _round_to_lists(predicted_rates, observed_rates)}
    if np.ptp(labels):
        grid = np.linspace(0, 1, CURVE_POINT_COUNT)
        false_positive_rates, true_positive_rates, _ = metrics.roc_curve(labels, probabilities, sample_weight=weights)
        precision, recall, _ = metrics.precision_recall_curve(labels, probabilities, sample_weight=weights)
        roc_values = np.interp(grid, false_positive_rates, true_positive_rates)
        curves["roc"] = _round_to_lists(np.r_[0, grid], np.r_[0, roc_values])
        curves["precision"] = _round_to_lists(grid, np.interp(grid, recall[-2::-1], precision[-2::-1]))
        curves["share"] = float(np.average(labels, weights=weights))
    return curves


def _compute_confusion_matrix(validation: ValidationData, decision_rule: DecisionRule) -> dict[str, Any]:
    """Return the confusion matrix of the most frequent classes."""
    target = validation.scorer.metric.target
    true_classes = target.format_probabilities(validation.scorer.y).argmax(axis=1)
    predicted_classes = decision_rule.apply(validation.predictions, target)
    if not target.positive_index:
        predicted_classes = 1 - predicted_classes
    class_sizes = np.bincount(true_classes, minlength=len(target.labels))
    classes = np.sort(np.argsort(-class_sizes, kind="stable")[:MAX_CONFUSION_CLASSES])
    counts = []
    for true_class in classes:
        class_predictions = predicted_classes[true_classes == true_class]
        counts.append([int(np.count_nonzero(class_predictions == predicted_class)) for predicted_class in classes])
    return {"classes": classes.tolist(), "counts": counts}


def _summarize_residuals(validation: ValidationData, decision_rule: DecisionRule) -> dict[str, Any]:
    """Return the quantiles of the first target's residuals by predicted value, and their histogram."""
    target = validation.scorer.metric.target
    predicted_values = target.decode(validation.predictions + decision_rule.shift)[:, 0]
    residuals = target.decode(validation.scorer.y)[:, 0] - predicted_values
    band_count = np.clip(len(residuals) // MIN_ROWS_PER_BAND, 1, 2 * BIN_COUNT)
    bands = [
        [predicted_values[indices].mean(), *np.quantile(residuals[indices], [0.05, 0.25, 0.5, 0.75, 0.95])]
        for indices in np.array_split(np.argsort(predicted_values), band_count)
    ]
    counts, edges = np.histogram(residuals.clip(*np.quantile(residuals, [0.005, 0.995])), 4 * BIN_COUNT)
    return {"residuals": np.array(bands).T.tolist(), "errors": [counts.tolist(), edges.tolist()]}


def _round_to_lists(*arrays: np.ndarray) -> list[list[float]]:
    return np.round(arrays, 4).tolist()
