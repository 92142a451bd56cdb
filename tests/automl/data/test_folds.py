import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, TimeSeriesSplit

import automl
from anchors import Store
from automl.ensemble.selection import select_scored_rows
from search_spaces.core.splits import subsample_rows
from tests.tables import fit_small_model, make_churn_table, make_linear_data, make_training_data

X, Y = make_linear_data(300)
GROUPS = np.arange(300) % 30
TIME = np.random.default_rng(0).integers(0, 24, 300)


@pytest.mark.parametrize("roles", [{"groups": GROUPS}, {"time": TIME}, {"groups": GROUPS, "time": TIME}])
def test_folds_and_blocks_respect_groups_and_time(roles):
    training_data = make_training_data((X, Y > 0), **roles)
    assert len(training_data.folds) >= 3
    rows = training_data.folds.validation_indices
    is_in_odd_block = training_data.blocks % 2 == 1
    for train_indices, validation_indices in training_data.folds.splits:
        assert "groups" not in roles or not set(GROUPS[train_indices]) & set(GROUPS[validation_indices])
        assert "time" not in roles or TIME[train_indices].max() < TIME[validation_indices].min()
    keys = roles.get("groups", TIME)
    assert is_in_odd_block.any()
    assert not set(keys[rows[is_in_odd_block]]) & set(keys[rows[~is_in_odd_block]])


def test_folds_are_stratified():
    y = np.arange(300) < 10
    training_data = make_training_data((X, y))
    assert [y[validation_indices].sum() for _, validation_indices in training_data.folds.splits] == [2] * 5
    assert sorted(training_data.folds.validation_indices) == list(range(300))


def test_large_table_with_a_short_budget_uses_a_holdout():
    x, y = make_linear_data(50_000)
    [(train_indices, validation_indices)] = make_training_data((x, y), time_budget=5).folds.splits
    assert (len(train_indices), len(validation_indices)) == (45_000, 5000)


def test_every_class_occurs_in_the_training_rows_of_a_holdout():
    x, y = make_linear_data(50_000)
    labels = np.r_[0, 1 + (y[1:] > 0)]
    assert any(0 in train_indices for train_indices, _ in make_training_data((x, labels), time_budget=5).folds.splits)


def test_long_search_on_few_rows_uses_repeated_kfold():
    assert make_training_data((X, Y), time_budget=5).folds.description == "5 folds"
    training_data = make_training_data((X, Y), time_budget=600)
    assert training_data.folds.description == "5 folds, repeated 5 times"
    assert np.bincount(training_data.folds.validation_indices).tolist() == [5] * 300
    assert len({tuple(validation_indices) for _, validation_indices in training_data.folds.splits}) == 25
    assert len(set(zip(training_data.folds.validation_indices, training_data.blocks, strict=True))) == 300


def test_subsample_rows_keeps_and_reweights_a_rare_class():
    y = np.arange(20_000) < 100
    sample = make_training_data((make_linear_data(20_000)[0], y)).sample
    subsample = subsample_rows(sample, np.arange(20_000), 1000)
    assert len(subsample) == pytest.approx(1000, rel=0.2)
    assert subsample.y.sum() > 50
    assert subsample.compute_baseline() == pytest.approx(sample.compute_baseline(), rel=0.2)


@pytest.mark.parametrize(
    ("cv", "fold_count"), [(3, 3), (RepeatedKFold(n_splits=2, n_repeats=2, random_state=0), 4), (TimeSeriesSplit(3), 3)]
)
def test_user_splits_are_used(cv, fold_count, default_store):
    model = fit_small_model((X, Y), cv=cv, store=default_store, max_trials=1, only=["linear"], n_jobs=1)
    assert model.validation_score < 0.4
    assert Store().query("SELECT folds FROM runs")["folds"][0] == fold_count


def test_splitter_receives_the_groups():
    assert len(make_training_data((X, Y), cv=GroupKFold(4), groups=GROUPS).folds) == 4


def test_user_splits_must_respect_groups_and_time():
    with pytest.raises(automl.DataError, match="same group in both"):
        make_training_data((X, Y), cv=list(KFold(3).split(X)), groups=GROUPS)
    with pytest.raises(automl.DataError, match="later than"):
        make_training_data((X, Y), cv=KFold(3), time=TIME)


def test_validation_table_is_scored_but_not_trained_on():
    validation_table = make_churn_table(200, seed=1)
    flipped_table = validation_table.assign(churned=validation_table["churned"].map({"yes": "no", "no": "yes"}))
    model, flipped_model = (
        fit_small_model(make_churn_table(), target="churned", cv=cv, max_trials=1, only=["linear"], n_jobs=1)
        for cv in (validation_table, flipped_table)
    )
    assert model.validation_score > 0.9
    assert flipped_model.leaderboard["score"][0] == pytest.approx(1 - model.leaderboard["score"][0])


def test_time_series_model_is_refitted_on_the_latest_rows():
    time = np.arange(300)
    kind = np.where(time >= 280, "new", np.where(time % 2, "odd", "even"))
    table = {"x": X[:, 0], "kind": kind}
    model = fit_small_model(
        automl.Dataset((table, X[:, 0] + 5.0 * (kind == "new")), time=time), max_trials=1, only=["linear"], n_jobs=1
    )
    assert model.predict({"x": 0.0, "kind": "new"})[0] > 3


def test_validation_table_must_not_precede_the_training_rows():
    table = make_churn_table().sort_values("joined")
    training_data = make_training_data(table[:200], target="churned", time="joined", cv=table[200:])
    assert len(training_data.folds.validation_indices) == 100
    with pytest.raises(automl.DataError, match="earlier than"):
        make_training_data(table[100:], target="churned", time="joined", cv=table[:100])


@pytest.mark.parametrize("time_budget", [None, 10])
@pytest.mark.parametrize("class_count", [2, 3])
def test_every_row_of_a_rare_class_is_validated(time_budget, class_count):
    labels = np.where(np.arange(50_000) % 2500 == 0, 0, 1 + np.arange(50_000) % (class_count - 1))
    training_data = make_training_data((make_linear_data(50_000)[0], labels), "roc_auc", time_budget=time_budget)
    validation_labels = labels[training_data.folds.validation_indices]
    assert np.count_nonzero(validation_labels == 0) == 20
    assert np.count_nonzero(validation_labels[select_scored_rows(training_data.scorer)] == 0) == 20


def test_subsample_method_keeps_and_reweights_a_rare_class():
    sample = make_training_data((make_linear_data(50_000)[0], np.arange(50_000) < 20)).sample
    subsample = sample.subsample(1000)
    assert (len(subsample), subsample.y.sum()) == (1000, 20)
    assert subsample.compute_baseline() == pytest.approx(sample.compute_baseline(), rel=1e-3)
