"""Scoring the predictions for a fixed set of rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from automl.errors import AutoMLError, ignore_warnings
from automl.metrics.decision import DecisionRule, list_candidate_rules
from automl.metrics.resolved import ResolvedMetric, build_metric_inputs, squeeze_output
from search_spaces.table import RowIndex

DEFAULT_RULE = DecisionRule()
RULE_NOISE_SCALE = 0.5  # a rule must lower the regret by the fraction `RULE_NOISE_SCALE / sqrt(row count)`


@dataclass(frozen=True)
class Scorer:
    """A metric with the encoded targets and the weights of the rows that it scores."""

    metric: ResolvedMetric
    y: np.ndarray
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: RowIndex) -> Scorer:
        return Scorer(self.metric, self.y[rows], self.weights[rows])

    @property
    def baseline_predictions(self) -> np.ndarray:
        """The best constant prediction, repeated for each row."""
        return np.broadcast_to(self.metric.loss.compute_baseline(self.y, self.weights), self.y.shape)

    def format_predictions(self, predictions: np.ndarray, rule: DecisionRule = DEFAULT_RULE) -> np.ndarray:
        """Return `predictions` as the `y_pred` of the metric function."""
        if self.metric.prediction_type == "probabilities":
            return squeeze_output(predictions)
        decisions = rule.apply(predictions, self.metric.target)
        return self.metric.target.decode(decisions) if self.metric.prediction_type == "numbers" else decisions

    def score_formatted(self, y_pred: np.ndarray, strict: bool = False) -> float:
        """Return the score of `y_pred`. If the metric is undefined for it, return NaN, or raise with `strict`."""
        try:
            with ignore_warnings():
                y_true, _ = self._perfect_inputs
                return self.metric.function(y_true, y_pred, self.weights)
        except ValueError as error:
            if strict or isinstance(error, AutoMLError):
                raise
            return np.nan

    def score(self, predictions: np.ndarray, rule: DecisionRule = DEFAULT_RULE) -> float:
        """Return the value of the metric, without changing its sign."""
        return self.score_formatted(self.format_predictions(predictions, rule))

    def compute_objective(self, predictions: np.ndarray, rule: DecisionRule | None = None) -> float:
        """Return the value that the search minimizes.

        Metrics of ranks and labels are step functions and are easily overfitted, so the objective is the geometric
        mean of their regret and the log loss. Without a `rule`, a metric of labels uses the log loss alone.
        """
        metric = self.metric
        lacks_rule = metric.prediction_type == "labels" and rule is None
        if metric.loss.is_classification and (metric.follows_loss or lacks_rule):
            return self._compute_mean_loss(predictions)
        regret = self._compute_regret(predictions, rule or DEFAULT_RULE)
        if np.isnan(regret):
            is_undefined_for_rows = np.isnan(self._perfect_score)
            return self._compute_mean_loss(predictions) if is_undefined_for_rows else np.inf
        if not metric.loss.is_classification:
            return regret
        smoothed_regret = max(regret, 0) + 1 / len(self)
        return float(np.sqrt(smoothed_regret * self._compute_mean_loss(predictions)))

    def compute_gain_z_score(self, old_predictions: np.ndarray, new_predictions: np.ndarray) -> float:
        """Return how much lower the loss of `new_predictions` is than that of `old_predictions`, in standard errors."""
        old_losses = self.metric.loss.compute_row_losses(self.y, old_predictions)
        new_losses = self.metric.loss.compute_row_losses(self.y, new_predictions)
        gains = self.weights * (old_losses - new_losses)
        return float(gains.mean() * np.sqrt(len(gains))) / (float(gains.std()) or 1.0)

    def fit_decision_rule(self, predictions: np.ndarray) -> DecisionRule:
        """Return the best decision rule, or the default if no rule outperforms it by more than sampling noise."""
        if not (candidate_rules := list_candidate_rules(self.metric, self.y, predictions, self.weights)):
            return DEFAULT_RULE
        best_rule = DEFAULT_RULE
        min_regret = self._compute_regret(predictions, DEFAULT_RULE)
        min_regret -= abs(min_regret) * RULE_NOISE_SCALE / np.sqrt(len(self))
        for rule in candidate_rules:
            if (regret := self._compute_regret(predictions, rule)) < min_regret:
                best_rule = rule
                min_regret = regret
        return best_rule

    def _compute_regret(self, predictions: np.ndarray, rule: DecisionRule) -> float:
        """Return how much worse the score is than that of perfect predictions."""
        perfect_score = self._perfect_score if np.isfinite(self._perfect_score) else 0
        difference = self.score(predictions, rule) - perfect_score
        return -difference if self.metric.greater_is_better else difference

    def _compute_mean_loss(self, predictions: np.ndarray) -> float:
        return float(self.weights @ self.metric.loss.compute_row_losses(self.y, predictions) / self.weights.sum())

    @cached_property
    def _perfect_inputs(self) -> tuple[np.ndarray, np.ndarray]:
        return build_metric_inputs(self.y, self.metric.target, self.metric.prediction_type)

    @cached_property
    def _perfect_score(self) -> float:
        _, y_pred = self._perfect_inputs
        return self.score_formatted(y_pred)
