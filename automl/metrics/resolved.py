"""A metric that is bound to a target."""

from dataclasses import dataclass

import numpy as np

from automl.data.target import Target
from automl.metrics.builtin import MetricFunction, PredictionType
from search_spaces import Task
from search_spaces.core.losses import Loss


@dataclass(frozen=True)
class ResolvedMetric:
    """A metric with the target that it scores and the loss that learners minimize for it."""

    name: str
    function: MetricFunction
    greater_is_better: bool
    prediction_type: PredictionType
    loss: Loss
    target: Target
    follows_loss: bool  # the metric and `loss` have the same optimal prediction
    is_named: bool  # the metric can be resolved again from `name` alone


def squeeze_output(predictions: np.ndarray) -> np.ndarray:
    """Return a single output column as a 1-D array, and several columns unchanged."""
    return predictions[:, 0] if predictions.shape[1] == 1 else predictions


def build_metric_inputs(
    y: np.ndarray, target: Target, prediction_type: PredictionType
) -> tuple[np.ndarray, np.ndarray]:
    """Return `y_true` and the perfect `y_pred` for the encoded target `y`, as a metric function takes them."""
    if prediction_type == "numbers":
        values = squeeze_output(target.decode(y))
        return values, values
    codes = y.argmax(axis=1) if target.task is Task.MULTICLASS else squeeze_output(y).astype(int)
    if prediction_type == "labels":
        return codes, codes
    return codes, squeeze_output(y).astype(float)
