"""Workers on this machine. Each is a loky executor with one process, so that it can be killed on its own."""

import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from joblib.externals.loky import BrokenProcessPool
from joblib.externals.loky.backend import resource_tracker

from anchors import State
from automl.execution import shared_files
from automl.execution.loky_executor import SingleProcessExecutor
from automl.execution.protocol import OUT_OF_MEMORY, FunctionTask, Task, TaskFailure, TaskResult
from automl.execution.worker import reset_state, run_task
from automl.limits import count_workers, estimate_worker_bytes

if TYPE_CHECKING:
    from automl.execution.context import EvaluationContext
    from search_spaces.core.media import Matrix, MediaEncoder

POLL_SECONDS = 0.1
SHORT_TASK_SECONDS = 0.08  # a task below this duration gets a second one queued behind it, which hides IPC latency
UNMAP_TIMEOUT_SECONDS = 1

idle_executors: list[SingleProcessExecutor] = []  # kept alive for the next fit
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=idle_executors.clear)


class WorkerProcess:
    """One process and its queue of tasks, of which only the first is running."""

    def __init__(self, directory: Path, memory_bytes: int) -> None:
        self.directory = directory
        self.memory_bytes = memory_bytes
        self.queue: list[tuple[Task | FunctionTask, Future[TaskResult]]] = []
        self.task_start_time = 0.0
        self.unmap_future: Future[None] | None = None  # set by `release` if the shared files may still be mapped
        try:
            self.executor = idle_executors.pop()
            self.is_reused = True
            self.startup_future = self.executor.submit(reset_state, sys.path)
        except IndexError, RuntimeError:  # there is no idle process, or it has died
            self._spawn_process()

    @property
    def future(self) -> Future[Any]:
        """The future of the running task, or of the start-up if there is no task."""
        return self.queue[0][1] if self.queue else self.startup_future

    def is_free(self) -> bool:
        return not self.queue and self.startup_future.done()

    def is_nearly_free(self) -> bool:
        if len(self.queue) != 1:
            return False
        task, _ = self.queue[0]
        return max(task.expected_seconds, time.monotonic() - self.task_start_time) < SHORT_TASK_SECONDS

    def submit(self, task: Task | FunctionTask) -> None:
        if not self.queue:
            self.task_start_time = time.monotonic()
        try:
            future = self.executor.submit(run_task, self.directory, self.memory_bytes, task)
        except BrokenProcessPool:
            if not self.queue:  # the process died while idle, so the task did not cause it
                self._spawn_process()
                return self.submit(task)
            future = Future()  # `collect_result` will detect the exit and resubmit this task
        self.queue.append((task, future))

    def collect_result(self) -> TaskResult | None:
        """Return the result of the running task if it has ended or exceeded its hard timeout."""
        if not self.queue:
            return None
        task, future = self.queue[0]
        seconds = time.monotonic() - self.task_start_time
        has_ended = future.done()
        if not has_ended and seconds <= task.hard_timeout:
            return None
        del self.queue[0]
        self.task_start_time = time.monotonic()
        if has_ended and future.exception() is None:
            return future.result()
        self._kill_process()
        failure = None
        if not has_ended or (error := future.exception()) is None:
            failure = TaskFailure(task, seconds, State.TIMEOUT, f"timeout in {task.name}")
        elif (cause := self.executor.describe_error(error)) == OUT_OF_MEMORY and self.is_reused:
            self.queue.insert(0, (task, future))  # an earlier fit may have leaked, so retry in a new process
        else:
            failure = TaskFailure(task, seconds, State.CRASHED, f"{cause} in {task.name}", str(error))
        self._spawn_process()
        old_queue, self.queue = self.queue, []
        for queued_task, _ in old_queue:
            self.submit(queued_task)
        return failure

    def release(self, keep_alive: bool = True) -> None:
        """Kill the process if it is busy. Otherwise make it unmap the shared files, and keep it for the next fit."""
        if not keep_alive or self.queue or (self.startup_future.done() and self.startup_future.exception()):
            self._kill_process()
            return
        with suppress(BrokenProcessPool):
            reset_future = self.executor.submit(reset_state, sys.path)
            self.unmap_future = reset_future if self.startup_future.done() else None
            idle_executors.append(self.executor)

    def _kill_process(self) -> None:
        # loky's manager thread raises if it is shut down with tasks that it has not yet dispatched.
        futures = [self.startup_future, *(future for _, future in self.queue)]
        for _ in range(100):
            if all(future.running() or future.done() for future in futures):
                break
            time.sleep(0.001)
        self.executor.shutdown(kill_workers=True)

    def _spawn_process(self) -> None:
        self.is_reused = False
        self.executor = SingleProcessExecutor()
        self.startup_future = self.executor.submit(reset_state, sys.path)


def remove_shared_directory(directory: Path, released_workers: list[WorkerProcess]) -> None:
    """Delete `directory` once the workers have unmapped its files: Windows cannot delete a mapped file."""
    wait([worker.unmap_future for worker in released_workers if worker.unmap_future], UNMAP_TIMEOUT_SECONDS)
    shutil.rmtree(directory, ignore_errors=True)


class LocalExecutor:
    """Starts its processes immediately, so that they import their modules while the driver reads the data."""

    def __init__(self, core_count: int, memory_bytes: int, in_order: bool) -> None:
        self.core_count = core_count
        self.memory_bytes = memory_bytes
        self.in_order = in_order
        self.directory = Path(tempfile.mkdtemp(prefix="automl-"))
        resource_tracker.register(str(self.directory), "folder")  # removes it even if the driver is killed
        self.workers: list[WorkerProcess] = []  # least recently used first
        self.released_workers: list[WorkerProcess] = []
        self._resize_pool(estimate_worker_bytes(0))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        remove_shared_directory(self.directory, self.released_workers)
        if not self.directory.exists():  # otherwise the tracker tries again at exit
            resource_tracker.unregister(str(self.directory), "folder")

    def stop(self) -> None:
        """Kill the busy workers, and keep the idle ones for the next fit."""
        # A daemonic process is terminated without cleanup, which would leak the executors' semaphores.
        keep_alive = not multiprocessing.current_process().daemon
        while self.workers:
            worker = self.workers.pop()
            self.released_workers.append(worker)
            worker.release(keep_alive)

    def load_context(self, context: EvaluationContext) -> None:
        self._resize_pool(context.estimate_worker_bytes())
        shared_files.write_context(self.directory, context)

    def share_features(self, column: int, pinned_encoder: MediaEncoder, features: Matrix) -> None:
        shared_files.write_features(self.directory, column, pinned_encoder, features)

    def has_free_worker(self) -> bool:
        return self._find_free_worker() is not None

    def is_idle(self) -> bool:
        return all(worker.is_free() for worker in self.workers)

    def submit(self, task: Task | FunctionTask) -> None:
        worker = self._find_free_worker() or self.workers[0]
        worker.submit(task)
        self.workers.remove(worker)
        self.workers.append(worker)

    def wait_for_results(self, timeout: float) -> list[TaskResult]:
        busy_workers = [worker for worker in self.workers if not worker.is_free()]
        if self.in_order:
            busy_workers = [worker for worker in busy_workers if worker.queue][:1] or busy_workers
        wait([worker.future for worker in busy_workers], min(timeout, POLL_SECONDS), FIRST_COMPLETED)
        return [result for worker in busy_workers if (result := worker.collect_result())]

    def _resize_pool(self, required_bytes: int) -> None:
        """Run as many processes as fit in memory at `required_bytes` each, and divide all memory among them."""
        self.worker_count = count_workers(self.core_count, self.memory_bytes, required_bytes)
        self.worker_memory_bytes = self.memory_bytes // self.worker_count
        while len(self.workers) > self.worker_count:
            self.workers.pop().release(keep_alive=False)
        for worker in self.workers:
            worker.memory_bytes = self.worker_memory_bytes
        while len(self.workers) < self.worker_count:
            self.workers.append(WorkerProcess(self.directory, self.worker_memory_bytes))

    def _find_free_worker(self) -> WorkerProcess | None:
        if self.in_order:  # a worker that is still starting counts, so that the tasks do not depend on timing
            return next((worker for worker in self.workers if not worker.queue), None)
        free_workers = filter(WorkerProcess.is_free, self.workers)
        nearly_free_workers = filter(WorkerProcess.is_nearly_free, self.workers)
        return next(chain(free_workers, nearly_free_workers), None)
