import signal

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from anchors import Store
from automl import AutoMLClassifier, AutoMLRegressor
from automl.search.options import Options
from automl.search.running_ensemble import RunningEnsemble
from search_spaces import SearchSpace
from tests.tables import fit_small_model, make_churn_table, make_linear_data

LINEAR_SPACE = SearchSpace().only("linear")
SMALL_SEARCH_OPTIONS = {"time_budget": None, "max_trials": 1, "n_jobs": 1, "cv": 2}
LINEAR_SEARCH_OPTIONS = SMALL_SEARCH_OPTIONS | {"space": LINEAR_SPACE}
EXPECTED_FAILURES = dict.fromkeys(
    ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"],
    "repeated rows can be split across folds but a weighted row cannot, so the two fits differ",
)


@pytest.mark.slow
@parametrize_with_checks(
    [
        AutoMLClassifier(**SMALL_SEARCH_OPTIONS, store=Store(None, shipped=False)),
        AutoMLRegressor(**SMALL_SEARCH_OPTIONS, store=Store(None, shipped=False)),
    ],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_estimator_passes_scikit_learn_check(estimator, check, recwarn, monkeypatch):
    monkeypatch.setattr(Options, "get_space", lambda _: LINEAR_SPACE)  # the checks are about the interface
    check(estimator)


@pytest.mark.slow
def test_classifier_works_in_parallel_cross_validation_and_writes_no_store(default_store):
    table = make_churn_table()
    labels = table.pop("churned")
    scores = cross_val_score(
        AutoMLClassifier(**LINEAR_SEARCH_OPTIONS), table, labels, scoring="roc_auc", cv=2, n_jobs=2
    )
    assert scores.min() > 0.88
    assert not default_store.exists()


def test_regressor_receives_groups_in_a_pipeline_and_writes_no_store(default_store):
    x, y = make_linear_data()
    pipeline = clone(make_pipeline(StandardScaler(), AutoMLRegressor("mae", **LINEAR_SEARCH_OPTIONS)))
    pipeline.fit(x, y, automlregressor__groups=np.arange(200) // 2)
    assert pipeline.score(x, y) > 0.9
    assert pipeline[-1].model_.summary.validation == "2 folds by group"
    assert not default_store.exists()


@pytest.fixture
def interrupt_after_first_trial(monkeypatch):
    add_trial = RunningEnsemble.add_trial

    def add_trial_and_interrupt(ensemble, trial):
        add_trial(ensemble, trial)
        if len(ensemble.trials) == 1:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(RunningEnsemble, "add_trial", add_trial_and_interrupt)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


def test_sigint_stops_cross_validation(interrupt_after_first_trial):
    regressor = AutoMLRegressor(**LINEAR_SEARCH_OPTIONS | {"max_trials": 2})
    with pytest.raises(KeyboardInterrupt):
        cross_val_score(regressor, *make_linear_data(), cv=2)


def test_sigint_makes_fit_return_a_model_that_is_marked_as_interrupted(interrupt_after_first_trial):
    assert "interrupted by Ctrl-C" in repr(fit_small_model(make_linear_data(), max_trials=5, only=["linear"], n_jobs=1))
