import numpy as np
import pytest
from scipy.special import expit

from automl.clock import Deadline
from automl.ensemble.calibration import fit_postprocessing
from automl.ensemble.latency import LatencyPenalty
from automl.ensemble.selection import select_ensemble_weights
from automl.metrics.scorer import Scorer
from tests.tables import make_linear_data, make_training_data

ROW_COUNT = 6000
BLOCKS = np.arange(ROW_COUNT) % 10
EQUAL_WEIGHTS = {0: 0.5, 1: 0.5}


def make_scorer(y, metric):
    x, _ = make_linear_data(ROW_COUNT)
    return Scorer(make_training_data((x, y), metric).metric, y, np.ones(ROW_COUNT))


def draw_normal_columns(column_count):
    return np.random.default_rng(0).normal(size=(column_count, ROW_COUNT, 1))


def test_members_with_independent_errors_are_averaged_and_calibrated():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (ROW_COUNT, 1))
    scorer = make_scorer((rng.random(logits.shape) < expit(logits)).astype("f4"), "log_loss")
    underconfident_predictions = {number: expit((logits + rng.normal(0, 1, logits.shape)) / 2) for number in range(2)}
    predictions = underconfident_predictions | {2: rng.random(logits.shape)}
    weights = select_ensemble_weights(scorer, predictions, Deadline(), LatencyPenalty())
    assert weights == pytest.approx(EQUAL_WEIGHTS, abs=0.15)
    assert 1.5 < fit_postprocessing(scorer, underconfident_predictions, BLOCKS, weights).inverse_temperature < 2.2


@pytest.mark.parametrize(
    ("penalty_fields", "expected_members"),
    [
        ({"rate": 0.001}, {0, 1}),
        ({"rate": 1}, {0}),
        ({"rate": 1, "baseline_objective": 0.7}, {0, 1}),
        ({"max_seconds": 2.3e-4}, {0, 1}),
        ({"max_seconds": 2.1e-4}, {1}),
        ({"max_seconds": 1e-4}, {0}),
        ({"max_seconds": 1e-6}, {0}),
    ],
)
def test_selection_respects_the_latency_penalty_and_the_latency_limit(penalty_fields, expected_members):
    y, fast_error, slow_error = draw_normal_columns(3)
    predictions = {0: y + fast_error, 1: y + 0.8 * slow_error}
    penalty = LatencyPenalty(**penalty_fields, latencies={0: 2e-5, 1: 2e-4})
    weights = select_ensemble_weights(make_scorer(y, "rmse"), predictions, Deadline(), penalty)
    assert weights.keys() == expected_members


def test_stacking_is_skipped_if_its_gain_does_not_generalize():
    signal, noise, _, error = draw_normal_columns(4)
    # The first member is better overall, but not in both halves of the blocks.
    leaked_noise = np.where(BLOCKS >= 5, 1, -0.5)[:, None] * noise
    predictions = {0: signal + error + leaked_noise, 1: signal - error - leaked_noise}
    ensemble = fit_postprocessing(make_scorer(signal + noise, "rmse"), predictions, BLOCKS, EQUAL_WEIGHTS)
    assert ensemble.stack is None


def test_stacking_cancels_correlated_errors_with_a_negative_weight():
    signal, noise, error = draw_normal_columns(3)
    scorer = make_scorer(signal + noise, "rmse")
    predictions = {0: signal + error, 1: signal + 2 * error}
    ensemble = fit_postprocessing(scorer, predictions, BLOCKS, EQUAL_WEIGHTS)
    assert scorer.score(ensemble.predict(predictions)) == pytest.approx(1, abs=0.03)
