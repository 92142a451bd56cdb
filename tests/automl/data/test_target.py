import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

from automl import AutoMLWarning, DataError
from automl.data.target import infer_target
from search_spaces import Task
from tests.tables import fit_small_model, make_churn_table, make_linear_data, make_training_data

X, Y = make_linear_data()


@pytest.mark.parametrize(
    "labels",
    [[False, True], [-1, 1], ["01", "1"], [1, 10, 100], ["Yes", "yes", " yes "], [0.0, 1.0], np.array([3, 4], "int8")],
)
def test_predictions_keep_the_values_and_type_of_the_labels(labels):
    y = np.array(labels)[np.digitize(Y, np.quantile(Y, np.linspace(0, 1, len(labels) + 1)[1:-1]))]
    model = fit_small_model((X, y), max_trials=1, only=["linear"], n_jobs=1)
    predictions = model.predict(X)
    assert model.classes_.tolist() == sorted(np.array(labels).tolist())
    assert type(predictions.tolist()[0]) is type(y.tolist()[0])
    assert (predictions == y).mean() > 0.75
    np.testing.assert_array_equal(model.classes_[model.predict_proba(X).argmax(axis=1)], predictions)


@pytest.mark.parametrize("y", [["a"] * 100 + ["b"] * 97 + ["c", "c", "d"], ["a"] * 199 + ["b"]])
@pytest.mark.slow
def test_rare_classes_are_kept(y):
    model = fit_small_model((X, y), max_trials=9)
    probabilities = model.predict_proba(X)
    assert probabilities.shape == (200, len(set(y)))
    assert (probabilities > 0).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert model.leaderboard["cause"].isna().all()


def test_task_argument_and_metric_override_the_task_inferred_from_an_integer_target():
    few_values = np.arange(200) % 4
    many_values = np.arange(200) % 40
    assert make_training_data((X, few_values)).target.task is Task.MULTICLASS
    assert make_training_data((X, few_values), "mae").target.task is Task.REGRESSION
    assert make_training_data((X, few_values), "neg_median_absolute_error").target.task is Task.REGRESSION
    assert make_training_data((X, few_values), task=Task.REGRESSION).target.task is Task.REGRESSION
    assert make_training_data((X, many_values)).target.task is Task.REGRESSION
    assert make_training_data((X, many_values), "accuracy").target.task is Task.MULTICLASS


def test_rows_with_a_missing_target_are_dropped_with_one_warning():
    with pytest.warns(AutoMLWarning, match="3 of 200 rows have no target") as warnings:
        training_data = make_training_data((X, np.r_[[np.nan] * 3, Y[3:]]))
    assert len(warnings) == 1
    np.testing.assert_array_equal(training_data.sample.y[:, 0], Y[3:])
    np.testing.assert_allclose(training_data.sample.table.numbers, X[3:], rtol=1e-6)


def test_labels_pair_with_rows_by_position_and_not_by_index():
    training_data = make_training_data((pd.DataFrame(X), pd.Series(Y, index=np.arange(200)[::-1])))
    np.testing.assert_array_equal(training_data.sample.y[:, 0], Y)


def test_bunch_supplies_the_column_names():
    assert make_training_data(load_wine()).schema.columns[0].name == "alcohol"


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("missing.csv", {}, "missing.csv"),
        (make_churn_table(), {"target": "churn"}, "'churn' is not in the table. Did you mean 'churned'"),
        (make_churn_table(), {}, "which column is the target.*'spend', 'visits'"),
        (make_churn_table().head(0), {"target": "churned"}, "no rows"),
        (make_churn_table()[["churned"]], {"target": "churned"}, "no usable feature column"),
        (make_churn_table(), {"target": "churned", "positive": "maybe"}, "positive class 'maybe'"),
        (make_churn_table(), {"target": "churned", "kinds": {"age": "numeric"}}, "Did you mean 'number'"),
        (make_churn_table(), {"target": "churned", "metric": "rmse"}, "regression needs numbers"),
        (make_churn_table(), {"target": "plan", "task": Task.BINARY}, "needs two values"),
        (make_churn_table(), {"target": "churned", "time": "plan"}, "must contain dates or numbers"),
        (make_churn_table(), {"target": "churned", "groups": "age"}, "'age' is missing"),
        ((X, np.ones(200)), {}, "only one class"),
        ((X, np.r_[np.inf, Y[1:]]), {}, "infinity.* in 1 rows"),
        ((X, Y[1:]), {}, "200 rows and 199 labels"),
        ((X, [1, "a"] * 100), {}, "all numbers, all booleans or all text"),
        ((X, Y), {"metric": "rmsle"}, "0 or more"),
        ((X, Y), {"weights": Y}, "negative"),
        ((X, Y), {"groups": np.zeros(200)}, "cannot be split by group"),
    ],
)
def test_invalid_input_is_rejected_with_its_cause(data, options, message):
    with pytest.raises(DataError, match=message):
        make_training_data(data, **options)


def test_letter_case_does_not_change_the_positive_class():
    target = make_training_data((X, np.where(Y > 0, "Yes", "no"))).target
    assert target.labels[target.positive_index] == "Yes"


@pytest.mark.parametrize(
    ("majority", "minority", "expected"),
    [
        ("good", "bad", "bad"),
        ("benign", "malignant", "malignant"),
        (2, 1, 1),
        ("M", "F", "F"),
        (1, 0, 1),
        (1.0, -1.0, 1.0),
        (True, False, True),
        ("Y", "n", "Y"),
        ("ja", "nein", "ja"),
        ("1", "0", "1"),
    ],
)
def test_minority_class_is_positive_unless_the_labels_are_boolean_like(majority, minority, expected):
    target = infer_target(pd.DataFrame({"y": [majority] * 19 + [minority]}), None, None, None)
    assert target.labels[target.positive_index] == expected


@pytest.mark.parametrize("labels", [["a", "B"], ["B", "a"]])
def test_last_class_alphabetically_is_positive_if_frequencies_are_equal(labels):
    target = infer_target(pd.DataFrame({"y": labels * 5}), None, None, None)
    assert target.labels[target.positive_index] == "B"


def test_refit_keeps_the_positive_class_when_the_balance_reverses():
    model = fit_small_model(
        (X, np.where(np.quantile(Y, 0.8) < Y, "bad", "good")), "f1", max_trials=1, only=["linear"], n_jobs=1
    )
    refitted_model = model.refit((X, np.where(np.quantile(Y, 0.2) < Y, "bad", "good")), n_jobs=1)
    assert refitted_model.description.target.positive_index == model.description.target.positive_index == 0
    assert model.classes_.tolist() == ["bad", "good"]
    assert model.predict_proba(X)[Y.argmax(), 0] > 0.5
