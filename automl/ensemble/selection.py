"""Caruana ensemble selection on out-of-fold predictions."""

from collections.abc import Callable, Mapping

import numpy as np

from automl.clock import Deadline
from automl.ensemble.latency import LatencyPenalty
from automl.metrics.scorer import Scorer
from search_spaces.core.subsampling import compute_subsample_size
from search_spaces.table import RowIndex

type Predictions = Mapping[int, np.ndarray]  # keyed by trial number

SHORTLIST_SIZE = 24
MAX_ROUNDS = 14  # few rounds keep the weights coarse, which limits overfitting to the validation rows
MAX_SCORED_ROWS = 20_000  # more rows would not change the selection
MIN_RARE_CLASS_ROWS = 150


def select_ensemble_weights(
    scorer: Scorer, predictions: Predictions, deadline: Deadline, penalty: LatencyPenalty
) -> dict[int, float]:
    """Return the weight of each selected trial, by trial number."""
    rows = select_scored_rows(scorer)
    scorer = scorer[rows]
    predictions = take_rows(predictions, rows)
    objectives = {
        number: scorer.compute_objective(trial_predictions) for number, trial_predictions in predictions.items()
    }
    # A metric of labels needs a decision rule. All candidates use the best single pipeline's rule.
    decision_rule = scorer.fit_decision_rule(predictions[min(objectives, key=objectives.__getitem__)])

    def compute_objective(trial_predictions: np.ndarray, members: list[int]) -> float:
        return penalty.apply(scorer.compute_objective(trial_predictions, decision_rule), penalty.sum_latencies(members))

    ranking = sorted(objectives, key=lambda number: penalty.apply(objectives[number], penalty.sum_latencies([number])))
    objective, members = _select_forward(compute_objective, predictions, ranking, deadline)
    for number in dict.fromkeys(members):  # backward elimination: later members may have made this one redundant
        if other_members := [other_number for other_number in members if other_number != number]:
            trial_predictions = average_predictions(predictions, _compute_weights(other_members))
            reduced_objective = compute_objective(trial_predictions, other_members)
            objective, members = min((objective, members), (reduced_objective, other_members))
    return _compute_weights(members)


def count_objective_calls(trial_count: int) -> int:
    """Estimate the objective calls to select among `trial_count` trials and cross-fit the selection."""
    selection_calls = 50 + 3 * trial_count + MAX_ROUNDS * min(trial_count, SHORTLIST_SIZE)
    return 2 * selection_calls + MAX_ROUNDS * min(trial_count, SHORTLIST_SIZE // 3)


def select_scored_rows(scorer: Scorer) -> RowIndex:
    """Return evenly spaced rows that suffice for selection, including enough of the rarest class."""
    row_count = compute_subsample_size(scorer.y, scorer.metric.loss, MAX_SCORED_ROWS, MIN_RARE_CLASS_ROWS)
    return np.linspace(0, len(scorer) - 1, row_count).astype(int) if row_count < len(scorer) else slice(None)


def average_predictions(predictions: Predictions, weights: Mapping[int, float]) -> np.ndarray:
    return np.sum([weight * predictions[number] for number, weight in weights.items()], axis=0)


def take_rows(predictions: Predictions, rows: RowIndex) -> Predictions:
    return {number: trial_predictions[rows] for number, trial_predictions in predictions.items()}


def _select_forward(
    compute_objective: Callable[[np.ndarray, list[int]], float],
    predictions: Predictions,
    candidates: list[int],
    deadline: Deadline,
) -> tuple[float, list[int]]:
    """Add members greedily with replacement, starting from `candidates[0]`. Return the best objective and members."""
    members = candidates[:1]
    prediction_sum = predictions[members[0]].copy()
    best_objective = compute_objective(prediction_sum, members)
    best_members = members.copy()
    while len(members) < MAX_ROUNDS and len(candidates) > 1:
        objectives = {}
        for number in candidates:
            if deadline.has_passed():
                break
            trial_predictions = (prediction_sum + predictions[number]) / (len(members) + 1)
            objectives[number] = compute_objective(trial_predictions, [*members, number])
        if not objectives:
            break
        ranking = sorted(objectives, key=objectives.__getitem__)
        members.append(ranking[0])
        prediction_sum += predictions[ranking[0]]
        if objectives[ranking[0]] <= best_objective:
            best_objective = objectives[ranking[0]]
            best_members = members.copy()
        if len(members) == 3:  # keep the candidates that best complement the first members
            candidates = list(dict.fromkeys([*members, *ranking]))[:SHORTLIST_SIZE]
    return best_objective, best_members


def _compute_weights(members: list[int]) -> dict[int, float]:
    return {number: members.count(number) / len(members) for number in members}
