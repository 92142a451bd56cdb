"""Scoring and evolving programs, and `automl.discover`."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import automl
from anchors import Run, Store
from automl.cli import app
from automl.discovery.families import FAMILIES, family
from automl.discovery.island import Island
from automl.discovery.scoring import Scorer, compute_cost
from automl.discovery.search import create_trial
from automl.discovery.tasks import compute_metafeatures, load_tasks
from search_spaces import SearchSpace
from search_spaces.programs.estimators import DiscoveredRegressor
from search_spaces.programs.mutation import MutationSpace
from search_spaces.programs.packing import pack_program
from search_spaces.programs.program import Program
from tests.programs import SGD_PROGRAM

pytestmark = pytest.mark.extra

LINEAR_TASKS = load_tasks(family("linear"), target=None, seed=0)
[(X, Y)] = family("linear", count=1, rows=600, seed=9)
EMPTY_PROGRAM = str(Program())
EQUIVALENT_SGD_PROGRAM = SGD_PROGRAM.replace("dot(v0, v1)", "dot(v1, v0)")
MIGRANT = Program.parse(SGD_PROGRAM)
SPACE = MutationSpace.from_op_names(["dot"])


def compute_program_cost(text, scorer=None):
    return compute_cost(scorer or Scorer.create(LINEAR_TASKS), pack_program(Program.parse(text)))


def store_program(text):
    """Record `text` as the best program of a run in the default store, and return the store."""
    run = Run(
        compute_metafeatures(LINEAR_TASKS),
        name="previous",
        metric="program_cost",
        greater_is_better=False,
        time_budget=1,
        seed=0,
        fold_count=10,
    )
    store = Store()
    store.record_run(run, [create_trial([], Program.parse(text), 0.1, origin="evolution", elapsed_seconds=1)])
    return store


@pytest.fixture
def island():
    """Return an island that has received and evaluated `MIGRANT`."""
    initial_island = Island.create().run_epoch(LINEAR_TASKS, SPACE, seconds=0, seed=0)
    receiving_island = initial_island.migrate_or_restart(SPACE, MIGRANT, best_cost=0.01)
    return receiving_island.run_epoch(LINEAR_TASKS, SPACE, seconds=0, seed=0)


def test_gradient_descent_costs_less_than_a_constant():
    assert compute_program_cost(SGD_PROGRAM) < 0.01
    assert 0.45 < compute_program_cost(EMPTY_PROGRAM) < 0.55


@pytest.mark.parametrize(
    "text", [SGD_PROGRAM.replace("0.1", "1e8"), " | s1 = log(s2) | "], ids=["overflow", "log of 0"]
)
def test_non_finite_predictions_have_the_maximum_cost(text):
    assert compute_program_cost(text) == 1


@pytest.mark.parametrize("name", FAMILIES)
def test_gradient_descent_learns_each_family(name):
    tasks = load_tasks(family(name), target=None, seed=0)
    assert tasks.is_classification == (name == "digits")
    constant_cost = compute_program_cost(EMPTY_PROGRAM, Scorer.create(tasks))
    assert compute_program_cost(SGD_PROGRAM.replace("0.1", "0.03"), Scorer.create(tasks)) < constant_cost - 0.03


def test_tasks_can_differ_in_column_count():
    tasks = load_tasks([(X, Y), (X[:, :2], X[:, 0])], target=None, seed=0)
    assert compute_program_cost(SGD_PROGRAM, Scorer.create(tasks)) < 1e-4


def test_equivalent_program_gets_the_cached_cost():
    scorer = Scorer.create(LINEAR_TASKS)
    expected = compute_program_cost(SGD_PROGRAM, scorer)
    [first_instruction_count] = scorer.executed_instructions
    assert compute_program_cost(EQUIVALENT_SGD_PROGRAM, scorer) == expected
    assert scorer.executed_instructions[0] < 1.1 * first_instruction_count


def test_ignored_column_is_not_a_feature():
    dataset = automl.Dataset(pd.DataFrame({"a": X[:, 0], "copy": Y, "target": Y}), kinds={"copy": "ignore"})
    assert load_tasks([dataset], target=None, seed=0).column_counts.tolist() == [1]


def test_better_program_migrates_once(island):
    assert island.best_program == MIGRANT
    assert island.migrate_or_restart(SPACE, MIGRANT, island.best_cost) is island


def test_stagnant_island_restarts_from_given_programs(island):
    island.population.evaluation_count[0] += 10**9
    restarted_island = island.migrate_or_restart(SPACE, MIGRANT, island.best_cost, restart_programs=(MIGRANT,))
    assert restarted_island.migrants == (Program(), MIGRANT)


def test_restarted_island_does_not_receive_the_same_migrant_again(island):
    island.population.evaluation_count[0] += 10**9
    restarted_island = island.migrate_or_restart(SPACE, MIGRANT, island.best_cost)
    assert restarted_island.migrate_or_restart(SPACE, MIGRANT, island.best_cost).migrants == (Program(),)


@pytest.mark.slow
def test_discover_improves_a_stored_program_and_records_the_result():
    store = store_program(SGD_PROGRAM.replace("0.1", "0.01"))
    estimator = automl.discover("linear", time_budget=300, seed=1)
    assert np.abs(estimator.fit(X[:500], Y[:500]).predict(X[500:]) - Y[500:]).max() < 1e-4
    assert estimator.program in store.trials(estimator.discovery.run)["pipeline"][0]

    second_estimator = automl.discover("linear", seed=1, n_jobs=1)
    is_reused = second_estimator.program == estimator.program
    if is_reused:
        assert second_estimator.discovery.origin == "anchor from linear"
    else:
        assert second_estimator.discovery.cost < estimator.discovery.cost


@pytest.mark.slow
def test_discover_skips_stored_programs_that_are_invalid_or_use_other_ops():
    store = store_program(EQUIVALENT_SGD_PROGRAM)
    with closing(sqlite3.connect(store.path)) as connection, connection:
        connection.execute("UPDATE genomes SET json = replace(json, 'dot(v1', 'dot(v77')")
    store_program(SGD_PROGRAM)
    with pytest.warns(automl.AutoMLWarning, match="little better than a constant"):
        estimator = automl.discover("linear", ops=["constant", "dot"], time_budget=0.5, n_jobs=1)
    assert estimator.discovery.cost > 0.45


@pytest.mark.slow
@pytest.mark.parametrize("y", [Y + 5, np.digitize(Y, [-1, 1])], ids=["regression", "multiclass"])
def test_program_works_as_a_learner_in_fit(y, tmp_path):
    space = SearchSpace().plus(DiscoveredRegressor(SGD_PROGRAM).component()).only("discovered")
    automl.fit((X, y), space=space, max_trials=1, time_budget=None, n_jobs=1).save(tmp_path / "model")
    model = automl.load(tmp_path / "model", trusted=True)
    assert model.leaderboard["pipeline"].str.contains("discovered").all()
    assert np.corrcoef(model.predict(X), y)[0, 1] > 0.8


@pytest.mark.slow
def test_discover_command_reads_files_and_writes_code(tmp_path):
    store_program(SGD_PROGRAM)
    input_paths = [str(tmp_path / filename) for filename in ("a.csv", "b.csv")]
    for path in input_paths:
        pd.DataFrame(X).add_prefix("x").assign(price=Y).to_csv(path, sep=";", index=False)
    output_path = tmp_path / "algorithm.py"
    result = CliRunner().invoke(app, ["discover", *input_paths, "-t", "price", "--n-jobs", "1", "-o", str(output_path)])
    assert result.exit_code == 0
    namespace = {}
    exec(output_path.read_text(), namespace)
    predict_row = namespace["fit"](X, Y)
    assert predict_row(X[0]) == pytest.approx(Y[0])


@pytest.mark.parametrize(
    ("tasks", "options", "message"),
    [
        ("lineal", {}, "Did you mean 'linear'"),
        ("linear", {"ops": "ful"}, "Did you mean 'full'"),
        ("linear", {"time_budget": None}, "time_budget=None"),
        ((X, Y), {}, "a list of"),
    ],
)
def test_discover_rejects_invalid_arguments(tasks, options, message):
    with pytest.raises(automl.AutoMLError, match=message):
        automl.discover(tasks, n_jobs=1, **options)


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        ([(X, Y), (np.zeros((600, 300)), Y)], "task 2: expected 1 to 256 dense feature columns"),
        ([(pd.DataFrame({"color": ["red", "blue"] * 300}), Y)], "task 1: .*'color'"),
        ([(np.where(X > 2, np.nan, X), Y)], "only finite numbers"),
        ([(X, ["a", "b", "c"] * 200)], "numbers or two classes"),
        ([(X, np.append(1e300, Y[1:]))], "only finite numbers"),
        ([automl.Dataset((X, Y), weights=Y**2)], "does not support weights"),
        ([(X[:5], Y[:5])], "at least 10 rows"),
    ],
)
def test_invalid_task_raises_data_error(datasets, message):
    with pytest.raises(automl.DataError, match=message):
        load_tasks(datasets, target=None, seed=0)
