"""An executor on a Dask cluster, with one worker per thread that has enough memory. It never blocks on Dask."""

import tempfile
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, Self

import dask
from distributed import Client, KilledWorker

from automl.errors import ClusterError
from automl.execution import dask_worker, shared_files
from automl.execution.dask_demand import MAX_THREADS, WorkerDemand, get_adaptive_maximum
from automl.execution.local import POLL_SECONDS
from automl.execution.protocol import Task, TaskResult
from automl.limits import MIN_MEMORY_BYTES, Limits, estimate_worker_bytes

if TYPE_CHECKING:
    from automl.execution.context import EvaluationContext
    from search_spaces.core.media import Matrix, MediaEncoder

SHORT_TASK_SECONDS = 0.4  # two tasks below this duration share a worker, which hides network latency
SCHEDULER_POLL_SECONDS = 1
SHUTDOWN_TIMEOUT_SECONDS = 0.2


@dataclass(frozen=True)
class Submission:
    task: Task
    address: str
    load: float  # the fraction of a worker that the task occupies


class DaskExecutor:
    task_function = staticmethod(dask_worker.run_task)

    def __init__(self, client: Client, limits: Limits, in_order: bool) -> None:
        self.client = client
        self.in_order = in_order
        self.run_id = uuid.uuid4().hex
        self.dask_workers = self._list_dask_workers()
        thread_count = sum(worker["nthreads"] for worker in self.dask_workers.values()) or 1
        max_bytes = None if limits.memory is None else max(limits.get_memory_bytes() // thread_count, MIN_MEMORY_BYTES)
        self.plan = dask_worker.MemoryPlan(estimate_worker_bytes(0), max_bytes)
        # A deterministic search cannot change its worker count, so it starts with as many as the cluster will grow to.
        self.min_worker_count = get_adaptive_maximum(client) if in_order else 1
        self._allocate_workers(resizes=True)
        self.demand = WorkerDemand(client)
        self.is_saturated = False  # every worker was busy at some time since the last poll of the scheduler
        self.files: list[Any] = []
        self.submissions: dict[Future[TaskResult | None], Submission] = {}
        self.loads: dict[str, float] = defaultdict(float)
        self.completed_futures: SimpleQueue[Future[TaskResult | None]] = SimpleQueue()
        self.stop_event = threading.Event()
        _run_in_background(self._poll_scheduler)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self.shutdown_thread.join(SHUTDOWN_TIMEOUT_SECONDS)

    def stop(self) -> None:
        def cancel_tasks() -> None:
            self.client.run(dask_worker.stop_run, self.run_id, on_error="ignore")
            self.client.cancel(self.files)  # this also cancels the tasks that have not started

        if not self.stop_event.is_set():
            self.stop_event.set()
            self.shutdown_thread = _run_in_background(cancel_tasks)

    def load_context(self, context: EvaluationContext) -> None:
        self.plan = replace(self.plan, required_bytes=context.estimate_worker_bytes())
        self._allocate_workers(resizes=True)
        self._send_file(lambda directory: shared_files.write_context(directory, context))

    def share_features(self, column: int, pinned_encoder: MediaEncoder, features: Matrix) -> None:
        self._send_file(lambda directory: shared_files.write_features(directory, column, pinned_encoder, features))

    def has_free_worker(self) -> bool:
        if self.in_order:  # the tasks must not depend on which workers have joined
            return len(self.submissions) < self.worker_count
        return any(self.loads[address] < thread_count for address, thread_count in self.thread_counts.items())

    def is_idle(self) -> bool:
        return not self.submissions and self.has_free_worker()

    def submit(self, task: Task) -> None:
        thread_counts = self.thread_counts
        address = min(thread_counts, key=lambda address: self.loads[address] / thread_counts[address], default="")
        self._check_connection()
        executor = self.client.get_executor(pure=False, workers=address or None, allow_other_workers=bool(address))
        future = executor.submit(self.task_function, self.run_id, self.plan, task, *self.files)
        load = 0.5 if task.expected_seconds < SHORT_TASK_SECONDS else 1
        self.submissions[future] = Submission(task, address, load)
        self.loads[address] += load
        if not self.has_free_worker():
            self.is_saturated = True
        future.add_done_callback(self.completed_futures.put)

    def wait_for_results(self, timeout: float) -> list[TaskResult]:
        self._check_connection()
        with suppress(Empty):
            if not (self.in_order and self.submissions and next(iter(self.submissions)).done()):
                self.completed_futures.get(timeout=max(min(timeout, POLL_SECONDS), 0))
            while True:
                self.completed_futures.get_nowait()
        futures = list(self.submissions)[: 1 if self.in_order else None]
        return [result for future in futures if future.done() and (result := self._collect_result(future))]

    def _collect_result(self, future: Future[TaskResult | None]) -> TaskResult | None:
        submission = self.submissions.pop(future)
        self.loads[submission.address] -= submission.load
        if future.cancelled():
            raise ClusterError("the cluster cancelled the search's tasks")
        if isinstance(error := future.exception(), KilledWorker):  # Dask has already exhausted its own retries
            self.submit(submission.task)
            return None
        if error:
            raise ClusterError(
                f"the cluster's workers need this release of anchor-automl, and raised {error!r}"
            ) from error
        return future.result()

    def _send_file(self, write_file: Callable[[Path], Path]) -> None:
        """Send a file as a task instead of scattering it, so that the scheduler keeps a copy for new workers."""
        with tempfile.TemporaryDirectory(prefix="automl-") as directory:
            path = write_file(Path(directory))
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": 2**60}):
                self.files.append(self.client.submit(dask_worker.SharedFile, path.name, path.read_bytes(), pure=False))

    def _check_connection(self) -> None:
        if self.client.status != "running":
            raise ClusterError("the connection to the Dask scheduler was lost")

    def _poll_scheduler(self) -> None:
        _run_in_background(lambda: self.client.run(dask_worker.start_processes, on_error="ignore"))
        while not self.stop_event.wait(SCHEDULER_POLL_SECONDS if self.thread_counts else POLL_SECONDS):
            self.dask_workers = self._list_dask_workers()
            self._allocate_workers(resizes=not self.in_order)
            if self.is_saturated:
                self.is_saturated = False
                thread_count = sum(worker["nthreads"] for worker in self.dask_workers.values())
                self.demand.grow(thread_count, max_threads=self.min_worker_count if self.in_order else MAX_THREADS)
        self.demand.cancel()

    def _list_dask_workers(self) -> dict[str, dict[str, Any]]:
        return dict(self.client.scheduler_info(n_workers=-1)["workers"])

    def _allocate_workers(self, resizes: bool) -> None:
        """Set the usable thread count of each Dask worker. With `resizes`, also set the worker count and memory."""
        allocations = {
            address: self.plan.divide_memory(worker["memory_limit"], worker["nthreads"])
            for address, worker in self.dask_workers.items()
        }
        self.thread_counts = {address: process_count for address, (process_count, _) in allocations.items()}
        if resizes:
            self.worker_count = max(sum(self.thread_counts.values()), self.min_worker_count)
            self.worker_memory_bytes = min(
                (memory for _, memory in allocations.values()), default=self.plan.divide_memory(None, 1)[1]
            )


def _run_in_background(function: Callable[[], object]) -> threading.Thread:
    """Call `function` in a daemon thread, so that a lost scheduler cannot block the driver."""

    def call_ignoring_errors() -> None:
        with suppress(Exception):
            function()

    thread = threading.Thread(target=call_ignoring_errors, daemon=True)
    thread.start()
    return thread
