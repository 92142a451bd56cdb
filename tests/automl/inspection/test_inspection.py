import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.model_selection import cross_val_score

import automl
from tests import media
from tests.tables import fit_small_model, make_churn_table, make_linear_data


def make_heteroscedastic_data(row_count, seed):
    """Return linear data whose noise grows with the last column."""
    x, y = make_linear_data(row_count, seed=seed)
    return x, y + np.exp(x[:, 3]) * np.random.default_rng(seed + 10).normal(size=row_count)


def fit_linear_model(dataset):
    return fit_small_model(dataset, max_trials=1, only=["linear"])


def copy_by_pickling(model):
    return pickle.loads(pickle.dumps(model))


@pytest.fixture(scope="module")
def churn_model():
    return fit_small_model(make_churn_table(600), target="churned", max_trials=3, cv=3)


def test_intervals_have_the_requested_coverage_and_widen_with_the_noise():
    model = copy_by_pickling(fit_linear_model(make_heteroscedastic_data(1500, seed=0)))
    x, y = make_heteroscedastic_data(4000, seed=1)
    for coverage in (0.5, 0.9):
        lower, upper = model.predict_interval(x, coverage).T
        assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(coverage, abs=0.035)
    widths = upper - lower
    assert widths[x[:, 3] > 1].mean() > 3 * widths[x[:, 3] < -1].mean()
    assert np.isinf(model.predict_interval(x[:1], 0.99999)).all()
    assert model.predict_interval(x[:0]).shape == (0, 2)


def test_sets_have_the_requested_coverage_and_are_never_empty():
    class_edges = [-1, 0, 1]
    x, y = make_heteroscedastic_data(1500, seed=0)
    new_x, new_y = make_heteroscedastic_data(4000, seed=1)
    sets = fit_linear_model((x, np.digitize(y, class_edges))).predict_set(new_x)
    assert sets[np.arange(4000), np.digitize(new_y, class_edges)].mean() == pytest.approx(0.9, abs=0.03)
    assert sets.any(axis=1).all()
    assert sets.sum(axis=1).mean() < 3


def test_predict_interval_of_a_classifier_suggests_predict_set(churn_model):
    with pytest.raises(automl.AutoMLError, match="call predict_set"):
        churn_model.predict_interval(make_churn_table())


def test_predict_set_of_a_regressor_suggests_predict_interval():
    x, y = make_linear_data()
    with pytest.raises(automl.AutoMLError, match="call predict_interval"):
        fit_linear_model((x, y)).predict_set(x)


def test_coverage_as_a_percentage_is_rejected(churn_model):
    with pytest.raises(automl.AutoMLError, match=r"such as 0\.9, not 90"):
        churn_model.predict_set(make_churn_table(), 90)


@pytest.mark.slow
def test_importance_ranks_informative_columns_first_and_is_saved_once_computed(tmp_path):
    path = tmp_path / "model.automl"
    model = fit_small_model(make_churn_table(600), target="churned")
    model.save(path)
    loaded_model = automl.load(path)
    with pytest.raises(automl.AutoMLError, match=r"call importance\(dataset\)"):
        loaded_model.importance()
    for ranking in (model.importance(), loaded_model.importance(make_churn_table(seed=1))):
        assert ranking["column"][:2].tolist() == ["spend", "plan"]
        assert (ranking["importance"] > 3 * ranking["std"])[:2].all()
        assert ranking["importance"][2:].max() < 0.02
    model.save(path)
    pd.testing.assert_frame_equal(automl.load(path).importance(), model.importance())


def test_importance_of_memorized_noise_is_near_zero():
    x, _ = make_linear_data(400, 3)
    model = fit_small_model((x, np.random.default_rng(1).normal(size=400)), max_trials=1, only=["extra_trees"], cv=3)
    assert model.importance()["importance"].max() < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("to_matrix", [np.asarray, sparse.csr_matrix])
def test_importance_finds_the_signal_among_many_columns(to_matrix):
    x, y = make_linear_data(1500, 200)
    assert set(fit_linear_model((to_matrix(x), y)).importance()["column"][:2]) == {"0", "1"}


def test_importance_treats_a_text_column_as_one_feature():
    _, noise = make_linear_data(200)
    table = pd.DataFrame({"noise": noise, "review": media.make_reviews(200), "label": media.make_labels(200)})
    assert fit_small_model(table, max_trials=1, cv=2).importance()["column"].tolist() == ["review", "noise"]


def test_evaluate_agrees_with_scikit_learn(churn_model):
    table = make_churn_table(seed=1)
    scores = churn_model.evaluate(table)
    assert next(iter(scores)) == "roc_auc"
    assert scores["roc_auc"] == pytest.approx(roc_auc_score(table["churned"], churn_model.predict_proba(table)[:, 1]))
    assert scores["accuracy"] == pytest.approx(accuracy_score(table["churned"], churn_model.predict(table)))


def test_evaluate_matches_uppercase_labels_from_a_file(churn_model, tmp_path):
    table = make_churn_table(seed=1)
    table.assign(churned=table["churned"].str.upper()).to_csv(tmp_path / "new.csv", index=False)
    assert churn_model.evaluate(tmp_path / "new.csv") == pytest.approx(churn_model.evaluate(table))


@pytest.mark.parametrize("row_count", [1, 30, 3000])
def test_check_reports_no_drift_for_the_training_distribution(churn_model, row_count):
    assert copy_by_pickling(churn_model).check(make_churn_table(row_count, seed=row_count)).empty


def test_check_reports_exactly_the_drifted_columns(churn_model):
    table = make_churn_table(seed=1)
    table["spend"] *= 1.5
    table.loc[:20, "plan"] = "gold"
    table.loc[:60, "visits"] = np.nan
    drift = copy_by_pickling(churn_model).check(table).set_index("column")
    assert drift["change"].to_dict() == {"spend": "shifted", "plan": "unseen categories", "visits": "new blanks"}
    assert drift["detail"]["plan"] == "'gold'"
    assert drift["detail"]["spend"] == "its values are higher"


def test_check_reports_an_inverted_boolean_column():
    x, y = make_linear_data(400)
    flags = np.arange(400) % 20 > 0
    model = fit_linear_model((np.c_[x, flags], y))
    assert model.check(np.c_[x, ~flags])["column"].tolist() == ["4"]


def test_best_pipeline_is_an_unfitted_estimator_that_accepts_the_raw_table(churn_model):
    estimator = clone(churn_model.best_pipeline())
    assert estimator.genome.id == churn_model.leaderboard["genome"][0]
    assert not hasattr(estimator, "model_")
    table = make_churn_table(seed=1)
    labels = table.pop("churned")
    assert cross_val_score(estimator, table, labels, cv=2, scoring="roc_auc").min() > 0.85


def test_pickled_model_contains_no_training_row():
    x, y = make_linear_data(2000)
    content = pickle.dumps(fit_linear_model((x, y)))
    assert not any(row.astype(np.float32).tobytes() in content for row in x[:50])
    assert not any(value.tobytes() in content for value in y[:50])
