from dataclasses import replace

import pytest

from anchors import State, Store, StoreError, database, schema
from search_spaces import Gene
from tests.stores import METAFEATURES, execute_sql, make_genome, make_metafeatures, make_run, make_trial, record_scores


@pytest.fixture
def store(tmp_path):
    """Return a store whose filename has characters that must be escaped in a URI."""
    return Store(tmp_path / "it's #1?.db", shipped=False)


def test_runs_are_listed_latest_first(store):
    record_scores(store, [0.7, 0.9, 0.8])
    record_scores(store, [0.3, 0.5], metric="log_loss")
    assert store.runs()[["metric", "trials"]].values.tolist() == [["log_loss", 2], ["roc_auc", 3]]


def test_trials_are_listed_best_first_for_a_run_id_prefix(store):
    run = record_scores(store, [0.7, 0.9, 0.8], weights={1: 1.0})
    assert store.trials(run.id[:6])[["score", "weight"]].values.tolist() == [[0.9, 1], [0.8, 0], [0.7, 0]]


def test_trials_rejects_an_unknown_run(store):
    record_scores(store, [0.7])
    with pytest.raises(StoreError, match="no runs"):
        store.trials("zz")


def test_best_sorts_each_metric_in_its_direction(store):
    record_scores(store, [0.7, 0.9, 0.8], name="churn'; --")
    record_scores(store, [0.3, 0.5], metric="log_loss")
    assert store.best("aa")["score"].tolist() == [0.3, 0.5, 0.9, 0.8, 0.7]
    assert store.best("churn'; --", "roc_auc")["genome"][0] == make_genome(1).id


def test_best_ranks_within_each_run_and_reports_the_latest_score(store):
    record_scores(store, [0.95, 0.94, 0.93], make_metafeatures("january"), name="churn")  # genomes 0, 1 and 2
    record_scores(store, [0.70, 0.60], make_metafeatures("february"), name="churn")  # genomes 0 and 1
    best_pipelines = store.best("churn")
    assert best_pipelines["genome"].tolist() == [make_genome(index).id for index in range(3)]
    assert best_pipelines["rank"].tolist() == pytest.approx([(1 / 6 + 1 / 4) / 2, (3 / 6 + 3 / 4) / 2, 5 / 6])
    expected = [[0.70, "february", 2], [0.60, "february", 2], [0.93, "january", 1]]
    assert best_pipelines[["score", "dataset", "runs"]].values.tolist() == expected


def test_best_ranks_a_pruned_trial_last_in_its_run(store):
    record_scores(store, [0.9, 0.8, 0.7], name="churn")
    pruned_trials = [make_trial(number, state=State.PRUNED, seconds=0.1) for number in (0, 3)]
    store.record_run(make_run(make_metafeatures("later"), name="churn"), [*pruned_trials, make_trial(1, score=0.6)])
    best_pipelines = store.best("churn")
    assert best_pipelines["genome"].tolist() == [make_genome(index).id for index in (1, 0, 2)]
    assert best_pipelines[["score", "seconds"]].values.tolist() == [[0.6, 1], [0.9, 1], [0.7, 1]]


def test_lineage_lists_ancestors_oldest_first(store):
    run = make_run()
    trials = [
        make_trial(0, score=0.5),
        make_trial(1, score=0.6),
        make_trial(2, parent=0),
        make_trial(3, parent=1, score=0.7),
        make_trial(4, parent=2, score=0.8),
    ]
    store.record_run(run, trials)
    assert store.lineage(run.id)["number"].tolist() == [0, 2, 4]
    assert store.lineage(run.id, 3)["number"].tolist() == [1, 3]


def test_lineage_rejects_an_unknown_trial(store):
    run = record_scores(store, [0.7])
    with pytest.raises(StoreError, match="no trial 9"):
        store.lineage(run.id, 9)


def test_genome_is_loaded_by_an_id_prefix(store):
    record_scores(store, [0.7, 0.8])
    assert store.genome(make_genome(1).id[:9]) == make_genome(1)


def test_similar_lists_datasets_nearest_first(store):
    for index, (name, row_count) in enumerate([("far", 10**6), ("query", 1000), ("near", 2000)]):
        record_scores(store, [0.7], make_metafeatures(str(index), row_count=row_count), name=name)
    assert store.similar("query")[["name", "rows"]].values.tolist() == [["near", 2000], ["far", 10**6]]
    assert store.similar(METAFEATURES)["distance"].tolist() == pytest.approx([0, 0.301, 3], abs=0.001)


def test_components_reports_weights_and_failures(store):
    record_scores(store, [0.7, 0.8], weights={0: 0.25, 1: 0.75})
    genome = replace(make_genome(0), features=(Gene("custom"),))
    store.record_run(make_run(make_metafeatures("bb")), [make_trial(0, genome=genome, state=State.CRASHED, seconds=4)])
    assert store.components().values.tolist() == [
        ["ensembling", "fold_average", 2, 3, 0.5, 1, 2],
        ["features", "custom", 1, 1, 0, 1, 4],
        ["model", "linear", 2, 3, 0.5, 1, 2],
    ]
    assert store.components("aa")["weight"].tolist() == [1, 1]


def test_write_snapshot_never_overwrites_a_file(store):
    record_scores(store, [0.7])
    with pytest.raises(StoreError, match="the file exists"):
        Store(None).write_snapshot(store.path)
    assert len(store.runs()) == 1


def test_reading_a_missing_store_creates_no_file(store):
    assert store.runs().empty
    assert not store.path.exists()


@pytest.mark.parametrize(
    "statement", ["DELETE FROM trials", "PRAGMA user_version = 9", "ATTACH '{}' AS other", "VACUUM INTO '{}'"]
)
def test_query_cannot_write(store, tmp_path, statement):
    record_scores(store, [0.7])
    original_bytes = store.path.read_bytes()
    with pytest.raises(StoreError, match="read-only"):
        store.query(statement.format(tmp_path / "other.db"))
    assert store.path.read_bytes() == original_bytes
    assert not (tmp_path / "other.db").exists()


def write_newer_store(path):
    record_scores(Store(path), [0.7])
    execute_sql(path, "PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("write_file", "message"),
    [
        (lambda path: path.write_text("plain text " * 100), "not a database"),
        (lambda path: execute_sql(path, "CREATE TABLE customers (name)"), "not an anchor store"),
        (write_newer_store, "newer release"),
    ],
)
def test_incompatible_file_is_rejected_and_unchanged(store, write_file, message):
    write_file(store.path)
    original_bytes = store.path.read_bytes()
    with pytest.raises(StoreError, match=message):
        store.runs()
    with pytest.raises(StoreError, match=message):
        record_scores(store, [0.5])
    assert store.path.read_bytes() == original_bytes


def test_file_with_an_older_schema_is_rewritten_only_on_write(store, monkeypatch):
    record_scores(store, [0.7])
    migrations = [*schema.MIGRATIONS, ["ALTER TABLE runs ADD comment DEFAULT 'new'"]]
    monkeypatch.setattr(schema, "MIGRATIONS", migrations)
    monkeypatch.setattr(database, "MIGRATIONS", migrations)
    original_bytes = store.path.read_bytes()
    assert store.query("SELECT comment, score FROM runs").values.tolist() == [["new", 0.7]]
    assert store.path.read_bytes() == original_bytes
    record_scores(store, [0.8])
    assert store.query("SELECT comment FROM runs")["comment"].tolist() == ["new", "new"]
