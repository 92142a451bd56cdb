"""The allocation of one machine's cores and memory to jobs."""

from automl.batches.jobs import Job
from automl.limits import PROCESS_BYTES, Limits, estimate_worker_bytes


def allocate_memory(job: Job, core_count: int, memory_bytes: int) -> int:
    """Return the memory allocation for a job's workers, in bytes.

    That is the job's memory limit, if it has one. Otherwise it is proportional to the job's cores, and at least what
    one worker needs.
    """
    if limit := job.settings.get("limits", {}).get("memory"):
        return Limits(limit).get_memory_bytes()
    file_bytes = sum(path.stat().st_size for path in job.get_input_paths().values() if path.is_file())
    proportional_bytes = memory_bytes * job.get_core_count(core_count) // core_count
    return max(proportional_bytes - PROCESS_BYTES, min(estimate_worker_bytes(file_bytes), memory_bytes))


def can_run_concurrently(jobs: list[Job], core_count: int, memory_bytes: int) -> bool:
    """Return whether `jobs` fit in `core_count` cores and `memory_bytes`. A single job always does."""
    required_cores = sum(job.get_core_count(core_count) for job in jobs)
    required_bytes = sum(PROCESS_BYTES + allocate_memory(job, core_count, memory_bytes) for job in jobs)
    return len(jobs) == 1 or (required_cores <= core_count and required_bytes <= memory_bytes)
