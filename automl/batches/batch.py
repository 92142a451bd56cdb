"""`automl.batch`: selecting the jobs to run, running them, and summarizing their results."""

import math
import os
import re
from contextlib import closing
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console

from anchors import Store
from automl.arguments import as_store, as_task
from automl.batches.exchange import SNAPSHOT_FILENAME, collect_run_files, publish_snapshot
from automl.batches.jobs import Job
from automl.batches.jobs_file import read_jobs_file
from automl.batches.launching import run_jobs_locally, run_jobs_on_cluster
from automl.batches.outputs import check_batch_outputs
from automl.batches.results import FAILED, SUMMARY_FILENAME, JobResult, read_result
from automl.errors import AutoMLError
from automl.execution.dask_client import connect_client
from automl.limits import get_allotted_cores
from automl.search.budget import Budget
from automl.search.options import Options
from automl.writing.tables import write_table

STORE_FROM_JOBS_FILE = "from the file"
SECONDS_PER_HOUR = 3600


def batch(
    jobs: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    client: Any = None,
    store: Store | str | os.PathLike[str] | None = STORE_FROM_JOBS_FILE,
    shard: str | None = None,
    collect: bool = False,
    dry_run: bool = False,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Run the jobs of a TOML file, each in its own process.

    A job is skipped if it has a completed search and its settings and data have not changed. A job that fails does not
    stop the others.

    Args:
        jobs: The jobs file, with a `[defaults]` table and `[[jobs]]` entries.
        out: The output directory, for each job's model and log and for `summary.csv`.
        client: A Dask client, or a scheduler's address. Defaults to the cores of this machine.
        store: The anchor store, or `None` for no store. Defaults to the one in the jobs file.
        shard: `"I/N"`, to run only every Nth job, starting at the Ith. Merging the anchors and writing `summary.csv`
            are then left to a call with `collect=True`.
        collect: Run no job, but merge the jobs' anchors into the store and write `summary.csv`.
        dry_run: Write nothing, but validate each job's data and compute its core-hours.
        progress: Whether to print a line when a job ends. Defaults to true in terminals and notebooks.

    Returns:
        One row for each job, with the columns `name`, `state`, `metric`, `score`, `seconds` and `cause`. With
        `dry_run`, the columns are `name`, `state`, `core_hours` and `cause`.

    Raises:
        AutoMLError: If the jobs file or an argument is invalid, or an output would overwrite an input or a store.
    """
    jobs_file = Path(jobs).expanduser()
    output_directory = Path(out).expanduser().absolute()
    all_jobs, jobs_file_store = read_jobs_file(jobs_file)
    store = jobs_file_store if store == STORE_FROM_JOBS_FILE else as_store(store)
    selected_jobs = _select_shard(all_jobs, shard)
    if collect and (shard or dry_run or client):
        raise AutoMLError(
            "collect cannot be combined with shard, dry_run or client; run it after all shards have ended"
        )
    check_batch_outputs(all_jobs, output_directory, [jobs_file, store.path, jobs_file_store.path])
    if dry_run:
        rows = [_dry_run_job(job, output_directory) for job in selected_jobs]
        return pd.DataFrame(rows, columns=["name", "state", "core_hours", "cause"])
    if collect and not output_directory.is_dir():
        raise AutoMLError(f"cannot collect: the output directory {output_directory} does not exist")
    with connect_client(None if collect else client) as dask_client:
        output_directory.mkdir(parents=True, exist_ok=True)
        try:
            pending_jobs = [] if collect else _list_pending_jobs(selected_jobs, output_directory)
            if pending_jobs:
                if not (shard and (output_directory / SNAPSHOT_FILENAME).exists()):
                    publish_snapshot(store, output_directory)
                _run_jobs(pending_jobs, output_directory, client=dask_client, progress=progress)
        finally:
            summary = _build_summary(selected_jobs, output_directory)
            if not shard:
                collect_run_files(output_directory, store)
                write_table([summary], output_directory / SUMMARY_FILENAME)
    return summary


def _select_shard(jobs: list[Job], shard: str | None) -> list[Job]:
    if match := re.fullmatch(r"(\d+)/(\d+)", shard or "1/1"):
        shard_number, shard_count = map(int, match.groups())
        if 1 <= shard_number <= shard_count:
            return jobs[shard_number - 1 :: shard_count]
    raise AutoMLError(f"shard must be I/N with I from 1 to N, such as '3/20', not {shard!r}")


def _list_pending_jobs(jobs: list[Job], output_directory: Path) -> list[Job]:
    return [job for job in jobs if not read_result(job, output_directory).is_complete]


def _run_jobs(jobs: list[Job], output_directory: Path, *, client: Any, progress: bool | None) -> None:
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    if progress is None:
        progress = console.is_terminal or console.is_jupyter
    console.quiet = not progress
    ended_jobs = (
        run_jobs_on_cluster(jobs, output_directory, client) if client else run_jobs_locally(jobs, output_directory)
    )
    with closing(ended_jobs):
        for ended_count, job in enumerate(ended_jobs, start=1):
            console.print(f"{ended_count} of {len(jobs)}: {job.name} {read_result(job, output_directory).state}")


def _build_summary(jobs: list[Job], output_directory: Path) -> pd.DataFrame:
    rows = [{"name": job.name} | asdict(read_result(job, output_directory)) for job in jobs]
    columns = ["name", *(field.name for field in fields(JobResult))]
    return pd.DataFrame(rows, columns=columns).astype({"score": float, "seconds": float})


def _dry_run_job(job: Job, output_directory: Path) -> tuple[str, str, float, str | None]:
    """Return the job's name, state, core-hours and failure cause, without fitting it."""
    from automl.search.training_data import prepare_training_data

    result = read_result(job, output_directory)
    if result.is_complete:
        return job.name, result.state, 0, result.cause
    arguments = job.build_fit_arguments()
    options = Options(
        metric=arguments.get("metric"),
        task=as_task(arguments.get("task")),
        cv=arguments.get("cv"),
        space=arguments["space"],
    )
    try:
        prepare_training_data(arguments["dataset"], options, Budget(None, 1))
    except AutoMLError as error:
        return job.name, FAILED, 0, str(error)
    core_count = job.get_core_count(max(job.n_jobs, get_allotted_cores()))  # the job may run on a larger machine
    return job.name, "ready", (job.time_budget or math.nan) * core_count / SECONDS_PER_HOUR, None
