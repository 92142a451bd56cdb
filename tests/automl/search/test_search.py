import json
import logging
import random
import runpy
import sqlite3
import warnings
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import r2_score, roc_auc_score

import automl
from anchors import Store
from search_spaces import Genome, SearchSpace, Stage, component
from tests.tables import fit_small_model, make_churn_table, make_linear_data

FAST_LEARNERS = ["boosted_trees", "linear", "kernel_ridge"]


def fit_churn_model(**options):
    return fit_small_model(make_churn_table(), target="churned", **options)


@pytest.mark.slow
def test_search_of_all_learners_is_determined_by_its_seed():
    options = {"max_trials": 16, "cv": 2, "seed": 1}
    first_model = fit_churn_model(**options)
    second_model = fit_churn_model(**options)
    assert len(first_model.leaderboard) == 16
    expected_leaderboard = first_model.leaderboard.drop(columns="seconds")
    pd.testing.assert_frame_equal(second_model.leaderboard.drop(columns="seconds"), expected_leaderboard)
    table = make_churn_table()
    np.testing.assert_array_equal(second_model.predict_proba(table), first_model.predict_proba(table))


def test_different_seeds_evaluate_different_genomes():
    first_model = fit_small_model(make_linear_data(), max_trials=5, only=["linear"], cv=2, seed=1)
    second_model = fit_small_model(make_linear_data(), max_trials=5, only=["linear"], cv=2, seed=2)
    assert set(first_model.leaderboard["genome"]) != set(second_model.leaderboard["genome"])


@pytest.mark.slow
def test_only_finished_trials_have_a_score_and_a_stored_genome_reproduces_it():
    leaderboard = fit_churn_model(max_trials=10, only=FAST_LEARNERS, store="default").leaderboard
    stored_trials = Store().query("SELECT * FROM trials JOIN genomes ON id = genome")
    for trials in (leaderboard, stored_trials):
        assert set(trials["state"]) == {"finished", "outraced"}
        assert (trials["score"].notna() == (trials["state"] == "finished")).all()
        assert trials["weight"].sum() == pytest.approx(1)
    assert leaderboard["score"].dropna().is_monotonic_decreasing
    assert all(None in json.loads(scores) for scores in stored_trials.query("state == 'outraced'")["fold_scores"])

    trial = stored_trials.dropna(subset="score").iloc[-1]
    replayed_model = fit_churn_model(max_trials=1, space=SearchSpace(starts=[Genome.from_json(trial["json"])]))
    assert replayed_model.leaderboard[["genome", "score"]].values.tolist() == [[trial["genome"], trial["score"]]]


def test_unwritable_store_gives_one_warning(tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(automl.AutoMLWarning, match="continues without the store") as caught_warnings:
        model = fit_small_model(make_linear_data(), only=["linear"], store=tmp_path / "file" / "anchors.db")
    assert model.validation_score < 0.4
    assert len(caught_warnings) == 1


def test_locked_store_does_not_stop_the_fit(default_store):
    fit_small_model(make_linear_data(), only=["linear"], store="default")
    with closing(sqlite3.connect(default_store)) as connection, pytest.warns(automl.AutoMLWarning, match="locked"):
        connection.execute("BEGIN IMMEDIATE")
        model = fit_small_model(make_linear_data(), only=["linear"], store="default", time_budget=30)
    assert model.validation_score < 0.4


def get_global_state():
    _, numpy_keys, numpy_position, *_ = np.random.get_state()  # noqa: NPY002
    random_states = random.getstate(), numpy_keys.tolist(), numpy_position
    return random_states, list(warnings.filters), logging.root.level, np.geterr()


@pytest.mark.slow
def test_fit_changes_neither_global_state_nor_its_input_and_prints_nothing(capfd):
    table = make_churn_table()
    expected_state = get_global_state()
    fit_small_model(table, target="churned", max_trials=9, cv=2, space=SearchSpace()).predict(table)
    assert get_global_state() == expected_state
    pd.testing.assert_frame_equal(table, make_churn_table())
    assert capfd.readouterr() == ("", "")


def test_progress_shows_remaining_time_trial_count_and_best_score(capfd):
    fit_small_model(make_linear_data(), max_trials=4, only=["linear"], time_budget=100, progress=True)
    stderr = capfd.readouterr().err
    assert "s left" in stderr
    assert "trials | best rmse 0." in stderr


@pytest.mark.slow
def test_multilabel_target_is_learned():
    def make_table(seed):
        x, y = make_linear_data(400, seed=seed)
        return pd.DataFrame(x).assign(positive=y > 0, distant=np.hypot(x[:, 2], x[:, 3]) > 1)

    label_names = ["positive", "distant"]
    model = fit_small_model(make_table(seed=0), "f1_macro", target=label_names, max_trials=3, cv=3)
    new_table = make_table(seed=1)
    new_x = new_table.drop(columns=label_names).to_numpy()
    predictions = model.predict(new_x)
    assert model.classes_.tolist() == label_names
    assert predictions.dtype == bool
    assert (predictions == new_table[label_names].to_numpy()).mean(axis=0).min() > 0.88
    assert model.predict_proba(new_x).shape == (400, 2)


def test_regression_targets_of_different_scales_are_learned():
    def make_data(seed):
        x, y = make_linear_data(400, seed=seed)
        return x, np.c_[y, 1e6 + 50 * (x[:, 2] - x[:, 3])]

    model = fit_small_model(make_data(seed=0), max_trials=3, cv=2)
    new_x, new_y = make_data(seed=1)
    assert r2_score(new_y, model.predict(new_x), multioutput="raw_values").min() > 0.9


@pytest.mark.slow
def test_sparse_matrix_is_never_densified():
    row_count = 3000
    column_count = 125_000  # as a dense array, the training rows of one fold would exceed the memory limit
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, row_count)
    noise_columns = rng.integers(0, column_count, (row_count, 5))
    signal_columns = y * 20 + rng.integers(0, 24, row_count)
    coordinates = np.repeat(np.arange(row_count), 6), np.c_[noise_columns, signal_columns].ravel()
    x = sparse.coo_array((np.ones(6 * row_count), coordinates), shape=(row_count, column_count)).tocsr()
    model = fit_small_model((x[:-500], y[:-500]), cv=2, n_jobs=1, limits=automl.Limits(memory="550MB"))
    assert model.leaderboard["cause"].isna().all()
    assert roc_auc_score(y[-500:], model.predict_proba(x[-500:])[:, 1]) > 0.95


@pytest.mark.slow
def test_scikit_learn_estimator_works_as_a_component():
    @component(Stage.MODEL)
    def histogram_boosting(problem):
        return HistGradientBoostingClassifier(max_iter=20)

    space = SearchSpace().plus(histogram_boosting).only("histogram_boosting")
    assert fit_churn_model(max_trials=1, space=space).validation_score > 0.85


@pytest.mark.slow
def test_custom_component_example_evaluates_its_initial_genome(request):
    example = runpy.run_path(request.config.rootpath / "examples" / "own_component.py", run_name="__main__")
    user_trials = example["model"].leaderboard.query("origin == 'given'")
    assert user_trials["genome"].tolist() == [example["initial_genome"].id]
    assert user_trials["score"].item() < 60


@pytest.mark.parametrize(
    ("name", "value"),
    [("time_budget", 0), ("time_budget", None), ("max_trials", 0), ("n_jobs", 0), ("task", "sorting"), ("seed", -1)],
)
def test_error_names_an_invalid_option(name, value):
    with pytest.raises(automl.AutoMLError, match=name):
        automl.fit(make_linear_data(), **{name: value})


@pytest.mark.slow
def test_unattainable_latency_limit_gives_one_pipeline_and_a_warning():
    unconstrained_model = fit_churn_model(max_trials=3, limits=automl.Limits(predict_ms=10_000))
    assert len(unconstrained_model.genomes) > 1
    with pytest.warns(automl.AutoMLWarning, match="no pipeline predicts a row in 0.001 ms"):
        constrained_model = fit_churn_model(max_trials=3, limits=automl.Limits(predict_ms=0.001))
    assert len(constrained_model.genomes) == 1
