"""A Dask cluster on the loopback interface."""

import logging
from contextlib import contextmanager


@contextmanager
def start_cluster(worker_count=2):
    """Yield the client of a new cluster with `worker_count` single-threaded worker processes."""
    from distributed import Client, LocalCluster  # the base install must be able to import this module

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=worker_count, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client
