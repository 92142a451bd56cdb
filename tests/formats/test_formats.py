"""The files of each release must open without loss in every later release.

Each release adds an immutable directory of fixtures here. To write the fixtures of the installed release,
run `python -m tests.formats.test_formats` in the repository root.
"""

import contextlib
import shutil
import sqlite3
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import automl
from anchors import Store
from anchors.schema import MIGRATIONS
from search_spaces import SearchSpace
from tests.tables import fit_small_model, make_churn_table

FIXTURE_DIRECTORY = Path(__file__).parent


def write_fixtures():
    make_churn_table(120).to_csv("customers.csv", index=False)
    dataset = automl.Dataset("customers.csv", target="churned", name="churn")
    space = SearchSpace()
    genes = space["boosted_trees"].gene(rate=0.2, leaves=4), space["linear"].default, space["kernel_ridge"].default
    initial_genomes = [replace(space.list_default_genomes()[0], model=gene) for gene in genes]
    model = fit_small_model(dataset, max_trials=3, space=space.plus(*initial_genomes), cv=2, store="anchors.db")
    model.save("model.automl")
    model.predict_frame("customers.csv", proba=True, sets=0.9).to_csv("predicted.csv", index=False)
    Store("anchors.db").query("SELECT * FROM anchors ORDER BY number").to_csv("anchors.csv", index=False)
    pool = pd.read_csv("customers.csv")
    labels = pool.pop("churned")
    learner = automl.ActiveLearner(pool, project="labels.db", store=None)
    learner.teach(range(20), labels[:20])
    learner.skip(20)
    learner.teach(21, "no")
    learner.undo()
    learner.query(3)


@pytest.fixture(params=sorted(directory.name for directory in FIXTURE_DIRECTORY.glob("*.*.*/") if directory.is_dir()))
def release(request, tmp_path, monkeypatch):
    """Change the working directory to a copy of one release's fixtures."""
    monkeypatch.chdir(shutil.copytree(FIXTURE_DIRECTORY / request.param, tmp_path / "release"))


def test_store_keeps_its_trials_and_warm_starts_the_next_fit(release):
    expected_trials = pd.read_csv("anchors.csv", dtype={"run": str, "genome": str})
    store = Store("anchors.db", shipped=False)
    model = fit_small_model(automl.Dataset("customers.csv", target="churned", name="churn"), max_trials=1, store=store)
    assert model.leaderboard["genome"][0] in set(expected_trials["genome"])
    assert model.leaderboard["origin"][0].startswith("anchor")
    actual_trials = store.query("SELECT * FROM anchors WHERE run = ? ORDER BY number", [expected_trials["run"][0]])
    columns = ["genome", "pipeline", "origin", "state", "score", "weight"]
    pd.testing.assert_frame_equal(actual_trials[columns], expected_trials[columns])


def test_store_is_unchanged_by_reading_and_loses_no_data_in_migration(release):
    path = Path("anchors.db")
    tables = ("datasets", "genomes", "runs", "trials", "lessons")
    with contextlib.closing(sqlite3.connect(path)) as connection:
        expected_tables = {table: pd.read_sql(f"SELECT * FROM {table}", connection) for table in tables}
    original_content = path.read_bytes()
    store = Store(path)
    merged_store = Store("merged.db")
    path.chmod(0o444)
    assert store.runs()["status"].tolist() == ["finished"]
    assert merged_store.merge(store) == 3
    assert path.read_bytes() == original_content
    path.chmod(0o644)
    assert store.merge(merged_store) == 0  # a write, which migrates the file
    user_version = int.from_bytes(path.read_bytes()[60:64])  # the offset of `user_version` in the SQLite header
    assert user_version == len(MIGRATIONS)
    for current_store in (store, merged_store):
        assert current_store.runs()["status"].tolist() == ["finished"]
        for table, expected in expected_tables.items():
            actual = current_store.query(f"SELECT * FROM {table}")[expected.columns]
            assert actual.to_csv() == expected.to_csv()


@pytest.mark.filterwarnings("ignore:.* was saved with")
def test_model_keeps_its_predictions_and_can_be_refitted(release):
    model = automl.load("model.automl")
    expected = pd.read_csv("predicted.csv")
    pd.testing.assert_frame_equal(model.predict_frame("customers.csv", proba=True, sets=0.9), expected, atol=1e-4)
    assert model.refit("customers.csv").genomes.keys() == model.genomes.keys()


def test_project_keeps_its_labels_and_can_be_continued(release):
    pool = pd.read_csv("customers.csv")
    labels = pool.pop("churned")
    learner = automl.ActiveLearner(pool, project="labels.db", store=None)
    assert learner.labels.to_dict() == labels[:20].to_dict()
    assert (learner.status().skipped, len(learner.pending)) == (1, 3)
    queried_ids = [*range(21), *learner.pending]
    assert not np.isin(learner.query(30), queried_ids).any()


if __name__ == "__main__":
    (directory := FIXTURE_DIRECTORY / version("anchor-automl")).mkdir()
    with contextlib.chdir(directory):
        write_fixtures()
