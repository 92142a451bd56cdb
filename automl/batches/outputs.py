"""Checking that a batch's output files overwrite none of its inputs and no store."""

from pathlib import Path

from automl.batches.exchange import SNAPSHOT_FILENAME
from automl.batches.jobs import Job
from automl.batches.results import (
    FALLBACK_MODEL_FILENAME,
    LOG_FILENAME,
    MODEL_FILENAME,
    RESULT_FILENAME,
    SUMMARY_FILENAME,
)
from automl.errors import AutoMLError
from automl.writing.guards import Paths, check_distinct, check_outputs


def check_batch_outputs(jobs: list[Job], output_directory: Path, other_inputs: Paths) -> None:
    """Raise `AutoMLError` if an output is an input or a database, or would be added to a directory dataset."""
    data_paths = {path.resolve() for job in jobs for path in job.get_input_paths().values()}
    job_directories = [output_directory / job.name for job in jobs]
    for directory in map(Path.resolve, job_directories):
        if datasets := data_paths.intersection([directory, *directory.parents]):
            raise AutoMLError(f"Output {directory} is inside the dataset {datasets.pop()}. Choose another path.")
    filenames = (MODEL_FILENAME, FALLBACK_MODEL_FILENAME, LOG_FILENAME, RESULT_FILENAME)
    job_files = [directory / filename for directory in job_directories for filename in filenames]
    inputs = [*data_paths, *other_inputs]
    check_outputs([output_directory / SUMMARY_FILENAME, *job_files], inputs)
    check_distinct([output_directory / SNAPSHOT_FILENAME], inputs)
