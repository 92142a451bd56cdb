"""Decision rules, which turn a learner's output into the prediction that optimizes the metric."""

from dataclasses import dataclass

import numpy as np

from automl.data.target import Target
from automl.metrics.resolved import ResolvedMetric, squeeze_output
from search_spaces import Task
from search_spaces.core.state import stored_as

RESIDUAL_QUANTILES = np.linspace(0.05, 0.95, 19)  # the candidate shifts of a regression
CLASS_WEIGHT_EXPONENTS = (0.2, 0.4, 0.6, 0.8, 1.0)  # the candidate exponents of the inverse class frequencies
THRESHOLD_COUNT = 25
ODDS_MARGIN = 8  # the factor by which the candidate odds extend beyond even odds and the prior odds


@stored_as("decision_rule", "threshold", "shift", "class_weights")
@dataclass(frozen=True)
class DecisionRule:
    """The post-processing of predictions. Each task uses one of the fields."""

    threshold: float = 0.5  # binary and multi-label: the probability above which a row is positive
    class_weights: tuple[float, ...] = (1.0,)  # multiclass: multiply the probabilities before the argmax
    shift: tuple[float, ...] = (0.0,)  # regression: added to the prediction

    def apply(self, predictions: np.ndarray, target: Target) -> np.ndarray:
        """Return class codes, or for regression numbers on the scale of the encoded target."""
        if target.task is Task.REGRESSION:
            return squeeze_output(predictions + self.shift)
        if target.task is Task.MULTICLASS:
            return (predictions * self.class_weights).argmax(axis=1)
        return squeeze_output(predictions > self.threshold).astype(int)


def list_candidate_rules(
    metric: ResolvedMetric, y: np.ndarray, predictions: np.ndarray, weights: np.ndarray
) -> list[DecisionRule]:
    """Return the rules to compare with the default. They vary in one parameter only, which limits overfitting."""
    if metric.prediction_type == "probabilities" or metric.follows_loss:
        return []
    if metric.prediction_type == "numbers":
        shifts = np.quantile(y - predictions, RESIDUAL_QUANTILES, axis=0)
        return [DecisionRule(shift=tuple(shift)) for shift in shifts]
    class_fractions = metric.loss.compute_baseline(y, weights)[0].astype(float)
    if metric.target.task is Task.MULTICLASS:
        class_fractions = np.maximum(class_fractions, 1 / len(y))
        return [DecisionRule(class_weights=tuple(class_fractions**-exponent)) for exponent in CLASS_WEIGHT_EXPONENTS]
    prior_odds = class_fractions.mean() / (1 - class_fractions.mean())
    odds_grid = np.geomspace(min(prior_odds, 1) / ODDS_MARGIN, max(prior_odds, 1) * ODDS_MARGIN, THRESHOLD_COUNT)
    # The first of equally good thresholds is selected, so they are sorted by their distance from 0.5.
    ordered_odds = sorted(odds_grid, key=lambda odds: abs(np.log(odds)))
    return [DecisionRule(threshold=float(odds / (1 + odds))) for odds in ordered_odds]
