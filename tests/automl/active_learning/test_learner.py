import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import automl
from automl.active_learning.features import PoolFeatures
from automl.active_learning.label_validation import is_typo
from automl.active_learning.strategies import CLASSIFICATION_STRATEGIES, STRATEGIES
from search_spaces import SearchSpace
from tests import media
from tests.tables import make_churn_table, make_linear_data


def compute_labels(x):
    """Return which side of the decision boundary `x[:, 0] + x[:, 1] == 0` each row is on."""
    return np.where(x[:, 0] + x[:, 1] > 0, "above", "below")


def compute_mean_boundary_distance(x):
    return np.abs(x[:, 0] + x[:, 1]).mean()


X, Y = make_linear_data(1500, 3)
LABELS = compute_labels(X)


def make_learner(pool, **options):
    return automl.ActiveLearner(pool, store=None, **options)


def run_labeling_rounds(learner, labels, round_count, batch_size=15):
    for _ in range(round_count):
        ids = learner.query(batch_size)
        learner.teach(ids, labels[ids])


@pytest.fixture(scope="module")
def trained_learner():
    """Return a learner with 40 labels, whose committee is the result of the full search."""
    learner = make_learner(X)
    learner.teach(range(40), LABELS[:40])
    learner.query(1)
    return learner


@pytest.mark.slow
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_strategy_queries_rows_near_the_boundary_unless_it_is_random(trained_learner, strategy):
    trained_learner._selector.strategy = strategy
    is_near_boundary = compute_mean_boundary_distance(X[trained_learner.query(20)]) < 0.6
    assert is_near_boundary == (strategy != "random")


def test_regression_starts_without_labels_and_writes_no_store(default_store):
    learner = automl.ActiveLearner(X)
    run_labeling_rounds(learner, Y, round_count=3)
    assert np.corrcoef(learner.model.predict(X), Y)[0, 1] > 0.9
    assert not default_store.exists()


@pytest.mark.parametrize("strategy", sorted(CLASSIFICATION_STRATEGIES))
def test_regression_rejects_classification_strategy(strategy):
    with pytest.raises(automl.AutoMLError, match="For regression, use auto"):
        make_learner(X, task="regression", strategy=strategy)


def test_first_batch_covers_every_cluster():
    centers = np.repeat(10 * np.eye(5), [300, 40, 40, 40, 40], axis=0)
    pool = centers + np.random.default_rng(0).normal(0, 0.3, centers.shape)
    cluster_indices = pool[make_learner(pool).query(5)].argmax(axis=1)
    assert sorted(cluster_indices) == [0, 1, 2, 3, 4]


def test_batch_contains_no_duplicate_rows():
    learner = make_learner(np.repeat(X[:60], 20, axis=0), strategy="margin")
    learner.teach(range(0, 400, 20), LABELS[:20])
    assert len(set(learner.query(10) // 20)) == 10


def test_every_row_can_be_queried_in_a_pool_with_string_ids_and_one_initial_class():
    pool = make_churn_table(120).set_axis([f"c{index}" for index in range(120)])
    labels = pool["churned"].copy()
    pool["churned"] = labels.where((labels == "no") & (np.arange(120) < 20))
    learner = make_learner(pool, target="churned")
    with pytest.raises(automl.AutoMLError, match="no model yet"):
        _ = learner.model

    first_ids = learner.query(15)
    second_ids = learner.query(15)
    assert set(first_ids).isdisjoint(second_ids)
    assert pool["churned"][first_ids].isna().all()
    learner.teach(first_ids, labels[first_ids])
    assert learner.pending.tolist() == second_ids.tolist()

    learner.teach(second_ids[:1], ["maybe"])
    assert learner.model.classes_.tolist() == ["maybe", "no", "yes"]
    assert len(learner.query(500)) == 120 - 30 - pool["churned"].count()
    assert len(learner.query(5)) == 0


@pytest.mark.parametrize(
    ("ids", "labels", "message"),
    [
        ([50, 9999], ["above", "below"], "no row with the id 9999"),
        ([50, 51], ["above"], "2 ids but 1 labels"),
        ([50, 51], ["above", "bellow"], "'bellow' looks like a misspelling of 'below'"),
        ([50, 50], ["above", "below"], "two labels"),
        ([50], [{"a": 1}], "text or a finite number"),
    ],
)
def test_teach_rejects_invalid_labels_atomically(ids, labels, message):
    learner = make_learner(X)
    learner.teach(range(40), LABELS[:40])
    with pytest.raises(automl.DataError, match=message):
        learner.teach(ids, labels)
    assert len(learner.labels) == 40


@pytest.mark.parametrize("label", ["Not Spam", "not  spam", "not spma", "not spamm", "not spm"])
def test_small_edit_of_a_class_is_a_typo(label):
    assert is_typo(label, "not spam")


@pytest.mark.parametrize(
    "classes", [("type A", "type B"), ("class_1", "class_2"), ("relevant", "irrelevant"), ("cat", "car"), ("a", "A")]
)
def test_similar_class_names_are_not_typos(classes):
    assert not is_typo(*classes)


@pytest.mark.slow
def test_corrections_and_skips_survive_sigkill_and_can_be_undone(tmp_path):
    pool_path = tmp_path / "pool.csv"
    project_path = tmp_path / "project.db"
    make_churn_table(50).drop(columns="churned").to_csv(pool_path, index=False)
    code = f"""
import automl, os, signal
learner = automl.ActiveLearner({str(pool_path)!r}, project={str(project_path)!r}, strategy="random")
ids = learner.query(5)
print(ids.tolist(), flush=True)
learner.teach(ids[:2], ["a", "b"])
learner.skip(ids[2])
learner.teach(ids[0], "b")
os.kill(os.getpid(), signal.SIGKILL)
"""
    ids = json.loads(subprocess.run([sys.executable, "-c", code], capture_output=True, check=False).stdout)
    learner = automl.ActiveLearner.open(project_path)
    assert learner.labels.to_dict() == {ids[0]: "b", ids[1]: "b"}
    assert learner.pending.tolist() == ids[3:]

    assert learner.undo().tolist() == [ids[0]]
    assert learner.undo().tolist() == [ids[2]]
    assert learner.labels[ids[0]] == "a"
    assert learner.pending.tolist() == ids[2:]
    assert set(learner.query(50)).isdisjoint(ids)


def test_open_rejects_a_reordered_pool(tmp_path):
    pool_path = tmp_path / "pool.csv"
    pool = make_churn_table(50).drop(columns="churned")
    pool.to_csv(pool_path, index=False)
    make_learner(pool_path, project=tmp_path / "project.db").teach([0], ["a"])
    pool[::-1].to_csv(pool_path, index=False)
    with pytest.raises(automl.DataError, match="changed or moved"):
        automl.ActiveLearner.open(tmp_path / "project.db")


@pytest.mark.slow
def test_offer_selects_uncertain_rows_within_its_budget():
    learner = make_learner(X)
    learner.teach(range(40), LABELS[:40])
    stream, _ = make_linear_data(400, 3, seed=1)
    single_row_count = sum(len(learner.offer(stream[index : index + 1])) for index in range(100))
    batch_ids = learner.offer(pd.DataFrame(stream)[100:])
    assert 5 <= single_row_count <= 10
    assert 30 <= single_row_count + len(batch_ids) <= 40

    selected_rows = stream[batch_ids.index]
    assert compute_mean_boundary_distance(selected_rows) < 0.4
    np.testing.assert_allclose(learner.rows(batch_ids), selected_rows)
    learner.teach(batch_ids, compute_labels(selected_rows))
    assert learner.model.summary.rows == 40 + len(batch_ids)


@pytest.mark.slow
def test_synthesize_creates_new_uncertain_rows_that_persist_in_the_project(tmp_path):
    pool = make_churn_table(300)
    true_labels = pool.pop("churned").to_numpy()
    learner = make_learner(pool, project=tmp_path / "project.db")
    learner.teach(range(60), true_labels[:60])
    ids = learner.synthesize(5)
    synthetic_rows = learner.rows(ids)
    assert len(synthetic_rows) == 5
    assert synthetic_rows.dtypes["visits"].kind == "i"
    assert set(synthetic_rows["city"]) <= set(pool["city"])
    assert synthetic_rows.merge(pool, on=["spend", "visits", "plan"]).empty
    assert np.abs(learner.model.predict_proba(synthetic_rows)[:, 1] - 0.5).mean() < 0.25

    learner.teach(ids, ["yes"] * 5)
    reopened_learner = make_learner(pool, project=tmp_path / "project.db")
    pd.testing.assert_frame_equal(reopened_learner.rows(ids), synthetic_rows)

    model, labels = reopened_learner.finish(None, max_trials=1, space=SearchSpace().only("linear"))
    assert model.summary.rows == 65
    assert labels["source"].tolist() == ["given"] * 60 + ["predicted"] * 240
    assert (labels["label"][:60] == true_labels[:60]).all()
    assert (labels["label"] == true_labels).mean() > 0.75
    assert labels["confidence"][60:].min() >= 0.3


@pytest.mark.slow
@pytest.mark.extra
def test_images_are_encoded_once_and_their_synthetic_variants_can_be_labeled(tmp_path, monkeypatch):
    extracted_counts = []
    extract_features = PoolFeatures._extract_features

    def count_and_extract_features(features, column, encoder):
        extracted_counts.append(len(column.items))
        return extract_features(features, column, encoder)

    monkeypatch.setattr(PoolFeatures, "_extract_features", count_and_extract_features)
    table = media.write_files(tmp_path, "image", 30)
    learner = make_learner(table[["file"]])
    run_labeling_rounds(learner, table["label"].to_numpy(), round_count=2, batch_size=10)
    assert (learner.model.predict(table) == table["label"]).all()
    assert extracted_counts == [30, 30]  # one call for each of the two extractors

    ids = learner.synthesize(1)
    [image] = learner.rows(ids)["file"]
    learner.teach(ids, learner.model.predict([image]))
    assert image.size == (32, 32)
    assert learner.model.summary.rows == 21


@pytest.mark.slow
def test_audit_rows_are_held_out_and_give_a_valid_score_interval():
    noisy_labels = np.where(Y > 0, "above", "below")
    learner = make_learner(X)
    assert learner.status().score is None
    audit_ids = learner.audit(200)
    learner.teach(audit_ids, noisy_labels[audit_ids])
    run_labeling_rounds(learner, noisy_labels, round_count=3)
    status = learner.status()
    assert learner.model.summary.rows == status.curve["labels"].max() == 45
    lower, upper = status.interval
    assert lower < (learner.model.predict(X) == noisy_labels).mean() < upper
