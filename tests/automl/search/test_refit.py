"""Which rows the final ensemble members are trained on."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sklearn.model_selection import TimeSeriesSplit

import automl
from anchors import State
from automl.api import search_model
from automl.data.folds import Folds
from automl.execution.inline import InlineExecutor
from automl.fitting import fit_on_executor
from automl.search.budget import Budget
from automl.search.config import SearchConfig
from automl.search.options import Options
from automl.search.origin import TrialOrigin
from automl.search.pruners import NopPruner
from automl.search.refit import RefitScheduler
from automl.search.scheduler import TrialScheduler
from automl.search.trial import Candidate, Trial
from search_spaces import Genome, SearchSpace, Stage, component
from search_spaces.parts import Learner
from tests.studies import FakeClock, make_context
from tests.tables import fit_small_model, make_linear_data, make_training_data


def make_row_count_space(ensembling="refit"):
    class RowCountLearner(Learner):
        """Records its training row count, and has an error that is inversely proportional to it."""

        def fit(self, train, stopping):
            self.row_count = len(train)

        def predict(self, table):
            return table.numbers[:, :1] + 1000 / self.row_count

    @component(Stage.MODEL)
    def row_count_learner(problem):
        return RowCountLearner()

    space = SearchSpace().plus(row_count_learner).only("row_count_learner")
    return space.plus(Genome((), (), row_count_learner.default, space[ensembling].default))


def list_training_row_counts(model):
    [pipelines] = model.get_predictor().pipelines.values()
    return [pipeline.learner.row_count for pipeline in pipelines]


@pytest.mark.parametrize(("ensembling", "expected_row_counts"), [("refit", [200]), ("fold_average", [160] * 5)])
def test_member_is_refitted_on_all_rows_unless_it_averages_its_folds(ensembling, expected_row_counts):
    model = fit_small_model(make_linear_data(200), max_trials=1, space=make_row_count_space(ensembling))
    assert list_training_row_counts(model) == expected_row_counts


def test_search_on_a_subsample_promotes_its_best_trial_to_all_training_rows():
    config = SearchConfig(min_pipeline_count=10**6)  # forces subsampling
    options = Options(space=make_row_count_space(), config=config)
    x, _ = make_linear_data(100_000)
    dataset = automl.Dataset((x, x[:, 0] + x[:, 1]))
    model = fit_on_executor(search_model, dataset, options, Budget(600, 1), InlineExecutor())
    assert model.leaderboard[["origin", "weight"]].values.tolist() == [["more rows", 1], ["given", 0]]
    assert list_training_row_counts(model) == [90_000]
    assert np.isfinite(model.validation_score)


def test_time_series_splitter_forces_a_refit():
    space = make_row_count_space("fold_average")
    model = fit_small_model(make_linear_data(200), max_trials=1, space=space, cv=TimeSeriesSplit(10))
    assert list_training_row_counts(model) == [200]


def test_time_series_model_is_refitted_even_if_the_budget_is_exhausted():
    class SlowExecutor(InlineExecutor):
        def submit(self, task):
            super().submit(task)
            if (task.trial_number, task.fold) == (2, len(self.evaluator.context.splits) - 1):
                clock.seconds += 600

    clock = FakeClock()
    dataset = automl.Dataset(make_linear_data(200), time=np.arange(200))
    options = Options(space=make_row_count_space())
    search = partial(search_model, pruner=NopPruner())
    model = fit_on_executor(search, dataset, options, Budget(600, 3, clock), SlowExecutor())
    assert model.summary.seconds == 600
    assert model.summary.status != "fallback"
    assert list_training_row_counts(model) == [200]


def test_time_series_fallback_model_trains_on_the_latest_rows():
    time = np.arange(300)
    table = {"x": make_linear_data(300)[1], "kind": np.where(time >= 280, "new", "old")}
    y = table["x"] + np.where(time >= 280, 5.0, 0.0)
    with pytest.warns(automl.AutoMLWarning, match="too short"):
        model = automl.fit(automl.Dataset((table, y), time=time), "rmse", time_budget=0.001)
    assert model.summary.status == "fallback"
    assert "Status: fallback" in repr(model)
    assert model.predict({"x": 0.0, "kind": "new"})[0] > 2


def test_time_series_model_is_refitted_even_if_the_cluster_disconnects():
    class DisconnectingExecutor(InlineExecutor):
        def submit(self, task):
            if task.fold == len(self.evaluator.context.splits):
                raise automl.ClusterError("the scheduler was lost")
            super().submit(task)

    dataset = automl.Dataset(make_linear_data(200), time=np.arange(200))
    options = Options(space=make_row_count_space())
    with pytest.warns(automl.AutoMLWarning, match="ended early"):
        model = fit_on_executor(search_model, dataset, options, Budget(None, 1), DisconnectingExecutor())
    assert list_training_row_counts(model) == [200]


@pytest.mark.parametrize(("time_budget", "expected_seconds"), [(1, 0), (100, 1.5 * 10**1.2)])
def test_time_is_reserved_only_for_a_feasible_promotion(time_budget, expected_seconds):
    folds = Folds(((np.arange(1000), np.arange(10)),), "a hold-out", subsample_size=100)
    space = make_row_count_space()
    context = make_context(replace(make_training_data(make_linear_data(1000)), folds=folds), space, time_budget)
    candidate = Candidate(space.list_default_genomes()[0], TrialOrigin.DEFAULT)
    context.ensemble.trials[0] = Trial(0, candidate, State.FINISHED, fold_seconds=1.0, row_bytes=1)
    scheduler = RefitScheduler(TrialScheduler(context, sampler=None, pruner=None), {0: 1.0}, 1 << 30)
    assert scheduler.estimate_reserved_seconds() == pytest.approx(expected_seconds)
