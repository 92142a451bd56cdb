import pytest

from automl.batches.jobs import Job
from automl.batches.resources import allocate_memory, can_run_concurrently
from automl.limits import estimate_worker_bytes

GIB = 2**30


@pytest.fixture
def jobs(tmp_path):
    return [Job(name, {"dataset": f"{name}.csv"}, str(tmp_path)) for name in "abc"]


def test_memory_limits_the_number_of_concurrent_jobs(jobs):
    assert can_run_concurrently(jobs, core_count=64, memory_bytes=64 * GIB)
    assert not can_run_concurrently(jobs, core_count=64, memory_bytes=2 * GIB)


def test_single_job_runs_regardless_of_available_memory(jobs):
    assert can_run_concurrently(jobs[:1], core_count=64, memory_bytes=GIB // 4)


def test_job_gets_at_least_the_memory_of_one_worker(jobs):
    assert allocate_memory(jobs[0], core_count=64, memory_bytes=2 * GIB) >= estimate_worker_bytes(0)
