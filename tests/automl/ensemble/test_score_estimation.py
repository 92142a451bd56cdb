"""The reported score is an unbiased estimate of the score on new data."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import automl
from automl.clock import Deadline
from automl.ensemble.calibration import fit_postprocessing
from automl.ensemble.conformal import compute_sets, fit_calibration
from automl.ensemble.latency import LatencyPenalty
from automl.ensemble.score_estimation import estimate_score
from automl.ensemble.selection import select_ensemble_weights
from tests.tables import fit_small_model, make_linear_data, make_training_data

FAST_LEARNERS = ["linear", "kernel_ridge", "nearest_neighbours"]


def make_data_for_target(y, **options):
    x, _ = make_linear_data(len(y))
    return make_training_data((x, y), **options)


def fit_linear_model(dataset):
    return fit_small_model(dataset, max_trials=1, only=["linear"])


def estimate_from_predictions(data, predictions, reference_trials=()):
    return estimate_score(
        data.scorer,
        predictions,
        reference_trials=reference_trials,
        blocks=data.blocks,
        baseline_output=data.baseline_output,
        deadline=Deadline(),
        penalty=LatencyPenalty(),
    )


@pytest.mark.slow
def test_selection_among_random_predictions_is_not_reported_as_a_gain():
    rng = np.random.default_rng(0)
    uncorrected_scores = []
    estimates = []
    for _ in range(8):
        data = make_data_for_target(rng.random(300) < 0.5)
        predictions = {number: rng.uniform(0.4, 0.6, (300, 1)) for number in range(60)}
        weights = select_ensemble_weights(data.scorer, predictions, Deadline(), LatencyPenalty())
        ensemble = fit_postprocessing(data.scorer, predictions, data.blocks, weights)
        uncorrected_scores.append(data.scorer.score(ensemble.predict(predictions)))
        estimates.append(estimate_from_predictions(data, predictions))
    assert np.mean(uncorrected_scores) > 0.6
    assert np.mean([estimate.score for estimate in estimates]) == pytest.approx(0.5, abs=0.035)
    assert sum(estimate.has_gain for estimate in estimates) <= 1


@pytest.mark.slow
def test_estimate_removes_a_spurious_gain_and_keeps_a_real_one():
    rng = np.random.default_rng(0)
    data = make_data_for_target(rng.random(400) < 0.5)
    scorer = data.scorer
    reference_trials = range(9)

    def draw_noise():
        return rng.uniform(0.4, 0.6, (400, 1))

    def estimate_search_score(best_predictions):
        predictions = {number: draw_noise() for number in reference_trials} | {50: best_predictions}
        return estimate_from_predictions(data, predictions, reference_trials).score

    best_of_noise = [max((draw_noise() for _ in range(50)), key=scorer.score) for _ in range(20)]
    assert np.mean([scorer.score(predictions) for predictions in best_of_noise]) > 0.56
    chance_estimates = [estimate_search_score(predictions) for predictions in best_of_noise]
    assert np.mean(chance_estimates) == pytest.approx(0.5, abs=0.025)

    informative_predictions = draw_noise() + 0.15 * (scorer.y - 0.5)
    real_estimates = [estimate_search_score(informative_predictions) for _ in range(5)]
    assert np.mean(real_estimates) == pytest.approx(scorer.score(informative_predictions), abs=0.03)


def test_estimate_has_low_bias_and_a_valid_interval_for_a_weak_signal_on_few_rows():
    true_auc = 0.72
    rng = np.random.default_rng(0)
    data = make_data_for_target(np.arange(150) < 25)
    estimates = []
    for _ in range(30):
        logits = 0.82 * data.scorer.y + rng.normal(size=(150, 1))  # this shift gives `true_auc`
        estimates.append(estimate_from_predictions(data, {0: expit(logits - 2)}))
    assert np.mean([estimate.score for estimate in estimates]) == pytest.approx(true_auc, abs=0.03)
    assert np.mean([abs(estimate.score - true_auc) < estimate.margin for estimate in estimates]) > 0.8
    assert all(estimate.score != 0.5 for estimate in estimates)


def test_heavy_tailed_target_does_not_shrink_a_real_gain():
    rng = np.random.default_rng(0)
    data = make_data_for_target(np.exp(3 * rng.normal(size=500)))
    predictions = data.scorer.y + rng.normal(size=(500, 1))
    assert estimate_from_predictions(data, {0: predictions}).score == pytest.approx(1, abs=0.1)


def test_time_series_baseline_predicts_the_training_mean_of_each_fold():
    y = np.arange(1000.0)
    data = make_data_for_target(y, time=np.arange(1000))
    errors = np.concatenate([y[validation] - y[train].mean() for train, validation in data.folds.splits])
    assert data.baseline == pytest.approx(np.sqrt(np.square(errors).mean()))
    assert data.baseline > 400


def test_time_series_baseline_auc_ignores_a_trend_in_the_class_balance():
    time = np.arange(1000)
    assert make_data_for_target(time % 7 < time / 200, time=time).baseline == 0.5


def test_summary_reports_no_gain_and_the_class_balance():
    x, _ = make_linear_data(400)
    model = fit_linear_model((x, np.where(np.arange(400) % 10, "good", "bad")))
    assert model.summary.status == "no_gain"
    assert "not significantly better than the baseline" in repr(model)
    assert "positive class bad (10% of the rows)" in repr(model)


def test_summary_reports_the_score_interval():
    model = fit_linear_model(make_linear_data(400))
    lower, upper = model.description.compute_score_interval()
    assert model.summary.status == "finished"
    assert 0.25 < lower < model.validation_score < upper < 0.37
    assert f"95% interval {lower:.4g} to {upper:.4g}" in repr(model)


@pytest.mark.slow
@pytest.mark.parametrize(("step_size", "min_coverage", "max_coverage"), [(0, 0.87, 0.94), (0.8, 0.86, 1)])
def test_time_series_intervals_widen_only_with_drift(step_size, min_coverage, max_coverage):
    coverages = []
    for seed in range(8):
        x, y = make_linear_data(1200, seed=seed)
        y = y + step_size * np.random.default_rng(seed + 100).normal(size=1200).cumsum()
        model = fit_linear_model(automl.Dataset((x[:1000], y[:1000]), time=np.arange(1000)))
        lower, upper = model.predict_interval(x[1000:]).T
        coverages.append(np.mean((lower <= y[1000:]) & (y[1000:] <= upper)))
    assert min_coverage <= np.mean(coverages) <= max_coverage


@pytest.mark.slow
def test_random_labels_score_near_chance():
    scores = []
    for seed in range(3):
        x, _ = make_linear_data(400, 8, seed)
        labels = np.random.default_rng(seed + 9).random(400) < 0.5
        scores.append(fit_small_model((x, labels), max_trials=20, only=FAST_LEARNERS, cv=3).validation_score)
    assert np.mean(scores) == pytest.approx(0.5, abs=0.05)


@pytest.mark.slow
def test_random_labels_per_group_score_near_chance_only_with_groups():
    rng = np.random.default_rng(0)
    groups = np.arange(1200) // 4
    x = rng.normal(size=(300, 5))[groups] + rng.normal(0, 0.02, (1200, 5))
    labels = (rng.random(300) < 0.5)[groups]
    ungrouped_model = fit_small_model((x, labels), max_trials=3, only=FAST_LEARNERS)
    grouped_model = fit_small_model(automl.Dataset((x, labels), groups=groups), max_trials=3, only=FAST_LEARNERS)
    assert ungrouped_model.validation_score > 0.9
    assert grouped_model.validation_score == pytest.approx(0.5, abs=0.08)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reversal_days", "expected_score"), [([900], 0.98), (range(90, 2160, 90), 0.5)], ids=["once", "often"]
)
def test_time_series_score_matches_the_future_score_under_concept_drift(reversal_days, expected_score):
    x, y = make_linear_data(2160)
    days = np.arange(2160)
    signs = (-1) ** np.digitize(days, reversal_days)
    table = {"a": x[:, 0], "b": x[:, 1], "month": days // 30, "target": signs * y > 0}
    training_columns = {name: column[:1800] for name, column in table.items()}
    future_columns = {name: column[1800:] for name, column in table.items()}
    options = {"only": ["boosted_trees", "extra_trees"], "max_trials": 2}
    model = fit_small_model(automl.Dataset(training_columns, time="month"), **options)
    future_score = roc_auc_score(future_columns["target"], model.predict_proba(future_columns)[:, 1])
    assert future_score == pytest.approx(expected_score, abs=0.1)
    assert model.validation_score == pytest.approx(expected_score, abs=0.1)
    # Shuffled folds miss the reversals.
    assert fit_small_model(training_columns, cv=5, **options).validation_score > 0.75


@pytest.mark.slow
def test_outer_cross_validation_that_shares_a_store_scores_near_chance():
    x, _ = make_linear_data(400, 20)
    y = np.random.default_rng(5).random(400) < 0.5
    scores = []
    for fold in range(4):
        is_held_out = np.arange(400) % 4 == fold
        training_rows = x[~is_held_out], y[~is_held_out]
        model = fit_small_model(training_rows, max_trials=10, only=FAST_LEARNERS, cv=3, store="default")
        scores.append(roc_auc_score(y[is_held_out], model.predict_proba(x[is_held_out])[:, 1]))
    assert model.leaderboard["origin"].str.startswith("anchor").any()
    assert np.mean(scores) == pytest.approx(0.5, abs=0.07)


def test_custom_metric_receives_probabilities_of_the_last_class():
    def score_ranking(y_true, y_score):
        return roc_auc_score(y_true, y_score)

    x, y = make_linear_data(300)
    labels = np.where(y > 1.5, "bad", "good")
    assert make_training_data((x, labels), "roc_auc").target.positive_index == 0
    data = make_training_data((x, labels), automl.Metric(score_ranking, greater_is_better=True, needs_proba=True))
    assert data.scorer.score(data.scorer.y) == 1


@pytest.mark.slow
def test_importance_detects_the_signal_of_a_rare_class():
    x, _ = make_linear_data(30_000)
    is_positive = np.arange(30_000) % 1500 == 0
    x[is_positive, 2] += 3
    model = fit_linear_model((x, is_positive))
    for ranking in (model.importance(), model.importance((x, is_positive))):
        assert ranking["column"][0] == "2"
        assert ranking["importance"][0] == pytest.approx(0.48, abs=0.2)  # 20 positives give a standard error of 0.07


def test_prediction_sets_are_calibrated_without_selection_bias():
    x, y = make_linear_data(2000)
    model = fit_linear_model((x, y > 0))
    random_labels = (np.random.default_rng(1).random(2000) < 0.5).astype(int)
    validation = replace(model._validation_data, selection_bias_fraction=1.0)
    calibration, _ = fit_calibration(validation)
    sets = compute_sets(calibration, model.description.target, validation.predictions, 0.9)
    assert sets[np.arange(2000), random_labels].mean() == pytest.approx(0.9, abs=0.025)
    assert model.predict_set(x)[np.arange(2000), random_labels].mean() < 0.6
