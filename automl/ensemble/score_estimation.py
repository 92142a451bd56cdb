"""Estimating the score on new rows from out-of-fold predictions, without the bias of model selection.

Each validation row is in one of `BLOCK_COUNT` blocks, which keep groups and timestamps whole. The lower and the upper
blocks are the two halves of the rows.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, stdtrit

from automl.clock import Deadline
from automl.ensemble.calibration import fit_postprocessing, select_upper_half
from automl.ensemble.jackknife import compute_replicates, compute_standard_error
from automl.ensemble.latency import LatencyPenalty
from automl.ensemble.selection import Predictions, select_ensemble_weights, select_scored_rows, take_rows
from automl.metrics.scorer import Scorer

BLOCK_COUNT = 10
BOOTSTRAP_SAMPLE_COUNT = 400
BASELINE_Z_SCORE = 1.75  # at this z-score, half of the gain over the baseline is reported
SIGNIFICANT_Z_SCORE = 2.5  # a gain over the baseline is significant above this z-score


@dataclass(frozen=True)
class ScoreEstimate:
    score: float
    margin: float  # the half-width of the 95% interval
    has_gain: bool  # whether the gain over the baseline exceeds what a search finds in pure noise
    predictions: np.ndarray  # each half of the rows is predicted by the ensemble that was selected on the other half
    # The fraction of the gain over the baseline that was attributed to selection bias and removed.
    selection_bias_fraction: float


def estimate_score(
    scorer: Scorer,
    predictions: Predictions,
    *,
    reference_trials: Collection[int],
    blocks: np.ndarray,
    baseline_output: np.ndarray,
    deadline: Deadline,
    penalty: LatencyPenalty,
    fixed_weights: dict[int, float] | None = None,
) -> ScoreEstimate:
    """Return the score to expect on new rows, corrected for three sources of selection bias.

    1. Ensemble selection and post-processing: each half of the rows is scored by the choices made on the other.
    2. The search, which adapts to both halves: its gain over an ensemble of the initial `reference_trials` is shrunk
       unless its z-score exceeds twice the universal threshold, sqrt(2 log n) for n trials.
    3. Early stopping and spurious patterns: the gain over the baseline is scaled by a sigmoid of its z-score.

    An "output" is a prediction in the form that the metric takes, such as labels after thresholding.
    """
    rows = select_scored_rows(scorer)
    subsample = scorer[rows]
    sign = 1 if scorer.metric.greater_is_better else -1

    def select_weights(half_scorer: Scorer, half_predictions: Predictions, half_deadline: Deadline) -> dict[int, float]:
        return fixed_weights or select_ensemble_weights(half_scorer, half_predictions, half_deadline, penalty)

    def compute_scores(output: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the score and its jackknife replicates, signed so that greater is better."""
        subsample_output = output[rows]
        replicates = compute_replicates(
            lambda mask: subsample[mask].score_formatted(subsample_output[mask]), blocks[rows]
        )
        return sign * scorer.score_formatted(output), sign * replicates

    def estimate_standard_error(replicates: np.ndarray) -> float:
        return compute_standard_error(replicates) * (len(subsample) / len(scorer)) ** 0.5

    def compute_z_score(gain: float, other_replicates: np.ndarray) -> float:
        # The error is capped, since a much worse predictor's variance does not indicate selection bias in this one.
        error = min(estimate_standard_error(replicates - other_replicates), 2 * estimate_standard_error(replicates))
        return gain / max(error, 1e-300)

    reference_predictions = {
        number: predicted for number, predicted in predictions.items() if number in reference_trials
    }
    has_later_trials = fixed_weights is None and 0 < len(reference_predictions) < len(predictions)
    first_deadline = deadline.shorten_to(0.7) if has_later_trials else deadline
    predicted, output = _cross_fit_ensemble(scorer, predictions, blocks, first_deadline, select_weights)
    score, replicates = compute_scores(output)
    uncorrected_score = score
    if has_later_trials:
        _, reference_output = _cross_fit_ensemble(scorer, reference_predictions, blocks, deadline, select_weights)
        reference_score, reference_replicates = compute_scores(reference_output)
        search_gain = score - reference_score
        if 0 < search_gain < np.inf:
            threshold = 2 * np.sqrt(2 * np.log(max(predictions) + 2 - len(reference_predictions)))
            search_z_score = compute_z_score(search_gain, reference_replicates)
            score -= search_gain * float(threshold / max(search_z_score, threshold)) ** 4
    baseline, baseline_replicates = compute_scores(baseline_output)
    gain = score - baseline
    z_score = compute_z_score(gain, baseline_replicates)
    if np.isfinite(gain):
        score -= gain * float(expit(2 * (BASELINE_Z_SCORE - abs(z_score))))
    margin = float(stdtrit(max(len(replicates) - 1, 1), 0.975) * estimate_standard_error(replicates))
    has_gain = bool(np.isnan(baseline) or z_score > SIGNIFICANT_Z_SCORE)
    uncorrected_gain = uncorrected_score - baseline
    selection_bias_fraction = (
        min((uncorrected_score - score) / uncorrected_gain, 1) if 0 < uncorrected_gain < np.inf else 0
    )
    return ScoreEstimate(sign * score, margin, has_gain, predicted, float(max(selection_bias_fraction, 0)))


def compute_bootstrap_interval(compute_score: Callable[[np.ndarray], float], row_count: int) -> tuple[float, float]:
    """Return the 95% percentile bootstrap interval. `compute_score` takes the indices of the resampled rows."""
    rng = np.random.default_rng(0)
    scores = np.array([compute_score(rng.integers(row_count, size=row_count)) for _ in range(BOOTSTRAP_SAMPLE_COUNT)])
    scores = scores[np.isfinite(scores)]
    if not len(scores):
        return np.nan, np.nan
    lower, upper = np.quantile(scores, [0.025, 0.975])
    return float(lower), float(upper)


def compute_trial_score(scorer: Scorer, predicted: np.ndarray, blocks: np.ndarray) -> float:
    """Return one pipeline's score, with the threshold for each half of the rows tuned on the other half."""
    if scorer.metric.prediction_type != "labels":
        return scorer.score(predicted)
    outputs = [
        scorer.format_predictions(
            predicted[is_scoring_row], scorer[is_tuning_row].fit_decision_rule(predicted[is_tuning_row])
        )
        for is_tuning_row, is_scoring_row in _split_halves(blocks)
    ]
    return scorer.score_formatted(_join_halves(outputs, blocks))


def _cross_fit_ensemble(
    scorer: Scorer,
    predictions: Predictions,
    blocks: np.ndarray,
    deadline: Deadline,
    select_weights: Callable[[Scorer, Predictions, Deadline], dict[int, float]],
) -> tuple[np.ndarray, np.ndarray]:
    """Return the predictions and outputs for each half, from an ensemble selected and tuned on the other half."""
    predicted_halves = []
    output_halves = []
    splits = _split_halves(blocks)
    for index, (is_tuning_row, is_scoring_row) in enumerate(splits):
        half_scorer = scorer[is_tuning_row]
        half_predictions = take_rows(predictions, is_tuning_row)
        weights = select_weights(half_scorer, half_predictions, deadline.shorten_to(1 / (len(splits) - index)))
        ensemble = fit_postprocessing(half_scorer, half_predictions, blocks[is_tuning_row], weights)
        predicted = ensemble.predict({number: predictions[number][is_scoring_row] for number in weights})
        predicted_halves.append(predicted)
        output_halves.append(scorer.format_predictions(predicted, ensemble.decision_rule))
    return _join_halves(predicted_halves, blocks), _join_halves(output_halves, blocks)


def _split_halves(blocks: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return masks of the rows to tune on and of the rows to score, for the lower half and then the upper."""
    is_upper = select_upper_half(blocks)
    if not is_upper.any():  # there is only one row, group or timestamp to validate on
        return [(~is_upper, ~is_upper)]
    return [(is_upper, ~is_upper), (~is_upper, is_upper)]


def _join_halves(halves: list[np.ndarray], blocks: np.ndarray) -> np.ndarray:
    """Return the values of the lower and the upper half in the original row order."""
    row_indices = np.argsort(select_upper_half(blocks), kind="stable")
    return np.concatenate(halves)[np.argsort(row_indices)]
