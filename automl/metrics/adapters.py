"""Adapters that give a scikit-learn scorer or a user's function the signature of the built-in metrics."""

import inspect
import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from automl.data.target import Target
from automl.errors import AutoMLError, format_values, ignore_warnings, suggest_alternative
from automl.metrics.builtin import BUILTIN_METRICS, MetricDefinition, MetricFunction, PredictionType
from automl.metrics.metric import Metric
from automl.metrics.resolved import build_metric_inputs
from search_spaces import Task

SCORER_PARAMETER_COUNT = 3  # estimator, X and y


def as_callable(metric: Any) -> Any:
    """Return the callable for `metric`, which is a scikit-learn scorer's name, a `Metric` or a function."""
    if isinstance(metric, str):
        name = metric.strip().lower()
        if name not in get_scorer_names():
            hint = suggest_alternative(metric, [*BUILTIN_METRICS, "pinball_0.9", *get_scorer_names()])
            raise AutoMLError(f"there is no metric {metric!r}. To predict that column, pass target={metric!r}. {hint}")
        return get_scorer(name)
    function = metric.function if isinstance(metric, Metric) else metric
    if not callable(function):
        raise AutoMLError(f"metric must be a name, a scorer or an automl.Metric, not {metric!r}")
    return function


def unwrap_partial(function: Any) -> tuple[Any, dict[str, Any]]:
    """Return the function that a scorer or a partial wraps, and the keyword arguments that are bound to it."""
    if isinstance(function, partial):
        return function.func, function.keywords
    return getattr(function, "_score_func", function), getattr(function, "_kwargs", {})


def adapt_metric(metric: Any, name: str, target: Target, y: np.ndarray) -> MetricDefinition:
    """Wrap `metric`. Raise `AutoMLError` if it is a scikit-learn metric that does not support `target`.

    The exceptions of a user's own function propagate, with their tracebacks.
    """
    function, _ = unwrap_partial(as_callable(metric))
    if not _is_sklearn_function(function):
        return _wrap_metric(metric, target, y)
    try:
        with ignore_warnings():
            definition = _wrap_metric(metric, target, y)
            y_true, y_pred = build_metric_inputs(y, target, definition.prediction_type)
            definition.function(y_true, y_pred, np.ones(len(y)))
    except AutoMLError:
        raise
    except (ValueError, TypeError) as error:
        averaged_names = [f"{name.removesuffix('_score')}_{average}" for average in ("macro", "micro", "weighted")]
        if target.task in (Task.MULTICLASS, Task.MULTILABEL) and set(averaged_names) <= set(get_scorer_names()):
            reason = f"It needs an average over the classes: use one of {format_values(averaged_names)}."
        else:
            reason = " ".join(str(error).split())
        raise AutoMLError(f"metric {name!r} does not support this {target.task} target. {reason}") from error
    return definition


def _is_sklearn_function(function: Any) -> bool:
    return (getattr(function, "__module__", None) or "").startswith("sklearn.")


def _wrap_metric(metric: Any, target: Target, y: np.ndarray) -> MetricDefinition:
    """Wrap a `Metric`, a scorer or a function. A scorer is recognized by its signature."""
    function = as_callable(metric)
    if isinstance(metric, Metric):
        return _wrap_function(metric, target, y)
    parameters = list(inspect.signature(function).parameters.values())
    required_parameters = [
        parameter
        for parameter in parameters
        if parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD
    ]
    if len(required_parameters) == SCORER_PARAMETER_COUNT:
        return _wrap_scorer(function, target, y)
    prediction_name = parameters[1].name if len(parameters) > 1 else ""
    needs_proba = bool(re.search("prob|score", prediction_name))
    return _wrap_function(Metric(function, needs_proba=needs_proba), target, y)


def _wrap_function(metric: Metric, target: Target, y: np.ndarray) -> MetricDefinition:
    prediction_type: PredictionType = "probabilities" if metric.needs_proba else "labels"
    if target.task is Task.REGRESSION:
        prediction_type = "numbers"
    metric_target = _get_metric_target(target, metric.function)

    def compute_score(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> float:
        keywords = _get_weight_keywords(metric.function, weights)
        if prediction_type != "numbers":
            y_true = metric_target.decode(y_true)
        if prediction_type == "labels":
            y_pred = metric_target.decode(y_pred)
        return float(metric.function(y_true, y_pred, **keywords))

    greater_is_better = metric.greater_is_better
    if greater_is_better is None:
        greater_is_better = _infer_greater_is_better(compute_score, *build_metric_inputs(y, target, prediction_type))
    return MetricDefinition(compute_score, greater_is_better, prediction_type)


def _infer_greater_is_better(function: MetricFunction, y_true: np.ndarray, perfect_predictions: np.ndarray) -> bool:
    shuffled_predictions = np.random.default_rng(0).permutation(perfect_predictions)
    perfect_score = function(y_true, perfect_predictions, np.ones(len(y_true)))
    shuffled_score = function(y_true, shuffled_predictions, np.ones(len(y_true)))
    if not abs(perfect_score - shuffled_score) > 0:
        raise AutoMLError(
            f"cannot infer whether a greater value of the metric is better: perfect predictions score {perfect_score} "
            f"and shuffled ones {shuffled_score}. Pass automl.Metric(function, greater_is_better=...)."
        )
    return perfect_score > shuffled_score


def _wrap_scorer(scorer: Any, target: Target, y: np.ndarray) -> MetricDefinition:
    """Wrap a scorer by passing it an identity estimator, and the predictions as X."""
    metric_target = _get_metric_target(target, scorer)
    estimator = _IdentityRegressor() if target.task is Task.REGRESSION else _IdentityClassifier(metric_target)
    function, _ = unwrap_partial(scorer)

    def compute_score(y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray) -> float:
        if target.task is not Task.REGRESSION:
            y_true = metric_target.decode(y_true)
        return float(scorer(estimator, y_pred, y_true, **_get_weight_keywords(function, weights)))

    if isinstance(estimator, _IdentityRegressor):
        return MetricDefinition(compute_score, greater_is_better=True, prediction_type="numbers")
    # One call shows whether the scorer uses `predict` or `predict_proba`.
    compute_score(*build_metric_inputs(y, target, "probabilities"), np.ones(len(y)))
    return MetricDefinition(compute_score, greater_is_better=True, prediction_type=estimator.requested_type)


def _get_metric_target(target: Target, metric: Any) -> Target:
    """Return `target`, with the labels 0 and 1 if `metric` is a scikit-learn metric that assumes them."""
    function, keywords = unwrap_partial(metric)
    if len(target.labels) == 2 and _is_sklearn_function(function) and "pos_label" not in keywords:
        return replace(target, labels=(0, 1), dtype="int64", positive_index=1)
    return target


def _get_weight_keywords(function: Any, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Return the keyword arguments that pass `weights` to `function`: none if the weights are uniform."""
    if not np.ptp(weights):
        return {}
    parameters = inspect.signature(function).parameters
    accepts_any_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    if "sample_weight" not in parameters and not accepts_any_keyword:
        raise AutoMLError("the dataset has weights, so the metric's function needs a sample_weight argument")
    return {"sample_weight": weights}


class _IdentityRegressor(RegressorMixin, BaseEstimator):
    def predict(self, x: np.ndarray) -> np.ndarray:
        return x


class _IdentityClassifier(ClassifierMixin, BaseEstimator):
    """An estimator whose input is its prediction, and that records which type of prediction was requested."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.requested_type: PredictionType = "labels"
        self.classes_ = np.arange(len(target.names)) if target.task is Task.MULTILABEL else target.classes

    def predict(self, x: np.ndarray) -> np.ndarray:
        if x.dtype.kind == "f":  # probabilities, which only the first call from `_wrap_scorer` passes
            x = x.argmax(axis=1) if self.target.task is Task.MULTICLASS else x.round().astype(int)
        return self.target.decode(x)

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        self.requested_type = "probabilities"
        return self.target.format_probabilities(x.reshape(len(x), -1))
