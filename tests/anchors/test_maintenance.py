import pytest

from anchors import Result, RunStatus, Store, StoreError
from tests.stores import execute_sql, make_effect, make_metafeatures, make_run, make_trial, record_scores


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store.db")


@pytest.fixture
def source_store(tmp_path):
    return Store(tmp_path / "source.db")


def dump_store(store):
    tables = [
        store.query("SELECT * FROM anchors ORDER BY run, number"),
        store.query("SELECT * FROM lessons"),
        store.runs().sort_values("run"),
    ]
    return [table.to_csv(index=False) for table in tables]


def test_merge_is_idempotent_and_symmetric(store, source_store):
    record_scores(store, [0.7, 0.8], weights={1: 1})
    record_scores(source_store, [0.6, 0.9, 0.5], make_metafeatures("bb"), weights={1: 1})
    assert store.merge(source_store) == 3
    assert store.merge(source_store.path) == 0
    assert store.merge(store) == 0
    assert source_store.merge(store) == 2
    assert dump_store(store) == dump_store(source_store)


def test_merge_completes_an_unfinished_run_and_never_reverts_it(store, source_store, tmp_path):
    stale_store = Store(tmp_path / "stale.db")
    run = make_run()
    source_store.record_run(run, [make_trial(0, score=0.5)])
    assert store.merge(source_store) == stale_store.merge(source_store) == 1
    effects = [make_effect("feature", gain=0.1)]
    result = Result(score=0.6, seconds=9, weights={0: 1}, mutation_effects=effects, status=RunStatus.NO_GAIN)
    source_store.record_run(run, [make_trial(1, score=0.5)], result)
    assert store.merge(source_store) == 1
    assert store.merge(stale_store) == 0
    assert store.runs()["status"].tolist() == ["no_gain"]
    assert dump_store(store) == dump_store(source_store)


@pytest.mark.parametrize(
    ("invalidate_file", "message"),
    [
        (lambda path: path.unlink(), "does not exist"),
        (lambda path: path.write_bytes(path.read_bytes()[:50_000]), "malformed"),
        (lambda path: execute_sql(path, "PRAGMA user_version = 99"), "newer release"),
        (lambda path: execute_sql(path, "DELETE FROM genomes"), "FOREIGN KEY"),
    ],
)
def test_merge_rejects_an_invalid_store_and_changes_nothing(store, source_store, invalidate_file, message):
    record_scores(store, [0.7])
    record_scores(source_store, [0.5] * 60, first_l2=10)
    invalidate_file(source_store.path)
    original_bytes = store.path.read_bytes()
    with pytest.raises(StoreError, match=message) as error_info:
        store.merge(source_store)
    assert str(source_store.path) in str(error_info.value)
    assert store.path.read_bytes() == original_bytes


def test_merge_copies_no_trigger(store, source_store):
    record_scores(source_store, [0.7])
    execute_sql(source_store.path, "CREATE TRIGGER delete_trials AFTER INSERT ON runs BEGIN DELETE FROM trials; END")
    store.merge(source_store)
    record_scores(store, [0.8])
    assert store.runs()["trials"].tolist() == [1, 1]


def test_forget_erases_the_dataset_from_the_database_file(store):
    for name in ("clinic", None, "clinic"):
        record_scores(store, [0.7] * 40, make_metafeatures("5ec2e75ec2e7"), name=name, first_l2=123_400)
    other_run = make_run(name="clinics")
    origins = ["anchor from clinic", "anchor from 5ec2e75e", "default"]
    store.record_run(other_run, [make_trial(number, origin=origin) for number, origin in enumerate(origins)])
    assert store.forget(dataset="clinic") == 3
    assert store.trials(other_run.id)["origin"].tolist() == ["anchor from a forgotten dataset"] * 2 + ["default"]
    for deleted_text in (b"5ec2e75e", b"from clinic", b"l2=1234"):
        assert deleted_text not in store.path.read_bytes()


def test_forget_of_one_run_keeps_the_others(store):
    deleted_run = record_scores(store, [0.7, 0.8])
    kept_run = record_scores(store, [0.6])
    assert store.forget(run=deleted_run.id[:8]) == 1
    assert store.runs()["run"].tolist() == [kept_run.id]
    assert store.best("aa")["score"].tolist() == [0.6]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "exactly one of run and dataset"),
        ({"run": "ab1", "dataset": "aa"}, "exactly one of run and dataset"),
        ({"run": ""}, "no runs"),
        ({"run": "ab"}, "2 runs .* use a longer prefix"),
        ({"dataset": ""}, "no datasets"),
        ({"dataset": "zz"}, "no datasets"),
    ],
)
def test_forget_requires_exactly_one_match(store, arguments, message):
    for run_id in ("ab1", "ab2"):
        record_scores(store, [0.7], id=run_id)
    with pytest.raises(StoreError, match=message):
        store.forget(**arguments)
    assert len(store.runs()) == 2
