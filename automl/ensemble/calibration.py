"""The weighted average of the members, followed by temperature scaling, stacking and a decision rule."""

from dataclasses import dataclass, replace

import numpy as np

from automl.ensemble.selection import Predictions, average_predictions, select_scored_rows, take_rows
from automl.ensemble.stacking import LinearStack, fit_stack_if_better
from automl.metrics.decision import DecisionRule
from automl.metrics.scorer import DEFAULT_RULE, Scorer
from search_spaces.core.losses import Loss, fit_inverse_temperature
from search_spaces.core.state import stored_as

INVERSE_TEMPERATURE_BOUNDS = (0.2, 5)
# The maximum number of predicted values that the stack is fitted on, which bounds its fitting time.
MAX_STACKING_CELLS = 400_000


@stored_as("weighted_ensemble", "weights", "loss", "stack", "inverse_temperature", "center", "decision_rule")
@dataclass(frozen=True)
class WeightedEnsemble:
    weights: dict[int, float]  # keyed by trial number
    loss: Loss
    inverse_temperature: float = 1.0
    center: np.ndarray | None = None  # the logit that temperature scaling leaves unchanged
    stack: LinearStack | None = None
    decision_rule: DecisionRule = DEFAULT_RULE

    def predict(self, predictions: Predictions) -> np.ndarray:
        average = average_predictions(predictions, self.weights)
        if self.center is not None:
            logits = self.loss.apply_link(average.astype(float)) - self.center
            average = self.loss.apply_inverse_link(self.center + self.inverse_temperature * logits)
        return self.stack.predict(average, self.gather_members(predictions)) if self.stack else average

    def gather_members(self, predictions: Predictions) -> np.ndarray:
        """Return the members' predictions as an array of shape (members, rows, outputs)."""
        return np.stack([predictions[number] for number in self.weights])


def fit_postprocessing(
    scorer: Scorer, predictions: Predictions, blocks: np.ndarray, weights: dict[int, float]
) -> WeightedEnsemble:
    """Fit the temperature, stack and decision rule for `weights`. The stack is validated on whole `blocks`."""
    rows = select_scored_rows(scorer)
    scorer = scorer[rows]
    predictions = {number: predictions[number][rows] for number in weights}
    ensemble = WeightedEnsemble(weights, scorer.metric.loss)
    if ensemble.loss.is_classification:
        ensemble = _fit_temperature(ensemble, scorer, average_predictions(predictions, weights))

    stacking_rows = slice(None, None, len(weights) * scorer.y.size // MAX_STACKING_CELLS + 1)
    stacking_predictions = take_rows(predictions, stacking_rows)
    stack = fit_stack_if_better(
        scorer[stacking_rows],
        average=ensemble.predict(stacking_predictions),
        members=ensemble.gather_members(stacking_predictions),
        is_upper_half=select_upper_half(blocks[rows][stacking_rows]),
    )
    ensemble = replace(ensemble, stack=stack)
    return replace(ensemble, decision_rule=scorer.fit_decision_rule(ensemble.predict(predictions)))


def select_upper_half(blocks: np.ndarray) -> np.ndarray:
    """Return which rows are in the upper half of the blocks that occur. With time, that is the later half."""
    return blocks > np.median(np.unique(blocks))


def _fit_temperature(ensemble: WeightedEnsemble, scorer: Scorer, average: np.ndarray) -> WeightedEnsemble:
    loss = ensemble.loss
    center = loss.apply_link(loss.compute_baseline(average, scorer.weights)).astype(float)
    logits = loss.apply_link(average) - center
    inverse_temperature = fit_inverse_temperature(
        loss, scorer.y, logits, scorer.weights, INVERSE_TEMPERATURE_BOUNDS, center
    )
    return replace(ensemble, inverse_temperature=inverse_temperature, center=center)
