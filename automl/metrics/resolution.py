"""Resolving the `metric` argument, which is a name, a scorer, a function or a `Metric`."""

import re
from dataclasses import replace
from typing import Any

import pandas as pd

from automl.data.target import Target
from automl.errors import AutoMLError, DataError
from automl.metrics.builtin import BUILTIN_METRICS, MetricDefinition, build_loss_metric
from automl.metrics.metric import Metric
from automl.metrics.resolved import ResolvedMetric
from search_spaces import Task
from search_spaces.core.losses import Logistic, Loss, Pinball, Poisson, Softmax, Squared

DEFAULT_METRIC_NAMES = {
    Task.BINARY: "roc_auc",
    Task.MULTICLASS: "log_loss",
    Task.MULTILABEL: "log_loss",
    Task.REGRESSION: "rmse",
}
UNSUPPORTED_TASKS = {"f1": Task.MULTICLASS, "mcc": Task.MULTILABEL, "balanced_accuracy": Task.MULTILABEL}
# The training loss for a scikit-learn regression metric, by a substring of its function's name.
LOSSES_BY_SUBSTRING = {"squared": Squared(), "r2": Squared(), "absolute": Pinball(), "poisson": Poisson()}
PINBALL_NAME = re.compile(r"pinball_(?P<quantile>0?\.0*[1-9]\d*)")


def is_classification_metric(metric: Any) -> bool | None:
    """Return whether `metric` is for classification, or None if that depends on the data."""
    if metric is None:
        return None
    if definition := _find_builtin_metric(metric):
        return definition.prediction_type != "numbers"
    function, _ = _unwrap_metric(metric)
    module_name = getattr(function, "__module__", None) or ""
    if module_name.startswith("sklearn.metrics"):
        return not module_name.endswith("_regression")
    return True if isinstance(metric, Metric) and metric.needs_proba else None


def resolve_metric(metric: Any, target: Target, labels: pd.DataFrame) -> ResolvedMetric:
    """Return `metric` bound to `target`, or the task's default metric if it is None."""
    default_name = DEFAULT_METRIC_NAMES[target.task]
    if metric is None:
        metric = default_name
    definition = _find_builtin_metric(metric)
    function, keywords = (None, {}) if definition else _unwrap_metric(metric)
    name = metric.strip().lower() if isinstance(metric, str) else getattr(function, "__name__", "custom")
    is_classification = target.task is not Task.REGRESSION
    implies_classification = is_classification_metric(metric)
    if implies_classification not in (None, is_classification) or UNSUPPORTED_TASKS.get(name) is target.task:
        raise AutoMLError(f"metric {name!r} does not support a {target.task} task. Try metric={default_name!r}.")

    # The name of a user's own function says nothing reliable about its loss.
    function_name = "" if implies_classification is None else getattr(function, "__name__", "")
    matching_loss = definition.loss if definition else _infer_loss(function_name, keywords)
    is_log_transformed = name == "rmsle" or "squared_log" in function_name
    needs_nonnegative_target = is_log_transformed or isinstance(matching_loss, Poisson)
    if needs_nonnegative_target and not is_classification and labels.to_numpy(float).min() < 0:
        raise DataError(f"metric {name!r} needs a target of 0 or more, but its minimum is {labels.min().min()}")
    target = replace(target, is_log_transformed=is_log_transformed)

    loss: Loss
    if is_classification:
        loss = Softmax() if target.task is Task.MULTICLASS else Logistic()
        follows_loss = "log_loss" in name
    else:
        loss = matching_loss or Squared()
        follows_loss = matching_loss is not None and "percentage" not in function_name
    if definition is None:
        from automl.metrics.adapters import adapt_metric  # imports scikit-learn, which is slow

        definition = adapt_metric(metric, name, target, y=target.encode(labels))
    return ResolvedMetric(
        name=name,
        function=definition.function,
        greater_is_better=definition.greater_is_better,
        prediction_type=definition.prediction_type,
        loss=loss,
        target=target,
        follows_loss=follows_loss,
        is_named=isinstance(metric, str),
    )


def _infer_loss(function_name: str, keywords: dict[str, Any]) -> Loss | None:
    if "pinball" in function_name:
        return Pinball(keywords.get("alpha", 0.5))
    return next((loss for substring, loss in LOSSES_BY_SUBSTRING.items() if substring in function_name), None)


def _find_builtin_metric(metric: Any) -> MetricDefinition | None:
    if not isinstance(metric, str):
        return None
    name = metric.strip().lower()
    if match := PINBALL_NAME.fullmatch(name):
        return build_loss_metric(Pinball(float(match["quantile"])))
    return BUILTIN_METRICS.get(name)


def _unwrap_metric(metric: Any) -> tuple[Any, dict[str, Any]]:
    """Return the function of a metric that is not built in, and the keyword arguments that are bound to it."""
    from automl.metrics.adapters import as_callable, unwrap_partial  # imports scikit-learn, which is slow

    return unwrap_partial(as_callable(metric))
