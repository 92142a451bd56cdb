from functools import partial

import numpy as np
import pytest
from sklearn import metrics

import automl
from automl.metrics.builtin import BUILTIN_METRICS
from search_spaces.core.losses import Pinball, Poisson
from tests.tables import fit_small_model, make_churn_table, make_linear_data, make_training_data

RNG = np.random.default_rng(0)
WEIGHTS = RNG.random(200) + 0.1
SCORES = RNG.integers(1, 9, (200, 3)).astype(float)  # few distinct values, so that the scores have ties
LABELS = {
    "binary": RNG.integers(0, 2, 200),
    "multiclass": RNG.integers(0, 3, 200),
    "multilabel": RNG.integers(0, 2, (200, 3)),
}
PROBABILITIES = {
    "binary": SCORES[:, 0] / 10,
    "multiclass": SCORES / SCORES.sum(1, keepdims=True),
    "multilabel": SCORES / 10,
}
REFERENCE_METRICS = [
    ("accuracy", metrics.accuracy_score, "binary multiclass multilabel"),
    ("balanced_accuracy", metrics.balanced_accuracy_score, "binary multiclass"),
    ("f1", metrics.f1_score, "binary"),
    ("f1_macro", partial(metrics.f1_score, average="macro"), "binary multiclass multilabel"),
    ("f1_micro", partial(metrics.f1_score, average="micro"), "binary multiclass multilabel"),
    ("mcc", metrics.matthews_corrcoef, "binary multiclass"),
    ("roc_auc", partial(metrics.roc_auc_score, multi_class="ovr"), "binary multiclass multilabel"),
    ("average_precision", metrics.average_precision_score, "binary multiclass multilabel"),
    ("log_loss", metrics.log_loss, "binary multiclass"),
    ("rmse", metrics.root_mean_squared_error, "single_output multi_output"),
    ("mse", metrics.mean_squared_error, "single_output multi_output"),
    ("mae", metrics.mean_absolute_error, "single_output multi_output"),
    ("r2", metrics.r2_score, "single_output multi_output"),
    ("rmsle", metrics.root_mean_squared_log_error, "single_output multi_output"),
    ("poisson", metrics.mean_poisson_deviance, "single_output"),
]


def fit_linear_model(dataset, metric=None):
    return fit_small_model(dataset, metric, max_trials=1, only=["linear"], n_jobs=1)


@pytest.mark.parametrize(
    ("name", "reference", "tasks"), REFERENCE_METRICS, ids=[name for name, *_ in REFERENCE_METRICS]
)
def test_builtin_metric_matches_scikit_learn(name, reference, tasks):
    for task in tasks.split():
        if BUILTIN_METRICS[name].prediction_type == "numbers":
            y_true, y_pred = (SCORES[::-1] - 1, SCORES) if task == "multi_output" else (SCORES[:, 0] - 1, SCORES[:, 1])
        else:
            y_true = LABELS[task]
            y_pred = y_true[::-1] if BUILTIN_METRICS[name].prediction_type == "labels" else PROBABILITIES[task]
        expected = reference(y_true, y_pred, sample_weight=WEIGHTS)
        assert BUILTIN_METRICS[name].function(y_true, y_pred, WEIGHTS) == pytest.approx(expected, rel=1e-5)


def score_fixed_predictions(metric):
    """Return the score of the same noisy probabilities, for a target whose positive class is "no"."""
    scorer = make_training_data(make_churn_table(), metric, target="churned", positive="no").scorer
    noise = np.random.default_rng(0).random(scorer.y.shape)
    return scorer.score(0.3 * scorer.y + 0.7 * noise)


def compute_accuracy(y_true, y_pred):
    return np.mean((y_true == "no") == (y_pred == "no"))


def compute_roc_auc(y_true, y_pred):
    return metrics.roc_auc_score(y_true == "no", y_pred)


@pytest.mark.parametrize(
    ("metric", "builtin_name", "sign"),
    [
        ("neg_log_loss", "log_loss", -1),
        ("roc_auc_ovr", "roc_auc", 1),
        (metrics.get_scorer("average_precision"), "average_precision", 1),
        (metrics.make_scorer(metrics.f1_score), "f1", 1),
        (metrics.make_scorer(metrics.f1_score, pos_label="no"), "f1", 1),
        (metrics.roc_auc_score, "roc_auc", 1),
        (compute_accuracy, "accuracy", 1),
        (automl.Metric(compute_roc_auc, greater_is_better=True, needs_proba=True), "roc_auc", 1),
    ],
)
def test_scorers_and_functions_match_the_builtin_metric(metric, builtin_name, sign):
    assert score_fixed_predictions(metric) == pytest.approx(sign * score_fixed_predictions(builtin_name), rel=1e-4)


def test_search_with_a_custom_error_function_matches_the_builtin_metric():
    def compute_error_rate(y_true, y_pred):
        return 1 - compute_accuracy(y_true, y_pred)

    dataset = automl.Dataset(make_churn_table(), target="churned", positive="no")
    error_rate = fit_linear_model(dataset, compute_error_rate).leaderboard["score"][0]
    assert error_rate == pytest.approx(1 - fit_linear_model(dataset, "accuracy").leaderboard["score"][0], rel=1e-4)


def test_exception_in_a_custom_metric_propagates_before_the_search(default_store):
    def raise_key_error(y_true, y_pred):
        return {}["absent"]

    with pytest.raises(KeyError, match="absent") as error_info:
        automl.fit(make_linear_data(), automl.Metric(raise_key_error, greater_is_better=True), time_budget=600)
    assert error_info.traceback[-1].name == "raise_key_error"
    assert not default_store.exists()


@pytest.mark.parametrize(
    ("metric", "message"),
    [("roc_acu", "Did you mean 'roc_auc'"), (3, "must be a name"), ("f1", "does not support a multiclass")],
)
def test_invalid_metric_is_rejected(metric, message):
    with pytest.raises(automl.AutoMLError, match=message):
        make_training_data(make_churn_table(), metric, target="plan")


def make_imbalanced_data(row_count, seed):
    x, y = make_linear_data(row_count, seed=seed)
    return x, y + np.random.default_rng(seed + 9).normal(0, 1.5, row_count) > 3.3


@pytest.mark.parametrize(
    ("metric", "reference"), [("f1", metrics.f1_score), ("balanced_accuracy", metrics.balanced_accuracy_score)]
)
def test_threshold_is_tuned_for_the_metric(metric, reference):
    model = fit_linear_model(make_imbalanced_data(3000, 0), metric)
    x, y = make_imbalanced_data(20_000, 1)
    tuned_score = reference(y, model.predict(x))
    assert tuned_score > reference(y, model.predict_proba(x)[:, 1] > 0.5) + 0.08
    assert model.validation_score == pytest.approx(tuned_score, abs=0.06)


def test_positive_class_is_reported_and_can_be_chosen():
    x, is_fraud = make_imbalanced_data(1500, 0)
    y = np.where(is_fraud, "fraud", "ok")
    default_model, inverted_model = (
        fit_linear_model(automl.Dataset((x, y), positive=positive), "f1") for positive in (None, "ok")
    )
    assert "positive class fraud" in str(default_model)
    assert "positive class ok" in str(inverted_model)
    assert default_model.validation_score < 0.6 < 0.9 < inverted_model.validation_score
    assert default_model.classes_.tolist() == ["fraud", "ok"]
    assert default_model.predict_proba(x)[:, 0].mean() == pytest.approx(is_fraud.mean(), abs=0.02)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("rmse", np.exp(0.5)),
        ("poisson", np.exp(0.5)),
        ("mae", 1.0),
        ("rmsle", 1.24),
        ("pinball_0.9", np.exp(1.2816)),
        (lambda y_true, y_pred: np.mean(np.maximum(9 * (y_true - y_pred), y_pred - y_true)), np.exp(1.2816)),
    ],
)
def test_regressor_predicts_the_optimum_of_the_metric(metric, expected):
    x, _ = make_linear_data(4000)
    model = fit_linear_model((x, np.random.default_rng(1).lognormal(size=4000)), metric)
    assert np.median(model.predict(x)) == pytest.approx(expected, rel=0.1)


def test_loss_is_inferred_from_a_scikit_learn_scorer():
    x, y = make_linear_data()
    scorer = metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.8, greater_is_better=False)
    assert make_training_data((x, y), scorer).metric.loss == Pinball(0.8)
    assert make_training_data((x, np.exp(y)), "neg_mean_poisson_deviance").metric.loss == Poisson()
    assert make_training_data((x, np.exp(y)), "neg_root_mean_squared_log_error").target.is_log_transformed


def test_weights_apply_to_fitting_and_scoring():
    x, y = make_linear_data(600)
    has_high_weight = np.arange(600) % 2 == 0
    model = fit_linear_model(
        automl.Dataset((x, np.where(has_high_weight, y, -y)), weights=np.where(has_high_weight, 1000, 1))
    )
    assert model.validation_score < 0.4
    assert np.corrcoef(model.predict(x), y)[0, 1] > 0.9


@pytest.mark.slow
def test_predictions_that_the_metric_rejects_fail_only_their_trial():
    x, y = make_linear_data(400)
    model = fit_small_model((x, np.exp(y)), "neg_mean_gamma_deviance", only=["linear", "extra_trees"])
    assert model.leaderboard[["state", "weight"]].values.tolist() == [["finished", 1], ["failed", 0]]


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("precision", "'precision_macro', 'precision_micro', 'precision_weighted'"),
        (metrics.get_scorer("recall"), "'recall_macro'"),
        (metrics.jaccard_score, "'jaccard_macro'"),
        (automl.Metric(metrics.f1_score, greater_is_better=True), "'f1_macro'"),
        ("positive_likelihood_ratio", "only supports binary"),
        ("rand_score", "needs a sample_weight argument"),
    ],
)
def test_scikit_learn_metric_without_multiclass_or_weight_support_is_rejected(metric, message):
    with pytest.raises(automl.AutoMLError, match=message):
        make_training_data((SCORES, LABELS["multiclass"]), metric, weights=WEIGHTS)
