"""Searches on a real Dask cluster."""

import os
import runpy
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import joblib
import numpy as np
import pytest

import automl
from tests import faults, media
from tests.clusters import start_cluster
from tests.polling import wait_until
from tests.tables import fit_small_model, make_linear_data
from tests.tasks import check_executor_contract, make_evaluation_context, make_fold_task

distributed = pytest.importorskip("distributed")

from automl.execution.dask import DaskExecutor  # noqa: E402
from automl.execution.dask_worker import MemoryPlan  # noqa: E402

pytestmark = [pytest.mark.extra, pytest.mark.slow]


@pytest.fixture(scope="module")
def client():
    with start_cluster() as client:
        yield client


@pytest.mark.parametrize("in_order", [False, True])
def test_every_task_has_one_result_even_if_its_worker_dies(client, in_order):
    with DaskExecutor(client, automl.Limits(), in_order) as executor:
        check_executor_contract(executor, in_order)


def test_deterministic_search_matches_the_local_model_for_each_client_argument(client):
    x, y = make_linear_data()
    options = {"max_trials": 5, "only": ["boosted_trees", "linear"], "cv": 3}
    expected = fit_small_model((x, y), **options).predict(x)
    with joblib.parallel_config(backend="dask"):
        backend_model = fit_small_model((x, y), n_jobs=1, **options)
    client_model = fit_small_model((x, y), client=client, **options)
    address_model = fit_small_model((x, y), client=client.scheduler.address, **options)
    for model in (backend_model, client_model, address_model):
        np.testing.assert_array_equal(model.predict(x), expected)


def test_media_features_are_shared_with_the_cluster(client):
    model = fit_small_model((media.make_reviews(), media.make_labels(80)), client=client, cv=2)
    assert (model.predict(media.make_reviews(seed=1)) == media.make_labels(80)).all()


def test_deadline_ends_a_hanging_task_and_leaves_the_cluster_unchanged(client):
    def list_shared_directories(dask_worker):
        return list(Path(dask_worker.local_directory).glob("automl-*"))

    worker_pids = client.run(os.getpid)
    user_future = client.scatter(7)
    space = faults.make_space(faults.hanging_learner)
    model = automl.fit(make_linear_data(), time_budget=4, client=client, space=space, store=None)
    assert model.validation_score < 0.4
    assert client.submit(abs, user_future).result(30) == 7
    assert client.run(os.getpid) == worker_pids
    wait_until(lambda: not any(client.run(list_shared_directories).values()))
    wait_until(lambda: not any(client.processing().values()))


def test_no_trial_fails_when_workers_join_late_or_are_killed():
    def add_two_workers_and_kill_one(client):
        client.cluster.scale(2)
        wait_until(lambda: len(client.nthreads()) == 2 and all(client.processing().values()))
        worker_pid, _ = client.run(os.getpid).values()
        os.kill(worker_pid, signal.SIGKILL)

    space = faults.make_space(faults.slow_learner)
    with start_cluster(worker_count=0) as client, ThreadPoolExecutor(1) as pool:
        kill_future = pool.submit(add_two_workers_and_kill_one, client)
        model = fit_small_model(make_linear_data(), max_trials=4, time_budget=120, client=client, space=space)
        kill_future.result()
    assert len(model.leaderboard) == 4
    assert model.leaderboard["cause"].isna().all()


def test_error_names_an_unresponsive_scheduler():
    with closing(socket.create_server(("127.0.0.1", 0))) as server:
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        code = f"import automl; automl.fit('t.csv', client={address!r})"
        process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert f"AutoMLError: no Dask scheduler responds at {address}" in process.stderr


@pytest.mark.parametrize("in_order", [False, True])
def test_search_scales_up_an_adaptive_cluster_and_then_cancels_its_requests(in_order):
    context = make_evaluation_context(faults.make_space())

    def submit_tasks_and_check_worker_count():
        while executor.has_free_worker():
            executor.submit(make_fold_task(context))
        executor.wait_for_results(1)
        return executor.worker_count == len(executor.thread_counts) == 2

    with start_cluster(worker_count=0) as client:
        client.cluster.adapt(maximum=2, interval="100ms")
        with DaskExecutor(client, automl.Limits(), in_order) as executor:
            executor.load_context(context)
            wait_until(submit_tasks_and_check_worker_count)
        wait_until(lambda: not client.cluster.scheduler.unrunnable)


def test_dask_worker_with_little_memory_runs_fewer_processes_than_threads():
    plan = MemoryPlan(required_bytes=1 << 30)
    assert plan.divide_memory(4 << 30, thread_count=16) == (3, 1 << 30)
    assert plan.divide_memory(4 << 30, thread_count=2) == (2, 3 << 29)


def test_slurm_example_connects_over_tls(monkeypatch, request):
    class LoopbackCluster(distributed.LocalCluster):
        def __init__(self, security=None, **slurm_options):
            super().__init__(
                n_workers=0,
                threads_per_worker=1,
                processes=False,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                security=security,
            )

        def scale(self, n=0, jobs=0):
            super().scale(n or jobs)

    addresses = []
    scores = []
    original_fit = automl.fit

    def record_addresses_and_fit(data, client, **options):
        addresses.extend([client.scheduler.address, *client.nthreads()])
        space = faults.make_space()
        model = original_fit(make_linear_data(), time_budget=None, max_trials=1, client=client, space=space, store=None)
        scores.append(model.validation_score)

    monkeypatch.setattr("dask_jobqueue.SLURMCluster", LoopbackCluster)
    monkeypatch.setattr(automl, "fit", record_addresses_and_fit)
    monkeypatch.setattr(sys, "argv", ["slurm_dask.py", "rows.csv", "target", "1"])
    runpy.run_path(request.config.rootpath / "examples" / "slurm_dask.py", run_name="__main__")
    assert [address.rpartition(":")[0] for address in addresses] == ["tls://127.0.0.1"] * 2
    assert scores[0] < 0.6
