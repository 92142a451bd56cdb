from dataclasses import replace

import pytest

from anchors import Result, RunStatus, State, Store, StoreError
from anchors.warm_start import load_warm_start
from search_spaces import Gene, Genome, SearchSpace, Task
from tests.stores import METAFEATURES, execute_sql, make_effect, make_metafeatures, make_run, make_trial

SPACE = SearchSpace()
NEAR_DATASET = make_metafeatures("near", row_count=1200)
FAR_DATASET = make_metafeatures("far", row_count=10**7)
HUGE_DATASET = replace(METAFEATURES, row_count=10**8)  # nearer to FAR_DATASET than to NEAR_DATASET


def make_pipeline_genome(learner, *steps, **arguments):
    features = tuple(SPACE[step].default for step in steps)
    return Genome(
        cleaning=(), features=features, model=SPACE[learner].gene(**arguments), ensembling=SPACE["refit"].default
    )


LINEAR = make_pipeline_genome("linear")
RIDGE = make_pipeline_genome("linear", l2=99)
TREES = make_pipeline_genome("boosted_trees")
FOREST = make_pipeline_genome("extra_trees")


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "anchors.db", shipped=False)


def record_losses(store, metafeatures, losses, *, weights=None, seconds=None, effects=(), **run_fields):
    """Record a run with one trial for each genome in `losses`.

    Without `weights`, the run has no result, as if it had been killed.
    """
    run = make_run(metafeatures, **{"name": metafeatures.fingerprint, "metric": "log_loss"} | run_fields)
    trials = [
        make_trial(number, genome=genome, seconds=seconds[genome] if seconds else 1, score=loss)
        for number, (genome, loss) in enumerate(losses.items())
    ]
    result = None
    if weights:
        weights_by_number = {trial.number: weights[trial.genome] for trial in trials if trial.genome in weights}
        result = Result(score=0, seconds=60, weights=weights_by_number, mutation_effects=effects)
    store.record_run(run, trials, result)


def record_failures(store, failures):
    """Record a run from `failures`, which maps each genome to its trial's state and failure cause."""
    trials = [
        make_trial(number, genome=genome, state=state, failure_cause=cause)
        for number, (genome, (state, cause)) in enumerate(failures.items())
    ]
    store.record_run(make_run(metric="log_loss"), trials)


def get_warm_start(store, metafeatures=METAFEATURES, *, excluded=(), name=None):
    space = SearchSpace(component for component in SPACE.components.values() if component.name not in excluded)
    return load_warm_start(store, make_run(metafeatures, "log_loss", name=name, excluded_components=excluded), space)


def list_similar_genomes(store, metafeatures=METAFEATURES, **options):
    return [candidate.genome for candidate in get_warm_start(store, metafeatures, **options).similar_candidates]


def list_resumed_genomes(store, metafeatures=METAFEATURES, **options):
    return [candidate.genome for candidate in get_warm_start(store, metafeatures, **options).resumed_candidates]


def test_portfolio_prefers_a_complementary_genome_to_a_redundant_one(store):
    record_losses(store, NEAR_DATASET, {LINEAR: 1, RIDGE: 1.01, TREES: 2, FOREST: 3}, weights={LINEAR: 0.6, TREES: 0.4})
    assert list_similar_genomes(store) == [LINEAR, TREES]


def test_portfolio_gives_nearer_datasets_more_weight(store):
    record_losses(store, FAR_DATASET, {LINEAR: 2, TREES: 1}, weights={TREES: 1})
    record_losses(store, NEAR_DATASET, {LINEAR: 1, TREES: 2}, weights={LINEAR: 1})
    candidates = get_warm_start(store).similar_candidates
    assert [(candidate.genome, candidate.source) for candidate in candidates] == [(LINEAR, "near"), (TREES, "far")]
    assert list_similar_genomes(store, HUGE_DATASET) == [TREES, LINEAR]


@pytest.mark.parametrize(("score_scale", "time_scale"), [(1, 1), (1e6, 50), (-1, 0.1)])
def test_portfolio_order_is_invariant_to_the_scales_of_score_and_time(store, score_scale, time_scale):
    record_losses(store, FAR_DATASET, {FOREST: 1, TREES: 2, LINEAR: 2}, weights={FOREST: 1})
    record_losses(
        store,
        NEAR_DATASET,
        {TREES: score_scale, LINEAR: 1.1 * score_scale, FOREST: 2 * score_scale},
        weights={TREES: 0.6, LINEAR: 0.4},
        seconds={TREES: 30 * time_scale, LINEAR: time_scale, FOREST: 3 * time_scale},
        metric="custom",
        greater_is_better=score_scale < 0,
    )
    assert list_similar_genomes(store) == [LINEAR, TREES, FOREST]


def test_transfer_adds_and_removes_steps_that_apply_to_only_one_dataset(store):
    source_genome = make_pipeline_genome("boosted_trees", "date_parts")
    record_losses(store, NEAR_DATASET, {source_genome: 1}, excluded_components=("target_encoding",))
    expected = make_pipeline_genome("boosted_trees", "target_encoding")
    assert list_similar_genomes(store, excluded=("date_parts",)) == [expected]


@pytest.mark.parametrize("gene", [Gene("unknown"), Gene("date_parts", version=99), SPACE["linear"].default])
def test_genome_with_an_invalid_gene_is_skipped(store, gene):
    for metafeatures in (METAFEATURES, NEAR_DATASET):
        record_losses(store, metafeatures, {replace(TREES, features=(gene,)): 1, LINEAR: 2})
    assert list_similar_genomes(store) == list_resumed_genomes(store) == [LINEAR]


def test_corrupt_values_exclude_only_their_anchor(store):
    record_losses(store, NEAR_DATASET, {TREES: 1, FOREST: 2, LINEAR: 3})
    execute_sql(store.path, "UPDATE genomes SET json = replace(json, '0.06', '[0.06]')")
    execute_sql(store.path, "UPDATE trials SET score = 'good' WHERE number = 1")
    execute_sql(store.path, "UPDATE datasets SET rows = 'many'")
    execute_sql(store.path, "UPDATE runs SET unsuited = 7")
    assert list_similar_genomes(store) == [LINEAR]


def test_resumed_genomes_of_killed_runs_alternate_between_learners(store):
    record_losses(store, METAFEATURES, {FOREST: 1})
    record_losses(store, METAFEATURES, {TREES: 3, RIDGE: 2, LINEAR: 1})
    assert get_warm_start(store).previous_run_count == 2
    assert list_resumed_genomes(store) == [LINEAR, TREES, RIDGE, FOREST]
    assert list_similar_genomes(store) == []


def test_evaluated_ids_come_from_the_latest_run_and_are_empty_if_the_space_excludes_a_genome(store):
    record_losses(store, METAFEATURES, {FOREST: 1})
    record_losses(store, METAFEATURES, {TREES: 3, RIDGE: 2, LINEAR: 1})
    assert get_warm_start(store).evaluated_ids == {TREES.id, RIDGE.id, LINEAR.id}
    assert not get_warm_start(store, excluded=("linear",)).evaluated_ids


@pytest.mark.parametrize(
    ("fields", "name", "is_resumed"),
    [
        ({"row_count": 5000}, None, True),
        ({"row_count": 5000, "column_count": 11}, "near", True),
        ({"row_count": 5000, "column_count": 11}, None, False),
        ({"row_count": 5000}, "other", False),
        ({"row_count": 5000, "task": Task.REGRESSION}, None, False),
        ({"row_count": 1201}, None, False),
    ],
)
def test_smaller_version_of_a_dataset_is_matched_by_name_or_shape(store, fields, name, is_resumed):
    record_losses(store, NEAR_DATASET, {LINEAR: 1, TREES: 2, FOREST: 3}, weights={LINEAR: 0.5, FOREST: 0.5})
    expected = [LINEAR, FOREST, TREES] if is_resumed else []
    assert list_resumed_genomes(store, replace(METAFEATURES, **fields), name=name) == expected


def test_failed_ids_list_the_genomes_that_failed_on_the_same_dataset(store):
    failures = {
        LINEAR: (State.FAILED, "KeyError in linear"),
        RIDGE: (State.CRASHED, "SIGSEGV in linear"),
        TREES: (State.CRASHED, "SIGKILL in boosted_trees"),
        FOREST: (State.FAILED, "MemoryError in extra_trees"),
        make_pipeline_genome("catboost"): (State.TIMEOUT, "timeout in catboost"),
    }
    record_failures(store, failures)
    warm_start = get_warm_start(store)
    assert warm_start.failed_ids == {LINEAR.id, RIDGE.id}
    assert not warm_start.evaluated_ids
    assert not get_warm_start(store, NEAR_DATASET).failed_ids


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        (State.CRASHED, "out of memory in linear"),
        (State.FAILED, "OutOfMemoryError in linear"),
        (State.FAILED, "ArrowMemoryError in linear"),
        (State.FAILED, "AcceleratorError in linear"),
        (State.FAILED, "OSError in linear"),
        (State.FAILED, "ModuleNotFoundError in linear"),
    ],
)
def test_failed_ids_omit_failures_caused_by_the_environment(store, state, cause):
    record_failures(store, {LINEAR: (state, cause), RIDGE: (State.FAILED, "ValueError in linear")})
    assert get_warm_start(store).failed_ids == {RIDGE.id}


def test_fallback_run_is_stored_but_changes_no_warm_start_or_ranking(store):
    effects = [make_effect("harmful", gain=-1)]
    record_losses(store, NEAR_DATASET, {TREES: 0.3, FOREST: 0.4}, weights={TREES: 1.0}, effects=effects, name="churn")
    record_losses(store, FAR_DATASET, {FOREST: 0.3}, weights={FOREST: 1.0})
    versions = [NEAR_DATASET, make_metafeatures("larger", row_count=2000), make_metafeatures("largest", row_count=3000)]
    expected_warm_starts = [get_warm_start(store, version, name="churn") for version in versions]
    expected_tables = [store.best("churn").to_csv(), store.components().to_csv()]
    for version in versions[:2]:
        trial = make_trial(0, genome=LINEAR, origin="fallback", score=0.01)
        result = Result(score=0.01, seconds=1, weights={0: 1.0}, status=RunStatus.FALLBACK)
        store.record_run(make_run(version, "log_loss", name="churn"), [trial], result)
    assert store.runs()["status"].tolist() == ["fallback", "fallback", "finished", "finished"]
    assert [get_warm_start(store, version, name="churn") for version in versions] == expected_warm_starts
    assert [store.best("churn").to_csv(), store.components().to_csv()] == expected_tables


def test_surrogate_prunes_features_with_poor_results_on_similar_datasets(store):
    near_effects = [
        make_effect("harmful", gain=-1),
        make_effect("failing", failure_probability=0.8),
        make_effect("expensive", gain=-0.5, log_cost=3),
        make_effect("slightly harmful", gain=-0.5),
    ]
    record_losses(store, NEAR_DATASET, {LINEAR: 1}, weights={LINEAR: 1}, effects=near_effects)
    record_losses(store, FAR_DATASET, {LINEAR: 1}, weights={LINEAR: 1}, effects=[make_effect("harmful", gain=1)])
    surrogate = get_warm_start(store).surrogate
    feature_names = ["harmful", "failing", "expensive", "slightly harmful", "unseen"]
    assert [name for name in feature_names if surrogate.should_prune({name: 1})] == feature_names[:3]
    assert not get_warm_start(store, HUGE_DATASET).surrogate.should_prune({"harmful": 1})


@pytest.fixture
def bundled_store(store, tmp_path, monkeypatch):
    """Replace the bundled store with one that has the dataset `far`, and add the dataset `near` to `store`."""
    bundled_store = Store(tmp_path / "shipped.db")
    monkeypatch.setattr("anchors.store.SHIPPED", bundled_store.path)
    record_losses(bundled_store, FAR_DATASET, {TREES: 1}, weights={TREES: 1})
    record_losses(store, NEAR_DATASET, {LINEAR: 1}, weights={LINEAR: 1})
    return bundled_store


@pytest.mark.usefixtures("bundled_store")
def test_warm_start_reads_the_bundled_store_if_shipped_is_true(store):
    assert list_similar_genomes(Store(store.path, shipped=True)) == [LINEAR, TREES]
    assert list_similar_genomes(Store(store.path, shipped=False)) == [LINEAR]
    assert list_similar_genomes(Store(None, shipped=True)) == [TREES]


@pytest.mark.usefixtures("bundled_store")
def test_queries_fall_back_to_the_bundled_store_if_shipped_is_true(store):
    combined_store = Store(store.path, shipped=True)
    assert combined_store.runs()["name"].tolist() == ["near"]
    assert combined_store.similar("near")[["name", "shipped"]].values.tolist() == [["far", True]]
    assert combined_store.genome(combined_store.best("far")["genome"][0]) == TREES
    with pytest.raises(StoreError, match="no datasets"):
        store.best("far")


def test_bundled_store_is_never_written(store, bundled_store):
    original_bytes = bundled_store.path.read_bytes()
    combined_store = Store(store.path, shipped=True)
    record_losses(combined_store, METAFEATURES, {LINEAR: 1})
    with pytest.raises(StoreError, match="no datasets"):
        combined_store.forget(dataset="far")
    assert bundled_store.path.read_bytes() == original_bytes
