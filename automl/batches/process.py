"""The entry point of a job's subprocess. It reads a JSON request from stdin, and stops when stdin is closed."""

import json
import os
import signal
import sys
import threading
import time
import traceback
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from anchors import RunStatus
from automl.api import fit
from automl.batches.exchange import open_job_store
from automl.batches.jobs import Job
from automl.batches.results import FAILED, FALLBACK_MODEL_FILENAME, MODEL_FILENAME, JobResult, write_result
from automl.errors import AutoMLError
from automl.writing.guards import choose_model_path

if TYPE_CHECKING:
    from automl.model.model import Model

POLL_SECONDS = 0.05


def main() -> None:
    request = json.loads(sys.stdin.readline())
    signal.signal(signal.SIGTERM, _exit_on_signal)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # otherwise Ctrl-C would record a truncated search as finished
    threading.Thread(target=_stop_when_stdin_closes, daemon=True).start()
    warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", flush=True)
    fit_job(
        Job(**request["job"]),
        Path(request["output_directory"]),
        core_count=request["core_count"],
        memory_bytes=request["memory_bytes"],
        start_time=psutil.Process().create_time(),
    )


def fit_job(job: Job, output_directory: Path, *, core_count: int, memory_bytes: int, start_time: float) -> None:
    """Fit `job` and write its model, run file and result. Its time budget counts from the Unix time `start_time`."""
    job_directory = output_directory / job.name
    cache_key = job.compute_cache_key()
    arguments = job.build_fit_arguments()
    arguments["n_jobs"] = core_count
    arguments["limits"] = replace(arguments["limits"], memory=memory_bytes)
    try:
        with open_job_store(output_directory, job.name) as store:
            if job.time_budget:
                startup_seconds = time.time() - start_time
                arguments["time_budget"] = max(job.time_budget - startup_seconds, job.time_budget / 2)
            model = fit(**arguments, store=store)
            result = save_model(model, job_directory)
        print(model)
    except AutoMLError as error:
        print(f"Error: {error}")
        result = JobResult(FAILED, cause=str(error))
    except Exception as error:
        print(traceback.format_exc())
        result = JobResult(FAILED, cause=repr(error))
    write_result(replace(result, seconds=round(time.time() - start_time, 1)), job_directory, cache_key)


def save_model(model: Model, job_directory: Path) -> JobResult:
    """Save `model` and return the job's result. A fallback never replaces an earlier model."""
    summary = model.summary
    path = choose_model_path(job_directory / MODEL_FILENAME, summary.status)
    model.save(path)
    cause = None
    if summary.status == RunStatus.NO_GAIN:
        cause = f"the model is no better than the baseline, which scores {summary.baseline:.5g}"
    elif summary.status == RunStatus.FALLBACK:
        cause = "no pipeline finished within time_budget, so the model is the linear fallback"
    if path.name == MODEL_FILENAME:
        (job_directory / FALLBACK_MODEL_FILENAME).unlink(missing_ok=True)
    else:
        cause = f"{cause}, saved as {path.name}; {MODEL_FILENAME} is from an earlier run"
    return JobResult(state=summary.status, metric=summary.metric, score=summary.score, cause=cause)


def _exit_on_signal(signal_number: int, _: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second signal would interrupt the export of the run
    sys.exit(128 + signal_number)


def _stop_when_stdin_closes() -> None:
    """Poll stdin, because on Windows a blocking read of it also blocks the loading of SciPy's DLLs."""
    os.set_blocking(sys.stdin.fileno(), False)
    while True:
        with suppress(BlockingIOError):
            os.read(sys.stdin.fileno(), 1)
            break
        time.sleep(POLL_SECONDS)
    signal.raise_signal(signal.SIGTERM)  # on Windows, os.kill would bypass the handler


if __name__ == "__main__":
    main()
