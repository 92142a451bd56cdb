"""The code that runs on a Dask worker. Each of its threads passes its task to a local worker process.

A hang or a crash therefore kills only that process, and the user's Dask worker is never restarted. If a Dask worker
is lost, its task is retried instead of failed.
"""

import tempfile
import threading
import weakref
from concurrent.futures import wait
from dataclasses import dataclass
from pathlib import Path

from distributed import Worker, get_worker

from automl.execution.local import POLL_SECONDS, WorkerProcess, idle_executors, remove_shared_directory
from automl.execution.protocol import Task, TaskResult
from automl.limits import Limits, count_workers, estimate_worker_bytes

USABLE_MEMORY_FRACTION = 0.75  # the fraction of a Dask worker's memory limit that its processes may use

_pools: dict[str, ProcessPool] = {}  # keyed by run id
_stopped_run_ids: set[str] = set()
_lock = threading.RLock()


@dataclass(frozen=True, eq=False)
class SharedFile:
    """A file that Dask sends once to each worker that needs it, and drops when the driver disconnects."""

    name: str
    content: bytes

    def __sizeof__(self) -> int:
        return len(self.content)


@dataclass(frozen=True)
class MemoryPlan:
    """How a Dask worker's memory is divided among the worker processes."""

    required_bytes: int  # the memory that one process requires
    max_bytes_per_thread: int | None = None  # derived from `Limits.memory`

    def divide_memory(self, dask_memory_limit: int | None, thread_count: int) -> tuple[int, int]:
        """Return the number of processes on a Dask worker with these resources, and the memory limit of each."""
        if self.max_bytes_per_thread:
            memory_bytes = self.max_bytes_per_thread * thread_count
        else:
            memory_bytes = (
                int(USABLE_MEMORY_FRACTION * dask_memory_limit) if dask_memory_limit else Limits().get_memory_bytes()
            )
        process_count = count_workers(thread_count, memory_bytes, self.required_bytes)
        return process_count, memory_bytes // process_count


class ProcessPool:
    """The worker processes and shared files of one run on one Dask worker."""

    def __init__(self, worker: Worker, plan: MemoryPlan) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="automl-", dir=worker.local_directory))
        process_count, self.memory_bytes = plan.divide_memory(worker.memory_manager.memory_limit, worker.state.nthreads)
        self.capacity = threading.Semaphore(process_count)
        self.idle_processes: list[WorkerProcess] = []

    def write_file(self, file: SharedFile) -> None:
        if not (self.directory / file.name).exists():
            (self.directory / "partial").write_bytes(file.content)
            (self.directory / "partial").rename(self.directory / file.name)


def start_processes(dask_worker: Worker) -> None:
    """Start the processes, so that they import their modules while the driver reads the data."""
    plan = MemoryPlan(estimate_worker_bytes(0))
    process_count, _ = plan.divide_memory(dask_worker.memory_manager.memory_limit, dask_worker.state.nthreads)
    for process in [WorkerProcess(Path(), 0) for _ in range(process_count - len(idle_executors))]:
        process.release()


def run_task(run_id: str, plan: MemoryPlan, task: Task, *files: SharedFile) -> TaskResult | None:
    """Return the result of `task`, or None if the run has been stopped."""
    with _lock:
        if run_id in _stopped_run_ids:
            return None
        if run_id not in _pools:
            _pools[run_id] = ProcessPool(get_worker(), plan)
            weakref.finalize(files[0], _close_pool, run_id)
        pool = _pools[run_id]
        for file in files:
            pool.write_file(file)
    with pool.capacity:
        return _run_in_pool(run_id, pool, task)


def _run_in_pool(run_id: str, pool: ProcessPool, task: Task) -> TaskResult | None:
    with _lock:
        if _pools.get(run_id) is not pool:
            return None
        process = pool.idle_processes.pop() if pool.idle_processes else WorkerProcess(pool.directory, pool.memory_bytes)
    result = None
    while result is None and _pools.get(run_id) is pool:
        if process.is_free():  # wait for the start-up, which does not count toward the hard timeout
            process.submit(task)
        wait([process.future], POLL_SECONDS)
        result = process.collect_result()
    with _lock:
        if _pools.get(run_id) is pool:
            pool.idle_processes.append(process)
        else:
            process.release()
            remove_shared_directory(pool.directory, [process])
    return result


def stop_run(run_id: str) -> None:
    _stopped_run_ids.add(run_id)
    _close_pool(run_id)


def _close_pool(run_id: str) -> None:
    with _lock:
        if pool := _pools.pop(run_id, None):
            for process in pool.idle_processes:
                process.release()
            remove_shared_directory(pool.directory, pool.idle_processes)
