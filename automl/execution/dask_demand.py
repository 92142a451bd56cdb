"""Telling an adaptive Dask cluster that a search can use more workers.

Dask scales by the estimated duration of pending tasks. A search has no backlog, since it chooses each fold when a
worker becomes free. So it submits placeholder tasks, which stay pending because no worker has their resource.
"""

import math

import dask
from dask.utils import parse_timedelta
from distributed import Client, Future

GROWTH_FACTOR = 4
MAX_THREADS = 64  # bounds a cluster that has no `maximum`


class WorkerDemand:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.placeholders: list[Future] = []

    def grow(self, thread_count: int, max_threads: int) -> None:
        """Ask for `GROWTH_FACTOR` times the cluster's `thread_count`, up to `max_threads`."""
        target_seconds = parse_timedelta(dask.config.get("distributed.adaptive.target-duration"))
        task_seconds = parse_timedelta(dask.config.get("distributed.scheduler.unknown-task-duration"))
        task_count = math.ceil(min(GROWTH_FACTOR * thread_count, max_threads) * target_seconds / task_seconds)
        if indices := range(len(self.placeholders), task_count):
            self.placeholders += self.client.map(request_worker, indices, pure=False, resources={"automl-demand": 1})

    def cancel(self) -> None:
        self.client.cancel(self.placeholders)


def get_adaptive_maximum(client: Client) -> int:
    """Return the maximum worker count of the client's adaptive cluster, or 1 if it is unknown or unbounded."""
    adaptive_scaler = getattr(client.cluster, "_adaptive", None)
    if adaptive_scaler is None or math.isinf(adaptive_scaler.maximum):
        return 1
    return max(1, min(adaptive_scaler.maximum, MAX_THREADS))


def request_worker(index: int) -> None:
    """The placeholder task, which never runs. Dask's dashboard shows its name."""
