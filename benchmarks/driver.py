"""Measure the driver's CPU time per result, locally and on Dask, and the utilization of many simulated workers.

The simulation runs the real driver in real time. A simulated worker waits for the duration of a recorded fold, and
returns that fold's predictions with a little noise. For each task, the driver also spends the CPU time that sending
it and fetching its result take on Dask. That time is measured with one task in flight per simulated worker, and
excludes idle polling.
"""

import argparse
import heapq
import time
from collections import defaultdict
from dataclasses import replace
from itertools import count, cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from distributed import Client

import automl
from automl.api import search_model
from automl.execution.context import EvaluationContext
from automl.execution.dask import DaskExecutor
from automl.execution.factory import create_executor
from automl.execution.protocol import Executor, FoldResult, FoldTask, TaskResult
from automl.fitting import fit_on_executor
from automl.search.budget import Budget
from automl.search.options import Options

CORE_COUNT = 2


class SimulatedExecutor:
    def __init__(
        self, worker_count: int, recorded_results: list[FoldResult], time_factor: float, transport_seconds: float
    ) -> None:
        self.worker_count = worker_count
        self.worker_memory_bytes = 1 << 32
        self.time_factor = time_factor
        self.transport_seconds = transport_seconds
        self.rng = np.random.default_rng(0)
        self.sequence_numbers = count()
        self.running_tasks: list[tuple[float, int, FoldResult]] = []  # a heap ordered by end time
        self.busy_intervals: list[tuple[float, float]] = []
        self.recorded_by_fold = defaultdict(list)
        for result in recorded_results:
            self.recorded_by_fold[result.task.fold].append(result)

    def load_context(self, context: EvaluationContext) -> None: ...
    def share_features(self, *_: Any) -> None: ...
    def stop(self) -> None: ...

    def has_free_worker(self) -> bool:
        return len(self.running_tasks) < self.worker_count

    def is_idle(self) -> bool:
        return not self.running_tasks

    def submit(self, task: FoldTask) -> None:
        fold_results = self.recorded_by_fold[task.fold] or self.recorded_by_fold[0]
        learner_results = [result for result in fold_results if result.task.name == task.name] or fold_results
        template = learner_results[hash(task.genome) % len(learner_results)]
        seconds = template.seconds * self.time_factor
        now = time.monotonic()
        predictions = template.predictions * np.float32(1 - 1e-4 * self.rng.random())
        result = replace(template, task=task, seconds=seconds, predictions=predictions)
        heapq.heappush(self.running_tasks, (now + seconds, next(self.sequence_numbers), result))
        self.busy_intervals.append((now, now + seconds))
        while time.monotonic() < now + self.transport_seconds:
            pass

    def wait_for_results(self, timeout: float) -> list[TaskResult]:
        seconds_to_next_result = self.running_tasks[0][0] - time.monotonic() if self.running_tasks else 0
        time.sleep(max(0, min(timeout, 0.1, seconds_to_next_result)))
        finished_count = sum(end_time <= time.monotonic() for end_time, *_ in self.running_tasks)
        return [heapq.heappop(self.running_tasks)[2] for _ in range(finished_count)]

    def compute_utilization(self) -> float:
        """Return the fraction of the time that the workers were busy, during the middle 80% of the search."""
        starts, ends = np.array(self.busy_intervals).T
        lower, upper = starts[0] + np.array([0.1, 0.9]) * np.ptp(starts)
        busy_seconds = (ends.clip(lower, upper) - starts.clip(lower, upper)).sum()
        return float(busy_seconds / (upper - lower) / self.worker_count)


class RecordingExecutor:
    """Wraps an executor, and records its results and the driver's time between `load_context` and `stop`."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        self.results: list[TaskResult] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self.executor, name)

    def load_context(self, context: EvaluationContext) -> None:
        self.executor.load_context(context)
        self.start_time = time.monotonic()
        self.start_cpu_time = time.process_time()

    def wait_for_results(self, timeout: float) -> list[TaskResult]:
        results = self.executor.wait_for_results(timeout)
        self.results += results
        return results

    def stop(self) -> None:
        self.executor.stop()
        self.wall_seconds = time.monotonic() - self.start_time
        self.cpu_seconds = time.process_time() - self.start_cpu_time


class ReplayingDaskExecutor(DaskExecutor):
    """An executor whose workers only look up each task's result in a list of recorded results."""

    @staticmethod
    def task_function(run_id: str, plan: Any, task: FoldTask, recorded_results: list[FoldResult]) -> FoldResult:
        key = task.trial_number, task.fold
        return next(result for result in recorded_results if (result.task.trial_number, result.task.fold) == key)


def run_search(executor: Executor, table: pd.DataFrame, budget: Budget) -> None:
    fit_on_executor(search_model, automl.Dataset(table, target="target"), Options(cv=5), budget, executor)


def record_search(table: pd.DataFrame, budget: Budget, client: Client | None) -> RecordingExecutor:
    with create_executor(client, CORE_COUNT, automl.Limits(), budget.is_deterministic) as executor:
        recording = RecordingExecutor(executor)
        run_search(recording, table, budget)
    return recording


def measure_idle_cpu_usage(client: Client, seconds: float = 3) -> float:
    """Return the fraction of a core that the driver uses while it waits for Dask."""
    with DaskExecutor(client, automl.Limits(), in_order=False) as executor:
        time.sleep(1)
        start_cpu_time = time.process_time()
        end_time = time.monotonic() + seconds
        while time.monotonic() < end_time:
            executor.wait_for_results(seconds)
        return (time.process_time() - start_cpu_time) / seconds


def measure_transport_seconds(
    client: Client, recorded_results: list[FoldResult], max_in_flight: int, result_count: int = 1000
) -> float:
    """Return the driver's CPU time to send a recorded task and fetch its result."""
    tasks = cycle(result.task for result in recorded_results)
    fetched_count = 0
    with ReplayingDaskExecutor(client, automl.Limits(), in_order=False) as executor:
        executor.files = client.scatter([recorded_results], broadcast=True)
        start_cpu_time = time.process_time()
        while fetched_count < result_count:
            while len(executor.submissions) < min(max_in_flight, result_count - fetched_count):
                executor.submit(next(tasks))
            fetched_count += len(executor.wait_for_results(1))
        return (time.process_time() - start_cpu_time) / fetched_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a Parquet file with the columns target and split")
    parser.add_argument("scheduler", help="the address of a Dask cluster of two threads, in other processes")
    parser.add_argument("--trials", type=int, default=5, help="the trial count of each recorded search")
    parser.add_argument("--repeats", type=int, default=4, help="the number of local and Dask search pairs")
    parser.add_argument("--budget", type=float, default=15, help="the time budget of each simulation")
    parser.add_argument("--workers", type=int, default=256, help="the number of simulated workers")
    parser.add_argument("--time-factors", type=float, nargs="*", default=[1], help="multipliers of the fold times")
    options = parser.parse_args()
    table = pd.read_parquet(options.table).query("split == 'train'").drop(columns="split")

    with Client(options.scheduler) as dask_client:
        for client in (None, dask_client):  # a warm-up, which starts the worker processes
            record_search(table.head(1000), Budget(None, 2), client)
        # The executors alternate, since the machine's speed drifts.
        for name, client in (("local", None), ("Dask", dask_client)) * options.repeats:
            recording = record_search(table, Budget(3600, options.trials), client)  # initial candidates, never pruned
            idle_cpu_seconds = recording.wall_seconds * measure_idle_cpu_usage(client) if client else 0
            cpu_seconds = (recording.cpu_seconds - idle_cpu_seconds) / len(recording.results)
            recorded_results = [result for result in recording.results if isinstance(result, FoldResult)]
            fold_seconds = np.mean([result.seconds for result in recorded_results])
            print(
                f"{name}: {len(recorded_results)} folds of {fold_seconds:.2f} s in {recording.wall_seconds:.1f} s; ",
                end="",
            )
            print(f"driver CPU time per fold: {1e3 * cpu_seconds:.1f} ms")
        transport_seconds = measure_transport_seconds(dask_client, recorded_results, options.workers)
        print(f"driver CPU time to send a task and fetch its result under load: {1e3 * transport_seconds:.1f} ms")
    for time_factor in options.time_factors:
        executor = SimulatedExecutor(options.workers, recorded_results, time_factor, transport_seconds)
        run_search(executor, table, Budget(options.budget, None))
        utilization = executor.compute_utilization()
        print(f"{options.workers} workers, folds of {fold_seconds * time_factor:.2f} s: {utilization:.0%} utilization")


if __name__ == "__main__":
    main()
