"""Running each job in a subprocess, on the local machine or on a Dask cluster."""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from collections import deque
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from automl.batches.jobs import Job
from automl.batches.resources import allocate_memory, can_run_concurrently
from automl.batches.results import FAILED, LOG_FILENAME, UNFINISHED, JobResult, read_result, write_result
from automl.errors import warn
from automl.limits import Limits, get_allotted_cores

# The exit status after SIGTERM, with and without the job's signal handler.
SIGTERM_EXIT_STATUSES = (128 + signal.SIGTERM, -signal.SIGTERM)
POLL_SECONDS = 0.02

_cancelled_batch_ids: set[str] = set()


def run_jobs_locally(jobs: list[Job], output_directory: Path) -> Generator[Job]:
    """Start the jobs in order, as cores and memory become available, and yield each one when it ends."""
    batch_id = uuid.uuid4().hex
    core_count = get_allotted_cores()
    memory_bytes = Limits().get_memory_bytes()
    queue = deque(jobs)
    running_jobs: dict[Future[None], Job] = {}
    with ThreadPoolExecutor(core_count) as executor:
        try:
            while queue or running_jobs:
                while queue and can_run_concurrently([*running_jobs.values(), queue[0]], core_count, memory_bytes):
                    job = queue.popleft()
                    running_jobs[executor.submit(run_job, batch_id, job, output_directory)] = job
                for future in wait(running_jobs, return_when=FIRST_COMPLETED).done:
                    _warn_on_launch_error(future, running_jobs[future])
                    yield running_jobs.pop(future)
        finally:
            cancel_batch(batch_id)


def run_jobs_on_cluster(jobs: list[Job], output_directory: Path, client: Any) -> Generator[Job]:
    """Run each job on one Dask worker thread, and yield it when it ends. Dask reruns the job of a lost worker."""
    batch_id = uuid.uuid4().hex
    executor = client.get_executor(pure=False)
    running_jobs = {
        executor.submit(run_job, batch_id, job, output_directory, priority=-index): job
        for index, job in enumerate(jobs)
    }
    try:
        for future in as_completed(running_jobs):
            _warn_on_launch_error(future, running_jobs[future])
            yield running_jobs.pop(future)
    finally:
        if running_jobs and client.status == "running":
            executor.shutdown(wait=False)
            client.run(cancel_batch, batch_id, on_error="ignore")


def run_job(batch_id: str, job: Job, output_directory: Path) -> None:
    """Run `job` in a subprocess until it ends or the batch is cancelled."""
    if not Path(job.base_directory).is_dir() or not output_directory.is_dir():
        raise OSError(
            f"this machine cannot access both {job.base_directory} and {output_directory}; "
            "a batch requires a shared file system"
        )
    core_count = get_allotted_cores()
    cache_key = job.compute_cache_key()
    request = {
        "job": asdict(job),
        "output_directory": str(output_directory),
        "core_count": job.get_core_count(core_count),
        "memory_bytes": allocate_memory(job, core_count, Limits().get_memory_bytes()),
    }
    job_directory = output_directory / job.name
    job_directory.mkdir(exist_ok=True)
    write_result(JobResult(UNFINISHED), job_directory, cache_key)
    process = _start_job_process(job_directory / LOG_FILENAME)
    with process, suppress(BrokenPipeError):  # on exit, this closes the job's stdin and waits for the job
        assert process.stdin
        process.stdin.write(json.dumps(request).encode() + b"\n")
        while process.poll() is None and batch_id not in _cancelled_batch_ids:
            time.sleep(POLL_SECONDS)
    if process.returncode in SIGTERM_EXIT_STATUSES:
        return
    if read_result(job, output_directory).state == UNFINISHED and job.compute_cache_key() == cache_key:
        cause = f"the job's process exited with status {process.returncode}; see {LOG_FILENAME}"
        write_result(JobResult(FAILED, cause=cause), job_directory, cache_key)


def cancel_batch(batch_id: str) -> None:
    _cancelled_batch_ids.add(batch_id)


def _start_job_process(log_path: Path) -> subprocess.Popen[bytes]:
    with log_path.open("ab") as log_file:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "automl.batches.process"],
            stdin=subprocess.PIPE,
            stdout=log_file,
            stderr=log_file,
            env=os.environ | {"PYTHONIOENCODING": "utf-8:backslashreplace"},  # the log is UTF-8 in any locale
            start_new_session=True,  # the job gets no signals from the terminal; closing its stdin stops it
            bufsize=0,
        )


def _warn_on_launch_error(future: Future[None], job: Job) -> None:
    if error := "it was cancelled" if future.cancelled() else future.exception():
        warn(f"job {job.name!r} could not be run: {error}")
