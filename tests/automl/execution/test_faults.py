"""Failures of real worker processes and of their driver."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

import automl
from anchors import Store
from tests import faults
from tests.polling import wait_until
from tests.tables import fit_small_model, make_linear_data

pytestmark = pytest.mark.slow


def test_worker_fault_fails_only_its_trial_and_the_next_fit_skips_that_genome(default_store):
    space = faults.make_space(faults.raising_learner, faults.segfaulting_learner, faults.killed_learner)
    model = fit_small_model(make_linear_data(), max_trials=4, space=space, store="default")
    assert model.validation_score < 0.4
    assert Store().query("SELECT state, cause FROM trials ORDER BY number").fillna("").values.tolist() == [
        ["crashed", "SIGKILL in killed_learner"],
        ["failed", "KeyError in raising_learner"],
        ["crashed", "SIGSEGV in segfaulting_learner"],
        ["finished", ""],
    ]
    assert b"secret" not in default_store.read_bytes()

    space = faults.make_space(faults.raising_learner, faults.segfaulting_learner)
    next_model = fit_small_model(make_linear_data(), max_trials=3, space=space, store="default")
    failed_genomes = set(model.leaderboard.dropna(subset="cause")["genome"])
    assert failed_genomes.isdisjoint(next_model.leaderboard["genome"])


def test_hanging_worker_is_killed_and_replaced():
    space = faults.make_space(faults.hanging_learner)
    model = fit_small_model(make_linear_data(), max_trials=2, time_budget=20, n_jobs=1, space=space)
    assert model.leaderboard["state"].tolist() == ["finished", "timeout"]


def test_exceeding_the_memory_limit_fails_only_that_trial():
    space = faults.make_space(faults.high_memory_learner)
    model = fit_small_model(make_linear_data(), n_jobs=1, space=space, limits=automl.Limits(memory="500MB"))
    assert model.leaderboard["cause"].tolist()[1] == "out of memory in high_memory_learner"
    assert model.validation_score < 0.4


def test_memory_leaked_by_an_earlier_fit_does_not_fail_later_trials():
    for learner, memory in ((faults.leaking_learner, None), (faults.slow_learner, "500MB")):
        space = faults.make_space(learner)
        model = fit_small_model(make_linear_data(), n_jobs=1, cv=2, space=space, limits=automl.Limits(memory))
        assert model.leaderboard["cause"].isna().all()


def test_error_shows_the_most_frequent_cause_if_all_trials_fail():
    space = faults.make_space(faults.raising_learner, includes_linear=False)
    with pytest.raises(automl.SearchError, match="KeyError in raising_learner: 'a secret cell'"):
        automl.fit(make_linear_data(), time_budget=600, space=space)


@pytest.mark.parametrize(
    ("time_budget", "space"),
    [(0.001, None), (2, faults.make_space(faults.hanging_learner, includes_linear=False))],
    ids=["no time", "every trial hangs"],
)
def test_insufficient_budget_gives_the_fallback_model_and_a_warning(time_budget, space):
    x, y = make_linear_data()
    with pytest.warns(automl.AutoMLWarning, match="too short for any pipeline"):
        model = automl.fit((x, y), time_budget=time_budget, space=space)
    assert model.predict(x) == pytest.approx(y, abs=1.2)
    assert Store().query("SELECT origin FROM trials WHERE score IS NOT NULL")["origin"].tolist() == ["fallback"]


def test_workers_use_one_thread_each():
    space = faults.make_space(faults.thread_checking_learner, includes_linear=False)
    model = fit_small_model(make_linear_data(), max_trials=1, space=space)
    assert model.leaderboard["state"].tolist() == ["finished"]


SCRIPT_WITHOUT_MAIN_GUARD = """
import automl, numpy as np
from search_spaces import SearchSpace

x = np.random.default_rng(0).normal(size=(300, 3))
metric = lambda y_true, y_pred: np.abs(y_true - y_pred).mean()
model = automl.fit((x, x[:, 0] + x[:, 1]), metric, time_budget=600, n_jobs=2, space=SearchSpace().only("linear"))
print(model.validation_score)
"""


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    "stop_signal", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda stop_signal: stop_signal.name
)
def test_signal_leaves_no_process_or_file_and_sigint_returns_the_best_model(tmp_path, stop_signal):
    temporary_directory = tmp_path / "temporary"
    working_directory = tmp_path / "working"
    temporary_directory.mkdir()
    working_directory.mkdir()
    (tmp_path / "script.py").write_text(SCRIPT_WITHOUT_MAIN_GUARD)
    send_signal = os.killpg if stop_signal is signal.SIGINT else os.kill  # a terminal signals the whole process group
    with subprocess.Popen(
        [sys.executable, tmp_path / "script.py"],
        cwd=working_directory,
        env=os.environ | {"TMPDIR": str(temporary_directory)},
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as driver:
        try:
            wait_until(lambda: len(Store().query("SELECT * FROM trials WHERE score < 0.3")))
            children = psutil.Process(driver.pid).children(recursive=True)
            assert len(children) >= 2
            assert any(temporary_directory.iterdir())
            send_signal(driver.pid, stop_signal)
            stdout, _ = driver.communicate(timeout=60)
        finally:
            driver.kill()
    wait_until(lambda: all(map(has_exited, children)))
    assert not [*temporary_directory.iterdir(), *working_directory.iterdir()]
    if stop_signal is signal.SIGINT:
        assert driver.returncode == 0
        assert float(stdout) < 0.3
