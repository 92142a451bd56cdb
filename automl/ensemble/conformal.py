"""Conformal prediction intervals and sets, calibrated on out-of-fold predictions."""

import math
from numbers import Real
from typing import Any

import numpy as np

from automl.data.target import Target
from automl.ensemble.residual_scale import ResidualScaleModel, fit_residual_scale_model
from automl.ensemble.validation_data import ValidationData
from automl.errors import AutoMLError
from search_spaces import Task
from search_spaces.core.losses import Pinball, Squared

type Calibration = dict[str, Any]  # "rows": the number of nonconformity scores; "quantiles": those at `QUANTILE_LEVELS`

QUANTILE_LEVELS = np.linspace(0, 1, 1001)
# Validation underestimates drift, since it covers few periods and a short horizon.
DRIFT_FACTOR = 2.0
PERIOD_COUNT = 3  # time-ordered rows are split into this many periods; the worst one calibrates the sets


def fit_calibration(validation: ValidationData) -> tuple[Calibration, ResidualScaleModel | None]:
    """Return the quantiles of the nonconformity scores and, for a regression, the model that scales the residuals."""
    if validation.scorer.metric.target.task is Task.REGRESSION:
        return _calibrate_intervals(validation)
    return _calibrate_sets(validation), None


def compute_intervals(
    calibration: Calibration, target: Target, predictions: np.ndarray, scales: np.ndarray, coverage: float
) -> np.ndarray:
    """Return the lower and upper bounds, of shape (rows, 2) or (rows, targets, 2)."""
    _check_coverage(coverage)
    level = (1 + coverage) / 2
    lower = predictions + scales * _get_conformal_quantile(calibration, level, is_lower_bound=True)
    upper = predictions + scales * _get_conformal_quantile(calibration, level)
    bounds = target.decode(np.stack([lower, upper], axis=2))
    return bounds[:, 0] if len(target.names) == 1 else bounds


def compute_sets(calibration: Calibration, target: Target, predictions: np.ndarray, coverage: float) -> np.ndarray:
    """Return whether each class is in each row's prediction set."""
    _check_coverage(coverage)
    return _compute_nonconformity_scores(target, predictions) <= _get_conformal_quantile(calibration, coverage)


def _calibrate_intervals(validation: ValidationData) -> tuple[Calibration, ResidualScaleModel]:
    """Return the calibration of the scaled residuals, and the scale model.

    Rows ordered by time are not exchangeable, so their drift is amplified and applied in both directions.
    """
    weights = validation.scorer.weights
    errors = validation.scorer.y - validation.predictions
    drift = _estimate_drift(errors, validation) if validation.is_ordered_by_time else np.zeros_like(errors)
    residuals = errors - drift
    scale_model, scales = fit_residual_scale_model(
        validation.table, validation.predictions, residuals, weights=weights, blocks=validation.blocks
    )
    scores = np.vstack([(residuals + factor * drift) / scales for factor in (-DRIFT_FACTOR, DRIFT_FACTOR)])
    return {"rows": len(errors), "quantiles": _compute_quantiles(scores, np.tile(weights, 2)).tolist()}, scale_model


def _estimate_drift(errors: np.ndarray, validation: ValidationData) -> np.ndarray:
    """Return the bias of each row's block, shrunk by the fraction of the biases that is sampling noise."""
    scorer = validation.scorer
    loss = scorer.metric.loss if isinstance(scorer.metric.loss, Pinball) else Squared()
    biases = np.empty_like(errors)
    sampling_variances = np.empty_like(errors)
    for block in np.unique(validation.blocks):
        is_in_block = validation.blocks == block
        biases[is_in_block] = loss.compute_baseline(errors[is_in_block], scorer.weights[is_in_block])
        sampling_variances[is_in_block] = errors[is_in_block].var(axis=0) / max(np.count_nonzero(is_in_block) - 1, 1)
    noise_fraction = sampling_variances.mean(axis=0) / (np.square(biases).mean(axis=0) + 1e-300)
    return biases * np.maximum(1 - noise_fraction, 0)


def _calibrate_sets(validation: ValidationData) -> Calibration:
    """Return the quantiles of the true classes' scores. For time-ordered rows, each is the maximum over the periods.

    Selection bias makes the validation predictions too accurate. To correct for it, they are mixed with shuffled
    predictions, which get `selection_bias_fraction` of the total weight.
    """
    scorer = validation.scorer
    target = scorer.metric.target
    rows, true_classes = np.nonzero(target.format_probabilities(scorer.y) > 0.5)
    all_scores = _compute_nonconformity_scores(target, validation.predictions)
    shuffled_scores = np.random.default_rng(0).permutation(all_scores)
    scores = np.r_[all_scores[rows, true_classes], shuffled_scores[rows, true_classes]][:, None]
    weights = np.outer(
        [1 - validation.selection_bias_fraction, validation.selection_bias_fraction], scorer.weights[rows]
    ).ravel()
    period_count = PERIOD_COUNT if validation.is_ordered_by_time else 1
    periods = np.tile((validation.blocks * period_count // (validation.blocks.max() + 1))[rows], 2)
    quantiles = [_compute_quantiles(scores[periods == period], weights[periods == period]) for period in set(periods)]
    return {"rows": len(rows), "quantiles": np.max(quantiles, axis=0).tolist() if quantiles else []}


def _compute_quantiles(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.quantile(scores, QUANTILE_LEVELS, axis=0, weights=weights, method="inverted_cdf")


def _compute_nonconformity_scores(target: Target, predictions: np.ndarray) -> np.ndarray:
    """Return each class's negative log probability. The most probable class scores 0, so that no set is empty."""
    probabilities = target.format_probabilities(predictions)
    scores = -np.log(probabilities + 1e-12)
    if target.task is Task.MULTILABEL:
        return scores
    return np.where(probabilities == probabilities.max(axis=1, keepdims=True), 0, scores)


def _check_coverage(coverage: float) -> None:
    if not (isinstance(coverage, Real) and 0 < coverage < 1):
        raise AutoMLError(f"coverage must be a fraction between 0 and 1, such as 0.9, not {coverage!r}")


def _get_conformal_quantile(calibration: Calibration, level: float, is_lower_bound: bool = False) -> np.ndarray:
    """Return the conformal quantile at `level`, or infinity if there are too few calibration rows."""
    row_count = calibration["rows"]
    direction = -1 if is_lower_bound else 1
    rank = math.ceil((row_count + 1) * level - 1e-9)
    if rank > row_count:
        return np.array([direction * np.inf])
    index = math.ceil(rank / row_count * (len(QUANTILE_LEVELS) - 1) - 1e-9)
    return np.array(calibration["quantiles"][::direction][index])
