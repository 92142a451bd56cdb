"""Fits that share an anchor store."""

import subprocess
import sys
import time

import numpy as np
import pytest

import automl
from anchors import Result, Store
from automl.data.landmarks import compute_landmarks
from search_spaces import Genome, SearchSpace
from search_spaces.mutation import MUTATIONS
from tests.stores import make_effect, make_run
from tests.tables import fit_small_model, make_churn_table, make_linear_data, make_training_data

UNLIMITED_FIT_SCRIPT = """
import automl
from search_spaces import SearchSpace
from tests.tables import make_linear_data

automl.fit(make_linear_data(), time_budget=600, n_jobs=1, cv=2, space=SearchSpace().only("linear"))
"""


@pytest.fixture
def store(default_store):
    return Store(default_store, shipped=False)


def fit_linear_model(dataset, store, **options):
    return fit_small_model(dataset, only=["linear"], store=store, **{"cv": 2} | options)


def list_trials(store, model):
    return store.trials(model.summary.run).sort_values("number", ignore_index=True)


@pytest.fixture(scope="module")
def repeated_fits(tmp_path_factory):
    """Return a store, and the models of two consecutive fits of one table with that store."""
    store = Store(tmp_path_factory.mktemp("anchoring") / "anchors.db", shipped=False)
    first_model = fit_linear_model(make_churn_table(), store, target="churned", max_trials=4)
    second_model = fit_linear_model(make_churn_table(), store, target="churned", max_trials=8)
    return store, first_model, second_model


@pytest.mark.slow
def test_second_fit_continues_the_search_on_new_folds(repeated_fits):
    store, first_model, second_model = repeated_fits
    best_trial = first_model.leaderboard.iloc[0]
    trials = list_trials(store, second_model)
    assert trials.loc[0, ["genome", "origin"]].tolist() == [best_trial["genome"], "anchor from this dataset"]
    assert trials["score"][0] == pytest.approx(best_trial["score"], abs=0.03)
    assert trials["score"][0] != best_trial["score"]
    assert "default" not in set(trials["origin"])
    assert trials["parent"].notna().any()


@pytest.mark.slow
def test_stored_genome_and_seed_reproduce_the_stored_score(repeated_fits):
    store, _, model = repeated_fits
    trial = list_trials(store, model).iloc[0]
    [seed] = store.query("SELECT seed FROM runs WHERE id = ?", [model.summary.run])["seed"]
    space = SearchSpace(starts=[store.genome(trial["genome"])])
    reproduced_model = fit_small_model(make_churn_table(), target="churned", max_trials=1, space=space, seed=seed, cv=2)
    assert reproduced_model.leaderboard["score"][0] == trial["score"]


@pytest.mark.slow
def test_killed_search_is_resumed(store):
    with subprocess.Popen([sys.executable, "-c", UNLIMITED_FIT_SCRIPT], stderr=subprocess.DEVNULL) as process:
        while len(store.query("SELECT 1 FROM trials WHERE score NOTNULL")) < 3:
            assert process.poll() is None
            time.sleep(0.1)
        process.kill()
    [killed_run_id] = store.runs().query("seconds.isna()")["run"]
    best_genome_id = store.trials(killed_run_id)["genome"][0]
    trials = list_trials(store, fit_linear_model(make_linear_data(), store, max_trials=1))
    assert trials.loc[0, ["genome", "origin"]].tolist() == [best_genome_id, "anchor from this dataset"]


@pytest.mark.slow
def test_fit_with_more_rows_rescores_the_best_genome_of_the_smaller_table(store):
    table = make_churn_table(600)
    first_model = fit_linear_model(automl.Dataset(table[:300], target="churned", name="spring"), store, max_trials=3)
    best_trial = first_model.leaderboard.iloc[0]
    trials = list_trials(store, fit_linear_model(table, store, target="churned", max_trials=1))
    assert trials.loc[0, ["genome", "origin"]].tolist() == [best_trial["genome"], "anchor from spring"]
    assert trials["score"][0] != best_trial["score"]


@pytest.mark.slow
def test_suggest_lists_the_anchors_of_a_similar_table_and_records_no_run(store):
    table = make_churn_table()
    fit_linear_model(automl.Dataset(table, target="churned", name="spring"), store, max_trials=3)
    suggestions = automl.suggest(table.drop(columns="age"), target="churned", store=store)
    assert set(suggestions["origin"]) == {"anchor from spring", "default"}
    assert [Genome.from_json(text).id for text in suggestions["json"]] == suggestions["genome"].tolist()
    assert len(store.runs()) == 1


@pytest.mark.slow
def test_stored_mutation_effects_prune_offspring_in_a_later_run(store):
    cold_model = fit_linear_model(make_linear_data(), store, max_trials=25)
    stored_effects = store.query("SELECT * FROM lessons").set_index("trait")
    assert stored_effects["gain_sureness"]["from linear"] > 0.3
    assert cold_model.summary.pruned == 0

    store.forget(run=cold_model.summary.run)
    other_mutations = MUTATIONS.keys() - {"change argument"}
    effects = [make_effect(mutation, gain=-2, confidence=1) for mutation in other_mutations]
    store.record_run(make_run(metric="rmse"), [], Result(score=1, seconds=60, weights={}, mutation_effects=effects))
    warm_model = fit_linear_model(make_linear_data(), store, max_trials=25)
    assert warm_model.summary.pruned > 25
    assert f" {warm_model.summary.pruned} pruned" in dict(warm_model.description.format_lines())["Search"]
    cold_count = (cold_model.leaderboard["origin"] == "change argument").sum()
    warm_count = (warm_model.leaderboard["origin"] == "change argument").sum()
    assert cold_count < warm_count < 24


@pytest.mark.slow
def test_store_contains_no_value_label_column_name_or_path(tmp_path, store):
    make_churn_table().replace({"churned": {"yes": "cancelled plan"}}).to_csv(tmp_path / "private.csv", index=False)
    fit_small_model(tmp_path / "private.csv", target="churned", max_trials=12, store=store, cv=2)
    assert len(store.runs()) == 1
    for private_text in (b"private", b"churned", b"cancelled plan", b"spend", b"town", b"basic"):
        assert private_text not in store.path.read_bytes()


def compute_array_landmarks(x, y):
    return compute_landmarks(make_training_data((x, y)).sample)


def test_landmarks_distinguish_linear_nonlinear_and_random_targets():
    x, y = make_linear_data(2000, 3)
    linear_landmark, _ = compute_array_landmarks(x, y)
    assert linear_landmark > 0.9
    linear_landmark, neighbor_landmark = compute_array_landmarks(x, x[:, 0] * x[:, 1])
    assert linear_landmark < 0.05
    assert neighbor_landmark > 0.6
    assert max(compute_array_landmarks(x, y[::-1])) < 0.03


def test_landmarks_are_scale_invariant():
    x, y = make_linear_data(2000, 3)
    assert compute_array_landmarks(1e9 * x, 1e-6 * y) == compute_array_landmarks(x, y)


def test_landmarks_are_zero_for_very_few_rows():
    assert compute_array_landmarks(np.arange(6)[:, None] % 3, np.arange(6.0)) == (0, 0)
