"""The decisions of a timed search, on a fake clock and executor."""

from dataclasses import replace

import numpy as np
import pytest

from anchors import State
from automl.search.budget import Budget
from automl.search.config import SearchConfig
from automl.search.options import Options
from automl.search.origin import TrialOrigin
from automl.search.pruners import NopPruner
from automl.search.run import run_search
from automl.search.samplers.fixed import FixedSampler
from automl.search.samplers.random import RandomSampler
from automl.search.trial import Candidate
from search_spaces import SearchSpace, Stage
from tests.studies import FakeClock, FakeExecutor
from tests.tables import make_linear_data, make_training_data

FOLD_COUNT = 5
DATA = make_training_data(make_linear_data(400), cv=FOLD_COUNT)
SPACE = SearchSpace().only("boosted_trees")
DEFAULT_GENOME = SPACE.select_applicable(DATA.problem).list_default_genomes()[0]


def search_on_fake_clock(time_budget, *, data=DATA, max_trials=None, config=None, strategy=None, **executor_fields):
    """Return the result, and the submitted tasks with their times."""
    clock = FakeClock()
    executor = FakeExecutor(clock, **executor_fields)
    budget = Budget(time_budget, max_trials, clock)
    budget.worker_count = executor.worker_count
    options = Options(space=SPACE, config=config or SearchConfig(), progress=False)
    return run_search(data, options, budget, executor, **strategy or {}), executor.history


def make_fixed_strategy(*origins, **strategy):
    """Return the arguments of a search that evaluates one distinct genome for each of `origins`."""
    genes = [DEFAULT_GENOME.model.with_arguments(leaves=10 + index) for index in range(len(origins))]
    genomes = [DEFAULT_GENOME.with_genes(Stage.MODEL, [gene]) for gene in genes]
    candidates = list(map(Candidate, genomes, origins, strict=True))
    return {"create_sampler": lambda context, portfolio: FixedSampler(candidates), **strategy}


def list_states(result):
    return [trial.state for trial in sorted(result.trials, key=lambda trial: trial.number)]


def list_final_tasks(result):
    """Return the tasks that fitted the model's pipelines."""
    return [pipeline.learner for pipelines in result.predictor.pipelines.values() for pipeline in pipelines]


def test_timed_search_uses_its_budget_and_reserves_time_for_refits():
    result, history = search_on_fake_clock(100)
    assert 90 < result.summary.seconds <= 99
    assert result.summary.busy_seconds > 0.9 * 2 * result.summary.seconds
    search_tasks = [submitted_task for submitted_task in history if submitted_task.task.fold < FOLD_COUNT]
    refits = [submitted_task for submitted_task in history if submitted_task.task.fold == FOLD_COUNT]
    assert max(submitted_task.start_seconds for submitted_task in search_tasks) < refits[0].start_seconds
    assert 80 <= refits[0].start_seconds < 98
    assert {submitted_task.task.max_rows for submitted_task in refits} == {400}
    assert refits[0].task in list_final_tasks(result)


def test_fold_timeout_is_bounded_by_a_fraction_of_the_budget_and_by_the_remaining_time():
    _, history = search_on_fake_clock(100, max_trials=1)
    assert history[0].task.soft_timeout == pytest.approx(0.25 * 100 * 2 / FOLD_COUNT)
    assert history[0].task.hard_timeout == pytest.approx(2 * 10 + 2)
    _, history = search_on_fake_clock(100, max_trials=1, config=SearchConfig(max_trial_fraction=1))
    remaining_seconds = 99 - 1.3 * 0.05  # the budget minus the slack and the time reserved for building the model
    assert history[0].task.soft_timeout == pytest.approx(0.8 * remaining_seconds / 4)


def test_first_fold_runs_alone_and_the_others_in_parallel():
    _, history = search_on_fake_clock(100, max_trials=1)
    assert [submitted_task.start_seconds for submitted_task in history] == [0, 1, 1, 2, 2, 3]


@pytest.mark.parametrize(
    ("origin", "settings", "expected_state", "expected_fold_count"),
    [
        (TrialOrigin.MUTATION, {}, State.PRUNED, 1),
        (TrialOrigin.DEFAULT, {}, State.FINISHED, FOLD_COUNT),
        (TrialOrigin.DEFAULT, {"config": SearchConfig(min_initial_prune_rows=50)}, State.PRUNED, 1),
        (TrialOrigin.MUTATION, {"pruner": NopPruner()}, State.FINISHED, FOLD_COUNT),
    ],
)
def test_clearly_worse_trial_is_pruned_after_one_fold_unless_exempt(
    origin, settings, expected_state, expected_fold_count
):
    result, history = search_on_fake_clock(
        100,
        config=settings.get("config"),
        strategy=make_fixed_strategy(TrialOrigin.DEFAULT, origin, pruner=settings.get("pruner")),
        worker_count=1,
        get_error=lambda task: 10 if task.trial_number else 0.1,
    )
    assert list_states(result) == [State.FINISHED, expected_state]
    assert sum(submitted_task.task.trial_number == 1 for submitted_task in history) == expected_fold_count


def test_trial_that_cannot_finish_in_time_is_cancelled_after_one_fold():
    result, _ = search_on_fake_clock(
        30,
        strategy=make_fixed_strategy(TrialOrigin.DEFAULT, TrialOrigin.DEFAULT),
        config=SearchConfig(max_trial_fraction=1),
        worker_count=1,
        get_seconds=lambda task: 8 if task.trial_number else 1,
    )
    assert list_states(result) == [State.FINISHED, State.CANCELLED]
    assert result.summary.seconds == 5 + 8 + 1


def test_hanging_fold_ends_at_its_hard_timeout():
    result, _ = search_on_fake_clock(
        100,
        strategy=make_fixed_strategy(TrialOrigin.DEFAULT, TrialOrigin.DEFAULT),
        get_seconds=lambda task: 1 if task.trial_number else np.inf,
    )
    assert list_states(result) == [State.TIMEOUT, State.FINISHED]
    assert result.trials[-1].seconds == 22


@pytest.mark.parametrize(("is_required", "expected_folds"), [(True, [FOLD_COUNT]), (False, [1, 2, 3, 4])])
def test_only_a_required_refit_is_awaited_after_the_deadline(is_required, expected_folds):
    result, _ = search_on_fake_clock(
        10,
        data=replace(DATA, folds=replace(DATA.folds, requires_refit=is_required)),
        max_trials=1,
        get_seconds=lambda task: 9 if task.fold == FOLD_COUNT else 1,
    )
    assert [task.fold for task in list_final_tasks(result)] == expected_folds
    assert result.summary.seconds == (12 if is_required else pytest.approx(9.85, abs=0.01))


def test_required_refit_uses_all_rows_even_if_the_budget_is_exhausted():
    result, _ = search_on_fake_clock(
        3.2, data=replace(DATA, folds=replace(DATA.folds, requires_refit=True)), max_trials=1
    )
    [refit] = list_final_tasks(result)
    assert (refit.fold, refit.max_rows) == (FOLD_COUNT, 400)
    assert refit.soft_timeout == pytest.approx((400 / 320) ** 1.2)


def test_search_without_a_completed_trial_returns_the_fallback_model():
    with pytest.warns(UserWarning, match="2 s was too short"):
        result, _ = search_on_fake_clock(2, max_trials=1)
    assert [(trial.number, trial.origin) for trial in result.trials] == [(0, "default"), (1, "fallback")]
    assert result.summary.status == "fallback"
    assert result.summary.seconds == pytest.approx(1.98 - 1.3 * 0.05)


def test_random_sampler_never_repeats_a_genome():
    strategy = {"create_sampler": lambda context, portfolio: RandomSampler(context)}
    result, _ = search_on_fake_clock(1000, max_trials=20, strategy=strategy)
    assert {trial.origin for trial in result.trials} == {"random"}
    assert len({trial.genome for trial in result.trials}) == 20
