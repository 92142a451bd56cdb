"""The output files of a batch, and a job's result file.

A result is written atomically, so a job may be killed or run twice at any time.
"""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from anchors import RunStatus
from automl.batches.jobs import Job
from automl.writing.files import write_atomically
from automl.writing.guards import get_fallback_path

SUMMARY_FILENAME = "summary.csv"
MODEL_FILENAME = "model.automl"
FALLBACK_MODEL_FILENAME = get_fallback_path(Path(MODEL_FILENAME)).name
LOG_FILENAME = "log.txt"
RESULT_FILENAME = "result.json"

# The states of a job that has no model. Any other job's state is its `RunStatus`.
FAILED = "failed"
UNFINISHED = "unfinished"


@dataclass(frozen=True)
class JobResult:
    """The outcome of one job. Its fields are the keys of the result file and the columns of the summary."""

    state: str
    metric: str | None = None
    score: float | None = None
    seconds: float | None = None
    cause: str | None = None

    @property
    def is_complete(self) -> bool:
        """Whether a rerun skips the job. A fallback is retried, since it depends on the machine's load."""
        return self.state in (RunStatus.FINISHED, RunStatus.NO_GAIN)


def write_result(result: JobResult, job_directory: Path, cache_key: str) -> None:
    with write_atomically(job_directory / RESULT_FILENAME) as file:
        file.write(json.dumps({"key": cache_key} | asdict(result)).encode())


def read_result(job: Job, output_directory: Path) -> JobResult:
    """Return the job's result. It is unfinished if the file is missing, invalid, or from other settings or data."""
    job_directory = output_directory / job.name
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        fields = json.loads((job_directory / RESULT_FILENAME).read_bytes())
        cache_key = fields.pop("key")
        result = JobResult(**fields)
        is_model_missing = result.is_complete and not (job_directory / MODEL_FILENAME).exists()
        if cache_key == job.compute_cache_key() and not is_model_missing:
            return result
    return JobResult(UNFINISHED)
