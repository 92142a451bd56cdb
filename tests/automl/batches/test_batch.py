import os
import re
import shutil
import signal
import subprocess
import sys
import time
import warnings
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
from typer.testing import CliRunner

import automl
from anchors import SHIPPED, Store
from automl.batches.process import fit_job, save_model
from automl.cli import app
from automl.limits import Limits
from tests.clusters import start_cluster
from tests.tables import fit_small_model, make_churn_table, make_linear_data

DEFAULTS = '[defaults]\ntarget = "churned"\nmax_trials = 2\ncv = 2\nspace = ["linear"]\n'
INVALID_TARGET = 'target = "=unknown"'
POLL_SECONDS = 0.1


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "output"


@pytest.fixture
def in_process_jobs(monkeypatch, tmp_path):
    """Make `automl.batch` fit its jobs in this process and without the bundled store, which is much faster."""

    def run_jobs_in_process(jobs, output_directory):
        memory_bytes = Limits().get_memory_bytes()
        for job in jobs:
            (output_directory / job.name).mkdir(exist_ok=True)
            with warnings.catch_warnings(action="ignore"):
                fit_job(job, output_directory, core_count=2, memory_bytes=memory_bytes, start_time=time.time())
            yield job

    monkeypatch.setattr("automl.batches.batch.run_jobs_locally", run_jobs_in_process)
    monkeypatch.setattr("anchors.store.SHIPPED", tmp_path / "missing.db")


def write_jobs_file(directory, **settings_by_name):
    """Write a jobs file and any missing CSV files. `settings_by_name` maps each job name to extra TOML lines."""
    text = DEFAULTS
    for seed, (name, settings) in enumerate(settings_by_name.items()):
        if not (directory / f"{name}.csv").exists():
            make_churn_table(seed=seed).to_csv(directory / f"{name}.csv", index=False)
        text += f'[[jobs]]\nname = "{name}"\ndataset = "{name}.csv"\n{settings}\n'
    (directory / "jobs.toml").write_text(text)
    return directory / "jobs.toml"


def start_batch_command(*arguments):
    return subprocess.Popen([sys.executable, "-m", "automl", "batch", *arguments], stdout=subprocess.DEVNULL)


def invoke_batch_command(*arguments):
    return CliRunner().invoke(app, ["batch", *map(str, arguments)], catch_exceptions=False)


def wait_until(condition, driver):
    while not condition():
        assert driver.poll() is None
        time.sleep(POLL_SECONDS)


def get_model_mtimes(output_directory):
    return {path.parent.name: path.stat().st_mtime_ns for path in output_directory.glob("*/model.automl")}


def list_origins(job_directory):
    return automl.load(job_directory / "model.automl").leaderboard["origin"].tolist()


def test_dry_run_reports_an_invalid_job_and_writes_nothing(tmp_path, output_directory):
    jobs_file = write_jobs_file(tmp_path, a="", invalid=INVALID_TARGET)
    assert automl.batch(jobs_file, output_directory, dry_run=True)["state"].tolist() == ["ready", "failed"]
    assert not output_directory.exists()


@pytest.mark.slow
def test_failed_job_is_reported_and_does_not_stop_the_others(tmp_path, output_directory):
    jobs_file = write_jobs_file(tmp_path, invalid=INVALID_TARGET, a="")
    assert invoke_batch_command(jobs_file, "--out", output_directory).exit_code == 1
    summary = pd.read_csv(output_directory / "summary.csv", index_col="name")
    assert summary["state"].tolist() == ["failed", "finished"]
    assert summary["score"]["a"] == pytest.approx(automl.load(output_directory / "a" / "model.automl").validation_score)
    assert "'=unknown'" in summary["cause"]["invalid"]
    assert summary["cause"]["invalid"] in (output_directory / "invalid" / "log.txt").read_text()


@pytest.mark.slow
@pytest.mark.usefixtures("in_process_jobs")
def test_rerun_fits_only_failed_and_changed_jobs(tmp_path, output_directory):
    automl.batch(write_jobs_file(tmp_path, a="", b=INVALID_TARGET, c=""), output_directory)
    original_mtimes = get_model_mtimes(output_directory)
    jobs_file = write_jobs_file(tmp_path, a="", b="", c="seed = 1")
    assert set(automl.batch(jobs_file, output_directory)["state"]) == {"finished"}
    assert get_model_mtimes(output_directory)["a"] == original_mtimes["a"]
    assert get_model_mtimes(output_directory)["c"] != original_mtimes["c"]
    assert sorted(Store().runs()["name"]) == ["a", "b", "c", "c"]
    make_churn_table(seed=9).to_csv(tmp_path / "a.csv", index=False)
    states = automl.batch(jobs_file, output_directory, dry_run=True)["state"]
    assert states.tolist() == ["ready", "finished", "finished"]


@pytest.mark.slow
@pytest.mark.usefixtures("in_process_jobs")
def test_shard_warm_starts_from_an_earlier_shard_without_writing_the_store(tmp_path, output_directory, default_store):
    jobs_file = write_jobs_file(tmp_path, a="", b="", c="")
    assert automl.batch(jobs_file, output_directory, shard="1/3")["name"].tolist() == ["a"]
    assert automl.batch(jobs_file, output_directory, shard="2/3")["name"].tolist() == ["b"]
    assert "anchor from a" in list_origins(output_directory / "b")
    assert not default_store.exists()


@pytest.mark.slow
@pytest.mark.usefixtures("in_process_jobs")
def test_collect_merges_run_files_and_skips_corrupt_or_unrelated_files(tmp_path, output_directory):
    jobs_file = write_jobs_file(tmp_path, a="", b="")
    automl.batch(jobs_file, output_directory, shard="1/2")
    [run_file] = output_directory.glob("a/*.db")
    unrelated_store = shutil.copyfile(run_file, run_file.with_name("anchors-backup.db"))
    corrupt_file = run_file.with_name("anchors-0123456789ab.db")
    corrupt_file.write_bytes(b"corrupt" * 100)
    with pytest.warns(automl.AutoMLWarning, match=f"{corrupt_file.name} was skipped"):
        summary = automl.batch(jobs_file, output_directory, collect=True)
    assert summary["state"].tolist() == ["finished", "unfinished"]
    assert Store().runs()["name"].tolist() == ["a"]
    assert set(output_directory.rglob("*.db")) == {corrupt_file, unrelated_store}


@pytest.mark.slow
@pytest.mark.usefixtures("in_process_jobs")
@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_terminated_driver_keeps_finished_jobs_and_stores_each_run_once(
    signal_number, tmp_path, output_directory, monkeypatch
):
    automl.batch(write_jobs_file(tmp_path, a=""), output_directory, shard="1/1")  # its run file stays uncollected
    original_mtimes = get_model_mtimes(output_directory)
    temporary_directory = tmp_path / "temporary"
    temporary_directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary_directory))

    def has_recorded_trials():
        sql = "SELECT 1 FROM anchors WHERE name = 'long' AND score NOTNULL"
        return any(len(Store(path).query(sql)) for path in temporary_directory.glob("*/anchors.db"))

    driver = start_batch_command(write_jobs_file(tmp_path, a="", long="max_trials = 100000"), "--out", output_directory)
    wait_until(lambda: (output_directory / "long" / "log.txt").exists() and has_recorded_trials(), driver)
    [job_process] = psutil.Process(driver.pid).children()
    [stdin_flags] = re.findall(r"flags:\s+(\d+)", Path(f"/proc/{job_process.pid}/fdinfo/0").read_text())
    driver.send_signal(signal_number)
    driver.wait()
    with suppress(psutil.NoSuchProcess):
        while job_process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(POLL_SECONDS)
    assert int(stdin_flags, 8) & os.O_NONBLOCK  # on Windows, a blocking read would block the job's imports

    assert set(automl.batch(write_jobs_file(tmp_path, a="", long=""), output_directory)["state"]) == {"finished"}
    assert get_model_mtimes(output_directory)["a"] == original_mtimes["a"]
    runs = Store().runs()
    assert sorted(runs["name"]) == ["a", "long", "long"]
    assert (runs["trials"] > 0).all()
    assert "anchor from this dataset" in list_origins(output_directory / "long")


@pytest.mark.slow
@pytest.mark.extra
def test_batch_on_a_cluster_reruns_the_job_of_a_killed_worker(tmp_path, output_directory):
    jobs_file = write_jobs_file(tmp_path, a="")
    with start_cluster(worker_count=1) as client:
        driver = start_batch_command(jobs_file, "--out", output_directory, "--scheduler", client.scheduler.address)
        wait_until((output_directory / "a" / "log.txt").exists, driver)
        [worker] = client.cluster.workers.values()
        psutil.Process(worker.pid).kill()
        assert driver.wait() == 0
    assert Store().runs().dropna(subset="score")["name"].tolist() == ["a"]


@pytest.mark.slow
@pytest.mark.usefixtures("in_process_jobs")
def test_fallback_job_is_retried_but_no_gain_job_is_not(tmp_path, output_directory):
    make_churn_table().assign(churned=["yes", "no"] * 150).to_csv(tmp_path / "noise.csv", index=False)
    jobs_file = write_jobs_file(tmp_path, noise='metric = "log_loss"', short="time_budget = 0.001")
    assert invoke_batch_command(jobs_file, "--out", output_directory).exit_code == 5
    assert pd.read_csv(output_directory / "summary.csv")["state"].tolist() == ["no_gain", "fallback"]
    assert automl.load(output_directory / "short" / "model.automl").summary.status == "fallback"
    assert automl.batch(jobs_file, output_directory, collect=True)["state"].tolist() == ["no_gain", "fallback"]
    assert automl.batch(jobs_file, output_directory, dry_run=True)["state"].tolist() == ["no_gain", "ready"]


@pytest.mark.slow
def test_fallback_never_replaces_an_earlier_model(tmp_path):
    finished_model = fit_small_model(make_linear_data(), max_trials=1, only=["linear"], cv=2)
    with pytest.warns(automl.AutoMLWarning, match="too short"):
        fallback_model = automl.fit(make_linear_data(), time_budget=0.001, n_jobs=1, store=Store(None, shipped=False))

    def save_and_list_statuses(model):
        save_model(model, tmp_path)
        return {path.name: automl.load(path).summary.status for path in tmp_path.glob("*.automl")}

    assert save_and_list_statuses(fallback_model) == {"model.automl": "fallback"}
    assert save_and_list_statuses(finished_model) == {"model.automl": "finished"}
    assert save_and_list_statuses(fallback_model) == {"model.automl": "finished", "model.fallback.automl": "fallback"}
    assert "model.automl is from an earlier run" in save_model(fallback_model, tmp_path).cause
    assert save_and_list_statuses(finished_model) == {"model.automl": "finished"}


@pytest.mark.parametrize(
    ("settings", "jobs_filename", "store_filename"),
    [
        ('dataset = "summary.csv"', "jobs.toml", "anchors.db"),
        ('dataset = "a.csv"\ncv = "a/log.txt"', "jobs.toml", "anchors.db"),
        ('dataset = "a"', "jobs.toml", "anchors.db"),
        ('dataset = "a.csv"', "summary.csv", "anchors.db"),
        ('dataset = "a.csv"', "jobs.toml", "a/model.automl"),
        ('dataset = "a.csv"', "jobs.toml", ".snapshot.db"),
    ],
)
def test_output_path_that_conflicts_with_an_input_is_rejected(settings, jobs_filename, store_filename, tmp_path):
    jobs_file = tmp_path / jobs_filename
    jobs_file.write_text(f'[[jobs]]\nname = "a"\n{settings}')
    with pytest.raises(automl.AutoMLError, match="Choose another path"):
        automl.batch(jobs_file, tmp_path, store=tmp_path / store_filename)
    assert list(tmp_path.iterdir()) == [jobs_file]


def test_output_path_of_an_unrelated_store_is_rejected(tmp_path):
    shutil.copyfile(SHIPPED, tmp_path / "summary.csv")
    with pytest.raises(automl.AutoMLError, match="store"):
        automl.batch(write_jobs_file(tmp_path, a=""), tmp_path)
    assert (tmp_path / "summary.csv").read_bytes() == SHIPPED.read_bytes()
