"""Local workers: daemonic parents, memory limits, and Windows semantics for mapped files and parent PIDs."""

import multiprocessing
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from automl.execution.local import LocalExecutor
from automl.execution.protocol import FoldResult
from search_spaces import SearchSpace
from tests.tables import fit_small_model, make_linear_data
from tests.tasks import check_executor_contract, make_evaluation_context, make_fold_task, run_tasks

LINEAR_SPACE = SearchSpace().only("linear")


@pytest.mark.slow
@pytest.mark.parametrize("in_order", [False, True])
def test_every_task_has_one_result_even_if_its_worker_dies(in_order):
    with LocalExecutor(2, 1 << 32, in_order) as executor:
        check_executor_contract(executor, in_order)


def fit_and_get_daemon_flag():
    model = fit_small_model(make_linear_data(), max_trials=1, only=["linear"], n_jobs=1)
    return model.validation_score, multiprocessing.current_process().daemon


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_fit_works_in_a_multiprocessing_pool(start_method):
    expected_score, _ = fit_and_get_daemon_flag()
    with multiprocessing.get_context(start_method).Pool(1) as pool:
        assert pool.apply_async(fit_and_get_daemon_flag).get(120) == (expected_score, True)


@pytest.mark.slow
def test_worker_count_depends_on_the_memory_that_the_context_requires():
    large_context = make_evaluation_context(LINEAR_SPACE, row_count=20_000, column_count=400)
    contexts = [
        make_evaluation_context(LINEAR_SPACE),
        make_evaluation_context(SearchSpace()),
        large_context,
        replace(large_context, max_rows=1000),
    ]
    allocations = []
    with LocalExecutor(64, 900 << 20, in_order=True) as executor:
        assert executor.worker_count == 1
        for context in contexts:
            executor.load_context(context)
            allocations.append((len(executor.workers), executor.worker_memory_bytes >> 20))
    assert allocations == [(2, 450), (1, 900), (1, 900), (2, 450)]


def test_shared_files_are_unmapped_before_they_are_deleted(monkeypatch):
    mapped_files_at_deletion = []
    remove_tree = shutil.rmtree

    def list_mapped_files():
        paths = (region.path for child in psutil.Process().children() for region in child.memory_maps())
        return [path for path in paths if Path(path).parent == executor.directory]

    def record_and_remove_tree(path, **_):
        mapped_files_at_deletion.append(list_mapped_files())
        remove_tree(path)

    context = make_evaluation_context(LINEAR_SPACE)
    with LocalExecutor(1, 1 << 32, in_order=True) as executor:
        executor.load_context(context)
        [result] = run_tasks(executor, [make_fold_task(context)])
        assert isinstance(result, FoldResult)
        assert list_mapped_files()
        monkeypatch.setattr(shutil, "rmtree", record_and_remove_tree)
    monkeypatch.undo()
    assert mapped_files_at_deletion == [[]]
    assert not executor.directory.exists()


@pytest.mark.slow
def test_worker_exits_after_its_parent_dies_even_if_ppid_is_unchanged():
    with subprocess.Popen([sys.executable, "-c", ""]) as driver:
        pass
    code = f"""
import psutil, time
from automl.execution import worker
psutil.Process.ppid = lambda self: {driver.pid}
worker.start_watchdog({driver.pid})
time.sleep(60)
"""
    worker = subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)
    assert (worker.returncode, worker.stderr) == (1, b"")
